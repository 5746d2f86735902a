"""Correct DBSCANs that together cover every variation that the specification allows."""

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.neighbors import BallTree

from oracle_tests.implementations.faulty_steps import (
    compute_cells,
    compute_pair_gaps,
    make_union_find,
)
from oracle_tests.implementations.variation import (
    Variation,
    make_brute_force_search,
    make_queue_algorithm,
    make_widened_search,
)


def search_ball_tree(x, eps, metric):
    found = BallTree(x, leaf_size=1).query_radius(x, eps)
    return np.repeat(np.arange(len(x)), list(map(len, found))), np.concatenate(found)


def assign_to_nearest_core(graph, labels):
    order = graph.distance.argsort()[::-1]
    labels[graph.i[order]] = labels[graph.j[order]]
    return labels


def assign_to_random_core(graph, labels):
    order = np.random.default_rng(0).permutation(len(graph.i))
    labels[graph.i[order]] = labels[graph.j[order]]
    return labels


def convert_labels_to_strings(labels, core, graph):
    return np.array([None if label < 0 else f"cluster {label}" for label in labels], object)


def run_scikit_learn(points, eps, min_pts, metric, weights):
    trees = {"haversine": "ball_tree", "cosine": "brute", "precomputed": "brute"}
    if metric == "haversine":
        points, eps = np.radians(points), eps / 6371008.8
    model = DBSCAN(eps, min_samples=min_pts, metric=metric, algorithm=trees.get(metric, "kd_tree"))
    model.fit(points, sample_weight=weights)
    return model.labels_, np.isin(np.arange(len(points)), model.core_sample_indices_)


def compare_squared_distances(rows, x, eps):
    """Compare squared distances with ε², in the dtype of the points and summing in axis order."""
    total = sum((a[:, None] - b) ** 2 for a, b in zip(rows.T, x.T, strict=True))
    return total <= x.dtype.type(eps) ** 2


def make_with_distance(distance):
    return Variation(
        search=make_widened_search(1.1),
        keep=lambda graph: distance(np.abs(graph.delta)) <= graph.eps,
    )


def compute_scaled_hypot(delta):
    largest = delta.max(axis=1, initial=1e-300)
    return largest * np.sqrt(((delta / largest[:, None]) ** 2).sum(axis=1))


SQUARED_DISTANCE_DBSCAN = Variation(search=make_brute_force_search(compare_squared_distances))

CORRECT = {
    "squares, with core flags": Variation(
        search=SQUARED_DISTANCE_DBSCAN.search, answer=lambda labels, core, graph: (labels, core)
    ),
    "root, summed backwards": make_with_distance(lambda v: np.sqrt((v[:, ::-1] ** 2).sum(axis=1))),
    "chained hypot": make_with_distance(lambda v: np.hypot.reduce(v, axis=1)),
    "scaled hypot": make_with_distance(compute_scaled_hypot),
    "ball tree with the smallest leaves": Variation(search=search_ball_tree),
    "grid of side ε": Variation(
        keep=lambda graph: (
            compute_pair_gaps(graph, compute_cells(graph, origin=graph.x.min(axis=0))).max(axis=1)
            <= 1
        )
    ),
    "stack, from the last point": Variation(grow=make_queue_algorithm(pop=-1, backwards=True)),
    "later clusters steal borders": Variation(
        grow=make_queue_algorithm(can_relabel=lambda label: True)
    ),
    "union-find, with gaps in its labels": Variation(
        join=make_union_find(), assign=assign_to_nearest_core
    ),
    "random borders, clusters named in words": Variation(
        assign=assign_to_random_core, answer=convert_labels_to_strings
    ),
}
