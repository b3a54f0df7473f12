"""Floating-point arithmetic. Fast-math flags are kept, and never change what a run computes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tiler.dialects.arith.bits import choose
from tiler.dialects.arith.elementwise import FASTMATH, Binary, Folded, Unary
from tiler.ir import Combiner, Type, scalar_attr
from tiler.ir.fields import attribute


class FloatUnary(Unary):
    fastmath = attribute(FASTMATH, "none")
    format = "$operand {{fastmath$fastmath}} attr-dict : type($output)"
    function: ClassVar[Callable[..., Any]]

    def compute(self, *operands: Any) -> Any:
        return type(self).function(*operands)


class FloatBinary(Binary):
    fastmath = attribute(FASTMATH, "none")
    format = "$lhs, $rhs {{fastmath$fastmath}} attr-dict : type($output)"
    function: ClassVar[Callable[..., Any]]
    right_identity: ClassVar[float | None] = None

    def compute(self, *operands: Any) -> Any:
        return type(self).function(*operands)

    def simplify(self) -> Folded:
        element = self.output.type.element_type
        if self.right_identity is None or str(element) not in ("f16", "bf16", "f32", "f64"):
            return None
        kept = self.other_than(scalar_attr(self.right_identity, element))
        return [kept] if kept else None


class FloatCombiner(FloatBinary, Combiner):
    commutative = True

    @classmethod
    def neutral(cls, type_: Type) -> Any:
        return scalar_attr(cls.right_identity, type_.element_type)


class NegF(FloatUnary, name="arith.negf"):
    function = operator.neg

    def simplify(self) -> Folded:
        return [self.operand.op.operand] if isinstance(self.operand.op, NegF) else None


class AddF(FloatCombiner, name="arith.addf"):
    function = operator.add
    ufunc = np.add
    rounds = True
    right_identity = -0.0

    @classmethod
    def neutral(cls, type_: Type) -> Any:
        """Sums start from +0.0, as in MLIR, although that turns a sum of -0.0 into +0.0."""
        return scalar_attr(0.0, type_.element_type)


class SubF(FloatBinary, name="arith.subf"):
    function = operator.sub
    right_identity = 0.0


class MulF(FloatCombiner, name="arith.mulf"):
    function = operator.mul
    ufunc = np.multiply
    rounds = True
    right_identity = 1.0


class DivF(FloatBinary, name="arith.divf"):
    function = operator.truediv
    right_identity = 1.0


class RemF(FloatBinary, name="arith.remf"):
    function = np.fmod


class Extremum(FloatCombiner):
    """-0.0 counts as less than +0.0, which NumPy does not promise."""

    prefers_negative: ClassVar[bool]

    def compute(self, *operands: Any) -> Any:
        lhs, rhs = operands
        best, equal = super().compute(lhs, rhs), lhs == rhs
        if not equal.any():
            return best
        return np.where(equal, choose(np.signbit(lhs) == self.prefers_negative, lhs, rhs), best)[()]

    def simplify(self) -> Folded:
        return [self.lhs] if self.lhs is self.rhs else super().simplify()


class MaximumF(Extremum, name="arith.maximumf"):
    function = np.maximum
    prefers_negative, right_identity = False, -math.inf


class MinimumF(Extremum, name="arith.minimumf"):
    function = np.minimum
    prefers_negative, right_identity = True, math.inf


class MaxNumF(Extremum, name="arith.maxnumf"):
    function = np.fmax
    prefers_negative, right_identity = False, math.nan


class MinNumF(Extremum, name="arith.minnumf"):
    function = np.fmin
    prefers_negative, right_identity = True, math.nan
