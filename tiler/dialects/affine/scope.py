"""Which values MLIR allows as the dimensions and symbols of affine loops, conditions and subscripts."""

from __future__ import annotations

from collections.abc import Sequence

from tiler.dialects.slices import Dimension
from tiler.errors import count
from tiler.ir import INDEX, AffineMap, Op, UnknownOp, Value, bounds

_INDEX_OPS = ("affine.apply", "affine.delinearize_index", "affine.linearize_index")
_SIZED_BY_OPERANDS = ("memref.alloc", "memref.view", "memref.subview")


def is_symbol(value: Value) -> bool:
    """Whether the value is fixed for the whole of any loop nest in its function."""
    return _is_built_from_allowed(value, variables=False)


def is_dimension(value: Value) -> bool:
    """Whether the value is a symbol, or an affine function of symbols and of the variables of affine loops."""
    return _is_built_from_allowed(value, variables=True)


def verify_map_operands(op: Op, affine_map: AffineMap, operands: Sequence[Value]) -> None:
    op.require(len(operands) == len(affine_map.inputs), f"needs {count(len(affine_map.inputs), 'operand')} for its map")
    for value in operands[: affine_map.dims]:
        if not is_dimension(value):
            op.require(
                False,
                f"cannot use {value} as a dimension: it is not affine in the enclosing affine loops.\n"
                "  Use scf and memref ops here, or define the value at the top of the function.",
            )
    for value in operands[affine_map.dims :]:
        if not is_symbol(value):
            op.require(
                False,
                f"cannot use {value} as a symbol: it may change inside the loop nest.\n"
                "  Use scf and memref ops here, or define the value at the top of the function.",
            )


def _is_top_level(value: Value) -> bool:
    holder = value.block.owner
    return holder is None or holder.isolated or isinstance(holder, UnknownOp)


def _is_built_from_allowed(start: Value, variables: bool) -> bool:
    pending, seen = [(start, variables)], set()
    while pending:
        value, variables = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        if value.type != INDEX:
            return False
        if _is_top_level(value):
            continue
        op = value.op
        if op is None:
            if not variables or value.block.parent.dialect != "affine" or bounds.range_of(value) is None:
                return False
        elif isinstance(op, Dimension):
            sizes = _sizes_behind(op)
            if sizes is None:
                return False
            pending += [(size, False) for size in sizes]
        elif op.pure and not op.regions:
            pending += [(operand, variables and op.name in _INDEX_OPS) for operand in op.operands]
        else:
            return False
    return True


def _sizes_behind(dim: Dimension) -> list[Value] | None:
    """The values that must be symbols for a size to be one; None if it cannot be."""
    source, axis = dim.source, bounds.constant_of(dim.axis)
    if _is_top_level(source):
        return []
    while source.op and source.op.name == "memref.cast":
        source = source.op.operands[0]
    if source.op is None or source.op.name not in _SIZED_BY_OPERANDS or axis not in range(source.rank):
        return None
    return [leaf for leaf in bounds.size_of(source, axis or 0).leaves() if isinstance(leaf, Value)]
