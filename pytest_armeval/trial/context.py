"""What a trial has of its run: the context that a process's trials share, and its client."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_armeval.errors import ArmevalError, TrialError
from pytest_armeval.judging.panel import Panel
from pytest_armeval.planning.fingerprint import judge_digest
from pytest_armeval.planning.registry import Registry
from pytest_armeval.protocol import ControllerProtocol, MeterProtocol
from pytest_armeval.records import Plan, Schedule, SetGuidance, Task, TrialKey
from pytest_armeval.workspace.factory import WorkspaceFactory
from pytest_armeval.workspace.trees import Recipe


@dataclass(frozen=True)
class Worker:
    """What a process needs to run trials. `name` is xdist's for it, and empty in a serial run."""

    name: str
    plan: Plan
    workspaces: WorkspaceFactory
    registry: Registry
    controller: ControllerProtocol


@dataclass(frozen=True)
class WorkerContext(Worker):
    """A worker, once collection has given it the schedule."""

    schedule: Schedule

    @cached_property
    def tasks(self) -> dict[str, Task]:
        return {task.id: task for task in self.schedule.tasks}

    @cached_property
    def panel(self) -> Panel:
        return Panel(self.schedule.judges, self.plan.settings)

    @cached_property
    def judge_digest(self) -> str:
        return judge_digest(self.plan, self.schedule)

    @cached_property
    def _trees(self) -> dict[tuple[str, str], str | None]:
        return {(variant.task, variant.arm): variant.tree for variant in self.schedule.variants}

    def recipe(self, key: TrialKey) -> Recipe | None:
        """How to build this workspace, if the task has one."""
        if not (tree := self._trees[key.task, key.arm]):
            return None
        start, hidden = self.tasks[key.task].start, self.schedule.hidden
        recipe = self.workspaces.recipe(start, self.plan.arm(key.arm).edits, hidden)
        if self.workspaces.trees().layout(recipe).tree != tree:
            raise TrialError(f"worker {self.name} builds another workspace than the controller")
        if ablation := self.plan.ablation:
            [guidance] = recipe.edits
            assert isinstance(guidance, SetGuidance)
            half = ablation.trim(guidance, ablation.held(key))
            return replace(recipe, edits=(half,))
        return recipe


class ControllerClient:
    """A trial's handle on its meter. `guard` keeps the first of our errors as `fault`.

    A test that catches the error then does not change the trial's status.
    """

    def __init__(self, controller: ControllerProtocol, key: TrialKey) -> None:
        self._controller, self._key = controller, key
        self.fault: ArmevalError | None = None

    @property
    def meter(self) -> MeterProtocol:
        return self._controller.meter(self._key)

    @contextmanager
    def guard(self) -> Iterator[None]:
        if self.fault:
            raise self.fault
        try:
            yield
        except ArmevalError as error:
            self.fault = self.fault or error
            raise
