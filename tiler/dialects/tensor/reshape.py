"""Giving the elements of a tensor another shape."""

from __future__ import annotations

import math
from collections.abc import Iterable

from tiler.dialects import reshapes
from tiler.ir import ANY_TENSOR, TensorType, Type
from tiler.ir.fields import operand, result


class CollapseShape(reshapes.Collapse, name="tensor.collapse_shape"):
    source = operand(TensorType)
    output = result(TensorType)

    def infer_types(self) -> Iterable[Type]:
        return [self.source.shaped.with_shape(reshapes.collapsed_shape(self.source.shape, self.reassociation))]


class ExpandShape(reshapes.Expand, name="tensor.expand_shape"):
    source = operand(TensorType)
    output = result(TensorType)

    def infer_types(self) -> Iterable[Type]:
        return [self.source.shaped.with_shape(self.static_output_shape)]


class Reshape(reshapes.Reshape, name="tensor.reshape"):
    source = operand(ANY_TENSOR)
    shape = operand(TensorType)
    output = result(ANY_TENSOR)

    def verify(self) -> None:
        super().verify()
        types = self.source.type, self.output.type
        counts = {math.prod(each.static_shape) for each in types if isinstance(each, TensorType) and each.is_static}
        self.require(len(counts) < 2, "cannot change the number of elements")
