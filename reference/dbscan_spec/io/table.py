""":class:`Table`, the common form of every input format, and the parsing of numerals in cells.

A numeral may have a decimal point or a decimal comma, and separators between groups of digits.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import chain, compress

import numpy as np

from dbscan_spec._utils.formatting import escape_and_truncate, format_count, format_list
from dbscan_spec.inputs.arrays import (
    LocationFormatter,
    Mask,
    Numbers,
    check_size_limits,
    fill_with_infinity,
    read_vector,
    stack_columns,
)
from dbscan_spec.inputs.parameters import MAX_DIGITS, find_number_error, format_value
from dbscan_spec.io.column_names import ColumnRole, infer_role

#: How tools write a missing value, in lower case.
MISSING_VALUE_TEXTS = frozenset(
    {"", "na", "n/a", "nan", "null", "none", "nil", "<na>", "\\n", "?", "missing"}
)
#: What a spreadsheet shows for a failed formula, in any language.
FORMULA_ERROR = re.compile(r"#(?:N/?[ADVB]\b|[¡¿]?[^\W\da-z][\w/]*[!?])")
#: The start of a geometry as WKT, with its SRID, or as hexadecimal WKB, ISO or extended.
GEOMETRY_PREFIX = re.compile(
    r"(?:SRID=(\d{1,9});)?((?:MULTI)?(?:POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION) ?Z?M? ?"
    r"(?:\([-+(\s]*[\d.]+[^\s,)]* |\(POINT|EMPTY)|(?:\\x|0x)?"
    r"(?:01(?:0[1-9A-F]00|[EF].03|D.07|[BC].0B)00[02468ACE]0"  # Little-endian byte order
    r"|00[02468ACE]000(?:000[1-9A-F]|03[EF].|07D.|0B[BC].))(?=[0-9A-F]{32})",
    re.IGNORECASE,
)
#: float64 holds every integer that is smaller than this.
EXACT_INTEGER_LIMIT = 2.0**53

_DIGIT_GROUP_SEPARATORS = " '’\u00a0\u202f\u2009"
_GROUP_MARK_BY_DECIMAL_MARK = {".": ",", ",": "."}
_NUMERAL_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[-+−]?(?:(?:[0-9]++|[1-9][0-9]{{0,2}}(?P<grouped>[{other}{_DIGIT_GROUP_SEPARATORS}])[0-9]{{3}}"
        rf"(?:(?P=grouped)[0-9]{{3}})*+)(?:[{mark}][0-9]++|\.(?<=[{mark}]))?|[{mark}][0-9]++)"
        r"(?:[eE][-+−]?[0-9]++)?"
    )
    for mark, other in _GROUP_MARK_BY_DECIMAL_MARK.items()
}
_NORMALIZATION_TABLES = {
    mark: str.maketrans(f"{mark}−", ".-", other + _DIGIT_GROUP_SEPARATORS)
    for mark, other in _GROUP_MARK_BY_DECIMAL_MARK.items()
}
_PLAIN_CHARACTERS = {mark: re.compile(rf"[-+0-9eE{mark}]*") for mark in _GROUP_MARK_BY_DECIMAL_MARK}
_AMBIGUOUS_NUMERAL = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_numeral(text: str, marks: str = ".,") -> bool:
    """Return whether ``text`` is a number under one of the decimal ``marks``."""
    return bool(
        _NUMERAL_BY_DECIMAL_MARK[marks[0]].fullmatch(text)
        or _NUMERAL_BY_DECIMAL_MARK[marks[-1]].fullmatch(text)
    )


def is_numeral_or_geometry(text: str) -> bool:
    """Return whether ``text`` is a number or a geometry, and therefore not a name."""
    return is_numeral(text) or bool(GEOMETRY_PREFIX.match(text))


def is_word(text: str) -> bool:
    """Return whether ``text`` could be a column name, as opposed to a malformed number."""
    is_number_like = re.match(r"[-+−.,=($€£'\s]*[0-9]|=", text) or GEOMETRY_PREFIX.match(text)
    return not (is_missing_or_nonfinite(text) or is_number_like) and any(map(str.isalpha, text))


def is_integer(text: str) -> bool:
    """Return whether ``text`` consists of digits and an optional sign."""
    return bool(re.fullmatch(r"[-+]?[0-9]+", text))


def is_zero_padded(text: str) -> bool:
    """Return whether ``text`` has a redundant leading zero, as ``007`` does."""
    return text.startswith("0") and text[1:2].isdigit()


def is_infinity(text: str) -> bool:
    """Return whether ``text`` is positive infinity, as NumPy, R or JavaScript writes it."""
    return text.lower().removeprefix("+") in ("inf", "infinity")


def is_missing_or_nonfinite(text: str) -> bool:
    """Return whether ``text`` is a missing value, a spreadsheet error or an infinity."""
    word = text.lower().lstrip("+-")
    return word in MISSING_VALUE_TEXTS or is_infinity(word) or bool(FORMULA_ERROR.match(text))


def detect_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that most of ``texts`` require, or None if none requires one."""
    valid_marks = (
        [
            mark
            for mark in _GROUP_MARK_BY_DECIMAL_MARK
            if _NUMERAL_BY_DECIMAL_MARK[mark].fullmatch(text)
        ]
        for text in texts
    )
    votes = Counter(marks[0] for marks in valid_marks if len(marks) == 1)
    return max(votes, key=votes.__getitem__, default=None)


