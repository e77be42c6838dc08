import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.config.settings import Subject
from pytest_armeval.records import Ending, Usage
from pytest_armeval.report.markdown import render_markdown
from pytest_armeval.report.terminal import summary_lines
from pytest_armeval.text import dollars, one_line, plain, shorten
from tests.support.reports import BETTER, FIX, hostile_report, report_of
from tests.support.runs import passes

REVISION, WORKTREE = f"guidance:rev:{'4f1c2e9a' * 5}", "guidance:worktree@0123456789ab"


def paid(score, cost, **fields):
    return {"score": float(score), "usage": Usage(90, 10, 0, cost, 1), "paid_usd": cost, **fields}


def columns(line):
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in line)


def test_the_summary_leads_with_the_decision_and_answers_the_three_questions():
    def table(cost, formats):
        rules = {"formats": formats, "tests-through-uv": "kept", "changelog": "n/a"}
        return [[paid(n % 4 > 0, cost * (1 + n * cost / 10), rules=rules)] for n in range(8)]

    report = report_of({REVISION: table(0.3, "kept"), WORKTREE: table(0.2, "broken")})
    assert summary_lines(report) == [
        "Do not merge.",
        "  guidance:worktree breaks formats more often: in 8 of 8 trials, up from 0.",
        "  guidance:worktree is cheaper by 35% on a typical task.",
        "",
        "cell: openai/cell on chat, 8 tasks x 1 repeat (6 always solved, 2 never solved)",
        "",
        "guidance:worktree against guidance:rev:4f1c2e9a",
        "                       before  after",
        "solved                    6/8    6/8  no clear change (-34 to +34 points)",
        "cost per trial          $0.33  $0.21  CHEAPER by 35% (34% to 36%)",
        "kept formats              8/8    0/8  WORSE: broken more often",
        "kept tests-through-uv     8/8    8/8  never broken",
        "kept changelog            n/a    n/a  not exercised",
        "  In all, the agent used $2.65 before and $1.71 after. p-values: cost = 0.0078,",
        "    formats = 0.0078.",
        "",
        "gate no-regression failed: guidance:worktree breaks formats more often. $4.36",
        "  spent.",
    ]


def test_calls_that_were_charged_but_never_answered_are_in_the_spending():
    report = replace(report_of(BETTER, gate="none"), cost_usd=6.0, charged_usd=10.0)
    last = summary_lines(report)[-1]
    assert last == "$6.00 spent, and up to $4.00 more on calls that got no reply."


def test_no_gate_is_not_said_to_have_passed():
    assert summary_lines(report_of(BETTER, gate="none"))[-1] == "$0.00 spent."


def test_a_long_name_gets_its_own_line_and_the_figures_stay_in_their_columns():
    arm = f"guidance:rev:{'9f31c07a' * 5}+skill:a-{'rather-' * 4}long-name@0123456789ab"
    assert summary_lines(report_of({arm: passes(3)}))[4:7] == [
        "arm  passed  score  $/trial",
        "guidance:rev:9f31c07a+skill:a-rather-rather-rather-rather-long-name",
        "        3/3   1.00     0.00",
    ]


def test_many_rules_that_tell_nothing_share_a_line():
    trial = {"score": 1.0, "rules": dict.fromkeys("abcdefghi", "kept") | {"j": "n/a"}}
    lines = summary_lines(report_of({"a": [[trial]], "b": [[trial]]}))
    assert [line for line in lines if " rule" in line] == [
        "9 rules never broken: a, b, c and 6 more",
        "1 rule not exercised: j",
    ]


def test_counts_metrics_and_groups_are_shown_by_arm():
    tools = paid(1, 0, metrics={"tools_called": 1.0, "files_read": 12.0})
    report = report_of(
        {"a": [[paid(0, 0, reused_from="old"), "skipped"]], "b": [[tools, "error"]]},
        task_fields={"t0": {"category": "setup"}},
    )
    assert "\n".join(summary_lines(report)).split("\n\n")[3].split("\n") == [
        "                    a     b",
        "errors              0     1",
        "skipped             1     0",
        "reused              1     0",
        "files_read               12",
        "tools called           100%",
        "category: setup  0.00  1.00",
    ]


def test_an_unknown_cost_is_never_zero():
    lines = summary_lines(report_of({"a": [[paid(1, None, charged_usd=0.5)]]}))
    assert lines[5].endswith("  unknown")
    assert " ".join(" ".join(lines).split()).endswith(
        "The cost is unknown, as a model has no price; the budget counted $0.50, at the rates of "
        "a dear model. Set `price` for a true figure."
    )


