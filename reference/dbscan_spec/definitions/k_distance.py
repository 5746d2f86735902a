"""Section 4.2: the k-distance, from which ε is chosen."""

from dbscan_spec.definitions.density import total_weight
from dbscan_spec.definitions.space import Point, Space


def kth_neighbour(space: Space, p: Point) -> Point | None:
    """Return the min_pts-th nearest point to ``p``, or None if too few exist (:rule:`k-distance`).

    Departure: ``p`` itself is the first, so this is the paper's k-dist at k = min_pts − 1.
    """
    space.check(p)
    at = space.coordinates
    nearest = sorted(space.points, key=lambda q: (q != p, space.metric.measure(at[p], at[q])))
    for k, q in enumerate(nearest, start=1):
        if total_weight(space, nearest[:k]) >= space.min_pts:
            return q
    return None
