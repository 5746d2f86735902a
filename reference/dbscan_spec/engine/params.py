"""The parameter record that describes a neighbour relation to both backends.

A *measure* is a distance as kernels compute it: squared, under ``SQUARED_L2_NORM``. A pair whose
measure is at most ``inner`` is related, and one whose measure exceeds ``outer`` is not. Any other
pair is *borderline*.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

#: A record of ``PARAMS_DTYPE`` in Numba, which is untyped; a namespace of its fields in NumPy.
type PredicateParams = Any

SQUARED_L2_NORM, L1_NORM, MAX_NORM = range(3)
#: The decision on a pair. UNRELATED and RELATED equal False and True. USE_FORMULA means that the
#: pair is doubtful, so the floating-point formula decides it.
UNRELATED, RELATED, UNDECIDED, USE_FORMULA = range(4)
#: The values of the field ``which``, which selects how doubtful pairs are decided. Under
#: DOUBTFUL_PAIRS_MODE, exactly the doubtful pairs count as related.
EXACT_MODE, SURE_MODE, POSSIBLE_MODE, FORMULA_MODE, DOUBTFUL_PAIRS_MODE = range(5)

_FLOAT_FIELDS = (
    "inner",
    "outer",
    "eps",  # The high part of a double-double; eps_low is the low part.
    "eps_low",
    "eps_place",  # The place value of the last decimal digit of ε.
    "eps_error",  # err(ε)
    "formula_eps",  # ε rounded to the formula's precision.
    "tolerance_margin",  # The relative tolerance times ε.
    "roundoff",  # The unit roundoff of the working precision.
    "clean_step",  # The finest binary grid on which a tie is clean; 0 if none is.
    "radians_per_angle",  # This field and the next three apply to haversine only.
    "metres_per_angle",
    "sphere_radius",
    "half_circumference",
)
_INTEGER_FIELDS = (
    "norm",
    "which",
    "form",  # The formula's index in the metric's ``forms``.
    "dimensions",
    "axes",  # The number of axes to read. On any others, both points are 0.
    "decide_precisely",  # This field and the next are function addresses.
    "callback",
    "floats",  # This field and the next two are addresses of the arrays of FloatValues.
    "residuals",
    "places",
)
_BOOLEAN_FIELDS = (
    "strict",
    "eps_is_square",
    "works_in_float32",
    "formula_in_float32",
    "only_ties",  # Every borderline pair is known to be exactly ε apart.
    "met_borderline_pair",  # Set by kernels.
    "halted",  # Set to make running kernels return.
)
PARAMS_DTYPE = np.dtype(
    [(name, np.float64) for name in _FLOAT_FIELDS]
    + [(name, np.int64) for name in _INTEGER_FIELDS]
    + [(name, np.bool_) for name in _BOOLEAN_FIELDS],
    align=True,
)
#: How the total weight of a neighbourhood compares with min_pts.
BELOW_MIN_PTS, REACHES_MIN_PTS, NEAR_MIN_PTS = range(3)
#: The required comparison between a neighbour's label and the query point's label.
LOWER_LABEL, SAME_LABEL, DIFFERENT_LABEL = range(3)


def create_params(**fields: float) -> PredicateParams:
    """Return a record with the given `fields`; all other fields are 0."""
    params = np.zeros(1, PARAMS_DTYPE)[0]
    for name, value in fields.items():
        params[name] = value
    return params


def to_namespace(params: PredicateParams, **changes: float) -> PredicateParams:
    """Return the fields of `params`, updated by `changes`, as attributes for NumPy code."""
    fields = dict(zip(params.dtype.names, params.item(), strict=True))
    return SimpleNamespace(**fields | changes)
