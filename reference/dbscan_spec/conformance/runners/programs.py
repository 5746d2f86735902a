"""Runners for programs in any language: one class for each protocol."""

import re
import shlex
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.reply import Fault, FaultCode, Reply
from dbscan_spec.conformance.runners import protocols, reproductions
from dbscan_spec.conformance.runners.base import Runner
from dbscan_spec.conformance.runners.process import ChildProcess, ExchangeError
from dbscan_spec.conformance.runners.protocols import reject_syntax
from dbscan_spec.conformance.runners.reproductions import format_piped_command
from dbscan_spec.definitions import NOISE
from dbscan_spec.errors import KindColumnError, LabelColumnError, RowOrderError
from dbscan_spec.io.labels import LabelOptions, read_labels
from dbscan_spec.io.points import PointOptions, PointTable
from dbscan_spec.io.table import Table
from dbscan_spec.metrics import lookup_metric

_UNFLUSHED_HINT = (
    "it answered only once its input was closed: "
    "end each answer with a newline, and flush standard output"
)
_INCOMPLETE_REPLY_HINT = "does it end each answer with a newline, and flush?"
_GRACE_SECONDS = 1.0

# For these errors ``check`` would ask for an option: the output is ambiguous, and may be correct.
_ADVICE_BY_ERROR: dict[type[ValueError], str] = {
    LabelColumnError: "give --label-column with a column name, a position from 1, or last",
    KindColumnError: "write one column of kinds, as core, border and noise, or none",
    RowOrderError: "write the rows in the order of {points}",
}

_POINTS_FILE_NAME = "points.csv"
_LABELS_FILE_NAME = "labels.csv"
_FILE_PLACEHOLDER = re.compile(r"\{(points|labels)\}")
# An argument that is a path, or an option with one. Any other may be code, as after `sh -c`.
_PATH_ARGUMENT = re.compile(r"[-\w.:]*=?\{(points|labels)\}")
_PLAIN_PATH = re.compile(r"[-\w./:~]+")
_BYTES_PER_NUMBER = 30


class ProgramRunner(Runner):
    """The base class for a command whose processes are each limited to ``memory_limit`` bytes."""

    def __init__(
        self, argv: Sequence[str], capabilities: Capabilities, memory_limit: float
    ) -> None:
        super().__init__(shlex.join(argv))
        self._argv = argv
        self._capabilities = capabilities
        self._memory_limit = memory_limit


class JsonProgramRunner(ProgramRunner):
    """A runner for the JSON-lines protocol, in which one process serves all cases.

    The process is restarted whenever its next line might be the reply to an earlier case.
    """

    has_written_json = False
    _process: ChildProcess | None = None
    #: The process that wrote the most recent reply.
    _last_responder: ChildProcess | None = None

    def start(self) -> None:
        self._process = self._process or ChildProcess(self._argv, self._memory_limit)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.terminate(_GRACE_SECONDS)

    def _parse_reply(self, data: protocols.JsonObject) -> Reply:
        return protocols.parse_reply_object(data)

    def _fetch_reply(self, request: bytes, timeout: float, size_limit: int) -> Reply:
        """Send ``request`` and parse the reply. An empty ``request`` only reads a reply."""
        self.start()
        process = self._process
        assert process is not None
        try:
            # An extra line would be read as the next reply, and offset all later replies.
            if request and self._last_responder is process and process.has_unread_output():
                raise ExchangeError(
                    Fault.MALFORMED, "it wrote more than one line for a case", FaultCode.EXTRA_LINE
                )
            reply = protocols.parse_json_reply(
                process.send_and_receive(request, timeout, size_limit), self._parse_reply
            )
            is_synchronized = reply.fault is not Fault.MALFORMED
            self.has_written_json |= is_synchronized
            self._last_responder = process
        except ExchangeError as error:
            reply = error.reply
            is_synchronized = False
        if not is_synchronized:
            self._process = None
            may_be_unflushed = reply.fault is Fault.TIMEOUT and not self.has_written_json
            late_output = process.terminate(_GRACE_SECONDS if may_be_unflushed else 0)
            self.has_written_json |= late_output.lstrip().startswith(b"{")
            if may_be_unflushed:
                hint = _UNFLUSHED_HINT if self.has_written_json else _INCOMPLETE_REPLY_HINT
                code = FaultCode.UNFLUSHED if self.has_written_json else None
                reply = replace(reply, message=f"{reply.message}; {hint}", code=code)
        return replace(reply, stderr=process.take_stderr())

    def run_case(self, case: Case, timeout: float) -> Reply:
        request = protocols.format_json_request(case).encode()
        return self._fetch_reply(request, timeout, protocols.compute_reply_size_limit(case))

    def format_reproduction(self, case: Case) -> str:
        return format_piped_command(protocols.format_json_request(case), self._argv)

    def get_hints(self) -> list[str]:
        if self.has_written_json:
            return []
        if "{points}" in self.name:
            return ["The program was sent JSON lines. To fill in {points}, add --protocol files."]
        return ["The program was sent JSON lines. If it reads plain numbers, add --protocol text."]


