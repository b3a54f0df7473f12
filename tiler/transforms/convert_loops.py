"""One form of loop as another."""

from __future__ import annotations

from collections.abc import Sequence

from tiler.dialects.indices import index_value
from tiler.dialects.scf.forall import Forall
from tiler.dialects.scf.parallel import Parallel
from tiler.errors import TransformError
from tiler.ir import INDEX, ArrayAttr, Block, Loop, Rewriter, Value
from tiler.transforms.loop_edits import initial_values, move_body
from tiler.transforms.loop_nest import LoopSpec, Update, build_loops


def make_sequential(rewriter: Rewriter, loop: Forall | Parallel) -> list[Loop]:
    """Nested `scf.for` loops, outermost first. Any order is one that a parallel loop allows."""
    rewriter = rewriter.before(loop)

    def body(inside: Rewriter, variables: Sequence[Value], carried: Sequence[Value]) -> list[Update]:
        return [Update(value) for value in move_body(inside, loop, variables, carried)]

    specs = [LoopSpec(name, span) for name, span in zip(loop.loop_names, loop.ranges)]
    nest = build_loops(rewriter, "scf.for", specs, initial_values(loop), body)
    rewriter.replace(loop, nest.results)
    return nest.loops


def make_parallel(rewriter: Rewriter, loop: Forall) -> Parallel:
    if loop.results:
        raise TransformError(
            "an scf.parallel cannot assemble a tensor, as this scf.forall does through its shared_outs.\n"
            "  Use one_shot_bufferize first, or forall_to_for."
        )
    rewriter = rewriter.before(loop)
    limits = {
        name: [index_value(rewriter, entry) for entry in entries]
        for name, entries in (("lower", loop.lower), ("upper", loop.upper), ("steps", loop.steps))
    }
    attrs = {"mapping": ArrayAttr(loop.mapping)} if loop.mapping else {}
    made = rewriter.insert(Parallel(attrs, **limits, body=Block([INDEX] * len(loop.upper), loop.loop_names)))
    move_body(rewriter.at_end(made.body), loop, made.body.args, [])
    rewriter.erase(loop)
    return made
