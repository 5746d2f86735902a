"""A table of text records that are split into cells on demand, and a reader for Weka's ARFF."""

import csv
import re
from _csv import Reader
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from dbscan_spec._utils.formatting import format_count
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.inputs.parameters import MAX_DIGITS, format_value
from dbscan_spec.io.table import (
    EXACT_INTEGER_LIMIT,
    Header,
    Table,
    can_underflow,
    is_numeral,
    is_zero_padded,
    sample_row_indices,
)

#: The delimiter of aligned columns: any run of spaces and tabs.
SPACES = " "
#: The delimiter of a single column. Decoded text never contains it.
NO_DELIMITER = "\0"
#: The text of each row, and the line on which it starts.
type Records = tuple[list[str], Ints]
_SWAP_DECIMAL_MARKS = bytes.maketrans(b".,", b",.")


@dataclass(frozen=True)
class CsvDialect:
    """The delimiter and the quoting rules that split a record into cells."""

    delimiter: str
    #: None if cells are never quoted.
    quotechar: str | None = '"'
    escapechar: str | None = None

    def create_reader(self, records: Iterable[str]) -> Reader:
        """Return a :mod:`csv` reader for ``records``."""
        if self.delimiter == SPACES:
            records = (record.replace("\t", " ").strip() for record in records)
        elif self.delimiter != "\t":
            records = map(str.rstrip, records, repeat(" \t"))
        return csv.reader(records, skipinitialspace=True, strict=True, **vars(self))

    def split(self, record: str) -> list[str]:
        """Return the stripped cells of ``record``. A record with malformed quotes is one cell."""
        try:
            return [cell.strip() for cell in next(self.create_reader([record]))] or [""]
        except csv.Error:
            return [record]


class TextTable(Table):
    """A table of delimited text, whose ``rows`` are split by ``dialect`` only when needed."""

    #: The option that disables quoting for this file.
    no_quotes_option = "no-quotes"

    def __init__(
        self, source: str, header: Header, width: int, rows: Records, dialect: CsvDialect
    ) -> None:
        self.records, self._line_numbers = rows
        self.dialect = dialect
        self.delimiter = dialect.delimiter
        super().__init__(source, header, [[]] * width, "line")

    def __len__(self) -> int:
        return len(self.records)

    def format_row_location(self, row: int) -> str:
        return f"{self.row_noun} {self._line_numbers[row]}"

    def get_numeric_array(self, column: int) -> Numbers | None:
        return self.bulk_parsed_columns.get(column)

    def _iter_rows(self, rows: Sequence[int]) -> Iterator[list[str]]:
        """Yield the cells of each of ``rows``. Raise ValueError for bad quoting or width."""
        reader = self.dialect.create_reader(map(self.records.__getitem__, rows))
        for count, row in enumerate(rows, 1):
            try:
                cells = next(reader) or [""]
                if reader.line_num != count:
                    raise csv.Error
            except csv.Error:
                raise ValueError(
                    f"{self.source}, {self.format_row_location(row)}: a quoted cell is not "
                    "closed, has text after its closing quote, or is over "
                    f"{csv.field_size_limit():,} characters; if its quotes are ordinary text, "
                    f"give --{self.no_quotes_option}"
                ) from None
            if len(cells) != self.width:
                # A spreadsheet may end some rows with extra delimiters.
                if len(cells) < self.width or any(map(str.strip, cells[self.width :])):
                    raise self._create_row_width_error(row, len(cells))
                del cells[self.width :]
            yield cells

    def _create_row_width_error(self, row: int, count: int) -> ValueError:
        detail = (
            f": column {self.format_column_name(count)} is missing" if count < self.width else ""
        )
        if row == 0 and self.header is None:
            detail += (
                "; if it is a title, give --skip-lines with the number of lines above the table"
            )
        return ValueError(
            f"{self.source}, {self.format_row_location(row)} has {format_count(count, 'cell')}, "
            f"but the table has {format_count(self.width, 'column')}{detail}"
        )

    @cached_property
    def _cells(self) -> list[str]:
        """Every cell, in row-major order."""
        delimiter, records = self.dialect.delimiter, self.records
        joined = delimiter.join(records)
        if delimiter != SPACES and (self.dialect.quotechar or NO_DELIMITER) not in joined:
            if delimiter == NO_DELIMITER:
                return records
            if set(map(str.count, records, repeat(delimiter))) == {self.width - 1}:
                return joined.split(delimiter)
        return [cell for cells in self._iter_rows(range(len(self))) for cell in cells]

    def get_raw_column(self, column: int) -> list[str]:
        return self._cells if self.width == 1 else self._cells[column :: self.width]

    def can_contain_words(self, words: Sequence[str]) -> bool:
        for start in range(0, len(self), 5_000):  # In chunks that fit the CPU cache.
            chunk = "".join(self.records[start : start + 5_000])
            # Searching for single letters is much faster, and numerals contain almost none.
            possible_words = [w for w in words if all(c in chunk or c.upper() in chunk for c in w)]
            if possible_words and any(map(chunk.lower().__contains__, possible_words)):
                return True
        return False

    def get_cell_text(self, row: int, column: int) -> str:
        return next(self._iter_rows([row]))[column].strip()

    @cached_property
    def column_samples(self) -> list[list[str]]:
        rows = list(self._iter_rows(sample_row_indices(len(self), self.width)))
        return [[cells[k].strip() for cells in rows] for k in range(self.width)]

    @cached_property
    def bulk_parsed_columns(self) -> dict[int, Numbers]:
        """The columns of plain numerals in a large table, parsed in one pass of ``np.loadtxt``.

        That function also checks each row's width. If it rejects the text, the result is empty, and
        the columns are parsed cell by cell, which locates the error.
        """
        delimiter, records = self.dialect.delimiter, self.records
        if len(self.column_samples[0]) == len(self) or self.width == 1:
            return {}
        # 007 is a name as well as a number, and only its text says which.
        numeric = [
            all(is_numeral(c) and not is_zero_padded(c) for c in cells)
            for cells in self.column_samples
        ]
        if not self.decimal_mark and self.has_ambiguous_periods and "." in "".join(records):
            return {}
        if self.decimal_mark == ",":
            swapped = NO_DELIMITER.join(records).encode().translate(_SWAP_DECIMAL_MARKS)
            records = swapped.decode().split(NO_DELIMITER)
            delimiter = "." if delimiter == "," else delimiter
        separator = None if delimiter == SPACES else delimiter
        long_records = records if max(map(len, records)) > MAX_DIGITS else []
        if any(max(map(len, record.split(separator))) > MAX_DIGITS for record in long_records):
            return {}
        try:
            fields = [("", "f8" if is_numeric else "U1") for is_numeric in numeric]
            parsed = np.loadtxt(records, fields, None, separator, quotechar=self.dialect.quotechar)
        except ValueError:
            return {}
        columns = {k: parsed[f"f{k}"] for k in range(self.width) if numeric[k]}
        has_zero = np.any([column == 0 for column in columns.values()], axis=0)
        if parsed.shape != (len(self),) or can_underflow(self.records, has_zero):
            return {}
        return {k: c for k, c in columns.items() if np.abs(c).max() < EXACT_INTEGER_LIMIT}


