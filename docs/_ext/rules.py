"""Links each rule to its code, its cases and its tests, and fails the build on a broken link.

The roles ``rule`` and ``case`` take an id, and ``listing`` takes ``path:line``. In a page,
``<!-- generated: rules -->`` and ``<!-- generated: cases -->`` stand for the generated text.
"""

from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import rules_pages
from docutils import nodes
from rules_index import Index
from rules_mentions import linked
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.roles import XRefRole
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

_GENERATED = {"rules": rules_pages.rules, "cases": rules_pages.cases}


def _listing_page(path: str) -> str:
    return f"listing/{path.removesuffix('.py')}"


class _Links:
    """The handlers of one build."""

    def __init__(self, app: Sphinx) -> None:
        self.index = Index(Path(app.confdir).parent)

    def fail(self, app: Sphinx, message: str, location: nodes.Node | None = None) -> None:
        logging.getLogger(__name__).error(message, location=location)
        app.statuscode = 1

    def check(self, app: Sphinx, env: Any, *changes: set[str]) -> set[str]:
        """Report broken links, and have the generated pages read afresh."""
        for fault in self.index.faults():
            self.fail(app, fault)
        return _GENERATED.keys() & env.found_docs

    def generate(self, app: Sphinx, docname: str, source: list[str]) -> None:
        if docname in _GENERATED:
            text = "\n\n".join(_GENERATED[docname](self.index))
            source[0] = source[0].replace(f"<!-- generated: {docname} -->", text)

    def name_sections(self, app: Sphinx, doctree: nodes.document) -> None:
        """Make each rule's id the first anchor of its section."""
        for section in doctree.findall(nodes.section):
            for rule in self.index.rules:
                if f"rule-{rule}" in section["ids"]:
                    section["ids"] = list(dict.fromkeys([rule, *section["ids"]]))

    def link_mentions(
        self, app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: Any
    ) -> None:
        if "body" in context:
            rules_page = app.builder.get_relative_uri(page, "rules")
            context["body"] = linked(context["body"], self.index.rules, rules_page)

    def resolve(
        self, app: Sphinx, env: Any, node: pending_xref, text: nodes.Element
    ) -> nodes.Element | None:
        kind, target = node["reftype"], node["reftarget"]
        if kind == "listing":
            path, _, line = target.partition(":")
            page, anchor = _listing_page(path), f"line-{line}"
        elif kind in ("rule", "case"):
            if target not in (self.index.rules if kind == "rule" else self.index.cases):
                self.fail(app, f"this page cites the unknown {kind} {target!r}", node)
                return text
            page, anchor = f"{kind}s", rules_pages.anchor(kind, target)
        else:
            return None
        return make_refnode(app.builder, node["refdoc"], page, anchor, text)

    def listings(self, app: Any) -> Iterator[tuple[str, dict[str, str], str]]:
        """A page for each file that cites a rule, with an anchor on every line."""
        for path in sorted({c.path for c in (*self.index.code, *self.index.tests)}):
            source = (self.index.root / path).read_text(encoding="utf-8")
            code = app.builder.highlighter.highlight_block(source, "python", linespans="line")
            body = f'<h1 class="listing">{escape(path)}</h1><div class="listing">{code}</div>'
            yield _listing_page(path), {"title": escape(path), "body": body}, "page.html"


def setup(app: Sphinx) -> dict[str, Any]:
    links = _Links(app)
    for role in ("rule", "case", "listing"):
        app.add_role(role, XRefRole())
    app.connect("env-get-outdated", links.check)
    app.connect("source-read", links.generate)
    app.connect("doctree-read", links.name_sections, priority=400)  # Before the contents are read.
    app.connect("html-page-context", links.link_mentions)
    app.connect("missing-reference", links.resolve)
    app.connect("html-collect-pages", links.listings)
    return {"parallel_read_safe": True}
