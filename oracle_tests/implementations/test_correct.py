"""Every correct DBSCAN passes the suite."""

import os

import pytest

from dbscan_spec.metrics import METRIC_NAMES
from oracle_tests.implementations.catches import find_first_failure, get_suite_cases
from oracle_tests.implementations.correct import CORRECT, SQUARED_DISTANCE_DBSCAN, run_scikit_learn

# The whole suite takes some minutes.
RUN_WHOLE_SUITE = bool(os.environ.get("WHOLE_SUITE"))
MAX_POINTS = 20_000 if RUN_WHOLE_SUITE else 30


def filter_by_size(max_points, cases):
    return [case for case in cases if len(case.points) <= max_points]


@pytest.mark.slow
@pytest.mark.rule("clean-tie", "border")
@pytest.mark.parametrize("name", CORRECT)
def test_correct_implementation_passes(name):
    assert find_first_failure(CORRECT[name], filter_by_size(MAX_POINTS, get_suite_cases())) is None


def test_a_ball_tree_passes_the_larger_ties():
    ties = [
        case for case in get_suite_cases() if case.group == "ties" and len(case.points) > MAX_POINTS
    ]
    assert (
        find_first_failure(
            CORRECT["ball tree with the smallest leaves"], filter_by_size(3000, ties)
        )
        is None
    )


@pytest.mark.slow
@pytest.mark.rule("doubtful")
def test_float32_arithmetic_passes_the_float32_suite():
    assert (
        find_first_failure(
            SQUARED_DISTANCE_DBSCAN,
            filter_by_size(300, get_suite_cases(precision="float32")),
            "float32",
        )
        is None
    )


@pytest.mark.slow
@pytest.mark.rule("manhattan", "chebyshev", "cosine", "haversine", "precomputed", "weights")
@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_scikit_learn_passes(metric):
    cases = filter_by_size(MAX_POINTS, get_suite_cases(metric, weighted=True))
    assert find_first_failure(run_scikit_learn, cases[:: 1 if RUN_WHOLE_SUITE else 5]) is None
