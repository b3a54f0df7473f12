"""The `loop` dialect, which became scf, and scf's own earlier forms."""

from __future__ import annotations

from tiler.dialects.legacy.reading import later, reads, rename, today
from tiler.dialects.scf.parallel import Parallel, Reduce, ReduceReturn
from tiler.dialects.scf.ranges import require_positive_steps
from tiler.dialects.scf.sequential import For, Yield
from tiler.errors import VerifyError, count
from tiler.ir import INDEX, Block, Op, Rewriter
from tiler.syntax import Parser

rename(
    {
        "loop.for": "scf.for",
        "loop.if": "scf.if",
        "loop.yield": "scf.yield",
        "loop.parallel": "scf.parallel",
        "loop.reduce": "scf.reduce",
        "loop.reduce.return": "scf.reduce.return",
        "scf.foreach_thread": "scf.forall",
        "scf.foreach_thread.perform_concurrently": "scf.forall.in_parallel",
    }
)


class _OneReduction(Op):
    """The reduction of one result, which could stand anywhere in the body of its loop."""

    name = "loop.reduce"


@reads("loop.for")
def _for(parser: Parser) -> Op:
    loop = today("scf.for")(parser)
    assert isinstance(loop, For)

    def check() -> None:
        if any(value.type != INDEX for value in (loop.body.args[0], *loop.operands[:3])):
            raise VerifyError("loop.for needs its induction variable, bounds and step to be of type index")
        require_positive_steps(loop)

    return later(loop, check)


@reads("scf.reduce")
def _reduce(parser: Parser) -> Op:
    if parser.peek != "(" or parser.lookahead(2) != ")":
        return today("scf.reduce")(parser)
    (value,) = parser.operand_list("(")
    parser.expect(":")
    parser.types_of([value])
    op = _OneReduction()
    op.set_operands([value])
    op.add_region([parser.region()])
    op.attrs = parser.attr_dict()
    return later(op, lambda: op.require(op.owner is None, "must stand directly inside a parallel loop"))


@reads("scf.parallel")
def _parallel(parser: Parser) -> Op:
    loop = today("scf.parallel")(parser)
    assert isinstance(loop, Parallel)
    older = any(isinstance(op, _OneReduction | Yield) for op in loop.body)
    return later(loop, lambda: _merge_reductions(loop)) if older else loop


def _merge_reductions(loop: Parallel) -> None:
    rewriter, ending = Rewriter(), loop.body.terminator
    if ending.operands:
        raise VerifyError(
            f"a parallel loop ends in a yield with no operands, or in one scf.reduce for all its results, "
            f"not in this {ending.name}",
            ending.location,
        )
    reductions = [op for op in loop.body if isinstance(op, _OneReduction)]
    if len(reductions) != len(loop.results):
        raise VerifyError(
            f"this parallel loop has {count(len(loop.results), 'result')} and {count(len(reductions), 'reduction')}, "
            "but needs one loop.reduce for each result"
        )
    for op, result in zip(reductions, loop.results):
        _check_reduction(op, op.blocks[0])
        op.require_types("its operand", op.operands, "the result of its loop", [result.type])
    merged = Reduce(
        ending.attrs,
        values=[op.operands[0] for op in reductions],
        reductions=[rewriter.take_block(op.blocks[0]) for op in reductions],
    )
    merged.location = (reductions[0] if reductions else ending).location
    for replaced in (*reductions, ending):
        rewriter.erase(replaced)
    loop.body.insert(merged)


def _check_reduction(op: Op, block: Block) -> None:
    op.require(block.last, "needs a block that is not empty")
    op.require_types("the arguments of its block", block.args, "its operand, twice,", [op.operands[0].type] * 2)
    op.require(isinstance(block.last, ReduceReturn), "needs its block to end in loop.reduce.return")
