"""Tensors as shapes: `empty`, `dim` and `cast`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiler.dialects.slices import Dimension, dynamic_size, fill_shape
from tiler.errors import RunError
from tiler.ir import INDEX, Expr, Machine, Op, TensorType, UnrankedType, Value, bounds
from tiler.ir.fields import operand, operands, result
from tiler.ir.types import compatible

ANY_TENSOR = (TensorType, UnrankedType)


class Empty(Op, name="tensor.empty"):
    sizes = operands(INDEX)
    output = result(TensorType)
    format = "($sizes) attr-dict : type($output)"
    pure = fresh = True

    def verify(self) -> None:
        self.require(len(self.sizes) == self.output.shape.count(None), "needs one operand for each '?' of its type")

    def size_expr(self, result: Value, axis: int) -> Expr:
        return dynamic_size(result.shaped, self.sizes, axis)

    def run(self, machine: Machine, *sizes: int) -> Any:
        return machine.allocate(fill_shape(self.output.shaped, sizes), self.output.type)


class TensorDim(Dimension, name="tensor.dim"):
    source = operand(ANY_TENSOR)


class Cast(Op, name="tensor.cast"):
    source = operand(ANY_TENSOR)
    output = result(ANY_TENSOR)
    format = "$source attr-dict : type($source) to type($output)"
    pure = True

    def verify(self) -> None:
        old, new = self.source.type, self.output.type
        ranked = isinstance(old, TensorType) and isinstance(new, TensorType)
        fits = not ranked or compatible(self.source.shape, self.output.shape)
        self.require(fits and old.element_type == new.element_type, lambda: f"cannot turn {old} into {new}")

    def size_expr(self, result: Value, axis: int) -> Expr | None:
        return bounds.size_of(self.source, axis) if isinstance(self.source.type, TensorType) else None

    def fold(self) -> Sequence[Value] | None:
        earlier = self.source.op.source if isinstance(self.source.op, Cast) else None
        return next(([value] for value in (self.source, earlier) if value and value.type == self.output.type), None)

    def run(self, machine: Machine, source: np.ndarray) -> Any:
        if isinstance(self.output.type, TensorType) and not compatible(source.shape, self.output.shape):
            raise RunError(f"{self.source} has the shape {source.shape}, so it is no {self.output.type}")
        return source
