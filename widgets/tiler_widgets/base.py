"""What the widgets share: their scripts and styles, and a picture that also stays in a saved notebook."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import graphviz
import ipywidgets
import traitlets
from IPython.display import display

from tiler.views.outline import DEFAULT_LIMIT
from tiler.views.rendering import image_tag, to_svg
from tiler.views.style import dark_rules
from tiler.views.tiles import WIDE

LARGEST_IN_JAVASCRIPT = 2**53 - 1
_STATIC = Path(__file__).parent / "static"
_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
_IMPORT = re.compile(r'^import .* from "\./(.*)";\n', re.MULTILINE)


def script(name: str) -> str:
    """An ES module with those that it imports put before it. A widget's module is sent as text, so it cannot import."""
    sources: dict[str, str] = {}

    def add(module: str) -> None:
        text = (_STATIC / module).read_text(encoding="utf-8")
        for imported in _IMPORT.findall(text):
            add(imported)
        sources[module] = _IMPORT.sub("", text)

    add(name)
    return "\n".join(sources.values())


def styles(*names: str) -> str:
    sheets = [(_STATIC / name).read_text(encoding="utf-8") for name in ("tiler.css", *names)]
    return "".join(sheets) + dark_rules('[data-jp-theme-light="false"] .tiler')


def synced(trait: Any) -> Any:
    return trait.tag(sync=True)


class Pictured(ipywidgets.DOMWidget):
    """A widget that leaves a static picture in the notebook, for wherever it cannot run."""

    def _static_html(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> Any:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"text/plain": repr(self), "text/html": self._static_html(), _WIDGET_TYPE: view}

    def _ipython_display_(self) -> None:
        """Two outputs, of which a style sheet shows one. In a single output, a dead widget would hide the picture."""
        live, static, output = f"tiler-live-{self.model_id}", f"tiler-static-{self.model_id}", ".jp-OutputArea-child"
        self.add_class(live)
        hidden = [
            f"body:has(.{live}) :is(.{static}, {output}:has(.{static}))",
            f"{output}:not(:has(.{live})):has(+ {output} .{static})",
        ]
        bundle = self._repr_mimebundle_()
        page = f'<style>{", ".join(hidden)} {{display: none}}</style><div class="{static}">{bundle["text/html"]}</div>'
        display({_WIDGET_TYPE: bundle[_WIDGET_TYPE], "text/plain": ""}, raw=True)
        display({"text/html": page, "text/plain": bundle["text/plain"]}, raw=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class View(Pictured, anywidget.AnyWidget):
    """One Graphviz picture. A subclass calls `_show` with each new graph."""

    _css = styles()
    _svg = synced(traitlets.Unicode())
    _lit = synced(traitlets.List(traitlets.Unicode()))  # the keys of what is highlighted
    _width = synced(traitlets.Int(WIDE))  # the pixels that the page gives it, roughly, up to `WIDE`

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self._on_pick: Callable[[int], None] = lambda op_id: None
        self.on_msg(lambda _, message, buffers: self._picked(message["pick"], message["x"], message["y"]))

    @property
    def graph(self) -> graphviz.Digraph:
        """The picture as it stands, as a graph to change or render yourself."""
        return self._graph

    @property
    def svg(self) -> str:
        """The picture as it stands, as the text of an SVG file."""
        return self._svg

    def _show(self, graph: graphviz.Digraph) -> None:
        self._graph, self._svg = graph, to_svg(graph)

    def _picked(self, key: str, x: float, y: float) -> None:
        if key.startswith("op"):
            self._on_pick(int(key[2:]))

    def _static_html(self) -> str:
        return f"<div>{image_tag(self.svg, type(self).__name__)}</div>"


class OutlineView(View):
    """A picture of nested boxes."""

    details = synced(traitlets.Bool(help="Whether index arithmetic, slices and scalar bodies are drawn."))
    limit = synced(traitlets.Int(DEFAULT_LIMIT, help="About how many boxes are drawn before the rest is summed up."))
    _cut_short = synced(traitlets.Bool())
