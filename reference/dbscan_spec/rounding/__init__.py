"""The effect of floating-point rounding on pairs whose distance is near ε.

This module defines which pairs and which sums of weights are doubtful, meaning that a correct
implementation may decide them either way, and the neighbour relations that result from deciding
them in different ways. Like the definitions, it is literal and uses exact arithmetic.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from fractions import Fraction

from dbscan_spec.definitions import Point, Space, total_weight
from dbscan_spec.floats import Precision, err, fl, sum_with_rounding
from dbscan_spec.metrics import get_space_metric


@dataclass(frozen=True)
class Accuracy:
    """The accuracy of an implementation, which determines the rounding error that it is allowed.

    Parameters
    ----------
    precision : Precision, default=Precision.FLOAT64
        The floating-point format that the implementation computes in.
    tolerance : Fraction, default=0
        The additional error allowed in a distance, relative to ε (:rule:`tolerance`).
    doubt_clean_ties : bool, default=False
        Whether clean ties are doubtful too. Used only to report whether a verdict depends on them.
    float32_weights : bool, default=False
        Whether the weights were given as float32.
    """

    precision: Precision = Precision.FLOAT64
    tolerance: Fraction = Fraction(0)
    doubt_clean_ties: bool = False
    float32_weights: bool = False

    @property
    def of_sums(self) -> Precision:
        """The precision of weight sums: float32 for float32 weights (:rule:`doubtful-weight`)."""
        return Precision.FLOAT32 if self.float32_weights else self.precision


def is_clean_tie(space: Space, p: Point, q: Point, precision: Precision) -> bool:
    """Return whether a pair is exactly ε apart and no plain formula rounds (:rule:`clean-tie`).

    Parameters
    ----------
    space : Space
        The points, ε and the metric.
    p, q : int
        The indices of the two points.
    precision : Precision
        The floating-point format that the formulas are evaluated in.

    Returns
    -------
    bool
        True if the pair is a clean tie.
    """
    space.check(p, q)
    a, b = space.coordinates[p], space.coordinates[q]
    is_tie = space.compare(p, q, space.eps) == 0
    return is_tie and get_space_metric(space).is_exact_in_floats(a, b, space.eps, precision)


def is_near_eps(space: Space, p: Point, q: Point, margin: Fraction) -> bool:
    """Return whether the distance from ``p`` to ``q`` differs from ε by at most ``margin``."""
    return space.compare(p, q, space.eps + margin) <= 0 <= space.compare(p, q, space.eps - margin)


def is_tolerated(space: Space, p: Point, q: Point, tolerance: Fraction) -> bool:
    """Return whether distinct points are ε ± t·ε apart, for tolerance t > 0 (:rule:`tolerance`)."""
    distinct = space.coordinates[p] != space.coordinates[q]
    return tolerance > 0 and distinct and is_near_eps(space, p, q, tolerance * space.eps)


def is_doubtful(space: Space, p: Point, q: Point, accuracy: Accuracy) -> bool:
    """Return whether a correct implementation may decide a pair either way (:rule:`doubtful`).

    Parameters
    ----------
    space : Space
        The points, ε and the metric.
    p, q : int
        The indices of the two points.
    accuracy : Accuracy
        The precision and tolerance of the implementation.

    Returns
    -------
    bool
        True if the pair is doubtful.
    """
    space.check(p, q)
    a, b = space.coordinates[p], space.coordinates[q]
    if p == q or (a == b and get_space_metric(space).has_zero_duplicate_distance):
        return False
    if is_tolerated(space, p, q, accuracy.tolerance):
        return True
    slack = get_space_metric(space).compute_slack(a, b, space.eps, accuracy.precision)
    if not is_near_eps(space, p, q, slack):
        return False
    return accuracy.doubt_clean_ties or not is_clean_tie(space, p, q, accuracy.precision)


def is_doubtful_sum(space: Space, points: list[Point], accuracy: Accuracy) -> bool:
    """Return whether fractional weights sum to nearly min_pts (:rule:`doubtful-weight`)."""
    weights = [space.weight(q) for q in points]
    precision = accuracy.of_sums
    arithmetic = len(weights) * precision.unit_roundoff * space.min_pts
    slack = sum((err(w, precision) for w in weights), arithmetic)
    is_fractional = any(w.denominator != 1 for w in weights)
    return is_fractional and abs(total_weight(space, points) - space.min_pts) <= slack


class Neighbours(Enum):
    """The pairs that count as neighbours. The members differ only on doubtful pairs."""

    EXACT = "those within ε"
    SURE = "those within ε that are not doubtful"
    POSSIBLE = "those within ε, and all that are doubtful"


@dataclass(frozen=True)
class Formula:
    """A plain floating-point formula for comparing a distance with ε.

    Parameters
    ----------
    form : str
        One of the metric's ``forms``, such as ``"squared"`` or ``"root"``.
    precision : Precision
        The floating-point format that the formula is evaluated in.
    """

    form: str
    precision: Precision

    def held(self, x: Fraction) -> float:
        """Return the input ``x`` as the formula stores it: rounded to ``precision``."""
        return float(fl(x, self.precision))

    def rounded(self, x: float) -> float:
        """Round ``x``, the float64 result of one operation, to ``precision``.

        For + − × ÷ √, this double rounding gives the same result as native float32 arithmetic.
        """
        return array("f", [x])[0] if self.precision is Precision.FLOAT32 else x

    def for_sums(self, accuracy: Accuracy) -> Formula:
        """Return the formula for summing weights: in float32 if ``accuracy.float32_weights``."""
        return replace(self, precision=Precision.FLOAT32) if accuracy.float32_weights else self


@dataclass(frozen=True)
class Relation:
    """A neighbour relation: exact, except that ``which`` decides the doubtful pairs.

    Parameters
    ----------
    which : Neighbours or Formula, default=Neighbours.EXACT
        How doubtful pairs and doubtful sums of weights are decided.
    accuracy : Accuracy, default=Accuracy()
        The accuracy that determines which pairs and sums are doubtful.
    strict : bool, default=False
        Whether to compare with < instead of ≤, as in the ``strict-eps`` dialect. Requires ε > 0.
    """

    which: Neighbours | Formula = Neighbours.EXACT
    accuracy: Accuracy = field(default_factory=Accuracy)
    strict: bool = False


EXACT = Relation()


def decide_exactly(space: Space, p: Point, q: Point, strict: bool) -> bool:
    """Return whether the exact distance is at most ε or, if ``strict``, less than ε."""
    side = space.compare(p, q, space.eps)
    return side < 0 if strict else side <= 0


def decide_by_formula(space: Space, p: Point, q: Point, formula: Formula, strict: bool) -> bool:
    """Return whether ``formula`` evaluates ``p`` and ``q`` as neighbours (:rule:`formula`)."""
    a, b = ([formula.held(x) for x in space.coordinates[point]] for point in (p, q))
    eps = formula.held(space.eps)
    left, right = get_space_metric(space).evaluate_in_floats(
        formula.form, a, b, eps, formula.rounded
    )
    return left < right if strict else left <= right


def decide_doubtful(space: Space, p: Point, q: Point, relation: Relation) -> bool:
    """Return whether a doubtful pair are neighbours under ``relation`` (:rule:`relations`)."""
    if isinstance(relation.which, Formula):
        return decide_by_formula(space, p, q, relation.which, relation.strict)
    if relation.which is Neighbours.EXACT:
        return decide_exactly(space, p, q, relation.strict)
    return relation.which is not Neighbours.SURE


def are_related(space: Space, p: Point, q: Point, relation: Relation) -> bool:
    """Return whether two points are neighbours under a relation (:rule:`relations`).

    Parameters
    ----------
    space : Space
        The points, ε and the metric.
    p, q : int
        The indices of the two points.
    relation : Relation
        The relation that decides the pair if it is doubtful.

    Returns
    -------
    bool
        True if the points are neighbours.
    """
    # The exact relation treats a doubtful pair like any other.
    if relation.which is not Neighbours.EXACT and is_doubtful(space, p, q, relation.accuracy):
        return decide_doubtful(space, p, q, relation)
    return decide_exactly(space, p, q, relation.strict)


def are_enough(space: Space, neighbours: Iterable[Point], relation: Relation) -> bool:
    """Return whether a neighbourhood makes a point core under a relation (:rule:`relations`).

    Parameters
    ----------
    space : Space
        The weights and min_pts.
    neighbours : iterable of int
        The indices of the points in the neighbourhood.
    relation : Relation
        The relation that decides the sum of the weights if it is doubtful.

    Returns
    -------
    bool
        True if the total weight of ``neighbours`` reaches min_pts.
    """
    points, which = sorted(neighbours), relation.which
    if which is Neighbours.EXACT or not is_doubtful_sum(space, points, relation.accuracy):
        return total_weight(space, points) >= space.min_pts
    if isinstance(which, Formula):
        formula = which.for_sums(relation.accuracy)
        weights = [formula.held(space.weight(q)) for q in points]
        return sum_with_rounding(weights, formula.rounded) >= space.min_pts
    return which is not Neighbours.SURE


__all__ = [
    "EXACT",
    "Accuracy",
    "Formula",
    "Neighbours",
    "Relation",
    "are_enough",
    "are_related",
    "is_clean_tie",
    "is_doubtful",
]
