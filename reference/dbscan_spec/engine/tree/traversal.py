"""Kernels that traverse the tree to count neighbours, or to find their labels or the nearest.

A *task* is a range of nodes. Most kernels take each leaf of the task in turn, with one point in
each lane, and traverse the tree outwards from it (see :func:`find_next_sibling`). The mask
``active`` holds the lanes whose result is not yet known.
"""

import math

import numpy as np

from dbscan_spec.engine.pair_list.nearest import MeasureErrorModel, widen_measure
from dbscan_spec.engine.params import (
    BELOW_MIN_PTS,
    LOWER_LABEL,
    NEAR_MIN_PTS,
    SAME_LABEL,
    PredicateParams,
)
from dbscan_spec.engine.tree.forest import (
    PARENT,
    STOP,
    Tree,
    accumulate_measure,
    count_node_points,
    find_next_sibling,
    get_start_position,
    get_subtree_end,
    is_leaf,
)
from dbscan_spec.engine.tree.geometry import (
    classify_lanes,
    filter_related_borderline_lanes,
    find_lanes_covering_box,
    find_lanes_near_box,
    find_related_lanes,
    get_leaf_mask,
    is_branch_of_duplicates,
    measure_to_box,
    measure_to_point,
    pop_lane,
)
from dbscan_spec.engine.tree.jit import (
    LANE_COUNT,
    broadcast_scalar,
    compare_less_equal,
    compile_helper,
    compile_inline,
    compile_kernel,
    count_set_bits,
    int64,
    load_vector,
    store_vector,
)
from dbscan_spec.inputs import Ints, Mask, Numbers

#: A sentinel that is greater than every label.
NO_LABEL = 2**31 - 1
#: The result of :func:`find_nearest_points` when no candidate is within ε.
NO_NEAREST_POINT = -1
#: The result of :func:`find_nearest_points` when floating-point measures cannot decide.
AMBIGUOUS_NEAREST_POINT = -2

# The columns of ``label_ranges``.
_MIN_LABEL, _MAX_LABEL, _LABELLED_LANES = range(3)
# Deciding a borderline pair uses as much of the budget as visiting this many neighbours.
_BORDERLINE_COST = 8


@compile_kernel
def accumulate_node_weights(tree: Tree, weights: Numbers, node_weights: Numbers) -> None:
    """Fill ``node_weights`` with each node's total of ``weights``, which are in tree order."""
    for node in range(len(node_weights) - 1, -1, -1):
        if is_leaf(tree, node):
            node_weights[node] = 0
            for position in range(get_start_position(tree, node), tree.nodes[node, STOP]):
                node_weights[node] += weights[position]
        else:
            node_weights[node] = (
                node_weights[node + 1] + node_weights[get_subtree_end(tree, node + 1)]
            )


@compile_inline
def _get_node_weight(tree: Tree, node_weights: Numbers, node: int) -> float:
    """Return the total weight in ``node``, which is its point count if there are no weights."""
    return node_weights[node] if len(node_weights) else np.float64(count_node_points(tree, node))


@compile_inline
def _sum_lane_weights(weights: Numbers, start: int, lanes: int) -> float:
    """Return the total weight of the mask ``lanes``, or its bit count if there are no weights."""
    if not len(weights):
        return np.float64(count_set_bits(lanes))
    total = 0.0
    while lanes:
        lane, lanes = pop_lane(lanes)
        total += weights[start + lane]
    return total


