"""Solutions to lesson 4."""


def solve_column_sums(start):
    """4a. j is the last subscript of both A and out, so with j innermost both walk along a row."""
    return start.interchange("linalg.generic", ["i", "j"])


def solve_both_transposed(start):
    """4b. i is the last subscript of out and of A, and B does not mention it."""
    return start.interchange("linalg.generic", ["j", "k", "i"])


def solve_short_rows(start):
    """4c. With the loops in the order of A's subscripts, the walk goes straight through memory."""
    return start.interchange("linalg.generic", ["y", "x", "c"])
