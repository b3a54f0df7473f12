"""`tensor.pad` and its tiles, against NumPy and MLIR."""

import random

import numpy as np
import pytest

import tiler
from support import assert_round_trips, loop_outline, mlir_run, mlir_transform


def pad_text(shape, low, high, dynamic=(), nofold=False):
    """The border holds 100 * i + j. `dynamic` may name "shape", "low" and "high"."""

    def tensor(sizes, is_dynamic):
        return f"tensor<{''.join('?x' if is_dynamic else f'{size}x' for size in sizes)}index>"

    source, padded = tensor(shape, "shape" in dynamic), tensor(np.add(shape, low) + high, dynamic)
    lows = "[%l0, %l1]" if "low" in dynamic else list(low)
    highs = "[%h0, %h1]" if "high" in dynamic else list(high)
    return f"""
    func.func @f(%a: {source}, %l0: index, %l1: index, %h0: index, %h1: index) -> {padded} {{
      %p = tensor.pad %a {"nofold" * nofold} low{lows} high{highs} {{
      ^bb0(%i: index, %j: index):
        %v = affine.apply affine_map<(i, j) -> (i * 100 + j)>(%i, %j)
        tensor.yield %v : index
      }} : {source} to {padded}
      return %p : {padded}
    }}"""


def case(shape, low, high):
    source = -1 - np.arange(np.prod(shape)).reshape(shape)
    rows, columns = np.indices(np.add(shape, low) + high)
    expected = rows * 100 + columns
    expected[low[0] : low[0] + shape[0], low[1] : low[1] + shape[1]] = source
    return (source, *low, *high), expected


def test_round_trip():
    assert_round_trips(pad_text((2, 3), (1, 0), (2, 2), ["high"], nofold=True))


@pytest.mark.parametrize("seed", range(60))
def test_tiles_keep_the_values(seed):
    pick = random.Random(seed)
    shape, low, high = ([pick.choice([0, 0, 1, 2, 5]) for _ in range(2)] for _ in range(3))
    shape = [size + pick.choice([0, 3, 3]) for size in shape]
    dynamic = [what for what in ("shape", "low", "high") if pick.random() < 0.3]
    arguments, expected = case(shape, low, high)
    s = tiler.Schedule(tiler.parse(pad_text(shape, low, high, dynamic)))
    np.testing.assert_array_equal(tiler.run(s, *arguments), expected)
    for _ in range(2):
        if "tensor.pad" not in str(s.module):
            break
        sizes = pick.sample([0, 1, 2, 3, 4, 17], 2)
        method, key = pick.choice(
            [(s.tile_to_for, "tile_sizes"), (s.tile_to_forall, "tile_sizes"), (s.tile_to_forall, "num_threads")]
        )
        s = method("tensor.pad", **{key: sizes})
        np.testing.assert_array_equal(tiler.run(s, *arguments), expected)
    if seed % 20 == 0:
        np.testing.assert_array_equal(mlir_run(s.to_mlir(), *arguments)[0], expected)


def test_only_a_tile_that_may_miss_the_data_is_guarded():
    def tiled(low, high):
        text = pad_text((10, 10), low, high, nofold=True).replace("yield %v", "yield %l0")  # MLIR needs one value
        s = tiler.Schedule(tiler.parse(text))
        return s.tile_to_for("tensor.pad", [4, 4])

    assert "scf.if" not in tiled((1, 3), (1, 3)).to_mlir()
    for s in (tiled((4, 0), (0, 0)), tiled((0, 1), (0, 2))):
        assert all(word in s.to_mlir() for word in ("scf.if", "tensor.generate", "nofold"))
        theirs = mlir_transform(s.to_script(payload=True))
        assert [line.strip() for line in loop_outline(s.to_mlir())] == [line.strip() for line in loop_outline(theirs)]


def test_negative_padding_is_an_error():
    module = tiler.parse(pad_text((2, 2), (0, 0), (0, 0), ["low"]))
    with pytest.raises(tiler.RunError, match="cannot be negative"):
        tiler.run(module, np.zeros((2, 2), "i8"), -1, 0, 0, 0)
