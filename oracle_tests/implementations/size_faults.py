"""Faults in partitioning, capacity limits and integer widths; each needs a dedicated family."""

from functools import cache, partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dbscan_spec.conformance.suite import default_cases
from oracle_tests.implementations.variation import (
    EARTH_RADIUS,
    Variation,
    find_neighbour_pairs,
    project_to_sphere,
)


@cache
def get_large_cases():
    return list(default_cases(groups="large"))


def make_partitioned_dbscan(rows, axis=0):
    """Return a DBSCAN that clusters slabs of ``rows`` points, each with its ε halo.

    Slabs are merged only through points that are core in both. If ``axis`` is None, the longest
    axis is partitioned.
    """

    def grow(graph, core):
        coordinates = graph.x[
            :, np.ptp(graph.x, axis=0).argmax() if axis is None else axis % graph.d
        ]
        owner = coordinates.argsort(kind="stable").argsort() // rows
        cuts = [-np.inf, *np.sort(coordinates)[rows::rows], np.inf]
        owning_core, links = np.full(graph.n, -1), []
        for k in range(len(cuts) - 1):
            is_in_halo = (coordinates >= cuts[k] - graph.eps) & (
                coordinates <= cuts[k + 1] + graph.eps
            )
            part = graph.filter_pairs(is_in_halo[graph.i] & is_in_halo[graph.j])
            is_local_core = part.count >= graph.min_pts
            reached = part.filter_pairs(is_local_core[part.j])
            links.append([ends[is_local_core[reached.i]] for ends in (reached.i, reached.j)])
            is_owned = owner[reached.i] == k
            owning_core[reached.i[is_owned]] = reached.j[is_owned]
        i, j = np.concatenate(links, axis=1)
        groups = connected_components(coo_array((np.ones(len(i)), (i, j)), (graph.n, graph.n)))[1]
        return np.where(owning_core < 0, -1, groups[owning_core])

    return Variation(grow=grow)


def make_unlinked_batches(rows):
    """Return a DBSCAN that loses all links between different batches of ``rows`` points."""
    return Variation(link=lambda graph: graph.i // rows == graph.j // rows)


def make_unlinked_batch_ends(rows):
    """Return a DBSCAN that does not link the last row of a batch to the first of the next."""
    return Variation(
        link=lambda graph: (
            (abs(graph.i - graph.j) != 1) | (np.maximum(graph.i, graph.j) % rows != 0)
        )
    )


def make_wrapping_labels(limit):
    return Variation(answer=lambda labels, core, graph: np.where(labels < 0, -1, labels % limit))


def make_capped_lists(limit):
    return Variation(keep=lambda graph: graph.list_index < limit)


def search_interval(x, eps, metric):
    """In 1-D, take the points from x − ε to x + ε as the neighbours of x."""
    if x.shape[1] > 1:
        return find_neighbour_pairs(x, eps, metric)
    return np.nonzero((x - eps <= x.T) & (x + eps >= x.T))


def find_cores_by_running_total(graph):
    totals = np.append(0, graph.weights[graph.j].cumsum())
    return np.diff(totals[graph.starts]) >= graph.min_pts


def search_tree_over_degrees(first_axis, x, eps, metric):
    """Search a k-d tree that measures the gap to a dividing meridian at its node's latitude."""

    def measure_metres(p, q):
        chord = np.linalg.norm(np.diff(project_to_sphere(np.array([p, q])), axis=0))
        return 2 * EARTH_RADIUS * np.arcsin(min(chord / 2, 1))

    def search(p, rows, axis):
        if len(rows):
            rows = rows[x[rows, axis].argsort(kind="stable")]
            node = x[rows[middle := len(rows) // 2]]
            if measure_metres(p, node) <= eps:
                yield rows[middle]
            is_near = measure_metres(np.where(np.arange(2) == axis, p, node), node) <= eps
            if is_near or p[axis] < node[axis]:
                yield from search(p, rows[:middle], 1 - axis)
            if is_near or p[axis] >= node[axis]:
                yield from search(p, rows[middle + 1 :], 1 - axis)

    found = [sorted(search(p, np.arange(len(x)), first_axis)) for p in x]
    return np.repeat(np.arange(len(x)), list(map(len, found))), np.concatenate(found)


def find_cores_without_first_diagonal(graph):
    """Find core points, omitting the diagonal entry of a first row that has no stored entry."""
    is_empty = not graph.x[0].any() and graph.count[0] == 1
    return (graph.count >= graph.min_pts) & ~(is_empty & (np.arange(graph.n) == 0))


#: For each fault, the id prefix of the cases that must detect it, and the implementation.
FAULTS = {
    "slabs of 5,000 merged through cores": ("scale/threads/2d", make_partitioned_dbscan(5000)),
    "the same, along the second axis": ("scale/threads/2d", make_partitioned_dbscan(5000, 1)),
    "slabs of 1,000 along the third axis": ("scale/threads/3d", make_partitioned_dbscan(1000, 2)),
    "lists capped at 2,048": ("scale/hub", make_capped_lists(2048)),
    "counts capped at 2,048": (
        "scale/hub",
        Variation(core=lambda graph: np.minimum(graph.count, 2048) >= graph.min_pts),
    ),
    "labels wrap at 10,000": ("scale/singletons", make_wrapping_labels(10_000)),
    "search for x ± ε": ("numerics/adjacent-floats", Variation(search=search_interval)),
    "weights from a running total": (
        "numerics/dwarfed-weights",
        Variation(core=find_cores_by_running_total, weighted=True),
    ),
    **{
        f"tree over degrees, {name} first": (
            "definitions/haversine-far-from-the-equator",
            Variation(search=partial(search_tree_over_degrees, axis), metric="haversine"),
        )
        for axis, name in enumerate(("latitude", "longitude"))
    },
    "empty first row": (
        "definitions/lone-first-point",
        Variation(core=find_cores_without_first_diagonal),
    ),
}
LARGE_FAULTS = {
    "slabs of 77,777": ("large/threads/2d-n140000", make_partitioned_dbscan(77_777)),
    "batches of 44,464": ("large/many-clusters/2d-n140000", make_unlinked_batches(44_464)),
    "the ends of batches of 30,001": (
        "large/one-chain/2d-n140000",
        make_unlinked_batch_ends(30_001),
    ),
    "labels wrap in 16 bits": ("large/many-clusters/3d-n140000", make_wrapping_labels(2**16)),
    "lists capped at 4,096": ("large/hub/2d-m4200", make_capped_lists(4096)),
    "counts wrap in 16 bits": (
        "large/giant-hub/15d-n65600",
        Variation(core=lambda graph: graph.count % 2**16 >= graph.min_pts),
    ),
}
