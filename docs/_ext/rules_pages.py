"""The generated parts of rules.md and cases.md, as MyST Markdown."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from docutils.nodes import make_id
from rules_index import PROSE_CITATION, Citation, Index

_KINDS = ("noise", "border", "core")
#: A rule's code is printed from the first of these that has any. All of it is linked.
_PRINTED = (
    ("/definitions/", "/floats.py", "/rounding/", "/metrics/"),
    ("/clustering/rules.py", "/verdict/"),
    ("/inputs/parameters.py",),
)
_GROUP_TITLES = {
    "examples": "The worked examples",
    "definitions": "Definitions",
    "ties": "Ties",
    "numerics": "Numerics",
    "scale": "Scale",
}


def anchor(kind: str, name: str) -> str:
    """The id of a rule's or a case's heading."""
    return name if kind == "rule" else str(make_id(f"{kind}-{name}"))


def _prose(index: Index, text: str) -> str:
    """Plain text as Markdown, with its citations as links."""

    def link(match: re.Match[str]) -> str:
        return (
            f"[{match[0]}](#spec-dialects)" if match[1] in index.dialects else f"{{rule}}{match[0]}"
        )

    return PROSE_CITATION.sub(link, re.sub(r"[\\*_|<\[]", r"\\\g<0>", text))


def _links(role: str, names: Iterable[str]) -> str:
    return ", ".join(f"{{{role}}}`{name}`" for name in names)


def _table(heads: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    heads = list(heads)
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _by_file(citations: list[Citation]) -> str:
    def link(citation: Citation) -> str:
        name = citation.name or "the whole file"
        return f"{{listing}}`{name} <{citation.path}:{citation.first_line}>`"

    return "\n".join(
        f"- `{path.removeprefix('reference/dbscan_spec/')}`: {', '.join(map(link, in_file))}"
        for path, in_file in groupby(citations, lambda citation: citation.path)
    )


def _printed(index: Index, code: list[Citation]) -> Iterator[str]:
    code = [c for c in code if c.name and "/engine/" not in c.path]
    found = ([c for home in homes for c in code if home in c.path] for homes in _PRINTED)
    for citation in next(filter(None, found), []):
        lines = (index.root / citation.path).read_text(encoding="utf-8").splitlines()
        yield textwrap.dedent("\n".join(lines[citation.first_line - 1 : citation.last_line]))


def _rule(index: Index, rule: Any) -> Iterator[str]:
    id_ = rule["id"]
    code, tests = ([c for c in among if c.rule == id_] for among in (index.code, index.tests))
    cases = [case["id"] for case in index.cases.values() if id_ in case["rules"]]
    yield f"(rule-{id_})=\n### {rule['title']}"
    source = f" {{bdg-secondary-line}}`Paper: {rule['paper']}`" if "paper" in rule else ""
    yield f"{{bdg-link-primary-line}}`{id_} <#{id_}>`{source}"
    yield _prose(index, rule["statement"])
    if "formulas" in rule:
        yield "\n".join(["```{code-block} text", ":class: formulas", *rule["formulas"], "```"])
    if "departure" in rule:
        text = _prose(index, rule["departure"])
        yield f":::{{admonition}} Departure from the paper\n:class: note\n{text}\n:::"
    if printed := "\n\n".join(_printed(index, code)):
        yield f"````python\n{printed}\n````"
    listed = "\n".join(
        f"- {{case}}`{case}`: {_prose(index, index.cases[case]['catches'])}" for case in cases
    )
    for title, count, body in (
        ("Code", len(code), _by_file(code)),
        ("Cases", len(cases), listed),
        ("Tests", len(tests), _by_file(tests)),
    ):
        if count:
            yield f":::{{dropdown}} {title} ({count})\n:class-container: rule-links\n{body}\n:::"


def rules(index: Index) -> Iterator[str]:
    """Every rule, then the freedoms, the rulings and the dialects."""
    for section in index.spec["sections"]:
        yield f"## {section['title']}\n\n{_prose(index, section['summary'])}"
        for rule in index.rules.values():
            if rule["section"] == section["id"]:
                yield from _rule(index, rule)

    def see(entry: Any) -> str:
        links = _links("rule", entry["rules"]), _links("case", entry["cases"])
        return f"See {'; '.join(filter(None, links))}."

    yield "(spec-free)=\n## What is left free\n\nNone of these is ever a violation."
    yield "\n".join(f"- {_prose(index, f['statement'])} {see(f)}" for f in index.spec["free"])
    yield (
        "(spec-mistakes)=\n## Rulings on common mistakes\n\n"
        "Tutorials often say these things. A to E are the points of the worked examples."
    )
    for mistake in index.spec["mistakes"]:
        claim, ruling = _prose(index, mistake["claim"]), _prose(index, mistake["ruling"])
        yield f"**“{claim}”**\n: {ruling} {see(mistake)}"
    yield (
        "(spec-dialects)=\n## Dialects\n\nA dialect is a consistent departure from the rules. "
        "It is a violation unless it is declared, and dialects can be combined."
    )
    yield _table(
        ("Name", "Meaning", "Shown by"),
        (
            (f"`{d['name']}`", _prose(index, d["meaning"]), _links("case", d["cases"]))
            for d in index.spec["dialects"]
        ),
    )


def _case(index: Index, case: Any) -> Iterator[str]:
    expected, names, metric = case["expected"], case["names"], case.get("metric", "euclidean")

    def named(points: Iterable[int], joint: str = " ") -> str:
        return joint.join(names[p] for p in points)

    def row(numbers: Iterable[float]) -> str:
        return ", ".join(map(str, numbers))

    yield f"({anchor('case', case['id'])})=\n### {case['id'].partition('/')[2]}"
    yield f"**Catches:** {_prose(index, case['catches'])}"
    eps = f"{case['eps']}{' m' if metric == 'haversine' else ''}"
    yield f"{metric.capitalize()}, ε = {eps}, min_pts = {case['min_pts']}."
    columns = {
        "Point": names,
        "Distances" if metric == "precomputed" else "At": list(map(row, case["points"])),
        "Weight": case.get("weights"),
        "Neighbours": list(map(named, expected["neighbourhoods"])),
        "Kind": [_KINDS[kind] for kind in expected["kinds"]],
        "Label": [
            " or ".join(str(k) for k, members in enumerate(expected["clusters"]) if p in members)
            or -1
            for p in range(len(names))
        ],
    }
    if shown := {head: cells for head, cells in columns.items() if cells}:
        yield _table(shown, zip(*shown.values(), strict=True))
    if squares := expected.get("squared_distances"):
        yield _table(["dist²", *names], ([n, *r] for n, r in zip(names, squares, strict=True)))
    if predictions := expected.get("predictions"):
        rows = ((row(p["point"]), p["core"], p["any"]) for p in predictions)
        yield _table(("New point", "Label", 'Variant "any"'), rows)
    yield _prose(index, case["reasoning"])
    if pairs := expected.get("doubtful_pairs"):
        yield f"Doubtful in float64: {', '.join(named(pair, '–') for pair in pairs)}."
    yield f"Rules: {_links('rule', case['rules'])}. File: `spec/cases/{case['id']}.json`."


def cases(index: Index) -> Iterator[str]:
    """Every case file, by group; in each, the plain Euclidean ones first."""
    for group, title in _GROUP_TITLES.items():
        if members := [case for case in index.cases.values() if case["group"] == group]:
            yield f"## {title}"
            for case in sorted(members, key=lambda c: (c.get("metric", ""), "weights" in c)):
                yield from _case(index, case)
