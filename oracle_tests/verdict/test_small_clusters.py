"""``drops-small-clusters`` and ``optional-borders``, against every border assignment."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from dbscan_spec import check
from dbscan_spec.clustering.rules import find_unmatched_points

DROPS = "drops-small-clusters"


def list_cluster_choices(neighbours, min_pts):
    """Return the clusters that each point may join, each identified by its first core point."""
    core = neighbours.sum(axis=1) >= min_pts
    groups = connected_components(neighbours & core & core[:, None])[1]
    first = [groups.tolist().index(group) for group in groups]
    return core, [
        sorted({first[q] for q in np.flatnonzero(row & core)}) or [-1] for row in neighbours
    ]


def enumerate_valid_answers(neighbours, min_pts, dialects):
    core, choices = list_cluster_choices(neighbours, min_pts)
    if "optional-borders" in dialects:
        choices = [c if is_core else {*c, -1} for c, is_core in zip(choices, core, strict=True)]
    min_size = min_pts if DROPS in dialects else 0
    return {
        tuple(label if Counter(labels)[label] >= min_size else -1 for label in labels)
        for labels in product(*choices)
    }


def generate_shared_borders(rng):
    """Return three core points at min_pts 4 or 5, with border points next to one or two."""
    n, min_pts = 9, int(rng.integers(4, 6))
    neighbours = np.eye(n, dtype=bool)
    for p in range(3, n):
        neighbours[p, rng.choice(3, rng.choice([1, 2, 2]), replace=False)] = True
    neighbours[0, 1] = rng.random() < 0.2
    return neighbours | neighbours.T, min_pts


def sample_candidate_answers(neighbours, min_pts, rng, count):
    """Generate answers that keep or drop each cluster, and label border points arbitrarily."""
    core, choices = list_cluster_choices(neighbours, min_pts)
    for _ in range(count):
        kept = {label for label in range(3) if rng.random() < 0.6}
        options = [[label for label in c if label in kept] for c in choices]
        yield tuple(
            int(rng.choice(c)) if c and (is_core or rng.random() < 0.75) else -1
            for c, is_core in zip(options, core, strict=True)
        )


@pytest.mark.slow
@pytest.mark.parametrize("dialects", [DROPS, "optional-borders", f"{DROPS},optional-borders"])
def test_an_answer_passes_exactly_when_some_assignment_gives_it(dialects):
    rng, seen = np.random.default_rng(0), Counter()
    for _ in range(25):
        neighbours, min_pts = generate_shared_borders(rng)
        table = np.where(neighbours, 1.0, 3.0) - np.eye(len(neighbours))
        right = enumerate_valid_answers(neighbours, min_pts, dialects)
        for labels in {
            *sample_candidate_answers(neighbours, min_pts, rng, 12),
            *sorted(right)[:: 1 + len(right) // 3],
        }:
            verdict = check(table, labels, 2, min_pts, metric="precomputed", dialects=dialects)
            assert verdict.status == ("exact" if labels in right else "violates"), (
                neighbours,
                labels,
            )
            assert verdict.ok or verdict.violations
            seen[verdict.ok] += 1
    assert seen[True] > 50
    assert seen[False] > 0


def test_no_decision_of_doubtful_pairs_gives_violates():
    rng = np.random.default_rng(1)
    for _ in range(40):
        neighbours, min_pts = generate_shared_borders(rng)
        doubtful = np.triu(rng.random(neighbours.shape) < 0.15, 1)
        table = np.where(doubtful | doubtful.T, 2.01, np.where(neighbours, 1, 3)) - np.eye(
            len(neighbours)
        )
        right = sorted(enumerate_valid_answers(neighbours, min_pts, DROPS))
        for labels in right[:: 1 + len(right) // 4]:
            options = {"metric": "precomputed", "dialects": DROPS, "tolerance": 0.1}
            assert check(table, labels, 2, min_pts, **options).ok, (table, labels)


def test_matching_reassigns_points_along_an_augmenting_path():
    choices = {0: [1, 2], 1: [2, 3], 2: [1], 3: [1, 3]}
    assert find_unmatched_points(choices, {1: 1, 2: 1, 3: 2}) == []
    assert find_unmatched_points(choices, {1: 1, 2: 1, 3: 1}) == [3]


# Core points at -9 and 9 share the border point at 0.
SHARED = {"points": [[-18], [-12], [-9], [0], [9], [12], [18]], "eps": 9.5, "min_pts": 4}


@pytest.mark.parametrize(
    ("labels", "rule", "expected_text"),
    [
        ([0, 0, 0, 0, 1, 1, 1], "member-reachable", "a cluster of 3 points is noise"),
        ([-1] * 7, "border-attached", "no dropped cluster has room"),
    ],
)
def test_the_message_states_the_requirement_of_the_dialect(labels, rule, expected_text):
    first = check(labels=labels, dialects=DROPS, **SHARED).violations[0]
    assert first.rule == rule
    assert expected_text in first.message


def test_a_cluster_with_enough_core_points_is_never_dropped():
    assert check([[0], [1]], [-1, -1], 2, 2, dialects=DROPS).counts == {"core-clustered": 2}


@pytest.mark.parametrize("flag", [True, False])
def test_a_dropped_core_point_may_be_flagged_or_not(flag):
    core = [False, False, True, False, flag, False, False]
    assert check(labels=[0] * 4 + [-1] * 3, core=core, dialects=DROPS, **SHARED).status == "exact"


def test_drops_small_clusters_rejects_weights():
    with pytest.raises(ValueError, match="needs points without weights"):
        check([[0], [1]], [0, 0], 2, 2, weights=[1, 2], dialects=DROPS)
