"""Faults that were designed independently of the families, to find gaps in their coverage."""

import numpy as np

from oracle_tests.implementations.faulty_steps import (
    assign_to_nearest_centre,
    compute_cell_ids,
    compute_cells,
    compute_pair_gaps,
    count_equal_labels,
    estimate_tree_depths,
    is_strictly_within_eps,
    link_core_cells,
    link_through_all_points,
    mark_first_occurrences,
    rank_among_equal_keys,
    round_to_bits,
    transform_points,
)
from oracle_tests.implementations.variation import (
    Variation,
    make_queue_algorithm,
    make_widened_search,
)


def drop_pairs_if(should_drop, **steps):
    """Return a DBSCAN that ignores the pairs of distinct points for which ``should_drop`` holds."""
    return Variation(
        keep=lambda graph: np.logical_not(should_drop(graph)) | (graph.i == graph.j), **steps
    )


UNFORESEEN = {
    "cell one short taken as dense": Variation(
        core=lambda graph: (
            (graph.count >= graph.min_pts)
            | (count_equal_labels(compute_cell_ids(graph)) == max(graph.min_pts - 1, 4))
        )
    ),
    "cells linked through non-cores": Variation(grow=link_core_cells),
    "32 points to a cell": drop_pairs_if(
        lambda graph: rank_among_equal_keys(compute_cell_ids(graph))[graph.j] >= 32
    ),
    "narrow grid visits a cell twice": Variation(
        core=lambda graph: (
            graph.count * (1 + (np.ptp(compute_cells(graph), axis=0) == 1).all()) >= graph.min_pts
        )
    ),
    "top wall falls outside the grid": drop_pairs_if(
        lambda graph: (
            (graph.x == graph.x.max(axis=0)) & ((graph.x - graph.x.min(axis=0)) / graph.eps == 8)
        )[graph.j].any(1)
    ),
    "bounds start from 0": drop_pairs_if(
        lambda graph: (graph.x.max(axis=0) < 0).all() & (graph.n > 64)
    ),
    "tree stops 40 levels down": drop_pairs_if(
        lambda graph: estimate_tree_depths(graph)[graph.j] > 40
    ),
    "coordinates in 21 bits": transform_points(lambda x: round_to_bits(x, 21)),
    "coordinates in 42 bits over 500 points": transform_points(
        lambda x: round_to_bits(x, 42) if len(x) > 500 else x
    ),
    "border joins the nearest centre": Variation(assign=assign_to_nearest_centre),
    "border of three clusters is noise": Variation(
        attach=lambda graph: (
            np.bincount(
                graph.i,
                (graph.count >= graph.min_pts)[graph.j] & (graph.distance > 0.8 * graph.eps),
            )[graph.i]
            < 3
        )
    ),
    "points within ε/2 never expand": Variation(link=lambda graph: graph.distance > graph.eps / 2),
    "search stops at min_pts found": Variation(keep=lambda graph: graph.list_index < graph.min_pts),
    "no seed among the last min_pts − 1": Variation(
        core=lambda graph: (
            (graph.count >= graph.min_pts)
            & (graph.j[graph.starts[:-1]] <= graph.n - graph.min_pts - 1 + (graph.n < 20) * graph.n)
        )
    ),
    "neighbours keyed by distance": Variation(
        keep=lambda graph: (
            mark_first_occurrences(np.column_stack([graph.i, graph.distance]))
            | (graph.distance == 0)
        )
    ),
    "same first coordinate taken for self": drop_pairs_if(lambda graph: graph.delta[:, 0] == 0),
    "nearly equal taken for self": drop_pairs_if(
        lambda graph: (
            (graph.distance > 0)
            & np.isclose(graph.x[graph.i], graph.x[graph.j], 1e-9, 0).all(axis=1)
        )
    ),
    "row of zeros taken as missing": drop_pairs_if(lambda graph: ~graph.x[graph.j].any(axis=1)),
    "square input transposed": transform_points(lambda x: x.T if len(x) == x.shape[1] > 3 else x),
    "min_pts raised to d + 1": Variation(
        core=lambda graph: graph.count >= max(graph.min_pts, min(graph.d + 1, 4))
    ),
    "one cluster if ε spans every axis": Variation(
        answer=lambda labels, core, graph: (
            labels * (np.ptp(graph.x, axis=0).max() > graph.eps or graph.n < graph.min_pts)
        )
    ),
    "bit 63 of each word lost": drop_pairs_if(lambda graph: graph.j % 64 == 63),
    "labels in float16": Variation(
        answer=lambda labels, core, graph: labels.astype(np.float16).astype(int)
    ),
    "room for two million pairs": Variation(keep=lambda graph: np.arange(len(graph.i)) < 2_000_000),
    "distances rounded to 10 decimals": Variation(
        search=make_widened_search(1.01), keep=lambda graph: graph.distance.round(10) <= graph.eps
    ),
    "typo in the 6-D kernel over 64 points": transform_points(
        lambda x: x[:, [0, 1, 2, 3, 4, 4]] if x.shape[1] == 6 and len(x) > 64 else x
    ),
    "neither path takes n = 1,000": drop_pairs_if(lambda graph: graph.n == 1000),
    "neither path takes n = 4,096": drop_pairs_if(lambda graph: graph.n == 4096),
    "heap of 32 is one short": Variation(
        core=lambda graph: graph.count >= graph.min_pts + (graph.min_pts == 32)
    ),
    "< from 32 dimensions up": Variation(
        keep=lambda graph: is_strictly_within_eps(graph) | (graph.d < 32)
    ),
    "< for linking over 2,000 points": Variation(
        link=lambda graph: is_strictly_within_eps(graph) | (graph.n <= 2000)
    ),
    "< for borders over 2,000 points": Variation(
        attach=lambda graph: is_strictly_within_eps(graph) | (graph.n <= 2000)
    ),
    "ε + 1e-12 over 200 points": Variation(
        given=lambda x, eps, m: (x, eps + 1e-12 * (len(x) > 200), m)
    ),
    "nearest 100 over 20 dimensions": Variation(
        keep=lambda graph: graph.d <= 20 or graph.rank < max(100, graph.min_pts)
    ),
    "cells wrap in 16 bits over 500 points": drop_pairs_if(
        lambda graph: (
            graph.n > 500
            and compute_pair_gaps(
                graph, compute_cells(graph, origin=graph.x.min(axis=0)) % 2**16
            ).max(axis=1)
            > 1
        )
    ),
    "shared borders merge when min_pts is over 16": Variation(
        grow=lambda graph, core: (
            link_through_all_points if graph.min_pts > 16 else make_queue_algorithm()
        )(graph, core)
    ),
}
