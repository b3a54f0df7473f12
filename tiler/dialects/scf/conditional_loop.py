"""`scf.while` and `scf.condition`."""

from __future__ import annotations

import sys
from typing import Any

from tiler.ir import I1, Machine, Op
from tiler.ir.fields import operand, operands, region, results
from tiler.syntax import Parser, Printer


class Condition(Op, name="scf.condition"):
    condition = operand(I1)
    values = operands()
    format = "($condition) attr-dict {{$values : type($values)}}"
    is_terminator = pure = True
    parents = ("scf.while",)

    def verify(self) -> None:
        self.require_types("its values", self.values, "the results of scf.while", self.block.parent.result_types)


class While(Op, name="scf.while"):
    """It has no induction variable and no range, so it is no `Loop`."""

    inits = operands()
    outputs = results()
    before = region("scf.condition")
    after = region("scf.yield")
    pure = may_fail = True  # it may never end

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        arguments, inits = parser.assignments() if parser.peek == "(" else ([], [])
        types, before = parser.signature(inits), parser.region(arguments)
        parser.expect("do")
        after = parser.region()
        return cls(parser.attr_dict(keyword=True), inits=inits, outputs=types, before=before, after=after)

    def print(self, printer: Printer) -> str:
        text = f" {printer.assignments(self.before.args, self.inits)}" if self.inits else ""
        text += f" : {printer.signature(self)} {printer.region(self.before)}"
        return f"{text} do {printer.region(self.after, label=True)}{printer.attr_dict(self, keyword=True)}"

    def verify(self) -> None:
        types = [value.type for value in self.inits]
        self.require_types("the arguments of its first block", self.before.args, "its operands", types)
        self.require_types("the arguments of its second block", self.after.args, "its results", self.result_types)

    def run(self, machine: Machine, *contents: Any) -> Any:
        carried, passed = list(contents), []
        for _ in machine.iterate(["iteration"], [range(sys.maxsize)]):
            again, *passed = machine.run_block(self.before, carried)
            if not again:
                break
            carried = machine.run_block(self.after, passed)
        return passed
