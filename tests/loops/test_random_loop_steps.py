"""Random sequences of steps on the loops of tiled kernels, compared with the untouched kernel."""

import random
import re

import pytest

import tiler
from support import assert_same_outputs, mlir_opt, outputs_of, random_arguments

LOOP_STEPS = [
    lambda s, loop, rng: s.peel(loop, peel_front=rng.random() < 0.3),
    lambda s, loop, rng: s.unroll(loop, rng.choice([2, 3])),
    lambda s, loop, rng: s.unroll_and_jam(loop, 2),
    lambda s, loop, rng: s.coalesce(loop),
    lambda s, loop, rng: s.interchange(loop, [1, 0]),
    lambda s, loop, rng: s.promote_if_one_iteration(loop),
    lambda s, loop, rng: s.apply_licm(loop),
    lambda s, loop, rng: s.forall_to_for(loop),
    lambda s, loop, rng: s.forall_to_parallel(loop),
    lambda s, loop, rng: s.parallel_for_to_nested_fors(loop),
    lambda s, loop, rng: s.fuse_sibling(loop, rng.choice(loops_of(s))),
    lambda s, loop, rng: s.canonicalize(),
    lambda s, loop, rng: s.apply_cse(),
]


def loops_of(s):
    names = set(re.findall(r"scf\.forall(?= )|scf\.for\b|scf\.parallel|affine\.for|linalg\.tiled_loop", str(s.module)))
    return [loop for name in sorted(names) for loop in s.match(name)]


def random_schedule(seed):
    """The start, its arguments, and where the steps led."""
    rng = random.Random(seed)
    m, n, k = (rng.choice([1, 2, 4, 5, 7]) for _ in range(3))
    buffers = rng.random() < 0.4
    module = tiler.kernels.matmul(m, n, k, buffers=buffers)
    arguments = random_arguments(module)
    if rng.random() < 0.4:
        module = tiler.parse(re.sub(r"<\d+x\d+x", "<?x?x", str(module)))
    s = start = tiler.Schedule(module)
    forms = ["scf.for"] * 4 + ["scf.forall", "linalg.tiled_loop"] + ["affine.for", "scf.parallel"] * buffers
    for _ in range(rng.choice([1, 2])):
        sizes = [rng.choice([0, 2, 3, 4]) for _ in range(3)]
        s = attempt(s, lambda s, sizes=sizes: s.tile("linalg.matmul", sizes, loop=rng.choice(forms)))
    for _ in range(7):
        if (loops := loops_of(s)) and len(str(s.module)) < 20_000:
            s = attempt(s, lambda s, loops=loops: rng.choice(LOOP_STEPS)(s, rng.choice(loops), rng))
    return start, arguments, s


def attempt(s, step):
    try:
        return step(s)
    except tiler.TransformError as error:
        assert "IR would be invalid" not in str(error) or "affine" in str(error), f"{error}\n{s}"
        return s


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_values_are_kept(first):
    exported, steps = [], set()
    for seed in range(first, first + 20):
        start, arguments, s = random_schedule(seed)
        assert_same_outputs(outputs_of(s, *arguments), outputs_of(start, *arguments))
        exported.append(s.to_mlir())
        steps |= {step.name for step in s.history}
    mlir_opt("\n".join(exported))
    assert {"peel", "unroll", "unroll_and_jam", "canonicalize"} <= steps
