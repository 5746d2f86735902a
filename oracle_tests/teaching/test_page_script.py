"""Conformance of the page's JavaScript DBSCAN, run by Node.js."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import playwright
import pytest

from dbscan_spec import conform
from dbscan_spec.definitions import Space, queue_steps
from dbscan_spec.teaching.page import CLUSTERING_SCRIPTS, read_assets

NODE = shutil.which("node") or str(Path(playwright.__file__).parent / "driver" / "node")
PROTOCOL = r"""
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  // Numbers are read as text, or JSON.parse would round the long ones.
  const request = JSON.parse(line.replace(/"?(-?\d[\d.eE+-]*)"?/g, '"$1"'));
  const rows = request.points.map((row) => row.map(exact));
  const points = rows.map((coordinates, row) =>
    ({ row, weight: exact(request.weights?.[row] ?? 1), ...vectorOf(coordinates) }));
  const distance = METRICS[request.metric] ?? lookedUp((i, j) => rows[i][j]);
  const eps = radiusOf(exact(request.eps));
  const { marks, steps } = dbscan(points, distance, eps, exact(request.min_pts));
  const labels = marks.map((mark) => mark.label);
  console.log(JSON.stringify(process.argv[2] === "steps" ? steps : { labels }));
});
"""


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "page.cjs"
    path.write_text(read_assets(*CLUSTERING_SCRIPTS) + PROTOCOL, "utf-8")
    return [NODE, str(path)]


def send_requests(command, requests):
    lines = "".join(f"{json.dumps(request)}\n" for request in requests)
    done = subprocess.run(command, input=lines, capture_output=True, text=True)
    assert not done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "chebyshev", "cosine", "haversine", "precomputed"]
)
def test_it_conforms(program, metric):
    report = conform(program, metric=metric, max_points=200, shrink=False)
    assert report.ok, report


@pytest.mark.slow
def test_it_conforms_with_weights(program):
    report = conform(program, weights=True, max_points=200, shrink=False)
    assert report.ok, report


@pytest.mark.rule("queue-algorithm")
def test_its_steps_are_those_of_the_definitions(program):
    rng = random.Random(0)
    requests = [
        {
            "points": [[rng.randrange(8) / 10, rng.randrange(8) / 10] for _ in range(n % 20)],
            "eps": rng.choice([0, 0.1, 0.2, 0.3]),
            "min_pts": rng.randint(1, 5),
            "metric": "euclidean",
        }
        for n in range(60)
    ]
    for request, steps in zip(requests, send_requests([*program, "steps"], requests), strict=True):
        space = Space.of(request["points"], request["eps"], request["min_pts"])
        assert steps == [{**vars(step), "queue": list(step.queue)} for step in queue_steps(space)]


# conform excuses pairs that rounding could decide, so these show that the script is exact.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "points", "reaches", "falls_short"),
    [
        ("euclidean", [[0.1, 0.7], [0.4, 1.1]], "0.5", "0.4" + "9" * 30),
        ("euclidean", [[2**63], [2**63 + 1]], "1", "0." + "9" * 30),
        ("manhattan", [[0, 0], [0.1, 0.2]], "0.3", "0.2" + "9" * 30),
        ("chebyshev", [[0.1, 0], [0.4, 0.2]], "0.3", "0.2" + "9" * 30),
        ("cosine", [[1, 0], [-3, 4]], "1.6", "1.5" + "9" * 30),
        ("cosine", [[0, 0], [3, 4]], "1", "0." + "9" * 30),
        # 0.001 × 6371008.8 m, along a meridian and along the equator.
        ("haversineInRadians", [[0.9, 2], [0.901, 2]], "6371.0088", "6371.0087" + "9" * 30),
        ("haversineInRadians", [[0, 2], [0, 2.001]], "6371.0088", "6371.0087" + "9" * 30),
        # A quarter of the way round is 10007557.221017962156... m.
        ("haversine", [[0, 10], [33, 100]], "10007557.2210179622", "10007557.2210179621"),
        ("haversine", [[90, 0], [90, 77]], "0", None),
        ("haversine", [[5, 180], [5, -180]], "0", None),
        ("haversine", [[0, 0], [0, 1e-300]], "1.2e-295", "1.1e-295"),
    ],
)
def test_a_pair_at_eps_is_decided_exactly(program, metric, points, reaches, falls_short):
    radii = [eps for eps in (reaches, falls_short) if eps]
    requests = [{"points": points, "eps": eps, "min_pts": 2, "metric": metric} for eps in radii]
    answers = [reply["labels"] for reply in send_requests(program, requests)]
    assert answers == [[0, 0], [-1, -1]][: len(radii)]
