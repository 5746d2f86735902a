"""Protection of critical sections from signals, such as Ctrl-C, and from ``fork``."""

import logging  # noqa: F401  (see the end of this file)
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import FrameType

type _SignalHandler = Callable[[int, FrameType | None], object]

# Ctrl-C, and the signals whose handlers commonly raise: termination requests and timeouts.
_DEFERRED_SIGNALS = [
    s for s in signal.Signals if s.name in {"SIGINT", "SIGTERM", "SIGHUP", "SIGALRM"}
]


def _get_catchable_signals() -> list[signal.Signals]:
    """Return the signals that this thread can handle: only the main thread runs handlers."""
    return _DEFERRED_SIGNALS if threading.current_thread() is threading.main_thread() else []


@contextmanager
def defer_signals(on_signal: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Defer exceptions from signal handlers until the end of the block.

    Handlers still run immediately. If one raises, ``on_signal`` is called so that the block can
    finish early, and the first such exception is raised on exit.
    """
    deferred_errors: list[BaseException] = []
    is_deferring = True

    def call_and_defer_error(handler: _SignalHandler, number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as error:
            if not is_deferring:
                raise
            deferred_errors.append(error)
            on_signal()

    def restore_handler(number: int, wrapper: _SignalHandler, handler: _SignalHandler) -> None:
        if signal.getsignal(number) is wrapper:  # A handler may have installed another one.
            signal.signal(number, handler)

    try:
        with ExitStack() as stack:
            for number in _get_catchable_signals():
                if callable(handler := signal.getsignal(number)):
                    wrapper = partial(call_and_defer_error, handler)
                    stack.callback(restore_handler, number, wrapper, handler)
                    signal.signal(number, wrapper)
            yield
    finally:
        is_deferring = False
        if deferred_errors:
            del deferred_errors[1:]
            raise deferred_errors.pop()


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Raise ``SystemExit`` on SIGTERM and SIGHUP, so that ``finally`` blocks run.

    A signal that is ignored, as under ``nohup``, or that already has a handler is left unchanged.
    """
    with ExitStack() as stack:
        for number in _get_catchable_signals():
            if number.name != "SIGALRM" and signal.getsignal(number) is signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, lambda received, _: sys.exit(128 + received))
        yield


_import_lock = threading.RLock()
_fork_locks: list[AbstractContextManager[object]] = [_import_lock]
_thread_state = threading.local()


@contextmanager
def guard_import() -> Iterator[None]:
    """Protect a lazy import from signals and forks.

    A partially imported NumPy or Numba can be neither used nor imported again.
    """
    with defer_signals(), _import_lock:
        yield


def register_fork_lock(lock: AbstractContextManager[object]) -> None:
    """Make ``fork`` wait for ``lock``, which no thread in the child process could release.

    Locks are acquired in registration order. To avoid deadlock, a thread that holds ``lock``
    must not wait for a lock that was registered earlier.
    """
    _fork_locks.append(lock)


def _acquire_fork_locks() -> None:
    _thread_state.locks = ExitStack()
    with defer_signals():
        for lock in _fork_locks:
            _thread_state.locks.enter_context(lock)


def _release_fork_locks() -> None:
    if hasattr(_thread_state, "locks"):  # Not if this module was imported while the fork began.
        _thread_state.locks.close()


# "before" hooks run in reverse order of registration. This one must run before the hook of
# logging acquires the logging lock, which Numba needs; hence logging is imported first.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_fork_locks,
        after_in_parent=_release_fork_locks,
        after_in_child=_release_fork_locks,
    )
