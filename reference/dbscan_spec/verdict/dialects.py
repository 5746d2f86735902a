"""Dialects, and the explanations that declare them.

A dialect is a named deviation from the definitions. It transforms the problem, or changes which
points are noise.
"""

import shlex
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations, product
from typing import Any

import numpy as np

from dbscan_spec.clustering.rules import EffectiveProblem
from dbscan_spec.engine import sparse
from dbscan_spec.engine.values import FloatValues
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.arrays import is_collection
from dbscan_spec.inputs.parameters import format_value
from dbscan_spec.metrics import Precomputed, SquaredEuclidean
from dbscan_spec.metrics.haversine import format_radius


@dataclass(frozen=True)
class Dialect:
    """A named deviation from the definitions, and the problems on which it is defined."""

    name: str
    meaning: str
    apply: Callable[[EffectiveProblem], EffectiveProblem]
    #: A description of the problems that ``supports`` accepts, for error messages.
    requirement: str = ""
    supports: Callable[[Problem], bool] = lambda problem: True


def _replace_problem_fields(effective: EffectiveProblem, **changes: Any) -> EffectiveProblem:
    return replace(effective, problem=replace(effective.problem, **changes))


def _apply_first_two_axes(effective: EffectiveProblem) -> EffectiveProblem:
    if effective.problem.dimensions <= 2:
        return effective
    return _replace_problem_fields(
        effective, points=np.ascontiguousarray(effective.problem.points[:, :2])
    )


def _apply_collapses_duplicates(effective: EffectiveProblem) -> EffectiveProblem:
    """Give weight 0 to every copy of a point but one."""
    problem = effective.problem
    if not len(problem):
        return effective
    is_mixed = problem.points.dtype == object
    rows = np.array(list(problem.space.coordinates)) if is_mixed else problem.points
    if sparse.should_pack_rows(rows):
        rows = FloatValues(rows, pack=True).row_codes
    order = np.lexsort(rows.T)
    duplicates = order[1:][(rows[order[1:]] == rows[order[:-1]]).all(axis=1)]
    if not len(duplicates):
        return effective
    weights = np.ones(len(problem))
    weights[duplicates] = 0
    return _replace_problem_fields(effective, weights=weights)


def _apply_strict_eps(effective: EffectiveProblem) -> EffectiveProblem:
    if effective.problem.eps == 0:
        return replace(effective, has_optional_ties=True)
    if (table := effective.problem.table) is not None:
        metric = effective.problem.metric
        assert isinstance(metric, Precomputed)
        table.reject_asymmetric_pairs(effective.problem.eps, strict=True)
        effective = _replace_problem_fields(effective, metric=replace(metric, strict=True))
    return replace(effective, is_strict=True)


def _is_unweighted(problem: Problem) -> bool:
    return problem.weights is None


#: In the order in which they apply.
DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect(
            "excludes-self",
            "min_pts counts the other points only; duplicates still count",
            lambda effective: _replace_problem_fields(
                effective, min_pts=effective.problem.min_pts + 1
            ),
            "points without weights",
            _is_unweighted,
        ),
        Dialect(
            "counts-self-twice",
            "a point counts itself twice, so one neighbour fewer is enough",
            lambda effective: _replace_problem_fields(
                effective, min_pts=max(effective.problem.min_pts - 1, 1)
            ),
            "points without weights",
            _is_unweighted,
        ),
        Dialect(
            "first-two-axes",
            "coordinates after the second are ignored",
            _apply_first_two_axes,
            "one of the exact metrics",
            lambda problem: problem.source is None,
        ),
        Dialect(
            "collapses-duplicates",
            "identical points count once",
            _apply_collapses_duplicates,
            "coordinates without weights",
            lambda problem: _is_unweighted(problem) and problem.table is None,
        ),
        Dialect("strict-eps", "neighbours are closer than ε, never at ε", _apply_strict_eps),
        Dialect(
            "squared-eps",
            "the squared distance is compared with ε",
            lambda effective: _replace_problem_fields(effective, metric=SquaredEuclidean()),
            "the Euclidean metric",
            lambda problem: problem.metric.compares_squares,
        ),
        Dialect(
            "no-borders",
            "border points are noise (DBSCAN*)",
            lambda effective: replace(effective, allows_borders=False),
        ),
        Dialect(
            "drops-small-clusters",
            "a cluster left with fewer than min_pts members, once shared borders are assigned, "
            "is noise",
            lambda effective: replace(effective, min_cluster_size=effective.original.min_pts),
            "points without weights",
            _is_unweighted,
        ),
        Dialect(
            "optional-borders",
            "a border point may be noise",
            lambda effective: replace(effective, has_optional_borders=True),
        ),
    )
}
_CONTRADICTORY_PAIRS = (("excludes-self", "counts-self-twice"), ("no-borders", "optional-borders"))


def parse_dialects(dialects: str | Iterable[str] | None) -> tuple[str, ...]:
    """Validate dialect names, given as an iterable or as text such as ``"a,b"``.

    Return them in the order of :data:`DIALECTS`. Raise ValueError if a name is unknown or two
    contradict each other.
    """
    if isinstance(dialects, str):
        dialects = dialects.replace(",", " ").split()
    names = list(dialects or ()) if isinstance(dialects, Iterable | None) else [dialects]
    for name in names:
        if is_collection(name) or name not in DIALECTS:
            raise ValueError(
                f"{format_value(name)} is not a dialect: choose from {', '.join(DIALECTS)}"
            )
    for first, second in _CONTRADICTORY_PAIRS:
        if first in names and second in names:
            raise ValueError(f"{first} and {second} contradict each other")
    return tuple(name for name in DIALECTS if name in names)


