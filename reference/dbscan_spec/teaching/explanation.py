"""Step-by-step explanations of a clustering, as plain text or Markdown.

:func:`explain` writes the full calculation for a small input, or explains one or two points of an
input of any size. The prose about kinds and relations comes from ``descriptions``.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations, pairwise
from typing import Protocol

import numpy as np

from dbscan_spec._utils.formatting import format_count, format_number
from dbscan_spec.clustering import Clustering, create_search
from dbscan_spec.definitions import NOISE, Kind, Point, Space, queue_steps, total_weight
from dbscan_spec.inputs import Mask, Problem
from dbscan_spec.inputs.distance_formatting import format_eps
from dbscan_spec.inputs.parameters import MAX_EPS, format_value
from dbscan_spec.io.columns import PointNames
from dbscan_spec.teaching.descriptions import (
    append_unit,
    explain_kind,
    format_distance_equation,
    format_point_list,
    format_point_name,
    format_proximity,
    format_rounded_distance,
    format_settings,
    format_weight,
    get_axis_names,
    write_relations,
)
from dbscan_spec.teaching.documents import (
    Cell,
    Formula,
    Highlighted,
    MarkdownDocument,
    TextDocument,
)
from dbscan_spec.teaching.textbook import (
    EXCLUDES_SELF,
    NO_BORDERS,
    STRICT_EPS,
    Dialects,
    apply_textbook_dialects,
    find_chain,
    find_first_core,
    find_neighbours,
    find_reaching_cores,
)

#: The largest input for which the full calculation is written.
MAX_EXPLAINED_POINTS = 40
_MAX_LISTED_AXES = 20
_MAX_TABLE_ROWS = 24
_TEX_TRANSLATION = str.maketrans({"²": "^2", "−": "-"})


def find_point(problem: Problem, identifier: str | int) -> Point:
    """Return the index of the point that ``identifier`` refers to.

    An integer is a 0-based index. A string is tried as a name, then as a numeric id, then as a
    1-based row number ("3" or "row 3"). Raise ValueError if no point matches, or several do.
    """
    n = len(problem)
    if not isinstance(identifier, str):
        if identifier not in range(n):
            raise ValueError(
                f"there is no position {format_value(identifier)} among {format_count(n, 'point')}"
            )
        return int(identifier)
    candidates = (
        problem.names.find_candidate_rows(identifier)
        if isinstance(problem.names, PointNames)
        else range(n)
    )
    names = {p: problem.get_point_name(p) for p in candidates}
    matches = [p for p, name in names.items() if name == identifier]
    if not matches and identifier.isdecimal():
        # Default names are "line 7" or "<id column> 7". Only the latter matches a bare number.
        suffix = f" {identifier}"
        matches = [
            p for p, name in names.items() if name.endswith(suffix) and name != f"line{suffix}"
        ]
    if len(matches) > 1:
        rows = " or ".join(f"'row {p + 1}'" for p in matches[:3])
        raise ValueError(
            f"{len(matches):,} points are named {format_value(identifier)}: ask for {rows}"
        )
    if matches:
        return matches[0]
    if (row := re.fullmatch(r"(?:row )?([0-9]{1,12})", identifier)) and 1 <= int(row[1]) <= n:
        return int(row[1]) - 1
    hint = "no points"
    if n:
        example = format_value(problem.get_point_name(0))
        hint = f"give a name, such as {example}, or a row from 1 to {n}"
    raise ValueError(f"there is no point {format_value(identifier)}: {hint}")


def find_points(problem: Problem, *identifiers: str | int | None) -> list[Point]:
    """Return the index of each of ``identifiers`` that is not None; see :func:`find_point`."""
    return [find_point(problem, identifier) for identifier in identifiers if identifier is not None]


def _find_nearest_point(problem: Problem, p: Point, candidates: Mask) -> Point | None:
    """Return the point in the mask ``candidates`` that is nearest to ``p``, regardless of ε.

    Return None if there is no candidate. In a sparse table, only stored distances count.
    """
    coordinates = problem.space.coordinates
    metric, table = problem.metric, problem.table
    indices = np.flatnonzero(candidates)
    if table is not None:
        if table.indptr is not None and table.columns is not None:
            indices = np.intersect1d(indices, table.columns[table.indptr[p] : table.indptr[p + 1]])
    elif len(indices) > 100:
        # The distance to the first candidate bounds the search radius. Doubling covers rounding.
        radius = 2 * Fraction(metric.compute_distance(coordinates[p], coordinates[indices[0]]))
        search = create_search(replace(problem, eps=min(radius, MAX_EPS)))
        indices = search.find_nearest_points(problem.points[[p]], candidates)
        indices = indices[indices != NOISE]
    return min(
        indices.tolist(), key=lambda q: metric.measure(coordinates[p], coordinates[q]), default=None
    )


def describe_point(result: Clustering, p: Point) -> str:
    """Explain the kind of ``p`` and, if it is noise, name its nearest point and core point."""
    problem = result.problem
    text = explain_kind(result, p)
    if result.kinds[p] == Kind.NOISE:
        nearest = _find_nearest_point(problem, p, np.arange(len(problem)) != p)
        core = _find_nearest_point(problem, p, result.kinds == Kind.CORE)
        for noun, q in (("point", nearest), ("core point", None if core == nearest else core)):
            if q is not None:
                equation = format_distance_equation(problem, p, q)
                text += f" Its nearest {noun} is {format_point_name(problem, q)}: {equation}."
    return text


def write_point_explanation(document: TextDocument, result: Clustering, p: Point) -> None:
    """Write the kind of ``p``, its neighbourhood and the chain that reaches it to ``document``."""
    problem = result.problem
    document.add_title(f"One point of {len(problem):,}: {format_settings(result)}", 1)
    document.add_paragraph(describe_point(result, p))
    location = f"It is row {p + 1} of the data, counting from 1"
    if problem.table is None and problem.dimensions <= _MAX_TABLE_ROWS:
        location += f", and lies at ({', '.join(map(format_number, problem.space.coordinates[p]))})"
    document.add_paragraph(f"{location}.")
    _write_neighbourhood_table(document, result, p)
    if result.labels[p] != NOISE:
        _write_chain_table(document, result, p)


def _write_neighbourhood_table(document: TextDocument, result: Clustering, p: Point) -> None:
    problem = result.problem
    neighbours = find_neighbours(result, p).tolist()
    document.add_title(
        f"N({format_point_name(problem, p)}): {format_count(len(neighbours), 'point')}"
    )
    rows: list[list[Cell | None]] = [
        ["point", append_unit("distance", problem), "weight", "kind", "label"]
    ]
    for q in neighbours[:_MAX_TABLE_ROWS]:
        _, distance = format_rounded_distance(problem, p, q)
        kind = Kind(result.kinds[q]).name.lower()
        rows.append(
            [
                format_point_name(problem, q),
                distance,
                format_weight(problem, [q]),
                kind,
                result.labels[q],
            ]
        )
    document.add_table(rows)
    if unlisted := neighbours[_MAX_TABLE_ROWS:]:
        document.add_paragraph(f"The others are {format_point_list(problem, unlisted)}.")


def _write_chain_table(document: TextDocument, result: Clustering, p: Point) -> None:
    """Write the chain of core points that reaches ``p``, eliding the middle of a long one."""
    problem, label = result.problem, result.labels[p]
    chain = find_chain(result, p)
    name = format_point_name(problem, p)
    document.add_title(f"How cluster {label} reaches {name}")
    first_core = find_first_core(result, label)
    if chain == [first_core]:
        document.add_paragraph(f"The cluster starts here: {name} is its first core point.")
        return
    start = "its first core point" if chain[0] == first_core else "core point"
    document.add_paragraph(
        f"From {start}, {format_point_name(problem, chain[0])}, in "
        f"{format_count(len(chain) - 1, 'step')}. Each step leaves a core point and is "
        + ("shorter than ε." if STRICT_EPS in result.dialects else "at most ε long.")
    )
    links = list(enumerate(pairwise(chain), 1))
    half = _MAX_TABLE_ROWS // 2
    is_long = len(links) > _MAX_TABLE_ROWS
    rows: list[list[Cell]] = [
        [
            number,
            format_point_name(problem, a),
            format_point_name(problem, b),
            format_rounded_distance(problem, a, b)[1],
        ]
        for number, (a, b) in (links[:half] + links[-half:] if is_long else links)
    ]
    if is_long:
        rows.insert(half, ["…"] * 4)
    document.add_table([["step", "from", "to", append_unit("distance", problem)], *rows])
    if is_long:
        document.add_paragraph(
            f"In order, the points are {format_point_list(problem, chain, 1_000)}."
        )


def can_show_arithmetic(problem: Problem) -> bool:
    """Return whether the arithmetic of every distance in ``problem`` is short enough to print."""
    if not problem.metric.term_templates or not 2 <= len(problem) <= 7 or problem.dimensions > 4:
        return False
    texts = [format_number(x) for point in problem.space.coordinates for x in point]
    return all(len(text) <= 10 and "e" not in text for text in texts)


def format_distance_arithmetic(problem: Problem, p: Point, q: Point) -> Formula:
    """Format the arithmetic of d(p, q), such as "(1 − 1.5)² + (1 − 1.2)² = 0.29".

    Requires ``can_show_arithmetic(problem)``.
    """
    a, b = problem.space.coordinates[p], problem.space.coordinates[q]
    assert problem.metric.term_templates
    term_template, separator, sum_template = problem.metric.term_templates
    differences = (
        f"{format_number(x)} {'−' if y >= 0 else '+'} {format_number(abs(y))}"
        for x, y in zip(a, b, strict=True)
    )
    total = format_number(Fraction(problem.metric.measure(a, b)))
    text = (
        f"{sum_template.format(separator.join(map(term_template.format, differences)))} = {total}"
    )
    tex = re.sub(r"\|(.*?)\|", r"\\lvert \1 \\rvert", text).replace("max", r"\max")
    return Formula(text, tex.translate(_TEX_TRANSLATION))


def validate_point_count(problem: Problem) -> None:
    """Raise ValueError if ``problem`` has more than :data:`MAX_EXPLAINED_POINTS` points."""
    if len(problem) > MAX_EXPLAINED_POINTS:
        raise ValueError(
            f"{len(problem):,} points are too many for the whole calculation, which stops at "
            f"{MAX_EXPLAINED_POINTS}; explain one of them with --point, by its name or row"
        )


def write_calculation(document: TextDocument, result: Clustering) -> None:
    """Write the full calculation to ``document``: the input, then the solution steps."""
    problem = result.problem
    validate_point_count(problem)
    document.add_title(
        f"DBSCAN on {format_count(len(problem), 'point')}: {format_settings(result)}", 1
    )
    if not len(problem):
        document.add_paragraph("No points give no labels.")
        return
    _write_point_table(document, problem)
    write_solution_steps(document, result)


def write_solution_steps(document: TextDocument, result: Clustering) -> None:
    """Write five numbered sections: distances, neighbourhoods, kinds, queue steps and result."""
    neighbourhoods = [find_neighbours(result, p).tolist() for p in result.problem.space.points]
    _write_distances(document, result, neighbourhoods)
    _write_neighbourhoods(document, result, neighbourhoods)
    _write_borders_and_noise(document, result)
    _write_queue_steps(document, result, neighbourhoods)
    _write_result(document, result)


def _write_point_table(document: TextDocument, problem: Problem) -> None:
    has_axes = problem.table is None and problem.dimensions <= _MAX_LISTED_AXES
    rows: list[list[Cell | None]] = [
        ["point", *(get_axis_names(problem) if has_axes else []), "weight"]
    ]
    for p in problem.space.points:
        coordinates = problem.space.coordinates[p] if has_axes else ()
        rows.append(
            [
                format_point_name(problem, p),
                *map(format_number, coordinates),
                format_weight(problem, [p]),
            ]
        )
    document.add_table(rows, split=True)


def _write_distances(
    document: TextDocument, result: Clustering, neighbourhoods: list[list[Point]]
) -> None:
    """Write the distance formula, each pair's arithmetic if it is short, and the matrix."""
    problem, points = result.problem, result.problem.space.points
    names = [format_point_name(problem, p) for p in points]
    document.add_title("1. Distances")
    if problem.metric.formula:
        document.add_formula(Formula(*problem.metric.formula))
    if can_show_arithmetic(problem):
        is_squared = problem.metric.compares_squares
        rows: list[list[Cell]] = [["pair", "d²", "d"] if is_squared else ["pair", "d"]]
        for p, q in combinations(points, 2):
            root = [" ".join(format_rounded_distance(problem, p, q))] if is_squared else []
            rows.append(
                [f"{names[p]}, {names[q]}", format_distance_arithmetic(problem, p, q), *root]
            )
        document.add_table(rows)

    def format_matrix_cell(p: Point, q: Point) -> Cell:
        sign, distance = format_rounded_distance(problem, p, q)
        if q in neighbourhoods[p]:
            return Highlighted(distance)
        return "> ε" if sign == ">" else distance

    unit = f", in {problem.unit}" if problem.unit else ""
    limit = (
        f"{'less than' if STRICT_EPS in result.dialects else 'at most'} ε = {format_eps(problem)}"
    )
    document.add_paragraph(
        f"The distance matrix{unit}. {document.highlight_description} a distance of {limit}."
    )
    matrix = [[names[p], *(format_matrix_cell(p, q) for q in points)] for p in points]
    document.add_table([["", *names], *matrix], split=True)


