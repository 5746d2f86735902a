"""Top-level setup code runs, demonstrations do not, and incomplete setup is a load error."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dbscan_spec import conform
from dbscan_spec.cli import main
from dbscan_spec.conformance import load
from dbscan_spec.conformance.runners import notebooks
from oracle_tests.conformance.subjects import CHAIN
from oracle_tests.conformance.test_notebooks import write_notebook
from oracle_tests.grading import students
from oracle_tests.grading.test_grade import parse_marks, run_grade, write_files

TABLE = "T = {}\ndef f(): return T['k']\n"
SCALAR = "K = 0\ndef f(): return K\n"
SETUP = "def setup(): T['k'] = 7\n"
GUARD = "if __name__ == '__main__':\n"
DEMO = "\nX = open('absent.csv').read()\nopen('marker', 'w')\nprint(f(X), input())\nexit()\n"

#: In IPython, ``f()`` returns 7 after each of these notebooks.
NOTEBOOKS = [
    [TABLE, SETUP, "setup()"],
    [TABLE, SETUP, "def outer(): return setup()", "status = outer()"],
    [TABLE, SETUP, "for step in [setup]:\n    step()"],
    [TABLE, SETUP, "try:\n    setup()\nexcept OSError:\n    pass"],
    [TABLE, SETUP, "import contextlib\nwith contextlib.nullcontext():\n    setup()"],
    [TABLE, SETUP, GUARD + "    setup()\n    f()"],
    [TABLE, "def fill(table): table['k'] = 7", "fill(T)"],
    [TABLE, "def fill(table): table['k'] = 7", "def setup(): fill(T)", "setup()"],
    [TABLE, "alias = T", "alias['k'] = 7"],
    [TABLE, "add = T.update", "add(k=7)"],
    [TABLE, "value = T.setdefault('k', 7)"],
    [TABLE, "[T.update(k=i) for i in range(8)]"],
    [TABLE, "for table in [T]:\n    table['k'] = 7"],
    [TABLE, "def register(g): T['k'] = g()", "@register\ndef g(): return 7"],
    [TABLE, "def add(key): return lambda g: T.update({key: g()})", "@add('k')\ndef g(): return 7"],
    [TABLE, "def call(g): g()", "@call\ndef g(): T['k'] = 7"],
    [TABLE, "class A:\n    def __init_subclass__(c): T['k'] = c.k", "class B(A): k = 7"],
    [TABLE, "class A:\n    def start(self): T['k'] = 7", "a = A()", "a.start()"],
    [SCALAR, "def setup():\n    global K\n    K = 7", "setup()"],
    [SCALAR, GUARD + "    K = 7"],
    ["T = {}\ndef g(k=0): return T.setdefault('k', k)\ndef f(): return g()", "g(7)"],
    [TABLE, SETUP, "H = []", "H.append(setup)", "for hook in H: hook()"],
    [TABLE, "H = []\ndef add(g): H.append(g)", "@add\n" + SETUP, "for hook in H: hook()"],
    [SCALAR, "globals()['K'] = 7"],
    ["def setup():\n    global m\n    import math as m", "setup()", "def f(): return m.isqrt(49)"],
    ["class A: pass", "setattr(A, 'k', 7)", "def f(): return A.k"],
    ["class A: pass", "def fill(c): c.k = 7", "fill(A)", "def f(): return A.k"],
    ["class A: pass", "def setup(): A.k = 7", "setup()", "def f(): return A.k"],
    ["import types\nA = types.ModuleType('a')", "setattr(A, 'k', 7)", "def f(): return A.k"],
    ["import string", "string.seven = 7", "def f(): return string.seven"],
    [
        "from functools import singledispatch\n@singledispatch\ndef g(x): return 0",
        "@g.register\ndef _(x: int): return 7",
        "def f(): return g(1)",
    ],
    [SCALAR, "!echo a \\\n    b\nK = 7"],
    [SCALAR, "\n  K = 3\n  K += 4"],
    [SCALAR, "import asyncio\nK = await asyncio.sleep(0, 7)"],
    [TABLE, "async def setup(): T['k'] = 7", "await setup()"],
    [SCALAR, "%time K = 7"],
    [SCALAR, "K = %time 3 + 4"],
    [SCALAR, "if True:\n    %time K = 7"],
    [SCALAR, "%precision 3\nK = 7 * (0\n!= -1)"],
    [SCALAR, "%precision 3\nK = (15\n% 8)"],
    [SCALAR, ">>> K = 7"],
    [SCALAR, "%%capture --no-stderr output\n%time K = 7"],
    [SCALAR, "\n%%time\nK = 7"],
    [SCALAR, "%%prun -q\nK = 7"],
    [TABLE, SETUP, "%timeit -n 1 -r1 setup()"],
    ["def f(): return 7", "%%timeit -n1 -r1\ndef f(): return 0"],
    ["def f(): return 7", "%%writefile draft.txt\ndef f(): return 0"],
]


@pytest.fixture(autouse=True)
def _isolate_loading(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(notebooks, "setup_errors", [])
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("cells", NOTEBOOKS)
def test_setup_runs_and_the_demo_does_not(tmp_path, cells):
    assert load(write_notebook(tmp_path, *cells, DEMO))() == 7
    assert not (tmp_path / "marker").exists()
    assert notebooks.setup_errors == []


def test_ipython_gives_the_expected_values(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    program = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cells in json.load(sys.stdin):
    shell.run_cell("f = T = K = None")
    for cell in cells:
        shell.run_cell(cell).raise_error()
    assert shell.user_ns["f"]() == 7, cells
"""
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, input=json.dumps(NOTEBOOKS), text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "cells",
    [
        ["def f(): return 7", "!touch marker", "%%bash\ntouch marker", "%sx touch marker"],
        ["def f():\n    !touch marker\n    return 7"],
        ["K = 7\ndef f(): return K", "print(K, open('marker', 'w'))"],
        ["T = {'k': 7}\ndef f(*_): return T['k']", "y = f(T, open('marker', 'w'))"],
        ["T = []\ndef g(_): T.append(1)\ndef f(): return g(0) or 7", "g(open('marker', 'w'))"],
        [TABLE, "for i in [7]: T['k'] = i", "for i in [1]: open('marker', 'w')"],
    ],
)
def test_demos_and_shell_escapes_have_no_effect(tmp_path, cells):
    assert load(write_notebook(tmp_path, *cells))() == 7
    assert not (tmp_path / "marker").exists()
    assert notebooks.setup_errors == []


