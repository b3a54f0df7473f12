// expect: refuse
// why: The loop is called a reduction, but nothing is reduced along it.
// args: 7x12xf32, 7x12xf32
module attributes {transform.with_named_sequence} {
  func.func @f(%in0: tensor<7x12xf32>, %out0: tensor<7x12xf32>) -> tensor<7x12xf32> {
    %r0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i,j)>, affine_map<(i, j) -> (i,j)>], iterator_types = ["parallel", "reduction"]} ins(%in0 : tensor<7x12xf32>) outs(%out0 : tensor<7x12xf32>) attrs = {t} {
    ^bb0(%x: f32, %o: f32):
      %s = arith.addf %x, %o : f32
      linalg.yield %s : f32
    } -> tensor<7x12xf32>
    return %r0 : tensor<7x12xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %t = transform.structured.match attributes {t} in %root : (!transform.any_op) -> !transform.any_op
    %a, %b, %c, %d = transform.structured.split_reduction %t {split_factor = 2 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
