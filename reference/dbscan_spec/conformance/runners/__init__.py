"""Runners, which pass a case to the implementation under test and return its reply.

A runner never validates the labels. ``base`` declares the interface, which ``functions`` implements
for Python callables and ``programs`` for commands. ``calls``, ``notebooks`` and ``worker`` load and
call Python code; ``process`` and ``protocols`` communicate with child processes; ``reproductions``
formats code that repeats a case.
"""

import os
from collections.abc import Callable, Sequence

from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.runners import worker
from dbscan_spec.conformance.runners.base import Runner
from dbscan_spec.conformance.runners.functions import InProcessRunner, WorkerRunner
from dbscan_spec.conformance.runners.process import parse_memory_limit
from dbscan_spec.conformance.runners.programs import (
    FilesProgramRunner,
    JsonProgramRunner,
    TextProgramRunner,
)
from dbscan_spec.inputs.parameters import format_value

type Target = worker.Function | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

#: The runner classes for programs, keyed by the name that ``--protocol`` takes.
PROTOCOLS: dict[str, Callable[[Sequence[str], Capabilities, float], Runner]] = {
    "json": JsonProgramRunner,
    "text": TextProgramRunner,
    "files": FilesProgramRunner,
}


def create_runner(
    target: Target,
    capabilities: Capabilities,
    protocol: str = "json",
    memory: float | str | None = None,
) -> Runner:
    """Create the runner for ``target``, without starting it.

    ``target`` is a function or class, a ``module:name`` reference to one, or a command.
    ``protocol`` applies to commands, and ``memory`` limits each child process. Raise ``ValueError``
    if the arguments are inconsistent with each other or with ``capabilities``.
    """
    if protocol not in list(PROTOCOLS):
        raise ValueError(f"protocol is {format_value(protocol)}: choose {' or '.join(PROTOCOLS)}")
    if capabilities.label_column is not None and protocol != "files":
        raise ValueError("label_column applies to the files protocol")
    if callable(target) or (isinstance(target, str) and is_function_reference(target)):
        if protocol != "json":
            raise ValueError("protocol applies to a program, not to a Python function")
        if not callable(target):
            return WorkerRunner(target, capabilities, parse_memory_limit(memory))
        if memory is not None:
            raise ValueError('memory limits a child process: name the function, as "module:name"')
        return InProcessRunner(target, capabilities)
    arguments = [target] if isinstance(target, str | os.PathLike) else target
    is_command = isinstance(arguments, Sequence) and len(arguments) > 0
    if not (is_command and all(isinstance(argument, str | os.PathLike) for argument in arguments)):
        raise ValueError(
            f"{format_value(target)} is not a function, a class, an adapter's name or a command"
        )
    if capabilities.operations and protocol != "json":
        raise ValueError(
            f"{capabilities.operations[0]} needs a Python function, or the json protocol"
        )
    if capabilities.sparse:
        raise ValueError("sparse applies to a Python function, not to a program")
    argv = [os.fspath(argument) for argument in arguments]
    if "{points}" in argv and protocol != "files":
        raise ValueError("to fill in {points}, add --protocol files")
    return PROTOCOLS[protocol](argv, capabilities, parse_memory_limit(memory))


def is_function_reference(text: str) -> bool:
    """Return whether ``text`` has the form ``module:function`` or ``file.py:function``."""
    source, _, name = text.rpartition(":")
    return bool(source) and all(part.isidentifier() for part in name.split("."))


__all__ = ["PROTOCOLS", "Runner", "Target", "create_runner", "is_function_reference"]
