"""`ub.poison`, the undefined value that MLIR's vectorizer pads with."""

from __future__ import annotations

from typing import Any

from tiler.dialects.vector.lanes import as_content, shape_of
from tiler.ir import Attribute, Machine, Op, OpaqueAttr, kinds
from tiler.ir.fields import attribute, result

_PLAIN: Attribute = OpaqueAttr("#ub.poison")


class Poison(Op, name="ub.poison"):
    """Runs as zero."""

    value = attribute(kinds.ANY, _PLAIN)
    output = result()
    format = "attr-dict {{<$value>}} : type($output)"
    pure = broadcasts = True

    def run(self, machine: Machine) -> Any:
        return as_content(machine.allocate(shape_of(self.output), self.output.type), self.output.type)
