"""A DBSCAN that predicts, and one that takes insertions and deletions."""

import numpy as np
from my_dbscan import dbscan


def predicting(points, eps, min_pts, new_points=()):
    labels = dbscan(points, eps, min_pts)
    near = lambda p: ((points - p) ** 2).sum(axis=1) <= eps * eps  # noqa: E731
    core = np.array([near(p).sum() >= min_pts for p in points], bool)
    predictions = [max(labels[near(p) & core], default=-1) for p in new_points]
    return {"labels": labels, "predictions": predictions}


class Incremental:
    """A stand-in for yours, with a bug: it hides a deleted point, and clusters as before."""

    def __init__(self, eps, min_pts):
        self.eps, self.min_pts, self.points = eps, min_pts, {}

    def insert(self, key, point):
        self.points[key] = point

    def delete(self, key):
        pass

    def labels(self, keys):
        found = dbscan(np.array(list(self.points.values())), self.eps, self.min_pts)
        label_of = dict(zip(self.points, found, strict=True))
        return [label_of[key] for key in keys]


def updating(points, eps, min_pts, steps=None):
    model, remaining = Incremental(eps, min_pts), set()
    for action, rows in steps or [("insert", range(len(points)))]:
        for row in rows:
            if action == "insert":
                model.insert(row, points[row])
                remaining.add(row)
            else:
                model.delete(row)
                remaining.remove(row)
    return model.labels(sorted(remaining))
