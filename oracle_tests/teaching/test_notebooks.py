"""Notebook display methods, and figures on the caller's axes."""

import pickle
from types import SimpleNamespace

import pytest
from matplotlib.figure import Figure

from dbscan_spec import check, cluster, teaching

POINTS = [[1, 1], [1.5, 1.2], [2, 1], [3.4, 1.5], [6, 1]]
RESULT = cluster(POINTS, 1.5, 3, names="ABCDE")
FIGURES = {
    "clustering_figure": [RESULT],
    "relation_figure": [RESULT, "A", "D"],
    "labels_figure": [RESULT.problem, [0, 0, 1, 1, -1]],
    "verdict_figure": [check(POINTS, [0] * 5, 1.5, 3)],
    "k_distance_figure": [teaching.k_distances(RESULT)],
}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_draws_on_the_callers_axes_and_nowhere_else(name):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert getattr(teaching, name)(*FIGURES[name], ax=right) is figure
    assert right.lines
    assert "min_pts = 3" in right.get_title()
    assert [*left.lines, *figure.texts, *figure.legends] == []
    assert figure.axes == [left, right]


@pytest.mark.parametrize("sharey", [True, False])
def test_panels_may_share_their_axes(sharey):
    figure = Figure()
    for ax, eps in zip(figure.subplots(1, 2, sharex=True, sharey=sharey), (0.6, 1.5), strict=True):
        teaching.clustering_figure(cluster(POINTS, eps, 3), ax=ax)
    figure.draw_without_rendering()
    assert [ax.get_aspect() for ax in figure.axes] == [1, 1]


def test_a_figure_displays_without_pyplot():
    assert teaching.clustering_figure(RESULT)._repr_png_().startswith(b"\x89PNG")


def test_an_explanation_displays_as_lines_or_as_markdown():
    text, shown = teaching.explain(RESULT), []
    text._repr_pretty_(SimpleNamespace(text=shown.append), False)
    assert shown == [text] == [pickle.loads(pickle.dumps(text))]
    assert not hasattr(text, "_repr_markdown_")
    assert teaching.explain(RESULT, markdown=True)._repr_markdown_().startswith("# DBSCAN")
    assert "Suggested ε = 1.01" in teaching.k_distances(RESULT)._repr_html_()
