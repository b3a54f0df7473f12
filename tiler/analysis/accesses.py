"""The elements that a piece of IR reads and writes, as expressions of its loop variables.

A view of a buffer is traced back to its root. A value that a loop carries counts as memory too: each iteration reads
parts of it and writes parts of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tiler.analysis.accumulation import Accumulation, accumulation
from tiler.analysis.buffers import is_buffer, root_buffer, viewed
from tiler.analysis.solver import Variable, within
from tiler.dialects.linalg.structured import Structured
from tiler.dialects.slices import Dimension, Slice
from tiler.dialects.tensor.slices import ExtractSlice, Insertion, same_slice
from tiler.ir import INDEX, Dim, Expr, Loop, MemRefType, Op, Value, VectorType, bounds
from tiler.ir.expr import Atom


@dataclass(frozen=True)
class Access:
    """`op` touches `root[indices]` wherever all of `domain` is at least 0."""

    op: Op
    root: Value | None  # None for any memory, or the outside world
    write: bool
    indices: tuple[Expr, ...] | None = None  # None for any element
    domain: tuple[Expr, ...] = ()
    accumulation: Accumulation | None = None


def accesses_of_loop(loop: Loop) -> list[Access]:
    """All that the iterations of `loop` touch: buffers, and the values that it carries, by block argument."""
    found = memory_accesses(loop.loop_body.ops)
    for argument, _ in loop.carried:
        if not is_buffer(argument):
            found += _Carried(argument).accesses()
    return found


def memory_accesses(ops: Sequence[Op]) -> list[Access]:
    """The accesses to buffers of these ops and of all inside them."""
    found: list[Access] = []
    for op in ops:
        if isinstance(op, Structured):
            own = {dim: Variable() for dim in loop_dims(op)}
            found += (_renamed(each, own) for each in accesses_of_structured(op) if _is_memory(each))
        else:
            found += _own_accesses(op)
            found += (access for block in op.blocks for access in memory_accesses(block.ops))
    return found


def loop_dims(op: Structured) -> list[Dim]:
    """The variables of the op's own loops."""
    return [Dim(loop) for loop in range(len(op.iterator_types))]


def accesses_of_structured(op: Structured) -> list[Access]:
    """What one iteration touches, with `Dim(n)` for loop n. The root of a tensor output is its result."""
    point = loop_dims(op)
    domain = tuple(each for dim, size in zip(point, op.loop_sizes()) for each in within(dim, size))
    found: list[Access] = []
    for number, (value, indexing) in enumerate(zip(op.operands, op.indexing_maps)):
        output = number - len(op.inputs)
        if output >= 0:
            old = op.accumulator(output)
            kind = accumulation(old, op.body.yielded[output], op.body.terminator) if old else None
            access = Access(op, op.results[output] if op.results else value, True, indexing.results, domain, kind)
            found.append(_at_root(access))
        elif is_buffer(value) and op.body.args[number].users:
            found.append(_at_root(Access(op, value, False, indexing.results, domain)))
    indices = {index.output: point[index.dim] for index in op.index_ops}
    for access in memory_accesses(op.body.ops):
        found.append(_renamed(replace(access, domain=access.domain + domain), indices))
    return found


def _is_memory(access: Access) -> bool:
    return access.root is None or is_buffer(access.root)


