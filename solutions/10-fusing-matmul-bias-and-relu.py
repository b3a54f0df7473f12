"""Solutions to lesson 10."""


def solve_one_pass(start):
    """10a. A 16×16 tile, 16 rows of A and 16 columns of B take 3 KB, so all four ops find their data in the cache."""
    return start.fuse(start.match(attributes="relu"), [16, 16])


def solve_no_repeats(start):
    """10b. A tile of whole rows is the only one to need its rows of hidden. Four such rows are 512 bytes."""
    fused = start.fuse(start.match(attributes="second"), {"i": 4})
    return fused.apply_patterns(patterns=["tensor.fold_tensor_empty"])


def solve_full_layer(start):
    """10c. Fuse first and tile k afterwards, so that the fill and the epilogue stay outside the loop over k."""
    fused = start.fuse(start.match(attributes="relu"), [16, 16], use_forall=True)
    return fused.tile_to_for("linalg.matmul", {"k": 8})
