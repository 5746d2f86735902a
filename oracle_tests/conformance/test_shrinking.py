"""The shrunk counterexample of each bug, and the report when shrinking does not finish."""

import time
from dataclasses import replace

import numpy as np

from dbscan_spec import conform
from dbscan_spec.conformance.outcomes import Result
from dbscan_spec.conformance.triage.shrinker import Shrinker
from oracle_tests.conformance.subjects import (
    APART,
    PAIR,
    TIE,
    compute_squared_distances,
    label_all_noise,
    label_from_adjacency,
    make_case,
    run_correct,
    run_strict_eps,
)
from oracle_tests.conformance.test_explanations import SMALL, get_single_failure


def list_numbers(failure):
    return [failure.counterexample.eps, *failure.counterexample.points.ravel().tolist()]


def test_two_points_among_many_are_found_in_logarithmic_calls():
    points = np.random.default_rng(0).uniform(0, 1000, (2**17, 2))
    needed, sizes = points[[12_345, 98_765], 0], []

    def is_failing(smaller):
        sizes.append(len(smaller.points))
        return np.isin(needed, smaller.points[:, 0]).all()

    shrinker = Shrinker(make_case("many", points, min_pts=5), is_failing, frozenset())
    shrinker.shrink(simplify_numbers=False)
    assert sorted(shrinker.case.points[:, 0]) == sorted(needed)
    assert len(sizes) < 12 * 17
    assert sum(sizes) < 8 * len(points)


def test_the_report_does_not_depend_on_the_clock(monkeypatch):
    line = make_case("line", range(40), eps=1.5)
    usual = str(conform(label_all_noise, cases=line))
    hours = iter(range(0, 10**9, 3600))
    monkeypatch.setattr(time, "monotonic", lambda: next(hours))
    assert str(conform(label_all_noise, cases=line)) == usual


def test_an_unshrunk_example_reports_the_reason():
    line = make_case("line", range(40), eps=1.5)
    assert "shrinking is off" in str(get_single_failure(label_all_noise, line, shrink=False)[0])
    assert get_single_failure(label_all_noise, line)[0].unfinished is None


def test_a_long_answer_is_shown_where_it_is_wrong():
    def split_last_points(points, eps, min_pts):
        return [0] * 97 + [1] * (len(points) - 97)

    failure, _ = get_single_failure(
        split_last_points, make_case("line", range(100), eps=1.5), shrink=False
    )
    rows = {line[:14].strip(): line[14:].split() for line in failure.lines()}
    assert {"96", "97"} <= set(rows["at points"])
    assert (set(rows["got"]), set(rows["expected"])) == ({"0", "1"}, {"0"})


def test_rescaled_axes_are_shown_in_plain_numbers():
    def run_rescaled(points, eps, min_pts):
        if len(points):
            points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
        return run_correct(points, eps, min_pts)

    for failure in conform(run_rescaled, cases=SMALL).failures:
        assert max(len(f"{x:.12g}") for x in list_numbers(failure)) <= 4


def test_a_shifted_index_is_not_shown_as_a_tie():
    def run_with_shifted_indices(points, eps, min_pts):
        adjacency = (compute_squared_distances(points) <= eps * eps) & ~np.eye(
            len(points), dtype=bool
        )
        return label_from_adjacency(np.roll(adjacency, 1, axis=1), min_pts)

    failures = conform(run_with_shifted_indices, cases=SMALL).failures
    assert any(not failure.conditions and "exactly ε" not in str(failure) for failure in failures)


def test_a_bug_at_zero_is_not_hidden_by_a_dialect():
    zero = make_case("zero", [0, 0.5], eps=0)
    report = conform(lambda p, eps, m: run_strict_eps(p, eps or 1, m), cases=[*SMALL, zero])
    assert sorted(failure.counterexample.eps == 0 for failure in report.failures) == [False, True]


def test_two_bugs_with_the_same_symptom_are_two_entries():
    def run_faulty(points, eps, min_pts):
        adjacency = (compute_squared_distances(points) <= eps * eps) & (
            compute_squared_distances(points) > 0
        )
        adjacency |= np.eye(len(points), dtype=bool)
        return label_from_adjacency(adjacency, min_pts if min_pts > 1 else 3)

    examples = [f.counterexample for f in conform(run_faulty, cases=SMALL).failures]
    assert [len(np.unique(example.points, axis=0)) for example in examples] == [1, 1]
    assert sorted((len(e.points), e.min_pts) for e in examples) == [(1, 1), (2, 2)]


def test_rounded_input_is_one_entry_for_all_symptoms():
    cases = [
        make_case("tie", [3.8125, 4.3125], eps=0.5),
        make_case("small", [0.0001, 0.0004], eps=0.0001),
        make_case("hair", [[0, 0.0707], [0.0707, 0]], eps=0.1),
    ]
    failure, _ = get_single_failure(
        lambda points, *rest: run_correct(points.round(3), *rest), cases
    )
    assert len(failure.outcomes) == len(cases)


def test_a_neighbour_limit_is_one_entry_for_all_symptoms():
    def run_with_neighbour_limit(points, eps, min_pts):
        rank = compute_squared_distances(points).argsort(axis=1, kind="stable").argsort(axis=1)
        return label_from_adjacency(
            (compute_squared_distances(points) <= eps * eps) & (rank < 8), min_pts
        )

    cases = [
        make_case("same", [0] * 12),
        make_case("border", [*np.linspace(1, 1.5, 11), 2.47], min_pts=4),
    ]
    failure, _ = get_single_failure(run_with_neighbour_limit, cases)
    assert len(failure.outcomes) == len(cases)


def test_a_chain_in_3d_shrinks_to_1d():
    def expand_two_hops(points, eps, min_pts):
        adjacency = (compute_squared_distances(points) <= eps * eps).astype(int)
        return np.where((adjacency @ adjacency)[0] > 0, 0, run_correct(points, eps, min_pts) + 1)

    winding = make_case("winding", [[1, 1, 1], [9, 1, 1], [9, 9, 1], [9, 9, 9]], eps=8.5)
    failure, (points, _, _) = get_single_failure(expand_two_hops, winding)
    assert (failure.conditions, np.shape(points)) == ((), (4, 1))


def test_a_bidirectional_bug_is_not_merged_with_a_unidirectional_one():
    def run_faulty(points, eps, min_pts):
        return np.sort(run_correct(points, 2 * eps, min_pts))

    cases = [make_case("wide", [1, 2.5, 9]), make_case("mixed", [1, 9, 1.5, 9.5, 20, 21.5])]
    examples = [f.counterexample for f in conform(run_faulty, cases=cases).failures]
    unsorted = conform(lambda *args: np.sort(run_correct(*args)), cases=examples, shrink=False)
    assert (len(examples), unsorted.ok) == (2, False)


def test_the_headline_gives_the_largest_case_and_the_undecided_ids():
    report = conform(
        run_correct, cases=[PAIR, APART, TIE, make_case("line", range(9))], max_points=5
    )
    assert "largest case run had 2 points" in str(report).splitlines()[-1]
    outcomes = [replace(report.outcomes[0], result=Result.UNDECIDED), *report.outcomes[1:]]
    assert replace(report, outcomes=outcomes).headline.endswith(f"Undecided: {PAIR.id}.")
