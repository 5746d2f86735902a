"""The options of a conformance run, their parsers, and the capabilities that they declare."""

import json
import math
import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import compress
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.reply import Reply, convert_to_malformed_error
from dbscan_spec.definitions import NOISE
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Problem, read_accuracy, read_labelling, read_precision
from dbscan_spec.inputs.arrays import PointsLike
from dbscan_spec.inputs.parameters import (
    EpsLike,
    MetricParams,
    format_value,
    read_metric,
    read_number,
)
from dbscan_spec.inputs.problem import Angles, PrecisionLike
from dbscan_spec.metrics import DEFAULT_METRIC, Haversine, lookup_metric
from dbscan_spec.verdict import (
    Evaluation,
    Explanation,
    Verdict,
    apply_dialects,
    create_evaluation,
    parse_dialects,
)

type CaseSource = Case | str | os.PathLike[str]
type KnownFailuresSource = str | os.PathLike[str] | Mapping[str, str]

_DATA_OPTIONS = ["eps", "min_pts", "data_weights", "columns", "angles"]
_SUITE_OPTIONS = ["groups", "cases", "fuzz"]


@dataclass(frozen=True, eq=False, kw_only=True)
class ConformOptions:
    """The keyword arguments of :func:`~dbscan_spec.conform`, which documents them."""

    groups: str | Iterable[str] | None = None
    cases: CaseSource | Iterable[CaseSource] | None = None
    data: PointsLike | Problem | None = None
    eps: EpsLike | None = None
    min_pts: int | None = None
    data_weights: ArrayLike | str | None = None
    columns: Sequence[str | int] | None = None
    angles: Angles | None = None
    metric: str | None = None
    metric_params: MetricParams | None = None
    weights: bool = False
    predict: bool = False
    via: str = "core"
    updates: bool = False
    sparse: bool = False
    dimensions: int | str | Iterable[int] | None = None
    max_points: int | None = None
    precision: PrecisionLike | None = None
    tolerance: float = 0
    noise_label: Hashable | None = None
    dialects: str | Iterable[str] | None = None
    answers: str = "labels"
    protocol: str = "json"
    label_column: str | int | None = None
    timeout: float | None = None
    memory: float | str | None = None
    known_failures: KnownFailuresSource | None = None
    shrink: bool | float = True
    fail_fast: bool = False
    fuzz: float | None = None
    seed: int | None = None
    progress: Callable[[str], None] = lambda status: None

    def __post_init__(self) -> None:
        """Reject the options that require ``data``, or that conflict with it."""
        if self.data is None:
            names = _DATA_OPTIONS
            message = "{} applies only with data"
        else:
            names = _SUITE_OPTIONS
            message = "data is run in place of the suite, so {} does not apply"
        for name in names:
            if getattr(self, name) is not None:
                raise ValueError(message.format(name))


def parse_list(values: object) -> list[object]:
    """Return the items of an iterable or of text such as ``"a,b"``, or else ``[values]``."""
    if isinstance(values, str):
        return list(values.replace(",", " ").split())
    return list(values) if isinstance(values, Iterable) else [values]


def parse_integer(value: object, name: str, minimum: int) -> int:
    """Return ``value`` as an integer of at least ``minimum``, or raise ValueError."""
    with suppress(ValueError):
        number = read_number(value, name)
        if number.denominator == 1 and number >= minimum:
            return int(number)
    raise ValueError(
        f"{name} is {format_value(value)}: it must be an integer of at least {minimum}"
    )


def parse_seconds(value: object, name: str) -> float:
    """Return ``value`` as a positive, possibly infinite, duration, or raise ValueError."""
    seconds = math.inf if value == math.inf else float(read_number(value, name))
    if not seconds:
        raise ValueError(f"{name} is {format_value(value)}: it must be above 0 seconds")
    return seconds


def read_json_file(path: str | os.PathLike[str]) -> Any:
    """Return the parsed JSON file at ``path``. Raise ValueError if it is unreadable or invalid."""
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


