"""The test case: an input for an implementation, with its update steps and its JSON format."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Ints, Numbers, Problem, read_problem
from dbscan_spec.inputs.arrays import read_matrix
from dbscan_spec.inputs.parameters import Length, format_value
from dbscan_spec.metrics import DEFAULT_METRIC, lookup_metric

#: Pairs of an action and row indices of a case's points, applied to an initially empty model.
type Steps = tuple[tuple[str, Ints], ...]

INSERT, DELETE = "insert", "delete"
#: The action that marks the new points after ``join_new_points``. It is never sent or saved.
PREDICT = "predict"


def collect_step_rows(steps: Steps | None, action: str) -> Ints:
    """Return the concatenated row indices of the ``steps`` that have ``action``."""
    matching_rows = (rows for name, rows in steps or () if name == action)
    return np.concatenate([np.empty(0, np.int64), *matching_rows])


def convert_steps_to_lists(steps: Steps) -> list[tuple[str, list[int]]]:
    """Return ``steps`` with lists for arrays, as an implementation receives them."""
    return [(action, rows.tolist()) for action, rows in steps]


def renumber_steps(steps: Steps, kept_rows: Ints, row_count: int) -> Steps:
    """Return ``steps`` for the selection ``kept_rows``, which may omit or repeat rows.

    ``row_count`` is the number of rows before the selection. Steps that become empty are dropped.
    """
    result = []
    for action, rows in steps:
        rank_in_step = np.full(row_count, -1)
        rank_in_step[rows] = np.arange(len(rows))
        selected = np.flatnonzero(rank_in_step[kept_rows] >= 0)
        if len(selected):
            result.append(
                (action, selected[rank_in_step[kept_rows[selected]].argsort(kind="stable")])
            )
    return tuple(result)


def read_steps(data: Any, row_count: int) -> Steps:
    """Parse the JSON ``data`` as steps on ``row_count`` rows (:rule:`updates`).

    Raise ValueError unless each row is inserted exactly once, and then deleted at most once.
    """
    allowed_next: list[str | None] = [INSERT] * row_count
    for step in data if isinstance(data, list) else [data]:
        match step:
            case ["insert" | "delete" as action, [_, *_] as rows]:
                next_action = DELETE if action == INSERT else None
            case _:
                raise ValueError(
                    f'steps holds {format_value(step)}: write ["insert", [0, 1]], ["delete", [0]]'
                )
        for row in rows:
            if type(row) is not int or not 0 <= row < row_count or allowed_next[row] != action:
                raise ValueError(
                    f"steps cannot {action} row {format_value(row)}: each row, counted from 0, is "
                    "inserted once, and may then be deleted once"
                )
            allowed_next[row] = next_action
    if INSERT in allowed_next:
        raise ValueError(f"steps never inserts row {allowed_next.index(INSERT)}")
    return tuple((action, np.array(rows)) for action, rows in data)


CASE_FORMAT = 1
DEFAULT_GROUPS = ("examples", "definitions", "ties", "numerics", "scale")
#: The group that runs only if it is selected explicitly.
LARGE_GROUP = "large"
GROUPS = (*DEFAULT_GROUPS, LARGE_GROUP)
# Sums of squares of numbers between these magnitudes stay well inside the range of float32.
_MIN_FLOAT32_MAGNITUDE = 1e-15
_MAX_FLOAT32_MAGNITUDE = 1e15
#: The group of the cases that are made from a user's own points.
USER_DATA_GROUP = "data"


@dataclass(frozen=True, eq=False)
class Case:
    """An input to DBSCAN, with a permanent id.

    It holds no expected labels, because each answer is checked against the rules.
    """

    #: A permanent identifier, such as ``ties/line/2d-n9``.
    id: str
    group: str
    #: The ids of the rules that the case exercises.
    rules: tuple[str, ...]
    #: A description of the bug that the case is designed to detect.
    catches: str
    #: float64, of shape (n, d). Under ``precomputed``, the (n, n) distances.
    points: Numbers
    #: In metres, under haversine.
    eps: float
    min_pts: int
    metric: str = DEFAULT_METRIC.name
    weights: Numbers | None = None
    names: tuple[str, ...] | None = None
    #: Points to predict labels for. Under ``precomputed``, their distances to ``points``.
    new_points: Numbers | None = None
    #: The insertions and deletions of rows of ``points``. Mutually exclusive with ``new_points``.
    steps: Steps | None = None
    #: Whether a sparse matrix of distances stores its diagonal. None stands for both forms.
    stores_diagonal: bool | None = None

    def expand_sparse_forms(self) -> list[Case]:
        """Return one case for each form in which a sparse matrix is to hold the distances."""
        if self.stores_diagonal is not None or not lookup_metric(self.metric).is_precomputed:
            return [self]
        stored = replace(self, id=f"{self.id}/stored-diagonal", stores_diagonal=True)
        return [replace(self, stores_diagonal=False), stored]

    def get_labelled_rows(self) -> Ints:
        """Return the indices of the rows that need a label: all but the deleted ones."""
        return np.delete(np.arange(len(self.points)), collect_step_rows(self.steps, DELETE))

    def select_rows(self, kept_rows: Ints) -> Case:
        """Return the case restricted to ``kept_rows``, in that order, without point names."""
        is_precomputed = lookup_metric(self.metric).is_precomputed
        new_points = self.new_points
        return replace(
            self,
            points=self.points[np.ix_(kept_rows, kept_rows)]
            if is_precomputed
            else self.points[kept_rows],
            weights=None if self.weights is None else self.weights[kept_rows],
            names=None,
            new_points=new_points[:, kept_rows]
            if is_precomputed and new_points is not None
            else new_points,
            steps=self.steps and renumber_steps(self.steps, kept_rows, len(self.points)),
        )

    def join_new_points(self) -> Case:
        """Return the case with ``new_points`` appended to ``points``, to transform both together.

        A ``PREDICT`` step records the appended rows. In a distance matrix, they are 3 ε apart.
        """
        if (new_points := self.new_points) is None:
            return self
        n, m = len(self.points), len(new_points)
        if lookup_metric(self.metric).is_precomputed:
            points = np.block(
                [[self.points, new_points.T], [new_points, 3 * self.eps * (1 - np.eye(m))]]
            )
        else:
            points = np.concatenate([self.points, new_points])
        weights = None if self.weights is None else np.append(self.weights, np.ones(m))
        steps = ((PREDICT, np.arange(n, n + m)),)
        return replace(
            self, points=points, weights=weights, names=None, new_points=None, steps=steps
        )

    def split_new_points(self) -> Case:
        """Return the case with the ``PREDICT`` rows moved back to ``new_points``."""
        new_rows = collect_step_rows(self.steps, PREDICT)
        if not len(new_rows):
            return self if self.steps != () else replace(self, steps=None)
        fitted = np.delete(np.arange(len(self.points)), new_rows)
        return replace(self, new_points=self.points[new_rows], steps=None).select_rows(fitted)

    def to_plain_case(self) -> Case:
        """Return a case without steps whose points are the fitted, deleted and new points."""
        return replace(self.join_new_points(), steps=None)

    def to_problem(self) -> Problem:
        """Return the validated problem on the points that are not deleted (:rule:`updates`)."""
        if self.steps is not None:
            rows = self.get_labelled_rows()
            names = tuple(self.names[p] if self.names else f"point {p}" for p in rows.tolist())
            return replace(replace(self, steps=None).select_rows(rows), names=names).to_problem()
        is_geographic = lookup_metric(self.metric).is_geographic
        return read_problem(
            self.points,
            Length(self.eps) if is_geographic else self.eps,
            self.min_pts,
            metric=self.metric,
            angles="degrees" if is_geographic else None,
            weights=self.weights,
            names=self.names,
        )


def is_in_range(case: Case, precision: Precision) -> bool:
    """Return whether the squares of the numbers in ``case`` are in the range of ``precision``.

    The specification does not excuse an overflow or underflow.
    """
    magnitudes = np.abs(np.append(case.to_plain_case().points, case.eps))
    smallest, largest = magnitudes.min(where=magnitudes > 0, initial=1), magnitudes.max()
    fits = smallest >= _MIN_FLOAT32_MAGNITUDE and largest <= _MAX_FLOAT32_MAGNITUDE
    return precision is Precision.FLOAT64 or bool(fits)


_REQUIRED_KEYS = ("format", "id", "group", "rules", "catches", "points", "eps", "min_pts")
#: In output order. The file name of a saved counterexample is a hash that depends on this order.
_SERIALIZED_KEYS = (
    "format",
    "id",
    "group",
    "rules",
    "catches",
    "metric",
    "names",
    "points",
    "weights",
    "new_points",
    "steps",
    "stores_diagonal",
    "eps",
    "min_pts",
)


def serialize_case(case: Case) -> dict[str, Any]:
    """Return ``case`` as a JSON object that follows ``spec/schemas/case.schema.json``."""
    values = vars(case) | {
        "format": CASE_FORMAT,
        "steps": case.steps and list(map(list, convert_steps_to_lists(case.steps))),
        "eps": float(case.eps),
        "min_pts": int(case.min_pts),
    }
    return {key: _to_json_value(values[key]) for key in _SERIALIZED_KEYS if values[key] is not None}


def _to_json_value(value: object) -> object:
    """Convert an array or a tuple to a list."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _validate_case_fields(data: object) -> None:
    """Raise ValueError unless ``data`` has the keys of a case, with values of valid types."""
    if not isinstance(data, dict):
        raise ValueError(f"a case is a JSON object, not {format_value(data)}")
    if data.get("format", CASE_FORMAT) != CASE_FORMAT:
        raise ValueError(
            f"the case has format {format_value(data['format'])}; this version reads format 1"
        )
    if missing := [key for key in _REQUIRED_KEYS if key not in data]:
        raise ValueError(f"the case lacks {', '.join(missing)}")
    if unknown := [key for key in data if key not in (*_SERIALIZED_KEYS, "reasoning", "expected")]:
        raise ValueError(f"{format_value(unknown[0])} is not a field of a case")
    is_id = isinstance(data["id"], str) and re.fullmatch(r"[^/\s]+(/[^/\s]+)+", data["id"])
    for key, is_valid, expected in (
        ("id", is_id, "text such as ties/my-case"),
        ("group", data["group"] in (*GROUPS, USER_DATA_GROUP), f"one of {', '.join(GROUPS)}"),
        ("rules", _is_string_list(data["rules"]), "a list of rule ids"),
        ("catches", isinstance(data["catches"], str), "text"),
        ("metric", isinstance(data.get("metric", ""), str), "text"),
        ("names", _is_string_list(data.get("names", [])), "a list of names"),
        ("stores_diagonal", type(data.get("stores_diagonal", False)) is bool, "true or false"),
        ("eps", type(data["eps"]) in (int, float), "a number"),
        ("min_pts", type(data["min_pts"]) in (int, float), "a number"),
    ):
        if not is_valid:
            raise ValueError(
                f"the case's {key} is {format_value(data[key])}: it must be {expected}"
            )


