"""The memref dialect, and bufferization's ops on memrefs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tiler.dialects import bufferization
from tiler.dialects.affine import access as affine
from tiler.dialects.arith.kinds import COMBINERS
from tiler.dialects.memref import access, allocation, metadata, views
from tiler.errors import UnsupportedError
from tiler.ir import Expr, MemRefType, Op, Value, bounds
from tiler.runtime.native import elements, moving
from tiler.runtime.native.buffers import Buffer, whole_buffer
from tiler.runtime.native.builder import NULL, Int, Val, val
from tiler.runtime.native.emitter import Emitter, lowers
from tiler.runtime.native.lowering.arith import COMBINE


def _shape(e: Emitter, value: Value, dynamic: Sequence[Value]) -> list[Int]:
    given = iter(e.indices(dynamic))
    return [next(given) if size is None else size for size in value.shape]


@lowers(allocation.Allocation)
def allocate(e: Emitter, op: allocation.Allocation) -> Buffer:
    return e.allocate(op.output, _shape(e, op.output, op.sizes))


@lowers(allocation.Dealloc, access.PrefetchHint)
def hint(e: Emitter, op: Op) -> None:
    """Memory is freed when nothing refers to it, so a use after `memref.dealloc` cannot crash."""
    if isinstance(op, access.PrefetchHint) and op.is_data:
        buffer: Buffer = e[op.memref]
        point = [e.evaluate(each) for each in op.subscripts] if hasattr(op, "subscripts") else e.indices(op.indices)
        e.prefetch(buffer, buffer.offset(e.code, point), op.is_write, op.locality)


@lowers(bufferization.Dealloc)
def conditional_dealloc(e: Emitter, op: bufferization.Dealloc) -> list[Val]:
    def owned(retained: Value) -> Int:
        same = (e.code.test("icmp eq", e[value].base, e[retained].base) for value in op.memrefs)
        return e.code.any(e.code.all([each, e[condition]]) for each, condition in zip(same, op.conditions))

    return [val(owned(value)) for value in op.retained]


@lowers(allocation.Realloc)
def reallocate(e: Emitter, op: allocation.Realloc) -> Buffer:
    old, new = e[op.source], e.allocate(op.output, _shape(e, op.output, op.operands[1:]))
    common = (e.code.least(old.sizes[0], new.sizes[0]),)
    moving.copy(e, old._replace(sizes=common), new._replace(sizes=common))
    return new


@lowers(bufferization.Clone)
def clone(e: Emitter, op: bufferization.Clone) -> Buffer:
    new = e.allocate(op.output, retyped(e, e[op.source], op.source, op.output).sizes)
    moving.copy(e, e[op.source], new)
    return new


@lowers(allocation.GetGlobal)
def get_global(e: Emitter, op: allocation.GetGlobal) -> Buffer:
    pointer = e.program.global_pointer(e, op.definition)
    return whole_buffer(e.code, op.output.shaped.element, NULL, pointer, op.output.shaped.static_shape)


@lowers(access.Copy)
def copy(e: Emitter, op: access.Copy) -> None:
    e.require_same_shape(op.source, op.target)
    if len(e[op.source].sizes) == len(e[op.target].sizes):
        moving.copy(e, e[op.source], e[op.target])


def element_offset(e: Emitter, array: Value, subscripts: Sequence[Expr]) -> Int:
    """Where an element lies, once it is known to be in bounds."""
    buffer: Buffer = e[array]
    point = [e.evaluate(each) for each in subscripts]
    for axis, (claim, at) in enumerate(zip(subscripts, point)):
        if not (bounds.at_most(0, claim) and bounds.at_most(claim + 1, bounds.size_of(array, axis))):
            require_index(e, array, axis, at)
    return buffer.offset(e.code, point)


def require_index(e: Emitter, array: Value, axis: int, at: Int) -> None:
    size = e[array].sizes[axis]
    e.require(e.code.within(at, size), "index ", at, f" is out of bounds for axis {axis} of {array}, of size ", size)


@lowers(access.Load, affine.Load)
def load(e: Emitter, op: access.Load) -> Val:
    return e.load(e[op.memref], element_offset(e, op.memref, op.subscripts))


@lowers(access.Store, affine.Store)
def store(e: Emitter, op: access.Store) -> None:
    e.store(e[op.memref], element_offset(e, op.memref, op.subscripts), e[op.value])


@lowers(access.Atomic)
def atomic(e: Emitter, op: access.Atomic) -> Val:
    def updated(old: Val) -> Val:
        if isinstance(op, access.AtomicRMW):
            cls = COMBINERS[op.kind]
            return COMBINE[cls](e.code, old, e[op.value]) if cls else e[op.value]
        return e.run_block(op.blocks[0], [old])[0]

    buffer, offset = e[op.memref], element_offset(e, op.memref, op.subscripts)
    if e.program.threads > 1:
        return _compare_and_swap(e, buffer, offset, updated)
    old = e.load(buffer, offset)
    e.store(buffer, offset, updated(old))
    return old


def _compare_and_swap(e: Emitter, buffer: Buffer, offset: Int, updated: Callable[[Val], Val]) -> Val:
    code, label, bits = e.code, e.code.unique("atomic"), f"i{8 * buffer.itemsize}"
    address = buffer.address(code, offset)
    with e.region():
        code.jump(label)
        code.label(label)
        seen = code.value(bits, f"load atomic {bits}, {address} monotonic, align {buffer.itemsize}")
        old = elements.from_memory(
            code, code.convert("bitcast", seen, elements.memory_type(buffer.element)), buffer.element
        )
        new = code.convert("bitcast", elements.to_memory(code, updated(old), buffer.element), bits)
        swap = code.value(f"{{ {bits}, i1 }}", f"cmpxchg {address}, {seen}, {new} acq_rel monotonic")
    code.branch(code.value("i1", f"extractvalue {swap}, 1"), f"{label}.end", label)
    code.label(f"{label}.end")
    return old


@lowers(metadata.MemRefDim)
def dimension(e: Emitter, op: metadata.MemRefDim) -> Val:
    sizes, axis = e[op.source].sizes, e.index(op.axis)
    e.require(e.code.within(axis, len(sizes)), f"{op.source} has rank {len(sizes)}, so it has no axis ", axis)
    size = val(0)
    for number, candidate in enumerate(sizes):
        if axis == number:
            return val(candidate)
        if isinstance(axis, Val):
            size = e.code.select(val(e.code.compare(axis, "eq", number)), val(candidate), size)
    return size


@lowers(metadata.Rank)
def rank(e: Emitter, op: metadata.Rank) -> Val:
    return val(len(e[op.source].sizes))


@lowers(metadata.ExtractAlignedPointerAsIndex)
def base_address(e: Emitter, op: metadata.ExtractAlignedPointerAsIndex) -> Val:
    return e.code.convert("ptrtoint", e[op.source].base, "i64")


@lowers(metadata.ExtractStridedMetadata)
def strided_metadata(e: Emitter, op: metadata.ExtractStridedMetadata) -> list[Any]:
    code, buffer = e.code, e[op.source]
    e.require(code.compare(buffer.capacity, "sge", buffer.itemsize), f"{op.source} has no memory behind it")
    first, base = (code.convert("ptrtoint", pointer, "i64") for pointer in (buffer.pointer, buffer.base))
    offset = code.floordiv(code.sub(first, base), buffer.itemsize)
    memory = buffer._replace(pointer=buffer.base, sizes=(), strides=())
    return [memory, *map(val, (offset, *buffer.sizes, *buffer.strides))]


@lowers(views.Subview)
def subview(e: Emitter, op: views.Subview) -> Buffer:
    code, whole = e.code, e[op.source]
    offsets, sizes, strides = (e.indices(entries) for entries in (op.offsets, op.sizes, op.strides))
    for axis, (offset, size, stride, limit) in enumerate(zip(offsets, sizes, strides, whole.sizes)):
        start, length = (entries[axis] for entries in op.box)
        signs = [e.at_most(0, offset, (0, start)), e.at_most(0, size, (0, length))]
        if stride == 1:
            fits = e.at_most(size, code.sub(limit, offset), (start + length, bounds.size_of(op.source, axis)))
        else:
            fits = code.all([code.within(offset, limit), _reaches_within(e, offset, [size], [stride], limit)])
        if fits is not True:  # an empty slice touches nothing, wherever it starts
            fits = code.any([fits, code.compare(size, "eq", 0)])
        problem = f"the slice of {op.source} is out of bounds on axis {axis}: offset "
        e.require(
            code.all([*signs, fits]),
            problem,
            offset,
            ", size ",
            size,
            " and stride ",
            stride,
            ", in an axis of size ",
            limit,
        )
    part = whole.part(code, offsets, sizes)._replace(strides=tuple(map(code.mul, whole.strides, strides)))
    return part.with_axes(op.kept_axes)


def _reaches_within(e: Emitter, offset: Int, sizes: Sequence[Int], strides: Sequence[Int], limit: Int) -> Int:
    """Whether every element of a strided view that is not empty lies in 0 to `limit`, computed without overflow."""
    code = e.code
    below: Int = 0
    above: Int = 0
    for size, stride in zip(sizes, strides):
        steps = code.greatest(code.sub(size, 1), 0)
        backwards = code.sub(0, code.greatest(code.least(stride, 0), -(2**56)))
        below = code.add(below, e.capped_product(steps, backwards, 2**56))
        above = code.add(above, e.capped_product(steps, code.greatest(stride, 0), 2**56))
    return code.all([code.compare(below, "sle", offset), code.compare(offset, "slt", code.sub(limit, above))])


def retyped(e: Emitter, buffer: Buffer, source: Value, result: Value) -> Buffer:
    """Check the static sizes of the result's type, and use them from here on."""
    if not isinstance(result.type, MemRefType):
        return buffer
    fits = e.code.all(e.equal_sizes(buffer.sizes, result.shape))
    e.require(fits, f"{source} has the shape ", buffer.sizes, f", so it is no {result.type}")
    if len(buffer.sizes) != result.rank:
        return buffer.row_major(e.code, [size or 0 for size in result.shape])  # never reached
    return buffer._replace(sizes=tuple(a if b is None else b for a, b in zip(buffer.sizes, result.shape)))


