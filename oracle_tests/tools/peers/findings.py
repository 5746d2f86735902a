"""Match each entry of a survey to a finding, and reproduce each finding for publication."""

import re
import tomllib
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from dbscan_spec.conformance.case import DELETE, INSERT, serialize_case
from dbscan_spec.conformance.outcomes import judge_reply
from dbscan_spec.conformance.triage.failure_groups import compute_expected_labels
from dbscan_spec.metrics import lookup_metric
from oracle_tests.tools.peers.effects import (
    CRASH,
    EXTRA,
    PREDICTIONS,
    VIA_ANY,
    find_effects,
    remove_conventions,
)
from oracle_tests.tools.peers.reproduction import match_failure, run_snippet
from oracle_tests.tools.peers.snippets import make_collinear_points, render_snippet
from oracle_tests.tools.peers.survey import ORDINARY

FINDINGS = Path(__file__).parents[3] / "docs" / "results" / "findings.toml"
_MAX_POINTS_LISTED = 64
_MAX_SNIPPET_LENGTH = 20_000
_MAX_ENTRIES_TRIED = 3


def load_findings(name):
    """Load the hand-written findings about the package ``name``, keyed by id."""
    return tomllib.loads(FINDINGS.read_text(encoding="utf-8")).get(name, {})


def _can_show(finding, effect):
    """Return whether an example with ``effect`` supports the class of ``finding``."""
    return {
        "wrong clusters": effect not in (EXTRA, PREDICTIONS, CRASH),
        "wrong extra output": effect in (EXTRA, PREDICTIONS, VIA_ANY),
    }.get(finding["class"], True)


def find_covering_finding(key, findings):
    """Return the id of the first finding that covers the entry ``key``, or None.

    A finding about extra output never covers a more severe effect, regardless of its patterns.
    """
    effect = key.split(": ")[1]
    for finding_id, finding in findings.items():
        fits = finding["class"] != "wrong extra output" or _can_show(finding, effect)
        if fits and any(fnmatchcase(key, pattern) for pattern in finding["covers"]):
            return finding_id
    return None


def _build_example_case(written, entry):
    """Build a case from a finding's ``example``, with the metric of ``entry``."""
    written = dict(written)
    if "line" in written:
        written["points"] = make_collinear_points(**written.pop("line"))
    if "deleted" in written:
        rows = np.arange(len(written["points"]))
        written["steps"] = ((INSERT, rows), (DELETE, rows[written.pop("deleted")]))
    arrays = {k: np.array(v, float) for k, v in written.items() if isinstance(v, list)}
    return replace(entry.example, **written | arrays)


def _iter_candidates(finding, entries):
    """Yield (case, entry) pairs that may reproduce ``finding``, simplest first."""
    entries = [entry for entry in entries if _can_show(finding, entry.effect)]
    entries.sort(key=lambda e: (e.run != ORDINARY, len(e.example.points) > 12))
    if entries and "example" in finding:
        yield _build_example_case(finding["example"], entries[0]), entries[0]
        return
    for entry in entries[:_MAX_ENTRIES_TRIED]:
        case = entry.example
        n, d = case.points.shape
        if n > _MAX_POINTS_LISTED and entry.effect == CRASH and lookup_metric(case.metric).is_norm:
            # Well past n, as the depth at which a stack overflows varies from run to run.
            for step in (1, 0):
                points = make_collinear_points(round(2 * n, 1 - len(str(n))), d, step)
                yield replace(case, points=points, eps=1.5, min_pts=2), entry
        yield case, entry


def _describe_violation(outcome, effect):
    """Return the message of the relevant violation, without advice on dbscan-spec's options."""
    relevant = [v for v in outcome.violations if (v.rule == "core-flags") == (effect == EXTRA)]
    return re.sub(r"\. [^.]* add --.*", "", relevant[0].message if relevant else outcome.message)


def build_reproduction(name, finding, entries, capabilities):
    """Return an example whose standalone snippet has the same effect as its entry, or None."""
    for case, entry in _iter_candidates(finding, entries):
        case = replace(case, names=None)
        language, source = render_snippet(name, case)
        if len(source) > _MAX_SNIPPET_LENGTH:
            continue
        run = run_snippet(language, source, len(case.get_labelled_rows()))
        if entry.effect == CRASH:
            observed = judge_reply(entry.example, entry.reply, capabilities)
            outcome = match_failure(observed, case, run, capabilities)
        else:
            outcome = find_effects(case, run.reply, capabilities).get(entry.effect)
        if outcome:
            is_small = len(case.points) <= _MAX_POINTS_LISTED
            shows_labels = is_small and entry.effect != EXTRA
            return {
                "effect": entry.effect,
                "case": serialize_case(case) if is_small else None,
                "size": list(case.points.shape),
                "witness": _describe_violation(outcome, entry.effect),
                "language": language.name,
                "snippet": source,
                "output": run.output if len(run.output) < 1000 else f"{run.output[:200]} ...",
                "expected": compute_expected_labels(
                    outcome, remove_conventions(capabilities, [entry.effect])
                )
                if shows_labels
                else None,
            }
    return None


def _describe_uncovered_entry(entry):
    case, reply = entry.example, entry.reply
    n, d = case.points.shape
    points = case.points.tolist() if case.points.size <= 60 else f"{n:,} points in {d}-D"
    answer = reply.message or str(
        reply.index_lists or (reply.labels, reply.core, reply.predictions)
    )
    return (
        f"no finding covers «{entry.key}» ({len(entry.case_ids)}: {' '.join(entry.case_ids[:6])})\n"
        f"    {points}, ε {case.eps!r}, min_pts {case.min_pts} gives {answer[:200]}"
    )


def build_result(name, survey, findings):
    """Return the survey's part of ``docs/results/NAME.json``, and the unresolved problems."""
    owners = [(entry, find_covering_finding(entry.key, findings)) for entry in survey.entries]
    problems = [_describe_uncovered_entry(entry) for entry, owner in owners if owner is None]
    examples = {}
    for finding_id, finding in findings.items():
        entries = [entry for entry, owner in owners if owner == finding_id]
        if "example" in finding:  # Triage may put its cases in one entry with another cause's.
            entries = [
                e for e in survey.entries if find_covering_finding(e.key, {finding_id: finding})
            ]
        if not entries:
            problems.append(f"{finding_id} covers nothing in this run, so it is not published")
        elif example := build_reproduction(name, finding, entries, survey.capabilities):
            examples[finding_id] = example
        else:
            problems.append(f"no program reproduces {finding_id}, so it is not published")
    capabilities = survey.capabilities
    result = {
        "follows": {
            "dialects": list(capabilities.dialects),
            "noise_label": capabilities.noise_label,
            "precision": str(capabilities.precision),
            "via": capabilities.via,
        },
        "runs": survey.runs,
        "entries": [
            {"key": entry.key, "finding": owner if owner in examples else None}
            # Triage only guesses the cause of most of the suite's cases, so they are not counted.
            | ({"cases": entry.case_ids} if entry.run == ORDINARY else {})
            for entry, owner in owners
        ],
        "examples": examples,
    }
    return result, problems
