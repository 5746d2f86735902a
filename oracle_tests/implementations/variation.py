"""One DBSCAN with replaceable steps. It shares no code with the package."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

EARTH_RADIUS = 6371008.8
MINKOWSKI_POWERS = {"manhattan": 1, "chebyshev": np.inf}


def normalize_rows(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def project_to_sphere(x):
    latitudes, longitudes = np.radians(x).T
    latitude_cosines = np.cos(latitudes)
    return np.column_stack(
        [
            latitude_cosines * np.cos(longitudes),
            latitude_cosines * np.sin(longitudes),
            np.sin(latitudes),
        ]
    )


def find_neighbour_pairs(x, eps, metric="euclidean"):
    """Return every ordered pair of neighbours, sorted, including each point with itself."""
    if metric == "precomputed":
        return np.nonzero(x <= eps)
    if metric == "cosine":
        x, eps = normalize_rows(x), np.sqrt(2 * eps)
    if metric == "haversine":
        x, eps = project_to_sphere(x), 2 * np.sin(min(eps / EARTH_RADIUS, np.pi) / 2)
    n = len(x)
    i, j = cKDTree(x).query_pairs(eps, MINKOWSKI_POWERS.get(metric, 2), output_type="ndarray").T
    return np.divmod(np.sort(np.concatenate([i * n + j, j * n + i, np.arange(n) * (n + 1)])), n)


@dataclass
class Graph:
    """An input, and the pairs (i, j) in which j is a neighbour of i."""

    x: np.ndarray
    eps: float
    min_pts: int
    weights: np.ndarray
    i: np.ndarray
    j: np.ndarray

    def __post_init__(self):
        self.n, self.d = self.x.shape

    def filter_pairs(self, mask):
        if np.all(mask):
            return self
        mask = np.broadcast_to(mask, self.i.shape)
        return Graph(self.x, self.eps, self.min_pts, self.weights, self.i[mask], self.j[mask])

    @cached_property
    def delta(self):
        return self.x[self.i] - self.x[self.j]

    @cached_property
    def distance(self):
        return np.sqrt((self.delta**2).sum(axis=1))

    @cached_property
    def count(self):
        return np.bincount(self.i, self.weights[self.j], self.n)

    @cached_property
    def starts(self):
        return np.searchsorted(self.i, np.arange(self.n + 1))

    @property
    def list_index(self):
        """The index of each pair in its neighbour list."""
        return np.arange(len(self.i)) - self.starts[self.i]

    @property
    def rank(self):
        """The index of each pair in its neighbour list, when that is sorted by distance."""
        return np.lexsort((self.distance, self.i)).argsort() - self.starts[self.i]

    def get_neighbours(self, p):
        return self.j[self.starts[p] : self.starts[p + 1]]


def label_components(graph, core):
    matrix = csr_array(
        (np.ones(len(graph.i)), graph.j.copy(), graph.starts), shape=(graph.n, graph.n)
    )
    labels = np.full(graph.n, -1)
    groups = connected_components(matrix, directed=False)[1]
    labels[core] = np.unique(groups[core], return_inverse=True)[1]
    return labels


def assign_to_last_core(graph, labels):
    """Give each border point the label of its last core neighbour."""
    labels[graph.i] = labels[graph.j]
    return labels


def accept_all_pairs(graph):
    return True


@dataclass(frozen=True)
class Variation:
    """A DBSCAN whose steps are fields. With the default steps it is correct."""

    given: Callable = lambda x, eps, m: (x, eps, m)
    weigh: Callable = lambda weights: weights
    search: Callable = find_neighbour_pairs
    #: Masks of the pairs that are neighbours, that link core points, and that attach borders.
    keep: Callable = accept_all_pairs
    link: Callable = accept_all_pairs
    attach: Callable = accept_all_pairs
    core: Callable = lambda graph: graph.count >= graph.min_pts
    join: Callable = label_components
    assign: Callable = assign_to_last_core
    #: In place of join and assign.
    grow: Callable | None = None
    answer: Callable = lambda labels, core, graph: labels
    #: The options under which ``conform`` can detect the difference.
    metric: str = "euclidean"
    weighted: bool = False

    def __call__(self, points, eps, min_pts, metric="euclidean", weights=None):
        if not len(points):
            return []
        x, eps, m = self.given(np.asarray(points), eps, min_pts)
        weights = np.ones(len(x)) if weights is None else self.weigh(np.asarray(weights))
        graph = Graph(x, eps, m, weights, *self.search(x, eps, metric))
        graph = graph.filter_pairs(self.keep(graph))
        core = self.core(graph)
        if self.grow:
            return self.answer(self.grow(graph, core), core, graph)
        labels = self.join(
            graph.filter_pairs(core[graph.i] & core[graph.j] & self.link(graph)), core
        )
        labels = self.assign(
            graph.filter_pairs(~core[graph.i] & core[graph.j] & self.attach(graph)), labels
        )
        return self.answer(labels, core, graph)


def make_queue_algorithm(
    should_expand=lambda graph, core, p, depth: core[p],
    can_relabel=lambda label: label < 0,
    capacity=np.inf,
    pop=0,
    backwards=False,
):
    """Return a ``grow`` step that runs the queue algorithm. A label of -2 means unvisited."""

    def grow(graph, core):
        labels, cluster = np.full(graph.n, -2), 0
        for seed in range(graph.n)[:: -1 if backwards else 1]:
            if labels[seed] != -2:
                continue
            labels[seed] = cluster if core[seed] else -1
            pending = [(seed, 0)] if core[seed] else []
            while pending:
                p, depth = pending.pop(pop)
                if p == seed or should_expand(graph, core, p, depth):
                    found = graph.get_neighbours(p)
                    found = found[can_relabel(labels[found]) & (labels[found] != cluster)]
                    labels[found] = cluster
                    pending += [(q, depth + 1) for q in found if len(pending) < capacity]
            cluster += core[seed]
        return np.maximum(labels, -1)

    return grow


def make_brute_force_search(is_near, block=200):
    """Return a search that tests every pair with ``is_near(rows, all_points, eps)``."""

    def search(x, eps, metric):
        found = [np.nonzero(is_near(x[k : k + block], x, eps)) for k in range(0, len(x), block)]
        i = np.concatenate([rows + k * block for k, (rows, _) in enumerate(found)])
        return i, np.concatenate([columns for _, columns in found])

    return search


def make_widened_search(factor):
    """Return a search for pairs up to ``factor`` × ε apart, for the ``keep`` step to filter."""
    return lambda x, eps, metric: find_neighbour_pairs(x, eps * factor, metric)
