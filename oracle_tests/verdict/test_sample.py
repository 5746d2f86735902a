"""Screening on a sample never excludes an ε, or a declaration, under which the answer passes."""

from fractions import Fraction

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from dbscan_spec import check
from dbscan_spec.verdict import StoredAnswer


def classify_eps(verdict, eps):
    return StoredAnswer(verdict.evaluation).classify_eps(Fraction(str(eps)))


def test_an_unreachable_member_and_a_dense_noise_point_exclude_every_eps():
    # 9 needs ε ≥ 7 to reach 2, and from ε = 3 on, 20 and 23 are core.
    points = [[0], [1], [2], [9], [20], [23], *([100 * k] for k in range(1, 200))]
    verdict = check(points, [0] * 4 + [-1] * 201, 1, 2)
    faults = [classify_eps(verdict, eps) for eps in (2, 3, 7)]
    assert faults == [(True, False), (True, True), (False, True)]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("metric", "d"),
    [("euclidean", 2), ("euclidean", 20), ("manhattan", 3), ("chebyshev", 2), ("cosine", 20)],
)
def test_the_eps_that_made_the_labels_is_never_ruled_out(metric, d, dtype):
    rng, failures = np.random.default_rng(d), 0
    for min_pts in (1, 2, 4, 7):
        points = (rng.integers(1, 4 if d > 3 else 25, (120, d)) / 10).astype(dtype)
        weights = rng.integers(0, 9, 120) / 4 if min_pts == 4 else None
        eps = 0.035 if metric == "cosine" else 0.2 if d <= 3 else 0.35
        labels = DBSCAN(eps, min_samples=min_pts, metric=metric).fit_predict(points, None, weights)
        for wrong in (eps / 2, eps * 1.3, eps * 2):
            verdict = check(points, labels, wrong, min_pts, metric=metric, weights=weights)
            failures += not verdict.ok
            assert classify_eps(verdict, eps) == (False, False)
    assert failures >= 6


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda x: DBSCAN(0.02**0.5, min_samples=4).fit_predict(x), "--dialects squared-eps"),
        (lambda x: DBSCAN(0.02, min_samples=4).fit_predict(x.astype("f4")), "--precision float32"),
    ],
)
def test_a_declaration_that_enlarges_neighbourhoods_is_found(change, options):
    points = 3000 + np.random.default_rng(0).random((1500, 2)) * (4 if "eps" in options else 0.7)
    assert check(points, change(points), 0.02, 4).explanation.options() == options


def test_one_wrong_label_on_a_large_grid_gives_no_eps_hint():
    points = np.random.default_rng(0).integers(0, 90, (2500, 2))
    labels = DBSCAN(1, min_samples=3).fit_predict(points)
    assert "passes with ε = 1," in str(check(points, labels, 0.5, 3))
    labels[labels.argmin()] = 0
    assert not check(points, labels, 1, 3).notes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_distances_that_floats_cannot_square_rule_nothing_out(scale):
    points = np.repeat(np.arange(60) * 3 * scale, 2)[:, None]
    assert check(points, [-1] * 120, scale, 2).diagnosis == ["excludes-self"]
    assert check(points, [-1] * 120, scale, 2, dialects="collapses-duplicates").ok
    stray = check(points, [0] + [-1] * 119, scale, 2, dialects="collapses-duplicates")
    assert classify_eps(stray, 2 * scale) == (True, False)


def test_squared_eps_is_squared_once_on_rows_that_are_mostly_zeros():
    # Each row has one 1, in a column of its own, so every squared distance is 2.
    verdict = check(np.eye(200), [0] * 200, 1.5, 2, dialects="squared-eps")
    assert [classify_eps(verdict, eps)[0] for eps in (1.9, 2)] == [True, False]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("ratio", [0.5, 2])
def test_a_wrong_eps_is_found_in_many_dimensions(metric, ratio):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(5, 30))[rng.integers(5, size=600)] + rng.normal(size=(600, 30)) / 4
    eps = 1.4 if metric == "euclidean" else 0.03
    labels = DBSCAN(eps, min_samples=5, metric=metric).fit_predict(points)
    verdict = check(points, labels, eps * ratio, 5, metric=metric)
    assert f"passes with ε = {eps}," in str(verdict)


def test_a_computed_table_that_ends_at_eps_refers_to_parameters():
    points = np.random.default_rng(0).random((700, 2)) + 1
    labels = DBSCAN(0.02, min_samples=4, metric="canberra").fit_predict(points)
    assert "larger ε" in str(check(points, labels, 0.01, 4, metric="canberra"))
