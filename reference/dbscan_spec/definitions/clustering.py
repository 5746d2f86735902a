"""Definitions 5 and 6, and Lemmas 1 and 2: clusters and noise."""

from collections.abc import Iterable

from dbscan_spec.definitions.density import is_core
from dbscan_spec.definitions.reachability import are_connected, reachable_from
from dbscan_spec.definitions.space import Point, Space


def is_cluster(space: Space, members: Iterable[Point]) -> bool:
    """Definition 5: maximal, connected, and holding a core point (:rule:`cluster`).

    Departure: the paper asks only that the set is not empty. That would admit a border point
    alone, which reaches nothing and is connected to itself by a core point outside the set.
    """
    members = set(members)
    space.check(*members)
    maximal = all(reachable_from(space, p) <= members for p in members)
    connected = all(are_connected(space, p, q) for p in members for q in members)
    return maximal and connected and any(is_core(space, p) for p in members)


def clusters(space: Space) -> list[set[Point]]:
    """Lemmas 1 and 2: the clusters are the sets that a core point reaches (:rule:`cluster-lemmas`).

    They come in order of their first core point. A border point may be in several.
    """
    found: list[set[Point]] = []
    for p in space.points:
        if is_core(space, p) and not any(p in cluster for cluster in found):
            found.append(reachable_from(space, p))
    return found


def core_groups(space: Space) -> list[set[Point]]:
    """Return the core points of each cluster. No two clusters share one."""
    return [{p for p in cluster if is_core(space, p)} for cluster in clusters(space)]


def noise(space: Space) -> set[Point]:
    """Definition 6: the points that are in no cluster (:rule:`noise`).

    Departure: Definition 6 lets each cluster have its own ε and min_pts. Here, as in the paper's
    algorithm, all have the same.
    """
    return set(space.points).difference(*clusters(space))
