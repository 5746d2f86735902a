"""Neighbour search with a tree of bounding boxes, for millions of points.

Importing this package imports Numba. A *kernel* is a compiled function that Python calls. This
module allocates the kernels' buffers and runs them. The other modules, in reading order:

    forest      the tree, which resembles a k-d tree, and its construction
    geometry    distances to its points and boxes, and decisions on borderline pairs
    traversal   kernels for core points, border points, doubtful pairs, ``predict`` and k-distances
    union_find  kernels for connected components
    jit         compilation, the on-disk cache and SIMD intrinsics
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.pair_list import ListSearch
from dbscan_spec.engine.pair_list.nearest import MeasureTolerance
from dbscan_spec.engine.parallel import run_in_batches
from dbscan_spec.engine.params import BELOW_MIN_PTS, REACHES_MIN_PTS, PredicateParams, create_params
from dbscan_spec.engine.predicates import Predicate
from dbscan_spec.engine.search import NeighbourIndex
from dbscan_spec.engine.tree import traversal, union_find
from dbscan_spec.engine.tree.forest import START, STOP, Forest, Tree, to_tree_order
from dbscan_spec.engine.tree.geometry import run_kernel, run_predicate_kernel
from dbscan_spec.engine.tree.jit import LANE_COUNT
from dbscan_spec.engine.tree.traversal import AMBIGUOUS_NEAREST_POINT
from dbscan_spec.engine.weights import PointWeights
from dbscan_spec.inputs import Ints, Mask, Numbers
from dbscan_spec.rounding import EXACT

#: The number of neighbours per point that may be visited while counting doubtful pairs.
DOUBTFUL_BUDGET_PER_POINT = 100
#: A lower bound on the total of that budget, before division by the number of dimensions.
MIN_DOUBTFUL_BUDGET = 200_000_000
#: Capacity of a leaf's buffer of deferred borderline pairs; an entry is a point and another leaf.
MAX_DEFERRED_PAIRS = 200
_NEIGHBOUR_BUFFER_SIZE = 1 << 20


def build_forest(embedding: Embedding) -> Forest:
    """Build the tree over the points of ``embedding``."""
    return Forest(embedding.coordinates, embedding.norm, embedding.values.identity_rows)


def sum_weights_by_node(tree: Tree, weights: Numbers) -> Numbers:
    """Return each node's total of ``weights``, which are in tree order; empty if they are."""
    node_weights = np.empty(len(tree.nodes) if len(weights) else 0)
    if len(weights):
        traversal.accumulate_node_weights(tree, weights, node_weights)
    return node_weights


