"""Each fault in partitioning, capacity limits or integer widths is detected by its family."""

import os

import pytest

from oracle_tests.implementations.catches import (
    find_first_failure,
    get_suite_cases,
    is_valid_output,
    run_implementation,
)
from oracle_tests.implementations.size_faults import (
    FAULTS,
    LARGE_FAULTS,
    get_large_cases,
    make_partitioned_dbscan,
    make_unlinked_batch_ends,
    make_unlinked_batches,
    make_wrapping_labels,
)
from oracle_tests.implementations.variation import Variation

whole_suite = pytest.mark.skipif(not os.environ.get("WHOLE_SUITE"), reason="takes minutes")


def filter_by_id_prefix(id_prefix, cases):
    return [case for case in cases if case.id.startswith(id_prefix)]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_family_detects_its_fault_and_passes_correct_code(name):
    id_prefix, fault = FAULTS[name]
    cases = filter_by_id_prefix(id_prefix, get_suite_cases(fault.metric, fault.weighted))
    assert find_first_failure(fault, cases)
    assert all(is_valid_output(run_implementation(Variation(), case), case) for case in cases)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_partition_boundary_fault_is_detected_at_any_position(axis):
    (case,) = filter_by_id_prefix(
        f"scale/threads/2d-n{5401 if axis else 10_400}", get_suite_cases()
    )
    assert all(
        find_first_failure(make_partitioned_dbscan(rows, axis), [case])
        for rows in range(2801, 5100, 383)
    )


def test_single_partition_passes():
    assert (
        find_first_failure(
            make_partitioned_dbscan(9999),
            filter_by_id_prefix("scale/threads/3d", get_suite_cases()),
        )
        is None
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=whole_suite if "giant-hub" in case_id else ())
        for name, (case_id, _) in LARGE_FAULTS.items()
    ],
)
def test_large_group_detects_fault(name):
    case_id, fault = LARGE_FAULTS[name]
    assert find_first_failure(fault, filter_by_id_prefix(case_id, get_large_cases()))


@whole_suite
@pytest.mark.parametrize("rows", [30_000, 123_457, 500_000, 1_000_000, 2**20])
def test_large_group_detects_boundary_faults_at_any_batch_size(rows):
    for fault, id_prefix in (
        (make_unlinked_batches(rows), "many-clusters"),
        (make_unlinked_batch_ends(rows), "one-chain"),
        (make_wrapping_labels(rows), "many-clusters"),
        (make_partitioned_dbscan(rows, rows % 3), "threads/2d"),
    ):
        cases = [
            case
            for case in filter_by_id_prefix(f"large/{id_prefix}", get_large_cases())
            if len(case.points) > rows
        ]
        assert find_first_failure(fault, cases), id_prefix


@whole_suite
def test_correct_code_passes_the_large_group():
    assert all(
        is_valid_output(run_implementation(Variation(), case), case) for case in get_large_cases()
    )
