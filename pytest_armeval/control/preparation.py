"""Between collection and the first trial: the schedule, what is stored, and the checks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pytest_armeval.analysis.pairing import needless_keys
from pytest_armeval.control.scheduler import start_order
from pytest_armeval.errors import UsageError
from pytest_armeval.models.models import Models
from pytest_armeval.planning.fingerprint import fingerprints
from pytest_armeval.planning.preflight import check_keys, check_programs
from pytest_armeval.planning.reuse import (
    Blocks,
    ReuseFinder,
    StoredTrial,
    copy_into,
    needed_blocks,
    settled_blocks,
)
from pytest_armeval.planning.rules import check_rules
from pytest_armeval.planning.schedule import ScheduleBuilder
from pytest_armeval.protocol import Collected
from pytest_armeval.records import Block, Schedule, TrialKey
from pytest_armeval.store import RunFolder, Store
from pytest_armeval.text import some


@dataclass(frozen=True)
class PreparedRun:
    """What a run has to do. `queue` has the trials that get a pytest item, in their order.

    `needless` trials have their reason, and the others are in `blocks`. It is `begun` if trials
    are to run and be stored, unlike under --armeval-plan or --armeval-check.
    """

    schedule: Schedule
    queue: tuple[TrialKey, ...] = ()
    needless: Mapping[TrialKey, str] = field(default_factory=dict)
    blocks: Blocks = field(default_factory=dict)
    ranks: Mapping[Block, int] = field(default_factory=dict)
    fingerprints: Mapping[TrialKey, str] = field(default_factory=dict)
    stored: Mapping[TrialKey, StoredTrial] = field(default_factory=dict)
    begun: bool = False


def prepare(
    builder: ScheduleBuilder, models: Models, folder: RunFolder, collected: Collected, dry: bool
) -> PreparedRun:
    """Raises UsageError. A `dry` run only collects."""
    plan, settings = builder.plan, builder.plan.settings
    schedule = builder.schedule(collected, folder.schedule() if settings.resume else None)
    check_rules(plan, schedule, builder.registry)
    if settings.check:
        if any(task.kind == "folder" for task in schedule.tasks):
            builder.workspaces.sandbox().require("--armeval-check")
        for endpoint in schedule.judges:
            models.check(endpoint)
        return PreparedRun(schedule)
    if dry or not schedule.trials:
        return PreparedRun(schedule, schedule.trials)

    needless = needless_keys(plan, schedule)
    blocks = needed_blocks(schedule, needless)
    needed = [key for keys in blocks.values() for key in keys]
    if needed:
        schedule = replace(schedule, versions=check_programs(builder, schedule, needed))
    prints = fingerprints(builder, schedule)
    finder = ReuseFinder(builder, schedule, blocks, prints)
    stored = finder.for_run(Store(builder.workspaces.root), folder)
    unpaid = [key for key in needed if key not in stored or not stored[key].complete]
    if gone := {key.task for key in set(unpaid) - set(collected.trials)}:
        raise UsageError(
            f"run {plan.run} needs {some(gone)}, which is gone or not selected; "
            "select it, or start a new run with --armeval-reuse"
        )
    if not settings.plan:
        check_keys(builder, models, schedule, unpaid)
        try:
            folder.begin(plan, schedule)
            copy_into(folder, stored)
        except OSError as error:
            raise UsageError(f"cannot store the run in {folder.path}: {error.strerror}") from None

    # What a resumed run has finished gets no pytest item; what a run reuses shows as skipped.
    settled = settled_blocks(blocks, stored)
    done = {key for key, each in stored.items() if each.folder is folder and key.block in settled}
    ranks = {block: n for n, block in enumerate(dict.fromkeys(k.block for k in schedule.trials))}
    selected = set(collected.trials) - done
    queue = sorted(
        (key for key in schedule.trials if key in selected),
        key=lambda key: (ranks[key.block], start_order(key, stored)),
    )
    return PreparedRun(
        schedule, tuple(queue), needless, blocks, ranks, prints, stored, not settings.plan
    )
