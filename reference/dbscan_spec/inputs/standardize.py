"""Standardization of each coordinate to zero mean and unit variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dbscan_spec._utils.formatting import format_list
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Numbers, Problem


def _subtract_origin(points: Numbers, origin: Numbers) -> Numbers:
    """Return ``points - origin``, rounded after subtraction to preserve integers above 2**53."""
    if points.dtype.kind == origin.dtype.kind == "f":
        return np.asarray(points, np.float64) - np.asarray(origin, np.float64)
    return np.asarray(points.astype(object) - origin.astype(object), np.float64)


@dataclass(frozen=True, eq=False)
class Standardizer:
    """Each column's mean, as an offset from ``origin``, and its standard deviation."""

    origin: Numbers
    means: Numbers
    deviations: Numbers
    ddof: int

    @classmethod
    def fit(cls, points: Numbers, ddof: int) -> Standardizer:
        """Compute the column statistics of ``points``. The variance divides by n − ``ddof``."""
        if len(points) <= ddof:
            raise ValueError("there are too few points to standardize")
        with np.errstate(all="ignore"):
            offsets = _subtract_origin(points, points[0])
            # Squares of very large or very small numbers would overflow or underflow float64.
            max_magnitude = np.abs(offsets).max(axis=0)
            max_magnitude[max_magnitude == 0] = 1
            normalized = offsets / max_magnitude
            means, deviations = normalized.mean(axis=0), normalized.std(axis=0, ddof=ddof)
            return cls(points[0], means * max_magnitude, deviations * max_magnitude, ddof)

    def apply(self, points: Numbers) -> Numbers:
        """Return the standard scores of ``points``. A constant column is only centred."""
        with np.errstate(all="ignore"):
            centred = _subtract_origin(points, self.origin) - self.means
            scores = centred / np.where(self.deviations == 0, 1, self.deviations)
        if not np.isfinite(scores).all():
            raise ValueError("the coordinates are too far apart to standardize in floating point")
        return np.asarray(scores)

    def describe(self, column_names: Sequence[str]) -> str:
        """Return a message that states the transformation of each of ``column_names``."""
        means = self.means + self.origin.astype(np.float64)
        steps = [
            f"({title} − {mean:.6g}) / {deviation:.6g}" if deviation else f"{title} is constant"
            for title, mean, deviation in zip(column_names, means, self.deviations, strict=True)
        ]
        divisor = "n − 1, as in R and pandas" if self.ddof else "n, as in scikit-learn"
        return (
            f"Standardized: {format_list(steps)}. The variance divides by {divisor}; "
            "ε and distances are in standard deviations."
        )


def compute_scaling_tolerance(scaled: Problem, precision: Precision) -> Fraction:
    """Return a tolerance, relative to ε, for another program's standardization of the points.

    That program's standard deviations have the rounding error of a long sum, and each score has a
    few more roundings. The resulting bound on a distance's error is rounded up to a power of ten.
    """
    if not scaled.eps:
        return Fraction(0)
    max_magnitude = Fraction(float(np.abs((scaled.source or scaled).points).max(axis=0).sum()))
    relative_error = precision.unit_roundoff * (
        math.isqrt(len(scaled)) + 16 + 8 * max_magnitude / scaled.eps
    )
    return Fraction(10) ** math.ceil(math.log10(min(relative_error, Fraction(1))))