def run_to_completion(
    argv: Sequence[str],
    memory_limit: float,
    request: bytes,
    timeout: float,
    size_limit: int,
    parse_output: Callable[[bytes], Reply],
) -> Reply:
    """Run ``argv`` with ``request`` on stdin until it exits; apply ``parse_output`` to stdout.

    ``memory_limit`` and ``size_limit``, the limit on stdout, are in bytes; ``timeout`` is in
    seconds.
    """
    process = ChildProcess(argv, memory_limit)
    try:
        reply = parse_output(process.send_and_receive(request, timeout, size_limit, is_last=True))
    except ExchangeError as error:
        reply = error.reply
    finally:
        process.terminate()
    return replace(reply, stderr=process.take_stderr())


class TextProgramRunner(ProgramRunner):
    """A runner for the text protocol, which starts one process for each case."""

    def run_case(self, case: Case, timeout: float) -> Reply:
        return protocols.reject_json_only(case, "text") or run_to_completion(
            self._argv,
            self._memory_limit,
            protocols.format_text_request(case).encode(),
            timeout,
            protocols.compute_reply_size_limit(case),
            protocols.parse_text_reply,
        )

    def format_reproduction(self, case: Case) -> str:
        return format_piped_command(protocols.format_text_request(case), self._argv)


def read_table_reply(
    path: Path, points_path: Path, case: Case, capabilities: Capabilities
) -> Reply:
    """Read the label file at ``path`` with the reader that ``check`` uses.

    The reply keeps the program's own label values. Raise ``ValueError`` if the layout of the file
    is ambiguous.
    """
    n, d = case.points.shape
    points_path.touch()  # The program may have removed it.
    table = Table("{points}", None, list(case.points.T))
    options = PointOptions(lookup_metric(case.metric), keep_totals=True)
    points = PointTable(str(points_path), table, case.points, options, range(d))
    label_options = LabelOptions(
        capabilities.label_column, str(capabilities.noise_label), answers=capabilities.answers
    )
    try:
        answer, _ = read_labels(str(path), points, label_options)
    except ValueError as error:
        if n and (advice := _ADVICE_BY_ERROR.get(type(error))):
            raise ValueError(f"cannot tell how to read the answer: {advice}") from None
        reply = reject_syntax(str(error), path.read_bytes())
        return reply if n else replace(reply, fault=Fault.ERROR)
    if answer.kinds_only:
        return Reply(((answer.labels != NOISE).astype(int) + answer.core).tolist())
    noise = capabilities.noise_label
    labels = [noise if x == NOISE else answer.get_original_label(x) for x in answer.labels.tolist()]
    core = None if answer.core is None else answer.core.tolist()
    return Reply(labels, core, noise_flags=answer.noise)


def _expand_file_placeholders(argument: str, directory: Path) -> str:
    """Replace ``{points}`` and ``{labels}`` in ``argument`` with paths in ``directory``.

    Raise ``ValueError`` if ``argument`` may be code and the path would need quoting.
    """
    if _PATH_ARGUMENT.fullmatch(argument):
        return _FILE_PLACEHOLDER.sub(lambda name: str(directory / f"{name[1]}.csv"), argument)
    if _FILE_PLACEHOLDER.search(argument) and not _PLAIN_PATH.fullmatch(directory.as_posix()):
        raise ValueError(
            f"the path {directory.parent} could be taken for code inside {argument}: "
            "make each file an argument of its own, "
            "or set TMPDIR to a directory without special characters"
        )
    return _FILE_PLACEHOLDER.sub(lambda name: f"{directory.as_posix()}/{name[1]}.csv", argument)