def deserialize_case(data: Any) -> Case:
    """Return the case that the JSON ``data`` describes. Raise ValueError if it is invalid."""
    _validate_case_fields(data)
    case = Case(
        id=data["id"],
        group=data["group"],
        rules=tuple(data["rules"]),
        catches=data["catches"],
        points=data["points"],
        eps=data["eps"],
        min_pts=data["min_pts"],
        metric=data.get("metric", DEFAULT_METRIC.name),
        weights=data.get("weights"),
        names=tuple(data["names"]) if "names" in data else None,
        stores_diagonal=data.get("stores_diagonal"),
    )
    problem = case.to_problem()
    arrays = (problem.numbers, problem.weights)
    if float(case.eps) != case.eps or any(a is not None and a.dtype != float for a in arrays):
        raise ValueError("the case holds an integer that float64 would round")
    if float("inf") in problem.numbers:
        raise ValueError("the case holds an infinite distance, which JSON cannot represent")
    # An empty JSON array has no column count. Two columns suit every metric except precomputed.
    is_shape_unknown = not len(problem) and problem.table is None
    case = replace(
        case,
        points=problem.numbers.reshape(0, 2) if is_shape_unknown else problem.numbers,
        eps=float(case.eps),
        min_pts=problem.min_pts,
        weights=problem.weights,
    )
    if "steps" in data and "new_points" in data:
        raise ValueError("a case has steps or new_points, not both")
    if "steps" in data:
        return replace(case, steps=read_steps(data["steps"], len(problem)))
    return with_new_points(case, data["new_points"]) if "new_points" in data else case


def with_new_points(case: Case, rows: object) -> Case:
    """Return ``case`` with ``rows`` as its ``new_points``. Raise ValueError if they are invalid."""
    new_points = read_matrix(rows, "new_points")
    column_count = case.points.shape[1]
    if not len(new_points) or new_points.shape[1] != column_count or new_points.dtype != float:
        raise ValueError(
            f"new_points must hold one row or more, each of {column_count} float64 numbers"
        )
    case = replace(case, new_points=new_points)
    case.to_plain_case().to_problem()  # Validates the new points under the metric.
    return case
