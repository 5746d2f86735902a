"""The cosine distance: half the squared length between unit vectors."""

import math
from fractions import Fraction

import numpy as np

from dbscan_spec.engine import sparse
from dbscan_spec.engine.embeddings.base import Embedding
from dbscan_spec.engine.extended_precision import (
    ORDINARY_PAIR,
    DistanceEstimate,
    DoubleDouble,
    Operand,
    PointOperand,
    add_double_doubles,
    are_different_on_axis,
    compare_to_eps,
    expand_coordinate,
    get_float_coordinate,
    mark_jitable,
    multiply_double_doubles,
    round_to_precision,
    select_where,
)
from dbscan_spec.engine.parallel import run_in_batches
from dbscan_spec.engine.params import PredicateParams
from dbscan_spec.engine.values import (
    SMALLEST_SUBNORMAL,
    UNIT_ROUNDOFF,
    FloatValues,
    get_unit_roundoff,
)
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Mask, Numbers
from dbscan_spec.metrics import Metric


@mark_jitable
def _compute_signed_square(x: DoubleDouble) -> DoubleDouble:
    """Return ``x * abs(x)``, which preserves order."""
    return multiply_double_doubles(x, (abs(x[0]), x[1] * np.sign(x[0])))


@mark_jitable
def _estimate_distance(
    params: PredicateParams, p: PointOperand, q: PointOperand
) -> DistanceEstimate:
    """Estimate the cosine distance minus ε, from dot products in double-doubles."""
    pp = pq = qq = (0.0, 0.0)
    p_errs = q_errs = p_magnitude = q_magnitude = 0.0
    p_quantum = q_quantum = 1.0
    differ = are_different_on_axis(params, p, q, 0)
    for axis in range(params.axes):
        a, a_residual, _, a_quantum, a_err = expand_coordinate(params, p, axis)
        b, b_residual, _, b_quantum, b_err = expand_coordinate(params, q, axis)
        x = add_double_doubles((a, 0.0), (a_residual, 0.0))
        y = add_double_doubles((b, 0.0), (b_residual, 0.0))
        pp = add_double_doubles(pp, multiply_double_doubles(x, x))
        pq = add_double_doubles(pq, multiply_double_doubles(x, y))
        qq = add_double_doubles(qq, multiply_double_doubles(y, y))
        p_errs = p_errs + a_err
        p_magnitude = np.maximum(p_magnitude, abs(x[0]))
        q_errs = q_errs + b_err
        q_magnitude = np.maximum(q_magnitude, abs(y[0]))
        p_quantum = np.minimum(p_quantum, a_quantum)
        q_quantum = np.minimum(q_quantum, b_quantum)
        differ |= are_different_on_axis(params, p, q, axis)
    is_valid = (np.minimum(pp[0], qq[0]) > 1e-100) & (np.maximum(pp[0], qq[0]) < 1e100)
    slack = 2 * (p_errs / p_magnitude + q_errs / q_magnitude) + params.eps_error
    slack += (2 * params.dimensions + 8) * params.roundoff
    # ``excess`` is the signed square of the cosine at ε minus that of the pair's cosine.
    norm_product = multiply_double_doubles(pp, qq)
    eps_cosine = add_double_doubles((1.0, 0.0), (-params.eps, -params.eps_low))
    eps_term = multiply_double_doubles(_compute_signed_square(eps_cosine), norm_product)
    pair_term = _compute_signed_square(pq)
    excess = add_double_doubles(eps_term, (-pair_term[0], -pair_term[1]))[0] / norm_product[0]
    cosine = pq[0] / np.sqrt(norm_product[0])
    uncertainty = (params.dimensions + 8) * 2.0**-90 * (1 + params.eps) ** 2
    min_nonzero_excess = (p_quantum * q_quantum * params.eps_place) ** 2 / norm_product[0]
    is_tie = (~differ & (params.eps == 0)) | (
        (abs(excess) <= uncertainty) & (4 * uncertainty < min_nonzero_excess)
    )
    same_sign = cosine * eps_cosine[0] > 0
    magnitudes = abs(cosine) + abs(eps_cosine[0])
    gap = select_where(same_sign, excess / magnitudes, eps_cosine[0] - cosine)
    error = uncertainty * (
        1 + select_where(same_sign, 1 / magnitudes + abs(excess) / magnitudes**2, 0.0)
    )
    # A tolerance does not cover duplicates.
    is_valid &= (params.eps < 1e10) & (
        (params.tolerance_margin <= params.eps / 2) | (cosine <= 0.999)
    )
    error = select_where(is_valid, select_where(is_tie, 0.0, error), math.nan)
    return select_where(is_tie, 0.0, gap), error, slack, ORDINARY_PAIR


