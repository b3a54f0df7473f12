"""The three views as widgets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import traitlets

from tiler import Cache, TilerError
from tiler.ir import Op
from tiler.schedule import Schedule
from tiler.views.costs import MAX_OPS, cost_tables
from tiler.views.diff import draw_outlines, marked_outlines, titles
from tiler.views.listing import text_diff
from tiler.views.loop_nest import draw_outline
from tiler.views.outline import DEFAULT_LIMIT, Outline
from tiler.views.panels import Tour
from tiler.views.scene import Program, Scene
from tiler.views.tiles import NARROW, WIDE, TilesPicture
from tiler_widgets.base import View, script, synced

_LARGEST_IN_JAVASCRIPT = 2**53 - 1


class LoopNest(View):
    """The loops of a schedule as nested boxes, around its ops with their real tile shapes.

    `details=True` also shows index arithmetic, slices and scalar bodies. `function` picks one function of several.
    """

    _esm = script("loop_nest.js")
    details = synced(traitlets.Bool())
    function = synced(traitlets.Unicode(allow_none=True))
    limit = synced(traitlets.Int(DEFAULT_LIMIT, help="About how many boxes are drawn before the rest is summed up."))
    _functions = synced(traitlets.List())
    _cut_short = synced(traitlets.Bool())

    def __init__(self, schedule: Program, *, function: str | None = None, details: bool = False) -> None:
        scene = Scene(schedule)
        super().__init__(function=None if function is None else scene.function_name(function), details=bool(details))
        self._load(scene)
        self.observe(self._draw, ["details", "function", "limit"])

    @property
    def schedule(self) -> Schedule:
        return self._scene.schedule

    def _load(self, scene: Scene) -> None:
        self._scene, self._functions = scene, list(scene.functions)
        self._draw()

    def _draw(self, change: Any = None) -> None:
        outline = Outline(self._scene, self.details, self.limit)
        with self.hold_sync():
            self._show(draw_outline(outline, self.function if change or self.function in self._functions else None))
            self._cut_short = outline.is_cut_short


class Tiles(View):
    """Each array as a grid of its tiles. A slider walks the iterations, and marks what each reads and writes.

    `iteration` counts from 0 in program order, and can be set later. `function` picks one function of several.
    """

    _esm = script("tiles.js")
    iteration = synced(traitlets.CInt())
    function = synced(traitlets.Unicode(allow_none=True))
    _functions = synced(traitlets.List())
    _last = synced(traitlets.Int())
    _drawn = synced(traitlets.Int())

    def __init__(self, schedule: Program, iteration: int | None = None, *, function: str | None = None) -> None:
        scene = Scene(schedule)
        super().__init__()
        self._is_loading = False
        self._on_draw: Callable[[TilesPicture], None] = lambda picture: None
        self._load(scene, function, iteration)
        self.observe(self._draw, ["iteration", "_narrow"])
        self.observe(self._change_function, "function")

    @property
    def schedule(self) -> Schedule:
        return self._tour.scene.schedule

    @property
    def iterations(self) -> int:
        """How many positions the slider has."""
        return self._tour.count

    @traitlets.validate("iteration")
    def _check_iteration(self, proposal: Any) -> int:
        if "iteration" in self._property_lock:  # the page may still have the slider of an earlier schedule
            return min(proposal.value, self._last)
        self._tour.at(proposal.value)
        return proposal.value

    def _load(self, scene: Scene, function: str | None = None, iteration: int | None = None) -> None:
        tour = Tour(scene, function)
        tour.at(0 if iteration is None else iteration)
        with self.hold_sync():
            self._tour, self._is_loading = tour, True
            self._functions = list(scene.functions)
            self.function = next((name for name, each in scene.functions.items() if each is tour.function), None)
            self._last = min(max(tour.count - 1, 0), _LARGEST_IN_JAVASCRIPT)
            self.iteration = tour.start if iteration is None else iteration
            self._is_loading = False
            self._draw()

    def _draw(self, change: Any = None) -> None:
        if not self._is_loading:
            self._picture = TilesPicture(self._tour, self.iteration, NARROW if self._narrow else WIDE)
            with self.hold_sync():
                self._show(self._picture.canvas.graph)
                self._drawn = self.iteration
            self._on_draw(self._picture)

    def _change_function(self, change: Any) -> None:
        if not self._is_loading:
            self._load(self._tour.scene, change.new)

    def _go_to(self, op: Op) -> None:
        """Move to the nearest iteration in which `op`, or an op inside it, runs."""
        scene = self._tour.scene
        name = next((name for name, function in scene.functions.items() if function.contains(op)), self.function)
        self.function, here = name, self._picture.stop
        if (here is None or not any(map(op.contains, here.ops))) and (stop := self._tour.stop_of(op)):
            self.iteration = self._tour.walk.number(stop, self._picture.point)

    def _picked(self, key: str, x: float, y: float) -> None:
        """Go to an iteration that uses the tile that was clicked."""
        frames = {f"frame{number}": frame for number, frame in enumerate(self._picture.frames)}
        if frame := frames.get(key):
            self.iteration, op = self._tour.visit_to(frame.panel, frame.indices_at(x, y))
            self._on_pick(op.id)


class Diff(View):
    """Two schedules side by side, with their ops marked as added, removed or changed. A second tab has the text.

    With one schedule, it shows what the last step did. Below the picture stands the change in costs; with a
    `tiler.Cache`, that includes the misses and which working sets fit.
    """

    _esm = script("diff.js")
    details = synced(traitlets.Bool())
    limit = synced(traitlets.Int(DEFAULT_LIMIT, help="About how many boxes are drawn before the rest is summed up."))
    tab = synced(traitlets.Enum(["ops", "text"], "ops"))
    _text = synced(traitlets.Unicode())
    _costs = synced(traitlets.Unicode())
    _costs_wanted = synced(traitlets.Bool())  # the page asks once it shows the picture, which thus never waits for them
    _is_large = synced(traitlets.Bool())  # then the page leaves the asking to the user
    _cut_short = synced(traitlets.Bool())

    def __init__(
        self, before: Program, after: Program | None = None, *, details: bool = False, cache: Cache | None = None
    ) -> None:
        if not isinstance(cache, Cache | None):
            raise TilerError(f"cache must be one tiler.Cache, such as tiler.Cache(size=2048), not {cache!r}")
        first, self._cache = Scene(before), cache
        scenes = (Scene(first.schedule.parent or before), first) if after is None else (first, Scene(after))
        super().__init__(details=bool(details))
        self._load(*scenes)
        self.observe(self._draw, ["details", "limit", "_narrow"])
        self.observe(self._write_text, "tab")
        self.observe(self._write_costs, "_costs_wanted")

    def _load(self, before: Scene, after: Scene) -> None:
        self._scenes = before, after
        with self.hold_sync():
            self._draw()
            self._write_text()
            self._is_large = len(after.schedule._ops_by_id) > MAX_OPS
        self._write_costs()

    def _draw(self, change: Any = None) -> None:
        outlines = marked_outlines(*self._scenes, self.details, self.limit)
        with self.hold_sync():
            self._show(draw_outlines(*outlines, stacked=self._narrow))
            self._cut_short = any(outline.is_cut_short for outline in outlines)

    def _write_text(self, change: Any = None) -> None:
        texts = (str(scene.schedule.module).splitlines() for scene in self._scenes)
        self._text = text_diff(*texts) if self.tab == "text" else ""

    def _write_costs(self, change: Any = None) -> None:
        self._costs = self._cost_tables() if self._costs_wanted else ""

    def _cost_tables(self) -> str:
        before, after = self._scenes
        return cost_tables(before, after, self._cache, titles(before.schedule, after.schedule))

    def _static_html(self) -> str:
        return super()._static_html() + ("" if self._is_large else self._cost_tables())
