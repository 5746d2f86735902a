"""Extended-precision arithmetic for pairs whose distance is too near ε for float64 to decide.

A *double-double* is a pair of floats whose sum carries about 104 bits. A float stands for its
shortest decimal (:rule:`numbers`). Its *residual* is that decimal minus the float, and its
*quantum* is the place value of the decimal's last digit.

Functions marked with :func:`mark_jitable` run both on NumPy arrays, for many pairs at once, and
compiled by Numba, for one pair. They therefore branch only on values that all pairs share. The
unmarked primitives that they call have scalar overloads in :mod:`.tree.geometry`.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from dbscan_spec.engine.params import (
    DOUBTFUL_PAIRS_MODE,
    EXACT_MODE,
    FORMULA_MODE,
    RELATED,
    SURE_MODE,
    UNDECIDED,
    UNRELATED,
    USE_FORMULA,
    PredicateParams,
)

#: A scalar in Numba, which is untyped, or an array with one element for each pair in NumPy.
type Operand = Any
#: A point index in Numba. In NumPy, the floats, residuals and quanta of many points, by axis.
type PointOperand = Any
#: The high and low parts.
type DoubleDouble = tuple[Operand, Operand]

#: The functions that compiled code may call.
JITABLE_FUNCTIONS: list[Callable[..., object]] = []


def mark_jitable[F: Callable[..., object]](function: F) -> F:
    """Register `function` so that compiled code can call it as well as NumPy code."""
    JITABLE_FUNCTIONS.append(function)
    return function


def select_where(condition: Operand, if_true: Operand, if_false: Operand) -> Operand:
    """Return `if_true` where `condition` holds, and `if_false` elsewhere."""
    return np.where(condition, if_true, if_false)


def is_any_true(condition: Operand) -> bool:
    """Return whether `condition` holds for any pair. Use this only to skip work."""
    return bool(np.any(condition))


def get_float_bits(x: Operand) -> Operand:
    """Return the bit pattern of the float64 `x` as an int64."""
    return x.view(np.int64)


# Formulas call the C library, from which NumPy's own functions may differ in the last bit.
def compute_libm_sin(x: Operand) -> Operand:
    return np.vectorize(math.sin, [float])(x)


def compute_libm_cos(x: Operand) -> Operand:
    return np.vectorize(math.cos, [float])(x)


def compute_libm_asin(x: Operand) -> Operand:
    return np.vectorize(math.asin, [float])(x)


def _split_significand(x: Operand) -> tuple[Operand, Operand]:
    """Split `x` into high and low parts of 26 bits each, by Veltkamp's method."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def compute_product_error(a: Operand, b: Operand, product: Operand) -> Operand:
    """Return the exact rounding error of ``product = a * b``, by Dekker's method."""
    (a_high, a_low) = _split_significand(a)
    (b_high, b_low) = _split_significand(b)
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def get_float_coordinate(params: PredicateParams, p: PointOperand, axis: int) -> Operand:
    """Return the coordinate of `p` on `axis` as a float64."""
    return p[0][axis]


def get_residual_and_quantum(
    params: PredicateParams, p: PointOperand, axis: int
) -> tuple[Operand, Operand]:
    """Return the residual and the quantum of the coordinate of `p` on `axis`."""
    return p[1][axis], p[2][axis]


#: Products of two numbers in this range neither overflow nor lose bits to underflow.
MIN_SAFE_MAGNITUDE, MAX_SAFE_MAGNITUDE = 1e-120, 1e120
#: The maximum error of a computed residual, relative to the float.
RESIDUAL_RELATIVE_ERROR = 2.0**-96


def to_double_double(x: Fraction) -> DoubleDouble:
    """Return the float nearest to `x`, and the remainder."""
    return float(x), float(x - Fraction(float(x)))


_MAX_DECIMAL_EXPONENT = 150
_POWERS_OF_TEN = np.array(
    [
        to_double_double(Fraction(10) ** k)
        for k in range(-_MAX_DECIMAL_EXPONENT, _MAX_DECIMAL_EXPONENT + 1)
    ]
)
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(-512, 512))


