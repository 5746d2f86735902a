"""An independent DBSCAN on a Boolean adjacency matrix. It shares no code with the reference."""

from fractions import Fraction
from itertools import product

import numpy as np
from scipy.sparse.csgraph import connected_components


def compute_core_flags(adjacency, example, number=lambda w: Fraction(str(w))):
    """Return whether each point is core. ``number`` converts weights to the type they sum in."""
    weights = [number(w) for w in example.weights or [1] * len(adjacency)]
    totals = (
        sum(w for w, is_near in zip(weights, row, strict=True) if is_near) for row in adjacency
    )
    return [bool(total >= example.min_pts) for total in totals]


def run_dbscan_on_graph(adjacency, example, core=None):
    """Return the queue algorithm's labels and the core flags. The matrix may be asymmetric."""
    core = core or compute_core_flags(adjacency, example)
    labels = [-1] * len(adjacency)
    for start in range(len(adjacency)):
        if core[start] and labels[start] == -1:
            label, queue = max(labels) + 1, [start]
            for p in queue:
                if labels[p] == -1:
                    labels[p] = label
                    queue += np.flatnonzero(adjacency[p]).tolist() if core[p] else []
    return labels, core


def normalize_labels(labels):
    """Renumber the clusters in order of first appearance."""
    numbers = {-1: -1}
    return tuple(numbers.setdefault(label, len(numbers) - 1) for label in labels)


def enumerate_valid_labellings(adjacency, core):
    """Return every valid labelling: one for each assignment of the shared border points."""
    core = np.array(core)
    group = connected_components(adjacency & core & core[:, None])[1]
    choices = [set(group[row & core].tolist()) or {-1} for row in adjacency]
    return set(map(normalize_labels, product(*choices)))


def enumerate_labellings(n):
    """Return every partition of ``n`` points into noise and clusters, as normalized labels."""
    if n == 0:
        return [()]
    shorter = enumerate_labellings(n - 1)
    return [(*head, last) for head in shorter for last in range(-1, max(head, default=-1) + 2)]
