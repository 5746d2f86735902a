"""Exact comparison of a neighbourhood's total weight with min_pts.

See :rule:`weights` and :rule:`doubtful-weight`.
"""

from functools import cached_property

import numpy as np

from dbscan_spec import rounding
from dbscan_spec.engine.extended_precision import (
    CLEAN_TIE,
    ORDINARY_PAIR,
    add_double_doubles,
    decide_from_estimate,
    expand_coordinate,
    round_to_precision,
)
from dbscan_spec.engine.params import (
    RELATED,
    UNDECIDED,
    USE_FORMULA,
    PredicateParams,
    create_params,
    to_namespace,
)
from dbscan_spec.engine.predicates import MAX_UNVECTORIZED_DECISIONS, build_relation_params
from dbscan_spec.engine.values import (
    UNIT_ROUNDOFF,
    FloatValues,
    count_decimal_places,
    get_unit_roundoff,
)
from dbscan_spec.inputs import Ints, Mask, Numbers, Problem
from dbscan_spec.rounding import Formula, Neighbours, Relation


def _decide_weight_sums(
    params: PredicateParams, values: FloatValues, ends: Ints, neighbours: Ints
) -> Ints:
    """Return a decision code for each neighbour list, summing its weights in double-doubles.

    `neighbours` is the concatenation of the sorted lists, and `ends` holds their end offsets.
    ``params.eps`` holds min_pts.
    """
    lengths = np.diff(ends, prepend=0)
    high, low, errs, error, float_sums = np.zeros((5, len(ends)))
    min_quantum = np.ones(len(ends))
    is_fractional = np.zeros(len(ends), bool)
    rows = np.arange(len(ends))
    in_float32 = params.formula_in_float32
    for step in range(lengths.max()):
        rows = rows[lengths[rows] > step]
        parts = values.expand_values(neighbours[ends[rows] - lengths[rows] + step][None])
        weight, residual, uncertainty, quantum, err = expand_coordinate(params, parts, 0)
        high[rows], low[rows] = add_double_doubles((high[rows], low[rows]), (weight, residual))
        errs[rows] += err
        error[rows] += uncertainty + 2.0**-100 * high[rows]
        min_quantum[rows] = np.minimum(min_quantum[rows], quantum)
        is_fractional[rows] |= (weight != np.rint(weight)) | (residual != np.rint(residual))
        float_sums[rows] = round_to_precision(
            float_sums[rows] + round_to_precision(weight, in_float32), in_float32
        )
    gap = add_double_doubles((params.eps, 0.0), (-high, -low))[0]
    is_tie = (abs(gap) <= error) & (4 * error < min_quantum)
    gap[is_tie] = error[is_tie] = 0
    slack = errs + lengths * params.roundoff * params.eps
    kind = np.where(is_fractional, ORDINARY_PAIR, CLEAN_TIE)
    decisions = decide_from_estimate(params, (gap, 2 * error, slack, kind))
    return np.asarray(np.where(decisions == USE_FORMULA, float_sums >= params.eps, decisions))


class PointWeights:
    """The weights as floats. Decimals are scaled to integers, whose sums are exact."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        #: Empty if the problem has no weights.
        self.floats: Numbers = np.empty(0)
        self.min_pts = float(problem.min_pts)
        self._decimal_places: int | None = 0
        if problem.weights is not None:
            # Clipping a weight that far exceeds min_pts changes no comparison.
            self.floats = np.minimum(self._values.floats.ravel(), 2.0**40 * self.min_pts)
            largest = max(float(self.floats.max(initial=0)), self.min_pts)
            is_lossless = self._values.is_lossless
            self._decimal_places = (
                count_decimal_places(self.floats, largest) if is_lossless else None
            )
            if self._decimal_places:
                self.floats = np.rint(self.floats * 10.0**self._decimal_places)
                self.min_pts *= 10.0**self._decimal_places

    @cached_property
    def _values(self) -> FloatValues:
        assert self._problem.weights is not None
        return FloatValues(self._problem.weights.reshape(-1, 1))

    def get_cache_key(self, relation: Relation) -> object:
        """Return the parts of `relation` that affect a sum of weights, or None if none do."""
        is_exact = self._decimal_places == 0 or relation.which is Neighbours.EXACT
        return None if is_exact else (relation.which, relation.accuracy.of_sums)

    @cached_property
    def _max_summand_count(self) -> float:
        """An upper bound on the number of weights in a sum that is near min_pts."""
        n = len(self.floats)
        positive = self.floats[self.floats > 0]
        count = n - len(positive) + 2 * self.min_pts / float(positive.min(initial=self.min_pts))
        return min(n, count) if count < 2**20 else n

    def compute_sum_thresholds(self, relation: Relation) -> tuple[float, float]:
        """Return the lower and upper thresholds for sums of ``floats`` under `relation`.

        A sum below the first is less than min_pts. A sum from the second on reaches min_pts.
        """
        relative_error = (
            0.0
            if self._decimal_places is not None
            else 2 * (self._max_summand_count + 8) * UNIT_ROUNDOFF
        )
        if self.get_cache_key(relation) is not None:
            precision = relation.accuracy.of_sums
            errs = self._values.bound_representation_error(2.0, precision) + 1e-30
            relative_error += 2 * (
                (self._max_summand_count + 8) * get_unit_roundoff(precision) + errs
            )
        return self.min_pts * (1 - relative_error), self.min_pts * (1 + relative_error)

    def find_kth_index(self, nearest_first: Ints) -> int | None:
        """Return the index in `nearest_first` at which the weights reach min_pts, or None."""
        if not len(self.floats):
            return (
                self._problem.min_pts - 1 if self._problem.min_pts <= len(nearest_first) else None
            )
        totals = np.cumsum(self.floats[nearest_first])
        first, quantum = np.searchsorted(
            totals, self.compute_sum_thresholds(rounding.EXACT)
        ).tolist()
        for index in range(first, min(quantum + 1, len(totals))):
            points = nearest_first[: index + 1].tolist() if index < quantum else None
            if not points or rounding.are_enough(self._problem.space, points, rounding.EXACT):
                return index
        return None

    def decide_core_points(self, relation: Relation, ends: Ints, neighbours: Ints) -> Mask:
        """Return which neighbour lists reach min_pts, for sums between the thresholds.

        `neighbours` is the concatenation of the lists, and `ends` holds their end offsets.
        """
        rows = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        neighbours = (np.sort(rows << 32 | neighbours) & 0xFFFFFFFF).astype(np.int32)
        which = relation.which
        if isinstance(which, Formula):
            which = which.for_sums(relation.accuracy)
        fields = build_relation_params(which, relation.accuracy.of_sums)
        params = to_namespace(create_params(eps=self._problem.min_pts, dimensions=1, **fields))
        decisions = np.full(len(ends), UNDECIDED)
        if len(ends) > MAX_UNVECTORIZED_DECISIONS:
            with np.errstate(all="ignore"):
                decisions = _decide_weight_sums(params, self._values, ends, neighbours)
        for row in np.flatnonzero(decisions == UNDECIDED):
            points = neighbours[ends[row - 1] if row else 0 : ends[row]].tolist()
            decisions[row] = rounding.are_enough(self._problem.space, points, relation)
        return np.asarray(decisions == RELATED)
