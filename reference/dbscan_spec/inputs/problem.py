"""The validated input (points, ε, min_pts and metric), new points, and the working precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from dbscan_spec.definitions import Space, Vector, exact
from dbscan_spec.floats import Precision, fl
from dbscan_spec.inputs.arrays import (
    Numbers,
    PointsLike,
    SparseMatrix,
    SparseRows,
    get_stored_values,
    is_sparse,
    read_matrix,
    read_sparse_rows,
    read_vector,
)
from dbscan_spec.inputs.computed_distances import ComputedDistances
from dbscan_spec.inputs.distance_table import DistanceTable, read_distance_matrix, read_distances
from dbscan_spec.inputs.parameters import (
    Eps,
    EpsLike,
    InvalidValueError,
    MetricLike,
    MetricParams,
    check_choice,
    read_eps,
    read_metric,
    read_min_pts,
    read_number,
)
from dbscan_spec.metrics import DEFAULT_METRIC, Metric, Precomputed
from dbscan_spec.metrics.haversine import POLE_IN_RADIANS, Haversine
from dbscan_spec.metrics.precomputed import ComputedMetric
from dbscan_spec.rounding import Accuracy

type Angles = Literal["degrees", "radians"]
type PrecisionLike = Literal["float32", "float64"] | Precision | type[np.floating] | np.dtype

ANGLE_UNITS = ("degrees", "radians")


class LazySequence[T](Sequence[T]):
    """A view of an array that converts each item on first access and caches the result."""

    def __init__(self, array: Numbers, convert: Callable[[Any], T]) -> None:
        self._array = array
        self._convert = convert
        self._converted: dict[int, T] = {}

    def __len__(self) -> int:
        return len(self._array)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        if isinstance(index, slice):
            return LazySequence(self._array[index], self._convert)
        if index not in self._converted:
            self._converted[index] = self._convert(self._array[index])
        return self._converted[index]


def to_exact_vector(row: Numbers) -> Vector:
    """Convert ``row`` to a tuple of exact numbers."""
    return tuple(map(exact, row))


@dataclass(frozen=True, eq=False)
class Problem:
    """A validated input, created by :meth:`Dataset.create_problem`.

    Its arrays are private copies of the caller's data, and must not be modified.
    """

    #: Shape (n, d), in a dtype of :mod:`.arrays`; it may be :class:`.SparseRows`.
    #: If there is a ``table``, each point's only coordinate is its row index.
    points: Numbers
    #: In the metric's own unit: metres, under haversine.
    eps: Fraction
    min_pts: int
    metric: Metric = DEFAULT_METRIC
    weights: Numbers | None = None
    table: DistanceTable | None = None
    #: The unit that the caller gave ε in, which is also used to display distances.
    unit: str | None = None
    names: Sequence[str] | None = None
    #: The columns of a data frame that were taken as coordinates.
    columns: tuple[str, ...] | None = None
    #: The working precision, unless the caller specifies another.
    precision: Precision = Precision.FLOAT64
    #: For a computed metric, the points and the metric that ``table`` was computed from.
    source: ComputedDistances | None = None
    #: The coordinate reference system, if the points are the geometry of a data frame.
    crs: str | None = None

    def __len__(self) -> int:
        return len(self.points)

    @property
    def dimensions(self) -> int:
        """The number of coordinates of each point."""
        return int(self.points.shape[1])

    @property
    def size(self) -> int:
        """The number of coordinates, as a cost estimate. 100 matrix entries count as one."""
        return self.points.size if self.table is None else len(self) ** 2 // 100

    @property
    def numbers(self) -> Numbers:
        """The array that determines the distances: the coordinates, or the table's entries."""
        return self.points if self.table is None else self.table.values

    @cached_property
    def space(self) -> Space:
        """The same problem in exact numbers, for :mod:`dbscan_spec.definitions`."""
        weights = None if self.weights is None else LazySequence(self.weights, exact)
        coordinates = LazySequence(self.points, to_exact_vector)
        return Space(coordinates, self.eps, self.min_pts, self.metric, weights)

    @property
    def accuracy(self) -> Accuracy:
        """The default accuracy of an implementation, inferred from the dtypes of the arrays."""
        is_float32 = self.weights is not None and self.weights.dtype == np.float32
        return Accuracy(self.precision, float32_weights=is_float32)

    def compute_distance(self, p: int, q: int) -> Decimal:
        """Return the distance from ``p`` to ``q`` to 60 digits, for display only."""
        points = self.space.coordinates
        return Decimal(0) if p == q else self.metric.compute_distance(points[p], points[q])

    def with_distances(self, up_to: Fraction | None = None) -> Problem:
        """Return this problem with a table that covers ``up_to``, or every pair if it is None.

        Only the table of a computed metric can be extended. Other problems are returned unchanged.
        """
        max_eps = None if self.table is None else self.table.max_eps
        if self.source is None or max_eps is None or (up_to is not None and up_to <= max_eps):
            return self
        return _with_table(
            self, self.source.compute_table(None if up_to is None else self.eps, up_to)
        )

    def with_radius(self, radius: Fraction | None) -> Problem:
        """Return a haversine problem on a sphere of ``radius``, with the same ε in metres."""
        if radius is None or not isinstance(self.metric, Haversine):
            return self
        return replace(self, metric=type(self.metric)(radius))

    def get_point_name(self, p: int) -> str:
        """Return the name of point ``p``, or its index as text if the points have no names."""
        return str(p if self.names is None else self.names[p])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Unvalidated points and their metric, from an array, a data frame or a file, without ε."""

    #: Coordinates or, under ``precomputed``, distances. They are not validated yet.
    points: PointsLike
    #: None selects the default metric.
    metric: Metric | None = None
    angles: str | None = None
    weights: ArrayLike | None = None
    names: Sequence[str] | None = None
    #: The names of the columns that hold the coordinates.
    columns: tuple[str, ...] | None = None
    #: The coordinate reference system, if the points are the geometry of a data frame.
    crs: str | None = None

    def create_problem(self, eps: Eps | None, min_pts: int) -> Problem:
        """Validate and copy the points; a ValueError names the cause (:rule:`valid-input`).

        If ``eps`` is None, the problem has ε = 0 and keeps every distance, for a search over ε.
        """
        metric = self.metric or DEFAULT_METRIC
        names = self.names
        table = None
        radius, unit = (eps.resolve(metric), eps.unit) if eps else (None, metric.unit)
        min_pts = read_min_pts(min_pts)
        if metric.is_precomputed:
            table = read_distance_matrix(self.points, radius)
            metric = Precomputed(table.get_distance, is_square=True)
            points = _make_index_column(table)
        else:
            points = read_coordinates(self.points, metric, "points")
        point_count = points.shape[0]
        if names is not None and (not hasattr(names, "__len__") or len(names) != point_count):
            raise ValueError(f"names must hold one name for each of the {point_count:,} points")
        if hasattr(names, "iloc"):  # A Series would be indexed by label.
            names = list(cast(Sequence[str], names))
        metric = _apply_angle_unit(metric, self.angles, points)
        check_point_domain(points, metric, names)
        problem = Problem(
            points,
            radius or Fraction(0),
            min_pts,
            metric,
            weights=None if self.weights is None else _read_weights(self.weights, point_count),
            table=table,
            unit=unit,
            names=names,
            columns=self.columns,
            precision=infer_precision(points if table is None else table.values),
            crs=self.crs,
        )
        if not isinstance(metric, ComputedMetric):
            return problem
        source = ComputedDistances.from_points(points, metric, names)
        return _with_table(replace(problem, source=source), source.compute_table(radius))


def read_problem(
    points: PointsLike,
    eps: EpsLike | None,
    min_pts: int,
    *,
    metric: MetricLike | None = None,
    metric_params: MetricParams | None = None,
    angles: str | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> Problem:
    """Create a problem from an array and unparsed parameters, as :class:`Dataset` does."""
    parsed_eps = None if eps is None else read_eps(eps)
    metric = read_metric(metric, parsed_eps, metric_params)
    return Dataset(points, metric, angles, weights, names).create_problem(parsed_eps, min_pts)


def read_coordinates(points: object, metric: Metric, name: str) -> Numbers | SparseMatrix:
    """Validate ``points`` for ``metric``. A callable metric receives sparse points unchanged."""
    if not is_sparse(points) or metric.axis_names:
        return read_matrix(points, name)
    if not isinstance(metric, ComputedMetric):
        return read_sparse_rows(points, name)
    if not callable(metric.function):
        return read_matrix(points, name)
    read_vector(points.tocsr().data, f"{name}.data")
    return points


def _make_index_column(table: DistanceTable) -> Numbers:
    return np.arange(table.shape[0], dtype=np.float64).reshape(-1, 1)


def _with_table(problem: Problem, table: DistanceTable) -> Problem:
    """Return ``problem`` with its computed metric backed by ``table``."""
    assert problem.source is not None
    metric = replace(problem.source.metric, get_entry=table.get_distance, is_square=True)
    return replace(problem, points=_make_index_column(table), metric=metric, table=table)


def infer_precision(numbers: Numbers) -> Precision:
    """Return the precision that an implementation is assumed to use for ``numbers``."""
    return Precision.FLOAT32 if numbers.dtype == np.float32 else Precision.FLOAT64


def _apply_angle_unit(metric: Metric, angles: str | None, points: Numbers) -> Metric:
    """Return ``metric`` for coordinates in the unit ``angles`` (:rule:`haversine`).

    Raise ValueError if ``angles`` is None and ``points`` could be in either unit.
    """
    if angles is not None:
        check_choice("angles", angles, ANGLE_UNITS)
        return metric.with_angle_unit(angles)
    if metric.is_geographic and points.shape[1:] == (2,) and len(points):
        latitude, longitude = map(float, np.abs(points).max(axis=0))
        if latitude <= POLE_IN_RADIANS and longitude <= 4 * POLE_IN_RADIANS:
            raise ValueError(
                "these latitudes and longitudes may be in degrees or in radians: specify "
                'angles="degrees" or angles="radians" (on the command line, --angles)'
            )
    return metric


def check_point_domain(points: Numbers, metric: Metric, names: Sequence[str] | None = None) -> None:
    """Raise ValueError if one of ``points`` is outside the domain of ``metric``."""
    if not (metric.axis_names and len(points)):
        return
    p = int(np.abs(points[:, 0]).argmax())
    if error := metric.find_point_error(to_exact_vector(points[p])):
        name = f"points[{p}]" if names is None else names[p]
        raise ValueError(f"{name}: {error}")


def _read_weights(weights: ArrayLike, n: int) -> Numbers:
    values = read_vector(weights, "weights")
    if len(values) != n:
        raise ValueError(f"there are {len(values):,} weights for {n:,} points")
    negative = values < 0
    if negative.any():
        index = negative.argmax()
        raise InvalidValueError(f"weights[{index}]", values[index], "it must not be negative")
    return values


def read_new_points(points: PointsLike, fitted: Problem) -> Numbers | DistanceTable:
    """Validate the ``points`` that ``predict`` receives against the ``fitted`` problem.

    Return their coordinates or, if ``fitted`` has a table, their distances to the fitted points.
    """
    new_points: Numbers | DistanceTable
    source = fitted.source
    if fitted.table is not None and source is None:
        new_points = read_distances(points)
        width, noun = len(fitted), "distances"
    else:
        original = source or fitted
        new_points = read_coordinates(points, original.metric, "new_points")
        check_point_domain(new_points, original.metric)
        width, noun = original.points.shape[1], "coordinates"
    if len(fitted) and new_points.shape[0] and new_points.shape[1] != width:
        raise ValueError(f"each new point has {new_points.shape[1]} {noun}, but needs {width}")
    return new_points if source is None else source.compute_query_table(new_points, fitted.eps)


def read_precision(precision: object) -> Precision:
    """Return the precision named by ``"float32"``, ``"float64"`` or that NumPy type."""
    name = getattr(precision, "__name__", str(precision))
    check_choice("precision", name, tuple(Precision))
    return Precision(name)


def read_accuracy(problem: Problem, precision: object = None, tolerance: object = 0) -> Accuracy:
    """Return the accuracy for ``problem``, with the caller's ``precision`` and ``tolerance``."""
    working_precision = problem.precision if precision is None else read_precision(precision)
    if working_precision is Precision.FLOAT32:
        _check_float32_range(problem)
    return replace(
        problem.accuracy,
        precision=working_precision,
        tolerance=read_number(tolerance or 0, "tolerance"),
    )


