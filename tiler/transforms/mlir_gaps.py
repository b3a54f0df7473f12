"""Where MLIR 22's own transforms fail, or go wrong, on what tiler does. Only the exported script depends on this."""

from __future__ import annotations

from collections.abc import Sequence

from tiler.dialects.linalg.structured import Structured
from tiler.dialects.linalg.tiles import is_cut_by_its_ends
from tiler.dialects.parts import plain_name
from tiler.ir import Box, Tileable, bounds
from tiler.transforms.context import Context


def check_tile(context: Context, op: Tileable, tile: Box) -> None:
    """Record it if MLIR cannot build this tile of `op`."""
    if not isinstance(op, Structured):
        return
    if 0 in tile.sizes:
        context.cannot_export(f"MLIR fails to tile {op.name} while one of its loops has the length 0")
    for number, indexing in enumerate(op.indexing_maps):
        if not all(is_cut_by_its_ends(expr, tile) for expr in indexing.results):
            context.cannot_export(f"MLIR cuts the wrong slice out of {subscripted(op, number)}")


def check_plain_maps(context: Context, op: Structured, numbers: Sequence[int], verb: str) -> None:
    """Record it unless each axis of these operands is indexed by one loop alone."""
    for number in numbers:
        if None in op.indexing_maps[number].positions:
            context.cannot_export(f"MLIR cannot {verb} an op that uses {subscripted(op, number)}")


def check_indices(context: Context, op: Structured, loops: Sequence[int]) -> None:
    """For a transform of MLIR's that renumbers the iterations of `loops`, and leaves the body as it is."""
    for index in op.index_ops:
        if index.dim in loops and index.output.users:
            name = op.loop_names[index.dim]
            context.cannot_export(f"MLIR does not adjust the linalg.index of loop {name}, so it computes other values")


def may_be_empty(tile: Box) -> bool:
    return not all(bounds.at_most(1, size) for size in tile.sizes)


def subscripted(op: Structured, number: int) -> str:
    return f"{plain_name(op.operands[number])}[{op.indexing_maps[number].spell_results(op.loop_names)}]"
