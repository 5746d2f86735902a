import re
from decimal import Decimal

import numpy as np
import pytest

from dbscan_spec import check
from dbscan_spec.verdict import DIALECTS, Explanation, iter_dialect_combinations, parse_dialects

# Each answer is wrong as DBSCAN, and right under exactly the dialects named.
ANSWERS = {
    "excludes-self": ([[0], [1], [7], [8], [8.5]], 2.5, 2, [-1, -1, 0, 0, 0]),
    "counts-self-twice": ([[0], [1], [7]], 1.5, 3, [0, 0, -1]),
    "strict-eps": ([[0], [2], [7], [8]], 2, 2, [-1, -1, 0, 0]),
    "squared-eps": ([[0], [3], [10], [11]], 4, 2, [-1, -1, 0, 0]),
    "no-borders": ([[0], [1], [2]], 1.5, 3, [-1, 0, -1]),
    "collapses-duplicates": ([[0], [-0.0], [7], [8]], 1.5, 2, [-1, -1, 0, 0]),
    "first-two-axes": ([[0, 0, 0], [0, 1, 9], [0, 7, 0]], 1.5, 2, [0, 0, -1]),
    "drops-small-clusters": (
        [[-18], [-12], [-9], [0], [9], [12], [18]],
        9.5,
        4,
        [0] * 4 + [-1] * 3,
    ),
    "optional-borders": (
        [[10 * k + step] for k in range(3) for step in range(3)],
        1.5,
        3,
        [-1, 0, 0, -1, 1, 1, -1, 2, 2],
    ),
    "excludes-self,no-borders": ([[0], [1], [2]], 1.5, 2, [-1, 0, -1]),
    "excludes-self,strict-eps,no-borders": (
        [[0], [1], [2.5], [9], [11], [13]],
        2,
        2,
        [-1, 0] + [-1] * 4,
    ),
}


def test_every_dialect_has_an_answer_here():
    assert set(DIALECTS) <= set(ANSWERS)


@pytest.mark.parametrize("dialects", ANSWERS)
def test_a_dialect_is_diagnosed_and_then_accepted(dialects):
    points, eps, min_pts, labels = ANSWERS[dialects]
    verdict = check(points, labels, eps, min_pts)
    assert (verdict.status, verdict.diagnosis) == ("violates", dialects.split(","))
    assert verdict.to_json()["options"] == f"--dialects {dialects}"
    assert check(points, labels, eps, min_pts, dialects=dialects).status == "exact"


def test_the_note_gives_the_option_and_its_meaning():
    points, eps, min_pts, labels = ANSWERS["excludes-self,no-borders"]
    (note,) = check(points, labels, eps, min_pts).notes()
    assert "--dialects excludes-self,no-borders " in note
    assert DIALECTS["excludes-self"].meaning in note
    assert DIALECTS["no-borders"].meaning in note


def test_a_diagnosis_adds_to_the_dialects_declared():
    points, eps, min_pts, labels = ANSWERS["excludes-self,no-borders"]
    verdict = check(points, labels, eps, min_pts, dialects=["no-borders"])
    assert verdict.diagnosis == ["excludes-self"]
    assert verdict.to_json()["options"] == "--dialects no-borders,excludes-self"
    assert "--dialects no-borders,excludes-self " in verdict.notes()[0]


def test_the_standard_answer_is_wrong_under_a_dialect():
    both = ["no-borders", "excludes-self"]
    first = check([[0], [1], [2]], [0, 0, -1], 1.5, 2, dialects=both).violations[0]
    assert (first.rule, first.points) == ("member-reachable", (0,))
    assert "is not core (2 neighbours" in first.message
    assert "min_pts = 2, under excludes-self and no-borders" in first.message
    passed = check([[0], [1], [2]], [-1, 0, -1], 1.5, 2, dialects=both)
    assert passed.headline.endswith("result of DBSCAN under excludes-self and no-borders")


def test_strict_eps_is_preferred_where_it_fits():
    assert check([[0], [1]], [-1, -1], 1, 2).diagnosis == ["strict-eps"]


