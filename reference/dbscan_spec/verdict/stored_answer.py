"""Repeated evaluation of one answer under other declarations, with caching and sampling."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from dbscan_spec.clustering import NeighbourSearch, create_search, mask_labels
from dbscan_spec.clustering.rules import (
    EPS_TOO_SMALL_RULES,
    RuleContext,
    find_border_attached_violations,
    find_cluster_maximal_violations,
    find_core_clustered_violations,
)
from dbscan_spec.clustering.search import measure_lengths
from dbscan_spec.definitions import NOISE
from dbscan_spec.engine.embeddings import Embedding, embed_points
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Labelling, Mask, Numbers, Problem, arrays, read_accuracy
from dbscan_spec.rounding import Formula, Neighbours
from dbscan_spec.verdict.dialects import apply_dialects
from dbscan_spec.verdict.evaluation import Evaluation, Status, create_evaluation
lazy from dbscan_spec.verdict.dialects import Explanation

#: The bounds on the size of a sample. An answer with at most the minimum is not sampled.
MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 100, 400
# The error that float32 arithmetic may add to the rounding of the points, relative to ε.
_FLOAT32_ARITHMETIC_TOLERANCE = Fraction(1, 100_000)


class StoredAnswer:
    """An answer that can be re-evaluated under other declarations, or at another ε.

    ``baseline`` is the original evaluation, or a function that creates it on first use.
    ``parse_answer`` returns the answer parsed with another noise label.

    A method raises ValueError if the declarations are not defined for this problem.
    """

    def __init__(
        self,
        baseline: Evaluation | Callable[[], Evaluation],
        parse_answer: Callable[[Hashable], Labelling] | None = None,
        *,
        supports_float32: bool = True,
    ) -> None:
        #: False if the case is skipped for a float32 implementation, so that any answer passes.
        self.supports_float32 = supports_float32
        self._baseline_source = baseline
        self._parse_answer = parse_answer
        self._searches: dict[object, NeighbourSearch] = {}
        #: The latest search under squared-eps, whose pair list the next one may reuse.
        self._squared_eps_search: NeighbourSearch | None = None
        self._answers: dict[Hashable, Labelling] = {}

    @cached_property
    def baseline(self) -> Evaluation:
        """The evaluation under the original declarations."""
        return self._baseline_source() if callable(self._baseline_source) else self._baseline_source

    @property
    def problem(self) -> Problem:
        """The problem, as it was given."""
        return self.baseline.effective.original

    def _with_noise_label(self, noise_label: Hashable) -> Labelling:
        """Return the answer with the cluster ``noise_label`` relabelled as noise."""
        answer = self.baseline.answer
        label = (
            noise_label
            if answer.original_labels is None
            else answer.original_labels.index(noise_label)
        )
        return replace(answer, labels=np.where(answer.labels == label, NOISE, answer.labels))

    def _get_answer(self, noise_label: Hashable | None) -> Labelling:
        if noise_label is None:
            return self.baseline.answer
        if noise_label not in self._answers:
            self._answers[noise_label] = (self._parse_answer or self._with_noise_label)(noise_label)
        return self._answers[noise_label]

    @cached_property
    def _float32_problem(self) -> Problem:
        """The problem with its points rounded to float32; the same object if none changes."""
        points = self.problem.points.astype(np.float32).astype(np.float64)
        is_same = np.array_equal(
            arrays.get_stored_values(points), arrays.get_stored_values(self.problem.points)
        )
        return self.problem if is_same else replace(self.problem, points=points)

    def evaluate_with(self, explanation: Explanation, *, rounded: bool = False) -> Evaluation:
        """Evaluate the answer with the additional declarations in ``explanation``.

        With ``rounded``, float32 is modelled as rounding the points plus a small tolerance. That
        admits far fewer answers than the full float32 error bound, and is faster to evaluate.
        """
        baseline, problem, accuracy = self.baseline, self.problem, self.baseline.accuracy
        if explanation.precision:
            accuracy = read_accuracy(problem, explanation.precision, accuracy.tolerance)
            if rounded:
                tolerance = accuracy.tolerance + _FLOAT32_ARITHMETIC_TOLERANCE
                accuracy = replace(accuracy, precision=Precision.FLOAT64, tolerance=tolerance)
                problem = self._float32_problem
        effective = apply_dialects(
            problem.with_radius(explanation.radius),
            baseline.effective.dialects + explanation.dialects,
        )
        key = effective.changed_by, problem is self.problem, explanation.radius
        is_baseline = key == (baseline.effective.changed_by, True, None)
        search = baseline.search if is_baseline else self._searches.get(key)
        is_squared = "squared-eps" in explanation.dialects
        similar_search = self._squared_eps_search if is_squared else baseline.search
        search = search or create_search(effective.problem, similar_search)
        if is_squared:
            self._squared_eps_search = search
        if len(problem) <= MAX_SAMPLE_SIZE:
            self._searches[key] = search
        return Evaluation(effective, self._get_answer(explanation.noise_label), accuracy, search)

    def evaluate_at(self, eps: Fraction) -> Evaluation | None:
        """Evaluate the answer at ``eps``, or return None if its table cannot be read there."""
        problem = replace(self.problem, eps=eps)
        if problem.table is not None and not problem.table.supports_eps(eps):
            return None
        try:
            effective = apply_dialects(problem, self.baseline.effective.dialects)
        except ValueError:
            return None
        return replace(self.baseline, effective=effective, search=create_search(effective.problem))

    @cached_property
    def _sample(self) -> StoredAnswer:
        """The answer on the points nearest to one violation, in order of distance from it."""
        baseline, problem = self.baseline, self.problem
        violations = baseline.proven_violations.items() or filter(
            None, baseline.violation_by_relation.values()
        )
        centre = next((int(points.argmax()) for _, points in violations), 0)
        size = np.clip(len(problem) // 32, MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE)
        _, lengths = _measure_all_lengths(baseline.effective.problem, centre)
        rows = np.argpartition(lengths, size)[:size]
        rows = rows[lengths[rows].argsort()]
        weights = None if problem.weights is None else problem.weights[rows]
        sample_problem = replace(problem, points=problem.points[rows], weights=weights, names=None)

        def select_rows(noise_label: Hashable | None) -> Labelling:
            full_answer = self._get_answer(noise_label)
            _, labels = np.unique(np.append(full_answer.labels[rows], NOISE), return_inverse=True)
            flags = None if full_answer.core is None else full_answer.core[rows]
            return Labelling((labels[:-1] - 1).astype(np.int32), core=flags)

        sample = create_evaluation(
            sample_problem, select_rows(None), baseline.accuracy, baseline.effective.dialects
        )
        return StoredAnswer(sample, select_rows)

    def _find_interior(self, sample_evaluation: Evaluation) -> Mask:
        """Return the mask of the sample's points whose neighbours are all in the sample."""
        problem, accuracy = sample_evaluation.effective.problem, sample_evaluation.accuracy
        if problem.dimensions != self.baseline.effective.problem.dimensions:
            return np.zeros(len(problem), bool)
        embedding, lengths = _measure_all_lengths(problem, 0)
        max_distance = float(problem.eps) * (1.01 + float(accuracy.tolerance))
        max_distance += 2 * embedding.compute_max_slack(accuracy.precision, 0)
        return lengths < float(lengths[-1]) - embedding.to_length(max_distance)

    def classify_eps(self, eps: Fraction) -> tuple[bool, bool]:
        """Return whether the sample shows ``eps`` to be too small, and whether too large."""
        sample_evaluation = self._sample.evaluate_at(eps)
        assert sample_evaluation is not None
        context = sample_evaluation.lenient_context
        return _is_over_clustered(
            context, self._find_interior(sample_evaluation)
        ), _is_under_clustered(context)

    @property
    def has_sample(self) -> bool:
        """Whether the answer can be sampled: it is large, and not on a distance table."""
        return len(self.problem) > MIN_SAMPLE_SIZE and self.problem.table is None

    @cached_property
    def fails_on_clean_ties_alone(self) -> bool:
        """Whether no violation is proved once clean ties are doubtful (:rule:`clean-tie`)."""
        baseline = self.baseline
        if baseline.status is not Status.VIOLATES or baseline.has_wrong_length:
            return False
        if (
            not baseline.effective.is_strict
            and baseline.proven_violations.keys() & EPS_TOO_SMALL_RULES
        ):
            return False  # The ties are possible neighbours already.
        accuracy = replace(baseline.accuracy, doubt_clean_ties=True)
        if self.has_sample:
            sample_evaluation = replace(self._sample.baseline, accuracy=accuracy)
            if _is_under_clustered(sample_evaluation.lenient_context):
                return False
        return not replace(baseline, accuracy=accuracy).is_proved_wrong

    def is_refuted_by_sample(self, explanation: Explanation, *, must_pass: bool) -> bool:
        """Return whether the sample proves that the whole answer fails under ``explanation``.

        With ``must_pass``, an undecided status counts as a failure.
        """
        sample = self._sample
        sample_evaluation = sample.evaluate_with(explanation)

        def is_refuted(context: RuleContext) -> bool:
            return _is_under_clustered(context) or _is_over_clustered(
                context, self._find_interior(sample_evaluation)
            )

        rounded = (
            sample.evaluate_with(explanation, rounded=True)
            if explanation.precision
            else sample_evaluation
        )
        if is_refuted(rounded.lenient_context):
            return True
        criteria: list[Neighbours | Formula] = [Neighbours.EXACT, *sample_evaluation.formulas]
        contexts = (
            sample_evaluation.create_context(criterion, criterion) for criterion in criteria
        )
        return (
            must_pass
            and not sample_evaluation.accuracy.tolerance
            and all(map(is_refuted, contexts))
        )


