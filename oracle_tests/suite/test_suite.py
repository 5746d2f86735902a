import struct
from hashlib import sha256
from itertools import islice

import numpy as np
import pytest
from scipy.spatial import cKDTree

from dbscan_spec import cluster
from dbscan_spec._utils.spec_data import SPEC_DIR, load_specification
from dbscan_spec.conformance.case import DEFAULT_GROUPS
from dbscan_spec.conformance.suite import default_cases, generate_fuzz_cases, list_families
from dbscan_spec.conformance.suite.family import StableRandom
from dbscan_spec.conformance.suite.generation import is_unambiguous
from dbscan_spec.conformance.suite.selection import select_cases
from dbscan_spec.floats import Precision
from dbscan_spec.metrics import METRIC_NAMES
from oracle_tests.implementations.catches import get_suite_cases
from oracle_tests.implementations.size_faults import get_large_cases

# These pin the numbers of each case id. Update them after adding cases; never change a case.
DIGESTS = {
    "euclidean": "2df679eb61ad205c",
    "manhattan": "bcb7d50341a3a45d",
    "chebyshev": "7d153268630b3d9f",
    "cosine": "8b3fcbd3f5b84b16",
    "haversine": "fc6092486c943b36",
    "precomputed": "da36028622df9073",
}


def list_generated_cases(metric="euclidean"):
    return [case for case in get_suite_cases(metric, weighted=True) if case.id.count("/") == 2]


def serialize_numbers(case):
    weights = b"" if case.weights is None else case.weights.astype("<f8").tobytes()
    scalars = struct.pack("<qqdq", *case.points.shape, case.eps, case.min_pts)
    return case.id.encode() + scalars + case.points.astype("<f8").tobytes() + weights


def compute_digest(metric):
    return sha256(
        b"".join(sorted(map(serialize_numbers, list_generated_cases(metric))))
    ).hexdigest()[:16]


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_generated_cases_match_pinned_digests(metric):
    assert compute_digest(metric) == DIGESTS[metric]


@pytest.mark.slow
def test_large_cases_match_pinned_digest():
    hashed = sha256(b"".join(sorted(map(serialize_numbers, get_large_cases()))))
    assert hashed.hexdigest()[:16] == "2f93b169819649ba"


@pytest.mark.slow
def test_a_large_case_is_chosen_by_its_id_alone():
    chosen = select_cases("chebyshev", cases="large/chebyshev-hub/2d-m4200")
    assert [len(case.points) for case in chosen] == [4200]


def test_the_stream_is_shake_128():
    # printf 'key#1' | openssl dgst -shake128 -xoflen 8
    assert (
        StableRandom("key").draw_integer(0, 2**64 - 1).to_bytes(8, "little").hex()
        == "bc91d6a4b364f0eb"
    )


def test_ids_are_unique_and_include_every_spec_case():
    ids = [case.id for metric in METRIC_NAMES for case in get_suite_cases(metric, weighted=True)]
    spec_ids = {f"{p.parent.name}/{p.stem}" for p in (SPEC_DIR / "cases").glob("*/*.json")}
    assert len(set(ids)) == len(ids)
    assert spec_ids <= set(ids)


def test_the_suite_is_large_enough_and_no_case_too_large():
    assert len(get_suite_cases()) >= 400
    assert {case.group for case in get_suite_cases()} == set(DEFAULT_GROUPS)
    for case in (case for case in get_suite_cases() if len(case.points) > 1500):
        tree = cKDTree(case.points)
        assert len(case.points) <= 20_000
        assert tree.count_neighbors(tree, case.eps) <= 3_000_000, case.id


def test_small_cases_come_first():
    sizes = [len(case.points) for case in list_generated_cases()]
    assert max(sizes[:300]) <= 30
    assert min(sizes[-10:]) > 4000


def test_every_euclidean_family_has_members_in_two_and_three_dimensions():
    for family in (family for family in list_families() if "euclidean" in family.metrics):
        if family.name != "giant-hub":  # In few dimensions, it would have a billion pairs.
            assert {2, 3} <= {d for d, _ in family.variants}, family.name


def test_families_cite_existing_rules_and_have_descriptions():
    rules = {rule["id"] for rule in load_specification()["rules"]}
    for family in list_families():
        assert set(family.rules) <= rules, family.name
        assert family.description.endswith("."), family.name


