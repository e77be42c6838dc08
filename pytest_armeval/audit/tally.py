"""Each rule's outcomes, counted over logs and stored trials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_armeval.audit.logs import LogFile, read_session
from pytest_armeval.records import Details, Evidence, Rule, Task, Trial
from pytest_armeval.rules.deciding import AgentWork, RuleResult, decide
from pytest_armeval.rules.skills import is_trigger
from pytest_armeval.store import RunFolder

MAX_PLACES = 5
_COUNTS = {"kept": "kept", "broken": "broken", "n/a": "not_applicable"}


@dataclass
class RuleTally:
    """`undecided` are those of `n/a` that lack what the rule needs. `places` are where it broke."""

    rule: Rule
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS.values(), 0))
    undecided: int = 0
    places: list[str] = field(default_factory=list)

    def add(self, decision: RuleResult | None, place: str) -> None:
        self.counts[_COUNTS[decision.outcome if decision else "n/a"]] += 1
        self.undecided += not decision
        if decision and decision.outcome == "broken":
            self.places = [*self.places, f"{place}: {decision.evidence.text}"][-MAX_PLACES:]


class Tally:
    """`faults` says what was wrong with each log file."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = [RuleTally(rule) for rule in rules]
        self.logs = self.trials = 0
        self.faults: defaultdict[Path, set[str]] = defaultdict(set)

    def add_session(self, logs: Sequence[LogFile], top: str) -> None:
        self.logs += 1
        steps = read_session(logs, top, self.faults)
        work = AgentWork([action for action, _ in steps])
        # With no folder in the log, a path outside `top` may be that of another checkout.
        paths = (action.text for action in work.actions if action.kind in ("read", "edit"))
        astray = not logs[0].folder and any(path.startswith("/") for path in paths)
        unknown = {"changed", "added", *(("read", "edited") if astray else ())}
        for each in self.rules:
            decidable = unknown.isdisjoint(matcher.kind for matcher in each.rule.matchers)
            decision = decide(each.rule, work) if decidable else None
            index = decision.evidence.action if decision else None
            each.add(decision, str(logs[0].path) if index is None else steps[index][1])

    def add_run(self, folder: RunFolder) -> None:
        run = folder.load()
        tasks = {task.id: task for task in run.schedule.tasks}
        for trial in run.trials:
            task, key = tasks[trial.key.task], trial.key
            if not (trial.complete and task.uses_agent):
                continue
            self.trials += 1
            details = folder.details(key)
            work = AgentWork(details.actions or (), details.diff)
            place = f"{run.plan.run} {key.task} [{key.arm}, {key.cell}, repeat {key.repeat}]"
            for each in self.rules:
                if each.rule in (*run.schedule.rules, *task.rules):
                    each.add(_as_stored(each.rule, trial, details), place)
                else:
                    each.add(_anew(each.rule, task, details, work), place)


def _as_stored(rule: Rule, trial: Trial, details: Details) -> RuleResult | None:
    outcome = trial.rules.get(rule.id)
    return RuleResult(outcome, details.evidence.get(rule.id, Evidence(""))) if outcome else None


def _anew(rule: Rule, task: Task, details: Details, work: AgentWork) -> RuleResult | None:
    if rule.needs_actions and details.actions is None:
        return None
    if rule.needs_workspace and not (task.uses_workspace or details.diff):
        return None
    return None if is_trigger(task) else decide(rule, work)
