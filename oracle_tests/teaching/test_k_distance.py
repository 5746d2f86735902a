from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from dbscan_spec import cluster
from dbscan_spec.inputs import read_problem
from dbscan_spec.teaching import k_distance_figure, k_distances, worked_problem


@pytest.mark.rule("k-distance")
def test_the_worked_points():
    squares = k_distances(worked_problem(0)).distances ** 2
    assert squares == pytest.approx([1, 0.29, 1, 3.7, 16])


@pytest.mark.rule("k-distance", "core")
@given(
    st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=12),
    st.integers(0, 6),
    st.integers(1, 6),
    st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
    st.booleans(),
)
def test_core_exactly_when_the_k_distance_is_at_most_eps(rows, eps, min_pts, metric, weighted):
    # On small whole numbers, a distance that equals ε is exact in floats too.
    rows = np.array(rows)
    weights = rows[:, 2] / 2 if weighted else None
    result = cluster(rows[:, :2], eps, min_pts, metric=metric, weights=weights)
    assert np.array_equal(k_distances(result.problem).distances <= eps, result.kinds == 2)


def test_the_suggestion_finds_blobs_despite_a_far_outlier():
    points, truth = make_blobs(600, centers=[(0, 0), (12, 0), (0, 12)], random_state=0)
    found = k_distances(read_problem([*points, [30, 30], [1e9, 0]], 0, 8))
    assert adjusted_rand_score(truth, found.suggestion.labels[:600]) > 0.85
    assert found.suggestion.labels[600] == -1
    assert k_distance_figure(found).axes[0].get_ylim()[1] < 100


@pytest.mark.rule("doubtful")
def test_the_suggestion_avoids_a_doubtful_pair():
    # The knee is at 1, and the next three-digit number is a distance that occurs.
    points = [[0], [1], [10], [11], [20], [21], [22.01], [30], [33], [40], [41], [50], [51]]
    assert cluster(points, 1.01, 2).doubtful_pairs
    eps = k_distances(read_problem(points, 0, 2)).eps
    assert 1.01 < eps < 1.03
    assert not cluster(points, eps, 2).doubtful_pairs


def test_haversine_is_in_the_unit_of_eps():
    found = k_distances(read_problem([[0, 10], [0, 11]], "0km", 2))
    assert found.distances == pytest.approx(111.195, abs=1e-3)
    assert "Suggested ε = 112km" in str(found)


@pytest.mark.parametrize(
    ("min_pts", "message"),
    [(3, "Suggested ε = 1.01"), (1, "every k-distance is 0"), (6, "none is core at any ε")],
)
def test_the_command(run, min_pts, message):
    assert message in run(f"k-distance --min-pts {min_pts} -o curve.png")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
