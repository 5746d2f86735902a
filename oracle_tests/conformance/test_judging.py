"""Classification of replies as passed, failed, undecided or skipped, and option validation."""

import math

import numpy as np
import pytest

from dbscan_spec import Unsupported, Verdict, conform
from dbscan_spec.conformance.adapters import ADAPTERS
from dbscan_spec.conformance.options import ConformOptions
from dbscan_spec.conformance.reply import Fault, Reply
from dbscan_spec.conformance.runners.functions import InProcessRunner
from oracle_tests.conformance.subjects import (
    APART,
    CHAIN,
    FOUR,
    PAIR,
    TIE,
    label_all_noise,
    label_from_adjacency,
    make_case,
    run_correct,
    run_strict_eps,
)


def list_results(report):
    return [str(outcome.result) for outcome in report.outcomes]


def make_raising_function(error):
    def raise_error(points, eps, min_pts):
        raise error

    return raise_error


def test_a_report_is_true_only_when_ok():
    assert conform(run_correct, cases=FOUR)
    assert not conform(run_strict_eps, cases=FOUR, shrink=False)


def test_skips_are_shown_and_never_pass():
    report = conform(make_raising_function(Unsupported("3-D only")), cases=FOUR)
    assert (report.ok, report.exit_code, report.failures) == (False, 2, [])
    assert list_results(report) == ["skipped"] * 4
    assert "3-D only" in str(report)


def test_cases_outside_the_declared_limits_are_skipped():
    plane = make_case("plane", [[0, 0], [0, 0.5]])
    report = conform(run_correct, cases=[PAIR, plane, CHAIN], dimensions=1, max_points=3)
    assert list_results(report) == ["passed", "skipped", "skipped"]


def test_the_options_dataclass_has_the_keywords_and_defaults_of_conform():
    expected, actual = conform.__kwdefaults__, vars(ConformOptions())
    assert expected | {"progress": None} == actual | {"progress": None}


def test_options_override_only_the_given_capabilities_of_an_adapter():
    capabilities = ADAPTERS["r-dbscan"].capabilities.with_options(
        ConformOptions(metric="precomputed", dimensions="2,3")
    )
    assert (capabilities.metric, capabilities.dimensions, capabilities.noise_label) == (
        "precomputed",
        (2, 3),
        0,
    )
    assert capabilities.with_options(ConformOptions(noise_label="-1")).noise_label == -1
    with pytest.raises(ValueError, match="has no metric cosine"):
        conform("sklearn-kd-tree", metric="cosine")


def test_only_an_empty_input_or_a_zero_eps_may_be_rejected():
    cases = [make_case("none", np.empty((0, 2))), make_case("zero", [1, 1], eps=0), PAIR]
    report = conform(make_raising_function(ValueError("no")), cases=cases)
    assert list_results(report) == ["skipped", "skipped", "failed"]
    assert list_results(conform(label_all_noise, cases=cases[1:2])) == ["failed"]


def test_a_zero_eps_is_judged_under_strict_eps():
    report = conform(
        run_strict_eps, cases=[make_case("zero", [1, 1], eps=0), TIE], dialects="strict-eps"
    )
    assert list_results(report) == ["passed", "passed"]
    apart = make_case("apart", [0, 1], eps=0)
    assert not conform(lambda *_: [0, 0], cases=apart, dialects="strict-eps", shrink=False).ok


@pytest.mark.rule("status")
def test_a_case_with_borderline_pairs_fails_only_on_a_violation():
    # Both pairs are exactly 0.1 apart. In float64 the first gap is above 0.1 and the second below.
    borderline = make_case("doubtful", [1.0, 1.1, 0.2, 0.3, 7], eps=0.1)
    answers = {
        "passed": [-1, -1, 0, 0, -1],
        "undecided": [0, 0, -1, -1, -1],
        "failed": [0, 0, 1, 1, 1],
    }
    for result, labels in answers.items():
        report = conform(lambda *_, labels=labels: labels, cases=borderline, shrink=False)
        assert list_results(report) == [result]
        assert report.exit_code == {"passed": 0, "undecided": 3, "failed": 1}[result]


@pytest.mark.rule("core-flags")
def test_core_flags_are_judged():
    def run_with_flags(flags):
        return conform(lambda *_: ([0, 0, 0, -1], flags), cases=CHAIN, shrink=False)

    assert run_with_flags([False, True, False, False]).ok
    assert run_with_flags([True, True, False, False]).rules == {"core-flags": 1}


def test_a_tuple_of_two_labels_is_not_labels_and_flags():
    assert conform(lambda *_: (0, 0), cases=PAIR).ok


@pytest.mark.rule("kinds-alone")
def test_kinds_are_judged_with_a_note_that_clusters_are_not():
    report = conform(lambda *_: [1, 2, 1, 0], cases=CHAIN, answers="kinds")
    assert report.ok
    assert "Clusters were not checked" in str(report)
    wrong = conform(lambda *_: [0, 2, 1, 0], cases=CHAIN, answers="kinds", shrink=False)
    assert wrong.failures[0].expected == [1, 2, 1, 0]


