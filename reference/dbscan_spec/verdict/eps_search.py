"""Search for an ε at which an answer is not proved wrong, allowing for rounding and dialects.

:mod:`dbscan_spec.clustering.ranges` finds the valid range in exact arithmetic. This module bisects
over short decimals, and the violated rules give the direction (:rule:`parameter-range`).
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Context
from fractions import Fraction

import numpy as np

from dbscan_spec._utils.formatting import format_number
from dbscan_spec.clustering.ends import EpsRange
from dbscan_spec.clustering.ranges import RangeSearch
from dbscan_spec.clustering.rules import EPS_TOO_LARGE_RULES, EPS_TOO_SMALL_RULES
from dbscan_spec.clustering.search import measure_lengths
from dbscan_spec.definitions import exact
from dbscan_spec.engine.embeddings import embed_points
from dbscan_spec.inputs import Labelling, Problem
from dbscan_spec.inputs.distance_formatting import format_eps, get_unit_scale
from dbscan_spec.inputs.parameters import MAX_EPS
from dbscan_spec.inputs.standardize import compute_scaling_tolerance
from dbscan_spec.metrics.base import to_decimal
from dbscan_spec.verdict.evaluation import Evaluation, create_evaluation
from dbscan_spec.verdict.stored_answer import StoredAnswer

#: A problem with at most this many coordinates is small: its hint is not limited by cost.
_MAX_SMALL_SIZE = 4_000
#: The maximum number of full evaluations for a hint, on a small and on a large problem.
_MAX_SMALL_TRIALS, _MAX_LARGE_TRIALS = 12, 5
#: With no upper bound known, a large problem is evaluated up to this multiple of its ε.
_MAX_EPS_RATIO = 32
#: The number of border points that a lower bound on ε is estimated from.
_MAX_BORDER_POINTS = 10
#: At this multiple of the high end of a range, ε is usually both too small and too large.
_PROBE_RATIO = Fraction(1001, 1000)


def _round_eps(eps: Fraction, unit: Fraction, digits: int) -> Fraction:
    """Round ``eps`` to ``digits`` significant digits, as a multiple of ``unit``."""
    return Fraction(Context(digits).plus(to_decimal(eps / unit))) * unit


@dataclass
class Bisection:
    """The open interval of values of ε that are not yet known to be too small or too large."""

    #: Midpoints are rounded to multiples of one of these with at most ``max_digits`` digits.
    units: list[Fraction]
    max_digits: int = 17
    low: Fraction = Fraction(-1)
    high: Fraction | None = None

    def __contains__(self, eps: Fraction) -> bool:
        return self.low < eps <= MAX_EPS and (self.high is None or eps < self.high)

    def narrow(self, eps: Fraction, is_too_small: bool, is_too_large: bool) -> None:
        """Exclude ``eps`` and the values beyond it. If both flags are set, no value is left."""
        if is_too_small:
            self.low = eps
        if is_too_large:
            self.high = eps

    def find_midpoint(self) -> Fraction | None:
        """Return the shortest rounding of the midpoint that is in the interval, if any is."""
        low = max(self.low, Fraction(0))
        high = min(3 * low or 2 * self.units[0], MAX_EPS) if self.high is None else self.high
        roundings = (
            _round_eps((low + high) / 2, unit, digits)
            for digits in range(1, self.max_digits + 1)
            for unit in self.units
        )
        return next(filter(self.__contains__, roundings), None)

    def iter_candidates(self, guesses: Iterable[Fraction]) -> Iterator[Fraction]:
        """Yield ``guesses`` and then midpoints. The caller must :meth:`narrow` after each."""
        yield from filter(self.__contains__, guesses)
        yield from iter(self.find_midpoint, None)


@dataclass(frozen=True)
class RoundingSearch:
    """Finds an ε at which rounding may explain the labels, or proves that there is none."""

    range_search: RangeSearch
    is_standardized: bool

    def _evaluate(self, eps: Fraction, min_pts: int) -> Evaluation:
        problem = replace(self.range_search.problem, eps=eps, min_pts=min_pts)
        accuracy = problem.accuracy
        if self.is_standardized:
            accuracy = replace(
                accuracy, tolerance=compute_scaling_tolerance(problem, problem.precision)
            )
        return create_evaluation(problem, Labelling(self.range_search.labels), accuracy, ())

    def _find_eps(self, first: int, last: int, guesses: Iterable[Fraction]) -> Fraction | None:
        """Return an ε that is not too small for min_pts ``first``, nor too large for ``last``."""
        bisection = Bisection([get_unit_scale(self.range_search.problem)])
        for eps in bisection.iter_candidates(guesses):
            evaluation = self._evaluate(eps, first)
            last_evaluation = evaluation if first == last else self._evaluate(eps, last)
            too_large = last_evaluation.has_violation_of(EPS_TOO_LARGE_RULES)
            if too_large and eps:  # No formula rounds on a clean tie, so a smaller ε excludes it.
                evaluation = replace(
                    evaluation, effective=replace(evaluation.effective, is_strict=True)
                )
            too_small = evaluation.has_violation_of(EPS_TOO_SMALL_RULES)
            if not (too_small or too_large):
                return eps
            bisection.narrow(eps, too_small, too_large or eps >= self.range_search.max_eps)
        return None

    def iter_evaluations(self, first: int, last: int, guess: Fraction) -> Iterator[Evaluation]:
        """Yield the best evaluation for each min_pts from ``first`` to ``last`` that has one."""
        range_search = self.range_search
        if (eps := self._find_eps(first, last, [guess * _PROBE_RATIO, guess])) is None:
            return
        if first < last:
            middle = (first + last) // 2
            yield from self.iter_evaluations(first, middle, eps)
            yield from self.iter_evaluations(middle + 1, last, eps)
            return
        endpoints = range_search.find_high_endpoint(first), range_search.find_low_endpoint(first)
        if (
            eps := self._find_eps(first, last, map(range_search.get_endpoint_eps, endpoints))
        ) is None:
            return
        unit = get_unit_scale(range_search.problem)
        nearby = [min(_round_eps(eps, unit, digits), MAX_EPS) for digits in range(3, 18, 3)]
        nearby += [
            exact(endpoint.rounded_up) * unit
            for endpoint in endpoints
            if endpoint.rounded_up < math.inf
        ]
        evaluations = (self._evaluate(candidate, first) for candidate in dict.fromkeys(nearby))
        yield next(
            (evaluation for evaluation in evaluations if evaluation.status.ok),
            self._evaluate(eps, first),
        )


def suggest_eps(stored: StoredAnswer, is_explained: bool) -> str | None:
    """Return a note on another ε at which a failing answer passes, or None.

    ``is_explained`` is whether an explanation was found at the original ε.
    """
    baseline, problem = stored.baseline, stored.problem
    too_small, too_large = (
        not baseline.proven_violations.keys().isdisjoint(rules)
        for rules in (EPS_TOO_SMALL_RULES, EPS_TOO_LARGE_RULES)
    )
    is_large = problem.size > _MAX_SMALL_SIZE
    # On a small problem an explanation may fit by chance, so the search still runs.
    if too_small == too_large or (is_explained and is_large):
        return None
    is_standard = not (baseline.answer.kinds_only or baseline.effective.dialects)
    if is_standard and not is_large and (note := _describe_exact_range(problem, baseline.answer)):
        return note
    bisection = Bisection([unit for unit in (get_unit_scale(problem), problem.eps) if unit], 6)
    bisection.narrow(problem.eps, too_small, too_large)
    remaining_trials = _MAX_LARGE_TRIALS if is_large else _MAX_SMALL_TRIALS
    uses_sample = is_large and stored.has_sample
    if uses_sample and too_large and (bound := _estimate_lower_bound(baseline)) > 0:
        bisection.narrow(bound, True, stored.classify_eps(bound)[1])
    for eps in bisection.iter_candidates([]):
        if uses_sample and any(directions := stored.classify_eps(eps)):
            bisection.narrow(eps, *directions)
            continue
        is_costly = is_large and not bisection.high and eps > _MAX_EPS_RATIO * problem.eps > 0
        if is_costly or not remaining_trials or (evaluation := stored.evaluate_at(eps)) is None:
            note = (
                f"These faults all call for a {'larger' if too_small else 'smaller'} ε. "
                "To see whether one fits, use parameters."
            )
            return note if is_large and is_standard else None
        remaining_trials -= 1
        if not evaluation.is_proved_wrong and evaluation.is_passing:
            passing = format_eps(evaluation.effective.original)
            return f"The answer passes with ε = {passing}{_format_ratios(problem, [eps])}."
        directions = (
            evaluation.has_violation_of(EPS_TOO_SMALL_RULES),
            evaluation.has_violation_of(EPS_TOO_LARGE_RULES),
        )
        if not any(directions):
            break
        bisection.narrow(eps, *directions)
        stored = StoredAnswer(evaluation)  # Its sample is taken around a remaining violation.
    return None


def _estimate_lower_bound(evaluation: Evaluation) -> Fraction:
    """Return an ε that is too small for some border point to reach any core point."""
    context, problem = evaluation.lenient_context, evaluation.effective.problem
    embedding = embed_points(problem.metric, problem.points, problem.eps)
    length = 0.0
    for p in np.flatnonzero(context.clustered & ~context.possible_core)[
        :_MAX_BORDER_POINTS
    ].tolist():
        neighbours = context.search.find_neighbours(context.possible, p)
        lengths = measure_lengths(embedding, p, neighbours[context.possible_core[neighbours]])
        length = max(length, lengths.min())
    distance = float(embedding.to_distances(np.array(length)))
    slack = embedding.compute_max_slack(evaluation.accuracy.precision, 0)
    return Fraction(max(0, distance - 2 * slack)) / (1 + evaluation.accuracy.tolerance)


def _describe_exact_range(problem: Problem, answer: Labelling) -> str | None:
    """Return a note on the exact range of ε for the labels, or None if it is empty."""
    range_search = RangeSearch(problem, Labelling(answer.labels))
    high = range_search.find_high_endpoint(problem.min_pts)
    if not range_search.has_sufficient_eps_below(high, problem.min_pts):
        return None
    low = range_search.find_low_endpoint(problem.min_pts)
    table = range_search.problem.table
    if table is not None and not table.supports_eps(low.bounds[1]):
        return None
    finite_bounds = [endpoint.bounds[1] for endpoint in (low, high) if endpoint.pair]
    ratios = _format_ratios(problem, finite_bounds, "" if high.pair else "at least ")
    return f"The labels are valid for {EpsRange(low, high)}{ratios}."


def _format_ratios(problem: Problem, eps_values: list[Fraction], prefix: str = "") -> str:
    """Format ``eps_values`` as multiples of the problem's ε, never rounded to 1."""

    def format_ratio(eps: Fraction) -> str:
        ratio = to_decimal(eps / problem.eps)
        roundings = (Context(digits).plus(ratio) for digits in range(4, 20))
        return format_number(next((rounded for rounded in roundings if rounded != 1), ratio))

    if not problem.eps:
        return ""
    return f", which is {prefix}{' to '.join(map(format_ratio, eps_values))} times the ε given"
