"""Functions of several blocks."""

import numpy as np
import pytest

import tiler
from support import assert_round_trips, assert_same_outputs, mlir_run, outputs_of

FIBONACCI = """func.func @f(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  cf.br ^test(%n, %zero, %one : i32, i32, i32)
^test(%left: i32, %a: i32, %b: i32):
  %more = arith.cmpi sgt, %left, %zero : i32
  cf.cond_br %more, ^step, ^done(%a : i32) {note}
^step:
  %fewer = arith.subi %left, %one : i32
  %sum = scf.execute_region -> i32 {
    cf.br ^add
  ^add:
    %c = arith.addi %a, %b : i32
    scf.yield %c : i32
  }
  cf.br ^test(%fewer, %b, %sum : i32, i32, i32)
^done(%answer: i32):
  return %answer : i32
}"""


def test_jumps_are_read_and_followed():
    assert_round_trips(FIBONACCI)
    start = tiler.Schedule(tiler.parse(FIBONACCI))
    for program in (start, start.canonicalize().apply_cse().apply_dce()):
        assert [tiler.run(program, n) for n in (0, 1, 10)] == [0, 1, 55]
    assert_same_outputs(outputs_of(start, np.int32(40)), mlir_run(FIBONACCI, 40))


def test_native_code_says_that_it_cannot():
    with pytest.raises(tiler.UnsupportedError):
        tiler.run(tiler.parse(FIBONACCI), 3, engine="native")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("^step, ", "^nowhere, ", "no later block"),
        ("^done(%a : i32)", "^done", r"the arguments of \^done"),
        ("cond_br %more", "cond_br %a", "its conditions"),
        ("return %answer", "return %fewer", "without passing its definition"),
        ("return %answer : i32", "", "no terminator"),
    ],
)
def test_broken_jumps(old, new, message):
    with pytest.raises(tiler.VerifyError, match=message):
        tiler.parse(FIBONACCI.replace(old, new))
