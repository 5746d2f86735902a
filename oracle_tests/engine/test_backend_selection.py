"""Backend selection, which determines whether Numba is imported."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from dbscan_spec import conform
from dbscan_spec.clustering import create_search
from dbscan_spec.engine.pair_list import ListSearch
from dbscan_spec.engine.tree import TreeSearch
from dbscan_spec.inputs import read_problem
from oracle_tests.engine.processes import run_script

SMALL_INPUT_SCRIPT = """
import sys
import numpy as np
from dbscan_spec import check, cluster

points = np.random.default_rng(0).normal(size=(20_000, 2)).round(3)
result = cluster(points, 0.05, 5)
result.predict(points + 0.001)
cluster(points[::5], 0.05, 5).search.compute_k_distances()
print(check(points, result.labels, 0.05, 5).status, {"numba", "scipy"} & set(sys.modules))
"""


def test_small_inputs_import_neither_numba_nor_scipy():
    assert run_script(SMALL_INPUT_SCRIPT)[0] == "exact set()\n"


@pytest.mark.parametrize(
    ("n", "d", "eps", "min_pts", "expected"),
    [
        (100_000, 2, 0.02, 5, ListSearch),
        (100_000, 2, 1, 5, TreeSearch),
        (1_000_000, 2, 0.005, 5, TreeSearch),
        (30_000, 8, 0.4, 5, ListSearch),
        (100_000, 8, 1, 5, TreeSearch),
        (30_000, 128, 15, 6000, ListSearch),
    ],
)
def test_tree_is_selected_for_many_points_or_many_pairs(n, d, eps, min_pts, expected):
    points = np.random.default_rng(0).normal(size=(n, d))
    assert type(create_search(read_problem(points, eps, min_pts))) is expected


def test_tied_bags_of_words_select_pair_lists():
    words = np.random.default_rng(0).random((60_000, 20)) < 0.3
    words[:, 0] = True
    points = words / np.linalg.norm(words, axis=1, keepdims=True)
    assert type(create_search(read_problem(points, 0.5, 5, metric="cosine"))) is ListSearch


def test_environment_variable_overrides_the_backend(monkeypatch):
    small = read_problem([[0], [1]], 1, 2)
    large = read_problem(np.arange(1e6)[:, None], 1, 2)
    monkeypatch.setenv("DBSCAN_SPEC_SEARCH", "tree")
    assert type(create_search(small)) is TreeSearch
    monkeypatch.setenv("DBSCAN_SPEC_SEARCH", "lists")
    assert type(create_search(large)) is ListSearch


def test_invalid_backend_name_only_warns(monkeypatch):
    monkeypatch.setenv("DBSCAN_SPEC_SEARCH", "Tree")
    with pytest.warns(UserWarning, match="choose tree or lists"):
        assert conform(DBSCAN, groups="examples").ok


def test_many_duplicates_select_pair_lists():
    points = np.random.default_rng(0).integers(30, size=(100_000, 2))
    assert type(create_search(read_problem(points, 15, 5))) is ListSearch
