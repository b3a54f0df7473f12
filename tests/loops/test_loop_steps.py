"""The steps on loops keep the values, and build the loops that MLIR builds."""

import re

import numpy as np
import pytest

import tiler
from support import assert_same_outputs, loop_outline, mlir_run, mlir_transform, outputs_of, random_arguments

LIMITS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(14))
# Mixes the index into one running value, so that any iteration that is lost, added or out of order shows.
RECORD = """%old = memref.load %log[] : memref<index>
  %scaled = arith.muli %old, %c3 : index
  %new = arith.addi %scaled, {} : index
  memref.store %new, %log[] : memref<index>"""


def program(*loops, variables=("%i",)):
    body = "\n".join(re.sub(r"%(old|scaled|new)", rf"%\g<1>{n}", RECORD.format(v)) for n, v in enumerate(variables))
    nest = "".join(f"{loop} {{\n" for loop in loops) + body + "}" * len(loops)
    return tiler.Schedule(
        tiler.parse(f"func.func @f(%log: memref<index>, %n: index) {{ {LIMITS} {nest} {{top}} return }}")
    )


def top(schedule):
    return schedule.match(attributes={"top": True})


def assert_same_for_any_n(before, after):
    for n in (-3, 0, 1, 2, 5, 6, 7, 12):
        assert_same_outputs(outputs_of(after, np.array(1), n), outputs_of(before, np.array(1), n))


def assert_mlir_agrees(schedule):
    assert loop_outline(mlir_transform(schedule.to_script(payload=True))) == loop_outline(schedule.to_mlir())


def peel(**options):
    return lambda s: s.peel(top(s), **options)


def unroll(factor):
    return lambda s: s.unroll(top(s), factor)


def jam(factor):
    return lambda s: s.unroll_and_jam(top(s), factor)


@pytest.mark.parametrize(
    ("loop", "step"),
    [
        ("scf.for %i = %c1 to %c12 step %c3", peel()),
        ("scf.for %i = %c0 to %c2 step %c3", peel()),
        ("scf.for %i = %c2 to %n step %c3", peel()),
        ("scf.for %i = %c1 to %c12 step %c3", peel(peel_front=True)),
        ("scf.for %i = %c2 to %n step %c3", peel(peel_front=True)),
        ("scf.for %i = %c0 to %c12 step %c2", unroll(3)),
        ("scf.for %i = %c1 to %c12 step %c1", unroll(4)),
        ("scf.for %i = %c0 to %c13 step %c2", unroll(3)),
        ("scf.for %i = %c0 to %c5 step %c2", unroll(50)),
        ("scf.for %i = %c5 to %c5 step %c2", unroll(2)),
        ("scf.for %i = %c0 to %c5 step %c1", unroll(1)),
        ("scf.for %i = %c2 to %n step %c2", unroll(3)),
        ("affine.for %i = 1 to 12", unroll(4)),
        ("affine.for %i = 0 to 5 step 2", unroll(50)),
        ("affine.for %i = 2 to %n step 2", unroll(3)),
        ("affine.for %i = 0 to affine_map<()[n] -> (n * 2)>()[%n]", unroll(2)),
        ("scf.for %i = %c0 to %c6 step %c1", jam(3)),
        ("affine.for %i = 0 to 8", jam(3)),
        ("scf.for %i = %c3 to %c5 step %c2", lambda s: s.promote_if_one_iteration(top(s))),
        ("scf.for %i = %c3 to %c6 step %c2", lambda s: s.promote_if_one_iteration(top(s))),
        ("scf.forall (%i) = (3) to (4) step (2)", lambda s: s.promote_if_one_iteration(top(s))),
        ("scf.forall (%i, %j) = (1, 0) to (%n, 3) step (2, 1)", lambda s: s.forall_to_for(top(s))),
        ("scf.forall (%i, %j) in (%n, 3)", lambda s: s.forall_to_parallel(top(s))),
        (
            "scf.parallel (%j, %i) = (%c0, %c1) to (%c3, %n) step (%c1, %c2)",
            lambda s: s.parallel_for_to_nested_fors(top(s)),
        ),
    ],
)
def test_one_loop(loop, step):
    before = program(loop)
    after = step(before)
    assert_same_for_any_n(before, after)
    assert_mlir_agrees(after)


@pytest.mark.parametrize(
    "loops",
    [
        ["scf.for %i = %c1 to %c6 step %c2", "scf.for %j = %c2 to %c12 step %c5"],
        ["scf.for %i = %c1 to %n step %c2", "scf.for %j = %c2 to %n step %c1", "scf.for %k = %c0 to %c2 step %c1"],
        ["scf.for %i = %c0 to %c4 step %c1", "scf.for %j = %c0 to %i step %c1", "scf.for %k = %c1 to %i step %c1"],
        ["affine.for %i = 0 to 3", "affine.for %j = 0 to %n"],
    ],
)
def test_coalesce(loops):
    before = program(*loops, variables=["%i", "%j", "%k"][: len(loops)])
    after = before.coalesce(top(before))
    assert_same_for_any_n(before, after)
    assert_mlir_agrees(after)
    assert_same_outputs(mlir_run(after.to_mlir(), np.array(1), 5), outputs_of(before, np.array(1), 5))


