"""Classification of a table's columns, names for its points, and detection of totals rows."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress, filterfalse, product
from typing import Self

import numpy as np

from dbscan_spec._utils.formatting import escape_and_truncate
from dbscan_spec.inputs.arrays import Numbers
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.column_names import COORDINATE_ROLES, ColumnRole, is_metadata_name
from dbscan_spec.io.table import Table, is_missing_or_nonfinite, is_numeral, parse_numeral


class Column(int):
    """The index of a column, with the properties that decide what the column is used for.

    Every method of :class:`.Table` accepts it as an index. It compares as its index does, so the
    first column is falsy: test an optional column against None.
    """

    table: Table
    name: str
    role: ColumnRole
    samples: list[str]
    array: Numbers | None

    def __new__(cls, table: Table, index: int) -> Self:
        self = super().__new__(cls, index)
        self.table = table
        self.name = table.get_column_name(index)
        self.role = table.column_roles[index]
        self.samples = table.column_samples[index]
        self.array = table.get_numeric_array(index)
        return self

    def __getnewargs__(self) -> tuple[Table, int]:  # type: ignore[override]
        return self.table, int(self)

    @property
    def title(self) -> str:
        """The printable name of the column, or else its position from 1."""
        return self.table.format_column_name(self)

    @property
    def cells(self) -> list[str]:
        """The text of every cell, without surrounding whitespace."""
        return list(map(str.strip, self.table.get_cell_texts(self)))

    @property
    def location(self) -> str:
        """The source and the title of the column, as the subject of an error message."""
        return f"{self.table.source}: column {self.title}"

    @property
    def distinct_ratio(self) -> float:
        """The number of distinct sampled cells, divided by the number of sampled cells."""
        return len(set(self.samples)) / max(len(self.samples), 1)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the column is meant to hold numbers: at least half of its filled cells do."""
        if self in self.table.nominal_columns:
            return False
        if self.role in COORDINATE_ROLES or self.array is not None or not self.samples:
            return True
        cells = self.samples if any(self.samples) else set(self.cells)
        filled_cells = list(filterfalse(is_missing_or_nonfinite, cells))
        return any(cells) and 2 * sum(map(is_numeral, filled_cells)) >= len(filled_cells)

    @cached_property
    def is_integral(self) -> bool:
        """Whether no cell has a fractional part."""
        if self.array is not None:
            return not (abs(np.modf(self.array)[0]) > 0).any()
        for cell in filterfalse(str.isdecimal, self.table.get_cell_texts(self)):
            with suppress(ValueError):
                if parse_numeral(cell.strip(), self.table.decimal_mark or ".") % 1:
                    return False
        return True

    @cached_property
    def is_row_counter(self) -> bool:
        """Whether the column holds consecutive integers that start at 0 or 1."""
        if (first := "".join(self.samples[:1]).removesuffix(".0")) not in ("0", "1"):
            return False
        if self.array is not None:
            return bool((np.diff(self.array) == 1).all())
        cells = enumerate(self.table.get_cell_texts(self), int(first))
        return all(cell.strip().removesuffix(".0") == str(row) for row, cell in cells)

    @cached_property
    def is_metadata(self) -> bool:
        """Whether the whole name marks the column as ids, row numbers, labels or comments."""
        return bool(self.table.header) and is_metadata_name(self.name, self.is_row_counter)

    def describe_cell(self, row: int) -> str:
        """Return the location and the value of a cell, as the start of an error message."""
        cell = self.table.get_cell_text(row, self)
        value = format_value(cell) if cell else "empty"
        return f"{self.table.format_cell_location(row, self)} is {value}"


def list_columns(table: Table, excluded: Container[int] = ()) -> list[Column]:
    """Return the columns of ``table``, except the ``excluded`` ones."""
    return [Column(table, index) for index in range(table.width) if index not in excluded]


def filter_by_role(columns: Iterable[Column], *roles: ColumnRole) -> list[Column]:
    """Return the ``columns`` whose names suggest one of ``roles``."""
    return [column for column in columns if column.role in roles]


def create_selection_error(table: Table, reason: str, *choices: Sequence[int]) -> ValueError:
    """Return an error that asks which of ``choices`` are the coordinate columns."""
    options = " or ".join(map(table.format_column_option, filter(None, choices)))
    return ValueError(f"{table.source}: {reason}. Say which are the coordinates: {options}")


def find_id_column(columns: Sequence[Column]) -> Column | None:
    """Return the one of ``columns`` that identifies the rows, or None.

    Some of its cells may be empty or repeated. A column named as an id takes precedence over one of
    mostly distinct text, and that over row numbers.
    """
    ratios = {c: len(set(c.samples) - {""}) / max(len(c.samples), 1) for c in columns}
    candidates = [column for column in columns if ratios[column] > 0.5]
    name_columns = [
        column
        for column in filter_by_role(
            candidates, ColumnRole.INDEX, ColumnRole.COUNTER, ColumnRole.OTHER
        )
        if ratios[column] >= 0.8
        and not (column.is_numeric or column in column.table.nominal_columns)
    ]
    row_number_columns = filter_by_role(candidates, ColumnRole.INDEX, ColumnRole.COUNTER)
    return next(
        iter(filter_by_role(candidates, ColumnRole.ID) or name_columns or row_number_columns), None
    )