@lowers(views.Retyping)
def cast(e: Emitter, op: views.Retyping) -> Buffer:
    return retyped(e, e[op.source], op.source, op.output)


@lowers(views.DistinctObjects)
def distinct_objects(e: Emitter, op: views.DistinctObjects) -> list[Buffer]:
    return [e[value] for value in op.inputs]


@lowers(views.Transpose)
def transpose(e: Emitter, op: views.Transpose) -> Buffer:
    return e[op.source].with_axes(op.order)


def _collapsed(e: Emitter, source: Value, axes: Sequence[int]) -> tuple[Int, Int]:
    """The size and the stride of some axes as one."""
    code, buffer = e.code, e[source]
    size: Int = 1
    stride: Int = 1
    contiguous = []
    for axis in reversed(axes):
        length, step = buffer.sizes[axis], buffer.strides[axis]
        if size == 1:
            stride = step if length != 1 else stride
        elif length != 1:
            if isinstance(size, Val) and getattr(source.type, "layout", None) is not None:
                stride = code.select(val(code.compare(size, "eq", 1)), val(step), val(stride))
            follows = code.compare(step, "eq", code.mul(size, stride))
            contiguous.append(code.any([follows, code.compare(length, "eq", 1)]))
        size = code.mul(size, length)
    fits = code.any([code.all(contiguous), *(code.compare(each, "eq", 0) for each in buffer.sizes)])
    e.require(fits, f"the axes of {source} are not contiguous, so they cannot collapse")
    return size, stride


