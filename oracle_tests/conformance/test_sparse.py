"""Functions that declare sparse input."""

import json
import shlex
import signal

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN

from dbscan_spec import check, cluster, conform
from dbscan_spec.cli import main
from dbscan_spec.conformance.case import deserialize_case
from oracle_tests.conformance.subjects import PAIR, make_case, run_reproduction
from oracle_tests.conformance.test_reports import validate

SMALL = {"groups": "definitions", "max_points": 7, "sparse": True}


def test_distances_are_stored_as_documented():
    seen = []
    table = [[0, 9, 9, 9], [9, 0, 0, 2], [9, 0, 0, 3], [9, 2, 3, 0]]
    input_case = make_case("table", table, metric="precomputed")
    assert conform(
        lambda m, *_, metric: seen.append(m) or [-1, 0, 0, -1], cases=input_case, sparse=True
    )
    assert seen[0].indptr.tolist() == [0, 0, 2, 3, 4]
    assert (seen[0].indices.tolist(), seen[0].data.tolist()) == ([2, 3, 1, 1], [0, 2, 0, 2])
    assert seen[1].indptr.tolist() == [0, 1, 4, 6, 8]
    assert seen[1].indices.tolist() == [0, 1, 2, 3, 1, 2, 1, 3]
    assert seen[1].data.tolist() == [0, 0, 0, 2, 0, 0, 2, 0]


def read_stored_neighbours(matrix, eps):
    entries, adjacency = matrix.tocoo(), np.zeros(matrix.shape, int)
    adjacency[entries.row, entries.col] = entries.data <= eps
    return adjacency


def count_stored_diagonal_twice(matrix, eps, min_pts, metric):
    adjacency = read_stored_neighbours(matrix, eps)
    return compute_labels(adjacency + np.eye(len(adjacency), dtype=int), min_pts, adjacency > 0)


def require_stored_diagonal(matrix, eps, min_pts, metric):
    adjacency = read_stored_neighbours(matrix, eps)
    return compute_labels(adjacency, min_pts, adjacency > 0)


def compute_labels(counts, min_pts, adjacency):
    """Cluster with each point's neighbour count taken from its row of ``counts``."""
    is_core, labels = counts.sum(axis=1) >= min_pts, np.full(len(adjacency), -1)
    if is_core.any():
        labels[is_core] = connected_components(adjacency[np.ix_(is_core, is_core)])[1]
    for index in np.flatnonzero(~is_core & (adjacency & is_core).any(axis=1)):
        labels[index] = labels[(adjacency[index] & is_core).argmax()]
    return labels


@pytest.mark.parametrize(
    ("implementation", "min_pts", "expected"),
    [
        (count_stored_diagonal_twice, 3, ["passed", "failed"]),
        (require_stored_diagonal, 2, ["failed", "passed"]),
    ],
)
def test_both_forms_of_the_diagonal_are_sent(implementation, min_pts, expected):
    options = {"metric": "precomputed", "sparse": True, "shrink": False}
    pair = make_case("pair", [[0, 1], [1, 0]], eps=2, min_pts=min_pts, metric="precomputed")
    report = conform(implementation, cases=pair, **options)
    assert [outcome.result for outcome in report.outcomes] == expected
    report = conform(implementation, data=pair.points, eps=2, min_pts=min_pts, **options)
    assert [outcome.result for outcome in report.outcomes] == expected * 2


@pytest.mark.parametrize(
    ("implementation", "is_stored"),
    [(count_stored_diagonal_twice, True), (require_stored_diagonal, False)],
)
def test_a_counterexample_keeps_the_form_that_failed(implementation, is_stored):
    options = {"metric": "precomputed", "sparse": True}
    (failure,) = conform(implementation, metric="precomputed", fail_fast=True, **SMALL).failures
    assert failure.case_id.endswith("/stored-diagonal") is is_stored
    assert len(failure.counterexample.points) == 1
    assert ("[0], [0, 1]), (1, 1))" in failure.reproduction) is is_stored
    validate(saved := json.loads(json.dumps(failure.to_json()["counterexample"])), "case")
    replayed = conform(implementation, cases=deserialize_case(saved), shrink=False, **options)
    assert replayed.counts == {"failed": 1}
    assert conform(implementation, cases=failure.case_id, shrink=False, **options).exit_code == 1


