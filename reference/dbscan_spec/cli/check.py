"""The commands that validate labels: ``check``, ``compare`` and ``parameters``."""

import json
import os
import sys
from dataclasses import replace
from typing import Any

import click

from dbscan_spec._utils.formatting import escape_and_truncate
from dbscan_spec.cli.options import (
    check_command_output,
    json_option,
    judging_options,
    label_file_options,
    load_points,
    point_options,
    precision_option,
    print_note,
    problem_options,
    reject_repeated_stdin,
    write_figure,
)
from dbscan_spec.inputs import Labelling, Problem, read_accuracy
from dbscan_spec.inputs.standardize import compute_scaling_tolerance
from dbscan_spec.io.formats import format_source_name
from dbscan_spec.io.labels import LabelOptions, is_same_file, read_labels
from dbscan_spec.io.points import PointTable
from dbscan_spec.io.writers import can_include_metadata_columns
from dbscan_spec.rounding import Accuracy
from dbscan_spec.verdict import (
    Comparison,
    Status,
    Verdict,
    compare_answers,
    compute_verdict,
    parse_dialects,
)
lazy from dbscan_spec.teaching import verdict_figure
lazy from dbscan_spec.teaching.images import infer_image_format
lazy from dbscan_spec.verdict.parameters import Parameters

#: Under a norm, labels that violate these rules also violate them on any subset of the columns.
_PROJECTION_INVARIANT_RULES = {"core-clustered", "cluster-maximal", "border-attached"}

ignore_kinds_option = click.option(
    "--ignore-kinds", is_flag=True, help="Do not look for kinds or core flags beside the labels."
)


def load_labellings(
    path: str, label_sources: list[tuple[str, LabelOptions]], options: dict[str, Any]
) -> tuple[PointTable, Problem, list[Labelling], Accuracy]:
    """Read the points at ``path``, and a labelling for each path and options in ``label_sources``.

    Return the table of points, the problem, the labellings and the rounding error to allow.
    """
    parse_dialects(options.get("dialects"))
    format_options = {
        key: options[f"label_{key}"] for key in ("sheet", "encoding", "delimiter", "quotes")
    }
    label_sources = [
        (labels_path, replace(label_options, **format_options))
        for labels_path, label_options in label_sources
    ]
    is_same_sheet = format_options["sheet"] in (None, options["sheet"])
    embedded_options = [
        label_options
        for labels_path, label_options in label_sources
        if is_same_file(labels_path, path) and is_same_sheet
    ]
    external_paths = [
        labels_path
        for labels_path, label_options in label_sources
        if not is_same_file(labels_path, path)
    ]
    reject_repeated_stdin(
        *external_paths,
        options["weights"],
        *(label_options.core for _, label_options in label_sources),
    )
    # Columns of the points file that hold labels, kinds or core flags are not coordinates.
    reserved = [
        key
        for label_options in embedded_options
        for key in (label_options.column, label_options.kind_column)
        if key
    ]
    reserved += [
        label_options.core
        for label_options in embedded_options
        if label_options.core and not os.path.exists(label_options.core)
    ]
    points = load_points(path, reserved, **options)
    problem = points.create_problem(options.get("eps"), options["min_pts"])
    answers = []
    for labels_path, label_options in label_sources:
        answer, description = read_labels(labels_path, points, label_options)
        answers.append(answer)
        print_note(description)
    accuracy = read_accuracy(problem, options["precision"], options.get("tolerance"))
    if points.scaling:
        min_tolerance = compute_scaling_tolerance(problem, accuracy.precision)
        accuracy = replace(accuracy, tolerance=max(accuracy.tolerance, min_tolerance))
    return points, problem, answers, accuracy


def check_column_choice(points: PointTable, labels_path: str, verdict: Verdict) -> None:
    """Raise ValueError if a violation in the output of ``cluster`` may be due to the columns.

    CSV cannot mark the index and the categories that Parquet, JSON or ARFF declared.
    """
    if verdict.status is not Status.VIOLATES or points.options.columns is not None:
        return
    table, columns = points.table, points.coordinate_columns
    if not (
        can_include_metadata_columns(table, columns) and is_same_file(labels_path, points.path)
    ):
        return
    if not (
        points.options.effective_metric.is_norm and _PROJECTION_INVARIANT_RULES & {*verdict.counts}
    ):
        raise ValueError(
            f"{table.source}: the labels do not fit columns {table.format_column_names(columns)}, "
            "but CSV does not record whether one of them is an index or a category. Name the "
            f"coordinates that were clustered, as in {table.format_column_option(columns)} for all "
            "of them"
        )


def print_result(result: Verdict | Comparison | Parameters, as_json: bool) -> int:
    """Print the result, and return its exit status."""
    click.echo(json.dumps(result.to_json()) if as_json else str(result))
    return result.status.exit_code


