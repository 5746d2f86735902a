"""Applying the remedy that an undecided verdict prints gives a definite verdict."""

import re

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs

from dbscan_spec import check, cluster

pytestmark = pytest.mark.rule("status", "doubtful-weight")


def apply_remedy(verdict, arguments):
    (advice,) = (note for note in verdict.notes() if "run again" in note)
    arguments = dict(arguments)
    if eps := re.search(r"ε = (\S+?)[:,]", advice):
        arguments["eps"] = eps[1]
    if "rounded to whole numbers" in advice:
        scale = re.search(r"multiplied by (\d+)", advice)
        arguments["weights"] = np.rint(
            np.array(arguments["weights"]) * int(scale[1] if scale else 1)
        )
    if min_pts := re.search(r"min_pts = (\d+)", advice):
        arguments["min_pts"] = int(min_pts[1])
    if "in float64" in advice:
        arguments["precision"] = "float64"
    return arguments


def create_arguments(points, eps, min_pts, **options):
    return {"points": points, "eps": eps, "min_pts": min_pts, **options}


#: At ε = 0.30001, the last point would be a neighbour in one direction only.
ASYMMETRIC = [[0, 0.3, 0.300005], [0.30000000000000004, 0, 9], [5, 9, 0]]
#: The arguments of ``check``, and the expected fields of the remedy.
UNDECIDED = {
    "pair": (create_arguments([[0], [0.1]], 0.1, 2), {"eps"}),
    "sum": (create_arguments([[0], [0]], 1, 1, weights=[0.5, 0.5]), {"weight_scale"}),
    "thirds": (create_arguments([[0]] * 3, 1, 1, weights=[1 / 3] * 3), {"weight_scale"}),
    "float32 sum": (
        create_arguments([[0], [0]], 1, 1, weights=np.float32([0.4, 0.6])),
        {"weight_scale"},
    ),
    "sum at 0": (create_arguments([[0], [0]], 0, 1, weights=[0.5, 0.5]), {"weight_scale"}),
    "both": (create_arguments([[0], [0.1]], 0.1, 1, weights=[0.5, 0.5]), {"eps", "weight_scale"}),
    "pair with weights": (create_arguments([[0], [0.1]], 0.1, 1, weights=[0.7, 0.7]), {"eps"}),
    "unit": (create_arguments([[0, 180], [0, -180]], "0km", 2, angles="degrees"), {"eps"}),
    "matrix": (create_arguments(ASYMMETRIC, 0.3, 1, metric="precomputed"), {"eps"}),
    "one way": (create_arguments([[0, 0.3], [np.inf, 0]], 0.3, 2, metric="precomputed"), {"eps"}),
    "root": (create_arguments([[0, 0], [0.1, 0.1]], "sqrt(0.02)", 2), {"eps"}),
    "float32": (create_arguments(np.float32([[0], [0.1]]), 0.1, 2), {"eps"}),
    "coarse": (
        create_arguments([[1e8 + 1], [1e8 + 2], [1e8 + 3]], 1, 1, precision="float32"),
        {"precision"},
    ),
    "coarse tie": (
        create_arguments([[1e8], [1e8 + 0.1], [1e8 + 0.2]], 0.1, 1, precision="float32"),
        {"precision", "eps"},
    ),
}


def collect_statuses(arguments):
    n = len(arguments["points"])
    answers = [[-1] * n, [0] * n, list(range(n)), [0] * (n - 1) + [1]]
    return [check(labels=labels, **arguments) for labels in answers]


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "parts"), UNDECIDED.values(), ids=UNDECIDED)
def test_the_remedy_makes_every_status_exact_or_violates(arguments, parts):
    verdict = next(each for each in collect_statuses(arguments) if each.status == "undecided")
    assert {part for part, value in verdict.to_json()["remedy"].items() if value} == parts
    assert (verdict.safe_eps is not None) == (parts == {"eps"})
    assert ("doubt is in sums" in str(verdict)) == (parts == {"weight_scale"})
    assert {each.status for each in collect_statuses(apply_remedy(verdict, arguments))} == {
        "exact",
        "violates",
    }


@pytest.mark.slow
def test_scikit_learn_with_weights_in_tenths():
    def check_scikit_learn(points, eps, min_pts, weights):
        labels = DBSCAN(eps, min_samples=min_pts).fit_predict(points, sample_weight=weights)
        return check(points, labels, eps, min_pts, weights=weights)

    undecided = 0
    for seed in range(8):
        weights = np.random.default_rng(seed).integers(1, 10, 2000) / 10
        arguments = create_arguments(
            make_blobs(2000, random_state=seed)[0], 0.3, 2, weights=weights
        )
        verdict = check_scikit_learn(**arguments)
        assert verdict.status != "violates"
        if verdict.status == "undecided":
            undecided += 1
            again = apply_remedy(verdict, arguments)
            assert (again["eps"], again["min_pts"]) == (0.3, 20)
            assert check_scikit_learn(**again).status == "exact"
            assert np.array_equal(cluster(**again).labels, cluster(**arguments).labels)
    assert undecided


def test_remedy_is_none_if_no_factor_makes_the_weights_integers():
    verdict = check([[0], [0], [9]], [-1] * 3, 1, 1, weights=[0.5, 0.5, 2**-0.5 / 1000])
    assert (verdict.status, verdict.remedy, verdict.safe_eps) == ("undecided", None, None)
    assert "doubt is in sums" in str(verdict)
    assert "run again" not in str(verdict)


@pytest.mark.rule("clean-tie")
def test_the_note_on_ties_names_the_comparison_operator():
    line = create_arguments([[0], [1], [5]], 1, 2)
    strict = check(labels=[0, 0, -1], dialects="strict-eps", **line)
    assert "≤ instead of <" in str(strict)
    assert "< instead of ≤" not in str(strict)
    assert "closer than ε" in strict.violations[0].message
    assert "< instead of ≤" in str(check(labels=[-1] * 3, **line))


def test_no_eps_is_suggested_at_which_the_diagonal_is_invalid():
    matrix = [[0.009999999999, 1], [np.inf, 0]]
    verdict = check(matrix, [-1, -1], 1, 2, metric="precomputed")
    assert (verdict.status, verdict.remedy) == ("undecided", None)
