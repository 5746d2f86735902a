"""A distance matrix is accepted whenever it determines a symmetric neighbour relation."""

import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster as sklearn_cluster
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_distances, cosine_similarity
from sklearn.neighbors import RadiusNeighborsTransformer, kneighbors_graph, radius_neighbors_graph

from dbscan_spec import check, cluster
from dbscan_spec.clustering.result import compute_canonical_labels
from dbscan_spec.engine.pair_list import ListSearch
from dbscan_spec.estimator import DBSCAN
from dbscan_spec.inputs import read_problem
from dbscan_spec.rounding import Accuracy
from dbscan_spec.verdict.dialects import apply_dialects
from oracle_tests.engine.literal import LiteralSearch

pytestmark = pytest.mark.rule("precomputed")
INF = float("inf")


def compute_labels(matrix, eps=1, min_pts=2):
    return cluster(matrix, eps, min_pts, metric="precomputed").labels.tolist()


def compute_status(matrix, answer, eps=1, min_pts=2, **options):
    return check(matrix, answer, eps, min_pts, metric="precomputed", **options).status


def to_sparse_graph(matrix):
    """Convert ``matrix`` to CSR, with explicit zeros and column indices in descending order."""
    matrix = np.array(matrix, float)
    rows = [np.flatnonzero(row != INF)[::-1] for row in matrix]
    data = np.concatenate([row[columns] for row, columns in zip(matrix, rows, strict=True)])
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((data, np.concatenate(rows), starts), matrix.shape)


def create_converter(number):
    return lambda matrix: [[x if x == INF else number(str(x)) for x in row] for row in matrix]


FORMS = {
    "lists": list,
    "float32": lambda matrix: np.array(matrix, np.float32),
    "widened": lambda matrix: np.array(matrix, np.float32).astype(float),
    "decimals": create_converter(Decimal),
    "fractions": create_converter(Fraction),
    "sparse": to_sparse_graph,
}
in_every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@in_every_form
@pytest.mark.parametrize("search", [LiteralSearch, ListSearch])
@pytest.mark.parametrize(
    ("matrix", "expected", "doubtful", "distance"),
    [
        ([[0, INF], [INF, 0]], [-1, -1], 0, INF),
        ([[0, 1], [0.25, 0]], [0, 0], 0, 0.25),
        ([[0, 2], [7, 0]], [-1, -1], 0, 2),
        ([[0, INF], [2, 0]], [-1, -1], 0, 2),
        ([[0, 1.0000002], [0.9999999, 0]], [0, 0], 1, 0.9999999),
        ([[0, 1], [1.0000002, 0]], [0, 0], 1, 1),
        ([[0, INF], [1, 0]], [0, 0], 1, 1),
        ([[2e-7, -2e-7], [-1e-7, -1e-7]], [0, 0], 0, 0),
    ],
)
def test_pair_entries_determine_labels_doubt_and_distance(
    form, search, matrix, expected, doubtful, distance
):
    found = search(read_problem(form(matrix), 1, 2, metric="precomputed"))
    assert compute_canonical_labels(found)[0].tolist() == expected
    assert found.count_doubtful_pairs(Accuracy()) == (doubtful, True)
    assert found.compute_k_distances().tolist() == pytest.approx([distance] * 2, rel=1e-7, abs=0)


@in_every_form
def test_only_a_pair_that_straddles_eps_is_doubtful(form):
    assert compute_status(form([[0, 1], [0.25, 0]]), [-1, -1]) == "violates"
    assert compute_status(form([[0, 2], [INF, 0]]), [0, 0]) == "violates"
    assert compute_status(form([[0, 1], [1.0000002, 0]]), [0, 0]) == "exact"
    assert compute_status(form([[0, 1], [1.0000002, 0]]), [-1, -1]) == "undecided"


def test_a_larger_entry_that_float32_puts_beyond_eps_makes_the_pair_doubtful():
    matrix = [[0, 0.125], [0.3, 0]]
    assert compute_status(matrix, [-1, -1], 0.3) == "violates"
    assert compute_status(matrix, [-1, -1], 0.3, precision="float32") == "undecided"


@in_every_form
@pytest.mark.parametrize("power", [-60, -20, 0, 60])
def test_an_asymmetric_pair_is_rejected_at_any_scale(form, power):
    routes = np.array([[0, 9, 9], [9, 0, 1], [9, 3, 0]]) * 2.0**power
    with pytest.raises(ValueError, match=r"distances\[1\]\[2\] is .* but distances\[2\]\[1\] is"):
        compute_labels(form(routes.tolist()), 2 * 2.0**power)
    assert compute_labels(form(routes.tolist()), 4 * 2.0**power) == [-1, 0, 0]


