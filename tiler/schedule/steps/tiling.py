"""Steps that cut an op into tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tiler.dialects.transform.tiling import TileUsingFor, TileUsingForall
from tiler.ir import Tileable
from tiler.schedule.declare import Results, step
from tiler.schedule.run import Run, Target
from tiler.schedule.steps.arguments import Order, Sizes, permutation, size_expr, size_list
from tiler.transforms import tile as driver


@step(TileUsingFor)
def tile_to_for(
    run: Run, target: Target, tile_sizes: Sizes = (), interchange: Order = (), *, unsafe: bool = False
) -> Results:
    """Cut an op into tiles that run one after another, in `scf.for` loops."""
    ops, made = run.ops(target, Tileable, "an op with loops"), []
    for op in ops:
        sizes, order = size_list(op, tile_sizes), permutation(op, interchange, complete=True)
        run.export(tile_sizes=sizes, interchange=order if interchange else ())
        made.append(driver.tile(run, op, driver.cuts_of(op, [size_expr(run, s, op, ops) for s in sizes], order=order)))
    return {"tiled": [each.op for each in made], "loops": tuple(map(list, zip(*(each.loops for each in made))))}


@step(TileUsingForall)
def tile_to_forall(
    run: Run,
    target: Target,
    tile_sizes: Sizes = (),
    num_threads: Sizes = (),
    mapping: Sequence[Any] = (),
    *,
    unsafe: bool = False,
) -> Results:
    """Cut an op into tiles that may run at once, in one `scf.forall`."""
    ops, made = run.ops(target, Tileable, "an op with loops"), []
    for op in ops:
        sizes = size_list(op, tile_sizes or num_threads)
        run.export(**{"num_threads" if num_threads else "tile_sizes": sizes})
        cuts = driver.cuts_of(op, [size_expr(run, s, op, ops) for s in sizes], bool(num_threads))
        made.append(driver.tile(run, op, cuts, "scf.forall", mapping))
    return {"tiled": [each.op for each in made], "loop": [each.loops[0] for each in made]}
