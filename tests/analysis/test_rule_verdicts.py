import csv
import io
from dataclasses import replace

import pytest

from pytest_armeval.records import Details, Rule
from pytest_armeval.report.build import build_report
from pytest_armeval.report.csv import render_csv
from pytest_armeval.report.model import RuleCounts
from tests.support.reports import report_of
from tests.support.runs import make_run, outcomes, unscored

KEPT, BROKEN = "k" * 7, "b" * 7
FALL = {
    "a": outcomes(formats=KEPT, uv=KEPT, prints="kbkkbkk", changelog="-" * 7, first=BROKEN),
    "b": outcomes(formats=BROKEN, uv=KEPT, prints="bkbbkkk", changelog="-" * 7, first=BROKEN),
}


def rules_of(report, row=None):
    return {rule.id: rule for rule in (row or report.comparisons[0]).rules}


def test_one_rule_of_five_that_falls_on_seven_tasks_fails_the_gate_alone():
    report = report_of(FALL)
    assert report.exit_code == 1
    assert report.gate.message == "gate no-regression failed: b breaks formats more often."
    assert [reason.rule for reason in report.decision.reasons] == ["formats"]
    rules = rules_of(report)
    fallen = rules.pop("formats")
    assert (fallen.before, fallen.after, fallen.verdict) == (0, 1, "worse")
    assert fallen.p == fallen.p_here == fallen.p_adjusted == 2 / 2**7
    assert {rule.id: (rule.state, rule.verdict) for rule in rules.values()} == {
        "changelog": ("not-exercised", "inconclusive"),
        "first": ("tested", "inconclusive"),
        "prints": ("tested", "inconclusive"),
        "uv": ("never-broken", "inconclusive"),
    }


def test_rules_that_could_have_matched_it_do_dilute_the_correction():
    swings = {f"r{n}": ("kbkbkbk", "bkbkbkb") for n in range(3)} | {
        "formats": ("kkkkkkb", "bbbbbbk")
    }
    tables = {arm: outcomes(**{r: s[n] for r, s in swings.items()}) for n, arm in enumerate("ab")}
    assert rules_of(report_of(tables))["formats"].p_adjusted == 4 * 0.125


def test_each_rule_is_a_junit_case_and_two_csv_columns():
    run = make_run(FALL)
    rule = Rule(id="formats", says="Run black.", check="true")
    report = build_report(replace(run, schedule=replace(run.schedule, rules=(rule,))))
    assert {rule.id: rule.failure for rule in report.rules} == {
        "formats": "b breaks formats more often. The guidance says: Run black.",
        **dict.fromkeys(("changelog", "first", "prints", "uv")),
    }
    *_, last = csv.DictReader(io.StringIO("".join(render_csv(report, lambda _: Details()))))
    assert (last["arm"], last["rule:formats"], last["verdict:formats"]) == ("b", "broken", "worse")


def test_a_rule_that_begins_to_apply_and_is_broken_is_worse():
    report = report_of({"a": outcomes(formats="-" * 7), "b": outcomes(formats=BROKEN)})
    assert rules_of(report)["formats"].verdict == "worse"


def test_a_drop_on_a_few_tasks_with_repeats_is_worse_here_and_fails():
    tables = {"a": outcomes(3, formats="kkkk"), "b": outcomes(3, formats="bbkk")}
    report = report_of(tables)
    assert (rules_of(report)["formats"].verdict, report.exit_code) == ("worse-here", 1)
    assert report_of(tables, gate="none").exit_code == 0
    assert report_of(tables, margin=1).exit_code == 1


@pytest.mark.parametrize(("after", "code"), [("bbbb", 1), ("bbbbb", 1), ("bbb", 0), ("bbbbk", 0)])
def test_with_too_few_trials_for_a_verdict_only_a_collapse_fails(after, code):
    report = report_of({"a": outcomes(formats="k" * len(after)), "b": outcomes(formats=after)})
    assert (rules_of(report)["formats"].verdict, report.exit_code) == ("inconclusive", code)
    assert "formats" in [reason.rule for reason in report.decision.reasons]


def test_tasks_to_which_a_rule_never_applies_do_not_hide_its_collapse():
    report = report_of({"a": outcomes(formats="kkkkk--"), "b": outcomes(formats="bbbbb--")})
    assert (report.exit_code, report.decision.reasons[0].rule) == (1, "formats")


def test_an_arm_without_the_skill_is_not_held_to_opening_it():
    tables = {
        "a": outcomes(**{"opens-skill": "-" * 7}),
        "b": outcomes(**{"opens-skill": "kbbbbbb"}),
    }
    for order in (tables, dict(reversed(tables.items()))):
        report = report_of(order)
        rule = rules_of(report)["opens-skill"]
        assert (rule.state, rule.verdict, report.exit_code) == ("not-compared", None, 0)
    assert rule.counts_before == RuleCounts(kept=1, broken=6)


def test_all_pass_fails_on_a_broken_rule():
    assert report_of({"a": outcomes(formats="kk-")}).exit_code == 0
    report = report_of({"a": outcomes(formats="kb-")})
    assert report.gate.message == "gate all-pass failed: formats was broken in 1 of 3 trials."


def test_the_goal_of_rules_needs_one_better_and_nothing_worse():
    def message(before, after):
        report = report_of({"a": before, "b": after}, gate="improvement", goal="rules")
        return report.gate.message.removeprefix("gate improvement ")

    bad, good = outcomes(x=BROKEN, y=KEPT), outcomes(x=KEPT, y=KEPT)
    assert message(bad, good).startswith("holds")
    assert message(good, good) == "failed: b is not shown to keep a rule better."
    assert message(bad, outcomes(x=KEPT, y=BROKEN)) == "failed: b breaks y more often."
    failing = [[{**trial, "score": 0.0}] for (trial,) in good]
    assert message(bad, failing) == "failed: b is worse."


def test_errors_that_could_hide_a_drop_in_a_rule_fail_the_gate():
    after = [*outcomes(formats="bbbbbk"), ["error"]]
    report = report_of({"a": outcomes(formats=KEPT), "b": after}, max_errors=1)
    assert "errors that could overturn the gate" in report.gate.message


def test_tasks_with_only_a_prompt_have_no_score_and_count_for_rules():
    report = report_of(FALL, task_fields=unscored(7))
    (row,) = report.comparisons
    assert (row.verdict, row.problem, row.tasks, row.missing) == (None, "no task has a score", 0, 0)
    assert {trial.score for trial in report.trials} == {None}
    assert report.gate.message == "gate no-regression failed: b breaks formats more often."
    assert report_of({"a": FALL["a"], "b": FALL["a"]}, task_fields=unscored(7)).exit_code == 0


def test_a_run_with_no_score_and_no_rule_exercised_is_not_green():
    idle = outcomes(formats="-" * 7)
    report = report_of({"a": idle, "b": idle}, task_fields=unscored(7))
    assert report.gate.message.endswith("b has no score, and no rule was exercised.")
