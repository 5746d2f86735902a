"""The metrics that depend only on the differences between coordinates."""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import cached_property

import numpy as np

from dbscan_spec.engine.embeddings.base import Embedding
from dbscan_spec.engine.extended_precision import (
    CLEAN_TIE,
    ORDINARY_PAIR,
    DistanceEstimate,
    DoubleDouble,
    Operand,
    PointOperand,
    add_double_doubles,
    adjust_estimate_for_duplicates,
    are_different_on_axis,
    compare_to_eps,
    expand_coordinate,
    get_float_coordinate,
    is_any_true,
    mark_jitable,
    multiply_double_doubles,
    round_to_precision,
    select_where,
)
from dbscan_spec.engine.params import L1_NORM, MAX_NORM, SQUARED_L2_NORM, PredicateParams
from dbscan_spec.engine.values import (
    SMALLEST_SUBNORMAL,
    UNIT_ROUNDOFF,
    FloatValues,
    count_decimal_places,
    find_max_magnitude,
    get_unit_roundoff,
)
from dbscan_spec.floats import Precision, err
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.metrics import Metric
from dbscan_spec.metrics.norms import find_common_step


@mark_jitable
def _resolve_clean_ties(
    params: PredicateParams,
    p: PointOperand,
    q: PointOperand,
    may_tie: Operand,
    gap: Operand,
    error: Operand,
    slack: Operand,
) -> DistanceEstimate:
    """Return the estimate, with the clean ties among the pairs in `may_tie` identified.

    If all coordinates lie on the clean binary grid, a `gap` within `error` must be exactly 0.
    """
    is_clean = may_tie & (params.clean_step > 0)
    index = 0
    while index < 2 * params.axes and is_any_true(is_clean):
        x, _, _, _, x_err = expand_coordinate(params, q if index & 1 else p, index >> 1)
        error = select_where(is_clean & np.isnan(x_err), math.nan, error)
        steps = x / params.clean_step
        is_clean = is_clean & (x_err == 0) & (steps == np.rint(steps))
        index = index + 1
    return (
        select_where(is_clean, 0.0, gap),
        select_where(is_clean, 0.0, error),
        slack,
        select_where(is_clean, CLEAN_TIE, ORDINARY_PAIR),
    )


@mark_jitable
def _refine_quantum(
    params: PredicateParams, difference: DoubleDouble, error: Operand, quantum: Operand
) -> Operand:
    """Return the quantum of ε if `difference` is a multiple of it, and else `quantum`.

    Two long decimals may differ by a short one, as on a grid with an offset.
    """
    is_long = (4 * error < quantum) & (quantum < params.eps_place)
    if params.eps_place <= 1e-15 or not is_any_true(is_long):
        return quantum
    per_unit = np.rint(1 / params.eps_place)
    high, low = multiply_double_doubles(difference, (per_unit, 0.0))
    is_short = abs((high - np.rint(high)) + low) <= error * per_unit
    return select_where(is_long & is_short, params.eps_place, quantum)


