"""Exact clustering, computed from the engine's neighbour queries.

In reading order:

- ``search``: the neighbour query interface, and the choice of its backend.
- ``result``: canonical labels, and the :class:`Clustering` that holds them.
- ``rules``: the rules that a valid labelling satisfies, vectorized.
- ``ends`` and ``ranges``: the range of ε over which a labelling is valid.
- ``sweep``: the clustering as a function of ε.
"""

from dbscan_spec.clustering.result import (
    Clustering,
    compute_canonical_labels,
    compute_clustering,
    mask_labels,
)
from dbscan_spec.clustering.search import (
    DoubtfulPairs,
    NeighbourSearch,
    create_search,
    find_safe_eps,
)

__all__ = [
    "Clustering",
    "DoubtfulPairs",
    "NeighbourSearch",
    "compute_canonical_labels",
    "compute_clustering",
    "create_search",
    "find_safe_eps",
    "mask_labels",
]
