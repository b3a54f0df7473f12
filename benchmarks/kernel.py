"""The parser, a step, the interpreter and `import tiler`, each against a peer. Needs the `bench` extra."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import tracemalloc

import numpy as np
from _measure import medians, report
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser

import tiler

WHOLE, PART = "tensor<64x64xf32>", "tensor<8x8xf32>"
MAP = "affine_map<(d0, d1) -> (d0, d1)>"
OPS_PER_ROUND = 10


def program(ops: int) -> str:
    """One function: rounds of index arithmetic, slices and a generic op, then one matmul."""
    lines = [f"#same = {MAP}", f"func.func @f(%t0: {WHOLE}, %n: index) -> {WHOLE} {{"]
    rounds = ops // OPS_PER_ROUND
    for n in range(rounds):
        lines.append(f"""
  %c{n} = arith.constant {n % 8} : index
  %i{n} = arith.muli %c{n}, %n : index
  %j{n} = arith.addi %i{n}, %c{n} : index
  %s{n} = tensor.extract_slice %t{n}[%i{n}, %j{n}] [8, 8] [1, 1] : {WHOLE} to {PART}
  %e{n} = tensor.empty() : {PART}
  %g{n} = linalg.generic {{indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}}
      ins(%s{n} : {PART}) outs(%e{n} : {PART}) {{
  ^bb0(%x: f32, %y: f32):
    %p = arith.mulf %x, %x : f32
    %q = arith.addf %p, %x : f32
    linalg.yield %q : f32
  }} -> {PART}
  %t{n + 1} = tensor.insert_slice %g{n} into %t{n}[%i{n}, %j{n}] [8, 8] [1, 1] : {PART} into {WHOLE}""")
    lines.append(f"  %r = linalg.matmul ins(%t0, %t0 : {WHOLE}, {WHOLE}) outs(%t{rounds} : {WHOLE}) -> {WHOLE}")
    return "\n".join([*lines, f"  return %r : {WHOLE}", "}"])


def parse_with_xdsl(text: str) -> None:
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    Parser(context, text).parse_module().verify()


def peak_memory(text: str) -> int:
    tracemalloc.start()
    tiler.parse(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def start_python(code: str) -> None:
    """With cached bytecode, as after an install."""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, check=True)


def main() -> None:
    small, large = program(5_000), program(50_000)
    schedule = tiler.Schedule(tiler.parse(small))
    parse, xdsl, step, parse_large = medians(
        lambda: tiler.parse(small),
        lambda: parse_with_xdsl(small),
        lambda: schedule.tile_to_for("linalg.matmul", [8, 16, 5]),
        lambda: tiler.parse(large),
    )
    report("parse and verify 5,000 ops / xDSL", parse, xdsl, 1)
    report("parse 50,000 ops / 5,000 ops", parse_large, parse, 12)
    report("peak memory, 50,000 ops / 5,000 ops", peak_memory(large), peak_memory(small), 12, "MB")
    report("one step on 5,000 ops / parsing them", step, parse, 0.25)

    matmul = tiler.kernels.matmul(256, 256, 256)
    a, b, c = np.random.default_rng(0).random((3, 256, 256), np.float32)
    times = medians(lambda: tiler.run(matmul, a, b, c), lambda: np.einsum("ik,kj->ij", a, b, optimize=False), rounds=15)
    report("interpret a 256³ matmul / einsum without BLAS", *times, 10)

    programs = ("pass", "import numpy", "import tiler", "import tiler; tiler.Schedule(tiler.kernels.matmul(8, 8, 8))")
    bare, numpy, mine, first_use = medians(*(functools.partial(start_python, code) for code in programs), rounds=15)
    report("import tiler / import numpy", mine - bare, numpy - bare, 2)
    print(f"import tiler and make a first schedule / import numpy: {(first_use - bare) / (numpy - bare):.1f}")


if __name__ == "__main__":
    main()
