"""A comparison's row of the report: its figures, and its verdicts in a sentence each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pytest_armeval.analysis.comparisons import Compared, shortfalls
from pytest_armeval.analysis.contrasts import Contrast
from pytest_armeval.analysis.gate import Objection
from pytest_armeval.analysis.metrics import (
    DOLLARS,
    MEASURES,
    SCORE,
    cost_metric,
    recorded_metrics,
    rule_metrics,
)
from pytest_armeval.analysis.results import Results
from pytest_armeval.analysis.verdicts import Finding, Sample, sample
from pytest_armeval.records import Trial, from_fields
from pytest_armeval.report.arms import labels
from pytest_armeval.report.gate import objection_text, orphans_text, problem_text
from pytest_armeval.report.model import (
    Comparison,
    CostChange,
    Measure,
    RuleChange,
    Shortfall,
    Side,
    TaskChange,
    TaskCost,
    Tested,
)
from pytest_armeval.report.summaries import rule_counts
from pytest_armeval.stats.pairs import Pair
from pytest_armeval.text import amount, count, p_value

_COST_VERDICTS: dict[str, Literal["cheaper", "dearer"]] = {"better": "cheaper", "worse": "dearer"}
_IDENTICAL = Tested(
    ci=(0.0, 0.0), p=1.0, p_adjusted=1.0, p_here=1.0, p_here_adjusted=1.0, verdict="identical"
)


def comparison_row(results: Results, each: Compared, objections: Sequence[Objection]) -> Comparison:
    pairing, seen, extent = each.pairing, each.seen.score, results.extents[each.pairing]
    score = seen.sample if seen else sample(SCORE, each.contrast)
    unscored = not (seen or pairing.identical)
    problem = problem_text(results, each) or ("no task has a score" if unscored else None)
    against = [objection_text(results, one) for one in objections if one.compared is each]
    changes = [TaskChange(t, p.delta, *_shown(p)) for t, p in score.pairs.items() if p.delta]
    olds, news = each.contrast.compared()
    row = from_fields(
        Comparison,
        pairing,
        _tested(seen) if seen or problem else _IDENTICAL,
        cell=pairing.cell,
        tasks=len(score.pairs),
        missing=sum(results.table.tasks[task].scored for task in extent.tasks) - len(score.pairs),
        delta=score.delta if score.measured else None if problem else 0.0,
        conclusion="",
        passes_gate=not against,
        objection="; ".join(against) or None,
        problem=problem,
        detectable=seen.detectable if seen else None,
        stopped_early=extent.stopped,
        changes=tuple(sorted(changes, key=lambda change: (change.delta, change.task))),
        measures=tuple(_measures(each.contrast)),
        before=_side(olds, score, 0),
        after=_side(news, score, 1),
        rules=tuple(_rules(each, olds, news)),
        cost=_cost(each),
        to_settle=tuple(Shortfall(*one) for one in shortfalls(each, results.run.plan.settings)),
    )
    name = row.cell if row.baseline_cell else labels(results.run.plan.arms)[row.arm]
    caveats = tuple(f"{text}." for text in _caveats(results, each, row, name))
    verdicts = () if each.problem or pairing.identical else _verdicts(each, row, name)
    return replace(row, conclusion=" ".join((*verdicts, *caveats)), caveats=caveats)


def _tested(seen: Finding | None) -> Tested:
    if not seen:
        return Tested()
    return from_fields(Tested, seen, ci=seen.sample.ci, p=seen.sample.p, p_here=seen.sample.p_here)


def _shown(pair: Pair) -> list[str]:
    if {*pair.before, *pair.after} <= {0, 1}:
        return [f"{sum(side):.0f}/{len(side)}" for side in (pair.before, pair.after)]
    return [f"{side:.2f}" for side in pair.means]


def _side(trials: Iterable[Trial], score: Sample, side: int) -> Side:
    scored = [trial for trial in trials if trial.score is not None]
    return Side(
        passed=sum(trial.status == "passed" for trial in scored),
        scored=len(scored),
        score=score.means[side] if score.values else None,
        pass_fail=all(trial.score == (trial.status == "passed") for trial in scored),
    )


def _measures(contrast: Contrast) -> Iterator[Measure]:
    ours = {metric.name for metric in MEASURES}
    for metric in (*MEASURES, *recorded_metrics(contrast.trials())):
        if (found := sample(metric, contrast)).measured:
            # A recorded metric may have the name of one of ours.
            clash = " (recorded)" if metric.name in ours and metric not in MEASURES else ""
            old, new = found.means
            yield Measure(metric.name + clash, old, new, new - old, found.ci, len(found.values))


def _rules(each: Compared, olds: Sequence[Trial], news: Sequence[Trial]) -> Iterator[RuleChange]:
    before, after = rule_counts(olds), rule_counts(news)
    for metric in rule_metrics((*olds, *news)):
        rule, seen = metric.name, each.seen.rules.get(metric.name)
        found = seen.sample if seen else sample(metric, each.contrast)
        old, new = found.means if found.values else (None, None)
        applied = any(side[rule].kept or side[rule].broken for side in (before, after))
        compared: Literal["tested", "never-broken"] = "tested" if old or new else "never-broken"
        yield RuleChange(
            id=rule,
            before=old,
            after=new,
            **vars(_tested(seen)),
            state="not-exercised" if not applied else compared if seen else "not-compared",
            counts_before=before[rule],
            counts_after=after[rule],
        )


def _cost(each: Compared) -> CostChange:
    seen = each.seen.cost
    found = seen.sample if seen else sample(cost_metric(each.contrast.trials()), each.contrast)
    if not found.measured:
        return CostChange()
    tasks = [TaskCost(task, *pair.means) for task, pair in found.values.items()]
    row = CostChange(
        unit="usd" if found.metric is DOLLARS else "tokens",
        ratio=math.exp(found.delta),
        before=found.means[0],
        after=found.means[1],
        total_before=math.fsum(cost for pair in found.values.values() for cost in pair.before),
        total_after=math.fsum(cost for pair in found.values.values() for cost in pair.after),
        tasks=tuple(sorted(tasks, key=lambda task: task.before - task.after)),
    )
    if not seen:
        return row
    return replace(
        row,
        # An interval from two or three tasks can be wider than a float.
        ci=found.ci and (math.exp(max(found.ci[0], -99)), math.exp(min(found.ci[1], 99))),
        p=found.p,
        p_adjusted=seen.p_adjusted,
        verdict=_COST_VERDICTS.get(seen.verdict, "inconclusive"),
        withheld=each.seen.withheld,
    )


def _verdicts(each: Compared, row: Comparison, name: str | None) -> Iterator[str]:
    score = each.seen.score
    yield f"On score, {name} is {_result(row, score)}." if score else "No task has a score."
    for rule, finding in each.seen.rules.items():
        if finding.verdict != "inconclusive":
            yield f"On rule {rule}, it is {_verdict(finding)}."
    if row.cost.verdict in ("cheaper", "dearer"):
        yield f"It is {row.cost.verdict.upper()} (p {p_value(row.cost.p_adjusted or 0)})."


def _caveats(results: Results, each: Compared, row: Comparison, name: str | None) -> Iterator[str]:
    pairing = each.pairing
    if each.problem:
        yield f"{name} has no verdict: {(row.problem or '').rstrip('.')}"
        return
    if pairing.identical:
        yield f"{name} is IDENTICAL to the baseline on every task, so it was not run"
        return
    if row.stopped_early:
        found = [one for goal in ("score", "rules", "cost") for one in each.seen.on(goal).values()]
        decided = any(one.verdict != "inconclusive" for one in found)
        why = "once decided" if decided else "as a verdict was unlikely"
        done = len(results.extents[pairing].tasks)
        yield f"It stopped after {done} of {len(pairing.tasks)} tasks, {why}"
    if pairing.orphans:
        yield f"It is incomplete: {orphans_text(pairing)}"
    elif row.missing:
        yield f"{count(row.missing, 'task')} could not be paired"
    possible = {one.score.verdict for one in (each.worst, each.best) if one.score}
    if others := possible - {row.verdict}:
        yield f"Trials that ended in an error could have made it {' or '.join(sorted(others))}"


def _result(row: Comparison, score: Finding) -> str:
    up = sum(change.delta > 0 for change in row.changes)
    result = f"{_verdict(score)}: {count(up, 'task')} up, {len(row.changes) - up} down"
    if score.verdict in ("better", "worse"):
        return result
    if score.verdict != "inconclusive":
        return f"{result}. The tasks are too few or too uneven to say that it holds beyond them"
    if row.detectable is None:
        return f"{result}. This run was too small to find any change"
    reach = amount(row.detectable)
    return f"{result}. The smallest change that this run was likely to find is {reach}"


def _verdict(finding: Finding) -> str:
    general, here = (p_value(p) for p in (finding.p_adjusted, finding.p_here_adjusted))
    both = finding.verdict not in ("better", "worse")
    return f"{finding.verdict.upper()} ({f'p_here {here}, ' * both}p {general})"
