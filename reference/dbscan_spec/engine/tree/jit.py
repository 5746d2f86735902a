"""Compilation with Numba: decorators, an on-disk cache of compiled code, and intrinsics.

A cache file that is corrupt, stale or unwritable only causes a recompilation.

The intrinsics are operations that Numba lacks: SIMD vectors, bit counts, compare-and-swap and calls
by address. A *lane* is one float of a vector, and a *mask* is an integer with one bit for each
lane. LLVM lowers the vectors to whichever instructions the processor supports.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.serialize import dumps
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

from dbscan_spec._utils.signals import defer_signals, register_fork_lock

#: The number of floats in a vector.
LANE_COUNT = 32
# Compiled code allocates nothing, so it does not need reference counting, which is slow.
JIT_OPTIONS = {"error_model": "numpy", "_nrt": False}

#: A value of :class:`VectorType`. It exists only in compiled code, so it has no Python type.
type Vector = Any

#: Numba compiles a helper again for each integer width and literal; this cast unifies them.
int64 = cast(Callable[[object], int], np.int64)

register_fork_lock(global_compiler_lock)


@cache
def _hash_engine_sources() -> bytes:
    """Hash every source file of the engine; Numba checks only a function's own file."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _compute_checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(_hash_engine_sources() + path.name.encode() + code).digest()


class _ChecksummedFileStore:
    """A store with one file for each signature, which starts with a checksum.

    Numba's own files have no checksum, so it would run corrupt code. They also share an index,
    which two processes that compile concurrently can leave pointing at the code for another
    signature.
    """

    def __init__(self, directory: str, function: Callable[..., object]) -> None:
        self._directory, self._function = Path(directory), function
        # Hash the sources at import, in case the package is upgraded while the process runs.
        _hash_engine_sources()

    def _get_path(self, key: Hashable) -> Path:
        identity = repr((self._function.__module__, key, numba.__version__, sys.version))
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        return self._directory / f"{self._function.__name__}-{digest}.nbc"

    def load(self, key: Hashable) -> object:
        """Return the code stored under ``key``, or None if it is missing, stale or corrupt."""
        path = self._get_path(key)
        with suppress(OSError):
            content = path.read_bytes()
            if content[:32] == _compute_checksum(path, content[32:]):
                return pickle.loads(content[32:])
        return None

    def save(self, key: Hashable, compiled: object) -> None:
        """Store ``compiled`` under ``key``, replacing the file atomically."""
        path = self._get_path(key)
        code = dumps(compiled)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
        try:
            temporary_path.write_bytes(_compute_checksum(path, code) + code)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's function cache, backed by a :class:`_ChecksummedFileStore`."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = _ChecksummedFileStore(self.cache_path, function)

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        """Load cached code, skipping Numba's import of the compiler, which dominates the time."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def create_kernel_cache(function: Callable[..., object]) -> FunctionCache | NullCache:
    """Return a cache in the directory that Numba selects, or a null cache if none is usable."""
    try:
        return _KernelCache(function)
    except RuntimeError:
        return NullCache()


@contextmanager
def _lock_compiler() -> Iterator[None]:
    """Hold the compiler lock, with signals deferred and the JIT enabled.

    Ctrl-C would leave LLVM in an inconsistent state, and the engine cannot run uncompiled.
    """
    with defer_signals(), global_compiler_lock:
        was_disabled = numba.config.DISABLE_JIT
        numba.config.DISABLE_JIT = False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = was_disabled


class _EngineDispatcher(CPUDispatcher):  # type: ignore[misc]
    """The dispatcher that ``numba.njit`` creates, except that it ignores ``NUMBA_DISABLE_JIT``."""

    def __init__(self, function: Callable[..., object], **options: bool) -> None:
        default_options = {"nopython": True, "no_cfunc_wrapper": True, **JIT_OPTIONS}
        super().__init__(function, locals={}, targetoptions=default_options | options)

    def enable_caching(self) -> None:
        self._cache = create_kernel_cache(self.py_func)

    def compile(self, signature: Signature) -> object:
        with _lock_compiler():
            return super().compile(signature)


def compile_kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a function that Python calls. It releases the interpreter lock."""
    compiled = _EngineDispatcher(function, nogil=True)
    compiled.enable_caching()
    return cast(F, compiled)


