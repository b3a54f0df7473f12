// expect: same
// why: A tile of a running total needs the whole row before it.
module attributes {transform.with_named_sequence} {
  func.func @f(%A: tensor<7x12xf32>, %D: tensor<7x12xf32>, %E: tensor<7x12xf32>, %G: tensor<7xf32>) -> tensor<7x12xf32> {
    %p1, %p0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i,j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i,j)>], iterator_types = ["parallel", "reduction"]} ins(%A : tensor<7x12xf32>) outs(%G, %D : tensor<7xf32>, tensor<7x12xf32>) attrs = {p} {
    ^bb0(%x: f32, %o: f32, %p: f32):
      %s = arith.addf %x, %o : f32
      linalg.yield %s, %s : f32, f32
    } -> (tensor<7xf32>, tensor<7x12xf32>)
    %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i,j)>, affine_map<(i, j) -> (i,j)>], iterator_types = ["parallel", "parallel"]} ins(%p0 : tensor<7x12xf32>) outs(%E : tensor<7x12xf32>) attrs = {t} {
    ^bb0(%x: f32, %o: f32):
      %s = arith.addf %x, %o : f32
      linalg.yield %s : f32
    } -> tensor<7x12xf32>
    return %r : tensor<7x12xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %t = transform.structured.match attributes {t} in %root : (!transform.any_op) -> !transform.any_op
    %a, %l, %k = transform.structured.fuse %t tile_sizes [3, 5] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
