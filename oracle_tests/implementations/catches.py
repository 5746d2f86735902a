"""Which cases detect which fault. Run as a module, it rewrites catches.json for the manual."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from dbscan_spec import check
from dbscan_spec.conformance.case import DEFAULT_GROUPS
from dbscan_spec.conformance.suite import default_cases
from oracle_tests.implementations.faulty import FAULTY
from oracle_tests.implementations.variation import EARTH_RADIUS, Variation

CATCHES_PATH = Path(__file__).with_name("catches.json")
MAX_SMALL_POINTS = 100


@cache
def get_suite_cases(metric="euclidean", weighted=False, precision="float64"):
    return list(default_cases(metric, weighted=weighted, precision=precision))


def run_implementation(implementation, case, precision="float64"):
    """Return the labels and core flags, or None on a RecursionError or a modified input."""
    points, eps = case.points.astype(precision), case.eps
    try:
        with np.errstate(all="ignore"):
            output = implementation(points, eps, case.min_pts, case.metric, case.weights)
    except RecursionError:
        return None
    if not np.array_equal(points, case.points.astype(precision)):
        return None
    return output if isinstance(output, tuple) else (output, None)


def is_valid_output(output, case, precision="float64"):
    if output is None:
        return False
    eps = f"{case.eps}m" if case.metric == "haversine" else case.eps
    options = {"metric": case.metric, "weights": case.weights, "precision": precision}
    if case.metric == "haversine":
        options |= {"angles": "degrees", "metric_params": {"radius": EARTH_RADIUS}}
    verdict = check(case.points, output[0], eps, case.min_pts, core=output[1], **options)
    return verdict.status != "violates"


@cache
def _compute_reference_labels(case):
    return run_implementation(Variation(), case)[0]


def find_first_failure(implementation, cases, precision="float64"):
    """Return the id of the first case that fails, skipping those with ε = 0 or no points."""
    for case in cases:
        if case.eps == 0 or not len(case.points):
            continue
        output = run_implementation(implementation, case, precision)
        matches_reference = (
            output
            and output[1] is None
            and np.array_equal(output[0], _compute_reference_labels(case))
        )
        if not matches_reference and not is_valid_output(output, case, precision):
            return case.id
    return None


def find_detecting_cases(fault):
    """Return each group's first small case that detects ``fault``, or else the first large one."""
    cases = get_suite_cases(fault.metric, fault.weighted)
    small = [case for case in cases if len(case.points) <= MAX_SMALL_POINTS]
    found = [
        find_first_failure(fault, [c for c in small if c.group == group])
        for group in DEFAULT_GROUPS
    ]
    if not any(found):
        found = [
            find_first_failure(
                fault, [case for case in cases if len(case.points) > MAX_SMALL_POINTS]
            )
        ]
    return {case_id.split("/")[0]: case_id for case_id in found if case_id}


if __name__ == "__main__":
    table = {
        kind: {name: find_detecting_cases(fault) for name, fault in faults.items()}
        for kind, faults in FAULTY.items()
    }
    CATCHES_PATH.write_text(
        json.dumps(table, indent=1, ensure_ascii=False) + "\n", encoding="utf-8"
    )
