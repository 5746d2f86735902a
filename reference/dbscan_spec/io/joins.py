"""Matching of another table's rows with the points: by id, by coordinates or by position."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, pairwise

import numpy as np

from dbscan_spec._utils.formatting import escape_and_truncate, format_count
from dbscan_spec.errors import RowOrderError
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.column_names import COORDINATE_ROLES, ColumnRole
from dbscan_spec.io.columns import Column, filter_by_role, find_id_column, list_columns
from dbscan_spec.io.geography import select_geometry
from dbscan_spec.io.table import Table

_IN_ORDER_ADVICE = "--in-order to pair the rows as they stand"
#: 7.0 is the id 7, and ``escape_formulas`` puts an apostrophe before what looks like a formula.
_ID_DECORATION = re.compile(r"^'(?=[=+@-])|(?<=[0-9])\.0$")
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9]+$)")
#: What precedes the row number in an id such as P07.
_ID_PREFIX = re.compile(r"^[^0-9]*0*(?=[0-9])")
#: Columns that an implementation computed, and that therefore identify no point.
_RESULT_ROLES = (ColumnRole.CLUSTER, ColumnRole.KIND)
_QUANTILE_COUNT = 200
#: The maximum error of a rounded copy of a coordinate, as a fraction of the coordinate's range.
_ROUNDING_TOLERANCE = 0.02
#: The maximum error of a shifted and scaled copy, in standard scores.
_SCORE_TOLERANCE = 0.002


def _read_ids(column: Column) -> list[str]:
    """Return the cells of ``column`` as ids."""
    array = column.array
    if array is not None and np.abs(array).max(initial=0) < 2**53 and column.is_integral:
        return list(map(str, array.astype(np.int64).tolist()))
    cells = column.cells
    joined = "\n".join([*cells, ""])
    if "'" in joined or ".0\n" in joined:
        return [_ID_DECORATION.sub("", cell) for cell in cells]
    return cells


def _normalize_id(text: str) -> str:
    """Return an id without letter case and leading zeros."""
    return _LEADING_ZEROS.sub("", text) if text.startswith("0") else text.casefold()


def _align_id_format(ids: list[str], point_ids: list[str]) -> list[str]:
    """Return ``ids`` with the case and leading zeros of ``point_ids``, unless that merges ids."""
    if ids == point_ids:
        return ids
    id_by_normalized = {_normalize_id(text): text for text in point_ids}
    if len(id_by_normalized) < len(set(point_ids)):
        return ids
    return [id_by_normalized.get(_normalize_id(text), text) for text in ids]


def _strip_prefixes(ids: list[str]) -> list[str]:
    """Return the row number in each id such as P07."""
    return [_ID_PREFIX.sub("", text) for text in ids]


def _is_key(column: Column) -> bool:
    """Return whether ``column`` holds names or integers that are almost all distinct."""
    return (
        column.distinct_ratio > 0.9
        and column.role not in COORDINATE_ROLES + _RESULT_ROLES
        and (not column.is_numeric or column.is_integral)
    )


def _find_same_name_columns(column: Column, table: Table) -> list[int]:
    """Return the columns of ``table`` that have the name of ``column``."""
    return table.find_columns_by_name(column.name) if column.table.header else []


def _find_join_column(id_column: Column | None, columns: list[Column]) -> Column | None:
    """Return the counterpart of the points' ``id_column``: by name, by values or by role."""
    if id_column is not None:
        for column in columns:
            if column in _find_same_name_columns(id_column, column.table):
                return column
        for column in filter(_is_key, columns):
            if not column.is_row_counter and _read_id_set(column) == _read_id_set(id_column):
                return column
    first_of_two = [
        c for c in columns if c == 0 and c.table.width == 2 and c.role is not ColumnRole.AXIS
    ]
    return next(
        chain(filter_by_role(columns, ColumnRole.ID), first_of_two), find_id_column(columns)
    )


def _read_id_set(column: Column) -> set[str]:
    """Return the normalized ids of ``column``."""
    return set(map(_normalize_id, _read_ids(column)))


