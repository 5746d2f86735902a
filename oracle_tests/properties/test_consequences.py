"""Properties that follow from the definitions, on generated inputs."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbscan_spec import cluster
from dbscan_spec import definitions as d
from dbscan_spec.inputs import read_problem
from dbscan_spec.strategies import examples
from oracle_tests.hypothesis_profiles import scale_examples
from oracle_tests.properties.graph_dbscan import normalize_labels

CORE, BORDER, NOISE = d.Kind.CORE, d.Kind.BORDER, d.Kind.NOISE

# Doubtful pairs are included, because exact arithmetic decides them unambiguously.
EUCLIDEAN = examples(max_points=12) | examples(max_points=12, doubtful=True)
SMALL = st.one_of(
    examples(metric, max_points=8, weighted=weighted, doubtful=weighted)
    for metric, weighted in product(("euclidean", "chebyshev", "precomputed"), (False, True))
)


def run(example, **changes):
    return cluster(**example.arguments | changes)


def create_space(example):
    return read_problem(**example.arguments).space


def get_labels_and_kinds(result):
    return result.labels.tolist(), result.kinds.tolist()


@pytest.mark.slow
@pytest.mark.rule("point-kinds", "cluster")
@given(EUCLIDEAN, st.data())
def test_order_changes_neither_kinds_nor_the_groups_of_core_points(example, data):
    order = data.draw(st.permutations(range(len(example.rows))))
    before, after = run(example), run(example, points=example.points[order])
    assert after.kinds.tolist() == before.kinds[order].tolist()
    core = after.kinds == CORE
    assert normalize_labels(after.labels[core]) == normalize_labels(before.labels[order][core])


@pytest.mark.rule("core", "noise", "cluster")
@pytest.mark.parametrize("loosened", ["eps", "min_pts"])
@given(EUCLIDEAN, st.integers(1, 4))
def test_relaxing_parameters_adds_cores_removes_noise_and_splits_nothing(loosened, example, by):
    looser = {"eps": example.eps * (1 + by / 4), "min_pts": max(1, example.min_pts - by)}
    before, after = run(example), run(example, **{loosened: looser[loosened]})
    assert (after.kinds >= before.kinds).all()
    for label in range(len(before.sizes)):
        assert len(set(after.labels[(before.labels == label) & (before.kinds == CORE)])) == 1


@pytest.mark.rule("cluster")
def test_the_number_of_clusters_is_not_monotone():
    pairs = [[0], [1], [5], [6]]
    assert [len(cluster(pairs, eps, 2).sizes) for eps in (0.5, 1, 4)] == [0, 2, 1]
    # The middle point has three neighbours and the adjacent points have four.
    dumbbell = [[0], [0], [1], [2], [3], [4], [4]]
    assert [len(cluster(dumbbell, 1, min_pts).sizes) for min_pts in (5, 4, 3)] == [0, 2, 1]


@pytest.mark.rule("distance", "numbers")
@given(EUCLIDEAN, st.data())
def test_moving_mirroring_swapping_axes_and_scaling_change_nothing(example, data):
    axes = data.draw(st.permutations(range(len(example.rows[0]))))
    signs = [data.draw(st.sampled_from((1, -1))) for _ in axes]
    shifts = [data.draw(st.fractions(-(10**18), 10**18, max_denominator=7)) for _ in axes]
    scale = data.draw(st.sampled_from((1, 3, Fraction(1, 7), Fraction(1, 10**30))))
    moved = [
        [scale * (signs[k] * d.exact(row[k]) + shifts[k]) for k in axes] for row in example.rows
    ]
    after = run(example, points=moved, eps=scale * d.exact(example.eps))
    assert get_labels_and_kinds(after) == get_labels_and_kinds(run(example))


@pytest.mark.rule("noise", "border")
@given(EUCLIDEAN)
def test_min_pts_1_leaves_no_noise_and_2_no_border(example):
    assert set(run(example, min_pts=1).kinds) == {CORE}
    assert BORDER not in run(example, min_pts=2).kinds


@pytest.mark.rule("noise")
@given(EUCLIDEAN)
def test_deleting_noise_changes_nothing_else(example):
    before = run(example)
    kept = before.kinds != NOISE
    after = run(example, points=example.points[kept])
    assert get_labels_and_kinds(after) == (
        before.labels[kept].tolist(),
        before.kinds[kept].tolist(),
    )


@pytest.mark.rule("queue-algorithm", "canonical-labels", "point-kinds")
@given(SMALL)
def test_the_definitions_the_queue_algorithm_and_cluster_agree(example):
    space = create_space(example)
    assert d.queue_labels(space) == d.canonical_labels(space)
    assert get_labels_and_kinds(run(example)) == (d.canonical_labels(space), d.point_kinds(space))


@pytest.mark.rule("cluster", "reachable", "connected")
@settings(max_examples=scale_examples(30))
@given(SMALL, st.data())
def test_a_cluster_is_the_reachable_set_of_each_of_its_core_points(example, data):
    space = create_space(example)
    clusters = d.clusters(space)
    for p in space.points:
        own = [members for members in clusters if p in members and d.is_core(space, p)]
        assert [d.reachable_from(space, p)] == (own or [set()])
    p, q = (data.draw(st.sampled_from(space.points)) for _ in range(2))
    assert d.are_connected(space, p, q) == any({p, q} <= members for members in clusters)


@pytest.mark.rule("k-distance", "core")
@given(SMALL)
def test_a_point_is_core_exactly_when_its_k_distance_is_at_most_eps(example):
    space = create_space(example)
    for p in space.points:
        kth = d.kth_neighbour(space, p)
        assert d.is_core(space, p) == (kth is not None and space.compare(p, kth, space.eps) <= 0)


@pytest.mark.rule("weights")
@given(examples(max_points=7, weighted=True))
def test_an_integer_weight_is_equivalent_to_duplicates(example):
    copies = [int(weight) + 1 for weight in example.weights]
    weighed = run(example, weights=copies, min_pts=2 * example.min_pts)
    rows = np.repeat(example.points, copies, axis=0).tolist()
    repeated = run(replace(example, rows=rows, weights=None, min_pts=2 * example.min_pts))
    assert get_labels_and_kinds(repeated) == tuple(
        np.repeat(get_labels_and_kinds(weighed), copies, axis=1).tolist()
    )


@pytest.mark.rule("predict")
@given(EUCLIDEAN)
def test_a_fitted_point_is_predicted_as_labelled_unless_it_is_a_shared_border(example):
    result, clusters = run(example), d.clusters(create_space(example))
    assert result.predict(example.points, "any").tolist() == result.labels.tolist()
    for p, label in enumerate(result.predict(example.points)):
        assert label in ([k for k, members in enumerate(clusters) if p in members] or [-1])
