"""memref, affine, bufferization and tensor's reshapes: text, rules and values, against MLIR."""

import random

import numpy as np
import pytest

import mutation
import tiler
from support import (
    assert_round_trips,
    assert_same_outputs,
    mlir_generic,
    mlir_run,
    outputs_of,
    random_arguments,
    run_tool,
    tool,
)

PROGRAMS = {
    "aliasing views": """
    func.func @f(%m: memref<4x6xf32>) -> (f32, index, index) {
      %c1 = arith.constant 1 : index
      %row = memref.subview %m[%c1, 1] [1, 3] [1, 2] : memref<4x6xf32> to memref<3xf32, strided<[2], offset: ?>>
      %t = memref.transpose %m (i, j) -> (j, i) : memref<4x6xf32> to memref<6x4xf32, strided<[1, 6]>>
      %part = memref.subview %t[0, 3] [3, 1] [1, 1]
          : memref<6x4xf32, strided<[1, 6]>> to memref<3xf32, strided<[1], offset: 18>>
      memref.copy %part, %row : memref<3xf32, strided<[1], offset: 18>> to memref<3xf32, strided<[2], offset: ?>>
      %flat = memref.collapse_shape %m [[0, 1]] : memref<4x6xf32> into memref<24xf32>
      %cube = memref.expand_shape %flat [[0, 1, 2]] output_shape [2, 3, 4] : memref<24xf32> into memref<2x3x4xf32>
      %x = memref.load %row[%c1] {nontemporal = true} : memref<3xf32, strided<[2], offset: ?>>
      memref.store %x, %cube[%c1, %c1, %c1] : memref<2x3x4xf32>
      %base, %offset, %size, %stride = memref.extract_strided_metadata %row
          : memref<3xf32, strided<[2], offset: ?>> -> memref<f32>, index, index, index
      %again = memref.reinterpret_cast %base to offset: [%offset], sizes: [2, 2], strides: [%stride, 5]
          : memref<f32> to memref<2x2xf32, strided<[?, 5], offset: ?>>
      %y = memref.load %again[%c1, %c1] : memref<2x2xf32, strided<[?, 5], offset: ?>>
      return %y, %offset, %stride : f32, index, index
    }""",
    "allocations": """
    memref.global "private" constant @table : memref<3xi32> = dense<[4, 5, 6]> {alignment = 16}
    memref.global @total : memref<i32> = uninitialized
    func.func @f(%m: memref<3xi32>) -> (i32, i32, i32, index) {
      %c2 = arith.constant 2 : index
      %c8 = arith.constant 8 : index
      %table = memref.get_global @table : memref<3xi32>
      %bytes = memref.alloc() {alignment = 64} : memref<32xi8>
      %words = memref.view %bytes[%c8][] : memref<32xi8> to memref<3xi32>
      memref.copy %table, %words : memref<3xi32> to memref<3xi32>
      %byte = memref.load %bytes[%c8] : memref<32xi8>
      %wide = arith.extsi %byte : i8 to i32
      %old = memref.atomic_rmw addi %wide, %m[%c2] : (i32, memref<3xi32>) -> i32
      %total = memref.get_global @total : memref<i32>
      %scoped = memref.alloca_scope -> (i32) {
        %cell = memref.alloca(%c8) : memref<?xi32>
        memref.store %old, %cell[%c2] : memref<?xi32>
        %kept = memref.load %cell[%c2] : memref<?xi32>
        memref.alloca_scope.return %kept : i32
      }
      memref.store %scoped, %total[] : memref<i32>
      %read = memref.load %total[] : memref<i32>
      %aligned = memref.assume_alignment %m, 4 : memref<3xi32>
      memref.prefetch %aligned[%c2], write, locality<1>, data : memref<3xi32>
      %any = memref.cast %m : memref<3xi32> to memref<*xi32>
      %rank = memref.rank %any : memref<*xi32>
      memref.dealloc %bytes : memref<32xi8>
      return %wide, %old, %read, %rank : i32, i32, i32, index
    }""",
    "affine": """
    func.func @f(%m: memref<5x7xf32>, %out: memref<5x7xf32>) -> (f32, f32) {
      %n = arith.constant 6 : index
      %zero = arith.constant 0.0 : f32
      %sum = affine.for %i = 1 to 5 step 2 iter_args(%acc = %zero) -> (f32) {
        affine.for %j = max affine_map<(d0) -> (d0 - 2, 0)>(%i) to min affine_map<(d0)[s0] -> (d0 + 4, s0)>(%i)[%n] {
          %x = affine.load %m[(%i + %j) mod 5, symbol(%n) - %j] : memref<5x7xf32>
          affine.if affine_set<(i, j) : (i - j >= 0, j mod 2 == 0)>(%i, %j) {
            affine.store %x, %out[%i, %j] : memref<5x7xf32>
          } else {
            affine.store %x, %out[%i - 1, %j floordiv 2] : memref<5x7xf32>
          }
        }
        %v = affine.vector_load %m[%i, 2] : memref<5x7xf32>, vector<3xf32>
        affine.vector_store %v, %out[4, %i] : memref<5x7xf32>, vector<3xf32>
        %y = affine.load %m[%i, 0] : memref<5x7xf32>
        %next = arith.addf %acc, %y : f32
        affine.yield %next : f32
      }
      %most = affine.parallel (%i, %j) = (0, max(1, symbol(%n) - 9)) to (5, min(symbol(%n), 7)) step (2, 1)
          reduce ("maximumf") -> (f32) {
        %linear = affine.linearize_index disjoint [%i, %j] by (5, 7) : index
        %digits:3 = affine.delinearize_index %linear into (2, 3) : index, index, index
        %x = memref.load %m[%digits#2, %digits#0] : memref<5x7xf32>
        affine.yield %x : f32
      }
      return %sum, %most : f32, f32
    }""",
    "tensors": """
    func.func @f(%t: tensor<4x6xi32>, %m: memref<2x3x4xi32>) -> (tensor<3x8xi32>, i32) {
      %c1 = arith.constant 1 : index
      %x = tensor.extract %t[%c1, %c1] : tensor<4x6xi32>
      %copy = bufferization.alloc_tensor() copy(%t) : tensor<4x6xi32>
      %flat = tensor.collapse_shape %copy [[0, 1]] : tensor<4x6xi32> into tensor<24xi32>
      %changed = tensor.insert %x into %flat[%c1] : tensor<24xi32>
      %cube = tensor.expand_shape %changed [[0, 1, 2]] output_shape [2, 3, 4] : tensor<24xi32> into tensor<2x3x4xi32>
      bufferization.materialize_in_destination %cube in writable %m : (tensor<2x3x4xi32>, memref<2x3x4xi32>) -> ()
      %back = bufferization.to_tensor %m restrict : memref<2x3x4xi32> to tensor<2x3x4xi32>
      %shape = arith.constant dense<[3, 8]> : tensor<2xindex>
      %other = tensor.reshape %back(%shape) : (tensor<2x3x4xi32>, tensor<2xindex>) -> tensor<3x8xi32>
      %buffer = bufferization.to_buffer %t read_only : tensor<4x6xi32> to memref<4x6xi32>
      %y = memref.load %buffer[%c1, %c1] : memref<4x6xi32>
      return %other, %y : tensor<3x8xi32>, i32
    }""",
}

