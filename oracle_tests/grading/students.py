"""Sample submissions: one correct program, and edits that introduce typical mistakes."""

import json
import re
from pathlib import Path

CORRECT_SOURCE = """\
import math

NOISE, FIRST = -1, 0

def distance(p, q):
    return math.sqrt(sum((a - b) ** 2 for a, b in zip(p, q)))

def region(points, i, eps):
    return [j for j in range(len(points)) if distance(points[i], points[j]) <= eps]

def dbscan(points, eps, min_pts):
    points = points.tolist()
    labels = ["?"] * len(points)
    cluster = FIRST
    for i in range(len(points)):
        if labels[i] != "?":
            continue
        queue = region(points, i, eps)
        if len(queue) < min_pts:
            labels[i] = NOISE
            continue
        labels[i] = cluster
        while queue:
            j = queue.pop()
            if labels[j] == NOISE:
                labels[j] = cluster
            if labels[j] != "?":
                continue
            labels[j] = cluster
            near = region(points, j, eps)
            if len(near) >= min_pts:
                queue += near
        cluster += 1
    return labels
"""
C_SOURCE = (Path(__file__).parents[2] / "examples/starters/adapter.c").read_text()
CLASS_SOURCE = """
class MyDBSCAN:
    def __init__(self, eps=0.5, min_samples=5):
        self.eps, self.min_samples = eps, min_samples

    def fit(self, X):
        self.labels_ = work(X, self.eps, self.min_samples)
"""
FIRST_STATEMENT = "    points = points.tolist()\n"

NOISE_IS_0 = ("-1, 0", "0, 1")
NEVER_EXPANDS = ("queue += near", "pass")
EARLY_NOISE = ("if labels[j] == NOISE:", "if False:")
SQUARED = ("math.sqrt", "")
EXCLUDES_SELF = ("for j in range(len(points)) if", "for j in range(len(points)) if j != i and")
ONE_LABEL = ("cluster += 1", "pass")
#: Caches each neighbourhood across calls, so that only a different input fails.
CACHES_NEIGHBOURHOODS = (
    (
        "def region(points, i, eps):\n    return [",
        "known = {}\ndef region(points, i, eps):\n    near = [",
    ),
    ("<= eps]\n", "<= eps]\n    return list(known.setdefault(i, near))\n"),
)


def apply_edits(*edits, text=CORRECT_SOURCE):
    """Return ``text`` with each ``(old, new)`` replacement in ``edits`` applied."""
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


def insert_first_statement(line):
    """Return the correct program with ``line`` as the first statement of ``dbscan``."""
    return apply_edits((FIRST_STATEMENT, f"    {line}\n{FIRST_STATEMENT}"))


def parse_examples(feedback):
    """Yield points, eps, min_pts, actual and expected labels for each example in ``feedback``."""
    pattern = r"points +(.*)\n.*eps = (.*), min_pts = (.*)\n +your labels(.*)\n +right labels(.*)"
    for points, eps, min_pts, actual, expected in re.findall(pattern, feedback):
        rows = eval(f"[{points.replace(') (', '), (')}]")
        yield rows, float(eps), int(min_pts), actual.split(), expected.split()


def format_notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})