def compile_helper[F: Callable[..., object]](function: F, inline: bool = False) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, _EngineDispatcher(function, forceinline=inline, no_cpython_wrapper=True))


def compile_inline[F: Callable[..., object]](function: F) -> F:
    """Compile a function like :func:`compile_helper`, and force it to be inlined."""
    return compile_helper(function, inline=True)


@cache
def compile_c_function(function: Callable[..., object], signature: Signature) -> Any:
    """Compile a function that kernels call by its address."""
    with _lock_compiler():
        compiled: Any = CFunc(
            function, (signature.args, signature.return_type), {}, {**JIT_OPTIONS}
        )
        compiled._cache = create_kernel_cache(function)
        compiled.compile()
    return compiled


class _CompilationNotifier(event.Listener):  # type: ignore[misc]
    """A listener that prints one notice to stderr when the engine is first compiled."""

    has_notified = False

    def on_start(self, start_event: event.Event) -> None:
        is_engine_function = start_event.data["dispatcher"].py_func.__module__.startswith(
            "dbscan_spec."
        )
        if is_engine_function and not self.has_notified and sys.stderr:
            self.has_notified = True
            with suppress(OSError, ValueError):  # Standard error is full or closed.
                print("dbscan-spec: compiling the engine; later runs reuse it.", file=sys.stderr)

    def on_end(self, end_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotifier())


_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, LANE_COUNT)


class VectorType(types.Type):  # type: ignore[misc]
    """The Numba type of a SIMD vector of ``LANE_COUNT`` floats."""


_vector_type, _int_type, _float_type = VectorType("Lanes"), types.int64, types.float64
register_model(VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR)
)


def _define_intrinsic(
    result_type: types.Type, *operand_types: types.Type | None
) -> Callable[[Callable[..., ir.Value]], Callable[..., Any]]:
    """Return a decorator that makes ``emit(builder, *values)`` callable from compiled code.

    An entry of None in ``operand_types`` accepts any type. An array is passed to ``emit`` as its
    data pointer.
    """

    def define(emit: Callable[..., ir.Value]) -> Any:
        @intrinsic  # type: ignore[untyped-decorator]
        @wraps(emit)  # Numba reads the number of operands from the signature.
        def resolve_signature(
            typing_context: object, *argument_types: types.Type
        ) -> tuple[Signature, Callable[..., ir.Value]]:
            resolved_types = [
                declared_type or argument_type
                for declared_type, argument_type in zip(operand_types, argument_types, strict=False)
            ]

            def generate_code(
                context: BaseContext,
                builder: ir.IRBuilder,
                signature: Signature,
                values: Sequence[ir.Value],
            ) -> ir.Value:
                unwrapped_values = (
                    context.make_array(argument_type)(context, builder, value).data
                    if isinstance(argument_type, types.Array)
                    else value
                    for argument_type, value in zip(resolved_types, values, strict=True)
                )
                return emit(builder, *unwrapped_values)

            return result_type(*resolved_types), generate_code

        return resolve_signature

    return define