class TreeIndex:
    """A :class:`NeighbourIndex` that stores no pairs: every query traverses the tree."""

    def __init__(self, embedding: Embedding) -> None:
        self._forest = build_forest(embedding)
        self._tree, self._tasks = self._forest.tree, self._forest.tasks
        self._point_count = len(self._tree.order)

    def classify_weight_sums(
        self,
        predicate: Predicate,
        to_count: Mask | None,
        weights: Numbers,
        lower_sum: float,
        upper_sum: float,
    ) -> Ints:
        """Classify the total weight of each neighbourhood against the two thresholds."""
        tree = self._tree
        outcomes = np.full(self._point_count, REACHES_MIN_PTS, np.int8)
        weights = weights.take(tree.order) if len(weights) else weights
        ordered_to_count = np.empty(0, bool) if to_count is None else to_tree_order(tree, to_count)
        node_weights = sum_weights_by_node(tree, weights)
        total_weight = node_weights[0] if len(node_weights) else self._point_count
        if total_weight < lower_sum:
            return np.full(self._point_count, BELOW_MIN_PTS, np.int8)

        def sum_weights(params: PredicateParams, task: tuple[int, int]) -> None:
            totals = np.empty(LANE_COUNT)
            deferred = np.empty((LANE_COUNT + MAX_DEFERRED_PAIRS, 3), np.int64)
            traversal.sum_neighbour_weights(
                params,
                tree,
                task,
                ordered_to_count,
                weights,
                node_weights,
                lower_sum,
                upper_sum,
                totals,
                deferred,
                outcomes,
            )

        run_predicate_kernel(predicate, sum_weights, self._tasks, "Finding core points")
        return outcomes

    def find_components(self, predicate: Predicate, members: Mask, labels: Ints | None) -> Ints:
        """Return the lowest point index in each member's connected component; -1 for the rest."""
        forest = self._forest if labels is None else self._forest.split_by_label(labels)
        tree = forest.tree
        node_count = len(tree.nodes)
        members = to_tree_order(tree, members)
        state = union_find.UnionFindState(
            np.empty(len(tree.order), np.int32),
            np.full(node_count, union_find.MIXED_NODE, np.int32),
            np.empty(node_count, np.int64),
            np.empty(len(tree.order), np.uint32),
        )
        for across_tasks in (False, True) if len(forest.nodes_above_tasks) else (False,):
            run_predicate_kernel(
                predicate,
                lambda params, task, across_tasks=across_tasks: union_find.link_neighbours(  # type: ignore[misc]
                    params, tree, state, members, task, across_tasks, forest.allocate_stack()
                ),
                forest.tasks,
                "Joining clusters",
            )
        first_points = np.empty_like(tree.order)
        component_ids = np.full(self._point_count, -1, np.int32)
        union_find.find_first_component_points(state.parents, tree.order, first_points)
        run_in_batches(
            union_find.assign_component_ids,
            len(first_points),
            state.parents,
            tree.order,
            first_points,
            component_ids,
        )
        return component_ids

    def find_neighbour_labels(
        self, predicate: Predicate, comparison: int, query_labels: Ints, labels: Ints
    ) -> Ints:
        """Return for each point a neighbour's label that satisfies ``comparison``, or -1."""
        tree = self._tree
        neighbour_labels = np.full(self._point_count, -1, np.int32)
        query_labels, labels = to_tree_order(tree, query_labels), to_tree_order(tree, labels)
        label_ranges = np.empty((len(tree.nodes), 3), np.int64)
        self._forest.visit_bottom_up(
            lambda nodes: traversal.compute_label_ranges(tree, nodes, labels, label_ranges)
        )
        run_predicate_kernel(
            predicate,
            lambda params, task: traversal.find_neighbour_labels(
                params, tree, task, comparison, query_labels, labels, label_ranges, neighbour_labels
            ),
            self._tasks,
            "Looking for neighbours",
        )
        return neighbour_labels

    @cached_property
    def _positions(self) -> Ints:
        """The position of each point in tree order: the inverse of ``tree.order``."""
        positions = np.empty_like(self._tree.order)
        positions[self._tree.order] = np.arange(self._point_count, dtype=np.int32)
        return positions

    def iter_neighbour_lists(
        self, predicate: Predicate, points: Ints
    ) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Yield batches of point indices, the end offsets of their lists, and their neighbours."""
        positions = np.sort(self._positions[points])
        neighbours = np.empty(
            max(self._point_count, min(self._point_count * len(points), _NEIGHBOUR_BUFFER_SIZE)),
            np.int32,
        )
        while len(positions):
            ends = np.empty(len(positions), np.int64)
            [list_count] = run_predicate_kernel(
                predicate,
                lambda params, task: traversal.list_neighbours(
                    params, self._tree, *task, neighbours
                ),
                [(positions, ends)],
                "Listing neighbours",
            )
            yield (
                self._tree.order[positions[:list_count]],
                ends[:list_count],
                neighbours[: ends[list_count - 1]],
            )
            positions = positions[list_count:]

    def count_doubtful_pairs(self, predicate: Predicate, max_count: int) -> tuple[int, bool]:
        """Return the number of doubtful pairs found, and whether the count is complete.

        A task stops when it has found ``max_count`` pairs or exhausted its budget. If at most a
        third of the tasks exhaust theirs, those are rerun and share the whole budget.
        """
        nodes = self._tree.nodes
        budget_per_point = max(
            DOUBTFUL_BUDGET_PER_POINT,
            MIN_DOUBTFUL_BUDGET // (self._point_count * len(self._tree.columns)),
        )

        def count_in_tasks(tasks: list[tuple[int, int]]) -> dict[tuple[int, int], tuple[int, bool]]:
            """Run ``tasks``, each with its own budget so that scheduling cannot affect results."""
            sizes = {task: int(nodes[task[1] - 1, STOP] - nodes[task[0], START]) for task in tasks}
            shared_budget_per_point = budget_per_point * self._point_count // sum(sizes.values())
            outcomes = run_predicate_kernel(
                predicate,
                lambda params, task: traversal.count_doubtful_pairs(
                    params,
                    self._tree,
                    task,
                    shared_budget_per_point * (sizes[task] + LANE_COUNT),
                    max_count,
                ),
                tasks,
                "Counting doubtful pairs",
            )
            return dict(zip(tasks, outcomes, strict=True))

        outcomes = count_in_tasks(self._tasks)
        unfinished_tasks = [
            task
            for task, (pair_count, is_complete) in outcomes.items()
            if not is_complete and pair_count < max_count
        ]
        if 0 < len(unfinished_tasks) <= len(outcomes) // 3:
            outcomes |= count_in_tasks(unfinished_tasks)
        counts, finished = zip(*outcomes.values(), strict=True)
        return sum(counts), all(finished)


def _mark_first_candidates(tree: Tree, candidate_count: int) -> Numbers:
    """Return, in tree order, 1 for each candidate and 0 for any other point.

    The candidates are the first ``candidate_count`` points, except duplicates of earlier points.
    """
    run_starts = np.flatnonzero(tree.first_duplicate == np.arange(len(tree.first_duplicate)))
    lengths = np.diff(run_starts, append=len(tree.first_duplicate))
    min_indices = np.repeat(np.minimum.reduceat(tree.order, run_starts), lengths)
    return np.array((tree.order == min_indices) & (tree.order < candidate_count), np.float64)


def find_nearest_candidates(embedding: Embedding, first_new: int) -> Ints:
    """Return the nearest earlier point within ε, for each point from index ``first_new`` on.

    An entry is an index below ``first_new``, ``NO_NEAREST_POINT`` or ``AMBIGUOUS_NEAREST_POINT``.
    One tree holds both the candidates and the new points, so that nearby points are traversed
    together.
    """
    nearest = np.full(len(embedding.coordinates) - first_new, traversal.NO_NEAREST_POINT, np.int32)
    tolerance = MeasureTolerance(embedding)
    forest = build_forest(embedding)
    tree = forest.tree
    is_candidate = _mark_first_candidates(tree, first_new)
    arguments = (
        first_new,
        is_candidate,
        sum_weights_by_node(tree, is_candidate),
        tolerance.error_model,
        tolerance.are_ties_exact(tree.diagonals[0]),
    )

    def run_task(params: PredicateParams, task: tuple[int, int]) -> None:
        traversal.find_nearest_points(
            params, tree, task, *arguments, np.empty((4, LANE_COUNT)), nearest
        )

    params = create_params(inner=tolerance.inner, outer=tolerance.outer, norm=embedding.norm)
    run_kernel(params, run_task, forest.tasks, "Finding nearest points")
    return nearest


def compute_kth_measures(embedding: Embedding, weights: PointWeights) -> Numbers:
    """Return the measure from each point to its k-th neighbour; ``weights`` must sum exactly."""
    forest = build_forest(embedding)
    tree = forest.tree
    min_pts = weights.min_pts
    kth_measures = np.empty(len(tree.order))
    ordered_weights = (
        weights.floats.take(tree.order) if len(weights.floats) else np.ones(len(kth_measures))
    )
    ordered_weights = np.minimum(ordered_weights, 2 * min_pts)
    node_weights = sum_weights_by_node(tree, ordered_weights)

    def run_task(params: PredicateParams, task: tuple[int, int]) -> None:
        heap = np.empty((len(kth_measures), 2))
        measures = np.empty(LANE_COUNT)
        traversal.find_kth_measures(
            params, tree, task, ordered_weights, node_weights, min_pts, heap, measures, kth_measures
        )

    run_kernel(create_params(norm=embedding.norm), run_task, forest.tasks, "Finding k-distances")
    return kth_measures


class TreeSearch(ListSearch):
    """A search that uses the tree and stores no pairs.

    It falls back to :class:`ListSearch` for input that has no dense coordinates, for ambiguous
    nearest points, and for k-distances with weights whose sums are inexact.
    """

    @cached_property
    def _index(self) -> NeighbourIndex:
        if self._problem.table is not None or not self._embedding.has_only_dense_coordinates:
            return super()._index
        return TreeIndex(self._embedding)

    def _find_nearest_candidates(self, embedding: Embedding, first_new: int, new: Ints) -> Ints:
        if not embedding.has_only_dense_coordinates:
            return super()._find_nearest_candidates(embedding, first_new, new)
        nearest = find_nearest_candidates(embedding, first_new)
        ambiguous = np.flatnonzero(nearest == AMBIGUOUS_NEAREST_POINT)
        if len(ambiguous):
            nearest[ambiguous] = super()._find_nearest_candidates(
                embedding, first_new, new[ambiguous]
            )
        return nearest

    def _compute_kth_measures(self, embedding: Embedding) -> Numbers:
        lower_sum, upper_sum = self._weights.compute_sum_thresholds(EXACT)
        if not embedding.has_only_dense_coordinates or lower_sum < upper_sum:
            return super()._compute_kth_measures(embedding)
        return compute_kth_measures(embedding, self._weights)
