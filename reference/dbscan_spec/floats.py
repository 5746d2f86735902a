"""Binary floating-point formats and their rounding errors, in exact arithmetic."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from fractions import Fraction

from dbscan_spec.definitions.numbers import FromFloat

type Floats = Sequence[float]
#: Rounds the result of one arithmetic operation to the working precision.
type RoundingFunction = Callable[[float], float]


def get_binary_value(x: Fraction) -> Fraction:
    """Return x̂: the binary value of the float that ``x`` was read from, or else ``x`` itself."""
    return Fraction(*x.source.as_integer_ratio()) if isinstance(x, FromFloat) else x


class Precision(StrEnum):
    """The binary floating-point format that an implementation computes in."""

    FLOAT32 = "float32"
    FLOAT64 = "float64"

    @property
    def unit_roundoff(self) -> Fraction:
        """The largest relative error of one operation, written u."""
        return Fraction(1, 2**24 if self is Precision.FLOAT32 else 2**53)

    @property
    def smallest(self) -> Fraction:
        """The smallest positive number of the format."""
        return Fraction(1, 2**149 if self is Precision.FLOAT32 else 2**1074)


def round_down_to_power_of_two(x: Fraction) -> Fraction:
    """Return the largest power of two that is at most the positive number ``x``."""
    power = Fraction(2) ** (x.numerator.bit_length() - x.denominator.bit_length())
    return power if power <= x else power / 2


def fl(x: Fraction, precision: Precision) -> Fraction:
    """Round a number to a floating-point format, with ties to even.

    Parameters
    ----------
    x : Fraction
        The number. If it was read from a float, that float's binary value x̂ is rounded.
    precision : Precision
        The floating-point format.

    Returns
    -------
    Fraction
        The nearest number of the format.

    Examples
    --------
    >>> fl(Fraction(2**24 + 1), Precision.FLOAT32)
    Fraction(16777216, 1)
    """
    value = get_binary_value(x)
    if value == 0:
        return value
    spacing = max(
        2 * precision.unit_roundoff * round_down_to_power_of_two(abs(value)), precision.smallest
    )
    return round(value / spacing) * spacing


def err(x: Fraction, precision: Precision) -> Fraction:
    """Return the representation error of a number (:rule:`doubtful`).

    Parameters
    ----------
    x : Fraction
        The exact number.
    precision : Precision
        The floating-point format that an implementation stores ``x`` in.

    Returns
    -------
    Fraction
        The absolute difference between ``x`` and ``fl(x, precision)``.

    Examples
    --------
    >>> err(Fraction(2**24 + 1), Precision.FLOAT32)
    Fraction(1, 1)
    """
    return abs(x - fl(x, precision))


def sum_with_rounding(terms: Floats, r: RoundingFunction) -> float:
    """Add ``terms`` from left to right, rounding each partial sum with ``r``.

    The built-in ``sum`` uses compensated summation, so it cannot model a plain loop.
    """
    total = 0.0
    for term in terms:
        total = r(total + term)
    return total
