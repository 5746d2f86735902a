"""Tests of ``dbscan-spec grade``. Expected marks are derived from the rubric in the manual."""

import csv
import io
import re
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from dbscan_spec import check
from dbscan_spec.cli import main
from dbscan_spec.conformance.mistakes import MISTAKES
from dbscan_spec.grading.rubric import RUBRIC
from oracle_tests.grading import students as s


def find_sandbox_error():
    if sys.platform != "linux":
        return "Landlock requires Linux"
    from dbscan_spec.grading.confinement import check_support

    try:
        return check_support()
    except OSError as error:
        return str(error)


SANDBOX_ERROR = find_sandbox_error()
UNCONFINED = ["--no-sandbox"] if SANDBOX_ERROR else []
DEMO = "\nsave(dbscan(load(input()), 1, 2))\nexit()\n"
#: For each file: its text, its mark, and the concepts that it loses, if not all.
GRADABLE = {
    "=1+1 Zoë/book.ipynb": (
        s.format_notebook("%pip list", s.apply_edits(s.NEVER_EXPANDS, s.NOISE_IS_0), DEMO),
        80,
        "growth",
    ),
    "team/class.py": ("from helper import *" + s.CLASS_SOURCE, 95, "other"),
    "lists.py": (
        s.apply_edits((s.FIRST_STATEMENT, "    if not points:\n        return []\n")),
        100,
        "",
    ),
    "tuples.py": (
        s.apply_edits((s.FIRST_STATEMENT, "    set(points)\n"), ("<= eps", "< eps")),
        95,
        "ties",
    ),
    "hangs.py": (s.insert_first_statement("import time; time.sleep(99)"), 0, None),
    "exits.py": (s.insert_first_statement("import os; os._exit(0)"), 0, None),
    "eats.py": (
        s.insert_first_statement("import time; kept = b'x' * 5 * 10**8; time.sleep(99)"),
        0,
        None,
    ),
}
#: For each file: its text, and a part of the reason.
UNGRADABLE = {
    "team/helper.py": (
        s.apply_edits(
            *s.CACHES_NEIGHBOURHOODS,
            ("def dbscan(points, eps", "def work(points, e"),
            ("i, eps)\n", "i, e)\n"),
            ("j, eps", "j, e"),
        ),
        "no function",
    ),
    "report.pdf": ("", "ends in none of"),
    "unfinished.py": ("def dbscan(:", "syntax error"),
    "borrowed.py": ("from sklearn.cluster import DBSCAN", "no function or class"),
    "two.py": ("def dbscan_1(a, b, c): ...\ndef dbscan_2(a, b, c): ...", "dbscan_1, dbscan_2"),
    "swapped.py": ("def dbscan(X, min_pts, eps): ...", "would be given"),
    "longer.py": ("def dbscan(X, eps, min_pts, distance): ...", "would be given"),
    "hidden.py": (
        s.apply_edits(("self.labels_ = work", "self.mine = print"), text=s.CLASS_SOURCE),
        "be read",
    ),
    "needs.py": ("import not_installed as n\ndef dbscan(*a): return n.f()", "not_installed"),
    "pair.py": (s.apply_edits(("return labels", "return labels, cluster")), "more than the labels"),
    "empty.ipynb": ("", "not a Jupyter notebook"),
}
if shutil.which("c++"):
    CAST = re.sub(r"(\w+) \*(\w+) = allocate", r"\1 *\2 = (\1 *) allocate", s.C_SOURCE)
    GRADABLE["single.cpp"] = (CAST.replace("double", "float").replace("%lf", "%f"), 100, "")
    UNGRADABLE["broken.c"] = ("int main( {", "does not compile")


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def run_grade(*arguments):
    return CliRunner().invoke(main, ["grade", *map(str, arguments), *UNCONFINED])


def parse_marks(result):
    assert result.exit_code == 0, result.output
    return {row["submission"]: row for row in csv.DictReader(io.StringIO(result.stdout))}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    files = {name: entry[0] for name, entry in (GRADABLE | UNGRADABLE).items()}
    directory = write_files(tmp_path_factory.mktemp("course") / "in", files)
    result = run_grade(directory, "--timeout", 1, "--memory", "300MB")
    return parse_marks(result), result.stderr, directory.with_name("in-feedback")


@pytest.mark.slow
@pytest.mark.parametrize("name", GRADABLE)
def test_mistake_loses_its_concept_and_format_is_not_penalized(course, name):
    _, mark, lost = GRADABLE[name]
    row = course[0][f"'{name}" if name.startswith("=") else name]
    assert int(row["mark"]) == mark
    assert lost is None or [c.name for c in RUBRIC if row[c.name] == "0"] == lost.split()


@pytest.mark.parametrize("name", UNGRADABLE)
def test_ungradable_file_is_listed_with_reason(course, name):
    rows, summary, feedback_directory = course
    assert rows[name]["mark"] == ""
    assert UNGRADABLE[name][1] in rows[name]["not_marked"]
    assert name in summary
    assert "_submission" not in (feedback_directory / f"{name}.txt").read_text("utf-8")


def test_feedback_names_bug_and_gives_counterexample(course):
    assert course[0]["'=1+1 Zoë/book.ipynb"]["bugs"] == "never-expands"
    feedback = (course[2] / "=1+1 Zoë/book.ipynb.txt").read_text("utf-8")
    assert MISTAKES["never-expands"].look_for in feedback
    ((points, eps, min_pts, actual, expected),) = s.parse_examples(feedback)
    assert len(points) <= 4
    assert check(points, expected, eps, min_pts, noise_label=0).ok
    assert not check(points, actual, eps, min_pts, noise_label=0).ok


@pytest.mark.slow
def test_assignment_options_apply_and_no_file_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = s.apply_edits(
        s.EXCLUDES_SELF,
        ("zip(p, q)", "zip(p[:2], q[:2])"),
        ("def dbscan(", "def dbscan(): ...\ndef mine("),
        text=s.insert_first_statement("open('marks.csv', 'w').close(); print('hello')"),
    )
    write_files(
        tmp_path, {"in/a.py": text + DEMO, "marks.csv": "mine", "in-feedback/a.py.txt": "mine"}
    )
    for option in (["-o", "marks.csv"], ["--feedback", "in-feedback"], ["-o", "in/new.csv"]):
        assert run_grade("in", *option).exit_code == 2
    assignment = ["--dialects", "excludes-self", "--dimensions", 2, "--name", "mine"]
    assert run_grade("in", "-o", "new.csv", *assignment).exit_code == 0
    assert Path("marks.csv").read_text() == Path("in-feedback/a.py.txt").read_text() == "mine"
    assert Path("in-feedback-2/a.py.txt").exists()
    _, row = Path("new.csv").read_text().splitlines()
    assert row.startswith("a.py,100,")
    assert [path.name for path in Path("in").iterdir()] == ["a.py"]


def test_manual_matches_rubric():
    manual = (Path(__file__).parents[2] / "docs/grading.md").read_text("utf-8")
    assert sum(concept.marks for concept in RUBRIC) == 100
    # No submission is given weights.
    assert sorted(m for c in RUBRIC for m in c.mistakes) == sorted(
        {*MISTAKES} - {"ignores-weights"}
    )
    for c in RUBRIC:
        bugs = ", ".join(f"`{name}`" for name in c.mistakes)
        assert f"| `{c.name}` | {c.marks} | {c.description} | {bugs}" in manual
