"""The base class of embeddings, which describes a metric to the engine."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

import numpy as np

from dbscan_spec._utils.signals import register_fork_lock
from dbscan_spec.engine import sparse
from dbscan_spec.engine.extended_precision import DistanceEstimate, Operand, PointOperand
from dbscan_spec.engine.params import MAX_NORM, SQUARED_L2_NORM, PredicateParams
from dbscan_spec.engine.values import SMALLEST_SUBNORMAL, UNIT_ROUNDOFF, FloatValues
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Mask, Numbers
from dbscan_spec.inputs.problem import to_exact_vector
from dbscan_spec.metrics import Metric

#: The square of a shorter length might underflow.
MIN_SAFE_LENGTH = 1e-140
# mpmath, which the definitions use, is not thread-safe.
definitions_lock = threading.Lock()
register_fork_lock(definitions_lock)


class Embedding(ABC):
    """Float coordinates whose separation under a norm increases with the metric's distance.

    The norm of the difference of two points is their *length*. The backends compare *measures*:
    lengths, or squared lengths under ``SQUARED_L2_NORM``. Methods that take `left` and `right`
    operate on the pairs of point indices ``(left[i], right[i])``.
    """

    norm: ClassVar[int] = SQUARED_L2_NORM
    #: Whether the distance is the measure itself, not the length.
    eps_is_square: ClassVar[bool] = False
    #: Functions of ``(params, p, q)`` for borderline pairs: an extended-precision estimate, and the
    #: decision of the floating-point formula. Without them, the definitions decide.
    estimate: ClassVar[
        Callable[[PredicateParams, PointOperand, PointOperand], DistanceEstimate] | None
    ] = None
    by_formula: ClassVar[Callable[[PredicateParams, PointOperand, PointOperand], Operand]]
    #: Whether the axes may be reordered, and one on which both points are 0 left out.
    has_interchangeable_axes: ClassVar[bool] = False

    coordinates: Numbers
    #: A step that every coordinate is a multiple of, if the points lie on such a grid.
    grid_step: Fraction | None = None
    #: A mask of the points, if any, that have coordinate 1 on an extra axis of their own.
    private_axis_mask: Mask | None = None
    #: For packed points, a SciPy array of further coordinates, on the axes that few of them use.
    sparse_coordinates: sparse.CsrArray = None

    def __init__(self, metric: Metric, values: FloatValues, eps: Fraction) -> None:
        self.metric = metric
        self.values = values
        self.eps = eps
        self.dimensions = int(values.rows.shape[1])

    @property
    def has_only_dense_coordinates(self) -> bool:
        """Whether ``coordinates`` holds every axis. If not, boxes give only lower bounds."""
        return self.private_axis_mask is None and self.sparse_coordinates is None

    @cached_property
    def extra_squared_norms(self) -> Numbers:
        """Each point's squared length on the axes that are not in ``coordinates``."""
        result = np.zeros(len(self.coordinates))
        with np.errstate(over="ignore"):
            result += (
                0
                if self.sparse_coordinates is None
                else sparse.compute_squared_row_norms(self.sparse_coordinates)
            )
        return result if self.private_axis_mask is None else result + self.private_axis_mask

    @abstractmethod
    def to_length(self, distance: float) -> float:
        """Convert a `distance` ≥ 0 to a length, to within a few roundings."""

    @abstractmethod
    def to_distances(self, lengths: Numbers) -> Numbers:
        """Convert `lengths` to distances; the inverse of :meth:`to_length`."""

    @abstractmethod
    def bound_length_error(self, distance: float) -> float:
        """Bound the error that ``coordinates`` cause in a length, up to about `distance`."""

    @abstractmethod
    def compute_max_slack(self, precision: Precision, eps_error: float) -> float:
        """Return an upper bound on the slack of any doubtful pair; `eps_error` is ``err(ε)``."""

    def compute_min_slack(self, precision: Precision) -> float:
        """Return a lower bound on the slack of any pair, excluding ``err(ε)``."""
        return 0.0

    def get_metric_constants(self) -> dict[str, float]:
        """Return the additional fields of the params that ``estimate`` reads."""
        return {}

    def to_grid_level(self, distance: Fraction) -> Fraction:
        """Convert `distance` to the unit in which all distances on the grid are integers."""
        raise NotImplementedError

    def from_grid_level(self, level: int) -> float:
        """Convert `level` to a distance; the inverse of :meth:`to_grid_level`."""
        raise NotImplementedError

    def compute_clean_step(self, precision: Precision) -> float:
        """Return the finest binary grid step on which a tie is clean, or 0 (:rule:`clean-tie`)."""
        return 0.0

    def find_trivial_ties(self, radius: Fraction, left: Ints, right: Ints) -> Mask:
        """Return a mask of pairs known without arithmetic to be exactly `radius` apart.

        The mask must not include a clean tie.
        """
        return np.zeros(len(left), bool)

    def measure_pairs(self, left: Ints, right: Ints) -> Numbers:
        """Return the measure of each pair of points."""
        result = np.empty(len(left))
        coordinates = self.coordinates
        with np.errstate(over="ignore"):
            size = 2**16 // coordinates.shape[1] + 1
            for start in range(0, len(left), size):
                batch = slice(start, start + size)
                differences = coordinates.take(left[batch], axis=0) - coordinates.take(
                    right[batch], axis=0
                )
                result[batch] = self.measure_vectors(np.abs(differences, out=differences))
            if self.sparse_coordinates is not None and len(left):
                result += sparse.map_row_pairs(
                    lambda p, q: sparse.compute_squared_row_norms(p - q),
                    self.sparse_coordinates,
                    left,
                    right,
                )
        if (private_mask := self.private_axis_mask) is not None:
            result += (1.0 * private_mask[left] + private_mask[right]) * (left != right)
        return result

    def measure_vectors(self, differences: Numbers) -> Operand:
        """Return the measures of vectors of absolute `differences`, along the last axis."""
        if self.norm == SQUARED_L2_NORM:
            return np.einsum("...i,...i->...", differences, differences)
        return (
            differences.max(axis=-1)
            if self.norm == MAX_NORM
            else np.einsum("...i->...", differences)
        )

    def measure_bounding_box(self, stride: int) -> float:
        """Return an upper bound on the measure between any two of every `stride`-th point."""
        with np.errstate(over="ignore"):
            extra = 0 if self.has_only_dense_coordinates else 4 * self.extra_squared_norms.max()
            return float(self.measure_vectors(np.ptp(self.coordinates[::stride], axis=0)) + extra)

    @cached_property
    def _sparsity_pattern(self) -> sparse.SparsityPattern | None:
        """The positions of the nonzero values, or None unless most values are 0."""
        values = self.values
        may_skip = (
            self.has_interchangeable_axes and values.numbers.dtype != object and self.dimensions > 8
        )
        if values.sparsity_pattern is not None or not may_skip:
            return values.sparsity_pattern
        is_sparse = 3 * np.count_nonzero(values.floats != 0) < values.floats.size
        return sparse.SparsityPattern.from_rows(values.floats)[0] if is_sparse else None

    @property
    def max_pair_width(self) -> int:
        """An upper bound on the number of columns that :meth:`find_value_indices` returns."""
        if self._sparsity_pattern is None:
            return self.dimensions
        return 2 * int(np.diff(self._sparsity_pattern.row_starts).max(initial=1))

    def group_pairs_by_width(self, left: Ints, right: Ints) -> Iterator[Ints]:
        """Yield the indices of bounded groups of pairs with similar numbers of nonzero axes."""
        widths = np.full(len(left), self.dimensions)
        if (pattern := self._sparsity_pattern) is not None:
            counts = np.maximum(pattern.count_nonzeros(left), pattern.count_nonzeros(right))
            widths = 4 ** np.ceil(np.log2(counts.clip(16)) / 2)
        for width in np.unique(widths).tolist():
            indices = np.flatnonzero(widths == width)
            size = int(sparse.MAX_GATHERED_VALUES // width) + 1
            yield from np.split(indices, range(size, len(indices), size))

    def find_value_indices(self, left: Ints, right: Ints) -> Ints:
        """Return flat indices into ``values``, with shape ``(2, pair count, axis count)``.

        For sparse points, axes on which both points are 0 are omitted, and rows are padded with the
        index of a 0.
        """
        d = self.dimensions
        pattern = self._sparsity_pattern
        starts = np.array([left, right], np.int64)[:, :, None] * d
        if pattern is None:
            return starts + np.arange(d)
        axes = np.hstack([pattern.list_nonzero_axes(left), pattern.list_nonzero_axes(right)])
        axes.sort()
        axes[:, 1:][axes[:, 1:] == axes[:, :-1]] = d
        axes.sort()
        axes = axes[:, : max(np.searchsorted(axes.min(axis=0), d), 1)]
        flat_indices = starts + axes
        if self.values.sparsity_pattern is None:
            return np.where(axes < d, flat_indices, self._zero_value_index)
        indices = np.searchsorted(pattern.flat_indices, flat_indices)
        return np.where(
            (pattern.flat_indices.take(indices) == flat_indices) & (axes < d),
            indices,
            self._zero_value_index,
        )

    @cached_property
    def _zero_value_index(self) -> int:
        return int(np.argmax(self.values.floats == 0))

    def measure_pairs_exactly(self, left: Ints, right: Ints) -> tuple[Numbers, Numbers]:
        """Return the metric's exact ``measure`` of each pair, as numerators and denominators."""
        rows = self.values.rows
        with definitions_lock:
            ratios = [
                self.metric.measure(to_exact_vector(p), to_exact_vector(q)).as_integer_ratio()
                for p, q in zip(rows[left], rows[right], strict=True)
            ]
        numerators, denominators = np.array(ratios, object).T
        return numerators, denominators

    def encode_pairs(self, left: Ints, right: Ints, *, preserve_axis_order: bool) -> Ints:
        """Return a row for each pair, holding the codes of both points' values.

        If the axes are interchangeable, only floating-point formulas depend on their order. Unless
        `preserve_axis_order` is set they are sorted, so that far more pairs have equal rows.
        """
        left_codes, right_codes = self.values.codes.take(self.find_value_indices(left, right))
        if self.has_interchangeable_axes and not preserve_axis_order and self.dimensions > 3:
            order = np.argsort(left_codes + right_codes * 0x5851F42D4C957F2D)
            order += np.arange(0, order.size, order.shape[1])[:, None]
            left_codes = left_codes.take(order)
            right_codes = right_codes.take(order)
        return np.hstack([left_codes, right_codes])

    def encode_distances(self, left: Ints, right: Ints) -> Ints:
        """Return a row of codes for each pair. Pairs with equal rows have equal distances."""
        return self.encode_pairs(left, right, preserve_axis_order=False)

    def _to_measure(self, length: float) -> float:
        return length * length if self.norm == SQUARED_L2_NORM else length

    @property
    def relative_rounding_error(self) -> float:
        """A bound on the rounding of a kernel's arithmetic, in any order, and of the thresholds."""
        return (max(int(self.coordinates.shape[1]), self.dimensions) + 32) * 2 * UNIT_ROUNDOFF

    def compute_inner_threshold(self, distance: float) -> float:
        """Return a measure at or below which a pair is provably nearer than `distance`."""
        length = self.to_length(max(distance - 2 * SMALLEST_SUBNORMAL, 0.0))
        length *= 1 - self.relative_rounding_error
        length -= self.bound_length_error(distance)
        return min(self._to_measure(length), 1e300) if length > MIN_SAFE_LENGTH else -1.0

    def compute_outer_threshold(self, distance: float) -> float:
        """Return a measure above which a pair is provably farther than `distance`."""
        length = self.to_length(distance + 2 * SMALLEST_SUBNORMAL)
        length *= 1 + self.relative_rounding_error
        length += self.bound_length_error(distance)
        return self._to_measure(max(length, MIN_SAFE_LENGTH))
