"""A child process with limits on its time, output and memory, killed with its descendants.

Threads read and write the pipes, because Windows cannot wait on several pipes at once.

The memory limit applies to resident memory. A limit on address space would break Java, Node, Go and
BLAS, which reserve far more than they use.
"""

import math
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, ClassVar

import psutil

from dbscan_spec.conformance.reply import Fault, FaultCode, Reply
from dbscan_spec.inputs.parameters import format_value

_SIZE_PATTERN = re.compile(r"(\d+\.?\d*) ?(?:([kmgt])i?)?b?", re.IGNORECASE)
_MB = 2**20
#: The exceptions that a process query may raise. On Windows, psutil leaves some unwrapped.
PROCESS_QUERY_ERRORS = (psutil.Error, OSError)
_CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

_MAX_STDERR_BYTES = 4_000
_POLL_SECONDS = 0.05
# Listing descendants reads the whole process table, so it is not done on every poll.
_POLLS_PER_LISTING = 5
# Only an undetected descendant can keep stdout open for this long after the tree is killed.
_DRAIN_SECONDS = 2
_CHUNK_BYTES = 1 << 16
_MAX_QUEUED_CHUNKS = 64
_MIN_WINDOWS_EXCEPTION_STATUS = 0xC0000000
_WINDOWS_MISSING_LIBRARY = 0xC0000135


def _get_total_memory() -> int:
    """Return the physical memory in bytes, or the cgroup's limit if that is lower."""
    sizes = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMIT_PATHS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


def parse_memory_limit(value: float | str | None) -> float:
    """Convert ``value``, such as ``"500MB"`` or ``"inf"``, to bytes.

    None selects half of the memory of the machine or container.
    """
    if value is None:
        return _get_total_memory() / 2
    if str(value) == "inf":
        return math.inf
    if match := _SIZE_PATTERN.fullmatch(str(value).strip()):
        size = float(match[1]) * 2.0 ** (10 * " kmgt".index((match[2] or " ").lower()))
        if size >= _MB:
            return size
    raise ValueError(f"memory is {format_value(value)}: give a size such as 500MB or 4GB, or inf")


def format_memory_size(size: float) -> str:
    """Format ``size``, in bytes, in the syntax of ``--memory``."""
    return f"{size / _MB:.0f}MB"


def exceeds_memory_limit(processes: Collection[psutil.Process], limit: float) -> bool:
    """Return whether ``processes`` together use more than ``limit`` bytes."""
    resident = [0]
    private = 0
    for process in processes:
        with suppress(*PROCESS_QUERY_ERRORS):
            resident.append(process.memory_info().rss)
    # Forked workers share pages, so the sum of resident sizes overcounts. Sum private memory.
    if max(resident) <= limit < sum(resident):
        for process in processes:
            with suppress(*PROCESS_QUERY_ERRORS):
                private += process.memory_full_info().uss
    return max(*resident, private) > limit


class ExchangeError(Exception):
    """Raised when a request gets no usable output. ``reply`` describes the fault."""

    def __init__(
        self, fault: Fault, message: str, code: FaultCode | None = None, detail: str = ""
    ) -> None:
        super().__init__(message)
        self.reply = Reply(fault=fault, message=message, code=code, detail=detail)


class Launcher:
    """Start child processes without restrictions. A sandbox overrides these methods."""

    def start(self, argv: Sequence[str], stderr: IO[bytes] | int) -> subprocess.Popen[bytes]:
        """Start ``argv`` in a new session, with unbuffered pipes for stdin and stdout."""
        return self._spawn(argv, stderr)

    def _spawn(
        self,
        argv: Sequence[str],
        stderr: IO[bytes] | int,
        environment: Mapping[str, str] | None = None,
        before_exec: Callable[[], None] | None = None,
    ) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            argv, 0, None, pipe, pipe, stderr, before_exec, env=environment, start_new_session=True
        )

    def list_orphans(self) -> set[psutil.Process]:
        """Return the descendants that have outlived their parents, where those are tracked."""
        return set()

    def find_violation(self, processes: Collection[psutil.Process]) -> str | None:
        """Return a message that names a limit which ``processes`` exceed, or None."""
        return None


