"""The last checks before any spending: models, keys, programs and the sandbox."""

from collections.abc import Iterable

from pytest_armeval.agents.harness import Harness, Preflight
from pytest_armeval.config.settings import Cell
from pytest_armeval.errors import UsageError
from pytest_armeval.models.catalog import locate
from pytest_armeval.models.models import Models
from pytest_armeval.planning.rules import judge_rules
from pytest_armeval.planning.schedule import ScheduleBuilder
from pytest_armeval.records import Endpoint, Schedule, TrialKey, from_fields


def harnesses_in_use(
    builder: ScheduleBuilder, schedule: Schedule, keys: Iterable[TrialKey]
) -> list[tuple[Cell, Harness]]:
    tasks = {task.id: task for task in schedule.tasks if task.uses_agent}
    cells = {cell.name: cell for cell in builder.plan.cells}
    pairs = ((cells[key.cell], tasks[key.task]) for key in keys if key.task in tasks)
    used = ((cell, builder.registry.harness(cell, task)) for cell, task in pairs)
    return list({(cell.name, harness.name): (cell, harness) for cell, harness in used}.values())


def check_programs(
    builder: ScheduleBuilder, schedule: Schedule, keys: Iterable[TrialKey]
) -> dict[str, str]:
    """The version of each cell's program."""
    plan, workspaces, versions = builder.plan, builder.workspaces, {}
    for cell, harness in harnesses_in_use(builder, schedule, keys):
        if harness.needs_model and not cell.model:
            named = [other.name for other in plan.settings.cells if other.model]
            raise UsageError(
                "no model is set; pass --armeval-model, such as openai/gpt-5.4-mini, "
                "anthropic/claude-haiku-4-5 or local/HuggingFaceTB/SmolLM2-360M-Instruct"
                + (f", or --matrix-cell with one of {', '.join(named)}" if named else "")
            )
        if harness.runs_commands:
            workspaces.sandbox().require(f"the {harness.name} harness")
        provider = locate(Endpoint.of(cell))[0] if cell.model else None
        preflight = from_fields(Preflight, plan, workspaces, cell=cell, provider=provider)
        if version := harness.check(preflight):
            versions[cell.name] = version
    for task in schedule.tasks:
        if task.kind == "folder" or (task.uses_workspace and task.uses_agent and task.start.setup):
            workspaces.sandbox().require(task.id)
        elif task.uses_workspace:
            workspaces.sandbox()
    return versions


def check_keys(
    builder: ScheduleBuilder, models: Models, schedule: Schedule, keys: list[TrialKey]
) -> None:
    judged = {
        task.id for task in schedule.tasks if task.uses_judge or judge_rules(schedule.rules, task)
    }
    if any(key.task in judged for key in keys):
        for endpoint in schedule.judges:
            models.check(endpoint)
    for cell, harness in harnesses_in_use(builder, schedule, keys):
        if cell.model:
            models.check(Endpoint.of(cell), subscription=harness.takes_subscription)
