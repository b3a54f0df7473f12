"""`linalg.tiled_loop`: its syntax against MLIR 13, its canonical form, and its export to MLIR 22."""

import re

import numpy as np
import pytest

import tiler
from support import assert_same_outputs, loop_outline, mlir_opt, mlir_run, outputs_of, random_arguments

CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 2, 3, 4, 5, 7))


def matmul(order="ijk", clauses='iterators["parallel", "parallel", "reduction"]'):
    upper, steps = {"i": "%c7", "j": "%c5", "k": "%c4"}, {"i": "%c3", "j": "%c2", "k": "%c2"}
    return f"""func.func @f(%A: tensor<7x4xf32>, %B: tensor<4x5xf32>, %C: tensor<7x5xf32>) -> tensor<7x5xf32> {{
      {CONSTANTS}
      %r = linalg.tiled_loop ({", ".join("%" + name for name in order)}) = (%c0, %c0, %c0)
          to ({", ".join(map(upper.get, order))}) step ({", ".join(map(steps.get, order))})
          ins (%a = %A: tensor<7x4xf32>, %b = %B: tensor<4x5xf32>) outs (%c = %C: tensor<7x5xf32>) {clauses} {{
        %h = affine.min affine_map<(d0) -> (3, 7 - d0)>(%i)
        %w = affine.min affine_map<(d0) -> (2, 5 - d0)>(%j)
        %ta = tensor.extract_slice %a[%i, %k] [%h, 2] [1, 1] : tensor<7x4xf32> to tensor<?x2xf32>
        %tb = tensor.extract_slice %b[%k, %j] [2, %w] [1, 1] : tensor<4x5xf32> to tensor<2x?xf32>
        %tc = tensor.extract_slice %c[%i, %j] [%h, %w] [1, 1] : tensor<7x5xf32> to tensor<?x?xf32>
        %t = linalg.matmul ins(%ta, %tb : tensor<?x2xf32>, tensor<2x?xf32>)
                           outs(%tc : tensor<?x?xf32>) -> tensor<?x?xf32>
        %next = tensor.insert_slice %t into %c[%i, %j] [%h, %w] [1, 1] : tensor<?x?xf32> into tensor<7x5xf32>
        linalg.yield %next : tensor<7x5xf32>
      }}
      return %r : tensor<7x5xf32>
    }}"""


def windows(size, read_at="%i"):
    """Adds a window of the out onto the one at %i, in steps of 2."""
    return f"""func.func @f(%X: tensor<9xf32>) -> tensor<9xf32> {{
      {CONSTANTS}
      %r = linalg.tiled_loop (%i) = (%c0) to (%c7) step (%c2) outs (%x = %X: tensor<9xf32>) distribution["block_x"] {{
        %old = tensor.extract_slice %x[{read_at}] [{size}] [1] : tensor<9xf32> to tensor<{size}xf32>
        %new = linalg.add ins(%old, %old : tensor<{size}xf32>, tensor<{size}xf32>)
                          outs(%old : tensor<{size}xf32>) -> tensor<{size}xf32>
        %next = tensor.insert_slice %new into %x[%i] [{size}] [1] : tensor<{size}xf32> into tensor<9xf32>
        linalg.yield %next : tensor<9xf32>
      }}
      return %r : tensor<9xf32>
    }}"""


ON_BUFFERS = f"""func.func @f(%X: memref<4x4xf32>, %Y: memref<4x4xf32>) {{
  {CONSTANTS}
  linalg.tiled_loop (%i, %j) = (%c0, %c0) to (%c4, %c4) step (%c2, %c3)
      ins (%x = %X: memref<4x4xf32>) outs (%y = %Y: memref<4x4xf32>) distribution["block_x", "thread_y"] {{
    %value = memref.load %x[%j, %i] : memref<4x4xf32>
    memref.store %value, %y[%i, %j] : memref<4x4xf32>
    linalg.yield
  }}
  return
}}"""
DISTRIBUTED = 'iterators["parallel", "parallel", "reduction"] distribution["block_y", "block_x", "none"]'
IDLE = f"""func.func @f(%A: tensor<4xf32>, %B: tensor<4xf32>, %M: memref<4xf32>) -> tensor<4xf32> {{
  {CONSTANTS}
  %r:2 = linalg.tiled_loop (%i) = (%c0) to (%c4) step (%c2) ins (%unused = %B: tensor<4xf32>, %a = %A: tensor<4xf32>)
      outs (%idle = %A: tensor<4xf32>, %m = %M: memref<4xf32>, %b = %B: tensor<4xf32>)
      iterators["reduction"] distribution["block_x"] {{
    %part = tensor.extract_slice %a[%i] [2] [1] : tensor<4xf32> to tensor<2xf32>
    %next = tensor.insert_slice %part into %b[0] [2] [1] : tensor<2xf32> into tensor<4xf32>
    linalg.yield %idle, %next : tensor<4xf32>, tensor<4xf32>
  }}
  return %r#1 : tensor<4xf32>
}}"""


