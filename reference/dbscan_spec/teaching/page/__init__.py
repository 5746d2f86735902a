"""A self-contained interactive HTML page, whose script reclusters the points as they change."""

import json
import math
from base64 import b64encode
from collections.abc import Iterator
from fractions import Fraction
from html import escape
from importlib.resources import files
from string import Template

import numpy as np

from dbscan_spec.clustering import Clustering
from dbscan_spec.definitions import exact
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.distance_formatting import get_unit_scale
from dbscan_spec.metrics.haversine import METRES_PER_UNIT, get_unit_size
from dbscan_spec.metrics.norms import SquareRoot
from dbscan_spec.teaching.descriptions import (
    format_metric_suffix,
    format_point_name,
    get_axis_names,
)
from dbscan_spec.teaching.projection import (
    CLUSTER_COLOURS,
    MAX_NAMED_POINTS,
    Projection,
    project_points,
)

MAX_PAGE_POINTS = 200
#: The scripts that implement the clustering. They do not use the DOM, so Node.js can run them.
CLUSTERING_SCRIPTS = ("numbers.js", "distances.js", "dbscan.js")
_PAGE_SCRIPTS = ("input.js", "sentences.js", "view.js", "picture.js", "controls.js", "gestures.js")
_METRICS_IN_SCRIPT = ("euclidean", "manhattan", "chebyshev", "cosine", "haversine")


def page_html(problem: Problem | Clustering, *, standardized: bool = False) -> str:
    """Return a self-contained, interactive HTML page for a problem.

    The reader can move points, change ε and ``min_pts``, see why a point has its kind, and step
    through the algorithm.

    Parameters
    ----------
    problem : Problem or Clustering
        The initial points and parameters.
    standardized : bool, default=False
        Whether the page states that coordinates are in standard deviations. The points
        themselves are not changed.

    Returns
    -------
    str
        The HTML document, with its data, styles and scripts inlined.

    Raises
    ------
    ValueError
        If there are more than 200 points.

    Examples
    --------
    >>> from dbscan_spec.teaching import page_html, worked_problem
    >>> "<script" in page_html(worked_problem(0.6))
    True
    """
    problem = problem.problem if isinstance(problem, Clustering) else problem
    if len(problem) > MAX_PAGE_POINTS:
        advice = "write a .png or .svg, or " if problem.table is None else ""
        raise ValueError(
            f"{len(problem):,} points are too many for the page, which stops at "
            f"{MAX_PAGE_POINTS}; {advice}take a sample"
        )
    projection = project_points(problem)
    data = _build_page_data(problem, projection)
    if standardized:
        data["axes"] = [axis and f"{axis} (standardized)" for axis in projection.axis_labels]
    notes = _generate_notes(problem, projection, standardized, is_movable=bool(data["movable"]))
    return Template(read_assets("page.html")).substitute(
        title=escape(f"DBSCAN{format_metric_suffix(problem)}"),
        note=escape(" ".join(filter(None, notes))),
        proportions=projection.compute_height_ratio(problem.eps),
        # Escape "<", so that a point's name cannot close the script element.
        data=json.dumps(data, separators=(",", ":"), ensure_ascii=False).replace("<", "\\u003c"),
        style=read_assets("page.css"),
        script=read_assets(*CLUSTERING_SCRIPTS, *_PAGE_SCRIPTS),
    )


def read_assets(*names: str) -> str:
    """Return the concatenated text of the package's files ``names``."""
    return "\n".join((files(__name__) / name).read_text("utf-8") for name in names)


def _generate_notes(
    problem: Problem, projection: Projection, standardized: bool, is_movable: bool
) -> Iterator[str]:
    """Yield the caveats that the page shows with the plot; some may be empty."""
    if standardized:
        yield "The axes are standardized: coordinates and ε are in standard deviations."
        yield "Changing the points does not standardize them again."
    note = projection.note
    for name in get_axis_names(problem)[:2]:
        if not name.isascii():
            # Bidirectional isolates stop a right-to-left name from reordering the note.
            note = note.replace(name, f"\u2068{name}\u2069")
    yield note
    if problem.table is not None and not problem.table.is_symmetric:
        yield "Where a pair has two distances, the smaller counts."
    if not is_movable:
        yield "Points can be deleted here, but not moved or added."


