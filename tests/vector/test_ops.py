"""The vector dialect against MLIR's parser and runner."""

import numpy as np
import pytest

import tiler
from support import assert_round_trips, assert_same_outputs, mlir_run, outputs_of, random_arguments

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %p = arith.constant 9.0 : f32
  %zero = arith.constant 0 : i8
  %a = vector.transfer_read %T[%c0, %c0], %p {in_bounds = [true, true]} : tensor<4x5xf32>, vector<2x3xf32>
  %b = vector.transfer_read %T[%c1, %c1], %p {in_bounds = [true, true]} : tensor<4x5xf32>, vector<3x4xf32>
  %c = vector.transfer_read %T[%c2, %c0], %p {in_bounds = [true, true]} : tensor<4x5xf32>, vector<2x4xf32>
  %r = vector.transfer_read %T[%c3, %c0], %p : tensor<4x5xf32>, vector<4xf32>
  %s = vector.transfer_read %T[%c1, %c2], %p : tensor<4x5xf32>, vector<2xf32>
  %n = vector.transfer_read %N[%c0], %zero : tensor<4xi8>, vector<4xi8>
  %m = arith.constant dense<[true, false, true, false]> : vector<4xi1>
  %m2 = vector.create_mask %c1, %c3 : vector<2x4xi1>
  %m3 = vector.constant_mask [2, 4, 2] : vector<2x4x3xi1>
  %at = arith.constant dense<[7, 1000, 0, 2]> : vector<4xi32>
