"""Detection of the title rows and the header row at the top of a delimited text."""

import re
from functools import cached_property
from itertools import filterfalse, takewhile
from statistics import multimode
from typing import NamedTuple

from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.column_names import (
    COORDINATE_ROLES,
    ColumnRole,
    infer_role,
    is_known_column_name,
)
from dbscan_spec.io.formats.delimiter_detection import replace_quoted_cells
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.formats.text_table import SPACES, CsvDialect
from dbscan_spec.io.table import (
    is_integer,
    is_missing_or_nonfinite,
    is_numeral_or_geometry,
    is_word,
)

_YEAR = re.compile("(19|20)[0-9]{2}")
_ROW_NUMBER = re.compile("[1-9][0-9]{0,9}")


class Row(NamedTuple):
    """A record that is neither empty nor a comment. Lines count from 1."""

    line_number: int
    text: str
    cells: list[str]


def _is_column_name(text: str) -> bool:
    return is_word(text) and text.lower() != "noise"


def _is_plain_name(text: str) -> bool:
    """Return whether ``text`` is empty or a word such as ``site``, unlike ``A`` and ``P1``."""
    return _is_column_name(text) if re.fullmatch(r"(?=.*\w\w)\D*", text, re.DOTALL) else not text


class TableLayout:
    """The width and the numeric columns of a table, from which its first rows are classified.

    ``top_rows`` are the first rows of the file, and ``sample_rows`` a sample of all its rows.

    Several methods take ``surplus_row_count``: the number of rows beyond one for each label or, in
    a distance matrix, beyond one for each numeric column. A surplus of 1 suggests a header.
    """

    def __init__(
        self, top_rows: list[Row], sample_rows: list[Row], dialect: CsvDialect, options: ReadOptions
    ) -> None:
        self.top_rows = top_rows
        self.sample_rows = sample_rows
        self.dialect = dialect
        self.options = options
        data_rows = [
            row.cells for row in sample_rows if any(map(is_numeral_or_geometry, row.cells))
        ]
        widths = [len(row.cells) for row in sample_rows]
        #: The most frequent cell count among the rows that have a number, which excludes titles.
        self.width = max(multimode(map(len, data_rows)) or widths, key=widths.count, default=1)
        columns = zip(*(cells for cells in data_rows if len(cells) == self.width), strict=True)
        numeric_flags = (
            [*map(is_numeral_or_geometry, filterfalse(is_missing_or_nonfinite, cells))]
            for cells in columns
        )
        #: The columns that hold mostly numbers.
        self.numeric_columns = [
            k for k, flags in enumerate(numeric_flags) if 0 < len(flags) <= 2 * sum(flags)
        ]

    def _get_rows_below(self, row: Row) -> list[Row]:
        """Return the sampled rows that follow ``row`` and have the table's width."""
        return [
            r
            for r in self.sample_rows
            if r.line_number > row.line_number and len(r.cells) == self.width
        ]

    def mark_numeric_cells(self, cells: list[str]) -> list[bool]:
        """Return, for each numeric column, whether ``cells`` has a number in it.

        The list is empty if ``cells`` does not have the table's width.
        """
        if len(cells) != self.width:
            return []
        return [is_numeral_or_geometry(cells[k]) for k in self.numeric_columns]

    def is_data_row(self, row: Row) -> bool:
        """Return whether ``row`` has a number in every numeric column."""
        return set(self.mark_numeric_cells(row.cells)) == {True}

    def can_parse_as_row(self, text: str, first_column: int = 0) -> bool:
        """Return whether ``text`` has the table's width, and its numbers from ``first_column`` on.

        An unpaired quote counts as text, and some of the numbers may be missing.
        """
        dialect = CsvDialect(self.dialect.delimiter, None)
        for cells in map(dialect.split, {text, replace_quoted_cells(text)}):
            if len(cells) >= self.width and not any(cells[self.width :]):
                numbers = [cells[k] for k in self.numeric_columns if k >= first_column]
                present = filterfalse(is_missing_or_nonfinite, numbers)
                if not numbers or {*map(is_numeral_or_geometry, present)} == {True}:
                    return True
        return False

    @cached_property
    def is_first_column_coordinate(self) -> bool:
        """Whether the first column holds numbers that cannot be ids."""
        if 0 not in self.numeric_columns:
            return False
        role = infer_role(self.top_rows[0].cells[0])
        cells = [row.cells[0] for row in self.sample_rows]
        has_fractions = any(
            is_numeral_or_geometry(c) and not re.fullmatch(r"-?\d+(\.0)?", c) for c in cells
        )
        return role in COORDINATE_ROLES or (has_fractions and role is not ColumnRole.ID)

    def _has_row_names(self, header: Row, rows: list[Row]) -> bool:
        """Return whether ``rows`` start with row names, to which R gives no column name."""
        names = [row.cells[0] for row in rows]
        if len(header.cells) != self.width - 1 or len(set(names)) < len(names):
            return False
        if all(row.text.startswith('"') for row in (header, *rows)):
            return True
        if self.width <= 2 and not self.options.label_count:
            return False
        if "".join(names[:3]) in "0123" or not any(map(is_numeral_or_geometry, names)):
            return True
        # Filtering leaves gaps in row numbers, and sorting reorders them.
        if not all(map(_ROW_NUMBER.fullmatch, names)):
            return False
        has_fractions = any("." in row.text for row in rows)
        if names == sorted(names, key=int):  # Between commas, an extra cell may be a decimal part.
            return has_fractions or self.dialect.delimiter != ","
        return has_fractions and any(map(is_known_column_name, header.cells))

    def _align_column_names(self, row: Row) -> list[str]:
        """Return the cells of ``row`` as one name for each column; empty if they do not align."""
        cells, rows_below = row.cells, self._get_rows_below(row)
        if any(any(other.cells[len(cells) :]) for other in rows_below):
            return ["", *cells] if self._has_row_names(row, rows_below) else []
        return [] if any(cells[self.width :]) else (cells + [""] * self.width)[: self.width]

    def _is_text_header(self, row: Row, surplus_row_count: int) -> bool:
        """Return whether ``row`` has no number, and a word above the numbers."""
        names = self._align_column_names(row)
        is_first = row is self.top_rows[0]
        if any(map(is_numeral_or_geometry, names)) or (
            self.numeric_columns[1:] and set(row.cells[1:]) == {""}
        ):
            return False
        if self.options.has_labels and self.width == 1:  # The word may be a label.
            if sum(other.cells == row.cells for other in self.sample_rows) != 1:
                return False
            words = names if surplus_row_count and (is_first or self.numeric_columns) else []
        else:  # A first column without a name is an index.
            words = [
                name for k, name in enumerate(names) if k in self.numeric_columns and (k or name)
            ]
            if not words and is_first and (not self.options.has_labels or surplus_row_count == 1):
                words = names
        return any(map(is_known_column_name, names)) or any(map(_is_column_name, words))

    def _can_be_mixed_header(self, row: Row) -> bool:
        """Return whether a ``row`` of text and numbers, such as ``site,10,20``, may be a header."""
        rows_below = self._get_rows_below(row)
        text_columns = [k for k in range(self.width) if k not in self.numeric_columns]
        if (
            not (text_columns and rows_below and self.is_data_row(row))
            or self.options.label_count
            or self.options.is_distance_matrix
        ):
            return False
        cells = [(row.cells[k], {r.cells[k] for r in rows_below}) for k in text_columns]
        if any(
            is_known_column_name(top) and not any(map(is_known_column_name, rest))
            for top, rest in cells
        ):
            return True
        if not all(_is_plain_name(top) and top not in rest for top, rest in cells):
            return False
        # Fractions are seldom column names, so a row with one also needs a text cell that differs
        # in form from the cells below it.
        return all(is_integer(row.cells[k]) for k in self.numeric_columns) or any(
            not (top and any(map(_is_plain_name, rest))) for top, rest in cells
        )

    def _is_integer_header(self, row: Row, surplus_row_count: int) -> bool | None:
        """Return whether a ``row`` of integers, such as pandas' ``0,1``, is a header.

        Return None if that is ambiguous.
        """
        numbers = [c for c in row.cells if is_numeral_or_geometry(c)]
        rows_below = self._get_rows_below(row)
        if not (numbers and self._align_column_names(row) and all(map(is_integer, numbers))):
            return False
        from_zero = numbers == [str(k) for k in range(len(numbers))]
        if self.options.is_distance_matrix:  # A matrix is square.
            return surplus_row_count == 1 or len(row.cells) < self.width or not row.cells[0]
        numbers_below = [r.cells[k] for r in rows_below for k in self.numeric_columns]
        is_quoted = self.width > 1 and all(f'"{cell}"' in row.text for cell in row.cells)
        if is_quoted and not any('"' in r.text for r in rows_below[-3:]):
            return True
        is_indexed = not row.cells[0] and not any(re.search("[.,]", r.cells[0]) for r in rows_below)
        unique_cells = set(row.cells).difference(*(r.cells for r in rows_below))
        if (from_zero and is_indexed) or any(
            is_known_column_name(c) and c[1:] for c in unique_cells
        ):
            return from_zero or None
        if self.options.has_labels:
            is_ambiguous = (
                from_zero and numbers == row.cells and surplus_row_count == 1 == row.line_number
            )
            return None if is_ambiguous else False
        is_column_range = from_zero and len(numbers) == len(self.numeric_columns)
        differs_from_data = len({*numbers}) == len(numbers) and not any(
            map(is_integer, numbers_below)
        )
        if (
            is_column_range
            and differs_from_data
            and any(c.endswith((".0", ",0")) for c in numbers_below)
        ):
            return True  # A program that writes 1.0 would not write a point as 0,1.
        are_years = all(map(_YEAR.fullmatch, numbers))
        may_be_header = (
            (is_column_range and numbers[1:])
            or (differs_from_data and (is_column_range or rows_below[1:]))
            or are_years
        )
        return None if may_be_header and rows_below else False

    def _is_title(self, row: Row) -> bool:
        """Return whether ``row`` is one cell of prose, which is not data even without a header."""
        first, *rest = row.cells
        is_list = (
            re.search(r"[,;\t|]\S", first) or sum(map(is_known_column_name, row.text.split())) > 1
        )
        if is_list or not (is_word(first) and self.numeric_columns):
            return False  # A list may be a header with another delimiter than the rows have.
        is_separated = self._is_above_skipped_line(row) and (
            self.width > 1 or not self.options.has_labels
        )
        if self.dialect.delimiter == SPACES:
            is_prose = 2 * sum(map(is_numeral_or_geometry, row.cells)) < len(row.cells)
            return is_prose and (is_separated or self.width - len(row.cells) not in (0, 1))
        # "oops,," may be a row with one bad cell and the others empty.
        cannot_be_data = self.width > 1 and 0 in self.numeric_columns and (not rest or " " in first)
        return not any(rest) and (cannot_be_data or is_separated)

    def _is_above_skipped_line(self, row: Row) -> bool:
        """Return whether an empty line or a comment separates ``row`` from the next row."""
        return (
            next((r.line_number for r in self.top_rows if r.line_number > row.line_number), 0)
            > row.line_number + 1
        )

    def _find_text_header(self, surplus_row_count: int) -> int | None:
        """Return the index in ``top_rows`` of a header that has no numbers, or None.

        Of several candidates above the data, prefer one with only known column names, then one
        after a skipped line, then one with no empty name, then the first.
        """
        top = self.top_rows if self.numeric_columns else self.top_rows[:3]
        above = list(takewhile(lambda row: not self.is_data_row(row), top))
        candidates = [
            position
            for position, row in enumerate(above)
            if self._is_text_header(row, surplus_row_count)
        ]
        known = [
            position
            for position in candidates
            if all(is_known_column_name(c) or not c for c in above[position].cells)
        ]
        after_gap = [
            position
            for position in candidates
            if position and self._is_above_skipped_line(above[position - 1])
        ]
        # Unknown words below a row that has a number may be a second malformed data row.
        before_numbers = [
            position
            for position in candidates
            if not any(any(self.mark_numeric_cells(r.cells)) for r in above[:position])
        ]
        filled = [position for position in before_numbers if all(above[position].cells[1:])]
        return next(iter(known + after_gap + filled + before_numbers), None)

    def detect_titles_and_header(self, source: str, row_count: int) -> tuple[int, list[str] | None]:
        """Return how many of the ``row_count`` rows are titles, and the column names if any.

        Raise ValueError if a row may be either data or a title or header.
        """
        title_count = next(
            (position for position, row in enumerate(self.top_rows) if not self._is_title(row)), 0
        )
        for row in filter(self.is_data_row, self.top_rows[:title_count]):
            raise ValueError(
                f"{source}, line {row.line_number} is {format_value(row.text)}, which may be a "
                f"title or a row: give --skip-lines {row.line_number}, or delete the empty line "
                "below it"
            )
        if not self.top_rows or self.options.header is False:
            return title_count, None
        surplus_row_count = row_count - (self.options.label_count or len(self.numeric_columns))
        index = self._find_text_header(surplus_row_count)
        if index is None or index < title_count:
            first = self.top_rows[title_count]
            option = self.options.format_option_name("header")
            is_header = self.options.header or self._is_integer_header(first, surplus_row_count)
            location = f"{source}, line {first.line_number} is {format_value(first.text)}"
            if is_header:
                index = title_count
                if not self._align_column_names(first):
                    raise ValueError(
                        f"{location}, which is not one heading for each of {self.width} columns"
                    )
            elif is_header is None or (index is None and self._can_be_mixed_header(first)):
                raise ValueError(
                    f"{location}, which may be a header or data: give --{option} or --no-{option}"
                )
        if index is None:
            return title_count, None
        return index, self._align_column_names(self.top_rows[index])

    def parse_commented_header(self, comment: str) -> list[str] | None:
        """Return the column names in a ``comment`` such as NumPy's ``# x y``, or None for prose."""
        text = comment.strip().lstrip("#").strip()
        cells = re.split(r"[,;\s]+", text)
        known_name_count = sum(map(is_known_column_name, cells))
        is_list = re.search(r"[,;\t]\S", text) or 2 * known_name_count > len(cells)
        cells = cells if len(cells) == self.width else self.dialect.split(text)
        is_header = is_list if self.options.header is None else self.options.header
        return cells if is_header and [*map(is_word, cells)] == [True] * self.width else None
