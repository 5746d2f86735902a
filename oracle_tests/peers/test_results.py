"""The results in docs/results are consistent with the current rules and findings."""

import json
import re
import runpy

import pytest

from dbscan_spec.conformance.adapters import ADAPTERS
from dbscan_spec.conformance.case import deserialize_case
from dbscan_spec.conformance.options import Capabilities, ConformOptions
from oracle_tests.tools.peers.effects import CRASH, find_effects
from oracle_tests.tools.peers.findings import FINDINGS, find_covering_finding
from oracle_tests.tools.peers.install import ROOT
from oracle_tests.tools.peers.reproduction import read_output
from oracle_tests.tools.peers.snippets import render_snippet

PAGE = runpy.run_path(ROOT / "docs" / "_ext" / "matrix_results.py")
each_package = pytest.mark.parametrize("package", PAGE["packages"](), ids=lambda p: p.name)


@each_package
def test_the_result_was_made_from_the_findings_as_they_are_written(package):
    for entry in package.result["entries"]:
        if entry["finding"]:
            assert entry["finding"] == find_covering_finding(entry["key"], package.written)
    for finding_id, finding in package.findings.items():
        assert any(
            find_covering_finding(e["key"], {finding_id: finding})
            for e in package.result["entries"]
        )


@each_package
def test_each_finding_has_a_class_a_description_and_a_link(package):
    for finding in package.written.values():
        assert finding.keys() - {"example"} == {
            "class",
            "short",
            "when",
            "documents",
            "covers",
        }
        assert finding["class"] in PAGE["CLASSES"]
        assert finding["when"].endswith(".")
        assert "](https://" in finding["documents"]


@each_package
def test_no_result_holds_a_path(package):
    assert not re.search(r"(?<![\w@-])/[a-z]+/[a-z]|[A-Z]:\\\\\w", json.dumps(package.result))


@each_package
def test_no_example_advises_a_dbscan_spec_option(package):
    assert not any(" --" in example["witness"] for example in package.result["examples"].values())


@each_package
def test_each_example_output_has_its_recorded_effect(package):
    claims = Capabilities().with_options(ConformOptions(**package.result["follows"]))
    for example in package.result["examples"].values():
        if example["case"] and example["effect"] != CRASH:
            case = deserialize_case(example["case"])
            reply = read_output(example["output"], len(case.get_labelled_rows()))
            assert example["effect"] in find_effects(case, reply, claims)
            assert example["snippet"] == render_snippet(package.name, case)[1]


def test_the_readme_has_the_table_of_these_results():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert PAGE["with_table"](readme) == readme


def test_every_adapter_has_a_result_with_nothing_left_to_explain():
    packages = PAGE["packages"](FINDINGS.parent)
    assert {package.name for package in packages} == set(ADAPTERS)
    for package in packages:
        assert not package.unexplained, package.name
        assert package.findings.keys() == package.written.keys()


def make_package(*entries, reproduced="abc", effect="x", kind="GPS"):
    """Each entry is a finding's id and the ordinary data sets that it is in."""
    classes = {"a": "wrong clusters", "b": "wrong extra output", "c": "documented convention"}
    result = {
        "name": "p",
        "version": "1",
        "runs": {"ordinary": {"kinds": {"blobs": 10, "GPS": 10}, "not_run": 0}},
        "entries": [
            {
                "key": f"ordinary: {effect}",
                "finding": owner,
                "cases": [f"data/{kind}/n{n}" for n in sizes],
            }
            for owner, sizes in entries
        ],
        "examples": {owner: {} for owner, _ in entries if owner and owner in reproduced},
    }
    written = {key: {"class": name, "short": f"cause {key}"} for key, name in classes.items()}
    return PAGE["Package"](result, written)


@pytest.mark.parametrize(
    ("package", "words"),
    [
        (make_package(), "✓ Same as DBSCAN in all 20."),
        (make_package(("a", [1, 2]), ("a", [2, 3])), "✗ Wrong clusters in 3 of 20 (GPS): cause a."),
        (
            make_package(("b", [1])),
            "△ Right clusters. Wrong extra output in 1 of 20 (GPS): cause b.",
        ),
        (
            make_package(("a", [1]), effect="extra"),
            "△ Right clusters. Wrong extra output in 1 of 20 (GPS): cause a.",
        ),
        (
            make_package(("a", [1]), effect="crash"),
            "✗ Crash or limit in 1 of 20 (GPS): cause a. No wrong clusters.",
        ),
        (
            make_package(("a", [1]), effect="crash", kind="predictions"),
            "△ No wrong clusters. Crash or limit in 1 of 20 (predictions): cause a.",
        ),
        (make_package(("c", [1])), "△ Documented convention in 1 of 20 (GPS): cause c."),
        (make_package((None, [1])), "? No verdict yet on 1 of 20."),
        (make_package(("a", [1]), reproduced=""), "? No verdict yet on 1 of 20."),
    ],
)
def test_summary_fails_only_reproduced_findings_and_passes_only_no_differences(package, words):
    mark, messages = PAGE["on_ordinary_data"](package)
    assert " ".join([mark, *messages]) == words


def test_a_finding_is_in_one_column_only():
    package = make_package(("a", [1]), ("c", []))
    assert PAGE["on_other_data"](package) == ["Documented convention: cause c."]


def test_the_readme_gives_the_cause_and_the_frequency_of_each_failure():
    wrong = make_package(("a", [1, 2]), ("c", [3]))
    rows = PAGE["short_rows"]([wrong, make_package(), make_package(), make_package((None, [1]))])
    assert rows == [
        ["p 1, p 1", "✓ Same as DBSCAN, apart from rounding at ε."],
        ["p 1", "✗ Wrong clusters in 2 of 20 (GPS): cause a."],
        ["p 1", "? No verdict yet on 1 of 20."],
    ]
