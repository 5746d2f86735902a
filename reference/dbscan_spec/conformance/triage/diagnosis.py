"""Diagnosis of a run: the named mistakes or declarations that explain its stored answers.

Mistakes are matched by simulation. Declarations are found by the same search as in ``check``.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from fractions import Fraction
from functools import cache, partial, reduce
from itertools import combinations, islice

import numpy as np

from dbscan_spec.conformance.case import Case, is_in_range
from dbscan_spec.conformance.failure import Diagnosis
from dbscan_spec.conformance.mistakes import (
    MISTAKE_VARIANTS,
    MISTAKES,
    Hypothesis,
    Mistake,
    SimulatedDbscan,
    iter_hypotheses,
)
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import Outcome, Result, judge_reply, probe_radius
from dbscan_spec.conformance.reply import Fault
from dbscan_spec.conformance.triage.failure_features import MAX_INSPECTED_POINTS
from dbscan_spec.conformance.triage.reruns import Executor
from dbscan_spec.definitions import NOISE
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Labelling, Mask, Numbers, read_labelling
from dbscan_spec.metrics.haversine import COMMON_RADII, EARTH_RADIUS, Haversine
from dbscan_spec.verdict import DIALECTS, Explanation, Status, StoredAnswer, diagnosis
from dbscan_spec.verdict.diagnosis import is_unrefuted

#: The name of the cause, used alongside mistake names, for an undeclared noise label.
NOISE_LABEL_CAUSE = "noise label"
#: The mistakes are run on n² distances, so larger cases are not compared.
_MAX_COMPARED_POINTS = 300
# A match on fewer cases, or a mistake that shows in fewer, could be chance.
_MIN_COMPARED_ANSWERS = 30
_MIN_SUPPORTING_ANSWERS = 3
_MAX_SAMPLED_ANSWERS = 100


def is_same_labelling(answer: Labelling, labels: Ints, core: Mask, adjacency: Mask) -> bool:
    """Return whether ``answer`` equals the simulated ``labels`` and ``core`` mask.

    Cluster numbering is ignored, and so is the cluster of a border point that is adjacent to a
    core point of its own cluster in both labellings.
    """
    actual_labels = answer.labels
    if not np.array_equal(actual_labels == NOISE, labels == NOISE):
        return False
    if answer.core is not None and not np.array_equal(answer.core, core):
        return False
    is_attached_border = ~core & (adjacency & core & (actual_labels[:, None] == actual_labels)).any(
        axis=1
    )
    is_attached_border &= (adjacency & core & (labels[:, None] == labels)).any(axis=1)
    simulated = labels[~is_attached_border].tolist()
    actual = actual_labels[~is_attached_border].tolist()
    return len(set(zip(simulated, actual, strict=True))) == len({*simulated}) == len({*actual})


def measure_distances(dbscan: SimulatedDbscan, case: Case, capabilities: Capabilities) -> Numbers:
    """Return the distances that ``dbscan`` computes under the declared precision and radius."""
    distances = dbscan.measure_distances(
        case.points.astype(capabilities.precision).astype(float), case.metric
    )
    if capabilities.radius and case.metric == Haversine.name:
        return distances * float(capabilities.radius / EARTH_RADIUS)
    return distances


def _read_reply(outcome: Outcome, noise_label: Hashable) -> Labelling:
    return read_labelling(outcome.reply.labels, outcome.reply.core, noise_label=noise_label)


def _can_simulate(case: Case) -> bool:
    return case.steps is None and case.eps > 0 and 0 < len(case.points) <= _MAX_COMPARED_POINTS


def _is_comparable(outcome: Outcome) -> bool:
    is_answered = outcome.result is Result.PASSED or outcome.fault is Fault.VIOLATES
    return is_answered and outcome.wrong_prediction is None and _can_simulate(outcome.case)


class MistakeMatcher:
    """Search for mistakes whose simulation gives the answers in ``outcomes``."""

    def __init__(
        self, outcomes: Sequence[Outcome], capabilities: Capabilities, noise_label: Hashable
    ) -> None:
        self._capabilities = capabilities
        self._noise_label = noise_label
        self._distances: dict[object, Numbers] = {}
        self._read_answer = cache(_read_reply)
        answered = sorted(filter(_is_comparable, outcomes), key=lambda o: o.case.points.size)
        self._wrong = [outcome for outcome in answered if outcome.result is Result.FAILED]
        self._right = [outcome for outcome in answered if outcome.result is Result.PASSED]
        self._can_match = (
            capabilities.answers == "labels"
            and len(answered) >= _MIN_COMPARED_ANSWERS
            and len(self._wrong) >= _MIN_SUPPORTING_ANSWERS
        )

    def _get_distances(self, dbscan: SimulatedDbscan, case: Case) -> Numbers:
        key = (case, dbscan.coordinates, dbscan.axes, dbscan.measures_with)
        if key not in self._distances:
            self._distances[key] = measure_distances(dbscan, case, self._capabilities)
        return self._distances[key]

    def _simulate(self, dbscan: SimulatedDbscan, case: Case) -> tuple[Ints, Mask, Mask]:
        return dbscan.run(self._get_distances(dbscan, case), case.eps, case.min_pts, case.weights)

    def matches(
        self, hypothesis: Hypothesis, outcome: Outcome, names: Collection[str] | None = None
    ) -> bool | None:
        """Return whether the mistakes in ``names``, by default all, give the answer.

        Return None if the case cannot be simulated, or if rounding could explain a mismatch.
        """
        case = outcome.case
        capabilities = self._capabilities
        if not _is_comparable(outcome):
            return None
        names = (*hypothesis.names, NOISE_LABEL_CAUSE) if names is None else names
        dbscan = hypothesis.create_dbscan(names)
        noise_label = self._noise_label if NOISE_LABEL_CAUSE in names else capabilities.noise_label
        if is_same_labelling(
            self._read_answer(outcome, noise_label), *self._simulate(dbscan, case)
        ):
            return True
        distances = self._get_distances(dbscan, case)
        radius = dbscan.radius(case.eps)
        slack = 64 * np.finfo(capabilities.precision).eps + float(capabilities.tolerance)
        borderline = distances[np.abs(distances - radius) <= slack * radius]
        points = dbscan.coordinates(case.points.astype(capabilities.precision).astype(float))
        # On multiples of 2**-10, a distance that equals the radius is not a rounding artefact.
        is_exact = not (capabilities.tolerance or np.fmod(np.append(points, radius), 2**-10).any())
        return None if len(borderline) and not (is_exact and all(borderline == radius)) else False

    def is_cause_of(self, hypothesis: Hypothesis, outcome: Outcome) -> bool | None:
        """Return True if the mistakes give the answer, and False if they have no effect.

        Return None if they give another wrong answer, or if the case cannot be simulated.
        """
        if not _can_simulate(outcome.case) or len(outcome.case.points) > MAX_INSPECTED_POINTS:
            return None
        if self.matches(hypothesis, outcome):
            return True
        mistaken, correct = (
            self._simulate(hypothesis.create_dbscan(names), outcome.case)[0]
            for names in (hypothesis.names, ())
        )
        return False if np.array_equal(mistaken, correct) else None

    def _is_consistent(self, hypothesis: Hypothesis, outcomes: list[Outcome]) -> bool:
        """Return whether ``outcomes`` do not refute ``hypothesis``."""
        return is_unrefuted(outcomes, lambda outcome: self.matches(hypothesis, outcome) is False)

    def _iter_candidates(self, count: int) -> Iterator[Hypothesis]:
        """Yield the hypotheses of ``count`` mistakes. Of three mistakes, two must be dialects."""
        declared = self._capabilities.dialects
        undeclared = [name for name in MISTAKE_VARIANTS if name not in declared]
        for names in combinations(undeclared, count):
            if self._can_match and (count < 3 or len(DIALECTS.keys() & names) >= 2):
                yield from iter_hypotheses(names, declared)

    def _is_evident(self, hypothesis: Hypothesis, name: str) -> bool:
        """Return whether mistake ``name`` gives one wrong answer alone, and several require it.

        Otherwise the mistakes may only add up to a different bug.
        """
        matches = partial(self.matches, hypothesis)
        other_names = {*hypothesis.names, NOISE_LABEL_CAUSE} - {name}
        requiring = (o for o in self._wrong if matches(o) and matches(o, other_names) is False)
        is_sufficient = any(matches(outcome, {name, NOISE_LABEL_CAUSE}) for outcome in self._wrong)
        return (
            is_sufficient
            and len(list(islice(requiring, _MIN_SUPPORTING_ANSWERS))) == _MIN_SUPPORTING_ANSWERS
        )

    def find_exact_match(self) -> Hypothesis | None:
        """Return the smallest set of mistakes that gives every answer, if it is unique."""
        answered = self._wrong + self._right
        for count in (1, 2, 3):
            consistent: dict[tuple[str, ...], Hypothesis] = {}
            for hypothesis in self._iter_candidates(count):
                if hypothesis.names not in consistent and self._is_consistent(hypothesis, answered):
                    consistent[hypothesis.names] = hypothesis
            if consistent:
                first, *alternatives = consistent.values()
                evident = (self._is_evident(first, name) for name in first.names)
                return first if not alternatives and all(evident) else None
        return None

    def find_closest(self) -> Hypothesis | None:
        """Return the mistake that gives every right answer and the most wrong ones.

        It is never reported. It only separates the failures that it would cause from the others.
        """
        wrong, right = (
            [outcome for outcome in outcomes if len(outcome.case.points) <= MAX_INSPECTED_POINTS]
            for outcomes in (self._wrong, self._right)
        )
        sample = wrong[:: len(wrong) // _MAX_SAMPLED_ANSWERS + 1]
        best = None
        best_count = 0
        for hypothesis in self._iter_candidates(1):
            if self._is_consistent(hypothesis, right):
                count = sum(bool(self.matches(hypothesis, outcome)) for outcome in sample)
                if count > best_count:
                    best = hypothesis
                    best_count = count
        return best


def _is_wrong_answer(outcome: Outcome) -> bool:
    return outcome.result is Result.FAILED and outcome.verdict is not None


def _to_stored_answer(outcome: Outcome, capabilities: Capabilities) -> StoredAnswer:
    """Return ``outcome`` in the lazily evaluated form that ``find_explanation`` takes."""
    case = outcome.case
    reply = outcome.reply
    verdict = outcome.verdict
    return StoredAnswer(
        lambda: (
            capabilities.create_evaluation(case, reply) if verdict is None else verdict.evaluation
        ),
        lambda noise: read_labelling(
            reply.labels, reply.core, noise_label=noise, answers=capabilities.answers
        ),
        supports_float32=is_in_range(case, Precision.FLOAT32),
    )


def measure_radii(outcomes: Sequence[Outcome], executor: Executor) -> list[Fraction]:
    """Return the other common radii that the implementation is measured to use.

    The stored answers do not tell similar radii apart, such as 6,378,000 m and 6,378,137 m.
    """
    radii: list[Fraction] = []
    if any(o.verdict is not None and o.verdict.radius for o in outcomes):
        for radius in COMMON_RADII:
            if (is_used := probe_radius(executor.run_case, radius, executor.capabilities)) is None:
                break
            if is_used and radius != (executor.capabilities.radius or EARTH_RADIUS):
                radii.append(radius)
    return radii


def diagnose_outcomes(
    outcomes: Sequence[Outcome], capabilities: Capabilities, radii: Sequence[Fraction] = ()
) -> Diagnosis | None:
    """Return the fewest declarations that keep every pass and explain most wrong answers.

    ``radii`` are the haversine radii to consider. Return None if there are no such declarations.
    """
    failed = list(filter(_is_wrong_answer, outcomes))
    passed = [o for o in outcomes if o.result is Result.PASSED]
    wrong, right = (
        {
            _to_stored_answer(o, capabilities): o
            for o in sorted(subset, key=lambda o: o.case.points.size)
        }
        for subset in (failed, passed)
    )
    explanation, unexplained = diagnosis.find_explanation(list(wrong), list(right), radii)
    if explanation is None:
        return None
    explained = tuple(outcome for stored, outcome in wrong.items() if stored not in unexplained)
    return Diagnosis(explanation, explained, tuple(wrong[stored] for stored in unexplained))


def _split_explanation(explanation: Explanation) -> dict[str, Explanation]:
    """Return each declaration in ``explanation`` on its own, by name."""
    parts = {name: Explanation((name,)) for name in explanation.dialects}
    parts[NOISE_LABEL_CAUSE] = Explanation(noise_label=explanation.noise_label)
    parts["precision"] = Explanation(precision=explanation.precision)
    parts["radius"] = Explanation(radius=explanation.radius)
    return {name: part for name, part in parts.items() if part != Explanation()}


class Diagnoser:
    """Determine which answers the named causes explain, without calling the implementation.

    The causes are the mistakes that give every answer or, if there are none, the declarations
    of ``run_diagnosis``.
    """

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        capabilities: Capabilities,
        run_diagnosis: Diagnosis | None = None,
    ) -> None:
        self._capabilities = capabilities
        self._diagnosis = run_diagnosis
        explanation = run_diagnosis.explanation if run_diagnosis else Explanation()
        self._amended = capabilities.with_explanation(explanation)
        self._fixed = set(run_diagnosis.explained if run_diagnosis else ())
        self._matcher = MistakeMatcher(outcomes, capabilities, self._amended.noise_label)
        self._match = self._matcher.find_exact_match()
        if not (run_diagnosis or self._match):
            # With a mistake, noise can be a valid cluster by chance, which rules out a diagnosis.
            wrong = [_to_stored_answer(o, capabilities) for o in outcomes if _is_wrong_answer(o)]
            for label in diagnosis.infer_noise_labels(wrong, is_single_answer=False):
                matcher = MistakeMatcher(outcomes, capabilities, label)
                if match := matcher.find_exact_match():
                    self._matcher = matcher
                    self._match = match
                    explanation = Explanation(noise_label=label)
        self._closest = self._match or self._matcher.find_closest()
        self._parts = _split_explanation(explanation)
        self.names = tuple(self._parts)
        if self._match:
            self.names = (*self._match.names, *self._parts.keys() & {NOISE_LABEL_CAUSE})
        #: Whether wrong answers remain that neither a mistake nor a declaration explains.
        self.is_partial = bool(run_diagnosis and run_diagnosis.unexplained and not self._match)
        self._results: dict[Outcome, bool | None] = {}
        for outcome in (o for o in outcomes if o.result is Result.FAILED):
            result = self._matches(outcome, self.names) if self._match else False
            if outcome in self._fixed and not (self._match and result is False):
                result = True
            self._results[outcome] = result

    def _matches(self, outcome: Outcome, names: Collection[str]) -> bool | None:
        """Return whether the causes in ``names`` explain the answer; None if that is unknown."""
        if self._match:
            return self._matcher.matches(self._match, outcome, names)
        if not names or outcome.verdict is None:
            return False
        capabilities = reduce(
            Capabilities.with_explanation, (self._parts[name] for name in names), self._capabilities
        )
        try:
            return (
                capabilities.compute_verdict(outcome.case, outcome.reply).status
                is not Status.VIOLATES
            )
        except ValueError:  # A declared dialect is undefined on this case.
            return False

    def get_mistake(self, name: str) -> Mistake | None:
        """Return the mistake called ``name``, or None if that cause is only a declaration."""
        return MISTAKES.get(name) if self._match else None

    def get_explanation(self, name: str, failed: Collection[Outcome]) -> Explanation | None:
        """Return what to declare for the ``failed`` cases of cause ``name`` to pass."""
        combined = self._diagnosis.explanation if self._diagnosis else None
        return self._parts.get(name) or (combined if self._fixed.issuperset(failed) else None)

    def is_explained(self, outcome: Outcome) -> bool | None:
        """Return whether all the causes together explain the answer; None if that is unknown."""
        if outcome in self._results:
            return self._results[outcome]
        return self._matches(outcome, self.names)

    def requires_cause(self, outcome: Outcome, name: str) -> bool:
        """Return whether the other causes fail to explain the answer without ``name``."""
        return not self._matches(outcome, set(self.names) - {name})

    def is_example_of(self, outcome: Outcome, name: str, *, alone: bool = False) -> bool:
        """Return whether explaining the answer requires ``name`` and, if ``alone``, no other."""
        is_explained = self._matches(outcome, [name] if alone else self.names)
        return bool(is_explained) and self.requires_cause(outcome, name)

    def is_due_to_closest_mistake(self, outcome: Outcome) -> bool | None:
        """Return whether the best-fitting mistakes cause the failure; None if that is unknown."""
        # Mistakes that give every answer have their own groups, but may also trigger an error.
        if self._closest is None or (self._match and outcome.verdict is not None):
            return None
        return self._matcher.is_cause_of(self._closest, outcome)

    def apply_diagnosis(self, outcome: Outcome) -> Outcome:
        """Return what remains wrong under the diagnosed declarations, if anything does."""
        if (
            not self._diagnosis
            or outcome.verdict is None
            or self._amended.get_skip_reason(outcome.case)
        ):
            return outcome
        remaining = judge_reply(outcome.case, outcome.reply, self._amended)
        return remaining if remaining.fault else outcome
