"""The strategies generate the edge cases that the property tests rely on."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import find, given, settings

from dbscan_spec import check, cluster, rounding
from dbscan_spec.metrics import METRIC_NAMES, METRICS
from dbscan_spec.strategies import Example, examples
from oracle_tests.hypothesis_profiles import scale_examples
from oracle_tests.properties.graph_dbscan import run_dbscan_on_graph


def find_features(example):
    result = cluster(**example.arguments)
    space, search, kinds = result.problem.space, result.search, result.kinds
    core_labels = np.where(kinds == 2, result.labels, -1)
    near = [search.find_neighbours(rounding.EXACT, p) for p in space.points]
    nearer = [search.find_neighbours(rounding.Relation(strict=True), p) for p in space.points]
    found = {
        "tie": sum(map(len, near)) > sum(map(len, nearer)),
        "duplicate": any(p == q for p, q in combinations(example.rows, 2)),
        "shared border": any(len(set(core_labels[n]) - {-1}) > 1 for n in near),
        "several clusters": len(result.sizes) > 1,
        "noise": 0 in kinds,
        "doubtful": result.doubtful_pairs.count > 0,
    }
    return [name for name, present in found.items() if present]


def find_rare_features(strategy, expected):
    """Return the ``expected`` features that occur in fewer than 4 of 80 examples.

    Also assert that no example has a doubtful pair, unless that feature is expected.
    """
    missing = Counter(dict.fromkeys(expected, 4))

    @settings(max_examples=scale_examples(80))
    @given(strategy)
    def count(example):
        if +missing:
            found = find_features(example)
            assert "doubtful" in expected or "doubtful" not in found
            missing.subtract(found)

    count()
    return list(+missing)


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_edge_cases_are_common(metric):
    expected = ["duplicate", "shared border", "several clusters", "noise"]
    expected += [] if metric in ("cosine", "haversine") else ["tie"]
    assert find_rare_features(examples(metric, max_points=11), expected) == []


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRICS)
def test_doubtful_pairs_are_generated_on_request(metric):
    assert find_rare_features(examples(metric, max_points=6, doubtful=True), ["doubtful"]) == []


@settings(max_examples=scale_examples(20))
@given(examples("cosine", dimensions=6, max_points=3, weighted=True))
def test_the_arguments_are_obeyed(example):
    assert example.points.shape in {(1, 6), (2, 6), (3, 6)}
    assert len(example.weights) == len(example.rows)
    assert eval(repr(example)) == example


def test_modifying_points_does_not_change_the_example():
    example = Example([[1.0]], 1.0, 1)
    example.points[0, 0] = 9
    assert example.arguments["points"].tolist() == [[1.0]]


def test_a_failure_shrinks_to_a_readable_input():
    def is_strict_eps_detected(example):
        points = example.points
        labels, _ = run_dbscan_on_graph(
            np.linalg.norm(points[:, None] - points, axis=2) < example.eps, example
        )
        return not check(labels=labels, **example.arguments)

    assert len(find(examples(max_points=6), is_strict_eps_detected).rows) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "taxicab"}, "metric is 'taxicab'"),
        ({"max_points": 0}, "max_points is 0"),
        ({"dimensions": 0}, "dimensions is 0"),
        ({"metric": "cosine", "dimensions": 1}, "cosine needs 2"),
        ({"metric": "haversine", "dimensions": 3}, "haversine has 2"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        examples(**arguments)


@given(examples(weighted=True, max_points=2) | examples(weighted=True, max_points=2, doubtful=True))
def test_some_weight_is_above_zero(example):
    assert any(example.weights)
