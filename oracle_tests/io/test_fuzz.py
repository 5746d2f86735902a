"""Seeded fuzzing. A reader may reject a file, but never crashes and never misreads one."""

import csv
import io
import json
import os
import random

import numpy as np
import pytest

from dbscan_spec.io.labels import LabelOptions, read_labels

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
BAD_CELLS = ["", "NA", "nan", "#DIV/0!", "#N/A", "oops", "1.2.3", "-", "?", "12abc", "inf"]


def generate_file(rng, bad):
    """Return points and a text that holds them; if ``bad``, one coordinate is invalid."""
    n, d = rng.choice([3, 4, 9, 30]), rng.randint(2, 4)
    points = [[rng.randint(-9999, 9999) / rng.choice([4, 100]) for _ in range(d)] for _ in range(n)]
    delimiter = rng.choice(",;\t| ")
    mark = rng.choice(".,")
    rows = [[str(x).replace(".", mark) for x in point] for point in points]
    if bad:
        rows[rng.choice([0, 1, -1])][rng.randrange(d)] = rng.choice(BAD_CELLS)
    header = rng.choice([["x", "y", "z", "w"], ["length", "mass (kg)", "pH", "V4"], "0123"])[:d]
    header = list(header)
    if rng.random() < 0.4:
        style = rng.choice(["p{}", "Site {}", "a,{}", "b;{}", 'c"{}', "é\n{}"])
        rows = [[style.format(k), *row] for k, row in enumerate(rows)]
        header = [rng.choice(["name", ""]), *header]
    if rng.random() < 0.3:
        rows, header = [[*row, rng.choice(["a", "big one"])] for row in rows], [*header, "class"]
    stream = io.StringIO()
    stream.write(rng.choice(["", "", "\ufeff", "# a note\n", "My results\n\n", "\n"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n"])
    writer = csv.writer(stream, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([header] * (rng.random() < 0.7) + rows)
    return points, stream.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("bad", [False, True])
def test_a_file_is_read_correctly_or_rejected(read, bad):
    rng, rejected_count = random.Random(bad), 0
    for _ in range(ROUNDS):
        points, text = generate_file(rng, bad)
        try:
            values = read(text).values.tolist()
        except ValueError:
            rejected_count += 1
        else:
            assert not bad, text
            assert values == points, text
    assert bad or rejected_count < ROUNDS / 10


def build_seed_corpus():
    array, archive = io.BytesIO(), io.BytesIO()
    np.save(array, [[1.0, 2.0], [3.0, 4.0]])
    np.savez(archive, data=[1.0], indices=[1], indptr=[0, 1, 1], shape=[2, 2], format=b"csr")
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 2]}, "id": 1}
    texts = [
        'Title\n# x y\nid,x,y\n"a",1.5,2\n#N/A,3,4\n',
        "sep=;\n;0;1\n0;1,5;1.234,5\n1;2;3\n",
        '"x" "y"\n"1" 1 2\n"2" 3 4\n',
        "label\n\n0\n",
        "0,1\n1,0\n",
        "@relation r\n@attribute a real\n@attribute b {p,q}\n@data\n1,'p'\n2,q\n",
        '{"points": [[1, 2], [3, 4]], "labels": [0, null]}',
        '{"x": {"0": 1, "1": 2}, "columns": ["a"], "data": [[1], [2]]}',
        '[{"x": 1, "at": [1, {"a": 2}]}, {"x": 2}]',
        json.dumps({"type": "FeatureCollection", "crs": None, "features": [point, point]}),
    ]
    return [text.encode() for text in texts] + [array.getvalue(), archive.getvalue()]


def run_and_get_error(reader, *arguments, **options):
    try:
        reader(*arguments, **options)
    except ValueError as error:
        return str(error)
    return None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_a_corrupt_file_never_crashes_a_reader(read, save):
    rng, originals, two_points = random.Random(0), build_seed_corpus(), read("id,x\na,1\nb,3\n")
    fragments = [
        *(bytes([b]) for b in b"\n\n\"',;\t #.-e01[]{}:"),
        b"",
        b"null",
        b"[]",
        b"{}",
        b"1e999",
    ]
    accepted_count = 0
    for _ in range(3 * ROUNDS):
        data = rng.choice(originals)
        for _ in range(rng.randint(1, 4)):
            offset = rng.randrange(len(data) + 1)
            data = (
                data[:offset] + rng.choice(fragments) + data[offset + rng.choice([0, 1, 1, 3, 9]) :]
            )
        metric = rng.choice([None, "euclidean", "haversine", "precomputed"])
        header = rng.choice([None, None, True, False])
        for message in (
            run_and_get_error(read, data, metric=metric, header=header),
            run_and_get_error(read_labels, save(data), two_points, LabelOptions()),
        ):
            # A ValueError from inside a library would name no file.
            assert message is None or "file" in message, data
            accepted_count += message is None
    assert accepted_count > ROUNDS / 3
