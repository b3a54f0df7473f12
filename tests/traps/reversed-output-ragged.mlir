// expect: either
// why: The last tile is shorter, so it counts down from elsewhere.
// args: 7x12xf32, 7x12xf32
module attributes {transform.with_named_sequence} {
  func.func @f(%in0: tensor<7x12xf32>, %out0: tensor<7x12xf32>) -> tensor<7x12xf32> {
    %r0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i,j)>, affine_map<(i, j) -> (6-i,j)>], iterator_types = ["parallel", "parallel"]} ins(%in0 : tensor<7x12xf32>) outs(%out0 : tensor<7x12xf32>) attrs = {t} {
    ^bb0(%x: f32, %o: f32):
      linalg.yield %x : f32
    } -> tensor<7x12xf32>
    return %r0 : tensor<7x12xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %t = transform.structured.match attributes {t} in %root : (!transform.any_op) -> !transform.any_op
    %a, %l, %k = transform.structured.tile_using_for %t tile_sizes [3, 5] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
