"""Every named op has the maps, the body and the values that MLIR gives it."""

import numpy as np
import pytest

import tiler
from support import (
    assert_round_trips,
    assert_same_outputs,
    mlir_generic,
    mlir_opt,
    mlir_run,
    outputs_of,
    random_arguments,
)
from tiler.dialects.linalg import scalar
from tiler.dialects.linalg.named import Named
from tiler.dialects.linalg.structured import Structured
from tiler.dialects.linalg.windows import Windowed
from tiler.ir import REGISTRY, root_of

NAMED = {name: cls for name, cls in REGISTRY.items() if issubclass(cls, Named) and cls.builtin}
SPECIAL = ("linalg.elementwise", "linalg.contract", "linalg.fill_rng_2d", "linalg.select")
SUMMING = [
    name
    for name, cls in NAMED.items()
    if name not in SPECIAL and (issubclass(cls, Windowed) or not cls.formula.any_rank)
]


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def function(uses):
    """One function that applies each (op, input types, output type) to arguments of its own."""
    parameters, lines = [], []
    for number, (head, inputs, output) in enumerate(uses):
        names = [f"%a{number}_{position}" for position in range(len(inputs))]
        parameters += [f"{name}: {type_}" for name, type_ in zip([*names, f"%o{number}"], [*inputs, output])]
        ins = f"ins({', '.join(names)} : {', '.join(inputs)})"
        lines.append(f"%r{number} = {head} {ins} outs(%o{number} : {output}) -> {output}")
    outputs = ", ".join(output for _, _, output in uses)
    returned = ", ".join(f"%r{number}" for number in range(len(uses)))
    return "\n".join(
        [f"func.func @f({', '.join(parameters)}) -> ({outputs}) {{", *lines, f"return {returned} : {outputs} }}"]
    )


def use(name, narrow, wide):
    """Loops get the lengths 2 and 3, and every spatial axis its own stride and dilation."""
    cls, head = NAMED[name], name
    if issubclass(cls, Windowed):
        rank = len(cls.axes)
        strides, dilations = [2, 1, 3][:rank], [1, 3, 2][:rank]
        head += f" {{strides = dense<{strides}> : tensor<{rank}xi64>,"
        head += f" dilations = dense<{dilations}> : vector<{rank}xi64>}}"
        bare = cls.__new__(cls)
        bare.properties = {"strides": tuple(strides), "dilations": tuple(dilations)}
        formula = bare.declaration
    else:
        formula = cls.formula
    maps = formula.maps(2)
    last = [2 if loop % 3 == 1 else 1 for loop in range(maps[0].dims)]
    shapes = [[index + 1 for index in each.evaluate(last)] for each in maps]
    inputs = [wide if name in formula.scalars else tensor(shape, narrow) for name, shape in zip(formula.inputs, shapes)]
    return head, inputs, tensor(shapes[-1], wide)


def assert_generalizes_like_mlir(text):
    def structure(module):
        ops = root_of(module).find(Structured)
        return [(op.indexing_maps, op.iterator_types) for op in ops]

    assert_round_trips(text)
    assert structure(tiler.parse(text)) == structure(tiler.parse(mlir_opt(text, "--linalg-generalize-named-ops")))
    # An op is printed in custom form only if its body is the one that tiler builds.
    assert '"linalg.' not in str(tiler.parse(mlir_generic(text)))


def assert_runs_like_mlir(text, tolerance=0):
    module = tiler.parse(text)
    arguments = random_arguments(module)
    assert_same_outputs(outputs_of(module, *arguments), mlir_run(text, *arguments), tolerance)


def test_there_are_as_many_named_ops_as_in_mlir():
    assert len(NAMED) == 86


@pytest.mark.parametrize("narrow, wide", [("i8", "i32"), ("f16", "f32"), ("i32", "f64"), ("f32", "i16")])
def test_contractions_and_windows_have_mlirs_maps_and_bodies(narrow, wide):
    names = [name for name in SUMMING if "unsigned" not in name or wide.startswith("i")]
    assert_generalizes_like_mlir(function([use(name, narrow, wide) for name in names]))


def test_contractions_and_windows_have_mlirs_values():
    assert_runs_like_mlir(function([use(name, "i8", "i32") for name in SUMMING]))


def test_pointwise_ops():
    floats, integers, bits = (tensor([2, 3], element) for element in ("f32", "i8", "i1"))
    uses = [(f"linalg.{name}", [floats], floats) for name in scalar.UNARY]
    uses += [(f"linalg.{name}", [floats] * 2, floats) for name in ["add", "sub", "mul", "div", "max", "min", "powf"]]
    uses += [
        (f"linalg.{name}", [integers] * 2, integers)
        for name in ["add", "sub", "mul", "div", "div_unsigned", "max", "min"]
    ]
    uses += [(f"linalg.{name}", [bits] * 2, bits) for name in ("add", "mul")]
    uses += [
        (f"linalg.elementwise kind=#linalg.elementwise_kind<{kind}>", [integers] * 2, integers)
        for kind in ("max_signed", "min_unsigned", "sub")
    ]
    uses += [
        ("linalg.select", [bits, floats, floats], floats),
        ("linalg.copy", [integers], floats),
        ("linalg.copy {cast = #linalg.type_fn<cast_unsigned>}", [integers], floats),
        ("linalg.fill", ["f32"], "tensor<f32>"),
        ("linalg.fill_rng_2d", ["f64", "f64", "i32"], floats),
    ]
    assert_generalizes_like_mlir(function(uses))
    assert_runs_like_mlir(function(uses), tolerance=1e-6)


