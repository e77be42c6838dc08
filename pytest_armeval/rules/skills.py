"""The rules that ask whether a skill is opened, and the tasks that ask nothing else."""

import glob
from dataclasses import dataclass, replace

from pytest_armeval.records import Matcher, Rule, Task

OPENS_SKILL, OPENS_NO_SKILL = SKILL_RULES = "opens-skill", "opens-no-skill"
# A skill that is going to be opened is opened within the first few model calls.
TRIGGER_CALLS = 5
_ANY, _TESTED = "*", "<the arm's skill>"


def skill_rules(expected_skill: str | None) -> tuple[Rule, ...]:
    """The rule that `expected_skill` stands for: a skill's name, or `none` for no skill at all."""
    if not expected_skill:
        return ()
    if expected_skill.lower() == "none":
        return (Rule(id=OPENS_NO_SKILL, never=Matcher("skill", (_ANY,))),)
    return (Rule(id=OPENS_SKILL, must=Matcher("skill", (expected_skill,))),)


def trigger_rules(should_trigger: bool) -> tuple[Rule, ...]:
    """The rule that a row of a trigger set stands for."""
    if should_trigger:
        return skill_rules(_TESTED)
    return (Rule(id=OPENS_NO_SKILL, never=Matcher("skill", (_TESTED,))),)


def is_trigger(task: Task) -> bool:
    """Whether a skill rule is all that the task has, so that its trials can end early."""
    return not task.scored and len(task.rules) == 1 and task.rules[0].id in SKILL_RULES


@dataclass(frozen=True)
class OfferedSkills:
    """The names of the skills that an agent can open, and of those that a trigger set is about."""

    names: tuple[str, ...]
    tested: tuple[str, ...]

    def rule_for(self, rule: Rule) -> Rule | None:
        """A skill rule with the names that it means here. None if it means none of these skills."""
        (value,) = rule.matchers[0].values
        named = [name for name in self.names if name == value]
        if not (names := {_ANY: self.names, _TESTED: self.tested}.get(value, named)):
            return None
        matcher = Matcher("skill", tuple(map(glob.escape, names)))
        return replace(rule, must=matcher) if rule.must else replace(rule, never=matcher)
