"""Run one package on the ordinary data and the suite, and list its differences from DBSCAN."""

import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import zip_longest

import numpy as np

from dbscan_spec.conformance.case import LARGE_GROUP, Case
from dbscan_spec.conformance.executor import CaseExecutor, CircuitBreaker
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import Result, judge_reply
from dbscan_spec.conformance.reply import Fault, Reply
from dbscan_spec.conformance.runners import create_runner
from dbscan_spec.conformance.suite.generation import default_cases
from dbscan_spec.conformance.triage import triage_run
from dbscan_spec.conformance.triage.diagnosis import diagnose_outcomes
from dbscan_spec.conformance.triage.failure_features import classify_symptoms
from oracle_tests.tools.peers.effects import (
    EXTRA,
    NOISE_LABEL,
    classify_failure,
    find_effects,
    list_conventions,
    strip_extra_output,
)
from oracle_tests.tools.peers.languages import make_collinear_points
from oracle_tests.tools.peers.ordinary import generate_ordinary_cases, get_data_kind

ORDINARY = "ordinary"
#: The maximum case size for each package that would take minutes on the whole suite.
MAX_POINTS = {
    **dict.fromkeys(("incdbscan", "sklearn-optics"), 60),
    **dict.fromkeys(("cdxoo-dbscan", "sdbscan"), 300),
    **dict.fromkeys(("commons-math3", "commons-math3-clusterable", "incdbscan-rs", "r-fpc"), 1000),
    **dict.fromkeys(("density-clustering", "hdbscan", "metric-dbscan", "weka"), 1200),
    "pyclustering": 1200,
    "pyclustering-python": 1500,
    **dict.fromkeys(("clumppy", "elki", "sklearnex", "turf"), 2200),
    "jdbscan": 12_000,
}
#: The packages that are fast enough to run the large group.
LARGE_GROUP_PACKAGES = {"sklearn-kd-tree", "pypi-dbscan", "open3d", "r-dbscan"}
#: Whether the suite's longest chain overflows Node's stack depends on the JIT, so add a longer one.
_EXTRA_CASES = {
    ("jdbscan", "euclidean"): [
        Case("scale/line", "scale", (), "", make_collinear_points(30_000, 2, 1), 1.5, 2)
    ]
}
_MAX_POINTS_IN_LARGE_GROUP = 150_000
_MAX_POINTS_IN_SECONDARY_RUNS = 300
#: A timeout on at most this many points is a hang. On more, it is slowness, and is not reported.
_SMALL_CASE_SIZE = 40
_CASE_TIMEOUT = 45
_SHRINK_TIMEOUT = 60
_MAX_SHRINK_CALLS = 150


@dataclass(frozen=True)
class Entry:
    """The cases of one run that have the same kind of difference from DBSCAN."""

    run: str
    effect: str
    detail: str
    case_ids: list[str]
    example: Case
    reply: Reply

    @property
    def key(self):
        """The string that a finding's ``covers`` patterns are matched against."""
        return ": ".join(filter(None, (self.run, self.effect, self.detail)))


@dataclass(frozen=True)
class Survey:
    """One package's results. ``capabilities`` includes its undocumented conventions."""

    capabilities: Capabilities
    runs: dict[str, dict] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)


class _ClustersOnlyExecutor(CaseExecutor):
    """An executor that ignores extra output, which could mask wrong clusters during triage."""

    def run_case(self, case, **options):
        return strip_extra_output(super().run_case(case, **options), self.capabilities)


@cache
def _select_cases(metric, precision, max_points, groups=None, **options):
    cases = default_cases(metric, precision=precision, groups=groups, **options)
    return [case for case in cases if len(case.points) <= max_points]


