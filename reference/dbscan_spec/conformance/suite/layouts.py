"""Building blocks for layouts, and the conversion of a layout to the numbers of a case.

The building blocks take and return integer coordinates, and assume ``DEFAULT_EPS`` unless they are
given a ``max_distance``. The conversion then chooses the order of the points, their offset and
scale, and their embedding in the metric's space.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, count

import numpy as np
from numpy.typing import ArrayLike

from dbscan_spec.conformance.suite.family import MAX_NEIGHBOUR_DISTANCE, BuildContext, Layout
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.metrics import Metric
from dbscan_spec.metrics.haversine import METRES_PER_DEGREE

#: Positions along a line.
Motif = Sequence[int]


def round_to_integers(values: Numbers) -> Ints:
    """Round ``values`` to the nearest integers."""
    return np.rint(values).astype(np.int64)


def generate_spaced_positions(low: int, high: int, n: int) -> list[int]:
    """Return ``n`` evenly spaced positions from ``low`` towards ``high``."""
    return [low + (high - low) * i // max(n - 1, 1) for i in range(n)]


def sample_axis_vectors(context: BuildContext, n: int) -> Ints:
    """Return ``n`` unit vectors along the axes, using every axis and sign before repeating one."""
    direction_count = 2 * context.dimensions
    direction_indices = context.draw_permutation(direction_count)[np.arange(n) % direction_count]
    vectors = np.zeros((n, context.dimensions), np.int64)
    vectors[np.arange(n), direction_indices // 2] = 1 - 2 * (direction_indices % 2)
    return vectors


def sample_directions(context: BuildContext, n: int) -> Ints:
    """Return ``n`` nonzero vectors.

    About half of them follow an axis or a diagonal, where distance bounds are tight.
    """
    is_slanted = context.draw_integers(0, 1, n, 1)
    vectors = np.where(
        is_slanted,
        context.draw_integers(-99, 99, n, context.dimensions),
        context.draw_integers(-1, 1, n, context.dimensions),
    )
    return np.where(vectors.any(axis=1, keepdims=True), vectors, sample_axis_vectors(context, n))


def scale_to_lengths(context: BuildContext, vectors: Ints, lengths: Numbers | int) -> Numbers:
    """Scale ``vectors`` to ``lengths``, without rounding."""
    return np.asarray(vectors * (lengths / context.compute_lengths(vectors))[:, None])


def scale_just_inside_eps(context: BuildContext, vectors: Ints) -> Ints:
    """Scale ``vectors`` to integer vectors that are slightly shorter than ``DEFAULT_EPS``."""
    return np.trunc(scale_to_lengths(context, vectors, MAX_NEIGHBOUR_DISTANCE)).astype(np.int64)


def scale_just_outside_eps(context: BuildContext, vectors: Ints) -> Ints:
    """Scale ``vectors`` to integer vectors that are slightly longer than ``DEFAULT_EPS``."""
    exact = scale_to_lengths(context, vectors, MAX_NEIGHBOUR_DISTANCE + 1)
    return np.asarray(np.sign(vectors) * np.ceil(np.abs(exact)), np.int64)


def build_boundary_pairs(context: BuildContext, vectors: Ints) -> Ints:
    """Return two isolated pairs along each vector: one just inside ε and one just outside."""
    return build_isolated_pairs(
        context,
        np.concatenate(
            [scale_just_inside_eps(context, vectors), scale_just_outside_eps(context, vectors)]
        ),
    )


def pad_axes(context: BuildContext, points: ArrayLike) -> Ints:
    """Append zero coordinates to ``points`` until they have ``context.dimensions`` axes."""
    return np.pad(points, ((0, 0), (0, context.dimensions - np.shape(points)[1])))


def insert_origin(points: Ints) -> Ints:
    """Return ``points`` with the origin as a new first row."""
    return np.insert(points, 0, 0, axis=0)


def compute_cube_side(site_count: int, dimensions: int) -> int:
    """Return the side, at least 2, of the smallest cubic lattice with ``site_count`` sites."""
    return next(side for side in count(2) if side**dimensions >= site_count)


def build_lattice(n: int, d: int) -> Ints:
    """Return the first ``n`` sites of the smallest ``d``-dimensional cube that has that many."""
    side = compute_cube_side(n, d)
    sites = np.zeros((n, d), np.int64)
    quotients = np.arange(n)
    for axis in range(min(d, n.bit_length())):
        quotients, sites[:, axis] = np.divmod(quotients, side)
    return sites


def shift_groups_apart(
    context: BuildContext,
    points: Ints,
    group_indices: Ints,
    max_distance: int = MAX_NEIGHBOUR_DISTANCE,
) -> Ints:
    """Translate each group of ``points`` to more than ``max_distance`` from all other groups.

    Each group also gets a random offset, so that its phase in any grid is random.
    """
    n = int(group_indices.max()) + 1
    spacing = int(points.max() - points.min()) + 2 * max_distance + max_distance // 4 + 2
    sites = build_lattice(n, context.dimensions)[context.draw_permutation(n)] * spacing
    sites += context.draw_integers(0, max_distance, n, context.dimensions)
    return np.asarray(points + sites[group_indices])


def embed_motifs(
    context: BuildContext,
    motifs: Sequence[Motif],
    directions: Ints | None = None,
    max_distance: int = MAX_NEIGHBOUR_DISTANCE,
) -> Ints:
    """Return the points of ``motifs``, each motif on its own line and isolated from the rest.

    The lines follow ``directions``, which are random by default.
    """
    directions = sample_directions(context, len(motifs)) if directions is None else directions
    group_indices = np.repeat(np.arange(len(motifs)), [len(motif) for motif in motifs])
    positions = np.fromiter(chain.from_iterable(motifs), np.int64)
    return shift_groups_apart(
        context,
        round_to_integers(scale_to_lengths(context, directions[group_indices], positions)),
        group_indices,
        max_distance,
    )


def build_motif_layout(context: BuildContext, *motifs: Motif) -> Layout:
    """Return a layout with each motif on its own line, and ``context.size`` as ``min_pts``."""
    return Layout(embed_motifs(context, motifs), context.size)


def build_shuffled_layout(context: BuildContext, points: Ints, min_pts: int) -> Layout:
    """Return a layout of ``points`` that is always shuffled, never sorted or left as built."""
    return Layout(points[context.draw_permutation(len(points))], min_pts, is_order_fixed=True)


def sample_uniform_points(context: BuildContext) -> Ints:
    """Return ``context.size`` points drawn uniformly from a cube, or in 1-D a long interval."""
    side = MAX_NEIGHBOUR_DISTANCE * (context.size if context.dimensions == 1 else 2)
    return context.draw_integers(0, side, context.size, context.dimensions)


def build_isolated_pairs(
    context: BuildContext, vectors: Ints, max_distance: int = MAX_NEIGHBOUR_DISTANCE
) -> Ints:
    """Return, for each of ``vectors``, an isolated pair of points that differ by it."""
    starts = -(vectors // 2)
    group_indices = np.tile(np.arange(len(vectors)), 2)
    return shift_groups_apart(
        context, np.concatenate([starts, starts + vectors]), group_indices, max_distance
    )


def sample_ball(context: BuildContext, n: int, radius: int) -> Ints:
    """Return ``n`` points within approximately ``radius`` of the origin."""
    return round_to_integers(
        scale_to_lengths(
            context, sample_directions(context, n), context.draw_integers(0, radius, n)
        )
    )


def build_star_motif(point_count: int) -> list[int]:
    """Return ``point_count`` positions, of which only the centre, 0, is a neighbour of all."""
    left_count = (point_count - 1) // 2
    return [
        *generate_spaced_positions(-950, -700, left_count),
        *generate_spaced_positions(950, 700, point_count - 1 - left_count),
        0,
    ]


def build_link_motifs(link_length: int, max_distance: int = MAX_NEIGHBOUR_DISTANCE) -> list[Motif]:
    """Return three motifs in which one pair, ``link_length`` apart, decides the labels.

    With ``min_pts`` 3, the pair makes a core point, joins two core points, and attaches a border
    point, respectively. An implementation may compute distances differently in each of those
    passes.
    """
    step = max_distance // 4
    behind = [-2 * step, -step, 0]
    return [
        [-step, 0, link_length],
        [*behind, link_length, link_length + step, link_length + 2 * step],
        [*behind, link_length],
    ]


def build_near_eps_links(
    context: BuildContext, max_distance: int = MAX_NEIGHBOUR_DISTANCE, margin: int = 30
) -> Ints:
    """Return the points of every link motif, both ``margin`` inside ε and ``margin`` outside."""
    return embed_motifs(
        context,
        [
            *build_link_motifs(max_distance - margin, max_distance),
            *build_link_motifs(max_distance + 1 + margin, max_distance),
        ],
        max_distance=max_distance,
    )


def estimate_median_eps(context: BuildContext, points: Ints, min_pts: int) -> float:
    """Return an ε at which about half of ``points`` are core."""
    sample = points[:: -(-len(points) // 15)]
    rank = min(max(min_pts - 1, 1), len(points) - 1)
    radii = sorted(np.partition(context.compute_lengths(points - p), rank)[rank] for p in sample)
    return int(radii[len(radii) // 2]) + 0.5


def build_half_core_layout(context: BuildContext, points: Ints, min_pts: int) -> Layout:
    """Return a layout of ``points`` with an ε at which about half of them are core."""
    return Layout(points, min_pts, estimate_median_eps(context, points, min_pts))


# Conversion of a layout to a case.

# These units put ε on both sides of 1, where the order of ε and ε² reverses.
_BINARY_UNITS = (Fraction(1, 4096), Fraction(1, 2048), Fraction(1, 256), Fraction(1))
_DECIMAL_UNITS = (Fraction(1, 10_000), Fraction(1, 2000), Fraction(1, 500), Fraction(1, 10))
# Latitude, longitude, and the cosine of the latitude.
_MAP_CENTRES = (
    (0, 0, 1.0),
    (60, 25, 0.5),
    (-41, -73, 0.7547),
    (-17, 180, 0.9563),
    (72, -180, 0.309),
)


def scale_layout(layout: Layout, unit: Fraction | int = 1, offset: Numbers | int = 0) -> Layout:
    """Translate ``layout`` by ``offset``, and then multiply its points and ε by ``unit``."""
    numerator, denominator = map(float, unit.as_integer_ratio())
    points = (layout.points + offset) * numerator / denominator
    return replace(
        layout, points=points, eps=layout.eps * numerator / denominator, has_final_coordinates=True
    )


def reorder_layout(context: BuildContext, layout: Layout) -> Layout:
    """Keep, reverse, sort or (most often) shuffle the points, unless their order is fixed."""
    if layout.is_order_fixed:
        return layout
    original = np.arange(len(layout.points))
    shuffled = context.draw_permutation(len(layout.points))
    by_axis = layout.points[:, 0].argsort(kind="stable")
    order = context.choose((original, original[::-1], by_axis, shuffled, shuffled, shuffled))
    weights = None if layout.weights is None else layout.weights[order]
    return replace(layout, points=layout.points[order], weights=weights)


def _translate_to_origin(points: Ints) -> Ints:
    """Translate ``points`` so that their bounding box is centred on the origin."""
    return np.asarray(points - (points.min(axis=0) + points.max(axis=0)) // 2)


def _embed_in_flat_space(context: BuildContext, layout: Layout) -> Layout:
    """Randomly permute and reflect the axes of ``layout``, and then translate and scale it.

    The result is centred on the origin, has a point at the origin, or lies within one orthant.
    """
    points = _translate_to_origin(
        layout.points[:, context.draw_permutation(context.dimensions)]
        * context.draw_signs(context.dimensions)
    )
    orthant_offset = points.max(axis=0) + context.draw_integers(
        1, 5 * int(layout.eps) + 1, context.dimensions
    )
    point_offset = -points[context.draw_integer(0, len(points) - 1)]
    offset = context.choose(
        (
            0 * orthant_offset,
            point_offset,
            orthant_offset,
            -orthant_offset,
            orthant_offset * context.draw_signs(context.dimensions),
        )
    )
    # Among many points, decimals would put some pair within float32 rounding of ε.
    units = _BINARY_UNITS if len(points) > 60 else _BINARY_UNITS + _DECIMAL_UNITS
    unit = context.choose(units) * (64 if layout.eps < 50 else 1)
    return scale_layout(replace(layout, points=points), unit, offset)


def round_to_six_digits(x: float) -> float:
    """Round ``x`` to six significant digits."""
    return float(f"{x:.5e}")


def _embed_as_directions(context: BuildContext, layout: Layout) -> Layout:
    """Convert the points to directions from a distant viewpoint, in one more dimension.

    The vectors are then reflected in a random hyperplane and given random lengths.
    """
    points = _translate_to_origin(layout.points)
    height = 6 * int(max(context.compute_lengths(points).max(), layout.eps))
    vectors = np.column_stack([points, np.full(len(points), height)])
    normal = np.append(np.sign(sample_directions(context, 1)[0]), 1)
    reflected = vectors * (normal @ normal) - 2 * np.outer(vectors @ normal, normal)
    lengths = context.draw_integers(1, 9, len(points), 1) / 2 ** height.bit_length()
    angle = layout.eps / height
    return replace(layout, points=reflected * lengths, eps=round_to_six_digits(angle * angle / 2))


def wrap_longitudes(longitudes: Numbers) -> Numbers:
    """Wrap ``longitudes``, which are at most 360° out of range, into [-180, 180]."""
    return np.asarray(longitudes - 360 * (longitudes > 180) + 360 * (longitudes < -180))


def stack_rounded_degrees(latitudes: Numbers, longitudes: Numbers) -> Numbers:
    """Return (latitude, longitude) rows rounded to nine decimals, which is about 0.1 mm."""
    return np.asarray(np.rint(np.column_stack([latitudes, longitudes]) * 1e9) / 1e9)


def _embed_on_globe(context: BuildContext, layout: Layout) -> Layout:
    """Map ``layout`` to a region of the Earth that is at most a few hundred kilometres across."""
    points = _translate_to_origin(layout.points)
    latitude, longitude, latitude_cosine = context.choose(_MAP_CENTRES)
    max_metres_per_unit = 200_000 / max(int(np.abs(points).max()), layout.eps)
    metres_per_unit = min(context.choose((30, 500, 8000, 20_000)) / layout.eps, max_metres_per_unit)
    north, east = (points * (metres_per_unit / METRES_PER_DEGREE)).T
    degrees = stack_rounded_degrees(
        latitude + north, wrap_longitudes(longitude + east / latitude_cosine)
    )
    return replace(layout, points=degrees, eps=round_to_six_digits(layout.eps * metres_per_unit))


def _convert_to_distance_matrix(layout: Layout) -> Layout:
    """Replace the points by their Manhattan distances, which are exact if the coordinates are."""
    table = np.zeros((len(layout.points),) * 2)
    for column in layout.points.T:
        table += np.abs(column[:, None] - column)
    return replace(layout, points=table)


def convert_layout_to_metric(context: BuildContext, layout: Layout, metric: Metric) -> Layout:
    """Convert the ``layout`` of a family that supports several metrics to ``metric``."""
    if not layout.has_final_coordinates:
        if metric.compares_directions:
            layout = _embed_as_directions(context, layout)
        elif metric.is_geographic:
            layout = _embed_on_globe(context, layout)
        else:
            layout = _embed_in_flat_space(context, layout)
    return _convert_to_distance_matrix(layout) if metric.is_precomputed else layout
