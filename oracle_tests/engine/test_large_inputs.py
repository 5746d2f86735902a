"""End-to-end calls, mostly on inputs that are too large for the literal definitions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

from dbscan_spec import cluster, rounding
from dbscan_spec.clustering import compute_canonical_labels
from dbscan_spec.engine import parallel
from dbscan_spec.engine.pair_list import pair_index
from dbscan_spec.engine.pair_list.leaves import LeafPartition
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Labelling, read_problem
from dbscan_spec.rounding import Accuracy, Formula, Relation
from dbscan_spec.verdict import Verdict
from dbscan_spec.verdict.dialects import apply_dialects
from dbscan_spec.verdict.evaluation import Evaluation
from oracle_tests.engine.literal import LiteralSearch
from oracle_tests.engine.samples import (
    METRICS,
    generate_accuracy,
    generate_problem,
    generate_relations,
    pick,
)
from oracle_tests.tools.benchmarks.extremes import generate_degenerate_inputs
from oracle_tests.tools.benchmarks.workloads import (
    fit_workload,
    sample_clustered,
    sample_integer_grid,
)


@pytest.mark.slow
@pytest.mark.rule("status")
def test_verdicts_equal_those_of_the_definitions(search_type, shrink_engine):
    statuses = set()
    for seed in range(80):
        rng = np.random.default_rng(seed)
        shrink_engine(rng)
        problem = generate_problem(rng, pick(rng, METRICS[:5]), max_points=10)
        accuracy, literal = generate_accuracy(rng, problem), LiteralSearch(problem)
        labels, _ = compute_canonical_labels(
            literal, pick(rng, generate_relations(rng, problem, accuracy))
        )
        if len(labels) and rng.random() < 0.4:
            labels[rng.integers(len(labels))] = rng.integers(-1, 2)
        reports = []
        for search in (literal, search_type(problem)):
            evaluation = Evaluation(apply_dialects(problem), Labelling(labels), accuracy, search)
            verdict = Verdict(evaluation.status, evaluation)
            reports.append((verdict.status, verdict.violations, verdict.formula, verdict.differing))
        assert reports[0] == reports[1]
        statuses.add(verdict.status)
    assert statuses >= {"exact", "rounding", "violates"}


@pytest.mark.slow
@pytest.mark.rule("canonical-labels")
@pytest.mark.parametrize(
    ("metric", "n", "d"),
    [
        ("euclidean", 40_000, 2),
        ("euclidean", 8000, 8),
        ("euclidean", 2500, 64),
        ("cosine", 2500, 64),
        ("manhattan", 2000, 40),
        ("chebyshev", 15_000, 3),
    ],
)
def test_labels_equal_scikit_learn(metric, n, d, search_type):
    rng = np.random.default_rng(d)
    workload = fit_workload(rng, "", "", sample_clustered(rng, n, d), metric=metric)
    labels, core = compute_canonical_labels(
        search_type(read_problem(workload.points, **workload.arguments))
    )
    reference = DBSCAN(workload.eps, min_samples=workload.min_pts, metric=metric).fit(
        workload.points
    )
    assert set(1 * core + (labels >= 0)) == {0, 1, 2}
    assert_array_equal(labels, reference.labels_)
    assert_array_equal(np.flatnonzero(core), reference.core_sample_indices_)


@pytest.mark.rule("predict", "k-distance")
def test_nearest_and_k_distances_equal_scikit_learn(search_type):
    rng = np.random.default_rng(0)
    points, new = rng.uniform(0, 100, (2, 20_000, 2))
    search, reference = search_type(read_problem(points, 0.4, 6)), NearestNeighbors().fit(points)
    distances, nearest = reference.kneighbors(new, 1)
    expected = np.where(distances <= 0.4, nearest, -1).ravel()
    assert_array_equal(search.find_nearest_points(new, np.ones(len(points), bool)), expected)
    assert search.compute_k_distances() == pytest.approx(reference.kneighbors(points, 6)[0][:, -1])


def test_uncached_pairs_are_recomputed(monkeypatch):
    points = np.random.default_rng(0).normal(size=(4100, 20))
    expected = DBSCAN(4, min_samples=20).fit_predict(points)
    monkeypatch.setattr(pair_index, "MAX_CACHED_PAIRS", 30_000)
    assert_array_equal(cluster(points, 4, 20).labels, expected)


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("d", [2, 20])
def test_dense_points_equal_scikit_learn(d, weighted):
    """Three dense clusters with duplicate points, whose pairs are stored as bitmaps."""
    rng = np.random.default_rng(d)
    points = rng.normal(size=(2000, d)) + 5 * rng.integers(3, size=(2000, 1))
    points = points[rng.integers(2000, size=3000)]
    weights = rng.integers(4, size=3000) / 2 if weighted else None
    eps = fit_workload(rng, "", "", points, 400).eps
    result = cluster(points, eps, 400, weights=weights)
    reference = DBSCAN(eps, min_samples=400).fit(points, sample_weight=weights)
    assert len(result.sizes) == 3
    assert_array_equal(result.labels, reference.labels_)
    assert_array_equal(np.flatnonzero(result.kinds == 2), reference.core_sample_indices_)


@pytest.mark.slow
def test_results_are_independent_of_thread_count(search_type, monkeypatch):
    cells = sample_integer_grid(np.random.default_rng(0), 100_000, 2)
    relation = Relation(Formula("root", Precision.FLOAT64))
    results = []
    for threads in (1, 7):
        monkeypatch.setattr(parallel, "get_thread_count", lambda threads=threads: threads)
        search = search_type(read_problem(cells * 0.1, 0.1, 3))
        labels = [
            compute_canonical_labels(search, each)[0].tolist() for each in (Relation(), relation)
        ]
        results.append((labels, search.count_doubtful_pairs(Accuracy())))
    assert results[0] == results[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", [lambda x: x / 10, lambda x: x * 0.1, lambda x: (x / 10 + 1e5).astype(np.float32)]
)
def test_ties_are_decided_without_the_definitions(form, search_type, monkeypatch):
    calls, are_related = [], rounding.are_related
    monkeypatch.setattr(rounding, "are_related", lambda *a: calls.append(a) or are_related(*a))
    rng = np.random.default_rng(0)
    problem = read_problem(form(sample_integer_grid(rng, 20_000, 2)), 0.5, 30)
    search = search_type(problem)
    for relation in generate_relations(rng, problem, Accuracy(problem.precision)):
        assert compute_canonical_labels(search, relation)[1].any()
    assert len(calls) < 200


DEGENERATE_CLUSTER_SIZES = {
    "identical points": [200_000],
    "identical points, ε = 0": [200_000],
    "two piles, exactly ε apart": [200_000],
    "two discs, just over ε apart": [100_000, 100_000],
    "one chain": [200_000],
    "every pair within ε": [200_000],
}


def test_an_eps_that_spans_the_points_lists_no_pairs(monkeypatch):
    monkeypatch.delattr(LeafPartition, "compute_lower_bounds")
    points = np.random.default_rng(0).random((20_000, 2))
    assert cluster(points, 1.5, 20_000).sizes == [20_000]
    assert cluster(points, 1.5, 20_001).sizes == []


@pytest.mark.slow
def test_worst_case_inputs_take_subquadratic_time():
    """Quadratic work on these would take hours."""
    inputs = {
        name: rest for name, *rest in generate_degenerate_inputs(np.random.default_rng(0), 200_000)
    }
    for name, sizes in DEGENERATE_CLUSTER_SIZES.items():
        assert cluster(*inputs[name], 3).sizes == sizes, name
    points, eps = inputs["one outlier at 1e300"]
    assert_array_equal(cluster(points, eps, 3).labels, [*cluster(points[:-1], eps, 3).labels, -1])