def iter_runs(name, capabilities):
    """Yield the name and cases of each run of the suite. The runs are disjoint."""
    max_points = MAX_POINTS.get(name, _MAX_POINTS_IN_LARGE_GROUP)
    secondary_max_points = min(max_points, _MAX_POINTS_IN_SECONDARY_RUNS)
    for metric in capabilities.metrics:
        cases = _select_cases(
            metric,
            capabilities.precision,
            max_points if metric == capabilities.metric else secondary_max_points,
        )
        yield metric, cases + _EXTRA_CASES.get((name, metric), [])
    for run, part in {"weights": "weights", "predict": "new_points", "updates": "steps"}.items():
        if getattr(capabilities, run):
            options = {"weighted": True} if run == "weights" else {"extras": (run,)}
            cases = _select_cases(
                capabilities.metric, capabilities.precision, secondary_max_points, **options
            )
            yield run, [case for case in cases if getattr(case, part) is not None]
    if name in LARGE_GROUP_PACKAGES:
        yield (
            LARGE_GROUP,
            _select_cases(
                capabilities.metric, capabilities.precision, _MAX_POINTS_IN_LARGE_GROUP, LARGE_GROUP
            ),
        )


def _is_slow(outcome):
    return outcome.fault is Fault.TIMEOUT and len(outcome.case.points) > _SMALL_CASE_SIZE


def _run_cases(executor, cases):
    """Run ``cases``; return the judged outcomes, and the number of cases not run or too slow."""
    cases = [case for case in cases if not executor.capabilities.get_skip_reason(case)]
    outcomes, circuit_breaker = [], CircuitBreaker()
    for case, next_case in zip_longest(cases, cases[1:]):
        outcomes.append(outcome := executor.run_case(case, next_case=next_case))
        circuit_breaker.record_outcome(outcome)
        if circuit_breaker.abort_reason or sum(map(_is_slow, outcomes)) > 1:
            break
    judged = [o for o in outcomes if o.result is not Result.SKIPPED and not _is_slow(o)]
    return judged, len(cases) - len(outcomes) + sum(map(_is_slow, outcomes))


def _detect_conventions(executor):
    """Return the package's capabilities, with the conventions detected on small cases."""
    capabilities = executor.capabilities
    groups = ("examples", "definitions", "ties")
    cases = _select_cases(
        capabilities.metric,
        capabilities.precision,
        _SMALL_CASE_SIZE,
        groups,
        extras=capabilities.operations,
    )
    outcomes, _ = _run_cases(executor, [case for case in cases if case.steps is None])
    plain = [strip_extra_output(o, capabilities) for o in outcomes if o.case.new_points is None]
    if diagnosis := diagnose_outcomes(plain, capabilities):
        capabilities = capabilities.with_explanation(diagnosis.explanation)

    def has_wrong_predictions(capabilities):
        predicting = (o for o in outcomes if o.case.new_points is not None)
        return any(judge_reply(o.case, o.reply, capabilities).wrong_prediction for o in predicting)

    via_any = replace(capabilities, via="any")
    return (
        via_any
        if has_wrong_predictions(capabilities) and not has_wrong_predictions(via_any)
        else capabilities
    )


def _shrink_case(outcome, effect, executor):
    """Shrink a case by removing points only, so that ordinary data keeps its values."""
    calls = 0 if outcome.fault in (Fault.CRASH, Fault.TIMEOUT) else _MAX_SHRINK_CALLS
    whole = outcome.case.join_new_points()
    step = len(whole.points) // 2
    while step and calls:
        start = 0
        while start < len(whole.points) and step < len(whole.points) and calls:
            candidate = whole.select_rows(
                np.delete(np.arange(len(whole.points)), slice(start, start + step))
            )
            calls, found = calls - 1, {}
            with suppress(ValueError):
                case = candidate.split_new_points()
                found = find_effects(case, executor.run_case(case).reply, executor.capabilities)
            if effect in found:
                whole, outcome = candidate, found[effect]
            else:
                start += step
        step //= 2
    return outcome


