"""What the steps that reorder the iterations of existing loops say about a conflict."""

from __future__ import annotations

from collections.abc import Sequence

from tiler.analysis.dependences import Conflict
from tiler.ir import Loop
from tiler.transforms.context import Context


def is_harmless(context: Context, conflict: Conflict | None) -> bool:
    """Whether the two accesses may change places. If only rounding changes, the history says so."""
    if conflict is not None and conflict.accumulation is not None and conflict.accumulation.rounds:
        context.note_reassociation(conflict.first.op.enclosing(Loop) or conflict.first.op)
    return conflict is None or conflict.accumulation is not None


def refuse_reversal(
    context: Context, what: str, conflict: Conflict, names: Sequence[str], second_names: Sequence[str], remedy: str
) -> None:
    context.refuse(
        f"cannot {what}: it would reverse a dependence.",
        f"{conflict.describe(names, second_names)} Afterwards they would run the other way round.",
        remedy,
    )
