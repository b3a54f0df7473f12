"""What a transform is given: a rewriter, and a way to object and to remark."""

from __future__ import annotations

from dataclasses import dataclass, field

from tiler.errors import TransformError
from tiler.ir import Op, Rewriter
from tiler.ir.rewriter import Journal, is_dead


@dataclass
class ReplayNotes:
    """How a step fares when MLIR 22 runs its transform op."""

    obstacles: list[str] = field(default_factory=list)  # why MLIR would fail, build other loops or compute other values
    cautions: list[str] = field(default_factory=list)  # the same, but only for some sizes of the arguments
    leaves_dead: set[str] = field(default_factory=set)  # names of the ops that the step erased, and MLIR would keep
    leaves_copies: set[str] = field(default_factory=set)  # names of ops that MLIR would have more of, and still use
    blurs_shapes: bool = False  # MLIR's types would be dynamic where these are static, until it canonicalizes
    hides_shapes: bool = False  # the same, but canonicalizing does not help
    clamps_slices: bool = False  # it cut a pad across a border, and MLIR finds no bound for the size of the data
    needs_shapes: bool = False  # MLIR's op does the same only if it sees the static types too


class Context:
    def __init__(self, step: int = 0, unsafe: bool = False) -> None:
        self.rewriter = Rewriter(Journal(step))
        self.unsafe = unsafe
        self.notes: list[str] = []
        self.forced = False
        self.reassociates = False
        self.replay = ReplayNotes()

    def refuse(self, cause: str, witness: str, remedy: str) -> None:
        """Object to a step that would change the program's values. Returns only if the step is forced.

        Each part is a sentence or two. The witness names two iterations and an element, where there are such.
        """
        if not self.unsafe:
            raise TransformError(f"{cause}\n  {witness}\n  {remedy} Pass unsafe=True to see the damage.")
        self.forced = True
        self.note(f"forced with unsafe=True: {cause}")

    def note(self, text: str) -> None:
        """Say something in the history."""
        if text not in self.notes:
            self.notes.append(text)

    def note_reassociation(self, op: Op) -> None:
        self.reassociates = True
        self.note(f"reassociates the floating-point arithmetic of {op.name}, so results may differ by rounding")

    def cannot_export(self, reason: str) -> None:
        """Say why MLIR 22 would not do what this step does. `to_script` gives the reason, which is one clause."""
        self.replay.obstacles.append(reason)

    def tidy(self, keep: frozenset[Op] = frozenset()) -> None:
        """Erase the index arithmetic and slices that steps built and nothing uses. The user's own ops stay."""
        journal = self.rewriter.journal
        journal.released.update(journal.created)
        while journal.released:
            op, _ = journal.released.popitem()
            ours = op.made_by or op in journal.created
            if ours and op.owner and not (op.regions or op in keep or op in journal.erased) and is_dead(op):
                self.rewriter.erase(op)
