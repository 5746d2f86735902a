"""Neighbour queries answered from batches of related pairs.

Identical points share one *site*, and pairs consist of sites. A site is paired with itself if its
points are related to each other. Where pairs are too dense to list, they are stored as bitmaps.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from dbscan_spec.engine.params import (
    BELOW_MIN_PTS,
    LOWER_LABEL,
    NEAR_MIN_PTS,
    REACHES_MIN_PTS,
    SAME_LABEL,
)
from dbscan_spec.inputs import Ints, Mask, Numbers


def decode_pair_indices(block_starts: Ints, shape: tuple[int, ...], indices: Ints) -> Ints:
    """Convert flat `indices` in a stack of matrices of `shape` to pairs of sites.

    `block_starts` holds the site of each matrix's first row and first column.
    """
    indices = indices.astype(np.int32)
    (_, height, width) = shape
    row = indices // width
    matrix = row // height
    pairs: Ints = block_starts.take(matrix, axis=1)
    pairs[0] += row - matrix * height
    pairs[1] += indices - row * width
    return pairs


class PairBitmaps(NamedTuple):
    """A stack of square bit matrices, each holding the pairs between two blocks of sites."""

    #: A column of sites for each distinct block. The last block is padded with the last site.
    sites: Ints
    #: Two rows: the block of each matrix's rows, and the block of its columns.
    block_indices: Ints
    packed_bits: Numbers

    @classmethod
    def from_matrices(cls, block_starts: Ints, last_site: int, matrices: Mask) -> Self:
        """Pack boolean `matrices` whose first rows and columns are the sites `block_starts`."""
        distinct, blocks = np.unique(block_starts, return_inverse=True)
        sites = np.minimum(
            distinct + np.arange(matrices.shape[1], dtype=np.int32)[:, None], last_site
        )
        packed = np.packbits(matrices.reshape(len(matrices), -1), axis=1)
        return cls(sites, blocks.astype(np.int32).reshape(block_starts.shape), packed)

    def _unpack_matrices(self, selected: Ints | slice) -> Mask:
        size = len(self.sites)
        bitmaps = np.unpackbits(self.packed_bits[selected], axis=1, count=size * size)
        return bitmaps.view(bool).reshape(-1, size, size)

    def add_weights(self, weights: Numbers, totals: Numbers) -> None:
        """Add to each site's total the weights of the sites that it is paired with."""
        matrices = self._unpack_matrices(slice(None)).astype(weights.dtype)
        rows, columns = self.sites.T.take(self.block_indices, axis=0)
        for sites, found in (
            (rows, matrices @ weights.take(columns)[:, :, None]),
            (columns, weights.take(rows)[:, None] @ matrices),
        ):
            np.add.at(totals, sites.ravel(), found.ravel().astype(np.float64))

    def find_pairs_with_different_keys(
        self,
        row_key: Callable[[Ints], Ints],
        column_key: Callable[[Ints], Ints],
        rows: slice = slice(None),
    ) -> Ints:
        """Return the pairs in `rows` of each matrix whose keys differ and are not -1.

        `row_key` and `column_key` map sites to keys.
        """
        keys = np.array([row_key(self.sites), column_key(self.sites)], np.int32)
        min_keys, max_keys = (
            (ends[0].take(self.block_indices[0]), ends[1].take(self.block_indices[1]))
            for ends in (keys.view(np.uint32).min(axis=1), keys.max(axis=1))
        )
        selected = np.flatnonzero(
            (np.minimum(*min_keys) != np.maximum(*max_keys)) & (np.minimum(*max_keys) >= 0)
        )
        if not len(selected):
            return np.empty((2, 0), np.int32)
        blocks = self.block_indices[:, selected]
        left_keys = keys[0].T[blocks[0], rows, None]
        right_keys = keys[1].T[blocks[1], None]
        is_selected = (
            self._unpack_matrices(selected)[:, rows]
            & (left_keys != right_keys)
            & (left_keys >= 0)
            & (right_keys >= 0)
        )
        return decode_pair_indices(
            self.sites[0].take(blocks), is_selected.shape, np.flatnonzero(is_selected)
        )


#: The maximum number of pairs cached between queries, at 8 bytes each. The rest are recomputed.
MAX_CACHED_PAIRS = 50_000_000
#: The number of neighbours listed in one batch.
NEIGHBOUR_LIST_BATCH_SIZE = 1 << 22
#: Above this many pairs, a sample is merged first, which makes most of the others redundant.
MIN_PAIRS_FOR_SAMPLING = 10_000
_SAMPLE_STEP = 6
_PAIR_CHUNK_SIZE = 1 << 15
_NO_LABEL = 2**31 - 1