@pytest.mark.parametrize(
    ("amount", "shown"),
    [(0, "$0.00"), (0.000123, "$0.00012"), (0.0999, "$0.10"), (1234.5, "$1,234.50")],
)
def test_a_small_cost_keeps_its_digits(amount, shown):
    assert dollars(amount) == shown


def test_the_error_that_broke_a_run_is_said_once_with_no_empty_table():
    lines = summary_lines(report_of({"a": [[None]]}, ending=Ending(broken="check the key")))
    assert lines[:2] == ["Failed.", "  check the key."]
    assert [line for line in lines[2:] if "key" in line or line.startswith("arm")] == []


def test_the_most_common_errors_are_counted():
    errors = [{"status": "error", "error": text} for text in "abbcccddddd"]
    lines = summary_lines(report_of({"a": [[*errors, {"status": "error", "error": "e"}]]}))
    start = lines.index("5 errors: d")
    assert lines[start + 1 : start + 4] == ["3 errors: c", "2 errors: b", "2 errors: other errors"]


def test_a_subject_ends_in_its_scorecard_with_whole_digests():
    report = report_of(BETTER, under_test=Subject("pdf", "skill"))
    lines = summary_lines(report)
    start = lines.index("scorecard: pdf (skill)")
    assert lines[start + 1 : start + 4] == [
        f"arm: {FIX}",
        f"subject: {report.scorecard.subject_digest}",
        f"suite: {report.scorecard.suite_digest}",
    ]


def test_a_note_from_the_header_is_not_repeated():
    lines = summary_lines(replace(report_of(BETTER), notes=("old", "new")), shown=["old"])
    assert [line for line in lines if line.startswith("note")] == ["note: new"]


def test_each_cell_has_its_own_table():
    report = report_of({(cell, arm): passes(2) for cell in ("x", "y") for arm in "ab"})
    assert [line for line in summary_lines(report) if "openai/" in line] == [
        "x: openai/x on chat, 1 task x 3 repeats",
        "y: openai/y on chat, 1 task x 3 repeats",
    ]


def test_escapes_are_spelled_out():
    text = "".join(summary_lines(hostile_report()))
    assert text.isprintable()
    assert r"\x1b]0;title\x07\x1b[2J" in text


NAMES = st.text(st.sampled_from("ab -\u6f22\n\t\x1b\0\1\ud800"), min_size=1, max_size=200)


@given(st.lists(NAMES, min_size=1, max_size=12, unique=True), NAMES)
def test_any_names_fit_eighty_columns(arms, name):
    tables = {(name, arm): {name: [at % 2 ^ 1]} for at, arm in enumerate(arms)}
    for line in summary_lines(report_of(tables, task_fields={name: {"category": name}})):
        assert columns(line) <= 80
        assert line.isprintable()


def test_plain_text_keeps_lines_and_tabs_only():
    assert plain("a\r\nb\t\r\x1b\x7f\x9b\u202e\udc80\xe9") == (
        "a\nb\t\\r\\x1b\\x7f\\x9b\\u202e\\udc80\xe9"
    )
    assert one_line(" a\n\tb ") == "a b"
    assert [shorten("abcdefgh", limit) for limit in (8, 7, 4)] == ["abcdefgh", "ab...gh", "a..."]


COMMANDS = ["::error file=a.py::x", "::stop-commands::t", "##[error]x", "##vso[task.complete]"]


def runs_a_command(line):
    return line.lstrip().startswith("::") or "##[" in line or "##vso[" in line


@pytest.mark.parametrize("command", COMMANDS)
def test_a_ci_command_stays_text_wherever_the_line_breaks(command):
    for width in range(90):
        error = {"status": "error", "error": f"{'x' * width}{' ' * (width % 2)}{command}"}
        report = report_of({command: {command: [error, 0]}})
        printed = [*summary_lines(report), *render_markdown(report).split("\n")]
        assert not any(map(runs_a_command, printed))


@pytest.mark.parametrize("command", COMMANDS)
def test_plain_text_holds_no_ci_command_and_can_be_made_plain_twice(command):
    text = plain(f"{command}\n\xa0 {command}\r\n\t{command}\ntest.py::test_it")
    assert not any(map(runs_a_command, text.split("\n")))
    assert (plain(text), text.split("\n")[-1]) == (text, "test.py::test_it")
