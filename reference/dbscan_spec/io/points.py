"""Reading of points or distances, with their weights and ids, from a file or a data frame.

Data frames of pandas, Polars and PyArrow follow the same rules for column selection as files.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
lazy from scipy.sparse import sparray

from dbscan_spec._utils.formatting import format_count
from dbscan_spec.inputs import Dataset, Ints, Numbers, Problem
from dbscan_spec.inputs.arrays import is_collection
from dbscan_spec.inputs.parameters import EpsLike, format_value, read_eps
from dbscan_spec.inputs.problem import infer_precision
from dbscan_spec.inputs.standardize import Standardizer
from dbscan_spec.io.column_names import ColumnRole
from dbscan_spec.io.column_selection import has_latitude_and_longitude, select_coordinate_columns
from dbscan_spec.io.columns import (
    Column,
    PointNames,
    find_id_column,
    list_columns,
    reject_totals_rows,
)
from dbscan_spec.io.formats import STANDARD_INPUT, format_source_name, read_file, read_table
from dbscan_spec.io.formats.dataframes import DataFrame, DataFrameTable
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.geography import (
    DEGREES,
    check_geometry,
    check_same_crs,
    read_coordinate_columns,
    select_geometry,
)
from dbscan_spec.io.joins import join_rows
from dbscan_spec.io.table import Table, is_numeral
from dbscan_spec.metrics import DEFAULT_GEOGRAPHIC_METRIC, DEFAULT_METRIC, Metric


@dataclass(frozen=True)
class PointOptions:
    """Options for reading points. Columns are given by the keys that the user typed."""

    #: None if the user chose none, by name or by a unit of ε.
    metric: Metric | None = None
    #: Whether columns of latitude and longitude select haversine, if ``metric`` is None.
    infer_metric: bool = False
    angles: str | None = None
    columns: str | None = None
    id: str | None = None
    names: str | None = None
    #: A column key, or the path of a file.
    weights: str | None = None
    standardize: bool = False
    ddof: int = 0
    keep_totals: bool = False
    in_order: bool = False
    read_options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def effective_metric(self) -> Metric:
        """The chosen metric, or else the default."""
        return self.metric or DEFAULT_METRIC


@dataclass(frozen=True, eq=False)
class PointTable:
    """The points of a file, with the table that is needed to write its rows out again."""

    path: str
    #: For a sparse matrix, only the row numbers.
    table: Table
    #: Coordinates or distances.
    values: Any
    options: PointOptions
    coordinate_columns: Sequence[int] = ()
    #: The column that identifies the rows.
    id_column: Column | None = None
    weights: Numbers | None = None
    scaling: Standardizer | None = None

    @property
    def coordinate_titles(self) -> list[str]:
        """The printable name of each coordinate column."""
        prefix = "" if self.table.header else "column "
        return [prefix + self.table.format_column_name(k) for k in self.coordinate_columns]

    @property
    def header(self) -> list[str]:
        """The file's column names or, if it has none, names that describe each column's use."""
        if self.table.header is not None:
            return list(self.table.header)
        names = [f"x{axis}" for axis in range(1, len(self.coordinate_columns) + 1)]
        is_geographic = self.options.effective_metric.is_geographic
        axes = dict(
            zip(self.coordinate_columns, ["lat", "lon"] if is_geographic else names, strict=True)
        )
        other_columns = {
            k: "id" if k == self.id_column else f"column{k + 1}" for k in range(self.table.width)
        }
        return list((other_columns | axes).values())

    def create_dataset(self) -> Dataset:
        """Return the points as a dataset, whose messages name points as the table does."""
        table, options = self.table, self.options
        is_in_degrees = table.crs == DEGREES and options.effective_metric.is_geographic
        names = PointNames(
            table, self.id_column if options.names is None else table.resolve_column(options.names)
        )
        angles = DEGREES if is_in_degrees else options.angles
        return Dataset(self.values, options.metric, angles, self.weights, names)

    def create_problem(self, eps: EpsLike | None, min_pts: int) -> Problem:
        """Return the validated problem for ``eps`` and ``min_pts``.

        If the points were standardized, its precision is that of the original values.
        """
        problem = self.create_dataset().create_problem(
            None if eps is None else read_eps(eps), min_pts
        )
        if self.scaling is None:
            return problem
        return replace(problem, precision=infer_precision(self.scaling.origin))

    def match_rows(self, column: Column) -> Ints | slice:
        """Return the row of ``column``, which may be in another table, for each point."""
        table, options = column.table, self.options
        if table is self.table or (options.in_order and not table.is_cluster_listing):
            return slice(None)
        axes = () if options.effective_metric.is_precomputed else self.coordinate_columns
        return join_rows(self.table, self.id_column, options.id is not None, axes, column)

    def describe(self) -> str:
        """Return a one-line summary of the columns that were read and those that were excluded."""
        table, metric = self.table, self.options.effective_metric
        if metric.is_precomputed:
            columns = "precomputed distances"
        elif not self.coordinate_columns:
            columns = "every column"
        else:
            noun = "columns" if len(self.coordinate_columns) > 1 else "column"
            columns = f"{noun} {table.format_column_names(self.coordinate_columns)}"
            if metric.is_geographic and not table.find_columns_by_role(ColumnRole.LATITUDE):
                columns += " as latitude, longitude"
        parts = [format_count(len(table), "point"), columns]
        unused_columns = sorted({*range(table.width)} - {*self.coordinate_columns})
        if self.coordinate_columns and unused_columns:
            parts.append(f"not measured: {table.format_column_names(unused_columns)}")
        if self.options.weights:
            parts.append(f"weights from {format_source_name(self.options.weights)}")
        if table.delimiter and table.header is None:
            parts.append("no header")
        if table.decimal_mark == ",":
            parts.append("decimal commas")
        return f"{table.source}: {'; '.join([*parts, *table.notes])}."


def is_column_key(table: Table, key: str) -> bool:
    """Return whether ``key``, which may be a column or a path, denotes a column of ``table``.

    Raise ValueError if it is neither.
    """
    if table.find_columns_by_name(key) or key.isdecimal():
        return True
    if key != STANDARD_INPUT and not os.path.exists(key):
        raise ValueError(
            f"{format_value(key)} is neither a file nor a column of {table.source}, "
            f"which has {table.format_column_names(range(table.width))}"
        )
    return False


def _read_weights(key: str, points: PointTable) -> Numbers:
    """Return the weight of each of ``points``, from the column or the file that ``key`` names."""
    table = points.table
    if is_column_key(table, key):
        columns = [table.resolve_column(key)]
    else:
        read_options = replace(points.options.read_options, header=None, skip_lines=0, sheet=None)
        table = read_table(
            key, replace(read_options, is_distance_matrix=False, preferred_members=("weights",))
        )
        other_columns = [
            k
            for k, role in enumerate(table.column_roles)
            if role not in (ColumnRole.INDEX, ColumnRole.ID)
        ]
        columns = [
            k for k in other_columns if "weight" in table.format_column_name(k).lower()
        ] or other_columns
    if len(columns) != 1:
        raise ValueError(f"{table.source} must have one column, or one that is headed weight")
    column = Column(table, columns[0])
    weights = table.parse_numeric_column(column)
    for row in np.flatnonzero(weights < 0).tolist():
        raise ValueError(
            f"{table.format_cell_location(row, column)} is {weights[row]}: it must not be negative"
        )
    return weights[points.match_rows(column)]


def read_table_points(
    table: Table,
    options: PointOptions,
    reserved_columns: Sequence[int],
    requested_columns: list[int] | None,
    path: str = "",
) -> PointTable:
    """Select and read the coordinates and the ids of a file's table or of a data frame.

    ``requested_columns`` are those that the user named; ``reserved_columns`` have another use.
    """
    check_geometry(table, options.metric, options.angles, requested_columns)
    selected_columns = select_coordinate_columns(
        table, options.metric, requested_columns, reserved_columns
    )
    is_matrix = options.effective_metric.is_precomputed
    values = (
        table.parse_matrix(selected_columns, allow_infinity=True)
        if is_matrix
        else read_coordinate_columns(table, selected_columns)
    )
    if options.id is None:
        id_column = find_id_column(list_columns(table, {*selected_columns, *reserved_columns}))
    else:
        id_column = Column(table, table.resolve_column(options.id))
    return PointTable(path, table, values, options, selected_columns, id_column)


def _read_dense_points(
    path: str,
    table: Table,
    options: PointOptions,
    reserved_keys: Sequence[str],
    requested_columns: list[int] | None,
) -> PointTable:
    """Return the points of a file's ``table``, inferring the metric and rejecting totals rows."""
    if not len(table):
        detail = f", only the headings {format_value(table.header)}" if table.header else ""
        raise ValueError(f"{table.source} has no points{detail}")
    if (
        options.infer_metric
        and not options.metric
        and has_latitude_and_longitude(table, requested_columns)
    ):
        options = replace(options, metric=DEFAULT_GEOGRAPHIC_METRIC)
    metric = options.effective_metric
    if options.standardize and (metric.is_geographic or metric.is_precomputed):
        raise ValueError(f"--standardize does not apply to the {metric.name} metric")
    reserved_columns = [
        table.resolve_column(k)
        for k in (options.id, options.names, *reserved_keys)
        if k is not None
    ]
    points = read_table_points(table, options, reserved_columns, requested_columns, path)
    if not (options.keep_totals or metric.is_precomputed):
        advice = "delete it, or give --keep-totals if it is a point"
        reject_totals_rows(table, points.values if table.delimiter else None, advice)
    return points


