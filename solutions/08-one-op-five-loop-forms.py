"""Solutions to lesson 8."""


def solve_fewest_ops(start):
    """8a. With k outermost, the three parallel loops are neighbours and share one scf.parallel."""
    return start.tile("linalg.generic", [1, 4, 4, 4], loop="scf.parallel", interchange=["k", "b", "i", "j"])


def solve_blocks_and_threads(start):
    """8b. The same step twice, the second time on the tile of one block."""
    blocks = start.tile("linalg.matmul", [16, 16], loop="scf.forall", distribution=["block_y", "block_x"])
    return blocks.tile(blocks.tiled, [4, 4], loop="scf.forall", distribution=["thread_y", "thread_x"])


def solve_own_op(start):
    """8c. D[p, q] leaves out f, so f is the reduction and stays with one processor."""
    return start.tile("my.distance", [4, 4, 3], loop="linalg.tiled_loop", distribution=["block_y", "block_x", "none"])
