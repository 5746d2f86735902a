"""Formatting for output: numbers, lists, untrusted text, HTML summaries and progress bars."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from fractions import Fraction
from html import escape

lazy from rich.console import Console
lazy from rich.progress import Progress

from dbscan_spec.metrics.base import DECIMAL_CONTEXT, to_decimal

#: No progress bar is shown for work that finishes within this time.
PROGRESS_DELAY_SECONDS = 1.0

#: Characters that are unsafe in a terminal, a CI log or XML.
_CONTROL_CHARACTER = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_MAX_QUOTED_LINES = 20


def format_count(count: int, noun: str) -> str:
    """Return ``count`` followed by ``noun``, such as "1 point" or "2,000 points"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(x: Fraction | Decimal) -> str:
    """Format ``x`` without trailing zeros, with an exponent only if it is very large or small."""
    decimal = (to_decimal(x) if isinstance(x, Fraction) else x).normalize(DECIMAL_CONTEXT)
    return format(decimal, "f" if -7 < decimal.adjusted() < 21 else "e")


def escape_control_characters(text: str) -> str:
    """Replace the control characters in ``text`` with backslash escapes."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def quote_last_lines(text: str) -> list[str]:
    """Return the last lines of untrusted ``text``, escaped and prefixed with ``|``.

    The prefix prevents a line from being mistaken for this program's own output.
    """
    lines = text.rstrip().lstrip("\n").split("\n")[-_MAX_QUOTED_LINES:] if text.strip() else []
    return [f"| {escape_control_characters(line.expandtabs(4))}" for line in lines]


def escape_and_truncate(text: str, max_length: int = 60) -> str:
    """Truncate ``text`` to ``max_length`` characters, and escape its control characters."""
    return escape_control_characters(
        text if len(text) <= max_length else f"{text[: max_length - 3]}..."
    )


def format_list(texts: Sequence[str], max_items: int = 12) -> str:
    """Join the first ``max_items`` of ``texts`` with commas, and count the remainder."""
    rest = f" and {len(texts) - max_items:,} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + rest


def render_html_summary(title: str, lines: Iterable[str]) -> str:
    """Return HTML for a notebook: ``title`` in bold, above a bulleted list of ``lines``."""
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    # The classes stop MathJax from reading a name with dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>'
        f"<ul>{items}</ul></div>"
    )


@contextmanager
def show_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that takes the number of completed steps, out of ``total``.

    A progress bar appears after a delay if stderr is a terminal, and is erased on exit.
    """
    show_after = time.monotonic() + PROGRESS_DELAY_SECONDS
    update_bar: Callable[[int], None] | None = None

    def update_progress(completed: int) -> None:
        nonlocal update_bar
        if (
            update_bar is None
            and time.monotonic() >= show_after
            and sys.stderr
            and sys.stderr.isatty()
        ):
            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            task = stack.enter_context(bar).add_task(description, total=total)
            update_bar = lambda completed: bar.update(task, completed=completed)  # noqa: E731
        if update_bar is not None:
            update_bar(completed)

    with ExitStack() as stack:
        yield update_progress
