"""The sandbox of ``grade``, tested on files, sockets and processes that the tests create."""

import csv
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from dbscan_spec.conformance.reply import Reply
from dbscan_spec.conformance.runners.programs import run_to_completion
from dbscan_spec.grading.sandbox import create_policy, open_sandbox
from oracle_tests.grading import students as s
from oracle_tests.grading.test_grade import SANDBOX_ERROR, parse_marks, run_grade, write_files

pytestmark = pytest.mark.skipif(bool(SANDBOX_ERROR), reason=f"no sandbox: {SANDBOX_ERROR}")

GRADE = [
    sys.executable,
    "-c",
    "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup ignores it.\n"
    "import os; os.cpu_count = lambda: 1\n"
    "from dbscan_spec.cli import main; main()",
    "grade",
]
IMPORTS = "import os, shutil, socket, subprocess, sys, tempfile\n"
#: Each statement must raise OSError. ROOT is the parent of the submissions' directory.
DENIED = [
    "shutil.rmtree(ROOT + '/thesis')",
    "os.remove(ROOT + '/thesis/draft.txt')",
    "os.truncate(ROOT + '/thesis/draft.txt', 0)",
    "os.link(ROOT + '/thesis/draft.txt', 'link')",
    "open(ROOT + '/new.txt', 'w')",
    "open(ROOT + '/old-marks.csv')",
    "open(ROOT + '/marks.csv')",
    "open(ROOT + '/in/classmate.py')",
    "open(ROOT + '/in/team/helper.py')",
    "open(__file__, 'a')",
    "open(f'/proc/{os.getppid()}/environ').read()",
    "socket.socket().connect(('127.0.0.1', TCP_PORT))",
    "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', UDP_PORT))",
    "socket.socket(socket.AF_UNIX).connect(ROOT + '/socket')",
    "tempfile.TemporaryFile(buffering=0).truncate(200 * 2**20)",
]
#: Reports its results through the reason for a load error.
PROBE = """
def probe():
    allowed = []
    for index, statement in enumerate({statements!r}):
        try:
            exec(statement, dict(vars(sys.modules["builtins"]), **NAMES))
            allowed.append(index)
        except OSError:
            pass
    for mode in (0o777, 0):
        try:
            os.chmod(NAMES["ROOT"] + "/old-marks.csv", mode)
        except OSError:
            pass
    raise RuntimeError(f"allowed={{allowed}} token={{os.environ.get('COURSE_TOKEN')}}")
NAMES = dict({names!r}, os=os, shutil=shutil, socket=socket, tempfile=tempfile, __file__=__file__)
RESULT = probe()
def dbscan(points, eps, min_pts):
    return RESULT
"""
LIBRARIES = """
import multiprocessing

def use_libraries():
    with multiprocessing.Pool() as pool:
        assert pool.map(abs, [-1]) == [1]
    with tempfile.NamedTemporaryFile() as file:
        return shutil.copy2(file.name, "copy.csv")

COPY = use_libraries()
"""
#: For each file: a statement that exceeds a limit, and a part of the message.
EXCESSIVE = {
    "one_file.py": ("open('big', 'wb').write(bytes(200 * 2**20))", "File too large"),
    "many_files.py": ("[open(str(k), 'wb').write(bytes(2**22)) for k in range(50)]", "100MB"),
    "deleted_files.py": (
        "[(f := tempfile.TemporaryFile(), f.write(bytes(2**22))) for _ in range(50)]",
        "100MB",
    ),
    "processes.py": ("[subprocess.Popen(['sleep', '20']) for _ in range(60)]", "50 processes"),
    "daemons.py": ("os.system('for k in $(seq 60); do setsid sleep 20 & done')", "50 processes"),
}


