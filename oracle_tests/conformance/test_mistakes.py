"""Diagnosis of named mistakes, on mutants of a DBSCAN that shares no code with the simulator."""

import json

import numpy as np
import pytest

from dbscan_spec import conform
from dbscan_spec._utils.spec_data import SPEC_DIR
from dbscan_spec.conformance.mistakes import MISTAKE_VARIANTS, MISTAKES, SimulatedDbscan
from dbscan_spec.conformance.suite import default_cases
from oracle_tests.conformance.subjects import FOUR, run_correct
from oracle_tests.conformance.test_reports import validate

CASES = [case for case in default_cases() if case.group == "definitions" and len(case.points) < 13]
CORRECT_SOURCE = """
def dbscan(points, eps, min_pts):
    apart = np.sqrt(((points[:, None] - points) ** 2).sum(axis=2))
    near = [list(np.flatnonzero(row <= eps)) for row in apart]
    labels, cluster = [None] * len(points), -1
    for p in range(len(points)):
        if labels[p] is not None:
            continue
        if len(near[p]) < min_pts:
            labels[p] = -1
            continue
        labels[p] = cluster = cluster + 1
        queue = list(near[p])
        for q in queue:
            if labels[q] == -1:
                labels[q] = cluster
            if labels[q] is None:
                labels[q] = cluster
                if len(near[q]) >= min_pts:
                    queue += near[q]
    return labels
"""
EDITS = {
    "never-expands": ("for q in queue", "for q in list(queue)"),
    "grows-through-borders": ("len(near[q]) >= min_pts", "True"),
    "expands-above-min-pts": (">= min_pts", "> min_pts"),
    "keeps-early-noise": ("labels[q] == -1", "False"),
    "one-cluster-id": ("cluster + 1", "0"),
    "squares-only-eps": ("row <= eps", "row <= eps**2"),
    "counts-self-twice": ("    apart =", "    min_pts -= 1\n    apart ="),
    "no-lone-cores": ("    apart =", "    min_pts = max(min_pts, 2)\n    apart ="),
    "skips-duplicates": (
        "(row <= eps)) for row in apart",
        "((0 < row) & (row <= eps))) + [p] for p, row in enumerate(apart)",
    ),
}


def build_mutant(*edits):
    source, names = CORRECT_SOURCE, {"np": np}
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    exec(source, names)
    return names["dbscan"]


def diagnose_mistakes(implementation, cases=CASES, **options):
    report = conform(implementation, cases=cases, shrink=False, **options)
    assert not report.ok
    return sorted(mistake.name for mistake in report.mistakes)


@pytest.mark.slow
@pytest.mark.parametrize("name", EDITS)
def test_a_common_mistake_is_named(name):
    assert diagnose_mistakes(build_mutant(EDITS[name])) == [name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "names"),
    [
        (EDITS["keeps-early-noise"], ["keeps-early-noise"]),
        (("return labels", "return labels[:7] + [-1] * len(labels[7:])"), []),
    ],
)
def test_coordinate_mistakes_are_not_simulated_on_a_distance_matrix(edit, names):
    dbscan = build_mutant(
        ("np.sqrt(((points[:, None] - points) ** 2).sum(axis=2))", "points"), edit
    )
    cases = [case for case in default_cases("precomputed") if len(case.points) < 13]

    def run_precomputed(points, eps, min_pts, metric):
        return dbscan(points, eps, min_pts)

    assert diagnose_mistakes(run_precomputed, cases, metric="precomputed") == names


@pytest.mark.slow
def test_two_mistakes_are_both_named_with_separate_examples():
    pair = ["no-lone-cores", "skips-duplicates"]
    report = conform(build_mutant(*map(EDITS.get, pair)), cases=CASES)
    assert sorted(failure.mistake.name for failure in report.failures) == pair
    for failure in report.failures:
        for name in pair:
            alone = conform(build_mutant(EDITS[name]), cases=failure.counterexample, shrink=False)
            assert alone.ok == (name != failure.mistake.name)


