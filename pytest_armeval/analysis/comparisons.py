"""The findings of each comparison on score, rules and cost, or why there are none."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from pytest_armeval.analysis.contrasts import Contrast, is_unknown
from pytest_armeval.analysis.cost import Withheld, withheld
from pytest_armeval.analysis.metrics import SCORE, cost_metric, rule_metrics, spend
from pytest_armeval.analysis.pairing import POOLED_SHARE, Pairing, is_shard
from pytest_armeval.analysis.results import Results
from pytest_armeval.analysis.verdicts import Finding, Sample, find, sample
from pytest_armeval.config.settings import Settings
from pytest_armeval.records import total

# The change to look for, where a smaller one was seen: 10 points, or 10% of the cost.
SMALLEST_CHANGE = 0.1


class Problem(Enum):
    """Why a comparison can have no verdict."""

    UNDELIVERED = auto()
    SHARD = auto()
    ORPHANS = auto()
    SPOILED = auto()
    UNPAIRED = auto()


@dataclass(frozen=True)
class Findings:
    """Of one contrast, on each metric that both its sides have."""

    score: Finding | None = None
    rules: dict[str, Finding] = field(default_factory=dict)
    cost: Finding | None = None
    withheld: Withheld | None = None

    def on(self, goal: str) -> dict[str, Finding]:
        """Those on `score`, `rules` or `cost`, by name."""
        one = self.score if goal == "score" else self.cost
        return self.rules if goal == "rules" else {goal: one} if one else {}


@dataclass(frozen=True)
class Compared:
    """`worst` and `best` are the findings had every error gone against the arm, or for it."""

    pairing: Pairing
    contrast: Contrast
    problem: Problem | None
    seen: Findings
    worst: Findings
    best: Findings


def compare(results: Results) -> list[Compared]:
    """Each arm against the baseline in each cell and over all, and each cell against the first."""
    settings, contrasts = results.run.plan.settings, results.contrasts
    problems = {each: _problem(results, each) for each in contrasts}
    samples = {
        each: _samples(contrasts[each])
        for each in contrasts
        if not (problems[each] or each.identical)
    }
    seen = worst = best = _findings(samples, contrasts, settings)
    if any(map(is_unknown, results.counted)):
        worst, best = (
            _findings(_imputed(samples, contrasts, good), contrasts, settings)
            for good in (False, True)
        )
    found = {each: [f.get(each, Findings()) for f in (seen, worst, best)] for each in contrasts}
    return [Compared(each, contrasts[each], problems[each], *found[each]) for each in contrasts]


def _problem(results: Results, pairing: Pairing) -> Problem | None:
    if results.undelivered(pairing):
        return Problem.UNDELIVERED
    if pairing.identical:
        return None
    if is_shard(results.run.plan):
        return Problem.SHARD
    matches = [match for match in results.contrasts[pairing].matches() if not match.same]
    scored = [match for match in matches if match.task.scored]
    if any(all(match.complete) for match in scored or matches):
        return None
    if pairing.orphans:
        return Problem.ORPHANS
    return Problem.SPOILED if pairing.left_out and not pairing.differing else Problem.UNPAIRED


def _samples(contrast: Contrast) -> list[Sample]:
    metrics = (SCORE, *rule_metrics(contrast.trials()), cost_metric(contrast.trials()))
    return [found for metric in metrics if (found := sample(metric, contrast)).measured]


def _imputed(
    samples: Mapping[Pairing, Sequence[Sample]], contrasts: Mapping[Pairing, Contrast], good: bool
) -> dict[Pairing, list[Sample]]:
    """Had the arm's errors been `good` results and the baseline's bad ones, or the reverse.

    Cost has no worst case, and an error is no reason to suspect a rule that nothing broke.
    """

    def imputed(each: Sample, contrast: Contrast) -> Sample:
        if each.metric.ratio or (each.metric.sparse and not any(each.means)):
            return each
        return sample(each.metric, contrast, float(good == (each.metric.good == "higher")))

    return {key: [imputed(each, contrasts[key]) for each in samples[key]] for key in samples}


def _findings(
    samples: Mapping[Pairing, Sequence[Sample]],
    contrasts: Mapping[Pairing, Contrast],
    settings: Settings,
) -> dict[Pairing, Findings]:
    """Corrects within families, which hold the default gate to alpha between them.

    The gate fails on one tail of a two-sided test. The scores in the cells take one half of alpha,
    and the scores over all cells share the other with the rules.
    """
    families: dict[tuple[str, str], list[tuple[Pairing, Sample]]] = {}
    for pairing, found in samples.items():
        for each in found:
            kind = "score" if each.metric is SCORE else "cost" if each.metric.ratio else "rules"
            scope: str = "cell" if kind == "rules" and pairing.scope == "pooled" else pairing.scope
            families.setdefault((kind, scope), []).append((pairing, each))
    shares = {}
    if ("score", "pooled") in families and any(
        any(each.means) for _, each in families.get(("rules", "cell"), ())
    ):
        shares = {("score", "pooled"): POOLED_SHARE, ("rules", "cell"): 1 - POOLED_SHARE}

    result = {pairing: Findings() for pairing in samples}
    for (kind, scope), family in families.items():
        findings = find([each for _, each in family], settings, shares.get((kind, scope), 1.0))
        for (pairing, each), finding in zip(family, findings, strict=True):
            if kind == "rules":
                result[pairing].rules[each.metric.name] = finding
            elif kind == "score":
                result[pairing] = replace(result[pairing], score=finding)
            else:
                why = None if scope == "across" else withheld(finding, contrasts[pairing])
                cost = replace(finding, verdict="inconclusive") if why else finding
                result[pairing] = replace(result[pairing], cost=cost, withheld=why)
    return result


def shortfalls(
    each: Compared, settings: Settings
) -> Iterator[tuple[str, float, int, float | None]]:
    """A metric, the size of change to find, and the further tasks and dollars that it would take.

    For the score, for a rule that slipped, and for whatever else the gate is to show.
    """
    seen = each.seen
    wanted = [*seen.on("score").items()]
    if settings.goal == "cost" or settings.max_cost_increase is not None:
        wanted += seen.on("cost").items()
    moved = abs if settings.goal == "rules" else float
    wanted += [(n, r) for n, r in seen.rules.items() if moved(r.sample.delta) >= SMALLEST_CHANGE]
    ran = [match for match in each.contrast.matches() if not match.same]
    paid = total(spend(trial) for match in ran for trial in (*match.before, *match.after))
    for name, finding in wanted:
        ratio = finding.sample.metric.ratio
        size = abs(finding.sample.delta)
        effect = max(math.expm1(size) if ratio else size, SMALLEST_CHANGE)
        more = finding.more_tasks(math.log1p(effect) if ratio else effect)
        if more and finding.verdict == "inconclusive" and not (ratio and seen.withheld):
            each_task = paid and paid / len({match.task.id for match in ran})
            yield name, effect, more, each_task and each_task * more
