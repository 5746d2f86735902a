"""Readers for JSON, JSON Lines and GeoJSON.

A table may be an array of rows or records, an object of columns, or any orient of pandas'
``to_json``. The properties of GeoJSON points become columns.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, repeat, zip_longest
from statistics import mode
from typing import Any

from dbscan_spec._utils.formatting import escape_and_truncate, format_list
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.column_names import is_known_column_name
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.geography import DEGREES, get_axis_names, normalize_crs
from dbscan_spec.io.table import Header, Table, is_integer, transpose_rows

#: A parsed value, in which numbers are strings. Only run-time checks narrow it.
type Json = Any
#: How deep the values of one row may nest.
MAX_NESTING_DEPTH = 32
_CONTAINER_TYPES = {list, dict}
_TEXT_BY_LITERAL: dict[Json, Json] = {None: "", True: "true", False: "false"}


def _build_object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    """Return a dict of ``pairs``. Raise ValueError if a key is repeated."""
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError(
            f"an object has the member {format_value(mode(key for key, _ in pairs))} twice"
        )
    return members


def parse_json(source: str, text: str) -> Json:
    """Parse ``text`` as one JSON document, or as a list if it holds several.

    Numbers remain strings, so that they are parsed by the same rules as in any other format.
    """
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_build_object
    )
    documents = []
    offset = 0
    space = re.compile(r"\s*")
    try:
        while (offset := space.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
            document, offset = decoder.raw_decode(text, offset)
            documents.append(document)
    except json.JSONDecodeError as error:
        location = f"{source}, line {error.lineno}, column {error.colno}"
        raise ValueError(f"{location} is not valid JSON: {error.msg}") from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return documents[0] if len(documents) == 1 else documents


def iter_leaves(value: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Json]]:
    """Yield the dotted path and value of each scalar: ``{"at": [1, 2]}`` has at.1 and at.2."""
    if len(path) > MAX_NESTING_DEPTH:
        raise RecursionError
    if not isinstance(value, dict | list):
        yield ".".join(path), value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
        yield from iter_leaves(inner, (*path, str(key)))


def build_table(
    source: str, header: Header, columns: Iterable[list[Json]], row_noun: str = "item"
) -> Table:
    """Return a table of the ``columns`` as text; raise if a cell is an array or an object."""
    texts: list[list[Json]] = []
    for number, column in enumerate(columns, 1):
        types = set(map(type, column))
        if types & _CONTAINER_TYPES:
            row = next(row for row, cell in enumerate(column, 1) if type(cell) in _CONTAINER_TYPES)
            raise ValueError(f"{source}, {row_noun} {row}, column {number} is not one value")
        texts.append(column if types == {str} else [*map(_TEXT_BY_LITERAL.get, column, column)])
    return Table(source, header, texts, row_noun)


def convert_records_to_columns(
    source: str, records: list[Json], row_noun: str = "item"
) -> dict[str, list[Json]]:
    """Return a column for each key of ``records``, with None where a record lacks the key."""
    if _CONTAINER_TYPES & set(map(type, chain.from_iterable(map(dict.values, records)))):
        records = [dict(iter_leaves(record)) for record in records]
    header = dict.fromkeys(chain.from_iterable(records))
    if len(header) * len(records) > 1_000_000 + 100 * sum(map(len, records)):
        raise ValueError(f"{source} is not a table: its {row_noun}s have too few keys in common")
    return {key: list(map(dict.get, records, repeat(key))) for key in header}


CORE_INDEX_MEMBERS = {"core_sample_indices", "core_sample_indices_"}


def convert_core_indices_to_flags(
    members: Mapping[str, Json], label_count: int | None
) -> dict[str, list[str]]:
    """Convert scikit-learn's ``core_sample_indices`` in ``members`` to a column of core flags.

    The result is empty unless that member lists distinct indices in ``range(label_count)``.
    """
    for name in CORE_INDEX_MEMBERS & members.keys():
        indices = {*map(str, members[name])}
        flags = ["true" if str(row) in indices else "false" for row in range(label_count or 0)]
        if flags and flags.count("true") == len(members[name]):
            return {name: flags}
    return {}


GEOJSON_TYPES = ("FeatureCollection", "Feature", "GeometryCollection", "MultiPoint", "Point")


def _get_point_coordinates(source: str, number: int, feature: Json) -> list[Json]:
    """Return the coordinates of a feature or a bare geometry; raise unless it is a point."""
    match feature.get("geometry", feature) if isinstance(feature, dict) else None:
        case {"type": "Point", "coordinates": list(position)} if len(position) > 1:
            return position
        case {"type": geometry_type}:
            description = f"a {format_value(geometry_type)} geometry"
        case _:
            description = "no geometry"
    raise ValueError(
        f"{source}, feature {number} has {description}: "
        "expected a Point with at least two coordinates"
    )


def _read_geojson_crs(source: str, objects: list[dict[str, Json]]) -> str:
    """Return the CRS. The 2008 specification allows a ``crs`` member on any object."""
    names = set()
    for member in {
        str(crs): crs for geojson_object in objects if (crs := geojson_object.get("crs"))
    }.values():
        entries = dict(iter_leaves(member))
        keys = ("properties.name", "properties.code", "properties.urn", "properties.href", "")
        names.add(normalize_crs(next(filter(None, map(entries.get, keys)), "an unnamed CRS")))
    if len(names) > 1:
        raise ValueError(f"{source} mixes several coordinate systems: {', '.join(sorted(names))}")
    return names.pop() if names else DEGREES


def read_geojson(source: str, document: dict[str, Json]) -> Table:
    """Return a row for each feature or bare point. The first two axes are the coordinates."""
    match document:
        case {"features": list(features)} | {"geometries": list(features)}:
            pass
        case {"type": "MultiPoint", "coordinates": list(points)}:
            features = [{"type": "Point", "coordinates": point} for point in points]
        case _:
            features = [document]
    positions = [
        _get_point_coordinates(source, number, feature)
        for number, feature in enumerate(features, 1)
    ]
    crs = _read_geojson_crs(
        source, [document, *features, *(feature.get("geometry", {}) for feature in features)]
    )
    axes = get_axis_names(crs)
    columns = dict(zip(axes, map(list, zip_longest(*positions)), strict=False))
    if any("id" in feature for feature in features):
        columns["id"] = [feature.get("id") for feature in features]
    properties = [
        p if isinstance(p := feature.get("properties"), dict) else {} for feature in features
    ]
    for key, values in convert_records_to_columns(source, properties, "feature").items():
        while key in axes or key in columns:
            key = f"properties.{key}"
        columns[key] = values
    table = build_table(source, list(columns), columns.values(), "feature")
    table.declared_coordinate_columns, table.crs = (0, 1), crs
    return table


#: Matches the start of a JSON file, and not a header such as ``[mm],[s]`` or R's ``[1] 0 0``.
JSON_SIGNATURE = re.compile(
    r"(?:\s*+(?://|/\*|```).*+)?\s*+(?!\[1\] )"
    r'(?:\{\s*["}]|\[\s*(?:[-0-9"\[\]{]|null|true|false|NaN))'
)
#: A table with numbers for both kinds of key is read only if it is this narrow and this tall.
_MAX_UNNAMED_COLUMNS = 4
_MIN_UNNAMED_ROWS = 30
#: Milliseconds since 1970, or a finer unit, for any date over four months from the epoch.
_TIMESTAMP = re.compile(r"-?[0-9]{11,}")


def _read_records(source: str, records: list[Json]) -> Table:
    """Return a table with a row for each object in ``records``."""
    columns = convert_records_to_columns(source, records)
    return build_table(source, list(columns), columns.values())


def _read_array(source: str, items: list[Json]) -> Table:
    """Return a table with a row for each of ``items``: all objects, all arrays or all scalars."""
    match items:
        case [dict(), *_]:
            for number, item in enumerate(items, 1):
                if not isinstance(item, dict):
                    raise ValueError(
                        f"{source}, item {number} is {format_value(item)}: expected an object"
                    )
            return _read_records(source, items)
        case [list(first_row), *_]:
            columns = transpose_rows(source, items, len(first_row))
        case _:
            columns = [items]
    table = build_table(source, None, columns)
    if all(re.match(r"[-0-9]|$", "".join(cells[:1])) for cells in table.column_samples):
        table.declared_coordinate_columns = range(table.width)
    return table


def _find_schema_nominal_names(members: dict[str, Json]) -> list[str]:
    """Return the index and categorical columns in the schema of pandas' ``orient="table"``."""
    schema = dict(iter_leaves(members.get("schema")))
    categories = {key.replace("constraints.enum.1", "name") for key in schema if "enum.1" in key}
    return [str(v) for key, v in schema.items() if key in categories or "primaryKey" in key]


