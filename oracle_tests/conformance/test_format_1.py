"""Files written by release 0.1.0 remain readable. Never regenerate the fixtures in format-1/."""

import json
from pathlib import Path

import jsonschema
import pytest

from dbscan_spec import conform
from dbscan_spec._utils.spec_data import SPEC_DIR
from dbscan_spec.conformance.case import deserialize_case, serialize_case
from oracle_tests.conformance.subjects import label_all_noise

FIXTURE_DIRECTORY = Path(__file__).with_name("format-1")
REPORT = json.loads((FIXTURE_DIRECTORY / "report.json").read_bytes())


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("cases/*.json")), ids=lambda path: path.stem
)
def test_a_saved_case_round_trips_and_still_fails(path):
    (outcome,) = conform(
        lambda *given, **_: label_all_noise(*given), cases=path, shrink=False
    ).outcomes
    assert serialize_case(outcome.case) == json.loads(path.read_bytes())
    assert outcome.fault == "violates"


def test_known_failures_still_apply_and_are_upgraded(tmp_path):
    ids, known = [case["id"] for case in REPORT["cases"]], FIXTURE_DIRECTORY / "known.json"
    report = conform(label_all_noise, cases=ids, known_failures=known)
    assert [outcome.result for outcome in report.outcomes] == ["known", "passed", "known"]
    (upgraded := tmp_path / "known.json").write_text(report.known_failures_text())
    old, new = (json.loads(path.read_bytes()) for path in (known, upgraded))
    schema = json.loads((SPEC_DIR / "schemas/known-failures.schema.json").read_bytes())
    jsonschema.validate(old, schema)
    jsonschema.validate(new, schema)
    # At ε = 0.6, point 1 of the worked example is core, and points 0 and 2 are its border points.
    signatures = [entry.pop("signature") for entry in new["known_failures"]]
    assert signatures[0] == {"core-clustered": "1", "border-attached": "0,2"}
    assert new == old | {"format": 2}

    def label_singletons(points, *_):
        return range(len(points))

    listed = [entry["id"] for entry in old["known_failures"]]
    assert conform(label_all_noise, cases=ids, known_failures=upgraded).ok
    report = conform(label_singletons, cases=listed, known_failures=known)
    assert (report.ok, "without a signature (2)" in str(report)) == (True, True)
    report = conform(label_singletons, cases=listed, known_failures=upgraded, shrink=False)
    assert report.counts == {"failed": 2}


def test_a_report_is_valid_and_a_new_one_has_all_its_keys():
    jsonschema.validate(REPORT, json.loads((SPEC_DIR / "schemas/report.schema.json").read_bytes()))
    (old,) = REPORT["failures"]
    new = conform(
        label_all_noise, cases=deserialize_case(old["counterexample"]), shrink=False
    ).to_json()
    assert new.keys() >= REPORT.keys()
    assert new["failures"][0].keys() >= old.keys()
    for key in ("counterexample", "got", "expected", "rules"):
        assert new["failures"][0][key] == old[key]
