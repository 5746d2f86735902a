"""The plan and the report of a conformance run, with the report's text and JSON formats."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Any

from dbscan_spec._utils.formatting import escape_control_characters, format_count, format_number
from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.conformance.case import GROUPS, LARGE_GROUP, Case
from dbscan_spec.conformance.failure import Diagnosis, Failure
from dbscan_spec.conformance.known_failures import (
    MAX_SIMULATED_POINTS,
    MIN_ANSWERS_FOR_DIAGNOSIS,
    KnownFailures,
)
from dbscan_spec.conformance.mistakes import Mistake
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import Outcome, Result
from dbscan_spec.conformance.reply import Fault
from dbscan_spec.conformance.suite import list_families
from dbscan_spec.definitions import NOISE
from dbscan_spec.floats import Precision
from dbscan_spec.inputs.labels import to_json_label
from dbscan_spec.metrics import DEFAULT_METRIC, lookup_metric
from dbscan_spec.metrics.haversine import EARTH_RADIUS, ROUNDED_RADIUS, Haversine, format_radius
from dbscan_spec.verdict import DIALECTS, Explanation
from dbscan_spec.verdict.judgement import REPORT_FORMAT


@dataclass(frozen=True, eq=False, kw_only=True)
class RunPlan:
    """The validated options and the selected cases of a run."""

    capabilities: Capabilities
    #: The cases to run before any fuzzing, in order.
    cases: list[Case]
    #: The selected groups; None selects the default groups.
    groups: list[str] | None
    #: Whether neither groups nor cases were selected.
    is_whole_suite: bool
    known_failures: KnownFailures
    #: Seconds for each case; None if that depends on its size.
    timeout: float | None
    fail_fast: bool
    shrink_seconds: float
    fuzz_seconds: float
    seed: int

    @property
    def max_fuzzed_points(self) -> int | None:
        """The size limit of fuzzed cases, on which each known mistake must be recognisable."""
        if DIALECTS.keys() >= set(self.known_failures.mistake_names):
            return self.capabilities.max_points
        return min(self.capabilities.max_points or MAX_SIMULATED_POINTS, MAX_SIMULATED_POINTS)


_MAX_LISTED_ITEMS = 10
_MIN_CASES_FOR_RATE = 10
_SIGNIFICANT_FAILURE_RATE = 0.25


@dataclass(frozen=True)
class FuzzSummary:
    """The seed and result counts of the fuzzed cases. A report lists only the failed ones."""

    seed: int
    result_counts: Counter[Result]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report:
    """The result of :func:`conform`.

    ``str(report)`` is the summary that the command line prints, and ``bool(report)`` is
    :attr:`ok`. A report can be pickled.
    """

    #: The failed cases, grouped by cause.
    failures: list[Failure]
    #: The outcome of each case, in execution order.
    outcomes: list[Outcome]
    # The failed outcomes that may differ in another run.
    intermittent_outcomes: list[Outcome]
    name: str
    version: str | None
    plan: RunPlan
    # The declarations that explain the most wrong answers, though perhaps not all.
    best_diagnosis: Diagnosis | None
    # Advice on how the implementation was called.
    hints: list[str]
    fuzzing: FuzzSummary | None
    #: The reason why the run stopped early; None if it finished.
    stopped: str | None
    seconds: float

    @cached_property
    def groups(self) -> dict[str, Counter[Result]]:
        """The number of cases with each result, by group name."""
        selected_cases = set(self.plan.cases)
        counts_by_group: dict[str, Counter[Result]] = {group: Counter() for group in GROUPS}
        for outcome in self.outcomes:
            if outcome.case in selected_cases:
                counts_by_group.setdefault(outcome.case.group, Counter())[outcome.result] += 1
        counts_by_group["fuzz"] = self.fuzzing.result_counts if self.fuzzing else Counter()
        return {group: counts for group, counts in counts_by_group.items() if counts}

    @cached_property
    def counts(self) -> Counter[Result]:
        """The case counts by result: ``passed``, ``failed``, ``known`` and so on.

        The other results are ``undecided`` and ``skipped``.
        """
        return sum(self.groups.values(), Counter())

    @property
    def exit_code(self) -> int:
        """The exit status of the command line.

        It is 0 if the implementation conforms, 1 if it does not, 2 if no case was judged, and 3 if
        every answer was undecided.
        """
        if self.counts[Result.FAILED]:
            return 1
        if self.counts[Result.PASSED] or self.counts[Result.KNOWN]:
            return 0
        return 3 if self.counts[Result.UNDECIDED] else 2

    @property
    def ok(self) -> bool:
        """Whether at least one case was decided, and every failure is a known failure."""
        return self.exit_code == 0

    def __bool__(self) -> bool:
        # Otherwise ``assert conform(...)`` would pass everything.
        return self.ok

    @property
    def explanation(self) -> Explanation | None:
        """The additional declarations under which every answer is valid, or None."""
        diagnosis = self.best_diagnosis
        return diagnosis.explanation if diagnosis and not diagnosis.unexplained else None

    @property
    def diagnosis(self) -> list[str]:
        """The names of the dialects in :attr:`explanation`."""
        return list(self.explanation.dialects) if self.explanation else []

    @property
    def mistakes(self) -> list[Mistake]:
        """The named bugs that together reproduce the implementation's answers; often empty."""
        return [failure.mistake for failure in self.failures if failure.mistake]

    @property
    def radius(self) -> Fraction | None:
        """Under haversine, the radius in metres that the answers were judged under."""
        capabilities = self.plan.capabilities
        return capabilities.radius or (
            EARTH_RADIUS if capabilities.metric == Haversine.name else None
        )

    @property
    def not_run(self) -> int:
        """The number of selected cases that were not run because the run stopped early."""
        return max(len(self.plan.cases) - len(self.outcomes), 0)

    @cached_property
    def stale(self) -> dict[str, str]:
        """The reason why each obsolete known-failure entry no longer applies, by key."""
        plan = self.plan
        ids = {case.id for case in plan.cases} | {o.case.id for o in self.outcomes}
        stale = {}
        for key, entry in plan.known_failures.entries.items():
            is_in_default_suite = entry.id and not key.startswith(f"{LARGE_GROUP}/")
            if plan.known_failures.is_stale(entry, self.outcomes):
                stale[key] = "it passes" if entry.id else "the answers no longer show this mistake"
            elif is_in_default_suite and plan.is_whole_suite and key not in ids:
                stale[key] = "this suite has no such case"
        return stale

    def known_failures_text(self) -> str:
        """Return the contents of a known-failures file that covers the failures of this run."""
        return self.plan.known_failures.format_updated_file(
            self.outcomes, self.stale, set(self.intermittent_outcomes)
        )

    def _select_outcomes(self, *results: Result) -> list[Outcome]:
        """Return the outcomes that have one of ``results``."""
        return [outcome for outcome in self.outcomes if outcome.result in results]

    @property
    def rules(self) -> Counter[str]:
        """The number of failed cases for each violated rule, and for each other fault type."""
        failed = self._select_outcomes(Result.FAILED)
        return Counter(name for o in failed for name in o.rules or [str(o.fault)])

    @property
    def title(self) -> str:
        """The implementation's name, the specification version and any non-default settings."""
        capabilities = self.plan.capabilities
        settings = {
            capabilities.metric: capabilities.metric != DEFAULT_METRIC.name,
            "weights": capabilities.weights,
            **dict.fromkeys(capabilities.operations, True),
            "via any": capabilities.via == "any",
            **dict.fromkeys(capabilities.dialects, True),
            f"noise label {capabilities.noise_label}": capabilities.noise_label != NOISE,
            capabilities.precision: capabilities.precision is not Precision.FLOAT64,
            f"tolerance {format_number(capabilities.tolerance)}": capabilities.tolerance,
        }
        name = " ".join(filter(None, (self.name, self.version)))
        settings_text = ", ".join(text for text, applies in settings.items() if applies)
        return f"{name} against DBSCAN spec {get_spec_version()}" + (
            f" ({settings_text})" if settings_text else ""
        )

    @property
    def _can_run_large_group(self) -> bool:
        capabilities = self.plan.capabilities
        has_family = any(
            f.group == LARGE_GROUP and capabilities.metric in f.metrics for f in list_families()
        )
        return has_family and capabilities.max_points is None and bool(self.counts[Result.PASSED])

    @property
    def headline(self) -> str:
        """A summary of the result counts, the size of the largest case and any undecided cases."""
        status = ("Conforms", "Does not conform", "Nothing was judged", "Undecided")[self.exit_code]
        if self.ok and self.counts[Result.KNOWN]:
            status = "No new failure"
        parts = [f"{self.counts[result]:,} {result}" for result in Result if self.counts[result]]
        if self.not_run:
            parts.append(f"{self.not_run:,} not run")
        messages = [f"{status}: {', '.join(parts) or 'no case was selected'}."]
        if point_counts := [
            len(o.case.points) for o in self.outcomes if o.result is not Result.SKIPPED
        ]:
            messages.append(f"The largest case run had {format_count(max(point_counts), 'point')}.")
        if self.plan.is_whole_suite and self._can_run_large_group:
            messages.append(f"For up to two million, run --groups {LARGE_GROUP}.")
        if undecided := [o.case.id for o in self._select_outcomes(Result.UNDECIDED)]:
            omitted = undecided[_MAX_LISTED_ITEMS:]
            suffix = f" and {len(omitted):,} more" if omitted else ""
            messages.append(f"Undecided: {', '.join(undecided[:_MAX_LISTED_ITEMS])}{suffix}.")
        return " ".join(messages)

    def _format_diagnosis(self, diagnosis: Diagnosis) -> str:
        """Return the note that says how many failures ``diagnosis`` explains, and which remain."""
        failed_count = self.counts[Result.FAILED]
        explained_count = len(diagnosis.explained)
        prefix = f"{diagnosis.explanation.described(self.plan.capabilities.dialects)} explains"
        if explained_count == failed_count:
            is_small_sample = failed_count + self.counts[Result.PASSED] < MIN_ANSWERS_FOR_DIAGNOSIS
            caveat = " On so few cases it may be chance." if is_small_sample else ""
            return f"Diagnosis: {prefix} every failure and keeps every pass.{caveat}"
        explained_outcomes = set(diagnosis.explained)
        remaining_counts = Counter(
            "wrong answer" if o.fault is Fault.VIOLATES else f"case that ends in {o.fault}"
            for o in self._select_outcomes(Result.FAILED)
            if o not in explained_outcomes
        )
        remaining_text = ", ".join(
            f"{description} ({count:,})" for description, count in remaining_counts.items()
        )
        is_certain = not diagnosis.unexplained or self.mistakes
        caveat = "" if is_certain else ", though another bug may give the same answers"
        return (
            f"Diagnosis: {prefix} {explained_count:,} of the {failed_count:,} failures "
            f"and keeps every pass{caveat}. "
            f"What remains: {remaining_text}."
        )

    def _suggest_dimensions(self) -> Iterator[str]:
        """Yield a hint if the failure rate is far lower in 2-D, or in 3-D, than in other cases."""
        if lookup_metric(self.plan.capabilities.metric).is_precomputed:
            return
        judged = self._select_outcomes(Result.PASSED, Result.FAILED)
        for d in (2, 3):
            failed_in_d, failed_elsewhere = (
                [o.result is Result.FAILED for o in judged if (o.case.points.shape[1] == d) is same]
                for same in (True, False)
            )
            if min(len(failed_in_d), len(failed_elsewhere)) < _MIN_CASES_FOR_RATE:
                continue
            if fmean(failed_elsewhere) > max(
                _SIGNIFICANT_FAILURE_RATE, fmean(failed_in_d) / _SIGNIFICANT_FAILURE_RATE
            ):
                yield (
                    f"It fails {fmean(failed_in_d):.0%} of the cases in {d}-D and "
                    f"{fmean(failed_elsewhere):.0%} of the rest. "
                    f"If it is meant for {d}-D alone, add --dimensions {d}."
                )
                return

    def notes(self) -> Iterator[str]:
        """Yield the messages that follow the failures: skip reasons, hints and the diagnosis."""
        reasons = Counter(outcome.message for outcome in self._select_outcomes(Result.SKIPPED))
        for reason, count in reasons.most_common(_MAX_LISTED_ITEMS):
            yield f"Skipped {count:,}: {reason}."
        if self.counts[Result.UNDECIDED]:
            yield "Undecided: rounding might explain these answers; they neither pass nor fail."
        if self.rules[Fault.TIMEOUT]:
            yield "If the implementation is only slow, raise --timeout or set --max-points."
        yield from self._suggest_dimensions()
        yield from self.hints
        if self.radius:
            name = "rounded mean radius" if self.radius == ROUNDED_RADIUS else "radius"
            yield f"Every case was judged under the {name} {format_radius(self.radius)}."
        if self.plan.capabilities.answers == "kinds":
            yield "Clusters were not checked: the answers give kinds alone."
        if self.fuzzing:
            case_count_text = format_count(self.fuzzing.result_counts.total(), "case")
            yield f"Fuzzed {case_count_text} with --seed {self.fuzzing.seed}."
            if (limit := self.plan.max_fuzzed_points) != self.plan.capabilities.max_points:
                yield f"Fuzzed cases had at most {limit:,} points, to recognise the known mistakes."
        known = self.plan.known_failures
        yield from islice(
            filter(None, map(known.describe_mismatch, self.outcomes)), _MAX_LISTED_ITEMS
        )
        if count := sum(bool(e.id) and e.signature is None for e in known.entries.values()):
            yield (
                f"Known failures without a signature ({count:,}) cover any wrong answer to their "
                "case; --write-known-failures upgrades them."
            )
        for case_id, stale_reason in self.stale.items():
            yield f"Stale known failure, to be removed: {case_id} ({stale_reason})."
        if self.stopped and (self.not_run or self.fuzzing):
            yield f"Stopped early: {self.stopped}."
        for mistake in self.mistakes:
            yield f"The answers match the mistake {mistake}"
        if self.best_diagnosis:
            yield self._format_diagnosis(self.best_diagnosis)

    def _format_group_table(self) -> list[str]:
        """Return the lines of the table of result counts by group."""
        required_columns = (Result.PASSED, Result.FAILED, Result.SKIPPED)
        columns = [result for result in Result if result in required_columns or self.counts[result]]
        rows = [("group", *columns)]
        rows += [(g, *(f"{counts[r]:,}" for r in columns)) for g, counts in self.groups.items()]
        return [f"{name:<12}" + "".join(f"{x:>10}" for x in cells) for name, *cells in rows]

    def __str__(self) -> str:
        rules = [f"{name:<22}{count:>10,}" for name, count in self.rules.most_common()]
        entries = [failure.lines() for failure in self.failures]
        blocks = [
            [self.title],
            self._format_group_table(),
            [f"{'rule or fault':<22}{'failed':>10}", *rules] if rules else [],
            *([f"{number}. {first}", *rest] for number, (first, *rest) in enumerate(entries, 1)),
            [*self.notes(), self.headline],
        ]
        return "\n\n".join(
            "\n".join(map(escape_control_characters, block)) for block in blocks if block
        )

    def __repr__(self) -> str:
        return f"<Report on {escape_control_characters(self.name)}. {self.headline}>"

    def to_json(self) -> dict[str, Any]:
        """Return the report as a JSON object that follows ``spec/schemas/report.schema.json``."""
        capabilities = self.plan.capabilities
        diagnosis = self.best_diagnosis

        def serialize_counts(counts: Counter[Result]) -> dict[str, int]:
            return {str(result): counts[result] for result in Result}

        return {
            "format": REPORT_FORMAT,
            "spec_version": get_spec_version(),
            "implementation": self.name,
            "version": self.version,
            "ok": self.ok,
            "settings": {
                "metric": capabilities.metric,
                "radius": self.radius and float(self.radius),
                "weights": capabilities.weights,
                "predict": capabilities.predict,
                "via": capabilities.via,
                "updates": capabilities.updates,
                "dialects": list(capabilities.dialects),
                "noise_label": to_json_label(capabilities.noise_label),
                "precision": str(capabilities.precision),
                "tolerance": float(capabilities.tolerance),
                "answers": capabilities.answers,
                "dimensions": capabilities.dimensions and list(capabilities.dimensions),
                "max_points": capabilities.max_points,
            },
            "counts": serialize_counts(self.counts),
            "groups": {group: serialize_counts(counts) for group, counts in self.groups.items()},
            "rules": dict(self.rules),
            "failures": [failure.to_json() for failure in self.failures],
            "mistakes": [asdict(mistake) for mistake in self.mistakes],
            "diagnosis": self.diagnosis,
            "explanation": diagnosis
            and {
                "options": diagnosis.explanation.options(capabilities.dialects),
                "dialects": list(diagnosis.explanation.dialects),
                "explained": len(diagnosis.explained),
                "remaining": self.counts[Result.FAILED] - len(diagnosis.explained),
            },
            "stale": list(self.stale),
            "seed": self.fuzzing and self.fuzzing.seed,
            "stopped": self.stopped,
            "not_run": self.not_run,
            "notes": list(self.notes()),
            "seconds": round(self.seconds, 3),
            "cases": [
                {"id": o.case.id, "result": str(o.result), "seconds": round(o.seconds, 4)}
                | ({"fault": str(o.fault)} if o.fault else {})
                | ({"message": o.message} if o.message else {})
                | ({"known_as": list(o.known_keys)} if o.known_keys else {})
                for o in self.outcomes
            ],
        }
