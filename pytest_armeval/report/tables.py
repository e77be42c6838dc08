"""The report's figures in words and rows, so that every format shows them alike."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pytest_armeval.report.findings import kept
from pytest_armeval.report.model import CellRow, Comparison, Interval, Measure, Report, Summary
from pytest_armeval.text import count, digits, dollars, one_line

# The first row is the heading, and the first column names each row.
Table = list[list[str]]


@dataclass(frozen=True)
class CellTables:
    """One cell. `rules` and `breakdown` have a column for each arm, and may be only a heading."""

    cell: str
    about: str
    arms: Table
    rules: Table
    breakdown: Table
    comparisons: list[Comparison]


def sections(report: Report) -> list[CellTables]:
    names = report.labels
    found = []
    for cell in report.cells:
        summaries = [summary for summary in report.summaries if summary.cell == cell.name]
        comparisons = [each for each in report.comparisons if each.cell == cell.name]
        if summaries:
            arms, rules = _arms(summaries, comparisons, names), _rules(summaries, names)
            about, breakdown = _about(cell, bool(comparisons)), _breakdown(summaries, names)
            found.append(CellTables(cell.name, about, arms, rules, breakdown, comparisons))
    return found


def measures(comparison: Comparison) -> Table:
    return [["measure", "baseline", "arm", "change (95% CI)"], *map(_measure, comparison.measures)]


def common_errors(report: Report, limit: int = 3) -> list[tuple[int, str]]:
    """How many trials ended in each of the most common errors; the rest are counted together."""
    counts = Counter(trial.error or "unknown" for trial in report.trials if trial.status == "error")
    common = [(times, one_line(message, 300)) for message, times in counts.most_common(limit)]
    rest = counts.total() - sum(times for times, _ in common)
    return [*common, (rest, "other errors")] if rest else common


def spending(report: Report) -> str:
    if report.cost_usd is None:
        charged = dollars(report.charged_usd)
        return (
            f"The cost is unknown, as a model has no price; the budget counted {charged}, at the "
            "rates of a dear model. Set `price` for a true figure."
        )
    unanswered = round(report.charged_usd - report.cost_usd, 10)
    more = f", and up to {dollars(unanswered)} more on calls that got no reply"
    return f"{dollars(report.cost_usd)} spent{more if unanswered >= 0.01 else ''}."


def closing(report: Report, *, why: bool) -> str:
    """The gate and the spending. `why` repeats a failure's reasons, for the end of a long log."""
    gate = report.gate
    if any(reason.text == gate.message for reason in report.decision.reasons):
        return spending(report)
    if gate.passed and gate.name == "none":
        return spending(report)
    if gate.passed:
        told = any(row.verdict == "inconclusive" for row in report.leading)
    else:
        told = bool(report.stopped) or not why
    state = "passed" if gate.passed else "is undecided" if report.stopped else "failed"
    return f"{f'gate {gate.name} {state}.' if told else gate.message} {spending(report)}"


def scorecard(report: Report) -> Table:
    card = report.scorecard
    if card is None:
        return []
    digests = [["subject", card.subject_digest], ["suite", card.suite_digest]]
    return [["scorecard", f"{card.id} ({card.kind})"], ["arm", card.arm], *digests]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else digits(value, 3 if abs(value) >= 1 else 2)


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:z.2f}"


_PERCENT = "{:z.0%}".format
# How our own metrics read. A recorded one keeps its name.
_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "pass_rate": ("pass rate", _PERCENT),
    "judge_score": ("judge score", _score),
    "judge_spread": ("judge spread", _score),
    "cost_usd": ("agent's cost", dollars),
    "tokens": ("tokens", "{:z,.0f}".format),
    "seconds": ("seconds", "{:z,.1f}".format),
    "turns": ("turns", "{:z,.1f}".format),
    "tools_called": ("tools called", _PERCENT),
    "skill_opened": ("skill opened", _PERCENT),
}


def _change(delta: float | None, ci: Interval | None, show: Callable[[float], str]) -> str:
    if delta is None:
        return ""
    signed = show(delta) if show(delta).startswith("-") else f"+{show(delta)}"
    if ci is None:
        return signed
    low, high = (re.sub(r"^(-?)0\.", r"\1.", show(end)) for end in ci)
    return f"{signed} ({low}, {high})"


def _measure(measure: Measure) -> list[str]:
    label, show = _METRICS.get(measure.metric, (measure.metric, _number))
    if measure.metric == "judge_score":
        label += f" ({count(measure.tasks, 'task')} judged on both sides)"
    change = _change(measure.delta, measure.ci, show)
    return [label, show(measure.before), show(measure.after), change]


def _about(cell: CellRow, compared: bool) -> str:
    program = " ".join(filter(None, [cell.harness, cell.version]))
    runs = " on ".join(filter(None, [cell.model if cell.model != cell.name else None, program]))
    size = f"{count(cell.tasks, 'task')} x {count(cell.repeats, 'repeat')}"
    about = ", ".join(filter(None, [runs, *cell.plugins, size]))
    idle = {"always": cell.always_passed, "never": cell.never_passed}
    if compared and (parts := [f"{n} {when} solved" for when, n in idle.items() if n]):
        about += f" ({', '.join(parts)})"
    return about


def _arms(
    summaries: Sequence[Summary], comparisons: Iterable[Comparison], names: dict[str, str]
) -> Table:
    changes = {each.arm: _change(each.delta, each.ci, _score) for each in comparisons}
    rows = [
        [
            names[each.arm] + (" (baseline)" if each.baseline else ""),
            f"{each.passed}/{each.scored}" if each.scored else "",
            _judged(each),
            _score(each.score),
            changes.get(each.arm, ""),
            dollars(each.cost_per_trial).removeprefix("$") if each.scored or each.rules else "",
        ]
        for each in summaries
    ]
    heading = ["arm", "passed", "judge", "score", "change (95% CI)", "$/trial"]
    used = [i for i in range(len(heading)) if i == 0 or any(row[i] for row in rows)]
    return [[row[i] for i in used] for row in [heading, *rows]]


def _judged(summary: Summary) -> str:
    """A trial that failed a check is not judged."""
    partly = 0 < summary.judged < summary.scored
    return _score(summary.judge_score) + f" ({summary.judged} of {summary.scored} judged)" * partly


def _rules(summaries: Sequence[Summary], names: dict[str, str]) -> Table:
    rows = [
        [rule, *(kept(each.rules[rule]) if rule in each.rules else "n/a" for each in summaries)]
        for rule in sorted({rule for each in summaries for rule in each.rules})
    ]
    return [["rule kept", *(names[each.arm] for each in summaries)], *rows]


def _breakdown(summaries: Sequence[Summary], names: dict[str, str]) -> Table:
    table = [["", *(names[each.arm] for each in summaries)]]
    counts = {
        "errors": [each.errors for each in summaries],
        "skipped": [each.skipped for each in summaries],
        "reused": [each.reused for each in summaries],
    }
    table += [[label, *map(str, row)] for label, row in counts.items() if any(row)]
    for metric in sorted({name for each in summaries for name in each.metrics}):
        values = [each.metrics.get(metric) for each in summaries]
        label, show = _METRICS.get(metric, (metric, _number))
        table.append([label, *("" if value is None else show(value) for value in values)])
    for group in sorted({name for each in summaries for name in each.groups}):
        table.append([group, *(_score(each.groups.get(group)) for each in summaries)])
    return table
