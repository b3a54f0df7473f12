"""Notebook widgets that draw tiler's schedules."""

from tiler_widgets.explorer.explorer import Explorer
from tiler_widgets.sliders import explore
from tiler_widgets.views import Diff, LoopNest, Tiles

__all__ = ["Diff", "Explorer", "LoopNest", "Tiles", "explore"]
