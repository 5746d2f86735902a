"""Kernels that find the connected components of the member points, by union-find.

A node is linked after its two children, so only pairs with one point in each child remain. A node
is *connected* once all its members are known to be in one component. One member then represents it,
and a single union merges it with another connected node.
"""

from typing import NamedTuple

import numpy as np

from dbscan_spec.engine.params import PredicateParams
from dbscan_spec.engine.tree.forest import (
    PARENT,
    Tree,
    accumulate_measure,
    are_all_points_identical,
    count_node_points,
    get_start_position,
    get_subtree_end,
    is_leaf,
)
from dbscan_spec.engine.tree.geometry import (
    classify_lanes,
    filter_related_borderline_lanes,
    find_lanes_near_box,
    find_related_lanes,
)
from dbscan_spec.engine.tree.jit import (
    compare_and_swap,
    compile_helper,
    compile_inline,
    compile_kernel,
    find_lowest_set_bit,
    int64,
)
from dbscan_spec.inputs import Ints, Mask

#: The representative of a node that has no members.
EMPTY_NODE = -1
#: The representative of a node that is not known to be connected.
MIXED_NODE = -2


class UnionFindState(NamedTuple):
    """The union-find forest, which all threads share, and its summaries by node."""

    #: For each position, an earlier position in its component, or itself; -1 for a non-member.
    parents: Ints
    #: For each node, the position of a member if it is connected; else EMPTY_NODE or MIXED_NODE.
    representatives: Ints
    #: For each leaf, the mask of its members.
    member_masks: Ints
    #: For each position in a leaf that is not connected, the lanes known to be in its component.
    component_masks: Ints


@compile_inline
def _find_root(parents: Ints, position: int) -> int:
    """Return the root of the component of ``position``, halving the path to it."""
    current = np.uint32(position)
    while parents[current] != current:
        parents[current] = parents[np.uint32(parents[current])]
        current = np.uint32(parents[current])
    return int64(current)


@compile_inline
def _union_points(parents: Ints, a: int, b: int) -> None:
    """Merge the components of positions ``a`` and ``b``.

    This is thread-safe: only a root is redirected, atomically, and to an earlier position.
    """
    while True:
        a, b = _find_root(parents, a), _find_root(parents, b)
        if a == b or compare_and_swap(parents, max(a, b), max(a, b), min(a, b)):
            return


@compile_inline
def _link_within_leaf(
    params: PredicateParams, tree: Tree, state: UnionFindState, is_member: Mask, leaf: int
) -> None:
    """Initialize ``state`` for ``leaf``, and find the components within it by flood fill."""
    start = get_start_position(tree, leaf)
    members = 0
    for lane in range(count_node_points(tree, leaf)):
        members |= is_member[np.uint64(start + lane)] << lane
        state.parents[np.uint64(start + lane)] = -1
    state.member_masks[leaf] = members
    state.representatives[leaf] = MIXED_NODE if members else EMPTY_NODE
    remaining = members
    while remaining:
        first = start + find_lowest_set_bit(remaining)
        component = frontier = (
            remaining if tree.diagonals[leaf] <= params.inner else remaining & -remaining
        )
        remaining &= ~component
        deferred = 0  # Borderline pairs are deferred until certain pairs reach no new lane.
        while (frontier or deferred) and remaining:
            lane = find_lowest_set_bit(frontier or deferred)
            reached, borderline = classify_lanes(tree, params, start + lane, start, remaining)
            if frontier:
                deferred |= (borderline != 0) << lane
            else:
                deferred &= deferred - 1
                reached = filter_related_borderline_lanes(
                    tree, params, start + lane, start, borderline
                )
            component |= reached
            remaining &= ~reached
            frontier = frontier & (frontier - 1) | reached
        if component == members:
            state.representatives[leaf] = first
        frontier = component
        while frontier:
            position = np.uint64(start + find_lowest_set_bit(frontier))
            state.parents[position] = first
            frontier &= frontier - 1
            if component != members:
                state.component_masks[position] = component


@compile_inline
def _get_component_lanes(state: UnionFindState, leaf: int, position: int) -> int:
    """Return the lanes of ``leaf`` that are known to be in the component of ``position``."""
    if state.representatives[leaf] >= 0:
        return int64(state.member_masks[leaf])
    return int64(state.component_masks[position])


@compile_inline
def _link_leaf_pair(
    params: PredicateParams, tree: Tree, state: UnionFindState, a: int, b: int
) -> None:
    """Merge the components of neighbours that have one point in each of leaves ``a`` and ``b``."""
    start, other_start = get_start_position(tree, a), get_start_position(tree, b)
    near = find_lanes_near_box(tree, params, start, b) & state.member_masks[a]
    reachable = (
        find_lanes_near_box(tree, params, other_start, a) & state.member_masks[b] if near else 0
    )
    while near and reachable:
        position = start + find_lowest_set_bit(near)
        component = near & _get_component_lanes(state, a, position)
        near &= ~component
        candidates = unvisited = reachable
        root = _find_root(state.parents, position)
        while unvisited:
            partner = other_start + find_lowest_set_bit(unvisited)
            unvisited &= ~_get_component_lanes(state, b, partner)
            if _find_root(state.parents, partner) == root:
                candidates &= ~_get_component_lanes(state, b, partner)
        deferred = 0
        while (component or deferred) and candidates:
            lane = find_lowest_set_bit(component or deferred)
            related, borderline = classify_lanes(
                tree, params, start + lane, other_start, candidates
            )
            if component:
                component &= component - 1
                deferred |= (borderline != 0) << lane
            else:
                deferred &= deferred - 1
                related = filter_related_borderline_lanes(
                    tree, params, start + lane, other_start, borderline
                )
            while related:
                partner = other_start + find_lowest_set_bit(related)
                _union_points(state.parents, position, partner)
                candidates &= ~_get_component_lanes(state, b, partner)
                related &= candidates


