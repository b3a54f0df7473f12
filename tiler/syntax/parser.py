"""Ops, regions and values from tokens. The parser knows no op: it hands each custom form to a reader."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tiler import ir
from tiler.errors import Location, ParseError, TilerError, UnsupportedError, count, did_you_mean
from tiler.ir import Block, Index, Op, Type, Value
from tiler.ir.verifier import MALFORMED, malformed
from tiler.syntax import affine
from tiler.syntax.attributes import AttributeParser
from tiler.syntax.format import compile_format

Reader = Callable[["Parser"], Op]
_UNARY_MINUS = re.compile(r"((?:^|[(,*+-]|div|mod) ?)- ")


class Argument(NamedTuple):
    """A block argument that an op's custom form declares ahead of its region."""

    name: str
    type: Type
    location: Location


class Parser(AttributeParser):
    """`readers` take the place of `Op.parse` for the names that they list."""

    def __init__(self, text: str, name: str, readers: Mapping[str, Reader]) -> None:
        super().__init__(text, name)
        self.readers = readers
        self.values: dict[str, Sequence[Value]] = {}
        self.default_dialect = "builtin"
        self.op_class: type[Op] = ir.UnknownOp  # of the op being read
        self.result_count = 0  # how many results that op is given names for
        self.block = Block()  # where that op will go; a reader may add ops in front of it

    def top_level(self) -> Block:
        block = self.block
        while self.kind != "END":
            if self.kind in ("HASH", "BANG"):
                self.alias_definition()
            elif self.kind == "RESOURCES":
                location = self.location
                if not self.advance().endswith("#-}"):
                    self.fail("this section has no closing '#-}'", location)
            else:
                block.insert(self.operation())
        return block

    # Ops.

    def operation(self) -> Op:
        start = self.location
        groups = self.separated(self._result_group) if self.kind == "VALUE" else []
        if groups:
            self.expect("=")
        outer = self.op_class, self.result_count
        self.result_count = named = sum(size for _, size, _ in groups)
        location, name = self.location, self.peek
        try:
            op = self._generic() if self.kind == "STRING" else self._reader()(self)
        except TilerError as error:
            error.location = error.location or location
            raise
        except MALFORMED as error:
            raise malformed(name, location) from error
        self.op_class, self.result_count = outer
        op.location = location
        if op.regions:
            for inner in (inner for block in op.blocks for inner in block if inner.location is None):
                inner.location = location
        self.skip_location()
        if groups and named != len(op.results):
            self.fail(
                f"{op.name} has {count(len(op.results), 'result')} here, but is given {count(named, 'name')}", start
            )
        first = 0
        for name, size, location in groups:
            self._define(name, op.results[first : first + size], location)
            first += size
        return op

    def _result_group(self) -> tuple[str, int, Location]:
        location, name = self.location, self.take("VALUE", "a %name")
        size = self.integer() if self.accept(":") else 1
        if size < 1:
            self.fail("a group has at least one result", location)
        return name, size, location

    def _reader(self) -> Reader:
        location, word = self.location, self.take("WORD", "an op")
        for name in (f"{self.default_dialect}.{word}", word, f"builtin.{word}"):
            if name in self.readers or name in ir.REGISTRY:
                self.op_class = ir.REGISTRY.get(name, ir.UnknownOp)
                return self.readers.get(name) or self.op_class.parse
        hint = did_you_mean(word, ir.REGISTRY)
        if "." not in word:
            raise ParseError(f"expected an op, found '{word[:40]}'.{hint}", location)
        if word.startswith("transform."):
            raise UnsupportedError(
                f"tiler does not know the op {word} on line {location.line}, so it cannot apply this script.{hint}\n"
                "  Take that line out, or apply the script with mlir-opt and load the result.",
                location,
            )
        raise UnsupportedError(
            f"tiler does not know the op {word} on line {location.line}, so it cannot read its custom form.{hint}\n"
            "  Print the IR with --mlir-print-op-generic: tiler keeps and draws any op in generic form.",
            location,
        )

    def _generic(self) -> Op:
        name = self.string()
        if not name:
            self.fail("an op needs a name")
        cls = self.op_class = ir.REGISTRY.get(name, ir.UnknownOp)
        operands = self.operand_list("(")
        successors = self.bracketed("[", lambda: self.take("LABEL", "a ^block")) if self.peek == "[" else []
        properties = self.properties()
        regions = self.bracketed("(", self.blocks) if self.peek == "(" else []
        attrs = self.attr_dict()
        results = self.signature(operands)
        op = cls.from_parts(operands, results, attrs | properties, regions)
        if isinstance(op, ir.UnknownOp):
            op.name, op.inherent, op.successors = name, frozenset(properties), tuple(successors)
        elif successors:
            raise ParseError(f"{name} has no successors")
        return op

    def properties(self) -> dict[str, ir.Attribute]:
        """`<{...}>`, if it is there."""
        if not self.accept("<"):
            return {}
        properties = self.attr_dict()
        self.expect(">")
        return properties

    def signature(self, operands: Sequence[Value]) -> tuple[Type, ...]:
        """`: (types) -> types`. Checks the operands, and returns the result types."""
        self.expect(":")
        location, signature = self.location, self.function_type()
        self.check_types(operands, signature.inputs, location)
        return signature.outputs

    def formatted(self, cls: type[Op]) -> Op:
        if cls.format is None:
            self.fail(f'{cls.name} has no custom form. Write it as "{cls.name}"(...) : (...) -> ...')
        return compile_format(cls).parse(self)

    # Values.

    def operand(self) -> Value:
        if self.kind != "VALUE":
            self.expected("a %value")
        name, _, number = self.peek.partition("#")
        group = self.values.get(name)
        if group is None:
            self.fail(f"{name} is not defined at this point.{did_you_mean(name, list(self.values)[-200:])}")
        index = self.natural(number) if number else 0
        if index >= len(group):
            self.fail(f"{name} has only {count(len(group), 'result')}")
        self.advance()
        return group[index]

    def operands(self) -> list[Value]:
        """Any number of values, with commas between. A comma before anything else is left unread."""
        values = [self.operand()] if self.kind == "VALUE" else []
        while values and self.peek == "," and self.kinds[self.position + 1] == "VALUE":
            self.advance()
            values.append(self.operand())
        return values

    def operand_list(self, opener: str) -> list[Value]:
        return self.bracketed(opener, self.operand)

    def typed_operands(self) -> list[Value]:
        """`%a, %b : f32, f32`, or nothing."""
        values = self.operands()
        if values:
            self.expect(":")
            self.types_of(values)
        return values

    def types_of(self, values: Sequence[Value]) -> None:
        """Read one type for each value, and check that it is the value's."""
        for number, value in enumerate(values):
            if number:
                self.expect(",")
            position, written = self.position, self.type()
            if written != value.type:
                self.check_types([value], [written], Location(self.source, self.offsets[position]))

    def check_types(self, values: Sequence[Value], types: Sequence[Type], location: Location | None = None) -> None:
        if len(values) != len(types):
            raise ParseError(f"found {count(len(types), 'type')} for {count(len(values), 'operand')}", location)
        for value, written in zip(values, types):
            if written != value.type:
                raise ParseError(f"{value} has the type {value.type}, but is used here as {written}", location)

    def index(self) -> Index:
        return self.operand() if self.kind == "VALUE" else self.integer()

    def mixed_list(self, opener: str = "[") -> list[Index]:
        return self.bracketed(opener, self.index)

    def map_operands(self, affine_map: ir.AffineMap) -> list[Value]:
        """`(%dims)[%symbols]`."""
        location, dims = self.location, self.operand_list("(")
        symbols = self.operand_list("[") if self.peek == "[" else []
        if (len(dims), len(symbols)) != (affine_map.dims, affine_map.symbols):
            wanted = f"{count(affine_map.dims, 'dimension')} and {count(affine_map.symbols, 'symbol')}"
            self.fail(f"the map takes {wanted}, but is given {len(dims)} and {len(symbols)}", location)
        return dims + symbols

    def affine_subscripts(self, opener: str = "[") -> tuple[ir.AffineMap, list[Value]]:
        """`[%i + 1, symbol(%n)]`, as a map and its operands."""
        if self.peek != opener:
            self.expected(f"'{opener}'")
        start = self.position
        self.skip_brackets()
        end = self.position
        self.seek(start + 1)
        found = self.affine_expressions(end - 1)
        self.advance()
        return found

    def affine_expressions(self, end: int) -> tuple[ir.AffineMap, list[Value]]:
        """The tokens before number `end`, as the results of a map, and that map's operands."""
        dims: dict[Value, str] = {}
        symbols: dict[Value, str] = {}
        text = ""
        while self.position < end:
            if self.peek not in (",", ")") and not text.endswith("("):
                text += " "
            if self.accept("symbol"):
                self.expect("(")
                text += symbols.setdefault(self.operand(), f"s{len(symbols)}")
                self.expect(")")
            elif self.kind == "VALUE":
                text += dims.setdefault(self.operand(), f"d{len(dims)}")
            else:
                text += self.advance()
        text = _UNARY_MINUS.sub(r"\1-", text)
        inputs = f"({', '.join(dims.values())})[{', '.join(symbols.values())}]"
        return affine.parse_map(f"{inputs} -> ({text})"), [*dims, *symbols]

    def _define(self, name: str, values: Sequence[Value], location: Location) -> None:
        if name in self.values or "#" in name:
            self.fail(f"{name} is already defined; give this value another name", location)
        self.values[name] = values
        for index, value in enumerate(values):
            value.name = name[1:] if len(values) == 1 else f"{name[1:]}#{index}"

    # Regions.

    def argument(self, type_: Type | None = None) -> Argument:
        """`%name`, followed by `: type` unless the type is given."""
        location, name = self.location, self.take("VALUE", "a %name")
        if type_ is None:
            self.expect(":")
            type_ = self.type()
        self.skip_location()
        return Argument(name, type_, location)

    def assignments(self) -> tuple[list[Argument], list[Value]]:
        """`(%argument = %operand, ...)`. Each argument gets its operand's type."""

        def assignment() -> tuple[Argument, Value]:
            argument = self.argument(ir.INDEX)
            self.expect("=")
            value = self.operand()
            return argument._replace(type=value.type), value

        pairs = self.bracketed("(", assignment)
        return [argument for argument, _ in pairs], [value for _, value in pairs]

    def region(self, arguments: Sequence[Argument] = ()) -> Block:
        """`{ ... }` as one block. Without `arguments`, the block may declare its own after a label."""
        location, blocks = self.location, self.blocks(arguments)
        if len(blocks) > 1:
            self.fail("this region may have only one block", location)
        return blocks[0] if blocks else Block()

    def blocks(self, arguments: Sequence[Argument] = ()) -> list[Block]:
        """`{ ... }` as any number of blocks."""
        outer = self.values, self.default_dialect, self.block
        if self.op_class.isolated:
            self.values = {}
        self.default_dialect = self.op_class.default_dialect or self.default_dialect
        defined, opening = len(self.values), self.location
        self.expect("{")
        with self.nested():
            blocks = [self._block(arguments, opening)] if arguments else []
            while not self.accept("}"):
                blocks.append(self._block((), opening))
        while len(self.values) > defined:
            self.values.popitem()
        self.values, self.default_dialect, self.block = outer
        return blocks

    def _block(self, arguments: Sequence[Argument], opening: Location) -> Block:
        label = None
        if self.kind == "LABEL":
            if arguments:
                self.fail("this region's arguments are already declared, so it takes no label")
            label = self.advance()
            arguments = self.bracketed("(", self.argument) if self.peek == "(" else []
            self.expect(":")
        block = self.block = Block(argument.type for argument in arguments)
        block.label = label
        for argument, value in zip(arguments, block.args):
            self._define(argument.name, [value], argument.location)
        while self.peek != "}" and self.kind != "LABEL":
            if self.kind == "END":
                self.fail("this '{' is never closed", opening)
            block.insert(self.operation())
        return block