def is_ambiguous_numeral(text: str) -> bool:
    """Return whether the mark in ``text`` may be decimal or separate thousands, as in 1,234."""
    return bool(_AMBIGUOUS_NUMERAL.fullmatch(text))


def parse_numeral(text: str, mark: str) -> int | float:
    """Parse ``text`` under the decimal ``mark``: an integer exactly, any other number as float64.

    Raise ValueError if it is not a valid number (:rule:`numbers`). The message gives only the
    reason, to which the caller adds the location.
    """
    if len(text) > MAX_DIGITS:
        raise ValueError(f"the limit for a number is {MAX_DIGITS:,} characters")
    if not _NUMERAL_BY_DECIMAL_MARK[mark].fullmatch(text):
        if is_numeral(text):
            raise ValueError(f"the other numbers have {mark!r} as their decimal mark")
        raise ValueError("it must be a finite number")
    normalized = text.translate(_NORMALIZATION_TABLES[mark])
    number = int(normalized) if is_integer(normalized) else float(normalized)
    underflows = number == 0 and re.match("[^eE]*[1-9]", normalized)
    if underflows or abs(number) == np.inf:
        # Underflow and overflow have the same message: that of any number outside float64.
        raise ValueError(find_number_error(Decimal("1e999")))
    if not 0 < abs(number) < EXACT_INTEGER_LIMIT and (error_message := find_number_error(number)):
        raise ValueError(error_message)
    return number


def can_underflow(texts: list[str], rows: Mask) -> bool:
    """Return whether ``texts`` at the mask ``rows`` may have a numeral too small for float64.

    False is certain; True may be a false positive.
    """
    text = " ".join(map(texts.__getitem__, np.flatnonzero(rows).tolist())).lower()
    return "0" * 200 in text or bool(re.search("e-0*[1-9][0-9]{2}", text))


def _parse_plain_numerals(texts: list[str], mark: str) -> Numbers | None:
    """Parse ``texts`` in bulk, or return None if any of them needs :func:`parse_numeral`."""
    joined = "".join(texts)
    if not _PLAIN_CHARACTERS[mark].fullmatch(joined) or max(map(len, texts)) > MAX_DIGITS:
        return None
    with suppress(ValueError, OverflowError):
        normalized = texts if mark == "." else (text.replace(",", ".") for text in texts)
        numbers = np.fromiter(map(float, normalized), np.float64, len(texts))
        if np.abs(numbers).max() >= EXACT_INTEGER_LIMIT:
            return read_vector(np.fromiter(map(int, texts), np.int64, len(texts)), "")
        return None if can_underflow(texts, numbers == 0) else numbers
    return None


def parse_numerals(texts: list[str], mark: str, format_location: LocationFormatter) -> Numbers:
    """Parse ``texts`` under the decimal ``mark``.

    Raise ValueError for the first invalid one, at the location that ``format_location`` gives.
    """
    if texts and (numbers := _parse_plain_numerals(texts, mark)) is not None:
        return numbers
    values = []
    for index, text in enumerate(texts):
        try:
            values.append(parse_numeral(text, mark))
        except ValueError as error:
            raise ValueError(
                f"{format_location(index)} is {format_value(text) if text else 'empty'}: {error}"
            ) from None
    return read_vector(values, "")


_EDGE_ROW_COUNT = 6
_DIGIT_BY_BOOLEAN = {
    "true": "1",
    "True": "1",
    "TRUE": "1",
    "false": "0",
    "False": "0",
    "FALSE": "0",
}
#: The column names, or None if the table has no header.
type Header = Sequence[str] | None
#: The cells of a column as they are stored: an array of any dtype, or strings.
type RawColumn = Numbers | list[str]


