"""Solutions to the notebook for compiler engineers."""


def solve_split_k(start):
    """13a. Each thread accumulates into its own slice of a new tensor, and a linalg.reduce combines them."""
    return start.tile_reduction_using_forall("linalg.matmul", num_threads=[0, 0, 4])


def solve_static_kernel(start):
    """13b. The tile's rows are dynamic but at most 8, so padding to that bound makes them static."""
    tiled = start.tile_to_for("linalg.matmul", [8, 8, 16])
    return tiled.pad(tiled.tiled)
