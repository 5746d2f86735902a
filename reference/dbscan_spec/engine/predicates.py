"""Predicates, which decide exactly whether pairs of points are related.

:class:`PredicateFactory` converts a relation to a :class:`Predicate`, with thresholds that leave
few pairs borderline. Points on a grid have a discrete set of possible distances, called *levels*
and numbered from 0, so the thresholds can often lie between two levels.
"""

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dbscan_spec import rounding
from dbscan_spec.engine import params as codes
from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.embeddings.base import definitions_lock
from dbscan_spec.engine.extended_precision import (
    PointOperand,
    compare_to_eps,
    decide_from_estimate,
    to_double_double,
)
from dbscan_spec.engine.params import (
    RELATED,
    UNDECIDED,
    USE_FORMULA,
    PredicateParams,
    create_params,
    to_namespace,
)
from dbscan_spec.engine.values import (
    FloatValues,
    find_quantum,
    find_unique_rows,
    get_unit_roundoff,
)
from dbscan_spec.floats import Precision, err
from dbscan_spec.inputs import Ints, Mask, Numbers, Problem
from dbscan_spec.rounding import Accuracy, Formula, Neighbours, Relation

#: Up to this many decisions, calling the definitions is faster than setting up arrays. Up to ten
#: times as many, integer arithmetic is faster than extended-precision estimates.
MAX_UNVECTORIZED_DECISIONS = 3
#: The number of pairs in one vectorized estimate.
_ESTIMATE_BATCH_SIZE = 1 << 13

_MODE_CODES = {
    Neighbours.EXACT: codes.EXACT_MODE,
    Neighbours.SURE: codes.SURE_MODE,
    Neighbours.POSSIBLE: codes.POSSIBLE_MODE,
    None: codes.DOUBTFUL_PAIRS_MODE,
}


