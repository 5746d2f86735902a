"""A label is a number or a plain name; other text is a printed vector, or is rejected."""

import textwrap

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dbscan_spec.io.labels import LabelOptions, read_labels
from oracle_tests.hypothesis_profiles import scale_examples

quick_settings = settings(max_examples=scale_examples(15), suppress_health_check=list(HealthCheck))
label_lists = st.lists(st.integers(-1, 11), min_size=3, max_size=50)


def join(labels, separator=", ", template="{}"):
    return separator.join(map(template.format, labels))


def print_in_r(labels, prefix=""):
    starts = range(0, len(labels), 8)
    return "".join(f"{prefix}{f'[{k + 1}]':>4} {join(labels[k : k + 8], ' ')}\n" for k in starts)


PRINTERS = {
    "list of NumPy scalars": lambda labels: str(list(np.array(labels))),
    "list of NumPy floats": lambda labels: str(list(np.array(labels, float))),
    "list of NumPy strings": lambda labels: str(list(np.array(labels, str))),
    "list of strings": lambda labels: str(list(map(str, labels))),
    "list with None": lambda labels: str([None if k < 0 else k for k in labels]),
    "tuple": lambda labels: str(tuple(labels)),
    "assignment": lambda labels: f"labels = {labels}",
    "caption": lambda labels: f"Cluster labels: {np.array(labels)}",
    "array": lambda labels: repr(np.array(labels, np.int32)),
    "array of strings": lambda labels: repr(np.array(labels, str)),
    "column vector": lambda labels: str(np.array(labels)[:, None]),
    "tensor": lambda labels: f"tensor({labels}, device='cuda:0')",
    "list of tensors": lambda labels: f"[{join(labels, template='tensor({})')}]",
    "Series": lambda labels: str(pd.Series(labels)),
    "named Series": lambda labels: str(pd.Series(labels, name="db").rename_axis("row")),
    "categorical Series": lambda labels: str(pd.Series(labels, dtype="category")),
    "R dput": lambda labels: textwrap.fill(f"c({join(labels, template='{}L')})"),
    "R print": print_in_r,
    "knitr": lambda labels: print_in_r(labels, "## "),
    "Julia display": lambda labels: f"{len(labels)}-element Vector{{Int64}}:\n{join(labels, '\n')}",
    "Julia print": lambda labels: f"Int32{labels}",
    "Julia Float32": lambda labels: f"[{join(labels, template='{}.0f0')}]",
    "MATLAB column": lambda labels: f"\nidx =\n\n{join(labels, '\n', '{:6}')}\n\n",
    "MATLAB row": lambda labels: f"idx =\n\n  Columns 1 through 3\n\n{join(labels, '', '{:6}')}\n",
    "MATLAB mat2str": lambda labels: f"[{join(labels, ';')}]",
    "braces": lambda labels: f"{{{join(labels)}}}",
    "a scalar on each line": lambda labels: join(labels, "\n", "np.int64({})"),
    "cells of R integers": lambda labels: "cluster\n" + join(labels, "\n", "{}L"),
    "cells of NumPy scalars": lambda labels: pd.Series(map(repr, np.array(labels))).to_csv(),
}


@pytest.fixture
def parse(read, save):
    def parse_labels(text, point_count):
        points = read("x\n" + "0.5\n" * point_count)
        labelling, _ = read_labels(save(text), points, LabelOptions())
        return [-1 if k < 0 else labelling.get_original_label(k) for k in labelling.labels.tolist()]

    return parse_labels


@pytest.mark.slow
@pytest.mark.parametrize("printer", PRINTERS.values(), ids=PRINTERS)
@quick_settings
@given(labels=label_lists)
def test_a_printed_vector_gives_its_labels(parse, printer, labels):
    assert parse(printer(labels), len(labels)) == labels


@pytest.mark.slow
@settings(quick_settings, max_examples=scale_examples(200))
@given(labels=label_lists, name=st.sampled_from(list(PRINTERS)), data=st.data())
def test_a_fragment_with_a_stray_bracket_is_never_a_label(parse, labels, name, data):
    text = PRINTERS[name](labels)
    index = data.draw(st.integers(0, len(text)))
    corrupted = text[:index] + data.draw(st.sampled_from("()[]{}")) + text[index:]
    try:
        parsed = parse(corrupted, len(labels))
    except ValueError:
        return
    assert set(parsed) <= {*labels, 0}  # A corrupt pandas header is a row with the label 0.


@pytest.mark.parametrize(
    "text",
    [
        str(np.zeros(2000, int)),
        repr(np.zeros(2000, int)),
        str(pd.Series(np.zeros(2000, int))),
        "[ 0, 0, 0, ... 1997 more items ]",
        "2000-element Vector{Int64}:\n 0\n 0\n ⋮\n 0\n",
        '[1] 0 0 0\n [ reached getOption("max.print") -- omitted 1997 entries ]\n',
        "c(1:1999, 0L)",
        "rep(0, 2000)",
        "[I@1b6d3586",
        "{0: 0, 1: 0, 2: -1}",
        "[Core(0), Edge(0), Noise]",
        'labels\n"[0, 0, -1]"\n',
        "2 clusters\n[0 0 -1]\n",
    ],
    ids=lambda text: text[:25],
)
def test_truncated_or_unknown_output_is_rejected(parse, text):
    with pytest.raises(ValueError, match=r"truncated|without brackets|has no labels|cells?, but"):
        parse(text, 2000)


@pytest.mark.parametrize(
    "text",
    [
        "['big one' 'big one' 'a, b' 'noise']",
        "['big one', 'big one', 'a, b', None]",
        '[1] "big one" "big one" "a, b"    NA\n',
        str(pd.Series(["big one", "big one", "a, b", None])),
    ],
)
def test_a_printed_name_may_hold_separators(parse, text):
    assert parse(text, 4) == ["big one", "big one", "a, b", -1]


def test_the_empty_line_under_a_caption_is_not_a_label(parse):
    assert parse("idx =\n\n 0\n 0\n\n", 3) == [0, 0]


def test_a_sorted_series_is_not_paired_by_position(parse):
    with pytest.raises(ValueError, match="out of order"):
        parse(str(pd.Series([0, 0, -1]).sort_values()), 3)


@pytest.mark.parametrize("template", ["Cluster {}", "label={}", "C{}", "c_{}", "Label {}.0"])
def test_the_noise_label_after_a_prefix_is_noise(parse, template):
    name = template.format(0)
    assert parse(join([0, -1, 0, -1], "\n", template), 4) == [name, -1, name, -1]


@pytest.mark.parametrize("name", ["Cluster -1", "Outliers", "noise points"])
def test_every_point_may_be_noise_by_name(parse, name):
    assert parse(f"{name}\n" * 3, 3) == [-1, -1, -1]


def test_a_hyphen_in_every_name_is_not_a_minus_sign(parse):
    names = ["C-1", "C-2", "C-1"]
    assert parse(join(names, "\n"), 3) == names


@pytest.mark.parametrize("template", ["{}", "Cluster {}"])
def test_the_only_name_without_a_digit_may_be_noise(parse, template):
    with pytest.raises(ValueError, match=r"'unassigned'.*--noise-label"):
        parse(join([0, 0, 1, 1], "\n", template) + "\nunassigned" * 2, 6)


@pytest.mark.parametrize("template", ["Point {}: Cluster 0", "Point {} -> 0", "Row {} is in C0"])
def test_a_cell_with_a_point_and_its_label_is_rejected(parse, template):
    with pytest.raises(ValueError, match="between a point and its label"):
        parse(join(range(4), "\n", template), 4)
