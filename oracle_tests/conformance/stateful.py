"""Implementations that support predictions and updates, with an optional injected fault."""

import json
import sys
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

from dbscan_spec.conformance.executor import CaseExecutor
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.runners import create_runner
from dbscan_spec.conformance.suite import list_families
from dbscan_spec.conformance.suite.generation import Variant
from dbscan_spec.metrics import lookup_metric


def compute_distances(a, b, metric):
    if metric != "haversine":
        return cdist(a, b, {"manhattan": "cityblock"}.get(metric, metric))
    (lat, lon), (lat2, lon2) = np.radians(a).T[:, :, None], np.radians(b).T[:, None]
    h = np.sin((lat - lat2) / 2) ** 2 + np.cos(lat) * np.cos(lat2) * np.sin((lon - lon2) / 2) ** 2
    return 2 * 6_371_008.8 * np.arcsin(np.sqrt(h.clip(max=1)))


def expand_clusters(adjacency, core):
    labels = np.full(len(core), -1)
    for seed in np.flatnonzero(core):
        frontier = [seed] if labels[seed] < 0 else []
        while len(frontier):
            reached = adjacency[frontier].any(axis=0) & (labels < 0)
            labels[reached] = seed
            frontier = np.flatnonzero(reached & core)
    return labels


def run_dbscan(points, eps, min_pts, metric="euclidean", new_points=None, steps=None, fault=None):
    if not len(points):
        return {"labels": []}
    is_precomputed = metric == "precomputed"
    adjacency = (points if is_precomputed else compute_distances(points, points, metric)) <= eps
    if steps:
        return {"labels": apply_updates(points, adjacency, min_pts, steps, fault)}
    core = adjacency.sum(axis=1) >= min_pts
    labels = expand_clusters(adjacency, core)
    if new_points is None:
        return {"labels": labels}
    distances = new_points if is_precomputed else compute_distances(new_points, points, metric)
    if fault == "new-points-count":
        core = adjacency.sum(axis=1) + (distances <= eps).sum(axis=0) >= min_pts
    distances = distances if fault == "any" else np.where(core, distances, np.inf)
    if fault == "farthest":  # Not a fault: any core point within ε is valid.
        distances = np.where(distances <= eps, eps - distances, np.inf)
    nearest, min_distance = distances.argmin(axis=1), distances.min(axis=1)
    within = {"strict": min_distance < eps, "no-limit": min_distance < np.inf}.get(
        fault, min_distance <= eps
    )
    copied_labels = labels[nearest] if fault != "new-points-count" else labels[nearest].clip(min=0)
    if fault == "index-among-cores":
        copied_labels = labels[(np.cumsum(core) - 1)[nearest]]
    return {"labels": labels, "predictions": np.where(within, copied_labels, -1)}


def apply_updates(points, adjacency, min_pts, steps, fault):
    is_present, was_inserted = np.zeros((2, len(points)), bool)
    for action, rows in steps:
        is_present[rows] = action == "insert"
        was_inserted[rows] = True
    counted = was_inserted if fault == "never-demotes" else is_present
    is_duplicate = (points[:, None] == points).all(axis=2) if "duplicate" in (fault or "") else None
    if fault == "deletes-every-duplicate":
        counted = is_present & ~is_duplicate[~is_present].any(axis=0)
    if fault == "duplicate-lingers":
        counted = is_duplicate[is_present].any(axis=0)
    core = (adjacency & counted).sum(axis=1) >= min_pts
    if fault == "never-merges" and steps[-1][0] == "insert" and steps[1:]:
        last = np.isin(np.arange(len(points)), steps[-1][1])
        adjacency = adjacency & (~last[:, None] | last)
    present = was_inserted if fault == "never-splits" else is_present
    return expand_clusters(adjacency & present, core & present)[is_present]


def inject_fault(fault):
    return lambda *args, **keywords: run_dbscan(*args, **keywords, fault=fault)


def run_without_splitting(points, eps, min_pts, **keywords):
    return run_dbscan(points, eps, min_pts, **keywords, fault="never-splits")


class Model:
    fault = None

    def __init__(self, eps, min_pts):
        self.parameters = eps, min_pts

    def fit(self, points):
        self.points, self.labels_ = points, run_dbscan(points, *self.parameters)["labels"]

    def predict(self, new):
        return run_dbscan(self.points, *self.parameters, new_points=new, fault=self.fault)[
            "predictions"
        ]


class UnlimitedRangeModel(Model):
    fault = "no-limit"


@cache
def list_operation_cases(operation, metric="euclidean"):
    """Return the small generated cases for ``operation``: ``predict`` or ``updates``."""
    families = [f for f in list_families() if f.extra == operation and metric in f.metrics]
    variants = (Variant(f, lookup_metric(metric), *v) for f in families for v in f.variants)
    return [variant.build() for variant in variants if variant.is_supported and variant.size <= 40]


def find_failing_families(function, operation, metric="euclidean", **options):
    """Return the names of the families in which ``function`` does not pass every case."""
    capabilities = Capabilities(**options)
    outcomes = map(
        CaseExecutor(create_runner(function, capabilities), capabilities).run_case,
        list_operation_cases(operation, metric),
    )
    return {o.case.id.split("/")[1] for o in outcomes if o.result != "passed"}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        arrays = {key: np.array(request[key]) for key in ("points", "new_points") if key in request}
        reply = run_dbscan(**request | arrays, fault=sys.argv[1])
        print(json.dumps({key: list(map(int, row)) for key, row in reply.items()}), flush=True)
