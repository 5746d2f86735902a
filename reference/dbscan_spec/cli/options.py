"""The options that several commands share, and the loading of the files that they describe."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import click
lazy from matplotlib.figure import Figure

from dbscan_spec._utils.atomic_writes import check_output_path, write_atomically
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.parameters import read_eps, read_metric, read_min_pts
from dbscan_spec.inputs.problem import ANGLE_UNITS
from dbscan_spec.io.formats import STANDARD_INPUT
from dbscan_spec.io.formats.delimiter_detection import DELIMITERS
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.points import PointOptions, PointTable, read_points_file
from dbscan_spec.metrics import METRIC_NAMES, Metric
lazy from dbscan_spec.teaching.images import save_figure

type Command = Callable[..., object]
type Decorator = Callable[[Command], Command]

_METRIC_PARAMS_KEY = f"{__name__}.params"
_DECIMAL_MARKS = {"point": ".", "comma": ","}
_DELIMITER_CHOICE = click.Choice(DELIMITERS)


def _store_metric_params(
    context: click.Context, _: click.Parameter, pairs: tuple[str, ...]
) -> None:
    """Parse the KEY=VALUE ``pairs`` of ``--metric-param``, and store them for ``--metric``."""
    params = context.meta[_METRIC_PARAMS_KEY] = {}
    for pair in pairs:
        key, _equals, value = pair.partition("=")
        try:
            params[key] = json.loads("Infinity" if value == "inf" else value)
        except ValueError:
            raise click.BadParameter(f"{pair} must be like p=3 or w=[1,0.5]") from None


def get_metric_params() -> dict[str, object] | None:
    """Return the values of ``--metric-param`` in the running command."""
    return click.get_current_context().meta.get(_METRIC_PARAMS_KEY) or None


def _parse_metric_option(
    _context: click.Context, _: click.Parameter, name: str | None
) -> Metric | None:
    """Return the metric for ``--metric``, importing it if ``name`` is like ``file.py:function``."""
    metric: Any = name
    if name and ":" in name:
        from dbscan_spec.conformance.runners.worker import load

        try:
            metric = load(name)
        except Exception as error:
            raise click.BadParameter(f"cannot load {name}: {error}") from None
    return read_metric(metric, metric_params=get_metric_params())


metric_option = click.option(
    "--metric",
    metavar="NAME",
    callback=_parse_metric_option,
    help=f"{', '.join(METRIC_NAMES)}; any other of scikit-learn's; or a function, as "
    "file.py:name. Default: euclidean, or haversine if E has a unit.",
)
metric_param_option = click.option(
    "--metric-param",
    metavar="KEY=VALUE",
    multiple=True,
    is_eager=True,
    expose_value=False,
    callback=_store_metric_params,
    help="A keyword for the metric, such as p=3, w=[1,0.5] or, under haversine, radius=6378137.",
)


def _combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that applies ``options``, which the help lists in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


eps_option = click.option(
    "--eps",
    required=True,
    metavar="E",
    callback=lambda _context, _option, text: read_eps(text),
    help="The radius: 0.5 or sqrt(2). On the globe it has a unit: 500m, 1.5km.",
)
min_pts_option = click.option(
    "--min-pts",
    required=True,
    metavar="M",
    help="How many neighbours make a point core, itself included.",
)
point_options = _combine_options(
    metric_option,
    metric_param_option,
    click.option(
        "--angles", type=click.Choice(ANGLE_UNITS), help="The unit of latitudes and longitudes."
    ),
    click.option(
        "--columns",
        metavar="LIST",
        help="The coordinates: column names, or positions from 1 (2-5,7).",
    ),
    click.option("--id", metavar="COLUMN", help="Names the points, and joins other files to them."),
    click.option("--names", metavar="COLUMN", help="Only names the points, in messages."),
    click.option(
        "--in-order", is_flag=True, help="Pair other files' rows in order, whatever their ids."
    ),
    click.option("--weights", metavar="COLUMN|FILE", help="The weight of each point."),
    click.option(
        "--standardize", is_flag=True, help="Scale each coordinate to mean 0 and variance 1."
    ),
    click.option(
        "--ddof",
        type=click.IntRange(0, 1),
        metavar="0|1",
        help="That variance divides by n (0, the default) or by n - 1 (1, as R's scale does).",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of POINTS, if it is a workbook."),
    click.option("--encoding", metavar="NAME", help="The encoding of POINTS. Default: UTF-8."),
    click.option("--header/--no-header", default=None, help="Whether POINTS has a header row."),
    click.option("--delimiter", type=_DELIMITER_CHOICE, help="The delimiter of POINTS."),
    click.option(
        "--quotes/--no-quotes", default=None, help="Whether double quotes enclose cells in POINTS."
    ),
    click.option("--decimal", type=click.Choice(_DECIMAL_MARKS), help="The decimal mark."),
    click.option(
        "--skip-lines",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Ignore the first N lines of POINTS.",
    ),
    click.option(
        "--comments/--no-comments",
        default=None,
        help="Whether a line that starts with # or //, but fits the table, is a comment.",
    ),
    click.option("--keep-totals", is_flag=True, help="A row that looks like totals is a point."),
)
problem_options = _combine_options(eps_option, min_pts_option, point_options)
json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
label_file_options = _combine_options(
    click.option(
        "--label-header/--no-label-header", default=None, help="Whether labels have a header row."
    ),
    click.option("--label-delimiter", type=_DELIMITER_CHOICE, help="The delimiter of the labels."),
    click.option(
        "--label-quotes/--no-label-quotes",
        default=None,
        help="Whether double quotes enclose cells in the labels.",
    ),
    click.option("--label-sheet", metavar="NAME", help="The sheet that holds the labels."),
    click.option("--label-encoding", metavar="NAME", help="The labels' encoding. Default: UTF-8."),
)
precision_option = click.option(
    "--precision",
    type=click.Choice(map(str, Precision)),
    help="The implementation's floating-point type. Default: the type of the points.",
)
judging_options = _combine_options(
    label_file_options,
    precision_option,
    click.option(
        "--tolerance",
        default="0",
        metavar="T",
        help="Accept either decision for pairs within T × E of E.",
    ),
    click.option(
        "--dialects", metavar="LIST", help="Departures to check against, such as excludes-self."
    ),
    json_option,
)


def print_note(text: str) -> None:
    """Print ``text`` to stderr, so that stdout contains only the result."""
    click.echo(text, err=True)


def check_command_output(output: str | None) -> None:
    """Raise ValueError if ``output`` is not writable, or is an input of the running command."""
    if output is not None:
        arguments = click.get_current_context().params
        check_output_path(
            output, map(arguments.get, ("points", "labels", "core", "predict", "weights"))
        )


def write_figure(figure: Figure, output: str) -> None:
    """Save ``figure`` atomically, in the format that the suffix of ``output`` names."""
    with write_atomically(output) as temporary_path:
        save_figure(figure, temporary_path)


def reject_repeated_stdin(*paths: str | None) -> None:
    """Raise ValueError if more than one of ``paths`` is standard input."""
    if paths.count(STANDARD_INPUT) > 1:
        raise ValueError("standard input (-) can be read only once")


def load_points(path: str, reserved: Sequence[str] = (), **options: Any) -> PointTable:
    """Read the points at ``path`` with the values of :data:`point_options`.

    Print to stderr how the file was interpreted. The ``reserved`` columns are not coordinates.
    """
    eps = None if options.get("eps") is None else read_eps(options["eps"])
    metric = read_metric(options["metric"], eps)
    if options.get("min_pts") is not None:
        read_min_pts(options["min_pts"])
    if options["ddof"] is not None and not options["standardize"]:
        raise ValueError("--ddof applies only with --standardize")
    reject_repeated_stdin(path, options["weights"])
    forwarded_names = (
        "angles",
        "columns",
        "id",
        "names",
        "weights",
        "standardize",
        "keep_totals",
        "in_order",
    )
    reader_options = PointOptions(
        metric=metric,
        infer_metric=eps is None,
        ddof=options["ddof"] or 0,
        read_options=ReadOptions(
            options["header"],
            _DECIMAL_MARKS.get(options["decimal"]),
            options["skip_lines"],
            options["comments"],
            options["encoding"],
            options["sheet"],
            options["delimiter"],
            options["quotes"],
        ),
        **{name: options[name] for name in forwarded_names},
    )
    points = read_points_file(path, reader_options, reserved)
    print_note(points.describe())
    if points.scaling:
        print_note(points.scaling.describe(points.coordinate_titles))
    return points


def load_problem(path: str, **options: Any) -> Problem:
    """Read the problem at ``path`` with the values of :data:`problem_options`; ε defaults to 0."""
    points = load_points(path, **options)
    problem = points.create_problem(options.get("eps"), options["min_pts"])
    if problem.table is not None:
        return problem
    return replace(problem, columns=tuple(points.coordinate_titles))
