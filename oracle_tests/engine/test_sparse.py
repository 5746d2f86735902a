"""Long rows that are mostly zeros, as dense arrays or as SciPy arrays."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csc_matrix, csr_array, csr_matrix, lil_array, vstack
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

import dbscan_spec
from dbscan_spec import check, cluster, compare, parameters, sweep, teaching
from dbscan_spec.engine import sparse
from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.pair_list import nearest
from dbscan_spec.engine.predicates import Predicate
from dbscan_spec.rounding import Accuracy, Neighbours, Relation


def generate_texts(n, words, seed=0):
    """Return word counts of groups of near-duplicate texts; one text is 100 times as long."""
    rng = np.random.default_rng(seed)
    chosen = (rng.zipf(1.3, (n // 4, 8)) % words)[rng.integers(n // 4, size=n)]
    chosen[:, 0] = rng.integers(words, size=n)
    rows, columns = np.repeat(np.arange(n), 8), chosen.ravel()
    rows, columns = np.append(rows, [0] * 800), np.append(columns, rng.integers(words, size=800))
    return coo_array((np.ones(len(rows)), (rows, columns)), (n, words)).tocsr()


@pytest.mark.parametrize(("metric", "eps"), [("cosine", 0.1234), ("euclidean", 1.9)])
def test_clusters_and_k_distances_equal_those_of_scikit_learn(metric, eps):
    points = generate_texts(1500, 3000)
    result = cluster(points, eps, 4, metric=metric)
    assert len(result.sizes) > 10
    assert_array_equal(result.labels, DBSCAN(eps, min_samples=4, metric=metric).fit_predict(points))
    expected = NearestNeighbors(n_neighbors=4, metric=metric).fit(points).kneighbors(points)[0]
    assert_allclose(result.search.compute_k_distances(), expected[:, -1], atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "eps", "dtype"),
    [("cosine", 0.25, np.float32), ("euclidean", 2, np.int64), ("manhattan", 2, float)],
)
def test_sparse_and_dense_inputs_give_equal_results(metric, eps, dtype, monkeypatch):
    points, new = generate_texts(20, 200).astype(dtype), generate_texts(12, 200)
    arguments = {"eps": eps, "min_pts": 3, "metric": metric}

    def collect_results(points, new):
        result = pickle.loads(pickle.dumps(cluster(points, **arguments)))
        wrong = np.roll(result.labels, 1)
        return [
            str(result),
            result.doubtful_pairs,
            tuple(result.eps_range),
            result.predict(new).tolist(),
            result.predict(points).tolist(),
            str(check(points, wrong, precision="float32", **arguments)),
            str(check(points, result.labels, dialects="first-two-axes", **arguments)),
            str(check(points, result.labels, dialects="collapses-duplicates", **arguments)),
            str(compare(points, result.labels, wrong, **arguments)),
            [(fit.low, fit.high) for fit in parameters(points, result.labels, 3, metric=metric)],
            str(sweep(points, 3, metric=metric)),
            str(teaching.k_distances(result)),
        ]

    monkeypatch.setattr(sparse, "MAX_PACKED_DENSITY", 1)
    actual = collect_results(points, new)
    monkeypatch.setattr(sparse, "MIN_PACKED_DIMENSIONS", 10**9)
    assert actual == collect_results(points.toarray(), new.toarray())


@pytest.mark.parametrize("form", [csr_matrix, csc_matrix, coo_array, lil_array])
def test_repeated_entries_add_up_and_stored_zeros_are_zeros(form):
    entries = [1, 2, 3, 0, 0, 4], ([0, 0, 1, 1, 2, 3], [7, 7, 7, 250, 9, 299])
    points = form(coo_array(entries, (5, 300), float))
    assert cluster(points, 0, 2).labels.tolist() == [0, 0, 1, -1, 1]
    assert cluster(points, 0.5, 2, metric="cosine").labels.tolist() == [0, 0, -1, -1, -1]


def test_nan_error_reports_row_and_column():
    with pytest.raises(ValueError, match=r"points\[2\]\[5\] is nan"):
        cluster(csr_array(([1, np.nan], ([0, 2], [1, 5])), (4, 300)), 1, 2)


def test_input_array_is_neither_mutated_nor_aliased():
    points = csr_array(([1.0, 0.0, 1.0], [3, 2, 3], [0, 2, 3]), (2, 300))
    result = cluster(points, 0.5, 2)
    assert points.indices.tolist() == [3, 2, 3]
    points.data[:] = 9
    assert result.predict(np.eye(300)[[3]]).tolist() == [0]


@pytest.mark.slow
def test_the_zeros_take_no_memory():
    points = generate_texts(1000, 100_000)  # 800 MB as a dense array.
    model = dbscan_spec.DBSCAN(0.2, min_samples=3, metric="cosine")
    tracemalloc.start()
    try:
        model.fit(points).predict(points)
        wrong = np.where(np.arange(1000) == model.core_sample_indices_[0], -1, model.labels_)
        assert "core-clustered" in str(check(points, wrong, 0.2, 3, metric="cosine"))
        assert check(points, model.labels_, 0.2, 3, metric="cosine", precision="float32")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6


def generate_weighted_texts():
    points = generate_texts(300, 3000)
    points.data *= np.random.default_rng(0).uniform(1, 2, points.nnz)
    return points


@pytest.mark.parametrize("fill", [1e12, -9.97e36])
def test_a_fill_value_does_not_slow_the_other_pairs(fill, monkeypatch):
    points, measured, measures = generate_weighted_texts().tolil(), [], Embedding.measure_pairs
    points[7, 2999] = 1e4
    labels = DBSCAN(3.3, min_samples=3).fit_predict(points)
    expected = NearestNeighbors(n_neighbors=3).fit(points).kneighbors(points)[0]
    points[7, 2999] = fill

    def count_and_measure(self, left, right):
        measured.append(len(left))
        return measures(self, left, right)

    monkeypatch.setattr(Embedding, "measure_pairs", count_and_measure)
    result = cluster(points, 3.3, 3)
    assert len(result.sizes) > 10
    assert_array_equal(result.labels, labels)
    assert_allclose(
        np.delete(result.search.compute_k_distances(), 7), np.delete(expected[:, -1], 7)
    )
    assert sum(measured) < 300**2 / 10


@pytest.mark.rule("cosine", "doubtful")
def test_texts_that_share_no_word_tie_at_1_without_arithmetic(monkeypatch):
    points = vstack([generate_weighted_texts(), csr_array((2, 3000))], "csr")
    shares = (points @ points.T).toarray() > 0
    np.fill_diagonal(shares, True)
    monkeypatch.delattr(Predicate, "_decide_vectorized")
    search = cluster(points, 1, 3, metric="cosine").search
    assert search.count_doubtful_pairs(Accuracy()) == ((~shares).sum() // 2, True)
    monkeypatch.delattr(nearest, "_find_exact_minima")
    assert search.find_nearest_points(np.zeros((1, 3000)), np.arange(302) >= 5).tolist() == [5]
    for p in (1, 301):
        for relation in (Relation(), Relation(Neighbours.POSSIBLE)):
            assert len(search.find_neighbours(relation, p)) == 302
        for relation in (Relation(strict=True), Relation(Neighbours.SURE)):
            assert_array_equal(search.find_neighbours(relation, p), np.flatnonzero(shares[p]))


@pytest.mark.slow
def test_isolated_dense_rows_use_bounded_memory(monkeypatch):
    """The full rows are at sampled indices, and are the nearest to every other point."""
    monkeypatch.setattr(sparse, "MAX_GATHERED_VALUES", 1 << 16)
    words = 20_000
    single = csr_array((np.ones(1000), (range(1000), range(1000))), (1000, words))
    points = vstack([csr_array(np.ones((1, words))), single], "csr")
    points = points[np.insert(np.arange(1001), 63, 0)]
    tracemalloc.start()
    try:
        distances = cluster(points, 0.5, 2, metric="cosine").search.compute_k_distances()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(distances[64:], 1 - words**-0.5)
    assert peak < 40e6


@pytest.mark.parametrize("form", [csr_matrix, csr_array])
def test_values_outside_float32_range_are_rejected(form):
    points = np.eye(3, 300) * [[1], [0], [1e-60]]
    arguments = {"metric": "cosine", "precision": "float32"}
    with pytest.raises(ValueError, match="point 2 is too small"):
        check(form(points), [-1] * 3, 0.5, 2, **arguments)
    with pytest.raises(ValueError, match="too large"):
        check(form(points * -1e60), [-1] * 3, 0.5, 2, **arguments)
