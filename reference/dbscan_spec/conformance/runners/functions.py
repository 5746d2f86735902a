"""Runners for Python functions and classes, in this process or in a worker process."""

import _thread
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dbscan_spec._utils.formatting import quote_last_lines
from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.reply import Fault, Reply
from dbscan_spec.conformance.runners import protocols, worker
from dbscan_spec.conformance.runners.base import Runner
from dbscan_spec.conformance.runners.calls import (
    ClassCaller,
    ClassInterface,
    build_call_arguments,
    format_wrapper_template,
    wrap_if_class,
)
from dbscan_spec.conformance.runners.notebooks import find_guarded_setup
from dbscan_spec.conformance.runners.process import ChildProcess
from dbscan_spec.conformance.runners.programs import JsonProgramRunner
from dbscan_spec.conformance.runners.reproductions import format_python_call
from dbscan_spec.conformance.runners.worker import FILE_SUFFIXES

_LOAD_TIMEOUT_SECONDS = 60
_MAX_LOAD_REPLY_BYTES = 1_000_000
_MAX_ALARM_SECONDS = 1e6


class _TimeoutInterrupt(BaseException):
    """Raised on a timeout. It is not an ``Exception``, which the implementation might catch."""


if sys.platform == "win32":
    # Windows has no SIGALRM, so a thread simulates SIGTERM, which nothing else sends there.
    _ALARM_SIGNAL = signal.SIGTERM

    @contextmanager
    def _schedule_alarm(seconds: float) -> Iterator[None]:
        done = threading.Event()

        def send_alarms(delay: float) -> None:
            while not done.wait(delay):
                _thread.interrupt_main(_ALARM_SIGNAL)
                delay = 1

        thread = threading.Thread(target=send_alarms, args=[seconds], daemon=True)
        try:
            thread.start()
            yield
        finally:
            done.set()
            thread.join()

else:
    _ALARM_SIGNAL = signal.SIGALRM

    @contextmanager
    def _schedule_alarm(seconds: float) -> Iterator[None]:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds, 1)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def _limit_time(seconds: float) -> Iterator[None]:
    """Raise ``_TimeoutInterrupt`` in the body after ``seconds``, and then once a second.

    No limit applies outside the main thread, or if other code is already using the interval timer.
    """
    is_timer_in_use = sys.platform != "win32" and signal.getitimer(signal.ITIMER_REAL)[0]
    in_main_thread = threading.current_thread() is threading.main_thread()
    if is_timer_in_use or not in_main_thread or seconds > _MAX_ALARM_SECONDS:
        yield
        return

    def raise_timeout(*_: object) -> None:
        raise _TimeoutInterrupt

    previous_handler = signal.signal(_ALARM_SIGNAL, raise_timeout)
    try:
        with _schedule_alarm(seconds):
            yield
    finally:
        signal.signal(_ALARM_SIGNAL, previous_handler)


class InProcessRunner(Runner):
    """A runner that calls a function or class in this process."""

    can_restart = False

    def __init__(self, function: worker.Function, capabilities: Capabilities) -> None:
        super().__init__(getattr(function, "__qualname__", type(function).__name__))
        self._function = wrap_if_class(function)
        self._capabilities = capabilities
        is_importable = self.name == getattr(function, "__name__", "") and self.name.isidentifier()
        #: The module and the name by which a reproduction refers to the function.
        self._location = (
            (function.__module__ or "", self.name) if is_importable else ("", "my_dbscan")
        )

    def run_case(self, case: Case, timeout: float) -> Reply:
        try:
            with _limit_time(timeout):
                data, traceback_text = worker.call_function(
                    self._function, build_call_arguments(case, self._capabilities)
                )
        except _TimeoutInterrupt:
            return Reply(fault=Fault.TIMEOUT, message=f"no answer within {timeout:g} s")
        return replace(protocols.parse_reply_object(data), stderr=traceback_text)

    def format_reproduction(self, case: Case) -> str:
        interface = self._function.interface if isinstance(self._function, ClassCaller) else None
        return format_python_call(
            *self._location, build_call_arguments(case, self._capabilities), interface
        )

    def get_hints(self) -> list[str]:
        return (
            format_wrapper_template(self.name).split("\n")
            if isinstance(self._function, ClassCaller)
            else []
        )


