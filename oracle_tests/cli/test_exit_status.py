"""Exit status 1 means invalid labels, so no failure of the command itself may return it."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from dbscan_spec import cli
from dbscan_spec.cli import export

FAILURES = [
    (EOFError("Ran out of input"), 2, "Ran out of input"),
    (click.Abort(), 2, "Abort"),
    (click.ClickException("no luck"), 2, "no luck"),
    (KeyError("lost"), 2, "KeyError: 'lost'"),
    (BaseException("a panic"), 2, "a panic"),
    (ModuleNotFoundError("No module named 'rich'"), 2, "rich"),
    (KeyboardInterrupt(), 130, "Interrupted"),
]


def run_python(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **environment):
    environment = os.environ | {"PYTHONUNBUFFERED": ""} | environment
    return subprocess.run(
        [sys.executable, *arguments], stdout=stdout, stderr=stderr, env=environment
    )


@pytest.mark.parametrize(("error", "status", "cause"), FAILURES)
@pytest.mark.parametrize(
    ("line", "owner", "name"),
    [
        ("export cases", export.run_export, "callback"),
        ("export cases", cli, "import_module"),
        ("--help", cli, "import_module"),
    ],
    ids=["running", "importing", "help"],
)
def test_a_failure_gives_its_cause(error, status, cause, line, owner, name, run, monkeypatch):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(owner, name, fail)
    result = run(line)
    assert result.exit_code == status
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("text", ["import not_installed", "not_installed("])
def test_click_is_missing_or_broken(tmp_path, text):
    (tmp_path / "click.py").write_text(text)
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    module, name = project["project"]["scripts"]["dbscan-spec"].split(":")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    for start in (["-m", "dbscan_spec"], ["-c", f"from {module} import {name}; {name}()"]):
        done = run_python(*start, PYTHONPATH=path)
        assert done.returncode == 2
        assert b"missing or broken" in done.stderr


def test_help_is_written_to_a_pipe_in_any_encoding():
    done = run_python("-m", "dbscan_spec", "--help", PYTHONIOENCODING="cp1252")
    assert done.returncode == 0
    assert "ε" in done.stdout.decode()


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = run_python("-m", "dbscan_spec", "--version", stdout=writer)
    os.close(writer)
    if sys.platform == "win32":  # It may report a closed pipe as any other failure to write.
        assert done.returncode in (141, 2)
        assert b"Traceback" not in done.stderr
    else:
        assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
class TestFullDisk:
    def test_output_that_fails_only_when_flushed(self):
        script = """
import sys
from dbscan_spec.cli import export, main
export.run_export.callback = lambda **options: print("violates") or sys.exit(1)
main(["export", "cases"])
"""
        with open("/dev/full", "w") as full:
            done = run_python("-c", script, stdout=full)
        assert done.returncode == 2
        assert done.stderr.count(b"No space left") == 1

    def test_a_message_that_cannot_be_shown(self):
        with open("/dev/full", "w") as full:
            assert run_python("-m", "dbscan_spec", "no-such-command", stderr=full).returncode == 2
