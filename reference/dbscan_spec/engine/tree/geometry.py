"""Distance tests between a point or a box and ``LANE_COUNT`` consecutive points of a tree.

Lane ``i`` of a vector or a mask refers to the point at position ``start + i``. A measure up to
``params.inner`` is certainly within ε, and one above ``params.outer`` is certainly not. A pair
between the two is *borderline*: it is decided by the metric's extended-precision estimate in
compiled code or, failing that, by a callback to Python.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from dbscan_spec.engine import extended_precision, parallel
from dbscan_spec.engine.embeddings import Embedding
from dbscan_spec.engine.extended_precision import compute_decimal_residual, decide_from_estimate
from dbscan_spec.engine.pair_list import nearest  # noqa: F401  (it registers a jitable function)
from dbscan_spec.engine.params import (
    DOUBTFUL_PAIRS_MODE,
    L1_NORM,
    PARAMS_DTYPE,
    RELATED,
    SQUARED_L2_NORM,
    UNDECIDED,
    USE_FORMULA,
    PredicateParams,
)
from dbscan_spec.engine.predicates import Predicate
from dbscan_spec.engine.tree.forest import (
    Tree,
    are_all_points_identical,
    count_node_points,
    is_leaf,
)
from dbscan_spec.engine.tree.jit import (
    JIT_OPTIONS,
    Vector,
    add_squared_vector,
    add_vectors,
    broadcast_scalar,
    call_compiled_function,
    call_python_callback,
    cast_float_to_bits,
    compare_less_equal,
    compile_c_function,
    compile_helper,
    compile_inline,
    compute_absolute_values,
    compute_fused_multiply_add,
    find_lowest_set_bit,
    load_float,
    load_vector,
    select_maxima,
    select_minima,
    subtract_vectors,
)
from dbscan_spec.inputs import Ints

# With many dimensions, check after this many axes whether every lane already exceeds the limit.
_AXES_PER_EARLY_EXIT = 16


_CALLBACK_TYPE = ctypes.CFUNCTYPE(
    None, ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64)
)
_DECISION_SIGNATURE = numba.int64(numba.from_dtype(PARAMS_DTYPE), numba.int64, numba.int64)


def _load_residual_and_quantum(params: PredicateParams, p: int, axis: int) -> tuple[object, object]:
    index = p * params.dimensions + axis
    if params.residuals:
        return load_float(params.residuals, index), load_float(params.places, index)
    return compute_decimal_residual(load_float(params.floats, index))


# Scalar implementations, for compiled code, of the array primitives in ``extended_precision``.
_SCALAR_OVERLOADS: dict[Callable[..., object], Callable[..., object]] = {
    extended_precision.select_where: lambda condition, if_true, if_false: (
        if_true if condition else if_false
    ),
    extended_precision.is_any_true: lambda condition: condition,
    extended_precision.get_float_bits: lambda x: cast_float_to_bits(x),
    extended_precision.compute_libm_sin: lambda x: math.sin(x),
    extended_precision.compute_libm_cos: lambda x: math.cos(x),
    extended_precision.compute_libm_asin: lambda x: math.asin(x),
    extended_precision.compute_product_error: lambda a, b, product: compute_fused_multiply_add(
        a, b, -product
    ),
    extended_precision.get_float_coordinate: lambda params, p, axis: load_float(
        params.floats, p * params.dimensions + axis
    ),
    extended_precision.get_residual_and_quantum: _load_residual_and_quantum,
}
for _function, _body in _SCALAR_OVERLOADS.items():
    overload(_function, JIT_OPTIONS, strict=False)(lambda *argument_types, body=_body: body)
for _function in extended_precision.JITABLE_FUNCTIONS:
    register_jitable(**JIT_OPTIONS)(_function)


@cache
def _compile_decision_function(metric: type[Embedding]) -> int:
    """Compile the extended-precision test of a pair under ``metric``, and return its address."""
    estimate: Any = metric.estimate
    by_formula = metric.by_formula

    def decide_precisely(params: PredicateParams, p: int, q: int) -> object:
        decision = decide_from_estimate(params, estimate(params, p, q))
        return by_formula(params, p, q) if decision == USE_FORMULA else decision

    return int(compile_c_function(decide_precisely, _DECISION_SIGNATURE).address)


@compile_helper
def decide_borderline_pair(params: PredicateParams, p: int, q: int) -> bool:
    """Return whether the borderline pair with input indices ``p`` and ``q`` is related.

    If the Python callback fails, set ``params.halted``.
    """
    if p == q:
        return bool(params.which != DOUBTFUL_PAIRS_MODE)
    if not params.met_borderline_pair:
        params.met_borderline_pair = True
    decision = (
        call_compiled_function(params.decide_precisely, params, p, q)
        if params.decide_precisely
        else UNDECIDED
    )
    if decision == UNDECIDED and not params.halted:
        decision = call_python_callback(params.callback, p, q, UNDECIDED)
    if decision == UNDECIDED:
        params.halted = True
    return bool(decision == RELATED)


def run_kernel[T, R](
    params: PredicateParams,
    kernel: Callable[[PredicateParams, T], R],
    tasks: Sequence[T],
    description: str,
) -> list[R]:
    """Return ``kernel(params, task)`` for each task. An error or Ctrl-C stops running kernels."""

    def stop_kernels() -> None:
        params["halted"] = True

    return parallel.run_tasks(lambda task: kernel(params, task), tasks, description, stop_kernels)


def run_predicate_kernel[T, R](
    predicate: Predicate,
    kernel: Callable[[PredicateParams, T], R],
    tasks: Sequence[T],
    description: str,
) -> list[R]:
    """Call :func:`run_kernel` with the params of ``predicate`` and a callback for borderline pairs.

    Any kernel that calls :func:`decide_borderline_pair` must be run by this function. An exception
    in the callback is raised again here.
    """
    params = predicate.params.copy()
    errors = []

    def decide_in_python(p: int, q: int, result_pointer: ctypes._Pointer[ctypes.c_int64]) -> None:
        try:
            # Most data has no borderline pair, so compilation is deferred until the first.
            if predicate.can_estimate and not params["decide_precisely"]:
                with global_compiler_lock:  # Otherwise every thread would compile it.
                    params["decide_precisely"] = _compile_decision_function(
                        type(predicate.embedding)
                    )
            result_pointer[0] = predicate.evaluate_definition(p, q)
        except BaseException as error:  # It cannot propagate through compiled code.
            errors.append(error)

    callback = _CALLBACK_TYPE(decide_in_python)
    # ctypes.cast would create a reference cycle, which keeps the points until garbage collection.
    params["callback"] = ctypes.c_void_p.from_address(ctypes.addressof(callback)).value
    results = run_kernel(params, kernel, tasks, description)
    if params["halted"]:
        raise errors.pop() if errors else KeyboardInterrupt
    predicate.met_borderline_pair |= bool(params["met_borderline_pair"])
    return results


@compile_inline
def get_leaf_mask(tree: Tree, leaf: int) -> int:
    """Return the mask of the lanes that hold the points of ``leaf``."""
    return (1 << count_node_points(tree, leaf)) - 1


@compile_inline
def pop_lane(mask: int) -> tuple[int, int]:
    """Return the lowest lane of a non-zero mask, and the mask without it."""
    return find_lowest_set_bit(mask), mask & (mask - 1)


@compile_inline
def _accumulate_measures(norm: int, measures: Vector, differences: Vector) -> Vector:
    """Extend ``measures`` by one axis, on which the coordinates differ by ``differences``."""
    if norm == SQUARED_L2_NORM:
        return add_squared_vector(measures, differences)
    if norm == L1_NORM:
        return add_vectors(measures, compute_absolute_values(differences))
    return select_maxima(measures, compute_absolute_values(differences))


@compile_inline
def measure_to_point(tree: Tree, norm: int, start: int, position: int, limit: float) -> Vector:
    """Return each lane's measure to the point at ``position``.

    A measure that exceeds ``limit`` may be an underestimate.
    """
    measures, columns = broadcast_scalar(0.0), tree.columns
    for first_axis in range(0, len(columns), _AXES_PER_EARLY_EXIT):
        if first_axis and not compare_less_equal(measures, broadcast_scalar(limit)):
            break
        for axis in range(first_axis, min(first_axis + _AXES_PER_EARLY_EXIT, len(columns))):
            coordinate = broadcast_scalar(columns[np.uint64(axis), np.uint64(position)])
            differences = subtract_vectors(
                load_vector(columns, axis * columns.shape[1] + start), coordinate
            )
            measures = _accumulate_measures(norm, measures, differences)
    return measures


@compile_inline
def measure_to_box(tree: Tree, norm: int, start: int, node: int, farthest: bool) -> Vector:
    """Return each lane's measure to the nearest, or the farthest, point of a node's box."""
    measures, columns, box = broadcast_scalar(0.0), tree.columns, np.uint64(node)
    for axis in range(len(columns)):
        x = load_vector(columns, axis * columns.shape[1] + start)
        low = broadcast_scalar(tree.boxes[box, axis, 0])
        high = broadcast_scalar(tree.boxes[box, axis, 1])
        if farthest:
            differences = select_maxima(subtract_vectors(x, low), subtract_vectors(high, x))
        else:
            differences = subtract_vectors(x, select_maxima(low, select_minima(x, high)))
        measures = _accumulate_measures(norm, measures, differences)
    return measures


@compile_inline
def find_lanes_near_box(tree: Tree, params: PredicateParams, start: int, node: int) -> int:
    """Return the mask of the lanes that may have a neighbour in ``node``."""
    measures = measure_to_box(tree, params.norm, start, node, False)
    return compare_less_equal(measures, broadcast_scalar(params.outer))  # type: ignore[no-any-return]


@compile_inline
def find_lanes_covering_box(tree: Tree, params: PredicateParams, start: int, node: int) -> int:
    """Return the lanes for which every point of ``node`` is certainly a neighbour."""
    if tree.diagonals[node] > 4 * params.inner:
        return 0
    measures = measure_to_box(tree, params.norm, start, node, True)
    return compare_less_equal(measures, broadcast_scalar(params.inner))  # type: ignore[no-any-return]


@compile_helper
def _decide_lanes(
    params: PredicateParams,
    order: Ints,
    first_duplicate: Ints,
    position: int,
    start: int,
    borderline: int,
) -> int:
    """Return the related lanes of ``borderline``, deciding once for each run of duplicates."""
    related, previous, is_related = 0, -1, False
    while borderline:
        lane, borderline = pop_lane(borderline)
        duplicate = -2 if start + lane == position else first_duplicate[start + lane]
        if duplicate != previous:
            previous = duplicate
            is_related = decide_borderline_pair(params, order[position], order[start + lane])
        related |= is_related << lane
    return related


@compile_inline
def classify_lanes(
    tree: Tree, params: PredicateParams, position: int, start: int, candidates: int
) -> tuple[int, int]:
    """Return the ``candidates`` certainly near ``position``, and the borderline ones."""
    measures = measure_to_point(tree, params.norm, start, position, params.outer)
    certain = compare_less_equal(measures, broadcast_scalar(params.inner)) & candidates
    return certain, compare_less_equal(
        measures, broadcast_scalar(params.outer)
    ) & candidates & ~certain


@compile_inline
def filter_related_borderline_lanes(
    tree: Tree, params: PredicateParams, position: int, start: int, borderline: int
) -> int:
    """Return the lanes of ``borderline`` that are related to the point at ``position``."""
    if not borderline:
        return 0
    return _decide_lanes(params, tree.order, tree.first_duplicate, position, start, borderline)


@compile_inline
def find_related_lanes(
    tree: Tree, params: PredicateParams, position: int, start: int, candidates: int
) -> int:
    """Return the lanes of ``candidates`` that are related to the point at ``position``."""
    certain, borderline = classify_lanes(tree, params, position, start, candidates)
    return certain | filter_related_borderline_lanes(tree, params, position, start, borderline)


@compile_inline
def is_branch_of_duplicates(tree: Tree, node: int) -> bool:
    """Return whether ``node`` is an inner node of identical points, which share one decision."""
    return not is_leaf(tree, node) and are_all_points_identical(tree, node)
