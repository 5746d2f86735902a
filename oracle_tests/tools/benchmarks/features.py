"""Time each feature, from Python and as a command.

Usage: python -m oracle_tests.tools.benchmarks.features
"""

import os
import platform
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd

from dbscan_spec import DBSCAN, check, cluster, compare, teaching
from dbscan_spec.teaching.images import render_figure
from oracle_tests.tools.benchmarks.timing import measure_min_time
from oracle_tests.tools.benchmarks.workloads import fit_workload, sample_cities

SIZES = (5, 1_000, 100_000, 1_000_000)
#: CSV styles, as arguments of pandas' ``to_csv``.
STYLES = {
    "text ids": {"index": True},
    "quotes": {"index": True, "quoting": 1},
    "decimal commas": {"index": True, "sep": ";", "decimal": ","},
}


def make_input(n, seed):
    """Return (points, eps, min_pts): the worked example, or a held-out distribution."""
    if n == 5:
        return teaching.worked_problem(0).points, 1.5, 3
    rng = np.random.default_rng([seed, n])
    workload = fit_workload(rng, "cities", "2-D", sample_cities(rng, n, 2).round(6), 12, 5)
    return workload.points, workload.eps, workload.min_pts


def iter_features(n, seed, directory):
    """Yield each feature's name, Python call and command line; write its files to ``directory``."""
    points, eps, min_pts = make_input(n, seed)
    result = cluster(points, eps, min_pts)
    labels, new = result.labels, (points[::-1] + eps / 3).round(6)
    # A second valid labelling, with different numbering and shared border assignments.
    other = cluster(points[::-1], eps, min_pts).labels[::-1]
    wrong = cluster(points, 0.9 * eps, min_pts).labels
    last = int(np.flatnonzero(labels >= 0)[-1])

    frame = pd.DataFrame(points, pd.Index([f"p{k}" for k in range(n)], name="name"), ["x", "y"])
    frame.to_csv(directory / "points.csv", index=False)
    pd.DataFrame(new, columns=["x", "y"]).to_csv(directory / "new.csv", index=False)
    for name, values in {"labels": labels, "other": other, "wrong": wrong}.items():
        (directory / name).write_text("".join(f"{label}\n" for label in values.tolist()))

    given = f"--eps {eps} --min-pts {min_pts}"
    yield "cluster", lambda: cluster(points, eps, min_pts), f"cluster points.csv {given} -o out.csv"
    yield "check", lambda: check(points, labels, eps, min_pts), f"check points.csv labels {given}"
    for k, (style, arguments) in enumerate(STYLES.items()):
        frame.to_csv(directory / f"style{k}.csv", **arguments)
        yield f"check, {style}", None, f"check style{k}.csv labels {given}"
    yield (
        "check, wrong labels",
        lambda: str(check(points, wrong, eps, min_pts)),
        f"check points.csv wrong {given}",
    )
    yield (
        "compare",
        lambda: str(compare(points, labels, other, eps, min_pts)),
        f"compare points.csv labels other {given}",
    )
    yield (
        "cluster and predict",
        lambda: cluster(points, eps, min_pts).predict(new),
        f"cluster points.csv {given} --predict new.csv -o out.csv",
    )
    yield (
        "explain --point",
        lambda: teaching.explain(cluster(points, eps, min_pts), last),
        f"explain points.csv {given} --point {last + 1}",
    )
    yield (
        "plot",
        lambda: render_figure(teaching.clustering_figure(cluster(points, eps, min_pts)), "png"),
        f"plot points.csv {given} -o out.png",
    )
    yield (
        "k-distance",
        lambda: str(teaching.k_distances(result)),
        f"k-distance points.csv --min-pts {min_pts}",
    )
    yield "estimator", lambda: DBSCAN(eps, min_samples=min_pts).fit(points), None


def run_command(line, directory):
    command = [sys.executable, "-m", "dbscan_spec", *line.split()]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert done.returncode == ("wrong" in line), done.stdout + done.stderr


def measure_and_format(call):
    return f"{measure_min_time(call, time_budget=2)[0]:.3f}" if call else "–"


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--size", "sizes", type=int, multiple=True, default=SIZES, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(patterns, sizes, seed):
    """Print a Markdown table of times. PATTERNS choose features by name, such as check."""
    cells = {}
    with TemporaryDirectory() as name:
        directory = Path(name)
        for _, call, _ in iter_features(
            max(sizes), seed, directory
        ):  # Compile or load every kernel.
            if call:
                call()
        for n in sizes:
            click.echo(f"{n:,} points...", err=True)
            for feature, call, line in iter_features(n, seed, directory):
                if not patterns or any(pattern in feature for pattern in patterns):
                    whole = line and partial(run_command, line, directory)
                    cells.setdefault(feature, []).append(
                        f"{measure_and_format(call)} / {measure_and_format(whole)}"
                    )
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}\n")
    print(f"| feature | {' | '.join(f'{n:,} points' for n in sizes)} |")
    print("|---|" + "--:|" * len(sizes))
    for feature, times in cells.items():
        print(f"| {feature} | {' | '.join(times)} |")
    print("\nSeconds in Python / as a whole command on CSV files; the least of up to three runs.")


if __name__ == "__main__":
    main()
