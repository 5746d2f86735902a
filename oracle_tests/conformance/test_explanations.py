"""Diagnosis, shrinking and grouping."""

import itertools
from functools import partial

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from dbscan_spec import check, conform
from dbscan_spec.conformance.suite import default_cases
from oracle_tests.conformance.subjects import (
    CHAIN,
    FOUR,
    PAIR,
    compute_squared_distances,
    label_all_noise,
    label_from_adjacency,
    make_case,
    run_correct,
    run_strict_eps,
)

SMALL = [
    *[case for case in default_cases() if len(case.points) <= 12][::4],
    make_case("tie", [0, 1]),
    make_case("third-axis", [[0, 0, 0], [0, 0, 5]]),
    make_case("timestamps", [1.7e9, 1.7e9 + 10]),
    make_case("too-fine-for-float32", [1e5, 1e5 + 0.003], eps=0.001),
]


def get_single_failure(implementation, cases, **options):
    (failure,) = conform(implementation, cases=cases, **options).failures
    example = failure.counterexample
    return failure, (example.points.tolist(), example.eps, example.min_pts)


@pytest.mark.parametrize(
    ("implementation", "options"),
    [
        (run_strict_eps, "--dialects strict-eps"),
        (lambda p, e, m: run_correct(p[:, :2], e, m), "--dialects first-two-axes"),
        (lambda p, e, m: run_strict_eps(p, e, m + 1), "--dialects excludes-self,strict-eps"),
        (lambda p, e, m: run_correct(p, e, m) + 1, "--noise-label 0"),
        (lambda p, e, m: run_correct(p, e, m + 1) + 1, "--dialects excludes-self --noise-label 0"),
        (lambda p, e, m: run_correct(p.astype("f4"), np.float32(e), m), "--precision float32"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
def test_each_consistent_deviation_is_one_entry_with_its_option(implementation, options):
    report = conform(implementation, cases=SMALL, shrink=False)
    assert report.explanation.options() == options
    declarations = options.count("--") + options.count(",")
    assert len({failure.explanation for failure in report.failures}) == declarations
    assert len(report.failures) == declarations


def test_a_diagnosis_makes_no_extra_calls():
    calls = []

    def record_call(points, eps, min_pts):
        calls.append(points)
        return run_strict_eps(points, eps, min_pts)

    assert conform(record_call, cases=SMALL, shrink=False).diagnosis == ["strict-eps"]
    assert len(calls) < len(SMALL) + 20


def test_a_dialect_that_would_fail_a_passed_case_is_not_diagnosed():
    def run_strict_above_1d(points, eps, min_pts):
        return (run_strict_eps if points.shape[1] > 1 else run_correct)(points, eps, min_pts)

    report = conform(run_strict_above_1d, cases=SMALL, shrink=False)
    assert (report.diagnosis, report.best_diagnosis) == ([], None)


def run_with_cancellation(points, eps, min_pts):
    norms = (points**2).sum(axis=1)
    adjacency = norms[:, None] + norms - 2 * points @ points.T <= eps * eps
    return label_from_adjacency(adjacency | np.eye(len(points), dtype=bool), min_pts)


def test_cancellation_is_one_entry_and_is_not_called_float32():
    report = conform(run_with_cancellation, cases=SMALL)
    assert report.best_diagnosis is None
    assert [failure.conditions for failure in report.failures] == [
        ("at coordinates far larger than ε",)
    ]


def test_an_error_is_reported_in_addition_to_a_diagnosis():
    def run_faulty(points, eps, min_pts):
        if len(points) > 30:
            raise RecursionError(f"depth {len(points)}")
        return run_correct(points, eps, min_pts + 1) + 1

    chains = [make_case(f"chain-{n}", range(n), eps=1.5) for n in (50, 60)]
    report = conform(run_faulty, cases=SMALL + chains)
    assert report.diagnosis == ["excludes-self"]
    assert "What remains: case that ends in error (2)" in str(report)
    assert [len(f.counterexample.points) for f in report.failures if f.fault == "error"] == [31]


def test_a_partial_diagnosis_is_grouped_separately_from_remaining_failures():
    def run_faulty(points, eps, min_pts):
        return run_with_cancellation(points, eps, min_pts + 1)

    far = make_case("far", [1.7e9, 1.7e9 + 10], min_pts=1)
    report = conform(run_faulty, cases=[*SMALL, far])
    assert report.diagnosis == []
    assert report.to_json()["explanation"]["dialects"] == ["excludes-self"]
    assert "remains: wrong answer" in str(report)
    assert [failure.explanation is None for failure in report.failures] == [False, True]
    assert not any("excludes-self" in failure.title for failure in report.failures)
    assert "the cause may be another" in str(report.failures[0])


def test_two_bugs_are_two_entries():
    def run_faulty(points, eps, min_pts):
        gaps = np.abs(points[:, None] - points[None])
        far_corner = (gaps > eps / 2).sum(axis=2) >= 3
        far_out = (np.abs(points).max(axis=1) > 1e6 * eps) & (
            compute_squared_distances(points) <= 9 * eps * eps
        )
        return label_from_adjacency(
            (compute_squared_distances(points) <= eps * eps) & ~far_corner | far_out, min_pts
        )

    cases = [
        make_case("corner-3", [[5, 5, 5], [5.55, 5.55, 5.55], [9, 9, 9]]),
        make_case("corner-4", [[0, 0, 0, 0], [0, 0.55, 0.55, 0.55], [0, 0.6, 0.6, 0.6]], min_pts=3),
        make_case("far-1", [1e9, 1e9 + 2.5, 0]),
        make_case("far-3", [[1e9, 0, 0], [1e9, 2, 0], [1e9, 2.5, 0], [0, 0, 0]]),
    ]
    failures = conform(run_faulty, cases=cases).failures
    assert {failure.conditions: sorted(failure.case_ids) for failure in failures} == {
        ("in three or more dimensions",): ["definitions/corner-3", "definitions/corner-4"],
        ("at coordinates far larger than ε",): ["definitions/far-1", "definitions/far-3"],
    }


def test_one_bug_with_both_error_directions_is_one_entry():
    get_single_failure(lambda *arguments: np.roll(run_correct(*arguments), 1), SMALL)


def test_a_lost_sign_is_one_entry_near_the_origin_and_far_from_it():
    mirrored = [make_case("near", [-3, 3]), make_case("far", [[-3, 1e6], [3, 1e6]])]
    get_single_failure(lambda points, *rest: run_correct(np.abs(points), *rest), mirrored)


def test_the_expected_labels_avoid_the_noise_label():
    input_case = make_case("two-pairs", [0, 0.5, 5, 5.5, 9])
    failure, _ = get_single_failure(lambda *_: [1] * 5, input_case, noise_label="1", shrink=False)
    assert failure.expected == [0, 0, 2, 2, 1]


def test_shrinking_drops_points_and_axes_and_simplifies_numbers():
    def run_chebyshev(points, eps, min_pts):
        return label_from_adjacency(
            np.abs(points[:, None] - points[None]).max(axis=2) <= eps, min_pts
        )

    cloud = np.random.default_rng(0).uniform(1000, 1010, (150, 4))
    _, (points, eps, min_pts) = get_single_failure(
        run_chebyshev, make_case("cloud", cloud, 1.8371, 4)
    )
    assert (np.shape(points), min_pts) == ((2, 2), 1)
    assert max(len(f"{x:g}") for x in (eps, *points[0], *points[1])) <= 3


def test_point_count_and_min_pts_shrink_together():
    def drop_later_borders(points, eps, min_pts):
        labels = run_correct(points, eps, min_pts)
        is_border = (compute_squared_distances(points) <= eps * eps).sum(axis=1) < min_pts
        return np.where(is_border & (labels > 0), -1, labels)

    star = [*np.linspace(0, 0.1, 18), -0.85, 0.95]
    stars = make_case("stars", [*star, *np.add(star, 50)], min_pts=20)
    _, (points, _, min_pts) = get_single_failure(drop_later_borders, stars)
    assert (len(points), min_pts) == (6, 3)


def test_shrinking_preserves_the_fault_type():
    def run_faulty(points, eps, min_pts):
        if len(points) < 3:
            raise IndexError("too few")
        return label_all_noise(points, eps, min_pts)

    failure, (points, _, _) = get_single_failure(run_faulty, make_case("line", range(20), eps=1.5))
    assert (failure.fault, len(points)) == ("violates", 3)


@pytest.mark.parametrize(
    "input_case",
    [
        make_case("globe", [[10.123, 20.456], [10.124, 20.456], [50, 50]], 500, metric="haversine"),
        make_case("table", [[0, 0.37, 5], [0.37, 0, 5], [5, 5, 0]], metric="precomputed"),
        make_case("rays", [[1, 0.013], [2, 0.01], [0, 3]], 0.1, metric="cosine"),
        make_case("heavy", [0, 0.3, 7], min_pts=5, weights=np.array([2.25, 3.125, 1])),
    ],
    ids=lambda input_case: input_case.id,
)
def test_every_kind_of_case_shrinks_to_a_valid_one(input_case):
    failure, (points, _, min_pts) = get_single_failure(
        lambda p, *_, **__: [-1] * len(p), input_case
    )
    assert (len(points), min_pts) == (1, 1)
    assert failure.counterexample.to_problem().metric.name == input_case.metric


def test_the_reproduction_runs_and_gives_the_wrong_answer(capsys):
    failure, (points, eps, min_pts) = get_single_failure(run_strict_eps, FOUR)
    exec(failure.reproduction, {})
    assert capsys.readouterr().out == f"{np.array(failure.to_json()['got'])}\n"
    assert check(points, failure.expected, eps, min_pts).ok
    assert not check(points, failure.to_json()["got"], eps, min_pts).ok


def test_a_state_leak_is_reported():
    visited = set()

    def run_faulty(points, eps, min_pts):
        labels = run_correct(points, eps, min_pts)
        labels[[p for p in visited if p < len(points)]] = -1
        visited.update(range(len(points)))
        return labels

    failure, _ = get_single_failure(run_faulty, FOUR)
    assert "state is kept" in failure.instability
    assert failure.reproduction is None


def test_scikit_learn_fails_at_large_offsets_except_with_kd_tree():
    def run_sklearn(points, eps, min_pts, **options):
        return DBSCAN(eps, min_samples=min_pts, **options).fit_predict(points)

    tree = partial(run_sklearn, algorithm="kd_tree")
    options = {"groups": "numerics", "max_points": 4}
    assert conform(tree, **options).ok
    (failure,) = conform(run_sklearn, **options).failures
    assert failure.conditions == ("at coordinates far larger than ε",)
    assert len(failure.counterexample.points) == 2


def test_a_bug_that_needs_no_tie_is_shown_without_one():
    def drop_first_border(points, eps, min_pts):
        labels = run_correct(points, eps, min_pts)
        labels[0] = (
            -1 if (compute_squared_distances(points)[0] <= eps * eps).sum() < min_pts else labels[0]
        )
        return labels

    cases = [make_case("tied", [0, 1, 2], min_pts=3), CHAIN]
    failure, _ = get_single_failure(drop_first_border, cases)
    assert failure.case_id == CHAIN.id
    assert "exactly ε" not in str(failure)


def test_a_general_fault_is_not_shown_on_the_empty_input():
    _, (points, _, _) = get_single_failure(
        lambda *_: None, [make_case("none", np.empty((0, 2))), PAIR]
    )
    assert points == [[0]]


def test_variable_details_of_a_message_create_no_new_entry():
    get_single_failure(
        lambda points, *_: [list(range(len(points)))], [make_case("one", [0]), *FOUR]
    )


def test_an_error_with_varying_text_is_still_reproducible():
    words = itertools.cycle(["red", "green", "blue"])

    def run_faulty(*_):
        raise OSError(f"cannot open {next(words)}")

    failure, _ = get_single_failure(run_faulty, PAIR)
    assert failure.instability is None


def test_a_tuple_of_labels_and_count_gets_a_note_about_core_flags():
    failure, _ = get_single_failure(lambda *arguments: (run_correct(*arguments), 1), PAIR)
    assert "read as labels and core flags" in str(failure)


def test_a_2d_only_implementation_gets_a_dimensions_hint():
    def run_2d_only(points, eps, min_pts):
        return run_correct(points.reshape(len(points), 2), eps, min_pts)

    assert "add --dimensions 2." in str(conform(run_2d_only, cases=SMALL, shrink=False))
    assert "--dimensions" not in str(conform(label_all_noise, cases=SMALL, shrink=False))


def test_a_dialect_that_explains_answers_by_chance_is_not_diagnosed():
    cases = [
        *(make_case(f"lone-{x}", [x], min_pts=1) for x in range(9)),  # Explained by excludes-self.
        *(make_case(f"close-{x}", [x, x + 0.5], min_pts=1) for x in range(3)),
        make_case("tied", [0, 1], min_pts=1),  # Explained by that with strict-eps.
    ]
    report = conform(lambda p, e, m: run_correct(p, e, m + 2), cases=cases, shrink=False)
    assert report.best_diagnosis.explanation.dialects == ("excludes-self",)


def test_rounding_with_both_error_directions_is_one_entry():
    def run_rounded(points, eps, min_pts):
        return run_correct(points.round(4), eps, min_pts)

    cases = [
        make_case("outside", [0, 1.00004], eps=1.00002),
        make_case("inside", [0, 1.00006], eps=1.00008),
    ]
    get_single_failure(run_rounded, cases, shrink=False)


def test_a_diagnosis_from_a_small_sample_has_a_caveat():
    small_report, large_report = (
        conform(run_strict_eps, cases=cases, shrink=False) for cases in (FOUR, SMALL)
    )
    assert small_report.diagnosis == large_report.diagnosis == ["strict-eps"]
    assert "chance" in str(small_report)
    assert "chance" not in str(large_report)


def test_equivalent_examples_without_edge_cases_share_an_entry():
    def run_truncated(points, eps, min_pts):
        return label_from_adjacency(
            np.floor(np.sqrt(compute_squared_distances(points))) <= eps, min_pts
        )

    (failure,) = conform(run_truncated, groups="examples,definitions", max_points=12).failures
    assert len(failure.counterexample.points) == 2
