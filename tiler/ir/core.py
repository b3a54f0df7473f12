"""Values and blocks. A region is a list of blocks; every op that tiler knows has at most one in each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tiler.errors import VerifyError
from tiler.ir.expr import Atom
from tiler.ir.types import Shape, ShapedType, Type

if TYPE_CHECKING:
    from tiler.ir.op import Op


class Value(Atom):
    """The result of an op or the argument of a block. `name` is a wish; the printer makes it unique."""

    __slots__ = ("type", "owner", "index", "name", "users")

    def __init__(self, type_: Type, owner: Op | Block, index: int, name: str | None = None) -> None:
        self.type = type_
        self.owner = owner
        self.index = index
        self.name = name
        self.users: dict[Op, int] = {}  # how many of its operands are this value

    @property
    def op(self) -> Op | None:
        """The op that this is a result of; None for a block argument."""
        return None if isinstance(self.owner, Block) else self.owner

    @property
    def block(self) -> Block:
        return self.owner if isinstance(self.owner, Block) else self.owner.block

    @property
    def shaped(self) -> ShapedType:
        if not isinstance(self.type, ShapedType):
            raise VerifyError(f"{self} must be a ranked tensor, memref or vector, not {self.type}")
        return self.type

    @property
    def shape(self) -> Shape:
        """Empty for a scalar."""
        return self.type.shape if isinstance(self.type, ShapedType) else ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    def dominates(self, op: Op) -> bool:
        """Whether `op` may use this value."""
        peer = self.block.ancestor_of(op)
        if peer is None:
            return False
        return isinstance(self.owner, Block) or self.owner.is_before(peer)

    def __repr__(self) -> str:
        return f"%{self.name or '?'}"


Index = int | Value
"""An offset, size or stride as ops hold it: static or dynamic."""


class Block:
    """A linked list of ops. Iterating takes a snapshot, so the loop may insert and erase."""

    __slots__ = ("args", "owner", "first", "last", "label", "numbered")

    def __init__(self, types: Iterable[Type] = (), names: Iterable[str | None] = ()) -> None:
        self.args = [Value(type_, self, index) for index, type_ in enumerate(types)]
        for arg, name in zip(self.args, names):
            arg.name = name
        self.owner: Op | None = None
        self.first: Op | None = None
        self.last: Op | None = None
        self.label: str | None = None
        self.numbered = True  # whether the positions of the ops are current

    @property
    def parent(self) -> Op:
        assert self.owner is not None, "the block belongs to no op"
        return self.owner

    @property
    def ops(self) -> list[Op]:
        ops, op = [], self.first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    def __iter__(self) -> Iterator[Op]:
        return iter(self.ops)

    @property
    def terminator(self) -> Op:
        assert self.last is not None, "the block is empty"
        return self.last

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.terminator.operands

    def add_argument(self, type_: Type, name: str | None = None, position: int | None = None) -> Value:
        argument = Value(type_, self, 0, name)
        self.args.insert(len(self.args) if position is None else position, argument)
        self._number_arguments()
        return argument

    def erase_argument(self, argument: Value) -> None:
        assert not argument.users, f"{argument} is still used"
        self.args.remove(argument)
        self._number_arguments()

    def _number_arguments(self) -> None:
        for index, arg in enumerate(self.args):
            arg.index = index

    def insert(self, op: Op, before: Op | None = None) -> None:
        """Link a detached op in; at the end by default."""
        assert op.owner is None, f"{op.name} is already in a block"
        previous = self.last if before is None else before.previous
        op.owner, op.previous, op.next = self, previous, before
        if previous is None:
            self.first = op
        else:
            previous.next = op
        low = 0.0 if previous is None else previous.position
        if before is None:
            self.last, op.position = op, low + 1
        else:
            before.previous, op.position = op, (low + before.position) / 2
            self.numbered &= low < op.position < before.position

    def remove(self, op: Op) -> None:
        if op.previous is None:
            self.first = op.next
        else:
            op.previous.next = op.next
        if op.next is None:
            self.last = op.previous
        else:
            op.next.previous = op.previous
        op.owner = op.previous = op.next = None

    def renumber(self) -> None:
        for position, op in enumerate(self, 1):
            op.position = position
        self.numbered = True

    def ancestor_of(self, op: Op) -> Op | None:
        """The op of this block that is, or holds, `op`."""
        inner: Op | None = op
        while inner is not None and inner.owner is not self:
            inner = inner.parent
        return inner
