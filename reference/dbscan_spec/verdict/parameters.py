"""Search for every ``min_pts`` and ε under which a labelling is valid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from dbscan_spec._utils.formatting import (
    escape_control_characters,
    format_count,
    render_html_summary,
)
from dbscan_spec._utils.signals import guard_import
from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.clustering.ends import (
    EpsRange,
    EpsValue,
    RangeEndpoint,
    count_distinguishing_digits,
)
from dbscan_spec.clustering.ranges import RangeSearch, Trial
from dbscan_spec.clustering.rules import (
    EPS_TOO_LARGE_RULES,
    EPS_TOO_SMALL_RULES,
    iter_violated_rules,
)
from dbscan_spec.definitions import NOISE, exact
from dbscan_spec.engine.embeddings import embed_points
from dbscan_spec.inputs import Ints, Labelling, Numbers, Problem
from dbscan_spec.inputs.distance_formatting import format_eps
from dbscan_spec.inputs.parameters import MAX_MIN_PTS
from dbscan_spec.verdict.eps_search import RoundingSearch
from dbscan_spec.verdict.evaluation import Status
from dbscan_spec.verdict.judgement import REPORT_FORMAT, Verdict
from dbscan_spec.verdict.witnesses import WitnessWriter

#: The maximum length of a result.
MAX_FITS = 2_000_000
#: Without noise points, nothing bounds min_pts. With more points than the first constant, the
#: search then stops at the second.
MAX_EXHAUSTIVE_MIN_PTS_POINTS = 1_000
DEFAULT_MAX_MIN_PTS = 100
#: Up to this many points, twenty ranges are shown; with more, three.
_MAX_DETAILED_POINTS = 2_000
#: The number of values of min_pts that are tried for one that passes because of rounding.
_MAX_ROUNDING_CANDIDATES = 20

# Limits on the work in estimate_bounds_from_noise.
_MAX_UNBOUNDED_SEARCH_POINTS = 200
_SAMPLED_MEMBERS = 60
_SAMPLED_NOISE_POINTS = 2_000
_MAX_CANDIDATE_CORES = 500
_MAX_EPS_BOUNDS = 2_000


def estimate_bounds_from_noise(problem: Problem, labels: Ints) -> tuple[float, Numbers]:
    """Return an upper bound on ``min_pts``, and for ``min_pts`` = 1, 2, ... an ε that is too large.

    The bounds avoid trying every ``min_pts`` on a large input. A member needs a core point of its
    cluster within ε, and no noise point is within ε of a core point. So ``min_pts`` is at most the
    weight that is nearer to such a core point than any noise point is, and ε is less than the
    k-distance of every noise point. The bounds are computed in floats, with a margin for error.

    Return infinity and an empty array if no bound is computed.
    """
    is_noise = labels == NOISE
    if (
        problem.table is not None
        or len(labels) <= _MAX_UNBOUNDED_SEARCH_POINTS
        or is_noise.all()
        or not is_noise.any()
    ):
        return np.inf, np.empty(0)
    embedding = embed_points(problem.metric, problem.points, Fraction(1))
    points, order = embedding.coordinates, problem.metric.minkowski_p or 2
    # The embedding may shift the points, but the caller's rounding depends on where they were.
    magnitude = embedding.values.max_magnitude if problem.metric.minkowski_p else 1
    if not (embedding.has_only_dense_coordinates and 1e-100 < magnitude < 1e100):
        return np.inf, np.empty(0)
    with guard_import():
        from scipy.spatial import cKDTree

    # The margin also covers the caller's rounding, so labels valid up to rounding are not excluded.
    d = max(points.shape[1], problem.dimensions)
    error = magnitude * d * (d + 4) * max(1e-13, 8 * float(problem.precision.unit_roundoff))
    weights = np.ones(len(labels)) if problem.weights is None else problem.weights.astype(float)
    tree, noise = (cKDTree(x, balanced_tree=False) for x in (points, points[is_noise]))
    members = tree.indices[~is_noise[tree.indices]]  # In the tree's order, queries are faster.
    noise_distances, nearest_noise = noise.query(points[members], p=order)
    min_pts_bound = np.inf
    nearest_first = np.argsort(noise_distances)
    smallest_first = np.argsort(np.bincount(labels[members])[labels[members]])
    for p in members[
        np.union1d(nearest_first[:_SAMPLED_MEMBERS], smallest_first[:_SAMPLED_MEMBERS])
    ]:
        cluster_members = np.flatnonzero(labels[members] == labels[p])
        distances = np.linalg.norm(points[members[cluster_members]] - points[p], order, axis=1)
        cores = cluster_members[distances < noise_distances[cluster_members] + error]
        if len(cores) <= _MAX_CANDIDATE_CORES:
            balls = tree.query_ball_point(
                points[members[cores]], noise_distances[cores] + error, p=order
            )
            totals = (weights[ball][~is_noise[ball]].sum() for ball in balls)
            min_pts_bound = min(min_pts_bound, max(totals) * (1 + 1e-3))
    nearby_noise = noise.data[np.unique(nearest_noise[nearest_first[:_SAMPLED_NOISE_POINTS]])]
    k_values = np.arange(1, int(min(min_pts_bound, _MAX_EPS_BOUNDS, len(labels))) + 1)
    if problem.weights is not None or not len(k_values):
        return min_pts_bound, np.empty(0)
    lengths = tree.query(nearby_noise, k_values, p=order)[0].min(axis=0)
    return min_pts_bound, embedding.to_distances(lengths + error) * (1 + 1e-7)


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """One value of ``min_pts``, with the range low ≤ ε < high over which the labels are valid.

    The range is computed on first access.
    """

    #: The value of min_pts that fits.
    min_pts: int
    #: Whether every larger min_pts fits too, at any ε: true on the last fit of all-noise labels.
    and_above: bool
    _range_search: RangeSearch

    @cached_property
    def eps_range(self) -> EpsRange:
        """The range of ε, with its exact endpoints and the points that define them."""
        return EpsRange(
            self._range_search.find_low_endpoint(self.min_pts),
            self._range_search.find_high_endpoint(self.min_pts),
        )

    @property
    def low(self) -> EpsValue:
        """The smallest ε at which the labels are valid."""
        return self.eps_range.low

    @property
    def high(self) -> EpsValue:
        """The smallest ε that is too large, or infinity."""
        return self.eps_range.high

    def __str__(self) -> str:
        return f"min_pts {'≥' if self.and_above else '='} {self.min_pts:,}: {self.eps_range}"

    def __repr__(self) -> str:
        return f"<Fit {self}>"


def _describe_conflict(range_search: RangeSearch, min_pts: int) -> list[str]:
    """Return the lines that show why no ε fits ``min_pts``: a violation beyond each end."""
    low, high = range_search.find_low_endpoint(min_pts), range_search.find_high_endpoint(min_pts)
    digits = count_distinguishing_digits(low, high)

    def describe_violation(trial: Trial, rules: Iterable[str]) -> str:
        writer = WitnessWriter(trial, f"min_pts = {min_pts:,}")
        violations = writer.iter_violations(*next(iter_violated_rules(trial, rules)))
        return escape_control_characters(next(violations).message)

    lines = []
    if low.exact_distance:
        violation = describe_violation(
            range_search.create_trial_below(low, min_pts), EPS_TOO_SMALL_RULES
        )
        if low.pair is None:
            return [f"however large ε is, {violation}."]
        lines.append(f"ε must be at least {low.describe(digits)}, or {violation};")
    violation = describe_violation(
        range_search.create_trial(high.bounds[1], min_pts), EPS_TOO_LARGE_RULES
    )
    return [*lines, f"ε must be below {high.describe(digits)}, or {violation}."]


class Parameters(list[Fit]):
    """A list of :class:`Fit` in order of ``min_pts``, from :func:`~dbscan_spec.parameters`.

    ``str()`` lists the ranges or, if the list is empty, explains why no parameters fit.

    Examples
    --------
    >>> from dbscan_spec import parameters
    >>> fits = parameters([[0], [1], [5]], [0, 0, -1])
    >>> [(fit.min_pts, fit.low, fit.high) for fit in fits]
    [(2, 1.0, 4.0)]
    """

    def __init__(
        self,
        problem: Problem,
        answer: Labelling,
        min_pts: int | None,
        is_standardized: bool = False,
    ) -> None:
        if len(answer.labels) != len(problem):
            raise ValueError(f"there are {len(answer.labels):,} labels for {len(problem):,} points")
        self._range_search = range_search = RangeSearch(
            problem, Labelling(answer.labels, answer.original_labels)
        )
        self._min_pts = min_pts
        self._rounding_search = RoundingSearch(range_search, is_standardized)
        self._max_listed_fits = 20 if len(problem) <= _MAX_DETAILED_POINTS else 3
        #: Intervals of min_pts that do not fit, each with an ε that is too large for it.
        self._rejected_intervals: list[tuple[int, int, Fraction]] = []
        #: The last min_pts that was tried, if a larger one may fit; otherwise None.
        self.tried_up_to: int | None = None
        labels, weights = range_search.labels, problem.weights
        total = len(problem) if weights is None else _compute_floor_of_sum(weights)
        self._max_min_pts = min_pts or min(total + 1, MAX_MIN_PTS)
        self._eps_upper_bounds = np.empty(0)
        min_pts_bound: float = self._max_min_pts
        if min_pts is None:
            min_pts_bound, self._eps_upper_bounds = estimate_bounds_from_noise(
                range_search.problem, labels
            )
            is_unbounded = len(problem) > MAX_EXHAUSTIVE_MIN_PTS_POINTS and labels.min() != NOISE
            if is_unbounded and labels.min() < labels.max() and total > DEFAULT_MAX_MIN_PTS:
                min_pts_bound = self.tried_up_to = DEFAULT_MAX_MIN_PTS
        for first, last in self._iter_fitting_intervals(
            min_pts or 1, int(min(min_pts_bound, self._max_min_pts))
        ):
            if len(self) + last - first >= MAX_FITS:
                raise ValueError(f"over {MAX_FITS:,} values of min_pts fit: give one of them")
            self.extend(
                Fit(m, m > total and not min_pts, range_search) for m in range(first, last + 1)
            )

    def _iter_fitting_intervals(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Yield the intervals of ``min_pts`` from ``first`` to ``last`` that fit, by bisection.

        Both endpoints of the range of ε are non-decreasing in ``min_pts``, so ``first`` and
        ``last`` can accept or reject the whole interval. Rejected intervals are recorded.
        """
        range_search = self._range_search
        if first > last:
            return
        has_bound = last <= len(self._eps_upper_bounds)
        if has_bound:
            eps = exact(self._eps_upper_bounds[last - 1])
            if range_search.create_trial(eps, first).is_too_small:
                self._rejected_intervals.append((first, last, eps))
                return
        # Under a tight bound a long interval rarely fits, and bisecting is cheaper than endpoints.
        if (
            first == last
            or not has_bound
            or len(self._eps_upper_bounds) > 8 * self._max_listed_fits
        ):
            high = range_search.find_high_endpoint(last)
            if not range_search.has_sufficient_eps_below(high, first):
                self._rejected_intervals.append((first, last, range_search.get_endpoint_eps(high)))
                return
            if first == last or range_search.has_sufficient_eps_below(
                range_search.find_high_endpoint(first), last
            ):
                yield first, last
                return
        middle = min((first + last) // 2, 4 * first)
        yield from self._iter_fitting_intervals(first, middle)
        yield from self._iter_fitting_intervals(middle + 1, last)

    def _measure_conflict(self, min_pts: int) -> float:
        """Return the ratio of the low end of the range for ``min_pts`` to its high end."""
        low = self._range_search.find_low_endpoint(min_pts).rounded_up
        high = self._range_search.find_high_endpoint(min_pts).rounded_up
        return low / high if 0 < high < np.inf else np.inf

    @cached_property
    def within_rounding(self) -> Verdict | None:
        """If nothing fits exactly, the best verdict at an ε where rounding may be the cause."""
        if self:
            return None
        evaluations = (
            evaluation
            for interval in self._rejected_intervals
            for evaluation in self._rounding_search.iter_evaluations(*interval)
        )
        best = None
        for evaluation in islice(evaluations, _MAX_ROUNDING_CANDIDATES):
            if evaluation.status.ok:
                return Verdict.from_evaluation(evaluation)
            best = best or evaluation
        return None if best is None else Verdict.from_evaluation(best)

    @property
    def status(self) -> Status:
        """The overall outcome: ``exact`` if the list is not empty.

        Otherwise it is the status of :attr:`within_rounding` if there is one, ``undecided`` if not
        every ``min_pts`` was tried, and ``violates`` if nothing fits even with rounding.
        """
        if (verdict := self.within_rounding) is not None:
            return verdict.status
        if self:
            return Status.EXACT
        return Status.UNDECIDED if self.tried_up_to else Status.VIOLATES

    def _format_notes(self) -> list[str]:
        if self.tried_up_to is None:
            return []
        return [f"No point is noise, so a min_pts above {self.tried_up_to} is tried only if given."]

    def _format_lines(self) -> list[str]:
        labels = f"the labels of {format_count(len(self._range_search.labels), 'point')}"
        if self:
            lines = [f"  {fit}" for fit in self[: self._max_listed_fits]]
            if rest := self[self._max_listed_fits :]:
                more = format_count(len(rest), "more value")
                last = f"{rest[-1].min_pts:,}" + (" and above" if rest[-1].and_above else "")
                lines.append(f"  and {more} of min_pts, up to {last}; give one for its range")
            return [f"{labels.capitalize()} are a valid result of DBSCAN with:", *lines]
        subject = "No ε" if self._min_pts else "No ε and min_pts"
        subject += f" up to {self.tried_up_to}" if self.tried_up_to else ""
        if (verdict := self.within_rounding) is None:
            candidates = range(1, max(self._max_min_pts, 2))[: self._max_listed_fits]
            min_pts = self._min_pts or min(candidates, key=self._measure_conflict)
            remarks = []
        else:
            problem = verdict.evaluation.effective.original
            min_pts = problem.min_pts
            setting = f"ε = {format_eps(problem)} and min_pts = {min_pts:,}"
            remarks = [f"But with {setting}, the verdict is {verdict.headline}."]
        conflict = "\n  ".join(
            [f"With min_pts = {min_pts:,}:", *_describe_conflict(self._range_search, min_pts)]
        )
        return [f"{subject} can give {labels} in exact arithmetic.", conflict, *remarks]

    def to_json(self) -> dict[str, Any]:
        """Convert the result to JSON-serializable data.

        Returns
        -------
        dict
            The object that ``dbscan-spec parameters --json`` prints. It lists every ``min_pts``,
            with ranges for those that ``str()`` shows.
        """

        def serialize_endpoint(
            number: EpsValue, endpoint: RangeEndpoint
        ) -> dict[str, object] | None:
            return endpoint.pair and {
                "eps": float(number),
                "text": endpoint.format_distance(17),
                "points": endpoint.pair,
            }

        ranges = []
        for fit in self[: self._max_listed_fits]:
            low, high = map(serialize_endpoint, fit.eps_range, fit.eps_range.endpoints)
            ranges.append({"min_pts": fit.min_pts, "low": low, "high": high})
        return {
            "format": REPORT_FORMAT,
            "spec_version": get_spec_version(),
            "status": str(self.status),
            "unit": self._range_search.problem.unit,
            "min_pts": [fit.min_pts for fit in self],
            "and_above": bool(self) and self[-1].and_above,
            "ranges": ranges,
            "tried_up_to": self.tried_up_to,
            "notes": ([] if self else self._format_lines()) + self._format_notes(),
        }

    def __str__(self) -> str:
        return "\n".join(self._format_lines() + self._format_notes())

    def __repr__(self) -> str:
        items = [repr(fit) for fit in self[: self._max_listed_fits]]
        if len(self) > self._max_listed_fits:
            items.append("...")
        return f"[{', '.join(items)}]"

    def _repr_html_(self) -> str:
        headline, *details = str(self).splitlines()
        return render_html_summary(headline, details)


def _compute_floor_of_sum(weights: Numbers) -> int:
    """Return the floor of the sum of ``weights``, in exact arithmetic if floats are ambiguous."""
    values, counts = np.unique(weights, return_counts=True)
    total = float(np.minimum(weights, MAX_MIN_PTS).astype(float).sum())
    if int(total * (1 - 1e-12)) == int(total * (1 + 1e-12)):
        return int(total)
    return int(sum(exact(value) * int(count) for value, count in zip(values, counts, strict=True)))
