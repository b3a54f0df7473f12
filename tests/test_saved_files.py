"""What each release saved still opens, and computes what NumPy does. See "Compatibility" in docs/architecture.md."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tiler
from support import random_arguments

FILES = sorted(path for path in Path(__file__).with_name("saved").glob("*/*") if path.is_file())
MEANINGS = {
    "layer": lambda a, b, bias: np.maximum(a @ b + bias, 0),
    "matmul": lambda a, b, c: a @ b + c,
    "min_plus": lambda a, b, d: np.minimum(d, (a[:, :, None] + b).min(axis=1)),
}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_file_opens_whole(path):
    if path.suffix == ".py":
        schedule = runpy.run_path(str(path))["schedule"]
    else:
        schedule = tiler.Schedule(tiler.load(path))
        schedule = schedule.apply_script() if path.stem.endswith("script") else schedule
    assert "scf.for" in schedule.to_mlir()
    arguments = random_arguments(schedule)
    expected = MEANINGS[path.stem.partition("-")[0]](*arguments)
    np.testing.assert_array_equal(tiler.run(schedule, *arguments), expected)
