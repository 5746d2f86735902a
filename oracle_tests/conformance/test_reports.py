"""The command line, its files, and the pytest helpers."""

import json
import pickle
import signal
import sys
from xml.etree import ElementTree

import jsonschema
import pytest
from click.testing import CliRunner

from dbscan_spec import conform
from dbscan_spec._utils.spec_data import SPEC_DIR, get_spec_version
from dbscan_spec.cli import main
from dbscan_spec.cli.export import iter_exported_files
from dbscan_spec.conformance.case import serialize_case
from dbscan_spec.conformance.junit import junit_xml
from dbscan_spec.conformance.runners.protocols import format_json_request
from dbscan_spec.floats import Precision
from dbscan_spec.testing import assert_valid, conformance_test
from oracle_tests.conformance.subjects import (
    APART,
    CHAIN,
    FOUR,
    PAIR,
    TIE,
    label_all_noise,
    make_case,
    run_correct,
    run_strict_eps,
)

pytest_plugins = ["pytester"]

PYTHON = [sys.executable, "-I", "-S", "-c"]
# A program that labels every point as noise, which is correct for the example only at ε = 0.4.
ALL_NOISE = ["--protocol", "text", "--", *PYTHON, "for _ in list(open(0))[1:]: print(-1)"]


def validate(data, name):
    schema = json.loads((SPEC_DIR / "schemas" / f"{name}.schema.json").read_bytes())
    jsonschema.validate(data, schema)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_the_json_report_follows_its_schema():
    data = json.loads(json.dumps(conform(run_strict_eps, cases=FOUR).to_json()))
    validate(data, "report")
    validate(data["failures"][0]["counterexample"], "case")
    validate(json.loads(format_json_request(TIE)), "request")
    validate({"labels": [0, None], "core": [True, False]}, "reply")
    assert (data["ok"], data["diagnosis"]) == (False, ["strict-eps"])


@pytest.mark.parametrize(
    ("implementation", "protocol"),
    [
        (lambda *arguments: run_strict_eps(*arguments), "json"),
        (ALL_NOISE[3:], "text"),
        ([*PYTHON, "raise SystemExit(1)"], "json"),
    ],
    ids=["function", "wrong program", "failing program"],
)
def test_a_report_is_plain_data(implementation, protocol):
    known = {CHAIN.id: "known"}
    report = conform(implementation, cases=FOUR, protocol=protocol, known_failures=known)
    assert report.failures
    pickled = pickle.dumps(report)
    assert b"dbscan_spec.engine" not in pickled
    assert b"dbscan_spec.conformance.runners" not in pickled
    copy = pickle.loads(pickled)
    for view in (str, junit_xml, lambda r: r.to_json(), lambda r: r.known_failures_text()):
        assert view(copy) == view(report)


@pytest.mark.parametrize("option", ["fuzz", "fail_fast", "no_such_option"])
def test_conformance_test_rejects_an_option_that_it_would_ignore(option):
    with pytest.raises(TypeError, match=option):
        conformance_test(run_correct, cases=PAIR, **{option: 1})


def test_junit_has_a_test_for_each_case():
    known = {CHAIN.id: "a < b"}
    report = conform(
        label_all_noise, cases=[APART, CHAIN, PAIR, TIE], known_failures=known, fail_fast=True
    )
    suite = ElementTree.fromstring(junit_xml(report))[0]
    assert [suite.get(total) for total in ("tests", "failures", "skipped")] == ["4", "1", "2"]
    assert suite.find("properties/property").get("value") == get_spec_version()
    assert suite.find("testcase[failure]").get("name") == PAIR.id


def test_control_characters_are_escaped():
    script = r"import os; os.write(2, b'\033[2J\000\r::error::<![CDATA[\377\n'); os._exit(1)"
    report = conform([*PYTHON, script], cases=PAIR, shrink=False)
    xml = ElementTree.fromstring(junit_xml(report))
    for text in (str(report), xml.find(".//system-err").text, xml.find(".//failure").text):
        assert r"| \x1b[2J\x00\r::error::<![CDATA[" in text
        assert text.replace("\n", "").isprintable()


