"""Run tests on Windows Python under Wine.

Usage: python -m oracle_tests.tools.windows DIRECTORY [PYTEST ARGUMENTS]

It needs wine, micromamba and uv. Python and Wine's own files are kept in DIRECTORY.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTHON = "3.15"
TESTS = ["oracle_tests/conformance", "oracle_tests/cli"]


def install(home):
    if not (home / "python.exe").exists():
        create = ["micromamba", "create", "-qy", "--platform", "win-64", "-c", "conda-forge"]
        subprocess.run([*create, "-p", home, f"python={PYTHON}"], check=True)
    subprocess.run(
        [
            *("uv", "pip", "install", "-q", "--reinstall-package", "dbscan-spec"),
            *("--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON),
            *("--target", home / "Lib" / "site-packages"),
            *(f"{ROOT}[testing,plot]", "jsonschema", "pandas", "pyarrow"),
            "rpds-py==0.18.0",  # For jsonschema. Later builds need a library that Wine 8 lacks.
        ],
        check=True,
    )


def main(directory, *arguments):
    if missing := [tool for tool in ("wine", "micromamba", "uv") if not shutil.which(tool)]:
        return f"install {' and '.join(missing)} first"
    # One level up, Python would take tox's pyvenv.cfg for its own.
    home = Path(directory).resolve() / "windows" / "python"
    install(home)
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("PYTHON")},
        "WINEPREFIX": str(home.with_name("wine")),
        "WINEDEBUG": "-all",
        # NumPy needs the native ucrtbase.
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n",
        "WINEPATH": f"Z:{home};Z:{home}/Library/bin",
    }
    command = ["wine", home / "python.exe", "-m", "pytest", *(arguments or TESTS)]
    # Through pipes, the run is the same in a terminal and with its output sent to a file.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as run:
        while chunk := run.stdout.read1():
            os.write(1, chunk)
    return run.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
