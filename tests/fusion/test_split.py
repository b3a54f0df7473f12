import pytest

import tiler
from fusion.programs import (
    assert_keeps_values,
    assert_like_mlir,
    assert_script_like_mlir,
    generic,
    matmul,
    outline,
    program,
    tensor,
    with_script,
)
from tiler import TransformError

MATCH = '%m = structured.match ops{["linalg.matmul"]} in %root'
OP, PARAM = "!transform.any_op", "!transform.param<i64>"


@pytest.mark.parametrize("shape", [(7, 5, 11), ("?", "?", "?")])
@pytest.mark.parametrize("loop, after", [("i", 3), ("k", 4), ("j", 5), ("j", 9)])
def test_split_is_that_of_mlir(shape, loop, after):
    s = matmul(*shape).split("linalg.matmul", after, loop)
    assert_like_mlir(s, (7, 11), (11, 5), (7, 5))
    assert len(s.parts) == (1 if loop == "j" and shape[1] == 5 else 2)


@pytest.mark.parametrize("after", [0, 1, 4, 6])
@pytest.mark.parametrize("subscript", ["i + k", "8 - i + k", "i mod 3", "i floordiv 2 + k"])
def test_split_keeps_indices_and_subscripts(after, subscript):
    a, w, c = tensor([12], "i32"), tensor([3], "i32"), tensor([7], "i32")
    body = """%i = linalg.index 0 : index; %n = arith.index_cast %i : index to i32; %p = arith.muli %n, %x0 : i32;
        %s = arith.addi %y0, %p : i32; %s"""
    op = generic("%R", "i k+", [("%A", a, subscript), ("%W", w, "k")], [("%C", c, "i")], body)
    assert_keeps_values(program({"%A": a, "%W": w, "%C": c}, op, {"%R": c}).split("linalg.generic", after))


def test_split_works_on_buffers():
    s = tiler.Schedule(tiler.kernels.matmul(7, 5, 11, buffers=True)).split("linalg.matmul", 4, "k")
    assert_like_mlir(s)


def test_split_keeps_the_order_that_a_body_needs():
    a, c = tensor([4, 6]), tensor([])
    op = generic("%R", "k+ l+", [("%A", a, "k, l")], [("%C", c, "")], "%s = arith.subf %x0, %y0 : f32; %s")
    s = program({"%A": a, "%C": c}, op, {"%R": c})
    assert_keeps_values(s.split("linalg.generic", 3, "k"))
    with pytest.raises(TransformError, match="reverse a dependence"):
        s.split("linalg.generic", 3, "l")


def test_softmax_splits_only_across_its_rows():
    t = tensor([5, 7])
    s = program({"%A": t, "%E": t}, f"%R = linalg.softmax dimension(1) ins(%A : {t}) outs(%E : {t}) -> {t}", {"%R": t})
    assert_keeps_values(s.split("linalg.softmax", 2, 0))
    with pytest.raises(TransformError, match="needs the whole"):
        s.split("linalg.softmax", 2, 1)


@pytest.mark.parametrize("rows, type_", [(13, PARAM), (13, OP), ("?", OP)])
def test_multitile_sizes_in_a_script(rows, type_):
    text = with_script(
        matmul(rows, 5, 4),
        MATCH,
        f"%low, %high, %at = structured.multitile_sizes %m {{dimension = 0, target_size = 3}} : ({OP}) -> {type_}",
        f"%parts = structured.split %m after %at {{dimension = 0}} : {OP}, {type_}",
        "%a, %b = split_handle %parts",
        f"%s, %i = structured.tile_using_for %a tile_sizes [%low] : ({OP}, {type_}) -> ({OP}, {OP})",
        f"%t, %j = structured.tile_using_for %b tile_sizes [%high] : ({OP}, {type_}) -> ({OP}, {OP})",
    )
    s = assert_script_like_mlir(text, (13, 4), (13, 5))
    for length in (0, 1, 6) if rows == "?" else ():
        assert_keeps_values(s, (length, 4), (length, 5))


def test_multitile_sizes_leave_no_ragged_tile():
    s1 = matmul(54, 5, 4).multitile_sizes("linalg.matmul", "i", 12, divisor=2)
    s2 = s1.split("linalg.matmul", s1.split_point, "i")
    s3 = s2.tile_to_for(s2.parts[0], [s1.low_size]).tile_to_for(s2.parts[1], [s1.high_size])
    assert "?" not in s3.to_mlir()
    assert_like_mlir(s3)
    with pytest.raises(TransformError, match="no multiples of 4 add up to 54"):
        s1.multitile_sizes("linalg.matmul", "i", 12, divisor=4)


@pytest.mark.parametrize("rows, parts", [(25, 4), (18, 1), ("?", 6)])
def test_continuous_tile_sizes_feed_a_multiway_split(rows, parts):
    s1 = matmul(rows, 5, 4).continuous_tile_sizes("linalg.matmul", "i", 9)
    s2 = s1.split("linalg.matmul", chunk_sizes=s1.chunk_sizes, multiway=True)
    assert len(s2.parts) == parts
    assert_like_mlir(s2, (25, 4), (25, 5))


def test_scalarize_tiles_the_dynamic_loops():
    s = matmul("?", 5, "?").scalarize("linalg.matmul")
    assert outline(s) == "for(for(matmul))"
    assert_like_mlir(s, (3, 4), (4, 5), (3, 5))
    assert outline(matmul(3, 5, 4).scalarize("linalg.matmul")) == "matmul"


@pytest.mark.parametrize("arguments", [{}, {"after": -1}, {"after": 2.5}, {"after": 2, "dimension": "z"}])
def test_bad_arguments(arguments):
    with pytest.raises(TransformError):
        matmul(7, 5, 4).split("linalg.matmul", **arguments)
