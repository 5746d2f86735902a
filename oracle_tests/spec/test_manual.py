"""The manual links rules, code, cases and tests, and a broken link fails its build."""

import json
from io import StringIO
from pathlib import Path

import pytest

from oracle_tests.spec.published import CASES

Sphinx = pytest.importorskip("sphinx.application", reason="needs the docs extra").Sphinx

ROOT = Path(__file__).parents[2]
RULE = {"id": "core", "section": "all", "title": "Core", "statement": "|N(p)| is *enough*."}
SPEC = {"sections": [{"id": "all", "title": "All", "summary": "See `core`."}], "rules": [RULE]}
SPEC |= {"free": [], "mistakes": [], "dialects": [{"name": "lax", "meaning": "m", "cases": []}]}
CASE = CASES["examples/eps-0.6"] | {"rules": ["core"]}
CODE = 'def is_core():\n    """See :rule:`core`."""\n'
TEST = 'import pytest\n\n\n@pytest.mark.rule("core")\ndef test_core(): ...\n'
#: A minimal repository.
FILES = {
    "spec/rules.json": json.dumps(SPEC),
    "spec/cases/examples/eps-0.6.json": json.dumps(CASE),
    "reference/definitions/density.py": CODE,
    "oracle_tests/test_core.py": TEST,
    "docs/conf.py": 'extensions = ["myst_parser", "sphinx_design", "rules"]\n'
    'myst_enable_extensions = ["colon_fence"]\nsmartquotes = False\n',
    "docs/index.md": "# Home\n{rule}`core` {case}`examples/eps-0.6`\n"
    "```{toctree}\nrules\ncases\n```\n",
    "docs/rules.md": "# Rules\n<!-- generated: rules -->\n",
    "docs/cases.md": "# Cases\n<!-- generated: cases -->\n",
}


@pytest.fixture
def build(tmp_path, monkeypatch):
    from sphinx.util.docutils import docutils_namespace

    monkeypatch.syspath_prepend(ROOT / "docs/_ext")

    def build_with(changes, builder):
        for name, text in (FILES | changes).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        docs, out, warnings = tmp_path / "docs", tmp_path / "out", StringIO()
        with docutils_namespace():
            app = Sphinx(docs, docs, out, out / "trees", builder, status=None, warning=warnings)
            app.build()
        return app.statuscode, warnings.getvalue()

    return build_with


def test_rule_links_to_its_code_case_and_test(build, tmp_path):
    assert build({}, "html") == (0, "")

    def read_page(name):
        return (tmp_path / f"out/{name}.html").read_text(encoding="utf-8")

    assert "|N(p)| is *enough*." in read_page("rules")
    for start, end, anchor in [
        ("index", "rules", "core"),
        ("index", "cases", "case-examples-eps-0-6"),
        ("cases", "rules", "core"),
        ("rules", "cases", "case-examples-eps-0-6"),
        ("rules", "listing/reference/definitions/density", "line-1"),
        ("rules", "listing/oracle_tests/test_core", "line-4"),
    ]:
        assert f'href="{end}.html#{anchor}"' in read_page(start)
        assert f'id="{anchor}"' in read_page(end)
    assert "test_core" in read_page("listing/oracle_tests/test_core").partition('id="line-4"')[2]


def test_a_rule_shows_the_paper_and_its_literal_code_under_its_id(build, tmp_path):
    rule = RULE | {"title": "Core point", "paper": "Definition 2", "departure": "We differ."}
    changes = {
        "spec/rules.json": json.dumps(SPEC | {"rules": [rule]}),
        "reference/verdict/rules.py": CODE.replace("is_core", "tuned"),
    }
    assert build(changes, "html") == (0, "")
    page = (tmp_path / "out/rules.html").read_text(encoding="utf-8")
    section = page.partition('<section id="core">')[2].partition("<details")[0]
    for text in ('id="rule-core"', 'id="core-point"', "Definition 2", "We differ.", "is_core"):
        assert text in section
    assert "tuned" not in section


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("It breaks is-core.", 1),
        ("`is-core`", 1),
        ("{bdg-primary}`is-core`", 1),
        ("{rule}`is-core`", 1),
        ("```console\n$ judge\nviolates: is-core (1)\n  is-core: point 3\n```", 2),
        ("```pycon\n>>> broken\n['is-core']\n```", 1),
        ("[is-core](../cases.md) --is-core a/is-core is-core.csv", 0),
        ("is-cores, dbscan-spec is-core, core", 0),
    ],
)
def test_rule_id_is_linked_in_every_context(build, tmp_path, text, links):
    changes = {
        "spec/rules.json": json.dumps(SPEC | {"rules": [RULE, RULE | {"id": "is-core"}]}),
        "reference/more.py": CODE.replace("`core", "`is-core"),
        "oracle_tests/more.py": TEST.replace('"core', '"is-core'),
        "docs/notes/page.md": f"---\norphan: true\n---\n# Page\n{text}\n",
    }
    assert build(changes, "html") == (0, "")
    page = (tmp_path / "out/notes/page.html").read_text(encoding="utf-8")
    assert page.count('href="../rules.html#is-core"') == links
    assert "rules.html#core" not in page


BROKEN_FILES_BY_WARNING = {
    "the rule 'core' has no code": {"reference/definitions/density.py": "# :rule:`core`"},
    "the rule 'core' has no test": {"oracle_tests/test_core.py": '""":rule:`core`"""'},
    "this page cites the unknown rule 'cor'": {"docs/index.md": "# Home\n{rule}`cor`"},
    "this page cites the unknown case 'a/b'": {"docs/index.md": "# Home\n{case}`a/b`"},
    "more.py:1 cites the unknown rule 'cor'": {"reference/more.py": CODE.replace("core", "cor")},
    "more.py:4 cites the unknown rule 'cor'": {"oracle_tests/more.py": TEST.replace("core", "cor")},
    "eps-0.6.json cites the unknown rule 'cor'": {
        "spec/cases/examples/eps-0.6.json": json.dumps(CASE | {"rules": ["cor"]})
    },
    "rules.json cites the unknown rule 'cor'": {
        "spec/rules.json": json.dumps(SPEC).replace("`core`", "`cor`")
    },
    "rules.json cites the unknown case 'a/b'": {
        "spec/rules.json": json.dumps(SPEC).replace('"cases": []', '"cases": ["a/b"]')
    },
}


@pytest.mark.parametrize("expected_warning", BROKEN_FILES_BY_WARNING)
def test_a_broken_link_fails_the_build(build, expected_warning):
    status, warnings = build(BROKEN_FILES_BY_WARNING[expected_warning], "dummy")
    assert status == 1
    assert expected_warning in warnings


@pytest.mark.slow
def test_this_repository_has_no_broken_link(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/_ext")
    from rules_index import Index

    assert list(Index(ROOT).faults()) == []
