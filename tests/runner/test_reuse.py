"""What `--armeval-reuse` takes from earlier runs, and what ends that."""

import re

import pytest

from pytest_armeval.runner.controller import Controller
from tests.support.provider import completion, verdict
from tests.support.suite import FIXED, calls, judging


class TestAfterAPullRequest:
    @pytest.fixture(autouse=True)
    def first_pull_request(self, suite):
        suite.provider.script = judging
        suite.commit({"AGENTS.md": FIXED})
        suite.configure(judge=True, reuse=True)
        suite.questions(6, reference="make check")
        suite.write({"AGENTS.md": FIXED + "Be kind to your reviewers.\n"})
        suite.run("--armeval-against=HEAD")
        assert calls(suite) == (12, 12)

    def test_a_neutral_pull_request_pays_for_its_own_arm_though_main_moved(self, suite):
        suite.commit({"AGENTS.md": FIXED, "app.py": "VALUE = 2\n"})
        suite.write({"AGENTS.md": FIXED + "Keep your commits small.\n"})
        run = suite.run("--armeval-against=HEAD")

        assert (run.code, calls(suite)) == (0, (6, 6))
        assert {t["arm"][:12] for t in run.trials if t["reused"]} == {"guidance:rev"}

    def test_a_failing_comparison_is_run_afresh(self, suite):
        suite.write({"AGENTS.md": "Guess at the commands.\n"})
        run = suite.run("--armeval-against=HEAD")

        assert (run.code, calls(suite)) == (1, (12, 12))
        assert not any(trial["reused"] for trial in run.trials)

    def test_a_new_judge_runs_no_agent(self, suite):
        suite.run("--armeval-against=HEAD", "--judge-criteria=correctness")
        assert calls(suite) == (0, 12)

    def test_a_further_repeat_is_a_real_call(self, suite):
        suite.run("--armeval-against=HEAD", "--armeval-repeats=2")
        assert calls(suite) == (12, 12)

    @pytest.mark.parametrize(
        "setting",
        [
            {"temperature": 0.5},
            {"reuse_days": 1e-9},
            {"max_iterations": 3},
            {"timeout": 77},
            {"turn_reminder": True},
            {"guidance_globs": ["AGENTS.md"]},
            {"protect": ["app.py"]},
            {"network": True},
            {"sandbox": "none"},
            {"image": "another"},
        ],
        ids=lambda setting: next(iter(setting)),
    )
    def test_another_setting_or_old_age_ends_it(self, suite, setting):
        suite.configure(judge=True, reuse=True, **setting)
        suite.run("--armeval-against=HEAD")
        assert calls(suite) == (12, 12)

    def test_price_and_concurrency_do_not_end_it(self, suite):
        run = suite.run("--armeval-against=HEAD", "--armeval-price=1,1", "--armeval-concurrency=2")
        assert (run.code, calls(suite), run.report["cost_usd"]) == (0, (0, 0), 0)

    def test_stored_scores_under_the_floor_are_run_afresh(self, suite):
        run = suite.run("--armeval-against=HEAD", "--armeval-min-score=0.95")
        assert (run.code, calls(suite)) == (1, (6, 6))

    def test_another_version_of_the_judge_scores_stored_answers_again(self, suite):
        suite.provider.script = lambda request: completion(
            judging(request), model="scripted-2" if request.is_judge else "scripted-1"
        )
        suite.write({"AGENTS.md": FIXED + "Keep your commits small.\n"})
        suite.run("--armeval-against=HEAD")
        assert calls(suite) == (6, 12)

    def test_another_model_version_ends_it(self, suite):
        suite.provider.script = lambda request: completion(judging(request), model="scripted-2")
        suite.write({"AGENTS.md": FIXED + "Keep your commits small.\n"})
        suite.run("--armeval-against=HEAD")
        assert calls(suite) == (12, 12)


