"""`Emitter`: generating the code of one function. The lowerings of the ops are written in its terms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tiler.errors import UnsupportedError, located
from tiler.ir import Block, Compound, Expr, Index, Op, SizeOf, Type, Value, VectorType, bounds
from tiler.ir.expr import Like
from tiler.runtime.host import vector_bytes
from tiler.runtime.native import elements
from tiler.runtime.native.buffers import Buffer, whole_buffer
from tiler.runtime.native.builder import NULL, Builder, Int, Val, folded, suffix, val
from tiler.runtime.native.lanes import Lanes, Registers
from tiler.runtime.native.lifetimes import Lifetimes
from tiler.runtime.native.support import MAX_NUMBERS

if TYPE_CHECKING:
    from tiler.runtime.native.program import Program

F = TypeVar("F", bound=Callable[..., Any])
Content = Val | Lanes | Buffer
"""What stands for a scalar, a vector or a memref."""

THREAD = Val("ptr", "%thread")
MAX_BYTES = 2**32  # that a call may have allocated at once
MAX_LANES = 2**16  # in one vector
MAX_INSTRUCTIONS = 200_000  # in one function
FRAME_BYTES = 2**15  # of small buffers that one function keeps on the stack
_UNPOLLED_WORK = 2**24  # a loop that certainly does less need not look for an interrupt
_WORK_PER_POLL = 2**16

LOWERINGS: dict[type[Op], Callable[..., Any]] = {}


def lowers(*classes: type[Op]) -> Callable[[F], F]:
    """Register `lower(emitter, op)` for these ops and their subclasses. It returns as `Op.run` does."""

    def register(lower: F) -> F:
        LOWERINGS.update(dict.fromkeys(classes, lower))
        return lower

    return register


class Check(NamedTuple):
    """A condition that the code tests. On failure it reports the message's numbers, then the loops' variables."""

    op: Op
    parts: tuple[str | None, ...]  # None stands for a number
    loops: tuple[str, ...]


class Emitter:
    """Every access to a buffer goes through `load` and `store`, and every new buffer comes from `allocate`."""

    def __init__(self, program: Program, function: Op, signature: str) -> None:
        self.program = program
        self.op = function
        self.code = Builder(signature)
        self.registers = Registers(self.code)
        self.contents: dict[Value, Any] = {}
        self.loops: list[tuple[str, Int]] = []
        self.loop_indices: list[Sequence[Int]] = []  # of the enclosing structured ops
        self.threaded = program.threads > 1
        self.lifetimes = Lifetimes()
        self.proofs: dict[Expr, bool] = {}  # whether each is known not to be negative
        self.frame_bytes = 0
        self.unfreed = 0  # counts the allocations so far that only a sweep will free

    def finish(self) -> str:
        self.code.do("ret i1 false")
        self.code.label("stop")
        self.code.do("ret i1 true")
        return self.code.text()

    # Values.

    def __getitem__(self, value: Value) -> Any:
        return self.contents[value]

    def index(self, item: Index) -> Int:
        return item if isinstance(item, int) else folded(self.contents[item])

    def indices(self, items: Iterable[Index]) -> list[Int]:
        return [self.index(item) for item in items]

    def evaluate(self, expr: Expr, leaves: Callable[[Any], Int] | None = None) -> Int:
        """By default the leaves are values and their sizes."""
        code, terms = self.code, []
        for atom, factor in expr.terms.items():
            if isinstance(atom, Compound):
                term = self._compound(atom.kind, [self.evaluate(arg, leaves) for arg in atom.args])
            elif leaves:
                term = leaves(atom)
            else:
                term = self[atom.value].sizes[atom.axis] if isinstance(atom, SizeOf) else folded(self[atom])  # type: ignore[index]
            terms.append(code.mul(term, factor))
        return code.add(*terms, expr.constant)

    def _compound(self, kind: str, args: list[Int]) -> Int:
        code = self.code
        if kind in ("*", "min", "max"):
            return (
                code.mul(*args)
                if kind == "*"
                else functools.reduce(code.least if kind == "min" else code.greatest, args)
            )
        self.require(code.compare(args[1], "ne", 0), f"{kind} by zero")
        return 0 if args[1] == 0 else getattr(code, kind)(*args)

    def width(self, element: Type) -> int:
        """The lanes of this type in the host's widest register."""
        return vector_bytes() // (element.dtype.itemsize if getattr(element, "width", 0) > 1 else 4)

    # Ops.

    def run_block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Lower every op but the terminator, and return the terminator's operands."""
        self.contents.update(zip(block.args, arguments))
        for op in block:
            if not op.is_terminator:
                self.lower(op)
                for value in self.lifetimes.ending.pop(op, ()):
                    self.registers.settle()
                    self.code.call("void", "tiler_free", THREAD, self[value].block)
        return [self[value] for value in block.yielded]

    def lower(self, op: Op) -> None:
        outer, self.op = self.op, op
        with located(op.location):
            lowering = next((LOWERINGS[cls] for cls in type(op).__mro__ if cls in LOWERINGS), None)
            if lowering is None:
                raise UnsupportedError(f"tiler cannot compile {op.name}")
            for result in op.results:
                require_small(result.type)
            made = lowering(self, op)
            self.require_small_function()
        self.contents.update(zip(op.results, made if type(made) is list else [made]))
        self.op = outer

    def require_small_function(self) -> None:
        if self.code.size > MAX_INSTRUCTIONS:
            raise UnsupportedError(
                f"this function needs more than {MAX_INSTRUCTIONS:,} instructions, which is tiler's limit.\n"
                "  Tile further before you vectorize, or unroll less."
            )

    # Checks.

    def require(self, condition: Int, *message: str | Int | Sequence[Int]) -> None:
        """Stop the run with a `RunError` unless the condition holds. A sequence in the message reads as a shape."""
        if condition is True:
            return
        code, parts, numbers = self.code, list[str | None](), list[Int]()
        for item in message:
            if isinstance(item, str):
                parts.append(item)
            elif isinstance(item, int | Val):
                parts.append(None)
                numbers.append(item)
            else:
                parts += ["(", *([None, ", "] * len(item))[:-1], ",)" if len(item) == 1 else ")"]
                numbers += item
        numbers = (numbers + [point for _, point in self.loops])[:MAX_NUMBERS]
        self.program.checks.append(Check(self.op, tuple(parts), tuple(name for name, _ in self.loops)))
        holds, fails, work = code.unique("checked"), code.unique("failed"), code.work
        code.branch(condition, holds, fails, likely=True)
        code.label(fails)
        reported = code.array_of([code.resize(val(number), "i64") for number in numbers])
        code.call("void", "tiler_fail", THREAD, len(self.program.checks), reported, len(numbers))
        code.jump("stop")
        code.label(holds)
        code.work = work + 1

    def at_most(self, small: Int, large: Int, claim: tuple[Like, Like]) -> Int:
        """The condition `small <= large`; True if the same `claim` about the IR's values can be proved."""
        known = isinstance(small, int) and isinstance(large, int)
        if not known:
            margin = Expr.of(claim[1]) - claim[0]
            if margin not in self.proofs:
                self.proofs[margin] = bounds.at_most(0, margin)
            if self.proofs[margin]:
                return True
        return self.code.compare(small, "sle", large)

    def same_size(self, first: Value, first_axis: int, second: Value, second_axis: int) -> Int:
        a, b = self[first].sizes[first_axis], self[second].sizes[second_axis]
        known = a == b or (isinstance(a, int) and isinstance(b, int))
        if not known and bounds.equal(bounds.size_of(first, first_axis), bounds.size_of(second, second_axis)):
            return True
        return self.code.compare(a, "eq", b)

    def require_same_shape(self, first: Value, second: Value) -> None:
        a, b = self[first].sizes, self[second].sizes
        ranked = first.rank == second.rank == len(a) == len(b)
        axes = [self.same_size(first, n, second, n) for n in range(len(a))] if ranked else self.equal_sizes(a, b)
        self.require(self.code.all(axes), f"{first} has the shape ", a, f", but {second} has the shape ", b)

    def equal_sizes(self, first: Sequence[Int], second: Sequence[Int | None]) -> list[Int]:
        pairs = [(a, b) for a, b in zip(first, second) if b is not None]
        return [len(first) == len(second), *(self.code.compare(a, "eq", b) for a, b in pairs)]

    def stop_if(self, stopped: Val) -> None:
        going = self.code.unique("going")
        self.code.branch(self.code.negate(stopped), going, "stop", likely=True)
        self.code.label(going)

    # Control flow.

    @contextmanager
    def region(self) -> Iterator[None]:
        """Around code whose values the code after it cannot use."""
        registers = self.registers
        registers.settle()
        registers.gathered = registers.gathered.new_child()
        yield
        registers.settle()
        registers.gathered = registers.gathered.parents

    def choose(self, condition: Int, yes: Callable[[], object], no: Callable[[], object] = lambda: None) -> None:
        if isinstance(condition, bool):
            (yes if condition else no)()
            return
        code = self.code
        labels, end = (code.unique("then"), code.unique("else")), code.unique("endif")
        self.registers.settle()
        code.branch(condition, *labels)
        for label, emit in zip(labels, (yes, no)):
            code.label(label)
            with self.region():
                emit()
            code.jump(end)
        code.label(end)

    @contextmanager
    def count(self, trips: Int, name: str = "n", most: int | None = None) -> Iterator[Int]:
        """A loop that counts from 0 up to `trips`, which is at most `most`. A long one can be interrupted."""
        if trips == 1:
            yield 0
            return
        code = self.code
        most = code.ceiling(trips) if most is None else most
        self.registers.settle()
        counter, label, before = code.cell("i64"), code.unique(f"loop_{name}"), code.work
        code.do(f"store i64 0, {counter}")
        head = code.slot()
        code.label(label)
        code.work = 0
        with self.region():
            number = code.value("i64", f"load i64, {counter}", name=name)
            yield number
        following, work = code.binary("add nuw nsw", number, val(1)), code.work + 2
        code.do(f"store {following}, {counter}")
        is_short = most is not None and most * work <= _UNPOLLED_WORK
        with code.at(head):
            if is_short:
                code.branch(code.compare(trips, "sgt", 0), label, f"{label}.end")
                stop, then = trips, f"{label}.end"
            else:
                stop, then = self._start_stretch(label, counter, trips, work), f"{label}.more"
        code.branch(code.compare(following, "slt", stop), label, then)
        code.label(f"{label}.end")
        code.work = before + 1 + (max(most or 0, 0) * work if is_short else 0)

    def _start_stretch(self, label: str, counter: Val, trips: Int, work: int) -> Int:
        """A long loop runs in stretches, so that its own iterations hold no poll. Returns where this one stops."""
        code = self.code
        code.jump(f"{label}.more")
        code.label(f"{label}.more")
        done = code.value("i64", f"load i64, {counter}")
        code.branch(code.compare(done, "slt", trips), f"{label}.stretch", f"{label}.end")
        code.label(f"{label}.stretch")
        length = 1 if work >= _WORK_PER_POLL // 16 else code.least(code.sub(trips, done), _WORK_PER_POLL // work)
        stop = code.add(done, length)
        self.spend(code.mul(length, work))
        code.jump(label)
        return stop

    def spend(self, work: Int) -> None:
        """Count work against the thread's allowance, and poll for an interrupt when that runs out."""
        code = self.code
        left = code.sub(code.value("i64", f"load i64, {THREAD}"), work)
        code.do(f"store {val(left)}, {THREAD}")
        going, poll = code.unique("going"), code.unique("poll")
        code.branch(code.compare(left, "sgt", 0), going, poll, likely=True)
        code.label(poll)
        code.branch(code.call("i1", "tiler_poll", THREAD), "stop", going)
        code.label(going)

    @contextmanager
    def named(self, names: Sequence[str], point: Sequence[Int]) -> Iterator[None]:
        """Errors inside name this iteration."""
        outer, self.loops = self.loops, [*self.loops, *zip(names, point)]
        yield
        self.loops = outer

    @contextmanager
    def nest(self, sizes: Sequence[Int], names: Sequence[str] = (), claims: Sequence[Expr] = ()) -> Iterator[list[Int]]:
        """Nested `count` loops. `claims` are the sizes in terms of the IR's values, from which bounds may follow."""
        with ExitStack() as stack:
            point = []
            for axis, size in enumerate(sizes):
                most = bounds.upper_bound(claims[axis]) if claims and self.code.ceiling(size) is None else None
                point.append(stack.enter_context(self.count(size, names[axis] if names else "n", most)))
            stack.enter_context(self.named(names, point))
            yield point

    # Memory.

    def load(self, buffer: Buffer, offset: Int, lanes: int = 1, mask: Val | None = None) -> Val:
        """Neighbouring elements. Lanes that the mask switches off are not accessed, and are zero."""
        code, address = self.code, buffer.address(self.code, offset)
        zero = Val(elements.memory_type(buffer.element), "zeroinitializer", lanes)
        if mask is None:
            loaded = code.value(zero.element, f"load {zero.type}, {address}, align {buffer.itemsize}", lanes)
        else:
            vector, name = f"<{lanes} x {zero.element}>", f"llvm.masked.load.{_vector_suffix(zero)}.p0"
            call = f"call {vector} @{name}({address}, i32 1, {self._as_vector(mask)}, {vector} zeroinitializer)"
            made = code.value(zero.element, call, lanes)
            loaded = made if lanes > 1 else code.value(zero.element, f"extractelement {vector} {made.text}, i64 0")
        return elements.from_memory(code, loaded, buffer.element)

    def store(self, buffer: Buffer, offset: Int, item: Val, mask: Val | None = None) -> None:
        self.registers.settle()
        code, address = self.code, buffer.address(self.code, offset)
        stored = elements.to_memory(code, item, buffer.element)
        if mask is None:
            code.do(f"store {stored}, {address}, align {buffer.itemsize}")
        else:
            name = f"llvm.masked.store.{_vector_suffix(stored)}.p0"
            code.do(f"call void @{name}({self._as_vector(stored)}, {address}, i32 1, {self._as_vector(mask)})")

    def prefetch(self, buffer: Buffer, offset: Int, write: bool = False, locality: int = 3) -> None:
        """A hint, which may point anywhere."""
        options = (Val("i32", str(number)) for number in (int(write), locality, 1))
        self.code.call("void", "llvm.prefetch.p0", buffer.address(self.code, offset), *options)

    def _as_vector(self, item: Val) -> str:
        if item.lanes > 1:
            return str(item)
        made = self.code.value(item.element, f"insertelement <1 x {item.element}> poison, {item}, i64 0")
        return f"<1 x {item.element}> {made.text}"

    def allocate(self, value: Value, sizes: Sequence[Int]) -> Buffer:
        """A new buffer for `value`, which is freed once nothing can refer to it."""
        code, element = self.code, value.type.element_type
        itemsize = element.dtype.itemsize
        last_user = self.lifetimes.last_user(value)
        claims = bounds.sizes_of(value)
        signs = [self.at_most(0, size, (0, claim)) for size, claim in zip(sizes, claims)]
        self.require(code.all(signs), "an array cannot have the shape ", sizes)
        most = [size if isinstance(size, int) else bounds.upper_bound(claim) for size, claim in zip(sizes, claims)]
        room = itemsize * math.prod(FRAME_BYTES if size is None else max(size, 1) for size in most)
        if last_user and self.frame_bytes + room + 64 <= FRAME_BYTES:
            self.frame_bytes += room + 64
            cell = code.cell(f"[{room} x i8]", ", align 64")
            with code.at(code.prologue):  # LLVM may drop a bounds check on what is loaded from an unset frame
                code.do(f"call void @llvm.memset.p0.i64({cell}, i8 0, i64 {room}, i1 false)")
            return whole_buffer(code, element, NULL, cell, sizes)
        total: Int = itemsize
        for each in sizes:
            total = self.capped_product(total, each, 2 * MAX_BYTES)
        pointer = code.call("ptr", "tiler_allocate", THREAD, total)
        self.require(
            code.test("icmp ne", pointer, NULL),
            "there is no memory for an array of shape ",
            sizes,
            f".\n  A call may hold {MAX_BYTES >> 30} GiB. Run a smaller instance.",
        )
        if last_user:
            self.lifetimes.ending.setdefault(last_user, []).append(value)
        else:
            self.unfreed += 1
        return whole_buffer(code, element, pointer, pointer, sizes)

    def capped_product(self, first: Int, second: Int, cap: int) -> Int:
        """The product of two numbers that are not negative, or `cap` if that is less. It cannot overflow."""
        if isinstance(first, int) and isinstance(second, int):
            return min(first * second, cap)
        code = self.code
        wide = code.binary("mul", *(code.convert("zext", val(each), "i128") for each in (first, second)))
        return code.convert("trunc", code.intrinsic("umin", wide, wide.like(cap)), "i64")

    def sweeper(self) -> Callable[[Iterable[Any]], None]:
        """Gives `sweep(contents)`, which frees what was allocated since this point and is none of those contents."""
        code, unfreed = self.code, self.unfreed
        start, marks = code.slot(), list[Val]()

        def sweep(contents: Iterable[Any]) -> None:
            if self.unfreed > unfreed:
                if not marks:
                    with code.at(start):
                        marks.append(code.call("ptr", "tiler_mark", THREAD))
                self.registers.settle()
                kept = [content.block for content in contents if isinstance(content, Buffer)]
                code.call("void", "tiler_sweep", THREAD, marks[0], code.array_of(kept), len(kept))

        return sweep


def require_small(type_: Type) -> None:
    if isinstance(type_, VectorType) and math.prod(type_.static_shape) > MAX_LANES:
        raise UnsupportedError(
            f"native code holds vectors in registers, and {type_} has more than {MAX_LANES:,} lanes.\n"
            "  Tile further before you vectorize."
        )


def _vector_suffix(item: Val) -> str:
    return suffix(item) if item.lanes > 1 else f"v1{suffix(item)}"