@pytest.mark.parametrize(
    ("dialects", "points", "eps", "min_pts", "labels"),
    [
        ("strict-eps", [[0], [0]], 0, 1, [-1, -1]),
        ("counts-self-twice", [[0], [9]], 1, 1, [0, 1]),
        ("counts-self-twice", [[0], [9]], 1, 2, [0, 1]),
        ("collapses-duplicates", [[Decimal("0.1")], [0.1], [5], [5.5]], 1, 2, [-1, -1, 0, 0]),
        ("collapses-duplicates", [[0, 1], [1, 0], [0, 1]], 2, 2, [0, 0, 0]),
        ("first-two-axes,collapses-duplicates", [[0, 0, 0], [0, 0, 1]], 2, 2, [-1, -1]),
        ("collapses-duplicates", [], 1, 1, []),
        ("collapses-duplicates", [[0], [5], [5]], 1, 2, [-1, -1, -1]),
        ("squared-eps", [[0], [2]], 4, 2, [0, 0]),
        ("squared-eps,strict-eps", [[0], [2]], 4, 2, [-1, -1]),
    ],
)
def test_dialect_edge_cases(dialects, points, eps, min_pts, labels):
    assert check(points, labels, eps, min_pts, dialects=dialects).status == "exact"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialects": "strict"}, "'strict' is not a dialect: choose from excludes-self, counts-"),
        ({"dialects": 3}, "3 is not a dialect"),
        ({"dialects": [["strict-eps"]]}, "['strict-eps'] is not a dialect"),
        ({"dialects": "excludes-self", "weights": [1, 1]}, "needs points without weights"),
        ({"dialects": "squared-eps", "metric": "cosine"}, "needs the Euclidean metric"),
    ],
)
def test_an_inapplicable_dialect_is_rejected(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        check([[0, 0, 1], [1, 1, 1]], [0, 0], 1, 2, **options)


def test_contradictory_dialects_are_never_combined():
    with pytest.raises(
        ValueError, match=r"^excludes-self and counts-self-twice contradict each other$"
    ):
        parse_dialects("counts-self-twice, excludes-self")
    # Of 1 + 9 + 36 + 84 sets, 1 + 7 hold each of the two pairs of opposites.
    assert len(list(iter_dialect_combinations())) == 114
    assert len(list(iter_dialect_combinations(("excludes-self",), max_size=1))) == 1 + 7
    assert parse_dialects(None) == ()


@pytest.mark.parametrize(
    ("labels", "noise_label", "option"),
    [
        ([1, 1, 0, 0], -1, "--noise-label 0"),
        ([1, 1, -1, -1], 0, "--noise-label -1"),
        ([1, 1, 5, 5], -1, "--noise-label 5"),
        (["a", "a", "no cluster", "no cluster"], -1, "--noise-label 'no cluster'"),
    ],
)
def test_a_wrong_noise_label_is_diagnosed(labels, noise_label, option):
    verdict = check([[0], [1], [5], [9]], labels, 1.5, 2, noise_label=noise_label)
    assert verdict.to_json()["options"] == option
    assert option in str(verdict)
    assert verdict.diagnosis == []


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 0, 4, 4], [1, 1, 0, -1]])
def test_clustered_noise_is_not_diagnosed_as_a_noise_label(labels):
    assert check([[0], [1], [5], [9]], labels, 1.5, 2).explanation is None


def test_a_noise_label_and_a_dialect_are_found_together():
    points, eps, min_pts, labels = ANSWERS["excludes-self"]
    verdict = check([*points, [50]], np.array([*labels, -1]) + 1, eps, min_pts)
    assert verdict.explanation == Explanation(("excludes-self",), noise_label=0)
    assert verdict.explanation.options() == "--dialects excludes-self --noise-label 0"


def test_a_wrong_precision_is_diagnosed():
    # float32 holds 2**24 + 1 as 2**24.
    points, labels = [[2**24], [2**24 + 1], [0], [1]], [0, 0, -1, -1]
    assert check(points, labels, 0.5, 2).explanation.options() == "--precision float32"
    near = check([*points, [50], [50.52]], [*labels, 1, 1], 0.5, 2, tolerance=0.1)
    assert near.explanation == Explanation(precision="float32")
    assert check([[1e39], [0]], [0, 0], 1, 1).explanation is None
    # As float32, this distance and this ε are the same number.
    assert check([[0], [2.20000005]], [0, 0], 2.2, 1).explanation.precision == "float32"
    # Too far for float32 to explain, though only just.
    assert check([[0], [1.0001]], [0, 0], 1, 1).explanation is None
    # 0.3f - 0.2f is above this ε as float32, and the exact distance is below it.
    assert check([[0.2], [0.3]], [0, 1], 0.100000001, 1).explanation.precision == "float32"


def test_weighted_labels_are_diagnosed():
    points, weights = [[100 * k] for k in range(1, 31)] + [[0], [1]], [0.5] * 30 + [2, 0]
    verdict = check(points, [-1] * 30 + [0, -1], 1, 2, weights=weights)
    assert verdict.diagnosis == ["strict-eps"]


def test_the_optional_borders_note_warns_of_a_bug():
    points, eps, min_pts, labels = ANSWERS["optional-borders"]
    assert "it is a bug" in str(check(points, labels, eps, min_pts))
