"""The known-failures file: matching failures against its entries, and reading and writing it.

An entry identifies an expected failure either by its signature on one case, or by a named mistake
or dialect, which applies to any case.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import combinations

import numpy as np

from dbscan_spec.clustering.rules import EPS_TOO_LARGE_RULES, EPS_TOO_SMALL_RULES
from dbscan_spec.conformance.mistakes import MISTAKES, Hypothesis, iter_hypotheses
from dbscan_spec.conformance.options import Capabilities, KnownFailuresSource, read_json_file
from dbscan_spec.conformance.outcomes import Outcome, Result, judge_reply
from dbscan_spec.conformance.reply import Fault, FaultCode, Reply
from dbscan_spec.conformance.triage.diagnosis import (
    MistakeMatcher,
    diagnose_outcomes,
    is_same_labelling,
    measure_distances,
)
from dbscan_spec.inputs import Ints, read_labelling
from dbscan_spec.inputs.arrays import is_collection
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.verdict import DIALECTS, Explanation

#: Maps each broken rule to the points that break it, or a fault code to the implementation's text.
#: Users store signatures, so they must not contain the wording of this package's messages.
type Signature = dict[str, str]

#: A mistake that is not a dialect is simulated on all n² distances, so n is limited.
MAX_SIMULATED_POINTS = 1500
_MAX_LISTED_RANGES = 8
# Paths, and numbers such as addresses and durations.
_VOLATILE_TEXT = re.compile(r"\S*[/\\]\S+|\b\d[\w.,]*")
# After a final colon, as in a Rust panic, the message is on the next line.
_STDERR_ERROR_LINE = re.compile(r"(?im)^(?=\S).*(?:error|exception|panic|assert).*(?:(?<=:)\n.*)?")


def _hash_integers(values: Ints) -> str:
    return hashlib.sha256(values.astype("<i8").tobytes()).hexdigest()[:16]


def _format_indices(indices: Ints) -> str:
    """Return sorted ``indices`` as ranges or, if there are many ranges, as a count and a hash."""
    gaps = np.flatnonzero(np.diff(indices) > 1) + 1
    if len(gaps) >= _MAX_LISTED_RANGES:
        return f"{len(indices)} points, hash {_hash_integers(indices)}"
    runs = np.split(indices, gaps)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _normalise_text(text: str) -> str:
    """Return ``text`` on one line, with ``#`` for what may differ between runs."""
    return " ".join(_VOLATILE_TEXT.sub("#", text).split())


def _describe_shape(values: object) -> str:
    """Return the length and nesting of ``values``, which conversion to JSON preserves."""
    if not isinstance(values, list | np.ndarray):
        return "null" if values is None else "no list"
    return f"{len(values)} {'nested' if any(map(is_collection, values)) else 'flat'}"


def _compute_fault_signature(reply: Reply) -> Signature:
    """Return the signature of an error, a crash or a malformed answer."""
    if reply.code in (FaultCode.EXIT_STATUS, FaultCode.SIGNAL, FaultCode.NO_OUTPUT):
        # Every uncaught exception gives a program the same exit status.
        lines = _STDERR_ERROR_LINE.findall(reply.stderr)
        if not lines and reply.code is FaultCode.EXIT_STATUS:
            lines = reply.stderr.strip().splitlines()
        return {reply.code: reply.detail, "stderr": _normalise_text("".join(lines[-1:]))}
    if reply.code:
        return {reply.code: _normalise_text(reply.detail.partition("\n")[0])}
    if reply.index_lists:
        # The sorted indices show which points are omitted or repeated, in any cluster order.
        indices = sorted(re.findall(r"\d+", str(reply.index_lists)))
        return {"listing": _hash_integers(np.frombuffer(" ".join(indices).encode(), np.uint8))}
    return {key: _describe_shape(getattr(reply, key)) for key in ("labels", "core", "predictions")}


