"""Floating-point distance formulas that implementations commonly use.

Each takes two arrays and returns their distance, working in the arrays' own precision.
"""

import math
from functools import reduce

import numpy as np
from scipy.spatial import distance
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

RADIUS = 6_371_008.8


def sum_sequentially(terms):
    return reduce(lambda total, term: total + term, terms)


def create_tree_metric(name):
    """Return the distance function that scikit-learn's trees use for the metric ``name``."""
    return lambda p, q: DistanceMetric.get_metric(name, p.dtype.type).pairwise([p], [q])[0, 0]


def normalize(v):
    return v / np.linalg.norm(v)


def compute_half_chord_squared(lat_p, lat_q, north, east):
    h = np.sin(north / 2) ** 2 + np.cos(lat_p) * np.cos(lat_q) * np.sin(east / 2) ** 2
    return np.clip(h, 0, 1)


def compute_haversine_with_asin(p, q):
    p, q = np.radians(p), np.radians(q)
    return 2 * RADIUS * np.arcsin(np.sqrt(compute_half_chord_squared(p[0], q[0], *(q - p))))


def compute_haversine_with_atan2(p, q):
    """Subtract in degrees, then convert to radians by multiplication."""
    h = compute_half_chord_squared(
        p[0] * math.pi / 180, q[0] * math.pi / 180, *(q - p) * math.pi / 180
    )
    return RADIUS / 1000 * (2 * np.arctan2(np.sqrt(h), np.sqrt(1 - h))) * 1000


def compute_haversine_from_chord(p, q):
    lat, lon = np.radians([p, q]).T
    ends = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]).T
    return 2 * RADIUS * np.arcsin(np.clip(np.linalg.norm(ends[0] - ends[1]) / 2, 0, 1))


FORMULAS = {
    "euclidean": {
        "in order": lambda p, q: np.sqrt(sum_sequentially((p - q) ** 2)),
        "backwards": lambda p, q: sum_sequentially((p - q)[::-1] ** 2) ** 0.5,
        "norm": lambda p, q: np.linalg.norm(p - q),
        "hypot": lambda p, q: np.hypot.reduce(np.abs(p - q)),
        "math.dist": math.dist,
        "scipy": distance.euclidean,
        "scikit-learn": create_tree_metric("euclidean"),
    },
    "manhattan": {
        "in order": lambda p, q: sum_sequentially(np.abs(p - q)),
        "pairwise": lambda p, q: np.abs(p - q).sum(),
        "scikit-learn": create_tree_metric("manhattan"),
    },
    "chebyshev": {
        "max": lambda p, q: np.abs(p - q).max(),
        "scikit-learn": create_tree_metric("chebyshev"),
    },
    "cosine": {
        "two roots": lambda p, q: 1 - p @ q / (np.linalg.norm(p) * np.linalg.norm(q)),
        "one root": lambda p, q: (
            1 - sum_sequentially(p * q) / np.sqrt(sum_sequentially(p * p) * sum_sequentially(q * q))
        ),
        "unit vectors": lambda p, q: 1 - sum_sequentially(normalize(p) * normalize(q)),
        "chord": lambda p, q: sum_sequentially((normalize(p) - normalize(q)) ** 2) / 2,
        "scipy": distance.cosine,
        "scikit-learn": lambda p, q: cosine_distances(p[None], q[None])[0, 0],
    },
    "haversine": {
        "asin": compute_haversine_with_asin,
        "atan2": compute_haversine_with_atan2,
        "chord": compute_haversine_from_chord,
        "scikit-learn": lambda p, q: RADIUS * haversine_distances(np.radians([p, q]))[0, 1],
    },
}
