"""Sphinx settings. The manual builds, and reads, without a network."""

import sys
from pathlib import Path

from dbscan_spec._utils.spec_data import get_spec_version

_EXTENSIONS = Path(__file__).parent / "_ext"
sys.path.insert(0, str(_EXTENSIONS))

project = "dbscan-spec"
version = release = get_spec_version()

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "myst_parser",
    "sphinx_copybutton",
    "sphinx_design",
    *sorted(
        path.stem
        for family in ("rules", "suite", "matrix", "figures")
        for path in _EXTENSIONS.glob(f"{family}*.py")
        if "\ndef setup(" in path.read_text(encoding="utf-8")
    ),
]
exclude_patterns = ["_build", "_ext", "results"]

# There is no maths extension: formulas are Unicode text, since MathJax loads from a network.
myst_enable_extensions = ["attrs_inline", "colon_fence", "deflist"]
myst_heading_anchors = 3
# Smart punctuation would turn the -- of an option into a dash.
smartquotes = False

autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
# The docstrings' examples use the public names without importing them.
doctest_global_setup = """
from dbscan_spec import DBSCAN, check, cluster, compare, conform, parameters, sweep
from dbscan_spec.definitions import *
from dbscan_spec.floats import Precision, err, fl
from dbscan_spec.testing import assert_valid, conformance_test
from fractions import Fraction
"""

# Prompts and output are not copied.
copybutton_exclude = ".linenos, .gp, .go"

html_theme = "furo"
html_title = "dbscan-spec"
html_static_path = ["_static"]
html_css_files = ["custom.css"]
html_show_copyright = False
html_copy_source = False
