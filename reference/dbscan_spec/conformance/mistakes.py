"""A catalogue of common bugs in DBSCAN implementations, and a simulator that reproduces them.

``SimulatedDbscan`` is the queue algorithm in ordinary floating-point arithmetic, with a setting for
each step that can be wrong. Each ``Mistake`` has one or more variants, which are such settings.
"""

import math
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from dbscan_spec.definitions import NOISE
from dbscan_spec.inputs import Ints, Mask, Numbers
from dbscan_spec.metrics import DEFAULT_METRIC, lookup_metric
from dbscan_spec.metrics.haversine import EARTH_RADIUS

_UNVISITED = -2


def compute_distance_matrix(points: Numbers, metric_name: str) -> Numbers:
    """Return all pairwise distances in float64. They are rounded, so no verdict depends on them."""
    metric = lookup_metric(metric_name)
    if metric.is_precomputed:
        return points
    if metric.is_geographic:
        latitudes, longitudes = np.radians(points).T
        on_sphere = [
            np.cos(latitudes) * np.cos(longitudes),
            np.cos(latitudes) * np.sin(longitudes),
            np.sin(latitudes),
        ]
        chords = compute_distance_matrix(np.column_stack(on_sphere), DEFAULT_METRIC.name)
        return np.asarray(2 * float(EARTH_RADIUS) * np.arcsin(np.minimum(chords / 2, 1)))
    with np.errstate(all="ignore"):
        if metric.compares_directions:
            directions = points / np.linalg.norm(points, axis=1, keepdims=True)
            return np.asarray(compute_distance_matrix(directions, DEFAULT_METRIC.name) ** 2 / 2)
        rows = [
            np.linalg.norm(points[start : start + 64, None] - points, metric.minkowski_p, axis=2)
            for start in range(0, len(points), 64)
        ]
    return np.concatenate(rows) if rows else np.empty((0, 0))


