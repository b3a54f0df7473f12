"""An exercise that checks its own answers."""

from __future__ import annotations

import hashlib
import html
import json
import numbers
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tiler.errors import TilerError, as_text
from tiler.schedule import Schedule

LOG_VARIABLE = "TILER_GRADE_LOG"
"""Names a file to which exercises add what happens to them, one JSON object a line. `tiler grade` sets it."""


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `Exercise.check` found. It is true if the exercise is solved."""

    solved: bool
    message: str
    cost: float | None = None

    def __bool__(self) -> bool:
        return self.solved

    def __repr__(self) -> str:
        return f"{'Solved' if self.solved else 'Not yet'}. {self.message}".rstrip()

    def _repr_html_(self) -> str:
        return _panel(
            "✓ Solved." if self.solved else "✗ Not yet.", self.message, "#2e8540" if self.solved else "#c77700"
        )


class Exercise:
    """A program to improve, and what counts as done.

    An answer is a schedule that starts from `start` and keeps its values. It must pass each test in `requires`, a list
    of `(test, hint)` pairs, and its `cost`, a function of a schedule that counts `unit`, must be `at_most` the goal.
    `hint` is shown while the cost is too high: a text, or a function from the answer to one.

    >>> exercise = tiler.Exercise(
    ...     "one-step", "Tile the matmul in a single step.", tiler.kernels.matmul(8, 8, 8),
    ...     requires=[(lambda s: "scf.for" in s.to_mlir(), "There is no loop yet.")],
    ...     cost=lambda s: len(s.history), at_most=1, unit="steps",
    ... )
    >>> exercise.check(exercise.start)
    Not yet. There is no loop yet.
    >>> exercise.check(exercise.start.tile_to_for("linalg.matmul", [4, 4]))
    Solved. Steps: 1; the goal is at most 1.
    """

    def __init__(
        self,
        name: str,
        task: str,
        start: Any,
        *,
        requires: Sequence[tuple[Callable[[Schedule], object], str]] = (),
        cost: Callable[[Schedule], float] | None = None,
        at_most: float | None = None,
        unit: str = "cost",
        hint: str | Callable[[Schedule], str] = "",
    ) -> None:
        if (cost is None) != (at_most is None) or (cost is None and not requires):
            raise TilerError(
                f"exercise {name} has no goal.\n  Give it both cost= and at_most=, or requires=, or all three."
            )
        _check_goal(requires, cost, at_most, unit)
        self._name, self._task = as_text(name), as_text(task)
        self._start = start if isinstance(start, Schedule) else Schedule(start)
        self._requires, self._cost, self._at_most, self._unit, self._hint = list(requires), cost, at_most, unit, hint
        self._log(None)

    @property
    def start(self) -> Schedule:
        """The schedule that an answer must start from."""
        return self._start

    def check(self, answer: Any) -> Verdict:
        """Judge an answer. A wrong one raises nothing, so the notebook goes on."""
        try:
            verdict = self._judge(answer)
        except TilerError as error:
            verdict = Verdict(False, error.message)
        self._log(verdict)
        return verdict

    def _judge(self, answer: Any) -> Verdict:
        if not isinstance(answer, Schedule):
            return Verdict(
                False, "The answer must be a schedule: apply steps to this exercise's .start, and pass the result."
            )
        given, lineage = self._start, answer._lineage()
        depth = len(given.history)
        if depth >= len(lineage) or any(str(a.module) != str(b.module) for a, b in zip(lineage, given._lineage())):
            return Verdict(
                False, "This schedule starts from another program. Apply your steps to this exercise's .start."
            )
        answer = answer._changed(_inputs=given._inputs)  # smaller example inputs must not lower the cost
        answer.check()
        unmet = next((hint for test, hint in self._requires if not test(answer)), None)
        if unmet is not None or self._cost is None or self._at_most is None:
            return Verdict(unmet is None, unmet or "")
        cost = self._cost(answer)
        standing = f"{self._unit[:1].upper()}{self._unit[1:]}: {cost:,.10g}; the goal is at most {self._at_most:,.10g}."
        if cost <= self._at_most:
            return Verdict(True, standing, float(cost))
        return Verdict(
            False, f"{standing} {self._hint(answer) if callable(self._hint) else self._hint}".rstrip(), float(cost)
        )

    def _log(self, verdict: Verdict | None) -> None:
        path = os.environ.get(LOG_VARIABLE)
        if path is None:
            return
        entry: dict[str, Any] = {"exercise": self._name}
        if verdict is None:
            # What the goal makes of the start stands for the functions that define it.
            start = self._start
            tests = [(bool(test(start)), hint) for test, hint in self._requires]
            definition = str(start.module), self._at_most, self._cost and float(self._cost(start)), tests
            entry["fingerprint"] = hashlib.sha256(repr(definition).encode()).hexdigest()
        else:
            entry |= {"solved": verdict.solved, "cost": verdict.cost}
        with open(path, "a", encoding="utf-8") as log:
            print(json.dumps(entry), file=log)

    def __repr__(self) -> str:
        return f"Exercise {self._name}: {self._task}"

    def _repr_html_(self) -> str:
        return _panel(f"Exercise {self._name}.", self._task, "#3d7dca")


def _check_goal(requires: Any, cost: Any, at_most: Any, unit: Any) -> None:
    """A slip should show when the teacher sets the exercise, and not when a student answers it."""

    def is_pair(entry: Any) -> bool:
        return isinstance(entry, list | tuple) and len(entry) == 2 and callable(entry[0]) and isinstance(entry[1], str)

    if not isinstance(requires, list | tuple) or not all(map(is_pair, requires)):
        raise TilerError('requires must be a list of (test, hint) pairs.\n  Write [(lambda s: ..., "A hint.")].')
    if cost is not None and not (callable(cost) and isinstance(at_most, numbers.Real) and isinstance(unit, str)):
        raise TilerError("cost must be a function of a schedule, at_most a number, and unit a text.")


def _panel(title: str, text: str, colour: str) -> str:
    style = f"border-left: 4px solid {colour}; padding: 0.4em 0.8em; white-space: pre-wrap"
    content = f"<b>{html.escape(title)}</b> {html.escape(text)}"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{content}</div>'