#: Matches the start of an ARFF file.
ARFF_SIGNATURE = re.compile(r"(?:\s*+%.*+)*+\s*+@(?:relation|attribute)\s", re.IGNORECASE)
_ARFF_STRING = r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')"""
_ARFF_ATTRIBUTE = rf"(?i)@attribute\s+({_ARFF_STRING}|[^\s{{]++)\s*(\S.*)"


def _strip_arff_comment(line: str) -> str:
    return (re.sub(f"({_ARFF_STRING})|%.*", r"\1", line) if "%" in line else line).strip()


def _convert_to_single_quotes(cell: re.Match[str]) -> str:
    """Return the quoted ARFF string ``cell`` in single quotes, with its escapes adjusted."""
    content = re.sub(r"\\(.)|(')", r"\\\1\2", cell[0][1:-1])
    return f"'{content}'"


def read_arff(source: str, text: str) -> TextTable:
    """Return the data section of the ARFF document ``text``.

    Attributes that are not declared numeric become nominal columns, which are never coordinates.
    """
    numbered = enumerate(map(_strip_arff_comment, text.split("\n")), 1)
    lines = ((number, line) for number, line in numbered if line)
    header: list[str] = []
    nominal_columns = set()
    for number, line in lines:
        if line.lower().startswith("@data") and header:
            break
        if match := re.fullmatch(_ARFF_ATTRIBUTE, line):
            if match[2].lower().startswith(("{", "string", "date", "relational")):
                nominal_columns.add(len(header))
            header.append(re.sub(r"""^['"]|['"]$|\\(.)""", r"\1", match[1]))
        elif not line.lower().startswith("@relation"):
            raise ValueError(
                f"{source}, line {number} is {format_value(line)}: expected @attribute"
            )
    else:
        raise ValueError(f"{source} has no @data line")
    rows = dict(lines)
    if sparse_line_number := next(
        (number for number, line in rows.items() if line.startswith("{")), None
    ):
        raise ValueError(
            f"{source}, line {sparse_line_number}: sparse ARFF is not read; save it as dense"
        )
    records = [
        re.sub(rf"(?<![^,\s]){_ARFF_STRING}", _convert_to_single_quotes, row) if '"' in row else row
        for row in rows.values()
    ]
    dialect = CsvDialect(
        "," if "," in re.sub(_ARFF_STRING, "", "".join(records[:9])) else " ", "'", "\\"
    )
    table = TextTable(source, header, len(header), (records, np.array(list(rows))), dialect)
    table.nominal_columns, table.declared_decimal_mark = frozenset(nominal_columns), "."
    return table
