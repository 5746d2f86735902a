"""``conform --data``."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from dbscan_spec import conform
from oracle_tests.conformance.stateful import inject_fault, run_dbscan
from oracle_tests.conformance.subjects import run_correct

CORRECT = "oracle_tests.conformance.subjects:run_correct"
LINE = np.arange(40.0)[:, None] * 0.75


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.setenv("PYTHONPATH", str(root), prepend=os.pathsep)


def record_calls(**options):
    seen = []
    conform(lambda *given, **more: seen.append((*given, more)) or [], shrink=False, **options)
    return seen


def test_the_points_are_run_as_given_and_shuffled():
    given, shuffled, *_ = record_calls(data=LINE, eps=1, min_pts=2, data_weights=LINE[:, 0])
    assert (given[0].tolist(), *given[1:3]) == (LINE.tolist(), 1, 2)
    assert shuffled[0].tolist() != sorted(shuffled[0].tolist()) == LINE.tolist()
    assert shuffled[3]["weights"].tolist() == shuffled[0][:, 0].tolist()


def test_the_metric_units_and_precision_come_from_the_data():
    points, eps, _, more = record_calls(
        data=[[np.pi / 4, -np.pi]], eps="2km", min_pts=2, angles="radians"
    )[0]
    assert (points.tolist(), eps, more) == ([[45, -180]], 2000, {"metric": "haversine"})
    assert record_calls(data=LINE.astype("float32"), eps=1, min_pts=2)[0][0].dtype == "float32"


def test_predictions_and_updates_also_run_on_the_data():
    options = {"data": LINE, "eps": 1, "min_pts": 2, "predict": True, "updates": True}
    assert conform(run_dbscan, **options).counts == {"passed": 4}
    report = conform(inject_fault("never-splits"), shrink=False, **options)
    assert [o.case.id for o in report.outcomes if o.fault] == ["data/updates"]


def test_a_file_is_read_as_cluster_reads_it(run):
    line = f"conform {CORRECT} --data a.csv --eps 1 --min-pts 2 --columns x --decimal comma --json"
    result = run(line, a_csv="x;y\n0,5;7\n1,25;90\n")
    assert result.exit_code == 0
    assert [c["id"] for c in json.loads(result.stdout)["cases"]] == ["data/given", "data/shuffled"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--eps 1", "only with --data"),
        ("--columns x", "only with --data"),
        ("--data five.csv --eps 1", "--min-pts"),
        ("--data absent.csv --eps 1 --min-pts 2", "absent.csv"),
        ("--data five.csv --eps 1 --min-pts 2 --groups ties", "groups"),
        ("--data five.csv --eps 1 --min-pts 2 --junit five.csv", "five.csv"),
    ],
)
def test_a_bad_option_is_named(run, options, cause):
    result = run(f"conform {CORRECT} {options}")
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": [[0, np.inf], [np.inf, 0]], "metric": "precomputed"}, "dense matrix"),
        ({"data": np.empty((0, 2))}, "no points"),
        ({"data": LINE, "metric": "canberra"}, "choose a metric"),
        ({}, "only with data"),
    ],
)
def test_data_that_no_case_can_represent_is_rejected(options, cause):
    with pytest.raises(ValueError, match=cause):
        conform(run_correct, eps=1, min_pts=2, **options)
