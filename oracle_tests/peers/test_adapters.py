import math
import re
import shutil
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from dbscan_spec.conformance.adapters import ADAPTERS, python
from dbscan_spec.conformance.adapters import adapter as hosts
from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import judge_reply
from dbscan_spec.conformance.reply import Unsupported
from dbscan_spec.conformance.runners import create_runner
from dbscan_spec.conformance.runners.functions import InProcessRunner
from dbscan_spec.inputs import read_labelling
from oracle_tests.tools.peers.languages import make_collinear_points


def create_peer_runner(adapter):
    target = adapter.get_target()
    if isinstance(target, list):
        return create_runner(target, adapter.capabilities)
    module, name = target.split(":")
    return InProcessRunner(getattr(import_module(module), name), adapter.capabilities)


def test_floats_are_passed_without_rounding(installed):
    """Two points x apart are joined at the float above x, and not at the float below it."""
    if installed.name in ("turf", "sklearn-optics", "clumppy", "hdbscan"):
        pytest.skip("it rounds whatever it is given, or needs more than two points")
    min_pts = 1 if installed.name.startswith(("pyclustering", "jdbscan", "commons")) else 2
    noise = 0 if installed.name == "jdbscan" else installed.capabilities.noise_label
    peer, rng = create_peer_runner(installed), np.random.default_rng(0)
    try:
        for x in (rng.uniform(1, 10, 20) * 10.0 ** rng.integers(-30, 30, 20)).tolist():
            points = make_collinear_points(2, (installed.capabilities.dimensions or [1])[0], x)
            for towards, joined in ((math.inf, True), (0, False)):
                case = Case("", "", (), "", points, math.nextafter(x, towards), min_pts)
                reply = judge_reply(case, peer.run_case(case, 60), installed.capabilities).reply
                p, q = read_labelling(reply.labels, noise_label=noise).labels
                assert (p == q != -1) == joined, case
    finally:
        peer.stop()


def test_nothing_is_left_in_the_working_directory(installed, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    points = make_collinear_points(5, (installed.capabilities.dimensions or [2])[0], 1)
    case = Case("", "", (), "", points, 1.5, 2, installed.capabilities.metric)
    peer = create_peer_runner(installed)
    try:
        assert peer.run_case(case, 60).fault is None
    finally:
        peer.stop()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("function", [python.sklearn, python.sklearn_kd_tree])
def test_scikit_learn_is_given_the_metric_and_the_weights(function):
    points = np.array([[0.0, 0], [3, 4], [20, 0]])
    assert function(points, 4.5, 2)[0].tolist() == [-1, -1, -1]
    assert function(points, 4.5, 2, metric="chebyshev")[0].tolist() == [0, 0, -1]
    labels, core = function(points, 4.5, 2, weights=np.array([1, 1, 2]))
    assert (labels.tolist(), core.tolist()) == ([-1, -1, 0], [False, False, True])


def test_haversine_is_converted_from_degrees_and_metres():
    # A degree of latitude is 6,371,008.8 m × π / 180 = 111,195.08 m.
    points = np.array([[60.0, 5], [61, 5]])
    assert python.sklearn(points, 111_195.1, 2, "haversine")[0].tolist() == [0, 0]
    assert python.sklearn(points, 111_195.0, 2, "haversine")[0].tolist() == [-1, -1]


@pytest.mark.parametrize(("min_pts", "n"), [(1, 3), (4, 3)])
def test_optics_raises_unsupported_for_invalid_min_pts(min_pts, n):
    with pytest.raises(Unsupported):
        python.sklearn_optics(make_collinear_points(n, 1, 1), 1.5, min_pts)


def test_only_an_adapter_that_declares_updates_takes_them():
    ADAPTERS["incdbscan"].validate_capabilities(Capabilities(updates=True))
    with pytest.raises(ValueError, match="does not take predict"):
        ADAPTERS["incdbscan"].validate_capabilities(Capabilities(updates=True, predict=True))


def test_updates_reach_the_package_in_order(monkeypatch):
    calls = []
    model = SimpleNamespace(
        insert=lambda rows: calls.append(("insert", rows.tolist())),
        delete=lambda rows: calls.append(("delete", rows.tolist())),
        get_cluster_labels=lambda rows: rows[:, 0],
    )
    package = SimpleNamespace(IncrementalDBSCAN=lambda *_, **__: model)
    monkeypatch.setitem(sys.modules, "incdbscan", package)
    steps = [("insert", [2, 1]), ("delete", [1]), ("insert", [0])]
    assert python.incdbscan(make_collinear_points(3, 1, 10), 1, 2, steps=steps) == [0, 20]
    assert calls == [("insert", [[20], [10]]), ("delete", [[10]]), ("insert", [[0]])]


@pytest.mark.parametrize("name", ["turf", "r-fpc", "elki", "qgis"])
def test_a_missing_language_gives_the_install_command(name, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(
        ValueError, match=f"Install it with: {re.escape(ADAPTERS[name].install_command)}$"
    ):
        ADAPTERS[name].get_version()


@pytest.mark.parametrize("checks_import", [False, True])
def test_a_missing_python_package_gives_the_install_command(checks_import):
    adapter = hosts.create_python_adapter("no-such-package", "", [], checks_import=checks_import)
    with pytest.raises(ValueError, match=r"Install it with: pip install no-such-package$"):
        adapter.get_version()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node_packages_are_found_where_the_user_has_them(monkeypatch, tmp_path):
    adapter = hosts.create_node_adapter("a-local-package", "", [])
    package = tmp_path / "project" / "node_modules" / "a-local-package"
    package.mkdir(parents=True)
    (package / "index.js").write_text("")
    (package / "package.json").write_text('{"version": "4.5.6"}')
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"Cannot find module 'a-local-package'.*\n.*npm install"):
        adapter.get_version()
    monkeypatch.chdir(tmp_path / "project")
    assert adapter.get_version() == "4.5.6"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NODE_PATH", str(package.parent))
    assert adapter.get_version() == "4.5.6"
