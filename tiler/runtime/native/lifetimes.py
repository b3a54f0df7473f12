"""When the memory of an allocation can be given back."""

from __future__ import annotations

from tiler.analysis.buffers import is_buffer
from tiler.ir import Op, Value


class Lifetimes:
    def __init__(self) -> None:
        self.ending: dict[Op, list[Value]] = {}  # the heap blocks to free after each op

    @staticmethod
    def last_user(allocation: Value) -> Op | None:
        """The op of the allocation's block after which nothing refers to it; None if it may outlive that block.

        Any memref that an op gives is taken for a view of every memref that it uses, inside its regions too.
        """
        block, last = allocation.block, allocation.op
        pending, seen = [allocation], set()
        while pending:
            for user in pending.pop().users:
                holder = block.ancestor_of(user)
                if holder is None or last is None or holder.is_terminator:
                    return None
                if holder not in seen:
                    seen.add(holder)
                    pending += filter(is_buffer, holder.results)
                    last = holder if last.is_before(holder) else last
        return last
