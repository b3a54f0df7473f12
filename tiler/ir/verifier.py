"""The rules that hold for every op, as its class declares them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tiler.errors import Location, TilerError, VerifyError, count
from tiler.ir.core import Value
from tiler.ir.fields import DYNAMIC, REQUIRED, MixedField, RegionListField, ValueField
from tiler.ir.op import Op, UnknownOp
from tiler.ir.types import Type

# What an op's own code raises when it meets IR so broken that it has no rule for it.
MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, StopIteration, TypeError, ValueError)


def verify(root: Op) -> None:
    """Check `root` and everything inside it."""
    verify_ops(root.walk())


def verify_ops(ops: Iterable[Op]) -> None:
    """Check these ops, given outermost first. Declarations come first, so that `Op.verify` can rely on them."""
    ops = [op for op in ops if type(op) is not UnknownOp]
    for op in ops:
        _check_declaration(op)
    # An op's own rules may assume those of its operands' producers and of its contents.
    pending: list[Op] = []
    for op in ops:
        while pending and not pending[-1].contains(op):
            _check_rules(pending.pop())
        if op.regions:
            pending.append(op)
        else:
            _check_rules(op)
    while pending:
        _check_rules(pending.pop())


def verify_dominance(op: Op) -> None:
    """Check that the op's operands are defined before it. The parser ensures this; a rewrite may break it."""
    for value in op.operands:
        holder = value.op.owner if value.op else value.block
        in_scope = holder is not None and holder.owner is not None
        branches = in_scope and any(len(blocks) > 1 for blocks in value.block.parent.regions)
        op.require(in_scope and (branches or value.dominates(op)), f"uses {value} where it is not defined")


@contextmanager
def well_formed(name: str, location: Location | None) -> Iterator[None]:
    """Turn whatever goes wrong inside into an error at `location`."""
    try:
        yield
    except TilerError as error:
        error.location = error.location or location
        raise
    except MALFORMED as error:
        raise malformed(name, location) from error


def malformed(name: str, location: Location | None) -> VerifyError:
    return VerifyError(f"the operands, types and attributes of this {name} do not fit together", location)


def _check_rules(op: Op) -> None:
    with well_formed(op.name, op.location):
        op.verify()


def _check_declaration(op: Op) -> None:
    for key, attribute in op.attribute_fields.items():
        if attribute.default is REQUIRED and key not in op.properties:
            op.require(False, f"needs the attribute {key}")
    arities = [field.arity for field in op.result_fields]
    least = arities.count("one")
    if len(op.results) < least or ("many" not in arities and len(op.results) > len(arities)):
        op.require(False, f"has {count(least, 'result')}, not {len(op.results)}")
    for field in (*op.operand_fields, *op.result_fields):
        _check_values(op, field)
    if op.regions or op.region_fields:
        _check_regions(op)
    if op.is_terminator:
        op.require(op.next is None, "must be the last op of its block")
    if op.parents and (op.parent is None or op.parent.name not in op.parents):
        op.require(False, f"must stand directly inside {' or '.join(op.parents)}")


def _check_values(op: Op, field: ValueField[Any]) -> None:
    values = field.values(op)
    if field.arity == "one" and not values:
        op.require(False, f"needs its {field.name}")
    if isinstance(field, MixedField):
        wanted = field.static.read(op).count(DYNAMIC)
        op.require(wanted == len(values), f"needs one operand for each dynamic entry of its {field.name}")
    if field.of is not None:
        for value in values:
            if not _fits(value, field.of):
                op.require(False, f"needs its {field.name} to be {_describe(field.of)}, not {value.type}")


def _fits(value: Value, constraint: Any) -> bool:
    return value.type == constraint if isinstance(constraint, Type) else isinstance(value.type, constraint)


def _describe(constraint: Any) -> str:
    if isinstance(constraint, Type):
        return f"of type {constraint}"
    classes = constraint if isinstance(constraint, tuple) else (constraint,)
    names = dict.fromkeys(cls.__name__.removeprefix("Unranked").removesuffix("Type").lower() for cls in classes)
    return f"of {' or '.join(names)} type"


def _check_regions(op: Op) -> None:
    fields = op.region_fields
    if fields and isinstance(fields[-1], RegionListField):
        fields = fields[:-1] + fields[-1:] * (len(op.regions) - len(fields) + 1)
    op.require(len(op.regions) == len(fields), f"has {count(len(fields), 'region')}")
    for field, blocks in zip(fields, op.regions):
        op.require(blocks or field.optional, f"needs a block in its {field.name} region")
        if len(blocks) > 1:  # only jumps, which count as unknown ops, lead to a second block
            op.require(isinstance(blocks[0].last, UnknownOp), f"needs a single block in its {field.name} region")
        elif blocks and field.terminator:
            last = blocks[0].last
            ends = last is not None and last.name == field.terminator
            foreign = isinstance(last, UnknownOp) and op.isolated
            op.require(ends or foreign, f"needs its {field.name} to end in {field.terminator}")
