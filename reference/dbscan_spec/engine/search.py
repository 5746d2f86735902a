"""The base class of both backends, which caches predicates and results across relations."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from dbscan_spec.definitions import NOISE
from dbscan_spec.engine.embeddings import Embedding, embed_points
from dbscan_spec.engine.params import (
    DIFFERENT_LABEL,
    LOWER_LABEL,
    NEAR_MIN_PTS,
    REACHES_MIN_PTS,
    SAME_LABEL,
)
from dbscan_spec.engine.predicates import Predicate, PredicateFactory
from dbscan_spec.engine.weights import PointWeights
from dbscan_spec.inputs import Ints, Mask, Numbers, Problem
from dbscan_spec.rounding import Accuracy, Neighbours, Relation


class NeighbourIndex[P = Predicate](Protocol):
    """A data structure that finds the pairs related by a predicate of type `P`.

    For precomputed distances, the predicate is the relation itself.
    """

    def classify_weight_sums(
        self,
        predicate: P,
        to_count: Mask | None,
        weights: Numbers,
        lower_sum: float,
        upper_sum: float,
    ) -> Ints:
        """Classify each neighbourhood's total weight against `lower_sum` and `upper_sum`.

        The result is BELOW_MIN_PTS below `lower_sum`, REACHES_MIN_PTS from `upper_sum` on, and
        NEAR_MIN_PTS between them. Empty `weights` means that all weights are 1. If `to_count` is
        given, only the results for those points are valid.
        """

    def find_components(self, predicate: P, members: Mask, labels: Ints | None) -> Ints:
        """Return the lowest point index in the connected component of each of `members`.

        If `labels` is given, only points with equal labels are connected.
        """

    def find_neighbour_labels(
        self, predicate: P, comparison: int, query_labels: Ints, labels: Ints
    ) -> Ints:
        """Return, for each point, one of its neighbours' `labels`, or -1 if none matches.

        A label matches if it compares with the point's entry of `query_labels` as `comparison`
        requires: LOWER_LABEL, SAME_LABEL or DIFFERENT_LABEL.
        """

    def iter_neighbour_lists(self, predicate: P, points: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Yield batches of `points`, with their lists' end offsets and the concatenated lists."""

    def count_doubtful_pairs(self, predicate: P, max_count: int) -> tuple[int, bool]:
        """Return the number of doubtful pairs, and whether the count is complete.

        Counting may stop after `max_count` pairs.
        """


class _CachedResult(NamedTuple):
    """The result of one query, which `key` and `members` identify."""

    predicate: Any
    #: No borderline pair was met, so the result is valid for every predicate that this one covers.
    is_reusable: bool
    key: object
    members: Mask | None
    result: Numbers


def _is_subrelation(relation: Relation, other: Relation) -> bool:
    """Return whether every pair related under `relation` is also related under `other`."""
    modes = relation.which, other.which
    is_comparable = relation.strict == other.strict and (
        relation.accuracy == other.accuracy or Neighbours.EXACT in modes
    )
    return is_comparable and (
        relation.which is Neighbours.SURE or other.which is Neighbours.POSSIBLE
    )


def _to_int32(labels: Ints) -> Ints:
    return np.require(labels, np.int32, ["C", "W"])


