"""Matplotlib figures of clusterings, relations, verdicts, k-distances and sweeps."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.legend import Legend

from dbscan_spec._utils.formatting import escape_and_truncate, format_count
from dbscan_spec.clustering import Clustering, compute_clustering
from dbscan_spec.clustering.sweep import Sweep
from dbscan_spec.definitions import NOISE, is_neighbour
from dbscan_spec.inputs import Ints, Labelling, Problem, read_labelling
from dbscan_spec.inputs.distance_formatting import format_eps
from dbscan_spec.inputs.labels import LabelsLike
from dbscan_spec.teaching.descriptions import (
    append_unit,
    check_relations,
    describe_kind,
    format_parameters,
    format_point_name,
    format_settings,
    summarize_counts,
)
from dbscan_spec.teaching.documents import wrap_text
from dbscan_spec.teaching.drawing import LineStyle, Scene
from dbscan_spec.teaching.explanation import find_points
from dbscan_spec.teaching.images import create_figure
from dbscan_spec.teaching.k_distance import KDistances, drop_outliers
from dbscan_spec.teaching.projection import CLUSTER_COLOURS, MAX_NAMED_POINTS, project_points
from dbscan_spec.teaching.textbook import (
    Dialects,
    apply_textbook_dialects,
    find_chain,
    find_neighbours,
)
from dbscan_spec.verdict import Verdict

_CLOSE_UP_POINTS = 25


def create_scene(result: Clustering, answer: Labelling | None = None) -> Scene:
    """Create a scene of ``result``, coloured by the labels of ``answer`` if it is given."""
    projection = project_points(result.problem)
    if answer is None:
        return Scene(result, projection, result.labels)
    return Scene(result, projection, answer.labels, answer.get_original_label)


def _disable_math_text(legend: Legend) -> None:
    """Show dollar signs in the entries of ``legend`` literally."""
    for text in legend.get_texts():
        text.set_parse_math(False)


def add_legend(figure: Figure, handles: Sequence[Artist]) -> None:
    """Add a legend of ``handles`` below ``figure``, in as many rows as its width requires."""
    row_count = math.ceil(len(handles) / int(figure.get_figwidth() / 1.2))
    legend = figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=math.ceil(len(handles) / row_count),
        frameon=False,
        columnspacing=1.2,
        handletextpad=0.4,
        handlelength=1.2,
    )
    _disable_math_text(legend)


def _wrap_caption(lines: list[str], width: float) -> str:
    """Wrap each non-empty line of ``lines`` to ``width`` inches of 10-point text."""
    columns = max(int(width * 12), 20)
    return "\n".join(
        wrap_text(escape_and_truncate(line, 600), columns, max_lines=4) for line in lines if line
    )


def _create_panels(
    ax: Axes | None,
    title: str,
    notes: list[str],
    size: tuple[float, float] = (7.5, 3.7),
    grid: tuple[int, int] = (1, 1),
) -> list[Axes]:
    """Return the axes to draw on, headed by ``title`` and ``notes``.

    That is ``ax`` if it is given. Otherwise it is a ``grid`` of rows and columns in a new figure,
    which together take ``size`` inches.
    """
    if ax is not None:
        caption = _wrap_caption([title, *notes], ax.bbox.width / ax.figure.dpi)
        ax.set_title(caption, fontsize=10, parse_math=False)
        return [ax]
    width, height = size
    caption = _wrap_caption(notes, width)
    figure = create_figure(width, height + 1.5 + 0.17 * caption.count("\n"))
    figure.suptitle(escape_and_truncate(title, 100), fontsize=13, parse_math=False)
    body = figure.add_subfigure(figure.add_gridspec()[0])
    body.suptitle(caption, fontsize=10, color="0.25", parse_math=False)
    return list(body.subplots(*grid, sharex="col", squeeze=False).flat)


def _draw_scene_figure(
    scene: Scene, title: str, notes: list[str], ax: Axes | None, witness: Sequence[int] = ()
) -> Figure:
    """Draw ``scene`` with a title, notes and a legend, on ``ax`` or in a new figure.

    The ``witness`` points are circled. For a large input, a new figure also has a close-up.
    """
    projection = scene.projection
    problem = scene.exact_result.problem
    n = len(scene.labels)
    # A close-up is useful only if the witness points are neighbours.
    are_neighbours = bool(witness) and is_neighbour(problem.space, witness[0], witness[-1])
    has_close_up = (
        not ax and are_neighbours and n > MAX_NAMED_POINTS and projection.axis_labels[0] is not None
    )
    note = projection.note
    if projection.unit_ball is None and (witness or 1 < n <= MAX_NAMED_POINTS):
        note = f"{note} Lines join neighbours.".strip()
    height = (
        4.2
        if has_close_up and not projection.is_line
        else 6.7 * projection.compute_height_ratio(problem.eps)
    )
    size = 11 if has_close_up else 7.5, height
    overview, *close_ups = _create_panels(ax, title, [*notes, note], size, (1, 1 + has_close_up))
    scene.draw(overview, witness=witness)
    scene.draw_cluster_labels(overview)
    for close_up in close_ups:
        scene.draw(close_up, _select_close_up_points(scene, witness), witness)
        close_up.set_title("a close-up of what is ringed", fontsize=10)
    figure = overview.figure.figure
    if ax is None:
        add_legend(figure, scene.build_legend_handles())
    else:
        legend = ax.legend(
            handles=scene.build_legend_handles(),
            fontsize=8,
            loc="best" if n < 1e4 else "upper right",
        )
        _disable_math_text(legend)
    return figure


def _select_close_up_points(scene: Scene, witness: Sequence[int]) -> Ints:
    """Return the indices of the ``witness`` points, their neighbours and those drawn nearest."""
    projection = scene.projection
    parts = []
    for p in witness:
        distances = np.hypot(*((projection.xy - projection.xy[p]) * [1, projection.aspect]).T)
        parts.append(np.argpartition(distances, _CLOSE_UP_POINTS)[:_CLOSE_UP_POINTS])
        parts.append(find_neighbours(scene.exact_result, p))
    return np.unique(np.concatenate(parts))


def clustering_figure(
    result: Clustering, *, dialects: Dialects = None, ax: Axes | None = None
) -> Figure:
    """Plot a clustering, with a marker for each kind and a colour for each cluster.

    Inputs of up to 30 points also show each point's name and ε-neighbourhood.

    Parameters
    ----------
    result : Clustering
        The clustering to plot.
    dialects : str or iterable of str, default=None
        Textbook conventions to apply: ``excludes-self``, ``strict-eps`` or ``no-borders``.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Examples
    --------
    >>> from dbscan_spec import cluster
    >>> from dbscan_spec.teaching import clustering_figure
    >>> figure = clustering_figure(cluster([[0], [1], [5]], eps=1, min_pts=2))
    """
    result = apply_textbook_dialects(result, dialects)
    return _draw_scene_figure(
        create_scene(result), format_settings(result), [summarize_counts(result)], ax
    )


def relation_figure(
    result: Clustering,
    point: str | int,
    other: str | int | None = None,
    *,
    dialects: Dialects = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the chain that reaches one point, or the chains that relate two points.

    Parameters
    ----------
    result : Clustering
        The clustering to plot.
    point : str or int
        The name or 0-based index of a point.
    other : str or int, default=None
        A second point. If None, plot the chain that reaches ``point``.
    dialects : str or iterable of str, default=None
        Textbook conventions to apply: ``excludes-self``, ``strict-eps`` or ``no-borders``.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Raises
    ------
    ValueError
        If a point is unknown or ambiguous.
    """
    result = apply_textbook_dialects(result, dialects)
    points = find_points(result.problem, point, other)
    if other is None:
        (p,) = points
        lines = [describe_kind(result, p)]
        chains: Sequence[list[int]] = [find_chain(result, p)]
    else:
        direct, reach, connection = check_relations(result, *points)
        strongest = [d if d.holds else r for d, r in zip(direct, reach, strict=True)]
        lines = [f"{finding.statement}." for finding in strongest + connection]
        chains = next((finding.chains for finding in reach + connection if finding.chains), [])
    if any(chain[1:] for chain in chains):
        lines.append("An arrow leads from a core point to a neighbour.")
    scene = replace(create_scene(result), chains=chains)
    return _draw_scene_figure(scene, format_settings(result), lines, ax, points)


