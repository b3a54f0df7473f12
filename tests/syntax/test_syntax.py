"""MLIR's syntax, against mlir-opt; and input that is damaged or too large."""

import random

import numpy as np
import pytest

import mutation
import tiler
from support import assert_round_trips, mlir_generic, mlir_opt
from syntax.samples import SAMPLES
from tiler import limits


@pytest.mark.parametrize("name", SAMPLES)
def test_round_trip(name):
    assert_round_trips(SAMPLES[name])


@pytest.mark.parametrize("name", SAMPLES)
def test_line_ends_tabs_and_a_byte_order_mark_change_nothing(name, tmp_path):
    path = tmp_path / "windows.mlir"
    path.write_bytes(SAMPLES[name].replace("\n", "\r\n").encode("utf-8-sig"))
    assert str(tiler.load(path)) == str(tiler.parse(SAMPLES[name]))
    tabbed = str(tiler.parse(SAMPLES[name].replace("    ", "\t")))
    assert tabbed.split() == str(tiler.parse(SAMPLES[name])).split()


def test_resources_are_read():
    assert tiler.run(tiler.parse(SAMPLES["resources"])).tolist() == [1, 2]
    with pytest.raises(tiler.RunError, match="holds no data"):
        tiler.run(tiler.parse(SAMPLES["resources"].partition("{-#")[0]))


@pytest.mark.parametrize("element", ["i1", "i7", "ui16", "index", "f16", "bf16", "f64"])
def test_long_constants_survive_as_hex(element):
    numbers = np.random.default_rng(0).integers(0, 2 if element == "i1" else 60, 101)
    literal = ", ".join(f"{number}.0" if "f" in element else str(number) for number in numbers)
    type_ = f"tensor<101x{element}>"
    text = f"func.func @f() -> {type_} {{ %c = arith.constant dense<[{literal}]> : {type_} return %c : {type_} }}"
    as_hex = mlir_generic(text)
    assert 'dense<"0x' in as_hex
    assert tiler.run(tiler.parse(as_hex)).astype("i8").tolist() == numbers.tolist()
    assert mlir_generic(str(tiler.parse(text))) == as_hex


def test_an_unknown_op_is_refused_only_when_it_must_be_understood():
    with pytest.raises(tiler.UnsupportedError, match="cannot run my.op"):
        tiler.run(tiler.parse(SAMPLES["unknown ops"]), 1.0)
    with pytest.raises(tiler.UnsupportedError, match=r"(?s)my.op on line 2.*--mlir-print-op-generic"):
        tiler.parse("func.func @f() {\n  my.op <1>\n  return\n}")


def test_bytecode_gets_advice(tmp_path):
    path = tmp_path / "module.mlirbc"
    mlir_opt("module {}", "--emit-bytecode", "-o", path)
    with pytest.raises(tiler.ParseError, match="(?s)bytecode.*mlir-opt"):
        tiler.load(path)


def test_an_error_points_at_its_place():
    with pytest.raises(tiler.ParseError) as caught:
        tiler.parse("func.func @f(%value: f32) {\r\n\t%y = arith.negf %valeu : f32\r\n}")
    headline, line, caret = str(caught.value).splitlines()
    assert headline.startswith("<string>:2:18: ") and "Did you mean %value?" in headline
    assert caret.index("^") == line.index("%valeu")


def with_attribute(text):
    return f"module attributes {{my.a = {text}}} {{}}"


NESTINGS = {
    "modules": lambda n: "module {" * n + "}" * n,
    "loops": lambda n: (
        "func.func @f() {" + "".join(f"affine.for %i{i} = 0 to 1 {{" for i in range(n)) + "}" * n + "return }"
    ),
    "unknown ops": lambda n: '"my.op"() ({' * n + "}) : () -> ()" * n,
    "lists": lambda n: with_attribute("[" * n + "]" * n),
    "dictionaries": lambda n: with_attribute("{a = " * n + "1" + "}" * n),
    "types": lambda n: with_attribute("(" * n + "f32" + ") -> ()" * n),
    "affine": lambda n: with_attribute(
        f"affine_map<(i) -> ({'(' * n}i{' + 1) floordiv 2' * (n // 2)}{')' * (n - n // 2)})>"
    ),
    "aliases": lambda n: "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(n)) + with_attribute(f"#a{n}"),
}


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_is_ample_and_limited(kind):
    assert mutation.check(NESTINGS[kind](100))
    with pytest.raises(tiler.ParseError, match="limit"):
        tiler.parse(NESTINGS[kind](5000))


def test_deep_loops_run():
    assert tiler.run(tiler.parse(NESTINGS["loops"](100))) is None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: " " * (limits.MAX_TEXT_CHARACTERS + 1), "at most"),
        (lambda: with_attribute(f"tensor<{'1x' * (limits.MAX_RANK + 1)}f32>"), "limit"),
        (lambda: with_attribute("9" * 5000), "not a literal"),
        (lambda: "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60)), "limit"),
        (lambda: with_attribute(f"dense<[1]> : tensor<{2**62}xi8>"), "shape"),
        (lambda: with_attribute("dense<" + "[" * 100_000 + "> : tensor<1xi8>"), "shape"),
        (lambda: "module {}".encode("utf-16-le").decode(), "UTF-8"),
        (lambda: "dense<" * 100_000, "expected an op"),
        (lambda: "affine_map<=" * 100_000, "expected an op"),
        (lambda: '"' + '\\"' * 100_000, "expected an op"),
    ],
)
def test_oversized_input_is_refused(build, message):
    with pytest.raises(tiler.ParseError, match=message):
        tiler.parse(build())


def test_too_many_tokens(monkeypatch):
    monkeypatch.setattr("tiler.syntax.tokens.MAX_TOKENS", 1000)
    with pytest.raises(tiler.ParseError, match="tokens"):
        tiler.parse("module {}" * 400)


def test_a_huge_splat_is_read_but_not_run():
    type_ = "tensor<1000000x1000000xf32>"
    text = f"func.func @f() -> {type_} {{ %c = arith.constant dense<1.0> : {type_} return %c : {type_} }}"
    with pytest.raises(tiler.RunError, match="limit"):
        tiler.run(tiler.parse(text))


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text_gives_a_module_or_a_tiler_error(name):
    generator = random.Random(name)
    texts = [SAMPLES[name], str(tiler.parse(SAMPLES[name]))]
    outcomes = {mutation.check(mutation.mutate(generator.choice(texts), generator)) for _ in range(200)}
    assert outcomes == {True, False}
