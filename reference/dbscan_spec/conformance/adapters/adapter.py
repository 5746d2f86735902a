"""The ``Adapter`` class, and its factories for Python, Node, R, Java and QGIS packages."""

import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import import_module, metadata
from pathlib import Path

from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.metrics.haversine import EARTH_RADIUS

DEFAULT_CAPABILITIES = Capabilities()
_SCRIPT_DIRECTORY = Path(__file__).parent / "scripts"
_DEBIAN_JAR_DIRECTORY = Path("/usr/share/java")


@dataclass(frozen=True)
class Adapter:
    """A third-party package: how to run it, and the capabilities that it documents."""

    name: str
    summary: str
    #: The URLs of the package's documentation.
    source_urls: Sequence[str]
    #: The capabilities that the package documents, and no others.
    capabilities: Capabilities = DEFAULT_CAPABILITIES
    _: KW_ONLY
    #: The command that installs the package.
    install_command: str
    #: Returns the installed version; raises ``OSError`` or ``ImportError`` if there is none.
    probe_version: Callable[[], str]
    #: Returns ``module:function``, or the command of a program that uses the JSON-lines protocol.
    get_target: Callable[[], str | list[str]]

    def validate_capabilities(self, requested: Capabilities) -> None:
        """Raise ``ValueError`` if ``requested`` has a metric or feature that the package lacks."""
        if requested.metric not in self.capabilities.metrics:
            supported = ", ".join(self.capabilities.metrics)
            raise ValueError(f"{self.name} has no metric {requested.metric}: use {supported}")
        if requested.radius not in (None, EARTH_RADIUS):
            raise ValueError(f"the adapter {self.name} sets the radius itself: declare none")
        if requested.weights and not self.capabilities.weights:
            raise ValueError(f"{self.name} takes no weights")
        if unsupported := [
            operation
            for operation in requested.operations
            if operation not in self.capabilities.operations
        ]:
            raise ValueError(f"the adapter {self.name} does not take {unsupported[0]}")

    def get_version(self) -> str:
        """Return the installed version, or raise ``ValueError`` with the install command."""
        try:
            return self.probe_version()
        except (ImportError, OSError) as error:
            raise ValueError(
                f"{self.name} cannot run: {error}\nInstall it with: {self.install_command}"
            ) from error


def create_python_adapter(
    name: str,
    summary: str,
    source_urls: Sequence[str],
    capabilities: Capabilities = DEFAULT_CAPABILITIES,
    *,
    package: str = "",
    module: str = "",
    checks_import: bool = True,
    system_packages: str = "",
) -> Adapter:
    """Create the adapter that calls the function ``name`` in :mod:`.python`.

    Hyphens in ``name`` become underscores. ``package`` defaults to ``name``, and ``module`` to
    ``package``. If ``checks_import``, the version probe imports ``module``. ``system_packages``
    lists the Debian packages that it needs.
    """
    package = package or name

    def read_version() -> str:
        if checks_import:  # Otherwise a missing system library would fail every case.
            import_module(module or package.replace("-", "_"))
        return metadata.version(package)

    install_command = f"pip install {package}"
    if system_packages:
        install_command += f" && apt install {system_packages}"
    target = f"{__package__}.python:{name.replace('-', '_')}"
    return Adapter(
        name,
        summary,
        source_urls,
        capabilities,
        install_command=install_command,
        probe_version=read_version,
        get_target=lambda: target,
    )


def _create_script_adapter(
    name: str,
    summary: str,
    source_urls: Sequence[str],
    capabilities: Capabilities,
    install_command: str,
    build_command: Callable[[], list[str]],
) -> Adapter:
    """Create the adapter for a script that prints a version when given the argument ``version``."""

    def read_version() -> str:
        arguments = [*build_command(), "version"]
        process = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if process.returncode != 0:
            causes = [line for line in process.stderr.splitlines() if "error" in line.lower()]
            cause = (
                causes[0].rpartition(f"{_SCRIPT_DIRECTORY}{os.sep}")[2]
                if causes
                else process.stderr
            )
            raise OSError(f"{arguments[0]} could not load it ({cause.strip()})")
        return process.stdout.strip()

    return Adapter(
        name,
        summary,
        source_urls,
        capabilities,
        install_command=install_command,
        probe_version=read_version,
        get_target=build_command,
    )


def create_node_adapter(
    name: str,
    summary: str,
    source_urls: Sequence[str],
    capabilities: Capabilities = DEFAULT_CAPABILITIES,
    *,
    package: str = "",
) -> Adapter:
    """Create the adapter for a package in ``./node_modules`` or on ``NODE_PATH``."""
    package = package or name
    return _create_script_adapter(
        name,
        summary,
        source_urls,
        capabilities,
        f"npm install {package}",
        lambda: ["node", str(_SCRIPT_DIRECTORY / "node.cjs"), package],
    )


def create_r_adapter(
    name: str, summary: str, source_urls: Sequence[str], capabilities: Capabilities
) -> Adapter:
    """Create the adapter for an R package. ``name`` is ``r-`` and the name of the package."""
    package = name.removeprefix("r-")
    install_command = f"""Rscript -e 'install.packages(c("{package}", "jsonlite"))'"""
    return _create_script_adapter(
        name,
        summary,
        source_urls,
        capabilities,
        install_command,
        lambda: ["Rscript", str(_SCRIPT_DIRECTORY / "cran.R"), package],
    )


def build_class_path(*jars: str) -> str:
    """Return the user's ``CLASSPATH``, followed by the Debian paths of ``jars``."""
    entries = [os.environ.get("CLASSPATH"), *(str(_DEBIAN_JAR_DIRECTORY / jar) for jar in jars)]
    return os.pathsep.join(filter(None, entries))


def create_java_adapter(
    name: str,
    summary: str,
    source_urls: Sequence[str],
    capabilities: Capabilities = DEFAULT_CAPABILITIES,
    *,
    script: str,
    jar: str,
    package: str,
    arguments: Sequence[str] = (),
) -> Adapter:
    """Create the adapter for a ``jar`` in a Debian ``package``. A JDK compiles ``script``."""
    install_command = f"apt install default-jdk-headless libgoogle-gson-java {package}"
    return _create_script_adapter(
        name,
        summary,
        source_urls,
        capabilities,
        install_command,
        lambda: [
            "java",
            "-cp",
            build_class_path(jar, "gson.jar"),
            str(_SCRIPT_DIRECTORY / script),
            *arguments,
        ],
    )


def find_qgis_python() -> str:
    """Return the path of the Python interpreter in the directory of ``qgis_process``."""
    if (program := shutil.which("qgis_process")) is None:
        raise OSError("qgis_process is not on the PATH")
    return str(Path(program).with_name("python3"))


def create_qgis_adapter(
    name: str, summary: str, source_urls: Sequence[str], capabilities: Capabilities
) -> Adapter:
    """Create the adapter for headless QGIS."""
    return _create_script_adapter(
        name,
        summary,
        source_urls,
        capabilities,
        "apt install qgis python3-qgis",
        lambda: [find_qgis_python(), str(_SCRIPT_DIRECTORY / "pyqgis.py")],
    )
