import json
from pathlib import Path

import pytest

PARAMETERS = "--eps 0.6 --min-pts 3"
RIGHT, WRONG = "7\n7\n7\n-1\n-1\n", "-1\n7\n7\n-1\n-1\n"


def test_valid_and_invalid_labels(run):
    assert run(f"check five.csv - {PARAMETERS}", RIGHT).exit_code == 0
    result = run(f"check five.csv - {PARAMETERS}", WRONG)
    assert result.exit_code == 1
    assert "border-attached: A is labelled noise, but lies 0.539 from core point B" in result.stdout


def test_json(run):
    report = json.loads(run(f"check five.csv - {PARAMETERS} --json", WRONG).stdout)
    assert report["status"] == "violates"
    assert [violation["rule"] for violation in report["violations"]] == ["border-attached"]


@pytest.mark.rule("status")
@pytest.mark.parametrize(
    ("labels", "options", "status", "code"),
    [
        ("0 0 0 0", "", "exact", 0),
        ("0 0 0 -1", "", "undecided", 3),
        ("0 0 0 -1", "--tolerance 0.01", "rounding", 0),
        ("0 0 0", "", "violates", 1),
    ],
)
def test_exit_status(run, labels, options, status, code):
    # Every formula finds 0.3 - 0.2 below 0.1, though the pair is doubtful.
    line = f"check p.txt - --eps 0.1 --min-pts 2 --json {options}"
    result = run(line, labels.replace(" ", "\n"), p_txt="0.2\n0.2\n0.2\n0.3\n")
    assert (json.loads(result.stdout)["status"], result.exit_code) == (status, code)


def test_points_without_ids_are_named_by_line(run):
    result = run(f"check p.csv - {PARAMETERS}", "-1\n0\n0\n", p_csv="# note\n1,1\n\n1.5,1.2\n2,1\n")
    assert "line 2 is labelled noise" in result.stdout
    assert "line 4" in result.stdout


@pytest.mark.parametrize("options", ["", "--core kind", "--answers kinds", "--id name"])
@pytest.mark.parametrize("points", ["five.csv", "out.csv"])
def test_the_output_of_cluster_passes(run, points, options):
    run(f"cluster five.csv {PARAMETERS} -o out.csv")
    assert run(f"check {points} out.csv {PARAMETERS} {options}").stdout.startswith("exact")


def test_ids_that_look_like_formulas_still_join(run):
    run("cluster p.csv --eps 1 --min-pts 1 -o out.csv", p_csv="id,x\n=a,0\n-b,5\n")
    assert run("check p.csv out.csv --eps 1 --min-pts 1 --id id").exit_code == 0


def test_labels_in_the_points_file_with_zero_for_noise(run):
    given = "0.5,0.5,1\n0.6,0.5,1\n5.5,5,0\n9.5,9,0\n"
    line = "check - - --eps 1 --min-pts 2 --label-column 3"
    assert "passes with --noise-label 0" in run(line, given).stdout
    assert run(f"{line} --noise-label 0", given).exit_code == 0


def test_dialects_and_core_flags_affect_the_verdict(run):
    assert (
        run("check five.csv - --eps 0.6 --min-pts 2 --dialects excludes-self", RIGHT).exit_code == 0
    )
    result = run(f"check five.csv - {PARAMETERS} --core c.txt", RIGHT, c_txt="T\nT\nF\nF\nF\n")
    assert "core-flags" in result.stdout


def test_plot(run):
    assert run(f"check five.csv - {PARAMETERS} --plot out.svg", WRONG).exit_code == 1
    assert "<svg" in Path("out.svg").read_text()
    assert run(f"check five.csv l.svg {PARAMETERS} --plot l.svg", l_svg=RIGHT).exit_code == 2


def test_compare_names_the_file_at_fault(run):
    result = run(f"compare five.csv a.txt b.txt {PARAMETERS}", a_txt=RIGHT, b_txt=WRONG)
    assert result.exit_code == 1
    assert result.stdout.startswith("a.txt is right; b.txt is at fault.")
    assert "real faults: 1 point (A)" in result.stdout


@pytest.mark.parametrize("noise", ["--noise-label=-1,0", "--noise-label -1 --noise-label 0"])
def test_compare_with_a_noise_label_for_each_side(run, noise):
    line = f"compare five.csv a.txt b.txt {PARAMETERS} {noise} --json"
    result = run(line, a_txt=RIGHT, b_txt="1\n1\n1\n0\n0\n")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["renaming"] == [[7, 1]]


def test_compare_two_columns_of_the_points_file(run):
    # 4 is 3 from the core points 1 and 7, and so may join either cluster.
    rows = zip([-1, 0, 1, 4, 7, 8, 9], "0000111", "0001111", strict=True)
    given = "x,ours,theirs\n" + "".join(f"{x},{a},{b}\n" for x, a, b in rows)
    result = run("compare - - - --eps 3 --min-pts 4 --label-column ours,theirs", given)
    assert result.stdout.startswith("Both are right.")
    assert "shared borders: 1 point (line 5)" in result.stdout
    assert "theirs: exact" in result.stdout


def test_another_programs_standard_scores_may_lose_a_tie(run):
    # The scores are ±1, and StandardScaler's are ±1.0000000000000002.
    line, x = "check x.csv - --standardize --min-pts 4 --eps", "4.9\n" * 3 + "5\n" * 3
    assert run(f"{line} 2", "-1\n" * 6, x_csv=x).stdout.startswith("rounding")
    assert run(f"{line} 2.000000001", "-1\n" * 6).exit_code == 1
