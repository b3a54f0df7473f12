import tiler

PROGRAM = """\
module {
  func.func @min_plus(%A: tensor<5x7xf32>, %B: tensor<7x3xf32>, %D: tensor<5x3xf32>) -> tensor<5x3xf32> {
    %result = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%A, %B : tensor<5x7xf32>, tensor<7x3xf32>) outs(%D : tensor<5x3xf32>) {
    ^bb0(%a: f32, %b: f32, %d: f32):
      %sum = arith.addf %a, %b : f32
      %min = arith.minimumf %d, %sum : f32
      linalg.yield %min : f32
    } -> tensor<5x3xf32>
    return %result : tensor<5x3xf32>
  }
}
"""

s0 = tiler.Schedule(tiler.parse(PROGRAM))
s1 = s0.tile(s0.match("linalg.generic"), tile_sizes=[2, 2, 3], loop="linalg.tiled_loop", distribution=["block_y", "block_x", "none"])
schedule = s1

if __name__ == "__main__":
    print(schedule.to_mlir(), end="")
