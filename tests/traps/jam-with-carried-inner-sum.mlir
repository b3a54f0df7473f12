// expect: same
// why: Each copy of the inner loop needs a running sum of its own.
module attributes {transform.with_named_sequence} {
  func.func @f(%A: memref<9x9xf32>, %O: memref<12xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c9 = arith.constant 9 : index
    %zero = arith.constant 0.0 : f32
    scf.for %i = %c0 to %c9 step %c1 {
      %r2 = scf.for %j = %c0 to %c9 step %c1 iter_args(%b = %zero) -> (f32) {
        %v = memref.load %A[%i, %j] : memref<9x9xf32>
        %z = arith.addf %v, %b : f32
        scf.yield %z : f32
      } {inner}
      memref.store %r2, %O[%i] : memref<12xf32>
    } {outer}
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %o = transform.structured.match attributes {outer} in %root : (!transform.any_op) -> !transform.any_op
    transform.loop.unroll_and_jam %o {factor = 2 : i64} : !transform.any_op
    transform.yield
  }
}
