"""Builders for bugs in neighbour counts, border points, cluster expansion and spatial indexes."""

from fractions import Fraction
from itertools import product
from math import sqrt

import numpy as np

from dbscan_spec.conformance.suite.family import (
    DEFAULT_EPS,
    INTEGER_EXACT_METRICS,
    MAX_NEIGHBOUR_DISTANCE,
    NORM_METRICS,
    BuildContext,
    Layout,
    combine_variants,
    list_standard_variants,
    register_family,
)
from dbscan_spec.conformance.suite.layouts import (
    Motif,
    build_boundary_pairs,
    build_half_core_layout,
    build_lattice,
    build_motif_layout,
    build_near_eps_links,
    build_star_motif,
    embed_motifs,
    generate_spaced_positions,
    insert_origin,
    pad_axes,
    round_to_integers,
    sample_ball,
    sample_directions,
    scale_just_inside_eps,
    scale_just_outside_eps,
    scale_layout,
)
from dbscan_spec.inputs import Ints


def _build_core_arm(min_pts: int, end: int, direction: int) -> list[int]:
    """Return ``min_pts - 1`` positions: a core point at ``end``, and the rest in ``direction``.

    The core point needs one more neighbour, which the caller supplies.
    """
    return [
        end,
        *generate_spaced_positions(end + 300 * direction, end + 900 * direction, min_pts - 2),
    ]


def build_shared_border_motif(min_pts: int) -> Motif:
    """Return two core points with exactly ``min_pts`` neighbours each, one of which is shared."""
    return [*_build_core_arm(min_pts, -900, -1), 0, *_build_core_arm(min_pts, 850, 1)]


def build_contested_borders_motif(min_pts: int) -> Motif:
    """Return a core point at 0 whose neighbours are all nearer to other clusters' core points."""
    outer = [1600, *generate_spaced_positions(2100, 2500, min_pts - 1)]
    return [*outer, *(-x for x in outer), *build_star_motif(min_pts)]


def build_adjacent_borders_motif(min_pts: int) -> Motif:
    """Return two clusters whose border points are neighbours."""
    return [-150, *_build_core_arm(min_pts, -1050, -1), 150, *_build_core_arm(min_pts, 1050, 1)]


def build_border_tail_motif(min_pts: int) -> Motif:
    """Return a cluster, its border point, and noise that is nearer to it than any core point."""
    return [
        1500,
        1200,
        900,
        *generate_spaced_positions(0, -900, 2),
        *generate_spaced_positions(-300, -800, min_pts - 2),
    ]