class BaseSearch(ABC):
    """The methods of :class:`dbscan_spec.clustering.NeighbourSearch` that query an index."""

    def __init__(self, problem: Problem, embedding: Embedding | None = None) -> None:
        if embedding is not None:
            self._embedding = embedding
        self._problem = problem
        self._point_count = len(problem)
        self._weights = PointWeights(problem)
        #: The core points under earlier relations. It stays empty for a weighted problem.
        self._core_masks: dict[Relation, Mask] = {}
        self._cache: deque[_CachedResult] = deque(maxlen=10)

    def __reduce__(self) -> tuple[type[Self], tuple[Problem]]:
        # The other attributes hold memory addresses, and can be recomputed.
        return type(self), (self._problem,)

    def try_reuse_for(self, problem: Problem) -> Self | None:
        """Return a search for `problem` that shares this one's index and caches.

        Return None unless the problems differ only in their weights or min_pts.
        """
        current = self._problem
        if problem.points is not current.points or problem.table is not current.table:
            return None
        if problem.eps is not current.eps or problem.metric != current.metric:
            return None
        search = type(self)(problem)
        search.__dict__ = self.__dict__ | search.__dict__
        return search

    @cached_property
    def _embedding(self) -> Embedding:
        problem = self._problem
        return embed_points(problem.metric, problem.points, problem.eps)

    @cached_property
    def _predicate_factory(self) -> PredicateFactory:
        return PredicateFactory(self._problem, self._embedding)

    @abstractmethod
    def _select_index(self, predicate: Any) -> NeighbourIndex[Any]:
        """Return the index to query with `predicate`, whose type depends on the index."""

    def _get_predicate(self, relation: Relation) -> Predicate | Relation:
        return (
            self._predicate_factory.get_predicate(relation)
            if self._problem.table is None
            else relation
        )

    def _get_or_compute(
        self,
        relation: Relation,
        key: object,
        members: Mask | None,
        compute: Callable[[Predicate | Relation], Numbers],
        is_from_scratch: bool = True,
    ) -> Numbers:
        """Return ``compute(predicate)``, or a cached result that is valid for `relation`.

        `key` and `members` identify the query. `is_from_scratch` is False if `compute` uses earlier
        results, in which case its result is not reusable for other predicates.
        """
        predicate = self._get_predicate(relation)
        for cached in self._cache:
            is_valid = cached.predicate == predicate or (
                cached.is_reusable and cached.predicate.covers_borderline_range(predicate)
            )
            if is_valid and cached.key == key and np.array_equal(cached.members, members):  # type: ignore[arg-type]
                return cached.result
        result = compute(predicate)
        result.flags.writeable = False
        is_reusable = (
            is_from_scratch
            and isinstance(predicate, Predicate)
            and not predicate.met_borderline_pair
        )
        self._cache.append(_CachedResult(predicate, is_reusable, key, members, result))
        return result

    def _compute_core_mask(self, relation: Relation, predicate: Predicate | Relation) -> Mask:
        """Sum neighbourhood weights, skipping points that earlier relations have decided."""
        core = np.zeros(self._point_count, bool)
        to_count = np.ones(self._point_count, bool)
        for earlier, earlier_core in self._core_masks.items():
            if _is_subrelation(earlier, relation):
                core |= earlier_core
            if _is_subrelation(relation, earlier):
                to_count &= earlier_core
        to_count &= ~core
        weights = self._weights
        index = self._select_index(predicate)
        outcomes = index.classify_weight_sums(
            predicate,
            to_count if self._core_masks else None,
            weights.floats,
            *weights.compute_sum_thresholds(relation),
        )
        core |= to_count & (outcomes == REACHES_MIN_PTS)
        if len(undecided := np.flatnonzero(outcomes == NEAR_MIN_PTS)):
            for points, ends, neighbours in index.iter_neighbour_lists(predicate, undecided):
                core[points] = weights.decide_core_points(relation, ends, neighbours)
        return core

    def find_core_points(self, relation: Relation) -> Mask:
        if not self._point_count:
            return np.zeros(0, bool)
        key = "core", self._weights.get_cache_key(relation)
        compute = partial(self._compute_core_mask, relation)
        core = self._get_or_compute(relation, key, None, compute, not self._core_masks)
        if self._problem.weights is None:
            self._core_masks[relation] = core
        return core

    def find_components(self, relation: Relation, labels: Ints) -> Ints:
        labels, members = _to_int32(labels), labels != NOISE
        if not members.any():
            return np.full(self._point_count, NOISE, np.int32)
        if labels.max() == labels.view(np.uint32).min():  # There is only one label.
            return self._get_or_compute(
                relation,
                "groups",
                members,
                lambda predicate: self._select_index(predicate).find_components(
                    predicate, members, None
                ),
            )
        predicate = self._get_predicate(relation)
        return self._select_index(predicate).find_components(predicate, members, labels)

    def _find_neighbour_labels(
        self, relation: Relation, comparison: int, query_labels: Ints, labels: Ints
    ) -> Ints:
        if query_labels.max(initial=NOISE) == NOISE or labels.max() == NOISE:
            return np.full(self._point_count, NOISE, np.int32)
        predicate = self._get_predicate(relation)
        return self._select_index(predicate).find_neighbour_labels(
            predicate, comparison, _to_int32(query_labels), _to_int32(labels)
        )

    def find_lowest_neighbour_labels(self, relation: Relation, chosen: Mask, labels: Ints) -> Ints:
        # Chosen points get a query label above every real label, and the others get -1.
        query_labels = np.multiply(chosen, self._point_count + 3, dtype=np.int32)
        query_labels -= 1
        return self._find_neighbour_labels(relation, LOWER_LABEL, query_labels, labels)

    def has_neighbour(
        self, relation: Relation, query_labels: Ints, labels: Ints, *, same: bool
    ) -> Mask:
        comparison = SAME_LABEL if same else DIFFERENT_LABEL
        return np.not_equal(
            self._find_neighbour_labels(relation, comparison, query_labels, labels), NOISE
        )

    def find_neighbours(self, relation: Relation, p: int) -> Ints:
        predicate = self._get_predicate(relation)
        [(_, _, neighbours)] = self._select_index(predicate).iter_neighbour_lists(
            predicate, np.array([p])
        )
        return np.sort(neighbours).astype(np.int32)

    def count_doubtful_pairs(
        self, accuracy: Accuracy, *, stop_at_first: bool = False
    ) -> tuple[int, bool]:
        if self._point_count < 2:
            return 0, True
        predicate = (
            self._predicate_factory.create_doubtful_pair_predicate(accuracy)
            if self._problem.table is None
            else accuracy
        )
        if predicate is None:
            return 0, True
        return self._select_index(predicate).count_doubtful_pairs(
            predicate, 1 if stop_at_first else 2**62
        )
