import re
from base64 import b64decode
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from dbscan_spec import cluster, definitions
from dbscan_spec.cli import main
from dbscan_spec.teaching.documents import HtmlSection, render_html
from dbscan_spec.teaching.exercises import EXERCISE_FEATURES, generate_exercises
from dbscan_spec.teaching.explanation import write_calculation

DEFAULT_OPTIONS = {"size": 12, "eps": 2, "min_pts": 4, "metric": "euclidean"}


def compute_expected_counts(space):
    """Compute the counts that exercises must share, from the literal definitions."""
    kinds, clusters = definitions.point_kinds(space), definitions.clusters(space)
    steps = list(definitions.queue_steps(space))
    marked = {step.point for step in steps if step.action == "mark-noise"}
    sides = [space.compare(p, q, space.eps) for p, q in combinations(space.points, 2)]
    strict = replace(space, eps=space.eps - definitions.exact(0.001))
    return {
        "clusters": len(clusters),
        "noise": kinds.count(0),
        "shared_borders": len(set.intersection(*clusters)),
        "overwritten_marks": len(marked - definitions.noise(space)),
        "tie_matters": definitions.point_kinds(strict) != kinds,
        "ties": sides.count(0),
        "core": kinds.count(2),
        "neighbour_pairs": sides.count(0) + sides.count(-1),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"require": ["shared-border"], "eps": 2.5},
        {"require": ["overwritten-noise"]},
        {"require": ["tie"]},
        {"require": EXERCISE_FEATURES, "metric": "manhattan"},
        {"require": EXERCISE_FEATURES, "min_pts": 3, "dialects": ("excludes-self",)},
        {"require": ["tie"], "eps": "sqrt(5)", "size": 10},
    ],
)
def test_every_exercise_has_the_same_counts_and_only_the_required_features(options):
    exercises = generate_exercises(5, 3, **DEFAULT_OPTIONS | options)
    counts = exercises.counts
    found = counts.shared_borders, counts.overwritten_marks, counts.tie_matters
    assert found == tuple(feature in options.get("require", ()) for feature in EXERCISE_FEATURES)
    for result in exercises.results:
        space = replace(result.problem.space, min_pts=4)
        assert compute_expected_counts(space) == counts._asdict()
        assert result.labels.tolist() == definitions.canonical_labels(space)
        assert len(set(space.coordinates)) == len(space.points)
        assert {x for point in space.coordinates for x in point} <= set(range(10))


def test_no_two_exercises_have_one_answer():
    results = generate_exercises(
        30, 1, **DEFAULT_OPTIONS | {"size": 8, "min_pts": 3, "eps": 2.5}
    ).results
    answers = {
        frozenset(map(frozenset, definitions.clusters(result.problem.space))) for result in results
    }
    assert len(answers) == 30


def test_a_seed_always_gives_the_same_points():
    def generate_points(count, seed):
        found = generate_exercises(count, seed, **DEFAULT_OPTIONS, require=EXERCISE_FEATURES)
        return [result.problem.points.tolist() for result in found.results]

    # Recorded, so that a platform or a change that gives other exercises is noticed.
    assert generate_points(1, 1)[0][:4] == [[2, 6], [6, 4], [6, 6], [0, 0]]
    assert generate_points(3, 1)[:2] == generate_points(2, 1) != generate_points(2, 2)


@pytest.mark.slow
def test_the_files_of_a_set(run):
    assert "1 shared border point" in run("exercises --count 2 --require shared-border,tie -o set")
    assert sorted(path.name for path in Path("set/questions").iterdir()) == [
        "all.html",
        *(f"exercise-0{k}.{suffix}" for k in (1, 2) for suffix in ("csv", "html", "md", "svg")),
    ]
    key = Path("set/keys/exercise-02-key.md").read_text("utf-8")
    worked_through = run("explain set/questions/exercise-02.csv --eps 2 --min-pts 4 --markdown")
    assert key.endswith(worked_through[worked_through.index("## 1. Distances") :])

    # The sheets differ only in their number and their points, which are all drawn alike.
    first, second = (Path(f"set/questions/exercise-0{k}.md").read_text("utf-8") for k in (1, 2))
    assert first != second
    assert re.sub(r"\d", "", first) == re.sub(r"\d", "", second)
    page = Path("set/questions/exercise-01.html").read_text("utf-8")
    svg = b64decode(re.search('base64,(.*?)"', page)[1])
    assert svg == Path("set/questions/exercise-01.svg").read_bytes()
    assert set(re.findall(rb"#[0-9a-f]{6}\b", svg)) <= {b"#000000", b"#ffffff", b"#d9d9d9"}
    texts = {text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert texts == {*"ABCDEFGHJKLM", *"xy01234567"}


def test_the_printed_command_marks_an_answer_by_its_own_names(run):
    said = run("exercises --metric manhattan --min-pts 3 --dialects excludes-self -o set")
    key = Path("set/keys/exercise-01-key.md").read_text("utf-8")
    Path("ANSWER").write_text("\n".join(re.findall(r"(?m)^- (.* = \{.*)", key)[:3]))
    command = said.partition("dbscan-spec ")[2]
    assert run(command).startswith("exact")
    Path("ANSWER").write_text(f"Cluster 7: {', '.join('ABCDEFGHJKLM')}")
    assert "are both in cluster 7," in CliRunner().invoke(main, command.split()).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--require shared-border --min-pts 3", "min_pts of 4 or more"),
        ("--require overwritten-noise --min-pts 2", "no border points"),
        ("--require tie --eps 2.5", "exactly 2.5 apart"),
        ("--require ties", "choose from shared-border"),
        ("--points 8", "at least 9 points"),
        ("--eps 1 --min-pts 6 --points 20", "at most 5 points"),
        ("--eps 0.5", "from 1 to 5"),
        ("--min-pts 1", "2 or more"),
        # Two pairs of neighbours and a noise point can be named in only 15 ways.
        ("--points 5 --min-pts 2 --count 16", "of 16 different exercises"),
    ],
)
def test_impossible_requests_write_nothing(run, options, message):
    assert message in run(f"exercises -o set {options}", status=2)
    assert not list(Path().iterdir())


def test_nothing_is_overwritten(run):
    Path("keys").mkdir()
    Path("keys/exercise-01-key.md").write_text("mine")
    assert "never overwritten" in run("exercises -o .", status=2)
    assert "is a file" in run("exercises -o keys/exercise-01-key.md", status=2)
    assert [path.read_text() for path in Path().rglob("*.*")] == ["mine"]


def test_names_are_escaped_in_html():
    sheet = HtmlSection()
    write_calculation(sheet, cluster([[0], [5]], 1, 2, names=["<i>x</i>", "&amp;"]))
    root = ElementTree.fromstring(
        re.search("(?s)<section>.*</section>", render_html("", [sheet]))[0]
    )
    assert {"<i>x</i>", "&amp;"} <= {cell.text for cell in root.iter("td")}
    assert not list(root.iter("i"))
