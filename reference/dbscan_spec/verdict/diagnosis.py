"""Search for the declarations that explain failing answers, singly or for a whole run.

A declaration is a dialect, a noise label, a precision or a radius.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import islice

import numpy as np

from dbscan_spec.clustering.rules import EPS_TOO_SMALL_RULES, find_border_attached_violations
from dbscan_spec.floats import Precision
from dbscan_spec.verdict.dialects import (
    Explanation,
    count_declarations,
    list_candidate_explanations,
)
from dbscan_spec.verdict.evaluation import Evaluation
from dbscan_spec.verdict.stored_answer import StoredAnswer

# A candidate is screened on this many small answers before it is evaluated on the rest.
_SCREENING_ANSWER_COUNT = 12
# The budget for diagnosing a single answer, in evaluations and in coordinates evaluated.
_MAX_SAMPLE_EVALUATIONS = 120
_MIN_FULL_EVALUATIONS = 3
_MAX_EVALUATED_NUMBERS = 30_000
_SETUP_COST_IN_NUMBERS = 100
# The budget for a run: the coordinates of large answers evaluated under rejected candidates.
_MAX_WASTED_NUMBERS = 10_000_000
# For each answer that needs float32, how many passing answers float32 may fail to reproduce.
_MAX_FLOAT32_MISMATCH_RATIO = 0.25
# optional-borders must affect this fraction of answers with border points, and this many points.
_MIN_LOST_BORDER_RATIO = 0.25
_MIN_LOST_BORDERS = 3
# These only remove neighbours, core points or members, so they cannot explain an oversized cluster.
_STRICTER_DIALECTS = {
    "excludes-self",
    "collapses-duplicates",
    "strict-eps",
    "no-borders",
    "drops-small-clusters",
    "optional-borders",
}


def is_unrefuted[T](
    answers: list[T], is_counterexample: Callable[[T], bool], limit: int | None = None
) -> bool:
    """Return whether none of the first ``limit`` of ``answers`` refutes a hypothesis.

    A refuting answer is moved to the front of the list, as it tends to refute the next one too.
    """
    for index, answer in enumerate(answers[:limit]):
        if is_counterexample(answer):
            answers.insert(0, answers.pop(index))
            return False
    return True


def infer_noise_labels(failing: Sequence[StoredAnswer], is_single_answer: bool) -> list[Hashable]:
    """Return the label that most often marks unreachable points in ``failing`` answers.

    Only answers without noise are counted. The result is a list of at most one label. For a single
    answer, a label that could be an ordinary cluster number is not evidence.
    """
    votes: Counter[Hashable] = Counter()
    for evaluation in (stored.baseline for stored in failing):
        answer = evaluation.answer
        unreachable = evaluation.proven_violations.get("member-reachable")
        if answer.kinds_only or unreachable is None:
            continue
        if evaluation.lenient_context.clustered.all():
            label = answer.get_original_label(int(np.bincount(answer.labels[unreachable]).argmax()))
            is_ordinary = isinstance(label, int) and 0 < label <= len(answer.labels)
            if not (is_single_answer and is_ordinary):
                votes[label] += 1
    return [label for label, _ in votes.most_common(1)]


def _is_ruled_out(stored: StoredAnswer, explanation: Explanation) -> bool:
    """Return whether the known violations must persist under ``explanation``, without a search."""
    baseline = stored.baseline
    added = set(explanation.dialects)
    if baseline.has_wrong_length:
        return True
    if stored.problem.dimensions <= 2:
        added.discard("first-two-axes")
    if stored.problem.eps >= 1:
        added.discard("squared-eps")
    return (
        explanation == Explanation(explanation.dialects)
        and added <= _STRICTER_DIALECTS
        and not baseline.proven_violations.keys().isdisjoint(EPS_TOO_SMALL_RULES)
        and not baseline.effective.min_cluster_size
        and not baseline.lenient_context.needs_noise_to_be_core.any()
    )


def _matches_float32(stored: StoredAnswer, explanation: Explanation) -> bool:
    """Return whether float32 arithmetic reproduces the answer under ``explanation``.

    Far from the origin, the float32 error bound admits almost any answer, so it is not evidence.
    """
    if not stored.evaluate_with(explanation, rounded=True).is_proved_wrong:
        return True
    if stored.has_sample:  # A formula would have to decide too many pairs, one by one.
        return False
    evaluation = stored.evaluate_with(explanation)
    float32_formulas = (f for f in evaluation.formulas if f.precision is Precision.FLOAT32)
    return any(map(evaluation.is_valid_under, float32_formulas))


def _count_lost_borders(evaluation: Evaluation) -> int | None:
    """Count the border points labelled noise; return None if the answer has no border point."""
    effective = replace(evaluation.effective, has_optional_borders=False)
    context = replace(evaluation, effective=effective).lenient_context
    lost = int(find_border_attached_violations(context).sum())
    return lost if lost or (context.clustered & ~context.possible_core).any() else None


class _ExplanationSearch:
    """Evaluates candidate explanations on failing and passing answers, each sorted by size."""

    def __init__(
        self,
        failing: Sequence[StoredAnswer],
        passing: Sequence[StoredAnswer],
        radii: Sequence[Fraction],
    ) -> None:
        self.failing = failing
        self.passing = list(passing)
        self.radii = radii
        self.is_single_answer = len(failing) == 1 and not passing
        size = failing[0].problem.size
        evaluation_budget = max(
            _MIN_FULL_EVALUATIONS, _MAX_EVALUATED_NUMBERS // (size + _SETUP_COST_IN_NUMBERS)
        )
        self.remaining_samples = _MAX_SAMPLE_EVALUATIONS if self.is_single_answer else np.inf
        self.remaining_evaluations = evaluation_budget if self.is_single_answer else np.inf
        self.remaining_numbers = _MAX_WASTED_NUMBERS

    @property
    def is_exhausted(self) -> bool:
        return min(self.remaining_samples, self.remaining_evaluations, self.remaining_numbers) <= 0

    def is_explained(self, stored: StoredAnswer, candidate: Explanation) -> bool:
        """Return whether ``stored`` stops failing under ``candidate``.

        A single answer must pass; in a run, it may also become undecided.
        """
        if candidate.precision and not stored.supports_float32:
            return True
        if candidate == Explanation() or _is_ruled_out(stored, candidate):
            return False
        # Similar radii agree on most samples, so a radius alone is exempt from the budget.
        cost = bool(candidate.dialects or not candidate.radius)
        try:
            if stored.has_sample:
                self.remaining_samples -= cost
                if stored.is_refuted_by_sample(candidate, must_pass=self.is_single_answer):
                    return False
            self.remaining_evaluations -= cost
            is_reproduced = not candidate.precision or _matches_float32(stored, candidate)
            if is_reproduced and self.is_single_answer and candidate.precision:
                return stored.evaluate_with(candidate).is_passing
            if not is_reproduced or (evaluation := stored.evaluate_with(candidate)).is_proved_wrong:
                self.remaining_numbers -= stored.problem.points.size * stored.has_sample
                return False
            return not self.is_single_answer or evaluation.is_passing
        except ValueError:
            return False

    def find_unexplained(
        self, answers: Sequence[StoredAnswer], candidate: Explanation, max_count: int
    ) -> list[StoredAnswer] | None:
        """Return the ``answers`` that still fail, or None if there are more than ``max_count``."""
        unexplained = list(
            islice((s for s in answers if not self.is_explained(s, candidate)), max_count + 1)
        )
        return None if len(unexplained) > max_count else unexplained

    def is_consistent_with_passes(self, candidate: Explanation, limit: int | None = None) -> bool:
        """Return whether no passing answer fails under ``candidate``.

        With ``limit``, check only the small answers among the first ``limit``.
        """

        def is_counterexample(stored: StoredAnswer) -> bool:
            is_supported = stored.supports_float32 or not candidate.precision
            with suppress(ValueError):  # The case would be skipped.
                if is_supported and not (limit and stored.has_sample):
                    return stored.evaluate_with(candidate).is_proved_wrong
            return False

        return is_unrefuted(self.passing, is_counterexample, limit)

    def has_float32_evidence(
        self, candidate: Explanation, explained: Sequence[StoredAnswer]
    ) -> bool:
        """Return whether the answers that need float32 far outnumber those that contradict it."""
        if self.is_single_answer:
            return True
        without_float32 = replace(candidate, precision=None)
        float32_count = sum(
            s.supports_float32 and not self.is_explained(s, without_float32) for s in explained
        )
        mismatch_budget = _MAX_FLOAT32_MISMATCH_RATIO * float32_count
        for stored in self.passing:
            with suppress(ValueError):
                mismatch_budget -= stored.supports_float32 and not _matches_float32(
                    stored, candidate
                )
            if mismatch_budget < 0:
                return False
        return float32_count > 1

    def has_optional_borders_evidence(
        self, candidate: Explanation, explained: Sequence[StoredAnswer]
    ) -> bool:
        """Return whether border points are labelled noise systematically, not by a rare bug."""
        lost = []
        for stored in (*explained, *self.passing):
            with suppress(ValueError):
                lost += [_count_lost_borders(stored.evaluate_with(candidate, rounded=True))]
        counts = [count for count in lost if count is not None]
        is_frequent = np.count_nonzero(counts) >= _MIN_LOST_BORDER_RATIO * len(counts)
        return bool(is_frequent) and sum(counts) >= _MIN_LOST_BORDERS

    def find_best_explanation(self) -> tuple[Explanation, Sequence[StoredAnswer]]:
        """Return the best candidate within the budget, and the answers that it leaves failing."""
        failing = self.failing
        baseline = failing[0].baseline
        smaller = failing[: max(_SCREENING_ANSWER_COUNT, len(failing) // 2)]
        screening_sample = smaller[:: max(len(smaller) // _SCREENING_ANSWER_COUNT, 1)]
        labels = infer_noise_labels(failing, self.is_single_answer)
        best, remaining = Explanation(), failing
        irrelevant_dialects = (
            {"first-two-axes"} if baseline.effective.original.dimensions <= 2 else set()
        )
        declared, precision = baseline.effective.dialects, baseline.accuracy.precision
        for candidate in list_candidate_explanations(declared, precision, labels, self.radii):
            if not remaining or self.is_exhausted:
                break
            if self.is_single_answer and not irrelevant_dialects.isdisjoint(candidate.dialects):
                continue
            # Any dialect explains some answers by chance, so an extra one must explain most others.
            is_longer = count_declarations(candidate) > count_declarations(best)
            max_unexplained = min(
                len(remaining) - 1, (len(remaining if is_longer else failing) - 1) // 2
            )
            has_optional_borders = "optional-borders" in candidate.dialects
            if has_optional_borders:
                max_unexplained = 0
            if not self.is_consistent_with_passes(candidate, _SCREENING_ANSWER_COUNT):
                continue
            if (
                max_unexplained > len(screening_sample)
                and self.find_unexplained(
                    screening_sample, candidate, 2 * len(screening_sample) // 3
                )
                is None
            ):
                continue
            if not self.is_consistent_with_passes(candidate, 10 * _SCREENING_ANSWER_COUNT):
                continue
            unexplained = self.find_unexplained(
                list(dict.fromkeys([*remaining, *failing])), candidate, max_unexplained
            )
            if unexplained is None:
                continue
            explained = [stored for stored in failing if stored not in unexplained]
            if candidate.precision and not self.has_float32_evidence(candidate, explained):
                continue
            if has_optional_borders and not self.has_optional_borders_evidence(
                candidate, explained
            ):
                irrelevant_dialects.add("optional-borders")
            elif self.is_consistent_with_passes(candidate):
                best, remaining = candidate, unexplained
        return best, remaining


def find_explanation(
    failing: Sequence[StoredAnswer],
    passing: Sequence[StoredAnswer] = (),
    radii: Sequence[Fraction] = (),
) -> tuple[Explanation | None, Sequence[StoredAnswer]]:
    """Find the fewest extra declarations that explain the most ``failing`` answers.

    No ``passing`` answer may fail under them. They must explain more than half of ``failing``, and
    each further declaration more than half of the remainder. Both sequences should be sorted by
    size. ``radii`` are the alternative haversine radii to try.

    Return the explanation or None, and the answers that still fail.
    """
    if not failing:
        return None, failing
    best, remaining = _ExplanationSearch(failing, passing, radii).find_best_explanation()
    return (None if best == Explanation() else best), remaining
