"""Integers of any width at run time. A scalar is computed exactly, as a Python int; an array in its own dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from tiler.ir import IndexType, Type


def width_of(type_: Type) -> int:
    """Of an integer, index or float type, or of the elements of a shaped one."""
    return type_.element_type.width  # type: ignore[attr-defined]


def signed(content: Any, width: int) -> Any:
    if isinstance(content, np.ndarray) and content.ndim:
        return -content.astype(np.int8) if width == 1 else content
    return -int(content) if width == 1 else int(content)


def unsigned(content: Any, width: int) -> Any:
    mask = (1 << width) - 1
    if isinstance(content, np.ndarray) and content.ndim:
        return content.view(f"u{content.itemsize}") & mask
    return int(content) & mask


def wrap(number: Any, element: Type) -> Any:
    """The low bits of an exact int or of an integer array, as the interpreter holds an `element`."""
    width = width_of(element)
    if width == 1:
        return (number & 1).astype(bool) if np.ndim(number) else np.bool_(int(number) & 1)
    if isinstance(number, np.ndarray) and number.ndim:
        array = number.astype(element.dtype, copy=False)
        spare = 8 * array.itemsize - width
        return array << spare >> spare if spare else array
    half = 1 << width - 1
    number = (int(number) + half) % (2 * half) - half
    return number if isinstance(element, IndexType) else element.dtype.type(number)


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where` that leaves scalars as they are."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)[()]
    return if_true if condition else if_false
