"""The neighbour query interface, the choice of its backend, and queries on doubtful pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Protocol

import numpy as np

from dbscan_spec._utils.formatting import format_count
from dbscan_spec._utils.signals import guard_import
from dbscan_spec.definitions import exact
from dbscan_spec.engine.backend_selection import should_use_tree
from dbscan_spec.engine.embeddings import Embedding, embed_points
from dbscan_spec.engine.pair_list import ListSearch
from dbscan_spec.engine.params import SQUARED_L2_NORM
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Mask, Numbers, Problem
from dbscan_spec.inputs.distance_formatting import get_unit_scale
from dbscan_spec.inputs.distance_table import DistanceTable
from dbscan_spec.metrics.base import to_decimal
from dbscan_spec.rounding import Accuracy, Relation

#: With more points than this, a candidate ε is first checked for doubtful pairs on a subset.
_MAX_UNSAMPLED_POINTS = 2_000


class NeighbourSearch(Protocol):
    """Neighbour queries on one problem. Arrays have one entry for each point, in input order.

    "Neighbour" means :func:`~dbscan_spec.rounding.are_related`, so a point is its own neighbour.
    In an array of labels, -1 excludes a point from the query; other values are from 0 to n + 1.
    """

    def find_core_points(self, relation: Relation) -> Mask:
        """Return the mask of points whose neighbours :func:`~dbscan_spec.rounding.are_enough`."""

    def find_components(self, relation: Relation, labels: Ints) -> Ints:
        """Return the lowest index in each point's component, joining neighbours of equal label."""

    def find_lowest_neighbour_labels(self, relation: Relation, chosen: Mask, labels: Ints) -> Ints:
        """Return the lowest of ``labels`` among each selected point's neighbours; otherwise -1."""

    def has_neighbour(self, relation: Relation, own: Ints, labels: Ints, *, same: bool) -> Mask:
        """Return the mask of points with a neighbour whose entry in ``labels`` matches their own.

        With ``same=False``, the neighbour's label must differ instead.
        """

    def find_neighbours(self, relation: Relation, p: int) -> Ints:
        """Return the indices of the neighbours of point ``p``, in ascending order."""

    def count_doubtful_pairs(
        self, accuracy: Accuracy, *, stop_at_first: bool = False
    ) -> tuple[int, bool]:
        """Return the number of unordered doubtful pairs, and whether the count is complete.

        Counting may stop early, with ``stop_at_first`` or if it would cost far more than
        clustering.
        """

    def find_nearest_points(self, new: Numbers | DistanceTable, candidates: Mask) -> Ints:
        """Return each new point's :func:`~dbscan_spec.definitions.nearest_within_eps`, or -1."""

    def compute_k_distances(self) -> Numbers:
        """Return each point's distance to its :func:`~dbscan_spec.definitions.kth_neighbour`.

        It is infinite if there is no such neighbour. The values are float64 approximations, for
        plots and estimates; no exact result depends on them.
        """


def create_search(problem: Problem, like: NeighbourSearch | None = None) -> NeighbourSearch:
    """Return a search on ``problem``: a pair list, or a tree if that repays its compile time.

    If ``problem`` differs from the problem of the search ``like`` only in weights or ``min_pts``,
    the two searches share their pair list.
    """
    if isinstance(like, ListSearch) and (shared := like.try_reuse_for(problem)):
        return shared
    if problem.table is not None or not len(problem):
        return ListSearch(problem)
    embedding = embed_points(problem.metric, problem.points, problem.eps)
    if not should_use_tree(embedding, problem.min_pts):
        return ListSearch(problem, embedding)
    with guard_import():
        from dbscan_spec.engine.tree import TreeSearch

    return TreeSearch(problem, embedding)


def measure_lengths(embedding: Embedding, p: int, indices: Ints) -> Numbers:
    """Return the float lengths in ``embedding`` from point ``p`` to the points at ``indices``."""
    measures = embedding.measure_pairs(np.full(len(indices), p), indices)
    return np.sqrt(measures) if embedding.norm == SQUARED_L2_NORM else measures


