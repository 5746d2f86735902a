import re
from html import unescape
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy.sparse import csr_array

from dbscan_spec import cluster
from dbscan_spec.teaching import explain, textbook


def collapse_whitespace(text):
    return " ".join(text.split())


@pytest.mark.rule("neighbourhood", "point-kinds", "cluster")
@pytest.mark.parametrize(
    ("eps", "counts", "codes", "ending"),
    [
        ("0.6", "23211", "12100", "- Cluster 0 = {A, B, C} - Noise = {D, E}"),
        ("1.5", "33421", "22210", "- Cluster 0 = {A, B, C, D} - Noise = {E}"),
        ("0.4", "11111", "00000", "- There is no cluster. - Noise = {A, B, C, D, E}"),
    ],
)
def test_every_figure_of_the_worked_examples(run, eps, counts, codes, ending):
    text = collapse_whitespace(run(f"explain --eps {eps} --min-pts 3"))
    assert "A, B (1 − 1.5)² + (1 − 1.2)² = 0.29 ≈ 0.54" in text
    assert "B, C (1.5 − 2)² + (1.2 − 1)² = 0.29 ≈ 0.54" in text
    assert "A, C (1 − 2)² + (1 − 1)² = 1 = 1" in text
    assert "C, D (2 − 3.4)² + (1 − 1.5)² = 2.21 ≈ 1.49" in text
    assert "Its nearest point is D: d(E, D) ≈ 2.65." in text
    assert "".join(re.findall(r"[A-E] (\d) (?:yes|no) ", text)) == counts
    assert f"0 for noise: {' '.join(codes)} " in text
    assert text.endswith(ending)


@pytest.mark.rule("queue-algorithm")
def test_the_queue_overwrites_a_noise_mark(run):
    assert (
        "1 Visit A: not core, so noise for now. empty "
        "2 Visit B: core. Start cluster 0; queue A, C. A, C "
        "3 Take A: not core. It joins cluster 0, noise no longer. C "
        "4 Take C: not core. It joins cluster 0. empty "
    ) in collapse_whitespace(run("explain --eps 0.6 --min-pts 3"))


@pytest.mark.parametrize(
    ("eps", "row"),
    [("1.4866", "D 2.45 1.92 1.49 0*"), ("1.4867", "D 2.45 1.92 1.4866* 0*")],
)
def test_rounding_stays_on_the_right_side_of_eps(run, eps, row):
    # √2.21 = 1.486606...
    assert row in collapse_whitespace(run(f"explain --eps {eps} --min-pts 3"))


@pytest.mark.parametrize(
    ("points", "eps", "metric", "expected"),
    [
        ([[0, -1], [3, 3]], 1, "manhattan", "|0 − 3| + |-1 − 3| = 7"),
        ([[3, 3], [0, -1]], 1, "chebyshev", "max(|3 − 0|, |3 + 1|) = 4"),
        ([[1, 0], [3, 4]], 0.1, "cosine", "d(0, 1) = 0.4."),
        ([[0, 10], [0, 11]], "1km", "haversine", "d(0, 1) ≈ 111 km."),
        ([[0, 7], [7, 0]], 1, "precomputed", "d(0, 1) = 7."),
        (csr_array((2, 2)), 1, "precomputed", "0 0* > ε"),
    ],
)
def test_each_metric(points, eps, metric, expected):
    assert expected in collapse_whitespace(explain(cluster(points, eps, 2, metric=metric)))


@pytest.mark.rule("weights")
def test_weights_are_added_exactly():
    result = cluster([[0], [1], [2]], 1, 1, weights=[0.1, 0.2, 0.7])
    assert "0 2 0.3 no {0, 1} 1 3 1 yes {0, 1, 2} 2 2 0.9 no" in collapse_whitespace(
        explain(result)
    )
    assert "total weight of 0.9: below min_pts = 1" in collapse_whitespace(explain(result, 2))


@pytest.mark.rule("border")
def test_a_shared_border_names_its_other_cluster():
    result = cluster([[0], [1], [2], [5], [8], [9], [10]], 3.5, 4, names="ABCDEFG")
    assert (
        "core point C is within ε: d(D, C) = 3. So is core point E of cluster 1"
        in collapse_whitespace(explain(result, "D"))
    )


def test_long_numbers_get_no_arithmetic():
    assert "pair" not in explain(cluster([[1 / 3], [1]], 1, 1))
    assert "pair" in explain(cluster([[0.33], [1]], 1, 1))


def test_no_points():
    assert "No points" in explain(cluster([], 1, 1))


