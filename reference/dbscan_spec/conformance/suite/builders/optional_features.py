"""Builders for optional capabilities: prediction, precomputed distances, updates and weights."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from dbscan_spec.conformance.case import DELETE, INSERT, PREDICT, Steps
from dbscan_spec.conformance.suite.family import (
    INTEGER_EXACT_METRICS,
    MAX_NEIGHBOUR_DISTANCE,
    BuildContext,
    Layout,
    combine_variants,
    list_2d_variants,
    list_standard_variants,
    register_family,
)
from dbscan_spec.conformance.suite.layouts import (
    Motif,
    embed_motifs,
    estimate_median_eps,
    generate_spaced_positions,
    insert_origin,
    sample_axis_vectors,
    sample_uniform_points,
)
from dbscan_spec.inputs import Ints, Mask


def _add_prediction_step(context: BuildContext, layout: Layout, is_new: Mask) -> Layout:
    """Shuffle ``layout``, and mark the points selected by ``is_new`` for prediction."""
    order = context.draw_permutation(len(is_new))
    steps = ((PREDICT, np.flatnonzero(is_new[order])),)
    return replace(layout, points=layout.points[order], is_order_fixed=True, steps=steps)


def _build_prediction_layout(
    context: BuildContext, *motifs: tuple[Motif, Motif], directions: Ints | None = None
) -> Layout:
    """Return a layout of ``motifs``, each a pair of fitted positions and new positions."""
    points = embed_motifs(context, [[*fitted, *new] for fitted, new in motifs], directions)
    is_new = [
        index >= len(fitted) for fitted, new in motifs for index in range(len(fitted) + len(new))
    ]
    return _add_prediction_step(context, Layout(points, context.size), np.array(is_new))


@register_family(
    "definitions/new-points-in-reach",
    "valid-prediction",
    "m",
    list_standard_variants(1, 2, 4),
    extra="predict",
)
def build_new_points_near_eps(context: BuildContext) -> Layout:
    """The nearest cluster taken however far it is, or another ε than the one that was fitted."""
    cluster = generate_spaced_positions(0, -200, context.size)
    return _build_prediction_layout(
        context, (cluster, [0, 970, 1030]), (cluster, [-100, 970, 2500])
    )


@register_family(
    "definitions/new-points-by-borders",
    "valid-prediction border",
    "m",
    list_standard_variants(3, 4, 7),
    extra="predict",
)
def build_new_points_near_borders(context: BuildContext) -> Layout:
    """A border point that passes on its label, or a nearer one that hides a core point."""
    m = context.size
    one_cluster = [*generate_spaced_positions(-500, -300, m - 2), 0, 900]
    # The border at 900 is the nearest point to 1300, whose only core point is in the other cluster.
    two_clusters = [*one_cluster, *generate_spaced_positions(2250, 2500, m)]
    return _build_prediction_layout(context, (one_cluster, [950, 1500]), (two_clusters, [1300]))


@register_family(
    "definitions/new-points-do-not-count",
    "valid-prediction core",
    "m",
    list_standard_variants(2, 3, 6),
    extra="predict",
)
def build_new_points_that_would_add_cores(context: BuildContext) -> Layout:
    """The clustering redone with the new points, which makes cores and joins clusters."""
    m = context.size
    two_clusters = [
        *generate_spaced_positions(0, -200, m),
        *generate_spaced_positions(1800, 2000, m),
    ]
    return _build_prediction_layout(
        context,
        (generate_spaced_positions(0, 200, m - 1), [100]),
        (two_clusters, [900]),
        ([], [0] * m),
    )


@register_family(
    "definitions/new-points-without-clusters",
    "valid-prediction noise",
    "m",
    combine_variants((1, 2, 3), (2, 5)),
    extra="predict",
)
def build_new_points_without_clusters(context: BuildContext) -> Layout:
    """A search among the core points that fails when there is none."""
    return _build_prediction_layout(
        context, (generate_spaced_positions(0, 200, context.size - 1), [0, 500, 3000])
    )


@register_family(
    "ties/new-points-at-eps",
    "valid-prediction clean-tie",
    "m",
    list_standard_variants(1, 3),
    INTEGER_EXACT_METRICS,
    extra="predict",
)
def build_new_points_at_eps(context: BuildContext) -> Layout:
    """< for ≤ in the search for a new point's core points."""
    motif = (
        generate_spaced_positions(0, -200, context.size),
        [MAX_NEIGHBOUR_DISTANCE, MAX_NEIGHBOUR_DISTANCE + 1],
    )
    return replace(
        _build_prediction_layout(context, motif, directions=sample_axis_vectors(context, 1)),
        eps=MAX_NEIGHBOUR_DISTANCE,
        has_final_coordinates=True,
    )


