"""Load and call a Python implementation, in this process or in a worker process.

:func:`serve` is the worker's entry point. The grader's loader module uses :func:`reload_and_call`
and :func:`call_with_rows`.
"""

import errno
import faulthandler
import gc
import io
import json
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Set
from copy import deepcopy
from dataclasses import asdict
from functools import reduce
from importlib import import_module, util
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dbscan_spec.conformance.reply import FaultCode, Unsupported
from dbscan_spec.conformance.runners.calls import (
    CallArguments,
    ClassCaller,
    LabelsNotFoundError,
    Matrix,
    UnsupportedInterfaceError,
    wrap_if_class,
)
from dbscan_spec.conformance.runners.notebooks import (
    reject_shadowing_import,
    run_notebook,
    setup_errors,
)
from dbscan_spec.inputs.arrays import is_collection

type Function = Callable[..., object]

FILE_SUFFIXES = (".py", ".ipynb")
_MAX_TRACEBACK_FRAMES = 6
_MAX_REPORTED_KEYS = 5
_MAX_SETUP_ERRORS = 5
_PACKAGE_DIRECTORY = os.path.dirname(__file__)


def _load_file(path: Path, name: str) -> ModuleType:
    """Execute the script at ``path``, or the notebook statements that can affect ``name``."""
    if path.suffix == ".ipynb":  # Import it before a file such as queue.py can shadow its imports.
        import_module("IPython")
    sys.path.insert(0, str(path.parent))
    module_name = path.stem if path.stem not in sys.modules else f"_{path.stem}"
    if path.suffix == ".ipynb":  # A notebook may import a module with the same stem.
        module = sys.modules["_notebook"] = ModuleType("_notebook")
        run_notebook(path, name, vars(module))
        if name not in vars(module):
            raise NameError(f"no cell defines {name}")
        return module
    reject_shadowing_import(path, name)
    spec = util.spec_from_file_location(module_name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[module_name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(target: str) -> Function:
    """Return the function or class that ``conform`` tests when given ``target``.

    ``target`` is ``module:name``, ``file.py:name`` or ``file.ipynb:name``.
    """
    source, _, name = target.rpartition(":")
    if source.endswith(FILE_SUFFIXES):
        module = _load_file(Path(source).resolve(), name.partition(".")[0])
    else:
        sys.path.insert(0, os.getcwd())
        module = import_module(source)
    implementation: object = reduce(getattr, name.split("."), module)
    if not callable(implementation):
        raise TypeError(f"{name} is not a function or a class")
    return implementation


def _to_list(values: Any, n: int) -> object:
    """Convert an array, iterator or collection of about ``n`` ``values`` to a list.

    Any other value is returned unchanged, to be rejected when the reply is validated.
    """
    if hasattr(values, "__array__"):
        array = np.asanyarray(values)
        return (array[:, 0] if array.shape[1:] == (1,) else array).tolist()
    if isinstance(values, Iterator):  # The iterator may be infinite.
        return list(islice(values, 2 * n + 1))
    return list(values) if is_collection(values) else values


def _to_index_lists(values: object, n: int, depth: int) -> object:
    """Convert ``values`` to lists of point indices, nested ``depth`` levels deep.

    Sets are accepted, because the order of the indices is irrelevant.
    """
    if isinstance(values, np.ndarray | np.generic):
        values = values.tolist()
    items = list(values) if isinstance(values, Set) else _to_list(values, n)
    if depth and isinstance(items, list):
        return [_to_index_lists(item, n, depth - 1) for item in items]
    return items


def _normalize_result(result: Any, n: int) -> dict[str, object]:
    """Convert ``result``, the return value for ``n`` points, to a JSON-lines reply object."""
    if not isinstance(result, Mapping):
        is_pair = isinstance(result, tuple) and len(result) == 2 and is_collection(result[0])
        result = {"labels": result[0], "core": result[1]} if is_pair else {"labels": result}
    depths = {"clusters": 2, "noise": 1}
    reply = {
        key: _to_index_lists(value, n, depths[key]) if key in depths else _to_list(value, n)
        for key, value in result.items()
        if key in ("labels", "core", "predictions", "unsupported", "error", *depths)
    }
    return reply or {"keys": [*map(str, islice(result, _MAX_REPORTED_KEYS))]}


def _are_arrays_equal(actual: Matrix, original: Matrix) -> bool:
    if isinstance(original, np.ndarray):
        return np.array_equal(actual, original)
    return actual.shape == original.shape and not (actual != original).nnz


def _serialize_error(error: BaseException) -> tuple[dict[str, object], str]:
    """Return the JSON-lines reply for ``error``, and the implementation's part of its traceback."""
    is_denied = isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS)
    reply: dict[str, object] = {
        "error": f"{type(error).__name__}: {error}".removesuffix(": "),
        "error_kind": FaultCode.ACCESS_DENIED if is_denied else None,
        "is_dependency_missing": isinstance(error, ModuleNotFoundError | FileNotFoundError),
    }
    frames = traceback.extract_tb(error.__traceback__)
    frames_shown = [
        f for f in frames if not any(x in f.filename for x in (_PACKAGE_DIRECTORY, "importlib"))
    ]
    return reply, "".join(traceback.format_list(frames_shown[-_MAX_TRACEBACK_FRAMES:]))


def call_function(function: Function, call: CallArguments) -> tuple[dict[str, object], str]:
    """Call ``function`` on a copy of ``call``; return a JSON-lines reply and any traceback.

    The copies are compared with the originals afterwards, to detect modified input.
    """
    points = call.points.copy()
    keywords = deepcopy(call.keywords)
    copies_and_originals = [(points, call.points)]
    copies_and_originals += [
        (keywords[k], call.keywords[k]) for k in ("weights", "new_points") if k in keywords
    ]
    max_label_count = max(original.shape[0] for _, original in copies_and_originals)
    try:
        result = function(points, call.eps, call.min_pts, **keywords)
        reply = _normalize_result(result, max_label_count)
    except Unsupported as error:
        return {"unsupported": str(error)}, ""
    except UnsupportedInterfaceError:
        raise
    except LabelsNotFoundError as error:
        return {"error": str(error), "error_kind": FaultCode.LABELS_NOT_FOUND}, ""
    except (Exception, SystemExit) as error:
        return _serialize_error(error)
    if not all(_are_arrays_equal(*pair) for pair in copies_and_originals):
        reply["modified"] = True
    return reply, ""


def _serialize_label(value: object) -> object:
    """Convert a label ``value`` that :mod:`json` cannot encode to one that it can."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype != np.longdouble:
        return value.tolist()
    return None if type(value).__name__ == "NAType" else repr(value)


def serve(target: str) -> None:
    """Load ``target`` and report the result, then reply to each pickled call with a JSON line."""
    # Redirect stdin and stdout, so that print() and input() cannot corrupt the protocol.
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for stream in (sys.stdout, sys.stderr):  # Printing ε must not fail on Windows.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ["MPLBACKEND"] = "agg"  # An interactive backend would block in plt.show().
    faulthandler.enable()
    function: Function | None = None
    sys.argv = [target]
    worker_pid = os.getpid()

    def send(reply: dict[str, object], traceback_text: str = "") -> None:
        if os.getpid() != worker_pid:  # A forked child must not write a second reply.
            os._exit(0)
        os.write(2, traceback_text.encode(errors="replace"))
        if isinstance(function, ClassCaller):
            reply["interface"] = asdict(function.interface)
        reply["setup_errors"] = setup_errors[:_MAX_SETUP_ERRORS]
        print(json.dumps(reply, default=_serialize_label, skipkeys=True), file=replies, flush=True)

    try:
        function = wrap_if_class(load(target))
        send({"labels": []})
        while calls.peek(1):
            send(*call_function(function, pickle.load(calls)))
    except UnsupportedInterfaceError as error:
        send({"interface_error": str(error)})
    except (Exception, SystemExit) as error:
        send(*_serialize_error(error))
    gc.freeze()  # Skip the slow garbage collection at exit, which the parent would wait for.


def reload_and_call(path: Path, name: str, module_name: str, *arguments: object) -> object:
    """Reload ``name`` from ``path`` and call it with ``arguments``, free of earlier state.

    The code runs with ``module_name`` as its ``__name__``. Modules in the same directory are
    reloaded too.
    """
    for sibling_path in path.parent.glob("*.py"):
        if getattr(sys.modules.get(sibling_path.stem), "__file__", None) == str(sibling_path):
            del sys.modules[sibling_path.stem]
    namespace: dict[str, Any] = {"__name__": module_name, "__file__": str(path)}
    run_notebook(path, name, namespace)
    return wrap_if_class(namespace[name])(*arguments)


def call_with_rows(row_type: type, target: Function, points: Matrix, *arguments: object) -> object:
    """Call ``target`` with ``points`` converted from an array to a list of ``row_type``."""
    return wrap_if_class(target)([*map(row_type, points.tolist())], *arguments)
