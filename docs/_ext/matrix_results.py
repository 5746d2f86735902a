"""What ``docs/results`` says of each package, in words. Run it to rewrite the README's table."""

import json
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "results"
README = Path(__file__).parents[2] / "README.md"

#: The classes of finding, the gravest first, each with its mark.
CLASSES = {
    "wrong clusters": "✗",
    "crash or limit": "✗",
    "wrong extra output": "△",
    "undocumented convention": "△",
    "documented convention": "△",
}
_OTHER_EFFECTS = {
    "extra": "wrong extra output",
    "predictions": "wrong extra output",
    "crash": "crash or limit",
}
#: In the README, the packages with one of these marks share a row.
_SHARED_ROWS = {
    "✓": "✓ Same as DBSCAN, apart from rounding at ε.",
    "△": "△ Differs only by a convention, or in extra output.",
}


@dataclass(frozen=True)
class Package:
    """One package's result, and what is written about it in ``findings.toml``."""

    result: dict
    written: dict
    #: What a reader must know of how it was run.
    note: str = ""

    @property
    def name(self):
        return self.result["name"]

    @property
    def findings(self):
        """Those that this run reproduced, by id, the gravest first."""
        shown = [(key, self.written[key]) for key in self.result["examples"] if key in self.written]
        return dict(sorted(shown, key=lambda item: list(CLASSES).index(item[1]["class"])))

    @property
    def unexplained(self):
        """The entries that no reproduced finding covers. Nothing is held against the package."""
        return [entry for entry in self.result["entries"] if entry["finding"] not in self.findings]

    @property
    def ordinary_sizes(self):
        """How many ordinary data sets of each kind it answered."""
        return self.result["runs"]["ordinary"]["kinds"]

    def entries_of(self, finding_id):
        return [entry for entry in self.result["entries"] if entry["finding"] == finding_id]

    def class_of(self, entry):
        """That of its finding, unless a cause of wrong clusters left them right in this entry."""
        kind = self.findings.get(entry["finding"], {}).get("class")
        effect = entry["key"].split(": ")[1]
        return _OTHER_EFFECTS.get(effect, kind) if kind == "wrong clusters" else kind


def packages(folder=RESULTS):
    written = tomllib.loads((folder / "findings.toml").read_text(encoding="utf-8"))
    results = (json.loads(path.read_bytes()) for path in folder.glob("*.json"))
    notes = written.get("notes", {})
    found = (Package(r, written.get(r["name"], {}), notes.get(r["name"], "")) for r in results)
    return sorted(found, key=lambda package: package.name)


def ordinary_sets(entries):
    """How many ordinary data sets of each kind are in these entries. None counts twice."""
    ids = {case for e in entries if e["key"].startswith("ordinary:") for case in e["cases"]}
    return Counter(case.split("/")[1] for case in sorted(ids))


def _has_wrong_labels(package):
    """A limit, too, can show as wrong labels."""
    return any(e["key"].startswith("ordinary: clusters") for e in package.result["entries"])


def _differences(package):
    """Each class that ordinary data shows, its mark, and a sentence on how often and why."""
    sizes = package.ordinary_sizes
    ordinary = [e for e in package.result["entries"] if e["key"].startswith("ordinary:")]
    for kind, mark in CLASSES.items():
        entries = [entry for entry in ordinary if package.class_of(entry) == kind]
        if sets := ordinary_sets(entries):
            which = f" ({', '.join(sets)})" if len(sets) <= min(2, len(sizes) - 1) else ""
            share = f"{sets.total()} of {sum(sizes.values())}{which}"
            causes = "; ".join(
                dict.fromkeys(package.written[e["finding"]]["short"] for e in entries)
            )
            is_only_extra = kind == "crash or limit" and sets.keys() == {"predictions"}
            yield kind, "△" if is_only_extra else mark, f"{kind.capitalize()} in {share}: {causes}."


def on_ordinary_data(package):
    """A mark, and sentences on how many results differ from DBSCAN in each way."""
    total, differences = sum(package.ordinary_sizes.values()), list(_differences(package))
    met, marks, parts = ([found[part] for found in differences] for part in range(3))
    unanswered = package.result["runs"]["ordinary"]["not_run"]
    if unsettled := ordinary_sets(package.unexplained).total() + unanswered:
        parts.append(f"No verdict yet on {unsettled} of {total + unanswered}.")
        marks.append("?")
    elif met == ["wrong extra output"]:
        parts.insert(0, "Right clusters.")
    elif met and met[0] in _OTHER_EFFECTS.values() and not _has_wrong_labels(package):
        parts.insert(len(parts) if marks[0] == "✗" else 0, "No wrong clusters.")
    return (marks[0], parts) if marks else ("✓", [f"Same as DBSCAN in all {total}."])


def on_other_data(package):
    """A sentence for each class of the findings that ordinary data does not show."""
    rest = (f for key, f in package.findings.items() if not ordinary_sets(package.entries_of(key)))
    by_class = groupby(rest, key=lambda finding: finding["class"])
    parts = [f"{kind.capitalize()}: {'; '.join(f['short'] for f in fs)}." for kind, fs in by_class]
    return parts + ["Some results are not yet explained."] * bool(package.unexplained)


def release(package):
    date = package.result["date"]
    return package.result["version"] + (f" ({date[:7]})" if date else "")


def table(headings, rows):
    head, *body = ("| " + " | ".join(row) + " |" for row in [headings, *rows])
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def short_rows(packages):
    """The README's rows. Packages of which the same is said share one."""
    names = {words: [] for words in _SHARED_ROWS.values()}
    for package in packages:
        mark, parts = on_ordinary_data(package)
        gravest = [sentence for _, its, sentence in _differences(package) if its == "✗"]
        words = _SHARED_ROWS.get(mark) or " ".join([mark, *(gravest or parts)])
        names.setdefault(words, []).append(f"{package.name} {package.result['version']}")
    return [[", ".join(group), words] for words, group in names.items() if group]


def with_table(readme):
    """The text of the README, with today's table in place of the one that it has."""
    short = table(["package", "on ordinary data"], short_rows(packages()))
    new, count = re.subn(r"(?m)^\| package \|.*(\n\|.*)*", lambda _: short, readme)
    if count != 1:
        raise ValueError("the README must have one table whose first heading is 'package'")
    return new


if __name__ == "__main__":
    README.write_text(with_table(README.read_text(encoding="utf-8")), encoding="utf-8")
