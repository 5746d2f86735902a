"""Selection of the coordinate columns of a table.

An ambiguous selection is never guessed: it raises an error that lists the options to give.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.column_names import COORDINATE_ROLES, ColumnRole
from dbscan_spec.io.columns import Column, create_selection_error, filter_by_role, list_columns
from dbscan_spec.io.table import GEOMETRY_PREFIX, MISSING_VALUE_TEXTS, Table, is_zero_padded
from dbscan_spec.metrics import Metric

#: A number with a unit, a currency, brackets or a typo in it; but not a date.
_MALFORMED_NUMBER = re.compile(
    r"(?!\d+\.\d+\.\d{4}$)[-+−(\['$€£¥<>~ ]*[0-9][0-9.,' °′″]*[^0-9]{0,5}|[0-9]+[°;].*"
)
_NUMBER = r"[-+−]?\d++\.?+\d*+(?:[eE][-+]?\d++)?"
#: Nothing but numbers; 52.5N 13.4E; or two after a bracket, unless they are a bin, as (0, 1] is.
_PACKED_NUMBERS = re.compile(
    rf"^{_NUMBER}(?:[,;\s]++{_NUMBER})+$|^[-+−]?\d+\.\d++[^\d.]{{1,4}}\d+\.\d"
    rf"|(?:\((?![^()]*\]$)|[\[{{]) *{_NUMBER}[,;\s]++{_NUMBER}|^[(\[]np\."
)
_NAME_AND_NUMBER = re.compile(r"((?:[^\W\d].*|\d+[:.)])?[ =(\[]|\D+:)[-+−]?[0-9.,]+")
_AXIS_NAME_PAIR = re.compile(r"(?i)\b(?:x, ?y|x1, ?x2|lat\w*, ?lo?ng?\w*|lo?ng?\w*, ?lat\w*)\b")
_SEPARATE_COLUMNS_ADVICE = "save each coordinate in a column of its own, with a number in every row"
#: An empty column name, or one that pandas, R or Polars generated.
_GENERATED_COLUMN_NAME = re.compile(r"|(?:V|column_)?[0-9]+")
#: Roles under which integers may be ids or labels.
_LABEL_ROLES = (ColumnRole.ID, ColumnRole.CLUSTER, ColumnRole.CLASS, ColumnRole.KIND)


def _reject_packed_coordinates(column: Column) -> None:
    """Raise ValueError if a text column holds coordinates, which the selection would omit."""
    table = column.table
    cells = [cell[:200].rstrip(",.- \n") for cell in column.samples if cell]
    packed = [cell for cell in cells if _PACKED_NUMBERS.search(cell) or GEOMETRY_PREFIX.match(cell)]
    names = [match[1] for match in map(_NAME_AND_NUMBER.fullmatch, cells) if match]
    delimiter_name = {",": "comma", ";": "semicolon", " ": "space"}.get(table.delimiter or "")
    is_name_and_number = column == 0 and delimiter_name and 2 * len(names) > len(cells)
    # Site 1, Site 2 and so on are names, if there are two more columns for the coordinates.
    is_serial = len(set(names)) == 1 < len(cells) == len(set(cells)) and table.width > 2
    has_column_name = table.header and not re.search(r"(?i)[ :(]x$", column.name)
    if cells and 2 * len(packed) >= len(cells):
        advice = _SEPARATE_COLUMNS_ADVICE
    elif is_name_and_number and not (has_column_name or (is_serial and names[0].endswith(" "))):
        advice = (
            f"put a {delimiter_name} after the name or, if the number is part of it, "
            "add a header row"
        )
    else:
        return
    raise ValueError(f"{column.location} holds {format_value(cells[0])}: {advice}")


def _reject_malformed_numbers(column: Column, selected: list[Column]) -> None:
    """Raise ValueError if a text ``column`` is empty, or holds numbers with units or typos.

    The message offers ``selected`` as the coordinates, in case ``column`` is not one.
    """
    table = column.table
    cells = [cell for cell in column.samples if cell.lower() not in MISSING_VALUE_TEXTS]
    malformed = [cell for cell in cells if _MALFORMED_NUMBER.fullmatch(cell[:40])]
    # A delimiter at the start or end of each line makes an empty column with no name.
    is_expected = table.header or 0 < column < table.width - 1 or table.width == 2
    if malformed and 5 * len(malformed) >= len(cells):
        reason = f"mixes text and numbers, as in {format_value(malformed[0])}"
    elif is_expected and not (cells or any(column.cells)):
        reason = "is empty"
    else:
        return
    message = f"{column.location} {reason}. If it is a coordinate, put a plain number in each cell"
    # Without a header, the text may be a coordinate with a stray bracket.
    if selected and (table.header or not malformed):
        message += f"; if it is not, give {table.format_column_option(selected)}"
    raise ValueError(message)


def _find_ambiguity(column: Column, selected: list[Column]) -> str | None:
    """Return why it is unclear whether a numeric column is a coordinate, or None if it is clear."""
    table, role = column.table, column.role
    if column.is_metadata:
        if not column.is_integral:
            description = "is headed like an id or a label" if column.name else "has no heading"
            return f"{description}, but holds fractions"
        preceding_roles = set(table.column_roles[:column])
        is_inner_index = role is ColumnRole.INDEX and preceding_roles - {ColumnRole.INDEX}
        return "has no heading" if is_inner_index else None
    if column in table.boolean_columns:
        is_mixed = not table.boolean_columns.issuperset(selected)
        return "holds true and false, which count as 1 and 0" if is_mixed else None
    if column in table.timestamp_columns and not table.timestamp_columns >= set(selected):
        return "may hold dates, as milliseconds since 1970"
    if column.name.lower().endswith("id") or role in _LABEL_ROLES:
        return "holds whole numbers, and may be ids or labels" if column.is_integral else None
    if len(selected) > 1 and column in (selected[0], selected[-1]) and column.is_integral:
        return _find_outer_ambiguity(column, [other for other in selected if other != column])
    return None


def _find_outer_ambiguity(column: Column, other_columns: list[Column]) -> str | None:
    """Return why an integer ``column`` may not be a coordinate, or None.

    ``column`` is the first or the last of the selected columns, where row numbers and labels
    usually are; ``other_columns`` are the rest.
    """
    table, role = column.table, column.role
    is_unnamed = _GENERATED_COLUMN_NAME.fullmatch(column.name)
    is_surplus = len(other_columns) > 1  # The points have two dimensions without this column.
    has_fractions = not all(other.is_integral for other in other_columns)
    # R calls an unnamed index X when it reads one.
    is_axis = role is ColumnRole.AXIS and not (column.name == "X" and is_surplus)
    may_be_index = is_surplus or role is ColumnRole.COUNTER or (is_unnamed and has_fractions)
    if (
        column < other_columns[0]
        and len(table) > 2
        and may_be_index
        and not is_axis
        and column.is_row_counter
    ):
        return "counts the rows, so it may be an index"
    if is_surplus and role is ColumnRole.OTHER and any(map(is_zero_padded, column.samples)):
        return "has leading zeros, so it may hold codes"
    is_categorical = len(set(column.samples)) > 1 and all(
        4 * column.distinct_ratio <= other.distinct_ratio for other in other_columns
    )
    is_target = column.name == "y" and is_surplus and not table.find_columns_by_name("x")
    if (is_unnamed or is_target) and (is_categorical or (has_fractions and is_surplus)):
        return "holds only whole numbers, so it may be labels or ids"
    return None


def _select_numeric_columns(table: Table, excluded: Collection[int]) -> list[Column]:
    """Return every numeric column that is not metadata. Raise ValueError if that is ambiguous."""
    columns = list_columns(table, excluded)
    # Next to x and y, true and false are metadata, and not coordinates.
    boolean_columns = (
        ()
        if table.find_columns_by_role(*COORDINATE_ROLES)[1:]
        else table.boolean_columns - set(table.find_columns_by_role(ColumnRole.KIND))
    )
    numeric = [column for column in columns if column.is_numeric or column in boolean_columns]
    selected = [column for column in numeric if not column.is_metadata]
    axes = filter_by_role(selected, *COORDINATE_ROLES)
    has_axes = len(axes) > 1
    for column in selected:
        if table.decimal_mark == "," and _AXIS_NAME_PAIR.search(column.name):
            raise ValueError(f"{column.location} holds pairs: {_SEPARATE_COLUMNS_ADVICE}")
    text_columns = [
        c for c in columns if not (c.is_numeric or c in boolean_columns or c.is_metadata)
    ]
    for column in () if has_axes else text_columns:
        _reject_packed_coordinates(column)
    for column in text_columns:
        _reject_malformed_numbers(column, axes if has_axes else selected)
    ambiguities = {
        column: f"column {column.title} {reason}"
        for column in numeric
        if (reason := _find_ambiguity(column, selected))
    }
    if ambiguities:
        raise create_selection_error(
            table,
            "; ".join(list(ambiguities.values())[:4]),
            sorted(selected - ambiguities.keys()),
            sorted(selected | ambiguities.keys()),
        )
    if not selected:
        raise ValueError(
            f"{table.source} has no column of coordinates, only text, ids or labels: "
            f"{table.format_column_names(range(table.width))}"
        )
    if has_axes and (surplus := sorted(set(selected).difference(axes))):
        reason = (
            f"there are more numbers beside {table.format_column_names(axes)}: "
            f"{table.format_column_names(surplus)}"
        )
        raise create_selection_error(table, reason, axes, selected)
    return selected


def _select_geographic_columns(table: Table, excluded: Collection[int]) -> Sequence[int]:
    """Return the columns of latitude and longitude: by name, or else by position."""
    candidates = table.declared_coordinate_columns or range(table.width)
    latitudes, longitudes = (
        [k for k in table.find_columns_by_role(role) if k in candidates]
        for role in (ColumnRole.LATITUDE, ColumnRole.LONGITUDE)
    )
    if len(latitudes) == len(longitudes) == 1:
        return latitudes + longitudes
    if pairs := list(zip(latitudes, longitudes, strict=False)):
        raise create_selection_error(table, "there are several latitudes or longitudes", *pairs)
    columns = table.declared_coordinate_columns or _select_numeric_columns(table, excluded)
    if len(columns) < 2 or latitudes or longitudes:
        return columns
    if abs(table.parse_matrix(columns[:2])).max(initial=0) > 360:
        raise ValueError(
            f"{table.source}: columns {table.format_column_names(columns[:2])} are too large "
            "to be degrees. If they are projected, give eps in their own unit, as a plain number"
        )
    if table.crs is not None:
        return columns[::-1]
    first, second = map(table.format_column_name, columns[:2])
    if re.search("(?i)x|east|lon|lng|coordinates", first) or re.search("(?i)y|north|lat", second):
        reason = f"latitude comes first, but {first} usually is longitude"
        raise create_selection_error(table, reason, columns[1::-1], columns[:2])
    return columns


def _sort_latitude_first(table: Table, columns: Sequence[int]) -> Sequence[int]:
    """Return the two ``columns`` as latitude, then longitude.

    Column names take precedence over the order given (:rule:`haversine`).
    """
    if len(columns) != 2:
        raise ValueError(
            f"{table.source}: haversine takes latitude and longitude, and found "
            f"{table.format_column_names(columns)}"
            + (". Name those two as the columns" if columns[2:] else "")
        )
    first, second = (table.column_roles[k] for k in columns)
    return (
        columns[::-1] if first is ColumnRole.LONGITUDE or second is ColumnRole.LATITUDE else columns
    )


def _select_distance_columns(table: Table, excluded: Collection[int]) -> list[Column]:
    """Return every column of a distance matrix except the row names.

    The other column names are the names of points, so they imply no role.
    """
    columns = [
        column
        for column in list_columns(table, excluded)
        if column > 0
        or (column.is_numeric and column.role not in (ColumnRole.INDEX, ColumnRole.ID))
    ]
    if not columns:
        raise ValueError(f"{table.source} has no column of distances")
    return columns


def has_latitude_and_longitude(table: Table, requested_columns: Sequence[int] | None) -> bool:
    """Return whether ``requested_columns`` (default: all) include a latitude and a longitude."""
    roles = {
        table.column_roles[k]
        for k in requested_columns or table.declared_coordinate_columns or range(table.width)
    }
    return {ColumnRole.LATITUDE, ColumnRole.LONGITUDE} <= roles


def select_coordinate_columns(
    table: Table,
    metric: Metric | None,
    requested_columns: list[int] | None,
    reserved_columns: Collection[int] = (),
) -> Sequence[int]:
    """Return the columns of ``table`` that hold coordinates or precomputed distances.

    ``metric`` and ``requested_columns`` are None unless the user chose them. ``reserved_columns``
    have another use, such as weights. Raise ValueError if the selection is ambiguous.
    """
    if requested_columns == []:
        raise ValueError("columns is empty: name at least one")
    if repeated := [k for k, count in Counter(requested_columns).items() if count > 1]:
        raise ValueError(f"column {table.format_column_name(repeated[0])} is chosen twice")
    excluded = table.nominal_columns.union(reserved_columns)
    if metric and metric.is_geographic:
        return _sort_latitude_first(
            table, requested_columns or _select_geographic_columns(table, excluded)
        )
    if metric is None and has_latitude_and_longitude(table, requested_columns):
        raise ValueError(
            f"{table.source} holds latitudes and longitudes: give eps a unit, as in 500m or "
            "1.5km, for the metric haversine; or name the metric euclidean for plain degrees"
        )
    is_precomputed = metric and metric.is_precomputed
    # In a transposed table, the first column holds the names of the axes.
    first_cells = (
        [] if requested_columns or len(table) > 4 or is_precomputed else table.column_samples[0]
    )
    if _AXIS_NAME_PAIR.search(",".join(first_cells)) and len(first_cells) < table.width:
        raise ValueError(
            f"{table.source} has a row for each coordinate: {_SEPARATE_COLUMNS_ADVICE}"
        )
    if selected := requested_columns or [
        k for k in table.declared_coordinate_columns if k not in reserved_columns
    ]:
        return selected
    if is_precomputed:
        return _select_distance_columns(table, excluded)
    return _select_numeric_columns(table, excluded)
