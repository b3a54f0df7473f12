import math
import random

import pytest

import tiler
from fusion.programs import (
    assert_keeps_values,
    assert_like_mlir,
    assert_script_like_mlir,
    generic,
    matmul,
    outline,
    program,
    row_reduction,
    tensor,
    with_script,
)
from tiler import TransformError

SHAPES = (7, 11), (11, 5), (7, 5)
KEEP_GREATER = "%c = arith.cmpf ogt, %x0, %y0 : f32; %s = arith.select %c, %x0, %y0 : f32; %s"
INDEX = "%k = linalg.index 1 : index; %n = arith.index_cast %k : index to i32;"


@pytest.mark.parametrize("shape", [(7, 5, 11), ("?", "?", "?")])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding_dimensions": ["k"], "copy_back_op": "none"},
        {"pad_to_multiple_of": {"i": 2, "j": 8}, "copy_back_op": "linalg.copy"},
        {"padding_dimensions": [2], "pad_to_multiple_of": [3], "nofold_flags": [True, False, True]},
        {"pad_to_multiple_of": {"k": 3}, "use_prescribed_tensor_shapes": True},
        {"padding_values": [0, -0.0, 7], "transpose_paddings": [[1, 0], [0, 1]]},
    ],
)
def test_pad_is_that_of_mlir(shape, options):
    s = matmul(*shape).tile_to_for("linalg.matmul", [3, 5, 4])
    assert_like_mlir(s.pad(s.tiled, **options), *SHAPES)


def test_a_dynamic_loop_needs_a_bound_or_a_multiple():
    s = matmul("?", 5, "?")
    assert_like_mlir(s.pad("linalg.matmul", {"k": 4}), (7, 11), (11, 5), (7, 5))
    with pytest.raises(TransformError, match="no known bound"):
        s.pad("linalg.matmul")


@pytest.mark.parametrize("values", ["", 'padding_values = ["0.0", "0x00000000", 1.0 : f32], '])
def test_padding_values_of_scripts(values):
    match = '%m = structured.match ops{["linalg.matmul"]} in %root'
    pad = f"%a, %b, %c = structured.pad %m pad_to_multiple_of [4, 4, 4] {{{values}padding_dimensions = [0, 2, 5]}}"
    assert_script_like_mlir(with_script(matmul(7, 5, 11), match, pad))


def test_a_padded_result_is_not_padded_again():
    s = matmul(7, 5, 11, fill=1.5).pad("linalg.fill", [4, 4], copy_back_op="none").pad("linalg.matmul", [4, 4])
    assert outline(s) == "pad fill pad pad matmul"
    assert_keeps_values(s)


@pytest.mark.parametrize(
    "element, body, good, bad",
    [
        ("f32", "%s = arith.addf %y0, %x0 : f32; %s", [-0.0, 5], [1, 0]),
        ("f32", "%s = arith.subf %y0, %x0 : f32; %s", [0, 5], [1, 0]),
        ("f32", "%s = arith.mulf %y0, %x0 : f32; %s", [1, 0], [0, 0]),
        ("f32", "%s = arith.maxnumf %y0, %x0 : f32; %s", [-math.inf, 0], [0, 0]),
        ("f32", "%s = math.fma %x0, %x1, %y0 : f32; %s", [0, 3], [0, math.inf]),
        ("f32", "%e = math.exp %x0 : f32; %s = arith.addf %y0, %e : f32; %s", [-math.inf, 0], [0, 0]),
        ("f32", "%q = arith.divf %x0, %x1 : f32; %s = arith.addf %y0, %q : f32; %s", [0, 1], [0, 0]),
        ("f32", "%d = arith.subf %x0, %x1 : f32; %s = arith.addf %y0, %d : f32; %s", [2, 2], [0, 1]),
        ("f32", "%m = math.absf %x0 : f32; %s = arith.minimumf %y0, %m : f32; %s", [-math.inf, 0], [0, 0]),
        ("f32", "%m = math.absf %x0 : f32; %s = arith.maximumf %y0, %m : f32; %s", [0, 0], [1, 0]),
        ("f32", KEEP_GREATER, [-math.inf, 0], [0, 0]),
        ("i32", "%q = arith.divsi %x0, %x1 : i32; %s = arith.addi %y0, %q : i32; %s", [0, 1], [0, 0]),
        ("i32", "%s = arith.andi %y0, %x0 : i32; %s", [-1, 0], [0, 0]),
        ("i32", "%s = arith.minsi %y0, %x0 : i32; %s", [2**31 - 1, 0], [1000, 0]),
        ("i32", INDEX + "%p = arith.muli %n, %x0 : i32; %s = arith.addi %y0, %p : i32; %s", [0, 9], [1, 0]),
    ],
)
def test_a_value_must_be_neutral_for_the_whole_body(element, body, good, bad):
    s = row_reduction(body, columns=7, element=element)
    assert_keeps_values(s.pad("linalg.generic", {"k": 4}, [*good, 0]))
    assert_keeps_values(s.pad("linalg.generic", {"i": 4, "k": 4}))
    with pytest.raises(TransformError, match=r"cannot pad loop k.*\n.*\(i=0, k=7\).*\n  Use padding_values="):
        s.pad("linalg.generic", {"k": 4}, [*bad, 0])


