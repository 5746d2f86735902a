"""The executable specification of DBSCAN, and an oracle for its implementations."""

lazy from dbscan_spec.api import check, cluster, compare, parameters, sweep
lazy from dbscan_spec.clustering import Clustering
lazy from dbscan_spec.conformance import Report, Unsupported, conform
lazy from dbscan_spec.estimator import DBSCAN
lazy from dbscan_spec.verdict import Comparison, Status, Verdict, Violation

__all__ = [
    "DBSCAN",
    "Clustering",
    "Comparison",
    "Report",
    "Status",
    "Unsupported",
    "Verdict",
    "Violation",
    "check",
    "cluster",
    "compare",
    "conform",
    "parameters",
    "sweep",
]
