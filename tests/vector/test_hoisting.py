"""Hoisting and promotion: what moves, what must stay, and loops that never run."""

import pytest

import tiler
from support import assert_same_outputs, loop_outline, mlir_run, mlir_transform, outputs_of, random_arguments
from tiler import kernels

BUFFER, TENSOR = "memref<8xf32>", "tensor<8xf32>"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 6)) + "%p = arith.constant 1.0 : f32"


def on_buffer(body, loop="scf.for %i = %c0 to %n step %c1"):
    text = f"func.func @f(%m: {BUFFER}, %at: index, %n: index) {{ {CONSTANTS}\n {loop} {{ {body} }}\n return }}"
    return tiler.Schedule(tiler.parse(text))


def on_tensor(body):
    return tiler.Schedule(
        tiler.parse(f"""func.func @f(%m: {TENSOR}, %at: index, %n: index) -> {TENSOR} {{ {CONSTANTS}
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%t0 = %m) -> {TENSOR} {{ {body} scf.yield %last : {TENSOR} }}
      return %r : {TENSOR} }}""")
    )


def update(tag, at, array="%m", type_=BUFFER, gives="", inside=True, compute="arith.addf %v, %v"):
    """Read four elements, compute, and write them back."""
    known = "{in_bounds = [true]}" * inside
    return f"""%v = vector.transfer_read {array}[{at}], %p {known} : {type_}, vector<4xf32>
      %w = {compute} : vector<4xf32>{", vector<4xf32>" * ("shuffle" in compute)}
      {gives and f"{gives} = "}vector.transfer_write %w, {array}[{at}] {known} : vector<4xf32>, {type_}
    """.replace("%v", f"%v{tag}").replace("%w", f"%w{tag}")


def transfers_in_loop(schedule):
    (loop,) = (op for op in tiler.ir.root_of(schedule.module).walk() if op.name.endswith(".for"))
    return sum("transfer" in op.name or "slice" in op.name for op in loop.walk())


def assert_keeps_values(schedule, origin, at=2, trips=(0, 1, 3)):
    for n in trips:
        arguments = [random_arguments(origin)[0], at, n]
        assert_same_outputs(outputs_of(schedule, *arguments), outputs_of(origin, *arguments))


VIEW = "memref<6xf32, strided<[1], offset: 2>>"
MAKE_VIEW = f"%part = memref.subview %m[2] [6] [1] : {BUFFER} to {VIEW}\n"
MIXING = "vector.shuffle %v, %v [3, 2, 1, 0]"


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (update(1, "%at"), 0),
        (update(1, "%c0") + update(2, "%c4") + update(3, "%c0"), 0),
        (update(1, "%c0") + update(2, "%c2"), 4),
        (update(1, "%i"), 2),
        (update(1, "%c4") + update(2, "%i"), 4),
        (MAKE_VIEW + update(1, "%c0") + update(2, "%c2", "%part", VIEW), 0),
        (MAKE_VIEW + update(1, "%c0") + update(2, "%c1", "%part", VIEW), 4),
        (update(1, "%c0") + f"memref.store %p, %m[%c1] : {BUFFER}", 2),
        (update(1, "%c6", inside=False), 0),
        (update(1, "%c6", inside=False, compute=MIXING), 2),
        (update(1, "%c4", compute=MIXING), 0),
    ],
)
def test_transfers_leave_a_loop_unless_something_else_touches_their_elements(body, left):
    origin = on_buffer(body)
    hoisted = origin.hoist_redundant_vector_transfers()
    assert transfers_in_loop(hoisted) == left
    assert_keeps_values(hoisted, origin)


@pytest.mark.parametrize("loop", ["scf.for %i = %c0 to %n step %c1", "affine.for %i = 0 to %n"])
def test_a_loop_that_never_runs_touches_nothing(loop):
    origin = on_buffer(update(1, "%at"), loop)
    hoisted = origin.hoist_redundant_vector_transfers()
    assert transfers_in_loop(hoisted) == 0
    assert_keeps_values(hoisted, origin, at=100, trips=[0])
    arguments = [random_arguments(origin)[0], 1, 2]
    assert_same_outputs(mlir_run(hoisted.to_mlir(), *arguments), outputs_of(origin, *arguments))
    assert transfers_in_loop(origin.hoist_redundant_vector_transfers(verify_non_zero_trip=True)) == 2


