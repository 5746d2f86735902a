import json
from pathlib import Path

import pytest

TENTHS = "x\n0.1\n0.2\n0.3\n0.4\n"
LOCATIONS = "lat,lon\n50,10\n50.01,10\n50.04,10\n"


@pytest.mark.parametrize(
    ("labels", "options", "status", "expected_text"),
    [
        ("0 0 0 -1 -1", "", 0, "min_pts = 3: √0.29 (A to B) ≤ ε < √2.21 (C to D)"),
        ("1 1 1 0 0", "--noise-label 0 --min-pts 2", 0, "min_pts = 2: √0.29"),
        ("0 0 0 -1 -1", "--metric manhattan", 0, "0.7 (A to B) ≤ ε < 1.9 (C to D)"),
        ("0 0 0 -1 -1", "--min-pts 4", 1, "must be below"),
        ("0 -1 0 -1 0", "", 1, "No ε and min_pts"),
        ("0 0 0 -1 -1", "--min-pts 0", 2, "min_pts"),
        ("0 0 0", "", 2, "3 labels"),
    ],
)
def test_parameters(run, labels, options, status, expected_text):
    result = run(f"parameters five.csv a.txt {options}", a_txt=labels.replace(" ", "\n"))
    assert result.exit_code == status
    assert expected_text in result.output


def test_parameters_on_the_globe_are_in_metres(run):
    found = json.loads(
        run("parameters p.csv a.txt --json", p_csv=LOCATIONS, a_txt="0\n0\n-1").stdout
    )
    assert (found["unit"], found["min_pts"]) == ("m", [2])
    assert found["ranges"][0]["low"]["eps"] == pytest.approx(1111.951)


@pytest.mark.parametrize("options", ["", "--standardize"])
def test_labels_that_need_rounding_are_not_violations(run, options):
    result = run(f"parameters p.csv a.txt {options}", p_csv=TENTHS, a_txt="0\n0\n0\n-1\n")
    assert result.exit_code == 0


def test_parameters_allow_for_the_precision_that_is_named(run):
    files = {"p_csv": "x\n1000.1\n1000.2\n1000.3\n1000.39999\n", "a_txt": "0\n0\n0\n-1\n"}
    assert run("parameters p.csv a.txt --min-pts 2", **files).exit_code == 1
    assert run("parameters p.csv a.txt --min-pts 2 --precision float32", **files).exit_code in (
        0,
        3,
    )


def test_sweep_writes_a_table_in_the_unit_of_its_grid(run):
    assert (
        run("sweep p.csv --min-pts 2 --grid 4km,500m,2km -o t.csv", p_csv=LOCATIONS).exit_code == 0
    )
    assert Path("t.csv").read_text().splitlines() == [
        "eps_km,clusters,core,border,noise,stable",
        "0.5,0,0,0,3,0",
        "2.0,1,2,0,1,1",
        "4.0,1,3,0,0,1",
    ]


def test_sweep_writes_a_plot(run):
    assert "√2.21 (C to D)" in run("sweep --min-pts 3 -o s.svg").stdout
    assert "stable" in Path("s.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", ["-o s.docx", "-o five.csv", "--grid 1,x", "--grid 1,2km"])
def test_sweep_rejects_invalid_options(run, options):
    assert run(f"sweep five.csv --min-pts 3 {options}").exit_code == 2
