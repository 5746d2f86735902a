"""Each metric in floating point, against hand calculation and NumPy's own float32."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from dbscan_spec.definitions import Space, exact
from dbscan_spec.floats import Precision
from dbscan_spec.metrics import METRICS, Precomputed, SquaredEuclidean
from dbscan_spec.rounding import (
    Formula,
    decide_by_formula,
)

F32, F64 = Precision.FLOAT32, Precision.FLOAT64
U = Fraction(1, 2**24)
# float32 holds these odd numbers with an error of exactly 1.
ODD, ODDER = 2**24 + 1, 2**24 + 5
ALL_METRICS = {**METRICS, "squared": SquaredEuclidean()}


def create_vector(*numbers):
    return tuple(map(exact, numbers))


def create_table_metric(entry):
    return Precomputed(lambda row, column: entry if (row, column) == (1, 0) else Fraction(77))


@pytest.mark.rule("doubtful")
@pytest.mark.parametrize(
    ("name", "p", "q", "eps", "slack"),
    [
        # The middle axis is equal, so it adds nothing.
        ("euclidean", (ODD, ODD, 0), (ODDER, ODD, ODD), ODD, 3 + 1 + 7 * U * ODD),
        ("manhattan", (0,), (1,), 2, 5 * U * 2),
        ("chebyshev", (0, 0), (0, 0), 2, 6 * U * 2),
        ("squared", (ODD, 0), (ODDER, ODD), ODD, 2 * (4 + ODD) * 3 + 9 + 1 + 6 * U * ODD),
        (
            "cosine",
            (ODD, -ODDER, 1),
            (1, 0, ODD),
            ODD,
            2 * (Fraction(2, ODDER) + Fraction(1, ODD)) + 1 + 14 * U,
        ),
        ("haversine", (1, -2), (3, ODD), 10**7, 111_196 * (1 + 4 * U * (6 + ODD)) + 32 * U * 10**7),
        ("haversine", (0, 0), (0, 0), 2**25 + 1, 1 + 16 * U * (2**25 + 1) * 2**12),
    ],
)
def test_slack(name, p, q, eps, slack):
    assert (
        ALL_METRICS[name].compute_slack(create_vector(*p), create_vector(*q), exact(eps), F32)
        == slack
    )


@pytest.mark.rule("precomputed")
def test_a_table_rounds_only_its_entry_and_eps():
    p, q = create_vector(1), create_vector(0)
    assert create_table_metric(exact(ODD)).compute_slack(p, q, exact(ODDER), F32) == 2
    assert create_table_metric(math.inf).compute_slack(p, q, exact(ODD), F32) == 1
    assert create_table_metric(exact(0.3)).is_exact_in_floats(p, q, exact(0.3), F64)
    assert not create_table_metric(exact(0.3)).is_exact_in_floats(p, q, exact(0.3), F32)
    assert not create_table_metric(exact(np.float32(0.3))).is_exact_in_floats(p, q, exact(0.3), F32)
    assert create_table_metric(exact(0)).is_exact_in_floats(p, q, exact(0), F32)
    rounded = Formula("plain", F32).rounded
    assert create_table_metric(exact(ODD)).evaluate_in_floats(
        "plain", [1.0], [0.0], 5, rounded
    ) == (2**24, 5)
    assert create_table_metric(math.inf).evaluate_in_floats("plain", [1.0], [0.0], 5, rounded) == (
        math.inf,
        5,
    )
    assert create_table_metric(math.inf).compute_distance(p, q) == Decimal("Infinity")
    assert create_table_metric(exact(0.3)).compute_distance(p, q) == Decimal("0.3")


def sum_sequentially(terms):
    return np.add.accumulate(terms)[-1]


def compute_great_circle_distance(p, q):
    def apply_in_float32(function, x):
        return np.float32(function(float(x)))

    (lat_p, lon_p), (lat_q, lon_q) = (
        [apply_in_float32(math.radians, x) for x in v] for v in (p, q)
    )
    north, east = (
        apply_in_float32(math.sin, (lat_p - lat_q) / 2),
        apply_in_float32(math.sin, (lon_p - lon_q) / 2),
    )
    haversine = north * north + apply_in_float32(math.cos, lat_p) * apply_in_float32(
        math.cos, lat_q
    ) * (east * east)
    return 2 * np.float32(6371008.8) * apply_in_float32(math.asin, np.sqrt(haversine))


NUMPY_FORMULAS = {
    ("euclidean", "squared"): lambda p, q, e: (sum_sequentially((p - q) ** 2), e * e),
    ("euclidean", "root"): lambda p, q, e: (np.sqrt(sum_sequentially((p - q) ** 2)), e),
    ("squared", "plain"): lambda p, q, e: (sum_sequentially((p - q) ** 2), e),
    ("manhattan", "plain"): lambda p, q, e: (sum_sequentially(abs(p - q)), e),
    ("chebyshev", "plain"): lambda p, q, e: (max(abs(p - q)), e),
    ("haversine", "plain"): lambda p, q, e: (compute_great_circle_distance(p, q), e),
    ("cosine", "plain"): lambda p, q, e: (
        1
        - sum_sequentially(p * q)
        / (np.sqrt(sum_sequentially(p * p)) * np.sqrt(sum_sequentially(q * q))),
        e,
    ),
}


@pytest.mark.rule("formula")
@pytest.mark.parametrize(("name", "form"), NUMPY_FORMULAS)
def test_formulas_round_each_step_as_float32_does(name, form):
    rng, rounded = np.random.default_rng(5), Formula(form, F32).rounded
    for _ in range(40):
        p, q = rng.uniform(-80, 80, (2, 2 if name == "haversine" else 5)).astype(np.float32)
        eps = np.float32(rng.random())
        actual = ALL_METRICS[name].evaluate_in_floats(
            form, p.tolist(), q.tolist(), float(eps), rounded
        )
        assert actual == tuple(map(float, NUMPY_FORMULAS[name, form](p, q, eps)))


@pytest.mark.rule("formula")
def test_formulas_handle_extreme_values():
    plain = Formula("plain", F32)
    tiny = Space.of([[1e-30], [1e-30]], 1, 1, METRICS["cosine"])
    assert not decide_by_formula(tiny, 0, 1, plain, strict=False)
    # Rounded upwards at each step, the haversine of these antipodes is more than 1.
    far, _ = METRICS["haversine"].evaluate_in_floats(
        "plain", [40, 0], [-40, 180], 0, lambda x: math.ceil(x * 2**20) / 2**20
    )
    assert far == pytest.approx(20_015_114, rel=1e-5)
