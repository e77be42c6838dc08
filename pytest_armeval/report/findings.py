"""A comparison in plain words: did it solve more, do as it was told, and cost less?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pytest_armeval.report.model import (
    Comparison,
    CostChange,
    Report,
    RuleChange,
    RuleCounts,
    Shortfall,
    Tone,
)
from pytest_armeval.text import count, dollars, p_value, some

_TONES: dict[str | None, Tone] = {
    **dict.fromkeys(("better", "better-here", "cheaper"), "good"),
    **dict.fromkeys(("worse", "worse-here", "dearer"), "bad"),
}
_VERDICTS = {
    "better": "BETTER",
    "worse": "WORSE",
    "better-here": "BETTER on these tasks",
    "worse-here": "WORSE on these tasks",
    "inconclusive": "no clear change",
    "identical": "identical",
    None: "no verdict",
}
_STATES = ("tested", "not-compared", "never-broken", "not-exercised")
_UNTESTED = {
    "never-broken": "never broken",
    "not-exercised": "not exercised",
    "not-compared": "not compared",
}
_WITHHELD = {
    "failures": "The cost is lower only where the agent failed or did less, so it is no saving.",
    "cache": "The cost differs only as the provider's cache was warmer for one of the runs.",
}


@dataclass(frozen=True)
class Statement:
    """One line of a comparison. `detail` is the interval of the change."""

    about: Literal["score", "rule", "cost"]
    rule: str | None
    label: str
    before: str
    after: str
    verdict: str
    detail: str
    tone: Tone

    @property
    def reading(self) -> str:
        return f"{self.verdict} ({self.detail})" if self.detail else self.verdict

    @property
    def row(self) -> list[str]:
        return [f"kept {self.label}" if self.rule else self.label, self.before, self.after]


def title(report: Report, comparison: Comparison) -> str:
    names = report.labels
    if first := comparison.baseline_cell:
        return f"{comparison.cell} against {first}, under {names[comparison.arm]}"
    pair = f"{names[comparison.arm]} against {names[comparison.baseline]}"
    return f"{pair} {where(report, comparison)}".rstrip()


def where(report: Report, comparison: Comparison) -> str:
    if comparison.cell is None:
        return "over all cells"
    return f"in {comparison.cell}" if len(report.cells) > 1 else ""


def findings(comparison: Comparison) -> list[Statement]:
    """The score, the cost, and then the rules from the largest drop to those that tell nothing."""
    rules = sorted(comparison.rules, key=lambda r: (r.before or 0) - (r.after or 0))
    rules.sort(key=lambda r: (_TONES.get(r.verdict) != "bad", _STATES.index(r.state)))
    return [*_score(comparison), *_cost(comparison.cost), *map(_rule, rules)]


def _score(row: Comparison) -> Iterator[Statement]:
    sides = row.before, row.after
    if not row.before.scored:
        return
    pass_fail = all(side.pass_fail for side in sides)
    old, new = (f"{s.passed}/{s.scored}" if pass_fail else f"{s.score:.0%}" for s in sides)
    verdict, tone, detail = _VERDICTS[row.verdict], _TONES.get(row.verdict, "neutral"), ""
    if row.ci and row.verdict != "identical":
        # The interval is more cautious than the tests, and would seem to deny their verdict.
        figures = [row.delta or 0] if tone != "neutral" and row.ci[0] < 0 < row.ci[1] else row.ci
        detail = " to ".join(f"{each * 100:+z.0f}" for each in figures) + " points"
    label = "solved" if pass_fail else "score"
    yield Statement("score", None, label, old, new, verdict, detail, tone)


def _cost(cost: CostChange) -> Iterator[Statement]:
    if cost.ratio is None:
        return
    verdict, detail = "no saving" if cost.withheld == "failures" else "no verdict", ""
    if cost.verdict == "inconclusive" and not cost.withheld:
        verdict = "no clear change"
        if cost.ci and cost.ci[1] < 100:
            detail = f"{cost.ci[0] - 1:+z.0%} to {cost.ci[1] - 1:+z.0%}"
    elif cost.verdict in ("cheaper", "dearer") and cost.ci:
        sign = 1 if cost.verdict == "dearer" else -1
        low, high = sorted(sign * (end - 1) for end in cost.ci)
        verdict = f"{cost.verdict.upper()} by {_percent(sign * (cost.ratio - 1))}"
        detail = "" if _percent(low) == _percent(high) else f"{_percent(low)} to {_percent(high)}"
    label = "cost per trial" if cost.unit == "usd" else "tokens per trial"
    old, new = (_amount(cost, each) for each in (cost.before, cost.after))
    tone = _TONES.get(cost.verdict, "neutral")
    yield Statement("cost", None, label, old, new, verdict, detail, tone)


def _percent(share: float) -> str:
    return f"{share:z.0%}" if abs(share) >= 0.01 else f"{share:z.1%}"


def _amount(cost: CostChange, value: float | None) -> str:
    return dollars(value) if cost.unit == "usd" else f"{value:,.0f}"


def _rule(rule: RuleChange) -> Statement:
    slipped = (rule.after or 0) > (rule.before or 0)
    tone = _TONES.get(rule.verdict, "warn" if slipped else "neutral")
    verdict = _UNTESTED.get(rule.state, _VERDICTS[rule.verdict])
    if tone in ("good", "bad"):
        verdict += f": broken {'more' if slipped else 'less'} often"
    elif tone == "warn":
        total = not (rule.counts_before.broken or rule.counts_after.kept)
        verdict = "now always broken" if total else "slipped, maybe by chance"
    old, new = kept(rule.counts_before), kept(rule.counts_after)
    return Statement("rule", rule.id, rule.id, old, new, verdict, "", tone)


def kept(counts: RuleCounts) -> str:
    """Of the trials to which the rule applied."""
    applied = counts.kept + counts.broken
    return f"{counts.kept}/{applied}" if applied else "n/a"


def remarks(comparison: Comparison) -> list[str]:
    """The bill, and the tasks that were left out."""
    said, cost = [], comparison.cost
    if cost.ratio is not None:
        old, new = (_amount(cost, each) for each in (cost.total_before, cost.total_after))
        unit = " tokens" if cost.unit == "tokens" else ""
        said.append(f"In all, the agent used {old}{unit} before and {new} after.")
        rise = cost.total_after - cost.total_before
        if cost.verdict == ("cheaper" if rise > 0 else "dearer"):
            task = cost.tasks[0 if rise > 0 else -1].task
            said.append(f"The total moved the other way, most of all on {task}.")
    if cost.withheld:
        said.append(_WITHHELD[cost.withheld])
    if left_out := comparison.left_out:
        said.append(f"Left out, as an arm gives the answer away: {some(left_out)}.")
    return said


def unsettled(report: Report, comparison: Comparison) -> list[Shortfall]:
    """Those that the decision has not stated; none for an arm that is shown to be worse."""
    worse = any(each.tone == "bad" and each.about != "cost" for each in findings(comparison))
    if report.stopped or worse or not any(comparison is each for each in report.leading):
        return []
    told = " ".join(reason.text for reason in report.decision.reasons)
    return [gap for gap in comparison.to_settle[:3] if settling(gap) not in told]


def footnote(report: Report, comparison: Comparison) -> str:
    """What stands under a comparison's table, without saying its verdicts again."""
    tests: list[tuple[str, Comparison | RuleChange]] = [("score", comparison)]
    tests += [(rule.id, rule) for rule in comparison.rules if rule.state == "tested"]
    values = [
        (name, each.p_adjusted if each.verdict in ("better", "worse") else each.p_here_adjusted)
        for name, each in tests
    ]
    values.insert(1, ("cost", None if comparison.cost.withheld else comparison.cost.p_adjusted))
    shown = ", ".join(f"{name} {p_value(p)}" for name, p in values if p is not None and p < 1)
    said = [*comparison.caveats, *remarks(comparison)]
    said += map(settling, unsettled(report, comparison))
    return " ".join([*said, f"p-values: {shown}."] if shown else said)


def settling(gap: Shortfall) -> str:
    price = f" ({dollars(gap.usd)})" if gap.usd else ""
    size = f"{gap.effect:.0%}" if gap.metric == "cost" else f"{gap.effect * 100:.0f} points"
    more = count(gap.tasks, "more task")
    return f"About {more}{price} would settle a change of {size} in {gap.metric}."
