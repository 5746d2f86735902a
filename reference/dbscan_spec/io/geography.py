"""Geographic input: coordinate reference systems (CRS), geometry columns and hemispheres."""

import json
import re
import zlib
from collections.abc import Callable, Sequence

import numpy as np
lazy import shapely

from dbscan_spec._utils.formatting import escape_and_truncate
from dbscan_spec.inputs.arrays import Numbers
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.io.column_names import COORDINATE_ROLES, ColumnRole, infer_role
from dbscan_spec.io.columns import Column, create_selection_error, list_columns
from dbscan_spec.io.table import GEOMETRY_PREFIX, Table
from dbscan_spec.metrics import Metric

DEGREES = "degrees"
#: What GeoJSON, GeoParquet and Parquet specify where no CRS is declared.
DEFAULT_CRS = "OGC:CRS84"
#: The EPSG codes of common geographic systems, such as WGS 84, NAD83, ETRS89 and GDA2020.
_GEOGRAPHIC_EPSG_CODES = {
    3824,
    4148,
    4167,
    4171,
    4230,
    4258,
    4267,
    4269,
    4277,
    4283,
    4326,
    4490,
    4612,
}
_GEOGRAPHIC_EPSG_CODES |= {4617, 4674, 4979, 6318, 6668, 7844}
#: Ranges of EPSG codes that hold only projected systems.
PROJECTED_CRS = re.compile(r"EPSG:(?:2\d{3}|3[0-7]\d\d|3857|(?!200[34])[23]\d{4})")
#: An EPSG code alone, or in a URN or a URL. The registry's version may precede it.
_EPSG_CODE = re.compile(r"(?i)(?:^|epsg|srid)\W*(?:[\d.]+[:/])?(\d{4,6})\b")


def _format_custom_crs_name(definition: object) -> str:
    """Return a name that distinguishes systems with no identifier, most of which are "unknown"."""
    return f"a custom CRS (checksum {zlib.crc32(ascii(definition).encode()):08x})"


def normalize_crs(crs: object) -> str:
    """Return :data:`DEGREES`, the name of any other CRS, or "" for an undefined CRS.

    ``crs`` is an SRID, an identifier, WKT, or PROJJSON as a dict or as text.
    """
    if isinstance(crs, str) and crs.startswith("{"):
        crs = json.loads(crs)
    if isinstance(crs, dict):
        # A bound CRS wraps its source, and a compound CRS starts with its horizontal component.
        if horizontal := crs.get("source_crs") or crs.get("components", [None])[0]:
            return normalize_crs(horizontal)
        for axis in crs.get("coordinate_system", {}).get("axis", ()):
            if re.search(r"\bdegree", str(axis.get("unit")), re.IGNORECASE):
                return DEGREES
        if "id" not in crs:
            return _format_custom_crs_name(crs.get("conversion") or crs.get("name"))
        crs = "{authority}:{code}".format_map(crs["id"])
    if not crs or crs == "srid:0":
        return ""
    if "[" in (name := str(crs).strip()):  # WKT. Nested identifiers name only its components.
        if re.match(r'(?is)(?:COMP\w+\["[^"]*",\s*)?GEOGCR?S\[.*degree', name):
            return DEGREES
        identifier = re.search(r'(?:ID|AUTHORITY)\["(\w+)", ?"?(\w+)"?\]\s*\]$', name)
        name = ":".join(identifier.groups()) if identifier else _format_custom_crs_name(name)
    codes = _EPSG_CODE.findall(name)
    is_geographic = re.search("(?i)CRS:?(?:84|83|27)", name)
    if is_geographic or (codes and int(codes[-1]) in _GEOGRAPHIC_EPSG_CODES):
        return DEGREES
    return f"EPSG:{codes[-1]}" if codes else escape_and_truncate(name)


def check_same_crs(source: str, crs: str | None, fitted_crs: str | None) -> None:
    """Raise ValueError if new points and the fitted points declare different systems."""
    if crs and fitted_crs and crs != fitted_crs:
        raise ValueError(
            f"{source} is in {crs}, but the fitted points are in {fitted_crs}: "
            "convert them to one CRS"
        )


