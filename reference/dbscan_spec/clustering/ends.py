"""Ranges of ε and their endpoints, each of which is the distance between two points."""

import math
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction
from functools import cached_property
from typing import Self

from dbscan_spec._utils.formatting import escape_and_truncate, format_number
from dbscan_spec.definitions import exact
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.distance_formatting import get_unit_scale
from dbscan_spec.inputs.parameters import Length
from dbscan_spec.metrics.base import to_decimal
from dbscan_spec.metrics.norms import SquareRoot, compute_square_root

#: Cosine and haversine distances are computed to 60 digits, and bounded with this margin.
_RELATIVE_MARGIN = Fraction(1, 10**50)
#: A distance with at most this many digits is formatted in full.
_MAX_EXACT_DIGITS = 12

#: A value of ε in the caller's unit. It is a fraction where a float would be too imprecise.
type EpsValue = Fraction | float


@dataclass(frozen=True, eq=False)
class RangeEndpoint:
    """One endpoint of a range of ε: the distance between two points of ``problem``."""

    problem: Problem
    #: The indices of the two points. Equal indices represent 0, and None represents infinity.
    pair: tuple[int, int] | None

    @cached_property
    def bounds(self) -> tuple[Fraction, Fraction]:
        """A lower and an upper bound on the distance, equal if an ε can represent it exactly."""
        assert self.pair is not None
        p, q = self.pair
        space, metric = self.problem.space, self.problem.metric
        if p == q:
            return Fraction(0), Fraction(0)
        measure = Fraction(metric.measure(space.coordinates[p], space.coordinates[q]))
        approximation = Fraction(self.problem.compute_distance(p, q))
        for eps in (
            compute_square_root(measure) if metric.compares_squares else measure,
            approximation,
        ):
            if space.compare(p, q, eps) == 0:
                return eps, eps
        return approximation * (1 - _RELATIVE_MARGIN), approximation * (1 + _RELATIVE_MARGIN)

    @property
    def exact_distance(self) -> EpsValue:
        """The distance in the unit of ε, rounded up at the 50th digit if not representable."""
        if self.pair is None:
            return math.inf
        unit = self.problem.unit
        return self.bounds[1] / get_unit_scale(self.problem) if unit else self.bounds[1]

    @cached_property
    def rounded_up(self) -> float:
        """The smallest float ε at which the two points are neighbours."""
        if self.pair is None:
            return math.inf
        p, q = self.pair
        unit = self.problem.unit

        def are_neighbours_at(eps: float) -> bool:
            radius = math.inf if eps == math.inf else exact(eps) * get_unit_scale(self.problem)
            return isinstance(radius, float) or self.problem.space.compare(p, q, radius) <= 0

        eps = float(to_decimal(Fraction(self.exact_distance)))
        while not are_neighbours_at(eps):
            eps = math.nextafter(eps, math.inf)
        while eps and are_neighbours_at(below := math.nextafter(eps, 0)):
            eps = below
        return Length(eps, unit) if unit else eps

    def format_distance(self, digits: int = 6) -> str:
        """Format the distance exactly if that is short ("0.5", "√13").

        Otherwise truncate it to ``digits`` significant digits ("0.538516…").
        """
        value = self.exact_distance
        unit = f" {self.problem.unit}" if self.problem.unit else ""
        if isinstance(value, float):
            return "∞"
        if (
            isinstance(value, SquareRoot)
            and len(square := format_number(value.square)) <= _MAX_EXACT_DIGITS
        ):
            return f"√{square}"
        decimal = to_decimal(value)
        if Context(max(digits, _MAX_EXACT_DIGITS)).plus(decimal) == value:
            return format_number(decimal) + unit
        return f"{Context(digits, 'ROUND_DOWN').plus(decimal):g}…{unit}"

    def describe(self, digits: int = 6) -> str:
        """Return :meth:`format_distance`, followed by the names of the two points."""
        if self.pair is None or not self.exact_distance:
            return self.format_distance()
        p, q = (escape_and_truncate(self.problem.get_point_name(p), 100) for p in sorted(self.pair))
        return f"{self.format_distance(digits)} ({p} to {q})"


def count_distinguishing_digits(first: RangeEndpoint, second: RangeEndpoint) -> int:
    """Return a number of digits at which two endpoints format differently, or 6 if none does."""
    for digits in range(6, 45):
        if first.format_distance(digits) != second.format_distance(digits):
            return digits + 1
    return 6


class EpsRange(tuple[EpsValue, EpsValue]):
    """The tuple ``(low, high)``, which represents the interval low ≤ ε < high.

    Each value is infinity, or a float that is rounded up so that comparing it with a float ε gives
    the exact answer. If the floats would be equal, or would exclude the ε that the range was
    computed for, both values are fractions instead.

    Examples
    --------
    >>> from dbscan_spec import cluster
    >>> cluster([[0], [1], [5]], eps=2, min_pts=2).eps_range
    (1.0, 4.0)
    """

    #: The exact endpoints, with the points that define them.
    endpoints: tuple[RangeEndpoint, RangeEndpoint]

    def __new__(cls, low: RangeEndpoint, high: RangeEndpoint, eps: Fraction | None = None) -> Self:
        values: tuple[EpsValue, EpsValue] = low.rounded_up, high.rounded_up
        excludes_eps = eps is not None and exact(values[0]) * get_unit_scale(low.problem) > eps
        if excludes_eps or values[0] == values[1]:
            values = low.exact_distance, high.exact_distance
        self = super().__new__(cls, values)
        self.endpoints = low, high
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return tuple.__new__, (EpsRange, tuple(self)), vars(self)

    @property
    def low(self) -> EpsValue:
        """The smallest ε in the range."""
        return self[0]

    @property
    def high(self) -> EpsValue:
        """The smallest ε above the range, or infinity."""
        return self[1]

    def __str__(self) -> str:
        digits = count_distinguishing_digits(*self.endpoints)
        low, high = (endpoint.describe(digits) for endpoint in self.endpoints)
        return f"{low} ≤ ε < {high}"
