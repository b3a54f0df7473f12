"""`Diff`."""

from __future__ import annotations

from typing import Any

import traitlets

from tiler import Cache, TilerError
from tiler.errors import quoted
from tiler.views.costs import MAX_OPS, cost_tables
from tiler.views.diff import draw_outlines, marked_outlines, titles
from tiler.views.listing import text_diff
from tiler.views.scene import Program, Scene
from tiler_widgets.base import OutlineView, script, synced

_SIDE_BY_SIDE_PIXELS = 640


class Diff(OutlineView):
    """Two schedules side by side, with their ops marked as added, removed or changed. A second tab has the text.

    With one schedule, it shows what the last step did. Below the picture stands the change in costs; with a
    `tiler.Cache`, that includes the misses and which working sets fit.

    >>> from tiler_widgets import Diff
    >>> s = tiler.Schedule(tiler.kernels.matmul(37, 29, 23)).tile_to_for("linalg.matmul", [8, 16])
    >>> "removed" in Diff(s.parent, s).svg
    True
    """

    _esm = script("diff.js")
    tab = synced(traitlets.Enum(["ops", "text"], "ops"))
    _text = synced(traitlets.Unicode())
    _costs = synced(traitlets.Unicode())
    _costs_wanted = synced(traitlets.Bool())  # the page asks once it shows the picture, which thus never waits for them
    _is_large = synced(traitlets.Bool())  # then the page leaves the asking to the user

    def __init__(
        self, before: Program, after: Program | None = None, *, details: bool = False, cache: Cache | None = None
    ) -> None:
        if not isinstance(cache, Cache | None):
            raise TilerError(f"cache must be one tiler.Cache, such as tiler.Cache(size=2048), not {quoted(cache)}")
        first, self._cache = Scene(before), cache
        scenes = (Scene(first.schedule.parent or before), first) if after is None else (first, Scene(after))
        super().__init__(details=bool(details))
        self._load(*scenes)
        self.observe(self._draw, ["details", "limit"])
        self.observe(self._resize, "_width")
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
            self._show(draw_outlines(*outlines, stacked=self._width < _SIDE_BY_SIDE_PIXELS))
            self._cut_short = any(outline.is_cut_short for outline in outlines)

    def _resize(self, change: Any) -> None:
        if (change.old < _SIDE_BY_SIDE_PIXELS) != (change.new < _SIDE_BY_SIDE_PIXELS):
            self._draw()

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
