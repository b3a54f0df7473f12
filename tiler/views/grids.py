"""How loops cut an array: its levels of tiles, and where each index lies on a ruler that may skip some."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiler.analysis.iterations import Evaluator, Point
from tiler.analysis.operand_tiles import OperandTile, Span
from tiler.ir import Value

MAX_TILES = 64
"""Along one axis. Past it, the grid shows the first tiles, the current one and the last."""
GAP = 16
_MAX_IRREGULAR = 512


class Cut(NamedTuple):
    """The tiles of one level along one axis."""

    spans: dict[Span, Point]  # each with an iteration that touches it
    is_complete: bool
    overlaps: Sequence[Span] = ()  # between neighbours

    @property
    def size(self) -> int:
        return max((high - low for low, high in self.spans), default=0)


class Tiling:
    """An operand's tile, level by level. A level ends where a loop cuts an axis that it has already cut."""

    def __init__(self, tile: OperandTile, evaluator: Evaluator) -> None:
        self.tile = tile
        self.evaluator = evaluator
        self.axes = range(len(tile.offsets))
        self.movers = [evaluator.variables([offset]) for offset in tile.offsets]
        self._variables = [evaluator.variables(tile.exprs(axis)) for axis in self.axes]
        self.levels: list[list[Value]] = [[]]
        cut: set[int] = set()
        for variable in evaluator.variables([expr for axis in self.axes for expr in tile.exprs(axis)]):
            moved = {axis for axis in self.axes if variable in self.movers[axis]}
            if moved & cut:
                self.levels.append([])
                cut = set()
            self.levels[-1].append(variable)
            cut |= moved

    def cutters(self, level: int, axis: int) -> list[Value]:
        """The loops of a level that move the tile along an axis."""
        return [variable for variable in self.levels[level] if variable in self.movers[axis]]

    def span(self, level: int, axis: int, point: Point) -> Span:
        inner = [
            variable for variable in itertools.chain(*self.levels[level + 1 :]) if variable in self._variables[axis]
        ]
        return self.tile.span(self.evaluator, axis, point, inner)

    def cut(self, level: int, axis: int, point: Point, since: int) -> Cut:
        """The tiles of `level` that the loops of the levels from `since` on reach, with those outside at `point`."""
        free = [variable for each in range(since, level + 1) for variable in self.cutters(each, axis)]
        most = MAX_TILES if self.tile.offsets[axis].is_linear else _MAX_IRREGULAR
        is_complete = True

        def pick(iterations: range) -> Sequence[int]:
            nonlocal is_complete
            is_complete &= len(iterations) <= most
            return iterations if len(iterations) <= most else [*iterations[:3], iterations[-1]]

        points = [point, *self.evaluator.points(free, pick, point)]
        found = {self.span(level, axis, each): {v: each[v] for v in free if v in each} for each in reversed(points)}
        spans = sorted(span for span in found if span[0] < span[1])
        if len(spans) > MAX_TILES and level == since:
            spans, is_complete = sorted({*spans[:3], self.span(level, axis, point), spans[-1]}), False
        overlaps = [(second[0], first[1]) for first, second in itertools.pairwise(spans) if second[0] < first[1]]
        return Cut({span: found[span] for span in spans}, is_complete, overlaps)


@dataclass(frozen=True)
class Ruler:
    """A piecewise linear map from indices to points."""

    indices: tuple[int, ...]
    places: tuple[float, ...]
    gaps: tuple[Span, ...] = ()

    @staticmethod
    def over(window: Span, scale: float, shown: Sequence[Span] | None = None) -> Ruler:
        """With `shown`, whatever lies between those spans shrinks to a gap."""
        start, end = window
        if start >= end:
            return Ruler((start, start + 1), (0, 10))
        indices, places, gaps = [start], [0.0], []
        for low, high in [*sorted(shown), (end, end)] if shown else [window]:
            low, high = min(low, end), min(high, end)
            if low > indices[-1]:
                gaps.append((indices[-1], low))
                indices.append(low)
                places.append(places[-1] + GAP)
            if high > indices[-1]:
                places.append(places[-1] + (high - indices[-1]) * scale)
                indices.append(high)
        return Ruler(tuple(indices), tuple(places), tuple(gaps))

    @property
    def length(self) -> float:
        return self.places[-1]

    def place(self, index: float) -> float:
        return _interpolate(index, self.indices, self.places)

    def index(self, place: float) -> int:
        return int(_interpolate(place, self.places, self.indices))


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    x = min(max(x, xs[0]), xs[-1])
    at = min(bisect.bisect_right(xs, x), len(xs) - 1)
    return ys[at - 1] + (x - xs[at - 1]) * (ys[at] - ys[at - 1]) / (xs[at] - xs[at - 1])
