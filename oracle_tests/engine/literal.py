"""The reference search for both backends, which evaluates the definitions on every pair."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np

from dbscan_spec import definitions, rounding
from dbscan_spec.definitions import NOISE
from dbscan_spec.inputs import Ints, Mask, Numbers, Problem
from dbscan_spec.inputs.distance_table import DistanceTable
from dbscan_spec.inputs.problem import to_exact_vector
from dbscan_spec.metrics import Precomputed
from dbscan_spec.rounding import Accuracy, Neighbours, Relation, decide_doubtful, decide_exactly


class LiteralSearch:
    """The reference for small problems: its only optimisation is to cache answers."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._space = problem, problem.space
        self._points = self._space.points
        self._doubtful: dict[Accuracy, list[tuple[int, int]]] = {}
        self._related: dict[Relation, list[set[int]]] = {}

    def _find_doubtful_pairs(self, accuracy: Accuracy) -> list[tuple[int, int]]:
        if accuracy not in self._doubtful:
            self._doubtful[accuracy] = [
                (p, q)
                for p, q in combinations(self._points, 2)
                if rounding.is_doubtful(self._space, p, q, accuracy)
            ]
        return self._doubtful[accuracy]

    def _compute_neighbourhoods(self, relation: Relation) -> list[set[int]]:
        exact = Relation(strict=relation.strict)
        if relation.which is Neighbours.EXACT:
            relation = exact
        if relation in self._related:
            return self._related[relation]
        space = self._space
        if relation == exact:
            sets = [{p} for p in self._points]
            pairs = combinations(self._points, 2)
            decided = [(p, q, decide_exactly(space, p, q, relation.strict)) for p, q in pairs]
        else:
            sets = [set(neighbours) for neighbours in self._compute_neighbourhoods(exact)]
            doubtful = self._find_doubtful_pairs(relation.accuracy)
            decided = [(p, q, decide_doubtful(space, p, q, relation)) for p, q in doubtful]
        for p, q, related in decided:
            change = set.add if related else set.discard
            change(sets[p], q)
            change(sets[q], p)
        self._related[relation] = sets
        return sets

    def find_core_points(self, relation: Relation) -> Mask:
        sets = self._compute_neighbourhoods(relation)
        return np.array([rounding.are_enough(self._space, s, relation) for s in sets], bool)

    def find_components(self, relation: Relation, labels: Ints) -> Ints:
        sets, label = self._compute_neighbourhoods(relation), labels.tolist()
        members = [p for p in self._points if label[p] != NOISE]
        first = np.full(len(sets), NOISE, np.int32)
        for group in definitions.connected_groups(
            members, lambda p: {q for q in sets[p] if label[q] == label[p]}
        ):
            first[list(group)] = min(group)
        return first

    def _collect_neighbour_labels(self, relation: Relation, labels: Ints) -> list[set[int]]:
        label = labels.tolist()
        return [{label[q] for q in s} - {NOISE} for s in self._compute_neighbourhoods(relation)]

    def find_lowest_neighbour_labels(self, relation: Relation, chosen: Mask, labels: Ints) -> Ints:
        lowest = [
            min(near, default=NOISE) for near in self._collect_neighbour_labels(relation, labels)
        ]
        return np.where(chosen, np.array(lowest, np.int32), NOISE)

    def has_neighbour(
        self, relation: Relation, query_labels: Ints, labels: Ints, *, same: bool
    ) -> Mask:
        pairs = zip(
            query_labels.tolist(), self._collect_neighbour_labels(relation, labels), strict=True
        )
        found = [
            any((label == query_label) == same for label in near) for query_label, near in pairs
        ]
        result: Mask = np.array(found, bool) & (query_labels != NOISE)
        return result

    def find_neighbours(self, relation: Relation, p: int) -> Ints:
        return np.array(sorted(self._compute_neighbourhoods(relation)[p]), np.int32)

    def count_doubtful_pairs(
        self, accuracy: Accuracy, *, stop_at_first: bool = False
    ) -> tuple[int, bool]:
        return len(self._find_doubtful_pairs(accuracy)), True

    def find_nearest_points(self, new: Numbers | DistanceTable, candidates: Mask) -> Ints:
        if isinstance(new, DistanceTable):
            space = replace(self._space, metric=Precomputed(new.get_entry))
            vectors: list[definitions.Vector] = [(Fraction(row),) for row in range(new.shape[0])]
        else:
            space, vectors = self._space, [to_exact_vector(row) for row in new]
        indices = np.flatnonzero(candidates).tolist()
        found = (definitions.nearest_within_eps(space, vector, indices) for vector in vectors)
        return np.array([NOISE if p is None else p for p in found], np.int32)

    def compute_k_distances(self) -> Numbers:
        kth = [definitions.kth_neighbour(self._space, p) for p in self._points]
        distances = [
            np.inf if q is None else self._problem.compute_distance(p, q) for p, q in enumerate(kth)
        ]
        return np.array(distances, np.float64)
