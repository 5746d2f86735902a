"""Scripts that run in a subprocess, because they may crash or hang."""

import os
import subprocess
import sys

#: Defines ``has_expected_labels()``, which clusters runs of 9 points exactly ε apart with the tree
#: backend, at a scale where ties are decided by a callback to Python.
RUNS_OF_NINE = """
import os
import numpy as np
from dbscan_spec import cluster

os.environ["DBSCAN_SPEC_SEARCH"] = "tree"

def has_expected_labels(runs=40, scale="e-300"):
    points = [[float(f"{10 * run + at}{scale}")] for run in range(runs) for at in range(9)]
    labels = cluster(np.array(points), float(f"1{scale}"), 3).labels
    return labels.tolist() == [run for run in range(runs) for _ in range(9)]
"""


def run_script(script, **environment):
    """Run `script` with the extra `environment`, assert success, and return stdout and stderr."""
    process = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script],
        env=os.environ | {"NUMBA_NUM_THREADS": "2"} | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout, process.stderr
