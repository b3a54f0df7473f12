"""Whether an op's iterations may be regrouped or reordered, and the refusal if not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tiler.ir import REDUCTION, Tileable
from tiler.transforms.context import Context

if TYPE_CHECKING:
    from tiler.transforms.tile import Cut


def check_tiling(context: Context, op: Tileable, cuts: Sequence[Cut], form: str) -> None:
    """Refuse unless tile loops over `cuts`, outermost first, keep the op's values."""
    for cut in cuts:
        if form == "scf.forall" and op.iterator_types[cut.loop] == REDUCTION and not cut.is_single:
            name = op.loop_names[cut.loop]
            context.refuse(
                f"cannot tile loop {name} of {op.name} into scf.forall: {name} is a reduction.",
                "Two tiles would write the same element.",
                f"Use tile_to_for for {name}, or tile_reduction_using_forall.",
            )
