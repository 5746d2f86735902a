"""Messages for rule violations, with the evidence that a reader needs to verify them by hand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np

from dbscan_spec._utils.formatting import format_count, format_number
from dbscan_spec.clustering.rules import RuleContext
from dbscan_spec.definitions import NOISE, exact
from dbscan_spec.inputs import Ints, Mask
from dbscan_spec.inputs.distance_formatting import format_distance, format_eps
from dbscan_spec.rounding import Relation
from dbscan_spec.verdict.evaluation import Evaluation

#: The indices of the points involved in a violation, and its message.
type Witness = tuple[tuple[int, ...], str]

MAX_VIOLATIONS_PER_RULE = 5
# The number of pairs measured exactly to find the narrowest gap in a cluster. With more than
# _GAP_SEARCH_AXES dimensions, the limit decreases in proportion.
_MAX_GAP_SEARCH_PAIRS = 200
_GAP_SEARCH_AXES = 3
_MAX_NAMED_POINTS = 3


@dataclass(frozen=True)
class Violation:
    """One violation of a rule. ``str()`` gives the rule and the message.

    Examples
    --------
    >>> from dbscan_spec import check
    >>> (violation,) = check([[0], [1], [5]], [0, 0, 0], eps=2, min_pts=2).violations
    >>> violation.rule, violation.points
    ('member-reachable', (2,))
    """

    #: The id of the violated rule.
    rule: str
    #: The indices of the points involved, starting with the point that violates the rule.
    points: tuple[int, ...]
    #: A description of the violation, with its evidence.
    message: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


def _join_truncated(first_items: list[str], count: int) -> str:
    """Join ``first_items`` with "and", and state how many of the ``count`` items are omitted."""
    omitted_count = count - len(first_items)
    return " and ".join(
        [*first_items, f"{omitted_count:,} more"] if omitted_count > 0 else first_items
    )


class WitnessWriter:
    """Builds the violation messages for one rule context.

    For each rule, ``describe_<rule>(p)`` returns the witness for a point ``p`` that violates it.
    ``parameters_text`` states ε and ``min_pts`` in the messages.
    """

    def __init__(self, context: RuleContext, parameters_text: str) -> None:
        self.context = context
        self.problem = context.problem
        self.parameters_text = parameters_text
        self.within_text = "closer than ε" if context.effective.is_strict else "within ε"

    def iter_violations(self, rule: str, violating: Mask) -> Iterator[Violation]:
        """Yield the violations of ``rule`` at the first few points of ``violating``."""
        describe = getattr(self, "describe_" + rule.replace("-", "_"))
        seen = set()
        for p in np.flatnonzero(violating)[:MAX_VIOLATIONS_PER_RULE].tolist():
            points, message = describe(p)
            if frozenset(points) not in seen:
                seen.add(frozenset(points))
                yield Violation(rule, points, message)

    @cached_property
    def excluded_cores(self) -> Mask:
        """Points that cannot be core because of noise neighbours, unless core flags decide."""
        return self.context.needs_noise_to_be_core & (self.context.valid_flags is None)

    def format_name(self, p: int) -> str:
        return f"point {p}" if self.problem.names is None else self.problem.get_point_name(p)

    def format_distance(self, p: int, q: int) -> str:
        problem = self.problem
        if problem.dimensions <= _GAP_SEARCH_AXES:
            return format_distance(problem, p, q)
        rows = problem.points[[p, q]]  # Axes on which both are zero add only time.
        nonzero_axes = np.union1d(np.nonzero(rows)[1], [0])
        return format_distance(
            replace(problem, points=rows[:, nonzero_axes], weights=None), 0, int(p != q)
        )

    def format_label(self, p: int) -> str:
        """Format the label of point ``p`` as a predicate, such as "in cluster 2"."""
        answer = self.context.answer
        if answer.labels[p] == NOISE:
            return "labelled noise"
        if answer.kinds_only:
            return f"labelled {'core' if answer.core is not None and answer.core[p] else 'border'}"
        label = str(answer.get_original_label(answer.labels[p]))
        return f"in cluster {label.removeprefix('Cluster ')}"

    def format_neighbour_count(self, neighbours: Ints) -> str:
        """Format the number of ``neighbours``, and their total weight if there are weights."""
        text = format_count(len(neighbours), "neighbour")
        if self.problem.weights is not None:
            weights, counts = np.unique(self.problem.weights[neighbours], return_counts=True)
            terms = (exact(w) * k for w, k in zip(weights, counts.tolist(), strict=True))
            verb = "counts" if len(neighbours) == 1 else "count"
            text += f" that {verb} for {format_number(sum(terms, Fraction(0)))}"
        return text

    def describe_neighbourhood(self, p: int) -> str:
        """Describe the exact neighbour count of ``p``, and whether its core flag overrides it."""
        relation = Relation(strict=self.context.effective.is_strict)
        text = self.format_neighbour_count(self.context.search.find_neighbours(relation, p))
        if (
            self.context.valid_flags is not None
            and self.context.possibly_dense[p] > self.context.surely_dense[p]
        ):
            text += ", which rounding could change, so its core flag decides"
        return text

    def find_first_neighbour(self, p: int, candidates: Mask) -> int:
        """Return the first sure neighbour of ``p`` in the mask ``candidates``; one must exist."""
        neighbours = self.context.search.find_neighbours(self.context.sure, p)
        return int(neighbours[candidates[neighbours].argmax()])

    def format_evidence(self, *points: int) -> str:
        """Format the neighbour counts of ``points`` and the parameters, in parentheses."""
        return f"({' and '.join(map(self.describe_neighbourhood, points))}; {self.parameters_text})"

    def describe_excluded_cores(self, points: Ints) -> str:
        """Return a sentence to append on the ``points`` in :attr:`excluded_cores`, or ""."""
        points = points[self.excluded_cores[points]]
        reasons = []
        for p in points[:_MAX_NAMED_POINTS].tolist():
            neighbours = self.context.search.find_neighbours(self.context.possible, p)
            is_clustered = self.context.clustered[neighbours]
            noise = _join_truncated(
                [self.format_name(q) for q in neighbours[~is_clustered][:_MAX_NAMED_POINTS]],
                int((~is_clustered).sum()),
            )
            count = self.format_neighbour_count(neighbours[is_clustered])
            name = self.format_name(p)
            reasons.append(f"{name} (at most {count} without {noise}, labelled noise)")
        prefix = ". A core point's neighbours are all clustered, which rules out "
        return prefix + _join_truncated(reasons, len(points)) if reasons else ""

    def format_not_core_clause(self, p: int, complement: str = "") -> str:
        """Format "is not" or "cannot be", then ``complement``, then the evidence on ``p``."""
        if self.excluded_cores[p]:
            return f"cannot be{complement} ({self.parameters_text})"
        return f"is not{complement} {self.format_evidence(p)}"

    def describe_core_flags(self, p: int) -> Witness:
        verb = "labelled" if self.context.answer.kinds_only else "flagged"
        if self.context.surely_dense[p]:
            return (
                (p,),
                f"{self.format_name(p)} is not {verb} core, but it is {self.format_evidence(p)}",
            )
        finding = self.format_not_core_clause(p) + self.describe_excluded_cores(np.array([p]))
        return (p,), f"{self.format_name(p)} is {verb} core, but it {finding}"

    def describe_kinds_match_labels(self, p: int) -> Witness:
        kind = "is noise" if self.context.clustered[p] else "is not noise"
        return (p,), f"{self.format_name(p)} is {self.format_label(p)}, but its kind {kind}"

    def describe_core_clustered(self, p: int) -> Witness:
        reason = ""
        if self.context.effective.min_cluster_size:
            group = self.context.sure_components == self.context.sure_components[p]
            is_kept = self.context.clustered[group].any()
            reason = f", in a cluster {'that was kept' if is_kept else 'too large to drop'}"
        evidence = self.format_evidence(p)
        return (p,), f"{self.format_name(p)} is labelled noise, but is core{reason} {evidence}"

    def describe_cluster_maximal(self, p: int) -> Witness:
        q = self.find_first_neighbour(
            p, self.context.sure_core & (self.context.labels != self.context.labels[p])
        )
        return (p, q), (
            f"{self.format_name(p)} is {self.format_label(p)} and "
            f"{self.format_name(q)} is {self.format_label(q)}, "
            f"but they lie {self.format_distance(p, q)} apart and both are core "
            f"{self.format_evidence(p, q)}"
        )

    def find_closest_pair(self, group: Ints, other_cores: Ints) -> tuple[int, int]:
        coordinates, metric = self.problem.space.coordinates, self.problem.metric
        pairs = product(group.tolist(), other_cores.tolist())
        return min(
            pairs, key=lambda pair: metric.measure(coordinates[pair[0]], coordinates[pair[1]])
        )

    def describe_cluster_connected(self, p: int) -> Witness:
        in_group = self.context.label_components == p
        group = np.flatnonzero(in_group)
        other_cores = np.flatnonzero(
            (self.context.core_labels == self.context.labels[p]) & ~in_group
        )
        cost = 1 if self.problem.table else max(self.problem.dimensions / _GAP_SEARCH_AXES, 1)
        if len(group) * len(other_cores) <= max(_MAX_GAP_SEARCH_PAIRS / cost, 1):
            p, q = self.find_closest_pair(group, other_cores)
            gap = f"the gap between them, {self.format_distance(p, q)}, is the narrowest"
        else:
            q = int(other_cores[0])
            gap = f"such steps reach only {len(group):,} of its {len(group) + len(other_cores):,}"
        return (p, q), (
            f"{self.format_name(p)} and {self.format_name(q)} are both {self.format_label(p)}, "
            f"but no chain of its core points joins them in steps {self.within_text} "
            f"({gap}; {self.parameters_text})"
            + self.describe_excluded_cores(
                np.flatnonzero(self.context.labels == self.context.labels[p])
            )
        )

    def describe_border_attached(self, p: int) -> Witness:
        q = self.find_first_neighbour(p, self.context.sure_core)
        reason = (
            ", and no dropped cluster has room for it"
            if self.context.effective.min_cluster_size
            else ""
        )
        return (p, q), (
            f"{self.format_name(p)} is labelled noise, but lies {self.format_distance(p, q)} "
            f"from core point {self.problem.get_point_name(q)} {self.format_evidence(q)}{reason}"
        )

    def describe_member_reachable(self, p: int) -> Witness:
        context = self.context
        neighbours = context.search.find_neighbours(context.possible, p)
        size = int((context.labels == context.labels[p]).sum())
        if size < context.effective.min_cluster_size:
            return (p,), (
                f"{self.format_name(p)} is {self.format_label(p)}, but a cluster of "
                f"{format_count(size, 'point')} is noise ({self.parameters_text})"
            )
        core = "core point of that cluster"
        if self.context.answer.kinds_only:
            core = (
                "clustered core point" if context.possible_core[neighbours].any() else "core point"
            )
        no_core_clause = (
            f" and has no {core} {self.within_text}" if context.effective.allows_borders else ""
        )
        same_cluster = neighbours[
            (context.labels[neighbours] == context.labels[p]) & (neighbours != p)
        ]
        finding = self.format_not_core_clause(
            p, f" core{no_core_clause}"
        ) + self.describe_excluded_cores(np.append(p, same_cluster))
        return (p,), f"{self.format_name(p)} is {self.format_label(p)}, but {finding}"


def iter_length_violations(evaluation: Evaluation) -> Iterator[Violation]:
    """Yield a violation if the number of labels or core flags is not the number of points."""
    points = format_count(len(evaluation.effective.problem), "point")
    answer = evaluation.answer
    if not evaluation.has_all_labels:
        yield Violation(
            "one-label-each", (), f"{format_count(len(answer.labels), 'label')} for {points}"
        )
    elif answer.core is not None and not evaluation.has_all_flags:
        yield Violation(
            "core-flags", (), f"{format_count(len(answer.core), 'core flag')} for {points}"
        )


def iter_rule_violations(evaluation: Evaluation) -> Iterator[Violation]:
    """Yield the first few violations of each rule that is proved violated."""
    problem, dialects = evaluation.effective.original, evaluation.effective.dialects
    parameters_text = f"ε = {format_eps(problem)}, min_pts = {problem.min_pts}"
    parameters_text += f", under {' and '.join(dialects)}" if dialects else ""
    writer = WitnessWriter(evaluation.lenient_context, parameters_text)
    for rule, violating in evaluation.proven_violations.items():
        yield from writer.iter_violations(rule, violating)
