"""Format Python code or a shell command that reproduces a case."""

import keyword
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dbscan_spec.conformance.runners.calls import CallArguments, ClassInterface, Matrix

#: Windows shells have no common quoting syntax, so reproductions there are Python code.
HAS_POSIX_SHELL = sys.platform != "win32"


def _format_literal(value: Matrix) -> str:
    """Format ``value`` as a Python expression that recreates it exactly; scalars use ``repr``."""
    if not hasattr(value, "dtype"):
        return repr(value)
    if hasattr(value, "indptr"):
        parts = f"{_format_literal(value.data)}, {value.indices.tolist()}, {value.indptr.tolist()}"
        return f"csr_matrix(({parts}), {value.shape})"
    dtype = "" if value.dtype == float else f", np.{value.dtype}"
    if not value.size:
        return f"np.empty({value.shape}{dtype})"
    rows = value.astype(str).astype(float).tolist()  # The shortest digits, in float32 too.
    return f"np.array({rows}{dtype})"


def _format_arguments(values: Iterable[object], keywords: Mapping[str, object]) -> str:
    named = (f"{key}={_format_literal(value)}" for key, value in keywords.items())
    return ", ".join([*map(_format_literal, values), *named])


def _format_imports(source: str, name: str) -> list[str]:
    """Return the lines that import ``name`` from ``source``, a module or a file."""
    if source.endswith(".ipynb"):
        return [
            "from dbscan_spec.conformance import load",
            f"{name} = load({f'{source}:{name}'!r})",
        ]
    if not source.endswith(".py"):
        return [] if source in ("", "__main__") else [f"from {source} import {name}"]
    directory = str(Path(source).parent)
    stem = Path(source).stem
    lines = [] if directory == "." else [f"import sys; sys.path.insert(0, {directory!r})"]
    if stem.isidentifier() and not (keyword.iskeyword(stem) or stem in sys.stdlib_module_names):
        return [*lines, f"from {stem} import {name}"]
    return [*lines, f"import runpy; {name} = runpy.run_path({source!r})[{name!r}]"]


def _format_class_call(name: str, call: CallArguments, interface: ClassInterface) -> list[str]:
    """Return the lines that construct and fit the class ``name``, and print its results."""
    init_keywords, fit_arguments, fit_keywords = interface.split_arguments(
        call.points, call.eps, call.min_pts, call.keywords
    )
    fit_call = f"model.{interface.method}({_format_arguments(fit_arguments, fit_keywords)})"
    new_points = call.keywords.get("new_points")
    lines = [f"model = {name}({_format_arguments([], init_keywords)})"]
    lines += (
        [fit_call, f"print(model.{interface.labels})"]
        if interface.labels
        else [f"print({fit_call})"]
    )
    if interface.core:
        lines.append(f"print(model.{interface.core})")
    if new_points is not None:
        lines.append(f"print(model.predict({_format_literal(new_points)}))")
    return lines


def format_python_call(
    source: str, name: str, call: CallArguments, interface: ClassInterface | None
) -> str:
    """Return a script that imports ``name`` from ``source`` and makes ``call``.

    ``source`` is a module, a file, or empty if no import is needed. ``interface`` is None unless
    ``name`` is a class.
    """
    lines = ["import numpy as np"]
    if hasattr(call.points, "indptr"):
        lines.append("from scipy.sparse import csr_matrix")
    lines += _format_imports(source, name.partition(".")[0])
    if interface:
        return "\n".join(lines + _format_class_call(name, call, interface))
    arguments = _format_arguments([call.points, call.eps, call.min_pts], call.keywords)
    return "\n".join([*lines, f"print({name}({arguments}))"])


def format_print_command(text: str) -> str:
    """Return a shell command that prints ``text``, which is lines of numbers or JSON."""
    if text.count("\n") == 1:
        return f"echo {shlex.quote(text.strip())}"
    lines = shlex.quote(text.replace("\n", "\\n"))
    return f"printf -- {lines}" if text.startswith("-") else f"printf {lines}"


def format_piped_command(text: str, argv: Sequence[str]) -> str:
    """Return a command, or on Windows a script, that runs ``argv`` with ``text`` on stdin."""
    if HAS_POSIX_SHELL:
        return f"{format_print_command(text)} | {shlex.join(argv)}"
    return f"import subprocess\nsubprocess.run({list(argv)!r}, input={text.encode()!r})"