@pytest.mark.parametrize(
    "body",
    [
        "%x0",
        "%s = arith.subi %x0, %y0 : i32; %s",
        INDEX + "%p = arith.addi %n, %x0 : i32; %s = arith.addi %y0, %p : i32; %s",
        "%one = arith.constant 1 : i32; %s = arith.addi %y0, %one : i32; %s",
    ],
)
def test_some_bodies_have_no_neutral_value(body):
    s = row_reduction(body, columns=7, element="i32")
    assert_keeps_values(s.pad("linalg.generic", {"i": 4, "k": 7}))
    with pytest.raises(TransformError, match="not neutral"):
        s.pad("linalg.generic", {"k": 4})


def test_a_body_may_mask_its_own_padding():
    body = """%k = linalg.index 1 : index; %end = arith.constant {} : index; %c = arith.cmpi ult, %k, %end : index;
        %t = arith.addi %y0, %x0 : i32; %s = arith.select %c, %t, %y0 : i32; %s"""
    assert_keeps_values(row_reduction(body.format(7), columns=7, element="i32").pad("linalg.generic", {"k": 4}, 5))
    with pytest.raises(TransformError, match="not neutral"):
        row_reduction(body.format(8), columns=7, element="i32").pad("linalg.generic", {"k": 4}, 5)


def test_a_known_start_can_outdo_the_padding():
    fill = "%v = arith.constant 0.0 : f32\n%Z = linalg.fill ins(%v : f32) outs(%C : tensor<5xf32>) -> tensor<5xf32>\n"
    s = row_reduction("%s = arith.maximumf %y0, %x0 : f32; %s", columns=7, before=fill, start="%Z")
    assert_keeps_values(s.pad("linalg.generic", {"k": 4}, 0))
    with pytest.raises(TransformError, match="not neutral"):
        s.pad("linalg.generic", {"k": 4}, 1)


def test_added_iterations_of_a_parallel_loop_must_not_fail():
    s = row_reduction("%q = arith.remsi %x0, %x1 : i32; %s = arith.addi %y0, %q : i32; %s", element="i32")
    with pytest.raises(TransformError, match="divides by zero"):
        s.pad("linalg.generic", {"i": 4}, 0)
    body = "%i = linalg.index 0 : index; %t = tensor.extract %T[%i] : tensor<{}xi32>; %s = arith.addi %y0, %t : i32; %s"
    long, short = (row_reduction(body.format(n), element="i32", extra={"%T": tensor([n], "i32")}) for n in (8, 7))
    assert_keeps_values(long.pad("linalg.generic", {"i": 4}))
    with pytest.raises(TransformError, match="may read outside T"):
        short.pad("linalg.generic", {"i": 4})


def window(body, subscript="i * 2 + k"):
    a, w, c = tensor([12]), tensor([3]), tensor([5])
    op = generic("%R", "i k+", [("%A", a, subscript), ("%W", w, "k")], [("%C", c, "i")], body)
    return program({"%A": a, "%W": w, "%C": c}, op, {"%R": c})


def test_windows():
    convolve = "%p = arith.mulf %x0, %x1 : f32; %s = arith.addf %y0, %p : f32; %s"
    padded = window(convolve).pad("linalg.generic", [4, 4])
    assert_keeps_values(padded, in_mlir=True)
    assert "finite" in padded.history[-1].notes[0]
    assert window(convolve).pad("linalg.generic", {"i": 4}).history[-1].notes == ()
    assert_keeps_values(window(convolve, "i floordiv 2 + k mod 2").pad("linalg.generic", [32, 4]))
    with pytest.raises(TransformError, match="may fall outside A"):
        window(convolve, "i + 2 - k").pad("linalg.generic", {"k": 4})
    with pytest.raises(TransformError, match="not neutral"):  # a wider window reads real data
        window("%s = arith.maximumf %y0, %x0 : f32; %s").pad("linalg.generic", {"k": 4}, -math.inf)


