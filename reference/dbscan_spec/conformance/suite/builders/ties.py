"""Builders for distances of exactly ε.

Each is a :rule:`clean-tie`, and is also safe for the correct methods that can miss one. Ties run
along an axis or a 3-4-5 diagonal, for which ``hypot`` is exact. All coordinates on an axis are
within a factor of two of each other, so a ball tree subtracts its centres from them exactly.
"""

from fractions import Fraction

import numpy as np

from dbscan_spec.conformance.suite.family import (
    INTEGER_EXACT_METRICS,
    BuildContext,
    Layout,
    combine_variants,
    list_standard_variants,
    register_family,
)
from dbscan_spec.conformance.suite.layouts import (
    build_isolated_pairs,
    build_lattice,
    build_link_motifs,
    embed_motifs,
    sample_axis_vectors,
    scale_layout,
)
from dbscan_spec.inputs import Ints

_UNITS = (Fraction(1, 16), Fraction(1, 4), Fraction(1), Fraction(1), Fraction(8))


def _build_tie_layout(context: BuildContext, points: Ints, min_pts: int, eps: int) -> Layout:
    """Translate, reflect and scale ``points`` so that differences of coordinates are exact."""
    points = points - points.min(axis=0)
    offset = points.max(axis=0) + context.draw_integers(0, 3 * eps, context.dimensions)
    mirrored = (points + offset) * context.draw_signs(context.dimensions)
    return scale_layout(Layout(mirrored, min_pts, eps), context.choose(_UNITS))


def _build_diagonal_ties(context: BuildContext, n: int, eps: int) -> Ints:
    """Return ``n`` vectors on two axes each, of length ``eps``, which is a multiple of 35."""
    legs = context.norm.legs_of_35
    first = sample_axis_vectors(context, n)
    second = np.roll(
        first, context.draw_integer(1, context.dimensions - 1), axis=1
    ) * context.draw_signs(n, 1)
    return np.asarray((first * legs[0] + second * legs[1]) * (eps // 35))


# In floats, 49 × (1/49) and 107 × (1/107) fall short of 1.
@register_family(
    "ties/exactly-eps",
    "neighbourhood clean-tie",
    "k",
    list_standard_variants(1, 2, 3, 10, 49, 107) + combine_variants((8, 32, 67, 260), (5,)),
    INTEGER_EXACT_METRICS,
)
def build_pair_at_exactly_eps(context: BuildContext) -> Layout:
    """< for ≤, or a test that divides by ε and rounds."""
    step = sample_axis_vectors(context, 1) * context.size
    start = step * context.draw_integer(-3, 2)
    return Layout(
        np.concatenate([start, start + step]), 2, context.size, has_final_coordinates=True
    )


@register_family(
    "ties/slanted",
    "distance clean-tie",
    "n",
    list_standard_variants(2, 8, 32, extra_dimensions=(4, 20)),
    INTEGER_EXACT_METRICS,
)
def build_diagonal_tie_pairs(context: BuildContext) -> Layout:
    """< for ≤ behind a search box that lets ties along an axis through."""
    return _build_tie_layout(
        context,
        build_isolated_pairs(context, _build_diagonal_ties(context, context.size // 2, 35), 35),
        2,
        35,
    )


@register_family(
    "ties/tie-in-one-pass",
    "core cluster border clean-tie",
    "k",
    list_standard_variants(1, 2, 3),
    INTEGER_EXACT_METRICS,
)
def build_tie_in_one_pass(context: BuildContext) -> Layout:
    """< for ≤ only when counting, only when linking cores, or only when attaching borders."""
    motif = build_link_motifs(8, 8)[context.size - 1]
    return _build_tie_layout(
        context, embed_motifs(context, [motif] * 2, sample_axis_vectors(context, 2), 8), 3, 8
    )


@register_family(
    "ties/many-ties-in-one-pass",
    "core cluster border clean-tie",
    "n",
    list_standard_variants(130, 2600, extra_dimensions=(33,)),
    INTEGER_EXACT_METRICS,
)
def build_many_ties_in_one_pass(context: BuildContext) -> Layout:
    """< for ≤ in one pass, on a path that only larger inputs take."""
    motifs = build_link_motifs(8, 8) * (context.size // 13)
    return _build_tie_layout(
        context, embed_motifs(context, motifs, sample_axis_vectors(context, len(motifs)), 8), 3, 8
    )


@register_family(
    "ties/just-past-a-tie",
    "distance clean-tie",
    "k",
    list_standard_variants(4, 60, extra_dimensions=(18,)),
    INTEGER_EXACT_METRICS,
)
def build_pairs_just_past_tie(context: BuildContext) -> Layout:
    """A sum that stops on reaching ε², and so misses what a later axis adds."""
    ties = sample_axis_vectors(context, min(2 * context.dimensions, 12))
    vectors = ties * context.size + np.roll(ties, 1, axis=1)
    return _build_tie_layout(
        context, build_isolated_pairs(context, vectors, context.size), 2, context.size
    )


@register_family(
    "ties/line",
    "reachable clean-tie",
    "n",
    list_standard_variants(3, 9, 70, 300),
    INTEGER_EXACT_METRICS,
)
def build_collinear_ties(context: BuildContext) -> Layout:
    """Ties lost at the walls of cells, at the ends of a sweep or where a tree splits."""
    eps = context.choose((1, 2, 3, 5, 49))
    return _build_tie_layout(
        context, np.arange(context.size)[:, None] * sample_axis_vectors(context, 1) * eps, 3, eps
    )


@register_family(
    "ties/pixels",
    "core border clean-tie",
    "n",
    combine_variants((2, 3), (27, 125, 1100)) + combine_variants((4,), (256,)),
    INTEGER_EXACT_METRICS,
)
def build_lattice_ties(context: BuildContext) -> Layout:
    """Ties lost in a full lattice, where an inner point needs every one of its neighbours."""
    neighbourhood_size = (
        3**context.dimensions if context.norm.ball_is_cube else 2 * context.dimensions + 1
    )
    return _build_tie_layout(
        context,
        build_lattice(context.size, context.dimensions),
        min(neighbourhood_size, context.size),
        1,
    )


@register_family(
    "ties/scattered-ties",
    "neighbourhood clean-tie",
    "n",
    (*list_standard_variants(24, 100, 600, 2100), (1, 100), (2, 10_002)),
    INTEGER_EXACT_METRICS,
)
def build_scattered_ties(context: BuildContext) -> Layout:
    """A tree or a partition that prunes with <, or a path for large inputs that uses it."""
    eps = context.choose((2, 4, 6))
    return _build_tie_layout(
        context,
        build_isolated_pairs(context, sample_axis_vectors(context, context.size // 2) * eps, eps),
        2,
        eps,
    )


@register_family(
    "ties/zero-eps",
    "neighbourhood valid-input",
    "m",
    list_standard_variants(1, 2, 3),
    INTEGER_EXACT_METRICS,
)
def build_zero_eps(context: BuildContext) -> Layout:
    """A wrong answer at ε = 0, where only identical points are neighbours. Refusing is allowed."""
    points = np.repeat(
        build_lattice(3, context.dimensions), [context.size, context.size + 1, 1], axis=0
    )
    return _build_tie_layout(context, points, context.size, 0)
