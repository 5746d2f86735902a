import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from dbscan_spec import check, cluster
from dbscan_spec.clustering import compute_clustering
from dbscan_spec.teaching import (
    clustering_figure,
    k_distance_figure,
    k_distances,
    labels_figure,
    verdict_figure,
    worked_problem,
)
from dbscan_spec.teaching.images import render_figure, save_figure
from dbscan_spec.teaching.projection import CLUSTER_COLOURS, NOISE_COLOUR, project_points

FIVE = worked_problem(0).points
pytestmark = pytest.mark.filterwarnings("error")


def extract_text(figure):
    """Return the visible text of the figure's SVG."""
    root = ElementTree.fromstring(render_figure(figure, "svg"))
    return [element.text for element in root.findall(".//{*}text")]


def group_markers(ax):
    """Map each marker and colour to the x coordinates of its points."""
    return {
        (line.get_marker(), line.get_color()): line.get_xdata().tolist()
        for line in ax.lines
        if line.get_markerfacecolor() != "none"
    }


def find_circled_points(ax):
    (rings,) = (line for line in ax.lines if line.get_markerfacecolor() == "none")
    return rings.get_xydata().tolist()


def test_kinds_by_marker_and_circles_on_equal_axes():
    (ax,) = clustering_figure(compute_clustering(worked_problem(0.6))).axes
    blue = CLUSTER_COLOURS[0]
    assert group_markers(ax) == {
        ("o", blue): [1.5],
        ("^", blue): [1, 2],
        ("x", NOISE_COLOUR): [3.4, 6],
    }
    assert [text.get_text() for text in ax.texts] == list("ABCDE")
    assert ax.get_aspect() == 1
    for circle, centre in zip(ax.patches, FIVE, strict=True):
        assert np.hypot(*(circle.get_xy() - centre).T) == pytest.approx(0.6)


@pytest.mark.parametrize(("metric", "order"), [("manhattan", 1), ("chebyshev", np.inf)])
def test_each_norm_has_its_own_outline(metric, order):
    problem = worked_problem(2, metric=metric)
    corners = project_points(problem).compute_ball_outline(problem.eps)
    midpoints = (corners + np.roll(corners, 1, axis=0)) / 2
    assert np.linalg.norm([*corners, *midpoints], order, axis=1) == pytest.approx(2)


def test_a_map_is_contiguous_across_the_date_line():
    problem = cluster([[60, 179.99], [60, -179.99]], "1km", 2).problem
    plane = project_points(problem)
    assert plane.xy.ravel() == pytest.approx([179.99, 60, 180.01, 60])
    # At 60° north, a degree of longitude is half of 111.195 km.
    assert plane.compute_ball_outline(problem.eps).max(axis=0) == pytest.approx(
        [2 / 111.195, 1 / 111.195], 1e-4
    )


@pytest.mark.parametrize(
    ("points", "eps", "metric", "expected"),
    [
        ([], 1, None, "no points"),
        ([[3, 3]], 0, None, "#0"),
        ([[0], [0], [4]], 1, None, "#0, #1"),
        (np.eye(4), 1, None, "Only axis 1 and axis 2 are shown; distances use all 4 axes."),
        ([[1, 0], [0, 1]], 1, "cosine", "Lines join neighbours."),
        ([[0, 1], [1, 0]], 1, "precomputed", "on a ring"),
        ([[90, 0], [-90, 0]], "1km", None, "scale varies"),
        ([[2**62], [2**62 + 1]], 1, None, f"x − {2**62}"),
        ([[1e308, 0], [-1e308, 0]], 1e308, None, "in units of 1e+308"),
        ([[1e-200, 0], [0, 0]], 1e-200, None, "in units of 1e-200"),
        (np.arange(600).reshape(-1, 2), 1, None, "300 clusters; colours repeat"),
    ],
)
def test_unusual_inputs(points, eps, metric, expected):
    assert expected in " ".join(
        extract_text(clustering_figure(cluster(points, eps, 1, metric=metric)))
    )


