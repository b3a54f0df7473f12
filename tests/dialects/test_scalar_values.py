"""arith, math and index on edge values: against mlir-runner, and scalars against arrays against folding."""

import itertools

import numpy as np
import pytest

import tiler
from support import assert_round_trips, mlir_run, outputs_of
from tiler.dialects.arith.compare import FLOAT_PREDICATES, INTEGER_PREDICATES
from tiler.dialects.arith.constant import Constant, content_of
from tiler.dialects.arith.kinds import compute_with
from tiler.ir import (
    BF16,
    F16,
    F32,
    F64,
    INDEX,
    REGISTRY,
    Block,
    Combiner,
    FloatType,
    IntegerType,
    bounds,
    root_of,
    scalar_attr,
)

FLOATS = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64}


def type_named(name):
    return INDEX if name == "index" else FLOATS.get(name) or IntegerType(int(name[1:]))


def edge_values(name):
    type_ = type_named(name)
    if name in FLOATS:
        return np.array([0.0, -0.0, 1, -1.5, 2.5, 0.3, -7.25, 1000.7, np.inf, -np.inf, np.nan]).astype(type_.dtype)
    top = 1 << type_.width - 1
    numbers = {scalar_attr(n, type_).value for n in (0, 1, -1, 2, 3, -7, top, top - 1, top // 3)}
    return np.array(sorted(numbers), type_.dtype)


def pairs(name):
    values = edge_values(name)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def as_bits(array, type_):
    """Integers without their padding; floats by bits, with all NaNs alike."""
    if isinstance(type_, FloatType):
        return np.where(array != array, 1, array.view(f"u{array.itemsize}")).tolist()
    return [int(number) % (1 << type_.width) for number in array]


def program(cases, inputs, size):
    """A loop that computes each (op text, result type) from %a, %b, ... and stores it."""
    parameters = [f"%{letter}s: memref<{size}x{name}>" for letter, name in zip("abc", inputs)]
    parameters += [f"%out{n}: memref<{size}x{result}>" for n, (_, result) in enumerate(cases)]
    lines = [f"%{x} = affine.load %{x}s[%i] : memref<{size}x{name}>" for x, name in zip("abc", inputs)]
    for n, (text, result) in enumerate(cases):
        lines.append(text.replace("$", f"%r{n}") if "$" in text else f"%r{n} = {text}")
        lines.append(f"affine.store %r{n}, %out{n}[%i] : memref<{size}x{result}>")
    body = "\n".join(lines)
    return f"func.func @f({', '.join(parameters)}) {{\naffine.for %i = 0 to {size} {{\n{body}\n}}\nreturn\n}}"


def check(cases, inputs, arrays, tolerance=0, against_mlir=True):
    size = len(arrays[0])
    text = program(cases, inputs, size)
    arguments = [*arrays, *(np.zeros(size, type_named(result).dtype) for _, result in cases)]
    module = tiler.parse(text)
    mine = outputs_of(module, *arguments)[len(arrays) :]
    theirs = mlir_run(text, *arguments)[len(arrays) :] if against_mlir else mine
    stores = root_of(module).find(REGISTRY["affine.store"])
    for (case, result), store, got, expected in zip(cases, stores, mine, theirs):
        type_ = type_named(result)
        if tolerance:
            np.testing.assert_allclose(got.astype("f8"), expected.astype("f8"), tolerance, err_msg=case)
        else:
            assert as_bits(got, type_) == as_bits(expected, type_), case
        assert as_bits(all_at_once(store.value, arrays), type_) == as_bits(got, type_), case
    return mine


def all_at_once(value, arrays):
    op = value.op
    with np.errstate(all="ignore"):
        computed = op.compute(*(arrays["abc".index(operand.name)] for operand in op.operands))
    computed = computed[value.index] if isinstance(computed, list) else computed
    assert computed.dtype == value.type.dtype
    return computed


INTEGER_TYPES = ["i1", "i5", "i8", "i32", "i64", "index"]


@pytest.mark.parametrize("name", INTEGER_TYPES)
def test_total_integer_ops(name):
    ops = ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
    cases = [(f"arith.{op} %a, %b : {name}", name) for op in ops]
    cases += [(f"arith.cmpi {predicate}, %a, %b : {name}", "i1") for predicate in INTEGER_PREDICATES]
    cases += [(f"math.{op} %a : {name}", name) for op in ("absi", "ctlz", "cttz", "ctpop")]
    cases += [(f"$, $_ = arith.{op}_extended %a, %b : {name}", name) for op in ("mulsi", "mului")]
    cases += [(f"$_, $ = arith.{op}_extended %a, %b : {name}", name) for op in ("mulsi", "mului")]
    if name != "index":
        cases += [(f"$_, $ = arith.addui_extended %a, %b : {name}, i1", "i1")]
        cases += [(f"arith.{op} %a : {name} to index", "index") for op in ("index_cast", "index_castui")]
        cases += [(f"arith.{op} %a : {name} to {to}", to) for op in ("sitofp", "uitofp") for to in ("f32", "f64")]
    else:
        cases += [(f"arith.index_cast %a : index to {to}", to) for to in ("i1", "i5", "i32")]
        cases += [(f"index.{op} %a, %b", name) for op in ("add", "mul", "maxu", "mins", "xor")]
    if name not in ("i64", "index"):
        cases += [(f"arith.{op} %a : {name} to i40", "i40") for op in ("extsi", "extui")]
    if name not in ("i1", "index"):
        cases += [(f"arith.trunci %a : {name} to {to}", to) for to in ("i1", "i3")]
    check(cases, [name] * 2, pairs(name))


@pytest.mark.parametrize("name", INTEGER_TYPES[1:])
def test_divisions_and_shifts(name):
    a, b = pairs(name)
    defined = (b != 0) & ~((a == a.min()) & (b == -1))
    ops = ["divsi", "divui", "ceildivsi", "ceildivui", "floordivsi", "remsi", "remui"]
    cases = [(f"arith.{op} %a, %b : {name}", name) for op in ops]
    cases += [(f"arith.{op} %a, %c : {name}", name) for op in ("shli", "shrsi", "shrui")]
    a, b = a[defined], b[defined]
    check(cases, [name] * 3, [a, b, b % type_named(name).width])


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
def test_float_ops(name):
    ops = ["addf", "subf", "mulf", "divf", "remf"]
    cases = [(f"arith.{op} %a, %b : {name}", name) for op in ops]
    cases += [(f"arith.cmpf {predicate}, %a, %b : {name}", "i1") for predicate in FLOAT_PREDICATES]
    cases += [(f"arith.negf %a : {name}", name), (f"math.copysign %a, %c : {name}", name)]
    exact = ["absf", "ceil", "floor", "round", "roundeven", "trunc", "sqrt"]
    cases += [(f"math.{op} %a : {name}", name) for op in exact]
    cases += [(f"math.{op} %a : {name}", "i1") for op in ("isnan", "isfinite")]
    cases += [(f"math.fma %a, %b, %c : {name}", name)]
    cases += [(f"arith.extf %a : {name} to f64", "f64") if name != "f64" else ("arith.truncf %a : f64 to f32", "f32")]
    a, b = pairs(name)
    check(cases, [name] * 3, [a, b, np.resize(np.array([0.1, -3, 1e-3], a.dtype), a.size)])


def test_bf16_rounds_each_result_from_f32():
    a, b = pairs("bf16")
    functions = {"addf": np.add, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod}
    cases = [(f"arith.{op} %a, %b : bf16", "bf16") for op in functions]
    cases += [(f"math.{op} %a : bf16", "bf16") for op in ("exp", "rsqrt", "absf")]
    cases += [("arith.maximumf %a, %b : bf16", "bf16"), ("math.isnormal %a : bf16", "i1")]
    outputs = check(cases, ["bf16"] * 2, [a, b], against_mlir=False)
    with np.errstate(all="ignore"):
        for got, function in zip(outputs, functions.values()):
            assert as_bits(got, BF16) == as_bits(function(a.astype("f4"), b.astype("f4")).astype(a.dtype), BF16)
    assert outputs[-1].tolist() == [bool(np.isfinite(x) and x != 0) for x in a.astype("f4")]


def test_transcendental_functions():
    unary = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 rsqrt sin"
    cases = [(f"math.{op} %a : f32", "f32") for op in [*unary.split(), "sinh", "tan", "tanh"]]
    cases += [(f"math.{op} %a, %b : f32", "f32") for op in ("atan2", "powf")]
    check(cases, ["f32"] * 2, pairs("f32"), tolerance=1e-6)


def test_float_extrema():
    cases = [(f"arith.{op} %a, %b : f32", "f32") for op in ("maximumf", "minimumf", "maxnumf", "minnumf")]
    # The ops' definition puts -0.0 below +0.0, but --arith-expand does not, so MLIR judges only the magnitude.
    check(cases, ["f32"] * 2, pairs("f32"), tolerance=1e-12)
    zeros = np.array([0.0, -0.0], "f4")
    outputs = check(cases, ["f32"] * 2, [zeros, -zeros], against_mlir=False)
    assert np.signbit(outputs).tolist() == [[False, False], [True, True]] * 2


def test_float_to_integer_and_powers():
    a = np.array([0, 0.9, 1.5, 100.99, 127], "f4")
    cases = [(f"arith.{op} %a : f32 to {to}", to) for op in ("fptosi", "fptoui") for to in ("i8", "i64")]
    cases += [("arith.fptosi %b : f32 to i16", "i16"), ("arith.bitcast %b : f32 to i32", "i32")]
    check(cases, ["f32"] * 2, [a, -a])
    bases, exponents = np.array([2, -1, -1, 3, 7], "i1"), np.array([7, -3, -2, -1, 0], "i1")
    cases = [("math.ipowi %a, %b : i8", "i8"), ("math.fpowi %c, %b : f32, i8", "f32")]
    whole, real = check(cases, ["i8", "i8", "f32"], [bases, exponents, bases.astype("f4")], against_mlir=False)
    assert whole.tolist() == [-128, -1, 1, 0, 1]
    assert real.tolist() == [128, -1, 1, np.float32(1 / 3), 1]


def test_fma_rounds_once():
    a = np.array([1 + 2**-12], "f4")
    (got,) = check([("math.fma %a, %a, %b : f32", "f32")], ["f32"] * 2, [a, np.array([2**-80], "f4")])
    assert got[0] > a[0] * a[0]


def test_rounding_modes():
    tie = 1 + 2**-11
    expected = {
        "to_nearest_even": [1, -1, np.inf],
        "downward": [1, -1 - 2**-10, 65504],
        "upward": [1 + 2**-10, -1, np.inf],
        "toward_zero": [1, -1, 65504],
        "to_nearest_away": [1 + 2**-10, -1 - 2**-10, np.inf],
    }
    cases = [(f"arith.truncf %a {mode} : f32 to f16", "f16") for mode in expected]
    outputs = check(cases, ["f32"], [np.array([tie, -tie, 1e6], "f4")], against_mlir=False)
    assert [each.tolist() for each in outputs] == list(expected.values())
    assert_round_trips(program(cases, ["f32"], 3))


def test_division_by_zero_names_the_op_and_the_iteration():
    module = tiler.parse(program([("arith.remsi %a, %b : i32", "i32")], ["i32"] * 2, 3))
    with pytest.raises(tiler.RunError, match="arith.remsi at i=2: integer division by zero"):
        outputs_of(module, np.ones(3, "i4"), np.array([1, 2, 0], "i4"), np.ones(3, "i4"))


COMBINERS = [cls for name, cls in REGISTRY.items() if issubclass(cls, Combiner) and name.startswith("arith")]


@pytest.mark.parametrize("cls", COMBINERS, ids=lambda cls: cls.name)
def test_combiners_have_a_neutral_value_and_an_exact_ufunc(cls):
    for name in FLOATS if cls.name.endswith("f") else INTEGER_TYPES:
        type_, (a, b) = type_named(name), pairs(name)
        with np.errstate(all="ignore"):
            same = compute_with(cls, type_, a, content_of(cls.neutral(type_)))
            np.testing.assert_array_equal(same.astype("f8"), a.astype("f8"))
            assert as_bits(compute_with(cls, type_, a, b), type_) == as_bits(compute_with(cls, type_, b, a), type_)
            if cls.ufunc and type_.width == 8 * type_.dtype.itemsize:
                assert as_bits(cls.ufunc(a, b), type_) == as_bits(compute_with(cls, type_, a, b), type_)


def binary_ops(floats):
    named = (cls for name, cls in REGISTRY.items() if name.startswith("arith") and name.endswith("f") == floats)
    return [cls for cls in named if "lhs" in cls.fields and "output" in cls.fields and "predicate" not in cls.fields]


@pytest.mark.parametrize("name", ["i1", "i8", "index", "f32"])
def test_folding_keeps_every_bit(name):
    type_, values, folds = type_named(name), edge_values(name), 0
    constants = [Constant(value=scalar_attr(value, type_)).output for value in values]
    (unknown,) = Block([type_]).args
    for cls, (lhs, rhs) in itertools.product(
        binary_ops(name == "f32"), itertools.product([unknown, *constants], repeat=2)
    ):
        op = cls(lhs=lhs, rhs=rhs)
        if (folded := op.fold()) is None:
            continue

        def contents(item):
            attribute = item.op.value if getattr(item, "op", None) else item
            return values if item is unknown else np.full(len(values), content_of(attribute), type_.dtype)

        with np.errstate(all="ignore"):
            assert as_bits(contents(folded[0]), type_) == as_bits(op.compute(contents(lhs), contents(rhs)), type_), cls
        folds += unknown in (lhs, rhs)
    assert folds > 10


def test_index_expressions_hold_only_where_the_signs_allow():
    module = tiler.parse("""
    func.func @f(%n: index) {
      %four = arith.constant 4 : index
      affine.for %i = 0 to 10 {
        %known = arith.divsi %i, %four : index
        %unknown = arith.divsi %n, %four : index
        %twice = arith.remui %known, %four : index
        %less = arith.cmpi slt, %i, %four : index
        %least = arith.select %less, %i, %four : index
        %most = arith.select %less, %four, %i : index
      }
      return
    }""")
    values = {value.name: value for op in root_of(module).walk() for value in op.results}
    assert bounds.resolve(values["unknown"]).atom is values["unknown"]
    limits = {name: (bounds.lower_bound(value), bounds.upper_bound(value)) for name, value in values.items()}
    assert [limits[name] for name in ("known", "least", "most")] == [(0, 2), (0, 4), (4, 9)]
    assert limits["twice"][0] == 0


def test_tensors_of_any_rank_and_mismatched_sizes():
    text = """
    func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>, %s: tensor<index>) -> (tensor<?xf32>, tensor<index>) {
      %less = arith.cmpf olt, %a, %b : tensor<?xf32>
      %least = arith.select %less, %a, %b : tensor<?xi1>, tensor<?xf32>
      %square = arith.muli %s, %s : tensor<index>
      return %least, %square : tensor<?xf32>, tensor<index>
    }"""
    a, b = np.array([1, 5], "f4"), np.array([2, 3], "f4")
    least, square = tiler.run(tiler.parse(text), a, b, np.array(2**32 + 1))
    assert least.tolist() == [1, 3]
    assert isinstance(square, np.ndarray) and square == 2**33 + 1
    with pytest.raises(tiler.RunError, match="different shapes"):
        tiler.run(tiler.parse(text), a, b[:1], np.array(1))
