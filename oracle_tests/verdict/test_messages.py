"""The messages of a verdict. Every expected value was derived from the inputs."""

import json
import re
from fractions import Fraction

import numpy as np
import pytest

from dbscan_spec import check
from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.inputs import read_labelling, read_problem
from dbscan_spec.verdict import compute_verdict

FIVE = [[1, 1], [1.5, 1.2], [2, 1], [3.4, 1.5], [6, 1]]
T, F = True, False


def get_messages(verdict):
    return [str(violation) for violation in verdict.violations]


def get_rules_and_points(verdict):
    return [(violation.rule, violation.points) for violation in verdict.violations]


def assert_contains(message, *fragments):
    assert re.search(".*".join(map(re.escape, fragments)), str(message))


@pytest.mark.rule("border-attached")
def test_the_full_text_of_a_violation():
    verdict = check(FIVE, [-1, 0, 0, -1, -1], 0.6, 3, names="ABCDE")
    message, headline = verdict.violations[0].message, verdict.headline
    assert_contains(message, "A", "noise", "0.539", "core point B", "3 neighbours", "0.6", "= 3")
    assert_contains(headline, "violates", "5 points", "border-attached (1)")
    assert str(verdict) == f"{headline}\n  border-attached: {message}"
    assert repr(verdict) == f"<Verdict {headline}; border-attached: {message}>"
    assert not verdict
    assert json.loads(json.dumps(verdict.to_json())) == {
        "format": 1,
        "spec_version": get_spec_version(),
        "status": "violates",
        "ok": False,
        "violations": [{"rule": "border-attached", "points": [0, 1], "message": message}],
        "counts": {"border-attached": 1},
        "precision": "float64",
        "radius": None,
        "formula": None,
        "differing": None,
        "safe_eps": None,
        "remedy": None,
        "clean_ties_alone": False,
        "clusters_checked": True,
        "diagnosis": [],
        "options": None,
        "notes": [],
    }


def test_the_full_text_of_a_pass():
    verdict = check(FIVE, [4, 4, 4, -1, -1], 0.6, 3)
    assert_contains(verdict, "exact", "labels of 5 points", "valid")
    assert repr(verdict) == f"<Verdict {verdict}>"
    assert verdict
    assert (verdict.violations, verdict.counts, verdict.differing) == ([], {}, 0)
    assert (verdict.formula, verdict.safe_eps, verdict.explanation) == (None, None, None)


@pytest.mark.rule("core-clustered", "cluster-maximal")
def test_a_core_point_left_as_noise():
    verdict = check([[0], [1], [9]], ["x", None, None], 1.5, 2)
    assert get_rules_and_points(verdict) == [("core-clustered", (1,)), ("cluster-maximal", (0, 1))]
    left_out, split = verdict.violations
    assert_contains(
        left_out, "point 1", "noise", "is core", "2 neighbours", "ε = 1.5", "min_pts = 2"
    )
    assert_contains(
        split, "point 0", "cluster x", "point 1", "noise", "1 apart", "2 neighbours and 2"
    )
    assert verdict.headline.endswith("break core-clustered (1), cluster-maximal (2)")


@pytest.mark.rule("cluster-maximal")
def test_a_split_is_reported_only_at_the_adjacent_core_points():
    # Points 3 to 6 are core. Point 2 is a border point, and 0 and 1 are noise.
    line = [[-9], [-5], [0], [1], [2], [3], [4], [5]]
    verdict = check(line, [-1, -1, 1, 1, 1, 0, 0, 0], 1, 3)
    assert verdict.counts == {"cluster-maximal": 2}
    assert [v.points for v in verdict.violations] == [(4, 5)]
    verdict = check(line, [-1, -1, 1, 1, 0, 0, 0, 0], 1, 3)
    assert [v.points for v in verdict.violations] == [(3, 4)]


