"""Input limits, and validation of scalar parameters: ε, min_pts, other numbers and the metric."""

import math
import re
import reprlib
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from dbscan_spec._utils.formatting import format_number
from dbscan_spec.definitions import exact
from dbscan_spec.metrics import (
    DEFAULT_GEOGRAPHIC_METRIC,
    METRIC_NAMES,
    METRICS,
    Metric,
    lookup_metric,
)
from dbscan_spec.metrics.haversine import METRES_PER_UNIT, Haversine, get_unit_size
from dbscan_spec.metrics.norms import SquareRoot, compute_square_root
from dbscan_spec.metrics.precomputed import COMPUTED_METRIC_PARAMS, ComputedMetric

MAX_POINTS = 100_000_000
MAX_DIMENSIONS = 100_000
#: The limit on points × dimensions, after a sparse array is densified.
MAX_VALUES = 2_000_000_000
#: The largest float64. Two points may be farther apart than this.
MAX_EPS = exact(sys.float_info.max)
MAX_MIN_PTS = 10**15
#: The limit on the digits of a number. The largest float64, written out, has 309.
MAX_DIGITS = 1_000


#: A number, or text such as ``"0.5"``, ``"500m"`` or ``"sqrt(13)"``.
type EpsLike = float | Decimal | Fraction | np.number | str | Eps
#: A name, a function of two points, or a metric object.
type MetricLike = str | Callable[..., float] | Metric
type MetricParams = Mapping[str, object]

_METRIC_ALIASES = {alias: name for name, metric in METRICS.items() for alias in metric.aliases}
_METRIC_ALIASES |= {"p": "minkowski", "matching": "hamming"}
_METRICS_BY_MINKOWSKI_P = {
    metric.minkowski_p: metric for metric in METRICS.values() if metric.minkowski_p
}
_NUMBER_TYPES = (int, float, Decimal, Fraction, np.integer, np.floating)
_INTEGER_LIMIT = 10**MAX_DIGITS
_EPS_WITH_UNIT = re.compile(rf"(.*[\d.])\s*({'|'.join(METRES_PER_UNIT)})", re.IGNORECASE)
_EPS_SQUARE_ROOT = re.compile(r"(?:sqrt|√)\s*(?:\((.*)\)|([\d.]+))", re.IGNORECASE)


class Length(float):
    """A float with a unit, so that a haversine distance can be passed back as ``eps``."""

    def __new__(cls, amount: float, unit: str = "m") -> Length:
        return super().__new__(cls, amount)

    def __init__(self, amount: float, unit: str = "m") -> None:
        self.unit = unit


def format_value(value: object) -> str:
    """Return a truncated representation of ``value``, for an error message."""
    if isinstance(value, int | Fraction) and _exceeds_max_digits(value):
        return f"a number of over {MAX_DIGITS:,} digits"
    if isinstance(value, _NUMBER_TYPES):
        return str(value) if len(str(value)) <= 40 else f"{str(value)[:37]}..."
    return reprlib.repr(value.item() if isinstance(value, np.str_) else value)


