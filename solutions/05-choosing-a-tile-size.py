"""Solutions to lesson 5."""


def solve_new_machine(start):
    """5a. A 32×32 tile of C takes half of the cache, which leaves room for thin tiles of A and B to pass through."""
    return start.tile_to_for("linalg.matmul", [32, 32, 8])


def solve_long_vector(start):
    """5b. 256 elements of x are a quarter of the cache. They stay while all 32 rows use them."""
    return start.tile_to_for("linalg.matvec", {"k": 256})


def solve_two_caches(start):
    """5c. A 48×48 tile of C stays in L2 while k goes by in thin tiles. Three 8×8 tiles fit in L1."""
    outer = start.tile_to_for("linalg.matmul", [48, 48, 8])
    return outer.tile_to_for(outer.tiled, [8, 8, 0])
