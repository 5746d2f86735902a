"""Worker threads with progress reports and Ctrl-C handling, and the BLAS thread limit."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from dbscan_spec._utils.formatting import show_progress
from dbscan_spec._utils.signals import defer_signals, register_fork_lock

#: The number of values in one batch, and the batch count up to which a serial loop is faster.
BATCH_SIZE, MAX_SERIAL_BATCHES = 1 << 16, 10

# SciPy imports this module, which registers an exit handler and so cannot be imported once the
# main thread has ended. Importing it now lets a thread that outlives the main one load SciPy.
with suppress(RuntimeError):
    import concurrent.futures.thread  # noqa: F401


def get_thread_count() -> int:
    """Return ``NUMBA_NUM_THREADS``, or by default the number of cores available to the process."""
    if (setting := os.environ.get("NUMBA_NUM_THREADS", "")).isdecimal() and int(setting):
        return int(setting)
    return os.process_cpu_count() or 1


def run_tasks[T, R](
    function: Callable[[T], R],
    tasks: Sequence[T],
    description: str | None = "Preparing",
    cancel: Callable[[], None] = lambda: None,
) -> list[R]:
    """Call `function` on each of `tasks` in worker threads, and return the results in order.

    `description` labels the progress bar; None disables it. On an error or Ctrl-C, `cancel` is
    called to make the running tasks return. No task outlives this call, because kernels access the
    caller's memory by address.
    """
    results: dict[int, R] = {}
    errors: list[BaseException] = []
    pending = list(enumerate(tasks))[::-1]
    threads: list[threading.Thread] = []

    def cancel_tasks() -> None:
        pending.clear()
        cancel()

    def run_pending_tasks() -> None:
        while True:
            try:
                index, task = pending.pop()
            except IndexError:
                return
            try:
                results[index] = function(task)
            except BaseException as error:
                errors.append(error)
                cancel_tasks()

    with defer_signals(cancel_tasks), show_progress(description or "", len(tasks)) as report:
        try:
            with suppress(RuntimeError):  # Python is shutting down, or cannot start a thread.
                thread_count = min(get_thread_count(), len(tasks)) if len(tasks) > 1 else 0
                for _ in range(thread_count):
                    thread = threading.Thread(target=run_pending_tasks, name="dbscan-spec")
                    thread.start()
                    threads.append(thread)
            if not threads:
                run_pending_tasks()
            while threads:
                threads[-1].join(0.1)
                if not threads[-1].is_alive():
                    threads.pop()
                if description:
                    report(len(results))
        except BaseException:
            cancel_tasks()
            for thread in threads:
                thread.join()
            raise
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(tasks))]


def run_in_batches[R](
    function: Callable[..., R], count: int, *arguments: object, item_size: int = 1
) -> list[R]:
    """Call ``function(start, stop, *arguments)`` on batches that cover ``range(count)``.

    `item_size` is the number of values in each item, which determines the batch size.
    """
    batch_size = max(BATCH_SIZE // max(item_size, 1), 1)

    def run_batch(start: int) -> R:
        return function(start, min(start + batch_size, count), *arguments)

    starts = range(0, count, batch_size)
    if len(starts) > MAX_SERIAL_BATCHES:
        return run_tasks(run_batch, starts)
    return list(map(run_batch, starts))


_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_limit_holders: set[object] = set()


@cache
def _get_threadpool_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit each matrix product to one thread within the context.

    The limit is process-wide, so the first caller to enter sets it and the last to exit removes it.
    """
    holder = object()
    try:
        with defer_signals(), _blas_lock:
            if not _blas_limit_holders:
                _blas_limit.enter_context(
                    _get_threadpool_controller().limit(limits=1, user_api="blas")
                )
            _blas_limit_holders.add(holder)
        yield
    finally:
        with defer_signals(), _blas_lock:
            _blas_limit_holders.discard(holder)
            if not _blas_limit_holders:
                _blas_limit.close()


def _reset_blas_limit_after_fork() -> None:
    _blas_limit_holders.clear()
    _blas_limit.close()


register_fork_lock(_blas_lock)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_blas_limit_after_fork)
