// expect: refuse
// why: Each element is computed from the one before it.
module attributes {transform.with_named_sequence} {
  func.func @f(%A: memref<24xf32>) {
    %one = arith.constant 1.0 : f32
    %X = memref.subview %A[0] [10] [1] : memref<24xf32> to memref<10xf32, strided<[1]>>
    %Y = memref.subview %A[1] [10] [1] : memref<24xf32> to memref<10xf32, strided<[1], offset: 1>>
    linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%X : memref<10xf32, strided<[1]>>) outs(%Y : memref<10xf32, strided<[1], offset: 1>>) attrs = {t} {
    ^bb0(%x: f32, %o: f32):
      %s = arith.addf %x, %one : f32
      linalg.yield %s : f32
    }
    return
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %t = transform.structured.match attributes {t} in %root : (!transform.any_op) -> !transform.any_op
    %a, %l = transform.structured.tile_using_forall %t tile_sizes [3] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
