from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_armeval.config.options import GateName
from pytest_armeval.records import Ending, Undelivered
from pytest_armeval.report.build import build_report
from tests.support.runs import make_run, passes

LOW, HIGH = passes(1, 0, 2, 1, 3, 0, 1, 2), passes(3, 2, 3, 1, 3, 2, 2, 3)
BETTER, WORSE = {"a": LOW, "b": HIGH}, {"a": HIGH, "b": LOW}
LEVEL = {"a": passes(*[1, 2] * 10), "b": passes(*[2, 1] * 10)}
UNRUN = [None] * 3


def outcome(tables, **options):
    report = build_report(make_run(tables, **options))
    assert report.gate.passed == (report.exit_code == 0)
    return report.exit_code, report.gate.message.removeprefix(f"gate {report.gate.name} ")


@pytest.mark.parametrize(
    ("tables", "gate", "expected"),
    [
        (BETTER, "no-regression", (0, "passed.")),
        (WORSE, "no-regression", (1, "failed: b is worse.")),
        ({"a": passes(3, 3), "b": passes(0, 0)}, "no-regression", (1, "failed: b is worse-here.")),
        (
            LEVEL,
            "no-regression",
            (0, "found no regression, but a loss of up to 0.20 could have gone unseen."),
        ),
        (BETTER, "improvement", (0, "passed.")),
        (LEVEL, "improvement", (1, "failed: b is not shown to be better.")),
        (
            {"a": passes(0, 0), "b": passes(3, 3)},
            "improvement",
            (1, "failed: b is not shown to be better."),
        ),
        ({"a": passes(3, 3)}, "all-pass", (0, "passed.")),
        ({"a": passes(3, 2), "b": passes(3, 3)}, "all-pass", (1, "failed: 1 of 12 trials failed.")),
        ({"a": [["skipped"]]}, "all-pass", (0, "holds, but every trial was skipped.")),
        (WORSE, "none", (0, "passed.")),
        (LEVEL, "none", (0, "holds, but a loss of up to 0.20 could have gone unseen.")),
    ],
)
def test_gates(tables, gate, expected):
    assert outcome(tables, gate=gate) == expected


def test_a_failure_names_its_cell_when_there_are_several():
    tables = {("x", "a"): LOW, ("x", "b"): HIGH, ("y", "a"): HIGH, ("y", "b"): LOW}
    assert outcome(tables) == (1, "failed: b in y is worse-here.")
    rows = build_report(make_run(tables)).comparisons
    assert [row.passes_gate for row in rows] == [True, False]


def test_a_margin_demands_proof_and_forgives_a_small_sure_loss():
    assert outcome(LEVEL, margin=0.1) == (
        1,
        "failed: b may lose up to 0.20, which is not within the margin of 0.1.",
    )
    assert outcome(LEVEL, margin=0.21)[0] == 0
    slightly = {
        arm: [[top + n / 1000] for n in range(40)] for arm, top in (("a", 0.6), ("b", 0.59))
    }
    assert outcome(slightly) == (1, "failed: b is worse.")
    assert outcome(slightly, margin=0.05) == (0, "passed: any loss is under 0.05.")


def test_a_design_too_small_to_see_fails_on_any_drop():
    assert outcome({"a": [[1]] * 5, "b": [[1]] * 4 + [[0]]}) == (
        1,
        "failed: b scored 20 points lower, in a run too small to tell that from chance.",
    )
    assert outcome({"a": [[1]] * 5, "b": [[1]] * 5})[0] == 0
    assert outcome({"a": [[1]] * 6, "b": [[1]] * 5 + [[0]]})[0] == 0


def test_more_comparisons_identical_tasks_and_a_deterministic_agent_each_shrink_a_design():
    before, after = [[1]] * 6, [[0]] + [[1]] * 5
    assert outcome({"a": before, "b": after, "c": before})[0] == 1
    assert outcome({"a": before, "b": after}, same={("t5", "b")})[0] == 1
    right, wrong = ([{"score": score, "answer_digest": str(score)}] * 3 for score in (1.0, 0.0))
    assert outcome({"a": [right] * 4, "b": [wrong] + [right] * 3})[0] == 1


def test_errors_past_the_allowed_share_fail_any_gate():
    tables = {"a": [[1]] * 25, "b": [[1]] * 24 + [["error"]]}
    assert outcome(tables, gate="none")[0] == 0
    assert outcome(tables, gate="none", max_errors=0.019) == (
        1,
        "failed: 1 of 50 trials ended in an error, more than max_errors (0.019) allows.",
    )


@pytest.mark.parametrize(
    ("tables", "gate"),
    [
        ({"a": passes(3, 3, 3), "b": [[1, 1, 1], [0, 0, 0], ["error"] * 3]}, "no-regression"),
        ({"a": [[1, 1, 1], [1, 1, 1], ["error"] * 3], "b": passes(3, 0, 0)}, "no-regression"),
        ({"a": [*LOW, [1, 1, 1]], "b": [*HIGH, ["error"] * 3]}, "improvement"),
    ],
)
def test_errors_that_could_overturn_the_gate_fail_it(tables, gate):
    code, message = outcome(tables, gate=gate, max_errors=1)
    assert (code, message.split(";")[0]) == (1, "failed: b has errors that could overturn the gate")


def test_any_error_could_overturn_all_pass():
    assert outcome({"a": [[1, "error"]]}, max_errors=1) == (
        1,
        "failed: 1 trial ended in an error, and might have failed.",
    )