def _renamed(access: Access, names: dict[Atom, Atom] | dict[Dim, Variable] | dict[Value, Dim]) -> Access:
    def rename(exprs: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(bounds.resolve(expr).substitute(names) for expr in exprs)

    return replace(access, indices=access.indices and rename(access.indices), domain=rename(access.domain))


def _own_accesses(op: Op) -> Iterator[Access]:
    for effect in op.effects():
        if effect.kind != "allocate":
            access = Access(op, effect.buffer, effect.kind != "read")
            if effect.buffer is not None and effect.kind != "free":
                access = _at_root(_located(access, effect.buffer))
            elif effect.buffer is not None:
                access = replace(access, root=root_buffer(effect.buffer))
            yield replace(access, accumulation=_element_accumulation(op))


def _located(access: Access, array: Value) -> Access:
    """Add the elements of `array` that the op touches: those at its subscripts, or all."""
    op, subscripts = access.op, _subscripts(access.op, array)
    vectors = [value.type for value in (*op.results, *op.operands) if isinstance(value.type, VectorType)]
    if subscripts is None or (vectors and op.name.endswith(("gather", "scatter"))):
        subscripts, extents = (Expr.of(0),) * array.rank, list(bounds.sizes_of(array))
    else:
        extents = [Expr.of(1)] * array.rank
        if vectors:
            # If the elements are vectors themselves, they make up the innermost axes of what is moved.
            element = array.type.element_type
            rank = vectors[0].rank - (element.rank if isinstance(element, VectorType) else 0)
            permutation = getattr(op, "permutation_map", None)
            axes = permutation.positions if permutation else range(array.rank - rank, array.rank)
            for axis, size in zip(axes, vectors[0].static_shape):
                if axis is not None:
                    extents[axis] = Expr.of(size)
    lanes = [Expr.of(0 if extent == 1 else Variable()) for extent in extents]
    domain = tuple(each for lane, extent in zip(lanes, extents) for each in within(lane, extent))
    return replace(access, indices=tuple(map(Expr.__add__, subscripts, lanes)), domain=domain)


def _subscripts(op: Op, array: Value) -> tuple[Expr, ...] | None:
    """The indices that follow `array` among the operands of a load, a store or a transfer."""
    if array not in op.operands or not op.name.endswith(("load", "store", "_read", "_write", "extract", "insert")):
        return None
    following = op.operands[op.operands.index(array) + 1 :]
    if op.dialect == "affine":
        return op.properties["map"].apply(following)
    indices = following[: array.rank]
    return tuple(map(bounds.expr_of, indices)) if [each.type for each in indices] == [INDEX] * array.rank else None


def _element_accumulation(op: Op) -> Accumulation | None:
    """For both halves of `X[i] = X[i] + term`."""
    if not op.name.endswith((".load", ".store", ".extract", ".insert")) or op.owner is None:
        return None
    is_load = op.name.endswith(("load", "extract"))
    array = 0 if is_load else 1
    for other in op.operands[array].users if array < len(op.operands) else ():
        load, store = (op, other) if is_load else (other, op)
        paired = load.name.endswith(("load", "extract")) and store.name.endswith(("store", "insert"))
        same_place = paired and load.operands == store.operands[1:] and load.properties == store.properties
        if same_place and (kind := accumulation(load.result, store.operands[0], store)):
            return kind
    return None


def _at_root(access: Access) -> Access:
    """Trace an access to a view back to the buffer behind it."""
    view, indices = access.root, access.indices
    while view is not None and (source := viewed(view)) is not None:
        if indices is not None and isinstance(view.op, Slice):
            indices = _through_slice(view.op, indices)
        elif indices is not None and view.op and not (view.op.name.endswith((".cast", "space_cast", "alignment"))):
            source = root_buffer(view)
            indices = _through_layout(view, source, indices)
        view = source
    ranked = view is not None and indices is not None and len(indices) == view.rank
    return replace(access, root=view, indices=indices if ranked else None)


def _through_slice(op: Slice, indices: Sequence[Expr]) -> tuple[Expr, ...]:
    inner = dict(zip(op.kept_axes, indices))
    placed = enumerate(zip(op.offsets, op.strides))
    return tuple(
        bounds.expr_of(offset) + bounds.expr_of(stride) * inner.get(axis, 0) for axis, (offset, stride) in placed
    )


def _through_layout(view: Value, root: Value, indices: Sequence[Expr]) -> tuple[Expr, ...] | None:
    """By way of the address, for reshapes and the like; None unless both layouts are static."""
    if not (isinstance(view.type, MemRefType) and isinstance(root.type, MemRefType)) or root.type.layout:
        return None
    mine, theirs = view.type.strided, root.type.strided
    if mine is None or theirs is None or None in (mine.offset, *mine.strides) or view.type.element != root.type.element:
        return None
    if not all(theirs.strides):
        return None
    address = sum((index * (stride or 0) for index, stride in zip(indices, mine.strides)), Expr.of(mine.offset or 0))
    outer = zip(theirs.strides, (None, *root.shape[1:]))
    return tuple(address // (stride or 1) % size if size else address // (stride or 1) for stride, size in outer)


class _Carried:
    """Follows a loop-carried value through the versions of it that lead to the yield."""

    def __init__(self, argument: Value) -> None:
        self.root = argument

    def accesses(self) -> list[Access]:
        return self._in_loop(self.root)

    def _in_loop(self, argument: Value) -> list[Access]:
        body = argument.block
        position = argument.index - (len(body.args) - len(body.yielded))
        if position < 0 or not body.yielded:  # shared and updated by insertions, or only read
            return self._uses(argument, None)
        yielded = body.yielded[position]
        chain = _versions(argument, yielded)
        if chain is None:
            kind = accumulation(argument, yielded, body.terminator) or _update_of(argument, yielded)
            return [Access(body.parent, self.root, True, None if argument.rank else (), (), kind)]
        followers = [*chain[1:], None]
        found = [access for version, following in zip(chain, followers) for access in self._uses(version, following)]
        if yielded.users[body.terminator] == 1:
            found = [each for each in found if each.op is not body.terminator or each.root is not self.root]
        others = [v for v in chain[:-1] if body.terminator in v.users]
        return found + [Access(body.terminator, self.root, False) for _ in others]

    def _uses(self, version: Value, following: Value | None) -> list[Access]:
        found: list[Access] = []
        for op, times in version.users.items():
            maker = op.parent if op.parent and op.parent.name == "vector.mask" else op
            shared_insertion = isinstance(op, Insertion) and not op.results
            updates = shared_insertion or (following is not None and following.op is maker)
            if isinstance(op, Dimension):
                continue
            if isinstance(op, Slice) and op.whole is version and times == 1:
                found.append(self._slice_access(op, updates))
            elif isinstance(op, Loop) and updates and times == 1:
                found += self._in_loop(next(argument for argument, start in op.carried if start is version))
            elif isinstance(op, Structured) and updates and times == 1:
                assert following is not None
                own = {dim: Variable() for dim in loop_dims(op)}
                writes = (each for each in accesses_of_structured(op) if each.root is following)
                found += (_renamed(replace(each, root=self.root), own) for each in writes)
            else:
                access = Access(op, self.root, updates, accumulation=_element_accumulation(op))
                found.append(_located(access, version) if times == 1 else access)
        return found

    def _slice_access(self, op: Slice, write: bool) -> Access:
        lanes = [Variable() for _ in op.kept_axes]
        sizes = [bounds.expr_of(op.sizes[axis]) for axis in op.kept_axes]
        domain = tuple(each for lane, size in zip(lanes, sizes) for each in within(lane, size))
        indices = _through_slice(op, [Expr.of(lane) for lane in lanes])
        return Access(op, self.root, write, indices, domain, _slice_accumulation(op))


def _versions(first: Value, last: Value) -> list[Value] | None:
    """The chain of in-place updates from `first` to `last`."""
    chain = [last]
    while chain[-1] is not first:
        earlier = chain[-1].op.tied_operand(chain[-1]) if chain[-1].op and last.rank else None
        if earlier is None:
            return None
        chain.append(earlier)
    return chain[::-1]


def _slice_accumulation(op: Slice) -> Accumulation | None:
    """For both halves of a tile that is taken out, accumulated onto and put back."""
    for other in op.whole.users:
        extract, insert = (op, other) if isinstance(op, ExtractSlice) else (other, op)
        if isinstance(extract, ExtractSlice) and isinstance(insert, Insertion) and same_slice(extract, insert):
            alone = insert.source.users == {insert: 1}
            if alone and (kind := _update_of(extract.output, insert.source)):
                return kind
    return None


def _update_of(old: Value, new: Value) -> Accumulation | None:
    """How `new` accumulates onto `old`, through structured ops and loops that nothing else looks into."""
    kinds: set[Accumulation | None] = set()
    while new is not old:
        op = new.op
        earlier = None if op is None else op.operands[0] if op.name == "tensor.cast" else op.tied_operand(new)
        if op is None or earlier is None:
            return None
        readers = [user for user in earlier.users if user is not op and not isinstance(user, Dimension)]
        allowed = 1 if isinstance(op, Insertion) else 0  # the op that takes the slice out
        if earlier.users.get(op) != 1 or len(readers) > allowed:
            return None
        if isinstance(op, Structured):
            kinds |= {each.accumulation for each in accesses_of_structured(op) if each.root is new}
        elif isinstance(op, Loop):
            argument = next(argument for argument, start in op.carried if start is earlier)
            kinds |= {each.accumulation for each in _Carried(argument).accesses()}
        elif op.name != "tensor.cast":
            kinds.add(_slice_accumulation(op) if isinstance(op, Insertion) else None)
        new = earlier
    return kinds.pop() if len(kinds) == 1 else None
