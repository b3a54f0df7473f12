"""The solver and the bounds prover, against brute force."""

import itertools
import random

import pytest

import tiler
from tiler.analysis.solver import Variable, equal, less, solve, within
from tiler.ir import Dim, Expr, Loop, bounds, maximum, minimum, root_of
from tiler.syntax.affine import parse_map


def random_expr(rng, leaves, depth=2, extremes=True):
    total = Expr.of(rng.randint(-6, 6))
    for leaf in rng.sample(leaves, rng.randint(1, len(leaves))):
        total += Expr.of(leaf) * rng.randint(-5, 5)
    if depth and rng.random() < 0.6:
        inner, by = random_expr(rng, leaves, depth - 1, extremes), rng.randint(2, 5)
        parts = [inner // by, inner % by, inner.ceildiv(by)] + [minimum(inner, total), maximum(inner, by)] * extremes
        total += rng.choice(parts) * rng.choice([-2, -1, 1, 3])
    return total


def test_the_solver_agrees_with_enumeration():
    rng, unknowns = random.Random(0), [Variable() for _ in range(3)]
    points = [dict(zip(unknowns, point)) for point in itertools.product(range(5), repeat=3)]
    outcomes = set()
    for _ in range(250):
        constraints = [random_expr(rng, unknowns, 1) for _ in range(2)] + equal(random_expr(rng, unknowns, 1), 0)
        solution = solve(constraints + [each for unknown in unknowns for each in within(unknown, 5)])
        exists = any(all(each.evaluate(point) >= 0 for each in constraints) for point in points)
        assert (solution is not None) == exists
        assert solution is None or all(each.evaluate(solution) >= 0 for each in constraints)
        outcomes.add(exists)
    assert outcomes == {True, False}


def test_a_system_with_only_fractional_solutions_has_none():
    x, y = Expr.of(Variable()), Expr.of(Variable())
    assert solve([x * 11 + y * 13 - 27, 45 - x * 11 - y * 13, x * 7 - y * 9 + 10, 4 - x * 7 + y * 9]) is None


@pytest.mark.parametrize(("extra", "overlap"), [(0, False), (1, True)])
def test_tiles_of_an_unknown_size(extra, overlap):
    size, a, b, x, y = (Expr.of(Variable()) for _ in range(5))
    constraints = [size, a, *less(a, b), *within(x, size + extra), *within(y, size), *equal(size * a + x, size * b + y)]
    assert (solve(constraints) is not None) == overlap


def test_an_expression_prints_as_one_of_the_same_values():
    rng, dims = random.Random(1), [Dim(0), Dim(1)]
    for _ in range(300):
        expr = random_expr(rng, dims, extremes=False)
        again = parse_map(f"(d0, d1) -> ({expr})")
        for point in ((0, 0), (-7, 3), (5, 11)):
            assert again.evaluate(point) == [expr.evaluate(dict(zip(dims, point)))]


def test_bounds_hold_at_every_iteration():
    module = tiler.parse("""func.func @f() {
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %c13 = arith.constant 13 : index
      scf.for %i = %c2 to %c13 step %c3 { scf.for %j = %i to %c13 step %c2 { } }
      return
    }""")
    i, j = (loop.induction_variables[0] for loop in root_of(module).find(Loop))
    points = [{i: a, j: b} for a in range(2, 13, 3) for b in range(a, 13, 2)]
    rng = random.Random(2)
    for _ in range(200):
        expr = random_expr(rng, [i, j])
        values = [expr.evaluate(point) for point in points]
        assert bounds.lower_bound(expr) <= min(values) and max(values) <= bounds.upper_bound(expr)
        assert [bounds.simplify(expr).evaluate(point) for point in points] == values
        assert all(value % (bounds.divisor_of(expr) or 2**40) == 0 for value in values)
    assert bounds.upper_bound(i) == 11
