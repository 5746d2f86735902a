import os
from dataclasses import replace

import numpy as np
import pytest

from dbscan_spec.conformance.adapters import ADAPTERS
from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import judge_reply
from dbscan_spec.conformance.reply import Fault, Reply
from oracle_tests.tools.peers.languages import PYTHON, format_points, make_collinear_points
from oracle_tests.tools.peers.reproduction import Run, match_failure, read_output, run_snippet
from oracle_tests.tools.peers.snippets import SNIPPETS, render_snippet

# The middle point is core, and the other two are its border.
LINE = Case("", "", (), "", make_collinear_points(3, 1, 1), 1.5, 3)


def is_reproduced(observed, run):
    return (
        match_failure(judge_reply(LINE, observed, Capabilities()), LINE, run, Capabilities())
        is not None
    )


@pytest.mark.parametrize(
    ("output", "labels", "core"),
    [
        ("[0, -1]\n[True, False]", [0, -1], [True, False]),
        ("1 0\nTRUE FALSE", [1, 0], [True, False]),
        ('[0,null]\n["core","noise"]', [0, None], [True, False]),
        ("clusters [[1]]", [-1, 0], None),
        ("clusters [[0]]\nnoise [1]", [0, -1], None),
        ("clusters [[0,1]]\nnoise [1]", [0, 0], None),
        ("clusters [[0,1],[1]]", None, None),
        ("[1, None]", [1, None], None),
    ],
)
def test_each_style_of_output_is_read(output, labels, core):
    reply = read_output(output, 2)
    assert (reply.labels, reply.core) == (labels, core)


@pytest.mark.parametrize("flags", ["", "TRUE FALSE\n"])
def test_predictions_are_read(flags):
    reply = read_output(f"1 0\n{flags}predictions 0 1 1", 2)
    assert (reply.labels, reply.predictions) == ([1, 0], [0, 1, 1])


@pytest.mark.parametrize(
    ("output", "confirmed"),
    [
        ("clusters [[0,1,2]]\nnoise [2]", True),
        ("clusters [[0,1,2]]\nnoise []", False),
        ("clusters [[0,1,2],[0]]\nnoise []", False),
    ],
)
def test_a_wrong_noise_list_needs_the_snippet_to_print_one(output, confirmed):
    assert (
        is_reproduced(Reply(index_lists=([[0, 1, 2]], [0])), Run("", read_output(output, 3)))
        == confirmed
    )


@pytest.mark.parametrize(
    ("labels", "confirmed"), [([0, 0, -1], True), ([0, 0, 0], False), ([0, 0, 1], False)]
)
def test_a_violation_needs_the_snippet_to_violate_the_same_rule(labels, confirmed):
    assert is_reproduced(Reply([-1, 0, 0]), Run("", Reply(labels))) == confirmed


@pytest.mark.parametrize(
    ("source", "confirmed"),
    [("def f(): f()\nf()", True), ("import no_such_module", False), ("print([0, 0, 0])", False)],
)
def test_an_error_needs_the_snippet_to_raise_the_same_one(source, confirmed):
    observed = Reply(fault=Fault.ERROR, message="RecursionError: maximum recursion depth exceeded")
    assert is_reproduced(observed, run_snippet(PYTHON, source, 3)) == confirmed


def test_a_snippet_that_leaves_a_file_is_rejected():
    with pytest.raises(ValueError, match=r"leaves styles\.db"):
        run_snippet(PYTHON, "open('styles.db', 'w').close()", 3)


@pytest.mark.parametrize(
    "points",
    [
        np.empty((0, 3)),
        make_collinear_points(500, 2, 0.1),
        np.random.default_rng(0).normal(size=(30, 2)) * 1e-7,
        -(np.arange(30.0).reshape(30, 1) ** 2),
    ],
)
def test_points_are_written_exactly(points):
    assert np.array_equal(eval(format_points(PYTHON, points)), points)


def test_every_adapter_has_a_snippet():
    assert SNIPPETS.keys() == ADAPTERS.keys()


def generate_variants(claims):
    """Yield four collinear points and an outlier, for each supported metric and operation."""
    points = make_collinear_points(5, (claims.dimensions or [2])[0], 1) + 1
    points[4, 0] = -50
    plain = Case("", "", (), "", points, 4.5, 2)
    overrides = {
        "haversine": {"eps": 5e5},
        "cosine": {"eps": 0.2, "points": np.vstack([points[:4], np.eye(points.shape[1])[-1]])},
        "precomputed": {"points": abs(points[:, :1] - points[:, 0])},
    }
    for metric in claims.metrics:
        yield replace(plain, metric=metric, **overrides.get(metric, {}))
    if claims.weights:
        yield replace(plain, min_pts=8, weights=np.full(5, 2.0))
    if claims.predict:
        yield replace(plain, new_points=points[3:] + 0.5)
    if claims.updates:
        steps = (("insert", np.arange(6)), ("delete", np.array([5])))
        yield replace(plain, points=np.vstack([points, points[4] + 1]), steps=steps)


@pytest.mark.slow
def test_a_snippet_runs_and_is_read(installed):
    """These cases come out the same in every dialect."""
    first = 0 if os.environ.get("TEST_PEERS") else -1
    for case in list(generate_variants(installed.capabilities))[first:]:
        run = run_snippet(*render_snippet(installed.name, case), 5)
        if (installed.name, case.metric) == ("jdbscan", "haversine"):  # It fails on any input.
            assert "precision is not defined" in run.output
            continue
        assert run.reply.fault is None, run
        *together, alone = run.reply.labels
        assert len(together) == 4
        assert len(set(together)) == 1
        assert alone in {-1, 0, None} - set(together)
        if case.new_points is not None:
            assert run.reply.predictions == [together[0], alone]