def _map_ids_to_rows(
    column: Column, ids: list[str], expected_ids: set[str], other_table: Table
) -> dict[str, int]:
    """Return the row of each id. Raise ValueError if one is empty, repeated or not expected."""
    rows: dict[str, int] = {}
    for row, text in enumerate(ids):
        if not text:
            problem = ": each row needs an id"
        elif text not in expected_ids:
            problem = f", but {other_table.source} does not have that id"
        elif (first_row := rows.setdefault(text, row)) == row:
            continue
        elif column.table.is_cluster_listing:
            raise ValueError(
                f"{column.table.source} lists {format_value(text)} twice: list each point once, "
                "and put a shared border point in any one of its clusters"
            )
        else:
            problem = f", and so is {column.table.format_row_location(row)}: ids must differ"
            raise ValueError(column.describe_cell(first_row) + problem)
        raise ValueError(column.describe_cell(row) + problem)
    return rows


def _match_unique_keys(point_keys: Numbers | None, keys: Numbers | None) -> Ints | None:
    """Return the index in ``keys`` of each of ``point_keys``, if both hold the same keys once."""
    if point_keys is None or keys is None:
        return None
    point_order, order = point_keys.argsort(), keys.argsort()
    sorted_keys = keys[order]
    if not (np.array_equal(point_keys[point_order], sorted_keys) and np.diff(sorted_keys).all()):
        return None
    rows = np.empty_like(order)
    rows[point_order] = order
    return rows


def _join_by_id(id_column: Column, column: Column) -> Ints:
    """Return the row of ``column`` that holds each id of the points' ``id_column``."""
    column.table.notes.append(f"joined by {column.title}")
    # Sorting numbers, or else the hashes of names, is several times faster than a dict.
    if (rows := _match_unique_keys(id_column.array, column.array)) is not None:
        return rows
    point_ids, ids = _read_ids(id_column), _read_ids(column)
    hashes = (np.fromiter(map(hash, texts), np.int64) for texts in (point_ids, ids))
    rows = _match_unique_keys(*hashes)
    if rows is not None and all(ids) and np.array(ids, object)[rows].tolist() == point_ids:
        return rows
    ids = _align_id_format(ids, point_ids)
    row_by_id = _map_ids_to_rows(column, ids, set(point_ids), id_column.table)
    _map_ids_to_rows(id_column, point_ids, set(ids), column.table)
    return np.array([row_by_id[text] for text in point_ids], np.int64)


def _create_row_ids(points: Table, members: Column) -> Column:
    """Return an id column for ``points`` that have none, in the style of ``members``.

    The ids are 1, 2, ... or P1, P2, ..., and start at 0 only if ``members`` includes that id.
    """
    prefix = re.sub(r"\d.*|^\D+$", "", "".join(members.samples[:1]))
    start = int(f"{prefix}0" not in members.cells)
    members.table.notes.append(f"{escape_and_truncate(prefix)}{start} is the first point")
    ids = [f"{prefix}{row + start}" for row in range(len(points))]
    return Column(Table(points.source, ["id"], [ids]), 0)


def _compute_quantiles(columns: Sequence[Numbers]) -> tuple[Numbers, Numbers]:
    """Return a row of quantiles for each column, and the same as standard scores."""
    ranks = np.linspace(0, len(columns[0]) - 1, _QUANTILE_COUNT, dtype=int)
    quantiles = np.array([np.sort(column)[ranks] for column in columns], float)
    centred = quantiles - quantiles.mean(axis=1, keepdims=True)
    return quantiles, centred / centred.std(axis=1, keepdims=True)


