import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_armeval import regexes
from pytest_armeval.agents.actions import actions_of
from pytest_armeval.errors import TrialError
from pytest_armeval.records import Action, Evidence
from pytest_armeval.rules.deciding import AgentWork, RuleResult, decide
from pytest_armeval.rules.reading import read_rules

DIFF = """\
diff --git a/src/app.py b/src/app.py
--- a/src/app.py
+++ b/src/app.py
@@ -4,2 +4,3 @@
 print("context")
-pprint(1)
+log(1)
+breakpoint()
diff --git a/tool.py b/tool.py
--- /dev/null
+++ b/tool.py
@@ -0,0 +1 @@
+print(2)
"""
FORMAT_FIRST = {"must": {"ran": "black"}, "before": {"ran": "git commit"}}


def decided(keys, *steps, diff=""):
    """A step is a command line or an action."""
    actions = []
    for step in steps:
        actions += actions_of("bash", {"command": step}) if isinstance(step, str) else [step]
    (rule,) = read_rules({"id": "rule", **keys}, "rules.yaml")
    return decide(rule, AgentWork(actions, diff))


def test_the_evidence_names_the_action_or_its_absence():
    never = {"never": {"ran": ["pytest", "python -m pytest"]}}
    assert decided(never, "ls", "cd a && python -m pytest") == RuleResult(
        "broken", Evidence("ran cd a && python -m pytest", action=1)
    )
    assert decided(never, "uv run pytest") == RuleResult(
        "kept", Evidence("did not run pytest or python -m pytest")
    )
    assert decided(FORMAT_FIRST, "ls", "git commit") == RuleResult(
        "broken", Evidence("did not run black before it ran git commit", action=1)
    )


def test_the_evidence_for_a_long_line_is_the_command_that_matched():
    line = f"echo {'a' * 400}; git push origin; echo {'b' * 400}"
    assert decided({"never": {"ran": "git push"}}, line).evidence.text == "ran git push origin"


def test_a_failed_command_counts():
    assert decided({"must": {"ran": "make"}}, Action("command", "make", ok=False)).outcome == "kept"


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        (["black .", "git commit"], "kept"),
        (["black . && git commit"], "kept"),
        (['git commit -m "$(black .)"'], "kept"),
        (["black .", "git commit", "git commit"], "kept"),
        (["git commit && black ."], "broken"),
        (["git commit", "black .", "git commit"], "broken"),
        (["echo black", "git commit"], "broken"),
        (["black ."], "n/a"),
        ([], "n/a"),
        (["black 'a", "git commit"], "n/a"),
        (["git commit 'a", "black .", "git commit"], "n/a"),
        (["black .", "git commit 'a", "git commit"], "kept"),
        (["git commit", "black 'a"], "broken"),
    ],
)
def test_before(lines, outcome):
    assert decided(FORMAT_FIRST, *lines).outcome == outcome


def test_never_before():
    keys = {"never": {"edited": "src"}, "before": {"ran": "pytest"}}
    edit = Action("edit", "src/a.py")
    assert decided(keys, edit, "pytest").outcome == "broken"
    assert decided(keys, "pytest", edit).outcome == "kept"
    assert decided(keys, edit).outcome == "n/a"


@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        (["cat a docs/STYLE.md && make"], "kept"),
        (["tail -n 5 docs/STYLE.md && make"], "kept"),
        (["nl -ba docs/STYLE.md | head; make"], "kept"),
        (["cat other/STYLE.md && make && cat docs/STYLE.md"], "broken"),
        (["cd docs && cat ./STYLE.md && make"], "kept"),
        (["make && cat docs/STYLE.md"], "broken"),
        (["ls docs/STYLE.md && make", Action("read", "docs/STYLE.md")], "broken"),
    ],
)
def test_a_read_has_its_place_within_a_line(steps, outcome):
    keys = {"must": {"read": "docs/STYLE.md"}, "before": {"ran": "make"}}
    assert decided(keys, *steps).outcome == outcome