def compute_signature(outcome: Outcome) -> Signature:
    """Return what is wrong in ``outcome``, which must still hold its verdict.

    The result depends neither on cluster numbering nor on the owner of a shared border point.
    """
    if outcome.fault in (Fault.TIMEOUT, Fault.FLOOD, Fault.MODIFIES_INPUT):
        return {outcome.fault: ""}
    if outcome.fault is not Fault.VIOLATES:
        return _compute_fault_signature(outcome.reply) if outcome.fault else {}
    signature: Signature = {outcome.reply.fault: ""} if outcome.reply.fault else {}
    if outcome.verdict is None:
        return signature | {outcome.rules[0]: _format_indices(np.array(outcome.mispredicted))}
    evaluation = outcome.verdict.evaluation
    answer = evaluation.answer
    if not evaluation.has_all_labels:
        return signature | {"one-label-each": f"length {len(answer.labels)}"}
    if answer.core is not None and not evaluation.has_all_flags:
        signature["core-flags"] = f"length {len(answer.core)}"
    for rule, mask in evaluation.proven_violations.items():
        signature[rule] = _format_indices(np.flatnonzero(mask))
        if rule in ("cluster-maximal", "cluster-connected"):
            # Different splits and merges can break these two rules at the same points.
            core_labels = answer.labels[evaluation.lenient_context.sure_core]
            _, first, inverse = np.unique(core_labels, return_index=True, return_inverse=True)
            signature[rule] += f"; partition {_hash_integers(first[inverse])}"
    return signature


def is_explained_by(
    names: Collection[str], outcome: Outcome, capabilities: Capabilities
) -> bool | None:
    """Return whether the mistakes or dialects in ``names``, together, give the reply.

    Return None if they cannot be evaluated on the case. ``outcome`` need not hold its verdict.
    """
    case = outcome.case
    reply = outcome.reply
    if reply.fault or outcome.fault not in (None, Fault.VIOLATES):
        return False
    if DIALECTS.keys() >= set(names):
        with suppress(ValueError):  # A dialect may be undefined on the case, as with weights.
            amended = capabilities.with_explanation(Explanation(tuple(names)))
            return judge_reply(case, reply, amended).result is not Result.FAILED
    case = case.select_rows(case.get_labelled_rows()) if case.steps else case
    if capabilities.answers == "kinds" or not 0 < len(case.points) <= MAX_SIMULATED_POINTS:
        return None
    if outcome.wrong_prediction or "kinds-match-labels" in outcome.rules:
        return False
    answer = read_labelling(reply.labels, reply.core, noise_label=capabilities.noise_label)

    def is_answer_reproduced(hypothesis: Hypothesis) -> bool:
        dbscan = hypothesis.create_dbscan(names)
        distances = measure_distances(dbscan, case, capabilities)
        simulated = dbscan.run(distances, case.eps, case.min_pts, case.weights)
        return is_same_labelling(answer, *simulated)

    if any(map(is_answer_reproduced, iter_hypotheses([*names], capabilities.dialects))):
        return True
    # If a valid answer also differs from the simulation without mistakes, rounding is the cause.
    is_decisive = outcome.fault or any(
        map(is_answer_reproduced, iter_hypotheses((), capabilities.dialects))
    )
    return False if is_decisive else None


#: A diagnosis that rests on fewer answers often fits by chance.
MIN_ANSWERS_FOR_DIAGNOSIS = 30
_FILE_FORMAT = 2
_RETRY_COUNT = 30
_MAX_COMBINED_MISTAKES = 3
_MISTAKE_DESCRIPTIONS = {name: dialect.meaning for name, dialect in DIALECTS.items()} | {
    name: mistake.summary for name, mistake in MISTAKES.items()
}


