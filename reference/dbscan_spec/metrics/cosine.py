"""The cosine distance."""

import math
from decimal import Decimal
from fractions import Fraction

from dbscan_spec.definitions import Vector
from dbscan_spec.floats import Floats, Precision, RoundingFunction, err, sum_with_rounding
from dbscan_spec.metrics.base import DECIMAL_CONTEXT, Metric, iter_coordinate_pairs, to_decimal


def compute_dot_product(p: Vector, q: Vector) -> Fraction:
    """Return the exact dot product. Summing over a common denominator avoids repeated reduction."""
    terms = [
        (a.numerator * b.numerator, a.denominator * b.denominator)
        for a, b in iter_coordinate_pairs(p, q)
    ]
    common = math.lcm(*{denominator for _, denominator in terms})
    return Fraction(
        sum(numerator * (common // denominator) for numerator, denominator in terms), common
    )


class Cosine(Metric):
    """One minus the cosine of the angle between two vectors, which ranges from 0 to 2."""

    name = "cosine"
    compares_directions = True
    formula = (
        "d(p, q) = 1 − p·q / (|p| |q|)",
        r"d(p, q) = 1 - \frac{p \cdot q}{\lVert p \rVert \, \lVert q \rVert}",
    )
    # In floats, 1 − p·p / (|p||p|) is often not 0: try (1, 1).
    has_zero_duplicate_distance = False

    def measure(self, p: Vector, q: Vector) -> Fraction:
        """Return −cos·abs(cos), which keeps the sign and needs no square root (:rule:`cosine`)."""
        if not (any(p) and any(q)):
            return Fraction(0)  # A zero vector is at distance 1 from every other point.
        product = compute_dot_product(p, q)
        return -product * abs(product) / (compute_dot_product(p, p) * compute_dot_product(q, q))

    def measure_at(self, radius: Fraction) -> Fraction:
        return -(1 - radius) * abs(1 - radius)

    def compute_distance(self, p: Vector, q: Vector) -> Decimal:
        measure = self.measure(p, q)
        one_plus_abs_cos = DECIMAL_CONTEXT.add(1, DECIMAL_CONTEXT.sqrt(to_decimal(abs(measure))))
        if measure >= 0:
            return one_plus_abs_cos
        # (1 − cos²) / (1 + cos) avoids cancellation when the angle is tiny.
        return DECIMAL_CONTEXT.divide(to_decimal(1 + measure), one_plus_abs_cos)

    def compute_slack(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> Fraction:
        """Bound the rotation of each vector by rounding, plus arithmetic error (:rule:`cosine`)."""
        vectors = (p, q) if any(p) and any(q) else ()
        rotation = sum(sum(err(x, precision) for x in v) / max(abs(x) for x in v) for v in vectors)
        return 2 * rotation + err(eps, precision) + (2 * len(p) + 8) * precision.unit_roundoff

    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        def compute_float_dot(v: Floats, w: Floats) -> float:
            return sum_with_rounding([r(a * b) for a, b in iter_coordinate_pairs(v, w)], r)

        if not (any(p) and any(q)):
            return 1.0, eps
        lengths = r(r(math.sqrt(compute_float_dot(p, p))) * r(math.sqrt(compute_float_dot(q, q))))
        return (r(1 - r(compute_float_dot(p, q) / lengths)) if lengths else math.nan), eps
