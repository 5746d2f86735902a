"""Distance tables for metrics that are evaluated in floating point (:rule:`other-metrics`).

For a large input the table is sparse, and holds only the pairs up to slightly more than ε apart.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, NoReturn

import numpy as np
lazy from scipy.sparse import csc_array
lazy from scipy.spatial.distance import cdist
lazy from sklearn.neighbors import BallTree, KDTree, NearestNeighbors

from dbscan_spec.inputs.arrays import Ints, Numbers, SparseMatrix, is_sparse
from dbscan_spec.inputs.distance_table import (
    ENTRIES_PER_BLOCK,
    DistanceTable,
    read_distance_matrix,
    read_distances,
)
from dbscan_spec.metrics.precomputed import BOOLEAN_METRIC_NAMES, MAX_ROUNDING_ERROR, ComputedMetric

#: The points, dense or sparse. Only a callable metric receives sparse points.
type _Points = Numbers | SparseMatrix
#: Table entries in coordinate format: row indices, column indices and distances.
type Entries = tuple[Ints, Ints, Numbers]

#: Up to this many points every distance is stored, so that any of them can be displayed.
_MAX_POINTS_FOR_DENSE_TABLE = 50
#: The dense distance matrix of this many points takes 200 MB.
MAX_POINTS_FOR_ALL_PAIRS = 5_000
#: Above this many dimensions a tree is no faster than brute force, as in scikit-learn.
_MAX_TREE_DIMENSIONS = 15
_VALUES_PER_CHUNK = 1 << 15
#: These metrics are never NaN, and satisfy the triangle inequality or bound a distance that does.
_TREE_METRICS = ("braycurtis", "canberra", "hamming", "jaccard", "rogerstanimoto", "russellrao")


@dataclass(frozen=True, eq=False)
class ComputedDistances:
    """Points and a fully parameterized metric, from which distance tables are computed."""

    points: _Points
    metric: ComputedMetric
    names: Sequence[str] | None = None

    @classmethod
    def from_points(
        cls, points: _Points, metric: ComputedMetric, names: Sequence[str] | None
    ) -> ComputedDistances:
        """Create an instance, estimating from ``points`` any variances that ``metric`` omits."""
        points = _cast_for_metric(points, metric)
        params = dict(metric.params)
        if isinstance(metric.function, str) and len(points):
            params = _resolve_metric_params(metric.function, params, points)
        return cls(points, replace(metric, params=params), names)

    def compute_table(self, eps: Fraction | None, up_to: Fraction | None = None) -> DistanceTable:
        """Return a table of the pairs up to slightly beyond ``up_to``, which defaults to ``eps``.

        If ``eps`` is None or there are few points, the table holds every pair.
        """
        n = self.points.shape[0]
        if eps is None and n > MAX_POINTS_FOR_ALL_PAIRS:
            raise ValueError(
                f"trying every ε under the metric {self.metric.name} needs all distances, so the "
                f"limit is {MAX_POINTS_FOR_ALL_PAIRS:,} points, and there are {n:,}"
            )
        if eps is None or n <= _MAX_POINTS_FOR_DENSE_TABLE:
            matrix = np.zeros((n, n))
            for rows, columns, distances in self._scan_all_pairs(math.inf):
                matrix[rows, columns] = distances
            return self._validate_matrix(matrix, eps)
        max_eps = (up_to or eps) * Fraction(1002, 1000)
        radius = float(max_eps + 2 * self.metric.compute_margin(max_eps))
        matrix = _build_csr_matrix(
            self._search_tree(self.points, radius) or self._scan_all_pairs(radius), (n, n)
        )
        if callable(self.metric.function):
            return replace(self._validate_matrix(matrix, eps), max_eps=max_eps)
        # The named metrics are symmetric, so the table needs no validation.
        table = DistanceTable((n, n), np.maximum(matrix.data, 0), matrix.indptr, matrix.indices)
        table.values[table.expand_row_indices() == table.columns] = 0
        return replace(table, mirrored=table.values, is_symmetric=True, max_eps=max_eps)

    def compute_query_table(self, new_points: _Points, eps: Fraction) -> DistanceTable:
        """Return the distances from ``new_points`` to the points, up to slightly beyond ``eps``."""
        new_points = _cast_for_metric(new_points, self.metric)
        radius = float(eps + MAX_ROUNDING_ERROR) * 1.002
        query_count, n = new_points.shape[0], self.points.shape[0]

        def iter_near_entries() -> Iterator[Entries]:
            step = max(ENTRIES_PER_BLOCK // max(n, 1), 1)
            for start in range(0, query_count, step):
                block = self._compute_pairwise(new_points[start : start + step], self.points)
                for row, column in np.argwhere(np.isnan(block))[:1]:
                    self._raise_nan_error(f"new point {start + row}", self._get_point_name(column))
                rows, columns = np.nonzero(block <= radius)
                yield rows + start, columns, block[rows, columns]

        tree_entries = self._search_tree(new_points, radius) if query_count and n else None
        return read_distances(
            _build_csr_matrix(tree_entries or iter_near_entries(), (query_count, n))
        )

    def _validate_matrix(
        self, matrix: Numbers | SparseMatrix, eps: Fraction | None
    ) -> DistanceTable:
        try:
            return read_distance_matrix(matrix, eps)
        except ValueError as error:
            raise ValueError(f"under the metric {self.metric.name}, {error}") from None

    def _get_point_name(self, p: int) -> str:
        return f"point {p}" if self.names is None else str(self.names[p])

    def _raise_nan_error(self, source_name: str, target_name: str) -> NoReturn:
        raise ValueError(
            f"under the metric {self.metric.name}, the distance from {source_name} to "
            f"{target_name} is NaN: it must be a number"
        )

    @property
    def _function(self) -> str | Callable[..., float]:
        """The metric as SciPy and scikit-learn accept it: a name or a callable."""
        function = self.metric.function
        if callable(function):  # It may modify its arguments, as in `p -= q`.
            return lambda p, q, **params: function(p.copy(), q.copy(), **params)
        return "rogerstanimoto" if function == "sokalmichener" else function  # The same formula.

    def _compute_pairwise(self, queries: _Points, points: _Points) -> Numbers:
        """Return the dense matrix of distances from each of ``queries`` to each of ``points``."""
        function, params = self._function, self.metric.params
        if not (queries.shape[0] and points.shape[0]):
            return np.empty((queries.shape[0], points.shape[0]))
        if callable(function):
            measure = partial(function, **params)
            columns = _split_rows(points)
            return np.array([[float(measure(p, q)) for q in columns] for p in _split_rows(queries)])
        with np.errstate(all="ignore"):
            if function == "braycurtis":
                norm_sums = np.add.outer(_compute_l1_norms(queries), _compute_l1_norms(points))
                return _normalize_bray_curtis(cdist(queries, points, "cityblock"), norm_sums)
            return cdist(queries, points, function, **params)  # type: ignore[no-any-return]

    def _scan_all_pairs(self, radius: float) -> Iterator[Entries]:
        """Yield both entries of each pair that has one within ``radius``, by brute force.

        Rows are processed in blocks. A named metric is symmetric, so it is evaluated once a pair.
        """
        points, n = self.points, self.points.shape[0]
        is_named = not callable(self.metric.function)
        step = max(min(ENTRIES_PER_BLOCK // max(n, 1), n // 20), 1)
        for start in range(0, n, step):
            block, rest = points[start : start + step], points[start:]
            forward = self._compute_pairwise(block, rest)
            backward = forward if is_named else self._compute_pairwise(rest, block).T
            if is_named:
                np.fill_diagonal(forward, 0)
            smaller = forward if is_named else np.minimum(forward, backward)
            # The negated comparison also selects NaN, which is reported below.
            rows, columns = np.divmod(np.flatnonzero(~(smaller > radius)), n - start)
            is_upper = rows <= columns
            rows, columns = rows[is_upper], columns[is_upper]
            off_diagonal = rows < columns
            lower_rows, lower_columns = columns[off_diagonal], rows[off_diagonal]
            for row, column, entries in (
                (rows, columns, forward[rows, columns]),
                (lower_rows, lower_columns, backward[lower_columns, lower_rows]),
            ):
                for index in np.flatnonzero(np.isnan(entries))[:1]:
                    self._raise_nan_error(
                        self._get_point_name(start + row[index]),
                        self._get_point_name(start + column[index]),
                    )
                yield (row + start).astype(np.int32), (column + start).astype(np.int32), entries

    def _supports_tree(self) -> bool:
        """Return whether a tree search is both correct and efficient for this metric and data."""
        name, params = self._function, self.metric.params
        if is_sparse(self.points) or callable(name):
            return self.metric.allows_tree and not is_sparse(self.points)
        if self.points.shape[1] > _MAX_TREE_DIMENSIONS:
            return False
        if name == "minkowski":
            return bool(params["p"] >= 1)
        if name == "seuclidean":
            return bool((params["V"] > 0).all())
        if name == "mahalanobis":
            return bool(np.linalg.eigvalsh(params["VI"] + params["VI"].T).min() > 0)
        if name == "sokalsneath":  # Two zero vectors give NaN.
            return not params and bool(self.points.any(axis=1).all())
        return name in _TREE_METRICS and not params

    def _search_tree(self, queries: Numbers, radius: float) -> list[Entries] | None:
        """Return the pairs within ``radius``, or None if a tree could miss some or be no faster."""
        name, points = self._function, self.points
        if name == "sqeuclidean":
            return _search_squared_euclidean(queries, points, radius)
        if not self._supports_tree() or (name == "braycurtis" and radius >= 0.5):
            return None
        radii: Numbers | float = radius
        if name == "braycurtis":
            # Bray-Curtis violates the triangle inequality, but it bounds the Manhattan distance.
            tree = KDTree(points, 30, "l1")
            radii = 2.001 * radius / (1 - radius) * _compute_l1_norms(queries)
        else:
            params = self.metric.params
            tree_type = KDTree if name == "minkowski" and "w" not in params else BallTree
            tree = tree_type(points, 30, name, **params)
        neighbours, lengths = tree.query_radius(queries, radii, True)
        rows, columns = _flatten_neighbours(neighbours)
        distances = np.concatenate(lengths)
        if name == "braycurtis":
            distances = _normalize_bray_curtis(
                distances, _compute_l1_norms(queries)[rows] + _compute_l1_norms(points)[columns]
            )
            return _select_within((rows, columns, distances), radius)
        return [(rows, columns, distances)]


def _compute_l1_norms(points: Numbers) -> Numbers:
    return np.abs(points).sum(axis=1)


def _normalize_bray_curtis(lengths: Numbers, norm_sums: Numbers) -> Numbers:
    """Return Σ|x − y| / Σ(|x| + |y|) in place, with 0 / 0 as 0, as scikit-learn's searches do."""
    return np.divide(lengths, norm_sums, out=lengths, where=norm_sums > 0)


