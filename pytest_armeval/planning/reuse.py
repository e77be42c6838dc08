"""Trials that were already paid for: by this run before a resume, or by an earlier run.

A trial is only compared within its block, and a block comes whole from one run. A changed tool,
grader or model then touches all arms alike, and no stored score can fake a difference.
"""

import time
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from pytest_armeval.errors import UsageError
from pytest_armeval.planning.fingerprint import judge_digest
from pytest_armeval.planning.schedule import ScheduleBuilder
from pytest_armeval.records import Block, Schedule, Task, Trial, TrialKey
from pytest_armeval.store import RunFolder, Store

DAY = 24 * 60 * 60
Blocks = Mapping[Block, tuple[TrialKey, ...]]


@dataclass(frozen=True)
class StoredTrial:
    """An earlier result: `original` as `folder` has it, and `trial` as this run records it.

    Unless it is `complete`, it needs the judge. It is `replayable` if its answers can be judged
    again with no workspace to rebuild.
    """

    trial: Trial
    folder: RunFolder
    original: Trial
    complete: bool
    replayable: bool


def needed_blocks(schedule: Schedule, needless: Container[TrialKey]) -> Blocks:
    blocks = defaultdict(list)
    for key in schedule.trials:
        if key not in needless:
            blocks[key.block].append(key)
    return {block: tuple(keys) for block, keys in blocks.items()}


def settled_blocks(blocks: Blocks, stored: Mapping[TrialKey, StoredTrial]) -> set[Block]:
    """Those that have all their results, from one version of the model and of the judge."""

    def is_settled(keys: tuple[TrialKey, ...]) -> bool:
        trials = [stored[key].trial for key in keys if key in stored and stored[key].complete]
        models = _alike(trial.model_version for trial in trials)
        return len(trials) == len(keys) and models and _alike(t.judge_version for t in trials)

    return {block for block, keys in blocks.items() if is_settled(keys)}


