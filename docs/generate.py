"""Write docs/steps.md and docs/ops.md from the declarations. Run it with `make docs`."""

from __future__ import annotations

import inspect
import itertools
import re
import sys
from pathlib import Path

import tiler.schedule  # noqa: F401  (registers the ops and the steps)
from tiler.ir import REGISTRY
from tiler.schedule.declare import DECLARATIONS, Declaration

NOTICE = "<!-- Written by docs/generate.py from the declarations; run `make docs` after changing them. -->"

STEPS_INTRODUCTION = """\
A step is a method of `Schedule` that returns a new schedule, with the handles that it made as attributes. A query
returns a handle and changes nothing. `target` is a handle, or an op name as short for `match`. A step that would change
the program's values is refused; `unsafe=True` forces it. In a script, each goes by the MLIR name beside it."""


def steps_page() -> str:
    declarations = sorted(DECLARATIONS.values(), key=lambda each: each.function.__module__)
    table = ["| method | in MLIR 22 | what it does |", "|---|---|---|"]
    sections = []
    for module, group in itertools.groupby(declarations, lambda each: each.function.__module__):
        topic = module.rpartition(".")[2].replace("_", " ").capitalize()
        sections.append(f"## {topic}\n\n{inspect.getdoc(sys.modules[module])}")
        for each in group:
            summary = " ".join((inspect.getdoc(each.function) or "").partition("\n\n")[0].split())
            op = f"`{each.op_class.name.removeprefix('transform.')}`" if each.op_class else ""
            table.append(f"| [`{each.name}`](#{each.name}) | {op} | {summary} |")
            sections.append(_section(each))
    return "\n\n".join(["# Steps", NOTICE, STEPS_INTRODUCTION, "\n".join(table), *sections]) + "\n"


def _section(declaration: Declaration) -> str:
    parameters = [each.replace(annotation=each.empty) for each in list(declaration.signature.parameters.values())[1:]]
    text = re.sub(r"(?ms)^>>> .*?(?=\n\n|\Z)", r"```pycon\n\g<0>\n```", inspect.getdoc(declaration.function) or "")
    return f"### {declaration.name}\n\n`s.{declaration.name}{inspect.Signature(parameters)}`\n\n{text}"


def ops_page() -> str:
    names = sorted(
        name for name, cls in REGISTRY.items() if cls.__module__.startswith("tiler.") and getattr(cls, "builtin", True)
    )
    parts = [
        "# Supported ops",
        NOTICE,
        f"tiler reads, prints and verifies these {len(names)} ops. [Supported IR and limits](ir.md) says what happens "
        "to any other.",
    ]
    for dialect, group in itertools.groupby(names, lambda name: name.partition(".")[0]):
        parts += [f"## {dialect}", ", ".join(f"`{name.partition('.')[2]}`" for name in group)]
    return "\n\n".join(parts) + "\n"


PAGES = {"steps.md": steps_page, "ops.md": ops_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
