"""The three views of one schedule, as `explore` and `Explorer` show them."""

from __future__ import annotations

import graphviz
import ipywidgets

from tiler import Cache, Schedule
from tiler.views.scene import Scene
from tiler_widgets.base import Pictured
from tiler_widgets.diff import Diff
from tiler_widgets.loop_nest import LoopNest
from tiler_widgets.tiles import Tiles


class ThreeViews:
    """`row` holds the loop nest beside the tiles. The diff compares the schedule with a `baseline`."""

    def __init__(self, baseline: Schedule, schedule: Schedule, cache: Cache | None = None) -> None:
        self.loop_nest, self.tiles = LoopNest(schedule), Tiles(schedule)
        self.diff = Diff(baseline, schedule, cache=cache)
        self.row = ipywidgets.HBox([self.loop_nest, self.tiles]).add_class("tiler-row")

    def load(self, baseline: Schedule, scene: Scene) -> None:
        self.loop_nest._load(scene)
        self.tiles._load(scene, self.tiles.function if self.tiles.function in scene.functions else None)
        self.diff._load(Scene(baseline), scene)

    def static_html(self) -> str:
        return "".join(view._static_html() for view in (self.loop_nest, self.tiles, self.diff))


class AroundViews(Pictured, ipywidgets.VBox):
    """Panes and controls around the three views."""

    @property
    def graph(self) -> graphviz.Digraph:
        """The graph of the loop nest."""
        return self._loop_nest.graph

    @property
    def svg(self) -> str:
        """The picture of the loop nest."""
        return self._loop_nest.svg

    @property
    def _loop_nest(self) -> LoopNest:
        raise NotImplementedError