def _read_sparse_points(path: str, matrix: sparray, options: PointOptions) -> PointTable:
    """Return the points of a sparse ``matrix``, which are identified by row number."""
    if options.columns or options.standardize:
        raise ValueError("--columns and --standardize do not apply to a sparse matrix")
    if options.metric is None:
        raise ValueError(
            f"{format_source_name(path)} is a sparse matrix: give --metric precomputed if it holds "
            "distances, or name the metric if its rows are points"
        )
    rows = Table(format_source_name(path), ["index"], [np.arange(matrix.shape[0])])
    return PointTable(path, rows, matrix, options, id_column=Column(rows, 0))


def read_points_file(
    path: str, options: PointOptions, reserved_keys: Sequence[str] = ()
) -> PointTable:
    """Read the points at ``path``, with weights and standardization if ``options`` has them.

    ``reserved_keys`` names columns that are not coordinates, such as labels in the same file.
    """
    table = read_file(
        path,
        replace(options.read_options, is_distance_matrix=options.effective_metric.is_precomputed),
    )
    weights_key, columns = options.weights, options.columns
    if isinstance(table, Table):
        find_columns = None if columns is None else methodcaller("resolve_columns", columns)
        expanded_table, requested_columns = select_geometry(table, find_columns)
        if weights_key and is_column_key(table, weights_key):
            reserved_keys = [*reserved_keys, weights_key]
        points = _read_dense_points(path, expanded_table, options, reserved_keys, requested_columns)
    else:
        points = _read_sparse_points(path, table, options)
    if weights_key is not None:
        points = replace(points, weights=_read_weights(weights_key, points))
    if not options.standardize:
        return points
    scaling = Standardizer.fit(points.values, options.ddof)
    return replace(points, values=scaling.apply(points.values), scaling=scaling)


