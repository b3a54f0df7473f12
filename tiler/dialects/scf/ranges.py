"""The bounds and steps of a loop over several variables: `(%i, %j) = (...) to (...) step (...)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tiler.errors import RunError, count
from tiler.ir import Index, Loop, Range, Value, bounds
from tiler.syntax import Parser, Printer


def parse_limits(parser: Parser) -> dict[str, Any]:
    limits = {}
    for keyword, name in (("=", "lower"), ("to", "upper"), ("step", "steps")):
        parser.expect(keyword)
        limits[name] = parser.operand_list("(")
    return limits


def print_limits(printer: Printer, *lists: Sequence[Value]) -> str:
    return " ({}) = ({}) to ({}) step ({})".format(*map(printer.values, lists))


def verify_limits(loop: Loop, lower: Sequence[Value], upper: Sequence[Value], steps: Sequence[Value]) -> int:
    """Returns the number of loops."""
    loop.require(
        len(lower) == len(upper) == len(steps),
        f"needs as many bounds as steps, but has {count(len(lower), 'lower bound')}, "
        f"{count(len(upper), 'upper bound')} and {count(len(steps), 'step')}",
    )
    loop.require(steps, "needs at least one dimension")
    require_positive_steps(loop)
    return len(steps)


def operand_ranges(lower: Sequence[Index], upper: Sequence[Index], steps: Sequence[Index]) -> list[Range]:
    return [Range(*map(bounds.expr_of, limits)) for limits in zip(lower, upper, steps)]


def require_positive_steps(loop: Loop) -> None:
    for span in loop.ranges:
        loop.require(span.step.value is None or span.step.value > 0, f"needs a positive step, not {span.step.value}")


def run_time_ranges(lower: Sequence[int], upper: Sequence[int], steps: Sequence[int]) -> list[range]:
    if any(step <= 0 for step in steps):
        raise RunError(f"the loop has the steps {list(steps)}; each must be positive")
    return [range(*limits) for limits in zip(lower, upper, steps)]
