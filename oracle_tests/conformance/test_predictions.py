"""Requesting and judging the predicted labels of new points."""

from dataclasses import replace

import numpy as np
import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.case import deserialize_case, serialize_case
from oracle_tests.conformance.stateful import (
    Model,
    find_failing_families,
    inject_fault,
    list_operation_cases,
    run_dbscan,
)
from oracle_tests.conformance.subjects import make_case

# At ε 1 and min_pts 4: 0 and 2.5 are core; 0.75 and 1.75 are their borders; 9 is noise.
FITTED = make_case("two", [-0.5, -0.5, 0, 0.75, 1.75, 2.5, 3, 3, 9], eps=0.875, min_pts=4)
LABELS = ["a"] * 4 + ["b"] * 4 + [-1]


def judge_prediction(new, prediction, fitted=FITTED, labels=LABELS, **options):
    input_case = replace(fitted, new_points=np.array([[new]], float))
    reply = {"labels": labels, "predictions": prediction}
    return conform(lambda *_, **__: reply, cases=input_case, shrink=False, **options).outcomes[0]


@pytest.mark.rule("valid-prediction")
@pytest.mark.parametrize(
    ("new", "via_core", "via_any"),
    [
        (0.5, {"a"}, {"a"}),
        (0.875, {"a"}, {"a", "b"}),
        (1.25, {-1}, {"a", "b"}),
        (5, {-1}, {-1}),
        (9.5, {-1}, {-1}),
    ],
)
def test_which_predictions_are_valid(new, via_core, via_any):
    for via, valid in (("core", via_core), ("any", via_any)):
        results = {x: judge_prediction(new, [x], via=via).result for x in ("a", "b", "c", -1)}
        assert results == {x: "passed" if x in valid else "failed" for x in results}


@pytest.mark.rule("valid-prediction")
def test_either_adjacent_cluster_is_valid_and_via_any_may_copy_noise():
    apart = make_case("apart", [0, 0, 1.5, 1.5])
    results = [judge_prediction(0.625, [x], apart, [0, 0, 1, 1]).result for x in (0, 1, -1)]
    assert results == ["passed", "passed", "failed"]
    with_noise = make_case("beside", [0, 0, 1.5])
    assert judge_prediction(0.75, [-1], with_noise, [0, 0, -1], via="any").result == "passed"
    assert judge_prediction(0.75, [-1], with_noise, [0, 0, -1]).result == "failed"


def test_a_borderline_prediction_passes_with_either_label():
    pair = make_case("pair", [0.1, 0.1], eps=0.3)  # In floats, 0.4 - 0.1 is above 0.3.
    assert [judge_prediction(0.4, [x], pair, [0, 0]).result for x in (0, -1)] == [
        "passed",
        "passed",
    ]


def test_predictions_follow_the_declared_dialect_and_noise_label():
    assert judge_prediction(0.875, [-1], dialects="strict-eps").result == "passed"
    assert judge_prediction(0.875, ["a"], dialects="strict-eps").result == "failed"
    assert judge_prediction(5, [0], labels=[*LABELS[:-1], 0], noise_label=0).result == "passed"


@pytest.mark.parametrize("prediction", [None, [], ["a", "a"], "a", [["a"]]])
def test_a_reply_without_one_prediction_each_is_malformed(prediction):
    assert judge_prediction(0.5, prediction).fault == "malformed"


def test_the_advice_to_declare_any_works():
    assert "--via any" in str(judge_prediction(1.25, ["a"]).wrong_prediction)
    assert not find_failing_families(inject_fault("any"), "predict", via="any")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine", "precomputed"])
def test_correct_predictions_pass(metric):
    assert not find_failing_families(run_dbscan, "predict", metric=metric)
    assert not find_failing_families(inject_fault("farthest"), "predict", metric=metric)


@pytest.mark.parametrize(
    ("fault", "family"),
    [
        ("any", "new-points-by-borders"),
        ("no-limit", "new-points-in-reach"),
        ("strict", "new-points-at-eps"),
        ("new-points-count", "new-points-do-not-count"),
        ("index-among-cores", "new-points-in-mist"),
    ],
)
def test_a_fault_is_caught_by_its_family(fault, family):
    assert family in find_failing_families(inject_fault(fault), "predict")


def test_a_class_has_its_predict_called():
    from sklearn.cluster import DBSCAN

    cases = list_operation_cases("predict")[:3]
    assert conform(Model, cases=cases).counts == {"passed": 3}
    with pytest.raises(ValueError, match="no method named predict"):
        conform(DBSCAN, cases=cases)


@pytest.mark.parametrize("new", [[], [[1, 2]], [["x"]], None])
def test_a_saved_case_with_invalid_new_points_is_rejected(new):
    with pytest.raises(ValueError, match="new_points"):
        deserialize_case(serialize_case(FITTED) | {"new_points": new})


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (run_dbscan, {"predict": "any"}),
        (run_dbscan, {"via": "nearest"}),
        ("sklearn", {"predict": True}),
        (["cat"], {"updates": True, "protocol": "text"}),
    ],
)
def test_an_invalid_or_unsupported_operation_option_is_rejected(target, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        conform(target, **options)
