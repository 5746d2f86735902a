"""Indexes that enumerate candidate pairs, from coordinates or from precomputed distances."""

import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from itertools import chain, islice

import numpy as np

from dbscan_spec import rounding
from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.pair_list.leaves import LeafPartition, deduplicate_points
from dbscan_spec.engine.pair_list.pair_index import (
    PairBatch,
    PairBitmaps,
    PairIndex,
    decode_pair_indices,
)
from dbscan_spec.engine.params import SQUARED_L2_NORM
from dbscan_spec.engine.predicates import Predicate
from dbscan_spec.engine.values import SMALLEST_SUBNORMAL
from dbscan_spec.engine.weights import PointWeights
from dbscan_spec.floats import Precision, err
from dbscan_spec.inputs import Ints, Mask, Numbers, Problem
from dbscan_spec.inputs.distance_table import DistanceTable, to_exact_entry
from dbscan_spec.rounding import Accuracy, Neighbours, Relation

#: The number of pairs compared at once, and the maximum number compared for one batch.
PAIRS_PER_BLOCK, PAIRS_PER_BATCH = 1 << 18, 1 << 21
#: Pairs of a maximum dimension and the maximum leaf size that applies up to it.
LEAF_SIZE_BY_MAX_DIMENSIONS = (3, 24), (12, 48)
#: A block becomes a bitmap if its pair count exceeds both this fraction of its size plus this many
#: per row, and this minimum.
BITMAP_MIN_DENSITY, BITMAP_MIN_PAIRS_PER_ROW, BITMAP_MIN_PAIRS = 0.12, 7, 20_000
_RANGE_WIDENING_FACTOR = 1.001  # Lets one scan cover the relations with slack too.


@cache
def _get_upper_triangle_mask(size: int) -> Mask:
    return ~np.tri(size, dtype=bool)


