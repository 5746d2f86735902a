"""The ``export`` command: write the cases and their allowed answers as JSON and text files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click
import numpy as np

from dbscan_spec._utils.atomic_writes import write_directory_atomically
from dbscan_spec._utils.formatting import format_count
from dbscan_spec._utils.spec_data import SPEC_DIR, get_spec_version
from dbscan_spec.clustering import Clustering, compute_clustering, mask_labels
from dbscan_spec.conformance.case import CASE_FORMAT, GROUPS, Case, serialize_case
from dbscan_spec.conformance.runners.protocols import format_text_request
from dbscan_spec.conformance.suite.generation import is_unambiguous
from dbscan_spec.conformance.suite.selection import select_cases
from dbscan_spec.definitions import Kind
from dbscan_spec.floats import Precision
from dbscan_spec.metrics import DEFAULT_METRIC, METRIC_NAMES
from dbscan_spec.rounding import EXACT


def compute_allowed_labels(result: Clustering) -> list[list[int]]:
    """Return the valid canonical labels of each point. A shared border point has several."""
    allowed = [[label] for label in result.labels.tolist()]
    core_labels = mask_labels(result.kinds == Kind.CORE, result.labels)
    border_labels = mask_labels(result.kinds == Kind.BORDER, result.labels)
    is_shared = result.search.has_neighbour(EXACT, border_labels, core_labels, same=False)
    for p in np.flatnonzero(is_shared).tolist():
        neighbour_labels = core_labels[result.search.find_neighbours(EXACT, p)]
        allowed[p] = np.unique(neighbour_labels[neighbour_labels >= 0]).tolist()
    return allowed


def _format_json_line(data: Mapping[str, object]) -> str:
    return json.dumps(data, ensure_ascii=False) + "\n"


def iter_exported_files(cases: Sequence[Case], precision: Precision) -> Iterator[tuple[str, str]]:
    """Yield the relative path and text of each file in the export of ``cases``."""
    metadata = {
        "format": CASE_FORMAT,
        "spec_version": get_spec_version(),
        "precision": str(precision),
    }
    index = []
    for case in cases:
        result = compute_clustering(case.to_problem())
        kinds = result.kinds.tolist()
        allowed = compute_allowed_labels(result)
        settled = is_unambiguous(case, precision)
        answers = {"id": case.id, "settled": settled, "kinds": kinds, "allowed": allowed}
        yield f"cases/{case.id}.json", _format_json_line(serialize_case(case))
        yield f"answers/{case.id}.json", _format_json_line(metadata | answers)
        # The text format cannot represent weights, or answers that depend on rounding.
        has_text = settled and case.weights is None
        if has_text:
            rows = (
                (kind, len(labels), *labels) for kind, labels in zip(kinds, allowed, strict=True)
            )
            yield f"text/{case.id}.in", format_text_request(case)
            yield f"text/{case.id}.out", "".join(" ".join(map(str, row)) + "\n" for row in rows)
        index.append({"id": case.id, "points": len(kinds), "settled": settled, "text": has_text})
    for schema in sorted((SPEC_DIR / "schemas").glob("*.json")):
        yield f"schemas/{schema.name}", schema.read_text("utf-8")
    yield "index.json", _format_json_line(metadata | {"cases": index})


@click.command("export", no_args_is_help=True)
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--groups", metavar="A,B", multiple=True, help=f"Only these of {', '.join(GROUPS)}.")
@click.option(
    "--metric", type=click.Choice(METRIC_NAMES), default=DEFAULT_METRIC.name, show_default=True
)
@click.option("--weights", is_flag=True, help="Write the cases with weights.")
@click.option(
    "--precision",
    type=click.Choice(map(str, Precision)),
    default="float64",
    help="What the implementation computes in.",
)
def run_export(
    directory: Path, groups: tuple[str, ...], metric: str, weights: bool, precision: str
) -> None:
    """Write the cases and their allowed answers to a new or empty DIRECTORY, as JSON and text."""
    if directory.is_dir() and any(directory.iterdir()):
        raise ValueError(
            f"{directory} is not empty: name a new directory, so that nothing is overwritten"
        )
    cases = select_cases(metric, Precision(precision), weights, ",".join(groups) or None)
    if not cases:
        raise ValueError("the suite has no case under these options")
    write_directory_atomically(directory, iter_exported_files(cases, Precision(precision)))
    click.echo(
        f"Wrote {format_count(len(cases), 'case')}, listed in {directory / 'index.json'}.", err=True
    )
