"""The rules that a valid labelling satisfies, vectorized.

Each ``find_*_violations`` function returns the mask of the points that violate one rule.

Rounding can leave a pair doubtful, so there are two neighbour relations: *sure* excludes doubtful
pairs, and *possible* includes them. A point is *dense* if the total weight of its neighbours is at
least ``min_pts``.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbscan_spec.clustering.result import mask_labels
from dbscan_spec.clustering.search import NeighbourSearch, create_search
from dbscan_spec.definitions import NOISE
from dbscan_spec.inputs import Ints, Labelling, Mask, Problem
from dbscan_spec.rounding import Relation


@dataclass(frozen=True)
class EffectiveProblem:
    """A problem as an implementation with the given ``dialects`` interprets it."""

    original: Problem
    #: The problem whose standard answer is the dialects' answer to ``original``.
    problem: Problem
    dialects: tuple[str, ...] = ()
    #: The dialects that made ``problem`` differ from ``original``.
    changed_by: tuple[str, ...] = ()
    #: Whether distances are compared with < instead of ≤.
    is_strict: bool = False
    #: Whether a border point may be clustered.
    allows_borders: bool = True
    #: Whether a border point may be labelled noise.
    has_optional_borders: bool = False
    #: A cluster with fewer members than this is noise.
    min_cluster_size: int = 0
    #: Under ``strict-eps`` at ε = 0, a pair at distance 0 may or may not be neighbours.
    has_optional_ties: bool = False

    @property
    def clusters_all_neighbours(self) -> bool:
        """Whether the neighbours of a core point are never noise."""
        return self.allows_borders and not (self.has_optional_borders or self.min_cluster_size)

    def filter_labels(self, labels: Ints, core: Mask) -> Ints:
        """Return the standard ``labels``, with points that the dialects exclude set to noise."""
        labels = labels if self.allows_borders else np.where(core, labels, NOISE)
        return np.where(self.find_small_cluster_members(labels), NOISE, labels)

    def find_small_cluster_members(self, labels: Ints) -> Mask:
        """Return the mask of the points in clusters smaller than ``min_cluster_size``."""
        if not self.min_cluster_size:
            return np.zeros(len(labels), bool)
        is_small: Mask = np.bincount(labels + 1)[labels + 1] < self.min_cluster_size
        return is_small & np.not_equal(labels, NOISE)


@dataclass
class RuleContext:
    """The inputs of the rules for one answer, with lazily computed intermediate arrays."""

    effective: EffectiveProblem
    search: NeighbourSearch
    answer: Labelling
    sure: Relation
    possible: Relation

    @property
    def problem(self) -> Problem:
        return self.effective.problem

    @property
    def labels(self) -> Ints:
        return self.answer.labels

    @cached_property
    def clustered(self) -> Mask:
        return np.not_equal(self.labels, NOISE)

    @cached_property
    def surely_dense(self) -> Mask:
        """The points that are dense under the sure relation."""
        if self.effective.has_optional_ties:
            return np.zeros_like(self.clustered)
        return self.search.find_core_points(self.sure)

    @property
    def has_single_relation(self) -> bool:
        """Whether the sure and the possible relation are identical."""
        return self.possible == self.sure and not self.effective.has_optional_ties

    @cached_property
    def possibly_dense(self) -> Mask:
        """The points that are dense under the possible relation."""
        return (
            self.surely_dense
            if self.has_single_relation
            else self.search.find_core_points(self.possible)
        )

    @cached_property
    def needs_noise_to_be_core(self) -> Mask:
        """Members that are not surely dense, nor possibly dense without their noise neighbours.

        They cannot be core, because all neighbours of a core point are clustered
        (:rule:`relations`).
        """
        ambiguous = self.clustered & self.possibly_dense & ~self.surely_dense
        if not (self.effective.clusters_all_neighbours and ambiguous.any()):
            return np.zeros_like(ambiguous)
        noise = mask_labels(~self.clustered)
        candidates = self.search.has_neighbour(
            self.possible, mask_labels(ambiguous), noise, same=True
        )
        if not candidates.any():
            return candidates
        original_weights = self.problem.weights
        weights = np.ones(len(ambiguous)) if original_weights is None else original_weights.copy()
        weights[~self.clustered] = 0
        without_noise = create_search(replace(self.problem, weights=weights), like=self.search)
        return candidates & ~without_noise.find_core_points(self.possible)

    @cached_property
    def may_be_core(self) -> Mask:
        """The points that may be core, regardless of the answer's core flags."""
        return self.possibly_dense & ~self.needs_noise_to_be_core

    @cached_property
    def valid_flags(self) -> Mask | None:
        """The answer's core flags if valid, or None. Valid flags decide which points are core."""
        flags = self.answer.core
        has_all_flags = flags is not None and len(flags) == len(self.labels)
        return flags if has_all_flags and not find_core_flags_violations(self).any() else None

    def apply_core_flags(self, dense: Mask) -> Mask:
        """Return the valid core flags, or ``dense`` if there are none.

        The core points of a dropped cluster need not be flagged, so they are taken from ``dense``.
        """
        if self.valid_flags is None:
            return dense
        if self.effective.min_cluster_size:
            return self.valid_flags | (dense & ~self.clustered)
        return self.valid_flags

    @cached_property
    def sure_core(self) -> Mask:
        """The points that are core however the doubtful pairs are decided."""
        return self.apply_core_flags(self.surely_dense)

    @cached_property
    def possible_core(self) -> Mask:
        """The points that some decision of the doubtful pairs may make core."""
        return self.apply_core_flags(self.may_be_core)

    @cached_property
    def sure_components(self) -> Ints:
        """For each sure-core point, the lowest index in its component of sure-core neighbours."""
        return self.search.find_components(self.sure, mask_labels(self.sure_core))

    @cached_property
    def dropped_cores(self) -> Mask:
        """The sure-core points in components that are all noise and small enough to be dropped."""
        if not self.effective.min_cluster_size or self.clustered[self.sure_core].all():
            return np.zeros_like(self.clustered)
        components = self.sure_components
        is_kept = np.isin(components, components[self.sure_core & self.clustered])
        return self.sure_core & ~is_kept & self.effective.find_small_cluster_members(components)

    @cached_property
    def mismatched_cores(self) -> Mask:
        """The sure-core points whose label differs from that of their component's first point."""
        return np.not_equal(self.labels.take(self.sure_components), self.labels) & self.sure_core

    @cached_property
    def core_labels(self) -> Ints:
        """The label of each possible-core point, and -1 for the others."""
        return mask_labels(self.possible_core, self.labels)

    @cached_property
    def label_components(self) -> Ints:
        """For each clustered possible-core point, the lowest index in its same-label component."""
        if self.has_single_relation and not self.mismatched_cores.any():
            return mask_labels(self.clustered, self.sure_components)  # No edge joins two labels.
        return self.search.find_components(self.possible, self.core_labels)


