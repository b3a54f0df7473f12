"""The one generator of loop nests: ranges, iterator types and a body in, loops of any form out."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tiler.dialects.indices import index_value, indices
from tiler.dialects.parts import derived_name, put_part, put_part_in_parallel
from tiler.dialects.scf.forall import Forall
from tiler.dialects.scf.sequential import For
from tiler.ir import INDEX, PARALLEL, Attribute, Block, Box, Loop, Range, Rewriter, Value


class LoopSpec(NamedTuple):
    name: str
    range: Range
    iterator: str = PARALLEL
    processor: Attribute | str | None = None  # an entry of a forall's mapping, or of a tiled_loop's distribution


class Update(NamedTuple):
    """What an iteration contributes to a carried value: a part and its place, or with no box the whole new value."""

    value: Value
    box: Box | None = None


class Nest(NamedTuple):
    loops: list[Loop]  # outermost first
    results: Sequence[Value]


Body = Callable[[Rewriter, Sequence[Value], Sequence[Value]], Sequence[Update]]
"""Takes the innermost insertion point, the induction variables and the carried values."""


def build_loops(rewriter: Rewriter, form: str, specs: Sequence[LoopSpec], inits: Sequence[Value], body: Body) -> Nest:
    """With no loops, the body stands alone."""
    loops: list[Loop] = []

    def nest(at: Rewriter, left: Sequence[LoopSpec], variables: list[Value], carried: Sequence[Value]) -> list[Update]:
        if not left:
            return list(body(at, variables, carried))
        loop = FORMS[form](at, left, carried)
        loops.append(loop)
        inside, own = at.at_end(loop.loop_body), loop.induction_variables
        arguments = loop.loop_body.args[len(loop.loop_body.args) - len(carried) :]
        updates = nest(inside, left[len(own) :], [*variables, *own], arguments)
        if isinstance(loop, Forall):
            for (part, box), shared in zip(updates, arguments):
                assert box is not None
                put_part_in_parallel(inside, part, shared, box)
        elif carried:
            inside.update(loop.loop_body.terminator, values=_apply(inside, updates, arguments))
        return [Update(result) for result in loop.results]

    results = _apply(rewriter, nest(rewriter, specs, [], inits), inits)
    return Nest(loops, results)


def loop_names(rewriter: Rewriter, stems: Sequence[str]) -> list[str]:
    """`i0` for the first loop that runs over `i`, `i1` for one inside that, and so on."""
    holder = rewriter.block.parent
    taken = {name for op in (holder, *holder.ancestors()) if isinstance(op, Loop) for name in op.loop_names}
    joined = (stem + "_" * stem[-1].isdigit() for stem in stems)
    return [next(name for level in itertools.count() if (name := f"{stem}{level}") not in taken) for stem in joined]


def _apply(rewriter: Rewriter, updates: Sequence[Update], wholes: Sequence[Value]) -> list[Value]:
    return [
        part if box is None else put_part(rewriter, part, whole, box) for (part, box), whole in zip(updates, wholes)
    ]


def _block(specs: Sequence[LoopSpec], carried: Sequence[Value], role: str) -> Block:
    types = [INDEX] * len(specs) + [value.type for value in carried]
    return Block(types, [spec.name for spec in specs] + [derived_name(value, role) or role for value in carried])


def _limits(specs: Sequence[LoopSpec], build: Callable[[Any], Any]) -> dict[str, Any]:
    columns = zip(*(spec.range for spec in specs))
    return {name: build(column) for name, column in zip(("lower", "upper", "steps"), columns)}


# Each form opens one op, over as many of the leading specs as it can hold.


def _open_for(rewriter: Rewriter, specs: Sequence[LoopSpec], carried: Sequence[Value]) -> Loop:
    lower, upper, step = (index_value(rewriter, limit) for limit in specs[0].range)
    return rewriter.insert(
        For(lower=lower, upper=upper, step=step, inits=carried, body=_block(specs[:1], carried, "acc"))
    )


def _open_forall(rewriter: Rewriter, specs: Sequence[LoopSpec], carried: Sequence[Value]) -> Loop:
    mapping = [spec.processor for spec in specs if spec.processor is not None]
    limits = _limits(specs, lambda column: indices(rewriter, column))
    return rewriter.insert(Forall(**limits, inits=carried, mapping=mapping or None, body=_block(specs, carried, "out")))


FORMS: dict[str, Callable[[Rewriter, Sequence[LoopSpec], Sequence[Value]], Loop]] = {
    "scf.for": _open_for,
    "scf.forall": _open_forall,
}
