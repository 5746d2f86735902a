"""scikit-learn matches the reference without doubtful pairs, and never violates with them."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors, RadiusNeighborsTransformer

from dbscan_spec import check, cluster
from dbscan_spec.metrics import METRIC_NAMES
from dbscan_spec.strategies import Example, examples
from oracle_tests.hypothesis_profiles import scale_examples
from oracle_tests.spec.published import every_case

ALGORITHMS = {"cosine": "brute", "haversine": "ball_tree", "precomputed": "brute"}


def run_scikit_learn(example, points=None):
    """Return scikit-learn's labels and core flags for ``example``."""
    points, eps = example.points if points is None else points, example.eps
    if example.metric == "haversine":
        points, eps = np.radians(points), eps / 6_371_008.8
    algorithm = ALGORITHMS.get(example.metric, "kd_tree")
    model = DBSCAN(eps, min_samples=example.min_pts, metric=example.metric, algorithm=algorithm)
    labels = model.fit_predict(points, sample_weight=example.weights)
    return labels.tolist(), [p in model.core_sample_indices_ for p in range(len(labels))]


def run_reference(example, **changes):
    result = cluster(**example.arguments | changes)
    return result.labels.tolist(), (result.kinds == 2).tolist()


def has_weight(example):
    """Return whether some weight is non-zero, which scikit-learn requires."""
    return example.weights is None or any(example.weights)


def create_strategy(metric, **options):
    both = examples(metric, **options) | examples(metric, weighted=True, **options)
    return both.filter(has_weight)


@pytest.mark.slow
@pytest.mark.rule("canonical-labels", "distance", "weights")
@pytest.mark.rule("manhattan", "chebyshev", "cosine", "haversine", "precomputed")
@pytest.mark.parametrize("metric", METRIC_NAMES)
@settings(max_examples=scale_examples(30))
@given(data=st.data())
def test_labels_and_core_points_are_the_same(metric, data):
    example = data.draw(create_strategy(metric, max_points=12))
    assert run_reference(example) == run_scikit_learn(example)


@pytest.mark.rule("precomputed")
@settings(max_examples=scale_examples(30))
@given(examples("precomputed", max_points=12))
def test_a_sparse_matrix_means_the_same_to_both(example):
    kept = np.nonzero(example.points <= 2 * example.eps)
    sparse = csr_array((example.points[kept], kept), shape=example.points.shape)
    assert (
        run_reference(example, points=sparse)
        == run_scikit_learn(example, sparse)
        == run_reference(example)
    )


@pytest.mark.slow
@pytest.mark.rule("doubtful", "doubtful-weight", "status")
@pytest.mark.parametrize("metric", METRIC_NAMES)
@settings(max_examples=scale_examples(15))
@given(data=st.data())
def test_doubtful_pairs_never_cause_a_violation(metric, data):
    example = data.draw(create_strategy(metric, max_points=9, doubtful=True))
    labels, core = run_scikit_learn(example)
    assert check(labels=labels, core=core, **example.arguments).status != "violates"


@every_case
def test_scikit_learn_passes_the_case_files(case):
    metric, weights = case.get("metric", "euclidean"), case.get("weights")
    example = Example(case["points"], case["eps"], case["min_pts"], metric, weights)
    if not example.rows or not example.eps:
        with pytest.raises(ValueError, match=r"eps|2D array"):
            run_scikit_learn(example)
        return
    labels, core = run_scikit_learn(example)
    verdict = check(labels=labels, core=core, **example.arguments)
    assert verdict.ok
    assert labels == case["expected"]["labels"] or case["catches"].startswith("Nothing")


MATRICES = {
    "dense": lambda X, eps: pairwise_distances(X),
    "dense cosine": lambda X, eps: pairwise_distances(X, metric="cosine"),
    "graph": lambda X, eps: (
        NearestNeighbors(radius=eps, algorithm="brute")
        .fit(X)
        .radius_neighbors_graph(mode="distance")
    ),
    "transformer": lambda X, eps: RadiusNeighborsTransformer(radius=eps).fit_transform(X),
}
SEARCHES = [
    *product(["euclidean", "manhattan", "chebyshev"], ["brute", "kd_tree", "ball_tree"]),
    *product(["haversine"], ["brute", "ball_tree"]),
    ("cosine", "brute"),
    *product(["precomputed"], MATRICES),
]


def generate_typical_inputs(rng):
    """Yield points, ε and weights. The grid is near 0, to limit cancellation in brute force."""
    grid = rng.integers(0, 13, (80, 2)) / 10
    blobs = make_blobs(80, center_box=(-1, 1), cluster_std=0.15, random_state=0)[0]
    for X, eps in ((grid, 0.1), (blobs, 0.08), (blobs[rng.integers(0, 40, 80)], 0.08)):
        for weights in (None, rng.integers(1, 4, 80), rng.integers(1, 15, 80) / 10):
            yield X, eps, weights


def check_scikit_learn_run(points, eps, min_pts, weights, metric, search):
    algorithm = "auto" if metric == "precomputed" else search
    model = DBSCAN(eps, min_samples=min_pts, metric=metric, algorithm=algorithm)
    labels = model.fit_predict(points.copy(), sample_weight=weights)
    core = np.isin(range(len(labels)), model.core_sample_indices_)
    eps, angles = (f"{eps}rad", "radians") if metric == "haversine" else (eps, None)
    return check(
        points, labels, eps, min_pts, core=core, weights=weights, metric=metric, angles=angles
    )


@pytest.mark.slow
@pytest.mark.rule("doubtful", "doubtful-weight", "status")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("metric", "search"), SEARCHES)
def test_typical_runs_pass_directly_or_after_the_remedy(metric, search, dtype):
    for X, eps, weights in generate_typical_inputs(np.random.default_rng(0)):
        eps = eps / 100 if "cosine" in metric + search else eps
        points = MATRICES[search](X.astype(dtype), eps) if search in MATRICES else X.astype(dtype)
        verdict = check_scikit_learn_run(points, eps, 3, weights, metric, search)
        if verdict.status == "undecided":
            remedy = verdict.remedy
            scale = remedy.weight_scale
            weights = np.rint(weights * scale) if scale else weights
            again = (remedy.eps or eps, 3 * (scale or 1), weights, metric, search)
            assert check_scikit_learn_run(points, *again).status == "exact"
        else:
            assert verdict.ok, str(verdict)
