"""Whether the run is green. It never is merely because it could not see."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from pytest_armeval.analysis.comparisons import Compared, Findings, Problem
from pytest_armeval.analysis.cost import where_both_passed
from pytest_armeval.analysis.metrics import SCORE, rule_metric
from pytest_armeval.analysis.pairing import is_shard
from pytest_armeval.analysis.results import Results, overall_mean
from pytest_armeval.analysis.verdicts import Finding, Sample, sample
from pytest_armeval.records import Plan
from pytest_armeval.stats.pairs import independent, mean

COMPARING_GATES = ("no-regression", "improvement")
# The part of alpha for rules that collapse in too few trials for a verdict.
_COLLAPSE_SHARE = 0.1


class Cause(Enum):
    """Why a gate fails."""

    TOO_MANY_ERRORS = auto()
    ANY_ERROR = auto()
    FAILURES = auto()
    RULE_BROKEN = auto()
    NOTHING_MEASURED = auto()
    NOTHING_SCORED = auto()
    NO_COMPARISON = auto()
    UNDELIVERED = auto()
    NO_VERDICT = auto()
    IDENTICAL = auto()
    INCOMPLETE = auto()
    WORSE = auto()
    RULE_WORSE = auto()
    COLLAPSED = auto()
    RULE_COLLAPSED = auto()
    TOO_DEAR = auto()
    TOO_DEAR_WHERE_PASSED = auto()
    COST_UNKNOWN = auto()
    NOT_BETTER = auto()
    OUTSIDE_MARGIN = auto()
    DROP_IN_SMALL_RUN = auto()
    ERRORS_COULD_OVERTURN = auto()
    NO_SCORE_FOR_FLOOR = auto()
    UNDER_FLOOR = auto()
    MAY_BE_UNDER_FLOOR = auto()


@dataclass(frozen=True)
class Objection:
    """One reason for the gate to fail. `value` is the count or the figure behind it."""

    cause: Cause
    value: float = 0
    cell: str | None = None
    arm: str | None = None
    compared: Compared | None = None
    rule: str | None = None


def exit_code(results: Results, objections: Sequence[Objection]) -> int:
    """0 exactly when the gate passed, and 2 if it is undecided."""
    ending = results.run.ending
    if ending.broken:
        return 1
    return 2 if ending.stopped or results.missing else int(bool(objections))


def objections(results: Results, comparisons: Sequence[Compared]) -> list[Objection]:
    plan = results.run.plan
    found = list(_to_trials(results))
    pooled = {each.pairing.arm: each for each in comparisons if each.pairing.scope == "pooled"}
    for each in comparisons:
        cell, arm = each.pairing.cell, each.pairing.arm
        if each.pairing.scope != "across":
            causes = _to_comparison(plan, each, pooled.get(arm, each))
            found += [replace(one, cell=cell, arm=arm, compared=each) for one in causes]
    if plan.ablation and results.run.ending.undelivered:
        found.append(Objection(Cause.UNDELIVERED))
    if is_shard(plan) or plan.ablation:
        return found
    if plan.gate in COMPARING_GATES and not results.in_cells and not is_one_arm_twice(plan):
        found.append(Objection(Cause.NO_COMPARISON))
    if plan.settings.min_score is not None:
        found += _to_floor(results, plan.settings.min_score)
    return found


def is_one_arm_twice(plan: Plan) -> bool:
    """Two spellings of one arm run once, and cannot be a regression."""
    twice = len(plan.arms) == 1 and (len(plan.settings.arm) > 1 or bool(plan.settings.against))
    return twice and plan.gate == "no-regression"


def _to_trials(results: Results) -> Iterator[Objection]:
    plan, whole = results.run.plan, not is_shard(results.run.plan)
    ran = [trial for trial in results.counted if trial.status != "skipped"]
    errors = sum(trial.status == "error" for trial in ran)
    failed = sum(trial.status == "failed" for trial in ran)
    scores = {trial.score for trial in ran} - {None}
    if whole and errors and errors / len(ran) > plan.settings.max_errors:
        yield Objection(Cause.TOO_MANY_ERRORS, errors)
    elif errors and plan.gate == "all-pass":
        yield Objection(Cause.ANY_ERROR, errors)
    if plan.gate == "all-pass":
        broken = Counter(rule for t in ran for rule, was in t.rules.items() if was == "broken")
        yield from (
            Objection(Cause.RULE_BROKEN, broken[rule], rule=rule) for rule in sorted(broken)
        )
    if failed and plan.gate == "all-pass":
        yield Objection(Cause.FAILURES, failed)
    elif whole and plan.gate != "none" and scores == {0}:
        yield Objection(Cause.NOTHING_SCORED)


def _to_comparison(plan: Plan, each: Compared, pooled: Compared) -> Iterator[Objection]:
    """`pooled` is the arm's comparison over all cells. It objects only to what it finds worse."""
    comparing, in_cell = plan.gate in COMPARING_GATES, each.pairing.scope == "cell"
    if each.problem:
        if in_cell and (each.problem is Problem.UNDELIVERED or (comparing and not is_shard(plan))):
            yield Objection(Cause.NO_VERDICT)
    elif each.pairing.identical:
        if in_cell and plan.gate == "improvement":
            yield Objection(Cause.IDENTICAL)
    elif causes := list(_to_findings(plan, each, each.seen, pooled.seen)):
        yield from causes
    elif in_cell and comparing and each.pairing.orphans:
        yield Objection(Cause.INCOMPLETE)
    elif any(_to_findings(plan, each, each.worst, pooled.worst)):
        yield Objection(Cause.ERRORS_COULD_OVERTURN)
    elif in_cell and comparing and not _measures_anything(plan, each):
        yield Objection(Cause.NOTHING_MEASURED)