def _format_reason(fault: Fault | None, signature: Signature) -> str:
    """Return the default reason. Its wording is permanent: it tells stored defaults from edits."""
    if fault is Fault.VIOLATES:
        return f"breaks {', '.join(signature)}"
    return "; ".join(f"{key} {text}".strip() for key, text in signature.items())


@dataclass(frozen=True, kw_only=True)
class KnownFailure:
    """One entry. It has either the ``id`` of a case or the name of a ``mistake`` or dialect."""

    id: str | None = None
    mistake: str | None = None
    reason: str
    fault: Fault | None = None
    #: None, as in format 1, matches every failure of the case that has the ``fault``.
    signature: Signature | None = None
    #: Whether the failure is intermittent. A pass then does not make the entry stale.
    varies: bool = False

    @property
    def key(self) -> str:
        """The case id, or the name of the mistake."""
        return self.id or str(self.mistake)

    def matches_case(self, outcome: Outcome) -> bool:
        """Return whether the failed ``outcome`` is the one that this entry records."""
        is_listed = self.id == outcome.case.id and self.fault in (None, outcome.fault)
        return is_listed and self.signature in (None, compute_signature(outcome))

    def matches_symptom(self, outcome: Outcome) -> bool:
        """Return whether the failed ``outcome`` could be another occurrence of this entry's bug.

        The points of an intermittent bug vary, so only the direction of the error is compared.
        """
        if self.fault not in (None, outcome.fault):
            return False
        if not self.signature:
            return True
        observed = compute_signature(outcome)
        if outcome.fault is not Fault.VIOLATES:
            return observed == self.signature
        related = (
            rules
            for rules in (EPS_TOO_SMALL_RULES, EPS_TOO_LARGE_RULES)
            if self.signature.keys() & rules
        )
        return observed.keys() <= set(self.signature).union(*related)

    def has_default_reason(self, outcome: Outcome) -> bool:
        """Return whether ``reason`` was generated, for this entry or for the failed ``outcome``."""
        signature = self.signature or dict.fromkeys(outcome.rules, "")
        return self.reason in (
            outcome.message,
            _format_reason(self.fault or outcome.fault, signature),
        )


