"""The built-in adapters for widely used DBSCAN packages.

An adapter converts formats and never corrects the labels. It declares only the capabilities that
its package documents.
"""

from functools import partial

from dbscan_spec.conformance.adapters import postgis
from dbscan_spec.conformance.adapters.adapter import (
    Adapter,
    create_java_adapter,
    create_node_adapter,
    create_python_adapter,
    create_qgis_adapter,
    create_r_adapter,
)
from dbscan_spec.conformance.options import Capabilities
from dbscan_spec.floats import Precision

_NORMS = ("euclidean", "manhattan", "chebyshev")
_EUCLIDEAN_AND_PRECOMPUTED = ("euclidean", "precomputed")

_SKLEARN_DBSCAN_URL = (
    "https://scikit-learn.org/stable/modules/generated/sklearn.cluster.DBSCAN.html"
)
_COMMONS_MATH_URL = "https://github.com/apache/commons-math/blob/363e116e34ea657ae0664bde3beb02dda773d9ca/src/main/java/org/apache/commons/math3/ml/clustering/DBSCANClusterer.java"
_PYCLUSTERING_URL = (
    "https://github.com/annoviko/pyclustering/blob/master/pyclustering/cluster/dbscan.py"
)
# Its ``neighbors`` parameter does not count the point itself.
_PYCLUSTERING_CAPABILITIES = Capabilities(
    dialects=("excludes-self",), metrics=_EUCLIDEAN_AND_PRECOMPUTED
)

# scikit-learn is a dependency, so the version probe skips its slow import.
_create_sklearn_adapter = partial(
    create_python_adapter, package="scikit-learn", checks_import=False
)

