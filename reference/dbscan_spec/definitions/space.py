"""The input: the paper's database D of points, its function dist, ε and min_pts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral

from dbscan_spec.definitions.numbers import Number, Vector, exact

#: Departure: D is a list, and a point is a position in it, so duplicates are different points.
type Point = int

#: Beyond this the literal functions take minutes.
MAX_LITERAL_POINTS = 500


class Distance:
    """The Euclidean distance. Those in ``dbscan_spec.metrics`` replace the first two methods."""

    def measure(self, p: Vector, q: Vector) -> Fraction | float:
        """Return the squared distance, which grows with it and needs no root (:rule:`distance`)."""
        return sum(((a - b) ** 2 for a, b in zip(p, q, strict=True)), Fraction(0))

    def measure_at(self, radius: Fraction) -> Fraction:
        """Return the measure of two points that are ``radius`` ≥ 0 apart."""
        return radius**2

    def compare(self, p: Vector, q: Vector, radius: Fraction) -> int:
        """-1, 0 or 1, as the distance is below, at or above ``radius``."""
        if radius < 0:
            return 1
        measure, limit = self.measure(p, q), self.measure_at(radius)
        return (measure > limit) - (measure < limit)


EUCLIDEAN = Distance()


@dataclass(frozen=True)
class Space:
    """Points, a way to measure between them, ε and min_pts."""

    coordinates: Sequence[Vector]
    eps: Fraction
    min_pts: int
    metric: Distance = EUCLIDEAN
    weights: Sequence[Fraction] | None = None

    @classmethod
    def of(
        cls,
        points: Iterable[Iterable[Number]],
        eps: Number,
        min_pts: int,
        metric: Distance = EUCLIDEAN,
        weights: Iterable[Number] | None = None,
    ) -> Space:
        """Create a space from ordinary numbers, each read by :func:`exact`."""
        coordinates = [tuple(exact(x) for x in point) for point in points]
        exact_weights = None if weights is None else [exact(w) for w in weights]
        return cls(coordinates, exact(eps), min_pts, metric, exact_weights)

    @property
    def points(self) -> range:
        """Every point, in input order."""
        if len(self.coordinates) > MAX_LITERAL_POINTS:
            raise ValueError(
                f"{len(self.coordinates):,} points are too many for the literal definitions, which "
                f"stop at {MAX_LITERAL_POINTS}; dbscan_spec.cluster gives the same answers at size"
            )
        return range(len(self.coordinates))

    def check(self, *points: Point) -> None:
        """Refuse anything that is not one of the points."""
        count = len(self.coordinates)
        for p in points:
            if not (isinstance(p, (int, Integral)) and 0 <= p < count):
                raise ValueError(f"{p!r} is not a point: give a position from 0, below {count:,}")

    def compare(self, p: Point, q: Point, radius: Fraction) -> int:
        """-1, 0 or 1, as the distance from ``p`` to ``q`` is below, at or above ``radius``."""
        self.check(p, q)
        if p == q:  # Under every metric, a point is at 0 from itself.
            return (radius < 0) - (radius > 0)
        return self.metric.compare(self.coordinates[p], self.coordinates[q], radius)

    def weight(self, p: Point) -> Fraction:
        """Return the weight of ``p``: 1, unless weights are given (:rule:`weights`)."""
        self.check(p)
        return Fraction(1) if self.weights is None else self.weights[p]
