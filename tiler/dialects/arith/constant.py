"""`arith.constant`, and run-time values of attributes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from tiler.errors import RunError, UnsupportedError
from tiler.ir import (
    INDEX,
    Attribute,
    DenseAttr,
    DenseResourceAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    Machine,
    Op,
    Type,
    kinds,
)
from tiler.ir.fields import attribute, result
from tiler.limits import MAX_RUN_ELEMENTS


class Constant(Op, name="arith.constant"):
    value = attribute(kinds.ANY)
    output = result()
    format = "attr-dict $value"
    pure = broadcasts = True

    @property
    def constant_value(self) -> Attribute:
        return self.value

    def infer_types(self) -> Iterable[Type]:
        type_ = getattr(self.value, "type", None)
        self.require(type_ is not None, "needs a number or a dense constant")
        return [type_] if type_ else []

    def verify(self) -> None:
        self.require_types("its result", self.results, "its value", list(self.infer_types()))
        type_ = self.output.type
        self.require(not (isinstance(type_, IntegerType) and type_.sign), f"needs a signless integer, not {type_}")

    def run(self, machine: Machine) -> Any:
        if math.prod(size or 1 for size in self.results[0].shape) > MAX_RUN_ELEMENTS:
            raise RunError(f"{self.output.type} has more than {MAX_RUN_ELEMENTS:,} elements, tiler's limit for a run")
        return content_of(self.value)


def content_of(constant: Attribute) -> Any:
    """What the interpreter holds for a constant."""
    if isinstance(constant, IntegerAttr):
        return constant.value if constant.type == INDEX else constant.type.dtype.type(constant.value)
    if isinstance(constant, FloatAttr | DenseAttr | DenseResourceAttr):
        return constant.value
    raise UnsupportedError(f"tiler cannot compute with the constant {str(constant)[:60]}")