class FilesProgramRunner(ProgramRunner):
    """A runner for the files protocol, with one process and temporary directory for each case.

    The program reads its points from a file, and writes its labels to a file or to stdout.
    """

    def __init__(
        self, argv: Sequence[str], capabilities: Capabilities, memory_limit: float
    ) -> None:
        super().__init__(argv, capabilities, memory_limit)
        if missing := [key for key in ("{points}", "{eps}", "{min_pts}") if key not in self.name]:
            raise ValueError(
                f"the command lacks {' and '.join(missing)}: under --protocol files, write it as "
                "./program {points} {eps} {min_pts} {labels}"
            )
        self._writes_to_stdout = "{labels}" not in self.name

    def _expand_parameter_placeholders(self, case: Case) -> list[str]:
        eps, min_pts = repr(float(case.eps)), str(case.min_pts)
        return [
            argument.replace("{eps}", eps).replace("{min_pts}", min_pts) for argument in self._argv
        ]

    def run_case(self, case: Case, timeout: float) -> Reply:
        if rejection := protocols.reject_json_only(case, "files"):
            return rejection
        # The output may include the coordinates as well as the labels.
        size_limit = protocols.compute_reply_size_limit(case) + _BYTES_PER_NUMBER * case.points.size
        with tempfile.TemporaryDirectory(prefix="dbscan-", ignore_cleanup_errors=True) as name:
            directory = Path(name)
            (directory / _POINTS_FILE_NAME).write_bytes(
                protocols.format_point_rows(case, ",").encode()
            )
            argv = [
                _expand_file_placeholders(argument, directory)
                for argument in self._expand_parameter_placeholders(case)
            ]
            reply = run_to_completion(
                argv,
                self._memory_limit,
                b"",
                timeout,
                size_limit,
                lambda output: self._read_reply(
                    case, directory / _LABELS_FILE_NAME, output, size_limit
                ),
            )
        # Remove the temporary path from the message, so that identical faults are grouped.
        output_name = "standard output" if self._writes_to_stdout else "{labels}"
        return replace(
            reply, message=reply.message.replace(str(directory / _LABELS_FILE_NAME), output_name)
        )

    def _read_reply(self, case: Case, path: Path, output: bytes, size_limit: int) -> Reply:
        """Parse the labels in the file ``path``, or in ``output`` if the program prints them."""
        if self._writes_to_stdout:
            path.unlink(missing_ok=True)  # Never follow a confined program's symbolic link.
            path.write_bytes(output)
        elif path.is_symlink() or not path.is_file():
            return Reply(
                fault=Fault.ERROR,
                message="the program did not write {labels}",
                code=FaultCode.NO_OUTPUT,
            )
        if path.stat().st_size > size_limit:
            return Reply(
                fault=Fault.FLOOD, message=f"{path} exceeded the limit of {size_limit:,} bytes"
            )
        content = path.read_bytes()
        # An integer for each point, and nothing else, can only be the labels.
        text_reply = protocols.parse_text_reply(content.replace(b",", b" "))
        if not text_reply.fault and len(text_reply.labels) == len(case.points):
            return text_reply
        json_reply = protocols.parse_json_reply(content)
        if json_reply.fault is not Fault.MALFORMED:
            return json_reply
        return read_table_reply(path, path.with_name(_POINTS_FILE_NAME), case, self._capabilities)

    def format_reproduction(self, case: Case) -> str:
        argv = self._expand_parameter_placeholders(case)
        rows = protocols.format_point_rows(case, ",")
        if reproductions.HAS_POSIX_SHELL:
            command = _FILE_PLACEHOLDER.sub(r"""'"$d"'/\1.csv""", shlex.join(argv)).replace(
                """''"$d""", '"$d'
            )
            steps = [
                "d=$(mktemp -d)",
                f'{reproductions.format_print_command(rows)} > "$d"/{_POINTS_FILE_NAME}',
                command,
            ]
            if not self._writes_to_stdout:
                steps.append(f'cat "$d"/{_LABELS_FILE_NAME}')
            return " && ".join(steps)
        replacements = (
            f".replace('{{{name}}}', f'{{d.as_posix()}}/{name}.csv')"
            for name in ("points", "labels")
        )
        lines = [
            "import pathlib, subprocess, tempfile",
            "d = pathlib.Path(tempfile.mkdtemp())",
            f"(d / {_POINTS_FILE_NAME!r}).write_bytes({rows.encode()!r})",
            f"subprocess.run([word{''.join(replacements)} for word in {argv!r}])",
        ]
        if not self._writes_to_stdout:
            lines.append(f"print((d / {_LABELS_FILE_NAME!r}).read_text())")
        return "\n".join(lines)
