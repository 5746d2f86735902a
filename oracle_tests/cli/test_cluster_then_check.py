"""``check`` never reports a violation in the file that ``cluster`` wrote."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from oracle_tests.hypothesis_profiles import scale_examples

TEXTS = ["a", "b,c", 'say "d"', "#e", "# f", "// g", "% h", "=1+1", "i;j", "k|l", "m\nn", "core"]


def write_arff(frame, path):
    frame = frame.select_dtypes(["number", "category"])
    types = {name: "{10,20,30}" if name == "grade" else "numeric" for name in frame}
    attributes = "".join(f"@attribute {name} {kind}\n" for name, kind in types.items())
    Path(path).write_text(f"{attributes}@data\n{frame.to_csv(index=False, header=False)}")


def write_geojson(frame, path):
    features = [
        {"geometry": {"type": "Point", "coordinates": [row.pop("lon"), row.pop("lat")]}}
        | {"type": "Feature", "properties": row}
        for row in frame.reset_index().to_dict("records")
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


WRITERS = {
    "p.csv": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    "p.tsv": lambda frame, path: frame.to_csv(path, sep="\t", decimal=",", index=False),
    "p.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "p.parquet": lambda frame, path: frame.to_parquet(path),
    "table.json": lambda frame, path: frame.to_json(path, orient="table"),
    "p.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "p.arff": write_arff,
    "p.npy": lambda frame, path: np.save(path, frame.select_dtypes("number").to_records(False)),
    "p.geojson": write_geojson,
}


@st.composite
def inputs(draw, is_geographic):
    """Draw a frame, and the options with which to cluster it."""
    row_count = draw(st.integers(5, 12))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    axes = draw(st.sampled_from([["lat", "lon"], ["x", "y"], ["a", "b"], ["a"], ["a", "b", "c"]]))
    axes = ["lat", "lon"] if is_geographic else axes
    values = rng.uniform(0, 3, (row_count, len(axes))).round(draw(st.sampled_from([0, 1, 3])))
    values += 40 * ("lat" in axes)
    frame = pd.DataFrame(values.astype(draw(st.sampled_from(["f8", "f4"]))), columns=axes)
    options = ["--eps", "120km" if "lat" in axes else "1.1", "--min-pts", "3"]
    extras = draw(st.sets(st.sampled_from(["index", "category", "text", "id", "weights", "scale"])))
    if "index" in extras:
        keys = rng.permutation(row_count) * draw(st.sampled_from([7, 2.5]))
        frame.index = pd.Index(keys, name=draw(st.sampled_from(["station", "t", None])))
    if "category" in extras:
        frame["grade"] = pd.Categorical(rng.choice([10, 20, 30], row_count))
    if "text" in extras:
        frame.insert(0, "remark", rng.choice(TEXTS, row_count))
    if "id" in extras:
        frame["code"] = rng.permutation(row_count) + 100
        options += ["--id", "code"]
    if "weights" in extras:
        frame["mass"] = rng.integers(1, 4, row_count)
        options += ["--weights", "mass"]
    if "scale" in extras and "lat" not in axes:
        options += ["--standardize"]
    if not is_geographic and draw(st.integers(0, 3)) == 3:
        options += ["--columns", ",".join(axes)]
    return frame, options


@pytest.mark.slow
@pytest.mark.parametrize("path", WRITERS)
@settings(max_examples=scale_examples(20), suppress_health_check=list(HealthCheck))
@given(data=st.data(), output=st.sampled_from(["out.csv", "out.tsv"]))
def test_check_accepts_the_output_of_cluster(run, path, data, output):
    frame, options = data.draw(inputs(is_geographic=path == "p.geojson"))
    WRITERS[path](frame, path)
    assume(run(["cluster", path, "-o", output, *options]).exit_code == 0)
    assert run(["check", path, output, *options]).stdout.startswith("exact")
    result = run(["check", output, output, *options])
    asks_for_option = "--columns" in result.stderr or "--decimal" in result.stderr
    assert result.stdout.startswith("exact") or (result.exit_code == 2 and asks_for_option)


@pytest.fixture
def clustered(run):
    frame = pd.DataFrame({"a": [1, 1.5, 2, 3.4, 6], "b": [1, 1.2, 1, 1.5, 1]})
    frame.set_axis(pd.Index([40, 17, 23, 90, 61], name="station")).to_parquet("p.parquet")
    run("cluster p.parquet -o out.csv --eps 0.6 --min-pts 3")


@pytest.mark.usefixtures("clustered")
@pytest.mark.parametrize("command", ["check out.csv out.csv", "compare out.csv out.csv out.csv"])
def test_an_index_that_became_a_column_requires_explicit_columns(run, command):
    result = run(f"{command} --eps 0.6 --min-pts 3")
    assert (result.exit_code, "--columns" in result.stderr) == (2, True)
    assert run(f"{command} --eps 0.6 --min-pts 3 --columns a,b").exit_code == 0
    assert run(f"{command} --eps 0.6 --min-pts 3 --columns a,b,station").exit_code == 1


@pytest.mark.usefixtures("clustered")
def test_a_violation_under_every_choice_of_columns_is_reported(run):
    assert run("check out.csv out.csv --eps 100 --min-pts 3").exit_code == 1