def test_markdown_has_formulas(run):
    run("explain --eps 0.6 --min-pts 3 -o handout.md")
    handout = Path("handout.md").read_text("utf-8")
    assert "| A, B | $(1 - 1.5)^2 + (1 - 1.2)^2 = 0.29$ |" in handout
    assert handout == run("explain --eps 0.6 --min-pts 3 --markdown")


@pytest.mark.parametrize(
    "name",
    [
        "<b>x</b>",
        "a|b",
        "*x*",
        "_x_",
        "[x](y)",
        "`x`",
        "&amp;",
        "1. x",
        "- x",
        "# x",
        "~~x~~",
        "\\",
    ],
)
def test_names_are_escaped_in_markdown(name):
    def render_tokens(name):
        text = explain(cluster([[0], [5]], 1, 2, names=[name, "other"]), markdown=True)
        return MarkdownIt().enable(["table", "strikethrough"]).render(text)

    plain = render_tokens("PLAIN")
    assert re.findall(r"<\w+", render_tokens(name)) == re.findall(r"<\w+", plain)
    assert unescape(render_tokens(name)) == unescape(plain).replace("PLAIN", name)


def test_dollar_signs_and_control_characters_in_names_are_escaped():
    result = cluster([[0], [5]], 1, 2, names=["$x$", "\x1b[2J\n"])
    assert r"\$x\$ is noise" in explain(result, markdown=True)
    assert r"\x1b[2J\n is noise" in explain(result)
    assert "\x1b" not in explain(result) + explain(result, 1)


def test_a_large_input_suggests_the_point_option(run):
    np.savetxt("line.csv", np.arange(600), header="x", comments="", fmt="%d")
    assert "--point" in run("explain line.csv --eps 1 --min-pts 3", status=2)
    text = collapse_whitespace(run("explain line.csv --eps 1 --min-pts 3 --point 600"))
    assert "is a border point of cluster 0" in text
    assert "in 598 steps" in text


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_noise_in_a_large_input_names_its_nearest_points(metric):
    points = [*([x] for x in range(600)), [700], [704]]
    assert (
        "Its nearest point is 601: d(600, 601) = 4. "
        "Its nearest core point is 598: d(600, 598) = 102."
    ) in collapse_whitespace(explain(cluster(points, 1, 3, metric=metric), 600))


@pytest.mark.rule("reachable")
@pytest.mark.parametrize(("work", "reaches_the_first"), [(textbook.MAX_WORK, True), (2000, False)])
def test_a_chain_through_a_curved_cluster(monkeypatch, work, reaches_the_first):
    monkeypatch.setattr(textbook, "MAX_WORK", work)
    grid = np.mgrid[:60, :60].reshape(2, -1).T
    horseshoe = grid[(abs(grid[:, 0] - 30) > 3) | (grid[:, 1] > 50)]
    result = cluster(horseshoe, 1.5, 6)
    target = len(horseshoe) - 60
    links = textbook.find_chain(result, target)
    assert links[-1] == target
    assert (links[0] == 1) == reaches_the_first
    assert set(result.kinds[links[:-1]]) == {2}
    assert all(np.hypot(*(horseshoe[p] - horseshoe[q])) <= 1.5 for p, q in pairwise(links))
    assert ("From its first core point" in explain(result, target)) == reaches_the_first


def test_a_name_takes_precedence_over_a_position_and_must_be_unique():
    result = cluster([[0], [10], [20]], 1, 1, names=["3", "x", "x"])
    assert "lies at (0)." in explain(result, "3")
    assert "lies at (20)." in explain(result, "row 3")
    assert "lies at (20)." in explain(result, 2)
    with pytest.raises(ValueError, match="2 points are named 'x'"):
        explain(result, "x")


@pytest.mark.parametrize(
    ("header", "identifier", "x"), [("id", "1", 20), ("y", "2", 20), ("y", "line 2", 10)]
)
def test_a_point_of_a_file_by_id_row_or_line(run, header, identifier, x):
    Path("ids.csv").write_text(f"{header},x\n7,10\n1,20\n4,30\n")
    text = run("explain ids.csv --eps 1 --min-pts 1 --columns x --point", identifier)
    assert f"lies at ({x})." in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--point F", "no point 'F'"),
        ("--point 6", "from 1 to 5"),
        ("--standardize", "applies to a file"),
        ("--metric precomputed", "needs a table"),
    ],
)
def test_invalid_input_is_rejected(run, options, message):
    assert message in run(f"explain --eps 1 --min-pts 3 {options}", status=2)
