"""The engine equals the definitions when an input is scaled by any power of two."""

import os
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dbscan_spec import check
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import read_problem
from dbscan_spec.verdict import DIALECTS, apply_dialects
from oracle_tests.engine.literal import LiteralSearch
from oracle_tests.engine.samples import generate_accuracy, generate_relations, pick

#: ENGINE_SCALE_STEP=1 tries every power.
STEP = int(os.environ.get("ENGINE_SCALE_STEP", 23))
# Near 1 a power of two has a short decimal, so exact ties are most frequent there.
POWERS = sorted({*range(-1074, 1015, 4 * STEP - 3), *range(-70, 70, STEP // 3 + 1), 1014})
METRICS = "euclidean", "manhattan", "chebyshev", "cosine", "precomputed"


def scale_values(numbers, power, form):
    exact = np.asarray(numbers, object) * Fraction(2) ** power
    fits_float32 = -149 <= power <= 110
    return exact if form is Fraction else np.asarray(exact, form if fits_float32 else float)


def generate_scaled_problem(rng, metric, power):
    """Return points that are 5 apart, along an axis or as a 3-4-5 triangle, times 2**power."""
    cells = rng.choice([0, 0, 3, 4, 5, 8], (7, 3)) * [1, 1, rng.integers(2)]
    cells += pick(rng, (0, 0, -4, 97))
    form = pick(rng, (float, np.float32, Fraction))
    eps = pick(rng, (0.2, 0.04, 1)) if metric == "cosine" else scale_values([5], power, form)[0]
    if metric == "precomputed":
        cells = np.abs(cells[:, None] - cells).sum(axis=2)
    return read_problem(scale_values(cells, power, form), eps, pick(rng, (2, 3)), metric=metric)


@pytest.mark.slow
@pytest.mark.rule("relations", "clean-tie")
@pytest.mark.parametrize("metric", METRICS)
def test_every_relation_and_dialect(metric, search_type, shrink_engine):
    for index, power in enumerate(POWERS):
        rng = np.random.default_rng([power + 1074, METRICS.index(metric)])
        shrink_engine(rng)
        problem = generate_scaled_problem(rng, metric, power)
        supported = [name for name, dialect in DIALECTS.items() if dialect.supports(problem)]
        for dialects in ([], [supported[index % len(supported)]]):
            interpreted = apply_dialects(problem, dialects)
            engine, literal = search_type(interpreted.problem), LiteralSearch(interpreted.problem)
            accuracy = generate_accuracy(rng, interpreted.problem)
            if power < -149:  # Under float32 such an input is rejected.
                accuracy = replace(accuracy, precision=Precision.FLOAT64)
            context = f"2^{power}, {dialects}, {accuracy}"
            for relation in generate_relations(rng, interpreted.problem, accuracy):
                for p in range(len(problem)):
                    expected = literal.find_neighbours(relation, p)
                    assert_array_equal(engine.find_neighbours(relation, p), expected, context)
                assert_array_equal(
                    engine.find_core_points(relation), literal.find_core_points(relation), context
                )
            assert engine.count_doubtful_pairs(accuracy) == literal.count_doubtful_pairs(
                accuracy
            ), context


@pytest.mark.rule("clean-tie")
@pytest.mark.parametrize("h", [2.0**-20, 2.0**47, Fraction(1, 2**30)])
@pytest.mark.parametrize("far_points", [0, 600])
def test_a_missed_clean_tie_is_a_violation_at_any_scale(h, far_points):
    points = [[0, 0], [3 * h, 4 * h], *([16 * h * k, 0] for k in range(1, far_points + 1))]
    assert check(points, [-1] * len(points), 5 * h, 2).status == "violates"
