"""`tensor.pad` on buffers, for the engines."""

from __future__ import annotations

from collections.abc import Sequence

from tiler.ir import INDEX, Effect, MemRefType, Op
from tiler.ir.fields import mixed, operand


class PadInto(Op, name="tensor.pad", register=False):
    """Copies `source` into the middle of `dest` and writes the border alone. MLIR fills all of `dest` first."""

    source = operand(MemRefType)
    dest = operand(MemRefType)
    value = operand()
    low = mixed("static_low", INDEX)
    high = mixed("static_high", INDEX)

    def effects(self) -> Sequence[Effect]:
        return [Effect("read", self.source), Effect("write", self.dest)]
