// expect: same
// why: Three iterations cannot fill a group of twenty.
module attributes {transform.with_named_sequence} {
  func.func @f(%A: index) -> index {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %c8 = arith.constant 8 : index
    %c9 = arith.constant 9 : index
    %r = scf.for %i = %c1 to %c9 step %c2 iter_args(%a = %A) -> (index) {
      %r2 = scf.for %j = %c1 to %c8 step %c3 iter_args(%b = %a) -> (index) {
        %m = arith.muli %i, %j : index
        %z = arith.addi %b, %m : index
        scf.yield %z : index
      } {inner}
      scf.yield %r2 : index
    } {outer}
    return %r : index
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %i = transform.structured.match attributes {inner} in %root : (!transform.any_op) -> !transform.any_op
    transform.loop.unroll %i {factor = 20 : i64} : !transform.any_op
    transform.yield
  }
}
