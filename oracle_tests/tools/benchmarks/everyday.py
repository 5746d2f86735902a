"""Workloads that resemble real data. Each factory takes a generator and a number of points."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import radius_neighbors_graph, sort_graph_by_row_values

from oracle_tests.tools.benchmarks.workloads import (
    Workload,
    fit_workload,
    sample_cities,
    sample_clustered,
    sample_surface,
    sample_tracks,
)

#: Maps each workload's name to its base size and its factory.
EVERYDAY = {}


def register_workload(size):
    def add(make):
        EVERYDAY[make.__name__.removeprefix("make_").replace("_", "-")] = size, make
        return make

    return add


def create_workload(points, eps, min_pts, metric="euclidean", weights=None):
    return Workload("", "", points, eps, min_pts, metric, weights)


def create_fitted_workload(rng, points, neighbours, min_pts, metric="euclidean"):
    return fit_workload(rng, "", "", points, neighbours, min_pts, metric)


def normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def sample_word_counts(rng, n, words, length):
    """Return word counts of texts on 20 topics, each with its own ranking of the words."""
    lengths, ranks = 1 + rng.poisson(length, n), np.argsort(rng.random((20, words)))
    rows, counts = np.repeat(np.arange(n), lengths), np.zeros((n, words))
    topics = rng.integers(20, size=n)[rows]
    np.add.at(counts, (rows, ranks[topics, rng.zipf(1.2, len(rows)) % words]), 1)
    return counts


def sample_embeddings(rng, n, d):
    centres = rng.normal(size=(40, d))[rng.integers(40, size=n)]
    return normalize_rows(centres + rng.normal(size=(n, d)) * rng.uniform(0.3, 1, (n, 1)))


def sample_categories(rng, n, sizes):
    return np.column_stack([rng.zipf(1.6, n) % size for size in sizes])


def sample_one_hot(rng, n, sizes):
    columns = zip(sample_categories(rng, n, sizes).T, sizes, strict=True)
    return np.hstack([np.eye(size)[column] for column, size in columns])


def sample_ratings(rng, n, d):
    tastes = rng.uniform(1, 5, (8, d))[rng.integers(8, size=n)]
    return np.rint(tastes + rng.normal(0, 0.8, (n, d))).clip(1, 5)


def sample_colours(rng, n):
    shades = rng.uniform(30, 220, (12, 3))[rng.integers(12, size=n)] * rng.normal(1, 0.15, (n, 1))
    return np.rint(shades + rng.normal(0, 5, (n, 3))).clip(0, 255)


def sample_gps_fixes(rng, n):
    return np.array([52.3, 13.1]) + sample_cities(rng, n, 2) * 5e-4


def sample_event_times(rng, n):
    """Return timestamps in seconds, in bursts."""
    return np.cumsum(rng.exponential(np.where(rng.random(n) < 0.05, 900, 20)))[:, None]


@register_workload(500)
def make_tf_idf(rng, n):
    counts = sample_word_counts(rng, n, 1000, 40)
    return create_workload(
        normalize_rows(counts * np.log(n / (1 + (counts > 0).sum(axis=0)))), 0.5, 5, "cosine"
    )


@register_workload(500)
def make_word_counts_normalised(rng, n):
    return create_workload(normalize_rows(sample_word_counts(rng, n, 1000, 8)), 0.5, 5, "cosine")


@register_workload(500)
def make_word_counts_raw(rng, n):
    return create_workload(sample_word_counts(rng, n, 1000, 8).astype(int), 3, 5)


@register_workload(1000)
def make_tags(rng, n):
    return create_workload(
        normalize_rows(1.0 * (sample_word_counts(rng, n, 100, 3) > 0)), 0.5, 5, "cosine"
    )


@register_workload(1000)
def make_one_hot_columns(rng, n):
    return create_workload(sample_one_hot(rng, n, (3, 5, 8, 12, 20, 30)), 2, 10)


@register_workload(1000)
def make_one_hot_standardised(rng, n):
    columns = np.hstack([sample_one_hot(rng, n, (2, 4, 7)), rng.lognormal(size=(n, 3))])
    return create_fitted_workload(
        rng, (columns - columns.mean(axis=0)) / columns.std(axis=0), 15, 8
    )


@register_workload(1000)
def make_binary_features(rng, n):
    kinds = (rng.random((10, 40)) < 0.3)[rng.integers(10, size=n)]
    return create_workload(1.0 * (kinds ^ (rng.random((n, 40)) < 0.08)), 3, 5, "manhattan")


@register_workload(500)
def make_sentence_embeddings(rng, n):
    return create_workload(sample_embeddings(rng, n, 768).astype(np.float32), 0.2, 5, "cosine")


@register_workload(1000)
def make_face_embeddings(rng, n):
    return create_workload(sample_embeddings(rng, n, 128), 0.6, 3)


@register_workload(500)
def make_repeated_embeddings(rng, n):
    distinct = sample_embeddings(rng, n // 2, 384).astype(np.float32)
    return create_workload(distinct[rng.integers(n // 2, size=n)], 1e-6, 2, "cosine")


@register_workload(1000)
def make_quantised_embeddings(rng, n):
    return create_fitted_workload(
        rng, np.rint(sample_embeddings(rng, n, 64) * 200).astype(np.int8), 10, 5
    )


@register_workload(1000)
def make_embeddings_large_min_pts(rng, n):
    return create_fitted_workload(rng, rng.normal(size=(n, 128)), n // 5, n // 5)


@register_workload(5000)
def make_projected_embeddings(rng, n):
    return create_fitted_workload(rng, sample_clustered(rng, n, 2).astype(np.float32), 30, 15)


@register_workload(3000)
def make_pixel_colours(rng, n):
    return create_workload(sample_colours(rng, n).astype(np.uint8), 5, 10)


@register_workload(3000)
def make_pixel_colours_scaled(rng, n):
    return create_workload(sample_colours(rng, n) / 255, 5 / 255, 10)


@register_workload(5000)
def make_mask_pixels(rng, n):
    side = int((2 * n) ** 0.5)
    return create_workload(np.argwhere(rng.random((side, side)) < 0.5), 1, 4, "chebyshev")


@register_workload(500)
def make_digit_images(rng, n):
    strokes = (rng.random((10, 784)) < 0.2)[rng.integers(10, size=n)]
    return create_fitted_workload(rng, strokes * rng.integers(256, size=(n, 784)) / 255, 10, 5)


@register_workload(2000)
def make_rating_table(rng, n):
    return create_workload(sample_ratings(rng, n, 10), 2, 10)


@register_workload(2000)
def make_ratings_scaled(rng, n):
    return create_workload((sample_ratings(rng, n, 6) - 1) / 5, 0.4, 20, "manhattan")


@register_workload(1000)
def make_sparse_ratings(rng, n):
    return create_workload(
        sample_ratings(rng, n, 200) * (sample_word_counts(rng, n, 200, 6) > 0), 0.4, 5, "cosine"
    )


@register_workload(10_000)
def make_timestamps(rng, n):
    return create_workload(1.7e9 + np.rint(sample_event_times(rng, n)), 60, 3)


@register_workload(10_000)
def make_timestamps_ns(rng, n):
    return create_workload(
        17 * 10**17 + (sample_event_times(rng, n) * 1e9).astype(np.int64), 6e10, 2
    )


@register_workload(2000)
def make_prices(rng, n):
    return create_workload(rng.lognormal(3, 1, (n, 1)).round(2), 0.5, 20)


@register_workload(10_000)
def make_laser_scan(rng, n):
    points = sample_surface(rng, n, 3).round(3) + np.array([512_000, 5_403_000, 300])
    return create_fitted_workload(rng, points, 20, 10)


@register_workload(10_000)
def make_depth_camera(rng, n):
    return create_fitted_workload(rng, (sample_surface(rng, n, 3) / 30).astype(np.float32), 40, 10)


@register_workload(5000)
def make_voxels(rng, n):
    return create_workload(rng.integers(round((3 * n) ** (1 / 3)), size=(n, 3)) * 0.05, 0.05, 3)


@register_workload(3000)
def make_gps(rng, n):
    return create_workload(sample_gps_fixes(rng, n).round(6), 50, 5, "haversine")


@register_workload(3000)
def make_gps_float32(rng, n):
    return create_workload(sample_gps_fixes(rng, n).astype(np.float32), 30, 5, "haversine")


@register_workload(3000)
def make_gps_as_a_plane(rng, n):
    return create_workload(sample_gps_fixes(rng, n).round(4), 0.0005, 5)


@register_workload(5000)
def make_gps_tracks(rng, n):
    return create_workload(
        (sample_tracks(rng, n, 2) * 1e-4 + (40.7, -74)).round(5), 25, 4, "haversine"
    )


@register_workload(3000)
def make_weighted_addresses(rng, n):
    return create_workload(
        sample_cities(rng, n, 2).round(2), 0.5, 10, weights=rng.integers(1, 30, n) / 10
    )


@register_workload(2000)
def make_standardised_table(rng, n):
    return create_fitted_workload(rng, sample_clustered(rng, n, 12), 25, 24)


@register_workload(2000)
def make_wide_eps(rng, n):
    return create_fitted_workload(rng, rng.normal(size=(n, 2)), n * 6 // 10, n // 5)


@register_workload(2000)
def make_blobs_large_min_pts(rng, n):
    points = rng.normal(size=(n, 5)) + rng.uniform(0, 20, (3, 5))[rng.integers(3, size=n)]
    return create_fitted_workload(rng, points, n // 5, n // 5)


@register_workload(500)
def make_distance_matrix(rng, n):
    flat = create_fitted_workload(rng, sample_clustered(rng, n, 3), 15, 8)
    return create_workload(cdist(flat.points, flat.points), flat.eps, 8, "precomputed")


@register_workload(1000)
def make_character_trigrams(rng, n):
    names = sample_word_counts(rng, n // 4, 500, 10)[rng.integers(n // 4, size=n)]
    return create_workload(
        normalize_rows(names + sample_word_counts(rng, n, 500, 0)).astype(np.float32),
        0.1,
        2,
        "cosine",
    )


@register_workload(2000)
def make_colour_histograms(rng, n):
    shares = rng.dirichlet(np.ones(32), 15)[rng.integers(15, size=n)]
    return create_workload(rng.multinomial(100, shares) / 100, 0.4, 10, "manhattan")


@register_workload(2000)
def make_sensor_windows(rng, n):
    readings = (20 + np.sin(np.arange(n + 23) / 4) + rng.normal(0, 0.15, n + 23)).round(1)
    return create_workload(
        np.lib.stride_tricks.sliding_window_view(readings, 24).copy(), 0.4, 5, "chebyshev"
    )


@register_workload(3000)
def make_customers(rng, n):
    """Days since the last order, orders, and money spent."""
    columns = rng.integers(365, size=n), rng.zipf(2, n), rng.lognormal(4, 1.2, n).round(2)
    return create_workload(np.column_stack(columns), 10, 10)


@register_workload(3000)
def make_superpixels(rng, n):
    return create_fitted_workload(
        rng,
        np.hstack([np.argwhere(np.ones((n // 50, 50))), sample_colours(rng, n // 50 * 50)]),
        12,
        6,
    )


@register_workload(3000)
def make_places_and_times(rng, n):
    hours = rng.integers(24, size=(n, 1)) / 1000
    return create_workload(
        np.hstack([sample_gps_fixes(rng, n).round(3), hours]), 0.002, 5, "chebyshev"
    )


@register_workload(5000)
def make_photo_spots(rng, n):
    return create_workload(
        sample_gps_fixes(rng, n // 20).round(5)[rng.zipf(1.2, n) % (n // 20)], 100, 20, "haversine"
    )


@register_workload(5000)
def make_radar_float32(rng, n):
    ranges, angles = rng.integers(1, 400, n) * 0.25, np.radians(rng.integers(-600, 600, n) / 10)
    points = np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles)])
    return create_workload(points.astype(np.float32), 0.5, 4)


def sample_sparse_texts(rng, n, words, length):
    """Word counts as a vectoriser gives them. A fifth of the texts are near copies."""
    rows = np.repeat(np.arange(n), 1 + rng.poisson(length, n))
    columns = (rng.zipf(1.1, len(rows)) + 97 * rng.integers(20, size=n)[rows]) % words
    counts = csr_array((np.ones(len(rows)), (rows, columns)), (n, words))
    copied = np.where(rng.random(n) < 0.2, rng.integers(n // 20, size=n), np.arange(n))
    one_more = np.ones(n), rng.integers(words, size=n), np.arange(n + 1)
    return counts[copied] + csr_array(one_more, counts.shape)


@register_workload(500)
def make_sparse_tf_idf(rng, n):
    tf_idf = TfidfTransformer().fit_transform(sample_sparse_texts(rng, n, 2000 + 3 * n, 80))
    return create_workload(tf_idf, 0.4, 3, "cosine")


@register_workload(1000)
def make_sparse_titles(rng, n):
    return create_workload(sample_sparse_texts(rng, n, 1000 + n // 2, 6), 0.5, 2, "cosine")


@register_workload(1000)
def make_shopping_baskets(rng, n):
    return create_workload(1.0 * (sample_sparse_texts(rng, n, 2000, 5) > 0), 2, 5)


@register_workload(1000)
def make_image_hashes(rng, n):
    originals = (rng.random((n // 4, 64)) < 0.5)[rng.integers(n // 4, size=n)]
    return create_workload(originals ^ (rng.random((n, 64)) < 0.03), 6, 2, "manhattan")


@register_workload(2000)
def make_principal_components(rng, n):
    points = sample_embeddings(rng, n, 50) / np.arange(1, 51) ** 0.5
    return create_fitted_workload(rng, np.asfortranarray(points, np.float32), 15, 10)


@register_workload(1000)
def make_load_curves(rng, n):
    """Half-hourly meter readings over a day."""
    habits = rng.gamma(2, 0.2, (12, 48))[rng.integers(12, size=n)]
    return create_fitted_workload(
        rng, (habits * rng.lognormal(0, 0.3, (n, 48))).round(3), 20, 10, "manhattan"
    )


@register_workload(3000)
def make_network_flows(rng, n):
    """Heavy tails, scaled to lie from 0 to 1, so that most rows are in one corner."""
    columns = np.rint(rng.lognormal(2, 1.8, (n, 7)))
    return create_fitted_workload(rng, columns / columns.max(axis=0), n // 50, 10)


@register_workload(5000)
def make_earthquakes(rng, n):
    places = np.column_stack([rng.uniform(-60, 60, 200), rng.uniform(-170, 170, 200)])
    points = places[rng.zipf(1.2, n) % 200] + rng.normal(0, 1.5, (n, 2))
    return create_workload(points.round(2), 20_000, 10, "haversine")


@register_workload(2000)
def make_survey_answers(rng, n):
    return create_workload(sample_ratings(rng, n, 20).astype(np.int64), 1, 10, "chebyshev")


@register_workload(5000)
def make_star_motions(rng, n):
    """Two angles, a parallax and two velocities, with -9999 where one is missing."""
    points = sample_clustered(rng, n, 5)
    return create_fitted_workload(rng, np.where(rng.random((n, 5)) < 0.02, -9999, points), 15, 8)


@register_workload(3000)
def make_neighbour_graph(rng, n):
    flat = create_fitted_workload(rng, sample_clustered(rng, n, 2), 25, 8)
    graph = radius_neighbors_graph(flat.points, 1.2 * flat.eps, mode="distance", include_self=True)
    return create_workload(
        sort_graph_by_row_values(graph, warn_when_not_sorted=False), flat.eps, 8, "precomputed"
    )


@register_workload(500)
def make_cosine_matrix_float32(rng, n):
    return create_workload(
        cosine_distances(sample_embeddings(rng, n, 64).astype(np.float32)), 0.25, 5, "precomputed"
    )
