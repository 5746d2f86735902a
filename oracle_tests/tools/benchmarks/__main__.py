"""Benchmark dbscan-spec against its peers: python -m oracle_tests.tools.benchmarks --help"""

import os
import platform
from collections import defaultdict
from functools import partial
from importlib.metadata import version
from statistics import geometric_mean

import click

from oracle_tests.tools.benchmarks import calls, extremes, processes, timing
from oracle_tests.tools.benchmarks.workloads import generate_workloads

#: The sections of docs/performance.md. Each prints its tables, and gives its rows of the summary.
DEFAULT_SECTIONS = ("everyday", "commands", "size", "peers")


def compare_with_peers(seed, scale, patterns, held_out, peers):
    ratios = {name: defaultdict(list) for name in peers}

    def measure_row(workload):
        *times, result = timing.measure_reference(workload)
        cells = [workload.name, f"{len(result.labels):,}", *(f"{each:.3f}" for each in times)]
        for name in peers:
            seconds = timing.PEERS[name](workload, result)
            cells += [f"{seconds:.2f}", f"{seconds / max(times):.1f}x"] if seconds else ["–", "–"]
            for group in (workload.group, "all") if seconds else ():
                ratios[name][group].append(seconds / max(times))
        return cells

    patterns = patterns or (() if "scikit-learn" in peers else ("2d-", "3d-", "8d-"))
    column_names = ["workload", "points", "cluster (s)", "check (s)"]
    column_names += [column_name for name in peers for column_name in (f"{name} (s)", "ratio")]
    timing.print_table(
        column_names, map(measure_row, generate_workloads(patterns, seed, scale, held_out))
    )
    summary = [
        [name, group, f"{min(values):.1f}x", f"{geometric_mean(values):.1f}x"]
        for name in peers
        for group, values in sorted(ratios[name].items(), key=lambda item: min(item[1]))
    ]
    timing.print_table(["peer", "workloads", "least", "geometric mean"], summary)
    for name, group, minimum, mean in summary:
        if (name, group) == ("dbscan", "all"):
            yield "Least row against PyPI `dbscan`", f"{minimum} its speed", "5x"
            yield "Geometric mean of those rows", f"{mean} its speed", "8.6x"


@click.command()
@click.argument("patterns", nargs=-1)
@click.option(
    "--section",
    "sections",
    type=click.Choice([*DEFAULT_SECTIONS, "verdicts", "hostile"]),
    multiple=True,
)
@click.option("--peer", "peers", type=click.Choice([*timing.PEERS]), multiple=True)
@click.option("--held-out", is_flag=True, help="Use shapes that the engine was not tuned on.")
@click.option("--cpu", is_flag=True, help="Measure CPU time, for a machine that is busy.")
@click.option("--seed", default=0, show_default=True)
@click.option("--scale", default=1.0, show_default=True, help="Multiply the number of points.")
def main(patterns, sections, peers, held_out, cpu, seed, scale):
    """Print Markdown tables of times. PATTERNS choose a section's workloads by name, as in gps."""
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {packages}\n")
    if cpu:
        timing.clock = timing.get_cpu_time
    run = {
        "everyday": calls.run_everyday_benchmarks,
        "commands": processes.run_command_benchmarks,
        "size": processes.run_size_benchmarks,
        "peers": partial(compare_with_peers, held_out=held_out, peers=peers or ["dbscan"]),
        "verdicts": lambda seed, scale, _: extremes.run_verdict_benchmarks(seed, scale),
        "hostile": lambda seed, scale, _: extremes.run_degenerate_benchmarks(seed, scale),
    }
    if sections != ("everyday",):
        timing.compile_kernels()
    rows = [
        row
        for name in sections or DEFAULT_SECTIONS
        for row in run[name](seed, scale, patterns) or ()
    ]
    if rows:
        timing.print_table(["measure", "result", "target"], rows)


if __name__ == "__main__":
    main()
