"""Find submitted files, and create the runners for each one."""

import ast
import re
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path

from dbscan_spec._utils.formatting import format_list, quote_last_lines
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.reply import Reply
from dbscan_spec.conformance.runners import Runner, create_runner
from dbscan_spec.conformance.runners.notebooks import Definition, find_definitions
from dbscan_spec.conformance.runners.programs import run_to_completion
from dbscan_spec.conformance.runners.worker import FILE_SUFFIXES

COMPILERS = {".c": "cc", ".cc": "c++", ".cpp": "c++", ".cxx": "c++"}
_COMPILER_TIMEOUT = 60
_MAX_COMPILER_MEMORY = 2**31
_MAX_COMPILER_OUTPUT = 10**6
_ROW_TYPES = ("lists", "tuples")

# The module that a worker loads. The submission runs in its namespace, so its own names start with
# an underscore and it avoids the names list and tuple, which a student may rebind. The submission's
# directory is last in sys.path, so that a student's queue.py cannot shadow the standard library.
_LOADER_TEMPLATE = """\
import functools as _functools, pathlib as _pathlib, sys as _sys
from dbscan_spec.conformance.runners.notebooks import run_notebook as _run_notebook
from dbscan_spec.conformance.runners.worker import reload_and_call as _reload_and_call
from dbscan_spec.conformance.runners.worker import call_with_rows as _call_with_rows
__file__ = {path!a}
_sys.dont_write_bytecode = True
if _sys.platform == "linux":  # The default, forkserver, needs a socket, which the sandbox denies.
    __import__("multiprocessing").set_start_method("fork")
_sys.path.append({directory!a})
_run_notebook(_pathlib.Path(__file__), {name!a}, globals())
_reloading = _functools.partial(_reload_and_call, _pathlib.Path(__file__), {name!a}, __name__)
_lists = _functools.partial(_call_with_rows, type([]), {name})
_tuples = _functools.partial(_call_with_rows, type(()), {name})
_lists_reloading = _functools.partial(_call_with_rows, type([]), _reloading)
_tuples_reloading = _functools.partial(_call_with_rows, type(()), _reloading)
"""


