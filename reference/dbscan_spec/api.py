"""The public functions. Each validates its arguments as a problem and calls a lower layer."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from numpy.typing import ArrayLike

from dbscan_spec.clustering import Clustering, compute_clustering
from dbscan_spec.definitions import NOISE
from dbscan_spec.inputs import Dataset, PointsLike, Problem, read_accuracy, read_labelling
from dbscan_spec.inputs.arrays import is_collection
from dbscan_spec.inputs.labels import LabelsLike
from dbscan_spec.inputs.parameters import (
    Eps,
    EpsLike,
    MetricLike,
    MetricParams,
    read_eps,
    read_metric,
)
from dbscan_spec.inputs.problem import Angles, PrecisionLike
from dbscan_spec.io.points import is_data_frame, read_data_frame, select_fitted_columns
lazy from dbscan_spec.clustering.sweep import Sweep, compute_sweep
lazy from dbscan_spec.verdict import Comparison, Verdict, compare_answers, compute_verdict
lazy from dbscan_spec.verdict.parameters import Parameters


@dataclass(frozen=True)
class InputOptions:
    """The keyword arguments that describe the points. :func:`cluster` documents each."""

    metric: MetricLike | None = None
    metric_params: MetricParams | None = None
    angles: Angles | None = None
    weights: ArrayLike | None = None
    names: Sequence[str] | None = None
    columns: Sequence[str | int] | None = None

    def create_problem(
        self, points: PointsLike, eps: Eps | None, min_pts: int, **labellings: LabelsLike | None
    ) -> Problem:
        """Create a validated problem from an array or a data frame of ``points``.

        A data frame column that is also passed in ``labellings`` is not used as a coordinate.
        """
        metric = read_metric(self.metric, eps, self.metric_params)
        if is_data_frame(points) and not (metric and metric.is_precomputed):
            series = {"weights": self.weights, **labellings}
            dataset = read_data_frame(points, metric, self.columns, series, self.angles)
        elif self.columns is None:
            dataset = Dataset(points, metric, self.angles)
        else:
            raise ValueError("columns applies to a data frame of points; slice an array instead")
        names = dataset.names if self.names is None else self.names
        return replace(dataset, weights=self.weights, names=names).create_problem(eps, min_pts)


def cluster(
    points: PointsLike,
    eps: EpsLike,
    min_pts: int,
    *,
    metric: MetricLike | None = None,
    metric_params: MetricParams | None = None,
    angles: Angles | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    columns: Sequence[str | int] | None = None,
) -> Clustering:
    """Compute the exact DBSCAN clustering of ``points``.

    Parameters
    ----------
    points : array-like, sparse matrix or data frame of shape (n, d)
        One row for each point. With ``metric="precomputed"``, the (n, n) distance matrix.
    eps : float, Decimal, Fraction or str
        The neighbourhood radius ε. The haversine metric requires a unit: ``"500m"``, ``"1.5km"``
        or ``"0.001rad"``. The Euclidean metric accepts an exact square root: ``"sqrt(13)"`` or
        ``"√13"``.
    min_pts : int
        The minimum number of neighbours of a core point, including the point itself.
    metric : str or callable, optional
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"cosine"``, ``"haversine"`` or
        ``"precomputed"``. The default is Euclidean, or haversine if ε has a unit. Any other
        scikit-learn metric name, or a function of two points, is evaluated in floating point
        (:rule:`other-metrics`).
    metric_params : mapping, optional
        Keyword arguments of the metric, such as ``{"p": 3}`` for ``"minkowski"``. For haversine,
        ``{"radius": metres}`` sets the radius of the sphere.
    angles : {"degrees", "radians"}, optional
        The unit of latitudes and longitudes. It may be omitted if the values are out of range
        for radians.
    weights : array-like of shape (n,), optional
        The non-negative weight that each point contributes towards ``min_pts``. The default is 1.
    names : sequence of str, optional
        The name of each point, for use in messages.
    columns : sequence of str or int, optional
        The coordinate columns, if ``points`` is a data frame.

    Returns
    -------
    Clustering
        The label and kind of each point, and the pairs that rounding could decide either way.

    Raises
    ------
    ValueError
        If an argument is invalid. The message names the value and its location.

    Examples
    --------
    >>> cluster([[1, 1], [1.5, 1.2], [2, 1], [3.4, 1.5], [6, 1]], eps=0.6, min_pts=3).labels
    array([ 0,  0,  0, -1, -1])
    """
    options = InputOptions(metric, metric_params, angles, weights, names, columns)
    problem = options.create_problem(points, read_eps(eps), min_pts)
    return replace(compute_clustering(problem), _select_columns=select_fitted_columns)


def check(
    points: PointsLike,
    labels: LabelsLike,
    eps: EpsLike,
    min_pts: int,
    *,
    core: LabelsLike | None = None,
    noise_label: Hashable = NOISE,
    answers: Literal["labels", "kinds"] = "labels",
    metric: MetricLike | None = None,
    metric_params: MetricParams | None = None,
    angles: Angles | None = None,
    weights: ArrayLike | None = None,
    precision: PrecisionLike | None = None,
    tolerance: float = 0,
    dialects: str | Iterable[str] | None = (),
    names: Sequence[str] | None = None,
    columns: Sequence[str | int] | None = None,
) -> Verdict:
    """Check whether ``labels`` is a valid DBSCAN clustering of ``points``.

    Parameters
    ----------
    points : array-like, sparse matrix or data frame of shape (n, d)
        One row for each point. With ``metric="precomputed"``, the (n, n) distance matrix.
    labels : array-like of shape (n,)
        The cluster label of each point: a number or a string. None and NaN mean noise.
    eps : float, Decimal, Fraction or str
        The neighbourhood radius ε. The haversine metric requires a unit: ``"500m"``, ``"1.5km"``
        or ``"0.001rad"``. The Euclidean metric accepts an exact square root: ``"sqrt(13)"`` or
        ``"√13"``.
    min_pts : int
        The minimum number of neighbours of a core point, including the point itself.
    core : array-like of bool of shape (n,), optional
        Whether each point is a core point, if the implementation reports this.
    noise_label : hashable, default=-1
        The label that means noise.
    answers : {"labels", "kinds"}, default="labels"
        ``"kinds"`` if ``labels`` holds kind codes: 2 for core, 1 for border and 0 for noise.
    metric : str or callable, optional
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"cosine"``, ``"haversine"`` or
        ``"precomputed"``. The default is Euclidean, or haversine if ε has a unit. Any other
        scikit-learn metric name, or a function of two points, is evaluated in floating point
        (:rule:`other-metrics`).
    metric_params : mapping, optional
        Keyword arguments of the metric, such as ``{"p": 3}`` for ``"minkowski"``. For haversine,
        ``{"radius": metres}`` sets the radius of the sphere.
    angles : {"degrees", "radians"}, optional
        The unit of latitudes and longitudes. It may be omitted if the values are out of range
        for radians.
    weights : array-like of shape (n,), optional
        The non-negative weight that each point contributes towards ``min_pts``. The default is 1.
    precision : {"float32", "float64"} or dtype, optional
        The floating-point format that the implementation computes in. The default is
        ``"float32"`` for a float32 array, and otherwise ``"float64"``.
    tolerance : float, default=0
        Accept either decision for a pair whose distance is within ``tolerance * eps`` of ε.
    dialects : str or iterable of str, default=()
        Named deviations from the definitions to check against, such as ``"strict-eps"``.
    names : sequence of str, optional
        The name of each point, for use in messages.
    columns : sequence of str or int, optional
        The coordinate columns, if ``points`` is a data frame.

    Returns
    -------
    Verdict
        The status of the labelling, and the rules that it violates.

    Raises
    ------
    ValueError
        If an argument is invalid. The message names the value and its location.

    Examples
    --------
    >>> points = [[1, 1], [1.5, 1.2], [2, 1], [3.4, 1.5], [6, 1]]
    >>> print(check(points, [7, 7, 7, -1, -1], eps=0.6, min_pts=3).status)
    exact
    """
    options = InputOptions(metric, metric_params, angles, weights, names, columns)
    problem = options.create_problem(points, read_eps(eps), min_pts, labels=labels, core=core)
    answer = read_labelling(labels, core, noise_label=noise_label, answers=answers)
    return compute_verdict(problem, answer, read_accuracy(problem, precision, tolerance), dialects)


def compare(
    points: PointsLike,
    labels_a: LabelsLike,
    labels_b: LabelsLike,
    eps: EpsLike,
    min_pts: int,
    *,
    noise_label: Hashable | Sequence[Hashable] = NOISE,
    metric: MetricLike | None = None,
    metric_params: MetricParams | None = None,
    angles: Angles | None = None,
    weights: ArrayLike | None = None,
    precision: PrecisionLike | None = None,
    tolerance: float = 0,
    dialects: str | Iterable[str] | None = (),
    names: Sequence[str] | None = None,
    columns: Sequence[str | int] | None = None,
) -> Comparison:
    """Compare two labellings of ``points``, and classify their differences by cause.

    Parameters
    ----------
    points : array-like, sparse matrix or data frame of shape (n, d)
        One row for each point. With ``metric="precomputed"``, the (n, n) distance matrix.
    labels_a : array-like of shape (n,)
        The first labelling: a number or a string for each point. None and NaN mean noise.
    labels_b : array-like of shape (n,)
        The second labelling, in the same form.
    eps : float, Decimal, Fraction or str
        The neighbourhood radius ε. The haversine metric requires a unit: ``"500m"``, ``"1.5km"``
        or ``"0.001rad"``. The Euclidean metric accepts an exact square root: ``"sqrt(13)"`` or
        ``"√13"``.
    min_pts : int
        The minimum number of neighbours of a core point, including the point itself.
    noise_label : hashable or pair of hashable, default=-1
        The label that means noise in both labellings, or a pair with one label for each.
    metric : str or callable, optional
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"cosine"``, ``"haversine"`` or
        ``"precomputed"``. The default is Euclidean, or haversine if ε has a unit. Any other
        scikit-learn metric name, or a function of two points, is evaluated in floating point
        (:rule:`other-metrics`).
    metric_params : mapping, optional
        Keyword arguments of the metric, such as ``{"p": 3}`` for ``"minkowski"``. For haversine,
        ``{"radius": metres}`` sets the radius of the sphere.
    angles : {"degrees", "radians"}, optional
        The unit of latitudes and longitudes. It may be omitted if the values are out of range
        for radians.
    weights : array-like of shape (n,), optional
        The non-negative weight that each point contributes towards ``min_pts``. The default is 1.
    precision : {"float32", "float64"} or dtype, optional
        The floating-point format that the implementation computes in. The default is
        ``"float32"`` for a float32 array, and otherwise ``"float64"``.
    tolerance : float, default=0
        Accept either decision for a pair whose distance is within ``tolerance * eps`` of ε.
    dialects : str or iterable of str, default=()
        Named deviations from the definitions to check against, such as ``"strict-eps"``.
    names : sequence of str, optional
        The name of each point, for use in messages.
    columns : sequence of str or int, optional
        The coordinate columns, if ``points`` is a data frame.

    Returns
    -------
    Comparison
        The differences between the labellings, and which of them, if either, is invalid.

    Raises
    ------
    ValueError
        If an argument is invalid. The message names the value and its location.

    Examples
    --------
    >>> points = [[1, 1], [1.5, 1.2], [2, 1], [3.4, 1.5], [6, 1]]
    >>> compare(points, [0, 0, 0, -1, -1], [-1, 5, 5, -1, -1], eps=0.6, min_pts=3).at_fault
    ['b']
    """
    options = InputOptions(metric, metric_params, angles, weights, names, columns)
    problem = options.create_problem(
        points, read_eps(eps), min_pts, labels_a=labels_a, labels_b=labels_b
    )
    if isinstance(noise_label, tuple | list) and len(noise_label) == 2:
        noise_a, noise_b = noise_label
    else:
        noise_a = noise_b = noise_label
    answer_a = read_labelling(labels_a, noise_label=noise_a)
    answer_b = read_labelling(labels_b, noise_label=noise_b)
    accuracy = read_accuracy(problem, precision, tolerance)
    return compare_answers(problem, answer_a, answer_b, accuracy, dialects)


def parameters(
    points: PointsLike,
    labels: LabelsLike,
    min_pts: int | None = None,
    *,
    noise_label: Hashable = NOISE,
    metric: MetricLike | None = None,
    metric_params: MetricParams | None = None,
    angles: Angles | None = None,
    weights: ArrayLike | None = None,
    precision: PrecisionLike | None = None,
    names: Sequence[str] | None = None,
    columns: Sequence[str | int] | None = None,
) -> Parameters:
    """Find every ``min_pts`` for which ``labels`` is valid, with its exact range of ε.

    Parameters
    ----------
    points : array-like, sparse matrix or data frame of shape (n, d)
        One row for each point. With ``metric="precomputed"``, the (n, n) distance matrix.
    labels : array-like of shape (n,)
        The cluster label of each point: a number or a string. None and NaN mean noise.
    min_pts : int, optional
        The only value of ``min_pts`` to try. By default, all values are tried.
    noise_label : hashable, default=-1
        The label that means noise.
    metric : str or callable, optional
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"cosine"``, ``"haversine"`` or
        ``"precomputed"``. The default is Euclidean. Any other
        scikit-learn metric name, or a function of two points, is evaluated in floating point
        (:rule:`other-metrics`).
    metric_params : mapping, optional
        Keyword arguments of the metric, such as ``{"p": 3}`` for ``"minkowski"``. For haversine,
        ``{"radius": metres}`` sets the radius of the sphere.
    angles : {"degrees", "radians"}, optional
        The unit of latitudes and longitudes. It may be omitted if the values are out of range
        for radians.
    weights : array-like of shape (n,), optional
        The non-negative weight that each point contributes towards ``min_pts``. The default is 1.
    precision : {"float32", "float64"} or dtype, optional
        The floating-point format that the implementation computes in. The default is
        ``"float32"`` for a float32 array, and otherwise ``"float64"``.
    names : sequence of str, optional
        The name of each point, for use in messages.
    columns : sequence of str or int, optional
        The coordinate columns, if ``points`` is a data frame.

    Returns
    -------
    fits : Parameters
        A sequence with one fit for each such ``min_pts``; empty if there is none. With
        ``metric="haversine"``, ε is in metres.

    Raises
    ------
    ValueError
        If an argument is invalid. The message names the value and its location.

    Examples
    --------
    >>> parameters([[0], [1], [2], [6]], [0, 0, 0, -1], min_pts=3)
    [<Fit min_pts = 3: 1 (0 to 1) ≤ ε < 4 (2 to 3)>]
    """
    options = InputOptions(metric, metric_params, angles, weights, names, columns)
    problem = options.create_problem(points, None, 1 if min_pts is None else min_pts, labels=labels)
    problem = replace(problem, precision=read_accuracy(problem, precision).precision)
    answer = read_labelling(labels, noise_label=noise_label)
    return Parameters(problem, answer, None if min_pts is None else problem.min_pts)


def sweep(
    points: PointsLike,
    min_pts: int,
    *,
    grid: Iterable[EpsLike] | None = None,
    metric: MetricLike | None = None,
    metric_params: MetricParams | None = None,
    angles: Angles | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    columns: Sequence[str | int] | None = None,
) -> Sweep:
    """Count the clusters and the core, border and noise points for a range of ε.

    Parameters
    ----------
    points : array-like, sparse matrix or data frame of shape (n, d)
        One row for each point. With ``metric="precomputed"``, the (n, n) distance matrix.
    min_pts : int
        The minimum number of neighbours of a core point, including the point itself.
    grid : iterable of float or str, optional
        The values of ε to evaluate. By default, up to 100 points get every ε at which the counts
        change, and larger inputs get 30 geometrically spaced values around their k-distances.
    metric : str or callable, optional
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"cosine"``, ``"haversine"`` or
        ``"precomputed"``. The default is Euclidean, or haversine if ε has a unit. Any other
        scikit-learn metric name, or a function of two points, is evaluated in floating point
        (:rule:`other-metrics`).
    metric_params : mapping, optional
        Keyword arguments of the metric, such as ``{"p": 3}`` for ``"minkowski"``. For haversine,
        ``{"radius": metres}`` sets the radius of the sphere.
    angles : {"degrees", "radians"}, optional
        The unit of latitudes and longitudes. It may be omitted if the values are out of range
        for radians.
    weights : array-like of shape (n,), optional
        The non-negative weight that each point contributes towards ``min_pts``. The default is 1.
    names : sequence of str, optional
        The name of each point, for use in messages.
    columns : sequence of str or int, optional
        The coordinate columns, if ``points`` is a data frame.

    Returns
    -------
    Sweep
        A sequence with one row of counts for each value of ε.

    Raises
    ------
    ValueError
        If an argument is invalid. The message names the value and its location.

    Examples
    --------
    >>> [(row.eps, row.clusters) for row in sweep([[0], [1], [5], [7]], min_pts=2)]
    [(0.0, 0), (1.0, 1), (2.0, 2), (4.0, 1)]
    """
    options = InputOptions(metric, metric_params, angles, weights, names, columns)
    if grid is None:
        return compute_sweep(options.create_problem(points, None, min_pts))
    values = [read_eps(eps) for eps in grid] if is_collection(grid) else []
    if not values:
        raise ValueError("grid must be a list of one or more values of ε")
    problem = options.create_problem(points, values[0], min_pts)
    return compute_sweep(problem, [eps.resolve(problem.metric) for eps in values])
