import io
import re

import numpy as np
import pytest

from dbscan_spec.io.labels import LabelOptions, read_labels

POINTS = "id,x\na,1\nb,2\nc,3\nd,4\ne,5\n"
EXPECTED = [None, 0, 0, 1, None]


@pytest.fixture
def read_labelling(read, save):
    def read_content(content, points=POINTS, id_column=None, in_order=False, **options):
        point_table = read(points, id=id_column, in_order=in_order)
        return read_labels(save(content), point_table, LabelOptions(**options))[0]

    return read_content


def normalize_labels(labelling):
    """Return the labels renumbered by first appearance, with None for noise."""
    numbers = {}
    return [
        None if k < 0 else numbers.setdefault(k, len(numbers)) for k in labelling.labels.tolist()
    ]


def write_npy(values):
    stream = io.BytesIO()
    np.save(stream, values)
    return stream.getvalue()


SAME_LABELS = {
    "one a line": "-1\n0\n0\n1\n-1\n",
    "a spare newline": "-1\n0\n0\n1\n-1\n\n",
    "header": "result\n-1\n0\n0\n1\n-1\n",
    "title": "Results of run 2\n\nlabel\n-1\n0\n0\n1\n-1\n",
    "savetxt": "# labels\n-1.0e+00\n0.0e+00\n0.0e+00\n1.0e+00\n-1.0e+00\n",
    "mixed spellings": "NA\n1\n1.0\n2\nNULL\n",
    "PostGIS": "\n0\n0\n1\n\n",
    "PostGIS with a header": "cid\n\n0\n0\n1\n\n",
    "PostGIS with any header": "result\r\n\r\n0\r\n0\r\n1\r\n\r\n",
    "PostGIS and a spare newline": "\n0\n0\n1\n\n\n",
    "psql": " cid \n-----\n    \n   0\n   0\n   1\n    \n(5 rows)\n\n",
    "pandas missing values": 'label\n""\n0.0\n0.0\n1.0\n""\n',
    "pandas Series": ",0\n0,-1\n1,0\n2,0\n3,1\n4,-1\n",
    "R write.csv": '"","x"\n"1",NA\n"2",1\n"3",1\n"4",2\n"5",NA\n',
    "R write.table": '"x"\n"1" NA\n"2" 1\n"3" 1\n"4" 2\n"5" NA\n',
    "ids and no header": "a,\nb,7\nc,7\nd,8\ne,\n",
    "row numbers and no header": "1 -1\n2 0\n3 0\n4 1\n5 -1\n",
    "names": "noise\nred\nred\nblue\nNoise\n",
    "names under any header": "colour\nNA\nred\nred\nblue\nNA\n",
    "names with spaces": "Noise\nCluster 1\nCluster 1\nCluster 2\nNoise\n",
    "accents in two forms": "NA\ncaf\u00e9\ncafe\u0301\nbar\nNA\n",
    "names with hashes": "NA\n#f00\n#f00\n#00f\nNA\n",
    "names beside an index": ",colour\n0,\n1,red\n2,red\n3,blue\n4,\n",
    "noise among numbers": "noise\n0\n0\n1\nnoise\n",
    "big numbers": f"-1\n{2**60}\n{2**60}\n{2**60 + 1}\n-1\n",
    "one line": "-1 0 0 1 -1\n",
    "a comma after each": "-1, 0, 0, 1, -1, ",
    "our CSV": "id,x,Species,cluster,kind\na,1,s,-1,noise\nb,2,s,0,core\nc,3,s,0,core\n"
    "d,4,s,1,core\ne,5,s,-1,noise\n",
    "our JSON": '{"format": 1, "labels": [-1,0,0,1,-1], "kinds": [0,2,2,2,0], "columns": ["x"]}',
    "JSON": '[null, "a", "a", "b", null]',
    "JSON by id": '{"a": -1, "b": 0, "c": 0, "d": 1, "e": -1}',
    "npy": write_npy([-1, 0, 0, 1, -1]),
    "npy floats": write_npy([np.nan, 0, 0, 1, np.nan]),
    "npy names": write_npy(["", "p", "p", "q", ""]),
}


@pytest.mark.parametrize("content", SAME_LABELS.values(), ids=SAME_LABELS)
def test_common_formats_give_the_same_labels(read_labelling, content):
    assert normalize_labels(read_labelling(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\n" * 5, [None] * 5),
        ("cid\n" + "\n" * 5, [None] * 5),
        ("red\nblue\nblue\ngreen\ngreen\n", [0, 1, 1, 2, 2]),
        ("Cluster 1\nCluster 1\nCluster 1\nCluster 2\nCluster 2\n", [0, 0, 0, 1, 1]),
        ("01\n1\n1\n1\n1\n", [0, 1, 1, 1, 1]),
        ("0\n0\n0\n1\n", [0, 0, 0, 1]),
        ("1\n1\n1\n1\n1\n1\n", [0] * 6),
    ],
)
def test_no_label_is_dropped_or_added(read_labelling, content, expected):
    assert normalize_labels(read_labelling(content)) == expected


def test_another_noise_label(read_labelling):
    assert normalize_labels(read_labelling("0.0\n1\n1\n-1\n0\n", noise_label="0")) == EXPECTED
    assert normalize_labels(read_labelling("-\n1\n1\n2\n-\n", noise_label="-")) == EXPECTED


def test_a_surplus_first_zero_requires_the_header_option(read_labelling):
    content = "0\n-1\n0\n0\n1\n-1\n"
    with pytest.raises(ValueError, match="--label-header or --no-label-header"):
        read_labelling(content)
    assert normalize_labels(read_labelling(content, header=True)) == EXPECTED
    assert len(read_labelling(content, header=False).labels) == 6


