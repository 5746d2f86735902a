"""``check`` on every possible labelling, compared with independently computed validity."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbscan_spec import check
from dbscan_spec.definitions import is_neighbour
from dbscan_spec.inputs import read_accuracy, read_labelling, read_problem
from dbscan_spec.rounding import is_doubtful
from dbscan_spec.strategies import Example, examples
from dbscan_spec.verdict import Verdict, apply_dialects
from dbscan_spec.verdict.evaluation import Evaluation
from oracle_tests.engine.literal import LiteralSearch
from oracle_tests.hypothesis_profiles import scale_examples
from oracle_tests.properties.graph_dbscan import (
    compute_core_flags,
    enumerate_labellings,
    enumerate_valid_labellings,
    run_dbscan_on_graph,
)


class CachedChecker:
    """``check`` for one input, caching the neighbour search across thousands of labellings."""

    def __init__(self, example, tolerance=0):
        self.problem = read_problem(**example.arguments)
        self.accuracy = read_accuracy(self.problem, tolerance=tolerance)
        self.search, self.dialect_problem = (
            LiteralSearch(self.problem),
            apply_dialects(self.problem),
        )
        space = self.problem.space
        self.near = np.array(
            [[is_neighbour(space, p, q) for q in space.points] for p in space.points]
        )
        pairs = combinations(space.points, 2)
        self.doubtful = [(p, q) for p, q in pairs if is_doubtful(space, p, q, self.accuracy)]

    def compute_verdict(self, labels, core=None, answers="labels"):
        answer = read_labelling(labels, core, answers=answers)
        evaluation = Evaluation(self.dialect_problem, answer, self.accuracy, self.search)
        return Verdict(evaluation.status, evaluation)

    def select_exact(self, candidates, **options):
        """Return the ``candidates`` that are exact, and assert that all others violate."""
        statuses = {
            candidate: self.compute_verdict(candidate, **options).status for candidate in candidates
        }
        assert set(statuses.values()) <= {"exact", "violates"}
        return {candidate for candidate, status in statuses.items() if status == "exact"}

    def apply_decisions(self, decisions):
        """Return the adjacency matrix with ``decisions`` applied to the doubtful pairs."""
        near = self.near.copy()
        for (p, q), decision in zip(self.doubtful, decisions, strict=True):
            near[p, q], near[q, p] = decision
        return near


def create_graph_example(edges, min_pts, weights=None):
    """Create an example on points a, b, c, ..., with ``edges`` such as ``"ab bc"``."""
    letters = sorted(set(edges) - {" "})
    rows = [
        [0 if p == q else 1 if p + q in edges or q + p in edges else 9 for q in letters]
        for p in letters
    ]
    return Example(rows, 2, min_pts, "precomputed", weights)


#: Every graph on four points, up to isomorphism.
GRAPHS = ["a b c d", "ab c d", "ac bd", "ab bc d", "ab bc ac d", "ac cd db", "ad bd cd"]
GRAPHS += ["ab bc cd da", "ab bc ac cd", "ab bc cd da ac", "ab bc cd da ac bd"]
#: Each has a border point with a choice of clusters.
SHARED_BORDER_EXAMPLES = [
    create_graph_example("ac ad ae bc bd be", 4),
    create_graph_example("ab bc cd de", 4, [2, 1, 1, 1, 2]),
    Example([[0, 0, 3], [4, 0, 0], [-4, 0, 0], [0, 4, 0], [0, 0, -3]], 5, 4),
]
INPUTS = [
    create_graph_example(shape, min_pts) for shape in GRAPHS for min_pts in (2, 3, 4)
] + SHARED_BORDER_EXAMPLES
# min_pts = 1 differs from 2 only for an isolated point.
INPUTS += [create_graph_example(shape, 1) for shape in GRAPHS if shape.endswith(" d")]
#: The examples with the most varied kinds.
MIXED = [create_graph_example(shape, 3) for shape in GRAPHS[3:9]] + SHARED_BORDER_EXAMPLES


def test_the_enumerations_are_complete():
    # Noise is one more block, so these are the Bell numbers of n + 1.
    assert [len(set(enumerate_labellings(n))) for n in range(6)] == [1, 2, 5, 15, 52, 203]
    near = [CachedChecker(example).near for example in SHARED_BORDER_EXAMPLES]
    valid = map(
        enumerate_valid_labellings, near, map(compute_core_flags, near, SHARED_BORDER_EXAMPLES)
    )
    assert list(map(len, valid)) == [8, 2, 8]


@pytest.mark.slow
@pytest.mark.rule("core-clustered", "cluster-maximal", "cluster-connected")
@pytest.mark.rule("border-attached", "member-reachable", "status")
@pytest.mark.parametrize("example", INPUTS)
def test_of_all_labellings_exactly_the_valid_ones_pass(example):
    checker = CachedChecker(example)
    core, labellings = (
        compute_core_flags(checker.near, example),
        enumerate_labellings(len(example.rows)),
    )
    valid = enumerate_valid_labellings(checker.near, core)
    assert checker.select_exact(labellings) == valid
    if example in MIXED:
        assert checker.select_exact(labellings, core=core) == valid


@pytest.mark.rule("core-flags")
@pytest.mark.parametrize("example", INPUTS)
def test_of_all_core_flags_only_the_true_ones_pass(example):
    checker = CachedChecker(example)
    for flags in product((False, True), repeat=len(example.rows)):
        # Derive the labels from the flags, so that the two are consistent.
        labels, _ = run_dbscan_on_graph(checker.near, example, flags)
        broken = checker.compute_verdict(labels, flags).counts
        assert ("core-flags" in broken) == bool(broken)
        assert bool(broken) == (list(flags) != compute_core_flags(checker.near, example))


@pytest.mark.rule("kinds-alone")
@pytest.mark.parametrize("example", MIXED)
def test_of_all_kinds_only_the_true_ones_pass(example):
    checker = CachedChecker(example)
    labels, core = run_dbscan_on_graph(checker.near, example)
    kinds = tuple(2 if core[p] else int(label != -1) for p, label in enumerate(labels))
    assert checker.select_exact(product(range(3), repeat=len(kinds)), answers="kinds") == {kinds}


@pytest.mark.rule("one-label-each", "core-flags")
@pytest.mark.parametrize("length", [0, 2, 4])
def test_a_wrong_length_is_a_violation(length):
    noise = {"points": [[0], [5], [10]], "eps": 1, "min_pts": 2}
    assert check(labels=[-1] * length, **noise).counts == {"one-label-each": 1}
    assert check(labels=[-1] * 3, core=[False] * length, **noise).counts == {"core-flags": 1}


@pytest.mark.slow
@pytest.mark.rule("relations", "status", "tolerance")
@pytest.mark.parametrize("tolerance", [0, 0.25])
@settings(max_examples=scale_examples(18))
@given(examples(max_points=4, doubtful=True).filter(lambda example: len(example.rows) > 2))
def test_passing_and_violating_verdicts_are_sound(tolerance, example):
    checker = CachedChecker(example, tolerance)
    exact = enumerate_valid_labellings(checker.near, compute_core_flags(checker.near, example))
    possible = set()
    for decisions in product([(False, False), (True, True)], repeat=len(checker.doubtful)):
        near = checker.apply_decisions(decisions)
        possible |= enumerate_valid_labellings(near, compute_core_flags(near, example))
    for labels in enumerate_labellings(len(example.rows)):
        verdict = checker.compute_verdict(labels)
        assert (verdict.status == "exact") == (labels in exact)
        if verdict.status == "violates":
            assert labels not in possible
            assert verdict.violations
        elif tolerance:
            assert verdict.ok
        elif verdict.ok:
            assert labels in possible


@pytest.mark.slow
@pytest.mark.rule("relations", "doubtful", "doubtful-weight", "queue-algorithm")
@settings(max_examples=scale_examples(35))
@given(
    examples(max_points=9, doubtful=True) | examples(max_points=9, doubtful=True, weighted=True),
    st.randoms(use_true_random=True),
)
def test_the_queue_algorithm_never_violates_however_doubtful_pairs_are_decided(example, random):
    checker = CachedChecker(example)
    # A tree can find q near p and yet not find p near q, so each direction is decided by itself.
    choices, count = list(product((False, True), repeat=2)), len(checker.doubtful)
    decision_lists = product(choices, repeat=count)
    if count > 2:
        decision_lists = [[choice] * count for choice in choices]
        decision_lists += [random.choices(choices, k=count) for _ in range(12)]
    for decisions in decision_lists:
        near = checker.apply_decisions(decisions)
        labels, core = run_dbscan_on_graph(
            near, example, compute_core_flags(near, example, np.float64)
        )
        kinds = np.add(np.array(labels) != -1, core, dtype=int)
        assert checker.compute_verdict(labels).status != "violates"
        assert checker.compute_verdict(labels, core).status != "violates"
        assert checker.compute_verdict(kinds, answers="kinds").status != "violates"


@pytest.mark.rule("status", "cluster-connected")
def test_labels_that_no_formula_produces_are_undecided_or_violate():
    line = {"points": [[0], [0.1], [0.2]], "eps": 0.1, "min_pts": 1}
    # Both adjacent pairs are doubtful, although both plain formulas make them neighbours.
    assert check(labels=[0, 0, 1], **line).status == "undecided"
    assert check(labels=[0, 0, 1], tolerance=1e-9, **line).status == "rounding"
    # The endpoints cannot share a cluster without the middle point.
    assert check(labels=[0, 1, 0], **line).counts == {"cluster-connected": 1}