@compile_kernel
def sum_neighbour_weights(
    params: PredicateParams,
    tree: Tree,
    task: tuple[int, int],
    to_count: Mask,
    weights: Numbers,
    node_weights: Numbers,
    lower_sum: float,
    upper_sum: float,
    totals: Numbers,
    deferred: Ints,
    outcomes: Ints,
) -> None:
    """Record in ``outcomes`` the points whose neighbourhood weighs less than ``upper_sum``.

    The outcome is ``NEAR_MIN_PTS`` if the weight reaches ``lower_sum``, and otherwise
    ``BELOW_MIN_PTS``. Empty ``weights`` means that all are 1. Unless it is empty, ``to_count``
    selects the points to classify, in tree order. ``totals`` and ``deferred`` are scratch buffers:
    borderline pairs are deferred, since most points have enough neighbours without them.
    """
    for leaf in range(task[0], task[1]):
        if not is_leaf(tree, leaf) or params.halted:
            continue
        start = get_start_position(tree, leaf)
        active = get_leaf_mask(tree, leaf)
        if len(to_count):
            for lane in range(count_node_points(tree, leaf)):
                active ^= (not to_count[np.uint64(start + lane)]) << lane
        visited, node, end = leaf, leaf, leaf + 1
        base_weight = 0.0
        if tree.diagonals[leaf] <= params.inner:  # All points in so small a box are neighbours.
            node = end
            base_weight = _get_node_weight(tree, node_weights, leaf)
            parent = int64(tree.nodes[leaf, PARENT])
            while (
                base_weight < upper_sum and parent >= 0 and tree.diagonals[parent] <= params.inner
            ):
                visited = parent
                base_weight = _get_node_weight(tree, node_weights, parent)
                parent = int64(tree.nodes[parent, PARENT])
            if base_weight >= upper_sum:
                continue
        for lane in range(len(totals)):
            totals[lane] = base_weight
        deferred_count = 0
        while active:
            if node == end:
                node, end, visited = find_next_sibling(tree, visited)
            # Decide deferred pairs at the end of the traversal, or when their buffer is full.
            while deferred_count > (0 if node < 0 else len(deferred) - LANE_COUNT):
                deferred_count -= 1
                lane, other_start, borderline = deferred[deferred_count]
                related = filter_related_borderline_lanes(
                    tree, params, start + lane, other_start, borderline * (active >> lane & 1)
                )
                totals[lane] += _sum_lane_weights(weights, other_start, related)
                active &= ~((totals[lane] >= upper_sum) << lane)
            if node < 0:
                break
            near = find_lanes_near_box(tree, params, start, node) & active
            is_whole_node_near = False
            if near and not is_leaf(tree, node):
                if is_branch_of_duplicates(tree, node):
                    near = find_related_lanes(
                        tree, params, get_start_position(tree, node), start, near
                    )
                elif near & ~find_lanes_covering_box(tree, params, start, node):
                    node += 1
                    continue
                is_whole_node_near = True
            other_start = get_start_position(tree, node)
            lanes = 0 if is_whole_node_near else get_leaf_mask(tree, node)
            while near:
                lane, near = pop_lane(near)
                if is_whole_node_near:
                    totals[lane] += _get_node_weight(tree, node_weights, node)
                else:
                    certain, borderline = classify_lanes(
                        tree, params, start + lane, other_start, lanes
                    )
                    totals[lane] += _sum_lane_weights(weights, other_start, certain)
                    if borderline:
                        deferred[deferred_count, 0], deferred[deferred_count, 1] = lane, other_start
                        deferred[deferred_count, 2] = borderline
                        deferred_count += 1
                active &= ~((totals[lane] >= upper_sum) << lane)
            node = get_subtree_end(tree, node)
        while active:
            lane, active = pop_lane(active)
            outcome = NEAR_MIN_PTS if totals[lane] >= lower_sum else BELOW_MIN_PTS
            outcomes[tree.order[start + lane]] = outcome


@compile_kernel
def list_neighbours(
    params: PredicateParams, tree: Tree, positions: Ints, ends: Ints, neighbours: Ints
) -> int:
    """Write the neighbours of ``positions`` to ``neighbours``, and each list's end to ``ends``.

    Stop when ``neighbours`` is full, and return the number of complete lists.
    """
    count = 0
    for query in range(len(positions)):
        position, node = int64(positions[query]), int64(0)
        while node < len(tree.nodes) and not params.halted:
            if not find_lanes_near_box(tree, params, position, node) & 1:
                node = get_subtree_end(tree, node)
                continue
            if is_leaf(tree, node):
                start = get_start_position(tree, node)
                related = find_related_lanes(
                    tree, params, position, start, get_leaf_mask(tree, node)
                )
                if count + count_set_bits(related) > len(neighbours):
                    return query
                while related:
                    lane, related = pop_lane(related)
                    neighbours[count] = tree.order[start + lane]
                    count += 1
            node += 1
        ends[query] = count
    return len(positions)