def test_names_and_labels_are_drawn_literally():
    names = ["$\\frac$", "<b>x</b>", "a\x00b"]
    problem = cluster([[0, 0], [5, 0], [9, 0]], 1, 1, names=names).problem
    shown = {"$\\frac$", "<b>x</b>", "a\\x00b"}
    assert {*shown, "cluster $\\frac$"} <= set(extract_text(labels_figure(problem, names)))
    assert shown <= set(extract_text(k_distance_figure(k_distances(problem))))
    verdict = check(problem.points, [-1, 0, 1], 1, 1, names=names)
    assert "$\\frac$ is labelled noise" in " ".join(extract_text(verdict_figure(verdict)))


def test_the_largest_clusters_never_share_a_colour():
    points = [[0, 0]] * 20 + [[x, 0] for x in (10, 20, 30, 40, 50)] + [[60, 0]] * 20
    (ax,) = clustering_figure(cluster(points, 1, 1)).axes
    assert not any({0, 60} <= set(xs) for xs in group_markers(ax).values())


def test_a_verdict_circles_its_witness():
    (ax,) = verdict_figure(check(FIVE, [0, 0, 0, -1, -1], 1.5, 3)).axes
    assert find_circled_points(ax) == [[3.4, 1.5], [2, 1]]
    assert group_markers(ax)["^", NOISE_COLOUR] == [3.4]


def test_a_large_verdict_has_a_close_up_and_a_small_file(tmp_path):
    grid = np.mgrid[:100, :100].reshape(2, -1).T
    labels = np.where(np.arange(len(grid)) == 5050, -1, 0)
    verdict = check(grid, labels, 1, 3)
    whole, close_up = verdict_figure(verdict).axes
    assert find_circled_points(whole) == find_circled_points(close_up) == [[50, 50]]
    assert np.ptp(close_up.get_xlim()) < 15
    save_figure(verdict_figure(verdict), tmp_path / "v.svg")
    assert (tmp_path / "v.svg").stat().st_size < 500_000


def test_witnesses_far_apart_get_no_close_up():
    (ax,) = verdict_figure(check([[0, 0]] * 20 + [[9, 9]] * 20, [0] * 40, 1, 3)).axes
    assert sorted(find_circled_points(ax)) == [[0, 0], [9, 9]]


def test_a_verdict_with_missing_labels():
    assert "1 label for 5 points" in " ".join(
        extract_text(verdict_figure(check(FIVE, [0], 1.5, 3)))
    )


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_the_name_chooses_the_format(run, name, start):
    run(f"plot --eps 0.6 --min-pts 3 -o {name}")
    assert Path(name).read_bytes().startswith(start)


def test_rejected_commands_write_no_file(run):
    Path("points.svg").write_text("x,y\n1,2\n")
    assert ".html" in run("plot --eps 1 --min-pts 3 -o a.gif", status=2)
    assert "is an input" in run("plot points.svg --eps 1 --min-pts 3 -o points.svg", status=2)
    assert [path.read_text() for path in Path().iterdir()] == ["x,y\n1,2\n"]


def test_only_pictures_need_matplotlib(run, monkeypatch):
    for module in [name for name in sys.modules if name.startswith("matplotlib.")] + ["matplotlib"]:
        monkeypatch.setitem(sys.modules, module, None)
    assert "pip install matplotlib" in run("plot --eps 1 --min-pts 3 -o a.png", status=2)
    run("plot --eps 1 --min-pts 3 -o a.html")
    assert "Suggested" in run("k-distance --min-pts 3")


def test_western_longitudes_are_drawn_as_they_were_given():
    for west in np.random.default_rng(0).uniform(-179, 0, 20):
        longitudes = [west, west - 0.0371]
        problem = cluster([[51.5, x] for x in longitudes], "1km", 2).problem
        assert project_points(problem).xy[:, 0].tolist() == longitudes


def test_characters_that_xml_forbids_stay_out_of_svg():
    result = cluster([[0], [5]], 1, 1, names=["a\ufffe\uffff", "b\ud800\x01"])
    svg = ElementTree.fromstring(render_figure(clustering_figure(result), "svg"))
    assert {r"a\ufffe\uffff", r"b\ud800\x01"} <= set(svg.itertext())


def test_a_name_that_the_default_font_lacks_draws_without_a_warning():
    # Matplotlib ships a font with the first; the second needs none in SVG.
    for name, format, start in (("\U0001d49c", "png", b"\x89PNG"), ("北京", "svg", b"<?xml")):
        figure = clustering_figure(cluster([[0]], 1, 1, names=[name]))
        assert render_figure(figure, format).startswith(start)
