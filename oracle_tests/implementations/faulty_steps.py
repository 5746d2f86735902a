"""Faulty steps of DBSCAN, from which the faulty implementations are assembled."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from dbscan_spec.conformance.mistakes import MISTAKE_VARIANTS, SimulatedDbscan
from oracle_tests.implementations.variation import (
    EARTH_RADIUS,
    Variation,
    assign_to_last_core,
    find_neighbour_pairs,
    label_components,
    make_brute_force_search,
    make_queue_algorithm,
    make_widened_search,
    normalize_rows,
)


@dataclass(frozen=True)
class KnownMistake(SimulatedDbscan):
    """A simulated mistake, with the options under which ``conform`` can detect it."""

    metric: str = "euclidean"
    weighted: bool = False


def make_known_mistake(name, form=0, weighted=False):
    """Return a DBSCAN with the mistake that reports call ``name``."""
    return KnownMistake(**MISTAKE_VARIANTS[name][form], weighted=weighted)


def transform_points(transform, **steps):
    return Variation(given=lambda x, eps, m: (transform(x), eps, m), **steps)


def transform_eps(transform, **steps):
    return Variation(given=lambda x, eps, m: (x, transform(eps), m), **steps)


def make_search_in_metric(metric, transform=lambda x, eps: (x, eps)):
    """Return a search that uses ``metric`` instead of the requested one."""
    return lambda x, eps, _: find_neighbour_pairs(*transform(x, eps), metric)


def is_strictly_within_eps(graph):
    return (graph.distance < graph.eps) | (graph.i == graph.j)


def count_equal_labels(labels):
    return np.bincount(labels + 1)[labels + 1]


def mark_first_occurrences(x):
    return np.isin(np.arange(len(x)), np.unique(x, axis=0, return_index=True)[1])


def compute_cells(graph, side=1.0, round_cell=np.floor, origin=0):
    return round_cell((graph.x - origin) / (side * graph.eps or 1))


def compute_pair_gaps(graph, cell):
    """Return the absolute difference of ``cell`` between the points of each pair."""
    return np.abs(cell[graph.i] - cell[graph.j])


def make_same_cell_neighbours(side, round_cell=np.floor):
    def filter_pairs_by_cell(graph):
        return (graph.distance <= graph.eps) | (
            compute_pair_gaps(graph, compute_cells(graph, side(graph.d), round_cell)).max(axis=1)
            == 0
        )

    return Variation(search=make_widened_search(2), keep=filter_pairs_by_cell)


def make_hashed_grid(key):
    """Return a DBSCAN that treats points as neighbours if their cells have the same ``key``."""

    def search(x, eps, metric):
        keys = key(np.floor(x / (eps / np.sqrt(x.shape[1]) or 1)).astype(np.int64))
        _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        n, representatives, (i, j) = len(x), first[inverse.ravel()], find_neighbour_pairs(x, eps)
        return np.divmod(np.union1d(i * n + j, np.arange(n) * n + representatives), n)

    return Variation(search=search)


def compare_gram_distances(rows, x, eps):
    return (rows**2).sum(axis=1)[:, None] + (x**2).sum(axis=1) - 2 * rows @ x.T <= eps * eps


def use_gram_distances_if(condition, centre=False):
    def search(x, eps, metric):
        x = x - x.mean(axis=0) if centre else x
        uses_gram = condition(*x.shape) and len(x) < 1500
        return (
            make_brute_force_search(compare_gram_distances) if uses_gram else find_neighbour_pairs
        )(x, eps, metric)

    return Variation(search=search)


def round_to_float32(x):
    return x.astype(np.float32).astype(float)


def search_with_zero_padding(x, eps, metric):
    """Search with the last tile padded with zeros, which count as one more neighbour."""
    i, j = find_neighbour_pairs(x, eps)
    extra = np.flatnonzero((np.linalg.norm(x, axis=1) <= eps) & (len(x) % 32 > 0))
    return np.divmod(np.sort(np.append(i * len(x) + j, extra * (len(x) + 1))), len(x))


def make_label_propagation(rounds):
    def join(graph, core):
        labels = np.where(core, np.arange(graph.n), -1)
        for _ in range(rounds):
            before = labels.copy()
            np.minimum.at(labels, graph.i, before[graph.j])
            if (before == labels).all():
                break
        return labels

    return join


def make_union_find(hops_to_join=10**9, hops_to_label=10**9):
    def join(graph, core):
        parent = list(range(graph.n))

        def find(p, hops):
            while hops and parent[p] != p:
                p, hops = parent[p], hops - 1
            return p

        for p, q in zip(
            graph.i[graph.i < graph.j].tolist(), graph.j[graph.i < graph.j].tolist(), strict=True
        ):
            low, high = sorted((find(p, hops_to_join), find(q, hops_to_join)))
            parent[high] = low
        return np.where(core, [find(p, hops_to_label) for p in range(graph.n)], -1)

    return join


def limit_recursion_depth(limit):
    def should_expand(graph, core, p, depth):
        if depth > limit:
            raise RecursionError
        return core[p]

    return Variation(grow=make_queue_algorithm(should_expand, pop=-1))


def cache_neighbours_by(key):
    """Return a DBSCAN that reuses the previous call's neighbours if ``key`` is unchanged."""
    last = {}

    def search(x, eps, metric):
        if last.get("key") != key(x, eps):
            last.update(key=key(x, eps), pairs=find_neighbour_pairs(x, eps))
        return last["pairs"]

    return Variation(search=search)


