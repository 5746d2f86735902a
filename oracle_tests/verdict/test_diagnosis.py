"""A diagnosis names a declaration only if the whole answer passes under it."""

from dataclasses import replace

import numpy as np
import pytest

from dbscan_spec import check
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import judge_reply
from dbscan_spec.conformance.reply import Reply
from dbscan_spec.conformance.suite import default_cases
from dbscan_spec.conformance.triage.diagnosis import diagnose_outcomes
from dbscan_spec.verdict.dialects import DIALECTS, Dialect
from oracle_tests.conformance.subjects import (
    compute_squared_distances,
    label_from_adjacency,
    run_correct,
    run_strict_eps,
)

FAR_APART = [[100 * k, 0] for k in range(1, 26)]


@pytest.mark.parametrize(
    ("points", "labels", "min_pts", "weights"),
    [
        ([[k / 100, 0] for k in range(30)], [0] * 29 + [1], 2, None),
        ([*FAR_APART, [0, 0]], [-1] * 26, 2, [0] * 25 + [5]),
        ([[0, 0], [9, 9]], [0, -1], 3, None),
        ([[0], [9]], [0, 0], 1, None),
        # float32 would put all three at the same coordinates, and so in one cluster.
        ([[2**40], [2**40 + 5], [2**40 + 9]], [0, 0, -1], 2, None),
    ],
    ids=["split", "heavy point as noise", "lone member", "merge", "far from the origin"],
)
def test_a_plain_mistake_has_no_explanation(points, labels, min_pts, weights):
    verdict = check(points, labels, 1, min_pts, weights=weights)
    assert (verdict.status, verdict.explanation) == ("violates", None)


def test_a_dialect_that_fits_only_the_first_violations_is_not_named():
    # Each pair is exactly ε apart, so strict-eps makes all of them noise.
    pairs = [[10 * k + step] for k in range(30) for step in (0, 1)]
    assert check(pairs, [-1] * 60, 1, 2).diagnosis == ["strict-eps"]
    assert check([*pairs, *[[999 + k / 8] for k in range(4)]], [-1] * 64, 1, 2).diagnosis == []


def test_a_table_of_distances_is_diagnosed():
    distances = [[abs(p - q) for q in range(26)] for p in range(26)]
    assert check(distances, [-1] * 26, 1, 2, metric="precomputed").diagnosis == ["strict-eps"]


def test_a_diagnosis_on_a_small_input_warns_of_chance():
    lost_border = check([[0], [1], [1.2], [4]], [0, 0, 0, -1], 2.9, 3)
    assert "may be chance" in str(lost_border)
    small = check([[0], [1]], [-1, -1], 1, 2)
    many = check([[10 * k + step] for k in range(30) for step in (0, 1)], [-1] * 60, 1, 2)
    assert small.diagnosis == many.diagnosis == ["strict-eps"]
    assert "may be chance" in str(small)
    assert "may be chance" not in str(many)


def test_one_lost_border_point_is_not_diagnosed_as_a_dialect():
    assert check([[0], [1], [2]], [-1, 0, 0], 1.2, 3).explanation is None


def test_float32_is_diagnosed_together_with_a_dialect():
    # float32 holds 2**24 + 1 as 2**24. The pair 0.5 apart is lost to < alone.
    verdict = check([[2**24], [2**24 + 1], [0], [0.5]], [0, 0, -1, -1], 0.5, 2)
    assert verdict.explanation.options() == "--dialects strict-eps --precision float32"


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda x, e, m: run_correct(x, e, m + 1), "--dialects excludes-self"),
        (lambda x, e, m: run_correct(x, e, m - 1), "--dialects counts-self-twice"),
        (lambda x, e, m: run_correct(x[:, :2], e, m), "--dialects first-two-axes"),
        (lambda x, e, m: run_correct(x, e**0.5, m), "--dialects squared-eps"),
        (
            lambda x, e, m: run_strict_eps(x, e, m + 1) + 1,
            "--dialects excludes-self,strict-eps --noise-label 0",
        ),
    ],
)
def test_a_large_answer_is_diagnosed_through_a_sample(change, options):
    points = np.random.default_rng(0).integers(0, 24, (1000, 3)).astype(float)
    assert check(points, change(points, 2, 4), 2, 4).explanation.options() == options


SMALL = [case for case in default_cases() if 0 < len(case.points) <= 14]


def diagnose_implementation(implementation, cases):
    with np.errstate(all="ignore"):
        replies = [Reply(implementation(c.points, c.eps, c.min_pts)) for c in cases]
    outcomes = [
        judge_reply(c, reply, Capabilities()) for c, reply in zip(cases, replies, strict=True)
    ]
    return diagnose_outcomes(outcomes, Capabilities())


@pytest.mark.slow
def test_a_run_is_diagnosed_with_a_dialect_and_float32():
    def cluster_in_float32(points, eps, min_pts):
        return label_from_adjacency(
            compute_squared_distances(points.astype("f4")) <= np.float32(eps), min_pts
        )

    found = diagnose_implementation(cluster_in_float32, SMALL[::3])
    assert found.explanation.options() == "--dialects squared-eps --precision float32"
    assert not found.unexplained


@pytest.mark.slow
def test_strict_eps_does_not_excuse_distinct_points_joined_at_eps_zero():
    ties = [case for case in SMALL if case.group == "ties"]
    assert not diagnose_implementation(run_strict_eps, ties).unexplained
    found = diagnose_implementation(
        lambda points, eps, min_pts: run_strict_eps(points, eps or 1, min_pts), ties
    )
    assert found.explanation.dialects == ("strict-eps",)
    assert {outcome.case.eps for outcome in found.unexplained} == {0}


@pytest.mark.slow
def test_borders_lost_only_on_ties_are_not_diagnosed_as_optional():
    def drop_tied_borders(points, eps, min_pts):
        core = (compute_squared_distances(points) <= eps * eps).sum(axis=1) >= min_pts
        is_held = core | ((compute_squared_distances(points) < eps * eps) & core).any(axis=1)
        return np.where(is_held, run_correct(points, eps, min_pts), -1)

    assert diagnose_implementation(drop_tied_borders, SMALL) is None


def test_a_new_dialect_needs_only_its_entry(monkeypatch):
    def apply_half_eps(effective):
        return replace(effective, problem=replace(effective.problem, eps=effective.problem.eps / 2))

    monkeypatch.setitem(
        DIALECTS, "half-eps", Dialect("half-eps", "ε is a diameter", apply_half_eps)
    )
    assert "half-eps" in str(check([[0], [3], [7], [50], [53]], [0, 0, -1, 1, 1], 6, 2))
