"""The scf dialect: its syntax and values against MLIR's, and each of its rules."""

import numpy as np
import pytest

import tiler
from support import assert_round_trips, assert_same_outputs, mlir_run, outputs_of

EVERY_OP = """
func.func @f(%n: index, %x: i32, %m: memref<6xi32>) -> (i32, i32, index, i32, i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %three = arith.constant 3 : i32
  %small = arith.cmpi slt, %n, %c2 : index
  %picked = scf.if %small -> (i32) { scf.yield %x : i32 } else { scf.yield %three : i32 }
  scf.if %small { memref.store %x, %m[%c0] : memref<6xi32> } {tagged}
  %p:2 = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %n) step (%c2, %c1) init (%x, %c1) -> (i32, index) {
    %term = memref.load %m[%i] : memref<6xi32>
    scf.reduce(%term, %j : i32, index) {
    ^bb0(%a: i32, %b: i32):
      %sum = arith.addi %a, %b : i32
      scf.reduce.return %sum : i32
    }, {
    ^bb0(%a: index, %b: index):
      %product = arith.muli %a, %b : index
      scf.reduce.return %product : index
    }
  }
  scf.parallel (%i) = (%c2) to (%n) step (%c1) { memref.store %three, %m[%i] : memref<6xi32> }
  %case = scf.index_switch %n -> i32
    case 5 { scf.yield %x : i32 }
    case 1 { scf.yield %p#0 : i32 }
    default { scf.yield %three : i32 }
  scf.index_switch %n case 0 { scf.yield } default { }
  %once = scf.execute_region -> i32 no_inline {
    %twice = arith.addi %case, %case : i32
    scf.yield %twice : i32
  }
  %w:2 = scf.while (%count = %c0, %total = %x) : (index, i32) -> (i32, index) {
    %again = arith.cmpi slt, %count, %n : index
    scf.condition(%again) %total, %count : i32, index
  } do {
  ^bb0(%so_far: i32, %done: index):
    %next = arith.addi %done, %c1 : index
    %more = arith.muli %so_far, %three : i32
    scf.yield %next, %more : index, i32
  } attributes {tagged}
  return %picked, %p#0, %p#1, %case, %once, %w#0 : i32, i32, index, i32, i32, i32
}
"""


def test_reads_and_prints_every_op():
    assert_round_trips(EVERY_OP)


@pytest.mark.parametrize("n", [0, 1, 5])
def test_runs_as_mlir_does(n):
    arguments = n, 7, np.arange(2, 8, dtype="i4")
    assert_same_outputs(outputs_of(tiler.parse(EVERY_OP), *arguments), mlir_run(EVERY_OP, *arguments))


HEAD = """func.func @f(%n: index, %x: f32, %k: i32, %c: i1) {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
"""
PARALLEL = "scf.parallel (%i) = (%c0) to (%n) step (%c1)"
SUM = f"%r = {PARALLEL} init (%x) -> f32 {{\n"
FIRST = "{ ^bb0(%a: f32, %b: f32): scf.reduce.return %a : f32 }"
GENERIC = '"scf.parallel"(%c0, %n, %c1) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}>'
FOR = "scf.for %i = %c0 to %n step %c1"

