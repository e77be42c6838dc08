"""Rules from data: a rules file, or the `rules` of a task."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pytest_armeval import regexes
from pytest_armeval.config.files import read_yaml
from pytest_armeval.config.settings import Settings
from pytest_armeval.config.validate import validate
from pytest_armeval.errors import UsageError, suggest
from pytest_armeval.records import Matcher, MatcherKind, Rule, map_text
from pytest_armeval.rules.skills import SKILL_RULES
from pytest_armeval.shell import Pattern
from pytest_armeval.workspace import globs
from pytest_armeval.workspace.globs import expand_braces

MAX_RULES = 200
MAX_ID_LENGTH = 100
RULES_FILE = "rules.yaml"

_KINDS = get_args(MatcherKind)
_DEMANDS = ("must", "never", "check", "judge")
_MATCHERS = ("when", "must", "never", "before")
# Claude Code's tools whose calls are recorded as another kind of action.
_OWN_MATCHERS = {"Bash": "ran", "Read": "read", "Edit": "edited", "Write": "edited"}
_MatcherKeys = dict[str, tuple[str, ...]]
_Matchers = dict[str, _MatcherKeys]


def rules_path(settings: Settings, root: Path) -> Path:
    return root / (settings.rules or Path(settings.eval_dir, RULES_FILE))


def suite_rules(settings: Settings, root: Path) -> tuple[Rule, ...]:
    """The rules for every task. A file that was not asked for by name need not exist."""
    path = rules_path(settings, root)
    if settings.rules or os.path.lexists(path):
        return read_rules_file(path, os.path.relpath(path, root))
    if (misspelt := path.with_suffix(".yml")).exists():
        raise UsageError(f"{misspelt} is not read; rename it to {RULES_FILE}")
    return ()


def read_rules_file(path: Path, name: str) -> tuple[Rule, ...]:
    """A YAML list of rules, which may stand under the key `rules`. Errors call the file `name`."""
    data = read_yaml(path)
    if isinstance(data, dict) and list(data) == ["rules"]:
        data = data["rules"]
    return read_rules(data, name)


def read_rules(data: object, where: str) -> tuple[Rule, ...]:
    """A list of rules, one rule, or None. `where` is a file, perhaps with `:line`.

    An error names the rule's own line if it was read from YAML or JSON.
    """
    items = data if isinstance(data, list | tuple) else [data]
    if len(items) > MAX_RULES:
        raise UsageError(f"{where}: past the limit of {MAX_RULES} rules; keep those that matter")
    rules: dict[str, Rule] = {}
    for item in items:
        if item is None:
            continue
        line = getattr(item, "line", None)
        place = f"{re.sub(r':[0-9]+$', '', where)}:{line}" if line else where
        rule = _rule(item, place)
        if rules.setdefault(rule.id, rule) is not rule:
            raise UsageError(f"{place}: the rule id {rule.id!r} is used twice; rename one")
    return tuple(rules.values())


def check_id(rule_id: object) -> None:
    if not (isinstance(rule_id, str) and rule_id.strip() and rule_id.isprintable()):
        raise UsageError(f"a rule's id must be printable text on one line, not {rule_id!r:.60}")
    if len(rule_id) > MAX_ID_LENGTH:
        raise UsageError(f"a rule's id must be at most {MAX_ID_LENGTH} characters long")
    if rule_id in SKILL_RULES:
        raise UsageError(f"the rule id {rule_id!r} belongs to expected_skill; choose another")


def _rule(item: object, where: str) -> Rule:
    if not isinstance(item, Mapping):
        raise UsageError(
            f"{where}: a rule is a mapping, such as {{id: no-push, never: {{ran: git push}}}}, "
            f"not {item!r:.60}"
        )
    for key, value in item.items():
        # Left out silently, an empty `when` would make the rule apply to every trial.
        if key in (*_DEMANDS, *_MATCHERS) and not str(value or "").strip():
            raise UsageError(f"{where}: {key} is empty; fill it in, or remove it")
    rule = validate(Rule, {key: item[key] for key in item if key not in _MATCHERS}, where)
    written = validate(_Matchers, {key: item[key] for key in _MATCHERS if key in item}, where)
    try:
        check_id(rule.id)
        matchers: dict[str, Any] = {key: _matcher(key, written[key]) for key in written}
        return _checked(replace(map_text(rule, str.strip), **matchers))
    except UsageError as error:
        raise UsageError(f"{where}: rule {rule.id[:MAX_ID_LENGTH]!r}: {error}") from None


def _checked(rule: Rule) -> Rule:
    demands = [key for key in _DEMANDS if getattr(rule, key)]
    if len(demands) != 1:
        has = " and ".join(demands) or "no matcher"
        raise UsageError(f"it has {has}; give it exactly one of must, never, check and judge")
    if rule.before:
        if not (demand := rule.must or rule.never):
            raise UsageError("before goes with must or never; use when to limit this rule")
        if demand.reads_diff or rule.before.reads_diff:
            raise UsageError("before compares actions, and the diff has no order; use edited")
    return rule


def _matcher(key: str, given: _MatcherKeys) -> Matcher:
    for name in given:
        if name not in (*_KINDS, "in"):
            raise UsageError(f"{key}: unknown matcher {name!r}; {suggest(str(name), _KINDS)}")
    kinds = [kind for kind in _KINDS if kind in given]
    if len(kinds) != 1:
        raise UsageError(f"{key} needs exactly one of {', '.join(_KINDS)}")
    if "in" in given and kinds != ["added"]:
        raise UsageError(f"{key}: in goes only with added")
    for name, values in given.items():
        if not values or not all(
            value.strip("\n" if name == "added" else None) for value in values
        ):
            raise UsageError(f"{key}: {name} is empty; give it a value")
    values = tuple(value.rstrip("\n") for value in given[kinds[0]])
    if kinds[0] in ("read", "edited", "changed"):
        return Matcher(kinds[0], _globs(values))
    for value in values:
        _check_value(kinds[0], value)
    return Matcher(kinds[0], values, _globs(given.get("in", ())))


def _globs(given: tuple[str, ...]) -> tuple[str, ...]:
    """A glob that could never match would keep a `never` rule for good."""
    plain = tuple("*" if glob in (".", "./") else glob for glob in expand_braces(given))
    if any(glob[:1] in ("", "!") for glob in plain):
        raise UsageError("a glob cannot be empty or start with !; name the paths that it is about")
    globs.matcher(plain)
    return plain


def _check_value(kind: MatcherKind, value: str) -> None:
    if kind == "ran":
        try:
            Pattern(value)
        except ValueError as error:
            raise UsageError(f"the command {value[:60]!r} is not valid: {error}") from None
    elif kind == "added":
        if "\b" in value:
            raise UsageError(r"in double quotes, \b is a backspace; put the regex in single quotes")
        regexes.checked(value)
    elif kind == "tool" and value.startswith("mcp__"):
        raise UsageError(f"give the tool {value[:60]!r} without its prefix, mcp__SERVER__")
    elif kind == "tool" and (instead := _OWN_MATCHERS.get(value)):
        raise UsageError(f"a call of {value} is no action of the kind tool; use {instead}")
