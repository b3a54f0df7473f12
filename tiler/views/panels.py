"""The tiles view at one iteration, as geometry: a panel for each array, and more where a level is too fine to see."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from tiler.analysis.iterations import Point, Stop, Walk, resolved
from tiler.analysis.operand_tiles import OperandTile, Span
from tiler.dialects.func import Func
from tiler.errors import TilerError, quoted
from tiler.ir import Expr, Loop, Op, Tileable, Value, bounds
from tiler.views.grids import Cut, Ruler, Tiling
from tiler.views.scene import Scene

_MAX_ELEMENT, _ELIDED_TILE, _LEAST_TILE, _LEAST_AXIS = 22, 24, 3, 14
_MAX_ARRAYS, _MAX_MARKS, _MAX_KIN, _MAX_ZOOMS = 9, 24, 12, 4


@dataclass
class Panel:
    """A window on an array. `axes` are the one or two that it draws, rows first; any others that loops cut follow."""

    tiling: Tiling  # of the tile whose grid it shows
    marks: list[Tiling]  # those in use at this iteration
    point: Point
    first_level: int
    window: list[Span]
    axes: list[int]
    cuts: dict[int, list[Cut]] = field(default_factory=dict)  # by axis, one for each level shown
    rulers: dict[int, Ruler] = field(default_factory=dict)

    @property
    def array(self) -> Value:
        return self.tiling.tile.array

    @property
    def last_level(self) -> int:
        return self.first_level + min(map(len, self.cuts.values()), default=1) - 1

    def box(self, tiling: Tiling, level: int | None = None) -> list[Span]:
        return [tiling.span(self.last_level if level is None else level, axis, self.point) for axis in tiling.axes]


class Tour:
    """The iterations of one function, and the panels for each."""

    def __init__(self, scene: Scene, function: str | None = None) -> None:
        self.scene = scene
        self.function: Func | None = _busiest(scene) if function is None else scene.function(function)
        body = self.function.body if self.function else None
        self.walk = Walk(body or scene.root.blocks[0], scene.evaluator, scene.tiles_of)
        self.tiling = functools.cache(lambda tile: Tiling(tile, scene.evaluator))
        self._loop_sizes = functools.cache(lambda op: resolved(op.loop_sizes() if isinstance(op, Tileable) else ()))
        self._tiles: dict[Value, list[OperandTile]] = {}
        for stop in self.walk.stops:
            for tile in self.tiles_at(stop):
                self._tiles.setdefault(tile.array, []).append(tile)

    @property
    def count(self) -> int:
        return self.walk.count

    @property
    def start(self) -> int:
        """The first iteration of the deepest loop nest."""
        deepest = max(self.walk.stops, key=lambda stop: len(stop.variables), default=None)
        return self.walk.number(deepest, {}) if deepest else 0

    def at(self, iteration: int) -> tuple[Stop | None, Point]:
        if isinstance(iteration, bool) or not hasattr(iteration, "__index__") or not 0 <= iteration < (self.count or 1):
            raise TilerError(
                f"there is no iteration {quoted(iteration)}.\n  Use one from 0 to {max(self.count - 1, 0)}."
            )
        return self.walk.at(int(iteration)) if self.count else (None, {})

    def tiles_at(self, stop: Stop) -> list[OperandTile]:
        return [tile for op in stop.ops for tile in self.scene.tiles_of(op) if not tile.is_shape_only]

    def working(self, stop: Stop, point: Point) -> list[Op]:
        """The ops that do anything at this point: they are reached, and their tile is not empty."""
        evaluator = self.scene.evaluator
        reached = [op for op in stop.ops if evaluator.reaches(op, point)]
        return [op for op in reached if all(evaluator.value(size, point) > 0 for size in self._loop_sizes(op))]

    def stop_of(self, op: Op) -> Stop | None:
        """The first stop that is or lies inside `op`."""
        return next((stop for stop in self.walk.stops if any(map(op.contains, stop.ops))), None)

    def visit_to(self, panel: Panel, indices: dict[int, int]) -> tuple[int, Op]:
        """An iteration, near the panel's, whose tile holds an element or comes nearest; and the op that uses it."""
        visits = []
        for tiling in (panel.tiling, *map(self.tiling, self.kin(panel.tiling.tile))):
            point, level = dict(panel.point), min(panel.last_level, len(tiling.levels) - 1)
            for each, (axis, index) in itertools.product(range(panel.first_level, level + 1), indices.items()):
                spans = tiling.cut(each, axis, point, each).spans
                point |= spans[min(spans, key=functools.partial(_distance, index))] if spans else {}
            miss = sum(_distance(index, tiling.span(level, axis, point)) for axis, index in indices.items())
            visits.append((miss, tiling.tile.op, point))
        _, op, point = min(visits, key=lambda visit: visit[0])
        return self.walk.number(next(stop for stop in self.walk.stops if op in stop.ops), point), op

    def arrays(self, stop: Stop | None) -> list[Value]:
        """All those of the function if they are few, so that the picture stays put; else those in use."""
        if len(self._tiles) <= _MAX_ARRAYS or stop is None:
            arrays = list(self._tiles)
        else:
            arrays = list(dict.fromkeys(tile.array for tile in self.tiles_at(stop)))
        return sorted(arrays[:_MAX_ARRAYS], key=lambda array: any(tile.writes for tile in self._tiles[array]))

    def rows(self, stop: Stop | None, point: Point, side: float) -> list[list[Panel]]:
        """The arrays whole, then the insides of their current tiles. The longest axis of a row gets `side` points."""
        working = set(self.working(stop, point)) if stop else set()
        running = [tile for tile in self.tiles_at(stop) if tile.op in working] if stop else []
        row = [self._whole(array, stop, running, point) for array in self.arrays(stop)]
        rows: list[list[Panel]] = []
        while row and len(rows) < _MAX_ZOOMS:
            self._fit(row, side)
            rows.append(row)
            row = [self._inside(panel) for panel in row if panel.last_level + 1 < len(panel.tiling.levels)]
        return rows

    def sizes(self, array: Value) -> tuple[Expr, ...]:
        return resolved(bounds.sizes_of(array))

    def writers(self, array: Value) -> list[OperandTile]:
        return [tile for tile in self._tiles[array] if tile.writes]

    def kin(self, tile: OperandTile) -> list[OperandTile]:
        """The tiles of copies of the same op, which peeling, splitting and unrolling leave."""

        def role(each: OperandTile) -> tuple[object, ...]:
            return each.op.name, each.op.attrs, each.writes, [other.array for other in self.scene.tiles_of(each.op)]

        near = self._tiles[tile.array][: _MAX_KIN * 8]
        return [each for each in near if each is not tile and role(each) == role(tile)][:_MAX_KIN]

    def _whole(self, array: Value, stop: Stop | None, running: Sequence[OperandTile], point: Point) -> Panel:
        evaluator, sizes = self.scene.evaluator, self.sizes(array)
        here = [tile for tile in self.tiles_at(stop) if tile.array is array] if stop else []
        candidates = map(self.tiling, (here or self._tiles[array])[:_MAX_MARKS])
        tiling = max(candidates, key=lambda each: (sum(map(len, each.movers)), each.tile.writes))
        marks = [self.tiling(tile) for tile in running if tile.array is array][:_MAX_MARKS]
        window = []
        for axis, size in enumerate(sizes):
            length = evaluator.value(size, point)
            if evaluator.unknowns([size]):  # an example size must hold every tile, halo and all
                length = max(length, tiling.tile.span(evaluator, axis, point, tiling.movers[axis])[1])
            window.append((0, max(length, 0)))
        return Panel(tiling, marks, point, 0, window, _axes(tiling, 0, window))

    def _inside(self, outer: Panel) -> Panel:
        level, window = outer.last_level + 1, outer.box(outer.tiling)
        return Panel(outer.tiling, outer.marks, outer.point, level, window, _axes(outer.tiling, level, window))

    def _fit(self, row: list[Panel], side: float) -> None:
        """Give the panels of a row one scale, and each as many levels as can be seen at it."""
        for panel in row:
            panel.cuts = {axis: [self._outer_cut(panel, axis)] for axis in panel.axes}
        pairs = [(panel.window[axis], cuts[0]) for panel in row for axis, cuts in panel.cuts.items()]
        longest = max((high - low for (low, high), cut in pairs if cut.is_complete), default=1)
        largest = max((cut.size for _, cut in pairs if not cut.is_complete), default=1)
        common = min(side / max(longest, 1), _MAX_ELEMENT)
        for panel in row:
            scales = {}
            lengths = sorted((high - low for low, high in panel.window), reverse=True)
            own = max(panel.window[axis][1] - panel.window[axis][0] for axis in panel.axes) if panel.axes else 0
            # Where each cell stands for many elements of further axes, it deserves more room than one element.
            shared = max(common, side / 2 / max(own, 4)) if max(lengths[2:], default=1) > 1 else common
            for axis, (cut,) in panel.cuts.items():
                (low, high), size = panel.window[axis], cut.size or 1
                if cut.is_complete:
                    least = min(_LEAST_TILE / size, side / max(high - low, 1))
                    scales[axis] = max(shared, least, _LEAST_AXIS / max(high - low, 1))
                else:
                    scales[axis] = max(_ELIDED_TILE / max(largest, 1), _LEAST_AXIS / size)
                panel.rulers[axis] = Ruler.over((low, high), scales[axis], None if cut.is_complete else list(cut.spans))
            self._add_levels(panel, scales)

    def _outer_cut(self, panel: Panel, axis: int) -> Cut:
        level = panel.first_level
        tilings = [*map(self.tiling, self.kin(panel.tiling.tile) if level == 0 else ()), panel.tiling]
        cuts = [tiling.cut(level, axis, panel.point, level) for tiling in tilings]
        spans = {span: point for cut in cuts for span, point in cut.spans.items()}
        return Cut(dict(sorted(spans.items())), all(cut.is_complete for cut in cuts), cuts[-1].overlaps)

    def _add_levels(self, panel: Panel, scales: dict[int, float]) -> None:
        tiling, point = panel.tiling, panel.point
        for level in range(panel.first_level + 1, len(tiling.levels)):
            for axis in (axis for axis in tiling.axes if tiling.cutters(level, axis)):
                low, high = tiling.span(level, axis, {})
                if (high - low) * scales.get(axis, 0) < _LEAST_TILE + 1 or panel.rulers[axis].gaps:
                    return
            for axis, cuts in panel.cuts.items():
                cuts.append(
                    tiling.cut(level, axis, point, panel.first_level) if tiling.cutters(level, axis) else cuts[-1]
                )


def _distance(index: int, span: Span) -> int:
    return max(span[0] - index, index + 1 - span[1], 0)


def _axes(tiling: Tiling, level: int, window: Sequence[Span]) -> list[int]:
    cut = [axis for axis in tiling.axes if any(tiling.cutters(each, axis) for each in range(level, len(tiling.levels)))]
    ranked = sorted(tiling.axes, key=lambda axis: (window[axis][1] - window[axis][0] > 1, axis in cut, window[axis][1]))
    drawn = sorted(ranked[-2:])
    return drawn + [axis for axis in cut if axis not in drawn][:3]


def _busiest(scene: Scene) -> Func | None:
    """The first function with a loop; failing that, with a tileable op."""
    functions = list(scene.functions.values())
    for kind in (Loop, Tileable):
        if found := next((function for function in functions if function.find(kind)), None):
            return found
    return next(iter(functions), None)
