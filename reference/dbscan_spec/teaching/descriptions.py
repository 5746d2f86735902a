"""Text for explanations and figures: names, parameters, distances, kinds and relations.

The relations between two points are the paper's Definitions 2, 3 and 4. They are checked for
inputs of any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from dbscan_spec._utils.formatting import escape_and_truncate, format_count, format_number
from dbscan_spec.clustering import Clustering
from dbscan_spec.definitions import Kind, Point, total_weight
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.distance_formatting import (
    format_eps,
    get_unit_scale,
    is_square_root_tie,
    round_distance,
)
from dbscan_spec.metrics import DEFAULT_METRIC
from dbscan_spec.teaching.documents import TextDocument
from dbscan_spec.teaching.textbook import (
    EXCLUDES_SELF,
    NO_BORDERS,
    STRICT_EPS,
    find_chain,
    find_neighbours,
    find_reaching_cores,
)

#: The middle of a chain with more points than this is elided.
_MAX_CHAIN_NAMES = 24


def format_point_name(problem: Problem, p: int) -> str:
    """Return the name of ``p``, escaped and truncated for display."""
    return escape_and_truncate(problem.get_point_name(p), 100)


def format_point_list(problem: Problem, points: Sequence[int], max_count: int = 50) -> str:
    """Join the names of ``points`` with commas, listing at most ``max_count`` of them."""
    names = ", ".join(format_point_name(problem, p) for p in points[:max_count])
    return f"{names} and {len(points) - max_count:,} more" if len(points) > max_count else names


def get_axis_names(problem: Problem) -> list[str]:
    """Return a name for each coordinate: its column name, the metric's name, or a default."""
    if problem.columns:
        return [escape_and_truncate(column) for column in problem.columns]
    if problem.metric.axis_names:
        return list(problem.metric.axis_names)
    d = problem.dimensions
    return list("xyz"[:d]) if d <= 3 else [f"axis {k}" for k in range(1, d + 1)]


def append_unit(quantity: str, problem: Problem) -> str:
    """Append the unit of ε, if it has one, to the name of a ``quantity``: "distance (km)"."""
    return f"{quantity} ({problem.unit})" if problem.unit else quantity


def format_metric_suffix(problem: Problem) -> str:
    """Return a suffix such as ", cosine distance", or "" for the default metric."""
    return "" if problem.metric == DEFAULT_METRIC else f", {problem.metric.name} distance"


def format_parameters(problem: Problem) -> str:
    """Format the parameters of ``problem``, such as "ε = 0.6, min_pts = 3"."""
    weighted = "" if problem.weights is None else ", weighted"
    return (
        f"ε = {format_eps(problem)}, min_pts = {problem.min_pts:,}"
        f"{format_metric_suffix(problem)}{weighted}"
    )


def format_settings(result: Clustering) -> str:
    """Format the parameters and dialects: "ε = 0.6, min_pts = 3, under strict-eps"."""
    suffix = f", under {' and '.join(result.dialects)}" if result.dialects else ""
    return format_parameters(result.problem) + suffix


def format_proximity(result: Clustering) -> str:
    """Return the preposition that relates a point to its neighbours under ``result.dialects``."""
    return "closer than ε to" if STRICT_EPS in result.dialects else "within ε of"


def summarize_counts(result: Clustering) -> str:
    """Format the numbers of points, clusters and points of each kind, for a caption."""
    noise, border, core = np.bincount(result.kinds, minlength=3)
    return (
        f"{format_count(len(result.kinds), 'point')}: "
        f"{format_count(len(result.sizes), 'cluster')}; "
        f"{core:,} core, {border:,} border, {noise:,} noise"
    )


def format_rounded_distance(problem: Problem, p: int, q: int) -> tuple[str, str]:
    """Return a relation sign ("=", "≈" or ">") and d(p, q) formatted for display.

    The distance has two significant digits, or three from 1 upwards, and more if it is close to ε.
    An infinite distance gives (">", "ε").
    """
    if is_square_root_tie(problem, p, q):
        return "=", format_eps(problem)
    distance = round_distance(problem, p, q, digits=2)
    if distance >= 1:
        distance = round_distance(problem, p, q, digits=3)
    if not distance.is_finite():
        return ">", "ε"
    is_exact = problem.space.compare(p, q, Fraction(distance) * get_unit_scale(problem)) == 0
    text = format_number(distance)
    if is_exact:
        return "=", text
    # A rounded value keeps its trailing zeros, which show its precision.
    return "≈", text if "e" in text else f"{distance:f}"


