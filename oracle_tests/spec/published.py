"""The case files, as plain data."""

import json

import pytest

from dbscan_spec._utils.spec_data import SPEC_DIR

FILES = sorted((SPEC_DIR / "cases").rglob("*.json"))
CASES = {case["id"]: case for case in (json.loads(file.read_bytes()) for file in FILES)}

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def build_arguments(case):
    """Return the keyword arguments of ``cluster`` or ``check`` for ``case``."""
    arguments = {key: case.get(key) for key in ("points", "eps", "min_pts", "metric", "weights")}
    haversine_arguments = {"eps": f"{case['eps']}m", "angles": "degrees"}
    return arguments | (haversine_arguments if arguments["metric"] == "haversine" else {})
