"""Rectangles, lines and text at fixed places, as the pinned nodes and edges of a graph. Points, with y downwards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import graphviz

from tiler.views.style import CODE, INK, PROSE, clip, new_graph

Segment = tuple[float, float, float, float]
_SEGMENTS_PER_EDGE = 150  # Graphviz reads no string over 16 KB


class Rect(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def at_least(self, size: float) -> Rect:
        """Grown about its centre, so that it can be seen."""
        wider, taller = max(size - self.width, 0) / 2, max(size - self.height, 0) / 2
        return Rect(self.left - wider, self.top - taller, self.right + wider, self.bottom + taller)

    def overlap(self, other: Rect) -> Rect | None:
        shared = Rect(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return shared if shared.width > 0 and shared.height > 0 else None

    def hatching(self, spacing: float, rising: bool = True) -> Iterator[Segment]:
        """Diagonal lines that fill it."""
        for number in range(1, int((self.width + self.height) / spacing) + 1):
            reach = number * spacing
            start, end = max(reach - self.height, 0), min(reach, self.width)
            depths = reach - start, reach - end
            first, second = (self.top + depth if rising else self.bottom - depth for depth in depths)
            yield self.left + start, first, self.left + end, second


def text_width(text: str, size: float, face: str = PROSE) -> float:
    """A little more than any font takes."""
    wide = sum(letter in "MWmw%@" or letter >= "\u2e80" for letter in text)
    return (len(clip(text, 140)) * (0.61 if face == CODE else 0.55) + wide * 0.45) * size


class Canvas:
    """Nodes are painted in order, and lines over all of them."""

    def __init__(self, name: str) -> None:
        self.graph: graphviz.Digraph = new_graph(name, layout="nop2", outputorder="nodesfirst", splines="line")
        self.graph.node_attr.update(shape="box", label="", margin="0", width="0", height="0")
        self.graph.node("origin", pos="0,0", shape="point", style="invis")

    def rect(self, rect: Rect, fill: str = "none", line: str = "none", pen: float = 1, **extra: str) -> None:
        extra["style"] = ",".join(["filled", *filter(None, [extra.get("style")])])
        extra = {name: _quoted(value) for name, value in extra.items()}
        self._node(rect, fillcolor=fill, color=line, penwidth=str(pen), fixedsize="true", **extra)

    def text(
        self, x: float, y: float, text: str, size: float = 10, color: str = INK, face: str = PROSE, align: str = "left"
    ) -> None:
        """`y` is the middle of the line, and `x` its left end, right end or centre."""
        width = text_width(text, size, face) * (1.1 if face in (CODE, PROSE) else 1.4)
        left = x - {"left": 0, "centre": width / 2, "right": width}[align]
        label = _quoted(text) + {"left": "\\l", "right": "\\r"}.get(align, "")
        font = {"fontsize": str(size), "fontcolor": color, "fontname": face}
        self._node(Rect(left, y, left + width, y), label=label, shape="plaintext", **font)

    def lines(self, segments: Iterable[Segment], color: str, pen: float = 0.6, style: str = "solid") -> None:
        splines = [f"{a:.1f},{-b:.1f} " * 2 + f"{c:.1f},{-d:.1f} " * 2 for a, b, c, d in segments]
        for start in range(0, len(splines), _SEGMENTS_PER_EDGE):
            path = ";".join(spline.rstrip() for spline in splines[start : start + _SEGMENTS_PER_EDGE])
            self._add("origin -> origin", pos=path, color=color, penwidth=str(pen), style=style, dir="none")

    def _node(self, rect: Rect, **attributes: str) -> None:
        centre = f"{(rect.left + rect.right) / 2:.2f},{-(rect.top + rect.bottom) / 2:.2f}"
        size = {"width": f"{rect.width / 72:.4f}", "height": f"{rect.height / 72:.4f}"}
        self._add(f"n{len(self.graph.body)}", pos=centre, **size, **attributes)

    def _add(self, statement: str, **attributes: str) -> None:
        """`Digraph.node` would do, but its quoting takes longer than Graphviz takes to draw."""
        listed = " ".join(f'{name}="{value}"' for name, value in attributes.items())
        self.graph.body.append(f"\t{statement} [{listed}]\n")


def _quoted(text: str) -> str:
    return clip(text, 140).replace("\\", "\\\\").replace("&", "&amp;").replace('"', "&quot;")
