"""What a format declares is honoured, or the input is rejected."""

import io
import json
import struct
import subprocess
import sys
from decimal import Decimal

import narwhals as nw
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from dbscan_spec import cluster
from dbscan_spec.clustering import compute_clustering
from dbscan_spec.io.formats import read_table
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.geography import DEGREES, normalize_crs
from dbscan_spec.io.points import read_new_points_file

#: At latitude 60, a hundredth of a degree of longitude is 556 m; one of latitude is 1,112 m.
POSITIONS = [[10, 60], [10.01, 60], [10, 60.01]]
AXES = dict(zip("xy", np.array(POSITIONS).T, strict=True))
POPULATIONS = [5, 9000, 70]
WKB = [struct.pack("<BIdd", 1, 1, *position) for position in POSITIONS]


def build_projjson(code, unit):
    axes = [{"unit": unit}] * 2
    return {"coordinate_system": {"axis": axes}, "id": {"authority": "EPSG", "code": code}}


TOKYO, MERCATOR = build_projjson(4301, "degree"), build_projjson(3857, "metre")


def write_parquet(table, **options):
    stream = io.BytesIO()
    pq.write_table(table, stream, **options)
    return stream.getvalue()


def build_geoparquet(geometry=WKB, columns=None, **entry):
    table = pa.table({"pop": POPULATIONS, "geometry": geometry, **(columns or {})})
    geo = {"primary_column": "geometry", "columns": {"geometry": entry}}
    return table.replace_schema_metadata({"geo": json.dumps(geo)})


def build_geoarrow(crs, geometry=WKB, name="geoarrow.wkb"):
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": json.dumps({"crs": crs})}
    table = pa.table({"pop": POPULATIONS, "geometry": geometry})
    return table.cast(table.schema.set(1, table.field(1).with_metadata(metadata)))


class WkbType(pa.ExtensionType):
    """PyArrow writes this type to Parquet as GEOMETRY or GEOGRAPHY."""

    def __init__(self, metadata):
        self.serialized = json.dumps(metadata).encode()
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return self.serialized

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls(json.loads(serialized))


def build_extension_table(**metadata):
    geometry = pa.ExtensionArray.from_storage(WkbType(metadata), pa.array(WKB))
    return pa.table({"pop": POPULATIONS, "geometry": geometry})


def build_geojson(crs, positions=POSITIONS, on_geometry=False):
    member = {"crs": crs}
    points = [{"type": "Point", "coordinates": position} for position in positions]
    features = [{"geometry": point | member if on_geometry else point} for point in points]
    document = {"type": "FeatureCollection", "features": features}
    return json.dumps(document if on_geometry else document | member)


NATIVE_POINTS = pa.table(AXES).to_struct_array()
FILE_BUILDERS = {
    "WKB": lambda crs: write_parquet(build_geoparquet(crs=crs)),
    "native": lambda crs: write_parquet(build_geoparquet(NATIVE_POINTS, crs=crs, encoding="point")),
    "logical type": lambda crs: write_parquet(build_extension_table(crs=crs), store_schema=False),
}
FRAME_BUILDERS = {
    "GeoParquet table": lambda crs: build_geoparquet(crs=crs),
    "field metadata": build_geoarrow,
    "interleaved": lambda crs: build_geoarrow(
        crs, pa.array(POSITIONS, pa.list_(pa.float64(), 2)), "geoarrow.point"
    ),
    "extension type": lambda crs: build_extension_table(crs=crs),
    "Polars": lambda crs: pl.DataFrame(
        {
            "pop": POPULATIONS,
            "geometry": pl.Series(WKB).ext.to(
                pl.Extension("geoarrow.wkb", pl.Binary, json.dumps({"crs": crs}))
            ),
        }
    ),
}


@pytest.mark.rule("haversine")
@pytest.mark.parametrize("build_file", FILE_BUILDERS.values(), ids=FILE_BUILDERS)
def test_the_crs_of_a_parquet_file_decides_the_unit(read, build_file):
    points = read(build_file(TOKYO), metric="haversine")
    assert compute_clustering(points.create_problem("600m", 2)).labels.tolist() == [0, 0, -1]
    with pytest.raises(ValueError, match="give eps a unit"):
        read(build_file(TOKYO))
    assert read(build_file(MERCATOR)).values.tolist() == POSITIONS
    with pytest.raises(ValueError, match="EPSG:3857, which is not known to be degrees"):
        read(build_file(MERCATOR), metric="haversine")


