import json
from dataclasses import replace

import pytest

from dbscan_spec.conformance.adapters import ADAPTERS
from oracle_tests.tools.peers import install


@pytest.fixture(autouse=True)
def install_directory(monkeypatch, tmp_path):
    """An empty install directory, and no installer on the PATH."""
    monkeypatch.setattr(install, "INSTALL_DIRECTORY", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def test_a_missing_installer_prints_the_command_and_records_nothing(install_directory, capsys):
    install.install(["r-fpc"])
    prefix = install_directory / "r"
    command = f"micromamba create -qy -p {prefix} -c conda-forge r-dbscan r-fpc r-jsonlite"
    assert command in capsys.readouterr().err
    assert not list(install_directory.iterdir())


@pytest.mark.parametrize(
    ("version", "date", "registry"), [("1.2", "2020-03-04", "npm"), ("1.1", None, None)]
)
def test_a_date_is_given_only_for_the_version_installed(install_directory, version, date, registry):
    (install_directory / "node.json").write_text(json.dumps({"sdbscan": {"1.2": "2020-03-04"}}))
    adapter = replace(ADAPTERS["sdbscan"], probe_version=lambda: version)
    assert install.describe_release(adapter) == {
        "version": version,
        "date": date,
        "registry": registry,
    }
