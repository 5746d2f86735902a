"""The metrics, one class each. To add one, subclass :class:`Metric` and add it to ``METRICS``."""

import math

from dbscan_spec.definitions import Space
from dbscan_spec.metrics.base import Metric
from dbscan_spec.metrics.cosine import Cosine
from dbscan_spec.metrics.haversine import Haversine, HaversineInRadians
from dbscan_spec.metrics.norms import Chebyshev, Euclidean, Manhattan, SquaredEuclidean
from dbscan_spec.metrics.precomputed import Precomputed

#: The metrics that work on coordinates, by the name that users give.
METRICS: dict[str, Metric] = {
    metric.name: metric for metric in (Euclidean(), Manhattan(), Chebyshev(), Cosine(), Haversine())
}
METRIC_NAMES = (*METRICS, Precomputed.name)
DEFAULT_METRIC = METRICS[Euclidean.name]
#: The default when ε has a unit.
DEFAULT_GEOGRAPHIC_METRIC = METRICS[Haversine.name]


def lookup_metric(name: str) -> Metric:
    """Return the metric called ``name``, which must be one of :data:`METRIC_NAMES`.

    For ``precomputed``, the result has an empty table and serves only to query its attributes.
    """
    if name not in METRIC_NAMES:
        raise ValueError(f"metric is {name!r}: choose from {', '.join(METRIC_NAMES)}")
    return METRICS.get(name) or Precomputed(lambda row, column: math.inf)


def get_space_metric(space: Space) -> Metric:
    """Return the metric of ``space``, or :class:`Euclidean` if it has only a bare distance."""
    return space.metric if isinstance(space.metric, Metric) else DEFAULT_METRIC


__all__ = [
    "DEFAULT_GEOGRAPHIC_METRIC",
    "DEFAULT_METRIC",
    "METRICS",
    "METRIC_NAMES",
    "Chebyshev",
    "Cosine",
    "Euclidean",
    "Haversine",
    "HaversineInRadians",
    "Manhattan",
    "Metric",
    "Precomputed",
    "SquaredEuclidean",
    "get_space_metric",
    "lookup_metric",
]
