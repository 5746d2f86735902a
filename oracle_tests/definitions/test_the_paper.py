"""Definitions 5 and 6, and the rules on labellings, on inputs that are worked by hand."""

import pytest

from dbscan_spec.definitions import Space, broken_rules, clusters, is_cluster, noise
from dbscan_spec.definitions.labellings import is_too_large, is_too_small

# 3, 3 and 5 are core; 6 is a border point of 5; 0 is noise.
LINE = Space.of([(3,), (3,), (5,), (6,), (0,)], eps=2, min_pts=3)
# 2 and 6 are core, and share the border point 4.
SHARED = Space.of([(x,) for x in (0, 1, 2, 4, 6, 7, 8)], eps=2, min_pts=4)


@pytest.mark.rule("cluster")
@pytest.mark.parametrize(
    ("members", "expected"),
    [({0, 1, 2, 3}, True), ({0, 1, 2}, False), ({0, 1, 2, 3, 4}, False), ({3}, False), ([], False)],
)
def test_a_cluster_is_maximal_connected_and_holds_a_core_point(members, expected):
    assert is_cluster(LINE, members) is expected


@pytest.mark.rule("cluster-lemmas", "noise")
def test_clusters_may_share_a_border_and_noise_is_the_rest():
    assert (clusters(LINE), noise(LINE)) == ([{0, 1, 2, 3}], {4})
    assert (clusters(SHARED), noise(SHARED)) == ([{0, 1, 2, 3}, {3, 4, 5, 6}], set())


@pytest.mark.parametrize(
    ("space", "labels", "rules"),
    [
        (SHARED, "aaaabbb", []),
        (SHARED, "aaabbbb", []),
        (SHARED, "aaaaaaa", ["cluster-connected"]),
        (SHARED, "baaabbb", ["member-reachable"]),
        (LINE, [0, 0, 0, 0], ["one-label-each"]),
        (LINE, [0, 0, 0, -1, -1], ["border-attached"]),
        (LINE, [0, 0, 1, 1, -1], ["cluster-maximal"]),
        (LINE, [-1, 0, 0, 0, -1], ["core-clustered", "cluster-maximal"]),
        (LINE, [-1] * 5, ["core-clustered", "border-attached"]),
    ],
)
def test_broken_rules(space, labels, rules):
    assert broken_rules(space, labels) == rules


@pytest.mark.rule("parameter-range")
@pytest.mark.parametrize(
    ("space", "labels", "too_small", "too_large"),
    [
        (LINE, [0, 0, 0, 0, -1], False, False),
        (LINE, [0, 0, 0, 0, 0], True, False),  # 0 is out of reach.
        (SHARED, "aaaaaaa", True, False),  # No chain joins 2 and 6.
        (LINE, [0, 0, 0, -1, -1], False, True),  # 6 is within reach.
        (LINE, [0, 0, 1, 1, -1], False, True),  # 3 and 5 are core neighbours.
        (LINE, [0, 0, 0, -1, 0], True, True),
    ],
)
def test_violations_indicate_whether_eps_is_too_large_or_too_small(
    space, labels, too_small, too_large
):
    assert (is_too_small(space, labels), is_too_large(space, labels)) == (too_small, too_large)
