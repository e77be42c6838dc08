"""Runs of every shape that the HTML page must show, each as its report and its trials' text."""

import random
from dataclasses import replace

from pytest_armeval.planning.sections import split
from pytest_armeval.records import (
    HALVES,
    Ablation,
    Action,
    Details,
    Ending,
    Evidence,
    Judgement,
    Rule,
    TrialKey,
    Turn,
    Usage,
)
from pytest_armeval.report.build import build_report
from tests.support.reports import answered, large_run, named_answer, report_of
from tests.support.runs import make_run, passes
from tests.support.stage import MODELS, need_program
from tests.support.suite import ARMS

OLD, NEW = "guidance:rev:4f1c2e9a", "guidance:worktree"
FORMAT, UV, PUSH = "format-before-commit", "tests-through-uv", "no-push"
RULES = (
    Rule(id=UV, says="Run tests like this: uv run pytest"),
    Rule(id=FORMAT, says="Format with black before you commit."),
    Rule(id=PUSH),
)
CHANGE = """\
--- a/AGENTS.md
+++ b/AGENTS.md
@@ -3,3 +3,2 @@
 Run tests like this: uv run pytest
-Format with black before you commit.
 Keep commits small.
"""
FILE = """\
# Working here

## Layout
The parser is in src/parser.py, and its tests are in tests/.

## Commits
Format with black before you commit.

## Speed
Never read a file before you edit it.

## Tone
Be brief and polite. Explain your reasoning where it is not obvious, and prefer short sentences.
"""
PROMPTS = {
    "trailing-comma": "A list that ends in a comma is read as having one more item. Fix that.",
    "empty-key": "Keys that are empty strings are dropped from objects. Keep them.",
    "nested-quotes": "Strings with quotes inside them end too early, as in the failing example.",
    "big-numbers": "Integers of more than 20 digits lose precision when they are parsed.",
    "line-comments": "Skip comments that start with two slashes, except inside a string.",
    "stream-end": "A stream that ends in the middle of a number raises IndexError.",
    "unicode-escape": "Surrogate pairs in escapes come out as two characters, not one.",
    "cli-indent": "Add an --indent option to the command line, with a default of 2.",
}


def priced(score, dollars, **fields):
    usage = Usage(int(dollars * 200_000), 900, 0, dollars, 6)
    return {"score": float(score), "usage": usage, "paid_usd": dollars, "seconds": 41.0, **fields}


def _coding_table(counts, price, formats):
    """`formats` is whether the agent formats before it commits, but for one trial that differs."""
    rng = random.Random(price)

    def trial(task, repeat, score):
        kept = formats != (task == 0 and repeat == 0)
        rules = {UV: "kept", FORMAT: "kept" if kept else "broken", PUSH: "n/a"}
        return priced(score, price * (0.5 + task / 7) * rng.uniform(0.9, 1.1), rules=rules)

    return {
        name: [trial(task, repeat, score) for repeat, score in enumerate(scores)]
        for task, (name, scores) in enumerate(zip(PROMPTS, passes(*counts), strict=True))
    }


def _coding(tables):
    run = make_run(tables, task_fields={task: {"prompt": text} for task, text in PROMPTS.items()})
    variants = [replace(v, change="c") if v.arm == NEW else v for v in run.schedule.variants]
    schedule = replace(run.schedule, rules=RULES, variants=tuple(variants), changes={"c": CHANGE})
    outcomes = {trial.key: trial.rules[FORMAT] for trial in run.trials}

    def details(key):
        formatting = [Action("command", "uv run black .", True)] * (outcomes[key] == "kept")
        actions = (
            Action("read", "src/parser.py", True),
            Action("command", "uv run pytest -q", False),
            Action("edit", "src/parser.py", True),
            Action("command", "uv run pytest -q", True),
            *formatting,
            Action("command", f"git commit -am 'Fix {key.task}'", True),
        )
        evidence = Evidence("git commit ran with no `uv run black` before it", len(actions) - 1)
        return Details(
            turns=(Turn(PROMPTS[key.task], "Fixed, tested and committed.", Usage(), 0),),
            actions=actions,
            evidence={} if formatting else {FORMAT: evidence},
            diff="--- a/src/parser.py\n+++ b/src/parser.py\n@@ -7 +7 @@\n-    pass\n+    skip()\n",
        )

    return build_report(replace(run, schedule=schedule)), details


_BEFORE, _AFTER = (3, 2, 3, 1, 2, 3, 0, 3), (3, 3, 2, 1, 3, 3, 1, 2)


def rules():
    """A line of guidance is deleted: as much is solved, for less, but a rule is now broken."""
    before, after = _coding_table(_BEFORE, 0.31, True), _coding_table(_AFTER, 0.24, False)
    return _coding({("sonnet", OLD): before, ("sonnet", NEW): after})


def cells():
    """The rule is broken in the second cell only."""
    return _coding(
        {
            ("sonnet", OLD): _coding_table(_BEFORE, 0.31, True),
            ("sonnet", NEW): _coding_table(_AFTER, 0.3, True),
            ("haiku", OLD): _coding_table((1, 0, 2, 1, 0, 1, 0, 2), 0.1, True),
            ("haiku", NEW): _coding_table((1, 1, 1, 0, 0, 2, 0, 2), 0.11, False),
        }
    )