class PairBatch(NamedTuple):
    """Pairs as two rows of sites: those provably within ε, and the borderline ones."""

    inner_pairs: Ints
    borderline_pairs: Ints
    #: The data that the index needs to decide the borderline pairs. Its type depends on the index.
    borderline_data: Any
    #: For each predicate, a mask of the borderline pairs that it relates.
    related_by_predicate: dict[object, Mask]
    #: Further pairs that are provably within ε.
    bitmaps: Sequence[PairBitmaps] = ()

    @property
    def memory_in_pairs(self) -> int:
        """The memory used, in units of one listed pair (8 bytes)."""
        in_bits = sum(array.nbytes for bitmaps in self.bitmaps for array in bitmaps) // 8
        return int(self.inner_pairs.shape[1] + 4 * self.borderline_pairs.shape[1] + in_bits)


def concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of ``range(start, start + length)`` for `starts` and `lengths`."""
    offsets: Ints = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return offsets + np.arange(len(offsets))


def _iter_pair_chunks(pair_arrays: Iterable[Ints]) -> Iterator[Ints]:
    """Yield the pairs of `pair_arrays` in chunks that fit the CPU cache, as ``np.intp``."""
    for pairs in pair_arrays:
        for start in range(0, pairs.shape[1], _PAIR_CHUNK_SIZE):
            yield pairs[:, start : start + _PAIR_CHUNK_SIZE].astype(np.intp)


def _find_site_labels(sites: Ints, labels: Ints, site_count: int, mixed_label: int) -> Ints:
    """Return each site's label: -1 if it has none, and ``mixed_label`` if it has several."""
    points = np.flatnonzero(labels >= 0)
    sites = sites[points]
    labels = labels[points]
    site_labels = np.full(site_count, -1, np.int32)
    site_labels[sites] = labels
    site_labels[sites[site_labels[sites] != labels]] = mixed_label
    return site_labels


def _compress_paths(roots: Ints, part: slice) -> None:
    """Point each entry of ``roots[part]`` at the root of its component, its lowest node."""
    entries = roots[part]
    while ((parents := roots.take(entries)) != entries).any():
        entries[:] = parents


def _union_pairs(roots: Ints, left: Ints, right: Ints) -> None:
    """Merge the components of each pair ``(left[i], right[i])``, by vectorized union-find.

    Before and after the call, each entry of `roots` is the lowest node of its component.
    """
    first = len(roots)
    while True:
        left = roots.take(left)
        right = roots.take(right)
        if not len(unmerged := np.flatnonzero(left != right)):
            return _compress_paths(roots, slice(first, None))
        left = left.take(unmerged)
        right = right.take(unmerged)
        moved = np.maximum(left, right)
        np.minimum.at(roots, moved, np.minimum(left, right))
        min_moved = int(moved.min())
        _compress_paths(roots, slice(min_moved, moved.max() + 1))
        first = min(first, min_moved)


class _LabelledSites:
    """The distinct *nodes*, or (site, label) combinations, of the labelled points."""

    def __init__(self, sites: Ints, labels: Ints, count: int) -> None:
        self.points = np.flatnonzero(labels >= 0)
        self._sites = sites[self.points]
        self._labels = labels[self.points]
        self._site_count = count
        site_labels = _find_site_labels(sites, labels, count, _NO_LABEL)
        #: Each site's label, or -1; None if a site has several. If none has, nodes are sites.
        self.site_labels = None if _NO_LABEL in site_labels else site_labels

    @cached_property
    def _unique_nodes(self) -> tuple[Ints, Ints, Ints]:
        """The sorted node keys, the node of each point, and the first node of each site."""
        keys = self._sites.astype(np.int64) << 32 | self._labels
        keys, nodes = np.unique(keys, return_inverse=True)
        return keys, nodes, np.searchsorted(keys >> 32, np.arange(self._site_count + 1))

    def get_point_nodes(self, other: _LabelledSites) -> Ints:
        """Return the node of each of ``points``, numbered as in :meth:`find_matching_nodes`."""
        if self.site_labels is None or other.site_labels is None:
            return self._unique_nodes[1]
        return self._sites

    def find_matching_nodes(
        self, other: _LabelledSites, left: Ints, right: Ints
    ) -> tuple[Ints, Ints]:
        """Return the nodes with equal labels at sites `left` of this and `right` of `other`."""
        if self.site_labels is not None and other.site_labels is not None:
            labels = self.site_labels.take(left)
            indices = np.flatnonzero((labels == other.site_labels.take(right)) & (labels >= 0))
            return left.take(indices), right.take(indices)
        keys, _, starts = self._unique_nodes
        right_keys = other._unique_nodes[0]
        counts = starts[left + 1] - starts[left]
        nodes = concatenate_ranges(starts[left], counts)
        query_keys = np.repeat(right.astype(np.int64), counts) << 32 | keys[nodes] & 0xFFFFFFFF
        indices = np.searchsorted(right_keys, query_keys).clip(max=len(right_keys) - 1)
        is_match = right_keys[indices] == query_keys
        return nodes[is_match], indices[is_match]