@compile_inline
def _measure_between_boxes(tree: Tree, norm: int, a: int, b: int) -> float:
    """Return the minimum measure between the boxes of nodes ``a`` and ``b``."""
    measure = 0.0
    boxes = tree.boxes
    box_a, box_b = np.uint64(a), np.uint64(b)
    for axis in range(boxes.shape[1]):
        gap_a_to_b = boxes[box_b, axis, 0] - boxes[box_a, axis, 1]
        measure = accumulate_measure(
            norm, measure, max(gap_a_to_b, boxes[box_a, axis, 0] - boxes[box_b, axis, 1], 0.0)
        )
    return measure


@compile_helper
def _link_subtrees(
    params: PredicateParams, tree: Tree, state: UnionFindState, a: int, b: int, stack: Ints
) -> None:
    """Merge the components of neighbours that have one point in each of nodes ``a`` and ``b``."""
    stack[0, 0], stack[0, 1] = a, b
    stack_size = 1 if _measure_between_boxes(tree, params.norm, a, b) <= params.outer else 0
    while stack_size and not params.halted:
        stack_size -= 1
        a, b = stack[stack_size, 0], stack[stack_size, 1]
        representative_a, representative_b = (
            int64(state.representatives[a]),
            int64(state.representatives[b]),
        )
        if representative_a == EMPTY_NODE or representative_b == EMPTY_NODE:
            continue
        are_connected = representative_a >= 0 and representative_b >= 0
        if are_connected and _find_root(state.parents, representative_a) == _find_root(
            state.parents, representative_b
        ):
            continue
        if is_leaf(tree, a) and is_leaf(tree, b):
            _link_leaf_pair(params, tree, state, a, b)
            continue
        if are_all_points_identical(tree, a) and are_all_points_identical(tree, b):
            if not find_related_lanes(
                tree, params, get_start_position(tree, a), get_start_position(tree, b), int64(1)
            ):
                continue
            if are_connected:
                _union_points(state.parents, representative_a, representative_b)
                continue
        if is_leaf(tree, a) or (not is_leaf(tree, b) and tree.diagonals[b] > tree.diagonals[a]):
            a, b = b, a
        # Push the nearer child last, since one union may make the remaining pairs redundant.
        first, second = a + 1, get_subtree_end(tree, a + 1)
        first_gap = _measure_between_boxes(tree, params.norm, first, b)
        second_gap = _measure_between_boxes(tree, params.norm, second, b)
        if second_gap < first_gap:
            first, second, first_gap, second_gap = second, first, second_gap, first_gap
        stack[stack_size, 0], stack[stack_size, 1] = second, b
        stack_size += second_gap <= params.outer
        stack[stack_size, 0], stack[stack_size, 1] = first, b
        stack_size += first_gap <= params.outer


@compile_kernel
def link_neighbours(
    params: PredicateParams,
    tree: Tree,
    state: UnionFindState,
    is_member: Mask,
    task: tuple[int, int],
    across_tasks: bool,
    stack: Ints,
) -> None:
    """Merge the components of neighbouring members, in one of two passes.

    The first pass links the pairs within each subtree of ``task``. The second, with
    ``across_tasks``, starts when all tasks have finished the first, and links the task's subtree to
    all later nodes.
    """
    if across_tasks:
        branch = task[0]
        while tree.nodes[branch, PARENT] >= 0:
            if branch == tree.nodes[branch, PARENT] + 1:
                _link_subtrees(params, tree, state, task[0], get_subtree_end(tree, branch), stack)
            branch = tree.nodes[branch, PARENT]
        return
    for node in range(task[1] - 1, task[0] - 1, -1):
        if is_leaf(tree, node):
            _link_within_leaf(params, tree, state, is_member, node)
            continue
        left, right = node + 1, get_subtree_end(tree, node + 1)
        left_representative, right_representative = (
            int64(state.representatives[left]),
            int64(state.representatives[right]),
        )
        if left_representative == EMPTY_NODE or right_representative == EMPTY_NODE:
            state.representatives[node] = (
                right_representative if left_representative == EMPTY_NODE else left_representative
            )
            continue
        if tree.diagonals[node] <= params.inner:
            _union_points(state.parents, left_representative, right_representative)
        else:
            _link_subtrees(params, tree, state, left, right, stack)
        are_connected = left_representative >= 0 and right_representative >= 0
        are_joined = are_connected and _find_root(state.parents, left_representative) == _find_root(
            state.parents, right_representative
        )
        state.representatives[node] = left_representative if are_joined else MIXED_NODE


@compile_kernel
def find_first_component_points(parents: Ints, order: Ints, first_points: Ints) -> None:
    """Link every member directly to its root, and record each root's lowest input index."""
    for position in range(len(parents)):
        if parents[position] >= 0:
            root = np.uint32(parents[np.uint32(parents[position])])
            parents[position] = root
            if root == position or order[position] < first_points[root]:
                first_points[root] = order[position]


@compile_kernel
def assign_component_ids(
    start: int, stop: int, parents: Ints, order: Ints, first_points: Ints, component_ids: Ints
) -> None:
    """Fill ``component_ids`` with the lowest input index in each point's component, or -1."""
    for position in range(np.uint64(start), np.uint64(stop)):
        component_ids[np.uint32(order[position])] = (
            first_points[np.uint32(parents[position])] if parents[position] >= 0 else -1
        )
