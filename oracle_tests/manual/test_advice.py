"""Doing what a message says gives the right result. Options and values are read from it."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.neighbors import radius_neighbors_graph

from dbscan_spec import DBSCAN, check, cluster, conform, definitions, teaching
from dbscan_spec.cli import main

LINE = [[0], [1], [5]]  # At ε = 1.5 and min_pts = 2: a pair, and noise.
SMALL = "--eps 1.5 --min-pts 2"
PYTHON = shlex.quote(sys.executable)
# Right on examples/eps-0.4, where every point is noise.
ONE_CASE = "conform --no-shrink --case examples/eps-0.4"
ANSWER = """print('{"labels": [-1, -1, -1, -1, -1]}', flush=True)"""
PROGRAM = f"import sys\nfor _ in sys.stdin: {ANSWER}\n"
FILES = {
    "line.csv": "name,x\nA,0\nB,1\nC,5\n",
    "long.csv": "x\n" + "".join(f"{2 * k}.5\n" for k in range(201)),
    "mine.py": "def my_dbscan(points, eps, min_pts):\n    return [-1] * len(points)\n",
    "program.py": PROGRAM,
    "local": f"#!/bin/sh\nexec {PYTHON} program.py\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """What a command prints, once it has exited with ``status`` in a folder that holds FILES."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("local").chmod(0o755)

    def command(line, status=0):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return " ".join(result.output.split())

    return command


def said(pattern, message):
    found = re.search(pattern, str(message))
    assert found, message
    return found[1]


def refusal(call, *arguments, **options):
    with pytest.raises(ValueError) as error:  # noqa: PT011
        call(*arguments, **options)
    return str(error.value)


def choices(listed):
    return re.split(r", | or ", listed)


def write(name, rows):
    Path(name).write_text("".join(f"{row}\n" for row in rows))


PASSED = "Conforms: 1 passed."
TEXT_PROGRAM = "-- sed '1d; s/.*/-1/'"
# A command, its exit status, the advice, the command that follows it, and what that prints.
COMMANDS = [
    (f"{ONE_CASE} mine.py", 2, r"as in (\S+),", f"{ONE_CASE} {{}}", PASSED),
    (f"{ONE_CASE} program.py", 2, r"or run (.*)", f"{ONE_CASE} {{}}", PASSED),
    (f"{ONE_CASE} 'python program.py'", 2, r"options: (.*)", f"{ONE_CASE} {{}}", PASSED),
    (f"{ONE_CASE} local", 2, r"write (\S+)\)", f"{ONE_CASE} {{}}", PASSED),
    (
        f"{ONE_CASE} --timeout 0.5 {TEXT_PROGRAM}",
        1,
        r"add (--protocol \w+)",
        f"{ONE_CASE} {{}} {TEXT_PROGRAM}",
        PASSED,
    ),
    (
        f"explain long.csv {SMALL}",
        2,
        r"with (--\w+), by its name or row",
        f"explain long.csv {SMALL} {{}} 201",
        "is noise",
    ),
    (
        f"explain line.csv {SMALL} --point Z",
        2,
        r"such as ('\w+')",
        f"explain line.csv {SMALL} --point {{}}",
        "A is a core point",
    ),
    (
        f"explain line.csv {SMALL} --point Z",
        2,
        r"a row from 1 to (\d+)",
        f"explain line.csv {SMALL} --point {{}}",
        "is noise",
    ),
    (
        f"cluster line.csv {SMALL} --via any",
        2,
        r"only with (\S+)",
        f"cluster line.csv {SMALL} --via any {{}} line.csv",
        "A,0,0 B,1,0 C,5,-1",
    ),
    # With n − 1, the deviation of 0, 1 and 5 is √7, so B and C are 1.51 apart.
    (
        "cluster line.csv --eps 1.6 --min-pts 2 --ddof 1",
        2,
        r"only with (\S+)",
        "cluster line.csv --eps 1.6 --min-pts 2 --ddof 1 {}",
        "3 core, 0 border, 0 noise",
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("first", "status", "advice", "second", "expected"), COMMANDS)
def test_the_advice_of_a_command_fixes_the_error(run, first, status, advice, second, expected):
    assert expected in run(second.format(said(advice, run(first, status))))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "starts"),
    [
        (f"cluster line.csv {SMALL} -o out.xlsx", {".json": b"{", ".csv": b"name,x,cluster"}),
        (f"explain line.csv {SMALL} -o out.pdf", {".md": b"#"}),
        (f"plot line.csv {SMALL} -o out.gif", {".pdf": b"%PDF", ".html": b"<!"}),
        (f"plot long.csv {SMALL} -o out.html", {".png": b"\x89PNG", ".svg": b"<?xml"}),
    ],
)
def test_each_suffix_offered_is_written(run, line, starts):
    offered = re.findall(r" (\.[a-z]+)", said(r"(?:name in|end in|write a)( .*)", run(line, 2)))
    assert set(starts) <= set(offered)
    for suffix in offered:
        run(line.rpartition(".")[0] + suffix)
        assert Path(f"out{suffix}").read_bytes().startswith(starts.get(suffix, b""))


