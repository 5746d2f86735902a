"""A binary tree of bounding boxes over the points, in any number of dimensions.

Nodes are numbered in preorder. The subtree of ``node`` is the range from ``node`` up to its
``SUBTREE_END``; its children are ``node + 1`` and the ``SUBTREE_END`` of ``node + 1``. A *position*
is the index of a point in *tree order*, which is the order of the leaves.

A tree is built by sorting the points along a Z-order (Morton) curve, splitting them recursively,
and fitting a box to each node.
"""

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import NamedTuple

import numpy as np

from dbscan_spec.engine.parallel import run_in_batches, run_tasks
from dbscan_spec.engine.params import MAX_NORM, SQUARED_L2_NORM
from dbscan_spec.engine.tree.jit import (
    LANE_COUNT,
    compile_helper,
    compile_inline,
    compile_kernel,
    count_set_bits,
    int64,
)
from dbscan_spec.inputs import Ints, Numbers

#: The columns of ``Tree.nodes``.
START, STOP, SUBTREE_END, PARENT = range(4)

#: The maximum number of points in a leaf. It must not exceed ``LANE_COUNT``.
MAX_LEAF_SIZE = LANE_COUNT
#: The maximum number of coordinates in a subtree that one task processes.
COORDINATES_PER_TASK = 1 << 15
#: With fewer points, or more dimensions, the Morton sort costs more time than it saves.
MORTON_MIN_POINTS = 1000
MORTON_MAX_DIMENSIONS = 8

_SPLIT_SAMPLE_SIZE = 16
_MORTON_TABLE_BITS = 11


class Tree(NamedTuple):
    """The arrays that represent a tree, or several trees stored consecutively."""

    #: Shape (d, n + LANE_COUNT): the coordinates in tree order, padded for vector loads.
    columns: Numbers
    #: The input index of the point at each position.
    order: Ints
    #: For each position, the position at which its run of identical points starts.
    first_duplicate: Ints
    #: START and STOP positions, SUBTREE_END and PARENT nodes. The parent of a root is -1.
    nodes: Ints
    #: Shape (nodes, d, 2): the minimum and the maximum coordinate on each axis.
    boxes: Numbers
    #: The measure of each box's diagonal.
    diagonals: Numbers


@compile_inline
def is_leaf(tree: Tree, node: int) -> bool:
    """Return whether ``node`` has no children."""
    return bool(tree.nodes[node, SUBTREE_END] == node + 1)


@compile_inline
def are_all_points_identical(tree: Tree, node: int) -> bool:
    """Return whether all the points of ``node`` are identical."""
    if tree.diagonals[node] != 0:
        return False
    return bool(tree.first_duplicate[tree.nodes[node, STOP] - 1] <= tree.nodes[node, START])


@compile_inline
def count_node_points(tree: Tree, node: int) -> int:
    """Return the number of points in the subtree of ``node``."""
    return tree.nodes[node, STOP] - tree.nodes[node, START]  # type: ignore[no-any-return]


@compile_helper
def accumulate_measure(norm: int, measure: float, difference: float) -> float:
    """Extend ``measure`` by one axis, on which the points are ``difference`` ≥ 0 apart."""
    if norm == SQUARED_L2_NORM:
        return measure + difference * difference
    return max(measure, difference) if norm == MAX_NORM else measure + difference


@compile_inline
def find_next_sibling(tree: Tree, visited: int) -> tuple[int, int, int]:
    """Return the next subtree of a traversal that proceeds outwards from a leaf.

    The subtree ``visited`` is followed by its sibling, and then by the sibling of their parent. The
    result is the sibling, the end of its subtree, and the parent; all are -1 if ``visited`` is a
    root.
    """
    parent = int64(tree.nodes[visited, PARENT])
    if parent < 0:
        return -1, -1, -1
    sibling = int64(tree.nodes[visited, SUBTREE_END]) if visited == parent + 1 else parent + 1
    return sibling, int64(tree.nodes[sibling, SUBTREE_END]), parent


@compile_inline
def get_start_position(tree: Tree, node: int) -> int:
    """Return the position of the first point of ``node``."""
    return int64(tree.nodes[node, START])


@compile_inline
def get_subtree_end(tree: Tree, node: int) -> int:
    """Return the first node after the subtree of ``node``."""
    return int64(tree.nodes[node, SUBTREE_END])


@compile_kernel
def _gather_values(start: int, stop: int, values: Numbers, order: Ints, ordered: Numbers) -> None:
    for position in range(np.uint64(start), np.uint64(stop)):
        ordered[position] = values[np.uint32(order[position])]


