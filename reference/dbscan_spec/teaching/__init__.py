"""Step-by-step explanations, figures and an interactive page, computed by the reference."""

from dbscan_spec.teaching.explanation import explain
from dbscan_spec.teaching.k_distance import KDistances, k_distances
from dbscan_spec.teaching.page import page_html
from dbscan_spec.teaching.plots import (
    clustering_figure,
    k_distance_figure,
    labels_figure,
    relation_figure,
    sweep_figure,
    verdict_figure,
)
from dbscan_spec.teaching.textbook import worked_problem

__all__ = [
    "KDistances",
    "clustering_figure",
    "explain",
    "k_distance_figure",
    "k_distances",
    "labels_figure",
    "page_html",
    "relation_figure",
    "sweep_figure",
    "verdict_figure",
    "worked_problem",
]