def _measure_all_lengths(problem: Problem, p: int) -> tuple[Embedding, Numbers]:
    """Return the embedding of ``problem``, and the lengths in it from ``p`` to every point."""
    embedding = embed_points(problem.metric, problem.points, problem.eps)
    return embedding, measure_lengths(embedding, p, np.arange(len(problem)))


def _is_under_clustered(context: RuleContext) -> bool:
    """Return whether the sample violates a rule in a way that indicates too large an ε.

    Sampling only removes neighbours, so such a violation also holds on the full input.
    """
    flags = context.answer.core
    if flags is not None and (context.surely_dense & context.clustered & ~flags).any():
        return True
    if (
        find_core_clustered_violations(context).any()
        or find_cluster_maximal_violations(context).any()
    ):
        return True
    # A border point may belong to a dropped cluster that is not in the sample.
    return not context.effective.min_cluster_size and bool(
        find_border_attached_violations(context).any()
    )


def _is_over_clustered(context: RuleContext, interior: Mask) -> bool:
    """Return whether an ``interior`` point is clustered, or flagged core, without justification.

    All neighbours of an interior point are in the sample, so the violation holds on the full input.
    """
    sparse = interior & ~context.possibly_dense
    flags = context.answer.core
    if flags is not None and (flags & sparse).any():
        return True
    unreachable = sparse & context.clustered
    if context.effective.allows_borders and unreachable.any():
        own_labels = mask_labels(unreachable, context.labels)
        cores = mask_labels(~sparse, context.labels)
        unreachable &= ~context.search.has_neighbour(context.possible, own_labels, cores, same=True)
    return bool(unreachable.any())