def format_distance_equation(problem: Problem, p: int, q: int) -> str:
    """Format d(p, q) as an equation, such as "d(A, B) ≈ 0.54"."""
    sign, distance = format_rounded_distance(problem, p, q)
    unit = f" {problem.unit}" if problem.unit else ""
    return (
        f"d({format_point_name(problem, p)}, {format_point_name(problem, q)}) "
        f"{sign} {distance}{unit}"
    )


def format_weight(problem: Problem, points: Sequence[Point]) -> str | None:
    """Format the total weight of ``points``, or return None if ``problem`` has no weights."""
    return None if problem.weights is None else format_number(total_weight(problem.space, points))


def describe_kind(result: Clustering, p: Point) -> str:
    """Return a sentence that gives the kind of ``p`` and its cluster."""
    subject = f"Point {p}" if result.problem.names is None else format_point_name(result.problem, p)
    kind = Kind(result.kinds[p])
    if kind is Kind.NOISE:
        return f"{subject} is noise."
    return f"{subject} is a {kind.name.lower()} point of cluster {result.labels[p]}."


def explain_kind(result: Clustering, p: Point) -> str:
    """Return a paragraph that gives the kind of ``p`` and the reasons for it."""
    problem, kind = result.problem, result.kinds[p]
    neighbours = find_neighbours(result, p).tolist()
    count = len(neighbours)
    contents = "only itself" if count == 1 else f"{format_count(count, 'point')}, itself included"
    if EXCLUDES_SELF in result.dialects:
        contents = f"{format_count(count - 1, 'point')} besides itself"
    if weight := format_weight(problem, neighbours):
        contents += f", with a total weight of {weight}"
    comparison = "at least" if kind == Kind.CORE else "below"
    text = (
        f"{describe_kind(result, p)} "
        f"Its neighbourhood holds {contents}: {comparison} min_pts = {problem.min_pts:,}."
    )
    if kind == Kind.CORE:
        return text
    if NO_BORDERS in result.dialects:
        return f"{text} Under no-borders, only core points are clustered."
    if kind == Kind.NOISE:
        return f"{text} No core point is {format_proximity(result)} it."
    # The point's own cluster is the lowest, and so comes first.
    core, *other_cores = find_reaching_cores(result, p).values()
    proximity = "closer than ε" if STRICT_EPS in result.dialects else "within ε"
    equation = format_distance_equation(problem, p, core)
    text += f" But core point {format_point_name(problem, core)} is {proximity}: {equation}."
    for q in other_cores:
        text += (
            f" So is core point {format_point_name(problem, q)} of cluster {result.labels[q]}, "
            f"which {format_point_name(problem, p)} could join just as validly."
        )
    return text


@dataclass(frozen=True)
class RelationCheck:
    """Whether a relation between two points holds, with the reason."""

    subject: str
    relation: str
    holds: bool
    reason: str
    #: The chains that prove the relation, each starting at its source point.
    chains: Sequence[list[Point]] = ()

    @property
    def statement(self) -> str:
        """The conclusion as a clause, such as "B is not density-reachable from A"."""
        return f"{self.subject} {'' if self.holds else 'not '}{self.relation}"


def _format_point_reference(result: Clustering, p: Point) -> str:
    """Return the name of ``p`` for use inside a sentence: "A", or "point 3" if it is unnamed."""
    return f"point {p}" if result.problem.names is None else format_point_name(result.problem, p)


def _describe_chain(result: Clustering, source: Point, p: Point) -> tuple[list[list[Point]], str]:
    """Return a list of the one chain from ``source`` to ``p``, and the chain's text.

    ``source`` must reach ``p``. The list is empty if the search exhausts its budget.
    """
    problem = result.problem
    chain = find_chain(result, p, source)
    if chain[0] != source:
        return [], "a chain that is too long to search for"
    names = [format_point_name(problem, q) for q in (chain if chain[1:] else [p, p])]
    if len(chain) > _MAX_CHAIN_NAMES:
        half = _MAX_CHAIN_NAMES // 2
        names[half:-half] = [f"({len(chain) - _MAX_CHAIN_NAMES:,} more)"]
    return [chain], " → ".join(names)