def _read_array_members(source: str, members: dict[str, Json], options: ReadOptions) -> Table:
    """Return the rows in one of the arrays in ``members``, or else the arrays as columns."""
    lists = {key: value for key, value in members.items() if isinstance(value, list)}
    lists |= convert_core_indices_to_flags(lists, options.label_count)
    names = [name for name in options.preferred_members if name in lists]
    if names or len(lists) == 1:
        name = next(iter(names or lists))
        items = lists[name]
        if _has_containers(items[:1]):
            table = _read_array(source, items)
            table.record_unread_members([key for key in members if key != name])
            table.nominal_columns = frozenset(
                k
                for key in _find_schema_nominal_names(members)
                for k in table.find_columns_by_name(key)
            )
            return table
        lists = {k: v for k, v in lists.items() if len(v) == len(items) and not _has_containers(v)}
    if len(set(map(len, lists.values()))) > 1:
        lengths = format_list(
            [f"{escape_and_truncate(key)} has {len(v)}" for key, v in lists.items()]
        )
        raise ValueError(f"{source}: the lists differ in length: {lengths}")
    table = build_table(source, list(lists), lists.values())
    if 1 < len(table) < table.width and not any(map(is_known_column_name, lists)):
        raise _create_orientation_error(source, table.get_column_name(0))
    table.record_unread_members(
        [k for k, v in members.items() if isinstance(v, list) and k not in lists]
    )
    return table


