"""The backend that lists neighbouring pairs in NumPy, and needs no compilation.

The modules, in reading order:

    pair_index    core points, components and labels, from batches of related pairs
    pair_sources  those pairs, from coordinates or from precomputed distances
    leaves        the partition of points into boxes, and blockwise distance bounds
    nearest       nearest candidates and k-distances
"""

from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from dbscan_spec.definitions import NOISE
from dbscan_spec.engine.embeddings import Embedding, embed_points
from dbscan_spec.engine.pair_list import nearest
from dbscan_spec.engine.pair_list.nearest import compute_kth_measures
from dbscan_spec.engine.pair_list.pair_sources import (
    CompleteGraphIndex,
    CoordinateIndex,
    DistanceTableIndex,
    compute_table_k_distances,
    find_nearest_in_table,
)
from dbscan_spec.engine.params import SQUARED_L2_NORM
from dbscan_spec.engine.predicates import Predicate
from dbscan_spec.engine.search import BaseSearch, NeighbourIndex
from dbscan_spec.inputs import Ints, Mask, Numbers
from dbscan_spec.inputs.arrays import SparseRows
from dbscan_spec.inputs.distance_table import DistanceTable


def _concatenate_points(points: Any, indices: Ints, new_points: Numbers) -> Any:
    """Concatenate ``points[indices]`` and `new_points`, in a dtype that preserves every value."""
    if isinstance(points, SparseRows) and new_points.dtype.kind == "f":
        return points.stack_rows(indices, new_points)
    selected = points.take(indices, axis=0)
    if selected.dtype.kind == new_points.dtype.kind:
        return np.concatenate([selected, new_points])
    return np.fromiter([*selected.flat, *new_points.flat], object).reshape(-1, selected.shape[1])


class ListSearch(BaseSearch):
    """A :class:`dbscan_spec.clustering.NeighbourSearch` that finds and caches nearby pairs."""

    @cached_property
    def _index(self) -> NeighbourIndex[Any]:
        table = self._problem.table
        return (
            CoordinateIndex(self._embedding)
            if table is None
            else DistanceTableIndex(self._problem, table)
        )

    def _select_index(self, predicate: object) -> NeighbourIndex[Any]:
        # Test a sample first: it is fast, and nearly always shows that ε does not span the points.
        spans_all_points = isinstance(predicate, Predicate) and all(
            self._embedding.measure_bounding_box(stride) <= predicate.inner
            for stride in (self._point_count // 16 + 1, 1)
        )
        return (
            CompleteGraphIndex(self._point_count)
            if spans_all_points and self._point_count > 1
            else self._index
        )

    def _find_nearest_candidates(self, embedding: Embedding, first_new: int, new: Ints) -> Ints:
        """Return, for each of `new`, the nearest point within ε before `first_new`, or -1."""
        return nearest.find_nearest_candidates(embedding, first_new, new)

    def _compute_kth_measures(self, embedding: Embedding) -> Numbers:
        return compute_kth_measures(embedding, self._weights)

    def find_nearest_points(self, new: Numbers | DistanceTable, candidates: Mask) -> Ints:
        problem = self._problem
        indices = np.flatnonzero(candidates)
        if not len(indices) or not new.shape[0]:
            return np.full(new.shape[0], NOISE, np.int32)
        if isinstance(new, DistanceTable):
            return find_nearest_in_table(new, candidates, problem.eps)
        points = _concatenate_points(problem.points, indices, new)
        embedding = embed_points(problem.metric, points, problem.eps)
        result = self._find_nearest_candidates(
            embedding, len(indices), len(indices) + np.arange(len(new))
        )
        return np.where(result < 0, NOISE, indices[result]).astype(np.int32)

    def compute_k_distances(self) -> Numbers:
        """Return the distance from each point to its k-th neighbour.

        The points are scaled for the median coordinate and, where squares overflow, for the
        largest.
        """
        problem = self._problem
        distances = np.full(self._point_count, np.inf)
        if self._weights.find_kth_index(np.arange(self._point_count)) is None:
            return distances
        if problem.table is not None:
            return compute_table_k_distances(problem.table, self._weights)
        values = self._embedding.values
        sample = np.abs(values.floats[:: self._point_count // 100 + 1]).ravel()
        for magnitude in (np.sort(sample)[len(sample) // 2], values.max_magnitude):
            if (overflowed := np.isinf(distances)).any():
                embedding = embed_points(problem.metric, problem.points, Fraction(magnitude))
                result = self._compute_kth_measures(embedding)[overflowed]
                with np.errstate(over="ignore"):
                    lengths = np.sqrt(result) if embedding.norm == SQUARED_L2_NORM else result
                    distances[overflowed] = embedding.to_distances(lengths)
        return distances
