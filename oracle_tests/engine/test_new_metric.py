"""A minimal embedding gives correct results, even if its axes are not interchangeable."""

import pytest

from dbscan_spec import cluster
from dbscan_spec.engine.embeddings import EMBEDDINGS, Embedding
from dbscan_spec.engine.params import L1_NORM
from dbscan_spec.metrics import METRICS, Manhattan


class WeightedManhattan(Manhattan):
    def measure(self, p, q):
        return super().measure(p, q) + abs(p[0] - q[0])


class WeightedEmbedding(Embedding):
    norm = L1_NORM

    def __init__(self, metric, values, eps):
        super().__init__(metric, values, eps)
        self.coordinates = values.floats.copy()
        self.coordinates[:, 0] *= 2

    def to_length(self, distance):
        return distance

    def to_distances(self, lengths):
        return lengths

    def bound_length_error(self, distance):
        return 1e-12

    def compute_max_slack(self, precision, eps_error):
        return 1e-5


@pytest.mark.parametrize("zeros", [2, 20])
def test_axes_are_not_assumed_interchangeable(monkeypatch, zeros):
    monkeypatch.setitem(METRICS, "manhattan", WeightedManhattan())
    monkeypatch.setitem(EMBEDDINGS, "manhattan", WeightedEmbedding)
    # From the origin, the second point is 0.3 + 1e-16 away, and the third 0.3 - 1e-16.
    more, less = 0.1000000000000001, 0.0999999999999999
    points = [[x, y, *[0] * zeros] for x, y in ((0, 0), (more, less), (less, more))]
    assert list(cluster(points, 0.3, 3, metric="manhattan").kinds) == [1, 1, 2]