class PairIndex[P](ABC):
    """A :class:`~dbscan_spec.engine.search.NeighbourIndex` over batches of pairs.

    Subclasses enumerate the pairs, and decide the borderline ones for predicates of type `P`.
    """

    def __init__(self, sites: Ints, count: int) -> None:
        #: The site of each point.
        self.sites = sites
        self._site_count = count
        #: A borderline range, the first batches of its scan, and whether those are all its batches.
        self._batch_cache: tuple[tuple[float, float], tuple[PairBatch, ...], bool] | None = None

    @abstractmethod
    def get_borderline_range(self, predicate: P, wide: bool) -> tuple[float, float]:
        """Return the range outside which a pair is provably on one side of ε.

        If `wide` is set, the range is widened so that it covers most other relations too.
        """

    @abstractmethod
    def scan_pairs(self, low: float, high: float, skip: int) -> Iterator[PairBatch]:
        """Yield every pair up to `high` once, in batches, omitting the first `skip` batches.

        Pairs between `low` and `high` are borderline.
        """

    @abstractmethod
    def decide_borderline_pairs(self, predicate: P, batch: PairBatch) -> Mask:
        """Return a mask of the borderline pairs of `batch` that `predicate` relates."""

    @abstractmethod
    def find_neighbours(self, predicate: P, p: int) -> Ints:
        """Return the neighbours of point `p`."""

    def _iter_batches(self, predicate: P) -> Iterator[PairBatch]:
        """Yield all batches for `predicate`: the cached ones, and then the rest of the scan."""
        low, high = self.get_borderline_range(predicate, False)
        cached = self._batch_cache
        if cached is None or low < cached[0][0] or high > cached[0][1]:
            ends = *self.get_borderline_range(predicate, True), *(cached[0] if cached else ())
            cached = self._batch_cache = (min(ends), max(ends)), (), False
        cached_range, batches, is_complete = cached
        yield from batches
        if is_complete:
            return
        size = sum(batch.memory_in_pairs for batch in batches)
        for batch in self.scan_pairs(*cached_range, len(batches)):
            size += batch.memory_in_pairs
            if size <= MAX_CACHED_PAIRS:
                batches += (batch,)
            yield batch
        self._batch_cache = cached_range, batches, size <= MAX_CACHED_PAIRS

    def _iter_related_pairs(
        self, predicate: P, extract_pairs: Callable[[PairBitmaps], Iterable[Ints]]
    ) -> Iterator[Ints]:
        """Yield arrays of related pairs; `extract_pairs` selects those to list from a bitmap."""
        for batch in self._iter_batches(predicate):
            if predicate not in batch.related_by_predicate:
                batch.related_by_predicate[predicate] = self.decide_borderline_pairs(
                    predicate, batch
                )
            listed = (
                batch.inner_pairs,
                batch.borderline_pairs.compress(batch.related_by_predicate[predicate], axis=1),
            )
            for pairs in chain(listed, chain.from_iterable(map(extract_pairs, batch.bitmaps))):
                if pairs.size:
                    yield pairs

    def _iter_directed_pairs(
        self, predicate: P, query_labels: Ints, labels: Ints
    ) -> Iterator[tuple[Ints, Ints]]:
        """Yield sites that have `query_labels`, and their neighbouring sites.

        A pair may be omitted unless the neighbour has one of `labels` that differs from the query
        label.
        """
        query_site_labels = _find_site_labels(self.sites, query_labels, self._site_count, _NO_LABEL)
        target_site_labels = _find_site_labels(self.sites, labels, self._site_count, _NO_LABEL - 1)
        is_query = query_site_labels >= 0

        def extract_pairs(bitmaps: PairBitmaps) -> Iterator[Ints]:
            yield bitmaps.find_pairs_with_different_keys(
                query_site_labels.take, target_site_labels.take
            )
            pairs = bitmaps.find_pairs_with_different_keys(
                target_site_labels.take, query_site_labels.take
            )
            left_keys = query_site_labels.take(pairs[0])
            right_keys = target_site_labels.take(pairs[1])
            yield pairs.compress(
                (left_keys < 0) | (right_keys < 0) | (left_keys == right_keys), axis=1
            )

        for pairs in _iter_pair_chunks(self._iter_related_pairs(predicate, extract_pairs)):
            for is_reversed, (left, right) in enumerate((pairs, pairs[::-1])):
                indices = np.flatnonzero(is_query.take(left))
                if is_reversed and self._has_duplicates:  # Yield a self-paired site only once.
                    indices = indices[left[indices] != right[indices]]
                yield left.take(indices), right.take(indices)

    @property
    def _has_duplicates(self) -> bool:
        return self._site_count < len(self.sites)

    def _sum_neighbourhood_weights(
        self, predicate: P, weights: Numbers | None
    ) -> tuple[Numbers, Mask]:
        """Return each point's neighbourhood weight, and a mask of the self-paired sites."""
        site_weights = np.bincount(self.sites, weights, self._site_count).astype(np.float64)
        totals = np.zeros(self._site_count)
        is_self_paired = np.zeros(self._site_count, bool)
        # float32 represents counts below 2**24 exactly.
        summed = (
            site_weights.astype(np.float32)
            if weights is None and len(self.sites) < 2**24
            else site_weights
        )

        def add_bitmap_weights(bitmaps: PairBitmaps) -> Iterable[Ints]:
            bitmaps.add_weights(summed, totals)
            return ()

        for pairs in _iter_pair_chunks(self._iter_related_pairs(predicate, add_bitmap_weights)):
            if weights is None and not self._has_duplicates:
                np.add.at(totals, pairs.ravel(), 1.0)
                continue
            if (is_self_pair := pairs[0] == pairs[1]).any():
                is_self_paired[pairs[0, is_self_pair]] = True
                pairs = pairs.compress(~is_self_pair, axis=1)
            for left, right in (pairs, pairs[::-1]):
                np.add.at(totals, left, site_weights.take(right))
        self_weights = np.where(
            is_self_paired[self.sites], site_weights[self.sites], 1 if weights is None else weights
        )
        return totals[self.sites] + self_weights, is_self_paired

    def classify_weight_sums(
        self,
        predicate: P,
        to_count: Mask | None,
        weights: Numbers,
        lower_sum: float,
        upper_sum: float,
    ) -> Ints:
        totals, _ = self._sum_neighbourhood_weights(predicate, weights if len(weights) else None)
        return np.where(
            totals >= upper_sum,
            REACHES_MIN_PTS,
            np.where(totals >= lower_sum, NEAR_MIN_PTS, BELOW_MIN_PTS),
        )

    def find_components(self, predicate: P, members: Mask, labels: Ints | None) -> Ints:
        n = len(self.sites)
        labelled = _LabelledSites(
            self.sites, members - 1 if labels is None else labels, self._site_count
        )
        points = labelled.points
        nodes = labelled.get_point_nodes(labelled)
        roots = np.arange(max(int(nodes.max()) + 1, self._site_count), dtype=np.int32)
        is_linked = np.zeros(n, bool)
        by_site = labelled.site_labels

        def get_component_keys(sites: Ints) -> Ints:
            return sites if by_site is None else roots.take(sites) | by_site.take(sites) >> 31

        def iter_unmerged_pairs(bitmaps: PairBitmaps) -> Iterator[Ints]:
            for rows in (slice(2), slice(None)):  # The first rows make most others redundant.
                yield bitmaps.find_pairs_with_different_keys(
                    get_component_keys, get_component_keys, rows
                )

        def merge_pairs(pairs: Ints) -> None:
            left, right = labelled.find_matching_nodes(labelled, *pairs)
            _union_pairs(roots, left, right)
            if self._has_duplicates:
                is_linked[left] = is_linked[right] = True

        def filter_unmerged_pairs(pairs: Ints) -> Ints:
            left, right = roots.take(pairs)
            return pairs.compress((left != right) | (pairs[0] == pairs[1]), axis=1)

        for pairs in self._iter_related_pairs(predicate, iter_unmerged_pairs):
            if by_site is not None and pairs.shape[1] > MIN_PAIRS_FOR_SAMPLING:
                merge_pairs(pairs[:, ::_SAMPLE_STEP])
                pairs = np.hstack([*map(filter_unmerged_pairs, _iter_pair_chunks([pairs]))])
            merge_pairs(pairs)
        groups = roots[nodes]
        first_points = np.full(len(roots), n)
        np.minimum.at(first_points, groups, points)
        components = np.full(n, -1, np.int32)
        # Identical points that are not related to each other are separate components.
        components[points] = np.where(
            is_linked[nodes] | (not self._has_duplicates), first_points[groups], points
        )
        return components

    def find_neighbour_labels(
        self, predicate: P, comparison: int, query_labels: Ints, labels: Ints
    ) -> Ints:
        is_query = query_labels >= 0
        sites = self.sites
        if comparison == SAME_LABEL:
            query_sites, target_sites = (
                _LabelledSites(sites, point_labels, self._site_count)
                for point_labels in (query_labels, labels)
            )
            is_met = np.zeros(len(query_labels), bool)
            is_found = query_labels == labels
            for left, right in self._iter_directed_pairs(
                predicate, 2 * is_query - 1, labels.clip(max=0)
            ):
                is_met[query_sites.find_matching_nodes(target_sites, left, right)[0]] = True
            is_found[query_sites.points] |= is_met[query_sites.get_point_nodes(target_sites)]
            return np.where(is_found, query_labels, -1)
        # The minimum of the negated labels gives the maximum, which only DIFFERENT_LABEL needs.
        keys = np.array([labels & _NO_LABEL, -labels][: 1 if comparison == LOWER_LABEL else 2])
        site_minima, neighbour_minima = np.full(
            (2, len(keys), self._site_count), _NO_LABEL, np.int32
        )
        for minima, values in zip(site_minima, keys, strict=True):
            np.minimum.at(minima, sites, values)
        for left, right in self._iter_directed_pairs(predicate, query_labels, labels):
            for minima, values in zip(neighbour_minima, site_minima, strict=True):
                np.minimum.at(minima, left, values.take(right))
        keys = np.minimum(keys, neighbour_minima.take(sites, axis=1))
        higher: Ints | int = -1
        if comparison != LOWER_LABEL:
            higher = np.where(is_query & (-keys[1] > query_labels), -keys[1], -1)
        return np.where(keys[0] < query_labels, keys[0], higher)

    def iter_neighbour_lists(self, predicate: P, points: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        if len(points) == 1:
            listed = self.find_neighbours(predicate, int(points[0]))
            yield points, np.array([len(listed)]), listed
            return
        counts, is_self_paired = self._sum_neighbourhood_weights(predicate, None)
        zero_labels = np.zeros(len(self.sites), np.int32)
        by_site = np.argsort(self.sites)
        sizes = np.bincount(self.sites)
        starts = np.cumsum(sizes) - sizes
        parts = np.cumsum(counts[points]) // NEIGHBOUR_LIST_BATCH_SIZE
        for part in np.split(points, np.flatnonzero(np.diff(parts)) + 1):
            is_query = np.zeros(len(self.sites), bool)
            sites = self.sites[part]
            is_query[part] = True
            left, right = np.hstack(
                [
                    np.empty((2, 0), np.int32),
                    *self._iter_directed_pairs(predicate, 2 * is_query - 1, zero_labels),
                ]
            )
            order = np.argsort(left)
            first, stop = (np.searchsorted(left[order], sites, side) for side in ("left", "right"))
            neighbour_sites = right[order][concatenate_ranges(first, stop - first)]
            listed = by_site[concatenate_ranges(starts[neighbour_sites], sizes[neighbour_sites])]
            lengths = counts[part].astype(int)
            lacks_self_pair = ~is_self_paired[sites]
            ends = np.cumsum(lengths - lacks_self_pair)
            yield (
                part,
                np.cumsum(lengths),
                np.insert(listed, ends[lacks_self_pair], part[lacks_self_pair]),
            )

    def count_doubtful_pairs(self, predicate: P, max_count: int) -> tuple[int, bool]:
        sizes = np.bincount(self.sites)
        count = 0
        for batch in self._iter_batches(predicate):
            if count >= max_count:
                return count, False
            left, right = batch.borderline_pairs.compress(
                self.decide_borderline_pairs(predicate, batch), axis=1
            )
            is_self_pair = left == right
            count += int((sizes[left] * (sizes[right] - is_self_pair) // (1 + is_self_pair)).sum())
        return count, True
