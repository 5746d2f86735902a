"""The files in spec/ are well formed, and their claims are true."""

import json
from collections import Counter

import numpy as np
import pytest
from jsonschema import Draft202012Validator
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_iris

from dbscan_spec import check, cluster
from dbscan_spec._utils.spec_data import SPEC_DIR, load_specification
from dbscan_spec.clustering.rules import RULES
from dbscan_spec.conformance.case import GROUPS
from dbscan_spec.metrics import METRIC_NAMES
from dbscan_spec.verdict import DIALECTS
from oracle_tests.properties.graph_dbscan import enumerate_labellings, enumerate_valid_labellings
from oracle_tests.spec.published import CASES, FILES, build_arguments, every_case

SPEC = load_specification()


def load_validator(name):
    schema = json.loads((SPEC_DIR / f"schemas/{name}.schema.json").read_bytes())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


CASE_VALIDATOR = load_validator("case")


def test_rules_match_their_schema():
    load_validator("rules").validate(SPEC)
    ids = [rule["id"] for rule in SPEC["rules"]]
    assert len(set(ids)) == len(ids)
    assert not set(ids) & set(DIALECTS)
    assert set(RULES) <= set(ids)
    assert {rule["section"] for rule in SPEC["rules"]} == {s["id"] for s in SPEC["sections"]}


@every_case
def test_a_case_is_complete(case):
    CASE_VALIDATOR.validate(case)
    assert case["id"].startswith(f"{case['group']}/")
    assert all(case[key] for key in ("rules", "catches", "reasoning"))
    assert len(case["names"]) == len(case["points"])
    if "doubtful_pairs" in case["expected"]:
        assert case["catches"].startswith("Nothing in an implementation")


@pytest.mark.parametrize(
    "change",
    [{"eps": -1}, {"min_pts": 0}, {"min_pts": 2.5}, {"format": 2}, {"points": [1]}, {"epsilon": 1}],
    ids=str,
)
def test_schema_rejects_an_invalid_case(change):
    assert not CASE_VALIDATOR.is_valid(CASES["examples/eps-0.6"] | change)


def test_the_schema_lists_the_groups_and_metrics_of_the_code():
    assert tuple(CASE_VALIDATOR.schema["properties"]["group"]["enum"]) == (*GROUPS, "data")
    assert tuple(CASE_VALIDATOR.schema["properties"]["metric"]["enum"]) == METRIC_NAMES


def test_case_path_matches_its_id():
    assert [SPEC_DIR / f"cases/{id_}.json" for id_ in CASES] == FILES


def test_every_metric_has_cases():
    counts = Counter(
        "weights" if "weights" in case else case.get("metric", "euclidean")
        for case in CASES.values()
    )
    assert counts["euclidean"] >= 33
    assert min(counts[name] for name in (*METRIC_NAMES, "weights")) >= 3


def test_published_dialects_match_the_code():
    published = [(dialect["name"], dialect["meaning"]) for dialect in SPEC["dialects"]]
    assert published == [(dialect.name, dialect.meaning) for dialect in DIALECTS.values()]


@pytest.mark.parametrize("dialect", SPEC["dialects"], ids=lambda dialect: dialect["name"])
def test_dialect_cases_distinguish_it_from_the_standard(dialect):
    assert dialect["cases"]
    for case in map(CASES.get, dialect["cases"]):
        labels = case["expected"]["labels"]
        if dialect["name"] == "optional-borders":  # It allows the standard answer, and more.
            kinds = zip(labels, case["expected"]["kinds"], strict=True)
            labels = [label if kind == 2 else -1 for label, kind in kinds]
        statuses = {
            check(labels=labels, dialects=dialects, **build_arguments(case)).status
            for dialects in ((), dialect["name"])
        }
        assert statuses == {"exact", "violates"}


#: The labels that each mistake produces on its ruling's last case, and their status.
MISTAKEN_RESULTS = {
    "sparse-means-noise": ([-1, 0, -1, -1, -1], "violates"),
    "any-neighbour-makes-a-border": ([0, 0, 0, -1, -1], "violates"),
    "forgotten-neighbour": ([-1, -1, -1, -1, -1], "violates"),
    "self-miscounted": ([0, 0, -1], "violates"),
    "root-changes-nothing": ([-1, -1], "rounding"),
    "two-coordinates": ([0, 0, 0, 0], "violates"),
    "noise-is-zero": ([1, 1, 0, 2, 2], "violates"),
    "units-do-not-matter": ([0, 0, 1, 1], "violates"),
}


@pytest.mark.parametrize("mistake", SPEC["mistakes"], ids=lambda mistake: mistake["id"])
def test_ruling_case_distinguishes_the_interpretations(mistake):
    if mistake["id"] == "n-log-n":
        assert mistake["cases"] == []
        return
    case = CASES[mistake["cases"][-1]]
    if mistake["id"] == "neighbours-label":
        assert any(new["core"] != new["any"] for new in case["expected"]["predictions"])
    else:
        labels, status = MISTAKEN_RESULTS[mistake["id"]]
        assert check(labels=labels, **build_arguments(case)).status == status


def test_zero_is_accepted_as_the_declared_noise_label():
    arguments = build_arguments(CASES["definitions/two-clusters-and-noise"])
    assert check(labels=[1, 1, 0, 2, 2], noise_label=0, **arguments).status == "exact"


@pytest.mark.rule("formula", "doubtful", "doubtful-weight")
@pytest.mark.parametrize(
    "case_id",
    ["ties/tenths", "ties/squared-or-root", "ties/manhattan-tenths", "ties/weights-tenths"],
)
def test_all_noise_has_status_rounding_on_doubtful_cases(case_id):
    case = CASES[case_id]
    assert check(labels=[-1] * len(case["points"]), **build_arguments(case)).status == "rounding"


@pytest.mark.rule("numbers", "formula")
def test_the_iris_figures_of_the_ruling_on_roots():
    iris = load_iris().data
    sklearn_labels = DBSCAN(eps=0.3, min_samples=3).fit_predict(iris)
    assert np.count_nonzero(cluster(iris, 0.3, 3).labels == -1) == 55
    assert np.count_nonzero(sklearn_labels == -1) == 67
    assert check(iris, sklearn_labels, 0.3, 3).status == "rounding"


def test_the_readmes_recipe_accepts_exactly_the_valid_labellings():
    readme, recipe = (SPEC_DIR / "README.md").read_text(encoding="utf-8"), {}
    exec(readme.split("```python")[1].split("```")[0], recipe)
    for expected in (case["expected"] for case in CASES.values() if 0 < len(case["points"]) <= 7):
        points = range(len(expected["kinds"]))
        near = np.array([np.isin(points, row) for row in expected["neighbourhoods"]])
        accepted = {
            labelling
            for labelling in enumerate_labellings(len(near))
            if recipe["is_right"](labelling, expected)
        }
        assert accepted == enumerate_valid_labellings(near, np.equal(expected["kinds"], 2))
