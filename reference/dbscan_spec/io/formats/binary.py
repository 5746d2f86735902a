"""Readers for binary formats: compressed files, NumPy and SciPy arrays, and ``.xlsx`` workbooks.

The compression may be gzip, bzip2, xz, Zstandard or a single-file ZIP archive. Declared sizes are
checked before memory is allocated, and nothing is unpickled.
"""

import csv
import io
import math
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import dropwhile, zip_longest
from typing import IO
lazy import zipfile

import numpy as np
from numpy.lib import format as npy_format
lazy import openpyxl
lazy from openpyxl.worksheet.worksheet import Worksheet
lazy from scipy.sparse import load_npz, sparray

from dbscan_spec._utils.formatting import escape_and_truncate, format_list
from dbscan_spec.inputs import Numbers
from dbscan_spec.inputs.arrays import check_size_limits
from dbscan_spec.inputs.parameters import MAX_VALUES
from dbscan_spec.io.column_names import ColumnRole, infer_role
from dbscan_spec.io.formats.delimited import read_delimited
from dbscan_spec.io.formats.json_documents import convert_core_indices_to_flags
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.table import Table

#: The maximum uncompressed size of a compressed file or a workbook.
MAX_UNCOMPRESSED_BYTES = 250_000_000


class RejectedFileError(ValueError):
    """Raised when a file fails one of this module's checks; its message is never wrapped."""


def check_uncompressed_size(source: str, size: int) -> None:
    """Raise RejectedFileError if ``size`` exceeds :data:`MAX_UNCOMPRESSED_BYTES`."""
    if size > MAX_UNCOMPRESSED_BYTES:
        raise RejectedFileError(
            f"{source} unpacks past the limit of {MAX_UNCOMPRESSED_BYTES:,} bytes: save it as CSV"
        )


@contextmanager
def wrap_library_errors(source: str, format_name: str) -> Iterator[None]:
    """Convert an exception in the block to a ValueError that names ``source`` and ``format_name``.

    Libraries raise many different exception types for a corrupt file.
    """
    try:
        yield
    except RejectedFileError, MemoryError:
        raise
    except Exception as error:
        cause = escape_and_truncate(str(error), 200)
        raise ValueError(f"{source} cannot be read as {format_name}: {cause}") from error


#: The signature of each format, by the name of its module in :mod:`compression`.
_COMPRESSION_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "lzma": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}


