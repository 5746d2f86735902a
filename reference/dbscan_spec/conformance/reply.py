"""The unvalidated reply of an implementation, its fault types, and conversion of index lists."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain, count
from typing import Any

from dbscan_spec.inputs.parameters import format_value


class Fault(StrEnum):
    """The type of a failure."""

    VIOLATES = "violates"
    MODIFIES_INPUT = "modifies-input"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    #: The output exceeded its size limit.
    FLOOD = "flood"
    MALFORMED = "malformed"


class FaultCode(StrEnum):
    """The cause of a fault. Known-failures files store these values, so they are permanent."""

    REPORTED_ERROR = "reported-error"
    LABELS_NOT_FOUND = "labels-not-found"
    ACCESS_DENIED = "access-denied"
    EXIT_STATUS = "exit-status"
    #: The shell or the loader reports a missing command or library.
    NOT_STARTED = "not-started"
    SIGNAL = "signal"
    RESOURCE_LIMIT = "resource-limit"
    NO_OUTPUT = "no-output"
    UNFLUSHED = "unflushed"
    EXTRA_LINE = "extra-line"
    INVALID_SYNTAX = "invalid-syntax"
    MISSING_KEY = "missing-key"


@dataclass(frozen=True)
class Reply:
    """An unvalidated answer, a report that the case is unsupported, or a fault."""

    labels: Any = None
    core: Any = None
    #: The implementation's reason for not supporting the case.
    unsupported: str | None = None
    #: ``MODIFIES_INPUT`` is the only fault that is accompanied by an answer.
    fault: Fault | None = None
    message: str = ""
    stderr: str = ""
    #: The clusters and the noise as lists of point indices, if returned instead of labels.
    index_lists: tuple[object, object] | None = None
    #: Which points are noise according to a column of kinds that accompanies the labels.
    noise_flags: Any = None
    #: A label for each new point.
    predictions: Any = None
    code: FaultCode | None = None
    #: The implementation's own part of ``message``, such as its error text or exit status.
    detail: str = ""


class Unsupported(Exception):
    """Raised by an implementation for an input that it does not support.

    The case is reported as skipped, never as passed.
    """


class MalformedReplyError(ValueError):
    """Raised when a reply cannot be read as an answer.

    Any other ValueError during judging is not attributed to the implementation.
    """


@contextmanager
def convert_to_malformed_error() -> Iterator[None]:
    """Re-raise a ValueError from the ``with`` block as a MalformedReplyError."""
    try:
        yield
    except ValueError as error:
        raise MalformedReplyError(str(error)) from None


def _parse_indices(values: object, field_name: str, point_count: int) -> list[int]:
    """Return ``values`` as indices below ``point_count``. ``field_name`` is for error messages."""
    if not isinstance(values, list):
        raise ValueError(f"{field_name} must be a list of point indices: {format_value(values)}")
    for value in values:
        if type(value) not in (int, float) or not 0 <= value < point_count or value % 1:
            raise ValueError(
                f"{field_name} holds {format_value(value)}, "
                f"which is not a point index in range({point_count})"
            )
    return list(map(int, values))


def convert_index_lists(
    clusters: object, noise: object, point_count: int, noise_label: Hashable
) -> tuple[list[Hashable], str | None]:
    """Convert the index lists ``clusters`` and ``noise`` to a label for each point.

    Return the labels that ``clusters`` alone implies, and an error message unless the lists contain
    each point exactly once. Raise ValueError if an index is invalid or is in two clusters.
    """
    if not isinstance(clusters, list):
        raise ValueError(f"clusters must be a list of lists: {format_value(clusters)}")
    members = [_parse_indices(cluster, "a cluster", point_count) for cluster in clusters]
    cluster_ids = (cluster_id for cluster_id in count() if cluster_id != noise_label)
    label_by_point: dict[int, int] = {}
    for cluster, cluster_id in zip(members, cluster_ids, strict=False):
        for point in cluster:
            if label_by_point.setdefault(point, cluster_id) != cluster_id:
                raise ValueError(f"point {point} is listed in two clusters")
    labels = [label_by_point.get(point, noise_label) for point in range(point_count)]
    noise_indices = _parse_indices(noise, "noise", point_count)
    occurrence_counts = Counter(chain(noise_indices, *members))
    miscounted = next(
        (point for point in range(point_count) if occurrence_counts[point] != 1), None
    )
    if miscounted is None:
        return labels, None
    if not occurrence_counts[miscounted]:
        return labels, f"point {miscounted} is listed neither in a cluster nor as noise"
    if miscounted in label_by_point and miscounted in noise_indices:
        return labels, f"point {miscounted} is listed both in a cluster and as noise"
    return labels, f"point {miscounted} is listed more than once"