def test_a_matrix_too_large_for_the_page_is_not_sent_to_a_picture_that_refuses_it(run):
    matrix = 1 - np.eye(201)
    np.save("all.npy", matrix)
    np.save("sample.npy", matrix[:3, :3])
    message = run(f"plot all.npy --metric precomputed {SMALL} -o out.html", 2)
    assert "take a sample" in message
    assert ".png" not in message
    run(f"plot sample.npy --metric precomputed {SMALL} -o out.html")


def test_points_of_one_name_are_told_apart_by_the_rows_offered():
    result = cluster([[0], [1], [5]], 1.5, 2, names=["A", "B", "A"])
    rows = re.findall(r"'(row \d)'", refusal(teaching.explain, result, point="A"))
    assert ["is noise" in teaching.explain(result, point=row) for row in rows] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("points", "labels", "options"),
    [
        ([0, 1, 5, 9], [1, 1, 0, 0], SMALL),
        ([0, 1, 5, 9], [1, 1, -1, -1], f"{SMALL} --noise-label 0"),
        ([0, 1, 5, 9], ["a", "a", "no cluster", "no cluster"], SMALL),
        ([0, 2, 7, 8], [-1, -1, 0, 0], "--eps 2 --min-pts 2"),
        ([0, 1, 5, 6, 7], [-1, -1, -1, 0, -1], f"{SMALL} --dialects no-borders"),
        ([2**24, 2**24 + 1, 0, 1], [0, 0, -1, -1], "--eps 0.5 --min-pts 2"),
    ],
)
def test_a_verdict_passes_with_the_options_that_it_names(run, points, labels, options):
    write("x.csv", ["x", *points])
    write("labels.csv", ["label", *labels])
    line = f"check x.csv labels.csv --columns x {options}"
    printed = CliRunner().invoke(main, line)
    assert printed.exit_code in (1, 3)
    run(f"{line} {said(r'passes with (.*?)(?: [(]|[.]$)', printed.stdout)}")


@pytest.mark.parametrize(
    ("rows", "eps"),
    [
        (["x", 0, 0.1], "0.1"),
        (["x", 0, 1e-7], "1e-7"),
        (["x,y", "0,0", "0.3,0.4"], "sqrt(0.25)"),
        # A degree of a great circle is 111.19508023353292 km.
        (["lat,lon", "10,20", "11,20"], "111.19508023353292km"),
    ],
)
def test_the_eps_offered_for_a_tie_makes_the_pair_neighbours(run, rows, eps):
    write("pair.csv", rows)
    write("apart.txt", [-1, -1])
    write("joined.txt", [0, 0])
    line = "check pair.csv {}.txt --min-pts 2 --eps {}"
    outputs = [CliRunner().invoke(main, line.format(a, eps)).output for a in ("apart", "joined")]
    offered = said(r"run again with ε = (\S+):", "".join(outputs))
    assert "exact:" in run(line.format("joined", offered))
    assert "violates:" in run(line.format("apart", offered), 1)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (["x", 0.5, 1.5, 10.5, 11.5, 40.5], ""),
        (["x", 0, 1e-9, 1e-8, 1.1e-8, 4e-8], ""),
        (["x", 0, 1e9, 1e10, 1.1e10, 4e10], ""),
        (["x", 0.5, 1.5, 10.5, 11.5, 40.5], "--standardize"),
        (["x,y", "0,0", "1,1", "9,9", "10,10", "40,0"], "--metric manhattan"),
        (["lat,lon", "50,8", "50.01,8", "51,8", "51.01,8", "55,8"], ""),
        (["lat,lon", "0.5,0", "0.501,0", "0.6,0", "0.601,0", "1,0"], "--angles radians"),
    ],
)
def test_the_eps_that_k_distance_suggests_finds_two_pairs_and_a_stray(run, rows, options):
    write("pairs.csv", rows)
    given = f"pairs.csv --min-pts 2 {options}"
    eps = said(r"Suggested ε = (\S+), just", run(f"k-distance {given}"))
    run(f"cluster {given} --eps {eps} -o out.json")
    result = json.loads(Path("out.json").read_text())
    assert (result["labels"], result["doubtful_pairs"]) == ([0, 0, 1, 1, -1], 0)


