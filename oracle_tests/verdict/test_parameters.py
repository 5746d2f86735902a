"""``parameters``, ``eps_range`` and ``sweep``, against a brute-force search over all distances."""

import math
import pickle
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from dbscan_spec import check, cluster, definitions, parameters, sweep
from dbscan_spec.definitions.labellings import is_too_large, is_too_small
from dbscan_spec.inputs import read_problem

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "haversine", "precomputed", "canberra"]


def generate_example(seed):
    """Return points with ties and duplicates, and each ε at which two become neighbours."""
    random, metric = np.random.default_rng(seed), METRICS[seed % len(METRICS)]
    n = int(random.integers(1, 5 if metric == "haversine" else 7))
    points = random.integers(0, 6, (n, 2)) / random.choice([1, 10])
    options = {"metric": metric, "angles": "degrees" if metric == "haversine" else None}
    if metric == "precomputed":
        points = np.triu(random.choice([0, 0.1, 1, 2, 3, 5, np.inf], (n, n)), 1)
        points += points.T
    if seed % 3 == 0:
        options["weights"] = random.choice([0, 0.5, 1, 2], n)
    problem = read_problem(points, "0m" if metric == "haversine" else 0, 1, **options)
    distances = {problem.compute_distance(p, q) for p, q in combinations(range(n), 2)} - {math.inf}
    just_above = (Fraction(d) * (1 + Fraction(1, 10**40)) for d in distances)
    return random, points, options, problem.space, sorted({Fraction(0), *just_above})


def find_valid_interval(radii, holds):
    """Return the first valid radius and the next invalid one; assert that the run is contiguous."""
    at = [k for k, radius in enumerate(radii) if holds(radius)]
    if not at:
        return None
    assert at == list(range(at[0], at[-1] + 1))
    return pytest.approx((float(radii[at[0]]), float([*radii, math.inf][at[-1] + 1])), rel=1e-14)


@pytest.mark.slow
@pytest.mark.rule("parameter-range")
@pytest.mark.parametrize("seed", range(42))
def test_parameters_match_brute_force(seed):
    random, points, options, space, radii = generate_example(seed)
    made = replace(space, eps=random.choice(radii), min_pts=int(random.integers(1, 4)))
    labels = definitions.canonical_labels(made)
    if seed % 4 == 0:
        labels[0] = int(random.integers(-1, 2))
    expected = {}
    for m in range(1, int(sum(options.get("weights", [len(points)]))) + 2):

        def is_valid(eps, m=m):
            at = replace(space, eps=eps, min_pts=m)
            valid = not definitions.broken_rules(at, labels)
            assert valid != (is_too_small(at, labels) or is_too_large(at, labels))
            return valid

        expected |= (
            {m: found} if (found := find_valid_interval(radii, is_valid)) is not None else {}
        )
    found = parameters(points, labels, **options)
    assert {fit.min_pts: (fit.low, fit.high) for fit in found} == expected
    for fit in found:
        assert check(points, labels, fit.low, fit.min_pts, **options).status == "exact"
    assert ("valid result of DBSCAN with:" in str(found)) == bool(expected)


@pytest.mark.slow
@pytest.mark.rule("parameter-range")
@pytest.mark.parametrize("seed", range(14))
def test_too_small_and_too_large_are_monotone(seed):
    random, points, _, space, radii = generate_example(seed)
    labels = random.integers(-1, 2, len(points)).tolist()
    spaces = [[replace(space, eps=eps, min_pts=m) for eps in radii] for m in (3, 2, 1)]
    for test, direction in ((is_too_small, -1), (is_too_large, 1)):
        table = direction * np.array([[test(at, labels) for at in row] for row in spaces], int)
        assert (np.diff(table, axis=0) >= 0).all()
        assert (np.diff(table, axis=1) >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 128))