PARAMETERS = (
    "%n: index, %b: i1, %k: i32, %x: f32, %h: f16, %v: vector<4xf32>, %t: tensor<?x4xf32>, %m: memref<?x4xf32>, "
    "%line: memref<8xf32>, %sizes: memref<2xindex>, %gaps: memref<3x1x4xf32, strided<[10, 7, 1], offset: 2>>"
)
GAPS = "memref<3x1x4xf32, strided<[10, 7, 1], offset: 2>>"

VALID = f"""
arith.addi %k, %k overflow<nsw, nuw> : i32
arith.divui %k, %k exact : i32
arith.shrsi %k, %k exact {{note}} : i32
arith.trunci %k overflow<nuw> : i32 to i8
arith.mulf %v, %v fastmath<nnan,contract> : vector<4xf32>
arith.cmpf uno, %t, %t fastmath<fast> : tensor<?x4xf32>
arith.extf %h fastmath<none> : f16 to f32
arith.truncf %x upward fastmath<nsz> : f32 to bf16
arith.scaling_extf %h, %x : f16, f32 to f32
arith.scaling_truncf %x, %x toward_zero : f32, f32 to f16
arith.select %b, %m, %m : memref<?x4xf32>
arith.index_cast %sizes : memref<2xindex> to memref<2xi32>
math.clampf %x to [%x, %x] fastmath<ninf> : f32
math.sincos %v : vector<4xf32>
math.isnormal %t : tensor<?x4xf32>
index.cmp ule(%n, %n)
index.castu %k : i32 to index
index.sizeof
ub.poison : vector<2xi1>
cf.assert %b, "must hold"
memref.alloc(%n)[%n, %n] : memref<?x4xf32, strided<[?, 1], offset: ?>, 3>
memref.realloc %line(%n) {{alignment = 8}} : memref<8xf32> to memref<?xf32>
memref.memory_space_cast %m : memref<?x4xf32> to memref<?x4xf32, #gpu.address_space<workgroup>>
memref.distinct_objects %m, %line : memref<?x4xf32>, memref<8xf32>
memref.reshape %line(%sizes) : (memref<8xf32>, memref<2xindex>) -> memref<?x?xf32>
memref.extract_aligned_pointer_as_index %m : memref<?x4xf32> -> index
memref.subview %gaps[1, 0, 0] [1, 1, 4] [1, 1, 1] : {GAPS} to memref<1x4xf32, strided<[7, 1], offset: 12>>
memref.subview %gaps[1, 0, 0] [1, 1, 4] [1, 1, 1] : {GAPS} to memref<1x4xf32, strided<[10, 1], offset: 12>>
memref.collapse_shape %gaps [[0, 1], [2]] : {GAPS} into memref<3x4xf32, strided<[10, 1], offset: 2>>
memref.generic_atomic_rmw %line[%n] : memref<8xf32> {{ ^bb0(%old: f32): memref.atomic_yield %old : f32 }}
affine.prefetch %m[%n + 1, 2], read, locality<0>, instr : memref<?x4xf32>
affine.for %i = -3 to %n {{ }} {{note}}
affine.parallel () = () to () {{ }}
affine.linearize_index [%n, %n] by (%n) : index
tensor.expand_shape %t [[0, 1], [2]] output_shape [%n, 2, 4] : tensor<?x4xf32> into tensor<?x2x4xf32>
bufferization.alloc_tensor(%n) size_hint=%n {{memory_space = 1}} : tensor<?xf32>
bufferization.materialize_in_destination %t in %t : (tensor<?x4xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
bufferization.clone %m : memref<?x4xf32> to memref<?x4xf32>
bufferization.dealloc (%m : memref<?x4xf32>) if (%b) retain (%line : memref<8xf32>)
bufferization.dealloc_tensor %t : tensor<?x4xf32>
"""

