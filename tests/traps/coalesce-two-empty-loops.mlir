// expect: same
// why: Two negative lengths must not multiply to a positive one.
// args: 1, 7, 2, 1, -3
module attributes {transform.with_named_sequence} {
  func.func @f(%A: index, %l: index, %h: index, %s: index, %h2: index) -> index {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %r = scf.for %i = %l to %h step %s iter_args(%a = %A) -> (index) {
      %r2 = scf.for %j = %c1 to %h2 step %c2 iter_args(%b = %a) -> (index) {
        %m = arith.muli %i, %j : index
        %z = arith.addi %b, %m : index
        scf.yield %z : index
      } {inner}
      scf.yield %r2 : index
    } {outer}
    return %r : index
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %o = transform.structured.match attributes {outer} in %root : (!transform.any_op) -> !transform.any_op
    %a = transform.loop.coalesce %o : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
