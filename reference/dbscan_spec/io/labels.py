"""Reading of an implementation's result from a file: labels or kinds, and core flags.

The module parses single labels, detects the columns of kinds that accompany a column of labels, and
combines both in :func:`read_labels`.
"""

import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dbscan_spec._utils.formatting import escape_and_truncate, format_count
from dbscan_spec.definitions import NOISE, Kind
from dbscan_spec.errors import KindColumnError, LabelColumnError
from dbscan_spec.inputs import Ints, Labelling, Mask, read_labelling
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.column_names import KIND_TOPIC_BY_WORD, ColumnRole, find_kind_topic, split_words
from dbscan_spec.io.columns import Column, filter_by_role, list_columns, reject_totals_rows
from dbscan_spec.io.formats import STANDARD_INPUT, read_table
from dbscan_spec.io.formats.json_documents import CORE_INDEX_MEMBERS
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.points import PointTable, is_column_key
from dbscan_spec.io.table import (
    FORMULA_ERROR,
    MISSING_VALUE_TEXTS,
    Table,
    detect_decimal_mark,
    is_integer,
    is_numeral,
    is_zero_padded,
    parse_numeral,
)

#: A scalar with its type or quotes, as in ``np.int64(0)``, ``[0]``, ``'a'``, ``1L``, ``np.True_``.
_PRINTED_SCALAR = re.compile(
    r"(?:(?:np|numpy)\.(?:u?int|float|long|str|bool)\w*|tensor|array|Some)\((.*)\)"
    r"""|\[ *(-?[0-9.]+) *\]|b?'([^']*)'|"([^"]*)"|"""
    r"(-?[0-9]+)(?:L|\.0f0?)|(NA)_[a-z]+_|np\.(\w+?)_?"
)
_ELLIPSIS = re.compile(r"(?<!\w)\.\.|[…⋮⋯]")
#: Brackets, an opening quote, or numbers with only separators between them.
_VECTOR_FRAGMENT = re.compile(r"""[()\[\]{}]|<.*>|^["'`]|^[-+0-9.L]++[\s,;:|][-+0-9.L\s,;:|]*$""")


def unwrap_scalar(text: str) -> str:
    """Return ``text`` without the type and the quotes that a language prints around a value."""
    text = text.strip()
    while scalar := _PRINTED_SCALAR.fullmatch(text):
        text = "".join(scalar.groups("")).strip()
    return text


def parse_label(text: str) -> int | str | None:
    """Return None for a missing value, one integer for 1, 1.0 and 1e0, or else the name."""
    text = unwrap_scalar(text)
    if text.lower() in MISSING_VALUE_TEXTS:
        return None
    if FORMULA_ERROR.match(text):
        raise ValueError("a failed formula is not a label")
    if is_numeral(text) and not is_zero_padded(text):
        number = parse_numeral(text, detect_decimal_mark([text]) or ".")
        if number % 1:
            raise ValueError("a label is a whole number or a name")
        return int(number)
    if _ELLIPSIS.search(text):
        raise ValueError("the printed vector is truncated; save every label, as numpy.savetxt does")
    if _VECTOR_FRAGMENT.search(text):
        raise ValueError("expected one whole number, or a name without brackets, for each point")
    return unicodedata.normalize("NFC", text)


#: Every spelling of a kind, both for detecting a column of kinds and for reading it.
_KIND_BY_WORD: dict[str, int] = {kind.name.lower(): kind for kind in Kind}
_KIND_BY_WORD |= {"edge": Kind.BORDER, "boundary": Kind.BORDER, "outlier": Kind.NOISE}
_NOISE_WORDS = {word for word, kind in _KIND_BY_WORD.items() if kind is Kind.NOISE}
_KIND_BY_TEXT = _KIND_BY_WORD | {str(kind.value): kind for kind in Kind}
_BOOLEAN_BY_TEXT = {
    w: w[0] in "1ty" for w in ("1", "true", "t", "yes", "y", "0", "false", "f", "no", "n")
}
_FLAG_BY_TEXT: dict[str, int] = _BOOLEAN_BY_TEXT | {
    word: kind == Kind.CORE for word, kind in _KIND_BY_WORD.items()
}
_KIND_SUFFIX = re.compile(r"(?<=[0-9])[.,]0*(?:e\+?0+)?$|(?<=[a-z]{4})[ _-]?(?:points?|s)$")
_GENERIC_NAME_WORDS = {
    *KIND_TOPIC_BY_WORD,
    "is",
    "point",
    "type",
    "cluster",
    "clusters",
    "label",
    "labels",
    "id",
}
#: ``core_indices`` lists the core points, where ``core_distances`` is about something else.
_INDEX_LIST_WORDS = {"points", "sample", "samples", "indices", "idx", "mask"}


