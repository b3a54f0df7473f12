// expect: refuse
// why: The second loop reads, through a shifted view, what the first writes later.
module attributes {transform.with_named_sequence} {
  func.func @f(%A: memref<12xf32>, %O: memref<12xf32>, %P: memref<12xf32>) {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %one = arith.constant 1.0 : f32
    scf.for %ix = %c1 to %c8 step %c1 {
      %p = affine.apply affine_map<(k) -> (k)>(%ix)
      %v = memref.load %A[%p] : memref<12xf32>
      %w = arith.addf %v, %one : f32
      memref.store %w, %O[%ix] : memref<12xf32>
    } {x}
    %S = memref.subview %O[1] [10] [1] : memref<12xf32> to memref<10xf32, strided<[1], offset: 1>>
    scf.for %iy = %c1 to %c8 step %c1 {
      %p = affine.apply affine_map<(k) -> (k)>(%iy)
      %v = memref.load %S[%p] : memref<10xf32, strided<[1], offset: 1>>
      %w = arith.addf %v, %one : f32
      memref.store %w, %P[%iy] : memref<12xf32>
    } {y}
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %x = transform.structured.match attributes {x} in %root : (!transform.any_op) -> !transform.any_op
    %y = transform.structured.match attributes {y} in %root : (!transform.any_op) -> !transform.any_op
    %f = transform.loop.fuse_sibling %x into %y : (!transform.any_op, !transform.any_op) -> !transform.any_op
    transform.yield
  }
}
