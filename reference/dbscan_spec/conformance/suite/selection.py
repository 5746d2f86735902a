"""Selection of the cases for a run: from the suite, from case files, or from the user's data.

A case built from the user's data contains no point names, column names or paths.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from dbscan_spec.api import InputOptions
from dbscan_spec.conformance.case import (
    DELETE,
    GROUPS,
    INSERT,
    LARGE_GROUP,
    PREDICT,
    USER_DATA_GROUP,
    Case,
    deserialize_case,
)
from dbscan_spec.conformance.options import CaseSource, ConformOptions, parse_list, read_json_file
from dbscan_spec.conformance.suite.family import StableRandom
from dbscan_spec.conformance.suite.generation import default_cases
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.parameters import format_value, read_eps
from dbscan_spec.metrics import DEFAULT_METRIC, METRIC_NAMES
from dbscan_spec.metrics.haversine import HaversineInRadians

# One in this many of the user's points is held out for prediction, or deleted.
_HOLDOUT_DIVISOR = 10


def parse_group_names(groups: str | Iterable[str] | None) -> list[str] | None:
    """Return ``groups`` as a list of names. None, which means the default groups, is preserved."""
    return None if groups is None else list(map(str, parse_list(groups)))


def _read_case_files(path: Path) -> Iterator[Case]:
    """Yield the case in the file ``path``, or those in all JSON files under that directory."""
    files = sorted(path.rglob("*.json")) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"directory {path} contains no case files (*.json)")
    for file in files:
        data = read_json_file(file)
        try:
            yield deserialize_case(data)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None


def select_cases(
    metric: str = DEFAULT_METRIC.name,
    precision: Precision = Precision.FLOAT64,
    weights: bool = False,
    groups: str | Iterable[str] | None = None,
    cases: CaseSource | Iterable[CaseSource] | None = None,
    extras: Collection[str] = (),
    *,
    sparse: bool = False,
) -> list[Case]:
    """Return the default suite, or the cases that ``cases`` selects.

    An item of ``cases`` is a case, an id, a prefix of an id, a file or a directory. With
    ``sparse``, each case is expanded to its sparse forms.
    """
    build = partial(default_cases, metric, precision=precision, weighted=weights, extras=extras)

    def expand_sparse_forms(dense_cases: Iterable[Case]) -> Iterator[Case]:
        for case in dense_cases:
            yield from case.expand_sparse_forms() if sparse else [case]

    suite = expand_sparse_forms(build(groups=parse_group_names(groups)))
    if cases is None:
        return list(suite)
    # Both iterators are lazy. An id in the large group can be selected without --groups.
    large_suite = expand_sparse_forms(build(groups=LARGE_GROUP)) if groups is None else suite
    selected: list[Case] = []
    available: list[Case] = []
    sources = cases if isinstance(cases, Iterable) and not isinstance(cases, str) else [cases]
    for source in sources:
        if isinstance(source, Case):
            selected.append(source)
            continue
        if not isinstance(source, str | os.PathLike):
            raise ValueError(
                f"cases contains {format_value(source)}; expected ids, files or directories"
            )
        matches = []
        if isinstance(source, str) and source.partition("/")[0] in GROUPS:
            available += large_suite if source.startswith(LARGE_GROUP) else suite
            matches = [c for c in available if f"{c.id}/".startswith(f"{source.rstrip('/')}/")]
        if not matches and not os.path.exists(source):
            raise ValueError(f"{source} is neither a file nor the id of a case under these options")
        selected += matches or _read_case_files(Path(source))
    return list(expand_sparse_forms(dict.fromkeys(selected)))


def read_user_problem(options: ConformOptions) -> Problem | None:
    """Return the problem that ``options.data`` defines, or None if there is no ``data``."""
    if (data := options.data) is None:
        return None
    if not isinstance(data, Problem):
        if options.eps is None or options.min_pts is None:
            raise ValueError("data needs eps and min_pts")
        input_options = InputOptions(
            metric=options.metric,
            metric_params=options.metric_params,
            weights=options.data_weights,
            columns=options.columns,
            angles=options.angles,
        )
        data = input_options.create_problem(data, read_eps(options.eps), options.min_pts)
    if data.metric.name not in METRIC_NAMES:
        raise ValueError(f"with data, choose a metric from {', '.join(METRIC_NAMES)}")
    if data.table is not None and (data.numbers.ndim < 2 or np.inf in data.numbers):
        raise ValueError(
            "distances in data must be a dense matrix: write any number above ε for inf, "
            "or for an absent entry"
        )
    if not len(data):
        raise ValueError("data contains no points")
    return data


def build_user_cases(data: Problem, extras: Collection[str]) -> list[Case]:
    """Return cases of ``data`` in its own order and shuffled, and one for each of ``extras``.

    The numbers are converted to float64, both for the implementation and for the verdict.
    """
    points = np.ascontiguousarray(data.numbers, float)
    if isinstance(data.metric, HaversineInRadians):
        points = np.degrees(points)
        points[:, 0] = points[:, 0].clip(-90, 90)
    original = Case(
        id=f"{USER_DATA_GROUP}/given",
        group=USER_DATA_GROUP,
        rules=(),
        catches="Whatever goes wrong on the user's own data.",
        points=points,
        eps=float(data.eps),
        min_pts=data.min_pts,
        metric=data.metric.name,
        weights=None if data.weights is None else data.weights.astype(float),
    )
    n = len(points)
    order = StableRandom(USER_DATA_GROUP).draw_permutation(n)
    held_out_rows = order[: max(n // _HOLDOUT_DIVISOR, 1)]
    steps = {
        "predict": ((PREDICT, held_out_rows),),
        "updates": ((INSERT, np.arange(n)), (DELETE, held_out_rows)),
    }
    extra_cases = (
        replace(original, id=f"{USER_DATA_GROUP}/{name}", steps=steps[name]).split_new_points()
        for name in extras
    )
    return [
        original,
        replace(original.select_rows(order), id=f"{USER_DATA_GROUP}/shuffled"),
        *extra_cases,
    ]
