"""The metrics that depend only on coordinate differences, and exact square roots for ε."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

from dbscan_spec.definitions import Vector
from dbscan_spec.definitions.space import EUCLIDEAN
from dbscan_spec.floats import Floats, Precision, RoundingFunction, err, sum_with_rounding
from dbscan_spec.metrics.base import DECIMAL_CONTEXT, Metric, iter_coordinate_pairs, to_decimal

#: The unit circle, as a polygon with enough vertices to look smooth.
UNIT_CIRCLE = tuple(
    (math.cos(k * (math.tau / 96)), math.sin(k * (math.tau / 96))) for k in range(96)
)


def sum_coordinate_errors(p: Vector, q: Vector, precision: Precision) -> Fraction:
    """Sum the representation errors of ``p`` and ``q`` over the axes on which they differ."""
    errors = (
        err(a, precision) + err(b, precision) for a, b in iter_coordinate_pairs(p, q) if a != b
    )
    return sum(errors, Fraction(0))


def find_common_step(numbers: Vector) -> Fraction:
    """Return the largest power of two that divides all ``numbers``, which are binary fractions."""
    steps = (Fraction(x.numerator & -x.numerator, x.denominator) for x in numbers if x != 0)
    return min(steps, default=Fraction(1))


class Norm(Metric):
    """Base class of the metrics that depend only on coordinate differences."""

    is_norm = True

    def compute_distance(self, p: Vector, q: Vector) -> Decimal:
        return to_decimal(Fraction(self.measure(p, q)))

    def compute_slack(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> Fraction:
        """Bound the representation error plus the arithmetic error (:rule:`doubtful`)."""
        arithmetic = (len(p) + 4) * precision.unit_roundoff * eps
        return sum_coordinate_errors(p, q, precision) + err(eps, precision) + arithmetic

    def is_exact_in_floats(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> bool:
        """Return whether all inputs are floats on a coarse binary grid (:rule:`clean-tie`)."""
        numbers = (*p, *q, eps)
        if any(err(x, precision) != 0 for x in numbers):
            return False
        step = find_common_step(numbers)
        return self.measure_in_steps(eps, step) < 1 / (8 * precision.unit_roundoff)

    def measure_in_steps(self, eps: Fraction, step: Fraction) -> Fraction:
        """Return the largest intermediate value of a formula, with ``step`` as the unit length."""
        return self.measure_at(eps / step)


class Euclidean(Norm):
    """The straight-line distance, over all coordinates."""

    name = "euclidean"
    aliases = ("l2", "nan_euclidean")
    minkowski_p = 2
    compares_squares = True
    formula = "d(p, q)² = Σ (pₖ − qₖ)²", r"d(p, q)^2 = \sum_k (p_k - q_k)^2"
    term_templates = "({})²", " + ", "{}"
    unit_ball = UNIT_CIRCLE
    forms = ("squared", "root")

    def measure(self, p: Vector, q: Vector) -> Fraction:
        return Fraction(EUCLIDEAN.measure(p, q))

    def measure_at(self, radius: Fraction) -> Fraction:
        return EUCLIDEAN.measure_at(radius)

    def compute_distance(self, p: Vector, q: Vector) -> Decimal:
        return DECIMAL_CONTEXT.sqrt(to_decimal(self.measure(p, q)))

    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        """Sum the squares in axis order, then square ε or take the root (:rule:`formula`)."""
        squared = sum_with_rounding(
            [r(r(a - b) * r(a - b)) for a, b in iter_coordinate_pairs(p, q)], r
        )
        return (squared, r(eps * eps)) if form == "squared" else (r(math.sqrt(squared)), eps)


class Manhattan(Norm):
    """The sum of the absolute coordinate differences."""

    name = "manhattan"
    aliases = ("l1", "cityblock")
    minkowski_p = 1
    formula = "d(p, q) = Σ |pₖ − qₖ|", r"d(p, q) = \sum_k \lvert p_k - q_k \rvert"
    term_templates = "|{}|", " + ", "{}"
    unit_ball = (1, 0), (0, 1), (-1, 0), (0, -1)

    def measure(self, p: Vector, q: Vector) -> Fraction:
        """Return the sum of the absolute differences (:rule:`manhattan`)."""
        return sum((abs(a - b) for a, b in iter_coordinate_pairs(p, q)), Fraction(0))

    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        return sum_with_rounding([abs(r(a - b)) for a, b in iter_coordinate_pairs(p, q)], r), eps


class Chebyshev(Norm):
    """The largest absolute coordinate difference."""

    name = "chebyshev"
    aliases = ("infinity",)
    minkowski_p = math.inf
    formula = "d(p, q) = max |pₖ − qₖ|", r"d(p, q) = \max_k \lvert p_k - q_k \rvert"
    term_templates = "|{}|", ", ", "max({})"
    unit_ball = (1, 1), (-1, 1), (-1, -1), (1, -1)

    def measure(self, p: Vector, q: Vector) -> Fraction:
        """Return the largest absolute difference (:rule:`chebyshev`)."""
        return max(abs(a - b) for a, b in iter_coordinate_pairs(p, q))

    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        return max(abs(r(a - b)) for a, b in iter_coordinate_pairs(p, q)), eps


class SquaredEuclidean(Norm):
    """The squared distance, which the ``squared-eps`` dialect compares with ε itself."""

    name = "squared-euclidean"

    def measure(self, p: Vector, q: Vector) -> Fraction:
        """Return the fourth power of the distance, so that a square-root ε is compared exactly."""
        return Euclidean().measure(p, q) ** 2

    def measure_at(self, radius: Fraction) -> Fraction:
        return radius**2

    def compute_distance(self, p: Vector, q: Vector) -> Decimal:
        return to_decimal(Euclidean().measure(p, q))

    def compute_slack(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> Fraction:
        # An error e in a length L moves its square by at most 2Le + e².
        error = sum_coordinate_errors(p, q, precision)
        length = Manhattan().measure(p, q)
        arithmetic = (len(p) + 4) * precision.unit_roundoff * eps
        return 2 * length * error + error**2 + err(eps, precision) + arithmetic

    def measure_in_steps(self, eps: Fraction, step: Fraction) -> Fraction:
        return eps / step**2

    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        return Euclidean().evaluate_in_floats("squared", p, q, eps, r)[0], eps


class SquareRoot(Fraction):
    """An irrational ε such as √13, which exercises on a grid often need.

    Its square is exact. All other arithmetic is accurate to 90 digits.
    """

    square: Fraction

    def __pow__(self, exponent: Any, modulus: None = None) -> Any:
        return self.square if exponent == 2 else super().__pow__(exponent, modulus)

    def __reduce__(self) -> tuple[object, ...]:
        return compute_square_root, (self.square,)

    def __deepcopy__(self, memo: object) -> SquareRoot:
        return self


def compute_square_root(x: Fraction) -> Fraction:
    """Return √x as an ε for the Euclidean metric, which only squares it (:rule:`numbers`).

    The result is a plain Fraction if the root is rational, and otherwise a :class:`SquareRoot`.
    """
    scale = x.denominator << 300
    floor_root = math.isqrt(int(x * scale**2))
    if Fraction(floor_root, scale) ** 2 == x:
        return Fraction(floor_root, scale)
    root = SquareRoot(2 * floor_root + 1, 2 * scale)
    root.square = x
    return root
