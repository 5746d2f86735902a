"""Standalone programs that run one case on a package, without using dbscan-spec.

Each prints a line of labels and perhaps a line of core flags, or else, where that is how the
package answers, a line of clusters as lists of positions and perhaps a line of noise. A line of
predictions may follow.
"""

from string import Template
from textwrap import dedent

from dbscan_spec.conformance.case import convert_steps_to_lists
from oracle_tests.tools.peers.languages import (
    JAVA,
    JAVASCRIPT,
    PYTHON,
    QGIS,
    SQL,
    R,
    format_float,
    format_points,
    make_collinear_points,
)

__all__ = ["SNIPPETS", "make_collinear_points", "render_snippet"]


def _make_entry(language, text, **parts):
    """Return a ``SNIPPETS`` entry. Each ``<part>`` is selected by the case's metric or options."""
    return language, dedent(text).strip(), parts


def _make_python_entry(imports, body, **parts):
    lines = "\n".join(sorted(["import numpy as np", *imports], key=lambda x: (x[0] == "f", x)))
    return _make_entry(PYTHON, f"{lines}\n\npoints = $points\n{dedent(body).strip()}", **parts)


_METRIC = {"euclidean": "", "else": ', metric="$metric"'}


def _make_estimator_entry(module, name="DBSCAN", options=""):
    return _make_python_entry(
        [f"from {module} import {name}"],
        f"""
        model = {name}(<eps>, min_samples=$min_pts<metric>{options})
        print(model.fit_predict(<points><weights>).tolist())
        print([p in model.core_sample_indices_ for p in range(len(points))])
        """,
        eps={"haversine": "$eps / 6371008.8", "else": "$eps"},
        points={"haversine": "np.radians(points)", "else": "points"},
        metric=_METRIC,
        weights={"weights": ", sample_weight=[$weights]"},
    )


def _make_incremental_entry(module, metric):
    return _make_python_entry(
        [f"from {module} import IncrementalDBSCAN"],
        """
        model = IncrementalDBSCAN(eps=$eps, min_pts=$min_pts<metric>)
        <steps>
        print([int(label) for label in model.get_cluster_labels(<remaining>)])
        """,
        metric=metric,
        steps={"updates": "$steps", "else": "model.insert(points)"},
        remaining={"updates": "points[$remaining]", "else": "points"},
    )


def _make_pyclustering_entry(options=""):
    return _make_python_entry(
        ["from pyclustering.cluster.dbscan import dbscan"],
        f"""
        model = dbscan(points.tolist(), $eps, $min_pts{options}<data_type>).process()
        print("clusters", model.get_clusters())
        print("noise", model.get_noise())
        """,
        data_type={"precomputed": ', data_type="distance_matrix"'},
    )


def _make_commons_math_entry(kind, point, remark):
    return _make_entry(
        JAVA,
        f"""
        import java.util.*;
        import org.apache.commons.math3.ml.clustering.*;
        import org.apache.commons.math3.ml.distance.*;

        class Snippet {{
            public static void main(String[] arguments) {{
                double[][] rows = $points;
                var points = Arrays.stream(rows).map({point}).toList();
                var distance = new ${{Metric}}Distance();
                var model = new DBSCANClusterer<{kind}>($eps, $min_pts, distance);
                // {remark}
                System.out.println("clusters " + model.cluster(points).stream()
                    .map(cluster -> cluster.getPoints().stream()
                        .map(point -> Arrays.asList(rows).indexOf(point.getPoint())).toList())
                    .toList());
            }}
        }}
        """,
    )


_ELKI_DISTANCES = {
    "euclidean": "minkowski.EuclideanDistanceFunction",
    "manhattan": "minkowski.ManhattanDistanceFunction",
    "chebyshev": "minkowski.MaximumDistanceFunction",
    "cosine": "CosineDistanceFunction",
    "haversine": "geo.LatLngDistanceFunction",
}
_ELKI_EARTH = "de.lmu.ifi.dbs.elki.math.geodesy.SphericalHaversineEarthModel.STATIC"
_R_PREDICT = {
    "predict": '\nnew <- $new_points\ncat("predictions", '
    'predict(result, data = points, newdata = new), "\\n")'
}

