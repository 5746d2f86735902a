"""Random tables, in every format and with random column names, round-trip or are rejected."""

import gzip
import io
import json
import os
import random

import numpy as np
import pandas as pd
import pytest

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
# None of these is on the manual's list, so each is a coordinate or raises an error.
_WORDS = """x y z a b V1 V2 width height key core noise cluster_radius label_score group category
number n row point_size sample grid valid idle named kindness lat_error Na pH total mean größe 温度
2019 outlier prediction truth none"""
COLUMN_NAMES = [
    *_WORDS.split(),
    "mass (kg)",
    "class size",
    "id length",
    "a,b",
    "a;b",
    "it's",
    '"x"',
]
NAMES = ["p{}", "Site {}", "a,{}", "b;{}", 'c"{}', "é{}", "#{}", "{}th", "N/{}"]


def generate_table(rng):
    n, d = rng.choice([1, 2, 3, 5, 12, 40]), rng.randint(1, 4)
    generators = [
        lambda: rng.randint(0, 9),
        lambda: rng.randint(-5000, 5000),
        lambda: rng.randint(-9999, 9999) / 1000,
        lambda: round(rng.gauss(0, 50), 6),
    ]
    columns = {h: rng.choice(generators) for h in rng.sample(COLUMN_NAMES, d)}
    frame = pd.DataFrame({h: [draw() for _ in range(n)] for h, draw in columns.items()})
    points = frame.to_numpy().tolist()
    if 1 < d < n and rng.random() < 0.1:
        frame.columns = [str(k) for k in range(d)]
    if rng.random() < 0.4:
        style = rng.choice(NAMES)
        frame.insert(0, rng.choice(["name", "site"]), [style.format(k) for k in range(n)])
    if rng.random() < 0.3:
        frame[rng.choice(["label", "cluster", "plot_id"])] = [rng.randint(0, 3) for _ in range(n)]
    return frame, points


def write_to_bytes(write, **options):
    stream = io.BytesIO()
    write(stream, **options)
    return stream.getvalue()


def format_delimited(frame, rng):
    marks = rng.choice([",.", ";,", ";.", "\t.", "\t,", "|.", " ."])
    options = {"index": rng.random() < 0.3, "quoting": rng.choice([0, 0, 1, 2])}
    preamble = rng.choice(["", "", "\ufeff", "# a note\n", "My results\n\n"])
    ending = rng.choice(["\n", "\r\n"])
    return preamble + frame.to_csv(sep=marks[0], decimal=marks[1], lineterminator=ending, **options)


def format_arff(frame, rng):
    types = ["numeric" if frame[h].dtype.kind in "if" else "string" for h in frame]
    names = [column_name.replace("'", "\\'") for column_name in frame]
    attributes = "".join(f"@attribute '{name}' {t}\n" for name, t in zip(names, types, strict=True))
    return f"{attributes}@data\n{frame.to_csv(index=False, header=False, quotechar=chr(39))}"


def format_point_literals(points, rng):
    style, separator = rng.choice([("P{}: {}", "\n"), ("A{}=({})", ", "), ("Q{} {}", "\n")])
    comma = rng.choice([",", ", "])
    return separator.join(style.format(k, comma.join(map(str, p))) for k, p in enumerate(points))


def format_wkt(points, rng):
    shapes = [f"POINT ({p[0]} {p[-1]})" for p in points]
    frame = pd.DataFrame({rng.choice(COLUMN_NAMES): range(5, 5 + len(points)), "geom": shapes})
    return frame.to_csv(index=False, sep=rng.choice(",;\t")), [[p[0], p[-1]] for p in points]


def format_geojson(points, rng):
    plane = [[p[0], p[-1]] for p in points]
    features = [
        {
            "geometry": {"type": "Point", "coordinates": position},
            "properties": {rng.choice(COLUMN_NAMES): 1},
        }
        for position in plane
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}), plane


ORIENTS = ["records", "columns", "index", "split", "table"]
FRAME_FORMS = {
    "text": format_delimited,
    "gzip": lambda frame, rng: gzip.compress(format_delimited(frame, rng).encode()),
    "JSON": lambda frame, rng: frame.to_json(orient=rng.choice(ORIENTS)),
    "JSON lines": lambda frame, rng: frame.to_json(orient="records", lines=True),
    "ARFF": format_arff,
    "xlsx": lambda frame, rng: write_to_bytes(frame.to_excel, index=rng.random() < 0.3),
    "Parquet": lambda frame, rng: frame.set_axis(frame.index * 7).rename_axis("k").to_parquet(),
}
POINT_FORMS = {
    "typed": lambda points, rng: (format_point_literals(points, rng), points),
    "WKT": format_wkt,
    "GeoJSON": format_geojson,
    "npy": lambda points, rng: (write_to_bytes(np.save, arr=points), points),
    "npz": lambda points, rng: (write_to_bytes(np.savez, points=points), points),
    "lists": lambda points, rng: (pd.DataFrame({"v": points}).to_parquet(), points),
    "no header": lambda points, rng: (write_to_bytes(np.savetxt, X=points, delimiter=","), points),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", [*FRAME_FORMS, *POINT_FORMS])
def test_a_table_round_trips_or_is_rejected(read, form):
    rng, misread, rejected_count = random.Random(form), [], 0
    for _ in range(ROUNDS):
        frame, points = generate_table(rng)
        if form in FRAME_FORMS:
            content = FRAME_FORMS[form](frame, rng)
        else:
            content, points = POINT_FORMS[form](points, rng)
        try:
            values = read(content, metric="euclidean").values.tolist()
        except ValueError:
            rejected_count += 1
            continue
        if values != points:
            misread.append(content[:150] if isinstance(content, str) else frame.head(3).to_csv())
    assert not misread
    assert rejected_count < 0.7 * ROUNDS