@pytest.mark.rule("cluster-maximal")
def test_a_pair_is_shown_once_and_later_pairs_still_are():
    verdict = check([[0], [1], [5], [6]], [0, 1, 2, 3], 1.5, 1)
    assert [v.points for v in verdict.violations] == [(0, 1), (2, 3)]


@pytest.mark.rule("cluster-connected")
def test_a_merge_shows_the_narrowest_gap():
    verdict = check([[20], [0], [1], [5], [4]], [0, 3, 3, 3, 3], 1, 1)
    assert get_rules_and_points(verdict) == [("cluster-connected", (4, 2))]
    assert_contains(
        verdict.violations[0], "point 4", "point 2", "cluster 3", ", 3, is the narrowest"
    )


@pytest.mark.rule("cluster-connected")
@pytest.mark.parametrize(
    ("second", "points", "reason"),
    [(20, (10, 9), "91, is the narrowest"), (21, (10, 0), "(such steps reach only 21 of its 31;")],
)
def test_a_large_merge_gives_the_size_of_the_group(second, points, reason):
    line = [[x] for x in (*range(10), *range(100, 100 + second))]
    (violation,) = check(line, [0] * len(line), 1, 1).violations
    assert violation.points == points
    assert reason in violation.message


@pytest.mark.rule("cluster-connected")
def test_groups_are_taken_within_a_label():
    assert check([[0], [0.1], [0.2]], [0, 1, 0], 0.1, 1).counts == {"cluster-connected": 1}


@pytest.mark.rule("member-reachable")
def test_a_member_that_nothing_reaches():
    verdict = check(FIVE, [0, 0, 0, 0, -1], 0.6, 3, names="ABCDE")
    assert get_rules_and_points(verdict) == [("member-reachable", (3,))]
    assert_contains(
        verdict.violations[0], "D", "cluster 0", "not core", "no core point", "1 neighbour"
    )


@pytest.mark.rule("one-label-each", "core-flags")
@pytest.mark.parametrize(
    ("labels", "core", "message"),
    [
        ([0], None, "one-label-each: 1 label for 5 points"),
        ([0] * 6, [T], "one-label-each: 6 labels for 5 points"),
        ([0, 0, 0, -1, -1], [F, T], "core-flags: 2 core flags for 5 points"),
    ],
)
def test_a_wrong_count_is_a_violation(labels, core, message):
    verdict = check(FIVE, labels, 0.6, 3, core=core)
    assert (verdict.status, get_messages(verdict), verdict.notes()) == ("violates", [message], [])
    assert verdict.counts == {message.partition(":")[0]: 1}
    assert verdict.violations[0].points == ()


@pytest.mark.rule("core-flags")
def test_invalid_flags_are_ignored_by_the_other_rules():
    verdict = check(FIVE, [0, 0, 0, -1, -1], 0.6, 3, core=[T, F, F, F, F])
    assert get_rules_and_points(verdict) == [("core-flags", (0,)), ("core-flags", (1,))]
    assert_contains(verdict.violations[0], "point 0 is flagged", "it is not (2 neighbours")
    assert_contains(verdict.violations[1], "point 1 is not flagged", "it is (3 neighbours")


@pytest.mark.rule("core-flags")
def test_valid_flags_decide_a_doubtful_point():
    tie, labels = [[0], [0.1], [7], [7]], [-1, -1, -1, -1]
    assert check(tie, labels, 0.1, 2).counts == {"core-clustered": 2}
    doubtful, sure = check(tie, labels, 0.1, 2, core=[T, F, T, T]).violations[:2]
    assert_contains(doubtful, "core-clustered", "point 0", "2 neighbours", "core flag")
    assert_contains(sure, "core-clustered", "point 2", "2 neighbours")
    assert "flag" not in sure.message
    assert "member-reachable" in check(tie, [0, 0, 1, 1], 0.1, 2, core=[F, F, T, T]).counts


