"""The input values as float64, with bounds on the conversion error.

:mod:`.extended_precision` defines the *residual* and the *quantum* of a value.
"""

import math
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dbscan_spec.definitions import exact
from dbscan_spec.engine import extended_precision, sparse
from dbscan_spec.engine.parallel import run_in_batches
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Numbers

#: The unit roundoff of float64, and its smallest positive number.
UNIT_ROUNDOFF, SMALLEST_SUBNORMAL = 2.0**-53, 2.0**-1074


def get_unit_roundoff(precision: Precision) -> float:
    return 2.0**-24 if precision is Precision.FLOAT32 else UNIT_ROUNDOFF


def find_quantum(x: Fraction) -> float:
    """Return the largest power of ten, at most 1, that divides `x`, or 0 if none is usable."""
    return next((10.0**-k for k in range(140) if 10**k % x.denominator == 0), 0.0)


def _expand_number(number: Any) -> tuple[float, float, float]:
    """Return the nearest float, the residual and the quantum of `number`."""
    x = exact(number)
    nearest = float(x)
    quantum = find_quantum(x)
    # A quantum that is too small would be lost in the rounding of the residual.
    is_usable = x == 0 or (
        extended_precision.MIN_SAFE_MAGNITUDE < abs(nearest) < extended_precision.MAX_SAFE_MAGNITUDE
    )
    is_usable &= quantum > abs(nearest) * 2.0**-70 or x == Fraction(nearest)
    return nearest, float(x - Fraction(nearest)) if is_usable else math.nan, quantum