def _extract_qualifier_words(column_name: str) -> set[str]:
    """Return the words of ``column_name`` that distinguish one result from another.

    ``kind_2`` and ``cluster_2`` both give ``{"2"}``, so they belong together.
    """
    return (
        set()
        if column_name in CORE_INDEX_MEMBERS
        else set(split_words(column_name)) - _GENERIC_NAME_WORDS
    )


def normalize_kind(cell: str) -> str:
    """Return ``cell`` as a key for looking up a kind or a flag: ``Core point`` gives ``core``."""
    return _KIND_SUFFIX.sub("", unwrap_scalar(cell).lower())


def _read_vocabulary(column: Column) -> set[str]:
    """Return the distinct cells of ``column``, normalized by :func:`normalize_kind`."""
    return set(map(normalize_kind, set(column.table.get_cell_texts(column))))


def classify_kind_column(column: Column) -> str:
    """Return whether ``column`` holds "kinds", or flags for "core" or "noise"."""
    if not (vocabulary := _read_vocabulary(column)) <= _BOOLEAN_BY_TEXT.keys():
        return "kinds"
    return find_kind_topic(column.name) or (
        "kinds" if vocabulary <= _KIND_BY_TEXT.keys() else "core"
    )


def _is_kind_column(column: Column, noise: Mask) -> bool | None:
    """Return whether ``column`` holds kinds to check, or None if that is ambiguous.

    ``noise`` is the mask of the rows that are labelled as noise.
    """
    topic = find_kind_topic(column.name)
    if not (topic or _KIND_BY_WORD.keys() & map(normalize_kind, set(column.samples))):
        return False
    cells = _read_vocabulary(column)
    if not (unknown_cells := cells - _KIND_BY_WORD.keys()):
        return bool(topic or cells - _NOISE_WORDS)
    if topic is None:  # Next to core, an unknown word may be another spelling of a kind.
        return None if "core" in cells and len(unknown_cells) < len(Kind) else False
    if topic == "noise":  # It may be the ground truth that the labels are to be scored against.
        flags = [
            _BOOLEAN_BY_TEXT.get(normalize_kind(cell))
            for cell in column.table.get_cell_texts(column)
        ]
        return False if None in flags or flags == noise.tolist() else None
    is_kind_codes = "kinds" in split_words(column.name) and cells <= _KIND_BY_TEXT.keys()
    if is_kind_codes or (topic == "core" and cells <= _BOOLEAN_BY_TEXT.keys()):
        return True
    has_word = any(word in cell for cell in cells for word in _KIND_BY_WORD)
    has_codes = all(len(cell) < 2 or cell in _BOOLEAN_BY_TEXT or is_integer(cell) for cell in cells)
    return None if has_word or (has_codes and len(cells) <= len(Kind) and any(cells)) else False


