"""Fixed data sets that resemble real workloads. None is designed to expose a bug."""

from dataclasses import replace

import numpy as np

from dbscan_spec.conformance.case import DELETE, INSERT, USER_DATA_GROUP, Case

SIZES = (10, 30, 50, 100, 150, 200, 250, 300, 400, 500)
#: Latitude and longitude: Berlin, New York, São Paulo, Nairobi, Tokyo.
_CITIES = ((52.52, 13.4), (40.73, -73.99), (-23.55, -46.63), (-1.29, 36.82), (35.68, 139.76))
_METRES_PER_DEGREE = 111_195
_MAP_ORIGIN = (390_000, 5_820_000)  # As large as UTM coordinates are.
_NEW_YEAR = 1_767_225_600  # Of 2026, in seconds since 1970.


def _sample_blobs(random, n, d):
    """Return blobs of about 25 points with unit spread, and 20% uniform background points."""
    count = 1 + n // 30
    side = 12 * count ** (1 / d)
    points = random.uniform(0, side, (count, d))[random.randint(count, size=n)]
    points += random.normal(size=(n, d))
    is_background = random.uniform(size=n) < 0.2
    points[is_background] = random.uniform(0, side, (is_background.sum(), d))
    return points


def _scale_to_city(blobs, index, capabilities):
    """Scale points to a city: in degrees if haversine is supported, and otherwise in metres."""
    metres = 100 * blobs
    if "haversine" not in capabilities.metrics:
        return (metres + _MAP_ORIGIN).round(1), 100.0, 4
    city = np.array(_CITIES[index % len(_CITIES)])
    degrees = metres / _METRES_PER_DEGREE / (1, np.cos(np.radians(city[0])))
    return (city + degrees).round(6), 100.0, 4, "haversine"


def _make_blobs(random, n, index, capabilities):
    d = (2, 3, 2, 5, 2, 3, 2, 8, 2, 3)[index]
    return _sample_blobs(random, n, d), {2: 0.9, 3: 1.4, 5: 2.1, 8: 3.0}[d], 5


def _make_gps(random, n, index, capabilities):
    return _scale_to_city(_sample_blobs(random, n, 2), index, capabilities)


def _make_measurements(random, n, index, capabilities):
    d = 1 + index % 4
    return (2 + 0.3 * _sample_blobs(random, n, d)).round(1), (0.1, 0.3, 0.4, 0.5)[d - 1], 4


def _make_duplicates(random, n, index, capabilities):
    addresses = _sample_blobs(random, n // 2, 2)
    return _scale_to_city(addresses[random.randint(len(addresses), size=n)], index, capabilities)


def _make_timestamps(random, n, index, capabilities):
    return np.sort(_NEW_YEAR + 240 * _sample_blobs(random, n, 1), axis=0).round(), 60.0, 3


_KINDS = {
    "blobs": _make_blobs,
    "GPS": _make_gps,
    "measurements": _make_measurements,
    "duplicates": _make_duplicates,
    "timestamps": _make_timestamps,
}


def _format_case_id(kind, n):
    return f"{USER_DATA_GROUP}/{kind}/n{n}"


def get_data_kind(case):
    return case.id.split("/")[1]


def _with_extras(case, capabilities):
    """Yield variants of ``case`` that predict, or insert and then delete, its last fifth."""
    n = len(case.points)
    rows, kept = np.arange(n), n - n // 5
    if capabilities.predict:
        fitted, new = np.split(case.points, [kept])
        yield replace(case, id=_format_case_id("predictions", n), points=fitted, new_points=new)
    if capabilities.updates:
        steps = ((INSERT, rows), (DELETE, rows[kept:]))
        yield replace(case, id=_format_case_id("deletions", n), steps=steps)


def generate_ordinary_cases(capabilities):
    """Yield the data sets that a package supports, zero-padded to the dimensions it needs."""
    for seed, (kind, build) in enumerate(_KINDS.items()):
        for index, n in enumerate(SIZES):
            # RandomState, unlike Generator, gives the same numbers in every release of NumPy.
            points, *rest = build(np.random.RandomState([seed, n]), n, index, capabilities)
            d = points.shape[1]
            width = min(
                (axes for axes in capabilities.dimensions or [d] if axes >= d), default=None
            )
            case = Case(_format_case_id(kind, n), USER_DATA_GROUP, (), "", points, *rest)
            if width and case.metric in capabilities.metrics:
                case = replace(case, points=np.pad(points, [(0, 0), (0, width - d)]))
                yield case
                yield from _with_extras(case, capabilities) if kind == "blobs" else ()
