"""The index dialect: arith's integer ops, on indices of 64 bits, under other names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tiler.dialects.arith import casts, compare, integers
from tiler.ir import I1, INDEX, Attribute, IntegerAttr, IntegerType, Machine, Op, OpaqueAttr, Type, kinds
from tiler.ir.fields import attribute, operand, result
from tiler.ir.op import declare_op

_BINARY: dict[str, type[Op]] = {
    "add": integers.AddI,
    "and": integers.AndI,
    "ceildivs": integers.CeilDivSI,
    "ceildivu": integers.CeilDivUI,
    "divs": integers.DivSI,
    "divu": integers.DivUI,
    "floordivs": integers.FloorDivSI,
    "maxs": integers.MaxSI,
    "maxu": integers.MaxUI,
    "mins": integers.MinSI,
    "minu": integers.MinUI,
    "mul": integers.MulI,
    "or": integers.OrI,
    "rems": integers.RemSI,
    "remu": integers.RemUI,
    "shl": integers.ShLI,
    "shrs": integers.ShRSI,
    "shru": integers.ShRUI,
    "sub": integers.SubI,
    "xor": integers.XOrI,
}


for _name, _base in _BINARY.items():
    declare_op(f"index.{_name}", _base, lhs=operand(INDEX), format="$lhs, $rhs attr-dict")


def _decode_predicate(given: Attribute) -> str:
    found = re.fullmatch(r"#index<\s*cmp_predicate\s+(\w+)\s*>", str(given))
    return _PREDICATE.normalize(found[1] if found else str(given)[:60])


def _encode_predicate(word: str) -> Attribute:
    return OpaqueAttr(f"#index<cmp_predicate {word}>")


_PREDICATE = replace(kinds.integer_enum(compare.INTEGER_PREDICATES), decode=_decode_predicate, encode=_encode_predicate)


class Cmp(compare.CmpI, name="index.cmp"):
    lhs = operand(INDEX)
    predicate = attribute(_PREDICATE, key="pred")
    format = "$predicate($lhs, $rhs) attr-dict"


class CastS(casts.IndexCast, name="index.casts"):
    def verify(self) -> None:
        sides = {type(self.operand.type), type(self.output.type)}
        self.require(sides == {IntegerType, type(INDEX)}, "must turn an index into an integer, or the reverse")


class CastU(CastS, name="index.castu"):
    is_unsigned = True


class Constant(Op, name="index.constant"):
    value = attribute(kinds.INDEX_INT)
    output = result(INDEX)
    format = "attr-dict $value"
    pure = broadcasts = True

    @property
    def constant_value(self) -> Attribute:
        return IntegerAttr(self.value, INDEX)

    def infer_types(self) -> Iterable[Type]:
        return [INDEX]

    def run(self, machine: Machine) -> Any:
        return self.value


class BoolConstant(Op, name="index.bool.constant"):
    value = attribute(kinds.BOOL)
    output = result(I1)
    format = "attr-dict $value"
    pure = broadcasts = True

    @property
    def constant_value(self) -> Attribute:
        return IntegerAttr(int(self.value), I1)

    def infer_types(self) -> Iterable[Type]:
        return [I1]

    def run(self, machine: Machine) -> Any:
        return I1.dtype.type(self.value)


class SizeOf(Op, name="index.sizeof"):
    output = result(INDEX)
    format = "attr-dict"
    pure = broadcasts = True

    def infer_types(self) -> Iterable[Type]:
        return [INDEX]

    def run(self, machine: Machine) -> Any:
        return INDEX.width
