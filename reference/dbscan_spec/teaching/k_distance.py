"""Suggest a value of ε from the knee of the sorted k-distance curve."""

from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context

import numpy as np

from dbscan_spec._utils.formatting import format_count, render_html_summary
from dbscan_spec.clustering import Clustering, compute_clustering, create_search, find_safe_eps
from dbscan_spec.definitions import exact
from dbscan_spec.inputs import Numbers, Problem
from dbscan_spec.inputs.distance_formatting import format_eps, get_unit_scale
from dbscan_spec.teaching.descriptions import summarize_counts

_THREE_DIGITS = Context(3, ROUND_FLOOR)


@dataclass(frozen=True, eq=False)
class KDistances:
    """The k-distances of a problem and a suggested ε, as returned by :func:`k_distances`."""

    problem: Problem
    #: Each point's k-distance, in input order and in the unit of ε; inf if it is never core.
    distances: Numbers
    #: The clustering at the suggested ε, which has no doubtful pair; None if no ε is suggested.
    suggestion: Clustering | None

    @property
    def eps(self) -> float | None:
        """The suggested ε, in the unit of :attr:`distances`."""
        if self.suggestion is None:
            return None
        return float(self.suggestion.problem.eps / get_unit_scale(self.problem))

    def __str__(self) -> str:
        finite = self.distances[np.isfinite(self.distances)]
        if self.suggestion is not None:
            eps = format_eps(self.suggestion.problem).replace(" ", "")
            return (
                f"Suggested ε = {eps}, just above the bend of the curve. No pair is doubtful "
                f"there.\nIt gives {summarize_counts(self.suggestion)}."
            )
        if not len(finite):
            reason = f"among {format_count(len(self.problem), 'point')}, none is core at any ε"
        elif not finite.any():
            reason = "every k-distance is 0; unless all the points coincide, try a larger min_pts"
        elif self.problem.table is not None:
            reason = "every ε tried near the bend has pairs that are doubtful, or within ε one way"
        else:
            reason = "every ε tried near the bend has doubtful pairs"
            if self.problem.precision == "float32":
                reason += "; try the points as float64"
        return f"No ε is suggested: {reason}."

    def _repr_html_(self) -> str:
        title, *lines = str(self).split("\n")
        return render_html_summary(title, lines)


def k_distances(problem: Problem | Clustering) -> KDistances:
    """Compute each point's :rule:`k-distance`, and suggest an ε at the knee of their curve.

    Parameters
    ----------
    problem : Problem or Clustering
        The points, metric, weights and ``min_pts``. Its ``eps`` is ignored.

    Returns
    -------
    KDistances
        The k-distances, and the clustering at the suggested ε if there is one.

    Examples
    --------
    >>> from dbscan_spec.teaching import k_distances, worked_problem
    >>> k_distances(worked_problem(eps=0)).distances.shape
    (5,)
    """
    problem = problem.problem if isinstance(problem, Clustering) else problem
    problem = problem.with_distances()
    distances = create_search(problem).compute_k_distances() / float(get_unit_scale(problem))
    curve = np.sort(distances[np.isfinite(distances) & (distances > 0)])
    suggestion = _cluster_above_knee(problem, _find_knee(curve)) if len(curve) else None
    return KDistances(problem, distances, suggestion)


def drop_outliers(curve: Numbers) -> Numbers:
    """Return the sorted ``curve`` without the values above 10 times its 90th percentile.

    Such values would make the rest of the curve look flat.
    """
    return curve[: np.searchsorted(curve / 10, curve[(len(curve) - 1) * 9 // 10], side="right")]


def _find_knee(curve: Numbers) -> float:
    """Return the value of the sorted ``curve`` that is farthest below its chord."""
    curve = drop_outliers(curve)
    gaps = np.linspace(curve[0], curve[-1], len(curve)) - curve
    # If no value lies below the chord, the curve is concave: use its maximum.
    return float(curve[gaps.argmax()] if gaps.max() > 0 else curve[-1])


def _cluster_above_knee(problem: Problem, knee: float) -> Clustering | None:
    """Cluster at an ε just above ``knee``, or at a nearby ε if that one has doubtful pairs.

    Return None if no finite ε without doubtful pairs is found.
    """
    unit, accuracy = get_unit_scale(problem), problem.accuracy
    # Round to 12 significant digits to remove float error, then take the next 3-digit number.
    rounded_up = _THREE_DIGITS.next_plus(_THREE_DIGITS.create_decimal(f"{knee:.11e}"))
    if float(rounded_up) == np.inf:
        return None
    result = compute_clustering(replace(problem, eps=exact(float(rounded_up)) * unit))
    if result.search.count_doubtful_pairs(accuracy, stop_at_first=True) == (0, True):
        return result
    safe_eps = find_safe_eps(result.problem, accuracy)
    return (
        None
        if safe_eps is None
        else compute_clustering(replace(problem, eps=exact(safe_eps) * unit))
    )