def read_new_points_file(path: str, fitted: PointTable) -> PointTable:
    """Read points to predict from ``path``, with the columns and the scaling of ``fitted``.

    Columns are matched by name if both files have a header, and otherwise by position.
    """
    options = replace(fitted.options, id=None, names=None, weights=None, standardize=False)
    table = read_file(path, replace(options.read_options, sheet=None))
    if not isinstance(table, Table):
        return _read_sparse_points(path, table, options)
    if fitted.table.crs is not None:
        table, _ = select_geometry(table)
        check_same_crs(table.source, table.crs, fitted.table.crs)
    new_points = _read_dense_points(path, table, options, (), _match_fitted_columns(table, fitted))
    if fitted.scaling is None or len(new_points.coordinate_columns) != len(
        fitted.coordinate_columns
    ):
        return new_points
    return replace(new_points, values=fitted.scaling.apply(new_points.values))


def _match_fitted_columns(table: Table, fitted: PointTable) -> list[int] | None:
    """Return the columns of ``table`` that match the coordinates of ``fitted``.

    Return None if they cannot be matched, and must be selected as for any other file.
    """
    selected_columns, fitted_table = list(fitted.coordinate_columns), fitted.table
    if not selected_columns or (table.header and not fitted_table.header):
        return None
    are_geometries = None not in (table.crs, fitted_table.crs)
    if are_geometries and {*selected_columns} == {*fitted_table.declared_coordinate_columns}:
        return [
            table.declared_coordinate_columns[fitted_table.declared_coordinate_columns.index(k)]
            for k in selected_columns
        ]
    if table.header:
        geographic_columns = [
            k
            for k in selected_columns
            if fitted_table.column_roles[k] in (ColumnRole.LATITUDE, ColumnRole.LONGITUDE)
        ]
        matches = {
            k: table.find_columns_by_role(fitted_table.column_roles[k]) for k in geographic_columns
        }
        return [
            matches[k][0]
            if len(matches.get(k, ())) == 1
            else table.resolve_column(fitted_table.format_column_key(k))
            for k in selected_columns
        ]
    if selected_columns != sorted(selected_columns) and (
        fitted_table.header or table.width != fitted_table.width
    ):
        raise ValueError(
            f"{table.source} needs a header, to tell "
            f"{fitted_table.format_column_names(selected_columns)} apart"
        )
    if table.width == fitted_table.width:
        return selected_columns
    return [*range(table.width)] if table.width == len(selected_columns) else None


