"""The tutorial's lessons on the definitions, from the worked points and the case files."""

import json
from dataclasses import replace

import numpy as np

from dbscan_spec import check, definitions, sweep
from dbscan_spec._utils.spec_data import SPEC_DIR, load_specification
from dbscan_spec.clustering import compute_clustering
from dbscan_spec.conformance.case import deserialize_case
from dbscan_spec.definitions import Kind
from dbscan_spec.teaching import (
    clustering_figure,
    explain,
    page_html,
    relation_figure,
    sweep_figure,
    worked_problem,
)
from dbscan_spec.teaching.descriptions import (
    explain_kind,
    format_distance_equation,
    format_parameters,
    format_point_list,
)
from dbscan_spec.teaching.documents import MarkdownDocument
from dbscan_spec.teaching.textbook import find_neighbours


def case_problem(case_id):
    return deserialize_case(
        json.loads((SPEC_DIR / "cases" / f"{case_id}.json").read_bytes())
    ).to_problem()


def table(rows):
    sheet = MarkdownDocument()
    sheet.add_table([[str(cell) for cell in row] for row in rows])
    return str(sheet)


def picture(result):
    return clustering_figure(result), f"{format_parameters(result.problem)}. {result}."


def five_points():
    problem = worked_problem(0)
    axes = ([name, *(f"{x:g}" for x in problem.points[:, k])] for k, name in enumerate("xy"))
    yield table([["", *problem.names], *axes])


def worked(eps, min_pts="3"):
    result = compute_clustering(worked_problem(eps, min_pts))
    yield picture(result)
    yield "\n".join(
        f"- **N({name}) = {{"
        + format_point_list(result.problem, find_neighbours(result, p).tolist())
        + "}.** "
        + explain_kind(result, p)
        for p, name in enumerate(result.problem.names)
    )


def calculation(eps):
    yield f"```text\n{explain(compute_clustering(worked_problem(eps)))}\n```"


def page():
    yield page_html(worked_problem(0.6)), "The five points, to move and to cluster"


def reachability(eps):
    problem = worked_problem(eps)
    rows = []
    for p in problem.space.points:
        found = (
            reach(problem.space, p)
            for reach in (definitions.directly_reachable_from, definitions.reachable_from)
        )
        kind = definitions.point_kinds(problem.space)[p].name.lower()
        rows.append(
            [
                problem.get_point_name(p),
                kind,
                *(format_point_list(problem, sorted(s)) or "none" for s in found),
            ]
        )
    yield table([["from", "kind", "directly density-reachable", "density-reachable"], *rows])


def relation(eps, p, q):
    result = compute_clustering(worked_problem(eps))
    yield relation_figure(result, p, q), f"The chain from {p} to {q}."


def moved(name, x, y):
    before = compute_clustering(worked_problem(1.5))
    points = before.problem.points.copy()
    points[before.problem.names.index(name)] = float(x), float(y)
    after = compute_clustering(replace(before.problem, points=points))
    yield picture(after)
    rows = [["", *before.problem.names]]
    for when, result in (("before", before), ("after", after)):
        states = ((find_neighbours(result, p), kind) for p, kind in enumerate(result.kinds))
        rows.append([when, *(f"{Kind(kind).name.lower()} ({len(near)})" for near, kind in states)])
    yield table(rows)


def shared_border():
    problem = case_problem("definitions/shared-border")
    result = compute_clustering(problem)
    yield picture(result)
    (shared,) = set.intersection(*definitions.clusters(problem.space))
    yield explain_kind(result, shared)
    name, is_shared = problem.get_point_name(shared), np.arange(len(problem)) == shared
    answers = {
        f"{name} joins cluster 0": np.where(is_shared, 0, result.labels),
        f"{name} joins cluster 1": np.where(is_shared, 1, result.labels),
        f"{name} is noise": np.where(is_shared, -1, result.labels),
        f"{name} merges the clusters": np.zeros(len(problem), int),
    }
    rows = []
    for answer, labels in answers.items():
        verdict = check(problem.points, labels, problem.eps, problem.min_pts)
        outcome = "valid" if verdict.ok else f"breaks {', '.join(verdict.counts)}"
        rows.append([answer, " ".join(map(str, labels)), outcome])
    yield table([["answer", "labels", "verdict"], *rows])


def mistakes():
    for mistake in load_specification()["mistakes"]:
        cases = ", ".join(f"{{case}}`{case}`" for case in mistake["cases"])
        yield f"“{mistake['claim']}”\n: {mistake['ruling']}" + (f" See {cases}." if cases else "")


def distance(p, q):
    problem = worked_problem(1.5)
    yield format_distance_equation(problem, problem.names.index(p), problem.names.index(q)) + "."


def sweeping():
    found = sweep([[x] for x in (0, 1, 5, 7, 20, 26)], 2, names="ABCDEF")
    yield f"```text\n{found}\n```"
    yield sweep_figure(found), "The clusters and kinds of the six points, against ε."


def prediction(x, y):
    result = compute_clustering(worked_problem(0.6))
    new = [[float(x), float(y)]]
    labels = (f'`via="{via}"` gives {result.predict(new, via)[0]}' for via in ("core", "any"))
    yield f"`predict` with {', and with '.join(labels)}."
