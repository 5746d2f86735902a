"""Inputs that could be misread as other points or labels than they hold."""

import io
import json
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dbscan_spec import check, cluster
from dbscan_spec.io.labels import LabelOptions, read_labels

POINTS = [[1.5, 4], [2.5, 9], [3.5, 6]]
FRAME = pd.DataFrame(POINTS, columns=["h", "w"])


@pytest.mark.parametrize(
    "content",
    [
        FRAME.set_axis([5, 2, 9]).rename_axis("k").to_json(orient="table"),
        FRAME.assign(g=pd.Categorical([5, 2, 5])).to_json(orient="table"),
        FRAME.assign(p=pd.period_range("2020", periods=3, freq="M")).to_parquet(),
        FRAME.to_json(),
        "h | w\n--- | ---\n1.5 | 4\n2.5 | 9\n3.5 | 6\n",
        "| h | w |\n|-|-|\n| 1.5 | 4 |\n| 2.5 | 9 |\n| 3.5 | 6 |\n",
        "".join(f"\\x0101000000{np.array(p, '<f8').tobytes().hex()},7\n" for p in POINTS),
    ],
    ids=["index", "category", "period", "columns", "Markdown", "short rule", "bytea"],
)
def test_only_the_coordinates_are_measured(read, content):
    assert read(content).values.tolist() == POINTS


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "values"])
def test_epoch_milliseconds_in_json_are_not_measured_by_default(read, orient):
    frame = FRAME.assign(seen=[1704067200000, 1704153600000, -315619200000])
    with pytest.raises(ValueError, match="may hold dates"):
        read(frame.to_json(orient=orient))
    columns = "1,2" if orient == "values" else "h,w"
    assert read(frame.to_json(orient=orient), columns=columns).values.tolist() == POINTS
    only_dates = read(frame[["seen"]].to_json(orient="records"))
    assert only_dates.values.ravel().tolist() == frame["seen"].tolist()


def test_a_series_in_json_is_one_column(read):
    assert read(pd.Series([3, 4, 9]).to_json()).values.tolist() == [[3], [4], [9]]


@pytest.mark.parametrize(
    ("content", "message", "fixed_content"),
    [
        ("A:2 10\nB:3 5\n", "put a space after the name", "A: 2 10\nB: 3 5\n"),
        ("A=2 10\nB=3 5\n", "put a space after the name", "A= 2 10\nB= 3 5\n"),
        ("Point\tx,y\nA\t2,10\nB\t3,5\n", "a column of its own", "x\ty\n2\t10\n3\t5\n"),
        ("X: 2, 3\nY: 10, 5\n", "a row for each coordinate", "X,Y\n2,10\n3,5\n"),
        ("Point A B\nx 2 3\ny 10 5\n", "a row for each coordinate", "x y\n2 10\n3 5\n"),
        ('{"A":[2,10],"B":[3,5],"C":[4,4]}', "a list of records", '[{"x":2,"y":10},{"x":3,"y":5}]'),
    ],
)
def test_malformed_point_literals_are_rejected_with_a_valid_fix(
    read, content, message, fixed_content
):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(fixed_content).values.tolist() == [[2, 10], [3, 5]]


@pytest.mark.parametrize(
    "cell",
    [
        "c(1, 2)",
        "52.5N 13.4E",
        "52.5/13.4",
        "CIRCULARSTRING(1 2,3 4,5 6)",
        json.dumps({"type": "Point", "coordinates": [1, 2]}),
        (np.float64(1), np.float64(2)),
    ],
    ids=str,
)
def test_counts_are_not_measured_in_place_of_coordinates_in_one_cell(read, cell):
    frame = pd.DataFrame({"place": [cell, cell], "count": [3, 4]})
    for attempt in (lambda: read(frame.to_csv(index=False)), lambda: cluster(frame, 1, 2)):
        with pytest.raises(ValueError, match="a column of its own"):
            attempt()


