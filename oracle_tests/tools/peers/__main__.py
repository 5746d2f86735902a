"""Run every package that has an adapter; write ``docs/results`` and the README's table."""

import json
import os
import pickle
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

import click

from dbscan_spec._utils.spec_data import get_spec_version
from dbscan_spec.conformance.adapters import ADAPTERS, postgis
from oracle_tests.tools.peers import install
from oracle_tests.tools.peers.database import start_temporary_postgis
from oracle_tests.tools.peers.findings import FINDINGS, build_result, load_findings
from oracle_tests.tools.peers.survey import run_survey

SURVEYS = install.ROOT / "build" / "surveys"


def _load_or_run_survey(adapter, version, reuse):
    path = SURVEYS / f"{adapter.name}-{version}.pickle"
    if not (reuse and path.exists()):
        SURVEYS.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(run_survey(adapter)))
    return pickle.loads(path.read_bytes())


def _describe_release(name):
    return install.describe_release(ADAPTERS[name])


def format_result(result):
    """Format ``result`` as JSON with one line per entry, run and example, for readable diffs."""
    dump = partial(json.dumps, ensure_ascii=False)

    def format_value(value):
        if isinstance(value, list):
            return "[" + ",".join(f"\n {dump(item)}" for item in value) + "]"
        if isinstance(value, dict):
            return "{" + ",".join(f"\n {dump(k)}: {dump(v)}" for k, v in value.items()) + "}"
        return dump(value)

    return (
        "{"
        + ",\n".join(f"{dump(key)}: {format_value(value)}" for key, value in result.items())
        + "}\n"
    )


def write_result(name, reuse):
    """Write one package's result file, and return its unresolved problems."""
    adapter = ADAPTERS[name]
    try:
        with ExitStack() as stack:
            if name == "postgis":
                os.environ[postgis.ENVIRONMENT_VARIABLE] = stack.enter_context(
                    start_temporary_postgis()
                )
            # Reading a version imports the package, and two packages' libraries can clash.
            with ProcessPoolExecutor(1) as pool:
                release = pool.submit(_describe_release, name).result()
            found = _load_or_run_survey(adapter, release["version"], reuse)
            result, problems = build_result(name, found, load_findings(name))
    except ValueError as error:
        return [f"no new result: {error}"]
    result = {"format": 2, "name": name, **release, "spec_version": get_spec_version(), **result}
    FINDINGS.with_name(f"{name}.json").write_text(format_result(result), encoding="utf-8")
    return problems


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(ADAPTERS)))
@click.option("--reuse", is_flag=True, help="Keep the last answers; only match and reproduce.")
@click.option("--jobs", type=click.IntRange(1), default=2, help="Packages at a time.")
def main(names, reuse, jobs):
    install.run_in_environment(names, ["-m", __package__, *sys.argv[1:]])
    # This run uses its own server, whatever database the user has named.
    os.environ.pop(postgis.ENVIRONMENT_VARIABLE, None)
    # Threads that spin while they wait would slow the other package's run many times over.
    os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
    names, unresolved = names or list(ADAPTERS), []
    with ProcessPoolExecutor(jobs) as pool:
        for name, problems in zip(
            names, pool.map(partial(write_result, reuse=reuse), names), strict=True
        ):
            if problems:
                unresolved.append(name)
            for problem in problems:
                click.echo(f"{name}: {problem}")
    runpy.run_path(install.ROOT / "docs" / "_ext" / "matrix_results.py", run_name="__main__")
    if unresolved:
        raise click.ClickException(f"see above for {', '.join(unresolved)}")


if __name__ == "__main__":
    main()