def test_a_known_failure_does_not_hide_another_with_the_same_cause():
    report = conform(label_all_noise, cases=[PAIR, TIE], known_failures={PAIR.id: "known"})
    assert [failure.case_ids for failure in report.failures] == [[TIE.id]]


def test_a_different_failure_of_a_listed_case_is_new(tmp_path):
    path = tmp_path / "known.json"
    path.write_text(conform(label_all_noise, cases=PAIR).known_failures_text())
    validate(json.loads(path.read_text()), "known-failures")
    assert conform(label_all_noise, cases=PAIR, known_failures=path).ok
    assert not conform(lambda *_: 1 / 0, cases=PAIR, known_failures=path).ok


def test_stale_entries_are_flagged_only_for_selected_cases():
    known = {PAIR.id: "fixed since", TIE.id: "not in this run"}
    report = conform(run_correct, cases=PAIR, known_failures=known)
    assert f"Stale known failure, to be removed: {PAIR.id}" in str(report)
    assert [
        entry["id"] for entry in json.loads(report.known_failures_text())["known_failures"]
    ] == [TIE.id]
    assert set(conform(run_correct, max_points=1, known_failures=known).stale) == set(known)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("{}", "must have the form"),
        ("[", "is not JSON"),
        ('[{"id": "a/b"}]', "needs an id and a reason"),
        ('[{"id": "a/b", "reason": "r", "fault": "slow"}]', "fault must be one of"),
        ('[{"id": "a/b", "reason": "r"}, {"id": "a/b", "reason": "r"}]', "repeats the id"),
    ],
)
def test_an_invalid_known_failures_file_is_rejected(tmp_path, entries, message):
    path = tmp_path / "known.json"
    path.write_text(f'{{"format": 1, "known_failures": {entries}}}')
    with pytest.raises(ValueError, match=message):
        conform(run_correct, cases=PAIR, known_failures=path)


def test_writing_known_failures_again_keeps_the_reasons(cli, tmp_path):
    run, path = ["conform", "--groups", "examples"], tmp_path / "known.json"
    assert cli(*run, "--write-known-failures", "known.json", *ALL_NOISE).exit_code == 1
    path.write_text(edited := path.read_text().replace("breaks", "ticket 7: breaks"))
    assert cli(*run, "--known-failures", "known.json", *ALL_NOISE).exit_code == 0
    cli(*run, "--write-known-failures", "known.json", *ALL_NOISE)
    assert path.read_text() == edited


def test_a_saved_case_replays(cli):
    first = cli("conform", "--groups", "examples", "--save", "saved", "--json", *ALL_NOISE)
    again = cli("conform", "--case", "saved", "--json", "--no-shrink", *ALL_NOISE)
    examples = [json.loads(run.stdout)["failures"][0]["counterexample"] for run in (first, again)]
    assert (again.exit_code, examples[1]) == (1, examples[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no-such-thing"], "is not an adapter"),
        (["./no-such-program"], "cannot start ./no-such-program"),
        (["--", *PYTHON, "import os; os.write(2, b'not found'); os._exit(127)"], "not found"),
        (["mine.py"], "name the function"),
        (["no_such_module:f"], "No module named 'no_such_module'"),
        (["mine.py:f"], "SyntaxError"),
        (["math:pi"], "pi is not a function"),
        (["mine.py:f", "--junit", "mine.py"], "is an input"),
        (["mine.py:f", "--write-known-failures", "notes.txt"], "is not JSON"),
        (["absent.py:f"], "there is no file absent.py"),
        (["python mine.py"], "without quotes"),
        (["true", "--junit", "a", "--write-known-failures", "./a"], "name the same file"),
        (["sklearn", "extra"], "takes no arguments"),
    ],
)
def test_an_invalid_target_or_output_path_exits_2(cli, tmp_path, arguments, message):
    (tmp_path / "mine.py").write_text("def f(:")
    (tmp_path / "notes.txt").write_text("keep me")
    run = cli("conform", "--groups", "examples", *arguments)
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr


