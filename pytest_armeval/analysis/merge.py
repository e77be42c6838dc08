"""One run out of several: the shards of a run, or an arm from each of two runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

from pytest_armeval.analysis.pairing import shard_of
from pytest_armeval.analysis.results import Format1Run, Results, Unblocked
from pytest_armeval.config.settings import Cell
from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.records import Ending, Run, Trial, digest, total
from pytest_armeval.text import count, some

# What may differ between the machines that run one cell.
_MACHINE = ("name", "api_base", "api_key_env", "price", "concurrency")


def merge_runs(runs: Sequence[Run]) -> Run:
    """The run that the shards would have been in one piece."""
    if len(runs) == 1 and shard_of(runs[0].plan)[1] == 1:
        return runs[0]
    runs = sorted(runs, key=lambda run: shard_of(run.plan))
    _check_shards(runs)
    first = runs[0]
    for run in runs[1:]:
        if differences := list(_plan_differences(first, run)):
            raise UsageError(
                f"runs {first.plan.run} and {run.plan.run} are not shards of one run, as they "
                f"differ in {some(differences)}; run every shard with one command on one commit"
            )
    keys = tuple(key for run in runs for key in run.schedule.trials)
    if doubled := {key.task for key, times in Counter(keys).items() if times > 1}:
        raise UsageError(
            f"more than one shard ran {some(doubled)}; run all with the same selection"
        )
    if absent := {task.id for task in first.schedule.tasks} - {key.task for key in keys}:
        raise UsageError(f"no shard ran {some(absent)}; run all with the same selection")
    endings = [run.ending for run in runs]
    return type(first)(
        plan=replace(
            first.plan,
            run="+".join(run.plan.run for run in runs),
            started=min(run.plan.started for run in runs),
            settings=replace(first.plan.settings, shard=None),
            notes=tuple(note for run in runs for note in run.plan.notes),
        ),
        schedule=replace(
            first.schedule, trials=keys, notes=tuple(n for run in runs for n in run.schedule.notes)
        ),
        trials=tuple(trial for run in runs for trial in run.trials),
        ending=Ending(
            stopped=next((ending.stopped for ending in endings if ending.stopped), None),
            broken=next((ending.broken for ending in endings if ending.broken), None),
            undelivered=tuple(lost for ending in endings for lost in ending.undelivered),
            notes=tuple(note for ending in endings for note in ending.notes),
        ),
        paid_usd=total(run.paid_usd for run in runs),
        charged_usd=sum(run.charged_usd for run in runs),
    )


def _check_shards(runs: Sequence[Run]) -> None:
    for run in runs:
        if not run.plan.settings.shard:
            raise UsageError(
                f"run {run.plan.run} is not a shard; only runs made with --armeval-shard can be "
                "merged, and `armeval compare` compares others"
            )
    shards = Counter(shard_of(run.plan) for run in runs)
    sizes = {size for _, size in shards}
    if len(sizes) > 1:
        given = some(f"{part}/{size}" for part, size in shards)
        raise UsageError(f"shards {given} are of different splits; give the shards of one run")
    (size,) = sizes
    if doubled := [f"{part}/{size}" for (part, _), times in shards.items() if times > 1]:
        raise UsageError(f"shard {some(doubled)} is given more than once; give each shard once")
    # With more shards than tasks, the last have nothing to run and store nothing.
    parts = range(1, min(size, len(runs[0].schedule.tasks)) + 1)
    if absent := [f"{part}/{size}" for part in parts if (part, size) not in shards]:
        raise UsageError(f"shard {some(absent)} is missing; give all {size} shards")


def _plan_differences(a: Run, b: Run) -> Iterator[str]:
    def outline(run: Run) -> dict[str, object]:
        return {
            "arms": [arm.name for arm in run.plan.arms],
            "baseline": run.plan.baseline,
            "gate": run.plan.gate,
            "ablation": run.plan.ablation,
            "cells": [cell.name for cell in run.plan.cells],
            "tasks": {task.id: task.digest for task in run.schedule.tasks},
            "workspaces": {(v.task, v.arm): v.content for v in run.schedule.variants},
            **run.plan.settings.affecting("analysis"),
        }

    ours, theirs = outline(a), outline(b)
    yield from (name for name in ours if ours[name] != theirs[name])
    if ours["cells"] == theirs["cells"]:
        for old, new in zip(a.plan.cells, b.plan.cells, strict=True):
            yield from _differences(a, old, b, new)


def _differences(a: Run, old: Cell, b: Run, new: Cell) -> list[str]:
    """What, other than the arm, could set the scores of two runs' cells apart."""

    def conditions(run: Run, cell: Cell) -> dict[str, object]:
        return {
            **{f.name: vars(cell)[f.name] for f in fields(cell) if f.name not in _MACHINE},
            "program version": run.schedule.versions.get(cell.name),
            "judge model": ", ".join(judge.model for judge in run.schedule.judges) or None,
            "image": run.schedule.image or run.plan.settings.image,
            "rules": ", ".join(f"{r.id}@{digest(r)[:8]}" for r in run.schedule.rules) or None,
            **run.plan.settings.affecting("agent", "judge"),
        }

    ours, theirs = conditions(a, old), conditions(b, new)
    codes = {a.schedule.code, b.schedule.code} - {None}
    found = [f"{k} ({ours[k]} against {theirs[k]})" for k in ours if ours[k] != theirs[k]]
    return found + ["the tests' code"] * (len(codes) > 1)


