"""What `Op.run` may ask of the interpreter.

At run time an index is a Python int, any other scalar a NumPy scalar, and a tensor, vector or memref a NumPy array.
A memref's array is its memory, and a view of it is a NumPy view. The array of a tensor or vector is never written,
unless `take` or `allocate` gave it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tiler.ir.core import Block, Index, Value
from tiler.ir.types import Type

if TYPE_CHECKING:
    from tiler.ir.op import Op


class Machine(Protocol):
    state: dict[Any, Any]
    """For what lasts a whole run, such as globals; keyed by the op that owns it."""

    def __getitem__(self, value: Value) -> Any:
        """The run-time value of anything in scope."""

    def __setitem__(self, value: Value, content: Any) -> None: ...

    def indices(self, entries: Iterable[Index]) -> list[int]:
        """A mixed list as integers."""

    def execute(self, op: Op) -> None:
        """Run one op and bind its results."""

    def run_block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Run every op but the terminator, and return the terminator's operands."""

    def call(self, body: Block, arguments: Sequence[Any]) -> list[Any]:
        """`run_block` in a frame of its own, so that functions may recurse."""

    def iterate(
        self, names: Sequence[str], ranges: Sequence[range], parallel: bool = False
    ) -> Iterator[tuple[int, ...]]:
        """The points of a loop nest in order. Errors name the current one; `parallel` ones are checked for races."""

    def allocate(self, shape: Sequence[int], type_: Type) -> np.ndarray:
        """A zeroed array, within the limit on elements."""

    def take(self, user: Op, value: Value) -> Any:
        """The content of an operand, which `user` may now overwrite: a copy, unless nothing else can see it."""

    def touch(self, elements: np.ndarray, of: Value, write: bool = False) -> None:
        """Report an access to a view of the memref or shared tensor `of`, for the race check."""