class ChildProcess:
    """A running command, limited to ``memory_limit`` bytes together with its descendants."""

    #: Replaced while a sandbox is active.
    launcher: ClassVar[Launcher] = Launcher()

    def __init__(self, argv: Sequence[str], memory_limit: float) -> None:
        # Unlike a pipe, a file is guaranteed to hold everything written before the reply.
        self._stderr = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._launcher = self.launcher
        try:
            self._popen = self._launcher.start(argv, self._stderr)
        except OSError as error:
            self._stderr.close()
            is_local_file = os.path.isfile(argv[0]) and not os.path.dirname(argv[0])
            hint = f" (for the file in this directory, write ./{argv[0]})" if is_local_file else ""
            raise ValueError(f"cannot start {argv[0]}: {error.strerror}{hint}") from None
        self._memory_limit = memory_limit
        #: If the process was killed for exceeding a limit, the message that names the limit.
        self._violation: str | None = None
        self._process_tree: set[psutil.Process] = set()
        #: Requests to write to stdin; None closes stdin.
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        #: Chunks read from stdout; an empty chunk marks end of file.
        self._chunks: queue.Queue[bytes] = queue.Queue(_MAX_QUEUED_CHUNKS)
        self._output = bytearray()
        self._is_output_open = True
        self._stderr_tail = b""
        self._stderr_lock = threading.Lock()
        self._has_ended = threading.Event()
        self._is_writing = threading.Event()
        threading.Thread(target=self._write_requests, args=[self._popen.stdin], daemon=True).start()
        threading.Thread(target=self._read_output, args=[self._popen.stdout], daemon=True).start()
        self._watcher = threading.Thread(target=self._poll_limits, daemon=True)
        self._watcher.start()

    def _write_requests(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # The program may exit without reading its input.
            for request in iter(self._requests.get, None):
                unsent = memoryview(request)
                self._is_writing.set()
                while unsent:
                    unsent = unsent[pipe.write(unsent) :]

    def _read_output(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(_CHUNK_BYTES):
                self._chunks.put(chunk)
        self._chunks.put(b"")

    def _poll_limits(self) -> None:
        """Check the resource limits periodically, until the process is terminated."""
        poll_count = 0
        while not self._has_ended.wait(_POLL_SECONDS):
            if poll_count % _POLLS_PER_LISTING == 0:
                self._update_process_tree()
            poll_count += 1
            self._trim_stderr()
            if self._kill_if_over_limit():
                return

    def _kill_if_over_limit(self) -> str | None:
        """Kill the process tree if it exceeds a limit, and return the message for that limit."""
        violation = self._launcher.find_violation(self._process_tree)
        if exceeds_memory_limit(self._process_tree, self._memory_limit):
            violation = (
                f"it took more memory than --memory {format_memory_size(self._memory_limit)} allows"
            )
        if violation:
            self._violation = violation
            self._kill_process_tree()
        return self._violation

    def _update_process_tree(self) -> None:
        """Add new descendants to the tracked processes, and remove those that have exited."""
        processes = {
            *filter(psutil.Process.is_running, self._process_tree),
            *self._launcher.list_orphans(),
        }
        if self._popen.poll() is None:
            with suppress(*PROCESS_QUERY_ERRORS):
                root = psutil.Process(self._popen.pid)
                processes |= {root, *root.children(recursive=True)}
        self._process_tree = processes

    def _kill_process_tree(self) -> None:
        self._update_process_tree()
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)
        for process in self._process_tree:
            with suppress(*PROCESS_QUERY_ERRORS):
                process.kill()
        self._popen.kill()

    def _trim_stderr(self) -> None:
        """Move the last ``_MAX_STDERR_BYTES`` of the stderr file to memory, and truncate it."""
        with self._stderr_lock:
            if not self._stderr.closed and (size := self._stderr.seek(0, os.SEEK_END)):
                self._stderr.seek(max(size - _MAX_STDERR_BYTES, 0))
                tail = self._stderr_tail + self._stderr.read(_MAX_STDERR_BYTES)
                self._stderr_tail = tail[-_MAX_STDERR_BYTES:]
                self._stderr.seek(0)
                self._stderr.truncate()

    def take_stderr(self) -> str:
        """Return the tail of the stderr output written since the previous call."""
        self._trim_stderr()
        with self._stderr_lock:
            tail, self._stderr_tail = self._stderr_tail, b""
        return tail.decode(errors="replace").replace("\r\n", "\n")

    def _receive_chunk(self, timeout: float) -> bool:
        """Buffer one chunk of stdout, and return whether one arrived within ``timeout``."""
        try:
            chunk = self._chunks.get(timeout=timeout) if self._is_output_open else b""
        except queue.Empty:
            return False
        self._output += chunk
        self._is_output_open = bool(chunk)
        return bool(chunk)

    def has_unread_output(self) -> bool:
        """Return whether stdout holds unconsumed output other than whitespace."""
        self._receive_chunk(0)
        return bool(self._output.strip())

    def is_output_pending(self) -> bool:
        """Return whether stdout is still open and has no unread output."""
        return not self.has_unread_output() and self._is_output_open

    def send(self, request: bytes) -> None:
        """Queue ``request`` for the writer thread, and wait briefly for it to start writing.

        Without the wait, the writer might not acquire the GIL until the calling thread is idle.
        """
        if request:
            self._is_writing.clear()
            self._requests.put(request)
            self._is_writing.wait(_POLL_SECONDS)

    def send_and_receive(
        self, request: bytes, timeout: float, size_limit: int, *, is_last: bool = False
    ) -> bytes:
        """Send ``request``, and return the output once it contains a complete line.

        If ``is_last``, close stdin and read until the program exits. Raise ``ExchangeError`` if the
        program fails, takes more than ``timeout`` seconds or writes more than ``size_limit`` bytes.
        """
        deadline = time.monotonic() + timeout
        self.send(request)
        if is_last:
            self._requests.put(None)
        while is_last or not self._has_line():
            remaining_seconds = max(deadline - time.monotonic(), 0)
            if self._popen.poll() is not None:
                if self._is_output_open:  # A descendant may be holding stdout open.
                    self._kill_process_tree()
                if not self._receive_chunk(_DRAIN_SECONDS):
                    break
            elif self._is_output_open:
                self._receive_chunk(min(remaining_seconds, _POLL_SECONDS))
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._popen.wait(min(remaining_seconds, _POLL_SECONDS))
            if len(self._output) > size_limit:
                raise ExchangeError(
                    Fault.FLOOD, f"stdout exceeded the limit of {size_limit:,} bytes"
                )
            if not remaining_seconds:
                raise ExchangeError(Fault.TIMEOUT, f"no answer within {timeout:g} s")
        # In a sandbox, also check a program that finished between two polls.
        if type(self._launcher) is not Launcher:
            self._update_process_tree()
            self._kill_if_over_limit()
        if self._violation:
            raise ExchangeError(Fault.CRASH, self._violation, FaultCode.RESOURCE_LIMIT)
        if (is_last or not self._has_line()) and self._popen.returncode:
            raise _create_exit_error(self._popen.returncode)
        if not (is_last or self._output.strip()):
            raise ExchangeError(
                Fault.CRASH,
                "the program ended without answering; it must answer every line",
                FaultCode.NO_OUTPUT,
            )
        output, self._output = bytes(self._output), bytearray()
        return output

    def _has_line(self) -> bool:
        return b"\n" in self._output.lstrip()

    def terminate(self, grace_seconds: float = 0) -> bytes:
        """Close stdin, wait up to ``grace_seconds`` for an exit, and kill the process tree.

        Return the output of a program that exits cleanly within that time.
        """
        try:
            if grace_seconds and self._popen.poll() is None:
                self._update_process_tree()
                with suppress(ExchangeError):
                    return self.send_and_receive(b"", grace_seconds, _CHUNK_BYTES, is_last=True)
            return b""
        finally:
            self._has_ended.set()
            self._kill_process_tree()
            self._popen.wait()
            self._watcher.join()
            self._requests.put(None)
            # Drain the queue, because the reader thread blocks while it is full.
            for _ in range(2 * _MAX_QUEUED_CHUNKS):
                if not self._receive_chunk(_POLL_SECONDS):
                    break
            self._trim_stderr()
            with self._stderr_lock:
                self._stderr.close()


def _create_exit_error(status: int) -> ExchangeError:
    """Create the error that describes the non-zero exit ``status``."""
    is_missing = status in (126, 127, _WINDOWS_MISSING_LIBRARY)
    code = FaultCode.NOT_STARTED if is_missing else FaultCode.EXIT_STATUS
    if status >= _MIN_WINDOWS_EXCEPTION_STATUS:
        return ExchangeError(
            Fault.CRASH, f"the program was ended by exception 0x{status:X}", code, str(status)
        )
    # A shell reports a signal as 128 plus its number.
    signal_number = -status if status < 0 else status - 128
    if 0 < signal_number < 32 and sys.platform != "win32":
        name = signal.Signals(signal_number).name
        return ExchangeError(
            Fault.CRASH, f"the program was killed by {name}", FaultCode.SIGNAL, name
        )
    return ExchangeError(Fault.ERROR, f"the program exited with status {status}", code, str(status))