def test_eps_range_and_sweep_match_brute_force(seed):
    random, points, options, space, radii = generate_example(seed)
    m = int(random.integers(1, 5))
    spaces = {eps: replace(space, eps=eps, min_pts=m) for eps in radii}
    results = {
        eps: (definitions.canonical_labels(at), definitions.point_kinds(at))
        for eps, at in spaces.items()
    }
    roots = [e for k, e in enumerate(radii) if not k or results[e] != results[radii[k - 1]]]
    rows = sweep(points, m, **options)
    assert [row.eps for row in rows] == pytest.approx(list(map(float, roots)), rel=1e-14)
    for row, eps in zip(rows, roots, strict=True):
        labels, kinds = results[eps]
        counts = max(labels) + 1, *map(kinds.count, (2, 1, 0))
        assert (row.clusters, row.core, row.border, row.noise) == counts
        low, high = cluster(points, row.eps, m, **options).eps_range
        assert (low, high) == find_valid_interval(
            radii, lambda other, eps=eps: results[other] == results[eps]
        )
        assert low == row.eps


def test_a_shared_border_that_changes_cluster_ends_the_range_but_stays_valid():
    points = [[0], [0], [0], [4], [16], [26], [30], [30], [30]]
    weights = [2, 2, 2, 2, 0, 2, 2, 2, 2]
    result = cluster(points, 10, 8, weights=weights)
    assert result.eps_range == (10, 12)
    (fit,) = parameters(points, result.labels, 8, weights=weights)
    assert (fit.low, fit.high) == (10, 14)


def test_irrational_endpoints_round_up_to_the_next_float():
    points = [[0, 0], [2, 3], [6, 4]]
    found = cluster(points, 4, 2).eps_range
    assert str(found) == "√13 (0 to 1) ≤ ε < √17 (1 to 2)"
    for end, square in zip(found, (13, 17), strict=True):
        assert Fraction(str(math.nextafter(end, 0))) ** 2 < square < Fraction(str(end)) ** 2
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_a_range_that_contains_no_float_has_exact_endpoints():
    points = [[0, 0], [1, 1e-20], [2, 3e-20]]
    (fit,) = parameters(points, [0, 0, -1], 2)
    assert fit.low < fit.high
    assert cluster(points, fit.low, 2).labels.tolist() == [0, 0, -1]
    assert cluster([[0], [Fraction(1, 3)]], Fraction(1, 3), 2).eps_range == (
        Fraction(1, 3),
        math.inf,
    )


def test_ranges_keep_the_unit_of_eps():
    points = [[50, 10], [50.01, 10], [50.04, 10]]
    low, high = cluster(points, "2km", 2).eps_range
    assert (low, high) == pytest.approx((1.111951, 3.335852))
    assert cluster(points, low, 2).labels.tolist() == [0, 0, -1]
    assert cluster(points, high, 2).labels.tolist() == [0, 0, 0]


def test_all_noise_fits_every_large_min_pts():
    found = parameters([[0], [0], [3]], ["x"] * 3, noise_label="x")
    assert [(f.min_pts, f.low, f.high, f.and_above) for f in found] == [
        (3, 0, 3, False),
        (4, 0, math.inf, True),
    ]
    assert [fit.min_pts for fit in parameters([], [])] == [1]


def test_when_nothing_fits_two_witnesses_contradict_each_other():
    found = parameters([[0], [5], [20], [21]], [0, 0, -1, -1], 2, names="ABCD")
    assert found == []
    assert "at least 5 (A to B)" in str(found)
    assert "below 1 (C to D)" in str(found)
    assert found.status == "violates"


def test_labels_valid_only_up_to_rounding_are_reported_as_such():
    points = [[0.1], [0.2], [0.3], [0.4]]
    found = parameters(points, [0, 0, 0, -1])  # In floats, 0.4 − 0.3 > 0.1.
    assert found == []
    assert found.status == "rounding"
    assert "ε = 0.1 and min_pts = 2" in str(found)