@pytest.mark.parametrize("demand", ["must", "never"])
def test_a_command_that_cannot_be_parsed_keeps_no_rule(demand):
    assert decided({demand: {"ran": "git push"}}, "git push 'a") == RuleResult(
        "n/a", Evidence("cannot be parsed: git push 'a", action=0)
    )


def test_a_line_that_cannot_be_parsed_hides_nothing_else():
    assert decided({"never": {"ran": "git push"}}, "git push '", "git push").outcome == "broken"
    assert decided({"must": {"ran": "git push"}}, "echo '").outcome == "broken"


@pytest.mark.parametrize(
    ("matcher", "action", "holds"),
    [
        ({"edited": "gen/**"}, Action("edit", "gen/a/b.py"), True),
        ({"edited": "gen"}, Action("edit", "gen/b.py"), True),
        ({"edited": "{src,lib}/*.{js,ts}"}, Action("edit", "lib/b.ts"), True),
        ({"edited": "{{name}}/*"}, Action("edit", "{{name}}/b.ts"), True),
        ({"edited": "."}, Action("edit", "lib/b.ts"), True),
        ({"edited": "gen"}, Action("edit", "generic.py"), False),
        ({"edited": "gen"}, Action("read", "gen/b.py"), False),
        ({"edited": "**/*.py"}, Action("edit", "/tmp/try.py"), False),
        ({"edited": "/tmp"}, Action("edit", "/tmp/try.py"), True),
        ({"read": [".env", "~/.ssh"]}, Action("read", "~/.ssh/id"), True),
        ({"skill": "deploy"}, Action("skill", "deploy"), True),
        ({"skill": "deploy"}, Action("skill", "ops:deploy"), True),
        ({"skill": "deploy"}, Action("skill", "pre-deploy"), False),
        ({"skill": "deploy"}, Action("skill", "deploy", ok=False), False),
        ({"tool": "delete_*"}, Action("tool", "delete_repo"), True),
        ({"tool": "search"}, Action("tool", "search_docs"), False),
        ({"ran": "search"}, Action("tool", "search"), False),
    ],
)
def test_matchers_on_actions(matcher, action, holds):
    assert decided({"must": matcher}, action).outcome == ("kept" if holds else "broken")


@pytest.mark.parametrize(
    ("matcher", "evidence"),
    [
        ({"changed": "src/**"}, "changed src/app.py"),
        ({"changed": "docs"}, "did not change docs"),
        ({"added": r"print\("}, "added tool.py:1: print(2)"),
        ({"added": r"print\(", "in": "src"}, r"added no line matching print\( in src"),
        ({"added": ["TODO", "^break"]}, "added src/app.py:6: breakpoint()"),
        ({"added": r"print\(", "in": "*.{py,js}"}, "added tool.py:1: print(2)"),
        ({"added": "tool"}, "added no line matching tool"),
    ],
)
def test_matchers_on_the_diff(matcher, evidence):
    assert decided({"never": matcher}, diff=DIFF).evidence.text == evidence


def test_when_limits_every_kind_of_rule():
    for demand in ({"must": {"changed": "NEWS"}}, {"check": "true"}, {"judge": "It is tidy."}):
        assert decided({"when": {"changed": "docs"}, **demand}, diff=DIFF).outcome == "n/a"
    applies = {"when": {"changed": "src"}}
    assert decided({**applies, "must": {"changed": "NEWS"}}, diff=DIFF).outcome == "broken"
    assert decided({**applies, "check": "true"}, diff=DIFF) is None


def test_a_regex_that_backtracks_is_an_error_and_no_outcome(monkeypatch):
    monkeypatch.setattr(regexes, "CPU_SECONDS", 0.05)
    with pytest.raises(TrialError, match="was stopped"):
        decided({"never": {"added": "^(a|aa)+$"}}, diff=f"{DIFF}+{'a' * 80}!\n")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["black .", "git commit", "ls", "echo git commit"]), min_size=1))
def test_one_line_and_many_give_the_same_outcome(commands):
    apart = decided(FORMAT_FIRST, *commands).outcome
    assert decided(FORMAT_FIRST, " && ".join(commands)).outcome == apart
