module {
  func.func @matmul(%A: tensor<7x11xf32>, %B: tensor<11x5xf32>, %C: tensor<7x5xf32>) -> tensor<7x5xf32> {
    %c0 = arith.constant 0 : index
    %c7 = arith.constant 7 : index
    %c5 = arith.constant 5 : index
    %c11 = arith.constant 11 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %result = linalg.tiled_loop (%i0, %j0, %k0) = (%c0, %c0, %c0) to (%c7, %c5, %c11) step (%c2, %c2, %c3) ins (%A_in = %A: tensor<7x11xf32>, %B_in = %B: tensor<11x5xf32>) outs (%C_out = %C: tensor<7x5xf32>) iterators["parallel", "parallel", "reduction"] {
      %i0_size = affine.min affine_map<(d0) -> (2, 7 - d0)>(%i0)
      %j0_size = affine.min affine_map<(d0) -> (2, 5 - d0)>(%j0)
      %k0_size = affine.min affine_map<(d0) -> (3, 11 - d0)>(%k0)
      %A_tile = tensor.extract_slice %A_in[%i0, %k0] [%i0_size, %k0_size] [1, 1] : tensor<7x11xf32> to tensor<?x?xf32>
      %B_tile = tensor.extract_slice %B_in[%k0, %j0] [%k0_size, %j0_size] [1, 1] : tensor<11x5xf32> to tensor<?x?xf32>
      %C_tile = tensor.extract_slice %C_out[%i0, %j0] [%i0_size, %j0_size] [1, 1] : tensor<7x5xf32> to tensor<?x?xf32>
      %0 = linalg.matmul ins(%A_tile, %B_tile : tensor<?x?xf32>, tensor<?x?xf32>) outs(%C_tile : tensor<?x?xf32>) -> tensor<?x?xf32>
      %C_next = tensor.insert_slice %0 into %C_out[%i0, %j0] [%i0_size, %j0_size] [1, 1] : tensor<?x?xf32> into tensor<7x5xf32>
      linalg.yield %C_next : tensor<7x5xf32>
    }
    return %result : tensor<7x5xf32>
  }
}