def _check_reachability(
    result: Clustering, p: Point, source: Point, *, direct: bool
) -> RelationCheck:
    """Check whether ``source`` reaches ``p``: Definition 2 if ``direct``, otherwise Definition 3.

    By Lemma 2, a core point reaches just its own cluster (:rule:`reachable`).
    """
    name = _format_point_reference(result, p)
    source_name = _format_point_reference(result, source)
    label = result.labels[source]
    relation = "directly density-reachable" if direct else "density-reachable"
    create_check = partial(RelationCheck, f"{name} is", f"{relation} from {source_name}")
    if result.kinds[source] != Kind.CORE:
        return create_check(
            False, f"{source_name} is not core, and only a core point reaches anything"
        )
    if NO_BORDERS in result.dialects and result.kinds[p] != Kind.CORE:
        return create_check(
            False, f"{name} is not core, and under no-borders only core points are reached"
        )
    if direct:
        holds = p in find_neighbours(result, source)
        link = f"and {name} is" if holds else f"but {name} is not"
        distance = format_distance_equation(result.problem, source, p)
        return create_check(holds, f"{source_name} is core, {link} its neighbour, as {distance}")
    if label not in find_reaching_cores(result, p):
        return create_check(
            False,
            f"chains from {source_name} pass only through the core points of cluster {label}, "
            f"and {name} is a neighbour of none of them",
        )
    chains, text = _describe_chain(result, source, p)
    reason = f"it is reached by {text}, where each step goes from a core point to a neighbour"
    return create_check(True, reason, chains)


def _check_connectivity(result: Clustering, p: Point, q: Point) -> RelationCheck:
    """Check whether ``p`` and ``q`` are density-connected: Definition 4 (:rule:`connected`)."""
    claim = (
        f"{_format_point_reference(result, p)} and {_format_point_reference(result, q)} are",
        "density-connected",
    )
    reaching = {point: find_reaching_cores(result, point) for point in (p, q)}
    if shared := reaching[p].keys() & reaching[q].keys():
        source = q if result.kinds[q] > result.kinds[p] else reaching[p][min(shared)]
        routes_by_end = {
            end: _describe_chain(result, source, end) for end in reaching if end != source
        }
        routes = ["itself (being core)"] if source in reaching else []
        routes += [
            f"{_format_point_reference(result, end)} (by {text})"
            for end, (_, text) in routes_by_end.items()
        ]
        reason = f"{_format_point_reference(result, source)} reaches {' and '.join(routes)}"
        if result.labels[p] != result.labels[q]:
            reason += ". Their labels differ only because a shared border point is given one label"
        return RelationCheck(
            *claim, True, reason, [c for chains, _ in routes_by_end.values() for c in chains]
        )
    reasons = [
        f"{_format_point_reference(result, point)} is reached "
        + (f"only from cluster {' or '.join(map(str, labels))}" if labels else "from no point")
        for point, labels in reaching.items()
    ]
    return RelationCheck(*claim, False, f"no point reaches both, as {', and '.join(reasons)}")


def check_relations(result: Clustering, p: Point, q: Point) -> list[list[RelationCheck]]:
    """Check Definitions 2, 3 and 4 for ``p`` and ``q``, and return a list of checks for each.

    Definitions 2 and 3 are not symmetric, so they are checked in both directions.
    """
    directions = dict.fromkeys([(q, p), (p, q)])
    return [
        *(
            [_check_reachability(result, *pair, direct=direct) for pair in directions]
            for direct in (True, False)
        ),
        [_check_connectivity(result, p, q)],
    ]


def write_relations(document: TextDocument, result: Clustering, p: Point, q: Point) -> None:
    """Write the kinds of ``p`` and ``q``, then each relation with its proof or refutation."""
    document.add_title(f"Two points of {len(result.problem):,}: {format_settings(result)}", 1)
    document.add_bullet_list([explain_kind(result, point) for point in dict.fromkeys([p, q])])
    titles = "Directly density-reachable", "Density-reachable", "Density-connected"
    for number, (title, group) in enumerate(
        zip(titles, check_relations(result, p, q), strict=True), 2
    ):
        document.add_title(f"{title} (Definition {number})")
        document.add_bullet_list([f"{check.statement}: {check.reason}." for check in group])