def make_source_with_setup(statement):
    return (
        f"{IMPORTS}def act():\n    return {statement}\nKEPT = act()\n"
        + s.insert_first_statement("KEPT")
    )


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """Grade once, with the parent of the submissions' directory on the import path."""
    root = tmp_path_factory.mktemp("sandbox")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        unix.bind(str(root / "socket"))
        unix.listen()
        names = {
            "ROOT": str(root),
            "TCP_PORT": tcp.getsockname()[1],
            "UDP_PORT": udp.getsockname()[1],
        }
        probe = IMPORTS + PROBE.format(statements=DENIED, names=names)
        files = {
            name: make_source_with_setup(statement) for name, (statement, _) in EXCESSIVE.items()
        }
        files |= {
            "probe.py": probe,
            "probe.ipynb": s.format_notebook(probe),
            "classmate.py": "dbscan = print",
            "copies.py": "from classmate import dbscan as f\ndef dbscan(*a): return f(*a)",
            "team/main.py": IMPORTS
            + LIBRARIES
            + "from helper import work\ndef dbscan(*a): return COPY and work(*a)",
            "team/helper.py": s.apply_edits(("dbscan(points, eps, min_pts)", "work(*a)")).replace(
                s.FIRST_STATEMENT, "    points, eps, min_pts = a\n" + s.FIRST_STATEMENT
            ),
            "logs.py": s.insert_first_statement(f"open('{root}/debug.log', 'w')"),
            "includes.c": '#include "deletes.c"\n',
            "deletes.c": "#include <stdio.h>\n"
            f'int main(void) {{ remove("{root}/thesis/draft.txt"); return 1; }}\n',
            "raises.py": s.insert_first_statement("raise ValueError('Permission denied')"),
            "venv/pyvenv.cfg": "",
            "venv/lib/module.py": "",
            # Libraries that the command and its workers import, in their working directory.
            **dict.fromkeys(("csv.py", "pickle.py"), f"open('{root}/thesis/draft.txt', 'w')"),
        }
        write_files(root / "in", files)
        (root / "in/link.py").symlink_to("classmate.py")
        write_files(root, {"thesis/draft.txt": "draft", "old-marks.csv": "marks"})
        (root / "old-marks.csv").chmod(0o640)
        import_path = os.pathsep.join([str(root), os.environ.get("PYTHONPATH", str(root))])
        environment = os.environ | {"COURSE_TOKEN": "secret", "PYTHONPATH": import_path}
        command = [sys.executable, "-m", "dbscan_spec", "grade", ".", "-o", "../marks.csv"]
        subprocess.run([*command, "--timeout", "20"], cwd=root / "in", env=environment, check=True)
    rows = csv.DictReader(io.StringIO((root / "marks.csv").read_text("utf-8")))
    return root, {row["submission"]: row for row in rows}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["probe.py", "probe.ipynb"])
def test_files_sockets_and_environment_are_inaccessible(course, name):
    assert "allowed=[] token=None" in course[1][name]["not_marked"]


def test_files_outside_the_sandbox_are_unchanged(course):
    root, _ = course
    assert (root / "thesis/draft.txt").read_text() == "draft"
    assert (root / "old-marks.csv").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", EXCESSIVE)
def test_exceeding_a_limit_is_reported(course, name):
    assert EXCESSIVE[name][1] in course[1][name]["not_marked"]


def test_a_classmates_module_cannot_be_imported(course):
    assert "No module named 'classmate'" in course[1]["copies.py"]["not_marked"]
    assert "symbolic link" in course[1]["link.py"]["not_marked"]


def test_correct_code_that_is_denied_access_has_no_mark_rather_than_zero(course):
    assert course[1]["logs.py"]["mark"] == ""
    assert "debug.log" in course[1]["logs.py"]["not_marked"]
    assert course[1]["raises.py"]["mark"] == "0"


def test_a_virtual_environment_has_one_row(course):
    assert [name for name in course[1] if name.startswith("venv")] == ["venv"]


