"""The group of failures that triage attributes to one bug, and its conversion to a ``Failure``."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dbscan_spec._utils.formatting import escape_control_characters, format_count
from dbscan_spec.clustering import compute_canonical_labels
from dbscan_spec.conformance.case import USER_DATA_GROUP, Case
from dbscan_spec.conformance.failure import MAX_SHOWN_NUMBERS, Failure
from dbscan_spec.conformance.mistakes import Mistake
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.conformance.outcomes import Outcome
from dbscan_spec.conformance.reply import Fault
from dbscan_spec.conformance.triage.failure_features import FailureKey, classify_symptoms
from dbscan_spec.conformance.triage.reruns import Executor
from dbscan_spec.definitions import NOISE
from dbscan_spec.inputs.labels import to_json_label
from dbscan_spec.metrics.haversine import format_radius
from dbscan_spec.rounding import Neighbours
from dbscan_spec.verdict import Explanation


@dataclass(eq=False)
class FailureGroup:
    """The failures attributed to one bug. Fields that ``Failure`` also has are documented there."""

    #: The failure from which shrinking started.
    origin: Outcome
    #: The simplest failure found so far.
    example: Outcome
    members: list[Outcome] = field(default_factory=list)
    conditions: tuple[str, ...] = ()
    #: Groups that share a key are the same bug.
    keys: set[FailureKey] = field(default_factory=set)
    #: The name of the mistake or declaration that accounts for it, if one does.
    cause_name: str = ""
    explanation: Explanation | None = None
    #: Whether the diagnosis leaves wrong answers, so that it may fit these only by chance.
    is_tentative: bool = False
    mistake: Mistake | None = None
    instability: str | None = None
    is_intermittent: bool = False
    #: How many runs of the example failed, and of how many, if only some did.
    frequency: tuple[int, int] | None = None
    #: The reason why shrinking stopped early; None if it finished.
    unfinished_reason: str | None = None


def compute_expected_labels(outcome: Outcome, capabilities: Capabilities) -> list[Hashable] | None:
    """Return valid labels in the implementation's convention; None without a verdict."""
    if outcome.verdict is None:
        return None
    evaluation = outcome.verdict.evaluation
    labels, core = compute_canonical_labels(
        evaluation.search, evaluation.create_relation(Neighbours.EXACT)
    )
    labels = evaluation.effective.filter_labels(labels, core)
    if evaluation.answer.kinds_only:
        return [int(kind) for kind in (labels != NOISE) + core.astype(int)]
    noise = capabilities.noise_label
    if isinstance(noise, int) and 0 <= noise <= len(labels):
        labels = labels + (labels >= noise)  # No cluster id may equal the noise label.
    return [noise if label == NOISE else label for label in labels.tolist()]


def _extract_actual_labels(outcome: Outcome, capabilities: Capabilities) -> list[int | str] | None:
    """Return the implementation's labels as JSON values; None without a verdict."""
    if outcome.verdict is None:
        return None
    answer = outcome.verdict.evaluation.answer
    noise = capabilities.noise_label
    if answer.kinds_only:
        return list(map(int, outcome.reply.labels))
    return [
        to_json_label(noise if x == NOISE else answer.get_original_label(x))
        for x in answer.labels.tolist()
    ]


def _describe_symptom(
    example: Outcome, outcomes: Sequence[Outcome], conditions: Sequence[str]
) -> str:
    """Return the default title of a group: the symptoms of ``example``, and ``conditions``."""
    if example.fault is not Fault.VIOLATES:
        return f"{example.fault}: {example.message}"
    symptoms = " and ".join(sorted(classify_symptoms(example)))
    if all(outcome.rules == ["core-flags"] for outcome in outcomes):
        symptoms = "calls the wrong points core"
    return ", ".join([symptoms, *conditions])


def _iter_notes(example: Outcome) -> Iterator[str]:
    """Yield the messages that help to interpret the failure of ``example``."""
    if example.verdict is not None and (radius := example.verdict.radius):
        yield f"Distances are on a sphere of radius {format_radius(radius)}."
    if example.verdict is not None and example.verdict.clean_ties_alone:
        yield "Only pairs exactly ε apart are at issue; no plain formula rounds them."
    if example.fault is Fault.MALFORMED and example.reply.core is not None:
        yield (
            "The answer has two parts, which are read as labels and core flags. If they are "
            'lists of positions, return {"clusters": clusters, "noise": noise}.'
        )


def _iter_privacy_notes(example: Case, origin: Case) -> Iterator[str]:
    """Yield a note on whether ``example`` retains coordinates, if ``origin`` is user data."""
    if origin.group == USER_DATA_GROUP:
        shrunk_points = example.join_new_points().points
        original_points = origin.join_new_points().points
        is_generic = np.isin(shrunk_points, (0, 1, 2))  # Shrinking yields these from any input.
        is_retained = np.isin(shrunk_points, original_points) & ~is_generic
        if retained_count := int(is_retained.any(axis=1).sum()):
            count_text = format_count(retained_count, "point")
            yield f"Before you publish it: numbers from your data remain in {count_text}."
        else:
            yield "It was shrunk from your data, and keeps none of its coordinates."


def create_failure(group: FailureGroup, executor: Executor) -> Failure:
    """Return the report entry for ``group``, without calling the implementation."""
    example = group.example
    instability = group.instability
    explanation = group.explanation
    outcomes = [group.origin, *(o for o in group.members if o is not group.origin)]
    capabilities = executor.capabilities
    case = example.case
    verdict = example.verdict
    title = _describe_symptom(example, outcomes, group.conditions)
    if group.frequency:
        title = "{}, in {} of {} runs of one input".format(title, *group.frequency)
    elif instability:
        title = f"not reproducible: {instability}"
    elif group.mistake and not (explanation and group.mistake.name in explanation.dialects):
        title = group.mistake.name
    elif explanation and not group.is_tentative:
        title = f"explained by {explanation.options(capabilities.dialects)}"
    notes = [*_iter_notes(example), *_iter_privacy_notes(case, group.origin.case)]
    if explanation and group.is_tentative:
        options = explanation.options(capabilities.dialects)
        notes.append(f"This answer fits {options}, but others do not, so the cause may be another.")
    if case is not outcomes[0].case:
        shrunk_id = f"{case.id.removesuffix('-shrunk')}-shrunk"
        rules = tuple(example.rules) or case.rules
        case = replace(case, id=shrunk_id, rules=rules, catches=escape_control_characters(title))
    core = None if verdict is None else verdict.evaluation.answer.core
    is_reproducible = group.frequency or not instability
    has_reproduction = is_reproducible and case.join_new_points().points.size <= MAX_SHOWN_NUMBERS
    return Failure(
        title=title,
        counterexample=case,
        example=example.without_verdict,
        outcomes=tuple(outcome.without_verdict for outcome in outcomes),
        violations=example.violations,
        got=_extract_actual_labels(example, capabilities),
        got_core=None if core is None else core.tolist(),
        expected=compute_expected_labels(example, capabilities),
        notes=notes,
        reproduction=executor.format_reproduction(case) if has_reproduction else None,
        conditions=group.conditions,
        explanation=explanation,
        instability=instability,
        varies=group.is_intermittent,
        frequency=group.frequency,
        mistake=group.mistake,
        unfinished=group.unfinished_reason,
    )
