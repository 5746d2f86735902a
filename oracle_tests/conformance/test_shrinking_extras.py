"""Failures of predictions, of updates and on a user's data are shrunk, saved and reproduced."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.case import deserialize_case
from dbscan_spec.conformance.runners.protocols import format_json_request
from oracle_tests.conformance import stateful
from oracle_tests.conformance.stateful import (
    UnlimitedRangeModel,
    inject_fault,
    list_operation_cases,
    run_without_splitting,
)
from oracle_tests.conformance.subjects import run_correct, run_reproduction
from oracle_tests.spec.test_data import load_validator


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)


def get_replayable_failure(target, **options):
    """Return the only failure, after asserting that its saved case is valid and fails again."""
    report = conform(target, **options)
    data = json.loads(json.dumps(report.to_json()))
    load_validator("report").validate(data)
    (saved,) = (failure["counterexample"] for failure in data["failures"])
    load_validator("case").validate(saved)
    load_validator("request").validate(json.loads(format_json_request(deserialize_case(saved))))
    assert conform(target, cases=deserialize_case(saved), shrink=False).exit_code == 1
    return report.failures[0]


def find_case(operation, name, metric="euclidean"):
    return [case for case in list_operation_cases(operation, metric) if name in case.id][-1]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_wrong_prediction_shrinks_to_a_fitted_point_and_a_new_one(metric):
    failure = get_replayable_failure(
        inject_fault("no-limit"), cases=find_case("predict", "in-reach", metric)
    )
    example = failure.counterexample
    assert (len(example.points), len(example.new_points)) == (1, 1)
    assert [violation.rule for violation in failure.violations] == ["valid-prediction"]


def test_the_reproduction_of_a_class_predicts():
    failure = get_replayable_failure(UnlimitedRangeModel, cases=find_case("predict", "in-reach"))
    assert run_reproduction(failure).split() == ["[0]", "[0]"]


@pytest.mark.parametrize("is_program", [False, True])
def test_a_missed_split_shrinks_to_a_bridge_between_two_points(is_program):
    target = (
        [sys.executable, stateful.__file__, "never-splits"] if is_program else run_without_splitting
    )
    failure = get_replayable_failure(target, cases=find_case("updates", "splits-many-ways"))
    example = failure.counterexample
    assert [(action, len(rows)) for action, rows in example.steps] == [("insert", 3), ("delete", 1)]
    assert set(failure.violations[0].points) == set(example.get_labelled_rows())
    assert "[0 0]" in run_reproduction(failure).replace(",", "")


def test_steps_that_a_bug_does_not_need_are_dropped():
    def label_all_noise(points, eps, min_pts, **steps):
        return np.full(len(stateful.run_dbscan(points, eps, min_pts, **steps)["labels"]), -1)

    assert (
        get_replayable_failure(
            label_all_noise, cases=find_case("updates", "undone")
        ).counterexample.steps
        is None
    )


def test_data_is_shrunk_to_the_two_points_that_a_fault_needs():
    points = np.random.default_rng(0).random((3000, 2)) * 1000
    needed = points[[123, 2876]]

    def fail_on_two_points(input_points, eps, min_pts):
        if np.isin(needed, input_points).all():
            raise KeyError("both")
        return (
            run_correct(input_points, eps, min_pts)
            if len(input_points) < 200
            else [-1] * len(input_points)
        )

    failure = get_replayable_failure(fail_on_two_points, data=points, eps=0.01, min_pts=5)
    assert sorted(failure.counterexample.points.tolist()) == sorted(needed.tolist())
    assert "remain in 2 points" in str(failure)


def test_an_example_keeps_nothing_of_the_data_that_it_does_not_need():
    pandas = pytest.importorskip("pandas")
    people = pandas.DataFrame({"name": ["Ann", "Bob", "Cy"], "pay": [5123.25, 5123.75, 9876.5]})
    failure = get_replayable_failure(
        lambda points, *_: [-1] * len(points), data=people, eps=3, min_pts=2
    )
    text = str(failure) + json.dumps(failure.to_json())
    assert "keeps none" in text
    assert not any(word in text for word in ("Ann", "pay", "512", "987"))