@pytest.mark.rule("kinds-alone")
def test_messages_on_kinds_refer_to_kinds():
    verdict = check(FIVE, [1, 2, 1, 1, 2], 0.6, 3, answers="kinds", names="ABCDE")
    flagged, border, core = verdict.violations
    assert_contains(flagged, "core-flags", "E is labelled core", "1 neighbour")
    assert_contains(border, "member-reachable", "D is labelled border", "no core point within ε")
    assert_contains(core, "member-reachable", "E is labelled core", "no core point within ε")
    two_clusters = check([[0], [1], [5], [6]], [2, 2, 2, 2], 1, 2, answers="kinds")
    assert_contains(two_clusters.headline, "exact", "kinds of 4 points")
    assert_contains(*two_clusters.notes(), "Clusters", "not checked")
    assert two_clusters.to_json()["clusters_checked"] is False


@pytest.mark.rule("weights")
def test_weights_are_summed_exactly():
    verdict = check([[0], [0], [0]], [-1, -1, -1], 1, 2, weights=[0.1, 0.1, 2.2])
    assert "(3 neighbours that count for 2.4; " in get_messages(verdict)[0]


@pytest.mark.rule("haversine")
def test_distances_are_in_the_users_unit():
    # 0.001° of the equator is 111.195 m.
    verdict = check([[0, 9], [0, 9.001], [0, 9.002]], [-1, 0, 0], "0.15km", 3)
    assert "0.111 km from core point 1 (3 neighbours; ε = 0.15 km," in get_messages(verdict)[0]


@pytest.mark.parametrize(
    ("gap", "shown"),
    [
        (1.00004, "1.00004"),
        (12345.6, "12346"),
        (1e30, "1e+30"),
        (1 + Fraction(1, 10**9), "1.000000001"),
    ],
)
def test_a_shown_distance_is_on_the_right_side_of_eps(gap, shown):
    assert f"between them, {shown}, is" in get_messages(check([[0], [gap]], [0, 0], 1, 1))[0]


def test_many_wrong_labels_give_counts_and_a_limited_number_of_witnesses():
    verdict = check(np.zeros((12, 1)), [-1] * 12, 1, 2)
    assert verdict.counts == {"core-clustered": 12}
    assert [v.points for v in verdict.violations] == [(p,) for p in range(5)]


def test_names_are_escaped_in_html():
    html = check([[0]], [0], 1, 2, names=["<b>x</b>"], noise_label="n")._repr_html_()
    assert "<strong>violates: " in html
    assert "&lt;b&gt;x&lt;/b&gt; is in cluster 0" in html
    assert "answer passes with" in html


def test_the_columns_of_a_frame_are_stated():
    import pandas as pd

    frame = pd.DataFrame({"x": [0.5, 1.0], "y": [0.5, 0.5], "z": [0.0, 9.5]})
    assert check(frame, [0, 0], 1, 2, columns=["x", "y"]).notes() == ["Columns used: x, y."]


@pytest.mark.rule("cluster-connected")
def test_a_merge_is_found_when_the_two_relations_differ_and_when_labels_cross():
    # The doubtful step from 0 to 0.1 joins its ends; nothing joins the point at 5.
    assert check([[0], [0.1], [5]], [0, 0, 0], 0.1, 1).counts == {"cluster-connected": 1}
    # Without the middle point, which has another label, the ends are not joined.
    assert check([[0], [1], [2]], [0, 1, 0], 1, 1).counts["cluster-connected"] == 1


def test_compute_verdict_takes_validated_values():
    problem = read_problem(np.array([[0], [0.1]], np.float32), 0.1, 2)
    assert compute_verdict(problem, read_labelling([0, 0])).to_json()["precision"] == "float32"


def test_neighbours_are_counted_exactly():
    # The last point is beyond ε from the first, though near enough to be doubtful.
    verdict = check([[0], [0.5], [1.0000000000000002]], [-1, -1, -1], 1, 2)
    assert "point 0 is labelled noise, but is core (2 neighbours;" in get_messages(verdict)[0]


def test_a_label_for_no_points():
    assert str(check([], [0], 1, 1)).endswith("one-label-each: 1 label for 0 points")
