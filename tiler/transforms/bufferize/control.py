"""The rules for loops, branches, functions and calls."""

from __future__ import annotations

from collections.abc import Sequence

from tiler.analysis.buffers import root_buffer
from tiler.analysis.places import RUN_ONCE
from tiler.dialects.func import Call, Func
from tiler.dialects.memref.memory import memref_type
from tiler.dialects.scf.conditional_loop import While
from tiler.dialects.scf.forall import Forall
from tiler.dialects.scf.sequential import CarryingLoop
from tiler.dialects.tensor.slices import Insertion
from tiler.ir import ANY_TENSOR, FunctionType, MemRefType, Op, Type, Value
from tiler.transforms.bufferize.state import State, buffer_type, bufferizes
from tiler.transforms.bufferize.tensors import insert_into
from tiler.transforms.loop_edits import set_arguments


def pass_on(state: State, op: Op, position: int, type_: Type) -> Value:
    """An operand as a value of the given type."""
    given = state.operand(op, position)
    if op.operands[position] not in state.plan.places:
        return given
    assert isinstance(type_, MemRefType)
    return state.cast(state.before(op), given, type_)


def pass_all(state: State, op: Op, types: Sequence[Type]) -> None:
    state.rewriter.set_operands(op, [pass_on(state, op, position, type_) for position, type_ in enumerate(types)])


def retype_tensors(state: State, values: Sequence[Value]) -> None:
    for value in values:
        if value in state.plan.places:
            state.retype(value)


@bufferizes(Forall, CarryingLoop)
def loop(state: State, op: Forall | CarryingLoop) -> None:
    """A tensor that stays in one buffer need not be carried at all."""
    body, carried = op.loop_body, op.carried
    first = len(op.operands) - len(carried)
    kept = [number for number, (argument, _) in enumerate(carried) if argument in state.staying]
    others = [number for number in range(len(carried)) if number not in kept]
    results = op.results
    for number in kept:
        state.buffers[carried[number][0]] = state.buffers[results[number]] = state.operand(op, first + number)
    retype_tensors(state, [value for number in others for value in (carried[number][0], results[number])])
    inits = [pass_on(state, op, first + number, results[number].type) for number in others]
    state.visit(body)
    if isinstance(op, Forall):
        insertions = [each for each in op.insertions if isinstance(each, Insertion)]
        for each, source in [(each, state.operand(each, 0)) for each in insertions]:
            insert_into(state, each, source, state.buffers[each.dest])
            state.replace(each, [])
    else:
        end = body.terminator
        passed = [pass_on(state, end, number, results[number].type) for number in others]
        for number, source in [(number, state.operand(end, number)) for number in kept]:
            if (end, number) not in state.plan.settled:
                state.copy(state.before(end), source, state.buffers[results[number]])
                state.report(end, end.operands[number], f"it was not computed in {carried[number][0]}")
        state.rewriter.update(end, values=passed)
    state.rewriter.update(op, inits=inits)
    set_arguments(body, [*op.induction_variables, *(carried[number][0] for number in others)])
    state.drop_results(op, (results[number] for number in kept))


@bufferizes(While)
def conditional_loop(state: State, op: While) -> None:
    retype_tensors(state, [*op.before.args, *op.after.args, *op.results])
    carried = [argument.type for argument in op.before.args]
    pass_all(state, op, carried)
    state.visit_inside(op)
    pass_all(state, op.before.terminator, [op.before.yielded[0].type, *op.result_types])
    pass_all(state, op.after.terminator, carried)


@bufferizes(*RUN_ONCE)
def branches(state: State, op: Op) -> None:
    state.visit_inside(op)
    first = op.blocks[0]
    settled = [result for result in op.results if (first.terminator, result.index) in state.plan.settled]
    for result in settled:
        holder = state.plan.places[result].holder
        buffer = state.buffers[first.yielded[result.index] if holder is result else holder]
        state.buffers[result] = state.with_shape_of(state.before(op), buffer, result)
    others = [result for result in op.results if result not in settled]
    retype_tensors(state, others)
    for block in op.blocks:
        end = block.terminator
        state.rewriter.update(end, values=[pass_on(state, end, result.index, result.type) for result in others])
    state.drop_results(op, settled)


def buffer_signature(state: State, function: Func) -> FunctionType:
    def converted(type_: Type, dynamic: bool) -> Type:
        if not isinstance(type_, ANY_TENSOR):
            return type_
        return buffer_type(type_, dynamic)

    options, signature = state.options, function.function_type
    inputs = [converted(type_, not options.identity_layout) for type_ in signature.inputs]
    returned = state.plan.conventions[function].returned
    outputs = [
        converted(type_, not options.identity_layout and (options.dynamic_results or argument is not None))
        for type_, argument in zip(signature.outputs, returned)
    ]
    return FunctionType(tuple(inputs), tuple(outputs))


def bufferize_function(state: State, function: Func) -> None:
    """Its signature is already the new one, if that changes."""
    (body,) = function.blocks
    if not state.options.across_calls:
        state.visit_with_tensors(body)
        return
    for argument, type_ in zip(body.args, function.function_type.inputs):
        if argument in state.plan.places and isinstance(type_, MemRefType):
            state.retype(argument, type_)
    state.visit(body)
    pass_all(state, body.terminator, function.function_type.outputs)


@bufferizes(Call)
def call(state: State, op: Call) -> None:
    if not state.options.across_calls:
        state.leave_on_tensors(op)
        return
    signature, convention = op.function.function_type, state.plan.conventions[op.function]
    given, passed, after = state.operands(op), [], state.rewriter.after(op)
    for position, (value, buffer, type_) in enumerate(zip(op.operands, given, signature.inputs)):
        if value in state.plan.places and isinstance(type_, MemRefType):
            plain = state.row_major(op, value, buffer) if type_.layout is None else buffer
            if position in convention.written and root_buffer(plain) is not root_buffer(buffer):
                state.copy(after, plain, buffer)
            buffer = state.cast(state.before(op), plain, type_)
        passed.append(buffer)
    state.rewriter.set_operands(op, passed)
    for result, type_, position_or_none in zip(op.results, signature.outputs, convention.returned):
        if result in state.plan.places and isinstance(type_, MemRefType):
            state.retype(result, type_)
            if position_or_none is not None:
                own = given[position_or_none]
                state.buffers[result] = state.cast(after, own, memref_type(own).with_shape(type_.shape))
            else:
                state.buffers[result] = state.cast(after, result, MemRefType(type_.shape, type_.element))