def suggestion(points, min_pts, metric=None):
    return teaching.k_distances(cluster(points, 0, min_pts, metric=metric))


def test_a_larger_min_pts_gives_duplicates_a_bend():
    points = [[0], [0], [1], [1]]
    assert "try a larger min_pts" in str(suggestion(points, 2))
    assert suggestion(points, 3).eps == 1.01


def test_float64_gives_a_suggestion_where_float32_has_none():
    points = np.array([[1, 0], [1, 1e-4], [0, 1]], np.float32)
    precision = said(r"try the points as (\w+)", suggestion(points, 2, "cosine"))
    found = suggestion(points.astype(precision), 2, "cosine")
    assert found.suggestion.labels.tolist() == [0, 0, -1]


def test_more_precision_is_not_offered_where_it_cannot_help():
    assert "float64" not in str(suggestion([[1, 0], [1, 1e-8], [0, 1]], 2, "cosine"))
    assert "one way" in str(suggestion([[0, 1, 9], [5, 0, 9], [9, 9, 0]], 2, "precomputed"))


def test_either_unit_of_angles_is_taken_as_offered():
    # A thousandth of a degree is 111 m, and of a radian 6.4 km.
    points = [[0.9, 0.2], [0.901, 0.2]]
    offered = re.findall(r'angles="(\w+)"', refusal(cluster, points, "1km", 2))
    labels = {unit: cluster(points, "1km", 2, angles=unit).labels.tolist() for unit in offered}
    assert labels == {"degrees": [0, 0], "radians": [-1, -1]}


def test_each_example_of_a_unit_is_an_eps():
    points = [[50, 8], [50.01, 8], [50.05, 8]]  # Gaps of 1.1 km and 4.4 km.
    offered = choices(said(r"as in (.*)", refusal(cluster, points, 1, 2, metric="haversine")))
    labels = [cluster(points, eps, 2).labels.tolist() for eps in offered]
    assert labels == [[-1, -1, -1], [0, 0, -1], [0, 0, 0]]


def lone_point(metric):
    """One point is one cluster under every metric. [[0]] is also its matrix of distances."""
    points, eps = ([[50, 8]], "1km") if metric == "haversine" else ([[0]], 1)
    return cluster(points, eps, 1, metric=metric).labels.tolist() == [0]


def lone_estimate(metric):
    points = [[0, 0]] if metric == "haversine" else [[0]]
    return DBSCAN(1, min_samples=1, metric=metric).fit_predict(points).tolist() == [0]


def all_noise(points, eps, min_pts):
    return [-1] * len(points)


# Each is true for a valid choice.
CHOOSERS = {
    "metric": lone_point,
    "estimator": lone_estimate,
    "angles": lambda unit: check([[1, 1]], [0], "1km", 1, angles=unit).ok,
    "precision": lambda name: check(LINE, [0, 0, -1], 1.5, 2, precision=name).ok,
    "answers": lambda what: check([[0]], [2], 1, 1, answers=what).ok,
    "dialect": lambda name: check([[0], [9]], [-1, -1], 1, 5, dialects=name).ok,
    "via": lambda via: cluster(LINE, 1.5, 2).predict([[0.5]], via).tolist() == [0],
}


@pytest.mark.parametrize("works", CHOOSERS.values(), ids=CHOOSERS)
def test_every_choice_that_is_listed_works(works):
    offered = choices(said(r"choose (?:from )?([^;]*)", refusal(works, "unheard-of")))
    assert len(offered) > 1
    assert all(map(works, offered))


def test_a_flat_list_is_rewritten_in_both_shapes():
    assert "[[x, y]], and 1-D points as [[a], [b]]" in refusal(cluster, [0, 1], 1.5, 2)
    assert cluster([[0, 1]], 1.5, 2).labels.tolist() == [-1]
    assert cluster([[0], [1]], 1.5, 2).labels.tolist() == [0, 0]


def test_an_array_is_sliced_in_place_of_columns():
    points = np.array([[0, 0], [1, 50], [5, 0]])
    assert "slice an array" in refusal(cluster, points, 1.5, 2, columns=[0])
    assert cluster(points[:, [0]], 1.5, 2).labels.tolist() == [0, 0, -1]


def test_a_series_in_another_order_is_paired_by_index_or_position():
    points = pd.DataFrame({"x": [0.5, 9.5]})
    weights = pd.Series([2, 1], index=[1, 0])
    message = refusal(cluster, points, 1, 2, weights=weights)
    by_index, as_they_stand = (
        cluster(points, 1, 2, weights=eval(code, {"weights": weights, "points": points})).labels
        for code in re.findall(r"(\S+) to pair", message)
    )
    assert (by_index.tolist(), as_they_stand.tolist()) == ([-1, 0], [0, -1])


