"""The ``dbscan-spec grade`` command, with its table of marks and its feedback files."""

import _thread
import csv
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from multiprocessing import Pipe, get_context, resource_tracker
from multiprocessing.connection import Connection, wait
from pathlib import Path

import click

from dbscan_spec._utils.atomic_writes import check_output_path, check_output_suffix
from dbscan_spec._utils.formatting import (
    escape_and_truncate,
    escape_control_characters,
    format_count,
    quote_last_lines,
)
from dbscan_spec.conformance.failure import Failure, format_points
from dbscan_spec.conformance.options import parse_seconds
from dbscan_spec.conformance.runners.process import parse_memory_limit
from dbscan_spec.definitions import NOISE
from dbscan_spec.grading.grader import Assignment, Grade, grade_submission
from dbscan_spec.grading.rubric import RUBRIC, Concept
from dbscan_spec.grading.sandbox import create_policy
from dbscan_spec.grading.submissions import COMPILERS, iter_submission_paths
from dbscan_spec.io.writers import escape_formulas
from dbscan_spec.verdict import parse_dialects

COLUMN_NAMES = ("submission", "mark", *(concept.name for concept in RUBRIC), "bugs", "not_marked")
_MAX_UNNAMED_FAILURES = 2
_MAX_SHOWN_LABELS = 50
_STATE_LEAK_MESSAGE = "keeps state between calls"
_MAX_WORKERS = 4

#: Held by a worker process while it has a submission's processes and directory to clean up.
_grading_lock = threading.Lock()
_is_cancelled = threading.Event()


def _describe_bug(failure: Failure) -> str:
    """Return the text for ``failure`` in the ``bugs`` column."""
    if failure.mistake:
        return failure.mistake.name
    is_answered = failure.expected is not None
    return "unnamed" if is_answered else escape_and_truncate(failure.example.message, 200)


def format_marks_row(submission: str, grade: Grade) -> list[str]:
    """Return the CSV row for ``submission``, in the order of :data:`COLUMN_NAMES`."""
    if grade.error_message:
        return [
            escape_control_characters(submission),
            *[""] * (len(RUBRIC) + 2),
            _summarize_reason(grade.error_message),
        ]
    earned = [str(0 if concept in grade.lost_concepts else concept.marks) for concept in RUBRIC]
    bug_names = [
        _describe_bug(failure) for failures in grade.lost_concepts.values() for failure in failures
    ]
    if grade.has_state_leak:
        bug_names.append(_STATE_LEAK_MESSAGE)
    bugs = "; ".join(dict.fromkeys(bug_names))
    return [escape_control_characters(submission), str(grade.mark), *earned, bugs, ""]


def _summarize_reason(text: str) -> str:
    return escape_and_truncate(text.partition("\n")[0], 300)


def _format_labels(labels: Sequence[object]) -> str:
    shown = " ".join(escape_and_truncate(str(label), 20) for label in labels[:_MAX_SHOWN_LABELS])
    if len(labels) > _MAX_SHOWN_LABELS:
        shown += " ..."
    return shown or "no labels"


def _format_example(failure: Failure) -> Iterator[str]:
    """Yield the feedback lines that show the input and output of ``failure``."""
    case = failure.counterexample
    reply = failure.example.reply
    yield f"  points       {format_points(case.points)}"
    yield f"  with         eps = {str(case.eps).removesuffix('.0')}, min_pts = {case.min_pts}"
    if failure.expected is None:
        yield f"  your code    {failure.example.message}"
        yield from (f"  {line}" for line in quote_last_lines(reply.stderr))
    else:
        yield f"  your labels  {_format_labels(reply.labels)}"
        yield f"  right labels {_format_labels(failure.expected)}"
        yield from (f"  {violation.message}" for violation in failure.violations[:1])
    if failure.instability:
        yield f"  Your code does not always give this answer: {failure.instability}."


