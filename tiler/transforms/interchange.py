"""Spelling a structured op out as `linalg.generic`, and reordering its loops."""

from __future__ import annotations

from collections.abc import Sequence

from tiler.dialects.linalg.generic import Generic, generic_like
from tiler.dialects.linalg.structured import Structured
from tiler.ir import AffineMap, Dim
from tiler.transforms.context import Context
from tiler.transforms.legality import check_interchange


def generalize(context: Context, op: Structured) -> Generic:
    if isinstance(op, Generic):
        return op
    rewriter = context.rewriter.before(op)
    generic = generic_like(rewriter, op)
    rewriter.replace(op, generic.results, heir=generic)
    return generic


def interchange(context: Context, op: Structured, order: Sequence[int]) -> Generic:
    """Loop `order[0]` becomes the outermost, and so on. Each loop keeps its name."""
    check_interchange(context, op, order)
    generic = generalize(context, op)
    names = [generic.loop_names[loop] for loop in order]
    moved = [Dim(order.index(loop)) for loop in range(len(order))]
    context.rewriter.update(
        generic,
        indexing_maps=[AffineMap.of(names, each.apply(moved)) for each in generic.indexing_maps],
        iterator_types=[generic.iterator_types[loop] for loop in order],
    )
    for index in generic.index_ops:
        context.rewriter.update(index, dim=order.index(index.dim))
    return generic
