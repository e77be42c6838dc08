"""Digests that say whether a stored trial is still the one that a run would buy."""

from dataclasses import replace

from pytest_armeval.judging.panel import Panel
from pytest_armeval.planning.rules import judge_rules
from pytest_armeval.planning.schedule import ScheduleBuilder, treatment
from pytest_armeval.records import Plan, Schedule, TrialKey, digest


def fingerprints(builder: ScheduleBuilder, schedule: Schedule) -> dict[TrialKey, str]:
    """For each trial, a digest of all that decides what its agent does and how that is checked."""
    plan, settings = builder.plan, builder.plan.settings
    shared = digest(settings.affecting("agent"), schedule.image, schedule.rules, plan.ablation)
    cells = {
        cell.name: digest(
            shared,
            replace(cell, price=None, concurrency=None, api_key_env=None),
            schedule.versions.get(cell.name),
            settings.harnesses.get(cell.harness or ""),
        )
        for cell in plan.cells
    }
    tasks = {task.id: task for task in schedule.tasks}
    contents = {(variant.task, variant.arm): variant.content for variant in schedule.variants}
    treatments = {arm.name: digest(treatment(arm)) for arm in plan.arms}
    guidance: dict[str, str] = {}
    judge = schedule.judges and judge_digest(plan, schedule)
    found = {}
    for key in schedule.trials:
        task, cell = tasks[key.task], plan.cell(key.cell)
        content, layout = contents[key.task, key.arm], builder.layouts.get((key.task, key.arm))
        if layout and not builder.sees_files(task, cell) and not task.uses_arm:
            # Such a trial sees the guidance alone, so it outlives changes to the code.
            if content not in guidance:
                guidance[content] = digest(layout.guidance)
            content = guidance[content]
        own_code = builder.runs_project_code(task, cell) and schedule.code
        arm = content, treatments[key.arm], plan.ablation and plan.ablation.held(key)
        rules = task.rules, task.scored, judge_rules(schedule.rules, task) and judge
        found[key] = digest(task.digest, task.start.setup, rules, arm, cells[key.cell], own_code)
    return found


def judge_digest(plan: Plan, schedule: Schedule) -> str:
    """Equal for two runs that would judge an answer alike."""
    settings = plan.settings
    grounds = plan.docs if settings.grounded_from_topics else None
    # Whether a task is judged at all is in the task.
    judging = settings.affecting("judge") | {"judge": True}
    return digest(Panel(schedule.judges, settings).digest, judging, grounds)
