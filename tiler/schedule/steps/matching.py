"""Queries that find ops."""

from __future__ import annotations

from tiler.dialects.transform.matching import Match
from tiler.errors import TransformError, did_you_mean
from tiler.schedule.declare import Results, query
from tiler.schedule.run import Run, Target


@query(Match)
def match(run: Run, name: str, *, inside: Target | None = None) -> Results:
    """A handle to the ops with this name."""
    scopes = [run.root] if inside is None else run.ops(inside)
    ops = [op for scope in scopes for op in scope.walk(post_order=True)]
    found = [op for op in ops if op.name == name]
    if not found:
        raise TransformError(f"no op is named {name}.{did_you_mean(name, (op.name for op in ops))}")
    return {"matched": found}
