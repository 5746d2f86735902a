"""The great-circle distance on a sphere, by default the Earth.

Sines are irrational, so this metric cannot use rational arithmetic alone. mpmath evaluates them
to 90 digits, and results are rounded to 60.
"""

import math
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar

from dbscan_spec.definitions import Vector
from dbscan_spec.floats import Floats, Precision, RoundingFunction, err
from dbscan_spec.metrics.base import DECIMAL_CONTEXT, Metric

#: An mpmath context, and a number of that context. mpmath has no type annotations.
type _MpContext = Any
type _MpFloat = Any

#: The default radius, in metres.
EARTH_RADIUS = Fraction("6371008.8")
#: A radius that implementations may also use, unless the caller declares one.
ROUNDED_RADIUS = Fraction(6_371_000)
_METRES_PER_MILE = Fraction("1609.344")
#: The radii that a diagnosis tries, the most common first.
COMMON_RADII = (
    EARTH_RADIUS,
    ROUNDED_RADIUS,
    *map(Fraction, (6_378_137, 6_378_000, 6_378_100, 6_373_000, 6_367_000, 6_372_800)),
    Fraction("6372797.56"),
    *map(Fraction, (6_372_795, 6_370_000, 6_378_388, 6_356_752, 6_400_000)),
    *(
        Fraction(miles) * _METRES_PER_MILE
        for miles in ("3959", "3956", "3958.8", "3963", "3963.2", "3961")
    ),
)
#: Unit lengths on the default sphere. :func:`get_unit_size` handles other radii.
METRES_PER_UNIT = {"m": Fraction(1), "km": Fraction(1000), "rad": EARTH_RADIUS}
# Lengths on the default sphere, each rounded in the direction that increases the slack.
METRES_PER_DEGREE = 111_196
HALF_CIRCUMFERENCE = 20_000_000
#: π/2, with a margin because float32 rounds it up.
POLE_IN_RADIANS = 1.5707964


@cache
def _get_mpmath_context() -> _MpContext:
    """Return a private 90-digit context, so that mpmath's global precision is unchanged."""
    import mpmath

    context = mpmath.mp.clone()
    context.dps = 90
    return context


def _to_mpf(x: Fraction) -> _MpFloat:
    return _get_mpmath_context().mpf(x.numerator) / x.denominator


def _round_to_decimal(x: _MpFloat) -> Decimal:
    return Decimal(_get_mpmath_context().nstr(x, DECIMAL_CONTEXT.prec))