def find_kind_columns(labels: Column, candidates: list[Column], noise: Mask) -> list[Column]:
    """Return the ``candidates`` that hold kinds for ``labels``. Raise ValueError if ambiguous."""
    table = labels.table
    for name in table.unread_members:
        if (
            find_kind_topic(name) in ("kinds", "core")
            and _extract_qualifier_words(name) <= _INDEX_LIST_WORDS
        ):
            raise ValueError(
                f"{table.source}: {escape_and_truncate(name)} does not hold one value for each "
                "label. Give every point a kind, or true or false, or else give --ignore-kinds"
            )
    is_certain = {
        column: result
        for column in candidates
        if (result := _is_kind_column(column, noise)) is not False
    }
    # If the labels' own name does not suggest labels, a column with any name may hold labels too.
    roles = (
        ColumnRole.CLUSTER,
        ColumnRole.CLUSTER if labels.role is ColumnRole.CLUSTER else ColumnRole.OTHER,
    )
    other_labels = [
        column
        for column in filter_by_role(candidates, *roles)
        if column not in is_certain and not find_kind_topic(column.name)
    ]

    def find_owners(column: Column) -> list[Column]:
        """Return the label columns that the kinds in ``column`` may belong to."""
        owners = [
            c
            for c in (labels, *other_labels)
            if _extract_qualifier_words(c.name) == _extract_qualifier_words(column.name)
        ]
        # The cluster command writes the kinds right after their labels.
        return [c for c in owners if c + 1 == column and c.name.startswith("cluster")] or owners

    own_columns = [column for column in is_certain if find_owners(column) == [labels]]
    columns = own_columns or [c for c in is_certain if labels in (find_owners(c) or [labels])]
    for column in columns:
        # A column name such as core_area or true_kind may be about something else.
        may_be_unrelated = other_labels or (
            find_kind_topic(column.name) and _extract_qualifier_words(column.name)
        )
        if not is_certain[column] or (may_be_unrelated and not own_columns):
            raise KindColumnError(
                f"{column.location} may hold the kinds that go with column {labels.title}. "
                f"Give {table.format_column_option([column], 'kind-column')} to judge it "
                "(2 core, 1 border, 0 noise, or true and false), or else --ignore-kinds"
            )
    return columns


#: A point and its label in one cell, as in ``P1=0`` or ``Point 1: Cluster 0``.
_POINT_AND_LABEL = re.compile(r"(.*\w)[\s:=>→]+\S")
_NUMBERED_NAME = re.compile(r"([^0-9]+?)(-?[0-9]+)(?:\.0*)?")


@dataclass(frozen=True)
class LabelOptions:
    """Options for reading one file of labels or kinds."""

    #: The column of labels or kinds; by default it is detected.
    column: str | None = None
    noise_label: str = str(NOISE)
    header: bool | None = None
    #: "labels" or "kinds".
    answers: str = "labels"
    #: The core flags: a column of the labels' file, or the path of another file.
    core: str | None = None
    #: The column of kinds that goes with the labels; by default it is detected.
    kind_column: str | None = None
    ignore_kinds: bool = False
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool | None = None


def is_same_file(path: str, other_path: str) -> bool:
    """Return whether ``path`` and ``other_path`` name the same file, or both standard input."""
    if STANDARD_INPUT in (path, other_path):
        return path == other_path
    return os.path.samefile(path, other_path)