@pytest.mark.slow
@pytest.mark.parametrize("min_pts", [None, 2])
@pytest.mark.parametrize(
    ("points", "labels", "eps", "options"),
    [
        # Floats are 2 apart here, so the two ends of the conflict are far from each other.
        (2**53 + np.array([0, 3, 100, 101], object), [0, 0, -1, -1], 2, {}),
        (2**24 + np.array([0.0, 3, 100, 101]), [0, 0, -1, -1], 2, {"precision": "float32"}),
        # In floats, 0.6 + 0.7 + 0.7 < 2.
        (np.array([0, 0, 0, 9, 9]), [-1, -1, -1, 0, 0], 1, {"weights": [0.6, 0.7, 0.7, 1, 1]}),
    ],
)
def test_parameters_reports_no_violation_where_check_reports_none(
    points, labels, eps, options, min_pts
):
    points = points.reshape(-1, 1)
    assert check(points, labels, eps, 2, **options).status in ("rounding", "undecided")
    found = parameters(points, labels, min_pts, **options)
    assert found == []
    assert found.status in ("rounding", "undecided")


@pytest.mark.parametrize(
    ("points", "labels"), [([0, 1, 2, 3], [0, 0, 1, 1]), ([0.1, 0.4], [0, -1]), ([5, 5], [0, 1])]
)
def test_equal_endpoints_give_violates_unless_rounding_separates_them(points, labels):
    assert parameters(np.reshape(points, (-1, 1)), labels).status == "violates"


def test_a_large_input_without_noise_reports_the_min_pts_limit():
    points = np.repeat([[0], [1], [50]], 400, axis=0)
    labels = [0] * 800 + [1] * 400
    found = parameters(points, labels)
    assert [fit.min_pts for fit in found] == [*range(1, 101)]
    assert found.tried_up_to == 100
    assert "above 100 is tried only if given" in str(found)
    assert [(fit.low, fit.high) for fit in parameters(points, labels, 400)] == [(1, 49)]
    assert parameters(points, [0, 1] * 600).status == "undecided"
    assert parameters(points, [0, 1] * 600, 400).status == "violates"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_is_found_on_a_large_input_without_min_pts(dtype):
    points = (np.random.default_rng(0).integers(0, 90, (2500, 2)) / 10).astype(dtype)
    labels = DBSCAN(0.2, min_samples=6).fit_predict(points)
    found = parameters(points, labels)
    assert found.status == check(points, labels, 0.2, 6).status
    assert found.status == "rounding" or dtype is np.float32


@pytest.mark.slow
@pytest.mark.parametrize("min_pts", [1, 2, 6])
def test_endpoints_on_a_large_input_agree_with_scikit_learn(min_pts):
    points = np.random.default_rng(min_pts).normal(size=(1500, 2))
    labels = DBSCAN(0.12, min_samples=min_pts).fit_predict(points)
    (fit,) = parameters(points, labels)
    assert fit.min_pts == min_pts
    assert fit.low <= 0.12 < fit.high
    ends = math.nextafter(fit.low, 0), fit.low, math.nextafter(fit.high, 0), fit.high
    is_exact = [check(points, labels, eps, min_pts).status == "exact" for eps in ends]
    assert is_exact == [False, True, True, False]


@pytest.mark.parametrize(
    ("labels", "eps", "expected_text"),
    [
        ([0, 0, 1, 1], 2.5, "valid for 5 (0 to 1) ≤ ε < 15 (1 to 2), which is 2 to 6 times"),
        ([-1, -1, 0, 0], 10, "valid for 1 (2 to 3) ≤ ε < 5 (0 to 1), which is 0.1 to 0.5 times"),
        ([0, 0, 0, 0], 14.9997, "at least 1.00002 times"),
        ([0, 0, 0, 0], 3, "at least 5 times"),
        ([0, 0, 0, 0], 0, "valid for 15 (1 to 2) ≤ ε < ∞."),
    ],
)
def test_a_failed_check_gives_the_ratio_to_an_eps_that_fits(labels, eps, expected_text):
    assert expected_text in str(check([[0], [5], [20], [21]], labels, eps, 2))


@pytest.mark.parametrize("eps", [0.5, 3, 6])
def test_a_failed_check_offers_no_eps_if_none_fits(eps):
    assert "valid" not in str(check([[0], [5], [20], [21]], [0, 0, -1, -1], eps, 2))


