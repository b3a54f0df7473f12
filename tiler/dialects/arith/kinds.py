"""The kinds of reduction that atomic updates and `affine.parallel` name."""

from __future__ import annotations

from typing import Any

from tiler.dialects.arith import floats, integers
from tiler.dialects.arith.elementwise import Binary
from tiler.ir import Block, Type, kinds

COMBINERS: dict[str, type[floats.FloatCombiner | integers.IntegerCombiner] | None] = {
    "addf": floats.AddF,
    "addi": integers.AddI,
    "andi": integers.AndI,
    "assign": None,
    "maximumf": floats.MaximumF,
    "maxnumf": floats.MaxNumF,
    "maxs": integers.MaxSI,
    "maxu": integers.MaxUI,
    "minimumf": floats.MinimumF,
    "minnumf": floats.MinNumF,
    "mins": integers.MinSI,
    "minu": integers.MinUI,
    "mulf": floats.MulF,
    "muli": integers.MulI,
    "ori": integers.OrI,
    "xori": integers.XOrI,
}
REDUCTION_KIND = kinds.integer_enum(tuple(COMBINERS))


def suits(kind: str, type_: Type) -> bool:
    combiner = COMBINERS[kind]
    return combiner is None or isinstance(type_.element_type, combiner.takes.classes)


def combine(kind: str, type_: Type, old: Any, new: Any) -> Any:
    combiner = COMBINERS[kind]
    return new if combiner is None else compute_with(combiner, type_, old, new)


def compute_with(cls: type[Binary], type_: Type, lhs: Any, rhs: Any) -> Any:
    """What a binary op gives for run-time values of this type."""
    left, right = Block([type_, type_]).args
    return cls(lhs=left, rhs=right).compute(lhs, rhs)
