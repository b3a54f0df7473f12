module {
  func.func @min_plus(%A: tensor<5x7xf32>, %B: tensor<7x3xf32>, %D: tensor<5x3xf32>) -> tensor<5x3xf32> {
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %c7 = arith.constant 7 : index
    %result = scf.forall (%i0, %j0) = (0, 0) to (5, 3) step (2, 2) shared_outs(%D_out = %D) -> (tensor<5x3xf32>) {
      %0 = affine.min affine_map<(d0) -> (2, 5 - d0)>(%i0)
      %1 = affine.min affine_map<(d0) -> (2, 3 - d0)>(%j0)
      %D_tile = tensor.extract_slice %D_out[%i0, %j0] [%0, %1] [1, 1] : tensor<5x3xf32> to tensor<?x?xf32>
      %2 = scf.for %k0 = %c0 to %c7 step %c3 iter_args(%D_acc = %D_tile) -> (tensor<?x?xf32>) {
        %i0_size = affine.min affine_map<(d0) -> (2, 5 - d0)>(%i0)
        %j0_size = affine.min affine_map<(d0) -> (2, 3 - d0)>(%j0)
        %k0_size = affine.min affine_map<(d0) -> (3, 7 - d0)>(%k0)
        %A_tile = tensor.extract_slice %A[%i0, %k0] [%i0_size, %k0_size] [1, 1] : tensor<5x7xf32> to tensor<?x?xf32>
        %B_tile = tensor.extract_slice %B[%k0, %j0] [%k0_size, %j0_size] [1, 1] : tensor<7x3xf32> to tensor<?x?xf32>
        %3 = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%A_tile, %B_tile : tensor<?x?xf32>, tensor<?x?xf32>) outs(%D_acc : tensor<?x?xf32>) {
        ^bb0(%a: f32, %b: f32, %d: f32):
          %sum = arith.addf %a, %b : f32
          %min = arith.minimumf %d, %sum : f32
          linalg.yield %min : f32
        } -> tensor<?x?xf32>
        scf.yield %3 : tensor<?x?xf32>
      }
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %2 into %D_out[%i0, %j0] [%0, %1] [1, 1] : tensor<?x?xf32> into tensor<5x3xf32>
      }
    } {mapping = [#gpu.block<y>, #gpu.block<x>]}
    return %result : tensor<5x3xf32>
  }
}