@pytest.mark.rule("haversine")
@pytest.mark.parametrize("build_frame", FRAME_BUILDERS.values(), ids=FRAME_BUILDERS)
def test_the_crs_of_a_frame_decides_the_unit(build_frame):
    geographic, projected = build_frame(TOKYO), build_frame(MERCATOR)
    result = cluster(geographic, "600m", 2)
    assert result.labels.tolist() == result.predict(geographic).tolist() == [0, 0, -1]
    with pytest.raises(ValueError, match="give eps a unit"):
        cluster(geographic, 100, 2)
    assert cluster(projected, 0.02, 3).labels.tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="not known to be degrees"):
        cluster(projected, "100km", 2, angles="degrees")


@pytest.mark.parametrize(
    "content",
    [
        write_parquet(build_geoparquet()),
        write_parquet(build_extension_table(crs="OGC:CRS84"), store_schema=False),
        write_parquet(
            build_extension_table(crs="EPSG:4301", edges="spherical"), store_schema=False
        ),
    ],
    ids=["GeoParquet", "GEOMETRY", "GEOGRAPHY"],
)
def test_the_default_crs_is_in_degrees(read, content):
    with pytest.raises(ValueError, match="give eps a unit"):
        read(content)


def test_a_null_crs_is_undefined(read):
    assert read(write_parquet(build_geoparquet(crs=None))).values.tolist() == POSITIONS


@pytest.mark.parametrize(
    ("crs", "expected"),
    [
        ("urn:ogc:def:crs:OGC:1.3:CRS84", DEGREES),
        ("urn:ogc:def:crs:EPSG:6.6:4326", DEGREES),
        ("http://www.opengis.net/def/crs/EPSG/0/3857", "EPSG:3857"),
        ("srid:5070", "EPSG:5070"),
        ("srid:0", ""),
        ('PROJCS["UTM",GEOGCS[AUTHORITY["EPSG","4326"]],AUTHORITY["EPSG","32633"]]', "EPSG:32633"),
        ({"components": [MERCATOR, {}]}, "EPSG:3857"),
        ({"source_crs": MERCATOR, "target_crs": TOKYO}, "EPSG:3857"),
        ({"base_crs": TOKYO, **MERCATOR}, "EPSG:3857"),
        (build_projjson(4807, {"name": "grad"}), "EPSG:4807"),
    ],
)
def test_crs_formats_are_normalized(crs, expected):
    assert normalize_crs(crs) == expected


@pytest.mark.parametrize(
    "template",
    [
        'PROJCS["unknown",GEOGCS["WGS 84",AUTHORITY["EPSG","4326"]],PARAMETER["origin",%d]]',
        'PROJCS["unknown",PARAMETER["origin",%d],AXIS["Northing",NORTH]]',
        'PROJCRS["unknown",BASEGEOGCRS["WGS 84 (CRS84)"],PARAMETER["origin",%d]]',
        'PROJCS["unknown",PARAMETER["origin",%d],UNIT["metre",1,AUTHORITY["EPSG","9001"]]]',
        '{"name": "unknown", "conversion": {"parameters": [{"value": %d}]}}',
    ],
)
def test_custom_projections_are_distinct_and_not_degrees(template):
    first, second, repeated = (normalize_crs(template % origin) for origin in (40, 48, 40))
    assert DEGREES != first == repeated != second


