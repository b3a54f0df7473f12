"""Where the operands of an op lie in the arrays that they were cut from.

An array is an argument, an allocation or any other value that is neither a slice nor an updated version of another:
slices count as views, and destinations as updated in place.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tiler.analysis.iterations import Evaluator, Point, ends, landmarks, resolved
from tiler.dialects.affine.access import VectorAccess
from tiler.dialects.linalg.structured import ARRAYS, Structured
from tiler.dialects.memref.access import ElementAccess
from tiler.dialects.slices import Slice
from tiler.dialects.tensor.elements import Extract, Insert
from tiler.dialects.vector.memory import Access
from tiler.dialects.vector.transfer import Transfer
from tiler.ir import Box, Expr, Loop, MemRefType, Op, Tileable, UnknownOp, Value, bounds, minimum

Span = tuple[int, int]
"""From the first index up to, and without, the second."""
Origins = dict[Value, tuple[Value, str | None]]
"""For each value, its first version and the earliest telling name among its versions."""


@dataclass(frozen=True, eq=False)
class OperandTile:
    """The part of `array` that one execution of `op` touches. The expressions are resolved, one for each axis."""

    op: Op
    array: Value
    offsets: tuple[Expr, ...]
    sizes: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    axes: tuple[int, ...]  # the axis of the array behind each axis of the operand
    writes: bool
    name: str | None  # the outermost telling name on the way to the array
    is_shape_only: bool = False  # the op takes the length of a loop from it, and reads no element

    def exprs(self, axis: int) -> tuple[Expr, Expr, Expr]:
        return self.offsets[axis], self.sizes[axis], self.strides[axis]

    def span(self, evaluator: Evaluator, axis: int, point: Point, free: Sequence[Value] = ()) -> Span:
        """What it covers along an axis at a point, over all iterations of the `free` induction variables."""
        spans = []
        pick = ends if self.offsets[axis].is_linear else landmarks
        for each in evaluator.points(free, pick, point) if free else [point]:
            offset, size, stride = [evaluator.value(expr, each) for expr in self.exprs(axis)]
            if size > 0:
                spans.append(sorted((offset, offset + (size - 1) * stride)))
        if not spans:
            return (evaluator.value(self.offsets[axis], point),) * 2
        return min(low for low, _ in spans), max(high for _, high in spans) + 1


def operand_tiles(op: Op, origins: Origins | None = None) -> list[OperandTile]:
    """What an op reads, then what it writes. Empty for one that moves no data, such as a slice or a loop.

    Calls on one unchanging module may share a dictionary of `origins`, so that no chain of updates is followed twice.
    """
    origins = {} if origins is None else origins
    if tile := _subscripted(origins, op):
        return [tile]
    if isinstance(op, Slice):
        copies = op.part.op is not op and not _is_computed(op.part)
        return (
            [_traced(origins, op, op.part, False), _outward(origins, _through(_whole(op, op.part, True), op))]
            if copies
            else []
        )
    if not _computes(op):
        return []
    tied = {op.tied_operand(result): result for result in op.results}
    written = {effect.buffer for effect in op.effects() if effect.kind == "write"}
    reads, writes = [], []
    for number, value in enumerate(op.operands):
        if isinstance(value.type, ARRAYS):
            if isinstance(op, Structured):
                is_output = number >= len(op.inputs)
            else:
                is_output = (
                    value in tied or value in written or (None in written and isinstance(value.type, MemRefType))
                )
            if not is_output:
                is_unread = isinstance(op, Structured) and not op.body.args[number].users
                reads.append(replace(_traced(origins, op, value, False), is_shape_only=is_unread))
            else:
                writes.append(_placed(origins, _traced(origins, op, value, True), tied.get(value)))
    fresh = [result for result in op.results if isinstance(result.type, ARRAYS) and not op.tied_operand(result)]
    return reads + writes + [_placed(origins, _whole(op, result, True), result) for result in fresh]


def _subscripted(origins: Origins, op: Op) -> OperandTile | None:
    """The one tile of a load, a store or a vector transfer."""
    if isinstance(op, Transfer | Access):
        starts = tuple(map(bounds.expr_of, op.indices))
        sizes = tuple(map(Expr.of, op.extents))
        if isinstance(op, Transfer) and not op.is_whole:  # lanes past the end are masked off
            sizes = tuple(map(minimum, sizes, (end - start for start, end in zip(starts, bounds.sizes_of(op.base)))))
        tile = _traced(origins, op, op.base, op.vector.op is not op, Box(starts, sizes))
        return _placed(origins, tile, op.results[0]) if tile.writes and op.results else tile
    if isinstance(op, VectorAccess):
        lanes = (1,) * op.memref.rank + (op.results or op.operands)[0].shaped.static_shape
        box = Box(op.subscripts, tuple(map(Expr.of, lanes[len(lanes) - op.memref.rank :])))
        return _traced(origins, op, op.memref, not op.results, box)
    if isinstance(op, ElementAccess):
        array, starts, writes = op.memref, op.subscripts, any(effect.kind == "write" for effect in op.effects())
    elif isinstance(op, Extract | Insert):
        writes = isinstance(op, Insert)
        array, starts = op.operands[writes], tuple(map(bounds.expr_of, op.indices))
    else:
        return None
    return _traced(origins, op, array, writes, Box(starts, (Expr.of(1),) * len(starts)))


def _computes(op: Op) -> bool:
    if isinstance(op, Tileable) or op.name in ("tensor.pad", "tensor.generate", "tensor.concat"):
        return True
    if op.regions or op.is_terminator:
        return False
    effects = {effect.kind for effect in op.effects()}
    elementwise = op.broadcasts and op.operands
    return bool("write" in effects or elementwise or isinstance(op, UnknownOp) or op.dialect == "bufferization")


def _is_computed(value: Value) -> bool:
    """Whether some op wrote the value, so that inserting it only says where it goes."""
    while (source := _cast_source(value)) is not None:
        value = source
    op = value.op
    return op is not None and (bool(op.regions) or op.tied_operand(value) is not None or _computes(op))


def _cast_source(value: Value) -> Value | None:
    op = value.op
    if op is None or op.name not in ("tensor.cast", "memref.cast", "memref.memory_space_cast"):
        return None
    return op.operands[0] if isinstance(op.operands[0].type, ARRAYS) else None


def _whole(op: Op, value: Value, writes: bool, box: Box | None = None) -> OperandTile:
    zeros, ones = (Expr.of(0),) * value.rank, (Expr.of(1),) * value.rank
    offsets, sizes = box or (zeros, bounds.sizes_of(value))
    return OperandTile(op, value, resolved(offsets), resolved(sizes), ones, tuple(range(value.rank)), writes, None)


def _traced(origins: Origins, op: Op, value: Value, writes: bool, box: Box | None = None) -> OperandTile:
    return _outward(origins, _whole(op, value, writes, box))


def _outward(origins: Origins, tile: OperandTile) -> OperandTile:
    while True:
        value, name = _first_version(origins, tile.array)
        tile = replace(tile, array=value, name=name or tile.name)
        if not (isinstance(value.op, Slice) and value.op.part is value):
            return tile
        tile = _through(tile, value.op)


def _first_version(origins: Origins, value: Value) -> tuple[Value, str | None]:
    chain = [value]
    while chain[-1] not in origins and (earlier := _earlier_version(chain[-1])) is not None:
        chain.append(earlier)
    first, name = origins.get(chain[-1], (chain[-1], None))
    for version in reversed(chain):
        name = name or (version.name if version.name and not version.name[0].isdigit() else None)
        origins[version] = first, name
    return first, name


def _earlier_version(value: Value) -> Value | None:
    holder = value.op or value.block.parent
    if isinstance(holder, Loop) and value.op is None:
        return next((operand for argument, operand in holder.carried if argument is value), None)
    earlier = _cast_source(value) or holder.tied_operand(value)
    return earlier if earlier and isinstance(earlier.type, ARRAYS) and earlier.rank == value.rank else None


def _through(tile: OperandTile, cut: Slice) -> OperandTile:
    """A tile of the slice's part, as a tile of its whole."""
    offsets, strides = list(resolved(cut.box.offsets)), list(resolved(map(bounds.expr_of, cut.strides)))
    sizes, kept = [Expr.of(1)] * len(offsets), cut.kept_axes
    for inner, axis in enumerate(kept):
        offsets[axis] += tile.offsets[inner] * strides[axis]
        sizes[axis] = tile.sizes[inner]
        strides[axis] *= tile.strides[inner]
    axes = tuple(kept[axis] for axis in tile.axes)
    return replace(tile, array=cut.whole, offsets=tuple(offsets), sizes=tuple(sizes), strides=tuple(strides), axes=axes)


def _placed(origins: Origins, tile: OperandTile, result: Value | None) -> OperandTile:
    """A result that is computed apart and then inserted somewhere lies where it is inserted."""
    if result is None or not (tile.array is result or _is_local(tile.array)):
        return tile
    value = result
    while len(value.users) == 1:
        (user,) = value.users
        if isinstance(user, Slice) and user.part is value:
            return _outward(origins, _through(_whole(tile.op, result, True), user))
        if user.results and _cast_source(user.results[0]) is value:
            value = user.results[0]
        elif user.is_terminator and user.block.parent.name == "scf.if":
            value = user.block.parent.results[user.operands.index(value)]
            tile = _traced(origins, tile.op, value, True, Box((Expr.of(0),) * result.rank, bounds.sizes_of(result)))
        else:
            break
    return _outward(origins, tile)


def _is_local(array: Value) -> bool:
    return array.op is not None and array.op.enclosing(Loop) is not None
