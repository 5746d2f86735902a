"""Parsers for text that is not a table: printed vectors, cluster listings and point literals.

A vector of labels may be as Python, NumPy, pandas, PyTorch, R, Julia, MATLAB or Java prints it.
Cluster listings (``Cluster 1: P1, P2``) and points (``A = (2, 10)``) are typed by hand.
"""

import json
import re
from contextlib import suppress
from itertools import filterfalse

from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.table import Table, transpose_rows

_QUOTED_STRING = r"""'[^'\n]*+'|"[^"\n]*+\""""
_UNBRACKETED = r"[^()\[\]{}]"
#: An item may have one level of brackets, as in ``np.int64(0)`` or a row of a column vector.
_ITEM_BRACKETS = rf"\({_UNBRACKETED}*+\)|\[[^()\[\]{{}},]*+\]"
_ITEMS = rf"((?:(?!,\s*,){_UNBRACKETED}|{_ITEM_BRACKETS})*+)"
_ASSIGNMENT = r"(?:Out\[\d+\]:|[^\W\d][\w. ]*+(?:[=:]|<-))"
_BRACKETED_VECTOR = re.compile(
    rf"{_ASSIGNMENT}?\s*+(?:(?:np\.)?(?:[aA]rray|tensor)\(\[{_ITEMS}\](?:,[^\[\]]*)?\)"
    rf"|(?:c|List|Vector|Array)?\({_ITEMS}\)|(?:Int\d*|Float\d*|Any)?\[{_ITEMS}\]|\{{{_ITEMS}\}});?"
)
#: The index that starts each line of an R vector, after the comment mark of knitr if any.
_R_INDEX = re.compile(r"(?m)^(?:#[#>])? *\[[0-9]+\] ")
#: The lines that Julia and MATLAB print above and between the items.
_CAPTION = re.compile(r"(?m)^(?:\d+-element .*:|\w+ =| *Columns? \d+(?: \w+ \d+)?:?) *$")
_R_LABEL = r"(?:-?[0-9]++\.?+0*+|NA|nan)"
#: R's ``write`` puts five numbers on a line, with no brackets.
_R_WRITE = re.compile(rf"(?:(?:{_R_LABEL} ){{4}}{_R_LABEL}\n)++(?:{_R_LABEL}[ \n]?){{0,4}}")
_SERIES_FOOTER = re.compile(r"\n(?:(?:Freq|Name|Length): .*)?dtype: .*(?:\nCategories .*)?\Z")


def _split_items(text: str, separators: str) -> list[str]:
    """Split ``text`` at the ``separators`` that are outside quotes and brackets."""
    items = re.findall(rf"(?:{_QUOTED_STRING}|{_ITEM_BRACKETS}|[^{separators}])++", text)
    return [*filter(None, map(str.strip, items))]


def _parse_series(source: str, text: str) -> Table:
    """Return the index and the values of a pandas Series, given without its footer."""
    lines = text.split("\n")
    index_name = "" if "  " in lines[0] else lines.pop(0).strip()
    indices, _, labels = zip(*(line.partition("  ") for line in lines or [""]), strict=True)
    return Table(source, [index_name, "label"], [list(indices), list(labels)], "item")


def parse_printed_vector(source: str, text: str, point_count: int) -> Table | None:
    """Return the items of a printed vector; None if ``text`` is JSON or is not a vector."""
    stripped = text.strip()
    if vector := _BRACKETED_VECTOR.fullmatch(stripped):
        with suppress(ValueError):
            json.loads(stripped)
            return None
        body = "".join(vector.groups(""))
        items = _split_items(body, "," if "," in re.sub(_QUOTED_STRING, "", body) else r"\s;")
    elif _R_INDEX.match(stripped):
        items = _split_items(_R_INDEX.sub("", stripped.partition("Levels:")[0]), r"\s")
    elif "dtype: " in text and (footer := _SERIES_FOOTER.search(stripped)):
        return _parse_series(source, stripped[: footer.start()])
    elif _CAPTION.match(stripped) or _R_WRITE.fullmatch(text):
        body = _CAPTION.sub("", stripped)
        items = _split_items(body, r"\s")
        if len(items) != point_count and re.search(r"\S +\S", body):  # It may be a table.
            return None
    else:
        return None
    return Table(source, None, [items], "item")


_CLUSTER_LINE = re.compile(
    r"(?i)[-*• ]*+((?:cluster|c)[ _#]*+[0-9]++|cluster [a-z]{1,3}"
    r"|(noise|outliers?|cluster -1)(?: points?)?) *+[:=][ {\[]*+(.*)"
)
_COORDINATE = r"[-+−]?[0-9.]++(?:[eE][-+]?[0-9]++)?"
#: One point: ``A = (2, 10)`` or ``(2, 10)`` anywhere, or ``A: 2, 10`` to the end of its line.
_POINT_LITERAL = re.compile(
    rf"[\s,;]*+(?:([^\W\d]\w*+) *+([:=])? *+)?(\( *+)?"
    rf"({_COORDINATE}(, *+){_COORDINATE}(?:\5{_COORDINATE})*+)"
    r" *+(?(3)\)|(?(2)(?=\n|$)|(?!)))"
)


def _parse_cluster_lists(source: str, text: str) -> Table | None:
    """Return a table of ids and clusters from lines such as ``Cluster 1: P1, P2`` or ``Noise: P3``.

    Return None unless at least half of the lines of ``text`` have that form.
    """
    if not any(map(_CLUSTER_LINE.match, text[:2000].splitlines())):
        return None
    lines = [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"]
    matches = [*filter(None, map(_CLUSTER_LINE.match, lines))]
    if not matches or 2 * len(matches) < len(lines):
        return None
    for line in filterfalse(_CLUSTER_LINE.match, lines[lines.index(matches[0][0]) :]):
        raise ValueError(f"{source}: {format_value(line)} must start like 'Cluster 1:' or 'Noise:'")
    separator = "[,;]| and " if any(re.search("[,;]", match[3]) for match in matches) else r"\s"
    rows = [
        [member.strip(" '\""), "noise" if match[2] else match[1].capitalize()]
        for match in matches
        if match[3].lower().strip(" .}]()") not in ("none", "-", "–", "—", "∅")
        for member in filter(str.strip, re.split(separator, match[3].rstrip(" .}]")))
    ]
    table = Table(source, ["id", "cluster"], transpose_rows(source, rows, 2), "item")
    table.is_cluster_listing = True
    return table


def _parse_point_literals(source: str, text: str) -> Table | None:
    """Return a table of points such as ``A = (2, 10)``, or None if ``text`` has anything else."""
    names, rows, offset = [], [], 0
    while match := _POINT_LITERAL.match(text, offset):
        names.append(match[1] or "")
        rows.append(match[4].split(match[5]))
        offset = match.end()
    if not rows or text[offset:].strip(" \t\n,;."):
        return None
    columns = transpose_rows(source, rows, len(rows[0]))
    table = Table(source, None, [names, *columns] if any(names) else columns, "item")
    table.declared_coordinate_columns = range(1 if any(names) else 0, table.width)
    table.declared_decimal_mark = "."
    return table


def read_literals(source: str, text: str, options: ReadOptions) -> Table | None:
    """Return the table if the whole of ``text`` is in one of this module's forms, or else None."""
    if options.label_count is None:
        rest = text.split("\n", options.skip_lines)[-1]
        return None if options.decimal == "," else _parse_point_literals(source, rest)
    vector = parse_printed_vector(source, text, options.label_count)
    return _parse_cluster_lists(source, text) if vector is None else vector
