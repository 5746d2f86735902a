"""Every ``console`` block in the README and the manual is run, a page at a time."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(`{3,})console\n(.*?)^\1$", re.MULTILINE | re.DOTALL)
# A command runs on after a backslash, and to the end of a here-document.
COMMAND = re.compile(
    r"\$ (?:[^\n]*<<-? ?['\"]?(\w+)['\"]?[^\n]*\n.*?^\1$|(?:[^\n]*\\\n)*[^\n]*)", re.M | re.S
)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


def examples(page):
    for _, block in BLOCK.findall(page.read_text("utf-8")):
        for example in re.split(r"^(?=\$ )", block, flags=re.MULTILINE)[1:]:
            command = COMMAND.match(example)
            yield command[0][2:], example[command.end() :].strip("\n")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_on_a_page_give_the_documented_output(page, tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command, expected in examples(page):
        program = command.split()[0]
        if not shutil.which(program, path=path) and program in ("cc", "gcc", "rustc"):
            pytest.skip(f"{program} is not installed")
        run = subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env={**os.environ, "PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        status = re.search(r"# exit (\d+)", command)
        assert run.returncode == (int(status[1]) if status else 0), f"$ {command}\n{run.stdout}"
        # Compilation and its notice happen once on a machine, so no page shows them.
        printed = re.sub(r"^.*\b[Cc]ompiling\b.*\n", "", run.stdout, flags=re.MULTILINE)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        matches = doctest.OutputChecker().check_output(expected, printed, flags)
        assert matches or not expected, f"$ {command}\n{printed}"


def test_the_python_in_the_readme_runs():
    text = (ROOT / "README.md").read_text("utf-8").replace("```", "\n")
    test = doctest.DocTestParser().get_doctest(text, {}, "README", "README.md", 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert outcome.attempted
    assert not outcome.failed
