"""What a number means."""

from decimal import Decimal
from fractions import Fraction
from numbers import Rational

type Number = int | float | Decimal | Fraction
type Vector = tuple[Fraction, ...]


class FromFloat(Fraction):
    """The decimal that a float means. It remembers the float, also when it is copied."""

    source: float

    def __reduce__(self) -> tuple[object, ...]:
        return exact, (self.source,)

    def __deepcopy__(self, memo: object) -> FromFloat:
        return self


def exact(x: Number) -> Fraction:
    """Read a float as the shortest decimal that rounds to it in float64 (:rule:`numbers`)."""
    if isinstance(x, Fraction):
        return x
    if isinstance(x, int | Decimal | Rational):
        return Fraction(str(x))
    if float(x) != x:  # A long double that float64 cannot hold.
        return Fraction(*x.as_integer_ratio())
    meaning = FromFloat(repr(float(x)))
    meaning.source = float(x)
    return meaning