@mark_jitable
def _decide_by_formula(params: PredicateParams, p: PointOperand, q: PointOperand) -> Operand:
    """Decide a pair by ``1 - p·q / (|p| |q|)``, rounding after every operation."""
    in_float32 = params.formula_in_float32
    pp = 0.0
    pq = 0.0
    qq = 0.0
    p_magnitude = 0.0
    q_magnitude = 0.0
    for axis in range(params.axes):
        a = round_to_precision(get_float_coordinate(params, p, axis), in_float32)
        b = round_to_precision(get_float_coordinate(params, q, axis), in_float32)
        pp = round_to_precision(pp + round_to_precision(a * a, in_float32), in_float32)
        pq = round_to_precision(pq + round_to_precision(a * b, in_float32), in_float32)
        qq = round_to_precision(qq + round_to_precision(b * b, in_float32), in_float32)
        p_magnitude = p_magnitude + abs(a)
        q_magnitude = q_magnitude + abs(b)
    p_length = round_to_precision(np.sqrt(pp), in_float32)
    q_length = round_to_precision(np.sqrt(qq), in_float32)
    lengths = round_to_precision(p_length * q_length, in_float32)
    distance = select_where(
        lengths != 0,
        round_to_precision(1 - round_to_precision(pq / lengths, in_float32), in_float32),
        math.nan,
    )
    distance = select_where(
        np.minimum(p_magnitude, q_magnitude) == 0, 1.0, distance
    )  # A zero vector.
    return compare_to_eps(params, distance, params.formula_eps)


class CosineEmbedding(Embedding):
    """The points normalized to unit vectors.

    A zero vector has no direction. It gets an axis of its own, which puts it at distance 1 from
    every other point.
    """

    estimate = _estimate_distance
    by_formula = _decide_by_formula
    has_interchangeable_axes = True

    def __init__(self, metric: Metric, values: FloatValues, eps: Fraction) -> None:
        super().__init__(metric, values, eps)
        self.coordinates = np.empty_like(values.floats)
        # A lower bound on each row's largest absolute coordinate, which is 0 only for a zero row.
        magnitudes = np.zeros(len(values.rows))
        if values.sparsity_pattern is None:
            run_in_batches(
                self._normalise_dense_rows, len(magnitudes), magnitudes, item_size=self.dimensions
            )
        else:
            self._normalise_packed_rows(
                values.sparsity_pattern.flat_indices[:-1] // self.dimensions, magnitudes
            )
        self._min_row_magnitude = float(magnitudes.min(where=magnitudes > 0, initial=1.0))
        if not magnitudes.all():
            self.private_axis_mask = magnitudes == 0

    def _normalise_dense_rows(self, start: int, stop: int, magnitudes: Numbers) -> None:
        rows = self.values.floats[start:stop]
        squares = self.measure_vectors(rows)
        if 1e-200 < squares.min() <= squares.max() < 1e200:
            magnitudes[start:stop] = 0.999 * np.sqrt(squares / self.dimensions)
        else:  # Dividing by the largest coordinate first keeps the squares in range.
            magnitudes[start:stop] = np.abs(rows).max(axis=1)
            rows = rows / np.maximum(magnitudes[start:stop, None], SMALLEST_SUBNORMAL)
            squares = self.measure_vectors(rows).clip(min=1)
        np.multiply(rows, 1 / np.sqrt(squares[:, None]), out=self.coordinates[start:stop])

    def _normalise_packed_rows(self, points: Ints, magnitudes: Numbers) -> None:
        numbers = self.values.floats[:-1, 0]
        np.maximum.at(magnitudes, points, np.abs(numbers))
        numbers = numbers / np.maximum(magnitudes, SMALLEST_SUBNORMAL)[points]
        lengths = np.sqrt(np.bincount(points, numbers * numbers).clip(min=1))
        self.coordinates[:-1, 0] = numbers / lengths[points]

    def find_trivial_ties(self, radius: Fraction, left: Ints, right: Ints) -> Mask:
        """Return a mask of the pairs with no common nonzero axis, if `radius` is 1.

        Such pairs, for example texts that share no word, are exactly 1 apart.
        """
        if radius != 1 or (pattern := self.values.sparsity_pattern) is None:
            return super().find_trivial_ties(radius, left, right)
        is_nonzero = pattern.to_csr(self.values.floats != 0)
        return sparse.map_row_pairs(
            lambda p, q: np.diff((p * q).indptr) == 0, is_nonzero, left, right
        )

    def measure_pairs_exactly(self, left: Ints, right: Ints) -> tuple[Numbers, Numbers]:
        (p, q), _ = self.values.to_scaled_integers(self.find_value_indices(left, right))
        pp, pq, qq = ((a * b).sum(axis=1) for a, b in ((p, p), (p, q), (q, q)))
        return -pq * abs(pq), np.maximum(pp * qq, 1)

    def to_length(self, distance: float) -> float:
        return math.sqrt(2 * distance)

    def to_distances(self, lengths: Numbers) -> Numbers:
        return np.square(lengths) / 2

    def bound_length_error(self, distance: float) -> float:
        return 2 * (self.dimensions + 16) * UNIT_ROUNDOFF + 4 * self.dimensions * (
            SMALLEST_SUBNORMAL / self._min_row_magnitude
        )

    def compute_min_slack(self, precision: Precision) -> float:
        return (2 * self.dimensions + 8) * get_unit_roundoff(precision)

    def compute_max_slack(self, precision: Precision, eps_error: float) -> float:
        direction_error = (
            self.dimensions
            * self.values.bound_representation_error(self._min_row_magnitude, precision)
            / self._min_row_magnitude
        )
        return 8 * direction_error + eps_error + self.compute_min_slack(precision)
