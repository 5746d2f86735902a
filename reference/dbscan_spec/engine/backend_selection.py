"""Selection of the tree or the pair-list backend.

The tree is selected once scikit-learn would take about as long as compiling the tree does.
"""

import os
import warnings

import numpy as np

from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.pair_list.leaves import deduplicate_points
from dbscan_spec.engine.params import SQUARED_L2_NORM
from dbscan_spec.inputs import Ints, Numbers

#: Set this variable to ``tree`` or ``lists`` to override the cost model.
BACKEND_ENVIRONMENT_VARIABLE = "DBSCAN_SPEC_SEARCH"
#: Inputs of up to this many points always use the pair lists.
MAX_POINTS_WITHOUT_TREE = 20_000
#: scikit-learn's run time equals the compilation time at this many points, or at this many
#: coordinates of nearby pairs.
BREAK_EVEN_POINTS, BREAK_EVEN_COORDINATES = 900_000, 700_000_000
#: Above this many dimensions, matrix products are faster than bounding boxes if at least this
#: fraction of the pairs is nearby.
MAX_LOW_DIMENSIONS, MAX_NEARBY_PAIR_FRACTION = 12, 0.03
#: The exception: more than this many pairs are neighbours, and the mean neighbourhood size exceeds
#: this multiple of min_pts.
MAX_LISTED_PAIRS, MIN_NEIGHBOURS_PER_MIN_PTS = 300_000_000, 20
#: The minimum number of sampled pairs, and how many may have distance 0 by chance.
_MIN_SAMPLE_SIZE, _MAX_SAMPLED_DUPLICATES = 20_000, 5


def should_use_tree(embedding: Embedding, min_pts: int) -> bool:
    """Return whether to use the tree, by the environment variable or else the cost model."""
    if (backend := os.environ.get(BACKEND_ENVIRONMENT_VARIABLE)) in ("tree", "lists"):
        return backend == "tree"
    if backend:  # Results do not depend on the backend, so an invalid value only warns.
        warnings.warn(
            f"{BACKEND_ENVIRONMENT_VARIABLE}={backend} is ignored: choose tree or lists",
            stacklevel=1,
        )
    return _is_tree_faster(embedding, min_pts)


def _sample_pair_measures(embedding: Embedding, points: Ints) -> Numbers:
    """Return the measures of a seeded random sample of pairs of `points`."""
    sample_shape = 2, max(_MIN_SAMPLE_SIZE, len(points) // 4)
    return embedding.measure_pairs(
        *points.take(np.random.default_rng(0).integers(len(points), size=sample_shape))
    )


def _is_tree_faster(embedding: Embedding, min_pts: int) -> bool:
    """Estimate whether the tree is faster, from a seeded sample of pairs.

    A pair is *nearby* if bounding boxes cannot prune it.
    """
    n, d = embedding.coordinates.shape
    uses_matrix_products = embedding.norm == SQUARED_L2_NORM and d > MAX_LOW_DIMENSIONS
    if n <= MAX_POINTS_WITHOUT_TREE or not embedding.has_only_dense_coordinates:
        return False
    if n >= BREAK_EVEN_POINTS and not uses_matrix_products:
        return True
    distinct = np.arange(n)
    outer = embedding.compute_outer_threshold(float(embedding.eps))
    measures = _sample_pair_measures(embedding, distinct)
    if np.count_nonzero(measures == 0) > _MAX_SAMPLED_DUPLICATES:
        # The pair lists store duplicate points once.
        distinct, _ = deduplicate_points(embedding, distinct)
        measures = _sample_pair_measures(embedding, distinct)
    pair_count = len(distinct) ** 2 / 2
    radius_factor = min(max((d + 1) / 3, 1), 4)
    power = 2 if embedding.norm == SQUARED_L2_NORM else 1
    nearby_fraction = np.mean(measures <= outer * radius_factor**power)
    if not uses_matrix_products:
        return bool(
            n / BREAK_EVEN_POINTS + nearby_fraction * pair_count * d / BREAK_EVEN_COORDINATES >= 1
        )
    inner = embedding.compute_inner_threshold(float(embedding.eps))
    is_tied = (measures > inner) & (measures <= outer)
    if embedding.grid_step is None and is_tied.any():
        return False  # The tree would decide the ties one by one.
    neighbour_fraction = np.mean(measures <= outer)
    if neighbour_fraction * pair_count > MAX_LISTED_PAIRS:
        # The tree stops counting neighbours at min_pts.
        return bool(neighbour_fraction * n > MIN_NEIGHBOURS_PER_MIN_PTS * min_pts)
    return bool(n >= BREAK_EVEN_POINTS and nearby_fraction < MAX_NEARBY_PAIR_FRACTION)
