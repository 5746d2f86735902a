"""Generation of the default suite and of fuzz cases from the registered families."""

import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from dbscan_spec._utils.spec_data import SPEC_DIR
from dbscan_spec.clustering import create_search
from dbscan_spec.conformance.case import (
    DEFAULT_GROUPS,
    GROUPS,
    Case,
    deserialize_case,
    is_in_range,
    with_new_points,
)
from dbscan_spec.conformance.suite import builders  # noqa: F401
from dbscan_spec.conformance.suite.family import (
    FAMILIES,
    BuildContext,
    Family,
    StableRandom,
    get_builder_norm,
)
from dbscan_spec.conformance.suite.layouts import convert_layout_to_metric, reorder_layout
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import read_precision
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.metrics import DEFAULT_METRIC, Metric, lookup_metric
from dbscan_spec.rounding import Accuracy, Neighbours, Relation

# A distance matrix grows with n², and so does the work under cosine, which few libraries index.
_MAX_MATRIX_POINTS = 300
_MAX_COSINE_POINTS = 2100
_MAX_SMALL_SIZE = 40
_MAX_FUZZED_VALUES = 200_000
_MAX_CONSECUTIVE_REJECTIONS = 1000


def is_unambiguous(case: Case, precision: Precision) -> bool:
    """Return whether no pair and no sum of weights is :rule:`doubtful` in ``precision``."""
    search = create_search(case.to_plain_case().to_problem())
    accuracy = Accuracy(precision)
    if search.count_doubtful_pairs(accuracy, stop_at_first=True) != (0, True):
        return False
    sure, possible = Relation(Neighbours.SURE, accuracy), Relation(Neighbours.POSSIBLE, accuracy)
    return case.weights is None or np.array_equal(
        search.find_core_points(sure), search.find_core_points(possible)
    )


def is_decidable_in_precision(case: Case, precision: Precision) -> bool:
    """Return whether a correct implementation that computes in ``precision`` must pass ``case``."""
    return is_in_range(case, precision) and is_unambiguous(case, precision)


@dataclass(frozen=True)
class Variant:
    """The specification of one generated case: a family, a metric, dimensions and a size."""

    family: Family
    metric: Metric
    #: The dimension that the builder works in.
    dimensions: int
    size: int

    @property
    def is_single_metric(self) -> bool:
        """Whether the family supports only this metric, so that its layout needs no conversion."""
        return self.family.metrics == (self.metric.name,)

    @property
    def is_planar(self) -> bool:
        """Whether the metric's cases are always built in 2-D."""
        return self.metric.is_geographic or self.metric.is_precomputed

    @property
    def added_axis_count(self) -> int:
        """The number of axes added to the layout: 1 if it is converted to directions, else 0."""
        return int(self.metric.compares_directions and not self.is_single_metric)

    @property
    def large_size(self) -> int:
        """The approximate number of points if it exceeds ``_MAX_SMALL_SIZE``; otherwise 0."""
        is_point_count = self.family.size_letter in ("n", "m")
        return self.size if is_point_count and self.size > _MAX_SMALL_SIZE else 0

    @property
    def is_supported(self) -> bool:
        """Whether the metric supports these dimensions and this size."""
        if self.is_planar and self.dimensions != 2:
            return False
        is_limited = self.metric.is_precomputed or self.metric.compares_directions
        max_size = _MAX_MATRIX_POINTS if self.metric.is_precomputed else _MAX_COSINE_POINTS
        return self.is_single_metric or not is_limited or self.large_size <= max_size

    def build(self, salt: str = "") -> Case:
        """Build the case. Its id, which includes ``salt``, seeds every random choice."""
        family, metric = self.family, self.metric
        name = family.name if metric is DEFAULT_METRIC else f"{metric.name}-{family.name}"
        shape = "" if self.is_planar else f"{self.dimensions + self.added_axis_count}d-"
        stem = f"{family.group}/{name}/{salt}{shape}"
        case_id = f"{stem}{family.size_letter}{self.size}"
        context = BuildContext(
            stem if family.series else case_id, self.dimensions, self.size, get_builder_norm(metric)
        )
        layout = reorder_layout(context, family.build(context))
        if not self.is_single_metric:
            layout = convert_layout_to_metric(context, layout, metric)
        return Case(
            id=case_id,
            group=family.group,
            rules=family.rules,
            catches=family.description,
            points=np.ascontiguousarray(layout.points, float),
            eps=float(layout.eps),
            min_pts=layout.min_pts,
            metric=metric.name,
            weights=None if layout.weights is None else np.asarray(layout.weights, float),
            steps=layout.steps,
        ).split_new_points()


def list_families() -> list[Family]:
    """Return every family, sorted by group."""
    return sorted(FAMILIES, key=lambda family: GROUPS.index(family.group))


def _parse_groups(groups: str | Iterable[str] | None) -> list[str]:
    """Validate the names in ``groups``, and return them in the order of ``GROUPS``."""
    groups = DEFAULT_GROUPS if groups is None else groups
    group_names = [groups] if isinstance(groups, str) else list(groups)
    for group in group_names:
        if group not in GROUPS:
            raise ValueError(
                f"{format_value(group)} is not a group: choose from {', '.join(GROUPS)}"
            )
    return [group for group in GROUPS if group in group_names]


