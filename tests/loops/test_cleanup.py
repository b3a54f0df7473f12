"""Canonicalization, CSE, DCE and code motion, against MLIR's and by running."""

import collections
import re

import pytest

import tiler
from support import assert_same_outputs, mlir_generic, mlir_transform, outputs_of, random_arguments

LIMITS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(9))


def function(signature, body):
    return f"func.func @f{signature} {{ {LIMITS} {body} }}"


def schedule(text):
    return tiler.Schedule(tiler.parse(text))


def census(text, *flags):
    """How many there are of each op, by its depth and its types."""
    lines = mlir_generic(text, *flags).splitlines()
    ops = (re.match(r'( *)(?:\S+ = )?"([\w.]+)".*?( : \(.*)?$', line) for line in lines)
    types = (re.findall(r"(?:tensor|memref)<[^,>]*", line) for line in lines)
    return collections.Counter(
        (len(op[1]), op[2], *found) for op, found in zip(ops, types) if op and "constant" not in op[2]
    )


CANONICAL = {
    "constants into slices": function(
        "(%a: tensor<8x8xf32>, %b: tensor<8x8xf32>) -> tensor<8x8xf32>",
        """%x = tensor.extract_slice %a[%c1, %c0] [%c2, %c8] [%c1, 1] : tensor<8x8xf32> to tensor<?x?xf32>
        %n = tensor.dim %x, %c0 : tensor<?x?xf32>
        %e = tensor.empty(%n, %c8) : tensor<?x?xf32>
        %y = linalg.abs ins(%x : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
        %r = tensor.insert_slice %y into %b[%c3, 0] [%n, %c8] [1, 1] : tensor<?x?xf32> into tensor<8x8xf32>
        return %r : tensor<8x8xf32>""",
    ),
    "constants into views": function(
        "(%a: memref<8x8xf32>, %x: f32)",
        """%v = memref.subview %a[%c1, %c2] [1, %c3] [1, %c2]
          : memref<8x8xf32> to memref<?xf32, strided<[?], offset: ?>>
        linalg.fill ins(%x : f32) outs(%v : memref<?xf32, strided<[?], offset: ?>>)
        return""",
    ),
    "casts through loops": function(
        "(%a: tensor<4xf32>) -> tensor<4xf32>",
        """%vague = tensor.cast %a : tensor<4xf32> to tensor<?xf32>
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%now = %vague) -> tensor<?xf32> {
          %next = linalg.add ins(%now, %now : tensor<?xf32>, tensor<?xf32>) outs(%now : tensor<?xf32>) -> tensor<?xf32>
          scf.yield %next : tensor<?xf32>
        }
        %precise = tensor.cast %r : tensor<?xf32> to tensor<4xf32>
        return %precise : tensor<4xf32>""",
    ),
    "padding": function(
        "(%a: tensor<4xf32>, %x: f32) -> tensor<7xf32>",
        """%p = tensor.pad %a low[%c1] high[%c2] { ^bb0(%i: index): tensor.yield %x : f32 }
          : tensor<4xf32> to tensor<?xf32>
        %r = tensor.cast %p : tensor<?xf32> to tensor<7xf32>
        return %r : tensor<7xf32>""",
    ),
    "affine composition": function(
        "(%n: index, %m: index) -> (index, index, index)",
        """%a = affine.apply affine_map<(d)[s] -> (d * 2 + s)>(%n)[%c3]
        %b = affine.apply affine_map<(d, e, unused) -> (d - e * 2)>(%a, %n, %m)
        %c = affine.min affine_map<(d, e) -> (d + 1, e, 9)>(%a, %m)
        %d = affine.min affine_map<(d) -> (d, 4)>(%a)
        return %b, %c, %d : index, index, index""",
    ),
    "trivial loops": function(
        "(%n: index) -> (index, index)",
        """%once = scf.for %i = %c2 to %c5 step %c4 iter_args(%acc = %n) -> index {
          %next = arith.muli %acc, %i : index
          scf.yield %next : index
        }
        %never = scf.for %i = %c5 to %c2 step %c1 iter_args(%acc = %once) -> index {
          %next = arith.muli %acc, %i : index
          scf.yield %next : index
        }
        return %once, %never : index, index""",
    ),
    "idle carried values": function(
        "(%n: index, %t: tensor<3xf32>) -> (index, tensor<3xf32>)",
        """%r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%same = %t, %acc = %n, %unread = %t)
            -> (tensor<3xf32>, index, tensor<3xf32>) {
          %next = arith.muli %acc, %i : index
          %dead = linalg.abs ins(%t : tensor<3xf32>) outs(%same : tensor<3xf32>) -> tensor<3xf32>
          scf.yield %same, %next, %dead : tensor<3xf32>, index, tensor<3xf32>
        }
        return %r#1, %r#0 : index, tensor<3xf32>""",
    ),
    "parallel loops": function(
        "(%m: memref<8x8xindex>)",
        """scf.forall (%i, %j) in (%c1, %c4) { memref.store %j, %m[%i, %j] : memref<8x8xindex> }
        scf.forall (%i) in (1) { memref.store %c5, %m[%c1, %i] : memref<8x8xindex> } {mapping = [#gpu.block<x>]}
        scf.parallel (%i, %j) = (%c2, %c0) to (%c5, %c1) step (%c1, %c1) {
          memref.store %i, %m[%i, %j] : memref<8x8xindex>
        }
        scf.forall (%i) in (0) { memref.store %i, %m[%i, %i] : memref<8x8xindex> }
        return""",
    ),
    "known branches": function(
        "(%n: index, %m: memref<index>) -> index",
        """%yes = arith.cmpi slt, %c1, %c2 : index
        %a = scf.if %yes -> index { scf.yield %n : index } else { scf.yield %c0 : index }
        %b = scf.index_switch %c2 -> index case 2 { scf.yield %a : index } default { scf.yield %c0 : index }
        %maybe = arith.cmpi slt, %n, %c2 : index
        %r:2 = scf.if %maybe -> (index, index) {
          memref.store %n, %m[] : memref<index>
          scf.yield %b, %c1 : index, index
        } else { scf.yield %b, %c2 : index, index }
        return %r#0 : index""",
    ),
}


