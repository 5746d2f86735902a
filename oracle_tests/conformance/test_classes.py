"""Tests of class interface inference. An unsupported interface is an error, never a failure."""

from functools import partial

import pytest
from sklearn.cluster import DBSCAN

from dbscan_spec import conform
from dbscan_spec.testing import conformance_test
from oracle_tests.conformance.subjects import (
    CHAIN,
    FOUR,
    PAIR,
    make_case,
    run_correct,
    run_reproduction,
)


class Estimator:
    def __init__(self, min_samples=5, eps=0.5):
        self.arguments = eps, min_samples

    def fit(self, X, y=None):
        self.labels_ = run_correct(X, *self.arguments)
        return self


class DataInConstructor:
    def __init__(self, MinPts, data, Epsilon):
        self.arguments = data, Epsilon, MinPts

    def run(self):
        self.labels = list(run_correct(*self.arguments))
        return [[0, 1]]


class ReturnsLabels(DataInConstructor):
    def run(self):
        return run_correct(*self.arguments)


@pytest.mark.parametrize(
    "cls", [DBSCAN, partial(DBSCAN, algorithm="brute"), Estimator, DataInConstructor, ReturnsLabels]
)
def test_correct_class_passes(cls):
    assert conform(cls, cases=FOUR).counts["passed"] == 4


def test_metric_and_weights_are_forwarded_or_skipped():
    # Manhattan distance separates the first two points; the third is core by its weight alone.
    special = [
        make_case("corner", [[0, 0], [0.6, 0.6]], metric="manhattan"),
        make_case("heavy", [0], weights=PAIR.points[1] * 4),
    ]
    assert conform(DBSCAN, cases=special).counts["passed"] == 2
    assert conform(Estimator, cases=special).counts["skipped"] == 2
    geographic = make_case("globe", [[50, 50], [51, 51]], metric="haversine")
    assert conform(DBSCAN, cases=geographic).counts["skipped"] == 1


def test_non_euclidean_default_metric_is_overridden():
    corner = make_case("corner", [[0, 0], [0.6, 0.6]])
    assert conform(partial(DBSCAN, metric="manhattan"), cases=corner).ok


def test_core_sample_indices_are_validated():
    class AllCore(Estimator):
        core_sample_indices_ = (0, 1, 2)

    assert conform(AllCore, cases=CHAIN, shrink=False).rules == {"core-flags": 1}


@pytest.mark.parametrize(
    ("base", "members", "cause"),
    [
        (Estimator, {"__init__": lambda self, a, b: None}, "named eps"),
        (Estimator, {"__init__": lambda self, eps, radius, min_pts: None}, "named eps"),
        (Estimator, {"__init__": lambda self, eps, neighbors: None}, "named min_pts"),
        (Estimator, {"__init__": lambda self, eps, min_pts, distance: None}, "needs distance"),
        (Estimator, {"fit": lambda self, X, y: None}, "more than the points"),
        (Estimator, {"fit": lambda self, X: [[0], [1]]}, "cannot find the labels"),
        (DataInConstructor, {"fit": lambda self: None}, "exactly one method"),
        (ReturnsLabels, {"labels": [7, 7]}, "do not agree"),
    ],
)
def test_unsupported_interface_error_includes_wrapper_template(base, members, cause):
    with pytest.raises(ValueError, match=f"(?s){cause}.*def my_dbscan"):
        conform(type("Mine", (base,), members), cases=FOUR)


def test_ambiguous_labels_on_later_case_raise_instead_of_failing():
    class ReturnsNoise(DataInConstructor):
        def run(self):
            super().run()
            return [p for p, label in enumerate(self.labels) if label == -1]

    with pytest.raises(ValueError, match="do not agree"):
        conform(ReturnsNoise, cases=FOUR)


@pytest.mark.parametrize("target", [Estimator, f"{__name__}:Estimator"])
@pytest.mark.parametrize(("option", "cause"), [("predict", "named predict"), ("updates", "steps=")])
def test_unsupported_operation_raises_instead_of_passing(target, option, cause):
    with pytest.raises(ValueError, match=cause):
        conform(target, groups="definitions", max_points=4, **{option: True})


def test_wrapper_template_runs_unmodified(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "class Mine:\n    def __init__(self, e, m): pass\n"
        "    def fit(self, X): self.labels_ = [0] * len(X)\n"
    )
    with pytest.raises(ValueError, match="cannot tell how to call Mine") as error_info:
        conform(f"{file}:Mine", cases=PAIR)
    file.write_text(file.read_text() + str(error_info.value).partition("instead:\n")[2])
    assert conform(f"{file}:my_dbscan", cases=PAIR).ok


@pytest.mark.parametrize(
    "body",
    [
        "def __init__(self, eps, min_pts): pass\n"
        "    def fit_predict(self, X): return [-1] * len(X)",
        "def __init__(self, X, eps, min_pts): self.n = len(X)\n"
        "    def fit(self): self.labels = [-1] * self.n",
    ],
    ids=["estimator", "tutorial"],
)
def test_a_failure_is_shrunk_and_reproduced(tmp_path, body):
    (tmp_path / "mine.py").write_text(f"class Mine:\n    {body}\n")
    (failure,) = conform(f"{tmp_path}/mine.py:Mine", cases=CHAIN).failures
    assert len(failure.counterexample.points) < 4
    assert run_reproduction(failure) == f"{failure.got}\n"


def test_conformance_test_calls_unsupported_class_only_once(request):
    fit_calls = []
    without_labels = type("Mine", (Estimator,), {"fit": lambda self, X: fit_calls.append(X)})
    test = conformance_test(without_labels, cases=FOUR)
    for test_case, message in [(PAIR, "def my_dbscan"), (CHAIN, "not run: cannot find the labels")]:
        with pytest.raises(pytest.fail.Exception, match=message):
            test(test_case, request)
    assert len(fit_calls) == 1