@pytest.mark.slow
def test_a_mistake_is_named_under_a_declared_dialect():
    implementation = build_mutant(EDITS["keeps-early-noise"], ("row <= eps", "row < eps"))
    assert diagnose_mistakes(implementation, dialects="strict-eps") == ["keeps-early-noise"]


@pytest.mark.slow
def test_a_mistake_is_named_with_an_undeclared_noise_label():
    mutant = build_mutant(EDITS["no-lone-cores"])
    report = conform(lambda *args: np.add(mutant(*args), 1), cases=CASES, shrink=False)
    titles = ["explained by --noise-label 0", "no-lone-cores"]
    assert sorted(failure.title for failure in report.failures) == titles


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [
        ("queue += near[q]", "queue += near[q] * (q in near[p])"),  # Expands once, and no more.
        ("labels[q] == -1", "labels[q] == -1 and q > 0"),  # Point 0 stays noise.
        ("row <= eps", "row <= 1.3 * eps"),
    ],
)
def test_a_bug_that_only_resembles_a_mistake_is_not_named(edit):
    assert diagnose_mistakes(build_mutant(edit)) == []


def cluster_by_component_size(points, eps, min_pts):
    labels = run_correct(points, eps, 1)
    return np.where(np.bincount(labels)[labels] >= min_pts, labels, -1)


@pytest.mark.slow
def test_mistakes_that_only_add_up_to_the_bug_are_not_named(monkeypatch):
    assert diagnose_mistakes(cluster_by_component_size) == ["size-for-density"]
    monkeypatch.delitem(MISTAKE_VARIANTS, "size-for-density")
    assert diagnose_mistakes(cluster_by_component_size) == []


@pytest.mark.slow
def test_the_example_of_an_error_requires_no_other_mistake():
    no_cluster = ("    return labels", "    1 / (cluster + 1)\n    return labels")
    report = conform(
        build_mutant(no_cluster, ("< min_pts", "<= min_pts"), (">=", ">")), cases=CASES
    )
    (error,) = (failure for failure in report.failures if failure.fault == "error")
    assert not conform(build_mutant(no_cluster), cases=error.counterexample, shrink=False).ok


def test_no_mistake_is_named_from_a_small_sample():
    assert diagnose_mistakes(build_mutant(EDITS["keeps-early-noise"]), FOUR) == []


@pytest.mark.slow
def test_the_named_bug_is_in_the_text_and_in_the_data():
    report = conform(build_mutant(EDITS["keeps-early-noise"]), cases=CASES)
    (failure,) = report.failures
    assert len(failure.counterexample.points) == 3  # A border, its core, and one more neighbour.
    validate(data := json.loads(json.dumps(report.to_json())), "report")
    (mistake,) = data["mistakes"]
    assert mistake["rule"] == "border-attached"
    assert data["failures"][0]["mistake"] == mistake["name"] == "keeps-early-noise"
    assert mistake["look_for"] in str(report)


def test_every_mistake_cites_a_rule():
    rules = {rule["id"] for rule in json.loads((SPEC_DIR / "rules.json").read_bytes())["rules"]}
    assert {mistake.rule for mistake in MISTAKES.values()} <= rules


@pytest.mark.slow
def test_the_simulation_is_correct_by_default_and_every_variant_changes_it():
    cases = [case for case in default_cases(weighted=True) if 0 < len(case.points) < 30]

    def is_different(dbscan, case):
        args = case.points, case.eps, case.min_pts, case.metric, case.weights
        return not np.array_equal(dbscan(*args), SimulatedDbscan()(*args))

    assert conform(SimulatedDbscan(), cases=CASES).ok
    assert conform(run_correct, cases=CASES).mistakes == []
    for name, variants in MISTAKE_VARIANTS.items():
        assert all(
            any(is_different(SimulatedDbscan(**variant), c) for c in cases) for variant in variants
        ), name