def test_a_run_in_which_nothing_scored_fails_unless_there_is_no_gate():
    tables = {"a": passes(*[0] * 9), "b": passes(*[0] * 9)}
    assert outcome(tables) == (
        1,
        "failed: no trial scored above 0, so check the tasks and the model.",
    )
    assert outcome(tables, gate="none")[0] == 0


@pytest.mark.parametrize("after", [[], ["skipped"]])
def test_a_comparison_with_no_paired_task_fails(after):
    tables = {"a": [[1], [1]], "b": [after, [None]]}
    assert outcome(tables, same={("t1", "b")}) == (
        1,
        "failed: b has no verdict: no task has a score under both it and the baseline.",
    )
    assert outcome(tables, same={("t1", "b")}, gate="none")[0] == 0


def test_a_trial_left_without_its_baseline_cannot_pass_a_gate_that_compares():
    left = "the selection left 1 task without the baseline (t8); select the baseline's trials too."
    tables = {"a": [*LOW, []], "b": [*HIGH, [1, 1, 1]]}
    assert outcome(tables) == (1, f"failed: b is incomplete: {left}")
    assert outcome({"a": {"t8": []}, "b": {"t8": [1]}}) == (1, f"failed: b has no verdict: {left}")
    assert outcome({"a": [[]], "b": [[1]]}, gate="all-pass")[0] == 0


def test_a_cell_that_was_deselected_whole_has_no_comparison():
    assert outcome({("x", "a"): LOW, ("x", "b"): HIGH, ("y", "a"): [], ("y", "b"): []})[0] == 0


def test_identical_arms_pass_all_but_improvement():
    tables, same = {"a": [UNRUN], "b": [UNRUN]}, {("t0", "b")}
    held = (0, "passed: the arms are identical, so nothing was run.")
    assert outcome(tables, same=same, margin=0, min_score=0.5) == held
    assert outcome(tables, same=same, spoiled={("t0", "a"), ("t0", "b")}) == held
    assert outcome(tables, same=same, gate="improvement") == (
        1,
        "failed: b is identical to the baseline.",
    )


def test_a_gate_that_compares_needs_two_arms_or_two_spellings_of_one():
    code, message = outcome({"a": HIGH}, gate="no-regression")
    assert (code, message.split(";")[0]) == (1, "failed: there is no comparison")
    assert outcome({"a": HIGH}, gate="no-regression", arm=("a", "./a"))[0] == 0
    assert outcome({"a": HIGH}, gate="improvement", arm=("a", "./a"))[0] == 1


def test_min_score_is_a_floor_for_every_arm_but_a_baseline():
    assert outcome(BETTER, min_score=0.79)[0] == 0
    assert outcome(BETTER, min_score=0.8) == (1, "failed: b scored 0.792, under min_score (0.8).")
    assert outcome({"a": [[0.1], [0.7]]}, gate="none", min_score=0.4)[0] == 0
    assert outcome({"a": LOW}, gate="none", min_score=0.5)[0] == 1
    assert outcome({"a": [["skipped"]]}, gate="none", min_score=0.5)[0] == 1
    assert outcome({"a": [[1, "error"]]}, gate="none", min_score=0.6, max_errors=1) == (
        1,
        "failed: a could be under min_score (0.6), with its errors and unpaired tasks.",
    )


def test_scores_borrowed_from_the_baseline_count_towards_the_floor():
    tables = {"a": [[1]] * 3 + [[0.4]], "b": [[None]] * 3 + [[0.4]]}
    same = {(f"t{n}", "b") for n in range(3)}
    assert outcome(tables, same=same, gate="none", min_score=0.8)[0] == 0


def test_the_message_gives_the_largest_loss_that_could_have_gone_unseen():
    tables = {**LEVEL, "c": LEVEL["a"]}
    assert "a loss of up to 0.20" in outcome(tables)[1]


def test_a_shard_in_which_nothing_scored_waits_for_the_others():
    code, message = outcome({"a": passes(0, 0), "b": passes(0, 0)}, shard="1/2")
    assert (code, message.split(":")[0]) == (0, "waits for the other shards")


def test_a_stopped_run_exits_2_and_a_broken_one_1():
    assert outcome(WORSE, ending=Ending(stopped="the budget ran out")) == (
        2,
        "is undecided, as the run stopped: the budget ran out.",
    )
    assert outcome(BETTER, gate="none", ending=Ending(broken="wrong key")) == (1, "wrong key.")


def test_an_undelivered_arm_gets_no_verdict_and_fails_any_gate():
    ending = Ending(undelivered=(Undelivered("cell", "b", "try guidance:bridge"),))
    report = build_report(make_run(BETTER, gate="none", ending=ending))
    (row,) = report.comparisons
    assert (row.verdict, row.p, row.ci, row.problem) == (None, None, None, "try guidance:bridge")
    assert (report.exit_code, row.passes_gate) == (1, False)


@given(st.sets(st.integers(0, 47), min_size=1), st.sampled_from(get_args(GateName)), st.booleans())
def test_a_needed_trial_with_no_record_leaves_any_gate_undecided(lost, gate, early_stop):
    run = make_run(BETTER, gate=gate, early_stop=early_stop)
    kept = tuple(trial for n, trial in enumerate(run.trials) if n not in lost)
    report = build_report(replace(run, trials=kept))
    assert (report.exit_code, report.decision.headline) == (2, "Undecided")
    assert report.stopped.startswith(f"{len(lost)} trial")


def test_the_trials_given_up_on_an_undelivered_arm_are_not_missing():
    ending = Ending(undelivered=(Undelivered("cell", "b", "why"),))
    assert outcome({"a": [[1], [None]], "b": [[1], [None]]}, ending=ending)[0] == 1
