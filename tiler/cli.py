"""The `tiler` command. Each command is a function of its options, with a function beside it that declares them."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tiler.dialects.text import parse_named, read_text
from tiler.errors import RunError, TilerError, TilerWarning
from tiler.ir import MemRefType
from tiler.limits import MAX_TEXT_CHARACTERS
from tiler.running import run as run_function
from tiler.runtime.arguments import find_function
from tiler.schedule import Schedule
from tiler.schedule.exports.files import EXPORTS, write_whole
from tiler.schedule.inputs import example

Options = argparse.Namespace

TOUR = "00-tour.ipynb"
_SPLIT_MARKER = "// -----"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("tiler", description="Learn, explore and export loop-tiling schedules.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command, declare_options in COMMANDS:
        subparser = commands.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        declare_options(subparser)
    words = list(sys.argv[1:] if arguments is None else arguments)
    chosen = commands.choices.get(words[0]) if words else None
    # Only a parser without commands of its own lets options stand between its positional arguments.
    options = chosen.parse_intermixed_args(words[1:]) if chosen else parser.parse_args(words)
    try:
        with warnings.catch_warnings(action="always", category=TilerWarning):
            warnings.showwarning = _warn
            return options.command(options) or 0
    except TilerError as error:
        _report(error, options)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader has had enough, as `head` does; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    """`file:line:column: warning: text`, as compilers write it."""
    print(re.sub(r"^(.*?:\d+:\d+: )?", r"\1warning: ", str(message), count=1), file=sys.stderr)


def _report(error: TilerError, options: Options) -> None:
    place = _name_of(options.file) if hasattr(options, "file") else "tiler"
    print(error if error.location else f"{place}: {error}", file=sys.stderr)


# tiler lab


def _lab_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("tiler-notebooks"), help="default: %(default)s")
    parser.add_argument("--port", type=int, help="default: the first free one from 8888")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def lab(options: Options) -> None:
    """Copy the notebooks to a folder, and open the tour in JupyterLab."""
    from jupyterlab.labapp import LabApp

    folder = options.folder.expanduser().resolve()
    copy_notebooks(folder)
    flags = ["--ip=localhost", f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{TOUR}"]
    flags.append("--allow-root")  # a container often has no other user
    flags += [f"--port={options.port}"] * (options.port is not None) + ["--no-browser"] * options.no_browser
    LabApp.launch_instance(flags)


def notebooks_folder() -> Path:
    """Inside the package when it was installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def copy_notebooks(folder: Path) -> None:
    """Copy the files that `folder` lacks. One that is there may hold the user's work, so it stays."""
    source = notebooks_folder()
    try:
        for file in sorted(source.rglob("*")):
            parts = file.relative_to(source).parts
            copy = folder.joinpath(*parts)
            if file.is_file() and not any(part.startswith((".", "__")) for part in parts) and not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                write_whole(copy, file.read_bytes())
    except OSError as error:
        raise TilerError(f"cannot copy the notebooks to {folder}: {error.strerror}. Name another folder.") from None


# What opt, run and draw share: a file, and the steps to apply to it.


def _input_options(parser: argparse.ArgumentParser) -> None:
    def add_step(name: str, apply: Callable[[Schedule], Schedule], text: str) -> None:
        group.add_argument(f"--{name}", f"-{name}", dest="steps", action="append_const", const=apply, help=text)

    def script(path: str) -> Callable[[Schedule], Schedule]:
        return lambda schedule: schedule.apply_script(parse_named(_read(path), _name_of(path)))

    parser.add_argument("file", metavar="FILE", nargs="?", default="-", help="MLIR text; - is standard input")
    parser.set_defaults(steps=[])
    group = parser.add_argument_group("steps, applied in the order given")
    add_step("transform-interpreter", lambda schedule: schedule.apply_script(), "apply the file's own script")
    group.add_argument("--script", dest="steps", action="append", type=script, metavar="FILE", help="apply this script")
    add_step("canonicalize", _on_functions("canonicalize"), "fold and simplify")
    add_step("cse", _on_functions("apply_cse"), "merge common subexpressions")


def _on_functions(step: str) -> Callable[[Schedule], Schedule]:
    def apply(schedule: Schedule) -> Schedule:
        has_function = any(op.name == "func.func" for op in schedule._ops_by_id.values())
        return getattr(schedule, step)("func.func") if has_function else schedule

    return apply


