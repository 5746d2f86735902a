"""DBSCAN as the paper defines it, in exact arithmetic. Nothing here is tuned.

M. Ester, H.-P. Kriegel, J. Sander and X. Xu, "A Density-Based Algorithm for Discovering Clusters
in Large Spatial Databases with Noise", KDD 1996, pages 226–231. Its Eps is ε here, and its MinPts
is min_pts. Wherever we differ from it, a docstring says "Departure". Read in this order:

1. ``numbers`` and ``space``: the points, and the distance between them.
2. ``density``: Definition 1, and core and border points.
3. ``reachability``: Definitions 2, 3 and 4.
4. ``clustering``: Definitions 5 and 6, and Lemmas 1 and 2.
5. ``queue_algorithm`` and ``k_distance``: sections 4.1 and 4.2.
6. ``labellings`` and ``new_points``: what the paper leaves open.

>>> space = Space.of([(1, 1), (1.5, 1.2), (2, 1), (3.4, 1.5), (6, 1)], eps=0.6, min_pts=3)
>>> clusters(space), noise(space)
([{0, 1, 2}], {3, 4})
>>> broken_rules(space, [-1, 0, 0, -1, -1])
['border-attached']
"""

from dbscan_spec.definitions.clustering import clusters, core_groups, is_cluster, noise
from dbscan_spec.definitions.density import (
    Kind,
    is_border,
    is_core,
    is_neighbour,
    is_noise,
    neighbourhood,
    point_kinds,
    total_weight,
)
from dbscan_spec.definitions.k_distance import kth_neighbour
from dbscan_spec.definitions.labellings import (
    NOISE,
    broken_rules,
    canonical_labels,
    connected_groups,
)
from dbscan_spec.definitions.new_points import Via, nearest_within_eps, predict
from dbscan_spec.definitions.numbers import Number, Vector, exact
from dbscan_spec.definitions.queue_algorithm import Step, queue_labels, queue_steps
from dbscan_spec.definitions.reachability import (
    are_connected,
    directly_reachable_from,
    is_directly_reachable,
    is_reachable,
    reachable_from,
)
from dbscan_spec.definitions.space import Point, Space

__all__ = [  # noqa: RUF022
    "Number", "Vector", "exact", "Point", "Space",
    "is_neighbour", "neighbourhood", "total_weight",
    "is_core", "is_border", "is_noise", "Kind", "point_kinds",
    "directly_reachable_from", "is_directly_reachable",
    "reachable_from", "is_reachable", "are_connected",
    "is_cluster", "clusters", "core_groups", "noise",
    "Step", "queue_steps", "queue_labels", "kth_neighbour",
    "NOISE", "canonical_labels", "connected_groups", "broken_rules",
    "Via", "nearest_within_eps", "predict",
]  # fmt: skip
