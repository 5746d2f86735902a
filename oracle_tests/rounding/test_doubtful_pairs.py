"""Doubtful pairs and sums, clean ties and relations, against hand calculation."""

import math
from fractions import Fraction

import pytest

from dbscan_spec.definitions import Space
from dbscan_spec.floats import Precision
from dbscan_spec.metrics import METRICS, SquaredEuclidean
from dbscan_spec.rounding import (
    Accuracy,
    Formula,
    Neighbours,
    Relation,
    are_enough,
    are_related,
    decide_doubtful,
    is_clean_tie,
    is_doubtful,
    is_doubtful_sum,
)

F32, F64 = Precision.FLOAT32, Precision.FLOAT64
U = Fraction(1, 2**24)
# float32 holds this with an error of exactly 1.
ODD = 2**24 + 1
ALL_METRICS = {**METRICS, "squared": SquaredEuclidean()}


@pytest.mark.rule("clean-tie")
@pytest.mark.parametrize(
    ("name", "p", "q", "eps", "clean"),
    [
        # In float32 the limit on (ε/h)² is 2**21, between 1448² and 1449².
        ("euclidean", 1, 1449, 1448, True),
        ("euclidean", 0, 1449, 1449, False),
        ("euclidean", 0, 1449 * 64, 1449 * 64, False),
        ("euclidean", 0, 1447 * 64, 1447 * 64, True),
        ("euclidean", 0.25, 362.25, 362, True),
        ("euclidean", -0.25, 362.75, 363, False),
        ("euclidean", 0, 1, 2, False),
        ("euclidean", 0, 0, 0, True),
        ("euclidean", 0, 0.1, 0.1, False),
        ("euclidean", ODD, ODD + 1, 1, False),
        ("manhattan", 1, 2**21, 2**21 - 1, True),
        ("manhattan", 1, 2**21 + 1, 2**21, False),
        ("squared", 4, 4 + 4 * 1448, (4 * 1448) ** 2, True),
        ("squared", 0, 4 * 1449, (4 * 1449) ** 2, False),
        ("cosine", 1, -1, 2, False),
    ],
)
def test_clean_ties(name, p, q, eps, clean):
    assert is_clean_tie(Space.of([[p], [q]], eps, 1, ALL_METRICS[name]), 0, 1, F32) is clean


@pytest.mark.rule("doubtful")
@pytest.mark.parametrize("side", [-1, 1])
def test_the_edge_of_the_slack_is_doubtful(side):
    # In 4 dimensions at ε = 1 the slack is 8u, and float32 holds all of these exactly.
    def is_doubtful_at(steps):
        space = Space.of([[0, 0, 0, 0], [1 + side * steps * U, 0, 0, 0]], 1, 1)
        return is_doubtful(space, 0, 1, Accuracy(F32))

    assert is_doubtful_at(8)
    assert not is_doubtful_at(10)


@pytest.mark.rule("tolerance")
@pytest.mark.parametrize(
    ("x", "doubtful"), [(8.9, False), (9, True), (10, True), (11, True), (11.1, False)]
)
def test_the_edge_of_the_tolerance_is_doubtful(x, doubtful):
    space = Space.of([[0], [x]], 10, 1)
    assert is_doubtful(space, 0, 1, Accuracy(tolerance=Fraction(1, 10))) is doubtful


@pytest.mark.rule("cosine", "doubtful")
def test_duplicates_are_doubtful_only_if_a_formula_can_separate_them():
    assert 1 - 2 / (math.sqrt(2) * math.sqrt(2)) > 0
    twins = [[1, 1], [1, 1]]
    doubting = Accuracy(doubt_clean_ties=True)
    assert not is_doubtful(Space.of(twins, 0, 1), 0, 1, doubting)
    cosine = Space.of(twins, 0, 1, METRICS["cosine"])
    assert is_doubtful(cosine, 0, 1, Accuracy())
    assert not is_doubtful(cosine, 0, 0, Accuracy())
    wide = Accuracy(tolerance=Fraction(2))
    assert not is_doubtful(Space.of(twins, 1, 1, METRICS["cosine"]), 0, 1, wide)


@pytest.mark.rule("relations")
@pytest.mark.parametrize(
    ("which", "strict", "related"),
    [
        (Neighbours.EXACT, False, True),
        (Neighbours.EXACT, True, False),
        (Neighbours.SURE, False, False),
        (Neighbours.POSSIBLE, True, True),
        (Formula("squared", F64), False, False),
        (Formula("root", F64), False, True),
        (Formula("root", F64), True, False),
    ],
)
def test_a_relation_decides_only_doubtful_pairs(which, strict, related):
    space = Space.of([[0, 0], [0.8, 1.5], [1, 0], [2, 0]], 1.7, 1)
    relation = Relation(which, strict=strict)
    assert [are_related(space, 0, q, relation) for q in range(4)] == [True, related, True, False]
    assert decide_doubtful(space, 0, 1, relation) is related


@pytest.mark.rule("doubtful-weight")
@pytest.mark.parametrize(
    ("weights", "min_pts", "doubtful"),
    [
        ([1, 1], 2, False),
        ([0.5, 1.5], 2, True),
        # The slack is 2 weights × u × 2, and float32 holds these exactly.
        ([1, 1 + 4 * U], 2, True),
        ([1, 1 + 6 * U], 2, False),
        ([1, 1 - 4 * U], 2, True),
        ([1, 1 - 5 * U], 2, False),
        # Held with an error of u, which widens the slack to 5u.
        ([1, 1 + 5 * U], 2, True),
    ],
)
def test_doubtful_sums(weights, min_pts, doubtful):
    space = Space.of([[0], [0]], 1, min_pts, weights=weights)
    assert is_doubtful_sum(space, [0, 1], Accuracy(F32)) is doubtful


@pytest.mark.rule("doubtful-weight", "relations")
@pytest.mark.parametrize(
    ("weights", "which", "enough"),
    [
        ([0.1] * 10, Neighbours.EXACT, True),
        ([0.1] * 10, Neighbours.SURE, False),
        ([0.1] * 10, Neighbours.POSSIBLE, True),
        ([0.1] * 10, Formula("plain", F64), False),
        ([0.5, 0.5], Formula("plain", F64), True),
        ([0.5, 0.25], Neighbours.POSSIBLE, False),
    ],
)
def test_a_relation_decides_a_doubtful_sum(weights, which, enough):
    space = Space.of([[0]] * len(weights), 1, 1, weights=weights)
    assert are_enough(space, space.points, Relation(which)) is enough


@pytest.mark.parametrize("point", ["B", -1, 2, 1.0, None])
def test_a_point_must_be_a_valid_index(point):
    space = Space.of([[0], [1]], 1, 2)
    with pytest.raises(ValueError, match="is not a point"):
        are_enough(space, [point], Relation(Neighbours.EXACT))
    with pytest.raises(ValueError, match="is not a point"):
        are_related(space, 0, point, Relation(Neighbours.EXACT))
