"""Older spellings become today's ops, with the same values."""

from pathlib import Path

import numpy as np
import pytest

import tiler
from support import assert_same_outputs, loop_outline, mlir_generic, mlir_run, outputs_of, random_arguments

CLASSIC = sorted((Path(__file__).parent / "classic").glob("*.mlir"))


@pytest.mark.parametrize("path", CLASSIC, ids=lambda path: path.stem)
def test_a_classic_input_has_the_values_of_its_twin(path):
    module, twin = tiler.load(path), path.with_suffix(".today").read_text()
    assert str(tiler.parse(str(module))) == str(module)
    schedule = tiler.Schedule(module)
    if "transform.sequence" in str(module):
        schedule = schedule.apply_script()
        assert "scf.forall" in schedule.to_mlir()
    if path.stem == "pad-to-forall":
        arguments = [np.arange(10, dtype="f4").reshape(2, 5), np.float32(-1), 3, 4]
    else:
        arguments = random_arguments(module)
    expected = mlir_run(twin, *arguments)
    assert_same_outputs(outputs_of(schedule, *arguments), expected)
    assert_same_outputs(mlir_run(schedule.to_mlir(), *arguments), expected)


HEAD = """(%t: T, %m: M, %x: f32, %n: index, %k: i32, %d: tensor<?xf32>, %b: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index"""
SAME = "affine_map<(i, j) -> (i, j)>"
GENERIC = f'{{indexing_maps = [{SAME}], iterator_types = ["parallel", "parallel"]}} outs(%m : M)'
POOL = """linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
    iterator_types = ["parallel", "{}"]}} ins(%t : T) outs(%d : tensor<?xf32>) {{
  ^bb0(%p: f32, %q: f32): linalg.yield %p : f32 }} -> tensor<?xf32>"""
