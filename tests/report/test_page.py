"""The HTML report in headless Chromium. One file, so that all its tests share one browser."""

import random
import re

import pytest
from playwright.sync_api import expect

from pytest_armeval.records import Action, Details, Judgement, Usage
from pytest_armeval.report import html
from pytest_armeval.text import plain
from tests.support import browser, page_runs, stage
from tests.support.browser import centre, layout_faults, press, texts
from tests.support.page_runs import FORMAT, NEW, OLD
from tests.support.reports import (
    BETTER,
    HOSTILE,
    answered,
    hostile_details,
    hostile_report,
    report_of,
)
from tests.support.runs import passes
from tests.support.suite import FIXED

tab, visit, show, vendor = browser.tab, browser.visit, browser.show, stage.vendor


def answers(page):
    return texts(page, "dialog[open] .answer .is-answer pre")


def actions(page):
    """Each row of actions, with "" where one side has none."""
    read = (
        "rows => rows.map(r => [...r.children].map(c => c.querySelector('code')?.innerText ?? ''))"
    )
    return page.locator(".steps").evaluate_all(read)


@pytest.mark.parametrize("shape", page_runs.SHAPES)
def test_every_shape_of_run_can_be_read_at_both_widths_in_both_themes(show, shape):
    assert layout_faults(show(*shape())) == []


def test_the_first_screen_says_whether_to_merge_and_why_in_plain_words(show):
    page = show(*page_runs.rules())
    assert texts(page, ".decision h2") == ["Do not merge"]
    assert FORMAT in texts(page, ".reasons li")[0]
    assert texts(page, "main h2")[1:4] == [
        "Did the agent solve more?",
        "Did it do as it was told?",
        "What did it cost?",
    ]
    assert texts(page, ":is(.solved, .obeyed) .figure span")[:2] == [
        "17/24 → 18/24",
        "23/24 → 1/24",
    ]
    top = " ".join(page.locator(".decision, .solved, .obeyed, .costs").all_inner_texts())
    assert re.findall(r"\bp ?[=_<]|-here|no-regression|\bCI\b|(?<![$\d])0?\.\d\d", top) == []
    page.set_viewport_size({"width": 390, "height": 700})
    expect(page.locator(".reasons")).to_be_in_viewport(ratio=1)


def test_plots_are_drawn_to_scale(show):
    report = report_of(BETTER)
    page, [comparison] = show(report), report.comparisons
    zero = centre(page.locator(".solved .zero"))
    unit = (centre(page.locator(".solved .axis span", has_text="+40")) - zero) / 0.4
    bar = page.locator(".solved .interval").bounding_box()
    drawn = [centre(page.locator(".solved .point")), bar["x"], bar["x"] + bar["width"]]
    expected = [comparison.delta, *comparison.ci]
    assert [(x - zero) / unit for x in drawn] == pytest.approx(expected, abs=0.005)


def test_bars_are_the_share_that_kept_a_rule_and_each_task_s_cost(show):
    report, details = page_runs.rules()
    page, shares = show(report, details), "all => all.map(i => parseFloat(i.style.width) / 100)"
    kept = page.locator(".obeyed .bars i").evaluate_all(shares)
    assert kept[:4] == pytest.approx([23 / 24, 1 / 24, 1, 1], abs=1e-4)
    dearest = max(report.comparisons[0].cost.tasks, key=lambda task: task.before)
    row = page.locator(".by-task a", has_text=dearest.task)
    expected = [1, dearest.after / dearest.before]
    assert row.locator("i").evaluate_all(shares) == pytest.approx(expected, abs=1e-4)
    row.click()
    assert texts(page, "dialog h2") == [dearest.task]


def test_an_unknown_cost_is_not_shown_as_zero(show):
    page = show(report_of({"a": [[{"score": 1, "usage": Usage(5, cost_usd=None)}]]}))
    page.click("a.task")
    assert (texts(page, ".costs"), "cost unknown" in page.inner_text("dialog")) == ([], True)


def test_what_an_arm_changed_is_shown_as_a_diff(show):
    page = show(*page_runs.rules())
    assert texts(page, ".changes .removed") == ["-Format with black before you commit.\n"]


@pytest.mark.parametrize("link", [".decision a", ".obeyed a"])
def test_one_click_leads_from_a_broken_rule_to_the_action_that_broke_it(show, link):
    page = show(*page_runs.rules())
    page.locator(link).first.click()
    commit = "git commit -am 'Fix empty-key'"
    assert actions(page)[3:] == [["uv run pytest -q"] * 2, ["uv run black .", ""], [commit] * 2]
    assert texts(page, ".first + .steps code") == ["uv run black ."]
    assert texts(page, ".breaks > div") == [f"{commit}breaks {FORMAT}"]
    assert "no `uv run black` before it" in page.inner_text(".rules")
    assert texts(page, ".titles .tag") == ["baseline"]
    press(page, "Escape")
    expect(page.locator(link).first).to_be_focused()


