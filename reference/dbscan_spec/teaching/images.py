"""Create Matplotlib figures, and render them as PNG, SVG or PDF. Requires the ``plot`` extra."""

import io
import warnings
from functools import partial
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import findfont, fontManager, get_font
lazy from matplotlib.layout_engine import ConstrainedLayoutEngine
lazy from matplotlib.text import Text

IMAGE_FORMATS = ("png", "svg", "pdf")


def require_matplotlib() -> None:
    """Raise ValueError, with installation advice, if Matplotlib is not installed."""
    if find_spec("matplotlib") is None:
        raise ValueError("pictures need Matplotlib: pip install matplotlib")


def infer_image_format(path: str | PathLike[str], alternative: str = "") -> str:
    """Return the image format that the suffix of ``path`` specifies.

    Raise ValueError if the suffix is unsupported, with ``alternative`` appended to the message, or
    if Matplotlib is missing. Call this before any slow computation, to fail early.
    """
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in IMAGE_FORMATS:
        raise ValueError(f"{path}: a picture's name must end in .png, .svg or .pdf{alternative}")
    require_matplotlib()
    return suffix


def create_figure(width: float = 7.5, height: float = 5.2) -> Figure:
    """Create a figure of ``width`` by ``height`` inches, without a display or pyplot state."""
    require_matplotlib()
    figure = Figure((width, height), layout=ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.07))
    # IPython calls this to display the figure, whether or not pyplot has been imported.
    vars(figure)["_repr_png_"] = partial(render_figure, figure, "png", dpi=100)
    return figure


def _add_fallback_fonts(figure: Figure) -> None:
    """Add installed fonts to each text in ``figure`` whose own font lacks some of its glyphs."""

    def find_missing_glyphs(path: str, characters: set[str]) -> set[str]:
        return {c for c in characters if not get_font(path).get_char_index(ord(c))}

    for text in figure.findobj(Text):
        missing = find_missing_glyphs(
            findfont(text.get_fontproperties()), {*text.get_text()} - {"\n"}
        )
        for font in fontManager.ttflist if missing else ():
            is_regular = font.style == "normal" and font.weight == 400
            if is_regular and "Last Resort" not in font.name and Path(font.fname).exists():
                still_missing = find_missing_glyphs(font.fname, missing)
                if still_missing != missing:
                    text.set_fontfamily([*text.get_fontfamily(), font.name])
                missing = still_missing
                if not missing:
                    break


def render_figure(figure: Figure, format: str, dpi: int = 160) -> bytes:
    """Render ``figure`` in ``format``, reproducibly: without timestamps or random ids."""
    buffer = io.BytesIO()
    metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    settings = rc_context({"svg.hashsalt": "dbscan-spec", "svg.fonttype": "none"})
    with settings, warnings.catch_warnings():
        if format == "svg":  # SVG text is rendered with the viewer's fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        else:
            _add_fallback_fonts(figure)
        figure.savefig(buffer, format=format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | PathLike[str]) -> None:
    """Write ``figure`` to ``path``, in the format that its suffix specifies."""
    Path(path).write_bytes(render_figure(figure, infer_image_format(path)))