def _write_neighbourhoods(
    document: TextDocument, result: Clustering, neighbourhoods: list[list[Point]]
) -> None:
    problem = result.problem
    excludes_self = EXCLUDES_SELF in result.dialects
    document.add_title("2. Neighbourhoods and core points")
    document.add_paragraph(
        f"N(p) holds every point {format_proximity(result)} p, p itself included. A point is core "
        f"when N(p) {'holds' if problem.weights is None else 'weighs'} at least min_pts = "
        f"{problem.min_pts:,}{' besides p, so the count leaves p out' if excludes_self else ''}."
    )
    rows: list[list[Cell | None]] = [["p", "count", "weight", "core?", "N(p)"]]
    for p, points in enumerate(neighbourhoods):
        is_core = "yes" if result.kinds[p] == Kind.CORE else "no"
        rows.append(
            [
                format_point_name(problem, p),
                len(points) - excludes_self,
                format_weight(problem, points),
                is_core,
                f"{{{format_point_list(problem, points)}}}",
            ]
        )
    document.add_table(rows)


def _write_borders_and_noise(document: TextDocument, result: Clustering) -> None:
    document.add_title("3. Border points and noise")
    document.add_paragraph(
        "This takes a second pass, now that the core points are known. Any other point is a "
        "border point if its neighbourhood holds a core point, and noise if not."
        if NO_BORDERS not in result.dialects
        else "Under no-borders there are no border points: any point that is not core is noise."
    )
    items = [describe_point(result, p) for p, kind in enumerate(result.kinds) if kind != Kind.CORE]
    document.add_bullet_list(items or ["Here every point is core."])


