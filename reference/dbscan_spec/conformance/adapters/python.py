"""Wrappers for the packages on PyPI, each of which is imported on the first call.

Each public function has the name of its adapter, with underscores for hyphens.
"""

import math
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.cluster import DBSCAN, OPTICS

from dbscan_spec.conformance.reply import Unsupported
from dbscan_spec.metrics.haversine import EARTH_RADIUS

type Array = NDArray[np.floating]
type LabelsAndCore = tuple[NDArray[np.integer], NDArray[np.bool_]]
type Steps = list[tuple[str, list[int]]]
#: An estimator from a package without type annotations.
type Estimator = Any


def _fit_estimator(model: Estimator, points: Array, weights: Array | None) -> LabelsAndCore:
    """Fit ``model``, which has scikit-learn's interface; return its labels and core flags."""
    model.fit(points, sample_weight=weights)
    return model.labels_, np.isin(np.arange(len(points)), model.core_sample_indices_)


def _require_supported(is_met: bool, requirement: str) -> None:
    """Raise ``Unsupported``, naming ``requirement``, unless ``is_met``."""
    if not is_met:
        raise Unsupported(f"it needs {requirement}")


def sklearn(
    points: Array,
    eps: float,
    min_pts: int,
    metric: str = "euclidean",
    weights: Array | None = None,
    **options: str,
) -> LabelsAndCore:
    """Run scikit-learn's DBSCAN, passing ``options`` to its constructor."""
    if metric == "haversine":
        points, eps = np.radians(points), eps / float(EARTH_RADIUS)
    return _fit_estimator(
        DBSCAN(eps, min_samples=min_pts, metric=metric, **options), points, weights
    )


sklearn_kd_tree = partial(sklearn, algorithm="kd_tree")


def sklearn_optics(points: Array, eps: float, min_pts: int, metric: str = "euclidean") -> object:
    """Run scikit-learn's OPTICS, and extract the DBSCAN clustering at ``max_eps = eps``."""
    _require_supported(2 <= min_pts <= len(points), "a min_pts from 2 to the number of points")
    # The default, "minkowski" with p=2, is the same distance with less rounding error.
    metric = "minkowski" if metric == "euclidean" else metric
    model = OPTICS(min_samples=min_pts, max_eps=eps, metric=metric, cluster_method="dbscan")
    return model.fit_predict(points)


def sklearnex(
    points: Array, eps: float, min_pts: int, weights: Array | None = None
) -> LabelsAndCore:
    """Run Intel's extension, which delegates non-Euclidean metrics to scikit-learn."""
    model = import_module("sklearnex.cluster").DBSCAN(eps, min_samples=min_pts)
    return _fit_estimator(model, points, weights)


def hdbscan(points: Array, eps: float, min_pts: int) -> object:
    """Cut hdbscan's exact spanning tree at ``eps``. Its default tree is approximate."""
    # With fewer points, hdbscan lowers min_samples and so solves a different problem.
    _require_supported(2 <= min_pts < len(points), "a min_pts from 2 to below the number of points")
    model = import_module("hdbscan").HDBSCAN(min_samples=min_pts, approx_min_span_tree=False)
    return model.fit(points).dbscan_clustering(eps, min_cluster_size=min_pts)


def dbscan1d(
    points: Array, eps: float, min_pts: int, weights: Array | None = None
) -> LabelsAndCore:
    """Run dbscan1d on one-dimensional ``points``."""
    return _fit_estimator(import_module("dbscan1d.core").DBSCAN1D(eps, min_pts), points, weights)


def _apply_steps(model: Estimator, points: Array, steps: Steps | None) -> list[int]:
    """Apply the insertions and deletions in ``steps``; return the remaining points' labels.

    Both incremental packages identify a point by its coordinates, and return labels as floats.
    """
    is_present = np.zeros(len(points), bool)
    for action, rows in steps or [("insert", list(range(len(points))))]:
        getattr(model, action)(points[rows])
        is_present[rows] = action == "insert"
    return list(map(int, model.get_cluster_labels(points[is_present]))) if is_present.any() else []


def incdbscan(
    points: Array, eps: float, min_pts: int, metric: str = "euclidean", steps: Steps | None = None
) -> list[int]:
    """Run the Python implementation of IncrementalDBSCAN."""
    model = import_module("incdbscan").IncrementalDBSCAN(eps, min_pts, metric=metric)
    return _apply_steps(model, points, steps)


def incdbscan_rs(
    points: Array, eps: float, min_pts: int, metric: str = "euclidean", steps: Steps | None = None
) -> list[int]:
    """Run the Rust implementation of IncrementalDBSCAN."""
    p = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf}[metric]
    return _apply_steps(
        import_module("incdbscan_rs").IncrementalDBSCAN(eps, min_pts, p), points, steps
    )


def metric_dbscan(points: Array, eps: float, min_pts: int) -> object:
    """Run metric-dbscan with ``math.dist``, as it has no built-in distance function."""
    _require_supported(min_pts >= 2, "a min_pts of 2 or more")
    return import_module("metric_dbscan").cluster_items(points.tolist(), math.dist, min_pts, eps)


def clumppy(points: Array, eps: float, min_pts: int) -> object:
    """Run the Rust crate ``clump`` through its Python binding."""
    return import_module("clumppy").dbscan(points, eps=eps, min_points=min_pts)


def pypi_dbscan(points: Array, eps: float, min_pts: int) -> tuple[object, ...]:
    """Run the parallel, grid-based ``dbscan`` package."""
    return tuple(import_module("dbscan").DBSCAN(points, eps=eps, min_samples=min_pts))


def mlpack(points: Array, eps: float, min_pts: int) -> object:
    """Run mlpack through its Python binding."""
    result = import_module("mlpack").dbscan(input_=points, epsilon=eps, min_size=min_pts)
    return result["assignments"]


def pyclustering(
    points: Array, eps: float, min_pts: int, metric: str = "euclidean", ccore: bool = True
) -> dict[str, object]:
    """Run pyclustering, with its C++ core if ``ccore`` is set and the platform has one."""
    data_type = "distance_matrix" if metric == "precomputed" else "points"
    dbscan = import_module("pyclustering.cluster.dbscan").dbscan
    model = dbscan(points.tolist(), eps, min_pts, ccore=ccore, data_type=data_type).process()
    return {"clusters": model.get_clusters(), "noise": model.get_noise()}


pyclustering_python = partial(pyclustering, ccore=False)


def open3d(points: Array, eps: float, min_pts: int) -> list[int]:
    """Run Open3D's ``PointCloud.cluster_dbscan``."""
    o3d = import_module("open3d")
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    return list(cloud.cluster_dbscan(eps, min_pts))
