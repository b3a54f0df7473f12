"""The tiles view: each operand as a grid of its tiles, with those of one iteration marked."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import graphviz

from tiler.analysis.iterations import Point, Stop
from tiler.analysis.operand_tiles import Span
from tiler.ir import Loop, Value, bounds
from tiler.views import captions, style
from tiler.views.canvas import Canvas, Rect, Segment, text_width
from tiler.views.grids import Ruler
from tiler.views.panels import Panel, Tour
from tiler.views.scene import Program, Scene
from tiler.views.sizes import value_name
from tiler.views.style import CODE, INK, MUTED

WIDE, NARROW = 740, 300
_BOLD = "Helvetica-Bold"
_HEAD, _LINE, _STRIP, _BETWEEN = 46, 14, 12, 18
_UNIT = Ruler((0, 1), (0, 16))


def draw_tiles(
    program: Program, iteration: int | None = None, *, function: str | None = None, width: float = WIDE
) -> graphviz.Digraph:
    """Each array as a grid of tiles, with what one iteration reads and writes.

    Iterations count from 0 in program order; the default is the first of the deepest loop nest. Arrays wrap onto
    further rows past `width` points.
    """
    tour = Tour(Scene(program), function)
    return TilesPicture(tour, tour.start if iteration is None else iteration, width).canvas.graph


class Frame(NamedTuple):
    """Where a panel was drawn."""

    panel: Panel
    rect: Rect
    row_axis: int | None
    column_axis: int | None

    @property
    def rulers(self) -> tuple[Ruler, Ruler]:
        rows, columns = (_UNIT if axis is None else self.panel.rulers[axis] for axis in self[2:])
        return rows, columns

    def area(self, box: Sequence[Span] | dict[int, Span]) -> Rect:
        """The place of a box; an axis that a dictionary leaves out is spanned whole."""
        spans = box if isinstance(box, dict) else dict(enumerate(box))
        edges = []
        for axis, ruler, origin in zip(self[2:], self.rulers, (self.rect.top, self.rect.left)):
            places = map(ruler.place, spans[axis]) if axis in spans else (0, ruler.length)
            edges.append([origin + place for place in places])
        (top, bottom), (left, right) = edges
        return Rect(left, top, right, bottom)

    def indices_at(self, x: float, y: float) -> dict[int, int]:
        """The index along each axis at a place, given as fractions of the width and the height."""
        drawn = zip(self[2:], self.rulers, (y, x))
        return {axis: ruler.index(share * ruler.length) for axis, ruler, share in drawn if axis is not None}

    def boundaries(self, axis: int, indices: Sequence[int]) -> Iterator[Segment]:
        for index in indices:
            if self.panel.window[axis][0] < index < self.panel.window[axis][1]:
                yield self.area({axis: (index, index)})


class TilesPicture:
    def __init__(self, tour: Tour, iteration: int, width: float = WIDE) -> None:
        self.tour, self.scene, self.width = tour, tour.scene, width
        self.stop, self.point = tour.at(iteration)
        self.canvas = Canvas("tiles")
        self.frames: list[Frame] = []
        self._legend: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        rows = tour.rows(self.stop, self.point)
        y = self._heading(iteration, self.stop, self.point, bool(rows))
        for row in rows:
            y = self._row(row, y)
        self._footer(rows[0] if rows else [], y)

    def _heading(self, iteration: int, stop: Stop | None, point: Point, has_arrays: bool) -> float:
        if stop is None:
            self.canvas.text(0, 6, "No iteration runs." if has_arrays else "No op here works on an array.", 11, MUTED)
            return 22
        where = ", ".join(f"{value_name(variable)} = {value}" for variable, value in point.items())
        self.canvas.text(0, 6, where or "outside all loops", 12, face=_BOLD)
        running = [op for op in stop.ops if self.scene.evaluator.reaches(op, point)]
        names = list(dict.fromkeys(captions.nickname(self.scene, op) or op.name for op in running))
        text = f"iteration {iteration:,} of 0…{self.tour.count - 1:,}: {', '.join(names) or 'nothing runs'}"
        self.canvas.text(0, 22, style.clip(text, int(self.width / 5.5)), 10, MUTED)
        return 42

    def _row(self, row: Sequence[Panel], y: float) -> float:
        x, bottom = 0.0, y
        for panel in row:
            rows, columns = ([None, None, *panel.axes[:2]])[-2:]
            margin = 6 + (text_width(str(panel.window[rows][1]), 8) if rows is not None else 0)
            frame = Frame(panel, Rect(0, 0, 0, 0), rows, columns)
            height, length = (ruler.length for ruler in frame.rulers)
            strips = [panel.rulers[axis].length for axis in panel.axes[2:]]
            words = max(text_width(line, 10) for line in self._titles(panel))
            needed = margin + max(length + 8, words, self._longest_caption(panel), *strips)
            if x and x + needed > self.width:
                x, y = 0, bottom
            frame = frame._replace(rect=Rect(x + margin, y + _HEAD, x + margin + length, y + _HEAD + height))
            bottom = max(bottom, self._panel(frame) + 8)
            x += needed + _BETWEEN
        return bottom

    def _titles(self, panel: Panel) -> tuple[str, str]:
        tiling, scene = panel.tiling, self.scene
        name, tile = scene.array_name(tiling.tile), tiling.tile
        if panel.first_level:
            title = f"inside {name}[{_spell(panel.window)}]"
        else:
            title = f"{name}  {scene.shape(self.tour.sizes(panel.array)).partition(', last')[0]}"
        if not tiling.levels[0]:
            return title, "temporary" if panel.array.op and panel.array.op.enclosing(Loop) else ""
        shapes = []
        for level in range(panel.first_level, panel.last_level + 1):
            if level == len(tiling.levels) - 1:
                shapes.append(scene.shape(tile.sizes))
            else:
                shapes.append(
                    "×".join(str(high - low) for low, high in (tiling.span(level, a, {}) for a in tiling.axes))
                )
        return title, f"tiles {' › '.join(shapes)}"

    def _longest_caption(self, panel: Panel) -> float:
        """Room for any iteration's caption, so that the panels stay put."""
        return text_width(f"updates [{_spell([(high, high + 2) for _, high in panel.window])}]", 9.5, CODE)

    def _panel(self, frame: Frame) -> float:
        """Returns where it ends."""
        panel, rect, canvas = frame.panel, frame.rect, self.canvas
        title, subtitle = self._titles(panel)
        canvas.text(rect.left, rect.top - 38, title, 12 - bool(panel.first_level), face=_BOLD)
        if subtitle:
            canvas.text(rect.left, rect.top - 23, subtitle, 10, MUTED)
        self._grid(frame, f"frame{len(self.frames)}")
        self.frames.append(frame)
        y = rect.bottom
        for axis in panel.axes[2:]:
            strip = Rect(rect.left, y + 26, rect.left + panel.rulers[axis].length, y + 26 + _UNIT.length)
            canvas.text(strip.left, y + 10, self._axis_name(panel, axis) or f"axis {axis}", 9, MUTED)
            self._grid(Frame(panel, strip, None, axis), f"frame{len(self.frames)}")
            self.frames.append(Frame(panel, strip, None, axis))
            y = strip.bottom
        boxes = [(mark, panel.box(mark)) for mark in panel.marks]
        uses = {
            (captions.verb(mark.tile), _spell(box)): mark.tile.writes
            for mark, box in boxes
            if all(low < high for low, high in box)
        }
        lines = [(f"{verb} [{box}]", style.ORANGE if writes else style.BLUE) for (verb, box), writes in uses.items()]
        if len(lines) > 3:
            lines[2:] = [(f"and {len(lines) - 2} more", MUTED)]
        for number, (text, color) in enumerate(lines):
            canvas.text(rect.left, y + 12 + number * _LINE, text, 9.5, color, CODE)
        return y + 12 + max(len(lines), 1) * _LINE

    def _grid(self, frame: Frame, key: str) -> None:
        panel, canvas = frame.panel, self.canvas
        axes = [axis for axis in frame[2:] if axis is not None]
        canvas.rect(frame.rect, style.CARD)
        for axis in axes:
            self._bands(frame, axis)
        self._border(frame)
        for level in range(panel.first_level, panel.last_level) if panel.marks else ():
            canvas.rect(frame.area(panel.box(panel.tiling, level)), style.SHADE, INK, 1.1)
            self._legend["outer tile"] = None
        self._marks(frame)
        for axis in axes:
            drawn: set[int] = set()
            for depth, cut in enumerate(panel.cuts[axis]):
                indices = {*itertools.chain(*cut.spans)} - drawn
                is_fine = depth > 0 or len(indices) > 24
                look = (style.FAINT, 0.5) if is_fine and (depth or len(panel.cuts[axis]) == 1) else (style.RULE, 0.8)
                canvas.lines(frame.boundaries(axis, sorted(indices)), *look)
                drawn |= indices
            self._ticks(frame, axis)
        self._owners(frame)
        names = ", ".join(self._axis_name(panel, axis) or f"axis {axis}" for axis in axes)
        tooltip = style.clip(f"{self.scene.array_name(panel.tiling.tile)}: {names}").replace("\\", "")
        canvas.rect(frame.rect, line=INK, id=key, tooltip=graphviz.nohtml(tooltip))

    def _bands(self, frame: Frame, axis: int) -> None:
        """Shade ragged tiles, and the halo where neighbours overlap."""
        panel = frame.panel
        cut = panel.cuts[axis][0]
        spans = list(cut.spans)
        if len(spans) > 1 and spans[-1][1] - spans[-1][0] < cut.size:
            self.canvas.rect(frame.area({axis: spans[-1]}), style.SHADE)
            self._legend["ragged edge"] = None
        own = list(panel.tiling.cut(panel.first_level, axis, panel.point, panel.first_level).spans)
        overlaps = [(second[0], first[1]) for first, second in itertools.pairwise(own) if second[0] < first[1]]
        if all(first[1] <= second[0] for first, second in itertools.pairwise(overlaps)):
            for overlap in overlaps:
                self.canvas.rect(frame.area({axis: overlap}), style.PURPLE_TINT)
                self._legend["halo, computed twice" if panel.tiling.tile.writes else "halo, read twice"] = None
            self.canvas.lines(
                (_midline(frame.area({axis: o}), axis == frame.row_axis) for o in overlaps), style.PURPLE, 0.8, "dotted"
            )

    def _border(self, frame: Frame) -> None:
        data = self._data_box(frame.panel)
        if data is None:
            return
        whole, inner = frame.rect, frame.area(data)
        parts = [
            whole._replace(bottom=inner.top),
            whole._replace(top=inner.bottom),
            Rect(whole.left, inner.top, inner.left, inner.bottom),
            Rect(inner.right, inner.top, whole.right, inner.bottom),
        ]
        parts = [part for part in parts if part.width > 0 and part.height > 0]
        crosses = (line for part in parts for rising in (True, False) for line in part.hatching(6, rising))
        self.canvas.lines(crosses, style.GREEN, 0.35)
        self.canvas.rect(inner, line=style.GREEN, style="dashed")
        self._legend["padding"] = None

    def _data_box(self, panel: Panel) -> list[Span] | None:
        """Where the data lies in an array that a pad writes."""
        evaluator = self.scene.evaluator
        pad = next((tile.op for tile in self.tour.writers(panel.array) if tile.op.name == "tensor.pad"), None)
        if pad is None:
            return None
        source, target = self.scene.tiles_of(pad)[0], self.scene.tiles_of(pad)[-1]
        box = list(panel.window)
        for low, inner, outer in zip(pad.low, source.axes, target.axes):  # type: ignore[attr-defined]
            start = target.offsets[outer] + bounds.resolve(low)
            free = evaluator.variables([target.offsets[outer]])
            spans = []
            for point in evaluator.points(free, _near_both_ends, self.point):
                first, size = (evaluator.value(expr, point) for expr in (start, source.sizes[inner]))
                spans += [(first, first + size)] if size > 0 else []
            box[outer] = (min(spans)[0], max(spans)[1]) if spans else (0, 0)
        return box

    def _marks(self, frame: Frame) -> None:
        panel = frame.panel
        boxes = {(mark.tile.writes, tuple(panel.box(mark))): mark for mark in panel.marks}
        for (writes, box), mark in sorted(boxes.items(), key=lambda item: item[0]):
            if all(max(low, start) < min(high, end) for (low, high), (start, end) in zip(box, panel.window)):
                key = f"tile{len(self.canvas.graph.body)}_op{mark.tile.op.id}"
                self._swatch("written" if writes else "read", frame.area(box).at_least(3), id=key)
                self._legend["written" if writes else "read"] = None

    def _swatch(self, kind: str, rect: Rect, **extra: str) -> None:
        canvas = self.canvas
        if kind == "read":
            canvas.rect(rect, style.BLUE_FILL, style.BLUE, 1.6, **extra)
        elif kind == "written":
            canvas.rect(rect, style.ORANGE_FILL, style.ORANGE, 1.6, **extra)
            canvas.lines(rect.hatching(6), style.ORANGE, 0.5)
        elif kind == "padding":
            canvas.lines([*rect.hatching(6), *rect.hatching(6, rising=False)], style.GREEN, 0.35)
            canvas.rect(rect, line=style.GREEN, style="dashed")
        elif kind.startswith("halo"):
            canvas.rect(rect, style.PURPLE_TINT, style.RULE, 0.6)
            canvas.lines([_midline(rect, True)], style.PURPLE, 0.8, "dotted")
        else:
            canvas.rect(rect, style.SHADE, *((INK, 1.1) if kind == "outer tile" else (style.RULE, 0.6)))

    def _ticks(self, frame: Frame, axis: int) -> None:
        panel, ruler, across = frame.panel, frame.panel.rulers[axis], axis == frame.column_axis
        start, end = panel.window[axis]
        size = self.tour.sizes(panel.array)[axis]
        is_open = not panel.first_level and self.scene.evaluator.unknowns([size])
        labels = {
            end: style.clip(self.scene.spell(size), 8 if across else 3) if is_open else str(end),
            start: str(start),
        }
        labels |= {low: str(low) for low, _ in panel.cuts[axis][0].spans if start < low < end}
        taken: list[tuple[float, float]] = []
        for index, label in labels.items():
            place, reach = ruler.place(index), text_width(label, 8) / 2 + 3 if across else 7
            if all(abs(place - other) >= reach + room for other, room in taken):
                taken.append((place, reach))
                if across:
                    self.canvas.text(frame.rect.left + place, frame.rect.top - 7, label, 8, MUTED, align="centre")
                else:
                    self.canvas.text(frame.rect.left - 4, frame.rect.top + place, label, 8, MUTED, align="right")
        for gap in ruler.gaps:
            area = frame.area({axis: gap})
            x, y = (area.left + area.right) / 2, (area.top + area.bottom) / 2
            places = (
                [(x, area.top + 8), (x, area.bottom - 8)] if across else [(area.left + 10, y), (area.right - 10, y)]
            )
            for x, y in places[: 1 + (max(area.width, area.height) > 40)]:
                self.canvas.text(x, y, "⋯" if across else "⋮", 10, MUTED, align="centre")

    def _owners(self, frame: Frame) -> None:
        """Write in each tile of an output which processor owns it."""
        panel, tiling = frame.panel, frame.panel.tiling
        levels = range(panel.first_level, panel.last_level + 1)
        level = next((each for each in levels if any(map(_processor, tiling.levels[each]))), None)
        if level is None or not tiling.tile.writes:
            return
        owners = [variable for variable in tiling.levels[level] if _processor(variable)]
        axes = [axis for axis in frame[2:] if axis is not None]
        cells = [panel.cuts[axis][level - panel.first_level].spans.items() for axis in axes]
        fits = False
        for cell in itertools.islice(itertools.product(*cells), 400):
            point = self.point | {variable: value for _, at in cell for variable, value in at.items()}
            label = ",".join(str(self._rank(variable, point)) for variable in owners)
            area = frame.area({axis: span for axis, (span, _) in zip(axes, cell)})
            if area.width >= text_width(label, 8) and area.height >= 9:
                fits = True
                self.canvas.text(area.left + area.width / 2, area.top + area.height / 2, label, 8, align="centre")
        names = ", ".join(f"{_processor(variable)} = {self._rank(variable, self.point)}" for variable in owners)
        numbering = f"Tiles are numbered by their owner: {', '.join(str(_processor(each)) for each in owners)}. "
        self._notes[numbering * fits + f"This one runs on {names}."] = None

    def _rank(self, variable: Value, point: Point) -> int:
        iterations = self.scene.evaluator.iterations(variable, point)
        return (point.get(variable, iterations.start) - iterations.start) // iterations.step

    def _axis_name(self, panel: Panel, axis: int) -> str:
        movers = ", ".join(map(value_name, panel.tiling.movers[axis]))
        return f"axis {axis}, cut by {movers}" if movers else ""

    def _footer(self, panels: Sequence[Panel], y: float) -> None:
        x = 0.0
        for kind in sorted(self._legend, key=lambda kind: (kind not in ("read", "written"), kind)):
            needed = 28 + text_width(kind, 9)
            if x + needed > self.width:
                x, y = 0, y + _LINE + 2
            self._swatch(kind, Rect(x, y - 5, x + 14, y + 5))
            self.canvas.text(x + 19, y, kind, 9, MUTED)
            x += needed
        tiles = [panel.tiling.tile for panel in panels]
        exprs = [expr for tile in tiles for expr in (*self.tour.sizes(tile.array), *tile.sizes, *tile.offsets)]
        if guesses := self.scene.guesses(exprs):
            self._notes[f"Drawn as if {', '.join(guesses[:6])}. with_inputs sets real sizes."] = None
        if self.tour.walk.cap:
            self._notes[f"These loops are irregular: the slider has the first {self.tour.walk.cap} trips of each."] = (
                None
            )
        for note in self._notes:
            for line in textwrap.wrap(note, int(min(self.width / 5, 88))):
                y += _LINE + 2
                self.canvas.text(0, y, line, 9, MUTED)


def _spell(box: Sequence[Span]) -> str:
    return ", ".join(str(low) if high == low + 1 else f"{low}:{high}" for low, high in box)


def _midline(rect: Rect, across: bool) -> Segment:
    x, y = rect.left + rect.width / 2, rect.top + rect.height / 2
    return (rect.left, y, rect.right, y) if across else (x, rect.top, x, rect.bottom)


def _near_both_ends(iterations: range) -> Sequence[int]:
    return iterations if len(iterations) <= 64 else [*iterations[:32], *iterations[-32:]]


def _processor(variable: Value) -> str | None:
    loop = variable.block.parent
    return loop.processors[variable.index] if isinstance(loop, Loop) else None
