"""Benchmarks of whole processes: cold starts, a large file, and time and memory by size."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dbscan_spec import cluster
from oracle_tests.tools.benchmarks import timing
from oracle_tests.tools.benchmarks.timing import measure_min_time, print_table
from oracle_tests.tools.benchmarks.workloads import Workload, fit_workload, sample_cities

SCRIPTS = {
    "scikit-learn": "from sklearn.cluster import DBSCAN; DBSCAN({}, min_samples={}).fit(points)",
    "dbscan": "import dbscan; dbscan.DBSCAN(points, {}, {})",
}
LOAD = "import numpy; points = numpy.loadtxt('points.csv', delimiter=','); "
AT_SIZE = """
import numpy, dbscan_spec
points = numpy.random.default_rng({seed}).uniform(0, {n} ** 0.5, ({n}, 2))
assert dbscan_spec.check(points, dbscan_spec.cluster(points, 2, 8).labels, 2, 8)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def run_python(*arguments, directory=None, cold=False):
    """Run Python and return its stdout. With ``cold``, Numba's cache is empty."""
    with TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        command = [sys.executable, *arguments]
        return subprocess.check_output(
            command, cwd=directory, env=environment, stderr=subprocess.PIPE
        )


def _measure_file_times(n, seed, peer, colds):
    """Return the times of a peer's script and of the ``check`` command, on one CSV file."""
    rng = np.random.default_rng([seed, n])
    given = fit_workload(rng, "", "", sample_cities(rng, n, 2).round(6), 12, 5)
    script = LOAD + SCRIPTS[peer].format(given.eps, given.min_pts)
    line = f"-m dbscan_spec check points.csv labels --eps {given.eps} --min-pts {given.min_pts}"
    with TemporaryDirectory() as directory:
        np.savetxt(Path(directory, "points.csv"), given.points, "%.6f", ",")
        np.savetxt(Path(directory, "labels"), cluster(given.points, **given.arguments).labels, "%d")
        runs = [(["-c", script], False), *((line.split(), cold) for cold in colds)]
        return [
            measure_min_time(
                lambda a=a, cold=cold: run_python(*a, directory=directory, cold=cold), time_budget=5
            )[0]
            for a, cold in runs
        ]


def run_command_benchmarks(seed, scale, patterns):
    for n, target in ((1000, "≤ 0.5"), (20_000, "≤ 1")):
        peer_time, check_time = _measure_file_times(n, seed, "scikit-learn", [True])
        description = f"First `check` of {n:,} points, over a scikit-learn script"
        yield description, f"{check_time / peer_time:.2f}", target
    line = "-m", "dbscan_spec", "conform", "sklearn-kd-tree"
    first, later = (
        measure_min_time(lambda cold=cold: run_python(*line, cold=cold), runs=1)[0]
        for cold in (True, False)
    )
    description = f"First `conform sklearn-kd-tree`, over a later one ({later:.1f} s)"
    yield description, f"{first / later:.2f}", "≤ 1.25"
    peer_time, check_time = _measure_file_times(int(1e6 * scale), seed, "dbscan", [False])
    description = "`check` of a million-row CSV file, against a script with PyPI `dbscan`"
    yield description, f"{peer_time / check_time:.1f}x faster", "2x"


def run_size_benchmarks(seed, scale, patterns):
    peaks = []

    def measure_row(n):
        code = AT_SIZE.format(n=n, seed=seed)
        first, peak = measure_min_time(lambda: run_python("-c", code, cold=True), runs=1)
        peaks.append(int(run_python("-c", code) if n > 2e6 else peak) * 1024 / 1e9)
        points = np.random.default_rng(seed).uniform(0, n**0.5, (n, 2))
        workload = Workload("uniform", "2-D", points, 2, 8, neighbours=13)
        *reference_times, result = timing.measure_reference(workload)
        peer_times = [
            peer(workload, result) if n <= 2e6 else None for peer in timing.PEERS.values()
        ]
        times = (
            f"{seconds:.3f}" if seconds else "–" for seconds in (max(reference_times), *peer_times)
        )
        return [f"{n:,}", *times, f"{first:.1f}", f"{peaks[-1]:.2f}"]

    column_names = ["points", "ours (s)", *(f"{name} (s)" for name in timing.PEERS)]
    sizes = (int(n * scale) for n in (1e3, 2e4, 1e5, 5e5, 1e6, 1e7))
    print_table([*column_names, "first process (s)", "peak (GB)"], map(measure_row, sizes))
    return [("Memory for ten million points", f"{peaks[-1]:.2f} GB", "≤ 1.5 GB")]
