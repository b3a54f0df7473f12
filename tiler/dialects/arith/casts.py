"""Conversions between element types."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tiler.dialects.arith.bits import signed, unsigned, width_of, wrap
from tiler.dialects.arith.elementwise import (
    FASTMATH,
    FIXED_INTEGERS,
    FLOATS,
    INTEGERS,
    OVERFLOW,
    Elements,
    Elementwise,
    Folded,
    Unary,
)
from tiler.errors import UnsupportedError
from tiler.ir import I32, INDEX, FloatType, IntegerType, Machine, MemRefType, fields, kinds
from tiler.syntax import Parser, Printer

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_ROUNDING = kinds.integer_enum(ROUNDING_MODES, I32)


class Cast(Unary):
    format = "$operand attr-dict : type($operand) to type($output)"
    gives: ClassVar[Elements] = FLOATS
    direction: ClassVar[str] = ""  # whether the result must be "wider", "narrower" or "as wide"
    takes_buffers: ClassVar[bool] = False
    is_unsigned: ClassVar[bool] = False

    def verify(self) -> None:
        self.require_elements(self.operand, self.takes, self.takes_buffers)
        self.require_elements(self.output, self.gives, self.takes_buffers)
        self.require_same_shape(self.operand, self.output)
        growth = width_of(self.output.type) - width_of(self.operand.type)
        self.require(
            {"": True, "wider": growth > 0, "narrower": growth < 0, "as wide": growth == 0}[self.direction],
            lambda: f"needs a result that is {self.direction}, but turns {self.operand.type} into {self.output.type}",
        )

    def integer(self, content: Any) -> Any:
        """The operand's number, in 64 bits."""
        number = (unsigned if self.is_unsigned else signed)(content, width_of(self.operand.type))
        return np.array(number, np.uint64 if self.is_unsigned else np.int64)

    def run(self, machine: Machine, *operands: Any) -> Any:
        if isinstance(self.output.type, MemRefType):
            raise UnsupportedError(f"tiler cannot run {self.name} on a memref; cast the elements that you load")
        return super().run(machine, *operands)


class IntegerCast(Cast):
    takes = gives = FIXED_INTEGERS

    def compute(self, *operands: Any) -> Any:
        return wrap(self.integer(operands[0]), self.output.type.element_type)


class ExtSI(IntegerCast, name="arith.extsi"):
    direction = "wider"


class ExtUI(IntegerCast, name="arith.extui"):
    direction, is_unsigned = "wider", True


class TruncI(IntegerCast, name="arith.trunci"):
    overflow = fields.attribute(OVERFLOW, "none", "overflowFlags")
    format = "$operand {{overflow$overflow}} attr-dict : type($operand) to type($output)"
    direction = "narrower"

    def simplify(self) -> Folded:
        return _undone(self, ExtSI, ExtUI)


class IndexCast(IntegerCast, name="arith.index_cast"):
    takes = gives = INTEGERS
    takes_buffers = True

    def verify(self) -> None:
        super().verify()
        one_index = (self.operand.type.element_type == INDEX) != (self.output.type.element_type == INDEX)
        self.require(one_index, "must turn an index into an integer, or an integer into an index")

    def simplify(self) -> Folded:
        nothing_lost = width_of(self.operand.type) >= max(width_of(self.output.type), INDEX.width)
        return _undone(self, IndexCast, IndexCastUI) if nothing_lost else None


class IndexCastUI(IndexCast, name="arith.index_castui"):
    is_unsigned = True


class SIToFP(Cast, name="arith.sitofp"):
    takes = FIXED_INTEGERS

    def compute(self, *operands: Any) -> Any:
        return self.integer(operands[0]).astype(self.output.type.dtype)[()]


class UIToFP(SIToFP, name="arith.uitofp"):
    is_unsigned = True


class FPToSI(Cast, name="arith.fptosi"):
    gives = FIXED_INTEGERS

    def compute(self, *operands: Any) -> Any:
        whole = np.asarray(operands[0], np.float64).astype(np.uint64 if self.is_unsigned else np.int64)
        return wrap(whole, self.output.type.element_type)