@pytest.mark.parametrize("name", CANONICAL)
def test_canonicalization_leaves_what_mlirs_leaves(name):
    before = schedule(CANONICAL[name])
    after, arguments = before.apply_patterns(), random_arguments(before)
    assert census(after.to_mlir()) == census(CANONICAL[name], "--canonicalize")
    assert_same_outputs(outputs_of(after, *arguments), outputs_of(before, *arguments))
    assert str(after.apply_patterns().module) == str(after.module)


def test_handles_and_names_survive():
    s = schedule(CANONICAL["constants into slices"])
    handle, s = s.match("linalg.abs"), s.canonicalize()
    assert "%y = linalg.abs ins(%x : tensor<2x8xf32>) outs(%e : tensor<2x8xf32>)" in str(s.module)
    s.tile_to_for(handle, [1]).check()


def test_a_slice_that_never_runs_may_stay_out_of_bounds():
    s = schedule(
        function(
            "(%a: tensor<4xf32>, %c: i1) -> tensor<?xf32>",
            """%r = scf.if %c -> tensor<?xf32> {
              %x = tensor.extract_slice %a[%c3] [%c5] [1] : tensor<4xf32> to tensor<?xf32>
              scf.yield %x : tensor<?xf32>
            } else {
              %y = tensor.cast %a : tensor<4xf32> to tensor<?xf32>
              scf.yield %y : tensor<?xf32>
            }
            return %r : tensor<?xf32>""",
        )
    )
    assert "%a[%c3] [%c5]" in mlir_and_tiler_accept(s.canonicalize())


def mlir_and_tiler_accept(s):
    mlir_generic(s.to_mlir())
    return str(tiler.parse(s.to_mlir()))


