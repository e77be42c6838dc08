"""The gate's result, in a sentence."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pytest_armeval.analysis.comparisons import Compared, Problem
from pytest_armeval.analysis.gate import Cause, Objection, is_one_arm_twice
from pytest_armeval.analysis.pairing import Pairing, is_shard
from pytest_armeval.analysis.results import Results
from pytest_armeval.report.arms import labels
from pytest_armeval.report.model import Comparison, Reason
from pytest_armeval.text import amount, count, some

_PROBLEMS = {
    Problem.SHARD: "this is one shard; `armeval report` on all of them gives the verdict",
    Problem.SPOILED: "an arm spells out the answer to every task on which the two differ",
    Problem.UNPAIRED: "no task has a score under both it and the baseline",
}
_OBJECTIONS = {
    Cause.TOO_MANY_ERRORS: (
        "{value} of {ran} ended in an error, more than max_errors ({settings.max_errors:g}) allows"
    ),
    Cause.ANY_ERROR: "{trials} ended in an error, and might have failed",
    Cause.FAILURES: "{value} of {ran} failed",
    Cause.RULE_BROKEN: "{rule} was broken in {value} of {ran}",
    Cause.NOTHING_MEASURED: "has no score, and no rule was exercised",
    Cause.NOTHING_SCORED: "no trial scored above 0, so check the tasks and the model",
    Cause.NO_COMPARISON: (
        "there is no comparison; give two arms that differ, or choose another gate"
    ),
    Cause.UNDELIVERED: "{ending.undelivered[0].reason}",
    Cause.NO_VERDICT: "has no verdict: {problem}",
    Cause.IDENTICAL: "is identical to the baseline",
    Cause.INCOMPLETE: "is incomplete: {orphans}",
    Cause.WORSE: "is {score.verdict}",
    Cause.RULE_WORSE: "breaks {rule} more often",
    Cause.COLLAPSED: "fails every trial, where the baseline passed all",
    Cause.RULE_COLLAPSED: "now breaks {rule} wherever it applies, which the baseline never did",
    Cause.TOO_DEAR: (
        "costs at least {value:.0%} more, over max_cost_increase ({settings.max_cost_increase:.0%})"
    ),
    Cause.TOO_DEAR_WHERE_PASSED: (
        "is over max_cost_increase ({settings.max_cost_increase:.0%}) where both arms passed"
    ),
    Cause.COST_UNKNOWN: "has no cost or tokens to hold against max_cost_increase",
    Cause.NOT_BETTER: "is not shown to {goal}",
    Cause.OUTSIDE_MARGIN: (
        "may lose up to {loss}, which is not within the margin of {settings.margin:g}"
    ),
    Cause.DROP_IN_SMALL_RUN: (
        "scored {points} points lower, in a run too small to tell that from chance"
    ),
    Cause.ERRORS_COULD_OVERTURN: (
        "has errors that could overturn the gate; --armeval-resume runs them again"
    ),
    Cause.NO_SCORE_FOR_FLOOR: "has no score to hold against min_score",
    Cause.UNDER_FLOOR: "scored {value:.3g}, under min_score ({settings.min_score:g})",
    Cause.MAY_BE_UNDER_FLOOR: (
        "could be under min_score ({settings.min_score:g}), with its errors and unpaired tasks"
    ),
}
_GOALS = {"score": "be better", "rules": "keep a rule better", "cost": "be cheaper"}
_ABOUT: dict[Literal["score", "rule", "cost", "errors", "failures"], set[Cause]] = {
    "errors": {Cause.TOO_MANY_ERRORS, Cause.ANY_ERROR, Cause.ERRORS_COULD_OVERTURN},
    "failures": {Cause.FAILURES, Cause.NOTHING_SCORED},
    "score": {Cause.OUTSIDE_MARGIN, Cause.DROP_IN_SMALL_RUN, Cause.COLLAPSED, Cause.UNDER_FLOOR},
    "rule": {Cause.RULE_BROKEN, Cause.RULE_COLLAPSED},
    "cost": {Cause.TOO_DEAR, Cause.TOO_DEAR_WHERE_PASSED},
}


def problem_text(results: Results, compared: Compared) -> str | None:
    if compared.problem is Problem.ORPHANS:
        return orphans_text(compared.pairing)
    if compared.problem is Problem.UNDELIVERED:
        return results.undelivered(compared.pairing)
    return _PROBLEMS[compared.problem] if compared.problem else None


def orphans_text(pairing: Pairing) -> str:
    return (
        f"the selection left {count(len(pairing.orphans), 'task')} without the baseline "
        f"({some(pairing.orphans)}); select the baseline's trials too"
    )


def objection_text(results: Results, objection: Objection) -> str:
    """If it is about an arm, what follows the arm's name."""
    words: dict[str, object] = {
        "settings": results.run.plan.settings,
        "ending": results.run.ending,
        "value": objection.value,
        "rule": objection.rule,
        "goal": _GOALS[results.run.plan.settings.goal],
        "trials": count(int(objection.value), "trial"),
        "loss": amount(objection.value),
        "points": f"{round(objection.value * 100, 1):g}",
        "ran": count(sum(trial.status != "skipped" for trial in results.counted), "trial"),
    }
    if compared := objection.compared:
        words["problem"] = problem_text(results, compared)
        words["orphans"] = orphans_text(compared.pairing)
        words["score"] = compared.seen.score
    return _OBJECTIONS[objection.cause].format(**words).rstrip(".")


