"""Builders for bugs that appear only with many points, neighbours or clusters.

Nearly every pair of neighbours here determines some label, so a single lost edge is detected.
"""

from fractions import Fraction
from itertools import permutations

import numpy as np

from dbscan_spec.conformance.suite.builders.definitions import (
    build_adjacent_borders_motif,
    build_border_tail_motif,
    build_contested_borders_motif,
    build_shared_border_motif,
)
from dbscan_spec.conformance.suite.family import (
    MAX_NEIGHBOUR_DISTANCE,
    NORM_METRICS,
    BuildContext,
    Layout,
    combine_variants,
    list_2d_variants,
    list_standard_variants,
    register_family,
)
from dbscan_spec.conformance.suite.layouts import (
    build_half_core_layout,
    build_isolated_pairs,
    build_lattice,
    build_motif_layout,
    build_shuffled_layout,
    build_star_motif,
    compute_cube_side,
    embed_motifs,
    generate_spaced_positions,
    insert_origin,
    pad_axes,
    round_to_integers,
    sample_axis_vectors,
    sample_ball,
    sample_directions,
    scale_just_inside_eps,
    scale_just_outside_eps,
    scale_layout,
    scale_to_lengths,
    shift_groups_apart,
)
from dbscan_spec.inputs import Ints

_SIZES_NEAR_POWERS_OF_TWO = (17, 31, 33, 64, 65, 127, 129, 256, 257, 513, 1001, 1024, 1025, 2049)
_HIGH_DIMENSION_VARIANTS = ((16, 300), (21, 1100), (33, 520), (64, 300), (130, 260))


# Code that switches algorithm at a size threshold may mishandle exactly that size.
_ROUND_SIZE_VARIANTS = (
    *list_2d_variants(50, 100, 128, 200, 500, 512, 1000, 2000, 2048),
    *combine_variants((3,), (100, 512, 1000)),
    *((2, 4096), (3, 5000), (3, 8192), (2, 10_000)),
)
_COMMON_MIN_PTS_VARIANTS = list_2d_variants(12, 15, 16, 20, 30, 32, 50, 64, 100) + combine_variants(
    (3,), (16, 25, 32, 128)
)
# With min_pts 1, an isolated pair still affects the labels under the dialect excludes-self.
_PAIR_MIN_PTS = (1, 2, 2, 2)