@dataclass(frozen=True)
class KnownFailures:
    """The entries of one file by key, and the capabilities under which they are evaluated."""

    entries: dict[str, KnownFailure]
    capabilities: Capabilities

    @property
    def mistake_names(self) -> list[str]:
        """The names of the listed mistakes and dialects."""
        return [entry.mistake for entry in self.entries.values() if entry.mistake]

    def _find_explaining_mistakes(self, names: Sequence[str], outcome: Outcome) -> tuple[str, ...]:
        """Return the fewest of ``names`` that explain ``outcome``, or an empty tuple."""
        sizes = range(1, _MAX_COMBINED_MISTAKES + 1)
        subsets = (subset for size in sizes for subset in combinations(names, size))
        return next((s for s in subsets if is_explained_by(s, outcome, self.capabilities)), ())

    def _find_matching_keys(self, outcome: Outcome) -> tuple[str, ...]:
        """Return the key of the case's own entry if it matches, or else of explaining mistakes."""
        entry = self.entries.get(outcome.case.id)
        if entry and entry.matches_case(outcome):
            return (entry.key,)
        return self._find_explaining_mistakes(self.mistake_names, outcome)

    def find_covering_keys(self, outcome: Outcome, retry: Callable[[], Outcome]) -> tuple[str, ...]:
        """Return the keys of the entries that cover the failed ``outcome``; none if it is new.

        An intermittent bug fails different cases in each run, so its entries cover a failure with
        the same symptom on any case, provided that the failure is absent in a ``retry``. On the
        entry's own case, a ``retry`` with another signature suffices.
        """
        if keys := self._find_matching_keys(outcome):
            return keys
        similar = [k for k, e in self.entries.items() if e.varies and e.matches_symptom(outcome)]
        is_listed = outcome.case.id in similar
        for retried in (retry() for _ in range(_RETRY_COUNT if similar else 0)):
            if is_listed and compute_signature(retried) != compute_signature(outcome):
                return (outcome.case.id,)
            if retried.result is Result.PASSED or (
                retried.result is Result.FAILED and self._find_matching_keys(retried)
            ):
                return (similar[0],)
        return ()

    def get_reason(self, outcome: Outcome) -> str:
        """Return the reasons of the entries that cover ``outcome``."""
        return "; ".join(self.entries[key].reason for key in outcome.known_keys)

    def describe_mismatch(self, outcome: Outcome) -> str | None:
        """Return a message if ``outcome`` is a new failure of a listed case."""
        if outcome.result is Result.FAILED and (entry := self.entries.get(outcome.case.id)):
            return f"{entry.key} is a known failure ({entry.reason}), but now fails in another way."
        return None

    def is_stale(self, entry: KnownFailure, outcomes: Sequence[Outcome]) -> bool:
        """Return whether a pass among ``outcomes`` refutes ``entry``, and no failure needs it."""
        passes = (outcome for outcome in outcomes if outcome.result is Result.PASSED)
        if entry.mistake is None:
            return not entry.varies and any(outcome.case.id == entry.id for outcome in passes)
        other_names = [name for name in self.mistake_names if name != entry.mistake]
        covered = (outcome for outcome in outcomes if entry.mistake in outcome.known_keys)
        return all(
            self._find_explaining_mistakes(other_names, outcome) for outcome in covered
        ) and any(
            is_explained_by([entry.mistake], outcome, self.capabilities) is False
            for outcome in passes
        )

    def _diagnose_mistakes(self, outcomes: Sequence[Outcome]) -> Sequence[str]:
        """Return the mistakes or dialects that keep every pass and explain most wrong answers."""
        if len(outcomes) < MIN_ANSWERS_FOR_DIAGNOSIS:
            return ()
        matcher = MistakeMatcher(outcomes, self.capabilities, self.capabilities.noise_label)
        if match := matcher.find_exact_match():
            return match.names
        found = diagnose_outcomes(outcomes, self.capabilities)
        # optional-borders would cover every lost border point, whatever its cause.
        names = found.explanation.dialects if found else ()
        return [name for name in names if name != "optional-borders"]

    def format_updated_file(
        self, outcomes: Sequence[Outcome], stale: Collection[str], intermittent: Collection[Outcome]
    ) -> str:
        """Return a file that covers ``outcomes``, without ``stale`` keys and with users' reasons.

        ``varying`` holds the new failures that are intermittent.
        """
        # An empty signature matches no failure that repeats.
        entries = {
            key: replace(entry, signature=entry.signature or {}) if entry.varies else entry
            for key, entry in self.entries.items()
            if key not in stale
        }
        failures: list[Outcome] = []
        for outcome in (outcome for outcome in outcomes if outcome.fault):
            key = outcome.case.id
            # A report's outcomes hold no verdict, which the signature requires.
            judged = judge_reply(outcome.case, outcome.reply, self.capabilities)
            previous = self.entries.get(key)
            was_intermittent = any(self.entries[k].varies for k in outcome.known_keys)
            if was_intermittent and not (previous and previous.matches_case(judged)):
                continue
            signature = compute_signature(judged)
            if previous and not previous.has_default_reason(outcome):
                reason = previous.reason
            else:
                reason = _format_reason(outcome.fault, signature)
            entries[key] = KnownFailure(
                id=key,
                reason=reason,
                fault=outcome.fault,
                signature=signature,
                varies=was_intermittent or outcome in intermittent,
            )
            if not entries[key].varies:
                failures.append(judged)

        # Replace the entries of single cases by entries for the mistakes that explain them.
        passes = [outcome for outcome in outcomes if outcome.result is Result.PASSED]
        listed = [name for name in self.mistake_names if name in entries]
        names = list(dict.fromkeys([*listed, *self._diagnose_mistakes(failures + passes)]))
        explained = {
            o: found for o in failures if (found := self._find_explaining_mistakes(names, o))
        }
        reasons = {
            entry.reason
            for outcome in explained
            if not (entry := entries[outcome.case.id]).has_default_reason(outcome)
        }
        added = {name for found in explained.values() for name in found} - set(listed)
        # A reason that several cases share moves to the mistake. Differing reasons stay in place.
        shared = reasons.pop() if added and len(reasons) == 1 else None
        for name in added:
            entries[name] = KnownFailure(mistake=name, reason=shared or _MISTAKE_DESCRIPTIONS[name])
        for key in {outcome.case.id for outcome in explained}:
            if entries[key].reason not in reasons:
                del entries[key]

        rows = (
            {name: value for name, value in asdict(entry).items() if value not in (None, False)}
            for entry in sorted(entries.values(), key=lambda entry: (entry.id or "", entry.key))
        )
        # One entry per line keeps diffs small.
        lines = ",".join(f"\n  {json.dumps(row, ensure_ascii=False)}" for row in rows)
        return f'{{"format": {_FILE_FORMAT}, "known_failures": [{lines}\n]}}\n'