def _has_containers(items: list[Json]) -> bool:
    """Return whether any of ``items`` is an array or an object."""
    return any(isinstance(item, list | dict) for item in items)


def _are_outer_keys_rows(
    source: str, outer_keys: list[str], inner_keys: list[str], options: ReadOptions
) -> bool:
    """Return whether ``outer_keys`` name the rows. Raise ValueError if that is ambiguous.

    pandas writes ``{column: {row: value}}`` by default, and ``{row: {column: value}}`` on request.
    """
    are_numbers = all(map(is_integer, outer_keys + inner_keys))
    # Integer keys suggest rows only if they are at least as many as the names. If they are fewer,
    # as in {"A": {"0": 2, "1": 10}, ...}, they may be axes.
    outer_evidence, inner_evidence = (
        [
            any(is_known_column_name(key) and key.islower() for key in columns),
            len(rows) == options.label_count,
            all(map(is_integer, rows)) and len(rows) >= len(columns) and not are_numbers,
        ]
        for columns, rows in ((outer_keys, inner_keys), (inner_keys, outer_keys))
    )
    if outer_evidence != inner_evidence:
        return outer_evidence < inner_evidence
    # Transposed, these would be a single point, or at most four in 30 or more dimensions.
    is_narrow = len(outer_keys) <= _MAX_UNNAMED_COLUMNS and len(inner_keys) >= _MIN_UNNAMED_ROWS
    is_array = are_numbers and (is_narrow or len(outer_keys) == 1 < len(inner_keys))
    if is_array or (options.is_distance_matrix and outer_keys == inner_keys):
        return False
    raise _create_orientation_error(source, outer_keys[0])


def _create_orientation_error(source: str, key: str) -> ValueError:
    advice = 'save a list of records, as to_json(orient="records") does in pandas'
    return ValueError(f"{source}: {format_value(key)} may be a row or a column: {advice}")


def _read_nested_objects(source: str, members: dict[str, Json], options: ReadOptions) -> Table:
    """Return the table in an object of objects, whose outer keys are its rows or its columns."""
    transposed: dict[str, dict[str, Json]] = defaultdict(dict)
    for outer_key, member in members.items():
        for inner_key, value in member.items():
            transposed[inner_key][outer_key] = value
    is_by_row = _are_outer_keys_rows(source, list(members), list(transposed), options)
    rows = members if is_by_row else transposed
    table = _read_records(source, [{"": key, **row} for key, row in rows.items()])
    table.notes.append(f"the outer keys are read as {'rows' if is_by_row else 'columns'}")
    return table


def _read_object(source: str, members: dict[str, Json], options: ReadOptions) -> Table:
    """Return the table in an object: one of pandas' orients, a Series, or a single record."""
    match members:
        case {"columns": [_, *_] as names, "data": [list(), *_] as rows}:
            header = [*map(str, names)]
            columns = transpose_rows(source, rows, len(names))
            index = members.get("index")  # It tells whether labels are in another order.
            if options.has_labels and isinstance(index, list) and len(index) == len(rows):
                header.append("")
                columns.append([*map(str, index)])
            return build_table(source, header, columns)
    types = set(map(type, members.values()))
    if list in types:
        return _read_array_members(source, members, options)
    if types == {dict}:
        return _read_nested_objects(source, members, options)
    if members and (options.has_labels or all(map(is_integer, members))):
        header = ["", "label" if options.label_count else "value"]
        return build_table(source, header, [list(members), list(members.values())])
    return _read_records(source, [members])


def read_json(source: str, text: str, options: ReadOptions) -> Table:
    """Return the table in JSON or JSON lines: rows, records or columns, bare or in a member."""
    try:
        match document := parse_json(source, text):
            case {"type": geojson_type} if geojson_type in GEOJSON_TYPES:
                return read_geojson(source, document)
            case [{"type": "Feature"}, *_]:
                return read_geojson(source, {"features": document})
            case dict():
                table = _read_object(source, document, options)
            case _:
                table = _read_array(source, document)
    except RecursionError:
        raise ValueError(
            f"{source} nests too deeply; the limit is {MAX_NESTING_DEPTH} levels"
        ) from None
    table.timestamp_columns = {
        k
        for k, cells in enumerate(table.column_samples)
        if 2 * len([*filter(_TIMESTAMP.fullmatch, cells)]) > len([*filter(None, cells)])
    }
    if 0 < len(table.timestamp_columns) < table.width:
        table.declared_coordinate_columns = ()
    return table
