"""A plain DBSCAN, to stand in for yours."""

import numpy as np


def dbscan(points, eps, min_pts):
    near = [np.flatnonzero(((points - p) ** 2).sum(axis=1) <= eps * eps) for p in points]
    labels = np.full(len(points), -1)
    for seed in range(len(points)):
        if labels[seed] == -1 and len(near[seed]) >= min_pts:
            labels[seed], stack = seed, [seed]
            while stack:
                neighbours = near[stack.pop()]
                if len(neighbours) >= min_pts:
                    fresh = neighbours[labels[neighbours] == -1]
                    labels[fresh] = seed
                    stack.extend(fresh)
    return labels
