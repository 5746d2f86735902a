"""Comparison of two labellings of the same points: why they differ, and which is invalid."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from dbscan_spec._utils.formatting import format_count, render_html_summary
from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.inputs import Labelling, Mask, Problem, read_accuracy
from dbscan_spec.inputs.labels import to_json_label
from dbscan_spec.rounding import Accuracy, Neighbours
from dbscan_spec.verdict.evaluation import (
    Status,
    create_evaluation,
    find_differing_points,
    match_clusters,
    translate_labels,
)
from dbscan_spec.verdict.judgement import REPORT_FORMAT, Verdict, judge_evaluation

_MAX_LISTED_ITEMS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The differences between two labellings by cause, as returned by :func:`compare`.

    Points are given as indices into the input. An instance is true if both labellings are valid.

    Examples
    --------
    >>> from dbscan_spec import compare
    >>> comparison = compare([[0], [1], [5]], [0, 0, -1], [0, 0, 0], eps=2, min_pts=2)
    >>> comparison.at_fault, comparison.faults
    (['b'], [2])
    """

    #: The verdict on the first labelling.
    a: Verdict
    #: The verdict on the second labelling.
    b: Verdict
    #: Maps a cluster's label in ``a`` to its label in ``b``, where the two differ.
    renaming: dict[Hashable, Hashable] = field(default_factory=dict)
    #: Border points that are assigned to different clusters, both validly.
    shared_borders: list[int] = field(default_factory=list)
    #: Points that differ because of how doubtful pairs were decided, or the radius was rounded.
    rounding: list[int] = field(default_factory=list)
    #: Points that differ because a labelling violates a rule.
    faults: list[int] = field(default_factory=list)
    #: The display names of the two labellings.
    titles: tuple[str, str] = ("A", "B")

    @property
    def at_fault(self) -> list[str]:
        """Which of ``"a"`` and ``"b"`` violate a rule. Both can, even where they agree."""
        sides = {"a": self.a, "b": self.b}
        return [side for side, verdict in sides.items() if verdict.status is Status.VIOLATES]

    @property
    def status(self) -> Status:
        """The worse of the two statuses."""
        return max(self.a.status, self.b.status, key=list(Status).index)

    @property
    def ok(self) -> bool:
        """Whether both labellings are proved valid."""
        return self.status.ok

    def __bool__(self) -> bool:
        return self.ok

    @property
    def headline(self) -> str:
        """A one-sentence summary of which labellings are valid."""
        if self.ok:
            return "Both are right."
        outcome = {Status.VIOLATES: "at fault", Status.UNDECIDED: "undecided"}
        a, b = (outcome.get(verdict.status, "right") for verdict in (self.a, self.b))
        return f"Both are {a}." if a == b else f"{self.titles[0]} is {a}; {self.titles[1]} is {b}."

    def _format_details(self) -> list[str]:
        get_name = self.a.evaluation.effective.original.get_point_name
        pairs = [f"{a} → {b}" for a, b in self.renaming.items()]
        lines = [_format_category("renaming", "cluster", len(pairs), pairs[:_MAX_LISTED_ITEMS])]
        for title, points in (
            ("shared borders", self.shared_borders),
            ("rounding", self.rounding),
            ("real faults", self.faults),
        ):
            examples = [get_name(p) for p in points[:_MAX_LISTED_ITEMS]]
            lines.append(_format_category(title, "point", len(points), examples))
        comparable = self.a.evaluation.has_all_labels and self.b.evaluation.has_all_labels
        verdicts = [f"{title}: {v}" for title, v in zip(self.titles, (self.a, self.b), strict=True)]
        return (lines if comparable else []) + verdicts

    def to_json(self) -> dict[str, object]:
        """Convert the comparison to JSON-serializable data.

        Returns
        -------
        dict
            The object that ``dbscan-spec compare --json`` prints.
        """
        return {
            "format": REPORT_FORMAT,
            "spec_version": get_spec_version(),
            "status": str(self.status),
            "ok": self.ok,
            "at_fault": self.at_fault,
            "renaming": [list(map(to_json_label, pair)) for pair in self.renaming.items()],
            "shared_borders": self.shared_borders,
            "rounding": self.rounding,
            "faults": self.faults,
            "a": self.a.to_json(),
            "b": self.b.to_json(),
        }

    def __str__(self) -> str:
        return "\n".join([self.headline, *self._format_details()])

    def __repr__(self) -> str:
        return f"<Comparison: {self.headline}>"

    def _repr_html_(self) -> str:
        return render_html_summary(self.headline, self._format_details())


def _format_category(title: str, noun: str, count: int, first_items: list[str]) -> str:
    """Format one category of differences: its ``count``, and its ``first_items`` as examples."""
    examples = ", ".join(first_items) + (", ..." if count > len(first_items) else "")
    return f"  {title}: " + (f"{format_count(count, noun)} ({examples})" if count else "none")


def _find_inexact_and_wrong_points(verdict: Verdict) -> tuple[Mask, Mask]:
    """Return masks of the points that differ from the exact result, and not because of rounding.

    The first mask holds all the differing points, and the second those that no formula explains.
    """
    evaluation = verdict.evaluation
    no_points = np.zeros(len(evaluation.answer.labels), bool)
    inexact = no_points if verdict.status is Status.EXACT else find_differing_points(evaluation)
    if verdict.status is not Status.VIOLATES:
        return inexact, no_points
    # An invalid labelling has rounding error too, so compare it with the nearest valid result.
    return inexact, min(
        [inexact, *(find_differing_points(evaluation, f) for f in evaluation.formulas)],
        key=np.count_nonzero,
    )


def compare_answers(
    problem: Problem,
    a: Labelling,
    b: Labelling,
    accuracy: Accuracy | None = None,
    dialects: str | Iterable[str] | None = (),
) -> Comparison:
    """Compare labellings ``a`` and ``b`` of a validated ``problem``; see :func:`compare`."""
    evaluation = create_evaluation(problem, a, accuracy or read_accuracy(problem), dialects)
    verdict_a = judge_evaluation(evaluation)
    verdict_b = judge_evaluation(replace(evaluation, answer=b))
    if not (verdict_a.evaluation.has_all_labels and verdict_b.evaluation.has_all_labels):
        return Comparison(verdict_a, verdict_b)
    core = verdict_a.evaluation.search.find_core_points(
        verdict_a.evaluation.create_relation(Neighbours.EXACT)
    )
    matching = match_clusters(a.labels, b.labels, core)
    differs = translate_labels(a.labels, matching) != b.labels
    inexact_a, wrong_a = _find_inexact_and_wrong_points(verdict_a)
    inexact_b, wrong_b = _find_inexact_and_wrong_points(verdict_b)
    if verdict_a.radius != verdict_b.radius:
        inexact_b = inexact_b | find_differing_points(replace(verdict_a.evaluation, answer=b))
    faults = differs & (wrong_a | wrong_b)
    rounding = differs & ~faults & (inexact_a | inexact_b)
    remaining = differs & ~faults & ~rounding
    # A core point remains if its cluster is split, and was matched with the other part.
    category = faults if Status.VIOLATES in (verdict_a.status, verdict_b.status) else rounding
    category[remaining & core] = True
    label_pairs = (
        (a.get_original_label(label_a), b.get_original_label(label_b))
        for label_a, label_b in sorted(matching.items())
    )
    renaming = {label_a: label_b for label_a, label_b in label_pairs if label_a != label_b}
    indices = (np.flatnonzero(points).tolist() for points in (remaining & ~core, rounding, faults))
    return Comparison(verdict_a, verdict_b, renaming, next(indices), next(indices), next(indices))