@mark_jitable
def _estimate_distance(
    params: PredicateParams, p: PointOperand, q: PointOperand
) -> DistanceEstimate:
    """Estimate the distance minus ε in double-doubles.

    A gap smaller than the coordinates' quanta allow must be 0, which proves a tie.
    """
    zero = 0.0 * abs(get_float_coordinate(params, p, 0))
    if params.only_ties:
        return _resolve_clean_ties(params, p, q, zero == 0, zero, zero, zero)
    total = (zero, zero)
    l1_distance = zero
    errs = zero
    error = zero
    quantum = params.eps_place + zero
    differing_axis_count = zero
    for axis in range(params.axes):
        differ = are_different_on_axis(params, p, q, axis)
        if not is_any_true(differ):
            continue
        a, a_residual, a_error, a_quantum, a_err = expand_coordinate(params, p, axis)
        b, b_residual, b_error, b_quantum, b_err = expand_coordinate(params, q, axis)
        difference = add_double_doubles((a, a_residual), (-b, -b_residual))
        difference = (
            select_where(differ, abs(difference[0]), 0.0),
            select_where(differ, difference[1] * np.sign(difference[0]), 0.0),
        )
        uncertainty = a_error + b_error + 2.0**-100 * difference[0]
        uncertainty = select_where(difference[0] > 2 * uncertainty, uncertainty, math.nan)
        axis_quantum = _refine_quantum(
            params, difference, uncertainty, np.minimum(a_quantum, b_quantum)
        )
        quantum = select_where(differ & (axis_quantum < quantum), axis_quantum, quantum)
        differing_axis_count = differing_axis_count + differ
        l1_distance = l1_distance + difference[0]
        errs = errs + select_where(differ, a_err + b_err, 0.0)
        error = error + select_where(differ, uncertainty, 0.0)
        if params.norm == SQUARED_L2_NORM:
            total = add_double_doubles(total, multiply_double_doubles(difference, difference))
        elif params.norm == L1_NORM:
            total = add_double_doubles(total, difference)
        else:
            is_greater = add_double_doubles(difference, (-total[0], -total[1]))[0] > 0
            total = (
                select_where(is_greater, difference[0], total[0]),
                select_where(is_greater, difference[1], total[1]),
            )
    negated_eps = (-params.eps, -params.eps_low)
    error = error + 2.0**-100 * differing_axis_count * l1_distance
    slack = params.eps_error + (params.dimensions + 4) * params.roundoff * params.eps
    if params.eps_is_square:
        gap = add_double_doubles(total, negated_eps)[0]
        min_nonzero_gap = quantum * quantum
        error = 8 * (l1_distance + errs) * error
        slack = slack + 2 * l1_distance * errs + errs * errs
    elif params.norm == SQUARED_L2_NORM:
        length_sum = np.sqrt(total[0]) + params.eps
        negated_square = multiply_double_doubles(negated_eps, (params.eps, params.eps_low))
        gap = add_double_doubles(total, negated_square)[0] / length_sum
        min_nonzero_gap = select_where(
            differing_axis_count == 1, quantum, quantum * quantum / length_sum
        )
        error = 2 * error
        slack = slack + errs
    else:
        gap = add_double_doubles(total, negated_eps)[0]
        min_nonzero_gap = quantum
        error = 2 * error
        slack = slack + errs
    error = error + 2.0**-100 * params.eps
    may_tie = abs(gap) <= error
    is_tie = may_tie & (4 * error < min_nonzero_gap)
    gap = select_where(is_tie, 0.0, gap)
    error = select_where(is_tie, 0.0, error)
    return adjust_estimate_for_duplicates(
        params,
        differing_axis_count > 0,
        _resolve_clean_ties(params, p, q, may_tie, gap, error, slack),
    )


@mark_jitable
def _decide_by_formula(params: PredicateParams, p: PointOperand, q: PointOperand) -> Operand:
    """Decide a pair by the norm's floating-point formula, rounding after every operation."""
    in_float32 = params.formula_in_float32
    total = 0.0
    eps = params.formula_eps
    for axis in range(params.axes):
        a = round_to_precision(get_float_coordinate(params, p, axis), in_float32)
        b = round_to_precision(get_float_coordinate(params, q, axis), in_float32)
        difference = abs(round_to_precision(a - b, in_float32))
        if params.norm == MAX_NORM:
            total = np.maximum(total, difference)
        else:
            term = (
                round_to_precision(difference * difference, in_float32)
                if params.norm == SQUARED_L2_NORM
                else difference
            )
            total = round_to_precision(total + term, in_float32)
    if params.norm != SQUARED_L2_NORM or params.eps_is_square:
        return compare_to_eps(params, total, eps)
    if params.form == 0:
        return compare_to_eps(params, total, round_to_precision(eps * eps, in_float32))
    return compare_to_eps(params, round_to_precision(np.sqrt(total), in_float32), eps)


