"""Which rules hold for a task, and whether a run will be able to decide them."""

from collections.abc import Iterable

from pytest_armeval.agents.harness import Harness
from pytest_armeval.config.settings import Cell
from pytest_armeval.errors import UsageError
from pytest_armeval.planning.registry import Registry
from pytest_armeval.records import Plan, Rule, Schedule, Task
from pytest_armeval.rules.skills import is_trigger

_NOTHING_SCORES = {
    "folder": "nothing would score this task; add grader, rubric or reference, or write a rule",
    "question": "nothing would score this question; pass --judge, or --armeval-match=contains "
    "with a reference, or give it contains, not_contains, regex or a rule",
}


def rules_for(schedule: Schedule, task: Task, harness: Harness) -> list[Rule]:
    """A suite may mix coding tasks with questions, which its rules on files do not reach."""
    if not task.uses_agent:
        return []
    has_files = task.uses_workspace or harness.runs_commands
    return [r for r in (*schedule.rules, *task.rules) if has_files or not r.needs_workspace]


def judge_rules(shared: Iterable[Rule], task: Task) -> int:
    """How many of the suite's rules and the task's own may ask the judge in one trial."""
    asks = task.uses_agent and not is_trigger(task)
    return sum(bool(rule.judge) for rule in (*shared, *task.rules)) if asks else 0


def check_rules(plan: Plan, schedule: Schedule, registry: Registry) -> None:
    """Raises UsageError for a rule that could not be decided, or a task that measures nothing."""
    shared = {rule.id for rule in schedule.rules}
    for task in schedule.tasks:
        if twice := sorted(shared.intersection(rule.id for rule in task.rules)):
            raise UsageError(
                f"{task.origin}: the rule id {twice[0]!r} is in the rules file too; rename one"
            )
        if task.rules and not task.uses_agent:
            raise UsageError(f"{task.origin}: has rules, but no `agent` to hold to them")
    for cell in plan.cells:
        harnesses = [(t, registry.harness(cell, t)) for t in schedule.tasks if t.uses_agent]
        reached = {rule.id for task, each in harnesses for rule in rules_for(schedule, task, each)}
        if harnesses and (unreached := shared - reached):
            raise UsageError(_no_workspace(min(unreached), cell))
        for task, harness in harnesses:
            rules = rules_for(schedule, task, harness)
            if problem := _problem(task, rules, harness, cell):
                raise UsageError(f"{task.origin}: {problem}")
            if not (task.scored or rules or plan.settings.check):
                raise UsageError(f"{task.origin}: {_NOTHING_SCORES[task.kind]}")


def _problem(task: Task, rules: list[Rule], harness: Harness, cell: Cell) -> str | None:
    if left_out := [rule.id for rule in task.rules if rule not in rules]:
        return _no_workspace(left_out[0], cell)
    on_actions = [rule.id for rule in rules if rule.needs_actions]
    if on_actions and not harness.records_actions(cell):
        return (
            f"rule {on_actions[0]!r} looks at the agent's actions, and the {harness.name} harness "
            "keeps no record of them; have it call its model through the gateway, or use changed, "
            "added or check"
        )
    return None


def _no_workspace(rule: str, cell: Cell) -> str:
    return (
        f"rule {rule!r} looks at the agent's files, and in cell {cell.name} it has no workspace; "
        "use a harness that has one, such as --armeval-harness=builtin"
    )
