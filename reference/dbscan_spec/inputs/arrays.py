"""Validation and lossless copying of numeric arrays, dense or sparse.

The dtype of a result is float64, float32 (also for float16 input), int64 (only if float64 cannot
represent a value) or, for any other mixture of types, object, holding the caller's own numbers.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any, Protocol, SupportsFloat, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
lazy from scipy.sparse import csr_array, vstack

from dbscan_spec.inputs.parameters import (
    MAX_DIMENSIONS,
    MAX_POINTS,
    MAX_VALUES,
    InvalidValueError,
    find_number_error,
    format_value,
)

#: One row for each point: an array, nested sequences of numbers, a sparse matrix or a data frame.
type PointsLike = ArrayLike | SupportsShape | Iterable[Iterable[SupportsFloat]]
#: A SciPy sparse array or matrix. SciPy has no type annotations.
type SparseMatrix = Any
#: An array with any of the dtypes that the module docstring lists.
type Numbers = NDArray[Any]
type Ints = NDArray[np.signedinteger]
type Mask = NDArray[np.bool_]
#: Converts an index into the flattened input to text such as ``points[2][0]``, for an error.
type LocationFormatter = Callable[[int], str]

_MAX_EXACT_FLOAT64_INTEGER = 2**53


class SupportsShape(Protocol):
    """A sparse matrix or a data frame, of any library."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows and of columns."""


class SparseRows(np.lib.mixins.NDArrayOperatorsMixin):
    """A sparse matrix of points with the interface of a dense array.

    Selecting rows or columns keeps the matrix sparse. Other operations densify it, once.
    """

    ndim = 2

    def __init__(self, csr: SparseMatrix) -> None:
        #: A CSR matrix of floats, with sorted indices and no duplicate entries.
        self.csr = csr
        self.shape = csr.shape
        self.dtype = csr.dtype
        self.size = math.prod(csr.shape)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple) and len(index) == 2 and isinstance(index[0], slice):
            columns = np.arange(self.shape[1])[index[1]]
            return self.csr[:, columns.ravel()].toarray().reshape(-1, *columns.shape)[index[0]]
        if isinstance(index, tuple) or np.ndim(index) > 1:
            return self._dense[index]
        rows = np.arange(len(self))[index]
        return SparseRows(self.csr[rows]) if rows.ndim else self.csr[[rows]].toarray()[0]

    def __abs__(self) -> SparseMatrix:
        return abs(self.csr)

    def astype(self, dtype: DTypeLike) -> SparseRows:
        """Return a copy with the float type ``dtype``, without the entries that underflow to 0."""
        csr = self.csr.astype(dtype)
        csr.eliminate_zeros()
        return SparseRows(csr)

    def stack_rows(self, indices: Ints, new_rows: Numbers | SparseRows) -> SparseRows:
        """Return the rows at ``indices``, followed by ``new_rows``, which must be floats."""
        new_csr = new_rows.csr if isinstance(new_rows, SparseRows) else csr_array(new_rows)
        return SparseRows(vstack([self.csr[indices], new_csr], "csr"))

    @cached_property
    def _dense(self) -> Numbers:
        return np.asarray(self.csr.toarray())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Numbers:
        return np.array(self._dense, dtype, copy=copy)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *inputs: object, **options: object
    ) -> object:
        arrays = (x._dense if isinstance(x, SparseRows) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dense, name)

    def __reduce__(self) -> tuple[object, ...]:
        return SparseRows, (self.csr,)


def get_stored_values(rows: Numbers | SparseRows) -> Numbers:
    """Return all values of a dense array, or the non-zero values of sparse ``rows``."""
    return np.asarray(rows.csr.data if isinstance(rows, SparseRows) else rows)


def is_sparse(value: object) -> TypeGuard[SparseMatrix]:
    """Return whether ``value`` is a SciPy sparse array or matrix, without importing SciPy."""
    return hasattr(value, "tocsr")


def is_collection(value: object) -> TypeGuard[Iterable[Any]]:
    """Return whether ``value`` is an ordered iterable, other than text or a 0-d array."""
    unordered_or_text = isinstance(value, str | bytes | Mapping | set | frozenset)
    return isinstance(value, Iterable) and not unordered_or_text and getattr(value, "ndim", 1) > 0