def as_mlir_13_reads(text):
    text = text.replace("func.func", "func").replace("arith.constant", "constant")
    return mlir_opt(text, "--mlir-print-op-generic", "--mlir-print-local-scope", version=13)


@pytest.mark.parametrize("text", [matmul(clauses=DISTRIBUTED), matmul(clauses=""), ON_BUFFERS, IDLE])
def test_prints_what_mlir_13_takes_for_the_same(text):
    printed = str(tiler.parse(text))
    assert as_mlir_13_reads(printed) == as_mlir_13_reads(text)
    assert str(tiler.parse(printed)) == printed


def test_all_parallel_is_not_printed():
    assert "iterators" not in str(tiler.parse(matmul(clauses='iterators["parallel", "parallel", "parallel"]')))


@pytest.mark.parametrize(
    ("clauses", "reason"),
    [
        ('iterators["parallel"]', "one entry for each in its iterators"),
        ('distribution["block_x", "none"]', "one entry for each in its distribution"),
        ('iterators["parallel", "parallel", "sideways"]', "sideways"),
    ],
)
def test_each_list_fits_the_loops(clauses, reason):
    with pytest.raises(tiler.VerifyError, match=reason):
        tiler.parse(matmul(clauses=clauses))


def test_runs():
    a, b, c = random_arguments(tiler.parse(matmul()))
    np.testing.assert_array_equal(tiler.run(tiler.parse(matmul()), a, b, c), a @ b + c)


@pytest.mark.parametrize(
    ("text", "loops", "mappings"),
    [
        (matmul(clauses=DISTRIBUTED), ["forall [3, 3]", "for 2"], ["block<y>", "block<x>"]),
        (
            matmul(
                "ikj", 'iterators["parallel", "reduction", "parallel"] distribution["block_x", "block_y", "thread_x"]'
            ),
            ["forall [3]", "for 2", "forall [3]"],
            ["block<x>", "thread<x>"],
        ),
        (matmul(clauses=""), ["forall [3, 3]", "for 2"], []),  # k claims to be parallel, but its slices coincide
        (windows(2), ["forall [4]"], ["block<x>"]),
        (windows(3), ["for 4"], []),
        (windows(2, read_at="1"), ["for 4"], []),
        (ON_BUFFERS, ["forall [2]", "forall [2]"], ["block<x>", "thread<y>"]),
        (IDLE, ["for 2"], []),
    ],
)
def test_exports_as_forall_only_where_tiles_are_disjoint(text, loops, mappings):
    module = tiler.parse(text)
    exported, arguments = tiler.Schedule(module).to_mlir(), random_arguments(module)
    assert [line.strip() for line in loop_outline(exported) if "linalg" not in line] == loops
    assert sorted(re.findall(r"#gpu\.(\w+<\w>)", exported)) == sorted(mappings)
    assert_same_outputs(mlir_run(exported, *arguments), outputs_of(module, *arguments))


def test_canonicalization_drops_idle_operands():
    schedule = tiler.Schedule(tiler.parse(IDLE)).canonicalize()
    assert (
        "%r = linalg.tiled_loop (%i) = (%c0) to (%c4) step (%c2) ins (%a = %A: tensor<4xf32>) "
        'outs (%m = %M: memref<4xf32>, %b = %B: tensor<4xf32>) iterators["reduction"] distribution["block_x"] {'
    ) in str(schedule.module)
    schedule.check()