def _name_of(path: str) -> str:
    return "<stdin>" if path == "-" else path


def _read(path: str) -> str:
    if path != "-":
        return read_text(path)
    return io.TextIOWrapper(sys.stdin.buffer, "utf-8", "replace").read(MAX_TEXT_CHARACTERS + 1)


def _scheduled(options: Options, text: str | None = None) -> Schedule:
    schedule = Schedule(parse_named(_read(options.file) if text is None else text, _name_of(options.file)))
    for step in options.steps:
        schedule = step(schedule)
    return schedule


def _write(path: str, data: bytes) -> None:
    if path != "-":
        write_whole(Path(path), data)
        return
    sys.stdout.flush()  # what a script printed comes first
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


# tiler opt


def _opt_options(parser: argparse.ArgumentParser) -> None:
    _input_options(parser)
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: standard output")
    parser.add_argument("--export", choices=EXPORTS, help="write this export, as Schedule.save does, not the module")
    parser.add_argument(
        "--split-input-file",
        "-split-input-file",
        action="store_true",
        help=f"treat each part between {_SPLIT_MARKER} alone",
    )
    parser.add_argument(
        "--allow-unregistered-dialect", "-allow-unregistered-dialect", action="store_true", help="always on"
    )


def opt(options: Options) -> int:
    """Read MLIR, apply steps to it, and print it."""
    text, outputs, failed = _read(options.file), [], False
    for part in _parts(text) if options.split_input_file and len(text) <= MAX_TEXT_CHARACTERS else [text]:
        try:
            schedule = _scheduled(options, part)
            export = EXPORTS.get(options.export)
            outputs.append(export(schedule, Path(options.output)) if export else str(schedule.module))
        except TilerError as error:
            _report(error, options)
            outputs.append("")
            failed = True
    if not failed or options.output == "-":
        _write(options.output, f"{_SPLIT_MARKER}\n".join(outputs).encode("utf-8", "surrogateescape"))
    return int(failed)


def _parts(text: str) -> Iterator[str]:
    """Each part after as many empty lines as come before it, so that errors give the line in the file."""
    lines_before = 0
    for part in re.split(rf"(?m)^[ \t]*{_SPLIT_MARKER}[ \t]*$", text.removeprefix("\ufeff")):
        yield "\n" * lines_before + part
        lines_before += part.count("\n")


# tiler run


def _run_options(parser: argparse.ArgumentParser) -> None:
    _input_options(parser)
    _example_options(parser)
    parser.add_argument("--seed", type=_seed, default=0, help="of the random arguments (default: 0)")
    parser.add_argument("--engine", choices=("reference", "native"), default="reference")
    parser.add_argument("-o", "--output", metavar="FILE", help="save what would be printed as a NumPy .npz file")


def _example_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "arguments",
        metavar="ARGUMENT",
        nargs="*",
        help="for each parameter a .npy file, a number, or the shape of a random array, as 37x23; default: random",
    )
    parser.add_argument("--function", metavar="NAME", help="needed if there are several")


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"a seed is a whole number from 0 up, not {text}")
    return int(text)


def run(options: Options) -> None:
    """Run a function, and print its results and its buffer arguments."""
    schedule = _with_arguments(_scheduled(options), options)
    inputs = example(schedule, options.function)
    if inputs.chosen:
        print(f"note: no sizes were given, so this run has {inputs.describe()}", file=sys.stderr)
    function, arguments = find_function(schedule.module, inputs.function), inputs.arguments(options.seed)
    answer = run_function(schedule, *arguments, function=inputs.function, engine=options.engine)
    results = [answer] if len(function.function_type.outputs) == 1 else answer or ()
    outputs = {f"result{number}": result for number, result in enumerate(results)}
    for number, (type_, argument) in enumerate(zip(function.function_type.inputs, arguments)):
        if isinstance(type_, MemRefType):
            outputs[f"arg{number}"] = argument
    if options.output is None:
        _write("-", "".join(f"{name}:\n{value}\n" for name, value in outputs.items()).encode())
    else:
        np.savez(archive := io.BytesIO(), **outputs)
        _write(options.output, archive.getvalue())


def _with_arguments(schedule: Schedule, options: Options) -> Schedule:
    if not options.arguments:
        return schedule
    types = find_function(schedule.module, options.function).function_type.inputs
    is_array = [type_.element_type != type_ for type_ in types] + [True] * len(options.arguments)
    return schedule.with_inputs(*map(_argument, options.arguments, is_array), function=options.function)