@compile_kernel
def count_doubtful_pairs(
    params: PredicateParams, tree: Tree, task: tuple[int, int], budget: int, max_count: int
) -> tuple[int, bool]:
    """Return the number of doubtful pairs found in ``task``, and whether the count is complete.

    Each pair is counted at its earlier position. Counting stops at ``max_count`` pairs or when
    ``budget`` is exhausted. The budget counts only the neighbours visited, because rejecting other
    points costs no more than it did during clustering.
    """
    count = 0
    for leaf in range(task[0], task[1]):
        if not is_leaf(tree, leaf):
            continue
        start = get_start_position(tree, leaf)
        active = get_leaf_mask(tree, leaf)
        visited, node, end = leaf, leaf, leaf + 1
        while True:
            if budget < 0 or count >= max_count or params.halted:
                return count, False
            if node == end:
                node, end, visited = find_next_sibling(tree, visited)
                if node < 0:
                    break
                if node < leaf:
                    node = end
                    continue
            near = find_lanes_near_box(tree, params, start, node) & active
            if near:
                near &= ~find_lanes_covering_box(tree, params, start, node)
            other_start = get_start_position(tree, node)
            if near and is_branch_of_duplicates(tree, node):
                doubtful = filter_related_borderline_lanes(
                    tree,
                    params,
                    other_start,
                    start,
                    classify_lanes(tree, params, other_start, start, near)[1],
                )
                count += count_set_bits(doubtful) * count_node_points(tree, node)
            elif near and not is_leaf(tree, node):
                node += 1
                continue
            else:
                while near:
                    lane, near = pop_lane(near)
                    later_lanes = get_leaf_mask(tree, node) & (-2 << lane if node == leaf else -1)
                    certain, borderline = classify_lanes(
                        tree, params, start + lane, other_start, later_lanes
                    )
                    count += count_set_bits(
                        filter_related_borderline_lanes(
                            tree, params, start + lane, other_start, borderline
                        )
                    )
                    budget -= count_set_bits(certain) + _BORDERLINE_COST * count_set_bits(
                        borderline
                    )
            node = get_subtree_end(tree, node)
    return count, True


@compile_kernel
def compute_label_ranges(tree: Tree, node_indices: Ints, labels: Ints, label_ranges: Ints) -> None:
    """Fill ``label_ranges`` for each node in ``node_indices``, in reverse order.

    A row holds the node's minimum and maximum label and, for a leaf, the mask of its labelled
    lanes.
    """
    for index in range(len(node_indices) - 1, -1, -1):
        node = node_indices[index]
        min_label, max_label, labelled = NO_LABEL, -1, 0
        if is_leaf(tree, node):
            start = get_start_position(tree, node)
            for lane in range(count_node_points(tree, node)):
                label = labels[np.uint64(start + lane)]
                min_label, max_label = min(min_label, label & NO_LABEL), max(max_label, label)
                labelled |= (label >= 0) << lane
        else:
            left, right = node + 1, get_subtree_end(tree, node + 1)
            min_label = min(label_ranges[left, _MIN_LABEL], label_ranges[right, _MIN_LABEL])
            max_label = max(label_ranges[left, _MAX_LABEL], label_ranges[right, _MAX_LABEL])
        label_ranges[node, _MIN_LABEL], label_ranges[node, _MAX_LABEL] = min_label, max_label
        label_ranges[node, _LABELLED_LANES] = labelled


@compile_inline
def can_match_label(comparison: int, query_label: int, min_label: int, max_label: int) -> bool:
    """Return whether a label from ``min_label`` to ``max_label`` may satisfy ``comparison``.

    The comparison selects a label that is lower than, equal to, or different from ``query_label``.
    """
    if comparison == LOWER_LABEL:
        return min_label < query_label
    if comparison == SAME_LABEL:
        return min_label <= query_label <= max_label
    return min_label != query_label or max_label != query_label