class Predicate:
    """The test of one relation: thresholds, then estimates, then exact arithmetic.

    `definition` evaluates the relation on two point indices. It is the fallback for pairs that the
    faster stages leave undecided.
    """

    def __init__(
        self,
        embedding: Embedding,
        radius: Fraction,
        definition: Callable[[int, int], bool],
        params: PredicateParams,
    ) -> None:
        self.embedding = embedding
        self.params = params
        self._radius = radius
        self._cached_definition = cache(definition)
        self.inner = float(params["inner"])
        self.outer = float(params["outer"])
        #: Whether ``params`` holds the fields that the metric's ``estimate`` reads.
        self.can_estimate = False
        #: The sorted endpoints of the ranges of measures in which every pair is doubtful.
        self.doubtful_range_bounds: tuple[float, ...] = ()
        #: The predicates of sure and of possible neighbours, if they are faster than estimates.
        self.bounding_predicates: tuple[Predicate, ...] = ()
        #: Whether any search has met a borderline pair.
        self.met_borderline_pair = False

    def covers_borderline_range(self, other: Predicate) -> bool:
        """Return whether every pair that is borderline for `other` is borderline for this one."""
        return self.inner <= other.inner and other.outer <= self.outer

    def evaluate_definition(self, p: int, q: int) -> bool:
        """Return whether the definitions relate points `p` and `q`."""
        with definitions_lock:
            return self._cached_definition(min(p, q), max(p, q))

    def evaluate_pairs(self, left: Ints, right: Ints, measures: Numbers) -> Mask:
        """Return a mask of the related pairs ``(left[i], right[i])``, given their `measures`.

        The two points of a pair must have different indices. Every doubtful pair is borderline.
        """
        which = self.params["which"]
        related = measures <= self.inner
        borderline = np.flatnonzero(~related & (measures <= self.outer))
        if which == codes.DOUBTFUL_PAIRS_MODE:
            related[:] = False
        if not len(borderline):
            return related
        self.met_borderline_pair = True
        pairs = (left[borderline], right[borderline])
        measures = measures[borderline]

        def decide_in_groups(indices: Ints, decide: Callable[[Ints, Ints], Mask]) -> None:
            for group in self.embedding.group_pairs_by_width(left[indices], right[indices]):
                selected = indices[group]
                related[selected] = decide(left[selected], right[selected])

        if self.bounding_predicates:
            sure, possible = (
                bound.evaluate_pairs(*pairs, measures) for bound in self.bounding_predicates
            )
            related[borderline] = sure & (which != codes.DOUBTFUL_PAIRS_MODE)
            is_doubtful = possible & ~sure
        else:
            is_doubtful = np.searchsorted(self.doubtful_range_bounds, measures) % 2 == 1
            is_doubtful |= self.embedding.find_trivial_ties(self._radius, *pairs)
            decide_in_groups(borderline[~is_doubtful], self._decide_borderline_pairs)
        doubtful = borderline[is_doubtful]
        if which == codes.FORMULA_MODE:
            decide_in_groups(doubtful, self._decide_by_formula)
        elif which == codes.EXACT_MODE:  # These are all ties.
            related[doubtful] = not self.params["strict"]
        else:
            related[doubtful] = which != codes.SURE_MODE
        return related

    def _decide_borderline_pairs(self, left: Ints, right: Ints) -> Mask:
        """Return a mask of the related pairs, deciding pairs with equal encodings once."""
        preserve_axis_order = self.params["which"] == codes.FORMULA_MODE
        rows = self.embedding.encode_pairs(left, right, preserve_axis_order=preserve_axis_order)
        representatives, inverse = find_unique_rows(rows)
        left = left[representatives]
        right = right[representatives]
        decisions = np.full(len(representatives), UNDECIDED)
        # The definitions read every axis; the vectorized code reads only the encoded ones.
        if (
            2 * len(representatives) * self.embedding.dimensions
            > MAX_UNVECTORIZED_DECISIONS * rows.shape[1]
        ):
            for start in range(0, len(representatives), _ESTIMATE_BATCH_SIZE):
                batch = slice(start, start + _ESTIMATE_BATCH_SIZE)
                decisions[batch] = self._decide_vectorized(left[batch], right[batch])
        for selected in np.flatnonzero(decisions == UNDECIDED):
            decisions[selected] = self.evaluate_definition(
                int(left[selected]), int(right[selected])
            )
        related: Mask = np.equal(decisions, RELATED)[inverse]
        return related

    def _decide_vectorized(self, left: Ints, right: Ints) -> Ints:
        """Return a decision code for each pair, by estimates and then by integer arithmetic.

        Integer arithmetic applies only to an exact relation.
        """
        decisions = np.full(len(left), UNDECIDED)
        is_exact = self.params["which"] == codes.EXACT_MODE
        is_small_batch = (
            is_exact
            and self.embedding.has_interchangeable_axes
            and len(left) <= 10 * MAX_UNVECTORIZED_DECISIONS
        )
        if self.can_estimate and not is_small_batch:
            decisions = self._decide_by_estimate(left, right)
        if is_exact and len(selected := np.flatnonzero(decisions == UNDECIDED)):
            numerators, denominators = self.embedding.measure_pairs_exactly(
                left[selected], right[selected]
            )
            with definitions_lock:
                limit = self.embedding.metric.measure_at(self._radius)
            excess = numerators * limit.denominator - denominators * limit.numerator
            decisions[selected] = compare_to_eps(to_namespace(self.params), excess, 0)
        return decisions

    def _decide_by_estimate(self, left: Ints, right: Ints) -> Ints:
        """Return a decision code for each pair, by the metric's extended-precision estimate."""
        metric = type(self.embedding)
        assert metric.estimate
        params, p, q = self.build_estimate_arguments(left, right)
        with np.errstate(all="ignore"):
            decisions: Ints = decide_from_estimate(params, metric.estimate(params, p, q))
        if len(selected := np.flatnonzero(decisions == USE_FORMULA)):
            decisions[selected] = self._decide_by_formula(left[selected], right[selected])
        return decisions

    def _decide_by_formula(self, left: Ints, right: Ints) -> Mask:
        """Return a mask of the pairs that the metric's floating-point formula relates."""
        value_indices = self.embedding.find_value_indices(left, right)
        floats = self.embedding.values.floats
        p, q = ([floats.take(selected.T)] for selected in value_indices)
        params = to_namespace(self.params, axes=len(p[0]))
        with np.errstate(all="ignore"):
            related: Mask = type(self.embedding).by_formula(params, p, q) == RELATED
        return related

    def build_estimate_arguments(
        self, left: Ints, right: Ints
    ) -> tuple[PredicateParams, PointOperand, PointOperand]:
        """Return the arguments ``(params, p, q)`` of a metric's ``estimate`` for these pairs."""
        value_indices = self.embedding.find_value_indices(left, right)
        p, q = (
            self.embedding.values.expand_values(np.ascontiguousarray(selected.T))
            for selected in value_indices
        )
        return to_namespace(self.params, axes=len(p[0])), p, q