@pytest.mark.parametrize("answer", [None, 3, "00", {0: 0}, [[0, 1], [0, 1]], ([0, 0], [7, 8])])
def test_an_answer_that_is_not_a_labelling_is_malformed(answer):
    report = conform(lambda *_: answer, cases=PAIR)
    assert report.failures[0].fault == "malformed"


def test_an_infinite_iterator_violates_one_label_each():
    report = conform(lambda *_: iter(int, 1), cases=PAIR)
    assert report.rules == {"one-label-each": 1}


def test_modifying_the_array_is_reported_and_leaves_the_case_unchanged():
    def shift_in_place(points, eps, min_pts):
        points -= points[-1]
        return run_correct(points, eps, min_pts)

    report = conform(shift_in_place, cases=FOUR)
    assert [failure.fault for failure in report.failures] == ["modifies-input"]
    assert APART.points.tolist() == [[0], [5]]


def test_a_function_receives_only_the_keywords_that_the_case_needs():
    calls = []

    def record_call(points, eps, min_pts, **keywords):
        calls.append((points.dtype, {k: getattr(v, "dtype", v) for k, v in keywords.items()}))
        return label_from_adjacency(np.abs(points - points.T) <= eps, min_pts)

    manhattan_case = make_case("city", [0, 0.5], metric="manhattan")
    weighted_case = make_case("heavy", [0, 0.5], weights=np.ones(2))
    assert conform(record_call, cases=[PAIR, manhattan_case, weighted_case], precision="float32").ok
    single = np.float32
    assert calls == [(single, {}), (single, {"metric": "manhattan"}), (single, {"weights": single})]


def test_a_loop_or_an_exit_in_this_process_is_a_failure():
    def run_forever(points, eps, min_pts):
        while True:
            pass

    assert conform(run_forever, cases=PAIR, timeout=0.05, shrink=False).rules == {"timeout": 1}
    assert conform(make_raising_function(SystemExit(0)), cases=PAIR, timeout=math.inf).rules == {
        "error": 1
    }


def test_the_timeout_is_longer_until_the_first_timeout(monkeypatch):
    def mock_durations(*seconds):
        durations, timeouts = iter(seconds), []

        def run_case(self, case, timeout):
            timeouts.append(timeout)
            timeout_reply = Reply(fault=Fault.TIMEOUT, message="no answer")
            return timeout_reply if next(durations, 0) > timeout else Reply(labels=[0, 0])

        monkeypatch.setattr(InProcessRunner, "run_case", run_case)
        return timeouts

    pairs = [make_case(f"pair-{k}", [k, k + 0.5]) for k in range(4)]
    mock_durations(50, 0, 50, 0)
    assert conform(run_correct, cases=pairs).ok
    mock_durations(50)
    assert not conform(run_correct, cases=pairs, timeout=15).ok
    timeouts = mock_durations(0, math.inf, math.inf, 0)
    assert conform(run_correct, cases=pairs, shrink=False).rules == {"timeout": 2}
    assert timeouts[2] < timeouts[1]


def test_a_huge_timeout_is_accepted():
    assert conform(run_correct, cases=PAIR, timeout=1e300).ok


def test_fail_fast_reports_the_number_of_cases_not_run():
    report = conform(run_strict_eps, cases=FOUR, fail_fast=True, shrink=False)
    assert list_results(report) == ["passed", "passed", "failed"]
    assert "1 not run" in report.headline


def test_a_seed_repeats_a_fuzzed_failure():
    def run_fuzzing(seed):
        options = {"cases": APART, "max_points": 12, "shrink": False, "fail_fast": True}
        return conform(label_all_noise, fuzz=30, seed=seed, **options)

    first = run_fuzzing(None)
    assert f"--seed {first.fuzzing.seed}" in str(first)
    again = run_fuzzing(first.fuzzing.seed)
    points = [run.failures[0].counterexample.points.tolist() for run in (first, again)]
    assert points[0] == points[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": ["tie"]}, "'tie' is not a group"),
        ({"dialects": ["lax"]}, "'lax' is not a dialect"),
        ({"timeout": 0}, "timeout is 0"),
        ({"timeout": math.nan}, "timeout is nan"),
        ({"dimensions": [0]}, "dimensions is 0"),
        ({"max_points": 2.5}, "max_points is 2.5"),
        ({"answers": "cores"}, "answers is 'cores'"),
        ({"noise_label": [0]}, "noise_label is"),
        ({"protocol": "text"}, "protocol applies to a program"),
        ({"cases": "ties/no-such-case"}, "neither a file nor the id"),
        ({"dimensions": "x"}, "must be an integer"),
        ({"cases": 5}, "cases contains 5"),
        ({"known_failures": ["a/b"]}, "map ids to reasons"),
        ({"fuzz": -1}, "fuzz is -1"),
    ],
)
def test_an_invalid_option_raises_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        conform(run_correct, **{"groups": "examples", **options})


def test_an_internal_error_propagates_instead_of_failing_a_case(monkeypatch):
    def raise_internal_error(evaluation):
        raise ValueError("internal error")

    monkeypatch.setattr(Verdict, "from_evaluation", raise_internal_error)
    with pytest.raises(ValueError, match="internal error"):
        conform(run_correct, cases=FOUR)
