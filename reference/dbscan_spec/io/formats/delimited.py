"""Reader for delimited text, as spreadsheets, R, pandas, NumPy, ELKI and psql save it.

It also reads distance matrices of which the file holds only the lower or the upper triangle.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress

import numpy as np

from dbscan_spec._utils.formatting import format_count, format_list
from dbscan_spec.inputs import Mask
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.formats.delimiter_detection import (
    QUOTED_CELL,
    check_ambiguous_commas,
    convert_escaped_quotes,
    detect_dialect,
    replace_quoted_cells,
)
from dbscan_spec.io.formats.header_detection import Row, TableLayout
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.formats.text_table import NO_DELIMITER, SPACES, CsvDialect, TextTable
from dbscan_spec.io.table import (
    FORMULA_ERROR,
    MISSING_VALUE_TEXTS,
    Table,
    is_infinity,
    is_numeral,
    sample_row_indices,
)

_BLANK_CELLS = MISSING_VALUE_TEXTS | {"-"}
_ZERO = re.compile(r"[-+]?[0.,]+(e.*)?", re.IGNORECASE)


def _is_distance(cell: str) -> bool:
    return is_numeral(cell) or is_infinity(cell)


def _drop_blank_cells(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in _BLANK_CELLS]


def _split_row_and_column_names(
    rows: list[list[str]], header: list[str]
) -> tuple[list[str], list[str]]:
    """Return the row names and the column names; either list may be empty."""
    first_cells = [row[0] for row in rows]
    column_names = [*filter(None, header)]
    are_numbered = len({*first_cells} & {*header}) >= max(1, len(rows) - 1)
    are_names = are_numbered or not any(map(_is_distance, first_cells))
    if not are_names or _drop_blank_cells(first_cells) != first_cells:
        return [], column_names
    has_corner = len(header) >= max(map(len, rows)) and header[0] not in ("", *first_cells)
    if has_corner and not _is_distance(header[0]):  # The first name is that of the row names.
        return first_cells, column_names[1:]
    return first_cells, column_names


def _has_diagonal(source: str, lower: list[list[str]], name_count: int) -> bool:
    """Return whether the last cells of the rows of the ``lower`` triangle are the diagonal."""
    if name_count > len(lower):
        return False
    edge = [cells[-1] for cells in lower]
    zero_count = len([*filter(_ZERO.fullmatch, edge)])
    if zero_count == len(edge) and (name_count or len({*chain(*lower)}) > 1):
        return True
    # A constant edge may be the diagonal of a similarity matrix.
    if name_count or 2 * zero_count >= len(edge) or len({*edge}) == 1:
        raise ValueError(
            f"{source} is a triangular matrix that may or may not include its diagonal: "
            "write a diagonal of zeros, and a header with the name of every point"
        )
    return False


def read_triangular_matrix(
    source: str, records: Sequence[str], dialect: CsvDialect
) -> Table | None:
    """Return the symmetric matrix that ``records`` are a triangle of, or None if they are not."""
    lengths = [len(_drop_blank_cells(dialect.split(record))) for record in records[-2:]]
    if len(lengths) < 2 or abs(step := lengths[1] - lengths[0]) != 1:
        return None
    rows = [*map(dialect.split, records)]
    header = []
    if rows[0] == [str(len(rows) - 1)] and rows[1][0][:1].isalpha():
        del rows[0]  # PHYLIP starts with the number of points.
    top = _drop_blank_cells(rows[0])
    if len(top) + step != len(_drop_blank_cells(rows[1])) or not all(map(_is_distance, top[1:])):
        header = rows.pop(0)
    row_names, column_names = _split_row_and_column_names(rows, header)
    # Reversing both axes turns an upper triangle into a lower one.
    lower: list[list[str]] = []
    for row in rows[::step]:
        padded = row[bool(row_names) :][::step]
        if cells := _drop_blank_cells(padded):
            # Blank cells pad either end of a row of the upper triangle, or the end of the lower.
            is_contiguous = cells == padded[: len(cells)] or (
                step < 0 and cells == padded[-len(cells) :]
            )
            if not is_contiguous or len(cells) != len(lower) + 1:
                return None
            lower.append(cells)
    names = list(dict.fromkeys(chain(*(column_names, row_names)[::step])))
    if (
        len(lower) < 2
        or any(part not in ([], names, names[1:], names[:-1]) for part in (row_names, column_names))
        or len(names) not in (0, len(lower), len(lower) + 1)
    ):
        return None
    if not _has_diagonal(source, lower, len(names)):
        lower = [[*cells, "0"] for cells in [[], *lower]]
    columns = [
        (cells + [below[k] for below in lower[k + 1 :]])[::step] for k, cells in enumerate(lower)
    ][::step]
    table = Table(source, ["", *names] if names else None, [names, *columns] if names else columns)
    table.delimiter = dialect.delimiter
    table.notes.append(f"{'lower' if step > 0 else 'upper'} triangle mirrored")
    return table


MAX_TITLE_ROWS = 100
#: The first look-ahead only skips ordinary rows quickly. pandas writes a missing value as ``""``.
_EMPTY_OR_COMMENT = re.compile(r'\n(?![-\w]|"\w|""\n)(?=[ \t]*+(#|//|% |```)|(?:[ \t,;|]|"")*+\n)')
#: The first line with which Excel declares the delimiter.
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
#: The line under a header, in Markdown and psql.
_HEADER_UNDERLINE = re.compile(r"\|(?: ?:?-+:? ?\|)+|:?--[-+|: ]+")
#: The last line of psql's output, which has neither quoting nor comments.
_PSQL_ROW_COUNT = re.compile(r"(?m)^\(\d+ rows?\)\s*\Z")
_NOT_QUOTE_OR_NEWLINE = bytes(set(range(256)) - set(b'"\n'))


class _ClassifiedLines:
    """The lines of a text, classified as records, comments or empty.

    The lines that a quoted cell spans are joined into one.
    """

    def __init__(
        self, source: str, text: str, options: ReadOptions, quoted_cell: str | None
    ) -> None:
        """Split ``text``. ``quoted_cell`` is the pattern of a quoted cell, if there can be any."""
        self.source, self.options = source, options
        quotes = text.encode().translate(None, _NOT_QUOTE_OR_NEWLINE) if '"' in text else b""
        if quoted_cell and b'"' in quotes.replace(b'""', b""):  # A line has an odd number.
            text = re.sub(
                f"(?m)^#.*|{quoted_cell}", lambda match: match[0].replace("\n", "\r"), text
            )
        self.texts = texts = text.split("\n")
        texts.pop()
        self.line_numbers = np.arange(len(texts)) + options.skip_lines + 1
        #: The indices of the records that span several lines.
        self.multiline_indices: list[int] = []
        if "\r" in text:
            break_counts = [record.count("\r") for record in texts]
            self.multiline_indices = np.flatnonzero(break_counts).tolist()
            self.line_numbers[1:] += np.cumsum(break_counts[:-1], dtype=int)
            texts[:] = [record.replace("\r", "\n") for record in texts]
        self.is_empty, is_comment = np.zeros((2, len(texts)), bool)
        index = offset = 0
        for match in _EMPTY_OR_COMMENT.finditer(f"\n{text}"):
            index += text.count("\n", offset, match.start())
            offset = match.start()
            (is_comment if match[1] else self.is_empty)[index] = True
        self.is_record: Mask = ~(self.is_empty | is_comment)
        self._marked_indices: list[int] = np.flatnonzero(is_comment).tolist()
        for index in np.flatnonzero(self.is_record)[1:2]:
            self.is_record[index] = not _HEADER_UNDERLINE.fullmatch(texts[index])
        self._restore_commented_table()

    @property
    def comment_indices(self) -> list[int]:
        """The indices of the lines that start like a comment, and were not found to be rows."""
        return [index for index in self._marked_indices if not self.is_record[index]]

    def select_texts(self, mask: Mask) -> list[str]:
        """Return the lines for which ``mask`` is true."""
        return list(compress(self.texts, mask.tobytes()))

    def sample_records(self) -> dict[int, str]:
        """Return some of the records, by index."""
        indices = np.flatnonzero(self.is_record)
        width = len(self.texts[indices[-1]]) // 10 if len(indices) else 1
        return {k: self.texts[k] for k in indices[sample_row_indices(len(indices), width)].tolist()}

    def analyze_layout(self, dialect: CsvDialect) -> TableLayout:
        """Return the layout of the first records and of a sample of all, under ``dialect``."""
        sample = self.sample_records()
        top = np.flatnonzero(self.is_record)[: min(MAX_TITLE_ROWS, len(sample))].tolist()
        top_rows, sample_rows = (
            [
                Row(self.line_numbers[k], self.texts[k], dialect.split(self.texts[k]))
                for k in indices
            ]
            for indices in (top, sample)
        )
        return TableLayout(top_rows, sample_rows, dialect, self.options)

    def _restore_commented_table(self) -> None:
        """If only comments contain numbers, treat those as records: each id may be like #17."""
        records = [*self.sample_records().values()]
        if len(records) > 1 or re.search(r"\b\d", "".join(records)) or self.options.comments:
            return
        numbered = [k for k in self.comment_indices if re.search(r"\d", self.texts[k])]
        rows = [k for k in numbered if re.match(r"(#|//)\S.*\d", self.texts[k])]
        if (
            numbered
            and not rows
            and (not self.options.has_labels or self.options.comments is False)
        ):
            self._require_comments_option(numbered[0], self.texts[numbered[0]])
            rows = numbered
        self.is_record[rows] = True

    def _require_comments_option(self, index: int, prefix: str) -> None:
        """Raise about the line at ``index``, unless an option says what comment marks mean."""
        if self.options.comments is None:
            raise ValueError(
                f"{self.source}, line {self.line_numbers[index]} starts with "
                f"{format_value(prefix)}, so it may be a comment or a row: give --comments to "
                "skip such lines, or --no-comments to read them"
            )

    def is_commented_row(self, index: int, layout: TableLayout) -> bool:
        """Return whether the line at ``index``, which starts like a comment, is a row."""
        text = self.texts[index].strip()
        if FORMULA_ERROR.match(text):
            return True
        if layout.width == 1:
            return self.options.has_labels and bool(re.fullmatch(r"#\w+", text))
        cells = layout.dialect.split(text)
        is_attached = bool(re.match(r"#\S", text))  # No space follows the comment mark.
        is_among_rows = any(
            self.line_numbers[index] > r.line_number or layout.is_data_row(r)
            for r in layout.top_rows[:1]
        )
        has_evidence = any(layout.numeric_columns) or (self.options.has_labels and is_among_rows)
        if not (has_evidence and layout.can_parse_as_row(text, first_column=1)):
            return len(cells) == layout.width and cells[0] == "#" and is_attached  # As in #,x,y.
        if 0 in layout.numeric_columns and is_attached and not is_numeral(cells[0].lstrip("#")):
            return True  # A bad cell such as #####, or an id.
        if layout.is_first_column_coordinate or not (is_attached or is_among_rows):
            return False
        self._require_comments_option(index, cells[0])
        return not self.options.comments

    def check_multiline_records(self, layout: TableLayout) -> None:
        """Raise if a quoted cell contains a line that would parse as a row of its own."""
        for index in self.multiline_indices:
            record, start = self.texts[index], self.line_numbers[index]
            rows = [*filter(layout.can_parse_as_row, record.split("\n"))]
            # One line of a multiline row holds that row's own numbers, and a quote beside them.
            is_row = self.is_record[index] and layout.can_parse_as_row(replace_quoted_cells(record))
            if len(rows) > is_row or any('"' not in line for line in rows):
                option = self.options.format_option_name("quotes")
                raise ValueError(
                    f"{self.source}, lines {start} to {start + record.count('\n')} may be separate "
                    f"rows, or one row with a quoted cell: give --no-{option} if the quotes are "
                    f"ordinary text, or --{option} if they enclose a cell"
                )

    def find_single_column_cells(self) -> Mask:
        """Return a mask of the records and of the empty lines that are empty cells.

        Those are the ones between numbers, and the ones that do not make too many labels.
        """
        records, label_count = np.flatnonzero(self.is_record), self.options.label_count
        if len(records) == (label_count or 0):
            return self.is_record
        is_cell = self.is_record | self.is_empty
        if label_count is None:
            is_cell[: records[0]] = is_cell[records[-1] + 1 :] = False
        elif self.is_empty[surplus := np.flatnonzero(is_cell)[label_count:]].all():
            is_cell[surplus] = False
        return is_cell