def _convert_array(
    values: Numbers, format_location: LocationFormatter, allow_infinity: bool
) -> Numbers:
    """Validate ``values`` and return a lossless, C-contiguous copy."""
    if values.dtype == object:
        return _convert_scalars(values.flat, format_location, allow_infinity).reshape(values.shape)
    if np.ma.is_masked(values):
        raise ValueError(f"{format_location(int(np.ma.getmaskarray(values).argmax()))} is masked")
    values = np.asarray(values)
    if values.dtype.kind in "biu":
        max_magnitude = max(int(values.max(initial=0)), -int(values.min(initial=0)))
        if max_magnitude <= _MAX_EXACT_FLOAT64_INTEGER:
            return values.astype(np.float64, order="C")
        if max_magnitude < 2**63:
            return values.astype(np.int64, order="C")
    if values.dtype.kind == "f" and values.itemsize <= 8:
        copy = values.astype(f"f{max(values.itemsize, 4)}", order="C")
        valid = ~np.isnan(copy) if allow_infinity else np.isfinite(copy)
        if not valid.all():
            index = int(valid.argmin())
            constraint = "it must be a number" if allow_infinity else "it must be finite"
            raise InvalidValueError(format_location(index), copy.flat[index], constraint)
        return copy
    return _convert_to_object_array(values.flat, format_location, allow_infinity).reshape(
        values.shape
    )


def _convert_scalars(
    scalars: Iterable[Any], format_location: LocationFormatter, allow_infinity: bool
) -> Numbers:
    """Validate ``scalars`` and return a 1-D array, with a numeric dtype if that is lossless."""
    values = list(scalars)
    types = set(map(type, values))
    floats = {float, np.float64, np.float32, np.float16}
    integers = {int, bool, np.bool_, np.int32, np.int64}
    if types <= floats or types <= integers:
        array = np.array(values)
        # NumPy turns integers on both sides of 2**63 into floats.
        if array.dtype.kind in "bi" or not types & integers:
            return _convert_array(array, format_location, allow_infinity)
    elif types <= floats | integers and all(
        abs(x) <= _MAX_EXACT_FLOAT64_INTEGER for x in values if type(x) in integers
    ):
        return _convert_array(np.array(values, np.float64), format_location, allow_infinity)
    return _convert_to_object_array(values, format_location, allow_infinity)


def _is_infinity(value: object) -> bool:
    return isinstance(value, float | np.floating | Decimal) and str(value) in ("inf", "Infinity")


def _convert_to_object_array(
    values: Iterable[object], format_location: LocationFormatter, allow_infinity: bool
) -> Numbers:
    """Validate ``values`` one by one and return them as a 1-D object array."""
    numbers = [int(x) if isinstance(x, bool | np.bool_) else x for x in values]
    for index, number in enumerate(numbers):
        if (error := find_number_error(number)) and not (allow_infinity and _is_infinity(number)):
            raise InvalidValueError(format_location(index), number, error)
    return np.fromiter(numbers, object, len(numbers))


def check_size_limits(rows: int, columns: int, name: str) -> None:
    """Raise ValueError if the shape of the argument ``name`` exceeds a size limit."""
    for size, limit, noun in (
        (rows, MAX_POINTS, "rows"),
        (columns, MAX_DIMENSIONS, "columns"),
        (rows * columns, MAX_VALUES, "values"),
    ):
        if size > limit:
            raise ValueError(f"{name} has {size:,} {noun}; the limit is {limit:,}")


def read_vector(values: object, name: str, *, allow_infinity: bool = False) -> Numbers:
    """Validate and copy ``values``, a 1-D sequence that is called ``name`` in error messages.

    Every value must be a finite number, or may also be infinite if ``allow_infinity`` is true.
    """
    values = np.asanyarray(values) if hasattr(values, "__array__") else values
    if not is_collection(values) or getattr(values, "ndim", 1) > 1:
        raise ValueError(f"{name} must be a flat list of numbers, not {format_value(values)}")
    convert: Callable[..., Numbers] = _convert_scalars
    if isinstance(values, np.ndarray):
        convert = _convert_array
    return convert(values, lambda index: f"{name}[{index}]", allow_infinity)