PAD = "%t low[1, 0] high[0, 0] {{ ^bb0(%i: index, %j: index): {}.yield %x : f32 }} : T to tensor<5x4xf32>"
SPELLINGS = [
    ("constant 1.0 : f32", "arith.constant 1.0 : f32"),
    ("std.addf %x, %x : f32", "arith.addf %x, %x : f32"),
    ("arith.maxf %x, %x : f32", "arith.maximumf %x, %x : f32"),
    ("shift_right_signed %k, %k : i32", "arith.shrsi %k, %k : i32"),
    ('cmpi "slt", %k, %k : i32', "arith.cmpi slt, %k, %k : i32"),
    ("select %b, %x, %x : f32", "arith.select %b, %x, %x : f32"),
    ("sexti %k : i32 to i64", "arith.extsi %k : i32 to i64"),
    ("exp %x : f32", "math.exp %x : f32"),
    ("alloc(%n) : memref<?xf32>", "memref.alloc(%n) : memref<?xf32>"),
    ("store %x, %m[%n, %n] : M", "memref.store %x, %m[%n, %n] : M"),
    ("memref.dim %t, %c0 : T", "tensor.dim %t, %c0 : T"),
    ("dim %m, 1 : M", "%axis = arith.constant 1 : index\nmemref.dim %m, %axis : M"),
    ("extract_element %t[%n, %n] : T", "tensor.extract %t[%n, %n] : T"),
    ("tensor_load %m : M", "bufferization.to_tensor %m : M to T"),
    ("bufferization.to_memref %t : M", "bufferization.to_buffer %t : T to M"),
    ("splat %x : vector<4xf32>", "vector.broadcast %x : f32 to vector<4xf32>"),
    ("subtensor %t[0, 0][4, 4][1, 1] : T to T", "tensor.extract_slice %t[0, 0][4, 4][1, 1] : T to T"),
    (
        "subview %m[%n, 0][2, 2][1, 1] : M to memref<2x2xf32, offset: ?, strides: [4, 1]>",
        "memref.subview %m[%n, 0][2, 2][1, 1] : M to memref<2x2xf32, strided<[4, 1], offset: ?>>",
    ),
    (
        "subview %m[1, 0][2, 2][1, 1] : M to memref<2x2xf32, affine_map<(i, j)[o] -> (i * 4 + o + j)>>",
        """%v = memref.subview %m[1, 0][2, 2][1, 1] : M to memref<2x2xf32, strided<[4, 1], offset: 4>>
        memref.cast %v : memref<2x2xf32, strided<[4, 1], offset: 4>>
          to memref<2x2xf32, affine_map<(i, j)[o] -> (i * 4 + o + j)>>""",
    ),
    ("linalg.init_tensor [%n, 4] : tensor<?x4xf32>", "tensor.empty(%n) : tensor<?x4xf32>"),
    ("linalg.fill(%x, %t) : f32, T -> T", "linalg.fill ins(%x : f32) outs(%t : T) -> T"),
    ("linalg.fill(%m, %x) : M, f32", "linalg.fill ins(%x : f32) outs(%m : M)"),
    ("linalg.copy(%m, %m) : M, M", "linalg.copy ins(%m : M) outs(%m : M)"),
    ("linalg.pad_tensor " + PAD.format("linalg"), "tensor.pad " + PAD.format("tensor")),
    (POOL.format("window"), POOL.format("reduction")),
    (
        f"""linalg.indexed_generic {GENERIC} {{ ^bb0(%i: index, %j: index, %o: f32):
          %e = tensor.extract %d[%j] : tensor<?xf32>
          linalg.yield %e : f32 }}""",
        f"""linalg.generic {GENERIC} {{ ^bb0(%o: f32):
          %j = linalg.index 1 : index
          %e = tensor.extract %d[%j] : tensor<?xf32>
          linalg.yield %e : f32 }}""",
    ),
    (
        "linalg.elemwise_binary {fun = #linalg.binary_fn<max_signed>} ins(%t, %x : T, f32) outs(%t : T) -> T",
        f"""linalg.elementwise kind=#linalg.elementwise_kind<max_signed>
          indexing_maps = [{SAME}, affine_map<(i, j) -> ()>, {SAME}] {{elemwise_binary}}
          ins(%t, %x : T, f32) outs(%t : T) -> T""",
    ),
    (
        "linalg.matmul_transpose_b ins(%t, %t : T, T) outs(%t : T) -> T",
        """linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>,
          affine_map<(i, j, k) -> (i, j)>] {matmul_transpose_b} ins(%t, %t : T, T) outs(%t : T) -> T""",
    ),
    (
        "linalg.tensor_expand_shape %t [[0, 1], [2]] : T into tensor<2x2x4xf32>",
        "tensor.expand_shape %t [[0, 1], [2]] output_shape [2, 2, 4] : T into tensor<2x2x4xf32>",
    ),
    ("scf.foreach_thread (%i) in (%n) { scf.foreach_thread.perform_concurrently {} }", "scf.forall (%i) in (%n) {}"),
    ("scf.parallel (%i) = (%c0) to (%n) step (%c1) { scf.yield }", "scf.parallel (%i) = (%c0) to (%n) step (%c1) {}"),
]  # fmt: skip


def function(body, keyword="func", name="f"):
    text = f"{keyword} @{name}{HEAD}\n{body}\nreturn\n}}\n"
    return text.replace("T", "tensor<4x4xf32>").replace("M", "memref<4x4xf32>")


def test_each_spelling_is_the_same_ir_as_todays():
    older = "".join(function(old, "func", f"f{number}") for number, (old, _) in enumerate(SPELLINGS))
    newer = "".join(function(new, "func.func", f"f{number}") for number, (_, new) in enumerate(SPELLINGS))
    assert mlir_generic(str(tiler.parse(older))) == mlir_generic(newer)


