"""Triage: grouping the failed cases by bug, and finding a small counterexample for each group.

- ``diagnosis`` finds the dialects and named mistakes that explain the answers.
- ``failure_features`` extracts the features that distinguish one bug from another.
- ``grouping`` assigns failures to groups, and ``shrinker`` simplifies their examples.
- ``failure_groups`` converts a group to an entry of the report.
- ``reruns`` limits the calls to the implementation, and detects intermittent failures.

Triage calls the implementation only through the ``Executor`` protocol, and returns plain data.
"""

from collections.abc import Callable, Sequence

from dbscan_spec.conformance.failure import Diagnosis, Failure
from dbscan_spec.conformance.outcomes import Outcome
from dbscan_spec.conformance.triage.diagnosis import Diagnoser, diagnose_outcomes, measure_radii
from dbscan_spec.conformance.triage.failure_groups import FailureGroup, create_failure
from dbscan_spec.conformance.triage.grouping import FailureGrouper
from dbscan_spec.conformance.triage.reruns import Executor

__all__ = ["Executor", "create_unshrunk_failure", "triage_run", "triage_single_failure"]


def triage_run(
    outcomes: Sequence[Outcome],
    executor: Executor,
    shrink_seconds: float,
    progress: Callable[[str], None],
    *,
    is_aborted: bool,
) -> tuple[list[Failure], Diagnosis | None]:
    """Return the failure groups and the diagnosis of a run, shrinking for ``shrink_seconds``.

    If the run ``is_aborted``, further calls to the implementation are kept to a minimum.
    """
    progress("Looking for a dialect")
    radii = [] if is_aborted else measure_radii(outcomes, executor)
    run_diagnosis = diagnose_outcomes(outcomes, executor.capabilities, radii)
    diagnoser = Diagnoser(outcomes, executor.capabilities, run_diagnosis)
    failures = FailureGrouper(
        executor, outcomes, diagnoser, shrink_seconds, progress, is_aborted
    ).group_failures()
    if run_diagnosis is None:
        return failures, None
    explained = tuple(outcome.without_verdict for outcome in run_diagnosis.explained)
    unexplained = tuple(outcome.without_verdict for outcome in run_diagnosis.unexplained)
    return failures, Diagnosis(run_diagnosis.explanation, explained, unexplained)


def triage_single_failure(
    failed: Outcome,
    passes: Sequence[Outcome],
    executor: Executor,
    shrink_seconds: float,
    *,
    is_aborted: bool,
) -> Failure:
    """Return the report entry for ``failed``. The earlier ``passes`` can reveal a state leak."""
    outcomes = [*passes, failed]
    diagnoser = Diagnoser(outcomes, executor.capabilities)
    grouper = FailureGrouper(
        executor, outcomes, diagnoser, shrink_seconds, lambda _: None, is_aborted
    )
    return grouper.group_failures()[0]


def create_unshrunk_failure(failed: Outcome, executor: Executor) -> Failure:
    """Return the report entry for ``failed``, without calling the implementation."""
    return create_failure(
        FailureGroup(failed, failed, unfinished_reason="only the first few failures are shrunk"),
        executor,
    )