def test_a_failed_gate_leads_to_the_cell_where_it_failed(show):
    page = show(*page_runs.cells())
    page.locator(".reasons li", has_text=FORMAT).locator("a").click()
    assert ("cell=haiku" in page.url, page.locator(".breaks").count()) == (True, 1)


def test_a_cell_is_shown_beside_the_cell_that_it_is_compared_with(show):
    page = show(*page_runs.cells())
    page.click(".solved summary:has-text('against')")
    page.locator(".solved a").last.click()
    assert texts(page, ".titles h3") == ["sonnet✓", "haiku✕"]


def test_an_error_leads_to_its_trial_in_whichever_cell(show):
    tables = {(cell, arm): [[1, 1], [1, 0]] for cell in "xy" for arm in "ab"}
    page = show(report_of(tables | {("y", "a"): [[1, "error"], [1, 0]]}))
    page.click(".remarks a")
    assert answers(page)[0] == "a on t0 in y, repeat 2"
    assert texts(page, ".reason") == ["scripted error"]


def test_each_of_five_arms_leads_to_its_own_gains_or_drops(show):
    page = show(*page_runs.five_arms())
    for link, marks in (("docs:", ["✕", "✓"]), (NEW, ["✓", "✕"])):
        page.locator(".solved a", has_text=link).click()
        assert (texts(page, ".titles .mark"), link in answers(page)[1]) == (marks, True)
        assert page.locator(".scores .mark").count() == 15
        page.go_back()
    page.click("a.task")
    page.check(".scores label:has-text('skills:') input")
    assert answers(page)[1].startswith("skills:")


def test_one_arm_shows_its_own_figures_and_leads_to_its_failures(show):
    page = show(*page_runs.one_arm())
    assert texts(page, ".solved .figure b") == ["17/24"]
    assert sorted(texts(page, ".obeyed .verdict")) == [
        "broken in 1 trial",
        "never broken",
        "not exercised",
    ]
    page.locator(".solved a").click()
    assert texts(page, ".titles .mark") == ["✕"]


def test_an_undecided_gate_is_neither_green_nor_red(show):
    page = show(*page_runs.undecided())
    assert "budget" in page.inner_text(".decision.warn .reasons")


def test_an_ablation_shows_the_file_and_leads_to_trials_with_and_without_a_part(show):
    report, details = page_runs.ablation()
    page = show(report, details)
    assert "".join(texts(page, ".part > pre")).replace("\n", "") == page_runs.FILE.replace("\n", "")
    assert texts(page, ".weight") == [f"{p.verdict}{p.tokens} tokens" for p in report.parts]
    page.locator(".part.good a", has_text=FORMAT).click()
    assert texts(page, ".titles .arm") == ["without the part", "with the part"]
    assert texts(page, ".rules .badge") == ["broken", "kept"]
    assert page.locator(".scores tbody tr:first-child .broke").count() == 6


def test_drops_come_first_then_gains_then_failures(show):
    page = show(report_of({"a": passes(3, 1, 2, 0, 3, 3), "b": passes(3, 1, 3, 3, 2, 0)}))
    assert texts(page, "a.task") == ["t5", "t4", "t3", "t2", "t1", "t0"]
    assert texts(page, ".grid tbody tr:nth-child(2) .marks") == ["✓✓✓", "✓✓✕▼ 33 points"]


def test_a_task_that_dropped_opens_on_its_largest_drop_with_every_repeat_s_score(show):
    page = show(report_of({"a": [[0.2, 0.9, 1]], "b": [[0.9, 0.6, 0.1]]}))
    page.click("a.task")
    assert answers(page) == ["a on t0 in cell, repeat 3", "b on t0 in cell, repeat 3"]
    assert texts(page, ".scores .mark") == ["20%", "90%", "✓", "90%", "60%", "10%"]


def test_the_address_keeps_the_open_trial_and_back_closes_it(show):
    page = show(report_of({(cell, arm): passes(3, 3) for cell in ("x", "y&z") for arm in "ab"}))
    page.locator(".grid tbody tr").last.locator(".mark").last.click()
    address, shown = page.url, ["a on t1 in y&z, repeat 3", "b on t1 in y&z, repeat 3"]
    page.reload()
    assert answers(page) == shown
    page.goto("about:blank")
    page.goto(address)
    assert answers(page) == shown
    press(page, "k")
    page.go_back()
    assert (answers(page), len(texts(page, "a.task"))) == ([], 4)
    page.go_forward()
    assert answers(page)[0] == "a on t1 in x, repeat 1"


