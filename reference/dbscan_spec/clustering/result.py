"""Canonical labels, and the :class:`Clustering` that :func:`~dbscan_spec.cluster` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dbscan_spec._utils.formatting import format_count, render_html_summary
from dbscan_spec.clustering.search import (
    DoubtfulPairs,
    NeighbourSearch,
    count_doubtful_pairs,
    create_search,
)
from dbscan_spec.definitions import NOISE, Kind, Via
from dbscan_spec.inputs import Ints, Mask, PointsLike, Problem
from dbscan_spec.inputs.problem import read_new_points
from dbscan_spec.rounding import EXACT, Relation

if TYPE_CHECKING:
    from dbscan_spec.clustering.ends import EpsRange


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """The exact DBSCAN clustering of a set of points, as returned by :func:`cluster`.

    Examples
    --------
    >>> from dbscan_spec import cluster
    >>> result = cluster([[0], [1], [5]], eps=2, min_pts=2)
    >>> result.labels.tolist(), result.sizes
    ([0, 0, -1], [2])
    """

    #: Each point's label: -1 for noise; clusters are numbered from 0 by their first core point.
    labels: Ints
    #: Each point's kind: 2 for core, 1 for border, 0 for noise.
    kinds: Ints
    problem: Problem
    _search: NeighbourSearch | None = field(default=None)
    # Selects the fitted columns if the argument of ``predict`` is a data frame.
    _select_columns: Callable[[PointsLike, Problem], PointsLike] | None = field(
        default=None, kw_only=True
    )
    #: The textbook conventions under which ``problem`` was clustered; only teaching sets them.
    dialects: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_search": None}

    @property
    def search(self) -> NeighbourSearch:
        """The neighbour search over the fitted points."""
        return self._search or create_search(self.problem)

    @property
    def sizes(self) -> list[int]:
        """The number of points in each cluster, in order of label."""
        sizes: list[int] = np.bincount(self.labels + 1)[1:].tolist()
        return sizes

    @cached_property
    def doubtful_pairs(self) -> DoubtfulPairs:
        """The count of pairs so close to ε that a floating-point implementation may differ."""
        return count_doubtful_pairs(self.problem, self.search)

    @cached_property
    def eps_range(self) -> EpsRange:
        """``(low, high)``: the labels and kinds are the same exactly when low ≤ ε < high."""
        from dbscan_spec.clustering.ranges import find_eps_range

        return find_eps_range(self)

    def predict(self, new_points: PointsLike, via: Via = "core") -> Ints:
        """Label each new point by its nearest fitted point within ε (:rule:`predict`).

        Parameters
        ----------
        new_points : array-like of shape (n_new_points, n_dimensions)
            The points to label. Under ``precomputed``, each row holds the distances from a new
            point to the fitted points.
        via : {"core", "any"}, default="core"
            Whether to consider only the fitted core points, or all the fitted points.

        Returns
        -------
        ndarray of shape (n_new_points,)
            The label of the nearest such point, or -1 if none is within ε.

        Raises
        ------
        ValueError
            If ``via`` is unknown, or ``new_points`` is invalid or does not match the fitted points.

        Examples
        --------
        >>> from dbscan_spec import cluster
        >>> cluster([[0], [1], [5]], eps=2, min_pts=2).predict([[2], [9]]).tolist()
        [0, -1]
        """
        if via not in ("core", "any"):
            raise ValueError(f"via is {via!r}: choose core or any")
        if self._select_columns:
            new_points = self._select_columns(new_points, self.problem)
        queries = read_new_points(new_points, self.problem)
        if not len(self.problem) or not queries.shape[0]:
            return np.full(queries.shape[0], NOISE, np.int64)
        nearest = self.search.find_nearest_points(
            queries, (self.kinds == Kind.CORE) | (via == "any")
        )
        return np.where(nearest == NOISE, NOISE, self.labels[nearest])

    def __str__(self) -> str:
        noise, border, core = np.bincount(self.kinds, minlength=3)
        sizes = self.sizes
        sizes_text = ", ".join(f"{size:,}" for size in sizes[:10]) + (", ..." if sizes[10:] else "")
        return (
            f"{format_count(len(self.labels), 'point')}: {format_count(len(sizes), 'cluster')}"
            + (f" (size{'s' if sizes[1:] else ''} {sizes_text})" if sizes else "")
            + f"; {core:,} core, {border:,} border, {noise:,} noise"
            + (f"; columns {', '.join(self.problem.columns)}" if self.problem.columns else "")
        )

    def __repr__(self) -> str:
        return f"<Clustering of {self}>"

    def _repr_html_(self) -> str:
        return render_html_summary(
            str(self), [str(self.doubtful_pairs)] if self.doubtful_pairs else []
        )


def mask_labels(mask: Mask, labels: Ints | int = 0) -> Ints:
    """Return ``labels`` where ``mask`` is true, and -1 elsewhere."""
    # Arithmetic has no branch to mispredict, so it is several times faster than np.where.
    masked: Ints = np.multiply(mask, labels + 1, dtype=np.int32)
    masked -= 1
    return masked


def compute_canonical_labels(
    search: NeighbourSearch, relation: Relation = EXACT
) -> tuple[Ints, Mask]:
    """Return the canonical labels and core mask under ``relation`` (:rule:`canonical-labels`)."""
    core = search.find_core_points(relation)
    components = search.find_components(relation, mask_labels(core))
    roots = np.flatnonzero(components == np.arange(len(core), dtype=np.int32))
    # One extra entry, so that the index -1 gives noise.
    label_by_root = np.full(len(core) + 1, NOISE, np.int32)
    label_by_root[roots] = np.arange(len(roots))
    core_labels = label_by_root.take(components)
    border_labels = search.find_lowest_neighbour_labels(relation, ~core, core_labels)
    return np.maximum(core_labels, border_labels), core


def compute_clustering(problem: Problem) -> Clustering:
    """Cluster a validated ``problem``. This implements :func:`~dbscan_spec.cluster`."""
    search = create_search(problem)
    labels, core = compute_canonical_labels(search)
    kinds = np.add(labels != NOISE, core, dtype=np.int8)
    return Clustering(labels.astype(np.int64), kinds, problem, search)
