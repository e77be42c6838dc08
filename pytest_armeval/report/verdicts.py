"""From the paired scores of a run's comparisons to their verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_armeval.config.settings import Settings
from pytest_armeval.report.model import Interval, Verdict
from pytest_armeval.stats.corrections import adjust
from pytest_armeval.stats.intervals import score_interval, score_spread
from pytest_armeval.stats.pairs import Pair, independent, mean_delta
from pytest_armeval.stats.permutation import label_shuffle, sign_flip
from pytest_armeval.stats.power import can_reach, detectable


@dataclass(frozen=True)
class Sample:
    """A comparison's pairs. `share` is the part of alpha that early stopping leaves for them."""

    pairs: tuple[Pair, ...]
    share: float = 1.0

    @cached_property
    def p(self) -> float:
        return min(1.0, sign_flip(self.pairs) / self.share)

    @cached_property
    def p_here(self) -> float:
        return min(1.0, label_shuffle(self.pairs) / self.share)

    @cached_property
    def ci(self) -> Interval:
        return score_interval(self.pairs, self.share)


@dataclass(frozen=True)
class Finding:
    """`level` is the raw p-value that would give a verdict whatever the other comparisons show."""

    sample: Sample
    delta: float
    p_adjusted: float
    p_here_adjusted: float
    verdict: Verdict
    level: float

    @cached_property
    def detectable(self) -> float | None:
        """None if even total failure could not have reached alpha."""
        pairs = independent(self.sample.pairs)
        if not can_reach(((len(pair.before), len(pair.after)) for pair in pairs), self.level):
            return None
        pass_fail = all({*pair.before, *pair.after} <= {0, 1} for pair in pairs)
        step = 1 / max(len(pair.after) for pair in pairs) if pass_fail else 0.0
        sd = score_spread(self.sample.pairs, cautious=False).sd
        return detectable(sd, len(self.sample.pairs), self.level, step)


def find(samples: Sequence[Sample], settings: Settings) -> list[Finding]:
    """Each test is corrected over all the samples."""
    general = adjust([sample.p for sample in samples], settings.stats_correction)
    here = adjust([sample.p_here for sample in samples], settings.stats_correction)
    findings = []
    for sample, p, p_here in zip(samples, general, here, strict=True):
        delta = mean_delta(sample.pairs)
        level = settings.alpha * sample.share / len(samples)
        verdict = _verdict(delta, p <= settings.alpha, p_here <= settings.alpha)
        findings.append(Finding(sample, delta, p, p_here, verdict, level))
    return findings


def _verdict(delta: float, in_general: bool, here: bool) -> Verdict:
    if not here:
        return "inconclusive"
    if in_general:
        return "better" if delta > 0 else "worse"
    return "better-here" if delta > 0 else "worse-here"
