"""Vectorizing, against the untransformed program and against MLIR."""

import random
import re

import pytest

import tiler
from support import assert_same_outputs, loop_outline, mlir_run, mlir_transform, outputs_of, random_arguments
from tiler import kernels

LOWER = ["vector.lower_contraction", "vector.lower_outerproduct"]


def load(text):
    return tiler.Schedule(tiler.parse(text))


def assert_keeps_values(schedule, origin, *shapes, in_mlir=False):
    arguments = random_arguments(origin, *shapes)
    expected = outputs_of(origin, *arguments)
    assert_same_outputs(outputs_of(schedule, *arguments), expected)
    if in_mlir:
        assert_same_outputs(mlir_run(schedule.to_mlir(), *arguments), expected)


def generic(ins, outs, maps, iterators, body, extra=""):
    """A function of one linalg.generic over loops i, j, ...; its body's arguments are %x0, %x1, ..."""
    types, loops = [*ins, *outs], ", ".join("ijk"[: len(iterators)])
    names = [f"%a{number}" for number in range(len(types))]
    elements = [re.search(r"(f\d+|i\d+|index)>?$", type_)[0].rstrip(">") for type_ in types]
    kinds = ", ".join('"reduction"' if letter == "r" else '"parallel"' for letter in iterators)
    given = f"ins({', '.join(names[: len(ins)])} : {', '.join(ins)})" if ins else ""
    results = [f"%r#{number}" for number in range(len(outs))]
    return load(f"""
    func.func @f({", ".join(f"{name}: {type_}" for name, type_ in zip(names, types))}{extra}) -> ({", ".join(outs)}) {{
      %r:{len(outs)} = linalg.generic {{iterator_types = [{kinds}],
        indexing_maps = [{", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)}]}}
        {given} outs({", ".join(names[len(ins) :])} : {", ".join(outs)}) {{
      ^bb0({", ".join(f"%x{number}: {element}" for number, element in enumerate(elements))}):
        {body}
      }} -> ({", ".join(outs)})
      return {", ".join(results)} : {", ".join(outs)}
    }}""")


@pytest.mark.parametrize("seed", range(30))
def test_random_einsums_keep_their_values_at_every_stage(seed):
    rng = random.Random(seed)
    spec = rng.choice(["ik,kj->ij", "ki,jk->ji", "bik,bkj->bij", "ij,j->i", "i,i->", "ij->j", "i,j->ji", "ikl,lkj->ij"])
    sizes = {letter: rng.choice([1, 2, 3, 5]) for letter in "bijkl"}
    origin = tiler.Schedule(tiler.einsum(spec, *([sizes[x] for x in part] for part in spec.split("->")[0].split(","))))
    letters = sorted(set(spec) - set(",->"))
    s = origin.tile_to_for(origin.match("linalg.generic"), {letter: rng.choice([1, 2, 4]) for letter in letters})
    s = s.vectorize(s.tiled, {rng.choice(letters): rng.choice([4, 7])}, create_named_contraction=rng.random() < 0.3)
    strategy = {"lowering_strategy": rng.choice(["outerproduct", "dot", "parallelarith", "llvmintr"])}
    stages = [
        lambda s: s.apply_patterns(patterns=["vector.reduction_to_contract"]),
        lambda s: s.apply_patterns(patterns=[("vector.lower_contraction", strategy), "vector.lower_outerproduct"]),
    ]
    for extra in (
        lambda s: s.canonicalize(),
        lambda s: s.apply_cse(),
        lambda s: s.apply_licm("scf.for") if "scf.for" in s.to_mlir() else s,
        lambda s: s.apply_patterns(patterns=["vector.lower_masked_transfers"]),
        lambda s: s.hoist_loop_invariant_subsets("scf.for") if "scf.for" in s.to_mlir() else s,
    ):
        stages.insert(rng.randint(0, len(stages)), extra)
    assert_keeps_values(s, origin)
    for stage in stages:
        s = stage(s)
        assert_keeps_values(s, origin)
    assert 'reduction"' not in s.to_mlir()
    if seed % 10 == 0:
        assert_keeps_values(s, origin, in_mlir=True)


