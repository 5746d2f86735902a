"""What finding every neighbourhood costs. Run this file to measure it on your own machine."""

import os
import platform
import time

import numpy as np
import sklearn
from figures_theory import table
from sklearn.neighbors import KDTree

# A name, the dimensions, which neighbour sets ε (None for the middle one), and the sizes.
DATA = (
    ("2-D", 2, 10, (1_000, 4_000, 16_000)),
    ("20-D", 20, 10, (500, 2_000)),
    ("2-D, dense", 2, None, (1_000, 4_000)),
)


def _measure(points, eps, leaf_size):
    """Milliseconds of CPU to build a tree and list every neighbourhood; the best of three."""
    times = []
    for _ in range(3):
        start = time.thread_time()
        found = KDTree(points, leaf_size).query_radius(points, eps)
        times.append(time.thread_time() - start)
    return 1000 * min(times), sum(map(len, found)) / len(points)


def cost():
    rng, rows = np.random.default_rng(0), []
    for name, d, neighbours, sizes in DATA:
        for n in sizes:
            points = rng.random((n, d))
            eps = np.median(KDTree(points).query(points[:100], neighbours or n // 2)[0][:, -1])
            # A tree with one leaf tries every pair, in the same compiled loop.
            (brute, _), (tree, size) = _measure(points, eps, n), _measure(points, eps, 30)
            rows.append([name, f"{n:,}", f"{size:,.0f}", f"{brute:.1f}", f"{tree:.1f}"])
    yield table([["data", "points", "mean size of N(p)", "every pair (ms)", "index (ms)"], *rows])
    yield (
        f"Measured on {platform.machine()} {platform.system()} with {os.cpu_count()} cores, "
        f"Python {platform.python_version()} and scikit-learn {sklearn.__version__}."
    )


if __name__ == "__main__":
    print(*cost(), sep="\n\n")
