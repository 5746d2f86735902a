"""Build the arguments of a Python call, and wrap a class so that it is called like a function.

The interface of a class is inferred from its parameter and method names, never by trial calls.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbscan_spec.conformance.case import Case, convert_steps_to_lists
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.reply import Unsupported
from dbscan_spec.inputs.arrays import is_collection
from dbscan_spec.metrics import DEFAULT_METRIC, lookup_metric

#: A NumPy array or a SciPy CSR matrix. SciPy has no type annotations.
type Matrix = Any

# Some stored distances exceed eps, to detect code that treats every stored entry as a neighbour.
_MAX_STORED_EPS_MULTIPLE = 2
# Only unambiguous names are listed: `neighbors` and `min_size`, for example, have other meanings.
_EPS_NAMES = ("eps", "epsilon", "radius")
_MIN_PTS_NAMES = ("min_pts", "min_points", "min_samples", "minimum_points")
_DATA_NAMES = ("X", "data", "dataset", "points")
_FIT_METHOD_NAMES = ("fit", "run", "cluster")
_LABEL_ATTRIBUTES = ("labels_", "labels")
_CORE_ATTRIBUTE = "core_sample_indices_"


@dataclass(frozen=True)
class CallArguments:
    """The arguments of one call of the implementation."""

    points: Matrix
    eps: float
    min_pts: int
    keywords: dict[str, Any]


def _to_csr_matrix(case: Case, values: NDArray[np.floating], *, is_square: bool) -> Matrix:
    """Convert ``values``, which are coordinates or precomputed distances, to CSR format.

    Distances of zero are stored explicitly. If ``is_square``, the diagonal is stored only when
    ``case.stores_diagonal`` is set.
    """
    from scipy.sparse import csr_matrix

    if not lookup_metric(case.metric).is_precomputed:
        return csr_matrix(values)
    stored = values <= _MAX_STORED_EPS_MULTIPLE * case.eps
    if is_square and not case.stores_diagonal:
        np.fill_diagonal(stored, False)
    return csr_matrix((values[stored], stored.nonzero()), values.shape)


def build_call_arguments(case: Case, capabilities: Capabilities) -> CallArguments:
    """Build the arguments for ``case``, in the precision and format of ``capabilities``.

    A keyword is included only if the case needs it, so a minimal function need not accept any.
    """
    keywords: dict[str, object] = (
        {} if case.metric == DEFAULT_METRIC.name else {"metric": case.metric}
    )
    if case.weights is not None:
        keywords["weights"] = case.weights.astype(capabilities.precision)
    if case.steps is not None:
        keywords["steps"] = convert_steps_to_lists(case.steps)
    if case.new_points is not None:
        new_points = case.new_points.astype(capabilities.precision)
        keywords["new_points"] = (
            _to_csr_matrix(case, new_points, is_square=False) if capabilities.sparse else new_points
        )
    values = case.points.astype(capabilities.precision)
    points = _to_csr_matrix(case, values, is_square=True) if capabilities.sparse else values
    return CallArguments(points, float(case.eps), int(case.min_pts), keywords)


class LabelsNotFoundError(Exception):
    """Raised when a fitted model has no labels in its attributes or its return value."""


class UnsupportedInterfaceError(ValueError):
    """Raised when a class cannot be called without a wrapper. The message gives the fix."""


@dataclass(frozen=True)
class ClassInterface:
    """The parameter, method and attribute names through which a class is called."""

    eps: str
    min_pts: str
    #: The constructor's parameter for the points; None if the method takes them.
    data: str | None
    method: str
    #: Whether ``metric`` must always be passed, because its default is not Euclidean.
    needs_metric: bool
    #: The attribute that held the labels in the last call; None if the method returned them.
    labels: str | None = None
    #: The attribute that held the indices of the core points, if any.
    core: str | None = None

    def split_arguments(
        self, points: Matrix, eps: float, min_pts: int, keywords: Mapping[str, object]
    ) -> tuple[dict[str, object], list[Matrix], dict[str, object]]:
        """Return the constructor's keywords, the method's arguments and the method's keywords."""
        init_keywords = {self.data: points} if self.data else {}
        init_keywords |= {self.eps: eps, self.min_pts: min_pts}
        if self.needs_metric or "metric" in keywords:
            init_keywords["metric"] = keywords.get("metric", DEFAULT_METRIC.name)
        fit_keywords = {"sample_weight": keywords["weights"]} if "weights" in keywords else {}
        return init_keywords, [] if self.data else [points], fit_keywords


