"""How MLIR's scalars are held in registers and in memory. A bf16 is held as its bits: few CPUs compute with it."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from tiler.errors import UnsupportedError
from tiler.ir import BF16, FloatType, IndexType, IntegerType, Type
from tiler.runtime.llvm.builder import Builder, Val

_FLOATS = {"f16": "half", "bf16": "i16", "f32": "float", "f64": "double"}


def register_type(element: Type) -> str:
    if isinstance(element, FloatType) and element.name in _FLOATS:
        return _FLOATS[element.name]
    if isinstance(element, IntegerType | IndexType) and 0 < element.width <= 64:
        return f"i{element.width}"
    raise UnsupportedError(f"native code has no values of type {element}; it has integers, f16, bf16, f32 and f64")


def memory_type(element: Type) -> str:
    """As NumPy holds it: an integer of an odd width lies in the next larger one."""
    held = register_type(element)
    return f"i{8 * element.dtype.itemsize}" if isinstance(element, IntegerType) else held


def to_memory(code: Builder, item: Val, element: Type) -> Val:
    if not isinstance(element, IntegerType):
        return item
    return code.resize(item, memory_type(element), signed=element.dtype.kind == "i")


def from_memory(code: Builder, item: Val, element: Type) -> Val:
    return code.convert("trunc", item, register_type(element))


def literal(number: Any, element: Type) -> str:
    if not isinstance(element, FloatType):
        return str(int(number))
    with np.errstate(all="ignore"):
        bits = int(np.array(number).astype(element.dtype).view(f"u{element.width // 8}"))
    if element.width == 16:
        return str(bits) if element == BF16 else f"0xH{bits:04X}"
    if element.width == 32:  # LLVM spells a float as the double of the same value; a NaN keeps its payload
        if bits >> 23 & 0xFF == 0xFF:
            bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        else:
            (bits,) = struct.unpack("Q", struct.pack("d", np.float32(number)))
    return f"0x{bits:016X}"


def constant(number: Any, element: Type, lanes: int = 1) -> Val:
    return Val(register_type(element), "", lanes).like(literal(number, element))


def widen(code: Builder, item: Val) -> Val:
    """A float in a type that the CPU computes with."""
    if item.element == "i16":
        bits = code.convert("zext", item, "i32")
        return code.convert("bitcast", code.binary("shl", bits, bits.like(16)), "float")
    return code.convert("fpext", item, "float") if item.element == "half" else item


def narrow(code: Builder, item: Val, element: str) -> Val:
    """A float or a double, rounded once to the register type `element`."""
    if element == "double":
        return code.convert("fpext", item, element)
    if element == "float":
        return code.convert("fptrunc", item, element)
    if item.element == "double":
        item = _round_to_odd(code, item)
    if element == "half":
        return code.convert("fptrunc", item, element)
    bits = code.convert("bitcast", item, "i32")
    upper = code.binary("lshr", bits, bits.like(16))
    bias = code.binary("add", code.binary("and", upper, bits.like(1)), bits.like(0x7FFF))
    rounded = code.binary("lshr", code.binary("add", bits, bias), bits.like(16))
    quiet = code.binary("or", upper, bits.like(0x40))
    return code.convert("trunc", code.select(code.test("fcmp uno", item, item), quiet, rounded), element)


def _round_to_odd(code: Builder, double: Val) -> Val:
    """A float that rounds to any narrower type as the double itself would."""
    nearest = code.convert("fptrunc", double, "float")
    back, bits = code.convert("fpext", nearest, "double"), code.convert("bitcast", nearest, "i32")
    overshot = code.test("fcmp ogt", code.intrinsic("fabs", back), code.intrinsic("fabs", double))
    inexact = code.test("fcmp one", back, double)
    truncated = code.binary("sub", bits, code.convert("zext", overshot, "i32"))
    return code.convert("bitcast", code.binary("or", truncated, code.convert("zext", inexact, "i32")), "float")
