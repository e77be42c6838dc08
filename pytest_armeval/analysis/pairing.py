"""Which tasks each comparison pairs, and so which trials need not run. Imports nothing heavy."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pytest_armeval.records import Plan, Schedule, TrialKey

# The repeats of one task under one arm in one cell: (cell, arm, task).
Group = tuple[str, str, str]
# The part of alpha for the scores over all cells, where they share it with rules.
POOLED_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Pairing:
    """An arm and the baseline in one cell or in all, or else one cell and its `baseline_cell`.

    `tasks` are in the order that they start, less those `left_out` as spoiled. On those in `same`
    the two have equal content. `orphans` were selected for the arm but not for the baseline.
    """

    cells: tuple[str, ...]
    arm: str
    baseline: str
    tasks: tuple[str, ...]
    same: frozenset[str] = frozenset()
    left_out: tuple[str, ...] = ()
    orphans: tuple[str, ...] = ()
    identical: bool = False
    baseline_cell: str | None = None

    @property
    def cell(self) -> str | None:
        return self.cells[0] if len(self.cells) == 1 else None

    @property
    def scope(self) -> Literal["cell", "pooled", "across"]:
        return "across" if self.baseline_cell else "cell" if len(self.cells) == 1 else "pooled"

    @cached_property
    def differing(self) -> list[str]:
        return [task for task in self.tasks if task not in self.same]

    def sides(self, cell: str, task: str) -> tuple[Group, Group]:
        return (self.baseline_cell or cell, self.baseline, task), (cell, self.arm, task)


def group_of(key: TrialKey) -> Group:
    return key.cell, key.arm, key.task


def selected(schedule: Schedule) -> dict[Group, list[TrialKey]]:
    groups = defaultdict(list)
    for key in sorted(schedule.trials, key=lambda key: key.repeat):
        groups[group_of(key)].append(key)
    return dict(groups)


def pairings(plan: Plan, schedule: Schedule) -> list[Pairing]:
    """Each arm in each cell in which anything was selected, and then over all of those."""
    if plan.ablation:
        return []
    groups = set(map(group_of, schedule.trials))
    used = {cell for cell, _, _ in groups}
    content = {(variant.task, variant.arm): variant.content for variant in schedule.variants}
    spoiled = {(variant.task, variant.arm) for variant in schedule.variants if variant.spoiled}
    base = plan.baseline

    def pairing(cells: tuple[str, ...], arm: str) -> Pairing:
        same = frozenset(
            task.id
            for task in schedule.tasks
            if not task.uses_arm and content.get((task.id, arm), 0) == content.get((task.id, base))
        )
        # Over the tasks of all shards, so that each shard decides as a whole run would.
        identical = len(same) == len(schedule.tasks)
        ids = [task.id for task in schedule.tasks]
        chosen = [t for t in ids if any((c, a, t) in groups for c in cells for a in (arm, base))]
        out = {task for task in chosen if not identical and {(task, arm), (task, base)} & spoiled}
        tasks = tuple(task for task in chosen if task not in out)
        alone = {
            t for t in tasks for c in cells if (c, arm, t) in groups and (c, base, t) not in groups
        }
        left_out, orphans = tuple(sorted(out)), tuple(sorted(alone - same))
        return Pairing(cells, arm, base, tasks, same, left_out, orphans, identical)

    arms = [arm.name for arm in plan.arms if arm.name != base]
    names = tuple(cell.name for cell in plan.cells if cell.name in used)
    scopes = [(name,) for name in names] + ([names] if len(names) > 1 else [])
    return [pairing(cells, arm) for cells in scopes for arm in arms]


def identical_keys(plan: Plan, schedule: Schedule) -> set[TrialKey]:
    """An arm's trials where it equals the baseline; every trial, if all arms do everywhere."""
    found = pairings(plan, schedule)
    if found and all(pairing.identical for pairing in found):
        return set(schedule.trials)
    groups = {(cell, p.arm, task) for p in found for cell in p.cells for task in p.same}
    return {key for key in schedule.trials if group_of(key) in groups}


def spoiled_keys(plan: Plan, schedule: Schedule) -> set[TrialKey]:
    """The trials of left-out tasks; the baseline's too, where every arm leaves the task out."""
    found = pairings(plan, schedule) if any(v.spoiled for v in schedule.variants) else []
    groups = {(cell, p.arm, task) for p in found for cell in p.cells for task in p.left_out}
    arms = [arm.name for arm in plan.arms if arm.name != plan.baseline]
    groups |= {
        (cell, plan.baseline, task)
        for cell, _, task in groups
        if all((cell, arm, task) in groups for arm in arms)
    }
    return {key for key in schedule.trials if group_of(key) in groups}


def borrowed_keys(plan: Plan, schedule: Schedule) -> dict[TrialKey, TrialKey]:
    """Where two arms besides the baseline have equal content, the later's trial: the earlier's."""
    order = {arm.name: place for place, arm in enumerate(plan.arms) if arm.name != plan.baseline}
    if len(order) < 2 or plan.ablation:
        return {}
    blind = {task.id for task in schedule.tasks if not task.uses_arm}
    content = {(v.task, v.arm): (v.content, v.spoiled) for v in schedule.variants}
    keys = [key for key in schedule.trials if key.arm in order and key.task in blind]
    first: dict[object, TrialKey] = {}
    lenders = {
        key: first.setdefault((key.block, content.get((key.task, key.arm), key)), key)
        for key in sorted(keys, key=lambda key: order[key.arm])
    }
    return {key: lender for key, lender in lenders.items() if key != lender}


def needless_keys(plan: Plan, schedule: Schedule) -> dict[TrialKey, str]:
    """The selected trials that need not run, each with the reason."""
    return (
        dict.fromkeys(borrowed_keys(plan, schedule), "an earlier arm is identical here")
        | dict.fromkeys(spoiled_keys(plan, schedule), "an arm spells out the answer")
        | dict.fromkeys(identical_keys(plan, schedule), "the arms are identical here")
    )


def is_shard(plan: Plan) -> bool:
    """Whether this run is only a part of one."""
    return bool(plan.settings.shard) and shard_of(plan)[1] > 1


def shard_of(plan: Plan) -> tuple[int, int]:
    part, _, parts = (plan.settings.shard or "1/1").partition("/")
    return int(part), int(parts)


def level_of(plan: Plan, found: Sequence[Pairing]) -> float:
    """Bonferroni threshold: alpha divided by the number of comparisons."""
    return plan.settings.alpha / max(1, sum(not pairing.identical for pairing in found))
