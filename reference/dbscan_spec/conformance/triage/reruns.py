"""Calls to the implementation during triage: their interface and budget, and flakiness checks."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import Protocol

from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import Outcome, Result
from dbscan_spec.conformance.reply import Fault
from dbscan_spec.conformance.triage.failure_features import MAX_INSPECTED_POINTS

# A call costs one unit more for every _POINTS_PER_CALL points, scaled so that the size of the
# largest case adds about _MAX_CALL_COST at most.
_POINTS_PER_CALL = 100
_MAX_CALL_COST = 100
_COST_BY_FAULT: dict[Fault | None, float] = {Fault.CRASH: 20, Fault.FLOOD: 100}
# The cost of a timeout depends on the configured limit, not on the elapsed time.
_CALLS_PER_SECOND_OF_TIMEOUT = 100


class Executor(Protocol):
    """Runs cases for triage. These runs are not counted in the report."""

    @property
    def capabilities(self) -> Capabilities:
        """The capabilities under which the answers are judged."""

    @property
    def can_restart(self) -> bool:
        """Whether :meth:`restart` clears the implementation's state."""

    def run_case(self, case: Case) -> Outcome:
        """Run the case and judge the reply."""

    def get_timeout(self, case: Case) -> float:
        """Return the timeout for ``case``, in seconds."""

    def restart(self) -> None:
        """Stop the implementation's process, if any, so that the next case starts a new one."""

    def format_reproduction(self, case: Case) -> str:
        """Return code or a shell command that runs the implementation on ``case``."""


class BudgetExhaustedError(Exception):
    """Raised when the call budget is exhausted."""


class CallBudget:
    """Limits triage by call count, so that the report does not depend on machine load.

    A call costs more if its case has many points, or if it ends in a crash or a timeout.
    ``seconds`` is an additional time limit, and ``max_points`` is the size of the largest case.
    """

    def __init__(self, executor: Executor, calls: float, seconds: float, max_points: int) -> None:
        self.remaining_calls = calls if seconds else 0
        self._executor = executor
        self._deadline = time.monotonic() + seconds
        self._points_per_call = max(_POINTS_PER_CALL, max_points // _MAX_CALL_COST)

    @property
    def is_exhausted(self) -> bool:
        """Whether no calls remain, or the deadline has passed."""
        return self.remaining_calls <= 0 or time.monotonic() > self._deadline

    def run_case(self, case: Case, reserved_calls: float = 0) -> Outcome:
        """Run ``case``. Raise BudgetExhaustedError if at most ``reserved_calls`` remain."""
        if self.is_exhausted or self.remaining_calls <= reserved_calls:
            raise BudgetExhaustedError
        outcome = self._executor.run_case(case)
        self.remaining_calls -= (
            _COST_BY_FAULT.get(outcome.fault, 1) + len(case.points) / self._points_per_call
        )
        if outcome.fault is Fault.TIMEOUT:
            self.remaining_calls -= self.estimate_timeout_cost(case)
        return outcome

    def estimate_timeout_cost(self, case: Case) -> float:
        """Return the cost, in calls, of a timeout on ``case``."""
        return _CALLS_PER_SECOND_OF_TIMEOUT * self._executor.get_timeout(case)


FLAKY_MESSAGE = "the same input passes at some times and fails at others"
STATE_LEAK_MESSAGE = "state is kept between calls"
RERUN_COUNT = 30
_MIN_RERUN_COUNT = 3
_MAX_RETRIED_PASSES = 8
_MAX_REPLAYED_CASES = 100


def count_rerun_failures(failed: Outcome, executor: Executor, *, is_expected: bool) -> int:
    """Return how many of ``RERUN_COUNT`` reruns of ``failed``, after a restart, fail again.

    If runs are expensive or the failure ``is_expected``, it is assumed to be deterministic once the
    first few reruns all fail. A timeout is not rerun.
    """
    is_expensive = (
        failed.fault in (Fault.CRASH, Fault.FLOOD) or len(failed.case.points) > MAX_INSPECTED_POINTS
    )
    sufficient_count = _MIN_RERUN_COUNT if is_expensive or is_expected else RERUN_COUNT
    count = 0
    if failed.fault is Fault.TIMEOUT:
        return RERUN_COUNT
    executor.restart()
    for run in range(1, RERUN_COUNT + 1):
        count += executor.run_case(failed.case).fault is failed.fault
        if count == run == sufficient_count:
            return RERUN_COUNT
    return count


def detect_state_leak(outcomes: Sequence[Outcome], executor: Executor) -> str | None:
    """Return a message if a case that passed now always fails.

    This check applies only to an implementation that cannot be restarted.
    """
    passes = (o for o in outcomes if o.result is Result.PASSED and len(o.case.points))
    for outcome in islice(passes, 0 if executor.can_restart else _MAX_RETRIED_PASSES):
        if all(executor.run_case(outcome.case).result is Result.FAILED for _ in range(RERUN_COUNT)):
            return f"{STATE_LEAK_MESSAGE}: {outcome.case.id} passed, and now fails every time"
    return None


def explain_unreproducible_failure(
    failed: Outcome, outcomes: Sequence[Outcome], executor: Executor
) -> tuple[str, bool]:
    """Return why a failure did not repeat on its case alone, and whether it is intermittent."""
    earlier = [o.case for o in outcomes[: outcomes.index(failed)] if not o.message or o.verdict]
    if executor.can_restart and earlier:
        for _ in range(2):
            executor.restart()
            for case in earlier[-_MAX_REPLAYED_CASES:]:
                executor.run_case(case)
            if executor.run_case(failed.case).result is not Result.FAILED:
                break
        else:
            evidence = "the case passes in a fresh process, and fails after those before it"
            return f"{STATE_LEAK_MESSAGE}: {evidence}", False
    return f"{FLAKY_MESSAGE}; perhaps {STATE_LEAK_MESSAGE}", True
