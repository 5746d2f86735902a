"""Detection of the delimiter and the quoting of a delimited text."""

import re
from collections.abc import Sequence
from itertools import chain, filterfalse, takewhile
from statistics import median_high, mode

from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.formats.text_table import NO_DELIMITER, SPACES, CsvDialect, TextTable
from dbscan_spec.io.table import (
    GEOMETRY_PREFIX,
    is_numeral,
    is_numeral_or_geometry,
    sample_row_indices,
)

#: The candidates, by the names that ``--delimiter`` takes.
DELIMITERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": SPACES}
#: A quoted cell under any of the candidates.
QUOTED_CELL = r'(?<![^,;|\s])"(?:[^"]++|"")*+"(?![^,;|\s])'
#: A quoted cell as R's write.table writes it, with \" for a quote where others double it.
_ESCAPED_CELL = r'(?<![^,;|\s])"(?:[^"\\]++|\\[\\"]?)*+"(?![^,;|\s])'
#: Databases write tab-separated text without quoting, so a cell may be: "Old" mill
_LITERAL_QUOTE = re.compile(r'"(?<![^\t\n]")(?:[^"\t\n]++|"")*+" *+[^\t\n]')
_DIGIT = re.compile("[0-9]")


def convert_escaped_quotes(text: str) -> str:
    """Double each backslash-escaped quote, if only that reading leaves no unpaired quote."""
    if '\\"' not in text:
        return text
    converted = re.sub(_ESCAPED_CELL, lambda cell: cell[0][:-1].replace('\\"', '""') + '"', text)
    return min(text, converted, key=lambda reading: '"' in re.sub(QUOTED_CELL, "", reading))


def _create_placeholder(cell: re.Match[str]) -> str:
    """Return "0" for a quoted number or geometry, or else ``cell`` with only word characters."""
    return "0" if is_numeral_or_geometry(cell[0][1:-1]) else re.sub(r"\W", "_", cell[0])


def replace_quoted_cells(record: str) -> str:
    """Replace each quoted cell with a placeholder that contains no quote and no delimiter."""
    return re.sub(QUOTED_CELL, _create_placeholder, record)


class _DelimiterCandidate:
    """The table that one delimiter makes of a sample of records without quoted cells."""

    def __init__(self, name: str, records: Sequence[str]) -> None:
        self.name, self.delimiter = name, DELIMITERS[name]
        self.split = CsvDialect(self.delimiter, None).split
        rows = [*map(self.split, records)]
        #: The rows that contain a digit.
        self.rows = [row for row in rows if _DIGIT.search("".join(row))]
        counts = [sum(map(is_numeral_or_geometry, row)) * (len(row) > 1) for row in self.rows]
        #: The median number of numeric cells in those rows.
        self.number_count = median_high(counts or [0])
        #: The decimal marks in the numeric cells.
        self.decimal_marks = {*".,"} & {*"".join(filter(is_numeral, chain(*rows)))}
        width = mode(map(len, rows))
        self.ragged_row_count = sum(len(row) < width or any(row[width:]) for row in rows)

    def has_numbers_in_text_cells(self, candidates: Sequence[_DelimiterCandidate]) -> bool:
        """Return whether most rows have a text cell in which another candidate finds a number."""
        return len(self.rows) <= 2 * sum(
            any(
                is_numeral_or_geometry(part)
                for cell in filterfalse(is_numeral_or_geometry, row)
                for candidate in candidates
                for part in candidate.split(cell)
            )
            for row in self.rows
        )


def _is_one_column(text: str, records: Sequence[str], mark: str | None) -> bool:
    """Return whether ``records`` are numbers, such as 1 234 or 1,5, under one column name."""
    words = list(takewhile(lambda record: not is_numeral_or_geometry(record.strip()), records))
    numbers = records[len(words) :]
    return (
        bool(words and numbers)
        and not re.search("[,;|\t]", words[-1])
        and all(is_numeral(record.strip(), mark or ".,") for record in numbers)
        and (words[-1].isidentifier() or f"{words[-1]}\n{numbers[0]}" in text[:100_000])
    )


def _find_usable_candidates(
    records: Sequence[str], options: ReadOptions
) -> list[_DelimiterCandidate]:
    """Return the candidates that delimit numbers or, for labels, at least divide most rows."""
    *candidates, spaces = (_DelimiterCandidate(name, records) for name in DELIMITERS)
    rows = [*filter(_DIGIT.search, records)]
    first_words = [row.split()[0] for row in rows]
    # "Cluster 1" is one label; "17 1" and "p17 1" are an id and a label.
    has_repeated_prefix = len({*first_words}) < len(rows) and not is_numeral(first_words[-1])
    usable = [candidate for candidate in candidates if candidate.number_count]
    # Spaces also occur in names, and as padding beside another delimiter.
    is_padding = any(
        2 * sum(bool(re.search(f"\t|[{c.delimiter}] ", row)) for row in rows) >= len(rows)
        for c in usable
    )
    is_one_cell = (options.has_labels and has_repeated_prefix) or any(
        map(GEOMETRY_PREFIX.match, rows)
    )
    # One number set apart by spaces competes if a comma would split it, as in "1,5 P1".
    is_space_plausible = "," in spaces.decimal_marks and all(map(is_numeral, first_words[-1:]))
    is_space_plausible = is_space_plausible and not (
        options.label_count or re.search(r"\D,\S", records[0])
    )
    min_number_count = 2 if usable and not is_space_plausible else 1
    if spaces.number_count >= min_number_count and not (is_padding or is_one_cell):
        usable.append(spaces)
    if not usable or options.has_labels:
        # The comma of a lone decimal number divides nothing.
        texts = [record for record in records if not is_numeral_or_geometry(record.strip())]
        usable += [
            c
            for c in candidates
            if not c.number_count and 2 * sum(c.delimiter in t for t in texts) > len(records)
        ]
    return usable