def _to_findings(
    plan: Plan, each: Compared, found: Findings, pooled: Findings
) -> Iterator[Objection]:
    settings, in_cell = plan.settings, each.pairing.scope == "cell"
    if plan.gate in COMPARING_GATES:
        score = found.score
        if score and (loss := _to_score(plan, score, pooled.score or score, in_cell)):
            yield loss
        elif in_cell and plan.gate == "improvement" and not _improves(settings.goal, found, pooled):
            yield Objection(Cause.NOT_BETTER)
        varying = sum(any(rule.sample.means) for rule in found.rules.values())
        for rule, finding in found.rules.items():
            if finding.worse:
                yield Objection(Cause.RULE_WORSE, rule=rule)
            elif finding.sample.delta > 0 and not finding.sample.means[0]:
                applied = sample(rule_metric(rule, where_applied=True), each.contrast)
                if _collapsed(applied, settings.alpha * _COLLAPSE_SHARE / varying):
                    yield Objection(Cause.RULE_COLLAPSED, rule=rule)
    if (most := settings.max_cost_increase) is None:
        return
    if not (cost := found.cost):
        yield from [Objection(Cause.COST_UNKNOWN)] * in_cell
    elif (cost.worse or not cost.in_reach) and _least_rise(cost.sample) > most + 1e-9:
        yield Objection(Cause.TOO_DEAR, _least_rise(cost.sample))
    else:
        passed = where_both_passed(cost, each.contrast)
        if passed.p <= cost.level and _least_rise(passed) > most + 1e-9:
            yield Objection(Cause.TOO_DEAR_WHERE_PASSED)


def _to_score(plan: Plan, score: Finding, pooled: Finding, in_cell: bool) -> Objection | None:
    margin, ci = plan.settings.margin, score.sample.ci
    if margin is not None and plan.gate == "no-regression":
        return (
            Objection(Cause.OUTSIDE_MARGIN, -ci[0]) if in_cell and ci and -ci[0] >= margin else None
        )
    if score.worse:
        return Objection(Cause.WORSE)
    if not in_cell or score.in_reach or score.sample.delta >= 0:
        return None
    # Failing on any drop is the last resort, where even all cells together could show nothing.
    if not replace(pooled, level=score.level * len(pooled.sample.cells)).in_reach:
        return Objection(Cause.DROP_IN_SMALL_RUN, -score.sample.delta)
    return Objection(Cause.COLLAPSED) if _collapsed(score.sample, score.level) else None


def _improves(goal: str, found: Findings, pooled: Findings) -> bool:
    """The goal is better in this cell, or is better over all cells and gains in this one."""
    mine, overall = found.on(goal), pooled.on(goal)
    better = {name for name, finding in overall.items() if finding.verdict == "better"}
    return any(
        finding.verdict == "better" or (name in better and finding.sample.gain > 0)
        for name, finding in mine.items()
    )


def _collapsed(found: Sample, level: float) -> bool:
    """Always good before and never after. Under equal arms, one block in four at most is so."""
    pairs = [pair for cell in found.cells for pair in independent(list(cell.values()))]
    total = all(pair.delta == (-1 if found.metric.good == "higher" else 1) for pair in pairs)
    return total and 0.25 ** sum(min(len(p.before), len(p.after)) for p in pairs) <= level


def _least_rise(cost: Sample) -> float:
    """The low end of its interval, or one task's rise. With too few for a verdict, it decides."""
    return math.expm1(cost.ci[0] if cost.ci else cost.delta)


def _measures_anything(plan: Plan, each: Compared) -> bool:
    applied = (was != "n/a" for trial in each.contrast.trials() for was in trial.rules.values())
    on_cost = plan.settings.goal == "cost" or plan.settings.max_cost_increase is not None
    return bool(each.seen.score) or on_cost or any(applied)


def _to_floor(results: Results, floor: float) -> Iterator[Objection]:
    """Every arm but the baseline of a comparison is held to `min_score`."""
    plan = results.run.plan
    pairings = {(each.cell, each.arm): each for each in results.in_cells}
    for cell, arm in results.sides():
        pairing = pairings.get((cell, arm))
        if arm == plan.baseline and pairings:
            continue
        score = overall_mean(results.compared(cell, arm), SCORE)
        if score is None:
            if not (pairing and pairing.identical):
                yield Objection(Cause.NO_SCORE_FOR_FLOOR, 0, cell, arm)
        elif round(score, 12) < floor:
            yield Objection(Cause.UNDER_FLOOR, score, cell, arm)
        elif round(_lowest_score(results, cell, arm), 12) < floor:
            yield Objection(Cause.MAY_BE_UNDER_FLOOR, score, cell, arm)


def _lowest_score(results: Results, cell: str, arm: str) -> float:
    """The arm's score on all its tasks, had every error been a 0."""
    scores = [
        [trial.score or 0.0 for trial in trials if trial.status != "skipped"]
        for task, trials in results.standing(cell, arm).items()
        if results.table.tasks[task].scored
    ]
    return mean([mean(each) for each in scores if each])