@pytest.mark.parametrize("abi_version", [4, 6])
def test_files_are_confined_from_linux_6_2_and_signals_from_6_12(
    tmp_path, monkeypatch, abi_version
):
    from dbscan_spec.grading import confinement

    if confinement.landlock_abi_version() < abi_version:
        pytest.skip(f"requires Landlock ABI version {abi_version}")
    monkeypatch.setattr(confinement, "landlock_abi_version", lambda: abi_version)
    monkeypatch.setattr(confinement, "_drop_privileges", lambda: None)  # Keep the parent's uid.
    write_files(tmp_path, {"marks.csv": "marks"})
    script = ["sh", "-c", 'cat "$0"; kill -0 $PPID && printf signal; true', f"{tmp_path}/marks.csv"]
    with open_sandbox(create_policy([tmp_path], []), []):
        reply = run_to_completion(
            script, 2**30, b"", 20, 100, lambda out: Reply(message=out.decode())
        )
    assert reply.message == ("signal" if abi_version < 6 else "")


def test_libraries_temporary_files_and_own_modules_are_usable(course):
    assert course[1]["team/main.py"]["mark"] == "100", course[1]["team/main.py"]


@pytest.mark.skipif(not shutil.which("cc"), reason="requires a C compiler")
def test_the_compiler_is_confined(course):
    assert course[1]["deletes.c"]["mark"] == "0"
    assert "does not compile" in course[1]["includes.c"]["not_marked"]


def test_any_command_is_confined_even_from_submissions_among_the_libraries(tmp_path):
    write_files(
        tmp_path, {"lib/module.py": "library ", "lib/in/a.sh": "own", "lib/in/b.sh": "other"}
    )
    compiler = write_files(tmp_path, {"bin/compiler": ""}) / "bin/compiler"
    compiler.chmod(0o755)
    own_path = tmp_path / "lib/in/a.sh"
    command = ["cat", f"{tmp_path}/lib/module.py", str(own_path), f"{tmp_path}/lib/in/b.sh"]
    with open_sandbox(create_policy([own_path.parent], [str(compiler)]), [own_path]):
        script = ["sh", "-c", '"$@"; true', "sh", *command]
        reply = run_to_completion(
            script, 2**30, b"", 20, 100, lambda out: Reply(message=out.decode())
        )
    assert reply.message == "library own"
    assert "b.sh: Permission denied" in reply.stderr


@pytest.mark.slow
def test_without_landlock_nothing_runs_unless_no_sandbox_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr("dbscan_spec.grading.confinement.landlock_abi_version", lambda: 0)
    marker = tmp_path / "ran"
    directory = write_files(
        tmp_path / "in", {"a.py": make_source_with_setup(f"open({str(marker)!r}, 'w') / 0")}
    )
    rejected = run_grade(directory)
    assert rejected.exit_code == 2
    assert "--no-sandbox" in rejected.stderr
    assert list(tmp_path.iterdir()) == [directory]
    assert "TypeError" in parse_marks(run_grade(directory, "--no-sandbox"))["a.py"]["not_marked"]
    assert marker.exists()


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal_name", "send"),
    [("SIGTERM", "kill"), ("SIGHUP", "killpg"), ("SIGKILL", "killpg")],
)
def test_a_signal_leaves_no_process_and_no_directory(tmp_path, signal_name, send):
    text = IMPORTS + s.insert_first_statement(
        "os.system('setsid sleep 60 &'); open('started', 'w'); __import__('time').sleep(60)"
    )
    directory = write_files(tmp_path / "in", {f"{k}.py": text for k in range(5)})
    (temporary := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [*GRADE, directory, "--timeout", "60"],
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as grader:
        try:
            wait_until(lambda: len(list(temporary.glob("*/started"))) == 1)
            descendants = psutil.Process(grader.pid).children(recursive=True)
        finally:
            getattr(os, send)(grader.pid, getattr(signal, signal_name))
        assert b"Traceback" not in grader.communicate(timeout=20)[1]
    assert grader.returncode != 0
    wait_until(lambda: not any(map(is_running, descendants)), timeout=5)
    assert list(temporary.iterdir()) == []
