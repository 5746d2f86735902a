"""Each slack bounds the error of common formulas, and is not much larger than that error."""

from fractions import Fraction

import numpy as np
import pytest

from dbscan_spec import check
from dbscan_spec.definitions import Space, exact, is_neighbour
from dbscan_spec.floats import Precision, fl
from dbscan_spec.metrics import METRICS
from dbscan_spec.rounding import Accuracy, is_clean_tie, is_doubtful
from oracle_tests.properties.float_formulas import FORMULAS, sum_sequentially

U = Fraction(1, 2**24)

in_each_precision = pytest.mark.parametrize("precision", Precision)


def generate_vector_pair(rng):
    """Return two random vectors, varying their digits, magnitude and separation."""
    d, size = rng.choice([1, 2, 3, 8, 40]), 10.0 ** rng.integers(-2, 7)
    p = size * rng.normal(size=d)
    q = rng.choice([1, 1, -1, 3]) * p + size * 10.0 ** rng.integers(-5, 1) * rng.normal(size=d)
    digits = rng.choice([3, 6, 17])
    return [[float(f"{x:.{digits}g}") for x in point] for point in (p, q)]


def generate_location_pair(rng):
    """Return two random locations, often near a pole, the antimeridian, (0, 0) or antipodal."""
    p = np.array([rng.choice([0, 90, -90, rng.uniform(-90, 90)]), rng.choice([0, 180, 77.7])])
    q = np.array([-p[0], p[1] - 180]) if rng.random() < 0.3 else p
    ends = np.array([p, q]) + 10.0 ** rng.integers(-5, 3) * rng.normal(size=(2, 2))
    ends[:, 0] = ends[:, 0].clip(-90, 90)
    ends[:, 1] = (ends[:, 1] + 180) % 360 - 180
    return ends.round(rng.choice([5, 15])).tolist()


def compute_max_error_ratios(metric, precision, pairs, formulas):
    """Return each formula's largest ratio of error to slack, with ε at the computed distance."""
    rng, rule, worst = np.random.default_rng(0), METRICS[metric], dict.fromkeys(formulas, 0.0)
    for _ in range(pairs):
        pair = (generate_location_pair if metric == "haversine" else generate_vector_pair)(rng)
        p, q = Space.of(pair, 0, 1).coordinates
        true = Fraction(rule.compute_distance(p, q))
        for name, formula in formulas.items():
            computed = Fraction(float(formula(*np.array(pair, str(precision)))))
            if error := abs(computed - true):
                eps = fl(max(computed, Fraction(0)), precision)
                worst[name] = max(
                    worst[name], float(error / rule.compute_slack(p, q, eps, precision))
                )
    return worst


@pytest.mark.slow
@pytest.mark.rule("doubtful", "manhattan", "chebyshev", "cosine", "haversine")
@in_each_precision
@pytest.mark.parametrize("metric", FORMULAS)
def test_no_formula_errs_by_more_than_the_slack(metric, precision):
    worst = compute_max_error_ratios(metric, precision, 50, FORMULAS[metric])
    assert {name: share for name, share in worst.items() if share > 1} == {}
    # A slack far wider than any error would hide real bugs.
    assert max(worst.values()) > 0.05


@pytest.mark.rule("doubtful", "manhattan", "chebyshev", "cosine", "haversine")
@pytest.mark.parametrize(
    ("metric", "pair", "eps", "slack"),
    [
        # float32 holds 2²⁴ + 1 with an err of 1, and the other numbers exactly.
        *[
            (metric, [[0, 2**24 + 1], [2**24 + 1, 2**24 + 1]], 5, 1 + 6 * U * 5)
            for metric in ("euclidean", "manhattan", "chebyshev")
        ],
        ("cosine", [[2**24 + 1, 0], [1, 1]], 1, Fraction(2, 2**24 + 1) + 12 * U),
        ("haversine", [[1, -2], [3, 4]], 10**7, 111_196 * 40 * U + 32 * U * 10**7),
    ],
)
def test_the_slack_is_the_one_that_the_rule_states(metric, pair, eps, slack):
    space = Space.of(pair, eps, 1)
    assert METRICS[metric].compute_slack(*space.coordinates, space.eps, Precision.FLOAT32) == slack


