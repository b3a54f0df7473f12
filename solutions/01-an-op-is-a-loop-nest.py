"""Solutions to lesson 1."""


def solve_hold_a(start):
    """1a. A[i, k] does not mention j, so j goes innermost. The order k, i, j works too."""
    reordered = start.interchange("linalg.matmul", ["i", "k", "j"])
    return reordered.convert_to_loops(reordered.transformed)


def solve_along_rows(start):
    """1b. Along a row of A[r, c] it is c that changes. A reduction such as r may be the outer loop."""
    return start.interchange("linalg.generic", ["r", "c"])


def solve_attention(start):
    """1c. The result "bqk" leaves out d, so d is the reduction. B's subscripts "bkd" leave out q."""
    return start.interchange("linalg.generic", ["d", "b", "k", "q"])
