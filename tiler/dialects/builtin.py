"""The builtin dialect, and symbol look-up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from tiler.errors import UnsupportedError, VerifyError
from tiler.ir import Machine, Op, StringAttr, UnknownOp, Value, kinds
from tiler.ir.fields import operands, optional_attribute, region, results

O = TypeVar("O", bound=Op)  # noqa: E741

VISIBILITIES = ("public", "private", "nested")


class ModuleOp(Op, name="builtin.module"):
    sym_name = optional_attribute(kinds.SYMBOL_NAME)
    body = region()
    format = "{{$sym_name}} attr-dict-keyword $body"
    isolated = True
    default_dialect = "builtin"

    def verify(self) -> None:
        self.require(not self.body.args, "takes no block arguments")
        seen: set[str] = set()
        for op in self.body:
            if (name := symbol_name(op)) is not None:
                op.require(name not in seen, f"defines @{name} a second time")
                seen.add(name)


class UnrealizedConversionCast(Op, name="builtin.unrealized_conversion_cast"):
    inputs = operands()
    outputs = results()
    format = "{{$inputs : type($inputs)}} to type($outputs) attr-dict"
    pure = True

    def fold(self) -> Sequence[Value] | None:
        return self.inputs if [value.type for value in self.inputs] == self.result_types else None

    def run(self, machine: Machine, *inputs: Any) -> Any:
        if self.fold() is None:
            raise UnsupportedError(f"{self.name} has no meaning until a lowering resolves it, so it cannot run")
        return list(inputs)


def symbol_name(op: Op) -> str | None:
    given = op.attrs.get("sym_name")
    return given.value if isinstance(given, StringAttr) else op.properties.get("sym_name")


def lookup_symbol(user: Op, name: str) -> Op | None:
    """The op that `@name` means where `user` stands."""
    for scope in user.ancestors():
        if isinstance(scope, ModuleOp | UnknownOp):
            # A module with many calls would otherwise be searched once for each.
            table: dict[str | None, Op] = vars(scope).get("_symbols", {})
            known = table.get(name)
            if known is None or known.parent is not scope or symbol_name(known) != name:
                table = vars(scope)["_symbols"] = {symbol_name(op): op for block in scope.blocks for op in block}
            if name in table or isinstance(scope, ModuleOp):
                return table.get(name)
    return None


def require_symbol(user: Op, name: str, kind: type[O], what: str) -> O:
    """Like `lookup_symbol`, where `@name` must be an op of this kind."""
    found = lookup_symbol(user, name)
    if not isinstance(found, kind):
        raise VerifyError(f"{user.name} names @{name}, but this module has no such {what}", user.location)
    return found
