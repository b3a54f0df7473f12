"""Solutions to lesson 6."""


def solve_small_square(start):
    """6a. An 8×1 tile of B is one line of A. Once that is in registers, its eviction does no harm."""
    strips = start.tile_to_for("linalg.transpose", [8, 1])
    return strips.vectorize(strips.tiled)


def solve_odd_sizes(start):
    """6b. The heat map favours tall, narrow tiles. Longer strips also cut fewer of A's lines in two."""
    strips = start.tile_to_for("linalg.transpose", [16, 1])
    return strips.vectorize(strips.tiled)


def solve_large_square(start):
    """6c. The copy uses up each line of A at once. A vector does the same for B, and only the copy is walked down."""
    tiles = start.tile_to_for("linalg.transpose", [8, 8])
    copied = tiles.pad(tiles.tiled, nofold_flags=[1, 0])
    rows = copied.tile_to_for(copied.padded, {"i": 1})
    return rows.vectorize(rows.tiled)
