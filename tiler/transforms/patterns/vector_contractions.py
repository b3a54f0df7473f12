"""Recognising a sum of products as `vector.contract`, and lowering it towards fused multiply-adds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from tiler.dialects.vector import build
from tiler.dialects.vector.build import Lanes
from tiler.dialects.vector.compute import Contract, FusedMultiplyAdd, MultiReduction, OuterProduct, Reduction
from tiler.dialects.vector.lanes import extension_name, kind_of, shape_of
from tiler.dialects.vector.shapes import Broadcast, Transpose
from tiler.errors import TransformError
from tiler.ir import PARALLEL, REDUCTION, REGISTRY, AffineMap, FloatType, Op, Rewriter, Value
from tiler.limits import MAX_UNROLLED
from tiler.transforms.context import Context
from tiler.transforms.patterns.registry import pattern
from tiler.transforms.patterns.vector_sets import EXTENSIONS, LOWER_CONTRACTION, LOWER_OUTER_PRODUCT, TO_CONTRACT


@pattern(TO_CONTRACT, on=MultiReduction)
def contract_greedily(rewriter: Rewriter, op: MultiReduction) -> bool:
    product = op.source.op
    if op.kind != "add" or product is None or kind_of(product) != "mul" or not op.reduction_dims:
        return False
    loops = range(op.source.rank)
    kept = [loop for loop in loops if loop not in op.reduction_dims]
    contract = Contract(
        lhs=product.operands[0],
        rhs=product.operands[1],
        acc=op.acc,
        indexing_maps=[AffineMap.projection(len(loops), each) for each in (loops, loops, kept)],
        iterator_types=[PARALLEL if loop in kept else REDUCTION for loop in loops],
    )
    rewriter.replace(op.outer, build.masked(rewriter.before(op.outer), contract, op.active_mask).results)
    while absorb_rearrangement(rewriter, contract):
        pass
    return True


@pattern(TO_CONTRACT, on=Contract)
def absorb_rearrangement(rewriter: Rewriter, op: Contract) -> bool:
    """Let an indexing map do the work of a transpose or a broadcast of a factor."""
    loops = op.operand_loops
    for side, name in enumerate(("lhs", "rhs")):
        maker, mine, theirs = op.operands[side].op, loops[side], loops[1 - side]
        if isinstance(maker, Transpose):
            loops[side] = [loop for _, loop in sorted(zip(maker.permutation, mine))]
        elif isinstance(maker, Broadcast) and maker.source.rank:
            added = len(mine) - maker.source.rank
            removable = all(op.iterator_types[loop] == PARALLEL and loop in theirs for loop in mine[:added])
            if not removable or maker.source.shape != maker.output.shape[added:]:
                continue
            loops[side] = mine[added:]
        else:
            continue
        maps = [AffineMap.projection(len(op.iterator_types), each) for each in loops]
        rewriter.update(op, indexing_maps=maps, **{name: maker.source})
        return True
    return False


@pattern(TO_CONTRACT, on=Transpose)
def absorb_result_transpose(rewriter: Rewriter, op: Transpose) -> bool:
    maker = op.source.op
    contract = getattr(maker, "masked", maker)
    if not isinstance(contract, Contract) or len(op.source.users) > 1 or not isinstance(contract.acc.op, Transpose):
        return False
    turned = contract.acc.op
    if [turned.permutation[axis] for axis in op.permutation] != list(range(op.source.rank)):
        return False
    *factors, result = contract.indexing_maps
    maps = [*factors, AffineMap.of(result.dims, [result.results[axis] for axis in op.permutation])]
    direct = build.rebuilt(contract, acc=turned.source, indexing_maps=maps)
    rewriter.replace(op, build.masked(rewriter, direct, contract.active_mask).results)
    return True


@pattern(EXTENSIONS, on=Contract)
def absorb_extensions(rewriter: Rewriter, op: Contract) -> bool:
    makers = [value.op for value in (op.lhs, op.rhs)]
    narrow = [maker.operands[0] for maker in makers if maker and maker.name == extension_name(op.element)]
    if len(narrow) < 2 or narrow[0].type.element_type != narrow[1].type.element_type:
        return False
    rewriter.update(op, lhs=narrow[0], rhs=narrow[1])
    return True


@pattern(LOWER_CONTRACTION, on=Contract)
def lower_contraction(
    rewriter: Rewriter, op: Contract, context: Context, lowering_strategy: str = "outerproduct"
) -> bool:
    """Keep one or two loops as vectors, and unroll the others."""
    sizes, (*factor_loops, kept) = op.loop_lanes, op.operand_loops
    inner = _vector_loops(op, lowering_strategy)
    rows = [loop for loop in kept if loop not in inner]
    terms = [loop for loop in range(len(sizes)) if loop not in kept and loop not in inner]
    _check_size(op, math.prod(sizes[loop] for loop in rows + terms))
    rewriter, order = rewriter.before(op.outer), rows + terms + inner

    def arranged(value: Value, loops: Sequence[int]) -> Lanes:
        wanted = tuple(loop for loop in order if loop in loops)
        return Lanes(build.align(rewriter, Lanes(value, tuple(loops)), wanted, sizes), wanted)

    def at(lanes: Lanes, point: Mapping[int, int]) -> Lanes:
        position = [point[loop] for loop in lanes.loops if loop in point]
        return Lanes(build.extract(rewriter, lanes.value, position), lanes.loops[len(position) :])

    factors = [arranged(_widened(rewriter, value, op), loops) for value, loops in zip(op.operands, factor_loops)]
    mask = op.active_mask and arranged(op.active_mask, range(len(sizes)))
    result = build.splat(rewriter, 0, op.output.type) if rows else op.acc
    for row in _points(rows, sizes):
        total = build.extract(rewriter, op.acc, list(row.values())) if rows else op.acc
        for point in (row | term for term in _points(terms, sizes)):
            lhs, rhs = (at(factor, point) for factor in factors)
            total = _add_products(rewriter, op, lhs, rhs, Lanes(total, tuple(inner)), mask and at(mask, point).value)
        result = build.insert(rewriter, total, result, list(row.values()))
    if isinstance(op.element, FloatType) and op.kind in ("add", "mul"):
        context.note_reassociation(op)
    rewriter.replace(op.outer, [result])
    return True


def _vector_loops(op: Contract, strategy: str) -> list[int]:
    """The last two loops of the result, for outer products; its last, for rows; or a reduction, for dot products."""
    lhs, rhs, kept = op.operand_loops
    if strategy == "dot" or not kept:
        return [[loop for loop in lhs if loop in rhs and loop not in kept][-1]]
    owners = {(loop in lhs, loop in rhs) for loop in kept[-2:]}
    return kept[-2:] if strategy != "parallelarith" and owners == {(True, False), (False, True)} else kept[-1:]


def _points(loops: Sequence[int], sizes: Sequence[int]) -> Iterator[dict[int, int]]:
    return (dict(zip(loops, point)) for point in itertools.product(*(range(sizes[loop]) for loop in loops)))


def _widened(rewriter: Rewriter, value: Value, op: Contract) -> Value:
    given = value.type.element_type
    if given == op.element:
        return value
    cls = REGISTRY[extension_name(given)]
    return rewriter.value(cls(operand=value, output=value.type.with_element(op.element)))


def _add_products(rewriter: Rewriter, op: Contract, lhs: Lanes, rhs: Lanes, total: Lanes, mask: Value | None) -> Value:
    step: Op
    if op.iterator_types[total.loops[0]] == REDUCTION:
        step = Reduction(kind=op.kind, source=build.combine(rewriter, "mul", lhs.value, rhs.value), acc=total.value)
    elif lhs.loops == rhs.loops:
        return _multiply_add(rewriter, op.kind, lhs.value, rhs.value, total.value, mask)
    else:
        first, second = (lhs, rhs) if lhs.loops == total.loops[:1] else (rhs, lhs)
        step = OuterProduct(kind=op.kind, lhs=first.value, rhs=second.value, acc=total.value)
    return build.masked(rewriter, step, mask).result


def _multiply_add(
    rewriter: Rewriter, kind: str, lhs: Value, rhs: Value, acc: Value | None, mask: Value | None
) -> Value:
    if acc is None:
        return build.combine(rewriter, "mul", lhs, rhs)
    if kind == "add" and isinstance(acc.type.element_type, FloatType):
        total = rewriter.value(FusedMultiplyAdd(lhs=lhs, rhs=rhs, acc=acc))
    else:
        total = build.combine(rewriter, kind, build.combine(rewriter, "mul", lhs, rhs), acc)
    return build.select(rewriter, mask, total, acc)


@pattern(LOWER_OUTER_PRODUCT, on=OuterProduct)
def lower_outer_product(rewriter: Rewriter, op: OuterProduct, context: Context) -> bool:
    """One multiply-add for each row."""
    rewriter, shape = rewriter.before(op.outer), shape_of(op.output)
    _check_size(op, math.prod(shape[:-1]))
    if op.rhs.rank:
        result = build.splat(rewriter, 0, op.output.type)
        for row in range(shape[0]):
            factor = build.broadcast(rewriter, build.extract(rewriter, op.lhs, [row]), shape[1:])
            acc, mask = (whole and build.extract(rewriter, whole, [row]) for whole in (op.acc, op.active_mask))
            result = build.insert(rewriter, _multiply_add(rewriter, op.kind, factor, op.rhs, acc, mask), result, [row])
    else:
        result = _multiply_add(
            rewriter, op.kind, op.lhs, build.broadcast(rewriter, op.rhs, shape), op.acc, op.active_mask
        )
    if op.acc and op.kind == "add" and isinstance(op.element, FloatType):
        context.note_reassociation(op)
    rewriter.replace(op.outer, [result])
    return True


def _check_size(op: Op, steps: int) -> None:
    if steps > MAX_UNROLLED:
        raise TransformError(
            f"lowering this {op.name} would unroll it into {steps:,} steps, and tiler's limit is {MAX_UNROLLED:,}.\n"
            "  Tile the op to about the size of the registers before you vectorize it."
        )
