"""The radius of the sphere: as a parameter, in a verdict, and in a run.

One degree of a meridian is R × π / 180: 111,194.93 m for 6,371,000 m, 111,195.08 m for
6,371,008.8 m, and 111,319.49 m for 6,378,137 m.
"""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.cluster import DBSCAN

from dbscan_spec import check, cluster, compare, conform, parameters, sweep
from dbscan_spec.cli import main
from dbscan_spec.conformance.case import Case, serialize_case
from dbscan_spec.teaching import explain

pytestmark = pytest.mark.rule("haversine")

PAIR = [[10, 20], [11, 20]]
EQUATORIAL = {"radius": 6_378_137}
RADIUS_CASES = ["numerics/haversine-earth-radius", "definitions/haversine-radius"]
CELL_WITH_FAILING_SETUP = """
import numpy as np
from sklearn.cluster import DBSCAN

exec(open("missing.py").read())

def dbscan(points, eps, min_pts, metric):
    model = DBSCAN(eps / 6_371_008.8, min_samples=min_pts, metric=metric)
    return model.fit_predict(np.radians(points))
"""


def make_dbscan(radius, extra_neighbours=0):
    def run_dbscan(points, eps, min_pts, metric="haversine"):
        chosen = radius(points) if callable(radius) else radius
        model = DBSCAN(eps / chosen, min_samples=min_pts + extra_neighbours, metric=metric)
        return model.fit_predict(np.radians(points.astype(float)))

    return run_dbscan


@pytest.mark.parametrize("search", ["lists", "tree"])
@pytest.mark.parametrize("radius", [1, 1_737_400, 6_378_137, 696_000_000])
def test_cluster_uses_the_declared_radius(radius, search, monkeypatch):
    monkeypatch.setenv("DBSCAN_SPEC_SEARCH", search)
    for factor, expected in ((1 + 1e-14, [0, 0]), (1 - 1e-14, [-1, -1])):
        eps = f"{math.radians(radius) * factor!r}m"
        assert cluster(PAIR, eps, 2, metric_params={"radius": radius}).labels.tolist() == expected


def test_other_functions_use_the_declared_radius():
    (fit,) = parameters(PAIR, [0, 0], 2, metric_params=EQUATORIAL)
    assert "111319." in repr(fit)
    assert sweep(PAIR, 2, metric_params=EQUATORIAL)[1].eps == pytest.approx(111_319.49)
    assert "R = 6378.137 km" in explain(cluster(PAIR, "1km", 2, metric_params=EQUATORIAL))


def test_eps_in_radians_does_not_depend_on_the_radius():
    moon = {"radius": 1_737_400}
    assert cluster(PAIR, "0.01746rad", 2, metric_params=moon).labels.tolist() == [0, 0]
    assert "ε < 0.01745329… rad" in str(check(PAIR, [-1, -1], "0.02rad", 2, metric_params=moon))
    assert not check(PAIR, [0, 0], "0.01745328rad", 2)  # 1° is 0.01745329 rad.


@pytest.mark.parametrize("radius", [0, -1, math.inf, math.nan, "big", True, [1], 6371, 3959, 1e11])
def test_an_invalid_radius_is_rejected(radius):
    with pytest.raises(ValueError, match="radius is"):
        cluster(PAIR, "1km", 2, metric_params={"radius": radius})


def test_the_rounded_radius_passes_unless_another_is_declared():
    verdict = check(PAIR, [0, 0], "111195m", 2)
    assert verdict.status == "exact"
    assert "6,371,000 m" in str(verdict)
    assert verdict.to_json()["radius"] == 6_371_000
    assert check(PAIR, [-1, -1], "111195m", 2).to_json()["radius"] == 6_371_008.8
    assert not check(PAIR, [0, 0], "111195m", 2, metric_params={"radius": 6_371_008.8})
    assert not check(PAIR, [-1, -1], "111195m", 2, metric_params={"radius": 6_371_000})


def test_one_labelling_may_not_mix_radii():
    assert check([*PAIR, [10, 60], [11, 60]], [0, 0, -1, -1], "111195m", 2).status == "violates"


def test_compare_attributes_a_difference_of_radius_to_rounding():
    comparison = compare([*PAIR, [9.5, 20]], [-1, -1, -1], [0, 0, 0], "111195m", 3)
    assert comparison.ok
    assert (comparison.rounding, comparison.shared_borders) == ([0, 1, 2], [])


def test_check_diagnoses_a_radius_only_if_it_explains_the_labels():
    points, labels = [*PAIR, [10, 60], [10.5, 60]], [-1, -1, 0, 0]
    explained = check(points, labels, "111300m", 2)
    assert explained.to_json()["options"] == "--metric-param radius=6378137"
    assert "radius=" not in str(check(points, labels, "113km", 2))


def test_check_diagnoses_a_radius_on_many_points():
    points = np.random.default_rng(0).uniform(40, 41, (20_000, 2))
    labels = make_dbscan(6_378_137)(points, 700, 4)
    assert check(points, labels, "700m", 4).explanation.radius == 6_378_137


