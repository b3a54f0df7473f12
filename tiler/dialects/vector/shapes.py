"""Ops that build vectors, and rearrange their lanes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tiler.dialects.vector.lanes import as_content, fold_splat, shape_of
from tiler.errors import UnsupportedError
from tiler.ir import INDEX, Attribute, Machine, Op, ShapedType, Type, Value, VectorType, kinds
from tiler.ir.fields import attribute, operand, operands, result, results
from tiler.limits import MAX_STEP_OPS
from tiler.syntax import Parser, Printer


class Rearrangement(Op):
    """Each lane of the result is a lane of `source`."""

    source = operand(VectorType)
    output = result(VectorType)
    format = "$source attr-dict : type($source) to type($output)"
    pure = True

    def verify(self) -> None:
        self.require(self.source.type.element_type == self.output.type.element_type, "cannot change the element type")

    def fold(self) -> Sequence[Value | Attribute] | None:
        return [self.source] if self.source.type == self.output.type else fold_splat(self.source, self.output.type)


class Broadcast(Rearrangement, name="vector.broadcast"):
    source = operand()

    def verify(self) -> None:
        super().verify()
        source, output = self.source, self.output
        stretches = all(size in (1, wanted) for size, wanted in zip(source.shape[::-1], output.shape[::-1]))
        is_array = isinstance(source.type, ShapedType) and not isinstance(source.type, VectorType)
        self.require(
            stretches and source.rank <= output.rank and not is_array, f"cannot stretch {source.type} to {output.type}"
        )

    def run(self, machine: Machine, source: Any) -> Any:
        vector = machine.allocate(shape_of(self.output), self.output.type)
        vector[...] = source
        return vector


class ShapeCast(Rearrangement, name="vector.shape_cast"):
    def verify(self) -> None:
        super().verify()
        same = math.prod(shape_of(self.source)) == math.prod(shape_of(self.output))
        self.require(same, "cannot change the number of lanes")

    def fold(self) -> Sequence[Value | Attribute] | None:
        inner = self.source.op
        if isinstance(inner, ShapeCast | Broadcast) and inner.source.type == self.output.type:
            return [inner.source]
        return super().fold()

    def run(self, machine: Machine, source: np.ndarray) -> Any:
        return np.asarray(source).reshape(shape_of(self.output))


class Transpose(Rearrangement, name="vector.transpose"):
    permutation = attribute(kinds.INT64_ARRAY)
    format = "$source, $permutation attr-dict : type($source) to type($output)"

    def infer_types(self) -> Iterable[Type]:
        return [self.source.shaped.with_shape(self.source.shape[axis] for axis in self.permutation)]

    def verify(self) -> None:
        self.require(sorted(self.permutation) == list(range(self.source.rank)), "needs a permutation of its axes")
        self.require_types("its result", self.results, "its permuted operand", list(self.infer_types()))

    def fold(self) -> Sequence[Value | Attribute] | None:
        moved = [axis for axis in self.permutation if self.source.shape[axis] != 1]
        return super().fold() if moved == sorted(moved) else fold_splat(self.source, self.output.type)

    def run(self, machine: Machine, source: np.ndarray) -> Any:
        return np.asarray(source).transpose(self.permutation)


class BitCast(Op, name="vector.bitcast"):
    source = operand(VectorType)
    output = result(VectorType)
    format = "$source attr-dict : type($source) to type($output)"
    pure = True

    def verify(self) -> None:
        source, output = self.source, self.output
        self.require(
            source.rank == output.rank and source.shape[:-1] == output.shape[:-1], "changes only the last axis"
        )
        bits = {_width(value) * math.prod(shape_of(value)[-1:]) for value in (source, output)}
        self.require(len(bits) == 1, "must keep the number of bits")

    def fold(self) -> Sequence[Value] | None:
        return [self.source] if self.source.type == self.output.type else None

    def run(self, machine: Machine, source: np.ndarray) -> Any:
        dtype, width = self.output.type.dtype, _width(self.output)
        raw = np.ascontiguousarray(source).reshape(-1, 1).view(np.uint8)
        bits = np.unpackbits(raw, axis=1, bitorder="little")[:, : _width(self.source)].reshape(-1, width)
        # A lane narrower than its container is extended by its sign.
        fill: Any = "edge" if dtype.kind == "i" else "constant"
        padded = np.pad(bits, ((0, 0), (0, 8 * dtype.itemsize - width)), fill)
        return np.packbits(padded, axis=1, bitorder="little").view(dtype).reshape(shape_of(self.output))


def _width(value: Value) -> int:
    element = value.type.element_type
    if not hasattr(element, "width"):
        raise UnsupportedError(f"tiler does not know how many bits {element} has")
    return int(element.width)


class Shuffle(Op, name="vector.shuffle"):
    """Picks rows from two vectors laid end to end; -1 picks an undefined one."""

    lhs = operand(VectorType)
    rhs = operand(VectorType)
    picks = attribute(kinds.INT64_ARRAY, key="mask")
    output = result(VectorType)
    format = "$lhs, $rhs $picks attr-dict : type($lhs), type($rhs)"
    pure = True

    def infer_types(self) -> Iterable[Type]:
        return [self.lhs.shaped.with_shape((len(self.picks), *self.lhs.shape[1:]))]

    def verify(self) -> None:
        lhs, rhs = self.lhs.shaped, self.rhs.shaped
        alike = (lhs.rank, lhs.shape[1:], lhs.element) == (rhs.rank, rhs.shape[1:], rhs.element)
        self.require(alike, "needs operands that differ in their first size at most")
        rows = sum(math.prod(each.static_shape[:1]) for each in (lhs, rhs))
        self.require(self.picks and all(-1 <= pick < rows for pick in self.picks), f"needs to pick among {rows} rows")
        self.require_types("its result", self.results, "its mask", list(self.infer_types()))

    def run(self, machine: Machine, lhs: np.ndarray, rhs: np.ndarray) -> Any:
        return np.concatenate(np.atleast_1d(lhs, rhs))[list(self.picks)]


class Interleave(Op, name="vector.interleave"):
    lhs = operand(VectorType)
    rhs = operand(VectorType)
    output = result(VectorType)
    format = "$lhs, $rhs attr-dict : type($lhs) -> type($output)"
    pure = True

    def infer_types(self) -> Iterable[Type]:
        *leading, last = shape_of(self.lhs) or (1,)
        return [self.lhs.shaped.with_shape((*leading, 2 * last))]

    def verify(self) -> None:
        self.require(self.lhs.type == self.rhs.type, "needs operands of one type")
        self.require_types("its result", self.results, "twice its operands' last size", list(self.infer_types()))

    def run(self, machine: Machine, lhs: np.ndarray, rhs: np.ndarray) -> Any:
        pairs = machine.allocate((*shape_of(self.lhs), 2), self.lhs.type)
        pairs[..., 0], pairs[..., 1] = lhs, rhs
        return pairs.reshape(shape_of(self.output))


class Deinterleave(Op, name="vector.deinterleave"):
    source = operand(VectorType)
    even = result(VectorType)
    odd = result(VectorType)
    format = "$source attr-dict : type($source) -> custom(halves, $even, $odd)"
    pure = True

    @classmethod
    def parse_halves(cls, parser: Parser, fields: dict[str, Any]) -> None:
        fields["even"] = fields["odd"] = parser.type()

    def print_halves(self, printer: Printer) -> str:
        return str(self.even.type)

    def verify(self) -> None:
        *leading, last = shape_of(self.source) or (1,)
        self.require(last % 2 == 0, "needs an even last size")
        half = self.source.shaped.with_shape((*leading, last // 2))
        self.require_types("its results", self.results, "half its operand", [half, half])

    def run(self, machine: Machine, source: np.ndarray) -> Any:
        return [source[..., ::2], source[..., 1::2]]


class Step(Op, name="vector.step"):
    output = result(VectorType)
    format = "attr-dict : type($output)"
    pure = True

    def verify(self) -> None:
        self.require(self.output.rank == 1 and self.output.type.element_type == INDEX, "gives one row of indices")

    def run(self, machine: Machine) -> Any:
        vector = machine.allocate(shape_of(self.output), INDEX)
        vector[...] = np.arange(vector.size)
        return vector


class FromElements(Op, name="vector.from_elements"):
    elements = operands()
    output = result(VectorType)
    format = "$elements attr-dict : type($output)"
    pure = True

    def verify(self) -> None:
        _require_elements(self, self.elements, self.output)

    def fold(self) -> Sequence[Value] | None:
        split = self.elements[0].op
        if not isinstance(split, ToElements) or split.elements != self.elements:
            return None
        return [split.source] if split.source.type == self.output.type else None

    def run(self, machine: Machine, *elements: Any) -> Any:
        return np.array(elements, self.output.type.dtype).reshape(shape_of(self.output))


class ToElements(Op, name="vector.to_elements"):
    source = operand(VectorType)
    elements = results()
    format = "$source attr-dict : type($source)"
    pure = True

    def infer_types(self) -> Iterable[Type]:
        lanes = math.prod(shape_of(self.source))
        if lanes > MAX_STEP_OPS:
            raise UnsupportedError(f"tiler splits a vector into at most {MAX_STEP_OPS:,} values")
        return [self.source.type.element_type] * lanes

    def verify(self) -> None:
        _require_elements(self, self.elements, self.source)

    def fold(self) -> Sequence[Value] | None:
        return self.source.op.elements if isinstance(self.source.op, FromElements) else None

    def run(self, machine: Machine, source: np.ndarray) -> Any:
        return [as_content(lane, self.source.type.element_type) for lane in np.ravel(source)]


def _require_elements(op: Op, elements: Sequence[Value], vector: Value) -> None:
    lanes, element = math.prod(shape_of(vector)), vector.type.element_type
    fits = len(elements) == lanes and all(value.type == element for value in elements)
    op.require(fits, f"needs {lanes} elements of type {element} for {vector.type}")