def reverse_in_place(x):
    x[:] = x[::-1].copy()
    return x[::-1]


def link_through_all_points(graph, core):
    return label_components(
        graph.filter_pairs(core[graph.i] | core[graph.j]),
        np.bincount(graph.i, core[graph.j], graph.n) > 0,
    )


def filter_components_by_size(graph, core):
    labels = label_components(graph, np.ones(graph.n, bool))
    return np.where(count_equal_labels(labels) >= graph.min_pts, labels, -1)


def rank_by_first_axis(graph):
    return graph.x[:, 0].argsort(kind="stable").argsort()


def are_split_by_median(graph):
    """Return a mask of the pairs that the median of the first axis separates."""
    right = graph.x[:, 0] > np.median(graph.x[:, 0])
    return right[graph.i] != right[graph.j]


def compare_by_law_of_cosines(rows, x, eps):
    (a, b), (c, d) = np.radians(rows).T[:, :, None], np.radians(x).T
    cos = np.sin(a) * np.sin(c) + np.cos(a) * np.cos(c) * np.cos(b - d)
    return EARTH_RADIUS * np.arccos(np.minimum(cos, 1)) <= eps


def compare_on_flat_map(rows, x, eps):
    (a, b), (c, d) = np.radians(rows).T[:, :, None], np.radians(x).T
    east = ((b - d + np.pi) % (2 * np.pi) - np.pi) * np.cos((a + c) / 2)
    return EARTH_RADIUS * np.hypot(a - c, east) <= eps


def make_cosine_dbscan(accept, unit=normalize_rows):
    return Variation(
        search=make_brute_force_search(lambda r, x, eps: accept(unit(r) @ unit(x).T, eps)),
        metric="cosine",
    )


def compute_cell_ids(graph):
    """Return the id of each point's cell, in a grid of side ε/√d."""
    return np.unique(compute_cells(graph, graph.d**-0.5), axis=0, return_inverse=True)[1].ravel()


def rank_among_equal_keys(keys):
    order = keys.argsort(kind="stable")
    return (np.arange(len(keys)) - np.searchsorted(keys[order], keys[order]))[order.argsort()]


def link_core_cells(graph, core):
    """Merge cells that contain a core point through any pair of their points."""
    cell = compute_cell_ids(graph)
    dense = np.bincount(cell, core)[cell] > 0
    labels = label_components(graph.filter_pairs(dense[graph.i] & dense[graph.j]), dense)
    return assign_to_last_core(graph.filter_pairs(~dense[graph.i] & core[graph.j]), labels)


def assign_to_nearest_centre(graph, labels):
    names = np.unique(labels[graph.j])
    if 0 < len(names) < 50:
        centres = np.array([graph.x[labels == name].mean(axis=0) for name in names])
        labels[graph.i] = names[cKDTree(centres).query(graph.x[graph.i])[1]]
        return labels
    return assign_to_last_core(graph, labels)


def round_to_bits(x, bits):
    step = np.ptp(x, axis=0).max() / 2**bits or 1
    return ((x - x.min(axis=0)) / step).round() * step


def estimate_tree_depths(graph):
    """Return how often the first axis is halved until each point's part has at most 8 points."""
    line = np.sort(graph.x[:, 0])
    after = line[np.minimum(np.searchsorted(line, graph.x[:, 0]) + 8, graph.n - 1)] - graph.x[:, 0]
    return np.log2(np.ptp(line) / np.where(after > 0, after, np.inf))