#: By the adapter's name.
SNIPPETS = {
    "sklearn": _make_estimator_entry("sklearn.cluster"),
    "sklearn-kd-tree": _make_estimator_entry("sklearn.cluster", options=', algorithm="kd_tree"'),
    "sklearn-optics": _make_python_entry(
        ["from sklearn.cluster import OPTICS"],
        """
        model = OPTICS(min_samples=$min_pts, max_eps=$eps<metric>, cluster_method="dbscan")
        print(model.fit_predict(points).tolist())
        """,
        metric=_METRIC,
    ),
    "sklearnex": _make_estimator_entry("sklearnex.cluster"),
    "hdbscan": _make_python_entry(
        ["from hdbscan import HDBSCAN"],
        """
        model = HDBSCAN(min_samples=$min_pts, approx_min_span_tree=False).fit(points)
        print(model.dbscan_clustering($eps, min_cluster_size=$min_pts).tolist())
        """,
    ),
    "dbscan1d": _make_estimator_entry("dbscan1d.core", "DBSCAN1D"),
    "incdbscan": _make_incremental_entry("incdbscan", _METRIC),
    "incdbscan-rs": _make_incremental_entry(
        "incdbscan_rs", {"manhattan": ", p=1", "chebyshev": ", p=np.inf"}
    ),
    "metric-dbscan": _make_python_entry(
        ["import math", "from metric_dbscan import cluster_items"],
        "print(cluster_items(points.tolist(), math.dist, $min_pts, $eps))",
    ),
    "clumppy": _make_python_entry(
        ["import clumppy"], "print(clumppy.dbscan(points, eps=$eps, min_points=$min_pts).tolist())"
    ),
    "pypi-dbscan": _make_python_entry(
        ["from dbscan import DBSCAN"],
        """
        labels, core = DBSCAN(points, eps=$eps, min_samples=$min_pts)
        print(labels.tolist())
        print(core.tolist())
        """,
    ),
    "mlpack": _make_python_entry(
        ["import mlpack"],
        """
        result = mlpack.dbscan(input_=points, epsilon=$eps, min_size=$min_pts)
        print(result["assignments"].tolist())
        """,
    ),
    "pyclustering": _make_pyclustering_entry(),
    "pyclustering-python": _make_pyclustering_entry(", ccore=False"),
    "open3d": _make_python_entry(
        ["import open3d"],
        """
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        print(list(cloud.cluster_dbscan($eps, $min_pts)))
        """,
    ),
    "turf": _make_entry(
        JAVASCRIPT,
        """
        const { clustersDbscan } = require("@turf/clusters-dbscan");

        const points = $points;
        const features = points.map(([lat, lon]) => (
          { type: "Feature", geometry: { type: "Point", coordinates: [lon, lat] } }
        ));
        const options = { units: "meters", minPoints: $min_pts };
        const result = clustersDbscan({ type: "FeatureCollection", features }, $eps, options);
        console.log("%j", result.features.map((f) => f.properties.cluster));
        console.log("%j", result.features.map((f) => f.properties.dbscan));
        """,
    ),
    "density-clustering": _make_entry(
        JAVASCRIPT,
        """
        const { DBSCAN } = require("density-clustering");

        const points = $points;
        const model = new DBSCAN();
        console.log("clusters %j", model.run(points, $eps, $min_pts));
        console.log("noise %j", model.noise);
        """,
    ),
    "jdbscan": _make_entry(
        JAVASCRIPT,
        """
        const jDBSCAN = require("jdbscan");

        const points = $points;
        const data = points.map(<point>);
        const model = jDBSCAN().eps(<eps>).minPts($min_pts).distance("$METRIC");
        console.log("%j", model.data(data)());
        """,
        eps={"haversine": "($eps / 6371008.8) * 6371", "else": "$eps"},
        point={
            "haversine": "([latitude, longitude]) => ({ location: { latitude, longitude } })",
            "else": "([x, y]) => ({ x, y })",
        },
    ),
    "sdbscan": _make_entry(
        JAVASCRIPT,
        """
        const sdbscan = require("sdbscan");

        const points = $points;
        const { clusters, noise } = sdbscan(points, $eps, $min_pts);
        const positions = (members) => members.map((point) => points.indexOf(point));
        console.log("clusters %j", clusters.map(({ data }) => positions(data)));
        console.log("noise %j", positions(noise));
        """,
    ),
    "cdxoo-dbscan": _make_entry(
        JAVASCRIPT,
        """
        const dbscan = require("@cdxoo/dbscan");

        const points = $points;
        const { clusters, noise } = dbscan({
          dataset: points,
          epsilon: $eps,
          minimumPoints: $min_pts,
          distanceFunction: (p, q) => Math.sqrt(p.reduce((sum, x, i) => sum + (x - q[i]) ** 2, 0)),
        });
        console.log("clusters %j", clusters);
        console.log("noise %j", noise);
        """,
    ),
    "r-dbscan": _make_entry(
        R,
        r"""
        points <- $points
        result <- dbscan::dbscan(<points>, eps = $eps, minPts = $min_pts<weights>)
        cat(result$$cluster, "\n")<predict>
        """,
        points={"precomputed": "as.dist(points)", "else": "points"},
        weights={"weights": ", weights = c($weights)"},
        predict=_R_PREDICT,
    ),
    "r-fpc": _make_entry(
        R,
        r"""
        points <- $points
        result <- fpc::dbscan(points, eps = $eps, MinPts = $min_pts<method>)
        cat(result$$cluster, "\n")
        cat(result$$isseed, "\n")<predict>
        """,
        method={"precomputed": ', method = "dist"'},
        predict=_R_PREDICT,
    ),
    "elki": _make_entry(
        JAVA,
        r"""
        import de.lmu.ifi.dbs.elki.algorithm.clustering.DBSCAN;
        import de.lmu.ifi.dbs.elki.database.StaticArrayDatabase;
        import de.lmu.ifi.dbs.elki.datasource.ArrayAdapterDatabaseConnection;
        import de.lmu.ifi.dbs.elki.distance.distancefunction.<function>;
        import java.util.*;

        class Snippet {
            public static void main(String[] arguments) {
                double[][] points = $points;
                var source = new ArrayAdapterDatabaseConnection(points, null, 0);
                var database = new StaticArrayDatabase(source, null);
                database.initialize();
                var distance = <distance>;
                var result = new DBSCAN<>(distance, <eps>, $min_pts).run(database);
                List<Object> clusters = new ArrayList<>(), noise = new ArrayList<>();
                for (var cluster : result.getAllClusters()) {
                    var members = cluster.isNoise() ? noise : new ArrayList<>();
                    for (var id = cluster.getIDs().iter(); id.valid(); id.advance())
                        members.add(id.internalGetIndex());
                    if (!cluster.isNoise()) clusters.add(members);
                }
                System.out.println("clusters " + clusters + "\nnoise " + noise);
            }
        }
        """,
        eps={"haversine": "$eps / 6371008.8 * 6371009", "else": "$eps"},
        function=_ELKI_DISTANCES,
        distance={key: f"{path.split('.')[-1]}.STATIC" for key, path in _ELKI_DISTANCES.items()}
        | {"haversine": f"new LatLngDistanceFunction({_ELKI_EARTH})"},
    ),
    "commons-math3": _make_commons_math_entry(
        "DoublePoint", "DoublePoint::new", "A DoublePoint keeps the very array that it was given."
    ),
    "commons-math3-clusterable": _make_commons_math_entry(
        "Clusterable", "row -> (Clusterable) () -> row", "Each point is equal to itself alone."
    ),
    "weka": _make_entry(
        JAVA,
        """
        import java.util.*;
        import weka.clusterers.*;
        import weka.clusterers.forOPTICSAndDBScan.DataObjects.*;
        import weka.clusterers.forOPTICSAndDBScan.Databases.Database;
        import weka.core.*;

        class Snippet {
            public static void main(String[] arguments) throws Exception {
                double[][] points = $points;
                var axes = new FastVector();
                for (int i = 0; i < points[0].length; i++) axes.addElement(new Attribute("x" + i));
                var data = new Instances("points", axes, 0);
                for (double[] point : points) data.add(new Instance(1, point));
                var model = new DBSCAN() {  // Weka's own distance rescales each axis.
                    public DataObject dataObjectForName(
                            String type, Instance p, String key, Database all) {
                        return new EuclideanDataObject(p, key, all) {
                            public double distance(DataObject q) {
                                double sum = 0;
                                for (int i = 0; i < p.numValues(); i++)
                                    sum += Math.pow(p.value(i) - q.getInstance().value(i), 2);
                                return Math.sqrt(sum);
                            }
                        };
                    }
                };
                model.setEpsilon($eps);
                model.setMinPoints($min_pts);
                model.buildClusterer(data);
                var evaluation = new ClusterEvaluation();
                evaluation.setClusterer(model);
                evaluation.evaluateClusterer(data);
                System.out.println(Arrays.stream(evaluation.getClusterAssignments())
                    .mapToObj(label -> (int) label).toList());
            }
        }
        """,
    ),
    "qgis": _make_entry(
        QGIS,
        """
        import os
        import tempfile

        from qgis import core
        from qgis.analysis import QgsNativeAlgorithms

        os.chdir(tempfile.mkdtemp())  # QGIS leaves a file in the working directory.
        points = $points
        layer = core.QgsVectorLayer("Point", "points", "memory")
        for x, y in points:
            feature = core.QgsFeature()
            feature.setGeometry(core.QgsPoint(x, y))
            layer.dataProvider().addFeature(feature)
        provider, context = QgsNativeAlgorithms(), core.QgsProcessingContext()
        provider.refreshAlgorithms()
        options = {"INPUT": layer, "EPS": $eps, "MIN_SIZE": $min_pts, "OUTPUT": "memory:"}
        algorithm = provider.algorithm("dbscanclustering")
        result, _ = algorithm.run(options, context, core.QgsProcessingFeedback())
        print([f["CLUSTER_ID"] for f in context.getMapLayer(result["OUTPUT"]).getFeatures()])
        """,
    ),
    "postgis": _make_entry(
        SQL,
        """
        SELECT json_agg(label ORDER BY i) FROM (
          SELECT i, ST_ClusterDBSCAN(point, $eps, $min_pts) OVER (ORDER BY i) AS label
          FROM (VALUES $points) AS points (i, point)
        ) AS labels;
        """,
    ),
}


def render_snippet(name, case):
    """Return the language and source of a program that runs ``case`` on the package ``name``."""
    language, text, parts = SNIPPETS[name]
    extras = {"weights": case.weights, "predict": case.new_points, "updates": case.steps}
    facts = [case.metric, *(key for key in extras if extras[key] is not None), "else"]
    for part, choices in parts.items():
        text = text.replace(f"<{part}>", next((choices[x] for x in facts if x in choices), ""))
    steps = (
        f"model.{action}(points[{rows}])"
        for action, rows in convert_steps_to_lists(case.steps or ())
    )
    return language, Template(text).substitute(
        points=format_points(language, case.points),
        eps=format_float(case.eps),
        min_pts=case.min_pts,
        metric=case.metric,
        Metric=case.metric.title(),
        METRIC=case.metric.upper(),
        weights="" if case.weights is None else ", ".join(map(format_float, case.weights)),
        new_points="" if case.new_points is None else format_points(language, case.new_points),
        steps="\n".join(steps),
        remaining=case.get_labelled_rows().tolist(),
    )