class Norm(Embedding):
    """The coordinates themselves, scaled by a power of two if ε is very large or small."""

    estimate = _estimate_distance
    by_formula = _decide_by_formula
    has_interchangeable_axes = True

    def __init__(self, metric: Metric, values: FloatValues, eps: Fraction) -> None:
        super().__init__(metric, values, eps)
        self._unscaled_coordinates = values.floats
        self._max_magnitude = values.max_magnitude
        self._is_lossless = values.is_lossless
        if values.numbers.dtype.kind == "i":  # Timestamps are far from 0, but near each other.
            offsets = values.numbers - values.numbers.min(axis=0, initial=2**63 - 1)
            self._unscaled_coordinates = offsets.view(np.uint64).astype(np.float64)
            self._max_magnitude = find_max_magnitude(self._unscaled_coordinates)
            self._is_lossless = self._max_magnitude < 2**53
        places = (
            count_decimal_places(self._unscaled_coordinates, self._max_magnitude)
            if self._is_lossless
            else None
        )
        self.grid_step = None if places is None else Fraction(1, 10**places)
        self._scale = 1.0
        typical = self.to_length(float(eps)) or min(self._max_magnitude, 1.0) or 1.0
        if not 1e-100 < typical < 1e100:
            max_exponent = 1020 - max(math.frexp(self._max_magnitude)[1], 0)
            self._scale = math.ldexp(1.0, max(min(-math.frexp(typical)[1], max_exponent), -1000))
        self.coordinates = (
            self._unscaled_coordinates
            if self._scale == 1
            else self._unscaled_coordinates * self._scale
        )

    def to_length(self, distance: float) -> float:
        return distance * self._scale

    def to_distances(self, lengths: Numbers) -> Numbers:
        return lengths / self._scale

    def encode_distances(self, left: Ints, right: Ints) -> Ints:
        return np.sort(self.values.encode_differences(*self.find_value_indices(left, right)))

    def measure_pairs_exactly(self, left: Ints, right: Ints) -> tuple[Numbers, Numbers]:
        (p, q), denominator = self.values.to_scaled_integers(self.find_value_indices(left, right))
        differences = abs(p - q)
        power = 2 if self.norm == SQUARED_L2_NORM else 1
        totals = (
            differences.max(axis=1) if self.norm == MAX_NORM else (differences**power).sum(axis=1)
        )
        outer_power = 2 if self.eps_is_square else 1
        return totals**outer_power, np.full(len(left), denominator ** (power * outer_power), object)

    @cached_property
    def _consecutive_value_gaps(self) -> tuple[Numbers, Numbers]:
        """Half the gap between consecutive distinct values on an axis, and their magnitude."""
        if (pattern := self.values.sparsity_pattern) is None:
            ordered = np.sort(self._unscaled_coordinates.T, axis=1)
            before = ordered[:, :-1]
            after = ordered[:, 1:]
        else:
            before, after = pattern.find_consecutive_values(self._unscaled_coordinates)
        differ = before != after
        before = before[differ]
        after = after[differ]
        return after / 2 - before / 2, np.maximum(-before, after)

    def _find_max_inlier_magnitude(
        self, largest: float, roundoff: float, absolute_error: float, length: float
    ) -> float:
        """Return the largest coordinate on which two points about `length` apart can differ.

        This excludes outliers and fill values, which are far from every other value on their axis.
        `largest` is the maximum over all coordinates, and the error of a coordinate x is at most
        ``roundoff * abs(x) + absolute_error``.
        """
        spread = 16 * self.dimensions**2
        if spread * roundoff * largest < length / 8 or not self.values.is_lossless:
            return largest
        half_gaps, magnitudes = self._consecutive_value_gaps
        with np.errstate(over="ignore"):
            is_inlier = half_gaps <= length + spread * (roundoff * magnitudes + absolute_error)
        return float(magnitudes.max(initial=0.0, where=is_inlier))

    def bound_length_error(self, distance: float) -> float:
        if self.grid_step == 1:
            return self.dimensions * SMALLEST_SUBNORMAL
        magnitude = self._find_max_inlier_magnitude(
            self._max_magnitude,
            2 * UNIT_ROUNDOFF,
            SMALLEST_SUBNORMAL,
            self.to_length(distance) / self._scale,
        )
        return (
            2
            * self.dimensions
            * (
                (2 * UNIT_ROUNDOFF * magnitude + SMALLEST_SUBNORMAL) * self._scale
                + SMALLEST_SUBNORMAL
            )
        )

    def _bound_coordinate_error(self, precision: Precision, length: float) -> float:
        """Bound the total ``err`` of the differing coordinates of a pair about `length` apart."""
        absolute_error = self.values.bound_representation_error(0.0, precision)
        roundoff = self.values.bound_representation_error(1.0, precision)
        magnitude = self._find_max_inlier_magnitude(
            self.values.max_magnitude, roundoff, absolute_error, length
        )
        return 2 * self.dimensions * self.values.bound_representation_error(magnitude, precision)

    def compute_min_slack(self, precision: Precision) -> float:
        return (self.dimensions + 4) * get_unit_roundoff(precision) * float(self.eps)

    def compute_max_slack(self, precision: Precision, eps_error: float) -> float:
        arithmetic = eps_error + self.compute_min_slack(precision) + SMALLEST_SUBNORMAL
        return self._bound_coordinate_error(precision, float(self.eps) + arithmetic) + arithmetic

    def _to_step_units(self, distance: Fraction, step: Fraction) -> Fraction:
        """Return the measure of `distance` on a grid whose `step` is the unit."""
        return distance**2 / step**2 if self.norm == SQUARED_L2_NORM else distance / step

    def to_grid_level(self, distance: Fraction) -> Fraction:
        return self._to_step_units(distance, self.grid_step or Fraction(1))

    def from_grid_level(self, level: int) -> float:
        return (math.sqrt(level) if self.norm == SQUARED_L2_NORM else level) * float(
            self.grid_step or 1
        )

    def compute_clean_step(self, precision: Precision) -> float:
        if not self.eps or err(self.eps, precision):
            return 0.0
        limit = 1 / (8 * precision.unit_roundoff)
        coarsest = find_common_step((self.eps,))
        halvings = bisect_left(
            range(1200), True, key=lambda k: self._to_step_units(self.eps, coarsest / 2**k) >= limit
        )
        return float(coarsest / 2 ** (halvings - 1)) if halvings else 0.0


