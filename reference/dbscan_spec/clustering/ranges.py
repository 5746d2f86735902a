"""Search for the range of ε over which a labelling is valid, without enumerating the pairs.

A floating-point estimate selects the pair whose distance is an endpoint. Two exact trials verify
it: one at that distance and one just below. A wrong estimate still narrows the search interval, so
it affects the running time but not the result.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import count

import numpy as np

from dbscan_spec.clustering.ends import EpsRange, RangeEndpoint
from dbscan_spec.clustering.result import Clustering, mask_labels
from dbscan_spec.clustering.rules import (
    EPS_TOO_LARGE_RULES,
    RULES,
    EffectiveProblem,
    RuleContext,
    find_cluster_connected_violations,
    find_member_reachable_violations,
)
from dbscan_spec.clustering.search import NeighbourSearch, create_search, measure_lengths
from dbscan_spec.definitions import NOISE, Kind, exact
from dbscan_spec.engine.embeddings import Embedding, embed_points
from dbscan_spec.inputs import Ints, Labelling, Mask, Numbers, Problem
from dbscan_spec.inputs.arrays import get_stored_values
from dbscan_spec.inputs.parameters import MAX_EPS
from dbscan_spec.metrics.haversine import get_radius
from dbscan_spec.rounding import Relation

#: The sort key of a trial: the measure of ε, then whether points ε apart are neighbours.
type TrialPosition = tuple[Fraction | float, bool]

_MIN_POSITION: TrialPosition = (-math.inf, False)
_MAX_POSITION: TrialPosition = (math.inf, True)
_SAMPLE_SIZE = 24
#: After this many estimates, every second step bisects the candidate pairs instead.
_MAX_CONSECUTIVE_ESTIMATES = 6
#: The limit on point count × min_pts, to which the cost of the k-distances is proportional.
_MAX_K_DISTANCE_COST = 100_000_000


def _compute_distance_upper_bound(problem: Problem) -> Fraction:
    """Return an ε beyond which no further pair of points becomes neighbours."""
    if problem.metric.is_geographic:
        return 4 * get_radius(problem.metric)
    if problem.metric.compares_directions:
        return Fraction(3)
    numbers = get_stored_values(problem.numbers)
    largest = exact(np.abs(numbers[numbers != math.inf]).max(initial=0))
    return min(2 * problem.dimensions * largest + 1, MAX_EPS)


@dataclass
class Trial(RuleContext):
    """The rules of :rule:`parameter-range`, evaluated at one ε in exact arithmetic.

    If the answer has core flags, they must be correct and its labels must be canonical.
    """

    position: TrialPosition

    @cached_property
    def unreachable_members(self) -> Mask:
        """Members with no core point of their cluster within ε, or wrongly flagged as core."""
        unreachable = find_member_reachable_violations(self)
        flags = self.answer.core
        return unreachable if flags is None else unreachable | (flags & ~self.sure_core)

    @property
    def in_split_cluster(self) -> Mask:
        """The members of the clusters whose core points are not connected."""
        return np.isin(self.labels, self.labels[find_cluster_connected_violations(self)])

    @property
    def is_too_small(self) -> bool:
        """Whether a rule fails that only a larger ε can satisfy."""
        return bool(self.unreachable_members.any() or find_cluster_connected_violations(self).any())

    @cached_property
    def too_large_violations(self) -> Mask:
        """The points that violate a rule that only a smaller ε can satisfy.

        Each is core, or has a core neighbour, in contradiction to its label or flag.
        """
        violations: Mask = np.any([RULES[rule](self) for rule in EPS_TOO_LARGE_RULES], axis=0)
        if (flags := self.answer.core) is not None:
            borders = self.clustered & ~self.sure_core
            lowest = self.search.find_lowest_neighbour_labels(self.sure, borders, self.core_labels)
            violations |= (self.sure_core & ~flags) | ((lowest != NOISE) & (lowest < self.labels))
        return violations

    def select_adjacent(self, points: Mask, targets: Mask) -> Mask:
        """Return the mask of the ``points`` that have one of ``targets`` within ε."""
        return self.search.has_neighbour(
            self.sure, mask_labels(points), mask_labels(targets), same=True
        )


class RangeSearch:
    """Finds the endpoints of the range of ε for ``answer``, at any ``min_pts``.

    ``problem.eps`` is ignored. Endpoints are cached by ``min_pts``.
    """

    def __init__(self, problem: Problem, answer: Labelling) -> None:
        self.problem = problem.with_distances()
        self.labels = answer.labels
        self._answer = answer
        self.max_eps = _compute_distance_upper_bound(self.problem)
        self._rng = np.random.default_rng(0)
        self._cached_search: tuple[object, NeighbourSearch] | None = None
        self._cached_k_distances: tuple[int, Numbers] | None = None
        self._low_endpoints: dict[int, RangeEndpoint] = {}
        self._high_endpoints: dict[int, RangeEndpoint] = {}

    @cached_property
    def _embedding(self) -> Embedding:
        return embed_points(self.problem.metric, self.problem.points, Fraction(0))

    @np.errstate(over="ignore")
    def _estimate_distances(self, p: int, indices: Ints | slice = slice(None)) -> Numbers:
        """Return the float distances from point ``p`` to the points at ``indices``."""
        if (table := self.problem.table) is not None:
            return table.get_distances_from(p)[indices]
        lengths = measure_lengths(self._embedding, p, np.arange(len(self.labels))[indices])
        return self._embedding.to_distances(lengths)

    def _estimate_kth_neighbour(self, p: int, min_pts: int) -> int | None:
        """Return the point whose distance makes ``p`` core, if there is one."""
        distances = self._estimate_distances(p)
        weights = self.problem.weights
        distances[p] = -1
        order = np.argsort(distances)
        totals = np.cumsum(np.ones(len(order)) if weights is None else weights[order].astype(float))
        index = np.searchsorted(totals, min_pts * (1 - 1e-12))
        return next((int(q) for q in order[index : index + 1] if distances[q] < np.inf), None)

    def create_trial(self, eps: Fraction, min_pts: int, *, strict: bool = False) -> Trial:
        """Return the trial at ``eps`` or, if ``strict``, just below it."""
        measure = self.problem.metric.measure_at(eps)
        trial_problem = replace(self.problem, eps=eps, min_pts=min_pts)
        effective = EffectiveProblem(trial_problem, trial_problem, is_strict=strict)
        relation = Relation(strict=strict)
        if self._cached_search is None or self._cached_search[0] != (measure, min_pts):
            if trial_problem.table is None and eps >= self.max_eps and self.max_eps < MAX_EPS:
                # All pairs are neighbours. Identical points are equivalent, and faster to search.
                trial_problem = replace(
                    trial_problem,
                    points=np.ones((len(trial_problem), min(trial_problem.dimensions, 3))),
                )
            self._cached_search = (measure, min_pts), create_search(trial_problem)
        _, search = self._cached_search
        return Trial(effective, search, self._answer, relation, relation, (measure, not strict))

    def get_endpoint_eps(self, endpoint: RangeEndpoint) -> Fraction:
        """Return an ε at which the endpoint's pair are neighbours, and no more distant pair is."""
        return self.max_eps if endpoint.pair is None else endpoint.bounds[1]

    def create_trial_below(self, endpoint: RangeEndpoint, min_pts: int) -> Trial:
        """Return the trial just below ``endpoint``, which must not be 0."""
        if endpoint.pair is None:
            return self.create_trial(self.max_eps, min_pts)
        return self.create_trial(endpoint.bounds[0], min_pts, strict=True)

    def has_sufficient_eps_below(self, endpoint: RangeEndpoint, min_pts: int) -> bool:
        """Return whether some ε below ``endpoint`` is not too small for ``min_pts``."""
        if not endpoint.exact_distance:
            return False
        is_all_noise = (self.labels == NOISE).all()
        return is_all_noise or not self.create_trial_below(endpoint, min_pts).is_too_small

    def find_low_endpoint(self, min_pts: int, upper: Trial | None = None) -> RangeEndpoint:
        """Return the smallest ε that is not too small for ``min_pts``.

        ``upper``, a trial whose ε is known to be large enough, speeds up the search.
        """
        if min_pts not in self._low_endpoints:
            self._low_endpoints[min_pts] = self._find_endpoint(min_pts, None, upper, is_low=True)
        return self._low_endpoints[min_pts]

    def find_high_endpoint(self, min_pts: int, lower: Trial | None = None) -> RangeEndpoint:
        """Return the smallest ε that is too large for ``min_pts``.

        ``lower``, a trial whose ε is known to be small enough, speeds up the search.
        """
        if min_pts not in self._high_endpoints:
            self._high_endpoints[min_pts] = self._find_endpoint(min_pts, lower, None, is_low=False)
        return self._high_endpoints[min_pts]

    def _get_positions(self, endpoint: RangeEndpoint) -> tuple[TrialPosition, TrialPosition]:
        """Return the sort keys of the trials just below ``endpoint`` and at it."""
        below, at = map(self.problem.metric.measure_at, endpoint.bounds)
        return (below, False) if endpoint.exact_distance else _MIN_POSITION, (at, True)

    def _find_endpoint(
        self, min_pts: int, lower: Trial | None, upper: Trial | None, is_low: bool
    ) -> RangeEndpoint:
        """Narrow the interval from trial ``lower`` to trial ``upper`` to a single distance.

        ``lower`` is below the endpoint and ``upper`` is at or above it; None means unbounded.
        ``is_low`` selects the low or the high endpoint.
        """
        if not len(self.labels):
            return RangeEndpoint(self.problem, (0, 0) if is_low else None)

        def is_past_endpoint(trial: Trial) -> bool:
            return not trial.is_too_small if is_low else bool(trial.too_large_violations.any())

        def get_interval() -> tuple[TrialPosition, TrialPosition]:
            return (
                lower.position if lower else _MIN_POSITION,
                upper.position if upper else _MAX_POSITION,
            )

        for step in count():
            endpoint = None
            if step < _MAX_CONSECUTIVE_ESTIMATES or step % 2:
                endpoint = (
                    self._estimate_low_endpoint(min_pts, lower)
                    if is_low
                    else self._estimate_high_endpoint(min_pts, upper)
                )
            # Bisect if there is no estimate inside the interval.
            if (
                endpoint is None
                or self._get_positions(endpoint)[1] <= get_interval()[0]
                or self._get_positions(endpoint)[0] >= get_interval()[1]
            ):
                if upper is None:
                    upper = self.create_trial_below(RangeEndpoint(self.problem, None), min_pts)
                    if not is_past_endpoint(upper):
                        break
                endpoint = (
                    self._sample_median_pair(lower, upper, is_low)
                    if lower
                    else RangeEndpoint(self.problem, (0, 0))
                )
            positions = self._get_positions(endpoint)
            # Side 0 is the trial just below the candidate, and side 1 is the trial at it.
            for side in (1, 0) if is_low else (0, 1):
                if get_interval()[0] < positions[side] < get_interval()[1]:
                    trial = self.create_trial(endpoint.bounds[side], min_pts, strict=not side)
                    if is_past_endpoint(trial):
                        upper = trial
                    else:
                        lower = trial
            if positions[0] <= get_interval()[0] and get_interval()[1] <= positions[1]:
                return endpoint
        return RangeEndpoint(self.problem, None)

    def _sample_median_pair(self, lower: Trial, upper: Trial, is_low: bool) -> RangeEndpoint:
        """Return the median of a sample of pairs that become neighbours between two trials.

        Only pairs that can affect the violations are sampled: those that make a relevant point
        core, and those that connect a violating point to a core point of another group.
        """
        new_core = upper.sure_core & ~lower.sure_core
        if is_low:
            in_split = lower.in_split_cluster
            groups = mask_labels(in_split, lower.label_components)
            bridging = upper.search.has_neighbour(upper.sure, groups, groups, same=False)
            failing = lower.unreachable_members | bridging
            new_core &= in_split | upper.select_adjacent(new_core, lower.unreachable_members)
        else:
            failing = upper.too_large_violations
            new_core = upper.select_adjacent(new_core, failing)
        group_labels = mask_labels(
            lower.sure_core, lower.label_components if is_low else self.labels + 1
        )
        pairs: list[tuple[int, int]] = []
        for p in self._rng.permutation(np.flatnonzero(failing | new_core)).tolist():
            before, after = (
                trial.search.find_neighbours(trial.sure, p) for trial in (lower, upper)
            )
            new_neighbours = np.setdiff1d(after, before, assume_unique=True)
            if not new_core[p]:
                new_neighbours = new_neighbours[
                    upper.sure_core[new_neighbours]
                    & ((group_labels[new_neighbours] != group_labels[p]) | (group_labels[p] < 0))
                ]
            pairs += [(p, q) for q in self._rng.permutation(new_neighbours)[:5].tolist()]
            if len(pairs) >= _SAMPLE_SIZE:
                break
        coordinates, metric = self.problem.space.coordinates, self.problem.metric
        pairs.sort(key=lambda pair: metric.measure(coordinates[pair[0]], coordinates[pair[1]]))
        return RangeEndpoint(self.problem, pairs[len(pairs) // 2])

    def _estimate_k_distances(self, min_pts: int) -> Numbers:
        """Estimate the ε at which each point becomes core; return zeros if that is too costly."""
        if self._cached_k_distances is None or self._cached_k_distances[0] != min_pts:
            n = len(self.labels)
            k_distances = np.zeros(n)
            if n * min(n, min_pts) <= _MAX_K_DISTANCE_COST:
                k_distances = create_search(
                    replace(self.problem, min_pts=min_pts)
                ).compute_k_distances()
            self._cached_k_distances = min_pts, k_distances
        return self._cached_k_distances[1]

    def _sample_points(self, points: Ints, rank: Numbers) -> list[int]:
        """Return a sample of ``points``: half with the lowest ``rank``, and half at random."""
        if len(points) > _SAMPLE_SIZE:
            best = points[np.argpartition(rank[points], _SAMPLE_SIZE // 2)[: _SAMPLE_SIZE // 2]]
            points = np.union1d(best, self._rng.choice(points, _SAMPLE_SIZE // 2))
        return points.tolist()  # type: ignore[no-any-return]

    def _estimate_connecting_endpoint(
        self, min_pts: int, p: int, q: int, cores: list[int]
    ) -> RangeEndpoint | None:
        """Estimate the ε at which ``p`` and ``q`` become neighbours and ``cores`` are core."""
        endpoints = [RangeEndpoint(self.problem, (p, q))]
        for point in cores:
            if (kth_neighbour := self._estimate_kth_neighbour(point, min_pts)) is None:
                return None
            endpoints.append(RangeEndpoint(self.problem, (point, kth_neighbour)))
        endpoint = max(endpoints, key=self._get_positions)
        return endpoint if endpoint.bounds[1] <= self.max_eps else None

    def _estimate_high_endpoint(self, min_pts: int, upper: Trial | None) -> RangeEndpoint | None:
        """Estimate the smallest ε at which a sampled point contradicts its label."""
        labels, core_flags = self.labels, self._answer.core
        k_distances = self._estimate_k_distances(min_pts)
        never_core = labels == NOISE if core_flags is None else ~core_flags
        candidates = upper.too_large_violations if upper else never_core | (not never_core.any())
        min_eps, best = math.inf, None
        for p in self._sample_points(np.flatnonzero(candidates), k_distances):
            reachability = np.maximum(self._estimate_distances(p), k_distances)
            if not never_core[p]:
                reachability = np.maximum(reachability, k_distances[p])
                reachability[labels == labels[p]] = math.inf
            elif labels[p] != NOISE:
                reachability[labels >= labels[p]] = math.inf
            if never_core[p]:
                reachability[p] = k_distances[p]
            q = int(reachability.argmin())
            if reachability[q] < min_eps:
                min_eps = reachability[q]
                best = p, q, [q] if never_core[p] else [p, q]
        return best and self._estimate_connecting_endpoint(min_pts, *best)

    def _estimate_low_endpoint(self, min_pts: int, lower: Trial | None) -> RangeEndpoint | None:
        """Estimate the smallest ε that connects every sampled point or group to its cluster."""
        labels, core_flags = self.labels, self._answer.core
        k_distances = self._estimate_k_distances(min_pts)
        max_eps, best = -1.0, None
        for points, is_group in self._sample_disconnected_groups(lower, k_distances):
            targets = np.flatnonzero(labels == labels[points[0]])
            if is_group:
                targets = targets[~np.isin(targets, points)]
            elif core_flags is not None and core_flags[points[0]]:
                targets = np.array(points)
            reachability = np.maximum(
                [self._estimate_distances(p, targets) for p in points], k_distances[targets]
            )
            row, column = np.unravel_index(reachability.argmin(), reachability.shape)
            if max_eps < reachability[row, column] < math.inf:
                max_eps = reachability[row, column]
                best = points[row], int(targets[column])
        return best and self._estimate_connecting_endpoint(min_pts, *best, [best[1]])

    def _sample_disconnected_groups(
        self, lower: Trial | None, k_distances: Numbers
    ) -> Iterator[tuple[list[int], bool]]:
        """Yield ``(indices, is_group)`` for a sample of the points that ``lower`` disconnects.

        These are single unreachable members or, if there are none, small components of the clusters
        that are split.
        """
        unreachable = lower.unreachable_members if lower else self.labels != NOISE
        for p in self._sample_points(np.flatnonzero(unreachable), -k_distances):
            yield [p], False
        if lower and not unreachable.any():
            sizes = np.bincount(mask_labels(lower.in_split_cluster, lower.label_components) + 1)[1:]
            small = self._rng.permutation(np.flatnonzero((sizes > 0) & (sizes <= _SAMPLE_SIZE)))
            for root in small[np.cumsum(sizes[small]) <= 2 * _SAMPLE_SIZE]:
                yield np.flatnonzero(lower.label_components == root).tolist(), True


def find_eps_range(result: Clustering) -> EpsRange:
    """Return the range of ε that gives the same labels and kinds as ``result``."""
    problem = result.problem
    range_search = RangeSearch(
        problem, Labelling(result.labels.astype(np.int32), core=result.kinds == Kind.CORE)
    )
    trial = range_search.create_trial(problem.eps, problem.min_pts)
    low = range_search.find_low_endpoint(problem.min_pts, trial)
    high = range_search.find_high_endpoint(problem.min_pts, trial)
    return EpsRange(low, high, problem.eps)
