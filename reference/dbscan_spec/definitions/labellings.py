"""Beyond the paper: one label for each point, and when such a labelling is right.

Departure: Definition 5 puts a shared border point in both its clusters. A labelling has to pick
one, so one input has many right labellings, and a labelled cluster can be smaller than min_pts.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

from dbscan_spec.definitions.clustering import clusters
from dbscan_spec.definitions.density import is_border, is_core, neighbourhood
from dbscan_spec.definitions.reachability import closure
from dbscan_spec.definitions.space import Point, Space

NOISE = -1

type Labels = Sequence[Hashable]


def canonical_labels(space: Space) -> list[int]:
    """Return the lowest number of a cluster with each point, or -1 (:rule:`canonical-labels`)."""
    numbered = list(enumerate(clusters(space)))
    return [
        min((number for number, cluster in numbered if p in cluster), default=NOISE)
        for p in space.points
    ]


def core_points(space: Space) -> set[Point]:
    """Return the points that meet the core point condition."""
    return {p for p in space.points if is_core(space, p)}


def one_label_each(space: Space, labels: Labels) -> bool:
    """There are as many labels as points (:rule:`one-label-each`)."""
    return len(labels) == len(space.points)


def core_clustered(space: Space, labels: Labels) -> bool:
    """No core point is noise (:rule:`core-clustered`)."""
    return all(labels[p] != NOISE for p in core_points(space))


def cluster_maximal(space: Space, labels: Labels) -> bool:
    """Core points that are neighbours have the same label (:rule:`cluster-maximal`)."""
    cores = core_points(space)
    return all(labels[p] == labels[q] for p in cores for q in neighbourhood(space, p) & cores)


def cluster_connected(space: Space, labels: Labels) -> bool:
    """Test that the core points with one label form one group (:rule:`cluster-connected`)."""
    cores = core_points(space)
    by_label = ({p for p in cores if labels[p] == label} for label in set(labels) - {NOISE})
    return all(len(connected_groups(same, partial(neighbourhood, space))) <= 1 for same in by_label)


def border_attached(space: Space, labels: Labels) -> bool:
    """No border point is noise (:rule:`border-attached`)."""
    return all(labels[p] != NOISE for p in space.points if is_border(space, p))


def member_reachable(space: Space, labels: Labels) -> bool:
    """Test that a cluster's points are core or near its core points (:rule:`member-reachable`)."""
    cores, members = core_points(space), [p for p in space.points if labels[p] != NOISE]
    return all(labels[p] in {labels[q] for q in neighbourhood(space, p) & cores} for p in members)


RULES = {
    "core-clustered": core_clustered,
    "cluster-maximal": cluster_maximal,
    "cluster-connected": cluster_connected,
    "border-attached": border_attached,
    "member-reachable": member_reachable,
}


def broken_rules(space: Space, labels: Iterable[Hashable]) -> list[str]:
    """Return the ids of the rules that a labelling breaks: none, if it is right. Noise is -1."""
    labels = list(labels)
    if not one_label_each(space, labels):
        return ["one-label-each"]
    return [rule for rule, holds in RULES.items() if not holds(space, labels)]


def is_too_small(space: Space, labels: Labels) -> bool:
    """Whether the labels need a larger ε, or a smaller min_pts (:rule:`parameter-range`)."""
    return not (member_reachable(space, labels) and cluster_connected(space, labels))


def is_too_large(space: Space, labels: Labels) -> bool:
    """Whether the labels need a smaller ε, or a larger min_pts (:rule:`parameter-range`)."""
    rules = core_clustered, cluster_maximal, border_attached
    return not all(holds(space, labels) for holds in rules)


def connected_groups(
    members: Iterable[Point], joined_to: Callable[[Point], set[Point]]
) -> list[set[Point]]:
    """``members`` in groups that are joined among themselves, in order of their first point."""
    remaining = set(members)
    groups = []
    while remaining:
        groups.append(closure({min(remaining)}, lambda p: joined_to(p) & remaining))
        remaining.difference_update(groups[-1])
    return groups
