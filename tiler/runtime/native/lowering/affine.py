"""The affine dialect. Its loads and stores are lowered with memref's, and `affine.for` with `scf.for`."""

from __future__ import annotations

from typing import Any

from tiler.dialects.affine.apply import MapOp
from tiler.dialects.affine.linearize import Delinearize, Linearize
from tiler.dialects.affine.loops import AffineIf, AffineParallel
from tiler.dialects.arith.kinds import COMBINERS
from tiler.ir import Op, bounds
from tiler.runtime.llvm.builder import Val, val
from tiler.runtime.native.emitter import Emitter, lowers
from tiler.runtime.native.lowering.arith import uniform
from tiler.runtime.native.lowering.scf import accumulate, branch, independent_loop
from tiler.runtime.native.lowering.vector import combine


@lowers(MapOp, Linearize, Delinearize)
def index_arithmetic(e: Emitter, op: Op) -> list[Val]:
    if isinstance(op, Delinearize):
        positive = e.code.all(e.code.compare(radix, "sgt", 0) for radix in e.indices(op.inner_basis))
        e.require(positive, "an entry of its basis is not positive")
    exprs = (op.index_expr(result) for result in op.results)
    return [val(e.evaluate(expr)) for expr in exprs if expr is not None]


@lowers(AffineIf)
def conditional(e: Emitter, op: AffineIf) -> list[Any]:
    points = op.condition.set
    margins = map(e.evaluate, points.constraints.apply([bounds.expr_of(value) for value in op.inputs]))
    holds = [e.code.compare(margin, "eq" if exact else "sge", 0) for margin, exact in zip(margins, points.equalities)]
    return branch(e, op, [(e.code.all(holds), op.then_body)], op.else_body)


@lowers(AffineParallel)
def parallel_loop(e: Emitter, op: AffineParallel) -> Any:
    if not op.results:
        return independent_loop(e, op)
    kinds = [(COMBINERS[kind], type_) for kind, type_ in zip(op.reductions, op.result_types)]
    initial = [uniform(e, cls.neutral(type_.element_type).value if cls else 0, type_) for cls, type_ in kinds]

    def body(point: list[Val], totals: list[Any]) -> list[Any]:
        steps = zip(kinds, totals, e.run_block(op.body, point))
        return [combine(e, cls, type_, total, term) if cls else term for (cls, type_), total, term in steps]

    return accumulate(e, op, initial, body)
