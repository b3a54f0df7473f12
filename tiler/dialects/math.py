"""The math dialect. Functions are computed in double precision, then rounded to the result's type."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from tiler.dialects.arith.bits import choose, signed, unsigned, width_of, wrap
from tiler.dialects.arith.elementwise import FASTMATH, INTEGERS, Binary, Elementwise, Unary
from tiler.dialects.arith.floats import FloatBinary, FloatUnary
from tiler.dialects.arith.integers import IntegerBinary
from tiler.errors import RunError
from tiler.ir import I1, Op, Type, fields
from tiler.ir.op import declare_op


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    def rounded(*operands: Any) -> Any:
        exact = function(*(np.asarray(each, np.float64) for each in operands))
        return np.asarray(exact).astype(operands[0].dtype)[()]

    return rounded


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _declare(name: str, base: type[Op], function: Callable[..., Any]) -> None:
    declare_op(f"math.{name}", base, function=staticmethod(function))


_UNARY: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil")},
    **{name: getattr(np, name) for name in ("cos", "cosh", "exp", "exp2", "expm1", "floor", "log", "log10")},
    **{name: getattr(np, name) for name in ("log1p", "log2", "sin", "sinh", "sqrt", "tan", "tanh", "trunc")},
    "erf": np.frompyfunc(math.erf, 1, 1),
    "erfc": np.frompyfunc(math.erfc, 1, 1),
    "round": _round_half_away,
    "roundeven": np.rint,
}
for _name, _function in _UNARY.items():
    _declare(_name, FloatUnary, _in_double(_function))
_declare("absf", FloatUnary, np.abs)
_declare("rsqrt", FloatUnary, lambda x: np.reciprocal(np.sqrt(x)))  # rounded twice, as MLIR lowers it
_declare("atan2", FloatBinary, _in_double(np.atan2))
_declare("powf", FloatBinary, _in_double(np.power))
_declare("copysign", FloatBinary, np.copysign)


class Classification(FloatUnary):
    format = "$operand attr-dict : type($operand)"

    def infer_types(self) -> Iterable[Type]:
        return [self.operand.type.with_element(I1)]

    def verify(self) -> None:
        self.require_elements(self.operand, self.takes)
        self.require_types("its result", self.results, "the shape of its operand", list(self.infer_types()))


def _is_normal(x: Any) -> Any:
    smallest = np.finfo(x.dtype if x.dtype.kind == "f" and x.dtype.isbuiltin == 1 else np.float32).tiny
    return np.isfinite(x) & (abs(x) >= smallest)


_declare("isfinite", Classification, np.isfinite)
_declare("isinf", Classification, np.isinf)
_declare("isnan", Classification, np.isnan)
_declare("isnormal", Classification, _is_normal)


class SinCos(Elementwise, name="math.sincos"):
    operand = fields.operand()
    fastmath = fields.attribute(FASTMATH, "none")
    sine = fields.result()
    cosine = fields.result()
    format = "$operand {{fastmath$fastmath}} attr-dict : type($operand)"

    def compute(self, *operands: Any) -> Any:
        return [_in_double(function)(*operands) for function in (np.sin, np.cos)]


class ClampF(Elementwise, name="math.clampf"):
    operand = fields.operand()
    low = fields.operand()
    high = fields.operand()
    fastmath = fields.attribute(FASTMATH, "none")
    output = fields.result()
    format = "$operand to [$low, $high] {{fastmath$fastmath}} attr-dict : type($output)"

    def compute(self, *operands: Any) -> Any:
        value, low, high = operands
        return np.maximum(np.minimum(value, high), low)


class Fma(Elementwise, name="math.fma"):
    a = fields.operand()
    b = fields.operand()
    c = fields.operand()
    fastmath = fields.attribute(FASTMATH, "none")
    output = fields.result()
    format = "$a, $b, $c {{fastmath$fastmath}} attr-dict : type($output)"

    def compute(self, *operands: Any) -> Any:
        return fused_multiply_add(*operands)


def fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    if a.dtype == np.float64:
        return np.asarray(np.frompyfunc(_exact_fma, 3, 1)(a, b, c), np.float64)[()]
    product, addend = np.asarray(a, np.float64) * np.asarray(b, np.float64), np.asarray(c, np.float64)
    total = np.asarray(product + addend)  # the product is exact, and the sum is off by `lost`
    seen = total - product
    lost = (product - (total - seen)) + (addend - seen)
    # An inexact sum moves to its odd neighbour, so that the second rounding cannot take it for a tie.
    move = np.isfinite(total) & (lost != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(move, np.nextafter(total, np.copysign(np.inf, lost)), total).astype(a.dtype)[()]


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


class FPowI(Binary, name="math.fpowi"):
    fastmath = fields.attribute(FASTMATH, "none")
    format = "$lhs, $rhs {{fastmath$fastmath}} attr-dict : type($lhs), type($rhs)"

    def verify(self) -> None:
        self.require_elements(self.lhs, self.takes)
        self.require_elements(self.rhs, INTEGERS)
        self.require_same_shape(self.lhs, self.rhs)
        self.require_one_type([self.lhs, self.output])

    def compute(self, *operands: Any) -> Any:
        return _in_double(np.power)(operands[0], signed(operands[1], width_of(self.rhs.type)))


class IPowI(IntegerBinary, name="math.ipowi"):
    may_fail = True

    def apply(self, lhs: Any, rhs: Any, width: int) -> Any:
        def power(base: int, exponent: int) -> int:
            if exponent >= 0:
                return pow(base, exponent, 2**64)
            if base == 0:
                raise RunError("integer division by zero: 0 is raised to a negative power")
            return pow(base, -exponent, 2**64) if abs(base) == 1 else 0

        return np.array(np.frompyfunc(power, 2, 1)(lhs, rhs), np.uint64)


class IntegerUnary(Unary):
    takes = INTEGERS
    function: ClassVar[Callable[[Any, int], Any]]

    def compute(self, *operands: Any) -> Any:
        element = self.output.type.element_type
        width = width_of(element)
        bits = np.array(unsigned(operands[0], width), np.uint64)
        return wrap(type(self).function(bits, width), element)


def _leading_zeros(bits: Any, width: int) -> Any:
    for distance in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> distance
    return width - np.bitwise_count(bits)


_declare("absi", IntegerUnary, lambda bits, width: choose(bits >> width - 1, -bits, bits))
_declare("ctlz", IntegerUnary, _leading_zeros)
_declare("cttz", IntegerUnary, lambda bits, width: np.minimum(np.bitwise_count(~bits & bits - 1), width))
_declare("ctpop", IntegerUnary, lambda bits, width: np.bitwise_count(bits))
