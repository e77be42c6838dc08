"""Runs with text in them, for the renderers and the `armeval` command."""

import random
from dataclasses import replace

from pytest_armeval.records import Details, Judgement, Turn, Usage
from pytest_armeval.report.build import build_report
from pytest_armeval.store import Store
from tests.support.runs import make_run, passes

RAW, FIX = "guidance:raw", "patch:fix.diff@1a2b3c4d5e6f"
BETTER = {RAW: passes(1, 0, 2, 1, 3, 0, 1, 2), FIX: passes(3, 2, 3, 1, 3, 2, 2, 3)}
HOSTILE = (
    "</script><!--<script><img src=x onerror=document.title=1><b>bold</b> a|b \\| `x` `` @octocat "
    "#12 GH-3 [link](https://example.invalid) www.example.invalid a@example.invalid *em* _em_ "
    "$x$ ~~s~~ :+1: &amp; \x1b]0;title\x07\x1b[2J \x9b \x00 \r \u202e \ud800 \u6f22\u5b57\n# end"
)


def report_of(tables, **options):
    return build_report(make_run(tables, **options))


def answered(text, **fields):
    turn = Turn("the prompt", text, Usage(), 0)
    return Details(turns=(turn,), **fields)


def named_answer(key):
    return answered(f"{key.arm} on {key.task} in {key.cell}, repeat {key.repeat}")


def hostile_report():
    """Every name and message that a user or a model can choose holds all of HOSTILE."""
    task, arm, cell = (f"{kind} {HOSTILE}" for kind in ("task", "arm", "cell"))
    trial = {"score": 1.0, "metrics": {HOSTILE: 1.0}, "workspace": HOSTILE}
    error = {"status": "error", "error": HOSTILE}
    run = make_run(
        {
            (cell, RAW): {task: [trial, trial]},
            (cell, arm): {task: [{**trial, "score": 0.0}, error]},
        },
        task_fields={task: {"category": HOSTILE, "difficulty": HOSTILE}},
        setup=HOSTILE,
    )
    return build_report(replace(run, plan=replace(run.plan, notes=(HOSTILE, "1. first"))))


def hostile_details(key):
    call = {"function": {"name": HOSTILE, "arguments": HOSTILE}}
    return answered(
        HOSTILE,
        transcript=({"role": HOSTILE, "content": HOSTILE, "tool_calls": [call]},),
        diff=HOSTILE,
        judgements=(Judgement(0.5, {HOSTILE: 0.5}, HOSTILE),),
        output=HOSTILE,
    )


def stored(root, run, details=named_answer):
    folder = Store(root).folder(run.plan.run)
    folder.begin(run.plan, run.schedule)
    for trial in run.trials:
        folder.append(trial, details(trial.key))
    folder.end(run.ending)
    return folder


def large_run(tasks, arms, cells, repeats):
    """Seeded pass/fail trials, in which each arm is a little better than the one before."""
    rng = random.Random(0)

    def trial(arm):
        usage = Usage(rng.randrange(500, 5000), 200, 0, rng.uniform(0.01, 0.03), 1)
        score = float(rng.random() < 0.5 + 0.03 * arm)
        return {"score": score, "usage": usage, "seconds": rng.uniform(1, 9)}

    return make_run(
        {
            (f"cell-{cell}", f"arm-{arm}"): [
                [trial(arm) for _ in range(repeats)] for _ in range(tasks)
            ]
            for cell in range(cells)
            for arm in range(arms)
        }
    )