def _list_variants(
    metric: str, groups: list[str], weighted: bool, extras: Collection[str]
) -> list[Variant]:
    """Return the supported variants of every family that matches the arguments."""
    metric_definition = lookup_metric(metric)
    variants = (
        Variant(family, metric_definition, d, size)
        for family in list_families()
        if metric in family.metrics and family.group in groups and (weighted or not family.weighted)
        if family.extra in (None, *extras)
        for d, size in family.variants
    )
    return [variant for variant in variants if variant.is_supported]


def _load_spec_cases(
    metric: str, groups: list[str], weighted: bool, extras: Collection[str]
) -> Iterator[Case]:
    """Yield the cases in ``spec/cases`` that match the arguments."""
    for group in groups:
        for path in sorted((SPEC_DIR / "cases" / group).glob("*.json"), key=lambda p: p.name):
            data = json.loads(path.read_bytes())
            if data.get("metric", DEFAULT_METRIC.name) == metric and (
                weighted or "weights" not in data
            ):
                case = deserialize_case(data)
                yield case
                if "predict" in extras and (predictions := data["expected"].get("predictions")):
                    case = replace(case, id=f"{case.id}/new-points")
                    yield with_new_points(case, [new["point"] for new in predictions])


def _build_variant_cases(variants: list[Variant]) -> Iterator[Case]:
    """Yield the case of each variant, smallest first. Large cases are built lazily."""
    small = (variant.build() for variant in variants if not variant.large_size)
    yield from sorted(small, key=lambda case: len(case.points))
    for variant in sorted(
        (v for v in variants if v.large_size), key=lambda variant: variant.large_size
    ):
        yield variant.build()


def default_cases(
    metric: str = DEFAULT_METRIC.name,
    *,
    precision: Precision = Precision.FLOAT64,
    groups: str | Iterable[str] | None = None,
    weighted: bool = False,
    extras: Collection[str] = (),
) -> Iterator[Case]:
    """Return the default suite: the cases in ``spec/cases``, then generated ones, smallest first.

    Parameters
    ----------
    metric : str, default "euclidean"
        The name of the metric.
    precision : Precision, default Precision.FLOAT64
        Under float32, cases that a correct implementation could fail are omitted. No case changes.
    groups : str or iterable of str, optional
        The groups to include. The default is every group except ``large``.
    weighted : bool, default False
        Whether to include the cases that have weights.
    extras : collection of str, default ()
        The optional capabilities whose cases to include: ``"predict"`` and ``"updates"``.

    Returns
    -------
    iterator of Case
        The cases, which are built lazily.
    """
    group_names = _parse_groups(groups)
    precision = read_precision(precision)
    spec_cases = _load_spec_cases(metric, group_names, weighted, extras)
    generated = _build_variant_cases(_list_variants(metric, group_names, weighted, extras))
    if precision is Precision.FLOAT64:
        return chain(spec_cases, generated)

    def should_include(case: Case) -> bool:
        is_deliberately_ambiguous = not is_unambiguous(case, Precision.FLOAT64)
        return is_in_range(case, precision) and (
            is_deliberately_ambiguous or is_unambiguous(case, precision)
        )

    return chain(
        filter(should_include, spec_cases),
        (c for c in generated if is_decidable_in_precision(c, precision)),
    )


def _mutate_variant(
    generator: StableRandom, variant: Variant, dimensions: Collection[int] | None
) -> Variant:
    """Return ``variant`` with a random smaller size, in one of ``dimensions`` if it allows that."""
    family_dimensions, sizes = zip(*variant.family.variants, strict=True)
    size = generator.draw_integer(max(min(sizes), variant.size // 2), variant.size)
    d = variant.dimensions
    if d > 3:
        d = generator.draw_integer(max(4, d // 2), d)
    if dimensions and not variant.is_planar:
        d = generator.choose(sorted(dimensions)) - variant.added_axis_count
    return replace(variant, dimensions=max(d, min(family_dimensions)), size=size)


def generate_fuzz_cases(
    seed: int,
    metric: str = DEFAULT_METRIC.name,
    *,
    precision: Precision = Precision.FLOAT64,
    dimensions: Collection[int] | None = None,
    max_points: int | None = None,
    groups: str | Iterable[str] | None = None,
    weighted: bool = False,
    extras: Collection[str] = (),
) -> Iterator[Case]:
    """Yield random variants of the families, determined by ``seed``.

    The sequence is infinite, unless ``_MAX_CONSECUTIVE_REJECTIONS`` successive cases violate
    ``dimensions``, ``max_points`` or ``precision``. The other parameters are those of
    :func:`default_cases`.
    """
    variants = _list_variants(metric, _parse_groups(groups), weighted, extras)
    precision = read_precision(precision)
    generator = StableRandom(f"fuzz {seed}")
    rejection_count = 0
    point_limit = math.inf if max_points is None else max_points
    for attempt in count():
        if not variants or rejection_count > _MAX_CONSECUTIVE_REJECTIONS:
            return
        rejection_count += 1
        variant = _mutate_variant(generator, generator.choose(variants), dimensions)
        if (
            variant.large_size > 2 * point_limit
            or variant.large_size * variant.dimensions > _MAX_FUZZED_VALUES
        ):
            continue
        case = variant.build(f"fuzz-{seed}-{attempt}-")
        n, d = case.points.shape
        has_requested_dimensions = (
            not dimensions or d in dimensions or variant.metric.is_precomputed
        )
        if (
            has_requested_dimensions
            and n <= point_limit
            and is_decidable_in_precision(case, precision)
        ):
            rejection_count = 0
            yield case
