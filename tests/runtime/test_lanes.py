"""Scalar loops whose iterations run together give what they give one at a time."""

import itertools
import random

import numpy as np
import pytest

import tiler
from support import assert_same_outputs, mlir_run, outputs_of, random_arguments
from tiler.runtime import lanes
from tiler.runtime.interpreter import Interpreter

M = "memref<12x12xf32>"
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 9, 12))


def function(body):
    return f"func.func @f(%A: {M}, %B: {M}) {{ {CONSTANTS}\n{body}\nreturn }}"


def one_at_a_time(program, arguments, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(lanes.Lanes, "run", lambda self, loop: False)
        return outputs_of(program, *arguments)


@pytest.mark.parametrize("form", ["scf.for", "affine.for", "scf.parallel"])
def test_a_matmul_takes_few_steps_and_keeps_every_bit(form, monkeypatch):
    start = tiler.Schedule(tiler.kernels.matmul(37, 29, 23, buffers=True))
    a, b, c = (np.random.default_rng(0).normal(size=s).astype("f4") for s in ((37, 23), (23, 29), (37, 29)))
    expected, steps, execute = outputs_of(start, a, b, c), itertools.count(), Interpreter.execute
    monkeypatch.setattr(Interpreter, "execute", lambda self, op: (next(steps), execute(self, op)))
    assert_same_outputs(outputs_of(start.convert_to_loops("linalg.matmul", form), a, b, c), expected)
    assert next(steps) < 37 * 29


@pytest.mark.parametrize("most", [5, 20, 2**16])
def test_random_stencils(most, monkeypatch):
    monkeypatch.setattr(lanes, "_MOST_LANES", most)
    rng = random.Random(most)

    def place():
        subscripts = (rng.choice([own, own, own, f"{own} + 1", f"{own} - 1", "%i", "%j", "3"]) for own in ("%i", "%j"))
        return f"{rng.choice(['%A', '%B'])}[{', '.join(subscripts)}] : {M}"

    for _ in range(40):
        upper = rng.choice(["11", "1", "affine_map<(i) -> (i)>(%i)"])
        program = tiler.parse(
            function(f"""affine.for %i = 1 to 11 step {rng.choice([1, 2])} {{
              affine.for %j = 1 to {upper} {{
                %x = affine.load {place()}
                %y = affine.load {place()}
                %n = arith.index_cast %j : index to i32
                %z = arith.sitofp %n : i32 to f32
                %d = arith.subf %x, %y : f32
                %r = arith.addf %d, %z : f32
                affine.store %r, {place()}
              }} }}""")
        )
        arguments = random_arguments(program)
        assert_same_outputs(outputs_of(program, *arguments), one_at_a_time(program, arguments, monkeypatch))


def test_carried_values_and_branches_agree_with_mlir():
    text = function(f"""scf.forall (%i) in (12) {{
      %start = arith.constant 0.5 : f32
      %sum = scf.for %j = %c0 to %c9 step %c1 iter_args(%total = %start) -> f32 {{
        %early = arith.cmpi slt, %j, %c2 : index
        %term = scf.if %early -> f32 {{ scf.yield %start : f32 }} else {{
          %x = memref.load %A[%i, %j] : {M}
          scf.yield %x : f32
        }}
        %next = arith.subf %term, %total : f32
        scf.yield %next : f32
      }}
      memref.store %sum, %B[%c1, %i] : {M} }}""")
    arguments = random_arguments(tiler.parse(text))
    assert_same_outputs(outputs_of(tiler.parse(text), *arguments), mlir_run(text, *arguments))


def test_a_buffer_that_is_passed_twice_is_seen_to_overlap():
    shift = function(f"""affine.for %i = 1 to 12 {{
      %x = affine.load %A[0, %i - 1] : {M}
      affine.store %x, %B[0, %i] : {M} }}""")
    main = f"func.func @main(%A: {M}) {{ call @f(%A, %A) : ({M}, {M}) -> () return }}"
    a = np.arange(144, dtype="f4").reshape(12, 12)
    tiler.run(tiler.parse(shift + main), a, function="main")
    assert not a[0].any()


def test_an_error_names_its_own_iteration():
    program = tiler.parse(
        function(f"""affine.for %i = 0 to 12 {{ affine.for %j = 0 to 12 {{
          %x = affine.load %A[%i, %i + %j] : {M}
          affine.store %x, %B[%i, %j] : {M} }} }}""")
    )
    with pytest.raises(tiler.RunError, match="affine.load at i=1, j=11: index 12 is out of bounds for axis 1"):
        tiler.run(program, *random_arguments(program))
