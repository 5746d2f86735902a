"""Seeded point sets, each with a suitable ε."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

EARTH_RADIUS = 6371008.8
SIZES = {2: 1_000_000, 3: 1_000_000, 8: 100_000, 64: 30_000, 384: 20_000}


@dataclass
class Workload:
    name: str
    group: str
    points: object
    eps: float
    min_pts: int
    metric: str = "euclidean"
    weights: object = None
    #: About how many neighbours a point has, all of which scikit-learn stores.
    neighbours: float = field(default=0, repr=False)

    @property
    def arguments(self):
        eps = f"{self.eps}m" if self.metric == "haversine" else self.eps
        return {"eps": eps, "min_pts": self.min_pts, "metric": self.metric, "weights": self.weights}


def _embed_points(rng, points, d):
    """Embed ``points`` in ``d`` dimensions by a random rotation, or truncate them to ``d``."""
    if points.shape[1] >= d:
        return np.ascontiguousarray(points[:, :d])
    return points @ np.linalg.qr(rng.normal(size=(d, d)))[0][: points.shape[1]]


def sample_clustered(rng, n, d):
    which = rng.integers(50, size=n)
    spread = rng.uniform(0.7, 1.5, (50, 1)) if d < 10 else np.ones((50, 1))
    points = rng.uniform(0, 100 if d < 10 else 6, (50, d))[which]
    points += rng.normal(size=(n, d)) * spread[which]
    points[: n // 20] = rng.uniform(points.min(), points.max(), (n // 20, d))
    return rng.permutation(points)


def sample_uniform(rng, n, d):
    return rng.uniform(0, 100, (n, d))


def sample_tracks(rng, n, d):
    directions_of_travel = rng.normal(size=(100, 1, d)) + rng.normal(
        0, 0.02, (100, n // 100, d)
    ).cumsum(axis=1)
    steps = directions_of_travel / np.linalg.norm(directions_of_travel, axis=2, keepdims=True)
    paths = rng.uniform(0, n / 100, (100, 1, d)) + steps.cumsum(axis=1)
    return paths.reshape(-1, d) + rng.normal(0, d**-0.5, (n // 100 * 100, d))


def sample_surface(rng, n, d):
    x, y = rng.uniform(0, 100, (2, n))
    sheet = np.column_stack([x, 10 * np.sin(x / 7) * np.cos(y / 9), y])
    return _embed_points(rng, sheet, d) + rng.normal(0, 0.02 / d**0.5, (n, d))


def sample_integer_grid(rng, n, d):
    """Return pixel or voxel coordinates that fill about half of a grid."""
    side = max(round((2 * n) ** (1 / d)), 2)
    return rng.integers(0, side, (n, d)).astype(float)


def sample_rings(rng, n, d):
    directions = rng.normal(size=(n, min(d, 3)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    shells = directions * rng.integers(1, 8, (n, 1)) * 10
    return _embed_points(rng, shells, d) + rng.normal(0, 0.4 / d**0.5, (n, d))


def sample_cities(rng, n, d):
    """Return heavy-tailed clusters whose sizes follow a power law."""
    which = rng.zipf(1.3, n) % 2000
    return rng.uniform(0, 1000, (2000, d))[which] + rng.standard_t(3, (n, d))


def sample_filaments(rng, n, d):
    ends, along = rng.uniform(0, 100, (2, 300, d)), rng.random((n, 1))
    which = rng.integers(300, size=n)
    return ends[0][which] * along + ends[1][which] * (1 - along) + rng.normal(0, 0.1, (n, d))


def sample_cloud(rng, n, d):
    return rng.normal(size=(n, d)) * rng.uniform(0.5, 2, d) + 1e4


def _sample_distances(rng, points, metric):
    names = {"manhattan": "cityblock"}
    return cdist(rng.choice(points, 40), points, names.get(metric, metric))


def fit_workload(rng, name, group, points, neighbours=20, min_pts=10, metric="euclidean"):
    """Create a workload whose ε gives the median point ``neighbours`` neighbours."""
    distances = _sample_distances(rng, points, metric)
    eps = float(f"{np.median(np.partition(distances, neighbours, axis=1)[:, neighbours]):.3g}")
    mean = (distances <= eps).sum(axis=1).mean()
    return Workload(name, group, points, eps, min_pts, metric, neighbours=mean)


def _build_euclidean_factories(d, scale, held_out):
    n, group = int(SIZES[d] * scale), f"{d}-D"

    def make_shape_factory(shape, neighbours=20, min_pts=10):
        return lambda rng, name: fit_workload(
            rng, name, group, shape(rng, n, d), neighbours, min_pts
        )

    def make_grid_factory(per_unit, steps, min_pts):
        def make(rng, name):
            points = sample_integer_grid(rng, n, d) / per_unit
            reach = (
                steps if d < 10 else round(fit_workload(rng, name, group, points * per_unit).eps)
            )
            return Workload(name, group, points, reach / per_unit, min_pts, neighbours=20)

        return make

    if held_out:
        return {
            "rings": make_shape_factory(sample_rings, 40, 15),
            "cities": make_shape_factory(sample_cities, 12, 5),
            "filaments": make_shape_factory(sample_filaments, 60, 40),
            "cloud": make_shape_factory(sample_cloud, 8, 4),
            "cent-grid": make_grid_factory(100, 2, 7),
        }
    return {
        "clustered": make_shape_factory(sample_clustered, 30),
        "uniform": make_shape_factory(sample_uniform, 10, 8),
        "tracks": make_shape_factory(sample_tracks),
        "surface": make_shape_factory(sample_surface),
        "dense": make_shape_factory(sample_clustered, n // 100, 50),
        "integer-grid": make_grid_factory(1, 1, 3),
        "decimal-grid": make_grid_factory(10, 1, 3),
    }


def _build_metric_factories(scale, held_out):
    shape = sample_cities if held_out else sample_clustered

    def make_metric_factory(metric, n, d):
        return lambda rng, name: fit_workload(
            rng, name, "metrics", shape(rng, int(n * scale), d), metric=metric
        )

    def make_gps(rng, name):
        workload = fit_workload(rng, name, "gps", shape(rng, int(1e6 * scale), 2))
        degrees = 5 / np.ptp(workload.points)
        workload.points = (workload.points * degrees + (45, 8)).round(6)
        workload.eps, workload.metric = round(workload.eps * degrees * 95_000, 1), "haversine"
        return workload

    def make_weighted(rng, name):
        plain = make_metric_factory("euclidean", 300_000, 2)(rng, name)
        plain.weights = rng.integers(1, 20, len(plain.points)) / 10
        return plain

    def make_dense(rng, name):
        workload = make_metric_factory("euclidean", 8000, 3)(rng, name)
        workload.points, workload.metric = cdist(workload.points, workload.points), "precomputed"
        return workload

    def make_sparse(rng, name):
        workload = make_metric_factory("euclidean", 200_000, 2)(rng, name)
        tree = KDTree(workload.points)
        near = tree.sparse_distance_matrix(tree, 1.2 * workload.eps, output_type="ndarray")
        workload.points, workload.metric = (
            csr_array((near["v"], (near["i"], near["j"]))),
            "precomputed",
        )
        return workload

    return {
        "haversine": make_gps,
        "manhattan-3": make_metric_factory("manhattan", 300_000, 3),
        "manhattan-64": make_metric_factory("manhattan", 10_000, 64),
        "chebyshev-3": make_metric_factory("chebyshev", 300_000, 3),
        "cosine-8": make_metric_factory("cosine", 20_000, 8),
        "cosine-384": make_metric_factory("cosine", 20_000, 384),
        "weights": make_weighted,
        "precomputed-dense": make_dense,
        "precomputed-sparse": make_sparse,
    }


def generate_workloads(patterns, seed, scale, held_out) -> Iterator[Workload]:
    """Yield the workloads whose names contain one of ``patterns``, or all if there are none."""
    factories = {
        f"{d}d-{name}": make
        for d in SIZES
        for name, make in _build_euclidean_factories(d, scale, held_out).items()
    }
    for index, (name, make) in enumerate(
        (factories | _build_metric_factories(scale, held_out)).items()
    ):
        if not patterns or any(pattern in name for pattern in patterns):
            yield make(np.random.default_rng([seed, index]), name)
