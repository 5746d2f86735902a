"""Neighbours that an answer labels noise do not count towards making a point core."""

from itertools import product

import numpy as np
import pytest

from dbscan_spec import check
from dbscan_spec.strategies import Example
from oracle_tests.properties.graph_dbscan import (
    compute_core_flags,
    enumerate_labellings,
    run_dbscan_on_graph,
)
from oracle_tests.properties.test_verdicts import CachedChecker

pytestmark = pytest.mark.rule("relations")
PAIR = {"points": [[0.1], [0.4]], "eps": 0.3, "min_pts": 2}


@pytest.mark.parametrize(
    ("labels", "options", "rule"),
    [
        ([0, -1], {}, "member-reachable"),
        ([0, -1], {"tolerance": 0.1}, "member-reachable"),
        ([0, -1], {"weights": [1.5, 0.5]}, "member-reachable"),
        ([0, -1], {"core": [True, False]}, "core-flags"),
        ([2, 0], {"answers": "kinds"}, "core-flags"),
    ],
)
def test_half_a_doubtful_pair_is_no_cluster(labels, options, rule):
    verdict = check(labels=labels, **PAIR, **options)
    assert verdict.status == "violates"
    witness = verdict.violations[0]
    assert witness.rule == rule
    assert "at most 1 neighbour" in witness.message
    assert "without point 1, labelled noise" in witness.message
    assert "is not" not in witness.message  # In exact arithmetic, the point is core.


def test_a_doubtful_sum_needs_its_terms_clustered():
    tenths = {"points": [[0]] * 10, "eps": 1, "min_pts": 1, "weights": [0.1] * 10}
    verdict = check(labels=[0] * 9 + [-1], **tenths)
    assert "9 neighbours that count for 0.9 without point 9" in verdict.violations[0].message


def test_no_borders_allows_a_core_point_to_have_noise_neighbours():
    line = {"points": [[0.1], [0.4], [0.7]], "labels": [-1, 0, -1], "eps": 0.3, "min_pts": 3}
    assert check(**line, dialects="no-borders").status == "exact"
    assert check(**line).status == "violates"
    assert check(**line).diagnosis == ["no-borders"]
    assert check(labels=[0, -1], **PAIR, dialects="no-borders").status == "undecided"


def test_a_witness_names_the_neighbour_that_cannot_be_core():
    verdict = check([[0.1], [0.4], [0.7]], [0, 0, -1], 0.3, 3)
    assert verdict.violations[0].points == (0,)
    assert "rules out point 1 (at most 2 neighbours without point 2" in str(verdict.violations[0])


def test_a_witness_names_the_link_that_cannot_be_core():
    points = [[0, 0], [0, 0], [0, 0], [0.1, 0], [0.4, 0], [0.7, 0], *[[0.8, 0]] * 3, [0.4, 0.3]]
    verdict = check(points, [0] * 9 + [-1], 0.3, 4)
    assert verdict.counts == {"cluster-connected": 1}
    assert "rules out point 4 (at most 3 neighbours without point 9" in str(verdict.violations[0])


def test_noise_neighbours_are_excluded_on_a_large_input():
    points = [[start + x] for start in range(600) for x in (0.1, 0.4)]
    labels = np.repeat(np.arange(600), 2)
    labels[1] = -1
    assert check(points, labels, 0.3, 2, tolerance=1e-6).counts == {"member-reachable": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "example",
    [
        Example([[0.1], [0.4], [0.7], [1.0]], 0.3, 2),
        Example([[0.1], [0.4], [0.7], [1.0]], 0.3, 3),
        Example([[0.1], [0.2], [0.4], [0.5]], 0.3, 3),
        Example([[0.1], [0.1], [0.4], [0.7]], 0.3, 4),
        Example([[0.1], [0.2], [0.4], [0.7]], 0.3, 1, weights=[0.7, 0.2, 0.1, 0.9]),
        Example([[0.1], [0.4], [0.7], [1.0]], 0.3, 2, weights=[2, 0, 1.1, 0.9]),
    ],
)
def test_no_directed_decision_of_doubtful_pairs_gives_violates(example):
    checker, answers = CachedChecker(example), set()
    assert checker.doubtful
    for decisions in product(product((False, True), repeat=2), repeat=len(checker.doubtful)):
        near = checker.apply_decisions(decisions)
        for number, step in product((np.float64, lambda w: round(w * 10) / 10 + 1e-9), (1, -1)):
            core = compute_core_flags(near, example, number)
            labels, _ = run_dbscan_on_graph(near[::step, ::step], example, core[::step])
            answers.add((tuple(labels[::step]), tuple(core)))
    for labels, core in answers:
        kinds = np.add(np.array(labels) != -1, core, dtype=int)
        assert checker.compute_verdict(labels).status != "violates"
        assert checker.compute_verdict(labels, core).status != "violates"
        assert checker.compute_verdict(kinds, answers="kinds").status != "violates"
    assert any(
        checker.compute_verdict(labels).status == "violates" for labels in enumerate_labellings(4)
    )
