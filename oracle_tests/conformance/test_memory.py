"""Tests of the memory limit on child processes."""

import pytest

from dbscan_spec import conform
from oracle_tests.conformance.subjects import (
    APART,
    PAIR,
    posix_only,
    run_correct,
    write_python_program,
)

ALLOCATE_200_MB = "import time; held = b'x' * 200_000_000; time.sleep(99)"


def run_with_memory_limit(tmp_path, code, cases=APART):
    program = write_python_program(tmp_path, f"{code}\nprint(-1, -1)")
    return conform(program, cases=cases, protocol="text", memory="100MB", shrink=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        ALLOCATE_200_MB,
        f"import subprocess; subprocess.run([sys.executable, '-c', {ALLOCATE_200_MB!r}])",
    ],
)
def test_process_over_limit_is_killed_and_run_continues(tmp_path, code):
    report = run_with_memory_limit(tmp_path, f"if '0.5' in sys.stdin.read(): {code}", [PAIR, APART])
    assert [outcome.fault for outcome in report.outcomes] == ["crash", None]
    assert "--memory 100MB" in str(report)


@posix_only
def test_reserved_and_shared_memory_do_not_count(tmp_path):
    code = (
        "import mmap; reserved, shared = mmap.mmap(-1, 2**30), b'x' * 50_000_000\n"
        "for _ in range(3):\n"
        "    if not os.fork(): time.sleep(0.6); os._exit(0)\n"
        "os.wait()"
    )
    assert run_with_memory_limit(tmp_path, code).ok


@pytest.mark.parametrize("memory", [500, "lots", "-1GB", 0])
def test_invalid_memory_size_is_rejected(memory):
    with pytest.raises(ValueError, match="such as 500MB"):
        conform(["program"], memory=memory)


def test_memory_limit_is_rejected_for_in_process_function():
    with pytest.raises(ValueError, match="child process"):
        conform(run_correct, memory="1GB")
