"""The ``conform`` function, and the ``ConformanceRun`` that plans and executes a run."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from heapq import nlargest
from itertools import zip_longest

from numpy.typing import ArrayLike

from dbscan_spec._utils.formatting import quote_last_lines
from dbscan_spec.conformance.adapters import ADAPTERS
from dbscan_spec.conformance.case import GROUPS, Case
from dbscan_spec.conformance.executor import CaseExecutor, CircuitBreaker
from dbscan_spec.conformance.known_failures import (
    KnownFailures,
    compute_signature,
    read_known_failures,
)
from dbscan_spec.conformance.options import (
    Capabilities,
    CaseSource,
    ConformOptions,
    KnownFailuresSource,
    parse_integer,
    parse_seconds,
)
from dbscan_spec.conformance.outcomes import Outcome, Result, build_radius_case
from dbscan_spec.conformance.reply import Fault, FaultCode
from dbscan_spec.conformance.report import FuzzSummary, Report, RunPlan
from dbscan_spec.conformance.runners import Target, create_runner
from dbscan_spec.conformance.suite import generate_fuzz_cases
from dbscan_spec.conformance.suite.selection import (
    build_user_cases,
    parse_group_names,
    read_user_problem,
    select_cases,
)
from dbscan_spec.conformance.triage import triage_run
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.arrays import PointsLike
from dbscan_spec.inputs.parameters import EpsLike, MetricParams
from dbscan_spec.inputs.problem import Angles, PrecisionLike

_MAX_FUZZ_FAILURES = 50
# The number of wrong answers that are rerun to detect intermittent failures, and their size limit.
_REPEATED_CASE_COUNT = 5
_MAX_REPEATED_POINTS = 500


def conform(
    implementation: Target,
    *,
    groups: str | Iterable[str] | None = None,
    cases: CaseSource | Iterable[CaseSource] | None = None,
    data: PointsLike | Problem | None = None,
    eps: EpsLike | None = None,
    min_pts: int | None = None,
    data_weights: ArrayLike | str | None = None,
    columns: Sequence[str | int] | None = None,
    angles: Angles | None = None,
    metric: str | None = None,
    metric_params: MetricParams | None = None,
    weights: bool = False,
    predict: bool = False,
    via: str = "core",
    updates: bool = False,
    sparse: bool = False,
    dimensions: int | str | Iterable[int] | None = None,
    max_points: int | None = None,
    precision: PrecisionLike | None = None,
    tolerance: float = 0,
    noise_label: Hashable | None = None,
    dialects: str | Iterable[str] | None = None,
    answers: str = "labels",
    protocol: str = "json",
    label_column: str | int | None = None,
    timeout: float | None = None,
    memory: float | str | None = None,
    known_failures: KnownFailuresSource | None = None,
    shrink: bool | float = True,
    fail_fast: bool = False,
    fuzz: float | None = None,
    seed: int | None = None,
    progress: Callable[[str], None] = lambda status: None,
) -> Report:
    """Run the conformance suite against an implementation of DBSCAN.

    Parameters
    ----------
    implementation : callable, str, path or list of str
        A function ``f(points, eps, min_pts)``, or a class. The function returns labels, a tuple of
        labels and core flags, or a JSON program's reply as a dict, or it raises
        :class:`Unsupported`. These forms run in a child process: ``"module:name"``,
        ``"file.py:name"``, ``"file.ipynb:name"``, an adapter's name, and a command as a list.
        An adapter supplies its own metric, dimensions, precision, noise label and dialects.
    groups : str or iterable of str, optional
        The groups to run, among ``examples``, ``definitions``, ``ties``, ``numerics``, ``scale``
        and ``large``. The default is all but ``large``, which has up to two million points.
    cases : str, path or iterable of these, optional
        The cases to run: ids, id prefixes, saved case files, or directories of such files.
    data : array-like of shape (n, d), optional
        Points to run instead of the suite, both in the given order and shuffled.
    eps : float or str, optional
        The neighbourhood radius for ``data``, which requires it.
    min_pts : int, optional
        The minimum neighbourhood size of a core point for ``data``, which requires it.
    data_weights : array-like of shape (n,) or str, optional
        The weight of each point in ``data``, or the name of the column that holds the weights.
    columns : sequence of str or int, optional
        The coordinate columns of ``data``, as in :func:`check`.
    angles : {"degrees", "radians"}, optional
        The unit of the coordinates in ``data`` under haversine.
    metric : str, optional
        The metric whose cases are run; Euclidean by default. For any other metric, a function
        receives ``metric=``.
    metric_params : mapping, optional
        ``{"radius": metres}`` declares the implementation's sphere radius under haversine.
    weights : bool, default False
        Whether to run the cases with weights. A function receives ``weights=``.
    predict : bool, default False
        Whether to run the cases with new points. A function receives ``new_points=`` and returns
        ``{"labels": ..., "predictions": ...}``. For a class, its ``predict`` method is called.
    via : {"core", "any"}, default "core"
        Whether a prediction copies the label of a core point, or of any fitted point.
    updates : bool, default False
        Whether to run the cases with insertions and deletions. A function receives ``steps=``,
        such as ``[("insert", [0, 1, 2]), ("delete", [1])]``, and labels the remaining rows.
    sparse : bool, default False
        Whether a function receives the points, or the distances, as a CSR matrix.
    dimensions : int, str or iterable of int, optional
        The supported numbers of coordinates. Other cases are skipped.
    max_points : int, optional
        The largest supported number of points. Larger cases are skipped.
    precision : {"float32", "float64"}, optional
        The precision of the implementation's arithmetic; float64 by default. Under
        ``"float32"``, a function receives float32 arrays.
    tolerance : float, default 0
        Pairs whose distance is within ``tolerance * eps`` of ``eps`` may be neighbours or not.
    noise_label : hashable, optional
        The label that the implementation gives to noise; -1 by default.
    dialects : str or iterable of str, optional
        The names of the dialects that the implementation follows.
    answers : {"labels", "kinds"}, default "labels"
        Whether it returns cluster labels, or 2 for core, 1 for border and 0 for noise.
    protocol : {"json", "text", "files"}, default "json"
        The input and output format of a command.
    label_column : str or int, optional
        Under ``"files"``, the name or number of the column that holds the labels.
    timeout : float, optional
        The timeout for each case, in seconds. The default is 15, plus 1 for every 50 points, and
        at least 60 until a case has timed out.
    memory : float or str, optional
        The memory limit of a child process, in bytes or as text such as ``"4GB"``. The default is
        half of the machine's memory.
    known_failures : path or mapping, optional
        A known-failures file, or a mapping from case id to reason.
    shrink : bool or float, default True
        Whether to shrink counterexamples, or a time limit for shrinking in seconds.
    fail_fast : bool, default False
        Whether to stop at the first failure.
    fuzz : float, optional
        The number of seconds for which to run random cases after the selected ones.
    seed : int, optional
        The seed of the random cases. The default is a random seed, which the report shows.
    progress : callable, optional
        A callback that receives a one-line status message at each step.

    Returns
    -------
    Report
        The outcome of each case, and the failures grouped by cause.

    Raises
    ------
    ValueError
        If an option is invalid, or the implementation cannot be started.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> def run_dbscan(points, eps, min_pts):
    ...     return DBSCAN(eps, min_samples=min_pts, algorithm="kd_tree").fit_predict(points)
    >>> conform(run_dbscan, groups=["examples"]).ok
    True
    """
    options = ConformOptions(
        groups=groups,
        cases=cases,
        data=data,
        eps=eps,
        min_pts=min_pts,
        data_weights=data_weights,
        columns=columns,
        angles=angles,
        metric=metric,
        metric_params=metric_params,
        weights=weights,
        predict=predict,
        via=via,
        updates=updates,
        sparse=sparse,
        dimensions=dimensions,
        max_points=max_points,
        precision=precision,
        tolerance=tolerance,
        noise_label=noise_label,
        dialects=dialects,
        answers=answers,
        protocol=protocol,
        label_column=label_column,
        timeout=timeout,
        memory=memory,
        known_failures=known_failures,
        shrink=shrink,
        fail_fast=fail_fast,
        fuzz=fuzz,
        seed=seed,
        progress=progress,
    )
    return ConformanceRun(implementation, options, is_eager=True).run_all_cases()


def _create_plan(
    options: ConformOptions, capabilities: Capabilities, data: Problem | None
) -> RunPlan:
    """Validate ``options`` and select the cases. Raise ValueError for an invalid option."""
    groups = parse_group_names(options.groups)
    sources = options.cases if data is None else build_user_cases(data, capabilities.operations)
    cases = select_cases(
        capabilities.metric,
        capabilities.precision,
        capabilities.weights,
        groups,
        sources,
        capabilities.operations,
        sparse=capabilities.sparse,
    )
    if capabilities.radius and sources is None and "numerics" in (groups or GROUPS):
        cases.append(build_radius_case(capabilities.radius, capabilities))
    shrink = math.inf if options.shrink is True else options.shrink
    seed = secrets.randbelow(10**9) if options.seed is None else options.seed
    return RunPlan(
        capabilities=capabilities,
        timeout=None if options.timeout is None else parse_seconds(options.timeout, "timeout"),
        fail_fast=options.fail_fast,
        shrink_seconds=parse_seconds(shrink, "shrink") if shrink else 0,
        fuzz_seconds=parse_seconds(options.fuzz, "fuzz") if options.fuzz else 0,
        seed=parse_integer(seed, "seed", 0),
        known_failures=read_known_failures(options.known_failures, capabilities),
        groups=groups,
        is_whole_suite=groups is None and sources is None,
        cases=cases,
    )


class ConformanceRun:
    """The state of a run. ``conform`` runs all its cases; pytest runs one for each test item.

    If ``is_eager`` is true, the implementation starts loading while the cases are generated.
    """

    def __init__(self, target: Target, options: ConformOptions, *, is_eager: bool = False) -> None:
        self._start_time = time.monotonic()
        self._report_progress = options.progress
        self._adapter = adapter = ADAPTERS.get(target) if isinstance(target, str) else None
        self._version = adapter.get_version() if adapter else None
        if (data := read_user_problem(options)) is not None:
            options = replace(options, metric=data.metric.name, weights=data.weights is not None)
            if options.precision is None and data.precision is Precision.FLOAT32:
                options = replace(options, precision=data.precision)
        capabilities = (adapter.capabilities if adapter else Capabilities()).with_options(options)
        if adapter:
            adapter.validate_capabilities(capabilities)
            target = adapter.get_target()
        self.runner = create_runner(target, capabilities, options.protocol, options.memory)
        self._name = adapter.name if adapter else self.runner.name
        try:
            if is_eager:
                self.runner.start()
            self.plan = _create_plan(options, capabilities, data)
        except BaseException:
            self.runner.stop()
            raise
        self.executor = CaseExecutor(self.runner, capabilities, self.plan.timeout)
        self.circuit_breaker = CircuitBreaker()
        self._fuzzing = FuzzSummary(self.plan.seed, Counter()) if self.plan.fuzz_seconds else None

    @property
    def known_failures(self) -> KnownFailures:
        """The known failures under the current capabilities, which include a detected radius."""
        return replace(self.plan.known_failures, capabilities=self.executor.capabilities)

    def run_case(self, case: Case, next_case: Case | None = None) -> Outcome:
        """Run ``case`` and match any failure against the known failures.

        ``next_case`` is submitted early, if given. Raise ValueError if the implementation has not
        answered yet, and either cannot be started or writes no label column that can be identified.
        """
        outcome = self.executor.run_case(
            case, min_timeout=self.circuit_breaker.min_timeout, next_case=next_case
        )
        is_startup_fault = outcome.fault and not self.circuit_breaker.has_answered
        code = outcome.reply.code if is_startup_fault else None
        if code is FaultCode.NOT_STARTED:
            lines = [
                f"cannot start {self._name}: {outcome.message}",
                *quote_last_lines(outcome.reply.stderr),
            ]
            raise ValueError("\n".join(lines))
        if code is FaultCode.LABELS_NOT_FOUND:
            lines = [
                f"cannot find the labels of {self._name}: {outcome.message}.",
                *self.runner.get_hints(),
            ]
            raise ValueError("\n".join(lines))
        if outcome.result is Result.FAILED:
            retry = partial(self.executor.run_case, case)
            if keys := self.known_failures.find_covering_keys(outcome, retry):
                return replace(outcome, result=Result.KNOWN, known_keys=keys)
        self.circuit_breaker.record_outcome(outcome)
        return outcome

    def run_all_cases(self) -> Report:
        """Run all cases, triage the failures, stop the implementation and return the report."""
        plan = self.plan
        outcomes = []
        stopped = None
        try:
            for outcome in self._iter_outcomes():
                outcomes.append(outcome)
                if self.circuit_breaker.abort_reason or (
                    plan.fail_fast and outcome.result is Result.FAILED
                ):
                    stopped = self.circuit_breaker.abort_reason or "a case failed"
                    break
            failures, diagnosis = triage_run(
                outcomes,
                self.executor,
                plan.shrink_seconds,
                self._report_progress,
                is_aborted=bool(self.circuit_breaker.abort_reason),
            )
            intermittent = [o for failure in failures if failure.varies for o in failure.outcomes]
            intermittent += (
                outcome.without_verdict for outcome in self._find_intermittent_answers(outcomes)
            )
        finally:
            self.runner.stop()
        return Report(
            name=self._name,
            version=self._version,
            plan=replace(
                plan, capabilities=self.executor.capabilities, known_failures=self.known_failures
            ),
            failures=failures,
            intermittent_outcomes=intermittent,
            outcomes=[outcome.without_verdict for outcome in outcomes],
            best_diagnosis=diagnosis,
            fuzzing=self._fuzzing,
            hints=self.runner.get_hints() if self._needs_hints() else [],
            stopped=stopped,
            seconds=time.monotonic() - self._start_time,
        )

    def _find_intermittent_answers(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Return the new wrong answers if a sample of them changes when it is run again."""
        wrong = [o for o in outcomes if o.result is Result.FAILED and o.fault is Fault.VIOLATES]
        small = [o for o in wrong if len(o.case.points) <= _MAX_REPEATED_POINTS]
        for outcome in nlargest(_REPEATED_CASE_COUNT, small, key=lambda o: len(o.case.points)):
            repeated = self.executor.run_case(outcome.case)
            if compute_signature(repeated) != compute_signature(outcome):
                return wrong
        return []

    def _needs_hints(self) -> bool:
        """Return whether the implementation never answered, and so may be invoked incorrectly."""
        return bool(self.circuit_breaker.fault_counts) and not (
            self.circuit_breaker.has_answered or self._adapter
        )

    def _iter_outcomes(self) -> Iterator[Outcome]:
        """Run the selected cases and yield their outcomes, followed by any fuzzing failures."""
        cases = self.plan.cases
        failed_count = 0
        self.executor.prepare_evaluations(cases)
        for number, (case, next_case) in enumerate(zip_longest(cases, cases[1:]), 1):
            self._report_progress(
                f"Case {number:,} of {len(cases):,}, {failed_count:,} failed: {case.id}"
            )
            outcome = self.run_case(case, next_case)
            failed_count += outcome.result is Result.FAILED
            yield outcome
        if self._fuzzing:
            yield from self._iter_fuzz_failures(self._fuzzing)

    def _iter_fuzz_failures(self, fuzzing: FuzzSummary) -> Iterator[Outcome]:
        """Run random cases until the deadline, count them in ``fuzzing``, and yield failures."""
        capabilities = self.plan.capabilities
        results = fuzzing.result_counts
        deadline = time.monotonic() + self.plan.fuzz_seconds
        seen_keys: set[tuple[str, ...]] = {()}
        cases = generate_fuzz_cases(
            fuzzing.seed,
            capabilities.metric,
            precision=capabilities.precision,
            dimensions=capabilities.dimensions,
            max_points=self.plan.max_fuzzed_points,
            groups=self.plan.groups,
            weighted=capabilities.weights,
            extras=capabilities.operations,
        )
        if capabilities.sparse:
            cases = (form for case in cases for form in case.expand_sparse_forms())
        for case in cases:
            self._report_progress(f"Fuzzing with seed {fuzzing.seed}: {results.total():,} cases")
            outcome = self.run_case(case)
            results[outcome.result] += 1
            # The first failure that an entry covers is kept, as evidence that it is not stale.
            if outcome.result is Result.FAILED or outcome.known_keys not in seen_keys:
                seen_keys.add(outcome.known_keys)
                yield outcome
            if time.monotonic() > deadline or results[Result.FAILED] >= _MAX_FUZZ_FAILURES:
                return
