"""Section 4.1: the algorithm, in the form that textbooks give it.

Departure: the paper's pseudocode lets a new cluster take, from an earlier one, a border point
next to its first core point. Here a point keeps the first cluster that it is given.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dbscan_spec.definitions.density import is_core, neighbourhood
from dbscan_spec.definitions.labellings import NOISE
from dbscan_spec.definitions.space import Point, Space


@dataclass(frozen=True)
class Step:
    """What the algorithm did with one point, and the queue afterwards."""

    action: Literal["mark-noise", "start", "expand", "attach"]
    point: Point
    label: int
    queue: tuple[Point, ...] = ()


def queue_steps(space: Space) -> Iterator[Step]:
    """Grow one cluster at a time through a queue (:rule:`queue-algorithm`)."""
    clustered: set[Point] = set()
    label = NOISE
    for p in space.points:
        if p in clustered:
            continue
        if not is_core(space, p):
            yield Step("mark-noise", p, NOISE)
            continue
        label += 1
        queue = deque([p])
        while queue:
            q = queue.popleft()
            clustered.add(q)
            if is_core(space, q):
                queue.extend(sorted(neighbourhood(space, q) - clustered - set(queue)))
                yield Step("start" if q == p else "expand", q, label, tuple(queue))
            else:
                yield Step("attach", q, label, tuple(queue))


def queue_labels(space: Space) -> list[int]:
    """Return the label that each point has when the algorithm ends (:rule:`queue-algorithm`)."""
    last_label = {step.point: step.label for step in queue_steps(space)}
    return [last_label[p] for p in space.points]