def format_wrapper_template(name: str) -> str:
    """Return instructions and a template for wrapping the class ``name`` in a function."""
    return (
        "Put this function beside the class, adjust the three marked lines, and test it instead:\n"
        "def my_dbscan(points, eps, min_pts):\n"
        f"    model = {name}(eps, min_pts)  # its own arguments\n"
        "    model.fit(points)  # the method that clusters\n"
        "    return model.labels_  # a label for each point, with -1 for noise"
    )


def _get_named_parameters(function: Callable[..., object] | None) -> dict[str, inspect.Parameter]:
    """Return the parameters of ``function``, except ``*args`` and ``**kwargs``.

    The result is empty if ``function`` is None or has no signature, as with some compiled code.
    """
    try:
        parameters = inspect.signature(function).parameters  # type: ignore[arg-type]
    except TypeError, ValueError:
        return {}
    return {k: p for k, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _list_required_names(parameters: Mapping[str, inspect.Parameter]) -> list[str]:
    return [name for name, parameter in parameters.items() if parameter.default is parameter.empty]


def _find_unique_name(names: tuple[str, ...], candidates: Iterable[str], kind: str) -> str:
    """Return the one name in ``candidates`` that is in ``names``, ignoring case and underscores.

    Otherwise raise ``LookupError``, with a message that calls the name a ``kind``.
    """
    normalized_names = {name.replace("_", "").lower() for name in names}
    matches = [name for name in candidates if name.replace("_", "").lower() in normalized_names]
    if len(matches) != 1:
        raise LookupError(f"it needs exactly one {kind} named {' or '.join(names)}")
    return matches[0]


def _get_method_parameters(cls: type, method: str) -> dict[str, inspect.Parameter]:
    """Return the named parameters of ``method`` of ``cls``, without ``self``."""
    has_self = not isinstance(inspect.getattr_static(cls, method), staticmethod | classmethod)
    return dict(list(_get_named_parameters(getattr(cls, method)).items())[has_self:])


def _infer_interface(cls: type, parameters: dict[str, inspect.Parameter]) -> ClassInterface:
    """Infer how to call ``cls``, whose constructor has ``parameters``, or raise ``LookupError``."""
    keyword_names = [name for name, p in parameters.items() if p.kind is not p.POSITIONAL_ONLY]
    eps = _find_unique_name(_EPS_NAMES, keyword_names, "constructor parameter")
    min_pts = _find_unique_name(_MIN_PTS_NAMES, keyword_names, "constructor parameter")
    methods = [name for name in dir(cls) if name[0] != "_" and callable(getattr(cls, name, None))]
    method = (
        "fit_predict"
        if "fit_predict" in methods
        else _find_unique_name(_FIT_METHOD_NAMES, methods, "method")
    )
    required_arguments = _list_required_names(_get_method_parameters(cls, method))
    if required_arguments[1:]:
        raise LookupError(f"{method} needs more than the points: {', '.join(required_arguments)}")
    data = (
        None
        if required_arguments
        else _find_unique_name(_DATA_NAMES, keyword_names, "constructor parameter")
    )
    if unknown_names := [
        name for name in _list_required_names(parameters) if name not in (eps, min_pts, data)
    ]:
        raise LookupError(f"its constructor also needs {', '.join(unknown_names)}")
    metric = parameters["metric"].default if "metric" in keyword_names else None
    needs_metric = isinstance(metric, str) and metric != DEFAULT_METRIC.name
    return ClassInterface(eps, min_pts, data, method, needs_metric)


def _is_label_sequence(values: Any) -> bool:
    """Return whether ``values`` is a flat list or tuple, a 1-D array or a single-column array."""
    if hasattr(values, "__array__"):
        return np.ndim(values) == 1 or np.shape(values)[1:] == (1,)
    return isinstance(values, list | tuple) and not any(
        is_collection(value) or isinstance(value, set) for value in values
    )


class ClassCaller:
    """A callable ``(points, eps, min_pts)`` that fits a new instance of ``cls`` in each call.

    ``constructor`` is ``cls`` itself, or a ``functools.partial`` of it.
    """

    def __init__(self, constructor: Callable[..., Any], cls: type) -> None:
        self._constructor = constructor
        self._parameters = _get_named_parameters(constructor)
        self._name = name = cls.__name__
        try:
            self.interface = _infer_interface(cls, self._parameters)
        except LookupError as error:
            raise UnsupportedInterfaceError(
                f"cannot tell how to call {name}: {error}.\n{format_wrapper_template(name)}"
            ) from None
        self._supports_weights = "sample_weight" in (
            _get_method_parameters(cls, self.interface.method)
            | _get_named_parameters(getattr(cls, "fit", None))
        )

    def __call__(
        self, points: Matrix, eps: float, min_pts: int, **keywords: Any
    ) -> dict[str, object]:
        """Fit a new model, and return its labels, its core flags and any predictions."""
        if "metric" in keywords and "metric" not in self._parameters:
            raise Unsupported("the constructor has no parameter named metric")
        if lookup_metric(keywords.get("metric", DEFAULT_METRIC.name)).is_geographic:
            raise Unsupported("a class does not say which units it takes: wrap it in a function")
        if "weights" in keywords and not self._supports_weights:
            raise Unsupported(f"{self.interface.method} has no parameter named sample_weight")
        if "steps" in keywords:
            raise UnsupportedInterfaceError(
                f"cannot tell how {self._name} inserts and deletes: "
                "wrap it in a function my_dbscan(points, eps, min_pts, steps=None)"
            )
        n = np.shape(points)[0]
        init_keywords, fit_arguments, fit_keywords = self.interface.split_arguments(
            points, eps, min_pts, keywords
        )
        model = self._constructor(**init_keywords)
        if "new_points" in keywords and not hasattr(model, "predict"):
            raise UnsupportedInterfaceError(
                f"{self._name} has no method named predict: leave out --predict"
            )
        returned = getattr(model, self.interface.method)(*fit_arguments, **fit_keywords)
        label_attribute, labels = self._find_labels(model, returned, n)
        indices = np.asarray(getattr(model, _CORE_ATTRIBUTE, None))
        has_core = indices.ndim == 1 and indices.dtype.kind in "iu"
        self.interface = replace(
            self.interface, labels=label_attribute, core=_CORE_ATTRIBUTE if has_core else None
        )
        reply: dict[str, object] = {
            "labels": labels,
            "core": np.isin(np.arange(n), indices) if has_core else None,
        }
        if "new_points" in keywords:  # Predicting may overwrite the labels.
            reply = deepcopy(reply) | {"predictions": model.predict(keywords["new_points"])}
        return reply

    def _find_labels(self, model: object, returned: Any, n: int) -> tuple[str | None, object]:
        """Return the name of the attribute of ``model`` that holds the labels, and the labels.

        The name is None if the labels are ``returned``, the result of fitting ``n`` points.
        """
        method = self.interface.method
        if method == "fit_predict" and _is_label_sequence(returned):
            return None, returned
        candidates: list[tuple[str | None, Any]] = [
            (name, labels)
            for name in _LABEL_ATTRIBUTES
            if _is_label_sequence(labels := getattr(model, name, None))
        ]
        if _is_label_sequence(returned) and len(returned) == n:
            candidates.append((None, returned))
        locations = f"labels_, labels and what {method} returns"
        if not candidates:
            raise LabelsNotFoundError(f"none of {locations} is a label for each point")
        if len({tuple(map(str, np.ravel(labels))) for _, labels in candidates}) > 1:
            raise UnsupportedInterfaceError(
                f"cannot find the labels of {self._name}: {locations} do not agree.\n"
                + format_wrapper_template(self._name)
            )
        return candidates[0]


def wrap_if_class(target: Callable[..., object]) -> Callable[..., object]:
    """Wrap ``target`` if it is a class or a ``partial`` of one; return a function unchanged."""
    cls = target.func if isinstance(target, partial) else target
    return ClassCaller(target, cls) if inspect.isclass(cls) else target
