"""Conversion of pandas, Polars and Arrow tables, and of Parquet and GeoParquet files.

Columns keep their dtypes, so float32 stays float32. Indexes, categories and geometry are taken from
the metadata that the table declares.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import shapely

from dbscan_spec.inputs.arrays import Numbers, check_size_limits
from dbscan_spec.io.column_names import COORDINATE_ROLES, ColumnRole
from dbscan_spec.io.formats.binary import wrap_library_errors
from dbscan_spec.io.geography import DEFAULT_CRS, DEGREES, normalize_crs
from dbscan_spec.io.table import Table

#: A pandas, Polars, PyArrow or narwhals table. The libraries are optional, and some are untyped.
type DataFrame = Any
type Series = nw.Series[Any]


def _convert_series(series: Series) -> Numbers:
    """Return a 1-D array of the cells. Shapely geometries become WKB."""
    cells: Numbers | list[object]
    if series.implementation.is_pyarrow():  # PyArrow's to_numpy() imports pandas.
        is_primitive = series.dtype.is_integer() or series.dtype.is_float()
        if is_primitive and len(series) and not series.null_count():
            return np.from_dlpack(series.to_native().combine_chunks())
        # Python's temporal types have no nanoseconds.
        cells = (series.cast(nw.String) if series.dtype.is_temporal() else series).to_list()
    elif series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such dtype.
        cells = series.to_list()
    elif (cells := np.asarray(series.to_native().to_numpy())).ndim == 1 and cells.dtype != object:
        return cells
    array = np.fromiter(cells, object, len(cells))
    if any(hasattr(cell_type, "wkb") for cell_type in set(map(type, array))):
        geometries = np.where(shapely.is_geometry(array), array, np.array(None))
        return np.asarray(shapely.to_wkb(geometries, include_srid=True))
    return array


def _stack_lists(series: Series) -> Numbers | None:
    """Return the lists as the rows of a matrix, or None unless all have one positive length."""
    if series.implementation.is_polars():
        native = series.to_native()
        lengths = set((native.list if series.dtype == nw.List else native.arr).len().unique())
        values = native.explode()
    else:  # pandas stores a list column as Arrow.
        lists = series.to_frame().to_arrow().column(0)
        lengths = set(pc.list_value_length(lists).unique().to_pylist())
        values = pc.list_flatten(lists)
    if len(lengths) != 1 or not all(lengths):
        return None
    return _convert_series(nw.from_native(values, series_only=True)).reshape(len(series), -1)


def _flatten_series(name: str, series: Series) -> Iterator[tuple[str, Numbers, bool]]:
    """Yield the name and cells of each scalar column, and whether it is nominal.

    A struct gives ``name.field``. Lists of numbers, all of one length, give ``name.1`` and so on.
    Bytes become hexadecimal text, which is nominal even if it has only decimal digits.
    """
    dtype = series.dtype
    if isinstance(dtype, nw.Struct):
        for field in dtype.fields:
            yield from _flatten_series(f"{name}.{field.name}", series.struct.field(field.name))
        return
    is_numeric_list = isinstance(dtype, nw.List | nw.Array) and dtype.inner.is_numeric()
    if is_numeric_list and (vectors := _stack_lists(series)) is not None:
        yield from ((f"{name}.{k}", axis, False) for k, axis in enumerate(vectors.T, 1))
        return
    cells = _convert_series(series)
    if is_binary := cells.dtype == object and bytes in map(type, cells):
        cells[:] = [cell.hex() if isinstance(cell, bytes) else cell for cell in cells]
    yield name, cells, is_binary or dtype in (nw.Categorical, nw.Enum, nw.Duration)


def _unwrap_geoarrow(series: Series, field: pa.Field | None) -> tuple[Series, str | None]:
    """Return the storage and CRS of a geometry column; of any other, the series and None."""
    native = series.to_native()
    dtype = native.dtype if field is None else field.type
    if str(dtype) == "geometry":  # GeoPandas
        return series, normalize_crs(native.array.crs and native.array.crs.to_json_dict())
    if hasattr(dtype, "ext_name"):  # Polars
        name, metadata, native = dtype.ext_name(), dtype.ext_metadata(), native.ext.storage()
    elif hasattr(dtype, "__arrow_ext_serialize__"):  # A registered Arrow extension type
        name, metadata = dtype.extension_name, dtype.__arrow_ext_serialize__()
        native = native.cast(dtype.storage_type)
    else:
        entries = getattr(field, "metadata", None) or {}
        name = entries.get(b"ARROW:extension:name", b"").decode()
        metadata = entries.get(b"ARROW:extension:metadata")
    if not name.startswith("geoarrow.") or name == "geoarrow.box":
        return series, None
    crs = normalize_crs(json.loads(metadata or "{}").get("crs"))
    return nw.from_native(native, series_only=True), crs


def _restore_pandas_index(arrow_table: pa.Table) -> tuple[pa.Table, list[str]]:
    """Return the table with each index as a column, and the names of those columns.

    pandas stores a ``RangeIndex`` only in the metadata. The default one carries no information.
    """
    names = []
    for index in (arrow_table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, str):
            names.append(index)
            continue
        values = range(index["start"], index["stop"], index["step"])
        name = "__index_level_0__" if index["name"] is None else str(index["name"])
        is_default = index["name"] is None and values == range(len(arrow_table))
        if (
            len(values) == len(arrow_table)
            and not is_default
            and name not in arrow_table.column_names
        ):
            arrow_table = arrow_table.append_column(name, pa.array(values, pa.int64()))
            names.append(name)
    return arrow_table, names


class DataFrameTable(Table):
    """A data frame or an Arrow table. An index, a category or a geometry is a nominal column."""

    def __init__(self, source: str, frame: DataFrame, crs_by_name: Mapping[str, str] = {}) -> None:
        """Read ``frame``. ``crs_by_name`` declares further geometry columns."""
        frame = nw.to_native(frame, pass_through=True)
        fields = {}
        index_names: list[str] = []
        nominal_names = set()
        if hasattr(frame, "itercolumns"):
            if isinstance(frame, pa.RecordBatch):
                frame = pa.Table.from_batches([frame])
            frame, index_names = _restore_pandas_index(frame)
            fields = {field.name: field for field in frame.schema}
            for entry in (frame.schema.pandas_metadata or {}).get("columns", ()):
                if entry["pandas_type"] == "categorical" or "period" in str(entry["numpy_type"]):
                    nominal_names.add(entry.get("field_name"))
            geo = json.loads((frame.schema.metadata or {}).get(b"geo", "{}"))
            crs_by_name = dict(crs_by_name)
            for name, entry in geo.get("columns", {}).items():
                crs_by_name[name] = normalize_crs(entry.get("crs", DEFAULT_CRS))
        if hasattr(frame, "iloc"):  # narwhals rejects a frame with duplicate column labels.
            all_series = [nw.from_native(column, series_only=True) for _, column in frame.items()]
        else:
            all_series = nw.from_native(frame, eager_only=True).iter_columns()

        columns: list[tuple[str, Numbers, bool]] = []
        longest_list = range(0)  # The columns of the longest list of numbers, which are axes.
        geometry_crs = {}
        for series in all_series:
            name, start = str(series.name), len(columns)
            storage, crs = _unwrap_geoarrow(series, fields.get(name))
            parts = list(_flatten_series(name, storage))
            if (crs := crs_by_name.get(name, crs)) is not None:
                if parts[1:]:  # The native point encoding: x, y, and optionally z and m.
                    axes = [
                        cells for column_name, cells, _ in parts[:3] if column_name != f"{name}.m"
                    ]
                    points = shapely.points(np.column_stack(axes).astype(float))
                    parts = [(name, shapely.to_wkb(points, hex=True), True)]
                geometry_crs[start] = crs
            if crs is not None or name in nominal_names or name in index_names:
                parts = [(column_name, cells, True) for column_name, cells, _ in parts]
            elif parts and parts[0][0].endswith(".1") and parts[0][0] != name:
                longest_list = max(longest_list, range(start, start + len(parts)), key=len)
            columns += parts
        self.has_text_index = hasattr(frame, "iloc") and frame.index.dtype.kind in "OU"
        if self.has_text_index:
            columns.append(("", frame.index.to_numpy(), True))

        header = [column_name for column_name, _, _ in columns]
        super().__init__(source, header, [cells for _, cells, _ in columns])
        self.geometry_crs = geometry_crs
        self.nominal_columns = frozenset(
            k for k, (_, _, is_nominal) in enumerate(columns) if is_nominal
        )
        for k, column_name in enumerate(header):
            if k in longest_list:
                self.column_roles[k] = ColumnRole.AXIS
            elif column_name in index_names and self.column_roles[k] not in (
                ColumnRole.INDEX,
                *COORDINATE_ROLES,
            ):
                self.column_roles[k] = ColumnRole.ID


def _read_geometry_types(file: pa.parquet.ParquetFile) -> dict[str, str]:
    """Return the CRS of each column whose logical type is GEOMETRY or GEOGRAPHY."""
    crs_by_name = {}
    for column in file.schema:
        if column.logical_type.type == "GEOGRAPHY":
            crs_by_name[column.path] = DEGREES
        elif column.logical_type.type == "GEOMETRY":
            crs = json.loads(column.logical_type.to_json()).get("crs", DEFAULT_CRS)
            if crs.startswith("projjson:"):
                crs = file.metadata.metadata[crs.removeprefix("projjson:").encode()].decode()
            crs_by_name[column.path] = normalize_crs(crs)
    return crs_by_name


def read_parquet(source: str, data: bytes) -> Table:
    """Return the table, with the indexes, categories and geometry that the file declares."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise ValueError(f"{source} is Parquet: pip install pyarrow") from None
    with wrap_library_errors(source, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(data))
        check_size_limits(file.metadata.num_rows, file.metadata.num_columns, source)
        arrow_table = file.read().replace_schema_metadata(
            (file.metadata.metadata or {}) | (file.schema_arrow.metadata or {})
        )
        return DataFrameTable(source, arrow_table, _read_geometry_types(file))
