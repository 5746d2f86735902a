"""Each metric in exact arithmetic, against hand calculation."""

from decimal import Decimal
from fractions import Fraction

import pytest

from dbscan_spec.definitions import exact
from dbscan_spec.metrics import METRICS


def create_vector(*numbers):
    return tuple(map(exact, numbers))


QUARTER = Decimal("6371008.8") * Decimal("3.14159265358979323846264338327950288") / 2


@pytest.mark.rule("distance", "manhattan", "chebyshev", "cosine", "haversine")
@pytest.mark.parametrize(
    ("name", "p", "q", "distance"),
    [
        ("euclidean", (1, 1, 1), (3, 4, -5), "7"),
        ("manhattan", (1, 1, 1), (3, 4, -5), "11"),
        ("chebyshev", (1, 1, 1), (3, 4, -5), "6"),
        ("cosine", (2, 0), (3, 4), "0.4"),
        ("cosine", (2, 0), (-3, 4), "1.6"),
        ("cosine", (2, 0), (0, 4), "1"),
        ("cosine", (1, 0), (1, 1e-40), "5e-81"),
        ("haversine", (0, 10), (90, 77), QUARTER),
        ("haversine", (0, 170), (0, -160), QUARTER / 3),
        ("haversine", (60, 0), (60, 180), QUARTER * 2 / 3),
        ("haversine", (-30, 5), (60, 5), QUARTER),
        ("haversine", (-45, 1), (-45, 91), QUARTER * 2 / 3),
        ("haversine", (20, 0), (-20, 180), QUARTER * 2),
        ("haversine", (0, 0), (0, 9e-199), QUARTER / 10**200),
    ],
)
def test_distances(name, p, q, distance):
    metric, p, q, distance = METRICS[name], create_vector(*p), create_vector(*q), Fraction(distance)
    margin = distance / 10**25
    assert abs(Fraction(metric.compute_distance(p, q)) - distance) < margin
    assert metric.compare(p, q, distance - margin) == 1
    assert metric.compare(p, q, distance + margin) == -1


@pytest.mark.rule("haversine")
@pytest.mark.parametrize(
    ("p", "q"),
    [((5, 180), (5, -180)), ((90, 0), (90, 99)), ((-90, 1), (-90, 2)), ((1, 1), (1, 721))],
)
def test_equivalent_coordinates_are_at_distance_zero(p, q):
    assert METRICS["haversine"].compare(create_vector(*p), create_vector(*q), Fraction(0)) == 0
    assert METRICS["haversine"].compare(create_vector(*p), create_vector(*q), Fraction(-1)) == 1


@pytest.mark.rule("valid-input")
@pytest.mark.parametrize(
    ("name", "point", "error"),
    [
        ("euclidean", (0,), None),
        ("cosine", (0, 1), None),
        ("cosine", (0, 0), None),
        ("haversine", (-90, 400), None),
        (
            "haversine",
            (-90.5, 0),
            "latitude -90.5 is outside -90 to 90 degrees (latitude comes first)",
        ),
        ("haversine", (0,), "haversine takes 2 coordinates, latitude then longitude, not 1"),
    ],
)
def test_point_domain_errors(name, point, error):
    assert METRICS[name].find_point_error(create_vector(*point)) == error


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_no_coordinate_is_dropped_silently(name):
    with pytest.raises(ValueError, match="zip"):
        METRICS[name].measure(create_vector(1, 2), create_vector(1))