def build_chain_motif(min_pts: int, n: int) -> Motif:
    """Return a chain of ``n`` points; inner ones have ``min_pts`` neighbours if it is odd."""
    return [i * (MAX_NEIGHBOUR_DISTANCE - 50) // (min_pts // 2) for i in range(n)]


def _build_reordered_copies(context: BuildContext, motif: Motif, copies: int = 3) -> Layout:
    """Return a layout of ``copies`` of ``motif``: one in order, one reversed, the rest shuffled."""
    shuffled = [[motif[i] for i in context.draw_permutation(len(motif))] for _ in range(copies - 2)]
    return Layout(
        embed_motifs(context, [motif, motif[::-1], *shuffled]), context.size, is_order_fixed=True
    )


@register_family(
    "definitions/just-enough", "core neighbourhood", "m", list_standard_variants(1, 2, 3, 4, 5, 9)
)
def build_exactly_min_pts(context: BuildContext) -> Layout:
    """A point not counted as its own neighbour, > for ≥, or an early return when n = min_pts."""
    return Layout(sample_ball(context, context.size, 450), context.size)


@register_family("definitions/one-too-few", "core noise", "m", list_standard_variants(2, 3, 4, 6))
def build_one_below_min_pts(context: BuildContext) -> Layout:
    """A point counted twice, or min_pts lowered to the number of points."""
    return Layout(sample_ball(context, context.size - 1, 450), context.size)


@register_family(
    "definitions/min-pts-beyond-n", "core noise", "k", list_standard_variants(20, 258, 65_538)
)
def build_min_pts_beyond_n(context: BuildContext) -> Layout:
    """A search for more neighbours than there are points, or min_pts kept in 8 or 16 bits."""
    return Layout(sample_ball(context, context.draw_integer(3, 7), 450), context.size)


@register_family("definitions/loners", "core noise", "k", list_standard_variants(1, 2, 3))
def build_isolated_points(context: BuildContext) -> Layout:
    """Trouble when no point has a neighbour: all are noise or, with min_pts 1, all are clusters."""
    return Layout(embed_motifs(context, [[0]] * context.draw_integer(3, 9)), context.size)


@register_family(
    "definitions/threshold", "core cluster", "m", list_standard_variants(2, 3, 4, 7, 10)
)
def build_groups_around_min_pts(context: BuildContext) -> Layout:
    """A count that is off by one, among groups of one too few, just enough and one more."""
    return build_motif_layout(
        context, *(generate_spaced_positions(0, 900, context.size + k) for k in (-1, 0, 1))
    )


@register_family("definitions/lone-core", "border core", "m", list_standard_variants(3, 4, 5, 8))
def build_single_core(context: BuildContext) -> Layout:
    """Borders left as noise, flagged as core, or lost to a noise mark made before their core."""
    return _build_reordered_copies(context, build_star_motif(context.size))


@register_family(
    "definitions/shared-border", "border cluster", "m", list_standard_variants(4, 5, 6, 9)
)
def build_shared_border(context: BuildContext) -> Layout:
    """Clusters merged through a border point, or dropped for being one short without it."""
    return build_motif_layout(context, build_shared_border_motif(context.size))


@register_family(
    "definitions/shared-border-orders", "border cluster", "m", list_standard_variants(4, 5, 7)
)
def build_shared_border_orders(context: BuildContext) -> Layout:
    """A shared border point that is mishandled only in some orders of visiting."""
    return _build_reordered_copies(context, build_shared_border_motif(context.size), copies=8)


@register_family(
    "definitions/claimed-border", "border core queue-algorithm", "m", list_standard_variants(4, 6)
)
def build_previously_assigned_border(context: BuildContext) -> Layout:
    """A core undercounted because a neighbour, first marked noise, has joined another cluster."""
    first = [*generate_spaced_positions(-1800, -1200, context.size - 1), -900]
    motif = [0, *first, *_build_core_arm(context.size, 850, 1)]
    return Layout(embed_motifs(context, [motif]), context.size, is_order_fixed=True)


@register_family(
    "definitions/stolen-borders", "border core cluster", "m", list_standard_variants(5, 6, 9)
)
def build_contested_borders(context: BuildContext) -> Layout:
    """A core point made noise, or merged, because other clusters took all of its borders."""
    return _build_reordered_copies(context, build_contested_borders_motif(context.size), copies=2)


@register_family(
    "definitions/touching-borders", "border cluster", "m", list_standard_variants(4, 5, 8)
)
def build_adjacent_borders(context: BuildContext) -> Layout:
    """Clusters joined, or labels passed on, from one border point to another."""
    return _build_reordered_copies(context, build_adjacent_borders_motif(context.size), copies=2)


@register_family("definitions/tail", "border noise reachable", "m", list_standard_variants(5, 6, 8))
def build_border_tail(context: BuildContext) -> Layout:
    """A cluster that grows through a border, or a border that asks only its nearest neighbour."""
    return _build_reordered_copies(context, build_border_tail_motif(context.size))


@register_family(
    "definitions/crossroads", "border cluster", "k", combine_variants((2, 3, 4), (3, 4))
)
def build_multi_cluster_border(context: BuildContext) -> Layout:
    """A border point that three or more clusters reach."""
    identity = np.eye(context.dimensions, dtype=int)
    diagonals = pad_axes(context, [[1, 1], [1, -1], [-1, 1], [-1, -1]])
    directions = diagonals if context.norm.ball_is_cube else np.concatenate([identity, -identity])
    min_pts = context.size + 2
    arms = [
        np.outer(_build_core_arm(min_pts, 900, 1), direction)
        for direction in directions[: context.size]
    ]
    return Layout(np.concatenate([*arms, 0 * directions[:1]]), min_pts)


@register_family(
    "definitions/chain", "reachable connected", "m", list_standard_variants(2, 3, 5, 7)
)
def build_minimal_chain(context: BuildContext) -> Layout:
    """Expansion that stops after a few steps, or needs more neighbours than a seed does."""
    return build_motif_layout(context, build_chain_motif(context.size, 4 * context.size))


@register_family("definitions/coreless-chain", "core noise", "m", list_standard_variants(4, 6, 8))
def build_coreless_chain(context: BuildContext) -> Layout:
    """Connected components with a size filter, in place of density."""
    return build_motif_layout(context, build_chain_motif(context.size - 1, 3 * context.size))


@register_family(
    "definitions/duplicates", "neighbourhood core", "m", list_standard_variants(2, 3, 5)
)
def build_duplicates(context: BuildContext) -> Layout:
    """Identical points dropped, counted once, counted too often or left unlabelled."""
    m = context.size
    return build_motif_layout(
        context, [0] * m, [0] * (m - 1), [0, *[600] * (m - 1)], [0, 0, 900, *[1500] * m]
    )


@register_family(
    "definitions/all-identical", "neighbourhood core", "k", list_standard_variants(2, 5, 12)
)
def build_all_identical(context: BuildContext) -> Layout:
    """A division by the extent of the data, when it has none."""
    return Layout(
        np.zeros((context.size, context.dimensions), int), context.draw_integer(2, context.size)
    )


@register_family(
    "definitions/jumble",
    "core border noise cluster",
    "n",
    list_standard_variants(6, 8, 10, 12, 15, 19, 24, 30, 40),
)
def build_small_random_points(context: BuildContext) -> Layout:
    """Mistakes that no one planned for: random points, about half of them core."""
    points = context.draw_integers(0, 4 * MAX_NEIGHBOUR_DISTANCE, context.size, context.dimensions)
    min_pts = context.draw_integer(2, 3 + context.size // 8)
    return build_half_core_layout(context, points, min_pts)


@register_family(
    "definitions/deja-vu",
    "neighbourhood core",
    "k",
    combine_variants((2, 3), range(1, 8)),
    series=True,
)
def build_nearly_repeated_inputs(context: BuildContext) -> Layout:
    """An index, a buffer or an answer kept from the last call, whose input was nearly the same."""
    points = build_near_eps_links(context)[context.draw_permutation(26)]
    swapped = points.copy()
    swapped[8:18] = points[17:7:-1]
    inputs = [
        (points, 3, 1.0),
        (points, 3, 1.25),
        (points, 4, 1.25),
        (points, 2, 0.75),
        (swapped, 2, 0.75),
        (swapped[::-1], 2, 0.75),
        (points, 3, 1.0),
    ]
    selected_points, min_pts, factor = inputs[context.size - 1]
    return Layout(
        selected_points, min_pts, int(MAX_NEIGHBOUR_DISTANCE * factor) + 0.5, is_order_fixed=True
    )


@register_family(
    "definitions/lone-first-point",
    "core noise",
    "m",
    list_standard_variants(1, 2, 3),
    INTEGER_EXACT_METRICS,
)
def build_isolated_first_point(context: BuildContext) -> Layout:
    """An empty first row of a sparse matrix: that point is at the origin, far from the rest."""
    rest = embed_motifs(context, [build_star_motif(context.size + 1), [0]])
    points = insert_origin(rest - rest.min() + 50 * MAX_NEIGHBOUR_DISTANCE)
    return Layout(
        points / 256,
        context.size,
        DEFAULT_EPS / 256,
        is_order_fixed=True,
        has_final_coordinates=True,
    )


# The shape of a neighbourhood, and the grids and boxes that approximate it.


# Every remainder of the usual vector widths, and the sizes of common embeddings.
_VECTOR_WIDTHS = (
    *range(1, 21),
    23,
    31,
    32,
    33,
    47,
    63,
    64,
    65,
    100,
    127,
    129,
    257,
    384,
    769,
    1025,
    1536,
)
_UNITS = (Fraction(1, 4096), Fraction(1, 1024), Fraction(1, 64))


@register_family("definitions/each-axis", "distance", "k", combine_variants(_VECTOR_WIDTHS, (1,)))
def build_per_axis_neighbours(context: BuildContext) -> Layout:
    """An axis that is ignored or counted twice, as at the end of a vectorised loop.

    One centre has a point just inside ε along each axis, and another has them just outside.
    In many dimensions the first axis, the last few and a sample are tried.
    """
    d = context.dimensions
    tested_axes = sorted({0, *range(max(d - 7, 0), d), *context.draw_permutation(d)[:12].tolist()})
    arms = np.zeros((len(tested_axes) + 1, d), np.int64)
    arms[np.arange(len(tested_axes)), tested_axes] = context.draw_signs(len(tested_axes))
    points = np.concatenate(
        [
            arms * (MAX_NEIGHBOUR_DISTANCE - 20),
            arms * (MAX_NEIGHBOUR_DISTANCE + 20) + 4 * MAX_NEIGHBOUR_DISTANCE * arms[0],
        ]
    )
    return Layout(points, 2)


@register_family(
    "definitions/diagonal",
    "distance",
    "k",
    combine_variants((2, 3, *_VECTOR_WIDTHS[3::3], 257), (1,)),
)
def build_diagonal_pairs(context: BuildContext) -> Layout:
    """A box or another norm in place of the ball, or a sum over the axes that is cut short."""
    return Layout(build_boundary_pairs(context, context.draw_signs(2, context.dimensions)), 2)


@register_family(
    "definitions/rim",
    "distance neighbourhood",
    "n",
    list_standard_variants(4, 12, 40) + combine_variants(range(4, 17), (280,)),
)
def build_pairs_at_ball_boundary(context: BuildContext) -> Layout:
    """An ε that is a little too large or too small in some direction."""
    return Layout(build_boundary_pairs(context, sample_directions(context, context.size // 4)), 2)


@register_family(
    "definitions/each-pass",
    "distance core cluster border",
    "k",
    list_standard_variants(10, 60, 200),
)
def build_near_eps_links_per_pass(context: BuildContext) -> Layout:
    """One test of distance for counting neighbours, and another for linking or for borders."""
    return Layout(build_near_eps_links(context, margin=context.size), 3)


@register_family(
    "definitions/look-alikes",
    "distance",
    "k",
    list_standard_variants(1, 2, extra_dimensions=(4,)),
    NORM_METRICS,
)
def build_hash_collisions(context: BuildContext) -> Layout:
    """Cells or points mistaken for others with the same sum, digits or absolute values."""
    cells = [(1, 12), (11, 2), (12, 1), (2, 11), (-1, 12), (1, -12), (-12, -1), (-1, -12)]
    points = np.repeat(
        pad_axes(context, cells) * MAX_NEIGHBOUR_DISTANCE + 400, context.size, axis=0
    )
    return scale_layout(Layout(points, context.size + 1), context.choose(_UNITS))


@register_family(
    "definitions/at-the-origin",
    "distance core",
    "m",
    list_standard_variants(2, 3, 5, 9),
    NORM_METRICS,
)
def build_points_at_origin(context: BuildContext) -> Layout:
    """Zeros that pad a buffer counted as points, or cells merged by rounding towards zero."""
    near = sample_ball(context, context.size - 1, 400)
    far = embed_motifs(context, [[0] * context.size]) + 6 * MAX_NEIGHBOUR_DISTANCE
    return scale_layout(Layout(np.concatenate([near, far]), context.size), context.choose(_UNITS))


@register_family(
    "definitions/astride-zero", "distance", "k", list_standard_variants(1, 2, 4), NORM_METRICS
)
def build_pairs_across_zero(context: BuildContext) -> Layout:
    """Truncation in place of floor, which makes the cells at zero twice as wide."""
    vectors = scale_just_outside_eps(context, context.draw_signs(1, context.dimensions))
    across_axes = np.eye(context.dimensions, dtype=np.int64)[: context.size] * (
        MAX_NEIGHBOUR_DISTANCE // 2 + 10
    )
    offsets = np.roll(np.sign(across_axes), 1, axis=1) * 5 * MAX_NEIGHBOUR_DISTANCE
    ends = [vectors // 2, vectors // 2 - vectors]
    if context.dimensions > 1:
        ends += [offsets + across_axes, offsets - across_axes]
    return scale_layout(Layout(np.concatenate(ends), 2), context.choose(_UNITS))


_GRID_VARIANTS = (
    (1, 1),
    *combine_variants((2, 3), (1, 2, 3, 4)),
    (4, 1),
    (4, 4),
    (5, 5),
    (6, 6),
    (8, 8),
    (12, 12),
)


def _build_grid_aligned_pairs(context: BuildContext, vectors: Ints, phase: float) -> Layout:
    """Return a pair for each of ``vectors``, centred at ``phase`` within a grid cell.

    The cells have side ε/√size, and the grid's origin is the minimum point of the layout.
    """
    side = DEFAULT_EPS / sqrt(context.size)
    cells = (build_lattice(len(vectors), context.dimensions) + 1) * (
        int(3 * MAX_NEIGHBOUR_DISTANCE / side) + 1
    )
    starts = round_to_integers((cells + phase) * side) - vectors // 2
    points = np.concatenate([starts, starts + vectors, 0 * starts[:1]])
    return scale_layout(Layout(points, 2), context.choose(_UNITS))


def _list_adjacent_cell_directions(context: BuildContext) -> Ints:
    """Return directions from a cell to adjacent cells: all up to 3-D, and a sample above that."""
    if context.dimensions <= 3:
        return np.array(
            list(product((-1, 0, 1), repeat=context.dimensions))[: 3**context.dimensions // 2]
        )
    is_axis_used = (
        np.arange(context.dimensions)
        <= np.arange(3 * context.dimensions)[:, None] % context.dimensions
    )
    return np.where(
        [row[context.draw_permutation(context.dimensions)] for row in is_axis_used],
        context.draw_signs(*is_axis_used.shape),
        0,
    )


@register_family("definitions/far-cells", "neighbourhood", "k", _GRID_VARIANTS, NORM_METRICS)
def build_far_cells(context: BuildContext) -> Layout:
    """A grid that skips cells which only just come within ε, as those past a corner do."""
    return _build_grid_aligned_pairs(
        context, scale_just_inside_eps(context, _list_adjacent_cell_directions(context)), 0.5
    )


@register_family("definitions/cell-corners", "neighbourhood", "k", _GRID_VARIANTS, NORM_METRICS)
def build_cell_corners(context: BuildContext) -> Layout:
    """A grid that misses close points on either side of an edge or a corner."""
    return _build_grid_aligned_pairs(context, 20 * _list_adjacent_cell_directions(context), 0)


@register_family(
    "definitions/cell-diagonals", "neighbourhood", "k", _GRID_VARIANTS[1:], NORM_METRICS
)
def build_cell_diagonals(context: BuildContext) -> Layout:
    """A grid that takes points in one cell for neighbours, though its diagonal exceeds ε."""
    return _build_grid_aligned_pairs(
        context, scale_just_outside_eps(context, _list_adjacent_cell_directions(context)), 0.5
    )


@register_family(
    "definitions/nested",
    "cluster connected",
    "k",
    list_standard_variants(3, 5, extra_dimensions=(5,)),
)
def build_nested_clusters(context: BuildContext) -> Layout:
    """Clusters merged or assigned by their centres or bounding boxes: here one rings another."""
    edge = np.arange(-context.size, context.size)
    boundary = np.full_like(edge, context.size)
    sides = [(edge, -boundary), (boundary, edge), (-edge, boundary), (-boundary, -edge)]
    ring = pad_axes(context, np.hstack(sides).T * 900)
    return Layout(np.concatenate([ring, sample_ball(context, 4, 450)]), 3)