@np.errstate(all="ignore")
def _find_copies(axes: Sequence[Numbers], values: dict[Column, Numbers]) -> list[list[Column]]:
    """Return, for each axis, the columns with its values in any order, closest first.

    The values may have been rounded, or shifted and scaled.
    """
    columns = list(values)
    quantiles, scores = _compute_quantiles(list(values.values()))
    # Half a unit in the last decimal place of each column.
    rounding_errors = np.max(
        [(quantiles.round(n) == quantiles).all(axis=1) * 0.501 / 10**n for n in range(7)], axis=0
    )
    copies = []
    for axis_quantiles, axis_scores in zip(*_compute_quantiles(axes), strict=True):
        errors = abs(quantiles - axis_quantiles).max(axis=1)
        is_copy = errors <= rounding_errors.clip(_ROUNDING_TOLERANCE * np.ptp(axis_quantiles))
        if len(set(axis_quantiles)) > 3:  # Fewer values are often proportional by chance.
            is_copy |= abs(scores - axis_scores).max(axis=1) <= _SCORE_TOLERANCE
        copies.append([columns[k] for k in errors.argsort(stable=True) if is_copy[k]])
    return copies


def _find_misplaced_rows(axis: Numbers, copy: Numbers) -> Ints:
    """Return the rows at which ``copy`` is not monotonic in ``axis``; rounding leaves none."""
    order = np.lexsort((copy, axis))
    return order.compress(order != np.lexsort((axis, copy)))


def _match_rows(axes: Sequence[Numbers], copies: Sequence[Numbers]) -> Ints | None:
    """Return the row of ``copies`` for each row of ``axes``, if both have the same rows."""
    if all(map(np.array_equal, axes, copies)):
        return np.arange(len(axes[0]))
    rows = np.lexsort(copies)[np.lexsort(axes).argsort()]
    return rows if all(map(np.array_equal, axes, (copy[rows] for copy in copies))) else None


def _can_match_by_chance(column: Column, values: Numbers) -> bool:
    """Return whether ``column`` may hold row numbers, flags or kinds, and not a coordinate."""
    is_code = column > 0 and bool(np.isin(values, range(3)).all())
    return (
        is_code
        or column.is_row_counter
        or column.role in (ColumnRole.INDEX, ColumnRole.ID, *_RESULT_ROLES)
    )


def _join_by_coordinates(
    points: Table, axis_indices: Sequence[int], value_column: Column
) -> Ints | None:
    """Return the row of ``value_column`` for each point, by columns that repeat the coordinates.

    Those columns may have any names; return None if there are none. Raise RowOrderError if they are
    in another order but are rounded, scaled or incomplete. Identical points are interchangeable.
    """
    table = expanded = value_column.table
    with suppress(ValueError):
        expanded, _ = select_geometry(table)
    values = {}
    for column in list_columns(expanded, [value_column]):
        if column.is_numeric:
            with suppress(ValueError):
                values[column] = expanded.parse_numeric_column(column)
    if not values:
        return None
    axes = list(map(points.parse_numeric_column, axis_indices))
    unreliable = {column for column in values if _can_match_by_chance(column, values[column])}
    selected: list[Column] = []
    axes_by_copy = defaultdict(list)
    for index, axis, copies in zip(axis_indices, axes, _find_copies(axes, values), strict=True):
        same_name_columns = _find_same_name_columns(Column(points, index), expanded)
        candidates = [column for column in copies if column in same_name_columns] or copies
        unused = [column for column in candidates if column not in selected]
        selected += ([c for c in unused if np.array_equal(values[c], axis)] or unused)[:1]
        for column in candidates:
            if column in same_name_columns or column not in unreliable:
                axes_by_copy[column].append(axis)
    is_complete = len(selected) == len(axes) and (len(axes) > 1 or selected[0] in axes_by_copy)
    if is_complete and (rows := _match_rows(axes, [values[c] for c in selected])) is not None:
        if (np.diff(rows) < 0).any():
            table.notes.append("joined by coordinates")
        return rows
    for column, originals in axes_by_copy.items():
        if all(len(misplaced := _find_misplaced_rows(axis, values[column])) for axis in originals):
            raise RowOrderError(
                f"{table.source}, {table.format_row_location(int(misplaced.min()))} has another "
                f"point's coordinates: give --id to join by a column, or {_IN_ORDER_ADVICE}"
            )
    return None


def _is_increasing(ids: list[str]) -> bool:
    """Return whether ``ids`` are integers in increasing order."""
    return all(map(str.isdecimal, ids)) and all(a < b for a, b in pairwise(map(int, ids)))


