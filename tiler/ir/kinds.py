"""Kinds of attribute that an op can declare, each a conversion between an MLIR attribute and a plain Python value."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tiler.errors import VerifyError
from tiler.ir.affine import AffineMap
from tiler.ir.attributes import (
    UNIT,
    ArrayAttr,
    DenseArrayAttr,
    DenseAttr,
    DictAttr,
    IntegerAttr,
    OpaqueAttr,
    StringAttr,
    SymbolAttr,
)
from tiler.ir.types import I1, I32, I64, INDEX, AffineMapAttr, Attribute, IntegerType, TensorType, Type
from tiler.limits import MAX_RANK

T = TypeVar("T")
A = TypeVar("A", bound=Attribute)


@dataclass(frozen=True)
class Kind(Generic[T]):
    """`style` is how a format string spells the value; see `tiler.syntax.format`."""

    decode: Callable[[Attribute], T]
    encode: Callable[[T], Attribute]
    style: str = "attribute"
    normalize: Callable[[Any], T] = lambda value: value  # from what a constructor may be given, such as a list


def expect(attribute: Attribute, wanted: type[A], what: str) -> A:
    if not isinstance(attribute, wanted):
        raise VerifyError(f"must be {what}, not {str(attribute)[:60]}")
    return attribute


def instance(wanted: type[A], what: str) -> Kind[A]:
    """The attribute itself."""
    return Kind(lambda attribute: expect(attribute, wanted, what), lambda value: value)


def integer(type_: Type) -> Kind[int]:
    return Kind(lambda a: expect(a, IntegerAttr, "an integer").value, lambda n: IntegerAttr(n, type_), "integer", int)


def list_of(item: Kind[T]) -> Kind[tuple[T, ...]]:
    """`[a, b]`."""
    return Kind(
        lambda attribute: tuple(map(item.decode, expect(attribute, ArrayAttr, "a list in [...]").items)),
        lambda values: ArrayAttr(tuple(map(item.encode, values))),
        {"integer": "integers", "integers": "integer lists"}.get(item.style, "attribute"),
        lambda values: tuple(map(item.normalize, values)),
    )


def dense_array(element: IntegerType) -> Kind[tuple[int, ...]]:
    """`array<i64: 1, 2>`."""

    def decode(attribute: Attribute) -> tuple[int, ...]:
        items = expect(attribute, DenseArrayAttr, f"an array<{element}: ...>").items
        return tuple(expect(item, IntegerAttr, "an integer").value for item in items)

    def encode(values: Sequence[int]) -> Attribute:
        return DenseArrayAttr(element, tuple(IntegerAttr(value, element) for value in values))

    return Kind(decode, encode, "integers", lambda values: tuple(map(int, values)))


def _choice(word: str, choices: Sequence[str]) -> str:
    if word not in choices:
        raise VerifyError(f"must be one of {', '.join(choices)}, not {word}")
    return word


def integer_enum(choices: Sequence[str], type_: Type = I64, first: int = 0) -> Kind[str]:
    """A keyword that generic form stores as its number."""
    words = dict(enumerate(choices, first))

    def decode(attribute: Attribute) -> str:
        number = expect(attribute, IntegerAttr, "an integer").value
        return _choice(words.get(number, str(number)), choices)

    def encode(word: str) -> Attribute:
        return IntegerAttr(first + choices.index(word), type_)

    return Kind(decode, encode, "keyword", lambda word: _choice(word, choices))


def dialect_enum(name: str, choices: Sequence[str], several: bool = False) -> Kind[str]:
    """A keyword stored as `#name<keyword>`; with `several`, a comma-separated set of them."""

    def normalize(text: str) -> str:
        return ",".join(_choice(word.strip(), choices) for word in (text.split(",") if several else [text]))

    def decode(attribute: Attribute) -> str:
        found = re.fullmatch(rf"#{re.escape(name)}\s*<(.*)>", str(attribute), re.S)
        if not found:
            raise VerifyError(f"must be #{name}<...>, not {str(attribute)[:60]}")
        return normalize(found[1])

    return Kind(decode, lambda word: OpaqueAttr(f"#{name}<{word}>"), "angled", normalize)


def dense_integers(element: IntegerType) -> Kind[tuple[int, ...]]:
    """`dense<[1, 2]> : tensor<2xi64>`, with one entry for each of some axes or loops."""

    def decode(attribute: Attribute) -> tuple[int, ...]:
        dense = expect(attribute, DenseAttr, f"a dense<...> list of {element}")
        if dense.type.rank != 1 or dense.type.element != element or dense.type.static_shape[0] > MAX_RANK:
            raise VerifyError(f"must be a short list of {element}, not {dense.type}")
        return tuple(dense.value.tolist())

    return Kind(decode, lambda values: DenseAttr.of(values, TensorType((len(values),), element)), normalize=tuple)


ANY = instance(Attribute, "an attribute")
TYPE = instance(Type, "a type")
ARRAY = list_of(ANY)
DICTIONARY = instance(DictAttr, "a dictionary in {...}")
INT64, INT32, INDEX_INT = integer(I64), integer(I32), integer(INDEX)
INT64_LIST = list_of(INT64)
INT64_ARRAY, INT32_ARRAY, BOOL_ARRAY = dense_array(I64), dense_array(I32), dense_array(I1)
# Where MLIR keeps a flag as a plain property, its generic form says `false` for one that is not set.
FLAG = Kind(lambda attribute: attribute != IntegerAttr(0, I1), lambda value: UNIT, "flag", bool)
BOOL = Kind(
    lambda a: bool(expect(a, IntegerAttr, "true or false").value), lambda v: IntegerAttr(int(v), I1), "attribute", bool
)
STRING: Kind[str] = Kind(lambda a: expect(a, StringAttr, "a string").value, StringAttr, "string")
SYMBOL_NAME: Kind[str] = Kind(STRING.decode, StringAttr, "symbol")
SYMBOL = Kind(lambda a: "::".join(expect(a, SymbolAttr, "a @symbol").path), lambda name: SymbolAttr((name,)), "symbol")
AFFINE_MAP: Kind[AffineMap] = Kind(lambda a: expect(a, AffineMapAttr, "an affine_map").map, AffineMapAttr)
