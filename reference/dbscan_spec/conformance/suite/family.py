"""Families of generated cases, and the context and random generator that their builders use.

A family is one test scenario, built in several dimensions and sizes. Builders work on integers, and
ε lies half-way between two integers, so no distance equals ε by accident. Converting a layout to
the floats of a case takes only + − × ÷ √, whose results IEEE 754 specifies exactly.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import shake_128
from itertools import product
from math import prod
from typing import TypedDict, Unpack

import numpy as np

from dbscan_spec.conformance.case import Steps
from dbscan_spec.inputs import Ints, Numbers
from dbscan_spec.metrics import METRIC_NAMES, Metric, Precomputed


@dataclass(frozen=True)
class Norm:
    """The properties of a norm that builders need, for vectors of integers."""

    #: The length of each vector along the last axis, given the absolute values of its coordinates.
    compute_lengths: Callable[[Numbers], Numbers]
    #: Two positive integers that form a vector of length exactly 35.
    legs_of_35: tuple[int, int]
    #: Whether a diagonal step on a grid is no longer than a step along an axis.
    ball_is_cube: bool = False


#: A new norm needs an entry here. Without one, it gets only the families that support every
#: metric, built with Euclidean lengths.
NORM_BY_NAME = {
    "euclidean": Norm(lambda sizes: np.sqrt((sizes * sizes).sum(axis=-1)), (21, 28)),
    "manhattan": Norm(lambda sizes: sizes.sum(axis=-1), (15, 20)),
    "chebyshev": Norm(lambda sizes: sizes.max(axis=-1), (35, 35), ball_is_cube=True),
}


def get_builder_norm(metric: Metric) -> Norm:
    """Return the norm in which cases for ``metric`` are built; Manhattan for distance matrices."""
    fallback = NORM_BY_NAME["manhattan" if metric.is_precomputed else "euclidean"]
    return NORM_BY_NAME.get(metric.name, fallback)


class StableRandom:
    """A random generator whose output is the same on every platform and library version.

    Its integers are taken from the SHAKE-128 hashes of ``key`` and a counter.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._count = 0

    def _draw_bytes(self, length: int) -> bytes:
        self._count += 1
        return shake_128(f"{self._key}#{self._count}".encode()).digest(length)

    def draw_integer(self, low: int, high: int) -> int:
        """Return an integer from ``low`` to ``high``, inclusive."""
        return low + int.from_bytes(self._draw_bytes(8), "little") % (high - low + 1)

    def draw_integers(self, low: int, high: int, *shape: int) -> Ints:
        """Return an array of ``shape`` with integers from ``low`` to ``high``, inclusive."""
        words = np.frombuffer(self._draw_bytes(8 * prod(shape)), "<i8").reshape(shape)
        return np.asarray(low + words % (high - low + 1))

    def draw_signs(self, *shape: int) -> Ints:
        """Return an array of ``shape`` whose entries are -1 or 1."""
        return 2 * self.draw_integers(0, 1, *shape) - 1

    def choose_sign(self) -> int:
        """Return -1 or 1."""
        return self.choose((-1, 1))

    def choose[T](self, options: Sequence[T]) -> T:
        """Return one of ``options``."""
        return options[self.draw_integer(0, len(options) - 1)]

    def draw_permutation(self, n: int) -> Ints:
        """Return a permutation of ``range(n)``."""
        return self.draw_integers(0, 2**62, n).argsort(kind="stable")


#: The largest integer distance that is within ``DEFAULT_EPS``.
MAX_NEIGHBOUR_DISTANCE = 1000
DEFAULT_EPS = MAX_NEIGHBOUR_DISTANCE + 0.5

NORM_METRICS = tuple(NORM_BY_NAME)
#: The metrics in which integer coordinates give exact distances.
INTEGER_EXACT_METRICS = (*NORM_METRICS, Precomputed.name)


@dataclass(frozen=True)
class Layout:
    """The output of a builder: points and parameters, before conversion to a metric."""

    points: Numbers
    min_pts: int
    eps: float = DEFAULT_EPS
    weights: Numbers | None = None
    #: Whether the case depends on the order of the points, which is then preserved.
    is_order_fixed: bool = False
    #: Whether the coordinates must not be translated, scaled or mapped to the metric.
    has_final_coordinates: bool = False
    #: Insertions and deletions, or which rows are new points. Requires ``is_order_fixed``.
    steps: Steps | None = None


class BuildContext(StableRandom):
    """The input of a builder: dimensions, a size, a norm and a generator seeded with ``key``."""

    def __init__(self, key: str, dimensions: int, size: int, norm: Norm) -> None:
        super().__init__(key)
        self.dimensions = dimensions
        self.size = size
        self.norm = norm

    def compute_lengths(self, vectors: Numbers) -> Numbers:
        """Return the length of each of the integer ``vectors``, along the last axis."""
        return np.asarray(self.norm.compute_lengths(np.abs(vectors)))


type Builder = Callable[[BuildContext], Layout]
#: Pairs of a dimension and a size.
type Variants = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Family:
    """A builder, and the variants of it that are in the default suite."""

    group: str
    #: The middle part of its case ids, which seed its random choices.
    name: str
    build: Builder
    rules: tuple[str, ...]
    #: The meaning of the size: n, approximate point count; m, min_pts; e, an exponent; k, other.
    size_letter: str
    variants: Variants
    metrics: tuple[str, ...] = METRIC_NAMES
    weighted: bool = False
    #: Whether all sizes share one random seed, which produces nearly identical inputs.
    series: bool = False
    #: ``predict`` or ``updates``, if its cases are run only when that capability is declared.
    extra: str | None = None

    @property
    def description(self) -> str:
        """The first paragraph of the builder's docstring."""
        return " ".join((self.build.__doc__ or "").split("\n\n")[0].split())


class _FamilyOptions(TypedDict, total=False):
    """The optional fields of :class:`Family` that :func:`register_family` passes on."""

    weighted: bool
    series: bool
    extra: str


#: The registry, which is filled as the builder modules are imported.
FAMILIES: list[Family] = []


def register_family(
    family_id: str,
    rules: str,
    size_letter: str,
    variants: Variants,
    metrics: tuple[str, ...] = METRIC_NAMES,
    **options: Unpack[_FamilyOptions],
) -> Callable[[Builder], Builder]:
    """Register the decorated builder under ``family_id``, which is ``"group/name"``.

    The first paragraph of the builder's docstring names the bugs that its cases detect. It is shown
    to users and stored in each case as ``catches``, so changing it changes the cases.
    """
    group, name = family_id.split("/")

    def register(build: Builder) -> Builder:
        FAMILIES.append(
            Family(
                group, name, build, tuple(rules.split()), size_letter, variants, metrics, **options
            )
        )
        return build

    return register


def combine_variants(dimensions: Iterable[int], sizes: Iterable[int]) -> Variants:
    """Return a variant for each combination of ``dimensions`` and ``sizes``."""
    return tuple(product(dimensions, sizes))


def list_2d_variants(*sizes: int) -> Variants:
    """Return a 2-D variant for each of ``sizes``."""
    return combine_variants((2,), sizes)


def list_standard_variants(*sizes: int, extra_dimensions: tuple[int, ...] = (1, 4, 17)) -> Variants:
    """Return 2-D and 3-D variants of all ``sizes``, and some in ``extra_dimensions``.

    Every second size, starting with the first, is paired with the next of ``extra_dimensions``.
    """
    return combine_variants((2, 3), sizes) + tuple(zip(extra_dimensions, sizes[::2], strict=False))
