"""The effect of each part of an ablation on the score, each rule and the cost."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pytest_armeval.analysis.contrasts import Contrast, TaskTrials
from pytest_armeval.analysis.metrics import SCORE, Metric, cost_metric, rule_metrics
from pytest_armeval.analysis.results import Results
from pytest_armeval.analysis.verdicts import Finding, Sample, find, sample
from pytest_armeval.records import HALVES, Ablation, Section, Trial
from pytest_armeval.stats.pairs import Pair
from pytest_armeval.stats.power import tasks_needed
from pytest_armeval.stats.regression import adjusted_differences

PartVerdict = Literal["helps", "harms", "mixed", "unproven"]
# A part's tokens are only estimated, so up to this many times their cost is put down to them.
_OWN_TOKENS_SLACK = 2.0


@dataclass(frozen=True)
class PartFindings:
    """A finding for each metric that varied within some block."""

    verdict: PartVerdict
    findings: tuple[Finding, ...]


def blocks_needed(parts: int, alpha: float) -> int:
    """With fewer, not even a part that decides every block can get a verdict."""
    return tasks_needed(alpha / parts)


def ablate(results: Results, ablation: Ablation) -> list[PartFindings]:
    """Score, rules and cost share alpha. Within each, the correction runs over all parts."""
    settings, blocks = results.run.plan.settings, _blocks(results)
    trials = [trial for match in blocks.values() for trial in (*match.before, *match.after)]
    # Where one half failed and the other did not, the cost says nothing about a saving.
    alike = {name: m for name, m in blocks.items() if m.before[0].status == m.after[0].status}
    enough = blocks_needed(len(ablation.parts), settings.alpha)
    kinds = ([SCORE], blocks), (rule_metrics(trials), blocks), ([cost_metric(trials)], alike)
    families = [
        [each for metric in metrics for each in _samples(metric, used, ablation, enough)]
        for metrics, used in kinds
    ]
    families = [family for family in families if family]
    findings = [each for family in families for each in find(family, settings, 1 / len(families))]
    by_part = (tuple(findings[n :: len(ablation.parts)]) for n in range(len(ablation.parts)))
    return [
        PartFindings(_verdict(found, part, trials), found)
        for part, found in zip(ablation.parts, by_part, strict=True)
    ]


def _blocks(results: Results) -> dict[str, TaskTrials]:
    """Each block whose two halves are complete, in an order that no shard or worker changes."""
    records, tasks = results.table.records, results.table.tasks
    pairs = (
        (records.get(replace(key, arm=HALVES[1])), records[key])
        for key in sorted(records)
        if key.arm == HALVES[0]
    )
    return {
        repr(first.key.block): TaskTrials(tasks[first.key.task], [second], [first])
        for second, first in pairs
        if second and second.complete and first.complete
    }


def _samples(
    metric: Metric, blocks: Mapping[str, TaskTrials], ablation: Ablation, enough: int
) -> list[Sample]:
    """One for each part; none if the metric differed in too few blocks to show anything."""
    differences = sample(metric, Contrast([blocks])).pairs
    if sum(bool(pair.delta) for pair in differences.values()) < enough:
        return []
    response = np.array([pair.delta for pair in differences.values()])
    signs = np.full((len(response), len(ablation.parts)), -1.0)
    for row, name in zip(signs, differences, strict=True):
        row[ablation.held(blocks[name].after[0].key)] = 1.0
    unbounded = replace(metric, bounds=None, sparse=False)
    adjusted = (adjusted_differences(response, signs, n) for n in range(len(ablation.parts)))
    pairs = ([Pair((0.0,), (value,)) for value in values] for values in adjusted)
    return [Sample(unbounded, dict(zip(differences, each, strict=True))) for each in pairs]


def _verdict(findings: Sequence[Finding], part: Section, trials: Sequence[Trial]) -> PartVerdict:
    shown = [each for each in findings if each.verdict != "inconclusive"]
    harms = any(each.worse and not each.sample.metric.ratio for each in shown)
    # A part that is cheaper because it does harm is no saving.
    helps = any(not each.worse and not (harms and each.sample.metric.ratio) for each in shown)
    harms |= any(_dearer_than_its_text(each, part, trials) for each in shown)
    return ("mixed" if helps else "harms") if harms else "helps" if helps else "unproven"


def _dearer_than_its_text(finding: Finding, part: Section, trials: Sequence[Trial]) -> bool:
    """Every part costs its own tokens in each call, which is no harm done."""
    if not (finding.worse and finding.sample.metric.ratio and finding.sample.ci):
        return False
    calls, tokens = (sum(t.usage.calls for t in trials), sum(t.usage.tokens for t in trials))
    return finding.sample.ci[0] > math.log1p(
        _OWN_TOKENS_SLACK * part.tokens * calls / (tokens or 1)
    )
