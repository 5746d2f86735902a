"""Compilation, and the cache of compiled code when it is valid, corrupt or unwritable."""

import shutil
import sys

import pytest

from dbscan_spec import engine
from oracle_tests.engine.processes import run_script

ONE_KERNEL = """
import numpy as np
from types import SimpleNamespace
from dbscan_spec.engine.tree.forest import to_tree_order
print(to_tree_order(SimpleNamespace(order=np.array([1])), np.array([7, 2]))[0])
"""
NOTICE = "compiling the engine"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    cache_directory = tmp_path_factory.mktemp("cache")
    return cache_directory, *run_script(ONE_KERNEL, NUMBA_CACHE_DIR=str(cache_directory))


def test_compiling_is_announced_once(first_run):
    _, output, errors = first_run
    assert output == "2\n"
    assert errors.count(NOTICE) == 1


@pytest.mark.parametrize(
    "corrupt",
    [lambda code: b"", lambda code: code.replace(b"\x7fELF", b"\0ELF") + b"\0"],
    ids=["emptied", "altered"],
)
def test_corrupt_cache_is_recompiled_and_then_reused(corrupt, first_run, tmp_path):
    shutil.copytree(first_run[0], tmp_path, dirs_exist_ok=True)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(corrupt(path.read_bytes()))
    output, errors = run_script(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))
    assert output == "2\n"
    assert NOTICE in errors
    assert run_script(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == ("2\n", "")


def test_change_to_shared_code_invalidates_the_cache(tmp_path):
    copy = shutil.copytree(engine.__path__[0], tmp_path / "engine")
    script = f"from dbscan_spec import engine; engine.__path__[:] = [{str(copy)!r}]"
    run_script(script + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))
    with (copy / "extended_precision.py").open("a") as source:
        source.write("# Upgraded.\n")
    assert NOTICE in run_script(script + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_unwritable_cache_is_skipped(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    output, _ = run_script(
        limit + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1"
    )
    assert output == "2\n"
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_disabling_the_jit_affects_only_the_callers_code(tmp_path):
    script = """
import numba
import numpy as np
from dbscan_spec.engine.tree.jit import compile_kernel
from dbscan_spec.engine.tree.jit import load_float

def second(address):
    return max(abs(load_float(address, 1)), 0.0)

numbers = np.array([1.0, -2.5])
print(compile_kernel(second)(numbers.ctypes.data), numba.njit(second) is second)
"""
    output, _ = run_script(script, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert output == "2.5 True\n"


def test_an_interrupt_waits_for_the_compiler():
    script = """
import signal
from numba.core import event
from dbscan_spec.engine.tree.jit import compile_kernel

class Interrupter(event.Listener):
    def on_start(self, started):
        signal.raise_signal(signal.SIGINT)

    def on_end(self, ended):
        pass

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
double = compile_kernel(lambda x: 2 * x)
try:
    with event.install_listener("numba:run_pass", Interrupter()):
        double(1)
except KeyboardInterrupt:
    print(len(double.signatures), double(21))
"""
    assert run_script(script)[0] == "1 42\n"


EVERY_KERNEL = """
import sys
import numpy as np
from dbscan_spec import check, cluster

points = np.random.default_rng(0).integers(30, size=(300, 2)) / 7
result = cluster(points, 2 / 7, 3, weights=np.full(300, 1 / 3))
print(result.labels, result.doubtful_pairs, result.predict(points + 0.01))
print(cluster(points, 1, 5).search.compute_k_distances().round(6))
print(check(points, np.arange(300) % 2, 2 / 7, 3))
print("numba.np.linalg" in sys.modules, file=sys.stderr)
"""


def test_compiled_code_runs_without_the_compiler():
    run_script(EVERY_KERNEL, DBSCAN_SPEC_SEARCH="tree")
    expected = run_script(EVERY_KERNEL, DBSCAN_SPEC_SEARCH="lists")
    assert run_script(EVERY_KERNEL, DBSCAN_SPEC_SEARCH="tree") == expected