class FloatValues:
    """An array in any dtype of :mod:`dbscan_spec.inputs.arrays`, converted to float64.

    If `pack` is set, only the nonzero values of `rows` are stored.
    """

    def __init__(self, rows: Numbers, pack: bool = False) -> None:
        self.rows = rows
        #: If the rows are packed, ``numbers`` is one column, and this gives each value's position.
        self.sparsity_pattern: sparse.SparsityPattern | None
        self.sparsity_pattern, numbers = (
            sparse.SparsityPattern.from_rows(rows) if pack else (None, np.asarray(rows))
        )
        self.numbers = numbers
        #: Whether equal floats stand for equal numbers.
        self.is_lossless = numbers.dtype.kind == "f"
        #: The residuals and quanta of non-float input. Those of floats are computed on demand.
        self.residuals: Numbers | None = None
        self.quanta: Numbers | None = None
        if numbers.dtype == object:
            self._convert_objects()
        else:
            #: The input of a float64 implementation. Each differs from its exact value x by at most
            #: ``UNIT_ROUNDOFF * abs(x) + SMALLEST_SUBNORMAL``.
            self.floats: Numbers = np.ascontiguousarray(numbers, np.float64)
        if numbers.dtype.kind == "i":
            low = numbers & 0xFFFFFFFF
            self.residuals = ((numbers - low).astype(np.float64) - self.floats) + low
            self.quanta = np.ones(numbers.shape)
        if self.residuals is not None:
            # Rounding these to float32 by way of float64 could round twice.
            is_halfway = (self.floats.view(np.int64) & (2**29 - 1) == 2**28) | (
                abs(self.floats) < 2e-38
            )
            self.residuals[is_halfway & (self.residuals != 0)] = np.nan

    def _convert_objects(self) -> None:
        """Convert an object array, processing each distinct value once."""
        seen: dict[tuple[type, object], int] = {}
        inverse = [seen.setdefault((type(x), x), len(seen)) for x in self.numbers.flat]
        indices = np.array(inverse, np.intp).reshape(self.numbers.shape)
        parts = np.array([_expand_number(x) for _, x in seen]).reshape(-1, 3).T
        self.floats, self.residuals, self.quanta = (part[indices] for part in parts)
        self.identity_rows = indices.astype(np.float64)
        self.codes = indices.astype(np.int64)

    @cached_property
    def codes(self) -> Ints:
        """An int64 code for each value. Values with equal codes are equal."""
        return (
            self.floats.view(np.int64) if self.is_lossless else np.ascontiguousarray(self.numbers)
        )

    @cached_property
    def row_codes(self) -> Ints:
        """A row of int64 for each point. Points with the same row are identical."""
        if self.sparsity_pattern is None:
            return self.codes
        both = np.column_stack(
            [self.sparsity_pattern.flat_indices % self.sparsity_pattern.column_count, self.codes]
        )
        rows = (
            both[start:stop].tobytes()
            for start, stop in pairwise(self.sparsity_pattern.row_starts.tolist())
        )
        seen: dict[bytes, int] = {}
        return np.array([[seen.setdefault(row, len(seen))] for row in rows], np.int64)

    def expand_values(self, indices: Ints) -> tuple[Numbers, Numbers, Numbers]:
        """Return the floats, residuals and quanta of the values at the flat `indices`."""
        floats = self.floats.take(indices)
        if self.residuals is not None and self.quanta is not None:
            return floats, self.residuals.take(indices), self.quanta.take(indices)
        residuals, quanta = self._decimal_cache
        if len(missing := indices[quanta.take(indices) == 0]):
            with np.errstate(all="ignore"):
                residuals[missing], quanta[missing] = extended_precision.compute_decimal_residual(
                    self.floats.take(missing)
                )
        return floats, residuals.take(indices), quanta.take(indices)

    @cached_property
    def _decimal_cache(self) -> tuple[Numbers, Numbers]:
        """The residuals and quanta computed so far. A quantum of 0 marks a missing entry."""
        return np.zeros(self.floats.size), np.zeros(self.floats.size)

    def to_scaled_integers(self, indices: Ints) -> tuple[Numbers, int]:
        """Return the values at the flat `indices` as Python ints over a common denominator."""
        representatives, inverse = find_unique_rows(self.codes.take(indices).reshape(-1, 1))
        numbers = [exact(x) for x in self.numbers.flat[indices.take(representatives)]]
        denominator = math.lcm(*{x.denominator for x in numbers})
        integers = np.array([x.numerator * (denominator // x.denominator) for x in numbers], object)
        return integers[inverse].reshape(indices.shape), denominator

    def encode_differences(self, left: Ints, right: Ints) -> Ints:
        """Return codes for the absolute differences at the flat indices `left` and `right`.

        Two codes are equal only if the exact differences are.
        """
        flat = self.numbers.flat
        code_by_difference = {Fraction(0): 0}
        left_codes = self.codes.take(left.ravel())
        right_codes = self.codes.take(right.ravel())
        code_pairs = np.column_stack(
            [np.minimum(left_codes, right_codes), np.maximum(left_codes, right_codes)]
        )
        representatives, inverse = find_unique_rows(
            code_pairs * (left_codes != right_codes)[:, None]
        )
        pairs = zip(
            flat[left.take(representatives)], flat[right.take(representatives)], strict=True
        )
        codes = [
            code_by_difference.setdefault(abs(exact(a) - exact(b)), len(code_by_difference))
            for a, b in pairs
        ]
        return np.array(codes, np.int64)[inverse].reshape(left.shape)

    @cached_property
    def identity_rows(self) -> Numbers:
        """Rows of floats that are equal only for identical points."""
        if self.is_lossless:
            return self.floats
        return np.hstack([self.numbers >> 32, self.numbers & 0xFFFFFFFF]).astype(np.float64)

    @cached_property
    def max_magnitude(self) -> float:
        """The largest absolute value."""
        return find_max_magnitude(self.floats)

    def bound_representation_error(self, magnitude: float, precision: Precision) -> float:
        """Return an upper bound on ``err`` for values whose magnitude is at most `magnitude`."""
        if self.numbers.dtype == np.float32:  # Either precision represents them exactly.
            precision = Precision.FLOAT64
        smallest = 2.0**-149 if precision is Precision.FLOAT32 else SMALLEST_SUBNORMAL
        return (
            1.001 * (UNIT_ROUNDOFF + get_unit_roundoff(precision)) * magnitude
            + SMALLEST_SUBNORMAL
            + smallest
        )


def find_max_magnitude(floats: Numbers) -> float:
    """Return the largest absolute value in `floats`, or 0 if it is empty."""
    return float(max(floats.max(initial=0), -floats.min(initial=0)))


def count_decimal_places(floats: Numbers, largest: float) -> int | None:
    """Return the minimum number of decimal places that represents all `floats` exactly.

    `largest` is their maximum magnitude. Return None if more than 15 digits are needed.
    """
    max_places = min(math.floor(15 - math.log10(largest) - 1e-9), 22) if largest else 0
    if max_places < 0:
        return None
    flat = floats.ravel()

    def find_min_places(start: int, stop: int, min_places: int) -> int:
        part = flat[start:stop]
        exact_places = (
            k
            for k in range(min_places, max_places + 1)
            if (np.rint(part * 10.0**k) / 10.0**k == part).all()
        )
        return next(exact_places, max_places + 1)

    if (places := find_min_places(0, 64, 0)) <= max_places:
        places = max(run_in_batches(find_min_places, flat.size, places), default=0)
    return places if places <= max_places else None


def find_unique_rows(rows: Ints) -> tuple[Ints, Ints]:
    """Group equal int64 `rows` by hash.

    Return the index of the first row of each group, and the group of each row. Rows in one group
    are always equal. After a hash collision, equal rows may be in different groups.
    """
    halves = np.ascontiguousarray(rows).view(np.uint32)
    factors = np.cumprod(np.full(halves.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    hashes = np.einsum("ij,j->i", halves, factors ^ (factors >> np.uint64(29)))
    ordered = np.sort(hashes)
    row_indices = np.arange(len(rows))
    is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    if is_new.all():
        return row_indices, row_indices
    order = np.argsort(hashes)
    first = np.empty_like(row_indices)
    first[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
    duplicates = np.flatnonzero(first != row_indices)
    differ = rows.take(duplicates, axis=0) != rows.take(first.take(duplicates), axis=0)
    unequal = duplicates[np.flatnonzero(differ) // rows.shape[1]]
    first[unequal] = unequal
    is_first = first == row_indices
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first]