#: Returns the columns of a table that the user named, or raises ValueError.
type ColumnFinder = Callable[[Table], list[int]]
#: The letters of the positive and the negative hemisphere.
_HEMISPHERE_LETTERS = {ColumnRole.LATITUDE: "NS", ColumnRole.LONGITUDE: "EW"}


def get_axis_names(crs: str) -> list[str]:
    """Return the column names for the three axes of a geometry in ``crs``."""
    return ["longitude", "latitude", "altitude"] if crs == DEGREES else ["x", "y", "z"]


def _parse_point_geometries(column: Column) -> tuple[Numbers, str]:
    """Return the Shapely points and the CRS of a column of WKT or hexadecimal WKB."""
    table = column.table
    texts = [cell.removeprefix("\\x").removeprefix("0x") for cell in column.cells]
    if any(match[2] for match in map(GEOMETRY_PREFIX.match, column.samples) if match):
        shapes = shapely.from_wkt([text.rpartition(";")[2] for text in texts], on_invalid="ignore")
        srids = {int(match[1] or 0) for match in map(GEOMETRY_PREFIX.match, texts) if match}
    else:
        shapes = shapely.from_wkb(np.array(texts, object), on_invalid="ignore")
        srids = set(shapely.get_srid(shapes).tolist())
    for row in np.flatnonzero(shapely.get_type_id(shapes) | shapely.is_empty(shapes)):
        is_shape = shapes[row] is not None and not shapes[row].is_empty
        description = f"a {shapes[row].geom_type}" if is_shape else format_value(texts[row])
        raise ValueError(
            f"{table.format_cell_location(int(row), column)} is {description}: only points are read"
        )
    if len(srids) > 1:
        raise ValueError(f"{column.location} mixes several SRIDs")
    return shapes, table.geometry_crs.get(column) or normalize_crs(max(srids, default=0))


class GeometryTable(Table):
    """A copy of ``base_table``, with the axes of its geometry ``column`` appended as columns."""

    def __init__(self, base_table: Table, column: int) -> None:
        self.base_table = base_table
        points, self.crs = _parse_point_geometries(Column(base_table, column))
        coordinates = shapely.get_coordinates(points, include_z=shapely.has_z(points).any())
        axes = get_axis_names(self.crs)[: coordinates.shape[1]]
        geometry_name = base_table.format_column_name(column)
        has_name_conflict = any(map(base_table.find_columns_by_name, axes))
        prefix = f"{geometry_name}." if has_name_conflict else ""
        header = [
            *map(base_table.get_column_name, range(base_table.width)),
            *(prefix + axis for axis in axes),
        ]
        columns = [*map(base_table.get_raw_column, range(base_table.width)), *coordinates.T]
        super().__init__(base_table.source, header, columns)
        self.column_roles = [*base_table.column_roles, *map(infer_role, axes)]
        self.declared_coordinate_columns = (base_table.width, base_table.width + 1)
        self.nominal_columns = base_table.nominal_columns | {column}
        self.declared_decimal_mark = base_table.declared_decimal_mark
        self.notes = [*base_table.notes, f"{' and '.join(axes)} from {geometry_name}"]

    def format_row_location(self, row: int) -> str:
        return self.base_table.format_row_location(row)

    def format_column_option(self, columns: Sequence[int], name: str = "columns") -> str:
        return type(self.base_table).format_column_option(self, columns, name)