class _PointFrameTable(DataFrameTable):
    """A data frame passed as ``points``, whose messages use Python's indices and keywords."""

    first_row_number = 0
    decimal_advice = "convert the column to numbers"

    def __init__(self, frame: DataFrame) -> None:
        super().__init__("points", frame)
        self.row_noun = "position"
        data_columns = range(self.width - self.has_text_index)  # A text index comes last.
        if all(
            self.get_column_name(k) in (str(k), f"column_{k}")
            and self.get_numeric_array(k) is not None
            for k in data_columns
        ):  # The frame only wraps an array.
            self.declared_coordinate_columns = [
                k for k in data_columns if k not in self.nominal_columns
            ]

    def format_column_option(self, columns: Sequence[int], name: str = "columns") -> str:
        return f"{name}={[self.get_column_name(k) for k in columns]}"


def _find_frame_columns(table: Table, names: Any) -> list[int]:
    """Return the columns with these labels. Positions are rejected: their base is ambiguous."""
    if not is_collection(names):
        names = (
            [names]
            if table.find_columns_by_name(str(names))
            else map(str.strip, str(names).split(","))
        )
    columns = []
    for name in map(str, names):
        if not (table.find_columns_by_name(name) or table.find_columns_by_name(f"{name}.1")):
            titles = table.format_column_names(range(table.width))
            raise ValueError(f"points has no column {format_value(name)}: it has {titles}")
        columns += table.resolve_columns(name)
    return columns


def is_data_frame(value: object) -> bool:
    """Return whether ``value`` is a pandas, Polars, PyArrow or narwhals table, importing none."""
    return any(hasattr(type(value), name) for name in ("iterrows", "iter_columns", "itercolumns"))