def _call_llvm_intrinsic(builder: ir.IRBuilder, name: str, *values: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _get_vector_pointer(builder: ir.IRBuilder, data: ir.Value, index: ir.Value) -> ir.Value:
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@_define_intrinsic(_vector_type, None, _int_type)
def load_vector(builder: ir.IRBuilder, array: ir.Value, index: ir.Value) -> ir.Value:
    """Load ``LANE_COUNT`` floats, starting at ``array.flat[index]``."""
    return builder.load(_get_vector_pointer(builder, array, index), align=8)


@_define_intrinsic(types.void, None, _vector_type)
def store_vector(builder: ir.IRBuilder, array: ir.Value, lanes: ir.Value) -> ir.Value:
    """Write the lanes to the start of an array."""
    builder.store(lanes, _get_vector_pointer(builder, array, _INT64(0)), align=8)


@_define_intrinsic(_vector_type, _float_type)
def broadcast_scalar(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Return a vector with ``x`` in every lane."""
    first = builder.insert_element(_VECTOR(ir.Undefined), x, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANE_COUNT)(None))


@_define_intrinsic(_vector_type, _vector_type, _vector_type)
def add_vectors(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fadd(a, b)


@_define_intrinsic(_vector_type, _vector_type, _vector_type)
def subtract_vectors(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fsub(a, b)


@_define_intrinsic(_vector_type, _vector_type, _vector_type)
def add_squared_vector(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Return a + b² in each lane."""
    return _call_llvm_intrinsic(builder, f"llvm.fmuladd.v{LANE_COUNT}f64", b, b, a)


@_define_intrinsic(_vector_type, _vector_type, _vector_type)
def select_maxima(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_define_intrinsic(_vector_type, _vector_type, _vector_type)
def select_minima(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_define_intrinsic(_vector_type, _vector_type)
def compute_absolute_values(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    return _call_llvm_intrinsic(builder, f"llvm.fabs.v{LANE_COUNT}f64", a)


@_define_intrinsic(_int_type, _vector_type, _vector_type)
def compare_less_equal(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """Return the mask of the lanes in which a ≤ b."""
    return builder.zext(
        builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANE_COUNT)), _INT64
    )


@_define_intrinsic(_int_type, _int_type)
def count_set_bits(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.ctpop(mask)


@_define_intrinsic(_int_type, _int_type)
def find_lowest_set_bit(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.cttz(mask, ir.IntType(1)(0))


@_define_intrinsic(_int_type, _float_type)
def cast_float_to_bits(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Reinterpret the 64 bits of the float ``x`` as an integer."""
    return builder.bitcast(x, _INT64)


@_define_intrinsic(_float_type, _float_type, _float_type, _float_type)
def compute_fused_multiply_add(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value
) -> ir.Value:
    """Return a·b + c, rounded once."""
    return _call_llvm_intrinsic(builder, "llvm.fma.f64", a, b, c)


@_define_intrinsic(types.boolean, None, _int_type, types.int32, types.int32)
def compare_and_swap(
    builder: ir.IRBuilder, array: ir.Value, index: ir.Value, old: ir.Value, new: ir.Value
) -> ir.Value:
    """Atomically set ``array[index]`` to ``new`` if it equals ``old``; return whether it did."""
    outcome = builder.cmpxchg(builder.gep(array, [index]), old, new, "monotonic", "monotonic")
    return builder.extract_value(outcome, 1)


@_define_intrinsic(_float_type, _int_type, _int_type)
def load_float(builder: ir.IRBuilder, address: ir.Value, index: ir.Value) -> ir.Value:
    """Load item ``index`` of the float64 array that starts at ``address``."""
    return builder.load(builder.gep(builder.inttoptr(address, _DOUBLE.as_pointer()), [index]))


def _call_address(
    builder: ir.IRBuilder, address: ir.Value, result_type: ir.Type, *values: ir.Value
) -> ir.Value:
    function_type = ir.FunctionType(result_type, [value.type for value in values])
    return builder.call(builder.inttoptr(address, function_type.as_pointer()), values)


@_define_intrinsic(_int_type, _int_type, None, _int_type, _int_type)
def call_compiled_function(
    builder: ir.IRBuilder, address: ir.Value, record: ir.Value, p: ir.Value, q: ir.Value
) -> ir.Value:
    """Call ``int64 f(record, p, q)``."""
    return _call_address(builder, address, _INT64, record, p, q)


@_define_intrinsic(_int_type, _int_type, _int_type, _int_type, _int_type)
def call_python_callback(
    builder: ir.IRBuilder, address: ir.Value, p: ir.Value, q: ir.Value, default: ir.Value
) -> ir.Value:
    """Call ``void f(p, q, int64 *answer)``. An interrupted callback leaves the default."""
    answer = cgutils.alloca_once_value(builder, default)
    _call_address(builder, address, ir.VoidType(), p, q, answer)
    return builder.load(answer)