class EuclideanEmbedding(Norm):
    """The Euclidean distance, whose measure is its square."""

    norm = SQUARED_L2_NORM


class ManhattanEmbedding(Norm):
    """The sum of the absolute differences."""

    norm = L1_NORM


class ChebyshevEmbedding(Norm):
    """The maximum of the absolute differences."""

    norm = MAX_NORM


class SquaredEuclideanEmbedding(Norm):
    """The squared Euclidean distance, which is its own measure."""

    norm = SQUARED_L2_NORM
    eps_is_square = True

    def to_length(self, distance: float) -> float:
        return math.sqrt(distance) * self._scale

    def to_distances(self, lengths: Numbers) -> Numbers:
        return np.square(lengths / self._scale)

    def compute_max_slack(self, precision: Precision, eps_error: float) -> float:
        arithmetic = eps_error + self.compute_min_slack(precision) + SMALLEST_SUBNORMAL
        length = math.sqrt(float(self.eps) + arithmetic)
        root = math.sqrt(self.dimensions)
        error = self._bound_coordinate_error(precision, length)
        longest = length + (2 * root + 1) * error
        return 2 * root * longest * error + error * error + arithmetic + SMALLEST_SUBNORMAL

    def _to_step_units(self, distance: Fraction, step: Fraction) -> Fraction:
        return distance / step**2

    def from_grid_level(self, level: int) -> float:
        return float(level * (self.grid_step or 1) ** 2)
