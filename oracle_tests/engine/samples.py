"""Generators of small seeded problems that are dense in floating-point edge cases."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
from scipy.sparse import csr_array

from dbscan_spec.floats import Precision
from dbscan_spec.inputs import read_problem
from dbscan_spec.rounding import Accuracy, Formula, Neighbours, Relation
from dbscan_spec.verdict.dialects import apply_dialects

METRICS = (
    *("euclidean", "manhattan", "chebyshev", "squared-euclidean"),
    *("cosine", "haversine", "dense", "sparse"),
)
STEPS = ("1", "1", "0.1", "0.1", "0.5", "0.01", "0.3", "0.25", "1e-9", "1000")
FAR_STEPS = ("1e-300", "1e300", "1e-160", "1e155", "1e-320", "1e-40", "1e25")
OFFSETS = (0, 0, 0, 7, -1000, 10**6, 2**24, 10**9, 10**15)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def to_random_dtype(rng, decimals):
    """Convert an array of Decimals to a randomly chosen input representation."""
    floats = decimals.astype(float)
    form = pick(rng, ("float64",) * 4 + ("float32",) * 3 + ("nudged", "decimal", "mixed"))
    sizes = np.abs(floats[floats != 0])
    fits_float32 = ((sizes > 1e-44) & (sizes < 1e37)).all()
    if form == "float32" and fits_float32:
        return floats.astype(np.float32)
    if form == "nudged":
        return np.where(rng.random(floats.shape) < 0.3, np.nextafter(floats, 2 * floats), floats)
    if form == "mixed":
        types = (float, Fraction, Decimal, np.float32 if fits_float32 else float)
        mixed = [pick(rng, types)(x) for x in decimals.flat]
        return np.fromiter(mixed, object).reshape(decimals.shape)
    return decimals if form == "decimal" else floats


def generate_grid_points(rng, n, d, squared=False):
    cells = rng.integers(0, pick(rng, (2, 4, 7, 12)), (n, d))
    eps_in_steps = pick(rng, (0, 1, 1, 1, 2, 3, 5, Decimal("1.5"), Decimal(2**0.5), 100))
    style = pick(rng, ("grid",) * 5 + ("product", "product", "scatter", "stamps", "far"))
    if style == "stamps":
        step = pick(rng, (1, 100, 10**9, 10**16 + 1))
        return cells * step + 1_700_000_000_000_000_001, (eps_in_steps * step) ** (1 + squared)
    step = Decimal(pick(rng, FAR_STEPS if style == "far" else STEPS))
    eps = float(eps_in_steps * step)
    if squared and 1e-150 < eps < 1e150:
        eps = float((eps_in_steps * step) ** 2)
    cells = cells + pick(rng, OFFSETS[:5] if style == "far" else OFFSETS)
    if style == "product":
        return (cells * float(step)).astype(pick(rng, (np.float64, np.float32))), eps
    if style == "scatter":
        cells = cells + rng.random((n, d))
    points = to_random_dtype(rng, np.frompyfunc(Decimal, 1, 1)(cells.astype(object)) * step)
    if n and points.dtype == np.float64 and rng.random() < 0.15:
        points[rng.integers(n, size=2), 0] = pick(rng, (1e18, -1e30, 1e300, -1.7e308))
    return points, pick(rng, (eps, eps, eps, np.float32(eps) if 1e-30 < eps < 1e30 else eps))


def generate_directions(rng, n, d):
    cells = rng.integers(pick(rng, (-2, 0)), 3, (n, d))
    step = Decimal(pick(rng, STEPS + FAR_STEPS))
    eps = pick(rng, (0, 1e-17, 1e-7, 0.04, 0.2, 0.5, 1 - 0.5**0.5, 1, 1.5, 2, 3))
    return to_random_dtype(rng, cells.astype(object) * step), eps


def generate_locations(rng, n, unit):
    step = Decimal(pick(rng, ("0.00001", "0.001", "1", "30")))
    corner = pick(rng, ((0, 0), (48, 11), (90 - 3 * step, 0), (-17, 180 - step), (-90, 720)))
    degrees = rng.integers(0, 4, (n, 2)).astype(object) * step + np.array(corner, object)
    degrees[:, 0] = np.minimum(degrees[:, 0], 90) + Decimal(0)
    angle = np.radians(float(step)) * pick(rng, (0, 1, 1, 1 + 1e-7, 1.01, 1.5, 2, 6, 7))
    points = to_random_dtype(rng, degrees)
    points[:, 0] = np.clip(points[:, 0], -90, 90)
    if unit == "radians":
        points = np.radians(points if points.dtype.kind == "f" else points.astype(float))
    return points, f"{angle}rad"


def generate_distance_table(rng, n, sparse):
    step, eps_in_steps = Decimal(pick(rng, STEPS + FAR_STEPS)), pick(rng, (0, 1, 2, 3))
    cells = np.triu(rng.integers(0, 12, (n, n)), 1)
    cells = cells + cells.T
    changed = (rng.random((n, n)) < pick(rng, (0, 0.3))) & ~np.eye(n, dtype=bool)
    # The two entries of a pair may differ on one side of ε, and by rounding across it.
    farther = changed & (cells > eps_in_steps)
    cells = np.where(changed & (cells > 0) & (cells < eps_in_steps), cells - 1, cells + farther)
    decimals = cells.astype(object) * step
    if Decimal("1e-30") < step:
        decimals[changed & (cells == eps_in_steps)] *= 1 + Decimal(
            pick(rng, ("1e-7", "-1e-7", "2e-16"))
        )
    entries = to_random_dtype(rng, decimals)
    absent = np.triu(rng.random((n, n)) < pick(rng, (0, 0.4)), 1)
    absent |= absent.T | ((cells >= eps_in_steps) & (rng.random((n, n)) < 0.2) & changed)
    if Decimal("1e-30") > step:  # Near underflow, an entry is too coarse to stand for ε.
        absent &= absent.T
    entries[absent] = np.inf
    if sparse:
        indices = np.nonzero(~absent & (~np.eye(n, dtype=bool) | (rng.random(n) < 0.5)))
        entries = entries.astype(float) if entries.dtype == object else entries
        entries = csr_array((entries[indices], indices), shape=(n, n))
    return entries, float(step * eps_in_steps)


def generate_weights(rng, n):
    if rng.random() < 0.6:
        return None
    counts = rng.integers(0, 8, n)
    if rng.random() < 0.25:
        return counts / 3
    return to_random_dtype(
        rng, counts.astype(object) * Decimal(pick(rng, ("1", "0.1", "0.2", "0.5")))
    )


def generate_problem(rng, metric, max_points=14):
    n, d = (
        pick(rng, (0, 1, 2, 5, max_points // 2, *[max_points] * 10)),
        pick(rng, (1, 2, 2, 2, 3, 3, 5, 18)),
    )
    angles = pick(rng, ("degrees", "radians")) if metric == "haversine" else None
    if metric in ("dense", "sparse"):
        (points, eps), name = (
            generate_distance_table(rng, max(n, 1), metric == "sparse"),
            "precomputed",
        )
    elif metric in ("cosine", "haversine"):
        (points, eps), name = (
            generate_directions(rng, n, d)
            if metric == "cosine"
            else generate_locations(rng, n, angles),
            metric,
        )
    else:
        name = metric.removeprefix("squared-")
        points, eps = generate_grid_points(rng, n, d, name != metric)
        if name == "euclidean" and 1e-100 < eps < 1e30 and rng.random() < 0.2:
            eps = f"sqrt({Decimal(str(eps)) ** 2 * pick(rng, (2, 5))})"
    weights = generate_weights(rng, points.shape[0])
    min_pts = pick(rng, (1, 2, 2, 3, 3, 4, 6, 10**15))
    problem = read_problem(points, eps, min_pts, metric=name, angles=angles, weights=weights)
    return apply_dialects(problem, "squared-eps" if metric == "squared-euclidean" else ()).problem


def generate_accuracy(rng, problem):
    largest = max(abs(float(x)) for x in (problem.eps, 0, *problem.numbers.flat) if x != np.inf)
    precision = pick(rng, list(Precision)) if largest < 1e37 else Precision.FLOAT64
    tolerance = Fraction(pick(rng, ("0",) * 8 + ("1e-16", "1e-7", "0.01", "0.5", "1", "2")))
    return Accuracy(precision, tolerance, rng.random() < 0.2, problem.accuracy.float32_weights)


def generate_relations(rng, problem, accuracy):
    strict = bool(problem.eps > 0 and rng.random() < 0.25)
    precisions = dict.fromkeys((accuracy.precision, Precision.FLOAT64))
    formulas = [
        Formula(form, precision) for form in problem.metric.forms for precision in precisions
    ]
    return [Relation(which, accuracy, strict) for which in (*Neighbours, *formulas)]
