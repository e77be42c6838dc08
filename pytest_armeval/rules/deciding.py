"""A rule's outcome in an agent's work. In doubt it is `n/a`, never `kept` or `broken`."""

import fnmatch
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pytest_armeval import shell
from pytest_armeval.records import Action, Evidence, Matcher, MatcherKind, Rule, RuleOutcome
from pytest_armeval.regexes import first_match
from pytest_armeval.rules.diffs import added_lines, changed_paths
from pytest_armeval.shell.commands import files_read
from pytest_armeval.text import one_line
from pytest_armeval.workspace import globs

LONGEST_EVIDENCE = 300
# An action's index, then that of a simple command in its line.
Position = tuple[int, int]
_pattern = functools.cache(shell.Pattern)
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
class Hit:
    """It is not `certain` if it is a line that could not be parsed, and may hold the command."""

    evidence: Evidence
    position: Position = (0, 0)
    certain: bool = True


@dataclass(frozen=True)
class AgentWork:
    """What an agent did, and the diff that it left."""

    actions: Sequence[Action] = ()
    diff: str = ""

    @functools.cached_property
    def added(self) -> list[tuple[str, int, str]]:
        return list(added_lines(self.diff))

    def matches(self, matcher: Matcher) -> list[Hit]:
        """In order, up to the first that is certain."""
        found = []
        for match in _FINDERS[matcher.kind](matcher, self):
            found.append(match)
            if match.certain:
                break
        return found


def evidence(text: str, action: int | None = None) -> Evidence:
    return Evidence(one_line(text, LONGEST_EVIDENCE), action)


def _ran(matcher: Matcher, work: AgentWork) -> Iterator[Hit]:
    patterns = [_pattern(value) for value in matcher.values]
    for index, action in enumerate(work.actions):
        if action.kind != "command" or not any(each.could_match(action.text) for each in patterns):
            continue
        if (commands := shell.commands(action.text)) is None:
            doubt = evidence(f"cannot be parsed: {action.text}", index)
            yield Hit(doubt, (index, 0), certain=False)
        for place, words in enumerate(commands or ()):
            if any(each.matches(words) for each in patterns):
                whole = len(action.text) <= LONGEST_EVIDENCE
                shown = action.text if whole else " ".join(words)
                yield Hit(evidence(f"ran {shown}", index), (index, place))


def _acted(
    kind: str,
    verb: str,
    fits: Callable[[Sequence[str], str], bool],
    matcher: Matcher,
    work: AgentWork,
) -> Iterator[Hit]:
    for index, action in enumerate(work.actions):
        unopened = kind == "skill" and action.ok is False
        if action.kind == kind and not unopened and fits(matcher.values, action.text):
            yield Hit(evidence(f"{verb} {action.text}", index), _position(work.actions, index))


def _position(actions: Sequence[Action], index: int) -> Position:
    """The read in `cat a && make` is listed after its whole line, but it came before `make`."""
    action, line = actions[index], index
    while line and actions[line].kind in ("read", "skill"):
        line -= 1
    if actions[line].kind == "command":
        path = "SKILL.md" if action.kind == "skill" else action.text
        for place, words in enumerate(shell.commands(actions[line].text) or ()):
            if any(_same_ending(path, typed) for typed in files_read(words)):
                return line, place
    return index, 0


def _same_ending(path: str, typed: str) -> bool:
    """What was typed starts from a folder that is no longer known."""
    names = (name for name in reversed(typed.split("/")) if name not in (".", "..", "$HOME"))
    return all(map(str.__eq__, reversed(path.split("/")), names))


def _is_under(values: Sequence[str], path: str) -> bool:
    """Only a glob that starts with / or ~ reaches outside the workspace."""
    if path.startswith(("/", "~", "../")):
        values = [value for value in values if value[0] == path[0] and value[:2] != "./"]
    return globs.matcher(values)(path.lstrip("/"))


def _is_named(values: Sequence[str], name: str) -> bool:
    """A plugin's skill is called as `plugin:name`."""
    spellings = (name, name.rpartition(":")[2])
    return any(fnmatch.fnmatchcase(each, value) for value in values for each in spellings)


def _changed(matcher: Matcher, work: AgentWork) -> Iterator[Hit]:
    for path in filter(globs.matcher(matcher.values), changed_paths(work.diff)):
        yield Hit(evidence(f"changed {path}"))


def _added(matcher: Matcher, work: AgentWork) -> Iterator[Hit]:
    covered = globs.matcher(matcher.paths or ["*"])
    lines = [line for line in work.added if covered(line[0])]
    for pattern in matcher.values:
        if (index := first_match(pattern, (text for _, _, text in lines))) is not None:
            yield Hit(evidence("added {}:{}: {}".format(*lines[index])))


_FINDERS: dict[MatcherKind, Callable[[Matcher, AgentWork], Iterator[Hit]]] = {
    "ran": _ran,
    "read": functools.partial(_acted, "read", "read", _is_under),
    "edited": functools.partial(_acted, "edit", "edited", _is_under),
    "skill": functools.partial(_acted, "skill", "opened the skill", _is_named),
    "tool": functools.partial(_acted, "tool", "called the tool", _is_named),
    "changed": _changed,
    "added": _added,
}


@dataclass(frozen=True)
class RuleResult:
    outcome: RuleOutcome
    evidence: Evidence


def decide(rule: Rule, work: AgentWork) -> RuleResult | None:
    """None for a `check` or `judge` rule that applies, as the work alone does not decide it."""
    if rule.when and not _certain(conditions := work.matches(rule.when)):
        return RuleResult("n/a", _absence(rule.when, conditions))
    if not (demand := rule.must or rule.never):
        return None
    found = work.matches(demand)
    if_done: RuleOutcome = "kept" if rule.must else "broken"
    if_not: RuleOutcome = "broken" if rule.must else "kept"
    if not rule.before:
        if done := _certain(found):
            return RuleResult(if_done, done.evidence)
        return RuleResult("n/a" if found else if_not, _absence(demand, found))

    deadlines = work.matches(rule.before)
    if not (deadline := _certain(deadlines)):
        return RuleResult("n/a", _absence(rule.before, deadlines))
    if (done := _certain(found)) and done.position < deadlines[0].position:
        return RuleResult(if_done, done.evidence)
    if found and found[0].position < deadline.position:
        doubt = next(match for match in (*found, *deadlines) if not match.certain)
        return RuleResult("n/a", doubt.evidence)
    text = f"{_absence(demand, []).text} before it {deadline.evidence.text}"
    return RuleResult(if_not, evidence(text, deadline.evidence.action))


def _certain(matches: list[Hit]) -> Hit | None:
    return next((match for match in matches if match.certain), None)


def _absence(matcher: Matcher, doubts: list[Hit]) -> Evidence:
    if doubts:
        return doubts[0].evidence
    place = f" in {' or '.join(matcher.paths)}" if matcher.paths else ""
    return evidence(f"{_NOT_DONE[matcher.kind]} {' or '.join(matcher.values)}{place}")