def build_value_params(values: FloatValues) -> dict[str, float]:
    """Return the fields through which compiled code reads `values`, valid during its lifetime."""
    arrays = {"floats": values.floats, "residuals": values.residuals, "places": values.quanta}
    return {
        "dimensions": values.rows.shape[1],
        "axes": values.rows.shape[1],
        **{name: array.ctypes.data for name, array in arrays.items() if array is not None},
    }


def build_relation_params(
    which: Neighbours | Formula | None, precision: Precision
) -> dict[str, float]:
    """Return the fields that select which pairs are doubtful and how they are decided."""
    return {
        "which": codes.FORMULA_MODE if isinstance(which, Formula) else _MODE_CODES[which],
        "roundoff": get_unit_roundoff(precision),
        "works_in_float32": precision is Precision.FLOAT32,
        "formula_in_float32": isinstance(which, Formula) and which.precision is Precision.FLOAT32,
    }


_MAX_FLOAT = Fraction(sys.float_info.max)


class NormalizedRelation(NamedTuple):
    """The simplest form of a relation on given points, so that equivalent ones share results."""

    radius: Fraction
    strict: bool = False
    #: None relates the doubtful pairs, and no others.
    which: Neighbours | Formula | None = Neighbours.EXACT
    accuracy: Accuracy = Accuracy()
    #: Only pairs within this distance of the radius can be doubtful.
    margin: Fraction = Fraction(0)
    #: Every doubtful pair is exactly the radius apart.
    only_ties: bool = False


def _to_clamped_float(x: Fraction) -> float:
    return float(min(x, _MAX_FLOAT))


def compute_thresholds(embedding: Embedding, normalized: NormalizedRelation) -> tuple[float, float]:
    """Return the inner and outer measures, between which a pair is borderline."""
    low = high = normalized.radius  # Any arithmetic would round an ε that is a square root.
    if normalized.margin:
        low = low - normalized.margin
        high = high + normalized.margin
    if embedding.grid_step is not None and embedding.to_grid_level(high) < 2**100:
        # Distances are discrete, so the thresholds can lie between two levels.
        first = math.ceil(embedding.to_grid_level(max(low, Fraction(0))))
        last = math.floor(embedding.to_grid_level(high))
        if normalized.which is Neighbours.EXACT:
            last = first - 1 if normalized.strict else last
            first = last + 1
        first = max(first, 1)  # Only duplicates are at level 0.
        inner = embedding.compute_inner_threshold(embedding.from_grid_level(first))
        outer = embedding.compute_outer_threshold(embedding.from_grid_level(max(last, 0)))
        if outer < inner:
            # Any threshold between the two is valid. One at ε keeps the pair lists' cache valid.
            inner = outer = max(
                min(embedding.compute_outer_threshold(_to_clamped_float(normalized.radius)), inner),
                outer,
            )
        return inner, outer
    outer = embedding.compute_outer_threshold(float(high)) if high < _MAX_FLOAT else math.inf
    return embedding.compute_inner_threshold(_to_clamped_float(max(low, Fraction(0)))), outer


def _compute_slack(embedding: Embedding, precision: Precision) -> Fraction:
    """Return an upper bound on the slack of any doubtful pair."""
    slack = 1.001 * embedding.compute_max_slack(precision, float(err(embedding.eps, precision)))
    return Fraction(slack) if slack < math.inf else _MAX_FLOAT


