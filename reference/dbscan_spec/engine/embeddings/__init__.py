"""The embedding of each metric in a normed space.

To add a metric, subclass :class:`Embedding` and register the class in ``EMBEDDINGS``.
"""

from fractions import Fraction

from dbscan_spec.engine import sparse
from dbscan_spec.engine.embeddings.base import Embedding
from dbscan_spec.engine.embeddings.cosine import CosineEmbedding
from dbscan_spec.engine.embeddings.haversine import HaversineEmbedding
from dbscan_spec.engine.embeddings.norms import (
    ChebyshevEmbedding,
    EuclideanEmbedding,
    ManhattanEmbedding,
    SquaredEuclideanEmbedding,
)
from dbscan_spec.engine.params import SQUARED_L2_NORM
from dbscan_spec.engine.values import FloatValues
from dbscan_spec.inputs import Numbers
from dbscan_spec.metrics import Metric

EMBEDDINGS: dict[str, type[Embedding]] = {
    "euclidean": EuclideanEmbedding,
    "manhattan": ManhattanEmbedding,
    "chebyshev": ChebyshevEmbedding,
    "squared-euclidean": SquaredEuclideanEmbedding,
    "cosine": CosineEmbedding,
    "haversine": HaversineEmbedding,
}


def should_pack_points(metric: Metric, points: Numbers) -> bool:
    """Return whether to store only the nonzero values of `points` under `metric`."""
    embedding_class = EMBEDDINGS.get(metric.name)
    supports_packing = (
        embedding_class is not None
        and embedding_class.has_interchangeable_axes
        and embedding_class.norm == SQUARED_L2_NORM
    )
    return supports_packing and sparse.should_pack_rows(points)


def embed_points(metric: Metric, points: Numbers, eps: Fraction) -> Embedding:
    """Return the embedding of `points` under `metric`, scaled for the radius `eps`."""
    values = FloatValues(points, should_pack_points(metric, points))
    embedding = EMBEDDINGS[metric.name](metric, values, eps)
    if values.sparsity_pattern is not None:
        embedding.coordinates, embedding.sparse_coordinates = (
            values.sparsity_pattern.split_dense_and_sparse_axes(embedding.coordinates)
        )
    return embedding


__all__ = ["Embedding", "embed_points", "should_pack_points"]
