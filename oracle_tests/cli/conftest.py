from pathlib import Path

import pytest
from click.testing import CliRunner

from dbscan_spec.cli import main

FIVE = "name,x,y\nA,1,1\nB,1.5,1.2\nC,2,1\nD,3.4,1.5\nE,6,1\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a directory with five.csv; ``a_csv=...`` writes a.csv first."""
    monkeypatch.chdir(tmp_path)
    Path("five.csv").write_text(FIVE)

    def invoke_command(line, stdin=None, **files):
        for name, text in files.items():
            Path(name.replace("_", ".")).write_text(text, encoding="utf-8")
        return CliRunner().invoke(main, line, input=stdin, catch_exceptions=False)

    return invoke_command
