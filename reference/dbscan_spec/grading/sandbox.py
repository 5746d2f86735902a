"""The sandbox of one submission: what it may read, its environment, and its resource limits."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import psutil

from dbscan_spec._utils.signals import defer_signals
from dbscan_spec._utils.spec_data import SPEC_DIR
from dbscan_spec.conformance.runners.process import (
    PROCESS_QUERY_ERRORS,
    ChildProcess,
    Launcher,
    format_memory_size,
)
lazy from dbscan_spec.grading import confinement

_MAX_PROCESSES = 50
_MAX_DISK_BYTES = 100 * 2**20
_BLOCK_BYTES = 4096
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
#: The readable paths under the installation prefix of the system, Python or a compiler.
_PREFIX_PATTERNS = (
    *("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include"),
    *("*-linux-gnu", "pyvenv.cfg"),
)
_SYSTEM_PATTERNS = (
    *("usr/share", "usr/local/share", "var/cache/fontconfig", "proc"),
    *("sys/devices/system", "sys/fs/cgroup", "dev/zero", "dev/random", "dev/urandom"),
    *("etc/ld.so.*", "etc/localtime", "etc/passwd", "etc/group", "etc/nsswitch.conf"),
    *("etc/fonts", "etc/mime.types", "etc/java*", "etc/ssl/openssl.cnf"),
)
#: Libraries start a worker for each core, which on a large machine would exceed the limits.
_THREAD_LIMIT_VARIABLES = {
    **dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), "2"),
    **dict.fromkeys(("PYTHON_CPU_COUNT", "LOKY_MAX_CPU_COUNT"), "2"),
}


@dataclass(frozen=True)
class SandboxPolicy:
    """The paths that every submission may read, and the import path of its interpreter."""

    readable: tuple[Path, ...]
    #: Directories whose file names are visible, as an import requires, but not their contents.
    listable: tuple[Path, ...]
    import_path: tuple[str, ...]


def create_policy(private_paths: Collection[Path], programs: Collection[str]) -> SandboxPolicy:
    """Allow the system, Python and the installations of ``programs``, but no ``private_paths``.

    Raise ``OSError`` if this system cannot run Python under that policy.
    """
    if sys.platform != "linux":
        raise OSError("Landlock requires Linux")
    private = [path.resolve() for path in (*private_paths, Path(tempfile.gettempdir()))]

    def contains_private(path: Path) -> bool:
        return any(other.is_relative_to(path.resolve()) for other in private)

    # This process's own sys.path may also have the working directory, or that of a script.
    query = [sys.executable, "-P", "-c", "import json, sys; print(json.dumps(sys.path))"]
    entries = json.loads(subprocess.check_output(query).splitlines()[-1])
    libraries = [entry for entry in entries if not contains_private(Path(entry))]
    installed = filter(None, map(shutil.which, programs))
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    prefixes |= {str(Path(program).resolve().parent.parent) for program in installed}
    pending = [
        *(path for prefix in prefixes for p in _PREFIX_PATTERNS for path in Path(prefix).glob(p)),
        *(path for pattern in _SYSTEM_PATTERNS for path in Path("/").glob(pattern)),
        *map(Path, (*libraries, sys.executable, _PACKAGE_DIRECTORY, SPEC_DIR)),
    ]
    readable = set()
    listable = {_PACKAGE_DIRECTORY.parent}
    while pending:
        path = pending.pop().resolve()
        if not os.path.exists(path) or path in listable - {_PACKAGE_DIRECTORY.parent}:
            continue
        if not contains_private(path):
            readable.add(path)
        elif path not in private:  # Landlock has no rule to deny, so allow the other entries.
            listable.add(path)
            pending += [entry for entry in path.iterdir() if not entry.is_symlink()]
    policy = SandboxPolicy(
        tuple(readable), tuple(listable), (*libraries, str(_PACKAGE_DIRECTORY.parent))
    )

    with open_sandbox(policy, []):
        probe = ChildProcess.launcher.start([sys.executable, "-c", "import numpy"], subprocess.PIPE)
        errors = probe.communicate()[1].decode(errors="replace").splitlines()
    if probe.returncode:
        raise OSError(" ".join(["a confined Python cannot import NumPy:", *errors[-1:]]))
    return policy


class Sandbox(Launcher):
    """A launcher that confines each command to ``directory``, ``policy`` and ``own_paths``.

    This process adopts orphaned descendants, so that all of them can be killed.
    """

    def __init__(self, directory: Path, policy: SandboxPolicy, own_paths: Collection[Path]) -> None:
        confinement.check_support()
        readable = [*policy.readable, *own_paths]
        self._confine = partial(
            confinement.apply_restrictions, directory, readable, policy.listable
        )
        self._directory = directory
        self._children: list[subprocess.Popen[bytes]] = []
        #: Prevents a child that is still being started from being classified as an orphan.
        self._children_lock = threading.Lock()
        self._unrelated = set(psutil.Process().children(recursive=True))
        self._environment = {
            **{
                name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ
            },
            **dict.fromkeys(("HOME", "TMPDIR", "JOBLIB_TEMP_FOLDER"), str(directory)),
            **_THREAD_LIMIT_VARIABLES,
            "LANG": "C.UTF-8",
            "PYTHONPATH": os.pathsep.join(policy.import_path),
        }

    def start(self, argv: Sequence[str], stderr: IO[bytes] | int) -> subprocess.Popen[bytes]:
        # An exception from a signal handler would be lost in the hooks that run around a fork.
        with defer_signals(), self._children_lock:
            try:
                child = self._spawn(argv, stderr, self._environment, self._confine)
            except subprocess.SubprocessError:
                raise OSError(0, "the kernel rejected the sandbox's restrictions") from None
            self._children.append(child)
        return child

    def list_orphans(self) -> set[psutil.Process]:
        try:  # Listing children reads the whole process table, so first check that one exists.
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return set()
        orphans = set()
        with self._children_lock:
            started = {child.pid for child in self._children if child.returncode is None}
            children = set(psutil.Process().children()) - self._unrelated
        for process in children:
            if process.pid not in started:
                with suppress(*PROCESS_QUERY_ERRORS):
                    if not os.waitpid(process.pid, os.WNOHANG)[0]:
                        orphans |= {process, *process.children(recursive=True)}
        return orphans

    def find_violation(self, processes: Collection[psutil.Process]) -> str | None:
        if len(processes) > _MAX_PROCESSES:
            return f"it exceeded the limit of {_MAX_PROCESSES} processes"
        sizes: dict[tuple[int, int], int] = {}
        errors: list[OSError] = []
        paths = [
            (os.path.join(parent, name), False)
            for parent, directories, files in os.walk(self._directory, onerror=errors.append)
            for name in (*directories, *files)
        ]
        for process in processes:  # A deleted file occupies the disk for as long as it is open.
            with suppress(OSError):
                paths += [(entry.path, True) for entry in os.scandir(f"/proc/{process.pid}/fd")]
        for path, is_descriptor in paths:
            with suppress(OSError):
                status = os.stat(path, follow_symlinks=is_descriptor)
                if not (is_descriptor and status.st_nlink):
                    sizes[status.st_dev, status.st_ino] = max(status.st_size, _BLOCK_BYTES)
        if any(isinstance(error, PermissionError) for error in errors):
            return "it created an unreadable directory, whose size cannot be measured"
        if sum(sizes.values()) > _MAX_DISK_BYTES:
            return f"its files exceeded the limit of {format_memory_size(_MAX_DISK_BYTES)}"
        return None

    def kill_processes(self) -> None:
        """Kill and reap every descendant, including those that started a new session."""
        while processes := set(psutil.Process().children(recursive=True)) - self._unrelated:
            for process in processes:
                with suppress(*PROCESS_QUERY_ERRORS):
                    process.kill()
            for child in self._children:
                child.wait()
            for process in processes:
                with suppress(ChildProcessError):
                    os.waitpid(process.pid, os.WNOHANG)


@contextmanager
def open_sandbox(policy: SandboxPolicy | None, own_paths: Collection[Path]) -> Iterator[Path]:
    """Change to a new temporary directory, and confine child processes unless ``policy`` is None.

    The children may also read ``own_paths``. This changes process-wide state, so only one sandbox
    can be active at a time.
    """
    stack = ExitStack()
    try:
        with defer_signals():
            name = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            directory = Path(name).resolve()
            stack.enter_context(chdir(directory))
            if policy:
                sandbox = Sandbox(directory, policy, own_paths)
                confinement.set_subreaper(True)
                stack.callback(confinement.set_subreaper, False)
                stack.callback(sandbox.kill_processes)
                stack.callback(setattr, ChildProcess, "launcher", ChildProcess.launcher)
                stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
                ChildProcess.launcher = sandbox
                tempfile.tempdir = str(directory)
        yield directory
    finally:
        with defer_signals():
            stack.close()
