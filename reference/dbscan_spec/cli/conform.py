"""The ``dbscan-spec conform`` command."""

import json
import os
import re
import shlex
import shutil
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from rich.console import Console
from rich.text import Text

from dbscan_spec._utils.atomic_writes import (
    check_output_path,
    check_output_suffix,
    write_text_atomically,
)
from dbscan_spec._utils.formatting import escape_control_characters
from dbscan_spec.cli.options import (
    get_metric_params,
    load_problem,
    metric_param_option,
    point_options,
)
from dbscan_spec.conformance import Report
from dbscan_spec.conformance.adapters import ADAPTERS
from dbscan_spec.conformance.case import GROUPS, serialize_case
from dbscan_spec.conformance.junit import junit_xml
from dbscan_spec.conformance.options import ConformOptions
from dbscan_spec.conformance.run import ConformanceRun
from dbscan_spec.conformance.runners import PROTOCOLS, is_function_reference
from dbscan_spec.floats import Precision
from dbscan_spec.inputs import Problem
from dbscan_spec.inputs.parameters import read_metric
from dbscan_spec.metrics import METRIC_NAMES
from dbscan_spec.verdict import DIALECTS

_FILE_PATH = click.Path(dir_okay=False, path_type=Path)
_REPLAY_OPTION_NAMES = (
    "protocol",
    "label_column",
    "answers",
    "noise_label",
    "dialects",
    "precision",
    "tolerance",
    "via",
    "sparse",
    "timeout",
    "memory",
)
#: The input options of ``cluster``, for ``--data``, except those that ``conform`` defines itself.
_DATA_FILE_OPTIONS = [
    option
    for option in click.command()(point_options(lambda: None)).params
    if option.name not in ("metric", "metric_param", "weights")
]


def _list_adapters(ctx: click.Context, _: click.Parameter, is_requested: bool) -> None:
    """Print the adapters and exit, if ``--list`` is given."""
    if is_requested:
        width = max(map(len, ADAPTERS))
        for name, adapter in ADAPTERS.items():
            click.echo(
                f"{name:<{width}}  {adapter.summary}\n{'':<{width}}    {adapter.install_command}"
            )
        ctx.exit()


def _parse_target(arguments: tuple[str, ...]) -> str | list[str]:
    """Return the adapter name, function reference or command that ``arguments`` specify."""
    first = arguments[0]
    if first in ADAPTERS and len(arguments) == 1:
        return first
    if shutil.which(first):
        return list(arguments)
    if first in ADAPTERS or is_function_reference(first):
        if len(arguments) > 1:
            raise ValueError(f"{first} takes no arguments, but {arguments[1]} follows it")
        return first
    if " " in first and not os.path.exists(first):
        raise ValueError(f"write the command without quotes, after the options: -- {first}")
    if first.endswith(".ipynb"):
        raise ValueError(f"name the function or class, as in {first}:my_dbscan")
    if first.endswith(".py"):
        raise ValueError(f"name the function, as in {first}:my_dbscan, or run -- python {first}")
    if not os.path.exists(first) and not os.path.dirname(first):
        raise ValueError(f"{first} is not an adapter (see --list), a module:function or a program")
    return list(arguments)


def _resolve_known_failures_path(input_path: Path | None, output_path: Path | None) -> Path | None:
    """Return the known-failures file to read.

    An existing ``output_path`` is read before it is overwritten, to preserve its reasons.
    """
    if not (output_path and output_path.is_file()):
        return input_path
    if input_path and not output_path.samefile(input_path):
        raise ValueError(f"{output_path} exists: give it alone, to update it")
    return output_path


def _load_data(keywords: dict[str, Any]) -> Problem | None:
    """Remove ``--data`` and the options that describe it from ``keywords``, and load the file."""
    path = keywords.pop("data")
    names = ["eps", "min_pts", "data_weights", *(str(option.name) for option in _DATA_FILE_OPTIONS)]
    read_options = {name: keywords.pop(name) for name in names}
    if path is None:
        if flags := _find_given_flags(names):
            raise ValueError(f"{next(iter(flags))} applies only with --data")
        return None
    if read_options["eps"] is None or read_options["min_pts"] is None:
        raise ValueError("--data needs --eps and --min-pts")
    metric = read_metric(keywords["metric"], metric_params=get_metric_params())
    return load_problem(path, metric=metric, weights=read_options["data_weights"], **read_options)


def _find_given_flags(names: Iterable[str]) -> dict[str, object]:
    """Return the value, by flag, of each parameter in ``names`` that is on the command line."""
    context = click.get_current_context()
    return {
        f"--{name.replace('_', '-')}": context.params[name]
        for name in names
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }


def _list_replay_arguments(report: Report) -> list[str]:
    """Return the options that a saved case does not hold, and needs to fail in the same way."""
    flags = _find_given_flags(_REPLAY_OPTION_NAMES)
    if report.plan.capabilities.precision is Precision.FLOAT32:  # --data may imply it.
        flags["--precision"] = Precision.FLOAT32
    if report.radius and get_metric_params():
        flags["--metric-param"] = f"radius={float(report.radius):.15g}"
    return [str(word) for pair in flags.items() for word in pair if word is not True]


def _save_counterexamples(report: Report, output_directory: Path) -> None:
    """Write each counterexample to ``output_directory``, and print the options that replay it."""
    for failure in report.failures:
        case = failure.counterexample
        text = json.dumps(serialize_case(case)) + "\n"
        # The file name includes a checksum, so that no other counterexample is overwritten.
        stem = re.sub(r"[^A-Za-z0-9_-]+", ".", case.id).strip(".")[:100]
        path = output_directory / f"{stem}.{zlib.crc32(text.encode()):08x}.json"
        if not path.exists():
            write_text_atomically(path, text)
        options = shlex.join(["--case", str(path), *_list_replay_arguments(report)])
        click.echo(
            escape_control_characters(f"Saved a counterexample; replay it with {options}"), err=True
        )


