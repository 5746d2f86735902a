import shutil
import subprocess
from pathlib import Path

import pytest

from dbscan_spec import conform

STARTERS = Path(__file__).parents[2] / "examples" / "starters"
COMPILERS = {
    "adapter.c": ["cc", "-O2", "-std=c99", "-Wall", "-Wextra", "-Werror"],
    "adapter.rs": ["rustc", "-O", "-D", "warnings"],
}


@pytest.fixture(scope="module", params=COMPILERS)
def program(request, tmp_path_factory):
    command = COMPILERS[request.param]
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    path = tmp_path_factory.mktemp("starter") / "adapter"
    subprocess.run([*command, STARTERS / request.param, "-o", path], check=True)
    return path


@pytest.mark.slow
def test_a_starter_conforms(program):
    report = conform([program], protocol="text", groups="examples,definitions,ties", max_points=12)
    assert report.ok, report
    assert report.counts["passed"] > 100


@pytest.mark.parametrize("text", ["", "2 1 1.0 2\n0.0\n", "1 1 wide 2\n0.0\n"])
def test_a_starter_rejects_bad_input(program, text):
    run = subprocess.run([program], input=text, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr
