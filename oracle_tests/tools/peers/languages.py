"""Format points as source code in each language, without loss of precision."""

from dataclasses import dataclass
from string import Template
from textwrap import fill

import numpy as np


@dataclass(frozen=True)
class Language:
    """Templates for points. ``line`` generates n points on the first axis, ``step`` apart."""

    name: str
    file: str
    row: str
    rows: str
    line: str = ""
    empty: str = ""


PYTHON = Language(
    "python",
    "snippet.py",
    "[$values]",
    "np.array([$rows])",
    "np.array([[$step * i$zeros] for i in range($n)])",
    "np.empty((0, $d))",
)
#: QGIS has a Python of its own, which may lack NumPy.
QGIS = Language("python", "snippet.py", "($values)", "[$rows]")
JAVASCRIPT = Language(
    "javascript",
    "snippet.cjs",
    "[$values]",
    "[$rows]",
    "Array.from({ length: $n }, (_, i) => [$step * i$zeros])",
)
R = Language(
    "r",
    "snippet.R",
    "c($values)",
    "rbind($rows)",
    "cbind($step * (1:$n - 1)$zeros)",
    "matrix(0, nrow = 0, ncol = $d)",
)
JAVA = Language("java", "Snippet.java", "{$values}", "{$rows}")
SQL = Language("postgresql", "snippet.sql", "($position, 'POINT($spaced)'::geometry)", "$rows")


def format_float(x):
    return repr(float(x))


def format_points(language, points):
    n, d = points.shape
    if n == 0 and language.empty:
        return Template(language.empty).substitute(d=d)
    if n > 20 and language.line:
        step = points[1, 0]
        if np.array_equal(points, make_collinear_points(n, d, step)):
            zeros = ", 0.0" * (d - 1)
            return Template(language.line).substitute(n=n, step=format_float(step), zeros=zeros)
    rows = [
        Template(language.row).substitute(
            values=", ".join(map(format_float, row)),
            spaced=" ".join(map(format_float, row)),
            position=p,
        )
        for p, row in enumerate(points)
    ]
    if len(text := ", ".join(rows)) > 50:
        indent = " " * (12 if language is JAVA else 4)
        separator = ", " if max(map(len, rows)) < 20 else ",\n"
        lines = separator.join(row.replace(" ", "\0") for row in rows).splitlines()
        wrapped = (
            fill(line, 80, initial_indent=indent, subsequent_indent=indent, **_WHOLE_WORDS)
            for line in lines
        )
        text = "\n" + "\n".join(wrapped).replace("\0", " ") + "\n" + indent[4:]
    return Template(language.rows).substitute(rows=text)


_WHOLE_WORDS = {"break_long_words": False, "break_on_hyphens": False}


def make_collinear_points(n, d, step):
    points = np.zeros((n, d))
    points[:, 0] = step * np.arange(n)
    return points