_ADAPTER_LIST = (
    _create_sklearn_adapter(
        "sklearn",
        "scikit-learn's DBSCAN, with its default search",
        [_SKLEARN_DBSCAN_URL],
        Capabilities(metrics=(*_NORMS, "cosine", "haversine", "precomputed"), weights=True),
    ),
    _create_sklearn_adapter(
        "sklearn-kd-tree",
        "scikit-learn's DBSCAN, with its k-d tree",
        [
            _SKLEARN_DBSCAN_URL,
            "https://scikit-learn.org/stable/modules/generated/sklearn.neighbors.KDTree.html",
        ],
        Capabilities(metrics=_NORMS, weights=True),
    ),
    _create_sklearn_adapter(
        "sklearn-optics",
        "scikit-learn's OPTICS, with cluster_method='dbscan'",
        [
            "https://scikit-learn.org/stable/modules/generated/sklearn.cluster.OPTICS.html",
            "https://scikit-learn.org/stable/modules/clustering.html#optics",
        ],
        Capabilities(dialects=("optional-borders",), metrics=(*_NORMS, "cosine", "precomputed")),
    ),
    create_python_adapter(
        "sklearnex",
        "The DBSCAN of Intel's extension for scikit-learn",
        [
            "https://github.com/uxlfoundation/scikit-learn-intelex/blob/main/doc/sources/algorithms.rst"
        ],
        Capabilities(weights=True),
        package="scikit-learn-intelex",
        module="sklearnex.cluster",
    ),
    create_python_adapter(
        "hdbscan",
        "hdbscan's dbscan_clustering, with min_cluster_size set to min_pts",
        ["https://github.com/scikit-learn-contrib/hdbscan/blob/master/hdbscan/hdbscan_.py"],
        Capabilities(dialects=("no-borders", "drops-small-clusters")),
    ),
    create_python_adapter(
        "dbscan1d",
        "dbscan1d, for one coordinate",
        ["https://github.com/d-chambers/dbscan1d"],
        Capabilities(dimensions=(1,), weights=True),
        module="dbscan1d.core",
    ),
    create_python_adapter(
        "incdbscan",
        "incdbscan's IncrementalDBSCAN",
        ["https://github.com/DataOmbudsman/incdbscan"],
        Capabilities(metrics=(*_NORMS, "cosine"), updates=True),
    ),
    create_python_adapter(
        "incdbscan-rs",
        "incdbscan-rs, a rewrite of incdbscan in Rust",
        ["https://github.com/tugberkcapraz/RustIncDbscan"],
        Capabilities(metrics=_NORMS, updates=True),
    ),
    create_python_adapter(
        "metric-dbscan",
        "metric-dbscan's cluster_items, given math.dist",
        ["https://github.com/sandialabs/metric-dbscan"],
    ),
    create_python_adapter(
        "clumppy",
        "The dbscan of the Rust crate clump, through Python",
        ["https://github.com/arclabs561/clump"],
        Capabilities(precision=Precision.FLOAT32),
    ),
    create_python_adapter(
        "pypi-dbscan",
        "The parallel dbscan package on PyPI",
        ["https://github.com/wangyiqiu/dbscan-python"],
        Capabilities(dimensions=tuple(range(2, 21))),
        package="dbscan",
    ),
    create_python_adapter(
        "mlpack",
        "mlpack's dbscan, through Python",
        ["https://github.com/mlpack/mlpack/blob/master/src/mlpack/methods/dbscan/dbscan_main.cpp"],
        Capabilities(dialects=("drops-small-clusters",)),
    ),
    create_python_adapter(
        "pyclustering",
        "pyclustering's dbscan, with its default C++ core",
        [_PYCLUSTERING_URL],
        _PYCLUSTERING_CAPABILITIES,
        module="pyclustering.cluster.dbscan",
    ),
    create_python_adapter(
        "pyclustering-python",
        "pyclustering's dbscan, with ccore=False",
        [_PYCLUSTERING_URL],
        _PYCLUSTERING_CAPABILITIES,
        package="pyclustering",
        module="pyclustering.cluster.dbscan",
    ),
    create_python_adapter(
        "open3d",
        "Open3D's PointCloud.cluster_dbscan",
        ["https://www.open3d.org/docs/release/python_api/open3d.geometry.PointCloud.html"],
        Capabilities(dimensions=(3,)),
        system_packages="libegl1 libgl1 libusb-1.0-0",
    ),
    create_node_adapter(
        "turf",
        "Turf's clustersDbscan, on Node",
        ["https://github.com/Turfjs/turf/blob/master/packages/turf-clusters-dbscan/README.md"],
        Capabilities(metrics=("haversine",), dimensions=(2,)),
        package="@turf/clusters-dbscan",
    ),
    create_node_adapter(
        "density-clustering",
        "The DBSCAN of density-clustering, on Node",
        ["https://github.com/uhho/density-clustering"],
    ),
    create_node_adapter(
        "jdbscan",
        "jDBSCAN, on Node",
        ["https://github.com/upphiminn/jDBSCAN"],
        Capabilities(metrics=("euclidean", "manhattan", "haversine"), dimensions=(2,)),
    ),
    create_node_adapter(
        "sdbscan",
        "sdbscan, on Node",
        ["https://github.com/solzimer/sdbscan"],
    ),
    create_node_adapter(
        "cdxoo-dbscan",
        "@cdxoo/dbscan, on Node, given a Euclidean distanceFunction",
        ["https://github.com/cdxOo/dbscan"],
        Capabilities(dialects=("strict-eps",)),
        package="@cdxoo/dbscan",
    ),
    create_r_adapter(
        "r-dbscan",
        "dbscan::dbscan, in R",
        ["https://search.r-project.org/CRAN/refmans/dbscan/html/dbscan.html"],
        Capabilities(metrics=_EUCLIDEAN_AND_PRECOMPUTED, noise_label=0, weights=True, predict=True),
    ),
    create_r_adapter(
        "r-fpc",
        "fpc::dbscan, in R",
        ["https://search.r-project.org/CRAN/refmans/fpc/html/dbscan.html"],
        Capabilities(metrics=_EUCLIDEAN_AND_PRECOMPUTED, noise_label=0, predict=True),
    ),
    create_java_adapter(
        "elki",
        "The DBSCAN of ELKI 0.7, with no index",
        [
            "https://github.com/elki-project/elki/blob/26513ecf05dc037c596ac012251f64bebbf1473d/elki/src/main/java/de/lmu/ifi/dbs/elki/algorithm/clustering/DBSCAN.java"
        ],
        Capabilities(metrics=(*_NORMS, "cosine", "haversine")),
        script="Elki.java",
        jar="elki.jar",
        package="elki",
    ),
    create_java_adapter(
        "commons-math3",
        "Apache Commons Math's DBSCANClusterer, over DoublePoint",
        [_COMMONS_MATH_URL],
        Capabilities(metrics=_NORMS),
        script="CommonsMath.java",
        jar="commons-math3.jar",
        package="libcommons-math3-java",
        arguments=["DoublePoint"],
    ),
    create_java_adapter(
        "commons-math3-clusterable",
        "Apache Commons Math's DBSCANClusterer, over a plain Clusterable",
        [_COMMONS_MATH_URL],
        Capabilities(metrics=_NORMS),
        script="CommonsMath.java",
        jar="commons-math3.jar",
        package="libcommons-math3-java",
        arguments=["Clusterable"],
    ),
    create_java_adapter(
        "weka",
        "The DBSCAN of Weka 3.6, given a distance that does not rescale the axes",
        [
            "https://github.com/bnjmn/weka/blob/6d2ea898fc121ab20d1d69917d203cfd53325e3a/src/main/java/weka/clusterers/DBSCAN.java"
        ],
        script="Weka.java",
        jar="weka.jar",
        package="weka",
    ),
    create_qgis_adapter(
        "qgis",
        "QGIS's native:dbscanclustering",
        [
            "https://docs.qgis.org/3.40/en/docs/user_manual/processing_algs/qgis/vectoranalysis.html#dbscan-clustering"
        ],
        Capabilities(dimensions=(2,)),
    ),
    Adapter(
        "postgis",
        f"PostGIS's ST_ClusterDBSCAN, in the database named by {postgis.ENVIRONMENT_VARIABLE}",
        ["https://postgis.net/docs/ST_ClusterDBSCAN.html"],
        Capabilities(dimensions=(2,)),
        install_command="pip install 'psycopg[binary]' && apt install postgresql-postgis",
        get_target=lambda: f"{postgis.__name__}:postgis",
        probe_version=postgis.query_version,
    ),
)

#: The adapters, keyed by the name that ``dbscan-spec conform`` takes.
ADAPTERS = {adapter.name: adapter for adapter in _ADAPTER_LIST}


__all__ = ["ADAPTERS", "Adapter"]