def _flatten_neighbours(neighbours: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Return the rows and columns of the pairs, given the neighbours of each row."""
    rows = np.arange(len(neighbours), dtype=np.int32).repeat([*map(len, neighbours)])
    return rows, np.concatenate(neighbours, dtype=np.int32)


def _select_within(entries: Entries, radius: float) -> list[Entries]:
    rows, columns, distances = entries
    is_within = distances <= radius
    return [(rows[is_within], columns[is_within], distances[is_within])]


def _search_squared_euclidean(
    queries: Numbers, points: Numbers, radius: float
) -> list[Entries] | None:
    """Return the pairs whose squared distance is at most ``radius``.

    A Euclidean search, widened by its error bound, finds candidates, whose distances are then
    recomputed from coordinate differences. Return None if the bound is not below ``radius``.
    """
    with np.errstate(all="ignore"):
        shifted_queries, shifted_points = queries - points[0], points - points[0]
        max_squared_norm = max((x * x).sum(1).max() for x in (shifted_queries, shifted_points))
        error = 4e-15 * (queries.shape[1] + 10) * max_squared_norm
    if not error < radius:
        return None
    search = NearestNeighbors(radius=math.sqrt(radius + error)).fit(shifted_points)
    rows, columns = _flatten_neighbours(
        search.radius_neighbors(shifted_queries, return_distance=False)
    )
    squares = np.empty(len(rows))
    step = _VALUES_PER_CHUNK // queries.shape[1] + 1
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        differences = queries.take(rows[chunk], 0) - points.take(columns[chunk], 0)
        squares[chunk] = np.einsum("ij,ij->i", differences, differences)
    return _select_within((rows, columns, squares), radius)


def _build_csr_matrix(batches: Iterable[Entries], shape: tuple[int, int]) -> SparseMatrix:
    empty = np.empty(0, np.int32)
    rows, columns, distances = map(np.concatenate, zip((empty, empty, []), *batches, strict=True))
    # Converting from CSC sorts each row, and is faster than sorting.
    return csc_array((distances, (rows, columns)), shape).tocsr()


def _split_rows(points: _Points) -> list[_Points]:
    """Return the rows of ``points`` as scikit-learn passes them to a metric: 2-D if sparse."""
    return [points[[p]] for p in range(points.shape[0])] if is_sparse(points) else list(points)


def _cast_for_metric(points: _Points, metric: ComputedMetric) -> _Points:
    if is_sparse(points):
        return points.tocsr().astype(np.float64)
    return points != 0 if metric.function in BOOLEAN_METRIC_NAMES else points.astype(np.float64)


def _resolve_metric_params(
    name: str, raw_params: dict[str, Any], points: Numbers
) -> dict[str, Any]:
    """Validate the parameters of the metric ``name``, and estimate missing ones from ``points``."""
    n, d = points.shape
    params = {key: value for key, value in raw_params.items() if key == "p"}
    for key in raw_params.keys() - {"p"}:
        shape = (d, d) if name == "mahalanobis" else (d,)
        value = np.array(math.nan)
        with suppress(TypeError, ValueError):
            value = np.array(raw_params[key], np.float64, ndmin=len(shape))
        if value.shape != shape or not np.isfinite(value).all():
            raise ValueError(f"{key} in metric_params must hold finite numbers, in shape {shape}")
        if name != "mahalanobis" and (value < 0).any():
            raise ValueError(f"{key} in metric_params must not be negative")
        params[key] = value
    if name == "seuclidean" and "V" not in params:
        params["V"] = points.var(axis=0, ddof=1) if n > 1 else np.ones(d)
    if name == "mahalanobis":
        covariance = params.pop("V", None)
        if "VI" not in params:
            if covariance is None:
                covariance = np.atleast_2d(np.cov(points.T)) if n > 1 else np.eye(d)
            deviations = np.sqrt(np.abs(np.diag(covariance)))
            if (
                not deviations.all()
                or np.linalg.matrix_rank(covariance / np.outer(deviations, deviations)) < d
            ):
                raise ValueError(
                    "mahalanobis needs the inverse of the covariance, which has none: drop "
                    "columns that are constant or linearly dependent, or give VI in metric_params"
                )
            params["VI"] = np.linalg.inv(covariance).T
    return params