def _choose_delimiter(source: str, records: Sequence[str], options: ReadOptions) -> str:
    """Return the candidate under which the records have one width; raise if several qualify."""
    # These contain a candidate that is no delimiter: an SRID, and a number with a decimal comma.
    false_delimiters = r"SRID=\d+;"
    if options.decimal == ",":
        false_delimiters += r"|(?<!\S)[-+−]?[\d.]*+,(?=\d[-+\deE]*+(?!\S))"
    masked = [replace_quoted_cells(re.sub(false_delimiters, "", record)) for record in records]
    best_candidates = usable = _find_usable_candidates(masked, options)
    if len(usable) > 1:
        # Titles are ragged under every candidate, and a bad row is reported when it is read.
        min_ragged_count = min(candidate.ragged_row_count for candidate in usable)
        uniform = [
            candidate for candidate in usable if candidate.ragged_row_count == min_ragged_count
        ]
        # Under a comma, 1,5;2,5 hides numbers in the cell 5;2. Under a semicolon it hides none.
        # One number before a space proves nothing: "17,5 Main St" may be 17 and an address.
        complete = [
            c
            for c in usable
            if not c.has_numbers_in_text_cells(usable) and (c.name != "space" or c.number_count > 1)
        ]
        # A title with a comma in it is no proof against decimal commas.
        best_candidates = [c for c in uniform if c in complete] or [
            c for c in usable if c in uniform or c in complete or "," in c.decimal_marks
        ]
        if not complete and any(candidate.number_count > 1 for candidate in best_candidates):
            # One integer after a bar is part of a text cell, as in gi|123|ref.
            best_candidates = [
                c
                for c in best_candidates
                if c.name != "bar" or c.number_count > 1 or c.decimal_marks
            ]
    if len(best_candidates) > 1:
        choices = " or ".join(
            f"--{options.format_option_name('delimiter')} {c.name}" for c in best_candidates
        )
        raise ValueError(
            f"{source} is a table under more than one delimiter, "
            f"as in {format_value(records[-1])}: give {choices}"
        )
    return best_candidates[0].delimiter if best_candidates else NO_DELIMITER


def detect_dialect(
    source: str, text: str, records: Sequence[str], options: ReadOptions
) -> CsvDialect:
    """Return the dialect of ``text``, given a sample of its ``records``."""
    if options.delimiter:
        delimiter = DELIMITERS.get(options.delimiter, options.delimiter)
    elif not records or _is_one_column(text, records, options.decimal):
        delimiter = NO_DELIMITER
    else:
        delimiter = _choose_delimiter(source, records, options)
    if options.quotes is False:
        return CsvDialect(delimiter, None)
    is_tabbed = delimiter in ("\t", SPACES) and all("\t" in record for record in records[-3:])
    if is_tabbed and not options.quotes and _LITERAL_QUOTE.search(text):
        return CsvDialect("\t", None)
    return CsvDialect(delimiter)


def check_ambiguous_commas(table: TextTable) -> None:
    """Raise if a comma may be either a delimiter or a decimal mark; note a row such as ``1,5``."""
    records = (table.records[row].strip() for row in sample_row_indices(len(table), table.width))
    sample = [*filter(None, records)]
    if not (pairs := [record for record in sample if "," in record]):
        return
    if table.delimiter not in (",", NO_DELIMITER):
        if len(table) == 1 and not table.header and table.decimal_mark == ",":
            raise ValueError(
                f"{table.source} has the one row {format_value(pairs[0])}, which may be one point "
                "or several: put each point on a line of its own, or give --decimal comma"
            )
    elif all(map(is_numeral, sample)):
        if table.width > 1 and (table.header or "." in "".join(pairs)):
            return
        has_leading_zero = any(re.search(r",0\d[^,]*$", record) for record in pairs)
        if table.width == 1 or pairs != sample or has_leading_zero:
            row = next(row for row, record in enumerate(table.records) if "," in record)
            raise ValueError(
                f"{table.source}, {table.format_row_location(row)} is "
                f"{format_value(table.records[row])}, which may be "
                "one number or two: give --decimal comma if the comma is a decimal mark, or "
                "--decimal point"
            )
        table.notes.append(f"{pairs[0]} is read as two numbers (--decimal comma makes it one)")