@click.command("conform", no_args_is_help=True)
@click.argument("implementation", nargs=-1, required=True)
@click.option(
    "--list",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_adapters,
    help="Show the built-in adapters and how to install each package.",
)
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS)),
    default="json",
    help="A program's input and output format. [default: json]",
)
@click.option("--label-column", metavar="COLUMN", help="Under files: the column of labels.")
@click.option(
    "--answers",
    type=click.Choice(["labels", "kinds"]),
    default="labels",
    help="kinds: the output is 2 for core, 1 for border, 0 for noise.",
)
@click.option("--noise-label", metavar="LABEL", help="The label of noise points. [default: -1]")
@click.option("--dialects", metavar="A,B", help=f"Conventions it follows: {', '.join(DIALECTS)}.")
@click.option(
    "--precision", type=click.Choice([*map(str, Precision)]), help="Its floating-point type."
)
@click.option("--tolerance", default="0", metavar="T", help="Excuse pairs within T·ε of ε.")
@click.option("--dimensions", metavar="2,3", help="Skip cases with other dimensions.")
@click.option("--max-points", type=int, metavar="N", help="Skip larger cases.")
@click.option("--metric", type=click.Choice(METRIC_NAMES), help="Run this metric's cases.")
@metric_param_option
@click.option("--weights", is_flag=True, help="Run the cases with weights.")
@click.option("--predict", is_flag=True, help="Run the cases with new points to label.")
@click.option(
    "--via",
    type=click.Choice(["core", "any"]),
    default="core",
    help="Which points' labels a prediction copies. [default: core]",
)
@click.option("--updates", is_flag=True, help="Run the cases with insertions and deletions.")
@click.option("--sparse", is_flag=True, help="Give a Python function CSR matrices.")
@click.option("--groups", metavar="A,B", multiple=True, help=f"Only these of {', '.join(GROUPS)}.")
@click.option(
    "--cases",
    "--case",
    metavar="ID|PATH",
    multiple=True,
    help="Only this case, family of cases, saved file or directory. Repeatable.",
)
@click.option("--fuzz", type=float, metavar="SECONDS", help="Then run random cases for this long.")
@click.option("--seed", type=int, metavar="N", help="Repeat the random cases of an earlier run.")
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="For each case. [default: 15, and 1 more for every 50 points; 60 or more at first]",
)
@click.option("--memory", metavar="SIZE", help="Such as 4GB. [default: half of the machine's]")
@click.option("--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option("--shrink/--no-shrink", default=True, help="Make counterexamples small.")
@click.option("--known-failures", type=_FILE_PATH, help="Expect the failures that this file lists.")
@click.option("--write-known-failures", type=_FILE_PATH, help="List this run's failures in a file.")
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each counterexample in this directory, as a case.",
)
@click.option("--junit", type=_FILE_PATH, help="Write JUnit XML as well.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--data", metavar="POINTS", help="Run this file in place of the suite, with these:")
@click.option("--eps", metavar="E", help="The radius. On the globe it has a unit: 500m, 1.5km.")
@click.option("--min-pts", metavar="M", help="How many neighbours make a point core.")
@click.option("--data-weights", metavar="COLUMN|FILE", help="The weight of each point.")
def command(
    implementation: tuple[str, ...],
    write_known_failures: Path | None,
    save: Path | None,
    junit: Path | None,
    as_json: bool,
    groups: tuple[str, ...],
    cases: tuple[str, ...],
    known_failures: Path | None,
    **keywords: Any,
) -> None:
    """Run the conformance suite against an implementation.

    \b
    dbscan-spec conform sklearn-kd-tree          a built-in adapter
    dbscan-spec conform my_file.py:my_dbscan     a function or class, in a .py or .ipynb file
    dbscan-spec conform sklearn.cluster:DBSCAN   the same, in a module
    dbscan-spec conform -- ./program --flag      any program, after the options
    dbscan-spec conform --protocol files -- ./program {points} {eps} {min_pts} {labels}
    """
    inputs = [*implementation, implementation[0].rpartition(":")[0], *cases]
    inputs += filter(None, (keywords["data"], keywords["data_weights"]))
    known_failures = _resolve_known_failures_path(known_failures, write_known_failures)
    if junit:
        check_output_path(junit, [*inputs, known_failures])
        check_output_suffix(junit, "XML", ".xml", ".junit")
    if write_known_failures:
        check_output_path(write_known_failures, inputs)
        if junit and junit.resolve() == write_known_failures.resolve():
            raise ValueError("--junit and --write-known-failures name the same file")
        if not write_known_failures.exists():  # An existing file may have any suffix.
            check_output_suffix(write_known_failures, "JSON", ".json")
    data = _load_data(keywords)
    if save:
        save.mkdir(parents=True, exist_ok=True)
    with Console(stderr=True).status("Starting") as status:
        options = ConformOptions(
            groups=",".join(groups) or None,
            cases=cases or None,
            data=data,
            metric_params=get_metric_params(),
            known_failures=known_failures,
            progress=lambda line: status.update(Text(escape_control_characters(line))),
            **keywords,
        )
        report = ConformanceRun(
            _parse_target(implementation), options, is_eager=True
        ).run_all_cases()
    if junit:
        write_text_atomically(junit, junit_xml(report))
    if write_known_failures:
        write_text_atomically(write_known_failures, report.known_failures_text())
    if save:
        _save_counterexamples(report, save)
    click.echo(json.dumps(report.to_json()) if as_json else str(report))
    sys.exit(report.exit_code)


command.params += _DATA_FILE_OPTIONS
