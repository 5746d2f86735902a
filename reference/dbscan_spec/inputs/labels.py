"""Validation and normalization of an implementation's labels, kinds and core flags."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dbscan_spec.definitions import NOISE, Kind
from dbscan_spec.inputs.arrays import Ints, Mask, Numbers, is_collection
from dbscan_spec.inputs.parameters import InvalidValueError, check_choice, format_value

#: One label or flag for each point.
type LabelsLike = ArrayLike | Iterable[Hashable]


@dataclass(frozen=True, eq=False)
class Labelling:
    """Normalized labels. The length is not validated: a wrong one is a violation, not bad input."""

    #: -1 for noise; any other value is from 0 to ``len(labels)`` and stands for one cluster.
    labels: Ints
    #: The caller's label for each cluster, or None if it equals the number in ``labels``.
    original_labels: Sequence[Hashable] | None = None
    core: Mask | None = None
    #: Whether only kinds were given, in which case all clustered points have label 0.
    kinds_only: bool = False
    #: A mask of the points whose kind is noise, if kinds were given in addition to labels.
    noise: Mask | None = None

    def get_original_label(self, label: int) -> Hashable:
        """Return the caller's label for the cluster with the normalized number ``label``."""
        return int(label) if self.original_labels is None else self.original_labels[label]


def _to_flat_array(values: Any, name: str) -> Numbers:
    """Convert ``values``, a sequence or a single column, to a 1-D array without coercing types."""
    if not is_collection(values) and not hasattr(values, "__array__"):
        raise ValueError(
            f"{name} must be a list with one entry per point, not {format_value(values)}"
        )
    if np.ma.is_masked(values):
        values = values.tolist()
    if hasattr(values, "__array__"):
        array = np.asarray(values)
    else:
        items = list(values)
        fits_int64 = set(map(type, items)) in ({int}, {bool}) and max(map(abs, items)) < 2**63
        array = np.array(items) if fits_int64 else np.fromiter(items, object, len(items))
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} has shape {array.shape}: it must have one entry per point")
    return array.ravel()


def _normalize_label(label: object, index: int) -> Hashable:
    """Return one key for 1, 1.0 and "1", and None for any missing value.

    ``index`` is the position of ``label``, for the error message.
    """
    if isinstance(label, np.generic):
        label = label.item()
    if label is None or type(label).__name__ == "NAType":
        return None
    if isinstance(label, float):
        if math.isnan(label):
            return None
        return int(label) if label.is_integer() else label
    if isinstance(label, str):
        is_integer = len(label) < 100 and label.removeprefix("-").isdecimal()
        return int(label) if is_integer and str(int(label)) == label else label
    if is_collection(label) or not isinstance(label, Hashable):
        raise InvalidValueError(f"labels[{index}]", label, "a label is a number or a name")
    return label


def to_json_label(label: Hashable) -> int | str:
    """Convert ``label`` for a JSON report: to an integer (True is 1), or else to a string."""
    key = _normalize_label(label, 0)
    return int(key) if isinstance(key, int) else str(label)


def _read_labels(labels: object, noise_label: object) -> tuple[Ints, Sequence[Hashable] | None]:
    """Return the ``labels`` and ``original_labels`` fields of a :class:`Labelling`."""
    array = _to_flat_array(labels, "labels")
    if is_collection(noise_label) or not isinstance(noise_label, Hashable):
        raise InvalidValueError("noise_label", noise_label, "it must be one number or name")
    noise = _normalize_label(noise_label, 0)
    if array.dtype.kind in "iu" and isinstance(noise, int) and len(array):
        lowest = NOISE if noise == NOISE else 0
        if lowest <= int(array.min()) and int(array.max()) <= len(array):
            numbers = array.astype(np.int32)
            return (numbers if noise == NOISE else np.where(array == noise, NOISE, numbers)), None
    distinct, positions = array, np.arange(len(array))
    if array.dtype != object:
        distinct, positions = np.unique(array, return_inverse=True)
    cluster_numbers: dict[Hashable, int] = {}
    keys = (_normalize_label(label, index) for index, label in enumerate(distinct.tolist()))
    numbered = [
        NOISE
        if key is None or key == noise
        else cluster_numbers.setdefault(key, len(cluster_numbers))
        for key in keys
    ]
    return np.array(numbered, np.int32)[positions], list(cluster_numbers)


def _read_codes(values: object, name: str, codes: range, constraint: str) -> Ints:
    """Return ``values`` as int8, or raise InvalidValueError if one is not in ``codes``."""
    array = _to_flat_array(values, name)
    if array.dtype.kind in "biuf":
        valid = np.isin(array, codes)
    else:
        valid = np.array(
            [isinstance(x, int | float | np.number | np.bool_) and x in codes for x in array], bool
        )
    if not valid.all():
        index = int(valid.argmin())
        raise InvalidValueError(f"{name}[{index}]", array[index], constraint)
    return array.astype(np.int8)


def read_labelling(
    labels: object, core: object = None, *, noise_label: object = NOISE, answers: str = "labels"
) -> Labelling:
    """Validate and normalize ``labels`` and the optional ``core`` flags.

    None, NaN and ``noise_label`` mean noise. With ``answers="kinds"``, ``labels`` holds kind codes.
    """
    check_choice("answers", answers, ("labels", "kinds"))
    if answers == "kinds":
        if core is not None:
            raise ValueError("an answer of kinds already says which points are core; omit core")
        kinds = _read_codes(
            labels, "kinds", range(3), "a kind is 2 (core), 1 (border) or 0 (noise)"
        )
        clustered = np.where(kinds == Kind.NOISE, NOISE, 0).astype(np.int32)
        return Labelling(clustered, core=kinds == Kind.CORE, kinds_only=True)
    constraint = "core takes true or false for each point, not a list of positions"
    flags = None if core is None else _read_codes(core, "core", range(2), constraint).astype(bool)
    return Labelling(*_read_labels(labels, noise_label), flags)