def _find_records(
    source: str, text: str, options: ReadOptions
) -> tuple[_ClassifiedLines, TableLayout]:
    """Detect the dialect of ``text``; return its classified lines and their layout."""
    lines = _ClassifiedLines(
        source, text, options, None if options.quotes is False else QUOTED_CELL
    )
    dialect = detect_dialect(source, text, [*lines.sample_records().values()], options)
    if lines.multiline_indices and dialect.delimiter not in (SPACES, NO_DELIMITER):
        # Now that the delimiter is known, a quote opens a cell only after it.
        boundary = f"[^{re.escape(dialect.delimiter)}\n]"
        quoted_cell = f'(?<!{boundary}) *+"(?:[^"]++|"")*+" *+(?!{boundary})'
        lines = _ClassifiedLines(source, text, options, dialect.quotechar and quoted_cell)
    layout = lines.analyze_layout(dialect)
    if not options.quotes:
        lines.check_multiline_records(layout)
    if rows := [k for k in lines.comment_indices if lines.is_commented_row(k, layout)]:
        lines.is_record[rows] = True
        layout = lines.analyze_layout(dialect)
    if not layout.top_rows and not options.has_labels:
        raise ValueError(f"{source} is empty")
    return lines, layout


def read_delimited(source: str, text: str, options: ReadOptions) -> Table:
    r"""Return the table in ``text``, whose lines end in ``\n``."""
    if match := _PSQL_ROW_COUNT.search(text, len(text) - 100):
        text = text[: match.start()]
        options = replace(options, quotes=bool(options.quotes), comments=bool(options.comments))
    if match := _SEPARATOR_LINE.match(text):
        delimiter = options.delimiter or match[1]
        options = replace(options, delimiter=delimiter, skip_lines=options.skip_lines or 1)
    if text and not text.endswith("\n"):
        text += "\n"
    if options.quotes is not False:
        text = convert_escaped_quotes(text)
    lines, layout = _find_records(source, text.split("\n", options.skip_lines)[-1], options)
    is_record, is_empty = lines.is_record, lines.is_empty
    if options.is_distance_matrix and (
        matrix := read_triangular_matrix(source, lines.select_texts(is_record), layout.dialect)
    ):
        return matrix

    first_index = int(is_record.argmax()) if layout.top_rows else 0
    comments_above = [lines.texts[k] for k in lines.comment_indices if k < first_index]
    commented_header = layout.parse_commented_header(comments_above[-1]) if comments_above else None
    if commented_header:
        layout.options = replace(options, header=None)  # --header meant that comment.
    row_count, cell_count = is_record.sum(), (is_record | is_empty).sum()
    if (
        layout.width == 1
        and cell_count - 1 == options.label_count
        and not is_record[:row_count].all()
    ):
        row_count = cell_count  # The empty lines are noise.
    title_count, header = layout.detect_titles_and_header(source, int(row_count))
    preamble = [row.line_number for row in layout.top_rows[: title_count + bool(header)]]
    is_preamble = lines.line_numbers <= max(preamble, default=0)
    is_record[is_preamble] = is_empty[is_preamble] = False

    is_row = is_record if layout.width > 1 else lines.find_single_column_cells()
    rows = lines.select_texts(is_row), lines.line_numbers[is_row]
    table = TextTable(source, header or commented_header, layout.width, rows, layout.dialect)
    table.no_quotes_option = f"no-{options.format_option_name('quotes')}"
    if title_count:
        table.notes.append(
            f"title skipped on line {format_list([*map(str, preamble[:title_count])])}"
        )
    if count := sum(k > first_index for k in lines.comment_indices):
        table.notes.append(f"{format_count(count, 'comment line')} skipped among the rows")
    if options.has_labels and (count := int((is_row & is_empty).sum())):
        table.notes.append(f"{format_count(count, 'empty line')} read as noise")
    if not (options.decimal or options.delimiter or options.has_labels):
        check_ambiguous_commas(table)
    return table
