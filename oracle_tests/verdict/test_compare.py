import json

import pandas as pd
import pytest

from dbscan_spec import check, compare
from dbscan_spec._utils.spec_data import get_spec_version

# With ε = 4.5 and min_pts = 5 the core points are 4 and 12, which share the border point 8.
LINE = [[x] for x in (0, 1, 2, 4, 8, 12, 14, 15, 16)]
LEFT, RIGHT = [0] * 5 + [1] * 4, [0] * 4 + [1] * 5
# Exactly 1.7 apart, and too far for the squared formula.
TIE = [[0, 0], [0.8, 1.5]]


def get_difference_categories(comparison):
    return comparison.shared_borders, comparison.rounding, comparison.faults


def test_renaming_and_a_shared_border_are_not_faults():
    comparison = compare(LINE, LEFT, [["x", 1][label] for label in RIGHT], 4.5, 5)
    valid = "exact: the labels of 9 points are a valid result of DBSCAN"
    assert str(comparison).splitlines() == [
        "Both are right.",
        "  renaming: 1 cluster (0 → x)",
        "  shared borders: 1 point (4)",
        "  rounding: none",
        "  real faults: none",
        f"A: {valid}",
        f"B: {valid}",
    ]
    assert comparison
    assert repr(comparison) == "<Comparison: Both are right.>"
    assert "<strong>Both are right.</strong><ul><li>  renaming" in comparison._repr_html_()


@pytest.mark.parametrize("wrong_side", ["a", "b"])
def test_a_dropped_cluster_is_a_fault_of_that_side(wrong_side):
    right, wrong = LEFT, [0] * 5 + [-1] * 4
    sides = (wrong, right) if wrong_side == "a" else (right, wrong)
    comparison = compare(LINE, *sides, 4.5, 5)
    assert comparison.headline == (
        "A is at fault; B is right." if wrong_side == "a" else "A is right; B is at fault."
    )
    assert json.loads(json.dumps(comparison.to_json())) == {
        "format": 1,
        "spec_version": get_spec_version(),
        "status": "violates",
        "ok": False,
        "at_fault": [wrong_side],
        "renaming": [],
        "shared_borders": [],
        "rounding": [],
        "faults": [5, 6, 7, 8],
        "a": comparison.a.to_json(),
        "b": comparison.b.to_json(),
    }


def test_a_shared_border_is_not_a_fault_of_an_invalid_side():
    assert get_difference_categories(compare(LINE, LEFT, [-1, *RIGHT[1:]], 4.5, 5)) == (
        [4],
        [],
        [0],
    )


def test_clusters_are_matched_by_their_core_points():
    # The left cluster's core point and its four border points are given different names.
    comparison = compare(LINE, LEFT, [5, 5, 5, 6, 5, 1, 1, 1, 1], 4.5, 5)
    assert (comparison.renaming, comparison.faults) == ({0: 6}, [0, 1, 2, 4])
    assert comparison.to_json()["renaming"] == [[0, 6]]


@pytest.mark.parametrize("sides", [([0, 0], [-1, -1]), ([-1, -1], [0, 0])])
def test_a_rounding_difference_is_not_a_fault(sides):
    comparison = compare(TIE, *sides, 1.7, 2)
    assert (get_difference_categories(comparison), comparison.status) == (
        ([], [0, 1], []),
        "rounding",
    )


def test_rounding_on_an_invalid_side_is_not_a_fault():
    comparison = compare([*TIE, [9, 9]], [0, 0, -1], [-1, -1, 0], 1.7, 2)
    assert get_difference_categories(comparison) == ([], [0, 1], [2])


def test_a_merge_and_a_split_are_faults():
    points = [[0], [1], [2], [9], [10]]
    assert compare(points, [0, 0, 0, 1, 1], [0, 0, 0, 0, 0], 1, 1).faults == [3, 4]
    assert compare(points, [2, 0, 0, 1, 1], [0, 0, 0, 1, 1], 1, 1).faults == [0]


def test_both_can_be_at_fault_where_they_agree():
    comparison = compare([[0]], [-1], [-1], 1, 1)
    assert (comparison.headline, comparison.at_fault) == ("Both are at fault.", ["a", "b"])
    assert get_difference_categories(comparison) == ([], [], [])


def test_an_undecided_side_is_not_at_fault():
    comparison = compare([[0], [0.1]], [0, 0], [-1, -1], 0.1, 2)
    assert (comparison.headline, comparison.at_fault) == ("A is right; B is undecided.", [])
    assert (comparison.status, comparison.rounding) == ("undecided", [0, 1])


