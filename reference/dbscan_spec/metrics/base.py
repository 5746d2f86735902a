"""The base class of the metrics. Other code tests a metric's attributes, never its name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from typing import ClassVar

from dbscan_spec.definitions import Vector
from dbscan_spec.definitions.space import Distance
from dbscan_spec.floats import Floats, Precision, RoundingFunction

DECIMAL_CONTEXT = Context(prec=60)


def iter_coordinate_pairs[T](p: Sequence[T], q: Sequence[T]) -> Iterator[tuple[T, T]]:
    """Iterate over the coordinates of ``p`` and ``q`` by axis. Their lengths must be equal."""
    return zip(p, q, strict=True)


def to_decimal(x: Fraction) -> Decimal:
    """Round ``x`` to 60 significant digits."""
    return DECIMAL_CONTEXT.divide(x.numerator, x.denominator)


class Metric(Distance, ABC):
    """A distance function, with an exact comparison and a bound on its rounding error.

    A subclass must define ``name`` and the abstract methods. Everything else has a safe default.
    """

    name: ClassVar[str]
    #: scikit-learn's other names for the metric.
    aliases: ClassVar[tuple[str, ...]] = ()
    #: The p at which scikit-learn's ``minkowski`` is this metric.
    minkowski_p: ClassVar[float | None] = None

    # The interpretation of the points and of ε.

    #: Whether the points are the rows of a matrix of distances, and have no coordinates.
    is_precomputed: ClassVar[bool] = False
    #: Whether the points are latitudes and longitudes, and ε is a length with a unit.
    is_geographic: ClassVar[bool] = False
    #: Whether only the differences between coordinates matter, so that points may be translated.
    is_norm: ClassVar[bool] = False
    #: Whether only the direction of a point matters, and not its length.
    compares_directions: ClassVar[bool] = False
    #: Whether :meth:`measure` is the squared distance, so that ε may be an exact square root.
    compares_squares: ClassVar[bool] = False
    #: The unit of ε and of distances, if they have one.
    unit: ClassVar[str | None] = None
    #: The unit of the coordinates, if they are angles.
    angles: ClassVar[str | None] = None
    #: The name of each coordinate, if the number of coordinates is fixed.
    axis_names: ClassVar[tuple[str, ...]] = ()

    # Presentation in teaching material. An attribute that keeps its default is not displayed.

    #: The formula as plain text, and as TeX.
    formula: ClassVar[tuple[str, str] | None] = None
    #: Templates that display a pair's :meth:`measure`: the format string for the difference on
    #: one axis, the separator between these terms, and the format string for the joined terms.
    term_templates: ClassVar[tuple[str, str, str] | None] = None
    #: The vertices of the neighbourhood of (0, 0) at ε = 1, if every neighbourhood has that shape.
    unit_ball: ClassVar[tuple[tuple[float, float], ...]] = ()

    # Floating-point evaluation.

    #: The names of the plain formulas that :meth:`evaluate_in_floats` implements.
    forms: ClassVar[tuple[str, ...]] = ("plain",)
    #: Whether every plain formula puts identical points at distance 0.
    has_zero_duplicate_distance: ClassVar[bool] = True

    def __eq__(self, other: object) -> bool:
        """Compare by value, so that a copied or unpickled metric equals the original."""
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def with_angle_unit(self, angles: str) -> Metric:
        """Return this metric for coordinates in ``angles``: ``"degrees"`` or ``"radians"``."""
        raise ValueError(f"angles applies only to haversine, and the metric is {self.name}")

    @abstractmethod
    def compute_distance(self, p: Vector, q: Vector) -> Decimal:
        """Return the distance to 60 digits, for display only. Comparisons use :meth:`measure`."""

    @abstractmethod
    def measure(self, p: Vector, q: Vector) -> Fraction | float:
        """Return an exact, increasing function of the distance, such as its square; or infinity."""

    def measure_at(self, radius: Fraction) -> Fraction:
        """Return the :meth:`measure` of two points that are ``radius`` ≥ 0 apart."""
        return radius

    @abstractmethod
    def compute_slack(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> Fraction:
        """Return the slack: the largest gap between the distance and ε that rounding can cross."""

    def compute_margin(self, eps: Fraction) -> Fraction:
        """Return the part of the slack that allows for arithmetic with no known error bound."""
        return Fraction(0)

    def is_exact_in_floats(self, p: Vector, q: Vector, eps: Fraction, precision: Precision) -> bool:
        """Return whether every plain formula is free of rounding, for a pair exactly ε apart."""
        return False

    @abstractmethod
    def evaluate_in_floats(
        self, form: str, p: Floats, q: Floats, eps: float, r: RoundingFunction
    ) -> Floats:
        """Return the two sides of the comparison with ε in the plain formula ``form``.

        ``r`` rounds the result of each operation.
        """

    def find_point_error(self, p: Vector) -> str | None:
        """Return an error message if ``p`` is outside the domain of the metric, or else None.

        This is called only for a metric with :attr:`axis_names`, and only for the point whose
        first coordinate has the largest absolute value.
        """
        return None
