"""Tensors built from scalars, from other tensors and from coordinates."""

import numpy as np
import pytest

import tiler
from support import assert_round_trips, assert_same_outputs

CONSTRUCT = """
func.func @f(%x: f32, %y: f32, %n: index, %a: tensor<2x?xf32>)
    -> (tensor<2x1xf32>, tensor<2x?xf32>, tensor<2x?xf32>, tensor<2x?xi32>, index, tensor<?xf32>, tensor<f32>) {
  %pair = tensor.from_elements %x, %y : tensor<2x1xf32>
  %same = tensor.splat %x[%n] : tensor<2x?xf32>
  %joined = tensor.concat dim(1) %pair, %a : (tensor<2x1xf32>, tensor<2x?xf32>) -> tensor<2x?xf32>
  %bits = tensor.bitcast %a : tensor<2x?xf32> to tensor<2x?xi32>
  %rank = tensor.rank %a : tensor<2x?xf32>
  %column = tensor.generate %rank {
  ^bb0(%i: index):
    %element = tensor.extract %a[%i, %i] : tensor<2x?xf32>
    tensor.yield %element : f32
  } : tensor<?xf32>
  %one = tensor.splat %y : tensor<f32>
  return %pair, %same, %joined, %bits, %rank, %column, %one
    : tensor<2x1xf32>, tensor<2x?xf32>, tensor<2x?xf32>, tensor<2x?xi32>, index, tensor<?xf32>, tensor<f32>
}"""

INDEXED = """
func.func @f(%a: tensor<3x4x5xf32>, %at: tensor<2x2xi32>, %b: tensor<2x4xf32>)
    -> (tensor<2x1x4x1xf32>, tensor<3x4x5xf32>) {
  %g = tensor.gather %a[%at] gather_dims([0, 2]) : (tensor<3x4x5xf32>, tensor<2x2xi32>) -> tensor<2x1x4x1xf32>
  %s = tensor.scatter %b into %a[%at] scatter_dims([0, 2]) unique
    : (tensor<2x4xf32>, tensor<3x4x5xf32>, tensor<2x2xi32>) -> tensor<3x4x5xf32>
  return %g, %s : tensor<2x1x4x1xf32>, tensor<3x4x5xf32>
}"""


def test_round_trips():
    assert_round_trips(CONSTRUCT + INDEXED.replace("@f", "@g"))


def test_construction():
    a, pair = np.arange(6, dtype="f4").reshape(2, 3), np.array([[1.5], [2.5]])
    expected = [pair, np.full((2, 4), 1.5), np.hstack([pair, a]), a.view("i4"), 2, np.diag(a), 2.5]
    got = tiler.run(tiler.parse(CONSTRUCT), 1.5, 2.5, 4, a)
    assert_same_outputs(list(map(np.asarray, got)), list(map(np.asarray, expected)))


def test_gather_and_scatter():
    module, a, b = tiler.parse(INDEXED), np.arange(60, dtype="f4").reshape(3, 4, 5), -np.ones((2, 4), "f4")
    gathered, scattered = tiler.run(module, a, np.array([[2, 1], [0, 4]], "i4"), b)
    np.testing.assert_array_equal(gathered[:, 0, :, 0], [a[2, :, 1], a[0, :, 4]])
    expected = a.copy()
    expected[2, :, 1] = expected[0, :, 4] = -1
    np.testing.assert_array_equal(scattered, expected)
    for points, message in (([[3, 0], [0, 0]], "out of bounds"), ([[1, 1], [1, 1]], "twice")):
        with pytest.raises(tiler.RunError, match=message):
            tiler.run(module, a, np.array(points, "i4"), b)


@pytest.mark.parametrize(
    "text, old, new, message",
    [
        (CONSTRUCT, "from_elements %x, %y", "from_elements %x", "one operand for each element"),
        (CONSTRUCT, "%x[%n]", "%x", "one size for each"),
        (CONSTRUCT, "dim(1)", "dim(0)", "cannot join"),
        (CONSTRUCT, "xi32>", "xi16>", "cannot turn"),
        (INDEXED, " unique", "", "must be marked unique"),
        (INDEXED, "gather_dims([0, 2])", "gather_dims([0, 1])", "has slices of type"),
    ],
    ids=lambda text: text[:20].strip(),
)
def test_broken_rules(text, old, new, message):
    with pytest.raises(tiler.VerifyError, match=message):
        tiler.parse(text.replace(old, new))