"""
MATMUL = """{indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
  affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]}"""
CONTRACT = f"vector.contract {MATMUL} %a, %b, %c : vector<2x3xf32>, vector<3x4xf32> into vector<2x4xf32>"
TURNED = "{permutation_map = affine_map<(i, j) -> (j, i)>}"
BUFFER = "memref<4x5xf32>"

# Each expression, with the type of its value.
VALUES = [
    (f"vector.transfer_read %M[%c3, %c3], %p : {BUFFER}, vector<2x4xf32>", "2x4xf32"),
    (f"vector.transfer_read %M[%c1, %c2], %p, %m2 {TURNED} : {BUFFER}, vector<4x2xf32>", "4x2xf32"),
    (
        "vector.transfer_read %T[%c1, %c2], %p {permutation_map = affine_map<(i, j) -> (0, i)>, "
        "in_bounds = [true, false]} : tensor<4x5xf32>, vector<2x4xf32>",
        "2x4xf32",
    ),
    (f"vector.mask %m {{ vector.transfer_read %M[%c1, %c1], %p : {BUFFER}, vector<4xf32> }} "
     f": vector<4xi1> -> vector<4xf32>", "4xf32"),
    (f"vector.load %M[%c1, %c1] : {BUFFER}, vector<4xf32>", "4xf32"),
    (f"vector.maskedload %M[%c3, %c2], %m, %r : {BUFFER}, vector<4xi1>, vector<4xf32> into vector<4xf32>", "4xf32"),
    (f"vector.gather %M[%c1, %c1] [%at], %m, %r "
     f": {BUFFER}, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>", "4xf32"),
    ("vector.broadcast %r : vector<4xf32> to vector<3x4xf32>", "3x4xf32"),
    ("vector.extract %b[2] : vector<4xf32> from vector<3x4xf32>", "4xf32"),
    ("vector.extract %b[1, %c3] : f32 from vector<3x4xf32>", "f32"),
    ("vector.insert %r, %b [1] : vector<4xf32> into vector<3x4xf32>", "3x4xf32"),
    ("vector.extract_strided_slice %b {offsets = [1, 1], sizes = [2, 3], strides = [1, 1]} "
     ": vector<3x4xf32> to vector<2x3xf32>", "2x3xf32"),
    ("vector.insert_strided_slice %s, %b {offsets = [2, 1], strides = [1]} "
     ": vector<2xf32> into vector<3x4xf32>", "3x4xf32"),
    ("vector.shape_cast %b : vector<3x4xf32> to vector<2x6xf32>", "2x6xf32"),
    ("vector.transpose %b, [1, 0] : vector<3x4xf32> to vector<4x3xf32>", "4x3xf32"),
    ("vector.shuffle %r, %s [5, 0, 3] : vector<4xf32>, vector<2xf32>", "3xf32"),
    ("vector.interleave %b, %b : vector<3x4xf32> -> vector<3x8xf32>", "3x8xf32"),
    ("vector.bitcast %n : vector<4xi8> to vector<2xi16>", "2xi16"),
    ("vector.bitcast %s : vector<2xf32> to vector<8xi8>", "8xi8"),
    ("vector.step : vector<5xindex>", "5xindex"),
    ("vector.from_elements %c3, %c1, %c0, %c2 : vector<2x2xindex>", "2x2xindex"),
    (CONTRACT, "2x4xf32"),
    (f"vector.mask %m3 {{ {CONTRACT} }} : vector<2x4x3xi1> -> vector<2x4xf32>", "2x4xf32"),
    ("vector.outerproduct %s, %r, %c {kind = #vector.kind<maxnumf>} : vector<2xf32>, vector<4xf32>", "2x4xf32"),
    ("vector.outerproduct %r, %p : vector<4xf32>, f32", "4xf32"),
    ("vector.fma %c, %c, %c : vector<2x4xf32>", "2x4xf32"),
    ("vector.reduction <mul>, %r, %p : vector<4xf32> into f32", "f32"),
    ("vector.mask %m { vector.reduction <minimumf>, %r : vector<4xf32> into f32 } : vector<4xi1> -> f32", "f32"),
    *((f"vector.reduction <{kind}>, %n : vector<4xi8> into i8", "i8") for kind in ("maxui", "minsi", "xor", "and")),
    ("vector.multi_reduction <add>, %b, %r [0] : vector<3x4xf32> to vector<4xf32>", "4xf32"),
    ("vector.mask %m2 { vector.multi_reduction <mul>, %c, %s [1] : vector<2x4xf32> to vector<2xf32> } "
     ": vector<2x4xi1> -> vector<2xf32>", "2xf32"),
]  # fmt: skip
WRITES = f"""
  %even, %odd = vector.deinterleave %r : vector<4xf32> -> vector<2xf32>
  %e:2 = vector.to_elements %odd : vector<2xf32>
  memref.store %e#1, %M[%c3, %c0] : {BUFFER}
  vector.transfer_write %a, %M[%c2, %c3] {TURNED} : vector<2x3xf32>, {BUFFER}
  vector.store %even, %M[%c0, %c0] : {BUFFER}, vector<2xf32>
  vector.maskedstore %M[%c0, %c2], %m, %r : {BUFFER}, vector<4xi1>, vector<4xf32>
  vector.scatter %M[%c1, %c0] [%at], %m, %r : {BUFFER}, vector<4xi32>, vector<4xi1>, vector<4xf32>