def select_geometry(
    table: Table, find_columns: ColumnFinder | None = None
) -> tuple[Table, list[int] | None]:
    """Expand the geometry column that holds the points, if any, into coordinate columns.

    Return the resulting table, and the columns that ``find_columns`` finds in it. The columns are
    None if the user named none, or only the geometry. Raise ValueError if there are several
    geometries, or if coordinate columns disagree with the geometry.
    """
    candidates: Sequence[int] = list(table.geometry_crs) or [
        column
        for column in list_columns(table)
        if column.array is None and any(map(GEOMETRY_PREFIX.match, column.samples))
    ]
    named_axes = table.find_columns_by_role(*COORDINATE_ROLES)
    if find_columns:
        try:
            requested_columns = find_columns(table)
        except ValueError:  # The names may be those of the geometry's axes.
            if len(candidates) != 1:
                raise
            table = GeometryTable(table, candidates[0])
            return table, find_columns(table)
        if len(requested_columns) == 1 and requested_columns[0] in candidates:
            return GeometryTable(table, requested_columns[0]), None
        return table, requested_columns
    if (
        not candidates
        or table.declared_coordinate_columns
        or (named_axes[1:] and not table.geometry_crs)
    ):
        return table, None
    if candidates[1:]:
        raise create_selection_error(table, "there are several geometries", *zip(candidates))
    expanded = GeometryTable(table, candidates[0])
    axes = [*map(expanded.get_raw_column, range(table.width, expanded.width))]
    is_copy = (
        any(np.array_equal(table.get_raw_column(k), axis) for axis in axes) for k in named_axes
    )
    if named_axes[1:] and not all(is_copy):
        reason = f"columns {table.format_column_names(named_axes)} differ from the geometry"
        raise create_selection_error(table, reason, candidates, named_axes)
    return expanded, None


def check_geometry(
    table: Table, metric: Metric | None, angles: str | None, requested_columns: Sequence[int] | None
) -> None:
    """Raise ValueError if ``metric`` or ``angles`` conflicts with the CRS of ``table``.

    Also raise if the points differ in z and no ``requested_columns`` say whether z is a coordinate.
    """
    if table.crs is None or (
        requested_columns and not set(requested_columns) & set(table.declared_coordinate_columns)
    ):
        return
    is_geographic = metric is not None and metric.is_geographic
    if table.crs == DEGREES and angles == "radians":
        raise ValueError(f"{table.source} declares a CRS that is always in degrees, not radians")
    if table.crs not in ("", DEGREES):
        is_projected = PROJECTED_CRS.fullmatch(table.crs)
        if is_geographic and (is_projected or not angles):
            raise ValueError(
                f"{table.source} is in {table.crs}, which is not known to be degrees: convert it "
                "to EPSG:4326 or, if it is projected, give eps in its own unit, as a plain number"
            )
        is_unknown = metric is None and not is_projected
        if (
            is_unknown
            and (abs(table.parse_matrix(table.declared_coordinate_columns)) <= (360, 100)).all()
        ):
            raise ValueError(
                f"{table.source} is in {table.crs}, whose coordinates may be angles: convert it "
                "to EPSG:4326 or, if they are lengths, name the metric euclidean"
            )
    z_column = table.declared_coordinate_columns[-1] + 1
    axis_columns = table.find_columns_by_role(ColumnRole.AXIS)
    has_z = z_column in axis_columns and table.get_column_name(z_column).endswith("z")
    if (
        has_z
        and not (requested_columns or is_geographic)
        and len(set(table.get_cell_texts(z_column))) > 1
    ):
        choices = table.declared_coordinate_columns, [*table.declared_coordinate_columns, z_column]
        raise create_selection_error(table, "the points differ in z", *choices)


def read_coordinate_columns(table: Table, columns: Sequence[int]) -> Numbers:
    """Return ``columns`` as a matrix of points.

    Unsigned latitudes and longitudes take their sign from a hemisphere column (N and S, or E and
    W), if the table has one.
    """
    points = table.parse_matrix(columns)
    for hemisphere_index in table.find_columns_by_role(ColumnRole.HEMISPHERE):
        hemisphere = Column(table, hemisphere_index)
        letters = np.strings.upper(np.array(hemisphere.cells, "U1"))
        for index, degrees in zip(columns, points.T, strict=True):
            expected = _HEMISPHERE_LETTERS.get(table.column_roles[index], "")
            is_known = np.isin(letters, list(expected))
            if is_known.any() and degrees.min() >= 0:
                if not is_known.all():
                    location = table.format_cell_location(int(is_known.argmin()), hemisphere)
                    raise ValueError(f"{location} must be {' or '.join(expected)}")
                degrees[letters == expected[1]] *= -1
                table.notes.append(
                    f"sign of {table.format_column_name(index)} from {hemisphere.title}"
                )
    return points
