"""The cache model against cachegrind on the same loops, its memory, and playback. Needs gcc and valgrind."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from _measure import medians, report

import tiler
from tiler.runtime.arguments import find_function
from tiler.schedule.measures import playback

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from cache_reference import build_c, cachegrind  # noqa: E402

LEVELS = [tiler.Cache(32 * 1024, 64, 8), tiler.Cache(256 * 1024, 64, 8)]
LOOPS = """LOOP(i0, 0, 256, 32) LOOP(j0, 0, 256, 32) LOOP(k0, 0, 256, 32)
    LOOP(i, i0, i0 + 32, 1) LOOP(j, j0, j0 + 32, 1) LOOP(k, k0, k0 + 32, 1)
    { float a = m.A[i][k], b = m.B[k][j], c = m.C[i][j]; m.C[i][j] = c + a * b; }"""
# The same three arrays, multiplied again and again. It prints the peak memory of its process.
REPEATED = """
import resource, sys, tiler
square = "memref<128x128xf32>"
text = f'''func.func @f(%A: {square}, %B: {square}, %C: {square}) {{
  affine.for %round = 0 to {sys.argv[1]} {{ linalg.matmul ins(%A, %B : {square}, {square}) outs(%C : {square}) }}
  return
}}'''
tiler.Schedule(tiler.parse(text)).simulate(tiler.Cache(32 * 1024))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def tiled(size: int, tile: int) -> tiler.Schedule:
    return tiler.Schedule(tiler.kernels.matmul(size, size, size)).tile_to_for("linalg.matmul", [tile] * 3)


def speed() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, schedule = Path(name), tiled(256, 32)
        build_c(folder, "float A[256][256], B[256][256], C[256][256];", LOOPS)
        print(f"misses: {schedule.simulate(LEVELS).misses:,}; cachegrind counts {cachegrind(folder, *LEVELS)[1]:,}")
        mine, peer = medians(lambda: schedule.simulate(LEVELS), lambda: cachegrind(folder, *LEVELS))
    report("simulate a tiled 256³ matmul, compiling included / cachegrind", mine, peer, 1)


def memory() -> None:
    long, short = (int(subprocess.check_output([sys.executable, "-c", REPEATED, rounds])) for rounds in ("100", "1"))
    report("peak memory for 839 million accesses / for 8 million", long, short, 1.05, "MB")


def costs() -> None:
    large, small = tiled(10**6 + 1, 32), tiled(1001, 32)
    report("costs at 1,000,001³ / at 1,001³", *medians(lambda: repr(large.costs()), lambda: repr(small.costs())), 1.5)


def last_frame() -> None:
    schedule = tiled(64, 8)
    player, arrays = playback(schedule, tiler.Cache(4096)), find_function(schedule.module, None).blocks[0].args

    def draw() -> object:
        frame = player.after()
        return [(frame.held(array), frame.misses(array)) for array in arrays]

    report("the last frame of playing a 64³ matmul / the time for a repaint", *medians(draw), 0.1, 0.5)


if __name__ == "__main__":
    speed()
    memory()
    costs()
    last_frame()
