"""Which memory a memref refers to."""

from __future__ import annotations

from tiler.dialects.func import Call, Func
from tiler.ir import ANY_MEMREF, Loop, Value


def is_buffer(value: Value) -> bool:
    type_ = value.type
    return isinstance(type_, ANY_MEMREF)


def viewed(value: Value) -> Value | None:
    """The memref that `value` is directly a view of."""
    if value.op:
        return value.op.viewed_buffer(value)
    holder = value.block.parent
    return holder.viewed_buffer(value) if isinstance(holder, Loop) else None


def root_buffer(value: Value) -> Value:
    while (source := viewed(value)) is not None:
        value = source
    return value


def is_own_memory(root: Value) -> bool:
    """Whether a root buffer is known to overlap no other root for which this holds."""
    if root.op is None:
        return isinstance(function := root.block.parent, Func) and root.block is function.body
    return any(effect.kind == "allocate" for effect in root.op.effects())


def may_overlap(first: Value, second: Value) -> bool:
    """Whether two memrefs may lie in the same allocation."""
    a, b = root_buffer(first), root_buffer(second)
    if a is b:
        return True
    globals_ = [root.op.properties for root in (a, b) if root.op and root.op.name == "memref.get_global"]
    if len(globals_) == 2:
        return globals_[0] == globals_[1]
    return is_own_memory(a) + is_own_memory(b) + len(globals_) < 2


def written_arguments(function: Func, callers: tuple[Func, ...] = ()) -> set[int]:
    """The positions of the memref arguments that a call may write."""
    if function.body is None or function in callers:
        return set(range(len(function.function_type.inputs)))
    written: list[Value] = []
    by_callee: dict[Func, set[int]] = {}
    for op in function.walk()[1:]:
        if isinstance(op, Call):
            if op.function not in by_callee and any(map(is_buffer, op.operands)):
                by_callee[op.function] = written_arguments(op.function, (*callers, function))
            written += [op.operands[position] for position in by_callee.get(op.function, ())]
            continue
        for effect in op.effects():
            if effect.kind == "write":
                written += [effect.buffer] if effect.buffer else op.operands
    roots = {root_buffer(value) for value in written if is_buffer(value)}
    buffers = filter(is_buffer, function.body.args)
    return {argument.index for argument in buffers if any(may_overlap(argument, root) for root in roots)}
