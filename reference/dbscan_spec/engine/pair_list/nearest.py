"""Nearest-neighbour queries: the nearest candidate to each new point, and k-distances."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from dbscan_spec import rounding
from dbscan_spec._utils.signals import guard_import
from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.embeddings.base import MIN_SAFE_LENGTH
from dbscan_spec.engine.extended_precision import Operand, mark_jitable
from dbscan_spec.engine.pair_list.leaves import LeafPartition, deduplicate_points
from dbscan_spec.engine.parallel import run_in_batches
from dbscan_spec.engine.params import L1_NORM, MAX_NORM, SQUARED_L2_NORM
from dbscan_spec.engine.predicates import NormalizedRelation, PredicateFactory, compute_thresholds
from dbscan_spec.engine.values import find_unique_rows
from dbscan_spec.engine.weights import PointWeights
from dbscan_spec.inputs import Ints, Mask, Numbers, Problem

#: Whether measures are squared, and the factor and the term that bound the error of two lengths.
type MeasureErrorModel = tuple[bool, float, float]
#: The number of pairs × coordinates whose ties are broken at once.
TIE_BREAK_BATCH_SIZE = 1 << 20
#: SciPy's k-d tree is used from this many points, up to this many dimensions and neighbours.
KD_TREE_MIN_POINTS, KD_TREE_MAX_DIMENSIONS, KD_TREE_MAX_NEIGHBOURS = 5_000, 8, 100


@mark_jitable
def widen_measure(error_model: MeasureErrorModel, measure: Operand) -> Operand:
    """Return the largest computed measure of a pair no farther apart than one at `measure`."""
    is_square, factor, length_error = error_model
    length = (np.sqrt(measure) if is_square else measure) * factor + length_error
    return length * length if is_square else length


class MeasureTolerance:
    """The error bounds for comparing the measures of two pairs within ε."""

    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self.inner, self.outer = compute_thresholds(embedding, NormalizedRelation(embedding.eps))
        length_error = embedding.bound_length_error(float(embedding.eps)) + MIN_SAFE_LENGTH
        self.error_model = (
            embedding.norm == SQUARED_L2_NORM,
            1 + 2 * embedding.relative_rounding_error,
            3 * length_error,
        )

    def widen_measures(self, measures: Operand) -> Operand:
        """Apply :func:`widen_measure` to `measures`, ignoring overflow."""
        with np.errstate(over="ignore"):
            return widen_measure(self.error_model, measures)

    def are_ties_exact(self, largest: float) -> bool:
        """Return whether measures up to `largest` that agree within the error are exactly equal."""
        embedding = self._embedding
        farthest = min(self.widen_measures(self.outer), largest)
        return embedding.grid_step is not None and bool(
            self.widen_measures(farthest)
            < farthest + embedding.compute_inner_threshold(embedding.from_grid_level(1)) / 4
        )


def _broadcast_row_minima(rows: Ints, values: Numbers) -> Numbers:
    """Replace each of `values` by the minimum over its run of equal `rows`."""
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    return np.repeat(np.minimum.reduceat(values, starts), np.diff(starts, append=len(rows)))


def _has_multiple_candidates(rows: Ints) -> Mask:
    """Return a mask of the entries of `rows` that are in a run longer than 1."""
    is_repeat = np.diff(rows, prepend=-1, append=-1) == 0
    return np.asarray(is_repeat[:-1] | is_repeat[1:])


def _find_exact_minima(embedding: Embedding, new: Ints, candidates: Ints) -> Mask:
    """Return a mask of the pairs at the minimum exact distance for their point in `new`.

    Each distinct distance is computed once.
    """
    representatives, inverse = find_unique_rows(embedding.encode_distances(new, candidates))
    is_undecided = _broadcast_row_minima(new, inverse) != -_broadcast_row_minima(new, -inverse)
    ranks = np.zeros(len(representatives), int)
    if len(needed := np.unique(inverse[is_undecided])):
        ratios = embedding.measure_pairs_exactly(
            new[representatives[needed]], candidates[representatives[needed]]
        )
        measures = np.array([*map(Fraction, *ratios)], object)
        ranks[needed] = np.unique(measures, return_inverse=True)[1]
    return np.asarray(ranks[inverse] == _broadcast_row_minima(new, ranks[inverse]))


def _resolve_nearest_candidates(
    embedding: Embedding, new: Ints, candidates: Ints, measures: Numbers
) -> tuple[Ints, Ints]:
    """Return the pairs that are within ε and exactly nearest for their point in `new`.

    The input pairs are those whose `measures` are within the error bound of the minimum.
    """
    problem = Problem(embedding.values.rows, embedding.eps, 1, embedding.metric)
    predicate = PredicateFactory(problem, embedding).get_predicate(rounding.EXACT)
    is_within = predicate.evaluate_pairs(new, candidates, measures)
    if len(indices := np.flatnonzero(embedding.find_trivial_ties(embedding.eps, new, candidates))):
        # Among these ties, only the lowest index can be the result.
        is_within[indices] = candidates[indices] == _broadcast_row_minima(
            new[indices], candidates[indices]
        )
    new = new[is_within]
    candidates = candidates[is_within]
    estimate = type(embedding).estimate
    if MeasureTolerance(embedding).are_ties_exact(measures.max(initial=0)):
        return new, candidates
    is_kept = np.ones(len(new), bool)
    if (
        estimate
        and predicate.can_estimate
        and len(indices := np.flatnonzero(_has_multiple_candidates(new)))
    ):
        with np.errstate(all="ignore"):
            gap, error, _, _ = estimate(
                *predicate.build_estimate_arguments(new[indices], candidates[indices])
            )
            error = error + (embedding.dimensions + 16) * 2.0**-50 * abs(gap)
            is_kept[indices] = ~(gap - error > _broadcast_row_minima(new[indices], gap + error))
    if len(indices := np.flatnonzero(is_kept)[_has_multiple_candidates(new[is_kept])]):
        is_kept[indices] = _find_exact_minima(embedding, new[indices], candidates[indices])
    return new[is_kept], candidates[is_kept]


def find_nearest_candidates(embedding: Embedding, first_new: int, new: Ints) -> Ints:
    """Return, for each of `new`, the nearest point within ε before `first_new`, or -1.

    Ties go to the lowest index.
    """
    candidates, _ = deduplicate_points(embedding, np.arange(first_new))
    new, inverse = deduplicate_points(embedding, new)
    tolerance = MeasureTolerance(embedding)
    leaves = LeafPartition(embedding, [candidates, new], tolerance.outer)
    count = int(np.searchsorted(leaves.starts, len(candidates)))

    def find_candidate_pairs(task: Sequence[int]) -> tuple[Ints, Ints, Numbers]:
        results = [np.empty((2, 0), int)]
        for leaf in task:
            gaps = leaves.measure_to_leaves(leaf, slice(count))
            max_measure = tolerance.outer
            if np.count_nonzero(gaps <= max_measure) > 12:  # The nearest box may tighten the bound.
                first = leaves.iter_lower_bound_blocks(
                    leaf, leaves.list_positions(gaps.argmin(axis=0, keepdims=True))
                )
                farthest = max(
                    (lower_bounds.min(axis=1) + row_errors).max()
                    for _, lower_bounds, row_errors in first
                )
                max_measure = min(max_measure, tolerance.widen_measures(max(farthest, 0)))
            near = leaves.find_positions_near_leaf(
                leaf, np.flatnonzero(gaps <= max_measure), max_measure
            )
            if len(near):
                for rows, lower_bounds, row_errors in leaves.iter_lower_bound_blocks(leaf, near):
                    limits = tolerance.widen_measures(
                        np.maximum(lower_bounds.min(axis=1) + row_errors, 0)
                    )
                    indices = np.flatnonzero(
                        lower_bounds <= np.minimum(limits, max_measure)[:, None]
                    )
                    row, column = np.divmod(indices, len(near))
                    results.append(np.array([rows[row], near[column]]))
        left, right = leaves.points[np.hstack(results)]
        measures = embedding.measure_pairs(left, right)
        is_close = measures <= tolerance.widen_measures(_broadcast_row_minima(left, measures))
        return left[is_close], right[is_close], measures[is_close]

    earliest = np.full(len(embedding.coordinates), first_new)
    pending = []
    tasks = leaves.split_into_tasks(count)
    size = TIE_BREAK_BATCH_SIZE // embedding.max_pair_width + 1
    for done_count, pairs in enumerate(
        leaves.map_tasks(find_candidate_pairs, tasks, "Finding nearest points"), 1
    ):
        pending.append(pairs)
        if done_count == len(tasks) or sum(len(batch[0]) for batch in pending) > size:
            left, right, measures = map(np.concatenate, zip(*pending, strict=True))
            starts = np.flatnonzero(np.diff(left, prepend=-1))  # A new point's pairs stay together.
            for indices in np.split(np.arange(len(left)), starts[1:][np.diff(starts // size) > 0]):
                np.minimum.at(
                    earliest,
                    *_resolve_nearest_candidates(
                        embedding, left[indices], right[indices], measures[indices]
                    ),
                )
            pending.clear()
    return np.where(earliest < first_new, earliest, -1)[new][inverse]


def compute_kth_measures(embedding: Embedding, weights: PointWeights) -> Numbers:
    """Return the measure from each point to its k-th neighbour, to about nine digits."""
    all_points = np.arange(len(embedding.coordinates))
    distinct, inverse = deduplicate_points(embedding, all_points)
    site_weights = np.bincount(inverse, weights.floats if len(weights.floats) else None)
    lower_sum, upper_sum = weights.compute_sum_thresholds(rounding.EXACT)
    n = len(distinct)
    d = embedding.coordinates.shape[1]
    supports_kd_tree = (
        n >= KD_TREE_MIN_POINTS
        and d <= KD_TREE_MAX_DIMENSIONS
        and embedding.has_only_dense_coordinates
    )
    is_k_small = lower_sum == upper_sum <= min(KD_TREE_MAX_NEIGHBOURS, n) * site_weights.min()
    if supports_kd_tree and is_k_small and embedding.measure_bounding_box(1) < 1e300:
        measures = _compute_kth_measures_by_kd_tree(embedding, distinct, site_weights, upper_sum)
        return measures[inverse]
    return _compute_kth_measures_by_leaves(
        LeafPartition(embedding, [distinct]), inverse, site_weights, weights
    )


def _compute_kth_measures_by_kd_tree(
    embedding: Embedding, points: Ints, site_weights: Numbers, upper_sum: float
) -> Numbers:
    """Return the measure from each of `points` at which `site_weights` sum to `upper_sum`."""
    with guard_import():
        from scipy.spatial import KDTree

    tree = KDTree(embedding.coordinates[points], balanced_tree=False)
    results = np.empty(len(points))
    ranks = np.arange(math.ceil(upper_sum / site_weights.min())) + 1
    order = {SQUARED_L2_NORM: 2, L1_NORM: 1, MAX_NORM: math.inf}[embedding.norm]

    def query_batch(start: int, stop: int) -> None:
        rows = tree.indices[start:stop]
        nearest = tree.query(tree.data[rows], ranks, p=order)[1]
        indices = (np.cumsum(site_weights[nearest], axis=1) >= upper_sum).argmax(axis=1)
        results[rows] = embedding.measure_pairs(
            points[rows], points[nearest[np.arange(len(indices)), indices]]
        )

    run_in_batches(query_batch, len(points), item_size=8 * len(ranks))
    return results


def _find_kth_columns(measures: Numbers, weights: Numbers, upper_sum: float) -> Ints:
    """Return each row's column at which `weights`, nearest first, reach `upper_sum`, or -1."""
    min_weight = weights.min()
    k = math.ceil(min(float(upper_sum) / max(float(min_weight), 1e-200), len(weights)))
    if min_weight == weights.max() == 1 and upper_sum <= len(weights):
        return np.asarray((measures == np.partition(measures, k - 1)[:, k - 1, None]).argmax(1))
    nearest = measures.argpartition(k - 1)[:, : k + 1]
    nearest = np.take_along_axis(nearest, np.take_along_axis(measures, nearest, 1).argsort(), 1)
    reaches_sum = np.cumsum(weights[nearest], axis=1) >= upper_sum
    return np.where(reaches_sum[:, -1], nearest[np.arange(len(nearest)), reaches_sum.argmax(1)], -1)


