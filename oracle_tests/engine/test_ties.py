"""Data with many ties matches the definitions, without evaluating them on every pair."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dbscan_spec import check, cluster, rounding
from dbscan_spec.engine.pair_list import ListSearch
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import read_problem
from dbscan_spec.metrics import METRICS
from dbscan_spec.rounding import Accuracy
from oracle_tests.engine.literal import LiteralSearch
from oracle_tests.engine.samples import generate_accuracy, generate_relations, pick


def normalise_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1)


def generate_word_counts(rng, n, words):
    """Return word counts of short texts and one long one, with Zipf-like frequencies."""
    counts = rng.poisson(1.5 / np.arange(1, words + 1) ** 1.2, (n, words))
    counts[rng.integers(n)] = rng.integers(1, 3, words)
    return counts


def generate_gps_fixes(rng, n):
    return rng.normal([52.5, 13.4], 0.004, (n, 2)).round(4)


TIED = {
    "0/1 words": (lambda rng: normalise_rows(rng.random((1000, 100)) < 0.03), 0.5, "cosine"),
    "float32 words": (
        lambda rng: normalise_rows(rng.random((1000, 30)) < 0.2).astype(np.float32),
        0.5,
        "cosine",
    ),
    "word counts": (lambda rng: normalise_rows(generate_word_counts(rng, 600, 200)), 0.5, "cosine"),
    "0/1 features": (lambda rng: 1 * (rng.random((1000, 40)) < 0.1), 2, "euclidean"),
    "scaled ratings": (lambda rng: rng.integers(7, size=(1500, 5)) / 6, 0.5, "manhattan"),
    "scaled pixels": (lambda rng: rng.integers(40, size=(3000, 3)) / 255, 3 / 255, "euclidean"),
    "GPS as a plane": (lambda rng: generate_gps_fixes(rng, 3000), 0.0005, "euclidean"),
    "GPS": (lambda rng: generate_gps_fixes(rng, 3000), "50m", "haversine"),
    "repeated rows": (
        lambda rng: rng.normal(size=(20, 16))[rng.integers(20, size=1000)],
        0,
        "cosine",
    ),
}


@pytest.mark.parametrize("name", TIED)
def test_exact_distance_computations_are_rare(name, monkeypatch):
    make, eps, metric = TIED[name]
    rng, metric_class, measured = np.random.default_rng(0), type(METRICS[metric]), []
    measure = metric_class.measure
    monkeypatch.setattr(metric_class, "measure", lambda *pair: measured.append(1) or measure(*pair))
    points = make(rng)
    result = cluster(points, eps, 5, metric=metric)
    assert check(points, result.labels, eps, 5, metric=metric).status == "exact"
    assert result.doubtful_pairs.complete
    result.predict(make(rng))
    assert len(measured) < len(points) / 5


@pytest.mark.parametrize("step", [lambda x: x / 10, lambda x: x * 0.1])
def test_tolerance_ending_on_a_grid_distance_rarely_calls_the_definitions(step, monkeypatch):
    calls, are_related = [], rounding.are_related
    monkeypatch.setattr(rounding, "are_related", lambda *a: calls.append(a) or are_related(*a))
    points = step(np.random.default_rng(0).integers(50, size=(1200, 2)))
    verdict = check(points, cluster(points, 0.23, 8).labels, 0.2, 8, tolerance=0.5)
    assert (verdict.status, verdict.formula) == ("rounding", None)
    assert len(calls) < 100


@pytest.mark.slow
@pytest.mark.rule("relations", "predict")
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "chebyshev"])
def test_sparse_rows_equal_the_definitions(metric, shrink_engine):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        shrink_engine(rng)
        counts = generate_word_counts(rng, 14, pick(rng, (10, 20)))
        points = (normalise_rows(counts), normalise_rows(counts > 0), counts / 3, counts)[seed % 4]
        problem = read_problem(points[:9], 0.5 if metric == "cosine" else 1, 3, metric=metric)
        engine, literal = ListSearch(problem), LiteralSearch(problem)
        accuracy, labels = generate_accuracy(rng, problem), rng.integers(2, size=9, dtype=np.int32)
        for relation in generate_relations(rng, problem, accuracy):
            assert_array_equal(
                engine.find_core_points(relation), literal.find_core_points(relation)
            )
            expected = literal.find_components(relation, labels)
            assert_array_equal(engine.find_components(relation, labels), expected)
        assert engine.count_doubtful_pairs(accuracy) == literal.count_doubtful_pairs(accuracy)
        candidates = np.ones(9, bool)
        assert_array_equal(
            engine.find_nearest_points(points[9:], candidates),
            literal.find_nearest_points(points[9:], candidates),
        )


@pytest.mark.rule("doubtful", "relations")
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pairs_at_each_fraction_of_the_slack_equal_the_definitions(metric, dtype):
    """The distances from the first point range over ε ± 1.5 times the slack."""
    fractions, u, d = np.array([0, 0.3, 0.8, 0.97, 1.03, 1.2, 1.5]), 2.0**-24, 12
    fractions, points = np.concatenate([fractions, -fractions[1:]]), np.zeros((14, d))
    if metric == "cosine":
        cosines = 0.5 + fractions * (2 * d + 8) * u
        points[0, 0], points[1:, 0], points[1:, 1] = 1, cosines, np.sqrt(1 - cosines**2)
    else:
        points[1:, 0] = 0.5 + fractions * (d + 4) * u * 0.5
    problem = read_problem(points.astype(dtype), 0.5, 3, metric=metric)
    engine, literal = ListSearch(problem), LiteralSearch(problem)
    accuracy = Accuracy(Precision.FLOAT32)
    assert 0 < literal.count_doubtful_pairs(accuracy)[0] < 13
    assert engine.count_doubtful_pairs(accuracy) == literal.count_doubtful_pairs(accuracy)
    for relation in generate_relations(np.random.default_rng(0), problem, accuracy):
        assert_array_equal(
            engine.find_neighbours(relation, 0), literal.find_neighbours(relation, 0)
        )


@pytest.mark.rule("doubtful", "haversine")
@pytest.mark.parametrize("corner", [(52.5, 13.4), (-33.9, -70.6), (0, 0)])
def test_float32_locations_equal_the_definitions(corner):
    """Away from (0, 0), the slack is metres wide."""
    points = np.random.default_rng(0).normal(corner, 1e-4, (14, 2)).astype(np.float32)
    problem = read_problem(points, "15m", 6, angles="degrees")
    engine, literal = ListSearch(problem), LiteralSearch(problem)
    assert engine.count_doubtful_pairs(problem.accuracy) == literal.count_doubtful_pairs(
        problem.accuracy
    )
    for relation in generate_relations(np.random.default_rng(0), problem, problem.accuracy):
        for p in range(14):
            assert_array_equal(
                engine.find_neighbours(relation, p), literal.find_neighbours(relation, p)
            )


@pytest.mark.rule("cosine")
def test_normalised_words_are_neighbours_by_their_counts():
    """Texts of a and b words that share c are within 0.5 when 4c² ≥ ab."""
    words = 1 * (np.random.default_rng(1).random((800, 60)) < 0.05)
    shared, sizes = words @ words.T, words.sum(axis=1)
    are_near = (4 * shared**2 >= np.outer(sizes, sizes)) & (shared > 0)
    result = cluster(normalise_rows(words), 0.5, 12, metric="cosine")
    assert_array_equal(result.kinds == 2, are_near.sum(axis=1) >= 12)
