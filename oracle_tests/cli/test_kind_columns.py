import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

pytestmark = pytest.mark.rule("kinds-match-labels", "core-flags")
PARAMETERS = " --eps 0.6 --min-pts 3"
LABELS, RIGHT = "0 0 0 -1 -1", "border core border noise noise"
WRONG = "core core border noise noise"


def format_table(**columns):
    rows = zip(*(cells.split() for cells in columns.values()), strict=True)
    return "\n".join(map(",".join, [columns, *rows])) + "\n"


@pytest.mark.parametrize(
    ("kinds", "broken"),
    [
        (RIGHT, {}),
        (RIGHT.upper().replace("BORDER", "Edge"), {}),
        (WRONG, {"core-flags": 1}),
        ("border border border noise noise", {"core-flags": 1}),
        ("noise core border noise noise", {"kinds-match-labels": 1}),
        ("border core border border noise", {"kinds-match-labels": 1}),
    ],
)
def test_kinds_are_judged(run, kinds, broken):
    result = run(
        "check five.csv a.csv --json" + PARAMETERS, a_csv=format_table(cluster=LABELS, kind=kinds)
    )
    assert (result.exit_code, json.loads(result.stdout)["counts"]) == (int(bool(broken)), broken)
    assert "kinds from kind" in result.stderr
    assert run("check five.csv a.csv --ignore-kinds" + PARAMETERS).exit_code == 0
    assert run("check five.csv a.csv --core kind" + PARAMETERS).exit_code == int(bool(broken))


@pytest.mark.parametrize(
    ("columns", "default_status", "explicit_status"),
    [
        ({"point_type": WRONG}, 1, 1),
        ({"is_core": "true true false false false"}, 1, 1),
        ({"core": "0 1 0 0 0", "kind": RIGHT}, 0, 0),
        ({"core": "1 1 0 0 0", "kind": RIGHT}, 2, 1),
        ({"kind": "1 2 1 0 0"}, 2, 0),
        ({"kind": "2 2 1 0 0"}, 2, 1),
        ({"kind": "B C B N N"}, 2, 2),
        ({"kind": "border cor border noise noise"}, 2, 2),
        ({"kind": "oak elm oak ash ash"}, 0, 2),
        ({"core": "11 12 13 14 15"}, 0, 2),
        ({"core_area": "1 1 1 0 0"}, 2, 1),
        ({"outlier": "0 0 0 1 1"}, 0, 0),
        ({"outlier": "0 0 0 0 1"}, 2, 1),
    ],
    ids=str,
)
def test_an_ambiguous_column_requires_an_option(run, columns, default_status, explicit_status):
    result = run("check five.csv a.csv" + PARAMETERS, a_csv=format_table(label=LABELS, **columns))
    assert result.exit_code == default_status
    assert ("--ignore-kinds" in result.stderr) == (default_status == 2)
    assert (
        run(f"check five.csv a.csv --kind-column {next(iter(columns))}" + PARAMETERS).exit_code
        == explicit_status
    )


