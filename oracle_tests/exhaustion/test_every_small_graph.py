"""Proof by exhaustion. docs/proofs.md says what it proves, and ``tox -e exhaust`` goes further."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from scipy import sparse

from dbscan_spec import check
from dbscan_spec.clustering.rules import iter_violated_rules
from dbscan_spec.definitions import (
    NOISE,
    broken_rules,
    canonical_labels,
    clusters,
    is_cluster,
    is_core,
    is_noise,
    neighbourhood,
    noise,
    queue_labels,
    reachable_from,
)
from dbscan_spec.rounding import Neighbours
from oracle_tests.exhaustion.graphs import (
    SIZES,
    create_space,
    enumerate_labelled_graphs,
    enumerate_labellings,
    enumerate_nonisomorphic_graphs,
    iter_subsets,
    select_graphs,
)

every_size = pytest.mark.parametrize(("n", "min_pts"), SIZES)


def test_no_graph_or_labelling_is_left_out():
    # 2 to the number of pairs; the graphs up to isomorphism (OEIS A000088); the Bell numbers.
    assert [len(set(enumerate_labelled_graphs(n))) for n in range(1, 6)] == [1, 2, 8, 64, 1024]
    assert [len(enumerate_nonisomorphic_graphs(n)) for n in range(1, 6)] == [1, 2, 4, 11, 34]
    assert [len(set(enumerate_labellings(n))) for n in range(1, 7)] == [2, 5, 15, 52, 203, 877]
    path = create_space(3, ((0, 2), (1, 2)), 1)
    assert [neighbourhood(path, p) for p in path.points] == [{0, 2}, {1, 2}, {0, 1, 2}]


@pytest.mark.rule("cluster", "cluster-lemmas", "noise")
@every_size
def test_the_lemmas_find_the_clusters_and_noise_is_the_rest(n, min_pts):
    for pairs in select_graphs(n):
        space = create_space(n, pairs, min_pts)
        defined = [
            set(members) for members in iter_subsets(space.points) if is_cluster(space, members)
        ]
        for p in space.points:
            if is_core(space, p):
                assert [c for c in defined if p in c] == [reachable_from(space, p)], pairs
        assert sorted(map(sorted, clusters(space))) == sorted(map(sorted, defined)), pairs
        assert noise(space) == {p for p in space.points if is_noise(space, p)}, pairs


@pytest.mark.slow
@pytest.mark.rule("queue-algorithm", "canonical-labels")
@every_size
def test_the_queue_algorithm_is_correct_in_every_order(n, min_pts):
    for pairs in enumerate_labelled_graphs(n):
        space = create_space(n, pairs, min_pts)
        labels = queue_labels(space)
        assert broken_rules(space, labels) == [], pairs
        assert labels == canonical_labels(space), pairs


def iter_valid_labellings(space):
    """Yield one labelling for each assignment of the shared border points to their clusters."""
    found = clusters(space)
    choices = [[k for k, c in enumerate(found) if p in c] or [NOISE] for p in space.points]
    for labels in product(*choices):
        order = list(dict.fromkeys(k for k in labels if k != NOISE))
        yield tuple(NOISE if k == NOISE else order.index(k) for k in labels)


def concatenate_trials(n, trials):
    """Return the disjoint union of ``trials``, as one sparse matrix and one labelling."""
    starts = n * np.arange(len(trials))
    ends = np.array([pair for pairs, _ in trials for pair in pairs], int).reshape(-1, 2)
    ends += np.repeat(starts, [len(pairs) for pairs, _ in trials])[:, None]
    upper_triangle = sparse.csr_array(
        (np.ones(len(ends)), tuple(ends.T)), shape=(n * len(trials),) * 2
    )
    labels = np.array([labels for _, labels in trials])
    return upper_triangle + upper_triangle.T, np.where(
        labels == NOISE, NOISE, labels + starts[:, None]
    ).ravel()


def assert_each_trial_violates(rules, n, min_pts, trials):
    matrix, labels = concatenate_trials(n, trials)
    verdict = check(matrix, labels, 1.5, min_pts, metric="precomputed")
    assert verdict.status == ("violates" if rules else "exact")
    assert set(verdict.counts) == set(rules)
    # check() applies the rules twice: exactly to pass labels, and leniently to prove a violation.
    evaluation = verdict.evaluation
    for context in (
        evaluation.create_context(Neighbours.EXACT, Neighbours.EXACT),
        evaluation.lenient_context,
    ):
        at_fault = dict(iter_violated_rules(context))
        assert set(at_fault) == set(rules)
        for rule, points in at_fault.items():
            is_detected = points.reshape(-1, n).any(axis=1)
            assert is_detected.all(), f"{rule} is missed in {trials[is_detected.argmin()]}"


@pytest.mark.slow
@pytest.mark.rule(
    "core-clustered", "cluster-maximal", "cluster-connected", "border-attached", "member-reachable"
)
@every_size
def test_the_literal_and_fast_rules_pass_the_clusters_and_nothing_else(n, min_pts):
    # Group trials by violated rules, so that check() takes the same code paths as for one trial.
    trials_by_rules = defaultdict(list)
    for pairs in select_graphs(n):
        space = create_space(n, pairs, min_pts)
        valid = set(iter_valid_labellings(space))
        for labels in enumerate_labellings(n):
            rules = tuple(broken_rules(space, labels))
            assert (not rules) == (labels in valid), (pairs, labels)
            trials_by_rules[rules].append((pairs, labels))
    for rules, trials in trials_by_rules.items():
        assert_each_trial_violates(rules, n, min_pts, trials)
