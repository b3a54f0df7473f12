import random

import pytest

import tiler
from fusion.programs import (
    assert_keeps_values,
    assert_like_mlir,
    assert_script_like_mlir,
    generic,
    matmul,
    program,
    row_reduction,
    tensor,
    with_script,
)
from tiler import TransformError

FLOAT_COMBINERS = ["addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"]
INTEGER_COMBINERS = ["addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
STEPS = {
    "split": lambda s: s.split_reduction("linalg.generic", 3),
    "interleaved": lambda s: s.split_reduction("linalg.generic", 3, insert_split_dimension=1, inner_parallel=True),
    "scaling": lambda s: s.split_reduction("linalg.generic", 3, use_scaling_algorithm=True),
    "for": lambda s: s.tile_reduction_using_for("linalg.generic", {"k": 5}),
    "threads": lambda s: s.tile_reduction_using_forall("linalg.generic", num_threads={"k": 5}),
    "tiles": lambda s: s.tile_reduction_using_forall("linalg.generic", tile_sizes={"k": 5}),
}
each_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"insert_split_dimension": 2},
        {"insert_split_dimension": 1, "inner_parallel": True},
        {"insert_split_dimension": 2, "use_scaling_algorithm": True, "use_alloc": True},
    ],
)
def test_split_reduction_is_that_of_mlir(options):
    s = matmul(7, 5, 12, fill=2.5).split_reduction("linalg.matmul", 4, **options)
    assert_like_mlir(s)
    assert_keeps_values(s, in_mlir=True)
    assert "reassociates" in s.history[-1].notes[0]


@pytest.mark.parametrize("shape", [(7, 5, 11), ("?", "?", "?")])
@pytest.mark.parametrize(
    "step, options",
    [
        ("for", {"tile_sizes": [0, 0, 4]}),
        ("for", {"tile_sizes": [0, 0, 40]}),
        ("forall", {"num_threads": [0, 0, 3], "mapping": ["thread_x"]}),
        ("forall", {"num_threads": [0, 0, 16]}),
        ("forall", {"tile_sizes": [0, 0, 4]}),
    ],
)
def test_tiled_reductions_are_those_of_mlir(shape, step, options):
    s = getattr(matmul(*shape, fill=2.5), f"tile_reduction_using_{step}")("linalg.matmul", **options)
    assert_like_mlir(s, (7, 11), (11, 5), (7, 5))
    assert_keeps_values(s, (7, 0), (0, 5), (7, 5))


def two_reductions():
    a, c = tensor([5, 6, 7]), tensor([6])
    body = generic("%R", "k+ i l+", [("%A", a, "k, i, l")], [("%C", c, "i")], "%s = arith.addf %x0, %y0 : f32; %s")
    return program({"%A": a, "%C": c}, body, {"%R": c})


@pytest.mark.parametrize(
    "options",
    [{"tile_sizes": [2, 0, 3]}, {"tile_sizes": [0, 0, 3]}, {"tile_sizes": [0, 0, 3], "reduction_dims": ["l"]}],
)
@pytest.mark.parametrize("step", ["for", "forall"])
def test_several_reduction_loops(step, options):
    assert_like_mlir(getattr(two_reductions(), f"tile_reduction_using_{step}")("linalg.generic", **options))


def test_a_tiled_loop_without_its_own_results_must_be_sequential():
    options = {"tile_sizes": [2, 0, 3], "reduction_dims": ["l"]}
    assert_like_mlir(two_reductions().tile_reduction_using_for("linalg.generic", **options))
    with pytest.raises(TransformError, match="k is a reduction"):
        two_reductions().tile_reduction_using_forall("linalg.generic", **options)


def test_a_script_gets_a_handle_to_each_fill_and_combining_op():
    a, c = tensor([5, 13]), tensor([5])
    body = "%s = arith.addf %x0, %y0 : f32; %m = arith.maximumf %x0, %y1 : f32; %s, %m"
    op = generic("%R:2", "i k+", [("%A", a, "i, k")], [("%C", c, "i"), ("%D", c, "i")], body)
    s = program({"%A": a, "%C": c, "%D": c}, op, {"%R#0": c, "%R#1": c})
    match = '%g = structured.match ops{["linalg.generic"]} in %root'
    tile = "%a, %b, %c, %d, %e, %f = structured.tile_reduction_using_for %g by tile_sizes = [0, 4]"
    assert_script_like_mlir(with_script(s, match, tile))


