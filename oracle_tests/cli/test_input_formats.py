"""Workbooks, gzip, encodings, geometry and typed lists. The advice in each error is tested."""

import gzip
import json
import re
import struct
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dbscan_spec import cluster

PARAMETERS = " --eps 0.6 --min-pts 3"
XY = [(1, 1), (1.5, 1.2), (2, 1), (3.4, 1.5), (6, 1)]
LABELS = [0, 0, 0, -1, -1]


def read_cluster_labels(run, line, **files):
    result = run(f"cluster {line} --json{PARAMETERS}", **files)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["labels"]


def get_error_message(run, line, **files):
    result = run(line + PARAMETERS, **files)
    assert result.exit_code == 2
    return result.stderr


def write_workbook(name, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)


def test_a_workbook_with_a_title_and_a_margin(run):
    write_workbook("a.xlsx", field=[["Survey"], [], [None, "x", "y"], *[[None, *p] for p in XY]])
    assert read_cluster_labels(run, "a.xlsx") == LABELS


def test_one_of_several_sheets_is_named(run):
    write_workbook("a.xlsx", points=[["x", "y"], *XY], answer=[["label"], *zip(LABELS)])
    offered = re.search(r"--sheet \w+", get_error_message(run, "cluster a.xlsx"))[0]
    assert read_cluster_labels(run, f"a.xlsx {offered}") == LABELS
    assert run(f"check a.xlsx a.xlsx {offered} --label-sheet answer{PARAMETERS}").exit_code == 0
    assert "--label-sheet answer" in get_error_message(run, "check five.csv a.xlsx")


@pytest.mark.parametrize("cell", [None, "=1+1", "#DIV/0!"])
def test_a_cell_of_a_workbook_with_no_number_is_named(run, cell):
    write_workbook("a.xlsx", s=[["x", "y"], *XY, [7, cell]])
    assert "row 7, column y" in get_error_message(run, "cluster a.xlsx")


def test_a_decimal_mark_applies_only_to_the_text_in_a_workbook(run):
    write_workbook("a.xlsx", s=[["x"], [1.234], ["1,250"], [1.125]])
    assert read_cluster_labels(run, "a.xlsx --decimal comma") == [0, 0, 0]


def test_complete_and_truncated_gzip(run):
    packed = gzip.compress(Path("five.csv").read_bytes())
    Path("a.gz").write_bytes(packed)
    Path("b.gz").write_bytes(packed[:-12])
    assert read_cluster_labels(run, "a.gz") == LABELS
    assert "cannot be read as gzip" in get_error_message(run, "cluster b.gz")


def test_input_that_decompresses_past_the_limit_is_rejected(run):
    Path("a.gz").write_bytes(gzip.compress(b"1,2\n" * 250_000) * 251)
    assert "unpacks past the limit" in get_error_message(run, "cluster a.gz")
    write_workbook("a.xlsx", s=XY)
    with zipfile.ZipFile("a.xlsx", "a") as archive:
        archive.writestr("xl/media/large", "")
        archive.getinfo("xl/media/large").file_size = 10**9
    assert "unpacks past the limit" in get_error_message(run, "cluster a.xlsx")


def test_a_sheet_with_too_many_cells_is_rejected(run):
    book = openpyxl.Workbook()
    book.active["XFD5000"] = 1
    book.save("a.xlsx")
    assert "spans over" in get_error_message(run, "cluster a.xlsx")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_is_named(run, encoding):
    Path("a.csv").write_text(Path("five.csv").read_text().replace("A", "Å"), encoding)
    Path("b.txt").write_text("é\né\né\nNA\nNA\n", encoding)
    assert "--encoding" in get_error_message(run, "cluster a.csv")
    assert "Å,1,1,0,border" in run(f"cluster a.csv --encoding {encoding}{PARAMETERS}").stdout
    assert "--label-encoding" in get_error_message(run, "check five.csv b.txt")
    assert run(f"check five.csv b.txt --label-encoding {encoding}{PARAMETERS}").exit_code == 0


