"""The status of an answer, computed from the rules, and its differences from a valid result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from dbscan_spec.clustering import (
    NeighbourSearch,
    compute_canonical_labels,
    create_search,
    mask_labels,
)
from dbscan_spec.clustering.rules import (
    EffectiveProblem,
    RuleContext,
    find_any_violated_rule,
    find_border_attached_violations,
    find_core_clustered_violations,
    has_entry_per_point,
    iter_violated_rules,
)
from dbscan_spec.definitions import NOISE
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Labelling, Mask, Problem
from dbscan_spec.rounding import Accuracy, Formula, Neighbours, Relation
from dbscan_spec.verdict.dialects import apply_dialects


class Status(StrEnum):
    """The outcome of checking a labelling (:rule:`status`), from best to worst.

    Examples
    --------
    >>> from dbscan_spec import Status
    >>> Status("rounding").ok, Status.VIOLATES.exit_code
    (True, 1)
    """

    #: Valid in exact arithmetic.
    EXACT = "exact"
    #: Valid under a plain floating-point formula, or within the tolerance.
    ROUNDING = "rounding"
    #: Neither proved valid nor proved invalid.
    UNDECIDED = "undecided"
    #: Invalid however the doubtful pairs are decided.
    VIOLATES = "violates"

    @property
    def ok(self) -> bool:
        """Whether the labelling is proved valid: ``exact`` or ``rounding``."""
        return self in (Status.EXACT, Status.ROUNDING)

    @property
    def exit_code(self) -> int:
        """The command's exit status: 0 if valid, 1 for ``violates`` and 3 for ``undecided``."""
        if self.ok:
            return 0
        return 1 if self is Status.VIOLATES else 3


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The rules, applied lazily to one answer. ``search`` is over ``effective.problem``."""

    effective: EffectiveProblem
    answer: Labelling
    accuracy: Accuracy
    search: NeighbourSearch
    #: For each relation that was tried, a rule that fails under it and its points, or None.
    violation_by_relation: dict[Neighbours | Formula, tuple[str, Mask] | None] = field(
        default_factory=dict, init=False
    )

    def create_relation(self, criterion: Neighbours | Formula) -> Relation:
        """Return the neighbour relation that decides doubtful pairs by ``criterion``."""
        accuracy = Accuracy() if criterion is Neighbours.EXACT else self.accuracy
        return Relation(criterion, accuracy, self.effective.is_strict)

    def create_context(
        self, sure: Neighbours | Formula, possible: Neighbours | Formula
    ) -> RuleContext:
        """Return a rule context with the given criteria for sure and possible neighbours."""
        relations = self.create_relation(sure), self.create_relation(possible)
        return RuleContext(self.effective, self.search, self.answer, *relations)

    def is_valid_under(self, criterion: Neighbours | Formula) -> bool:
        """Return whether every rule holds when ``criterion`` decides the doubtful pairs."""
        if criterion not in self.violation_by_relation:
            self.violation_by_relation[criterion] = find_any_violated_rule(
                self.create_context(criterion, criterion)
            )
        return self.violation_by_relation[criterion] is None

    @property
    def has_all_labels(self) -> bool:
        """Whether there is one label for each point. If not, no other rule can be checked."""
        return has_entry_per_point(self.answer.labels, len(self.effective.problem))

    @property
    def has_all_flags(self) -> bool:
        """Whether the core flags are absent, or there is one for each point."""
        flags = self.answer.core
        return flags is None or has_entry_per_point(flags, len(self.effective.problem))

    @property
    def has_wrong_length(self) -> bool:
        """Whether the number of labels, or of core flags, is not the number of points."""
        return not (self.has_all_labels and self.has_all_flags)

    @cached_property
    def lenient_context(self) -> RuleContext:
        """The rule context that decides every doubtful pair in the answer's favour."""
        return self.create_context(Neighbours.SURE, Neighbours.POSSIBLE)

    @cached_property
    def proven_violations(self) -> dict[str, Mask]:
        """The rules that fail however the doubtful pairs are decided, each with its points."""
        return dict(iter_violated_rules(self.lenient_context)) if self.has_all_labels else {}

    @property
    def is_proved_wrong(self) -> bool:
        """Whether the status is ``violates``. Evaluation stops at the first violated rule."""
        if self.has_wrong_length:
            return True
        return find_any_violated_rule(self.lenient_context) is not None

    def has_violation_of(self, rules: Iterable[str]) -> bool:
        """Return whether one of ``rules`` fails however the doubtful pairs are decided."""
        return next(iter_violated_rules(self.lenient_context, rules), None) is not None

    @property
    def is_passing(self) -> bool:
        """Whether the status is ``exact`` or ``rounding``. This is fastest when it is true."""
        if self.accuracy.tolerance or self.has_wrong_length:
            return not self.is_proved_wrong
        return self.is_valid_under(Neighbours.EXACT) or self.formula is not None

    @property
    def formulas(self) -> list[Formula]:
        """The plain formulas that an implementation may have used (:rule:`formula`)."""
        precisions = dict.fromkeys((self.accuracy.precision, Precision.FLOAT64))
        forms = self.effective.problem.metric.forms
        return [Formula(form, precision) for precision in precisions for form in forms]

    @cached_property
    def formula(self) -> Formula | None:
        """The first plain formula under which every rule holds."""
        return next(filter(self.is_valid_under, self.formulas), None)

    @cached_property
    def status(self) -> Status:
        """The outcome (:rule:`status`). With a :rule:`tolerance` it is never undecided."""
        if self.has_wrong_length:
            return Status.VIOLATES
        if self.is_valid_under(Neighbours.EXACT):
            return Status.EXACT
        # A formula's result is never proved wrong, so the two checks can run in either order.
        # Look for a proof first: a real violation usually persists under the lenient relations,
        # and in float32 a formula has many doubtful pairs to evaluate.
        violation = self.violation_by_relation[Neighbours.EXACT]
        is_float64 = self.accuracy.precision is Precision.FLOAT64
        if violation and (
            self.has_violation_of([violation[0]]) if is_float64 else self.is_proved_wrong
        ):
            return Status.VIOLATES
        if self.is_passing:
            return Status.ROUNDING
        return Status.VIOLATES if self.is_proved_wrong else Status.UNDECIDED