def _should_skip_directory(directory: Path) -> bool:
    """Return whether ``directory`` is hidden, a cache, a symbolic link or an environment."""
    is_environment = any((directory / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
    return directory.name.startswith((".", "__")) or directory.is_symlink() or is_environment


def iter_submission_paths(directory: Path) -> Iterator[Path]:
    """Yield each file under ``directory``, and each empty, unreadable or skipped subdirectory."""
    for path in sorted(directory.iterdir()):
        try:
            nested_paths = (
                list(iter_submission_paths(path))
                if path.is_dir() and not _should_skip_directory(path)
                else []
            )
        except OSError:
            nested_paths = []
        yield from nested_paths or [path]


def _list_parameter_names(node: Definition) -> list[str]:
    if isinstance(node, ast.ClassDef):
        return []
    return [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]


def _find_eps_and_min_pts_indices(node: Definition) -> list[int]:
    """Return the indices of the parameters named like ``eps``, then of those like ``min_pts``."""
    names = [name.lower() for name in _list_parameter_names(node)]
    return [
        index for prefix in ("eps", "min") for index, x in enumerate(names) if x.startswith(prefix)
    ]


def _has_incompatible_signature(node: Definition) -> bool:
    """Return whether ``node`` is a function that cannot take ``(points, eps, min_pts)``."""
    if isinstance(node, ast.ClassDef) or node.args.vararg:
        return False
    parameter_count = len(_list_parameter_names(node))
    indices = _find_eps_and_min_pts_indices(node)
    is_swapped = len(indices) == 2 and indices != [1, 2]
    return is_swapped or not parameter_count - len(node.args.defaults) <= 3 <= parameter_count


def _find_entry_point(path: Path, entry_point: str) -> str:
    """Return the name of the function or class in ``path`` to grade, or raise ``ValueError``.

    The first criterion with exactly one match decides: the name equals ``entry_point``, equals it
    ignoring case, or contains it; or the second and third parameters are named like ``eps`` and
    ``min_pts``.
    """
    with warnings.catch_warnings(action="ignore"):
        definitions = find_definitions(path)
    for matches in (
        [name for name in definitions if name == entry_point],
        [name for name in definitions if name.lower() == entry_point.lower()],
        [name for name in definitions if entry_point.lower() in name.lower()],
        [
            name
            for name in definitions
            if _find_eps_and_min_pts_indices(definitions[name]) == [1, 2]
        ],
    ):
        if len(matches) == 1:
            name = matches[0]
            if _has_incompatible_signature(definitions[name]):
                raise ValueError(
                    f"{name} takes ({', '.join(_list_parameter_names(definitions[name]))}), "
                    "and would be given (points, eps, min_pts)"
                )
            return name
    defined = f": it defines {format_list(list(definitions))}" if definitions else ""
    raise ValueError(f"it has no function or class named {entry_point}{defined}")


def _write_loader(path: Path, entry_point: str, scratch_directory: Path) -> dict[str, list[str]]:
    """Write the loader module for ``path``, and return its targets by row type.

    The result has the layout that :func:`create_runners` describes.
    """
    try:
        name = _find_entry_point(path, entry_point)
    except SyntaxError as error:
        location = f"{error.filename}, line {error.lineno}: " if error.lineno else ""
        raise ValueError(f"it has a syntax error: {location}{error.msg}") from None
    except RecursionError, MemoryError:
        raise ValueError("it is too deeply nested for Python to read") from None
    loader = scratch_directory / "_submission.py"
    text = _LOADER_TEMPLATE.format(path=str(path), directory=str(path.parent), name=name)
    loader.write_text(text, "utf-8")
    row_targets = {
        row_type: [f"{loader}:_{row_type}", f"{loader}:_{row_type}_reloading"]
        for row_type in _ROW_TYPES
    }
    return {"": [f"{loader}:{name}", f"{loader}:_reloading"], **row_targets}


def _compile_submission(path: Path, scratch_directory: Path) -> Path:
    """Compile the C or C++ file at ``path``, and return the path of the executable."""
    compiler = COMPILERS[path.suffix]
    program = scratch_directory / "submission.exe"
    if not shutil.which(compiler):
        raise ValueError(f"the compiler {compiler} is not installed")
    argv = [compiler, "-w", str(path), "-o", str(program), "-lm"]
    limits = (_COMPILER_TIMEOUT, _MAX_COMPILER_OUTPUT)
    reply = run_to_completion(argv, _MAX_COMPILER_MEMORY, b"", *limits, lambda output: Reply())
    if reply.fault:
        raise ValueError(
            "\n".join(["it does not compile", *quote_last_lines(reply.stderr or reply.message)])
        )
    return program


def create_runners(
    path: Path, entry_point: str, capabilities: Capabilities, memory: str, scratch_directory: Path
) -> dict[str, list[Runner]]:
    """Create the runners for the submission at ``path``, keyed by row type.

    The key "" passes the points in the default format; "lists" and "tuples" pass a list of those.
    Each value holds the normal runner and, for Python, a second one that reloads the submission
    before each call. Generated files are written to ``scratch_directory``. Raise ``ValueError`` if
    the submission cannot be run.
    """
    if not path.is_file():
        raise ValueError("it is not a file, nor a directory that is searched for submissions")
    if path.suffix in COMPILERS:
        return {
            "": [
                create_runner(
                    [_compile_submission(path, scratch_directory)], capabilities, "text", memory
                )
            ]
        }
    if path.suffix in FILE_SUFFIXES:
        return {
            row_type: [create_runner(target, capabilities, memory=memory) for target in targets]
            for row_type, targets in _write_loader(path, entry_point, scratch_directory).items()
        }
    raise ValueError(f"its name ends in none of {', '.join([*FILE_SUFFIXES, *COMPILERS])}")


def strip_loader_details(message: str, runner: Runner) -> str:
    """Remove references to the generated loader module of ``runner`` from ``message``."""
    message = message.replace(f"cannot load {runner.name}", "it does not load")
    return re.sub(r"\n.*_submission\.py.*\n.*", "", message)
