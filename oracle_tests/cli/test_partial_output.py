"""A command that fails or is terminated while it writes leaves no partial output."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

SIGNAL_BEFORE_RENAME = """
import pathlib, signal, sys
from dbscan_spec.__main__ import main

signal.signal({number}, signal.{disposition})
replace = pathlib.Path.replace
pathlib.Path.replace = lambda *paths: (signal.raise_signal({number}), replace(*paths))
main()
"""


def run_cluster_with_signal(number, disposition):
    script = SIGNAL_BEFORE_RENAME.format(number=int(number), disposition=disposition)
    arguments = ["cluster", "five.csv", "--eps", "0.6", "--min-pts", "3", "-o", "out.csv"]
    return subprocess.run([sys.executable, "-c", script, *arguments]).returncode


def list_files():
    return sorted(str(path) for path in Path().rglob("*"))


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(("name", "exit_status"), [("SIGTERM", 143), ("SIGHUP", 129)])
def test_termination_removes_the_temporary_file(name, exit_status):
    assert run_cluster_with_signal(signal.Signals[name], "SIG_DFL") == exit_status
    assert list_files() == ["five.csv"]


@pytest.mark.usefixtures("run")
def test_nohup_is_honoured():
    assert run_cluster_with_signal(signal.SIGHUP, "SIG_IGN") == 0
    assert list_files() == ["five.csv", "out.csv"]


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("command", ["export out --groups examples", "exercises -o out"])
def test_a_failed_write_can_be_retried(run, command, exists):
    import resource

    import matplotlib.font_manager  # noqa: F401  (writes its cache before the limit applies)

    if exists:
        Path("out").mkdir()
    before = list_files()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, limits[1]))
    try:
        result = run(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.exit_code, "File too large" in result.stderr) == (2, True)
    assert list_files() == before
    assert run(command).exit_code == 0