@pytest.mark.parametrize(
    "options",
    [
        {"padding_values": [0, 0]},
        {"padding_values": "zero"},
        {"padding_values": 10**400},
        {"padding_dimensions": ["z"]},
        {"padding_dimensions": ["i"], "pad_to_multiple_of": [2, 2]},
        {"padding_dimensions": ["i"], "pad_to_multiple_of": [0]},
        {"nofold_flags": 1},
        {"copy_back_op": "copy"},
        {"transpose_paddings": [[0, 0]]},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(TransformError):
        matmul(7, 5, 11).pad("linalg.matmul", **options)


def padded_tiles(sizes, shape=(7, 5, 11)):
    s = matmul(*shape).tile_to_for("linalg.matmul", sizes)
    return s.pad(s.tiled, nofold_flags=[True] * 3, copy_back_op="none")


@pytest.mark.parametrize("shape", [(7, 5, 11), ("?", "?", "?")])
@pytest.mark.parametrize(
    "operand, loops, transpose", [(0, 1, ()), (0, 2, (1, 0)), (0, 3, ()), (1, 3, (1, 0)), (1, 9, ())]
)
def test_hoist_pad_is_that_of_mlir(shape, operand, loops, transpose):
    s = padded_tiles([3, 2, 4], shape)
    hoisted = s.hoist_pad(s.pads[operand], loops, transpose=transpose)
    assert_like_mlir(hoisted, *SHAPES)
    assert_keeps_values(hoisted, (7, 0), (0, 5), (7, 5))


def test_the_pad_of_an_accumulator_leaves_only_its_reduction():
    s = padded_tiles([3, 2, 4])
    hoisted = s.hoist_pad(s.pads[2], 3)
    assert outline(hoisted) == "for(for(pad for(pad pad matmul)))"
    assert_keeps_values(hoisted, in_mlir=True)
    s = padded_tiles([3, 2])
    with pytest.raises(TransformError, match="loop j0 updates C"):
        s.hoist_pad(s.pads[2], 1)


@pytest.mark.parametrize("copy_back", ["none", "linalg.copy", "bufferization.materialize_in_destination"])
@pytest.mark.parametrize("shape", [(7, 5, 11), ("?", "?", "?")])
def test_an_accumulator_stays_padded_through_two_levels(shape, copy_back):
    s = matmul(*shape).tile_to_for("linalg.matmul", [3, 2, 6])
    s = s.tile_to_for(s.tiled, {"k": 4})
    s = s.pad(s.tiled, copy_back_op=copy_back)
    hoisted = s.hoist_pad(s.pads[2], 2)
    assert outline(hoisted).startswith("for(for(pad for(for(pad pad matmul))")
    assert_keeps_values(hoisted, *SHAPES)


def test_padding_that_only_reaches_discarded_elements_is_harmless():
    a, c = tensor([5, 7]), tensor([5])
    body = "%q = arith.divf %x0, %x1 : f32; %s = arith.addf %y0, %q : f32; %s"
    op = generic("%R", "i k+", [("%A", a, "i, k"), ("%S", c, "i")], [("%C", c, "i")], body)
    s = program({"%A": a, "%S": c, "%C": c}, op, {"%R": c})
    assert_keeps_values(s.pad("linalg.generic", [4, 4], [0, 0, -0.0]))


def test_a_transpose_of_three_axes_is_undone():
    s = tiler.Schedule(tiler.einsum("bik,bkj->bij", (3, 5, 7), (3, 7, 2))).tile_to_for(
        "linalg.generic", {"i": 2, "k": 4}
    )
    s = s.pad(s.tiled)
    assert_keeps_values(s.hoist_pad(s.pads[0], 2, transpose=[1, 2, 0]), in_mlir=True)


@pytest.mark.parametrize("seed", range(30))
def test_random_panels_keep_the_values(seed):
    draw = random.Random(seed)
    m, n, k = (draw.choice([1, 3, 7, 10]) for _ in range(3))
    s = matmul(*draw.choice([(m, n, k), ("?", "?", "?")]))
    handle = s.match("linalg.matmul")
    for choices in ([4, 6, 16], [1, 2, 3]):
        s = s.tile_to_for(handle, [draw.choice(choices) for _ in range(3)], draw.sample(range(3), 3))
        handle = s.tiled
    s = s.pad(handle, nofold_flags=[True] * 3, copy_back_op=draw.choice(["none", "linalg.copy"]))
    for each in tuple(s.pads)[:2]:
        s = s.hoist_pad(each, draw.randint(1, 6), transpose=draw.choice([(), (1, 0)]))
    assert_keeps_values(s, (m, k), (k, n), (m, n), in_mlir=seed < 3)
