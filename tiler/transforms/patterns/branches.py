"""Branches whose outcome is known, and results that need no branch."""

from __future__ import annotations

from tiler.dialects.scf.branches import Branching, ExecuteRegion, If, IndexSwitch
from tiler.ir import Rewriter, bounds
from tiler.transforms.loop_edits import drop_results
from tiler.transforms.patterns.registry import CANONICAL, pattern


@pattern(CANONICAL, on=Branching)
def take_known_branch(rewriter: Rewriter, op: Branching) -> bool:
    selectors = [bounds.constant_of(value) for value in op.operands]
    if None in selectors or (isinstance(op, ExecuteRegion) and (op.no_inline or len(op.blocks) > 1)):
        return False
    block = op.chosen(*selectors)
    for result, value in zip(op.results, rewriter.inline(block, []) if block else []):
        rewriter.replace_uses(result, value)
    rewriter.erase(op)
    return True


@pattern(CANONICAL, on=(If, IndexSwitch))
def drop_needless_results(rewriter: Rewriter, op: Branching) -> bool:
    """Those that nothing uses, and those that every branch takes from outside."""
    for result in op.results:
        first, *others = (block.yielded[result.index] for block in op.blocks)
        if others and all(value is first for value in others):
            rewriter.replace_uses(result, first)
    unused = {result.index for result in op.results if not result.users}
    if unused:
        drop_results(rewriter, op, unused)
    return bool(unused)


@pattern(CANONICAL, on=If)
def drop_empty_else(rewriter: Rewriter, op: If) -> bool:
    if op.results or op.else_body is None or op.else_body.first is not op.else_body.last:
        return False
    rewriter.erase(op.else_body.terminator)
    op.regions[1].clear()
    rewriter.update(op)
    return True
