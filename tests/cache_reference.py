"""What the cache model is checked against: cachegrind, and a plain LRU fed by the reference interpreter."""

import subprocess
from collections import Counter, OrderedDict

import numpy as np

from tiler.analysis.buffers import root_buffer
from tiler.runtime.arguments import find_function
from tiler.runtime.interpreter import Interpreter
from tiler.schedule.inputs import example

C_PROGRAM = """
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define LOOP(v, from, to, step) for (long v = (from); v < (to); v += (step))
#define m (*memory)
#define ALIGNMENT (1L << 20)
struct arrays { %s };
static char room[sizeof(struct arrays) + ALIGNMENT];
__attribute__((noipa)) void kernel(volatile struct arrays *memory) { %s }
int main(void) { kernel((void *)(((long)room + ALIGNMENT - 1) & -ALIGNMENT)); return 0; }
"""


def build_c(folder, arrays, loops):
    """The arrays are volatile, so gcc keeps every access, in order. Too many loops spill to the stack."""
    (folder / "kernel.c").write_text(C_PROGRAM % (arrays, loops))
    subprocess.run(["gcc", "-O1", "-g", "kernel.c", "-o", "kernel"], cwd=folder, check=True)


def cachegrind(folder, first, last=None):
    """The accesses of the function `kernel`, and its misses in each of two levels."""
    shapes = [
        f"{each.size},{each.lines // each.sets},{each.line}" if each else "1048576,16,64" for each in (first, last)
    ]
    options = ["--cache-sim=yes", "--I1=32768,8,64", f"--D1={shapes[0]}", f"--LL={shapes[1]}"]
    command = ["valgrind", "--tool=cachegrind", *options, "--cachegrind-out-file=counts", "./kernel"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    totals, function = Counter(), None
    for line in (folder / "counts").read_text().splitlines():
        if line.startswith("events:"):
            events = line.split()[1:]
        elif line.startswith("fn="):
            function = line[3:]
        elif function == "kernel" and line[:1].isdigit():
            totals.update(dict(zip(events, map(int, line.split()[1:]))))
    return totals["Dr"] + totals["Dw"], totals["D1mr"] + totals["D1mw"], totals["DLmr"] + totals["DLmw"]


class Spy(Interpreter):
    """Notes each access as (array, byte within it, the iteration of each loop around it)."""

    def __init__(self):
        super().__init__(find_races=True)  # which takes loops one iteration at a time
        self.trace = []

    def touch(self, elements, of, write=False):
        root = root_buffer(of)
        start = elements.ctypes.data - self[root].ctypes.data
        point = {name: at for loop in self._loops for name, at in zip(loop.names, loop.point)}
        name = root.name.removesuffix("_empty")
        for index in np.ndindex(elements.shape):
            self.trace.append((name, start + sum(map(int.__mul__, index, elements.strides)), point))


def trace_of(schedule):
    """The schedule must be on buffers. Its structured ops become scalar loops first."""
    for name in ("linalg.fill", "linalg.matmul", "linalg.generic", "linalg.transpose", "linalg.copy"):
        if f"{name} " in str(schedule.module):
            schedule = schedule.convert_to_loops(name)
    spy = Spy()
    spy.run(find_function(schedule.module, None), example(schedule).arguments())
    return spy.trace


class PlainCache:
    def __init__(self, cache):
        self.cache, self.seen = cache, set()
        self.sets, self.twin = [OrderedDict() for _ in range(cache.sets)], OrderedDict()

    def access(self, address):
        line = address // self.cache.line
        hit = self._use(self.sets[line % self.cache.sets], line, self.cache.lines // self.cache.sets)
        twin_hit, seen = self._use(self.twin, line, self.cache.lines), line in self.seen
        self.seen.add(line)
        return "hits" if hit else "cold" if not seen else "conflict" if twin_hit else "capacity"

    def holds(self, address):
        line = address // self.cache.line
        return line in self.sets[line % self.cache.sets]

    @staticmethod
    def _use(lines, line, room):
        hit = lines.pop(line, False)
        lines[line] = True
        if len(lines) > room:
            lines.popitem(last=False)
        return hit


def assert_matches(result, trace):
    """`trace` has an array's name and a byte within it for each access."""
    accesses = [(name, result.addresses[name] + offset) for name, offset, *_ in trace]
    assert accesses
    for level in result.levels:
        plain = PlainCache(level.cache)
        outcomes = [(name, plain.access(address)) for name, address in accesses]
        kinds = ("hits", "cold", "capacity", "conflict")
        found = {(name, kind): getattr(counts, kind) for name, counts in level.by_operand.items() for kind in kinds}
        assert +Counter(found) == Counter(outcomes)
        assert sum(counts.misses for counts in level.by_op.values()) == level.misses
        accesses = [access for access, (_, outcome) in zip(accesses, outcomes) if outcome != "hits"]
