"""Tests of child processes: protocols, faults, timeouts and cleanup."""

import json
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.runners import create_runner, process
from oracle_tests.conformance.subjects import (
    APART,
    CHAIN,
    FOUR,
    PAIR,
    make_case,
    posix_only,
    run_reproduction,
    write_python_program,
)

PYTHON = [sys.executable, "-I", "-S", "-c"]
BIG = make_case("big", np.arange(20_000) * 2.0)
PRINT_NOISE_REPLY = (
    "print(json.dumps({'labels': [None] * len(json.loads(line)['points'])}), flush=True)"
)
CRASH, CRASH_NAME = (
    ("os._exit(-0x3FFFFFFB)", "0xC0000005")
    if sys.platform == "win32"
    else ("os.kill(os.getpid(), 9)", "SIGKILL")
)


def write_line_program(tmp_path, *statements):
    body = "".join(f"    {statement}\n" for statement in statements)
    return write_python_program(tmp_path, f"for line in sys.stdin:\n{body}")


@pytest.fixture
def hang(tmp_path, monkeypatch):
    """Return an infinite loop, and mock the timeout clock to advance only while that loop runs."""
    (ticks := tmp_path / "ticks").touch()
    clock = SimpleNamespace(monotonic=lambda: 1e6 * ticks.stat().st_size)
    monkeypatch.setattr(process, "time", clock)
    tick = f"os.write(os.open({str(ticks)!r}, os.O_WRONLY | os.O_APPEND), b'.')"
    return f"[({tick}, time.sleep(0.1)) for _ in iter(int, 1)]"


def has_exited(pid):
    try:
        psutil.Process(pid).wait(5)
    except psutil.NoSuchProcess:
        pass
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("statement", "fault", "message"),
    [
        (CRASH, "crash", CRASH_NAME),
        ("sys.exit(3)", "error", "status 3"),
        ("sys.exit(0)", "crash", "ended without answering"),
        ("HANG", "timeout", "no answer within 2 s"),
        ("[print('1' * 9999, end='') for _ in iter(int, 1)]", "flood", "exceeded the limit"),
        ("print('Loading...', flush=True)", "malformed", "'Loading...\\"),
        ("print('[' * 99999, flush=True)", "malformed", "labels are flat"),
        ("os.write(1, b'\\xff\\n')", "malformed", "not one JSON object"),
        ("print('{\"label\": []}', flush=True)", "malformed", "has no labels"),
        ('print(\'{"error": "no"}\', flush=True)', "error", "no"),
    ],
)
def test_fault_is_reported_with_stderr_and_run_continues(tmp_path, hang, statement, fault, message):
    statement = statement.replace("HANG", hang)
    faulty_statement = (
        f"if '0.75' in line: print('oh dear', file=sys.stderr); {statement}; continue"
    )
    program = write_line_program(tmp_path, faulty_statement, PRINT_NOISE_REPLY)
    report = conform(
        program, cases=[APART, CHAIN, make_case("after", [0, 7])], timeout=2, shrink=False
    )
    assert [outcome.fault for outcome in report.outcomes] == [None, fault, None]
    assert message in report.outcomes[1].message
    assert "| oh dear" in str(report)


def test_large_stderr_output_does_not_block(tmp_path):
    assert conform(
        write_line_program(tmp_path, "sys.stderr.write('x' * 10**6)", PRINT_NOISE_REPLY), cases=BIG
    ).ok


def test_unflushed_output_aborts_run_with_hint(tmp_path, hang):
    one_tick = hang.replace("iter(int, 1)", "[1]")
    report = conform(
        write_line_program(tmp_path, PRINT_NOISE_REPLY.replace(", flush=True", ""), one_tick),
        cases=FOUR,
    )
    assert "flush standard output" in report.failures[0].title
    assert report.not_run == 3


def test_repeated_timeouts_abort_run():
    report = conform(
        [*PYTHON, "import time; time.sleep(99)"], cases=[BIG, *FOUR], timeout=0.05, protocol="text"
    )
    assert list(report.rules) == ["timeout"]
    assert report.not_run > 0


def test_repeated_crashes_abort_run():
    report = conform([*PYTHON, "raise SystemExit(1)"], groups="definitions")
    assert len(report.failures) == 1
    assert report.not_run > report.counts["failed"] > 0


def test_the_requests_are_as_documented(tmp_path):
    log = tmp_path / "log"
    given = make_case("given", [[1, 0.1], [1e-7, -2]], eps=0.6, min_pts=3)
    write_log = f"open({str(log)!r}, 'wb').write"
    program = write_python_program(tmp_path, f"{write_log}(sys.stdin.buffer.read()); print(-1, -1)")
    assert conform(program, cases=given, protocol="text").ok
    assert log.read_bytes() == b"2 2 0.6 3\n1.0 0.1\n1e-07 -2.0\n"
    assert conform(
        write_line_program(tmp_path, f"{write_log}(line.encode())", PRINT_NOISE_REPLY), cases=given
    ).ok
    request = {"points": [[1, 0.1], [1e-7, -2]], "eps": 0.6, "min_pts": 3, "metric": "euclidean"}
    assert json.loads(log.read_text()) == request


@pytest.mark.parametrize(
    ("script", "expected_rule"),
    [
        ("print(0, 0); sys.exit(1)", "error"),
        ("print(0, 0.5)", "malformed"),
        ("print(0)", "one-label-each"),
        ("while True: print('0 ' * 9999)", "flood"),
        (CRASH, "crash"),
    ],
)
def test_faults_under_the_text_protocol(tmp_path, script, expected_rule):
    report = conform(
        write_python_program(tmp_path, script), cases=PAIR, protocol="text", shrink=False
    )
    assert report.rules == {expected_rule: 1}


