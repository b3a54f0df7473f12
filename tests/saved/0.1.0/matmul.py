import tiler

PROGRAM = """\
module {
  func.func @matmul(%A: tensor<7x11xf32>, %B: tensor<11x5xf32>, %C: tensor<7x5xf32>) -> tensor<7x5xf32> {
    %result = linalg.matmul ins(%A, %B : tensor<7x11xf32>, tensor<11x5xf32>) outs(%C : tensor<7x5xf32>) -> tensor<7x5xf32>
    return %result : tensor<7x5xf32>
  }
}
"""

s0 = tiler.Schedule(tiler.parse(PROGRAM))
s1 = s0.tile_to_for(s0.match("linalg.matmul"), tile_sizes=[3])
s2 = s1.peel(s1.loop)
s3 = s2.tile_reduction_using_forall(s2.match("linalg.matmul")[0], num_threads={"k": 3})
schedule = s3

if __name__ == "__main__":
    print(schedule.to_mlir(), end="")
