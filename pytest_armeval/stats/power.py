"""What a design could find. `level` is the part of alpha that one test of one comparison gets."""

import itertools
import math
from collections.abc import Iterable
from statistics import NormalDist

POWER = 0.8


def critical_z(level: float) -> float:
    return -NormalDist().inv_cdf(level / 2)


def can_reach(shapes: Iterable[tuple[int, int]], level: float) -> bool:
    """Whether total failure would give `p_here` <= level, with these trials of each task's arms."""
    splits = 1
    for before, after in shapes:
        splits *= math.comb(before + after, after)
        if 2 / splits <= level:
            return True
    return False


def tasks_needed(level: float, repeats: int = 1) -> int:
    """The fewest tasks that can reach the level. With one repeat, that holds for `p` too."""
    return next(n for n in itertools.count(1) if can_reach([(repeats, repeats)] * n, level))


def repeats_needed(level: float, tasks: int) -> int:
    return next(n for n in itertools.count(1) if can_reach([(n, n)] * tasks, level))


def detectable(sd: float, tasks: int, level: float, step: float = 0.0) -> float:
    """The effect that four runs in five would find, if the tasks' differences spread by `sd`.

    Where a task's score moves by no less than `step`, enough tasks must move, however small `sd`.
    """
    z = critical_z(level)
    factor = z + NormalDist().inv_cdf(POWER)
    # Guenther's allowance for estimating the spread from few tasks.
    effective = max(1.0, tasks - z**2 / 2)
    return min(1.0, max(factor * sd / math.sqrt(effective), factor**2 * step / tasks))


def tasks_to_find(effect: float, sd: float, level: float, step: float = 0.0) -> int:
    """The number of tasks at which this effect is `detectable`."""
    z = critical_z(level)
    factor = z + NormalDist().inv_cdf(POWER)
    enough = max((factor * sd / effect) ** 2 + z**2 / 2, factor**2 * step / effect)
    return max(math.ceil(enough), tasks_needed(level))


def detectable_rate(trials: int, level: float) -> float | None:
    """How often something new must happen in these trials for four runs in five to find it."""
    needed = tasks_needed(level)
    for rate in (percent / 100 for percent in range(1, 101) if trials >= needed):
        too_few = (
            math.comb(trials, n) * rate**n * (1 - rate) ** (trials - n) for n in range(needed)
        )
        if sum(too_few) <= 1 - POWER:
            return rate
    return None
