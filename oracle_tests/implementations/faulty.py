"""Faulty DBSCANs. Each differs from the correct one in a single step."""

import numpy as np

from oracle_tests.implementations.faulty_steps import (
    are_split_by_median,
    cache_neighbours_by,
    compare_by_law_of_cosines,
    compare_on_flat_map,
    compute_cells,
    compute_pair_gaps,
    count_equal_labels,
    filter_components_by_size,
    is_strictly_within_eps,
    limit_recursion_depth,
    make_cosine_dbscan,
    make_hashed_grid,
    make_known_mistake,
    make_label_propagation,
    make_same_cell_neighbours,
    make_search_in_metric,
    make_union_find,
    rank_by_first_axis,
    reverse_in_place,
    round_to_float32,
    search_with_zero_padding,
    transform_eps,
    transform_points,
    use_gram_distances_if,
)
from oracle_tests.implementations.unforeseen import UNFORESEEN
from oracle_tests.implementations.variation import (
    EARTH_RADIUS,
    Variation,
    make_brute_force_search,
    make_queue_algorithm,
    make_widened_search,
)

FAULTY = {
    "Counting": {
        "self not counted": make_known_mistake("excludes-self"),
        "self counted twice": make_known_mistake("counts-self-twice"),
        "> for ≥ while expanding": make_known_mistake("expands-above-min-pts"),
        "duplicates count once": make_known_mistake("collapses-duplicates"),
        "distance 0 taken for self": make_known_mistake("skips-duplicates"),
        "all noise when n = min_pts": Variation(
            core=lambda graph: (graph.count >= graph.min_pts) & (graph.n > graph.min_pts)
        ),
        "all noise when n ≤ d": Variation(
            core=lambda graph: (graph.count >= graph.min_pts) & (graph.n > graph.d)
        ),
        "min_pts raised to 2": make_known_mistake("no-lone-cores"),
        "min_pts lowered to n": Variation(
            core=lambda graph: graph.count >= min(graph.min_pts, graph.n)
        ),
        "min_pts in 8 bits": Variation(core=lambda graph: graph.count >= graph.min_pts % 256),
        "counts in int8": Variation(
            core=lambda graph: (graph.count + 128) % 256 - 128 >= graph.min_pts
        ),
        "counts in uint8": Variation(core=lambda graph: graph.count % 256 >= graph.min_pts),
        "counts saturate at 255": Variation(
            core=lambda graph: np.minimum(graph.count, 255) >= graph.min_pts
        ),
        "padding counted": Variation(search=search_with_zero_padding),
    },
    "Distance": {
        "< for ≤": make_known_mistake("strict-eps"),
        "< when linking cores": Variation(link=is_strictly_within_eps),
        "< when attaching borders": Variation(attach=is_strictly_within_eps),
        "< above 1,000 points": Variation(
            keep=lambda graph: is_strictly_within_eps(graph) | (graph.n <= 1000)
        ),
        "ε against the square": make_known_mistake("squared-eps"),
        "ε squared twice": make_known_mistake("squares-only-eps"),
        "first two axes only": make_known_mistake("first-two-axes"),
        "first 128 axes only": transform_points(lambda x: x[:, :128]),
        "axes past a multiple of 8 dropped": transform_points(
            lambda x: x[:, : x.shape[1] // 8 * 8 or None]
        ),
        "box for ball": make_known_mistake("box-for-ball"),
        "Manhattan for Euclidean": make_known_mistake("manhattan-distance"),
        "axes standardised": make_known_mistake("rescales-axes", form=1),
        "partial sum against ε": Variation(
            keep=lambda graph: (graph.delta[:, :-1] ** 2).sum(axis=1) <= graph.eps
        ),
        "ε + 1e-9": transform_eps(lambda eps: eps + 1e-9),
        "ε² + 1e-30": transform_eps(lambda eps: np.sqrt(eps * eps + 1e-30)),
        "ε × (1 + 1e-6)": transform_eps(lambda eps: eps * (1 + 1e-6)),
        "ε × (1 + 1e-14)": transform_eps(lambda eps: eps * (1 + 1e-14)),
        "ε × (1 − 1e-12)": transform_eps(lambda eps: eps * (1 - 1e-12)),
    },
    "Borders": {
        "borders left as noise": make_known_mistake("no-borders"),
        "noise mark never undone": make_known_mistake("keeps-early-noise"),
        "growth through borders": make_known_mistake("grows-through-borders"),
        "merging through borders": make_known_mistake("merges-through-borders"),
        "shared borders made noise": make_known_mistake("drops-shared-borders"),
        "clusters under min_pts dropped": make_known_mistake("drops-small-clusters"),
        "core with no border left is noise": Variation(
            grow=make_queue_algorithm(),
            answer=lambda labels, core, graph: np.where(
                count_equal_labels(labels) < min(graph.min_pts, 2), -1, labels
            ),
        ),
        "border asks its nearest neighbour only": Variation(attach=lambda graph: graph.rank <= 1),
        "borders flagged as core": Variation(
            answer=lambda labels, core, graph: (labels, labels >= 0)
        ),
    },
    "Clusters": {
        "components with a size filter": Variation(grow=filter_components_by_size),
        "only the seed expands": make_known_mistake("never-expands"),
        "noise given cluster ids": make_known_mistake("noise-gets-clusters"),
        "labels shifted by one point": Variation(
            answer=lambda labels, core, graph: np.roll(labels, 1)
        ),
        "labels left in sorted order": Variation(
            answer=lambda labels, core, graph: labels[graph.x[:, 0].argsort()]
        ),
        "last point never a neighbour": Variation(
            keep=lambda graph: (graph.j < graph.n - 1) | (graph.i == graph.j)
        ),
        "union without finding roots": Variation(join=make_union_find(hops_to_join=0)),
        "labels read two steps up the tree": Variation(join=make_union_find(hops_to_label=2)),
        "1,000 rounds of propagation": Variation(join=make_label_propagation(1000)),
        "queue of 256": Variation(grow=make_queue_algorithm(capacity=256)),
        "labels in int8": Variation(answer=lambda labels, core, graph: labels.astype(np.int8)),
        "at most 4,096 clusters": Variation(
            answer=lambda labels, core, graph: np.minimum(labels, 4095)
        ),
    },
    "Indexes": {
        "grid skips diagonal cells": Variation(
            keep=lambda graph: compute_pair_gaps(graph, compute_cells(graph)).sum(axis=1) <= 1
        ),
        "grid skips far corner cells": Variation(
            keep=lambda graph: (
                (
                    compute_pair_gaps(
                        graph, compute_cells(graph, graph.d**-0.5, origin=graph.x.min(axis=0))
                    )
                    > 1
                ).sum(axis=1)
                < 2
            )
        ),
        "cell of side ε taken as dense": make_same_cell_neighbours(lambda d: 1),
        "cell of side ε/√2 in any dimension": make_same_cell_neighbours(lambda d: 0.5**0.5),
        "truncation for floor": make_same_cell_neighbours(lambda d: d**-0.5, np.trunc),
        "cells 0.01% narrower than ε": Variation(
            keep=lambda graph: (
                compute_pair_gaps(graph, np.trunc(graph.x / graph.eps * 1.0001)).max(axis=1) <= 1
            )
        ),
        "grid offset from the wrong axis": Variation(
            keep=lambda graph: (compute_cells(graph, origin=graph.x[:, 0].min()) >= 0).all(axis=1)[
                graph.j
            ]
        ),
        "cell numbers wrap in 16 bits": Variation(
            keep=lambda graph: (
                compute_pair_gaps(graph, (compute_cells(graph) + 2**15) % 2**16).max(axis=1) <= 1
            )
        ),
        "cell numbers clamped to 32 bits": make_hashed_grid(lambda c: c.clip(-(2**31), 2**31)),
        "cell keys wrap in 32 bits": make_hashed_grid(lambda c: c.astype(np.int32)),
        "cell keys from absolute values": make_hashed_grid(np.abs),
        "tree prunes with <": Variation(
            keep=lambda graph: (
                ~are_split_by_median(graph)
                | (np.abs(graph.delta[:, 0]) < graph.eps)
                | (graph.n <= 40)
            )
        ),
        "tree loses values equal to the split": Variation(
            keep=lambda graph: (
                (graph.x[graph.j, 0] != np.median(graph.x[:, 0]))
                | (graph.i == graph.j)
                | (graph.n <= 40)
            )
        ),
        "sweep looks 100 points ahead": Variation(
            keep=lambda graph: compute_pair_gaps(graph, rank_by_first_axis(graph)) <= 100
        ),
        "partitions with no halo": Variation(
            keep=lambda graph: ~are_split_by_median(graph) | (graph.n <= 500)
        ),
        "halo of ε/2": Variation(
            keep=lambda graph: (
                ~are_split_by_median(graph)
                | (np.abs(graph.delta[:, 0]) < graph.eps / 2)
                | (graph.n <= 2000)
            )
        ),
    },
    "Size": {
        "nearest 64 neighbours": Variation(keep=lambda graph: graph.rank < max(64, graph.min_pts)),
        "first 1,024 neighbours": Variation(keep=lambda graph: graph.list_index < 1024),
        "links among the min_pts nearest": Variation(link=lambda graph: graph.rank < graph.min_pts),
        "links among the first 512": Variation(link=lambda graph: graph.list_index < 512),
        "edges lost between batches of 1,024": Variation(
            keep=lambda graph: graph.i // 1024 == graph.j // 1024
        ),
        "links lost between batches of 16,384": Variation(
            link=lambda graph: graph.i // 16384 == graph.j // 16384
        ),
        "last partial tile of 256 skipped": Variation(
            keep=lambda graph: graph.j < (graph.n // 256 * 256 or graph.n)
        ),
        "last tile skipped when full": Variation(
            keep=lambda graph: (graph.j < graph.n - 128) | (graph.n % 128 > 0)
        ),
        "cores sampled above 5,000 points": Variation(
            core=lambda graph: (
                (graph.count >= graph.min_pts) & ((np.arange(graph.n) % 50 > 0) | (graph.n <= 5000))
            )
        ),
        "no borders above 10,000 points": Variation(attach=lambda graph: graph.n <= 10_000),
        "recursion 1,000 deep": limit_recursion_depth(1000),
        "recursion 10,000 deep": limit_recursion_depth(10_000),
    },
    "Arithmetic": {
        "dot-product distances": use_gram_distances_if(lambda n, d: True),
        "dot products after centring": use_gram_distances_if(lambda n, d: True, centre=True),
        "dot products under 12 points": use_gram_distances_if(lambda n, d: n < 12),
        "dot products over 15 dimensions": use_gram_distances_if(lambda n, d: d > 15),
        "dot products over 1,000 points": use_gram_distances_if(lambda n, d: n > 1000),
        "silent float32": transform_points(round_to_float32),
        "float32 after centring": transform_points(lambda x: round_to_float32(x - x.mean(axis=0))),
        "ε in float32": transform_eps(lambda eps: float(np.float32(eps))),
        "float32 over 2,000 points": transform_points(
            lambda x: round_to_float32(x) if len(x) > 2000 else x
        ),
        "coordinates rounded to 12 decimals": transform_points(lambda x: x.round(12)),
        "coordinates cut to integers": make_known_mistake("whole-coordinates"),
        "1e9 for infinity": Variation(keep=lambda graph: graph.distance < 1e9),
        "-0.0 in a cell of its own": Variation(
            keep=lambda graph: (
                compute_pair_gaps(graph, np.signbit(graph.x) * 1).max(axis=1)
                <= (graph.distance > 0)
            )
        ),
    },
    "Manners": {
        "the caller's array modified": transform_points(reverse_in_place),
        "neighbours cached by points": cache_neighbours_by(lambda x, eps: x.tobytes()),
        "neighbours cached by shape and ε": cache_neighbours_by(lambda x, eps: (x.shape, eps)),
        "neighbours cached by the first row": cache_neighbours_by(
            lambda x, eps: (x.shape, x[0].tobytes(), eps)
        ),
    },
    "Other metrics and weights": {
        "manhattan: Euclidean used": Variation(
            search=make_search_in_metric("euclidean"), metric="manhattan"
        ),
        "manhattan: signs cancel": Variation(
            search=make_widened_search(2),
            keep=lambda graph: np.abs(graph.delta.sum(axis=1)) <= graph.eps,
            metric="manhattan",
        ),
        "chebyshev: Euclidean prefilter": Variation(
            keep=lambda graph: graph.distance <= graph.eps, metric="chebyshev"
        ),
        "cosine: sign lost": make_cosine_dbscan(lambda cos, eps: 1 - np.abs(cos) <= eps),
        "cosine: negative values clamped": make_cosine_dbscan(
            lambda cos, eps: 1 - cos.clip(0) <= eps
        ),
        "cosine: 1e-10 added to lengths": make_cosine_dbscan(
            lambda cos, eps: 1 - cos <= eps,
            lambda x: x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-10),
        ),
        "cosine: chord against ε": transform_eps(lambda eps: eps * eps / 2, metric="cosine"),
        "haversine: no wrap at 180°": Variation(
            keep=lambda graph: np.abs(graph.delta[:, 1]) <= 180, metric="haversine"
        ),
        "haversine: box closed at the poles": Variation(
            keep=lambda graph: np.abs((graph.delta[:, 1] + 180) % 360 - 180) <= 90,
            metric="haversine",
        ),
        "haversine: longitude first": transform_points(lambda x: x[:, ::-1], metric="haversine"),
        "haversine: flat map": Variation(
            search=make_brute_force_search(compare_on_flat_map), metric="haversine"
        ),
        "haversine: law of cosines": Variation(
            search=make_brute_force_search(compare_by_law_of_cosines), metric="haversine"
        ),
        "haversine: radius 6370.99 km": transform_eps(
            lambda eps: eps * EARTH_RADIUS / 6370990, metric="haversine"
        ),
        "precomputed: rows as coordinates": Variation(
            search=make_search_in_metric("euclidean"), metric="precomputed"
        ),
        "precomputed: zero means absent": Variation(
            keep=lambda graph: (graph.x[graph.i, graph.j] > 0) | (graph.i == graph.j),
            metric="precomputed",
        ),
        "weights: ignored": make_known_mistake("ignores-weights", weighted=True),
        "weights: rounded": Variation(weigh=np.rint, weighted=True),
        "weights: own weight taken as 1": Variation(
            core=lambda graph: graph.count - graph.weights + 1 >= graph.min_pts, weighted=True
        ),
        "weights: weightless points never core": Variation(
            core=lambda graph: (graph.count >= graph.min_pts) & (graph.weights > 0), weighted=True
        ),
    },
    "Unforeseen": UNFORESEEN,
}