def test_a_run_that_judges_nothing_exits_2_with_a_junit_error(cli, tmp_path):
    run = cli(
        "conform", "--groups", "examples", "--max-points", "1", "--junit", "j.xml", sys.executable
    )
    assert run.exit_code == 2
    assert ElementTree.parse(tmp_path / "j.xml").find("testsuite").get("errors") == "1"


def test_the_list_names_adapters_with_their_install_commands(cli):
    listing = cli("conform", "--list").stdout
    assert "sklearn-kd-tree" in listing
    assert "pip install scikit-learn" in listing


def test_export_allows_a_shared_border_either_cluster():
    # Only -1 and 1 have four neighbours; 0 is next to both.
    shared = make_case("shared", [-2, -1.5, -1, 0, 1, 1.5, 2, 9], min_pts=4)
    borderline = make_case("doubtful", [0.2, 0.3], eps=0.1)
    files = dict(iter_exported_files([shared, borderline], Precision.FLOAT64))
    assert files["text/definitions/shared.out"].splitlines() == [
        *("1 1 0", "1 1 0", "2 1 0", "1 2 0 1", "2 1 1", "1 1 1", "1 1 1", "0 1 -1")
    ]
    validate(answers := json.loads(files["answers/definitions/doubtful.json"]), "answers")
    assert not answers["settled"]
    assert "text/definitions/doubtful.out" not in files


def test_exported_cases_replay_and_nothing_is_overwritten(cli):
    assert cli("export", "out", "--groups", "examples").exit_code == 0
    assert "1 passed, 2 failed" in cli("conform", "--case", "out/cases", *ALL_NOISE).stdout
    assert cli("export", "out", "--groups", "examples").exit_code == 2


def test_conformance_test_has_one_item_per_case(pytester):
    pytester.makepyfile(
        """
        from dbscan_spec.testing import conformance_test
        from oracle_tests.conformance.subjects import *

        cases = [APART, PAIR, TIE, CHAIN, make_case("stale", [0])]
        known = {PAIR.id: "expected", "definitions/stale": "fixed since"}
        test_mine = conformance_test(
            label_all_noise, cases=cases, known_failures=known, max_points=3
        )
        """
    )
    run = pytester.runpytest_inprocess("--assert=plain", "-p", "no:hypothesispytest")
    run.assert_outcomes(passed=1, xfailed=1, failed=2, skipped=1)
    run.stdout.fnmatch_lines(["*test_mine?definitions/tie?*", "*core-clustered: point 0*"])


def test_conformance_test_fails_if_every_item_is_skipped(pytester):
    pytester.makepyfile(
        """
        from dbscan_spec import Unsupported
        from dbscan_spec.testing import conformance_test

        def refuses(*_):
            raise Unsupported("not today")

        test_mine = conformance_test(refuses, groups="examples")
        """
    )
    run = pytester.runpytest_inprocess("--assert=plain", "-p", "no:hypothesispytest")
    run.assert_outcomes(skipped=2, failed=1)


def test_the_file_name_of_a_saved_case_is_sanitised(cli, tmp_path):
    data = serialize_case(PAIR) | {"id": "../\0" + "x" * 400}
    (tmp_path / "odd.json").write_text(json.dumps(data))
    assert cli("conform", "--case", "odd.json", "--no-shrink", "--save", "s", *ALL_NOISE).stdout
    assert len(list(tmp_path.glob("s/xxx*.json"))) == 1


def test_assert_valid_raises_with_the_witness():
    assert_valid([[0], [1]], ["a", "a"], eps=1, min_pts=2)
    with pytest.raises(AssertionError, match="core-clustered: point 0 is labelled noise"):
        assert_valid([[0], [1]], [0, 0], eps=1, min_pts=2, noise_label=0)