@click.command("check")
@click.argument("points")
@click.argument("labels")
@problem_options
@click.option("--label-column", metavar="COLUMN", help="Where the labels are in LABELS.")
@click.option(
    "--noise-label",
    default="-1",
    metavar="LABEL",
    help="Default: -1. Blank, NULL, NA and the word noise always mean noise.",
)
@click.option("--core", metavar="COLUMN|FILE", help="Core flags: a column of LABELS, or a file.")
@click.option("--kind-column", metavar="COLUMN", help="Where the kinds are, beside the labels.")
@ignore_kinds_option
@click.option(
    "--answers",
    type=click.Choice(["labels", "kinds"]),
    default="labels",
    help="With kinds, LABELS holds core, border and noise, or 2, 1 and 0.",
)
@judging_options
@click.option("--plot", metavar="FILE", help="Draw the points, with the violations marked.")
def run_check(points: str, labels: str, plot: str | None, **options: Any) -> None:
    """Judge whether LABELS are a valid DBSCAN result for POINTS.

    LABELS has one label a line, or is any table with a column of them, even POINTS itself.
    Exit status: 0 exact or rounding, 1 violates, 2 could not run, 3 undecided.
    """
    if plot is not None:
        infer_image_format(plot)
    check_command_output(plot)
    label_options = LabelOptions(
        options["label_column"],
        options["noise_label"],
        options["label_header"],
        options["answers"],
        options["core"],
        options["kind_column"],
        options["ignore_kinds"],
    )
    point_table, problem, (answer,), accuracy = load_labellings(
        points, [(labels, label_options)], options
    )
    verdict = compute_verdict(problem, answer, accuracy, options["dialects"])
    check_column_choice(point_table, labels, verdict)
    status = print_result(verdict, options["as_json"])
    if plot is not None:
        write_figure(verdict_figure(verdict), plot)
    sys.exit(status)


def _split_per_side(name: str, arguments: tuple[str, ...]) -> list[str]:
    """Return the value of option ``name`` for each of the two labellings; "" if it is not given.

    The option takes one value for both, or two values: as ``A,B`` or by repeating the option.
    """
    values = arguments[0].split(",") if len(arguments) == 1 else list(arguments)
    if len(values) > 2:
        raise ValueError(f"--{name} takes one value for both sides, or one for each")
    return values * 2 if len(values) == 1 else values or ["", ""]


@click.command("compare")
@click.argument("points")
@click.argument("labels_a")
@click.argument("labels_b")
@problem_options
@click.option(
    "--label-column",
    multiple=True,
    metavar="A[,B]",
    help="Where the labels are: one column for both sides, or one for each.",
)
@click.option(
    "--noise-label",
    multiple=True,
    metavar="A[,B]",
    help="One label for both sides, or one for each. Default: -1.",
)
@click.option(
    "--kind-column",
    multiple=True,
    metavar="A[,B]",
    help="Where the kinds are: one column for both sides, or one for each; blank for none.",
)
@ignore_kinds_option
@judging_options
def run_compare(points: str, labels_a: str, labels_b: str, **options: Any) -> None:
    """Say why two labellings of POINTS differ, and which is at fault.

    Differences are sorted into renaming, shared borders, rounding and real faults.
    Exit status: 0 both are right, 1 a side is at fault, 2 could not run, 3 undecided.
    """
    columns = _split_per_side("label-column", options["label_column"])
    noise_labels = _split_per_side("noise-label", options["noise_label"])
    kind_columns = _split_per_side("kind-column", options["kind_column"])
    ignore_kinds = options["ignore_kinds"] or any(kind_columns)
    shared_options = LabelOptions(header=options["label_header"], ignore_kinds=ignore_kinds)
    paths = labels_a, labels_b
    label_sources = [
        (
            path,
            replace(
                shared_options,
                column=column or None,
                noise_label=noise_label or "-1",
                kind_column=kind_column or None,
            ),
        )
        for path, column, noise_label, kind_column in zip(
            paths, columns, noise_labels, kind_columns, strict=True
        )
    ]
    point_table, problem, (a, b), accuracy = load_labellings(points, label_sources, options)
    comparison = compare_answers(problem, a, b, accuracy, options["dialects"])
    check_column_choice(point_table, labels_a, comparison.a)
    check_column_choice(point_table, labels_b, comparison.b)
    first, second = (
        map(escape_and_truncate, columns)
        if labels_a == labels_b
        else map(format_source_name, (labels_a, labels_b))
    )
    if first != second:
        comparison = replace(comparison, titles=(first, second))
    sys.exit(print_result(comparison, options["as_json"]))


@click.command("parameters")
@click.argument("points")
@click.argument("labels")
@click.option("--min-pts", metavar="M", help="Try only this min_pts.")
@point_options
@click.option("--label-column", metavar="COLUMN", help="Where the labels are in LABELS.")
@click.option("--noise-label", default="-1", metavar="LABEL", help="Default: -1.")
@label_file_options
@precision_option
@json_option
def run_parameters(points: str, labels: str, **options: Any) -> None:
    """Find every min_pts and ε under which LABELS are a valid result for POINTS.

    Exit status: 0 some fit, 1 none do, 2 could not run, 3 undecided.
    """
    label_options = LabelOptions(
        options["label_column"], options["noise_label"], options["label_header"], ignore_kinds=True
    )
    load_options = options | {"min_pts": options["min_pts"] or 1}
    _, problem, (answer,), accuracy = load_labellings(
        points, [(labels, label_options)], load_options
    )
    min_pts = problem.min_pts if options["min_pts"] else None
    problem = replace(problem, precision=accuracy.precision)
    result = Parameters(problem, answer, min_pts, is_standardized=options["standardize"])
    sys.exit(print_result(result, options["as_json"]))
