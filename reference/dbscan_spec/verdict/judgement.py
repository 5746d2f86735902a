"""The :class:`Verdict` on a labelling, and the :class:`Remedy` for an undecided one."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from dbscan_spec._utils.formatting import format_count, format_number, render_html_summary
from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.clustering import NeighbourSearch
from dbscan_spec.clustering.search import has_no_doubtful_pairs, iter_safe_eps
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Labelling, Numbers, Problem, read_accuracy
from dbscan_spec.inputs.parameters import MAX_MIN_PTS
from dbscan_spec.metrics.haversine import (
    COMMON_RADII,
    ROUNDED_RADIUS,
    Haversine,
    HaversineInRadians,
    format_radius,
)
from dbscan_spec.rounding import Accuracy, Formula, Neighbours, Relation
from dbscan_spec.verdict.diagnosis import find_explanation
from dbscan_spec.verdict.dialects import Explanation, count_declarations
from dbscan_spec.verdict.eps_search import suggest_eps
from dbscan_spec.verdict.evaluation import (
    Evaluation,
    Status,
    create_evaluation,
    find_differing_points,
)
from dbscan_spec.verdict.stored_answer import StoredAnswer
from dbscan_spec.verdict.witnesses import Violation, iter_length_violations, iter_rule_violations

#: The version of the JSON reports.
REPORT_FORMAT = 1
# A declaration that explains fewer points than this often fits by chance.
_MIN_SIGNIFICANT_POINTS = 30
_DEFAULT_RADIUS_METRICS = Haversine(), HaversineInRadians()
# The factors that are tried in order to make the weights integers.
_WEIGHT_SCALES: tuple[int, ...] = (*range(1, 1001), *(10**power for power in range(4, 10)))


@dataclass(frozen=True)
class Remedy:
    """Parameter changes that turn an ``undecided`` verdict into a definite one.

    With all of them, no pair and no sum of weights is doubtful. None means no change.
    """

    #: The ε to use, in the caller's unit.
    eps: float | None = None
    #: Multiply the weights and min_pts by this, and round the weights to whole numbers.
    weight_scale: int | None = None
    #: The floating-point type to compute in.
    precision: Precision | None = None

    def to_json(self) -> dict[str, float | str | None]:
        """Convert the remedy to JSON-serializable data.

        Returns
        -------
        dict
            The values of ``eps``, ``weight_scale`` and ``precision``.
        """
        precision = self.precision and str(self.precision)
        return {"eps": self.eps, "weight_scale": self.weight_scale, "precision": precision}


def _find_weight_scale(problem: Problem, accuracy: Accuracy) -> int | None:
    """Return the smallest factor that makes the weights near-integers and keeps sums exact."""
    assert problem.weights is not None
    sum_precision = accuracy.of_sums
    roundoff = float(sum_precision.unit_roundoff)
    weights = np.unique(problem.weights.astype(np.float64))

    def are_integers(scaled: Numbers) -> bool:
        return bool((np.abs(scaled - np.rint(scaled)) <= 4 * roundoff * scaled).all())

    max_min_pts = min(1 / roundoff, MAX_MIN_PTS)
    max_float = float(np.finfo(str(sum_precision)).max)
    for scale in _WEIGHT_SCALES:
        if scale * problem.min_pts > max_min_pts or scale * float(weights[-1]) > max_float:
            break
        # Check a prefix first, because it rejects almost every factor.
        if are_integers(weights[:50] * scale) and are_integers(weights * scale):
            return scale
    return None


def _has_doubtful_sum(search: NeighbourSearch, accuracy: Accuracy, strict: bool) -> bool:
    """Return whether a sum of weights is within rounding of ``min_pts``.

    The caller guarantees that no pair is doubtful.
    """
    sure, possible = (
        Relation(criterion, accuracy, strict)
        for criterion in (Neighbours.SURE, Neighbours.POSSIBLE)
    )
    return not np.array_equal(search.find_core_points(sure), search.find_core_points(possible))


def _iter_doubt_free_searches(
    evaluation: Evaluation, accuracy: Accuracy
) -> Iterator[tuple[float | None, NeighbourSearch]]:
    """Yield each ε that has no doubtful pair (None for the current ε), with its search."""
    if has_no_doubtful_pairs(evaluation.search, accuracy):
        yield None, evaluation.search
        return
    problem = evaluation.effective.problem
    yield from iter_safe_eps(problem, accuracy)
    if problem.table is not None:  # A pair stored in one direction is doubtful at any larger ε.
        yield from iter_safe_eps(problem, accuracy, above=False)


def find_remedy(evaluation: Evaluation) -> Remedy | None:
    """Return changes that provably leave nothing doubtful, preferring the same precision."""
    problem, current_precision = evaluation.effective.problem, evaluation.accuracy.precision
    for precision in dict.fromkeys((current_precision, Precision.FLOAT64)):
        accuracy = replace(evaluation.accuracy, precision=precision)
        for eps, search in _iter_doubt_free_searches(evaluation, accuracy):
            remedy = Remedy(eps, precision=None if precision is current_precision else precision)
            is_weighted = problem.weights is not None
            if not (
                is_weighted and _has_doubtful_sum(search, accuracy, evaluation.effective.is_strict)
            ):
                return remedy
            if scale := _find_weight_scale(problem, accuracy):
                return replace(remedy, weight_scale=scale)
    return None


def describe_remedy(evaluation: Evaluation, remedy: Remedy | None) -> list[str]:
    """Return sentences that state what is doubtful, and how ``remedy`` gives a definite verdict."""
    problem = evaluation.effective.original
    notes = []
    has_doubt_in_sums = problem.weights is not None and has_no_doubtful_pairs(
        evaluation.search, evaluation.accuracy
    )
    if has_doubt_in_sums:
        notes.append("The doubt is in sums of weights that come within rounding of min_pts.")
    if remedy is None:
        if has_doubt_in_sums:
            return [*notes, "No factor was found that makes the weights whole numbers."]
        return ["No nearby ε was found at which nothing is doubtful."]
    changes = []
    if remedy.eps is not None:
        changes.append(f"ε = {remedy.eps}{problem.unit or ''}")
    if scale := remedy.weight_scale:
        scaling_text = f"multiplied by {scale} and " if scale > 1 else ""
        changes.append(f"the weights {scaling_text}rounded to whole numbers")
        changes += [f"min_pts = {problem.min_pts * scale}"] if scale > 1 else []
    conditions = f" in {remedy.precision}" if remedy.precision else ""
    conditions += f" with {', and '.join(changes)}" if changes else ""
    subject = "no pair or sum" if problem.weights is not None else "no pair"
    return [*notes, f"For a definite verdict, run again{conditions}: {subject} is doubtful there."]


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The result of checking a labelling, as returned by :func:`check`.

    An instance is true if the labelling is proved valid. Every attribute but ``status`` is computed
    on first access.

    Examples
    --------
    >>> from dbscan_spec import check
    >>> verdict = check([[0], [1], [5]], [0, 0, 0], eps=2, min_pts=2)
    >>> verdict.ok, verdict.counts
    (False, {'member-reachable': 1})
    """

    #: The outcome of the check.
    status: Status
    evaluation: Evaluation
    # The verdict under the other accepted radius, if none is declared and the answer fails both.
    _alternative: Verdict | None = None

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation) -> Verdict:
        """Compute the status of ``evaluation``, and return its verdict.

        :meta private:
        """
        problem = evaluation.effective.original
        error = problem.table.diagonal_error if problem.table else 0
        if evaluation.status is Status.VIOLATES and error and error >= problem.eps:
            raise ValueError(
                f"the diagonal holds {float(error)}, which is not below ε, so an implementation "
                "may not count a point as its own neighbour: set the diagonal to zero and run it "
                "again"
            )
        return cls(evaluation.status, evaluation)

    @property
    def ok(self) -> bool:
        """Whether the status is ``exact`` or ``rounding``."""
        return self.status.ok

    def __bool__(self) -> bool:
        # Otherwise ``assert check(...)`` would pass everything.
        return self.ok

    @cached_property
    def violations(self) -> list[Violation]:
        """The first few violations of each violated rule."""
        if self.status is not Status.VIOLATES:
            return []
        return [*iter_length_violations(self.evaluation), *iter_rule_violations(self.evaluation)]

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of points that violate each rule (``cluster-connected``: extra components)."""
        if self.status is not Status.VIOLATES:
            return {}
        broken = self.evaluation.proven_violations.items()
        counts = {rule: int(np.count_nonzero(points)) for rule, points in broken}
        return {violation.rule: 1 for violation in iter_length_violations(self.evaluation)} | counts

    @property
    def formula(self) -> Formula | None:
        """Under ``rounding``, the plain formula that gives these labels, if one does."""
        return self.evaluation.formula if self.status is Status.ROUNDING else None

    @cached_property
    def differing(self) -> int | None:
        """The number of points that differ from the exact result; None under ``violates``."""
        if self.status is Status.VIOLATES:
            return None
        if self.status is Status.EXACT:
            return 0
        return int(find_differing_points(self.evaluation).sum())

    @cached_property
    def remedy(self) -> Remedy | None:
        """Under ``undecided``, changes that leave nothing in doubt, if any are found."""
        return find_remedy(self.evaluation) if self.status is Status.UNDECIDED else None

    @property
    def safe_eps(self) -> float | None:
        """The ε of :attr:`remedy`, if nothing else needs to change."""
        remedy = self.remedy
        return remedy.eps if remedy and remedy == Remedy(remedy.eps) else None

    @property
    def clean_ties_alone(self) -> bool:
        """Whether the violations depend only on pairs exactly ε apart (:rule:`clean-tie`)."""
        return self._stored_answer.fails_on_clean_ties_alone

    @cached_property
    def explanation(self) -> Explanation | None:
        """Dialects, a noise label, a precision or a radius under which the labels would pass."""
        if self.ok:
            return None
        verdicts = [self, self._alternative] if self._alternative is not None else [self]
        has_radius = self.radius and self.evaluation.effective.original.unit != "rad"
        tried_radii = [verdict.radius for verdict in verdicts]
        radii = [radius for radius in COMMON_RADII if has_radius and radius not in tried_radii]
        explanation = find_explanation([self._stored_answer], radii=radii)[0]
        if self._alternative is not None and (
            explanation is None or count_declarations(explanation) > 1
        ):
            other = find_explanation([self._alternative._stored_answer])[0]
            return min(filter(None, (other, explanation)), key=count_declarations, default=None)
        return explanation

    @property
    def radius(self) -> Fraction | None:
        """Under haversine, the radius in metres that the labels were judged under."""
        metric = self.evaluation.effective.original.metric
        return metric.radius if isinstance(metric, Haversine) else None

    @cached_property
    def _stored_answer(self) -> StoredAnswer:
        return StoredAnswer(self.evaluation)

    @cached_property
    def _eps_hint(self) -> str | None:
        if self.status is not Status.VIOLATES:
            return None
        return suggest_eps(self._stored_answer, is_explained=self.explanation is not None)

    @property
    def diagnosis(self) -> list[str]:
        """The names of the dialects in :attr:`explanation`."""
        return list(self.explanation.dialects) if self.explanation else []

    @property
    def headline(self) -> str:
        """A one-sentence summary of the status."""
        effective, accuracy = self.evaluation.effective, self.evaluation.accuracy
        noun = "kinds" if self.evaluation.answer.kinds_only else "labels"
        labels = f"the {noun} of {format_count(len(effective.original), 'point')}"
        dbscan = "DBSCAN" + (
            f" under {' and '.join(effective.dialects)}" if effective.dialects else ""
        )
        if self.status is Status.EXACT:
            return f"exact: {labels} are a valid result of {dbscan}"
        if self.status is Status.VIOLATES:
            broken = ", ".join(f"{rule} ({count:,})" for rule, count in self.counts.items())
            return f"violates: {labels} break {broken}"
        if self.status is Status.UNDECIDED:
            return (
                f"undecided: {accuracy.precision} rounding might explain {labels}, "
                "but no plain formula gives them"
            )
        if self.formula is None:
            conditions = f"within a tolerance of {format_number(accuracy.tolerance)}"
        else:
            conditions = f"with the {self.formula.form} formula in {self.formula.precision}"
        return f"rounding: {labels} are a valid result of {dbscan} {conditions}"

    def notes(self) -> list[str]:
        """Return remarks on the verdict, such as the likely cause of a failure.

        Returns
        -------
        list of str
            The lines that ``str(verdict)`` shows after the violations.
        """
        effective = self.evaluation.effective
        notes = []
        if effective.original.columns:
            notes.append(f"Columns used: {', '.join(effective.original.columns)}.")
        if effective.original.source is not None:
            notes.append(
                f"Distances were taken as computed, in floats, by {effective.original.metric.name}."
            )
        if self.radius == ROUNDED_RADIUS:
            notes.append(f"Judged under the rounded mean radius, {format_radius(self.radius)}.")
        if self.evaluation.answer.kinds_only:
            notes.append("Clusters were not checked: the answer gives kinds alone.")
        if self.differing:
            notes.append(
                f"Differing from the exact result: {format_count(self.differing, 'point')}."
            )
        if self.status is Status.UNDECIDED:
            notes += describe_remedy(self.evaluation, self.remedy)
        if self.clean_ties_alone:
            mistake = "≤ instead of < counts" if effective.is_strict else "< instead of ≤ misses"
            notes.append(
                "The violations rest only on pairs exactly ε apart, where no plain formula rounds. "
                f"Comparing with {mistake} such pairs, and so can a ball tree or chained hypot."
            )
        if self.explanation:
            affected_count = self.differing or max(self.counts.values(), default=0)
            is_significant = affected_count >= _MIN_SIGNIFICANT_POINTS
            prefix = "The" if is_significant else "On so few points it may be chance, but the"
            notes.append(
                f"{prefix} answer passes with {self.explanation.described(effective.dialects)}."
            )
        if self._eps_hint:
            notes.append(self._eps_hint)
        return notes

    def to_json(self) -> dict[str, Any]:
        """Convert the verdict to JSON-serializable data.

        Returns
        -------
        dict
            The object that ``dbscan-spec check --json`` prints.
        """
        explanation, formula = self.explanation, self.formula
        return {
            "format": REPORT_FORMAT,
            "spec_version": get_spec_version(),
            "status": str(self.status),
            "ok": self.ok,
            "violations": [{**asdict(v), "points": list(v.points)} for v in self.violations],
            "counts": self.counts,
            "precision": str(self.evaluation.accuracy.precision),
            "radius": self.radius and float(self.radius),
            "formula": formula and {"form": formula.form, "precision": str(formula.precision)},
            "differing": self.differing,
            "safe_eps": self.safe_eps,
            "remedy": self.remedy and self.remedy.to_json(),
            "clean_ties_alone": self.clean_ties_alone,
            "clusters_checked": not self.evaluation.answer.kinds_only,
            "diagnosis": self.diagnosis,
            "options": explanation and explanation.options(self.evaluation.effective.dialects),
            "notes": self.notes(),
        }

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"  {v}" for v in self.violations), *self.notes()])

    def __repr__(self) -> str:
        first = f"; {self.violations[0]}" if self.violations else ""
        return f"<Verdict {self.headline}{first}>"

    def _repr_html_(self) -> str:
        return render_html_summary(self.headline, [*map(str, self.violations), *self.notes()])


def compute_verdict(
    problem: Problem,
    answer: Labelling,
    accuracy: Accuracy | None = None,
    dialects: str | Iterable[str] | None = (),
) -> Verdict:
    """Check ``answer`` against a validated ``problem``. This implements :func:`check`."""
    accuracy = accuracy or read_accuracy(problem)
    return judge_evaluation(create_evaluation(problem, answer, accuracy, dialects))


def judge_evaluation(evaluation: Evaluation) -> Verdict:
    """Return the verdict under the accepted radius that fits best (:rule:`haversine`)."""
    verdict = Verdict.from_evaluation(evaluation)
    effective = evaluation.effective
    if (
        verdict.ok
        or effective.original.metric not in _DEFAULT_RADIUS_METRICS
        or effective.original.unit == "rad"
    ):
        return verdict
    problem = effective.original.with_radius(ROUNDED_RADIUS)
    other = Verdict.from_evaluation(
        create_evaluation(problem, evaluation.answer, evaluation.accuracy, effective.dialects)
    )
    if other.ok:
        return other
    # An undecided verdict has no counts, so it is preferred to a violation.
    best, worst = sorted((verdict, other), key=lambda candidate: sum(candidate.counts.values()))
    return replace(best, _alternative=worst)
