"""Classification of differences, and publication of only covered, reproduced findings."""

from collections import Counter

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from dbscan_spec.conformance.case import USER_DATA_GROUP, Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.reply import Fault, Reply
from dbscan_spec.conformance.suite.generation import default_cases
from dbscan_spec.floats import Precision
from oracle_tests.tools.peers.effects import find_effects
from oracle_tests.tools.peers.findings import build_result, find_covering_finding
from oracle_tests.tools.peers.ordinary import generate_ordinary_cases, get_data_kind
from oracle_tests.tools.peers.survey import Entry, Survey, iter_runs


def make_line_case(values, eps, min_pts):
    return Case(
        "data/line/n", USER_DATA_GROUP, (), "", np.array(values, float)[:, None], eps, min_pts
    )


# The middle point is core, and the other two are its border.
THREE = make_line_case([0, 1, 2], 1.5, 3)
TIE = make_line_case([0, 1], 1.0, 2)
STRICT, EXCLUDES_SELF = Capabilities(("strict-eps",)), Capabilities(("excludes-self",))
FLOAT32 = Capabilities(precision=Precision.FLOAT32)


@pytest.mark.parametrize(
    ("case", "reply", "claims", "expected"),
    [
        (THREE, Reply([0, 0, 0], [False, True, False]), Capabilities(), []),
        (THREE, Reply([0, 0, 0], [True, True, True]), Capabilities(), ["extra"]),
        (THREE, Reply([0, 0, -1], [True, True, True]), Capabilities(), ["clusters"]),
        (THREE, Reply(index_lists=([[0, 1, 2]], [0])), Capabilities(), ["extra"]),
        (THREE, Reply(index_lists=([[1, 2]], [0])), Capabilities(), ["clusters"]),
        (THREE, Reply(index_lists=([[0, 1], [1, 2]], [])), Capabilities(), ["clusters"]),
        (THREE, Reply(fault=Fault.ERROR), Capabilities(), ["crash"]),
        (THREE, Reply([-1, -1, -1]), EXCLUDES_SELF, ["excludes-self"]),
        (THREE, Reply([0, 0, 0]), EXCLUDES_SELF, []),
        (THREE, Reply([1, 1, 1]), Capabilities(noise_label=0), []),
        (TIE, Reply([-1, -1]), STRICT, ["strict-eps"]),
        (TIE, Reply([-1, -1]), Capabilities(), []),
        (TIE, Reply(index_lists=([], [0])), STRICT, ["extra", "strict-eps"]),
        (make_line_case([0.1, 0.4], 0.3, 2), Reply([-1, -1]), Capabilities(), []),
        (make_line_case([0.1, 0.4], 0.3, 2), Reply([-1, -1]), STRICT, []),
        (make_line_case([1.1, 1.4], 0.3000001, 2), Reply([-1, -1]), FLOAT32, []),
        # Both become 2**30 in float32, whose numbers are 128 apart there.
        (make_line_case([2**30, 2**30 + 50], 10.0, 2), Reply([0, 0]), FLOAT32, ["float32"]),
    ],
)
def test_each_kind_of_difference_is_classified(case, reply, claims, expected):
    assert list(find_effects(case, reply, claims)) == expected


def test_ordinary_data_is_fixed_and_mostly_has_clusters_noise_and_borders():
    cases, again = (list(generate_ordinary_cases(Capabilities())) for _ in range(2))
    assert all(np.array_equal(a.points, b.points) for a, b in zip(cases, again, strict=True))
    nontrivial_counts = Counter()
    for case in cases:
        model = DBSCAN(case.eps, min_samples=case.min_pts).fit(case.points)
        nontrivial_counts[get_data_kind(case)] += (
            len(model.core_sample_indices_) < (model.labels_ >= 0).sum() < len(case.points)
        )
    assert len(nontrivial_counts) == 5
    assert min(nontrivial_counts.values()) >= 5


@pytest.mark.parametrize(
    ("claims", "count"),
    [
        (Capabilities(dimensions=(3,)), 46),
        (Capabilities(dimensions=(1,)), 13),
        (Capabilities(metrics=("haversine",), dimensions=(2,)), 20),
        (Capabilities(predict=True, updates=True), 70),
    ],
)
def test_a_package_gets_only_the_ordinary_data_that_it_takes(claims, count):
    cases = list(generate_ordinary_cases(claims))
    assert len(cases) == count
    assert not any(
        claims.get_skip_reason(case) or case.metric not in claims.metrics for case in cases
    )


@pytest.mark.parametrize(
    ("kind", "key", "is_covered"),
    [
        ("wrong clusters", "ordinary: clusters: GPS", True),
        ("wrong clusters", "euclidean: clusters: GPS", False),
        ("wrong clusters", "ordinary: extra: GPS", True),
        ("wrong extra output", "ordinary: clusters: GPS", False),
    ],
)
def test_a_finding_covers_only_keys_that_match_its_patterns_and_class(kind, key, is_covered):
    assert (
        bool(find_covering_finding(key, {"a": {"class": kind, "covers": ["ordinary: *"]}}))
        == is_covered
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("covers", "problems"),
    [
        ("*", ["no program reproduces a"]),
        ("cosine: *", ["no finding covers", "a covers nothing"]),
    ],
)
def test_an_unreproduced_finding_is_not_published(covers, problems):
    """scikit-learn is right on these points, whatever the survey says."""
    entry = Entry("ordinary", "clusters", "line", [THREE.id], THREE, Reply([0, 0, -1]))
    findings = {"a": {"class": "wrong clusters", "covers": [covers]}}
    result, messages = build_result("sklearn", Survey(Capabilities(), {}, [entry]), findings)
    assert (result["examples"], result["entries"][0]["finding"]) == ({}, None)
    assert all(text.startswith(start) for text, start in zip(messages, problems, strict=True))


@pytest.mark.slow
def test_two_causes_in_one_entry_are_each_shown_by_their_own_example_alone():
    # Brute-force search squares the coordinates, and 2**80 + 100**2 rounds to 2**80.
    wrong = make_line_case([2**40, 2**40 + 100], 5.0, 2)
    entry = Entry("euclidean", "clusters", "", [wrong.id], wrong, Reply([0, 0]))
    finding = {"class": "wrong clusters", "covers": ["*"]}
    findings = {
        name: finding | {"example": {"points": [[x], [x + 200]], "eps": 5.0, "min_pts": 2}}
        for name, x in {"harmless": 0, "far": 2**41}.items()
    }
    result, messages = build_result("sklearn", Survey(Capabilities(), {}, [entry]), findings)
    assert list(result["examples"]) == ["far"]
    assert len(messages) == 1


@pytest.mark.slow
def test_every_case_within_the_cap_is_run():
    expected = [case.id for case in default_cases() if len(case.points) <= 300]
    runs = dict(iter_runs("sdbscan", Capabilities()))
    assert [case.id for case in runs["euclidean"]] == expected
