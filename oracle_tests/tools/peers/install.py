"""Install the newest release of each package into ``build/peers``, and run its Python.

``python -m oracle_tests.tools.peers.install -m pytest`` passes its arguments to that Python.
Installed packages are kept: delete the directory to get newer releases.
"""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from pathlib import Path

from dbscan_spec.conformance.adapters import ADAPTERS

ROOT = Path(__file__).parents[3]
INSTALL_DIRECTORY = (ROOT / "build" / "peers").resolve()
VENV = INSTALL_DIRECTORY / "python"

#: Each adapter's environment directory and package. conda-forge's are newer than Debian's.
CONDA = {
    "r-dbscan": ("r", "r-dbscan"),
    "r-fpc": ("r", "r-fpc"),
    "postgis": ("postgis", "postgis"),
    "qgis": ("qgis", "qgis"),
}
#: A jar does not say when it was released.
JAR_YEARS = {"0.7.1": "2016", "3.6.1": "2016", "3.6.14": "2016"}


def _run(*command, **options):
    words = list(map(str, command))
    try:
        return subprocess.run(
            words, stdout=subprocess.PIPE, text=True, check=True, **options
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise ValueError(f"To install the rest, run: {shlex.join(words)}") from error


def _install_from_pypi(directory, packages):
    """Install ``packages`` and this project in one environment; yield (name, version, date)."""
    lock = directory / "pylock.toml"
    _run("uv", "venv", "-q", "--allow-existing", "--python", sys.executable, directory)
    options = ["-q", "--python", directory]
    requirements = "\n".join([*packages, "psycopg[binary]", f"-e {ROOT.as_uri()}[testing]"])
    _run("uv", "pip", "compile", *options, "--upgrade", "-", "-o", lock, input=requirements)
    _run("uv", "pip", "sync", *options, "--compile-bytecode", lock)
    for package in tomllib.loads(lock.read_text(encoding="utf-8"))["packages"]:
        files = [package.get("sdist", {}), *package.get("wheels", [])]
        date = min(
            (str(file["upload-time"]) for file in files if "upload-time" in file), default=""
        )
        yield package["name"], package.get("version"), date[:10]


def _install_from_npm(directory, packages):
    newest = (f"{package}@latest" for package in packages)
    _run("npm", "install", "--silent", "--ignore-scripts", "--prefix", directory, *newest)
    for package in packages:
        manifest = directory / "node_modules" / package / "package.json"
        version = json.loads(manifest.read_bytes())["version"]
        times = json.loads(_run("npm", "view", package, "time", "--json"))
        yield package, version, times.get(version, "")[:10]


def _install_from_conda(directory, packages):
    """Install ``packages`` from conda-forge, and yield (name, version, build date)."""
    helpers = {"r": ["r-jsonlite"]}.get(directory.name, [])
    verb = "install" if (directory / "conda-meta").exists() else "create"
    _run("micromamba", verb, "-qy", "-p", directory, "-c", "conda-forge", *packages, *helpers)
    for path in (directory / "conda-meta").glob("*.json"):
        record = json.loads(path.read_bytes())
        if record["name"] in packages:
            seconds = int(str(record["timestamp"])[:10])  # Some are in milliseconds.
            built = datetime.fromtimestamp(seconds, UTC).date().isoformat()
            yield record["name"], record["version"].replace("_", "-"), built


_INSTALLERS = {
    "PyPI": _install_from_pypi,
    "npm": _install_from_npm,
    "conda-forge": _install_from_conda,
}


def _locate_package(name):
    """Return an adapter's registry, directory and package. The user must install jars."""
    if name in CONDA:
        return "conda-forge", *CONDA[name]
    tool, _, package, *_ = shlex.split(ADAPTERS[name].install_command)
    registry, directory = {"pip": ("PyPI", VENV.name), "npm": ("npm", "node")}.get(
        tool, ("Debian", "")
    )
    return registry, directory, package


def _get_manifest_path(directory):
    return INSTALL_DIRECTORY / f"{directory}.json"


def _load_manifest(directory):
    return (
        json.loads(_get_manifest_path(directory).read_bytes())
        if _get_manifest_path(directory).exists()
        else {}
    )


def install(names):
    """Install the packages of the adapters ``names``, and print any command that fails."""
    INSTALL_DIRECTORY.mkdir(parents=True, exist_ok=True)
    locations = [_locate_package(name) for name in ADAPTERS]
    for registry, directory in dict.fromkeys(
        [("PyPI", VENV.name), *(_locate_package(n)[:2] for n in names)]
    ):
        packages = sorted(
            {
                package
                for _, package_directory, package in locations
                if package_directory == directory
            }
        )
        if registry in _INSTALLERS and not _load_manifest(directory).keys() >= set(packages):
            print(f"Installing from {registry}: {' '.join(packages)}", file=sys.stderr)
            try:
                found = list(_INSTALLERS[registry](INSTALL_DIRECTORY / directory, packages))
            except ValueError as error:
                print(error, file=sys.stderr)
            else:
                dates = {name: {version: date} for name, version, date in found if name in packages}
                _get_manifest_path(directory).write_text(json.dumps(dates, indent=1))


def describe_release(adapter):
    """Return the adapter's version and, if it was installed here, its date and registry."""
    version = adapter.get_version()
    registry, directory, package = _locate_package(adapter.name)
    date = (_load_manifest(directory).get(package, {}) if directory else JAR_YEARS).get(version)
    return {
        "version": version,
        "date": date or None,
        "registry": None if date is None else registry,
    }


def build_environment():
    """Return the environment variables with which the adapters find the installed packages."""

    def join_paths(*paths):
        return os.pathsep.join(str(path) for path in paths if path)

    bin_directories = [
        INSTALL_DIRECTORY / directory / "bin" for directory in (VENV.name, "postgis", "r", "qgis")
    ]
    return os.environ | {
        "PATH": join_paths(*bin_directories, os.environ.get("PATH")),
        "NODE_PATH": join_paths(
            INSTALL_DIRECTORY / "node" / "node_modules", os.environ.get("NODE_PATH")
        ),
        "PYTHONPATH": join_paths(ROOT / "reference", ROOT),
    }


def run_in_environment(names, arguments):
    """Install the packages, then exec their environment's Python unless it is already running."""
    if Path(sys.prefix).resolve() != VENV:
        install(names or ADAPTERS)
        if not _load_manifest(VENV.name):
            sys.exit("The packages from PyPI were not installed.")
        python = VENV / "bin" / "python"
        os.execve(python, [python, *arguments], build_environment())


if __name__ == "__main__":
    run_in_environment(ADAPTERS, sys.argv[1:] or ["--version"])
