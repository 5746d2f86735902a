"""A report is strict JSON that follows its schema, for labels of any type."""

import json
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from dbscan_spec import compare, conform
from oracle_tests.spec.test_data import load_validator

UNUSUAL_LABELS = [
    True,
    np.True_,
    np.float32(0.5),
    2.0,
    float("inf"),
    date(2020, 1, 2),
    b"a",
    Decimal("1.5"),
]


def label_all_true(points, eps, min_pts):
    return np.ones(len(points), bool)


def round_trip_json(report):
    return json.loads(json.dumps(report.to_json(), allow_nan=False))


@pytest.mark.slow
@pytest.mark.parametrize("noise", [-1, False, 0.5, float("nan"), b"a", date(2020, 1, 2)], ids=repr)
def test_a_report_serialises_any_noise_label(noise):
    report = round_trip_json(
        conform(label_all_true, cases="examples/eps-0.6", noise_label=noise, shrink=False)
    )
    load_validator("report").validate(report)
    assert report["failures"][0]["got"] == [1] * 5


@pytest.mark.parametrize(
    "label", [*UNUSUAL_LABELS, np.datetime64("2020-01-02"), np.longdouble(0.5)], ids=repr
)
def test_a_comparison_serialises_any_label(label):
    ((first_label, second_label),) = round_trip_json(
        compare([[0], [1]], [label] * 2, [7, 7], 1, 2)
    )["renaming"]
    assert (type(first_label) in (int, str), second_label) == (True, 7)
