"""Every small neighbour graph, and every labelling of its points."""

import os
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import chain, combinations, permutations

from dbscan_spec.definitions import NOISE, Space
from dbscan_spec.definitions.space import Distance

MAX_POINTS = int(os.environ.get("EXHAUSTION_POINTS", "5"))
#: Each number of points with each min_pts. From points + 1 upwards, no point is core.
SIZES = [(n, min_pts) for n in range(1, MAX_POINTS + 1) for min_pts in range(1, n + 2)]


def iter_subsets(items):
    return chain.from_iterable(combinations(items, k) for k in range(len(items) + 1))


def enumerate_labelled_graphs(n):
    """Return every graph on the points 0 to n - 1, as its edges (p, q) with p < q."""
    return list(iter_subsets(list(combinations(range(n), 2))))


@cache
def enumerate_nonisomorphic_graphs(n):
    """Return one graph from each isomorphism class on ``n`` points."""
    seen, chosen = set(), []
    for pairs in enumerate_labelled_graphs(n):
        if frozenset(pairs) not in seen:
            chosen.append(pairs)
            for new in permutations(range(n)):
                seen.add(frozenset(tuple(sorted((new[p], new[q]))) for p, q in pairs))
    return chosen


def select_graphs(n):
    """Return the graphs to test: all of them or, at the largest size, one per isomorphism class."""
    return enumerate_nonisomorphic_graphs(n) if n == MAX_POINTS else enumerate_labelled_graphs(n)


@cache
def enumerate_labellings(n):
    """Return every labelling, with its clusters numbered in order of first appearance."""
    if n == 0:
        return [()]
    return [
        (*s, last)
        for s in enumerate_labellings(n - 1)
        for last in range(NOISE, max((NOISE, *s)) + 2)
    ]


@dataclass(frozen=True)
class EdgeDistance(Distance):
    """The given pairs are 1 apart, and any other two points are 2 apart."""

    pairs: tuple

    def measure(self, p, q):
        return 1 if tuple(sorted((int(*p), int(*q)))) in self.pairs else 4


class Graph(Space):
    """A space that is hashed by identity, for fast cache lookups."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__


def create_space(n, pairs, min_pts):
    return Graph([(Fraction(p),) for p in range(n)], Fraction(3, 2), min_pts, EdgeDistance(pairs))