@pytest.mark.parametrize("encoding", ["unheard-of", "zip"])
def test_an_unknown_encoding(run, encoding):
    assert "no known encoding" in get_error_message(run, f"cluster five.csv --encoding {encoding}")


def test_a_byte_order_mark_is_kept(run):
    run("cluster a.csv -o b.csv" + PARAMETERS, a_csv="\ufeffname,x\né,1\n")
    assert Path("b.csv").read_text("utf-8") == "\ufeffname,x,cluster,kind\né,1,-1,noise\n"


@pytest.mark.parametrize(
    "shape",
    [
        "POINT({} {})".format,
        '"Point Z ({} {} 7)"'.format,
        "SRID=27700;POINT({} {})".format,
        lambda x, y: struct.pack("<BIIdd", 1, 0x20000001, 27700, x, y).hex().upper(),
    ],
)
def test_geometry_gives_the_points_and_counts_do_not(run, shape):
    text = "geom,count\n" + "".join(f"{shape(*p)},{90 * k}\n" for k, p in enumerate(XY))
    assert read_cluster_labels(run, "a.csv", a_csv=text) == LABELS
    assert run("cluster a.csv" + PARAMETERS).stdout.startswith("geom,count,cluster,kind\n")


@pytest.mark.parametrize("srid", ["", "SRID=4326;"])
def test_geometry_is_longitude_first(run, srid):
    # At latitude 60, a hundredth of a degree of longitude is 556 m.
    text = f"wkt\n{srid}POINT(10 60)\n{srid}POINT(10.01 60)\n"
    assert "1 cluster" in run("cluster a.csv --eps 600m --min-pts 2", a_csv=text).stderr


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ('"LINESTRING(0 0,1 1)"', "line 3, column geom is a LineString"),
        ("MULTIPOINT((0 0))", "is a MultiPoint"),
        ("POINT EMPTY", "line 3, column geom"),
        ("", "line 3, column geom"),
    ],
)
def test_other_geometry_is_rejected_with_its_type(run, cell, message):
    assert message in get_error_message(
        run, "cluster a.csv", a_csv=f"n,geom\n5,POINT(1 2)\n7,{cell}\n"
    )


def test_pairs_in_one_cell_never_lead_to_the_counts(run):
    message = get_error_message(
        run, "cluster a.csv", a_csv='at,count\n"(52.5, 13.4)",3\n"(52.6, 13.4)",9\n'
    )
    assert "a column of its own" in message
    assert "--columns" not in message


def test_parquet_list_columns_and_pandas_metadata(run):
    frame = pd.DataFrame(XY, pd.Index([70, 10, 90, 30, 50], name="customer"), ["a", "b"])
    frame.assign(grade=pd.Categorical([1, 9, 5, 1, 1])).to_parquet("a.parquet")
    when = pa.array([1, 2, 3, 4, 5], pa.timestamp("ns"))
    pq.write_table(pa.table({"when": when, "embedding": [*map(list, XY)]}), "b.parquet")
    assert read_cluster_labels(run, "a.parquet") == read_cluster_labels(run, "b.parquet") == LABELS
    ragged = [[-0.125] * 99, None, [-0.25] * 99]
    pq.write_table(pa.table({"embedding": ragged, "count": [3, 9, 4]}), "c.parquet")
    assert "a number in every row" in get_error_message(run, "cluster c.parquet")
    assert read_cluster_labels(run, "c.parquet --columns count") == [-1] * 3


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"{name}: {x}, {y}\n" for name, (x, y) in zip("ABCDE", XY, strict=True)),
        ", ".join(f"A{k}=({x},{y})" for k, (x, y) in enumerate(XY)),
        "@attribute 'it\\'s' numeric\n@attribute b real % cm\n@data\n"
        + "".join(f"{x},{y} % seen\n" for x, y in XY),
        "x|y\n" + "".join(f"{x}|{y}\n" for x, y in XY) + "(5 rows)\n",
    ],
)
def test_points_as_people_and_tools_write_them(run, text):
    assert read_cluster_labels(run, "a.txt", a_txt=text) == LABELS


