"""Naming one element of a tensor or memref."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiler.errors import RunError, count
from tiler.ir import INDEX, Op, Type, Value, VectorType


def verify_subscripts(op: Op, array: Value, subscripts: int, element: Value | None = None) -> None:
    op.require(subscripts == array.rank, lambda: f"needs {count(array.rank, 'subscript')} for {array.type}")
    if element is not None and element.type != array.shaped.element:
        op.require(False, f"has a value of type {element.type}, which is not the element type of {array.type}")


def check_subscripts(of: Value, array: np.ndarray, subscripts: Sequence[Any]) -> None:
    """Each subscript is an integer, or an array of them."""
    for axis, (subscript, size) in enumerate(zip(subscripts, array.shape)):
        if type(subscript) is int and 0 <= subscript < size:
            continue
        given = np.asarray(subscript)
        if (outside := given[(given < 0) | (given >= size)]).size:
            raise RunError(f"index {outside[0]} is out of bounds for axis {axis} of {of}, of size {size}")


def as_content(element: Any, type_: Type) -> Any:
    """An element read from an array, as the interpreter holds it."""
    if isinstance(type_, VectorType):
        return np.array(element["vector"])
    return int(element) if isinstance(element, np.int64) and type_ == INDEX else element


def as_element(content: Any, type_: Type) -> Any:
    """The reverse of `as_content`."""
    return np.array((content,), type_.record_dtype) if isinstance(type_, VectorType) else content