@pytest.mark.parametrize(
    ("matrix", "eps", "message"),
    [
        ([[0, 1, 2], [1, 0, 3]], 1, "must be square"),
        ([[0, 1], [1.0001, 0]], 1, "distances[0][1] is 1.0 but distances[1][0] is 1.0001"),
        ([[0, 100_000], [100_001, 0]], 100_000, "one way only"),
        ([[0, 2**60], [2**61, 0]], 2**60, "one way only"),
        ([[0, 0.5], [INF, 0]], 1, "distances[0][1] is 0.5 but distances[1][0] is inf"),
        (
            to_sparse_graph([[0, 0], [INF, 0]]),
            1,
            "distances[0][1] is 0.0 but distances[1][0] is absent",
        ),
        (np.eye(1500, k=-1499), 0.5, "distances[0][1499] is 0.0 but distances[1499][0] is 1.0"),
        ([[0, -1], [-1, 0]], 10**9, "distances[0][1] is -1.0: a distance must not be negative"),
        ([[0, -INF], [-INF, 0]], 1, "distances[0][1] is -inf: a distance must not be negative"),
        ([[0, 1], [1, 0.02]], 1, "distances[1][1] is 0.02: the diagonal must be zero"),
        ([[0, 1], [1, INF]], 1, "distances[1][1] is inf: the diagonal must be zero"),
        (
            to_sparse_graph([[INF, 1], [1, 2]]),
            1,
            "distances[1][1] is 2.0: the diagonal must be zero",
        ),
        ([[0, np.nan], [1, 0]], 1, "distances[0][1] is nan"),
        ([[0, Decimal("NaN")], [INF, 0]], 1, "distances[0][1] is NaN"),
        (to_sparse_graph([[0, np.nan], [1, 0]]), 1, "is nan"),
    ],
)
def test_an_invalid_matrix_is_rejected(matrix, eps, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        compute_labels(matrix, eps)


def test_large_integers_stay_exact_when_entries_are_absent():
    big = 2**60
    matrix = sparse.coo_array(([big + 1, big, big], ([0, 1, 2], [1, 2, 1])), (3, 3))
    assert compute_labels(matrix, big) == [-1, 0, 0]


@pytest.mark.parametrize("form", [np.array, to_sparse_graph])
def test_the_input_matrix_is_not_modified(form):
    entries = [[1e-9, -1e-9], [0, 0]]
    compute_labels(matrix := form(entries))
    assert (matrix.toarray() if form is to_sparse_graph else matrix).tolist() == entries


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_similarities_get_a_hint_that_works(dtype):
    similarities = cosine_similarity(np.array([[1, 0], [3, 0.1], [-1, 2]], dtype))
    with pytest.raises(ValueError, match="similarities, the distances are 1 minus each"):
        compute_labels(similarities, 0.1)
    assert compute_labels(1 - similarities, 0.1) == [0, 0, -1]


@pytest.mark.parametrize("zeros", [1, 3])
def test_a_zero_vector_among_cosine_distances_gets_a_hint_that_works(zeros):
    X = [[1, 0], [3, 0.1]] + [[0, 0]] * zeros
    with pytest.raises(ValueError, match="point 2 is a zero vector: use cosine_distances"):
        compute_labels(matrix := 1 - cosine_similarity(X), 0.1)
    np.fill_diagonal(matrix, 0)
    assert (
        compute_labels(cosine_distances(X), 0.1)
        == compute_labels(matrix, 0.1)
        == [0, 0] + [-1] * zeros
    )


def test_a_graph_of_connectivity_gets_a_hint_that_works():
    X = [[0], [0.5], [5]]
    with pytest.raises(ValueError, match="make it with mode='distance'"):
        compute_labels(radius_neighbors_graph(X, 1, include_self=True))
    assert compute_labels(radius_neighbors_graph(X, 1, include_self=True, mode="distance")) == [
        0,
        0,
        -1,
    ]


def test_a_graph_of_nearest_neighbours_gets_advice_that_works():
    X, eps = [[0], [0], [0.5], [5]], 1
    with pytest.raises(ValueError, match=r"radius_neighbors_graph\(X, eps, mode='distance'\)"):
        compute_labels(kneighbors_graph(X, 1, mode="distance"), eps, 3)
    assert compute_labels(radius_neighbors_graph(X, eps, mode="distance"), eps, 3) == [0, 0, 0, -1]


def test_no_advice_drops_a_stored_zero():
    # Averaging with the transpose would drop the zero between the two points at 0.
    matrix = radius_neighbors_graph([[0], [0], [5]], 1, mode="distance")
    assert compute_labels(matrix) == [0, 0, -1]
    with pytest.raises(ValueError, match="one way only") as refusal:
        compute_labels(sparse.triu(matrix))
    assert ".T" not in str(refusal.value)


MATRIX_FACTORIES = {
    "pairwise": lambda X, eps: pairwise_distances(X),
    "pairwise to a copy": lambda X, eps: pairwise_distances(X, X.copy()),
    "graph": lambda X, eps: radius_neighbors_graph(X, eps, mode="distance"),
    "transformer": lambda X, eps: RadiusNeighborsTransformer(radius=eps).fit_transform(X),
    "cosine": lambda X, eps: 1 - cosine_similarity(X),
    "correlation": lambda X, eps: 1 - np.corrcoef(X, dtype=X.dtype),
}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("factory", MATRIX_FACTORIES)
def test_scikit_learn_matrices_are_accepted_and_its_labels_do_not_violate(factory, dtype):
    rng = np.random.default_rng(5)
    for offset in (0, 0.7, 100):
        # Tenths in 20-D: duplicates, and many pairs at ε whose two entries round differently.
        X = (rng.normal(size=20).round(1) + (rng.random((80, 20)) < 0.2) / 10 + offset).astype(
            dtype
        )
        X[:8] = X[8:16]
        matrix = MATRIX_FACTORIES[factory](X, eps := 0.2)
        if factory in ("cosine", "correlation"):
            eps = float(np.quantile(matrix, 0.1, method="lower")) + 1e-6 * bool(offset)
        actual = DBSCAN(eps, min_samples=4, metric="precomputed").fit_predict(matrix)
        assert compute_labels(matrix.astype(float), eps, 4) == actual.tolist()
        usable = matrix if sparse.issparse(matrix) else matrix.clip(0)
        answer = sklearn_cluster.DBSCAN(eps, min_samples=4, metric="precomputed").fit_predict(
            usable
        )
        assert compute_status(matrix, answer, eps, 4) != "violates"


@pytest.mark.rule("predict")
@in_every_form
def test_predict_accepts_infinite_and_slightly_negative_distances(form):
    fitted, new = [[0, INF], [INF, 0]], [[INF, 0.5], [INF, INF], [0, -1e-7]]
    result = cluster(form(fitted), 1, 1, metric="precomputed")
    assert result.predict(form(new)).tolist() == [1, -1, 0]
    model = DBSCAN(1, min_samples=1, metric="precomputed").fit(form(fitted))
    assert model.predict(form(new)).tolist() == [1, -1, 0]
    with pytest.raises(ValueError, match="must not be negative"):
        result.predict(form([[0, -1]]))


@pytest.mark.parametrize("search", [LiteralSearch, ListSearch])
@pytest.mark.parametrize(
    ("forward", "backward", "doubtful"),
    [(0.9999999, 1, 1), (1, 1.0000002, 0), (1, INF, 0), (1, 1, 0)],
)
def test_strict_eps_excludes_an_entry_equal_to_eps(search, forward, backward, doubtful):
    problem = read_problem([[0, forward], [backward, 0]], 1, 2, metric="precomputed")
    found = search(apply_dialects(problem, "strict-eps").problem)
    assert found.count_doubtful_pairs(Accuracy()) == (doubtful, True)


def test_a_pair_can_be_asymmetric_only_under_strict_eps():
    assert compute_status([[0, 0.5], [1, 0]], [0, 0]) == "exact"
    with pytest.raises(ValueError, match="under strict-eps these points are neighbours one way"):
        compute_status([[0, 0.5], [1, 0]], [0, 0], dialects="strict-eps")


@in_every_form
def test_infinity_fits_float32(form):
    assert compute_status(form([[0, INF], [INF, 0]]), [-1, -1], precision="float32") == "exact"


def test_a_rounded_diagonal_above_eps_causes_no_violation():
    matrix, model = np.array([[2e-7, 1], [1, 0]]), sklearn_cluster.DBSCAN(1e-7, min_samples=1)
    model.set_params(metric="precomputed")
    assert compute_status(matrix, [0, 1], 1e-7, 1) == "exact"
    with pytest.raises(ValueError, match="set the diagonal to zero and run it again"):
        compute_status(matrix, model.fit_predict(matrix), 1e-7, 1)
    np.fill_diagonal(matrix, 0)
    assert compute_status(matrix, model.fit_predict(matrix), 1e-7, 1) == "exact"
