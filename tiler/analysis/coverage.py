"""How the slices that a loop nest takes of one tensor lie: whether they fill it, and whether two of them meet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tiler.analysis.invariance import value_behind
from tiler.analysis.solver import Undecided, Variable, equal, less, solve, within
from tiler.ir import Box, Compound, Expr, Loop, Range, Value, bounds, minimum
from tiler.ir.expr import Atom


class Revisit(NamedTuple):
    """Two iterations of one loop whose slices meet. The numbers are None where that could only not be ruled out."""

    loop: Loop
    variable: Value
    iterations: tuple[int, int] | None = None
    element: tuple[int, ...] | None = None


def partitions(loops: Sequence[Loop], box: Box, shape: Sequence[Expr]) -> bool:
    """Whether each element of a tensor of this shape certainly lies in the `box` of exactly one iteration."""
    spans: dict[Atom, Range] = {}
    fixed: dict[Atom, Expr] = {}
    for loop in loops:
        for variable, given in zip(loop.induction_variables, loop.ranges):
            span = Range(*(bounds.resolve(limit).substitute(fixed) for limit in given))
            if span.trips == 1:
                fixed[variable] = span.lower
            else:
                spans[variable] = span
    unused = dict(spans)
    for entries in zip(*box, shape):
        offset, size, extent = (bounds.resolve(entry).substitute(fixed) for entry in entries)
        movers = [leaf for leaf in offset.leaves() if leaf in spans]
        if not movers:
            if offset != 0 or not bounds.equal(size, extent):
                return False
        elif len(movers) > 1 or movers[0] not in unused or not _steps_across(movers[0], spans, offset, size, extent):
            return False
        else:
            del unused[movers[0]]
    return not unused


def _steps_across(variable: Atom, spans: dict[Atom, Range], offset: Expr, size: Expr, extent: Expr) -> bool:
    """Whether the intervals start at 0, follow on from each other and reach `extent`."""
    span = spans[variable]
    moving = [arm for arm in _arms(offset, "min") if variable in arm.leaves() or not bounds.at_most(extent, arm)]
    start = moving[0]
    if len(moving) > 1 or not _is_affine_in(start, variable) or start.substitute({variable: span.lower}) != 0:
        return False
    stride = start.substitute({variable: span.lower + span.step})
    if not spans.keys().isdisjoint(leaf for limit in span for leaf in limit.leaves()):
        return False
    size, *others = [arm for arm in _arms(size, "max") if arm != 0] or [size]
    if others or not bounds.at_most(size, stride):
        return False
    if not any(bounds.at_most(minimum(stride, extent - at), size) for at in (offset, start)):
        return False
    if stride == span.step:
        return bounds.at_most(extent, span.upper - span.lower)
    trips = span.trips
    return (
        bounds.equal(trips, extent.ceildiv(stride))
        or bounds.equal(stride, extent.ceildiv(trips))
        or bounds.at_most(extent, trips * stride)
    )


def _arms(expr: Expr, kind: str) -> tuple[Expr, ...]:
    return expr.atom.args if isinstance(expr.atom, Compound) and expr.atom.kind == kind else (expr,)


def _is_affine_in(expr: Expr, variable: Atom) -> bool:
    for atom in expr.terms:
        if isinstance(atom, Compound):
            moving = [arg for arg in atom.args if variable in arg.leaves()]
            if moving and (atom.kind != "*" or moving != [Expr.of(variable)]):
                return False
    return True


def first_revisit(loops: Sequence[Loop], box: Box) -> Revisit | None:
    """The outermost of these nested loops in which two iterations may have an element of `box` in common."""
    levels = [(loop, *pair) for loop in loops for pair in zip(loop.induction_variables, loop.ranges)]
    outer = [
        pair
        for loop in loops[0].ancestors()
        if isinstance(loop, Loop)
        for pair in zip(loop.induction_variables, loop.ranges)
    ]
    element = [Variable() for _ in box.offsets]
    for depth, (loop, variable, span) in enumerate(levels):
        shared = {each for _, each, _ in levels[:depth]}
        constraints: list[Expr] = []
        visits = [_Visit(loop, shared), _Visit(loop, shared)]
        for visit in visits:
            for each, limits in [*outer, *(level[1:] for level in levels)]:
                constraints += visit.iterates(each, limits)
            for place, offset, size in zip(element, *box):
                constraints += within(Expr.of(place) - visit(offset), visit(size))
        first, second = (visit(Expr.of(variable)) for visit in visits)
        try:
            solution = solve([*constraints, second - first - visits[0](span.step), *less(first, second)])
        except Undecided:
            return Revisit(loop, variable)
        if solution is not None:
            iterations = first.evaluate(solution), second.evaluate(solution)
            return Revisit(loop, variable, iterations, tuple(solution[place] for place in element))
    return None


class _Visit:
    """One iteration: expressions, with unknowns of its own for what `loop` defines, apart from the `shared` values."""

    def __init__(self, loop: Loop, shared: set[Value]) -> None:
        self.loop, self.shared = loop, shared
        self.unknowns: dict[Atom, Variable] = {}

    def __call__(self, expr: Expr) -> Expr:
        return bounds.resolve(expr).map_leaves(self._leaf)

    def _leaf(self, leaf: Atom) -> Atom:
        value = value_behind(leaf)
        if value is not None and self.loop.defines(value) and value not in self.shared:
            return self.unknowns.setdefault(leaf, Variable())
        return leaf

    def iterates(self, variable: Value, span: Range) -> list[Expr]:
        point, (lower, upper, step) = self(Expr.of(variable)), map(self, span)
        aligned = equal(point, lower + step * Variable()) if step.value else []
        return [point - lower, *less(point, upper), *aligned]
