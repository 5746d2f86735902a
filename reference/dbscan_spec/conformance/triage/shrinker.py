"""Shrinking: greedy simplification of a failing case, for as long as it still fails.

Each pass yields candidate cases. ``Shrinker`` accepts the first that has a lower sort key and still
fails, and repeats until no pass makes progress.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, partial
from itertools import combinations, product

import numpy as np

from dbscan_spec.clustering import create_search
from dbscan_spec.conformance.case import DELETE, INSERT, Case, collect_step_rows
from dbscan_spec.conformance.outcomes import Outcome
from dbscan_spec.conformance.triage.failure_features import (
    DUPLICATE,
    MAX_INSPECTED_POINTS,
    compute_case_distances,
    find_edge_cases,
)
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.metrics import lookup_metric
from dbscan_spec.rounding import EXACT

# Beyond these limits, a pass would need too many calls, or would not improve readability.
_MAX_REJECTED_CHUNKS = 32
_MAX_POINTS_FOR_PAIRS = 24
_MAX_POINTS_TO_MOVE = 12
_MAX_NUMBERS_TO_SIMPLIFY = 400
_SIGNIFICANT_DIGITS = (1, 2, 3, 4, 6, 9, 12)


@lru_cache(maxsize=4096)
def _measure_number_complexity(x: float) -> int:
    """Return the length of ``x`` in decimal notation, with nonzero digits counted twice."""
    text = np.format_float_positional(x, trim="-")
    return len(text) + sum(digit in "123456789" for digit in text)


def _has_zero_vector(case: Case) -> bool:
    """Return whether ``case`` has a zero vector under the cosine metric.

    Implementations disagree on its distance, so such a case is never run (:rule:`cosine`).
    """
    return lookup_metric(case.metric).compares_directions and not case.points.any(axis=1).all()


def _compute_sort_key(case: Case, forbidden: frozenset[str]) -> tuple[float, ...]:
    """Return the key that orders cases from simple to complex. Every shrink step lowers it."""
    point_count = len(case.points)
    size = (
        max(point_count, MAX_INSPECTED_POINTS),
        len(find_edge_cases(case) & forbidden),
        *case.points.shape,
        case.min_pts,
        len(collect_step_rows(case.steps, DELETE)),
        len(case.steps or ()),
        bool((np.diff(collect_step_rows(case.steps, INSERT)) < 0).any()),
    )
    if case.points.size > _MAX_NUMBERS_TO_SIMPLIFY:
        return size
    pair_count = (
        int((compute_case_distances(case) <= case.eps).sum())
        if point_count <= MAX_INSPECTED_POINTS
        else 0
    )
    weights = [] if case.weights is None else case.weights.tolist()
    numbers = [case.eps, *case.points.ravel().tolist(), *weights]
    rows = case.points.tolist()
    digits = sum(map(_measure_number_complexity, numbers))
    magnitude = sum(map(abs, numbers))
    return *size, pair_count, digits, magnitude, rows != sorted(rows)


def _select_rows(case: Case, kept_rows: Ints, decrement: int = 0) -> Case:
    """Return ``case`` restricted to ``kept_rows``, with ``min_pts`` lowered by ``decrement``."""
    return replace(case.select_rows(kept_rows), min_pts=max(case.min_pts - decrement, 1))


def iter_witness_subcases(outcome: Outcome) -> Iterator[Case]:
    """Yield subcases of the violations' points, then add the first one's neighbours to depth 2."""
    case = outcome.case.join_new_points()
    verdict = outcome.verdict
    violations = outcome.violations
    if not violations or not violations[0].points:
        return
    kept = np.unique(violations[0].points)
    witnesses = np.unique([p for violation in violations for p in violation.points])
    yield from (
        _select_rows(case, kept, max(case.min_pts - 2, 0)),
        _select_rows(case, kept),
        _select_rows(case, witnesses),
    )
    if verdict is None or case.steps:
        search = create_search(case.to_plain_case().to_problem())
    else:
        search = verdict.evaluation.search
    for _ in range(2):
        if len(kept) <= _MAX_NUMBERS_TO_SIMPLIFY:
            found = [search.find_neighbours(EXACT, p) for p in kept.tolist()]
            kept = np.unique(np.concatenate([kept, *found]))
            yield _select_rows(case, kept)


def _map_as_decimals(values: Numbers, transform: Callable[[Decimal], Decimal | float]) -> Numbers:
    """Apply ``transform`` to ``values`` as decimals, since floats add digits and break ties."""
    changed = [float(transform(Decimal(repr(x)))) + 0.0 for x in values.ravel().tolist()]
    return np.array(changed).reshape(values.shape)


def _round_to_digits(x: Decimal | float, digits: int) -> float:
    return float(f"{x:.{digits - 1}e}")


def _translate_case(case: Case, corner: int = 0) -> Case:
    """Return ``case`` translated so that the minimum of each axis is ``corner``.

    For a large ``corner``, an axis whose minimum has less than half its magnitude starts at 0.
    """
    points = case.points.copy()
    for axis, low in enumerate(points.min(axis=0).tolist()):
        shift = (corner if 2 * abs(low) >= corner or corner == 1 else 0) - Decimal(repr(low))
        points[:, axis] = _map_as_decimals(points[:, axis], shift.__add__)
    return replace(case, points=points)


def _divide_distances(case: Case, divisor: Decimal) -> Case:
    """Return ``case`` with its coordinates and ``eps`` divided by ``divisor``."""
    eps = float(Decimal(repr(float(case.eps))) / divisor)
    return replace(case, points=_map_as_decimals(case.points, lambda x: x / divisor), eps=eps)


def _reduce_min_pts(case: Case) -> Iterator[Case]:
    """Yield the case with a lower ``min_pts``; then with fewer points too, for dense regions."""
    point_count = len(case.points)
    min_pts = case.min_pts
    for lower in (1, 2, 3, min_pts // 2, min_pts - 1):
        yield replace(case, min_pts=max(lower, 1))
    if min_pts > 3:
        for start, decrement in product((0, 1), (min_pts // 2, (min_pts + 1) // 2)):
            yield _select_rows(case, np.arange(start, point_count, 2), decrement)
    if point_count <= _MAX_POINTS_FOR_PAIRS and min_pts > 1:
        for pair in combinations(range(point_count), 2):
            yield _select_rows(case, np.delete(np.arange(point_count), pair), 1)


def _simplify_steps(case: Case) -> Iterator[Case]:
    """Yield the case without steps, with rows in insertion order, and with fewer deletions."""
    inserted = collect_step_rows(case.steps, INSERT)
    deleted = collect_step_rows(case.steps, DELETE)
    if case.steps is None or not len(inserted):
        return
    yield _select_rows(replace(case, steps=None), case.get_labelled_rows())
    yield _select_rows(case, inserted)
    yield replace(case, steps=((INSERT, inserted),))
    if len(deleted):
        yield replace(case, steps=((INSERT, inserted), (DELETE, deleted)))
    for row in deleted if len(deleted) <= _MAX_POINTS_FOR_PAIRS else ():
        steps = ((a, rows[rows != row] if a == DELETE else rows) for a, rows in case.steps)
        yield replace(case, steps=tuple(step for step in steps if len(step[1])))


def _insert_shifted_copy(case: Case, p: int, offset: float, index: int) -> Case:
    """Return ``case`` with a copy of point ``p`` at ``index``, moved ``offset`` ε along axis 0."""
    larger = _select_rows(case, np.insert(np.arange(len(case.points)), index, p))
    larger.points[index, 0] += offset * case.eps
    return larger


def _perturb_parameters(case: Case) -> Iterator[Case]:
    """Yield the case without weights, with ``min_pts`` = 2, and with a nearby ``eps``."""
    yield replace(case, weights=None)
    yield replace(case, min_pts=2)
    for factor in (1.5, 0.75, 1.1, 0.9, 1.01, 0.99):
        yield replace(case, eps=_round_to_digits(case.eps * factor, 4) or factor)


def _move_points(case: Case) -> Iterator[Case]:
    """Yield the case with gaps of at most 3 eps, with one point moved, and with no duplicates."""
    point_count = len(case.points)
    order = case.points.argsort(axis=0)
    ordered = np.take_along_axis(case.points, order, axis=0)
    gaps = np.minimum(np.diff(ordered, axis=0, prepend=ordered[:1] - case.eps), 3 * case.eps)
    yield replace(case, points=np.take_along_axis(gaps.cumsum(axis=0), order.argsort(axis=0), 0))
    if point_count <= _MAX_POINTS_TO_MOVE:
        large_offset = np.ptp(case.points[:, 0]) + 3 * case.eps
        for index, offset in product(
            range(point_count), (large_offset, -large_offset, case.eps / 8, -case.eps / 8)
        ):
            points = case.points.copy()
            points[index, 0] += offset
            yield replace(case, points=points)
    for divisor in (4, 64, -64) if DUPLICATE in find_edge_cases(case) else ():
        offsets = np.arange(point_count)[:, None] * case.eps / divisor / point_count
        yield replace(case, points=case.points + offsets)


def _normalise_frame(case: Case) -> Iterator[Case]:
    """Yield the case scaled to an ``eps`` near 1, moved towards the origin, or reflected."""
    if case.eps:
        for scaled in (
            case,
            _divide_distances(case, Decimal(1).scaleb(Decimal(case.eps).adjusted())),
        ):
            yield from (
                scaled,
                _translate_case(scaled, 1),
                replace(scaled, points=0.0 - scaled.points),
            )
        # A shift by a multiple of eps keeps each point's position within its grid cell.
        cells = np.floor(case.points.min(axis=0) / case.eps) - 1
        for shift in (cells, cells.clip(0)):
            yield replace(case, points=case.points - shift * case.eps)


def _project_points(case: Case) -> Iterator[Case]:
    """Yield the case in 1-D, by hop count from each point so as to keep chains, and in 2-D."""
    point_count, dimensions = case.points.shape
    if dimensions > 2 and point_count <= _MAX_POINTS_TO_MOVE:
        adjacency = compute_case_distances(case) <= case.eps
        indices = np.arange(point_count)
        for start in indices:
            reached = indices == start
            hops = np.zeros(point_count)
            for _ in range(point_count + 1):
                hops += ~reached
                reached |= adjacency[reached].any(axis=0)
            yield replace(case, points=(1 + 24 * hops + indices / 2)[:, None], eps=32.25)
    for axes in combinations(range(dimensions), 2) if dimensions < 5 else ():
        yield replace(case, points=case.points[:, axes])


def _add_points(case: Case) -> Iterator[Case]:
    """Yield the case with more than ``min_pts`` points, or with a neighbour and ``min_pts`` = 2."""
    point_count = len(case.points)
    for position in (point_count, 0):
        larger = case
        while len(larger.points) <= case.min_pts < _MAX_POINTS_TO_MOVE:
            larger = _insert_shifted_copy(larger, int(larger.points[:, 0].argmax()), 3, position)
        yield larger
        for index in range(point_count) if case.min_pts == 1 else ():
            yield replace(_insert_shifted_copy(case, index, 0.25, position), min_pts=2)


def _translate_to_round_corner(case: Case) -> Iterator[Case]:
    """Yield the case with each axis starting at 0, 1 or a large round number."""
    largest = np.abs(case.points).max()
    exponent = Decimal(float(largest)).adjusted()
    powers = (10**power for power in range(3, min(exponent, 18) + 1))
    rounded = (
        int(_round_to_digits(largest, digits)) for digits in _SIGNIFICANT_DIGITS[:3] if exponent > 3
    )
    yield from (_translate_case(case, corner) for corner in (0, 1, *powers, *rounded))
    yield replace(case, points=0.0 - case.points)


def _rescale_distances(case: Case) -> Iterator[Case]:
    """Yield the case in other units, so that ``eps`` is a round number."""
    eps = Decimal(repr(float(case.eps)))
    metric = lookup_metric(case.metric)
    if eps and (metric.is_norm or metric.is_precomputed):
        for divisor in (
            eps,
            Decimal(1).scaleb(eps.adjusted()),
            eps / 2,
            eps / 5,
            eps / 10,
            eps / 100,
        ):
            scaled = _divide_distances(case, divisor)
            yield from (replace(scaled, points=scaled.points.round() + 0.0), scaled)
        yield from (
            _divide_distances(case, Decimal(divisor))
            for divisor in ("1000", "10", "2", "0.1", "0.001")
        )


def _round_numbers(case: Case) -> Iterator[Case]:
    """Yield the case with rounded coordinates, with sorted points, and with a simpler ``eps``."""
    for decimals in range(8):
        yield replace(case, points=case.points.round(decimals) + 0.0)
    for digits in _SIGNIFICANT_DIGITS:
        yield replace(
            case, points=_map_as_decimals(case.points, partial(_round_to_digits, digits=digits))
        )
    yield _select_rows(case, np.lexsort(case.points.T[::-1]))
    yield from (
        replace(case, eps=simpler) for simpler in _list_simpler_numbers(case.eps) if simpler > 0
    )


def _list_simpler_numbers(x: float) -> list[float]:
    """Return replacements for ``x`` with lower complexity, or else with lower magnitude."""
    integers = (np.floor(x), np.ceil(x), np.trunc(x / 2), np.trunc(x) - np.sign(x))
    options = (
        0,
        1,
        2,
        -x,
        *integers,
        *(_round_to_digits(x, digits) for digits in _SIGNIFICANT_DIGITS),
    )
    rank = _measure_number_complexity(x), abs(x)
    distinct = dict.fromkeys(float(option) + 0.0 for option in options)
    return [
        option for option in distinct if (_measure_number_complexity(option), abs(option)) < rank
    ]


def _simplify_coordinate(case: Case, index: int, axis: int) -> Iterator[Case]:
    """Yield the case with each simpler value of ``points[index, axis]``."""
    for simpler in _list_simpler_numbers(float(case.points[index, axis])):
        points = case.points.copy()
        points[index, axis] = simpler
        if lookup_metric(case.metric).is_precomputed:
            points[axis, index] = simpler
        yield replace(case, points=points)


def _simplify_weights(case: Case) -> Iterator[Case]:
    """Yield the case with one weight replaced by a simpler number."""
    weights = [] if case.weights is None else case.weights.tolist()
    for index, weight in enumerate(weights):
        for simpler in _list_simpler_numbers(weight):
            yield replace(case, weights=np.r_[weights[:index], simpler, weights[index + 1 :]])


type ShrinkPass = Callable[[Case], Iterator[Case]]

#: The passes that remove edge cases from a small case, and those that simplify its numbers.
_EDGE_CASE_PASSES = (
    _perturb_parameters,
    _move_points,
    _normalise_frame,
    _project_points,
    _add_points,
)
_NUMBER_PASSES = (_translate_to_round_corner, _rescale_distances, _round_numbers, _simplify_weights)
#: The passes that are skipped unless the metric is a norm.
_NORM_PASSES = (
    _move_points,
    _normalise_frame,
    _project_points,
    _add_points,
    _translate_to_round_corner,
)


class Shrinker:
    """Replaces ``case`` by simpler cases for which ``is_failing`` returns True.

    Removing the ``forbidden`` edge cases takes priority over reducing the size of a small case.
    """

    def __init__(
        self, case: Case, is_failing: Callable[[Case], bool], forbidden: frozenset[str]
    ) -> None:
        self.case = case.join_new_points()
        self._is_failing = is_failing
        self._compute_key = partial(_compute_sort_key, forbidden=forbidden)
        self._key = self._compute_key(self.case)
        self._tried: set[int] = set()

    def try_candidates(self, candidates: Iterable[Case]) -> bool:
        """Accept the first candidate that is simpler and fails. Return whether there was one."""
        for case in candidates:
            digest = hash(pickle.dumps(case))
            if digest in self._tried or not case.points.size or _has_zero_vector(case):
                continue
            self._tried.add(digest)
            key = self._compute_key(case)
            split = case.split_new_points()
            if key < self._key and len(split.points) and self._is_failing(split):
                self.case = case
                self._key = key
                return True
        return False

    def _run_passes(self, *passes: ShrinkPass) -> None:
        """Apply the ``passes`` that suit the metric, restarting after each success."""
        is_norm = lookup_metric(self.case.metric).is_norm
        applicable = [
            shrink_pass for shrink_pass in passes if is_norm or shrink_pass not in _NORM_PASSES
        ]
        while self.try_candidates(
            case for shrink_pass in applicable for case in shrink_pass(self.case)
        ):
            pass

    def _drop_chunks(self, axis: int, create_candidates: Callable[[Ints, int], list[Case]]) -> None:
        """Remove chunks of points (``axis`` 0) or coordinates (1), from the end, in halving sizes.

        ``create_candidates`` receives the indices that are kept and the number that are removed.
        """
        size = self.case.points.shape[axis]
        while size > 1:
            size = (size + 1) // 2
            stop = count = self.case.points.shape[axis]
            max_rejections = _MAX_REJECTED_CHUNKS if count <= 2 * _MAX_REJECTED_CHUNKS * size else 2
            rejection_count = 0
            while stop > 0 and (
                rejection_count < max_rejections or count <= 2 * _MAX_REJECTED_CHUNKS
            ):
                start = max(stop - size, 0)
                kept = np.r_[:start, stop : self.case.points.shape[axis]]
                rejection_count = (
                    0
                    if self.try_candidates(create_candidates(kept, stop - start))
                    else rejection_count + 1
                )
                stop = start

    def _drop_points(self, kept: Ints, dropped_count: int) -> list[Case]:
        return [
            _select_rows(self.case, kept, decrement)
            for decrement in (0, dropped_count)
            if decrement < self.case.min_pts
        ]

    def _drop_axes(self, kept: Ints, dropped_count: int) -> list[Case]:
        return [replace(self.case, points=np.ascontiguousarray(self.case.points[:, kept]))]

    def shrink(self, *, simplify_numbers: bool) -> None:
        """Remove points, axes and edge cases, and optionally simplify numbers, to a fixed point."""
        previous = None
        metric = lookup_metric(self.case.metric)
        while self.case is not previous and self.case.points.size:
            previous = self.case
            self._drop_chunks(0, self._drop_points)
            if metric.is_norm or metric.compares_directions:
                self._drop_chunks(1, self._drop_axes)
            self._run_passes(_simplify_steps, _reduce_min_pts)
            if len(self.case.points) <= MAX_INSPECTED_POINTS:
                self._run_passes(*_EDGE_CASE_PASSES)
            if simplify_numbers and self.case.points.size <= _MAX_NUMBERS_TO_SIMPLIFY:
                self._run_passes(*_NUMBER_PASSES)
                for index, axis in np.ndindex(self.case.points.shape):
                    self.try_candidates(_simplify_coordinate(self.case, index, axis))
