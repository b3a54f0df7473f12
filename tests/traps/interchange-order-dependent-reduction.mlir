// expect: refuse
// why: Each step multiplies what came before, so the order matters.
// args: 3x4xi32, i32
module attributes {transform.with_named_sequence} {
  func.func @f(%in0: tensor<3x4xi32>, %out0: tensor<i32>) -> tensor<i32> {
    %r0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i,j)>, affine_map<(i, j) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%in0 : tensor<3x4xi32>) outs(%out0 : tensor<i32>) attrs = {t} {
    ^bb0(%x: i32, %o: i32):
      %c = arith.constant 3 : i32
      %m = arith.muli %o, %c : i32
      %s = arith.addi %m, %x : i32
      linalg.yield %s : i32
    } -> tensor<i32>
    return %r0 : tensor<i32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %t = transform.structured.match attributes {t} in %root : (!transform.any_op) -> !transform.any_op
    %a, %l, %k = transform.structured.tile_using_for %t tile_sizes [2, 3] interchange = [1, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
