import re
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest

from dbscan_spec import check, cluster, definitions
from dbscan_spec.teaching import explain, relation_figure, textbook
from dbscan_spec.teaching.descriptions import check_relations
from dbscan_spec.teaching.textbook import apply_textbook_dialects

# C and E are the only core points, and D is a border point of both.
LINE = cluster([[0], [1], [2], [5], [8], [9], [10]], 3.5, 4, names="ABCDEFG")


def collapse_whitespace(text):
    return " ".join(text.split())


def find_arrows(figure):
    return [(a.xyann[0], a.xy[0]) for a in figure.axes[0].texts if a.arrow_patch]


@pytest.mark.slow
@pytest.mark.rule("directly-reachable", "reachable", "connected")
@pytest.mark.parametrize("seed", range(12))
def test_relations_agree_with_the_definitions(seed):
    points = np.random.default_rng(seed).integers(0, 7, (9, 2))
    given = cluster(points, 2, 3 + seed % 2)
    dialects, space = None, given.problem.space
    if seed % 3 == 1:
        dialects, space = "excludes-self", replace(space, min_pts=space.min_pts + 1)
    if seed % 3 == 2:  # On whole numbers, d < 2 is d ≤ 1.9.
        dialects, space = "strict-eps", replace(space, eps=definitions.exact(1.9))
    result = apply_textbook_dialects(given, dialects)
    direct = [definitions.directly_reachable_from(space, p) for p in space.points]
    reach = [definitions.reachable_from(space, p) for p in space.points]
    for p, q in product(space.points, repeat=2):
        (one_step, *_), (steps, *_), (both,) = check_relations(result, p, q)
        assert one_step.holds == (q in direct[p])
        assert steps.holds == (q in reach[p])
        assert both.holds == any({p, q} <= reached for reached in reach)
        assert [(c[0], c[-1]) for c in steps.chains] == [(p, q)] * steps.holds
        for links in (*steps.chains, *both.chains):
            assert all(b in direct[a] for a, b in pairwise(links))
        if both.chains:
            (source,) = {links[0] for links in both.chains}
            assert {source, *(links[-1] for links in both.chains)} >= {p, q}


def test_reachability_is_asymmetric(run):
    text = collapse_whitespace(run("explain --eps 1.5 --min-pts 3 --point A --point D"))
    assert re.search(r"D is not directly density-reachable from A: .{,60} ≈ 2\.45", text)
    assert re.search("D is density-reachable from A: .{,30}A → C → D", text)
    assert "A is not density-reachable from D: D is not core" in text
    assert "A and D are density-connected" in text


def test_a_shared_border_is_connected_to_both_clusters_but_does_not_join_them():
    assert "D and G are density-connected: E reaches" in collapse_whitespace(
        explain(LINE, "D", "G")
    )
    assert "D is density-reachable from E" in collapse_whitespace(explain(LINE, "E", "D"))
    assert "C and E are not density-connected" in collapse_whitespace(explain(LINE, "C", "E"))
    assert find_arrows(relation_figure(LINE, "D", "G")) == [(8, 5), (8, 10)]
    assert find_arrows(relation_figure(LINE, "C", "E")) == []
    assert find_arrows(relation_figure(LINE, "A")) == [(2, 0)]


@pytest.mark.slow
def test_a_long_chain_is_elided_and_an_exhausted_search_still_reports_the_relation(monkeypatch):
    result = cluster(np.arange(600)[:, None], 1, 3)
    assert "12 → (575 more) → 588" in collapse_whitespace(explain(result, 1, 599))
    (line,) = (c for c in relation_figure(result, 1, 599).axes[0].collections)
    assert len(line.get_segments()) == 598
    monkeypatch.setattr(textbook, "MAX_WORK", 2000)
    text = collapse_whitespace(explain(result, 1, 599))
    assert "599 is density-reachable from point 1" in text
    assert "→" not in text


def test_the_command_draws_a_relation(run):
    run("plot --eps 1.5 --min-pts 3 --point A --point D -o a.svg")
    assert "A is not density-reachable from D." in Path("a.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("dialect", "eps", "labels", "said"),
    [
        # At 1.5, only C has three other points near it.
        ("excludes-self", 1.5, [0, 0, 0, 0, -1], "A 2 no {A, B, C} B 2 no {A, B, C} C 3 yes"),
        # A and C are exactly 1 apart.
        ("strict-eps", 1, [0, 0, 0, -1, -1], "A 2 no {A, B} B 3 yes {A, B, C} C 2 no {B, C}"),
        ("no-borders", 1.5, [0, 0, 0, -1, -1], "Take D: not core. It is noise."),
    ],
)
def test_a_textbooks_dialect(run, dialect, eps, labels, said):
    text = collapse_whitespace(run(f"explain --eps {eps} --min-pts 3 --dialects {dialect}"))
    assert f"min_pts = 3, under {dialect}" in text
    assert said in text
    assert f"noise: {' '.join(map(str, labels))} Kind" in text
    points = [[1, 1], [1.5, 1.2], [2, 1], [3.4, 1.5], [6, 1]]
    assert check(points, labels, eps, 3, dialects=dialect).ok


def test_the_queue_and_the_reasons_follow_the_dialect(run):
    text = collapse_whitespace(run("explain --eps 1.5 --min-pts 3 --dialects excludes-self"))
    assert "Visit B: not core, so noise for now. empty 3 Visit C: core" in text
    assert "holds 2 points besides itself: below min_pts = 3" in text
    text = run("explain --eps 1.5 --min-pts 3 --dialects no-borders --point C --point D")
    assert "D is not directly density-reachable from C" in collapse_whitespace(text)


def test_a_key_marks_a_shared_border_and_explains_a_small_cluster():
    text = collapse_whitespace(explain(LINE))
    assert "D border 0 (shared with 1) E core 1" in text
    assert "Cluster 1 is smaller than min_pts = 4 because an earlier cluster took D." in text
    assert "Cluster 0 is smaller" not in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain --eps 1 --point A --point B --point C", "twice"),
        ("explain --eps 1 --dialects squared-eps", "choose from excludes-self"),
        ("explain --eps 0 --dialects strict-eps", "above 0"),
        ("plot --eps 1 --point A -o a.html", "not to the page"),
    ],
)
def test_invalid_input_is_rejected(run, line, message):
    assert message in run(f"{line} --min-pts 3", status=2)