class WorkerRunner(JsonProgramRunner):
    """A runner that loads ``target`` in a worker process, and sends it pickled calls.

    ``target`` is ``module:name``, ``file.py:name`` or ``file.ipynb:name``.
    """

    has_written_json = True
    _interface: ClassInterface | None = None
    _submitted_case: Case | None = None
    _has_answered = False

    def __init__(self, target: str, capabilities: Capabilities, memory_limit: float) -> None:
        code = f"import sys, {worker.__name__} as worker; worker.serve(sys.argv[1])"
        super().__init__(
            [sys.executable, "-P", "-u", "-c", code, target], capabilities, memory_limit
        )
        self.name = target
        self._source, _, self._attribute = target.rpartition(":")
        self._is_file = self._source.endswith(FILE_SUFFIXES)
        if self._is_file and not os.path.isfile(self._source):
            raise ValueError(f"cannot load {target}: there is no file {self._source}")

    def _parse_reply(self, data: protocols.JsonObject) -> Reply:
        if "interface_error" in data:
            self.stop()
            raise ValueError(data["interface_error"])
        self.setup_errors = data.pop("setup_errors", ())
        # A skipped statement, such as ``!pip install``, may have provided the missing dependency.
        if data.get("is_dependency_missing") and self._is_file and not self._has_answered:
            self.setup_errors = [*self.setup_errors, "a module or file is missing"]
        self._interface = ClassInterface(**data["interface"]) if "interface" in data else None
        return super()._parse_reply(data)

    def _ensure_loaded(self) -> ChildProcess:
        """Return the worker once it has loaded the target; raise ``ValueError`` if that fails."""
        if self._process is None or self._last_responder is not self._process:
            load_reply = self._fetch_reply(b"", _LOAD_TIMEOUT_SECONDS, _MAX_LOAD_REPLY_BYTES)
            if load_reply.fault:
                self.stop()
                lines = [
                    f"cannot load {self.name}: {load_reply.message}",
                    *quote_last_lines(load_reply.stderr),
                ]
                raise ValueError("\n".join(lines))
        assert self._process is not None
        return self._process

    def submit_case(self, case: Case) -> None:
        if self._submitted_case is case:
            return
        if self._submitted_case is not None:  # Discard the pending reply of an aborted run.
            self.stop()
        call = build_call_arguments(case, self._capabilities)
        self._ensure_loaded().send(pickle.dumps(call, pickle.HIGHEST_PROTOCOL))
        self._submitted_case = case

    def is_busy(self) -> bool:
        return self._submitted_case is not None and self._ensure_loaded().is_output_pending()

    def run_case(self, case: Case, timeout: float) -> Reply:
        self.submit_case(case)
        self._submitted_case = None
        reply = self._fetch_reply(b"", timeout, protocols.compute_reply_size_limit(case))
        if reply.fault is Fault.ERROR and not self._has_answered and self._source.endswith(".py"):
            skipped = find_guarded_setup(Path(self._source), self._attribute.partition(".")[0])
            self.setup_errors = [*skipped, *self.setup_errors]
        self._has_answered = True
        return reply

    def stop(self) -> None:
        self._submitted_case = None
        super().stop()

    def format_reproduction(self, case: Case) -> str:
        return format_python_call(
            self._source,
            self._attribute,
            build_call_arguments(case, self._capabilities),
            self._interface,
        )

    def get_hints(self) -> list[str]:
        return format_wrapper_template(self._attribute).split("\n") if self._interface else []
