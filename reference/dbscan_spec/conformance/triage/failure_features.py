"""Features that distinguish bugs: the edge cases of an input and the symptoms of an answer."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dbscan_spec.conformance.case import DELETE, INSERT, PREDICT, Case
from dbscan_spec.conformance.mistakes import SimulatedDbscan, compute_distance_matrix
from dbscan_spec.conformance.outcomes import Outcome
from dbscan_spec.inputs import Numbers
from dbscan_spec.metrics import lookup_metric

UNDER_CLUSTERING = "misses neighbours or members"
OVER_CLUSTERING = "joins or includes too much"
_SYMPTOM_BY_RULE = {
    **dict.fromkeys(("core-clustered", "cluster-maximal", "border-attached"), UNDER_CLUSTERING),
    **dict.fromkeys(("cluster-connected", "member-reachable"), OVER_CLUSTERING),
}
# Words with a digit, whatever is quoted after a colon, lists and tuples, and hints.
_MESSAGE_DETAILS = re.compile(r"""[-+]?\w*\d[\w,.+-]*|: ['"\[{(].*|\[.*\]|\(.*\)|;.*""")

# The edge cases. Each value is the phrase that the title of a failure uses.
LARGE_OFFSET = "at coordinates far larger than ε"
EXTREME_EPS = "at a very large or small ε"
ZERO_EPS = "at ε = 0"
LARGE_INPUT = "among many points"
HIGH_DIMENSIONS = "in three or more dimensions"
TIE = "with a pair exactly ε apart"
NEAR_TIE = "with a pair very nearly ε apart"
DUPLICATE = "with identical points"
NEGATIVE = "with a negative coordinate"
MIN_PTS_ONE = "at min_pts = 1"
SMALL_INPUT = "with no more than min_pts points"
ORIGIN = "with a point at the origin"
WEIGHTS = "with weights"
_EDGE_CASE_BY_STEP = {
    PREDICT: "with new points",
    DELETE: "after a deletion",
    INSERT: "after insertions",
}
_NEVER_ACCIDENTAL = (*_EDGE_CASE_BY_STEP.values(), LARGE_INPUT, WEIGHTS, ZERO_EPS, LARGE_OFFSET)
_HARMLESS_EDGE_CASES = (NEGATIVE, ORIGIN, MIN_PTS_ONE, SMALL_INPUT)
_EDGE_CASES_BY_SIGNIFICANCE = (
    *_NEVER_ACCIDENTAL,
    NEAR_TIE,
    TIE,
    EXTREME_EPS,
    DUPLICATE,
    HIGH_DIMENSIONS,
    *_HARMLESS_EDGE_CASES,
)
EDGE_CASES = frozenset(_EDGE_CASES_BY_SIGNIFICANCE)
#: An example that has one of these unnecessarily would mislead, or might be rejected as invalid.
MISLEADING_EDGE_CASES = EDGE_CASES.difference(_HARMLESS_EDGE_CASES)
#: Pairwise distances are not inspected in cases with more points.
MAX_INSPECTED_POINTS = 64
_MIN_LONG_NUMBER_DIGITS = 5
_MIN_DENSE_POINTS = 8


@lru_cache(maxsize=8)
def compute_case_distances(case: Case) -> Numbers:
    """Return the distance matrix of a small ``case``."""
    return compute_distance_matrix(case.points, case.metric)


@lru_cache(maxsize=8)
def find_edge_cases(case: Case) -> frozenset[str]:
    """Return the edge cases in ``case``. One that shrinking cannot remove triggers the bug."""
    case = case.join_new_points()
    n, d = case.points.shape
    metric = lookup_metric(case.metric)
    eps = case.eps
    found = {
        ZERO_EPS: eps == 0,
        LARGE_OFFSET: metric.is_norm and 0 < 500 * eps < np.abs(case.points).max(initial=0),
        EXTREME_EPS: metric.is_norm and eps > 0 and not 1e-3 <= eps <= 1e4,
        LARGE_INPUT: n > MAX_INSPECTED_POINTS,
        HIGH_DIMENSIONS: d > 2 and not metric.is_precomputed,
        NEGATIVE: (case.points < 0).any(),
        ORIGIN: metric.is_norm and not case.points.any(axis=1).all(),
        MIN_PTS_ONE: case.min_pts == 1,
        SMALL_INPUT: n <= case.min_pts,
        WEIGHTS: case.weights is not None,
        **{_EDGE_CASE_BY_STEP[action]: True for action, _ in case.steps or ()},
    }
    if n <= MAX_INSPECTED_POINTS:
        pairs = compute_case_distances(case)[~np.eye(n, dtype=bool)]
        found[DUPLICATE] = (pairs == 0).any()
        found[TIE] = (pairs == eps).any()
        found[NEAR_TIE] = ((pairs != eps) & (np.abs(pairs - eps) < eps / 1000)).any()
    return frozenset(edge_case for edge_case, is_present in found.items() if is_present)


def find_possible_edge_cases(case: Case) -> frozenset[str]:
    """Return the edge cases in ``case``, and any that an empty or large case cannot rule out."""
    if not len(case.points):
        return EDGE_CASES
    edge_cases = find_edge_cases(case)
    return edge_cases | {DUPLICATE, TIE, NEAR_TIE} if LARGE_INPUT in edge_cases else edge_cases


def find_cluster_structure(case: Case) -> frozenset[str]:
    """Return the structural features of the correct clustering; all, for an empty or large case.

    They are ``pair`` (two distinct points), ``border`` (a border point), ``chain`` (a core point
    that is not adjacent to its whole cluster) and ``clusters`` (several, with ``min_pts`` > 1).
    """
    if not 0 < len(case.points) <= MAX_INSPECTED_POINTS:
        return frozenset({"pair", "border", "chain", "clusters"})
    labels, core, adjacency = SimulatedDbscan().run(
        compute_case_distances(case), case.eps, case.min_pts, case.weights
    )
    found = {
        "pair": (compute_case_distances(case) > 0).any(),
        "border": (~core & (labels >= 0)).any(),
        "chain": (core[:, None] & ~adjacency & (labels[:, None] == labels)).any(),
        "clusters": len(set(labels[core])) > 1 and case.min_pts > 1,
    }
    return frozenset(part for part, is_present in found.items() if is_present)


def classify_symptoms(outcome: Outcome) -> frozenset[str]:
    """Return the error directions of a wrong answer, or another fault's message without details.

    One bug violates different rules on different inputs, but nearly always in one direction:
    under-clustering or over-clustering.
    """
    if outcome.fault is None:
        return frozenset()
    if outcome.wrong_prediction:
        return frozenset({outcome.message})
    if outcome.verdict is None:
        general = _MESSAGE_DETAILS.sub("", outcome.message.split("\n")[0])
        return frozenset({f"{outcome.fault}: {general}"})
    evaluation = outcome.verdict.evaluation
    if "one-label-each" in outcome.rules or not evaluation.has_all_flags:
        return frozenset({"gives the wrong number of labels or flags"})
    rules = [rule for rule in outcome.rules if rule != "core-flags"]
    found = {_SYMPTOM_BY_RULE.get(rule, f"breaks {rule}") for rule in rules}
    if (misflagged := evaluation.proven_violations.get("core-flags")) is not None:
        dense = np.unique(evaluation.lenient_context.surely_dense[misflagged]).tolist()
        found |= {UNDER_CLUSTERING if is_dense else OVER_CLUSTERING for is_dense in dense}
    return frozenset(found)


class FailureKey(NamedTuple):
    """The identity of a bug: shrunk failures with an equal key are reported together."""

    #: The most significant feature that shrinking could not remove, or the name of a cause.
    requirement: str | frozenset[str]
    #: None if it does not distinguish bugs, as rounding errs in both directions.
    symptom: str | None = None
    #: Whether the diagnosed mistakes are known not to give the answer.
    is_unexplained: bool = False


def _has_many_digits(case: Case) -> bool:
    texts = (np.format_float_positional(x, trim="-") for x in np.unique(case.points))
    return any(sum(map(str.isdigit, text)) >= _MIN_LONG_NUMBER_DIGITS for text in texts)


@dataclass(frozen=True)
class FailureFeatures:
    """The features of a failure. Those of a shrunk one are what its bug requires."""

    symptoms: frozenset[str]
    edge_cases: frozenset[str]
    structure: frozenset[str]
    #: Whether the diagnosed mistakes give the answer; None if that cannot be determined.
    is_explained: bool | None

    @property
    def conditions(self) -> tuple[str, ...]:
        """The most significant edge case, if any. It often implies others, as eps = 0 does."""
        return tuple(filter(self.edge_cases.__contains__, _EDGE_CASES_BY_SIGNIFICANCE))[:1]

    def can_cause(self, other: FailureFeatures) -> bool:
        """Return whether a bug that requires these features can cause the ``other`` failure."""
        return (
            self.edge_cases <= other.edge_cases
            and self.structure <= other.structure
            and bool(self.symptoms & other.symptoms)
            and not (self.is_explained and other.is_explained is False)
        )

    def compute_keys(self, example: Outcome, conditions: tuple[str, ...]) -> set[FailureKey]:
        """Return a key for each symptom of a shrunk ``example`` that requires ``conditions``.

        Rounding and a limit on neighbours both bring in ties and other edge cases by accident.
        So the number of digits or of points takes precedence over those.
        """
        case = example.case
        requirement = conditions[0] if conditions else self.structure
        if example.verdict is not None and requirement not in _NEVER_ACCIDENTAL:
            if len(case.points) >= _MIN_DENSE_POINTS:
                requirement = "dense"
            elif lookup_metric(case.metric).is_norm and _has_many_digits(case):
                requirement = NEAR_TIE
        ignored = (
            (UNDER_CLUSTERING, OVER_CLUSTERING)
            if requirement in (LARGE_INPUT, NEAR_TIE, LARGE_OFFSET, EXTREME_EPS)
            else ()
        )
        return {
            FailureKey(requirement, None if s in ignored else s, self.is_explained is False)
            for s in self.symptoms
        }
