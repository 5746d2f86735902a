"""The great-circle distance, which increases with the chord between points on a sphere."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from dbscan_spec.engine.embeddings.base import Embedding
from dbscan_spec.engine.extended_precision import (
    ORDINARY_PAIR,
    DistanceEstimate,
    Operand,
    PointOperand,
    adjust_estimate_for_duplicates,
    are_different_on_axis,
    compare_to_eps,
    compute_libm_asin,
    compute_libm_cos,
    compute_libm_sin,
    expand_coordinate,
    get_float_coordinate,
    mark_jitable,
    round_to_precision,
    select_where,
)
from dbscan_spec.engine.parallel import run_in_batches
from dbscan_spec.engine.params import PredicateParams
from dbscan_spec.engine.values import UNIT_ROUNDOFF, FloatValues, get_unit_roundoff
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.metrics import Metric, haversine


@mark_jitable
def _load_radians(params: PredicateParams, p: PointOperand, axis: int) -> Operand:
    """Return the coordinate of `p` on `axis` in radians, in the formula's precision."""
    angle = round_to_precision(get_float_coordinate(params, p, axis), params.formula_in_float32)
    return round_to_precision(angle * params.radians_per_angle, params.formula_in_float32)


@mark_jitable
def _decide_by_formula(params: PredicateParams, p: PointOperand, q: PointOperand) -> Operand:
    """Decide a pair by the haversine formula, rounding after every operation."""
    in_float32 = params.formula_in_float32
    lat_p = _load_radians(params, p, 0)
    lon_p = _load_radians(params, p, 1)
    lat_q = _load_radians(params, q, 0)
    lon_q = _load_radians(params, q, 1)
    lat_sine = round_to_precision(
        compute_libm_sin(round_to_precision(lat_p - lat_q, in_float32) / 2), in_float32
    )
    lon_sine = round_to_precision(
        compute_libm_sin(round_to_precision(lon_p - lon_q, in_float32) / 2), in_float32
    )
    cosines = round_to_precision(
        round_to_precision(compute_libm_cos(lat_p), in_float32)
        * round_to_precision(compute_libm_cos(lat_q), in_float32),
        in_float32,
    )
    lon_term = round_to_precision(
        cosines * round_to_precision(lon_sine * lon_sine, in_float32), in_float32
    )
    lat_term = round_to_precision(lat_sine * lat_sine, in_float32)
    hav = np.minimum(abs(round_to_precision(lat_term + lon_term, in_float32)), 1.0)
    angle = round_to_precision(
        compute_libm_asin(round_to_precision(np.sqrt(hav), in_float32)), in_float32
    )
    distance = round_to_precision(
        2 * round_to_precision(params.sphere_radius, in_float32) * angle, in_float32
    )
    return compare_to_eps(params, distance, params.formula_eps)


@mark_jitable
def _compute_latitude_cosine(
    params: PredicateParams, latitude: Operand, residual: Operand
) -> Operand:
    """Return ``cos(latitude + residual)``, without cancellation near the poles."""
    if params.radians_per_angle == 1:
        return np.cos(latitude) - residual * np.sin(latitude)
    return np.sin(np.radians((90 - abs(latitude)) - residual * np.sign(latitude)))


@mark_jitable
def _estimate_distance(
    params: PredicateParams, p: PointOperand, q: PointOperand
) -> DistanceEstimate:
    """Estimate the great-circle distance minus ε, correcting the angles by their residuals."""
    lat_p, lat_p_residual, _, _, lat_p_err = expand_coordinate(params, p, 0)
    lon_p, lon_p_residual, _, _, lon_p_err = expand_coordinate(params, p, 1)
    lat_q, lat_q_residual, _, _, lat_q_err = expand_coordinate(params, q, 0)
    lon_q, lon_q_residual, _, _, lon_q_err = expand_coordinate(params, q, 1)
    lat_difference = (
        (lat_p - lat_q) + (lat_p_residual - lat_q_residual)
    ) * params.radians_per_angle
    lon_difference = (
        (lon_p - lon_q) + (lon_p_residual - lon_q_residual)
    ) * params.radians_per_angle
    cosines = _compute_latitude_cosine(params, lat_p, lat_p_residual) * _compute_latitude_cosine(
        params, lat_q, lat_q_residual
    )
    hav = np.sin(lat_difference / 2) ** 2 + cosines * np.sin(lon_difference / 2) ** 2
    distance = 2 * params.sphere_radius * np.arcsin(np.sqrt(hav))
    u = params.roundoff
    magnitudes = abs(lat_p) + abs(lon_p) + abs(lat_q) + abs(lon_q)
    conditioning = max(1 - params.eps / params.half_circumference, math.sqrt(u))
    errs = lat_p_err + lon_p_err + lat_q_err + lon_q_err
    slack = params.metres_per_angle * (errs + 4 * u * magnitudes)
    slack += params.eps_error + 16 * u * params.eps / conditioning
    angle_error = (
        32 * UNIT_ROUNDOFF * (abs(lat_difference) + abs(lon_difference))
        + 2.0**-90 * magnitudes
        + 1e-100
    )
    error = params.sphere_radius * angle_error / (1 - hav)
    error += 2 * UNIT_ROUNDOFF * params.eps + 2 * UNIT_ROUNDOFF * slack / conditioning
    is_valid = (cosines >= 0) & (hav < 0.999)  # A latitude may have been rounded past the pole.
    if params.residuals:  # Duplicates may have different representations.
        is_valid &= abs(lat_difference) + abs(lon_difference) > angle_error
    differ = are_different_on_axis(params, p, q, 0) | are_different_on_axis(params, p, q, 1)
    estimate = distance - params.eps, select_where(is_valid, error, math.nan), slack, ORDINARY_PAIR
    return adjust_estimate_for_duplicates(params, differ, estimate)