class PredicateFactory:
    """Creates and caches predicates. Relations that agree on these points share one."""

    def __init__(self, problem: Problem, embedding: Embedding) -> None:
        self._problem = problem
        self._embedding = embedding
        self._predicates_by_relation: dict[Relation, Predicate] = {}
        self._predicates_by_normalized_relation: dict[NormalizedRelation, Predicate] = {}
        # Caching a method of ``self`` would create a reference cycle that retains the points.
        self._get_slack = cache(partial(_compute_slack, embedding))
        self._get_precision_clean_step = cache(embedding.compute_clean_step)

    def get_predicate(self, relation: Relation) -> Predicate:
        """Return the predicate of `relation`, creating it on first use."""
        if relation not in self._predicates_by_relation:
            normalized = self._normalize_relation(relation)
            space = self._problem.space
            if normalized not in self._predicates_by_normalized_relation:
                self._predicates_by_normalized_relation[normalized] = self._create_predicate(
                    normalized, lambda p, q: rounding.are_related(space, p, q, relation)
                )
            self._predicates_by_relation[relation] = self._predicates_by_normalized_relation[
                normalized
            ]
        return self._predicates_by_relation[relation]

    def create_doubtful_pair_predicate(self, accuracy: Accuracy) -> Predicate | None:
        """Return a predicate that relates exactly the doubtful pairs, or None if none can exist."""
        normalized = self._normalize_with_slack(None, accuracy, False)
        space = self._problem.space
        if normalized.which is not None:
            return None
        return self._create_predicate(
            normalized, lambda p, q: rounding.is_doubtful(space, p, q, accuracy)
        )

    def _get_clean_tie_step(self, accuracy: Accuracy) -> float:
        """Return the finest grid step on which a tie is not doubtful, or 0 if every tie is."""
        if accuracy.doubt_clean_ties or accuracy.tolerance:
            return 0.0
        return self._get_precision_clean_step(accuracy.precision)

    def _normalize_with_slack(
        self, which: Neighbours | Formula | None, accuracy: Accuracy, strict: bool
    ) -> NormalizedRelation:
        """Return the relation with its margin, or the exact one if no grid level is doubtful."""
        eps = self._problem.eps
        embedding = self._embedding
        margin = max(self._get_slack(accuracy.precision), accuracy.tolerance * eps)
        only_ties = False
        if embedding.grid_step is not None:
            first = max(math.ceil(embedding.to_grid_level(max(eps - margin, Fraction(0)))), 1)
            last = math.floor(embedding.to_grid_level(eps + margin))
            only_ties = first == last == embedding.to_grid_level(eps)
            are_exact_floats = (
                embedding.values.max_magnitude * get_unit_roundoff(accuracy.precision) < 1
            )
            if first > last or (
                only_ties
                and are_exact_floats
                and 0 < self._get_clean_tie_step(accuracy) <= embedding.grid_step == 1
            ):
                return NormalizedRelation(eps, strict)
        return NormalizedRelation(eps, strict, which, accuracy, margin, only_ties)

    def _normalize_relation(self, relation: Relation) -> NormalizedRelation:
        """Return the simplest relation that equals `relation` on these points."""
        eps = self._problem.eps
        which = relation.which
        accuracy = relation.accuracy
        if which is Neighbours.EXACT:
            # If no pair lies within the slack, the results are reusable for all other relations.
            slack = self._get_slack(Precision.FLOAT64) if self._embedding.grid_step is None else eps
            return NormalizedRelation(
                eps, relation.strict, margin=slack if slack < eps / 2**24 else Fraction(0)
            )
        normalized = self._normalize_with_slack(which, accuracy, relation.strict)
        if normalized.which not in (Neighbours.SURE, Neighbours.POSSIBLE):
            return normalized
        is_sure = which is Neighbours.SURE
        if normalized.only_ties and (
            is_sure == relation.strict or not self._get_clean_tie_step(accuracy)
        ):
            return NormalizedRelation(eps, is_sure)
        slack = self._get_slack(accuracy.precision)
        if slack < normalized.margin < eps - slack:  # A tolerance only moves the radius.
            return NormalizedRelation(
                eps - normalized.margin if is_sure else eps + normalized.margin, is_sure
            )
        return normalized

    def _create_predicate(
        self, normalized: NormalizedRelation, definition: Callable[[int, int], bool]
    ) -> Predicate:
        """Create the predicate of `normalized`, with `definition` as its fallback."""
        embedding = self._embedding
        radius = normalized.radius
        accuracy = normalized.accuracy
        which = normalized.which
        (inner, outer) = compute_thresholds(embedding, normalized)
        fields = build_value_params(embedding.values) | build_relation_params(
            which, accuracy.precision
        )
        fields.update(inner=inner, outer=outer, norm=embedding.norm, strict=normalized.strict)
        predicate = Predicate(embedding, radius, definition, create_params(**fields))
        if not embedding.estimate or not (radius == 0 or 1e-100 < radius < 1e100):
            return predicate
        predicate.can_estimate = True
        params = predicate.params
        for name, constant in embedding.get_metric_constants().items():
            params[name] = constant
        params["eps"], params["eps_low"] = to_double_double(radius)
        params["eps_is_square"] = embedding.eps_is_square
        params["eps_place"] = find_quantum(radius)
        if which is Neighbours.EXACT:
            return predicate
        params["eps_error"] = float(err(embedding.eps, accuracy.precision))
        params["tolerance_margin"] = _to_clamped_float(accuracy.tolerance * radius)
        params["clean_step"] = self._get_clean_tie_step(accuracy)
        if isinstance(which, Formula):
            params["form"] = embedding.metric.forms.index(which.form)
            params["formula_eps"] = which.held(radius)
        if embedding.values.is_lossless:
            params["only_ties"] = normalized.only_ties and self._are_only_ties_borderline(
                inner, outer
            )
            predicate.doubtful_range_bounds = self._compute_doubtful_range_bounds(accuracy)
            predicate.bounding_predicates = (
                () if isinstance(which, Neighbours) else self._find_bounding_predicates(normalized)
            )
        return predicate

    def _find_bounding_predicates(self, normalized: NormalizedRelation) -> tuple[Predicate, ...]:
        """Return the sure and possible predicates if both normalize to exact ones, or else ()."""
        modes = Neighbours.SURE, Neighbours.POSSIBLE
        bounds = [Relation(mode, normalized.accuracy, normalized.strict) for mode in modes]
        are_exact = all(
            self._normalize_relation(bound).which is Neighbours.EXACT for bound in bounds
        )
        return tuple(map(self.get_predicate, bounds)) if are_exact else ()

    def _compute_doubtful_range_bounds(self, accuracy: Accuracy) -> tuple[float, ...]:
        """Return the ranges of measures within the minimum slack, excluding clean ties."""
        embedding = self._embedding
        eps = float(self._problem.eps)
        precision = accuracy.precision
        slack = 0.999 * embedding.compute_min_slack(precision)
        if slack <= eps * 2.0**-40:
            return ()
        slack += 0.999 * float(err(self._problem.eps, precision))
        has_duplicates = eps < slack and not embedding.metric.has_zero_duplicate_distance
        low = (
            -math.inf
            if has_duplicates
            else embedding.compute_outer_threshold(max(eps - slack, 0.0))
        )
        tie = (
            (embedding.compute_inner_threshold(eps), embedding.compute_outer_threshold(eps))
            if self._get_clean_tie_step(accuracy)
            else ()
        )
        endpoints = low, *tie, embedding.compute_inner_threshold(eps + slack)
        return endpoints if list(endpoints) == sorted(endpoints) else ()

    def _are_only_ties_borderline(self, inner: float, outer: float) -> bool:
        """Return whether the levels adjacent to ε lie outside `inner` and `outer`."""
        embedding = self._embedding
        tie = int(embedding.to_grid_level(self._problem.eps))
        below = embedding.compute_outer_threshold(embedding.from_grid_level(tie - 1))
        above = embedding.compute_inner_threshold(embedding.from_grid_level(tie + 1))
        return below <= inner and outer <= above
