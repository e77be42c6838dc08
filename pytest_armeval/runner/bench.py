"""What all the trials of one process share."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_armeval.config.settings import Cell
from pytest_armeval.errors import TrialError
from pytest_armeval.judging.panel import Panel
from pytest_armeval.records import Arm, Plan, Schedule, Task
from pytest_armeval.records.codec import digest
from pytest_armeval.runner.site import Site
from pytest_armeval.workspace.trees import Recipe

if TYPE_CHECKING:
    from pytest_armeval.runner.controller import Controller


def judge_digest(plan: Plan, schedule: Schedule) -> str:
    """Equal for two runs that would judge an answer alike."""
    grounds = plan.docs if plan.settings.grounded_from_topics else None
    return digest(Panel(schedule.judges, plan.settings).digest, grounds)


@dataclass
class Bench:
    """`worker` names this process to the controller."""

    plan: Plan
    schedule: Schedule
    site: Site
    controller: "Controller"
    worker: str

    def __post_init__(self) -> None:
        self.tasks: dict[str, Task] = {task.id: task for task in self.schedule.tasks}
        self.arms: dict[str, Arm] = {arm.name: arm for arm in self.plan.arms}
        self.cells: dict[str, Cell] = {cell.name: cell for cell in self.plan.cells}
        self._trees = {
            (variant.task, variant.arm): variant.tree for variant in self.schedule.variants
        }

    @cached_property
    def panel(self) -> Panel:
        return Panel(self.schedule.judges, self.plan.settings)

    @cached_property
    def judge_digest(self) -> str:
        return judge_digest(self.plan, self.schedule)

    def recipe(self, task: str, arm: str) -> Recipe | None:
        """How to build this workspace, if the task has one."""
        tree = self._trees[task, arm]
        if not tree:
            return None
        recipe = self.site.recipe(self.tasks[task].start, self.arms[arm], self.schedule.hidden)
        if self.site.trees().layout(recipe).tree != tree:
            raise TrialError(f"worker {self.worker} builds another workspace than the controller")
        return recipe
