"""Progress reports, errors in tasks, and memory release."""

import gc
import io
import sys
import threading
import time
import weakref

import numpy as np
import pytest

from dbscan_spec import rounding
from dbscan_spec._utils import formatting
from dbscan_spec.engine import parallel
from dbscan_spec.engine.tree import TreeSearch, forest, geometry
from dbscan_spec.inputs import read_problem
from dbscan_spec.rounding import EXACT


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(formatting, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert parallel.run_tasks(abs, [-1, -2, -3], "Counting sheep") == [1, 2, 3]
    assert ("Counting sheep" in stream.getvalue()) == is_terminal


def test_interrupt_cancels_running_and_pending_tasks():
    cancelled, started = threading.Event(), []

    def run_task(task):
        started.append(task)
        if task == 0:
            raise KeyboardInterrupt
        cancelled.wait(60)

    with pytest.raises(KeyboardInterrupt):
        parallel.run_tasks(run_task, range(10_000), cancel=cancelled.set)
    assert cancelled.is_set()
    assert len(started) <= parallel.get_thread_count()


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_error_in_the_definitions_propagates_and_is_not_cached(error, search_type, monkeypatch):
    def fail(*arguments):
        raise error

    # At this scale, ties are decided by the definitions.
    search = search_type(read_problem(np.array([[0], [1e-300], [2e-300]]), 1e-300, 3))
    with monkeypatch.context() as patch:
        patch.setattr(rounding, "are_related", fail)
        with pytest.raises(error):
            search.find_core_points(EXACT)
    assert search.find_core_points(EXACT).tolist() == [False, True, False]


@pytest.mark.slow
def test_points_are_freed_without_garbage_collection(search_type):
    problem = read_problem(np.random.default_rng(0).random((50, 2)), 0.1, 3)
    search_type(problem).find_core_points(EXACT)  # Compiling creates reference cycles.
    gc.collect()
    gc.disable()
    try:
        search_type(problem).find_core_points(EXACT)
        points = weakref.ref(problem.points)
        del problem
        assert points() is None
    finally:
        gc.enable()


def test_threads_that_meet_a_borderline_pair_together_compile_once(monkeypatch):
    calls, c_function = [], geometry.compile_c_function

    def compile_slowly(*arguments):
        calls.append(arguments)
        time.sleep(0.1)
        return c_function(*arguments)

    monkeypatch.setenv("NUMBA_NUM_THREADS", "4")
    monkeypatch.setattr(forest, "COORDINATES_PER_TASK", 32)
    monkeypatch.setattr(geometry, "compile_c_function", compile_slowly)
    geometry._compile_decision_function.cache_clear()
    pairs = [[row / 3, column / 10] for row in range(200) for column in (0, 1)]
    assert TreeSearch(read_problem(pairs, 0.1, 2)).find_core_points(EXACT).all()
    assert len(calls) == 1
