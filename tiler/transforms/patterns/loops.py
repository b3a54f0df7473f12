"""Loops that run once or never, and values that a loop carries for nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tiler.dialects.linalg.tiled_loop import TiledLoop
from tiler.dialects.scf.forall import Forall
from tiler.dialects.scf.parallel import Parallel
from tiler.dialects.scf.sequential import CarryingLoop
from tiler.ir import Loop, Op, Rewriter, Value
from tiler.transforms.loop_edits import drop_results, first_value, inline_loop, skip_loop, trip_counts
from tiler.transforms.patterns.registry import CANONICAL, STATIC, TILING, pattern
from tiler.transforms.patterns.static_types import constants_taken

T = TypeVar("T")


@pattern(CANONICAL, TILING, on=Loop)
def drop_trivial_loop(rewriter: Rewriter, loop: Loop) -> bool:
    """A loop that is distributed stays, since it says which processor does the work."""
    trips = trip_counts(loop)
    if 0 in trips:
        skip_loop(rewriter, loop)
    elif set(trips) <= {1} and not any(loop.processors) and not isinstance(loop, TiledLoop):
        inline_loop(rewriter, loop)
    else:
        return False
    return True


@pattern(CANONICAL, STATIC, on=Forall)
def static_limits(rewriter: Rewriter, loop: Forall) -> bool:
    limits = {"lower": loop.lower, "upper": loop.upper, "steps": loop.steps}
    taken = {name: constants_taken(entries) for name, entries in limits.items()}
    if taken != limits:
        rewriter.update(loop, **taken)
    return taken != limits


@pattern(CANONICAL, TILING, on=(Forall, Parallel))
def drop_single_iterations(rewriter: Rewriter, loop: Forall | Parallel) -> bool:
    mapped, variables = any(loop.processors), list(loop.induction_variables)
    single = [at for at, trips in enumerate(trip_counts(loop)) if trips == 1 and (variables[at].users or not mapped)]
    for position in single:
        rewriter.replace_uses(variables[position], first_value(rewriter, loop, position))
    if single and not mapped:
        limits = {"lower": loop.lower, "upper": loop.upper, "steps": loop.steps}
        rewriter.update(loop, **{name: _without(entries, set(single)) for name, entries in limits.items()})
        for position in single:
            loop.body.erase_argument(variables[position])
    return bool(single)


@pattern(CANONICAL, TILING, on=CarryingLoop)
def drop_idle_carried_values(rewriter: Rewriter, loop: CarryingLoop) -> bool:
    """Those that never change, and those that serve only to compute themselves."""
    idle, changed, runs = set(), False, bool(trip_counts(loop)[0])
    for (argument, init), result, yielded in zip(loop.carried, loop.results, loop.loop_body.yielded):
        if yielded is argument or yielded is init:
            rewriter.replace_uses(result, init)
        elif runs and result.users and not loop.defines(yielded):
            rewriter.replace_uses(result, yielded)
            changed = True
        if not result.users and (yielded is argument or yielded is init or _feeds_only_itself(loop, argument)):
            idle.add(result.index)
    if idle:
        _drop_carried(rewriter, loop, idle)
    return changed or bool(idle)


def _feeds_only_itself(loop: CarryingLoop, argument: Value) -> bool:
    body, pending = loop.loop_body, [argument]
    seen: set[Op] = set()
    while pending:
        value = pending.pop()
        for user in value.users:
            op = body.ancestor_of(user)
            assert op is not None
            if op is body.terminator:
                if any(each is value and at != argument.index - 1 for at, each in enumerate(body.yielded)):
                    return False
            elif op not in seen:
                if any(effect.kind != "read" for effect in op.all_effects()):
                    return False
                seen.add(op)
                pending += op.results
    return True


@pattern(CANONICAL, on=Forall)
def drop_idle_shared_outs(rewriter: Rewriter, loop: Forall) -> bool:
    """Those that are never written, and those that are written for no one."""
    idle = set()
    for (argument, init), result in zip(loop.carried, loop.results):
        writes = [op for op in loop.insertions if op.operands[1] is argument]
        if not writes or not result.users:
            idle.add(result.index)
            rewriter.replace_uses(result, init)
            for op in writes:
                rewriter.erase(op)
    if idle:
        _drop_carried(rewriter, loop, idle)
    return bool(idle)


def _drop_carried(rewriter: Rewriter, loop: CarryingLoop | Forall, numbers: set[int]) -> None:
    _bypass(rewriter, [pair for number, pair in enumerate(loop.carried) if number in numbers])
    rewriter.update(loop, inits=_without(loop.inits, numbers))
    drop_results(rewriter, loop, numbers)


@pattern(CANONICAL, TILING, on=TiledLoop)
def drop_idle_operands(rewriter: Rewriter, loop: TiledLoop) -> bool:
    """The ins that are not used, and the outs that are only passed through to a result that is not used."""
    idle = [pair for pair in loop.carried[: len(loop.inputs)] if not pair[0].users]
    passed = {
        result.index
        for (argument, _), result, yielded in zip(loop.updated, loop.results, loop.body.yielded)
        if yielded is argument and not result.users
    }
    idle += [loop.updated[number] for number in passed]
    if not idle:
        return False
    gone = {argument.index - len(loop.steps) for argument, _ in idle}
    outputs = _without(loop.outputs, {position - len(loop.inputs) for position in gone})
    _bypass(rewriter, idle)
    rewriter.update(loop, inputs=_without(loop.inputs, gone), outputs=outputs)
    drop_results(rewriter, loop, passed)
    return True


def _bypass(rewriter: Rewriter, carried: list[tuple[Value, Value]]) -> None:
    for argument, init in carried:
        rewriter.replace_uses(argument, init)
        argument.block.erase_argument(argument)


def _without(entries: Sequence[T], positions: set[int]) -> list[T]:
    return [entry for position, entry in enumerate(entries) if position not in positions]
