"""Affine maps and integer sets from text."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING, Any

from tiler.errors import ParseError
from tiler.ir.affine import AffineMap, IntegerSet
from tiler.ir.expr import Atom, Dim, Expr, Symbol, combine
from tiler.limits import MAX_NESTING

if TYPE_CHECKING:
    import lark

_MAX_CHARACTERS = 20_000
_NAME = re.compile(r"(?<![0-9A-Za-z_$.])[A-Za-z_][A-Za-z0-9$._]*")


@functools.cache
def _parser() -> lark.Lark:
    import lark

    return lark.Lark.open("affine.lark", rel_to=__file__, parser="lalr", start=["map", "set"])


@functools.lru_cache(4096)
def parse_map(text: str) -> AffineMap:
    """From `(i, j)[n] -> (i + n, j)`."""
    return _Reader(text, "map").build()


@functools.lru_cache(256)
def parse_set(text: str) -> IntegerSet:
    """From `(i)[n] : (n - i >= 0)`."""
    reader = _Reader(text, "set")
    return IntegerSet(reader.build(), tuple(item.children[1].startswith("=") for item in reader.items))


class _Reader:
    def __init__(self, text: str, start: str) -> None:
        import lark

        if len(text) > _MAX_CHARACTERS:
            raise ParseError(f"this affine {start} is longer than {_MAX_CHARACTERS:,} characters, tiler's limit")
        self.text = " ".join(re.sub("//.*", "", text).split())
        try:
            tree: Any = _parser().parse(self.text, start)
        except lark.UnexpectedInput as error:
            rest = self.text[error.pos_in_stream or 0 :][:20]
            form = "(d0, d1)[s0] -> (d0 + s0, d1 floordiv 2)" if start == "map" else "(d0)[s0] : (s0 - d0 >= 0)"
            raise ParseError(f"cannot read this affine {start} at '{rest}'.\n  Its form is {form}.") from None
        inputs, *items = tree.children
        self.items = [item for item in items if item is not None]
        self.dims, symbols = (
            [str(name) for name in names.children if name] if names else [] for names in inputs.children
        )
        self.leaves: dict[str, Atom] = {name: Dim(position) for position, name in enumerate(self.dims)}
        self.leaves |= {name: Symbol(position) for position, name in enumerate(symbols)}
        if len(self.leaves) != len(self.dims) + len(symbols):
            raise ParseError(f"two inputs of this affine {start} have the same name")

    def build(self) -> AffineMap:
        results = tuple(self.expression(item, 0) for item in self.items)
        slots = {name: f"{{{number}}}" for number, name in enumerate(self.leaves)}
        typed = re.split(r"(?:->|:) ?\(", self.text, maxsplit=1)[1][:-1].strip()
        spelling = _NAME.sub(lambda name: slots.get(name[0], name[0]), typed)
        named = not all(re.fullmatch(r"d\d+", name) for name in self.dims)
        names = tuple(self.dims) if named else ()
        return AffineMap(len(self.dims), len(self.leaves) - len(self.dims), results, names, spelling)

    def expression(self, tree: Any, depth: int) -> Expr:
        if depth > MAX_NESTING:
            raise ParseError(f"this affine expression is nested more than {MAX_NESTING} levels deep, tiler's limit")
        first, last = tree.children[0], tree.children[-1]
        if tree.data == "integer":
            return Expr.of(int(first, 16 if first.startswith("0x") else 10))
        if tree.data == "name":
            if first not in self.leaves:
                raise ParseError(f"'{first}' is not among the dimensions and symbols that this affine map declares")
            return Expr.of(self.leaves[first])
        left = self.expression(first, depth + 1)
        if tree.data == "negate":
            return -left
        right = self.expression(last, depth + 1)
        if tree.data == "multiply":
            kind = str(tree.children[1])
            if _varies(right) and (kind != "*" or _varies(left)):
                raise ParseError(f"this '{kind}' is not affine: its right side must hold only constants and symbols")
            return combine(kind, [left, right])
        if tree.data == "constraint" and tree.children[1].startswith("<"):
            return right - left
        return left + right if tree.data == "add" else left - right


def _varies(expr: Expr) -> bool:
    return any(isinstance(leaf, Dim) for leaf in expr.leaves())
