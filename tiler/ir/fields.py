"""The fields that an op class declares: operands, results, attributes and regions.

Declare operands, results and regions in the order of MLIR's generic form. Each field is read as a Python attribute
of the op, and is a keyword of its constructor and of `Op.set`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from tiler.ir.core import Block, Index, Value
from tiler.ir.kinds import FLAG, INT64_ARRAY, Kind

if TYPE_CHECKING:
    from tiler.ir.op import Op

T = TypeVar("T")

DYNAMIC = -(2**63)
"""Stands in the static half of a mixed list where the entry is an operand."""

REQUIRED: Any = object()


class Field(Generic[T]):
    name: str

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Op, owner: type) -> T: ...
    def __get__(self, op: Any, owner: type) -> Any:
        return self if op is None else self.read(op)

    def read(self, op: Op) -> Any:
        raise NotImplementedError


class ValueField(Field[T]):
    """`arity` is "one", "optional" or "many". `of` constrains the type: a type, or a class or classes of types."""

    def __init__(self, arity: str, of: Any = None) -> None:
        self.arity = arity
        self.of = of

    def values(self, op: Op) -> tuple[Value, ...]:
        raise NotImplementedError

    def read(self, op: Op) -> Any:
        values = self.values(op)
        if self.arity == "many":
            return values
        return values[0] if values else None

    def as_tuple(self, given: Any) -> tuple[Any, ...]:
        if given is None:
            return ()
        return tuple(given) if self.arity == "many" else (given,)


class OperandField(ValueField[T]):
    def values(self, op: Op) -> tuple[Value, ...]:
        number = op.operand_numbers[self.name]
        return op.operands[op.operand_starts[number] : op.operand_starts[number + 1]]


class ResultField(ValueField[T]):
    def values(self, op: Op) -> tuple[Value, ...]:
        """At most one result field is not "one"; it takes what the others leave."""
        spare = len(op.results) - len(op.result_fields)
        start = 0
        for field in op.result_fields:
            length = 1 if field.arity == "one" else 1 + spare
            if field.name == self.name:
                return op.results[start : start + length]
            start += length
        raise AssertionError(self.name)


class AttributeField(Field[T]):
    def __init__(self, kind: Kind[Any], default: Any, key: str | None) -> None:
        self.kind = kind
        self.default = default
        self.key = key or ""  # MLIR's name for it

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.key = self.key or name

    def read(self, op: Op) -> Any:
        value = op.properties.get(self.key, self.default)
        return None if value is REQUIRED else value


class MixedField(OperandField[T]):
    """A list of integers and values: an array attribute, plus one operand for each `DYNAMIC` in it."""

    def __init__(self, key: str, of: Any, default: Any) -> None:
        super().__init__("many", of)
        self.static: AttributeField[tuple[int, ...]] = AttributeField(INT64_ARRAY, default, key)
        self.static.name = key

    def read(self, op: Op) -> Any:
        dynamic = iter(self.values(op))
        return tuple(next(dynamic) if entry == DYNAMIC else entry for entry in self.static.read(op))


class RegionField(Field[T]):
    """Reads as the region's block. `terminator` names the op that must end it."""

    def __init__(self, optional: bool, terminator: str | None) -> None:
        self.optional = optional
        self.terminator = terminator

    def read(self, op: Op) -> Any:
        blocks = op.regions[op.region_fields.index(self)]
        return blocks[0] if blocks else None


class RegionListField(RegionField[T]):
    """Any number of regions, declared last. Reads as their blocks."""

    def read(self, op: Op) -> Any:
        return tuple(blocks[0] for blocks in op.regions[op.region_fields.index(self) :])


def operand(of: Any = None) -> OperandField[Value]:
    return OperandField("one", of)


def optional_operand(of: Any = None) -> OperandField[Value | None]:
    return OperandField("optional", of)


def operands(of: Any = None) -> OperandField[tuple[Value, ...]]:
    return OperandField("many", of)


def mixed(key: str, of: Any = None, default: Any = REQUIRED) -> MixedField[tuple[Index, ...]]:
    return MixedField(key, of, default)


def result(of: Any = None) -> ResultField[Value]:
    return ResultField("one", of)


def optional_result(of: Any = None) -> ResultField[Value | None]:
    return ResultField("optional", of)


def results(of: Any = None) -> ResultField[tuple[Value, ...]]:
    return ResultField("many", of)


def attribute(kind: Kind[T], default: T = REQUIRED, key: str | None = None) -> AttributeField[T]:
    """`key` is MLIR's name, where that differs from the field's. A value equal to `default` is not stored."""
    return AttributeField(kind, default, key)


def optional_attribute(kind: Kind[T], key: str | None = None) -> AttributeField[T | None]:
    return AttributeField(kind, None, key)


def flag(key: str | None = None) -> AttributeField[bool]:
    """A unit attribute."""
    return AttributeField(FLAG, False, key)


def region(terminator: str | None = None) -> RegionField[Block]:
    return RegionField(False, terminator)


def optional_region(terminator: str | None = None) -> RegionField[Block | None]:
    return RegionField(True, terminator)


def region_list(terminator: str | None = None) -> RegionListField[tuple[Block, ...]]:
    return RegionListField(False, terminator)