@pytest.mark.parametrize(
    "cells",
    [
        [TABLE, SETUP, "def main():\n    setup()\n    f()\n    open('marker', 'w')"],
        [SCALAR, "K = 7", "def main():\n    global K\n    K = 1\n    f()\n    K = 7"],
    ],
)
def test_setup_stops_where_it_calls_the_implementation(tmp_path, cells):
    assert load(write_notebook(tmp_path, *cells, "main()"))() == 7
    assert not (tmp_path / "marker").exists()
    assert "was stopped where it calls f" in notebooks.setup_errors[0]


def test_setup_call_into_sibling_module_runs(tmp_path):
    (tmp_path / "setup_helper.py").write_text(TABLE + SETUP)
    cells = ["import setup_helper as h", "h.setup()", "def f(): return h.f()"]
    assert load(write_notebook(tmp_path, *cells))() == 7


USES_TABLE = "T = {}\n" + students.apply_edits(("math.sqrt", "T['root']"))
FILL = "def setup(): T['root'] = math.sqrt\n"
FAILING_FILL = "def setup(): T['root'] = open('absent.csv')\nsetup()\n"
SCRIPT_DEMO = DEMO.replace("f(X)", "dbscan(X, 1, 2)")


def test_grade_marks_complete_setup_and_leaves_incomplete_setup_unmarked(tmp_path):
    submissions = {
        "call.py": (USES_TABLE + FILL + "setup()" + SCRIPT_DEMO, "100"),
        "guard.py": (USES_TABLE + FILL + GUARD + "    setup()\n    exit(input())", "100"),
        "decorator.ipynb": (
            students.format_notebook(
                USES_TABLE,
                "def register(g): T[g.__name__] = g",
                "@register\ndef root(x): return x ** 0.5",
                SCRIPT_DEMO,
            ),
            "100",
        ),
        "override.py": (students.CORRECT_SOURCE + GUARD + "    NOISE = FIRST = 0", "100"),
        "bug.py": (USES_TABLE.replace("<= eps", "< eps") + FILL + "setup()" + SCRIPT_DEMO, "95"),
        "failed.py": (USES_TABLE + FAILING_FILL, ""),
    }
    rows = parse_marks(
        run_grade(write_files(tmp_path / "in", {k: v[0] for k, v in submissions.items()}))
    )
    assert {k: row["mark"] for k, row in rows.items()} == {k: v[1] for k, v in submissions.items()}
    assert "absent.csv" in rows["failed.py"]["not_marked"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([FAILING_FILL], "absent.csv"),
        (["T['root'] = abs", FAILING_FILL], "absent.csv"),
        (["!pip install absent", "def dbscan(*_): import absent"], "No module named 'absent'"),
        (["%run setup.py"], "needs IPython"),
        (["T = !touch marker"], "get_ipython"),
        ([FILL, "setup()\nprint 'done'"], "SyntaxError"),
    ],
)
def test_incomplete_setup_is_a_load_error(tmp_path, cells, cause):
    target = write_notebook(tmp_path, USES_TABLE, *cells).removesuffix("f") + "dbscan"
    result = CliRunner().invoke(main, ["conform", target, "--groups", "examples"])
    assert result.exit_code == 2
    assert "cannot load" in result.output
    assert cause in result.output
    assert "Does not conform" not in result.output
    assert not (tmp_path / "marker").exists()