@dataclass(frozen=True)
class SimulatedDbscan:
    """A DBSCAN with configurable bugs. It is correct by default, and stores all n² distances."""

    # The neighbour relation.
    #: The transformation of the points before distances are computed.
    coordinates: Callable[[Numbers], Numbers] = np.asarray
    #: The number of leading axes that are used; None uses all.
    axes: int | None = None
    #: The metric that is used instead of the requested one.
    measures_with: str | None = None
    #: Maps ``eps`` to the threshold with which distances are compared.
    radius: Callable[[float], float] = float
    compare: Callable[[Numbers, float], Mask] = np.less_equal
    #: Whether distinct points at distance 0 are neighbours.
    sees_duplicates: bool = True

    # The core point test.
    counts_duplicates: bool = True
    counts_weights: bool = True
    #: How many times a point counts in its own neighbourhood.
    counts_self: float = 1
    min_pts_floor: int = 1

    # Cluster expansion.
    #: Whether the points are scanned from last to first.
    backwards: bool = False
    #: Which of the points that join a cluster are added to the queue.
    expands: Literal["cores", "denser cores", "all", "unvisited", "none"] = "cores"
    #: Whether a point already labelled as noise can join a cluster.
    takes_noise: bool = True
    #: Which points of earlier clusters are relabelled; "merges" relabels those whole clusters.
    takes_from_clusters: Literal["nothing", "borders", "all", "merges"] = "nothing"
    #: Postprocesses the labels, given also the core mask, the adjacency matrix and ``min_pts``.
    finish: Callable[[Ints, Mask, Mask, int], Ints] | None = None

    def measure_distances(self, points: Numbers, metric: str) -> Numbers:
        """Return the distance matrix under these settings. Precomputed distances are unchanged."""
        if lookup_metric(metric).is_precomputed:
            return points
        with np.errstate(all="ignore"):
            return compute_distance_matrix(
                self.coordinates(points[:, : self.axes]), self.measures_with or metric
            )

    def run(
        self, distances: Numbers, eps: float, min_pts: int, weights: Numbers | None
    ) -> tuple[Ints, Mask, Mask]:
        """Return the labels, the core mask and the adjacency matrix for ``distances``."""
        adjacency = self.compare(distances, self.radius(eps))
        if not self.sees_duplicates:
            adjacency &= (distances > 0) | np.eye(len(distances), dtype=bool)
        if weights is None or not self.counts_weights:
            weights = np.ones(len(distances))
        if not self.counts_duplicates:
            weights = weights * ~np.tril(distances == 0, -1).any(axis=1)
        surplus = adjacency @ weights + self.counts_self - 1 - max(min_pts, self.min_pts_floor)
        core = surplus >= 0
        labels = self._expand_clusters(
            adjacency, core, surplus > 0 if self.expands == "denser cores" else core
        )
        if self.finish:
            labels = self.finish(labels, core, adjacency, min_pts)
        return labels, core, adjacency

    def _expand_clusters(self, adjacency: Mask, core: Mask, is_expandable: Mask) -> Ints:
        """Return the labels from a breadth-first search, with seed indices as cluster ids."""
        labels = np.full(len(core), _UNVISITED)
        relabel_mode = self.takes_from_clusters
        can_relabel = (
            ~core if relabel_mode == "borders" else np.full(len(core), relabel_mode != "nothing")
        )
        for seed in range(len(core))[:: -1 if self.backwards else 1]:
            if labels[seed] != _UNVISITED:
                continue
            labels[seed] = seed if core[seed] else NOISE
            frontier = np.flatnonzero(labels == seed) if core[seed] else np.empty(0, int)
            while len(frontier):
                reached = adjacency[frontier].any(axis=0) & (labels != seed)
                if relabel_mode == "merges":
                    labels[np.isin(labels, labels[reached & (labels >= 0)])] = seed
                is_new = labels == _UNVISITED
                is_unassigned = is_new | (labels == NOISE) & self.takes_noise
                assigned = reached & (is_unassigned | (labels >= 0) & can_relabel)
                labels[assigned] = seed
                enqueue_mask_by_mode = {"all": True, "unvisited": is_new, "none": False}
                frontier = np.flatnonzero(
                    assigned & enqueue_mask_by_mode.get(self.expands, is_expandable)
                )
        return labels

    def __call__(
        self,
        points: Numbers,
        eps: float,
        min_pts: int,
        metric: str = DEFAULT_METRIC.name,
        weights: Numbers | None = None,
    ) -> Ints:
        """Return the label of each point."""
        if not len(points):
            return np.empty(0, int)
        return self.run(self.measure_distances(points, metric), eps, min_pts, weights)[0]


@dataclass(frozen=True)
class Mistake:
    """A named bug that is common in implementations of DBSCAN."""

    #: An identifier such as ``never-expands``. A mistake that is also a dialect has the same name.
    name: str
    #: The id of the rule that the mistake violates.
    rule: str
    #: A one-sentence description of the wrong behaviour.
    summary: str
    #: What to look for in the code.
    look_for: str

    def __str__(self) -> str:
        return f"{self.name} (rule {self.rule}): {self.summary} Look for {self.look_for}."


#: Keyword arguments of ``SimulatedDbscan``.
type Settings = dict[str, Any]

MISTAKES: dict[str, Mistake] = {}
#: The ``SimulatedDbscan`` settings for each common variant of a mistake, by mistake name.
MISTAKE_VARIANTS: dict[str, tuple[Settings, ...]] = {}


@dataclass(frozen=True)
class Hypothesis:
    """Mistakes on top of the declared dialects, each in one of its variants."""

    #: The mistakes that were not declared.
    names: tuple[str, ...]
    variants: dict[str, Settings]
    backwards: bool

    def create_dbscan(self, names: Collection[str]) -> SimulatedDbscan:
        """Return the DBSCAN with the declared dialects, and only the mistakes in ``names``."""
        kept = (v for name, v in self.variants.items() if name in names or name not in self.names)
        return SimulatedDbscan(**ChainMap(*kept), backwards=self.backwards)


