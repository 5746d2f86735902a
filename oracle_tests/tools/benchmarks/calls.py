"""Time each API call on each everyday workload, at its base size and at ten times that."""

import zlib
from functools import partial

import numpy as np
from scipy.sparse import issparse

from dbscan_spec import check, cluster, compare, teaching
from oracle_tests.tools.benchmarks.everyday import EVERYDAY, sample_gps_fixes
from oracle_tests.tools.benchmarks.timing import measure_min_time, print_table, run_scikit_learn

#: Calls with no peer are compared with ``cluster``, whose time is clamped to this minimum.
MIN_CLUSTER_TIME = 0.1
WORST_ROW_COUNT = 8
COLUMN_NAMES = ["workload", "points", "scikit-learn (s)", "cluster", "check", "check of its labels"]
COLUMN_NAMES += ["printed failure", "compare", "predict", "k-distance"]

time_call = partial(measure_min_time, time_budget=0.08)


def _make_nearby_points(points, rng):
    """Return one new point for each point, with some coordinates copied from the previous row."""
    before, is_taken = points[np.arange(points.shape[0]) - 1], rng.random(points.shape[1]) < 0.3
    if issparse(points):
        return points.multiply(~is_taken) + before.multiply(is_taken)
    return np.where(is_taken, before, points)


def measure_workload(workload, rng):
    """Return scikit-learn's time, three times relative to it, and four relative to ``cluster``."""
    points, given = workload.points, workload.arguments
    peer, peer_labels = time_call(lambda: run_scikit_learn(workload))
    if peer < 0.5:  # Its threads may cost more than they save.
        peer = min(peer, time_call(lambda: run_scikit_learn(workload, n_jobs=None))[0])
    clustering, result = time_call(lambda: cluster(points, **given))
    checking, verdict = time_call(lambda: check(points, result.labels, **given))
    assert verdict.status == "exact", verdict
    checking_peer, _ = time_call(lambda: check(points, peer_labels, **given))
    wrong, cores = result.labels.copy(), np.flatnonzero(result.kinds == 2)
    wrong[rng.choice(cores, 3) if len(cores) else 0] = -1 if len(cores) else 0
    new = _make_nearby_points(points, rng)
    other_calls = (
        lambda: str(check(points, wrong, **given)),
        lambda: str(compare(points, result.labels, peer_labels, **given)),
        lambda: result.predict(new),
        lambda: str(teaching.k_distances(result)),
    )
    return [
        peer,
        *(seconds / peer for seconds in (clustering, checking, checking_peer)),
        *(time_call(call)[0] / max(clustering, MIN_CLUSTER_TIME) for call in other_calls),
    ]


def _format_row(name, n, peer, *ratios):
    return [name, f"{n:,}", f"{peer:.3f}", *(f"{ratio:.2f}" for ratio in ratios)]


def _measure_tie_overhead(seed):
    rng = np.random.default_rng(seed)
    tied = sample_gps_fixes(rng, 40_000).round(4)

    def measure_prediction(points):
        result = cluster(points[::2], "50m", 5)
        return measure_min_time(lambda: result.predict(points[1::2]))[0]

    return measure_prediction(tied) / measure_prediction(
        tied + rng.uniform(-5e-5, 5e-5, tied.shape)
    )


def run_everyday_benchmarks(seed, scale, patterns):
    rows = []

    def iter_rows():
        for name, (size, make) in EVERYDAY.items():
            if not patterns or any(pattern in name for pattern in patterns):
                for n in (int(size * scale), int(10 * size * scale)):
                    rng = np.random.default_rng([seed, n, zlib.crc32(name.encode())])
                    rows.append([name, n, *measure_workload(make(rng, n), rng)])
                    yield _format_row(*rows[-1])

    print_table(COLUMN_NAMES, iter_rows())
    rows.sort(key=lambda row: -max(row[3:6]))
    print("The worst of them:\n")
    print_table(COLUMN_NAMES, (_format_row(*row) for row in rows[:WORST_ROW_COUNT]))
    worst = np.array([max(row[3:6]) for row in rows])
    is_long = np.array([row[2] >= MIN_CLUSTER_TIME for row in rows])
    measures = {
        "Worst everyday workload, over scikit-learn": (worst.max(), "≤ 1"),
        "Worst where scikit-learn takes over 0.1 s": (worst[is_long].max(initial=0), "≤ 1"),
        "The ratio that nine in ten workloads keep to": (np.quantile(worst, 0.9), "≤ 0.5"),
        "The median workload": (np.median(worst), ""),
        "Worst printed failure, over `cluster`": (max(row[6] for row in rows), "≤ 4"),
        "`predict` with ties, over the same without": (_measure_tie_overhead(seed), "≤ 5"),
    }
    return [
        (description, f"{ratio:.2f}", target) for description, (ratio, target) in measures.items()
    ]
