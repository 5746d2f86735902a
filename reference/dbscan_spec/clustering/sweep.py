"""The clustering as a function of ε: at every change, or on a grid of values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Context
from fractions import Fraction
from functools import partial
from itertools import combinations, pairwise
from typing import overload

import numpy as np

from dbscan_spec._utils.formatting import format_count
from dbscan_spec.clustering.ends import EpsValue, RangeEndpoint
from dbscan_spec.clustering.result import Clustering, compute_clustering
from dbscan_spec.clustering.search import create_search
from dbscan_spec.definitions import exact
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.distance_formatting import format_eps, get_unit_scale
from dbscan_spec.inputs.parameters import MAX_EPS, Length

#: Up to this many points, every change is found.
MAX_EXHAUSTIVE_SWEEP_POINTS = 100
GRID_STEPS = 30
#: An interval is stable if the cluster count is constant while ε grows by this factor.
STABLE_FACTOR = 1.5


@dataclass(frozen=True)
class SweepRow:
    """A summary of the clustering from one ε up to the next row's or, on a grid, at that ε."""

    #: An ε that gives this result, in the caller's unit.
    eps: EpsValue
    #: ε, formatted for display.
    text: str
    #: The number of clusters.
    clusters: int
    #: The number of core points.
    core: int
    #: The number of border points.
    border: int
    #: The number of noise points.
    noise: int
    #: Whether the row is in one of :attr:`Sweep.stable_stretches`.
    stable: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Sequence[SweepRow]):
    """A sequence of :class:`SweepRow` in order of ε, as returned by :func:`~dbscan_spec.sweep`.

    ``str()`` formats it as a table.

    Examples
    --------
    >>> from dbscan_spec import sweep
    >>> [(row.eps, row.noise) for row in sweep([[0], [1], [5]], min_pts=2)]
    [(0.0, 3), (1.0, 1), (4.0, 0)]
    """

    problem: Problem
    rows: list[SweepRow]
    #: Whether the rows cover every change of labels or kinds, rather than a grid of values.
    is_complete: bool

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> SweepRow: ...
    @overload
    def __getitem__(self, index: slice) -> list[SweepRow]: ...
    def __getitem__(self, index: int | slice) -> SweepRow | list[SweepRow]:
        return self.rows[index]

    @property
    def caption(self) -> str:
        """A description of the values of ε that were evaluated."""
        summary = f"{format_count(len(self.problem), 'point')}, min_pts = {self.problem.min_pts:,}"
        if self.is_complete:
            return f"{summary}: every change. A row holds from its ε up to the next."
        grid = f"{format_count(len(self), 'value')} of ε, from {self[0].text} to {self[-1].text}"
        return f"{summary}: a grid of {grid}. Changes between them are not seen."

    @property
    def stable_stretches(self) -> list[tuple[EpsValue, EpsValue]]:
        """The maximal ``(low, high)`` with a constant, nonzero cluster count and high ≥ 1.5 low."""
        return [(self[first].eps, high) for first, _, high in _iter_stable_intervals(self)]

    def to_csv(self) -> str:
        """Format the rows as CSV.

        Returns
        -------
        str
            A header and one line for each row, with ε at full precision.
        """
        eps = f"eps_{self.problem.unit}" if self.problem.unit else "eps"
        lines = [f"{eps},clusters,core,border,noise,stable"]
        for r in self.rows:
            lines.append(f"{r.eps},{r.clusters},{r.core},{r.border},{r.noise},{r.stable:d}")
        return "\n".join([*lines, ""])

    def __str__(self) -> str:
        table = [("ε", "clusters", "core", "border", "noise", "")]
        for row in self.rows:
            clusters, core, border, noise = (
                f"{count:,}" for count in (row.clusters, row.core, row.border, row.noise)
            )
            table.append((row.text, clusters, core, border, noise, "stable" if row.stable else ""))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([eps.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for eps, *rest in table
        ]
        if any(row.stable for row in self.rows):
            lines.append(
                "stable: the number of clusters holds while ε grows "
                f"by a factor of {STABLE_FACTOR}."
            )
        return "\n".join([self.caption, *lines])

    __repr__ = __str__


def _iter_stable_intervals(sweep: Sweep) -> Iterator[tuple[int, int, EpsValue]]:
    """Yield the start and stop row indices of each stable interval, and the ε at which it ends."""
    rows = sweep.rows
    changes = [k for k in range(1, len(rows)) if rows[k].clusters != rows[k - 1].clusters]
    for first, stop in pairwise([0, *changes, len(rows)]):
        high = rows[stop - 1].eps
        if sweep.is_complete:
            high = rows[stop].eps if stop < len(rows) else math.inf
        if rows[first].clusters and high > rows[first].eps <= high / STABLE_FACTOR:
            yield first, stop, high


def _create_row(eps: EpsValue, text: str, result: Clustering) -> SweepRow:
    noise, border, core = np.bincount(result.kinds, minlength=3).tolist()
    return SweepRow(eps, text, len(result.sizes), core, border, noise)


def _score_pair_relevance(before: Clustering, after: Clustering, pair: tuple[int, int]) -> int:
    """Score how well ``pair`` explains the change from ``before`` to ``after``.

    The score selects which of several pairs at the same distance is displayed.
    """
    p, q = pair
    is_joined = before.labels[p] != before.labels[q] and after.labels[p] == after.labels[q]
    return int(is_joined) + sum(bool(before.kinds[k] != after.kinds[k]) for k in pair)


def _iter_changes(problem: Problem) -> Iterator[SweepRow]:
    """Yield a row for ε = 0, and for each pairwise distance at which the result changes."""
    coordinates, measure = problem.space.coordinates, problem.metric.measure
    pairs_by_measure: dict[Fraction | float, list[tuple[int, int]]] = {
        problem.metric.measure_at(Fraction(0)): [(0, 0)]
    }
    for p, q in combinations(range(len(problem)), 2):
        pairs_by_measure.setdefault(measure(coordinates[p], coordinates[q]), []).append((p, q))
    ties = [pairs_by_measure[key] for key in sorted(pairs_by_measure) if key != math.inf]
    endpoints = [RangeEndpoint(problem, pairs[0]) for pairs in ties]
    while endpoints[-1].bounds[1] > MAX_EPS:
        endpoints.pop()

    def cluster_at(k: int) -> Clustering:
        return compute_clustering(replace(problem, eps=endpoints[k].bounds[1]))

    def find_changes(
        low: int, low_result: Clustering, high: int, high_result: Clustering
    ) -> list[tuple[int, Clustering]]:
        """Bisect between two endpoint indices, and return each change with its result.

        A result that is the same at two values of ε is the same between them.
        """
        if np.array_equal(
            [low_result.labels, low_result.kinds], [high_result.labels, high_result.kinds]
        ):
            return []
        if high == low + 1:
            return [(high, high_result)]
        middle = (low + high) // 2
        result = cluster_at(middle)
        return find_changes(low, low_result, middle, result) + find_changes(
            middle, result, high, high_result
        )

    initial = cluster_at(0)
    last = len(endpoints) - 1
    changes = [(0, initial), *find_changes(0, initial, last, cluster_at(last))]
    for (_, before), (k, after) in pairwise(changes):
        endpoints[k] = RangeEndpoint(
            problem, max(ties[k], key=partial(_score_pair_relevance, before, after))
        )
    for (k, result), following in zip(
        changes, [*(endpoints[k] for k, _ in changes[1:]), None], strict=True
    ):
        endpoint = endpoints[k]
        has_float = following is None or endpoint.rounded_up < following.rounded_up
        yield _create_row(
            endpoint.rounded_up if has_float else endpoint.exact_distance,
            endpoint.describe(),
            result,
        )


def _create_default_grid(problem: Problem) -> list[Fraction]:
    """Return a geometric grid of ε, from where few points are core to beyond where most are."""
    unit = get_unit_scale(problem)
    distances = create_search(problem).compute_k_distances() / float(unit)
    distances = distances[np.isfinite(distances) & (distances > 0)]
    if not len(distances):
        raise ValueError("every k-distance is 0 or infinite, so they suggest no grid: give one")
    low, high = np.quantile(distances, [0.01, 0.99])
    steps = np.geomspace(low / 1.5, min(high, 5e307) * 3, GRID_STEPS)
    return [Fraction(Context(3).create_decimal(eps)) * unit for eps in steps.tolist()]


def compute_sweep(problem: Problem, grid: Sequence[Fraction] | None = None) -> Sweep:
    """Cluster a validated ``problem`` at each ε of ``grid``; ``problem.eps`` is ignored.

    This implements :func:`~dbscan_spec.sweep`. Without ``grid``, a small problem is clustered at
    every change, and a large one on a default grid.
    """
    problem = problem.with_distances(max(grid) if grid else None)
    is_complete = grid is None and len(problem) <= MAX_EXHAUSTIVE_SWEEP_POINTS
    if is_complete:
        rows = list(_iter_changes(problem))
    else:
        grid_problems = (
            replace(problem, eps=eps) for eps in sorted({*(grid or _create_default_grid(problem))})
        )
        rows = [
            _create_row(
                _convert_eps_to_unit(grid_problem),
                format_eps(grid_problem),
                compute_clustering(grid_problem),
            )
            for grid_problem in grid_problems
        ]
    sweep = Sweep(problem, rows, is_complete)
    for first, stop, _ in list(_iter_stable_intervals(sweep)):
        rows[first:stop] = [replace(row, stable=True) for row in rows[first:stop]]
    return sweep


def _convert_eps_to_unit(problem: Problem) -> EpsValue:
    """Return ``problem.eps`` in the caller's unit, as a float if that is exact."""
    amount = problem.eps / get_unit_scale(problem) if problem.unit else problem.eps
    if exact(float(amount)) != amount:
        return amount
    return Length(float(amount), problem.unit) if problem.unit else float(amount)