class PointNames(Sequence[str]):
    """The name of each point in messages: its id in ``column``, or else its row's location.

    Names are formatted on demand, because a report uses only a few of them.
    """

    def __init__(self, table: Table, column: int | None) -> None:
        self._table, self._column = table, column

    def __len__(self) -> int:
        return len(self._table)

    @cached_property
    def _id_counts(self) -> Counter[str]:
        return Counter(map(str.strip, self._table.get_cell_texts(self._column or 0)))

    def __getitem__(self, index: int) -> str:  # type: ignore[override]
        table, column = self._table, self._column
        row = range(len(self))[index]  # Resolves a negative index, and raises IndexError.
        if column is None or not (text := escape_and_truncate(table.get_cell_text(row, column))):
            return table.format_row_location(row)
        if not is_numeral(text):
            is_repeated = self._id_counts[table.get_cell_text(row, column)] > 1
            return f"{text} ({table.format_row_location(row)})" if is_repeated else text
        if table.header is None or table.column_roles[column] is ColumnRole.INDEX:
            return table.format_row_location(row)
        return f"{table.format_column_name(column)} {text}"

    def find_candidate_rows(self, name: str) -> Sequence[int]:
        """Return a superset of the rows that have this ``name``, without formatting every name."""
        table = self._table
        all_rows = range(len(self))
        last_word = name.rpartition(" ")[2]
        if "\\" in name or name.endswith(("...", ")")):  # The name differs from its cell.
            return all_rows
        rows: set[int] = set()
        if self._column is not None:
            cells = map(str.strip, table.get_cell_texts(self._column))
            rows.update(compress(all_rows, map({name, last_word}.__contains__, cells)))
        if last_word.isdecimal() and len(last_word) < 20:  # It may be a line or row number.
            position = bisect_left(
                all_rows,
                int(last_word),
                key=lambda row: int(table.format_row_location(row).split()[-1]),
            )
            rows.update(all_rows[position : position + 1])
        return sorted(rows)


_TOTAL_NAME = re.compile(
    r"(?:(?:grand|sub|overall)[ -]?)?"
    r"(?:totals?|totaux|totale|totaal|sum|summe|somme|suma|gesamt\w*)"
    r"(?: *[:(].*| général| general)?|.* total",
    re.IGNORECASE,
)
#: Every match of :data:`_TOTAL_NAME` contains one of these, which are faster to search for.
_TOTAL_STEMS = ("tota", "sum", "somme", "gesamt")
#: These are also ordinary words, so they count only in the last rows of a column of names.
_STATISTIC_NAME = re.compile(r"(?:all|mean|average|avg|median|mittelwert|moyenne):?", re.IGNORECASE)


def _iter_total_cells(table: Table) -> Iterator[tuple[int, Column]]:
    """Yield the row and column of each cell that names a total or another statistic."""
    columns = [column for column in list_columns(table) if column.array is None]
    for column in columns if columns and table.can_contain_words(_TOTAL_STEMS) else ():
        cells = table.get_cell_texts(column)
        joined = "".join(cells).lower()
        if any(stem in joined for stem in _TOTAL_STEMS):
            yield from (
                (row, column) for row, c in enumerate(cells) if _TOTAL_NAME.fullmatch(c.strip())
            )
    for column, row in product(columns, range(len(table))[-3:]):
        if column.distinct_ratio > 0.5 and _STATISTIC_NAME.fullmatch(
            table.get_cell_text(row, column)
        ):
            yield row, column


def _iter_sum_rows(points: Numbers, is_last_row_unnamed: bool) -> Iterator[int]:
    """Yield each row of ``points`` that is the sum of the rows above, unless that may be chance.

    If ``is_last_row_unnamed``, a sum in the last row is never attributed to chance.
    """
    first_column = points[:, 0].astype(np.float64)
    last_row = len(points) - 1
    # The first column rules out nearly every row.
    is_sum = np.abs(first_column.cumsum()[:-1] - first_column[1:]) < 1e-3 * np.abs(first_column[1:])
    for row in [*(np.flatnonzero(is_sum)[:20] + 1), last_row]:
        rows_above, row_values = points[:row], points[row]
        if np.allclose([column.sum() for column in rows_above.T], row_values, rtol=1e-3, atol=0):
            # Sums of a few small integers often match by chance. So does some row of a single
            # column, if there are many rows.
            has_enough_terms = row >= 10 or (
                row >= 4 and ((rows_above % 1).any() or abs(row_values).min() >= 100)
            )
            is_outlier = (np.abs(row_values) > 1.5 * np.abs(rows_above).max(axis=0)).any()
            is_unlikely = (
                has_enough_terms and is_outlier and (row == last_row or len(row_values) > 1)
            )
            if is_unlikely or (row == last_row and is_last_row_unnamed):
                yield int(row)


@np.errstate(all="ignore")
def reject_totals_rows(table: Table, points: Numbers | None, advice: str) -> None:
    """Raise ValueError if a row of ``table`` is named as a total, or sums the ``points`` above it.

    The message ends with ``advice``. If ``points`` is None, only the names are checked.
    """
    for row, column in _iter_total_cells(table):
        raise ValueError(f"{column.describe_cell(row)}, so this looks like a totals row: {advice}")
    if points is None or len(points) < 3 or points.dtype.kind != "f":
        return
    is_last_row_unnamed = any(not cells[-1] and all(cells[:-1]) for cells in table.column_samples)
    for row in _iter_sum_rows(points, is_last_row_unnamed):
        raise ValueError(
            f"{table.source}, {table.format_row_location(row)} is the sum of the rows above, "
            f"so it looks like a totals row: {advice}"
        )
