"""Clustering under textbook dialects, reachability chains, and the five-point worked example."""

import json
from collections.abc import Iterable
from heapq import heappop, heappush

import numpy as np

from dbscan_spec._utils.spec_data import SPEC_DIR
from dbscan_spec.clustering import Clustering, compute_canonical_labels, create_search
from dbscan_spec.definitions import NOISE, Kind, Point
from dbscan_spec.inputs import Ints, Numbers, Problem, read_problem
from dbscan_spec.inputs.parameters import EpsLike, read_metric
from dbscan_spec.metrics import Metric
from dbscan_spec.rounding import Relation
from dbscan_spec.verdict.dialects import apply_dialects, parse_dialects

type Dialects = str | Iterable[str] | None

#: The dialects that textbooks use. The other dialects describe only implementations.
TEXTBOOK_DIALECTS = EXCLUDES_SELF, STRICT_EPS, NO_BORDERS = (
    "excludes-self",
    "strict-eps",
    "no-borders",
)

#: In a cluster with up to this many core points, :func:`find_chain` returns a shortest chain.
_MAX_CORES_FOR_SHORTEST_CHAIN = 2_000
#: The budget of :func:`find_chain`, as a number of neighbours examined.
MAX_WORK = 30_000_000
#: The fixed cost of one neighbourhood query, in the same unit.
_WORK_PER_VISIT = 500


def find_neighbours(result: Clustering, p: Point) -> Ints:
    """Return N(p) under ``result.dialects``, in input order."""
    return result.search.find_neighbours(Relation(strict=STRICT_EPS in result.dialects), p)


def find_reaching_cores(result: Clustering, p: Point) -> dict[int, Point]:
    """Map each cluster that reaches ``p``, lowest first, to a core point that does so directly."""
    if result.kinds[p] != Kind.BORDER:
        return {int(result.labels[p]): p} if result.kinds[p] == Kind.CORE else {}
    neighbours = find_neighbours(result, p)
    cores = neighbours[result.kinds[neighbours] == Kind.CORE]
    labels, first = np.unique(result.labels[cores], return_index=True)
    return dict(zip(labels.tolist(), cores[first].tolist(), strict=True))


def solve_with_dialects(problem: Problem, dialects: Dialects) -> Clustering:
    """Return the canonical clustering of ``problem`` under ``dialects``.

    Raise ValueError if a dialect is not in :data:`TEXTBOOK_DIALECTS`.
    """
    names = parse_dialects(dialects)
    if unsupported := [name for name in names if name not in TEXTBOOK_DIALECTS]:
        raise ValueError(
            f"{unsupported[0]} cannot be worked through: choose from {', '.join(TEXTBOOK_DIALECTS)}"
        )
    is_strict = STRICT_EPS in names
    if is_strict and problem.eps == 0:
        raise ValueError("under strict-eps, ε must be above 0: nothing is closer than 0")
    search = create_search(apply_dialects(problem, names).problem)
    labels, core = compute_canonical_labels(search, Relation(strict=is_strict))
    if NO_BORDERS in names:
        labels = np.where(core, labels, NOISE)
    kinds = np.add(labels != NOISE, core, dtype=np.int8)
    return Clustering(labels.astype(np.int64), kinds, problem, search, dialects=names)


def apply_textbook_dialects(result: Clustering, dialects: Dialects) -> Clustering:
    """Cluster ``result.problem`` under ``dialects``; return ``result`` itself if there are none."""
    names = parse_dialects(dialects)
    return solve_with_dialects(result.problem, names) if names else result


def find_first_core(result: Clustering, label: int) -> Point:
    """Return the first core point of cluster ``label``, where the queue algorithm starts it."""
    return int(((result.labels == label) & (result.kinds == Kind.CORE)).argmax())


def find_chain(result: Clustering, p: Point, start: Point | None = None) -> list[Point]:
    """Return a chain of core points, each within ε of the next, then ``p`` (:rule:`reachable`).

    The chain begins at ``start``, which must reach ``p`` and defaults to the first core point of
    its cluster. If the search exhausts :data:`MAX_WORK`, the chain begins at another core point.
    If ``p`` is noise, the chain is empty.
    """
    if result.labels[p] == NOISE:
        return []
    start = find_first_core(result, result.labels[p]) if start is None else start
    points = result.problem.points
    unvisited = (result.labels == result.labels[start]) & (result.kinds == Kind.CORE)
    # Search backwards from p: breadth-first or, in a large cluster, best-first by Euclidean
    # distance to start. The heuristic affects only the order, so any chain found is valid.
    is_guided = unvisited.sum() > _MAX_CORES_FOR_SHORTEST_CHAIN and result.problem.table is None
    unvisited[p] = False
    successors = np.full(len(unvisited), p)
    frontier: list[tuple[float, Point]] = [(0, p)]
    best = (np.inf, p)
    work = 0
    while p != start and work < MAX_WORK:
        priority, q = heappop(frontier)
        neighbours = find_neighbours(result, q)
        work += len(neighbours) + _WORK_PER_VISIT
        discovered = neighbours[unvisited[neighbours]]
        unvisited[discovered] = False
        successors[discovered] = q
        if not unvisited[start]:
            best = (0, start)
            break
        priorities = (
            _compute_squared_distances(points[discovered], points[start])
            if is_guided
            else [priority + 1] * len(discovered)
        )
        for entry in zip(priorities, discovered.tolist(), strict=True):
            heappush(frontier, entry)
        best = min(best, frontier[0])
    chain = [best[1]]
    while chain[-1] != p:
        chain.append(int(successors[chain[-1]]))
    return chain


def _compute_squared_distances(points: Numbers, target: Numbers) -> list[float]:
    with np.errstate(over="ignore"):
        squared_distances: list[float] = (
            np.square(points.astype(float) - target.astype(float)).sum(1).tolist()
        )
    return squared_distances


def worked_problem(
    eps: EpsLike | None, min_pts: int = 3, metric: str | Metric | None = None
) -> Problem:
    """Return the five points A to E of the worked examples as a problem.

    The points are read from the specification's case file.

    Parameters
    ----------
    eps : float, str or None
        The neighbourhood radius. None means 0.
    min_pts : int, default=3
        The number of neighbours, including the point itself, that makes a point core.
    metric : str or Metric, default=None
        The distance metric. If None, it is Euclidean.

    Returns
    -------
    Problem
        The five named points with these parameters.

    Raises
    ------
    ValueError
        If ``metric`` is precomputed, or a parameter is invalid.

    Examples
    --------
    >>> from dbscan_spec.teaching import worked_problem
    >>> len(worked_problem(0.6))
    5
    """
    if (parsed_metric := read_metric(metric)) and parsed_metric.is_precomputed:
        raise ValueError(
            f"the five worked points are coordinates; {parsed_metric.name} needs a table"
        )
    case = json.loads((SPEC_DIR / "cases" / "examples" / "eps-0.6.json").read_bytes())
    return read_problem(case["points"], eps, min_pts, metric=parsed_metric, names=case["names"])
