"""Rows are paired by position only if nothing in the labels' file contradicts that."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dbscan_spec.io.labels import LabelOptions, read_labels
from oracle_tests.hypothesis_profiles import scale_examples

quick_settings = settings(max_examples=scale_examples(15), suppress_health_check=list(HealthCheck))


def add_columns(**columns):
    return lambda frame: pd.DataFrame({name: make(frame) for name, make in columns.items()})


def standardize(column):
    return ((column - column.mean()) / column.std()).round(4)


#: What a file of labels may keep of the points, and whether that is enough for a join.
KEYS = {
    "ids": (lambda f: f[["id"]], False),
    "ids without zeros": (add_columns(id=lambda f: f.id.astype(int)), False),
    "ids with a prefix": (add_columns(id=lambda f: "S" + f.id), False),
    "ids under another heading": (add_columns(score=lambda f: f.x * 0, site=lambda f: f.id), False),
    "index": (add_columns(**{"": lambda f: f.index.to_series() * 3}), False),
    "shared column": (add_columns(score=lambda f: f.x * 0, tag=lambda f: f.tag), False),
    "coordinates": (lambda f: f[["x", "y"]], True),
    "renamed": (add_columns(V1=lambda f: f.x, V2=lambda f: f.y), True),
    "swapped": (add_columns(V1=lambda f: f.y, V2=lambda f: f.x), True),
    "geometry": (
        add_columns(geom=lambda f: [f"POINT ({x} {y})" for x, y in f[["x", "y"]].values]),
        True,
    ),
    "rounded": (add_columns(V1=lambda f: f.x.round(1), V2=lambda f: f.y.round(1)), False),
    "scaled": (add_columns(a=lambda f: standardize(f.x), b=lambda f: standardize(f.y)), False),
    "one coordinate": (add_columns(V1=lambda f: f.y), False),
}


def create_points(seed, row_count):
    rng = np.random.default_rng(seed)
    ids = [f"{k:04}" for k in rng.choice(range(100, 900), row_count, replace=False)]
    x, y = (rng.permutation(row_count) * 9.0 + rng.random(row_count) for _ in "xy")
    tags = [f"t{k}" for k in range(row_count)]
    return pd.DataFrame({"id": ids, "tag": tags, "x": x.round(3), "y": y.round(3)})


@pytest.fixture
def pair(read, save):
    def read_paired_labels(points, labels, **options):
        labelling, _ = read_labels(save(labels), read(points, **options), LabelOptions())
        return [labelling.get_original_label(k) for k in labelling.labels]

    return read_paired_labels


@pytest.mark.slow
@pytest.mark.parametrize("key", KEYS)
@quick_settings
@given(
    seed=st.integers(0, 999),
    order=st.integers(4, 12).flatmap(lambda n: st.permutations(range(n))),
    has_new_index=st.booleans(),
)
def test_reordered_rows_are_joined_or_rejected(pair, key, seed, order, has_new_index):
    select_keys, is_joined = KEYS[key]
    points, expected = create_points(seed, len(order)), list(range(len(order)))
    labels = select_keys(points).assign(cluster=expected)

    def match_rows(rows):
        text = labels.iloc[rows].reset_index(drop=True).to_csv(index=has_new_index)
        return pair(points.to_csv(index=False), text)

    if key != "ids with a prefix":
        assert match_rows(expected) == expected
    if is_joined:
        assert match_rows(order) == expected
    elif order != expected:
        with pytest.raises(ValueError, match="--in-order"):
            match_rows(order)


POINTS = "id,x\n0170,1.5\n0230,2.5\n0440,9.5\n"


@pytest.mark.parametrize("header", ["id,size,cluster", "site,size,cluster"])
def test_leading_zeros_do_not_prevent_a_join(pair, header):
    assert pair(POINTS, f"{header}\n440,1,2\n170,1,0\n230,1,1\n", id="id") == [0, 1, 2]


def test_leading_zeros_count_if_they_distinguish_two_ids(pair):
    points = "id,x\n01,1.5\n1,2.5\n2,9.5\n"
    assert pair(points, "id,cluster\n1,1\n01,0\n2,2\n", id="id") == [0, 1, 2]


@pytest.mark.parametrize(
    "labels",
    [",cluster\n0,0\n1,1\n2,2\n", ",cluster\n4,0\n7,1\n9,2\n", "1,0\n2,1\n3,2\n"],
)
def test_increasing_row_numbers_contradict_no_ids(pair, labels):
    assert pair(POINTS, labels) == [0, 1, 2]


def test_coarsely_rounded_coordinates_detect_reordering(pair):
    points = "x,y\n1,1\n1.5,1.2\n3.4,1.5\n6,1\n"
    assert pair(points, "V1,V2,cluster\n1,1,0\n2,1,1\n3,2,2\n6,1,3\n") == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="another point's coordinates"):
        pair(points, "V1,V2,cluster\n3,2,2\n6,1,3\n1,1,0\n2,1,1\n")


def test_a_default_index_does_not_number_names(pair):
    assert pair("name,x\nP2,1.5\nP0,2.5\nP1,9.5\n", ",cluster\n0,0\n1,1\n2,2\n") == [0, 1, 2]


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        ("name,x\nP3,1.5\nP1,2.5\nP2,9.5\n", "row,cluster\n1,0\n2,1\n3,2\n"),
        ("x\n1.5\n2.5\n9.5\n", "name,cluster\nP3,0\nP1,1\nP2,2\n"),
        ("x\n1.5\n2.5\n9.5\n", ",cluster\n40,0\n7,1\n9,2\n"),
    ],
)
def test_reordered_row_numbers_require_the_in_order_option(pair, points, labels):
    with pytest.raises(ValueError, match="--in-order"):
        pair(points, labels)
    assert pair(points, labels, in_order=True) == [0, 1, 2]


@pytest.mark.parametrize("points", ["x\n1\n0\n2\n", "x,y\n1,5\n0,5\n2,7\n"])
def test_row_numbers_are_not_matched_as_a_coordinate(pair, points):
    assert pair(points, "0,7\n1,8\n2,9\n") == [7, 8, 9]


def test_a_coordinate_is_not_matched_as_row_numbers(pair):
    assert pair("2\n0\n1\n", "2,7\n0,8\n1,9\n") == [7, 8, 9]
    assert pair("2\n0\n1\n", "1,9\n0,8\n2,7\n") == [7, 8, 9]


@pytest.mark.parametrize("rows", [[0, 1, 3], [0, 1, 2], [0, 1, 1, 2, 3]])
@pytest.mark.parametrize("key", ["ids", "index", "coordinates"])
def test_filtered_or_duplicated_rows_require_the_in_order_option(pair, key, rows):
    points = create_points(0, 4)
    labels = KEYS[key][0](points).assign(cluster=0).iloc[rows].to_csv(index=False)
    with pytest.raises(ValueError, match=f"has {len(rows)} rows for 4 points.*--in-order"):
        pair(points.to_csv(index=False), labels)
    assert pair(points.to_csv(index=False), labels, in_order=True) == [0] * len(rows)
