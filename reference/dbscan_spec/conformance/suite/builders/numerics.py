"""Builders with magnitudes and margins that expose unstable arithmetic.

The direct distance formulas give correct results on all of them.
"""

from collections.abc import Iterable
from fractions import Fraction
from math import sqrt

import numpy as np

from dbscan_spec.conformance.suite.family import (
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
    build_boundary_pairs,
    build_isolated_pairs,
    build_link_motifs,
    build_near_eps_links,
    embed_motifs,
    insert_origin,
    pad_axes,
    sample_axis_vectors,
    sample_ball,
    sample_directions,
    scale_layout,
)
from dbscan_spec.inputs import Ints

_SHORT_NEIGHBOUR_DISTANCE = 40
_GRID_EPS = 8
_LARGER_VARIANTS = (
    *combine_variants((2, 3), (100, 1100)),
    (1, 300),
    (8, 600),
    (20, 300),
    (70, 100),
    (2, 5200),
)


def _build_short_links(context: BuildContext) -> Layout:
    """Return the link motifs with a small ε, which leaves precision for a large offset."""
    return Layout(
        build_near_eps_links(context, _SHORT_NEIGHBOUR_DISTANCE, 4),
        3,
        _SHORT_NEIGHBOUR_DISTANCE + 0.5,
    )


def _compute_straddling_positions(context: BuildContext, exponents: Iterable[int]) -> list[int]:
    """Return a pair of positions across cell boundary 2^k, for each k in ``exponents``.

    The grids have cells of side ε and ε/√d, where ε is ``_GRID_EPS``.
    """
    boundaries = {
        round(2**k * _GRID_EPS / sqrt(squared_divisor))
        for k in exponents
        for squared_divisor in (1, context.dimensions)
    }
    return [x for boundary in sorted(boundaries) for x in (boundary - 3, boundary + 2)]


def _draw_large_offset(context: BuildContext, exponent: int) -> Ints:
    """Return an offset of about 1.7 × 10^``exponent``, on one axis or on all."""
    direction = context.choose(
        (sample_axis_vectors(context, 1)[0], context.draw_signs(context.dimensions))
    )
    return np.asarray(direction * 17 * 10 ** (exponent - 1))


@register_family(
    "numerics/offset",
    "distance doubtful",
    "e",
    list_standard_variants(4, 5, 6, 7, 9, 12, 15),
    NORM_METRICS,
)
def build_offset_links(context: BuildContext) -> Layout:
    """Cancellation in |p|² + |q|² − 2p·q, or silent float32, on map coordinates and timestamps."""
    unit = Fraction(1, 32 if 7 < context.size < 15 else 1)
    return scale_layout(
        _build_short_links(context),
        unit,
        _draw_large_offset(context, context.size) * unit.denominator,
    )


@register_family(
    "numerics/offset-pair", "distance doubtful", "e", list_standard_variants(6, 9, 12), NORM_METRICS
)
def build_offset_pair(context: BuildContext) -> Layout:
    """Cancellation on a path that only the smallest inputs take."""
    vectors = np.concatenate(
        [sample_axis_vectors(context, 1) * 9, sample_axis_vectors(context, 1) * 12]
    )
    return scale_layout(
        Layout(build_isolated_pairs(context, vectors, 10), 2, 10.5),
        1,
        _draw_large_offset(context, context.size),
    )


@register_family(
    "numerics/adjacent-floats",
    "neighbourhood",
    "k",
    combine_variants((1, 2, 3), (24, 53)),
    NORM_METRICS,
)
def build_adjacent_floats(context: BuildContext) -> Layout:
    """A search from x − ε to x + ε, whose ends round outwards: past 2^k, floats are 2 apart."""
    direction = sample_axis_vectors(context, 1)
    points = (9 * 2 ** (context.size - 3) + np.array([0, 2, 8, 8, 10]))[:, None] * direction
    return scale_layout(Layout(points, 2, 1.5))


@register_family(
    "numerics/many-decimals",
    "distance numbers",
    "e",
    list_standard_variants(6, 8, 11),
    NORM_METRICS,
)
def build_many_decimals(context: BuildContext) -> Layout:
    """Coordinates rounded, hashed or printed to a few digits, when only the last ones differ."""
    start = (
        context.draw_integers(10, 170, context.dimensions)
        * context.draw_signs(context.dimensions)
        * 10**context.size
    )
    return scale_layout(_build_short_links(context), Fraction(1, 10**context.size), start)


@register_family(
    "numerics/wide-span", "distance", "e", list_standard_variants(4, 6, 7, 10, 12, 15), NORM_METRICS
)
def build_wide_span(context: BuildContext) -> Layout:
    """Cells that overflow or collapse, or centring that fails, when groups lie very far apart."""
    near = _build_short_links(context)
    far = _build_short_links(context).points + _draw_large_offset(context, context.size)
    return scale_layout(Layout(np.concatenate([near.points, far]), 3, near.eps))


