"""The exact clustering as a scikit-learn estimator."""

import math
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from dbscan_spec._utils.signals import guard_import
from dbscan_spec.api import cluster
from dbscan_spec.clustering import Clustering
from dbscan_spec.definitions import Kind, Via
from dbscan_spec.engine.embeddings import should_pack_points
from dbscan_spec.inputs import Ints, Numbers, PointsLike
from dbscan_spec.inputs.arrays import SparseMatrix, is_sparse, read_sparse_rows
from dbscan_spec.inputs.parameters import Eps, MetricLike, MetricParams, read_metric, read_number
from dbscan_spec.io.points import is_data_frame, read_all_columns
from dbscan_spec.metrics import DEFAULT_METRIC, Metric, Precomputed
from dbscan_spec.metrics.precomputed import ComputedMetric

with guard_import():
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.utils.validation import check_is_fitted, validate_data

if TYPE_CHECKING:
    from sklearn.utils import Tags

#: The size limit for sparse points that must be densified. This many float64 values take 2 GB.
MAX_DENSIFIED_VALUES = 250_000_000


class DBSCAN(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Exact DBSCAN with scikit-learn's estimator interface, and a :meth:`predict` method.

    Parameters
    ----------
    eps : float, default=0.5
        The neighbourhood radius ε. For the haversine metric it is in radians.
    min_samples : int, default=5
        The minimum number of neighbours of a core point, including the point itself (min_pts).
    metric : str or callable, default="euclidean"
        Any metric that :func:`cluster` accepts. As in scikit-learn, ``"haversine"`` takes
        latitude and longitude in **radians**.
    metric_params : dict, optional
        Keyword arguments of the metric.
    algorithm : str, default="auto"
        ``"ball_tree"`` declares that a callable ``metric`` is symmetric and satisfies the
        triangle inequality, so that a tree may skip pairs. Other values have no effect.
    leaf_size : int, default=30
        Ignored; accepted for compatibility with scikit-learn.
    p : float, optional
        The exponent of the ``"minkowski"`` metric; 2 by default. For 1, 2 and infinity,
        distances are compared exactly.
    n_jobs : int, optional
        Ignored; accepted for compatibility with scikit-learn.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        The label of each point. Noise is -1, and clusters are numbered as in scikit-learn.
    core_sample_indices_ : ndarray of shape (n_core,)
        The indices of the core points.
    components_ : ndarray or sparse matrix of shape (n_core, d)
        The rows of ``X`` for the core points.
    clustering_ : Clustering
        The full result, including the kinds and the doubtful pairs.

    Examples
    --------
    >>> model = DBSCAN(eps=0.6, min_samples=3).fit([[1, 1], [1.5, 1.2], [2, 1], [6, 1]])
    >>> model.labels_, model.predict([[1.5, 1.5]])
    (array([ 0,  0,  0, -1]), array([0]))
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: MetricLike = DEFAULT_METRIC.name,
        metric_params: MetricParams | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: PointsLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, d)
            The points or, with ``metric="precomputed"``, the (n, n) distance matrix.
        y : object, optional
            Ignored; accepted for compatibility with scikit-learn.
        sample_weight : float or array-like of shape (n,), optional
            The weight of each point. Weights must be non-negative, and not all zero.

        Returns
        -------
        DBSCAN
            The fitted estimator.

        Raises
        ------
        ValueError
            If ``X``, ``sample_weight`` or a parameter of the estimator is invalid.
        """
        if not isinstance(self.eps, Real | Decimal):
            raise ValueError(f"eps is {self.eps!r}: it must be a number (radians, for haversine)")
        metric = self._read_metric()
        validated, points = self._validate_points(X, metric, reset=True)
        if isinstance(sample_weight, Real):
            sample_weight = np.full(validated.shape[0], sample_weight)
        result = cluster(
            points,
            Eps(read_number(self.eps, "eps"), "rad" if metric.is_geographic else None),
            self.min_samples,
            metric=metric,
            angles="radians" if metric.is_geographic else None,
            weights=sample_weight,
        )
        if result.problem.weights is not None and not result.problem.weights.any():
            raise ValueError("sample_weight must hold at least one weight that is not zero")
        self.clustering_: Clustering = result
        self.labels_: Ints = result.labels
        self.core_sample_indices_ = np.flatnonzero(result.kinds == Kind.CORE)
        self.components_ = validated[self.core_sample_indices_]
        return self

    def fit_predict(
        self, X: PointsLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Ints:
        """Call :meth:`fit` and return ``labels_``."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: PointsLike, via: Via = "core") -> Ints:
        """Assign new points to the fitted clusters (:rule:`predict`).

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (m, d)
            The new points or, with ``metric="precomputed"``, their (m, n) distances to the
            fitted points.
        via : {"core", "any"}, default="core"
            Whether the label comes from the nearest core point, or the nearest point of any kind.

        Returns
        -------
        ndarray of shape (m,)
            The label of the nearest such point within ε, or -1 if there is none.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If :meth:`fit` has not been called.
        ValueError
            If ``X`` or ``via`` is invalid.
        """
        check_is_fitted(self, "clustering_")
        problem = self.clustering_.problem
        metric = (problem.source or problem).metric
        _, points = self._validate_points(X, metric, reset=False)
        return self.clustering_.predict(points, via)

    def _validate_points(
        self, X: PointsLike, metric: Metric, reset: bool
    ) -> tuple[Numbers | SparseMatrix, PointsLike]:
        """Return ``X`` as scikit-learn converts it, and as exact numbers.

        scikit-learn promotes mixed types to float64, which rounds integers above 2**53.
        """
        validated = validate_data(
            self, X, accept_sparse="csr", ensure_all_finite=not metric.is_precomputed, reset=reset
        )
        if metric.is_precomputed or is_sparse(validated):
            _check_densified_size(validated, metric)
            return validated, validated
        return validated, read_all_columns(X) if is_data_frame(X) else X

    def _read_metric(self) -> Metric:
        """Return the metric that ``metric``, ``metric_params``, ``p`` and ``algorithm`` select."""
        params = self.metric_params
        if self.metric in ("minkowski", "p") and isinstance(params, dict | None):
            params = {"p": self.p, **(params or {})}
        metric = read_metric(self.metric, metric_params=params) or DEFAULT_METRIC
        if isinstance(metric, ComputedMetric) and self.algorithm == "ball_tree":
            return replace(metric, allows_tree=True)
        return metric

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        is_precomputed = self.metric == Precomputed.name
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed
        return tags


def _check_densified_size(X: Numbers | SparseMatrix, metric: Metric) -> None:
    """Raise ValueError if ``X`` is sparse, ``metric`` needs it dense, and it is too large."""
    accepts_sparse = metric.is_precomputed or (
        isinstance(metric, ComputedMetric) and callable(metric.function)
    )
    is_large = is_sparse(X) and not accepts_sparse and math.prod(X.shape) > MAX_DENSIFIED_VALUES
    if is_large and not should_pack_points(metric, read_sparse_rows(X.astype(float), "points")):
        raise ValueError(
            f"sparse points of shape {X.shape} would be densified to over "
            f"{MAX_DENSIFIED_VALUES:,} values; pass a sparse table of distances with "
            "metric='precomputed', or reduce the dimensions"
        )
