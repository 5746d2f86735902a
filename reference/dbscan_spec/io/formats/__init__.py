"""Parsing of a file into a table. The format is detected from the contents, never the file name.

:mod:`.delimited` reads CSV and similar text, using :mod:`.delimiter_detection`,
:mod:`.header_detection` and :mod:`.text_table`, which also reads ARFF. :mod:`.json_documents` reads
JSON and GeoJSON, :mod:`.literals` printed vectors and typed lists, :mod:`.binary` compressed files,
NumPy arrays and workbooks, and :mod:`.dataframes` data frames and Parquet. :mod:`.options` holds
the settings that they share.
"""

import codecs
import gc
import re
import sys
from pathlib import Path

lazy import webencodings
lazy from scipy.sparse import sparray

from dbscan_spec._utils.formatting import escape_and_truncate
from dbscan_spec.io.formats.binary import decompress_data, read_npy, read_npz, read_workbook
from dbscan_spec.io.formats.dataframes import read_parquet
from dbscan_spec.io.formats.delimited import read_delimited
from dbscan_spec.io.formats.json_documents import JSON_SIGNATURE, read_json
from dbscan_spec.io.formats.literals import read_literals
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.formats.text_table import ARFF_SIGNATURE, read_arff
from dbscan_spec.io.table import Table

STANDARD_INPUT = "-"
#: The signature of each format that is recognised but not read.
_UNSUPPORTED_FORMATS = {
    "a Feather or Arrow file": rb"ARROW1\0|FEA1.*FEA1\Z",
    "an SQLite database": rb"SQLite format 3\0",
    "an RDS or RData file": rb"(RD[ABX][23]\n)?(X\n\0\0\0[\2\3]|A\n[23]\n\d{6}\n\d{6}\n)",
    "a PLY file": rb"ply\s+(format|comment) ",
    "a PCD file": rb"(#[^\n]*\n)*+(VERSION [^\n]*\n)?FIELDS [^\n]*\nSIZE ",
    "an .xls or password-protected workbook": rb"\xd0\xcf\x11",
    "a tar archive": rb".{257}ustar(\0|  \0)",
}


def format_source_name(path: str) -> str:
    """Return the printable name of the input at ``path``, for messages."""
    return "standard input" if path == STANDARD_INPUT else escape_and_truncate(path, 500)


def _decode_text(source: str, data: bytes, options: ReadOptions) -> str:
    """Decode ``data`` and normalize its newlines.

    The encoding is ``options.encoding``, or else that of the byte order mark, or else UTF-8.
    """
    encoding, option = options.encoding or "UTF-8", options.format_option_name("encoding")
    advice = f"save it as UTF-8, or name the encoding that it has with --{option}"
    try:
        text: str = (
            data.decode(encoding)
            if options.encoding
            else webencodings.decode(data, encoding, errors="strict")[0]
        )
    except LookupError:
        raise ValueError(f"{encoding!r} is no known encoding, such as cp1252 or utf-16") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ValueError(f"{source}, line {line} is not {encoding} text: {advice}") from None
    if "\0" in text:
        raise ValueError(f"{source} holds NUL bytes, so it is not {encoding} text: {advice}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _parse_text(source: str, text: str, options: ReadOptions) -> Table:
    """Return the table in ``text``: ARFF, literals, JSON, or else delimited text."""
    if ARFF_SIGNATURE.match(text):
        return read_arff(source, text)
    if (literal_table := read_literals(source, text, options)) is not None:
        return literal_table
    return (read_json if JSON_SIGNATURE.match(text) else read_delimited)(source, text, options)


def parse_bytes(source: str, data: bytes, options: ReadOptions) -> Table | sparray:
    """Return the :class:`.Table` or SciPy sparse matrix in ``data``, which may be compressed."""
    data = decompress_data(source, data)
    for name, signature in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, data, re.DOTALL):
            raise ValueError(f"{source} is {name}, which is not read: save the table as CSV")
    if data.startswith(b"PK\x03\x04") and b"xl/workbook.xml" in data:
        table = read_workbook(source, data, options)
    elif options.sheet is not None:
        raise ValueError(f"{source} is not an .xlsx workbook, so it has no sheet {options.sheet!r}")
    elif data.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return read_npz(source, data, options) if data.startswith(b"PK") else read_npy(source, data)
    elif data.startswith(b"PAR1") and b"\0" in data:
        table = read_parquet(source, data)
    else:
        table = _parse_text(source, _decode_text(source, data, options), options)
        table.has_byte_order_mark = data.startswith((codecs.BOM_UTF8, codecs.BOM_LE, codecs.BOM_BE))
    table.declared_decimal_mark = table.declared_decimal_mark or options.decimal
    return table


def read_file(path: str, options: ReadOptions) -> Table | sparray:
    """Return the :class:`.Table` or SciPy sparse matrix in the file ``path``, or standard input."""
    if path != STANDARD_INPUT and Path(path).is_dir():  # Windows would say "Permission denied".
        raise ValueError(f"{path} is a directory; expected a file")
    data = sys.stdin.buffer.read() if path == STANDARD_INPUT else Path(path).read_bytes()
    # Parsing makes millions of objects and no cycles, so collecting would only double the time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return parse_bytes(format_source_name(path), data, options)
    finally:
        if was_collecting:
            gc.enable()


def read_table(path: str, options: ReadOptions) -> Table:
    """Return the table in the file ``path``. Raise ValueError if it holds a sparse matrix."""
    table = read_file(path, options)
    if not isinstance(table, Table):
        raise ValueError(
            f"{format_source_name(path)} is a sparse matrix; expected one value for each point"
        )
    return table