def has_entry_per_point(entries: Ints | Mask, point_count: int) -> bool:
    """Return whether there is one label, or one flag, for each point (:rule:`one-label-each`)."""
    return len(entries) == point_count


def find_core_flags_violations(context: RuleContext) -> Mask:
    """Find unflagged sure-core points, and flagged ones not possible-core (:rule:`core-flags`)."""
    flags = context.answer.core
    if flags is None or not has_entry_per_point(flags, len(context.labels)):
        return np.zeros_like(context.clustered)
    unflagged = context.surely_dense & ~flags
    if context.effective.min_cluster_size:
        unflagged &= context.clustered
    return unflagged | (flags & ~context.may_be_core)


def find_kinds_match_labels_violations(context: RuleContext) -> Mask:
    """Find points that are noise by kind or by label, but not both (:rule:`kinds-match-labels`)."""
    noise = context.answer.noise
    if noise is None:
        return np.zeros_like(context.clustered)
    violations: Mask = noise == context.clustered
    if not context.effective.clusters_all_neighbours:
        # A point that a dialect relabels as noise may keep its kind.
        relabelled = mask_labels(violations & ~noise)
        cores = mask_labels(context.possible_core)
        violations &= ~context.search.has_neighbour(context.possible, relabelled, cores, same=True)
    return violations