@pytest.mark.parametrize("fragment", ["task=gone", "task=t0&repeat=9&arm=z&part=4&about=valueOf"])
def test_an_address_from_another_run_breaks_nothing(show, fragment):
    page = show(report_of({"a": [[1]], "b": [[0]]}))
    page.goto(f"{page.url}#{fragment}")
    assert texts(page, "a.task") == ["t0"]


def test_the_keyboard_alone_reaches_every_trial_and_keeps_its_place(show):
    page = show(report_of({arm: passes(3, 3, 3, 3) for arm in "abc"}))
    page.focus("input[type=search]")
    press(page, "Tab", "Tab", "ArrowDown", "Enter")
    assert answers(page)[1] == "b on t1 in cell, repeat 1"
    press(page, "Tab", "ArrowRight", "ArrowRight", "Tab", "ArrowDown")
    assert answers(page)[1] == "c on t1 in cell, repeat 3"
    page.focus("button:has-text('Next')")
    press(page, "Enter", "Enter", "Enter")
    assert texts(page, "dialog h2, :focus") == ["t3", "Next j"]
    press(page, "k", "k", "j", "Escape")
    expect(page.locator(":focus")).to_have_text("t2")
    assert "task=" not in page.url


def test_many_tasks_are_paged_and_the_focus_follows_past_the_page(show):
    page = show(*page_runs.many_tasks())
    assert page.inner_text("[role=status]").startswith("100 of 150 shown")
    page.locator("a.task").last.click()
    press(page, *"j" * 20)
    [task] = texts(page, "dialog h2")
    press(page, "Escape")
    expect(page.locator(":focus")).to_have_text(task)
    expect(page.locator(":focus")).to_be_in_viewport()
    assert page.inner_text("[role=status]").startswith("150 of 150 shown")


def test_a_question_and_its_reference_are_shown_and_found(show):
    asked = {"t1": {"prompt": "Which PORT is it?", "reference": "7431", "category": "Billing"}}
    report = report_of({"a": [[1]] * 3}, task_fields=asked)
    page = show(report)
    found = {}
    for words in ("the prompt", "billing", "7431", "which port"):
        page.fill("input[type=search]", words)
        found[words] = texts(page, "a.task")
    assert found == {"the prompt": ["t0", "t2"]} | {w: ["t1"] for w in list(found)[1:]}
    page.reload()
    page.click(".grid >> text=Which PORT is it?")
    assert texts(page, ".prompt pre, .reference pre") == ["Which PORT is it?", "7431"]


def test_the_legend_has_every_look_that_a_mark_has(show):
    page = show(*page_runs.every_mark())
    look = "all => all.map(m => getComputedStyle(m).color + m.innerText.replace(/\\d+/, ''))"
    in_grid, in_legend = (
        page.locator(f"{s} .mark").evaluate_all(look) for s in (".grid", ".legend")
    )
    assert (set(in_grid), len(set(in_grid))) == (set(in_legend[:-1]), 7)
    assert page.locator(".grid .reused").count() == 4
    assert texts(page, ".legend > :has(.reused)") == ["\xa0reused from an earlier run"]


def test_the_judge_s_column_says_what_it_covers(show):
    judged = {"score": 0.9, "judge_score": 0.9}
    page = show(report_of({"a": [[judged]] * 3 + [[0]] * 17, "b": [[judged]] * 20}))
    assert "3 of 20" in texts(page, "td[data-label^=judge]")[0]
    assert "judge score (3 tasks judged on both sides)" in texts(page, ".numbers th")


def test_a_trial_s_texts_stand_side_by_side(show):
    def details(key):
        judgement = Judgement(0.5, {"correctness": 0.5, "code": None}, f"why {key.arm}")
        return answered(key.arm, diff=f"@@ -1 +1 @@\n-old\n+{key.arm}\n", judgements=(judgement,))

    page = show(report_of({"a": [[1]], "b": [[0]]}), details)
    page.click("a.task")
    assert texts(page, ".judge pre, .added") == ["why a", "why b", "+a\n", "+b\n"]
    assert texts(page, ".judge h4")[0] == "score 50%, correctness 50%"
    left, right = (each.bounding_box() for each in page.locator(".answer pre").all())
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)


def test_each_turn_has_its_prompt_once_and_both_answers(show):
    page = show(*page_runs.several_turns())
    page.click("a.task")
    plans = [f"A plan from {arm}." for arm in (OLD, NEW)]
    assert texts(page, ".answer pre") == [
        "Plan the migration.",
        *plans,
        "Now do it.",
        *["Done."] * 2,
    ]
    assert actions(page)[1:] == [["Now do it."] * 2, ["schema.sql", "migrations/0002.sql"]]


