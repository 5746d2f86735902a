"""Project points onto a plane for drawing. The figures and the interactive page share this."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dbscan_spec.inputs import Numbers, Problem
from dbscan_spec.metrics.haversine import get_radius
from dbscan_spec.metrics.norms import UNIT_CIRCLE
from dbscan_spec.teaching.descriptions import get_axis_names

#: Okabe and Ito's colour-blind-safe palette, without its yellow, which is too pale.
CLUSTER_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
NOISE_COLOUR = "#595959"
#: Names and ε-neighbourhoods are drawn for inputs of up to this many points.
MAX_NAMED_POINTS = 30
#: The largest table of distances whose points are drawn, on a ring.
MAX_RING_POINTS = 200

_CIRCLE = np.array(UNIT_CIRCLE)


@dataclass(frozen=True, eq=False)
class Projection:
    """The points' 2-D plot coordinates, with the metadata needed to draw them."""

    #: The plot coordinates, of shape (n, 2).
    xy: Numbers
    #: The labels of the x and y axes; None for an axis that represents no coordinate.
    axis_labels: tuple[str | None, str | None]
    #: The outline of N(p) around the origin when ε is 1; None if no one outline fits every point.
    unit_ball: Numbers | None = None
    #: The drawn length of one unit of y, divided by that of one unit of x.
    aspect: float = 1
    #: A caption that states how the projection distorts the data, if it does.
    note: str = ""

    @property
    def is_line(self) -> bool:
        """Whether the points have one coordinate."""
        return self.axis_labels[0] is not None and self.axis_labels[1] is None

    def compute_ball_outline(self, eps: Fraction) -> Numbers | None:
        """Return the outline of a ball of radius ``eps`` at the origin, or None if it varies."""
        return None if self.unit_ball is None else self.unit_ball * float(eps)

    def compute_height_ratio(self, eps: Fraction) -> float:
        """Return the plot's height divided by its width, clamped to fit a slide."""
        if self.is_line or not len(self.xy):
            return 0.3
        spans = np.ptp(self.xy, axis=0)
        ball = self.compute_ball_outline(eps)
        if ball is not None and len(self.xy) <= MAX_NAMED_POINTS:
            spans = spans + np.ptp(ball, axis=0)
        width, height = float(spans[0]), float(spans[1]) * self.aspect
        return min(max(height / width, 0.35), 0.75) if width else 0.75


def project_points(problem: Problem) -> Projection:
    """Project the points of ``problem`` onto a plane.

    Coordinates use their first two axes, geographic points a map, and a distance table a ring.
    """
    if problem.table is not None:
        return _project_onto_ring(len(problem))
    if not len(problem):
        return Projection(np.empty((0, 2)), (None, None))
    if problem.metric.is_geographic:
        return _project_onto_map(problem)
    xy, names, scale = _normalize_coordinates(problem)
    ball = np.array(problem.metric.unit_ball, float) if problem.metric.unit_ball else None
    if problem.dimensions > 2:
        shown_axes = " and ".join(get_axis_names(problem)[:2])
        note = f"Only {shown_axes} are shown; distances use all {problem.dimensions:,} axes."
        return Projection(xy, (names[0], names[1]), note=note)
    if problem.dimensions == 1:
        # A circle meets the line at ±ε, as every norm's neighbourhood does.
        ball = None if ball is None else _CIRCLE
        xy = np.column_stack([xy, np.zeros(len(xy))])
    can_draw_ball = ball is not None and problem.eps < 1e100 * scale and scale > 1e-300
    axes = names[0], names[1] if names[1:] else None
    return Projection(xy, axes, ball / scale if ball is not None and can_draw_ball else None)


def _normalize_coordinates(problem: Problem) -> tuple[Numbers, list[str], float]:
    """Return the first two coordinates as floats, their axis labels, and the scale divisor.

    An axis is shifted if the points' extent is tiny relative to its values. All axes are scaled
    if the magnitudes are too large or too small to plot. The labels state both changes.
    """
    points = problem.points[:, :2]
    names = get_axis_names(problem)[:2]
    if points.dtype == object:
        points = np.array([point[:2] for point in problem.space.coordinates], object)
    xy = points.astype(np.float64)
    extent = 2 * float(np.ptp(xy / 2, axis=0).max()) or float(problem.eps) or 1
    for axis, name in enumerate(names):
        if extent < 1e-7 * abs(xy[0, axis]):
            origin = points[:, axis].min()
            xy[:, axis] = points[:, axis] - origin
            displayed_origin = float(origin) if points.dtype == object and origin % 1 else origin
            names[axis] = f"{name} {'−' if origin > 0 else '+'} {abs(displayed_origin)}"
    magnitude = float(np.abs(xy).max()) or float(problem.eps) or 1
    if 1e-15 < magnitude < 1e15:
        return xy, names, 1
    scale = 10.0 ** max(math.floor(math.log10(magnitude)), -307)
    return xy / scale, [f"{name}, in units of {scale:.0e}" for name in names], scale


def _project_onto_map(problem: Problem) -> Projection:
    """Return an equirectangular projection, true to scale at the points' middle latitude.

    It has a unit ball only if the scale varies by at most about 2% over the area shown.
    """
    angles = problem.points.astype(np.float64).T
    latitude, longitude = np.degrees(angles) if problem.metric.angles == "radians" else angles
    # Wrap longitudes at the antimeridian, unless wrapping at 0° narrows their range by over 30°.
    longitude = np.where(np.abs(longitude) <= 180, longitude, (longitude + 180) % 360 - 180)
    if np.ptp(longitude % 360) < np.ptp(longitude) - 30:
        longitude = longitude % 360
    degrees_per_metre = math.degrees(1 / get_radius(problem.metric))
    middle_latitude = (latitude.min() + latitude.max()) / 2
    aspect = 1 / max(math.cos(math.radians(middle_latitude)), 0.05)
    # Allow for three times ε, because the page's slider can increase ε.
    half_span = np.ptp(latitude) / 2 + 3 * float(problem.eps) * degrees_per_metre
    stretch = np.cos(np.radians(middle_latitude + np.array([-half_span, half_span]))) * aspect
    is_flat = half_span < 10 and bool(np.allclose(stretch, 1, atol=0.02))
    return Projection(
        np.column_stack([longitude, latitude]),
        ("longitude (°)", "latitude (°)"),
        _CIRCLE * [aspect, 1] * degrees_per_metre if is_flat else None,
        aspect,
        "" if is_flat else "The map's scale varies with latitude.",
    )


def _project_onto_ring(n: int) -> Projection:
    """Space ``n`` points evenly on the unit circle, clockwise from the top."""
    if n > MAX_RING_POINTS:
        raise ValueError(
            f"a table of distances has no coordinates to plot; up to {MAX_RING_POINTS} points "
            f"can be drawn on a ring, and this has {n:,}"
        )
    angles = np.linspace(0, 2 * np.pi, n, endpoint=False)
    note = "Distances were given, so the points stand on a ring in input order."
    return Projection(np.column_stack([np.sin(angles), np.cos(angles)]), (None, None), note=note)