@dataclass(frozen=True)
class _NeighbourLookupSpace(Space):
    """A space whose neighbourhoods are precomputed, so that ``queue_steps`` follows dialects."""

    neighbourhoods: Sequence[Sequence[Point]] = ()

    def compare(self, p: Point, q: Point, radius: object) -> int:
        return -1 if q in self.neighbourhoods[p] else 1


def _write_queue_steps(
    document: TextDocument, result: Clustering, neighbourhoods: list[list[Point]]
) -> None:
    """Write a table with the action and the queue contents for each step of the algorithm."""
    problem = result.problem
    document.add_title("4. Growing the clusters")
    document.add_paragraph(
        "Visit the points in order, passing over those already taken from the queue. A core "
        "point queues its new neighbours: those that are not queued already, and that no cluster "
        "has reached. Before the next visit, take points from the front until the queue is empty."
    )
    space = _NeighbourLookupSpace(**vars(problem.space), neighbourhoods=neighbourhoods)
    space = replace(space, min_pts=space.min_pts + (EXCLUDES_SELF in result.dialects))
    rows: list[list[Cell]] = [["step", "action", "queue afterwards"]]
    visited: set[Point] = set()
    previous_queue: Sequence[Point] = ()
    for number, step in enumerate(queue_steps(space), 1):
        name = format_point_name(problem, step.point)
        # The step removed the head of the queue, so what follows the remainder was appended.
        appended = step.queue[len(previous_queue[1:]) :]
        queued = (
            f"queue {format_point_list(problem, appended, 10)}"
            if appended
            else "it has no new neighbour"
        )
        joins = f"It joins cluster {step.label}"
        if step.point in visited:
            joins += ", noise no longer"
        outcome = "It is noise" if NO_BORDERS in result.dialects else joins
        actions = {
            "mark-noise": f"Visit {name}: not core, so noise for now.",
            "start": f"Visit {name}: core. Start cluster {step.label}; {queued}.",
            "expand": f"Take {name}: core. {joins}; {queued}.",
            "attach": f"Take {name}: not core. {outcome}.",
        }
        rows.append(
            [number, actions[step.action], format_point_list(problem, step.queue, 10) or "empty"]
        )
        visited.add(step.point)
        previous_queue = step.queue
    document.add_table(rows)


