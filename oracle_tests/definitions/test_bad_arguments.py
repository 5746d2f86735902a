from fractions import Fraction

import numpy as np
import pytest

from dbscan_spec import definitions as d

SPACE = d.Space.of([(0,), (1,), (5,)], eps=1, min_pts=2)
CALLS = [
    *(d.neighbourhood, d.is_core, d.is_border, d.is_noise, d.kth_neighbour),
    *(d.directly_reachable_from, d.reachable_from),
    lambda space, p: d.total_weight(space, [p]),
    lambda space, p: d.nearest_within_eps(space, (Fraction(0),), [p]),
]
for of_two in (d.is_neighbour, d.are_connected):
    CALLS += [lambda s, p, f=of_two: f(s, p, 0), lambda s, p, f=of_two: f(s, 0, p)]
for from_source in (d.is_reachable, d.is_directly_reachable):
    CALLS.append(lambda s, p, f=from_source: f(s, p, source=2))
    CALLS.append(lambda s, p, f=from_source: f(s, 0, source=p))


@pytest.mark.parametrize("call", CALLS)
def test_a_point_must_be_a_valid_index(call):
    assert call(SPACE, np.int64(1)) == call(SPACE, 1)
    for point in ("B", -1, 3, 1.0, None, (0,)):
        with pytest.raises(ValueError, match="is not a point"):
            call(SPACE, point)


def test_an_empty_space_has_no_point():
    with pytest.raises(ValueError, match="is not a point"):
        d.is_noise(d.Space.of([], eps=1, min_pts=2), 0)


def test_predict_rejects_an_unknown_variant():
    with pytest.raises(ValueError, match="choose core or any"):
        d.predict(SPACE, (Fraction(0),), via="cores")
