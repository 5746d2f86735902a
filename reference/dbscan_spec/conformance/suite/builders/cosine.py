"""Builders for bugs that are specific to the cosine metric."""

from math import sqrt

import numpy as np

from dbscan_spec.conformance.suite.family import (
    BuildContext,
    Layout,
    combine_variants,
    list_standard_variants,
    register_family,
)
from dbscan_spec.conformance.suite.layouts import sample_directions
from dbscan_spec.inputs import Numbers

_COSINE_ONLY = ("cosine",)
_EXTRA_DIMENSIONS = (5, 17, 64)


def _build_vectors_at_distances(context: BuildContext, distances: list[float]) -> Numbers:
    """Return one vector, and coplanar vectors at ``distances`` from it on alternating sides."""
    planar_vectors = [
        (1 - x, (-1) ** k * sqrt(x * (2 - x))) for k, x in enumerate([0.0, *distances])
    ]
    vectors = np.zeros((len(planar_vectors), context.dimensions))
    reflected = np.array(planar_vectors) * context.draw_signs(2)
    vectors[:, context.draw_permutation(context.dimensions)[:2]] = reflected
    return vectors * context.draw_integers(1, 9, len(planar_vectors), 1)


@register_family(
    "definitions/wide-angle",
    "cosine",
    "k",
    list_standard_variants(2, 3, 8, 9, 12, 13, 18, 19, extra_dimensions=_EXTRA_DIMENSIONS),
    _COSINE_ONLY,
)
def build_wide_angle(context: BuildContext) -> Layout:
    """The similarity, the angle or the chord for 1 − cos, or a lost sign, at ε = k/10."""
    eps = context.size / 10
    return Layout(
        _build_vectors_at_distances(context, [eps + (0.02 if context.size % 2 else -0.02)]), 2, eps
    )


@register_family(
    "definitions/opposites",
    "cosine",
    "k",
    list_standard_variants(1, 3, extra_dimensions=_EXTRA_DIMENSIONS),
    _COSINE_ONLY,
)
def build_opposite_vectors(context: BuildContext) -> Layout:
    """The absolute value or the square of the cosine, which makes opposite vectors neighbours."""
    vectors = sample_directions(context, context.size)
    return Layout(np.concatenate([vectors, -2 * vectors]), 2, 0.0123)


@register_family(
    "definitions/all-around",
    "cosine",
    "n",
    list_standard_variants(8, 20, 40, extra_dimensions=_EXTRA_DIMENSIONS),
    _COSINE_ONLY,
)
def build_vectors_in_all_directions(context: BuildContext) -> Layout:
    """Angles that do not wrap, or vectors that are centred first: these point every way."""
    eps = {2: 0.0817, 3: 0.2113}.get(context.dimensions, 0.7319)
    return Layout(sample_directions(context, context.size), 3, eps)


@register_family(
    "scale/word-counts", "cosine", "n", combine_variants((12, 50, 300), (30, 300)), _COSINE_ONLY
)
def build_sparse_count_vectors(context: BuildContext) -> Layout:
    """Sparse vectors of counts, most of which are at right angles."""
    counts = np.zeros((context.size, context.dimensions))
    topics = context.draw_integers(0, context.dimensions - 1, context.size // 6, 5)
    for row, words in enumerate(topics[context.draw_integers(0, len(topics) - 1, context.size)]):
        counts[row, words[context.draw_permutation(5)[:3]]] = context.draw_integers(1, 4, 3)
    return Layout(counts, 4, 0.3137)


@register_family(
    "numerics/unequal-lengths",
    "cosine",
    "e",
    list_standard_variants(2, 6, 12, extra_dimensions=_EXTRA_DIMENSIONS),
    _COSINE_ONLY,
)
def build_unequal_lengths(context: BuildContext) -> Layout:
    """Vectors left unnormalised, or a constant added to their lengths, from 10^-e to 10^e."""
    lengths = np.array([1 / 10**context.size, 1, float(10**context.size)])[
        context.draw_permutation(3), None
    ]
    return Layout(_build_vectors_at_distances(context, [0.09, 0.11]) * lengths, 2, 0.1)


@register_family(
    "numerics/narrow-angle",
    "cosine",
    "e",
    list_standard_variants(3, 5, 8, 11, extra_dimensions=_EXTRA_DIMENSIONS),
    _COSINE_ONLY,
)
def build_narrow_angle(context: BuildContext) -> Layout:
    """A tolerance or silent float32, at ε = 10^-e."""
    eps = 1 / 10**context.size
    return Layout(_build_vectors_at_distances(context, [0.8 * eps, 1.25 * eps]), 2, eps)


@register_family(
    "numerics/parallels",
    "cosine",
    "n",
    list_standard_variants(8, 40, extra_dimensions=_EXTRA_DIMENSIONS),
    _COSINE_ONLY,
)
def build_parallel_vectors(context: BuildContext) -> Layout:
    """A root or an arccosine that fails when rounding puts a cosine a hair over 1."""
    vectors = sample_directions(context, context.size // 2)
    return Layout(np.concatenate([vectors, vectors * context.choose((1, 3))]) / 10, 2, 0.00123)