def rules_by_arm():
    tables = {
        OLD: (_BEFORE, 0.31, True),
        NEW: (_AFTER, 0.24, False),
        "guidance:none": (_AFTER, 0.3, True),
    }
    return _coding({("sonnet", arm): _coding_table(*table) for arm, table in tables.items()})


def one_arm():
    return _coding({("sonnet", OLD): _coding_table(_BEFORE, 0.31, True)})


def many_tasks():
    return build_report(large_run(150, 2, 1, 3)), named_answer


def five_arms():
    rng = random.Random(1)
    names = ("baseline", "docs:https://example.invalid/llms.txt", "skills:.claude/skills", NEW, OLD)
    tables = {
        name: [
            [priced(rng.random() < chance, 0.02 * (1 + at / 3) + rng.random() / 99) for _ in "123"]
            for _ in range(12)
        ]
        for at, (name, chance) in enumerate(zip(names, (0.5, 0.95, 0.5, 0.1, 0.6), strict=True))
    }
    return report_of(tables), named_answer


def every_mark():
    """Judged questions, with skipped, reused and broken trials."""

    def judged(score, **fields):
        return priced(score, 0.004, judge_score=score, **fields)

    reused = judged(0.9, reused_from="an-earlier-run")
    tables = {
        OLD: [[judged(1), judged(0.8)], [reused, reused], [judged(0.6), 0], ["skipped"] * 2],
        NEW: [[judged(0.3), judged(0.9)], [reused, reused], ["error", 0], ["skipped"] * 2],
    }
    asked = {"prompt": "Which port does the staging proxy listen on?", "reference": "Port 7431."}
    judgement = Judgement(0.8, {"correctness": 0.8}, "It names the port, but not the protocol.")

    def details(key):
        turn = Turn(asked["prompt"], "The staging proxy listens on 7431.", Usage(), 0)
        return Details(turns=(turn,), judgements=(judgement,))

    return report_of(tables, task_fields={"t0": asked}), details


def undecided():
    ending = Ending(stopped="the budget of $10.00 is spent")
    tables = {OLD: [[1, 1], [0, None], [None] * 2], NEW: [[1, 0], [1, None], [None] * 2]}
    return report_of(tables, ending=ending), named_answer


def several_turns():
    def details(key):
        plan = Turn("Plan the migration.", f"A plan from {key.arm}.", Usage(), 2, 1)
        edit = Action("edit", "schema.sql" if key.arm == OLD else "migrations/0002.sql", True)
        actions = (Action("read", "schema.sql", True), edit)
        return Details(turns=(plan, Turn("Now do it.", "Done.", Usage(), 4, 2)), actions=actions)

    return report_of({OLD: [[0]], NEW: [[1]]}), details


def no_actions():
    """As runs were stored before actions were recorded."""

    def details(key):
        def call(name, arguments, output):
            calls = [{"function": {"name": name, "arguments": arguments}}]
            return {"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": output}

        transcript = (
            {"role": "system", "content": [{"type": "text", "text": f"Guidance of {key.arm}"}]},
            *(call("bash", '{"command": "ls \\"src\\""}', "app.py") if key.arm == NEW else ()),
            *call("write", '{"path": "app.py", "content": "A = 1\\nB = 2"}', "written"),
        )
        return answered("Done.", transcript=transcript)

    return report_of({OLD: [[0]], NEW: [[1]]}), details


def ablation():
    """The second part is obeyed, the third makes the agent fail, and the others do nothing."""
    sections, tail = split(FILE)
    parts = tuple(replace(part, tokens=len(part.text) // 4) for part in sections)
    plan, rng = Ablation(paths=("AGENTS.md",), parts=parts, tail=tail), random.Random(0)

    def trial(key):
        held = plan.held(key)
        rules = {FORMAT: "kept" if 1 in held else "broken"}
        return priced(
            rng.random() < (0.2 if 2 in held else 0.9), rng.uniform(0.2, 0.3), rules=rules
        )

    def table(arm):
        return {t: [trial(TrialKey(t, arm, "cell", n)) for n in range(1, 7)] for t in PROMPTS}

    run = make_run({arm: table(arm) for arm in HALVES}, ablate="AGENTS.md", gate="none")
    return build_report(replace(run, plan=replace(run.plan, ablation=plan))), named_answer


def real_program(suite, vendor):
    """The page of a whole run of Codex, which does what the guidance says."""
    need_program("codex")
    suite.configure(
        harness="codex", model=MODELS["codex"], api_base=vendor.api_base(MODELS["codex"])
    )
    suite.write(
        {
            "evals/check/task.yaml": "prompt: Run the tests.\ngrader: test -f app.py\n",
            "evals/rules.yaml": "- id: no-old-check\n  never: {ran: make old-check}\n",
        }
    )

    def script(request):
        check = "make old-check" if "old-check" in request.text else "make check"
        step = request.raw.count(b'"function_call_output"')
        return request.shell(("ls", check)[step]) if step < 2 else "There is no Makefile."

    vendor.script = script
    outcome = suite.run_apart(ARMS, "evals")
    assert outcome.statuses == ["passed", "passed"], outcome.text
    [path] = suite.reports()
    return path.with_suffix(".html")


SHAPES = (
    rules,
    cells,
    rules_by_arm,
    one_arm,
    many_tasks,
    five_arms,
    every_mark,
    undecided,
    several_turns,
    no_actions,
    ablation,
)