def _iter_paragraphs(submission: str, grade: Grade) -> Iterator[list[str]]:
    """Yield each paragraph of the feedback for ``submission`` as a list of lines."""
    if grade.error_message:
        name = escape_control_characters(submission)
        yield f"{name} was not marked: {grade.error_message}".split("\n")
        return
    yield [f"{submission}: {grade.mark} of 100"]
    yield [
        f"{c.name:<12}{0 if c in grade.lost_concepts else c.marks:>2} of {c.marks:<4}"
        f"{c.description}"
        for c in RUBRIC
    ]
    if grade.noise_label != NOISE:
        yield [f"Your label {grade.noise_label} was read as noise. That costs nothing."]
    if grade.row_type:
        yield [f"Your code was given a list of {grade.row_type}, not an array. That costs nothing."]
    if grade.lost_concepts:
        yield ["Points are counted from 0. Clusters may have any labels, in any order."]
    concepts_by_failure: dict[Failure, list[Concept]] = {}
    for concept, failures in grade.lost_concepts.items():
        for failure in failures:
            concepts_by_failure.setdefault(failure, []).append(concept)
    for failure, concepts in concepts_by_failure.items():
        summary_lines = [f"Lost: {concept.name}. {concept.description}" for concept in concepts]
        if len(concepts) == len(RUBRIC):
            summary_lines = ["Lost: every concept. Each needs this one plain cluster to be found."]
        if bug := failure.mistake:
            summary_lines += [
                f"The bug is {bug.name}. In your code: {bug.summary}",
                f"Look for {bug.look_for}.",
            ]
        hints = [
            f"  The bug {bug.name} gives these labels too. To check, look for {bug.look_for}."
            for bug in grade.matching_mistakes.get(failure, [])
        ]
        yield [*summary_lines, *_format_example(failure), *hints]
    if grade.has_state_leak:
        yield [
            "Lost: other.",
            "Your code was right when it was loaded anew, and wrong after an earlier call.",
            "Look for a global variable, or a default argument, that one call leaves to the next.",
        ]
    for failure in grade.other_failures[:_MAX_UNNAMED_FAILURES]:
        yield ["A small input that also goes wrong, at no further cost:", *_format_example(failure)]


def format_feedback(submission: str, grade: Grade) -> str:
    """Return the feedback for ``submission``: its mark, and a small example of each bug."""
    paragraphs = (
        "\n".join(map(escape_control_characters, lines))
        for lines in _iter_paragraphs(submission, grade)
    )
    return "\n\n".join(paragraphs) + "\n"


def _validate_new_path(path: Path, directory: Path) -> None:
    """Raise ``ValueError`` if the output ``path`` exists or is inside ``directory``."""
    if os.path.lexists(path):
        raise ValueError(f"{path} exists, and is never overwritten: choose another name")
    if path.resolve().is_relative_to(directory.resolve()):
        raise ValueError(
            f"{path} would be among the submissions: choose a path outside {directory}"
        )


def _find_unused_feedback_path(directory: Path) -> Path:
    """Return the first of ``{directory}-feedback``, ``-feedback-2``, ... that does not exist."""
    if directory.name in ("", ".."):
        directory = directory.resolve()
    names = (f"{directory}-feedback" + (f"-{n}" if n > 1 else "") for n in count(1))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _start_resource_tracker() -> None:
    """Start multiprocessing's helper with SIGHUP blocked, since it must outlive the pool."""
    if sys.platform != "win32":
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _initialize_worker(parent_pipe: Connection) -> None:
    """Make this worker clean up and exit when the parent closes ``parent_pipe``, or is killed."""

    def cancel_once(signal_number: int, _: object) -> None:
        if not _is_cancelled.is_set():
            _is_cancelled.set()
            if _grading_lock.locked():
                sys.exit(128 + signal_number)

    def wait_for_parent() -> None:
        wait([parent_pipe])
        _thread.interrupt_main(signal.SIGTERM)
        _grading_lock.acquire()
        os._exit(0)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, cancel_once)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, cancel_once)
        os.setsid()  # A SIGKILL for the parent's process group must not prevent the cleanup.
    threading.Thread(target=wait_for_parent, daemon=True).start()


def _grade_file(directory: Path, assignment: Assignment, path: Path) -> tuple[list[str], str]:
    """Grade ``path`` in a worker process, and return its CSV row and its feedback."""
    with _grading_lock:
        if _is_cancelled.is_set():
            sys.exit(128 + signal.SIGTERM)
        result = grade_submission(path, directory, assignment)
    submission = path.relative_to(directory).as_posix()
    return format_marks_row(submission, result), format_feedback(submission, result)


