"""Rows that are mostly zeros, such as word counts.

Long rows are *packed*: only their nonzero values are stored.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from dbscan_spec._utils.signals import guard_import
from dbscan_spec.engine.parallel import run_in_batches
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.inputs.arrays import SparseRows

#: Rows are packed from this many dimensions, if at most this fraction of the values is nonzero.
MIN_PACKED_DIMENSIONS, MAX_PACKED_DENSITY = 200, 0.1
#: An axis that is nonzero in this fraction of the points is faster to multiply as a dense column.
MIN_DENSE_AXIS_FRACTION = 0.03
#: The maximum number of values gathered at once from pairs of rows.
MAX_GATHERED_VALUES = 1 << 21

#: A ``scipy.sparse.csr_array``. SciPy has no type annotations.
type CsrArray = Any


def should_pack_rows(rows: Numbers) -> bool:
    """Return whether `rows` are long and sparse enough to pack, sampling a dense array."""
    if rows.dtype.kind != "f" or rows.shape[1] < MIN_PACKED_DIMENSIONS or not len(rows):
        return False
    if isinstance(rows, SparseRows):
        return bool(rows.csr.nnz <= MAX_PACKED_DENSITY * rows.size)
    sample = rows[:: len(rows) // 16 + 1]
    return bool(np.count_nonzero(sample != 0) <= MAX_PACKED_DENSITY * sample.size)


class SparsityPattern(NamedTuple):
    """The positions of the nonzero values in a matrix."""

    column_count: int
    #: The flat indices of the nonzero values in ascending order, followed by the matrix size.
    flat_indices: Ints
    #: The offset of each row in ``flat_indices``, followed by the end of the last row.
    row_starts: Ints

    @classmethod
    def from_rows(cls, rows: Numbers | SparseRows) -> tuple[Self, Numbers]:
        """Return the pattern of `rows`, and a column of the nonzero values followed by a 0."""
        n, d = rows.shape
        if isinstance(rows, SparseRows):
            flat_indices = np.repeat(np.arange(n) * d, np.diff(rows.csr.indptr)) + rows.csr.indices
            numbers = rows.csr.data
        else:
            flat_values = rows.ravel()
            flat_indices = np.hstack(
                run_in_batches(lambda a, b: np.flatnonzero(flat_values[a:b] != 0) + a, n * d)
            )
            numbers = flat_values.take(flat_indices)
        pattern = cls(
            d, np.append(flat_indices, n * d), np.searchsorted(flat_indices, np.arange(n + 1) * d)
        )
        return pattern, np.append(numbers, np.zeros(1, rows.dtype))[:, None]

    def count_nonzeros(self, points: Ints) -> Ints:
        """Return the number of nonzero values of each of `points`."""
        return np.asarray(self.row_starts[points + 1] - self.row_starts[points])

    def list_nonzero_axes(self, points: Ints) -> Ints:
        """Return a row of nonzero axes for each of `points`, padded with ``column_count``."""
        indices = self.row_starts[points, None] + np.arange(
            self.count_nonzeros(points).max(initial=1)
        )
        axes = (
            self.flat_indices.take(indices, mode="clip")
            - points.astype(np.int64)[:, None] * self.column_count
        )
        return np.asarray(np.minimum(axes, self.column_count), np.int32)

    def find_consecutive_values(self, numbers: Numbers) -> tuple[Numbers, Numbers]:
        """Return the packed `numbers`, and the successor of each in sorted order on its axis.

        Every axis is assumed to contain a 0.
        """
        axes = np.append(self.flat_indices[:-1] % self.column_count, np.arange(self.column_count))
        numbers = np.append(numbers[:-1], np.zeros(self.column_count))
        order = np.lexsort((numbers, axes))
        indices = np.flatnonzero(np.diff(axes[order]) == 0)
        return numbers[order[indices]], numbers[order[indices + 1]]

    def to_csr(self, numbers: Numbers) -> CsrArray:
        """Return the packed `numbers` as a SciPy array."""
        with guard_import():
            from scipy.sparse import csr_array

        parts = numbers.ravel()[:-1], self.flat_indices[:-1] % self.column_count, self.row_starts
        return csr_array(parts, (len(self.row_starts) - 1, self.column_count))

    def split_dense_and_sparse_axes(self, numbers: Numbers) -> tuple[Numbers, CsrArray]:
        """Split packed `numbers` into dense frequent axes and a SciPy array of the others."""
        rows = self.to_csr(numbers)
        nonzero_counts = np.bincount(rows.indices, minlength=self.column_count)
        is_common = nonzero_counts > MIN_DENSE_AXIS_FRACTION * rows.shape[0]
        is_common[nonzero_counts.argmax()] = True
        return rows[:, is_common].toarray(), rows[:, ~is_common]


def compute_squared_row_norms(rows: CsrArray) -> Numbers:
    """Return the squared Euclidean norm of each of `rows`."""
    points = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    return np.bincount(points, np.square(rows.data), rows.shape[0])


def map_row_pairs(
    function: Callable[[CsrArray, CsrArray], Numbers], rows: CsrArray, left: Ints, right: Ints
) -> Numbers:
    """Apply `function` to ``rows[left]`` and ``rows[right]``, in batches of bounded size."""
    counts = np.diff(rows.indptr)
    ends = (
        np.flatnonzero(np.diff(np.cumsum(counts[left] + counts[right]) // MAX_GATHERED_VALUES)) + 1
    )
    parts = zip(np.split(left, ends), np.split(right, ends), strict=True)
    return np.concatenate(
        [function(rows[left_batch], rows[right_batch]) for left_batch, right_batch in parts]
    )
