"""Replies as dicts, and as lists of clusters and noise."""

import numpy as np
import pytest

from dbscan_spec import conform
from oracle_tests.conformance.subjects import CHAIN, make_case, write_python_program


def evaluate_reply(reply, **options):
    """Return the outcome of ``reply`` on CHAIN, whose points are border, core, border and noise."""
    return conform(lambda *_: reply, cases=CHAIN, shrink=False, **options).outcomes[0]


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ({"labels": np.array([0, 0, 0, -1]), "core": [0, 1, 0, 0]}, "passed"),
        ({"labels": [0, 0, 0, -1], "core": [1, 1, 0, 0]}, "failed"),
        ({"clusters": [[2, 0, 1], []], "noise": [3]}, "passed"),
        ({"clusters": [{0, 1, np.int64(2)}], "noise": np.array([3])}, "passed"),
        ({"clusters": np.array([[0, 1, 2]]), "noise": (3,)}, "passed"),
        ({"unsupported": "2-D only"}, "skipped"),
        ({"error": "no"}, "failed"),
    ],
)
def test_function_may_return_json_protocol_object(reply, result):
    assert evaluate_reply(reply).result == result


def test_noise_label_does_not_apply_to_index_lists():
    assert evaluate_reply({"clusters": [[0, 1, 2]], "noise": [3]}, noise_label=0).result == "passed"


@pytest.mark.parametrize(
    ("clusters", "noise", "message", "are_clusters_correct"),
    [
        ([[0, 1, 2]], [0, 3], "point 0 is listed both", True),
        ([[0, 1, 2]], [], "point 3 is listed neither", True),
        ([[0, 1, 2, 1]], [3], "point 1 is listed more than once", True),
        ([[0, 1]], [0, 2, 3], "border-attached", False),
        ([[0, 1, 2], [2]], [3], "point 2 is listed in two clusters", False),
        ([[1, 2, 3]], [4], "noise holds 4", False),
        ([[0, 1, 2]], [-1], "noise holds -1", False),
        ([[0, True, 2]], [3], "a cluster holds", False),
        ([0, 0, 0, -1], [3], "a cluster must be a list", False),
    ],
)
def test_every_point_is_listed_exactly_once(clusters, noise, message, are_clusters_correct):
    outcome = evaluate_reply({"clusters": clusters, "noise": noise})
    assert outcome.result == "failed"
    assert message in outcome.message
    assert ("clusters alone are right" in outcome.message) is are_clusters_correct


def test_wrong_noise_list_is_shrunk_despite_many_clusters(tmp_path):
    program = write_python_program(
        tmp_path,
        "for line in sys.stdin:\n"
        "    clusters = [[p] for p in range(len(json.loads(line)['points']))]\n"
        "    print(json.dumps({'clusters': clusters, 'noise': [0]}), flush=True)",
    )
    report = conform(program, cases=make_case("singles", np.arange(600) * 2, min_pts=1))
    assert "the clusters alone are right" in str(report)
    assert len(report.failures[0].counterexample.points) == 1


def test_unrecognized_dict_is_reported_with_its_keys():
    assert "'label'" in evaluate_reply({"label": [0, 0, 0, -1]}).message


def test_tuple_of_clusters_and_noise_gets_hint_to_return_dict():
    clusters, noise = [[0, 1, 2]], [3]
    report = conform(lambda *_: (clusters, noise), cases=CHAIN, shrink=False)
    assert '{"clusters": clusters, "noise": noise}' in str(report)
    assert evaluate_reply({"clusters": clusters, "noise": noise}).result == "passed"