def _extract_single_file(source: str, data: bytes) -> bytes:
    """Return the only file of a ZIP archive, or ``data`` for a workbook or an ``.npz``."""
    with (
        wrap_library_errors(source, ".zip, .npz or .xlsx"),
        zipfile.ZipFile(io.BytesIO(data)) as archive,
    ):
        # The macOS archiver adds metadata entries under __MACOSX/.
        entries = [e for e in archive.filelist if not re.search("^__MACOSX/|/$", e.filename)]
        if len(entries) != 1 or entries[0].filename.endswith(".npy"):
            return data
        check_uncompressed_size(source, entries[0].file_size)
        # zipfile does not bound the output of the other methods by the declared size.
        if entries[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RejectedFileError(
                f"{source} uses a ZIP method other than deflate: extract the file"
            )
        return archive.open(entries[0]).read(entries[0].file_size)


def decompress_data(source: str, data: bytes) -> bytes:
    """Remove one layer of compression from ``data``, if it has any.

    Raise ValueError if the result would exceed :data:`MAX_UNCOMPRESSED_BYTES`.
    """
    for name, signature in _COMPRESSION_SIGNATURES.items():
        if re.match(signature, data):
            open_stream = import_module(f"compression.{name}").open
            with wrap_library_errors(source, name), open_stream(io.BytesIO(data)) as stream:
                # Seeking decompresses in constant memory.
                check_uncompressed_size(source, stream.seek(MAX_UNCOMPRESSED_BYTES + 1))
                stream.seek(0)
                return bytes(stream.read())
    return _extract_single_file(source, data) if data.startswith(b"PK\x03\x04") else data


def _load_array(source: str, stream: IO[bytes], size: int) -> Numbers:
    """Return the ``.npy`` array in ``stream``, which is ``size`` bytes long.

    The shape in the header is checked against ``size`` before NumPy allocates the array.
    """
    is_first_version = npy_format.read_magic(stream) == (1, 0)
    read_header = (
        npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise RejectedFileError(
            f"{source} holds pickled objects, which are never loaded: save numbers"
        )
    count = math.prod(shape)
    actual_size = size - stream.tell()
    if max(count, *shape, 0) > MAX_VALUES:
        raise RejectedFileError(
            f"{source} declares shape {shape}; the limit is {MAX_VALUES:,} values"
        )
    if count * dtype.itemsize != actual_size or (count and not actual_size):
        raise RejectedFileError(
            f"{source} declares {count * dtype.itemsize:,} bytes, but holds {actual_size:,}"
        )
    stream.seek(0)
    return npy_format.read_array(stream, allow_pickle=False)


def _convert_array_to_table(source: str, array: Numbers) -> Table:
    """Return a table of a 1-D, 2-D or structured ``array`` of real numbers or strings."""
    names = array.dtype.names
    if names and array.ndim == 1 and all(array[name].ndim == 1 for name in names):
        return Table(source, names, [_normalize_dtype(array[name]) for name in names])
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUS":
        raise ValueError(
            f"{source} holds {escape_and_truncate(str(array.dtype))} of shape {array.shape}: "
            "it must be a list or a table of real numbers or names"
        )
    table = Table(source, None, np.atleast_2d(_normalize_dtype(array).T))
    table.declared_coordinate_columns = range(table.width) if array.dtype.kind in "biuf" else ()
    return table


def _normalize_dtype(array: Numbers) -> Numbers:
    """Return ``array`` with bytes decoded as UTF-8, and booleans converted to integers."""
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8")
    return array.astype(np.int8) if array.dtype == bool else array


def read_npy(source: str, data: bytes) -> Table:
    """Return the table in an ``.npy`` file, whose array is 1-D, 2-D or structured."""
    with wrap_library_errors(source, ".npy"):
        array = _load_array(source, io.BytesIO(data), len(data))
    return _convert_array_to_table(source, array)


def read_npz(source: str, data: bytes, options: ReadOptions) -> Table | sparray:
    """Return the sparse matrix that ``scipy.sparse.save_npz`` wrote, or else a :class:`.Table`.

    The table holds the only array or a preferred member; for labels, also any kinds or core flags.
    """
    with wrap_library_errors(source, ".npz or .xlsx"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        arrays = {}
        for entry in archive.filelist:
            name, _, suffix = entry.filename.rpartition(".")
            if suffix != "npy":
                raise RejectedFileError(
                    f"{source} is not an .npz or .xlsx archive: save the table as CSV"
                )
            arrays[name] = _load_array(source, archive.open(entry), entry.file_size)
        if {"format", "shape", "data"} <= arrays.keys():
            check_size_limits(int(arrays["shape"].max()), 1, source)
            matrix = load_npz(io.BytesIO(data))
            if hasattr(matrix, "check_format"):  # SciPy's compiled code trusts the indices.
                matrix.check_format(full_check=True)
            return matrix
    preferred = options.preferred_members[0]
    names = [name for name in options.preferred_members if name in arrays] or list(arrays)
    if len(names) != 1 and preferred not in arrays:
        description = format_list([*map(escape_and_truncate, arrays)])
        raise ValueError(f"{source} holds several arrays ({description}): call one {preferred!r}")
    table = _convert_array_to_table(source, arrays.pop(names[0]))
    kinds = {}
    if options.has_labels and table.width == 1:
        kinds = {
            name: _convert_array_to_table(source, array).get_raw_column(0)
            for name, array in arrays.items()
            if infer_role(name) is ColumnRole.KIND
            and array.shape in ((len(table),), (len(table), 1))
        } | convert_core_indices_to_flags(
            {name: a for name, a in arrays.items() if a.ndim == 1}, len(table)
        )
    if kinds:
        table = Table(source, [preferred, *kinds], [table.get_raw_column(0), *kinds.values()])
    table.record_unread_members([name for name in arrays if name not in kinds])
    return table


MAX_SHEET_CELLS = 20_000_000
#: A formula with no cached value, which openpyxl would return as an empty cell.
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c (?![^<>]*t="str")[^<>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


def _format_sheet_cell(cell: object, decimal_mark: str) -> str:
    text = "" if cell is None else " ".join(str(cell).splitlines())
    return text.replace(".", decimal_mark) if isinstance(cell, float) else text


def _iter_sheet_rows(source: str, sheet: Worksheet, decimal_mark: str = ".") -> Iterator[list[str]]:
    """Yield each row of ``sheet`` as text, up to its last non-empty cell."""
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    width, cell_count = 1, 0
    for count, row in enumerate(sheet.values, 1):
        end = max((k for k, cell in enumerate(row, 1) if cell not in (None, "")), default=0)
        width = max(width, end)
        cell_count += len(row)
        # Only filled rows are padded to the table's width; formatted empty cells are just read.
        if count > 2**20 or max(cell_count, count * width if end else 0) > MAX_SHEET_CELLS:
            raise RejectedFileError(
                f"{source} spans over {MAX_SHEET_CELLS:,} cells or 2^20 rows: save it as CSV"
            )
        texts = [_format_sheet_cell(cell, decimal_mark) for cell in row[:end]]
        yield texts if sheet.parent.data_only else [re.sub("^=.*", "#NO_VALUE!", t) for t in texts]


def _choose_sheet(source: str, workbook: openpyxl.Workbook, options: ReadOptions) -> Worksheet:
    """Return the sheet that ``options`` names, or else the only one that is not empty."""
    sheets = [sheet for sheet in workbook.worksheets if options.sheet in (None, sheet.title)]
    filled_sheets = [sheet for sheet in sheets if any(_iter_sheet_rows(source, sheet))]
    if len(filled_sheets) == 1:
        return filled_sheets[0]
    if not (filled_sheets or options.sheet):
        raise RejectedFileError(f"{source} is empty")
    names = [
        shlex.quote(escape_and_truncate(sheet.title))
        for sheet in filled_sheets or workbook.worksheets
    ]
    description = (
        "several sheets"
        if filled_sheets
        else f"no cells in a sheet {escape_and_truncate(options.sheet or '')!r}"
    )
    advice = "give one of " + format_list(
        [f"--{options.format_option_name('sheet')} {name}" for name in names]
    )
    raise RejectedFileError(f"{source} has {description}: keep one, or {advice}")


def read_workbook(source: str, data: bytes, options: ReadOptions) -> Table:
    """Return the table in one sheet of an ``.xlsx`` workbook, by the rules for delimited text.

    Formulas give their cached values. Messages use the sheet's own row numbers.
    """
    with wrap_library_errors(source, "a workbook"), warnings.catch_warnings(action="ignore"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_uncompressed_size(source, sum(entry.file_size for entry in archive.filelist))
        sheet_documents = (archive.read(name) for name in archive.namelist() if "/sheet" in name)
        has_values = not any(map(_FORMULA_WITHOUT_VALUE.search, sheet_documents))
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=has_values)
        sheet = _choose_sheet(source, workbook, options)
        rows = list(_iter_sheet_rows(source, sheet, options.decimal or "."))
    # Trailing empty rows matter only as noise labels, and one too many shows that they are not.
    del rows[max(k for k, row in enumerate(rows, 2) if row) + (options.label_count or 0) :]
    columns = list(dropwhile(lambda cells: not any(cells), zip_longest(*rows, fillvalue="")))
    text = io.StringIO()
    if len(columns) == 1 and not options.has_labels:  # Lines of text, pasted into one column.
        text.write("\n".join(columns[0]))
    else:
        options = replace(options, delimiter="comma", quotes=True)
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows(row if any(row) else () for row in zip(*columns, strict=True))
    table = read_delimited(source, text.getvalue(), options)
    table.row_noun = "row"
    table.notes.insert(0, f"sheet {escape_and_truncate(sheet.title)}")
    return table
