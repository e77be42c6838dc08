"""Early stopping, decided from the records alone, so that the run and its report agree.

NumPy is imported only if it is on.
"""

import threading
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field, replace

from pytest_armeval.analysis.contrasts import Contrast, TrialTable
from pytest_armeval.analysis.pairing import Pairing, is_shard, level_of, pairings
from pytest_armeval.records import Plan, Schedule, Trial, TrialKey


@dataclass(frozen=True)
class Extent:
    """The tasks that a comparison is judged on, and the share of alpha that it is judged at."""

    tasks: tuple[str, ...]
    share: float = 1.0
    stopped: bool = False


@dataclass
class _Progress:
    """How far a comparison has come. It waits at the first task that is still running.

    `looks` are the shares of alpha by the number of measured tasks, the last being at the end.
    `measured` has that number after each task so far, and `stop` the share that it stopped at.
    """

    pairing: Pairing
    looks: dict[int, float]
    measured: list[int] = field(default_factory=list)
    stop: float | None = None


class EarlyStopping:
    """Thread-safe. A look waits for all earlier tasks, so the order of results cannot matter."""

    def __init__(self, plan: Plan, schedule: Schedule, *, pooled: bool = True) -> None:
        self.table = TrialTable(plan, schedule)
        self.pairings = [each for each in pairings(plan, schedule) if pooled or each.cell]
        self._plan = plan
        self._place = {task.id: place for place, task in enumerate(schedule.tasks)}
        level = level_of(plan, [each for each in self.pairings if each.cell])
        self._lock = threading.Lock()
        self._borrowers = defaultdict(list)
        for key, lender in self.table.lenders.items():
            self._borrowers[lender].append(key.arm)
        self._progress: dict[Pairing, _Progress] = {}
        # A shard sees too little to decide, and `all-pass` is a claim about every trial.
        if plan.settings.early_stop and not is_shard(plan) and plan.gate != "all-pass":
            from pytest_armeval.stats.sequential import plan_looks

            self._progress = {
                each: _Progress(each, plan_looks(len(each.differing), level))
                for each in self.pairings
                if not each.identical
            }

    def add(self, trial: Trial) -> None:
        """A later result for a key replaces the earlier, and reopens the looks that used it."""
        with self._lock:
            self.table.add(trial)
            for progress in self._using(trial.key):
                place = self._index(progress, trial.key.task)
                if place < len(progress.measured) and trial.key.task not in progress.pairing.same:
                    del progress.measured[place:]
                    progress.stop = None

    def unneeded(self, key: TrialKey) -> bool:
        """Whether every comparison that would use this trial has stopped before its task."""
        with self._lock:
            using = self._using(key)
            return bool(using) and all(
                self._advance(each) and self._index(each, key.task) >= len(each.measured)
                for each in using
            )

    def extent(self, pairing: Pairing) -> Extent:
        with self._lock:
            if not (progress := self._progress.get(pairing)):
                return Extent(pairing.tasks)
            if share := self._advance(progress):
                return Extent(pairing.tasks[: len(progress.measured)], share, stopped=True)
            return Extent(pairing.tasks, progress.looks[len(pairing.differing)])

    def _using(self, key: TrialKey) -> list[_Progress]:
        return [
            progress
            for each, progress in self._progress.items()
            if key.cell in each.cells
            and (key.arm in (each.arm, each.baseline) or each.arm in self._borrowers.get(key, ()))
        ]

    def _index(self, progress: _Progress, task: str) -> int:
        return bisect_left(progress.pairing.tasks, self._place[task], key=self._place.__getitem__)

    def _advance(self, progress: _Progress) -> float | None:
        pairing, measured, table = progress.pairing, progress.measured, self.table
        while not progress.stop and len(measured) < len(pairing.tasks):
            task, so_far = pairing.tasks[len(measured)], measured[-1] if measured else 0
            if task in pairing.same:
                measured.append(so_far)
                continue
            sides = [side for cell in pairing.cells for side in pairing.sides(cell, task)]
            if not all(table.get(key) for side in sides for key in table.keys.get(side, ())):
                break
            counts = any(all(match.complete) for match in table.contrast(pairing, [task]).matches())
            measured.append(so_far + counts)
            if counts and measured[-1] in progress.looks and self._can_stop(progress):
                progress.stop = progress.looks[measured[-1]]
        return progress.stop

    def _can_stop(self, progress: _Progress) -> bool:
        from pytest_armeval.analysis.looks import InterimLook

        pairing, count = progress.pairing, progress.measured[-1]
        total = len(pairing.differing)
        if count == total:
            return False
        done = len(progress.measured)
        seen, rest = pairing.tasks[:done], pairing.tasks[done:]
        # A look does not wait for the baseline's trials on tasks where the arms are the same.
        cells = [
            {t: replace(m, before=(), after=()) if m.same else m for t, m in cell.items()}
            for cell in self.table.contrast(pairing, seen).cells
        ]
        return InterimLook(
            plan=self._plan,
            pairings=self.pairings,
            pairing=pairing,
            contrast=Contrast(cells, progress.looks[count]),
            remaining=[self.table.tasks[task] for task in rest if task not in pairing.same],
            done=count / total,
            last_share=progress.looks[total],
        ).settled()