def test_a_run_with_no_record_of_actions_has_its_tool_calls_aligned(show):
    page = show(*page_runs.no_actions())
    page.click("a.task")
    write = "path: app.py\ncontent: A = 1\nB = 2"
    assert actions(page) == [["", 'bash\nls "src"'], [f"write\n{write}"] * 2]
    assert texts(page, ".transcript .columns:nth-last-child(2) pre") == [write] * 2


def test_actions_that_were_cut_are_not_called_different(show, monkeypatch):
    monkeypatch.setattr(html, "_SHARES", (1000, 1000))
    lengths = {"a": 12, "b": 900}
    page = show(
        report_of({"a": [[1]], "b": [[1]]}),
        lambda key: Details(actions=(Action("command", "make " * 5),) * lengths[key.arm]),
    )
    page.click("a.task")
    assert (texts(page, ".first"), "did not fit" in page.inner_text(".actions")) == ([], True)


def test_alignment_loses_nothing_and_matches_all_that_it_can(show):
    def common(a, b):
        if not (a and b):
            return 0
        return 1 + common(a[1:], b[1:]) if a[0] == b[0] else max(common(a[1:], b), common(a, b[1:]))

    rng = random.Random(0)
    cases = [[rng.choices("abc", k=rng.randrange(7)) for _ in "ab"] for _ in range(200)]
    aligned = "cases => cases.map(([a, b]) => align(a, b, String))"
    for case, rows in zip(
        cases, show(report_of({"a": [[1]]})).evaluate(aligned, cases), strict=True
    ):
        assert [[row[side] for row in rows if row[side]] for side in (0, 1)] == case
        assert sum(left == right for left, right in rows) == common(*case)


def test_a_real_program_s_actions_and_transcript(visit, suite, vendor):
    page = visit(page_runs.real_program(suite, vendor))
    assert texts(page, ".changes .added") == [f"+{FIXED.strip()}"]
    page.click("a.task")
    assert actions(page) == [["ls"] * 2, ["make old-check", "make check"]]
    assert texts(page, ".breaks code") == ["make old-check"]
    assert "AGENTS.md" in texts(page, ".transcript .is-message:has(h4:text-is('tool')) pre")[0]
    page.go_back()
    assert layout_faults(page) == []


def test_hostile_text_stays_text(show):
    page = show(hostile_report(), hostile_details)
    page.locator(".grid .mark").last.click()
    page.reload()
    shown = plain(HOSTILE)
    for part in ("answer", "judge", "diff", "output", "transcript"):
        assert set(texts(page, f".{part} pre")) == {shown}
    assert texts(page, ".reason") == [shown]
    assert texts(page, "a.task") == [f"task {shown}"]
    assert page.locator("img, a:not([href^='#']), pre b").count() == 0
    assert page.title().endswith("armeval run")


def test_the_policy_stops_requests_and_other_scripts(show, provider):
    page = show(report_of({"a": [[1]]}))
    blocked = page.evaluate(
        """(url) => new Promise((done) => {
            const seen = [];
            document.onsecuritypolicyviolation = (event) => {
                if (seen.push(event.effectiveDirective) === 2) done(seen.sort());
            };
            setTimeout(() => done(seen), 5000);
            fetch(url, { method: "POST", body: "{}", mode: "no-cors" }).catch(() => {});
            const script = document.createElement("script");
            script.append("document.title = 'ran'");
            document.body.append(script);
        })""",
        provider.url,
    )
    assert blocked[0] == "connect-src"
    assert (provider.requests, page.title()[-11:]) == ([], "armeval run")


def test_the_theme_follows_the_system_until_it_is_switched(show):
    page, background = show(report_of({"a": [[1]]})), "getComputedStyle(document.body).background"
    page.emulate_media(color_scheme="light")
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("text=Light / dark")
    assert page.evaluate(background) == light


@pytest.mark.parametrize(
    ("tables", "options"),
    [
        ({"a": [["error"]], "b": [[None]]}, {}),
        ({"a": [[None]], "b": [[None]]}, {"same": [("t0", "b")]}),
        ({("x", "a"): [[]], ("y", "a"): [[]], ("y", "b"): [[1]]}, {}),
    ],
)
def test_a_run_with_nothing_to_compare_still_opens(show, tables, options):
    report = report_of(tables, **options)
    page = show(report)
    assert texts(page, ".decision h2") == [report.decision.headline]
    page.click("a.task")
    assert texts(page, "dialog h2") == ["t0"]