def _write_result(document: TextDocument, result: Clustering) -> None:
    """Write each point's kind and cluster, and the range of ε that gives the same result."""
    problem = result.problem
    document.add_title("5. Result")
    rows = [["point", "kind", "cluster"]]
    for p, kind in enumerate(result.kinds.tolist()):
        label, *other_labels = [str(label) for label in find_reaching_cores(result, p)] or ["none"]
        shared = f" (shared with {' and '.join(other_labels)})" if other_labels else ""
        rows.append([format_point_name(problem, p), Kind(kind).name.lower(), label + shared])
    document.add_table(rows)
    labels, codes = (" ".join(map(str, values)) for values in (result.labels, result.kinds))
    document.add_paragraph(f"Labels, with -1 for noise: {labels}")
    document.add_paragraph(f"Kind codes, with 2 for core, 1 for border and 0 for noise: {codes}")
    if not result.dialects:
        document.add_paragraph(f"The labels and kinds are the same for {result.eps_range}.")
    write_cluster_summary(document, result)
    if result.doubtful_pairs:
        document.add_paragraph(str(result.doubtful_pairs))


def write_cluster_summary(document: TextDocument, result: Clustering) -> None:
    """Write the members of each cluster and the noise points to ``document``.

    Also list the valid alternatives for each shared border point, and explain any cluster that is
    smaller than ``min_pts``.
    """
    problem = result.problem
    members = {k: np.flatnonzero(result.labels == k).tolist() for k in np.unique(result.labels)}
    noise = members.pop(NOISE, [])
    lines = [
        f"Cluster {k} = {{{format_point_list(problem, points)}}}" for k, points in members.items()
    ]
    noise_line = (
        f"Noise = {{{format_point_list(problem, noise)}}}" if noise else "There is no noise."
    )
    document.add_bullet_list([*(lines or ["There is no cluster."]), noise_line])
    reaching = [list(find_reaching_cores(result, p)) for p in range(len(problem))]
    for p, labels in enumerate(reaching):
        if labels[1:]:
            document.add_paragraph(
                f"{format_point_name(problem, p)} is a shared border point. "
                f"Cluster {labels[0]} reaches it first, but cluster "
                f"{' or '.join(map(str, labels[1:]))} is just as right."
            )
    for label, points in members.items():
        if total_weight(problem.space, points) < problem.min_pts:
            reassigned = [p for p, labels in enumerate(reaching) if label in labels[1:]]
            reason = (
                f"an earlier cluster took {format_point_list(problem, reassigned)}. "
                "By Definition 5 a shared border point is in every cluster that reaches it, "
                "but a labelling must choose one"
                if NO_BORDERS not in result.dialects
                else "no-borders leaves its border points out"
            )
            size = "is smaller" if problem.weights is None else "weighs less"
            document.add_paragraph(
                f"Cluster {label} {size} than min_pts = {problem.min_pts:,} because {reason}."
            )