@pytest.mark.parametrize("buffers", [False, True])
def test_a_ragged_matmul_becomes_a_loop_of_multiply_adds_on_registers(buffers):
    origin = tiler.Schedule(kernels.matmul(7, 11, 5, buffers=buffers))
    s = origin.tile_to_for("linalg.matmul", [2, 8, 1])
    s = s.vectorize(s.tiled)
    assert_keeps_values(s, origin, in_mlir=True)
    s = s.apply_patterns(patterns=["vector.reduction_to_contract", "canonicalization"])
    s = s.hoist_redundant_vector_transfers() if buffers else s.hoist_loop_invariant_subsets("scf.for")
    s = s.apply_patterns(patterns=LOWER)
    innermost = s.to_mlir().split("scf.for %k0")[1].split("scf.yield")[0]
    assert innermost.count("vector.fma") == 2 and "transfer_write" not in innermost and "select" not in innermost
    assert_keeps_values(s, origin, in_mlir=True)
    assert s.check()
    assert loop_outline(mlir_transform(s.to_script(payload=True))) == loop_outline(s.to_mlir())


@pytest.mark.parametrize("buffers", [False, True])
def test_unrolling_makes_types_static_and_unmasks_full_tiles(buffers):
    origin = tiler.Schedule(kernels.transpose(3, 3, buffers=buffers))
    s = origin.tile_to_for("linalg.transpose", [2])
    s = s.vectorize(s.tiled).unroll("scf.for", 2)
    assert s.to_mlir().count("vector.mask") == 2  # the read and the write of the last tile
    assert "?" not in s.canonicalize().to_mlir()
    assert_keeps_values(s, origin, in_mlir=True)


ROWS, GRID = "tensor<3xi32>", "tensor<3x5xi32>"
BODIES = {
    "division": ([GRID, GRID], [GRID], ["i, j"] * 3, "pp", "%q = arith.divsi %x0, %x1 : i32\nlinalg.yield %q : i32"),
    "max of negatives": ([GRID], [ROWS], ["i, j", "i"], "pr", """%n = arith.muli %x0, %x0 : i32
        %nine = arith.constant -9 : i32
        %m = arith.subi %nine, %n : i32
        %t = arith.maxsi %m, %x1 : i32
        linalg.yield %t : i32"""),
    "two outputs": ([GRID, "i32"], ["tensor<i32>", "tensor<5x3xi32>"], ["i, j", "", "", "j, i"], "rr",
        "%t = arith.muli %x2, %x0 : i32\nlinalg.yield %t, %x1 : i32, i32"),
    "indices": ([], [GRID], ["i, j"], "pp", """%i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %n = affine.apply affine_map<(i, j) -> ((i - 3 * j) mod 4 + (j - 2) floordiv 2 + i ceildiv 2)>(%i, %j)
        %t = arith.index_cast %n : index to i32
        linalg.yield %t : i32"""),
    "constant subscript": ([GRID], [ROWS], ["i, 0", "i"], "p", "linalg.yield %x0 : i32"),
    "no loops": (["tensor<i32>"], ["tensor<i32>"], ["", ""], "",
        "%t = arith.addi %x0, %x1 : i32\nlinalg.yield %t : i32"),
    "extract of a box": ([], [GRID], ["i, j"], "pp", """%i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %t = tensor.extract %table[%j, %i] : tensor<5x6xi32>
        linalg.yield %t : i32""", ", %table: tensor<5x6xi32>"),
    "gather": ([GRID], [GRID], ["i, j"] * 2, "pp", """%j = linalg.index 1 : index
        %n = math.absi %x0 : i32
        %row = arith.index_cast %n : i32 to index
        %t = tensor.extract %table[%row, %j] : tensor<5x6xi32>
        linalg.yield %t : i32""", ", %table: tensor<5x6xi32>"),
}  # fmt: skip


@pytest.mark.parametrize("name", BODIES)
def test_bodies_keep_their_values_whole_masked_and_tiled(name):
    origin, loops = generic(*BODIES[name]), len(BODIES[name][3])
    whole = origin.vectorize("linalg.generic", vectorize_nd_extract=True)
    assert "linalg" not in whole.to_mlir() and ("vector.gather" in whole.to_mlir()) == (name == "gather")
    assert_keeps_values(whole, origin)
    if loops:
        masked = origin.vectorize("linalg.generic", [4, 8][:loops], vectorize_nd_extract=True)
        assert_keeps_values(masked, origin, in_mlir=name != "gather")
        tiled = origin.tile_to_for("linalg.generic", [2] * loops)
        assert_keeps_values(tiled.vectorize(tiled.tiled, vectorize_nd_extract=True).canonicalize(), origin)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (5, 7)])
