"""Coalescing: one loop that counts through all the iterations of a nest."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tiler.dialects.indices import index
from tiler.dialects.scf.sequential import CarryingLoop, For
from tiler.errors import TransformError
from tiler.ir import INDEX, Expr, Value, bounds, maximum
from tiler.transforms.context import Context
from tiler.transforms.loop_edits import (
    as_index,
    index_range,
    limit_operands,
    set_arguments,
    set_range,
    set_yielded,
    sign_bit,
    value_as,
)


def coalesce(context: Context, loop: CarryingLoop) -> None:
    """Merge each run of the perfect nest under `loop` whose ranges do not depend on one another, innermost first."""
    nest = perfect_nest(loop)
    end, merged = len(nest), False
    while end > 1:
        start = next((start for start in range(end - 1) if _is_band(nest[start:end])), None)
        if start is not None:
            _merge(context, nest[start:end])
            merged = True
        end = end - 1 if start is None else start
    if not merged:
        raise TransformError(
            f"there is nothing to coalesce loop {loop.loop_names[0]} with.\n"
            "  It must hold just one loop of its own kind, which carries the same values and whose range is fixed."
        )


def perfect_nest(loop: CarryingLoop) -> list[CarryingLoop]:
    """The loop, and each of its kind that is all that the one before holds."""
    nest = [loop]
    while type(inner := nest[-1].loop_body.first) is type(loop) and inner.next is nest[-1].loop_body.last:
        nest.append(inner)
    return nest


def _is_band(loops: Sequence[CarryingLoop]) -> bool:
    for outer, inner in zip(loops, loops[1:]):
        arguments, limits = outer.loop_body.args[1:], limit_operands(inner)
        passed = list(inner.inits) == arguments and outer.loop_body.yielded == inner.results
        if not passed or any(len(argument.users) > 1 for argument in arguments) or any(map(loops[0].defines, limits)):
            return False
    return True


def _merge(context: Context, loops: Sequence[CarryingLoop]) -> None:
    top, body = loops[0], loops[0].loop_body
    rewriter = context.rewriter.before(top)
    spans = [index_range(rewriter, loop) for loop in loops]
    names = [loop.loop_names[0] for loop in loops]
    counts = [Expr.of(index(rewriter, maximum(span.trips, 0), f"{name}_trips")) for name, span in zip(names, spans)]
    total, variables = math.prod(counts, start=Expr.of(1)), [loop.loop_body.args[0] for loop in loops]
    type_ = variables[0].type
    if total.value is None or total.value >= sign_bit(type_):
        type_ = INDEX
    if (total.value or 0) >= 2**63:
        raise TransformError(f"loops {', '.join(names)} have too many iterations for one index.\n  Coalesce fewer.")
    counter = Value(type_, body, 0, "_".join(names))
    set_arguments(body, [counter, *body.args[1:]])
    set_range(rewriter, top, lower=0, upper=total, step=1)
    if isinstance(top, For):
        rewriter.update(top, unsigned=False)
    inside = rewriter.at_start(body)
    position = as_index(inside, top, counter)
    for depth, (variable, span) in enumerate(zip(variables, spans)):
        if variable.users:
            number = position // _never_zero(math.prod(counts[depth + 1 :], start=Expr.of(1)))
            number = number % _never_zero(counts[depth]) if depth else number
            rewriter.replace_uses(
                variable, value_as(inside, span.lower + number * span.step, variable.type, variable.name)
            )
    yielded = inside.inline(loops[-1].loop_body, [loops[-1].loop_body.args[0], *body.args[1:]])
    set_yielded(rewriter, body, yielded)
    rewriter.erase(loops[1])


def _never_zero(divisor: Expr) -> Expr:
    """A loop with no iterations divides by nothing, but MLIR rejects the constant all the same."""
    return Expr.of(1) if bounds.resolve(divisor) == 0 else divisor
