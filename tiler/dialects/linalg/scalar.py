"""The scalar arithmetic of named ops: which arith or math op a function means for each element type."""

from __future__ import annotations

from tiler.errors import UnsupportedError, VerifyError
from tiler.ir import I1, INDEX, REGISTRY, FloatType, IntegerType, OpaqueType, Rewriter, Type, Value, scalar_attr

# The op for floats, for integers and for i1; None where the function has no meaning.
_Choice = tuple[str | None, str | None, str | None]

UNARY: dict[str, _Choice] = {
    "exp": ("math.exp", None, None),
    "log": ("math.log", None, None),
    "abs": ("math.absf", "math.absi", None),
    "ceil": ("math.ceil", None, None),
    "floor": ("math.floor", None, None),
    "negf": ("arith.negf", None, None),
    "reciprocal": ("arith.divf", None, None),
    "round": ("math.round", None, None),
    "sqrt": ("math.sqrt", None, None),
    "rsqrt": ("math.rsqrt", None, None),
    "square": ("arith.mulf", "arith.muli", None),
    "tanh": ("math.tanh", None, None),
    "erf": ("math.erf", None, None),
}
BINARY: dict[str, _Choice] = {
    "add": ("arith.addf", "arith.addi", "arith.ori"),
    "sub": ("arith.subf", "arith.subi", None),
    "mul": ("arith.mulf", "arith.muli", "arith.andi"),
    "div": ("arith.divf", "arith.divsi", None),
    "div_unsigned": (None, "arith.divui", None),
    "max": ("arith.maximumf", "arith.maxsi", "arith.maxsi"),
    "min": ("arith.minimumf", "arith.minsi", "arith.minsi"),
    "max_unsigned": ("arith.maximumf", "arith.maxui", "arith.maxui"),
    "min_unsigned": ("arith.minimumf", "arith.minui", "arith.minui"),
    "powf": ("math.powf", None, None),
}
ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2) | {"select": 3}

_RESULT_NAMES = {"add": "sum", "sub": "difference", "mul": "product", "div": "quotient"}


def call(at: Rewriter, function: str, *arguments: Value) -> Value:
    """Insert the op that computes one of the functions in `ARITY`."""
    type_ = arguments[-1].type
    if function == "select":
        return _build(at, "arith.select", arguments, type_, "chosen")
    if arguments[0].type != type_:
        raise VerifyError(f"{function} needs operands of one element type, not {arguments[0].type} and {type_}")
    on_floats, on_integers, on_booleans = (UNARY | BINARY)[function]
    on_whole_numbers = on_booleans if type_ == I1 else on_integers
    name = on_floats if _is_float(type_) else on_whole_numbers
    if name is None:
        raise VerifyError(f"{function} is not defined on {type_}")
    if function == "reciprocal":
        arguments = (literal(at, 1, type_), *arguments)
    elif function == "square":
        arguments *= 2
    return _build(at, name, arguments, type_, _RESULT_NAMES.get(function, function))


def compare(at: Rewriter, relation: str, left: Value, right: Value) -> Value:
    """`relation` is eq, ne, lt, le, gt or ge, with NumPy's answers for NaN."""
    if _is_float(left.type):
        name, predicate = "arith.cmpf", ("u" if relation == "ne" else "o") + relation
    else:
        name, predicate = "arith.cmpi", relation if relation in ("eq", "ne") else "s" + relation
    return at.value(REGISTRY[name](predicate=predicate, lhs=left, rhs=right), "holds")


def literal(at: Rewriter, number: float, type_: Type) -> Value:
    if not isinstance(type_, FloatType) and isinstance(number, float) and not number.is_integer():
        raise VerifyError(f"{number} is no value of {type_}")
    return at.value(REGISTRY["arith.constant"](value=scalar_attr(number, type_)), "cst")


def convert(at: Rewriter, value: Value, type_: Type, unsigned: bool = False) -> Value:
    """`value` as another scalar type; itself if it has that type."""
    old, sign = value.type, "u" if unsigned else "s"
    if old == type_:
        return value
    from_float, to_float = _is_float(old), _is_float(type_)
    widths = [getattr(each, "width", None) for each in (old, type_)]
    if INDEX in (old, type_) and (from_float or to_float):
        return convert(at, convert(at, value, IntegerType(64), unsigned), type_, unsigned)
    if INDEX in (old, type_):
        name = "index_cast"
    elif from_float != to_float:
        name = f"fpto{sign}i" if from_float else f"{sign}itofp"
    elif widths[0] is None or widths[1] is None or widths[0] == widths[1]:
        raise VerifyError(f"there is no conversion from {old} to {type_}")
    elif widths[0] < widths[1]:
        name = "extf" if to_float else f"ext{sign}i"
    else:
        name = "truncf" if to_float else "trunci"
    return _build(at, f"arith.{name}", (value,), type_, f"{value.name}_{type_}" if value.name else None)


def _is_float(type_: Type) -> bool:
    if isinstance(type_, OpaqueType):
        raise UnsupportedError(f"tiler cannot compute with {type_}; it knows integers and real floats")
    return isinstance(type_.element_type, FloatType)


def _build(at: Rewriter, op: str, operands: tuple[Value, ...], type_: Type, name: str | None) -> Value:
    return at.value(REGISTRY[op].from_parts(operands, [type_], {}, []), name)
