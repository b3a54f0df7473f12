"""pack, unpack and softmax: their values, their tiles, and the steps that make and lower them."""

import random

import numpy as np
import pytest

import tiler
from support import (
    assert_round_trips,
    assert_same_outputs,
    loop_outline,
    mlir_run,
    mlir_transform,
    outputs_of,
    random_arguments,
)


def relayout_case(seed):
    """A pack and an unpack of a random layout, their arguments, and the results by the definition."""
    pick = random.Random(seed)
    rank = pick.randint(1, 3)
    shape = [pick.choice([1, 4, 6, 7]) for _ in range(rank)]
    order, positions = pick.sample(range(rank), rank), pick.sample(range(rank), pick.randint(1, rank))
    blocks = {axis: pick.choice([1, 2, 3, 8]) for axis in positions}
    outer = [-(-shape[axis] // blocks.get(axis, 1)) for axis in order]
    plain = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    packed = np.full([*outer, *blocks.values()], -1, "f4")
    for point in np.ndindex(*shape):
        which = [point[axis] // blocks.get(axis, 1) for axis in order]
        packed[(*which, *(point[axis] % block for axis, block in blocks.items()))] = plain[point]

    dynamic = pick.choice([0, 0, rank, rank + 1])  # how many leading axes are '?'
    tiles = ["%block" if dynamic > rank and not number else str(size) for number, size in enumerate(blocks.values())]
    flat, blocked = (
        f"tensor<{''.join('?x' if axis < dynamic else f'{size}x' for axis, size in enumerate(each.shape))}f32>"
        for each in (plain, packed)
    )
    layout = f"outer_dims_perm = {order} inner_dims_pos = {positions} inner_tiles = [{', '.join(tiles)}]"
    padding = "padding_value(%border : f32)" * (packed.size > plain.size)
    text = f"""
    func.func @f(%a: {flat}, %p: {blocked}, %to_a: {flat}, %to_p: {blocked}, %border: f32, %block: index)
        -> ({blocked}, {flat}) {{
      %packed = linalg.pack %a {padding} {layout} into %to_p : {flat} -> {blocked}
      %plain = linalg.unpack %p {layout} into %to_a : {blocked} -> {flat}
      return %packed, %plain : {blocked}, {flat}
    }}"""
    return text, (plain, packed, plain * 0, packed * 0, -1, blocks[positions[0]]), [packed, plain]


def test_round_trips():
    assert_round_trips("".join(relayout_case(seed)[0].replace("@f", f"@f{seed}") for seed in range(12)))


@pytest.mark.parametrize("seed", range(40))
def test_tiling_and_lowering_keep_the_values(seed):
    text, arguments, expected = relayout_case(seed)
    pick, start = random.Random(-seed), tiler.Schedule(tiler.parse(text))
    tiled = start
    for name in ("linalg.pack", "linalg.unpack"):
        sizes = [pick.choice([1, 2, 3, 6, 9])] + [pick.choice([0, 2, 3]) for _ in arguments[0].shape[1:]]
        tiled = tiled.tile_to_for(name, sizes) if seed % 2 else tiled.tile_to_forall(name, num_threads=sizes)
    lowered = [s.lower_pack("linalg.pack").lower_unpack("linalg.unpack") for s in (start, tiled)]
    for s in (start, tiled, tiled.canonicalize(), *lowered):
        assert_same_outputs(outputs_of(s, *arguments), expected)
    if seed < 6 and "[%block" not in text:  # MLIR cannot lower an axis that expands into two dynamic ones
        assert_same_outputs(mlir_run(lowered[1].to_mlir(), *arguments), expected)


def test_spare_blocks_are_all_padding():
    s = tiler.Schedule(
        tiler.parse("""
    func.func @f(%a: tensor<?xf32>, %p: tensor<?x2xf32>, %v: f32) -> tensor<?x2xf32> {
      %r = linalg.pack %a padding_value(%v : f32) inner_dims_pos = [0] inner_tiles = [2] into %p
        : tensor<?xf32> -> tensor<?x2xf32>
      return %r : tensor<?x2xf32>
    }""")
    )
    for each in (s, s.tile_to_for("linalg.pack", [1]), s.lower_pack("linalg.pack")):
        assert tiler.run(each, np.ones(3, "f4"), np.zeros((3, 2), "f4"), 9).tolist() == [[1, 1], [1, 9], [9, 9]]


@pytest.mark.parametrize("rows, packs", [(8, 2), (7, 3)])
def test_an_unpack_and_a_pack_cancel_unless_padded(rows, packs):
    s = tiler.Schedule(tiler.kernels.einsum("ij->i", (rows, 3)))
    s = s.pack("linalg.fill", [4]).pack(s.match("linalg.generic"), [4]).canonicalize()
    assert s.to_mlir().count("linalg.pack") == packs
    (a,) = random_arguments(s)
    np.testing.assert_array_equal(tiler.run(s, a), a.sum(axis=1))


def test_shapes_are_checked_at_run_time():
    module = tiler.parse("""
    func.func @f(%a: tensor<?xf32>, %p: tensor<?x4xf32>) -> tensor<?x4xf32> {
      %r = linalg.pack %a inner_dims_pos = [0] inner_tiles = [4] into %p : tensor<?xf32> -> tensor<?x4xf32>
      return %r : tensor<?x4xf32>
    }""")
    for length, message in ((7, "no padding_value"), (12, r"needs the shape \(3, 4\)")):
        with pytest.raises(tiler.RunError, match=message):
            tiler.run(module, np.zeros(length, "f4"), np.zeros((2, 4), "f4"))


@pytest.mark.parametrize("sizes", [(7, 5, 9), (None, None, None), (8, 4, 6)])
def test_packed_matmul(sizes):
    packed = tiler.Schedule(tiler.kernels.matmul(*sizes)).pack("linalg.matmul", [4, 2, 3])
    lowered = packed.lower_pack("linalg.pack").lower_unpack("linalg.unpack")
    a, b, c = random_arguments(packed, (5, 7), (7, 3), (5, 3))
    for s in (packed, packed.tile_to_for(packed.packed, {"i": 1, "kk": 2}), lowered):
        np.testing.assert_array_equal(tiler.run(s, a, b, c), a @ b + c)
    assert loop_outline(mlir_transform(lowered.to_script(payload=True))) == loop_outline(lowered.to_mlir())


def test_padding_is_neutral_or_the_step_is_refused():
    def schedule(formula):
        return tiler.Schedule(tiler.named_op("my.rows", formula)((3, 7), (3,)))

    a, start = -1 - np.arange(21, dtype="f4").reshape(3, 7), np.full(3, -99, "f4")
    largest = schedule("r[i] = max(r[i], A[i, j])").pack("my.rows", [2, 4])
    np.testing.assert_array_equal(tiler.run(largest, a, start), a.max(axis=1))
    with pytest.raises(tiler.TransformError, match="pack"):
        largest.to_script()
    counting = schedule("r[i] += square(A[i, j]) + 1")
    with pytest.raises(tiler.TransformError, match="not neutral"):
        counting.pack("my.rows", [0, 4])
    forced = counting.pack("my.rows", [0, 4], unsafe=True)
    np.testing.assert_array_equal(tiler.run(forced, a, start), tiler.run(counting, a, start) + 1)


def test_packing_keeps_the_meaning_of_indices():
    module = tiler.named_op("my.ramp", "B[i, j] = A[i, j] + 10 * i + j")((5, 7), (5, 7))
    arguments = random_arguments(module)
    packed = tiler.Schedule(module).pack("my.ramp", [2, 3])
    np.testing.assert_array_equal(tiler.run(packed, *arguments), tiler.run(module, *arguments))


@pytest.mark.parametrize(
    "module, name, sizes, message",
    [
        (tiler.kernels.conv2d(4, 4), "linalg.conv_2d_nhwc_hwcf", {"oh": 2}, "must index one axis by itself"),
        (tiler.kernels.matmul(4, 4, 4, buffers=True), "linalg.matmul", [2], "works on buffers"),
        (tiler.kernels.matmul(4, 4, 4), "linalg.matmul", [0, 0], "all the sizes are 0"),
    ],
    ids=["window", "buffers", "zeros"],
)
def test_what_cannot_be_packed(module, name, sizes, message):
    with pytest.raises(tiler.TransformError, match=message):
        tiler.Schedule(module).pack(name, sizes)


def test_softmax_is_tiled_by_rows_and_decomposed():
    s = tiler.Schedule(tiler.kernels.softmax(5, None))
    (a,) = random_arguments(s, (5, 7))
    expected = np.exp(a) / np.exp(a).sum(axis=1, keepdims=True)
    decomposed = s.tile_to_forall("linalg.softmax", [2]).decompose_interface("linalg.softmax")
    for result in (tiler.run(decomposed, a), tiler.run(decomposed.parent, a), *mlir_run(decomposed.to_mlir(), a)):
        np.testing.assert_allclose(result, expected, rtol=1e-5)
    assert loop_outline(mlir_transform(decomposed.to_script(payload=True))) == loop_outline(decomposed.to_mlir())
    with pytest.raises(tiler.TransformError, match="needs the whole of j"):
        s.tile_to_for("linalg.softmax", [0, 2])