def to_tree_order(tree: Tree, values: Numbers) -> Numbers:
    """Return ``values`` permuted from input order to tree order.

    Gathering them in a separate loop lets the processor overlap the cache misses.
    """
    ordered = np.empty(len(tree.order), values.dtype)
    run_in_batches(_gather_values, len(ordered), values, tree.order, ordered)
    return ordered


@compile_kernel
def _compute_morton_keys(
    start: int,
    stop: int,
    points: Numbers,
    corner: Numbers,
    scale: float,
    max_cell: float,
    interleave_table: Ints,
    index_bits: int,
    keys: Ints,
) -> None:
    """Fill ``keys`` with the Morton code of each point's cell, followed by the point's index.

    The index occupies the low ``index_bits`` bits.
    """
    d = points.shape[1]
    for p in range(start, stop):
        key = 0
        for axis in range(d):
            cell = int64(min(max((points[p, axis] - corner[axis]) * scale, 0.0), max_cell))
            low, high = (
                np.uint64(cell & (len(interleave_table) - 1)),
                np.uint64(cell >> _MORTON_TABLE_BITS),
            )
            key = (
                key << 1
                | interleave_table[low]
                | interleave_table[high] << (_MORTON_TABLE_BITS * d & 63)
            )
        keys[p] = key << index_bits | p