@lowers(views.CollapseShape)
def collapse(e: Emitter, op: views.CollapseShape) -> Buffer:
    axes = [_collapsed(e, op.source, group) for group in op.reassociation]
    if not axes:
        e.require(e.code.all(e.code.compare(n, "eq", 1) for n in e[op.source].sizes), f"{op.source} is no one element")
    buffer = e[op.source]._replace(sizes=tuple(size for size, _ in axes), strides=tuple(stride for _, stride in axes))
    return retyped(e, buffer, op.source, op.output)


def _elements(e: Emitter, sizes: Sequence[Int]) -> Int:
    total: Int = 1
    for size in sizes:
        total = e.capped_product(total, e.code.greatest(size, 0), 2**56)
    return total


def _none_negative(e: Emitter, sizes: Sequence[Int]) -> Int:
    return e.code.all(e.code.compare(size, "sge", 0) for size in sizes)


@lowers(views.ExpandShape)
def expand(e: Emitter, op: views.ExpandShape) -> Buffer:
    code, buffer, sizes = e.code, e[op.source], e.indices(op.output_shape)
    products = [_elements(e, [sizes[axis] for axis in group]) for group in op.reassociation or [range(len(sizes))]]
    fits = code.all([_none_negative(e, sizes), *e.equal_sizes(products, buffer.sizes or [1])])
    e.require(fits, f"{op.source} has the shape ", buffer.sizes, ", which does not expand to ", sizes)
    strides: list[Int] = [1] * len(sizes)
    for group, stride in zip(op.reassociation, buffer.strides):
        for axis in reversed(group):
            strides[axis], stride = stride, code.mul(stride, sizes[axis])
    return retyped(e, buffer._replace(sizes=tuple(sizes), strides=tuple(strides)), op.source, op.output)


