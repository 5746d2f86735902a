"""The reference gives the result that each case file derives."""

from itertools import combinations

import pytest

from dbscan_spec import check, cluster, rounding
from dbscan_spec import definitions as d
from dbscan_spec.inputs import read_problem
from oracle_tests.spec.published import CASES, build_arguments, every_case


def build_space(case):
    return read_problem(**build_arguments(case)).space


def select_cases_with(key):
    selected = {id_: case for id_, case in CASES.items() if key in case["expected"]}
    return pytest.mark.parametrize("case", selected.values(), ids=selected)


@pytest.mark.rule("distance", "numbers")
@select_cases_with("squared_distances")
def test_squared_distances(case):
    space = build_space(case)
    actual = [[space.metric.measure(p, q) for q in space.coordinates] for p in space.coordinates]
    assert actual == [list(map(d.exact, row)) for row in case["expected"]["squared_distances"]]


@pytest.mark.rule("neighbourhood", "manhattan", "chebyshev", "cosine", "haversine", "precomputed")
@every_case
def test_neighbourhoods(case):
    space = build_space(case)
    actual = [sorted(d.neighbourhood(space, p)) for p in space.points]
    assert actual == case["expected"]["neighbourhoods"]


@pytest.mark.rule("core", "border", "noise", "point-kinds", "weights")
@every_case
def test_kinds(case):
    space, kinds = build_space(case), case["expected"]["kinds"]
    assert d.point_kinds(space) == kinds
    for code, is_kind in enumerate((d.is_noise, d.is_border, d.is_core)):
        assert [is_kind(space, p) for p in space.points] == [kind == code for kind in kinds]


@pytest.mark.rule("cluster", "canonical-labels", "queue-algorithm")
@every_case
def test_clusters_and_labels(case):
    space, expected = build_space(case), case["expected"]
    assert list(map(sorted, d.clusters(space))) == expected["clusters"]
    assert d.canonical_labels(space) == d.queue_labels(space) == expected["labels"]


@pytest.mark.rule("doubtful", "clean-tie")
@every_case
def test_only_the_listed_pairs_are_doubtful(case):
    space = build_space(case)
    pairs = combinations(space.points, 2)
    actual = [[p, q] for p, q in pairs if rounding.is_doubtful(space, p, q, rounding.Accuracy())]
    assert actual == case["expected"].get("doubtful_pairs", [])


@pytest.mark.rule("canonical-labels", "status")
@every_case
def test_the_public_functions_agree(case):
    result, expected = cluster(**build_arguments(case)), case["expected"]
    assert result.labels.tolist() == expected["labels"]
    assert result.kinds.tolist() == expected["kinds"]
    assert check(labels=expected["labels"], **build_arguments(case)).status == "exact"
    assert (
        check(labels=expected["kinds"], answers="kinds", **build_arguments(case)).status == "exact"
    )


@pytest.mark.rule("predict")
@pytest.mark.parametrize("via", ["core", "any"])
@select_cases_with("predictions")
def test_predictions(case, via):
    new = [prediction["point"] for prediction in case["expected"]["predictions"]]
    expected = [prediction[via] for prediction in case["expected"]["predictions"]]
    assert [d.predict(build_space(case), tuple(map(d.exact, p)), via) for p in new] == expected
    assert cluster(**build_arguments(case)).predict(new, via).tolist() == expected


@pytest.mark.rule("directly-reachable", "reachable")
def test_reachability_is_not_symmetric():
    space = build_space(CASES["examples/eps-1.5"])
    a, _, c, border, noise = space.points
    assert d.is_directly_reachable(space, border, source=c)
    assert not d.is_directly_reachable(space, c, source=border)
    assert not d.is_directly_reachable(space, border, source=a)
    assert d.is_reachable(space, border, source=a)
    assert not d.is_reachable(space, a, source=border)
    assert d.reachable_from(space, border) == d.reachable_from(space, noise) == set()


@pytest.mark.rule("connected")
def test_being_connected_is_not_transitive():
    space = build_space(CASES["definitions/shared-border"])
    left, shared, right = 0, 3, 6
    assert d.are_connected(space, left, shared)
    assert d.are_connected(space, shared, right)
    assert not d.are_connected(space, left, right)


@pytest.mark.rule("k-distance")
@pytest.mark.parametrize(
    ("case_id", "kth"),
    [
        # The third nearest, counting the point itself. A and C tie for B, so the later is third.
        ("examples/eps-0.6", [2, 2, 0, 1, 2]),
        ("definitions/one-point-cluster", [0]),
        ("definitions/min-pts-above-n", [None, None, None]),
        # A alone weighs enough; B needs A.
        ("definitions/weights-heavy-point", [0, 0]),
    ],
)
def test_the_kth_neighbour(case_id, kth):
    space = build_space(CASES[case_id])
    assert [d.kth_neighbour(space, p) for p in space.points] == kth
