"""Comparisons, and `arith.select`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tiler.dialects.arith.bits import choose, signed, unsigned, width_of
from tiler.dialects.arith.elementwise import FASTMATH, INTEGERS, Binary, Elementwise, Folded, scalar_constant
from tiler.ir import I1, INDEX, Expr, Machine, Op, Type, Value, bounds, kinds, maximum, minimum
from tiler.ir.fields import attribute, operand, result
from tiler.syntax import Parser, Printer

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, name) for name in ("eq", "gt", "ge", "lt", "le", "ne")
}


class Comparison(Binary):
    def infer_types(self) -> Iterable[Type]:
        return [self.lhs.type.with_element(I1)]

    def verify(self) -> None:
        self.require_elements(self.lhs, self.takes)
        self.require_one_type(self.operands)
        self.require_types("its result", self.results, "the shape of its operands", list(self.infer_types()))


class CmpI(Comparison, name="arith.cmpi"):
    predicate = attribute(kinds.integer_enum(INTEGER_PREDICATES))
    format = "$predicate, $lhs, $rhs attr-dict : type($lhs)"
    takes = INTEGERS

    def compute(self, *operands: Any) -> Any:
        predicate, width = self.predicate, width_of(self.operands[0].type)
        read = unsigned if predicate[0] == "u" else signed
        holds = _RELATIONS[predicate[-2:]](read(operands[0], width), read(operands[1], width))
        return np.bool_(holds) if isinstance(holds, bool) else holds

    def simplify(self) -> Folded:
        return self.folded_to(_RELATIONS[self.predicate[-2:]](0, 0)) if self.lhs is self.rhs else None


class CmpF(Comparison, name="arith.cmpf"):
    predicate = attribute(kinds.integer_enum(FLOAT_PREDICATES))
    fastmath = attribute(FASTMATH, "none")
    format = "$predicate, $lhs, $rhs {{fastmath$fastmath}} attr-dict : type($lhs)"

    def compute(self, *operands: Any) -> Any:
        (lhs, rhs), predicate = operands, self.predicate
        unordered = (lhs != lhs) | (rhs != rhs)
        if relation := _RELATIONS.get(predicate[1:]):
            return relation(lhs, rhs) | unordered if predicate[0] == "u" else relation(lhs, rhs) & ~unordered
        return (unordered & (predicate in ("uno", "true"))) | (~unordered & (predicate in ("ord", "true")))


class Select(Elementwise, name="arith.select"):
    condition = operand()
    true_value = operand()
    false_value = operand()
    output = result()
    fresh = False

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        condition = parser.operand()
        parser.expect(",")
        true_value = parser.operand()
        parser.expect(",")
        false_value, attrs = parser.operand(), parser.attr_dict()
        parser.expect(":")
        location, types = parser.location, parser.types()
        parser.check_types([condition, true_value], [I1, *types] if len(types) == 1 else types, location)
        return cls(attrs, condition=condition, true_value=true_value, false_value=false_value)

    def print(self, printer: Printer) -> str:
        typed = [self.output] if self.condition.type == I1 else [self.condition, self.output]
        return f" {printer.values(self.operands)}{printer.attr_dict(self)} : {printer.types(typed)}"

    def infer_types(self) -> Iterable[Type]:
        return [self.true_value.type]

    def verify(self) -> None:
        self.require_one_type([self.true_value, self.false_value, self.output])
        fits = self.condition.type in (I1, self.output.type.with_element(I1))
        self.require(fits, "needs its condition to be an i1, or to hold one for each element")

    def size_expr(self, result: Value, axis: int) -> Expr | None:
        return None if self.condition.type == I1 else super().size_expr(result, axis)

    def index_expr(self, result: Value) -> Expr | None:
        """Older programs spell a minimum or a maximum as a comparison and a selection."""
        test = self.condition.op
        if result.type != INDEX or not isinstance(test, CmpI) or test.predicate[0] != "s":
            return None
        if set(test.operands) != {self.true_value, self.false_value}:
            return None
        smaller = (test.predicate[1] == "l") == (test.lhs is self.true_value)
        return (minimum if smaller else maximum)(*map(bounds.expr_of, test.operands))

    def compute(self, *operands: Any) -> Any:
        chosen = choose(*operands)
        return int(chosen) if self.output.type == INDEX and isinstance(chosen, np.integer) else chosen

    def run(self, machine: Machine, *operands: Any) -> Any:
        return self.compute(*operands) if self.condition.type == I1 else super().run(machine, *operands)

    def fold(self) -> Folded:
        if (known := scalar_constant(self.condition)) is not None:
            return [self.true_value if known.value else self.false_value]
        return [self.true_value] if self.true_value is self.false_value else super().fold()
