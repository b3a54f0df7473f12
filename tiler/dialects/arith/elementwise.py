"""What the ops that work element by element share, in the arith, math and index dialects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tiler.dialects.arith.constant import content_of
from tiler.dialects.arrays import may_share_shape
from tiler.errors import RunError, TilerError
from tiler.ir import (
    INDEX,
    Attribute,
    DenseAttr,
    Expr,
    FloatAttr,
    FloatType,
    IndexType,
    IntegerAttr,
    IntegerType,
    Machine,
    MemRefType,
    Op,
    ShapedType,
    TensorType,
    Type,
    UnrankedType,
    Value,
    bounds,
    fields,
    kinds,
    scalar_attr,
)

Folded = Sequence[Value | Attribute] | None

FASTMATH = kinds.dialect_enum(
    "arith.fastmath", ("none", "reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "fast"), several=True
)
OVERFLOW = kinds.dialect_enum("arith.overflow", ("none", "nsw", "nuw"), several=True)
MAX_FOLDED_ELEMENTS = 4096


class Elements(NamedTuple):
    """The element types that an operand or a result may have."""

    description: str
    classes: tuple[type[Type], ...]


FLOATS = Elements("floats", (FloatType,))
INTEGERS = Elements("signless integers or indices", (IntegerType, IndexType))
FIXED_INTEGERS = Elements("signless integers", (IntegerType,))


class Elementwise(Op):
    """An op on scalars, or on each element of vectors or tensors of one shape. A subclass gives `compute`."""

    pure = broadcasts = fresh = True
    takes: ClassVar[Elements] = FLOATS
    commutative: ClassVar[bool] = False

    def compute(self, *operands: Any) -> Any:
        """From scalars, or arrays that broadcast together; a list if the op has several results."""
        raise NotImplementedError

    def infer_types(self) -> Iterable[Type]:
        return [self.operands[0].type] * len(self.result_fields)

    def verify(self) -> None:
        first = self.operands[0]
        self.require_elements(first, self.takes)
        self.require_one_type(self.operands + self.results)

    def require_one_type(self, values: Sequence[Value]) -> None:
        for value in values[1:]:
            if value.type != values[0].type:
                self.require(False, f"needs the same type throughout, but has {values[0].type} and {value.type}")

    def require_elements(self, value: Value, allowed: Elements, buffers: bool = False) -> None:
        element = value.type.element_type
        fits = isinstance(element, allowed.classes) and not getattr(element, "sign", "")
        if not fits or (not buffers and _container(value.type) == "memref"):
            self.require(False, f"works on {allowed.description}, or vectors or tensors of them, not on {value.type}")

    def require_same_shape(self, first: Value, second: Value) -> None:
        fits = _container(first.type) == _container(second.type) and may_share_shape(first, second)
        self.require(fits, lambda: f"needs {first.type} and {second.type} to have the same shape")

    def size_expr(self, result: Value, axis: int) -> Expr | None:
        source = next((value for value in self.operands if isinstance(value.type, TensorType)), None)
        return None if source is None else bounds.size_of(source, axis)

    def run(self, machine: Machine, *operands: Any) -> Any:
        if not isinstance(self.results[0].type, ShapedType | UnrankedType):
            return self.compute(*operands)
        shapes = {content.shape for value, content in zip(self.operands, operands) if _container(value.type)}
        if len(shapes) > 1:
            raise RunError(f"its operands have different shapes: {' and '.join(map(str, sorted(shapes)))}")
        computed = self.compute(*operands)
        parts = computed if isinstance(computed, list) else [computed]
        return [np.asarray(part, result.type.dtype) for part, result in zip(parts, self.results)]

    def simplify(self) -> Folded:
        """`fold`, for operands that are not all constant. It keeps every bit of the result."""
        return None

    def fold(self) -> Folded:
        constants = [_constant_content(value) for value in self.operands]
        if any(each is None for each in constants) or not all(map(_has_constants, self.result_types)):
            return self.simplify()
        try:
            with np.errstate(all="ignore"):
                computed = self.compute(*constants)
            parts = computed if isinstance(computed, list) else [computed]
            return [constant_like(part, result.type) for part, result in zip(parts, self.results)]
        except TilerError:  # such as a division by zero, which must stay for the run to report
            return None

    def folded_to(self, number: int) -> Folded:
        """The result as a constant, if its type has one."""
        type_ = self.result.type
        if not _has_constants(type_):
            return None
        return [constant_like(scalar_attr(number, type_.element_type).value, type_)]


class Unary(Elementwise):
    operand = fields.operand()
    output = fields.result()
    format = "$operand attr-dict : type($output)"


class Binary(Elementwise):
    lhs = fields.operand()
    rhs = fields.operand()
    output = fields.result()
    format = "$lhs, $rhs attr-dict : type($output)"

    def other_than(self, constant: Attribute) -> Value | None:
        """One operand, if the other is `constant` throughout. Only a commutative op may have it on the left."""
        if scalar_constant(self.rhs) == constant:
            return self.lhs
        return self.rhs if self.commutative and scalar_constant(self.lhs) == constant else None


def scalar_constant(value: Value) -> IntegerAttr | FloatAttr | None:
    """The number that a value is, or that all its elements are."""
    constant = value.op.constant_value if value.op else None
    if isinstance(constant, DenseAttr):
        return constant.splat
    return constant if isinstance(constant, IntegerAttr | FloatAttr) else None


def constant_like(content: Any, type_: Type) -> Attribute:
    """The attribute of this type for a run-time value. A scalar stands for every element."""
    return DenseAttr.of(content, type_) if isinstance(type_, ShapedType) else scalar_attr(content, type_)


def _has_constants(type_: Type) -> bool:
    return type_.is_static if isinstance(type_, ShapedType) else not isinstance(type_, UnrankedType)


def _constant_content(value: Value) -> Any:
    if (number := scalar_constant(value)) is not None:
        wide = number.type != INDEX and getattr(number.type, "width", 0) not in range(1, 65)
        return None if wide else content_of(number)
    constant = value.op.constant_value if value.op else None
    return constant.value if isinstance(constant, DenseAttr) and constant.value.size <= MAX_FOLDED_ELEMENTS else None


def _container(type_: Type) -> str:
    if isinstance(type_, ShapedType):
        return {MemRefType: "memref", TensorType: "tensor"}.get(type(type_), "vector")
    return type_.keyword if isinstance(type_, UnrankedType) else ""