def iter_hypotheses(names: Sequence[str], declared: Sequence[str] = ()) -> Iterator[Hypothesis]:
    """Yield each compatible combination of variants, in each scan direction."""
    all_names = dict.fromkeys((*declared, *names))
    combinations = product(*(MISTAKE_VARIANTS.get(name, ()) for name in all_names))
    for backwards, variants in product((False, True), combinations):
        if len(ChainMap(*variants)) == sum(map(len, variants)):
            yield Hypothesis(tuple(names), dict(zip(all_names, variants, strict=True)), backwards)


def _register_mistake(
    name: str, rule: str, summary: str, look_for: str, *variants: Settings
) -> None:
    MISTAKES[name] = Mistake(name, rule, summary, look_for)
    MISTAKE_VARIANTS[name] = variants


def _scale_to_unit_range(points: Numbers) -> Numbers:
    return np.asarray(
        (points - points.min(axis=0)) / np.where(np.ptp(points, axis=0), np.ptp(points, axis=0), 1)
    )


def _standardize_axes(points: Numbers) -> Numbers:
    return np.asarray(
        (points - points.mean(axis=0)) / np.where(points.std(axis=0), points.std(axis=0), 1)
    )


def _drop_small_clusters(labels: Ints, core: Mask, adjacency: Mask, min_pts: int) -> Ints:
    return np.where(np.bincount(labels + 1)[labels + 1] < min_pts, NOISE, labels)


def _drop_shared_borders(labels: Ints, core: Mask, adjacency: Mask, min_pts: int) -> Ints:
    is_shared = ~core & (adjacency & core & (labels[:, None] != labels)).any(axis=1)
    return np.where(is_shared, NOISE, labels)


def _label_noise_as_singletons(labels: Ints, core: Mask, adjacency: Mask, min_pts: int) -> Ints:
    return np.where(labels == NOISE, len(labels) + np.arange(len(labels)), labels)


