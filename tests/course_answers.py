"""Right and wrong answers to the course's exercises. `report` runs inside a lesson's kernel, after its last cell."""

import json
import runpy

import tiler

MATMUL, GENERIC, TRANSPOSE = "linalg.matmul", "linalg.generic", "linalg.transpose"


def padded(s, **options):
    return s.pad(s.tiled, **options)


def peeled(s, *positions):
    loops = s.loops
    for position in positions:
        s = s.peel(loops[position])
    return s


def vectorized(s):
    return s.vectorize(s.tiled)


def fused(s, label, sizes, **options):
    return s.fuse(s.match(attributes=label), sizes, **options)


# For each exercise, mistakes that a student is likely to make, by a part of the hint that each must get.
MISTAKES = {
    "hold_a": {
        "does not hold A still": lambda s: s.interchange(MATMUL, ["j", "k", "i"]),
        "Now use convert_to_loops": lambda s: s.interchange(MATMUL, ["i", "k", "j"]),
    },
    "attention": {"just for being called k": lambda s: s.interchange(GENERIC, ["k", "b", "d", "q"])},
    "column_of_tiles": {"go along a row": lambda s: s.interchange(s.match("scf.for")[-1], ["i0", "j0", "i1"])},
    "small_tiles": {
        "too many": lambda s: s.tile_to_for(MATMUL, [16, 16, 16]),
        "does too little": lambda s: s.tile_to_for(MATMUL, [4, 4, 16]),
    },
    "two_edges": {"the inner one first": lambda s: peeled(s, 0, 1), "Peel instead": padded},
    "least_waste": {
        "Peeling copies": lambda s: peeled(s.tile_to_for(MATMUL, [8]), 0),
        "rounds it up the least": lambda s: padded(s.tile_to_for(MATMUL, [10])),
        "7 to 11 rows": lambda s: padded(s.tile_to_for(MATMUL, [4])),
    },
    "product": {"tiler chose": lambda s: padded(s.tile_to_for("my.row_product", {"k": 4}))},
    "both_transposed": {"innermost loop, j": lambda s: s.interchange(GENERIC, ["i", "k", "j"])},
    "short_rows": {"next pixel": lambda s: s.interchange(GENERIC, ["x", "y", "c"])},
    "new_machine": {
        "Try smaller": lambda s: s.tile_to_for(MATMUL, [48, 48, 48]),
        "Can it be larger": lambda s: s.tile_to_for(MATMUL, [8, 8, 8]),
    },
    "small_square": {
        "are conflicts": lambda s: s.tile_to_for(TRANSPOSE, [8, 8]),
        "more than 16 lanes": lambda s: vectorized(s.tile_to_for(TRANSPOSE, [8, 8])),
    },
    "large_square": {"from a vector": lambda s: padded(s.tile_to_for(TRANSPOSE, [8, 8]), nofold_flags=[1, 0])},
    "fair_shares": {
        "two loops at once": lambda s: s.tile_to_forall(MATMUL, num_threads=[6]),
        "Too many threads": lambda s: s.tile_to_forall(MATMUL, [2, 3]),
    },
    "long_rows": {"only three threads": lambda s: s.tile_to_forall("linalg.matvec", num_threads=[8])},
    "same_bits": {"reassociate": lambda s: s.tile_reduction_using_forall(MATMUL, num_threads={"k": 8})},
    "fewest_ops": {"k0 is not outermost": lambda s: s.tile(GENERIC, [1, 4, 4, 4], "scf.parallel")},
    "blocks_and_threads": {"have no blocks": lambda s: s.tile(MATMUL, [16, 16], "scf.forall")},
    "own_op": {"block axis": lambda s: s.tile("my.distance", [4, 4, 3], "linalg.tiled_loop")},
    "four_threads": {
        "leave j whole": lambda s: s.tile_to_forall("tensor.pad", num_threads=[2, 2]),
        "not 4 threads": lambda s: s.tile_to_forall("tensor.pad", [2]),
    },
    "small_copy": {"Fuse the pad": lambda s: s.tile_to_forall("linalg.conv_2d", [8, 8])},
    "one_pass": {
        "still outside": lambda s: s.tile_to_for(s.match(attributes="relu"), [16, 16]),
        "must fit in the cache": lambda s: fused(s, "relu", [48, 48]),
    },
    "no_repeats": {
        "Leave one loop whole": lambda s: fused(s, "second", [4, 4]),
        "Did you shrink": lambda s: fused(s, "second", [4]),
    },
    "tight_memory": {
        "narrower than 8": lambda s: fused(s, "blur_y", [64, 2]),
        "once shrunk": lambda s: fused(s, "blur_y", [16, 8]),
    },
    "free_lunch": {
        "makes a halo": lambda s: fused(s, "blur_y", {"y": 4}, use_forall=True),
        "narrower strips": lambda s: fused(s, "blur_y", {"x": 64}, use_forall=True),
    },
    "fewest_accesses": {"Hoist it": lambda s: vectorized(s.tile_to_for(MATMUL, [8, 8, 1]))},
    "small_cache": {"Pack its strips": lambda s: vectorized(s.tile_to_for(MATMUL, [4, 16, 1]))},
    "split_k": {"is sequential": lambda s: s.tile_to_for(MATMUL, {"k": 128})},
    "static_kernel": {"still dynamic": lambda s: s.tile_to_for(MATMUL, [8, 8, 16])},
}


def forced_wrong(start):
    """An illegal schedule: a race where there is a reduction, and else a vector that covers only part of the op."""
    op = start.match(MATMUL)[-1] if MATMUL in start.to_mlir() else start.match(interface="TilingInterface")[-1]
    if reductions := [loop.name for loop in start.costs().loops if loop.kind == "reduction"]:
        return start.tile_to_forall(op, {reductions[0]: 1}, unsafe=True)
    return start.vectorize(op, [1, 1], unsafe=True)


def report(variables, solutions_path):
    """Print, as JSON, what each exercise among a notebook's variables says to each answer."""
    solutions = runpy.run_path(solutions_path)
    verdicts = {}
    for name, exercise in variables.items():
        if isinstance(exercise, tiler.Exercise) and not name.startswith("_"):
            start = exercise.start
            verdicts[name] = {
                "solution": str(exercise.check(solutions[f"solve_{name}"](start))),
                "start": str(exercise.check(start)),
                "forced": str(exercise.check(forced_wrong(start))),
                "mistakes": {hint: str(exercise.check(make(start))) for hint, make in MISTAKES.get(name, {}).items()},
            }
    print(json.dumps(verdicts))
