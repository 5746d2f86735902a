import pytest

from dbscan_spec.engine import parallel, predicates, sparse, tree, weights
from dbscan_spec.engine.pair_list import ListSearch, leaves, nearest, pair_index, pair_sources
from dbscan_spec.engine.tree import TreeSearch, forest
from dbscan_spec.inputs import distance_table


@pytest.fixture(params=[ListSearch, TreeSearch], ids=["lists", "tree"])
def search_type(request):
    return request.param


@pytest.fixture
def shrink_engine(monkeypatch):
    """A function that sets small block sizes, so that small inputs reach every code path."""

    def shrink(rng):
        monkeypatch.setattr(forest, "MAX_LEAF_SIZE", int(rng.choice([1, 2, 3, 32])))
        monkeypatch.setattr(forest, "COORDINATES_PER_TASK", int(rng.choice([8, 1000, 1000])))
        monkeypatch.setattr(forest, "MORTON_MIN_POINTS", int(rng.choice([1, 1000])))
        monkeypatch.setattr(parallel, "BATCH_SIZE", int(rng.choice([11, 1000, 1000])))
        monkeypatch.setattr(tree, "MAX_DEFERRED_PAIRS", int(rng.choice([0, 200])))
        size = int(rng.choice([1, 2, 3, 128]))
        monkeypatch.setattr(leaves, "MAX_LEAF_SIZES", (size, 2 * size))
        monkeypatch.setattr(leaves, "BOX_PAIR_BATCH_SIZE", 4 * size)
        monkeypatch.setattr(leaves, "MAX_BRUTE_FORCE_DIFFERENCES", int(rng.choice([0, 0, 20_000])))
        monkeypatch.setattr(leaves, "MIN_CDIST_VALUES", int(rng.choice([0, 1000])))
        monkeypatch.setattr(pair_sources, "PAIRS_PER_BLOCK", int(rng.choice([8, 1000])))
        monkeypatch.setattr(pair_sources, "PAIRS_PER_BATCH", int(rng.choice([40, 1000, 1000])))
        monkeypatch.setattr(leaves, "PAIRS_PER_LEAF_BLOCK", int(rng.choice([8, 1000])))
        monkeypatch.setattr(nearest, "TIE_BREAK_BATCH_SIZE", int(rng.choice([8, 1000])))
        monkeypatch.setattr(nearest, "KD_TREE_MIN_POINTS", int(rng.choice([1, 1000])))
        monkeypatch.setattr(pair_index, "MAX_CACHED_PAIRS", int(rng.choice([10, 1000, 1000])))
        monkeypatch.setattr(pair_index, "MIN_PAIRS_FOR_SAMPLING", int(rng.choice([0, 1000])))
        monkeypatch.setattr(leaves, "MAX_STACKED_ROW_LENGTH", int(rng.choice([0, 100])))
        monkeypatch.setattr(parallel, "MAX_SERIAL_BATCHES", int(rng.choice([1, 10])))
        monkeypatch.setattr(sparse, "MIN_PACKED_DIMENSIONS", int(rng.choice([1, 200, 200, 200])))
        monkeypatch.setattr(sparse, "MAX_PACKED_DENSITY", 1)
        monkeypatch.setattr(sparse, "MAX_GATHERED_VALUES", 20 * size)
        monkeypatch.setattr(sparse, "MIN_DENSE_AXIS_FRACTION", float(rng.choice([0.3, 0.7, 1])))
        monkeypatch.setattr(pair_index, "NEIGHBOUR_LIST_BATCH_SIZE", int(rng.choice([5, 1000])))
        max_decisions = int(rng.choice([0, 0, 3]))
        monkeypatch.setattr(predicates, "MAX_UNVECTORIZED_DECISIONS", max_decisions)
        monkeypatch.setattr(weights, "MAX_UNVECTORIZED_DECISIONS", max_decisions)
        monkeypatch.setattr(distance_table, "ENTRIES_PER_BLOCK", int(rng.choice([30, 1000])))
        monkeypatch.setattr(pair_sources, "BITMAP_MIN_PAIRS_PER_ROW", 0)
        monkeypatch.setattr(pair_sources, "BITMAP_MIN_PAIRS", int(rng.choice([0, 1000])))

    return shrink
