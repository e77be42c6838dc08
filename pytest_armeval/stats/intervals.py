"""95% intervals for a mean difference across tasks."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from pytest_armeval.stats.pairs import Pair

MISS_RATE = 0.05
# The typical scores between which a suite goes from ordinary to near the ceiling.
_CEILING = (0.8, 0.9)


@dataclass(frozen=True)
class Spread:
    """The mean and standard deviation of `count` differences."""

    mean: float
    sd: float
    count: int

    @classmethod
    def of(cls, deltas: Sequence[float]) -> "Spread":
        values = np.sort(deltas)
        return cls(float(values.mean()), float(values.std(ddof=1)), len(values))

    def interval(self, share: float = 1.0) -> tuple[float, float]:
        """Student's. A look of an early-stopping run may use only its `share` of the misses."""
        half = t_quantile(MISS_RATE * share, self.count - 1) * self.sd / math.sqrt(self.count)
        return self.mean - half, self.mean + half


@functools.cache
def t_quantile(outside: float, freedom: int) -> float:
    """The t that leaves `outside` in the two tails together."""
    # With t = sqrt(freedom) * tan(angle), the density is a power of the cosine on a finite range.
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(freedom)), 8_001)
    density = np.cos(angles) ** (freedom - 1)
    inside = np.append(0, np.cumsum(density[1:] + density[:-1]))
    return math.sqrt(freedom) * math.tan(np.interp(1 - outside, inside / inside[-1], angles))


def score_spread(pairs: Sequence[Pair], *, cautious: bool = True) -> Spread:
    """The tasks' differences and two pseudo-tasks, which stand for changes too rare to be seen.

    For pass/fail scores they are +1 and -1. The finer the scores and the fewer the ties, the
    nearer they come to the mean, but never nearer than the furthest real task. Near the ceiling a
    rare failure outweighs all that was seen, so there a `cautious` spread keeps them far out.
    """
    deltas = [pair.delta for pair in pairs]
    before = [score for pair in pairs for score in pair.before]
    after = [score for pair in pairs for score in pair.after]
    scores = before + after
    at_the_ends = (scores.count(0) + scores.count(1)) / len(scores)
    tied = sum(not pair.delta for pair in pairs if pair.before) / len(pairs)
    coarseness = max(at_the_ends, tied, 1 / max(1, min(len(set(scores)) - 1, len(pairs))))
    mean = math.fsum(deltas) / len(deltas)
    centre = mean * (1 - coarseness)
    reach = max(coarseness, max(deltas) - mean, mean - min(deltas))
    if cautious:
        reach = max(reach, float(np.interp(min(median(before), median(after)), _CEILING, (0, 1))))
    return Spread.of([*deltas, max(-1, centre - reach), min(1, centre + reach)])


def score_interval(pairs: Sequence[Pair], share: float = 1.0) -> tuple[float, float]:
    """For scores from 0 to 1. At least one pair must have been measured."""
    low, high = score_spread(pairs).interval(share)
    return max(-1.0, low), min(1.0, high)
