"""Solutions to lesson 7."""


def solve_fair_shares(start):
    """7a. 6 is 2 × 3, and 2 divides the 10 rows while 3 divides the 9 columns."""
    return start.tile_to_forall("linalg.matmul", num_threads={"i": 2, "j": 3})


def solve_long_rows(start):
    """7b. Only the reduction is long enough, so each thread needs partial results of its own."""
    return start.tile_reduction_using_forall("linalg.matvec", num_threads={"k": 8})


def solve_same_bits(start):
    """7c. Each thread owns two elements of C. Sequential tiles of k keep the order of every sum."""
    shared = start.tile_to_forall("linalg.matmul", num_threads={"i": 4, "j": 2})
    return shared.tile_to_for(shared.tiled, {"k": 32})