@each_step
@pytest.mark.parametrize("combiner", FLOAT_COMBINERS + INTEGER_COMBINERS)
def test_each_combiner_starts_from_its_neutral_value(step, combiner):
    element = "f32" if combiner.endswith("f") else "i32"
    assert_keeps_values(step(row_reduction(f"%s = arith.{combiner} %y0, %x0 : {element}; %s", element=element)))


@each_step
def test_indices_keep_their_meaning(step):
    body = """%i = linalg.index 0 : index; %k = linalg.index 1 : index;
        %n = affine.apply affine_map<(i, k) -> (i * 20 + k)>(%i, %k); %w = arith.index_cast %n : index to i32;
        %p = arith.muli %w, %x0 : i32; %s = arith.addi %y0, %p : i32; %s"""
    s = step(row_reduction(body, element="i32"))
    assert_keeps_values(s, in_mlir=True)
    assert s.history[-1].notes == ()


@each_step
@pytest.mark.parametrize("subscript", ["i + k", "i * 2 + 11 - k", "k mod 4 + i", "k floordiv 2 + 1"])
def test_compound_subscripts(step, subscript):
    a, w, c = tensor([20]), tensor([12]), tensor([5])
    body = "%p = arith.mulf %x0, %x1 : f32; %s = arith.addf %y0, %p : f32; %s"
    op = generic("%R", "i k+", [("%A", a, subscript), ("%W", w, "k")], [("%C", c, "i")], body)
    assert_keeps_values(step(program({"%A": a, "%W": w, "%C": c}, op, {"%R": c})))


@each_step
@pytest.mark.parametrize(
    "body, cause",
    [
        ("%s = arith.subf %x0, %y0 : f32; %s", "arith.subf is not associative"),
        ("%x0", "overwrites C"),
        ("%p = arith.mulf %y0, %x1 : f32; %s = arith.addf %p, %x0 : f32; %s", "more with the running value"),
        ("%p = arith.mulf %y0, %x1 : f32; %s = arith.addf %p, %y0 : f32; %s", "more with the running value"),
    ],
)
def test_bodies_that_depend_on_the_order_are_refused(step, body, cause):
    with pytest.raises(TransformError, match=rf"{cause}.*\n.*\(i=0, k=1\) continues from \(i=0, k=0\) in C\[0\]"):
        step(row_reduction(body))


def test_forcing_shows_the_damage():
    s = row_reduction("%s = arith.subf %x0, %y0 : f32; %s")
    with pytest.raises(TransformError):
        s.tile_reduction_using_for("linalg.generic", {"k": 4}, unsafe=True).check()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda s: s.split_reduction("linalg.matmul", 5), "5 does not divide its length, 12"),
        (lambda s: s.split_reduction("linalg.matmul", 1), "split_factor cannot be 1"),
        (lambda s: s.split_reduction("linalg.matmul", 4, insert_split_dimension=3), "from 0 to 2"),
        (lambda s: s.split_reduction("linalg.fill", 4), "no reduction loop"),
        (lambda s: s.tile_reduction_using_for("linalg.matmul", [2, 0, 4]), "loop i of linalg.matmul is parallel"),
        (lambda s: s.tile_reduction_using_for("linalg.matmul", [0, 0, 4], reduction_dims="k"), "must be a list"),
        (lambda s: s.tile_reduction_using_forall("linalg.matmul"), "no reduction of linalg.matmul has a size"),
        (
            lambda s: s.tile_reduction_using_forall("linalg.matmul", num_threads=[2], tile_sizes=[2]),
            "just one",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(TransformError, match=message):
        call(matmul(7, 5, 12, fill=0.0))


@pytest.mark.parametrize("seed", range(30))
def test_random_reductions_inside_tiles_keep_the_values(seed):
    draw = random.Random(seed)
    spec = draw.choice(["ik,kj->ij", "kl,lk->", "ikl,l->i", "kik,k->i"])
    lengths = {letter: draw.choice([1, 2, 5, 7]) for letter in "ijkl"}
    s = tiler.Schedule(tiler.einsum(spec, *([lengths[c] for c in part] for part in spec.split("->")[0].split(","))))
    s = s.tile_to_for("linalg.generic", {"k": draw.choice([2, 3, 9])})
    amounts = {loop: draw.choice([1, 2, 4, 9]) for loop in "kl" if loop in spec}
    step, name = draw.choice([("for", "tile_sizes"), ("forall", "tile_sizes"), ("forall", "num_threads")])
    s = getattr(s, f"tile_reduction_using_{step}")(s.tiled, **{name: amounts})
    assert_keeps_values(s)
    s.check()