@pytest.mark.rule("doubtful", "formula")
@in_each_precision
def test_comparing_squares_errs_only_on_doubtful_pairs(precision):
    rng, wrong = np.random.default_rng(1), 0
    for pair in (generate_vector_pair(rng) for _ in range(80)):
        p, q = np.array(pair, str(precision))
        squared = sum_sequentially((p - q) ** 2)
        for eps in (np.sqrt(squared), np.nextafter(np.sqrt(squared), 0)):
            space = Space.of(pair, eps, 1)
            if (squared <= eps * eps) != is_neighbour(space, 0, 1):
                wrong += 1
                assert is_doubtful(space, 0, 1, Accuracy(precision))
    assert wrong > 20


@pytest.mark.rule("doubtful")
def test_cancellation_is_not_covered():
    expanded = {"expanded": lambda p, q: np.sqrt(abs(p @ p + q @ q - 2 * (p @ q)))}
    assert compute_max_error_ratios("euclidean", Precision.FLOAT64, 50, expanded)["expanded"] > 100


@pytest.mark.rule("clean-tie")
@in_each_precision
def test_no_plain_formula_rounds_on_a_clean_tie(precision):
    rng, clean = np.random.default_rng(2), 0
    for _ in range(150):
        # These two legs and this hypotenuse are integers for any m and n.
        m, n = rng.integers(1, 2 ** rng.integers(1, 15), 2, endpoint=True).tolist()
        step, start = 2.0 ** rng.integers(-3, 4), rng.integers(-1000, 1000, 2)
        pair = np.array([start, np.add(start, [m * m - n * n, 2 * m * n])]) * step
        eps = (m * m + n * n) * step
        if is_clean_tie(Space.of(pair.tolist(), float(eps), 1), 0, 1, precision):
            clean += 1
            p, q = pair.astype(str(precision))
            squared = sum_sequentially((p - q) ** 2)
            assert Fraction(float(squared)) == exact(float(eps)) ** 2
            assert np.sqrt(squared) == eps
    assert 30 < clean < 150


@pytest.mark.rule("precomputed", "doubtful")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("entry", [0.1, 0.3, 0.5, 16777217.0])
def test_comparing_a_stored_entry_passes_in_any_precision(entry, dtype):
    matrix = np.array([[0, entry], [entry, 0]], dtype)
    for eps in (entry, float(matrix[0, 1]), *np.nextafter(entry, [0, np.inf]).tolist()):
        for compared_in in {dtype, np.float64}:
            label = 0 if compared_in(matrix[0, 1]) <= compared_in(eps) else -1
            assert check(matrix, [label] * 2, eps, 2, metric="precomputed").ok


@pytest.mark.rule("doubtful-weight")
@in_each_precision
@pytest.mark.parametrize(("count", "weight"), [(10, 0.1), (10, 0.3), (20, 0.35), (25, 0.04)])
def test_no_summation_order_of_weights_causes_a_violation(count, weight, precision):
    weights, min_pts = np.full(count, weight, str(precision)), round(count * weight)
    arguments = {"points": [[0]] * count, "eps": 1, "weights": weights}
    for total in (sum_sequentially(weights), weights.sum(), count * weights[0]):
        labels = [0 if total >= min_pts else -1] * count
        assert check(labels=labels, min_pts=min_pts, **arguments).status != "violates"
    assert check(labels=[0] * count, min_pts=min_pts + 1, **arguments).status == "violates"


@pytest.mark.rule("doubtful-weight")
def test_float32_weights_widen_the_slack_of_sums_but_not_of_distances():
    weights = np.array([1.5, 0.49999997], np.float32)
    assert weights.sum() == 2
    assert check([[0.0], [0.0]], [0, 0], 1, 2, weights=weights).status == "rounding"
    assert check([[1.7e9], [1.7e9 + 10]], [0, 0], 1, 2, weights=weights).status == "violates"
