"""What a run could find, said before it starts."""

import math
from collections.abc import Callable, Iterator

from pytest_armeval.analysis.pairing import (
    POOLED_SHARE,
    Pairing,
    is_shard,
    level_of,
    pairings,
    selected,
)
from pytest_armeval.records import Plan, Schedule, Task
from pytest_armeval.report.ablation import too_small
from pytest_armeval.rules.skills import is_trigger
from pytest_armeval.stats.pairs import mean
from pytest_armeval.stats.power import (
    can_reach,
    detectable,
    detectable_rate,
    repeats_needed,
    tasks_needed,
    tasks_to_find,
)
from pytest_armeval.text import count

# Before any trial has run: the variance of one pass/fail trial, for tasks of mixed difficulty,
# and that of the logarithm of one trial's cost, as in real runs of Claude Code.
_SCORE_VARIANCE = 0.2
_COST_VARIANCE = 0.05
# The trials of baseline and arm on each task.
Shapes = list[tuple[int, int]]


def design_notes(plan: Plan, schedule: Schedule) -> tuple[str, ...]:
    """For the header: where there are too few tasks or repeats to reach alpha."""
    if plan.ablation:
        return tuple(too_small(plan, schedule))
    found = [each for each in pairings(plan, schedule) if each.cell]
    scored = any(task.scored for task in schedule.tasks)
    level = level_of(plan, found)
    # Tasks with only a prompt count for rules and cost, which may then still get a verdict.
    mixed = scored and not all(task.scored for task in schedule.tasks)
    noun, about = ("scored task", " on the score") if mixed else ("task", "")
    notes = []
    for shapes in _shapes(plan, schedule, found, lambda task: task.scored or not scored).values():
        if not can_reach(shapes, level):
            repeats = min(min(shape) for shape in shapes)
            strict = scored and plan.gate == "no-regression" and plan.settings.margin is None
            cells = len({each.cell for each in found})
            strict &= not can_reach(shapes * cells, level * cells)
            notes.append(
                f"{count(len(shapes), noun)} x {count(repeats, 'repeat')} is too little for any "
                f"verdict{about}, even on total failure: that takes "
                f"{count(tasks_needed(level, repeats), 'task')} or "
                f"{count(repeats_needed(level, len(shapes)), 'repeat')}"
                + (". Until then, any drop in the mean fails the gate" if strict else "")
            )
        elif len(shapes) < tasks_needed(level):
            notes.append(
                f"with {count(len(shapes), noun)}, no arm can be found better or worse in "
                f"general{about}: that takes {tasks_needed(level)}"
                + (". Until then, the gate cannot pass" if plan.gate == "improvement" else "")
            )
    return tuple(dict.fromkeys(notes))


def reach_lines(plan: Plan, schedule: Schedule, cell: str) -> list[str]:
    """For --armeval-plan: what the cell's weakest comparison would find four times in five."""
    found = [each for each in pairings(plan, schedule) if each.cell]
    level = level_of(plan, found)

    def weakest(counts: Callable[[Task], bool]) -> tuple[Shapes, float, float] | None:
        """Its trials, its level, and the part of its tasks on which the arms differ."""
        mine = _shapes(plan, schedule, [each for each in found if each.cell == cell], counts)
        if not mine:
            return None
        pairing = min(mine, key=lambda each: len(mine[each]))
        shapes, share = mine[pairing], 1.0
        if plan.settings.early_stop:
            from pytest_armeval.stats.sequential import plan_looks

            share = plan_looks(len(shapes), level)[len(shapes)]
        return shapes, level * share, len(shapes) / (len(shapes) + len(pairing.same))

    lines: list[str] = []
    if design := weakest(lambda task: task.scored):
        lines += _score_lines(plan, *design)
    if design := weakest(lambda task: bool(schedule.rules or task.rules)):
        shapes, strict, _ = design
        rate = detectable_rate(
            sum(map(min, shapes)), strict * (1 - POOLED_SHARE * (len(plan.cells) > 1))
        )
        lines.append(
            f"Rules: it could find a kept rule that is now broken in {rate:.0%} of trials or more."
            if rate
            else "Rules: too few trials for any verdict."
        )
    if design := weakest(lambda task: not is_trigger(task)):
        shapes, strict, part = design
        effect = math.expm1(detectable(_sd(shapes, _COST_VARIANCE), len(shapes), strict) * part)
        lines.append(
            f"Cost: it could find a change of about {effect:.0%} or more."
            if len(shapes) >= tasks_needed(strict)
            else f"Cost: a verdict takes {tasks_needed(strict)} tasks."
        )
    return lines


def _score_lines(plan: Plan, shapes: Shapes, level: float, part: float) -> Iterator[str]:
    """Tasks on which the arms are the same dilute an effect and its noise alike, to this `part`."""
    sd, margin = _sd(shapes, _SCORE_VARIANCE), plan.settings.margin
    if can_reach(shapes, level):
        effect = detectable(sd, len(shapes), level) * part
        yield f"Score: it could find a change of about {effect * 100:.0f} points or more."
    else:
        yield "Score: too few trials for any verdict."
    provable = detectable(sd, len(shapes), 0.05) * part
    if margin is not None and plan.gate == "no-regression" and margin < provable:
        takes = f"; it takes about {tasks_to_find(margin, sd, 0.05)} tasks" if margin else ""
        yield (
            f"The margin of {margin:g} is out of reach: with pass/fail scores, equal arms would "
            f"likely fail any margin under {provable:.2f}{takes}."
        )


def _sd(shapes: Shapes, variance: float) -> float:
    return math.sqrt(mean([variance * (1 / before + 1 / after) for before, after in shapes]))


def _shapes(
    plan: Plan, schedule: Schedule, found: list[Pairing], counts: Callable[[Task], bool]
) -> dict[Pairing, Shapes]:
    """For each task that `counts` and on which the arms differ, over all shards."""
    keys, tasks = selected(schedule), [task for task in schedule.tasks if counts(task)]
    spoiled = {(variant.task, variant.arm) for variant in schedule.variants if variant.spoiled}
    shapes = {}
    for each in found:
        sizes = [
            [task.repeats or plan.settings.repeats] * 2
            if is_shard(plan)
            else [len(keys.get(side, ())) for side in each.sides(each.cells[0], task.id)]
            for task in tasks
            if task.id not in each.same
            and not {(task.id, each.arm), (task.id, each.baseline)} & spoiled
        ]
        shapes[each] = [(before, after) for before, after in sizes if before and after]
    return {each: sizes for each, sizes in shapes.items() if sizes}
