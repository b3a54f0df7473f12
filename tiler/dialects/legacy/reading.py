"""The parser that accepts older spellings, and the means that their readers share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tiler.errors import ParseError, UnsupportedError, VerifyError
from tiler.ir import REDUCTION, REGISTRY, ArrayAttr, Attribute, Op, StridedLayout, StringAttr, Type, Value
from tiler.ir.verifier import well_formed
from tiler.syntax import Parser, Reader

READERS: dict[str, Reader] = {}
RENAMED: dict[str, str] = {}  # today's name for each older one, which the names in a script's `match` follow

_UNFINISHED = "_finish_upgrade"


class UpgradingParser(Parser):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name, READERS)

    def attribute(self) -> Attribute:
        if self.peek.startswith("#spv."):
            raise UnsupportedError("MLIR 22 no longer reads #spv attributes.\n  Delete this one.", self.location)
        if not self.accept("offset"):
            return super().attribute()
        self.expect(":")
        offset = self._size()
        self.expect(",", "strides", ":")
        return StridedLayout(tuple(self.bracketed("[", self._size)), offset)

    def attr_dict(self, keyword: bool = False) -> dict[str, Attribute]:
        entries = super().attr_dict(keyword)
        if isinstance(iterators := entries.get("iterator_types"), ArrayAttr):
            # A loop over a window folds it into one element, as a reduction does.
            kinds = (StringAttr(REDUCTION) if kind == StringAttr("window") else kind for kind in iterators.items)
            entries["iterator_types"] = ArrayAttr(tuple(kinds))
        return entries


def upgrade(root: Op) -> None:
    """Finish what a reader cannot do from inside one op. Runs before the module is verified."""
    for op in root.walk():
        if finish := vars(op).pop(_UNFINISHED, None):
            with well_formed(op.name, op.location):
                finish()


def later(op: Op, finish: Callable[[], None]) -> Op:
    """Have `upgrade` call `finish`, once the op has its location and its results have their names."""
    vars(op)[_UNFINISHED] = finish
    return op


def reads(*names: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names, reader))
        return reader

    return register


def rename(names: Mapping[str, str]) -> None:
    """Ops that have changed only their name since, or whose other changes the reader of today's name handles."""
    RENAMED.update(names)
    for old, new in names.items():
        READERS[old] = functools.partial(_read_as, new)


def _read_as(name: str, parser: Parser) -> Op:
    return READERS.get(name, today(name))(parser)


def today(name: str) -> Reader:
    """The reader of an op's present custom form."""

    def read(parser: Parser) -> Op:
        parser.op_class = class_of(name)
        return parser.op_class.parse(parser)

    return read


def class_of(name: str) -> type[Op]:
    if name not in REGISTRY:
        raise UnsupportedError(f"this op is now called {name}, which tiler does not support")
    return REGISTRY[name]


def either(newer: Reader, older: Reader) -> Reader:
    """For an op without regions. If neither form fits, the error is that of the newer."""

    def read(parser: Parser) -> Op:
        start = parser.position
        try:
            return newer(parser)
        except (ParseError, VerifyError) as error:
            parser.seek(start)
            try:
                return older(parser)
            except (ParseError, VerifyError):
                raise error from None

    return read


def build(name: str, operands: Sequence[Value], types: Iterable[Type], attrs: Mapping[str, Any]) -> Op:
    return class_of(name).from_parts(operands, types, attrs, ())


def put_in_front(parser: Parser, op: Op) -> Value:
    """Add an op ahead of the one being read, and return its result."""
    op.location = parser.location
    parser.block.insert(op)
    return op.result
