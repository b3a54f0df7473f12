import tiler

PROGRAM = """\
module {
  func.func @matmul_bias_relu(%A: tensor<7x12xf32>, %B: tensor<12x10xf32>, %bias: tensor<10xf32>) -> tensor<7x10xf32> {
    %zero = arith.constant 0.0 : f32
    %C_empty = tensor.empty() : tensor<7x10xf32>
    %C_zero = linalg.fill ins(%zero : f32) outs(%C_empty : tensor<7x10xf32>) -> tensor<7x10xf32>
    %C = linalg.matmul ins(%A, %B : tensor<7x12xf32>, tensor<12x10xf32>) outs(%C_zero : tensor<7x10xf32>) -> tensor<7x10xf32>
    %biased = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%C, %bias : tensor<7x10xf32>, tensor<10xf32>) outs(%C_empty : tensor<7x10xf32>) attrs = {bias} {
    ^bb0(%x: f32, %b: f32, %out: f32):
      %sum = arith.addf %x, %b : f32
      linalg.yield %sum : f32
    } -> tensor<7x10xf32>
    %result = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%biased : tensor<7x10xf32>) outs(%C_empty : tensor<7x10xf32>) attrs = {relu} {
    ^bb0(%x: f32, %out: f32):
      %cst = arith.constant 0.0 : f32
      %max = arith.maximumf %x, %cst : f32
      linalg.yield %max : f32
    } -> tensor<7x10xf32>
    return %result : tensor<7x10xf32>
  }
}
"""

s0 = tiler.Schedule(tiler.parse(PROGRAM))
s1 = s0.fuse(s0.match(attributes="relu"), tile_sizes={"i": 4, "j": 5}, use_forall=True)
s2 = s1.tile_to_for(s1.match("linalg.matmul"), tile_sizes={"k": 5})
s3 = s2.pad(s2.tiled)
s4 = s3.vectorize(s3.padded)
schedule = s4

if __name__ == "__main__":
    print(schedule.to_mlir(), end="")