def _argument(text: str, is_array: bool) -> Any:
    try:
        if is_array and re.fullmatch(r"\d+([x×]\d+)*", text):
            return tuple(map(int, re.split("[x×]", text)))
        if is_array or text.endswith(".npy"):
            with open(text, "rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        return (
            text == "true" if text in ("true", "false") else int(text) if text.lstrip("+-").isdecimal() else float(text)
        )
    except (OSError, ValueError, EOFError, MemoryError) as error:
        raise RunError(
            f"cannot read the argument {text}: {getattr(error, 'strerror', error)}.\n"
            "  Give a .npy file from numpy.save, a shape such as 37x23 for an array, or a number for a scalar."
        ) from None


# tiler draw


def _draw_options(parser: argparse.ArgumentParser) -> None:
    _input_options(parser)
    _example_options(parser)
    parser.add_argument(
        "--view", choices=("loop-nest", "tiles", "diff"), default="loop-nest", help="default: loop-nest"
    )
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="default: standard output")
    parser.add_argument("--format", choices=("svg", "png", "dot"), help="default: the output's suffix, or svg")
    parser.add_argument("--details", action="store_true", help="loop-nest and diff: show index arithmetic too")
    parser.add_argument("--iteration", type=int, metavar="N", help="tiles: mark the tiles of this iteration")


def draw(options: Options) -> None:
    """Draw the loop nest, the tiles, or what the steps changed."""
    from tiler.views.diff import draw_diff
    from tiler.views.loop_nest import draw_loop_nest
    from tiler.views.rendering import render
    from tiler.views.tiles import draw_tiles

    schedule = _with_arguments(_scheduled(options), options)
    if options.view == "tiles":
        graph = draw_tiles(schedule, options.iteration, function=options.function)
    elif options.view == "loop-nest":
        graph = draw_loop_nest(schedule, function=options.function, details=options.details)
    elif options.steps:
        graph = draw_diff(schedule._lineage()[0], schedule, details=options.details)
    else:
        raise TilerError("a diff shows what steps changed.\n  Add --transform-interpreter, --script or --canonicalize.")
    _write(options.output, render(graph, options.format or Path(options.output).suffix[1:].lower() or "svg"))


# tiler grade and tiler html


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError(f"a time limit is a positive number of seconds, not {text}")
    return float(text)


def _time_limit_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit", type=_seconds, default=300, metavar="SECONDS", help="for each notebook (default: %(default)s)"
    )


def _grade_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="holds the submitted notebooks, at any depth")
    parser.add_argument("-o", "--output", metavar="FILE", default="grades.csv", help="default: %(default)s")
    parser.add_argument(
        "--reference",
        type=Path,
        action="append",
        metavar="NOTEBOOK",
        help="a notebook as it was handed out; an exercise that differs from it counts as changed",
    )
    _time_limit_option(parser)


def grade(options: Options) -> None:
    """Run submitted notebooks, and write one CSV of their exercises. This runs the students' code, as you."""
    from tiler.teaching import grading, notebooks

    paths, seconds = notebooks.notebooks_in(options.folder, recursive=True), options.time_limit
    reference = grading.reference_fingerprints(options.reference, seconds) if options.reference else None
    submissions = []
    try:
        for path in paths:
            submissions.append(grading.run_submission(path, path.relative_to(options.folder).as_posix(), seconds))
            print(f"graded {len(submissions)} of {len(paths)}", file=sys.stderr)
    finally:
        if submissions:  # an interrupt keeps what is done
            _write(options.output, grading.to_csv(submissions, reference))


def _html_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, help="holds the notebooks; default: tiler's own course")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("tiler-html"), metavar="FOLDER", help="default: %(default)s"
    )
    _time_limit_option(parser)


def html(options: Options) -> None:
    """Run notebooks, and write them as static web pages with their pictures."""
    from tiler.teaching import notebooks, pages

    paths = notebooks.notebooks_in(options.folder or notebooks_folder())
    for page in pages.render(paths, options.output, options.time_limit):
        print(page, flush=True)


COMMANDS: list[tuple[Callable[[Options], int | None], Callable[[argparse.ArgumentParser], None]]] = [
    (lab, _lab_options),
    (opt, _opt_options),
    (run, _run_options),
    (draw, _draw_options),
    (grade, _grade_options),
    (html, _html_options),
]
