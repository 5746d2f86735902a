"""An entry of a known-failures file covers one wrong behaviour."""

import json
import random
import runpy
import time

import numpy as np
import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.junit import junit_xml
from oracle_tests.conformance.subjects import (
    PAIR,
    TIE,
    compute_squared_distances,
    label_all_noise,
    make_case,
    run_correct,
    run_strict_eps,
    write_python_program,
)
from oracle_tests.conformance.test_reports import validate

pytest_plugins = ["pytester"]

TIES = {"groups": "ties", "max_points": 30, "shrink": False}
CLIQUE = make_case("clique", [0, 0.125, 0.25, 0.375])
FOUR_PAIRS = make_case("four-pairs", [0, 0.5, 10, 10.5, 20, 20.5, 30, 30.5])
# Points 2 and 4 are core, point 3 is a border point of both, and point 7 is noise.
SHARED_BORDER = make_case("shared", [-2, -1.5, -1, 0, 1, 1.5, 2, 9], min_pts=4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "known.json"


def write_entries(path, entries, file_format=2):
    path.write_text(json.dumps({"format": file_format, "known_failures": entries}))


def update_file(path, implementation, **options):
    """Do what --write-known-failures does, and return the entries."""
    options = {"shrink": False, "known_failures": path if path.exists() else None} | options
    path.write_text(conform(implementation, **options).known_failures_text())
    validate(data := json.loads(path.read_text()), "known-failures")
    return data["known_failures"]


def is_covered(path, implementation, **options):
    return conform(implementation, known_failures=path, **{"shrink": False} | options).ok


def label_singletons(points, *_):
    return range(len(points))


def run_without_expansion(points, eps, min_pts):
    adjacency, labels = compute_squared_distances(points) <= eps * eps, np.full(len(points), -1)
    for seed in np.flatnonzero(adjacency.sum(axis=1) >= min_pts):
        if labels[seed] == -1:
            labels[adjacency[seed] & (labels == -1)] = seed
    return labels


def test_another_wrong_answer_is_a_new_failure(path):
    selection = TIES | {"cases": "ties/line"}
    update_file(path, run_strict_eps, **selection)
    assert is_covered(path, run_strict_eps, **selection)
    assert conform(label_singletons, known_failures=path, **selection).exit_code == 1


def test_one_mistake_needs_one_entry_and_covers_fuzzed_cases(path):
    assert [entry["mistake"] for entry in update_file(path, run_strict_eps, **TIES)] == [
        "strict-eps"
    ]
    assert not is_covered(path, label_singletons, **TIES | {"cases": "ties/line/2d-n9"})
    options = TIES | {"cases": "ties/line/2d-n9", "fuzz": 1, "seed": 1}
    report = conform(run_strict_eps, known_failures=path, **options)
    assert (report.ok, report.stale) == (True, {})
    assert report.groups["fuzz"]["known"] > 0
    assert report.known_failures_text() == path.read_text()
    assert "known failure: Points exactly ε apart" in junit_xml(report)
    validate(data := json.loads(json.dumps(report.to_json())), "report")
    assert data["cases"][0]["known_as"] == ["strict-eps"]


def test_a_mistake_that_is_no_dialect_covers_only_its_own_answers(path):
    options = {"groups": "definitions", "max_points": 9}
    entries = update_file(path, run_without_expansion, **options)
    assert [entry["mistake"] for entry in entries] == ["never-expands"]
    chain = make_case("chain", range(400), eps=1.5)
    assert is_covered(path, run_without_expansion, cases=chain)
    assert not is_covered(path, label_singletons, cases=chain)
    assert conform(run_correct, cases=PAIR, known_failures=path).plan.max_fuzzed_points == 1500


def test_listed_mistakes_combine_and_a_fixed_one_is_stale(path):
    write_entries(path, [{"mistake": m, "reason": "r"} for m in ("strict-eps", "excludes-self")])
    report = conform(lambda x, eps, m: run_strict_eps(x, eps, m + 1), known_failures=path, **TIES)
    assert (report.ok, report.stale) == (True, {})
    assert list(conform(run_strict_eps, known_failures=path, **TIES).stale) == ["excludes-self"]
    assert update_file(path, run_strict_eps, **TIES) == [{"mistake": "strict-eps", "reason": "r"}]


def test_a_mistake_is_not_stale_on_cases_that_cannot_show_it(path):
    write_entries(path, [{"mistake": "strict-eps", "reason": "r"}])
    assert not conform(run_correct, cases=PAIR, known_failures=path).stale
    assert list(conform(run_correct, cases=TIE, known_failures=path).stale) == ["strict-eps"]


@pytest.mark.parametrize("labels", [[0, 0], [-1, -1]])
def test_rounding_does_not_make_a_mistake_stale(path, labels):
    write_entries(path, [{"mistake": "never-expands", "reason": "r"}])
    borderline = make_case("doubtful", [1000.2, 1000.3], eps=0.1)
    report = conform(lambda *_: labels, cases=borderline, known_failures=path, tolerance=0.01)
    assert (report.counts, report.stale) == ({"passed": 1}, {})


def test_a_mistake_does_not_cover_a_modified_input(path):
    def modify_input(points, *_):
        points += 1
        return [-1, -1]

    write_entries(path, [{"mistake": "strict-eps", "reason": "r"}])
    assert is_covered(path, label_all_noise, cases=TIE)
    assert not is_covered(path, modify_input, cases=TIE)


@pytest.mark.parametrize(
    ("given", "recorded", "later", "expected"),
    [
        (CLIQUE, [0, 0, 0, 1], [7, 7, 7, 3], True),
        (CLIQUE, [0, 0, 0, 1], [0, 1, 2, 3], False),
        (CLIQUE, [0, 0, 0], [0, 0], False),
        (FOUR_PAIRS, [0, 0, 0, 0, 1, 1, 1, 1], [5, 5, 5, 5, 2, 2, 2, 2], True),
        (FOUR_PAIRS, [0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1, 0, 0], False),
        (SHARED_BORDER, [0, 0, 0, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0, 0, 0], True),
        (SHARED_BORDER, [0, 0, 0, 0, 1, 1, 1, 1], [-1, 0, 0, 0, 1, 1, 1, 1], False),
    ],
)
def test_a_signature_ignores_only_valid_choices(path, given, recorded, later, expected):
    update_file(path, lambda *_: recorded, cases=given)
    assert is_covered(path, lambda *_: later, cases=given) is expected


def test_one_other_wrong_point_in_a_large_case_is_noticed(path):
    isolated = make_case("isolated", range(0, 50_000, 10))
    labels = [index if index % 2 else -1 for index in range(5000)]
    update_file(path, lambda *_: labels, cases=isolated)
    assert len(path.read_text()) < 250
    assert is_covered(path, lambda *_: labels, cases=isolated)
    labels[4000], labels[4001] = 4000, -1
    report = conform(lambda *_: labels, cases=isolated, known_failures=path, shrink=False)
    assert (report.exit_code, "now fails in another way" in str(report)) == (1, True)


def test_the_hash_in_a_signature_is_part_of_the_format(path):
    (entry,) = update_file(path, lambda *_: [9, 9, 9, 4], cases=CLIQUE)
    # Each core point is mapped to the first with its label, as a little-endian int64:
    # (head -c 24 /dev/zero; printf '\3'; head -c 7 /dev/zero) | sha256sum
    assert entry["signature"] == {"cluster-maximal": "0-3; partition 58948594ebfa032b"}


def test_a_second_wrong_prediction_is_a_new_failure(path):
    def predict(predictions):
        return lambda *_, new_points: {"labels": [0, 0], "predictions": predictions}

    given = make_case("new", [0, 0.5], new_points=np.array([[0.25], [0.75]]))
    update_file(path, predict([-1, 0]), cases=given)
    assert is_covered(path, predict([-1, 0]), cases=given)
    assert not is_covered(path, predict([-1, -1]), cases=given)


def test_an_error_is_recorded_without_its_addresses_and_paths(path):
    def fail_with(error):
        def raise_error(*_):
            raise error

        return raise_error

    update_file(path, fail_with(ValueError("<Tree at 0x7f3a> in /tmp/ab, 0.25 s")), cases=PAIR)
    assert is_covered(path, fail_with(ValueError("<Tree at 0x55c1> in /tmp/xy, 3 s")), cases=PAIR)
    assert not is_covered(path, fail_with(ValueError("empty tree")), cases=PAIR)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recorded", "later"),
    [
        ("1 / 0", "[][0]"),
        ("sys.exit(3)", "sys.exit(4)"),
        ("print('usage')", "print('{}')"),
    ],
)
def test_a_program_with_a_different_fault_is_a_new_failure(path, tmp_path, recorded, later):
    update_file(path, write_python_program(tmp_path, f"input(); {recorded}"), cases=PAIR)
    assert is_covered(path, write_python_program(tmp_path, f"\ninput(); {recorded}"), cases=PAIR)
    assert not is_covered(path, write_python_program(tmp_path, f"input(); {later}"), cases=PAIR)


