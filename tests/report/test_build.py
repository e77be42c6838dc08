import hashlib
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.config.settings import Subject
from pytest_armeval.records import Arm, Ending, Part, Patch, Revision, Usage, dumps
from pytest_armeval.report.arms import labels
from pytest_armeval.report.build import build_report
from pytest_armeval.report.markdown import render_markdown
from pytest_armeval.report.model import CellRow, PatchRow, RevRow
from pytest_armeval.report.terminal import summary_lines
from tests.support.runs import make_run, unscored


def test_every_selected_trial_has_a_row_and_its_cost_includes_the_judge():
    paid = {"usage": Usage(10, 5, 0, 0.25, 3), "judge_usage": Usage(99, 9, 0, 0.5, 1)}
    unpriced = {"usage": Usage(cost_usd=None), "paid_usd": None, "reused_from": "earlier"}
    report = build_report(
        make_run({"a": [[{"score": 1.0, **paid}, {"score": 0.5, **unpriced}, None]]})
    )
    assert [
        (t.status, t.score, t.cost_usd, t.tokens, t.turns, t.reused) for t in report.trials
    ] == [
        ("passed", 1, 0.75, 15, 3, False),
        ("passed", 0.5, None, 0, 0, True),
        ("skipped", None, 0, 0, 0, False),
    ]
    (summary,) = report.summaries
    assert (summary.baseline, summary.skipped, summary.reused) == (False, 1, 1)
    assert (summary.cost_per_trial, report.cost_usd) == (None, None)


def test_a_summary_weighs_tasks_equally_and_breaks_them_down():
    opened = {"score": 1.0, "judge_score": 0.8, "metrics": {"skill_opened": 1.0}}
    missed = {"score": 0.0, "metrics": {"skill_opened": 0.0}}
    labels = {"t0": {"category": "api", "difficulty": "hard"}, "t1": {"category": "api"}}
    run = make_run({"a": [[opened] * 3, [missed]]}, task_fields=labels)
    (summary,) = build_report(run).summaries
    assert (summary.score, summary.passed, summary.scored) == (0.5, 3, 4)
    assert (round(summary.judge_score, 9), summary.metrics) == (0.8, {"skill_opened": 0.5})
    assert summary.groups == {"category: api": 0.5, "difficulty: hard": 1}


def test_an_arm_shows_its_revision_patch_and_files():
    run = make_run({"a": [[1]]})
    parts = (Part("rev", revision=Revision("main", "f" * 40)), Part("p", Patch("fix.diff", b"x")))
    variant = replace(run.schedule.variants[0], arm_files=("A.md", "B.md"), removed=("B.md",))
    report = build_report(
        replace(
            run,
            plan=replace(run.plan, arms=(Arm("a", "given", parts),)),
            schedule=replace(run.schedule, variants=(variant,)),
        )
    )
    assert report.arms[0].rev == RevRow("main", "f" * 40, ("B.md",))
    assert report.arms[0].patch == PatchRow("fix.diff", hashlib.sha256(b"x").hexdigest())
    assert report.trials[0].arm_files == ("A.md", "B.md")


def test_a_cell_with_no_harness_shows_what_its_tasks_use():
    tables = {("x", "a"): [[1, 1], [1]], ("y", "a"): [[1]]}
    report = build_report(make_run(tables, task_fields={"t1": {"uses_workspace": True}}))
    assert report.cells == (
        CellRow("x", "openai/x", "builtin and chat", (), None, 2, 2, always_passed=2),
        CellRow("y", "openai/y", "chat", (), None, 1, 1, always_passed=1),
    )


def test_notes_gather_what_the_reader_should_know():
    trials = [
        {"score": 1.0, "model_version": "m-2", "cut_guidance": True},
        {"score": 1.0, "model_version": "m-1", "reused_from": "earlier"},
    ]
    run = make_run({"a": [trials]}, ending=Ending(notes=("ending", "plan")))
    run = replace(
        run,
        plan=replace(run.plan, notes=("plan",)),
        schedule=replace(run.schedule, notes=("schedule",)),
    )
    assert build_report(run).notes == (
        *("plan", "schedule", "ending"),
        "cell: the provider reported more than one model version: m-1, m-2",
        "cell: 1 trial reused from earlier",
        "cell: the agent cut the guidance short in 1 trial of a",
    )


