"""Each metric's unit ball and scikit-learn aliases agree with its distance."""

from fractions import Fraction

import pytest
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

from dbscan_spec.metrics import METRICS

P, Q = (Fraction(1), Fraction(-2)), (Fraction(4), Fraction(2))


def select_metrics_with(attribute):
    names = [name for name, metric in METRICS.items() if getattr(metric, attribute)]
    return pytest.mark.parametrize("metric", [METRICS[name] for name in names], ids=names)


@select_metrics_with("unit_ball")
def test_the_drawn_neighbourhood_lies_at_distance_one(metric):
    corners = metric.unit_ball
    for (x, y), (next_x, next_y) in zip(corners, (*corners[1:], corners[0]), strict=True):
        for point in ((x, y), ((x + next_x) / 2, (y + next_y) / 2)):
            distance = metric.compute_distance((Fraction(0),) * 2, tuple(map(Fraction, point)))
            assert float(distance) == pytest.approx(1, abs=1e-3)


@select_metrics_with("aliases")
def test_scikit_learn_means_the_same_by_each_alias(metric):
    for alias in metric.aliases:
        # Some aliases are known only to its trees, which it uses from four points.
        search = NearestNeighbors(n_neighbors=1, metric=alias).fit([Q] * 4)
        actual = search.kneighbors([P])[0].item()
        assert float(metric.compute_distance(P, Q)) == pytest.approx(actual)


@select_metrics_with("minkowski_p")
def test_scikit_learn_means_the_same_by_each_minkowski_p(metric):
    actual = pairwise_distances([P], [Q], metric="minkowski", p=metric.minkowski_p).item()
    assert float(metric.compute_distance(P, Q)) == pytest.approx(actual)
