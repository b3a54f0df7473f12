"""Ops that users declare."""

import numpy as np
import pytest

import tiler
from support import assert_same_outputs, mlir_run, random_arguments

MIN_PLUS = "D[i, j] = min(D[i, j], A[i, k] + B[k, j])"


def test_declare_twice_then_tile_run_and_export():
    earlier = tiler.named_op("my.min_plus", "D[i, j] += A[i, k] * B[k, j]")((7, 5), (5, 3), (7, 3))
    module = tiler.named_op("my.min_plus", MIN_PLUS)((7, 5), (5, 3), (7, 3))
    a, b, d = random_arguments(module)
    expected = np.minimum(d, (a[:, :, None] + b).min(axis=1))
    tiled = tiler.Schedule(module).tile_to_for("my.min_plus", {"i": 4, "k": 2})
    assert "my.min_plus" in str(tiled.module) and "my.min_plus" not in tiled.to_mlir()
    assert_same_outputs([tiler.run(tiled, a, b, d), *mlir_run(tiled.to_mlir(), a, b, d)], [expected] * 2)
    np.testing.assert_array_equal(tiler.run(earlier, a, b, d), a @ b + d)
    with pytest.raises(tiler.TransformError, match="k is a reduction"):
        tiler.Schedule(module).tile_to_forall("my.min_plus", {"k": 2})


def test_use_in_text_at_any_rank():
    tiler.named_op("my.axpy", "y[...] += alpha * x[...]")
    module = tiler.parse("""
        func.func @f(%alpha: f32, %x: memref<?x2xi8>, %y: memref<?x2xf32>) {
          my.axpy ins(%alpha, %x : f32, memref<?x2xi8>) outs(%y : memref<?x2xf32>)
          return
        }""")
    y = np.ones((3, 2), "f4")
    tiler.run(tiler.parse(str(module)), 0.5, np.full((3, 2), -4, "i1"), y)
    assert (y == -1).all()


@pytest.mark.parametrize("dtype", ["f32", "i32"])
@pytest.mark.parametrize(
    "formula, options, shapes, expected",
    [
        ("L[i, j] = select(j <= i, A[i, j], 0)", {}, [(5, 7)] * 2, lambda a, _: np.tril(a)),
        ("B[i] = -abs(A[6 - i]) + i", {}, [(7,)] * 2, lambda a, _: np.arange(7) - abs(a[::-1])),
        ("s[()] += square(x[i])", {}, [(7,), ()], lambda x, s: s + x @ x),
        ("y[i] += x[2 * i + k]", {"inputs": "x, w[k]"}, [(10,), (2,), (5,)], lambda x, _, y: y + x[::2] + x[1::2]),
        (
            "C[i, j] += A[i] * B[j]",
            {"inputs": "B, A", "loops": "j, i"},
            [(3,), (5,), (5, 3)],
            lambda b, a, c: c + np.outer(a, b),
        ),
    ],
)
def test_notation(formula, options, shapes, expected, dtype):
    module = tiler.named_op("my.op", formula, **options)(*shapes, dtype=dtype)
    arguments = random_arguments(module)
    for program in (module, tiler.Schedule(module).tile_to_for("my.op", {"i": 2})):
        np.testing.assert_array_equal(tiler.run(program, *arguments), expected(*arguments))


@pytest.mark.parametrize(
    "formula, message",
    [
        ("C[i] +", "Write it like"),
        ("", "one statement"),
        ("C = A[i]", "assignment to one element"),
        ("C[i] = print('hello')", "no function print"),
        ("C[i] = A[i].real", "cannot compute"),
        ("C[i] = A[i] < 1", "cannot compute"),
        ("C[i] = max(A[i])", "takes 2 arguments"),
        ("C[i] = A[i * i]", "not affine"),
        ("C[i] = A[B[i]]", "not affine"),
        ("C[i] = A[i] + A[i + 1]", "two different subscripts"),
        ("C[i] += A[i + k]", "how long loop k is"),
        ("C[...] = A[i]", "either all operands"),
        ("C[i] = Å[i]", "ASCII"),
        ("C[i] = " + "A[i] + " * 1000 + "1", "at most 2000"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_formulas(formula, message):
    with pytest.raises(tiler.ParseError, match=message):
        tiler.named_op("my.bad", formula)


def test_bad_names_and_shapes():
    for name, message in (("linalg.matmul", "dialect of MLIR"), ("min plus", "dialect and a word")):
        with pytest.raises(tiler.TilerError, match=message):
            tiler.named_op(name, MIN_PLUS)
    op = tiler.named_op("my.min_plus", MIN_PLUS)
    with pytest.raises(tiler.TilerError, match="3 shapes, those of A, B, D"):
        op((2, 2))
    with pytest.raises(tiler.TilerError, match="disagree on the length of loop k"):
        op((2, 3), (4, 2), (2, 2))
