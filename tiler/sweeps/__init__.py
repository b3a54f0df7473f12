"""Measuring a schedule function over a grid of parameters."""

from tiler.sweeps.grid import sweep
from tiler.sweeps.results import Point, Sweep
