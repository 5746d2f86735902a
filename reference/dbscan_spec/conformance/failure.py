"""The results of triage: a ``Failure`` for each bug, and the ``Diagnosis`` of a run."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

from dbscan_spec._utils.formatting import escape_control_characters, format_count, quote_last_lines
from dbscan_spec.conformance.case import Case, convert_steps_to_lists, serialize_case
from dbscan_spec.conformance.mistakes import Mistake
from dbscan_spec.conformance.outcomes import Outcome
from dbscan_spec.conformance.reply import Fault
from dbscan_spec.inputs import Numbers
from dbscan_spec.inputs.distance_formatting import format_eps
from dbscan_spec.inputs.labels import to_json_label
from dbscan_spec.metrics import lookup_metric
from dbscan_spec.verdict import Explanation, Violation

MAX_SHOWN_NUMBERS = 200
_MAX_SHOWN_IDS = 3
_MAX_SHOWN_LABELS = 40


def _format_row(values: Sequence[object]) -> str:
    """Return ``values`` separated by spaces and truncated, with booleans as 0 and 1."""
    shown = " ".join(
        str(int(x) if isinstance(x, bool) else x)[:40] for x in values[:_MAX_SHOWN_LABELS]
    )
    return shown + (" ..." if len(values) > _MAX_SHOWN_LABELS else "")


def format_points(points: Numbers) -> str:
    """Return the rows of ``points`` as tuples of numbers, separated by spaces."""
    rows = (", ".join(repr(x).removesuffix(".0") for x in row) for row in points.tolist())
    return " ".join(f"({row})" for row in rows)


@dataclass(frozen=True)
class Diagnosis:
    """An explanation under which every pass still passes, and its effect on the wrong answers."""

    explanation: Explanation
    #: The wrong answers that are valid under the explanation.
    explained: tuple[Outcome, ...]
    #: The wrong answers that remain invalid under it.
    unexplained: tuple[Outcome, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Failure:
    """A group of failed cases that appear to have the same cause, with a counterexample.

    ``str(failure)`` is its entry in the text report.
    """

    #: A short description of the cause.
    title: str
    #: The simplest failing input found, with ``points``, ``eps`` and ``min_pts``.
    counterexample: Case
    #: The outcome of the counterexample.
    example: Outcome
    #: The outcomes of the failed cases. The counterexample was shrunk from the first.
    outcomes: tuple[Outcome, ...]
    #: The rule violations in the answer to the counterexample.
    violations: list[Violation]
    #: The labels returned for the counterexample, if they violate a rule.
    got: list[int | str] | None
    #: The core flags returned with those labels, if any.
    got_core: list[bool] | None
    #: One valid labelling of the counterexample, with the implementation's noise label.
    expected: list[Hashable] | None
    #: Additional messages about the counterexample.
    notes: list[str]
    #: Code or a command that runs the counterexample, if that is small and reproducible.
    reproduction: str | None
    #: The edge cases that shrinking could not remove, such as "at coordinates far larger than ε".
    conditions: tuple[str, ...]
    #: The declarations under which these cases pass, if there are any.
    explanation: Explanation | None
    #: None if the counterexample always fails when run alone; otherwise the observed behaviour.
    instability: str | None
    #: Whether the failure is intermittent: the same input both passes and fails.
    varies: bool
    #: For an intermittent counterexample, the number of failed runs and the number of all runs.
    frequency: tuple[int, int] | None
    #: The named bug that causes these failures, if the answers of the run match one.
    mistake: Mistake | None
    #: The reason why shrinking stopped early; None if it finished.
    unfinished: str | None

    @property
    def case_id(self) -> str:
        """The id of the case from which the counterexample was shrunk."""
        return self.outcomes[0].case.id

    @property
    def case_ids(self) -> list[str]:
        """The ids of all the cases in this group."""
        return [outcome.case.id for outcome in self.outcomes]

    @property
    def fault(self) -> Fault:
        """The fault type: ``violates`` for a wrong answer, or ``error``, ``crash`` and so on."""
        assert self.example.fault is not None
        return self.example.fault

    def _format_answer_rows(self) -> list[tuple[str, str]]:
        """Return the actual and expected labels as pairs of a row name and text.

        A long labelling is restricted to the points that the violations refer to.
        """
        if self.expected is None:
            return []
        reply = self.example.reply
        rows = {"got": reply.labels, "expected": self.expected}
        if "core-flags" in self.example.rules and reply.core is not None:
            rows["got core"] = reply.core
        min_length = min(map(len, rows.values()))
        labelled_rows = self.counterexample.get_labelled_rows()[:min_length]
        witnesses = [p for v in self.violations for p in v.points if p in labelled_rows]
        if witnesses and len(self.expected) > _MAX_SHOWN_LABELS:
            shown_points = sorted(list(dict.fromkeys(witnesses))[:_MAX_SHOWN_LABELS])
            indices = labelled_rows.searchsorted(shown_points)
            rows = {"at points": shown_points} | {
                name: [row[i] for i in indices] for name, row in rows.items()
            }
        return [(name, _format_row(row)) for name, row in rows.items()]

    def _format_detail_rows(self) -> list[tuple[str, str]]:
        """Return the input, the answer and the case ids as pairs of a row name and text."""
        case = self.counterexample
        n, d = case.points.shape
        shape = format_count(n, "point")
        if not lookup_metric(case.metric).is_precomputed:
            shape += f" in {d}-D"
        rows = [
            ("input", f"{shape}, ε = {format_eps(case.to_problem())}, min_pts = {case.min_pts}")
        ]
        if 0 < case.points.size <= MAX_SHOWN_NUMBERS:
            rows.append(("points", format_points(case.points)))
            if case.steps:
                steps = (
                    f"{action} {_format_row(rows)}"
                    for action, rows in convert_steps_to_lists(case.steps)
                )
                rows.append(("steps", "; ".join(steps)))
                rows.append(("rows left", _format_row(case.get_labelled_rows().tolist()) or "none"))
        if case.new_points is not None and case.join_new_points().points.size <= MAX_SHOWN_NUMBERS:
            rows.append(("new points", format_points(case.new_points)))
        if self.example.wrong_prediction:
            reply = self.example.reply
            rows += [
                ("labels", _format_row(reply.labels)),
                ("predicted", _format_row(reply.predictions)),
            ]
        if case.stores_diagonal is not None:
            rows.append(("diagonal", "stored" if case.stores_diagonal else "absent"))
        if case.weights is not None:
            rows.append(("weights", _format_row(case.weights.tolist())))
        rows += self._format_answer_rows()
        source = "shrunk from" if case.id != self.case_id else "case"
        other_ids = self.case_ids[1:]
        rows.append((source, self.case_id))
        if other_ids:
            suffix = (
                f" and {len(other_ids) - _MAX_SHOWN_IDS:,} more"
                if other_ids[_MAX_SHOWN_IDS:]
                else ""
            )
            rows.append(("also in", ", ".join(other_ids[:_MAX_SHOWN_IDS]) + suffix))
        return rows

    def lines(self) -> list[str]:
        """Return the lines of this entry in the text report."""
        details = [str(next(same)) for _, same in groupby(self.violations, attrgetter("rule"))]
        if self.instability and not details:
            details.append(f"{self.fault}: {self.example.message}")
        details += self.notes
        if self.unfinished:
            details.append(f"A smaller example may exist: {self.unfinished}.")
        details += [f"{name:<12}{value}" for name, value in self._format_detail_rows()]
        if stderr := quote_last_lines(self.example.reply.stderr):
            details += ["Standard error:", *(f"  {line}" for line in stderr)]
        if self.reproduction:
            details.append("To reproduce:")
        elif self.frequency or not self.instability:
            details.append("Too large to show: keep it with --save, and replay it with --case.")
        header = f"{self.title} ({format_count(len(self.outcomes), 'case')})"
        # The reproduction is not indented, because pasting it would raise IndentationError.
        code = self.reproduction.split("\n") if self.reproduction else []
        return [
            escape_control_characters(line)
            for line in (header, *(f"  {line}" for line in details), *code)
        ]

    def to_json(self) -> dict[str, Any]:
        """Return this entry as a JSON-serialisable dictionary."""
        return {
            "case_id": self.case_id,
            "case_ids": self.case_ids,
            "title": self.title,
            "fault": str(self.fault),
            "rules": self.example.rules,
            "violations": [{**asdict(v), "points": list(v.points)} for v in self.violations],
            "conditions": list(self.conditions),
            "explained": self.explanation is not None,
            "instability": self.instability,
            "frequency": self.frequency and list(self.frequency),
            "mistake": self.mistake and self.mistake.name,
            "unfinished": self.unfinished,
            "counterexample": serialize_case(self.counterexample),
            "got": self.got,
            "got_core": self.got_core,
            "expected": self.expected and list(map(to_json_label, self.expected)),
            "stderr": self.example.reply.stderr,
            "reproduction": self.reproduction,
        }

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        return f"<Failure of {self.case_id}: {escape_control_characters(self.title)}>"