@dataclass(frozen=True)
class DoubtfulPairs:
    """The number of pairs whose distance is within rounding error of ε.

    An instance is true if there may be such a pair.

    Examples
    --------
    >>> from dbscan_spec import cluster
    >>> cluster([[0], [1], [5]], eps=2, min_pts=2).doubtful_pairs.count
    0
    """

    #: The number of unordered doubtful pairs that were found.
    count: int
    #: False if counting stopped early on dense data, so that ``count`` is a lower bound.
    complete: bool
    precision: Precision

    def __bool__(self) -> bool:
        return self.count > 0 or not self.complete

    def __str__(self) -> str:
        if not self.count:
            subject = "No pair is" if self.complete else "Counting stopped early; no pair so far is"
            return f"{subject} within {self.precision} rounding of ε."
        return (
            f"{'' if self.complete else 'At least '}{format_count(self.count, 'doubtful pair')}: "
            f"within {self.precision} rounding of ε, so floating-point implementations may "
            "differ from this exact result."
        )


def count_doubtful_pairs(problem: Problem, search: NeighbourSearch) -> DoubtfulPairs:
    """Count the doubtful pairs of ``problem`` in its own precision."""
    return DoubtfulPairs(*search.count_doubtful_pairs(problem.accuracy), problem.precision)


def _iter_nearby_decimals(eps: Decimal, *, above: bool) -> Iterator[Decimal]:
    """Yield short decimals slightly above ``eps`` or, unless ``above``, slightly below it.

    A larger value keeps the pairs exactly ``eps`` apart as neighbours, as in the exact result.
    """
    sign, rounding = (1, ROUND_CEILING) if above else (-1, ROUND_FLOOR)
    for step, digits in ((-4, 6), (-3, 5), (-2, 4), (-6, 8), (-9, 11), (-1, 3)):
        offset = Decimal(sign).scaleb(eps.adjusted() + step)
        yield Context(digits, rounding).add(eps, offset).normalize()


def has_no_doubtful_pairs(search: NeighbourSearch, accuracy: Accuracy) -> bool:
    """Return whether a complete count finds no doubtful pair at ``accuracy``."""
    return search.count_doubtful_pairs(accuracy, stop_at_first=True) == (0, True)


def iter_safe_eps(
    problem: Problem, accuracy: Accuracy, *, above: bool = True
) -> Iterator[tuple[float, NeighbourSearch]]:
    """Yield each nearby ε that has no doubtful pair, in the caller's unit, with its search."""
    unit = get_unit_scale(problem)
    max_float = float(np.finfo(str(accuracy.precision)).max)
    for candidate in _iter_nearby_decimals(to_decimal(problem.eps / unit), above=above):
        if not 0 < float(candidate) <= max_float:
            continue
        candidate_problem = replace(problem, eps=exact(float(candidate)) * unit)
        if candidate_problem.table is not None and not candidate_problem.table.supports_eps(
            candidate_problem.eps
        ):
            continue
        if candidate_problem.table is None and len(candidate_problem) > _MAX_UNSAMPLED_POINTS:
            # A subset often contains a doubtful pair already, and is faster to search.
            subset = replace(
                candidate_problem,
                points=candidate_problem.points[: len(candidate_problem) // 16],
                weights=None,
                names=None,
            )
            if create_search(subset).count_doubtful_pairs(accuracy, stop_at_first=True)[0]:
                continue
        search = create_search(candidate_problem)
        if has_no_doubtful_pairs(search, accuracy):
            yield float(candidate), search


def find_safe_eps(problem: Problem, accuracy: Accuracy) -> float | None:
    """Return the first ε from :func:`iter_safe_eps`, or None."""
    return next((eps for eps, _ in iter_safe_eps(problem, accuracy)), None)
