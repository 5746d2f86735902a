"""The concepts that earn marks, and the inputs that test each one.

Each input is built so that a mistake in any other concept does not change its clusters. Except for
the property under test: ε is 1, so that squaring it has no effect; the points lie along an axis; no
two are identical or exactly ε apart; every neighbour count differs from min_pts by at least two;
and the first point of a cluster is within ε of all the others. No result depends on rounding, even
in float32.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbscan_spec.conformance.case import Case
from dbscan_spec.definitions import NOISE as NOISE_LABEL
from dbscan_spec.inputs import Ints, Mask

type Row = tuple[float, ...]

#: Tests for one kind of difference between the actual and the expected labels.
type LabelErrorPredicate = Callable[[Ints, Ints], bool]

_FAR_POINT_FACTOR = 16


def _compute_same_cluster_mask(labels: Ints) -> Mask:
    """Return a matrix that is True at (i, j) if i < j and both points are in one cluster."""
    same: Mask = (labels[:, None] == labels) & (labels != NOISE_LABEL)
    return np.triu(same, 1)


def _has_split_cluster(actual: Ints, expected: Ints) -> bool:
    return bool((_compute_same_cluster_mask(expected) & ~_compute_same_cluster_mask(actual)).any())


def _has_merged_clusters(actual: Ints, expected: Ints) -> bool:
    return _has_split_cluster(expected, actual)


def _has_dropped_member(actual: Ints, expected: Ints) -> bool:
    return bool(((actual == NOISE_LABEL) & (expected != NOISE_LABEL)).any())


def _has_clustered_noise(actual: Ints, expected: Ints) -> bool:
    return _has_dropped_member(expected, actual)


_ALL_LABEL_ERRORS = (
    _has_split_cluster,
    _has_merged_clusters,
    _has_dropped_member,
    _has_clustered_noise,
)


@dataclass(frozen=True, eq=False)
class Question:
    """An input whose clusters are graded. A distant point is added, which must join no cluster."""

    points: Sequence[Row]
    eps: float = 1
    min_pts: int = 5
    #: Additional points, whose labels are not graded.
    ungraded_points: Sequence[Row] = ()
    #: The kinds of label error that fail the question.
    graded_errors: tuple[LabelErrorPredicate, ...] = (_has_split_cluster, _has_merged_clusters)
    #: A concept whose mistakes would also fail this question, which is skipped if that is lost.
    prerequisite: Concept | None = None

    def build_case(self, *, is_embedded: bool) -> tuple[Case, slice]:
        """Return the case, and the slice of its rows that is graded.

        If ``is_embedded``, the first two axes are swapped, and the points are placed between an
        ungraded cluster and an ungraded point. A mistake that affects only the first cluster, the
        last row or one axis then does not fail an unrelated concept.
        """
        far_coordinate = _FAR_POINT_FACTOR * self.eps
        d = len(self.points[0])
        graded_points = [*self.points, (far_coordinate,) * d]
        before = []
        after = [*self.ungraded_points]
        if is_embedded:
            before = [
                (x * self.eps - far_coordinate, *(-far_coordinate,) * (d - 1))
                for x, _ in _make_dense_group(0)
            ]
            after.append((2 * far_coordinate,) * d)
        points = np.array([*before, *graded_points, *after], float).round(6)
        if is_embedded:
            points[:, :2] = points[:, 1::-1].copy()
        case = Case("definitions/rubric", "definitions", (), "", points, self.eps, self.min_pts)
        return case, slice(len(before), len(before) + len(graded_points))


@dataclass(frozen=True, eq=False)
class Concept:
    """One item of the rubric, which earns either all of its marks or none."""

    name: str
    marks: int
    description: str
    #: The names of the mistakes that lose this concept.
    mistakes: tuple[str, ...]
    questions: tuple[Question, ...]


def _make_line(*xs: float) -> list[Row]:
    return [(x, 0) for x in xs]


def _make_dense_group(max_x: float, size: int = 7) -> list[Row]:
    """Return ``size`` points 0.05 apart on the x-axis, in descending order from ``max_x``."""
    return _make_line(*(max_x - k * 0.05 for k in range(size)))


def _make_two_group_question(offset: Row, eps: float) -> Question:
    """Return two groups ``offset`` apart, which form a cluster only if that is within ``eps``."""
    starts = ((0,) * len(offset), offset)
    return Question([(x + k * eps / 100, *rest) for x, *rest in starts for k in range(4)], eps, 6)


#: Within ε of the first point of ``_make_dense_group(0)``, and of no other.
_BORDER = _make_line(0.98)
_CHAIN = _make_line(*(k * 0.3 for k in range(12)))
#: Makes (0, 0) and (1, 0) core, through points that are exactly 1 away.
_TIE_NEIGHBOURS = [(-1, 0), (0, 1), (2, 0), (1, -1)]
#: Two groups, each with one point within ε of ``_BORDER``, which therefore has 3 neighbours.
_BRIDGED_GROUPS = _make_dense_group(0) + _make_line(*(1.96 + k * 0.05 for k in range(7)))
#: At min_pts = 6, two core points. Each has four border points of its own, and they share two.
_COMPETING_CORES = _make_line(0, 1.85)
_COMPETING_CORE_BORDERS = _make_line(-0.5, -0.55, -0.6, -0.65, 2.35, 2.4, 2.45, 2.5, 0.9, 0.95)

#: Part of every concept: a submission that fails it earns no marks.
ONE_CLUSTER = Question(_make_dense_group(0))
#: Its last two points, including the distant one, reveal the submission's noise label.
TWO_CLUSTERS = Question([*_make_dense_group(0), *_make_dense_group(4), (-8, 8)])
NOISE_FIRST = Question([(-8, 8), *_make_dense_group(0)])

DISTANCE = Concept(
    "distance",
    10,
    "The Euclidean distance is compared with ε.",
    (
        *("squared-eps", "squares-only-eps", "manhattan-distance", "box-for-ball"),
        *("rescales-axes", "whole-coordinates"),
    ),
    tuple(
        _make_two_group_question((x * eps, y * eps), eps)
        for eps in (5, 0.5)
        for x, y in ((0.6, 0.6), (0.8, -0.8), (0, 1.2), (1.2, 0))
    ),
)
SEPARATION = Concept(
    "separation",
    10,
    "Every cluster is found, and has a label of its own.",
    ("one-cluster-id",),
    (TWO_CLUSTERS, Question([*_make_dense_group(0), *_make_dense_group(8), *_make_dense_group(4)])),
)
NOISE = Concept(
    "noise",
    5,
    "A point that no core point reaches is noise.",
    ("noise-gets-clusters",),
    tuple(
        replace(question, graded_errors=_ALL_LABEL_ERRORS)
        for question in (ONE_CLUSTER, NOISE_FIRST)
    ),
)
CORE = Concept(
    "core",
    15,
    "A core point has min_pts neighbours or more, itself included.",
    ("excludes-self", "counts-self-twice", "no-lone-cores", "size-for-density"),
    (
        *(Question(_make_dense_group(0, m + k), min_pts=m) for m in (3, 6) for k in (-1, 0, 1)),
        Question(_make_line(0), min_pts=1, graded_errors=(_has_dropped_member,)),
    ),
)
DIMENSIONS = Concept(
    "dimensions",
    5,
    "A third coordinate counts like the first two.",
    ("first-two-axes",),
    tuple(_make_two_group_question((0, 0, z), 1) for z in (0.5, 2, -3, 5)),
)
#: Has no questions: it is lost for a failure that no other concept accounts for.
OTHER = Concept("other", 5, "No other input goes wrong.", (), ())
#: Any other concept is lost only if it also fails with ``is_embedded=True``.
SINGLE_PASS_CONCEPTS = (SEPARATION,)

RUBRIC = (
    DISTANCE,
    Concept(
        "ties",
        5,
        "Points exactly ε apart are neighbours.",
        ("strict-eps",),
        (Question(_make_line(0, 1), min_pts=3, ungraded_points=_TIE_NEIGHBOURS),),
    ),
    Concept(
        "duplicates",
        5,
        "Identical points are neighbours, and each of them counts.",
        ("skips-duplicates", "collapses-duplicates"),
        (Question([(1, 1)] * 7),),
    ),
    DIMENSIONS,
    CORE,
    Concept(
        "growth",
        20,
        "A cluster grows from core point to core point, however far.",
        ("never-expands", "expands-above-min-pts"),
        (
            *(Question(c, min_pts=3) for c in (_CHAIN, _CHAIN[5::-1] + _CHAIN[6:])),
            # The middle point is exactly core at min_pts = 3, or at 2 under excludes-self.
            *(
                Question(_BRIDGED_GROUPS, 1, m, _BORDER, (_has_split_cluster,), CORE)
                for m in (2, 3)
            ),
        ),
    ),
    Concept(
        "borders",
        10,
        "A border point joins a cluster, even if it was visited first.",
        ("keeps-early-noise", "no-borders", "drops-shared-borders", "drops-small-clusters"),
        (
            Question([*_make_dense_group(0), *_BORDER]),
            Question([*_BORDER, *_make_dense_group(0)]),
            Question(
                _COMPETING_CORES + _COMPETING_CORE_BORDERS,
                min_pts=6,
                graded_errors=(_has_dropped_member,),
            ),
        ),
    ),
    Concept(
        "stopping",
        10,
        "A cluster does not grow through a border point.",
        ("grows-through-borders", "merges-through-borders"),
        (
            Question(_make_dense_group(0) + _make_line(1.7), ungraded_points=_BORDER),
            Question(
                _COMPETING_CORES,
                min_pts=6,
                ungraded_points=_COMPETING_CORE_BORDERS,
                prerequisite=SEPARATION,
            ),
        ),
    ),
    SEPARATION,
    NOISE,
    OTHER,
)


def get_concept_for_mistake(mistake: str) -> Concept:
    """Return the concept that is lost for the mistake named ``mistake``."""
    return next((concept for concept in RUBRIC if mistake in concept.mistakes), OTHER)
