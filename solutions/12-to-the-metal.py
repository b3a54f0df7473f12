"""Solutions to lesson 12."""


def microkernel(s, op):
    one_k = s.tile_to_for(op, {"k": 1})
    return one_k.vectorize(one_k.tiled, create_named_contraction=True).hoist_loop_invariant_subsets(one_k.loop)


def solve_fewest_accesses(start):
    """12a. For 64 products, a 4×16 tile reads 20 elements and an 8×8 tile only 16."""
    tiles = start.tile_to_for("linalg.matmul", {"i": 8, "j": 8})
    return microkernel(tiles, tiles.tiled)


def solve_small_cache(start):
    """12b. A strip of B, one line wide, is copied once and then serves every tile in its column of C."""
    tiles = start.tile_to_for("linalg.matmul", {"i": 4, "j": 16}, interchange=["j", "i"])
    copied = tiles.pad(tiles.tiled, nofold_flags=[0, 1, 0])
    return microkernel(copied.hoist_pad(copied.pads[0], 1), copied.padded)