def sample_row_indices(row_count: int, width: int = 1) -> list[int]:
    """Return a deterministic sample of the rows of a table of ``row_count`` by ``width`` cells.

    A small table is sampled in full; a larger one at both ends and at scattered rows between.
    """
    count = max(2 * _EDGE_ROW_COUNT, min(400, 8000 // max(width, 1)))
    if row_count <= count:
        return list(range(row_count))
    # A fixed stride could alias with a periodic pattern; multiples of the golden ratio cannot.
    inner_rows = (int(index * 0.6180339887498949 % 1 * row_count) for index in range(count))
    return sorted(
        {*range(_EDGE_ROW_COUNT), *inner_rows, *range(row_count - _EDGE_ROW_COUNT, row_count)}
    )


def transpose_rows[T](source: str, rows: Sequence[list[T]], width: int) -> list[list[T]]:
    """Return the columns of ``rows``; raise unless each row is a list of ``width`` values."""
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width:
            description = format_count(len(row), "value") if isinstance(row, list) else "no list"
            raise ValueError(f"{source}, item {number} has {description}, but a row needs {width}")
    return [[row[k] for row in rows] for k in range(width)]


def _format_cell(value: object) -> str:
    return "" if value is None else str(value)


class Table:
    """Columns of cells from any format, with the location of each cell for error messages.

    ``source`` names the input in messages, and ``row_noun`` is the word for one of its rows, such
    as "line". Each of ``columns`` is an array or a list of strings. Methods take indices from 0,
    whereas messages and options count columns from 1.
    """

    #: The decimal mark, if the user named it.
    declared_decimal_mark: str | None = None
    #: The delimiter, if the source is delimited text.
    delimiter: str | None = None
    #: The coordinate columns, if the format itself specifies them.
    declared_coordinate_columns: Sequence[int] = ()
    #: If the points are geometries, their CRS: "degrees", the name of another, or "" if undefined.
    crs: str | None = None
    #: The coordinate system of each column that the format declares to hold geometry.
    geometry_crs: Mapping[int, str] = {}
    #: Columns that the format declares to be an index or categories, even if they hold numbers.
    nominal_columns: frozenset[int] = frozenset()
    #: Columns of integers that may be dates, in a format that has no date type.
    timestamp_columns: Set[int] = frozenset()
    #: Whether the rows are the members of clusters, and so not in the order of the points.
    is_cluster_listing = False
    has_byte_order_mark = False
    #: Members of a JSON object or a NumPy archive that are not among the columns.
    unread_members: Sequence[str] = ()
    #: The number that messages give to the first row.
    first_row_number = 1
    #: The end of the error message for an ambiguous decimal mark.
    decimal_advice = "give --decimal point or --decimal comma"

    def __init__(
        self,
        source: str,
        header: Header,
        columns: Sequence[RawColumn] | Numbers,
        row_noun: str = "row",
    ) -> None:
        self.source = source
        self.header = header
        self._columns = columns
        self.width = len(columns)
        self.row_noun = row_noun
        #: Notes for the user on how the table was read.
        self.notes: list[str] = []
        if not self.width:
            raise ValueError(f"{source} has no columns")
        check_size_limits(len(self), self.width, source)

    def __len__(self) -> int:
        return len(self.get_raw_column(0))

    def record_unread_members(self, members: Sequence[str]) -> None:
        """Record, and tell the user, that these members of the file were not read."""
        self.unread_members = members
        if members:
            self.notes.append(
                f"members not read: {format_list([escape_and_truncate(m) for m in members])}"
            )

    def get_raw_column(self, column: int) -> RawColumn:
        """Return ``column`` as it is stored: an array, or a list of strings."""
        return self._columns[column]

    def get_numeric_array(self, column: int) -> Numbers | None:
        """Return ``column`` if it is stored as numbers, or else None."""
        values = self.get_raw_column(column)
        return values if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" else None

    def get_cell_texts(self, column: int) -> list[str]:
        """Return the text of each cell in ``column``, including any surrounding whitespace."""
        values = self.get_raw_column(column)
        if isinstance(values, list):
            return values
        is_native = values.dtype.kind in "iufbO"  # tolist() would turn a date into an integer.
        return list(map(_format_cell, values.tolist() if is_native else values))

    def can_contain_words(self, words: Sequence[str]) -> bool:
        """Return False if a fast scan proves that no cell has any of the lower-case ``words``."""
        return True

    def get_cell_text(self, row: int, column: int) -> str:
        """Return the text of one cell, without surrounding whitespace."""
        return _format_cell(self.get_raw_column(column)[row]).strip()

    @cached_property
    def column_samples(self) -> list[list[str]]:
        """The text of each column at a sample of the rows, for inferring its content."""
        rows = sample_row_indices(len(self), self.width)
        return [[self.get_cell_text(row, k) for row in rows] for k in range(self.width)]

    @cached_property
    def boolean_columns(self) -> set[int]:
        """The columns of true and false. As coordinates these are 1 and 0, as in an array."""
        return {
            k
            for k, cells in enumerate(self.column_samples)
            if _DIGIT_BY_BOOLEAN.keys() & cells
            and all(map(is_missing_or_nonfinite, cells - _DIGIT_BY_BOOLEAN.keys()))
        }

    @cached_property
    def column_roles(self) -> list[ColumnRole]:
        """The role that each column's name suggests."""
        if self.header is None:
            return [ColumnRole.OTHER] * self.width
        return [*map(infer_role, self.header)]

    def find_columns_by_role(self, *roles: ColumnRole) -> list[int]:
        """Return the columns that have one of ``roles``."""
        return [k for k, role in enumerate(self.column_roles) if role in roles]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that was declared or that the sampled numerals imply, or else None."""
        cells = [*filter(is_numeral, chain.from_iterable(self.column_samples))]
        default_mark = "," if self.delimiter == ";" and "," in "".join(cells) else None
        return self.declared_decimal_mark or detect_decimal_mark(cells) or default_mark

    @cached_property
    def has_ambiguous_periods(self) -> bool:
        """Whether 1.234 may mean 1234: between semicolons, or if a column has 7.000 and 20."""
        columns_with_integers = [
            cells for cells in self.column_samples if any(map(is_integer, cells))
        ]
        is_round = any(
            is_ambiguous_numeral(c) and c[-1] == "0" for c in chain(*columns_with_integers)
        )
        return self.delimiter == ";" or bool(self.delimiter and is_round)

    def _resolve_decimal_mark(self, column: int, texts: list[str]) -> str:
        """Return the decimal mark of ``texts``, the cells of ``column``.

        Raise ValueError for a numeral such as 1,234 that no other numeral disambiguates.
        """
        joined = "".join(texts)
        mark = self.decimal_mark or detect_decimal_mark(t for t in texts if "," in t or "." in t)
        ambiguous_marks = {".": ",", ",": ".", None: ",." if self.has_ambiguous_periods else ","}[
            mark
        ]
        for separator in (
            () if self.declared_decimal_mark else filter(joined.__contains__, ambiguous_marks)
        ):
            rows = [row for row, text in enumerate(texts) if separator in text]
            if all(is_ambiguous_numeral(texts[row]) for row in rows):
                integer_part, fraction = texts[rows[0]].split(separator)
                raise ValueError(
                    f"{self.format_cell_location(rows[0], column)} is "
                    f"{format_value(texts[rows[0]])}, which may mean "
                    f"{integer_part}.{fraction} or {integer_part}{fraction}: {self.decimal_advice}"
                )
        return mark or "."

    def parse_numeric_column(self, column: int, *, allow_infinity: bool = False) -> Numbers:
        """Return ``column`` as numbers, which must be finite unless ``allow_infinity``.

        Raise ValueError with the location of the first invalid cell.
        """
        if (array := self.get_numeric_array(column)) is not None:
            for row in np.flatnonzero(~np.isfinite(array) & ~(allow_infinity & (array > 0)))[
                :1
            ].tolist():
                raise ValueError(
                    f"{self.format_cell_location(row, column)} is {array[row]}: it must be finite"
                )
            return read_vector(array, self.source, allow_infinity=allow_infinity)
        values = self.get_raw_column(column)
        if not isinstance(values, list) and (
            values.dtype == bool or not any(map(find_number_error, values))
        ):
            return read_vector(values, self.source)
        texts = list(map(str.strip, self.get_cell_texts(column)))
        if column in self.boolean_columns:
            texts = [_DIGIT_BY_BOOLEAN.get(text, text) for text in texts]
        infinity_flags = list(map(is_infinity, texts)) if allow_infinity else []
        if any(infinity_flags):
            texts = [
                "0" if is_infinite else text
                for is_infinite, text in zip(infinity_flags, texts, strict=True)
            ]
        mark = self._resolve_decimal_mark(column, texts)
        numbers = parse_numerals(texts, mark, lambda row: self.format_cell_location(row, column))
        return (
            fill_with_infinity(numbers, np.array(infinity_flags))
            if any(infinity_flags)
            else numbers
        )

    def parse_matrix(self, columns: Iterable[int], *, allow_infinity: bool = False) -> Numbers:
        """Return a matrix of ``columns``, each parsed by :meth:`parse_numeric_column`."""
        vectors = [self.parse_numeric_column(k, allow_infinity=allow_infinity) for k in columns]
        float32_vectors = [vector for vector in vectors if vector.dtype == np.float32]
        # An integer column beside float32 ones does not make the table float64.
        other_vectors = [vector for vector in vectors if vector.dtype != np.float32]
        if float32_vectors and all(
            np.abs(v).max(initial=0) <= 2**24 and not (v % 1).any() for v in other_vectors
        ):
            vectors = [vector.astype(np.float32) for vector in vectors]
        return stack_columns(vectors)

    def format_row_location(self, row: int) -> str:
        """Return the location of ``row`` in the source, such as "line 7"."""
        return f"{self.row_noun} {row + self.first_row_number}"

    def get_column_name(self, column: int) -> str:
        """Return the name of ``column`` in the header, or "" if it has none."""
        return self.header[column] if self.header else ""

    def format_column_name(self, column: int) -> str:
        """Return the printable name of ``column``, or else its position from 1."""
        return escape_and_truncate(self.get_column_name(column)) or str(column + 1)

    def format_column_names(self, columns: Iterable[int]) -> str:
        """Return the printable names of ``columns``, as a list in prose."""
        return format_list([self.format_column_name(k) for k in columns])

    def format_cell_location(self, row: int, column: int) -> str:
        """Return the source, row and column of a cell, for an error message."""
        return (
            f"{self.source}, {self.format_row_location(row)}, "
            f"column {self.format_column_name(column)}"
        )

    def format_column_key(self, column: int) -> str:
        """Return a key that :meth:`resolve_column` resolves to ``column``."""
        column_name = self.get_column_name(column)
        is_usable = self.format_column_name(column) == column_name and "," not in column_name
        if (
            is_usable
            and self.find_columns_by_name(column_name) == [column]
            and not column_name.startswith("-")
        ):
            return column_name
        # A column named "3" shadows position 3, which can then be written as "03".
        position = str(column + 1)
        return f"0{position}" if self.find_columns_by_name(position) else position

    def format_column_option(self, columns: Sequence[int], name: str = "columns") -> str:
        """Return the command-line option ``name``, with a value that selects ``columns``."""
        keys = [self.format_column_key(k) for k in columns]
        if len(keys) > 8 and list(columns) == list(range(columns[0], columns[-1] + 1)):
            span = f"{columns[0] + 1}-{columns[-1] + 1}"
            keys = keys if self.find_columns_by_name(span) else [span]
        return f"--{name} {shlex.quote(','.join(keys))}"

    @cached_property
    def _casefolded_header(self) -> list[str]:
        return [column_name.casefold() for column_name in self.header or ()]

    def find_columns_by_name(self, name: str) -> list[int]:
        """Return the columns called ``name``, ignoring case if there is no exact match."""
        matches = list(
            compress(range(self.width), map(name.casefold().__eq__, self._casefolded_header))
        )
        return [k for k in matches if self.get_column_name(k) == name] or matches

    def resolve_column(self, key: str) -> int:
        """Return the column that ``key`` denotes: a name, else a position from 1, else ``last``.

        Raise ValueError if it denotes none, or several.
        """
        if len(matches := self.find_columns_by_name(key)) > 1:
            positions = format_list([str(k + 1) for k in matches])
            raise ValueError(
                f"{self.source} has several columns {format_value(key)}: at {positions}"
            )
        if matches:
            return matches[0]
        if re.fullmatch("[0-9]{1,9}", key) and 1 <= int(key) <= self.width:
            return int(key) - 1
        if key == "last":
            return self.width - 1
        description = (
            f"has {self.format_column_names(range(self.width))}" if self.header else "has no header"
        )
        raise ValueError(
            f"{self.source} has no column {format_value(key)}: it {description}; "
            f"positions run from 1 to {self.width}"
        )

    def resolve_columns(self, keys: str) -> list[int]:
        """Return the columns that ``keys`` denotes, such as ``x,y`` or ``2-5,7``."""
        columns: list[int] = []
        for key in [keys] if self.find_columns_by_name(keys) else map(str.strip, keys.split(",")):
            is_name = self.find_columns_by_name(key)
            span = None if is_name else re.fullmatch("([0-9]{1,9})-([0-9]{1,9})", key)
            if span and 1 <= int(span[1]) <= int(span[2]) <= self.width:
                columns += range(int(span[1]) - 1, int(span[2]))
            elif not is_name and self.find_columns_by_name(f"{key}.1"):
                # The name of a list column, which was flattened into key.1, key.2 and so on.
                columns += [
                    k for k in range(self.width) if self.get_column_name(k).startswith(f"{key}.")
                ]
            else:
                columns.append(self.resolve_column(key))
        return columns
