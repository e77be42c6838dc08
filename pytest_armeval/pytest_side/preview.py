"""--armeval-plan: what a run would compare, cost and be able to find."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean

from pytest_armeval.config.settings import Cell
from pytest_armeval.control.controller import Controller
from pytest_armeval.control.preparation import PreparedRun
from pytest_armeval.errors import UsageError
from pytest_armeval.models.prices import tariff_of
from pytest_armeval.planning.rules import judge_rules
from pytest_armeval.planning.schedule import treatment
from pytest_armeval.records import Arm, Endpoint, Schedule, Task, Trial, TrialKey
from pytest_armeval.report.ablation import plan_lines
from pytest_armeval.report.power import reach_lines
from pytest_armeval.store import Store
from pytest_armeval.text import some

DIFF_LINES = 12
EARLIER_RUNS = 20
# Input tokens, output tokens and seconds of one trial, low and high, where no run tells better.
_CHAT = ((300, 50, 1), (8_000, 1_000, 20))
_AGENT = ((20_000, 1_000, 30), (500_000, 15_000, 600))
_JUDGE = ((600, 100, 0), (4_000, 600, 0))


def preview_lines(controller: Controller, work: PreparedRun) -> list[str]:
    plan, schedule = controller.plan, work.schedule
    lines = plan_lines(plan, schedule) if plan.ablation else []
    for arm in () if plan.ablation else plan.arms:
        if arm.name != plan.baseline:
            title = f"{arm.name} against {plan.baseline}:"
            lines += [title, *_difference(controller, schedule, arm), ""]
    needless = work.needless
    reused = {key for key, found in work.stored.items() if found.complete}
    keys = [key for key in work.queue if key not in needless and key not in reused]
    free = Counter(
        [*needless.values(), *["stored" if plan.settings.resume else "reused"] * len(reused)]
    )
    design = f"{len(schedule.tasks)} tasks, {len(plan.arms)} arms, {len(plan.cells)} cell(s)"
    lines.append(f"{design}: {len(keys)} trials to run")
    lines += [f"  {count} more are not needed: {why}" for why, count in free.items()]
    least = most = 0.0
    for cell in plan.cells:
        mine = [key for key in keys if key.cell == cell.name]
        if mine:
            text, cheap, dear = _estimate(controller, schedule, cell, mine)
            least, most = least + cheap, most + dear
            lines.append(f"{cell.name}: {text}")
        if len(plan.arms) > 1 and mine and not plan.ablation:
            lines += [f"  {line}" for line in reach_lines(plan, schedule, cell.name)]
    budget = plan.settings.budget
    if most <= budget:
        return [*lines, f"The budget is ${budget:g}. No model was called."]
    return [
        *lines,
        f"The budget of ${budget:g} {'will' if least > budget else 'may'} stop the run early.",
        "Raise --armeval-budget, lower --armeval-repeats or select fewer tasks.",
        "No model was called.",
    ]


def _difference(controller: Controller, schedule: Schedule, arm: Arm) -> list[str]:
    plan, layouts = controller.plan, controller.builder.layouts
    baseline = plan.arm(plan.baseline)
    contents = {(variant.task, variant.arm): variant.content for variant in schedule.variants}
    tasks = [
        t.id for t in schedule.tasks if contents[t.id, arm.name] != contents[t.id, baseline.name]
    ]
    if not tasks:
        return ["  identical on every task"]
    lines = [f"  differs on {len(tasks)} of {len(schedule.tasks)} tasks"]
    lines += [f"  lacks {part[0]}" for part in treatment(baseline) if part not in treatment(arm)]
    for part in arm.parts:
        gives = [f"{len(part.system)} characters of system prompt"] if part.system else []
        gives += [f"skill {skill.name}" for skill in part.skills]
        gives += [f"tool {tool.name}" for tool in part.tools]
        gives += ["passages for each prompt"] if part.retrieves else []
        lines += [f"  adds {some(gives)}"] if gives and part not in baseline.parts else []
    before, after = (layouts.get((tasks[0], side.name)) for side in (baseline, arm))
    if before and after and (paths := sorted({*before.arm_files, *after.arm_files})):
        change = next(
            v.change for v in schedule.variants if (v.task, v.arm) == (tasks[0], arm.name)
        )
        diff = schedule.changes.get(change or "", "").splitlines()
        diff = [line for line in diff if not line.startswith((" ", "@@", "--- "))]
        lines += [f"  files: {some(paths)}", *(f"    {line}"[:80] for line in diff[:DIFF_LINES])]
        lines += [f"    and {len(diff) - DIFF_LINES} more lines"] if len(diff) > DIFF_LINES else []
    return lines


def _paid_before(store: Store, cell: Cell) -> Iterator[Trial]:
    """The trials that recent runs bought with this model and harness."""
    for folder in store.runs()[-EARLIER_RUNS:]:
        with suppress(UsageError):
            kinds = {each.name: (each.model, each.harness) for each in folder.plan().cells}
            alike = {name for name in kinds if kinds[name] == (cell.model, cell.harness)}
            trials = (t for t in (folder.history() if alike else ()) if t.key.cell in alike)
            yield from (trial for trial in trials if trial.complete and not trial.reused_from)


def _estimate(
    controller: Controller, schedule: Schedule, cell: Cell, keys: list[TrialKey]
) -> tuple[str, float, float]:
    """The cell's cost and time in words, and the least and the most dollars."""
    tasks = {task.id: task for task in schedule.tasks}
    workers, calls = controller.invocation.workers, controller.invocation.concurrency
    only_questions = all(tasks[key.task].kind == "question" for key in keys)
    at_once = workers or (min(cell.concurrency or calls, calls) if only_questions else 1)
    scale = 1 / min(at_once, len(keys)) / 60
    if known := [
        trial for trial in _paid_before(controller.store, cell) if trial.key.task in tasks
    ]:
        dollars = len(keys) * fmean(trial.charged_usd for trial in known)
        minutes = len(keys) * fmean(trial.seconds for trial in known) * scale
        text = f"about ${dollars:.2f} and {minutes:.1f} min, from {len(known)} earlier trials"
        return text, dollars, dollars
    guesses = [
        [_guess(controller, schedule, cell, tasks[key.task], end) for key in keys] for end in (0, 1)
    ]
    (cheap, quick), (dear, slow) = (map(sum, zip(*guess, strict=True)) for guess in guesses)
    span = f"${cheap:.2f} to ${dear:.2f} and {quick * scale:.1f} to {slow * scale:.1f} min"
    return f"{span}, a guess until a run is stored", cheap, dear


def _guess(
    controller: Controller, schedule: Schedule, cell: Cell, task: Task, end: int
) -> tuple[float, float]:
    """Dollars and seconds of one trial, at the low or the high end."""
    calls = []
    if task.uses_agent and cell.model:
        coding = controller.builder.registry.harness(cell, task).runs_commands
        calls.append((Endpoint.of(cell), (_AGENT if coding else _CHAT)[end]))
    if task.uses_judge:
        members = 3 if controller.plan.settings.judge_panel else 1
        calls += [(judge, _JUDGE[end]) for judge in schedule.judges] * members
    calls += [(judge, _JUDGE[end]) for judge in schedule.judges] * judge_rules(schedule.rules, task)
    dollars = 0.0
    for endpoint, (read, written, _) in calls:
        price = tariff_of(endpoint).tiers[0].price
        dollars += (read * price.input + written * price.output) / 1e6
    return dollars, sum(seconds for _, (_, _, seconds) in calls)