RANGES = function(
    "(%m: memref<8xindex>)",
    """scf.for %i = %c0 to %c8 step %c4 {
      %full = affine.min affine_map<(d) -> (4, 8 - d)>(%i)
      %ragged = affine.min affine_map<(d) -> (4, 7 - d)>(%i)
      memref.store %full, %m[%ragged] : memref<8xindex>
    }
    return""",
)
EMPTIES = function(
    "(%n: index) -> (tensor<?xf32>, tensor<2x?xf32>, tensor<6xf32>)",
    """%shared = tensor.empty(%n) : tensor<2x?xf32>
    %flat = tensor.collapse_shape %shared [[0, 1]] : tensor<2x?xf32> into tensor<?xf32>
    %part = tensor.extract_slice %shared[0, 0] [2, %c1] [1, 1] : tensor<2x?xf32> to tensor<2x?xf32>
    %own = tensor.empty() : tensor<2x3xf32>
    %row = tensor.collapse_shape %own [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
    return %flat, %part, %row : tensor<?xf32>, tensor<2x?xf32>, tensor<6xf32>""",
)
REPEATS = function(
    "(%n: index, %m: memref<8xindex>, %t: tensor<4xf32>) -> (index, tensor<4xf32>, tensor<4xf32>)",
    """%a = arith.addi %n, %c1 : index
    %unused = arith.muli %a, %a : index
    %x = memref.load %m[%c0] : memref<8xindex>
    %y = memref.load %m[%c0] : memref<8xindex>
    scf.for %i = %c0 to %c3 step %c1 {
      %b = arith.addi %c1, %n : index
      %square = arith.muli %x, %y : index
      %sum = arith.addi %square, %b : index
      %z = memref.load %m[%c0] : memref<8xindex>
      %more = arith.addi %sum, %z : index
      memref.store %more, %m[%i] : memref<8xindex>
    }
    %later = memref.load %m[%c0] : memref<8xindex>
    %r = arith.subi %later, %a : index
    %p = linalg.abs ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
    %q = linalg.abs ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
    return %r, %p, %q : index, tensor<4xf32>, tensor<4xf32>""",
)


@pytest.mark.parametrize(
    ("text", "step"),
    [
        (RANGES, lambda s: s.apply_patterns(patterns=["scf.for_loop_canonicalization"])),
        (RANGES, lambda s: s.apply_patterns(patterns=["canonicalization"])),
        (RANGES, lambda s: s.canonicalize()),
        (CANONICAL["constants into slices"], lambda s: s.apply_patterns(patterns=["linalg.tiling_canonicalization"])),
        (EMPTIES, lambda s: s.apply_patterns(patterns=["tensor.fold_tensor_empty", "canonicalization"])),
        (EMPTIES, lambda s: s.apply_patterns(patterns=[("tensor.fold_tensor_empty", {"fold_single_use_only": True})])),
        (REPEATS, lambda s: s.apply_patterns(apply_cse=True)),
        (REPEATS, lambda s: s.apply_cse()),
        (REPEATS, lambda s: s.apply_dce()),
        (REPEATS, lambda s: s.apply_licm("scf.for")),
    ],
)
def test_mlir_makes_the_same_of_the_script(text, step):
    after = step(schedule(text))
    assert census(after.to_mlir()) == census(mlir_transform(after.to_script(payload=True)))
    if text is not EMPTIES:
        after.check()


@pytest.mark.parametrize(
    ("upper", "op", "moves"),
    [
        ("%n", "arith.divsi %c8, %d : index", False),
        ("%c3", "arith.divsi %c8, %d : index", True),
        ("%n", "arith.divsi %d, %c2 : index", True),
        ("%n", "affine.apply affine_map<()[s] -> (8 floordiv s)>()[%d]", False),
        ("%n", "tensor.extract %t[%d] : tensor<4xindex>", False),
        ("%n", "tensor.extract_slice %t[%d] [2] [1] : tensor<4xindex> to tensor<2xindex>", False),
        ("%n", "tensor.extract_slice %t[%c2] [2] [1] : tensor<4xindex> to tensor<2xindex>", True),
        ("%n", "tensor.empty(%d) : tensor<?xf32>", False),
        ("%c3", "memref.load %m[] : memref<index>", False),
    ],
)
def test_what_may_fail_leaves_only_a_loop_that_runs(upper, op, moves):
    signature = "(%n: index, %d: index, %t: tensor<4xindex>, %m: memref<index>)"
    s = schedule(function(signature, f"scf.for %i = %c0 to {upper} step %c1 {{ %x = {op} }} return"))
    text = str(s.apply_licm("scf.for").module)
    assert (text.index("%x =") < text.index("scf.for")) == moves


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"patterns": ["canonicalisation"]}, "Did you mean canonicalization"),
        ({"patterns": [("canonicalization", {"fast": True})]}, "no option fast"),
        ({"patterns": [3]}, "does not name a set"),
        ({"max_iterations": 0.5}, "whole number"),
        ({"max_iterations": 2, "max_num_rewrites": 1}, "still changing the IR after 2 rounds"),
    ],
)
def test_bad_requests(options, reason):
    with pytest.raises(tiler.TransformError, match=reason):
        schedule(CANONICAL["constants into slices"]).apply_patterns(**options)