def test_an_expansion_without_its_shape_takes_it_from_the_source():
    module = tiler.parse("""func @f(%d: tensor<?xf32>) -> tensor<?x3xf32> {
      %r = tensor.expand_shape %d [[0, 1]] : tensor<?xf32> into tensor<?x3xf32>
      return %r : tensor<?x3xf32> }""")
    data = np.arange(6, dtype="f4")
    np.testing.assert_array_equal(tiler.run(tiler.parse(str(module)), data), data.reshape(2, 3))


def parallel(body, results=1, limits="(%c0) to (%n) step (%c1)", variables="%i"):
    init = f"init ({', '.join(['%x'] * results)}) -> ({', '.join(['f32'] * results)})" if results else ""
    return f"loop.parallel ({variables}) = {limits} {init} {{ // loop\n{body}\n}}"


def reduce(block="^bb0(%p: f32, %q: f32): loop.reduce.return %p : f32", value="(%x) : f32"):
    return f"loop.reduce{value} {{ // reduce\n{block} // return\n}}"


FOR = "loop.for %i = %c0 to %n step %c1"
BROKEN = [
    ("loop.for %i = %k to %k step %k : i32 { // loop\n}", "loop", "of type index"),
    ("loop.for %i = %c0 to %n step %c0 { // loop\n}", "loop", "positive step"),
    (FOR + " iter_args(%a = %x) -> (i32) { // loop\nloop.yield %k : i32 }", "loop", "number and type"),
    (FOR + " iter_args(%a = %x) -> (f32) {\nloop.yield // yield\n}", "yield", "number and type"),
    ("loop.if %b -> (f32) { // if\nloop.yield %x : f32 }", "if", "needs an else"),
    ("loop.if %b { // if\n^bb0(%a: f32): loop.yield }", "if", "no arguments"),
    (parallel("", 0, "() to () step ()", ""), "loop", "at least one dimension"),
    (parallel("", 0, variables="%i, %j"), "loop", "induction variables"),
    (parallel("", 0, "(%c0) to (%n) step (%c0)"), "loop", "positive step"),
    (parallel("loop.yield %x : f32 // yield", 0), "yield", "no operands"),
    (parallel(reduce(), 0), "loop", "0 results and 1 reduction"),
    (parallel(reduce(), 2), "loop", "2 results and 1 reduction"),
    (parallel(reduce("^bb0(%p: i32, %q: i32): loop.reduce.return %p : i32", "(%k) : i32")), "reduce", "its loop"),
    (parallel(reduce("")), "reduce", "not empty"),
    (parallel(reduce("^bb0(%p: f32): loop.reduce.return %p : f32")), "reduce", "twice"),
    (parallel(reduce("^bb0(%p: f32, %q: f32): loop.yield")), "reduce", "end in loop.reduce.return"),
    (parallel(reduce("^bb0(%p: f32, %q: f32): loop.reduce.return %k : i32")), "return", "value that is reduced"),
    (FOR + " {\n" + reduce() + "}", "reduce", "directly inside a parallel loop"),
    ("linalg.generic " + GENERIC + " { // op\n^bb0(%o: f32): loop.yield }", "op", "linalg.yield"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "place", "message"), BROKEN)
def test_a_broken_rule_of_the_loop_dialect_is_an_error_at_its_line(body, place, message):
    text = function(body)
    with pytest.raises(tiler.VerifyError, match=message) as caught:
        tiler.parse(text)
    assert text.splitlines()[caught.value.location.line - 1].endswith(f"// {place}")


MATCH = '%m = transform.structured.match ops{["linalg.matmul"]} in %root\n'
RELU = "%m = transform.structured.match attributes {relu} in %root\n"


def tile_twice(s):
    s = s.tile_to_forall("linalg.matmul", [4, 2])
    return s.tile_to_for(s.tiled, [1, 0, 2], interchange=[2, 1, 0])


def unrolled(s):
    s = s.tile_to_for("linalg.matmul", [2, 2])
    return s.unroll(s.loops[0], 2)


