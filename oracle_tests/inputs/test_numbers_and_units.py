"""Narrow floats, angles, square roots and zero vectors, through the public functions."""

import copy
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from sklearn import cluster as sklearn

from dbscan_spec import DBSCAN, check, cluster, compare
from dbscan_spec.cli import main
from dbscan_spec.teaching import explain, k_distances

SCAN = np.array([[512305.6875, 5403120, 314.87], [512303.8125, 5403119.5, 314.43]], np.float32)
RADIANS = [[0.9, 0.2], [0.9, 0.2001], [0.902, 0.2], [0.902, 0.2001]]


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


@pytest.mark.rule("numbers")
@pytest.mark.parametrize("hold", [np.asarray, list, pd.DataFrame, lambda x: [list(r) for r in x]])
def test_float32_coordinates_keep_their_binary_values(hold):
    # 1.875² + 0.5² + 0.44² = 1.99².
    assert cluster(hold(SCAN), 2, 2).labels.tolist() == [0, 0]
    assert check(hold(SCAN), [0, 0], 2, 2).to_json()["precision"] == "float32"


@pytest.mark.rule("numbers")
@pytest.mark.parametrize("size", [20, 3000])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 5_403_120), (np.float16, 300)])
def test_widening_never_changes_a_clustering(size, dtype, offset):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        points = (rng.random((size, 2)) * size**0.5 + [offset / 10, offset]).astype(dtype)
        eps, weights = dtype(1.1), (rng.integers(1, 12, size) / 10).astype(dtype)
        narrow = cluster(points, eps, 2, weights=weights)
        wide = cluster(points.astype(float), float(eps), 2, weights=weights.astype(float))
        assert_array_equal(narrow.labels, wide.labels)
        assert_array_equal(narrow.kinds, wide.kinds)


@pytest.mark.rule("numbers")
def test_a_float32_eps_weight_or_entry_is_widened_too():
    # As float32, 0.7 is 0.69999999 and 0.1 is 0.10000000149.
    assert cluster([[0], [0.7]], np.float32(0.7), 2).labels.tolist() == [-1, -1]
    assert cluster([[0]] * 10, 1, 7, weights=np.full(10, 0.7, np.float32)).sizes == []
    matrix = np.array([[0, 0.1], [0.1, 0]], np.float32)
    assert cluster(matrix, 0.1, 2, metric="precomputed").labels.tolist() == [-1, -1]


def test_float32_points_are_written_with_their_widened_values(tmp_path):
    np.save(tmp_path / "scan.npy", SCAN)
    out = tmp_path / "out.csv"
    assert (
        run("cluster", tmp_path / "scan.npy", "--eps", 2, "--min-pts", 2, "-o", out).exit_code == 0
    )
    assert "exact" in run("check", out, out, "--eps", 2, "--min-pts", 2).stdout


def test_standardizing_float32_does_not_round_again(tmp_path):
    # The scores are -√1.5, 0 and √1.5 = 1.22474487, which float32 would round up to 1.22474492.
    np.save(tmp_path / "x.npy", np.array([[0], [1], [2]], np.float32))
    options = "--eps", 1.2247449, "--min-pts", 2, "--standardize", "--json"
    assert json.loads(run("cluster", tmp_path / "x.npy", *options).stdout)["labels"] == [0, 0, 0]


@pytest.mark.rule("haversine")
def test_ambiguous_angles_require_a_unit():
    for call in (
        lambda **angles: cluster(RADIANS, "0.0002rad", 2, **angles).sizes == [2, 2],
        lambda **angles: check(RADIANS, [0, 0, 1, 1], "0.0002rad", 2, **angles).status == "exact",
        lambda **angles: compare(RADIANS, [0, 0, 1, 1], [1, 1, 0, 0], "1km", 2, **angles).ok,
    ):
        with pytest.raises(ValueError, match="degrees or in radians"):
            call()
        assert call(angles="radians")
        assert not call(angles="degrees")
    assert check(RADIANS, [0] * 4, "0.0002rad", 2, angles="radians").status == "violates"


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[1.6, 0]], {"eps": "1km", "angles": "radians"}, "latitude 1.6 is outside"),
        ([[0, 0]], {"eps": "1km", "angles": "grads"}, "choose degrees or radians"),
        ([[0, 0]], {"eps": 1, "angles": "degrees"}, "only to haversine"),
        ([[0, 0]], {"eps": "1mi"}, "m, km, rad"),
        ([[0, 0]], {"eps": "sqrt(2)", "metric": "manhattan"}, "only the Euclidean metric"),
        ([[0, 0]], {"eps": "sqrt(-2)"}, "must not be negative"),
        ([[0, 0]], {"eps": "sqrt()"}, "must be a number"),
    ],
)
def test_an_inapplicable_unit_or_square_root_is_rejected(points, options, message):
    with pytest.raises(ValueError, match=message):
        cluster(points, min_pts=1, **options)


