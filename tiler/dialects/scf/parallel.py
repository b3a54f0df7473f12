"""`scf.parallel` and its reductions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tiler.dialects.scf.ranges import operand_ranges, parse_limits, print_limits, run_time_ranges, verify_limits
from tiler.dialects.scf.sequential import shows_terminator, terminate
from tiler.ir import INDEX, Loop, Machine, Op, Range, Type, Value
from tiler.ir.fields import operand, operands, region, region_list, results
from tiler.syntax import Parser, Printer


class ReduceReturn(Op, name="scf.reduce.return"):
    value = operand()
    format = "$value attr-dict : type($value)"
    is_terminator = pure = True
    parents = ("scf.reduce",)

    def verify(self) -> None:
        reduce = self.block.parent
        reduced = [value.type for value, block in zip(reduce.operands, reduce.blocks) if block is self.block]
        if reduced:
            self.require_types("its operand", self.operands, "the value that is reduced", reduced)


class Reduce(Op, name="scf.reduce"):
    """Each block combines the result so far, its first argument, with one iteration's value."""

    values = operands()
    reductions = region_list("scf.reduce.return")
    is_terminator = pure = True
    parents = ("scf.parallel",)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        values: list[Value] = []
        if parser.accept("("):
            values = parser.typed_operands()
            parser.expect(")")
        blocks = parser.separated(parser.region) if values and parser.peek == "{" else []
        return cls(parser.attr_dict(), values=values, reductions=blocks)

    def print(self, printer: Printer) -> str:
        blocks = ", ".join(printer.region(block, label=True) for block in self.reductions)
        return (f"({printer.typed(self.values)}) {blocks}" if self.values else "") + printer.attr_dict(self)

    def verify(self) -> None:
        self.require(len(self.reductions) == len(self.values), "needs one region for each operand")
        for value, block in zip(self.values, self.reductions):
            self.require_types("the arguments of its block", block.args, f"{value}, twice,", [value.type] * 2)
        self.require_types("its operands", self.values, "the results of scf.parallel", self.block.parent.result_types)


class Parallel(Loop, name="scf.parallel"):
    lower = operands(INDEX)
    upper = operands(INDEX)
    steps = operands(INDEX)
    inits = operands()
    outputs = results()
    body = region("scf.reduce")
    pure = True

    @property
    def ranges(self) -> Sequence[Range]:
        return operand_ranges(self.lower, self.upper, self.steps)

    @property
    def parallel(self) -> Sequence[bool]:
        return (True,) * len(self.upper)

    def infer_types(self) -> Iterable[Type]:
        return [value.type for value in self.inits]

    def complete(self) -> None:
        terminate(self.body, Reduce)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        variables = parser.bracketed("(", lambda: parser.argument(INDEX))
        limits = parse_limits(parser)
        inits = parser.operand_list("(") if parser.accept("init") else []
        types, body = parser.arrow_types(), parser.region(variables)
        return cls(parser.attr_dict(), **limits, inits=inits, outputs=types, body=body)

    def print(self, printer: Printer) -> str:
        text = print_limits(printer, self.body.args, self.lower, self.upper, self.steps)
        if self.inits:
            text += f" init ({printer.values(self.inits)}) -> ({printer.types(self.inits)})"
        return f"{text} {printer.region(self.body, terminator=shows_terminator(self.body))}{printer.attr_dict(self)}"

    def verify(self) -> None:
        rank = verify_limits(self, self.lower, self.upper, self.steps)
        self.require_types("its induction variables", self.body.args, "its bounds and steps", [INDEX] * rank)
        self.require_types("its results", self.results, "its initial values", list(self.infer_types()))

    def run(self, machine: Machine, *_: Any) -> Any:
        totals, reductions = [machine[value] for value in self.inits], self.body.terminator.blocks
        ranges = run_time_ranges(*map(machine.indices, (self.lower, self.upper, self.steps)))
        for point in machine.iterate(self.loop_names, ranges, parallel=True):
            terms = machine.run_block(self.body, point)
            totals = [machine.run_block(block, pair)[0] for block, *pair in zip(reductions, totals, terms)]
        return totals