def test_state_leak_is_distinguished_from_flakiness(tmp_path):
    # The program caches its labels by point count, so the failure is caused by a much earlier case.
    code = (
        "answers = {}\n"
        "for line in sys.stdin:\n"
        "    points = json.loads(line)['points']\n"
        "    labels = [0, 0] if points[-1] == [0.5] else [-1] * len(points)\n"
        "    print(json.dumps({'labels': answers.setdefault(len(points), labels)}), flush=True)"
    )
    cases = [PAIR, *(make_case(f"lone-{x}", [x]) for x in range(20)), APART]
    (failure,) = conform(write_python_program(tmp_path, code), cases=cases, shrink=False).failures
    assert "passes in a fresh process, and fails after" in failure.title


@pytest.mark.parametrize("ending", ["HANG", PRINT_NOISE_REPLY])
def test_all_descendants_are_killed(tmp_path, hang, ending):
    program = write_line_program(
        tmp_path,
        "import subprocess",
        "sleep = [sys.executable, '-S', '-c', 'import time; time.sleep(99)']",
        "children = [subprocess.Popen(sleep, start_new_session=s) for s in (0, 1)]",
        f"open({str(tmp_path / 'pids')!r}, 'w').write(json.dumps([c.pid for c in children]))",
        ending.replace("HANG", hang),
    )
    conform(program, cases=APART, shrink=False)
    assert all(map(has_exited, json.loads((tmp_path / "pids").read_text())))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@posix_only
def test_an_interrupted_run_leaves_no_process(tmp_path, signal_number):
    pid = tmp_path / "pid"
    script = f"read line; sleep 99 & echo $! > {pid}.new; mv {pid}.new {pid}; wait"
    command = [sys.executable, "-m", "dbscan_spec", "conform", "--groups", "examples", "--"]
    with subprocess.Popen(
        [*command, "sh", "-c", script],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not pid.exists() and run.poll() is None:
            time.sleep(0.02)
        run.send_signal(signal_number)
    assert run.returncode == 128 + signal_number
    assert has_exited(int(pid.read_text()))


def test_worker_io_and_exit_do_not_corrupt_protocol(tmp_path, capfd):
    (tmp_path / "helper.py").write_text("NOISE = -1")
    (tmp_path / "mine.py").write_text(
        "import sys, numpy, helper\n"
        "print('imported')\n"
        "def dbscan(points, eps, min_pts):\n"
        "    print('called \\u03b5', sys.stdin.read())\n"
        "    if len(points) == 4: sys.exit('goodbye')\n"
        "    return [numpy.int8(helper.NOISE)] * len(points)\n"
    )
    report = conform(f"{tmp_path}/mine.py:dbscan", cases=[APART, CHAIN, BIG], shrink=False)
    assert [outcome.message for outcome in report.outcomes] == ["", "SystemExit: goodbye", ""]
    assert 'mine.py", line 5' in str(report)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["plain", "random", "class", "Ann Lee.v2"])
def test_a_reproduction_runs_as_it_is_printed(tmp_path, name):
    (tmp_path / f"{name}.py").write_text("def dbscan(points, *_): return [-1] * len(points)")
    failure = conform(f"{tmp_path}/{name}.py:dbscan", cases=PAIR, shrink=False).failures[0]
    code = "import random\n" + str(failure).partition("To reproduce:\n")[2]
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[-1, -1]\n"


@posix_only
def test_forking_function_replies_once(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\ndef dbscan(points, *_):\n    if os.fork(): os.wait()\n"
        "    return [-1] * len(points)"
    )
    cases = [APART, make_case("three", [0, 5, 10]), make_case("one", [0])]
    assert conform(f"{tmp_path}/mine.py:dbscan", cases=cases).ok


def test_extra_line_is_not_read_as_next_reply(tmp_path):
    trigger_path = tmp_path / "go"
    wait = f"while not os.path.exists({str(trigger_path)!r}): time.sleep(0.01)"
    program = create_runner(
        write_line_program(tmp_path, PRINT_NOISE_REPLY, wait, PRINT_NOISE_REPLY), Capabilities()
    )
    try:
        assert program.run_case(APART, 30).labels == [None, None]
        trigger_path.touch()
        while not program._process.has_unread_output():
            time.sleep(0.01)
        assert "more than one line" in program.run_case(PAIR, 30).message
    finally:
        program.stop()


@pytest.mark.parametrize(
    ("protocol", "reply"), [("text", "-1 -1"), ("json", '{"labels": [-1, -1]}')]
)
def test_a_program_is_reproduced_with_its_request(tmp_path, protocol, reply):
    program = write_python_program(tmp_path, f"sys.stdin.readline() and print({reply!r})")
    (failure,) = conform(program, cases=PAIR, protocol=protocol, shrink=False).failures
    assert run_reproduction(failure).strip() == reply


def test_a_text_program_that_is_sent_json_gets_a_hint():
    assert "add --protocol text" in str(conform([*PYTHON, "raise SystemExit(1)"], cases=PAIR))
    assert "--protocol" not in str(
        conform([*PYTHON, """print('{"error": "no"}')"""], cases=PAIR, shrink=False)
    )


def test_pending_reply_is_discarded_after_fail_fast(tmp_path):
    (tmp_path / "mine.py").write_text("def dbscan(points, *_): return [-1] * len(points)")
    report = conform(f"{tmp_path}/mine.py:dbscan", cases=[APART, PAIR, BIG], fail_fast=True)
    (failure,) = report.failures
    assert (failure.instability, failure.to_json()["got"]) == (None, [-1])