INVALID = f"""
arith.addf %k, %k : i32
arith.addi %k, %n : i32
arith.addf %m, %m : memref<?x4xf32>
arith.addf %x, %x fastmath<quick> : f32
arith.cmpi olt, %k, %k : i32
arith.extsi %k : i32 to i8
arith.truncf %x : f32 to f32
arith.sitofp %n : index to f32
arith.index_cast %k : i32 to i64
arith.bitcast %x : f32 to i64
arith.extf %v : vector<4xf32> to vector<5xf64>
arith.select %k, %x, %x : f32
math.ctpop %x : f32
memref.alloc() : memref<?xf32>
memref.alloc() {{alignment = 3}} : memref<2xf32>
memref.load %m[%n] : memref<?x4xf32>
memref.store %k, %line[%n] : memref<8xf32>
memref.cast %line : memref<8xf32> to memref<9xf32>
memref.cast %line : memref<8xf32> to memref<8xf32, strided<[2]>>
memref.copy %line, %m : memref<8xf32> to memref<?x4xf32>
memref.subview %line[2] [4] [1] : memref<8xf32> to memref<4xf32>
memref.subview %line[6] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 6>>
memref.collapse_shape %gaps [[0, 1, 2]] : {GAPS} into memref<12xf32, strided<[1], offset: 2>>
memref.transpose %m (i, j) -> (i, i) : memref<?x4xf32> to memref<?x4xf32>
memref.cast %line : memref<8xf32> to tensor<*xf32>
tensor.cast %t : tensor<?x4xf32> to memref<*xf32>
bufferization.to_tensor %line : memref<8xf32> to memref<*xf32>
bufferization.clone %line : memref<8xf32> to tensor<*xf32>
memref.get_global @missing : memref<2xf32>
memref.atomic_rmw addi %x, %line[%n] : (f32, memref<8xf32>) -> f32
tensor.collapse_shape %t [[1, 0]] : tensor<?x4xf32> into tensor<?xf32>
tensor.expand_shape %t [[0], [1, 2]] output_shape [%n, 2, 3] : tensor<?x4xf32> into tensor<?x2x3xf32>
affine.for %i = 0 to 4 step -1 {{ }}
affine.for %i = 0 to affine_map<() -> (4, 5)>() {{ }}
affine.for %i = 0 to 4 {{ affine.for %j = 0 to %i {{ }} }}
scf.for %i = %n to %n step %n {{ affine.load %line[%i] : memref<8xf32> }}
affine.if affine_set<() : (0 == 0)>() -> f32 {{ affine.yield %x : f32 }}
affine.delinearize_index %n into (2, 0) : index, index
bufferization.materialize_in_destination %t in %m : (tensor<?x4xf32>, memref<?x4xf32>) -> ()
"""


