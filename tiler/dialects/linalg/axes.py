"""Structured ops whose loops follow from a rank and a list of axes: map, reduce, broadcast and transpose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from tiler.dialects.linalg.structured import ARRAYS, Structured, Yield
from tiler.errors import UnsupportedError, did_you_mean
from tiler.ir import PARALLEL, REDUCTION, REGISTRY, AffineMap, Block, Op, Value, kinds
from tiler.ir.fields import attribute
from tiler.syntax import Parser, Printer


class AlongAxes(Structured):
    """Written `name ins(...) outs(...) axes = [...]`; the results take the types of the outs."""

    axes_key: ClassVar[str] = ""

    @property
    def iterator_types(self) -> tuple[str, ...]:
        return (PARALLEL,) * self.outputs[0].rank

    def new_body(self) -> Block:
        names = ["in"] * len(self.inputs) + ["out"] * len(self.outputs)
        return Block([value.type.element_type for value in self.operands], names)

    def set_body(self, body: Block) -> None:
        self.regions.clear()
        self.add_region([body])

    def verify(self) -> None:
        self.require(all(isinstance(value.type, ARRAYS) for value in self.inputs), "works on tensors or buffers only")
        self.verify_axes()
        super().verify()

    def verify_axes(self) -> None:
        raise NotImplementedError

    def require_axes(self, axes: Sequence[int], rank: int) -> None:
        distinct = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
        self.require(distinct, f"needs its {self.axes_key} to be distinct axes below {rank}, not {list(axes)}")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attrs, fields = parser.properties() | parser.attr_dict(), cls.parse_operands(parser)
        if cls.axes_key:
            parser.expect(cls.axes_key, "=")
            fields[cls.axes_key] = parser.bracketed("[", parser.integer)
        return cls(attrs | parser.attr_dict(), **fields)

    def print(self, printer: Printer) -> str:
        axes = f" {self.axes_key} = {list(self.properties[self.axes_key])}" if self.axes_key else ""
        return self.print_operands(printer) + axes + printer.attr_dict(self, [self.axes_key])


class Moving(AlongAxes):
    """It only moves elements, so its body yields its input."""

    def complete(self) -> None:
        self.require(len(self.inputs) == len(self.outputs) == 1, "needs 1 operand in ins and 1 in outs")
        if not self.regions[0]:
            self.set_body(self.new_body())
            self.body.insert(Yield(values=self.body.args[:1]))


class Transpose(Moving, name="linalg.transpose"):
    """Axis n of the output is axis `permutation[n]` of the input."""

    permutation = attribute(kinds.INT64_ARRAY)
    axes_key = "permutation"

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        rank = len(self.permutation)
        return AffineMap.projection(rank, map(self.permutation.index, range(rank))), AffineMap.identity(rank)

    def verify_axes(self) -> None:
        rank = self.outputs[0].rank
        self.require_axes(self.permutation, rank)
        self.require(len(self.permutation) == rank, f"needs a permutation of all {rank} axes")


class Broadcast(Moving, name="linalg.broadcast"):
    """`dimensions` are the axes of the output that the input lacks."""

    dimensions = attribute(kinds.INT64_ARRAY)
    axes_key = "dimensions"

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        rank = self.outputs[0].rank
        return _without(rank, self.dimensions), AffineMap.identity(rank)

    def verify_axes(self) -> None:
        self.require_axes(self.dimensions, self.outputs[0].rank)


class Computing(AlongAxes):
    """Its body is written after it, or as `{ arith.addf }` in front if it is that one op."""

    def payload_operands(self, body: Block) -> Sequence[Value]:
        raise NotImplementedError

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        if not parser.accept("{"):
            op = super().parse(parser)
            assert isinstance(op, Computing)
            op.set_body(parser.region(parser.bracketed("(", parser.argument)))
            op.complete()
            return op
        location, name, attrs = parser.location, parser.name(), parser.attr_dict()
        if name not in REGISTRY:
            raise UnsupportedError(f"tiler does not know the op {name}.{did_you_mean(name, REGISTRY)}", location)
        parser.expect("}")
        op = super().parse(parser)
        assert isinstance(op, Computing)
        op.set_body(body := op.new_body())
        payload = REGISTRY[name].from_parts(op.payload_operands(body), [body.args[-1].type], attrs, [])
        body.insert(payload)
        body.insert(Yield(values=payload.results))
        return op

    def print(self, printer: Printer) -> str:
        body, text = self.body, super().print(printer)
        payload = body.ops[0]
        plain = len(body.ops) == 2 and not (payload.regions or payload.properties or payload.attrs)
        direct = payload.operands == tuple(self.payload_operands(body)) and body.yielded == payload.results
        if plain and direct and len(self.outputs) == 1 and self.inputs:
            return f" {{ {payload.name} }}{text}"
        return f"{text} ({printer.arguments(body.args)}) {printer.region(body)}"


class Map(Computing, name="linalg.map"):
    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.outputs[0].rank),) * len(self.operands)

    def split_operands(self, total: int) -> Sequence[int]:
        self.require(total, "needs an operand in outs")
        return total - 1, 1

    def payload_operands(self, body: Block) -> Sequence[Value]:
        return body.args[:-1]

    def complete(self) -> None:
        if self.body and self.outputs and len(self.body.args) == len(self.inputs):
            self.body.add_argument(self.outputs[0].type.element_type, "out")

    def verify_axes(self) -> None:
        self.require(len(self.outputs) == 1, "needs 1 operand in outs")


class Reduce(Computing, name="linalg.reduce"):
    """`dimensions` are the axes of the inputs that the outputs lack."""

    dimensions = attribute(kinds.INT64_ARRAY)
    axes_key = "dimensions"

    @property
    def iterator_types(self) -> tuple[str, ...]:
        return tuple(REDUCTION if axis in self.dimensions else PARALLEL for axis in range(self.inputs[0].rank))

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        rank = self.inputs[0].rank
        return (AffineMap.identity(rank),) * len(self.inputs) + (_without(rank, self.dimensions),) * len(self.outputs)

    def payload_operands(self, body: Block) -> Sequence[Value]:
        return [body.args[-1], *body.args[:-1]]

    def verify_axes(self) -> None:
        self.require(len(self.inputs) == len(self.outputs) > 0, "needs as many operands in outs as in ins")
        self.require_axes(self.dimensions, self.inputs[0].rank)


def _without(rank: int, axes: Sequence[int]) -> AffineMap:
    return AffineMap.projection(rank, (axis for axis in range(rank) if axis not in axes))
