"""From a run's records to its report: the same report whatever order the trials finished in."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_armeval.analysis.comparisons import compare
from pytest_armeval.analysis.gate import Objection, exit_code, objections
from pytest_armeval.analysis.metrics import spend
from pytest_armeval.analysis.results import Results
from pytest_armeval.config.settings import Cell
from pytest_armeval.records import Run, Trial, digest, from_fields
from pytest_armeval.report.ablation import with_parts
from pytest_armeval.report.arms import arm_row
from pytest_armeval.report.comparisons import comparison_row
from pytest_armeval.report.decision import decide
from pytest_armeval.report.gate import full_text, gate_message, reasons, stop_reason
from pytest_armeval.report.model import (
    FORMAT,
    CellRow,
    Gate,
    Report,
    RuleRow,
    Scorecard,
    TaskRow,
    TrialRow,
)
from pytest_armeval.report.notes import run_notes
from pytest_armeval.report.power import design_notes
from pytest_armeval.report.summaries import summaries


def build_report(run: Run) -> Report:
    # A large run makes many small objects and no cycles: looking for them is a quarter of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _build(run)
    finally:
        if collecting:
            gc.enable()


def _build(run: Run) -> Report:
    plan, schedule = run.plan, run.schedule
    results = Results(run)
    compared = compare(results)
    against = objections(results, compared)
    code = exit_code(results, against)
    rows = defaultdict(list)
    for each in compared:
        rows[each.pairing.scope].append(comparison_row(results, each, against))
    files = {(variant.task, variant.arm): variant.arm_files for variant in schedule.variants}
    notes = (*plan.notes, *schedule.notes, *design_notes(plan, schedule), *run.ending.notes)
    report = Report(
        format=FORMAT,
        run=plan.run,
        started=plan.started,
        config=plan.settings,
        arms=tuple(arm_row(run, arm) for arm in plan.arms),
        cells=tuple(_cell_row(results, cell) for cell in plan.cells),
        judges=tuple(judge.model for judge in schedule.judges),
        tasks=tuple(from_fields(TaskRow, task) for task in schedule.tasks),
        trials=tuple(_trial_row(t, files.get((t.key.task, t.key.arm), ())) for t in results.trials),
        summaries=summaries(results),
        comparisons=tuple(rows["cell"]),
        overall=tuple(rows["pooled"]),
        cell_comparisons=tuple(rows["across"]),
        rules=tuple(_rule_rows(results, against if code == 1 else ())),
        gate=Gate(
            plan.gate, not code, gate_message(results, against, rows["pooled"] or rows["cell"])
        ),
        # Rounded, as the last digits of a sum depend on its order.
        cost_usd=None if run.paid_usd is None else round(run.paid_usd, 10),
        charged_usd=round(run.charged_usd, 10),
        exit_code=code,
        stopped=stop_reason(results),
        scorecard=_scorecard(run),
        notes=tuple(dict.fromkeys((*notes, *run_notes(results, compared)))),
    )
    report = replace(report, decision=decide(report, list(reasons(results, against))))
    return with_parts(report, results) if plan.ablation else report


def _rule_rows(results: Results, against: Sequence[Objection]) -> Iterator[RuleRow]:
    """A rule that Python decides is known only from the trials."""
    schedule = results.run.schedule
    says: dict[str, str | None] = {}
    for rule in (*schedule.rules, *(rule for task in schedule.tasks for rule in task.rules)):
        says.setdefault(rule.id, rule.says)
    recorded = sorted({name for trial in results.counted for name in trial.rules} - says.keys())
    for name in (*says, *recorded):
        failures = "; ".join(full_text(results, each) for each in against if each.rule == name)
        yield RuleRow(name, says.get(name), failures or None)


def _cell_row(results: Results, cell: Cell) -> CellRow:
    schedule = results.run.schedule
    groups = [
        (task, len(side)) for (c, _, task), side in results.table.keys.items() if c == cell.name
    ]
    ids = {task for task, _ in groups}
    used = {
        "builtin" if task.uses_workspace else "chat"
        for task in schedule.tasks
        if task.uses_agent and task.id in ids
    }
    scores = defaultdict(set)
    for trial in results.counted:
        if trial.key.cell == cell.name and trial.score is not None:
            scores[trial.key.task].add(trial.score)
    return CellRow(
        name=cell.name,
        model=cell.model,
        harness=cell.harness or " and ".join(sorted(used)) or None,
        plugins=cell.plugins or (),
        version=schedule.versions.get(cell.name),
        tasks=len(ids),
        repeats=max((repeats for _, repeats in groups), default=0),
        always_passed=sum(each == {1} for each in scores.values()),
        never_passed=sum(each == {0} for each in scores.values()),
    )


def _trial_row(trial: Trial, arm_files: tuple[str, ...]) -> TrialRow:
    usage, reused = trial.usage, trial.reused_from is not None
    costs = {"cost_usd": spend(trial), "agent_cost_usd": usage.cost_usd, "tokens": usage.tokens}
    return from_fields(
        TrialRow, trial.key, trial, **costs, turns=usage.calls, arm_files=arm_files, reused=reused
    )


def _scorecard(run: Run) -> Scorecard | None:
    plan, subject = run.plan, run.plan.settings.under_test
    if subject is None:
        return None
    arm = next((arm for arm in plan.arms if arm.name != plan.baseline), plan.arms[0])
    suite = sorted((task.id, task.digest) for task in run.schedule.tasks)
    # Pinned names say what the content is, and hold no path of this machine.
    content = digest([part.name for part in arm.parts])
    return Scorecard(subject.id, subject.kind, arm.name, content, digest(suite))
