import copy
import pickle
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from dbscan_spec import definitions
from dbscan_spec.definitions import Space, Step, exact

FIVE = [(1, 1), (1.5, 1.2), (2, 1), (3.4, 1.5), (6, 1)]
A, B, C, D, E = range(5)
# Core points 4 and 12 share the border point 8.
TWO_CLUSTERS = Space.of([[x] for x in (0, 1, 2, 4, 8, 12, 14, 15, 16, 30)], 4.5, 5)


def create_vector(*numbers):
    return tuple(map(exact, numbers))


@pytest.mark.rule("point-kinds", "core", "border", "noise")
def test_kinds():
    space = Space.of(FIVE, 1.5, 3)
    assert definitions.point_kinds(space) == [2, 2, 2, 1, 0]
    assert [p for p in space.points if definitions.is_border(space, p)] == [D]
    assert [p for p in space.points if definitions.is_noise(space, p)] == [E]
    assert definitions.point_kinds(Space.of(FIVE, 0.6, 4)) == [0] * 5
    assert definitions.point_kinds(Space.of([[0], [1]], 1, 3, weights=[2.5, 0.5])) == [2, 2]


@pytest.mark.rule("directly-reachable", "reachable", "connected")
def test_reachability_is_not_symmetric():
    space = Space.of(FIVE, 1.5, 3)
    assert definitions.is_directly_reachable(space, D, source=C)
    assert not definitions.is_directly_reachable(space, D, source=A)
    assert definitions.is_reachable(space, D, source=A)
    assert definitions.reachable_from(space, D) == set()
    assert definitions.are_connected(space, D, A)
    assert not definitions.are_connected(space, E, E)
    assert definitions.are_connected(Space.of([[0], [1]], 1, 2), 0, 1)


@pytest.mark.rule("cluster", "canonical-labels")
def test_a_shared_border_point_joins_neither_cluster_to_the_other():
    assert definitions.clusters(TWO_CLUSTERS) == [{0, 1, 2, 3, 4}, {4, 5, 6, 7, 8}]
    assert definitions.core_groups(TWO_CLUSTERS) == [{3}, {5}]
    labels = [0, 0, 0, 0, 0, 1, 1, 1, 1, -1]
    assert definitions.canonical_labels(TWO_CLUSTERS) == labels
    assert definitions.queue_labels(TWO_CLUSTERS) == labels


@pytest.mark.rule("queue-algorithm")
def test_every_step_of_the_queue():
    space = Space.of([[0], [1], [2], [3], [9]], 1, 3)
    assert list(definitions.queue_steps(space)) == [
        Step("mark-noise", 0, -1),
        Step("start", 1, 0, (0, 2)),
        Step("attach", 0, 0, (2,)),
        Step("expand", 2, 0, (3,)),
        Step("attach", 3, 0, ()),
        Step("mark-noise", 4, -1),
    ]


@pytest.mark.rule("predict")
@pytest.mark.parametrize(
    ("x", "by_core", "by_any"),
    [(8, 0, 0), (8.5, 1, 0), (16.5, 1, 1), (17, -1, 1), (29, -1, -1), (99, -1, -1)],
)
def test_predict(x, by_core, by_any):
    assert definitions.predict(TWO_CLUSTERS, create_vector(x)) == by_core
    assert definitions.predict(TWO_CLUSTERS, create_vector(x), "any") == by_any


@pytest.mark.rule("k-distance")
def test_the_kth_neighbour_counts_the_point_itself():
    assert [definitions.kth_neighbour(Space.of(FIVE, 1, k), D) for k in (1, 2, 5, 6)] == [
        D,
        C,
        E,
        None,
    ]
    weighted = Space.of([[0], [1], [2]], 1, 2, weights=[0.5, 0.5, 1])
    assert definitions.kth_neighbour(weighted, 0) == 2


def test_the_literal_functions_report_an_oversized_input():
    assert len(Space.of([[0]] * 500, 1, 1).points) == 500
    message = (
        "501 points are too many for the literal definitions, which stop at 500; "
        "dbscan_spec.cluster gives the same answers at size"
    )
    with pytest.raises(ValueError, match=f"^{re.escape(message)}$"):
        definitions.is_core(Space.of([[0]] * 501, 1, 1), 0)


@pytest.mark.rule("numbers")
@pytest.mark.parametrize(
    ("number", "meaning"),
    [
        (0.1, Fraction(1, 10)),
        (np.float32(0.1), Fraction("0.10000000149011612")),
        (2**60 + 1, Fraction(2**60 + 1)),
        (Decimal("0.1000000000000000000001"), Fraction(10**21 + 1, 10**22)),
        (Fraction(1, 3), Fraction(1, 3)),
    ],
)
def test_exact_value_of_each_number_type(number, meaning):
    assert exact(number) == meaning


@pytest.mark.rule("numbers")
def test_a_copy_keeps_the_source_float():
    for meaning in (copy.deepcopy(exact(0.1)), pickle.loads(pickle.dumps(exact(0.1)))):
        assert (meaning, meaning.source) == (Fraction(1, 10), 0.1)


@pytest.mark.rule("numbers")
@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="needs a float longer than float64")
def test_a_long_double_means_its_binary_value():
    assert exact(np.longdouble(1) + 2.0**-60) == 1 + Fraction(1, 2**60)


@pytest.mark.rule("distance")
def test_a_distance_is_below_at_or_above_a_radius():
    space = Space.of([(1, 1, 1), (3, 4, -5), (1, 1, 1)], 1, 1)
    radii = create_vector(-8, -0.5, 0, 0.5, 7, 7.1)
    assert [space.compare(0, 1, radius) for radius in radii] == [1, 1, 1, 1, 0, -1]
    for twin in (0, 2):
        assert [space.compare(0, twin, radius) for radius in radii] == [1, 1, 0, -1, -1, -1]
    with pytest.raises(ValueError, match="zip"):
        Space.of([(1, 1), (1,)], 1, 1).compare(0, 1, Fraction(1))
