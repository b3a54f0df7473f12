"""The schedules that an explorer holds, and which of them it shows."""

from __future__ import annotations

from collections.abc import Sequence

from tiler import Schedule, Step


class Branches:
    """Each branch is the lineage of a schedule. `branch` and `age` say which schedule is on show."""

    def __init__(self, tips: Sequence[Schedule]) -> None:
        self.lineages = [tip._lineage() for tip in tips]
        self.branch, self.age = 0, len(tips[0].history)
        self.compared: int | None = 1 if len(tips) > 1 else None

    @property
    def current(self) -> Schedule:
        return self.lineages[self.branch][self.age]

    @property
    def baseline(self) -> Schedule:
        """What the current schedule is compared with: the end of another branch, or else its parent."""
        if self.compared is not None:
            return self.lineages[self.compared][-1]
        return self.lineages[self.branch][max(self.age - 1, 0)]

    def show(self, branch: int, age: int) -> None:
        self.branch = min(branch, len(self.lineages) - 1)
        self.age, self.compared = min(age, len(self.lineages[self.branch]) - 1), None

    def add(self, schedule: Schedule) -> None:
        """A step after the current schedule. One from the middle of a branch starts a new branch."""
        lineage = self.lineages[self.branch]
        if self.age + 1 < len(lineage):
            self.lineages.append(lineage[: self.age + 1])
            self.branch = len(self.lineages) - 1
        self.lineages[self.branch].append(schedule)
        self.show(self.branch, self.age + 1)

    @property
    def can_undo(self) -> bool:
        return len(self.lineages[self.branch]) > 1

    def undo(self) -> None:
        """Take back the last step of this branch. A branch with no step of its own left goes."""
        if not self.can_undo:
            return
        lineage = self.lineages[self.branch]
        lineage.pop()
        others = [other for other in self.lineages if other is not lineage]
        if home := next((other for other in others if descends(other[-1], lineage[-1])), None):
            self.lineages, self.branch = others, others.index(home)
        self.show(self.branch, len(lineage) - 1)


def descends(schedule: Schedule, ancestor: Schedule) -> bool:
    steps: tuple[Step, ...] = ancestor.history
    return schedule._origin is ancestor._origin and schedule.history[: len(steps)] == steps
