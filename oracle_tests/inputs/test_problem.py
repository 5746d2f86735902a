import copy
import pickle
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dbscan_spec import check, cluster
from dbscan_spec.inputs import read_problem

PAIR = [[0.0], [1.0]]
NAN, INF = float("nan"), float("inf")


@pytest.mark.rule("valid-input")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"points": [[0, 1], [NAN, 2]]}, "points[1][0] is nan: it must be finite"),
        ({"points": np.array([[0, 1], [2, -INF]])}, "points[1][1] is -inf"),
        ({"points": np.r_[np.zeros((70_000, 3)), [[0, NAN, 0]]]}, "points[70000][1] is nan"),
        ({"points": [[Decimal("NaN")]]}, "points[0][0] is NaN"),
        ({"points": [[0, 1], [2]]}, "points[1] has 1 values, but points[0] has 2"),
        ({"points": [[0, "1"]]}, "points[0][1] is '1': it must be a number"),
        ({"points": np.array([["a"]])}, "points[0][0] is 'a'"),
        ({"points": [[0, None]]}, "points[0][1] is None"),
        ({"points": [[1j]]}, "points[0][0] is 1j"),
        ({"points": np.array([[1]], "m8[s]")}, "it must be a number"),
        ({"points": [1, 2]}, "points[0] is 1, not a row of coordinates"),
        ({"points": np.zeros((2, 2, 2))}, "shape (2, 2, 2)"),
        ({"points": [[], []]}, "has no coordinates"),
        ({"points": "file.csv"}, "points must be rows of numbers, not 'file.csv'"),
        ({"points": None}, "points must be rows of numbers, not None"),
        ({"points": np.ma.masked_equal([[1, 2]], 2)}, "points[0][1] is masked"),
        ({"points": [[10**400]]}, "outside the range of float64"),
        ({"points": [[10**5000]]}, "the limit is 1,000 digits"),
        ({"points": [[Decimal("1e-999999999")]]}, "outside the range of float64"),
        ({"points": np.broadcast_to(0.0, (10**9, 2))}, "the limit is 100,000,000"),
        ({"points": np.zeros((1, 100_001))}, "the limit is 100,000"),
        ({"eps": -0.5}, "eps is -0.5: it must not be negative"),
        ({"eps": NAN}, "eps is nan"),
        ({"eps": "1e999999999"}, "outside the range of float64"),
        ({"eps": "1e-999999999"}, "outside the range of float64"),
        ({"eps": "0,5"}, "eps is '0,5': it must be a number, such as 0.5"),
        ({"eps": True}, "eps is True"),
        ({"eps": None}, "eps is None"),
        ({"min_pts": 0}, "min_pts is 0"),
        ({"min_pts": 2.5}, "min_pts is 2.5"),
        ({"min_pts": -1}, "min_pts is -1"),
        ({"min_pts": 10**16}, "from 1 to 10^15"),
        ({"metric": "haming"}, "metric is 'haming': choose from euclidean"),
        ({"metric": "haversine"}, "haversine needs a unit"),
        ({"metric": "manhattan", "eps": "1km"}, "only haversine takes a unit"),
        ({"eps": "1km"}, "haversine takes 2 coordinates"),
        ({"eps": "1km", "points": [[0, 0], [120, 5]]}, "points[1]: latitude 120.0 is outside"),
        ({"weights": [1]}, "there are 1 weights for 2 points"),
        ({"weights": [1, -2]}, "weights[1] is -2.0: it must not be negative"),
        ({"weights": 3}, "weights must be a flat list"),
        ({"names": ["a"]}, "one name for each"),
        ({"columns": ["x"]}, "columns applies to a data frame"),
    ],
)
def test_input_errors_name_the_value_and_its_position(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        cluster(**{"points": PAIR, "eps": 1, "min_pts": 2, **changes})


TENTHS = [[0.1], [0.2], [0.3]]


@pytest.mark.rule("numbers")
@pytest.mark.parametrize(
    "points",
    [
        TENTHS,
        np.array(TENTHS),
        np.array(TENTHS, ">f8"),
        np.array(TENTHS, object),
        list(np.array(TENTHS)),
        [[Decimal("0.1")], [Fraction(1, 5)], [np.float64(0.3)]],
        pd.DataFrame({"x": [0.1, 0.2, 0.3]}),
        sparse.csr_array(TENTHS),
    ],
)
def test_a_decimal_has_the_same_value_in_every_container(points):
    coordinates = read_problem(points, 1, 1).space.coordinates
    assert list(coordinates) == [(Fraction(k, 10),) for k in (1, 2, 3)]


@pytest.mark.rule("numbers")
@pytest.mark.parametrize(
    "points",
    [
        [[2**53], [2**53 + 1]],
        [[2**53, 0.5], [2**53 + 1, 0.5]],
        [[2**63 - 1], [2**63]],
        [[10**30], [10**30 + 1]],
        np.array([[-(2**63)], [-(2**63) + 1]]),
        np.array([[2**64 - 1], [2**64 - 2]], np.uint64),
        pd.DataFrame({"x": [2**60, 2**60 + 1], "y": [0.5, 0.5]}),
    ],
)
def test_large_integers_are_not_rounded_together(points):
    assert cluster(points, 0.5, 2).labels.tolist() == [-1, -1]
    assert cluster(points, 1, 2).labels.tolist() == [0, 0]


@pytest.mark.rule("numbers")
@pytest.mark.parametrize(("x", "dtype"), [(1.0000000000001, np.float64), (1.0000001, np.float32)])
def test_print_options_do_not_change_a_number(x, dtype):
    with np.printoptions(legacy="1.13"):
        assert cluster(np.array([[0], [x]], dtype), 1, 2).labels.tolist() == [-1, -1]


def test_degrees_in_a_data_frame_do_not_default_to_euclidean():
    frame = pd.DataFrame({"lat": [0.5, 0.5], "lon": [179.9999, -179.9999]})
    with pytest.raises(ValueError, match="unit"):
        cluster(frame, 1, 2)
    assert cluster(frame, "1km", 2).labels.tolist() == [0, 0]
    assert cluster(frame, 1, 2, metric="euclidean").labels.tolist() == [-1, -1]


@pytest.mark.rule("haversine")
@pytest.mark.parametrize(
    ("eps", "metres"), [("500m", 500), (" 1.5 KM", 1500), ("0.001rad", Fraction("6371.0088"))]
)
def test_a_unit_means_haversine_and_becomes_metres(eps, metres):
    problem = read_problem([[0, 10]], eps, 1)
    assert (problem.metric.name, problem.eps) == ("haversine", metres)


def test_modifying_the_input_array_does_not_change_a_result():
    points = np.array([[0.0], [1.0]])
    result = cluster(points, 1, 2)
    points += 100
    assert result.predict([[0.5], [100.5]]).tolist() == [0, -1]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_result_keeps_its_source_floats(duplicate):
    result = duplicate(cluster(TENTHS, 0.1, 3))
    assert result.predict([[0.25], [0.31]]).tolist() == [0, -1]
    assert result.doubtful_pairs.count == 2


@pytest.mark.rule("predict")
@pytest.mark.parametrize(
    ("new", "via", "message"),
    [([[0, 0]], "core", "has 2 coordinates, but needs 1"), ([[0]], "all", "choose core or any")],
)
def test_predict_rejects_invalid_arguments(new, via, message):
    with pytest.raises(ValueError, match=message):
        cluster(PAIR, 1, 2).predict(new, via)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "float16"}, "precision is 'float16'"),
        ({"tolerance": -1}, "tolerance is -1"),
        ({"precision": "float32", "weights": [1, 1e39]}, "too large for the working precision"),
        ({"precision": "float32", "eps": 1e-60}, "too small for the working precision"),
        ({"precision": "float32", "metric": "cosine", "points": [[1e-50], [1]]}, "too small"),
    ],
)
def test_an_invalid_precision_or_tolerance_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        check(**{"points": PAIR, "labels": [0, 0], "eps": 1, "min_pts": 2, **options})