@pytest.mark.parametrize("unsigned", ["", "unsigned"])
@pytest.mark.parametrize("step", [peel(), peel(peel_front=True), unroll(3)])
def test_loops_over_narrow_integers(unsigned, step):
    before = tiler.Schedule(
        tiler.parse(f"""func.func @f(%low: i8, %high: i8) -> i8 {{
          %step = arith.constant 7 : i8
          %r = scf.for {unsigned} %i = %low to %high step %step iter_args(%acc = %low) -> i8 : i8 {{
            %scaled = arith.muli %acc, %step : i8
            %next = arith.addi %scaled, %i : i8
            scf.yield %next : i8
          }} {{top}}
          return %r : i8
        }}""")
    )
    after = step(before)
    for low, high in [(0, 100), (-100, 100), (100, -100), (-120, -128), (5, 5), (100, 120), (2, 0), (125, 3)]:
        assert tiler.run(after, low, high) == tiler.run(before, low, high)


def test_peeling_leaves_static_tiles_and_names():
    s = tiler.Schedule(tiler.kernels.matmul(37, 29, 23)).tile_to_for("linalg.matmul", [8, 0, 5])
    tiled, (i0, _) = s.tiled, s.loops
    s = s.tile_to_for(tiled, {"j": 1})
    s = s.peel(i0)
    s = s.peel(s.match("scf.for", inside=s.loop)[1])
    main = str(s.module).partition("%i0_rest")[0]
    assert "?" not in main and "cast" not in main
    assert "scf.for %k0_rest = %c20 to %c23" in main and "tensor<8x3xf32>" in main
    s.check()


def test_peeling_a_dynamic_loop_leaves_full_tiles_in_the_main_loop():
    text = """func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %r = linalg.abs ins(%a : tensor<?xf32>) outs(%b : tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    s = tiler.Schedule(tiler.parse(text)).tile_to_for("linalg.abs", [4])
    s = s.peel(s.loops[0])
    assert "outs(%b_tile : tensor<4xf32>)" in str(s.module) and "affine.min" not in str(s.module)
    for size in (0, 3, 8, 11):
        a, b = random_arguments(s, [size], [size])
        np.testing.assert_array_equal(tiler.run(s, a, b), abs(a))


def test_unrolling_a_ragged_loop_completely_gives_static_tiles():
    s = tiler.Schedule(tiler.kernels.matmul(4, 4, 7)).tile_to_for("linalg.matmul", {"k": 3})
    s = s.unroll(s.loops[0], 3)
    assert re.findall(r"matmul ins\(.*?: tensor<(\w+)>", str(s.module)) == ["4x3xf32", "4x3xf32", "4x1xf32"]
    assert len(s.loop) == len(s.remainder) == 0
    s.check()


def test_nothing_to_peel():
    s = program("scf.for %i = %c0 to %c12 step %c3")
    assert "nothing to peel" in s.peel(top(s)).history[-1].notes[0]
    with pytest.raises(tiler.TransformError, match="divides its range"):
        s.peel(top(s), fail_if_already_divisible=True)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (unroll(0), "factor cannot be 0"),
        (unroll(1.5), "whole number"),
        (unroll(10**9), "more than 200,000 ops"),
        (lambda s: s.unroll("memref.load", 2), "an scf.for or an affine.for"),
        (lambda s: s.coalesce(top(s)), "nothing to coalesce"),
        (lambda s: s.forall_to_for(top(s)), "works on scf.forall"),
        (lambda s: s.fuse_sibling(top(s), top(s)), "two loops of one block"),
    ],
)
def test_bad_requests(step, reason):
    with pytest.raises(tiler.TransformError, match=reason):
        step(program("scf.for %i = %c0 to %n step %c1"))


def test_a_parallel_reduction_becomes_a_carried_value():
    s = tiler.Schedule(
        tiler.parse(f"""func.func @f(%n: index) -> index {{ {LIMITS}
          %r = scf.parallel (%i, %j) = (%c0, %c0) to (%n, %c3) step (%c1, %c1) init (%c7) -> index {{
            %term = arith.muli %i, %j : index
            scf.reduce(%term : index) {{
            ^bb0(%a: index, %b: index):
              %sum = arith.addi %a, %b : index
              scf.reduce.return %sum : index
            }}
          }}
          return %r : index
        }}""")
    ).parallel_for_to_nested_fors("scf.parallel")
    assert "scf.parallel" not in str(s.module)
    assert tiler.run(s, 5) == 7 + 10 * 3


def test_a_script_unrolls_a_loop_that_is_shorter_than_its_factor():
    before = program("scf.for %i = %c0 to %c3 step %c1")
    text = before.unroll(top(before), 2).to_script(payload=True).replace("factor = 2", "factor = 4")
    with pytest.warns(tiler.TilerWarning, match="runs 3 times"):
        after = tiler.Schedule(tiler.parse(text)).apply_script()
    assert loop_outline(after.to_mlir()) == loop_outline(mlir_transform(after.to_script(payload=True))) == []
    assert loop_outline(mlir_transform(text)) != []
