"""The partition of points into *leaves*: boxes of nearby points that are compared blockwise."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import batched

import numpy as np

from dbscan_spec._utils.formatting import show_progress
from dbscan_spec._utils.signals import guard_import
from dbscan_spec.engine import parallel
from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.pair_list.pair_index import concatenate_ranges
from dbscan_spec.engine.parallel import limit_blas_threads, run_in_batches
from dbscan_spec.engine.params import L1_NORM, MAX_NORM, SQUARED_L2_NORM
from dbscan_spec.engine.values import find_unique_rows
from dbscan_spec.inputs import Ints, Numbers

#: The minimum and the maximum corners of boxes, each indexed by axis and box.
type _Boxes = Numbers | tuple[Numbers, Numbers]

#: Longer rows are multiplied block by block, because stacking them costs more than it saves.
MAX_STACKED_ROW_LENGTH = 200


def _to_slice_if_contiguous(positions: Ints) -> Ints | slice:
    is_run = (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if is_run else positions


class GramMatrixBounds:
    """Lower bounds on squared lengths, from matrix products: |p − q|² = |p|² + |q|² − 2p·q.

    With d axes and the unit roundoff u, the error of the right side is less than (3d + 32)·u·(|p|²
    + |q|²), in any order of summation. That includes centring and rounding the points.

    Positions index `points`. float32 is used if its error is small relative to `max_measure`.
    """

    def __init__(self, embedding: Embedding, points: Ints, max_measure: float) -> None:
        coordinates = embedding.coordinates
        d = embedding.coordinates.shape[1]
        sparse_rows = (
            None if embedding.sparse_coordinates is None else embedding.sparse_coordinates[points]
        )
        term_count = d + (0 if sparse_rows is None else int(np.diff(sparse_rows.indptr).max()))
        sample = points[:: len(points) // 31 + 1]
        extra_norms = embedding.extra_squared_norms
        centre = np.sort(coordinates[sample], axis=0)[len(sample) // 2]
        with np.errstate(over="ignore"):
            lengths = embedding.measure_vectors(coordinates[sample] - centre) + extra_norms[sample]
        typical = np.sort(lengths)[len(sample) // 2]
        use_float32 = (
            1e-15 < typical < 1e15
            and (3 * term_count + 32) * 2.0**-24 * typical < max_measure / 500
        )
        float_info = np.finfo(np.float32 if use_float32 else np.float64)
        relative_error = 0.51 * (3 * term_count + 32) * float(float_info.eps)
        absolute_error = 1e4 * term_count * float(float_info.tiny)
        largest = math.sqrt(float_info.max)
        self._augmented_rows = np.empty((len(points), d + 2), float_info.dtype)
        #: A measure exceeds its lower bound by at most the sum of these, for its two points.
        self.error_bounds = np.empty(len(points))

        def fill_rows(start: int, stop: int) -> None:
            with np.errstate(over="ignore"):
                rows = coordinates.take(points[start:stop], axis=0)
                rows -= centre
                squares = embedding.measure_vectors(rows) + extra_norms.take(points[start:stop])
            is_too_large = squares > largest  # No pair with such a point is pruned.
            rows[is_too_large] = 0
            squares[is_too_large] = 0
            self._augmented_rows[start:stop, :d] = rows
            self._augmented_rows[start:stop, -1] = 1
            self._augmented_rows[start:stop, d] = np.where(
                is_too_large, -4 * largest, squares * (1 - relative_error) - absolute_error
            )
            self.error_bounds[start:stop] = np.where(
                is_too_large, np.inf, 2 * (relative_error * squares + absolute_error)
            )

        run_in_batches(fill_rows, len(points), item_size=d)
        if sparse_rows is not None:
            sparse_rows.data[
                np.repeat(np.isinf(self.error_bounds), np.diff(sparse_rows.indptr))
            ] = 0
        self._sparse_rows = None if sparse_rows is None else sparse_rows.astype(float_info.dtype)

    def compute_lower_bounds(self, rows: Ints, columns: Ints) -> Numbers:
        """Return the bounds described in :meth:`LeafPartition.compute_lower_bounds`."""
        if self._augmented_rows.shape[1] > MAX_STACKED_ROW_LENGTH or self._sparse_rows is not None:
            return np.array([*map(self._compute_block_bounds, rows, columns)])
        left = self._augmented_rows.take(rows, axis=0)
        squares = left[..., -2].copy()
        left *= -2
        left[..., -2] = 1
        left[..., -1] = squares
        return np.asarray(left @ self._augmented_rows.take(columns, axis=0).mT)

    def _compute_block_bounds(self, rows: Ints, columns: Ints) -> Numbers:
        """Return the matrix of lower bounds between the positions `rows` and `columns`."""
        row_points = _to_slice_if_contiguous(rows)
        column_points = _to_slice_if_contiguous(columns)
        left = self._augmented_rows[row_points]
        # NumPy multiplies an array by itself in half the time.
        right = left if np.array_equal(rows, columns) else self._augmented_rows[column_points]
        bounds: Numbers = left[:, :-2] @ right[:, :-2].T
        if (
            self._sparse_rows is not None
        ):  # SciPy sorts the second factor, so put the smaller there.
            bounds += (
                self._sparse_rows[column_points] @ self._sparse_rows[row_points].T
            ).T.toarray("C")
        bounds *= -2
        bounds += left[:, -2, None]
        bounds += right[:, -2]
        return bounds


#: The maximum leaf size in low dimensions, and in high ones, where boxes prune few pairs.
MAX_LEAF_SIZES = 128, 256
#: Up to this many dimensions, each point is tested against a leaf's box before its points.
MAX_POINT_FILTER_DIMENSIONS = 6
#: Up to this many pairs × coordinates are measured one by one.
MAX_BRUTE_FORCE_DIFFERENCES = 20_000
#: From this many points × coordinates, SciPy's ``cdist`` saves more time than its import takes.
MIN_CDIST_VALUES = 30_000
#: The number of box pairs × coordinates that are subdivided at once.
BOX_PAIR_BATCH_SIZE = 1 << 13
#: Pairs in one of a leaf's blocks, and leaves in one task.
PAIRS_PER_LEAF_BLOCK, LEAVES_PER_TASK = 1 << 20, 8
#: Subdivision turns one pair of blocks into four. It continues while at most this many remain.
_MAX_SUBDIVISION_GROWTH = 3.2
_CHILD_PAIR_OFFSETS = np.array([[[0, 0, 1, 1]], [[0, 1, 0, 1]]], np.int32)


def deduplicate_points(embedding: Embedding, points: Ints) -> tuple[Ints, Ints]:
    """Return the first of each group of identical `points`, and the group of each point."""
    codes = embedding.values.row_codes
    codes = codes if len(points) == len(codes) else codes.take(points, axis=0)
    if embedding.private_axis_mask is not None:
        codes = np.column_stack([codes, embedding.private_axis_mask[points] * (points + 1)])
    representatives, inverse = find_unique_rows(codes)
    return points[representatives], inverse


def _compute_kd_order(coordinates: Numbers, points: Ints, size: int) -> Ints:
    """Return the permutation of `points` that a k-d tree with leaves of `size` points gives.

    Each run of `size` × 2, 4, 8... points is split in half on its widest axis.
    """
    n = len(points)
    d = coordinates.shape[1]
    order = np.arange(n)
    low_bits = (1 << n.bit_length()) - 1
    starts = None if n == len(coordinates) else points.astype(np.intp) * d
    for level in reversed(range(((n - 1) // size).bit_length())):
        half = size << level
        full_run_end = n - n % (2 * half)
        for part in (order[:full_run_end].reshape(-1, 2 * half), order[None, full_run_end:]):
            if len(part) and part.shape[1] > half:
                rows = part * d if starts is None else starts.take(part)
                sample = coordinates.take(rows[:, :: part.shape[1] // 12 + 1].T // d, axis=0)
                minima = sample.min(axis=0)
                axes = (sample.max(axis=0) / 2 - minima / 2).argmax(axis=1)[:, None]
                rows += axes
                axis_values = coordinates.take(rows)
                with np.errstate(over="ignore"):
                    axis_values -= np.take_along_axis(minima, axes, axis=1)
                # Non-negative floats sort as their bit patterns do. Storing the index in the low
                # bits avoids argpartition, which is several times slower.
                keys = axis_values.view(np.int64)
                keys &= ~low_bits
                keys |= part
                keys.partition(half)
                np.bitwise_and(keys, low_bits, out=part)
    return order


class LeafPartition:
    """A partition of each of `groups` of points into leaves with bounding boxes.

    A *position* is the index of a point in leaf order. `max_measure` is the largest measure of
    interest, and `max_leaf_size` overrides the default leaf size; 0 means unspecified.
    """

    def __init__(
        self,
        embedding: Embedding,
        groups: Sequence[Ints],
        max_measure: float = 0.0,
        max_leaf_size: int = 0,
    ) -> None:
        self.embedding = embedding
        coordinates = embedding.coordinates
        max_leaf_size = max_leaf_size or MAX_LEAF_SIZES[embedding.dimensions > 4]
        orders = []
        starts = []
        count = 0
        for group in groups:  # All its leaves but the last have one size.
            size = -(-len(group) >> ((len(group) - 1) // max_leaf_size).bit_length())
            orders.append(_compute_kd_order(coordinates, group, size) + count)
            starts.append(np.arange(count, count + len(group), size))
            count += len(group)
        order = np.concatenate(orders)
        #: The point at each position.
        self.points = np.concatenate(groups)[order]
        #: The position of each point of the concatenated groups.
        self.positions = np.empty(count, np.int32)
        self.positions[order] = np.arange(count)
        self.starts = np.concatenate(starts)
        self.sizes = np.diff(self.starts, append=count)
        #: The minimum and maximum coordinates, by axis and leaf.
        self._boxes = np.empty((2, coordinates.shape[1], len(self)))
        parallel.run_in_batches(
            self._compute_bounding_boxes,
            len(self),
            item_size=max_leaf_size * coordinates.shape[1] // 4,
        )
        self._is_small = (
            count * count * max(coordinates.shape[1], embedding.dimensions)
            <= MAX_BRUTE_FORCE_DIFFERENCES
        )
        self._gram_bounds = None
        self.error_bounds = np.zeros(count)
        # Without `max_measure`, the error of matrix products would require recomputing most rows.
        is_direct = (
            not max_measure and coordinates.shape[1] <= 3 and embedding.has_only_dense_coordinates
        )
        if embedding.norm == SQUARED_L2_NORM and not (self._is_small or is_direct):
            self._gram_bounds = GramMatrixBounds(embedding, self.points, max_measure)
            self.error_bounds = self._gram_bounds.error_bounds

    def _compute_bounding_boxes(self, start: int, stop: int) -> None:
        starts = self.starts[start:stop]
        sizes = self.sizes[start:stop]
        rows = self._get_coordinates(
            starts + np.minimum(np.arange(sizes.max())[:, None], sizes - 1)
        )
        self._boxes[:, :, start:stop] = rows.min(axis=0).T, rows.max(axis=0).T

    def _get_coordinates(self, positions: Ints) -> Numbers:
        return np.asarray(self.embedding.coordinates.take(self.points.take(positions), axis=0))

    def __len__(self) -> int:
        return len(self.starts)

    def list_positions(self, leaves: Ints) -> Ints:
        """Return the positions of all points in `leaves`."""
        return concatenate_ranges(self.starts[leaves], self.sizes[leaves])

    def _measure_between_boxes(self, left: _Boxes, right: _Boxes) -> Numbers:
        """Return the minimum measure between corresponding boxes of `left` and `right`."""
        with np.errstate(over="ignore"):
            differences = np.maximum(right[0] - left[1], left[0] - right[1])
            return np.asarray(
                self.embedding.measure_vectors(np.maximum(differences, 0, out=differences).T)
            )

    def measure_to_leaves(self, leaf: int, other_leaves: slice) -> Numbers:
        """Return the minimum measure from the box of `leaf` to each box of `other_leaves`."""
        return self._measure_between_boxes(
            self._boxes[:, :, leaf, None], self._boxes[:, :, other_leaves]
        )

    def find_positions_near_leaf(self, leaf: int, other_leaves: Ints, max_measure: float) -> Ints:
        """Return the positions in `other_leaves` that may be within `max_measure` of `leaf`."""
        columns = self.list_positions(other_leaves)
        if self.embedding.coordinates.shape[1] > MAX_POINT_FILTER_DIMENSIONS:
            return columns
        points = np.ascontiguousarray(self._get_coordinates(columns).T)
        return columns[
            self._measure_between_boxes(self._boxes[:, :, leaf, None], (points, points))
            <= max_measure
        ]

    def find_near_block_pairs(self, max_measure: float) -> tuple[int, Ints]:
        """Return a block size, and the pairs of blocks whose boxes are within `max_measure`.

        A block is a run of consecutive positions. Blocks are halved until they are leaves, or until
        halving prunes too few pairs. The partition must have a single group.
        """
        levels = [self._boxes]
        d = self._boxes.shape[1]
        while levels[-1].shape[2] > 1:
            boxes = levels[-1][:, :, ::2].copy()
            odd_boxes = levels[-1][:, :, 1::2]
            for extreme, ends, other in zip(
                (np.minimum, np.maximum), boxes, odd_boxes, strict=True
            ):
                extreme(ends[:, : other.shape[1]], other, out=ends[:, : other.shape[1]])
            levels.append(boxes)
        size = int(self.sizes[0]) << len(levels) - 1
        pairs = np.zeros((2, 1), np.int32)
        # In high dimensions, matrix products are faster on larger blocks.
        largest = MAX_LEAF_SIZES[1] * (3 if self.embedding.dimensions > 100 else 1)
        for boxes in reversed(levels[:-1]):
            kept = []
            step = BOX_PAIR_BATCH_SIZE // d + 1
            for start in range(0, pairs.shape[1], step):
                parents = pairs[:, start : start + step, None]
                children = (2 * parents + _CHILD_PAIR_OFFSETS).reshape(2, -1)
                children = children.compress(
                    (children[0] <= children[1]) & (children[1] < boxes.shape[2]), 1
                )
                left, right = (np.asarray(boxes.take(half, axis=2)) for half in children)
                gaps = self._measure_between_boxes(left, right)
                kept.append(children.compress(gaps <= max_measure, axis=1))
            child_pairs = np.hstack(kept)
            if size <= largest and child_pairs.shape[1] > _MAX_SUBDIVISION_GROWTH * pairs.shape[1]:
                break
            size = size // 2
            pairs = child_pairs
        return size, pairs

    def measure_position_pairs(self, left: Ints, right: Ints) -> Numbers:
        """Return the measure of each pair of positions ``(left[i], right[i])``."""
        return self.embedding.measure_pairs(self.points.take(left), self.points.take(right))

    def compute_lower_bounds(self, rows: Ints, columns: Ints) -> Numbers:
        """Return a matrix of lower bounds on measures for each ``rows[i]`` and ``columns[i]``.

        The positions in ``columns[i]`` must ascend. For two different points, the measure exceeds
        the bound by at most the sum of their ``error_bounds``.
        """
        if self._gram_bounds is not None:
            return self._gram_bounds.compute_lower_bounds(rows, columns)
        if self._is_small:
            left, right = np.broadcast_arrays(rows[:, :, None], columns[:, None])
            return self.measure_position_pairs(left.ravel(), right.ravel()).reshape(left.shape)
        row_points = self._get_coordinates(rows)
        column_points = self._get_coordinates(columns)
        norm = self.embedding.norm
        if row_points.shape[2] > 3 and self.embedding.coordinates.size >= MIN_CDIST_VALUES:
            name = "cityblock" if norm == L1_NORM else "chebyshev"
            return np.array(
                [*map(partial(_import_cdist(), metric=name), row_points, column_points)]
            )
        total, difference = np.zeros((2, *rows.shape, columns.shape[1]))
        with np.errstate(over="ignore"):
            for axis in range(row_points.shape[2]):
                np.subtract(
                    row_points[:, :, None, axis],
                    column_points[:, None, :, axis].copy(),
                    out=difference,
                )
                (np.square if norm == SQUARED_L2_NORM else np.abs)(difference, out=difference)
                (np.maximum if norm == MAX_NORM else np.add)(total, difference, out=total)
        return np.asarray(total)

    def iter_lower_bound_blocks(
        self, leaf: int, columns: Ints
    ) -> Iterator[tuple[Ints, Numbers, Numbers]]:
        """Yield blocks of the positions in `leaf`, with their lower bounds to `columns`.

        The third item is the maximum error of the bounds in each row.
        """
        rows = self.starts[leaf] + np.arange(self.sizes[leaf])
        step = PAIRS_PER_LEAF_BLOCK // len(columns) + 1
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            row_errors = self.error_bounds[part] + self.error_bounds[columns].max()
            yield part, self.compute_lower_bounds(part[None], columns[None])[0], row_errors

    def split_into_tasks(self, first_leaf: int) -> list[tuple[int, ...]]:
        """Return the leaves from `first_leaf` on, in groups of ``LEAVES_PER_TASK``."""
        return list(batched(range(first_leaf, len(self)), LEAVES_PER_TASK, strict=False))

    def map_tasks[T, R](
        self, function: Callable[[T], R], tasks: Sequence[T], description: str
    ) -> Iterator[R]:
        """Yield `function` of each of `tasks`, in parallel, holding few results at a time."""
        is_wide = self.embedding.coordinates.shape[1] > MAX_STACKED_ROW_LENGTH
        if self._is_small or len(tasks) == 1:  # Only wide rows benefit from BLAS threads.
            with limit_blas_threads() if self._gram_bounds and not is_wide else nullcontext():
                results = list(map(function, tasks))
            yield from results
            return
        with show_progress(description, len(tasks)) as report:
            size = 4 * parallel.get_thread_count()
            for start in range(0, len(tasks), size):
                with limit_blas_threads() if self._gram_bounds else nullcontext():
                    results = parallel.run_tasks(function, tasks[start : start + size], None)
                report(start + len(results))
                yield from results


def _import_cdist() -> Callable[..., Numbers]:
    with guard_import():
        from scipy.spatial.distance import cdist

    return cdist  # type: ignore[no-any-return]