def test_wide_sparse_points_go_through_a_sparse_matrix_of_distances():
    points = sparse.csr_array(([1.0, 1.0, 5.0], ([0, 1, 2], [0, 0, 9])), shape=(3, 10**8))
    assert "metric='precomputed'" in refusal(DBSCAN().fit, points)
    graph = radius_neighbors_graph(points[:, :10], 0.5, mode="distance")
    model = DBSCAN(0.5, min_samples=2, metric="precomputed")
    assert model.fit_predict(graph).tolist() == [0, 0, -1]


def test_the_position_offered_is_a_point():
    space = cluster(LINE, 1.5, 2).problem.space
    first, count = re.findall(r"\d+", refusal(definitions.is_core, space, "A"))
    kinds = [definitions.is_core(space, p) for p in range(int(first), int(count))]
    assert kinds == [True, True, False]


def exactly(points, eps, min_pts):
    return cluster(points, eps, min_pts).labels


@pytest.mark.slow
def test_the_dimensions_offered_leave_code_for_the_plane_conforming():
    def planar(points, eps, min_pts):
        return exactly(points.reshape(len(points), 2), eps, min_pts)

    options = {"groups": "definitions", "max_points": 6, "shrink": False}
    offered = said(r"add --dimensions (\d)", conform(planar, **options))
    assert offered == "2"
    assert conform(planar, dimensions=[int(offered)], **options).ok


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "declared"),
    [
        ("cluster(points, eps, min_pts + 1).labels", ""),
        ("cluster(points, eps, min_pts + 1).labels + 1", ""),
        (
            "np.where((r := cluster(points, eps, min_pts + 1)).kinds == 2, r.labels, -1)",
            "--dialects no-borders",
        ),
    ],
)
def test_a_run_conforms_with_the_options_of_its_diagnosis(run, answer, declared):
    head = "import numpy as np\nfrom dbscan_spec import cluster\ndef f(points, eps, min_pts):"
    Path("theirs.py").write_text(f"{head}\n    return {answer}\n")
    line = f"conform theirs.py:f --groups definitions --max-points 4 --no-shrink {declared}"
    options = said(r"Diagnosis: (.*?) (?:\(|explains)", run(line, 1))
    assert "Conforms" in run(f"{line} {options}")


SLOW_PROGRAM = PROGRAM.replace("import sys", "import sys, time").replace(
    "print(", "time.sleep(0.6); print("
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "advice", "mended", "options"),
    [
        (SLOW_PROGRAM, "raise --timeout", None, "--timeout 60"),
        (PROGRAM.replace("flush", "end='', flush"), "newline, and flush", PROGRAM, ""),
        (
            "print('Ready', flush=True)\n" + PROGRAM,
            "to standard error",
            "import sys; print('Ready', file=sys.stderr)\n" + PROGRAM,
            "",
        ),
    ],
    ids=["slow", "unfinished", "chatty"],
)
def test_the_advice_of_a_report_fixes_the_program(run, fault, advice, mended, options):
    Path("program.py").write_text(fault)
    timeout = "" if advice == "to standard error" else "--timeout 0.3"
    assert advice in run(f"{ONE_CASE} {timeout} -- python program.py", 1)
    Path("program.py").write_text(mended or fault)
    assert PASSED in run(f"{ONE_CASE} {options} -- python program.py")


@pytest.mark.slow
def test_a_saved_counterexample_is_replayed_as_offered(run):
    first = run("conform mine.py:my_dbscan --no-shrink --case examples/eps-0.6 --save 'a b'", 1)
    replay = said(r"replay it with (--case .*?\.json'?)", first)
    assert "1 failed" in run(f"conform mine.py:my_dbscan --no-shrink {replay}", 1)
    Path("mended.py").write_text("def f(points, eps, min_pts):\n    return [0, 0, 0, -1, -1]\n")
    assert PASSED in run(f"conform mended.py:f {replay}")


@pytest.mark.slow
def test_a_file_of_known_failures_is_updated_when_given_alone(run):
    line = "conform mine.py:my_dbscan --no-shrink --write-known-failures known.json --case "
    run(line + "examples/eps-0.6", 1)
    Path("other.json").write_text(Path("known.json").read_text())
    assert "give it alone" in run(line + "examples/eps-1.5 --known-failures other.json", 2)
    run(line + "examples/eps-1.5", 1)
    known = json.loads(Path("known.json").read_text())["known_failures"]
    assert {entry["id"] for entry in known} == {"examples/eps-0.6", "examples/eps-1.5"}