SHUFFLED = "id,label\nd,1\nb,0\na,-1\ne,-1\nc,0\n"


def test_reordered_ids_are_not_paired_by_position_by_default(read_labelling):
    with pytest.raises(ValueError, match="give --id id to join"):
        read_labelling(SHUFFLED)
    assert normalize_labels(read_labelling(SHUFFLED, id_column="id")) == EXPECTED
    assert normalize_labels(read_labelling(SHUFFLED.partition("\n")[2], id_column="id")) == EXPECTED
    assert normalize_labels(read_labelling(SHUFFLED, in_order=True)) == [0, 1, None, None, 1]


def test_labels_without_ids_are_in_order_even_under_id(read_labelling):
    assert normalize_labels(read_labelling(SAME_LABELS["one a line"], id_column="id")) == EXPECTED


def test_rows_sorted_by_cluster_are_joined_by_their_coordinates(read_labelling):
    assert normalize_labels(read_labelling("x,cluster\n2,0\n3,0\n4,1\n5,-1\n1,-1\n")) == EXPECTED
    assert (
        normalize_labels(read_labelling("x,cluster\n1.001,-1\n2,0\n3,0\n4,1\n5,-1\n")) == EXPECTED
    )
    with pytest.raises(ValueError, match="line 2 has another point's coordinates"):
        read_labelling("x,cluster\n2.001,0\n3,0\n4,1\n5,-1\n1,-1\n")


def test_a_shuffled_index_is_rejected(read_labelling):
    with pytest.raises(ValueError, match="row numbers out of order"):
        read_labelling(",label\n2,0\n0,0\n1,1\n", points="x\n1\n2\n3\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHUFFLED.replace("c,", "b,"), "line 3, column id is 'b', and so is line 6"),
        (SHUFFLED.replace("c,0\n", ""), "line 4, column id is 'c', but"),
        (SHUFFLED + "f,0\n", "line 7, column id is 'f', but"),
        (SHUFFLED.replace("c,", ","), "line 6, column id is empty"),
    ],
)
def test_a_join_needs_each_id_once(read_labelling, content, message):
    with pytest.raises(ValueError, match=message):
        read_labelling(content, id_column="id")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no labels"),
        ("0\n#N/A\n0\n1\n1\n", "line 2, column 1 is '#N/A'"),
        ("0\n0.5\n0\n1\n1\n", "line 2, column 1 is '0.5'"),
        ("0\n0\n(1)\n(1)\n1\n", "line 3, column 1 is '(1)'"),
        ("about 0\n0\n0\n1\n1\n", "line 1, column 1 is 'about 0'"),
        ("id\na\nb\nc\nd\ne\n", "no column of labels"),
        ("x,y\n1,1\n2,1\n3,1\n4,1\n5,1\n", "--label-column y"),
        ("cluster,cluster_2\n" + "0,1\n" * 5, "--label-column cluster or --label-column cluster_2"),
    ],
)
def test_an_invalid_file_raises_instead_of_giving_labels(read_labelling, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read_labelling(content)


@pytest.mark.rule("core-flags")
def test_core_flags_from_a_column_or_a_file(read_labelling, save):
    flags = [False, True, True, True, False]
    assert read_labelling(SAME_LABELS["our CSV"], core="kind").core.tolist() == flags
    for content in ("FALSE\nTRUE\nt\n1\n0\n", "[false,true,true,true,false]", write_npy(flags)):
        assert read_labelling("-1\n0\n0\n1\n-1\n", core=save(content)).core.tolist() == flags
    shuffled = save("id,core\nd,1\nb,1\na,0\ne,0\nc,1\n")
    assert read_labelling(SHUFFLED, id_column="id", core=shuffled).core.tolist() == flags
    with pytest.raises(ValueError, match="line 2, column 1 is '2': a core flag is true or false"):
        read_labelling(SHUFFLED, in_order=True, core=save("1\n2\n3\n"))


@pytest.mark.rule("kinds-alone")
@pytest.mark.parametrize("name", ["our CSV", "our JSON"])
def test_kinds_as_words_or_codes(read_labelling, name):
    kinds = read_labelling(SAME_LABELS[name], answers="kinds")
    assert kinds.kinds_only
    assert kinds.core.tolist() == [False, True, True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "[-1  0  0\n  1 -1]\n",
        "[-1.  0.  0.  1. nan]",
        "array([-1,  0,  0,\n        1, -1], dtype=int32)",
        "[1] -1  0  0\n[4]  1 NA\n",
        "[1] <NA> a    a    b    <NA>\nLevels: a b\n",
    ],
)
def test_a_printed_vector(read_labelling, text):
    assert normalize_labels(read_labelling(text)) == EXPECTED


def test_r_write_output_with_five_labels_per_line(read_labelling):
    labels = read_labelling("0 1 1 2 0\n2 2\n", points="x\n" + "1.5\n" * 7, noise_label="0")
    assert normalize_labels(labels) == [None, 0, 0, 1, None, 1, 1]


def test_a_vector_that_numpy_truncated_is_rejected(read_labelling):
    with pytest.raises(ValueError, match="truncated"):
        read_labelling("[-1  0 ...  1 -1]")


def test_a_row_of_named_labels_may_start_like_a_comment(read_labelling):
    with pytest.raises(ValueError, match="--no-comments"):
        read_labelling("id,cluster\na,p\n# b,p\nc,q\nd,q\ne,q\n")