def test_dynamic_shapes_and_empty_ones(shape):
    body = "%q = arith.remsi %x0, %x1 : i32\n%t = arith.addi %q, %x2 : i32\nlinalg.yield %t : i32"
    origin = generic(["tensor<?x?xi32>", "tensor<?xi32>"], ["tensor<?xi32>"], ["i, j", "j", "i"], "pr", body)
    s = origin.tile_to_for("linalg.generic", [2, 4])
    assert_keeps_values(s.vectorize(s.tiled), origin, shape, shape[1:], shape[:1])


def test_too_few_lanes_are_refused_and_forcing_shows_why():
    origin = tiler.Schedule(kernels.matmul(5, 4, 4))
    with pytest.raises(tiler.TransformError, match=r"(?s)4 lanes along i.*i=4.*Tile i by 4"):
        origin.vectorize("linalg.matmul", [4, 4, 4])
    with pytest.raises(tiler.TilerError, match="check failed"):
        origin.vectorize("linalg.matmul", [4, 4, 4], unsafe=True).check()
    dynamic = generic([], ["tensor<?xi32>"], ["i"], "p", "linalg.yield %x0 : i32")
    with pytest.raises(tiler.TransformError, match="may have more iterations"):
        dynamic.vectorize("linalg.generic", [64])
    assert "mask" not in dynamic.vectorize("linalg.generic", [4], assume_dynamic_dims_match_vec_sizes=True).to_mlir()
    ragged = origin.tile_to_for("linalg.matmul", [4])
    with pytest.raises(tiler.TransformError, match="cannot assume"):
        ragged.vectorize(ragged.tiled, [4, 4, 4], assume_dynamic_dims_match_vec_sizes=True)


@pytest.mark.parametrize("sizes", [[4], [4, 0, 4], [4, 4.0, 4], {"x": 4}, "4", [[4], 4, 4]])
def test_bad_sizes_are_explained(sizes):
    with pytest.raises(tiler.TransformError, match="vector size|no loop"):
        tiler.Schedule(kernels.matmul(4, 4, 4)).vectorize("linalg.matmul", sizes)


def test_an_update_that_is_no_reduction_is_not_vectorized():
    origin = generic([GRID], [ROWS], ["i, j", "i"], "pr", "%t = arith.subi %x0, %x1 : i32\nlinalg.yield %t : i32")
    with pytest.raises(tiler.TransformError, match="j=0 and j=1"):
        origin.vectorize("linalg.generic")
    assert "linalg.generic" in origin.vectorize_children_and_apply_patterns().to_mlir()


def shifted_copy(source, target):
    types = [f"memref<4xf32, strided<[1], offset: {offset}>>" for offset in (source, target)]
    return load(f"""func.func @f(%m: memref<9xf32>) {{
      %a = memref.subview %m[{source}] [4] [1] : memref<9xf32> to {types[0]}
      %b = memref.subview %m[{target}] [4] [1] : memref<9xf32> to {types[1]}
      linalg.copy ins(%a : {types[0]}) outs(%b : {types[1]})
      return
    }}""")


@pytest.mark.parametrize("step", ["vectorize", "promote"])
def test_overlapping_views_are_refused_only_where_an_iteration_needs_an_earlier_one(step):
    for source, target in [(2, 1), (1, 1), (1, 5)]:
        origin = shifted_copy(source, target)
        assert_keeps_values(getattr(origin, step)("linalg.copy"), origin)
    with pytest.raises(tiler.TransformError, match=r"writes m\[\d\]"):
        getattr(shifted_copy(1, 2), step)("linalg.copy")
    with pytest.raises(tiler.TilerError, match="check failed"):
        getattr(shifted_copy(1, 2), step)("linalg.copy", unsafe=True).check()


