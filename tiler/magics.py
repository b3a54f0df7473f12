"""The cell magics `%%mlir` and `%%transform`, which `%load_ext tiler` provides."""

from __future__ import annotations

import keyword
from typing import Any

from tiler.dialects.text import parse_named
from tiler.errors import TilerError, did_you_mean
from tiler.ir import Module
from tiler.schedule import Schedule


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext tiler` calls."""

    def mlir(line: str, cell: str) -> Schedule:
        """`%%mlir name` reads the cell as MLIR, shows it, and puts a `Schedule` of it in the variable `name`."""
        name = _variable(line, "%%mlir s0")
        return _assign(shell.user_ns, name, Schedule(_read(cell)))

    def transform(line: str, cell: str) -> Schedule:
        """`%%transform s1 = s0` applies the cell's script to `s0`. `%%transform s0` only shows the result."""
        target, _, source = line.partition("#")[0].rpartition("=")
        name, before = _variable(target, _TRANSFORM), _schedule(shell.user_ns, _variable(source, _TRANSFORM))
        return _assign(shell.user_ns, name, before.apply_script(_read(cell)))

    for magic in (mlir, transform):
        shell.register_magic_function(magic, "cell")


_TRANSFORM = "%%transform s1 = s0"


def _read(cell: str) -> Module:
    """The magic's own line is the first of the cell, and errors count it."""
    return parse_named("\n" + cell, "cell")


def _variable(text: str, example: str) -> str:
    name = text.partition("#")[0].strip()
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise TilerError(f"{name!r} cannot be the name of a variable.\n  Start the cell like this: {example}")
    return name


def _schedule(variables: dict[str, Any], name: str) -> Schedule:
    if not isinstance(variables.get(name), Schedule):
        known = [key for key, value in variables.items() if isinstance(value, Schedule) and not key.startswith("_")]
        problem = f"{name} is not a Schedule.{did_you_mean(name, known)}" if name else "a script needs a schedule."
        raise TilerError(f"{problem}\n  Start the cell like this, where s0 is a Schedule: {_TRANSFORM}")
    return variables[name]


def _assign(variables: dict[str, Any], name: str, schedule: Schedule) -> Schedule:
    if name:
        variables[name] = schedule
    return schedule