class _PrettyPrinter(Protocol):
    """The part of IPython's pretty printer that ``_repr_pretty_`` uses."""

    def text(self, text: str, /) -> None: ...


class _NotebookText(str):
    """A string that a notebook displays as plain lines, without quotes or escapes."""

    def _repr_pretty_(self, printer: _PrettyPrinter, cycle: bool) -> None:
        printer.text(str(self))


class _NotebookMarkdown(_NotebookText):
    """A string that a notebook renders as Markdown."""

    def _repr_markdown_(self) -> str:
        return str(self)


def explain(
    result: Clustering,
    point: str | int | None = None,
    other: str | int | None = None,
    *,
    markdown: bool = False,
    dialects: Dialects = None,
) -> str:
    """Explain a clustering step by step, or explain one or two of its points.

    Parameters
    ----------
    result : Clustering
        The clustering to explain.
    point : str or int, default=None
        The name or 0-based index of a point to explain, in an input of any size. If None, the
        full calculation is written, which is limited to 40 points.
    other : str or int, default=None
        A second point. If given, explain how the two points are related.
    markdown : bool, default=False
        Whether to write Markdown with formulas instead of plain text.
    dialects : str or iterable of str, default=None
        Textbook conventions to apply: ``excludes-self``, ``strict-eps`` or ``no-borders``.

    Returns
    -------
    str
        The explanation. A notebook displays it as formatted text.

    Raises
    ------
    ValueError
        If a point is unknown or ambiguous, a dialect is unsupported, or the input is too large
        for the full calculation.

    Examples
    --------
    >>> from dbscan_spec import cluster
    >>> from dbscan_spec.teaching import explain
    >>> result = cluster([[0], [1], [5]], eps=1, min_pts=2)
    >>> "Point 2 is noise." in explain(result, point=2)
    True
    """
    document = MarkdownDocument() if markdown else TextDocument()
    result = apply_textbook_dialects(result, dialects)
    match find_points(result.problem, point, other):
        case [p, q]:
            write_relations(document, result, p, q)
        case [p]:
            write_point_explanation(document, result, p)
        case _:
            write_calculation(document, result)
    return (_NotebookMarkdown if markdown else _NotebookText)(document)
