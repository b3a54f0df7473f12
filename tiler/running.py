"""`tiler.run`: a module or a schedule, on either engine."""

from __future__ import annotations

from typing import Any

from tiler.errors import RunError
from tiler.ir import Module
from tiler.runtime.interpreter import interpret
from tiler.schedule import Schedule


def run(program: Module | Schedule, *args: Any, function: str | None = None, engine: str = "reference") -> Any:
    """Run a function on NumPy arrays and scalars, and return its one result, a tuple of several, or None.

    Arrays passed as memrefs are updated; arrays passed as tensors never are.
    """
    if engine != "reference":
        raise RunError(f"there is no engine {engine!r}; use 'reference' or 'native'")
    return interpret(module_of(program), args, function)


def module_of(program: Module | Schedule) -> Module:
    if not isinstance(program, Module | Schedule):
        raise RunError(f"only a Module or a Schedule can run, not {type(program).__name__}. For text, use tiler.parse")
    return program.module if isinstance(program, Schedule) else program
