"""The memory behind a memref at run time."""

from __future__ import annotations

import types
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiler.dialects.subscripts import as_content, as_element, check_subscripts
from tiler.errors import RunError
from tiler.ir import Machine, MemRefType, Op, Value

_FREED = "freed buffers"


def require_alignment(op: Op, alignment: int | None) -> None:
    fits = alignment is None or (alignment > 0 and alignment.bit_count() == 1)
    op.require(fits, "needs a power of two as its alignment")


def memref_type(value: Value) -> MemRefType:
    assert isinstance(value.type, MemRefType)
    return value.type


def allocation_of(array: np.ndarray) -> np.ndarray:
    """The array that owns the memory of a view."""
    holder: Any = array
    while (holder := getattr(holder, "base", None)) is not None:
        if isinstance(holder, np.ndarray):
            array = holder
    return array


def as_allocation(array: np.ndarray) -> np.ndarray:
    """The same memory, cut off from any larger array that the caller took it from."""
    holder = types.SimpleNamespace(__array_interface__=array.__array_interface__, keeps_alive=array)
    return np.asarray(holder).view(array.dtype)


def free(machine: Machine, array: np.ndarray, of: Value) -> None:
    check_alive(machine, array, of)
    allocation = allocation_of(array)
    machine.state.setdefault(_FREED, weakref.WeakValueDictionary())[id(allocation)] = allocation


def check_alive(machine: Machine, array: np.ndarray, of: Value) -> None:
    freed = machine.state.get(_FREED)
    if freed and id(allocation_of(array)) in freed:
        raise RunError(f"the memory of {of} has already been deallocated")


def load(machine: Machine, of: Value, subscripts: Sequence[Any]) -> Any:
    """One element, checked and reported as an access. Subscripts that are arrays give one for each lane."""
    return as_content(_accessed(machine, of, subscripts, False)[tuple(subscripts)], of.type.element_type)


def store(machine: Machine, content: Any, of: Value, subscripts: Sequence[Any]) -> None:
    _accessed(machine, of, subscripts, True)[(*subscripts, ...)] = as_element(content, of.type.element_type)


def _accessed(machine: Machine, of: Value, subscripts: Sequence[Any], write: bool) -> np.ndarray:
    array = machine[of]
    check_subscripts(of, array, subscripts)
    in_lanes = np.ndarray in map(type, subscripts)
    machine.touch(array if in_lanes else array[(*subscripts, ...)], of, write)
    return array


def base_of(machine: Machine, value: Value) -> np.ndarray:
    """The flat memory from which the offset of a memref counts."""
    origin = value
    while origin.op and origin.op.name != "memref.view" and (source := origin.op.viewed_buffer(origin)):
        origin = source
    array = machine[origin]
    memory = allocation_of(array).ravel("K").view(np.uint8)
    layout = origin.type.strided if isinstance(origin.type, MemRefType) else None
    if layout is not None and layout.offset == 0:
        memory = memory[array.ctypes.data - memory.ctypes.data :]
    return memory[: memory.size - memory.size % array.itemsize].view(array.dtype)