def test_a_timeout_is_covered_under_another_limit(path):
    update_file(path, lambda *_: time.sleep(5), cases=PAIR, timeout=0.05)
    assert is_covered(path, lambda *_: time.sleep(5), cases=PAIR, timeout=0.1)
    assert not is_covered(path, label_all_noise, cases=PAIR)


@pytest.mark.slow
def test_an_intermittent_failure_covers_only_its_own_symptom(path):
    def fail_at_random(wrong, seed):
        generator = random.Random(seed)
        return lambda *given: (wrong if generator.random() < 0.5 else run_correct)(*given)

    lines = [make_case(f"line-{n}", [*range(n), 99], eps=1.5) for n in range(4, 14)]
    assert all(
        e["varies"] for e in update_file(path, fail_at_random(label_all_noise, 0), cases=lines)
    )
    assert is_covered(path, fail_at_random(label_all_noise, 1), cases=lines)
    assert not is_covered(path, fail_at_random(lambda x, *_: [0] * len(x), 1), cases=lines)


def test_an_upgraded_intermittent_entry_covers_no_repeating_failure(path):
    write_entries(path, [{"id": PAIR.id, "reason": "race", "varies": True}], file_format=1)
    assert is_covered(path, label_singletons, cases=PAIR)
    assert update_file(path, run_correct, cases=PAIR)[0]["reason"] == "race"
    assert not is_covered(path, label_singletons, cases=PAIR)