def stop_reason(results: Results) -> str | None:
    lost = f"{count(results.missing, 'trial')} did not run" if results.missing else None
    return results.run.ending.stopped or (None if results.run.ending.broken else lost)


def gate_message(
    results: Results, objections: Sequence[Objection], comparisons: Sequence[Comparison]
) -> str:
    name, broken = results.run.plan.gate, results.run.ending.broken
    if broken:
        return broken.rstrip(".") + "."
    if stopped := stop_reason(results):
        return f"gate {name} is undecided, as the run stopped: {stopped.rstrip('.')}."
    if said := [full_text(results, each) for each in objections]:
        more = f"; and {len(said) - 3} more" if len(said) > 3 else ""
        return f"gate {name} failed: {'; '.join(said[:3])}{more}."
    return f"gate {name} {_reassurance(results, comparisons)}."


def full_text(results: Results, objection: Objection) -> str:
    plan, text = results.run.plan, objection_text(results, objection)
    if objection.arm is None:
        return text
    place = f" in {objection.cell}" if objection.cell else " over all cells"
    return f"{labels(plan.arms)[objection.arm]}{place if len(plan.cells) > 1 else ''} {text}"


def reasons(results: Results, objections: Sequence[Objection]) -> Iterator[Reason]:
    """For the decision, which has its own words for a verdict of worse."""
    if broken := results.run.ending.broken:
        yield Reason(broken.rstrip(".") + ".", "errors")
        return
    for each in objections:
        if each.cause not in (Cause.WORSE, Cause.RULE_WORSE):
            about = next((key for key, causes in _ABOUT.items() if each.cause in causes), None)
            yield Reason(f"{full_text(results, each)}.", about, each.cell, each.arm, each.rule)


def _reassurance(results: Results, comparisons: Sequence[Comparison]) -> str:
    plan = results.run.plan
    if is_shard(plan):
        return "waits for the other shards: `armeval report` on all of them gives the verdict"
    if comparisons and all(row.verdict == "identical" for row in comparisons):
        return "passed: the arms are identical, so nothing was run"
    if is_one_arm_twice(plan):
        return "passed: the arms given are one and the same"
    losses = [-row.ci[0] for row in comparisons if row.ci and row.verdict == "inconclusive"]
    if losses and max(losses) > 0:
        held = "found no regression" if plan.gate == "no-regression" else "holds"
        return f"{held}, but a loss of up to {amount(max(losses))} could have gone unseen"
    if losses:
        return "holds, and the interval rules out a loss"
    if all(trial.status == "skipped" for trial in results.counted):
        return "holds, but every trial was skipped"
    if plan.gate == "no-regression" and plan.settings.margin is not None:
        return f"passed: any loss is under {plan.settings.margin:g}"
    return "passed"
