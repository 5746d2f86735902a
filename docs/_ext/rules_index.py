"""What implements, exercises and tests each rule, read from the sources without running them."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

#: How the prose in ``spec/`` cites a rule or a dialect.
PROSE_CITATION = re.compile(r"`([^`]+)`")
_DOCSTRING_CITATION = re.compile(r":rule:`(?:[^`<]*<)?([^`>]+)>?`")

Scope = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Citation:
    """A module, class or function that names a rule."""

    rule: str
    #: From the top of the repository.
    path: str
    #: Empty for a whole module.
    name: str
    first_line: int
    last_line: int


def _scopes(scope: Scope, name: str = "") -> Iterator[tuple[str, Scope]]:
    yield name, scope
    for child in scope.body:
        if isinstance(child, Scope):
            yield from _scopes(child, f"{name}.{child.name}".lstrip("."))


def _marked(node: ast.AST) -> Iterator[str]:
    """The ids in each ``mark.rule(...)`` of this scope, leaving out the scopes inside it."""
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("mark.rule"):
        yield from (str(arg.value) for arg in node.args if isinstance(arg, ast.Constant))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Scope):
            yield from _marked(child)


def _citations(root: Path, folder: str) -> tuple[list[Citation], list[Citation]]:
    """Those in docstrings, and those in test marks."""
    in_docstrings: list[Citation] = []
    in_marks: list[Citation] = []
    for file in sorted((root / folder).rglob("*.py")):
        path = file.relative_to(root).as_posix()
        for name, scope in _scopes(ast.parse(file.read_bytes(), path)):
            starts = [scope, *getattr(scope, "decorator_list", ())]
            lines = min(getattr(s, "lineno", 1) for s in starts), getattr(scope, "end_lineno", 1)
            cited = _DOCSTRING_CITATION.findall(ast.get_docstring(scope) or "")
            for found, rules in ((in_docstrings, cited), (in_marks, _marked(scope))):
                found += [Citation(rule, path, name, *lines) for rule in dict.fromkeys(rules)]
    return in_docstrings, in_marks


class Index:
    """The specification, with everything in one repository that refers to it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.spec = json.loads((root / "spec/rules.json").read_bytes())
        self.rules = {rule["id"]: rule for rule in self.spec["rules"]}
        self.dialects = {dialect["name"] for dialect in self.spec["dialects"]}
        cases = (json.loads(file.read_bytes()) for file in (root / "spec/cases").rglob("*.json"))
        self.cases: dict[str, Any] = {c["id"]: c for c in sorted(cases, key=lambda c: c["id"])}
        self.code, _ = _citations(root, "reference")
        self._in_test_docstrings, self.tests = _citations(root, "oracle_tests")

    def faults(self) -> Iterator[str]:
        """Every link that is missing or leads nowhere."""
        for what, citations in (("code", self.code), ("test", self.tests)):
            cited = {citation.rule for citation in citations}
            yield from (f"the rule {r!r} has no {what}" for r in self.rules if r not in cited)
        for where, rule in self._cited_rules():
            if rule not in self.rules:
                yield f"{where} cites the unknown rule {rule!r}"
        for entry in self._entries():
            for case in entry.get("cases", ()):
                if case not in self.cases:
                    yield f"spec/rules.json cites the unknown case {case!r}"

    def _entries(self) -> list[Any]:
        return [entry for part in self.spec.values() if isinstance(part, list) for entry in part]

    def _cited_rules(self) -> Iterator[tuple[str, str]]:
        for citation in (*self.code, *self.tests, *self._in_test_docstrings):
            yield f"{citation.path}:{citation.first_line}", citation.rule
        sources = [("spec/rules.json", entry) for entry in self._entries()]
        sources += [(f"spec/cases/{id_}.json", case) for id_, case in self.cases.items()]
        for where, entry in sources:
            prose = " ".join(text for text in entry.values() if isinstance(text, str))
            in_prose = [name for name in PROSE_CITATION.findall(prose) if name not in self.dialects]
            yield from ((where, rule) for rule in (*entry.get("rules", ()), *in_prose))
