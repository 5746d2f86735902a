"""Matrices with infinite and asymmetric distances, read from files by every command."""

import json
import re

import numpy as np
import pytest
from scipy import sparse

pytestmark = pytest.mark.rule("precomputed")
INF = float("inf")
ROUTES = np.array([[1e-9, 2, INF], [2.5, 0, INF], [INF, INF, 0]])
ROUTES_CSV = ",a,b,c\na,1e-9,2,inf\nb,2.5,0,inf\nc,inf,inf,0\n"
OPTIONS = "--metric precomputed --eps 3 --min-pts 2"


def parse_labels(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["labels"]


@pytest.mark.parametrize(
    "text",
    [
        ROUTES_CSV,
        "0,2,inf\n2.5,0,inf\ninf,inf,0\n",
        "0 2 +INF\n2.5 0 inf\ninf inf 0\n",
        ",0,1,2\n0,0.0,2.0,inf\n1,2.5,0.0,inf\n2,inf,inf,0.0\n",
        "0,1,2\n0.0,2.0,inf\n2.5,0.0,inf\ninf,inf,0.0\n",
        '"";"a";"b";"c"\n"a";0;2;Inf\n"b";2,5;0;Inf\n"c";Inf;Inf;0\n',
        '"a" "b" "c"\n"a" 0 2 Inf\n"b" 2.5 0 Inf\n"c" Inf Inf 0\n',
        json.dumps(ROUTES.tolist()),
    ],
)
def test_infinity_as_tools_write_it(run, text):
    assert parse_labels(run(f"cluster - {OPTIONS} --json", text)) == [0, 0, -1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_binary_files_and_their_text(run, dtype):
    np.save("m.npy", ROUTES.astype(dtype))
    np.savetxt("m.txt", ROUTES.astype(dtype))
    asymmetric = sparse.coo_array(([2, 2.5, 8], ([0, 1, 2], [1, 0, 0])), (3, 3), dtype)
    sparse.save_npz("m.npz", asymmetric)
    for name in ("m.npy", "m.txt", "m.npz"):
        assert parse_labels(run(f"cluster {name} {OPTIONS} --json")) == [0, 0, -1]


def test_a_large_file_with_some_infinite_distances(run):
    matrix = np.abs(np.subtract.outer(*[np.arange(120.0) * 2] * 2))
    matrix[59, 60] = matrix[60, 59] = INF
    np.savetxt("m.csv", matrix, "%g", ",")
    assert parse_labels(run(f"cluster m.csv {OPTIONS} --json")) == [0] * 60 + [1] * 60


@pytest.mark.parametrize("cell", ["nan", "-inf", "", "1e999"])
def test_other_missing_values_are_rejected_with_their_position(run, cell):
    result = run(f"cluster - {OPTIONS}", ROUTES_CSV.replace("2.5", cell))
    assert result.exit_code == 2
    assert "line 3, column a" in result.stderr


def test_every_command_accepts_infinite_and_asymmetric_distances(run):
    files = {"m_csv": ROUTES_CSV, "l_csv": "label\n4\n4\n-1\n", "k_csv": "label\n1\n1\n-1\n"}
    assert run(f"check m.csv l.csv {OPTIONS}", **files).stdout.startswith("exact")
    assert run(f"compare m.csv l.csv k.csv {OPTIONS}").exit_code == 0
    predicted = run(f"cluster m.csv {OPTIONS} --predict - --json", "inf,1,inf\ninf,inf,inf\n")
    assert json.loads(predicted.stdout)["predictions"] == [0, -1]
    assert re.search(r"1 +a +b +2\n", run(f"explain m.csv {OPTIONS} --point b").stdout)
    for line in ("explain", "explain --point c", "plot -o p.html", "plot -o p.svg"):
        assert run(f"{line} m.csv {OPTIONS}").exit_code == 0


def test_k_distance_suggests_an_eps_at_which_the_matrix_is_accepted(run):
    # The zero in one direction, and the diagonal, would be rejected at ε = 0.
    matrix = "0.001,0,90,90\n3,0,90,90\n90,90,0,40\n90,90,40.02,0\n"
    said = run("k-distance m.csv --metric precomputed --min-pts 2", m_csv=matrix).stdout
    eps = re.search(r"Suggested ε = ([\d.]+)", said)[1]
    line = f"cluster m.csv --metric precomputed --min-pts 2 --eps {eps} --json"
    assert parse_labels(run(line)) == [0, 0, 1, 1]
