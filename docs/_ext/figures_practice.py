"""The tutorial's lessons on using DBSCAN, from seeded samples."""

import numpy as np
from figures_theory import table
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.preprocessing import scale

from dbscan_spec import cluster
from dbscan_spec._utils.formatting import format_count
from dbscan_spec.inputs import read_problem
from dbscan_spec.inputs.distance_formatting import format_eps
from dbscan_spec.teaching import k_distance_figure, k_distances
from dbscan_spec.teaching.images import create_figure
from dbscan_spec.teaching.plots import add_legend, create_scene
from dbscan_spec.teaching.projection import CLUSTER_COLOURS

MIN_PTS = 5


def _moons():
    moons = make_moons(300, noise=0.06, random_state=0)[0]
    strays = np.random.default_rng(0).uniform([-1.3, -0.9], [2.3, 1.4], (20, 2))
    return np.vstack([moons, strays])


def _panels(results, height):
    """Results side by side, and a description of them."""
    figure = create_figure(9, height)
    titles = [f"ε = {format_eps(result.problem)}" for result in results]
    for ax, result, title in zip(figure.subplots(1, len(results)), results, titles, strict=True):
        create_scene(result).draw(ax)
        ax.set_title(f"{title}\n{_outcome(result)}")
    add_legend(figure, create_scene(results[0]).build_legend_handles()[:3])
    return figure, " ".join(f"{t}: {_outcome(r)}." for t, r in zip(titles, results, strict=True))


def _outcome(result):
    return f"{format_count(len(result.sizes), 'cluster')}, {np.sum(result.labels == -1)} noise"


def beside_k_means():
    rings = make_circles(400, noise=0.04, factor=0.45, random_state=0)[0]
    figure = create_figure(9, 6.6)
    for (left, right), points in zip(figure.subplots(2, 2), (_moons(), rings), strict=True):
        result = cluster(points, 0.17, MIN_PTS)
        for ax in (left, right):
            create_scene(result).draw(ax)
        right.set_title(f"DBSCAN, ε = {format_eps(result.problem)}: {_outcome(result)}")
        # k-means has no kinds, so its panel keeps only the frame.
        for line in list(left.lines):
            line.remove()
        nearest_centre = KMeans(2, n_init=3, random_state=0).fit_predict(points)
        left.scatter(*points.T, s=28, lw=0, c=np.array(CLUSTER_COLOURS)[nearest_centre])
        left.set_title("k-means, k = 2")
    add_legend(figure, create_scene(result).build_legend_handles()[:3])
    yield figure, "k-means cuts moons and rings along a straight line; DBSCAN follows them."


def choosing_eps():
    found = k_distances(read_problem(points := _moons(), 0, MIN_PTS))
    yield k_distance_figure(found), str(found)
    yield "The same points at half, once and twice the suggestion:"
    yield _panels([cluster(points, found.eps * k, MIN_PTS) for k in (0.5, 1, 2)], height=2.9)


def scaling():
    rng = np.random.default_rng(1)
    ages = np.concatenate([rng.normal(28, 3, 100), rng.normal(60, 3, 100)])
    points = np.column_stack([ages, rng.uniform(20_000, 80_000, 200)])
    figure = create_figure(9, 3.8)
    results = {
        "as given": cluster(points, 850, MIN_PTS),
        "standardised": cluster(scale(points), 0.5, MIN_PTS),
    }
    for ax, (title, result) in zip(figure.subplots(1, 2), results.items(), strict=True):
        scene = create_scene(result)
        scene.projection.xy[:] = points
        scene.draw(ax)
        ax.set(aspect="auto", xlabel="age (years)", ylabel="income")
        ax.set_title(f"{title}, ε = {format_eps(result.problem)}\n{_outcome(result)}")
    add_legend(figure, scene.build_legend_handles()[:3])
    yield figure, "Unscaled, the clusters are bands of income; standardised, the two age groups."


def mixed_densities():
    centres, spreads = [(0, 0), (1.1, 0), (4.5, 0)], [0.13, 0.13, 1]
    points = make_blobs([80, 80, 80], centers=centres, cluster_std=spreads, random_state=2)[0]
    yield _panels([cluster(points, eps, MIN_PTS) for eps in (0.15, 0.8)], height=3.9)


def many_dimensions():
    rng, rows = np.random.default_rng(0), []
    for d in (2, 10, 100, 1000):
        points = rng.random((300, d))
        near, far = (
            np.median(k_distances(read_problem(points, 0, k)).distances) for k in (MIN_PTS, 300)
        )
        rows.append([f"{d:,}", f"{near:.3g}", f"{far:.3g}", f"{far / near:.2f}"])
    yield table([["dimensions", "k-distance", "farthest point", "ratio"], *rows])