@pytest.mark.parametrize("text", ["1. (2, 10)\n2. (3, 5)\n", "1 2 3;\n4 5 6;\n"])
def test_no_option_is_offered_that_would_drop_a_coordinate(read, text):
    with pytest.raises(ValueError, match="mixes text and numbers") as error:
        read(text)
    assert "--columns" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("site,2019\na,1950\nb,5\n", [[1950], [5]]),
        ("site,10,20\noak,1,2\nelm,3,4\n", [[1, 2], [3, 4]]),
        ("10,20,site\n1,2,oak\n3,4,elm\n", [[1, 2], [3, 4]]),
        (",10,20\noak,1,2\nelm,3,4\n", [[1, 2], [3, 4]]),
        ("site,0.5,1.5\ns1,1,2\ns2,3,4\n", [[1, 2], [3, 4]]),
        ("name,0.5,1.5\noak,1,2\nelm,3,4\n", [[1, 2], [3, 4]]),
        ("Site,400,500\nOak,3.5,4.5\nElm,5.5,6.5\n", [[3.5, 4.5], [5.5, 6.5]]),
    ],
)
def test_a_numeric_header_requires_the_header_option(read, text, points):
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True).values.tolist() == points
    assert len(read(text, header=False).values) == len(points) + 1


@pytest.mark.parametrize("shape", [(2, 1), (30, 2), (150, 4)])
def test_a_tall_narrow_array_is_read_in_the_default_pandas_orient(read, shape):
    points = np.arange(np.prod(shape)).reshape(shape) + 0.5
    assert read(pd.DataFrame(points).to_json()).values.tolist() == points.tolist()
    with pytest.raises(ValueError, match='orient="records"'):
        read(pd.DataFrame(points).to_json(orient="index"))


@pytest.mark.parametrize(
    "frame",
    [
        *(
            pd.DataFrame(np.eye(*shape) + 0.5)
            for shape in [(40, 5), (5, 40), (3, 3), (2, 3), (4, 29)]
        ),
        pd.DataFrame(POINTS, index=[*"ABC"]),
    ],
    ids=["tall", "wide", "square", "two points", "four points", "named"],
)
@pytest.mark.parametrize("orient", ["index", "columns"])
def test_json_that_may_be_transposed_is_rejected(read, frame, orient):
    with pytest.raises(ValueError, match="a list of records"):
        read(frame.to_json(orient=orient))
    assert read(frame.to_json(orient="records")).values.tolist() == frame.to_numpy().tolist()


@pytest.mark.parametrize("separator", [";", "; ", " ", "\t", "|"])
def test_pairs_on_one_line_require_the_decimal_option(read, separator):
    with pytest.raises(ValueError, match="a line of its own, or give --decimal comma"):
        read(f"1,2{separator}3,4")
    assert read(f"1,2{separator}3,4", decimal=",").values.tolist() == [[1.2, 3.4]]
    assert read("1,2\n3,4").values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_a_boolean_column_requires_the_columns_option(read, dtype):
    frame = pd.DataFrame({"age": [30, 30], "smokes": pd.array([True, False], dtype)})
    with pytest.raises(ValueError, match=re.escape("columns=['age'] or columns=['age', 'smokes']")):
        cluster(frame, 0.5, 2)
    assert cluster(frame, 0.5, 2, columns=["age"]).labels.tolist() == [0, 0]
    assert cluster(frame, 0.5, 2, columns=["age", "smokes"]).labels.tolist() == [-1, -1]
    for content in (frame.to_csv(), frame.to_json(orient="records"), frame.to_parquet()):
        with pytest.raises(ValueError, match="--columns age or --columns age,smokes"):
            read(content)
        assert read(content, columns="age,smokes").values.tolist() == [[30, 1], [30, 0]]


def test_an_all_boolean_frame_gives_the_coordinates():
    assert cluster(pd.get_dummies([*"aba"]), 1, 2).labels.tolist() == [0, -1, 0]
    with pytest.raises(ValueError, match="position 1, column a"):
        cluster(pd.DataFrame({"a": pd.array([True, None], "boolean")}), 1, 2)


def test_core_flags_in_a_frame_are_no_coordinate():
    frame = pd.DataFrame({"at": [0, 1, 2], "dense": [False, True, False]})
    assert check(frame, [0, 0, 0], 1, 3, core=frame.dense).ok


@pytest.fixture
def parse_labels(read, save):
    points = read("x\n1.5\n2.5\n9.5\n")
    return lambda text: read_labels(save(text), points, LabelOptions())[0].labels.tolist()