def _compute_kth_measures_by_leaves(
    leaves: LeafPartition, inverse: Ints, site_weights: Numbers, weights: PointWeights
) -> Numbers:
    """Return each point's k-th measure by comparing leaves; `inverse` maps points to sites."""
    embedding = leaves.embedding
    sites = leaves.positions[inverse]
    position_weights = site_weights[np.argsort(leaves.positions)]
    leaf_weights = np.add.reduceat(position_weights, leaves.starts)
    lower_sum, upper_sum = weights.compute_sum_thresholds(rounding.EXACT)
    if lower_sum < upper_sum:  # A running total has more rounding error than a single sum.
        lower_sum = lower_sum * (1 - 1e-9)
        upper_sum = upper_sum * (1 + 1e-9)

    def compute_exact_kth_measure(site: int, columns: Ints) -> float:
        """Return the k-th measure of `site` among `columns`, summing the weights exactly."""
        points = np.flatnonzero(np.isin(sites, columns, kind="table"))
        measures = embedding.measure_pairs(np.full(len(points), leaves.points[site]), points)
        order = np.argsort(measures)
        index = weights.find_kth_index(points[order])
        return math.inf if index is None else float(measures[order[index]])

    def compute_among_columns(leaf: int, columns: Ints) -> Numbers:
        """Return the k-th measure of each position in `leaf` among the positions `columns`."""
        results = []
        for rows, lower_bounds, row_errors in leaves.iter_lower_bound_blocks(leaf, columns):
            lower_bounds[np.arange(len(rows)), np.searchsorted(columns, rows)] = -np.inf
            indices = _find_kth_columns(lower_bounds, position_weights[columns], upper_sum)
            kth = leaves.measure_position_pairs(rows, columns[indices])
            is_self = columns[indices] == rows
            if len(imprecise := np.flatnonzero((row_errors > 1e-9 * kth) & ~is_self)):
                # Only the nearer points matter, and not the wide bounds of an outlier.
                nearer_errors = np.where(
                    lower_bounds[imprecise] <= kth[imprecise, None], leaves.error_bounds[columns], 0
                )
                own_errors = leaves.error_bounds[rows[imprecise]]
                row_errors[imprecise] = own_errors + nearer_errors.max(axis=1)
                imprecise = imprecise[
                    (row_errors[imprecise] > 1e-9 * kth[imprecise]) | (indices[imprecise] < 0)
                ]
            if len(imprecise):
                limits = np.where(indices < 0, np.inf, kth + row_errors)[imprecise, None]
                row, column = np.nonzero(lower_bounds[imprecise] <= limits)
                lower_bounds[imprecise[row], column] = leaves.measure_position_pairs(
                    rows[imprecise[row]], columns[column]
                )
                indices[imprecise] = _find_kth_columns(
                    lower_bounds[imprecise], position_weights[columns], upper_sum
                )
                kth = leaves.measure_position_pairs(rows, columns[indices])
            kth[indices < 0] = np.inf
            if lower_sum < upper_sum:
                for i in np.flatnonzero(
                    _find_kth_columns(lower_bounds, position_weights[columns], lower_sum) != indices
                ).tolist():
                    kth[i] = compute_exact_kth_measure(
                        rows[i], columns[lower_bounds[i] <= kth[i] * (1 + 1e-6)]
                    )
            results.append(kth)
        return np.concatenate(results)

    def compute_for_leaf(leaf: int) -> Numbers:
        """Return the k-th measures of `leaf`, bounded by the nearest leaves that reach min_pts."""
        gaps = leaves.measure_to_leaves(leaf, slice(None))
        gaps[leaf] = -1
        order = np.argsort(gaps) if leaf_weights[leaf] < upper_sum else np.array([leaf])
        first = np.sort(order[: np.searchsorted(np.cumsum(leaf_weights[order]), upper_sum) + 1])
        results = compute_among_columns(leaf, leaves.list_positions(first))
        max_measure = float(results.max()) * (1 + 2 * embedding.relative_rounding_error)
        near = np.flatnonzero(gaps <= max_measure)
        if np.array_equal(near, first):
            return results
        return compute_among_columns(leaf, leaves.find_positions_near_leaf(leaf, near, max_measure))

    results = leaves.map_tasks(
        lambda task: np.concatenate([*map(compute_for_leaf, task)]),
        leaves.split_into_tasks(0),
        "Finding k-distances",
    )
    return np.concatenate([*results])[sites]