@register_family(
    "scale/new-points-in-mist",
    "valid-prediction",
    "n",
    list_standard_variants(12, 40, 300, 2100),
    extra="predict",
)
def build_uniform_new_points(context: BuildContext) -> Layout:
    """A position among the core points taken for one in the input, or predictions out of order."""
    min_pts = context.draw_integer(3, 5)
    points = sample_uniform_points(context)
    is_new = np.arange(context.size) % 3 == 0
    layout = Layout(points, min_pts, estimate_median_eps(context, points[~is_new], min_pts))
    return _add_prediction_step(context, layout, is_new)


# Precomputed distances that no coordinates could produce.


_PRECOMPUTED_ONLY = ("precomputed",)


@register_family(
    "scale/network", "precomputed", "n", list_2d_variants(129, 513, 1030), _PRECOMPUTED_ONLY
)
def build_random_graph_matrix(context: BuildContext) -> Layout:
    """Rows or columns lost between the blocks of a large matrix.

    About three entries a row are from 1 to 4, and ε is 4.5.
    """
    n = context.size
    is_edge = context.draw_integers(0, n, n, n) < 3
    entries = np.where(
        is_edge, context.draw_integers(1, 4, n, n), context.draw_integers(5, 99, n, n)
    )
    upper = np.triu(entries, 1)
    return Layout(upper + upper.T, context.draw_integer(4, 5), 4.5, is_order_fixed=True)


@register_family(
    "definitions/no-triangles",
    "precomputed",
    "n",
    list_2d_variants(5, 7, 10, 16, 25, 40),
    _PRECOMPUTED_ONLY,
)
def build_non_metric_matrix(context: BuildContext) -> Layout:
    """Pruning by the triangle inequality, or rows taken for coordinates."""
    return build_random_graph_matrix(context)


@register_family(
    "definitions/zero-entries", "precomputed", "n", list_2d_variants(6, 12, 30), _PRECOMPUTED_ONLY
)
def build_zero_entries(context: BuildContext) -> Layout:
    """A zero taken for a missing entry, or for proof that two points have the same neighbours."""
    graph = build_random_graph_matrix(context)
    return replace(graph, points=graph.points * (graph.points > 3))


# Updates. Only the final labels are checked, so each sequence ends with the step under test.


def _build_update_layout(
    context: BuildContext, initial: Motif, *updates: tuple[str, Sequence[int]]
) -> Layout:
    """Return a layout on a line: ``initial`` is inserted in random order, then ``updates`` run.

    Each update is an action and the positions to which it applies.
    """
    positions = [initial[index] for index in context.draw_permutation(len(initial))]
    steps = [(INSERT, np.arange(len(initial)))]
    present = list(range(len(initial)))
    for action, update_positions in updates:
        rows = []
        for position in update_positions:
            if action == INSERT:
                row = len(positions)
                present.append(row)
                positions.append(position)
            else:
                row = context.choose([r for r in present if positions[r] == position])
                present.remove(row)
            rows.append(row)
        steps.append((action, np.array(rows)))
    return Layout(
        embed_motifs(context, [positions]), context.size, is_order_fixed=True, steps=tuple(steps)
    )


def _build_bridgeable_clusters(min_pts: int) -> list[int]:
    """Return two clusters that a point at 0 would merge, by becoming a core point."""
    return [
        *generate_spaced_positions(-900, -1000, min_pts),
        *generate_spaced_positions(900, 1000, min_pts),
    ]


@register_family(
    "definitions/insertion-merges",
    "updates cluster-maximal",
    "m",
    list_standard_variants(1, 2, 3, 5),
    extra="updates",
)
def build_merging_insertion(context: BuildContext) -> Layout:
    """A new core point that joins one of the clusters around it, and leaves the other apart."""
    return _build_update_layout(context, _build_bridgeable_clusters(context.size), (INSERT, [0]))


@register_family(
    "definitions/insertion-promotes",
    "updates core border",
    "m",
    list_standard_variants(4, 5, 8),
    extra="updates",
)
def build_promoting_insertion(context: BuildContext) -> Layout:
    """An old point that becomes core unnoticed, or without taking in the noise around it."""
    initial = [-900, 0, *generate_spaced_positions(700, 800, context.size - 3)]
    return _build_update_layout(context, initial, (INSERT, [900]))