def test_given_maps_and_casts():
    def maps(*results, loops="i, j, k"):
        return f"indexing_maps = [{', '.join(f'affine_map<({loops}) -> ({each})>' for each in results)}]"

    a, b, c, row = tensor([4, 2], "i8"), tensor([3, 4], "i8"), tensor([2, 3], "i32"), tensor([4], "i8")
    unsigned = "{cast = #linalg.type_fn<cast_unsigned>}"
    add = "linalg.elementwise kind=#linalg.elementwise_kind<add>"
    text = function(
        [
            (f"linalg.matmul {maps('k, i', 'j, k', 'i, j')} {unsigned}", [a, b], c),
            (f"linalg.matmul {maps('k', 'j, k', 'i, j')}", [row, b], c),
            (
                f"linalg.batch_matmul {maps('k', 'k, j', 'b, i, j', loops='b, i, j, k')}",
                [row, a],
                tensor([3, 5, 2], "i32"),
            ),
            (f"linalg.contract {maps('i, k', 'j, i', 'k, j')} {unsigned}", [a, b], c),
            (f"{add} {maps('j, i', 'j', 'i, j', loops='i, j')}", [a, row], tensor([2, 4], "i8")),
        ]
    )
    assert_generalizes_like_mlir(text)
    assert_runs_like_mlir(text)


ALONG_AXES = """
!cube = tensor<2x3x4xf32>
!row = tensor<3xf32>
func.func @f(%a: !cube, %b: !cube, %v: !row, %t: tensor<3x4x2xf32>)
    -> (!cube, !cube, !row, !row, !row, !cube, tensor<3x4x2xf32>, !cube) {
  %0 = linalg.map { arith.subf } ins(%a, %b : !cube, !cube) outs(%a : !cube) {mark}
  %1 = linalg.map ins(%a : !cube) outs(%b : !cube) (%x: f32, %out: f32) {
    %y = arith.mulf %x, %x : f32
    linalg.yield %y : f32
  }
  %2 = linalg.reduce { arith.subf } ins(%a : !cube) outs(%v : !row) dimensions = [0, 2]
  %3:2 = linalg.reduce ins(%a, %b : !cube, !cube) outs(%v, %v : !row, !row) dimensions = [0, 2]
    (%x: f32, %y: f32, %s: f32, %m: f32) {
      %sum = arith.addf %x, %s : f32
      %max = arith.maximumf %y, %m : f32
      linalg.yield %sum, %max : f32, f32
    }
  %4 = linalg.broadcast ins(%v : !row) outs(%a : !cube) dimensions = [0, 2]
  %5 = linalg.transpose ins(%a : !cube) outs(%t : tensor<3x4x2xf32>) permutation = [1, 2, 0]
  %6 = linalg.map { arith.addf {fastmath = #arith.fastmath<nnan>} } ins(%a, %b : !cube, !cube) outs(%a : !cube)
  return %0, %1, %2, %3#0, %3#1, %4, %5, %6 : !cube, !cube, !row, !row, !row, !cube, tensor<3x4x2xf32>, !cube
}"""


def test_map_reduce_broadcast_and_transpose():
    assert_round_trips(ALONG_AXES)
    assert_runs_like_mlir(ALONG_AXES)
    reduce = root_of(tiler.parse(ALONG_AXES)).find(Structured)[2]
    assert reduce.iterator_types == ("reduction", "parallel", "reduction")


def test_a_tiled_random_fill_exports_the_same_numbers():
    module = tiler.parse(function([("linalg.fill_rng_2d", ["f64", "f64", "i32"], tensor([5, 7], "f32"))]))
    tiled = tiler.Schedule(module).tile_to_for("linalg.fill_rng_2d", [2, 3])
    arguments = (-1.0, 1.0, 7, np.zeros((5, 7), "f4"))
    assert_same_outputs(mlir_run(tiled.to_mlir(), *arguments), outputs_of(module, *arguments))


def test_an_unusual_body_survives_printing():
    generic = mlir_generic(function([use("linalg.matvec", "i32", "i32")])).replace("arith.muli", "arith.subi")
    assert "arith.subi" in str(tiler.parse(generic))


@pytest.mark.parametrize(
    "head, inputs, output, message",
    [
        ("linalg.matmul", ["tensor<2x3xf32>"], "tensor<2x3xf32>", "needs 2 operands in ins"),
        ("linalg.matmul", ["tensor<2x3xf32>"] * 2, "tensor<2x3xf32>", "disagree on the length of loop k"),
        ("linalg.exp", ["tensor<2xi32>"], "tensor<2xi32>", "exp is not defined on i32"),
        ("linalg.add", ["tensor<2xf32>", "tensor<2xf64>"], "tensor<2xf32>", "one element type"),
        ("linalg.fill", ["tensor<2xf32>"], "tensor<2xf32>", "needs a scalar"),
        ("linalg.fill", ["f64"], "tensor<2xf32>", "needs a scalar of type f32"),
        ("linalg.contract", ["tensor<2xf32>"] * 2, "tensor<f32>", "needs its indexing_maps"),
        ("linalg.elementwise", ["tensor<2xf32>"], "tensor<2xf32>", "needs a kind"),
        ("linalg.conv_1d", ["tensor<4xf32>", "tensor<3xf32>"], "tensor<4xf32>", "from 0 to 5, but its size is 4"),
        (
            "linalg.pooling_nwc_sum {strides = dense<1> : tensor<2xi64>}",
            ["tensor<1x4x1xf32>", "tensor<2xf32>"],
            "tensor<1x3x1xf32>",
            "one stride and one dilation for each of its 1",
        ),
    ],
)
def test_broken_rules(head, inputs, output, message):
    with pytest.raises(tiler.VerifyError, match=message) as caught:
        tiler.parse(function([(head, inputs, output)]))
    assert caught.value.location.line == 2
