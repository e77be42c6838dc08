"""The one way to a verdict: `sample` a metric on each contrast, then `find` over the samples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from pytest_armeval.analysis.contrasts import Contrast
from pytest_armeval.analysis.metrics import Metric
from pytest_armeval.config.settings import Settings
from pytest_armeval.stats.corrections import adjust
from pytest_armeval.stats.intervals import Spread, score_interval, score_spread
from pytest_armeval.stats.pairs import SAME, Pair, independent, log_ratio, mean, mean_delta, pool
from pytest_armeval.stats.permutation import (
    label_shuffle,
    label_shuffle_floor,
    sign_flip,
    sign_flip_floor,
)
from pytest_armeval.stats.power import can_reach, detectable, tasks_to_find

Verdict = Literal["better", "worse", "better-here", "worse-here", "inconclusive"]


@dataclass(frozen=True)
class Sample:
    """A metric on a contrast. `pairs` are tested, and `values` are shown; both are by task.

    `share` is the part of alpha that early stopping leaves. If the pairs are pooled over several
    cells, `cells` has each one's. For a ratio, `delta` and `ci` are logarithms.
    """

    metric: Metric
    pairs: Mapping[str, Pair]
    values: Mapping[str, Pair] = field(default_factory=dict)
    share: float = 1.0
    cells: Sequence[Mapping[str, Pair]] = ()

    @cached_property
    def tasks(self) -> list[Pair]:
        return list(self.pairs.values())

    @cached_property
    def strata(self) -> list[Pair]:
        """What `p_here` shuffles within: each task in each cell, with its weight in `delta`."""
        if len(self.cells) < 2 or self.metric.ratio:
            return independent(self.tasks)
        weights = {t: len(self.cells) / pair.cells for t, pair in self.pairs.items()}
        weighted = ([pair.scaled(weights[t]) for t, pair in cell.items()] for cell in self.cells)
        return [pair for cell in weighted for pair in independent(cell)]

    @property
    def measured(self) -> bool:
        return any(pair.before for pair in self.tasks)

    @cached_property
    def means(self) -> tuple[float, float]:
        """Before and after, with equal weight on each task."""
        olds, news = zip(*[pair.means for pair in self.values.values()], strict=True)
        return mean(olds), mean(news)

    @cached_property
    def delta(self) -> float:
        return mean_delta(self.tasks)

    @property
    def gain(self) -> float:
        """`delta`, signed so that more is better."""
        return self.delta if self.metric.good == "higher" else -self.delta

    @cached_property
    def p(self) -> float:
        return min(1.0, sign_flip(self.tasks) / self.share)

    @cached_property
    def p_here(self) -> float:
        return self.p if self.metric.ratio else min(1.0, label_shuffle(self.strata) / self.share)

    @cached_property
    def ci(self) -> tuple[float, float] | None:
        if not self.measured:
            return None
        if self.metric.bounds:
            least, most = self.metric.bounds
            shares = [pair.scaled(1 / (most - least), least) for pair in self.tasks]
            low, high = score_interval(shares, self.share)
            return low * (most - least), high * (most - least)
        deltas = [pair.delta for pair in self.tasks]
        return Spread.of(deltas).interval(self.share) if len(deltas) > 1 else None

    def sd(self, *, cautious: bool = False) -> float:
        """The spread of the tasks' differences. For a share, it allows for changes not yet seen."""
        bounded = self.metric.bounds
        return score_spread(self.tasks, cautious=cautious).sd if bounded else self.seen_sd

    @property
    def seen_sd(self) -> float:
        return Spread.of([pair.delta for pair in self.tasks]).sd if len(self.tasks) > 1 else 0.0

    @property
    def step(self) -> float:
        """The least by which a task's value can move, if all values are 0 or 1."""
        if any({*pair.before, *pair.after} - {0, 1} for pair in self.strata):
            return 0.0
        return 1 / max(len(pair.after) for pair in self.strata) / (len(self.cells) or 1)


def sample(metric: Metric, contrast: Contrast, errors_as: float | None = None) -> Sample:
    """With `errors_as`, errors after the change have that value, and those before the opposite."""
    shown, tested = [], []
    for cell in contrast.cells:
        read = ((task, match.imputed(metric, errors_as)) for task, match in cell.items())
        values = {task: pair for task, pair in read if pair}
        pairs = values
        if metric.ratio:
            pairs = {task: ratio for task, pair in values.items() if (ratio := log_ratio(pair))}
        shown.append(values)
        tested.append(
            pairs | {t: SAME for t, match in cell.items() if match.same and match.has(metric)}
        )
    pooled = _pooled(shown)
    return Sample(
        metric, pooled if tested == shown else _pooled(tested), pooled, contrast.share, tested
    )


def _pooled(cells: Sequence[Mapping[str, Pair]]) -> dict[str, Pair]:
    if len(cells) == 1:
        return dict(sorted(cells[0].items()))
    by_task = defaultdict(list)
    for cell in cells:
        for task, pair in cell.items():
            by_task[task].append(pair)
    return {task: pool(by_task[task]) for task in sorted(by_task)}


@dataclass(frozen=True)
class Finding:
    """`level` is the Bonferroni threshold: a raw p-value under it gives a verdict in any case."""

    sample: Sample
    p_adjusted: float
    p_here_adjusted: float
    verdict: Verdict
    level: float

    @property
    def worse(self) -> bool:
        return self.verdict in ("worse", "worse-here")

    @property
    def in_reach(self) -> bool:
        """Whether the trials were enough for a total change to give a verdict."""
        return can_reach(((len(p.before), len(p.after)) for p in self.sample.strata), self.level)

    @property
    def detectable(self) -> float | None:
        """The effect that four such runs in five would find."""
        found = self.sample
        if not self.in_reach:
            return None
        return detectable(found.sd(), len(found.tasks), self.level, found.step)

    def more_tasks(self, effect: float) -> int:
        """How many more it would take for this effect to be `detectable`."""
        found = self.sample
        needed = tasks_to_find(effect, found.seen_sd, self.level, found.step)
        return max(0, needed - len(found.tasks))


def find(samples: Sequence[Sample], settings: Settings, share: float = 1.0) -> list[Finding]:
    """The verdicts of one family, which has this `share` of alpha and is corrected as a whole."""
    floors = [
        (sign_flip_floor(each.tasks) / each.share, label_shuffle_floor(each.strata) / each.share)
        if each.metric.sparse
        else (0.0, 0.0)
        for each in samples
    ]
    method, alpha = settings.stats_correction, settings.alpha
    general = adjust([each.p for each in samples], method, [floor for floor, _ in floors])
    here = adjust([each.p_here for each in samples], method, [floor for _, floor in floors])
    level = alpha * share / max(1, sum(floor <= alpha for _, floor in floors))
    findings = []
    for each, p, p_here in zip(samples, general, here, strict=True):
        p, p_here = min(1.0, p / share), min(1.0, p_here / share)
        verdict = _verdict(each, p <= alpha, p_here <= alpha)
        findings.append(Finding(each, p, p_here, verdict, level * each.share))
    return findings


def _verdict(sample: Sample, in_general: bool, here: bool) -> Verdict:
    if not here:
        return "inconclusive"
    better = sample.gain > 0
    if in_general:
        return "better" if better else "worse"
    return "better-here" if better else "worse-here"
