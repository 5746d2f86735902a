"""The ``explain``, ``plot``, ``k-distance``, ``sweep`` and ``exercises`` commands.

Without a file of points, the first four use the five points of the worked examples.
"""

import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from dbscan_spec._utils.atomic_writes import (
    check_output_suffix,
    write_directory_atomically,
    write_text_atomically,
)
from dbscan_spec._utils.formatting import escape_and_truncate, format_count
from dbscan_spec.cli.options import (
    check_command_output,
    load_problem,
    min_pts_option,
    point_options,
    problem_options,
    write_figure,
)
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.parameters import read_eps
from dbscan_spec.teaching import (
    clustering_figure,
    explain,
    k_distance_figure,
    k_distances,
    page_html,
    relation_figure,
    sweep_figure,
    worked_problem,
)
from dbscan_spec.teaching.exercises import (
    EXERCISE_FEATURES,
    EXERCISE_METRICS,
    POINT_NAMES,
    generate_exercises,
)
from dbscan_spec.teaching.explanation import validate_point_count
from dbscan_spec.teaching.images import infer_image_format, require_matplotlib
from dbscan_spec.teaching.textbook import TEXTBOOK_DIALECTS, solve_with_dialects
lazy from dbscan_spec.clustering.sweep import compute_sweep
lazy from dbscan_spec.teaching.exercises import describe_shared_counts, generate_exercise_files

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".qmd", ".rmd")


def _check_point_count(
    context: click.Context, option: object, values: tuple[str, ...]
) -> tuple[str, ...]:
    """Reject more than two occurrences of ``--point``."""
    if len(values) > 2:
        raise click.BadParameter("give it once for a point, or twice to relate two")
    return values


point_option = click.option(
    "--point",
    multiple=True,
    callback=_check_point_count,
    metavar="P",
    help="One point: its name, or its row from 1. Give it twice to relate two points.",
)
dialects_option = click.option(
    "--dialects", metavar="LIST", help=f"A textbook's conventions: {', '.join(TEXTBOOK_DIALECTS)}."
)


def load_problem_or_example(points: str | None, **options: Any) -> Problem:
    """Load the problem from the file ``points``, or return the worked example if it is None.

    Raise ValueError if an option that applies only to a file is given without one.
    """
    if points is not None:
        return load_problem(points, **options)
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE
        if is_given and option.name in options.keys() - {"eps", "min_pts", "metric"}:
            raise ValueError(f"{option.opts[0]} applies to a file of points, and none was given")
    return worked_problem(options.get("eps"), options["min_pts"], options["metric"])


@click.command("explain")
@click.argument("points", required=False)
@problem_options
@point_option
@dialects_option
@click.option("--markdown", is_flag=True, help="Write Markdown with formulas, for a handout.")
@click.option("-o", "--output", metavar="FILE", help="Write here; a .md name implies --markdown.")
def run_explain(
    points: str | None,
    point: tuple[str, ...],
    dialects: str | None,
    markdown: bool,
    output: str | None,
    **options: Any,
) -> None:
    """Work through the calculation, step by step.

    Without POINTS, the five worked points are used. The whole calculation is for small inputs;
    --point works at any size.
    """
    check_command_output(output)
    if output:
        check_output_suffix(output, "plain text or Markdown", *_MARKDOWN_SUFFIXES)
        markdown = markdown or output.lower().endswith(_MARKDOWN_SUFFIXES)
    problem = load_problem_or_example(points, **options)
    if not point:
        validate_point_count(problem)
    text = explain(solve_with_dialects(problem, dialects), *point, markdown=markdown)
    if output:
        write_text_atomically(output, f"{text}\n")
    else:
        click.echo(text)


@click.command("plot")
@click.argument("points", required=False)
@problem_options
@point_option
@dialects_option
@click.option("-o", "--output", required=True, metavar="FILE", help="A .png, .svg, .pdf or .html.")
def run_plot(
    points: str | None, point: tuple[str, ...], dialects: str | None, output: str, **options: Any
) -> None:
    """Draw the clustering, or write an interactive page.

    Markers show kinds and colours show clusters; with --point, arrows show the chains. An .html
    file is one self-contained page. Without POINTS, the five worked points are used.
    """
    check_command_output(output)
    if output.lower().endswith((".html", ".htm")):
        if point or dialects:
            raise ValueError("--point and --dialects apply to a picture, and not to the page")
        problem = load_problem_or_example(points, **options)
        write_text_atomically(output, page_html(problem, standardized=options["standardize"]))
        return
    infer_image_format(output, alternative=", and the page's in .html")
    result = solve_with_dialects(load_problem_or_example(points, **options), dialects)
    figure = relation_figure(result, *point) if point else clustering_figure(result)
    write_figure(figure, output)


@click.command("k-distance")
@click.argument("points", required=False)
@min_pts_option
@point_options
@click.option("-o", "--output", metavar="FILE", help="Draw the curve in a .png, .svg or .pdf.")
def run_k_distance(points: str | None, output: str | None, **options: Any) -> None:
    """Suggest an ε from the sorted k-distances.

    A point's k-distance is how far it is from its min_pts-th neighbour, itself counted. The point
    is core exactly when that is at most ε. Without POINTS, the five worked points are used.
    """
    check_command_output(output)
    if output:
        infer_image_format(output)
    result = k_distances(load_problem_or_example(points, **options))
    if output:
        write_figure(k_distance_figure(result), output)
    click.echo(result)


