"""Defects that lie outside the sample of rows, and must still be detected."""

import numpy as np
import pandas as pd
import pytest

from dbscan_spec import cluster
from dbscan_spec.io.labels import LabelOptions, read_labels
from dbscan_spec.io.table import sample_row_indices

N, UNSAMPLED = 4000, 701
XY = np.random.default_rng(0).uniform(1, 9, (N, 2)).round(3)


def format_rows(get_first_cell=lambda k: f"p{k}"):
    assert not {UNSAMPLED, UNSAMPLED + 1} & {*sample_row_indices(N, 3)}
    return [f"{get_first_cell(k)},{x},{y}\n" for k, (x, y) in enumerate(XY)]


@pytest.mark.parametrize("name", ["Subtotal", '"North TOTAL"', "Summe"])
def test_a_named_totals_row_is_detected_outside_the_sample(read, name):
    lines = format_rows()
    lines[UNSAMPLED] = f"{name},5,5\n"
    with pytest.raises(ValueError, match=f"line {UNSAMPLED + 2}, column site .* totals row"):
        read("site,x,y\n" + "".join(lines))


def test_a_name_with_the_substring_sum_is_not_a_total(read):
    assert (
        len(read("site,x,y\n" + "".join(format_rows(lambda k: f"Summer consumer {k}"))).values) == N
    )


def test_an_unnamed_subtotal_is_detected_outside_the_sample(read):
    lines = format_rows()
    lines[UNSAMPLED] = ",{},{}\n".format(*XY[:UNSAMPLED].sum(axis=0))
    with pytest.raises(ValueError, match=f"line {UNSAMPLED + 2} is the sum of the rows above"):
        read("site,x,y\n" + "".join(lines))


def test_totals_in_a_frame():
    frame = pd.DataFrame(XY, columns=["a", "b"])
    sites = ["Subtotal" if k == UNSAMPLED else f"p{k}" for k in range(N)]
    with pytest.raises(ValueError, match=f"position {UNSAMPLED}, column site is 'Subtotal'"):
        cluster(frame.assign(site=sites), 1, 2)
    with pytest.raises(ValueError, match=f"position {N} is the sum"):
        cluster(pd.concat([frame, frame.sum().to_frame().T]), 1, 2)
    with pytest.raises(ValueError, match="'All'"):
        cluster(pd.crosstab(pd.Series([*"abc"]), pd.Series([*"uvu"]), margins=True), 1, 2)


def test_one_fraction_makes_a_label_column_ambiguous(read):
    with pytest.raises(ValueError, match=r"column target .* holds fractions"):
        read("target,a,b\n" + "".join(format_rows(lambda k: 0.5 if k == UNSAMPLED else 1)))


def test_periodic_text_cells_do_not_hide_a_numeric_column(read):
    with pytest.raises(ValueError, match="line 2, column a is 'start'"):
        read("a,b,c\n" + "".join(format_rows(lambda k: k / 7 if k % 10 else "start")))


def test_two_swapped_row_numbers_are_detected(read, save):
    order = list(range(N))
    order[UNSAMPLED : UNSAMPLED + 2] = UNSAMPLED + 1, UNSAMPLED
    points = read("x,y\n" + "".join(f"{x},{y}\n" for x, y in XY))
    labels = save(",cluster\n" + "".join(f"{k},0\n" for k in order))
    with pytest.raises(ValueError, match="row numbers out of order"):
        read_labels(labels, points, LabelOptions())