@mark_jitable
def add_double_doubles(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    """Return the sum of the double-doubles `a` and `b`."""
    high = a[0] + b[0]
    part = high - a[0]
    low = (a[0] - (high - part)) + (b[0] - part) + (a[1] + b[1])
    total = high + low
    part = total - high
    return total, (high - (total - part)) + (low - part)


@mark_jitable
def multiply_double_doubles(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    """Return the product of the double-doubles `a` and `b`."""
    high = a[0] * b[0]
    return high, compute_product_error(a[0], b[0], high) + (a[0] * b[1] + a[1] * b[0])


@mark_jitable
def get_power_of_ten(k: Operand) -> Operand:
    return _POWERS_OF_TEN[_MAX_DECIMAL_EXPONENT + k, 0]


@mark_jitable
def compute_decimal_residual(x: Operand) -> DoubleDouble:
    """Return the residual and the quantum of `x`, without formatting it as a string.

    Scaled by 10^k, the spacing of floats near `x` is between 1 and 10. At most one multiple of 10
    then rounds to `x`, and that is the shortest decimal; if none does, the nearest integer is. The
    residual is NaN where the result cannot be proved.
    """
    magnitude = abs(x)
    is_integer = (magnitude < 2.0**53) & (magnitude == np.rint(magnitude))
    if not is_any_true(~is_integer):
        return 0.0 * magnitude, 0.0 * magnitude + 1
    is_proved = (magnitude > MIN_SAFE_MAGNITUDE) & (magnitude < MAX_SAFE_MAGNITUDE)
    magnitude = select_where(is_proved, magnitude, 1.5)
    bits = get_float_bits(magnitude)
    exponent = (bits >> 52) - 1075
    is_odd = bits & 1 == 1
    k = -((exponent * 78913) >> 18)  # 78913 / 2**18 is log10(2).
    high, low = multiply_double_doubles(
        (magnitude, 0.0), (get_power_of_ten(k), _POWERS_OF_TEN[_MAX_DECIMAL_EXPONENT + k, 1])
    )
    remainder = (high - np.rint(high)) + low
    integer = np.int64(np.rint(high)) + np.int64(np.rint(remainder))
    excess = remainder - np.rint(remainder)
    tens = integer // 10
    above_ten = (integer - 10 * tens) + excess
    to_ten = select_where(above_ten < 5, -above_ten, 10 - above_ten)
    headroom = _POWERS_OF_TWO[511 + exponent] * get_power_of_ten(k) - abs(to_ten)
    # If `k` is small, few factors of 5 are involved, so a value within `tolerance` of a rounding
    # boundary lies exactly on it.
    tolerance = 1e-10
    is_coarse = abs(k) <= 12
    is_exact = (k >= 0) & (k <= 22)
    is_proved &= is_coarse | (abs(headroom) >= tolerance)
    is_short = select_where(abs(headroom) < tolerance, ~is_odd, headroom > 0)
    is_proved &= is_short | is_exact | (abs(excess) <= 0.5 - tolerance)
    # A tie goes to the even digit.
    correction = select_where((abs(excess) >= 0.5) & (integer & 1 == 1), excess, -excess)
    correction = select_where(is_short, to_ten, correction)
    digit_exponent = is_short - k
    if is_any_true(is_short):
        tens += above_ten >= 5
        for zero_count, power in ((8, 10**8), (4, 10**4), (2, 100), (1, 10)):
            quotient = tens // power
            divides = is_short & (quotient * power == tens)
            tens = select_where(divides, quotient, tens)
            digit_exponent = digit_exponent + zero_count * divides
    is_uncorrected = (abs(correction) < tolerance) & ~is_exact
    is_proved &= is_coarse | ~is_uncorrected
    correction = select_where(is_uncorrected, 0.0, correction)
    is_proved &= (correction == 0) | (bits << 12 != 0)  # Below a power of two the spacing halves.
    residual = select_where(
        is_proved, select_where(x > 0, correction, -correction) * get_power_of_ten(-k), math.nan
    )
    quantum = is_proved * get_power_of_ten(digit_exponent)
    return select_where(is_integer, 0.0, residual), select_where(is_integer, 1.0, quantum)


#: ``(gap, error, slack, kind)``: the distance minus ε; a bound on its error, or NaN; the slack; and
#: one of the three codes below. ``gap`` and ``slack`` are accurate to within ``error`` and a few
#: roundings.
type DistanceEstimate = tuple[Operand, Operand, Operand, Operand]
#: A CLEAN_TIE is doubtful only under a tolerance. An IDENTICAL_PAIR is never doubtful.
ORDINARY_PAIR, CLEAN_TIE, IDENTICAL_PAIR = range(3)


@mark_jitable
def round_to_precision(x: Operand, to_float32: bool) -> Operand:
    """Return `x` as a float64, rounded to float32 first if `to_float32` is set."""
    # Multiply to widen: in NumPy 2.0, calling ``float64`` on a one-element array warns.
    return np.float32(x) * np.float64(1) if to_float32 else x


@mark_jitable
def expand_coordinate(
    params: PredicateParams, p: PointOperand, axis: int
) -> tuple[Operand, Operand, Operand, Operand, Operand]:
    """Return the components of the coordinate of `p` on `axis`.

    These are its float64, its residual, a bound on the residual's error, its quantum, and its
    ``err`` in the working precision.
    """
    x = get_float_coordinate(params, p, axis)
    residual, quantum = get_residual_and_quantum(params, p, axis)
    error = RESIDUAL_RELATIVE_ERROR * abs(x) * (residual != 0)
    err = abs((x - round_to_precision(x, params.works_in_float32)) + residual)
    return x, residual, error, quantum, err


@mark_jitable
def are_different_on_axis(
    params: PredicateParams, p: PointOperand, q: PointOperand, axis: int
) -> Operand:
    """Return whether `p` and `q` may differ on `axis`; False proves that they are equal."""
    differ = get_float_coordinate(params, p, axis) != get_float_coordinate(params, q, axis)
    if params.residuals:
        differ |= (
            get_residual_and_quantum(params, p, axis)[0]
            != get_residual_and_quantum(params, q, axis)[0]
        )
    return differ


@mark_jitable
def compare_to_eps(params: PredicateParams, left: Operand, right: Operand) -> Operand:
    """Return RELATED if `left` ≤ `right` (< for a strict relation), and else UNRELATED."""
    return select_where(left < right if params.strict else left <= right, RELATED, UNRELATED)


@mark_jitable
def adjust_estimate_for_duplicates(
    params: PredicateParams, differ: Operand, estimate: DistanceEstimate
) -> DistanceEstimate:
    """Return `estimate` where `differ` holds, and that of identical points elsewhere.

    This applies to metrics under which identical points are never doubtful.
    """
    gap, error, slack, kind = estimate
    return (
        select_where(differ, gap, -params.eps),
        select_where(differ, error, 0.0),
        select_where(differ, slack, 0.0),
        select_where(differ, kind, IDENTICAL_PAIR),
    )


@mark_jitable
def decide_from_estimate(params: PredicateParams, estimate: DistanceEstimate) -> Operand:
    """Evaluate :func:`~dbscan_spec.rounding.are_related` from `estimate`.

    The result is UNDECIDED where the error bound is too large, and USE_FORMULA where the pair is
    doubtful and the relation is a formula.
    """
    gap, error, slack, kind = estimate
    decision = select_where(
        (abs(gap) > error) | (error == 0), compare_to_eps(params, gap, 0.0), UNDECIDED
    )
    mode = params.which
    if mode != EXACT_MODE:
        margin = np.maximum(slack, params.tolerance_margin)
        uncertainty = error + (params.dimensions + 16) * 2.0**-50 * margin
        may_be_doubtful = kind <= (CLEAN_TIE if params.tolerance_margin else ORDINARY_PAIR)
        if_doubtful = UNRELATED if mode == SURE_MODE else RELATED
        if mode == FORMULA_MODE:
            if_doubtful = USE_FORMULA
        decision = UNRELATED if mode == DOUBTFUL_PAIRS_MODE else decision
        decision = select_where(
            may_be_doubtful & (abs(gap) <= margin + uncertainty), UNDECIDED, decision
        )
        decision = select_where(
            may_be_doubtful & (abs(gap) <= margin - uncertainty), if_doubtful, decision
        )
    return select_where(np.isfinite(gap + error + slack), decision, UNDECIDED)
