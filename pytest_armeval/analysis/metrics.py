"""What can be read from a trial, on which scale, and in which direction it is good."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from pytest_armeval.records import Task, Trial
from pytest_armeval.rules.skills import SKILL_RULES, is_trigger


@dataclass(frozen=True)
class Metric:
    """`read` gives a complete trial's value, or None if it has none.

    `bounds` are the lowest and the highest value, where those are known. A task has the metric if
    `applies` says so or, without that, if any of its trials has a value. A `ratio` is compared by
    its logarithm. A `sparse` metric is one of many that seldom move, and gets Tarone's correction.
    """

    name: str
    read: Callable[[Trial], float | None]
    bounds: tuple[float, float] | None = None
    good: Literal["higher", "lower"] = "higher"
    applies: Callable[[Task], bool] | None = None
    ratio: bool = False
    sparse: bool = False


def spend(trial: Trial) -> float | None:
    """The dollars of agent and judge together; None if a price is unknown."""
    agent, judge = trial.usage.cost_usd, trial.judge_usage.cost_usd
    return None if agent is None or judge is None else agent + judge


def _runs_to_its_end(task: Task) -> bool:
    """A trial of a skill's trigger is ended when the skill opens, so its cost says nothing."""
    return not is_trigger(task)


_SHARE = (0.0, 1.0)

SCORE = Metric("score", lambda trial: trial.score, _SHARE, applies=lambda task: task.scored)
JUDGE_SCORE = Metric("judge_score", lambda trial: trial.judge_score, _SHARE)
SPEND = Metric("spend", spend)
CACHED = Metric("cached", lambda trial: trial.usage.cached_share, _SHARE)
DOLLARS = Metric("usd", lambda t: t.usage.cost_usd, None, "lower", _runs_to_its_end, ratio=True)
TOKENS = Metric("tokens", lambda t: t.usage.tokens, None, "lower", _runs_to_its_end, ratio=True)
# These get an interval but no verdict.
MEASURES = (
    Metric("pass_rate", lambda t: None if t.score is None else float(t.status == "passed"), _SHARE),
    JUDGE_SCORE,
    Metric("cost_usd", DOLLARS.read),
    Metric("tokens", TOKENS.read),
    Metric("seconds", lambda trial: trial.seconds),
    Metric("turns", lambda trial: trial.usage.calls),
)


def rule_metric(rule: str, *, where_applied: bool = False) -> Metric:
    """1 for a trial that broke the rule, and 0 if it was kept or did not apply."""
    # An arm without the skill is not held to a skill rule, so there `n/a` is no measurement.
    where_applied |= rule in SKILL_RULES
    values = {"broken": 1.0, "kept": 0.0} | ({} if where_applied else {"n/a": 0.0})
    return Metric(rule, lambda t: values.get(t.rules.get(rule, "")), _SHARE, "lower", sparse=True)


def rule_metrics(trials: Iterable[Trial]) -> list[Metric]:
    return [rule_metric(rule) for rule in sorted({rule for t in trials for rule in t.rules})]


def cost_metric(trials: Iterable[Trial]) -> Metric:
    """The agent's cost alone: in dollars, or in tokens if a price is zero or unknown."""
    paid: dict[str, float] = defaultdict(float)
    for trial in trials:
        if trial.complete and trial.usage.cost_usd is None:
            return TOKENS
        if trial.complete and (trial.usage.tokens or trial.usage.cost_usd):
            paid[f"{trial.key.cell} {trial.key.arm}"] += trial.usage.cost_usd or 0.0
    return DOLLARS if paid and all(paid.values()) else TOKENS


def recorded_metrics(trials: Iterable[Trial]) -> list[Metric]:
    """One whose values are all from 0 to 1 is a share. One with two values is a yes or no."""
    seen = defaultdict(set)
    for trial in trials:
        for name, value in trial.metrics.items():
            seen[name].add(value)

    def metric(name: str) -> Metric:
        low, high = min(seen[name]), max(seen[name])
        bounds = _SHARE if low >= 0 and high <= 1 else (low, high) if len(seen[name]) == 2 else None
        return Metric(name, lambda trial: trial.metrics.get(name), bounds)

    return [metric(name) for name in sorted(seen)]
