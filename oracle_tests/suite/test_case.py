import json

import jsonschema
import numpy as np
import pytest

from dbscan_spec._utils.spec_data import SPEC_DIR
from dbscan_spec.conformance.case import deserialize_case, serialize_case
from dbscan_spec.conformance.suite import default_cases
from dbscan_spec.metrics import METRIC_NAMES

SCHEMA = json.loads((SPEC_DIR / "schemas" / "case.schema.json").read_bytes())
VALID_CASE = {
    "format": 1,
    "id": "ties/mine",
    "group": "ties",
    "rules": ["core"],
    "catches": "Something.",
    "points": [[0, 0], [3, 4]],
    "eps": 5,
    "min_pts": 2,
}


@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_case_round_trips_through_json(metric):
    cases = default_cases(metric, groups=["definitions", "numerics"], weighted=True)
    for case in [case for case in cases if case.points.size <= 40][::6]:
        data = json.loads(json.dumps(serialize_case(case)))
        jsonschema.Draft202012Validator(SCHEMA).validate(data)
        restored = deserialize_case(data)
        assert restored.points.tobytes() == case.points.tobytes()
        assert np.array_equal(restored.weights, case.weights)
        assert serialize_case(restored) == data


def test_integers_are_converted_to_floats():
    case = deserialize_case(VALID_CASE)
    assert (case.points.dtype, type(case.eps), case.metric) == (np.float64, float, "euclidean")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "has format 2"),
        ({"id": "no-group"}, "id is 'no-group'"),
        ({"group": ["ties"]}, "must be one of examples"),
        ({"rules": "core"}, "list of rule ids"),
        ({"minpts": 3}, "'minpts' is not a field"),
        ({"eps": "5"}, "eps is '5'"),
        ({"eps": -1}, "must not be negative"),
        ({"eps": 10**400}, "range of float64"),
        ({"min_pts": True}, "min_pts is True"),
        ({"min_pts": 2.5}, "must be an integer"),
        ({"metric": None}, "metric is None"),
        ({"metric": "hamming"}, "choose from"),
        ({"points": [[0], [1, 2]]}, "has 2 values"),
        ({"points": None}, "rows of numbers"),
        ({"points": [[2**53 + 1]]}, "float64 would round"),
        ({"names": ["A"]}, "one name for each"),
        ({"weights": [1]}, "1 weights for 2 points"),
    ],
)
def test_error_names_the_invalid_field(change, message):
    with pytest.raises(ValueError, match=message):
        deserialize_case(VALID_CASE | change)


@pytest.mark.parametrize(("data", "message"), [([], "JSON object"), ({}, "lacks format, id")])
def test_non_case_json_is_rejected(data, message):
    with pytest.raises(ValueError, match=message):
        deserialize_case(data)
