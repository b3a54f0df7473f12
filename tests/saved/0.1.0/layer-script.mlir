module attributes {transform.with_named_sequence} {
  func.func @matmul_bias_relu(%A: tensor<7x12xf32>, %B: tensor<12x10xf32>, %bias: tensor<10xf32>) -> tensor<7x10xf32> {
    %zero = arith.constant 0.0 : f32
    %C_empty = tensor.empty() : tensor<7x10xf32>
    %C_zero = linalg.fill ins(%zero : f32) outs(%C_empty : tensor<7x10xf32>) -> tensor<7x10xf32>
    %C = linalg.matmul ins(%A, %B : tensor<7x12xf32>, tensor<12x10xf32>) outs(%C_zero : tensor<7x10xf32>) -> tensor<7x10xf32>
    %biased = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%C, %bias : tensor<7x10xf32>, tensor<10xf32>) outs(%C_empty : tensor<7x10xf32>) attrs = {bias} {
    ^bb0(%x: f32, %b: f32, %out: f32):
      %sum = arith.addf %x, %b : f32
      linalg.yield %sum : f32
    } -> tensor<7x10xf32>
    %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%biased : tensor<7x10xf32>) outs(%C_empty : tensor<7x10xf32>) attrs = {relu} {
    ^bb0(%x: f32, %out: f32):
      %cst = arith.constant 0.0 : f32
      %max = arith.maximumf %x, %cst : f32
      linalg.yield %max : f32
    } -> tensor<7x10xf32>
    return %result : tensor<7x10xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matched = transform.structured.match attributes {relu} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loop = transform.structured.fuse %matched tile_sizes [4, 5] {use_forall} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %func = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_dce to %func : !transform.any_op
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled_1, %loop_1 = transform.structured.tile_using_for %matmul tile_sizes [0, 0, 5] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %padded, %pads, %copy_back = transform.structured.pad %tiled_1 {padding_dimensions = [0 : i64, 1 : i64, 2 : i64], padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32]} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.structured.vectorize %padded vector_sizes [4, 5, 5] : !transform.any_op
    transform.yield
  }
}
