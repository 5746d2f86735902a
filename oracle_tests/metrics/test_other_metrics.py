"""scikit-learn's other metrics, and functions."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster as sklearn
from sklearn.metrics import DistanceMetric

from dbscan_spec import DBSCAN, check, cluster, compare
from dbscan_spec.metrics.precomputed import BOOLEAN_METRIC_NAMES, COMPUTED_METRIC_PARAMS

pytestmark = pytest.mark.rule("other-metrics")
LINE = np.arange(60.0).reshape(-1, 1)


def compute_scaled_distance(p, q, scale=1):
    return abs(p[0] - q[0]) * scale


@pytest.mark.parametrize(("n", "d"), [(40, 12), (150, 12), (150, 20)])
@pytest.mark.parametrize("name", COMPUTED_METRIC_PARAMS)
def test_each_name_equals_scikit_learn_on_the_whole_matrix(name, n, d):
    points = np.random.default_rng(n + d).normal(2, size=(n + 10, d))
    if name in (*BOOLEAN_METRIC_NAMES, "hamming"):
        points = points > 2
    fitted, new = points[:n], points[n:]
    params = {"p": 3} if name == "minkowski" else {}
    fixed = {
        "seuclidean": {"V": np.var(fitted, axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(fitted.T))},
    }.get(name, params)
    every = cdist(points, fitted, name.replace("sokalmichener", "rogerstanimoto"), **fixed)
    if name == "braycurtis":
        every = DistanceMetric.get_metric(name).pairwise(points, fitted)
    np.fill_diagonal(every, 0)
    eps = 1e-3 + np.median(np.sort(every[:n])[:, 2])
    expected = sklearn.DBSCAN(eps, min_samples=3, metric="precomputed").fit(every[:n])
    model = DBSCAN(eps, min_samples=3, metric=name, metric_params=params).fit(fitted)
    assert model.labels_.tolist() == expected.labels_.tolist()
    assert model.core_sample_indices_.tolist() == expected.core_sample_indices_.tolist()
    to_cores = every[n:, expected.core_sample_indices_]
    assert ((model.predict(new) >= 0) == (to_cores.min(axis=1) <= eps)).all()


@pytest.mark.slow
@pytest.mark.parametrize("n", [40, 200])
@pytest.mark.parametrize(
    ("name", "eps", "params"),
    [
        ("braycurtis", 0.27, None),
        ("correlation", 0.02, {"w": [1, 2, 3, 0.5]}),
    ],
)
def test_signs_and_weights_are_handled_as_in_scikit_learn(name, eps, params, n):
    points = np.random.default_rng(0).normal(size=(n, 4))
    if name == "braycurtis":
        points[:3] = 0
    options = {"min_samples": 3, "metric": name, "metric_params": params, "algorithm": "brute"}
    expected = sklearn.DBSCAN(eps, **options).fit_predict(points).tolist()
    assert len(set(expected)) > 1
    assert DBSCAN(eps, **options).fit_predict(points).tolist() == expected


@pytest.mark.parametrize("offset", [0, 1e4, 1e9, 1e200])
def test_squared_distances_in_many_dimensions_do_not_cancel(offset):
    points = np.random.default_rng(0).integers(0, 9, (300, 20)).astype(float)
    points[:, 0] = offset
    points[1] = points[0] + np.eye(20)[5]
    assert cluster(points, 1, 2, metric="sqeuclidean").labels.tolist() == [0, 0] + [-1] * 298


@pytest.mark.parametrize("algorithm", ["auto", "ball_tree"])
def test_a_function_takes_keywords_and_survives_pickling(algorithm):
    points = np.append(LINE, [[70], [80], [81]], axis=0)
    model = DBSCAN(
        3,
        min_samples=2,
        metric=compute_scaled_distance,
        metric_params={"scale": 2},
        algorithm=algorithm,
    )
    assert model.fit_predict(points).tolist() == [0] * 60 + [-1, 1, 1]
    assert pickle.loads(pickle.dumps(model)).predict([[82], [83]]).tolist() == [1, -1]


def test_a_function_needs_no_triangle_inequality():
    def compare_last_digits(p, q):
        return float(p[0] % 10 != q[0] % 10)

    assert cluster(LINE, 0.5, 2, metric=compare_last_digits).labels.tolist() == [*range(10)] * 6


def test_a_function_gets_sparse_rows_as_they_are():
    points = csr_array([[1, 0], [1, 0], [0, 5]])
    model = DBSCAN(1, min_samples=2, metric=lambda p, q: (p != q).nnz)
    assert model.fit_predict(points).tolist() == [0, 0, -1]


@pytest.mark.parametrize("points", [LINE[:9], LINE])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "from point 3 to point 4 is NaN"),
        (7, r"\[3\]\[4\] is 7.0 but distances\[4\]\[3\] is 1.0.* one way only"),
        (-1, r"\[3\]\[4\] is -1.0"),
    ],
)
def test_an_invalid_distance_error_names_its_pair(points, value, message):
    def compute_distance(p, q):
        return value if (p[0], q[0]) == (3, 4) else compute_scaled_distance(p, q)

    with pytest.raises(ValueError, match=message):
        cluster(points, 1.5, 2, metric=compute_distance)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("correlation", None, "point 0 to point 1 is NaN"),
        ("mahalanobis", None, "drop columns"),
        ("jaccard", {"p": 2}, "takes w"),
        ("seuclidean", {"V": [1]}, r"shape \(2,\)"),
        (None, {"p": 3}, "no metric"),
    ],
)
def test_invalid_metric_arguments_are_rejected(metric, params, message):
    with pytest.raises(ValueError, match=message):
        cluster([[1, 1], [1, 2], [1, 4]], 1, 2, metric=metric, metric_params=params)


@pytest.mark.parametrize("n", [2, 60])
@pytest.mark.parametrize(
    ("eps", "tolerance", "status"),
    [
        (0.9, 0, "exact"),
        (1, 0, "undecided"),
        (1.000001, 0, "undecided"),
        (1.001, 0, "violates"),
        (1.1, 0.2, "rounding"),
    ],
)
def test_pairs_near_eps_are_doubtful(n, eps, tolerance, status):
    verdict = check(LINE[:n], [-1] * n, eps, 2, metric=compute_scaled_distance, tolerance=tolerance)
    assert verdict.status == status
    assert "as computed, in floats, by compute_scaled_distance" in str(verdict)


def test_a_tolerance_covers_pairs_beyond_eps():
    assert (
        check(LINE, [0] * 60, 0.9, 2, metric=compute_scaled_distance, tolerance=0.2).status
        == "rounding"
    )
    assert check(LINE, [0] * 60, 0.9, 2, metric=compute_scaled_distance).status == "violates"
    assert compare(
        LINE, [0] * 60, [-1] * 60, 0.9, 2, metric=compute_scaled_distance, tolerance=0.2
    ).ok


def test_distant_pairs_are_not_stored():
    points = np.random.default_rng(0).random((6000, 2))
    tracemalloc.start()
    cluster(points, 1e-4, 3, metric="sqeuclidean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(points) ** 2  # The matrix would take 8 bytes a pair.


@pytest.mark.parametrize("algorithm", ["auto", "ball_tree"])
@pytest.mark.parametrize("point_count", [6, 60])
def test_a_function_may_modify_its_arguments(algorithm, point_count):
    def subtract_in_place(p, q):
        p -= q
        q[:] = 0
        return abs(p[0])

    points = np.array([[10.0 * (index // 3) + index % 3] for index in range(point_count)])
    model = DBSCAN(1.5, min_samples=3, metric=subtract_in_place, algorithm=algorithm).fit(points)
    assert model.labels_.tolist() == [index // 3 for index in range(point_count)]
    assert model.predict([[11.2], [5.0], [0.5]]).tolist() == [1, -1, 0]
