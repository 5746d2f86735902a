"""Every faulty DBSCAN fails the cases that the manual lists for it."""

import json

import pytest

from oracle_tests.implementations.catches import CATCHES_PATH, find_first_failure, get_suite_cases
from oracle_tests.implementations.faulty import FAULTY

RECORDED = json.loads(CATCHES_PATH.read_bytes())
BY_NAME = {name: fault for faults in FAULTY.values() for name, fault in faults.items()}
# One of each kind that can be detected with few points and few axes.
SMALL_INPUT_FAULTS = [
    "self counted twice",
    "duplicates count once",
    "< when attaching borders",
    "ε against the square",
    "box for ball",
    "ε + 1e-9",
    "noise mark never undone",
    "merging through borders",
    "core with no border left is noise",
    "labels read two steps up the tree",
    "cell of side ε taken as dense",
    "truncation for floor",
    "cell numbers wrap in 16 bits",
    "neighbours cached by the first row",
]


def test_the_table_lists_every_fault():
    assert {kind: list(faults) for kind, faults in RECORDED.items()} == {
        kind: list(faults) for kind, faults in FAULTY.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in FAULTY for name in FAULTY[k]])
def test_each_recorded_case_detects_its_fault(kind, name):
    fault, detecting_cases = BY_NAME[name], RECORDED[kind][name]
    assert detecting_cases, "no case catches it"
    for group, case_id in detecting_cases.items():
        cases = [
            case for case in get_suite_cases(fault.metric, fault.weighted) if case.group == group
        ]
        index = [case.id for case in cases].index(case_id)
        # A state leak is detected only if the preceding cases run first.
        assert find_first_failure(fault, cases[0 if kind == "Manners" else index : index + 1])


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("name", SMALL_INPUT_FAULTS)
def test_fault_is_detected_within_size_and_dimension_limits(name, d):
    cases = [
        case for case in get_suite_cases() if case.points.shape[1] == d and len(case.points) <= 40
    ]
    assert find_first_failure(BY_NAME[name], cases)


@pytest.mark.parametrize("name", [*SMALL_INPUT_FAULTS[:10], "dot-product distances"])
def test_float32_suite_detects_fault(name):
    assert find_first_failure(BY_NAME[name], get_suite_cases(precision="float32"), "float32")