def read_all_columns(frame: DataFrame) -> Numbers:
    """Return every column as a coordinate, without promoting the columns to a common dtype."""
    # The table may have one more column than the frame: its index.
    return _PointFrameTable(frame).parse_matrix(range(frame.shape[1]))


def _reject_reordered_index(frame: DataFrame, parameter_name: str, values: Any) -> None:
    """Raise ValueError if the pandas Series ``values`` has the index of ``frame`` in another order.

    pandas would pair the two by index and NumPy by position, so the intent is ambiguous.
    """
    if not (hasattr(frame, "iloc") and hasattr(values, "iloc")) or len(frame) != len(values):
        return
    if not frame.index.equals(values.index) and values.index.isin(frame.index).all():
        raise ValueError(
            f"{parameter_name} has the index of points in another order: pass "
            f"{parameter_name}.loc[points.index] to pair them by index, or "
            f"{parameter_name}.to_numpy() to pair them as they stand"
        )


def _find_series_columns(table: Table, values: object) -> list[int]:
    """Return the numeric columns of ``table`` with the name and data of the series ``values``."""
    # PyArrow keeps the name of a table's column in _name.
    if (name := getattr(values, "name", getattr(values, "_name", None))) is None:
        return []
    array = np.asarray(values)
    matches = [
        k
        for k in table.find_columns_by_name(str(name))
        if np.asarray(table.get_raw_column(k)).dtype.kind in "iufb"
    ]
    is_numeric = array.dtype.kind in "iufb"
    return [
        k for k in matches if is_numeric and np.array_equal(table.get_raw_column(k), array, True)
    ]


def read_data_frame(
    frame: DataFrame,
    metric: Metric | None,
    columns: object,
    series_by_name: Mapping[str, object] | None = None,
    angles: str | None = None,
) -> Dataset:
    """Return the dataset in ``columns`` of ``frame``; by default the columns are inferred.

    ``series_by_name`` maps parameter names to the caller's weights and labels. A column of
    ``frame`` that equals one of them is not a coordinate.
    """
    frame_table = _PointFrameTable(frame)
    reserved_columns = []
    for parameter_name, values in (series_by_name or {}).items():
        _reject_reordered_index(frame, parameter_name, values)
        reserved_columns += _find_series_columns(frame_table, values)
    table, requested_columns = select_geometry(
        frame_table, None if columns is None else partial(_find_frame_columns, names=columns)
    )
    points = read_table_points(
        table, PointOptions(metric, angles=angles), reserved_columns, requested_columns
    )
    advice = "drop it, or pass an array if it is a point"
    reject_totals_rows(table, None if table.declared_coordinate_columns else points.values, advice)
    id_column: int | None = points.id_column
    if id_column is None and frame_table.has_text_index:
        id_column = frame_table.width - 1
    names = None
    if id_column is not None and not all(map(is_numeral, table.column_samples[id_column])):
        # A table of the ids alone, so that a result does not keep the whole frame alive.
        id_table = Table("points", None, [table.get_raw_column(id_column).copy()], "position")
        id_table.first_row_number = 0
        names = PointNames(id_table, 0)
    column_names = tuple(map(table.get_column_name, points.coordinate_columns))
    return replace(points.create_dataset(), names=names, columns=column_names, crs=table.crs)


def select_fitted_columns(points: Any, fitted: Problem) -> Any:
    """Return the coordinates of the data frame ``points`` in the columns that ``fitted`` used.

    Return ``points`` unchanged if it is not a data frame, or holds precomputed distances.
    """
    metric = (fitted.source or fitted).metric
    if not is_data_frame(points) or metric.is_precomputed:
        return points
    frame = read_data_frame(points, metric, fitted.columns, angles=metric.angles)
    if fitted.crs is not None and frame.crs is None and _PointFrameTable(points).geometry_crs:
        # Columns have the names of the fitted axes, so compare them with the geometry.
        frame = read_data_frame(points, metric, None, angles=metric.angles)
    check_same_crs("points", frame.crs, fitted.crs)
    return frame.points
