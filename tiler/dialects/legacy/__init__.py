"""Older spellings. They become today's ops while they are read, so no other code knows of them."""

from __future__ import annotations

from tiler.ir import Op
from tiler.syntax import Reader

READERS: dict[str, Reader] = {}


def upgrade(root: Op) -> None:
    """Finish what a reader cannot do from inside one op. Runs before the module is verified."""
