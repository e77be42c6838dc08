"""A rule's outcome in one piece of work. In doubt it is `n/a`, never `kept` or `broken`."""

from dataclasses import dataclass

from pytest_armeval.records import Evidence, Matcher, Rule, RuleOutcome
from pytest_armeval.rules.matching import Match, Work, evidence

_NOT_DONE = {
    "ran": "did not run",
    "read": "did not read",
    "edited": "did not edit",
    "changed": "did not change",
    "added": "added no line matching",
    "skill": "did not open the skill",
    "tool": "did not call the tool",
}


@dataclass(frozen=True)
class Decision:
    outcome: RuleOutcome
    evidence: Evidence


def decide(rule: Rule, work: Work) -> Decision | None:
    """None for a `check` or `judge` rule that applies, as the work alone does not decide it."""
    if rule.when and not _certain(conditions := work.matches(rule.when)):
        return Decision("n/a", _absence(rule.when, conditions))
    if not (demand := rule.must or rule.never):
        return None
    found = work.matches(demand)
    if_done: RuleOutcome = "kept" if rule.must else "broken"
    if_not: RuleOutcome = "broken" if rule.must else "kept"
    if not rule.before:
        if done := _certain(found):
            return Decision(if_done, done.evidence)
        return Decision("n/a" if found else if_not, _absence(demand, found))

    deadlines = work.matches(rule.before)
    if not (deadline := _certain(deadlines)):
        return Decision("n/a", _absence(rule.before, deadlines))
    if (done := _certain(found)) and done.position < deadlines[0].position:
        return Decision(if_done, done.evidence)
    if found and found[0].position < deadline.position:
        doubt = next(match for match in (*found, *deadlines) if not match.certain)
        return Decision("n/a", doubt.evidence)
    text = f"{_absence(demand, []).text} before it {deadline.evidence.text}"
    return Decision(if_not, evidence(text, deadline.evidence.action))


def _certain(matches: list[Match]) -> Match | None:
    return next((match for match in matches if match.certain), None)


def _absence(matcher: Matcher, doubts: list[Match]) -> Evidence:
    if doubts:
        return doubts[0].evidence
    place = f" in {' or '.join(matcher.paths)}" if matcher.paths else ""
    return evidence(f"{_NOT_DONE[matcher.kind]} {' or '.join(matcher.values)}{place}")
