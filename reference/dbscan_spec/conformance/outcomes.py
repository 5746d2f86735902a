"""The outcome of a case: judging a reply and its predictions, and probing the haversine radius."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property

import numpy as np

from dbscan_spec._utils.formatting import format_count
from dbscan_spec.clustering import mask_labels
from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.reply import (
    Fault,
    MalformedReplyError,
    Reply,
    convert_index_lists,
    convert_to_malformed_error,
)
from dbscan_spec.definitions import NOISE
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Mask
from dbscan_spec.inputs.distance_formatting import format_distance
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.metrics import Haversine
from dbscan_spec.rounding import Formula, Neighbours
from dbscan_spec.verdict import Evaluation, Status, Verdict, Violation

PREDICTION_RULE = "valid-prediction"


@dataclass(frozen=True)
class PredictionEvaluation:
    """The evaluation of the predictions in a reply with valid labels (:rule:`valid-prediction`)."""

    #: The evaluation of the fitted points alone.
    fitted: Evaluation
    #: The fitted points followed by the new points, with the labels followed by the predictions.
    combined: Evaluation
    #: Whose label a prediction may copy: a ``core`` point's, or ``any`` fitted point's.
    via: str

    @classmethod
    def from_reply(
        cls, case: Case, reply: Reply, capabilities: Capabilities, fitted: Evaluation
    ) -> PredictionEvaluation:
        """Create the evaluation. Raise MalformedReplyError unless each new point has a label."""
        assert case.new_points is not None
        predictions = reply.predictions
        expected_count = len(case.new_points)
        if not isinstance(predictions, list) or len(predictions) != expected_count:
            expected_text = format_count(expected_count, "label")
            raise MalformedReplyError(
                f"predictions must be a list of {expected_text}: {format_value(predictions)}"
            )
        combined = capabilities.create_evaluation(
            case.to_plain_case(), Reply([*reply.labels, *predictions])
        )
        return cls(fitted, combined, capabilities.via)

    def _find_label_sources(self, is_core: Mask) -> Mask:
        """Return a mask, over fitted and new points, of those whose label may be copied."""
        new_count = len(self.combined.answer.labels) - len(is_core)
        return np.pad(is_core | (self.via == "any"), (0, new_count))

    def _find_wrong_predictions(
        self, sure: Neighbours | Formula, possible: Neighbours | Formula
    ) -> Mask:
        """Return a mask of the new points whose prediction is invalid.

        ``sure`` and ``possible`` are lower and upper bounds on the neighbour relation. A prediction
        is valid if it copies the label of a possible neighbour among the label sources, or if it is
        noise and no label source is a sure neighbour.
        """
        combined = self.combined
        context = self.fitted.create_context(sure, possible)
        labels = combined.answer.labels
        is_new = np.arange(len(labels)) >= len(context.labels)
        # Labels are shifted by one, so that noise is matched like any other label.
        source_labels = mask_labels(self._find_label_sources(context.possible_core), labels + 1)
        predicted_labels = mask_labels(is_new, labels + 1)
        is_copy = combined.search.has_neighbour(
            combined.create_relation(possible), predicted_labels, source_labels, same=True
        )
        sure_sources = mask_labels(self._find_label_sources(context.sure_core))
        has_source = combined.search.has_neighbour(
            combined.create_relation(sure), mask_labels(is_new), sure_sources, same=True
        )
        is_wrong: Mask = is_new & ~is_copy & (has_source | (labels != NOISE))
        return is_wrong

    @cached_property
    def proven_wrong_mask(self) -> Mask:
        """The mask of the predictions that are invalid however borderline pairs are rounded."""
        return self._find_wrong_predictions(Neighbours.SURE, Neighbours.POSSIBLE)

    @property
    def are_valid(self) -> bool:
        """Whether exact arithmetic or one floating-point formula gives all the predictions.

        This assumes that ``proven_wrong_mask`` is all False, which suffices under a tolerance.
        """
        arithmetic_modes: list[Neighbours | Formula] = [Neighbours.EXACT, *self.fitted.formulas]
        return bool(self.fitted.accuracy.tolerance) or any(
            self.fitted.is_valid_under(mode) and not self._find_wrong_predictions(mode, mode).any()
            for mode in arithmetic_modes
        )

    def describe_first_violation(self) -> tuple[str, Violation]:
        """Return the symptom of the first invalid prediction, and its violation."""
        combined = self.combined
        context = self.fitted.lenient_context
        answer = combined.answer
        p = int(self.proven_wrong_mask.argmax())
        source_name = "core point" if self.via == "core" else "fitted point"
        neighbours = combined.search.find_neighbours(combined.create_relation(Neighbours.SURE), p)
        neighbours = neighbours[self._find_label_sources(context.sure_core)[neighbours]]

        def describe_label(q: int) -> str:
            label = answer.labels[q]
            return "noise" if label == NOISE else f"in cluster {answer.get_original_label(label)}"

        text = f"new point {p - len(context.labels)} is predicted to be {describe_label(p)}, but "
        if answer.labels[p] == NOISE:
            q = int(neighbours[0])
            symptom = f"predicts noise within ε of a {source_name}"
            distance_text = format_distance(combined.effective.problem, p, q)
            text += f"lies {distance_text} from {source_name} {q}, which is {describe_label(q)}"
        else:
            symptom = f"predicts a cluster that has no {source_name} within ε"
            text += f"no {source_name} of that cluster is within ε of it"
        if self.via == "core" and not replace(self, via="any").proven_wrong_mask.any():
            text += ". If it is meant to copy the label of any fitted point, add --via any"
        return symptom, Violation(PREDICTION_RULE, (p,), text)


class Result(StrEnum):
    """The status of a case after it has been run or skipped."""

    PASSED = "passed"
    FAILED = "failed"
    #: Failed in a way that the known-failures file lists.
    KNOWN = "known"
    #: Rounding might explain the answer, but nothing proves it: neither a pass nor a failure.
    UNDECIDED = "undecided"
    SKIPPED = "skipped"


@dataclass(frozen=True, eq=False)
class Outcome:
    """One case, the reply to it, and the result."""

    case: Case
    result: Result
    reply: Reply = Reply()  # noqa: RUF009
    fault: Fault | None = None
    #: The reason for any result other than a pass.
    message: str = ""
    #: The rules that the answer breaks.
    rules: list[str] = field(default_factory=list)
    #: The verdict on a wrong answer, for triage. It holds a neighbour search, so reports drop it.
    verdict: Verdict | None = None
    #: The time spent waiting for the reply.
    seconds: float = 0
    #: The violation, if the labels are valid and a prediction is not.
    wrong_prediction: Violation | None = None
    #: The indices of all mispredicted points. New points are numbered after the fitted points.
    mispredicted: tuple[int, ...] = ()
    #: The keys of the known-failure entries that cover the failure.
    known_keys: tuple[str, ...] = ()

    @property
    def violations(self) -> list[Violation]:
        """The rule violations, with points as input row indices; new points follow the input."""
        if self.verdict is None:
            return [self.wrong_prediction] if self.wrong_prediction else []
        rows = self.case.get_labelled_rows()
        found = self.verdict.violations
        return [replace(v, points=tuple(rows[list(v.points)].tolist())) for v in found]

    @cached_property
    def without_verdict(self) -> Outcome:
        """A copy without the verdict. It is cached, because outcomes are compared by identity."""
        return replace(self, verdict=None)


def is_error_permitted(case: Case) -> bool:
    """Return whether the specification permits an error on ``case``: no points, or ε = 0."""
    return not len(case.get_labelled_rows()) or case.eps == 0


def judge_reply(
    case: Case, reply: Reply, capabilities: Capabilities, cached: Evaluation | None = None
) -> Outcome:
    """Return the outcome of ``reply`` to ``case``, under ``capabilities``.

    ``cached`` is an evaluation of the same case, whose neighbour search is reused.
    """
    if reply.unsupported is not None:
        return Outcome(case, Result.SKIPPED, reply, message=f"unsupported: {reply.unsupported}")
    if reply.fault is Fault.ERROR and is_error_permitted(case):
        message = "rejected an empty input or ε = 0, which is permitted"
        return Outcome(case, Result.SKIPPED, reply, message=message)
    if reply.fault not in (None, Fault.MODIFIES_INPUT):
        return Outcome(case, Result.FAILED, reply, reply.fault, reply.message)
    listing_error = predictions = None
    try:
        if reply.index_lists:
            if capabilities.answers == "kinds":
                raise MalformedReplyError(
                    "the answer lists clusters, but --answers kinds is declared"
                )
            n = len(case.get_labelled_rows())
            with convert_to_malformed_error():
                labels, listing_error = convert_index_lists(
                    *reply.index_lists, n, capabilities.noise_label
                )
            reply = replace(reply, labels=labels)
        verdict = capabilities.compute_verdict(case, reply, cached)
        if case.new_points is not None and verdict.status is not Status.VIOLATES:
            predictions = PredictionEvaluation.from_reply(
                case, reply, capabilities, verdict.evaluation
            )
    except MalformedReplyError as error:
        return Outcome(case, Result.FAILED, reply, Fault.MALFORMED, str(error))
    if verdict.status is Status.VIOLATES:
        rules = list(verdict.counts)
        message = f"breaks {', '.join(rules)}"
        return Outcome(case, Result.FAILED, reply, Fault.VIOLATES, message, rules, verdict)
    if listing_error:
        message = (
            f"{listing_error}, but the clusters alone are right" if verdict.ok else listing_error
        )
        return Outcome(case, Result.FAILED, reply, Fault.MALFORMED, message)
    if predictions and predictions.proven_wrong_mask.any():
        message, witness = predictions.describe_first_violation()
        failed = Outcome(case, Result.FAILED, reply, Fault.VIOLATES, message, [witness.rule])
        indices = tuple(predictions.proven_wrong_mask.nonzero()[0].tolist())
        return replace(failed, wrong_prediction=witness, mispredicted=indices)
    if reply.fault:
        return Outcome(case, Result.FAILED, reply, reply.fault, reply.message)
    if verdict.ok and predictions and not predictions.are_valid:
        message = "undecided: rounding might explain the predictions"
        return Outcome(case, Result.UNDECIDED, reply, message=message)
    if verdict.ok:
        return Outcome(case, Result.PASSED, reply)
    return Outcome(case, Result.UNDECIDED, reply, message=verdict.headline)


# The relative error in the radius that a probe detects. 6,371,000 m is 1.4e-6 from the default.
_RADIUS_RESOLUTION = {Precision.FLOAT64: 2**-23, Precision.FLOAT32: 2**-17}


def build_radius_case(radius: Fraction, capabilities: Capabilities) -> Case:
    """Return a case in which, under ``radius``, point 1 is just within ε of point 0, and 2 is not.

    Points 3 to 5 are near-duplicates of these, so that no dialect makes any a border point.
    """
    eps = float(f"{float(radius) / 12:.1g}")
    margin = _RADIUS_RESOLUTION[capabilities.precision] + min(
        2 * float(capabilities.tolerance), 0.5
    )
    angle = math.degrees(eps / radius)
    latitudes = np.tile([0, 1 - margin, -1 - margin], 2) * angle
    return Case(
        id=f"numerics/haversine-given-radius/r{float(radius):.15g}",
        group="numerics",
        rules=("haversine",),
        catches="Another radius than the declared one.",
        points=np.column_stack([latitudes, np.repeat([10, 10 + angle / 100_000], 3)]),
        eps=eps,
        min_pts=3,
        metric=Haversine.name,
    )


def probe_radius(
    run_case: Callable[[Case], Outcome], radius: Fraction, capabilities: Capabilities
) -> bool | None:
    """Return whether the implementation uses ``radius``, or None if it returns no labelling.

    The labels are only compared with each other, so an undeclared noise label does not matter.
    See :rule:`haversine`.
    """
    outcome = run_case(build_radius_case(radius, capabilities))
    if outcome.verdict is None and outcome.result not in (Result.PASSED, Result.UNDECIDED):
        return None
    labels = list(map(str, outcome.reply.labels))
    return labels[1] == labels[0] != labels[2] if len(labels) == 6 else None
