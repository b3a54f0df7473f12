"""Random steps on random programs: each is refused, or keeps the values."""

import random

import pytest

from fusion.programs import assert_keeps_values, generic, program, tensor
from tiler import TransformError

TERMS = [
    "%t = arith.muli %x0, %x1 : i32",
    "%t = arith.addi %x0, %x1 : i32",
    "%t = arith.maxsi %x0, %x1 : i32",
    "%one = arith.constant 1 : i32; %d = arith.ori %x1, %one : i32; %t = arith.divsi %x0, %d : i32",
    "%i = linalg.index 0 : index; %n = arith.index_cast %i : index to i32; %t = arith.muli %n, %x0 : i32",
    "%i = linalg.index 2 : index; %n = arith.index_cast %i : index to i32; %t = arith.addi %n, %x1 : i32",
]
FOLDS = ["addi %y0, %t", "addi %t, %y0", "maxsi %y0, %t", "xori %y0, %t", "subi %t, %y0", "muli %y0, %t"]
SUBSCRIPTS = ["i, j", "i, j", "j, i", "i + 1, j + k", "i + k, j + 1", "{last} - i, j", "i floordiv 2, j mod 3", "0, j"]


def random_program(draw):
    """A few ops with loops i, j and k, each of which reads or continues from earlier ones."""
    size, depth = draw.choice([1, 4, 5, 6]), draw.choice([1, 2, 4])
    wide = size + depth + draw.choice([0, 1])
    shape = [draw.choice([size, "?"])] * 2
    square, large, weights = tensor(shape, "i32"), tensor([wide, wide], "i32"), tensor([depth], "i32")
    values = ["%A"]
    body = f"%v = arith.constant 2 : i32\n%Z = linalg.fill ins(%v : i32) outs(%A : {square}) -> {square}\n"
    for number in range(draw.randint(1, 3)):
        subscripts = draw.choice(SUBSCRIPTS).format(last=size - 1)
        source = (draw.choice(values), square)
        if "k" in subscripts:
            extra = wide - size - 1
            body += f"%P{number} = tensor.pad {source[0]} low[1, {extra}] high[{extra}, 1] {{\n"
            body += f"^bb0(%a: index, %b: index):\ntensor.yield %v : i32\n}} : {square} to {large}\n"
            source = (f"%P{number}", large)
        fold = f"{draw.choice(TERMS)}; %s = arith.{draw.choice(FOLDS)} : i32; %s"
        start = (draw.choice(["%Z", *values]), square, "i, j")
        body += generic(f"%R{number}", "i j k+", [(*source, subscripts), ("%W", weights, "k")], [start], fold)
        values.append(f"%R{number}")
    returned = dict.fromkeys([values[-1], draw.choice(values)], square)
    return program({"%A": square, "%W": weights}, body, returned), (size, size)


def random_step(draw, s):
    def pick(*names):
        return draw.choice(list(s.match(list(names))))

    op, amount = pick("linalg.generic"), draw.choice([1, 2, 3, 7])
    sizes = [draw.choice([0, 1, 2, 3, 7]) for _ in range(3)]
    steps = [
        lambda: s.fuse(
            op, sizes, draw.sample(range(3), 3), apply_cleanup=draw.random() < 0.5, use_forall=draw.random() < 0.3
        ),
        lambda: s.tile_to_for(op, sizes),
        lambda: s.tile_to_forall(op, **{draw.choice(["tile_sizes", "num_threads"]): sizes[:2]}),
        lambda: s.fuse_into_containing_op(pick("linalg.generic", "tensor.pad"), pick("scf.for", "scf.forall")),
        lambda: s.fuse_into_containing_op(pick("linalg.fill"), pick("scf.for", "scf.forall")),
        lambda: s.split(op, amount, draw.randrange(3)),
        lambda: s.split_reduction(
            op,
            2,
            insert_split_dimension=draw.randrange(3),
            inner_parallel=draw.random() < 0.5,
            use_scaling_algorithm=draw.random() < 0.5,
        ),
        lambda: s.tile_reduction_using_for(op, {"k": amount}),
        lambda: s.tile_reduction_using_forall(op, num_threads={"k": amount}),
        lambda: s.pad(op, sizes, draw.choice([None, 0, 1]), copy_back_op=draw.choice(["none", "linalg.copy"])),
        lambda: s.hoist_pad(pick("tensor.pad"), amount, transpose=draw.choice([(), (1, 0)])),
        lambda: s.scalarize(op),
    ]
    return draw.choice(steps)()


@pytest.mark.parametrize("seed", range(30))
def test_random_steps(seed):
    draw = random.Random(seed)
    s, shape = random_program(draw)
    for _ in range(30):
        try:
            s = random_step(draw, s)
        except TransformError as refusal:
            assert "the IR would be invalid" not in str(refusal)
        if len(s.history) == 4:
            break
    assert s.history
    assert_keeps_values(s, shape)