def _check_row_numbers(column: Column) -> None:
    """Raise RowOrderError if ``column`` holds row numbers, such as 3 or P3, out of order."""
    numbers = [] if column.is_row_counter else _strip_prefixes(_read_ids(column))
    if _is_increasing(numbers) or not all(map(str.isdecimal, numbers)):
        return
    if column.role is ColumnRole.INDEX or (
        len(set(numbers)) == len(numbers) >= max(map(int, numbers))  # A permutation of the rows.
    ):
        raise RowOrderError(
            f"{column.location} holds row numbers out of order: "
            f"sort the file by it, or give {_IN_ORDER_ADVICE}"
        )


def _check_row_order(points: Table, id_column: Column | None, columns: list[Column]) -> None:
    """Raise RowOrderError if one of ``columns`` contradicts pairing the rows by position.

    A column does so if it has the values of its counterpart in ``points`` in another order, or if
    it holds ids that differ from the points'. Increasing row numbers are not ids.
    """
    join_column = _find_join_column(id_column, columns)
    # The ids come first: if they agree, no other column matters.
    for column in sorted(columns, key=lambda column: column != join_column):
        is_index = column.role is ColumnRole.INDEX
        is_counter = column.is_row_counter
        is_key = column in (0, join_column) and _is_key(column)
        is_id = is_key or is_index or column.role is ColumnRole.ID
        same_name_columns = _find_same_name_columns(column, points)
        counterpart = id_column if is_id else None
        if same_name_columns:
            counterpart = Column(points, same_name_columns[0])
        if column.role in _RESULT_ROLES or counterpart is None:
            if is_id:
                _check_row_numbers(column)
            continue
        expected, actual = _read_ids(counterpart), _read_ids(column)
        if not is_counter:
            actual = _align_id_format(actual, expected)
        elif not is_index and expected != actual:
            expected = _strip_prefixes(expected)
        if expected == actual:
            if column == join_column and is_key and not is_counter:
                return
            continue
        is_shared_id = same_name_columns and column.role is ColumnRole.ID
        is_row_number = not is_shared_id and (is_counter or (is_index and _is_increasing(actual)))
        if (is_id and not is_row_number) or sorted(expected) == sorted(actual):
            row = next(row for row, text in enumerate(expected) if text != actual[row])
            raise RowOrderError(
                f"{column.describe_cell(row)}, but that point is "
                f"{format_value(points.get_cell_text(row, counterpart))}: give "
                f"{points.format_column_option([counterpart], 'id')} to join by id, "
                f"or {_IN_ORDER_ADVICE}"
            )


def join_rows(
    points: Table,
    id_column: Column | None,
    by_id: bool,
    axis_indices: Sequence[int],
    value_column: Column,
) -> Ints | slice:
    """Return the row of ``value_column`` for each point: by id, coordinates or else position.

    ``id_column`` and ``axis_indices`` are columns of ``points``; ``by_id`` is whether the user
    requested a join by id. Rows are paired by position only if no other column contradicts that;
    otherwise a RowOrderError names the options that determine the pairing.
    """
    table = value_column.table
    if table.is_cluster_listing:
        members = Column(table, 0)
        return _join_by_id(
            _create_row_ids(points, members) if id_column is None else id_column, members
        )
    columns = list_columns(table, [value_column])
    join_column = _find_join_column(id_column, columns) if by_id else None
    if id_column is not None and join_column is not None:
        return _join_by_id(id_column, join_column)
    filled_columns = [column for column in columns if any(column.samples)]
    if len(points) != len(table):
        if filled_columns != filter_by_role(filled_columns, *_RESULT_ROLES):
            raise RowOrderError(
                f"{table.source} has {format_count(len(table), 'row')} for "
                f"{format_count(len(points), 'point')}: save one row for each point, noise "
                f"included, or give {_IN_ORDER_ADVICE}"
            )
    elif len(table) > 1 and filled_columns:
        rows = _join_by_coordinates(points, axis_indices, value_column) if axis_indices else None
        if rows is not None:
            return rows
        _check_row_order(points, id_column, columns)
    return slice(None)
