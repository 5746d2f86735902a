"""Metrics that look distances up in a table: one that is given, or computed by a function."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any

from dbscan_spec.definitions import Vector
from dbscan_spec.floats import Floats, Precision, RoundingFunction, err, fl, get_binary_value
from dbscan_spec.metrics.base import Metric, to_decimal

#: An entry of a matrix. An entry that is absent from a sparse matrix is infinite.
type Entry = Fraction | float

#: The largest error that counts as rounding. The error of 1 − similarity in float32 is smaller.
#: It is the same for float64 entries, since converting float32 to float64 must change nothing.
MAX_ROUNDING_ERROR = Fraction(1, 100_000)


def is_rounded_zero(entry: Entry, eps: Fraction) -> bool:
    """Return whether a diagonal or negative ``entry`` counts as zero (:rule:`precomputed`)."""
    # The root of |p|² + |p|² − 2p·p is far larger than the rounding error of that sum.
    return -MAX_ROUNDING_ERROR < entry < max(MAX_ROUNDING_ERROR, eps / 100)


def compute_rounding_gap(eps: Fraction) -> Fraction:
    """Return the limit below which distances near ε differ by rounding (:rule:`precomputed`)."""
    gap = max(MAX_ROUNDING_ERROR, eps / 1_000_000)
    # Without this cap, every difference would count as rounding if ε is tiny.
    return min(gap, eps / 100) if eps else gap


def is_rounding_asymmetry(smaller: Entry, larger: Entry, eps: Fraction) -> bool:
    """Return whether rounding explains entries on opposite sides of ε (:rule:`precomputed`)."""
    # A radius neighbours graph omits an entry that is just above ε, so treat infinity as ε.
    return (eps if larger == math.inf else larger) - smaller < compute_rounding_gap(eps)


def _compute_entry_slack(entry: Entry, eps: Fraction, precision: Precision) -> Fraction:
    return err(eps, precision) + (err(entry, precision) if isinstance(entry, Fraction) else 0)


def _is_clean_tie(entry: Entry, eps: Fraction, precision: Precision) -> bool:
    """Return whether ``entry`` equals ε and both are the same float in ``precision``."""
    is_tie = isinstance(entry, Fraction) and entry == eps
    return is_tie and get_binary_value(entry) == fl(entry, precision) == get_binary_value(eps)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Precomputed(Metric):
    """A table of distances. Each point has one coordinate: its row index in the table."""

    name = "precomputed"
    is_precomputed = True

    #: Returns the entry at a row index and a column index.
    get_entry: Callable[[int, int], Entry]
    #: Whether rows and columns index the same points, so that a pair has two entries.
    is_square: bool = False
    #: Whether an entry equal to ε is outside the neighbourhood, as in the ``strict-eps`` dialect.
    strict: bool = False

    def get_sorted_entries(self, p: Vector, q: Vector) -> tuple[Entry, Entry]:
        """Return the two entries of the pair in ascending order."""
        row, column = sorted((int(p[0]), int(q[0]))) if self.is_square else (int(p[0]), int(q[0]))
        entry = self.get_entry(row, column)
        mirrored = self.get_entry(column, row) if self.is_square else entry
        return min(entry, mirrored), max(entry, mirrored)

    def measure(self, p: Vector, q: Vector) -> Entry:
        """Return the smaller of the pair's two entries (:rule:`precomputed`)."""
        return self.get_sorted_entries(p, q)[0]

    def compute_distance(self, p: Vector, q: Vector) -> Decimal:
        entry = self.measure(p, q)
        return to_decimal(entry) if isinstance(entry, Fraction) else Decimal(entry)

    def can_be_asymmetric(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> bool:
        """Return whether the smaller entry is within ε while the larger may evaluate as outside."""
        smaller, larger = self.get_sorted_entries(p, q)
        if smaller == larger or smaller > eps or (self.strict and smaller == eps):
            return False
        if _is_clean_tie(larger, eps, precision):
            return self.strict
        return larger >= eps - _compute_entry_slack(larger, eps, precision)

    def compute_slack(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> Fraction:
        """Bound the representation error of the entry and of ε.

        A pair that can be asymmetric is doubtful at any distance, so its slack extends to ε.
        """
        entry = self.measure(p, q)
        if self.can_be_asymmetric(p, q, eps, precision):
            return eps - Fraction(entry)
        return _compute_entry_slack(entry, eps, precision) + self.compute_margin(eps)

    def is_exact_in_floats(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> bool:
        """Return whether the entry and ε are the same float, and the pair cannot be asymmetric."""
        is_clean = _is_clean_tie(self.measure(p, q), eps, precision)
        return is_clean and not self.can_be_asymmetric(p, q, eps, precision)

    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        entry = self.measure((Fraction(p[0]),), (Fraction(q[0]),))
        return (r(float(get_binary_value(entry))) if isinstance(entry, Fraction) else entry), eps


#: The metrics that convert each coordinate to a Boolean: zero or non-zero.
BOOLEAN_METRIC_NAMES = (
    "dice",
    "jaccard",
    "rogerstanimoto",
    "russellrao",
    "sokalmichener",
    "sokalsneath",
    "yule",
)
#: The scikit-learn metrics that have no exact implementation here, with their parameter names.
COMPUTED_METRIC_PARAMS: dict[str, tuple[str, ...]] = {
    "braycurtis": (),
    "canberra": ("w",),
    "correlation": ("w",),
    "hamming": ("w",),
    "mahalanobis": ("V", "VI"),
    "minkowski": ("p", "w"),
    "seuclidean": ("V",),
    "sqeuclidean": (),
} | dict.fromkeys(BOOLEAN_METRIC_NAMES, ("w",))


def _get_missing_entry(row: int, column: int) -> Entry:
    return math.inf


@dataclass(frozen=True, eq=False)
class ComputedMetric(Precomputed):
    """A metric that is evaluated in floating point to build a table (:rule:`other-metrics`).

    ``function`` is a scikit-learn metric name or a function of two points, and ``params`` holds
    its keyword arguments. Once the table is built, this behaves as :class:`Precomputed`.
    """

    get_entry: Callable[[int, int], Entry] = _get_missing_entry
    function: str | Callable[..., float] = ""
    params: Mapping[str, Any] = field(default_factory=dict)
    #: Whether the caller guarantees the triangle inequality, so that a tree may skip pairs.
    allows_tree: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        function = self.function
        return function if isinstance(function, str) else getattr(function, "__name__", "callable")

    @property
    def is_precomputed(self) -> bool:  # type: ignore[override]
        """Whether the table has been built. Until then, the points are coordinates."""
        return self.is_square

    def compute_margin(self, eps: Fraction) -> Fraction:
        return compute_rounding_gap(eps)

    def is_exact_in_floats(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> bool:
        """Return False, because the arithmetic of ``function`` is unknown."""
        return False
