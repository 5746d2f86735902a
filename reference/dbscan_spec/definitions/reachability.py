"""Definitions 2, 3 and 4: how density spreads from point to point."""

from collections.abc import Callable, Iterable

from dbscan_spec.definitions.density import is_core, neighbourhood
from dbscan_spec.definitions.space import Point, Space


def directly_reachable_from(space: Space, p: Point) -> set[Point]:
    """Definition 2: directly density-reachable, from a core point (:rule:`directly-reachable`)."""
    return neighbourhood(space, p) if is_core(space, p) else set()


def is_directly_reachable(space: Space, q: Point, *, source: Point) -> bool:
    """Whether ``q`` is directly density-reachable from ``source``."""
    space.check(q)
    return q in directly_reachable_from(space, source)


def reachable_from(space: Space, p: Point) -> set[Point]:
    """Definition 3: density-reachable, by a chain of direct steps (:rule:`reachable`).

    Departure: a chain has at least one step, so only a core point reaches itself.
    """
    return closure(directly_reachable_from(space, p), lambda q: directly_reachable_from(space, q))


def is_reachable(space: Space, q: Point, *, source: Point) -> bool:
    """Whether ``q`` is density-reachable from ``source``."""
    space.check(q)
    return q in reachable_from(space, source)


def are_connected(space: Space, p: Point, q: Point) -> bool:
    """Definition 4: density-connected, if some point o reaches both (:rule:`connected`)."""
    space.check(p, q)
    return any({p, q} <= reachable_from(space, o) for o in space.points)


def closure(start: Iterable[Point], step: Callable[[Point], Iterable[Point]]) -> set[Point]:
    """``start``, and every point that some number of steps leads to from it."""
    found = set(start)
    frontier = set(found)
    while frontier:
        frontier = {q for p in frontier for q in step(p)} - found
        found |= frontier
    return found
