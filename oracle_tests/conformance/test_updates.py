"""Insertions and deletions."""

from hashlib import sha256

import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.case import deserialize_case, serialize_case
from dbscan_spec.conformance.runners.protocols import format_json_request
from oracle_tests.conformance.stateful import (
    find_failing_families,
    inject_fault,
    list_operation_cases,
    run_dbscan,
)
from oracle_tests.conformance.subjects import make_case

# The point at 1 joins the pairs on either side of it, and is deleted.
BRIDGE = serialize_case(make_case("bridge", [1, 0, 0.25, 1.75, 2], eps=0.875))
STEPS = [["insert", [4, 0, 1]], ["insert", [2, 3]], ["delete", [0]]]


@pytest.mark.rule("updates")
@pytest.mark.parametrize(
    ("reply", "rules"),
    [
        ([7, 7, 3, 3], []),
        ({"clusters": [[0, 1], [2, 3]], "noise": []}, []),
        ([0, 0, 0, 0], ["cluster-connected"]),
        ([-1, 0, 0, 1, 1], ["one-label-each"]),
    ],
)
def test_the_rows_that_remain_are_judged(reply, rules):
    seen = []
    input_case = deserialize_case(BRIDGE | {"steps": STEPS})
    report = conform(lambda *_, steps: seen.append(steps) or reply, cases=input_case, shrink=False)
    assert seen[0] == [("insert", [4, 0, 1]), ("insert", [2, 3]), ("delete", [0])]
    assert (report.ok, report.outcomes[0].rules) == (not rules, rules)


def test_a_witness_names_the_rows_of_the_input():
    input_case = deserialize_case(BRIDGE | {"steps": STEPS})
    assert "point 3 and point 2" in str(
        conform(lambda *_, **__: [0] * 4, cases=input_case, shrink=False)
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine", "precomputed"])
def test_correct_updates_pass(metric):
    assert not find_failing_families(run_dbscan, "updates", metric=metric)


@pytest.mark.parametrize(
    ("fault", "family"),
    [
        ("never-splits", "deletion-splits"),
        ("never-merges", "insertion-merges"),
        ("never-demotes", "deletion-demotes"),
        ("never-demotes", "demotion-splits"),
        ("deletes-every-duplicate", "deletion-of-a-duplicate"),
        ("duplicate-lingers", "deleted-duplicate-counts"),
    ],
)
def test_a_fault_is_caught_by_its_family(fault, family):
    assert family in find_failing_families(inject_fault(fault), "updates")


@pytest.mark.parametrize(
    "steps",
    [
        None,
        [],
        [["insert", [0, 1, 2, 3]]],
        [["delete", [0]], ["insert", [0, 1, 2, 3, 4]]],
        [["insert", [0, 1, 2, 3, 4, 5]]],
        [["insert", [0, 1, 2, 3, -1]]],
        [*STEPS, ["delete", [0]]],
        [*STEPS, ["insert", [0]]],
        [*STEPS, ["predict", [1]]],
        [*STEPS, ["delete", [1.0]]],
    ],
    ids=str,
)
def test_a_saved_case_with_invalid_steps_is_rejected(steps):
    with pytest.raises(ValueError, match="steps"):
        deserialize_case(BRIDGE | {"steps": steps})


# The digests pin the input of each case id. Update them after adding a case; never change a case.
@pytest.mark.parametrize(
    ("extra", "digest"), [("predict", "664593fb5b9eef4b"), ("updates", "7bbce8f15a91bb80")]
)
def test_case_inputs_are_stable_and_round_trip_through_json(extra, digest):
    saved = [deserialize_case(serialize_case(c)) for c in list_operation_cases(extra)]
    assert list(map(format_json_request, saved)) == list(
        map(format_json_request, list_operation_cases(extra))
    )
    text = "".join(sorted(c.id + format_json_request(c) for c in saved))
    assert sha256(text.encode()).hexdigest()[:16] == digest