class HaversineEmbedding(Embedding):
    """Latitudes and longitudes as points on the unit sphere."""

    estimate = _estimate_distance
    by_formula = _decide_by_formula
    metric: haversine.Haversine

    def __init__(self, metric: Metric, values: FloatValues, eps: Fraction) -> None:
        super().__init__(metric, values, eps)
        floats = values.floats
        self._radius = float(self.metric.radius)
        self.coordinates = np.empty((len(floats), 3))

        def embed_batch(start: int, stop: int) -> None:
            lat, lon = np.multiply(floats[start:stop].T, self.metric.radians_per_angle, order="C")
            x, y, z = self.coordinates[start:stop].T
            cos_lat = np.cos(lat)
            x[:] = cos_lat * np.cos(lon)
            y[:] = cos_lat * np.sin(lon)
            z[:] = np.sin(lat)

        run_in_batches(embed_batch, len(floats), item_size=2)

    def get_metric_constants(self) -> dict[str, float]:
        return {
            "radians_per_angle": self.metric.radians_per_angle,
            "metres_per_angle": float(self.metric.metres_per_angle),
            "sphere_radius": self._radius,
            "half_circumference": float(self.metric.half_circumference),
        }

    def encode_distances(self, left: Ints, right: Ints) -> Ints:
        """Encode the coordinate differences, and the latitudes unless the longitudes are equal.

        Along a meridian, the distance depends only on the difference in latitude.
        """
        left_indices, right_indices = self.find_value_indices(left, right)
        difference_codes = self.values.encode_differences(left_indices, right_indices)
        latitudes = np.sort(
            self.values.codes.take(np.column_stack([left_indices[:, 0], right_indices[:, 0]]))
        )
        return np.hstack([difference_codes, latitudes * (difference_codes[:, 1:] != 0)])

    def to_length(self, distance: float) -> float:
        half_angle = distance / self._radius / 2
        # Past the antipode, any increasing function is valid.
        return 2 * math.sin(half_angle) if half_angle < math.pi / 2 else half_angle / (math.pi / 4)

    def to_distances(self, lengths: Numbers) -> Numbers:
        arcs = 2 * self._radius * np.arcsin(np.minimum(lengths / 2, 1))
        return np.where(np.isinf(lengths), np.inf, arcs)

    def bound_length_error(self, distance: float) -> float:
        return (
            2
            * UNIT_ROUNDOFF
            * (32 + 6 * (math.pi / 2 + self.values.max_magnitude * self.metric.radians_per_angle))
        )

    @cached_property
    def _magnitude_bounds(self) -> tuple[float, float]:
        """Lower and upper bounds on ``abs(latitude) + abs(longitude)`` over all points."""
        ranges = [
            (float(axis.min()), float(axis.max())) for axis in self.values.floats.T if len(axis)
        ]
        return sum(max(a, -b, 0) for a, b in ranges), sum(max(-a, b) for a, b in ranges)

    def compute_min_slack(self, precision: Precision) -> float:
        angle_error = 8 * self._magnitude_bounds[0] * self.metric.metres_per_angle
        return get_unit_roundoff(precision) * (angle_error + 16 * float(self.eps))

    def compute_max_slack(self, precision: Precision, eps_error: float) -> float:
        u = get_unit_roundoff(precision)
        eps = float(self.eps)
        magnitude = self._magnitude_bounds[1]
        angle_error = (
            4 * self.values.bound_representation_error(magnitude / 2, precision) + 8 * u * magnitude
        )
        conditioning = max(
            1 - eps / self.metric.half_circumference - 4 * UNIT_ROUNDOFF, math.sqrt(u)
        )
        return self.metric.metres_per_angle * angle_error + eps_error + 16 * u * eps / conditioning
