"""Hypothesis strategies for testing a DBSCAN implementation. They require the ``testing`` extra.

Random points are almost never exactly ε apart, and rarely form a border point that two clusters
share, yet most bugs involve these cases. :func:`examples` constructs them deliberately.

>>> from hypothesis import given, settings
>>> from sklearn.cluster import DBSCAN
>>> from dbscan_spec import check
>>> from dbscan_spec.strategies import examples
>>> @settings(deadline=None)  # One call may be slow, while check() loads the engine.
... @given(examples(dimensions=2))
... def test_my_dbscan(example):
...     model = DBSCAN(example.eps, min_samples=example.min_pts, algorithm="kd_tree")
...     assert check(labels=model.fit_predict(example.points), **example.arguments)
>>> test_my_dbscan()
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbscan_spec.metrics import DEFAULT_METRIC, Metric, lookup_metric
from dbscan_spec.metrics.haversine import EARTH_RADIUS

try:
    from hypothesis import assume
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError("this module needs Hypothesis: pip install hypothesis") from error

__all__ = ["Example", "examples"]

# Points are drawn on an integer lattice, with an integer radius. One of the _map_to_* functions
# then converts them to the input of the metric.
type _Lattice = list[list[int]]
type _RowsAndEps = tuple[list[list[float]], float]
type _LatticeMapper = Callable[[st.DrawFn, _Lattice, int, bool], _RowsAndEps]


@dataclass(frozen=True)
class Example:
    """One input for DBSCAN. Its ``repr`` is a Python expression that reconstructs it.

    Parameters
    ----------
    rows : list of list of float
        The coordinates or, for the ``precomputed`` metric, the distance matrix.
    eps : float
        The neighbourhood radius ε. For the haversine metric it is in metres.
    min_pts : int
        The minimum number of neighbours of a core point, including the point itself.
    metric : str, default="euclidean"
        The name of the metric.
    weights : list of float, optional
        The weight of each point.
    """

    rows: list[list[float]]
    eps: float
    min_pts: int
    metric: str = DEFAULT_METRIC.name
    weights: list[float] | None = None

    @property
    def points(self) -> NDArray[np.float64]:
        """A new array of ``rows``, which the implementation under test may modify."""
        return np.array(self.rows, np.float64)

    @property
    def arguments(self) -> dict[str, Any]:
        """The input as keyword arguments of ``cluster``, ``check`` and ``compare``."""
        metric = lookup_metric(self.metric)
        return {
            "points": self.points,
            "eps": f"{self.eps}{metric.unit}" if metric.unit else self.eps,
            "min_pts": self.min_pts,
            "metric": self.metric,
            "weights": self.weights,
        } | ({"angles": metric.angles} if metric.angles else {})


def _draw_step(draw: st.DrawFn, axis_count: int, radius: int) -> list[int]:
    """Draw the offset between two points: zero, small, exactly ``radius`` or far beyond it."""
    kind = draw(st.sampled_from(("tie", "near", "duplicate", "far")))
    if kind == "near":
        return [draw(st.integers(-radius, radius)) for _ in range(axis_count)]
    lengths = {"tie": [radius], "duplicate": [0], "far": [3 * radius]}[kind]
    if kind == "tie" and radius == 5 and axis_count > 1 and draw(st.booleans()):
        lengths = [3, 4]  # A diagonal tie.
    first_axis = draw(st.integers(0, axis_count - 1))
    sign = draw(st.sampled_from((1, -1)))
    step = [0] * axis_count
    for k, length in enumerate(lengths):
        step[(first_axis + k) % axis_count] = sign * length
    return step


def _draw_shared_border(draw: st.DrawFn, axis_count: int, radius: int, min_pts: int) -> _Lattice:
    """Draw a border point between two core points that have exactly ``min_pts`` neighbours."""
    far_offsets = st.integers(radius + 1, 2 * radius)
    offsets = [0, radius, -radius]
    offsets += [sign * draw(far_offsets) for sign in (1, -1) for _ in range(min_pts - 2)]
    axis = draw(st.integers(0, axis_count - 1))
    return [[x if k == axis else 0 for k in range(axis_count)] for x in offsets]


def _draw_lattice(
    draw: st.DrawFn, axis_count: int, radius: int, max_points: int
) -> tuple[_Lattice, int]:
    """Draw up to ``max_points`` lattice points in random order, and a value of min_pts."""
    if max_points >= 7 and draw(st.booleans()):
        min_pts = draw(st.integers(4, min(5, (max_points + 1) // 2)))
        points = _draw_shared_border(draw, axis_count, radius, min_pts)
    else:
        min_pts = draw(st.integers(1, min(5, max_points + 1)))
        points = [[0] * axis_count]
    for _ in range(draw(st.integers(0, max_points - len(points)))):
        start = points[-1] if draw(st.booleans()) else draw(st.sampled_from(points))
        points.append(
            [x + dx for x, dx in zip(start, _draw_step(draw, axis_count, radius), strict=True)]
        )
    return draw(st.permutations(points)), min_pts


def _draw_spacing(draw: st.DrawFn, doubtful: bool) -> Fraction:
    """Draw the lattice spacing: a power of two for clean ties, or a decimal for doubtful ones."""
    units = ("0.1", "0.3", "0.07", "1.1") if doubtful else ("1", "0.5", "0.125", "64")
    return Fraction(draw(st.sampled_from(units)))


def _map_to_coordinates(
    draw: st.DrawFn, lattice: _Lattice, radius: int, doubtful: bool
) -> _RowsAndEps:
    """Scale and translate ``lattice``, for a norm."""
    unit = _draw_spacing(draw, doubtful)
    offset = draw(st.sampled_from((0, 7, -13, 1000)))
    return [[float((x + offset) * unit) for x in p] for p in lattice], float(radius * unit)


def _map_to_distance_matrix(
    draw: st.DrawFn, lattice: _Lattice, radius: int, doubtful: bool
) -> _RowsAndEps:
    """Convert ``lattice`` to a scaled matrix of Manhattan distances."""
    unit = _draw_spacing(draw, doubtful)
    points = np.array(lattice)
    steps = np.abs(points[:, None] - points).sum(axis=2).tolist()
    return [[float(k * unit) for k in row] for row in steps], float(radius * unit)


def _map_to_directions(
    draw: st.DrawFn, lattice: _Lattice, radius: int, doubtful: bool
) -> _RowsAndEps:
    """Convert ``lattice`` to vectors from the origin to a plane; some are scaled or negated."""
    height = radius * draw(st.sampled_from((40, 8, 1)))
    choices = draw(st.sampled_from(((1,), (1, 2, 3, 10), (1, 2, -1))))
    lengths = [draw(st.sampled_from(choices)) for _ in lattice]
    rows = [[float(k * x) for x in (*p, height)] for p, k in zip(lattice, lengths, strict=True)]
    return rows, round(1 - height / math.hypot(height, 1.01 * radius), 7)


def _map_to_sphere(draw: st.DrawFn, lattice: _Lattice, radius: int, doubtful: bool) -> _RowsAndEps:
    """Project ``lattice`` from a tangent plane to the globe, even at a pole or the antimeridian."""
    lat, lon = np.radians(draw(st.sampled_from(((0, 0), (60, 25), (-17, 180), (90, 0)))))
    metres = draw(st.sampled_from((100, 100_000)))
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), 0])
    plane = np.array([np.cross(up, east), east]) * metres / float(EARTH_RADIUS)
    x, y, z = (up + np.array(lattice) @ plane).T
    degrees = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T
    return degrees.round(6).tolist(), float(radius * metres + metres // 100)


def _select_lattice_mapper(metric: Metric) -> _LatticeMapper:
    if metric.is_precomputed:
        return _map_to_distance_matrix
    if metric.is_geographic:
        return _map_to_sphere
    return _map_to_directions if metric.compares_directions else _map_to_coordinates


def _adjust_eps_to_distances(
    metric: Metric, rows: list[list[float]], eps: float, doubtful: bool
) -> float:
    """Return ε for a metric that has no clean ties.

    If ``doubtful``, return the pairwise distance that is nearest to ``eps``. Otherwise return
    ``eps``, and reject the example if any distance is within rounding error of it.
    """
    pairs = combinations(rows, 2)
    distances = (metric.evaluate_in_floats(metric.forms[-1], p, q, eps, float)[0] for p, q in pairs)
    nonzero_distances = (distance for distance in distances if distance > eps / 100)
    nearest = min(nonzero_distances, key=lambda distance: abs(distance - eps), default=2 * eps)
    assume(doubtful or not math.isclose(nearest, eps, rel_tol=1e-6))
    return nearest if doubtful else eps


def examples(
    metric: str = DEFAULT_METRIC.name,
    *,
    dimensions: int | None = None,
    max_points: int = 16,
    weighted: bool = False,
    doubtful: bool = False,
) -> st.SearchStrategy[Example]:
    """Return a strategy for small inputs with ties, duplicates and shared border points.

    Every example has at least one point and ε > 0, so every implementation must accept it. A
    failing example shrinks towards a few points with small integer coordinates.

    Parameters
    ----------
    metric : str, default="euclidean"
        The name of a metric that ``cluster`` compares exactly, or ``"precomputed"``. Cosine and
        haversine examples have distances close to ε instead of exact ties.
    dimensions : int, optional
        The number of coordinates of each point. By default it varies, up to 4.
    max_points : int, default=16
        The maximum number of points. A shared border point requires at least 7.
    weighted : bool, default=False
        Whether the points have weights. Some weights may be 0, but never all.
    doubtful : bool, default=False
        If false, no pair is :rule:`doubtful` in float64, so the status of a correct
        implementation is ``exact``. If true, ties and weights use numbers that float64 must
        round; the status may then be ``undecided``, so assert that it is not ``violates``.
        A tie in a precomputed matrix is clean in both cases.

    Returns
    -------
    hypothesis.strategies.SearchStrategy
        A strategy that generates :class:`Example` objects.

    Raises
    ------
    ValueError
        If ``metric`` is unknown, or ``dimensions`` or ``max_points`` is out of range.
    """
    resolved_metric = lookup_metric(metric)
    if not isinstance(max_points, int) or max_points < 1:
        raise ValueError(f"max_points is {max_points!r}: it must be an integer, 1 or more")
    fixed_dimensions = len(resolved_metric.axis_names)
    min_dimensions = fixed_dimensions or (2 if resolved_metric.compares_directions else 1)
    max_dimensions = fixed_dimensions or 4
    if dimensions is not None:
        if not isinstance(dimensions, int) or dimensions < min_dimensions:
            raise ValueError(
                f"dimensions is {dimensions!r}: {metric} needs {min_dimensions} or more"
            )
        if fixed_dimensions and dimensions != fixed_dimensions:
            raise ValueError(f"dimensions is {dimensions}: {metric} has {fixed_dimensions}")
        min_dimensions = max_dimensions = dimensions
    weight_choices = (1.0, 0.1, 0.2, 0.3, 0.7, 0.9, 0.0) if doubtful else (1.0, 1.0, 0.0, 2.0, 3.0)

    @st.composite
    def draw_example(draw: st.DrawFn) -> Example:
        axis_count = (
            draw(st.integers(min_dimensions, max_dimensions)) - resolved_metric.compares_directions
        )
        radius = draw(st.sampled_from((1, 2, 3, 5)))
        lattice, min_pts = _draw_lattice(draw, axis_count, radius, max_points)
        rows, eps = _select_lattice_mapper(resolved_metric)(draw, lattice, radius, doubtful)
        if not (resolved_metric.is_norm or resolved_metric.is_precomputed):
            eps = _adjust_eps_to_distances(resolved_metric, rows, eps, doubtful)
        weights = [draw(st.sampled_from(weight_choices)) for _ in rows] if weighted else None
        if weights and not any(weights):  # scikit-learn rejects weights that are all 0.
            weights[0] = 1.0
        return Example(rows, eps, min_pts, metric, weights)

    return draw_example()