@register_family(
    "scale/couples",
    "neighbourhood",
    "n",
    (
        *list_standard_variants(
            *_SIZES_NEAR_POWERS_OF_TWO, 4097, extra_dimensions=(1, 4, 5, 1, 7, 4, 1)
        ),
        *_HIGH_DIMENSION_VARIANTS,
        (2, 8193),
    ),
)
def build_pairs_just_inside_eps(context: BuildContext) -> Layout:
    """A pair lost between batches, tiles, leaves or partitions; a remainder; narrow labels."""
    points = build_isolated_pairs(
        context, scale_just_inside_eps(context, sample_directions(context, context.size // 2))
    )
    if context.size % 2:
        points = np.concatenate([points, (points[:1] + points[len(points) // 2]) // 2])
    return build_shuffled_layout(context, points, context.choose(_PAIR_MIN_PTS))


@register_family(
    "scale/strangers",
    "neighbourhood noise",
    "n",
    (*list_standard_variants(34, 130, 1030, 4100), *_HIGH_DIMENSION_VARIANTS),
)
def build_pairs_just_outside_eps(context: BuildContext) -> Layout:
    """Whole leaves or cells accepted by a loose bound: every pair is just out of reach."""
    points = build_isolated_pairs(
        context, scale_just_outside_eps(context, sample_directions(context, context.size // 2))
    )
    return Layout(points, context.choose(_PAIR_MIN_PTS))


@register_family(
    "scale/singletons", "core cluster", "n", (*list_standard_variants(130, 260, 1100), (2, 10_050))
)
def build_singletons(context: BuildContext) -> Layout:
    """A limit on the number of clusters: with min_pts 1, each point is one."""
    return Layout(embed_motifs(context, [[0]] * context.size), 1)


@register_family(
    "scale/strip",
    "neighbourhood",
    "n",
    list_standard_variants(40, 300, 2100, extra_dimensions=(4, 6)),
)
def build_axis_aligned_strips(context: BuildContext) -> Layout:
    """A sweep or a split that gives up when points hardly differ along its axis."""
    vectors = scale_just_inside_eps(context, sample_directions(context, context.size // 2))
    starts = context.draw_integers(0, 1, *vectors.shape) * 100
    starts[:, 0] = 4 * MAX_NEIGHBOUR_DISTANCE * np.arange(len(vectors))
    vectors[::2, 1:] = 0
    ends = np.stack([starts, starts + vectors])
    first_strip = np.concatenate(ends[:, ::2])
    second_strip = np.roll(np.concatenate(ends[:, 1::2]), 1, axis=1)
    return build_shuffled_layout(context, np.concatenate([first_strip, second_strip]), 2)


def build_folded_path(context: BuildContext, n: int) -> Ints:
    """Return a serpentine path of ``n`` points.

    Except at the corners, only consecutive points are neighbours.
    """
    steps = np.zeros((n, context.dimensions), np.int64)
    run = n if context.dimensions == 1 else 2 + int(np.sqrt(2 * n))
    row, along = np.divmod(np.arange(n), run + 2)
    steps[:, 0] = (along < run) * (1 - 2 * (row % 2))
    steps[:, -1] += along >= run
    return np.asarray(
        steps.cumsum(axis=0) * 900
        + context.draw_integers(-20, 20, n, context.dimensions) // context.dimensions
    )


@register_family(
    "scale/long-chain",
    "reachable",
    "n",
    (*list_standard_variants(35, 140, 1200, 3100), (2, 12_000), (3, 11_000)),
)
def build_long_chain(context: BuildContext) -> Layout:
    """Recursion that overflows, or a cap on depth or on rounds of label propagation."""
    return Layout(build_folded_path(context, context.size), 2, is_order_fixed=True)


@register_family(
    "scale/shuffled-chain", "connected", "n", list_standard_variants(16, 32, 128, 520, 2100)
)
def build_shuffled_chain(context: BuildContext) -> Layout:
    """Pieces of one cluster that are found apart and never all merged."""
    return build_shuffled_layout(
        context, build_folded_path(context, context.size), context.draw_integer(2, 3)
    )


@register_family("scale/tournament", "connected", "n", list_standard_variants(16, 64, 1024))
def build_deep_union_find_chain(context: BuildContext) -> Layout:
    """A union-find that stops short of the root: a chain is met in the order that deepens it."""
    positions = np.arange(1, context.size + 1)
    order = (positions & -positions).argsort(kind="stable")
    return Layout(build_folded_path(context, context.size)[order], 2, is_order_fixed=True)


@register_family(
    "scale/maze",
    "connected",
    "n",
    list_standard_variants(30, 200, 1500, 5000, extra_dimensions=(4, 5)),
)
def build_tree_shaped_cluster(context: BuildContext) -> Layout:
    """A branch dropped from a queue or a stack, in a cluster shaped like a tree."""
    vertices = build_lattice(context.size // 2, context.dimensions)
    # Each vertex but the first has one edge, to an earlier vertex; its midpoint is also a point.
    parent_axes = (context.draw_integers(1, 999, *vertices.shape) * (vertices > 0)).argmax(axis=1)
    midpoints = 2 * vertices - np.eye(context.dimensions, dtype=np.int64)[parent_axes]
    return Layout(np.concatenate([2 * vertices, midpoints[1:]]) * 900, context.draw_integer(2, 3))


@register_family(
    "scale/every-order", "border queue-algorithm", "k", combine_variants((1, 2, 3), (1, 2))
)
def build_all_permutations(context: BuildContext) -> Layout:
    """A mistake that needs five points to come in one particular order."""
    motif = ([0, 900, 1800, 2700, 3600], [0, 600, 900, 1800, 2700])[context.size - 1]
    return Layout(
        embed_motifs(context, list(permutations(motif))), context.size + 2, is_order_fixed=True
    )


_MIXED_MOTIF_VARIANTS = (
    *list_standard_variants(70, 300, 1100),
    (1, 1100),
    *_HIGH_DIMENSION_VARIANTS[:3],
    (3, 16_400),
    (2, 20_000),
)


@register_family(
    "scale/medley", "core border noise cluster", "n", _MIXED_MOTIF_VARIANTS + _ROUND_SIZE_VARIANTS
)
def build_mixed_motifs(context: BuildContext) -> Layout:
    """Any mistake of counting or borders, on a path that only large inputs take."""
    m = 5 if context.size < 200 else context.draw_integer(5, 7)
    motifs = [
        build_star_motif(m),
        build_star_motif(m - 1),
        build_shared_border_motif(m),
        build_contested_borders_motif(m),
        build_adjacent_borders_motif(m),
        build_border_tail_motif(m),
        [0] * m,
    ]
    motifs *= context.size // sum(map(len, motifs)) + 1
    return build_shuffled_layout(context, embed_motifs(context, motifs)[: context.size], m)


@register_family(
    "scale/huddles", "core border noise cluster", "n", list_standard_variants(100, 500, 3000)
)
def build_small_random_groups(context: BuildContext) -> Layout:
    """A mistake that needs a rare arrangement: hundreds of small random ones are tried at once."""
    points = context.draw_integers(0, 3 * MAX_NEIGHBOUR_DISTANCE, context.size, context.dimensions)
    points[:, 2:] //= 2 * context.dimensions
    points[:, 1:2] //= 3
    return Layout(
        shift_groups_apart(context, points, np.arange(context.size) // 10),
        context.draw_integer(4, 5),
    )


@register_family(
    "scale/mist",
    "core border noise cluster",
    "n",
    (
        *list_standard_variants(60, 250, 900, 2500),
        (2, 6000),
        (7, 2500),
        *_HIGH_DIMENSION_VARIANTS[:4],
    ),
)
def build_uniform_points(context: BuildContext) -> Layout:
    """Errors at the seams of partitions and halos: even points, about half of them core."""
    side = {1: 40 * context.size, 2: 2000, 3: 2000}.get(context.dimensions, 200)
    points = context.draw_integers(0, side, context.size, context.dimensions)
    min_pts = context.draw_integer(4, 9)
    return build_half_core_layout(context, points, min_pts)


@register_family(
    "scale/blobs", "core border noise cluster", "n", list_standard_variants(150, 700, 3500)
)
def build_blobs(context: BuildContext) -> Layout:
    """Sampling, or shortcuts for dense regions, on blobs of unequal size and density."""
    blob = np.minimum(*context.draw_integers(0, 5, 2, context.size))
    deviations = context.draw_integers(-20, 20, 4, context.size, context.dimensions).sum(axis=0)
    points = context.draw_integers(0, 900, 6, context.dimensions)[blob] + deviations * (
        1 + blob[:, None]
    )
    min_pts = 8 + context.size // 100
    return build_half_core_layout(context, points, min_pts)


@register_family(
    "scale/coarse-values", "neighbourhood core", "n", list_standard_variants(40, 300, 2000)
)
def build_coarse_values(context: BuildContext) -> Layout:
    """Points lost where many share the value at which a tree splits, or the wall of a cell."""
    sites = build_lattice(context.size, min(context.dimensions, 6))
    points = pad_axes(context, sites[context.draw_integers(0, context.size - 1, context.size)])
    min_pts = 2 * sites.shape[1] + 1
    return Layout(points * 10, min_pts, 12.5)


@register_family("scale/pile", "neighbourhood", "n", list_standard_variants(40, 300, 1100))
def build_many_duplicates(context: BuildContext) -> Layout:
    """A tree that splits for ever, or drops points, when more are identical than a leaf holds."""
    motif = [*[0] * (context.size - 3), 900, 1800, 3000]
    return Layout(embed_motifs(context, [motif]), context.size - 2)


@register_family(
    "scale/crowd",
    "core",
    "n",
    list_standard_variants(33, 128, 129, 256, 257, 513) + combine_variants((2, 3), (1025,)),
)
def build_all_neighbours(context: BuildContext) -> Layout:
    """A count that wraps in 8 bits, or a full buffer or queue: all points are neighbours."""
    return Layout(sample_ball(context, context.size, 450), context.draw_integer(3, 6))


@register_family(
    "scale/large-min-pts",
    "core border",
    "m",
    (*list_standard_variants(13, 17, 33, 65, 101, 129, 257, 520), (2, 1030)),
)
def build_large_min_pts(context: BuildContext) -> Layout:
    """A cap on the neighbours found, counted or labelled: one core needs every one of its own."""
    return build_motif_layout(
        context, build_star_motif(context.size), build_star_motif(context.size - 1)
    )


@register_family("scale/hub", "core border", "m", ((2, 2060), (3, 300)))
def build_core_with_ring(context: BuildContext) -> Layout:
    """A cap on a list or a count of neighbours: one core needs every point of a ring round it."""
    directions = context.draw_integers(1, 999, context.size - 1, context.dimensions)
    ring = round_to_integers(
        scale_to_lengths(context, directions * context.draw_signs(*directions.shape), 950)
    )
    return Layout(insert_origin(ring), context.size)


@register_family("scale/round-min-pts", "core border", "m", _COMMON_MIN_PTS_VARIANTS)
def build_common_min_pts(context: BuildContext) -> Layout:
    """A heap that is one short, or a shared border mishandled, at the min_pts that people pick."""
    return build_motif_layout(
        context, build_shared_border_motif(context.size), build_star_motif(context.size - 1)
    )


@register_family(
    "scale/far-bridge",
    "cluster border",
    "n",
    (*list_standard_variants(30, 100, 300, 900), (2, 2200), (3, 2200), (24, 300), (70, 280)),
)
def build_farthest_neighbour_bridge(context: BuildContext) -> Layout:
    """Only the nearest, the first or a sample of the neighbours followed.

    Two dense groups are connected by one pair, whose points are each other's farthest and last
    neighbours. A border point is attached to one group in the same way.
    """
    group_size = (context.size - 4) // 2
    direction = sample_axis_vectors(context, 1)
    left = sample_ball(context, group_size, 150) - 800 * direction
    right = sample_ball(context, group_size, 150) + 800 * direction
    links = np.array([-480, 480, 1100, 2070])[:, None] * direction
    return Layout(
        np.concatenate([left, right, links]), context.draw_integer(3, 6), is_order_fixed=True
    )


@register_family("scale/buried-bridges", "cluster", "n", list_standard_variants(40, 400, 1500))
def build_bridges_between_dense_cells(context: BuildContext) -> Layout:
    """Dense cells linked through one representative each, or merged because they are close."""
    group_positions = [0, *generate_spaced_positions(330, 560, context.size // 5 - 2), 890]
    gaps = (970, 1030, 970, 970)
    starts = np.cumsum([0, *(890 + gap for gap in gaps)])
    motif = [int(start) + x for start in starts for x in group_positions]
    return build_shuffled_layout(context, embed_motifs(context, [motif]), 4)


# Cases for code that partitions its input, wherever the partition boundaries are.


_MOTIF_GAP = MAX_NEIGHBOUR_DISTANCE + 100
# With min_pts 4: a link between two cores and a border, where each core needs neighbours that lie
# almost ε behind it; a shared border; and a point that is one neighbour short.
_PARTITION_MOTIFS = (
    [-990, -980, 0, 990, 1970, 1980],
    [-990, -980, 0, 990],
    build_shared_border_motif(4),
    [-990, 0, 990],
)
_PARALLEL_LINE_2D_VARIANTS = list_2d_variants(300, 301, 5401, 10_400)
_PARALLEL_LINE_3D_VARIANTS = combine_variants((3,), (1201, 1202, 5400))


@register_family(
    "scale/threads",
    "core cluster border",
    "n",
    _PARALLEL_LINE_2D_VARIANTS + _PARALLEL_LINE_3D_VARIANTS,
    NORM_METRICS,
)
def build_parallel_lines(context: BuildContext) -> Layout:
    """Partitions with a halo that are merged wrongly, wherever in space the seam lies.

    Parallel lines repeat the same motifs, each line shifted a little further, so that any plane
    across them cuts every motif at every point. They run along the axis that is n modulo d.
    """
    cycle, period = [], 0
    for motif in _PARTITION_MOTIFS:
        cycle += [period + x - min(motif) for x in sorted(motif)]
        period = cycle[-1] + _MOTIF_GAP
    # The lines are longer than the bundle is wide, for code that cuts the longest side.
    side = compute_cube_side((context.size + 1) // 2, context.dimensions)
    line_count = side ** (context.dimensions - 1)
    step, line = np.divmod(np.arange(context.size), line_count)
    repeat, cycle_index = np.divmod(step + line * len(cycle) // line_count, len(cycle))
    along = repeat * period + np.array(cycle)[cycle_index] - line * period // line_count
    points = np.column_stack(
        [along, build_lattice(line_count, context.dimensions - 1)[line] * _MOTIF_GAP]
    )
    points = np.roll(points, context.size % context.dimensions, axis=1)[
        context.draw_permutation(context.size)
    ]
    return scale_layout(Layout(points, 4, is_order_fixed=True), Fraction(1, 256))


# The group "large": up to two million points. It runs only on request.


_INDEXED_METRICS = (*NORM_METRICS, "haversine")
# Past 2^16 and 2^20. The smaller size keeps each family available under --max-points.
_LARGE_VARIANTS = (*combine_variants((2, 3), (140_000,)), (2, 2_000_000))
_LARGE_PARALLEL_LINE_VARIANTS = list_2d_variants(140_000, 140_001, 1_100_000, 1_100_001)
_LARGE_PARALLEL_LINE_VARIANTS += combine_variants((3,), (140_000, 140_002, 1_100_001))

register_family(
    "large/threads", "core cluster border", "n", _LARGE_PARALLEL_LINE_VARIANTS, NORM_METRICS
)(build_parallel_lines)
register_family("large/hub", "core border", "m", ((2, 4200), (3, 10_100)), _INDEXED_METRICS)(
    build_core_with_ring
)


@register_family(
    "large/one-chain", "reachable", "n", (*_LARGE_VARIANTS, (3, 1_100_000)), _INDEXED_METRICS
)
def build_single_chain(context: BuildContext) -> Layout:
    """Recursion, a narrow cluster size, or a link lost where one batch of rows ends.

    Each row needs the one before it and the one after.
    """
    return Layout(build_folded_path(context, context.size), 3, is_order_fixed=True)


@register_family(
    "large/many-clusters", "neighbourhood cluster", "n", _LARGE_VARIANTS, _INDEXED_METRICS
)
def build_many_clusters(context: BuildContext) -> Layout:
    """Cluster or point numbers kept in 16 or 20 bits, or links lost between any two batches."""
    clusters = context.size * 11 // 20
    points = build_isolated_pairs(
        context,
        round_to_integers(scale_to_lengths(context, sample_directions(context, clusters), 950)),
    )
    return Layout(points[context.draw_permutation(context.size)], 1, is_order_fixed=True)


@register_family(
    "large/fog", "core border noise cluster", "n", ((2, 1_100_000), (3, 300_000)), _INDEXED_METRICS
)
def build_large_uniform_points(context: BuildContext) -> Layout:
    """Any mistake on a path that only very large inputs take: even points, about half core."""
    side = compute_cube_side(context.size, context.dimensions)
    return Layout(context.draw_integers(0, 24 * side, context.size, context.dimensions), 6, 30.5)


@register_family("large/giant-hub", "core border", "n", ((15, 65_600),), ("euclidean",))
def build_16_bit_neighbour_overflow(context: BuildContext) -> Layout:
    """A count or a list of neighbours kept in 16 bits: one core has every point as a neighbour.

    The rest sit at 1,024 corners of a cube, any two of which differ on four axes or more (a Hamming
    code). So the corners are more than ε apart, and there are few pairs to store.
    """
    bits = build_lattice(1024, 10)
    checks = [[k >> bit & 1 for bit in range(5)] for k in range(32) if k.bit_count() == 3]
    corners = 2 * np.column_stack([bits, bits @ checks % 2]) - 1
    points = 254 * corners[np.arange(context.size) % 1024] + context.draw_integers(
        -2, 2, context.size, context.dimensions
    )
    points[0] = 0
    return Layout(points / 256, 1000, 1000.5 / 256)
