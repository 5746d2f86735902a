"""Builders for bugs that are specific to the haversine metric."""

from math import pi, sqrt

import numpy as np

from dbscan_spec.conformance.suite.family import (
    MAX_NEIGHBOUR_DISTANCE,
    BuildContext,
    Layout,
    list_2d_variants,
    register_family,
)
from dbscan_spec.conformance.suite.layouts import (
    build_link_motifs,
    round_to_six_digits,
    stack_rounded_degrees,
    wrap_longitudes,
)
from dbscan_spec.inputs import Numbers
from dbscan_spec.metrics.haversine import EARTH_RADIUS

_HAVERSINE_ONLY = ("haversine",)
_METRES_PER_DEGREE = float(EARTH_RADIUS) * pi / 180
_LINK_LENGTHS = (MAX_NEIGHBOUR_DISTANCE - 50, MAX_NEIGHBOUR_DISTANCE + 50)


def _compute_portable_cosine(degrees: float) -> float:
    """Return the cosine of at most 90 ``degrees``, from its Taylor series.

    The last digit of ``math.cos`` depends on the platform.
    """
    angle, total = degrees * pi / 180, 1.0
    for k in range(24, 0, -2):
        total = 1 - total * angle * angle / (k * (k - 1))
    return total


def _build_centred_arc(motif_index: int, link_length: int, eps: float) -> Numbers:
    """Return a link motif in degrees of arc, with the midpoint of its deciding pair at 0."""
    steps = np.array(build_link_motifs(link_length)[motif_index]) - link_length / 2
    return np.asarray(steps * (eps / MAX_NEIGHBOUR_DISTANCE / _METRES_PER_DEGREE))


def _build_arcs_along_parallels(
    latitude: float, longitude: float, eps: float
) -> tuple[Numbers, Numbers]:
    """Return the latitudes and longitudes of every link motif, inside ε and outside.

    Each motif crosses the meridian ``longitude``. The first lies at ``latitude``, and each later
    one is 2ε further in the direction of the equator.
    """
    arcs = [
        _build_centred_arc(motif_index, link_length, eps)
        for link_length in _LINK_LENGTHS
        for motif_index in range(3)
    ]
    step = (-2 if latitude > 0 else 2) * eps / _METRES_PER_DEGREE
    rows = [latitude + k * step for k in range(len(arcs))]
    longitudes = np.concatenate(
        [arc / _compute_portable_cosine(row) for arc, row in zip(arcs, rows, strict=True)]
    )
    return np.repeat(rows, [len(arc) for arc in arcs]), longitude + longitudes


@register_family(
    "definitions/antimeridian",
    "haversine",
    "k",
    list_2d_variants(0, 10, 17, 35, 52, 66, 78, 85),
    _HAVERSINE_ONLY,
)
def build_antimeridian_links(context: BuildContext) -> Layout:
    """Neighbours parted by the 180th meridian, k degrees from the equator."""
    eps = context.choose((1000, 5000, 20_000))
    latitudes, longitudes = _build_arcs_along_parallels(
        context.size * context.choose_sign(), 180, eps
    )
    return Layout(stack_rounded_degrees(latitudes, wrap_longitudes(longitudes)), 3, eps)


@register_family(
    "definitions/eastward-longitudes",
    "haversine",
    "k",
    list_2d_variants(0, 90, 180, 270, 360),
    _HAVERSINE_ONLY,
)
def build_eastward_longitudes(context: BuildContext) -> Layout:
    """Longitudes from 0 to 360, or both conventions mixed, around the k-th meridian."""
    latitudes, longitudes = _build_arcs_along_parallels(
        context.draw_integer(-60, 60), context.size, 10_000
    )
    longitudes = longitudes % 360
    return Layout(
        stack_rounded_degrees(
            latitudes,
            np.where(
                context.draw_signs(len(longitudes)) > 0, longitudes, wrap_longitudes(longitudes)
            ),
        ),
        3,
        1e4,
    )


@register_family(
    "definitions/over-the-pole", "haversine", "k", list_2d_variants(*range(12)), _HAVERSINE_ONLY
)
def build_links_across_pole(context: BuildContext) -> Layout:
    """A box of latitudes and longitudes that does not open out at a pole."""
    eps = context.choose((2000, 50_000))
    pole = 1 if context.size < 6 else -1
    arc = _build_centred_arc(context.size % 3, _LINK_LENGTHS[context.size % 2], eps)
    longitudes = context.draw_integer(-179, 0) + 180 * (arc > 0)
    return Layout(stack_rounded_degrees(pole * (90 - np.abs(arc)), longitudes), 3, eps)


@register_family(
    "definitions/on-the-pole", "haversine", "m", list_2d_variants(2, 3, 5, 8), _HAVERSINE_ONLY
)
def build_points_at_poles(context: BuildContext) -> Layout:
    """A division by cos 90°, or a pole taken for many places because it has many longitudes."""
    latitudes = np.repeat([90, -90], [context.size, context.size - 1]) * context.choose_sign()
    return Layout(
        stack_rounded_degrees(latitudes, context.draw_integers(-180, 180, len(latitudes))),
        context.size,
        1000,
    )


