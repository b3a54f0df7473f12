"""The two roofs of a roofline, measured: how fast this computer can compute, and how fast it can read memory."""

from __future__ import annotations

import functools
import timeit

import numpy as np

from tiler.dialects.text import parse
from tiler.runtime.host import cache_sizes, vector_bytes, vector_registers
from tiler.runtime.native.compiled import Compiled

_STEPS = 2**20
_TRIALS = 7

# Each thread repeats `step` on a vector that fills most of the registers, so that no instruction waits for another.
_KERNEL = """
func.func @peak(%data: memref<?x?x{lanes}x{element}>, %sums: memref<?x{lanes}x{element}>, %steps: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %half = arith.constant dense<0.5> : {vector}
  %threads = memref.dim %sums, %c0 : memref<?x{lanes}x{element}>
  scf.forall (%thread) in (%threads) {{
    %first = vector.load %sums[%thread, %c0] : memref<?x{lanes}x{element}>, {vector}
    %last = scf.for %step = %c0 to %steps step %c1 iter_args(%sum = %first) -> {vector} {{
      {step}
      scf.yield %next : {vector}
    }}
    vector.store %last, %sums[%thread, %c0] : memref<?x{lanes}x{element}>, {vector}
  }}
  return
}}"""
_COMPUTE = "%next = vector.fma %sum, %half, %half : {vector}"
_READ = """%row = vector.load %data[%thread, %step, %c0] : memref<?x?x{lanes}x{element}>, {vector}
      %next = arith.addf %sum, %row : {vector}"""


@functools.cache
def peak_gflops(element: str = "f32", threads: int = 1) -> float:
    """Billions of operations a second on "f32" or "f64", counting a fused multiply-add as two."""
    dtype = np.dtype({"f32": "f4", "f64": "f8"}[element])
    lanes = (vector_registers() - 4) * vector_bytes() // dtype.itemsize
    seconds = _best_time(_COMPUTE, element, np.zeros((threads, 0, lanes), dtype), _STEPS)
    return 2 * threads * _STEPS * lanes / seconds / 1e9


@functools.cache
def peak_bandwidth(threads: int = 1) -> float:
    """Gigabytes a second, read from an array several times as large as the last cache."""
    lanes, size = vector_bytes(), min(max(4 * cache_sizes()[-1], 2**26), 2**29)
    data = np.ones((threads, size // (4 * lanes * threads), lanes), "f4")
    return data.nbytes / _best_time(_READ, "f32", data, data.shape[1]) / 1e9


def _best_time(step: str, element: str, data: np.ndarray, steps: int) -> float:
    threads, _, lanes = data.shape
    words = {"lanes": lanes, "element": element, "vector": f"vector<{lanes}x{element}>"}
    kernel = Compiled(parse(_KERNEL.format(step=step.format(**words), **words)), threads=threads)
    sums = np.zeros((threads, lanes), data.dtype)
    return min(timeit.repeat(lambda: kernel(data, sums, steps), number=1, repeat=_TRIALS))
