"""Trials that were already paid for, in this run before a resume or in other runs."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from pytest_armeval.records import Details, Plan, Schedule, Trial, TrialKey
from pytest_armeval.records.codec import digest
from pytest_armeval.runner.scheduling import Scheduler, treatment
from pytest_armeval.store import RunFolder, Store

DAY = 24 * 60 * 60


@dataclass(frozen=True)
class Earlier:
    """A stored trial. If it is not `whole`, only its answers still hold."""

    trial: Trial
    folder: RunFolder
    whole: bool

    def details(self) -> Details:
        return self.folder.details(self.trial.key)

    def reused_as(self, key: TrialKey) -> Trial:
        source = self.trial.reused_from or self.folder.path.name
        return replace(self.trial, key=key, reused_from=source, paid_usd=0.0, charged_usd=0.0)


def fingerprints(scheduler: Scheduler, schedule: Schedule) -> dict[TrialKey, str]:
    """For each trial, a digest of all that decides what its agent does and how that is checked."""
    plan, settings = scheduler.plan, scheduler.plan.settings
    shared = digest(
        settings.max_iterations,
        settings.timeout,
        settings.turn_reminder,
        settings.guidance_globs,
        settings.protect,
        settings.network,
        settings.image,
    )
    tasks = {task.id: task for task in schedule.tasks}
    arms = {arm.name: arm for arm in plan.arms}
    cells = {cell.name: cell for cell in plan.cells}
    contents = {(variant.task, variant.arm): variant.content for variant in schedule.variants}
    setups = {
        name: digest(
            shared,
            replace(cell, price=None, concurrency=None, api_key_env=None),
            schedule.versions.get(name),
            settings.harnesses.get(cell.harness or ""),
        )
        for name, cell in cells.items()
    }
    guidance: dict[str, str] = {}
    prints = {}
    for key in schedule.trials:
        task, content = tasks[key.task], contents[key.task, key.arm]
        layout = scheduler.layouts.get((key.task, key.arm))
        if layout and not scheduler.sees_files(task, cells[key.cell]) and not task.uses_arm:
            # Such a trial sees the guidance alone, so it outlives changes to the code.
            if content not in guidance:
                guidance[content] = digest(layout.guidance, treatment(arms[key.arm]))
            content = guidance[content]
        parts = (task.id, task.digest, task.start.setup, content, setups[key.cell], key.repeat)
        prints[key] = digest(*parts)
    return prints


def find_earlier(
    folders: Iterable[RunFolder], prints: Mapping[TrialKey, str], judge: str, since: float = 0.0
) -> dict[TrialKey, Earlier]:
    """The best stored match of each trial: whole if there is one, and then the newest."""
    wanted = set(prints.values())
    best: dict[str, Earlier] = {}
    for folder in folders:
        for trial in {trial.key: trial for trial in folder.history()}.values():
            if trial.fingerprint not in wanted or trial.finished < since:
                continue
            whole = trial.score is not None and trial.judged_by in (None, judge)
            known = best.get(trial.fingerprint)
            if whole or (trial.judged_by and not (known and known.whole)):
                best[trial.fingerprint] = Earlier(trial, folder, whole)
    return {key: best[found] for key, found in prints.items() if found in best}


def find_reusable(
    plan: Plan, store: Store, prints: Mapping[TrialKey, str], judge: str
) -> dict[TrialKey, Earlier]:
    since = time.time() - plan.settings.reuse_days * DAY
    others = [folder for folder in store.runs() if folder.path.name != plan.run]
    return find_earlier([f for f in others if f.written() >= since], prints, judge, since)
