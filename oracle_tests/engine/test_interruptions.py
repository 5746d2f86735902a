"""After Ctrl-C, a fork or the exit of the main thread, the next call is still correct."""

import os
import signal
import sys
import threading
import time

import pytest

from dbscan_spec.engine import parallel
from oracle_tests.engine.processes import RUNS_OF_NINE, run_script

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")


@pytest.fixture(autouse=True)
def _enable_sigint():
    """A shell starts a background job with Ctrl-C ignored, and its children inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


FORK = """
import os, signal, threading, time

def run_in_child(function):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(0 if function() else 1)
    return os.waitpid(child, 0)[1] == 0
"""


def test_no_task_outlives_two_interrupts(monkeypatch):
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 2)
    cancelled, finished = threading.Event(), []
    handler = signal.getsignal(signal.SIGINT)

    def run_task(task):
        if task == 0:
            os.kill(os.getpid(), signal.SIGINT)
            cancelled.wait(10)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)
            finished.append(task)

    def run_until_interrupted():
        try:
            parallel.run_tasks(run_task, range(2), cancel=cancelled.set)
        except KeyboardInterrupt:
            return list(finished)

    assert run_until_interrupted() == [0]
    assert signal.getsignal(signal.SIGINT) is handler


def test_non_raising_signal_handler_cancels_no_task():
    calls = []
    signal.signal(signal.SIGINT, lambda *_: calls.append("handled"))
    assert parallel.run_tasks(lambda task: signal.raise_signal(signal.SIGINT) or task, [7]) == [7]
    assert calls == ["handled"]


@pytest.mark.slow
def test_interrupts_at_random_moments():
    script = """
import os, random, signal, threading, time
from dbscan_spec.engine.tree import forest

forest.COORDINATES_PER_TASK = 64
has_expected_labels()
random.seed(0)
for _ in range(10):
    timer = threading.Timer(random.uniform(0, 0.1), os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        has_expected_labels(400)
        time.sleep(1)
    except KeyboardInterrupt:
        timer.join()
    print(threading.active_count() == 1 and has_expected_labels())
"""
    assert run_script(RUNS_OF_NINE + script)[0].split() == ["True"] * 10


@pytest.mark.slow
def test_pair_lists_are_reusable_after_an_interrupt():
    script = """
import os, signal, threading, time
import numpy as np
from dbscan_spec.clustering import compute_canonical_labels, create_search
from dbscan_spec.inputs import read_problem

words = np.random.default_rng(0).random((3000, 100)) < 0.03
points = words / np.linalg.norm(words, axis=1, keepdims=True).clip(min=1)
problem = read_problem(points, 0.5, 40, metric="cosine")
expected, _ = compute_canonical_labels(create_search(problem))
for delay in np.geomspace(0.001, 0.1, 8):
    search = create_search(problem)
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        compute_canonical_labels(search)
        time.sleep(10)
    except KeyboardInterrupt:
        timer.join()
    print(threading.active_count() == 1 and (compute_canonical_labels(search)[0] == expected).all())
"""
    assert run_script(script)[0].split() == ["True"] * 8


@pytest.mark.slow
def test_a_thread_may_outlive_the_main_one():
    script = """
import threading

def run_after_main_thread():
    threading.main_thread().join()
    print(has_expected_labels(10_000, ""))

threading.Thread(target=run_after_main_thread).start()
"""
    assert run_script(RUNS_OF_NINE + script)[0] == "True\n"


def test_tasks_run_in_the_calling_thread_when_no_thread_can_start(monkeypatch):
    def fail_to_start(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(parallel, "get_thread_count", lambda: 7)
    monkeypatch.setattr(threading.Thread, "start", fail_to_start)
    assert parallel.run_tasks(abs, [-1, -2, -3]) == [1, 2, 3]


@pytest.mark.slow
def test_a_fork_while_another_thread_checks():
    script = """
from dbscan_spec import check, definitions
from dbscan_spec.engine.tree.jit import compile_kernel
import logging
from numba.core.compiler_lock import global_compiler_lock

def run_check():
    points = np.array([[float(f"{at}e-300")] for at in range(400)])
    return check(points, [0] * 400, 1e-300, 3).status != "violates" and has_expected_labels()

def pause():
    if threading.current_thread() is not threading.main_thread() and not paused.is_set():
        paused.set()
        time.sleep(0.3)

def compile_slowly():
    with global_compiler_lock:
        pause()
        logging.getLogger("numba")

run_check()
from dbscan_spec import rounding
are_related = rounding.are_related
rounding.are_related = lambda *arguments: pause() or are_related(*arguments)
for other, own in (run_check, run_check), (compile_slowly, lambda: compile_kernel(lambda: True)()):
    paused = threading.Event()
    thread = threading.Thread(target=other)
    thread.start()
    print(paused.wait(60) and run_in_child(own))
    thread.join()
"""
    assert run_script(RUNS_OF_NINE + FORK + script)[0].split() == ["True"] * 2


def test_blas_thread_limit_is_restored():
    script = """
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
from dbscan_spec import cluster
from dbscan_spec.engine.pair_list.pair_sources import CoordinateIndex

def collect_slowly(*arguments):
    entered.release()
    may_leave[threading.current_thread()].wait()
    return collect(*arguments)

points = np.random.default_rng(0).normal(size=(200, 20))
cluster(points, 3, 3)
threadpool_limits(3, "blas")
before = threadpool_info()
collect, CoordinateIndex._build_batch = CoordinateIndex._build_batch, collect_slowly
entered = threading.Semaphore(0)
may_leave = {threading.Thread(target=cluster, args=(points, 3, 3)): threading.Event() for _ in "ab"}
for thread in may_leave:
    thread.start()
    entered.acquire()
print(run_in_child(lambda: threadpool_info() == before))
for thread, event in may_leave.items():
    event.set()
    thread.join()
print(threadpool_info() == before)
"""
    assert run_script(FORK + script)[0].split() == ["True"] * 2


#: Calls ``during()`` once, halfway through the import of Numba.
WHILE_IMPORTING = """
import sys

class Finder:
    def find_spec(self, name, *_):
        if name == "numba.core.decorators" and not met:
            met.append(name)
            during()

met = []
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.slow
def test_an_interrupt_while_the_engine_is_imported():
    script = """
import signal

during = lambda: signal.raise_signal(signal.SIGINT)
try:
    has_expected_labels(10_000, "")
except KeyboardInterrupt:
    print(has_expected_labels(10_000, ""))
"""
    assert run_script(RUNS_OF_NINE + WHILE_IMPORTING + script)[0] == "True\n"


@pytest.mark.slow
def test_a_fork_while_another_thread_imports_the_engine():
    script = """
paused = threading.Event()
during = lambda: paused.set() or time.sleep(0.3)
threading.Thread(target=has_expected_labels, args=(10_000, "")).start()
print(paused.wait(60) and run_in_child(lambda: has_expected_labels(10_000, "")))
"""
    output, errors = run_script(RUNS_OF_NINE + WHILE_IMPORTING + FORK + script)
    assert output == "True\n"
    assert "Traceback" not in errors
