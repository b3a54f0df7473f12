"""Which memory a memref refers to."""

from __future__ import annotations

from tiler.dialects.func import Call, Func
from tiler.ir import ANY_MEMREF, Block, Loop, Value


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


def written_arguments(function: Func, known: dict[Func, set[int]] | None = None) -> set[int]:
    """The positions of the memref arguments that a call may write."""
    known = {} if known is None else known
    if function not in known:
        known[function] = set(range(len(function.function_type.inputs)))  # if it has no body, or calls itself
        if function.body is not None:
            known[function] = _written_in(function.body, known)
    return known[function]


def _written_in(body: Block, known: dict[Func, set[int]]) -> set[int]:
    written: list[Value] = []
    for op in body.parent.walk()[1:]:
        if isinstance(op, Call):
            if any(map(is_buffer, op.operands)):
                written += [op.operands[position] for position in written_arguments(op.function, known)]
            continue
        for effect in op.effects():
            if effect.kind == "write":
                written += [effect.buffer] if effect.buffer else op.operands
    roots = {root_buffer(value) for value in written if is_buffer(value)}
    buffers = filter(is_buffer, body.args)
    return {argument.index for argument in buffers if any(may_overlap(argument, root) for root in roots)}
