"""A DBSCAN behind the JSON-lines protocol."""

import json
import sys

import numpy as np
from my_dbscan import dbscan

for line in sys.stdin:
    request = json.loads(line)
    if request["metric"] != "euclidean" or "weights" in request:
        reply = {"unsupported": "Euclidean only, without weights"}
    else:
        labels = dbscan(np.array(request["points"]), request["eps"], request["min_pts"])
        reply = {"labels": labels.tolist()}
    print(json.dumps(reply), flush=True)
