"""A module as nested boxes, in one Graphviz HTML label. `LoopNest` draws one outline and `Diff` two."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tiler.dialects.func import FunctionLike
from tiler.errors import count
from tiler.ir import Loop, Op, Tileable, UnknownOp
from tiler.views import captions, style
from tiler.views.scene import Scene
from tiler.views.style import CODE, MUTED, span

ADDED, REMOVED, CHANGED = "+ added", "− removed", "~ changed"
DEFAULT_LIMIT = 60
_MAX_DEPTH, _MAX_STATEMENTS = 20, 14


class _Look(NamedTuple):
    line: str
    fill: str
    dashed: bool = False


_PLAIN, _CARD = _Look(style.FAINT, style.PAPER), _Look(style.RULE, style.CARD)
_PARALLEL, _SEQUENTIAL = _Look(style.BLUE, style.BLUE_TINT), _Look(style.ORANGE, style.ORANGE_TINT)
_MARKED = {
    ADDED: _Look(style.GREEN, style.GREEN_TINT),
    REMOVED: _Look(style.RED, style.RED_TINT, dashed=True),
    CHANGED: _Look(style.PURPLE, style.PURPLE_TINT),
}


class Outline:
    """Draws about `limit` ops and sums up the rest. With `marks`, by op id, what has no mark is collapsed."""

    def __init__(
        self, scene: Scene, details: bool = False, limit: int = DEFAULT_LIMIT, marks: Mapping[int, str] | None = None
    ) -> None:
        self.scene = scene
        self.details = details
        self.marks = marks
        self.left = limit
        self.limit = limit
        self.is_cut_short = False
        marked = [scene.schedule._ops_by_id[key] for key in marks or ()]
        self._on_show = {op.id for inner in marked for op in (inner, *inner.ancestors())}

    def table(self, ops: Iterable[Op], titles: Sequence[str] = ()) -> str:
        """The label for some top-level ops. The first of the title rows has the port `title`."""
        rows = [f'<tr><td align="left" port="title">{title}</td></tr>' for title in titles[:1]]
        rows += map(_row, titles[1:])
        rows += self._rows([op for op in ops if not _is_script(op)], 0) or [_row(span("nothing to draw", MUTED))]
        return f'<table border="0" cellspacing="3" cellpadding="0">{"".join(rows)}</table>'

    def _rows(self, ops: Sequence[Op], depth: int) -> list[str]:
        hidden = [op for op in ops if not self.details and captions.is_plumbing(self.scene, op)]
        skipped = set(hidden)
        shown = [op for op in ops if op not in skipped]
        rows: list[str] = []
        done = 0
        for kind, group in itertools.groupby(shown, self._kind):
            members = list(group)
            for batch in ([op] for op in members) if kind == "box" else [members]:
                if self.left <= 0 or depth > _MAX_DEPTH:
                    self.is_cut_short = True
                    return [*rows, self._summary(shown[done:], "more op")]
                done += len(batch)
                self.left -= 1
                if kind == "unchanged":
                    rows.append(self._summary(batch, "unchanged op"))
                else:
                    rows.append(_row(self._box(batch[0], depth) if kind == "box" else self._statements(batch)))
        tally = collections.Counter(self._mark(op) for op in hidden if not op.is_terminator and self._mark(op))
        if tally:
            changes = ", ".join(f"{number} {mark[2:]}" for mark, number in tally.items())
            rows.append(_row(span(f"index, slice and constant ops: {changes}", MUTED, 9)))
        return rows

    def _kind(self, op: Op) -> str:
        if self.marks is not None and op.id not in self._on_show:
            return "unchanged"
        return "box" if op.blocks and op.name != "vector.mask" or isinstance(op, Tileable | FunctionLike) else "line"

    def _mark(self, op: Op) -> str:
        return self.marks.get(op.id, "") if self.marks else ""

    def _box(self, op: Op, depth: int) -> str:
        if isinstance(op, Tileable):
            return self._frame(op, _CARD, self._card(op))
        if isinstance(op, Loop):
            look, rows = _PARALLEL if any(op.parallel) else _SEQUENTIAL, [_row(self._loop_heading(op))]
        else:
            name = span(f"{op.name} ", MUTED, 10, CODE) + span(captions.heading(self.scene, op), face=CODE, bold=True)
            look, rows = _PLAIN, [_row(self._titled(op, name))]
            if isinstance(op, FunctionLike) and (arguments := captions.signature(self.scene, op)):
                rows.append(_row(span(arguments, MUTED, 10)))
        for number, block in enumerate(op.blocks):
            inner = self._rows([each for each in block if not _is_script(each)], depth + 1)
            if number and inner:
                word = {"scf.if": "else", "affine.if": "else", "scf.while": "do"}.get(op.name, f"region {number + 1}")
                rows.append(_row(span(word, MUTED, 10, CODE)))
            rows += inner
        return self._frame(op, look, rows)

    def _frame(self, op: Op | None, look: _Look, rows: Sequence[str]) -> str:
        if self.marks is not None:
            look = _MARKED.get(self._mark(op) if op else "", _PLAIN)
        identity = _identity(self.scene, op) if op else ""
        return (
            f'<table{identity} style="rounded{",dashed" * look.dashed}" color="{look.line}" bgcolor="{look.fill}" '
            f'cellborder="0" cellspacing="5" cellpadding="1">{"".join(rows)}</table>'
        )

    def _titled(self, op: Op, title: str) -> str:
        """A title with the op's mark, if it has one, at the right."""
        mark = self._mark(op)
        if not mark:
            return title
        return _grid([[title, span(mark, _MARKED[mark].line, 10, bold=True)]])

    def _loop_heading(self, loop: Loop) -> str:
        lines = []
        for line in captions.loop_lines(self.scene, loop):
            look, kind = (_PARALLEL, "parallel") if line.parallel else (_SEQUENTIAL, "sequential")
            kind += f" on {line.processor}" if line.processor else ""
            variable = span(line.name, size=12, face=CODE, bold=True) + span(f" = {line.range}", size=12, face=CODE)
            lines.append([variable, span(f"{line.trips}, ", MUTED) + span(kind, look.line, bold=True)])
        remark = captions.loop_remark(self.scene, loop)
        title = self._titled(loop, f"{span(loop.name, MUTED, 10, CODE)} {span(remark, style.PURPLE, 10, bold=True)}")
        body = _row(_grid(lines)) if lines else ""
        return f'<table border="0" cellspacing="0" cellpadding="0">{_row(title)}{body}</table>'

    def _card(self, op: Tileable) -> list[str]:
        scene = self.scene
        name = f"{span(op.name, size=12, face=CODE, bold=True)} {span(captions.nickname(scene, op), MUTED, 11, CODE)}"
        shape = span(scene.shape(op.loop_sizes()), size=13, bold=True)
        rows = [self._titled(op, name), _grid([[shape, span(captions.loops_of(op), MUTED, 10)]])]
        operands = [
            [span(f"{verb:8}", MUTED, 10, CODE) + span(operand, size=10, face=CODE), span(size, MUTED, 10, CODE)]
            for verb, operand, size in (captions.operand_lines(scene, op) if self.marks is None else ())
        ]
        rows += [_grid(operands)] if operands else []
        # Browsers set small bold text a little wider than Graphviz measures it.
        rows += [
            span(remark + " " * (len(remark) // 12), style.PURPLE, 10, bold=True)
            for remark in captions.remarks(scene, op)
        ]
        if self.details:
            rows += [self._statements(block.ops) for block in op.blocks if block.first]
        return list(map(_row, rows))

    def _statements(self, ops: Sequence[Op]) -> str:
        room = max(_MAX_STATEMENTS * self.limit // DEFAULT_LIMIT * (3 if self.details else 1), 2)
        lines, fill = [], (_CARD if self.marks is None else _PLAIN).fill
        for op in ops if len(ops) <= room else ops[: room - 1]:
            inner = op.blocks[0].first if op.name == "vector.mask" else None
            mark, text = self._mark(op), captions.statement(self.scene, inner or op)
            if inner and op.results and inner.results:
                text = f"{self.scene.name(op.results[0])} ={text.partition(' =')[2]}"
            aside = "unknown op" if isinstance(op, UnknownOp) else captions.statement_shape(self.scene, inner or op)
            color = MUTED if self.details and captions.is_plumbing(self.scene, op) else style.INK
            code = span(f"{mark[:2]}{text}", _MARKED[mark].line if mark else color, 10, CODE)
            aside = span(f"  {aside}{', masked' * bool(inner)}", MUTED, 10, CODE) if aside else ""
            cell = f'<td align="left" bgcolor="{fill}"{_identity(self.scene, op)}>{code}</td>'
            lines.append(f'<tr>{cell}<td align="right">{aside}</td></tr>')
        self.left -= len(lines) // 3
        rows = [_row(f'<table border="0" cellspacing="0" cellpadding="1">{"".join(lines)}</table>')]
        if len(ops) > room:
            self.is_cut_short = True
            rows.append(self._summary(ops[room - 1 :], "more op"))
        return self._frame(None, _CARD, rows)

    def _summary(self, ops: Sequence[Op], noun: str) -> str:
        inside = [inner for op in ops for inner in _outside_bodies(op) if not inner.is_terminator] or ops
        notable = [op.name for op in inside if op.regions] or [op.name for op in inside]
        common = collections.Counter(notable).most_common(3)
        names = ", ".join(f"{number:,} × {name}" if number > 1 else name for name, number in common)
        return _row(span(f"⋯ {count(len(inside), noun)}: {names}", MUTED, 10))


def _outside_bodies(op: Op) -> list[Op]:
    """The op and those in it, but for the scalar bodies of tileable ops."""
    blocks = [] if isinstance(op, Tileable) else op.blocks
    return [op, *(found for block in blocks for inner in block for found in _outside_bodies(inner))]


def _is_script(op: Op) -> bool:
    inside = op.blocks[0].first if op.name == "builtin.module" and op.blocks else None
    return op.dialect == "transform" or (inside is not None and all(map(_is_script, inside.block)))


def _identity(scene: Scene, op: Op) -> str:
    step = scene.step_of(op)
    origin = f"made by step {op.made_by}, {step.name}" if step else "in the program from the start"
    return f' id="op{op.id}" tooltip="{style.escape(f"{op.name}: {origin}")}"'


def _row(content: str) -> str:
    return f'<tr><td align="left">{content}</td></tr>' if content[:6] != "<table" else f"<tr><td>{content}</td></tr>"


def _grid(lines: Sequence[Sequence[str]]) -> str:
    rows = []
    for *cells, last in lines:
        left = "".join(f'<td align="left">{cell}</td><td width="14"></td>' for cell in cells)
        rows.append(f'<tr>{left}<td align="right">{last}</td></tr>')
    return f'<table border="0" cellspacing="0" cellpadding="0">{"".join(rows)}</table>'