"""


def function(body):
    return f"func.func @f(%T: tensor<4x5xf32>, %M: {BUFFER}, %N: tensor<4xi8>) {{{PRELUDE}{body}\nreturn\n}}"


def every_op():
    lines, names, types = [], [], []
    for number, (expression, type_) in enumerate(VALUES):
        lines.append(f"%v{number} = {expression}")
        rank = type_.removesuffix("index").count("x")
        if rank:
            lines.append(f"%e{number} = tensor.empty() : tensor<{type_}>")
            place = f"%e{number}[{', '.join(['%c0'] * rank)}]"
            lines.append(f"%t{number} = vector.transfer_write %v{number}, {place} : vector<{type_}>, tensor<{type_}>")
        names.append(f"%{'t' if rank else 'v'}{number}")
        types.append(f"tensor<{type_}>" if rank else type_)
    text = function("\n".join(lines) + WRITES).replace(") {", f") -> ({', '.join(types)}) {{", 1)
    return text.replace("return", f"return {', '.join(names)} : {', '.join(types)}")


def test_every_op_reads_and_prints_in_both_forms():
    assert_round_trips(every_op())


def test_every_op_runs_as_in_mlir_before_and_after_folding():
    module = tiler.parse(every_op())
    arguments = random_arguments(module)
    expected = mlir_run(every_op(), *arguments)
    assert_same_outputs(outputs_of(module, *arguments), expected)
    patterns = ["canonicalization", *(f"vector.{name}" for name in ("lower_contraction", "lower_outerproduct"))]
    patterns += ["vector.transfer_permutation_patterns", "vector.lower_masked_transfers"]
    lowered = tiler.Schedule(module).apply_patterns(patterns=patterns)
    assert "vector.contract" not in lowered.to_mlir() and "vector.outerproduct" not in lowered.to_mlir()
    assert_same_outputs(outputs_of(lowered, *arguments), expected)


def test_print_writes_what_the_runner_writes(capsys):
    text = function(
        'vector.print %a : vector<2x3xf32> punctuation <comma>\nvector.print str "x"\nvector.print %c2 : index'
    )
    assert_round_trips(text)
    tiler.run(tiler.parse(text), np.arange(20, dtype="f4").reshape(4, 5) / 2, np.zeros((4, 5), "f4"), np.zeros(4, "i1"))
    assert capsys.readouterr().out == "( ( 0, 0.5, 1 ), ( 2.5, 3, 3.5 ) ), x2\n"


@pytest.mark.parametrize(
    "line",
    [
        f"%x = vector.transfer_read %M[%c0, %c2], %p {{in_bounds = [true]}} : {BUFFER}, vector<4xf32>",
        f"vector.store %r, %M[%c0, %c2] : {BUFFER}, vector<4xf32>",
        f"vector.scatter %M[%c3, %c0] [%at], %m, %r : {BUFFER}, vector<4xi32>, vector<4xi1>, vector<4xf32>",
        "%x = vector.extract %s[%c2] : f32 from vector<2xf32>",
    ],
)
def test_an_active_lane_out_of_bounds_is_an_error(line):
    module = tiler.parse(function(line))
    with pytest.raises(tiler.RunError, match="out of bounds"):
        tiler.run(module, *random_arguments(module))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"%x = vector.transfer_read %M[%c0], %p : {BUFFER}, vector<4xf32>", "2 indices"),
        (f"%x = vector.transfer_read %M[%c0, %c0], %p, %m2 {TURNED} : {BUFFER}, vector<2x4xf32>", "vector<4x2xi1>"),
        (f"vector.transfer_write %r, %M[%c0, %c0] {{permutation_map = affine_map<(i, j) -> (0)>}} "
         f": vector<4xf32>, {BUFFER}", "broadcast"),
        ("%x = vector.broadcast %s : vector<2xf32> to vector<4xf32>", "stretch"),
        ("%x = vector.shape_cast %s : vector<2xf32> to vector<3xf32>", "number of lanes"),
        ("%x = vector.extract %b[3] : vector<4xf32> from vector<3x4xf32>", "outside"),
        ("%x = vector.reduction <xor>, %r : vector<4xf32> into f32", "cannot combine"),
        ("%x = vector.mask %m { arith.addf %r, %r : vector<4xf32> } : vector<4xi1> -> vector<4xf32>", "cannot mask"),
        (f"%x = vector.contract {MATMUL} %a, %c, %c "
         f": vector<2x3xf32>, vector<2x4xf32> into vector<2x4xf32>", "disagree"),
    ],
)  # fmt: skip
def test_broken_rules_are_named(line, message):
    with pytest.raises(tiler.VerifyError, match=message):
        tiler.parse(function(line))


@pytest.mark.parametrize(("mask", "races"), [("true, false, false, false", False), ("true, false, true, false", True)])
def test_only_active_lanes_can_race(mask, races):
    text = function(f"""%on = arith.constant dense<[{mask}]> : vector<4xi1>
      scf.forall (%i) in (3) {{ vector.transfer_write %r, %M[%c0, %i], %on : vector<4xf32>, {BUFFER} }}""")
    schedule = tiler.Schedule(tiler.parse(text))
    if races:
        with pytest.raises(tiler.TilerError, match=r"race on \w+\[0, 2\]"):
            schedule.check()
    else:
        assert schedule.check()