def apply_dialects(problem: Problem, dialects: str | Iterable[str] | None = ()) -> EffectiveProblem:
    """Return ``problem`` under ``dialects``; raise ValueError if one does not support it."""
    effective = EffectiveProblem(problem, problem, parse_dialects(dialects))
    for dialect in (DIALECTS[name] for name in effective.dialects):
        if not dialect.supports(problem):
            raise ValueError(f"the dialect {dialect.name} needs {dialect.requirement}")
        before = effective.problem
        effective = dialect.apply(effective)
        if effective.problem is not before:
            effective = replace(effective, changed_by=(*effective.changed_by, dialect.name))
    return effective


def iter_dialect_combinations(
    known: tuple[str, ...] = (), max_size: int = 3
) -> Iterator[tuple[str, ...]]:
    """Yield the consistent sets of 0 to ``max_size`` dialects to add to ``known``, by size."""
    undeclared = [name for name in DIALECTS if name not in known]
    for size in range(max_size + 1):
        # strict-eps changes only ties, so it is the most likely of equally good candidates.
        for added in sorted(combinations(undeclared, size), key=lambda c: "strict-eps" not in c):
            if not any({*known, *added}.issuperset(pair) for pair in _CONTRADICTORY_PAIRS):
                yield added


@dataclass(frozen=True)
class Explanation:
    """The additional declarations under which an answer passes.

    Examples
    --------
    >>> from dbscan_spec.verdict import Explanation
    >>> Explanation(("strict-eps",), noise_label=0).options()
    '--dialects strict-eps --noise-label 0'
    """

    #: The names of the dialects to add.
    dialects: tuple[str, ...] = ()
    #: The label that the implementation uses for noise.
    noise_label: Hashable | None = None
    #: The floating-point type that the implementation computes in.
    precision: Precision | None = None
    #: The radius of the sphere under haversine, in metres.
    radius: Fraction | None = None

    def options(self, known_dialects: tuple[str, ...] = ()) -> str:
        """Format the declarations as command-line options.

        Parameters
        ----------
        known_dialects : tuple of str, default=()
            The dialects already declared, which a ``--dialects`` option must repeat.

        Returns
        -------
        str
            The options, quoted for a POSIX shell.
        """
        dialects = ",".join((*known_dialects, *self.dialects)) if self.dialects else None
        values = {
            "dialects": dialects,
            "noise-label": self.noise_label,
            "precision": self.precision,
            "metric-param": self.radius and f"radius={float(self.radius):.15g}",
        }
        declared = ((option, value) for option, value in values.items() if value is not None)
        return " ".join(f"--{option} {shlex.quote(str(value))}" for option, value in declared)

    def described(self, known_dialects: tuple[str, ...] = ()) -> str:
        """Format the declarations as command-line options, with their meaning.

        Parameters
        ----------
        known_dialects : tuple of str, default=()
            The dialects already declared, which a ``--dialects`` option must repeat.

        Returns
        -------
        str
            :meth:`options`, followed by the meaning of the dialects and the radius in parentheses.
        """
        meanings = [DIALECTS[name].meaning for name in self.dialects]
        if "optional-borders" in self.dialects:
            meanings.append("unless that is by design, it is a bug")
        if self.radius:
            meanings.append(f"the Earth's radius is {format_radius(self.radius)}")
        return self.options(known_dialects) + (f" ({'; '.join(meanings)})" if meanings else "")


def count_declarations(explanation: Explanation) -> int:
    """Count the dialects of ``explanation``, plus one each for a precision and a radius."""
    return len(explanation.dialects) + bool(explanation.precision) + bool(explanation.radius)


def list_candidate_explanations(
    known: tuple[str, ...],
    precision: Precision,
    noise_labels: Sequence[Hashable],
    radii: Sequence[Fraction] = (),
) -> list[Explanation]:
    """Return the explanations to try in addition to the ``known`` dialects, simplest first."""
    precisions = [None, Precision.FLOAT32] if precision is Precision.FLOAT64 else [None]
    settings = product(
        precisions, [None, *radii], iter_dialect_combinations(known), [None, *noise_labels]
    )
    candidates = [
        Explanation(added, label, dtype, radius) for dtype, radius, added, label in settings
    ][1:]

    def rank(explanation: Explanation) -> tuple[int, bool, bool, bool]:
        # optional-borders matches any loss of border points, so it ranks after longer candidates.
        has_optional_borders = "optional-borders" in explanation.dialects
        # Each dialect combines with many radii, which would exhaust the budget before longer ones.
        is_combined = bool(explanation.radius and explanation.dialects) and len(radii) > 1
        return (
            count_declarations(explanation) + has_optional_borders + is_combined,
            has_optional_borders,
            len(radii) == 1 and not explanation.radius,  # A single radius has been measured.
            "drops-small-clusters" in explanation.dialects,
        )

    return sorted(candidates, key=rank)
