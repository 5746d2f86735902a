import io
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from dbscan_spec import check, cluster
from dbscan_spec.inputs.problem import read_metric
from dbscan_spec.io.points import read_data_frame
from dbscan_spec.teaching.explanation import find_point


def select_from_file(read, text, metric):
    points = read(text, metric=metric)
    return [points.table.format_column_name(k) for k in points.coordinate_columns]


def select_from_pandas(read, text, metric):
    return list(read_data_frame(pd.read_csv(io.StringIO(text)), read_metric(metric), None).columns)


def select_from_polars(read, text, metric):
    frame = pytest.importorskip("polars").read_csv(text.encode())
    return list(read_data_frame(frame, read_metric(metric), None).columns)


each_source = pytest.mark.parametrize(
    "select_columns", [select_from_file, select_from_pandas, select_from_polars]
)


@each_source
@pytest.mark.parametrize(
    ("text", "metric", "columns"),
    [
        (",a,b\n0,1.5,2\n1,3,4\n", None, "a b"),
        ("customer_id,a,b,Species\n71,1.5,2,setosa\n12,3,4,other\n", None, "a b"),
        ("userId,a,b,cluster_2,label\n71,1,2,0,5\n12,3,4,1,6\n", None, "a b"),
        ("No,x,y,flag\n1,1,2,TRUE\n2,3,4,FALSE\n3,3,4,FALSE\n", None, "x y"),
        ("cluster_size,b,day\n3,0.5,01.02.2024\n4,1,02.02.2024\n", None, "cluster_size b"),
        ("LAT_DD,LONG_DD,GPSLatError\n2,3,4\n", "haversine", "LAT_DD LONG_DD"),
        ("x,y,z\n0,5,5\n1,7,5\n2,9,5\n", None, "x y z"),
        ("height,weight,notes\n1.5,60,\n1.8,80,\n", None, "height weight"),
        ("time,lng,alt,lat\n5,13.4,30,52.5\n", "haversine", "lat lng"),
        ("Longitude (deg),Latitude (deg)\n13.4,52.5\n", "haversine", "Latitude Longitude"),
        ("east,lat\n13.4,52.5\n", "haversine", "lat east"),
        ("lon,lat\n13.4,52.5\n", "euclidean", "lon lat"),
    ],
)
def test_coordinate_columns_are_inferred(read, select_columns, text, metric, columns):
    assert [title.split()[0] for title in select_columns(read, text, metric)] == columns.split()


@each_source
@pytest.mark.parametrize(
    ("text", "metric", "message"),
    [
        ("x,y,speed\n1,2,3.5\n", None, "more numbers beside x, y: speed"),
        ("t,a,b\n0,1,2\n1,5,2\n2,3,7\n", None, "column t counts the rows"),
        ("X,a,b\n1,1,2\n2,5,2\n3,3,7\n", None, "column X counts the rows"),
        ("x1,x2,y\n1.5,2.5,0\n1.5,3.5,1\n", None, "column y holds only whole numbers"),
        ("V1,V2,V3\n1.5,2.5,1\n1.5,3.5,2\n", None, "column V3 holds only whole numbers"),
        ("age,smokes\n30,True\n50,False\n", None, "column smokes holds true and false"),
        ("traffic,noise\n1,45\n2,70\n", None, "column noise holds whole numbers"),
        ("GPSLatitude,GPSLongitude\n2,3\n", None, "give eps a unit"),
        ("a,b,target\n1,2,0.5\n", None, "column target is headed like an id or a label"),
        ("a,price\n1,$1.50\n2,$2.50\n", None, "mixes text and numbers, as in '$1.50'"),
        ("a,b\n1,one\n2,two\n3,3\n", None, "mixes text and numbers"),
        ("a,b\n1,1\n2,oops\n3,3\n", None, "column b is 'oops'"),
        ("x,y\n1,one\n2,two\n", None, "column y is 'one'"),
        ("name,label\na,1\n", None, "no column of coordinates"),
        ("name,a\nA,1\nB,2\nGrand total,3\n", None, "looks like a totals row"),
        ("lat,lon\n52.5,13.4\n", None, "give eps a unit"),
        ("x,y\n13.4,52.5\n", "haversine", "x usually is longitude"),
        ("a,b,c\n1.5,2.5,3.5\n", "haversine", "takes latitude and longitude"),
        ("from_lat,from_lon,to_lat,to_lon\n1,2,3,4\n", "haversine", "several latitudes"),
    ],
)
def test_ambiguous_selection_raises(read, select_columns, text, metric, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        select_columns(read, text, metric)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("0.5,2.1,1\n-1.6,-0.7,3\n", "--columns 1,2 or --columns 1,2,3"),
        ("1,5,7\n2,6,3\n3,9,9\n", "--columns 2,3 or"),
        ("".join(f"{7 * i},{9 * i % 31},{i % 2}\n" for i in range(20)), "--columns 1,2 or"),
        ("zip,a,b\n02134,1.5,2\n", "--columns a,b or"),
        ("a b,c,d\n1,2,\n", "--columns 'a b,c'"),
    ],
)
def test_the_error_suggests_the_columns_option(read, text, advice):
    with pytest.raises(ValueError, match=advice):
        read(text)