def _check_float32_range(problem: Problem) -> None:
    """Raise ValueError if the input overflows or underflows in float32.

    The resulting error would otherwise be accepted as rounding.
    """
    rows: SparseMatrix = (
        problem.points.csr if isinstance(problem.points, SparseRows) else problem.points
    )
    arrays = (get_stored_values(problem.numbers), problem.weights)
    wider_arrays = [array for array in arrays if array is not None and array.dtype != np.float32]
    extremes = [
        reduce(a, initial=0, where=a != np.inf) for a in wider_arrays for reduce in (np.min, np.max)
    ]
    max_magnitude = max(abs(float(x)) for x in (problem.eps, *extremes))
    if max_magnitude > float(np.finfo(np.float32).max):
        raise ValueError(f"{max_magnitude} is too large for the working precision, float32")
    if problem.eps > 0 and fl(problem.eps, Precision.FLOAT32) == 0:
        raise ValueError(
            f"eps is {float(problem.eps)}: too small for the working precision, float32"
        )
    if problem.metric.compares_directions and rows.dtype != np.float32:
        before, after = ((array != 0).sum(axis=1) for array in (rows, rows.astype(np.float32)))
        underflows = (before > 0) & (after == 0)
        if underflows.any():
            name = problem.get_point_name(int(underflows.argmax()))
            raise ValueError(f"point {name} is too small for the working precision, float32")
