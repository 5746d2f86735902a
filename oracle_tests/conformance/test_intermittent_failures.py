"""Intermittent failures, and the known-failure entries that cover them."""

import json
import random

import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.junit import junit_xml
from oracle_tests.conformance.subjects import label_all_noise, make_case, run_correct
from oracle_tests.conformance.test_reports import validate

LINES = [make_case(f"line-{n}", range(n), eps=1.5) for n in range(8, 24)]


def make_flaky_dbscan(seed, fallback=run_correct):
    rng = random.Random(seed)
    return lambda *args: (label_all_noise if rng.random() < 1 / 3 else fallback)(*args)


@pytest.fixture
def known(tmp_path):
    path = tmp_path / "known.json"
    path.write_text(conform(make_flaky_dbscan(0), cases=LINES).known_failures_text())
    return path


@pytest.mark.parametrize("seed", range(3))
def test_an_intermittent_failure_is_shrunk_and_reported_with_its_frequency(seed):
    report = conform(make_flaky_dbscan(seed), cases=LINES)
    (failure,) = report.failures
    failed, runs = failure.frequency
    assert 0.1 < failed / runs < 0.6
    assert f"in {failed} of {runs} runs" in failure.title
    assert len(failure.counterexample.points) <= 2
    assert failure.reproduction
    validate(json.loads(json.dumps(report.to_json())), "report")


@pytest.mark.parametrize("seed", range(1, 4))
def test_known_failures_cover_an_intermittent_failure_on_any_case(known, seed):
    validate(json.loads(known.read_text()), "known-failures")
    report = conform(make_flaky_dbscan(seed), cases=LINES, known_failures=known)
    assert (report.ok, report.stale) == (True, {})
    assert junit_xml(report).count("known failure:") == report.counts["known"] > 0


def test_intermittent_entries_do_not_cover_a_new_deterministic_failure(known):
    def fail_on_three_points(points, *rest):
        return (label_all_noise if len(points) == 3 else run_correct)(points, *rest)

    three = make_case("three", range(3), eps=1.5)
    implementation = make_flaky_dbscan(1, fail_on_three_points)
    report = conform(implementation, cases=[*LINES, three], known_failures=known)
    assert [failure.case_ids for failure in report.failures] == [[three.id]]


def test_a_deterministic_failure_is_not_listed_as_intermittent():
    assert "varies" not in conform(label_all_noise, cases=LINES[:2]).known_failures_text()