@click.command("sweep")
@click.argument("points", required=False)
@min_pts_option
@click.option("--grid", metavar="E,E,...", help="The values of ε to try.")
@point_options
@click.option(
    "-o", "--output", metavar="FILE", help="Draw in a .png, .svg or .pdf, or write a .csv table."
)
def run_sweep(points: str | None, grid: str | None, output: str | None, **options: Any) -> None:
    """Count the clusters, and the core, border and noise points, as ε grows.

    Up to 100 points get every change; more get a grid around their k-distances. Without POINTS,
    the five worked points are used.
    """
    check_command_output(output)
    is_table = (output or "").lower().endswith(".csv")
    if output and not is_table:
        infer_image_format(output, ", and a table's in .csv")
    values = None if grid is None else [read_eps(eps) for eps in grid.split(",")]
    problem = load_problem_or_example(points, eps=values and values[0], **options)
    sweep = compute_sweep(
        problem, [eps.resolve(problem.metric) for eps in values] if values else None
    )
    if output and is_table:
        write_text_atomically(output, sweep.to_csv())
    elif output:
        write_figure(sweep_figure(sweep), output)
    click.echo(sweep)


def _check_output_directory(output_directory: Path) -> None:
    """Raise ValueError if writing to ``output_directory`` would overwrite anything."""
    if output_directory.exists() and not output_directory.is_dir():
        raise ValueError(f"output path {output_directory} is a file; expected a directory")
    for subdirectory in (output_directory / "questions", output_directory / "keys"):
        if subdirectory.exists() or subdirectory.is_symlink():
            raise ValueError(
                f"{subdirectory} exists, and is never overwritten: choose another directory"
            )


def _parse_features(values: tuple[str, ...]) -> list[str]:
    """Split the values of ``--require`` at commas and spaces, and validate the feature names."""
    names = " ".join(values).replace(",", " ").split()
    if unknown := [name for name in names if name not in EXERCISE_FEATURES]:
        raise ValueError(
            f"'{escape_and_truncate(unknown[0])}' cannot be required: "
            f"choose from {', '.join(EXERCISE_FEATURES)}"
        )
    return names


def _format_check_command(output_directory: Path, eps: str, options: dict[str, Any]) -> str:
    """Return the ``check`` command that grades an answer to the first exercise.

    It repeats the exercises' options, because ``check`` would otherwise reject correct answers.
    """
    arguments = [
        "dbscan-spec",
        "check",
        (output_directory / "questions/exercise-01.csv").as_posix(),
        "ANSWER",
    ]
    arguments += ["--eps", eps, "--min-pts", options["min_pts"]]
    if options["metric"] != EXERCISE_METRICS[0]:
        arguments += ["--metric", options["metric"]]
    if options["dialects"]:
        arguments += ["--dialects", "excludes-self"]
    return shlex.join(arguments)


@click.command("exercises", context_settings={"show_default": True})
@click.option("-o", "--output", required=True, metavar="DIR", help="The output directory.")
@click.option("--count", type=click.IntRange(1, 99), default=1, help="How many exercises.")
@click.option("--seed", type=click.IntRange(0), default=1, help="Another seed gives another set.")
@click.option(
    "--require",
    multiple=True,
    metavar="LIST",
    help=f"What each must contain: {', '.join(EXERCISE_FEATURES)}.",
)
@click.option(
    "--points", "size", type=click.IntRange(5, len(POINT_NAMES)), default=12, help="Points in each."
)
@click.option("--eps", metavar="E", help="The radius, from 1 to 5. Default: 2.5, or 2 with a tie.")
@click.option("--min-pts", default="4", metavar="M", help="How many neighbours make a point core.")
@click.option(
    "--metric",
    type=click.Choice(EXERCISE_METRICS),
    default=EXERCISE_METRICS[0],
    help="The distance.",
)
@click.option(
    "--dialects",
    type=click.Choice(["excludes-self"]),
    multiple=True,
    help="Do not count the point itself.",
)
def run_exercises(output: str, require: tuple[str, ...], eps: str | None, **options: Any) -> None:
    """Write exercises of equal difficulty, with worked keys.

    DIR/questions gets each sheet, in Markdown and HTML, and its points as CSV. DIR/keys gets
    the keys. The same options and seed give the same exercises.
    """
    output_directory = Path(output)
    features = _parse_features(require)
    _check_output_directory(output_directory)
    require_matplotlib()
    if eps is None:
        eps = "2" if "tie" in features else "2.5"
    exercises = generate_exercises(eps=eps, require=features, **options)
    write_directory_atomically(output_directory, generate_exercise_files(exercises))
    click.echo(
        f"Wrote {format_count(len(exercises.results), 'exercise')} to "
        f"{output_directory / 'questions'}, with keys in {output_directory / 'keys'}.\n"
        f"Each has {describe_shared_counts(exercises)}.\n"
        f"To mark an answer: {_format_check_command(output_directory, eps, options)}"
    )
