"""Execution of single cases, and the circuit breaker that aborts a run after repeated faults."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial

from dbscan_spec._utils.formatting import format_count
from dbscan_spec.clustering import compute_canonical_labels
from dbscan_spec.conformance.case import USER_DATA_GROUP, Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import Outcome, Result, judge_reply, probe_radius
from dbscan_spec.conformance.reply import Fault, FaultCode, Reply
from dbscan_spec.conformance.runners import Runner
from dbscan_spec.floats import Precision
from dbscan_spec.metrics import Haversine
from dbscan_spec.metrics.haversine import EARTH_RADIUS, ROUNDED_RADIUS
from dbscan_spec.rounding import Neighbours
from dbscan_spec.verdict import Evaluation

# The default timeout is long enough for a quadratic algorithm in pure Python.
_BASE_TIMEOUT_SECONDS = 15
_POINTS_PER_SECOND = 50
_MAX_PREPARED_POINTS = 300


@dataclass
class CaseExecutor:
    """Runs cases on an implementation and judges the replies. It implements triage's ``Executor``.

    If the haversine radius was not declared, it is detected and stored in ``capabilities``.
    """

    runner: Runner
    capabilities: Capabilities
    #: Seconds for each case; None selects a default that depends on the point count.
    timeout: float | None = None
    _prepared_evaluations: dict[Case, Evaluation] = field(default_factory=dict, init=False)
    _has_probed_radius: bool = field(default=False, init=False)

    def get_timeout(self, case: Case) -> float:
        """Return the timeout for ``case``, in seconds."""
        return self.timeout or _BASE_TIMEOUT_SECONDS + len(case.points) // _POINTS_PER_SECOND

    def run_case(
        self, case: Case, *, min_timeout: float = 0, next_case: Case | None = None
    ) -> Outcome:
        """Run ``case`` and judge the reply, while the implementation starts on ``next_case``.

        A default timeout is raised to at least ``min_timeout`` seconds. Raise ValueError if the
        case fails and the implementation's setup code had failed too.
        """
        outcome = self._run_and_judge(case, min_timeout, next_case)
        if self.runner.setup_errors and outcome.fault not in (None, Fault.MODIFIES_INPUT):
            raise ValueError(
                f"cannot load {self.runner.name}: {'; '.join(self.runner.setup_errors)}, and "
                f"the implementation then fails: {outcome.reply.message or 'its answer is wrong'}"
            )
        return outcome

    def _run_and_judge(
        self, case: Case, min_timeout: float, next_case: Case | None = None
    ) -> Outcome:
        """Return the outcome of ``case``, regardless of errors in the setup code."""
        if skip_reason := self.capabilities.get_skip_reason(case):
            return Outcome(case, Result.SKIPPED, message=skip_reason)
        if (
            self._is_radius_unknown(case)
            and not self._has_probed_radius
            and case.group != USER_DATA_GROUP
        ):
            self._detect_radius(min_timeout)
        start = time.perf_counter()
        reply = self.runner.run_case(case, self.timeout or max(min_timeout, self.get_timeout(case)))
        seconds = time.perf_counter() - start
        if reply.fault is None and next_case is not None:
            self.submit_case(next_case)
        outcome = judge_reply(
            case, reply, self.capabilities, self._prepared_evaluations.pop(case, None)
        )
        if self._is_radius_unknown(case):
            outcome = self._infer_radius(outcome, reply)
        return replace(outcome, seconds=seconds)

    def _is_radius_unknown(self, case: Case) -> bool:
        return self.capabilities.radius is None and case.metric == Haversine.name

    def _detect_radius(self, min_timeout: float) -> None:
        """Probe which accepted radius is in use, so that the case order cannot affect the choice.

        In float32, or with a tolerance, the two radii are too close for a probe to distinguish.
        """
        self._has_probed_radius = True
        capabilities = self.capabilities
        if capabilities.precision is Precision.FLOAT64 and not capabilities.tolerance:
            prober = replace(self, capabilities=replace(capabilities, radius=ROUNDED_RADIUS))
            # An implementation with the default radius fails the probe; that is not a setup error.
            run_probe = partial(prober._run_and_judge, min_timeout=min_timeout)
            if (is_rounded := probe_radius(run_probe, ROUNDED_RADIUS, capabilities)) is not None:
                self._set_radius(ROUNDED_RADIUS if is_rounded else EARTH_RADIUS)

    def _infer_radius(self, outcome: Outcome, reply: Reply) -> Outcome:
        """Return the better of the outcomes of ``reply`` under the two accepted radii.

        ``outcome`` is the one under the default radius. If exactly one of the two fails, the other
        radius is adopted for the rest of the run.
        """
        rounded = judge_reply(
            outcome.case, reply, replace(self.capabilities, radius=ROUNDED_RADIUS)
        )
        is_failed = outcome.result is Result.FAILED
        if is_failed == (rounded.result is Result.FAILED):
            return outcome
        self._set_radius(ROUNDED_RADIUS if is_failed else EARTH_RADIUS)
        return rounded if is_failed else outcome

    def _set_radius(self, radius: Fraction) -> None:
        self.capabilities = replace(self.capabilities, radius=radius)
        self._prepared_evaluations.clear()

    def prepare_evaluations(self, cases: Sequence[Case]) -> None:
        """Precompute the neighbour searches of small ``cases`` until the first reply arrives.

        The first reply is often slow, because the implementation is still importing its modules.
        """
        if self.timeout or not cases:  # An explicit timeout counts from submission.
            return
        if self._is_radius_unknown(cases[0]):  # The probe is sent first.
            return
        self.submit_case(cases[0])
        for case in cases:
            if not self.runner.is_busy():
                return
            if len(case.points) > _MAX_PREPARED_POINTS or self.capabilities.get_skip_reason(case):
                continue
            with suppress(ValueError):
                evaluation = self.capabilities.create_evaluation(case, Reply([]))
                self._prepared_evaluations[case] = evaluation
                relation = evaluation.create_relation(Neighbours.EXACT)
                compute_canonical_labels(evaluation.search, relation)

    def submit_case(self, case: Case) -> None:
        """Start the implementation on ``case``, which must be the next one to be run."""
        if not self.capabilities.get_skip_reason(case):
            self.runner.submit_case(case)

    @property
    def can_restart(self) -> bool:
        """Whether :meth:`restart` clears the implementation's state."""
        return self.runner.can_restart

    def restart(self) -> None:
        """Stop the implementation's process, if any, so that the next case starts a new one."""
        self.runner.stop()

    def format_reproduction(self, case: Case) -> str:
        """Return code or a shell command that runs the implementation on ``case``."""
        return self.runner.format_reproduction(case)