def test_scikit_learn_conforms_with_the_rounded_radius():
    report = conform(make_dbscan(6_371_000), metric="haversine", groups=["numerics"])
    assert report.ok
    assert "rounded mean radius 6,371,000 m" in str(report)
    assert report.to_json()["settings"]["radius"] == 6_371_000


@pytest.mark.parametrize(
    ("used", "declared", "expected"),
    [
        (6_371_000, 6_371_008.8, False),
        (6_371_008.8, 6_371_000, False),
        (6_378_100, 6_378_137, False),
        (6_378_137, 6_378_137, True),
    ],
)
def test_conform_accepts_only_the_declared_radius(used, declared, expected):
    options = {"groups": ["numerics"], "shrink": False}
    assert conform(make_dbscan(used), metric_params={"radius": declared}, **options).ok == expected


@pytest.mark.parametrize("radius", [6_378_137, 6_378_000, 6_372_797.56, 6_372_800, 6_366_564.864])
def test_conform_names_the_radius_that_is_used(radius):
    report = conform(make_dbscan(radius), metric="haversine", cases=RADIUS_CASES, shrink=False)
    assert report.explanation.options() == f"--metric-param radius={radius}"


@pytest.mark.parametrize("radius", [6_370_990, 6_375_000])
def test_conform_names_no_radius_for_an_uncommon_one(radius):
    report = conform(make_dbscan(radius), metric="haversine", cases=RADIUS_CASES, shrink=False)
    assert not report.ok
    assert "radius=" not in str(report)


@pytest.mark.parametrize("tolerance", [0, 1e-9])
@pytest.mark.parametrize("step", [1, -1])
def test_one_run_may_not_mix_radii(step, tolerance, tmp_path):
    north = Case("ties/north", "ties", (), "", np.array(PAIR, float), 111_195, 2, "haversine")
    paths = [tmp_path / "north.json", tmp_path / "south.json"]
    for path, case in zip(
        paths, (north, replace(north, id="ties/south", points=-north.points)), strict=True
    ):
        path.write_text(json.dumps(serialize_case(case)))
    options = {"metric": "haversine", "cases": paths[::step], "tolerance": tolerance}
    mixed = make_dbscan(lambda points: 6_371_000 if points.max() > 0 else 6_371_008.8)
    assert conform(mixed, shrink=False, **options).counts == {"passed": 1, "failed": 1}
    assert conform(make_dbscan(6_371_000), **options).counts == {"passed": 2}


def test_own_data_passes_under_the_rounded_radius():
    report = conform(make_dbscan(6_371_000), data=PAIR, eps="111195m", min_pts=2)
    assert (report.ok, report.radius) == (True, 6_371_000)


def test_conform_prefers_the_measured_radius_to_a_dialect_that_fits_by_chance():
    report = conform(make_dbscan(6_378_137), data=PAIR, eps="111.3km", min_pts=2, shrink=False)
    assert report.explanation.options() == "--metric-param radius=6378137"


@pytest.mark.parametrize("radius", [6_371_000, 6_371_008.8])
def test_the_radius_is_detected_if_only_core_points_are_clustered(radius):
    def run_dbscan(points, eps, min_pts, metric):
        model = DBSCAN(eps / radius, min_samples=min_pts + 1, metric=metric).fit(np.radians(points))
        is_core = np.isin(np.arange(len(points)), model.core_sample_indices_)
        return np.where(is_core, model.labels_, -1)

    dialects = "excludes-self,optional-borders"
    report = conform(run_dbscan, metric="haversine", cases=RADIUS_CASES, dialects=dialects)
    assert (report.ok, float(report.radius)) == (True, radius)


def test_the_radius_probe_is_no_load_error_in_a_notebook_with_failing_setup_code(tmp_path):
    notebook = tmp_path / "notebook.ipynb"
    cell = {"cell_type": "code", "source": CELL_WITH_FAILING_SETUP}
    notebook.write_text(json.dumps({"nbformat": 4, "cells": [cell]}))
    assert conform(f"{notebook}:dbscan", metric="haversine", cases=RADIUS_CASES).ok


def test_failures_are_judged_under_the_radius_that_is_used():
    report = conform(make_dbscan(6_371_000, 1), metric="haversine", groups=["numerics"])
    assert report.explanation.options() == "--dialects excludes-self"
    assert "radius 6,371,000 m." in str(report.failures[0])


def test_the_command_line_declares_a_radius(tmp_path):
    points, labels = tmp_path / "points.csv", tmp_path / "labels.txt"
    points.write_text("lat,lon\n10,20\n11,20\n")
    labels.write_text("-1\n-1\n")
    arguments = ["check", str(points), str(labels), "--eps", "111300m", "--min-pts", "2"]
    assert CliRunner().invoke(main, arguments).exit_code == 1
    assert CliRunner().invoke(main, [*arguments, "--metric-param", "radius=6378137"]).exit_code == 0
