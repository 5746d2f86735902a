"""Draw labelled points on Matplotlib axes: markers show kinds, and colours show clusters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypedDict

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.lines import Line2D
lazy from matplotlib.patches import Patch

from dbscan_spec._utils.formatting import escape_and_truncate
from dbscan_spec.clustering import Clustering
from dbscan_spec.definitions import NOISE, Kind
from dbscan_spec.inputs import Ints, Numbers, Problem
from dbscan_spec.teaching.descriptions import format_point_list
from dbscan_spec.teaching.projection import (
    CLUSTER_COLOURS,
    MAX_NAMED_POINTS,
    NOISE_COLOUR,
    Projection,
)
from dbscan_spec.teaching.textbook import find_neighbours

_MAX_NUMBERED_CLUSTERS = 25
_MAX_ARROWS = 60
#: With more points than this, markers are rasterized to keep SVG and PDF files small.
_MAX_VECTOR_POINTS = 5_000
_MARKERS = {Kind.NOISE: "x", Kind.BORDER: "^", Kind.CORE: "o"}
# Noise comes last, so that its label, -1, indexes its colour.
_COLOURS = np.array([*CLUSTER_COLOURS, NOISE_COLOUR])
#: The background box of text that is drawn over points.
TEXT_BACKGROUND = {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.85, "linewidth": 0}
#: Candidate directions from a point to its caption: above, below, right, left, then diagonals.
_CAPTION_DIRECTIONS = np.array(
    [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)]
)


class LineStyle(TypedDict, total=False):
    """Keyword arguments of Matplotlib's ``Line2D``."""

    color: str
    drawstyle: Literal["steps-post"]
    linestyle: Literal[""]
    marker: str
    markeredgewidth: float
    markerfacecolor: str
    markersize: float


class _OutlineStyle(TypedDict):
    """Keyword arguments that both ``Axes.plot`` and ``Axes.fill`` accept."""

    ls: str
    lw: float
    zorder: float


def _format_caption(problem: Problem, points: list[int]) -> str:
    """Format the names of ``points`` as a caption of at most 40 characters."""
    caption = format_point_list(problem, points, max_count=3)
    if problem.names is None:  # A bare index could be mistaken for a coordinate.
        caption = f"#{caption.replace(', ', ', #')}"
    return caption if len(caption) <= 40 else f"{caption[:39]}…"


def draw_point_names(
    ax: Axes, problem: Problem, projection: Projection, points: list[int], circled: Sequence[int]
) -> None:
    """Draw the name of each of ``points`` next to it, where it overlaps the least.

    The ``circled`` points get more clearance. Call this after the limits of ``ax`` are set. Text
    sizes are estimated, in typographic points.
    """
    ax.apply_aspect()
    positions = ax.transData.transform(projection.xy[points]) * 72 / ax.figure.dpi
    # Points that are drawn on top of each other share one caption.
    groups: dict[int, list[int]] = {}
    for index, p in enumerate(points):
        anchor = next(
            (k for k in groups if np.hypot(*(positions[index] - positions[k])) < 5), index
        )
        groups.setdefault(anchor, []).append(p)
    font_size = 12 if len(groups) < 9 else 10
    # The bounding boxes of the markers, and of the captions placed so far.
    centres = list(positions)
    half_sizes = [np.array([5, 5])] * len(positions)
    for anchor, members in groups.items():
        caption = _format_caption(problem, members)
        half_size = np.array([0.35 * font_size * len(caption), 0.5 * font_size])
        clearance = 13 if set(members) & set(circled) else 7
        offsets = _CAPTION_DIRECTIONS[: 2 if projection.is_line else None] * (half_size + clearance)
        overlaps = half_size + half_sizes - np.abs(positions[anchor] + offsets[:, None] - centres)
        offset = offsets[overlaps.clip(0).prod(axis=2).sum(axis=1).argmin()]
        centres.append(positions[anchor] + offset)
        half_sizes.append(half_size)
        ax.annotate(
            caption,
            tuple(projection.xy[members[0]]),
            tuple(offset),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=font_size,
            bbox=TEXT_BACKGROUND if len(points) < len(problem) else None,
            parse_math=False,
        )


def _build_marker_style(kind: Kind, colour: str, size: float) -> LineStyle:
    return {
        "linestyle": "",
        "marker": _MARKERS[kind],
        "color": colour,
        "markersize": size,
        "markerfacecolor": "white" if kind is Kind.BORDER and size > 3 else colour,
        "markeredgewidth": 0 if kind is Kind.CORE else max(size / 5.5, 0.4),
    }