def _group_differences(run, differences, executor):
    """Yield an entry for each effect and detail, with its smallest case as the example."""
    groups = defaultdict(list)
    for effect, detail, outcome in differences:
        groups[effect, detail].append(outcome)
    for (effect, detail), outcomes in groups.items():
        smallest = min(outcomes, key=lambda o: (o.case.eps == 0, o.case.points.size))
        example = _shrink_case(smallest, effect, executor)
        ids = [outcome.case.id for outcome in outcomes]
        yield Entry(run, effect, detail, ids, example.case, example.reply)


def _iter_ordinary_entries(outcomes, executor):
    differences = (
        (effect, get_data_kind(outcome.case), shown)
        for outcome in outcomes
        for effect, shown in find_effects(
            outcome.case, outcome.reply, executor.capabilities
        ).items()
    )
    return _group_differences(ORDINARY, differences, executor)


def _iter_convention_entries(run, outcomes, executor, pending):
    """Yield an entry for each ``pending`` convention that a small case shows, and remove it."""
    for outcome in outcomes:
        if pending and outcome.case.eps > 0 and len(outcome.case.points) <= _SMALL_CASE_SIZE:
            found = find_effects(outcome.case, outcome.reply, executor.capabilities)
            yield from _group_differences(
                run, [(c, "", found[c]) for c in pending if c in found], executor
            )
            pending[:] = [name for name in pending if name not in found]


def _iter_suite_entries(run, outcomes, executor):
    capabilities = executor.capabilities
    stripped_outcomes = [strip_extra_output(outcome, capabilities) for outcome in outcomes]
    extras = (
        (EXTRA, " ".join(min(classify_symptoms(whole)).split()), whole)
        for whole, stripped in zip(outcomes, stripped_outcomes, strict=True)
        if whole.result is Result.FAILED and stripped.result is not Result.FAILED
    )
    yield from _group_differences(run, extras, executor)
    if any(outcome.result is Result.FAILED for outcome in stripped_outcomes):
        triage_executor = _ClustersOnlyExecutor(executor.runner, capabilities, executor.timeout)
        failures, _ = triage_run(
            stripped_outcomes, triage_executor, _SHRINK_TIMEOUT, lambda _: None, is_aborted=False
        )
        for failure in failures:
            title, example = " ".join(failure.title.split()), failure.example
            case = failure.counterexample
            yield Entry(
                run, classify_failure(example), title, failure.case_ids, case, example.reply
            )


def run_survey(adapter):
    runner = create_runner(adapter.get_target(), adapter.capabilities)
    try:
        capabilities = _detect_conventions(
            CaseExecutor(runner, adapter.capabilities, _CASE_TIMEOUT)
        )
        executor = CaseExecutor(runner, capabilities, _CASE_TIMEOUT)
        found = Survey(capabilities)
        unseen = list_conventions(capabilities)
        if capabilities.noise_label != adapter.capabilities.noise_label:
            unseen.append(NOISE_LABEL)
        for run, cases in [
            (ORDINARY, generate_ordinary_cases(capabilities)),
            *iter_runs(adapter.name, capabilities),
        ]:
            start_time = time.monotonic()
            outcomes, not_run = _run_cases(executor, cases)
            if run == ORDINARY:
                counts = {"kinds": Counter(get_data_kind(outcome.case) for outcome in outcomes)}
                found.entries.extend(_iter_ordinary_entries(outcomes, executor))
            else:
                counts = {"undecided": sum(o.result is Result.UNDECIDED for o in outcomes)}
                found.entries.extend(_iter_convention_entries(run, outcomes, executor, unseen))
                found.entries.extend(_iter_suite_entries(run, outcomes, executor))
            largest = max((len(outcome.case.points) for outcome in outcomes), default=0)
            found.runs[run] = {
                "cases": len(outcomes),
                "largest": largest,
                "not_run": not_run,
            } | counts
            seconds = time.monotonic() - start_time
            print(f"{adapter.name}, {run}: {len(outcomes)} cases, {seconds:.0f} s", file=sys.stderr)
    finally:
        runner.stop()
    return found
