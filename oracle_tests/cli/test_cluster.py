import csv
import inspect
import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.preprocessing import StandardScaler

import dbscan_spec
from dbscan_spec._utils.atomic_writes import write_atomically
from dbscan_spec.cli import main

PARAMETERS = "--eps 0.6 --min-pts 3"
CLUSTERED = (
    "name,x,y,cluster,kind\nA,1,1,0,border\nB,1.5,1.2,0,core\nC,2,1,0,border\n"
    "D,3.4,1.5,-1,noise\nE,6,1,-1,noise\n"
)


def parse_labels(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["labels"]


def test_output_appends_cluster_and_kind_columns(run):
    result = run(f"cluster five.csv {PARAMETERS}")
    assert (result.exit_code, result.stdout) == (0, CLUSTERED)
    assert "columns x, y; not measured: name" in result.stderr
    assert "doubtful" not in result.stderr


def test_json_from_standard_input(run):
    report = json.loads(run(f"cluster - {PARAMETERS} --json", Path("five.csv").read_text()).stdout)
    assert (report["labels"], report["kinds"]) == ([0, 0, 0, -1, -1], [1, 2, 1, 0, 0])
    assert (report["format"], report["columns"]) == (1, ["x", "y"])


@pytest.mark.rule("doubtful")
def test_doubtful_pairs_are_counted(run):
    result = run("cluster - --eps 1.7 --min-pts 2 --json", "0,0\n0.8,1.5\n")
    assert "1 doubtful pair:" in result.stderr
    assert json.loads(result.stdout)["doubtful_pairs"] == 1


def test_reclustered_output_gets_new_column_names(run):
    result = run("cluster - --eps 0.4 --min-pts 3", CLUSTERED)
    assert result.stdout.startswith("name,x,y,cluster,kind,cluster_2,kind_2\nA,1,1,0,border,-1,")


@pytest.mark.parametrize(
    ("given", "options", "written"),
    [
        ("a;b\n1,50;2\n", "", "a;b;cluster;kind\n1,50;2;0;core\n"),
        ("a\tb\n1,5\t2\n", "", 'a,b,cluster,kind\n"1,5",2,0,core\n'),
        ("p 1.5 2\n", "", "id,x1,x2,cluster,kind\np,1.5,2,0,core\n"),
        ("52,13\n", "--eps 1km", "lat,lon,cluster,kind\n52,13,0,core\n"),
        ('[{"x": 1.10, "tags": ["a"]}]', "", "x,tags.1,cluster,kind\n1.10,a,0,core\n"),
    ],
)
def test_cells_are_written_as_they_were_given(run, given, options, written):
    assert run(f"cluster - --eps 1 --min-pts 1 {options}", given).stdout == written


@pytest.mark.parametrize("padding", [0, 500])
def test_text_stays_text_in_a_spreadsheet(run, padding):
    names = ["=1+1", "@SUM(A1)", "-2+3", " +cmd", 'say "hi",\nthen', "a;=1", "plain"]
    given = io.StringIO()
    rows = [[name, "-1.5e3"] for name in names] + [["p", "+2"]] * padding
    csv.writer(given, quoting=csv.QUOTE_ALL).writerows([["=name", "x"], *rows])
    written = run("cluster - --eps 1 --min-pts 1000", given.getvalue()).stdout
    header, *cells = csv.reader(io.StringIO(written))
    assert header[0] == "'=name"
    assert [row[0] for row in cells[:7]] == [f"'{name}" for name in names[:4]] + names[4:]
    assert [row[1] for row in cells] == [row[1] for row in rows]
    assert '"a;=1"' in written


def test_a_large_table_keeps_its_rows(run):
    rows = [f"p{k},{k}.50,0" for k in range(500)]
    written = run("cluster - --eps 1 --min-pts 1000", "\n".join(["id,x,y", *rows])).stdout
    assert written.splitlines()[1:] == [f"{row},-1,noise" for row in rows]


def test_output_never_replaces_an_input(run):
    before = Path("five.csv").read_text()
    os.link("five.csv", "hard.csv")
    with suppress(OSError):  # Windows may refuse, and Wine does nothing.
        os.symlink("five.csv", "soft.csv")
    for output in ("five.csv", "./hard.csv", *Path().glob("soft.csv"), "new.csv", "w.txt"):
        line = f"cluster five.csv {PARAMETERS} --predict new.csv --weights w.txt -o {output}"
        result = run(line, new_csv=before, w_txt="1\n" * 5)
        assert result.exit_code == 2
        assert "is an input" in result.stderr
    assert Path("five.csv").read_text() == before


def test_output_replaces_a_file_only_when_complete(run):
    def iter_until_interrupt():
        with write_atomically("out.csv") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    assert run(f"cluster - {PARAMETERS} -o out.csv", "x\nbad\n", out_csv="old").exit_code == 2
    with pytest.raises(KeyboardInterrupt):
        iter_until_interrupt()
    assert Path("out.csv").read_text() == "old"
    os.chmod("out.csv", 0o600)
    mode = os.stat("out.csv").st_mode
    assert run(f"cluster five.csv {PARAMETERS} -o out.csv").stdout == ""
    assert Path("out.csv").read_text() == CLUSTERED
    assert os.stat("out.csv").st_mode == mode
    assert sorted(os.listdir()) == ["five.csv", "out.csv"]


@pytest.mark.rule("predict")
def test_predict(run):
    # (2.5, 1) is 0.5 from the border point C, and 1.02 from the core point B.
    line = f"cluster five.csv {PARAMETERS} --predict new.csv"
    assert run(line, new_csv="y,x\n1,1.5\n1,2.5\n").stdout == "y,x,cluster\n1,1.5,0\n1,2.5,-1\n"
    result = run(f"{line} --via any --json", new_csv="1.5 1\n2.5 1\n")
    assert json.loads(result.stdout)["predictions"] == [0, 0]
    assert "no column 'y'" in run(line, new_csv="x,z\n1,1\n").stderr


def test_predict_never_guesses_the_order_of_latitude_and_longitude(run):
    line = "cluster p.csv --eps 1km --min-pts 1 --predict -"
    assert run(line, "latitude,lng\n52,13\n", p_csv="lon,lat\n13,52\n").stdout.endswith("13,0\n")
    assert "needs a header" in run(line, "52,13\n").stderr


def test_predict_from_distances(run):
    line = "cluster m.csv --metric precomputed --eps 1 --min-pts 1 --predict - --json"
    matrix = ",p,q\np,0,9\nq,9,0\n"
    for new in ("8,1\n1,8\n5,5\n", "q,p\n1,8\n8,1\n5,5\n"):
        assert json.loads(run(line, new, m_csv=matrix).stdout)["predictions"] == [1, 0, -1]


@pytest.mark.rule("haversine")
def test_across_the_antimeridian(run):
    given = "lon,speed,lat\n179.9999,3,0\n-179.9999,80,0\n"
    assert parse_labels(run("cluster - --eps 1km --min-pts 2 --json", given)) == [0, 0]
    assert parse_labels(run("cluster - --eps 22m --min-pts 2 --json", given)) == [-1, -1]
    for options in ("", "--metric haversine"):
        result = run(f"cluster - --eps 1 --min-pts 2 {options}", given)
        assert result.exit_code == 2
        assert "unit" in result.stderr


@pytest.mark.rule("weights")
def test_weights_from_a_column_or_a_file(run):
    line = "cluster - --eps 1 --min-pts 3 --json --weights"
    assert parse_labels(run(f"{line} n", "a,n\n0,3\n9,2\n")) == [0, -1]
    assert parse_labels(run(f"{line} w.txt", "a\n0\n9\n", w_txt="weight\n2.5\n3\n")) == [-1, 0]
    shuffled = "id,weight\nq,3\np,1\n"
    assert parse_labels(run(f"{line} w.txt --id id", "id,a\np,0\nq,9\n", w_txt=shuffled)) == [-1, 0]
    assert "line 3, column n is -2" in run(f"{line} n", "a,n\n0,3\n9,-2\n").stderr


def test_standardize_agrees_with_scikit_learn(run):
    points = np.random.default_rng(1).normal(size=(25, 3)) * [1, 1000, 0]
    np.save("p.npy", points)
    scaled = StandardScaler().fit_transform(points)
    expected = DBSCAN(0.5, min_samples=3, algorithm="kd_tree").fit_predict(scaled).tolist()
    assert len(set(expected)) > 2
    assert parse_labels(run("cluster p.npy --eps 0.5 --min-pts 3 --standardize --json")) == expected


def test_standardize_reports_its_scaling_and_applies_it_to_new_points(run):
    # 10 and 30 are 2 deviations apart, or 1.41 when the variance divides by n - 1.
    line = "cluster p.csv --eps 1.5 --min-pts 2 --standardize --json"
    result = run(line, p_csv="a\n10\n30\n")
    assert parse_labels(result) == [-1, -1]
    assert "(a − 20) / 10" in result.stderr
    result = run(f"{line} --ddof 1 --predict -", "a\n50\n52\n")
    assert json.loads(result.stdout)["predictions"] == [0, -1]
    assert parse_labels(run(line, p_csv=f"a\n{2**62}\n{2**62 + 1}\n")) == [-1, -1]


@pytest.mark.rule("valid-input")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("five.csv --eps -1 --min-pts 3", "eps is -1"),
        ("five.csv --eps nan --min-pts 3", "eps is NaN"),
        ("five.csv --eps 1 --min-pts 0", "min_pts is 0"),
        ("five.csv --eps 1 --min-pts 2.5", "min_pts is 2.5"),
        (f"absent.csv {PARAMETERS}", "absent.csv: No such file"),
        (f". {PARAMETERS}", "directory"),
        (f"five.csv {PARAMETERS} -o absent/out.csv", "directory absent does not exist"),
        (f"five.csv {PARAMETERS} --weights absent", "neither a file nor a column"),
        (f"five.csv {PARAMETERS} --via any", "only with --predict"),
        (f"- {PARAMETERS} --predict -", "only once"),
        ("five.csv --eps 1km --min-pts 3 --standardize", "does not apply"),
    ],
)
def test_bad_input_exits_2(run, arguments, message):
    result = run(f"cluster {arguments}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("name", ["cluster", "check", "compare"])
def test_every_keyword_is_an_option(name):
    options = {parameter.name for parameter in main.get_command(None, name).params}
    keywords = set(inspect.signature(getattr(dbscan_spec, name)).parameters)
    assert keywords - {"metric_params"} <= options  # It holds Python objects.


def test_five_points_import_no_slow_module(run):
    script = (
        "import sys; from dbscan_spec.cli import main\n"
        f"main('cluster five.csv {PARAMETERS}'.split(), standalone_mode=False)\n"
        "assert not {'numba', 'pandas', 'pyarrow', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_output_format_follows_the_file_suffix(run):
    run("cluster five.csv --eps 0.6 --min-pts 3 -o out.json")
    assert json.loads(Path("out.json").read_text())["labels"] == [0, 0, 0, -1, -1]
    result = run("cluster five.csv --eps 0.6 --min-pts 3 -o out.xlsx")
    assert result.exit_code == 2
    assert "not .xlsx" in result.stderr
    assert not Path("out.xlsx").exists()
