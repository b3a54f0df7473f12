"""The public surface, pinned. A release may add to public_api.txt, and must not change or drop what is there.

`python tests/test_public_api.py` rewrites the file.
"""

import dataclasses
import inspect
from pathlib import Path

import tiler
import tiler_widgets

PINNED = Path(__file__).with_name("public_api.txt")


def returned_objects():
    """One of each kind of thing that the public functions return."""
    s = tiler.Schedule(tiler.kernels.matmul(2, 2, 2)).tile_to_for("linalg.matmul", [1])
    simulation, costs = s.simulate(tiler.Cache(size=256, line=32, ways=2)), s.costs()
    sweep = tiler.sweep(lambda size: s, size=[1, 2])
    exercise = tiler.Exercise("e", "", s, requires=[(bool, "")])
    compiled = tiler.compile(s)
    return [
        simulation,
        costs,
        costs.loops[0],
        sweep,
        sweep.best(),
        sweep.plot(),
        compiled,
        compiled.copies[0],
        s.benchmark(),
        exercise.check(s),
    ]


def signature(function):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(parameters))


def members(name, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tiler")]
    names = {member for base in ours for member in vars(base)}
    names |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for member in sorted(member for member in names if not member.startswith("_")):
        value = getattr(cls, member, None)
        yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def describe(module):
    for short in module.__all__:
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        if inspect.ismodule(value):
            yield from describe(value)
        elif not inspect.isclass(value):
            yield name + signature(value)
        else:
            made_by_users = short not in ("Handle", "Module", "Step") and not issubclass(value, Exception)
            yield name + (signature(value) if made_by_users else "")
            yield from members(name, value)


def surface():
    lines = [*describe(tiler), *describe(tiler_widgets)]
    return lines + [line for each in returned_objects() for line in members(type(each).__name__, type(each))]


def test_the_public_surface_is_the_pinned_one():
    assert surface() == PINNED.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n", encoding="utf-8")
