"""Encodings, compression, unsupported formats, ARFF quotes, R row names and triangular matrices."""

import io
import re
import sqlite3
import tarfile
import zipfile
from compression import bz2, gzip, lzma, zstd
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from dbscan_spec.io.formats import binary

TEXT = "name,x,y\r\nÅ,1.5,2\r\nB,3,4\r\n"
POINTS = [[1.5, 2], [3, 4]]


def compress_zip(data, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.mkdir("data")
        archive.writestr("data/points.csv", data)
        archive.writestr("__MACOSX/data/._points.csv", b"\0")
    return stream.getvalue()


COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "bz2 level 1": lambda data: bz2.compress(data, 1),
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zip": compress_zip,
}
each_compressor = pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_mark_selects_the_encoding(read, encoding):
    points = read(f"\ufeff{TEXT}".encode(encoding))
    assert points.values.tolist() == POINTS
    assert points.table.get_cell_texts(0) == ["Å", "B"]


def test_encoding_option_overrides_a_byte_order_mark(read):
    assert read(TEXT.encode("utf-32"), encoding="utf-32").values.tolist() == POINTS


@each_compressor
def test_compressed_file_is_read(read, compress):
    assert read(compress(TEXT.encode())).values.tolist() == POINTS


@each_compressor
def test_truncated_compressed_file_is_rejected(read, compress):
    with pytest.raises(ValueError, match="cannot be read as"):
        read(compress(TEXT.encode())[:-9])


@each_compressor
def test_decompression_stops_at_the_limit(read, compress, monkeypatch):
    monkeypatch.setattr(binary, "MAX_UNCOMPRESSED_BYTES", 1000)
    assert len(read(compress(b"1 2\n" * 250)).values) == 250
    with pytest.raises(ValueError, match="past the limit of 1,000 bytes"):
        read(compress(b"1 2\n" * 251))


def test_zip_method_without_a_size_bound_is_rejected(read):
    with pytest.raises(ValueError, match="other than deflate"):
        read(compress_zip(TEXT, zipfile.ZIP_BZIP2))


def write_feather():
    stream = io.BytesIO()
    pd.DataFrame({"x": [1.5]}).to_feather(stream)
    return stream.getvalue()


def write_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE points (x)")
        return connection.serialize()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("Feather", write_feather),
        ("SQLite", write_sqlite),
        ("RDS", lambda: gzip.compress(b"X\n\0\0\0\3\0\4\4\1\0\3\5\0")),
        ("RData", lambda: lzma.compress(b"RDX3\nX\n\0\0\0\3\0\4\4\1\0\3\5\0")),
        ("PLY", lambda: "ply\r\nformat ascii 1.0\r\nelement vertex 1\r\nend_header\r\n1 2 3\r\n"),
        ("PCD", lambda: "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nDATA ascii\n1 2 3\n"),
        ("tar", lambda: gzip.compress(tarfile.TarInfo("points.csv").tobuf())),
    ],
)
def test_unsupported_format_is_named(read, name, write):
    with pytest.raises(ValueError, match=f"is an? .*{name}.* not read: save the table as CSV"):
        read(write())


def test_arff_cells_may_use_either_quote(read):
    header = "@relation r\n@attribute name string\n@attribute x real\n@data\n"
    points = read(header + """'a, "b"',1\n"it's, c",2\n'd\\'s',3\n"e\\", f",4\n""")
    assert points.values.tolist() == [[1], [2], [3], [4]]
    assert points.table.get_cell_texts(0) == ['a, "b"', "it's, c", "d's", 'e", f']


@pytest.mark.parametrize(
    "text",
    [
        "a b\n2 1.5 2\n7 3 4\n",
        "a\tb\n51\t1.5\t2\n107\t3\t4\n",
        "a,b\n2,1.5,2\n7,3,4\n",
        "x y\n7 1.5 2\n2 3 4\n",
        "x y Species\n51 1.5 2 setosa\n107 3 4 virginica\n",
    ],
)
def test_unquoted_r_row_numbers_may_have_gaps(read, text):
    assert read(text).values.tolist() == POINTS


DISTANCES = [[0, 1.5, 4, 7], [1.5, 0, 2.5, 6], [4, 2.5, 0, 3], [7, 6, 3, 0]]


@pytest.mark.parametrize("names", [None, "ABCD", "0123"])
@pytest.mark.parametrize("blank", [None, "", "NA"])
@pytest.mark.parametrize("offset", [0, 1], ids=["diagonal", "no diagonal"])
@pytest.mark.parametrize("is_lower", [True, False])
def test_triangular_matrix_is_mirrored(read, is_lower, offset, blank, names):
    mask = np.tri(4, k=-offset, dtype=bool)
    rows = [
        [str(d) if keep else blank for d, keep in zip(row, keeps, strict=True)]
        for row, keeps in zip(DISTANCES, mask if is_lower else mask.T, strict=True)
    ]
    if names:
        rows = [["", *names], *([name, *row] for name, row in zip(names, rows, strict=True))]
    text = "".join(",".join(cell for cell in row if cell is not None) + "\n" for row in rows)
    points = read(text, metric="precomputed")
    assert points.values.tolist() == DISTANCES
    assert points.table.header == (["", *names] if names else None)


@pytest.mark.parametrize(
    "text",
    [
        "    1   2   3\n2 1.5        \n3 4.0 2.5    \n4 7.0 6.0 3.0\n",
        "    A   B   C\nB 1.5        \nC 4.0 2.5    \nD 7.0 6.0 3.0\n",
        "4\nA\nB 1.5\nC 4 2.5\nD 7 6 3\n",
        "0\n1,5;0\n4;2,5;0\n7;6;3;0\n",
        "name\tA\tB\tC\tD\nA\t-\t1.5\t4\t7\nB\t\t-\t2.5\t6\nC\t\t\t-\t3\nD\t\t\t\t-\n",
        "A,B,C,D\n1.5,4,7\n2.5,6\n3\n",
    ],
    ids=["R", "R with names", "PHYLIP", "decimal commas", "dashes", "header only"],
)
def test_triangular_matrix_as_tools_write_it(read, text):
    assert read(text, metric="precomputed").values.tolist() == DISTANCES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n0,0\n0,0,0\n", "may or may not include its diagonal"),
        ("0\n3,0\n4,5,1\n", "may or may not include its diagonal"),
        ("1\n0.5,1\n0.2,0.3,1\n", "may or may not include its diagonal"),
        ("0,1,2\n1,0,3\n2,3,\n", "line 3, column 3 is empty"),
        ("0,,\n3,,0\n4,5,0\n", "is empty"),
    ],
)
def test_ambiguous_or_incomplete_matrix_is_rejected(read, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text, metric="precomputed")
