"""One look of early stopping: whether more tasks could still change what the gate reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_armeval.analysis.contrasts import Contrast
from pytest_armeval.analysis.metrics import SCORE, cost_metric, rule_metrics
from pytest_armeval.analysis.pairing import POOLED_SHARE, Pairing, level_of
from pytest_armeval.analysis.verdicts import Sample, sample
from pytest_armeval.records import Plan, Task
from pytest_armeval.stats.intervals import score_interval
from pytest_armeval.stats.pairs import Pair
from pytest_armeval.stats.sequential import HOPELESS_FROM, is_hopeless


@dataclass(frozen=True, kw_only=True)
class InterimLook:
    """At `pairing`, one of the run's `pairings`.

    `contrast` holds the part `done` of its tasks, and `remaining` are the others. `last_share` is
    the part of alpha for the look at the end.
    """

    plan: Plan
    pairings: Sequence[Pairing]
    pairing: Pairing
    contrast: Contrast
    remaining: Sequence[Task]
    done: float
    last_share: float

    def settled(self) -> bool:
        settings, metrics = self.plan.settings, rule_metrics(self.contrast.trials())
        score = sample(SCORE, self.contrast)
        rules = [found for metric in metrics if (found := sample(metric, self.contrast)).measured]
        level = level_of(self.plan, [p for p in self.pairings if p.scope == self.pairing.scope])
        pooled = any(each.scope == "pooled" for each in self.pairings)
        score_level = level * (POOLED_SHARE if rules and self.pairing.scope == "pooled" else 1)
        rule_level = level_of(self.plan, self.pairings) / max(1, len(rules))
        rule_level *= 1 - POOLED_SHARE * pooled

        # One sure loss fails the gate, whatever the rest would show.
        losses = [(rule, rule_level) for rule in rules]
        if score.measured and settings.margin is None and settings.min_score is None:
            losses.append((score, score_level))
        if self.plan.gate != "none" and any(s.gain < 0 and _decided(s, at) for s, at in losses):
            return True
        unseen = {rule.id for task in self.remaining for rule in task.rules}
        return (
            unseen <= {metric.name for metric in metrics}
            and self._score_settled(score, score_level)
            and all(self._rule_settled(rule, rule_level) for rule in rules)
            and self._cost_settled(level)
        )

    def _score_settled(self, score: Sample, level: float) -> bool:
        """`margin` and `min_score`, which more tasks could still tip, must be decided too."""
        if not score.measured:
            return not any(task.scored for task in self.remaining)
        margin, floor = self.plan.settings.margin, self.plan.settings.min_score
        if margin is not None and self.plan.gate == "no-regression" and _holds(score.ci, -margin):
            return False
        # The floor also counts scores borrowed from the baseline, which a look does not wait for.
        if floor is not None:
            own = [Pair((0.0,), pair.after) for pair in score.tasks if pair.after]
            if self.pairing.same or _holds(score_interval(own, score.share), floor):
                return False
        return is_closed(score, level, self.done, self.last_share)

    def _rule_settled(self, rule: Sample, level: float) -> bool:
        """Most rules are never broken. Waiting for those would mean never stopping."""
        varies = any(len({*pair.before, *pair.after}) > 1 for pair in rule.strata)
        if not varies:
            return self.done >= HOPELESS_FROM
        return is_closed(rule, level, self.done, self.last_share)

    def _cost_settled(self, level: float) -> bool:
        goal, most = self.plan.settings.goal == "cost", self.plan.settings.max_cost_increase
        if not goal and most is None:
            return True
        cost = sample(cost_metric(self.contrast.trials()), self.contrast)
        if not cost.ci or (goal and not is_closed(cost, level, self.done, self.last_share)):
            return False
        if most is None:
            return True
        return cost.ci[1] < math.log1p(most) or (
            cost.ci[0] > math.log1p(most) and _decided(cost, level)
        )


def is_closed(found: Sample, level: float, done: float, last_share: float) -> bool:
    """Whether one metric is decided or hopeless."""
    return _decided(found, level) or is_hopeless(
        found.tasks, found.strata, found.sd(cautious=True), done, level * last_share
    )


def _decided(found: Sample, level: float) -> bool:
    return found.p <= level and found.p_here <= level


def _holds(interval: tuple[float, float] | None, value: float) -> bool:
    return interval is None or interval[0] <= value <= interval[1]