_register_mistake(
    "strict-eps",
    "neighbourhood",
    "Points exactly ε apart are not neighbours.",
    "< where the distance is compared with ε",
    {"compare": np.less},
)
_register_mistake(
    "squared-eps",
    "neighbourhood",
    "The squared distance is compared with ε.",
    "a missing square root, or an ε that should be squared",
    {"radius": math.sqrt},
)
_register_mistake(
    "squares-only-eps",
    "neighbourhood",
    "The distance is compared with ε².",
    "a squared ε beside a distance whose root is taken",
    {"radius": lambda eps: eps * eps},
)
_register_mistake(
    "skips-duplicates",
    "neighbourhood",
    "Identical points are not each other's neighbours.",
    "a point told from itself by its coordinates or by distance 0, and not by its index",
    {"sees_duplicates": False},
)
_register_mistake(
    "first-two-axes",
    "distance",
    "Coordinates after the second are ignored.",
    "a distance written for x and y",
    {"axes": 2},
)
_register_mistake(
    "manhattan-distance",
    "distance",
    "The differences along the axes are added up.",
    "a sum of absolute differences, or a root taken inside the sum",
    {"measures_with": "manhattan"},
)
_register_mistake(
    "box-for-ball",
    "distance",
    "Points within ε along every axis are neighbours.",
    "a box or range query whose results are not filtered by distance",
    {"measures_with": "chebyshev"},
)
_register_mistake(
    "rescales-axes",
    "distance",
    "Each axis is rescaled before distances are taken.",
    "normalising or standardising of the input",
    {"coordinates": _scale_to_unit_range},
    {"coordinates": _standardize_axes},
)
_register_mistake(
    "whole-coordinates",
    "distance",
    "Coordinates lose their fractions.",
    "an integer type where the points are read or stored",
    *({"coordinates": cut} for cut in (np.trunc, np.floor, np.rint)),
)
_register_mistake(
    "excludes-self",
    "core",
    "A core point needs min_pts points besides itself.",
    "a neighbour list without the point itself, or > where its length is compared with min_pts",
    {"counts_self": 0},
)
_register_mistake(
    "counts-self-twice",
    "core",
    "One neighbour too few makes a point core.",
    "1 added to a count that already includes the point, or taken from min_pts",
    {"counts_self": 2},
)
_register_mistake(
    "collapses-duplicates",
    "core",
    "Identical points count once.",
    "a set or a dictionary keyed by coordinates",
    {"counts_duplicates": False},
)
_register_mistake(
    "no-lone-cores",
    "core",
    "At min_pts = 1, a point with no other neighbour is noise.",
    "min_pts raised to 2, or an early exit for a point with no other neighbour",
    {"min_pts_floor": 2},
)
_register_mistake(
    "ignores-weights",
    "weights",
    "Every point counts as 1, whatever its weight.",
    "the length of the neighbour list where its weights should be summed",
    {"counts_weights": False},
)
_register_mistake(
    "size-for-density",
    "core",
    "Any connected group of min_pts points is a cluster, whether or not it has a core point.",
    "min_pts compared with the size of a finished group, and not with each point's neighbours",
    {"counts_self": math.inf, "finish": _drop_small_clusters},
)
_register_mistake(
    "never-expands",
    "cluster-maximal",
    "A cluster stops at the neighbours of its first core point.",
    "new neighbours that never reach the queue, or a loop over a copy of it",
    *({"expands": "none", "takes_from_clusters": assigned} for assigned in ("nothing", "all")),
)
_register_mistake(
    "expands-above-min-pts",
    "cluster-maximal",
    "A cluster does not grow through a core point with exactly min_pts neighbours.",
    "a second test of min_pts, in the loop over the queue, that differs from the first",
    *(
        {"expands": "denser cores", "takes_from_clusters": assigned}
        for assigned in ("nothing", "all")
    ),
)
_register_mistake(
    "grows-through-borders",
    "member-reachable",
    "Clusters grow through points that are not core.",
    "neighbours added to the queue with no test that the point is core",
    {"expands": "all"},
    {"expands": "unvisited"},
    {"expands": "unvisited", "takes_from_clusters": "borders"},
)
_register_mistake(
    "merges-through-borders",
    "cluster-connected",
    "Clusters that share a border point become one.",
    "a union of two points of which only one is core",
    {"takes_from_clusters": "merges"},
)
_register_mistake(
    "one-cluster-id",
    "cluster-connected",
    "Every cluster gets the same label.",
    "a cluster id that is never increased, or is increased only inside a helper function",
    {"finish": lambda labels, core, adjacency, min_pts: np.minimum(labels, 0)},
)
_register_mistake(
    "noise-gets-clusters",
    "member-reachable",
    "Each noise point is a cluster of its own.",
    "a label handed out before the point is known to be core",
    {"finish": _label_noise_as_singletons},
)
_register_mistake(
    "keeps-early-noise",
    "border-attached",
    "A border point stays noise if it was visited before its cluster.",
    "a test that skips visited points before those marked as noise are relabelled",
    {"takes_noise": False},
)
_register_mistake(
    "no-borders",
    "border-attached",
    "Every border point is noise.",
    "a label that is given only inside the test that a point is core",
    {"finish": lambda labels, core, adjacency, min_pts: np.where(core, labels, NOISE)},
)
_register_mistake(
    "drops-shared-borders",
    "border-attached",
    "A border point within reach of two clusters is noise.",
    "a branch for a point that another cluster already holds",
    {"finish": _drop_shared_borders},
)
_register_mistake(
    "drops-small-clusters",
    "core-clustered",
    "A cluster left with fewer than min_pts members is noise.",
    "a filter on the size of finished clusters",
    *(
        {"finish": _drop_small_clusters, "takes_from_clusters": assigned}
        for assigned in ("nothing", "borders")
    ),
)