@compile_kernel
def find_neighbour_labels(
    params: PredicateParams,
    tree: Tree,
    task: tuple[int, int],
    comparison: int,
    query_labels: Ints,
    labels: Ints,
    label_ranges: Ints,
    results: Ints,
) -> None:
    """Find a neighbour's label that satisfies ``comparison`` with each of ``query_labels``.

    With ``LOWER_LABEL`` the result is the lowest such label, and ``query_labels`` is overwritten.
    ``query_labels`` and ``labels`` are in tree order; ``results`` is in input order.
    """
    for leaf in range(task[0], task[1]):
        if not is_leaf(tree, leaf) or params.halted:
            continue
        start = get_start_position(tree, leaf)
        active = 0
        for lane in range(count_node_points(tree, leaf)):
            active |= (query_labels[np.uint64(start + lane)] >= 0) << lane
        visited, node, end = leaf, leaf, leaf + 1
        while active:
            if node == end:
                node, end, visited = find_next_sibling(tree, visited)
                if node < 0:
                    break
            min_label, max_label = label_ranges[node, _MIN_LABEL], label_ranges[node, _MAX_LABEL]
            near = find_lanes_near_box(tree, params, start, node) & active if max_label >= 0 else 0
            other_start = get_start_position(tree, node)
            if near and is_branch_of_duplicates(tree, node):
                near = find_related_lanes(tree, params, other_start, start, near)
            next_node = get_subtree_end(tree, node)
            while near:
                lane, near = pop_lane(near)
                if not can_match_label(
                    comparison, int64(query_labels[start + lane]), min_label, max_label
                ):
                    continue
                if not is_leaf(tree, node):
                    next_node = node + 1
                    break
                related = find_related_lanes(
                    tree, params, start + lane, other_start, label_ranges[node, _LABELLED_LANES]
                )
                while related:
                    neighbour, related = pop_lane(related)
                    label = int64(labels[other_start + neighbour])
                    if can_match_label(comparison, int64(query_labels[start + lane]), label, label):
                        results[tree.order[start + lane]] = label
                        if comparison != LOWER_LABEL:
                            active &= ~(1 << lane)
                            break
                        query_labels[start + lane] = label
            node = next_node


@compile_kernel
def find_nearest_points(
    params: PredicateParams,
    tree: Tree,
    task: tuple[int, int],
    first_new: int,
    is_candidate: Numbers,
    node_candidate_counts: Numbers,
    error_model: MeasureErrorModel,
    ties_are_exact: bool,
    scratch: Numbers,
    results: Ints,
) -> None:
    """Find the nearest candidate within ε, for each point from index ``first_new`` on.

    If ``ties_are_exact``, measures that are indistinguishable in floating point are known to be
    equal, and the lowest index is chosen.
    """
    measures, bounds, best, second_best = scratch[0], scratch[1], scratch[2], scratch[3]
    max_measure = widen_measure(error_model, params.outer)
    for leaf in range(task[0], task[1]):
        if not is_leaf(tree, leaf) or params.halted:
            continue
        start = get_start_position(tree, leaf)
        active = 0
        for lane in range(count_node_points(tree, leaf)):
            active |= (tree.order[start + lane] >= first_new) << lane
            bounds[lane], best[lane], second_best[lane] = max_measure, math.inf, math.inf
        visited, node, end = leaf, leaf, leaf + 1
        while active:
            if node == end:
                node, end, visited = find_next_sibling(tree, visited)
                if node < 0:
                    break
            box_measures = measure_to_box(tree, params.norm, start, node, False)
            near = (
                compare_less_equal(box_measures, load_vector(bounds, 0)) & active
                if node_candidate_counts[node]
                else 0
            )
            if near and not is_leaf(tree, node):
                node += 1
                continue
            other_start = get_start_position(tree, node)
            while near:
                lane, near = pop_lane(near)
                measure_vector = measure_to_point(
                    tree, params.norm, other_start, start + lane, bounds[lane]
                )
                store_vector(measures, measure_vector)
                within = compare_less_equal(measure_vector, broadcast_scalar(bounds[lane]))
                within &= get_leaf_mask(tree, node)
                result_index = tree.order[start + lane] - first_new
                while within:
                    other_lane, within = pop_lane(within)
                    if not is_candidate[other_start + other_lane]:
                        continue
                    measure, point = measures[other_lane], tree.order[other_start + other_lane]
                    if measure > bounds[lane]:
                        continue
                    bound = widen_measure(error_model, measure)
                    if ties_are_exact and best[lane] <= bound:
                        results[result_index] = min(results[result_index], point)
                    elif measure < best[lane]:
                        results[result_index] = point
                        second_best[lane] = best[lane]
                        best[lane] = measure
                        bounds[lane] = min(bound, max_measure)
                    else:
                        second_best[lane] = min(second_best[lane], measure)
            node = get_subtree_end(tree, node)
        while active:
            lane, active = pop_lane(active)
            if best[lane] > params.inner or second_best[lane] <= bounds[lane]:
                outcome = NO_NEAREST_POINT if best[lane] > params.outer else AMBIGUOUS_NEAREST_POINT
                results[tree.order[start + lane] - first_new] = outcome


