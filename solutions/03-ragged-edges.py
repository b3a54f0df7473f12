"""Solutions to lesson 3."""


def solve_two_edges(start):
    """3a. Peeling the outer loop copies all that is inside it, so the inner loop is peeled first."""
    rows, columns = start.loops
    return start.peel(columns).peel(rows)


def solve_least_waste(start):
    """3b. The sizes 7, 8, 9, 10 and 11 round 47 up to 49, 48, 54, 50 and 55."""
    tiled = start.tile_to_for("linalg.matmul", {"i": 8})
    return tiled.pad(tiled.tiled)


def solve_product(start):
    """3c. Multiplying by 1 changes nothing. A 0 would wipe out the product, and is refused."""
    tiled = start.tile_to_for("my.row_product", {"k": 4})
    return tiled.pad(tiled.tiled, padding_values=1)
