"""Jumps between the blocks of a region."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from tiler.ir import I1, Block, Machine, Op, UnknownOp, Value, kinds
from tiler.ir.op import SEGMENTS_KEY
from tiler.syntax import Parser, Printer


class Jump(UnknownOp):
    """The interpreter follows a jump. Analyses and steps know structured loops only, and treat it as an unknown op."""

    is_terminator = True
    conditions: ClassVar[int]  # how many operands choose the successor

    @property
    def passed(self) -> list[Sequence[Value]]:
        """What each successor is given."""
        if not self.conditions:
            return [self.operands]
        end = 1 + kinds.INT32_ARRAY.decode(self.attrs[SEGMENTS_KEY])[1]
        return [self.operands[1:end], self.operands[end:]]

    @property
    def region_blocks(self) -> list[Block]:
        return next(blocks for blocks in self.block.parent.regions if self.block in blocks)

    @property
    def targets(self) -> list[Block]:
        return _successors(self, self.region_blocks)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        groups = [[parser.operand()] for _ in range(cls.conditions)]
        labels: list[str] = []
        while len(labels) <= cls.conditions:
            if groups:
                parser.expect(",")
            labels.append(parser.take("LABEL", "a ^block"))
            groups.append([])
            if parser.accept("("):
                groups[-1] = parser.typed_operands()
                parser.expect(")")
        sizes = {SEGMENTS_KEY: kinds.INT32_ARRAY.encode(tuple(map(len, groups)))} if cls.conditions else {}
        op = cls.from_parts([value for group in groups for value in group], [], parser.attr_dict() | sizes, [])
        op.successors = tuple(labels)
        return op

    def print(self, printer: Printer) -> str:
        parts = [printer.value(condition) for condition in self.operands[: self.conditions]]
        for label, values in zip(self.successors, self.passed):
            parts.append(f"{label}({printer.typed(values)})" if values else label)
        return f" {', '.join(parts)}{printer.attr_dict(self, [SEGMENTS_KEY])}"

    def verify(self) -> None:
        self.require(len(self.successors) == self.conditions + 1, "has the wrong number of successors")
        self.require_types("its conditions", self.operands[: self.conditions], "its kind", [I1] * self.conditions)
        for block, values in zip(self.targets, self.passed):
            self.require_types(
                "what it passes", values, f"the arguments of {block.label}", [a.type for a in block.args]
            )
        if self.block is self.region_blocks[0]:
            _verify_region(self, self.region_blocks)

    def follow(self, machine: Machine) -> tuple[Block, list[Any]]:
        """The block that runs next, and its arguments."""
        if self not in machine.state:
            machine.state[self] = list(zip(self.targets, self.passed))
        block, values = machine.state[self][0 if not self.conditions or machine[self.operands[0]] else 1]
        return block, [machine[value] for value in values]


class Branch(Jump, name="cf.br"):
    conditions = 0


class ConditionalBranch(Jump, name="cf.cond_br"):
    conditions = 1


def _successors(op: Op | None, blocks: Sequence[Block]) -> list[Block]:
    if not isinstance(op, UnknownOp):
        return []
    by_label = {block.label: block for block in blocks[1:]}
    for label in op.successors:
        op.require(label in by_label, f"jumps to {label}, but no later block of its region has that label")
    return [by_label[label] for label in op.successors]


def _verify_region(entry: Jump, blocks: Sequence[Block]) -> None:
    """Each block ends properly, and no way from the entry leads to a use without passing its definition."""
    entry.require(len({block.label for block in blocks}) == len(blocks), "is in a region with two blocks of one label")
    following = {block: _successors(block.last, blocks) for block in blocks}
    for block in blocks[1:]:
        ends = block.last is not None and (block.last.is_terminator or isinstance(block.last, UnknownOp))
        entry.require(ends, f"is in a region whose block {block.label} has no terminator")
        values = [*block.args, *(result for op in block for result in op.results)]
        outside = [(value, user) for value in values for user in value.users if not block.ancestor_of(user)]
        bypassing = _reached_without(block, blocks[0], following) if outside else set()
        for value, user in outside:
            undefined = not bypassing.isdisjoint(op.owner for op in (user, *user.ancestors()))
            user.require(not undefined, f"uses {value}, but can be reached without passing its definition")


def _reached_without(avoided: Block, start: Block, following: dict[Block, list[Block]]) -> set[Block]:
    reached, pending = {start}, [start]
    while pending:
        fresh = set(following[pending.pop()]) - reached - {avoided}
        reached |= fresh
        pending += fresh
    return reached
