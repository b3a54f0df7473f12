"""From a graph to SVG or PNG."""

from __future__ import annotations

import base64
import functools
import html
import os
import shutil
import sys
from pathlib import Path
from types import ModuleType

import graphviz

from tiler.errors import TilerError, quoted
from tiler.views.style import dark_rules

FORMATS = ("svg", "png", "dot")


def render(graph: graphviz.Digraph, format: str = "svg") -> bytes:
    """The picture as the content of an `svg`, `png` or `dot` file."""
    if format not in FORMATS:
        raise TilerError(f"cannot draw a picture as {quoted(format)}.\n  Use one of: {', '.join(FORMATS)}.")
    if format == "dot":
        return graph.source.encode()
    if format == "png":
        graph = graph.copy()
        graph.graph_attr["dpi"] = "144"
    if library := _pygraphviz():
        return library.AGraph(string=graph.source).draw(format=format, prog="dot")
    if shutil.which("dot"):
        return graph.pipe(format=format, quiet=True)
    raise TilerError(
        "cannot draw: pygraphviz does not load, and there is no `dot` on the PATH.\n"
        "  Install Graphviz: `apt install graphviz`, `brew install graphviz` or `winget install graphviz`."
    )


def to_svg(graph: graphviz.Digraph) -> str:
    """The `<svg>` element, which serves both as a file and inside a page."""
    text = render(graph).decode()
    return text[text.index("<svg") :]


def image_tag(svg: str, description: str) -> str:
    """A picture that needs no kernel, script or trust. It is opaque, and turns dark on a dark page."""
    themed = svg.replace(">", f"><style>@media (prefers-color-scheme: dark){{{dark_rules()}}}</style>", 1)
    data = base64.b64encode(themed.encode()).decode()
    return f'<img alt="{html.escape(description)}" style="max-width:100%" src="data:image/svg+xml;base64,{data}">'


@functools.cache
def _pygraphviz() -> ModuleType | None:
    try:
        import pygraphviz
    except ImportError:  # its wheel needs glib and X11 libraries, which a minimal Linux lacks
        return None
    # The wheel's Fontconfig complains about newer system settings, once, straight to descriptor 2.
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph(string="digraph { a }").draw(format="svg", prog="dot")
    finally:
        os.dup2(saved, 2)
        os.close(saved)
    return pygraphviz
