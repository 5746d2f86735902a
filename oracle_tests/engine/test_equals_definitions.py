"""Every result of both backends equals that of the literal definitions."""

import os
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dbscan_spec.definitions import exact
from dbscan_spec.inputs.problem import read_new_points
from dbscan_spec.metrics.haversine import EARTH_RADIUS
from oracle_tests.engine.literal import LiteralSearch
from oracle_tests.engine.samples import (
    METRICS,
    generate_accuracy,
    generate_problem,
    generate_relations,
)

#: For a longer run: ENGINE_SEEDS=2000 pytest oracle_tests/engine
SEEDS = int(os.environ.get("ENGINE_SEEDS", 30))


def generate_problems(metric, search_type, shrink_engine, stream_id):
    for seed in range(SEEDS):
        print("seed", seed)
        rng = np.random.default_rng([seed, stream_id, METRICS.index(metric)])
        shrink_engine(rng)
        problem = generate_problem(rng, metric, max_points=8 if metric == "haversine" else 12)
        if metric == "haversine" and seed % 3 == 2:  # Scaling ε too keeps the pairs near it.
            radius = Fraction((1, 1_737_400, 6_378_137, 10**10)[seed % 4])
            eps = exact(float(problem.eps * radius / EARTH_RADIUS))
            problem = replace(problem.with_radius(radius), eps=eps)
        yield rng, problem, search_type(problem), LiteralSearch(problem)


@pytest.mark.slow
@pytest.mark.rule("relations", "doubtful", "clean-tie", "formula", "tolerance", "doubtful-weight")
@pytest.mark.parametrize("metric", METRICS)
def test_neighbour_queries_under_every_relation(metric, search_type, shrink_engine):
    for rng, problem, engine, literal in generate_problems(metric, search_type, shrink_engine, 0):
        n, accuracy = len(problem), generate_accuracy(rng, problem)
        query_labels, labels = rng.integers(-1, 3, (2, n), np.int32).clip(max=n)
        for relation in rng.permutation(generate_relations(rng, problem, accuracy)):
            for query in (
                *(lambda s, r, p=p: s.find_neighbours(r, p) for p in range(min(n, 4))),
                lambda s, r: s.find_core_points(r),
                lambda s, r, labels=labels: s.find_components(r, labels),
                lambda s, r, labels=labels: s.find_components(r, labels.clip(max=0)),
                lambda s, r, query_labels=query_labels, labels=labels: (
                    s.find_lowest_neighbour_labels(r, query_labels > 0, labels)
                ),
                lambda s, r, query_labels=query_labels, labels=labels: s.has_neighbour(
                    r, query_labels, labels, same=True
                ),
                lambda s, r, query_labels=query_labels, labels=labels: s.has_neighbour(
                    r, query_labels, labels, same=False
                ),
            ):
                expected = query(literal, relation)
                assert_array_equal(query(engine, relation), expected, str(relation))
        count, _ = literal.count_doubtful_pairs(accuracy)
        assert engine.count_doubtful_pairs(accuracy) == (count, True)
        assert (engine.count_doubtful_pairs(accuracy, stop_at_first=True) == (0, True)) == (
            count == 0
        )


@pytest.mark.slow
@pytest.mark.rule("predict")
@pytest.mark.parametrize("metric", METRICS)
def test_nearest(metric, search_type, shrink_engine):
    for rng, problem, engine, literal in generate_problems(metric, search_type, shrink_engine, 1):
        if problem.table is None:
            new = problem.points[rng.permutation(len(problem))[:6]]
            if rng.random() < 0.3:
                new = new.astype(np.float64)
            new = read_new_points(new, problem)
        else:
            new = problem.table
        candidates = rng.random(len(problem)) < 0.6
        assert_array_equal(
            engine.find_nearest_points(new, candidates),
            literal.find_nearest_points(new, candidates),
        )


@pytest.mark.slow
@pytest.mark.rule("k-distance")
@pytest.mark.parametrize("metric", METRICS)
def test_k_distances(metric, search_type, shrink_engine):
    for _, problem, engine, literal in generate_problems(metric, search_type, shrink_engine, 2):
        sizes = np.nan_to_num(np.abs(problem.numbers.astype(float)), posinf=0)
        tolerance = {"cosine": 1e-14, "haversine": 1e-7}.get(metric, 1e-14 * sizes.max(initial=0))
        if metric == "squared-euclidean" or (sizes[sizes > 0] < 1e-300).any():
            continue
        assert_allclose(
            engine.compute_k_distances(), literal.compute_k_distances(), rtol=1e-7, atol=tolerance
        )