class FPToUI(FPToSI, name="arith.fptoui"):
    is_unsigned = True


class ExtF(Cast, name="arith.extf"):
    fastmath = fields.optional_attribute(FASTMATH)
    format = "$operand {{fastmath$fastmath}} attr-dict : type($operand) to type($output)"
    direction = "wider"

    def compute(self, *operands: Any) -> Any:
        return operands[0].astype(self.output.type.dtype)


class Rounding(Elementwise):
    rounding = fields.optional_attribute(_ROUNDING, "roundingmode")

    @classmethod
    def parse_rounding(cls, parser: Parser, given: dict[str, Any]) -> None:
        if parser.peek in ROUNDING_MODES:
            given["rounding"] = parser.advance()

    def print_rounding(self, printer: Printer) -> str:
        return self.rounding or ""

    def narrow(self, content: Any) -> Any:
        nearest = content.astype(self.result.type.dtype)
        if self.rounding in (None, "to_nearest_even"):
            return nearest
        exact, infinity = np.asarray(content, np.float64), nearest.dtype.type(np.inf)
        below = np.where(nearest.astype(np.float64) > exact, np.nextafter(nearest, -infinity), nearest)
        above = np.where(nearest.astype(np.float64) < exact, np.nextafter(nearest, infinity), nearest)
        if self.rounding == "to_nearest_away":
            tie = exact - below.astype(np.float64) == above.astype(np.float64) - exact
            return np.where(tie, np.where(exact < 0, below, above), nearest)[()]
        down = exact > 0 if self.rounding == "toward_zero" else self.rounding == "downward"
        return np.where(down, below, above)[()]


class TruncF(Cast, Rounding, name="arith.truncf"):
    fastmath = fields.optional_attribute(FASTMATH)
    format = "$operand custom(rounding, $rounding) {{fastmath$fastmath}} attr-dict : type($operand) to type($output)"
    direction = "narrower"

    def compute(self, *operands: Any) -> Any:
        return self.narrow(operands[0])

    def simplify(self) -> Folded:
        return _undone(self, ExtF)


class Bitcast(Cast, name="arith.bitcast"):
    takes = gives = Elements("signless integers or floats", (IntegerType, FloatType))
    direction, takes_buffers = "as wide", True

    def compute(self, *operands: Any) -> Any:
        return np.array(operands[0]).view(self.output.type.dtype)[()]

    def simplify(self) -> Folded:
        return [self.operand] if self.operand.type == self.output.type else _undone(self, Bitcast)


class Scaling(Cast):
    """A cast that also applies a scale, of which only the exponent counts."""

    scale = fields.operand()
    fastmath = fields.optional_attribute(FASTMATH)

    def verify(self) -> None:
        super().verify()
        self.require_elements(self.scale, FLOATS)
        self.require_same_shape(self.operand, self.scale)

    def power_of_two(self, scale: Any) -> Any:
        exponent = np.asarray(scale, np.float32).view(np.uint32) >> 23 & 0xFF
        return np.where(exponent == 0xFF, np.nan, np.ldexp(1.0, exponent.astype(np.int32) - 127))


class ScalingExtF(Scaling, name="arith.scaling_extf"):
    format = "$operand, $scale {{fastmath$fastmath}} attr-dict : type($operand), type($scale) to type($output)"
    direction = "wider"

    def compute(self, *operands: Any) -> Any:
        dtype = self.output.type.dtype
        return operands[0].astype(dtype) * self.power_of_two(operands[1]).astype(dtype)


class ScalingTruncF(Scaling, Rounding, name="arith.scaling_truncf"):
    format = (
        "$operand, $scale custom(rounding, $rounding) {{fastmath$fastmath}} attr-dict"
        " : type($operand), type($scale) to type($output)"
    )
    direction = "narrower"

    def compute(self, *operands: Any) -> Any:
        return self.narrow(operands[0] / self.power_of_two(operands[1]).astype(self.operand.type.dtype))


def _undone(cast: Cast, *inverses: type[Cast]) -> Folded:
    earlier = cast.operand.op
    return [earlier.operand] if isinstance(earlier, inverses) and earlier.operand.type == cast.output.type else None