def test_fuzzed_cases_come_in_both_forms():
    input_case = make_case("apart", [[0, 9], [9, 0]], min_pts=3, metric="precomputed")
    options = {"metric": "precomputed", "sparse": True, "max_points": 12, "shrink": False}
    report = conform(count_stored_diagonal_twice, cases=input_case, fuzz=2, seed=1, **options)
    assert {o.case.stores_diagonal for o in report.outcomes if o.fault} == {True}


@pytest.mark.parametrize("diagonal", [[], [0], [0, 1]])
@pytest.mark.parametrize(("min_pts", "right", "wrong"), [(2, 0, -1), (3, -1, 0)])
def test_cluster_and_check_ignore_whether_the_diagonal_is_stored(diagonal, min_pts, right, wrong):
    indices = [0, 1, *diagonal], [1, 0, *diagonal]
    matrix = csr_matrix(([1.0, 1.0] + [0.0] * len(diagonal), indices), (2, 2))
    assert matrix.nnz == 2 + len(diagonal)
    assert cluster(matrix, 2, min_pts, metric="precomputed").labels.tolist() == [right] * 2
    assert check(matrix, [right] * 2, 2, min_pts, metric="precomputed").status == "exact"
    assert check(matrix, [wrong] * 2, 2, min_pts, metric="precomputed").status == "violates"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_fault_that_needs_an_empty_first_row_is_found(metric):
    def fail_on_empty_first_row(matrix, eps, min_pts, metric="euclidean"):
        labels = DBSCAN(eps, min_samples=min_pts, metric=metric).fit_predict(matrix)
        return labels if matrix.indptr[1] else np.roll(labels, 1)

    assert conform(DBSCAN, metric=metric, **SMALL).ok
    assert not conform(
        fail_on_empty_first_row, metric=metric, shrink=False, fail_fast=True, **SMALL
    ).ok


def test_changing_the_matrix_is_a_fault():
    def scale_in_place(matrix, *_):
        matrix.data *= 2
        return [0, 0]

    assert conform(scale_in_place, cases=PAIR, sparse=True, shrink=False).rules == {
        "modifies-input": 1
    }


def test_the_reproduction_keeps_stored_zeros(tmp_path):
    (tmp_path / "mine.py").write_text("def f(m, *_, metric): return [-1] * m.nnz")
    duplicates = make_case("twins", [[0, 0], [0, 0]], metric="precomputed", stores_diagonal=False)
    (failure,) = conform(
        f"{tmp_path}/mine.py:f", cases=duplicates, sparse=True, shrink=False
    ).failures
    assert run_reproduction(failure) == "[-1, -1]\n"


def test_a_program_cannot_declare_sparse_input():
    with pytest.raises(ValueError, match="Python function"):
        conform(["program"], sparse=True)


def test_a_saved_case_is_replayed_as_the_message_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "mine.py").write_text("def f(points, *_): return ['no'] * len(points.toarray())")
    options = ["--sparse", "--noise-label", "no", "--case", "examples/eps-0.6", "--no-shrink"]
    first = CliRunner().invoke(main, ["conform", "mine.py:f", *options, "--save", "it's here"])
    advice = shlex.split(first.stderr.partition("replay it with ")[2])
    again = CliRunner().invoke(main, ["conform", "mine.py:f", "--no-shrink", "--json", *advice])
    assert json.loads(again.stdout)["rules"] == {"core-clustered": 1, "border-attached": 1}
