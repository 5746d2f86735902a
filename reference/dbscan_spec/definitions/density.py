"""Definition 1, and the three kinds of point."""

from collections.abc import Iterable
from enum import IntEnum
from fractions import Fraction

from dbscan_spec.definitions.space import Point, Space


def is_neighbour(space: Space, p: Point, q: Point) -> bool:
    """Whether dist(p, q) ≤ ε (:rule:`neighbourhood`)."""
    return space.compare(p, q, space.eps) <= 0


def neighbourhood(space: Space, p: Point) -> set[Point]:
    """Definition 1: the Eps-neighborhood N(p), which holds ``p`` too (:rule:`neighbourhood`)."""
    space.check(p)
    return {q for q in space.points if is_neighbour(space, p, q)}


def total_weight(space: Space, points: Iterable[Point]) -> Fraction:
    """How many these points are. Departure: with weights, what they weigh (:rule:`weights`)."""
    return sum((space.weight(q) for q in points), Fraction(0))


def is_core(space: Space, p: Point) -> bool:
    """Test Definition 2's core point condition: N(p) has min_pts points or more (:rule:`core`)."""
    return total_weight(space, neighbourhood(space, p)) >= space.min_pts


def is_border(space: Space, p: Point) -> bool:
    """Whether ``p`` is not core, but has a core neighbour (:rule:`border`)."""
    return not is_core(space, p) and any(is_core(space, q) for q in neighbourhood(space, p))


def is_noise(space: Space, p: Point) -> bool:
    """Whether ``p`` is neither core nor border, which comes to Definition 6 (:rule:`noise`)."""
    return not is_core(space, p) and not is_border(space, p)


class Kind(IntEnum):
    """The kind of a point, with its code."""

    NOISE = 0
    BORDER = 1
    CORE = 2


def point_kinds(space: Space) -> list[Kind]:
    """Every point's kind, in two passes, since border depends on core (:rule:`point-kinds`)."""
    kinds = [Kind.CORE if is_core(space, p) else Kind.NOISE for p in space.points]
    for p in space.points:
        if kinds[p] != Kind.CORE and any(kinds[q] == Kind.CORE for q in neighbourhood(space, p)):
            kinds[p] = Kind.BORDER
    return kinds
