import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster as theirs
from sklearn.neighbors import radius_neighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from dbscan_spec import DBSCAN

POINTS = np.random.default_rng(0).normal(0, 0.3, (60, 2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_check_estimator(metric):
    results = check_estimator(DBSCAN(metric=metric))
    assert "check_clustering" in {r["check_name"] for r in results if r["status"] == "passed"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator_on_distances():
    excused = {
        "check_clustering": "It passes points, so scikit-learn's DBSCAN fails it too.",
        "check_estimators_nan_inf": "It wants inf refused, but inf is a distance beyond any ε.",
        "check_positive_only_tag_during_fit": "It wants its own words; ours name the entry.",
    }
    results = check_estimator(DBSCAN(metric="precomputed"), expected_failed_checks=excused)
    assert "check_nonsquare_error" in {r["check_name"] for r in results if r["status"] == "passed"}


def test_the_parameters_and_defaults_are_those_of_scikit_learn():
    assert DBSCAN().get_params() == theirs.DBSCAN().get_params()


@pytest.mark.rule("canonical-labels")
@pytest.mark.parametrize(
    ("points", "options"),
    [
        (POINTS, {"algorithm": "ball_tree", "leaf_size": 5, "n_jobs": 1}),
        *((POINTS, {"metric": name}) for name in ("l1", "l2", "cityblock", "chebyshev")),
        *((POINTS, {"metric": "minkowski", "p": p}) for p in (1, 2)),
        (POINTS, {"metric": "minkowski", "metric_params": {"p": np.inf}}),
        (POINTS, {"p": 1}),
        (POINTS, {"metric": "haversine"}),
        (POINTS, {"metric": "cosine", "eps": 0.01}),
        (csr_array(POINTS), {}),
        (cdist(POINTS, POINTS), {"metric": "precomputed"}),
        (
            radius_neighbors_graph(POINTS, 0.2, mode="distance", include_self=True),
            {"metric": "precomputed"},
        ),
    ],
)
@pytest.mark.parametrize("weights", [None, np.arange(60) % 3], ids=["plain", "weighted"])
def test_existing_calls_give_the_same_result(points, options, weights):
    actual, expected = (
        model(**{"eps": 0.14, "min_samples": 4, **options}).fit(points, sample_weight=weights)
        for model in (DBSCAN, theirs.DBSCAN)
    )
    assert len(set(expected.labels_)) > 1
    assert np.array_equal(actual.labels_, expected.labels_)
    assert np.array_equal(actual.core_sample_indices_, expected.core_sample_indices_)
    assert actual.components_.shape == expected.components_.shape
    cores = actual.core_sample_indices_
    assert np.array_equal(actual.predict(points)[cores], actual.labels_[cores])


@pytest.mark.rule("predict")
def test_a_pipeline_on_a_frame_uses_every_column():
    # Standardised, the columns are about ±1, so only rows that agree in both are within 1.
    frame = pd.DataFrame({"id": [0, 1, 50, 51, 0, 51], "x": [0, 0, 0, 900, 900, 900]})
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), DBSCAN(1, min_samples=2))
    assert model.fit_predict(frame).tolist() == [0, 0, -1, 1, -1, 1]
    assert model.predict(pd.DataFrame({"id": [49, 25], "x": [880, 450]})).tolist() == [1, -1]


@pytest.mark.rule("numbers")
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: list(zip(*columns.values(), strict=True)),
        lambda columns: np.array(list(columns.values()), object).T,
    ],
    ids=["pandas", "Polars", "Arrow", "list", "object array"],
)
def test_large_integers_mixed_with_floats_are_not_rounded(convert):
    points = convert({"t": [2**60, 2**60 + 5], "x": [0.5, 0.5]})
    assert DBSCAN(1, min_samples=2).fit_predict(points).tolist() == [-1, -1]
    new_points = convert({"t": [2**60 + 6, 2**60 + 9], "x": [0.5, 0.5]})
    assert DBSCAN(1, min_samples=1).fit(points).predict(new_points).tolist() == [1, -1]


def test_it_is_exact_where_floats_are_not():
    assert DBSCAN(1, min_samples=2).fit_predict([[1700000000], [1700000010]]).tolist() == [-1, -1]
    assert DBSCAN(0.1, min_samples=2).fit_predict([[0.3], [0.4]]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("options", "points", "message"),
    [
        ({"metric": "minkowski", "p": 0}, POINTS, "p is 0"),
        ({"metric": "minkowski", "metric_params": {"w": [1]}}, POINTS, "metric_params"),
        ({"metric": "hammming"}, POINTS, "choose from"),
        ({"metric": "haversine"}, [[51.5, 0]], "radians"),
        ({"eps": "500m", "metric": "haversine"}, POINTS, "radians"),
        ({"metric": "manhattan"}, csr_array((20_000, 20_000)), "would be densified"),
        ({"metric": "jaccard"}, csr_array((20_000, 20_000)), "would be densified"),
        ({}, csr_array((50_000, 50_000)), "the limit is"),
    ],
)
def test_invalid_input_is_rejected(options, points, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN(**options).fit(points)


def test_the_index_in_arrow_metadata_is_not_a_feature():
    table = pa.Table.from_pandas(pd.DataFrame({"a": [0.0, 0.1]}, index=range(0, 20, 10)))
    assert DBSCAN(1, min_samples=2).fit_predict(table).tolist() == [0, 0]


def test_a_sparse_frame_is_subject_to_the_limit_on_dense_size(monkeypatch):
    monkeypatch.setattr("dbscan_spec.estimator.MAX_DENSIFIED_VALUES", 10)
    frame = pd.DataFrame(POINTS).astype(pd.SparseDtype(float, 0))
    with pytest.raises(ValueError, match="would be densified"):
        DBSCAN().fit(frame)
