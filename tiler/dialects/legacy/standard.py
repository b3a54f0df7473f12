"""The `std` dialect, whose ops had no prefix and now belong to func, arith, math, memref and tensor."""

from __future__ import annotations

from tiler.dialects.arith.constant import Constant
from tiler.dialects.func import Func
from tiler.dialects.legacy.reading import build, either, put_in_front, reads, rename, today
from tiler.dialects.memref import layouts
from tiler.dialects.memref.views import Cast, Subview
from tiler.ir import ANY_TENSOR, INDEX, UNIT, AffineMapAttr, Attribute, IntegerAttr, MemRefType, Op, TensorType, Value
from tiler.syntax import Parser

_MOVED = {
    "arith": "constant addf subf mulf divf remf negf addi subi muli cmpi cmpf select index_cast bitcast trunci "
    "sitofp uitofp fptosi fptoui maxsi minsi maxui minui",
    "math": "absf atan atan2 copysign cos exp exp2 log log2 log10 powf rsqrt sin sqrt tanh",
    "memref": "alloc alloca dealloc load store subview view prefetch atomic_rmw",
    "func": "func return call",
}
_RESPELT = {
    "and": "arith.andi",
    "or": "arith.ori",
    "xor": "arith.xori",
    "shift_left": "arith.shli",
    "shift_right_signed": "arith.shrsi",
    "shift_right_unsigned": "arith.shrui",
    "divi_signed": "arith.divsi",
    "divi_unsigned": "arith.divui",
    "remi_signed": "arith.remsi",
    "remi_unsigned": "arith.remui",
    "floordivi_signed": "arith.floordivsi",
    "ceildivi_signed": "arith.ceildivsi",
    "sexti": "arith.extsi",
    "zexti": "arith.extui",
    "fpext": "arith.extf",
    "fptrunc": "arith.truncf",
    "maxf": "arith.maximumf",
    "minf": "arith.minimumf",
    "ceilf": "math.ceil",
    "floorf": "math.floor",
    "fmaf": "math.fma",
    "dim": "memref.dim",
    "memref_cast": "memref.cast",
    "global_memref": "memref.global",
    "get_global_memref": "memref.get_global",
    "tensor_cast": "tensor.cast",
    "extract_element": "tensor.extract",
    "subtensor": "tensor.extract_slice",
    "subtensor_insert": "tensor.insert_slice",
    "tensor_load": "bufferization.to_tensor",
    "tensor_to_memref": "bufferization.to_buffer",
}
_BARE = {name: f"{dialect}.{name}" for dialect, names in _MOVED.items() for name in names.split()} | _RESPELT

rename(_BARE | {f"std.{old}": new for old, new in _BARE.items()})
rename(
    {
        "builtin.func": "func.func",
        "arith.maxf": "arith.maximumf",
        "arith.minf": "arith.minimumf",
        "math.abs": "math.absf",
        "memref.tensor_load": "bufferization.to_tensor",
        "memref.buffer_cast": "bufferization.to_buffer",
        "bufferization.to_memref": "bufferization.to_buffer",
    }
)


@reads("func", "builtin.func")
def _function(parser: Parser) -> Op:
    """A declaration did not have to say that it is private."""
    op = today("func.func")(parser)
    assert isinstance(op, Func)
    if op.body is None and op.sym_visibility is None:
        op.set(sym_visibility="private")
    return op


@reads("func.constant")
def _constant(parser: Parser) -> Op:
    """Inside a function, a bare `constant` is looked up in the func dialect first. Only a @symbol belongs there."""
    start = parser.position
    parser.attr_dict()
    name = "func.constant" if parser.kind == "SYMBOL" else "arith.constant"
    parser.seek(start)
    return today(name)(parser)


@reads("memref.dim")
def _dimension(parser: Parser) -> Op:
    """It also served for tensors, and at first its axis was a literal."""
    leading, source = parser.attr_dict(), parser.operand()
    parser.expect(",")
    axis, attrs = parser.index(), parser.attr_dict()
    parser.expect(":")
    parser.types_of([source])
    return dimension(source, index_constant(parser, axis) if isinstance(axis, int) else axis, leading | attrs)


def dimension(source: Value, axis: Value, attrs: dict[str, Attribute]) -> Op:
    dialect = "tensor" if isinstance(source.type, ANY_TENSOR) else "memref"
    return build(f"{dialect}.dim", [source, axis], [INDEX], attrs)


def index_constant(parser: Parser, number: int) -> Value:
    return put_in_front(parser, Constant(value=IntegerAttr(number, INDEX)))


@reads("memref.subview")
def _subview(parser: Parser) -> Op:
    """A layout given as an affine map could be less exact than the one that follows from the operands."""
    op = today("memref.subview")(parser)
    assert isinstance(op, Subview)
    source, written = op.source.type, op.output.type
    if not isinstance(written, MemRefType) or not isinstance(written.layout, AffineMapAttr):
        return op
    if not isinstance(source, MemRefType) or written.strided is None:
        return op
    exact = layouts.subview_type(source, op.offsets, op.sizes, op.strides, op.kept_axes)
    if exact.strided == written.strided:
        return op
    op.output.type = exact
    return Cast(source=put_in_front(parser, op), output=written)


def _conversion(name: str) -> None:
    """These two gave only the type of the buffer."""

    def older(parser: Parser) -> Op:
        source = parser.operand()
        attrs: dict[str, Attribute] = {}
        while parser.peek in ("restrict", "writable", "read_only"):
            attrs[parser.advance()] = UNIT
        attrs |= parser.attr_dict()
        parser.expect(":")
        buffer = parser.type()
        if not isinstance(buffer, MemRefType) or parser.peek == "to":
            parser.expected("a memref type")
        return build(
            name, [source], [TensorType(buffer.shape, buffer.element) if source.type == buffer else buffer], attrs
        )

    reads(name)(either(today(name), older))


_conversion("bufferization.to_tensor")
_conversion("bufferization.to_buffer")


@reads("splat", "vector.splat")
def _splat(parser: Parser) -> Op:
    value, attrs = parser.operand(), parser.attr_dict()
    parser.expect(":")
    type_ = parser.type()
    return build("tensor.splat" if isinstance(type_, TensorType) else "vector.broadcast", [value], [type_], attrs)