@pytest.mark.parametrize(("fixture", "bought"), [("cell", 0), ("workspace", 1), ("arm", 1)])
def test_a_change_of_code_ends_it_for_a_test_that_can_see_the_code(suite, fixture, bought):
    suite.tests(f"def test_it(agent, {fixture}): agent.run('Hello')")
    suite.run("--arm=guidance:raw")
    calls(suite)
    suite.commit({"app.py": "VALUE = 2\n"})
    suite.run("--arm=guidance:raw", "--armeval-reuse")

    assert calls(suite) == (bought, 0)


def test_another_prompt_arm_is_not_taken_for_the_stored_one(suite):
    suite.questions(1, contains="Be")
    for text, bought in (("Be brief.", 1), ("Be kind.", 1), ("Be brief.", 0)):
        suite.write({"style.md": text})
        suite.run("--arm=profile:style.md", "--armeval-reuse")
        assert calls(suite) == (bought, 0)


def test_a_new_judge_does_not_bring_back_an_old_failure(suite):
    suite.configure(judge=True)
    suite.questions(1, contains="make check", reference="The usual target.")
    for level in (0, 1):
        suite.provider.script = at_level(level, 0)
        suite.run("--arm=baseline")
    run = suite.run(
        "--arm=baseline", "--armeval-reuse", "--armeval-gate=none", "--judge-temperature=0.1"
    )

    assert [(trial["score"], trial["reused"]) for trial in run.trials] == [(0.9, True)]


def at_level(main, change, version="scripted-1"):
    """A model that knows as many parts as its arm's level, and a judge that can tell."""

    def script(request):
        if request.is_judge:
            return verdict(90 if "make check" in request.text else 10)
        part = int(re.search(r"Part (\d+)", request.text)[1])
        level = change if "Changed" in request.text else main
        return completion("make check" if part < level else "No idea.", model=version)

    return script


