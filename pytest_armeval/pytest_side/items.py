"""Pytest nodes for question files and task folders, as trials and under --armeval-check."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_armeval.errors import ArmevalError
from pytest_armeval.judging.calibration import rank_references
from pytest_armeval.records import Plan, Task, TrialKey
from pytest_armeval.tasks.checking import check_folder
from pytest_armeval.tasks.folders import TaskFolder
from pytest_armeval.tasks.questions import Question
from pytest_armeval.trial.context import WorkerContext
from pytest_armeval.trial.trial import ActiveTrial

Body = Callable[[ActiveTrial], None]
Reader = Callable[["TaskFile"], Iterable[pytest.Item]]


@dataclass(frozen=True)
class TrialParams:
    """An arm, a cell and a repeat: what a task is multiplied by."""

    arm: str
    cell: str
    repeat: int
    label: str

    def key(self, task: str) -> TrialKey:
        return TrialKey(task, self.arm, self.cell, self.repeat)


@dataclass(frozen=True)
class ItemInfo:
    """What an item stands for: a trial, which has a `key`, or a `check` of --armeval-check.

    A question or task folder has a `body`, where a test has its own code.
    """

    task: Task
    key: TrialKey | None = None
    protect: tuple[str, ...] | None = None
    body: Body | None = None
    check: Callable[[WorkerContext], str | None] | None = None


ITEM_INFO = pytest.StashKey[ItemInfo]()


def trial_params(plan: Plan, repeats: int | None) -> list[TrialParams]:
    return [
        TrialParams(arm.name, cell.name, repeat, _label(f"{arm.name}-{cell.name}-r{repeat}"))
        for repeat in range(1, (repeats or plan.settings.repeats) + 1)
        for cell in plan.cells
        for arm in plan.arms
    ]


def _label(text: str) -> str:
    """Short, and left alone by pytest's escaping of ids."""
    short = re.sub(r"(rev:[0-9a-f]{12})[0-9a-f]+", r"\1", text)
    return re.sub(r"[^!-~]|[\\\[\]]", "_", short)


class TaskFile(pytest.File):
    """The collector of a question file or of a task folder's task.yaml."""

    def __init__(self, *, items: Reader, **rest: Any) -> None:
        super().__init__(**rest)
        self._items = items

    def collect(self) -> Iterable[pytest.Item]:
        return self._items(self)


class DataItem(pytest.Item):
    """The pytest item of a question, a task folder or a check. It has no traceback to show."""

    def runtest(self) -> None:
        """The TrialRunner plugin runs its `body` or its `check`."""

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, ArmevalError | pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def check_task(folder: TaskFolder, arm: str, context: WorkerContext) -> None:
    recipe = context.recipe(TrialKey(folder.task.id, arm, cell="", repeat=1))
    assert recipe

    seconds = folder.task.timeout or context.plan.settings.timeout
    if problem := check_folder(folder, lambda: context.workspaces.temporary(recipe, seconds)):
        pytest.fail(f"{folder.task.id}: {problem}")


def check_judge(questions: Iterable[Question], context: WorkerContext) -> str:
    pairs = [(each.prompt, each.references[0]) for each in questions if each.references]
    threads = context.plan.settings.concurrency or 8
    passed, summary = rank_references(context.panel, context.controller.check_judge, pairs, threads)
    if not passed:
        pytest.fail(summary)
    return summary