def labels_figure(
    problem: Problem,
    labels: LabelsLike,
    *,
    noise_label: Hashable = NOISE,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot arbitrary labels as colours, on markers that show each point's exact kind.

    Parameters
    ----------
    problem : Problem
        The points and parameters.
    labels : array-like of shape (n_points,)
        The label of each point. The labelling need not be valid.
    noise_label : hashable, default=-1
        The label that means noise.
    title : str, default=None
        The title. If None, the parameters are the title.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.

    Raises
    ------
    ValueError
        If the number of labels differs from the number of points.
    """
    answer = read_labelling(labels, noise_label=noise_label)
    if len(answer.labels) != len(problem):
        raise ValueError(f"there are {len(answer.labels):,} labels for {len(problem):,} points")
    lines = [format_parameters(problem)] if title else []
    return _draw_scene_figure(
        create_scene(compute_clustering(problem), answer),
        title or format_parameters(problem),
        lines,
        ax,
    )


def verdict_figure(verdict: Verdict, *, ax: Axes | None = None) -> Figure:
    """Plot the labels of a verdict, and circle the witness points of its first violation.

    Parameters
    ----------
    verdict : Verdict
        The verdict to plot. If it lacks a label for some point, the exact result is plotted.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.
    """
    evaluation = verdict.evaluation
    problem = evaluation.effective.original
    exact_result = compute_clustering(problem)
    first_violation = next((v for v in verdict.violations if v.points), None)
    if evaluation.has_all_labels:
        scene = create_scene(exact_result, evaluation.answer)
        colour_note = "Colours show the labels given; markers, the true kinds."
    else:
        scene = create_scene(exact_result)
        colour_note = "The exact result is shown."
    finding = first_violation or next(iter(verdict.violations), verdict.headline)
    title = f"{verdict.status}: {format_parameters(problem)}"
    return _draw_scene_figure(
        scene,
        title,
        [str(finding), colour_note],
        ax,
        first_violation.points if first_violation else (),
    )


def k_distance_figure(found: KDistances, *, ax: Axes | None = None) -> Figure:
    """Plot the k-distances in ascending order, with a horizontal line at the suggested ε.

    Parameters
    ----------
    found : KDistances
        The result of :func:`k_distances`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.
    """
    problem = found.problem
    order = np.argsort(found.distances, kind="stable")[: np.isfinite(found.distances).sum()]
    curve = found.distances[order]
    ranks = np.arange(len(order)) + 1
    notes = ["A point is core exactly when its k-distance is at most ε."]
    if omitted_count := len(problem) - len(curve):
        notes.append(f"Not shown: {format_count(omitted_count, 'point')} that no ε makes core.")
    y_max = None
    if curve.any() and (limit := 1.1 * drop_outliers(curve[curve > 0])[-1]) < curve[-1]:
        y_max = limit
        notes.append(f"Above the picture: {format_count(int((curve > y_max).sum()), 'point')}.")
    amount = "" if problem.weights is None else "a weight of "
    title = (
        f"How far each point looks to find {amount}min_pts = {problem.min_pts:,}, itself counted"
    )
    (ax,) = _create_panels(ax, title, notes)
    is_small = len(order) <= MAX_NAMED_POINTS
    ax.plot(ranks, curve, "o-" if is_small else "-", c=CLUSTER_COLOURS[0])
    if found.suggestion is not None and found.eps is not None:
        suggested = f"suggested ε = {format_eps(found.suggestion.problem)}"
        ax.axhline(found.eps, color=CLUSTER_COLOURS[-1], linestyle="--", label=suggested)
        ax.legend(loc="upper left", frameon=False)
    if is_small:
        names = [format_point_name(problem, p)[:20] for p in order.tolist()]
        rotation = 90 if len("".join(names)) > 50 else 0
        ax.set_xticks(ranks, names, parse_math=False, rotation=rotation)
    else:
        ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(
        ylim=(0, y_max),
        xlabel="points, in order of k-distance",
        ylabel=append_unit("k-distance", problem),
    )
    ax.spines[["top", "right"]].set_visible(False)
    return ax.figure.figure


def sweep_figure(found: Sweep) -> Figure:
    """Plot the number of clusters, and of core, border and noise points, against ε.

    Parameters
    ----------
    found : Sweep
        The result of :func:`~dbscan_spec.sweep`. Its stable ranges of ε are shaded.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that contains the plot.
    """
    title = "How the result changes with ε"
    rows = found.rows
    top, bottom = _create_panels(None, title, [found.caption], (7.5, 4.5), (2, 1))
    eps_values = [float(row.eps) for row in rows]
    style: LineStyle = {"marker": "."}
    if found.is_complete:
        # The last row applies to every larger ε, so extend it to the right.
        eps_values.append(1.15 * eps_values[-1] or 1)
        rows = [*rows, rows[-1]]
        style = {"drawstyle": "steps-post"}
    elif eps_values[0] > 0:
        bottom.set_xscale("log")
    top.plot(eps_values, [row.clusters for row in rows], color="0.15", **style)
    for kind, colour, line in zip(
        ("core", "border", "noise"), (*CLUSTER_COLOURS[:2], "0.45"), ("-", "--", ":"), strict=True
    ):
        counts = [getattr(row, kind) for row in rows]
        bottom.plot(eps_values, counts, color=colour, linestyle=line, label=kind, **style)
    handles = list(bottom.lines)
    for ax, label in ((top, "clusters"), (bottom, "points")):
        bands = [
            ax.axvspan(
                float(low), float(min(high, eps_values[-1])), fc="0.9", ec="white", label="stable"
            )
            for low, high in found.stable_stretches
        ]
        ax.set_ylabel(label)
        ax.locator_params(axis="y", integer=True)
        ax.margins(x=0)
        ax.spines[["top", "right"]].set_visible(False)
    bottom.set_xlabel(append_unit("ε", found.problem))
    figure = top.figure.figure
    add_legend(figure, [*handles, *bands[:1]])
    return figure
