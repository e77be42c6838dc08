"""What `--armeval-reuse` takes from earlier runs, and what ends that."""

import pytest

from tests.support.provider import completion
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
        assert (run.code, calls(suite)) == (1, (12, 12))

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