def test_a_comma_separates_a_name_from_an_adjacent_x(run):
    text = "".join(f"{name} {x},{y}\n" for name, (x, y) in zip("ABCDE", XY, strict=True))
    assert "a comma after the name" in get_error_message(run, "cluster a.txt", a_txt=text)
    assert read_cluster_labels(run, "a.txt", a_txt=text.replace(" ", ",")) == LABELS


@pytest.mark.parametrize("text", ["1: 2, 10\n2: 2, 5\n", "A 2;10\nB 3;5\n", "P 2,10\nP 3,5\n"])
def test_x_is_never_lost_in_a_name(run, text):
    assert "after the name" in get_error_message(run, "cluster a.txt", a_txt=text)


def test_typed_points_below_a_title(run):
    assert "--skip-lines" in get_error_message(
        run, "cluster a.txt", a_txt="Points\nA: 2, 10\nB: 2, 5\n"
    )
    assert read_cluster_labels(run, "a.txt --skip-lines 1") == [-1, -1]


@pytest.mark.parametrize("column_name", ["key", "core", "noise", "cluster_radius"])
def test_an_ambiguous_label_column_name_is_an_error(column_name):
    frame = pd.DataFrame({"a": [0.5, 0.6], column_name: [1, 50]})
    with pytest.raises(ValueError, match=re.escape(f"columns=['a', '{column_name}']")):
        cluster(frame, 1, 2)
    assert cluster(frame, 1, 2, columns=["a", column_name]).labels.tolist() == [-1, -1]


def test_a_point_that_is_a_sum_by_chance(run):
    assert len(read_cluster_labels(run, "a.csv", a_csv="x,y\n1,1\n1,2\n2,1\n2,2\n3,2\n9,8\n")) == 6


def test_one_blank_or_repeated_name_does_not_affect_other_names(run):
    text = Path("five.csv").read_text().replace("E,", "D,")
    result = run("check a.csv b.txt" + PARAMETERS, a_csv=text, b_txt="-1\n0\n0\n-1\n-1\n")
    assert "A is labelled noise" in result.stdout


@pytest.mark.parametrize(
    ("points", "text", "status"),
    [
        ("five.csv", "Cluster 1: C, A, B\nNoise: D, E\n", 0),
        ("five.csv", "My answer\nC1 = {A, B and C}\nOutliers: E, D.\n", 0),
        ("five.csv", "Cluster 1: B, C\nNoise: A, D, E\n", 1),
        ("five.csv", "Cluster 1: A, B, C, D, E\nNoise: none\n", 1),
        ("five.csv", "Cluster 1: A, B, C\nNoise: D\n", 2),
        ("five.csv", "Cluster 1: A, B, C\nNoise: C, D, E\n", 2),
        ("five.csv", "Cluster 1: A, B, C\nNoise: D, E, F\n", 2),
        ("bare.csv", "Cluster 1: P1, P2, P3\nNoise: P4, P5\n", 0),
        ("bare.csv", "cluster 0: 0 1 2\nnoise: 3 4\n", 0),
        ("bare.csv", "Cluster 1: A, B, C\nNoise: D, E\n", 2),
    ],
)
def test_a_line_for_each_cluster(run, points, text, status):
    bare = "".join(f"{x},{y}\n" for x, y in XY)
    assert run(f"check {points} a.txt{PARAMETERS}", a_txt=text, bare_csv=bare).exit_code == status


def test_a_shared_border_point_goes_in_either_cluster_but_not_both(run):
    # Row 5, at 8, is 4 from the core points at 4 and at 12, and has only those for neighbours.
    line = "".join(f"{x}\n" for x in (0, 1, 2, 4, 8, 12, 14, 15, 16))

    def check_clusters(first, second):
        text = f"Cluster 1: 1, 2, 3, 4{first}\nCluster 2: 6, 7, 8, 9{second}\n"
        return run("check line.csv a.txt --eps 4.5 --min-pts 5", a_txt=text, line_csv=line)

    both = check_clusters(", 5", ", 5")
    assert both.exit_code == 2
    assert "any one of its clusters" in both.output
    assert [check_clusters(", 5", "").exit_code, check_clusters("", ", 5").exit_code] == [0, 0]
