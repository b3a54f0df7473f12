"""The ready-made programs against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tiler
from support import mlir_opt, outputs_of, random_arguments
from tiler import kernels


def convolve(image, weights):
    windows = sliding_window_view(image, (5, 5), axis=(1, 2))[:, ::3, ::3, :, ::2, ::2]
    return np.einsum("nhwcyx,yxcf->nhwf", windows, weights)


def strided_conv2d(*sizes, **options):
    return kernels.conv2d(*sizes, stride=3, dilation=2, **options)


KERNELS = [
    (kernels.matmul, (5, 3, 7), lambda a, b, c: a @ b + c),
    (kernels.matvec, (5, 3), lambda a, x, y: a @ x + y),
    (kernels.transpose, (5, 3), np.transpose),
    (strided_conv2d, (3, 2, 2, 4), convolve),
    (kernels.blur, (5, 3), lambda image: sliding_window_view(image, (3, 3)).mean(axis=(2, 3))),
    (kernels.matmul_bias_relu, (5, 3, 7), lambda a, b, bias: np.maximum(a @ b + bias, 0)),
    (kernels.softmax, (5, 3), lambda a: np.exp(a) / np.exp(a).sum(axis=1, keepdims=True)),
]


@pytest.mark.parametrize("buffers", [False, True])
@pytest.mark.parametrize("kernel, sizes, reference", KERNELS, ids=[each[0].__name__ for each in KERNELS])
def test_values(kernel, sizes, reference, buffers):
    inputs = len(random_arguments(kernel(*sizes)))
    for lengths in (sizes, (1,) * len(sizes)):
        static = kernel(*lengths, dtype=np.float64, buffers=buffers)
        arguments = random_arguments(static)
        for module in (static, kernel(*[None] * len(sizes), dtype="f64", buffers=buffers)):
            np.testing.assert_allclose(outputs_of(module, *arguments)[-1], reference(*arguments[:inputs]), atol=1e-12)
    for axis in range(len(sizes)):
        empty = kernel(*sizes[:axis], 0, *sizes[axis + 1 :], buffers=buffers)
        assert np.isfinite(outputs_of(empty, *random_arguments(empty))[-1]).all()


def test_mlir_reads_them_all():
    modules = [
        str(kernel(*[size] * len(sizes), dtype=dtype, buffers=buffers))
        for kernel, sizes, _ in KERNELS
        for size, dtype in ((0, "f32"), (4, "bf16"), (None, "f16" if kernel is kernels.softmax else "i8"))
        for buffers in (False, True)
    ]
    assert mlir_opt("// -----\n".join(modules), "--split-input-file").count("func.func") == len(modules)


@pytest.mark.parametrize(
    "spec, shapes",
    [
        ("ik,kj->ij", [(2, 3), (3, 4)]),
        ("kj, Ik", [(3, 4), (2, 3)]),
        ("ba", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        (",i->i", [(), (3,)]),
        (",", [(), ()]),
        ("i,j,k->kji", [(2,), (3,), (4,)]),
        ("ij,ij->j", [(1, 3), (4, 3)]),
        ("i,i", [(1,), (0,)]),
        ("...ik,...kj", [(5, 1, 2, 3), (4, 3, 2)]),
        ("A...B,AB->B...", [(2, 3, 4), (2, 4)]),
    ],
)
def test_einsum(spec, shapes):
    module = tiler.einsum(spec, *shapes, dtype="i32")
    arrays = random_arguments(module)
    result, expected = tiler.run(module, *arrays), np.einsum(spec, *arrays)
    assert result.shape == expected.shape
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: kernels.matmul(4, -1, 4), "n must be a whole number"),
        (lambda: kernels.matmul(4, 4, 2.5), "k must be a whole number"),
        (lambda: kernels.matmul(4, 4, 4, "float7"), "dtype must be one of"),
        (lambda: kernels.matmul(4, 4, 4, None), "dtype must be one of"),
        (lambda: kernels.conv2d(4, 4, stride=0), "stride must be a whole number from 1"),
        (lambda: kernels.softmax(4, 4, "i32"), "float dtype"),
        (lambda: tiler.einsum("i1->i", (2, 2)), "written with letters"),
        (lambda: tiler.einsum("ij,jk", (2, 2)), "has 2 operands"),
        (lambda: tiler.einsum("ij", (2,)), "one letter for each axis"),
        (lambda: tiler.einsum("i", 3), r"such as \(8,\)"),
        (lambda: tiler.einsum("i->ii", (2,)), "must appear there once"),
        (lambda: tiler.einsum("i->j", (2,)), "in an operand too"),
        (lambda: tiler.einsum("i,i", (2,), (3,)), "2 in A and 3 in B"),
        (lambda: tiler.einsum("ii", (1, 3)), "disagree"),
        (lambda: tiler.einsum("...i->i", (2, 3)), "needs '...' too"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(tiler.TilerError, match=message):
        build()