@pytest.mark.parametrize(("a", "b", "side"), [([0], LEFT, "a"), (LEFT, [0], "b")])
def test_labels_of_the_wrong_length_are_not_matched(a, b, side):
    comparison = compare(LINE, a, b, 4.5, 5)
    assert comparison.at_fault == [side]
    assert str(comparison).splitlines()[1].startswith("A: ")


def test_a_long_list_is_truncated():
    text = str(compare(LINE, LEFT, [-1] * 9, 4.5, 5, names="abcdefghi"))
    assert "  real faults: 9 points (a, b, c, d, e, f, g, h, ...)\n" in text


@pytest.mark.parametrize(
    ("points", "a", "b", "options"),
    [
        ([[0], [5]], [-1, -1], [0, 0], {"noise_label": (-1, 0)}),
        ([[0], [5]], [0, 0], [-1, -1], {"noise_label": [0, -1]}),
        ([[0], [5]], ["no", "no"], ["no", "no"], {"noise_label": "no"}),
        ([[0, 0], [1, 1]], [0, 0], [1, 1], {"metric": "chebyshev"}),
        ([[0], [5]], [0, -1], [1, -1], {"weights": [2, 1]}),
        ([[2**25], [2**25 + 2]], [0, 0], [0, 0], {"precision": "float32"}),
        ([[0], [1.05]], [0, 0], [-1, -1], {"tolerance": 0.1}),
        ([[0], [1]], [-1, -1], [-1, -1], {"dialects": "strict-eps"}),
        (pd.DataFrame({"x": [0.5, 1], "y": [0.5, 9]}), [0, 0], [0, 0], {"columns": ["x"]}),
    ],
)
def test_every_option_applies_to_both_sides(points, a, b, options):
    assert compare(points, a, b, 1, 2, **options).ok
    assert not compare(points, a, b, 1, 2).ok


def test_the_status_is_the_worse_one():
    assert compare([[0], [0.1], [5]], [-1, -1, -1], [0, 0, 1], 0.1, 2).status == "violates"


@pytest.mark.parametrize(("tolerance", "expected"), [(0, ([], [], [7])), (0.1, ([], [7], []))])
def test_a_core_point_is_never_classified_as_a_shared_border(tolerance, expected):
    # Both sides split the first seven points at the gap of 0.95. Only A crosses the gap of 1.05.
    points = [[0]] * 4 + [[0.95]] * 3 + [[2]]
    a, b = [0] * 4 + [1] * 4, [0] * 4 + [1] * 3 + [2]
    assert get_difference_categories(compare(points, a, b, 1, 1, tolerance=tolerance)) == expected


def test_a_core_point_in_a_neighbours_cluster_is_a_fault():
    assert get_difference_categories(compare([[0], [1], [2]], [0, 0, 0], [0, 0, 1], 1, 1)) == (
        [],
        [],
        [2],
    )


def test_labels_may_be_as_large_as_the_number_of_points():
    comparison = compare([[0], [5], [9]], [3, 2, 1], [2, 3, 3], 1, 1)
    assert (comparison.renaming, comparison.faults) == ({1: 3, 3: 2}, [1])


def test_an_invalid_side_is_compared_with_the_result_of_its_formula():
    # The squared formula loses the first tie and keeps the second, from 9 to 10.7.
    points = [*TIE, [9, 0], [10.7, 0], [50, 50]]
    comparison = compare(points, [0, 0, 1, 1, -1], [-1, -1, 1, 1, 7], 1.7, 2)
    assert get_difference_categories(comparison) == ([], [0, 1], [4])


def test_a_column_that_is_given_as_an_answer_is_not_a_coordinate():
    frame = pd.DataFrame({"u": [0.5, 1.0, 9.5], "one": [3, 3, -1], "two": [5, 5, -1]})
    assert compare(frame, frame.one, frame.two, 1, 2).a.notes() == ["Columns used: u."]
    frame["two"] = [1, 1, 0]
    assert check(frame, frame.one, 1, 2, core=frame.two).notes() == ["Columns used: u."]


def test_a_border_point_is_shared_even_if_a_tolerance_could_make_it_core():
    assert get_difference_categories(compare(LINE, LEFT, RIGHT, 4.5, 5, tolerance=0.4)) == (
        [4],
        [],
        [],
    )
