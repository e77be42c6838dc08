"""An ablation in words: the table of parts, what is in reach, and the proposed patch."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_armeval.analysis.pairing import is_shard
from pytest_armeval.records import Plan, Run, Schedule, SetGuidance, TrialKey, from_fields
from pytest_armeval.report.model import Decision, PartEffect, PartRow, Reason, Report
from pytest_armeval.stats.power import detectable, tasks_needed
from pytest_armeval.text import count, some

if TYPE_CHECKING:
    from pytest_armeval.analysis.results import Results
    from pytest_armeval.analysis.verdicts import Finding

TRIMMED = "trimmed.diff"
# Before any trial has run: the spread of a block's difference in pass/fail scores.
_BLOCK_SD = math.sqrt(0.4)
_DROPPED = ("harms", "unproven")


def too_small(plan: Plan, schedule: Schedule) -> list[str]:
    """A note, if the run cannot show anything."""
    assert plan.ablation
    blocks, parts = _blocks(plan, schedule), len(plan.ablation.parts)
    if blocks >= (needed := tasks_needed(plan.settings.alpha / parts)):
        return []
    return [
        f"{count(blocks, 'pair')} of trials cannot show anything about {parts} parts: that takes "
        f"{needed} or more, so add tasks or raise --armeval-repeats. No patch will be proposed"
    ]


def plan_lines(plan: Plan, schedule: Schedule) -> list[str]:
    assert plan.ablation
    parts = plan.ablation.parts
    lines = [f"{plan.ablation.paths[0]} has {len(parts)} parts:", "  tokens  part"]
    lines += [f"  {part.tokens:6}  {part.title}" for part in parts]
    if not too_small(plan, schedule):
        level = plan.settings.alpha / len(parts) / 3
        points = detectable(_BLOCK_SD, _blocks(plan, schedule), level) * 100
        lines.append(f"It could find a part that moves the score or a rule by {points:.0f} points.")
    return [*lines, ""]


def with_parts(report: Report, results: "Results") -> Report:
    from pytest_armeval.analysis.ablation import ablate

    plan = results.run.plan
    assert plan.ablation
    trials = tuple(
        replace(t, parts=tuple(plan.ablation.held(TrialKey(t.task, t.arm, t.cell, t.repeat))))
        for t in report.trials
    )
    report = replace(report, trials=trials, ablated=plan.ablation.paths[0])
    if is_shard(plan) or results.run.ending.undelivered:
        return report
    parts = tuple(
        from_fields(PartRow, part, found, effects=tuple(map(_effect, found.findings)))
        for part, found in zip(plan.ablation.parts, ablate(results, plan.ablation), strict=True)
    )
    parts = (*parts[:-1], replace(parts[-1], tail=plan.ablation.tail))
    decision = report.decision if report.exit_code else _decision(parts, results.run)
    return replace(report, parts=parts, decision=decision)


def parts_table(report: Report) -> list[list[str]]:
    """A row for each part, with the effects that were shown."""
    rows = [["part", "tokens", "verdict", "with it"]]
    for part in report.parts:
        shown = [effect.text for effect in part.effects if effect.verdict != "inconclusive"]
        rows.append([part.title, str(part.tokens), part.verdict, "; ".join(shown)])
    return rows


def propose(
    run: Run, report: Report, folder: Path, program: Sequence[str] = ("armeval", "run")
) -> list[str]:
    """Write the patch that drops the parts which harm or are unproven, and say how to try it."""
    from pytest_armeval.workspace.objects import guidance_diff

    plan, patch = run.plan, folder / TRIMMED
    patch.unlink(missing_ok=True)
    kept = [n for n, part in enumerate(report.parts) if part.verdict not in _DROPPED]
    if not plan.ablation or report.exit_code or len(kept) == len(report.parts):
        return []
    if _says_nothing(run, report.parts) or not any(part.effects for part in report.parts):
        return []
    [whole] = plan.arms[0].edits
    assert isinstance(whole, SetGuidance)
    before, after = (plan.ablation.trim(whole, held) for held in (range(len(report.parts)), kept))
    patch.write_bytes(guidance_diff(before, after))
    paths = [os.path.relpath(Path(plan.root, arg)) for arg in plan.args]
    trimmed = "guidance:worktree+patch:" + os.path.relpath(patch).replace(",", r"\,")
    command = [*program, *paths, f"--arm=guidance:worktree,{trimmed}", *plan.flags]
    # Without --directory, git would look for the file at the top of the repository.
    below = [f"--directory={plan.ablation.prefix}"] if plan.ablation.prefix else []
    return [
        f"Proposed: {os.path.relpath(patch)}. Confirm it on new trials:",
        shlex.join(command),
        f"Then apply it: {shlex.join(['git', 'apply', *below, os.path.relpath(patch)])}",
    ]


def _says_nothing(run: Run, parts: Sequence[PartRow]) -> list[str]:
    """The reason, if a part that showed no effect here had no chance to."""
    scores = {trial.score for trial in run.trials} - {None}
    if scores == {0} and not any(e.metric != "cost" for part in parts for e in part.effects):
        return ["No trial scored above 0, so check the tasks. No patch is proposed"]
    return too_small(run.plan, run.schedule)


def _blocks(plan: Plan, schedule: Schedule) -> int:
    """Those of which both halves were selected."""
    if is_shard(plan):
        return len(plan.cells) * sum(t.repeats or plan.settings.repeats for t in schedule.tasks)
    return len(schedule.trials) - len({key.block for key in schedule.trials})


def _effect(finding: "Finding") -> PartEffect:
    found = finding.sample
    values = [found.delta, *(found.ci or (found.delta, found.delta))]
    verdict: str = finding.verdict
    if found.metric.ratio:
        delta, low, high = map(math.expm1, values)
        verdict = {"better": "cheaper", "worse": "dearer"}.get(verdict, verdict)
        return PartEffect("cost", delta, (low, high), verdict, f"cost {delta:+.0%}")
    delta, low, high = (max(-1.0, min(1.0, value)) for value in values)
    name = found.metric.name
    if found.metric.good == "higher":
        text = f"score {delta * 100:+.0f} points"
    else:
        text = f"{name} kept {-delta * 100:+.0f} points"
    return PartEffect(name, delta, (low, high), verdict, text)


def _decision(parts: tuple[PartRow, ...], run: Run) -> Decision:
    if notes := _says_nothing(run, parts):
        return Decision("warn", "This run cannot tell", (Reason(f"{notes[0]}."),))
    by_verdict = {v: [p for p in parts if p.verdict == v] for v in ("helps", "mixed", *_DROPPED)}
    labels = {"helps": "Helpful", "harms": "Harmful", "mixed": "Mixed"}
    reasons = [
        Reason(f"{label}: {some((part.title for part in by_verdict[verdict]), 5)}.")
        for verdict, label in labels.items()
        if by_verdict[verdict]
    ]
    if unproven := by_verdict["unproven"]:
        reasons.append(
            Reason(
                f"{count(len(unproven), 'part')} of about {sum(p.tokens for p in unproven)} tokens "
                "showed no effect on these tasks. That is no proof: a part that no task "
                "exercises, or that another repeats, looks the same."
            )
        )
    helping = len(by_verdict["helps"])
    headline = f"{helping} of {len(parts)} parts {'helps' if helping == 1 else 'help'}"
    return Decision("warn" if by_verdict["harms"] else "neutral", headline, tuple(reasons))
