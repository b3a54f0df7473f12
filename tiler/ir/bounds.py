"""What can be known of index values without running: their definitions, their bounds and their divisors.

It knows no op: it asks `Op.index_expr`, `Op.size_expr`, `Op.tied_operand` and `Loop.ranges`.
"""

from __future__ import annotations

import math
from typing import Any

from tiler.ir.attributes import IntegerAttr
from tiler.ir.core import Block, Value
from tiler.ir.expr import Atom, Compound, Expr, Like, combine
from tiler.ir.interfaces import Loop, Range, SizeOf
from tiler.ir.types import INDEX

# These keep the cost of a question bounded on long chains of arithmetic. Past them, a value is simply unknown.
_MAX_DEPTH = 40
_MAX_ATOMS = 120
_MAX_PROOF_STEPS = 400


def constant_of(item: Value | int) -> int | None:
    """The integer that `item` is, or that a constant op gives it."""
    if not isinstance(item, Value):
        return item
    constant = item.op.constant_value if item.op else None
    return constant.value if isinstance(constant, IntegerAttr) else None


def expr_of(item: Value | int) -> Expr:
    """`item` as an expression: its constant if it has one, else itself as a leaf."""
    constant = constant_of(item)
    return Expr.of(item if constant is None else constant)


def size_of(value: Value, axis: int) -> Expr:
    """The size of a shaped value along an axis, in terms of values that dominate it."""
    while True:
        if value.shape and (static := value.shape[axis]) is not None:
            return Expr.of(static)
        holder = value.op or value.block.owner
        tied = holder.tied_operand(value) if holder else None
        if tied is None:
            known = value.op.size_expr(value, axis) if value.op else None
            return Expr.of(SizeOf(value, axis)) if known is None else known
        value = tied


def sizes_of(value: Value) -> tuple[Expr, ...]:
    return tuple(size_of(value, axis) for axis in range(value.rank))


def range_of(leaf: Atom) -> Range | None:
    """The range of an induction variable; None for any other leaf."""
    if isinstance(leaf, Value) and isinstance(leaf.owner, Block) and isinstance(loop := leaf.owner.owner, Loop):
        ranges = loop.ranges
        if leaf.owner is loop.loop_body and leaf.index < len(ranges):
            return ranges[leaf.index]
    return None


def resolve(item: Like, linear_only: bool = False) -> Expr:
    """Replace values by their definitions, down to induction variables, arguments and their sizes.

    With `linear_only`, a value that is defined by a min, a max or a division stays a leaf.
    """
    known: dict[Atom, Expr] = {}

    def define(leaf: Atom, depth: int) -> Expr:
        if leaf not in known:
            known[leaf] = Expr.of(leaf)
            definition = _definition(leaf) if depth < _MAX_DEPTH else None
            if definition is not None and (definition.is_linear or not linear_only):
                resolved = definition.map_leaves(lambda inner: define(inner, depth + 1))
                if sum(1 for _ in resolved.atoms()) <= _MAX_ATOMS:
                    known[leaf] = resolved
        return known[leaf]

    return Expr.of(item).map_leaves(lambda leaf: define(leaf, 0))


def _definition(leaf: Atom) -> Expr | None:
    if isinstance(leaf, SizeOf):
        size = size_of(leaf.value, leaf.axis)
        return None if size.atom == leaf else size
    if not isinstance(leaf, Value) or leaf.op is None or leaf.type != INDEX:
        return None
    constant = constant_of(leaf)
    return leaf.op.index_expr(leaf) if constant is None else Expr.of(constant)


def lower_bound(item: Like) -> int | None:
    """A constant that `item` is never below, wherever all its values are defined."""
    lowest = _Prover().lowest(resolve(item))
    return None if lowest == -math.inf else int(lowest)


def upper_bound(item: Like) -> int | None:
    negated = lower_bound(-Expr.of(item))
    return None if negated is None else -negated


def at_most(small: Like, large: Like) -> bool:
    """True if `small <= large` is certain; False means unknown."""
    margin = lower_bound(Expr.of(large) - small)
    return margin is not None and margin >= 0


def equal(first: Like, second: Like) -> bool:
    """True if the two are certainly equal."""
    difference = resolve(Expr.of(first) - second)
    if difference.value is not None:
        return difference.value == 0
    return at_most(difference, 0) and at_most(0, difference)


def divisor_of(item: Like) -> int:
    """A number that always divides `item`; 0 if `item` is always 0."""
    return _divisor(resolve(item))


def _divisor(expr: Expr) -> int:
    return math.gcd(expr.constant, *(factor * _atom_divisor(atom) for atom, factor in expr.terms.items()))


def _atom_divisor(atom: Atom) -> int:
    if isinstance(atom, Compound):
        if atom.kind in ("floordiv", "ceildiv"):
            return 1
        divisors = map(_divisor, atom.args)
        return math.prod(divisors) if atom.kind == "*" else math.gcd(*divisors)
    span = range_of(atom)
    return 1 if span is None else math.gcd(divisor_of(span.lower), divisor_of(span.step))


