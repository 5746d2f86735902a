"""Benchmarks with no peer: verdicts on inexact labels, and degenerate inputs."""

import numpy as np

from dbscan_spec import check, cluster
from dbscan_spec.clustering import compute_canonical_labels, create_search
from dbscan_spec.rounding import Accuracy, Formula, Relation
from oracle_tests.tools.benchmarks.timing import measure_min_time, print_table
from oracle_tests.tools.benchmarks.workloads import (
    fit_workload,
    sample_clustered,
    sample_integer_grid,
    sample_uniform,
)


def _compute_float_labels(result):
    """Return the labels that floating-point evaluation of the metric's last formula gives."""
    problem = result.problem
    formula = Formula(problem.metric.forms[-1], problem.precision)
    relation = Relation(formula, Accuracy(problem.precision))
    return compute_canonical_labels(create_search(problem), relation)[0]


def _measure_verdict_row(rng, name, points, eps, min_pts):
    result = cluster(points, eps, min_pts)
    one_wrong = result.labels.copy()
    one_wrong[np.flatnonzero(result.kinds == 2)[-1]] = -1
    shuffled = rng.integers(-1, 1000, len(points))
    exact, _ = measure_min_time(lambda: check(points, result.labels, eps, min_pts))
    cells = [name, f"{exact:.3f}"]
    for labels in (_compute_float_labels(result), one_wrong, shuffled):
        seconds, verdict = measure_min_time(
            lambda labels=labels: check(points, labels, eps, min_pts)
        )
        cells.append(f"{verdict.status} {seconds / exact:.1f}x")
    return [*cells, f"{measure_min_time(lambda: str(verdict), runs=1)[0]:.2f}"]


def run_verdict_benchmarks(seed, scale):
    rng, n = np.random.default_rng(seed), int(1e6 * scale)
    clumps, cells = (
        fit_workload(rng, "", "", sample_clustered(rng, n, 2), 30),
        sample_integer_grid(rng, n, 2),
    )
    gps = (clumps.points / 100 + (45, 8)).astype(np.float32)
    inputs = {
        "clustered": (clumps.points, clumps.eps, 10),
        "clustered, float32": (clumps.points.astype(np.float32), clumps.eps, 10),
        "the same, plus 10,000": ((clumps.points + 1e4).astype(np.float32), clumps.eps, 10),
        "GPS, float32": (gps, f"{clumps.eps * 950:.1f}m", 10),
        "integer grid": (cells, 1, 3),
        "decimal grid": (cells / 10, 0.1, 3),
        "decimal grid, float32": ((cells / 10).astype(np.float32), 0.1, 3),
        "integers times 0.1": (cells * 0.1, 0.1, 3),
    }
    column_names = [
        "points",
        "exact (s)",
        "float labels",
        "one wrong",
        "all wrong",
        "its report (s)",
    ]
    print_table(
        column_names, (_measure_verdict_row(rng, name, *given) for name, given in inputs.items())
    )


def generate_degenerate_inputs(rng, n):
    angles, radii = rng.uniform(0, 2 * np.pi, n), np.sqrt(rng.random(n)) / 4
    disc = np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
    second, square = np.arange(n)[:, None] % 2, sample_uniform(rng, n, 2)
    spacing = 200 / n**0.5
    yield "identical points", np.full((n, 2), 0.1), 0.5
    yield "identical points, ε = 0", np.full((n, 2), 0.1), 0
    yield "two piles, exactly ε apart", second * np.array([0.3, 0.4]), 0.5
    yield "two discs, just over ε apart", disc + second * np.array([0.6, 0.8]) * 1.500001, 1
    yield "one outlier at 1e300", np.vstack([square, [1e300, 0]]), spacing
    yield (
        "a tenth are fill values",
        np.where(rng.random((n, 1)) < 0.1, [1e30, 0], 0) + square,
        spacing,
    )
    yield "sizes from 1e-150 to 1e150", 10 ** rng.uniform(-150, 150, (n, 2)), 1
    yield "one chain", np.column_stack([np.arange(n), np.zeros(n)]) / 10, 0.1
    stamps = np.cumsum(rng.choice([10**9, 10**9, 10**9, 10**11 + 7], n)) + 1_700_000_000 * 10**9
    yield "nanosecond timestamps", stamps[:, None], 10**9
    yield "every pair within ε", square, 1e6


def run_degenerate_benchmarks(seed, scale):
    def measure_row(name, points, eps):
        seconds, result = measure_min_time(lambda: cluster(points, eps, 3))
        checking, verdict = measure_min_time(lambda: check(points, result.labels, eps, 3))
        assert verdict.status == "exact"
        counting, _ = measure_min_time(lambda: result.doubtful_pairs, runs=1)
        return [name, *(f"{time:.3f}" for time in (seconds, checking, counting))]

    inputs = generate_degenerate_inputs(np.random.default_rng(seed), int(1e6 * scale))
    print_table(
        ["points", "cluster (s)", "check (s)", "doubtful pairs (s)"],
        (measure_row(*x) for x in inputs),
    )