@click.command("grade", context_settings={"show_default": True})
@click.argument(
    "directory", metavar="FOLDER", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("-o", "--output", metavar="FILE", help="A new CSV file. Default: standard output.")
@click.option("--feedback", metavar="FOLDER", help="A new directory. Default: FOLDER-feedback.")
@click.option("--name", default="dbscan", help="The Python function or class to look for.")
@click.option("--dialects", metavar="LIST", help="Your course's conventions, as excludes-self.")
@click.option("--dimensions", type=click.Choice(["2"]), help="Give only points in the plane.")
@click.option("--timeout", default=3.0, metavar="SECONDS", help="For one input.")
@click.option("--memory", default="1GB", metavar="SIZE", help="For one submission.")
@click.option("--no-sandbox", is_flag=True, help="Run submissions with your files and network.")
def command(
    directory: Path,
    output: str | None,
    feedback: str | None,
    name: str,
    dialects: str | None,
    dimensions: str | None,
    timeout: float,
    memory: str,
    no_sandbox: bool,
) -> None:
    """Mark each .py, .ipynb, .c and .cpp file in FOLDER, and write feedback for each.

    Each submission runs in a sandbox, without your files, other submissions or the network.
    """
    parse_memory_limit(memory)
    dialect_names = parse_dialects(dialects)
    seconds = parse_seconds(timeout, "timeout")
    if not (paths := list(iter_submission_paths(directory))):
        raise ValueError(f"{directory} is empty")
    feedback_directory = Path(feedback) if feedback else _find_unused_feedback_path(directory)
    _validate_new_path(feedback_directory, directory)
    if output:
        _validate_new_path(Path(output), directory)
        check_output_suffix(output, "CSV", ".csv")
        check_output_path(output)
    private_paths = [directory, feedback_directory, Path(output or feedback_directory)]
    try:
        policy = None if no_sandbox else create_policy(private_paths, COMPILERS.values())
    except OSError as error:
        raise ValueError(
            f"the sandbox is unavailable, so no submission was run: {error.strerror or error}. "
            "To run them unconfined, in a disposable container or account, add --no-sandbox"
        ) from None
    assignment = Assignment(name, dialect_names, bool(dimensions), seconds, memory, policy)
    feedback_directory.mkdir(parents=True)
    ungraded_lines = []
    with ExitStack() as stack:
        stream = sys.stdout
        if output:
            stream = stack.enter_context(open(output, "x", encoding="utf-8", newline=""))
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(COLUMN_NAMES)
        # Use processes, not threads, because each submission needs its own working directory.
        worker_count = min(os.cpu_count() or 1, _MAX_WORKERS)
        reader, writer = Pipe(duplex=False)
        # Otherwise, unconfined workers would import a submission such as ./random.py.
        if not os.environ.get("PYTHONSAFEPATH"):
            os.environ["PYTHONSAFEPATH"] = "1"
            stack.callback(os.environ.pop, "PYTHONSAFEPATH")
        _start_resource_tracker()
        pool = ProcessPoolExecutor(
            worker_count, get_context("spawn"), _initialize_worker, (reader,)
        )
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.enter_context(writer)
        results = pool.map(partial(_grade_file, directory, assignment), paths)
        for path, (cells, text) in zip(paths, results, strict=True):
            table.writerow(escape_formulas(cells))
            stream.flush()
            target = feedback_directory / f"{path.relative_to(directory)}.txt"
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("x", encoding="utf-8") as file:
                file.write(text)
            if cells[-1]:
                ungraded_lines.append(f"  {cells[0]}: {cells[-1]}")
    marked = f"Marked {len(paths) - len(ungraded_lines):,} of {format_count(len(paths), 'file')}."
    click.echo(
        f"{marked} Feedback is in {escape_control_characters(str(feedback_directory))}.", err=True
    )
    if ungraded_lines:
        click.echo("\n".join(["Not marked:", *ungraded_lines]), err=True)