def create_evaluation(
    problem: Problem, answer: Labelling, accuracy: Accuracy, dialects: str | Iterable[str] | None
) -> Evaluation:
    """Apply ``dialects`` to ``problem``, and return an evaluation that has run no rule yet."""
    effective = apply_dialects(
        problem.with_distances(problem.eps * (1 + accuracy.tolerance)), dialects
    )
    return Evaluation(effective, answer, accuracy, create_search(effective.problem))


def match_clusters(labels_a: Ints, labels_b: Ints, core: Mask) -> dict[int, int]:
    """Return a one-to-one map from the clusters of ``labels_a`` to those of ``labels_b``.

    Pairs are matched greedily, by the number of common core points and then of common points.
    """
    clustered_in_both = (labels_a != NOISE) & (labels_b != NOISE)
    base = len(labels_a) + 1
    pairs, pair_indices = np.unique(
        labels_a[clustered_in_both].astype(np.int64) * base + labels_b[clustered_in_both],
        return_inverse=True,
    )
    overlap = np.bincount(pair_indices, weights=1 + core[clustered_in_both] * base)
    matching: dict[int, int] = {}
    matched_labels = set()
    for pair in pairs[np.argsort(-overlap, kind="stable")].tolist():
        label_a, label_b = divmod(pair, base)
        if label_a not in matching and label_b not in matched_labels:
            matching[label_a] = label_b
            matched_labels.add(label_b)
    return matching


def translate_labels(labels: Ints, matching: dict[int, int]) -> Ints:
    """Map ``labels`` through ``matching``. Unmatched clusters get a label that no cluster has."""
    unused = len(labels) + 1
    translation = np.full(unused + 1, unused, np.int32)
    translation[list(matching)] = list(matching.values())
    translation[NOISE] = NOISE
    return translation[labels]


def find_differing_points(
    evaluation: Evaluation, criterion: Neighbours | Formula = Neighbours.EXACT
) -> Mask:
    """Return the mask of the points where the answer differs from the result under ``criterion``.

    Cluster names, and the assignment of shared border points, do not count as differences.
    """
    relation = evaluation.create_relation(criterion)
    answer = evaluation.answer
    labels, core = compute_canonical_labels(evaluation.search, relation)
    effective = evaluation.effective
    if not effective.allows_borders:
        labels = mask_labels(core, labels)
    if effective.has_optional_ties or not effective.clusters_all_neighbours:
        context = evaluation.create_context(criterion, criterion)
        may_be_noise = ~(
            context.clustered
            | find_core_clustered_violations(context)
            | find_border_attached_violations(context)
        )
        labels = mask_labels(~may_be_noise, labels)
    differs: Mask = (labels == NOISE) != (answer.labels == NOISE)
    differs |= effective.find_small_cluster_members(answer.labels)
    if answer.core is not None and evaluation.has_all_flags:
        differs |= answer.core != core
    if answer.kinds_only:
        return differs
    translated = translate_labels(answer.labels, match_clusters(answer.labels, labels, core))
    is_mismatched = translated != labels
    borders = mask_labels(is_mismatched & ~core, translated)
    shared = evaluation.search.has_neighbour(
        relation, borders, mask_labels(core, labels), same=True
    )
    differs |= is_mismatched & ~shared
    return differs
