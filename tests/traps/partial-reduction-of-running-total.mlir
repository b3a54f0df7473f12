// expect: refuse
// why: The second output needs the running total itself.
// args: 7x12xf32, 7xf32, 7x12xf32
module attributes {transform.with_named_sequence} {
  func.func @f(%in0: tensor<7x12xf32>, %out0: tensor<7xf32>, %out1: tensor<7x12xf32>) -> (tensor<7xf32>, tensor<7x12xf32>) {
    %r0, %r1 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i,j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i,j)>], iterator_types = ["parallel", "reduction"]} ins(%in0 : tensor<7x12xf32>) outs(%out0, %out1 : tensor<7xf32>, tensor<7x12xf32>) attrs = {t} {
    ^bb0(%x: f32, %o: f32, %p: f32):
      %s = arith.addf %x, %o : f32
      linalg.yield %s, %s : f32, f32
    } -> (tensor<7xf32>, tensor<7x12xf32>)
    return %r0, %r1 : tensor<7xf32>, tensor<7x12xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %t = transform.structured.match attributes {t} in %root : (!transform.any_op) -> !transform.any_op
    %f0, %f1, %b, %c, %d = transform.structured.tile_reduction_using_for %t by tile_sizes = [0, 5] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