def function(body):
    return f"func.func @f({PARAMETERS}) {{\n{body}\nreturn\n}}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_round_trip_and_agree_with_mlir(name):
    text = PROGRAMS[name]
    assert_round_trips(text)
    assert mutation.check(mlir_generic(text))
    module = tiler.parse(text)
    arguments = random_arguments(module)
    assert_same_outputs(outputs_of(module, *arguments), mlir_run(text, *arguments))


def test_options_round_trip():
    assert_round_trips(function(VALID))


@pytest.mark.parametrize("line", INVALID.strip().splitlines())
def test_broken_rules_are_refused_at_their_line(line):
    with pytest.raises((tiler.ParseError, tiler.VerifyError), match="<string>:2:"):
        tiler.parse(function(line))


def test_mlir_refuses_the_same_lines():
    text = "\n// -----\n".join(map(function, INVALID.strip().splitlines()))
    done = run_tool([tool("mlir-opt-22"), "--split-input-file"], text)
    assert "func.func" not in done.stdout


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("affine.for %i = 0 to 9 { affine.load %m[%i] : memref<8xf32> }", "affine.load at i=8: index 8 is out of"),
        ("memref.load %m[%minus] : memref<8xf32>", "index -1 is out of bounds"),
        ("affine.vector_load %m[6] : memref<8xf32>, vector<3xf32>", "index 8 is out of bounds"),
        ("memref.alloc(%minus) : memref<?xf32>", "cannot have the shape"),
        ("memref.alloc() : memref<99999999999xf32>", "tiler's limit"),
        ("memref.dealloc %new : memref<8xf32> memref.copy %new, %m : memref<8xf32> to memref<8xf32>", "deallocated"),
        (
            "%c0 = arith.constant 0 : index %x = arith.constant 1.0 : f32 memref.dealloc %new : memref<8xf32> "
            "memref.atomic_rmw addf %x, %new[%c0] : (f32, memref<8xf32>) -> f32",
            "deallocated",
        ),
        ("memref.dealloc %new : memref<8xf32> memref.dealloc %new : memref<8xf32>", "deallocated"),
        (
            "memref.reinterpret_cast %m to offset: [0], sizes: [9], strides: [1] : memref<8xf32> to memref<9xf32>",
            "out of bounds",
        ),
        ('%no = arith.constant false cf.assert %no, "too small"', "too small"),
    ],
)
def test_faults_at_run_time(body, message):
    module = tiler.parse(
        f"func.func @f(%m: memref<8xf32>, %minus: index) {{ %new = memref.alloc() : memref<8xf32>\n{body} return }}"
    )
    with pytest.raises(tiler.RunError, match=message):
        tiler.run(module, np.zeros(24, "f4")[8:16], -1)