@register_family(
    "definitions/around-the-pole", "haversine", "n", list_2d_variants(4, 6, 12, 36), _HAVERSINE_ONLY
)
def build_ring_around_pole(context: BuildContext) -> Layout:
    """Distance taken along a parallel, where the great circle is shorter: a ring round a pole."""
    chord = 2 * 0.25 * _METRES_PER_DEGREE * _compute_portable_cosine(90 - 180 / context.size)
    longitudes = wrap_longitudes(
        np.arange(context.size) * (360 / context.size) + context.draw_integer(0, 9)
    )
    latitudes = np.full(context.size, 89.75 * context.choose_sign())
    return Layout(
        stack_rounded_degrees(latitudes, longitudes), 3, round_to_six_digits(1.03 * chord)
    )


@register_family(
    "definitions/far-from-the-equator",
    "haversine",
    "n",
    list_2d_variants(3, 7, 15, 60, 250),
    _HAVERSINE_ONLY,
)
def build_high_latitude_pairs(context: BuildContext) -> Layout:
    """A tree that measures degrees of longitude at the wrong latitude, away from any pole.

    Pairs at about 75° straddle a meridian, on which there are isolated points near the equator.
    """
    rows = [75 + k / 10 for k in range(max(context.size // 7, 1))]
    half_widths = np.array(
        [475 / _METRES_PER_DEGREE / _compute_portable_cosine(row) for row in rows]
    )
    isolated_latitudes = np.arange(context.size - 2 * len(rows)) / 20
    latitudes = np.concatenate([rows, rows, isolated_latitudes]) * context.choose_sign()
    longitudes = np.concatenate(
        [-half_widths, half_widths, 0 * isolated_latitudes]
    ) + context.draw_integer(-150, 150)
    return Layout(stack_rounded_degrees(latitudes, longitudes), 2, 1000)


@register_family(
    "scale/polar-caps", "haversine", "n", list_2d_variants(30, 100, 400, 1500), _HAVERSINE_ONLY
)
def build_polar_caps(context: BuildContext) -> Layout:
    """An index over degrees, on points spread within five degrees of each pole."""
    n = context.size
    latitudes = (90 - 5 * np.sqrt(context.draw_integers(0, 10**6, n) / 1e6)) * context.draw_signs(n)
    longitudes = context.draw_integers(-180_000, 180_000, n) / 1000
    return Layout(
        stack_rounded_degrees(latitudes, longitudes),
        4,
        round_to_six_digits(5 * _METRES_PER_DEGREE * sqrt(6 / n)),
    )


@register_family(
    "scale/whole-world",
    "haversine",
    "n",
    list_2d_variants(8, 14, 24, 60, 250, 1200),
    _HAVERSINE_ONLY,
)
def build_global_points(context: BuildContext) -> Layout:
    """A flat map or a chord in place of the arc, when ε is hundreds of kilometres or more."""
    latitudes, longitudes = context.draw_integers(-9000, 9000, 2, context.size) / 100
    eps = round_to_six_digits(float(EARTH_RADIUS) * sqrt(10 / context.size))
    return Layout(stack_rounded_degrees(latitudes, 2 * longitudes), 4, eps)


@register_family(
    "definitions/long-haul",
    "haversine",
    "k",
    list_2d_variants(2, 3, 10, 11, 14, 15, 18, 19),
    _HAVERSINE_ONLY,
)
def build_long_arc_pair(context: BuildContext) -> Layout:
    """A chord for the arc, or an angle folded at 90°, at k thousand kilometres."""
    arc = context.size * 1e6 * (1.003 if context.size % 2 else 0.997) / _METRES_PER_DEGREE
    longitudes = wrap_longitudes(np.array([0, arc]) + context.draw_integer(-180, 180))
    return Layout(stack_rounded_degrees(np.zeros(2), longitudes), 2, context.size * 1e6)


@register_family(
    "numerics/antipodes-and-twins", "haversine", "n", list_2d_variants(8, 40), _HAVERSINE_ONLY
)
def build_antipodes_and_duplicates(context: BuildContext) -> Layout:
    """An arcsine or arccosine of a hair over 1, between opposite points or identical ones."""
    latitudes, longitudes = context.draw_integers(-8900, 8900, 2, context.size // 4) / 100
    points = stack_rounded_degrees(
        np.append(latitudes, -latitudes), wrap_longitudes(np.append(longitudes, longitudes + 180))
    )
    return Layout(np.repeat(points, 2, axis=0), 2, 10_000)


@register_family(
    "numerics/footsteps", "haversine", "k", list_2d_variants(2, 5, 20, 100, 500), _HAVERSINE_ONLY
)
def build_centimetre_links(context: BuildContext) -> Layout:
    """The law of cosines, or silent float32, when ε is k centimetres."""
    eps = context.size / 100
    centre = context.draw_integer(30, 60), context.draw_integer(100, 170) * context.choose_sign()
    return Layout(stack_rounded_degrees(*_build_arcs_along_parallels(*centre, eps)), 3, eps)


@register_family(
    "numerics/earth-radius", "haversine", "e", list_2d_variants(7, 10, 13, 17, 21), _HAVERSINE_ONLY
)
def build_earth_radius_margins(context: BuildContext) -> Layout:
    """Another radius than 6371.0088 km, or a fudge: pairs are ε/2^e inside and outside."""
    margin = 1 / 2**context.size
    latitudes = np.array([0, 1 + margin, margin - 1]) * (500_000 / _METRES_PER_DEGREE)
    return Layout(
        stack_rounded_degrees(latitudes, np.full(3, context.draw_integer(-20, 20))), 2, 500_000
    )
