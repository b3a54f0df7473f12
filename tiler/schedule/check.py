"""`Schedule.check`: run a schedule against its origin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tiler.analysis.buffers import is_buffer
from tiler.dialects.parts import plain_name
from tiler.errors import RunError, TransformError
from tiler.ir import Module
from tiler.runtime.arguments import find_function, functions_of
from tiler.runtime.interpreter import interpret
from tiler.schedule.declare import method
from tiler.schedule.inputs import Inputs, examples

if TYPE_CHECKING:
    from tiler.schedule.schedule import Schedule

# Of the largest finite magnitude in the expected array, since a sum may cancel to almost nothing.
TOLERANCES = {"bfloat16": 1e-1, "float16": 2e-2, "float32": 1e-4, "float64": 1e-10}


class CheckError(TransformError, RunError):
    """The schedule does not do what its origin does."""


@dataclass(frozen=True, repr=False)
class CheckReport:
    _lines: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(self._lines)


@method
def check(self: Schedule, function: str | None = None) -> CheckReport:
    """Run this schedule and its origin on the same inputs; raise on a differing value, a slice out of bounds or a race.

    The inputs are those of `with_inputs`, or seeded random ones. Values must agree exactly, unless a step reassociated
    floating-point arithmetic: the report then states its tolerance. By default every public function is checked.

    >>> s = tiler.Schedule(tiler.kernels.matmul(7, 5, 11)).tile_to_forall("linalg.matmul", [4, 2])
    >>> s.check()
    check passed for @matmul on A 7×11, B 11×5, C 7×5: the same values exactly, no slice out of bounds, no race
    """
    functions = functions_of(self._origin)
    public = [each.sym_name for each in functions if each.sym_visibility in (None, "public")]
    if function or self._inputs or not functions:
        names = [find_function(self._origin, function or (self._inputs.function if self._inputs else None)).sym_name]
    else:
        names = public or [each.sym_name for each in functions]
    return CheckReport(tuple(_check_function(self, name) for name in dict.fromkeys(names)))


def _check_function(schedule: Schedule, name: str) -> str:
    inputs, positive, expected = _run_origin(schedule, name)
    on = f"@{name}" + (f" on {sizes}" if (sizes := inputs.describe()) else "")
    on += " (sizes chosen by tiler)" * inputs.chosen
    try:
        got = _outputs(schedule.module, inputs, positive, find_races=True)
    except RunError as error:
        raise CheckError(f"check failed for {on}: {error.message}{_blame(schedule)}") from None
    rounds = any(step._reassociates for step in schedule.history)
    tolerances = [TOLERANCES.get(array.dtype.name, 0.0) * rounds for array in expected.values()]
    # Bufferizing may fold a result into a buffer argument, so the two sides are paired by name.
    for (what, wanted), tolerance in zip(expected.items(), tolerances):
        if difference := _difference(got.get(what), wanted, tolerance):
            raise CheckError(f"check failed for {on}: {what} {difference}.{_blame(schedule)}")
    loosest = max(tolerances, default=0)
    how = f"to within {loosest:g} of the largest, since a step reassociates" if loosest else "exactly"
    return f"check passed for {on}: the same values {how}, no slice out of bounds, no race"


def _run_origin(schedule: Schedule, name: str) -> tuple[Inputs, bool, dict[str, np.ndarray]]:
    """The first inputs that the origin accepts: positive ones if signed ones fail, or give NaNs that hide faults."""
    failure: RunError | None = None
    for inputs in examples(schedule, name):
        usable = None
        for positive in (False, True):
            try:
                outputs = _outputs(schedule._origin, inputs, positive)
            except RunError as error:
                failure = failure or error
                continue
            usable = inputs, positive, outputs
            if not any((array != array).any() for array in outputs.values()):
                break
        if usable:
            return usable
    assert failure is not None
    advice = "\n  That is the program before any step. Give it inputs that it accepts with with_inputs."
    raise RunError(failure.message + advice, failure.location)


def _outputs(module: Module, inputs: Inputs, positive: bool, find_races: bool = False) -> dict[str, np.ndarray]:
    arguments = inputs.arguments(positive=positive)
    answer = interpret(module, arguments, inputs.function, find_races)
    results: Sequence[Any] = () if answer is None else answer if isinstance(answer, tuple) else (answer,)
    named = {"the result" if len(results) == 1 else f"result {n}": np.asarray(each) for n, each in enumerate(results)}
    return named | {plain_name(value): array for value, array in zip(inputs.parameters, arguments) if is_buffer(value)}


def _difference(got: np.ndarray | None, expected: np.ndarray, tolerance: float) -> str | None:
    if got is None or got.shape != expected.shape:
        return "is missing" if got is None else f"has the shape {got.shape}, not {expected.shape}"
    same = (got == expected) | ((got != got) & (expected != expected))
    if tolerance:
        wide = expected.astype(np.float64)
        with np.errstate(invalid="ignore"):
            same |= abs(got.astype(np.float64) - wide) <= tolerance * abs(wide[np.isfinite(wide)]).max(initial=0)
    if same.all():
        return None
    at = tuple(int(index) for index in np.argwhere(~same)[0])
    beyond = f" by more than {tolerance:g} of the largest" if tolerance else ""
    return (
        f"differs{beyond} in {(~same).sum()} of {same.size} elements: at {list(at)} it is {got[at]!s}, not {expected[at]!s}"
    )


def _blame(schedule: Schedule) -> str:
    forced = [f"step {number}, {step.name}" for number, step in enumerate(schedule.history, 1) if step._forced]
    return (
        f"\n  Forced with unsafe=True: {'; '.join(forced)}. Run it without that to see a legal alternative."
        if forced
        else ""
    )