def test_a_script_that_needs_its_main_block_is_a_load_error(tmp_path):
    (tmp_path / "script.py").write_text(USES_TABLE + FILL + GUARD + "    setup()")
    with pytest.raises(ValueError, match="is not run on import"):
        conform("script.py:dbscan", cases=CHAIN)


def test_a_notebook_with_a_setup_call_conforms(tmp_path):
    (tmp_path / "pdb.py").write_text("raise ImportError('this file shadows a module of IPython')")
    target = write_notebook(tmp_path, USES_TABLE, FILL, "setup()", SCRIPT_DEMO)
    assert conform(target.removesuffix("f") + "dbscan", cases=CHAIN).ok


BUGGY = students.apply_edits(("<= eps", "< eps"))
RESETS_STATE = "seen = set()\n" + students.apply_edits(
    (students.FIRST_STATEMENT, "    seen.clear()\n" + students.FIRST_STATEMENT), text=BUGGY
)
CONFIGURABLE = "T = {'scale': 1}\ndef set_scale(k): T['scale'] = k\n" + students.apply_edits(
    ("<= eps", "<= eps * T['scale']")
)
CALL = "dbscan(X, 1, 2)"


def test_grade_distinguishes_demonstrations_from_setup(tmp_path):
    reset = f"def main():\n    X = open('absent.csv')\n    seen.clear()\n    {CALL}\n"
    submissions = {
        "main.py": (RESETS_STATE + reset + GUARD + "    main()", "95"),
        "result.py": (RESETS_STATE + f"X = open('absent.csv')\nseen = {CALL}", "95"),
        "experiment.py": (CONFIGURABLE + f"{CALL}\nset_scale(3)\n{CALL}", "100"),
    }
    rows = parse_marks(
        run_grade(write_files(tmp_path / "in", {k: v[0] for k, v in submissions.items()}))
    )
    assert {k: row["mark"] for k, row in rows.items()} == {k: v[1] for k, v in submissions.items()}


@pytest.mark.parametrize("experiment", ["K = 1", "T['k'] = 0", "def g(): T.clear()\ng()"])
def test_an_experiment_after_a_demonstration_is_not_run(tmp_path, experiment):
    cells = ["K, T = 3, {'k': 4}\ndef f(): return K + T['k']", "for _ in [1]: f()", experiment]
    assert load(write_notebook(tmp_path, *cells))() == 7
    assert "follows a call of f" in notebooks.setup_errors[0]


def test_a_default_argument_is_not_a_setting(tmp_path):
    assert load(write_notebook(tmp_path, "K = 7\ndef f(k=K): return k", "f()", "K = 1"))() == 7
    assert notebooks.setup_errors == []


def test_a_local_module_is_set_up_by_another_import(tmp_path):
    (tmp_path / "setup_registry.py").write_text(TABLE)
    (tmp_path / "setup_plugin.py").write_text("from setup_registry import T\nT['k'] = 7")
    cells = ["import setup_plugin\nfrom setup_registry import T", "def f(): return T['k']"]
    assert load(write_notebook(tmp_path, *cells))() == 7