@dataclass(frozen=True, eq=False)
class Scene:
    """A drawable clustering.

    Markers show the kinds in ``exact_result``. Colours show ``labels``, which may be invalid.
    """

    exact_result: Clustering
    projection: Projection
    labels: Ints
    format_label: Callable[[int], object] = str
    #: Sequences of point indices, each drawn as arrows between consecutive points.
    chains: Sequence[Sequence[int]] = ()

    def _assign_colour_indices(self) -> tuple[Ints, Ints]:
        """Return the cluster labels in colour order, and each point's index into ``_COLOURS``."""
        sizes = np.bincount(self.labels + 1, minlength=1)[1:]
        clusters = np.flatnonzero(sizes)
        if len(clusters) > len(CLUSTER_COLOURS):  # Give the largest clusters distinct colours.
            clusters = clusters[np.argsort(-sizes[clusters], kind="stable")]
        colour_indices = np.full(len(sizes) + 1, NOISE)
        colour_indices[clusters] = np.arange(len(clusters)) % len(CLUSTER_COLOURS)
        return clusters, colour_indices[self.labels]

    def draw(self, ax: Axes, indices: Ints | None = None, witness: Sequence[int] = ()) -> None:
        """Draw the points at ``indices`` (default: all), and circle the ``witness`` points."""
        is_close_up = indices is not None
        indices = np.arange(len(self.labels)) if indices is None else indices
        _, all_colour_indices = self._assign_colour_indices()
        xy = self.projection.xy
        size = float(np.clip(27 / max(len(indices), 1) ** 0.27, 1, 10))
        kinds, colour_indices = self.exact_result.kinds[indices], all_colour_indices[indices]
        for kind in (Kind.NOISE, Kind.CORE, Kind.BORDER):
            has_kind = kinds == kind
            for colour_index in np.unique(colour_indices[has_kind]):
                ax.plot(
                    *xy[indices[has_kind & (colour_indices == colour_index)]].T,
                    rasterized=len(indices) > _MAX_VECTOR_POINTS,
                    **_build_marker_style(kind, _COLOURS[colour_index], size),
                )
        is_small = len(indices) <= MAX_NAMED_POINTS
        focus = list(witness) if witness or not is_small else indices.tolist()
        links = list(dict.fromkeys(link for chain in self.chains for link in pairwise(chain)))
        if is_small:
            focus = list(dict.fromkeys([*focus, *(p for p, _ in links)]))
        self._draw_neighbourhoods(ax, focus, _COLOURS[all_colour_indices[focus]])
        self._draw_arrows(ax, links, gap=size / 2 + 1 if is_small else 0)
        if witness:
            ax.plot(*xy[list(witness)].T, "o", ms=21, mfc="none", mec="black", mew=1.8)
        self._configure_axes(ax, has_intervals=bool(focus))
        if named := indices.tolist() if is_small and not is_close_up else focus:
            draw_point_names(ax, self.exact_result.problem, self.projection, named, witness)

    def _draw_neighbourhoods(self, ax: Axes, points: list[int], colours: Numbers) -> None:
        """Draw the ε-ball of each of ``points``, or lines to its neighbours if it has none."""
        xy = self.projection.xy
        ball = self.projection.compute_ball_outline(self.exact_result.problem.eps)
        if ball is None:
            links = [
                xy[[p, q]] for p in points for q in find_neighbours(self.exact_result, p)[:500]
            ]
            ax.add_collection(LineCollection(links, colors="0.7", linewidths=0.9, zorder=1))
            return
        rows = np.argsort(np.argsort(xy[points, 0], kind="stable"))
        opacity = min(1, 3 / max(len(points), 1) ** 0.6)
        for p, colour, row in zip(points, colours, rows, strict=True):
            is_core = self.exact_result.kinds[p] == Kind.CORE
            style: _OutlineStyle = {"ls": "-" if is_core else "--", "lw": 1, "zorder": 1}
            if self.projection.is_line:
                # Intervals would overlap, so each is drawn at its own depth below its point.
                x = xy[p, 0]
                radius = ball[:, 0].max()
                depth = -0.2 - 0.8 * (row + 1) / len(rows)
                ax.plot([x - radius, x + radius], [depth] * 2, c=colour, marker="|", ms=4, **style)
                ax.plot([x, x], [0, -1.15], c="0.85", lw=0.6, zorder=0)
                ax.plot(x, depth, ".", c=colour, ms=5)
            else:
                fill = (colour, min(0.1, 0.6 / len(points)) if is_core else 0)
                ax.fill(*(xy[p] + ball).T, fc=fill, ec=(colour, 0.8 * opacity), **style)

    def _draw_arrows(self, ax: Axes, links: list[tuple[int, int]], gap: float) -> None:
        """Draw an arrow for each of ``links``, ending ``gap`` typographic points from the markers.

        More than ``_MAX_ARROWS`` links are drawn as plain lines.
        """
        xy = self.projection.xy
        if len(links) > _MAX_ARROWS:
            ax.add_collection(LineCollection([xy[[p, q]] for p, q in links], colors="k", zorder=3))
            return
        for p, q in links:
            # Curved, so that opposite arrows stay apart and none runs along a line of points.
            arrow = {
                "arrowstyle": "-|>",
                "connectionstyle": "arc3,rad=0.2",
                "color": "black",
                "shrinkA": gap,
                "shrinkB": gap,
                "lw": 1.3,
                "mutation_scale": 14,
            }
            ax.annotate("", tuple(xy[q]), tuple(xy[p]), arrowprops=arrow)

    def draw_cluster_labels(self, ax: Axes) -> None:
        """Label each cluster on ``ax``, if colours repeat and there are few enough clusters."""
        clusters, _ = self._assign_colour_indices()
        if not len(CLUSTER_COLOURS) < len(clusters) <= _MAX_NUMBERED_CLUSTERS:
            return
        for label in clusters.tolist():
            members = self.projection.xy[self.labels == label]
            central = members[np.abs(members - members.mean(axis=0)).sum(axis=1).argmin()]
            ax.annotate(
                self._format_cluster_name(label),
                tuple(central),
                (7, -15),
                textcoords="offset points",
                weight="bold",
                bbox=TEXT_BACKGROUND,
                parse_math=False,
            )

    def _format_cluster_name(self, label: int) -> str:
        return escape_and_truncate(str(self.format_label(label)), 20)

    def _configure_axes(self, ax: Axes, has_intervals: bool) -> None:
        """Set the limits, aspect and labels; ``has_intervals`` leaves room below a 1-D plot."""
        ax.margins(0.09)
        ax.autoscale_view()
        if self.projection.is_line:
            ax.set_ylim(-1.15 if has_intervals else -0.6, 0.6)
        else:
            # Matplotlib cannot adjust the data limits of axes that share both x and y.
            shared = ax.get_shared_x_axes(), ax.get_shared_y_axes()
            shares_both_axes = all(len(group.get_siblings(ax)) > 1 for group in shared)
            ax.set_aspect(
                self.projection.aspect, adjustable="box" if shares_both_axes else "datalim"
            )
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(nbins=6)
        ax.ticklabel_format(useOffset=False, scilimits=(-5, 10))
        for name, axis, side in zip(
            self.projection.axis_labels, (ax.xaxis, ax.yaxis), ("bottom", "left"), strict=True
        ):
            axis.set_label_text(name or "", parse_math=False)
            axis.set_visible(name is not None)
            ax.spines[side].set_visible(name is not None)
        if not len(self.labels):
            ax.text(0.5, 0.5, "no points", ha="center", transform=ax.transAxes, fontsize=14)

    def build_legend_handles(self) -> list[Artist]:
        """Return legend handles for the three kinds, followed by those for the colours."""
        handles: list[Artist] = [
            Line2D([], [], label=kind.name.lower(), **_build_marker_style(kind, "black", 8))
            for kind in reversed(Kind)
        ]
        clusters, _ = self._assign_colour_indices()
        if len(clusters) > len(CLUSTER_COLOURS):
            handles.append(Patch(color="none", label=f"{len(clusters):,} clusters; colours repeat"))
        else:
            for label, colour in zip(clusters.tolist(), CLUSTER_COLOURS, strict=False):
                handles.append(
                    Patch(color=colour, label=f"cluster {self._format_cluster_name(label)}")
                )
        if self.labels is not self.exact_result.labels and (self.labels == NOISE).any():
            handles.append(Patch(color=NOISE_COLOUR, label="labelled noise"))
        return handles
