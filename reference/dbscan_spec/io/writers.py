"""CSV output: the rows of an input table, with result columns appended."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice

from dbscan_spec.io.column_names import COORDINATE_ROLES
from dbscan_spec.io.columns import Column
from dbscan_spec.io.formats.text_table import CsvDialect, TextTable
from dbscan_spec.io.table import Table, is_numeral

_FORMULA_START = re.compile(r"\s*[=+@-]|[\t\r]")
_FORMULA_IN_COLUMN = re.compile(r"\0(?:\s*+[=+@-]|[\t\r])")
_ADDED_COLUMN_NAMES = re.compile(r"cluster(_[0-9]+|),kind\1")
#: Unquoted, a cell that starts with one of these may turn its row into a comment.
_COMMENT_PREFIXES = ("#", "//", "% ", "```")
_ROWS_PER_CHUNK = 50_000


def escape_formulas(cells: list[str]) -> list[str]:
    """Prefix an apostrophe to each of ``cells`` that a spreadsheet would run as a formula.

    Signed numbers are left as they are. If no cell changes, ``cells`` itself may be returned.
    """
    if not _FORMULA_IN_COLUMN.search("\0".join(["", *cells])):
        return cells
    return [f"'{c}" if _FORMULA_START.match(c) and not is_numeral(c.strip()) else c for c in cells]


def _quote_cells(cells: list[str], delimiter: str) -> list[str]:
    """Quote the ``cells`` that contain a quote, newline or delimiter, or start like a comment."""
    # A spreadsheet may split at any of these characters, regardless of `delimiter`.
    special_characters = '"\n\r\t;' + ("," if delimiter != ";" else "")
    joined = "".join(cells)
    if not any(mark in joined for mark in (*special_characters, *_COMMENT_PREFIXES)):
        return cells
    needs_quotes = re.compile(
        rf"[{special_characters}]|^\s*(?:{'|'.join(_COMMENT_PREFIXES)})"
    ).search
    return ['"' + c.replace('"', '""') + '"' if needs_quotes(c) else c for c in cells]


def iter_csv_chunks(
    table: Table, header: list[str], added_columns: Mapping[str, list[str]], delimiter: str
) -> Iterator[str]:
    """Yield ``table`` as chunks of CSV text, under ``header`` and followed by ``added_columns``.

    If ``header`` already has one of the added names, all of them get a suffix such as ``_2``.
    """
    existing_names = {column_name.lower() for column_name in header}
    suffixes = ("" if n == 1 else f"_{n}" for n in count(1))
    suffix = next(s for s in suffixes if not existing_names & {name + s for name in added_columns})
    column_names = header + [name + suffix for name in added_columns]
    yield delimiter.join(_quote_cells(escape_formulas(column_names), delimiter)) + "\n"
    rows = map(
        delimiter.join,
        zip(*_format_columns(table, delimiter), *added_columns.values(), strict=True),
    )
    while chunk := list(islice(rows, _ROWS_PER_CHUNK)):
        yield "\n".join([*chunk, ""])


def can_include_metadata_columns(table: Table, selected_columns: Sequence[int]) -> bool:
    """Return whether ``selected_columns`` may include a column that is not a coordinate.

    This applies only to output of the ``cluster`` command, which copies every input column and does
    not record which ones were the coordinates.
    """
    if len(selected_columns) < 2 or not _ADDED_COLUMN_NAMES.fullmatch(
        ",".join((table.header or [])[-2:])
    ):
        return False
    return any(
        table.column_roles[k] not in COORDINATE_ROLES
        or (len(selected_columns) > 2 and Column(table, k).is_integral)
        for k in selected_columns
    )


def _format_columns(table: Table, delimiter: str) -> list[list[str]]:
    """Return the escaped and quoted cells of each column of ``table``.

    If no cell needs a change, return the original records as a single column, which is faster.
    """
    texts = {
        k: table.get_cell_texts(k) for k in range(table.width) if table.get_numeric_array(k) is None
    }
    escaped_texts = {
        k: _quote_cells(escape_formulas(cells), delimiter) for k, cells in texts.items()
    }
    # A table that was parsed in bulk has no trailing delimiters, so its records can be reused.
    is_unchanged = all(escaped_texts[k] is texts[k] for k in texts)
    if (
        isinstance(table, TextTable)
        and table.dialect == CsvDialect(delimiter)
        and table.bulk_parsed_columns
        and is_unchanged
    ):
        return [table.records]
    return [
        escaped_texts.get(k) or _quote_cells(table.get_cell_texts(k), delimiter)
        for k in range(table.width)
    ]