@register_family(
    "definitions/deletion-splits",
    "updates cluster-connected",
    "m",
    list_standard_variants(1, 2, 3, 5),
    extra="updates",
)
def build_splitting_deletion(context: BuildContext) -> Layout:
    """A cluster that keeps one label after it has lost its only bridge."""
    return _build_update_layout(
        context, [*_build_bridgeable_clusters(context.size), 0], (DELETE, [0])
    )


@register_family(
    "definitions/deletion-splits-many-ways",
    "updates cluster-connected",
    "m",
    list_standard_variants(1, 2, 3),
    extra="updates",
)
def build_multiway_splitting_deletion(context: BuildContext) -> Layout:
    """A split that stops at two parts, or gives its new parts one label."""
    arms = sample_axis_vectors(context, min(2 * context.dimensions, 4))[:, None]
    arm_length = context.size + context.draw_integer(0, 1)
    distances = np.array(generate_spaced_positions(900, 1700, arm_length))[:, None]
    points = insert_origin(np.concatenate(arms * distances))
    steps = ((INSERT, context.draw_permutation(len(points))), (DELETE, np.array([0])))
    return Layout(points, context.size, is_order_fixed=True, steps=steps)


@register_family(
    "definitions/deletion-leaves-a-bridge",
    "updates cluster-maximal",
    "m",
    list_standard_variants(2, 3, 5),
    extra="updates",
)
def build_redundant_bridge_deletion(context: BuildContext) -> Layout:
    """A cluster that is split although another bridge holds it together."""
    m = context.size
    initial = [
        *generate_spaced_positions(-900, -800, m),
        -50,
        50,
        *generate_spaced_positions(900, 800, m),
    ]
    return _build_update_layout(context, initial, (DELETE, [context.choose((-50, 50))]))


@register_family(
    "definitions/deletion-demotes",
    "updates core noise",
    "m",
    list_standard_variants(2, 3, 4, 7),
    extra="updates",
)
def build_demoting_deletion(context: BuildContext) -> Layout:
    """A core point that stays core, or keeps its border points, with a neighbour too few."""
    return _build_update_layout(
        context, [-900, 0, *generate_spaced_positions(700, 900, context.size - 2)], (DELETE, [-900])
    )


@register_family(
    "definitions/demotion-splits",
    "updates core cluster-connected",
    "m",
    list_standard_variants(4, 5, 8),
    extra="updates",
)
def build_splitting_demotion(context: BuildContext) -> Layout:
    """A bridge that is no longer core, and still joins two clusters or is dropped from both."""
    m = context.size
    side = [900, *generate_spaced_positions(1200, 1400, m)]
    initial = [*(-x for x in side), *generate_spaced_positions(0, 50, m - 2), *side]
    return _build_update_layout(context, initial, (DELETE, [0]))


@register_family(
    "definitions/deletion-of-a-duplicate",
    "updates neighbourhood",
    "m",
    list_standard_variants(1, 2, 3, 5),
    extra="updates",
)
def build_surplus_duplicate_deletion(context: BuildContext) -> Layout:
    """Deleting one of several identical points takes them all, and the cluster with them."""
    return _build_update_layout(context, [0] * (context.size + 1), (DELETE, [0]))


@register_family(
    "definitions/deleted-duplicate-counts",
    "updates core",
    "m",
    list_standard_variants(2, 3, 5),
    extra="updates",
)
def build_required_duplicate_deletion(context: BuildContext) -> Layout:
    """One of several identical points still counts after it has been deleted."""
    return _build_update_layout(context, [0] * context.size, (DELETE, [0]))


@register_family(
    "definitions/deletion-undone",
    "updates cluster",
    "m",
    list_standard_variants(1, 2, 4),
    extra="updates",
)
def build_reinsertion(context: BuildContext) -> Layout:
    """Traces of deleted points, when others come to the same place or the model was emptied."""
    initial = [*_build_bridgeable_clusters(context.size), 0]
    deleted = context.choose(([0], initial))
    return _build_update_layout(context, initial, (DELETE, deleted), (INSERT, deleted))


