"""Small implementations, cases and helpers shared by the conformance tests."""

import subprocess
import sys

import numpy as np
import pytest

from dbscan_spec.conformance.case import Case


def label_from_adjacency(adjacency, min_pts):
    """Return DBSCAN labels from the boolean matrix ``adjacency``, by depth-first search."""
    labels, core = np.full(len(adjacency), -1), adjacency.sum(axis=1) >= min_pts
    cluster_count = 0
    for seed in np.flatnonzero(core):
        if labels[seed] == -1:
            labels[seed], stack = cluster_count, [seed]
            while stack:
                unlabelled = np.flatnonzero(adjacency[stack.pop()] & (labels == -1))
                labels[unlabelled] = cluster_count
                stack.extend(unlabelled[core[unlabelled]])
            cluster_count += 1
    return labels


def compute_squared_distances(points):
    return ((points[:, None] - points[None]) ** 2).sum(axis=2)


def run_correct(points, eps, min_pts):
    return label_from_adjacency(compute_squared_distances(points) <= eps * eps, min_pts)


def run_strict_eps(points, eps, min_pts):
    return label_from_adjacency(compute_squared_distances(points) < eps * eps, min_pts)


def label_all_noise(points, eps, min_pts):
    return [-1] * len(points)


def make_case(name, points, eps=1.0, min_pts=2, **fields):
    """Return a case with the id ``definitions/<name>``. Scalars in ``points`` are 1-D points."""
    array = np.array(points, float)
    array = array[:, None] if array.ndim == 1 else array
    return Case(f"definitions/{name}", "definitions", (), "", array, float(eps), min_pts, **fields)


PAIR = make_case("pair", [0, 0.5])
APART = make_case("apart", [0, 5])
TIE = make_case("tie", [0, 1])
CHAIN = make_case("chain", [0, 0.75, 1.5, 9], min_pts=3)
FOUR = [PAIR, APART, TIE, CHAIN]


posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, fork or sh")


def run_reproduction(failure):
    """Run the reproduction as printed in the report of ``failure``, and return its stdout."""
    code = str(failure).partition("To reproduce:\n")[2]
    runner = [sys.executable, "-c"] if code.startswith("import ") else ["sh", "-c"]
    return subprocess.check_output([*runner, code], text=True)


def write_python_program(tmp_path, code):
    """Write ``code`` as a script that imports json, os, sys and time; return its command."""
    path = tmp_path / "program.py"
    path.write_text(f"import json, os, sys, time\n{code}")
    return [sys.executable, "-I", "-S", str(path)]