class InvalidValueError(ValueError):
    """Raised when the argument ``name`` has a ``value`` that violates ``constraint``."""

    def __init__(self, name: str, value: object, constraint: str) -> None:
        super().__init__(name, value, constraint)
        self.name, self.value, self.constraint = self.args

    def __str__(self) -> str:
        return f"{self.name} is {format_value(self.value)}: {self.constraint}"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise InvalidValueError unless ``value`` is one of ``choices``."""
    if value not in choices:
        raise InvalidValueError(name, value, f"choose {' or '.join(choices)}")


def _exceeds_max_digits(value: object) -> bool:
    if isinstance(value, Decimal):
        return len(value.as_tuple().digits) > MAX_DIGITS
    return isinstance(value, int | Fraction) and (
        max(abs(value.numerator), value.denominator) >= _INTEGER_LIMIT
    )


def find_number_error(value: object) -> str | None:
    """Return the constraint that ``value`` violates as a number, or None if it is valid."""
    if not isinstance(value, _NUMBER_TYPES) or isinstance(value, np.timedelta64):
        return "it must be a number"
    if _exceeds_max_digits(value):
        return f"the limit is {MAX_DIGITS:,} digits"
    if isinstance(value, Decimal) and not value.is_finite():
        return "it must be finite"
    if isinstance(value, float | np.floating) and not np.isfinite(value):
        return "it must be finite"
    try:
        magnitude = abs(float(value))
    except OverflowError:
        magnitude = math.inf
    if magnitude == math.inf or (magnitude == 0 and value != 0):
        return "it is outside the range of float64, 5e-324 to 1.8e308"
    return None


def _parse_number(text: str, name: str) -> int | float | Decimal:
    """Parse ``text`` as an int if it is an integer literal, and otherwise as a float.

    A number that :func:`find_number_error` rejects is returned as a Decimal, for the error message.
    """
    try:
        number = Decimal(text)
    except ArithmeticError:
        raise InvalidValueError(name, text, "it must be a number, such as 0.5") from None
    if find_number_error(number):
        return number
    return int(number) if text.strip().lstrip("+-").isdigit() else float(number)


def read_number(value: Any, name: str) -> Fraction:
    """Return ``value``, a finite number ≥ 0 or its text, as a Fraction (:rule:`valid-input`).

    ``name`` identifies the parameter in the InvalidValueError that is raised otherwise.
    """
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    number = _parse_number(value, name) if isinstance(value, str) else value
    error = "it must be a number" if isinstance(number, bool) else find_number_error(number)
    if error or number < 0:
        raise InvalidValueError(name, number, error or "it must not be negative")
    return exact(number)


def read_min_pts(value: object) -> int:
    """Return ``value`` as an integer from 1 to ``MAX_MIN_PTS`` (:rule:`valid-input`)."""
    number = read_number(value, "min_pts")
    if number.denominator != 1 or not 1 <= number <= MAX_MIN_PTS:
        text = value if isinstance(value, str) else format_value(value)
        raise ValueError(f"min_pts is {text}: it must be an integer from 1 to 10^15")
    return int(number)


def read_radius(value: object) -> Fraction:
    """Return the radius of the sphere, in metres (:rule:`haversine`)."""
    radius = read_number(value, "radius")
    if not 1 <= radius <= 10**10:
        raise InvalidValueError("radius", value, "it must be from 1 to 10^10 metres")
    if 6350 <= radius <= 6400 or 3950 <= radius <= 3965:
        raise ValueError(
            f"radius is {format_value(value)}, the Earth's radius in kilometres or miles: "
            "give it in metres, as in 6371000"
        )
    return radius


@dataclass(frozen=True)
class Eps:
    """A parsed ε: an exact amount, and its unit if it has one."""

    amount: Fraction
    unit: str | None = None

    def __str__(self) -> str:
        if isinstance(self.amount, SquareRoot):
            return f"sqrt({format_number(self.amount.square)})"
        return format_number(self.amount) + (self.unit or "")

    def resolve(self, metric: Metric) -> Fraction:
        """Return ε in the unit of ``metric``. Raise ValueError if the metric does not accept it."""
        if metric.unit and not self.unit:
            reason = f"{metric.name} needs a unit, as in 500m, 1.5km or 0.001rad"
        elif self.unit and not metric.unit:
            reason = f"only haversine takes a unit, and the metric is {metric.name}"
        elif isinstance(self.amount, SquareRoot) and not metric.compares_squares:
            reason = "only the Euclidean metric takes a square root"
        elif self.unit:
            return read_number(self.amount * get_unit_size(self.unit, metric), "eps in metres")
        else:
            return self.amount
        raise ValueError(f"eps is {self}: {reason}")


def read_eps(value: EpsLike) -> Eps:
    """Parse ε from a number, or from text that may have a unit or be a square root."""
    if isinstance(value, Eps):
        return value
    text = value.strip() if isinstance(value, str) and len(value) <= 2 * MAX_DIGITS else ""
    if root := _EPS_SQUARE_ROOT.fullmatch(text):
        return Eps(compute_square_root(read_number(root[1] or root[2] or "", "the square of eps")))
    if match := _EPS_WITH_UNIT.fullmatch(text):
        return Eps(read_number(match[1], "eps"), match[2].lower())
    if re.fullmatch(r"[\d.]+\s*[^\W\d]+", text):
        raise InvalidValueError("eps", text, f"the units are {', '.join(METRES_PER_UNIT)}")
    return Eps(read_number(value, "eps"), value.unit if isinstance(value, Length) else None)


def read_metric(
    metric: MetricLike | None, eps: Eps | None = None, metric_params: MetricParams | None = None
) -> Metric | None:
    """Return the metric that is named, or implied by a radius or the unit of ``eps``; else None.

    Raise ValueError if the metric does not accept ``eps``.
    """
    if not isinstance(metric_params, Mapping | None):
        raise InvalidValueError("metric_params", metric_params, "it must be a dict")
    if metric is None and "radius" in (metric_params or ()):
        metric = Haversine.name
    if metric is None:
        if metric_params:
            raise ValueError("metric_params is given, but no metric")
        return DEFAULT_GEOGRAPHIC_METRIC if eps and eps.unit else None
    if not isinstance(metric, Metric):
        metric = _create_metric(metric, dict(metric_params or {}))
    if eps:
        eps.resolve(metric)
    return metric


def _create_metric(metric: str | Callable[..., float], params: dict[str, object]) -> Metric:
    """Create a metric from a name or a function, and validate ``params`` against it."""
    if callable(metric):
        return ComputedMetric(function=metric, params=params)
    name = _METRIC_ALIASES.get(metric, metric) if isinstance(metric, str) else None
    metric_names = (*METRIC_NAMES, *COMPUTED_METRIC_PARAMS)
    if name not in metric_names:
        raise InvalidValueError(
            "metric", metric, f"choose from {', '.join(metric_names)}; or give a function"
        )
    params = {key: value for key, value in params.items() if value is not None}
    accepted_params = (
        ("radius",) if name == Haversine.name else COMPUTED_METRIC_PARAMS.get(name, ())
    )
    if unknown := sorted(params.keys() - set(accepted_params)):
        raise ValueError(
            f"metric_params has {format_value(unknown[0])}, but {name} takes "
            f"{' and '.join(accepted_params) or 'no parameters'}"
        )
    if "radius" in params:
        return Haversine(read_radius(params["radius"]))
    if name == "minkowski":
        p = params.get("p", 2)
        p = params["p"] = float("inf" if str(p) == "inf" else read_number(p, "p"))
        if not p:
            raise ValueError("p is 0: it must be positive")
        if p in _METRICS_BY_MINKOWSKI_P and "w" not in params:
            return _METRICS_BY_MINKOWSKI_P[p]
    if name in COMPUTED_METRIC_PARAMS:
        return ComputedMetric(function=name, params=params)
    return lookup_metric(name)
