"""Solutions to lesson 9."""


def solve_four_threads(start):
    """9a. Each thread writes 4 of the 16 rows. The first gets only border, and reads nothing."""
    return start.tile_to_forall("tensor.pad", num_threads={"i": 4})


def solve_small_copy(start):
    """9b. A square has the least rim for its area: 8×8 needs 10×10 floats, which is 400 bytes."""
    tiled = start.tile_to_forall("linalg.conv_2d", [8, 8])
    return tiled.fuse_into_containing_op("tensor.pad", into=tiled.loop)
