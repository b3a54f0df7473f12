"""Running a program as a NumPy user would write it: the peer that a benchmark measures against."""

from __future__ import annotations

import string
from collections.abc import Callable
from typing import Any

import numpy as np

from tiler.dialects.arith.floats import AddF, MulF
from tiler.dialects.func import Call, Func
from tiler.dialects.linalg.structured import Structured
from tiler.dialects.scf.conditional_loop import While
from tiler.ir import F32, F64, Loop, Op
from tiler.runtime.arguments import Caller
from tiler.runtime.interpreter import Interpreter


def numpy_version(function: Func) -> Callable[..., Any] | None:
    """The function with one NumPy call or a few for each op. None if it has loops, which Python would have to run."""
    if any(isinstance(op, Loop | While | Call) for op in function.walk()):
        return None
    caller = Caller(function)
    return lambda *arguments: caller(lambda contents: _WithBlas().run(function, contents), arguments)


class _WithBlas(Interpreter):
    """The interpreter already works on whole arrays, but it keeps the order of a sum, so it cannot call BLAS."""

    def execute(self, op: Op) -> None:
        subscripts = _einsum_subscripts(op) if isinstance(op, Structured) else None
        if subscripts is None:
            return super().execute(op)
        first, second, total = (self[value] for value in op.operands)
        product = np.einsum(subscripts, first, second, optimize=True)
        if op.results:
            self[op.result] = product + total
        else:
            total += product
        return None


def _einsum_subscripts(op: Structured) -> str | None:
    """For a sum of products of two arrays, in a type that BLAS has."""
    if len(op.inputs) != 2 or len(op.outputs) != 1 or [type(inner) for inner in op.body.ops[:-1]] != [MulF, AddF]:
        return None
    (product, total, _), maps = op.body.ops, op.indexing_maps
    is_sum = op.combiner(0) is total and product.result in total.operands
    if not is_sum or set(product.operands) != set(op.body.args[:2]) or product.result.type not in (F32, F64):
        return None
    if not all(each.is_projected_permutation for each in maps) or maps[0].dims > len(string.ascii_letters):
        return None
    if not maps[2].used_dims <= maps[0].used_dims | maps[1].used_dims:
        return None
    terms = ("".join(string.ascii_letters[loop or 0] for loop in each.positions) for each in maps)
    return "{},{}->{}".format(*terms)
