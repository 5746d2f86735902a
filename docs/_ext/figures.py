"""The ``lesson`` directive: text, pictures and pages that the reference works out at build time.

``{lesson} name a b`` calls the function ``name("a", "b")`` of a ``figures_*`` module. It yields
Markdown, or a pair of a Matplotlib figure (or a whole HTML page) and its description.
"""

from base64 import b64encode
from html import escape
from typing import Any

import figures_cost
import figures_practice
import figures_theory
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from dbscan_spec.teaching.images import render_figure

_MODULES = (figures_theory, figures_practice, figures_cost)
_FIT_HEIGHT = (
    "const root = this.contentDocument.documentElement;"
    "new ResizeObserver(() => this.style.height = root.offsetHeight + 4 + 'px').observe(root)"
)


class Lesson(SphinxDirective):
    required_arguments = 1
    optional_arguments = 3

    def run(self) -> list[nodes.Node]:
        name, *arguments = self.arguments
        module = next(module for module in _MODULES if hasattr(module, name))
        self.env.note_dependency(module.__file__)
        return [node for piece in getattr(module, name)(*arguments) for node in self._nodes(piece)]

    def _nodes(self, piece: Any) -> list[nodes.Node]:
        if isinstance(piece, str):
            return self.parse_text_to_nodes(piece)
        content, description = piece
        if isinstance(content, str):
            frame = (
                f'<iframe title="{escape(description)}" srcdoc="{escape(content)}" '
                f'onload="{_FIT_HEIGHT}" style="width: 100%; border: 1px solid #ccc"></iframe>'
            )
            return [nodes.raw("", frame, format="html")]
        uri = f"data:image/png;base64,{b64encode(render_figure(content, 'png')).decode()}"
        return [nodes.paragraph("", "", nodes.image(uri=uri, alt=description))]


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("lesson", Lesson)
    return {"parallel_read_safe": True}