def across_runs(baseline: tuple[Run, str], other: tuple[Run, str]) -> Run:
    """A run of two arms, each given by its pinned name, on the tasks that are equal in both."""
    (a, old_arm), (b, new_arm) = baseline, other
    if (a.plan.run, old_arm) == (b.plan.run, new_arm):
        raise UsageError(f"both sides are {a.plan.run}/{old_arm}; give two different arms or runs")
    cells = _common_cells(a, b)
    digests = {task.id: task.digest for task in a.schedule.tasks}
    tasks = tuple(task for task in b.schedule.tasks if digests.get(task.id) == task.digest)
    ids, edited = {task.id for task in tasks}, _edited_rules(a, b)
    arms, variants, lost, incomplete = [], [], [], []
    sides: tuple[list[Trial], list[Trial]] = [], []
    for side, (run, name) in enumerate((baseline, other)):
        if run.plan.ablation:
            raise UsageError(f"run {run.plan.run} is an ablation, which has no arm to compare")
        pinned = {arm.name: arm for arm in run.plan.arms}
        if name not in pinned:
            raise UsageError(f"run {run.plan.run} has no arm {name!r}; {suggest(name, pinned)}")
        arm, results = pinned[name], Results(run)
        absent = results.missing and f"{count(results.missing, 'trial')} did not run"
        if cause := run.ending.broken or run.ending.stopped or absent:
            incomplete.append(f"run {run.plan.run} is incomplete: {cause}")
        if old_arm == new_arm:
            arm = replace(arm, name=f"{run.plan.run}/{name}", given=f"{run.plan.run}/{arm.given}")
        arms.append(arm)
        names = {pair[side].name: pair[1].name for pair in cells}
        # Equal content in two runs is no reason to discard scores: all else may have changed.
        variants += [
            replace(variant, arm=arm.name, content=f"{run.plan.run} {variant.content}")
            for variant in run.schedule.variants
            if variant.arm == name and variant.task in ids
        ]
        for trial in trials_of(results, name):
            if trial.key.cell in names and trial.key.task in ids:
                key = replace(trial.key, arm=arm.name, cell=names[trial.key.cell])
                rules = {rule: was for rule, was in trial.rules.items() if rule not in edited}
                sides[side].append(replace(trial, key=key, rules=rules))
        lost += [(names.get(u.cell), u) for u in run.ending.undelivered if u.arm == name]
    # A task that only the other run got to is missing, not a trial that lost its baseline.
    reached = {(trial.key.cell, trial.key.task) for trial in sides[0]}
    trials = (*sides[0], *(t for t in sides[1] if (t.key.cell, t.key.task) in reached))
    keys = tuple(trial.key for trial in trials)
    kind = Format1Run if type(a) is type(b) is Format1Run else Unblocked
    return kind(
        plan=replace(
            b.plan,
            run=f"{a.plan.run}+{b.plan.run}",
            settings=replace(b.plan.settings, shard=None, early_stop=False, under_test=None),
            arms=tuple(arms),
            baseline=arms[0].name,
            cells=tuple(new for _, new in cells),
            gate="no-regression" if b.plan.gate == "all-pass" else b.plan.gate,
            notes=tuple(_across_notes(a, b, cells)),
        ),
        schedule=replace(
            b.schedule, tasks=tasks, variants=tuple(variants), trials=keys, changes={}, notes=()
        ),
        trials=trials,
        ending=Ending(
            stopped=next(iter(incomplete), None),
            undelivered=tuple(replace(u, cell=cell, arm=arms[1].name) for cell, u in lost if cell),
        ),
    )


def _edited_rules(a: Run, b: Run) -> set[str]:
    """Those whose check differs between the runs, so that their outcomes cannot be compared."""
    old, new = ({r.id: replace(r, says=None) for r in run.schedule.rules} for run in (a, b))
    return {rule for rule in old.keys() & new.keys() if old[rule] != new[rule]}


def _common_cells(a: Run, b: Run) -> list[tuple[Cell, Cell]]:
    olds, news = a.plan.cells, b.plan.cells
    if len(olds) == len(news) == 1:
        return [(olds[0], news[0])]
    if cells := [(old, new) for old in olds for new in news if old.name == new.name]:
        return cells
    raise UsageError(
        f"the runs share no cell ({some(cell.name for cell in olds)} against "
        f"{some(cell.name for cell in news)}); compare runs with a cell in common, or one cell each"
    )


def trials_of(results: Results, arm: str) -> list[Trial]:
    """An arm's trials in all cells, and those that stood in for them."""
    cells = [cell.name for cell in results.run.plan.cells]
    return [t for cell in cells for trials in results.standing(cell, arm).values() for t in trials]


def _across_notes(a: Run, b: Run, cells: Sequence[tuple[Cell, Cell]]) -> Iterator[str]:
    for old, new in cells:
        prices = ["price"] if old.price != new.price else []
        if differences := _differences(a, old, b, new) + prices:
            yield f"{new.name}: the runs also differ in {', '.join(differences)}"
    olds, news = ({task.id: task for task in run.schedule.tasks} for run in (a, b))
    shared = olds.keys() & news.keys()
    if changed := {task for task in shared if olds[task].digest != news[task].digest}:
        yield (
            f"left out {count(len(changed), 'task')} whose prompt, checks or grader changed: "
            f"{some(changed)}"
        )
    if edited := _edited_rules(a, b):
        yield f"left out {count(len(edited), 'rule')} whose check changed: {some(edited)}"
    if alone := olds.keys() ^ news.keys():
        yield f"left out {count(len(alone), 'task')} that only one run has: {some(alone)}"
    if moved := {task for task in shared - changed if olds[task].start != news[task].start}:
        yield f"the runs start {count(len(moved), 'task')} from different commits: {some(moved)}"
    for run in (a, b):
        if run.plan.settings.early_stop:
            yield f"run {run.plan.run} used early stopping, which these p-values do not allow for"
