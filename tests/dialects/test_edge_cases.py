"""Rare types and arguments that ordinary programs do not reach."""

import ml_dtypes
import numpy as np
import pytest

import tiler


def test_a_slice_with_a_stride_of_zero_repeats_bf16():
    module = tiler.parse("""
    func.func @f(%t: tensor<4xbf16>, %stride: index) -> tensor<3xbf16> {
      %part = tensor.extract_slice %t[1] [3] [%stride] : tensor<4xbf16> to tensor<3xbf16>
      %sum = arith.addf %part, %part : tensor<3xbf16>
      return %sum : tensor<3xbf16>
    }""")
    assert tiler.run(module, np.array([1, 2, 3, 4], ml_dtypes.bfloat16), 0).tolist() == [4, 4, 4]


def test_no_constant_is_folded_into_an_unranked_tensor():
    module = tiler.parse("""
    func.func @f() -> tensor<*xi64> {
      %narrow = arith.constant dense<7> : tensor<2xi32>
      %wide = arith.extsi %narrow : tensor<2xi32> to tensor<*xi64>
      return %wide : tensor<*xi64>
    }""")
    assert tiler.run(tiler.Schedule(module).canonicalize()).tolist() == [7, 7]


@pytest.mark.parametrize(("type_", "casts"), [("i32", 0), ("i64", 0), ("i128", 2)])
def test_a_cast_to_index_and_back_goes_only_if_it_loses_no_bits(type_, casts):
    module = tiler.parse(f"""
    func.func @f(%x: {type_}) -> {type_} {{
      %there = arith.index_cast %x : {type_} to index
      %back = arith.index_cast %there : index to {type_}
      return %back : {type_}
    }}""")
    assert tiler.Schedule(module).canonicalize().to_mlir().count("index_cast") == casts


@pytest.mark.parametrize("path", [None, 3, b"file.mlir"])
def test_load_refuses_what_is_no_path(path):
    with pytest.raises(tiler.TilerError, match="the path of a file"):
        tiler.load(path)
