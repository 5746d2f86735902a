"""Classify how a reply differs from DBSCAN: in its clusters, its extra output, or a convention."""

from dataclasses import replace
from fractions import Fraction

from dbscan_spec.conformance.case import USER_DATA_GROUP
from dbscan_spec.conformance.outcomes import Result, judge_reply
from dbscan_spec.conformance.reply import Fault
from dbscan_spec.floats import Precision

CLUSTERS, EXTRA, PREDICTIONS, CRASH = "clusters", "extra", "predictions", "crash"
NOISE_LABEL, FLOAT32, VIA_ANY = "noise-label", "float32", "predicts-via-any"
#: Within this relative distance of ε, a float32 error is rounding. Beyond it, it is reported.
_FLOAT32_ROUNDING = Fraction(1, 10_000)


def strip_extra_output(outcome, capabilities):
    """Return ``outcome`` judged again without its core flags and noise list."""
    reply = outcome.reply
    has_extra_output = (
        reply.core is not None or reply.index_lists or reply.fault is Fault.MODIFIES_INPUT
    )
    if outcome.result is not Result.FAILED or reply.labels is None or not has_extra_output:
        return outcome
    stripped = replace(reply, core=None, index_lists=None, fault=None)
    return judge_reply(outcome.case, stripped, capabilities)


def list_conventions(capabilities):
    """Return the names of the non-standard conventions in ``capabilities``."""
    flags = {
        FLOAT32: capabilities.precision is Precision.FLOAT32,
        VIA_ANY: capabilities.via == "any",
    }
    return [*capabilities.dialects, *(name for name, applies in flags.items() if applies)]


def remove_conventions(capabilities, names):
    """Return ``capabilities`` without the conventions ``names``."""
    capabilities = replace(
        capabilities, dialects=tuple(d for d in capabilities.dialects if d not in names)
    )
    if FLOAT32 in names:
        capabilities = replace(
            capabilities, precision=Precision.FLOAT64, tolerance=_FLOAT32_ROUNDING
        )
    if NOISE_LABEL in names:
        capabilities = replace(capabilities, noise_label=-1)
    return replace(capabilities, via="core") if VIA_ANY in names else capabilities


def classify_failure(failed):
    """Return the effect of an outcome that fails even without its extra output."""
    if failed.wrong_prediction:
        return PREDICTIONS
    return CLUSTERS if failed.fault in (Fault.VIOLATES, Fault.MALFORMED) else CRASH


def find_effects(case, reply, capabilities):
    """Map each difference between ``reply`` and DBSCAN to an outcome that shows it.

    The keys are the four effects above, and the names of the conventions in ``capabilities``.
    """

    def find_failure(*withheld):
        stricter = remove_conventions(capabilities, withheld)
        outcome = strip_extra_output(judge_reply(case, reply, stricter), stricter)
        return outcome if outcome.result is Result.FAILED else None

    whole, names = judge_reply(case, reply, capabilities), list_conventions(capabilities)
    wrong = strip_extra_output(whole, capabilities)
    if wrong.result is Result.FAILED:
        # Ordinary data is checked against standard DBSCAN, and rounding at ε is excused.
        is_at_eps = wrong.verdict is not None and wrong.verdict.clean_ties_alone
        is_excused = case.group == USER_DATA_GROUP and (is_at_eps or not find_failure(*names))
        return {} if is_excused else {classify_failure(wrong): wrong}
    found = {EXTRA: whole} if whole.result is Result.FAILED else {}
    if EXTRA in found and case.group == USER_DATA_GROUP and whole.verdict is not None:
        found = {} if whole.verdict.clean_ties_alone else found
    if names and (standard := find_failure(*names)):
        needed = {name: outcome for name in names if (outcome := find_failure(name))}
        found |= needed or dict.fromkeys(names, standard)
    if (
        capabilities.noise_label != -1
        and case.group != USER_DATA_GROUP
        and (outcome := find_failure(NOISE_LABEL))
    ):
        found[NOISE_LABEL] = outcome
    return found