def find_core_clustered_violations(context: RuleContext) -> Mask:
    """Find sure-core points that are labelled noise (:rule:`core-clustered`)."""
    return context.sure_core & ~context.clustered & ~context.dropped_cores


def find_cluster_maximal_violations(context: RuleContext) -> Mask:
    """Find sure-core points that are neighbours but differ in label (:rule:`cluster-maximal`)."""
    if context.effective.has_optional_ties or not context.mismatched_cores.any():
        return np.zeros_like(context.clustered)
    # Shifted by one, so that noise is compared like any other label.
    labels = mask_labels(context.sure_core, context.labels + 1)
    is_mixed = np.zeros(len(labels) + 1, bool)
    is_mixed[context.sure_components[context.mismatched_cores]] = True
    candidates = mask_labels(is_mixed[context.sure_components], labels)
    return context.search.has_neighbour(context.sure, candidates, labels, same=False)


def find_cluster_connected_violations(context: RuleContext) -> Mask:
    """Find clusters whose possible-core points are disconnected (:rule:`cluster-connected`).

    The mask holds the first point of each component other than its cluster's first component.
    """
    violations: Mask = context.label_components == np.arange(len(context.labels), dtype=np.int32)
    roots = np.flatnonzero(violations)
    violations[roots[np.unique(context.labels[roots], return_index=True)[1]]] = False
    return violations


def find_border_attached_violations(context: RuleContext) -> Mask:
    """Find noise points that are sure neighbours of a sure-core point (:rule:`border-attached`).

    Sure-core points themselves are checked by ``core-clustered``.
    """
    candidates = ~(context.clustered | context.sure_core)
    effective = context.effective
    if (
        not effective.allows_borders
        or effective.has_optional_borders
        or effective.has_optional_ties
    ):
        return np.zeros_like(candidates)
    cores = mask_labels(context.sure_core)
    unattached = context.search.has_neighbour(
        context.sure, mask_labels(candidates), cores, same=True
    )
    if effective.min_cluster_size and unattached.any():
        return _exclude_dropped_cluster_borders(context, unattached)
    return unattached


def find_unmatched_points(
    choices: Mapping[int, Sequence[int]], capacity: Mapping[int, int]
) -> list[int]:
    """Assign as many points as possible to clusters, and return the unassigned points.

    ``choices`` maps each point to the clusters that it may join, and ``capacity`` maps each cluster
    to the number of points that it can take. This is maximum bipartite matching, solved by a
    breadth-first search for an augmenting path from each point.
    """
    members: defaultdict[int, set[int]] = defaultdict(set)
    saturated: set[int] = set()  # No augmenting path can pass through these clusters.
    unmatched = []
    for point, clusters in choices.items():
        # For each cluster reached: the point that would enter it, and the cluster that it leaves.
        entering: dict[int, tuple[int, int | None]] = {
            cluster: (point, None) for cluster in clusters if cluster not in saturated
        }
        queue = list(entering)
        for cluster in queue:
            if len(members[cluster]) < capacity[cluster]:
                break
            for member in members[cluster]:
                unvisited = [c for c in choices[member] if c not in entering and c not in saturated]
                entering |= dict.fromkeys(unvisited, (member, cluster))
                queue += unvisited
        else:
            saturated.update(queue)
            unmatched.append(point)
            continue
        target: int | None = cluster
        while target is not None:
            moved_point, source = entering[target]
            members[target].add(moved_point)
            if source is not None:
                members[source].remove(moved_point)
            target = source
    return unmatched


