"""The ``cluster`` command, and its CSV and JSON output."""

import json
import re
import sys
from collections.abc import Iterable
from itertools import chain
from typing import Any

import click
import numpy as np

from dbscan_spec._utils.atomic_writes import check_output_suffix, write_text_atomically
from dbscan_spec._utils.formatting import escape_control_characters
from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.cli.options import (
    check_command_output,
    json_option,
    load_points,
    print_note,
    problem_options,
    reject_repeated_stdin,
)
from dbscan_spec.clustering import Clustering, compute_clustering
from dbscan_spec.definitions import Kind, Via
from dbscan_spec.inputs import Ints
from dbscan_spec.io.geography import GeometryTable
from dbscan_spec.io.points import PointTable, read_new_points_file
from dbscan_spec.io.writers import iter_csv_chunks
from dbscan_spec.verdict.judgement import REPORT_FORMAT


def _decode_to_strings(codes: Ints, names: Iterable[str]) -> list[str]:
    """Return the element of ``names`` at each index in ``codes``."""
    texts: list[str] = np.array(list(names), object)[codes].tolist()
    return texts


def _format_csv(
    rows: PointTable, labels: Ints, kinds: Ints | None, output: str | None
) -> Iterable[str]:
    """Return ``rows`` as chunks of delimited text, with columns for ``labels`` and ``kinds``."""
    added_columns = {
        "cluster": _decode_to_strings(labels + 1, map(str, range(-1, labels.max(initial=0) + 1)))
    }
    if kinds is not None:
        added_columns["kind"] = _decode_to_strings(
            kinds, (kind.name.lower() for kind in sorted(Kind))
        )
    delimiter = ";" if rows.table.delimiter == ";" else ","
    is_tsv = output is not None and output.lower().endswith(".tsv")
    table = rows.table.base_table if isinstance(rows.table, GeometryTable) else rows.table
    header = rows.header[: table.width]
    # Keep the input's byte-order mark: Excel needs it to decode the file as UTF-8.
    prefix = ["\ufeff"] if table.has_byte_order_mark else []
    return chain(
        prefix, iter_csv_chunks(table, header, added_columns, "\t" if is_tsv else delimiter)
    )


def _format_json(points: PointTable, result: Clustering, predicted: Ints | None) -> Iterable[str]:
    report = {
        "format": REPORT_FORMAT,
        "spec_version": get_spec_version(),
        "labels": result.labels.tolist(),
        "kinds": result.kinds.tolist(),
        "columns": points.coordinate_titles if result.problem.table is None else None,
        "doubtful_pairs": result.doubtful_pairs.count,
        "doubtful_pairs_complete": result.doubtful_pairs.complete,
    }
    if predicted is not None:
        report["predictions"] = predicted.tolist()
    return [json.dumps(report), "\n"]


def _write_output(chunks: Iterable[str], output: str | None) -> None:
    """Write ``chunks`` to the file ``output``, or to stdout, escaping controls on a terminal."""
    if output is not None:
        write_text_atomically(output, chunks)
        return
    if sys.stdout.isatty():
        chunks = (
            re.sub(r"[^\n\t]+", lambda m: escape_control_characters(m[0]), chunk)
            for chunk in chunks
        )
    sys.stdout.writelines(chunks)
    sys.stdout.flush()


@click.command("cluster")
@click.argument("points")
@problem_options
@click.option("--predict", metavar="FILE", help="Label the new points in FILE, and print those.")
@click.option(
    "--via",
    type=click.Choice(["core", "any"]),
    help="A new point follows the nearest core point (the default), or any point, within E.",
)
@click.option("-o", "--output", metavar="FILE", help="Write here; a .json name implies --json.")
@json_option
def run_cluster(
    points: str,
    predict: str | None,
    via: Via | None,
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Cluster POINTS exactly.

    Prints the rows of POINTS as CSV, with two more columns: cluster (-1 is noise) and kind.
    POINTS is delimited text, .xlsx, ARFF, JSON, GeoJSON, .npy, .npz or Parquet, perhaps in
    gzip; - is standard input.
    """
    if via and predict is None:
        raise ValueError("--via applies only with --predict")
    reject_repeated_stdin(points, predict, options["weights"])
    output = None if output == "-" else output
    check_command_output(output)
    if output is not None:
        if as_json:
            check_output_suffix(output, "JSON", ".json")
        check_output_suffix(output, "CSV or JSON", ".csv", ".tsv", ".json")
        as_json = as_json or output.lower().endswith(".json")
    fitted = load_points(points, **options)
    new_points = None if predict is None else read_new_points_file(predict, fitted)
    if new_points:
        print_note(new_points.describe())
    result = compute_clustering(fitted.create_problem(options["eps"], options["min_pts"]))
    predicted = result.predict(new_points.values, via or "core") if new_points else None
    if as_json:
        chunks = _format_json(fitted, result, predicted)
    elif new_points and predicted is not None:
        chunks = _format_csv(new_points, predicted, None, output)
    else:
        chunks = _format_csv(fitted, result.labels, result.kinds, output)
    _write_output(chunks, output)
    print_note(f"{result}.")
    if result.doubtful_pairs:
        print_note(str(result.doubtful_pairs))