@pytest.mark.parametrize(
    ("columns", "values"), [("c,a", [3, 1]), ("1,3", [1, 3]), ("2-4", [2, 3, 4]), (" A, b", [1, 2])]
)
def test_columns_are_selected_by_name_or_position(read, columns, values):
    assert read("a,b,c,id\n1,2,3,4\n", columns=columns).values.tolist() == [values]


@pytest.mark.parametrize(
    ("columns", "message"),
    [("0", "from 1 to 3"), ("q", "it has a, b, b"), ("a,1", "twice"), ("b", "at 2, 3")],
)
def test_invalid_column_keys_are_rejected(read, columns, message):
    with pytest.raises(ValueError, match=message):
        read("a,b,b\n1,2,3\n", columns=columns)


@pytest.mark.rule("haversine")
def test_column_names_take_precedence_over_order(read):
    points = read("lon,lat\n13,52\n", metric="haversine", columns="lon,lat")
    assert points.values.tolist() == [[52, 13]]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("x,site\n1,north\n2,south\n", "south"),
        ("id,x\n17,1\n40,2\n", "id 40"),
        ("# note\nx,site\n\n1,north\n2,north\n", "line 5"),
        (",x\n0,1\n1,2\n", "line 3"),
        ("name,x\na,1\n\x1b[2J,2\n", "\\x1b[2J"),
    ],
)
def test_points_are_named_by_id_or_location(read, text, name):
    assert read(text).create_problem(1, 1).get_point_name(1) == name


def test_with_no_eps_latitudes_imply_haversine(read):
    assert read("lon,lat\n13,52\n", infer_metric=True).options.metric.name == "haversine"
    assert read("lon,lat,t\n13,52,1\n", infer_metric=True, columns="t").options.metric is None


def test_a_frame_that_wraps_an_array_is_that_array():
    array = np.array([[0, 0.5, 0], [1, 2.5, 1], [2, 0.5, 1]], np.float32)
    points = read_data_frame(pd.DataFrame(array), None, None).points
    assert points.dtype == np.float32
    assert points.tolist() == array.tolist()


def test_frame_types():
    frame = pd.DataFrame(
        {
            "a": pd.array([2**60 + 1, 1], "Int64"),
            "b": [Decimal("0.10000000000000000001"), Decimal(2)],
            "grade": pd.Categorical([1, 2]),
            "when": pd.to_datetime(["2024-01-01", "2024-01-02"]),
            "is_core": [True, False],
        }
    )
    assert read_data_frame(frame, None, None).points[0].tolist() == [2**60 + 1, frame.b[0]]


@pytest.mark.parametrize("dtype", ["float64", "Int64", "object"])
def test_a_missing_value_in_a_frame_is_named(dtype):
    with pytest.raises(ValueError, match="position 1, column b is"):
        cluster(pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], dtype)}), 1, 1)