@dataclass(frozen=True)
class Capabilities:
    """The declared features and conventions of an implementation.

    They determine which cases are run and how the answers are judged. An adapter supplies the
    defaults for its package, and the options of a run extend or override them.
    """

    dialects: tuple[str, ...] = ()
    noise_label: Hashable = NOISE
    precision: Precision = Precision.FLOAT64
    tolerance: Fraction = Fraction(0)
    answers: str = "labels"
    #: The supported numbers of coordinates; None if there is no restriction.
    dimensions: tuple[int, ...] | None = None
    max_points: int | None = None
    #: The supported metrics, with the default first.
    metrics: tuple[str, ...] = (DEFAULT_METRIC.name,)
    weights: bool = False
    predict: bool = False
    #: Whose label a prediction copies: a ``core`` point's, or ``any`` fitted point's.
    via: str = "core"
    updates: bool = False
    #: Whether a Python function is given sparse matrices.
    sparse: bool = False
    #: The name or number of the label column in a program's output file.
    label_column: str | None = None
    #: Under haversine, the radius of the sphere in metres; None until it is declared or detected.
    radius: Fraction | None = None

    @property
    def metric(self) -> str:
        """The metric whose cases are run."""
        return self.metrics[0]

    @property
    def operations(self) -> tuple[str, ...]:
        """The supported operations among ``predict`` and ``updates``."""
        return tuple(compress(("predict", "updates"), (self.predict, self.updates)))

    def with_options(self, options: ConformOptions) -> Capabilities:
        """Return the capabilities that ``options`` declare, with these as the defaults."""
        metric_name = options.metric or self.metric
        radius = None
        if params := options.metric_params:
            metric = read_metric(options.metric, metric_params=params)
            if not isinstance(metric, Haversine):
                raise ValueError(
                    f"metric_params is {format_value(params)}: only haversine takes any here"
                )
            metric_name = metric.name
            radius = metric.declared_radius
        if options.via not in ("core", "any"):
            raise ValueError(f"via is {format_value(options.via)}: choose core or any")
        noise_label = self.noise_label if options.noise_label is None else options.noise_label
        if re.fullmatch(r"0|-?[1-9]\d{0,18}", str(noise_label)):
            noise_label = int(str(noise_label))  # 0, "0" and NumPy's 0 give the same report.
        # Validate both options now: an error on the first answer would count as a failed case.
        read_labelling([], noise_label=noise_label, answers=options.answers)
        dimensions = self.dimensions
        if options.dimensions is not None:
            dimensions = tuple(
                parse_integer(d, "dimensions", 1) for d in parse_list(options.dimensions)
            )
        max_points = options.max_points
        dialects = self.dialects if options.dialects is None else parse_dialects(options.dialects)
        precision = self.precision if options.precision is None else options.precision
        return Capabilities(
            dialects=dialects,
            noise_label=noise_label,
            precision=read_precision(precision),
            tolerance=read_number(options.tolerance, "tolerance"),
            answers=options.answers,
            dimensions=dimensions or None,
            max_points=None if max_points is None else parse_integer(max_points, "max_points", 0),
            metrics=(metric_name,),
            weights=bool(options.weights),
            predict=_validate_flag(options.predict, "predict"),
            via=options.via,
            updates=_validate_flag(options.updates, "updates"),
            sparse=bool(options.sparse),
            label_column=None if options.label_column is None else str(options.label_column),
            radius=radius,
        )

    def with_explanation(self, explanation: Explanation) -> Capabilities:
        """Return these capabilities with the declarations of ``explanation`` added."""
        noise_label = explanation.noise_label
        return replace(
            self,
            dialects=parse_dialects(self.dialects + explanation.dialects),
            noise_label=self.noise_label if noise_label is None else noise_label,
            precision=explanation.precision or self.precision,
            radius=explanation.radius or self.radius,
        )

    def get_skip_reason(self, case: Case) -> str | None:
        """Return the reason why ``case`` must be skipped, or None if it can be run."""
        n, d = case.points.shape
        if (
            self.dimensions
            and not lookup_metric(case.metric).is_precomputed
            and d not in self.dimensions
        ):
            return "outside the declared dimensions"
        if case.new_points is not None and self.answers == "kinds":
            return "kinds name no cluster to predict"
        if self.max_points is not None and n > self.max_points:
            return f"more than {self.max_points:,} points"
        if self.dialects or self.precision is not Precision.FLOAT64:
            problem = case.to_problem()
            try:
                apply_dialects(problem, self.dialects)
                read_accuracy(problem, self.precision)
            except ValueError as error:
                return str(error)
        return None

    def compute_verdict(
        self, case: Case, reply: Reply, cached: Evaluation | None = None
    ) -> Verdict:
        """Return the verdict on ``reply``. Raise MalformedReplyError if it is not a labelling."""
        return Verdict.from_evaluation(self.create_evaluation(case, reply, cached))

    def create_evaluation(
        self, case: Case, reply: Reply, cached: Evaluation | None = None
    ) -> Evaluation:
        """Parse ``reply`` and return its evaluation on ``case``.

        ``cached`` is an evaluation of the same case, whose neighbour search is reused.
        """
        with convert_to_malformed_error():
            answer = read_labelling(
                reply.labels, reply.core, noise_label=self.noise_label, answers=self.answers
            )
        answer = replace(answer, noise=reply.noise_flags)
        if cached is not None:
            return replace(cached, answer=answer)
        problem = case.to_problem().with_radius(self.radius)
        accuracy = read_accuracy(problem, self.precision, self.tolerance)
        return create_evaluation(problem, answer, accuracy, self.dialects)


def _validate_flag(value: object, name: str) -> bool:
    """Return ``value``. Raise ValueError unless it is a bool."""
    if not isinstance(value, bool):
        raise ValueError(f"{name} is {format_value(value)}: it must be True or False")
    return value
