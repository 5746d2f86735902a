"""The ``suite`` directive: tables of the families, and of the faults that each group catches."""

import json
from collections import Counter
from pathlib import Path

from sphinx.util.docutils import SphinxDirective

from dbscan_spec.conformance.case import DEFAULT_GROUPS, GROUPS
from dbscan_spec.conformance.mistakes import MISTAKES
from dbscan_spec.conformance.suite import default_cases, list_families
from dbscan_spec.metrics import METRIC_NAMES

CATCHES = Path(__file__).parents[2] / "oracle_tests" / "implementations" / "catches.json"


def table(*rows):
    head, *body = (
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def dropdown(title, rows):
    return f"::::{{dropdown}} {title}\n{table(*rows)}\n::::\n"


def counts():
    rows = [("Metric", *DEFAULT_GROUPS, "All")]
    for metric in METRIC_NAMES:
        tally = Counter(case.group for case in default_cases(metric))
        rows.append(
            (metric, *(str(tally[group]) for group in DEFAULT_GROUPS), f"{tally.total():,}")
        )
    return table(*rows)


def family_row(family):
    only = [*family.metrics] if len(family.metrics) == 1 else ["weights"] * family.weighted
    only += [family.extra] if family.extra else []
    return " ".join([f"`{family.name}`", *(f"({word})" for word in only)]), family.description


def family_tables():
    rows = {group: [family_row(f) for f in list_families() if f.group == group] for group in GROUPS}
    return "\n".join(
        dropdown(f"{group}: {len(found)} families", [("Family", "Catches"), *found])
        for group, found in rows.items()
        if found
    )


def catch_row(name, found):
    marks = (f"{{abbr}}`✓ ({found[group]})`" if group in found else "" for group in DEFAULT_GROUPS)
    return name.replace("<", r"\<").replace(">", r"\>"), *marks


def catches():
    return "\n".join(
        dropdown(
            f"{kind}: {len(faults)} faults",
            [("Fault", *DEFAULT_GROUPS), *(catch_row(*fault) for fault in faults.items())],
        )
        for kind, faults in json.loads(CATCHES.read_bytes()).items()
    )


def mistakes():
    rows = [(f"`{m.name}`", m.summary, f"{{rule}}`{m.rule}`") for m in MISTAKES.values()]
    return table(("Name", "What goes wrong", "Rule"), *rows)


class Suite(SphinxDirective):
    required_arguments = 1

    def run(self):
        self.env.note_dependency(str(CATCHES))
        writers = {"counts": counts, "families": family_tables}
        writers |= {"catches": catches, "mistakes": mistakes}
        return self.parse_text_to_nodes(writers[self.arguments[0]]())


def setup(app):
    app.add_directive("suite", Suite)
    return {"parallel_read_safe": True}