def twice(first, second):
    return update(1, first, "%t0", TENSOR, "%t1") + update(2, second, "%t1", TENSOR, "%last")


IN_SLICE = f"""%s = tensor.extract_slice %t0[%at] [6] [1] : {TENSOR} to tensor<6xf32>
  {update(1, "%c1", "%s", "tensor<6xf32>", "%u")}
  %last = tensor.insert_slice %u into %t0[%at] [6] [1] : tensor<6xf32> into {TENSOR}
"""
LOOKS_AT_ALL = f"""%e = tensor.extract %t0[%c1] : {TENSOR}
  %b = vector.broadcast %e : f32 to vector<4xf32>
  {update(1, "%c0", "%t0", TENSOR, "%last", compute="arith.addf %v, %b")}"""


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (twice("%c0", "%c4"), 0),
        (twice("%at", "%at"), 0),
        (twice("%c0", "%c2"), 4),
        (twice("%c4", "%i"), 4),
        (IN_SLICE, 0),
        (LOOKS_AT_ALL, 2),
    ],
)
def test_subsets_leave_a_loop_unless_something_else_touches_their_elements(body, left):
    origin = on_tensor(body)
    hoisted = origin.hoist_loop_invariant_subsets("scf.for")
    assert transfers_in_loop(hoisted) == left
    assert_keeps_values(hoisted, origin)
    assert_keeps_values(hoisted, origin, at=100, trips=[0])


@pytest.mark.parametrize("buffers", [False, True])
def test_every_accumulator_of_an_unrolled_kernel_is_hoisted(buffers):
    s = tiler.Schedule(kernels.matmul(3, 8, 5, buffers=buffers)).tile_to_for("linalg.matmul", {"k": 1})
    s = s.tile_to_for(s.tiled, [1, 4])
    rows, columns = s.loops
    s = s.vectorize(s.tiled).unroll(columns, 2).unroll(rows, 3).canonicalize()
    s = s.hoist_redundant_vector_transfers() if buffers else s.hoist_loop_invariant_subsets("scf.for")
    assert transfers_in_loop(s) == 2 * 6  # of A and B, for each of six tiles
    assert s.check()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_full_tiles_by_default": True},
        {"operands_to_promote": [0, 2], "use_full_tiles_by_default": True},
        {"operands_to_promote": [1], "use_alloca": True, "alignment": 64, "use_original_subview_size": True},
    ],
)
def test_promotion_keeps_values_and_builds_the_ops_of_mlir(options):
    origin = tiler.Schedule(kernels.matmul(5, 7, 3, buffers=True))
    s = origin.tile_to_for("linalg.matmul", [2, 4, 2])
    s = s.promote(s.tiled, **options)
    arguments = random_arguments(origin)
    assert_same_outputs(outputs_of(s, *arguments), outputs_of(origin, *arguments))
    assert_same_outputs(mlir_run(s.to_mlir(), *arguments), outputs_of(origin, *arguments))
    assert loop_outline(s.to_mlir()) == loop_outline(mlir_transform(s.to_script(payload=True)))
    is_static = "outs(%C_local : memref<2x4xf32>)\n" in s.to_mlir().split("linalg.matmul")[1].split("linalg")[0]
    assert is_static == (options == {"use_full_tiles_by_default": True})


def test_full_tiles_are_not_used_where_zeros_would_change_the_result():
    origin = tiler.Schedule(
        tiler.parse("""func.func @f(%a: memref<5xi32>, %b: memref<i32>) {
      linalg.reduce { arith.muli } ins(%a : memref<5xi32>) outs(%b : memref<i32>) dimensions = [0]
      return }""")
    )
    s = origin.tile_to_for("linalg.reduce", [4])
    s = s.promote(s.tiled, use_full_tiles_by_default=True)
    assert "partial tiles" in str(s.history[-1].notes)
    assert s.check()


def test_promotion_says_what_it_needs():
    with pytest.raises(tiler.TransformError, match="works on tensors"):
        tiler.Schedule(kernels.matmul(4, 4, 4)).promote("linalg.matmul")
    buffers = tiler.Schedule(kernels.matmul(4, 4, 4, buffers=True))
    for options, message in [
        ({}, "Tile it first"),
        ({"alignment": 3}, "power of two"),
        ({"mapping": "x"}, "workgroup"),
    ]:
        with pytest.raises(tiler.TransformError, match=message):
            buffers.promote("linalg.matmul", **options)