@pytest.mark.parametrize("separator", ["=", " ", " - ", " -> ", ":"])
def test_a_point_and_its_label_are_not_one_label(parse_labels, separator):
    text = "P1,C1\nP2,C1\nP3,noise\n"
    with pytest.raises(ValueError, match="put a comma"):
        parse_labels(text.replace(",", separator))
    assert parse_labels(text) == [0, 0, -1]


@pytest.mark.parametrize("text", ["C1\nC1\nOutlier\n", "Cluster 0: [0, 1]\nCluster -1: [2]\n"])
def test_other_words_for_noise(parse_labels, text):
    assert parse_labels(text) == [0, 0, -1]


def test_sorted_labels_in_json_are_rejected(parse_labels):
    frame = pd.DataFrame({"db": [0, 0, -1]})
    assert parse_labels(frame.to_json(orient="split")) == [0, 0, -1]
    with pytest.raises(ValueError, match="out of order"):
        parse_labels(frame.sort_values("db").to_json(orient="split"))


@pytest.mark.parametrize("orient", ["index", "columns"])
def test_the_point_count_determines_the_orient_of_json_labels(parse_labels, orient):
    assert parse_labels(pd.DataFrame([0, 0, -1]).to_json(orient=orient)) == [0, 0, -1]


def test_ids_in_another_letter_case(read, save):
    def read_paired_labels(points, text, **options):
        return read_labels(save(text), read(points, **options), LabelOptions())[0].labels.tolist()

    points, shuffled = "name,x\nA,0\nB,1\nC,9\n", "name,cluster\nc,-1\na,0\nB,0\n"
    assert read_paired_labels(points, "Cluster 1: a, B\nNoise: c\n") == [0, 0, -1]
    assert read_paired_labels(points, shuffled, id="name") == [0, 0, -1]
    with pytest.raises(ValueError, match="--id name"):
        read_paired_labels(points, shuffled)
    with pytest.raises(ValueError, match="twice"):
        read_paired_labels(points, "Cluster 1: a, A, B\nNoise: C\n")
    assert read_paired_labels("name,x\nA,0\nB,1\na,9\n", "Noise: a\nCluster 1: A, B\n") == [
        0,
        0,
        -1,
    ]


def test_a_large_join_by_numbers(read, save):
    ids = np.random.default_rng(0).permutation(1000).tolist()
    points = read("id,x\n" + "".join(f"{k},0.5\n" for k in ids), id="id")
    rows = [f"{k},{-(k % 2)}\n" for k in reversed(range(1000))]
    labelling, _ = read_labels(save("id,cluster\n" + "".join(rows)), points, LabelOptions())
    assert labelling.labels.tolist() == [-(k % 2) for k in ids]
    with pytest.raises(ValueError, match="ids must differ"):
        read_labels(save("id,cluster\n" + "".join(rows[1:2] + rows[1:])), points, LabelOptions())


def write_workbook(rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


def test_a_row_of_formulas_is_never_dropped(read):
    content = write_workbook([["x", "y"], [1, 2], ["=A2", "=B2"]])
    with pytest.raises(ValueError, match="row 3, column x is '#NO_VALUE!'"):
        read(content)
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(saved, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>7</v>", old.read(name)))
    assert read(saved.getvalue()).values.tolist() == [[1, 2], [7, 7]]


@pytest.mark.parametrize("lines", [["1,2", "3,4"], ["x;y", "1;2", "3;4"]])
def test_a_csv_that_excel_opened_as_one_column(read, lines):
    assert read(write_workbook([line] for line in lines)).values.tolist() == [[1, 2], [3, 4]]


def test_lists_in_a_column_of_json(read):
    assert read(pd.DataFrame({"at": POINTS}).to_json()).values.tolist() == POINTS


@pytest.mark.parametrize("text", ["(0.5, 1.0]", "01.02.2024 10.30"])
def test_bins_and_dates_can_be_excluded(read, text):
    content = FRAME.assign(about=text).to_csv(index=False)
    with pytest.raises(ValueError, match="give --columns h,w"):
        read(content)
    assert read(content, columns="h,w").values.tolist() == POINTS


def test_points_on_one_line_are_not_one_point(read):
    with pytest.raises(ValueError, match="'10; P2'"):
        read("P1, 2, 10; P2, 3, 5")
