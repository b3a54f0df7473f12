"""Small scripts that are easy to get wrong. Each states its verdict, which is model-labelled.

`// expect: same` must be transformed and keep its values, `refuse` must raise, and `either` may do one or the other.
`// args:` gives the shapes of dynamic arguments and the values of scalars.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import tiler
from support import assert_same_outputs, mlir_opt, outputs_of
from tiler.ir import ShapedType
from tiler.runtime.arguments import find_function

TRAPS = sorted((Path(__file__).parent / "traps").glob("*.mlir"))


def header(text, key):
    found = re.search(rf"^// {key}: (.*)", text, re.M)
    return found and found[1]


def arguments_of(text):
    types, rng = find_function(tiler.parse(text), None).function_type.inputs, np.random.default_rng(0)
    words = given.split(", ") if (given := header(text, "args")) else [str(type_) for type_ in types]
    return [
        rng.integers(1, 5, [int(size) for size in re.findall(r"(\d+)x", word)]).astype(type_.dtype)
        if isinstance(type_, ShapedType)
        else type_.dtype.type(word if given else 2)
        for type_, word in zip(types, words)
    ]


@pytest.mark.filterwarnings("ignore::tiler.TilerWarning")
@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_a_trap(path):
    text = path.read_text()
    verdict, start = header(text, "expect"), tiler.Schedule(tiler.parse(text))
    try:
        schedule = start.apply_script()
    except tiler.TransformError as error:
        assert verdict != "same", error
        assert "\n" in error.message, "a refusal says what to do instead"
        return
    assert verdict != "refuse"
    assert mlir_opt(schedule.to_mlir()) != mlir_opt(start.to_mlir())
    arguments = arguments_of(text)
    assert_same_outputs(outputs_of(schedule, *arguments), outputs_of(start, *arguments), 1e-5)
