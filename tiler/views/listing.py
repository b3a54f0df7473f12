"""IR as highlighted HTML, whole or as the difference between two modules."""

from __future__ import annotations

import difflib
import html
import re
from collections.abc import Sequence

from tiler.ir import Op
from tiler.syntax import print_lines

_TOKEN = re.compile(
    r"""(?P<comment>//.*)|(?P<string>"(?:[^"\\]|\\.)*")|(?P<variable>[%^][\w$.#-]+)|(?P<symbol>[@#!][\w$.]+)"""
    r"""|(?P<type>\b(?:(?:tensor|memref|vector)<[\w?*]*|index\b(?!\.)|(?:[su]?i|b?f)(?:1|8|16|32|64)\b))"""
    r"""|(?P<op>\b[a-z_]+\.[a-z_][\w.]*|\b(?:module|return)\b)|(?P<number>\b\d[\w.]*)"""
)
_STYLES = {
    "comment": "color:var(--jp-content-font-color2,#5c6773)",
    "string": "color:var(--jp-mirror-editor-string-color,#ba2121)",
    "variable": "color:var(--jp-brand-color1,#1565c0)",
    "symbol": "color:var(--jp-warn-color1,#b45309)",
    "type": "color:var(--jp-content-font-color2,#5c6773)",
    "op": "font-weight:bold",
    "number": "color:var(--jp-success-color1,#1a7f37)",
}
_MAX_COLUMNS = 600
_MAX_LINES = 2000


def highlight(line: str) -> str:
    line = line if len(line) <= _MAX_COLUMNS else line[:_MAX_COLUMNS] + " …"
    parts, position = [], 0
    for token in _TOKEN.finditer(line):
        parts.append(html.escape(line[position : token.start()]))
        parts.append(f'<span style="{_STYLES[token.lastgroup or ""]}">{html.escape(token[0])}</span>')
        position = token.end()
    return "".join(parts) + html.escape(line[position:])


def linked_listing(root: Op) -> str:
    """One `<div>` a line, with the key of the op that it belongs to."""
    lines = print_lines(root)
    rows = [f'<div data-key="op{op.id}">{highlight(text)}</div>' for op, text in lines[:_MAX_LINES]]
    return "".join(rows) + f'<div class="gap">{len(lines) - _MAX_LINES:,} more lines</div>' * (len(lines) > _MAX_LINES)


def text_diff(before: Sequence[str], after: Sequence[str]) -> str:
    """One `<div>` a line, of class `added`, `removed`, `same` or `gap`. Indentation alone is no change."""
    matcher = difflib.SequenceMatcher(None, [line.strip() for line in before], [line.strip() for line in after])
    rows: list[tuple[str, str]] = []
    for group in matcher.get_grouped_opcodes(2):
        rows.append(("gap", f"line {group[0][3] + 1}"))
        for action, old_start, old_end, start, end in group:
            if action != "equal":
                rows += [("removed", f"− {line}") for line in before[old_start:old_end]]
            kind, sign = ("same", " ") if action == "equal" else ("added", "+")
            rows += [(kind, f"{sign} {line}") for line in after[start:end]]
    if len(rows) > _MAX_LINES:
        rows[_MAX_LINES:] = [("gap", f"{len(rows) - _MAX_LINES:,} more lines")]
    shown = (f'<div class="{kind}">{text if kind == "gap" else highlight(text)}</div>' for kind, text in rows)
    return "".join(shown) or '<div class="gap">The text is the same.</div>'