def _parse_cells[T](column: Column, parse: Callable[[str], T]) -> tuple[list[T], Ints]:
    """Return the value of each distinct cell, and for each row the index of its value."""
    if column.array is None:
        code_by_text: dict[str, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(
            map(code_by_text.__getitem__, column.table.get_cell_texts(column)), np.int64
        )
        texts = list(code_by_text)
    else:
        numbers, codes = np.unique(column.array, return_inverse=True)
        texts = [str(number).removesuffix(".0") for number in numbers]
    values = []
    for code, text in enumerate(texts):
        try:
            values.append(parse(text))
        except ValueError as error:
            raise ValueError(
                f"{column.describe_cell(codes.tolist().index(code))}: {error}"
            ) from None
    return values, codes


def _read_codes(column: Column, content: str) -> Ints:
    """Return the codes of a column whose ``content`` is "kinds", or "core" or "noise" flags."""
    if content == "kinds":
        code_by_word = _KIND_BY_TEXT
        error_message = "a kind is core, border or noise, or 2, 1 or 0"
    else:
        code_by_word = _FLAG_BY_TEXT
        error_message = f"a {content} flag is true or false"

    def parse_code(text: str) -> int:
        if (code := code_by_word.get(normalize_kind(text))) is None:
            raise ValueError(error_message)
        return code

    values, codes = _parse_cells(column, parse_code)
    return np.array(values, int).take(codes)


def _find_noise_names(names: set[str], noise: int | str | None) -> set[str]:
    """Return the names that mean noise: a noise word, or ``noise`` after a prefix.

    ``Cluster -1`` is noise. ``C-1`` is noise beside ``C0``, but not beside ``C-2``.
    """
    numbered = [match for name in names if (match := _NUMBERED_NAME.fullmatch(name))]
    prefixes = {m[1] for m in numbered if m[2].isdecimal() or not m[1][-1].isalpha()}
    return {name for name in names if name == noise or normalize_kind(name) in _NOISE_WORDS} | {
        m[0] for m in numbered if m[1] in prefixes and m[2] == str(noise)
    }


def _read_label_column(column: Column, noise_label: str) -> Labelling:
    """Return the labels of a column. Raise ValueError for a name that may not be a cluster."""
    try:
        noise = parse_label(noise_label)
    except ValueError as error:
        raise ValueError(f"--noise-label is {format_value(noise_label)}: {error}") from None
    labels, codes = _parse_cells(column, parse_label)
    noise_names = _find_noise_names({label for label in labels if isinstance(label, str)}, noise)
    labels = [None if label in noise_names else label for label in labels]
    names = {code: label for code, label in enumerate(labels) if isinstance(label, str)}
    point_names = {pair[1] for pair in map(_POINT_AND_LABEL.match, names.values()) if pair}
    if len(point_names) == len(names) > 1 and len(labels) == len(codes):
        raise ValueError(
            f"{column.describe_cell(0)}: "
            "put a comma, and nothing else, between a point and its label"
        )
    counts = np.bincount(codes)
    number_count = counts[[isinstance(label, int) for label in labels]].sum()
    word_codes = [code for code, name in names.items() if not any(map(str.isdecimal, name))]
    # The only label with no digit, such as "unassigned", may be how noise is spelled.
    outlier_codes = (
        word_codes if len(word_codes) == 1 < len(labels) and not {None, noise} & set(labels) else []
    )
    if number_count > counts[list(names)].sum() and len(names) < 4:
        outlier_codes += [
            code
            for code, name in names.items()
            if not is_zero_padded(name) and (counts[code] == 1 or not any(map(str.isalpha, name)))
        ]
    if outlier_codes:
        row = codes.tolist().index(outlier_codes[0])
        raise ValueError(
            f"{column.describe_cell(row)}, but the other labels are numbers: "
            "correct it, or give it as --noise-label"
            + ("" if row or column.table.header else ", or give --label-header")
        )
    # Validate only the distinct labels, and then broadcast them to the rows.
    labelling = read_labelling(np.array(labels, object), None, noise_label=noise)
    return replace(labelling, labels=labelling.labels[codes])


def _select_answer_column(table: Table, points: PointTable, content: str) -> Column:
    """Return the only column that may hold ``content``: "labels", "kinds" or "core"."""
    filled_columns = [
        column
        for column in list_columns(
            table, points.coordinate_columns if table is points.table else ()
        )
        if table.width == 1 or column.name or any(column.samples)
    ]
    ids = table.find_columns_by_role(ColumnRole.INDEX, ColumnRole.ID)
    first = Column(table, 0)
    if (
        not ids
        and table.width == 2
        and first.role is not ColumnRole.AXIS
        and first.distinct_ratio == 1
    ):
        ids = [first]
    named_columns = filter_by_role(
        list_columns(table), ColumnRole.CLUSTER if content == "labels" else ColumnRole.KIND
    )
    columns = named_columns or [column for column in filled_columns if column not in ids]
    if (
        not columns
        and len(filled_columns) == 1
        and not points.table.find_columns_by_name(filled_columns[0].name or "id")
    ):
        columns = filled_columns  # It looks like an id, but is not the points' own.
    if len(columns) == 1:
        return columns[0]
    if content == "core":
        raise ValueError(f"{table.source} must have one column, or one that is headed core")
    if not columns:
        raise LabelColumnError(
            f"{table.source} has no column of {content}: name one with --label-column"
        )
    likely_columns = named_columns or table.find_columns_by_role(ColumnRole.CLASS) or columns[-1:]
    options = " or ".join(
        table.format_column_option([k], "label-column") for k in likely_columns[:4]
    )
    raise LabelColumnError(
        f"{table.source}: the {content} may be in any of the columns "
        f"{table.format_column_names(columns)}. Say which, as in {options}"
    )


def _read_label_table(path: str, points: PointTable, options: LabelOptions, member: str) -> Table:
    """Return the table at ``path``, reusing that of ``points`` if it is the same file and sheet.

    ``member`` is the preferred member of a JSON object or a NumPy archive.
    """
    if is_same_file(path, points.path) and options.sheet in (
        None,
        points.options.read_options.sheet,
    ):
        return points.table
    point_count = len(points.table)
    read_options = ReadOptions(
        options.header,
        comments=points.options.read_options.comments,
        encoding=options.encoding,
        sheet=options.sheet,
        delimiter=options.delimiter,
        quotes=options.quotes,
        label_count=point_count,
        preferred_members=(member, "labels", "data"),
    )
    table = read_table(path, read_options)
    if len(table) + (table.header is not None) == 1 and table.width > 2:  # All on one line.
        row = table.header or [table.get_cell_text(0, k) for k in range(table.width)]
        if table.width == point_count or (point_count > 1 and table.header is None):
            ends_with_comma = table.width == point_count + 1 and not row[-1]
            return Table(table.source, None, [list(row[:-1] if ends_with_comma else row)])
    if point_count and not len(table):
        raise ValueError(f"{table.source} has no {member}")
    if len(table) != point_count and not points.options.keep_totals:
        reject_totals_rows(table, None, "delete it")
    return table


def _read_core_flags(key: str, table: Table, points: PointTable, options: LabelOptions) -> Mask:
    """Return the core flags from the column of ``table``, or the file, that ``key`` names."""
    if is_column_key(table, key):
        column = Column(table, table.resolve_column(key))
    else:
        core_table = _read_label_table(key, points, replace(options, sheet=None), "core")
        column = _select_answer_column(core_table, points, "core")
    return _read_codes(column, "core").astype(bool)[points.match_rows(column)]


def _read_kind_masks(
    columns: list[Column], rows: Ints | slice, core: Mask | None
) -> dict[str, Mask]:
    """Return the "core" and "noise" masks. Raise ValueError if ``columns`` or ``core`` conflict."""
    masks = {} if core is None else {"core": core}
    for column in columns:
        content = classify_kind_column(column)
        codes = _read_codes(column, content)[rows]
        code_by_kind = (
            {"core": Kind.CORE, "noise": Kind.NOISE} if content == "kinds" else {content: 1}
        )
        for kind, code in code_by_kind.items():
            mask = codes == code
            if not np.array_equal(masks.setdefault(kind, mask), mask):
                raise KindColumnError(
                    f"{column.location} and another disagree on which points are {kind}. "
                    "Give one with --kind-column, or give --ignore-kinds"
                )
    return masks


def _select_kind_columns(
    labels: Column, points: PointTable, options: LabelOptions, noise: Mask
) -> list[Column]:
    """Return the columns of kinds to judge together with ``labels``."""
    table = labels.table
    if options.kind_column is not None:
        return [Column(table, table.resolve_column(options.kind_column))]
    if options.ignore_kinds:
        return []
    axis_names = set(map(points.table.get_column_name, points.coordinate_columns)) - {""}
    core_columns = table.find_columns_by_name(options.core) if options.core else []
    candidates = [
        column
        for column in list_columns(table, [labels])
        if column.name not in axis_names
        and (column not in core_columns or classify_kind_column(column) == "kinds")
    ]
    return find_kind_columns(labels, candidates, noise)


def read_labels(path: str, points: PointTable, options: LabelOptions) -> tuple[Labelling, str]:
    """Return the labelling at ``path`` in the order of ``points``, and a summary of the input."""
    table = _read_label_table(path, points, options, options.answers)
    if options.column is None:
        column = _select_answer_column(table, points, options.answers)
    else:
        column = Column(table, table.resolve_column(options.column))
    rows = points.match_rows(column)
    kind_columns = []
    core = None if options.core is None else _read_core_flags(options.core, table, points, options)
    if options.answers == "kinds":
        if options.kind_column is not None:
            raise ValueError("--kind-column goes with labels; for kinds alone, use --label-column")
        labelling = read_labelling(_read_codes(column, "kinds")[rows], core, answers="kinds")
    else:
        labelling = _read_label_column(column, options.noise_label)
        kind_columns = _select_kind_columns(column, points, options, labelling.labels == NOISE)
        masks = _read_kind_masks(kind_columns, rows, core)
        labelling = replace(
            labelling,
            labels=labelling.labels[rows],
            core=masks.get("core"),
            noise=masks.get("noise"),
        )
    parts = [format_count(len(table), options.answers.removesuffix("s"))]
    if table.width > 1 or table.header:
        parts.append(f"column {column.title}")
    if table is not points.table:
        parts += table.notes
    if kind_columns:
        parts.append(f"kinds from {table.format_column_names(kind_columns)}")
    return labelling, f"{table.source}: {'; '.join(dict.fromkeys(parts))}."
