"""Timing helpers, and the timed calls of dbscan-spec and its peers."""

import os
import time

import numpy as np
from sklearn.cluster import DBSCAN

import dbscan_spec
from oracle_tests.tools.benchmarks.workloads import EARTH_RADIUS, generate_workloads

#: scikit-learn keeps 8 bytes for each neighbour of each point.
MAX_STORED_NEIGHBOURS = 400_000_000
#: ``--cpu`` changes it.
clock = time.perf_counter


def get_cpu_time():
    """Return the CPU time of this process and of the children that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def measure_min_time(call, runs=3, time_budget=0.8):
    """Return the minimum time of up to ``runs`` calls, and the result.

    No further call starts once the total time reaches ``time_budget`` seconds.
    """
    times = []
    while len(times) < runs and sum(times) < time_budget:
        start = clock()
        result = call()
        times.append(clock() - start)
    return min(times), result


def print_table(column_names, rows):
    """Print a Markdown table, flushing after each row."""
    print(f"| {' | '.join(column_names)} |\n|---|{'--:|' * (len(column_names) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def measure_reference(workload):
    """Return the times of ``cluster`` and ``check`` on ``workload``, and the clustering."""
    points, arguments = workload.points, workload.arguments
    clustering, result = measure_min_time(lambda: dbscan_spec.cluster(points, **arguments))
    checking, verdict = measure_min_time(
        lambda: dbscan_spec.check(points, result.labels, **arguments)
    )
    assert verdict.status == "exact", verdict
    return clustering, checking, result


def compile_kernels():
    """Compile or load every kernel, so that no time includes that."""
    for workload in generate_workloads(["2d-clustered", "2d-decimal-grid"], 0, 1, False):
        measure_reference(workload)


def _measure_dbscan(workload, result):
    if workload.group not in ("2-D", "3-D", "8-D"):
        return None
    import dbscan

    return measure_min_time(lambda: dbscan.DBSCAN(workload.points, workload.eps, workload.min_pts))[
        0
    ]


def run_scikit_learn(workload, n_jobs=-1):
    points, eps = workload.points, workload.eps
    if workload.metric == "haversine":
        points, eps = np.radians(points, dtype=float), eps / EARTH_RADIUS
    model = DBSCAN(eps, min_samples=workload.min_pts, metric=workload.metric, n_jobs=n_jobs)
    return model.fit_predict(points, sample_weight=workload.weights)


def _measure_scikit_learn(workload, result):
    if workload.neighbours * len(result.labels) > MAX_STORED_NEIGHBOURS:
        return None
    seconds, labels = measure_min_time(lambda: run_scikit_learn(workload))
    # Without doubtful pairs the labels must agree, so this is also a test at full size.
    if workload.weights is None and not np.array_equal(labels, result.labels):
        assert result.doubtful_pairs, f"scikit-learn disagrees on {workload.name}"
    return seconds


PEERS = {"dbscan": _measure_dbscan, "scikit-learn": _measure_scikit_learn}