@compile_helper
def _push_heap(heap: Numbers, size: int, measure: float, weight: float) -> None:
    """Add an entry to a max-heap of ``size`` rows, which is ordered by measure."""
    index = size
    while index and heap[(index - 1) >> 1, 0] < measure:
        parent = (index - 1) >> 1
        heap[index, 0], heap[index, 1] = heap[parent, 0], heap[parent, 1]
        index = parent
    heap[index, 0], heap[index, 1] = measure, weight


@compile_helper
def _replace_heap_top(heap: Numbers, size: int, measure: float, weight: float) -> None:
    """Replace the top entry of a max-heap of ``size`` rows, and restore the heap order."""
    index, child = 0, 1
    while child < size:
        child += child + 1 < size and heap[child + 1, 0] > heap[child, 0]
        if heap[child, 0] <= measure:
            break
        heap[index, 0], heap[index, 1] = heap[child, 0], heap[child, 1]
        index = child
        child = 2 * child + 1
    heap[index, 0], heap[index, 1] = measure, weight


@compile_kernel
def find_kth_measures(
    params: PredicateParams,
    tree: Tree,
    task: tuple[int, int],
    weights: Numbers,
    node_weights: Numbers,
    min_pts: float,
    heap: Numbers,
    measures: Numbers,
    results: Numbers,
) -> None:
    """Find for each point the smallest measure within which ``weights`` sum to ``min_pts``."""
    for leaf in range(task[0], task[1]):
        if not is_leaf(tree, leaf):
            continue
        start = get_start_position(tree, leaf)
        for position in range(start, start + count_node_points(tree, leaf)):
            if (
                position > get_start_position(tree, task[0])
                and tree.first_duplicate[position] < position
            ):
                results[tree.order[position]] = results[tree.order[position - 1]]
                continue
            size, total, bound = 0, 0.0, math.inf
            visited, node, end = leaf, leaf, leaf + 1
            while bound > 0 and not params.halted:
                if node == end:
                    node, end, visited = find_next_sibling(tree, visited)
                    if node < 0:
                        break
                box_measure = 0.0
                for axis in range(len(tree.columns)):
                    x = tree.columns[axis, position]
                    difference = max(
                        tree.boxes[node, axis, 0] - x, x - tree.boxes[node, axis, 1], 0.0
                    )
                    box_measure = accumulate_measure(params.norm, box_measure, difference)
                if box_measure >= bound or not node_weights[node]:
                    node = get_subtree_end(tree, node)
                    continue
                if is_leaf(tree, node):
                    other_start = get_start_position(tree, node)
                    measure_vector = measure_to_point(
                        tree, params.norm, other_start, position, bound
                    )
                    store_vector(measures, measure_vector)
                    within = compare_less_equal(measure_vector, broadcast_scalar(bound))
                    within &= get_leaf_mask(tree, node)
                    while within:
                        lane, within = pop_lane(within)
                        if measures[lane] >= bound or not weights[other_start + lane]:
                            continue
                        _push_heap(heap, size, measures[lane], weights[other_start + lane])
                        size += 1
                        total += weights[other_start + lane]
                        while size > 1 and total - heap[0, 1] >= min_pts:
                            size -= 1
                            total -= heap[0, 1]
                            _replace_heap_top(heap, size, heap[size, 0], heap[size, 1])
                        bound = heap[0, 0] if total >= min_pts else bound
                node += 1
            results[tree.order[position]] = bound
