"""The ``matrix`` directive: the table and findings of ``docs/results``. No package is run here."""

from base64 import b64encode
from pathlib import Path

from matrix_results import (
    RESULTS,
    on_ordinary_data,
    on_other_data,
    ordinary_sets,
    packages,
    release,
    table,
)

from dbscan_spec._utils.formatting import format_count
from dbscan_spec.clustering import compute_clustering
from dbscan_spec.conformance.adapters import ADAPTERS
from dbscan_spec.conformance.case import deserialize_case
from dbscan_spec.teaching.images import create_figure, render_figure
from dbscan_spec.teaching.plots import add_legend, create_scene

#: Each mark's style and meaning.
_MARKS = {
    "✓": ("same", "The same as DBSCAN, apart from rounding at ε"),
    "△": ("differs", "Differs by a convention, which can change the clusters, or in extra output"),
    "✗": ("wrong", "Wrong clusters, or an error in place of them, on at least one data set"),
    "?": ("open", "No verdict yet"),
}


def _link(package):
    return f"{{ref}}`{package.name} <peer-{package.name}>`"


def _styled(mark):
    return f"[{mark}]{{.{_MARKS[mark][0]}}}"


def _by_mark(packages):
    for mark, (_, meaning) in _MARKS.items():
        if names := [_link(p) for p in packages if on_ordinary_data(p)[0] == mark]:
            yield f"{_styled(mark)} **{meaning}:** {', '.join(names)}"


def _row(package):
    mark, (first, *rest) = on_ordinary_data(package)
    note = f" *{package.note}*" if package.note else ""
    return [
        f"{_link(package)} {release(package).replace('-', '‑')}{note}",
        "<br>".join([f"{_styled(mark)} {first}", *rest]),
        "<br>".join(on_other_data(package)) or "None.",
    ]


def glance():
    return ":::{{container}} glance\n{}\n:::".format("\n\n".join(_by_mark(packages())))


def summary():
    headings = ["package", "on ordinary data", "further findings, on other inputs"]
    return f":::{{container}} matrix\n{table(headings, map(_row, packages()))}\n:::"


def _fenced(text, language="text"):
    return f"````{language}\n{text}\n````"


def _picture(example):
    """The input as DBSCAN clusters it, if it is small, flat and has no further steps."""
    (n, d), case = example["size"], example["case"]
    if not case or n < 2 or d > 2 or case["metric"] == "precomputed" or "new_points" in case:
        return
    scene = create_scene(compute_clustering(deserialize_case(case).to_problem()), None)
    figure = create_figure(5, 2.2 if d == 1 else 3.2)
    scene.draw(figure.subplots())
    add_legend(figure, scene.build_legend_handles())
    data = b64encode(render_figure(figure, "png")).decode()
    yield (
        f"```{{image}} data:image/png;base64,{data}\n:width: 480px\n"
        ":alt: The input, as DBSCAN clusters it\n```"
    )


def _example(example):
    """The program, what it prints, and where that departs from DBSCAN."""
    yield f":::{{dropdown}} A program that shows it, on {format_count(example['size'][0], 'point')}"
    yield _fenced(example["snippet"], example["language"])
    yield from ("It gives:", _fenced(example["output"]))
    if example["effect"] != "crash":
        labels = f"\nExpected labels: {example['expected']}" if example["expected"] else ""
        yield from ("Where that departs from DBSCAN:", _fenced(example["witness"] + labels))
        yield from _picture(example)
    yield ":::"


def _finding(package, finding_id):
    finding, sizes = package.findings[finding_id], package.ordinary_sizes
    yield f"**{finding['class'].capitalize()}.** {finding['when']}"
    sets = ordinary_sets(package.entries_of(finding_id))
    shares = ", ".join(f"{kind} {sets[kind]} of {sizes[kind]}" for kind in sizes if sets[kind])
    yield f"- On ordinary data: {shares or 'not seen'}.\n- Documentation: {finding['documents']}"
    yield from _example(package.result["examples"][finding_id])


def _extent(name, run):
    gaps = {"undecided": run.get("undecided"), "not run, for lack of time": run["not_run"]}
    rest = "".join(f"; {count:,} {why}" for why, count in gaps.items() if count)
    return f"{name} {run['cases']:,} (the largest has {run['largest']:,} points{rest})"


def _package(package):
    result = package.result
    yield f"(peer-{package.name})=\n### {package.name}"
    origin = f", from {result['registry']}, dated {result['date']}" if result["date"] else ""
    yield f"{ADAPTERS[package.name].summary}. Version {result['version']}{origin}. {package.note}"
    for finding_id in package.findings:
        yield from _finding(package, finding_id)
    if package.unexplained:
        yield (
            "Some results of this run are not yet explained, or no program reproduced them. "
            "They may be faults of ours, so they are not counted against the package."
        )
    elif not package.findings:
        yield "No findings."
    extents = ", ".join(_extent(name, run) for name, run in result["runs"].items())
    yield f":::{{container}} extent\nCases run: {extents}.\n:::"


def findings():
    return "\n\n".join(block for package in packages() for block in _package(package))


def _declaration(adapter):
    takes = [*adapter.capabilities.metrics, *["weights"] * adapter.capabilities.weights]
    if axes := adapter.capabilities.dimensions:
        takes.append(f"{axes[0]}-D to {axes[-1]}-D" if axes[1:] else f"{axes[0]}-D only")
    sources = (
        f"[{source.rpartition('/')[2]}]({source})" if "://" in source else source
        for source in adapter.source_urls
    )
    return (
        f"`{adapter.name}`\n: {adapter.summary}. Takes: {', '.join(takes)}. "
        f"Source: {'; '.join(sources)}.\\\n  `{adapter.install_command}`"
    )


def adapters():
    return "\n\n".join(map(_declaration, ADAPTERS.values()))


def setup(app):
    from sphinx.util.docutils import SphinxDirective

    class Matrix(SphinxDirective):
        required_arguments = 1

        def run(self):
            for path in (*Path(__file__).parent.glob("matrix*.py"), *RESULTS.iterdir()):
                self.env.note_dependency(str(path))
            part = {f.__name__: f for f in (glance, summary, findings, adapters)}
            return self.parse_text_to_nodes(part[self.arguments[0]](), allow_section_headings=True)

    app.add_directive("matrix", Matrix)
    app.config.html_static_path.append("_ext/matrix.css")
    app.add_css_file("matrix.css")
    return {"parallel_read_safe": True}