class CoordinateIndex(PairIndex[Predicate]):
    """Finds pairs by comparing leaves whose boxes are near. A site is a position in the leaves."""

    def __init__(self, embedding: Embedding) -> None:
        all_points = np.arange(len(embedding.coordinates))
        distinct, inverse = deduplicate_points(embedding, all_points)
        max_leaf_size = next(
            (size for d, size in LEAF_SIZE_BY_MAX_DIMENSIONS if embedding.dimensions <= d), 0
        )
        max_leaf_size = max_leaf_size if len(distinct) > 4 * max_leaf_size else 0
        self._leaves = LeafPartition(
            embedding,
            [distinct],
            embedding.compute_outer_threshold(float(embedding.eps)),
            max_leaf_size,
        )
        super().__init__(self._leaves.positions[inverse], len(distinct))
        #: A second point at each site, if it has one.
        self._second_points = self._leaves.points.copy()
        np.maximum.at(self._second_points, self.sites, all_points)

    def get_borderline_range(self, predicate: Predicate, wide: bool) -> tuple[float, float]:
        factor = _RANGE_WIDENING_FACTOR if wide else 1
        return min(predicate.inner, predicate.inner / factor), predicate.outer * factor

    def _compare_blocks(
        self, size: int, block_pairs: Ints, low: float, high: float
    ) -> tuple[Ints, Ints, list[PairBitmaps]]:
        """Compare `block_pairs`, whose blocks have `size` positions each.

        Return the pairs provably up to `low`, the other pairs that may be up to `high`, and bitmaps
        that replace the former where they are dense.
        """
        leaves = self._leaves
        last_site = self._site_count - 1
        block_starts = block_pairs * size
        rows, columns = np.minimum(block_starts[:, :, None] + np.arange(size), last_site)
        bounds = leaves.compute_lower_bounds(rows, columns)
        with np.errstate(over="ignore"):
            is_candidate = bounds <= np.nextafter(bounds.dtype.type(high), np.inf)
        is_candidate[block_pairs[0] == block_pairs[1]] &= _get_upper_triangle_mask(size)
        is_candidate[block_pairs[1] == last_site // size, :, last_site % size + 1 :] = False
        inner_bound = np.float64(
            low - leaves.error_bounds.take(rows).max() - leaves.error_bounds.take(columns).max()
        )
        bitmaps = []
        if np.count_nonzero(is_candidate) > max(
            BITMAP_MIN_DENSITY * is_candidate.size + BITMAP_MIN_PAIRS_PER_ROW * rows.size,
            BITMAP_MIN_PAIRS,
        ):
            is_within = is_candidate & (bounds <= inner_bound)
            is_candidate ^= is_within
            bitmaps.append(PairBitmaps.from_matrices(block_starts, last_site, is_within))
        indices = np.flatnonzero(is_candidate)
        pairs = decode_pair_indices(block_starts, is_candidate.shape, indices)
        is_ambiguous = bounds.take(indices) > inner_bound
        if not is_ambiguous.any():
            return pairs, pairs[:, :0], bitmaps
        return pairs.compress(~is_ambiguous, axis=1), pairs.compress(is_ambiguous, axis=1), bitmaps

    def _build_batch(self, size: int, block_pairs: Ints, low: float, high: float) -> PairBatch:
        """Return the batch for `block_pairs`, measuring pairs that bounds leave undecided."""
        step = PAIRS_PER_BLOCK // (size * (size + self._leaves.embedding.dimensions)) + 1
        blocks = (
            block_pairs[:, start : start + step] for start in range(0, block_pairs.shape[1], step)
        )
        within, ambiguous, bitmaps = zip(
            *(self._compare_blocks(size, block, low, high) for block in blocks), strict=True
        )
        if not block_pairs[:, 0].any():  # The first batch also pairs duplicates with each other.
            repeated = np.flatnonzero(self._second_points != self._leaves.points).astype(np.int32)
            ambiguous += (np.array([repeated, repeated]),)
        pairs = np.hstack(ambiguous)
        measures = self._leaves.measure_position_pairs(*pairs)
        is_borderline = (measures > low) & (measures <= high)
        inside = np.hstack([*within, pairs.compress(measures <= low, axis=1)])
        near = pairs.compress(is_borderline, axis=1)
        return PairBatch(inside, near, measures[is_borderline], {}, [*chain(*bitmaps)])

    def scan_pairs(self, low: float, high: float, skip: int) -> Iterator[PairBatch]:
        size, block_pairs = self._leaves.find_near_block_pairs(high)
        embedding = self._leaves.embedding
        # With no matrix product, a pair takes longer, so a task holds fewer pairs.
        pair_cost = (
            1 if embedding.norm == SQUARED_L2_NORM else min(embedding.dimensions // 4 + 1, 8)
        )
        step = PAIRS_PER_BATCH // (pair_cost * size**2) + 1
        return self._leaves.map_tasks(
            lambda start: self._build_batch(size, block_pairs[:, start : start + step], low, high),
            range(skip * step, block_pairs.shape[1], step),
            "Comparing points",
        )

    def _evaluate_site_pairs(
        self, predicate: Predicate, left: Ints, right: Ints, measures: Numbers
    ) -> Mask:
        return predicate.evaluate_pairs(
            self._leaves.points[left], self._second_points[right], measures
        )

    def decide_borderline_pairs(self, predicate: Predicate, batch: PairBatch) -> Mask:
        return self._evaluate_site_pairs(
            predicate, batch.borderline_pairs[0], batch.borderline_pairs[1], batch.borderline_data
        )

    def find_neighbours(self, predicate: Predicate, p: int) -> Ints:
        leaves = self._leaves
        site = self.sites[p]
        leaf = int(np.searchsorted(leaves.starts, site, "right")) - 1
        near = leaves.list_positions(
            np.flatnonzero(leaves.measure_to_leaves(leaf, slice(None)) <= predicate.outer)
        )
        bounds = leaves.compute_lower_bounds(np.array([[site]]), near[None])
        near = near[bounds[0, 0] <= np.float64(predicate.outer)]
        if self._second_points[site] == leaves.points[site]:
            near = near[near != site]
        left = np.full(len(near), site)
        is_related = np.zeros(self._site_count, bool)
        is_related[near] = self._evaluate_site_pairs(
            predicate, left, near, leaves.measure_position_pairs(left, near)
        )
        is_neighbour = is_related.take(self.sites)
        is_neighbour[p] = True
        return np.flatnonzero(is_neighbour)


class CompleteGraphIndex(PairIndex[Predicate]):
    """The index for an ε that spans all points: they form one site, paired with itself."""

    def __init__(self, n: int) -> None:
        super().__init__(np.zeros(n, np.int32), 1)

    def get_borderline_range(self, predicate: Predicate, wide: bool) -> tuple[float, float]:
        return 0, 0

    def scan_pairs(self, low: float, high: float, skip: int) -> Iterator[PairBatch]:
        if not skip:
            yield PairBatch(np.zeros((2, 1), np.int32), np.empty((2, 0), np.int32), None, {})

    def decide_borderline_pairs(self, predicate: Predicate, batch: PairBatch) -> Mask:
        return np.empty(0, bool)

    def find_neighbours(self, predicate: Predicate, p: int) -> Ints:
        return np.arange(len(self.sites))


def _get_table_row(table: DistanceTable, row: int) -> tuple[Ints, Numbers]:
    """Return the columns and the entries stored in `row` of `table`."""
    if table.indptr is None or table.columns is None:
        return np.arange(table.shape[1]), table.values[row]
    stored = slice(table.indptr[row], table.indptr[row + 1])
    return table.columns[stored], table.values[stored]


def _get_min_max_entries(table: DistanceTable, p: int) -> tuple[Ints, Numbers, Numbers]:
    """Return the columns of row `p`, and the smaller and the larger entry of each pair."""
    columns, forward = _get_table_row(table, p)
    if table.indptr is None or table.mirrored is None:
        backward = table.values[:, p].copy()
    else:
        backward = table.mirrored[table.indptr[p] : table.indptr[p + 1]]
    return columns, np.minimum(forward, backward), np.maximum(forward, backward)


def _to_float_entries(entries: Numbers) -> Numbers:
    return entries if entries.dtype.kind == "f" else entries.astype(np.float64)


def _find_unique_entry_pairs(forward: Numbers, backward: Numbers) -> tuple[Ints, Ints]:
    """Group pairs by their entries; return each group's first pair and each pair's group."""
    if forward.dtype == object:
        return np.arange(len(forward)), np.arange(len(forward))
    left, right = (np.unique(entries, return_inverse=True)[1] for entries in (forward, backward))
    return np.unique(left * len(forward) + right, return_index=True, return_inverse=True)[1:]


class DistanceTableIndex(PairIndex[Relation | Accuracy]):
    """Finds pairs in precomputed distances. Pairs with equal entries share one decision.

    A predicate is a relation or, when counting doubtful pairs, an accuracy.
    """

    def __init__(self, problem: Problem, table: DistanceTable) -> None:
        super().__init__(np.arange(len(problem)), len(problem))
        self._problem = problem
        self._table = table
        self._decision_cache: dict[object, bool] = {}

    def _compute_entry_range(self, accuracy: Accuracy | None) -> tuple[np.float64, np.float64]:
        """Return the range outside which entries are decided by floats and are not doubtful."""
        values = self._table.values
        eps = self._problem.eps
        # An object may be as coarse as float16, and ε likewise.
        relative_error, absolute_error = (
            (2.0**-8, 2.0**-22) if values.dtype == object else (2.0**-50, 4 * SMALLEST_SUBNORMAL)
        )
        if values.dtype == np.float32 or (accuracy and accuracy.precision is Precision.FLOAT32):
            relative_error = max(relative_error, 2.0**-21)
            absolute_error = max(absolute_error, 2.0**-147)
        margin = Fraction(relative_error) * eps + Fraction(absolute_error)
        if accuracy:
            margin += accuracy.tolerance * eps + 2 * err(eps, accuracy.precision)
            margin += self._problem.metric.compute_margin(eps)
        low = max(eps - margin, Fraction(-1))
        high = eps + margin
        return np.float64(low), np.float64(min(high, Fraction(sys.float_info.max)))

    def get_borderline_range(
        self, predicate: Relation | Accuracy, wide: bool
    ) -> tuple[float, float]:
        if isinstance(predicate, Accuracy):
            low, high = self._compute_entry_range(predicate)
        else:
            low, high = self._compute_entry_range(
                None if predicate.which is Neighbours.EXACT else predicate.accuracy
            )
        wide_low, wide_high = (
            self._compute_entry_range(Accuracy(Precision.FLOAT32)) if wide else (low, high)
        )
        return min(low, wide_low), max(high, wide_high)

    def scan_pairs(self, low: float, high: float, skip: int) -> Iterator[PairBatch]:
        result = self._table.iter_pairs(
            lambda entries: _to_float_entries(entries) <= high, np.logical_or
        )
        for rows, columns, forward, backward in islice(result, skip, None):
            pairs = np.array([rows, columns], np.int32)
            is_borderline = (_to_float_entries(forward) >= low) | (
                _to_float_entries(backward) >= low
            )
            forward = forward[is_borderline]
            backward = backward[is_borderline]
            representatives, inverse = _find_unique_entry_pairs(forward, backward)
            within = pairs.compress(~is_borderline, axis=1) if len(forward) else pairs
            near = pairs.compress(is_borderline, axis=1)
            samples = list(
                zip(
                    *near[:, representatives],
                    forward[representatives],
                    backward[representatives],
                    strict=True,
                )
            )
            yield PairBatch(within, near, (samples, inverse), {})

    def _evaluate_pair(
        self, predicate: Relation | Accuracy, p: int, q: int, forward: object, backward: object
    ) -> bool:
        """Evaluate the definitions on a pair, caching the result by its two entries."""
        key = predicate, type(forward), forward, type(backward), backward
        if key not in self._decision_cache:
            evaluate: Callable[..., bool] = (
                rounding.is_doubtful if isinstance(predicate, Accuracy) else rounding.are_related
            )
            self._decision_cache[key] = evaluate(self._problem.space, int(p), int(q), predicate)
        return self._decision_cache[key]

    def decide_borderline_pairs(self, predicate: Relation | Accuracy, batch: PairBatch) -> Mask:
        samples, inverse = batch.borderline_data
        decisions = np.array([self._evaluate_pair(predicate, *sample) for sample in samples], bool)
        return np.asarray(decisions[inverse])

    def find_neighbours(self, predicate: Relation | Accuracy, p: int) -> Ints:
        assert isinstance(predicate, Relation)
        low, high = self._compute_entry_range(predicate.accuracy)
        columns, smaller, larger = _get_min_max_entries(self._table, p)
        is_related = _to_float_entries(larger) < low
        for index in np.flatnonzero(
            ~is_related & (_to_float_entries(smaller) <= high) & (columns != p)
        ):
            is_related[index] = self._evaluate_pair(
                predicate, p, columns[index], smaller[index], larger[index]
            )
        return np.union1d(columns[is_related], [p])


def compute_table_k_distances(table: DistanceTable, weights: PointWeights) -> Numbers:
    """Return each point's entry in `table` for its k-th neighbour, or infinity."""
    result = np.full(table.shape[0], np.inf)
    k = int(weights.min_pts)
    for p in range(len(result)):
        columns, entries = (
            _get_table_row(table, p) if table.is_symmetric else _get_min_max_entries(table, p)[:2]
        )
        if not len(weights.floats):
            entries = entries if table.columns is None else np.append(entries[columns != p], 0)
            result[p] = np.partition(entries, k - 1)[k - 1] if k <= len(entries) else np.inf
            continue
        is_other = columns != p
        columns = columns[is_other]
        entries = entries[is_other]
        order = np.argsort(entries)
        if (index := weights.find_kth_index(np.append(p, columns[order]))) is not None:
            result[p] = entries[order[index - 1]] if index else 0
    return result


def find_nearest_in_table(new: DistanceTable, candidates: Mask, eps: Fraction) -> Ints:
    """Return, for each row of `new`, the first nearest of `candidates` within `eps`, or -1."""
    result = np.full(new.shape[0], -1, np.int32)
    for row in range(len(result)):
        columns, entries = _get_table_row(new, row)
        is_candidate = candidates[columns]
        columns = columns[is_candidate]
        entries = entries[is_candidate]
        if len(columns) and to_exact_entry(entries[index := entries.argmin()]) <= eps:
            result[row] = columns[index]
    return result