@pytest.mark.slow
@pytest.mark.parametrize(("reasons", "entry_count"), [(["ours", "ours"], 1), (["one", "two"], 3)])
def test_an_upgrade_names_the_mistake_and_keeps_reasons(path, reasons, entry_count):
    failed = [outcome for outcome in conform(run_strict_eps, **TIES).outcomes if outcome.fault]
    entries = [{"id": o.case.id, "reason": o.message, "fault": "violates"} for o in failed]
    entries[0]["reason"], entries[1]["reason"] = reasons
    write_entries(path, entries, file_format=1)
    upgraded = update_file(path, run_strict_eps, **TIES)
    assert (len(upgraded), upgraded[0]["mistake"]) == (entry_count, "strict-eps")
    assert {entry["reason"] for entry in upgraded} >= set(reasons)
    assert update_file(path, run_strict_eps, **TIES) == upgraded


def test_a_changed_failure_keeps_only_a_reason_that_the_user_wrote(path):
    entries = update_file(path, label_all_noise, cases=[PAIR, TIE])
    write_entries(path, [entries[0] | {"reason": "ticket 7"}, entries[1]])
    entries = update_file(path, label_singletons, cases=[PAIR, TIE])
    assert [entry["reason"] for entry in entries] == ["ticket 7", "breaks cluster-maximal"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"mistake": "strict", "reason": "r"}, "mistake must be one of .*strict-eps"),
        ({"mistake": "strict-eps", "id": "a/b", "reason": "r"}, "has the key 'id'"),
        ({"id": "a/b", "reason": "r", "signature": [1]}, "signature must be an object"),
    ],
)
def test_an_invalid_entry_is_rejected(path, entry, message):
    write_entries(path, [entry])
    with pytest.raises(ValueError, match=message):
        conform(run_correct, cases=PAIR, known_failures=path)


