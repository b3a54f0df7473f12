// expect: refuse
// why: Row i reads an element that row i - 1 writes one column later.
module attributes {transform.with_named_sequence} {
  func.func @f(%A: memref<9x9xf32>) {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    scf.for %i = %c1 to %c8 step %c1 {
      scf.for %j = %c1 to %c8 step %c1 {
        %p = affine.apply affine_map<(i, j) -> (i-1)>(%i, %j)
        %q = affine.apply affine_map<(i, j) -> (j+1)>(%i, %j)
        %v = memref.load %A[%p, %q] : memref<9x9xf32>
        %u = memref.load %A[%i, %j] : memref<9x9xf32>
        %w = arith.subf %v, %u : f32
        memref.store %w, %A[%i, %j] : memref<9x9xf32>
      } {inner}
    } {outer}
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %o = transform.structured.match attributes {outer} in %root : (!transform.any_op) -> !transform.any_op
    transform.loop.unroll_and_jam %o {factor = 2 : i64} : !transform.any_op
    transform.yield
  }
}