def fused(s):
    s = s.tile_to_forall(s.match(attributes="relu"), [4])
    return s.fuse_into_containing_op(s.match(attributes="bias"), s.loop)


SCRIPTS = [
    (
        MATCH + """%r:2 = transform.structured.tile_to_foreach_thread_op %m tile_sizes [4, 2]
        %t, %l:2 = transform.structured.tile %r#1 [1, 0, 2] {interchange = [2, 1, 0]}""",
        tile_twice,
    ),
    (
        MATCH + """%t, %l:2 = transform.structured.tile_to_scf_for %m [2, 2]
        %outer = transform.loop.get_parent_for %t {num_loops = 2} : (!pdl.operation) -> !pdl.operation
        transform.loop.unroll %outer {factor = 2}""",
        unrolled,
    ),
    (
        RELU + """%loop, %t = transform.structured.tile_to_forall_op %m tile_sizes [4]
        %all = transform.structured.match ops{["linalg.generic"]} in %root
        %bias, %relu = transform.split_handles %all in [2] : (!pdl.operation) -> (!pdl.operation, !pdl.operation)
        %forall = transform.structured.match ops{["scf.foreach_thread"]} in %root
        %fused = transform.structured.fuse_into_containing_op %bias into %forall""",
        fused,
    ),
    (
        RELU + "%t, %l:2 = transform.structured.fuse %m {tile_sizes = [4, 2], tile_interchange = [1, 0]}",
        lambda s: s.fuse(s.match(attributes="relu"), [4, 2], [1, 0]),
    ),
    (
        RELU + "transform.structured.fuse %m {tile_sizes = [4]} : (!pdl.operation) -> (!pdl.operation, !pdl.operation)",
        lambda s: s.fuse(s.match(attributes="relu"), [4]),
    ),
    (
        MATCH + """%g = transform.structured.generalize %m
        transform.structured.interchange %g {iterator_interchange = [2, 0, 1]}""",
        lambda s: s.interchange("linalg.matmul", [2, 0, 1]),
    ),
]  # fmt: skip


@pytest.mark.parametrize(("body", "steps"), SCRIPTS)
def test_a_2023_script_takes_the_same_steps(body, steps):
    start = tiler.Schedule(tiler.kernels.matmul_bias_relu(7, 5, 3))
    script = f"transform.sequence failures(propagate) {{\n^bb0(%root: !pdl.operation):\n{body}\n}}"
    assert start.apply_script(script).to_mlir() == steps(start).to_mlir()
    assert start.apply_script(mlir_generic(str(tiler.parse(script)))).to_mlir() == steps(start).to_mlir()


def test_an_absurd_number_of_untyped_results_is_refused():
    body = MATCH + "%t, %l:99999999999 = transform.structured.tile %m [2]"
    with pytest.raises(tiler.ParseError, match="names"):
        tiler.parse(f"transform.sequence failures(propagate) {{ ^bb0(%root: !pdl.operation): {body} }}")


def test_a_script_still_tells_apart_ops_that_have_merged():
    schedule = tiler.Schedule(
        tiler.parse("""func.func @f(%t: tensor<4xf32>) -> tensor<4xf32> {
      %a = linalg.elemwise_unary ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
      %b = linalg.elemwise_binary ins(%a, %t : tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
      return %b : tensor<4xf32>
    }
    transform.sequence failures(propagate) { ^bb0(%root: !pdl.operation):
      %op = transform.structured.match ops{["linalg.elemwise_binary"]} in %root
      transform.structured.tile %op [2]
    }""")
    ).apply_script()
    assert [line.strip() for line in loop_outline(schedule.to_mlir())] == [
        "linalg.elementwise",
        "for 2",
        "linalg.elementwise",
    ]
    data = np.arange(4, dtype="f4")
    np.testing.assert_allclose(tiler.run(schedule, data), np.exp(data) + data, 1e-6)