def test_pytest_applies_the_same_entries(pytester):
    update_file(pytester.path / "case.json", label_all_noise, cases=PAIR)
    write_entries(pytester.path / "named.json", [{"mistake": "strict-eps", "reason": "r"}])
    pytester.makepyfile(
        """
        from dbscan_spec.testing import conformance_test
        from oracle_tests.conformance.subjects import *

        test_same = conformance_test(label_all_noise, cases=PAIR, known_failures="case.json")
        test_other = conformance_test(lambda *_: [0, 1], cases=PAIR, known_failures="case.json")
        test_named = conformance_test(
            run_strict_eps, cases=[TIE, PAIR], known_failures="named.json"
        )
        test_fixed = conformance_test(run_correct, cases=[TIE, PAIR], known_failures="named.json")
        """
    )
    run = pytester.runpytest_inprocess("--assert=plain", "-p", "no:hypothesispytest")
    run.assert_outcomes(passed=2, xfailed=2, failed=2)
    run.stdout.fnmatch_lines(["*now fails in another way*", "*to be removed: strict-eps*"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("sys.exit(3)", {"exit-status": "3", "stderr": ""}),
        ("sys.exit('no tree')", {"exit-status": "1", "stderr": "no tree"}),
        (
            r"sys.exit('thread panicked at src/a.rs:3:5:\nno tree\nnote: see above')",
            {"exit-status": "1", "stderr": "thread panicked at # no tree"},
        ),
        ("pass", {"no-output": "", "stderr": ""}),
        ("print('took 3 s')", {"invalid-syntax": "took # s"}),
        ("print('{}')", {"missing-key": ""}),
        ("""print('{"error": "no tree"}')""", {"reported-error": "no tree"}),
        (
            """print('{"labels": [[0], [0]]}')""",
            {"labels": "2 nested", "core": "null", "predictions": "null"},
        ),
    ],
)
def test_a_signature_has_only_codes_and_the_programs_text(path, tmp_path, source, expected):
    (entry,) = update_file(path, write_python_program(tmp_path, f"input(); {source}"), cases=PAIR)
    assert entry["signature"] == expected


def test_a_listing_that_omits_another_point_is_a_new_failure(path):
    update_file(path, lambda *_: {"clusters": [[0, 1, 2]], "noise": []}, cases=CLIQUE)
    assert is_covered(path, lambda *_: {"clusters": [[2, 1, 0]], "noise": []}, cases=CLIQUE)
    assert not is_covered(path, lambda *_: {"clusters": [[0, 1]], "noise": []}, cases=CLIQUE)


@pytest.mark.slow
def test_a_file_written_for_a_child_process_applies_in_process(path, tmp_path):
    source = "def run(points, eps, min_pts):\n    print('error bound')\n    raise KeyError('k')\n"
    (tmp_path / "noisy.py").write_text(source)
    update_file(path, f"{tmp_path / 'noisy.py'}:run", cases=PAIR)
    assert is_covered(path, runpy.run_path(str(tmp_path / "noisy.py"))["run"], cases=PAIR)


def test_a_failure_at_random_points_is_covered_by_its_own_file(path):
    generator = random.Random(0)

    def drop_random_point(points, *_):
        labels = [0] * len(points)
        labels[generator.randrange(len(points))] = -1
        return labels

    chain = make_case("chain", range(200), eps=1.5)
    assert update_file(path, drop_random_point, cases=chain)[0]["varies"]
    assert is_covered(path, drop_random_point, cases=chain)
    assert not is_covered(path, label_all_noise, cases=chain)


def test_a_changed_error_replaces_the_default_reason(path):
    update_file(path, lambda *_: {"error": "no tree"}, cases=PAIR)
    (entry,) = update_file(path, lambda *_: {"error": "no grid"}, cases=PAIR)
    assert entry["reason"] == "reported-error no grid"