@register_family(
    "numerics/wraparound",
    "distance",
    "k",
    list_standard_variants(7, 8, 10, 15, 16, 21, 31, 32),
    NORM_METRICS,
)
def build_cell_index_overflow(context: BuildContext) -> Layout:
    """Cell numbers or differences kept in k bits, so that far points meet and near ones part.

    From the origin, pairs straddle the 2^k-th cell boundary of the usual grids, on each axis.
    """
    positions = _compute_straddling_positions(context, [context.size])
    points = np.concatenate(
        [np.outer(positions, direction) for direction in np.eye(context.dimensions, dtype=int)[:4]]
    )
    return scale_layout(Layout(insert_origin(points), 2, _GRID_EPS), Fraction(1, _GRID_EPS))


@register_family(
    "numerics/whole-number-aliases",
    "distance",
    "k",
    list_standard_variants(8, 16, 32),
    NORM_METRICS,
)
def build_integer_overflow(context: BuildContext) -> Layout:
    """Whole coordinates, or the squares of their differences, that overflow an integer type."""
    steps = np.array([0, 1, 2, 3, -1])[:, None] * sample_axis_vectors(context, 1) * 2**context.size
    partial = sample_axis_vectors(context, 1) * (2**context.size * 3 // 4)
    return scale_layout(Layout(np.concatenate([steps, partial]), 2, 1.5))


@register_family(
    "numerics/tiny",
    "distance numbers",
    "e",
    list_standard_variants(3, 5, 7, 9, 12, 16, 19, 27),
    INTEGER_EXACT_METRICS,
)
def build_tiny_scale(context: BuildContext) -> Layout:
    """An absolute tolerance, a floor on ε or a fixed number of decimals, at a scale of 10^-e."""
    return scale_layout(
        Layout(build_near_eps_links(context), 3),
        Fraction(1, MAX_NEIGHBOUR_DISTANCE * 10**context.size),
    )


@register_family(
    "numerics/huge",
    "distance numbers",
    "e",
    list_standard_variants(5, 7, 10, 13, 20, 27),
    INTEGER_EXACT_METRICS,
)
def build_huge_scale(context: BuildContext) -> Layout:
    """A large constant that stands for infinity, or ε² overflowing, at a scale of 10^e."""
    return scale_layout(
        Layout(build_near_eps_links(context), 3), Fraction(10**context.size, MAX_NEIGHBOUR_DISTANCE)
    )


@register_family(
    "numerics/eps-dwarfs-the-data",
    "neighbourhood",
    "e",
    list_standard_variants(6, 12),
    INTEGER_EXACT_METRICS,
)
def build_huge_eps(context: BuildContext) -> Layout:
    """A grid with no cells, or an overflow, when ε is far larger than the data."""
    points = sample_ball(context, 6, MAX_NEIGHBOUR_DISTANCE) / 256
    return Layout(
        points, context.draw_integer(5, 6), float(10**context.size), has_final_coordinates=True
    )


@register_family(
    "numerics/data-dwarfs-eps",
    "neighbourhood",
    "e",
    list_standard_variants(6, 12),
    INTEGER_EXACT_METRICS,
)
def build_tiny_eps(context: BuildContext) -> Layout:
    """A grid with too many cells, or duplicates not at distance 0, when ε only finds duplicates."""
    positions = context.draw_integers(-9999, 9999, 6, context.dimensions) / 64
    points = np.repeat(positions, [1, 2, 1, 3, 2, 1], axis=0)
    return Layout(points, 2, 1 / 10**context.size, has_final_coordinates=True)


@register_family(
    "numerics/hair",
    "neighbourhood",
    "e",
    list_standard_variants(8, 12, 15, 18, 22, 26, 32, 38, 44, 48),
    INTEGER_EXACT_METRICS,
)
def build_narrow_margin(context: BuildContext) -> Layout:
    """A fudge on ε, or a lower precision: one point is ε/2^e inside, and one as far outside."""
    direction = sample_axis_vectors(context, 1)
    steps = 2**context.size
    if context.size < 48 and context.size % 4:
        direction = np.sign(sample_directions(context, 1))
    points = np.array([0, steps + 1, 1 - steps])[:, None] * direction
    layout = Layout(points, 2, float(steps * context.compute_lengths(direction)[0]))
    return scale_layout(layout, context.choose((Fraction(1, 4), Fraction(1), Fraction(64))) / steps)


@register_family(
    "numerics/narrow-cells",
    "neighbourhood",
    "e",
    combine_variants((2, 3), (14, 30)),
    ("euclidean",),
)
def build_narrow_cells(context: BuildContext) -> Layout:
    """A grid whose cells are a little narrower than ε, so that a pair can lie two cells apart.

    Where cells fall short by g, that takes a pair which starts between g and 2g short of ε.
    """
    max_distance = 2**context.size
    starts = [max_distance - 3**k // 2**k for k in range(1, context.size * 5 // 3)]
    rows = [
        (x, 2 * max_distance * row)
        for row, start in enumerate(starts, 1)
        for x in (start, start + max_distance)
    ]
    points = insert_origin(pad_axes(context, rows))
    layout = Layout(
        np.roll(points, context.draw_integer(0, context.dimensions - 1), axis=1),
        2,
        max_distance + 0.5,
    )
    return scale_layout(layout, Fraction(1, max_distance))


def _build_narrow_margin_links(context: BuildContext, bits: int, copies: int) -> Layout:
    """Return ``copies`` of the link motifs, with links ε/2^``bits`` inside and outside ε."""
    max_distance = 2**bits
    motifs = [
        *build_link_motifs(max_distance - 1, max_distance),
        *build_link_motifs(max_distance + 1, max_distance),
    ] * copies
    points = embed_motifs(context, motifs, sample_axis_vectors(context, len(motifs)), max_distance)
    return scale_layout(Layout(points, 3, max_distance), Fraction(4, max_distance))


@register_family(
    "numerics/hair-in-one-pass",
    "core cluster border",
    "e",
    list_standard_variants(14, 17, 28, 40),
    INTEGER_EXACT_METRICS,
)
def build_narrow_margin_per_pass(context: BuildContext) -> Layout:
    """A fudge or a lower precision in just one of counting, linking and attaching borders."""
    return _build_narrow_margin_links(context, context.size, 1)


@register_family(
    "numerics/many-hairs", "neighbourhood", "n", _LARGER_VARIANTS, INTEGER_EXACT_METRICS
)
def build_many_narrow_margins(context: BuildContext) -> Layout:
    """A fudge, or float32 bounds, in an index that only larger inputs use."""
    return _build_narrow_margin_links(context, 36, context.size // 26)


@register_family("numerics/many-offsets", "distance doubtful", "n", _LARGER_VARIANTS, NORM_METRICS)
def build_many_offset_pairs(context: BuildContext) -> Layout:
    """Cancellation or float32 on a path that only many points or many dimensions take."""
    points = build_boundary_pairs(context, sample_directions(context, context.size // 4))
    return scale_layout(Layout(points, 2), Fraction(1, 1024), _draw_large_offset(context, 12))


@register_family(
    "numerics/many-tiny",
    "distance numbers",
    "n",
    list_standard_variants(60, 300, 2100, extra_dimensions=(20, 5)),
    INTEGER_EXACT_METRICS,
)
def build_many_tiny_links(context: BuildContext) -> Layout:
    """An absolute tolerance or a least cell size, in an index that only larger inputs use."""
    motifs = [
        *build_link_motifs(MAX_NEIGHBOUR_DISTANCE - 30),
        *build_link_motifs(MAX_NEIGHBOUR_DISTANCE + 30),
    ] * (context.size // 26)
    return scale_layout(Layout(embed_motifs(context, motifs), 3), Fraction(1, 2**52))


@register_family(
    "numerics/many-octaves", "distance", "n", list_standard_variants(200, 1200), NORM_METRICS
)
def build_exponentially_spaced_pairs(context: BuildContext) -> Layout:
    """A tree that grows too deep, or cells that wrap, when pairs straddle every 2^k-th wall."""
    far = np.outer(
        _compute_straddling_positions(context, range(12, 44)),
        np.abs(sample_axis_vectors(context, 1)),
    )
    near = build_isolated_pairs(
        context, sample_axis_vectors(context, (context.size - len(far)) // 2) * 5, _GRID_EPS
    )
    points = np.concatenate([near - near.min(axis=0), far])
    return scale_layout(Layout(points, 2, _GRID_EPS), Fraction(1, _GRID_EPS))


@register_family(
    "numerics/signed-zero", "neighbourhood numbers", "m", list_standard_variants(2, 4), NORM_METRICS
)
def build_signed_zero(context: BuildContext) -> Layout:
    """-0.0 and 0.0 told apart, by a hash of their bytes or by their text."""
    zeros = 0.0 * context.draw_signs(context.size, context.dimensions)
    zeros[1] = -zeros[0]
    shifted = zeros.copy()
    shifted[:, -1] = 3.0
    return Layout(np.concatenate([zeros, shifted]), context.size, 0.5, has_final_coordinates=True)