@pytest.mark.parametrize("build_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_binary_column_is_not_a_coordinate(build_frame):
    frame = build_frame({"h": [0.5, 1], "w": [0.5, 1], "mask": [b"\x10", b"\x99"]})
    assert cluster(frame, 1, 2).labels.tolist() == [0, 0]


@pytest.mark.slow
def test_reading_parquet_does_not_import_pandas(tmp_path):
    pd.DataFrame({"name": [*"abc"], **AXES}).to_parquet(path := tmp_path / "points.parquet")
    program = (
        "import sys; from dbscan_spec.io.points import PointOptions, read_points_file; "
        "print(read_points_file(sys.argv[1], PointOptions()).values.shape, 'pandas' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert output == "(3, 2) False\n"


@pytest.mark.parametrize("on_geometry", [False, True])
@pytest.mark.parametrize(
    "crs",
    [
        {"type": "EPSG", "properties": {"code": 3857}},
        {"type": "link", "properties": {"href": "http://example.org/ref/epsg/3857/proj4/"}},
        {"type": "name", "properties": {"name": "EPSG:3857"}},
        "EPSG:3857",
    ],
)
def test_legacy_geojson_crs(read, crs, on_geometry):
    content = build_geojson(crs, on_geometry=on_geometry)
    assert read(content).values.tolist() == POSITIONS
    for columns in (None, "y,x"):
        with pytest.raises(ValueError, match="EPSG:3857, which is not known to be degrees"):
            read(content, metric="haversine", columns=columns)


def test_an_unrecognised_crs_is_not_assumed_to_be_projected(read):
    content = "geom\nSRID=4301;POINT(139 35)\nSRID=4301;POINT(140 36)\n"
    with pytest.raises(ValueError, match="EPSG:4301, whose coordinates may be angles"):
        read(content)
    assert read(content, metric="euclidean").values.tolist() == [[139, 35], [140, 36]]


def test_new_points_must_have_the_fitted_crs(read, save):
    fitted, new = (build_geoparquet(crs=crs) for crs in (MERCATOR, build_projjson(27700, "metre")))
    with pytest.raises(ValueError, match="EPSG:27700, but the fitted points are in EPSG:3857"):
        read_new_points_file(save(write_parquet(new)), read(write_parquet(fitted)))
    with pytest.raises(ValueError, match="EPSG:27700, but the fitted points are in EPSG:3857"):
        cluster(fitted, 1, 2).predict(new)


@pytest.mark.slow
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    ("type_code", "extra_axes"),
    [(1, 0), (1001, 1), (2001, 1), (3001, 2), (0x80000001, 1), (0x40000001, 1), (0xE0000001, 2)],
)
def test_every_wkb_variant_gives_the_points(read, byte_order, type_code, extra_axes):
    header = struct.pack(f"{byte_order}BI", byte_order == "<", type_code)
    header += struct.pack(f"{byte_order}I", 3857) if type_code & 0x20000000 else b""
    layout = f"{byte_order}{2 + extra_axes}d"
    cells = [header + struct.pack(layout, *position, *[7] * extra_axes) for position in POSITIONS]
    frame = pd.DataFrame({"pop": POPULATIONS, "geom": cells})
    text = frame.assign(geom=[cell.hex() for cell in cells]).to_csv(index=False)
    assert read(frame.to_parquet()).values.tolist() == read(text).values.tolist() == POSITIONS
    assert cluster(frame, 1, 2).problem.points.tolist() == POSITIONS


def test_shapely_points_keep_every_digit():
    positions = [[0.1 + 0.2, 1e-20], [1 / 3, 2]]
    frame = pd.DataFrame({"pop": [1, 90], "geometry": shapely.points(positions)})
    assert cluster(frame, 1, 2).problem.points.tolist() == positions


@pytest.mark.parametrize(
    "content",
    [
        "geom,pop\nPOINT Z (1 2 0),5\nPOINT Z (1 2 50),7\n",
        build_geojson("EPSG:3857", [[1, 2, 0], [1, 2, 50]]),
    ],
    ids=["WKT", "GeoJSON"],
)
def test_a_varying_z_requires_the_columns_option(read, content):
    with pytest.raises(ValueError, match=r"--columns x,y or --columns x,y,z$"):
        read(content)
    assert read(content, columns="x,y").values.tolist() == [[1, 2], [1, 2]]
    assert read(content, columns="x,y,z").values.tolist() == [[1, 2, 0], [1, 2, 50]]


def test_altitude_is_reported_as_not_measured(read):
    points = read(
        "geom\nSRID=4326;POINT Z (1 2 0)\nSRID=4326;POINT Z (3 4 9)\n", metric="haversine"
    )
    assert points.values.tolist() == [[2, 1], [4, 3]]
    assert "not measured: geom, altitude" in points.describe()


def test_coordinate_columns_must_agree_with_a_declared_geometry(read):
    copied = write_parquet(build_geoparquet(columns=AXES, crs=MERCATOR))
    assert read(copied).values.tolist() == POSITIONS
    table = build_geoparquet(columns={"x": [1, 2, 3], "y": [4, 5, 6]}, crs=MERCATOR)
    content = write_parquet(table)
    with pytest.raises(ValueError, match="--columns geometry or --columns x,y"):
        read(content)
    assert read(content, columns="geometry").values.tolist() == POSITIONS
    assert read(content, columns="x,y").values.tolist() == [[1, 4], [2, 5], [3, 6]]
    with pytest.raises(ValueError, match="differ from the geometry"):
        cluster(build_geoparquet(crs=MERCATOR), 1, 2).predict(table)


@pytest.mark.parametrize(
    "geometry",
    [
        [*WKB[:2], None],
        pa.array([{"x": 1.0, "y": 2.0}] * 2 + [None]),
        [[{"x": 1.0, "y": 2.0}, {"x": 3.0, "y": 4.0}]] * 3,
    ],
    ids=["null", "native null", "native linestring"],
)
def test_a_declared_geometry_must_hold_points(read, geometry):
    with pytest.raises(ValueError, match="only points are read"):
        read(write_parquet(build_geoparquet(geometry, crs=MERCATOR)))


TABLE = pa.table({"id": [10, 500, 90], "a": [1, 1.5, 6], "b": [1, 1.2, 1]})
DICTIONARY_TABLE = TABLE.append_column("grade", pa.array([1, 90, 1]).dictionary_encode())
INDEXED = TABLE.to_pandas().set_index("id").rename_axis("customer")
FRAMES = {
    "Arrow": TABLE,
    "record batch": TABLE.to_batches()[0],
    "narwhals": nw.from_native(TABLE),
    "Arrow dictionary": DICTIONARY_TABLE,
    "pandas dictionary": DICTIONARY_TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas index in Arrow": pa.Table.from_pandas(INDEXED),
    "nanoseconds": TABLE.append_column("at", pa.array([1, 2, 3], pa.time64("ns"))),
    "duration": pl.from_arrow(TABLE.append_column("d", pa.array([1, 90, 3], pa.duration("ms")))),
    "Polars list": pl.DataFrame({"id": [1, 9, 5], "vector": [[1.0, 1], [1.5, 1.2], [6.0, 1]]}),
    "Polars array": pl.DataFrame({"id": [1, 9, 5], "vector": INDEXED.to_numpy()}),
    "pandas list": pa.table({"vector": INDEXED.to_numpy().tolist()}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "Polars struct": pl.from_arrow(TABLE).select("id", at=pl.struct("a", "b")),
    "unnamed category": INDEXED.set_axis([0, 1], axis=1).join(
        pd.Series([1, 90, 1], INDEXED.index, "category", name=2)
    ),
    **{name: TABLE.rename_columns([name, "a", "b"]) for name in ("customerid", "USERID")},
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_ids_indexes_and_categories_are_not_measured(frame):
    assert cluster(frame, 0.6, 2).problem.points.tolist() == [[1, 1], [1.5, 1.2], [6, 1]]


def test_an_arrow_column_passed_as_weights_is_not_measured():
    table = TABLE.append_column("mass", pa.array([7, 2, 1]))
    assert cluster(table, 0.6, 2, weights=table["mass"]).problem.columns == ("a", "b")


def test_the_suffix_id_alone_does_not_drop_a_column(read):
    assert read("lipid,acid\n1.5,2.5\n3.5,4\n").values.tolist() == [[1.5, 2.5], [3.5, 4]]
    with pytest.raises(ValueError, match="column parcelid holds whole numbers"):
        read("parcelid,a\n170,2.5\n35,4\n")


def test_128_bit_integers_are_exact():
    frame = pl.DataFrame({"t": pl.Series([2**70, 2**70 + 5], dtype=pl.Int128)})
    assert cluster(frame, 1, 2).labels.tolist() == [-1, -1]


@pytest.mark.parametrize("index", [range(3), range(10, 40, 10), range(3, 0, -1)])
def test_a_named_range_index_in_parquet_is_an_id(read, index):
    points = read(INDEXED.set_axis(pd.RangeIndex(index, name="k")).to_parquet(), id="k")
    assert points.table.get_raw_column(points.id_column).tolist() == list(index)
    assert points.coordinate_titles == ["a", "b"]


def test_a_reversed_range_index_in_parquet_is_kept(read):
    table = read(INDEXED.reset_index(drop=True)[::-1].to_parquet()).table
    assert table.get_raw_column(2).tolist() == [2, 1, 0]


def test_parquet_lists_of_decimals(read):
    rows = [[Decimal("1.5"), Decimal("2.0")], [Decimal("0.1"), Decimal("-3.5")]]
    assert read(write_parquet(pa.table({"vector": rows}))).values.tolist() == rows


def write_workbook(rows, formatted_cell):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.active[formatted_cell].number_format = "0.00"
    book.save(stream)
    return stream.getvalue()


@pytest.mark.slow
def test_a_formatted_empty_cell_does_not_extend_a_sheet(read):
    assert read(write_workbook([[1, 2], [3, 5]], "Z1048576")).values.tolist() == [[1, 2], [3, 5]]


def test_trailing_empty_labels_in_a_sheet_are_kept(save):
    path = save(write_workbook([["label"], [0], [0]], "A5"))
    assert read_table(path, ReadOptions(label_count=4)).get_cell_texts(0) == ["0", "0", "", ""]
