"""Values for a function's dynamic sizes that its ops agree with."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from tiler.analysis.solver import Solution, Undecided, equal, solve, within
from tiler.dialects.func import Func
from tiler.dialects.linalg.structured import Structured
from tiler.dialects.slices import Slice
from tiler.ir import INDEX, REDUCTION, Compound, Dim, Expr, Op, SizeOf, bounds, minimum
from tiler.ir.expr import Atom

_PRIMES = [n for n in range(5, 200) if all(n % divisor for divisor in range(2, n))]
_WINDOW = 3  # for the reduction loops of a convolution


def choose_sizes(function: Func, exceed: int, fixed: Mapping[Atom, int]) -> Iterator[dict[Atom, int]]:
    """Guesses, best first, for the dynamic sizes and index arguments. None at all if `fixed` cannot be right.

    Loops get different primes, above `exceed` where that keeps the run small.
    """
    parameters = function.blocks[0].args
    sizes: list[Atom] = [SizeOf(v, axis) for v in parameters for axis, size in enumerate(v.shape) if size is None]
    indices: list[Atom] = [value for value in parameters if value.type == INDEX]
    unknowns, ops = sizes + indices, function.blocks[0].ops
    if not unknowns:
        yield {}
        return
    needs = [bounds.resolve(need) for op in ops for need in (*_needs(op), *(() if fixed else _extremes(op)))]
    needs = [need.substitute(fixed) for need in needs if set(need.leaves()) <= set(unknowns)]
    if fixed:
        if all(need.value is None or need.value >= 0 for need in needs):
            yield dict(fixed)
        return
    structured = [op for op in reversed(ops) if isinstance(op, Structured)]
    depth = max((sum(size.value is None for size in op.loop_sizes()) for op in structured), default=1)
    primes = itertools.cycle([n for n in _PRIMES if n > min(exceed, 130 if depth <= 3 else 10)][:4][::-1])
    wishes = [(size, _is_window(op, loop)) for op in structured for loop, size in enumerate(op.loop_sizes())]
    constrained = {leaf for need in needs for leaf in need.leaves()}
    wishes += [(Expr.of(size), False) for size in sizes if size not in constrained]
    wishes += [(Expr.of(index), True) for index in indices]
    needs = list(dict.fromkeys(needs)) + [Expr.of(unknown) for unknown in unknowns]
    solution = _solve(needs)
    settled: set[Expr] = set()
    for wish, small in wishes if solution is not None else ():
        expr = bounds.resolve(wish)
        if expr.terms and expr not in settled and set(expr.leaves()) <= set(unknowns):
            settled.add(expr)
            for narrower in (equal(expr, _WINDOW if small else next(primes)), [expr - 1]):
                if (better := _solve(needs + narrower)) is not None:
                    needs, solution = needs + narrower, better
                    break
    if solution is not None:
        yield {unknown: solution[unknown] for unknown in unknowns}
    # What happens inside loops is not among the needs, and often wants all sizes alike.
    static = sorted({size for value in parameters for size in value.shape if size})
    for size, index in itertools.product([13, *static[:3]], (1, 0) if indices else (0,)):
        yield dict.fromkeys(sizes, size) | dict.fromkeys(indices, index)


def _solve(constraints: list[Expr]) -> Solution | None:
    try:
        return solve(constraints)
    except Undecided:
        return None


def _is_window(op: Structured, loop: int) -> bool:
    mixed = (expr for each in op.indexing_maps for expr in each.results if len(expr.terms) > 1)
    return op.iterator_types[loop] == REDUCTION and any(Dim(loop) in expr.terms for expr in mixed)


def _extremes(op: Op) -> Iterator[Expr]:
    """What else a subscript needs if it is not largest in the last iteration. It assumes that no loop is empty."""
    if not isinstance(op, Structured):
        return
    lasts = {Dim(loop): size - 1 for loop, size in enumerate(op.loop_sizes())}
    for value, indexing in zip(op.operands, op.indexing_maps):
        for axis, expr in enumerate(indexing.results):
            ends = [atom.args[1] - 1 for atom in expr.atoms() if isinstance(atom, Compound) and atom.kind == "mod"]
            if ends or min(expr.terms.values(), default=0) < 0:
                dims = [dim for dim in lasts if dim in expr.leaves()][:3]
                choices = ([Expr.of(0), lasts[dim], *(minimum(lasts[dim], end) for end in ends[:1])] for dim in dims)
                for point in itertools.product(*choices):
                    index = expr.substitute({**lasts, **dict(zip(dims, point))})
                    yield from within(index, bounds.size_of(value, axis))


def _needs(op: Op) -> Iterator[Expr]:
    """Expressions that must be at least 0 for the op to run."""
    if isinstance(op, Structured):
        extents = op.loop_sizes()
        for value, indexing in zip(op.operands, op.indexing_maps):
            for axis, (expr, last) in enumerate(zip(indexing.results, indexing.apply([n - 1 for n in extents]))):
                room = bounds.size_of(value, axis) - last - 1
                yield from equal(room, 0) if isinstance(expr.atom, Dim) else [room]
        return
    if isinstance(op, Slice):
        for offset, size, stride, limit in zip(*op.box, op.strides, bounds.sizes_of(op.whole)):
            yield from (offset, size, limit - offset - (size - 1) * bounds.expr_of(stride) - 1)
        for axis, size in zip(op.kept_axes, bounds.sizes_of(op.part)):
            yield from equal(op.box.sizes[axis], size)
    elif op.broadcasts or op.name in ("linalg.softmax", "memref.copy"):
        shaped = [value for value in op.operands if value.rank]
        for first, second in itertools.pairwise(shaped):
            for pair in zip(bounds.sizes_of(first), bounds.sizes_of(second)):
                yield from equal(*pair)
    elif op.name in ("tensor.pad", "tensor.cast", "memref.cast"):
        for axis, static in enumerate(op.result.shape):
            if static is not None and (derived := op.size_expr(op.result, axis)) is not None:
                yield from equal(derived, static)
