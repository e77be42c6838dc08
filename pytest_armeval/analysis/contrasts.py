"""Two sets of trials, paired by task. Imports nothing heavy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pytest_armeval.analysis.metrics import Metric
from pytest_armeval.analysis.pairing import Group, Pairing, borrowed_keys, selected
from pytest_armeval.records import Plan, Schedule, Task, Trial, TrialKey
from pytest_armeval.stats.pairs import Pair

T = TypeVar("T")


def is_unknown(trial: Trial) -> bool:
    """An error, or a skip that came after the agent's answer and so may depend on it."""
    return trial.status == "error" or (trial.status == "skipped" and bool(trial.answer_digest))


@dataclass
class TaskTrials:
    """One task's trials on the two sides, in one cell. `complete` are those that are compared.

    If it is `blocked`, the sides line up block by block, and a trial counts only if its partner
    does. If the sides have the `same` content, both hold the baseline's trials.
    """

    task: Task
    before: Sequence[Trial]
    after: Sequence[Trial]
    blocked: bool = True
    same: bool = False

    def __post_init__(self) -> None:
        old, new = ([t if t.complete else None for t in s] for s in (self.before, self.after))
        self.complete = self._paired(old, new)
        olds, news = ({trial.answer_digest for trial in side if trial} for side in (old, new))
        self._repeated = len(olds) <= 1 and len(news) <= 1 if any(olds | news) else None
        self._values: dict[object, Pair | None] = {}

    def has(self, metric: Metric) -> bool:
        if metric.applies:
            return metric.applies(self.task)
        return any(t.complete and metric.read(t) is not None for t in (*self.before, *self.after))

    def values(self, metric: Metric) -> Pair | None:
        """None unless both sides have a value."""
        if metric.applies and not metric.applies(self.task):
            return None
        read, (old, new) = metric.read, self.complete
        if read not in self._values:
            self._values[read] = self._pair(tuple(map(read, old)), tuple(map(read, new)))
        return self._values[read]

    def imputed(self, metric: Metric, errors_as: float | None) -> Pair | None:
        """An error after the change has this value, and one before it the opposite."""
        if errors_as is None or self.same or not self.has(metric):
            return self.values(metric)
        old, new = (
            tuple(metric.read(t) if t.complete else fill if is_unknown(t) else None for t in side)
            for side, fill in ((self.before, 1 - errors_as), (self.after, errors_as))
        )
        return self._pair(old, new)

    def _pair(self, old: tuple[Any, ...], new: tuple[Any, ...]) -> Pair | None:
        if None in old or None in new:
            old, new = self._paired(old, new)
        return Pair(old, new, self._repeated) if old and new else None

    def _paired(
        self, old: Sequence[T | None], new: Sequence[T | None]
    ) -> tuple[tuple[T, ...], tuple[T, ...]]:
        if self.blocked:
            both = [
                (a, b) for a, b in zip(old, new, strict=True) if a is not None and b is not None
            ]
            return tuple([a for a, _ in both]), tuple([b for _, b in both])
        return tuple(a for a in old if a is not None), tuple(b for b in new if b is not None)


@dataclass(frozen=True, eq=False)
class Contrast:
    """For each cell, the matches by task. `share` is the part of alpha left by early stopping."""

    cells: Sequence[Mapping[str, TaskTrials]]
    share: float = 1.0

    def matches(self) -> Iterator[TaskTrials]:
        return (match for cell in self.cells for match in cell.values())

    def compared(self) -> tuple[list[Trial], list[Trial]]:
        """The trials that are compared, before and after."""
        sides = [match.complete for match in self.matches()]
        return [t for old, _ in sides for t in old], [t for _, new in sides for t in new]

    def trials(self) -> Iterator[Trial]:
        return (trial for match in self.matches() for trial in (*match.before, *match.after))


class TrialTable:
    """The results so far, by cell, arm and task."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self.keys = selected(schedule)
        self.lenders = borrowed_keys(plan, schedule)
        self.tasks = {task.id: task for task in schedule.tasks}
        self.records: dict[TrialKey, Trial] = {}
        # The comparison over all cells shares the cells' matches, and so the values read from them.
        self._matches: dict[object, TaskTrials] = {}

    def add(self, trial: Trial) -> None:
        self._matches.clear()
        scored = self.tasks[trial.key.task].scored
        self.records[trial.key] = trial if scored else replace(trial, score=None)

    def get(self, key: TrialKey) -> Trial | None:
        """Its own result or, if it did not run, the one that it borrows."""
        own = self.records.get(key)
        if self.lenders and key in self.lenders and not (own and own.status != "skipped"):
            return self.records.get(self.lenders[key])
        return own

    def side(self, group: Group) -> dict[int, Trial]:
        """By repeat."""
        return {key.repeat: t for key in self.keys.get(group, ()) if (t := self.get(key))}

    def contrast(
        self, pairing: Pairing, tasks: Sequence[str], share: float = 1.0, *, blocked: bool = True
    ) -> Contrast:
        cells = [
            {t: self._match(pairing, cell, t, blocked) for t in tasks} for cell in pairing.cells
        ]
        return Contrast(cells, share)

    def _match(self, pairing: Pairing, cell: str, task: str, blocked: bool) -> TaskTrials:
        sides, same = pairing.sides(cell, task), task in pairing.same
        if (sides, blocked) not in self._matches:
            before, after = map(self.side, sides)
            if same:
                after = before
            elif blocked and before.keys() != after.keys():
                before = {repeat: trial for repeat, trial in before.items() if repeat in after}
                after = {repeat: after[repeat] for repeat in before}
            trials = [*before.values()], [*after.values()]
            self._matches[sides, blocked] = TaskTrials(self.tasks[task], *trials, blocked, same)
        return self._matches[sides, blocked]
