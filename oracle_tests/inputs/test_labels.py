import re

import numpy as np
import pandas as pd
import pytest

from dbscan_spec import check

# Two clusters of two, then one noise point.
POINTS = [[0], [1], [5], [6], [20]]


@pytest.mark.parametrize(
    ("labels", "noise_label"),
    [
        ([0, 0, 1, 1, -1], -1),
        ([1, 1, 2, 2, 0], 0),
        ([-1, -1, 2, 2, 0], 0),
        ([-7, -7, 10**12, 10**12, -1], -1),
        ([2**64, 2**64, 2**64 + 1, 2**64 + 1, -1], -1),
        (["a", "a", "b", "b", None], -1),
        (["a", "a", "b", "b", "noise"], "noise"),
        (["0", "0", "1", "1", "-1"], -1),
        (["01", "01", "1", "1", "0"], "0"),
        ([0, 0.0, 1.5, 1.5, float("nan")], -1),
        (np.array([0.0, 0.0, 1.0, 1.0, -1.0]), -1),
        (np.array([0, 0, 1, 1, 255], np.uint8), 255),
        (np.array([1, 1, 2, 2, 0], np.uint8), 0),
        (np.array([[0], [0], [1], [1], [-1]]), -1),
        (np.array(["x", "x", "y", "y", "-1"]), -1),
        (np.ma.masked_equal([0, 0, 1, 1, 9], 9), -1),
        (pd.Series([0, 0, 1, 1, None], dtype="Int64", index=[4, 3, 2, 1, 0]), -1),
        (pd.Series(["a", "a", "b", "b", None], dtype="string"), -1),
        (iter([0, 0, 1, 1, -1]), -1),
    ],
)
def test_correct_labels_are_exact_in_any_format(labels, noise_label):
    assert check(POINTS, labels, 1, 2, noise_label=noise_label).status == "exact"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "labels must be a list with one entry per point, not None"),
        ({"labels": "00112"}, "labels must be a list"),
        ({"labels": np.zeros((5, 2))}, "labels has shape (5, 2)"),
        ({"labels": [0, [0], 1, 1, -1]}, "labels[1] is [0]"),
        ({"core": [0, 1, 2, 3]}, "core[2] is 2: core takes true or false"),
        ({"core": [True, None, True, True, False]}, "core[1] is None"),
        ({"answers": "kinds"}, "kinds[4] is -1: a kind is 2"),
        ({"answers": "kinds", "core": [1] * 5}, "omit core"),
        ({"answers": "clusters"}, "choose labels or kinds"),
        ({"noise_label": [0, 1]}, "noise_label is [0, 1]"),
    ],
)
def test_malformed_labels_are_rejected(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        check(**{"points": POINTS, "labels": [0, 0, 1, 1, -1], "eps": 1, "min_pts": 2, **options})