@pytest.mark.rule("haversine")
@pytest.mark.parametrize("point", [[1.58, 0], [0, -6.29]])
def test_angles_that_cannot_be_radians_are_degrees(point):
    assert cluster([point, [0, 0]], "700km", 2).sizes == [2]


def test_geojson_requires_no_angle_unit(tmp_path):
    path = tmp_path / "gulf.geojson"
    path.write_text(json.dumps({"type": "MultiPoint", "coordinates": [[0, 0], [0.001, 0]]}))
    words = "cluster", path, "--eps", "112m", "--min-pts", 2, "--json"
    assert json.loads(run(*words).stdout)["labels"] == [0, 0]
    assert run(*words, "--angles", "radians").exit_code == 2


@pytest.mark.rule("haversine")
def test_the_estimator_does_not_convert_radians():
    # Exactly ε apart on a meridian, where a round trip through degrees loses some of the ties.
    for k in range(1, 12):
        model = DBSCAN(0.001, min_samples=2, metric="haversine")
        assert model.fit_predict([[k / 1000, 0], [(k + 1) / 1000, 0]]).tolist() == [0, 0]
    poles = np.array([[math.pi / 2, 0], [math.pi / 2, 3]], np.float32)
    assert model.fit_predict(poles).tolist() == [0, 0]


@pytest.mark.rule("numbers")
@pytest.mark.parametrize("eps", ["sqrt(13)", "√13", "√(13)", " SQRT( 13.0 ) "])
def test_a_square_root_is_exact(eps):
    # The float √13 is below the true one, and would lose this pair.
    result = cluster([[0, 0], [2, 3], [4, 6.000000000000001]], eps, 2)
    for same in (result, copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert same.labels.tolist() == [0, 0, -1]
        assert same.predict([[-3, -2], [-3, -2.0000001]]).tolist() == [0, -1]
    assert "ε = √13" in explain(result)


@pytest.mark.rule("numbers")
@pytest.mark.parametrize("step", [1, 0.1])
def test_a_square_root_on_a_large_grid(step):
    knights = np.round(np.arange(2000)[:, None] * [2 * step, 3 * step], 1)
    eps = f"sqrt({round(13 * step**2, 2)})"
    assert cluster(knights, eps, 3).sizes == [2000]
    assert check(knights, [-1] * 2000, eps, 3, dialects="strict-eps").status == "exact"


def test_a_square_root_tie_is_displayed_as_a_square_root():
    assert "d(0, 1) = √13" in explain(cluster([[0, 0], [2, 3], [4, 6]], "√13", 3), 0)


@pytest.mark.rule("cosine")
@pytest.mark.parametrize("size", [15, 600])
@pytest.mark.parametrize("eps", [0.01, 0.9, 1.1])
def test_zero_vectors_cluster_as_in_scikit_learn(size, eps):
    rng = np.random.default_rng(size)
    points = rng.normal(size=(size, 3)) * (rng.random((size, 1)) < 0.8)
    min_pts = 2 if eps < 0.5 else size // 3
    model = sklearn.DBSCAN(eps, min_samples=min_pts, metric="cosine").fit(points)
    assert_array_equal(cluster(points, eps, min_pts, metric="cosine").labels, model.labels_)


@pytest.mark.rule("cosine")
def test_a_zero_vector_is_its_own_neighbour_but_not_another_ones():
    zeros = [[0, 0], [0, 0], [1, 0]]
    assert cluster(zeros, 0.5, 1, metric="cosine").labels.tolist() == [0, 1, 2]
    assert cluster(zeros, 1, 3, metric="cosine").labels.tolist() == [0, 0, 0]
    assert k_distances(cluster(zeros, 1, 1, metric="cosine")).distances.tolist() == [0, 0, 0]
    assert k_distances(cluster(zeros, 1, 2, metric="cosine")).distances == pytest.approx([1, 1, 1])
