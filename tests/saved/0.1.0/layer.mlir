module {
  func.func @matmul_bias_relu(%A: tensor<7x12xf32>, %B: tensor<12x10xf32>, %bias: tensor<10xf32>) -> tensor<7x10xf32> {
    %zero = arith.constant 0.0 : f32
    %c0 = arith.constant 0 : index
    %c12 = arith.constant 12 : index
    %c5 = arith.constant 5 : index
    %C_empty = tensor.empty() : tensor<7x10xf32>
    %result = scf.forall (%i0, %j0) in (2, 2) shared_outs(%C_empty_out = %C_empty) -> (tensor<7x10xf32>) {
      %i0_start = affine.apply affine_map<(d0) -> (d0 * 4)>(%i0)
      %i0_size = affine.min affine_map<(d0) -> (4, 7 - d0 * 4)>(%i0)
      %j0_start = affine.apply affine_map<(d0) -> (d0 * 5)>(%j0)
      %A_tile = tensor.extract_slice %A[%i0_start, 0] [%i0_size, 12] [1, 1] : tensor<7x12xf32> to tensor<?x12xf32>
      %B_tile = tensor.extract_slice %B[0, %j0_start] [12, 5] [1, 1] : tensor<12x10xf32> to tensor<12x5xf32>
      %C_empty_tile = tensor.extract_slice %C_empty[%i0_start, %j0_start] [%i0_size, 5] [1, 1] : tensor<7x10xf32> to tensor<?x5xf32>
      %C_zero_tile = linalg.fill ins(%zero : f32) outs(%C_empty_tile : tensor<?x5xf32>) -> tensor<?x5xf32>
      %C_tile = scf.for %k0 = %c0 to %c12 step %c5 iter_args(%C_zero_acc = %C_zero_tile) -> (tensor<?x5xf32>) {
        %k0_size = affine.min affine_map<(d0) -> (5, 12 - d0)>(%k0)
        %A_tile_1 = tensor.extract_slice %A_tile[0, %k0] [%i0_size, %k0_size] [1, 1] : tensor<?x12xf32> to tensor<?x?xf32>
        %B_tile_1 = tensor.extract_slice %B_tile[%k0, 0] [%k0_size, 5] [1, 1] : tensor<12x5xf32> to tensor<?x5xf32>
        %C_zero_tile_1 = tensor.extract_slice %C_zero_acc[0, 0] [%i0_size, 5] [1, 1] : tensor<?x5xf32> to tensor<?x5xf32>
        %0 = affine.apply affine_map<(d0) -> (4 - d0)>(%i0_size)
        %1 = affine.apply affine_map<(d0) -> (5 - d0)>(%k0_size)
        %A_padded = tensor.pad %A_tile_1 low[0, 0] high[%0, %1] {
        ^bb0(%i: index, %j: index):
          tensor.yield %zero : f32
        } : tensor<?x?xf32> to tensor<4x5xf32>
        %B_padded = tensor.pad %B_tile_1 low[0, 0] high[%1, 0] {
        ^bb0(%i: index, %j: index):
          tensor.yield %zero : f32
        } : tensor<?x5xf32> to tensor<5x5xf32>
        %C_zero_padded = tensor.pad %C_zero_tile_1 low[0, 0] high[%0, 0] {
        ^bb0(%i: index, %j: index):
          tensor.yield %zero : f32
        } : tensor<?x5xf32> to tensor<4x5xf32>
        %A_padded_vec = vector.transfer_read %A_padded[%c0, %c0], %zero {in_bounds = [true, true]} : tensor<4x5xf32>, vector<4x5xf32>
        %B_padded_vec = vector.transfer_read %B_padded[%c0, %c0], %zero {in_bounds = [true, true]} : tensor<5x5xf32>, vector<5x5xf32>
        %C_zero_padded_vec = vector.transfer_read %C_zero_padded[%c0, %c0], %zero {in_bounds = [true, true]} : tensor<4x5xf32>, vector<4x5xf32>
        %2 = vector.broadcast %A_padded_vec : vector<4x5xf32> to vector<5x4x5xf32>
        %3 = vector.transpose %2, [1, 0, 2] : vector<5x4x5xf32> to vector<4x5x5xf32>
        %4 = vector.broadcast %B_padded_vec : vector<5x5xf32> to vector<4x5x5xf32>
        %5 = vector.transpose %4, [0, 2, 1] : vector<4x5x5xf32> to vector<4x5x5xf32>
        %product = arith.mulf %3, %5 : vector<4x5x5xf32>
        %total = vector.multi_reduction <add>, %product, %C_zero_padded_vec [2] : vector<4x5x5xf32> to vector<4x5xf32>
        %C_zero_padded_result = vector.transfer_write %total, %C_zero_padded[%c0, %c0] {in_bounds = [true, true]} : vector<4x5xf32>, tensor<4x5xf32>
        %C_zero_unpadded = tensor.extract_slice %C_zero_padded_result[0, 0] [%i0_size, 5] [1, 1] : tensor<4x5xf32> to tensor<?x5xf32>
        %6 = bufferization.materialize_in_destination %C_zero_unpadded in %C_zero_tile_1 : (tensor<?x5xf32>, tensor<?x5xf32>) -> tensor<?x5xf32>
        %C_zero_next = tensor.insert_slice %6 into %C_zero_acc[0, 0] [%i0_size, 5] [1, 1] : tensor<?x5xf32> into tensor<?x5xf32>
        scf.yield %C_zero_next : tensor<?x5xf32>
      }
      %bias_tile = tensor.extract_slice %bias[%j0_start] [5] [1] : tensor<10xf32> to tensor<5xf32>
      %C_empty_tile_1 = tensor.extract_slice %C_empty[%i0_start, %j0_start] [%i0_size, 5] [1, 1] : tensor<7x10xf32> to tensor<?x5xf32>
      %biased_tile = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%C_tile, %bias_tile : tensor<?x5xf32>, tensor<5xf32>) outs(%C_empty_tile_1 : tensor<?x5xf32>) attrs = {bias} {
      ^bb0(%x: f32, %b: f32, %out: f32):
        %sum = arith.addf %x, %b : f32
        linalg.yield %sum : f32
      } -> tensor<?x5xf32>
      %C_empty_tile_2 = tensor.extract_slice %C_empty_out[%i0_start, %j0_start] [%i0_size, 5] [1, 1] : tensor<7x10xf32> to tensor<?x5xf32>
      %7 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%biased_tile : tensor<?x5xf32>) outs(%C_empty_tile_2 : tensor<?x5xf32>) attrs = {relu} {
      ^bb0(%x: f32, %out: f32):
        %cst = arith.constant 0.0 : f32
        %max = arith.maximumf %x, %cst : f32
        linalg.yield %max : f32
      } -> tensor<?x5xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %7 into %C_empty_out[%i0_start, %j0_start] [%i0_size, 5] [1, 1] : tensor<?x5xf32> into tensor<7x10xf32>
      }
    }
    return %result : tensor<7x10xf32>
  }
}
