"""The large group is suggested in reports, runs on request, and is not in the default run."""

import json
from dataclasses import replace

import numpy as np
import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.options import Capabilities
from oracle_tests.conformance.subjects import FOUR, label_all_noise, make_case, run_correct
from oracle_tests.implementations.variation import Variation


def convert_to_default_run(report, **changes):
    return replace(report, plan=replace(report.plan, is_whole_suite=True, **changes))


def test_headline_suggests_large_group_only_if_supported():
    report = conform(run_correct, cases=FOUR)
    assert "--groups large" in convert_to_default_run(report).headline
    assert "large." not in report.headline
    for capabilities in (Capabilities(max_points=500), Capabilities(metrics=("cosine",))):
        assert (
            "--groups large"
            not in convert_to_default_run(report, capabilities=capabilities).headline
        )


@pytest.mark.slow
def test_large_group_runs_under_max_points():
    report = conform(Variation(), groups="large", max_points=5000)
    assert (report.ok, report.counts["passed"]) == (True, 1)


def test_a_known_failure_in_the_group_is_not_stale_in_a_default_run(tmp_path):
    removed_cases = [replace(FOUR[0], id=f"{group}/elsewhere") for group in ("large", "ties")]
    path = tmp_path / "known.json"
    path.write_text(conform(label_all_noise, cases=removed_cases).known_failures_text())
    report = conform(run_correct, cases=FOUR, known_failures=path)
    assert list(convert_to_default_run(report).stale) == ["ties/elsewhere"]


@pytest.mark.slow
@pytest.mark.parametrize("first_label", [0, 2**70, "a"])
def test_long_output_is_checked_for_any_label_type(first_label):
    long_case = make_case("long", np.arange(100_001) * 2, min_pts=1)
    passing_report = conform(lambda x, eps, m: [first_label, *range(1, len(x))], cases=[long_case])
    failing_report = conform(
        lambda x, eps, m: [first_label, first_label, *range(2, len(x))],
        cases=[long_case],
        shrink=False,
    )
    assert passing_report.ok
    assert "cluster-connected" in str(failing_report)
    assert json.loads(json.dumps(failing_report.to_json()))["rules"] == {"cluster-connected": 1}