# Limits for an implementation that has not answered any case yet.
_MAX_UNANSWERED_SECONDS = 10
_MAX_UNANSWERED_TIMEOUTS = 3
_MAX_UNANSWERED_CASES = 50
# After its first answer, the run aborts once timeouts and crashes reach both of these limits.
_MAX_FAULT_SECONDS = 45
_MIN_FAULTS_TO_ABORT = 3
# The first timeout is long, so that slow startup, compilation or a busy machine causes no failure.
_FIRST_TIMEOUT_SECONDS = 60


class CircuitBreaker:
    """Decides when to abort a run, from the count and duration of the cases without an answer."""

    def __init__(self) -> None:
        self.has_answered = False
        self.fault_counts: Counter[Fault] = Counter()
        #: The reason to abort the run; None while it may continue.
        self.abort_reason: str | None = None
        self._fault_seconds = 0.0

    @property
    def min_timeout(self) -> float:
        """The lower bound on the default timeout of the next case, in seconds."""
        return 0 if self.fault_counts[Fault.TIMEOUT] else _FIRST_TIMEOUT_SECONDS

    def record_outcome(self, outcome: Outcome) -> None:
        """Update the fault counts and ``abort_reason`` with ``outcome``."""
        if outcome.fault in (None, Fault.VIOLATES, Fault.MODIFIES_INPUT):
            self.has_answered |= outcome.result is not Result.SKIPPED
        elif not self.has_answered or outcome.fault in (Fault.TIMEOUT, Fault.CRASH, Fault.FLOOD):
            self.fault_counts[outcome.fault] += 1
            self._fault_seconds += outcome.seconds
            self.abort_reason = self._find_abort_reason(outcome)

    def _find_abort_reason(self, latest: Outcome) -> str | None:
        fault_count = self.fault_counts.total()
        fault_seconds = self._fault_seconds
        if self.has_answered:
            should_abort = (
                fault_count >= _MIN_FAULTS_TO_ABORT and fault_seconds >= _MAX_FAULT_SECONDS
            )
            return (
                f"{fault_count} timeouts or crashes took {fault_seconds:.0f} s"
                if should_abort
                else None
            )
        should_abort = (
            latest.reply.code is FaultCode.UNFLUSHED
            or fault_seconds >= _MAX_UNANSWERED_SECONDS
            or self.fault_counts[Fault.TIMEOUT] >= _MAX_UNANSWERED_TIMEOUTS
            or fault_count >= _MAX_UNANSWERED_CASES
        )
        return (
            f"no usable answer came in {format_count(fault_count, 'case')}"
            if should_abort
            else None
        )