class Haversine(Metric):
    """Great-circle distance in metres between (latitude, longitude) points in degrees."""

    name = "haversine"
    is_geographic = True
    unit = "m"
    angles = "degrees"
    axis_names = "latitude", "longitude"
    radians_per_angle: ClassVar[float] = math.pi / 180
    default_metres_per_angle: ClassVar[int] = METRES_PER_DEGREE
    max_latitude: ClassVar[float] = 90

    def __init__(self, radius: Fraction | None = None) -> None:
        #: None if the caller left the radius unspecified.
        self.declared_radius = radius
        self.radius = radius or EARTH_RADIUS
        scale = self.radius / EARTH_RADIUS
        self.metres_per_angle = self.default_metres_per_angle * scale
        self.half_circumference = HALF_CIRCUMFERENCE * scale

    @property
    def formula(self) -> tuple[str, str]:  # type: ignore[override]
        km = f"{float(self.radius / 1000):.15g}"
        return (
            f"d(p, q) = 2R asin √(sin²(Δlat/2) + cos lat(p) cos lat(q) sin²(Δlon/2)), R = {km} km",
            r"d(p, q) = 2R \arcsin \sqrt{\sin^2 \tfrac{\Delta\text{lat}}{2} + \cos \text{lat}_p"
            r" \cos \text{lat}_q \sin^2 \tfrac{\Delta\text{lon}}{2}}, \quad R = "
            rf"{km}\text{{ km}}",
        )

    def with_angle_unit(self, angles: str) -> Metric:
        return (HaversineInRadians if angles == "radians" else Haversine)(self.declared_radius)

    def compute_sine(self, angle: Fraction) -> _MpFloat:
        """Return the sine of ``angle``.

        The angle is first reduced exactly to within ±90°, so that a tiny sine stays accurate.
        """
        angle = (angle + 90) % 360 - 90
        return _get_mpmath_context().sinpi(_to_mpf(min(angle, 180 - angle) / 180))

    def compute_cosine(self, angle: Fraction) -> _MpFloat:
        return self.compute_sine(90 - angle)

    def measure(self, p: Vector, q: Vector) -> Fraction:
        """Return sin² of half the central angle between ``p`` and ``q`` (:rule:`haversine`)."""
        (lat_p, lon_p), (lat_q, lon_q) = p, q
        north = self.compute_sine((lat_p - lat_q) / 2)
        east = self.compute_sine((lon_p - lon_q) / 2)
        cosines = self.compute_cosine(lat_p) * self.compute_cosine(lat_q)
        return Fraction(_round_to_decimal(abs(north**2 + cosines * east**2)))

    def measure_at(self, radius: Fraction) -> Fraction:
        angle = _to_mpf(radius / self.radius)
        context = _get_mpmath_context()
        if angle >= context.pi:
            return Fraction(2)  # Greater than the measure of any pair, which is at most 1.
        return Fraction(_round_to_decimal(context.sin(angle / 2) ** 2))

    def compute_distance(self, p: Vector, q: Vector) -> Decimal:
        context = _get_mpmath_context()
        half_angle = context.asin(context.sqrt(_to_mpf(self.measure(p, q))))
        return _round_to_decimal(2 * _to_mpf(self.radius) * half_angle)

    def compute_slack(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> Fraction:
        """Bound the error of each angle plus the arithmetic error (:rule:`haversine`).

        The formula is ill-conditioned for antipodal points, so the arithmetic error grows as ε
        approaches half the circumference.
        """
        u = precision.unit_roundoff
        angle_error = sum(err(x, precision) + 4 * u * abs(x) for x in (*p, *q))
        conditioning = max(1 - eps / self.half_circumference, Fraction(math.sqrt(u)))
        return (
            self.metres_per_angle * angle_error + err(eps, precision) + 16 * u * eps / conditioning
        )

    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        lat_p, lon_p, lat_q, lon_q = (r(x * self.radians_per_angle) for x in (*p, *q))
        north = r(math.sin(r(lat_p - lat_q) / 2))
        east = r(math.sin(r(lon_p - lon_q) / 2))
        cosines = r(r(math.cos(lat_p)) * r(math.cos(lat_q)))
        haversine = min(abs(r(r(north * north) + r(cosines * r(east * east)))), 1.0)
        return r(2 * r(float(self.radius)) * r(math.asin(r(math.sqrt(haversine))))), eps

    def find_point_error(self, p: Vector) -> str | None:
        if len(p) != 2:
            return f"haversine takes 2 coordinates, latitude then longitude, not {len(p)}"
        if abs(p[0]) > self.max_latitude:
            limits = f"-{self.max_latitude:g} to {self.max_latitude:g} {self.angles}"
            return f"latitude {float(p[0])} is outside {limits} (latitude comes first)"
        return None


class HaversineInRadians(Haversine):
    """Great-circle distance in metres between (latitude, longitude) points in radians."""

    angles = "radians"
    radians_per_angle = 1.0
    default_metres_per_angle = math.ceil(EARTH_RADIUS)
    max_latitude = POLE_IN_RADIANS

    def compute_sine(self, angle: Fraction) -> _MpFloat:
        return _get_mpmath_context().sin(_to_mpf(angle))

    def compute_cosine(self, angle: Fraction) -> _MpFloat:
        return _get_mpmath_context().cos(_to_mpf(angle))


def get_radius(metric: Metric | None) -> Fraction:
    """Return the radius of ``metric`` in metres, or the default radius if it has none."""
    return metric.radius if isinstance(metric, Haversine) else EARTH_RADIUS


def get_unit_size(unit: str, metric: Metric | None) -> Fraction:
    """Return the length of ``unit`` in metres. That of a radian is the radius of ``metric``."""
    return get_radius(metric) if unit == "rad" else METRES_PER_UNIT[unit]


def format_radius(radius: Fraction) -> str:
    """Return ``radius`` as text, such as ``6,371,008.8 m``."""
    return f"{float(radius):,.15g} m"