def _parse_entry(data: object, location: str) -> KnownFailure:
    """Return the entry that the JSON ``data`` describes. ``location`` prefixes error messages."""
    fields = data if isinstance(data, dict) else {}
    name = "mistake" if "mistake" in fields else "id"
    if not all(isinstance(fields.get(k), str) and fields[k].strip() for k in (name, "reason")):
        raise ValueError(f"{location} needs an id and a reason, or a mistake and a reason")
    allowed = [name, "reason", *(("fault", "signature", "varies") if name == "id" else ())]
    if extra := fields.keys() - allowed:
        raise ValueError(
            f"{location} has the key {format_value(min(extra))}: use {', '.join(allowed)}"
        )
    for key, choices in (("mistake", list(_MISTAKE_DESCRIPTIONS)), ("fault", list(Fault))):
        if key in fields and fields[key] not in choices:
            raise ValueError(
                f"{location}: {key} must be one of {', '.join(choices)}; "
                f"got {format_value(fields[key])}"
            )
    if not isinstance(fields.get("varies", False), bool):
        raise ValueError(f"{location}: varies must be true or false")
    signature = fields.get("signature", {})
    if not isinstance(signature, dict) or not all(isinstance(v, str) for v in signature.values()):
        raise ValueError(f"{location}: signature must be an object whose values are strings")
    entry = KnownFailure(**fields)
    return replace(entry, fault=entry.fault and Fault(entry.fault))


def read_known_failures(
    source: KnownFailuresSource | None, capabilities: Capabilities
) -> KnownFailures:
    """Return the entries of a file of format 1 or 2, or of a mapping from case id to reason."""
    if source is None or isinstance(source, Mapping):
        pairs = (source or {}).items()
        return KnownFailures({k: KnownFailure(id=k, reason=str(v)) for k, v in pairs}, capabilities)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"known_failures is {format_value(source)}: give a file, or map ids to reasons"
        )
    data = read_json_file(source)
    rows = data.get("known_failures") if isinstance(data, dict) else None
    if not isinstance(rows, list) or data.get("format") not in (1, _FILE_FORMAT):
        form = '{"format": 1 or 2, "known_failures": [{"id": "...", "reason": "..."}]}'
        raise ValueError(f"{source} must have the form {form}")
    entries: dict[str, KnownFailure] = {}
    for index, row in enumerate(rows):
        location = f"{source}: known_failures[{index}]"
        entry = _parse_entry(row, location)
        if entries.setdefault(entry.key, entry) is not entry:
            kind = "id" if entry.id else "mistake"
            raise ValueError(f"{location} repeats the {kind} {format_value(entry.key)}")
    return KnownFailures(entries, capabilities)
