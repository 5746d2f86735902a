"""Generate exercises of equal difficulty, and render their question sheets and answer keys.

A local search moves points on an integer grid, one at a time, until their :class:`ExerciseCounts`
match a target. It uses only integers and ``random.random``, so a seed gives the same exercises on
every platform.
"""

import math
from base64 import b64encode
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from random import Random
from typing import NamedTuple

from dbscan_spec._utils.formatting import format_count
from dbscan_spec.clustering import Clustering
from dbscan_spec.definitions import connected_groups
from dbscan_spec.inputs import Problem, read_problem
from dbscan_spec.inputs.distance_formatting import format_eps
from dbscan_spec.inputs.parameters import EpsLike
from dbscan_spec.teaching.descriptions import format_settings
from dbscan_spec.teaching.documents import Formula, HtmlSection, MarkdownDocument, render_html
from dbscan_spec.teaching.drawing import draw_point_names
from dbscan_spec.teaching.explanation import write_cluster_summary, write_solution_steps
from dbscan_spec.teaching.images import create_figure, render_figure
from dbscan_spec.teaching.plots import add_legend, create_scene
from dbscan_spec.teaching.textbook import EXCLUDES_SELF, find_reaching_cores, solve_with_dialects

type GridPoint = tuple[int, int]

EXERCISE_FEATURES = ("shared-border", "overwritten-noise", "tie")
EXERCISE_METRICS = ("euclidean", "manhattan", "chebyshev")
#: I and O are omitted because they look like digits, and N because it denotes the neighbourhood.
POINT_NAMES = "ABCDEFGHJKLMPQRSTUVW"
MAX_EXERCISE_EPS = 5
_MOVES_PER_RESTART = 1_500
_MAX_RESTARTS_FOR_FIRST = 25
_MAX_RESTARTS_FOR_NEXT = 100
#: The cost of a unit deviation from the target, for each field of :class:`ExerciseCounts`.
_COUNT_WEIGHTS = (3, 1, 2, 1, 2, 1, 1, 1)


class ExerciseCounts(NamedTuple):
    """The counts that determine an exercise's difficulty. In a target, None matches any value."""

    clusters: int
    noise: int
    shared_borders: int
    overwritten_marks: int
    #: 1 if a point would change its kind were < written for ≤; None if that does not matter.
    tie_matters: int | None
    ties: int | None = None
    core: int | None = None
    neighbour_pairs: int | None = None


@dataclass(frozen=True)
class ExerciseSet:
    """Solved exercises with equal counts, as returned by :func:`generate_exercises`."""

    results: list[Clustering]
    counts: ExerciseCounts
    #: The inclusive upper bound of each coordinate. The lower bound is 0.
    max_coordinate: int


