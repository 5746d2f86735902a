import io
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from dbscan_spec.clustering import compute_clustering

POINTS = [[1, 1], [1.5, 1.2], [2, -1]]
FRAME = pd.DataFrame(POINTS, columns=["x", "y"])


def write_to_bytes(writer, *arguments, **options):
    stream = io.BytesIO()
    writer(stream, *arguments, **options)
    return stream.getvalue()


def build_feature(position, shape="Point", **properties):
    geometry = {"type": shape, "coordinates": position}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def build_feature_collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members})


def build_truncated_npy(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return write_to_bytes(np.lib.format.write_array_header_1_0, header) + bytes(16)


def build_zip(**members):
    def write(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            for name, content in members.items():
                archive.writestr(name.replace("_", "."), content)

    return write_to_bytes(write)


SAME_POINTS = {
    "rows": json.dumps(POINTS),
    "case": json.dumps({"rules": ["core"], "points": POINTS, "names": ["A", "B", "C"], "eps": 1}),
    "columns": json.dumps(FRAME.to_dict("list")),
    "nested": json.dumps([{"id": k, "at": point} for k, point in enumerate(POINTS)]),
    "by name": json.dumps(dict(zip("ABC", FRAME.to_dict("records"), strict=True))),
    "lines": FRAME.to_json(orient="records", lines=True),
    **{o: FRAME.to_json(orient=o) for o in ("columns", "index", "records", "split", "table")},
    "npy": write_to_bytes(np.save, POINTS),
    "big-endian Fortran": write_to_bytes(np.save, np.asfortranarray(POINTS, ">f8")),
    "structured": write_to_bytes(np.save, FRAME.to_records()),
    "npz": write_to_bytes(np.savez_compressed, POINTS),
    "Parquet": FRAME.set_axis([7, 3, 5]).assign(site=["a", None, "b"]).to_parquet(),
    "ARFF": "% A note\n@RELATION r\n@attribute 'a b' REAL\n@attribute c numeric\n"
    "@attribute grade {1,2}\n@attribute s string\n\n@data\n"
    "1,1,1,'x, y'\n% gap\n1.5, 1.2, 2, z\n2,-1,?,'it\\'s'\n",
}


@pytest.mark.parametrize("content", SAME_POINTS.values(), ids=SAME_POINTS)
def test_every_format_gives_the_same_points(read, content):
    assert read(content).values.tolist() == POINTS


@pytest.mark.rule("numbers")
def test_dtypes_are_preserved(read):
    float32_frame = FRAME.astype("float32")
    for content in (
        write_to_bytes(np.save, float32_frame),
        float32_frame.assign(z=[3, 9, 4]).to_parquet(),
    ):
        assert read(content).create_problem(1, 1).precision == "float32"
    big = [[2**53 + 1], [2**53 + 2]]
    for content in (write_to_bytes(np.save, big), json.dumps(big), pd.DataFrame(big).to_parquet()):
        assert read(content).values.tolist() == big


@pytest.mark.rule("haversine")
def test_geojson_is_longitude_first(read):
    text = build_feature_collection(
        build_feature([13, 52, 30], lat=1, speed=2.5), build_feature([181, -16], latitude=3)
    )
    assert read(text, metric="haversine").values.tolist() == [[52, 13], [-16, 181]]
    assert read(text, metric="euclidean").values.tolist() == [[13, 52], [181, -16]]
    with pytest.raises(ValueError, match="give eps a unit"):
        read(text)


def test_projected_geojson_is_not_degrees(read):
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::27700"}}
    text = build_feature_collection(build_feature([50, 18]), crs=crs)
    assert read(text).values.tolist() == [[50, 18]]
    with pytest.raises(ValueError, match="not known to be degrees"):
        read(text, metric="haversine")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[[1, 2], [3]]", "item 2 has 1 value, but a row needs 2"),
        ("[[1, 2], [3, null]]", "item 2, column 2 is empty"),
        ("[[1, 2], [3, true]]", "item 2, column 2 is 'true'"),
        ("[[1, 2], [3, 1e-999]]", "outside the range"),
        ('[{"x": 1, "y": 2}, {"x": 3}]', "item 2, column y is empty"),
        ('[{"x": 1, "x": 2}]', "the member 'x' twice"),
        ('{"x": [1, 2], "y": [1]}', "x has 2, y has 1"),
        ("[[1, 2],\n [3, 4] 5]", "line 2, column 9 is not valid JSON"),
        ("// points\n[[1, 2]]", "line 1, column 1 is not valid JSON"),
        ("{}", "has no columns"),
        ("[" * 100_000, "nests too deeply"),
        ('[{"a":' + "[" * 40 + "]" * 40 + "}]", "nests too deeply"),
        (
            build_feature_collection(build_feature([1, 2]), build_feature([], "Polygon")),
            "feature 2 has a 'Polygon'",
        ),
        (
            build_feature_collection({"type": "Feature", "geometry": None}),
            "feature 1 has no geometry",
        ),
        ("@relation r\n@attribute a real\n@data\n1\n?\n", "line 5, column a is '?'"),
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", "sparse ARFF"),
        (write_to_bytes(np.save, np.array([{}], object)), "pickled objects"),
        (write_to_bytes(np.save, [[1, 2], [np.nan, 3]]), "row 2, column 1 is nan"),
        (write_to_bytes(np.save, np.zeros((2, 2, 2))), "shape (2, 2, 2)"),
        (write_to_bytes(np.save, [1j]), "complex128"),
        (build_truncated_npy((10**9, 2)), "declares 16,000,000,000 bytes, but holds 16"),
        (build_truncated_npy((10**30, 0)), "the limit is"),
        (build_zip(points_npy=build_truncated_npy((10**9,))), "declares 8,000,000,000 bytes"),
        (build_zip(workbook_xml="<x/>", styles_xml="<x/>"), "save the table as CSV"),
        (write_to_bytes(np.savez, a=[1], b=[2]), "several arrays (a, b)"),
        (FRAME.to_parquet()[:-9], "cannot be read as Parquet"),
        (FRAME.assign(y=[1, None, 2]).to_parquet(), "row 2, column y is empty"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_invalid_files_are_rejected(read, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(content)


MATRIX = [[0, 1, 2], [1, 0, 5], [2, 5, 0]]
NAMES = ["lat", "label", "Total"]


@pytest.mark.rule("precomputed")
@pytest.mark.parametrize(
    "content",
    [
        "0,1,2\n1,0,5\n2,5,0\n",
        pd.DataFrame(MATRIX).to_csv(),
        pd.DataFrame(MATRIX).to_csv(index=False),
        pd.DataFrame(MATRIX, [10, 20, 30], [10, 20, 30]).to_csv(),
        pd.DataFrame(MATRIX, NAMES, NAMES).to_csv(),
        pd.DataFrame(MATRIX, NAMES, NAMES).to_csv(index=False),
        '"1" "2" "3"\n"1" 0 1 2\n"2" 1 0 5\n"3" 2 5 0\n',
        "A 0 1 2\nB 1 0 5\nC 2 5 0\n",
        json.dumps(MATRIX),
        write_to_bytes(np.save, MATRIX),
    ],
    ids=lambda content: ascii(content)[:20],
)
def test_dense_matrices(read, content):
    assert read(content, metric="precomputed").values.tolist() == MATRIX


@pytest.mark.rule("precomputed")
def test_a_sparse_matrix_keeps_its_stored_zeros(read):
    matrix = scipy.sparse.csr_array(([0.0, 0.0], [1, 0], [0, 1, 2, 2]), shape=(3, 3))
    content = write_to_bytes(scipy.sparse.save_npz, matrix)
    assert compute_clustering(
        read(content, metric="precomputed").create_problem(1, 2)
    ).labels.tolist() == [0, 0, -1]
    with pytest.raises(ValueError, match="give --metric precomputed"):
        read(content)


def test_sparse_indices_are_checked_before_use(read):
    parts = {"data": [1.0], "indices": [10**6], "indptr": [0, 1, 1], "shape": [2, 2]}
    with pytest.raises(ValueError, match="cannot be read as"):
        read(write_to_bytes(np.savez, format=b"csr", **parts), metric="precomputed")