def test_a_scorecards_digests_follow_the_subject_and_the_suite():
    def card(arm, **options):
        run = make_run({"a": [[1]], arm: [[1]]}, under_test=Subject("pdf", "skill"), **options)
        return build_report(run).scorecard

    first, edited, regraded = card("b"), card("c"), card("b", task_fields={"t0": {"digest": "x"}})
    assert (first.id, first.kind, first.arm) == ("pdf", "skill", "b")
    assert first.subject_digest == regraded.subject_digest != edited.subject_digest
    assert first.suite_digest == edited.suite_digest != regraded.suite_digest


entries = st.sampled_from([0, 1, 0.37, "error", "skipped", None]) | st.fixed_dictionaries(
    {
        "score": st.sampled_from([0.0, 1.0]),
        "usage": st.builds(
            Usage, st.sampled_from([0, 9]), cost_usd=st.sampled_from([None, 0, 1e-9, 5.0])
        ),
        "rules": st.dictionaries(
            st.sampled_from(["r", "opens-skill"]), st.sampled_from(["kept", "broken", "n/a"])
        ),
    }
)
table = st.lists(st.lists(entries, max_size=3), min_size=1, max_size=4)
variants = st.sets(st.tuples(st.sampled_from(["t0", "t1", "t2"]), st.sampled_from("abc")))


@given(
    st.dictionaries(st.tuples(st.sampled_from("xy"), st.sampled_from("abc")), table, min_size=1),
    st.fixed_dictionaries(
        {
            "same": variants,
            "spoiled": variants,
            "gate": st.sampled_from(["no-regression", "improvement", "all-pass", "none"]),
            "early_stop": st.booleans(),
            "min_score": st.none() | st.just(0.3),
            "margin": st.none() | st.just(0.3),
            "goal": st.sampled_from(["score", "rules", "cost"]),
            "max_cost_increase": st.none() | st.just(0.1),
            "task_fields": st.integers(0, 4).map(unscored),
            "max_errors": st.sampled_from([0.02, 1]),
        }
    ),
)
def test_any_run_gives_a_storable_report_whose_parts_agree(tables, options):
    run = make_run(tables, **options)
    report = build_report(run)
    assert "NaN" not in dumps(report)
    assert len(report.trials) == len(run.schedule.trials)
    assert summary_lines(report)[0] == f"{report.decision.headline}."
    assert report.decision.headline.split()[0] in render_markdown(report)
    assert report.decision.reasons or not report.exit_code
    for row in (*report.comparisons, *report.overall, *report.cell_comparisons):
        assert (row.verdict is None) == (row.problem is not None)
        assert row.passes_gate or report.exit_code


def test_notes_say_by_arm_what_got_in_the_agents_way():
    hindered = {
        "score": 0.0,
        "cut_off": 2,
        "translated": True,
        "restored": ("app/api/test/route.py",),
        "needed_network": ("uv run pytest",),
    }
    rare = {"score": 1.0, "restored": ("tests/test_a.py",)}
    report = build_report(make_run({"a": [[rare]] + [[1]] * 7, "b": [[hindered]] * 2 + [[1]] * 6}))
    assert report.notes == (
        "cell: replies were cut off by a token limit or a filter: 4 under b",
        "cell: calls were translated to the server's protocol in 2 trials of b",
        "cell: the agent's changes to app/api/test/route.py were put back before grading in "
        "2 trials of b; if they belong to the fix, narrow `protect`",
        'cell: uv run pytest failed for lack of network in 2 trials of b; set setup = "uv sync"',
    )


def test_a_label_holds_no_path_and_only_the_digits_that_tell_it_apart():
    names = ["patch:a.diff@111111111111", "skill:s@222222220000", "skill:s@222222221111"]
    names += ["skill:s@333333333333", f"guidance:rev:{'4' * 40}+patch:a.diff@111111111111"]
    assert list(labels([Arm(name, "/home/me/x", ()) for name in names]).values()) == [
        *("patch:a.diff", "skill:s@222222220000", "skill:s@222222221111"),
        *("skill:s@33333333", "guidance:rev:44444444+patch:a.diff"),
    ]


def test_an_arm_lists_its_diffs_by_how_many_tasks_have_them_and_its_text():
    run = make_run({"a": [[1]] * 3})
    variants = [replace(v, change=key) for v, key in zip(run.schedule.variants, "xyy", strict=True)]
    schedule = replace(run.schedule, variants=tuple(variants), changes={"x": "-x", "y": "+y"})
    plan = replace(run.plan, arms=(Arm("a", "a", (Part("a", system="Be brief."),)),))
    (arm,) = build_report(replace(run, plan=plan, schedule=schedule)).arms
    assert (arm.changes, arm.text) == (("+y", "-x"), "Be brief.")