@lowers(views.Reshape)
def reshape(e: Emitter, op: views.Reshape) -> Buffer:
    code, buffer, shape = e.code, e[op.source], e[op.shape]
    if not isinstance(rank := shape.sizes[0], int):
        raise UnsupportedError("native code needs to know the rank that memref.reshape gives")
    sizes = [code.resize(e.load(shape, shape.offset(code, [axis])), "i64") for axis in range(rank)]
    total, stride = _collapsed(e, op.source, range(len(buffer.sizes)))
    fits = code.all([_none_negative(e, sizes), code.compare(_elements(e, sizes), "eq", total)])
    e.require(fits, f"{op.source}, of shape ", buffer.sizes, f", cannot become a {op.output.type} of ", sizes)
    reshaped = retyped(e, buffer.row_major(code, sizes), op.source, op.output)
    reshaped = reshaped.row_major(code, reshaped.sizes)
    return reshaped._replace(strides=tuple(code.mul(each, stride) for each in reshaped.strides))


@lowers(views.View)
def view(e: Emitter, op: views.View) -> Buffer:
    code, raw, shift, sizes = e.code, e[op.source], e.index(op.byte_shift), _shape(e, op.output, op.sizes)
    element = op.output.shaped.element
    elements.memory_type(element)
    length, room = _elements(e, [*sizes, element.dtype.itemsize]), code.sub(raw.sizes[0], shift)
    fits = code.all([_none_negative(e, [shift, *sizes]), code.compare(length, "sle", room)])
    e.require(
        fits,
        "bytes ",
        shift,
        " to ",
        code.add(shift, length),
        f" are out of bounds for {op.source}, of size ",
        raw.sizes[0],
    )
    start = raw.address(code, shift)
    return raw._replace(element=element, base=start, pointer=start, capacity=room).row_major(code, sizes)


@lowers(views.ReinterpretCast)
def reinterpret(e: Emitter, op: views.ReinterpretCast) -> Buffer:
    code, buffer = e.code, e[op.source]
    (offset,), sizes, strides = (e.indices(entries) for entries in (op.offsets, op.sizes, op.strides))
    e.require(_none_negative(e, sizes), "a view cannot have the shape ", sizes)
    limit = code.floordiv(buffer.capacity, buffer.itemsize)
    fits = code.any([_reaches_within(e, offset, sizes, strides, limit), *(code.compare(n, "eq", 0) for n in sizes)])
    problem = f" are out of bounds for the elements behind {op.source}, which are "
    e.require(fits, "offset ", offset, ", sizes ", sizes, " and strides ", strides, problem, limit)
    pointer = buffer._replace(pointer=buffer.base).address(code, offset)
    return retyped(
        e, buffer._replace(pointer=pointer, sizes=tuple(sizes), strides=tuple(strides)), op.source, op.output
    )
