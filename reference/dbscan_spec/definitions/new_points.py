"""Beyond the paper: the label of a point that arrives after the clustering."""

from collections.abc import Iterable
from typing import Literal

from dbscan_spec.definitions.density import is_core
from dbscan_spec.definitions.labellings import NOISE, canonical_labels
from dbscan_spec.definitions.numbers import Vector
from dbscan_spec.definitions.space import Point, Space

type Via = Literal["core", "any"]


def nearest_within_eps(space: Space, new: Vector, candidates: Iterable[Point]) -> Point | None:
    """Return the candidate within ε nearest to ``new``; the first, in a tie (:rule:`predict`)."""
    metric, at, candidates = space.metric, space.coordinates, list(candidates)
    space.check(*candidates)
    near = [p for p in candidates if metric.compare(new, at[p], space.eps) <= 0]
    return min(near, key=lambda p: (metric.measure(new, at[p]), p), default=None)


def predict(space: Space, new: Vector, via: Via = "core") -> int:
    """Return the label of the nearest core (or any) point within ε, or noise (:rule:`predict`)."""
    if via not in ("core", "any"):
        raise ValueError(f"via is {via!r}: choose core or any")
    candidates = [p for p in space.points if is_core(space, p) or via == "any"]
    nearest = nearest_within_eps(space, new, candidates)
    return NOISE if nearest is None else canonical_labels(space)[nearest]