def named(name, attributes, *shapes):
    a, b, c = (f"tensor<{shape}xf32>" for shape in shapes)
    return f"""func.func @{name}(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.{name} {attributes} ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


STRIDED = "{strides = dense<2> : tensor<1xi64>, dilations = dense<3> : tensor<1xi64>}"
WINDOWS = [
    named("conv_1d", "", "7", "3", "5"),
    named("conv_1d_nwc_wcf", STRIDED, "2x8x3", "2x3x4", "2x3x4"),
    named("conv_1d_ncw_fcw", "", "2x3x6", "4x3x2", "2x4x5"),
    named("depthwise_conv_1d_nwc_wc", STRIDED, "2x8x3", "2x3", "2x3x3"),
    named("depthwise_conv_1d_ncw_cw", "", "2x3x6", "3x2", "2x3x5"),
    named("depthwise_conv_1d_nwc_wcm", "", "2x6x3", "2x3x2", "2x5x3x2"),
    named("pooling_nwc_max", STRIDED, "2x8x3", "2", "2x3x3"),
    named("pooling_ncw_sum", "", "2x3x6", "2", "2x3x5"),
    named("conv_2d", "", "5x6", "2x3", "4x4"),
]


@pytest.mark.parametrize("text", WINDOWS, ids=lambda text: re.search(r"@(\w+)", text)[1])
def test_windows_are_unrolled(text):
    origin = load(text)
    s = origin.vectorize(re.search(r"linalg\.\w+", text)[0])
    assert_keeps_values(s, origin, in_mlir="wcf" in text)
    assert_keeps_values(s.apply_patterns(patterns=["vector.reduction_to_contract", *LOWER]), origin)


def test_vectorize_children_leaves_the_ops_that_mlir_leaves():
    origin = load(
        "\n".join([*(text for text in WINDOWS if "ncw_cw" not in text), *(text for text, _ in MOVES.values())])
    )
    for padding in (False, True):
        s = origin.vectorize_children_and_apply_patterns(vectorize_padding=padding)
        assert loop_outline(s.to_mlir()) == loop_outline(mlir_transform(s.to_script(payload=True)))


def test_a_window_that_mlir_cannot_vectorize_is_not_exported_as_a_script():
    with pytest.raises(tiler.TilerError, match="vectorize"):
        load(WINDOWS[-1]).vectorize("linalg.conv_2d").to_script()


def mover(name, source, dest, line):
    return f"""func.func @{name}(%a: {source}, %d: {dest}, %p: f32) -> {dest} {{
      %r = {line.replace("SOURCE", source).replace("DEST", dest)}
      return %r : {dest}
    }}"""


BORDER = "{ ^bb0(%i: index, %j: index): tensor.yield %p : f32 } : SOURCE to DEST"
BLOCKS = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %d : SOURCE -> DEST"
PLAIN, PACKED = "tensor<5x7xf32>", "tensor<2x3x4x2xf32>"
MOVES = {
    "tensor.pad": (mover("high", PLAIN, "tensor<6x9xf32>", f"tensor.pad %a low[0, 0] high[1, 2] {BORDER}"), [8, 16]),
    "tensor.pad ": (mover("low", PLAIN, "tensor<8x9xf32>", f"tensor.pad %a low[2, 1] high[1, 1] {BORDER}"), [8, 16]),
    "linalg.pack": (mover("pack", PLAIN, PACKED, f"linalg.pack %a padding_value(%p : f32) {BLOCKS}"), [4, 4]),
    "linalg.unpack": (mover("unpack", PACKED, PLAIN, f"linalg.unpack %a {BLOCKS}"), [4, 4, 4, 2]),
    "tensor.insert_slice": (
        mover("put", "tensor<3xf32>", PLAIN, "tensor.insert_slice %a into %d[1, 2] [3, 1] [1, 1] : SOURCE into DEST"),
        [4],
    ),
}


@pytest.mark.parametrize("name", MOVES)
def test_ops_that_move_elements(name):
    text, sizes = MOVES[name]
    origin = load(text)
    for given in ((), sizes):
        s = origin.vectorize(name.strip(), given)
        assert name.strip() not in s.to_mlir()
        assert_keeps_values(s, origin, in_mlir=bool(given))
    assert_keeps_values(origin.vectorize_children_and_apply_patterns(vectorize_padding=True), origin)


def test_widening_can_fold_into_the_contraction():
    origin = load(named("matmul", "", "2x3", "3x4", "2x4").replace("3xf32", "3xf16").replace("3x4xf32", "3x4xf16"))
    s = origin.vectorize_children_and_apply_patterns(fold_type_extensions_into_contract=True)
    assert "vector<2x3xf16>, vector<3x4xf16> into vector<2x4xf32>" in s.to_mlir()
    assert_keeps_values(s, origin)
    assert_keeps_values(s.apply_patterns(patterns=LOWER), origin, in_mlir=True)


def test_unrolling_has_a_limit():
    s = tiler.Schedule(kernels.matmul(8, 8, 100_000)).vectorize_children_and_apply_patterns()
    with pytest.raises(tiler.TransformError, match="100,000 steps"):
        s.apply_patterns(patterns=LOWER)
    with pytest.raises(tiler.TransformError, match="copies of its body"):
        load(named("conv_1d", "", "199999", "100000", "100000")).vectorize("linalg.conv_1d")
