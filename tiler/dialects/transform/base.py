"""What all transform ops share: their handle types, and which operands they consume."""

from __future__ import annotations

from typing import ClassVar

from tiler.ir import Op, OpaqueType, Type
from tiler.ir.attributes import quote

ANY_OP = OpaqueType("!transform.any_op")
ANY_VALUE = OpaqueType("!transform.any_value")
ANY_PARAM = OpaqueType("!transform.any_param")


class TransformOp(Op):
    """Name each field as the step's Python parameter, and each result as the attribute that holds it afterwards."""

    consumes: ClassVar[tuple[str, ...]] = ()  # the operand fields whose handles are dead afterwards
    # For an exported script: the type that MLIR requires of an operand or result field, where any_op will not do.
    handle_types: ClassVar[dict[str, Type]] = {}

    def verify(self) -> None:
        for value in (*self.operands, *self.results):
            self.require(str(value.type).startswith("!"), f"works on handles such as {ANY_OP}, not on {value.type}")


def op_handle_type(name: str) -> Type:
    return OpaqueType(f"!transform.op<{quote(name)}>")