@dataclass
class ReuseFinder:
    """Finds the needed trials among stored ones, by their fingerprints."""

    _builder: ScheduleBuilder
    _schedule: Schedule
    _blocks: Blocks
    _fingerprints: Mapping[TrialKey, str]

    def __post_init__(self) -> None:
        self._plan, self._tasks = self._builder.plan, {t.id: t for t in self._schedule.tasks}
        self._judge = judge_digest(self._plan, self._schedule) if self._schedule.judges else None

    def for_run(self, store: Store, own: RunFolder) -> dict[TrialKey, StoredTrial]:
        """Each block from the run's own folder, or else from the newest run that has all of it."""
        settings = self._plan.settings
        sources = [self._resumed(own)] if settings.resume else []
        if settings.reuse:
            since = time.time() - settings.reuse_days * DAY
            recent = [folder for folder in store.runs() if folder.written() >= since]
            sources += [self._reusable(folder, since) for folder in reversed(recent)]
        found: dict[Block, list[StoredTrial]] = {}
        for source in sources:
            for block, trials in source if len(found) < len(self._blocks) else ():
                found.setdefault(block, trials)
        return {each.trial.key: each for trials in found.values() for each in trials}

    def _resumed(self, folder: RunFolder) -> Iterator[tuple[Block, list[StoredTrial]]]:
        latest, is_format_1 = folder.latest(), folder.format() == 1
        same_evals = folder.schedule().evals == self._schedule.evals
        for block, keys in self._blocks.items():
            trials = [latest[key] for key in keys if key in latest]
            if is_format_1:
                # Its digests were made in another way, so only whole blocks can be trusted.
                found = [self._migrated(trial, folder) for trial in trials if trial.complete]
            elif any(t.complete and t.fingerprint != self._fingerprints[t.key] for t in trials):
                continue
            else:
                found = list(filter(None, (self._usable(t, t.key, folder) for t in trials)))
            # The rest of a split block must meet what its first trials met.
            can_go_on = not is_format_1 and (same_evals or not self._runs_project_code(block))
            own = not any(each.trial.reused_from for each in found)
            if found and ((own and can_go_on) or _is_whole(found, keys)):
                yield block, found

    def _reusable(
        self, folder: RunFolder, since: float
    ) -> Iterator[tuple[Block, list[StoredTrial]]]:
        try:
            run = folder.load()
        except UsageError:
            return
        if run.ending.broken:
            return
        run_tasks = {task.id: task for task in run.schedule.tasks}
        best: defaultdict[object, float] = defaultdict(float)
        for trial in run.trials:
            if trial.score is not None:
                group = _group(trial.key, run_tasks[trial.key.task])
                best[group] = max(best[group], trial.score)
        same_files = self._schedule.project and self._schedule.project == run.schedule.project
        trials = {(t.key.block, t.fingerprint): t for t in run.trials if t.finished >= since}
        for block, keys in self._blocks.items():
            # Where nothing scored above 0, a broken tool is more likely than hard tasks.
            if best.get(_group(keys[0], self._tasks[keys[0].task])) == 0:
                continue
            if self._runs_project_code(block) and not same_files:
                continue
            matches = {key: trials.get((block, self._fingerprints[key])) for key in keys}
            found = [s for key, t in matches.items() if t and (s := self._usable(t, key, folder))]
            if _is_whole(found, keys) and _alike(each.trial.model_version for each in found):
                yield block, found

    def _runs_project_code(self, block: Block) -> bool:
        task, cell, _ = block
        return self._builder.runs_project_code(self._tasks[task], self._plan.cell(cell))

    def _usable(self, original: Trial, key: TrialKey, folder: RunFolder) -> StoredTrial | None:
        if original.fingerprint != self._fingerprints[key]:
            return None
        task, trial = self._tasks[key.task], original
        if folder.path.name != self._plan.run:
            source = trial.reused_from or folder.path.name
            trial = replace(trial, key=key, reused_from=source, paid_usd=0.0, charged_usd=0.0)
        # A test may look at the workspace after its judge call; other tasks judge last.
        cell = self._plan.cell(key.cell)
        needs_files = task.kind == "test" and self._builder.sees_files(task, cell)
        replayable = bool(trial.judged_by or trial.status == "passed") and not needs_files
        # A failed check ends a trial before any judge, and a test may choose not to ask one.
        no_judge_due = not trial.judged_by and (trial.status == "failed" or task.kind == "test")
        judged_alike = no_judge_due or trial.judged_by == (self._judge if task.uses_judge else None)
        if trial.complete and judged_alike:
            return StoredTrial(trial, folder, original, True, replayable)
        if not replayable:
            return None
        if trial.complete:
            waiting = replace(trial, status="skipped", score=None, error="to be judged again")
            trial = replace(waiting, judged_by="another judge")
        return StoredTrial(trial, folder, original, False, True)

    def _migrated(self, original: Trial, folder: RunFolder) -> StoredTrial:
        """With no time of its own, it is too old for any other run to reuse."""
        judged_by = self._judge if original.judged_by else None
        fingerprint = self._fingerprints[original.key]
        trial = replace(original, fingerprint=fingerprint, judged_by=judged_by, finished=0.0)
        return StoredTrial(trial, folder, original, True, False)


def copy_into(own: RunFolder, stored: Mapping[TrialKey, StoredTrial]) -> None:
    """Make the run's folder hold these results and no others, so that a resume finds them."""
    for key, trial in own.latest().items():
        if (trial.complete or trial.judged_by) and key not in stored:
            own.append(Trial(key=key, status="skipped", error="outdated"))
    for each in stored.values():
        if each.trial != each.original:
            own.append(each.trial, each.folder.details(each.original.key))


def _group(key: TrialKey, task: Task) -> tuple[str, str]:
    """Trials that share their tools: in one cell, a test function, all questions or all folders."""
    return key.cell, task.id.partition("[")[0] if task.kind == "test" else task.kind


def _alike(versions: Iterable[str | None]) -> bool:
    return len(set(versions) - {None}) <= 1


def _is_whole(found: list[StoredTrial], keys: tuple[TrialKey, ...]) -> bool:
    return len(found) == len(keys) and len({each.trial.reused_from for each in found}) == 1