@pytest.mark.parametrize(
    ("members", "status"),
    [
        ({"kinds": [1, 2, 1, 0, 0]}, 0),
        ({"kinds": [1, 2, 1, 1, 0]}, 1),
        ({"kinds": [1, 1, 1, 0, 0]}, 1),
        ({"core": [False, True, False, False, False]}, 0),
        ({"core": [True, True, False, False, False]}, 1),
        ({"kinds": WRONG.split()}, 1),
        ({"kinds": [1, 2, 1, 0]}, 2),
        ({"core": [1]}, 2),
        ({"is_core": []}, 2),
        ({"core": [[1.5, 1.2]] * 5}, 2),
        ({"core_sample_indices": [1], "sizes": [3]}, 0),
        ({"core_sample_indices": [0, 1]}, 1),
        ({"core_sample_indices": []}, 1),
        ({"core_sample_indices_": [0, 1, 2, 3, 4]}, 1),
        ({"core_sample_indices": [5]}, 2),
        ({"core_points": [2]}, 2),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["a.json", "a.npz"])
def test_kinds_in_json_members(run, name, members, status):
    members = {"labels": [0, 0, 0, -1, -1], **members}
    Path("a.json").write_text(json.dumps(members))
    np.savez("a.npz", **members)
    result = run(f"check five.csv {name}" + PARAMETERS)
    assert result.exit_code == status
    assert all(member in result.stderr for member in members if member != "labels")
    assert ("--ignore-kinds" in result.stderr) == (status == 2)
    assert run(f"check five.csv {name} --ignore-kinds" + PARAMETERS).exit_code == 0


def test_kinds_follow_their_rows_when_joined(run):
    text = format_table(
        name="E B A D C", cluster="-1 0 0 -1 0", kind="noise core border noise border"
    )
    assert run("check five.csv a.csv --id name" + PARAMETERS, a_csv=text).exit_code == 0


def test_each_column_of_labels_has_its_own_kinds(run):
    text = format_table(cluster=LABELS, kind=RIGHT, cluster_2=LABELS, kind_2=WRONG, label=LABELS)
    compared = "compare five.csv a.csv a.csv --json --label-column "
    for columns, at_fault in (("cluster,cluster_2", ["b"]), ("cluster_2,label", ["a"])):
        result = run(compared + columns + PARAMETERS, a_csv=text)
        assert json.loads(result.stdout)["at_fault"] == at_fault


def test_kinds_that_may_belong_to_either_side_require_an_option(run):
    line = "compare five.csv a.csv a.csv --label-column old,new" + PARAMETERS
    assert run(line, a_csv=format_table(old=LABELS, new=LABELS, kind=WRONG)).exit_code == 2
    assert "old is right; new is at fault" in run(line + " --kind-column ,kind").stdout
    assert run(line + " --ignore-kinds").exit_code == 0


def test_reclustered_output_passes(run):
    run("cluster five.csv -o a.csv --eps 1.5 --min-pts 2")
    run("cluster a.csv -o b.csv" + PARAMETERS)
    assert run("check b.csv b.csv --label-column cluster_2" + PARAMETERS).exit_code == 0
    assert run("check a.csv a.csv --eps 1.5 --min-pts 2").exit_code == 0


def test_no_borders_allows_the_border_kind_only_on_border_points(run):
    for kinds, status in (
        (RIGHT, 0),
        ("noise core noise noise noise", 0),
        (RIGHT[:-5] + "edge", 1),
    ):
        text = format_table(cluster="-1 0 -1 -1 -1", kind=kinds)
        result = run("check five.csv a.csv --dialects no-borders" + PARAMETERS, a_csv=text)
        assert result.exit_code == status


@settings(suppress_health_check=list(HealthCheck))
@given(
    column_name=st.sampled_from(["kind", "type", "role", "status", "point_type"]),
    border=st.sampled_from(["border", "edge", "boundary"]),
    noise=st.sampled_from(["noise", "outlier"]),
    style=st.sampled_from([str, str.upper, str.title, "{}_point".format, "'{}'".format]),
    kinds=st.sampled_from([RIGHT, WRONG]),
)
def test_detection_and_kind_column_accept_the_same_values(
    run, column_name, border, noise, style, kinds
):
    words = map(style, kinds.replace("border", border).replace("noise", noise).split())
    text = format_table(cluster=LABELS, **{column_name: " ".join(words)})
    for option in ("", f" --kind-column {column_name}"):
        assert run("check five.csv a.csv" + option + PARAMETERS, a_csv=text).exit_code == (
            kinds == WRONG
        )


def test_an_unknown_kind_value_requires_an_option(run):
    text = format_table(cluster=LABELS, role=WRONG.replace("border", "reachable"))
    result = run("check five.csv a.csv" + PARAMETERS, a_csv=text)
    assert (result.exit_code, "--ignore-kinds" in result.stderr) == (2, True)