def _exclude_dropped_cluster_borders(context: RuleContext, unattached: Mask) -> Mask:
    """Return the ``unattached`` border points that cannot be assigned to a dropped cluster.

    Under ``drops-small-clusters``, each border point labelled noise must belong to a dropped
    cluster, which has fewer than ``min_pts`` members. That is a matching problem.

    Doubt is resolved in the answer's favour: a neighbour of a noise point that may or may not be
    core needs no assignment, and components that may be one cluster each have their own capacity.
    """
    search, possible = context.search, context.possible
    ambiguous = mask_labels(context.possible_core & ~context.sure_core & ~context.clustered)
    unattached = unattached & ~search.has_neighbour(
        possible, mask_labels(unattached), ambiguous, same=True
    )
    components = mask_labels(context.dropped_cores, context.sure_components)
    lowest = search.find_lowest_neighbour_labels(possible, unattached, components)
    is_shared = search.has_neighbour(possible, lowest, components, same=False)
    choices = {p: [int(lowest[p])] for p in np.flatnonzero(lowest != NOISE).tolist()}
    for p in np.flatnonzero(is_shared).tolist():
        choices[p] = sorted(set(components[search.find_neighbours(possible, p)].tolist()) - {NOISE})
    sizes = Counter(components[context.dropped_cores].tolist())
    capacity = {
        component: context.effective.min_cluster_size - 1 - size
        for component, size in sizes.items()
    }
    violations: Mask = unattached & (lowest == NOISE)
    violations[find_unmatched_points(choices, capacity)] = True
    return violations


def find_member_reachable_violations(context: RuleContext) -> Mask:
    """Find members that no possible-core point of their cluster reaches (:rule:`member-reachable`).

    A possible-core point reaches itself and its possible neighbours.
    """
    violations = context.clustered & ~context.possible_core
    if context.effective.allows_borders:
        own_labels = mask_labels(violations, context.labels)
        violations &= ~context.search.has_neighbour(
            context.possible, own_labels, context.core_labels, same=True
        )
    return violations | context.effective.find_small_cluster_members(context.labels)


RULES: dict[str, Callable[[RuleContext], Mask]] = {
    "core-flags": find_core_flags_violations,
    "kinds-match-labels": find_kinds_match_labels_violations,
    "core-clustered": find_core_clustered_violations,
    "cluster-maximal": find_cluster_maximal_violations,
    "cluster-connected": find_cluster_connected_violations,
    "border-attached": find_border_attached_violations,
    "member-reachable": find_member_reachable_violations,
}
_CLUSTER_IDENTITY_RULES = {"cluster-maximal", "cluster-connected"}
#: The rules that bound ε from below, and those that bound it from above (:rule:`parameter-range`).
EPS_TOO_SMALL_RULES = ("member-reachable", "cluster-connected")
EPS_TOO_LARGE_RULES = ("core-clustered", "border-attached", "cluster-maximal")


def iter_violated_rules(
    context: RuleContext, rules: Iterable[str] = RULES
) -> Iterator[tuple[str, Mask]]:
    """Yield the name and the violation mask of each of ``rules`` that is violated.

    An answer with kinds only identifies no clusters, so the rules on cluster identity are skipped
    (:rule:`kinds-alone`).
    """
    for rule in rules:
        skipped = context.answer.kinds_only and rule in _CLUSTER_IDENTITY_RULES
        if not skipped and (points := RULES[rule](context)).any():
            yield rule, points


def find_any_violated_rule(context: RuleContext) -> tuple[str, Mask] | None:
    """Return one violated rule with its violation mask, or None if all rules hold.

    The most expensive rules are evaluated last: those that compute connected components or, under
    ``drops-small-clusters``, the matching of border points.
    """
    expensive_rules = (
        {"border-attached"} if context.effective.min_cluster_size else _CLUSTER_IDENTITY_RULES
    )
    return next(iter_violated_rules(context, sorted(RULES, key=expensive_rules.__contains__)), None)
