"""`Schedule`: a program, and the steps that led to it."""

from __future__ import annotations

import copy
import functools
from typing import TYPE_CHECKING, Any

from tiler.errors import TilerError, did_you_mean
from tiler.ir import Module, Op, root_of
from tiler.schedule.records import Step

if TYPE_CHECKING:
    from tiler.schedule.inputs import Inputs


class Schedule:
    """A module and the steps that made it. It never changes: each step returns a new schedule.

    What a step made is an attribute of the schedule that it returns, such as `.tiled`, `.loop` or `.loops`.

    >>> s0 = tiler.Schedule(tiler.kernels.matmul(37, 29, 23))
    >>> s1 = s0.tile_to_forall("linalg.matmul", tile_sizes=[8, 16])
    >>> s2 = s1.tile_to_for(s1.tiled, {"k": 5})
    >>> len(s2.history)
    2
    """

    def __init__(self, module: Module) -> None:
        if not isinstance(module, Module):
            raise TilerError(
                f"a Schedule starts from a Module, not from {type(module).__name__}.\n"
                "  Get one from tiler.parse, tiler.load, tiler.einsum or tiler.kernels."
            )
        self._module = self._origin = module
        self._parent: Schedule | None = None
        self._history: tuple[Step, ...] = ()
        self._inputs: Inputs | None = None

    @property
    def module(self) -> Module:
        """The IR as it stands after the last step."""
        return self._module

    @property
    def parent(self) -> Schedule | None:
        """The schedule before the last step; None before the first."""
        if self._parent is None or self._parent._inputs is self._inputs:
            return self._parent
        return self._parent._changed(_inputs=self._inputs)

    @property
    def history(self) -> tuple[Step, ...]:
        """The steps so far, first to last."""
        return self._history

    @functools.cached_property
    def _ops_by_id(self) -> dict[int, Op]:
        return {op.id: op for op in root_of(self._module).walk()}

    @property
    def _results(self) -> dict[str, Any]:
        return self._history[-1]._call.results if self._history else {}

    def _changed(self, **state: Any) -> Schedule:
        changed = copy.copy(self)
        vars(changed).pop("_ops_by_id", None)
        vars(changed).update(state)
        return changed

    def _lineage(self) -> list[Schedule]:
        """The first schedule, then the one after each step."""
        lineage = [self]
        while (parent := lineage[-1].parent) is not None:
            lineage.append(parent)
        return lineage[::-1]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._results:
            return self._results[name]
        made = ", ".join(f".{result}" for result in self._results) or "no handle"
        last = f" Its last step, {self._history[-1].name}, gives {made}." if self._history else ""
        raise AttributeError(f"this schedule has no '{name}'.{did_you_mean(name, dir(self))}{last}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._results]

    def __repr__(self) -> str:
        steps = "".join(f"// {number}. {step}\n" for number, step in enumerate(self._history, 1))
        return steps + str(self._module)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        from tiler.views.display import schedule_bundle

        return schedule_bundle(self)
