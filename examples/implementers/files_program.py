"""A DBSCAN that reads its points from one file and writes its labels to another."""

import sys
from pathlib import Path

import numpy as np
from my_dbscan import dbscan

points_file, eps, min_pts, labels_file = sys.argv[1:]
points = np.array([line.split(",") for line in Path(points_file).read_text().split()], float)
np.savetxt(labels_file, dbscan(points, float(eps), int(min_pts)), fmt="%d")
