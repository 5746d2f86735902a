"""Precomputed distances, dense or sparse (:rule:`precomputed`)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
lazy from scipy.sparse import csr_array

from dbscan_spec.definitions import exact
from dbscan_spec.definitions.numbers import Number
from dbscan_spec.inputs.arrays import (
    Ints,
    Mask,
    Numbers,
    check_size_limits,
    fill_with_infinity,
    is_sparse,
    read_matrix,
    read_vector,
)
from dbscan_spec.metrics.precomputed import (
    MAX_ROUNDING_ERROR,
    Entry,
    is_rounded_zero,
    is_rounding_asymmetry,
)

#: Row indices i, column indices j > i, the entries at (i, j), and the entries at (j, i).
type PairBatch = tuple[Ints, Ints, Numbers, Numbers]

#: The number of entries that are processed at a time, which bounds temporary memory.
ENTRIES_PER_BLOCK = 1 << 20
_TILE_SIZE = 128


def to_exact_entry(entry: Number) -> Entry:
    """Convert a stored ``entry`` to an exact number, or to a float if it is infinite."""
    return float(entry) if entry in (math.inf, -math.inf) else exact(entry)


def is_within_eps(entries: Numbers, eps: Fraction, strict: bool = False) -> Mask:
    """Return a mask of the ``entries`` that are at most ``eps`` or, if ``strict``, below it."""
    if entries.dtype.kind != "f":
        entries = entries.astype(object, copy=False)
        return np.less(entries, eps) if strict else np.less_equal(entries, eps)  # type: ignore[no-any-return,call-overload]
    # Floats sort as their exact values do, so only the one nearest to ε is compared exactly.
    nearest = np.float64(eps)
    is_within = exact(nearest) < eps if strict else exact(nearest) <= eps
    return entries <= nearest if is_within else entries < nearest


@dataclass(frozen=True, eq=False)
class DistanceTable:
    """Non-negative distances. A sparse table is in CSR form, with each row's columns sorted."""

    shape: tuple[int, int]
    #: The whole matrix, or the stored entries. An object array holds exact numbers.
    values: Numbers
    #: CSR's ``indptr`` and ``indices``; None when dense.
    indptr: Ints | None = None
    columns: Ints | None = None
    #: In a square sparse table, the entry at the transposed position of each of ``values``.
    #: A pair that was given in one direction only is stored in both, with one entry infinite.
    mirrored: Numbers | None = None
    #: True if each pair's two entries are known to be equal, so that only one is read.
    is_symmetric: bool = False
    #: The largest diagonal entry of the input. The diagonal of ``values`` is zero.
    diagonal_error: Entry = Fraction(0)
    #: The largest ε for which the table is complete, if it was computed without distant pairs.
    max_eps: Fraction | None = None

    def get_entry(self, row: int, column: int) -> Entry:
        """Return the entry at ``row`` and ``column``, or infinity if a sparse table omits it."""
        if self.indptr is None or self.columns is None:
            return to_exact_entry(self.values[row, column])
        start, stop = self.indptr[row], self.indptr[row + 1]
        index = start + np.searchsorted(self.columns[start:stop], column)
        if index < stop and self.columns[index] == column:
            return to_exact_entry(self.values[index])
        return math.inf

    def get_distance(self, p: int, q: int) -> Entry:
        """Return the entry for ``p`` and ``q``, or 0 if ``p == q``, even if that is not stored."""
        return Fraction(0) if p == q else self.get_entry(p, q)

    def get_distances_from(self, p: int) -> Numbers:
        """Return the smaller entry of each pair of ``p`` in a square table, as float64."""
        if self.indptr is None or self.columns is None or self.mirrored is None:
            return np.minimum(self.values[p], self.values[:, p]).astype(np.float64)  # type: ignore[no-any-return]
        row = np.full(self.shape[1], np.inf)
        stored = slice(self.indptr[p], self.indptr[p + 1])
        row[self.columns[stored]] = np.minimum(self.values[stored], self.mirrored[stored])
        row[p] = 0
        return row

    def expand_row_indices(self) -> Ints:
        """Return the row index of each stored entry of a sparse table."""
        assert self.indptr is not None
        return np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.indptr))

    def locate_entry(self, index: int) -> tuple[int, int]:
        """Return the row and column of ``values.flat[index]``."""
        if self.columns is None:
            return divmod(index, self.shape[1])
        return self.expand_row_indices()[index], self.columns[index]

    def describe_entry(self, row: int, column: int) -> str:
        """Return text such as ``distances[0][1] is 2.5``, for an error message."""
        entry = self.get_entry(row, column)
        is_absent = entry == math.inf and self.columns is not None and row != column
        return f"distances[{row}][{column}] is {'absent' if is_absent else float(entry)}"

    def iter_pairs(
        self, predicate: Callable[[Numbers], Mask], combine: np.ufunc
    ) -> Iterator[PairBatch]:
        """Yield batches of the pairs i < j of a square table that satisfy a condition.

        The condition is ``combine(predicate(table[i, j]), predicate(table[j, i]))``.
        """
        values, n = self.values, self.shape[0]
        if self.columns is not None and self.mirrored is not None:
            rows = self.expand_row_indices()
            index = np.flatnonzero(
                (rows < self.columns) & combine(predicate(values), predicate(self.mirrored))
            )
            yield (
                rows.take(index),
                self.columns.take(index),
                values.take(index),
                self.mirrored.take(index),
            )
            return
        step = max(ENTRIES_PER_BLOCK // max(n, 1), 1)
        for start in range(0, n, step):
            forward = values[start : start + step, start:]
            backward = values[start:, start : start + step]
            forward_mask = predicate(forward)
            # Transposing the mask costs far less than transposing the entries.
            backward_mask = (
                forward_mask if self.is_symmetric else np.ascontiguousarray(predicate(backward).T)
            )
            rows, columns = np.divmod(
                np.flatnonzero(combine(forward_mask, backward_mask)), n - start
            )
            is_upper = rows < columns
            rows, columns = rows[is_upper], columns[is_upper]
            entries = forward[rows, columns]
            mirrored = entries if self.is_symmetric else backward[columns, rows]
            yield rows + start, columns + start, entries, mirrored

    def reject_asymmetric_pairs(self, eps: Fraction, strict: bool = False) -> None:
        """Raise ValueError if a pair's entries are on opposite sides of ``eps`` beyond rounding."""
        if self.is_symmetric:
            return
        accepted_entries = set()
        for batch in self.iter_pairs(
            lambda entries: is_within_eps(entries, eps, strict), np.not_equal
        ):
            for row, column, *entries in zip(*batch, strict=True):
                if (key := tuple(entries)) in accepted_entries:
                    continue
                smaller, larger = sorted(map(to_exact_entry, entries))
                if not is_rounding_asymmetry(smaller, larger, eps):
                    raise ValueError(self._describe_asymmetric_pair(row, column, eps, strict))
                accepted_entries.add(key)

    def supports_eps(self, eps: Fraction) -> bool:
        """Return whether this square table, validated at another ε, is also valid at ``eps``."""
        if self.max_eps is not None and eps > self.max_eps:
            return False
        try:
            self.reject_asymmetric_pairs(eps)
        except ValueError:
            return False
        return is_rounded_zero(self.diagonal_error, eps)

    def _describe_asymmetric_pair(self, row: int, column: int, eps: Fraction, strict: bool) -> str:
        pair = f"{self.describe_entry(row, column)} but {self.describe_entry(column, row)}"
        dialect = " under strict-eps" if strict else ""
        message = (
            f"{pair}: with ε = {float(eps)}{dialect} these points are "
            "neighbours one way only, and DBSCAN requires a symmetric relation"
        )
        if "absent" in pair:
            message += (
                ". A graph of nearest neighbours omits pairs that are within ε; "
                "radius_neighbors_graph(X, eps, mode='distance') has them all"
            )
        return message


def read_distances(matrix: object) -> DistanceTable:
    """Validate and copy ``matrix``, a dense or sparse distance matrix of any shape."""
    table = _read_table(matrix)
    _clamp_negatives(table)
    return table


def read_distance_matrix(matrix: object, eps: Fraction | None) -> DistanceTable:
    """Validate and copy ``matrix``, a square distance matrix.

    If ``eps`` is given, the two entries of each pair must agree on whether it is within ε. If
    ``eps`` is None, the largest finite entry replaces it as the scale of the diagonal's tolerance.
    """
    table = _read_table(matrix)
    if table.shape[0] != table.shape[1]:
        raise ValueError(f"distances has shape {table.shape}: a precomputed matrix must be square")
    values = table.values
    scale = exact(values.max(initial=0, where=values != math.inf)) if eps is None else eps
    table = _clear_diagonal(table, scale)  # First, since similarities may be negative too.
    _clamp_negatives(table)
    if table.columns is None:
        table = replace(table, is_symmetric=_is_symmetric(table.values))
    else:
        table = _add_mirrored_entries(table)
    if eps is not None:
        table.reject_asymmetric_pairs(eps)
    return table


def _read_table(matrix: object) -> DistanceTable:
    if is_sparse(matrix):
        check_size_limits(max(matrix.shape), 1, "distances")
        csr = matrix.tocsr(copy=True)
        csr = csr if csr.has_sorted_indices else csr.tocsc().tocsr()  # Quicker than a sort.
        csr.sum_duplicates()
        values = read_vector(csr.data, "distances.data", allow_infinity=True)
        table = DistanceTable(csr.shape, values, csr.indptr, csr.indices)
    else:
        values = read_matrix(matrix, "distances", allow_infinity=True)
        table = DistanceTable((len(values), values.shape[1]), values)
    if values.dtype == object:
        return replace(table, values=np.asarray(np.frompyfunc(to_exact_entry, 1, 1)(values)))
    return table


def _clamp_negatives(table: DistanceTable) -> None:
    """Set slightly negative entries to 0 in place, and raise ValueError for larger negatives."""
    values = table.values
    minimum = values.min(initial=0)
    if minimum < 0:
        if not is_rounded_zero(to_exact_entry(minimum), Fraction(0)):
            description = table.describe_entry(*table.locate_entry(int(values.argmin())))
            raise ValueError(f"{description}: a distance must not be negative")
        values[values < 0] = 0


def _clear_diagonal(table: DistanceTable, eps: Fraction) -> DistanceTable:
    """Set the diagonal to 0 in place, and raise ValueError if it exceeds rounding error."""
    n, flat = table.shape[0], table.values.reshape(-1)
    if table.columns is None:
        index = np.arange(n) * (n + 1)
    else:
        index = np.flatnonzero(table.expand_row_indices() == table.columns)
    if not len(index):
        return table
    largest, smallest = index[flat[index].argmax()], index[flat[index].argmin()]
    for extreme in (largest, smallest):
        if not is_rounded_zero(to_exact_entry(flat[extreme]), eps):
            p, _ = table.locate_entry(int(extreme))
            hint = _suggest_diagonal_fix(table, p, flat[index])
            raise ValueError(f"{table.describe_entry(p, p)}: the diagonal must be zero{hint}")
    error = to_exact_entry(flat[largest])
    flat[index] = 0
    return replace(table, diagonal_error=error)


def _suggest_diagonal_fix(table: DistanceTable, p: int, diagonal: Numbers) -> str:
    """Return advice on the likely cause of the non-zero diagonal entry of ``p``, or ""."""
    values, is_dense = table.values, table.columns is None
    if not is_dense and (values == 1).all():
        return ". A graph of connectivity holds no distances: make it with mode='distance'"
    if is_dense and (values[p] == 1).all() and (diagonal < float(MAX_ROUNDING_ERROR)).any():
        return (
            f". 1 - cosine_similarity gives this row of ones if point {p} is a zero vector: "
            "use cosine_distances, or set the diagonal to zero"
        )
    if abs(np.median(diagonal.astype(float)) - 1) < MAX_ROUNDING_ERROR:
        return ". If these are similarities, the distances are 1 minus each"
    return ""


def _is_symmetric(values: Numbers) -> bool:
    # A tile's transpose stays in the cache, and the whole matrix's would not.
    spans = [slice(start, start + _TILE_SIZE) for start in range(0, len(values), _TILE_SIZE)]
    tiles = combinations_with_replacement(spans, 2)
    return all((values[rows, columns] == values[columns, rows].T).all() for rows, columns in tiles)


def _add_mirrored_entries(table: DistanceTable) -> DistanceTable:
    """Return the square sparse ``table`` with a symmetric structure and with ``mirrored`` set."""
    values = table.values
    # Indices into values start at 1, so that SciPy drops none and 0 can mean an absent entry.
    indices = csr_array((np.arange(1, len(values) + 1), table.columns, table.indptr), table.shape)
    backward = indices.T.tocsr()
    if np.array_equal(backward.indptr, indices.indptr) and np.array_equal(
        backward.indices, indices.indices
    ):
        return replace(table, mirrored=values.take(backward.data - 1))
    # A complex sum gives the union of both structures, with one index in each component.
    union = indices + 1j * backward
    padded = fill_with_infinity(np.insert(values, 0, 0), np.arange(len(values) + 1) == 0)
    forward, mirrored = (
        padded.take(part.astype(int)) for part in (union.data.real, union.data.imag)
    )
    return replace(
        table, values=forward, indptr=union.indptr, columns=union.indices, mirrored=mirrored
    )
