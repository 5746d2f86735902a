"""The location, contents and version of the specification's data files."""

import json
from functools import cache
from pathlib import Path
from typing import Any

#: The ``spec`` directory: inside the installed package, or else at the root of the checkout.
SPEC_DIR = next(parent / "spec" for parent in Path(__file__).parents if (parent / "spec").is_dir())


@cache
def load_specification() -> dict[str, Any]:
    """Return the parsed contents of ``spec/rules.json``."""
    contents: dict[str, Any] = json.loads((SPEC_DIR / "rules.json").read_bytes())
    return contents


def get_spec_version() -> str:
    """Return the version of the specification, which every report includes."""
    return str(load_specification()["version"])