def read_matrix(values: object, name: str, *, allow_infinity: bool = False) -> Numbers:
    """Validate and copy ``values``, which must be rows of equal length (:rule:`valid-input`).

    The other parameters are as in :func:`read_vector`. A sparse matrix is densified.
    """
    if is_sparse(values):
        check_size_limits(values.shape[0], values.shape[-1], name)
        values = values.toarray()
    values = np.asanyarray(values) if hasattr(values, "__array__") else values
    if not isinstance(values, np.ndarray) or values.ndim < 2:
        matrix = _convert_rows(values, name, allow_infinity)
    elif values.ndim == 2:
        check_size_limits(len(values), values.shape[1], name)
        matrix = _convert_array(values, _make_cell_formatter(name, values.shape[1]), allow_infinity)
    else:
        raise ValueError(f"{name} has shape {values.shape}: it must be (points, dimensions)")
    if len(matrix) and not matrix.shape[1]:
        raise ValueError(f"{name}[0] has no coordinates")
    return matrix


def read_sparse_rows(matrix: SparseMatrix, name: str) -> Numbers:
    """Validate and copy ``matrix`` like :func:`read_matrix`, but keep floats sparse."""
    if matrix.ndim != 2 or not all(matrix.shape):
        return read_matrix(matrix, name)
    try:
        check_size_limits(matrix.shape[0], matrix.shape[1], name)
    except ValueError as error:
        raise ValueError(
            f"{error}. Reduce the dimensions, or give a sparse matrix of distances with "
            "metric='precomputed'"
        ) from None
    csr = matrix.tocsr(copy=True)
    csr.sum_duplicates()
    csr.eliminate_zeros()

    def format_location(index: int) -> str:
        return f"{name}[{np.searchsorted(csr.indptr, index, 'right') - 1}][{csr.indices[index]}]"

    numbers = _convert_array(csr.data, format_location, allow_infinity=False)
    if numbers.dtype.kind != "f":
        return read_matrix(matrix, name)
    csr.data = numbers
    return cast(Numbers, SparseRows(csr))


def _make_cell_formatter(name: str, width: int) -> LocationFormatter:
    return lambda index: f"{name}[{index // width}][{index % width}]"


def _convert_rows(values: object, name: str, allow_infinity: bool) -> Numbers:
    """Validate ``values``, an iterable of rows, and return a 2-D array."""
    if not is_collection(values):
        raise ValueError(f"{name} must be rows of numbers, not {format_value(values)}")
    check_size_limits(len(values) if isinstance(values, Sized) else 0, 1, name)
    rows = list(values)
    if not set(map(type, rows)) <= {list, tuple}:
        for index, row in enumerate(rows):
            if not is_collection(row):
                raise ValueError(
                    f"{name}[{index}] is {format_value(row)}, not a row of coordinates: "
                    "write one point as [[x, y]], and 1-D points as [[a], [b]]"
                )
        rows = [list(row) for row in rows]
    width = len(rows[0]) if rows else 0
    if len(set(map(len, rows))) > 1:
        index = next(index for index, row in enumerate(rows) if len(row) != width)
        raise ValueError(
            f"{name}[{index}] has {len(rows[index])} values, but {name}[0] has {width}"
        )
    check_size_limits(len(rows), width, name)
    flat = _convert_scalars(
        chain.from_iterable(rows), _make_cell_formatter(name, width), allow_infinity
    )
    return flat.reshape(len(rows), width)


def fill_with_infinity(values: Numbers, mask: Mask) -> Numbers:
    """Return a copy of ``values`` with infinity where ``mask`` is true."""
    return np.where(mask, np.inf, values if values.dtype.kind == "f" else values.astype(object))


def stack_columns(columns: Sequence[Numbers]) -> Numbers:
    """Stack ``columns`` into a matrix, avoiding NumPy's type promotion where it would round."""
    if len({column.dtype.kind for column in columns}) > 1:
        columns = [np.fromiter(column, object, len(column)) for column in columns]
    return np.stack(columns, axis=1)
