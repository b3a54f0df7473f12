module attributes {transform.with_named_sequence} {
  func.func @matmul(%A: tensor<7x11xf32>, %B: tensor<11x5xf32>, %C: tensor<7x5xf32>) -> tensor<7x5xf32> {
    %result = linalg.matmul ins(%A, %B : tensor<7x11xf32>, tensor<11x5xf32>) outs(%C : tensor<7x5xf32>) -> tensor<7x5xf32>
    return %result : tensor<7x5xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loop = transform.structured.tile_using_for %matmul tile_sizes [3] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %for = transform.structured.match ops{["scf.for"]} in %root : (!transform.any_op) -> !transform.any_op
    %for_1 = transform.cast %for : !transform.any_op to !transform.op<"scf.for">
    %loop_1, %remainder = transform.loop.peel %for_1 : (!transform.op<"scf.for">) -> (!transform.any_op, !transform.any_op)
    %func = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %func {
      transform.apply_patterns.canonicalization
      transform.apply_patterns.scf.for_loop_canonicalization
    } : !transform.any_op
    %matmul_1 = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %each_matmul:2 = transform.split_handle %matmul_1 : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %fill, %tiled_1, %combine, %loop_2 = transform.structured.tile_reduction_using_forall %each_matmul#0 by num_threads = [0, 0, 3] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