def _generate_random_updates(context: BuildContext) -> Steps:
    """Return steps that insert every row in order, and delete about a third at later times.

    The last step is a deletion.
    """
    n = context.size
    deleted_rows = context.draw_permutation(n)[: max(n // 3, 1)].tolist()
    events = [(row, 0, row) for row in range(n)]
    events += [(context.draw_integer(row, n + n // 2), 1, row) for row in deleted_rows[1:]]
    runs = groupby([*sorted(events), (0, 1, deleted_rows[0])], key=lambda event: event[1])
    return tuple(((INSERT, DELETE)[k], np.array([row for *_, row in run])) for k, run in runs)


@register_family(
    "scale/churn",
    "updates",
    "n",
    list_standard_variants(*range(5, 17), 25, 40, 120, 300, 1000),
    extra="updates",
)
def build_random_update_sequence(context: BuildContext) -> Layout:
    """Whatever goes wrong only in some order of insertions and deletions."""
    min_pts = context.draw_integer(2, 4)
    points = sample_uniform_points(context)
    eps = estimate_median_eps(context, points, min_pts + 1)
    return Layout(
        points, min_pts, eps, is_order_fixed=True, steps=_generate_random_updates(context)
    )


# Weights. No fractional sum is within rounding error of min_pts.


def _build_weighted_layout(
    context: BuildContext, motifs: Sequence[Sequence[tuple[int, float]]], min_pts: int
) -> Layout:
    """Return a layout of ``motifs`` whose items are pairs of a position and a weight."""
    points = embed_motifs(context, [[position for position, _ in motif] for motif in motifs])
    weights = np.array([weight for motif in motifs for _, weight in motif])
    return Layout(points, min_pts, weights=weights)


@register_family(
    "definitions/heavy-points",
    "weights core",
    "k",
    list_standard_variants(2, 5, 300, 70_000),
    weighted=True,
)
def build_large_weights(context: BuildContext) -> Layout:
    """Weights ignored, kept in a narrow type, or left out for the point itself."""
    m = context.size
    motifs = [[(0, m)], [(0, m - 1)], [(0, m - 1), (900, 1)], [(0, m), (900, 1), (1800, 1)]]
    return _build_weighted_layout(context, motifs, m)


@register_family(
    "definitions/weightless-points",
    "weights core border",
    "m",
    list_standard_variants(2, 3, 6),
    weighted=True,
)
def build_zero_weights(context: BuildContext) -> Layout:
    """Points of weight 0 dropped or counted: they can be cores, bridges and borders."""
    m = context.size
    bridge = [(0, m), (900, 0), (1800, m), (2700, 0), (3600, 0)]
    return _build_weighted_layout(context, [bridge, [(0, 0)] * (m + 1)], m)


@register_family(
    "definitions/fractional-weights",
    "weights core",
    "e",
    list_standard_variants(2, 6, 12, 30),
    weighted=True,
)
def build_fractional_weights(context: BuildContext) -> Layout:
    """Weights rounded, or a fudge on their sum, which is 1/2^e above or below min_pts."""
    margin = 1 / 2**context.size
    motifs = [[(0, 0.75), (300, 0.75), (600, 0.5 + sign * margin)] for sign in (-1, 1)]
    return _build_weighted_layout(context, motifs, 2)


@register_family(
    "definitions/weighted-duplicates",
    "weights neighbourhood",
    "m",
    list_standard_variants(3, 7),
    weighted=True,
)
def build_weighted_duplicates(context: BuildContext) -> Layout:
    """Identical points merged without adding their weights."""
    m = context.size
    return _build_weighted_layout(
        context, [[(0, 1), (0, m - 1)], [(0, 1), (0, m - 2)], [(0, m), (0, 0)]], m
    )


@register_family(
    "numerics/dwarfed-weights",
    "weights core",
    "e",
    combine_variants((1, 2, 3), (8, 17)),
    weighted=True,
)
def build_mixed_magnitude_weights(context: BuildContext) -> Layout:
    """Sums taken as differences of a running total, which a far weight of 10^e swamps."""
    large_weight = float(10**context.size)
    motif = [(0, large_weight), (2000, 1), (2500, 1), (4500, 1), (6500, large_weight)]
    return _build_weighted_layout(context, [motif], 2)


@register_family(
    "scale/weighted-mist",
    "weights core border",
    "n",
    list_standard_variants(12, 40, 300, 2100),
    weighted=True,
)
def build_weighted_uniform_points(context: BuildContext) -> Layout:
    """Weights that lose their points in a sort or a batch, or cells judged dense by their count."""
    points = sample_uniform_points(context)
    weights = context.draw_integers(0, 4, context.size) + context.choose((0, 1 / 64))
    return Layout(points, 10, estimate_median_eps(context, points, 5), weights)
