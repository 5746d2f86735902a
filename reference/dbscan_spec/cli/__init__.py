"""The ``dbscan-spec`` command: lazy loading of subcommands, and conversion of errors to statuses.

Status 1 means that labels are wrong, so a failure to run never exits with it.
"""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from dbscan_spec._utils.signals import exit_on_termination, guard_import

#: The module of this package that defines each subcommand, in the order of the help.
_COMMAND_MODULES = {
    "cluster": "cluster",
    "check": "check",
    "compare": "check",
    "parameters": "check",
    "sweep": "teaching",
    "conform": "conform",
    "export": "export",
    "explain": "teaching",
    "plot": "teaching",
    "k-distance": "teaching",
    "exercises": "teaching",
    "grade": "grade",
}
EXIT_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141


@contextmanager
def exit_on_failure() -> Iterator[None]:
    """Report an exception from the block or from flushing stdout, and exit with its status."""
    try:
        try:
            yield
        except (SystemExit, click.exceptions.Exit) as exit_request:
            if isinstance(exit_request.__context__, BrokenPipeError):  # Rich exits with 1 on this.
                raise exit_request.__context__ from None
            _flush_stdout()
            raise
        _flush_stdout()
    except SystemExit, click.exceptions.Exit:
        raise
    except BaseException as error:
        status = EXIT_BROKEN_PIPE
        with suppress(OSError, ValueError, KeyboardInterrupt):
            if isinstance(error, KeyboardInterrupt):
                status = EXIT_INTERRUPTED
                click.echo("Interrupted.", err=True)
            elif not isinstance(error, BrokenPipeError):
                status = EXIT_ERROR
                _to_click_exception(error).show()
        _drop_unwritable_output()
    else:
        return
    sys.exit(status)


def _flush_stdout() -> None:
    if sys.stdout:
        sys.stdout.flush()


def _drop_unwritable_output() -> None:
    """Redirect stdout and stderr to the null device if they cannot be flushed.

    Otherwise Python would retry the flush on exit, and change the exit status to 120.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _to_click_exception(error: BaseException) -> click.ClickException:
    """Convert ``error`` to an exception that Click displays without a traceback."""
    match error:
        case click.ClickException():
            return error
        case OSError():
            prefix = f"{error.filename}: " if error.filename else ""
            message = f"{prefix}{error.strerror or error}"
        case MemoryError():
            message = "there is not enough memory for this input"
        case ValueError():
            message = str(error)
        case ImportError():
            message = f"a package is missing or broken: {error}"
        case _:
            cause = traceback.format_exception_only(error)[0].strip()
            frame = traceback.extract_tb(error.__traceback__)[-1]
            message = f"unexpected {cause} ({Path(frame.filename).name}, line {frame.lineno})"
    return click.ClickException(message)


class _LazyGroup(click.Group):
    """A group that imports only the invoked subcommand, and reports exceptions as messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_MODULES:
            return None
        with guard_import():
            module = import_module(f"{__name__}.{_COMMAND_MODULES[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Python's garbage collection on exit is slow after a million rows, or with Numba.
        atexit.register(gc.freeze)
        # Messages contain ε and ≤, which a Windows pipe or an ASCII locale cannot encode.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        with exit_on_termination(), exit_on_failure():
            return super().main(*args, **kwargs)

    # Click's main exits with 1 on some exceptions from these two methods, so handle them first.
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with exit_on_failure():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with exit_on_failure():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dbscan-spec")
def main() -> None:
    """Run the executable specification of DBSCAN.

    Exit status: 0 done or conforms, 1 does not conform, 2 could not run, 3 undecided.
    """