class TestWithABaselineFromMain:
    """Main stores its trials under another arm's name than a pull request has for them."""

    NEW_JUDGE = ("--armeval-against=HEAD", "--judge-temperature=0.1")

    def store(self, suite, tasks, level, **fields):
        suite.configure(reuse=True, judge="reference" in fields)
        suite.questions(tasks, **fields)
        suite.provider.script = at_level(level, 0)
        suite.run("--arm=guidance:worktree", "--armeval-gate=none")
        suite.write({"AGENTS.md": "Changed for the better, or so we hope.\n"})
        calls(suite)

    @pytest.mark.parametrize("workers", ["-n0", "-n2"])
    def test_a_new_judge_scores_its_answers(self, suite, workers):
        self.store(suite, 10, 8, reference="The usual target.")
        suite.provider.script = at_level(8, 8)
        run = suite.run(*self.NEW_JUDGE, workers)

        assert (run.code, run.comparison["delta"], calls(suite)) == (0, 0, (10, 20))
        assert sum(trial["reused"] for trial in run.trials) == 10

    @pytest.mark.parametrize(("main", "code"), [(10, 1), (1, 0)])
    def test_a_loss_on_answers_judged_again_waits_for_fresh_ones(self, suite, main, code):
        self.store(suite, 10, 10, reference="The usual target.")
        suite.provider.script = at_level(main, 1)
        run = suite.run(*self.NEW_JUDGE)

        assert (run.code, calls(suite)) == (2, (10, 20))
        assert "must be run afresh" in run.prose
        resumed = suite.run("--armeval-resume=last")
        assert (resumed.code, calls(suite)) == (code, (10, 10))

    def test_a_new_judge_does_not_hide_a_new_model(self, suite):
        self.store(suite, 10, 8, reference="The usual target.")
        suite.provider.script = at_level(8, 8, "scripted-2")
        run = suite.run(*self.NEW_JUDGE, "--armeval-concurrency=1")

        assert (run.code, calls(suite)) == (0, (20, 20))

    def test_a_new_judge_runs_no_agent_where_some_answers_never_reached_it(self, suite):
        self.store(suite, 12, 2, reference="The usual target.", contains="make check")
        suite.provider.script = at_level(2, 10)
        suite.run("--armeval-against=HEAD", "--armeval-gate=improvement")
        calls(suite)
        run = suite.run(*self.NEW_JUDGE, "--armeval-gate=improvement")

        assert (run.code, calls(suite)) == (0, (0, 12))

    @pytest.mark.parametrize("workers", ["-n0", "-n2"])
    def test_an_early_stop_against_a_lucky_baseline_drops_no_task(self, suite, workers):
        self.store(suite, 60, 55, contains="make check")
        suite.provider.script = at_level(22, 10)
        run = suite.run("--armeval-against=HEAD", "--armeval-early-stop", workers)

        assert (run.code, run.comparison["verdict"]) == (1, "worse")
        assert not any(trial["reused"] for trial in run.trials)

    def stop_after(self, suite, dollars, *flags):
        paying = ("--armeval-price=10000,0", "--armeval-concurrency=1")
        run = suite.run("--armeval-against=HEAD", *paying, f"--armeval-budget={dollars}", *flags)
        assert run.code == 2

    def test_a_model_that_changes_before_the_resume_is_no_gain(self, suite):
        self.store(suite, 20, 5, contains="make check")
        suite.provider.script = at_level(5, 5)
        self.stop_after(suite, 5.5, "--armeval-gate=improvement")
        suite.provider.script = at_level(20, 20, "scripted-2")
        run = suite.run("--armeval-resume=last", "--armeval-budget=100")

        assert (run.code, run.comparison["delta"]) == (1, 0)

    def test_a_resume_remembers_that_the_baseline_was_given_up(self, suite):
        self.store(suite, 20, 19, contains="make check")
        suite.provider.script = at_level(10, 10)
        self.stop_after(suite, 35.5)
        run = suite.run("--armeval-resume=last", "--armeval-budget=100")

        assert (run.code, run.comparison["delta"], calls(suite)) == (0, 0, (40, 0))

    def test_a_resume_that_stops_again_keeps_what_was_judged(self, suite):
        self.store(suite, 6, 6, reference="The usual target.")
        suite.provider.script = at_level(6, 6)
        suite.run("--armeval-against=HEAD")
        calls(suite)
        self.stop_after(suite, 5.5, "--judge-temperature=0.1", "--judge-price=10000,0")
        codes = [suite.run("--armeval-resume=last", f"--armeval-budget={n}").code for n in (8, 99)]

        assert (codes, calls(suite)) == ([2, 0], (0, 12))

    def test_stored_zeros_do_not_fail_a_run_that_would_score(self, suite):
        self.store(suite, 6, 0, contains="make check")
        suite.run("--armeval-against=HEAD")
        suite.provider.script = at_level(6, 6)

        assert suite.run("--armeval-against=HEAD").code == 0

    def test_a_fresh_arm_under_the_floor_does_not_buy_the_baseline(self, suite):
        self.store(suite, 10, 5, contains="make check")
        suite.provider.script = at_level(5, 5)
        run = suite.run("--armeval-against=HEAD", "--armeval-min-score=0.9")

        assert (run.code, calls(suite)) == (1, (10, 0))

    def test_an_early_stop_that_passes_the_gate_keeps_its_savings(self, suite):
        self.store(suite, 60, 0, contains="make check")
        suite.provider.script = at_level(0, 60)
        run = suite.run("--armeval-against=HEAD", "--armeval-early-stop", "--armeval-concurrency=1")

        assert (run.code, run.comparison["verdict"]) == (0, "better")
        assert calls(suite)[0] < 30

    def test_a_stop_that_loses_its_ground_leaves_the_gate_undecided(self, suite):
        self.store(suite, 60, 30, contains="make check")
        suite.write({"good.md": "Know them all, each and every one."})
        usual = at_level(59, 15)
        suite.provider.script = lambda r: "make check" if "Know them all" in r.text else usual(r)
        arms = "--arm=guidance:raw,guidance:raw+profile:good.md,guidance:worktree"
        run = suite.run(arms, "--armeval-early-stop", "--armeval-concurrency=1")

        assert run.code == 2
        assert suite.run("--armeval-resume=last").code == 1


def test_a_fault_of_the_plugins_own_is_no_score(suite, monkeypatch):
    monkeypatch.setattr(Controller, "_measured", lambda *_: {}["missing"])
    suite.questions(1)

    assert suite.run("--arm=baseline").statuses == ["error"]
