"""Rounding one number, against hand calculation and NumPy's own float32."""

import copy
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from dbscan_spec.definitions import exact
from dbscan_spec.floats import Precision, fl, round_down_to_power_of_two

F32, F64 = Precision.FLOAT32, Precision.FLOAT64


@pytest.mark.rule("numbers")
@pytest.mark.parametrize(
    "x", [0.1, -0.7, 1 / 3, 1e-40, 1e-46, 2e-45, 3e38, 2**24 + 1.0, 2**24 + 3.0, 0.0]
)
def test_fl_is_the_nearest_float(x):
    assert fl(exact(x), F32) == Fraction(float(np.float32(x)))
    assert fl(Fraction(str(x)), F64) == Fraction(x)


@pytest.mark.rule("numbers")
def test_fl_starts_from_the_stored_value():
    assert fl(exact(np.float32(0.1)), F64) == Fraction(13421773, 2**27)
    assert fl(exact(Decimal("4e-324")), F64) == Fraction(1, 2**1074)
    assert fl(exact(Decimal("2e-324")), F64) == 0
    assert [round_down_to_power_of_two(Fraction(x)) for x in ("1/3", 4, 7)] == [
        Fraction(1, 4),
        4,
        4,
    ]
    for duplicate in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        # Halfway between two float32s, though its decimal is a little above that.
        assert fl(duplicate(exact(1 + 2.0**-24)), F32) == 1
