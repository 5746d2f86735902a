"""Formatting of ε and of distances in the caller's unit."""

from __future__ import annotations

from decimal import Context, Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

from dbscan_spec._utils.formatting import format_number
from dbscan_spec.metrics.base import DECIMAL_CONTEXT, to_decimal
from dbscan_spec.metrics.haversine import get_unit_size
from dbscan_spec.metrics.norms import SquareRoot

if TYPE_CHECKING:
    from dbscan_spec.inputs import Problem


def get_unit_scale(problem: Problem) -> Fraction:
    """Return the length of the caller's unit in the unit of the metric, such as 1000 for km."""
    return get_unit_size(problem.unit, problem.metric) if problem.unit else Fraction(1)


def _format_with_unit(x: Fraction | Decimal, problem: Problem) -> str:
    return f"{format_number(x)} {problem.unit}" if problem.unit else format_number(x)


def format_eps(problem: Problem) -> str:
    """Return ε as text, in the caller's unit."""
    if isinstance(problem.eps, SquareRoot):
        return f"√{format_number(problem.eps.square)}"
    return _format_with_unit(problem.eps / get_unit_scale(problem), problem)


def is_square_root_tie(problem: Problem, p: int, q: int) -> bool:
    """Return whether ε is an irrational square root, and ``p`` and ``q`` are exactly ε apart."""
    return isinstance(problem.eps, SquareRoot) and problem.space.compare(p, q, problem.eps) == 0


def round_distance(problem: Problem, p: int, q: int, digits: int = 3) -> Decimal:
    """Return the distance from ``p`` to ``q`` in the caller's unit, rounded for display.

    The result has at least ``digits`` significant digits, and more if they are needed for it to
    compare with ε as the exact distance does.
    """
    space, unit = problem.space, get_unit_scale(problem)
    distance = problem.compute_distance(p, q)
    if not distance.is_finite():
        return distance
    distance = DECIMAL_CONTEXT.divide(distance, to_decimal(unit))
    side = space.compare(p, q, space.eps)
    eps = space.eps / unit
    if 0 <= distance.adjusted() < 15:
        digits = max(digits, distance.adjusted() + 1)
    for precision in range(digits, DECIMAL_CONTEXT.prec):
        rounded = Context(precision).plus(distance)
        if (rounded > eps) - (rounded < eps) == side or is_square_root_tie(problem, p, q):
            return rounded
    # The distance equals ε to 60 digits, so adjust the last digit towards the correct side.
    adjust = {-1: DECIMAL_CONTEXT.next_minus, 0: DECIMAL_CONTEXT.plus, 1: DECIMAL_CONTEXT.next_plus}
    return adjust[side](to_decimal(eps))


def format_distance(problem: Problem, p: int, q: int) -> str:
    """Return the result of :func:`round_distance` as text, with its unit."""
    if is_square_root_tie(problem, p, q):
        return format_eps(problem)
    distance = round_distance(problem, p, q)
    return _format_with_unit(distance, problem) if distance.is_finite() else "more than ε"