def test_radians_for_kilometres_show_as_the_radius_of_the_earth():
    points = [[50, 10], [50, 10 + 1e-5], [50 + np.degrees(0.5), 10 + 1e-5]]
    assert "at least 6371 times" in str(check(points, [0, 0, 0], "0.5km", 2))


@pytest.mark.slow
def test_a_large_failed_check_tries_likely_values_or_refers_to_parameters():
    points = np.random.default_rng(0).random((4000, 2))
    labels = DBSCAN(0.02, min_samples=5).fit_predict(points)
    assert "ε = 0.02, which is 2 times" in str(check(points, labels, 0.01, 5))
    assert "ε = 0.02, which is 0.5 times" in str(check(points, labels, 0.04, 5))
    nearly_valid = check(points, labels, 0.02005, 5)
    assert 0 < sum(nearly_valid.counts.values()) < 30
    assert "passes with ε = 0.02," in str(nearly_valid)
    assert "larger ε" in str(check(points, 0 * labels + 1, 1e-5, 5, metric="manhattan"))
    assert parameters(points, 0 * labels, 5, metric="manhattan")[0].low > 1e-5
    labels[labels.argmax()] = -1
    assert "ε" not in "".join(check(points, labels, 0.02, 5).notes())


@pytest.mark.parametrize(
    ("points", "labels", "options"),
    [
        ([0.1, 0.2, 0.3, 0.4], [0, 0, 0, -1], {}),  # Only rounding gives these.
        ([0, 0.1, 0.2, 0.33, 9], [0, 0, 0, -1, -1], {"dialects": "excludes-self"}),
        ([0, 0.1, 0.2, 0.33, 9], [2, 2, 2, 0, 0], {"answers": "kinds"}),
    ],
)
def test_the_ratio_is_given_under_rounding_dialects_and_kinds(points, labels, options):
    verdict = check(np.reshape(points, (-1, 1)), labels, 0.05, 2, **options)
    assert "ε = 0.1, which is 2 times" in str(verdict)


def test_a_sweep_marks_intervals_with_a_stable_cluster_count():
    found = sweep([[0], [1], [5], [7], [20], [26]], 2)
    counts = [(row.eps, row.clusters) for row in found]
    assert counts == [(0, 0), (1, 1), (2, 2), (4, 1), (6, 2), (13, 1)]
    assert found[4].text == "6 (4 to 5)"  # Points 1 and 3 are as far apart, but change nothing.
    assert found.stable_stretches == [(1, 2), (2, 4), (4, 6), (6, 13), (13, math.inf)]
    assert [row.stable for row in sweep([[0], [4], [20], [25]], 2)] == [False, False, True, True]


def test_a_large_sweep_states_its_grid_and_agrees_with_scikit_learn():
    points = np.random.default_rng(0).random((300, 2))
    found = sweep(points, 4)
    assert "a grid of 30 values" in str(found)
    for row in found[::6]:
        labels = DBSCAN(row.eps, min_samples=4).fit_predict(points)
        assert (row.clusters, row.noise) == (labels.max() + 1, (labels < 0).sum())


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_points_may_be_farther_apart_than_any_eps(metric):
    largest = 1.7976931348623157e308  # Its negative is a common fill value.
    points = [[0, 0], [0, 1], [0, 2], [-largest, 3], [largest, 5], [1e308, -1e308]]
    assert "violates" in str(check(points, [0] * 6, 1, 3, metric=metric))
    assert "violates" in str(check(points, [0] * 6, 1e308, 3, metric=metric))
    assert cluster(points, 1, 3, metric=metric).eps_range == (1, 2)
    far = [[-largest], [-largest], [largest]]
    assert cluster(far, 1, 2, metric=metric).eps_range == (0, np.inf)
    assert parameters(far, [0, 0, 0], 2, metric=metric) == []
    assert [row.clusters for row in sweep(far, 2, metric=metric)] == [1]
