"""Tests that loading a notebook executes only the statements that the target depends on."""

import json
import sys

import pytest

from dbscan_spec import conform
from dbscan_spec.conformance import load
from oracle_tests.conformance.subjects import CHAIN, run_reproduction


@pytest.fixture(autouse=True)
def _restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write_notebook(tmp_path, *cells):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    path = tmp_path / "week 3.ipynb"
    path.write_text(json.dumps({"cells": [{"cell_type": "markdown", "source": "f = 1"}, *code]}))
    return f"{path}:f"


@pytest.mark.parametrize(
    "cells",
    [
        ["%matplotlib inline\n!pip install absent\nimport absent\nA = 7", "def f(): return A"],
        ["%%time\ndef f():\n    return 7", "%%bash\nf=1", "f?", "files = !ls"],
        ["A = (15\n% 8)\ndef f(): return A"],
        ["def f():\n    labels = 7\n    return labels", "labels = 1 / 0\nplt.show()\nf(input())"],
        ["def f(): return 1", "def f(): return g()", "def g(): return 7"],
        ["def f(): return 7", "from math import floor as f", "f = None"],
        [
            "def g(): return 7\ndef f(): return g() * e // e",
            "from math import e, e as g",
            "g = 1 / 0",
        ],
        ["def f(): return 7", "f = Theirs(0.3)\nf.fit(X)\nf = f.labels_"],
        ["def f(): return 7", "f = f(X)"],
        ["def f(x): return x", "from functools import partial\nf = partial(f, 7)"],
        ["def floor(x): return 1", "from math import floor", "def f(): return floor(7.5)"],
        ["class DBSCAN: n = 7", "from absent import DBSCAN", "def f(): return DBSCAN.n"],
        ["A = []\nfor i in range(7):\n    A.append(i)", "f = lambda: len(A)"],
        ["class A: pass", "A.b = 7", "def f(): return A.b"],
        ["from math import *", "def f(): return floor(7.5)"],
        ["import math\ndef f(): return math.floor(7.5)", "math.sqrt(-1)"],
        ["from __future__ import annotations", "def f(x: Absent = 7): return x"],
        ["def f(): return 7", "this is not Python at all"],
    ],
)
def test_only_dependencies_of_target_are_executed(tmp_path, cells):
    assert load(write_notebook(tmp_path, *cells))() == 7


def test_syntax_error_in_latest_definition_is_raised(tmp_path):
    with pytest.raises(SyntaxError, match="code cell 2"):
        load(write_notebook(tmp_path, "def f(): return 7", "def f(:"))


@pytest.mark.parametrize("name", ["DBSCAN", "wrapper"])
def test_import_that_shadows_own_dbscan_is_rejected(tmp_path, name):
    code = "class DBSCAN: pass\ndef wrapper(): return DBSCAN()\nfrom pathlib import Path as DBSCAN"
    (tmp_path / "late.py").write_text(code)
    with pytest.raises(NameError, match="line 3 replaces"):
        load(f"{tmp_path}/late.py:{name}")
    (tmp_path / "late.py").write_text(code.replace("as DBSCAN", "as Theirs"))
    assert load(f"{tmp_path}/late.py:{name}").__name__ == name


def test_missing_definition_and_invalid_notebook_are_reported(tmp_path):
    with pytest.raises(NameError, match="no cell defines f"):
        load(target := write_notebook(tmp_path, "g = 1"))
    (tmp_path / "week 3.ipynb").write_text("[]")
    with pytest.raises(ValueError, match="not a Jupyter notebook"):
        conform(target, cases=CHAIN)


def test_a_failure_is_shrunk_and_reproduced(tmp_path):
    target = write_notebook(
        tmp_path, "def f(points, *_): return [-1] * len(points)", "print(1 / 0)"
    )
    (failure,) = conform(target, cases=CHAIN).failures
    assert len(failure.counterexample.points) < 4
    assert run_reproduction(failure) == f"{failure.got}\n"
