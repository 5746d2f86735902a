"""The JSON-lines adapter for QGIS, run by its own Python: python3 pyqgis.py [version]."""

import json
import os
import sys
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any

# Add conda-forge's directory for the bindings, so that its environment need not be activated.
sys.path.append(f"{sys.prefix}/share/qgis/python")
core = import_module("qgis.core")


def cluster_request(algorithm: Any, request: dict[str, Any]) -> list[int | None]:
    """Run ``algorithm`` on an in-memory layer of the points in ``request``. Noise is None."""
    layer = core.QgsVectorLayer("Point", "points", "memory")
    features = [core.QgsFeature() for _ in request["points"]]
    for feature, (x, y) in zip(features, request["points"], strict=True):
        feature.setGeometry(core.QgsPoint(float(x), float(y)))
    layer.dataProvider().addFeatures(features)
    options = {"EPS": request["eps"], "MIN_SIZE": request["min_pts"], "OUTPUT": "memory:"}
    context, feedback = core.QgsProcessingContext(), core.QgsProcessingFeedback()
    result, _ = algorithm.run({"INPUT": layer, **options}, context, feedback, {}, False)
    ids = (feature["CLUSTER_ID"] for feature in context.getMapLayer(result["OUTPUT"]).getFeatures())
    return [label if isinstance(label, int) else None for label in ids]


def serve_requests() -> None:
    """Write one JSON reply to stdout for each request line on stdin."""
    provider = import_module("qgis.analysis").QgsNativeAlgorithms()
    provider.refreshAlgorithms()
    for line in sys.stdin:
        reply: dict[str, object]
        try:
            reply = {
                "labels": cluster_request(provider.algorithm("dbscanclustering"), json.loads(line))
            }
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(core.Qgis.version().partition("-")[0])
    else:
        # QGIS leaves files in the working directory, XDG_CONFIG_HOME and TMPDIR.
        with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            os.chdir(directory)
            os.environ.update(XDG_CONFIG_HOME=directory, TMPDIR=directory)
            serve_requests()
