"""A class that takes its data in the constructor, and a function that wraps it."""

import my_dbscan

from dbscan_spec import Unsupported


class Clusterer:
    """A stand-in for yours: 2-D only, with noise as 0 and clusters from 1."""

    def __init__(self, data, radius, min_pts):
        self.data, self.radius, self.min_pts = data, radius, min_pts

    def run(self):
        self.labels = my_dbscan.dbscan(self.data, self.radius, self.min_pts) + 1


def adapter(points, eps, min_pts):
    if points.shape[1] != 2:
        raise Unsupported("2-D only")
    clusterer = Clusterer(points, radius=eps, min_pts=min_pts)
    clusterer.run()
    return clusterer.labels
