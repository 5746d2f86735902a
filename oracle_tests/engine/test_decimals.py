"""The engine's shortest decimals are those that Python and NumPy print."""

from fractions import Fraction

import numba
import numpy as np
import pytest

import dbscan_spec.engine.tree  # noqa: F401  (it lets Numba compile the shared functions)
from dbscan_spec.definitions import exact
from dbscan_spec.engine import extended_precision
from dbscan_spec.engine.values import count_decimal_places


@numba.njit
def compute_compiled_residual(x):
    return extended_precision.compute_decimal_residual(x)[0]


def generate_floats(dtype, count=600):
    rng, digits = np.random.default_rng(0), np.finfo(dtype).nmant + 1
    with np.errstate(over="ignore"):
        floats = np.concatenate(
            [
                rng.normal(size=count) * 10 ** rng.uniform(-30, 30, count),
                rng.integers(1, 10**5, count) * 10.0 ** rng.integers(-12, 12, count),
                rng.integers(1, 10**5, count) / 10.0 ** rng.integers(0, 12, count),
                # Halfway between two decimals, or with a short decimal halfway to the next float.
                rng.integers(2 ** (digits - 1), 2**digits, count)
                * 2.0 ** rng.integers(-8, 8, count),
                rng.random(count).astype(np.float32),
                2.0 ** np.arange(-149, 127),
            ]
        )
    return floats.astype(dtype)


@pytest.mark.rule("numbers")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_residuals(dtype):
    floats = generate_floats(dtype)
    residuals = np.array([compute_compiled_residual(x) for x in floats.tolist()])
    assert np.array_equal(
        extended_precision.compute_decimal_residual(floats.astype(float))[0], residuals, True
    )
    is_proved = ~np.isnan(residuals)
    assert is_proved.mean() > 0.85
    for x, residual in zip(floats[is_proved], residuals[is_proved], strict=True):
        expected = exact(x) - Fraction(float(x))
        assert abs(
            expected - Fraction(residual)
        ) <= extended_precision.RESIDUAL_RELATIVE_ERROR * abs(float(x))
        assert (expected == 0) == (residual == 0)


@pytest.mark.parametrize(
    ("floats", "places"),
    [([1, -20], 0), ([0.5, 1.25, 3], 2), ([0.1 + 0.2], None), ([1e14, 0.25], None), ([1e-9], 9)],
)
def test_decimal_places(floats, places):
    assert count_decimal_places(np.array(floats, float), max(map(abs, floats))) == places