class _GridSearch:
    """A randomized local search for point sets, at a fixed ε, min_pts and number of points."""

    def __init__(
        self, template: Problem, min_neighbourhood_size: int, point_count: int, seed: int
    ) -> None:
        self.min_neighbourhood_size = min_neighbourhood_size
        self.point_count = point_count
        self.random = Random(seed).random
        offset_range = range(-MAX_EXERCISE_EPS, MAX_EXERCISE_EPS + 1)
        origin, *offsets = read_problem(
            [(0, 0), *product(offset_range, offset_range)], 1, 1
        ).space.coordinates
        comparisons = {
            (int(x), int(y)): template.metric.compare(origin, (x, y), template.eps)
            for x, y in offsets
        }
        #: Maps the offset of each possible neighbour to whether its length is exactly ε.
        self.neighbour_offsets = {
            offset: comparison == 0 for offset, comparison in comparisons.items() if comparison <= 0
        }
        self.max_coordinate = min(
            max(math.isqrt(len(self.neighbour_offsets) * point_count // 3), 6), 20
        )

    def _draw_integer(self, limit: int) -> int:
        """Return a random integer in ``range(limit)``."""
        return int(self.random() * limit)

    def _classify_points(self, neighbourhoods: list[set[int]]) -> tuple[set[int], set[int]]:
        """Return the set of core points, and the set of core and border points."""
        core = {
            p
            for p, points in enumerate(neighbourhoods)
            if len(points) >= self.min_neighbourhood_size
        }
        return core, core.union(*(neighbourhoods[p] for p in core))

    def compute_counts(self, positions: list[GridPoint]) -> ExerciseCounts:
        """Cluster the points at ``positions``, and return their counts."""
        neighbourhoods, strict_neighbourhoods = (
            [{p} for p in range(self.point_count)] for _ in range(2)
        )
        pairs = ties = 0
        for (p, (x, y)), (q, (u, v)) in combinations(enumerate(positions), 2):
            if (is_tie := self.neighbour_offsets.get((x - u, y - v))) is not None:
                pairs += 1
                ties += is_tie
                for sets in (
                    (neighbourhoods,) if is_tie else (neighbourhoods, strict_neighbourhoods)
                ):
                    sets[p].add(q)
                    sets[q].add(p)
        core, clustered = kinds = self._classify_points(neighbourhoods)
        groups = connected_groups(core, neighbourhoods.__getitem__)
        # For each border point, the first core point of each cluster that reaches it.
        starts = {p: [min(g) for g in groups if g & neighbourhoods[p]] for p in clustered - core}
        return ExerciseCounts(
            clusters=len(groups),
            noise=self.point_count - len(clustered),
            shared_borders=sum(len(first_cores) > 1 for first_cores in starts.values()),
            overwritten_marks=sum(p < min(first_cores) for p, first_cores in starts.items()),
            tie_matters=int(kinds != self._classify_points(strict_neighbourhoods)),
            ties=ties,
            core=len(core),
            neighbour_pairs=pairs,
        )

    def _mutate_points(self, positions: list[GridPoint]) -> list[GridPoint]:
        """Return a copy of ``positions`` with two points swapped or one point moved.

        A point usually moves into another's neighbourhood. A move to an occupied position or off
        the grid is discarded.
        """
        positions = positions.copy()
        p = self._draw_integer(self.point_count)
        q = self._draw_integer(self.point_count)
        move_type = self._draw_integer(8)
        if move_type == 0:
            positions[p], positions[q] = positions[q], positions[p]
            return positions
        x, y = positions[q]
        dx, dy = list(self.neighbour_offsets)[self._draw_integer(len(self.neighbour_offsets))]
        position = self._draw_grid_point() if move_type == 1 else (x + dx, y + dy)
        if (
            position not in positions
            and min(position) >= 0
            and max(position) <= self.max_coordinate
        ):
            positions[p] = position
        return positions

    def _draw_grid_point(self) -> GridPoint:
        limit = self.max_coordinate + 1
        return self._draw_integer(limit), self._draw_integer(limit)

    def search_point_sets(
        self, target: ExerciseCounts, restart_count: int
    ) -> Iterator[list[GridPoint]]:
        """Yield point sets whose counts match ``target``, at most one for each random restart."""

        def compute_cost(positions: list[GridPoint]) -> int:
            terms = zip(self.compute_counts(positions), target, _COUNT_WEIGHTS, strict=True)
            return sum(weight * abs((a or 0) - b) for a, b, weight in terms if b is not None)

        for _ in range(restart_count):
            positions: list[GridPoint] = []
            while len(positions) < self.point_count:
                positions = list(dict.fromkeys([*positions, self._draw_grid_point()]))
            current_cost = compute_cost(positions)
            for _ in range(_MOVES_PER_RESTART):
                moved = self._mutate_points(positions)
                new_cost = current_cost if moved == positions else compute_cost(moved)
                # Accept a higher cost with probability 12 ** -increase, to escape local minima.
                if (
                    new_cost <= current_cost
                    or self._draw_integer(12 ** (new_cost - current_cost)) == 0
                ):
                    positions, current_cost = moved, new_cost
                if not current_cost:
                    yield positions
                    break


def _validate_feasibility(grid: _GridSearch, template: Problem, require: Collection[str]) -> None:
    """Raise ValueError if the parameters rule out an exercise with the features ``require``."""
    min_neighbourhood_size = grid.min_neighbourhood_size
    offset = min_neighbourhood_size - template.min_pts  # 1 under excludes-self, otherwise 0.
    requirements = {
        "shared-border": (4, "a point with two core neighbours is core itself"),
        "overwritten-noise": (3, "there are no border points"),
    }
    for feature, (min_size, reason) in requirements.items():
        if feature in require and min_neighbourhood_size < min_size:
            raise ValueError(
                f"{feature} needs min_pts of {min_size - offset} or more: below that, {reason}"
            )
    if min_neighbourhood_size < 2:
        raise ValueError("min_pts must be 2 or more: at 1, every point is core")
    if min_neighbourhood_size > len(grid.neighbour_offsets):
        raise ValueError(
            f"on a grid, a neighbourhood of ε = {format_eps(template)} holds at most "
            f"{len(grid.neighbour_offsets)} points, so none could be core: raise ε or lower min_pts"
        )
    min_point_count = 2 * min_neighbourhood_size + ("shared-border" not in require)
    if grid.point_count < min_point_count:
        raise ValueError(
            f"two clusters and a noise point take at least {min_point_count} points at this "
            f"min_pts, and there are {grid.point_count}"
        )
    if "tie" in require and not any(grid.neighbour_offsets.values()):
        raise ValueError(
            f"no two points with whole coordinates are exactly {format_eps(template)} apart, "
            "so there can be no tie: use a whole ε"
        )


def _find_first_point_set(grid: _GridSearch, require: Collection[str]) -> list[GridPoint]:
    """Return a point set with the features ``require``, or raise ValueError.

    Prefer a set that has no other feature, and in which half of the clustered points are core.
    """
    shared, overwritten, tie = (int(feature in require) for feature in EXERCISE_FEATURES)
    noise = min(
        max(grid.point_count // 6, 1), grid.point_count - 2 * grid.min_neighbourhood_size + shared
    )
    minimal_target = ExerciseCounts(2, noise, shared, overwritten, tie or None)
    core = (grid.point_count - noise) // 2 if grid.min_neighbourhood_size > 2 else None
    for target in (minimal_target._replace(core=core, ties=None if tie else 0), minimal_target):
        for positions in grid.search_point_sets(target, _MAX_RESTARTS_FOR_FIRST):
            return positions
    raise ValueError(
        "no such exercise was found: allow more points, raise ε, lower min_pts or require less"
    )


def _compute_fingerprints(result: Clustering, positions: list[GridPoint]) -> set[object]:
    """Return two keys that must be unique among the exercises.

    One is the sorted squared distances between clustered points, which are invariant under
    rotation and reflection. The other is the partition, regardless of cluster numbering.
    """
    clustered = [position for position, kind in zip(positions, result.kinds, strict=True) if kind]
    shape = sorted((x - u) ** 2 + (y - v) ** 2 for (x, y), (u, v) in combinations(clustered, 2))
    labels = result.labels.tolist()
    return {tuple(shape), tuple(k if k < 0 else labels.index(k) for k in labels)}


def generate_exercises(
    count: int,
    seed: int,
    *,
    size: int,
    eps: EpsLike,
    min_pts: int,
    metric: str,
    require: Collection[str] = (),
    dialects: tuple[str, ...] = (),
) -> ExerciseSet:
    """Generate ``count`` distinct, solved exercises with equal :class:`ExerciseCounts`.

    Each has ``size`` points and the :data:`EXERCISE_FEATURES` named in ``require``. Raise
    ValueError if the parameters are infeasible or the search finds too few exercises.
    """

    def create_problem(positions: list[GridPoint]) -> Problem:
        return read_problem(
            positions, eps, min_pts, metric=metric, names=POINT_NAMES[: len(positions)]
        )

    template = create_problem([(0, 0)])
    if not 1 <= template.eps <= MAX_EXERCISE_EPS:
        raise ValueError(
            f"ε must be from 1 to {MAX_EXERCISE_EPS}, as the coordinates are small and whole"
        )
    grid = _GridSearch(template, template.min_pts + (EXCLUDES_SELF in dialects), size, seed)
    _validate_feasibility(grid, template, require)
    first = _find_first_point_set(grid, require)
    counts = grid.compute_counts(first)
    results = [solve_with_dialects(create_problem(first), dialects)]
    seen = _compute_fingerprints(results[0], first)
    while len(results) < count:
        for positions in grid.search_point_sets(counts, _MAX_RESTARTS_FOR_NEXT):
            result = solve_with_dialects(create_problem(positions), dialects)
            fingerprints = _compute_fingerprints(result, positions)
            if seen.isdisjoint(fingerprints):
                seen |= fingerprints
                results.append(result)
                break
        else:
            raise ValueError(
                f"only {len(results)} of {count} different exercises could be found: ask for "
                "fewer, allow more points, raise ε, or try another seed"
            )
    return ExerciseSet(results, counts, grid.max_coordinate)


_TASKS = (
    "(a) List each neighbourhood, and give each point's kind: core, border or noise.",
    "(b) Run the algorithm, and write down the queue after each step. Visit the points, and queue "
    "their neighbours, in alphabetical order. Empty the queue before the next visit. Never visit "
    "or queue a point that is in the queue or has a cluster. Number the clusters from 0.",
    "(c) Give the result: a line such as “Cluster 0: P, Q, R” for each cluster, and then one such "
    "as “Noise: S, T”. Name each point exactly once.",
    "(d) Could another order of visits change the result, apart from the numbering?",
)


def describe_shared_counts(exercises: ExerciseSet) -> str:
    """Describe the parameters and counts that all of ``exercises`` share, for the teacher."""
    counts, problem = exercises.counts, exercises.results[0].problem
    core = counts.core or 0
    tie_note = ""
    if counts.ties:
        tie_note = f" (< for ≤ changes {'the' if counts.tie_matters else 'no'} kinds)"
    return (
        f"{format_settings(exercises.results[0])}; {len(problem)} points in "
        f"{counts.clusters} clusters: {core} core, {len(problem) - core - counts.noise} border, "
        f"{counts.noise} noise; {counts.neighbour_pairs} pairs of neighbours, "
        f"{counts.ties} of them exactly ε apart{tie_note}; "
        f"{format_count(counts.shared_borders, 'shared border point')}; "
        f"{format_count(counts.overwritten_marks, 'overwritten noise mark')}"
    )


def _draw_exercise(result: Clustering, max_coordinate: int, *, is_key: bool) -> bytes:
    """Return an SVG of the points on a grid. Only an answer key shows kinds and clusters."""
    figure = create_figure(4, 4.3 if is_key else 3.9)
    ax = figure.subplots()
    problem = result.problem
    scene = create_scene(result)
    if is_key:
        scene.draw(ax)
        add_legend(figure, scene.build_legend_handles())
    else:
        ax.plot(*problem.points.T, "o", color="black", markersize=6)
    ticks = range(max_coordinate + 1)
    limits = (-0.8, max_coordinate + 0.8)
    ax.set_aspect(1, adjustable="box")
    ax.set(
        xticks=ticks, yticks=ticks, xlim=limits, ylim=limits, xlabel="x", ylabel="y", axisbelow=True
    )
    ax.grid(color="0.85")
    if not is_key:
        draw_point_names(ax, problem, scene.projection, list(problem.space.points), ())
    return render_figure(figure, "svg")


def _list_point_rows(problem: Problem) -> list[list[str]]:
    """Return a [name, x, y] row for each point."""
    return [
        [problem.get_point_name(p), *map(str, at)] for p, at in enumerate(problem.space.coordinates)
    ]


def _write_question(
    document: MarkdownDocument, result: Clustering, number: int, image_url: str
) -> None:
    problem = result.problem
    document.add_title(f"DBSCAN exercise {number}", 1)
    document.add_paragraph(
        f"Cluster these points with ε = {format_eps(problem)} and min_pts = {problem.min_pts}, "
        f"under the {problem.metric.name.capitalize()} distance. The neighbourhood N(p) holds "
        "every point at a distance of at most ε from p. A point p is core when N(p) holds at "
        f"least min_pts points, {'not ' if EXCLUDES_SELF in result.dialects else ''}"
        "counting p itself."
    )
    if problem.metric.formula:
        document.add_formula(Formula(*problem.metric.formula))
    document.add_image(image_url, "The points on a grid")
    rows = ([*row, "", "", ""] for row in _list_point_rows(problem))
    document.add_table([["p", "x", "y", "N(p)", "kind", "cluster"], *rows])
    for task in _TASKS:
        document.add_paragraph(task)


def _write_key(document: MarkdownDocument, result: Clustering, number: int, image_url: str) -> None:
    problem, space = result.problem, result.problem.space
    document.add_title(f"Key to exercise {number}: {format_settings(result)}", 1)
    write_cluster_summary(document, result)
    if all(len(find_reaching_cores(result, p)) < 2 for p in space.points):
        document.add_paragraph("No border point is shared, so every order gives these clusters.")
    pairs = (p for p in combinations(space.points, 2) if not space.compare(*p, space.eps))
    if ties := [" and ".join(map(problem.get_point_name, pair)) for pair in pairs]:
        document.add_paragraph(f"Exactly ε apart, and so neighbours: {'; '.join(ties)}.")
    document.add_image(image_url, "The points, by kind and cluster")
    write_solution_steps(document, result)


def generate_exercise_files(exercises: ExerciseSet) -> Iterator[tuple[str, str | bytes]]:
    """Yield each file's relative path and contents. Students' files are under ``questions``."""
    for directory, suffix, write in (
        ("questions", "", _write_question),
        ("keys", "-key", _write_key),
    ):
        is_key = directory == "keys"
        pages = []
        for number, result in enumerate(exercises.results, 1):
            name = f"exercise-{number:02}{suffix}"
            svg = _draw_exercise(result, exercises.max_coordinate, is_key=is_key)
            markdown, page = MarkdownDocument(), HtmlSection()
            write(markdown, result, number, f"{name}.svg")
            write(page, result, number, f"data:image/svg+xml;base64,{b64encode(svg).decode()}")
            pages.append(page)
            yield f"{directory}/{name}.svg", svg
            yield f"{directory}/{name}.md", f"{markdown}\n"
            yield f"{directory}/{name}.html", render_html(name, [page])
            if not is_key:
                rows = [["name", "x", "y"], *_list_point_rows(result.problem)]
                yield f"{directory}/{name}.csv", "".join(f"{','.join(row)}\n" for row in rows)
        yield f"{directory}/all.html", render_html(f"DBSCAN exercises: {directory}", pages)
