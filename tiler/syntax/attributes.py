"""Types and attributes from tokens, and the aliases that stand for them."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from tiler import ir
from tiler.errors import ParseError, UnsupportedError, did_you_mean, located
from tiler.ir import Attribute, Type
from tiler.ir.types import Shape
from tiler.limits import MAX_RANK, MAX_TEXT_CHARACTERS
from tiler.syntax import affine, numbers
from tiler.syntax.tokens import Cursor

_BLOB = re.compile(r'("[^"\n]{1,500}"|(?<![\w$.])[\w$.]{1,500})\s*:\s*"(0x[0-9a-fA-F]*+)"')
_BLOB_HEADER = 4  # bytes that give the alignment
_FLOAT_NAME = re.compile(r"(?:f|bf(?=16)|tf(?=32))(16|32|64|80|128)|f([468])E\dM\d[A-Z0-9]*")  # or, say, f8E4M3FN
_OPAQUE_TYPES = ("complex", "tuple")


class _Alias(NamedTuple):
    meaning: Attribute
    length: int  # of its text, with the aliases in it written out
    depth: int


class AttributeParser(Cursor):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name)
        self.aliases: dict[str, _Alias] = {}
        self.expanded = 0  # characters that the uses of aliases stand for
        self.opaque_references: set[str] = set()  # names inside text that is carried through unread
        self.resources = "\n".join(text for text, kind in zip(self.texts, self.kinds) if kind == "RESOURCES")
        self.blobs = {name.strip('"'): blob for name, blob in _BLOB.findall(self.resources)}

    # Aliases.

    def alias_definition(self) -> None:
        location, name = self.location, self.advance()
        if name in self.aliases or "." in name:
            self.fail(f"{name} is already defined" if name in self.aliases else "an alias has no '.'", location)
        self.expect("=")
        start, expanded, self.deepest = self.offsets[self.position], self.expanded, 0
        if self.peek == "loc":  # kept out of `opaque_references`, since locations are dropped
            position = self.position
            self.skip_location()
            meaning: Attribute = ir.OpaqueAttr(self.text_since(position))
        else:
            meaning = self.type() if name.startswith("!") else self.attribute()
        length = self.offsets[self.position - 1] + len(self.texts[self.position - 1]) - start
        self.aliases[name] = _Alias(meaning, length + self.expanded - expanded, self.deepest)

    def _alias_use(self) -> Attribute:
        alias = self.aliases.get(self.peek)
        if alias is None:
            self.fail(f"{self.peek} is not defined above.{did_you_mean(self.peek, self.aliases)}")
        self.descend(alias.depth)
        self.expanded += alias.length
        if self.expanded > MAX_TEXT_CHARACTERS:
            self.fail(f"the aliases stand for more than {MAX_TEXT_CHARACTERS:,} characters, tiler's limit")
        if isinstance(alias.meaning, ir.OpaqueAttr) and alias.meaning.text.startswith("loc"):
            self.opaque_references.update(re.findall(r"#[\w$-]+", str(alias.meaning)))
        self.advance()
        return alias.meaning

    def preamble(self) -> str:
        """The definitions of the aliases that unread text refers to."""
        wanted, lines = set(self.opaque_references), []
        for name, alias in reversed(self.aliases.items()):
            if name in wanted:
                lines.append(f"{name} = {alias.meaning}")
                wanted.update(re.findall(r"[#!][\w$-]+", lines[-1]))
        return "\n".join(reversed(lines))

    def _opaque(self, start: int) -> str:
        """Finish something that began at token `start`, with its brackets, and return its text."""
        while self.peek in ("<", "(", "[") and (self.peek == "<" or self.texts[start] in ("loc", "distinct")):
            self.skip_brackets()
            if self.texts[self.position - 1] != "]":
                break
        inside = range(start + 1, self.position)
        self.opaque_references.update(self.texts[at] for at in inside if self.kinds[at] in ("HASH", "BANG"))
        return self.text_since(start)

    def _is_alias(self) -> bool:
        return "." not in self.peek and self.lookahead() != "<"

    def skip_location(self) -> None:
        if self.peek == "loc" and self.lookahead() == "(":
            self.advance()
            self.skip_brackets()

    # Types.

    def at_type(self) -> bool:
        if self.kind == "WORD":
            return self.peek in _OPAQUE_TYPES or _scalar_type(self.peek) is not None
        return self.kind in ("SHAPE", "BANG") or self.peek == "("

    def type(self) -> Type:
        if self.kind == "WORD" and (scalar := _scalar_type(self.peek)):
            self.advance()
            return scalar
        if self.kind == "SHAPE":
            return self._shaped_type()
        if self.peek == "(":
            return self.function_type()
        if self.kind == "BANG" and self._is_alias():
            aliased = self._alias_use()
            assert isinstance(aliased, Type)
            return aliased
        if self.kind != "BANG" and self.peek not in _OPAQUE_TYPES:
            self.expected("a type")
        self.advance()
        return ir.OpaqueType(self._opaque(self.position - 1))

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """One bare type, or any number in parentheses."""
        return self.bracketed("(", self.type) if self.peek == "(" else [self.type()]

    def arrow_types(self) -> list[Type]:
        """`-> types`, if it is there."""
        return self.result_types() if self.accept("->") else []

    def function_type(self) -> ir.FunctionType:
        with self.nested():
            inputs = self.bracketed("(", self.type)
            self.expect("->")
            return ir.FunctionType(tuple(inputs), tuple(self.result_types()))

    def _shaped_type(self) -> Type:
        location = self.location
        with located(location):
            keyword, shape = _shape(self.advance())
        extras: list[Attribute] = []
        if self.kind == "WORD" and self.lookahead() == ">":
            element = self.type()
        else:
            with self.nested():
                element = self.type()
                while self.accept(","):
                    extras.append(self.attribute())
        self.expect(">")
        with located(location):
            return _build_shaped(keyword, shape, element, extras)

    # Attributes.

    def attribute(self) -> Attribute:
        location, start = self.location, self.position
        with located(location):
            if self.kind in ("INTEGER", "FLOAT") or self.peek == "-":
                text = self.literal()
                return numbers.read_number(text, self._optional_type() or (ir.F64 if "." in text else ir.I64))
            if self.kind == "STRING":
                return ir.StringAttr(self.string(), self._optional_type())
            if self.kind == "AFFINE":
                keyword, _, body = self.advance()[:-1].partition("<")
                if keyword.startswith("affine_set"):
                    return ir.IntegerSetAttr(affine.parse_set(body))
                return ir.AffineMapAttr(affine.parse_map(body))
            if self.kind == "DENSE" or self.peek == "dense_resource":
                return self.elements()
            if self.kind == "SYMBOL":
                return self._symbol_path()
            if self.kind == "HASH" and self._is_alias():
                return self._alias_use()
            if self.kind == "HASH" or self.peek in ("sparse", "loc", "distinct"):
                self.advance()
                return ir.OpaqueAttr(self._opaque(start), self._optional_type())
            return self._keyword_or_container()

    def _keyword_or_container(self) -> Attribute:
        if self.peek in ("true", "false"):
            return numbers.read_number(self.advance(), ir.I1)
        if self.accept("unit"):
            return ir.UNIT
        if self.peek == "[":
            with self.nested():
                return ir.ArrayAttr(tuple(self.bracketed("[", self.attribute)))
        if self.peek == "{":
            return ir.DictAttr.of(self.attr_dict())
        if self.accept("array"):
            self.expect("<")
            element = self.type()
            literals = self.separated(self.literal) if self.accept(":") else []
            self.expect(">")
            return ir.DenseArrayAttr(element, tuple(numbers.read_number(text, element) for text in literals))
        if self.accept("strided"):
            self.expect("<")
            strides, offset = self.bracketed("[", self._size), self._strided_offset()
            self.expect(">")
            return ir.StridedLayout(tuple(strides), offset)
        if not self.at_type():
            self.expected("an attribute")
        return self.type()

    def literal(self) -> str:
        """The text of a number, `true` or `false`."""
        sign = "-" * self.accept("-")
        if self.kind not in ("INTEGER", "FLOAT") and self.peek not in ("true", "false"):
            self.expected("a number")
        return sign + self.advance()

    def elements(self, type_: Type | None = None) -> Attribute:
        """`dense<...>` or `dense_resource<...>`, followed by its type unless that is given."""
        location = self.location
        if resource := self.accept("dense_resource"):
            self.expect("<")
            text = self.name()
            self.expect(">")
        else:
            text = self.take("DENSE", "a dense<...> constant")
        if type_ is None:
            self.expect(":")
            type_ = self.type()
        with located(location):
            if not resource:
                return numbers.read_dense(text, type_)
            if not isinstance(type_, ir.ShapedType) or not type_.is_static:
                self.fail(f"a dense_resource needs a type of static shape, not {type_}", location)
            return ir.DenseResourceAttr(text, type_, _blob(self.blobs[text]) if text in self.blobs else None)

    def affine_map(self) -> ir.AffineMap:
        location, attribute = self.location, self.attribute()
        if not isinstance(attribute, ir.AffineMapAttr):
            self.fail("expected an affine map", location)
        return attribute.map

    def attr_dict(self, keyword: bool = False) -> dict[str, Attribute]:
        """`{name = value, flag}`, if it is there; with `keyword`, after the word `attributes`."""
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            location, key = self.location, self.name()
            if key in entries or not key:
                self.fail(f"the attribute '{key}' is given twice" if key else "an attribute needs a name", location)
            entries[key] = self.attribute() if self.accept("=") else ir.UNIT

        if self.accept("attributes") if keyword else self.peek == "{":
            with self.nested():
                self.bracketed("{", entry)
        return entries

    def _optional_type(self) -> Type | None:
        return self.type() if self.accept(":") else None

    def _symbol_path(self) -> Attribute:
        path = [self.symbol()]
        while self.peek == self.lookahead() == ":":
            self.expect(":", ":")
            path.append(self.symbol())
        return ir.SymbolAttr(tuple(path))

    def _size(self) -> int | None:
        return None if self.accept("?") else self.integer()

    def _strided_offset(self) -> int | None:
        if not self.accept(","):
            return 0
        self.expect("offset", ":")
        return self._size()


def _build_shaped(keyword: str, shape: Shape | None, element: Type, extras: list[Attribute]) -> Type:
    """`shape` is None for an unranked type, and `extras` are the attributes after the element type."""
    forbidden = ir.ShapedType if keyword == "vector" else ir.TensorType
    if isinstance(element, (forbidden, ir.FunctionType)):
        raise ParseError(f"a {keyword} cannot have elements of type {element}")
    if keyword == "memref":
        return _build_memref(shape, element, extras)
    if len(extras) > (0 if keyword == "vector" else 1):
        raise ParseError(f"this {keyword} type has too many parts")
    encoding = extras[0] if extras else None
    if shape is None:
        return ir.UnrankedTensorType(element, encoding)
    return ir.VectorType(shape, element) if keyword == "vector" else ir.TensorType(shape, element, encoding)


def _build_memref(shape: Shape | None, element: Type, extras: list[Attribute]) -> Type:
    layout = None
    if len(extras) > 1 or (extras and isinstance(extras[0], ir.StridedLayout | ir.AffineMapAttr)):
        layout, *extras = extras
    if len(extras) > 1 or (shape is None and layout):
        raise ParseError("this memref type has too many parts")
    space = extras[0] if extras else None
    if isinstance(space, ir.IntegerAttr) and space.value == 0:
        space = None
    if shape is None:
        return ir.UnrankedMemRefType(element, space)
    rank = len(layout.strides) if isinstance(layout, ir.StridedLayout) else len(shape)
    if isinstance(layout, ir.AffineMapAttr):
        rank = layout.map.dims
        layout = None if layout.map.is_identity else layout
    if rank != len(shape):
        raise ParseError(f"this memref has rank {len(shape)}, but its layout has rank {rank}")
    return ir.MemRefType(shape, element, layout, space)


@functools.lru_cache(8)
def _blob(text: str) -> bytes:
    return numbers.read_blob(text)[_BLOB_HEADER:]


@functools.lru_cache(1024)
def _scalar_type(word: str) -> Type | None:
    if found := re.fullmatch(r"([su]?)i([0-9]{1,5})", word):
        return ir.IntegerType(int(found[2]), found[1])
    if found := _FLOAT_NAME.fullmatch(word):
        return ir.FloatType(word, int(found[1] or found[2]))
    return {"index": ir.INDEX, "none": ir.OpaqueType("none")}.get(word)


@functools.lru_cache(4096)
def _shape(token: str) -> tuple[str, Shape | None]:
    keyword, _, rest = "".join(token.split()).partition("<")
    sizes = rest.split("x")[:-1]
    if sizes == ["*"] and keyword != "vector":
        return keyword, None
    if keyword == "vector" and "[" in rest:
        raise UnsupportedError("tiler does not support scalable vectors; use fixed sizes")
    if len(sizes) > MAX_RANK:
        raise ParseError(f"this type has rank {len(sizes)}, and tiler's limit is {MAX_RANK}")
    for size in sizes:
        is_number = size.isdigit() and len(size) < 20 and int(size) < 2**63
        allowed = (is_number and int(size) > 0) if keyword == "vector" else (is_number or size == "?")
        if not allowed:
            raise ParseError(f"'{size[:30]}' is not a size that a {keyword} can have here")
    return keyword, tuple(None if size == "?" else int(size) for size in sizes)