def test_indirect_calls_reallocation_and_ownership():
    text = """
    func.func private @twice(%x: f32) -> f32 {
      %y = arith.addf %x, %x : f32
      return %y : f32
    }
    func.func @f(%m: memref<2xf32>, %i: index) -> (memref<3xf32>, i1) {
      %yes = arith.constant true
      %twice = func.constant @twice : (f32) -> f32
      %copy = bufferization.clone %m : memref<2xf32> to memref<2xf32>
      %longer = memref.realloc %copy : memref<2xf32> to memref<3xf32>
      %x = memref.load %m[%i] : memref<2xf32>
      %y = func.call_indirect %twice(%x) : (f32) -> f32
      affine.store %y, %longer[2] : memref<3xf32>
      %owned = bufferization.dealloc (%longer : memref<3xf32>) if (%yes) retain (%longer : memref<3xf32>)
      return %longer, %owned : memref<3xf32>, i1
    }"""
    assert_round_trips(text)
    longer, owned = tiler.run(tiler.parse(text), np.array([3, 4], "f4"), 1)
    assert longer.tolist() == [3, 4, 8] and owned


@pytest.mark.parametrize("name", PROGRAMS)
def test_damaged_programs_give_a_module_or_a_tiler_error(name):
    generator = random.Random(name)
    assert {mutation.check(mutation.mutate(PROGRAMS[name], generator)) for _ in range(150)} == {True, False}


def test_buffers_of_vectors():
    vector, rows = "vector<4xf32>", "memref<3xvector<4xf32>>"
    text = f"""func.func @f(%a: memref<4xf32>) -> f32 {{
      %i = arith.constant 1 : index
      %ramp = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : {vector}
      %whole = vector.type_cast %a : memref<4xf32> to memref<{vector}>
      %given = memref.load %whole[] : memref<{vector}>
      %m = memref.alloc() : {rows}
      linalg.fill ins(%ramp : {vector}) outs(%m : {rows})
      vector.store %given, %m[%i] : {rows}, {vector}
      %old = vector.load %m[%i] : {rows}, {vector}
      linalg.map {{ arith.mulf }} ins(%m, %m : {rows}, {rows}) outs(%m : {rows})
      %squares = affine.load %m[2] : {rows}
      %sum = arith.addf %old, %squares : {vector}
      memref.store %sum, %whole[] : memref<{vector}>
      %last = vector.extract %given[3] : f32 from {vector}
      return %last : f32
    }}"""
    assert_round_trips(text)
    a = np.array([10, 20, 30, 40], "f4")
    assert tiler.run(tiler.parse(text), a) == 40
    assert a.tolist() == [11, 24, 39, 56]