def test_frame_columns_are_labels_and_never_positions():
    assert read_data_frame(pd.DataFrame([[5, 6, 7]]), None, [1, 2]).points.tolist() == [[6, 7]]
    with pytest.raises(ValueError, match="no column '1': it has a, b"):
        read_data_frame(pd.DataFrame({"a": [1], "b": [2]}), None, [1, 2])


def test_a_text_index_names_points_and_the_result_pickles():
    frame = pd.DataFrame({"x": [0.0, 0.5]}, index=["Ann", "Bo"])
    assert "Ann" in str(check(frame, [-1, -1], 1, 2))
    assert pickle.loads(pickle.dumps(cluster(frame, 1, 2))).problem.get_point_name(1) == "Bo"


def test_predict_matches_frame_columns_by_name():
    result = cluster(pd.DataFrame({"x": [0, 0], "y": [9, 9]}), 1, 2)
    assert result.predict(pd.DataFrame({"y": [9, 0], "x": [0, 9]})).tolist() == [0, -1]


def test_a_column_passed_as_weights_or_labels_is_no_coordinate():
    frame = pd.DataFrame({"a": [0.5, 1], "mass": [2, 3], "db": [0, np.nan]})
    series_by_name = {"weights": frame.mass, "labels": frame.db}
    assert read_data_frame(frame, None, None, series_by_name).columns == ("a",)
    other = {"weights": frame.mass + 1, "labels": frame.db}
    assert read_data_frame(frame, None, None, other).columns == ("a", "mass")


def test_a_series_in_another_order_is_not_paired_by_position():
    frame = pd.DataFrame({"a": [0.5, 1, 7]})
    with pytest.raises(ValueError, match=r"labels\.loc\[points\.index\]"):
        read_data_frame(frame, None, None, {"labels": pd.Series([0, 0, -1]).sort_values()})
    assert read_data_frame(frame[1:], None, None, {"labels": pd.Series([0, 0])}).columns == ("a",)


@pytest.mark.parametrize(
    "header", ["POINT_X,POINT_Y", "xcoord,ycoord", "LONGNUM,LATNUM", "easting,northing"]
)
def test_names_that_suggest_longitude_first_require_the_columns_option(read, header):
    first, second = header.split(",")
    with pytest.raises(ValueError, match=f"--columns {second},{first} or"):
        read(f"{header}\n13.4,52.5\n", metric="haversine")


@pytest.mark.parametrize(
    "header",
    ["LATITUDE,N/S,LONGITUDE,E/W", "GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef"],
)
def test_degrees_take_their_sign_from_the_hemisphere(read, header):
    def read_degrees(rows):
        return read(f"{header}\n{rows}", metric="haversine").values.tolist()

    assert read_degrees("1.5,N,0.1,W\n2.5,South,0.2,E\n") == [[1.5, -0.1], [-2.5, 0.2]]
    assert read_degrees("1.5,N,-0.1,W\n-2.5,S,0.2,E\n") == [[1.5, -0.1], [-2.5, 0.2]]
    with pytest.raises(ValueError, match=r"line 3, .* must be E or W"):
        read_degrees("1.5,N,0.1,W\n2.5,S,0.2,\n")


@pytest.mark.parametrize("cell", ['"(52.5, 13.4)"', '"52.5, 13.4"'])
def test_two_coordinates_in_one_cell_are_explained(read, cell):
    with pytest.raises(ValueError, match="each coordinate in a column of its own"):
        read(f"id,place\n1,{cell}\n")


def test_each_point_name_resolves_to_its_row(read):
    for text in ("# a\nx\n1\n\n# b\n", "id,x\n17,1\n40,2\n", "name,x\na b,1\n\x1b,2\n7,3\n"):
        problem = read(text).create_problem(1, 1)
        assert [find_point(problem, name) for name in problem.names] == [*range(len(problem))]


def test_a_problem_from_a_file_can_be_pickled(read):
    problem = read("name,x\na,1\nb,2\n").create_problem(1, 1)
    assert pickle.loads(pickle.dumps(problem)).get_point_name(1) == "b"