@cache
def _build_bit_interleave_table(d: int) -> Ints:
    """Return a lookup table that spaces the bits of a small integer ``d`` positions apart."""
    numbers = np.arange(1 << _MORTON_TABLE_BITS)
    bit_indices = np.arange(min(_MORTON_TABLE_BITS, 63 // d))
    return np.asarray(((numbers[:, None] >> bit_indices & 1) << bit_indices * d).sum(axis=1))


def _build_sorted_morton_keys(points: Numbers, index_bits: int) -> Ints:
    """Return the sorted Morton keys of ``points``, or their indices if sorting would not help."""
    n, d = points.shape
    if n < MORTON_MIN_POINTS or d > MORTON_MAX_DIMENSIONS:
        return np.arange(n)
    # The cells cover the bulk of the points; outliers share the outermost.
    sample = np.sort(points[:: n // 500 + 1], axis=0)
    low, high = sample[len(sample) // 100], sample[-1 - len(sample) // 100]
    width = float((high / 2 - low / 2).max()) * 4
    if not 1e-290 < width < 1e290:
        return np.arange(n)
    cells_per_axis = 2.0 ** min((63 - index_bits) // d, 2 * _MORTON_TABLE_BITS)
    keys = np.empty(n, np.int64)
    grid = (
        low - width / 4,
        cells_per_axis / width,
        cells_per_axis - 1,
        _build_bit_interleave_table(d),
    )
    run_in_batches(_compute_morton_keys, n, points, *grid, index_bits, keys)
    keys.sort()
    return keys


@compile_kernel
def _gather_columns(
    start: int,
    stop: int,
    points: Numbers,
    keys: Ints,
    index_bits: int,
    columns: Numbers,
    order: Ints,
) -> None:
    """Fill ``order`` with the indices in ``keys``, and ``columns`` with their coordinates."""
    for position in range(start, stop):
        order[position] = keys[position] & ((1 << index_bits) - 1)
    for block in range(start, stop, 512):
        for axis in range(points.shape[1]):
            for position in range(block, min(block + 512, stop)):
                columns[axis, np.uint64(position)] = points[
                    np.uint32(order[np.uint64(position)]), axis
                ]


@compile_helper
def _find_widest_axis(columns: Numbers, start: int, stop: int, stride: int) -> tuple[int, float]:
    """Return the axis on which every ``stride``-th point varies most, and a split value on it.

    The axis is -1 if the sampled points are identical.
    """
    widest_axis, width, split_value = -1, 0.0, 0.0
    for axis in range(len(columns)):
        low = high = columns[axis, start]
        for position in range(start, stop, stride):
            low, high = min(low, columns[axis, position]), max(high, columns[axis, position])
        if high - low > width:
            middle = low / 2 + high / 2
            widest_axis, width = axis, high - low
            split_value = middle if low <= middle < high else low
    return widest_axis, split_value


@compile_helper
def _partition_points(columns: Numbers, order: Ints, start: int, stop: int) -> int:
    """Partition the points on their widest axis, and return the position of the split.

    Return ``start`` if all the points are identical.
    """
    axis, split_value = _find_widest_axis(
        columns, start, stop, (stop - start) // _SPLIT_SAMPLE_SIZE + 1
    )
    if axis < 0:
        axis, split_value = _find_widest_axis(columns, start, stop, int64(1))
    left, right = start, stop - 1
    while axis >= 0:
        while columns[axis, left] <= split_value:
            left += 1
        while columns[axis, right] > split_value:
            right -= 1
        if left > right:
            break
        order[left], order[right] = order[right], order[left]
        for k in range(len(columns)):
            columns[k, left], columns[k, right] = columns[k, right], columns[k, left]
    return left


@compile_helper
def _find_morton_split(keys: Ints, index_bits: int, start: int, stop: int) -> int:
    """Return the position at which the highest varying bit of the Morton codes becomes 1.

    Return ``start`` if all the points are in one cell.
    """
    varying = (keys[start] ^ keys[stop - 1]) >> index_bits
    if not varying:
        return start
    for step in (1, 2, 4, 8, 16, 32):
        varying |= varying >> step
    bit = index_bits + count_set_bits(varying) - 1
    last_zero, span = start, stop - start
    while span > 1:
        half = span >> 1
        last_zero += half * (1 - (keys[last_zero + half] >> bit & 1))
        span -= half
    return int(last_zero + 1)


@compile_kernel
def _split_nodes(
    columns: Numbers,
    order: Ints,
    keys: Ints,
    index_bits: int,
    bounds: Ints,
    leaf_size: int,
    nodes: Ints,
) -> tuple[int, int]:
    """Fill ``nodes`` with one tree for each range between consecutive ``bounds``.

    Return the number of nodes and the maximum depth.
    """
    node_count = depth = max_depth = 0
    for root in range(len(bounds) - 1):
        start, stop, parent = bounds[root], bounds[root + 1], -1
        duplicates_end = start
        while start < stop:
            node = node_count
            node_count += 1
            depth += 1
            max_depth = max(max_depth, depth)
            nodes[node, START], nodes[node, STOP], nodes[node, PARENT] = start, stop, parent
            if stop - start > leaf_size:
                middle = _find_morton_split(keys, index_bits, start, stop)
                if middle == start and stop > duplicates_end:
                    middle = _partition_points(columns, order, start, stop)
                if middle == start:
                    middle = (start + stop) // 2
                    duplicates_end = max(duplicates_end, stop)
                stop, parent = middle, node
                continue
            # Finish every node that this leaf completes, and go on to the next right child.
            while node >= 0 and nodes[node, STOP] == stop:
                nodes[node, SUBTREE_END] = node_count
                node = nodes[node, PARENT]
                depth -= 1
            start, parent = stop, node
            if node >= 0:
                stop = nodes[node, STOP]
    return node_count, max_depth


@compile_kernel
def _fit_bounding_boxes(tree: Tree, node_indices: Ints, norm: int) -> None:
    """Compute the box and the diagonal of each node in ``node_indices``, in reverse order."""
    columns, nodes, boxes = tree.columns, tree.nodes, tree.boxes
    for index in range(len(node_indices) - 1, -1, -1):
        node, diagonal = node_indices[index], 0.0
        start, stop = np.uint64(nodes[node, START]), np.uint64(nodes[node, STOP])
        for axis in range(len(columns)):
            if is_leaf(tree, node):
                low = high = columns[axis, start]
                for i in range(start, stop):
                    low, high = min(low, columns[axis, i]), max(high, columns[axis, i])
            else:
                right = nodes[node + 1, SUBTREE_END]
                low = min(boxes[node + 1, axis, 0], boxes[right, axis, 0])
                high = max(boxes[node + 1, axis, 1], boxes[right, axis, 1])
            boxes[node, axis, 0], boxes[node, axis, 1] = low, high
            diagonal = accumulate_measure(norm, diagonal, high - low)
        tree.diagonals[node] = diagonal


@compile_kernel
def _mark_duplicates(
    start: int, stop: int, columns: Numbers, order: Ints, identity: Numbers, first_duplicate: Ints
) -> None:
    """Fill ``first_duplicate`` for the positions from ``start`` to ``stop``.

    Two points are duplicates if their coordinates are equal, and so are their rows of ``identity``
    unless it is empty.
    """
    first = first_duplicate[start] = start
    for position in range(np.uint64(start + 1), np.uint64(stop)):
        is_duplicate = True
        previous = position - np.uint64(1)
        for axis in range(len(columns)):
            is_duplicate &= columns[axis, position] == columns[axis, previous]
            if axis > 2 and not is_duplicate:  # Earlier, the branch would cost more than it saves.
                break
        if len(identity) and is_duplicate:
            for axis in range(identity.shape[1]):
                is_duplicate &= identity[order[position], axis] == identity[order[previous], axis]
        first = first_duplicate[position] = first if is_duplicate else int64(position)


class Forest:
    """One tree, or one for each label, divided into tasks that can run in parallel."""

    def __init__(self, points: Numbers, norm: int, identity: Numbers) -> None:
        self._points, self._norm, self._identity_rows = points, norm, identity
        index_bits = len(points).bit_length()
        self._build_trees(
            _build_sorted_morton_keys(points, index_bits), index_bits, np.array([0, len(points)])
        )

    def split_by_label(self, labels: Ints) -> Forest:
        """Return a forest with one tree for the points of each non-negative label.

        The present tree order replaces the Morton order.
        """
        forest = copy(self)
        order = self.tree.order
        ordered_labels = to_tree_order(self.tree, labels)
        index_bits = len(order).bit_length()
        positions = np.flatnonzero(ordered_labels >= 0)
        sorted_keys = np.sort(ordered_labels[positions].astype(np.int64) << index_bits | positions)
        sorted_labels, positions = sorted_keys >> index_bits, sorted_keys & ((1 << index_bits) - 1)
        bounds = np.concatenate(
            [[0], np.flatnonzero(sorted_labels[1:] != sorted_labels[:-1]) + 1, [len(positions)]]
        )
        forest._build_trees(positions << index_bits | order.take(positions), index_bits, bounds)
        return forest

    def _build_trees(self, keys: Ints, index_bits: int, bounds: Ints) -> None:
        """Build one tree for each range of the sorted ``keys`` between consecutive ``bounds``."""
        n, d = len(keys), self._points.shape[1]
        columns = np.empty((d, n + LANE_COUNT))
        order = np.empty(n, np.int32)
        first_duplicate = np.empty(n, np.int32)
        columns[:, n:] = 0
        run_in_batches(
            _gather_columns, n, self._points, keys, index_bits, columns, order, item_size=d
        )
        nodes = np.empty((2 * n, 4), np.int32)  # Unwritten pages use no physical memory.
        node_count, self._depth = _split_nodes(
            columns, order, keys, index_bits, bounds, MAX_LEAF_SIZE, nodes
        )
        nodes = nodes[:node_count].copy()
        self.tree = tree = Tree(
            columns,
            order,
            first_duplicate,
            nodes,
            np.empty((node_count, d, 2)),
            np.empty(node_count),
        )
        identity = self._identity_rows[: 0 if self._identity_rows is self._points else None]
        run_in_batches(_mark_duplicates, n, columns, order, identity, first_duplicate)
        self.nodes_above_tasks = self._split_into_tasks(
            max(COORDINATES_PER_TASK // d, MAX_LEAF_SIZE)
        )
        self.visit_bottom_up(lambda nodes: _fit_bounding_boxes(tree, nodes, self._norm))

    def visit_bottom_up(self, visit: Callable[[Ints], None]) -> None:
        """Call ``visit`` on sorted arrays of nodes, so that children precede their parents."""
        run_tasks(lambda task: visit(np.arange(*task)), self.tasks)
        visit(self.nodes_above_tasks)

    def allocate_stack(self) -> Ints:
        """Allocate a stack for the pairs of nodes pending in a traversal of two subtrees."""
        return np.empty((2 * self._depth + 4, 2), np.int64)

    def _split_into_tasks(self, max_size: int) -> Ints:
        """Set ``tasks`` to ranges of whole subtrees, and return the nodes above those subtrees.

        Each subtree has at most ``max_size`` points.
        """
        nodes = self.tree.nodes
        is_above = nodes[:, STOP] - nodes[:, START] > max_size
        parents = nodes[:, PARENT]
        roots = np.flatnonzero(~is_above & ((parents < 0) | is_above[parents]))
        # Each subtree of a large tree is a separate task; adjacent small trees share a task.
        keys = np.where(parents[roots] < 0, nodes[roots, START] // max_size, -roots)
        groups = np.split(roots, np.flatnonzero(np.diff(keys)) + 1)
        #: The first node of each task, and the one after its last.
        self.tasks = [(int(group[0]), int(nodes[group[-1], SUBTREE_END])) for group in groups]
        return np.flatnonzero(is_above)
