"""Run a snippet, and check whether its output reproduces a failure."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dbscan_spec.conformance.adapters import adapter, postgis
from dbscan_spec.conformance.outcomes import judge_reply
from dbscan_spec.conformance.reply import Fault, Reply, convert_index_lists
from oracle_tests.tools.peers.languages import JAVA, JAVASCRIPT, PYTHON, QGIS, SQL, R

_TIMEOUT = 120
#: R puts a long message on the next line.
_ERROR = re.compile(r"^(?:[\w.]*(?:Error|Exception)\b|.*ERROR: ).*(?:(?<=: )\n .*)?", re.M)


def _build_command(language):
    if language is SQL:
        return [
            "psql",
            "-XAt",
            "-v",
            "ON_ERROR_STOP=1",
            os.environ[postgis.ENVIRONMENT_VARIABLE],
            "-f",
        ]
    if language is QGIS:
        python = adapter.find_qgis_python()
        return ["env", f"PYTHONPATH={Path(python).parents[1]}/share/qgis/python", python]
    return {
        PYTHON: [sys.executable],
        JAVASCRIPT: ["node"],
        R: ["Rscript"],
        JAVA: [
            "java",
            "-cp",
            adapter.build_class_path("elki.jar", "commons-math3.jar", "weka.jar"),
        ],
    }[language]


@dataclass(frozen=True)
class Run:
    """A snippet's stdout, or its error line if it failed, and the equivalent reply."""

    output: str
    reply: Reply


def _split_words(line):
    return re.findall(r"-?\w+", line)


def _parse_labels(line):
    return [None if word.lower() in ("null", "none") else int(word) for word in _split_words(line)]


def read_output(output, point_count):
    """Parse a snippet's ``output`` into a reply for ``point_count`` points."""
    output, found, predictions = output.partition("\npredictions")
    reply = Reply(predictions=_parse_labels(predictions) if found else None)
    first, second, *_ = [*output.splitlines(), "", ""]
    if not first.startswith("clusters "):
        core = [word.lower() in ("true", "core") for word in _split_words(second)]
        return replace(reply, labels=_parse_labels(first), core=core or None)
    clusters = json.loads(first.removeprefix("clusters "))
    unlisted = sorted(set(range(point_count)).difference(*clusters))
    noise = json.loads(second.removeprefix("noise ")) if second else unlisted
    reply = replace(reply, index_lists=(clusters, noise))
    with suppress(ValueError):  # Clusters that overlap give no labels.
        return replace(reply, labels=convert_index_lists(clusters, noise, point_count, -1)[0])
    return reply


def run_snippet(language, source, point_count):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, language.file).write_text(source)
        command = [*_build_command(language), language.file]
        try:
            done = subprocess.run(
                command, cwd=directory, capture_output=True, text=True, timeout=_TIMEOUT
            )
        except subprocess.TimeoutExpired:
            return Run("", Reply(fault=Fault.TIMEOUT))
        # Readers run these programs among their own files. A crash may dump core.
        if done.returncode >= 0 and (left := set(os.listdir(directory)) - {language.file}):
            raise ValueError(f"a program leaves {', '.join(sorted(left))} in the working directory")
    if done.returncode < 0:
        message = f"killed by signal {-done.returncode}"
        return Run(message, Reply(fault=Fault.CRASH, message=message))
    if done.returncode > 0:
        lines = _ERROR.findall(done.stderr)
        output = lines[-1] if lines else f"exit status {done.returncode}"
        return Run(output, Reply(fault=Fault.ERROR, message=output, stderr=done.stderr))
    # ELKI's advice on ε goes to standard output too.
    output = "\n".join(
        line.rstrip() for line in done.stdout.splitlines() if not line.startswith("There are")
    )
    return Run(output.strip(), read_output(output, point_count))


def _normalize_message(message):
    """Return the start of ``message``, without its exception class and its digits."""
    return re.sub(r"\d+", "", re.sub(r"^[\w.]+: ", "", message))[:30]


def match_failure(observed, case, run, capabilities):
    """Return the snippet's outcome if it fails like the ``observed`` outcome, otherwise None."""
    outcome = judge_reply(case, run.reply, capabilities)
    if outcome.fault is not observed.fault:
        return None
    if observed.fault is Fault.ERROR:  # A mistake in the snippet is an error too, but not this one.
        error_text = re.sub(r"\d+", "", f"{run.reply.message} {run.reply.stderr}")
        return outcome if _normalize_message(observed.message) in error_text else None
    if observed.fault is Fault.VIOLATES:
        return outcome if set(outcome.rules) & set(observed.rules) else None
    if observed.fault is Fault.MALFORMED:
        return (
            outcome
            if _normalize_message(observed.message) == _normalize_message(outcome.message)
            else None
        )
    return outcome if observed.fault is Fault.CRASH else None
