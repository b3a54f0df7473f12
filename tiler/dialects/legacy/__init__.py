"""Older spellings. They become today's ops while they are read, so no other code knows of them."""

from tiler.dialects.legacy import linalg, loops, scripts, standard
from tiler.dialects.legacy.reading import UpgradingParser, upgrade
