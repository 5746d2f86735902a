"""Build documents of titles, paragraphs, tables and formulas, as plain text, Markdown or HTML."""

import re
import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
lazy from markdown_it import MarkdownIt

_LINE_WIDTH = 88
# Characters that are special in CommonMark, its common extensions or dollar maths.
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>|$&~#@^]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=\S)|\{(?=[{#.])"
)

_STYLESHEET = """
body { font: 11pt/1.35 system-ui, sans-serif; max-width: 46em; margin: 1em auto; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1.1em; break-after: avoid }
section + section { break-before: page }
img { display: block; margin: auto; max-width: 100% }
p:has(+ table), blockquote { break-after: avoid }
blockquote, blockquote p, p:has(> img) { text-align: center; margin: 0 }
table { display: block; width: fit-content; max-width: 100%; overflow-x: auto; margin: .6em auto }
table { border-collapse: collapse; font-size: .9em; break-inside: avoid }
th, td { border: 1px solid #999; padding: .15em .4em; text-align: left; unicode-bidi: plaintext }
td:empty { width: 6em; height: 1.6em } td:not(:empty) + td:empty { width: 18em }
@page { margin: 14mm }
@media print { body { font-size: 9pt; margin: 0; max-width: none } }
"""


def wrap_text(text: str, width: int, *, indent: str = "", max_lines: int | None = None) -> str:
    """Wrap ``text`` to ``width`` columns, never inside an equation; indent continuation lines."""
    protected = re.sub(r" ([=≈≤≥<>]) ", "\0\\1\0", text)
    lines = textwrap.fill(
        protected, width, break_on_hyphens=False, subsequent_indent=indent, max_lines=max_lines
    )
    return lines.replace("\0", " ")


class Formula(NamedTuple):
    """A formula as plain text and TeX. It must not hold user input, which TeX cannot escape."""

    plain: str
    tex: str


class Highlighted(NamedTuple):
    """A table cell that is emphasized."""

    text: str


type Cell = str | int | Formula | Highlighted


class TextDocument:
    """A plain-text document, built by appending blocks. ``str()`` returns its text."""

    #: The start of a sentence that tells the reader how a :class:`Highlighted` cell is marked.
    highlight_description = "A star marks"

    def __init__(self) -> None:
        self.blocks: list[str] = []

    def __str__(self) -> str:
        return "\n\n".join(self.blocks)

    def add_title(self, text: str, level: int = 2) -> None:
        """Add a document title (``level`` 1) or a section title (``level`` 2)."""
        self.blocks.append(f"{text}\n{('=' if level == 1 else '-') * cell_len(text)}")

    def add_paragraph(self, text: str) -> None:
        self.blocks.append(wrap_text(text, _LINE_WIDTH))

    def add_bullet_list(self, items: Sequence[str]) -> None:
        filled = (wrap_text(f"- {item}", _LINE_WIDTH, indent="  ") for item in items)
        self.blocks.append("\n".join(filled))

    def add_formula(self, formula: Formula) -> None:
        self.blocks.append(f"    {formula.plain}")

    def add_table(self, rows: Sequence[Sequence[Cell | None]], *, split: bool = False) -> None:
        """Add a table whose first row is the header, omitting each column that contains None.

        With ``split``, plain text continues underneath with the columns that exceed the line width.
        """
        columns = [
            list(map(self._format_cell, c)) for c in zip(*rows, strict=True) if None not in c
        ]
        if len(columns) > 1:  # Row labels alone carry no information.
            self._add_columns(columns, split)

    def _add_columns(self, columns: list[list[str]], split: bool) -> None:
        parts: list[list[str]] = []
        padded = ([set_cell_size(cell, max(map(cell_len, c)) + 2) for cell in c] for c in columns)
        row_labels = next(padded)
        for column in padded:
            if not parts or (split and cell_len(parts[-1][0] + column[0]) > _LINE_WIDTH):
                parts.append(row_labels)
            parts[-1] = [line + cell for line, cell in zip(parts[-1], column, strict=True)]
        self.blocks += ["\n".join(f"  {line.rstrip()}" for line in part) for part in parts]

    def _format_cell(self, cell: Cell) -> str:
        if isinstance(cell, Highlighted):
            return f"{cell.text}*"
        return cell.plain if isinstance(cell, Formula) else str(cell)


class MarkdownDocument(TextDocument):
    """Markdown with pipe tables and dollar maths, as GitHub, Jupyter, MyST and Pandoc read it."""

    highlight_description = "Bold marks"

    def add_title(self, text: str, level: int = 2) -> None:
        self.blocks.append(f"{'#' * level} {self._format_cell(text)}")

    def add_paragraph(self, text: str) -> None:
        self.blocks.append(self._escape_line(text))

    def add_bullet_list(self, items: Sequence[str]) -> None:
        self.blocks.append("\n".join(f"- {self._escape_line(item)}" for item in items))

    def add_formula(self, formula: Formula) -> None:
        self.blocks.append(f"$$\n{formula.tex}\n$$")

    def _add_columns(self, columns: list[list[str]], split: bool) -> None:
        lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
        lines.insert(1, "|" + " --- |" * len(columns))
        self.blocks.append("\n".join(lines))

    def add_image(self, url: str, description: str) -> None:
        """Add the image at ``url``, with ``description`` as its alternative text."""
        self.blocks.append(f"![{self._format_cell(description)}]({url})")

    def _escape_line(self, text: str) -> str:
        """Escape ``text`` so that Markdown renders it literally at the start of a line."""
        # A name at the start of a line must not open a list or a code block.
        return re.sub(r"^(\d+(?=[.)])|(?=[-+]))", r"\1\\", self._format_cell(text.lstrip()))

    def _format_cell(self, cell: Cell) -> str:
        if isinstance(cell, Highlighted):
            return f"**{self._format_cell(cell.text)}**"
        if isinstance(cell, Formula):
            return f"${cell.tex}$"
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", str(cell))


class HtmlSection(MarkdownDocument):
    """Markdown for :func:`render_html`, which loads no script: formulas are plain text."""

    def add_formula(self, formula: Formula) -> None:
        self.blocks.append(f"> {self._format_cell(formula)}")

    def _format_cell(self, cell: Cell) -> str:
        return super()._format_cell(cell.plain if isinstance(cell, Formula) else cell)


def render_html(title: str, sections: Sequence[HtmlSection]) -> str:
    """Render ``sections`` as one printable HTML document, with a page break between them."""
    renderer = MarkdownIt(options_update={"html": False}).enable("table")
    # The default rejects SVG data URLs. Users' text is escaped, so it cannot form a link.
    renderer.validateLink = lambda url: True  # type: ignore[method-assign]
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{_STYLESHEET}</style>\n"
        + "".join(f"<section>\n{renderer.render(str(section))}</section>\n" for section in sections)
        + "</html>\n"
    )
