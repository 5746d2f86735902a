import pytest
from click.testing import CliRunner

from dbscan_spec.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A function that runs the command line in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def invoke(line, *more, status=0):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    return invoke
