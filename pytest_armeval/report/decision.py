"""Whether to merge, and why, for a reader who knows no statistics."""

from collections.abc import Iterator, Sequence

from pytest_armeval.report.findings import Statement, findings, settling, where
from pytest_armeval.report.model import Comparison, Decision, Reason, Report, Tone
from pytest_armeval.stats.power import tasks_needed
from pytest_armeval.text import count


def decide(report: Report, objections: Sequence[Reason]) -> Decision:
    """`objections` are the gate's reasons to fail, less those that a finding states."""
    rows = [*report.overall, *report.comparisons]
    if report.stopped:
        why = f"The run stopped: {report.stopped.rstrip('.')}. --armeval-resume finishes it."
        return Decision("warn", "Undecided", (Reason(why),))
    if report.gate.passed and report.config.shard not in (None, "1/1"):
        return Decision("warn", "Undecided", (Reason("This is one shard of the run."),))
    changes = sorted(_changes(report, rows), key=lambda change: change[1].about == "cost")
    losses = [reason for tone, reason in changes if tone == "bad"]
    gains = [reason for tone, reason in changes if tone == "good"]
    if not report.gate.passed:
        return Decision("bad", "Do not merge" if rows else "Failed", (*objections, *losses, *gains))
    if not rows:
        return Decision("neutral", *_tally(report))
    if all(row.verdict == "identical" for row in rows):
        same = Reason("The arms are identical.")
        return Decision("neutral", "OK to merge, as nothing changed", (same,))
    if any(reason.about != "cost" for reason in losses):
        return Decision("warn", "Worse, though the gate allows it", (*losses, *gains))
    reasons = (*losses, *gains, *_doubts(report))
    if losses and not gains:
        return Decision("warn", "Dearer, with no gain shown", reasons)
    winners = {report.labels[reason.arm or ""] for reason in gains}
    if losses:
        headline = "Mixed results" if len(report.arms) > 2 else "Better, but dearer"
        return Decision("warn", headline, reasons)
    if gains:
        which = f" {' or '.join(sorted(winners))}" if len(report.arms) > 2 else ""
        return Decision("good", f"Merge{which}", reasons)
    if any(_too_small(row, report.config.alpha) for row in report.leading):
        return Decision("warn", "Too few trials to tell", reasons)
    if all(row.verdict or row.rules for row in rows):
        return Decision("neutral", "OK to merge, but no gain shown", reasons)
    return Decision("warn", "No verdict", reasons)


def _too_small(row: Comparison, alpha: float) -> bool:
    """For the score or, without one, for every rule."""
    if row.verdict:
        return row.verdict == "inconclusive" and row.detectable is None
    most = max((rule.counts_after.trials for rule in row.rules), default=0)
    return 0 < most < tasks_needed(alpha)


def _changes(report: Report, rows: Sequence[Comparison]) -> Iterator[tuple[Tone, Reason]]:
    """What holds over all cells is not said again for each."""
    said = set()
    for row in rows:
        for each in findings(row):
            what = row.arm, each.about, each.rule, each.tone
            if each.tone in ("good", "bad") and what not in said:
                said |= {what} if row.cell is None else set()
                text = _sentence(report, row, each)
                yield each.tone, Reason(text, each.about, row.cell, row.arm, each.rule)


def _sentence(report: Report, row: Comparison, each: Statement) -> str:
    arm, good = report.labels[row.arm], each.tone == "good"
    place = " on these tasks" * ("these tasks" in each.verdict) + f" {where(report, row)}".rstrip()
    if each.about == "cost":
        return f"{arm} is {each.verdict.lower()} on a typical task{place}."
    if each.rule:
        how = "less" if good else "more"
        return f"{arm} breaks {each.rule} {how} often{place}: {_breaks(row, each.rule)}."
    solved = each.label == "solved"
    worse, better = ("solves less", "solves more") if solved else ("scores lower", "scores higher")
    what, way = (better, "up") if good else (worse, "down")
    return f"{arm} {what}{place}: {each.after}, {way} from {each.before}."


def _breaks(row: Comparison, rule: str) -> str:
    """Of all trials, as a rule may have applied on one side alone."""
    old, new = next((r.counts_before, r.counts_after) for r in row.rules if r.id == rule)
    trials = count(new.trials, "trial")
    way = "up" if new.broken > old.broken else "down"
    return f"in {new.broken} of {trials}, {way} from {old.broken}"


def _doubts(report: Report) -> Iterator[Reason]:
    """What a passing run could have missed."""
    for row in report.leading:
        arm, gaps = report.labels[row.arm], {gap.metric: settling(gap) for gap in row.to_settle}
        if row.verdict == "inconclusive" and row.ci and row.ci[0] <= -0.005:
            text = (
                f"{arm} shows no clear change in score, but a loss of up to "
                f"{-row.ci[0] * 100:.0f} points could have gone unseen. {gaps.get('score', '')}"
            )
            yield Reason(text.strip(), "score", row.cell, row.arm)
        for each in findings(row):
            if each.rule and each.tone == "warn" and each.rule in gaps:
                text = f"{arm} broke {each.rule} {_breaks(row, each.rule)}, which may be chance."
                yield Reason(f"{text} {gaps[each.rule]}", "rule", row.cell, row.arm, each.rule)


def _tally(report: Report) -> tuple[str, tuple[Reason, ...]]:
    passed, scored = (sum(vars(s)[key] for s in report.summaries) for key in ("passed", "scored"))
    broken = sorted({r for s in report.summaries for r, counts in s.rules.items() if counts.broken})
    reasons = tuple(Reason(f"Rule {rule} was broken.", "rule", rule=rule) for rule in broken)
    return f"{passed} of {scored} passed" if scored else "No task has a score", reasons