def simplify(item: Like) -> Expr:
    """Drop the arms of a min or max that never win, and the divisions that bounds or divisors decide."""
    expr = Expr.of(item)
    total = Expr(None, expr.constant)
    for atom, factor in expr.terms.items():
        total += (_simplify_compound(atom) if isinstance(atom, Compound) else Expr.of(atom)) * factor
    return total


def _simplify_compound(atom: Compound) -> Expr:
    args = [simplify(arg) for arg in atom.args]
    if atom.kind in ("min", "max"):
        for arg in sorted(args, key=lambda arm: not arm.terms):  # of two equal arms, keep the constant
            others = [other for other in args if other is not arg]
            if any(at_most(other, arg) if atom.kind == "min" else at_most(arg, other) for other in others):
                args = others
    elif atom.kind != "*" and (by := args[1].value) and by > 0:
        if atom.kind == "mod" and divisor_of(args[0]) % by == 0:
            return Expr.of(0)
        low, high = lower_bound(args[0]), upper_bound(args[0])
        if low is not None and high is not None:
            kind = "ceildiv" if atom.kind == "ceildiv" else "floordiv"
            least, most = (combine(kind, [Expr.of(end), args[1]]) for end in (low, high))
            if least == most:
                return args[0] - least * by if atom.kind == "mod" else least
    return combine(atom.kind, args)


def last_value(span: Range) -> Expr:
    """A tight upper bound on an induction variable, inside its loop."""
    lower, upper, step = map(resolve, span)
    length, stride = (upper - lower).value, step.value
    if length is not None and stride is not None and stride > 0:
        return lower + max(length - 1, 0) // stride * stride
    return upper - (math.gcd(_divisor(step), _divisor(upper - lower)) or 1)


class _Prover:
    """Finds a lower bound by replacing one atom after another with its own bounds, innermost first."""

    def __init__(self) -> None:
        self.steps = 0

    def lowest(self, expr: Expr) -> Any:
        self.steps += 1
        if not expr.terms:
            return expr.constant
        if self.steps > _MAX_PROOF_STEPS:
            return -math.inf
        atom = max(expr.terms, key=_urgency)
        factor = expr.terms[atom]
        rest = expr - Expr({atom: factor})
        if isinstance(atom, Compound):
            return self._lowest_compound(atom, factor, rest)
        if span := range_of(atom):
            return self.lowest(rest + (resolve(span.lower) if factor > 0 else last_value(span)) * factor)
        return self.lowest(rest) if isinstance(atom, SizeOf) and factor > 0 else -math.inf

    def _lowest_compound(self, atom: Compound, factor: int, rest: Expr) -> Any:
        if atom.kind in ("min", "max"):
            pick = min if (atom.kind == "min") == (factor > 0) else max
            return pick(self.lowest(rest + arg * factor) for arg in atom.args)
        left, right = atom.args
        by = right.value
        if by is None or by <= 0:
            return self._lowest_nonlinear(atom, factor, rest)
        slack = by - math.gcd(by, _divisor(left))
        if atom.kind == "mod":
            plain = self.lowest(rest + (0 if factor > 0 else slack * factor))
            return max(plain, self.lowest(rest + (left - (left // by) * by) * factor))
        low, high = (left - slack, left) if atom.kind == "floordiv" else (left, left + slack)
        scaled = self.lowest(rest * by + (low if factor > 0 else high) * factor)
        return scaled if scaled == -math.inf else -(-scaled // by)

    def _lowest_nonlinear(self, atom: Compound, factor: int, rest: Expr) -> Any:
        left, right = atom.args
        if atom.kind == "mod":
            return self.lowest(rest + (0 if factor > 0 else (right - 1) * factor)) if right.terms else -math.inf
        lows = self.lowest(left), self.lowest(right)
        if min(lows) < 0:
            return -math.inf
        if factor > 0:
            return self.lowest(rest + (lows[0] * lows[1] * factor if atom.kind == "*" else 0))
        if atom.kind != "*":
            return self.lowest(rest + left * factor)
        for bounded, other in ((left, right), (right, left)):
            if (negated := self.lowest(-bounded)) != -math.inf:
                return self.lowest(rest + other * (-negated * factor))
        return -math.inf


def _urgency(atom: Atom) -> tuple[int, int]:
    """An atom must go before any that its bounds mention: inner loops first, and compounds before their leaves."""
    if isinstance(atom, Compound):
        depth, nesting = max((_urgency(inner) for arg in atom.args for inner in arg.terms), default=(0, 0))
        return depth, nesting + 1
    if isinstance(atom, Value) and range_of(atom):
        return 1 + sum(1 for _ in atom.block.parent.ancestors()), 0
    return 0, 0
