"""Unique SSA names that stay as close as they can to the ones that the values wish for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tiler.ir import Op, Value

_VALID = re.compile(r"[0-9]+|[A-Za-z$._-][A-Za-z0-9$._-]*")


class Names:
    """The names in one isolated op. Those of the input are reserved, so a step never causes them to change."""

    def __init__(self, root: Op) -> None:
        self.of: dict[Value, str] = {}
        self.visible: dict[str, None] = {}
        self.reserved: set[str] = set()
        self.wished: set[str] = set()
        self.counters: dict[str, int] = {}
        pending = [root]
        while pending:
            op = pending.pop()
            values = list(op.results)
            for block in op.blocks if op is root or not op.isolated else ():
                values += block.args
                pending += block.ops
            names = [value.name.partition("#")[0] for value in values if value.name]
            self.wished.update(names)
            if not op.made_by:
                self.reserved.update(names)

    def define(self, value: Value) -> str:
        if value not in self.of:
            self.of[value] = self._claim(value, (value.name or "").replace("#", "_"))
        return self.of[value]

    def define_results(self, results: Sequence[Value]) -> str:
        """What stands before the `=`."""
        base = (results[0].name or "").partition("#")[0]
        grouped = all(value.name == (f"{base}#{value.index}" if base else None) for value in results)
        if len(results) == 1 or not grouped:
            return ", ".join(map(self.define, results))
        name = self._claim(results[0], base)
        self.of.update((value, f"{name}#{value.index}") for value in results)
        return f"{name}:{len(results)}"

    def _claim(self, value: Value, wish: str) -> str:
        if not _VALID.fullmatch(wish):
            wish = re.sub(r"^(?=[0-9])|[^A-Za-z0-9$._]", "_", wish) if not wish[:1].isdigit() else ""
        from_input = not (value.op or value.block.parent).made_by
        name = wish
        if not wish or wish in self.visible or (wish in self.reserved and not from_input):
            stem = "" if not wish or wish.isdigit() else f"{wish}_"
            number = self.counters.get(stem, 1 if stem else 0)
            while (name := f"{stem}{number}") in self.wished or name in self.visible:
                number += 1
            self.counters[stem] = number + 1
        self.visible[name] = None
        return f"%{name}"

    def forget_since(self, mark: int) -> None:
        """Leave a region that was entered when `mark` names were visible."""
        while len(self.visible) > mark:
            self.visible.popitem()