def _build_page_data(problem: Problem, projection: Projection) -> dict[str, object]:
    """Return the JSON data for the page's script.

    It holds coordinates if the script implements the metric, and pairwise distances otherwise.
    """
    space, metric = problem.space, problem.metric
    points = range(len(problem))
    sends_coordinates = problem.table is None and metric.name in _METRICS_IN_SCRIPT
    if sends_coordinates:
        numbers: list[Fraction | float] = [x for point in space.coordinates for x in point]
    else:
        coordinates = space.coordinates
        numbers = [
            metric.measure(coordinates[p], coordinates[q])
            if metric.is_precomputed
            else exact(problem.compute_distance(p, q))
            for q in points
            for p in range(q)
        ]
    eps = problem.eps
    is_root = isinstance(eps, SquareRoot)
    name = "haversineInRadians" if metric.angles == "radians" else metric.name
    return {
        "metric": name if sends_coordinates else "precomputed",
        # Coordinates point by point, or else the distances below the diagonal, row by row.
        "numbers": _encode_numbers(numbers),
        "dimensions": problem.dimensions if sends_coordinates else 0,
        "weights": None if space.weights is None else [str(w) for w in space.weights],
        "eps": f"sqrt({eps**2})" if is_root else str(eps / get_unit_scale(problem)),
        "minPts": str(problem.min_pts),
        "unit": problem.unit,
        "metresPerUnit": {unit: str(get_unit_size(unit, metric)) for unit in METRES_PER_UNIT},
        "names": [format_point_name(problem, p) for p in points],
        "xy": projection.xy.tolist(),
        "axes": projection.axis_labels,
        "aspect": projection.aspect,
        "unitBall": [] if projection.unit_ball is None else projection.unit_ball.tolist(),
        "movable": _describe_movable_axes(problem, projection) if sends_coordinates else [],
        "colours": CLUSTER_COLOURS,
        "mostNamed": MAX_NAMED_POINTS,
    }


def _encode_numbers(numbers: list[Fraction | float]) -> dict[str, object]:
    """Encode ``numbers`` as base64 float64 bytes, which take half the space of decimals.

    Each number that does not round-trip through a float is also stored exactly, by index.
    """
    floats = np.array(numbers, "<f8")
    exact_values = {
        k: str(x) for k, x in enumerate(numbers) if x != math.inf and x != exact(float(x))
    }
    return {"floats": b64encode(floats.tobytes()).decode(), "others": exact_values}


def _describe_movable_axes(problem: Problem, projection: Projection) -> list[dict[str, object]]:
    """Describe how each coordinate is drawn: on ``axis``, at (coordinate − origin) × stretch.

    Return an empty list unless a position in the plot determines every coordinate.
    """
    if not len(problem) or problem.dimensions > 2:
        return []
    names = get_axis_names(problem)
    if problem.metric.is_geographic:
        stretch, pole = (
            (math.degrees(1), 1.5707963) if problem.metric.angles == "radians" else (1, 90)
        )
        return [
            {"name": names[0], "axis": 1, "origin": "0", "stretch": stretch, "limit": pole},
            {"name": names[1], "axis": 0, "origin": "0", "stretch": stretch},
        ]
    movable: list[dict[str, object]] = []
    for axis, values in enumerate(zip(*problem.space.coordinates, strict=True)):
        origins = [
            x - exact(float(plotted))
            for x, plotted in zip(values, projection.xy[:, axis], strict=True)
        ]
        # The origins differ if the projection rescaled the coordinates.
        if max(origins) - min(origins) > (max(values) - min(values)) / 100:
            return []
        movable.append({"name": names[axis], "axis": axis, "origin": str(origins[0]), "stretch": 1})
    return movable