# `@` marks the line that the error must point at.
BROKEN = [
    (f"@%r:2 = {FOR} iter_args(%a = %x) -> (f32, f32) {{\nscf.yield %a, %a : f32, f32 }}", "its results"),
    (f"%r = {FOR} iter_args(%a = %x) -> f32 {{\n@scf.yield %k : i32 }}", "the results of scf.for"),
    (f"{FOR} {{\n@scf.yield %x : f32 }}", "the results of scf.for"),
    ('@"scf.for"(%c0, %n, %c1) ({ ^bb0(%i: i32):\nscf.yield }) : (index, index, index) -> ()', "induction variable"),
    (
        '@%r = "scf.for"(%c0, %n, %c1, %x) ({ ^bb0(%i: index, %a: i32):\nscf.yield %x : f32 })'
        " : (index, index, index, f32) -> f32",
        "block arguments",
    ),
    ("@%r = scf.if %c -> f32 {\nscf.yield %x : f32 }", "else"),
    ("@scf.if %c {\n^bb0(%a: f32): scf.yield }", "no arguments"),
    ("@scf.if %n {\n}", "i1"),
    ("%r = scf.if %c -> f32 { scf.yield %x : f32 } else {\n@scf.yield %k : i32 }", "the results of scf.if"),
    ("@scf.parallel () = () to () step () {\n}", "at least one dimension"),
    ("@scf.parallel (%i, %j) = (%c0) to (%n) step (%c1) {\n}", "induction variables"),
    ("@scf.parallel (%i) = (%c0) to (%n, %n) step (%c1) {\n}", "as many bounds as steps"),
    (f"@{GENERIC} ({{ ^bb0(%i: i32):\nscf.reduce }}) : (index, index, index) -> ()", "induction variables"),
    ("@scf.parallel (%i) = (%c0) to (%n) step (%c0) {\n}", "positive step"),
    ("@scf.forall (%i) = (0) to (4) step (0) {\n}", "positive step"),
    (f"@%r = {PARALLEL} init (%k) -> f32 {{\nscf.reduce(%x : f32) {FIRST} }}", "initial values"),
    (f"@%r = {PARALLEL} -> f32 {{\nscf.reduce(%x : f32) {FIRST} }}", "initial values"),
    (f"@{PARALLEL} {{\nfunc.return }}", "end in scf.reduce"),
    (f"{PARALLEL} {{\n@scf.reduce(%x : f32) {FIRST} }}", "the results of scf.parallel"),
    (f"{SUM}@scf.reduce }}", "the results of scf.parallel"),
    (f"{SUM}@scf.reduce(%x : f32) {FIRST}\nscf.reduce }}", "last op"),
    (f"{SUM}@scf.reduce(%x : f32) }}", "one region for each operand"),
    (f"{SUM}@scf.reduce(%x : f32) {{ ^bb0(%a: f32, %b: f32): }} }}", "end in scf.reduce.return"),
    (f"{SUM}@scf.reduce(%x : f32) {{ ^bb0(%a: f32):\nscf.reduce.return %a : f32 }} }}", "arguments of its block"),
    (f"{SUM}@scf.reduce(%x : f32) {{ ^bb0(%a: f32, %b: i32):\nscf.reduce.return %a : f32 }} }}", "arguments of its"),
    (
        f"{SUM}scf.reduce(%x : f32) {{ ^bb0(%a: f32, %b: f32):\n@scf.reduce.return %k : i32 }} }}",
        "value that is reduced",
    ),
    ('"test.holder"() ({\n@scf.yield }) : () -> ()', "directly inside"),
    ('"test.holder"() ({\n@scf.reduce }) : () -> ()', "directly inside scf.parallel"),
    ('"test.holder"() ({\n@scf.reduce.return %x : f32 }) : () -> ()', "directly inside scf.reduce"),
    ('"test.holder"() ({\n@scf.condition(%c) }) : () -> ()', "directly inside scf.while"),
    ("scf.while : () -> () {\n@scf.condition(%c) %x : f32 } do { scf.yield }", "the results of scf.while"),
    ("scf.while : () -> () { scf.condition(%c) } do {\n@scf.yield %x : f32 }", "those of scf.while"),
    ("@scf.while : () -> () { scf.condition(%c) } do {\n^bb0(%a: f32): scf.yield }", "second block"),
    ("@scf.while : () -> () {\nscf.yield } do { scf.yield }", "end in scf.condition"),
    ("@scf.index_switch %n case 1 { scf.yield }\ncase 1 { scf.yield } default { }", "same value"),
    ("%r = scf.index_switch %n -> f32 default {\n@scf.yield %k : i32 }", "the results of scf.index_switch"),
    ("@scf.execute_region {\n}", "end in scf.yield"),
]


@pytest.mark.parametrize(("text", "reason"), BROKEN)
def test_a_broken_rule_is_reported_at_its_line(text, reason):
    with pytest.raises(tiler.VerifyError, match=reason) as caught:
        tiler.parse(HEAD + text.replace("@", "") + "\nreturn }")
    assert caught.value.location.line == (HEAD + text.partition("@")[0]).count("\n") + 1


def test_a_zero_step_is_read_and_fails_when_it_runs():
    module = tiler.parse(HEAD + "scf.for %i = %c0 to %n step %c0 { }\nreturn }")
    with pytest.raises(tiler.RunError, match="step of loop i is 0"):
        tiler.run(module, 3, 0.0, 0, True)
