"""Number literals and `dense<...>` constants, once their type is known."""

from __future__ import annotations

import contextlib
import math
import re
from typing import Any

import numpy as np

from tiler.errors import ParseError, UnsupportedError
from tiler.ir.attributes import DenseAttr, FloatAttr, IntegerAttr, scalar_attr
from tiler.ir.types import I1, FloatType, IndexType, IntegerType, ShapedType, Type
from tiler.limits import MAX_TOKENS

_INTEGER = re.compile(r"-?(0x[0-9a-fA-F]{1,300}|[0-9]{1,1000})")
_FLOAT = re.compile(r"-?[0-9]+\.[0-9]*([eE][-+]?[0-9]+)?")
_ELEMENT = re.compile(r"[^\[\],]+")


def read_number(text: str, type_: Type) -> IntegerAttr | FloatAttr:
    value = _read_element(text, type_)
    return FloatAttr.of(value, type_) if isinstance(type_, FloatType) else scalar_attr(value, type_)


def _read_element(text: str, type_: Type) -> Any:
    if isinstance(type_, FloatType):
        if _FLOAT.fullmatch(text):
            return float(text)
        if text.startswith("0x") and _INTEGER.fullmatch(text) and int(text, 16) < 1 << type_.width:
            return np.array(int(text, 16), f"u{type_.dtype.itemsize}").view(type_.dtype)[()]
        raise ParseError(f"{text[:40]} is not a literal of {type_}. Write it with a point, as in 1.0, or as hex bits")
    if not isinstance(type_, IntegerType | IndexType):
        raise ParseError(f"a number cannot have the type {type_}")
    if type_.width == 1 and text in ("true", "false"):
        return int(text == "true")
    if not _INTEGER.fullmatch(text):
        raise ParseError(f"{text[:40]} is not a literal of {type_}")
    number, sign = int(text, 16 if "x" in text else 10), getattr(type_, "sign", "")
    low = 0 if sign == "u" or not type_.width else -(1 << type_.width - 1)
    if not low <= number < (-low if sign == "s" else 1 << type_.width):
        raise ParseError(f"{text[:40]} is out of range for {type_}")
    return number if sign or type_ == I1 or number < -low else number + 2 * low


def read_dense(token: str, type_: Type) -> DenseAttr:
    if not isinstance(type_, ShapedType) or not type_.is_static:
        raise ParseError(f"a dense constant needs a tensor or vector type of static shape, not {type_}")
    body = token[token.index("<") + 1 : -1].strip()
    if not isinstance(type_.element, IntegerType | IndexType | FloatType):
        raise UnsupportedError(f"tiler does not read dense constants of {type_.element}")
    if body.startswith('"'):
        return _read_hex(body, type_)
    body = "".join(re.sub("//.*", "", body).split())
    if body.count(",") > MAX_TOKENS:
        raise ParseError(f"this constant lists more than {MAX_TOKENS:,} elements. Print it as a hex string")
    elements = _ELEMENT.findall(body)
    splat = len(elements) == 1 and elements[0] == body
    size = math.prod(type_.static_shape)
    if not splat and (body or size) and not _has_shape(_ELEMENT.sub("0", body), type_.static_shape):
        raise ParseError(f"the brackets and elements of this constant do not have the shape of {type_}")
    distinct = {text: _read_element(text, type_.element) for text in set(elements)}
    with np.errstate(all="ignore"):
        return DenseAttr.of(np.array([distinct[text] for text in elements], type_.dtype), type_)


def _has_shape(outline: str, shape: tuple[int, ...]) -> bool:
    """Whether `outline`, a literal with 0 for each element, is that of `shape`."""
    expected = "0"
    for size in reversed(shape[: shape.index(0) + 1] if 0 in shape else shape):
        if size * len(expected) > len(outline):
            return False
        expected = f"[{','.join([expected] * size)}]"
    return outline == expected


def _read_hex(quoted: str, type_: ShapedType) -> DenseAttr:
    data, size = read_blob(quoted[1:-1]), math.prod(type_.static_shape)
    if type_.element == I1 and data in (b"\x00", b"\xff"):
        return DenseAttr.of(any(data), type_)
    if type_.element == I1 and len(data) == -(-size // 8):
        return DenseAttr.of(np.unpackbits(np.frombuffer(data, "u1"), count=size, bitorder="little"), type_)
    if len(data) not in (type_.dtype.itemsize, size * type_.dtype.itemsize):
        raise ParseError(f"this hex string has {len(data)} bytes, which is not the size of {type_}")
    values = np.frombuffer(data, type_.dtype)
    if isinstance(type_.element, IntegerType) and type_.element.width > 1:
        spare = 8 * values.itemsize - type_.element.width
        values = values << spare >> spare  # an odd width is extended by its sign
    return DenseAttr.of(values, type_)


def read_blob(text: str) -> bytes:
    if text.startswith("0x"):
        with contextlib.suppress(ValueError):
            return bytes.fromhex(text[2:])
    raise ParseError('a hex string must be "0x" and then pairs of hex digits')
