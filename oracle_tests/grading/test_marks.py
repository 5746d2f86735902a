"""Grade single and combined mistakes in-process, against the rubric in the manual."""

import re

import numpy as np
import pytest

from dbscan_spec import check
from dbscan_spec.cli.grade import format_feedback
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.runners import create_runner
from dbscan_spec.grading.grader import Grader
from dbscan_spec.grading.rubric import RUBRIC
from oracle_tests.grading import students as s

STRICT = ("<= eps", "< eps")
TWO_AXES = ("zip(p, q)", "zip(p[:2], q[:2])")
NO_LONE_CORES = ("    cluster = FIRST", "    cluster, min_pts = FIRST, max(min_pts, 2)")
EXPANDS_ABOVE = (">= min_pts", "> min_pts")
DROPS_SMALL = ("return labels", "return [x if labels.count(x) >= min_pts else -1 for x in labels]")
_IF_LABELLED = '            if labels[j] != "?":\n'
MERGES = (
    _IF_LABELLED,
    f"{_IF_LABELLED}                labels = [cluster if x == labels[j] else x for x in labels]\n",
)


def compile_dbscan(text):
    exec(text, namespace := {})
    return namespace["dbscan"]


def grade_source(text):
    capabilities = Capabilities(dimensions=(2, 3), max_points=40)
    grader = Grader([create_runner(compile_dbscan(text), capabilities)], capabilities, 60)
    return grader.grade_concepts([concept for concept in RUBRIC if concept.questions])


def test_all_noise_labels_earn_zero():
    assert grade_source(s.insert_first_statement("return [-1] * len(points)")).mark == 0


@pytest.mark.slow
def test_constant_cluster_id_is_diagnosed_and_feedback_uses_indices():
    grade = grade_source(s.apply_edits(s.ONE_LABEL))
    assert grade.mark == 90
    assert "The bug is one-cluster-id" in format_feedback("a.py", grade)
    assert re.search(r"point \d and point \d are both", format_feedback("a.py", grade))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edits", "lost"),
    [
        ([STRICT, TWO_AXES, NO_LONE_CORES, MERGES], "ties dimensions core stopping"),
        ([STRICT, TWO_AXES, EXPANDS_ABOVE, DROPS_SMALL], "ties dimensions growth borders"),
    ],
)
def test_combined_mistakes_each_lose_their_concept(edits, lost):
    assert [
        concept.name for concept in grade_source(s.apply_edits(*edits)).lost_concepts
    ] == lost.split()


@pytest.mark.slow
def test_each_mistake_gets_small_counterexample_specific_to_it():
    mistakes = {
        "squared-eps": s.SQUARED,
        "excludes-self": s.EXCLUDES_SELF,
        "keeps-early-noise": s.EARLY_NOISE,
        "one-cluster-id": s.ONE_LABEL,
    }
    grade = grade_source(s.apply_edits(*mistakes.values()))
    assert [concept.name for concept in grade.lost_concepts] == [
        "distance",
        "core",
        "borders",
        "separation",
    ]
    assert grade.mark == 55
    for name, part in zip(mistakes, format_feedback("a.py", grade).split("Lost:")[1:], strict=True):
        ((points, eps, min_pts, _, _),) = s.parse_examples(part)
        assert len(points) <= 6
        assert name in part
        for other, edit in mistakes.items():
            labels = compile_dbscan(s.apply_edits(edit))(np.array(points, float), eps, min_pts)
            assert check(points, labels, eps, min_pts).ok == (other != name)