@pytest.mark.slow
@pytest.mark.rule("doubtful", "doubtful-weight")
@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_no_generated_case_is_doubtful(metric):
    assert [
        c.id for c in list_generated_cases(metric) if not is_unambiguous(c, Precision.FLOAT64)
    ] == []


@pytest.mark.rule("clean-tie")
def test_only_the_ties_group_has_ties():
    def has_tie(case):
        gaps = case.points[:, None] - case.points
        return bool((np.sqrt((gaps * gaps).sum(axis=2)) == case.eps).any())

    small = [case for case in list_generated_cases() if len(case.points) <= 40]
    assert {case.group for case in small if has_tie(case)} == {"ties"}


@pytest.mark.slow
def test_float32_suite_is_an_unchanged_subset():
    float32_cases = {
        case.id: serialize_numbers(case) for case in get_suite_cases(precision="float32")
    }
    float64_cases = {case.id: serialize_numbers(case) for case in get_suite_cases()}
    assert float32_cases.items() < float64_cases.items()
    assert len(float32_cases) > 0.8 * len(float64_cases)
    assert {"numerics/offset/2d-e6", "numerics/hair/2d-e15"} <= float32_cases.keys()
    assert not {"numerics/offset/2d-e12", "numerics/tiny/2d-e27"} & float32_cases.keys()


@pytest.mark.parametrize(
    ("family", "clusters", "noise"),
    [
        ("shared-border", 2, 0),
        ("stolen-borders", 6, 0),
        ("touching-borders", 4, 0),
        ("tail", 3, 6),
        ("threshold", 2, None),
        ("coreless-chain", 0, None),
        ("nested", 2, 0),
        ("long-chain", 1, 0),
        ("maze", 1, 0),
        ("far-bridge", 1, 0),
        ("buried-bridges", 2, 0),
        ("large-min-pts", 1, None),
        ("hair", 1, 1),
        ("each-pass", 6, 4),
    ],
)
def test_a_family_has_the_structure_it_was_designed_for(family, clusters, noise):
    cases = [case for case in get_suite_cases() if case.id.split("/")[1:-1] == [family]]
    assert cases
    for case in cases:
        labels = cluster(case.points, case.eps, case.min_pts).labels
        assert labels.max() + 1 == clusters, case.id
        assert noise is None or (labels < 0).sum() == noise, case.id


def test_groups_and_weights_choose_cases():
    assert {case.group for case in default_cases(groups=["ties"])} == {"ties"}
    assert all(case.weights is None for case in get_suite_cases())
    assert {case.id for case in get_suite_cases()} < {
        case.id for case in get_suite_cases(weighted=True)
    }


@pytest.mark.parametrize("options", [{"metric": "l3"}, {"groups": ["tie"]}, {"precision": "half"}])
def test_invalid_options_are_rejected_eagerly(options):
    with pytest.raises(ValueError, match="choose"):
        default_cases(**options)


def test_fuzzing_is_determined_by_its_seed():
    first, repeated, other = (
        list(islice(generate_fuzz_cases(s, max_points=50), 20)) for s in (1, 1, 2)
    )
    assert list(map(serialize_numbers, first)) == list(map(serialize_numbers, repeated))
    assert len({case.points.tobytes() for case in first + other}) > 35


@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_fuzzing_respects_the_limits(metric):
    options = {"precision": Precision.FLOAT32, "dimensions": (2,), "max_points": 60}
    cases = list(islice(generate_fuzz_cases(3, metric, **options), 25))
    assert len({case.id for case in cases}) == 25
    for case in cases:
        assert len(case.points) <= 60
        assert metric == "precomputed" or case.points.shape[1] == 2
        assert is_unambiguous(case, Precision.FLOAT32)


@pytest.mark.parametrize("d", [11, 40])
def test_fuzzing_reaches_any_dimension(d):
    cases = list(islice(generate_fuzz_cases(4, dimensions=(d,), max_points=100), 40))
    assert {case.points.shape[1] for case in cases} == {d}
    assert len({case.id.split("/")[1] for case in cases}) > 15


def test_fuzzing_stops_when_no_case_meets_the_limits():
    assert list(generate_fuzz_cases(5, "haversine", dimensions=(3,))) == []
